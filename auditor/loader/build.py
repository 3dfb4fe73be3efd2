"""Assemble a design from a table whose roles are known."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditor.arrays import Floats, Ints, recode
from auditor.design import ROWS_SHOWN, Covariate, Design, Factor, Reading, Remark, Space
from auditor.errors import InputError
from auditor.loader.clock import make_clock, read_schedule
from auditor.loader.factors import SENTINELS, label_remarks, nest, nestings, restrict, unlabelled
from auditor.loader.names import COORDINATES, squashed
from auditor.loader.neighbours import read_edges
from auditor.loader.numbers import absent, parse_numbers, read_numbers
from auditor.loader.places import given_distances, locate_sites, read_points, register_points, sites_from_points
from auditor.loader.rows import Sieve
from auditor.loader.table import Table
from auditor.loader.times import Times, read_times, time_columns
from auditor.study import Study
from auditor.wording import quoted

MAX_FIXED_LEVELS = 200


class Builder:
    """Reads each role in turn, leaving out the rows that lack it."""

    def __init__(self, sieve: Sieve, study: Study, register: Table | None, polygons: Table | None) -> None:
        if study.outcome:
            outcome = sieve.table[study.outcome]
            sieve.exclude(absent(outcome, study)[outcome.codes], f"no value in {quoted(outcome.name)}")
        self.sieve = sieve.narrowed()
        self.table, self.study, self.register, self.polygons = self.sieve.table, study, register, polygons
        self.remarks: list[Remark] = []
        self.nested = nestings(self.table, study)
        self.covariates = dict(self._covariates())
        self.factors = dict(self._factors())
        self.times = self._times(study.time) if study.time else None
        self.points = self._points() if study.x or study.lon else None

    def _covariates(self) -> Iterator[tuple[str, Floats]]:
        study, table = self.study, self.table
        for name in study.fixed:
            column = table[name]
            values, words = parse_numbers(table, column, study)
            # A column that also groups the rows is a factor, even if its labels are numbers.
            if not words.any() and not column.value_labels and name not in (study.site, study.subject, *study.group):
                self.sieve.exclude(np.isnan(values)[column.codes], f"no value in {quoted(name)}")
                yield name, values[column.codes]
        if size := study.trials or study.exposure:
            values = read_numbers(table, size, study, "a number")
            if (bad := (values < 0) | ((values % 1 > 0) & bool(study.trials))).any():
                table.stop(
                    table[size],
                    int(bad.argmax()),
                    f"is not a possible {'number of trials' if study.trials else 'exposure'}",
                    "Correct it.",
                )
            self.sieve.exclude(~(values > 0), f"zero or no value in {quoted(size)}")
            yield size, values

    def _factors(self) -> Iterator[tuple[str, Factor]]:
        s = self.study
        fixed = [name for name in s.fixed if name not in self.covariates]
        for name in dict.fromkeys(
            filter(
                None,
                [
                    s.subject,
                    s.site,
                    *s.group,
                    s.treatment,
                    s.region,
                    *fixed,
                    *(n for pair in self.nested for n in pair),
                ],
            )
        ):
            column = self.table[name]
            self.sieve.exclude(unlabelled(column, s), f"no label in {quoted(name)}")
            yield name, column.factor()

    def _times(self, name: str) -> Times:
        times = read_times(self.table, name, self.study)
        if times.partial is not None:
            self.sieve.exclude(times.partial[times.codes], f"a partial date in {quoted(times.name)}")
        self.sieve.exclude(np.isnan(times.values)[times.codes], f"no time in {quoted(times.name)}")
        if times.study_day:
            self.remarks.append(Remark("study-day", times.name, 0))
        if not times.moments:
            self._sentinel(times.name, times.values, times.codes)
        return times

    def _sentinel(self, name: str, values: Floats, codes: Ints) -> None:
        """Remark on a value such as −99 that lies far outside all the others."""
        for code in (*SENTINELS, "999", "9999"):
            odd = values == float(code)
            rest = values[~odd & np.isfinite(values)] if odd.any() else values[:0]
            if len(rest) > 1 and np.abs(rest - float(code)).min() > 3 * np.ptp(rest):
                rows = self.table.row[odd[codes]]
                self.remarks.append(Remark("missing-code", name, len(rows), tuple(rows[:ROWS_SHOWN].tolist()), (code,)))

    def _points(self) -> tuple[Ints | None, Floats]:
        """Return recorded coordinates with the site of each, leaving out the rows that have no place."""
        if self.study.x and any(re.fullmatch(COORDINATES[axis], squashed(self.study.x)) for axis in ("lon", "lat")):
            self.remarks.append(Remark("degrees", self.study.x, 0))
        site = self.factors[self.study.site] if self.study.site else None
        if site and self.register is not None:
            of_point, points = register_points(self.register, site, self.study)
            lacking = np.bincount(of_point, minlength=site.size) == 0
            if lacking.any():
                rows = tuple(self.table.row[lacking[site.codes]][:ROWS_SHOWN].tolist())
                self.remarks.append(
                    Remark(
                        "unmatched-sites", site.name, int(lacking.sum()), rows, tuple(site.labels[lacking][:ROWS_SHOWN])
                    )
                )
            self.sieve.exclude(lacking[site.codes], "a site without coordinates in the register")
            return of_point, points
        points = read_points(self.table, self.study)
        known = np.isfinite(points).all(axis=1)
        if site:
            site = self._nested(self.factors)[site.name]
            known = np.bincount(site.codes, known)[site.codes] > 0
        self.sieve.exclude(np.asarray(~known), "no coordinates")
        return None, points

    def _nested(self, factors: dict[str, Factor]) -> dict[str, Factor]:
        factors = dict(factors)
        for child, parent in self.nested:
            factors[child] = nest(factors[child], factors[parent])
        return factors

    def _space(self, site: Factor | None) -> tuple[Factor | None, Space | None]:
        if site and self.study.distances:
            return site, given_distances(site, self.study)
        if self.points is None:
            return site, None
        of_point, points = self.points
        if site is None:
            return sites_from_points(points[self.sieve.kept], self.study)
        if of_point is None:
            whole = self._nested(self.factors)[site.name]
            of_point = np.where(np.isfinite(points).all(axis=1), whole.codes, -1)
        else:
            whole = self.factors[site.name]
        used = np.isin(of_point, whole.codes[self.sieve.kept])
        space = locate_sites(
            recode(of_point[used]),
            points[used],
            None if self.register is not None else self.table.count[used],
            self.study,
        )
        if len(space.of_site) != site.size:
            raise InputError(
                "Site labels that restart cannot be matched to a register. Give each site a label of its own."
            )
        return site, space

    def _other_columns(self, records: Ints) -> Iterator[Factor]:
        s, table, kept = self.study, self.table, self.sieve.kept
        roles = [
            s.subject,
            s.site,
            *s.group,
            s.treatment,
            s.outcome,
            s.x,
            s.y,
            s.lon,
            s.lat,
            *(time_columns(table, s.time) if s.time else ()),
        ]
        for column in table.load(i for i, name in enumerate(table.names) if name.strip() and name.strip() not in roles):
            yield Factor(column.name, column.codes[kept][records], column.text)

    def design(self, reading: Reading) -> Design:
        """Return the design of the rows that are left."""
        study, kept = self.study, self.sieve.kept
        row = self.table.row[kept]
        plain = {name: restrict(factor, kept) for name, factor in self.factors.items()}
        factors = self._nested(plain)
        columns: dict[str, Factor | Covariate] = {
            **factors,
            **{name: Covariate(name, v[kept]) for name, v in self.covariates.items()},
        }
        for name in filter(None, (study.treatment, *study.fixed)):
            if isinstance(fixed := columns[name], Factor) and fixed.size > MAX_FIXED_LEVELS:
                raise InputError(
                    f'The fixed factor "{name}" has {fixed.size:,} levels; the limit is {MAX_FIXED_LEVELS}. Give '
                    "it as --group instead."
                )
        site, space = self._space(factors.get(study.site or ""))
        size = study.trials or study.exposure
        design = Design(
            reading=reading,
            row=row,
            count=np.broadcast_to(np.int32(1), len(row)) if self.table.weights is None else self.table.weights[kept],
            subject=factors.get(study.subject or ""),
            site=site,
            named_sites=bool(study.site),
            groups=tuple(factors[name] for name in study.group),
            planned=read_schedule(study, study_days=bool(self.times and self.times.study_day)),
            space=space,
            treatment=factors.get(study.treatment or ""),
            fixed=tuple(columns[name] for name in study.fixed),
            region=factors.get(study.region or ""),
            size=Covariate(size, self.covariates[size][kept]) if size else None,
            other_columns=self._other_columns,
        )
        clock = (
            make_clock(self.times, kept, design.unit.codes, from_first_visit=study.from_first_visit)
            if self.times
            else None
        )
        edges = None
        if site and study.site and (study.adjacency or self.polygons is not None):
            edges, unmatched = read_edges(site, study, self.polygons)
            self.remarks += filter(None, [unmatched])
        for factor in plain.values():
            self.remarks += label_remarks(
                factor,
                row,
                design.count,
                private=not study.identify and factor.name != study.site and bool(study.subject),
            )
        # Where sites are homes, their labels are the subjects' own.
        hidden = design.personal_sites and not study.identify
        remarks = [replace(r, labels=()) if hidden and r.topic != "missing-code" else r for r in self.remarks]
        notes = (
            *self.table.notes,
            *(self.register.notes if self.register is not None else ()),
            *(self.times.notes if self.times else ()),
        )
        reading = replace(
            reading, nested=tuple(self.nested), notes=notes, exclusions=self.sieve.exclusions, remarks=tuple(remarks)
        )
        return replace(design, reading=reading, clock=clock, edges=edges)
