"""Which columns label groups of rows. A name proposes that; only the table's structure shows it."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from auditor.arrays import Ints, centred_ranks, combine, determines, distinct_pairs, levels, representatives, spread_out
from auditor.design import FEWEST_LEVELS
from auditor.loader import names
from auditor.loader.profiles import REPEATS, Profile, profiles_of
from auditor.loader.table import Table

# Labels in words are more likely units than the levels of a factor from this many.
MANY_LABELS = 10
# One column is constant within another by more than luck if chance would give that less often than exp(−this).
SURPRISE = 12.0
# A column keys the times when this share of rows differ in it or in time.
KEY_SHARE = 0.98
# Unless its rows come in runs, it must also avoid this many clashes that chance would give.
CLASHES_AVOIDED = 5
_PAIRS_COMPARED, _COLUMNS_COMPARED, _MOST_GROUPINGS = 400, 60, 12


class Structure:
    """The columns of one table, apart from those that are known to be something else."""

    def __init__(self, table: Table, taken: Iterable[str | None] = ()) -> None:
        self.rows, self.all = len(table), profiles_of(table)
        left_out = {names.squashed(name) for name in taken if name}
        self.free = {name: one for name, one in self.all.items() if names.squashed(name) not in left_out}

    def could_label(self, one: Profile) -> bool:
        """Say whether nothing rules a column out as labels of units."""
        if one.levels < 2 or one.values in ("decimal", "date") or one.holds_times:
            return False
        if _is_named(one):
            return not (one.is_yes_or_no and not (one.is_contiguous and one.values == "whole"))
        timed = names.time_rank(one.name) is not None or not names.could_index(one.name)
        return not (timed or names.names_a_treatment(one.name) or names.names_a_coordinate(one.name))

    @cached_property
    def _labels(self) -> list[Profile]:
        return [one for one in self.free.values() if one.repeats and self.could_label(one)]

    @cached_property
    def groupings(self) -> list[Profile]:
        """The columns that surely label groups, finest first. Of several that group alike, the first stands."""
        sure: list[Profile] = []
        for one in sorted(self._labels, key=lambda one: (-one.levels, not _is_named(one))):
            finer = [other for other in sure if determines(other.codes, one.codes)]
            twin = any(other.levels == one.levels for other in finer)
            if not twin and len(sure) < _MOST_GROUPINGS and self._is_grouping(one, describes_others=bool(finer)):
                sure.append(one)
        return sure

    def _is_grouping(self, one: Profile, *, describes_others: bool) -> bool:
        """Judge a column. One that is constant within finer groups may only describe them, so it needs more."""
        if names.names_a_unit(one.name):
            return self.supports_name(one)
        if (
            names.names_a_key(one.name)
            and (one.levels >= FEWEST_LEVELS or one.is_contiguous or one.is_balanced)
            and self.supports_name(one)
        ):
            return True
        if one.levels < FEWEST_LEVELS or not (one.is_in_runs or one.is_even or self.holds_others(one)):
            return False
        if one.holds_years or one.blanks > self.rows / 2:
            return False
        if one.values == "text":
            if one.holds_codes and one.levels < MANY_LABELS:
                return one.is_contiguous or self.holds_others(one)
            if one.holds_codes:
                return one.is_contiguous or self.rows >= 2 * one.levels
            many = one.levels >= MANY_LABELS and not describes_others
            return many and ((one.is_contiguous and self.rows >= 2 * one.levels) or self.holds_others(one))
        many = one.levels >= MANY_LABELS
        if one.is_numbered and one.is_even and one.is_in_runs and (one.is_contiguous or describes_others):
            return True
        if not one.is_contiguous:
            amount = (describes_others and not one.is_numbered) or self.is_counter(one)
            return many and not amount and self.holds_others(one)
        # A table that is sorted by an amount is contiguous in that too, but amounts seldom count up from one.
        counted = one.is_numbered and np.nanmin(one.numbers) == 1
        if many and counted and (describes_others or one.levels >= 2 * MANY_LABELS):
            return True
        return (many and one.has_long_numbers and one.is_even and not describes_others) or self.holds_others(one)

    def supports_name(self, one: Profile) -> bool:
        """Say whether a column that is named like a unit has values that could be labels, and are no amounts."""
        if one.values == "text":
            if not one.repeats:
                return True
            regular = one.is_contiguous or one.is_even
            short = all(len(text) <= 3 for text in one.sample)
            return one.levels >= FEWEST_LEVELS or one.holds_codes or short or (one.levels > 2 and regular)
        if not one.repeats:
            return one.is_numbered or one.has_long_numbers
        if one.is_contiguous or one.is_even or self.holds_others(one):
            return True
        return (one.is_numbered and one.numbers[np.isfinite(one.numbers)].min() == 1) or (
            one.has_long_numbers and self.rows >= 2 * one.levels
        )

    @cached_property
    def possible(self) -> list[Profile]:
        """The columns that may label groups, where the table cannot tell that from a factor."""
        found: list[Profile] = []
        for one in self._labels:
            known = (*self.groupings, *found)
            new = one.levels >= FEWEST_LEVELS and not any(determines(other.codes, one.codes) for other in known)
            if new and len(found) < _MOST_GROUPINGS and self._may_group(one):
                found.append(one)
        return found

    def _may_group(self, one: Profile) -> bool:
        if self.rows < 2 * one.levels or not (one.values == "text" or one.is_in_runs or one.is_even):
            return False
        if one.blanks > self.rows / 2 or (self.is_counter(one) and not self._is_a_second_blocking(one)):
            return False
        if one.values == "text":
            return one.levels >= 2 * MANY_LABELS or one.is_contiguous or one.is_balanced or one.holds_codes
        if (one.is_numbered and one.is_balanced) or (
            one.has_long_numbers and one.is_contiguous and one.numbers.min() >= 1000
        ):
            return True
        return one.is_numbered and one.levels >= MANY_LABELS and one.is_in_runs and np.nanmin(one.numbers) == 1

    def _is_a_second_blocking(self, one: Profile) -> bool:
        """Say whether some factor is balanced both against a column and within a grouping, as in a Latin square."""
        factors = [other for other, _ in self._compared if other is not one and other.levels > 2]
        return any(
            other is not group and _is_balanced(other, one) and _is_balanced(other, group)
            for group in self.groupings
            if _is_balanced(group, one) and group.levels * one.levels == self.rows
            for other in factors
        )

    def is_counter(self, one: Profile) -> bool:
        """Say whether a column numbers the rows within something, going up by one from row to row."""
        if one.values != "whole" or not one.is_numbered:
            return False
        return bool((np.diff(one.numbers[one.codes[:20_000]]) == 1).mean() >= 0.45)

    def holds_others(self, one: Profile) -> bool:
        """Say whether some other column is constant within a column, by more than luck and not as a recoding of it."""
        # Few rows for each label agree in many columns merely by being alike, and so do rows that lack many values.
        if (self.rows < 3 * one.levels and not one.is_contiguous) or one.blanks > 2 * np.median(
            one.counts
        ) + self.rows / 50:
            return False
        return any(not self._is_recoding(other, one) for other in self.constant_within(one.codes) if other is not one)

    def constant_within(self, codes: Ints) -> list[Profile]:
        """Return the columns that a sample of pairs of rows shows to be constant within some groups."""
        first = representatives(codes)[codes]
        later = np.flatnonzero(first != np.arange(len(codes)))
        later = later[spread_out(len(later), _PAIRS_COMPARED)]
        earlier = first[later]
        return [
            other
            for other, surprise in self._compared
            if len(later) * surprise > SURPRISE and (other.codes[later] == other.codes[earlier]).all()
        ]

    @cached_property
    def _compared(self) -> list[tuple[Profile, float]]:
        """The columns that could be constant within a grouping, with −log of the chance that two rows agree."""
        repeating = [one for one in self.all.values() if one.repeats][:_COLUMNS_COMPARED]
        return [(one, -math.log((one.counts / self.rows) @ (one.counts / self.rows))) for one in repeating]

    def _is_recoding(self, other: Profile, of: Profile) -> bool:
        """Say whether a column is another under new names or, for numbers, cut into ranges."""
        if other.levels >= of.levels:
            return of.values == "whole" or other.values != "decimal"
        if of.values != "whole":
            return False
        along = other.codes[representatives(of.codes)][np.argsort(of.numbers, kind="stable")]
        return bool(np.count_nonzero(np.diff(along)) < other.levels + max(1, of.levels // 8))

    def restarts_in(self, child: Profile, parent: Profile, time: Ints | None) -> bool:
        """Say whether a column's labels begin afresh within each level of another, and so name different units."""
        if child is parent or determines(child.codes, parent.codes) or determines(parent.codes, child.codes):
            return False
        of_child, _, rows = distinct_pairs(child.codes, parent.codes)
        if (np.bincount(of_child) > 1).mean() < 0.3:
            return False
        pairs = combine(parent.codes, child.codes)
        if time is not None and keys(pairs, time) and not keys(parent.codes, time):
            # A unit that moves is seldom in two parents at once, and labels that restart usually are.
            if levels(combine(child.codes, time)) > 0.8 * self.rows:
                return False
            return _is_inner(child, parent) and all(one is child for one in self.constant_within(child.codes))
        if child.values != "whole" and not child.holds_codes:
            return False
        if len(rows) < child.levels * parent.levels:
            return _thins_out(child, np.bincount(of_child))
        in_stretches = rows.min() > 1 and np.count_nonzero(np.diff(pairs)) + 1 == len(rows)
        return bool(in_stretches and parent.is_contiguous and names.names_a_unit(child.name))


def _is_inner(child: Profile, parent: Profile) -> bool:
    """Say which of two crossed columns would restart: a subject, else the one that the rows are sorted by last."""
    subjects = [names.naming_rank(one.name, [*names.SUBJECT_WORDS, "id"]) is not None for one in (child, parent)]
    if subjects[0] != subjects[1]:
        return subjects[0]
    if child.is_in_runs or parent.is_in_runs:
        return child.runs / child.levels > parent.runs / parent.levels
    return child.levels > parent.levels


def _is_balanced(a: Profile, b: Profile) -> bool:
    if len(a.codes) % (a.levels * b.levels):
        return False
    rows = distinct_pairs(a.codes, b.codes)[2]
    return len(rows) == a.levels * b.levels and not np.ptp(rows)


def _is_named(one: Profile) -> bool:
    return names.names_a_unit(one.name) or names.names_a_key(one.name)


def _thins_out(child: Profile, parents: Ints) -> bool:
    """Say whether higher labels occur in ever fewer parents, as those do that count up within each."""
    order = (
        np.argsort(child.numbers, kind="stable")
        if child.values == "whole"
        else np.argsort(child.column.factor().codes[representatives(child.codes)])
    )
    along = parents[order].astype(float)
    if len(along) < 3 or not np.ptp(along):
        return False
    return bool(
        (np.diff(along) <= 0).all()
        or (len(along) >= 20 and np.corrcoef(centred_ranks(along), np.arange(len(along)))[0, 1] < -0.7)
    )


def keys(labels: Ints, time: Ints) -> bool:
    """Say whether labels and time identify a row, and by more than luck."""
    rows = len(labels)
    if levels(labels) * levels(time) < KEY_SHARE * rows or rows < REPEATS * levels(labels):
        return False
    if levels(combine(labels, time)) < KEY_SHARE * rows:
        return False
    same_label, same_time = (float(n @ (n - 1.0)) / 2 for n in (np.bincount(labels), np.bincount(time)))
    clashes_by_chance = same_label * same_time / (rows * (rows - 1) / 2)
    in_runs = np.count_nonzero(np.diff(labels)) + 1 == levels(labels)
    return bool(in_runs or clashes_by_chance >= CLASHES_AVOIDED + (1 - KEY_SHARE) * rows)
