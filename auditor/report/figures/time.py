"""Figures of who was seen when."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
lazy from matplotlib import dates

from auditor.analyzers.participation import Picture
from auditor.analyzers.timing import Timing
from auditor.arrays import Array
from auditor.design import DAYS
from auditor.report.figures.canvas import BLUE, PALE, Drawing, axis_title, panel
from auditor.wording import count, plural, sentence, time_value


def _time_panel(time: Timing, ylabel: str, start: float, end: float, *, relative: bool) -> Axes:
    """Return axes along study time, or along the calendar where dates may be shown."""
    axes = panel(axis_title("Time since first visit" if relative else "Time", time.unit), ylabel, right=0.2)
    pad = 0.02 * (end - start) or 1
    axes.set_xlim(start - pad, end + pad)
    if time.origin and not relative:
        origin, day = pd.Timestamp(time.origin), DAYS[time.unit]
        first, last = (origin + pd.Timedelta(days=t * day) for t in (start - pad, end + pad))
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        ticks = np.asarray(locator.tick_values(first.floor("s").to_pydatetime(), last.floor("s").to_pydatetime()))
        at = (ticks - dates.date2num(origin)) / day
        inside = (at >= start - pad) & (at <= end + pad)
        axes.set_xticks(at[inside], dates.ConciseDateFormatter(locator).format_ticks(list(ticks[inside])))
        axes.set_xlabel("Date")
    elif end > 1000 and start > 10 * (end - start):
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: time_value(value)))
    return axes


def pattern(picture: Picture, time: Timing, noun: str, *, relative: bool) -> Drawing:
    """Draw each unit's visits along a line."""
    marks = np.array([np.frombuffer(row.encode(), dtype="S1") == b"x" for row in picture.rows])
    at = np.linspace(picture.start, picture.end, marks.shape[1])
    axes = _time_panel(time, sentence(plural(noun)), picture.start, picture.end, relative=relative)
    rows = np.arange(len(marks))
    first, last = marks.argmax(axis=1), marks.shape[1] - 1 - marks[:, ::-1].argmax(axis=1)

    def strokes(row: Array, begin: Array, finish: Array, **look: object) -> None:
        # One path with breaks is far smaller than a marker for each visit.
        x = np.column_stack([begin, finish, np.full(len(row), np.nan)]).ravel()
        axes.plot(x, np.repeat(row, 3), **look)  # type: ignore[arg-type]

    strokes(rows, at[first], at[last], color=PALE, linewidth=0.4)
    edges = np.diff(marks.astype(np.int8), prepend=0, append=0)
    (row, begin), finish = np.nonzero(edges == 1), np.nonzero(edges == -1)[1] - 1
    hair = (picture.end - picture.start or 1) / 2000
    strokes(
        row,
        at[begin] - hair,
        at[finish] + hair,
        color=BLUE,
        linewidth=min(3.2, 95 / len(marks)),
        solid_capstyle="round",
    )
    axes.set_ylim(len(marks), -1)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.yaxis.set_label_coords(-0.04, 0.5)
    shown = (
        f"{len(marks)} of the {count(picture.units, noun)}, evenly chosen"
        if len(marks) < picture.units
        else f"one per {noun}"
    )
    return Drawing(
        axes,
        f"Observation times of {count(len(marks), noun)}, one line each.",
        f"Marks are observations; the lines are {shown}.",
        "Look for shared times, holes, and lines that stop early.",
    )


def follow_up(time: Timing, noun: str) -> Drawing:
    """Draw the numbers in follow-up."""
    at, units = np.array([(f.time, f.units) for f in time.follow_up]).T
    axes = _time_panel(time, f"{sentence(plural(noun))} in follow-up", at[0], at[-1], relative=time.from_first_visit)
    axes.fill_between(at, units, color=PALE, alpha=0.45, linewidth=0)
    axes.plot(at, units, color=BLUE)
    axes.set_ylim(0, 1.06 * units.max())
    return Drawing(
        axes,
        f"The number of {plural(noun)} in follow-up peaks at {units.max():,.0f} and ends at {units[-1]:,.0f}.",
        f"{sentence(plural(noun))} between their first and last visit.",
        "Where few remain, late variances and long lags rest on them alone.",
    )
