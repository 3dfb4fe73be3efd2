"""One visual language for all figures, and their way into a page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from auditor.design import UNKNOWN_DISTANCE_UNIT, UNKNOWN_TIME_UNIT
from auditor.report.figures.fonts import OUR_FONT, use_fonts_that_have_the_text
from auditor.wording import number, printable, sentence

# Blue against orange stays distinct for colour-blind readers; line styles repeat it in greyscale.
INK, BLUE, PALE, ORANGE, GREY = "#1c2430", "#1f5f8b", "#9dbfd6", "#c2570c", "#6b7480"
WIDTH, HEIGHT = 3.5, 2.15

_STYLE: dict[Any, Any] = {
    "svg.hashsalt": "design-auditor",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": [OUR_FONT],
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "text.color": INK,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "legend.fontsize": 7,
}


@dataclass(frozen=True)
class Drawing:
    """A figure's axes, with alternative text, a caption, and ``advice`` on reading it, which an appendix leaves out."""

    axes: Axes
    alt: str
    caption: str
    advice: str = ""


@dataclass(frozen=True)
class Chart:
    """A finished drawing, as a data URI."""

    src: str
    alt: str
    caption: str
    wide: bool = False
    advice: str = ""


def _settings() -> dict[Any, Any]:
    """Return our style, with the defaults in place of anything that the user's own configuration changed."""
    changed = {
        key: value for key, value in mpl.rcParamsDefault.items() if key != "backend" and mpl.rcParams[key] != value
    }
    return changed | _STYLE


@contextmanager
def style() -> Iterator[None]:
    """Draw in our style, whatever the caller's own settings are."""
    with mpl.rc_context(_settings()), warnings.catch_warnings():
        # Text stays text in SVG, so the reader's fonts supply any glyph that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def short(value: float, _: object = None) -> str:
    """Return a tick label that fits a fixed margin.

    Examples
    --------
    >>> short(2500), short(250_000), short(1.5e6)
    ('2,500', '250k', '1.5M')
    """
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return number(value / (1e3 if suffix == "k" else size), 4) + suffix
    return number(round(value, 12), 4)


def axis_title(what: str, unit: str) -> str:
    """Return the title of an axis, with its unit where that is known."""
    known = unit not in (UNKNOWN_TIME_UNIT, UNKNOWN_DISTANCE_UNIT)
    return f"{sentence(what)} ({unit})" if known else sentence(what)


def panel(xlabel: str, ylabel: str, *, right: float = 0.14, top: float = 0.12) -> Axes:
    """Return the axes of a one-panel figure. Margins are fixed, in inches, since laying them out doubles the cost."""
    left, bottom = 0.56, 0.42
    figure = Figure((WIDTH, HEIGHT))
    axes = figure.add_axes((left / WIDTH, bottom / HEIGHT, 1 - (left + right) / WIDTH, 1 - (bottom + top) / HEIGHT))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(
            MaxNLocator(5 if axis is axes.xaxis else 4, steps=[1, 2, 5, 10], integer=axis is axes.yaxis)
        )
        axis.set_major_formatter(FuncFormatter(short))
    axes.set_xlabel(xlabel)
    axes.set_ylabel(ylabel)
    axes.xaxis.set_label_coords(0.5, -0.26 / (HEIGHT - bottom - top))
    axes.yaxis.set_label_coords(-0.42 / (WIDTH - left - right), 0.5)
    return axes


def finish(drawing: Drawing, *, raster: bool = False) -> Chart:
    """Return a drawing as SVG or, for Word, as PNG."""
    figure, buffer = drawing.axes.get_figure(), io.BytesIO()
    assert isinstance(figure, Figure)
    if raster:
        use_fonts_that_have_the_text(figure)
        # Snapping to pixels gives a very short stroke no length at all, so it would not be drawn.
        for line in figure.findobj(Line2D):
            line.set_snap(False)
        figure.savefig(buffer, format="png", dpi=220, metadata={"Software": None})
        image = buffer.getvalue()
    else:
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        image = printable(buffer.getvalue().decode()).encode()
    src = f"data:image/{'png' if raster else 'svg+xml'};base64,{base64.b64encode(image).decode()}"
    return Chart(src, drawing.alt, drawing.caption, figure.get_figwidth() > WIDTH, drawing.advice)
