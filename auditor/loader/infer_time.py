"""Which column says when."""

import re
from functools import cached_property

import numpy as np

from auditor.arrays import Floats, Ints, combine, determines, levels, recode
from auditor.errors import InputError
from auditor.loader import names
from auditor.loader.labels import read_label
from auditor.loader.numbers import matches
from auditor.loader.profiles import Profile
from auditor.loader.structure import Structure
from auditor.loader.table import Table
from auditor.loader.times import is_on_two_scales, read_times
from auditor.study import Study

# Two columns that correlate this well, as distances or as times within units, say the same thing.
SAME_READING = 0.98
# A column whose name only hints at time must tell this share of a unit's rows apart.
_ROWS_TOLD_APART = 0.9
_SURVIVAL = r"status|event|cens\w*|death|dead|died|delta|fail\w*|relapse"


class Undecided(Exception):
    """Several columns could have a role; the arguments are their names."""


def agree(a: Floats, b: Floats) -> bool:
    """Say whether two centred readings say the same thing."""
    return bool(a @ b >= SAME_READING * np.sqrt((a @ a) * (b @ b)))


class TimeColumns:
    """The columns of one table that might index time."""

    def __init__(self, table: Table, study: Study, structure: Structure) -> None:
        self.table, self.study, self.structure, self.names = table, study, structure, structure.free

    @cached_property
    def ranked(self) -> dict[str, float]:
        """Each with its rank: below zero for dates, 0 for elapsed times, and more where the name is less sure."""
        ranked: dict[str, float] = {}
        for name, one in self.names.items():
            dated = one.levels > 1 and one.values == "date"
            spelt = one.levels > 1 and (dated or one.holds_times) and names.could_index(name)
            rank = names.time_rank(name)
            if spelt and (dated or rank is None):
                rank = 0
            if rank is not None and one.levels > 1:
                ranked[name] = rank - 0.5 * dated
        by_word = {names.squashed(name): name for name in self.names}
        clocks = [n for n in ranked if self._is_time_of_day(n) and self.names[n].blanks < len(self.table) / 10]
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

    def codes(self, time: str) -> Ints:
        """Return the codes of a time, which may be split over columns."""
        parts = [time] if time in self.names else time.split(",")
        return self.names[time].codes if len(parts) == 1 else combine(*(self.names[part].codes for part in parts))

    def choose(self, unit: Ints | None, *, of_subjects: bool) -> tuple[str, list[str]] | None:
        """Return the time, and any columns that would say the same."""
        options = self._supported(unit, of_subjects=of_subjects)
        if unit is not None and (visit := next((n for n, rank in options.items() if rank == 2), None)):
            # A column that does not rise with the visit number measures something; it does not say when.
            astray = [n for n, rank in options.items() if 0 <= rank != 2 and not self._rises(visit, n, unit)]
            if counted := [n for n in astray if self._counts_within(visit, n, unit)]:
                return f"{counted[0]},{visit}", []
            if named := [n for n in astray if names.squashed(n) in ("t", "time", "day", "week", "month", "year")]:
                raise Undecided(visit, *named)
            options = {n: rank for n, rank in options.items() if n not in astray}
        if not options:
            return None
        best = np.ceil(min(options.values()))
        first, *others = sorted(
            (n for n in options if np.ceil(options[n]) == best),
            key=lambda n: (options[n], self.names[n].blanks if n in self.names else 0, -levels(self.codes(n))),
        )
        if rivals := [n for n in others if not self._same_times(first, n, unit)]:
            if best >= 1:
                return None
            raise Undecided(first, *rivals)
        if unit is not None and best == 0:
            counters = [n for n, rank in options.items() if rank == 2 and self._counts_within(n, first, unit)]
            return (f"{first},{counters[0]}", []) if counters else (first, others)
        return first, others

    def choose_shared(self, groups: Ints) -> tuple[str, list[str]] | None:
        """Return the one plainly named time that rows share and that changes within some groups, if there is one."""
        plain = [name for name, rank in self._supported(groups, of_subjects=True).items() if rank == 0]
        return (plain[0], []) if len(plain) == 1 and self._is_shared(plain[0]) else None

    def _supported(self, unit: Ints | None, *, of_subjects: bool) -> dict[str, float]:
        """Return the candidates that change within units or, with no unit, that make a series or a survey's dates."""
        ranked = {name: rank for name, rank in self.ranked.items() if self._is_readable(name, rank)}
        if unit is None:
            located = sum(map(names.names_a_coordinate, self.names)) > 1
            return {
                n: rank for n, rank in ranked.items() if rank < 0 or (rank == 0 and (located or self._is_series(n)))
            }
        varying = {n: rank for n, rank in ranked.items() if not determines(unit, self.codes(n))}
        if varying := {n: rank for n, rank in varying.items() if rank < 0 or self._indexes(n, rank, unit)}:
            return varying
        return {} if of_subjects else {n: rank for n, rank in ranked.items() if rank <= 0 and self._is_shared(n)}

    def _is_readable(self, name: str, rank: float) -> bool:
        """Say whether a column holds numbers or times. One with some such labels stays, to be refused by name."""
        one = self.names.get(name)
        if one is None or one.values != "text" or one.holds_times:
            return not (one and one.is_yes_or_no and rank not in (0, 2))
        try:
            read_times(self.table, name, self.study)
        except InputError:
            return any(read_label(text) for text in one.sample)
        return True

    def _is_shared(self, name: str) -> bool:
        one = self.names.get(name)
        return (
            one is None
            or one.values == "date"
            or one.holds_years
            or self._is_repeated_evenly(one)
            or one.levels <= len(self.table) / 10
        )

    def _is_repeated_evenly(self, one: Profile) -> bool:
        return one.is_even and len(self.table) >= 3 * one.levels

    def _indexes(self, name: str, rank: float, unit: Ints) -> bool:
        """Say whether a column orders a unit's rows, or is a few times that they share, and is no measurement."""
        one = self.names.get(name)
        if one is None or (rank in (0, 2) and self._is_shared(name)):
            return True
        if levels(combine(unit, one.codes)) < _ROWS_TOLD_APART * len(unit) and rank not in (0, 2):
            return False
        if one.values == "text" or self._is_repeated_evenly(one):
            return True
        order = np.argsort(unit, kind="stable")
        steps = np.diff(one.numbers[one.codes[order]])[np.diff(unit[order]) == 0]
        in_order = max((steps >= 0).sum(), (steps <= 0).sum()) >= _ROWS_TOLD_APART * np.isfinite(steps).sum()
        # Rows that are shuffled cannot show the order, so a plain name is then believed.
        shuffled = np.count_nonzero(np.diff(unit)) > 3 * levels(unit)
        return bool(in_order or (shuffled and rank in (0, 2) and len(unit) <= 500 * levels(unit)))

    def _is_series(self, name: str) -> bool:
        """Say whether a column's values are one after another, as those of a survival time or a duration are not."""
        one = self.names.get(name)
        if one is None or one.values == "text":
            return levels(self.codes(name)) > len(self.table) / 2
        distinct = np.unique(one.numbers[np.isfinite(one.numbers)])
        if len(distinct) <= max(len(self.table) / 2, 2):
            return False
        gaps = np.diff(distinct)
        if len(distinct) >= 0.9 * len(self.table) and np.isclose(gaps, np.median(gaps), rtol=0.05).mean() >= 0.8:
            return True
        survival = any(re.fullmatch(_SURVIVAL, word) for other in self.names for word in names.words(other))
        return not survival and not (np.diff(one.numbers[one.codes]) < 0).any()

    def _counts_within(self, inner: str, outer: str, unit: Ints) -> bool:
        """Say whether a visit number starts again at each value of a coarser time, and with it tells rows apart."""
        if outer not in self.names or not is_on_two_scales(self.table, [outer, inner]):
            return False
        alone = [levels(combine(unit, self.codes(name))) for name in (inner, outer)]
        together = levels(combine(unit, self.codes(outer), self.codes(inner)))
        return 1.5 * max(alone) <= together >= _ROWS_TOLD_APART * len(unit)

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
        if determines(self.codes(first), self.codes(other)):
            return True
        if (both := self._both(first, other)) is None:
            return False
        known = np.isfinite(both).all(axis=0)
        within = np.zeros(known.sum(), dtype=np.int32) if unit is None else recode(unit[known])
        a, b = (row - (np.bincount(within, row) / np.bincount(within))[within] for row in both[:, known])
        return agree(a, b)
