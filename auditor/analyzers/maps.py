"""Locations as a map can show them: on a coarse lattice, without their coordinates."""

from dataclasses import dataclass

import numpy as np

from auditor.analyzers.distribution import tidy
from auditor.analyzers.overlap import periods
from auditor.arrays import Ints, distinct_pairs
from auditor.design import Design, Space

# Lattice cells along the longer side: of an ordinary map, of a crowded one, and where places are subjects'.
FINE, CROWDED, PRIVATE = 400, 40, 8
CROWDED_POINTS = 3000


@dataclass(frozen=True)
class Panel:
    """The occupied lattice cells in one period, and the locations in each."""

    label: str
    east: tuple[int, ...]
    north: tuple[int, ...]
    locations: tuple[int, ...]


@dataclass(frozen=True)
class Map:
    """The layout. ``corner`` gives the least coordinates, and only when they may be shown."""

    cell: float
    binned: bool
    corner: tuple[float, float] | None
    whole: Panel
    by_period: tuple[Panel, ...]


def layout_map(design: Design, space: Space, *, identify: bool) -> Map:
    """Place the locations on a lattice, and again by period where the periods differ."""
    assert design.site is not None
    flat = space.locations.flat - space.locations.flat.min(axis=0)
    private = design.personal_sites and not identify
    side = CROWDED if len(flat) > CROWDED_POINTS else FINE
    if private:
        side = PRIVATE
    cell = float(flat.max()) / side or 1.0
    east, north = np.minimum(flat / cell, side - 1).astype(np.int32).T

    def panel(label: str, chosen: Ints) -> Panel:
        columns = distinct_pairs(east[chosen], north[chosen])
        return Panel(label, *(tuple(column.tolist()) for column in columns))

    by_period: list[Panel] = []
    if design.clock and not private:
        of_time, labels = periods(design.clock, show_dates=identify or not design.subject)
        period, location, _ = distinct_pairs(of_time[design.clock.codes], space.of_site[design.site.codes])
        if len(period) < 0.8 * len(labels) * len(flat):
            by_period = [panel(label, location[period == p]) for p, label in enumerate(labels)]
    low = space.locations.points.min(axis=0)
    corner = (float(low[0]), float(low[1])) if identify and space.locations.matrix is None else None
    return Map(tidy(cell), side != FINE, corner, panel("", np.arange(len(flat))), tuple(by_period))
