"""Assemble a design from a table whose roles are known."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditor.arrays import Floats, Ints, Mask, determines, recode, representatives
from auditor.design import FEWEST_LEVELS, ROWS_SHOWN, Clock, Covariate, Design, Factor, Reading, Remark, Space
from auditor.errors import InputError, OptionError
from auditor.loader.binding import Binding
from auditor.loader.clock import make_clock, read_schedule
from auditor.loader.factors import (
    SENTINELS,
    assigned_units,
    crossing,
    grouping_columns,
    label_remarks,
    nest,
    nestings,
    partly_grouped,
    restrict,
    unlabelled,
)
from auditor.loader.names import COORDINATES, squashed
from auditor.loader.neighbours import read_edges
from auditor.loader.numbers import absent, read_numbers
from auditor.loader.places import given_distances, locate_sites, read_points, register_points, sites_from_points
from auditor.loader.rows import RowFilter
from auditor.loader.table import Table
from auditor.loader.times import Times, read_times, time_columns
from auditor.loader.variables import covariate, identifies_by_text, numbers_in, ordered_factor
from auditor.model import expressions
from auditor.model.expressions import columns_in, r_text
from auditor.model.functions import evaluate
from auditor.study import Study
from auditor.wording import quoted

MAX_FIXED_LEVELS = 200


class Builder:
    """Reads each role in turn, leaving out the rows that lack it."""

    def __init__(
        self, row_filter: RowFilter, study: Study, binding: Binding, register: Table | None, polygons: Table | None
    ) -> None:
        if study.roles.outcome:
            for name in (
                [one.name for one in columns_in(binding.stated.response)]
                if binding.stated.response
                else [study.roles.outcome]
            ):
                column = row_filter.table[name]
                row_filter.exclude(absent(column, study)[column.codes], f"no value in {quoted(name)}")
        self.row_filter = row_filter.narrowed()
        self.table, self.study, self.binding = self.row_filter.table, study, binding
        self.register, self.polygons = register, polygons
        self.remarks: list[Remark] = []
        self.nested = nestings(self.table, study)
        self.groupings = {name: grouping_columns(self.table, name) for name in study.roles.group} | binding.groupings
        self.covariates = dict(self._covariates())
        self.size = self._size()
        self.factors = dict(self._factors())
        self.times = self._times(study.roles.time) if study.roles.time else None
        self.points = self._points() if study.roles.x or study.roles.lon else None

    def _identifiers(self) -> list[str]:
        """Return the columns that are read as labels, whatever else they are read as."""
        roles = self.study.roles
        grouped = (name for columns in (*self.groupings.values(), *self.nested) for name in columns)
        return [name for name in (roles.subject, roles.site, *grouped, *roles.treatment, roles.region) if name]

    def _variables(self) -> list[str]:
        """Return the columns that a formula may use, apart from the time."""
        roles, parents = self.study.roles, dict(self.nested)
        names = [*roles.treatment, *roles.fixed]
        # A grouping with few levels may become a fixed effect.
        blocks = (name for name in (roles.subject, roles.site, *roles.group) if name and self.table.find(name))
        names += [name for name in blocks if len(self.table[name].text) <= FEWEST_LEVELS]
        for name in names:
            names += [parents[name]] if name in parents else []
        return [name for name in dict.fromkeys([*names, *self.binding.variables]) if name != roles.time]

    def _covariates(self) -> Iterator[tuple[str, Covariate]]:
        for name in self._variables():
            column = self.table[name]
            values = numbers_in(self.table, column, self.study, despite_labels=name in self.binding.numbers)
            if values is not None and not (name in self._identifiers() and identifies_by_text(column, values)):
                if name not in self._identifiers():
                    self.row_filter.exclude(np.isnan(values)[column.codes], f"no value in {quoted(name)}")
                yield name, covariate(column, values)

    def _size(self) -> Covariate | None:
        """Return the trials or the exposure of each row."""
        study, table, expression = self.study, self.table, self.binding.size
        if name := study.roles.trials or study.roles.exposure:
            expression = expressions.Column(name)
        if expression is None:
            return None
        values = evaluate(expression, lambda column: read_numbers(table, column.name, study, "a number"), {})
        columns = columns_in(expression)
        if isinstance(expression, expressions.Constant) and isinstance(expression.value, float):
            if expression.value < 1 or expression.value % 1:
                raise InputError(f"{r_text(expression)} is not a possible number of trials.")
            return Covariate("number of trials", np.zeros(len(table), dtype=np.int32), np.array([expression.value]))
        if not columns or np.shape(values) != (len(table),):
            raise InputError(f"{r_text(expression)} is not one number for each row.")
        binary, name = study.analysis.family == "binary", name or r_text(expression)
        if (bad := (values < 0) | np.isinf(values) | (binary & (np.nan_to_num(values) % 1 > 0))).any():
            fault = f"is not a possible {'number of trials' if binary else 'exposure'}"
            table.stop(table[columns[0].name], int(bad.argmax()), fault, "Correct it.")
        self.row_filter.exclude(~(values > 0), f"zero or no value in {quoted(name)}")
        return Covariate(name, np.arange(len(values)), values)

    def _factors(self) -> Iterator[tuple[str, Factor]]:
        labelled = [name for name in self._variables() if name not in self.covariates]
        for name in dict.fromkeys([*self._identifiers(), *labelled]):
            column = self.table[name]
            blank, factor = unlabelled(column, self.study), column.factor()
            if name in self.study.roles.group and blank.any() and (partly := self._partly_grouped(factor, blank)):
                factor, blank = partly, blank & ~partly.labels.str.startswith("(none ")[partly.codes]
            self.row_filter.exclude(blank, f"no label in {quoted(name)}")
            yield name, factor

    def _partly_grouped(self, group: Factor, blank: Mask) -> Factor | None:
        """Return a grouping as one that some arm lacks, such as therapists in a trial with untreated controls."""
        roles, table = self.study.roles, self.table
        unit = table[roles.subject].factor().codes if roles.subject else np.arange(len(table))
        arms = (table[name].factor() for name in roles.treatment or self.binding.variables if table.find(name))
        found = (partly_grouped(group, blank, arm, unit) for arm in arms if arm.size < FEWEST_LEVELS or roles.treatment)
        return next(filter(None, found), None)

    def _times(self, name: str) -> Times:
        times = read_times(self.table, name, self.study)
        if times.partial is not None:
            self.row_filter.exclude(times.partial[times.codes], f"a partial date in {quoted(times.name)}")
        self.row_filter.exclude(np.isnan(times.values)[times.codes], f"no time in {quoted(times.name)}")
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
        if self.study.roles.x and any(
            re.fullmatch(COORDINATES[axis], squashed(self.study.roles.x)) for axis in ("lon", "lat")
        ):
            self.remarks.append(Remark("degrees", self.study.roles.x, 0))
        site = self.factors[self.study.roles.site] if self.study.roles.site else None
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
            self.row_filter.exclude(lacking[site.codes], "a site without coordinates in the register")
            return of_point, points
        points = read_points(self.table, self.study)
        known = np.isfinite(points).all(axis=1)
        if site:
            site = self._nested(self.factors)[site.name]
            known = np.bincount(site.codes, known)[site.codes] > 0
        self.row_filter.exclude(np.asarray(~known), "no coordinates")
        return None, points

    def _nested(self, factors: dict[str, Factor]) -> dict[str, Factor]:
        factors = dict(factors)
        for child, parent in self.nested:
            factors[child] = nest(factors[child], factors[parent])
        return factors

    def _space(self, site: Factor | None) -> tuple[Factor | None, Space | None]:
        if site and self.study.source.distances:
            return site, given_distances(site, self.study)
        if self.points is None:
            return site, None
        of_point, points = self.points
        if site is None:
            return sites_from_points(points[self.row_filter.kept], self.study)
        if of_point is None:
            whole = self._nested(self.factors)[site.name]
            of_point = np.where(np.isfinite(points).all(axis=1), whole.codes, -1)
        else:
            whole = self.factors[site.name]
        used = np.isin(of_point, whole.codes[self.row_filter.kept])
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
        roles, table, kept = self.study.roles, self.table, self.row_filter.kept
        used = [roles.subject, roles.site, *roles.group, *roles.treatment, roles.outcome]
        used += [roles.x, roles.y, roles.lon, roles.lat, *(time_columns(table, roles.time) if roles.time else ())]
        for column in table.load(i for i, name in enumerate(table.names) if name.strip() and name.strip() not in used):
            yield Factor(column.name, column.codes[kept][records], column.text)

    def _formula_columns(self, plain: dict[str, Factor], clock: Clock | None) -> dict[str, Factor | Covariate]:
        kept, variables = self.row_filter.kept, dict[str, Factor | Covariate]()
        for name in self._variables():
            if numbers := self.covariates.get(name):
                variables[name] = replace(numbers, codes=numbers.codes[kept])
            else:
                variables[name] = ordered_factor(self.table[name], plain[name])
        for name in (*self.study.roles.treatment, *self.study.roles.fixed):
            if name in plain and plain[name].size > MAX_FIXED_LEVELS:
                raise InputError(
                    f'The fixed factor "{name}" has {plain[name].size:,} levels; the limit is {MAX_FIXED_LEVELS}. Give '
                    "it as --group instead."
                )
        return variables | ({clock.name: self._time_as_it_stands(clock)} if clock else {})

    def _time_as_it_stands(self, clock: Clock) -> Factor | Covariate:
        """Return the time as a formula sees it: its own numbers or labels, or for dates the time since the first."""
        assert self.times is not None
        kept = self.row_filter.kept
        if self.times.moments or self.times.on_calendar or not self.table.find(clock.name):
            return Covariate(clock.name, clock.codes, clock.values)
        column = self.table[clock.name]
        values = numbers_in(self.table, column, self.study, despite_labels=clock.name in self.binding.numbers)
        if values is not None:
            numbers = covariate(column, values)
            return Covariate(clock.name, numbers.codes[kept], numbers.distinct)
        labels = restrict(column.factor(), kept)
        order = np.argsort(self.times.values[self.times.codes[kept]][representatives(labels.codes)], kind="stable")
        return Factor(clock.name, np.argsort(order)[labels.codes], labels.labels[order], ordered=True)

    def design(self, reading: Reading) -> Design:
        """Return the design of the rows that are left."""
        study, roles, kept = self.study, self.study.roles, self.row_filter.kept
        row = self.table.row[kept]
        plain = {name: restrict(factor, kept) for name, factor in self.factors.items()}
        factors = self._nested(plain)
        groupings = {name: crossing([factors[one] for one in columns]) for name, columns in self.groupings.items()}
        site, space = self._space(factors.get(roles.site or ""))
        design = Design(
            reading=reading,
            row=row,
            count=np.broadcast_to(np.int32(1), len(row)) if self.table.weights is None else self.table.weights[kept],
            subject=factors.get(roles.subject or ""),
            site=site,
            named_sites=bool(roles.site),
            groups=tuple(groupings[name] for name in roles.group),
            planned=read_schedule(study, study_days=bool(self.times and self.times.study_day)),
            space=space,
            treatments=tuple(factors[name] for name in roles.treatment),
            assigned=self._assigned(factors | groupings),
            groupings=groupings,
            stated=self.binding.stated,
            region=factors.get(roles.region or ""),
            size=self.size and replace(self.size, codes=self.size.codes[kept]),
            other_columns=self._other_columns,
        )
        clock, edges = None, None
        if self.times:
            clock = make_clock(self.times, kept, design.unit.codes, from_first_visit=study.source.from_first_visit)
        if site and roles.site and (study.source.adjacency or self.polygons is not None):
            edges, unmatched = read_edges(site, study, self.polygons)
            self.remarks += filter(None, [unmatched])
        variables = self._formula_columns(plain, clock)
        return replace(design, reading=self._reading(design, plain), clock=clock, edges=edges, variables=variables)

    def _assigned(self, factors: dict[str, Factor]) -> dict[str, str | None]:
        units = assigned_units(self.table, self.study)
        for treatment, unit in units.items():
            if unit and not determines(factors[unit].codes, factors[treatment].codes):
                raise OptionError(
                    f'"{treatment}" changes within a level of "{unit}", so it was not given to those. If their labels '
                    f"restart, name the parent too, as in --assigned {treatment}=PARENT:{unit}."
                )
        return units

    def _reading(self, design: Design, plain: dict[str, Factor]) -> Reading:
        roles, identify, remarks = self.study.roles, self.study.report.identify, list(self.remarks)
        for factor in plain.values():
            # Without a subject role, any grouping of a stated model may be the subjects.
            may_be_subjects = bool(roles.subject) or factor.name in self.binding.groupings
            private = not identify and factor.name != roles.site and may_be_subjects
            remarks += label_remarks(factor, design.row, design.count, private=private)
        if design.personal_sites and not identify:
            # Where sites are homes, their labels are the subjects' own.
            remarks = [one if one.topic == "missing-code" else replace(one, labels=()) for one in remarks]
        notes = (
            *self.table.notes,
            *(self.register.notes if self.register is not None else ()),
            *(self.times.notes if self.times else ()),
        )
        exclusions = self.row_filter.exclusions
        return replace(
            design.reading, nested=tuple(self.nested), notes=notes, exclusions=exclusions, remarks=tuple(remarks)
        )
