"""Figures of gaps, lags and distances, and of what they can measure."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from auditor.analyzers.adjacency import Adjacency
from auditor.analyzers.distribution import Distribution
from auditor.estimability.scan import Window
from auditor.estimability.verdict import ESTIMABLE_SE, WEAK_SE
from auditor.model.presets import PRESETS
from auditor.report.figures.canvas import BLUE, GREY, INK, ORANGE, PALE, Drawing, axis_title, panel, short
from auditor.wording import quantity, rounded, span

# The multiples of a power of ten that get a tick, on ever wider logarithmic axes.
_MULTIPLES_SHOWN = ((1, 2, 5), (1, 3), (1,))


def _bars(axes: Axes, values: Distribution, colour: str) -> float:
    """Draw a histogram, or stems where there are few distinct values. Return the top of the axes."""
    low, high, counts = np.array([(b.low, b.high, b.count) for b in values.bins]).T
    if (low == high).all():
        width = min(7, max(1.2, 130 * np.diff(low, prepend=0).min() / values.max))
        axes.vlines(low, 0, counts, color=colour, linewidth=width)
    else:
        axes.stairs(counts, np.append(low, high[-1]), fill=True, color=colour)
    axes.set_xlim(0, 1.05 * high[-1])
    axes.set_ylim(0, 1.08 * counts.max())
    return float(1.08 * counts.max())


def histogram(
    values: Distribution, what: str, unit: str, counted: str, caption: str, *, half_life: float | None = None
) -> Drawing:
    """Draw a distribution, with the correlation that a half-life implies laid over it."""
    axes = panel(axis_title(what, unit), counted, right=0.42 if half_life else 0.14)
    top = _bars(axes, values, PALE if half_life else BLUE)
    if half_life:
        at = np.linspace(0, axes.get_xlim()[1], 80)
        axes.plot(at, top * np.exp(-math.log(2) * at / half_life), color=ORANGE, linestyle="--")
        for share in (0, 0.5, 1):
            axes.text(1.02, share, f"{share:g}", transform=axes.transAxes, va="center", color=ORANGE)
        axes.text(
            1.14, 0.5, "Correlation", transform=axes.transAxes, rotation=90, ha="center", va="center", color=ORANGE
        )
        caption += f" The dashed line is an assumed correlation that halves every {quantity(rounded(half_life), unit)}."
    alt = (
        f"Histogram of {what}: {span(values.min, values.max, unit)}, with a median of {quantity(values.median, unit)}."
    )
    return Drawing(axes, alt, caption)


def neighbours(graph: Adjacency) -> Drawing:
    """Draw how many neighbours the areas have."""
    axes = panel("Neighbours with data", "Areas")
    degree, areas = np.array([(d.neighbours, d.areas) for d in graph.neighbours]).T
    axes.bar(degree, areas, color=[ORANGE if d == 0 else BLUE for d in degree])
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    alt = f"Areas have from {degree.min()} to {degree.max()} neighbours."
    return Drawing(axes, alt, "Neighbours of each area. An area with none, or with one, borrows little from the rest.")


def window(scan: Window, headline: str) -> Drawing:
    """Draw the deciding standard error against the assumed range or half-life."""
    axes = panel(axis_title(f"Assumed {scan.measure}", scan.unit), "Standard error of the log", top=0.26)
    axes.set(xscale="log", yscale="log")
    lowest = min(0.2, 0.7 * min(min(curve.errors) for curve in scan.curves))
    axes.axhspan(lowest, ESTIMABLE_SE, color=PALE, alpha=0.35, linewidth=0)
    axes.axhline(WEAK_SE, color=GREY, linewidth=0.5)
    looks = [(INK, ":"), (BLUE, "-"), (ORANGE, "--")] if len(scan.curves) > 1 else [(BLUE, "-")]
    for curve, (colour, dashes) in zip(scan.curves, looks, strict=True):
        axes.plot(scan.lengths, curve.errors, color=colour, linestyle=dashes, label=f"{curve.noise_share:.0%} noise")
    axes.set(xlim=(min(scan.lengths), max(scan.lengths)), ylim=(lowest, 4))
    decades = math.log10(max(scan.lengths) / min(scan.lengths))
    axes.xaxis.set_major_locator(LogLocator(subs=_MULTIPLES_SHOWN[min(int(decades / 1.3), 2)], numticks=7))
    axes.set_yticks(
        [
            tick
            for tick in (0.001, 0.01, 0.03, 0.1, 0.2, ESTIMABLE_SE, WEAK_SE, 2)
            if tick >= lowest and (lowest > 0.02 or tick not in (0.2, 2))
        ]
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(short))
        axis.set_minor_locator(NullLocator())
    axes.legend(loc="lower center", bbox_to_anchor=(0.47, 0.98), ncols=3, columnspacing=1, handletextpad=0.4)
    caption = (
        f"The least precise parameter of the {PRESETS[scan.structure].title} at each assumed {scan.measure}. "
        "It is estimable in the "
        "shaded band, and weak up to the line."
    )
    return Drawing(axes, headline, caption)
