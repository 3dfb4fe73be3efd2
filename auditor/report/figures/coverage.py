"""The lags and distances of several designs on shared axes."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from auditor.analyzers.distribution import Distribution
from auditor.planning.comparison import Comparison
from auditor.report.figures.canvas import BLUE, GREY, INK, ORANGE, Drawing, axis_title, panel
from auditor.wording import listed


def coverage(comparison: Comparison) -> Iterator[Drawing]:
    """Draw, for lags, distances and nearest neighbours, how many each design has up to each length."""
    named = list(zip(comparison.names, comparison.designs, strict=True))
    time = next((audit.time for _, audit in named if audit.time), None)
    space = next((audit.space for _, audit in named if audit.space), None)
    if time:
        yield from _cumulative(
            "lag", time.unit, "Pairs of visits", [(n, a.time.lags if a.time else None) for n, a in named]
        )
    if space:
        yield from _cumulative(
            "distance",
            space.unit,
            "Pairs of locations",
            [(n, a.space.distances if a.space else None) for n, a in named],
        )
        yield from _cumulative(
            "nearest neighbour",
            space.unit,
            "Locations",
            [(n, a.space.nearest_neighbour if a.space else None) for n, a in named],
        )


def _cumulative(what: str, unit: str, counted: str, series: list[tuple[str, Distribution | None]]) -> Iterator[Drawing]:
    if not (ends := [values.max for _, values in series if values]):
        return
    axes = panel(axis_title(what, unit), counted)
    looks = zip(cycle((BLUE, ORANGE, INK, GREY)), cycle(("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))))
    lines = []
    for (_, values), (colour, dashes) in zip(series, looks, strict=False):
        bins = values.bins if values else ()
        reached = np.cumsum([0, *(b.count for b in bins), 0])
        exact = all(b.low == b.high for b in bins)
        at = [0, *(b.high for b in bins), 1.08 * max(ends)]
        lines += axes.plot(at, reached, color=colour, linestyle=dashes, drawstyle="steps-post" if exact else "default")
    axes.legend(lines, [f" {name[:22]}" for name, _ in series], loc="best")
    axes.set_xlim(0, 1.08 * max(ends))
    alt = f"{counted} up to each {what}, for {listed(name for name, _ in series)}."
    yield Drawing(axes, alt, f"{counted} up to each {what}. A curve that rises early can see short-range dependence.")
