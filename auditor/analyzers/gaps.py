"""Visits, the gaps between successive ones, and the lags between all pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.analyzers.distribution import Distribution, summarise, tally
from auditor.arrays import Floats, Ints, Mask, distinct_pairs, generator, random_pairs, spread_out, starts
from auditor.design import Clock

EXACT_LAGS = 5_000_000
SAMPLED_LAGS = 500_000
_FEWEST_UNITS = 1000


@dataclass(frozen=True, eq=False)
class Visits:
    """Distinct unit-time combinations, sorted by unit and then time; ``records`` share each."""

    clock: Clock
    unit: Ints
    code: Ints
    records: Ints

    def __len__(self) -> int:
        return len(self.unit)

    @cached_property
    def time(self) -> Floats:
        """The time of each visit."""
        return self.clock.values[self.code]

    @cached_property
    def returning(self) -> Mask:
        """Marks each visit that is not its unit's first."""
        return ~starts(self.unit)

    @cached_property
    def first(self) -> Ints:
        """The position of each unit's first visit."""
        return np.flatnonzero(~self.returning)

    @cached_property
    def per_unit(self) -> Ints:
        """The number of visits of each unit."""
        return np.diff(self.first, append=len(self))

    @cached_property
    def last(self) -> Ints:
        """The position of each unit's last visit."""
        return self.first + self.per_unit - 1

    def steps(self, values: Floats) -> Floats:
        """Return the change in some value from each visit to its unit's next."""
        return np.diff(values)[self.returning[1:]]

    def since_first(self, values: Floats) -> Floats:
        """Return some value less that at the unit's first visit."""
        return values - np.repeat(values[self.first], self.per_unit)

    @cached_property
    def gaps(self) -> tuple[Floats, Ints]:
        """The distinct gaps and their counts."""
        return tally(self.steps(self.time))

    def locate(self, unit: Ints, code: Ints) -> Ints:
        """Return the visit to which each record belongs."""
        return np.asarray(np.searchsorted(self._keys, unit.astype(np.int64) * len(self.clock.values) + code))

    @cached_property
    def _keys(self) -> Ints:
        return np.asarray(self.unit.astype(np.int64) * len(self.clock.values) + self.code)

    def some_units(self, most: int) -> tuple[Visits, Ints | slice]:
        """Return evenly chosen whole units with about ``most`` visits, and where those visits are."""
        wanted = len(self.first) * most // len(self)
        if not _FEWEST_UNITS <= wanted < len(self.first) or np.median(self.per_unit) < 2:
            return self, slice(None)
        chosen = spread_out(len(self.first), wanted)
        sizes = self.per_unit[chosen]
        index = np.repeat(self.first[chosen] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        return Visits(self.clock, np.repeat(np.arange(wanted), sizes), self.code[index], self.records[index]), index


def find_visits(unit: Ints, clock: Clock) -> Visits:
    """Collapse records to visits."""
    return Visits(clock, *distinct_pairs(unit, clock.codes))


def gap_distribution(visits: Visits) -> Distribution | None:
    """Summarise the time between a unit's successive visits, pooled over units."""
    return summarise(*visits.gaps) if visits.returning.any() else None


def lag_distribution(visits: Visits) -> Distribution | None:
    """Summarise the time between all pairs of a unit's visits, pooled over units."""
    pairs = visits.per_unit * (visits.per_unit - 1) // 2
    total, time = int(pairs.sum()), visits.time
    if not total:
        return None
    if total <= EXACT_LAGS:
        lags = []
        for length in np.unique(visits.per_unit).tolist():
            # A row for each unit that has this many visits.
            times = time[visits.first[visits.per_unit == length, None] + np.arange(length)]
            lags += [(times[:, apart:] - times[:, :-apart]).ravel() for apart in range(1, length)]
        return summarise(*tally(np.concatenate(lags)))
    rng = generator()
    unit = np.repeat(np.arange(len(pairs)), rng.multinomial(SAMPLED_LAGS, pairs / total))
    n, first = visits.per_unit[unit], visits.first[unit]
    one, other = random_pairs(rng, n, len(n))
    whole = (total, float(visits.gaps[0][0]), float((time[visits.last] - time[visits.first]).max()))
    return summarise(*tally(np.abs(time[first + one] - time[first + other])), whole=whole)
