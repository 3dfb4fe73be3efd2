"""What can be added to a design: visit times, sites, revisits and subjects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from auditor.arrays import (
    Array,
    Floats,
    Ints,
    Mask,
    combine,
    determines,
    distinct_pairs,
    generator,
    levels,
    representatives,
    spread_out,
)
from auditor.design import DAYS, Design
from auditor.geometry import EARTH_RADIUS_KM, Locations
from auditor.model.indices import Grouping, Index
from auditor.model.points import Points

Kind = Literal["visits", "years", "sites", "revisits", "subjects"]
# New sites are tried at these fractions of the assumed range from an existing one.
SITE_OFFSETS = (0.05, 0.15, 0.4, 1.0)
# New visits are tried at these fractions of a gap after a visit, and of the follow-up after its end.
GAP_FRACTIONS, EXTENSIONS = (0.1, 0.25, 0.5), (0.25, 0.5, 1.0, 2.0)


@dataclass(frozen=True, eq=False)
class Addition:
    """Copies of some records, moved in time by ``shift`` and to ``place``, with new levels of the ``fresh`` indices.

    ``at`` is the time that it is known by.
    """

    kind: Kind
    records: Ints
    shift: Floats | float = 0.0
    place: tuple[float, float] | None = None
    fresh: tuple[Index, ...] = ()
    at: float | None = None

    def rows(self, count: Array) -> Array:
        """Return the rows that each copy brings, given those of every record. A visit or a revisit is one row."""
        return np.ones(len(self.records), dtype=int) if self.kind in ("visits", "revisits") else count[self.records]


def fresh_levels(codes: Ints, additions: Sequence[Addition], index: Index) -> tuple[Mask, Ints]:
    """Mark the new rows that get new levels of an index, and number those levels from zero."""
    owner = np.repeat(np.arange(len(additions)), [len(addition.records) for addition in additions])
    fresh = np.array([index in addition.fresh for addition in additions], dtype=bool)[owner]
    copied = codes[np.concatenate([addition.records for addition in additions])]
    return fresh, combine(owner[fresh], copied[fresh])


class Options:
    """The additions worth trying next, given those already chosen."""

    def __init__(
        self, design: Design, points: Points, *, times: Floats | None, places: Floats | None, on_grid: bool
    ) -> None:
        self.design, self.points, self.times, self.places, self.on_grid = design, points, times, places, on_grid
        self.columns, self.rng = points.columns, generator()

    def _inside(self, index: Index) -> list[Index]:
        """Return the groupings that are nested in one, whose levels are therefore new in a new level of it."""
        known = [name for name in self.columns if name in ("unit", "subject", "site") or isinstance(name, Grouping)]
        return [name for name in known if determines(self.columns[name], self.columns[index])]

    def visits(self, chosen: Sequence[Addition]) -> list[Addition]:
        """One more time, for every unit that is then in follow-up or that finished the schedule."""
        unit, time = self.columns["unit"], self.columns["aligned_time"]
        order = np.lexsort((time, unit))
        first = np.searchsorted(unit[order], np.arange(levels(unit)))
        begins, ends = time[order[first]], np.maximum.reduceat(time[order], first)
        finished = ends >= np.median(ends) - 0.1 * np.ptp(time)
        found = []
        for at in self._visit_times([addition.at or 0.0 for addition in chosen], float(np.median(ends))).tolist():
            latest = order[first + np.maximum(np.add.reduceat(time[order] <= at + 1e-9, first, dtype=np.int64) - 1, 0)]
            due = (
                ((begins <= at) | (begins == begins.min())) & ((at <= ends) | finished) & ~np.isclose(time[latest], at)
            )
            if due.any():
                found.append(Addition("visits", latest[due], at - time[latest[due]], at=at))
        return found

    def _visit_times(self, taken: list[float], end: float) -> Floats:
        time = self.columns["aligned_time"]
        if self.times is not None:
            return np.setdiff1d(self.times, taken)
        known = np.unique([*np.quantile(time[time <= end], np.linspace(0, 1, 6), method="nearest"), *taken])
        if self.on_grid:
            steps = np.arange(round((max(time.max(), known[-1]) - time.min()) / self.points.step) + 2)
            steps = steps[steps * self.points.step <= (1 + EXTENSIONS[-1]) * np.ptp(time) + 1e-9]
            empty = np.setdiff1d(steps, np.rint((np.append(time, taken) - time.min()) / self.points.step))
            return np.asarray(time.min() + self.points.step * empty[spread_out(len(empty), 20)])
        length = (end - known[0]) or self.points.scales["shared_time"].typical
        between = known[:-1, None] + np.outer(np.diff(known), GAP_FRACTIONS)
        tried = np.concatenate([between[spread_out(len(between), 5)].ravel(), end + length * np.array(EXTENSIONS)])
        scale, clock = self.points.scales.get("time") or self.points.scales["shared_time"], self.design.clock
        grain = 10.0 ** math.floor(math.log10(scale.typical / 2)) / (2 if scale.typical < 10 else 1)
        if clock and clock.dates is not None and clock.dates.is_normalized:
            grain = math.ceil(grain * DAYS[clock.unit]) / DAYS[clock.unit]
        return np.setdiff1d((np.round(tried / grain) * grain).round(9), taken)

    def sites(self, chosen: Sequence[Addition], reach: float, most: int) -> list[Addition]:
        """A new site near an existing or a chosen one, or at an allowed place, seen as its neighbour is."""
        locations, site = self.points.locations, self.columns["site"]
        assert locations is not None
        taken = np.array([addition.place for addition in chosen if addition.place]).reshape(-1, 2)
        everywhere = Locations(np.vstack([locations.points, taken]), locations.geographic)
        if self.places is None:
            anchors = everywhere.points[self.rng.integers(len(everywhere), size=most)]
            on_line = not np.ptp(locations.points[:, 1])
            angle = self.rng.integers(2, size=most) * np.pi if on_line else self.rng.uniform(0, 2 * np.pi, most)
            step = (reach * np.resize(SITE_OFFSETS, most) * [np.cos(angle), np.sin(angle)]).T
            grain = reach * SITE_OFFSETS[0] / 10
            if locations.geographic:
                per_km = np.degrees(1 / EARTH_RADIUS_KM)
                step, grain = (
                    step * per_km / np.column_stack([np.cos(np.radians(anchors[:, 1])), np.ones(most)]),
                    grain * per_km,
                )
            # New sites stay inside the study's own bounds.
            places = (
                (anchors + step)
                .round(-math.floor(math.log10(grain)))
                .clip(locations.points.min(axis=0), locations.points.max(axis=0))
            )
        else:
            places = self.places[self.rng.permutation(len(self.places))[: max(most, 40)]]
        both, new = (
            Locations(np.vstack([everywhere.points, places]), locations.geographic),
            len(everywhere) + np.arange(len(places)),
        )
        free = both.nearest(new, np.arange(len(everywhere))) > (
            0 if self.places is not None else 0.8 * reach * SITE_OFFSETS[0]
        )
        site_at = site[representatives(self.columns["location"])]
        fresh = tuple(dict.fromkeys(("site", "location", "unit", *self._inside("site"), *self._inside("unit"))))
        found = []
        for index, place in zip(new[free], places[free].tolist(), strict=True):
            records = np.flatnonzero(
                site == site_at[both.distance(np.array([index]), np.arange(len(locations))).argmin()]
            )
            # With subjects, a new site starts with one of them.
            records = records[self.columns["unit"][records] == self.columns["unit"][records[0]]]
            found.append(Addition("sites", records, place=(place[0], place[1]), fresh=fresh))
        return found

    def revisits(self, chosen: Sequence[Addition], most: int) -> list[Addition]:
        """One more row at an existing site, at a time of the study when it was not seen."""
        site, time = self.columns["site"], self.columns["time"]
        times = np.unique(time) if self.times is None else self.times
        seen_site, seen_period, _ = distinct_pairs(site, self.columns["period"])
        taken = {*zip(seen_site.tolist(), np.unique(time)[seen_period].tolist(), strict=True)}
        taken |= {(int(site[a.records[0]]), a.at) for a in chosen if a.kind == "revisits"}
        first, grid = representatives(site), levels(site) * len(times)
        drawn = (divmod(int(i), len(times)) for i in self.rng.choice(grid, min(grid, 20 * most), replace=False))
        free = [(s, float(times[j])) for s, j in drawn if (s, times[j]) not in taken][:most]
        return [Addition("revisits", first[[s]], at - float(time[first[s]]), at=at) for s, at in free]

    def more(self, index: Index, n: int) -> list[Addition]:
        """Return ``n`` new levels of an index, each like an existing one, taking the arms in turn."""
        codes = self.columns[index]
        order = np.argsort(codes, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(codes))[:-1])
        shuffled = generator().permutation(len(members))
        arm = self.design.treatment.codes[representatives(codes)][shuffled] if self.design.treatment else 0 * shuffled
        by_arm = np.argsort(arm, kind="stable")
        turn = np.empty(len(arm))
        turn[by_arm] = np.arange(len(arm)) - np.searchsorted(arm[by_arm], arm[by_arm])
        fresh = tuple(dict.fromkeys((index, *self._inside(index))))
        return [Addition("subjects", members[i], fresh=fresh) for i in np.resize(shuffled[np.lexsort((arm, turn))], n)]
