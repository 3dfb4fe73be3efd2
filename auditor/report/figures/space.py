"""Maps, to scale and without coordinates."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from auditor.analyzers.distances import Spacing
from auditor.analyzers.maps import Map, Panel
from auditor.report.figures.canvas import BLUE, HEIGHT, INK, PALE, WIDTH, Drawing
from auditor.wording import count, number, quantity

_MAPS_ACROSS = 6


def _blank(width: float, height: float) -> Axes:
    axes = Figure((width, height)).add_axes((0.02, 0.02, 0.96, 0.96))
    axes.set_axis_off()
    axes.set_aspect("equal", adjustable="datalim")
    return axes


def _dots(
    axes: Axes, panel: Panel, binned: bool, size: float, colour: str, shift: tuple[float, float] = (0, 0)
) -> None:
    east, north = np.add(panel.east, shift[0]), np.add(panel.north, shift[1])
    if not binned:
        axes.plot(east, north, "o", markersize=size, color=colour, markeredgewidth=0)
        return
    # Each square's area shows its cell's density. As one path, they cost a fraction of as many markers.
    half_side = 0.45 * np.sqrt(np.array(panel.locations) / max(panel.locations)).clip(1 / 3).round(1)
    corners = np.column_stack([east, north])[:, None] + half_side[:, None, None] * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    axes.add_artist(PathPatch(Path.make_compound_path_from_polys(corners), facecolor=colour, linewidth=0, snap=False))
    axes.update_datalim(corners.reshape(-1, 2))
    axes.autoscale_view()


def _scale_bar(axes: Axes, layout: Map, side: float, unit: str, y: float) -> None:
    rough = layout.cell * side / 2.5
    power = 10.0 ** math.floor(math.log10(rough))
    length = max(step * power for step in (1, 2, 5) if step * power <= rough * (1 + 1e-9))
    axes.plot([0, length / layout.cell], [y, y], color=INK, solid_capstyle="butt")
    axes.text(length / layout.cell + 0.03 * side, y, quantity(length, unit), va="center")


def whole_map(layout: Map, space: Spacing) -> Drawing:
    """Draw all locations."""
    axes, whole = _blank(WIDTH, HEIGHT + 0.2), layout.whole
    side = max(*whole.east, *whole.north) + 1
    _dots(axes, whole, layout.binned, min(4, max(1.6, 42 / len(whole.east) ** 0.5)), BLUE)
    _scale_bar(axes, layout, side, space.unit, -0.09 * side - layout.binned)
    axes.margins(0.08)
    caption = (
        f"Locations, binned into squares of {quantity(layout.cell, space.unit)}; larger marks hold more."
        if layout.binned
        else "The locations, to scale."
    )
    if space.metric == "given":
        caption = "The sites, placed so as to keep the given distances as well as a plane can."
    if layout.corner:
        caption += f" The least coordinates are {number(layout.corner[0], 7)} and {number(layout.corner[1], 7)}."
    return Drawing(
        axes, f"Map of {count(space.locations, 'location')}.", caption, "Look for clumps, holes and close pairs."
    )


def period_maps(layout: Map, space: Spacing) -> Drawing:
    """Draw each period's locations at one scale."""
    panels, whole = layout.by_period, layout.whole
    side = max(*whole.east, *whole.north) + 1
    rows = math.ceil(len(panels) / _MAPS_ACROSS)
    across = math.ceil(len(panels) / rows)
    wide, high = max(max(whole.east), 0.6 * side) + 0.15 * side, max(whole.north) + 0.3 * side
    axes = _blank(2 * WIDTH, min(2.4, max(1.0, 2 * WIDTH / across * high / wide)) * rows + 0.15)
    for i, panel in enumerate(panels):
        shift = (i % across * wide, -(i // across) * high)
        if len(whole.east) <= 400:
            _dots(axes, whole, layout.binned, 1.4, PALE, shift)
        _dots(axes, panel, layout.binned, 2.6 if len(panel.east) < 100 else 1.7, BLUE, shift)
        axes.text(shift[0], shift[1] + max(whole.north) + 0.08 * side, panel.label)
    _scale_bar(axes, layout, side, space.unit, -(rows - 1) * high - 0.12 * side)
    axes.update_datalim([(across * wide, max(whole.north) + 0.2 * side)])
    axes.margins(0.03)
    return Drawing(
        axes,
        f"Maps of the locations observed in each of {len(panels)} periods.",
        "The locations in each period. If periods cover different ground, a change over time may be a change of place.",
    )
