"""Infer roles from names and structure together, and refuse where two readings really differ."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from auditor.arrays import Floats, Ints, combine, determines, levels, recode, spread_out, starts
from auditor.errors import InputError
from auditor.geometry import Locations
from auditor.loader import names
from auditor.loader.numbers import matches, parse_numbers
from auditor.loader.table import Table
from auditor.loader.times import read_times
from auditor.study import Study
from auditor.wording import listed, quoted

# Two columns that correlate this well, as distances or as times within units, say the same thing.
SAME_READING = 0.98
# A column keys the times when this share of rows differ in it or in time.
KEY_SHARE = 0.98
# Unless its rows come in runs, it must also avoid this many clashes that chance would give.
CLASHES_AVOIDED = 5
# With no telling name at all, text columns are groups only if one of them has this many levels.
GROUP_LEVELS = 5
_DATE_SHAPE = r"\d{4}-\d\d-\d\d.*|\d\d?[-/.]\d\d?[-/.]\d{2,4}(?: .*)?|\d\d?[- ]?[A-Za-z]{3}[- ]?\d{2,4}.*"


@dataclass(frozen=True)
class Choice:
    """Columns for some roles, and the reason for them."""

    roles: dict[str, Any]
    reason: str


class Inference:
    """The roles that one table suggests."""

    def __init__(self, table: Table, study: Study) -> None:
        self.table, self.study = table, study
        taken = {
            names.squashed(name)
            for name in (study.roles.outcome, *study.roles.treatment, study.roles.trials, study.roles.exposure)
            if name
        }
        self.names = [
            n.strip() for n in table.names if n.strip() and len(table.find(n)) == 1 and names.squashed(n) not in taken
        ]
        table.load(table.position(name) for name in self.names)
        self.chosen: list[Choice] = []

    def _codes(self, name: str) -> Ints:
        return self.table[name].codes

    def _is_label(self, name: str) -> bool:
        """Say whether a column holds labels or whole numbers, and so no measurements."""
        column = self.table[name]
        if column.values.dtype.kind == "f":
            return not bool((column.values.dropna().to_numpy(dtype=float) % 1).any())
        return (
            column.values.dtype.kind not in "Mm" and matches(column.text[:1000], r"-?\d*[.,]\d*[1-9]\d*").mean() < 0.2
        )

    def _named(self, nouns: list[str]) -> list[str]:
        ranked = {
            n: rank for n in self.names if (rank := names.naming_rank(n, nouns)) is not None and self._is_label(n)
        }
        return sorted(ranked, key=ranked.__getitem__)

    def _undecided(self, role: str, options: Sequence[dict[str, Any]]) -> NoReturn:
        settled = {key: value for choice in self.chosen for key, value in choice.roles.items()}
        commands = [
            shlex.join(
                [
                    "auditor",
                    "report",
                    self.study.source.table or "TABLE",
                    *(part for k, v in (settled | roles).items() for part in (f"--{k}", v)),
                ]
            )
            for roles in options
        ]
        raise InputError(
            f"{self.table.source} can be read with more than one {role}. Run one of:\n  " + "\n  ".join(commands)
        )

    @cached_property
    def _times(self) -> dict[str, float]:
        """The columns that might index time, ranked."""
        ranked = {}
        for name in self.names:
            column = self.table[name]
            sample = column.take(spread_out(len(column.codes), 200)).text
            dated = (
                column.values.dtype.kind == "M"
                or column.on_calendar
                or matches(sample[sample != ""], _DATE_SHAPE).sum() > len(sample) / 2
            )
            rank = 0 if dated and names.could_index(name) else names.time_rank(name)
            if rank is not None and len(column.values) > 1:
                ranked[name] = rank - 0.5 * dated
        by_word = {names.squashed(name): name for name in self.names}
        clocks = [n for n in ranked if self._is_time_of_day(n)]
        if len(clocks) == 1 and len(dates := [n for n in ranked if ranked[n] < 0 and n not in clocks]) == 1:
            return {n: r for n, r in ranked.items() if n not in clocks + dates} | {f"{dates[0]},{clocks[0]}": -0.5}
        split = [by_word[word] for word in ("year", "month", "day") if word in by_word]
        if (
            split[:2] == [by_word.get("year"), by_word.get("month")]
            and len(self.table[split[1]].values) <= 13
            and self._years(split[0])
        ):
            if len(split) == 3 and len(clocks) == 1:
                split += clocks
            return {n: r for n, r in ranked.items() if n not in split} | {",".join(split): -0.25}
        return ranked

    def _is_time_of_day(self, name: str) -> bool:
        hours = names.squashed(name) in ("hour", "hr", "hourofday")
        pattern = r"[01]?\d|2[0-4]|NA|" if hours else r"\d\d?:\d\d(?::\d\d)?|"
        return bool(matches(self.table[name].text[:200], pattern).all())

    def _years(self, name: str) -> bool:
        return bool(matches(self.table[name].text, r"[12]\d{3}(?:\.0)?|NA|").all())

    def _time_codes(self, time: str) -> Ints:
        return self._codes(time) if time in self.names else combine(*map(self._codes, time.split(",")))

    def units(self) -> Ints | None:
        """Choose the subject and the site. Return the unit's codes, if units repeat."""
        rows = len(self.table)
        sites = [n for n in self._named(names.SITE_WORDS) if levels(self._codes(n)) > 1]
        subjects = self._named(names.SUBJECT_WORDS)
        generic = [n for n in self.names if names.squashed(n) == "id" and levels(self._codes(n)) < rows]
        repeating = [n for n in subjects + generic if levels(self._codes(n)) < rows]
        if subjects := repeating or subjects:
            first = self._codes(subjects[0])
            rivals = [n for n in subjects[1:] if not determines(first, self._codes(n))]
            if rivals:
                self._undecided("subject", [{"subject": n} for n in (subjects[0], *rivals)])
            self.chosen.append(Choice({"subject": subjects[0]}, f"{quoted(subjects[0])} is the subject, by its name."))
        elif (key := self._key(sites)) is not None:
            subjects = [key]
            self.chosen.append(
                Choice({"subject": key}, f"{quoted(key)} is the subject: with the time, it identifies a row.")
            )
        if sites:
            # The finest of a hierarchy is the site; labels that restart are no finer than their parent.
            top = self._codes(sites[0])
            sites.sort(key=lambda n: -levels(self._codes(n)) * determines(self._codes(n), top))
            self.chosen.append(Choice({"site": sites[0]}, f"{quoted(sites[0])} is the site, by its name."))
        units = [self._codes(n) for n in (*subjects[:1], *sites[:1])]
        return next((codes for codes in units if levels(codes) < rows), None)

    def _key(self, sites: list[str]) -> str | None:
        """Find the coarsest column of labels that keys the times, unless a site already does."""
        rows = len(self.table)
        coordinates = [
            n for n in self.names if any(re.fullmatch(p, names.squashed(n)) for p in names.COORDINATES.values())
        ]
        for time in sorted(self._times, key=self._times.__getitem__):
            at = self._time_codes(time)
            if levels(at) == rows or names.squashed(time) == "age":
                continue
            keys = [
                n
                for n in self.names
                if n not in self._times
                and n not in coordinates
                and 1 < levels(self._codes(n)) <= rows / 1.5
                and self._is_label(n)
                if _keys(self._codes(n), at)
            ]
            if set(keys) & set(sites):
                return None
            if keys:
                return min(keys, key=lambda n: levels(self._codes(n)))
        return None

    def time(self, unit: Ints | None) -> None:
        """Choose the time."""
        options = dict(self._times)
        if unit is not None:
            varying = {n: rank for n, rank in options.items() if not determines(unit, self._time_codes(n))}
            subject = any("subject" in choice.roles for choice in self.chosen)
            options = varying or ({} if subject else options)
        located = any(re.fullmatch(p, names.squashed(n)) for n in self.names for p in names.COORDINATES.values())
        if unit is None and not located:
            # With nothing to follow, a number that many rows share is more likely a survival time than one series.
            options = {n: r for n, r in options.items() if r < 0 or levels(self._time_codes(n)) > len(self.table) / 2}
        if unit is None or not options:
            options = {n: rank for n, rank in options.items() if rank <= 0}
        if unit is not None and (visit := next((n for n, rank in options.items() if rank == 2), None)):
            # A column that does not rise with the visit number measures something; it does not say when.
            astray = [n for n, rank in options.items() if 0 <= rank != 2 and not self._rises(visit, n, unit)]
            if named := [n for n in astray if names.squashed(n) in ("t", "time", "day", "week", "month", "year")]:
                self._undecided("time column", [{"time": n} for n in (visit, *named)])
            options = {n: rank for n, rank in options.items() if n not in astray}
        if not options:
            return
        best = np.ceil(min(options.values()))
        first, *others = sorted(
            (n for n in options if np.ceil(options[n]) == best),
            key=lambda n: (options[n], -levels(self._time_codes(n))),
        )
        if rivals := [n for n in others if not self._same_times(first, n, unit)]:
            self._undecided("time column", [{"time": n} for n in (first, *rivals)])
        reason = f"{quoted(first)} is the time, by its {'dates' if options[first] < 0 else 'name'}"
        reason += (
            ", and it changes within units"
            if unit is not None and not determines(unit, self._time_codes(first))
            else ""
        )
        reason += f"; {listed(map(quoted, others))} would say the same" if others else ""
        self.chosen.append(Choice({"time": first}, f"{reason}."))

    def _both(self, first: str, other: str) -> Floats | None:
        try:
            return np.array([(t := read_times(self.table, n, self.study)).values[t.codes] for n in (first, other)])
        except InputError:
            return None

    def _rises(self, visit: str, other: str, unit: Ints) -> bool:
        if (both := self._both(visit, other)) is None:
            return True
        order = np.lexsort((both[0], unit))
        by_visit, by_other = np.diff(both[:, order])
        steps = by_other[(np.diff(unit[order]) == 0) & (by_visit > 0) & np.isfinite(by_other)]
        return bool((steps >= 0).sum() >= 0.9 * len(steps))

    def _same_times(self, first: str, other: str, unit: Ints | None) -> bool:
        if determines(self._time_codes(first), self._time_codes(other)):
            return True
        if (both := self._both(first, other)) is None:
            return False
        known = np.isfinite(both).all(axis=0)
        within = np.zeros(known.sum(), dtype=np.int32) if unit is None else recode(unit[known])
        a, b = (row - (np.bincount(within, row) / np.bincount(within))[within] for row in both[:, known])
        return _agree(a, b)

    def _pair(self, first: str, second: str, unit: Ints | None) -> tuple[dict[str, Any], Floats] | None:
        found = [
            [n for n in self.names if re.fullmatch(names.COORDINATES[role], names.squashed(n))]
            for role in (first, second)
        ]
        if not all(found):
            return None
        columns = [self.table[options[0]] for options in found]
        parsed = [parse_numbers(self.table, column, self.study) for column in columns]
        if any(bad.mean() > 0.5 for _, bad in parsed):
            return None
        points = np.column_stack([values[column.codes] for column, (values, _) in zip(columns, parsed, strict=True)])
        # A bare x and y may be a covariate and a response, which do not stay put within a unit.
        if names.squashed(columns[1].name) == "y" and (len(columns[1].values) < 3 or not _stays_put(points, unit)):
            return None
        return {first: columns[0].name, second: columns[1].name}, points

    def coordinates(self, unit: Ints | None = None) -> None:
        """Choose the coordinates, preferring longitude and latitude, whose unit is known."""
        degrees, plane = self._pair("lon", "lat", unit), self._pair("x", "y", unit)
        also = ""
        if degrees and plane:
            known = np.flatnonzero(np.isfinite(degrees[1] + plane[1]).all(axis=1))
            a, b = (
                known[i]
                for i in np.random.default_rng(0).integers(max(len(known), 1), size=(2, min(len(known), 1) * 2000))
            )
            apart = Locations(degrees[1], geographic=True).distance(a, b), Locations(plane[1]).distance(a, b)
            if not _agree(*(d.argsort().argsort() - len(d) / 2 for d in apart)):
                self._undecided("pair of coordinates", [degrees[0], plane[0]])
            also = f"; {listed(map(quoted, plane[0].values()))} give the same places"
        if found := degrees or plane:
            kind = "longitude and latitude" if degrees else "projected coordinates"
            self.chosen.append(
                Choice(found[0], f"{listed(map(quoted, found[0].values()))} are {kind}, by their names{also}.")
            )

    def _groups(self) -> None:
        used = [value for choice in self.chosen for value in choice.roles.values()]
        named = self._named(names.GROUP_WORDS + names.SITE_WORDS)
        if not used:
            named += [n for n in self.names if not matches(self.table[n].text[:1000], r"[-+\d.,eE]*|NA").all()]
        groups = [
            n for n in dict.fromkeys(named) if n not in used and 1 < levels(self._codes(n)) <= len(self.table) / 2
        ]
        if groups and (used or max(levels(self._codes(n)) for n in groups) >= GROUP_LEVELS):
            self.chosen.append(
                Choice(
                    {"group": tuple(groups)}, f"Rows are grouped by {listed(map(quoted, groups))}, whose labels repeat."
                )
            )

    def everything(self) -> None:
        """Choose every role."""
        unit = self.units()
        self.time(unit)
        if not (self.study.roles.x or self.study.roles.lon or self.study.source.sites):
            self.coordinates(unit)
        self._groups()

    def study_with_roles(self) -> Study:
        """Return the study with the chosen roles, and note the reasons."""
        self.table.notes.extend(choice.reason for choice in self.chosen)
        return self.study.with_options(
            **{role: column for choice in self.chosen for role, column in choice.roles.items()}
        )


def _keys(labels: Ints, time: Ints) -> bool:
    """Say whether labels and time identify a row, and by more than luck."""
    rows = len(labels)
    if levels(combine(labels, time)) < KEY_SHARE * rows:
        return False
    same_label, same_time = (float(n @ (n - 1.0)) / 2 for n in (np.bincount(labels), np.bincount(time)))
    clashes_by_chance = same_label * same_time / (rows * (rows - 1) / 2)
    in_runs = int(starts(labels).sum()) == levels(labels)
    return in_runs or clashes_by_chance >= CLASHES_AVOIDED + (1 - KEY_SHARE) * rows


def _agree(a: Floats, b: Floats) -> bool:
    return bool(a @ b >= SAME_READING * np.sqrt((a @ a) * (b @ b)))


def _stays_put(points: Floats, unit: Ints | None) -> bool:
    known = np.isfinite(points).all(axis=1)
    if unit is None or not known.any():
        return True
    within, y = recode(unit[known]), points[known, 1]
    scatter = y - (np.bincount(within, y) / np.bincount(within))[within]
    return bool(np.median(np.abs(scatter)) <= 0.02 * y.std())


def infer_roles(table: Table, study: Study) -> Study:
    """Return the study with the roles that the table suggests."""
    inference = Inference(table, study)
    inference.everything()
    if not (inference.chosen or study.has_roles):
        raise InputError(
            f"Cannot tell who, where or when from the columns of {table.source}: {listed(inference.names, 15)}.\n"
            "Name them with --subject, --site, --time, --x and --y, or --group. For one column per visit, use --wide."
        )
    return inference.study_with_roles()


def clear_roles(table: Table, study: Study) -> Study:
    """Return the study with the subject, site, time and coordinates that leave no doubt, and no groups."""
    inference, unit = Inference(table, study), None
    with suppress(InputError):
        unit = inference.units()
    with suppress(InputError):
        inference.time(unit)
    if not (study.roles.x or study.roles.lon or study.source.sites):
        with suppress(InputError):
            inference.coordinates(unit)
    return inference.study_with_roles()
