"""How sites and times overlap: whether a change over time can be told from a change of place."""

from dataclasses import dataclass

import numpy as np

from auditor.analyzers.distribution import tidy
from auditor.analyzers.gaps import Visits
from auditor.analyzers.participation import Picture, picture
from auditor.arrays import Floats, Ints, components, distinct_pairs, levels, recode, some_pairs, spread_out
from auditor.design import Clock, Space
from auditor.geometry import UNCONNECTED
from auditor.wording import number, rounded

MOST_PERIODS = 12
_CLASS_PAIRS = 1_000_000
_GROUND_LOCATIONS = 3000


@dataclass(frozen=True)
class Period:
    """One time, or a run of times, and the sites seen in it."""

    label: str
    sites: int


@dataclass(frozen=True)
class PairClasses:
    """Pairs of site-time cells by distance (rows) and lag (columns).

    Each class ends at its entry in ``distances`` or ``lags``; the first is exactly zero.
    """

    distances: tuple[float, ...]
    lags: tuple[float, ...]
    pairs: tuple[tuple[int, ...], ...]
    sampled: int | None


@dataclass(frozen=True)
class Overlap:
    """The site × time table.

    Attributes
    ----------
    components
        Parts of the graph that joins each site to the times at which it is seen.
    stages
        Stretches of the study that no site's follow-up bridges.
    between_sites
        The share of the variance in time that lies between sites: 1 if no site is revisited.
    shared
        The sites seen in both of two ``periods``.
    ground
        The usual distance to the nearest site of another period, over that to the nearest of
        the same period: about 1 or less where periods cover the same ground.
    """

    cells: int
    fill: float
    components: int
    stages: int
    revisited: int
    sites_per_time: float
    between_sites: float
    periods: tuple[Period, ...]
    shared: tuple[tuple[int, ...], ...]
    ground: float | None
    classes: PairClasses | None
    picture: Picture


def periods(clock: Clock, *, show_dates: bool) -> tuple[Ints, list[str]]:
    """Group the distinct times into a few periods, and label them."""
    values, dates = clock.values, clock.dates
    if dates is not None:
        years = dates.year.to_numpy()
        yearly = len(np.unique(years)) == len(values) or (len(values) > MOST_PERIODS and np.ptp(years) >= 2)
        if yearly and len(np.unique(years)) <= MOST_PERIODS:
            return recode(years), [str(year) for year in np.unique(years)]
    if len(values) <= MOST_PERIODS:
        period: Ints = np.arange(len(values))
    else:
        period = recode(np.minimum((values - values[0]) / np.ptp(values) * 6, 5).astype(np.int64))
    first = np.searchsorted(period, np.arange(levels(period)))
    last = np.append(first[1:], len(values)) - 1

    def label(i: int) -> str:
        if dates is not None and show_dates:
            return dates[i].strftime("%Y-%m-%d" if (dates[-1] - dates[0]).days > 3 else "%d %b %H:%M")
        return number(values[i], 6 if len(values) <= MOST_PERIODS else 3).replace(",", "")

    if dates is not None and show_dates and len(values) > MOST_PERIODS:
        return period, [f"{label(a)} on" for a in first.tolist()]
    return period, [
        label(a) if a == b else f"{label(a)}–{label(b)}" for a, b in zip(first.tolist(), last.tolist(), strict=True)
    ]


def overlap(cells: Visits, space: Space | None, *, show_dates: bool) -> Overlap:
    """Measure the overlap, from the distinct site-time cells."""
    sites, times, time = len(cells.first), len(cells.clock.values), cells.time
    # Times are joined when one site is seen at both, which gives the components of the whole graph.
    a, b = cells.code[:-1][cells.returning[1:]], cells.code[cells.returning]
    graph = components(times, *distinct_pairs(a, b)[:2]) if len(a) else np.arange(times)
    bridged = np.cumsum(
        np.bincount(cells.code[cells.first], minlength=times) - np.bincount(cells.code[cells.last], minlength=times)
    )
    centred = time - time.mean()
    site_means = np.add.reduceat(centred, cells.first) / cells.per_unit

    of_time, labels = periods(cells.clock, show_dates=show_dates)
    site, period, _ = distinct_pairs(cells.unit, of_time[cells.code])
    patterns = np.bincount(np.bincount(site, 2.0**period).astype(np.int64))
    seen = (np.arange(len(patterns)) >> np.arange(len(labels))[:, None]) & 1
    shared = (seen * patterns) @ seen.T
    mapped = space is not None and len(space.locations) > 2 and times > 1
    return Overlap(
        cells=len(cells),
        fill=len(cells) / (sites * times),
        components=levels(graph),
        stages=int((bridged == 0).sum()),
        revisited=int((cells.per_unit > 1).sum()),
        sites_per_time=tidy(len(cells) / times),
        between_sites=round(float(cells.per_unit @ site_means**2 / (centred @ centred)), 6) if times > 1 else 0.0,
        periods=tuple(Period(label, int(n)) for label, n in zip(labels, shared.diagonal(), strict=True)),
        shared=tuple(map(tuple, shared.tolist())),
        ground=_ground(space, space.of_site[site], period) if space and mapped else None,
        classes=_classes(cells, space) if space and mapped else None,
        picture=picture(cells, time),
    )


def _ground(space: Space, location: Ints, period: Ints) -> float | None:
    members = [np.flatnonzero(np.bincount(location[period == p])) for p in range(levels(period))]
    members = [own[spread_out(len(own), _GROUND_LOCATIONS)] for own in members if len(own) > 1]
    if len(members) < 2:
        return None
    # The first and last periods weigh most on a trend.
    ratios = [
        _usual_nearest(space, own, other, rank=1) / _usual_nearest(space, other, other, rank=2)
        for own, other in ((members[0], members[-1]), (members[-1], members[0]))
    ]
    return round(float(np.mean(ratios)), 3)


def _usual_nearest(space: Space, of: Ints, among: Ints, *, rank: int) -> float:
    return min(float(np.median(space.locations.nearest(of, among, rank=rank))), UNCONNECTED)


def _classes(cells: Visits, space: Space) -> PairClasses:
    n = len(cells)
    total = n * (n - 1) // 2
    a, b = some_pairs(n, _CLASS_PAIRS)
    distance = space.locations.distance(space.of_site[cells.unit[a]], space.of_site[cells.unit[b]])
    joined = np.isfinite(distance)
    rows, distance_ends = _classed(distance[joined])
    columns, lag_ends = _classed(np.abs(cells.time[a] - cells.time[b])[joined])
    counts = np.bincount(rows * len(lag_ends) + columns, minlength=len(distance_ends) * len(lag_ends))
    if len(a) < total:
        counts = np.array([rounded(count * total / len(a)) for count in counts], dtype=np.int64)
    pairs = counts.reshape(-1, len(lag_ends))
    return PairClasses(distance_ends, lag_ends, tuple(map(tuple, pairs.tolist())), None if len(a) == total else len(a))


def _classed(separation: Floats) -> tuple[Ints, tuple[float, ...]]:
    """Cut separations into zero and up to four classes, each twice as long as the last."""
    longest = float(separation.max())
    ends = [rounded(longest / k, 2) for k in (8, 4, 2)]
    index = np.searchsorted([0, *ends], separation * (1 - 1e-9))
    kept = np.union1d([0], np.flatnonzero(np.bincount(index)))
    return np.searchsorted(kept, index), tuple(np.array([0, *ends, tidy(longest)])[kept].tolist())
