"""Power against the effect, and against the size of the design."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from auditor.inference.effects import ContrastForecast
from auditor.pipeline import Audit
from auditor.report.figures.canvas import BLUE, GREY, INK, ORANGE, Drawing, panel
from auditor.report.power_words import column_heads, column_words, counted, exact_percent
from auditor.wording import number, power_percent, quoted, sentence

_SCALES = {"gaussian": "", "binary": " (log odds ratio)", "count": " (log rate ratio)"}


def _power_panel(label: str, audit: Audit) -> Axes:
    assert audit.power is not None
    axes = panel(label, "Power")
    axes.set_ylim(0, 1.02)
    axes.set_yticks([0, 0.2, 0.4, 0.6, 0.8, 1])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share:.0%}"))
    axes.axhline(audit.power.wanted, color=GREY, linewidth=0.5)
    return axes


def by_effect(contrast: ContrastForecast, audit: Audit) -> Drawing:
    """Draw the power curve, with the declared effect marked."""
    assert contrast.effect and contrast.power is not None and audit.power
    sizes, powers = np.array(contrast.curve).T
    declared, effect = contrast.declared_as, contrast.effect[0]
    label = "True effect" + (" (standard deviations)" if audit.power.standardised else _SCALES[audit.family])
    if len(contrast.effect) > 1:
        label, effect = "Highest mean less lowest", float(np.ptp(contrast.effect))
    elif declared and declared.kind == "yearly_change":
        sizes = 100 * np.expm1(sizes / declared.years_per_unit)
        label, effect = "True change a year (%)", declared.values[0]
    axes = _power_panel(label, audit)
    axes.plot(sizes, powers, color=BLUE)
    axes.plot([effect], [contrast.power], "o", color=ORANGE, markersize=4.5)
    name = quoted(contrast.contrast)
    return Drawing(
        axes,
        f"The power for {name} is {power_percent(contrast.power)} at the declared effect, {number(effect)}.",
        f"Power for {name} against its true size. The dot is the declared effect, and the line marks "
        f"{exact_percent(audit.power.wanted)}.",
    )


def by_size(contrast: ContrastForecast, audit: Audit) -> Drawing:
    """Draw each column of the table of power as a curve."""
    table = contrast.table
    assert table is not None
    down = counted(table.rows, audit)
    axes = _power_panel(sentence(down), audit)
    looks = cycle(((GREY, ":"), (BLUE, "-"), (ORANGE, "--"), (INK, "-.")))
    columns = np.array(table.powers, dtype=float).T
    for label, powers, (colour, dashes) in zip(column_heads(contrast), columns, looks, strict=False):
        axes.plot(table.row_counts, powers, color=colour, linestyle=dashes, marker=".", markersize=3, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(loc="best", ncols=2, columnspacing=1)
    across = column_words(contrast, audit)
    words = f"Power for {quoted(contrast.contrast)} against the number of {down}, with a curve for each {across}."
    return Drawing(axes, words, words)
