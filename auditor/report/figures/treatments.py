"""Pictures of the treatments: sequences over time, arms, clusters, blocks and fields."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from auditor.analyzers.treatments import Marks
from auditor.arrays import Floats, spread_out
from auditor.design import DAYS
from auditor.pipeline import Audit
from auditor.report.figures.canvas import BLUE, GREY, HEIGHT, INK, ORANGE, PALE, WIDTH, Drawing, axis_title, short
from auditor.wording import listed, plural, quoted, sentence, time_value

# Neighbours in this list differ in lightness too, so that they stay apart in greyscale.
_COLOURS = (PALE, BLUE, ORANGE, "#f3d9a4", INK, "#6aa876", "#d9d9d9", "#8d5a97", "#e8a0a8", GREY, "#b5d98a", "#7a4a21")
_DARK = (BLUE, ORANGE, INK, "#8d5a97", GREY, "#7a4a21")
_LINE_COLOURS, _SHAPES = (BLUE, ORANGE, INK, "#6aa876", "#8d5a97", GREY), "os^Dv*"
_LONGEST_LABEL, _LEGEND_WIDTH = 18, 58
# With more marks than this, a number in each would be too small to read.
_MOST_NUMBERED = 150


def _cut(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def _canvas(marks: Marks, *, left: float, bottom: float, lines: bool = False) -> Axes:
    """Return axes with the levels of the treatment listed above them. Margins are in inches."""
    labels = [_cut(label) for label in marks.labels] if marks.name else []
    across = max(min(_LEGEND_WIDTH // (max(map(len, labels), default=0) + 6), len(labels)), 1)
    top = 0.1 + 0.15 * math.ceil(len(labels) / across)
    height = HEIGHT + top
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((left / WIDTH, bottom / height, 1 - (left + 0.12) / WIDTH, 1 - (bottom + top) / height))
    keys = [
        Line2D([], [], **_line_look(i)) if lines else Line2D([], [], marker="s", linestyle="", color=_COLOURS[i])
        for i in range(len(labels))
    ]
    if keys:
        spacing = {"columnspacing": 1.0, "handletextpad": 0.3, "borderaxespad": 0.1, "labelspacing": 0.3}
        figure.legend(keys, [f" {label}" for label in labels], loc="upper center", ncols=across, **spacing)
    return axes


def _line_look(level: int) -> dict[str, Any]:
    i = level % len(_SHAPES)
    dashes = "-" if level % 2 == 0 else "--"
    # Every other marker is larger and hollow, so that equal arms do not hide each other.
    size = {"markersize": 3.5} if level % 2 == 0 else {"markersize": 6, "markerfacecolor": "none"}
    return {"color": _LINE_COLOURS[i], "marker": _SHAPES[i], "linestyle": dashes, **size}


def _boxes(axes: Axes, corners: Floats, **look: object) -> None:
    """Draw rectangles, each given by its least and greatest x and y."""
    axes.add_collection(PolyCollection(corners[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], **look))  # type: ignore[arg-type]


def _tiles(axes: Axes, marks: Marks, half: tuple[float, float] = (0.5, 0.5)) -> None:
    centres = np.column_stack([marks.x, marks.y, marks.x, marks.y])
    around = np.array([-half[0], -half[1], *half])
    _boxes(axes, centres + around, facecolors=[_COLOURS[i] for i in marks.level], edgecolors="white", linewidths=0.6)
    if marks.outlines:
        _boxes(axes, np.array(marks.outlines) + around, facecolors="none", edgecolors=INK, linewidths=0.8)
    if _is_numbered(marks):
        for x, y, level, second in zip(marks.x, marks.y, marks.level, marks.second, strict=True):
            colour = "white" if _COLOURS[level] in _DARK else INK
            axes.text(
                x,
                y,
                marks.second_labels[second] if _has_short_labels(marks) else str(second + 1),
                ha="center",
                va="center",
                color=colour,
                fontsize=6,
            )
    axes.set(xlim=(min(marks.x) - 1.1 * half[0], max(marks.x) + 1.1 * half[0]), xticks=[], yticks=[])
    axes.set_ylim(max(marks.y) + 1.1 * half[1], min(marks.y) - 1.1 * half[1])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _is_numbered(marks: Marks) -> bool:
    return bool(marks.second) and len(marks.x) <= _MOST_NUMBERED


def _has_short_labels(marks: Marks) -> bool:
    return max(map(len, marks.second_labels)) * len(set(marks.x)) <= _LEGEND_WIDTH


def _key(marks: Marks) -> str:
    words = f"Colours are the levels of {quoted(marks.name)}."
    if _is_numbered(marks) and _has_short_labels(marks):
        words += f" Labels are those of {quoted(marks.second_name or '')}."
    elif _is_numbered(marks):
        numbers = ", ".join(f"{i + 1} = {_cut(label)}" for i, label in enumerate(marks.second_labels))
        words += f" Numbers are those of {quoted(marks.second_name or '')}: {numbers}."
    return words


def _units(name: str, audit: Audit) -> str:
    nouns = {audit.roles.subject: "subjects", audit.roles.site: "sites"}
    return nouns.get(name, f"levels of {quoted(name)}")


def _sequences(marks: Marks, audit: Audit) -> tuple[Axes, str]:
    axes, units = _canvas(marks, left=0.56, bottom=0.42), _units(marks.y_title, audit)
    _tiles(axes, marks)
    shown = spread_out(len(marks.x_labels), 44 // (max(map(len, marks.x_labels)) + 2))
    step = int(np.diff(shown).max(initial=1))
    axes.set_xticks(range(0, len(marks.x_labels), step), marks.x_labels[::step])
    axes.set_yticks(range(len(marks.y_labels)), marks.y_labels, fontsize=7.5 if len(marks.y_labels) < 16 else 5.5)
    axes.set(xlim=(-0.55, len(marks.x_labels) - 0.45), xlabel=_time_title(audit), ylabel=f"Number of {_cut(units)}")
    rows = "Each row is a group" if marks.complete else "The rows are the largest groups"
    if not marks.name:
        return axes, f"The revisit scheme. {rows} of {units} that are visited at the same times."
    blank = " A blank is not observed." if len(marks.x) < len(marks.x_labels) * len(marks.y_labels) else ""
    return axes, f"{rows} of {units} with one sequence over time. {_key(marks)}{blank}"


def _time_title(audit: Audit) -> str:
    assert audit.time is not None
    if audit.time.unit not in DAYS:
        return sentence(_cut(audit.roles.time or "time"))
    return axis_title("Time since first visit" if audit.time.from_first_visit else "Time", audit.time.unit)


def _arms(marks: Marks, audit: Audit) -> tuple[Axes, str]:
    axes, units = _canvas(marks, left=0.56, bottom=0.42, lines=True), plural(audit.unit)
    x, y, level = np.array(marks.x), np.array(marks.y), np.array(marks.level)
    for i in range(len(marks.labels)):
        axes.plot(x[level == i], y[level == i], **_line_look(i))
    axes.set(ylim=(0, 1.08 * y.max()), xlabel=_time_title(audit), ylabel=f"{sentence(units)} seen")
    times = np.unique(x)
    if len(times) <= 7 and np.diff(times).min(initial=np.inf) > np.ptp(times) / 14:
        axes.set_xticks(times)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: time_value(time)))
    _count_axis(axes)
    seen = "that are expected" if audit.plan else "seen"
    return axes, f"The {units} {seen} at each visit, for each level of {quoted(marks.name)}."


def _count_axis(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(short))


def _clusters(marks: Marks, audit: Audit) -> tuple[Axes, str]:
    axes, x, units = _canvas(marks, left=0.56, bottom=0.25), np.array(marks.x), _units(marks.x_title, audit)
    _boxes(axes, np.column_stack([x - 0.4, 0 * x, x + 0.4, marks.y]), facecolors=[_COLOURS[i] for i in marks.level])
    axes.set(xlim=(-1, len(x)), ylim=(0, 1.05 * max(marks.y)), xticks=[], ylabel="Observations")
    axes.set_xlabel(sentence(f"{units}, by size"))
    _count_axis(axes)
    return (
        axes,
        f"One bar for each of the {len(x):,} {units}, with its {'expected ' if audit.plan else ''}size. {_key(marks)}",
    )


def _blocks(marks: Marks, audit: Audit) -> tuple[Axes, str]:
    axes = _canvas(marks, left=0.25, bottom=0.08)
    _tiles(axes, marks, (0.5, 0.4))
    axes.set_ylabel(sentence(_cut(marks.y_title)))
    rows = f"Each row is one {quoted(marks.y_title)}" + ("" if marks.complete else ", and only the first are shown")
    return axes, f"{rows}. {_key(marks)} {_drawn(audit) or 'The order within it is schematic.'}"


def _grid(marks: Marks, audit: Audit) -> tuple[Axes, str]:
    axes = _canvas(marks, left=0.25, bottom=0.25)
    _tiles(axes, marks)
    axes.set(xlabel=sentence(_cut(marks.x_title)), ylabel=sentence(_cut(marks.y_title)))
    return axes, f"The layout by {quoted(marks.y_title)} and {quoted(marks.x_title)}. {_key(marks)} {_drawn(audit)}"


def _map(marks: Marks, audit: Audit) -> tuple[Axes, str]:
    axes, even = _canvas(marks, left=0.1, bottom=0.08), 0.25 / len(marks.x) ** 0.5
    steps = [np.diff(np.unique(values)) for values in (marks.x, marks.y)]
    # Plots on a grid fill their cells. Scattered ones are small squares.
    on_grid = (len(steps[0]) + 1) * (len(steps[1]) + 1) <= 2 * len(marks.x)
    across, up = (float(np.median(own)) / 2 if on_grid and len(own) else even for own in steps)
    _tiles(axes, marks, (across, up))
    axes.invert_yaxis()
    axes.set_aspect("equal")
    blocks = f" Each outline is one {quoted(marks.y_title)}." if marks.outlines else ""
    return axes, f"The sites, to scale. {_key(marks)}{blocks} {_drawn(audit)}"


def _drawn(audit: Audit) -> str:
    return "This is one possible layout." if audit.plan and audit.plan.random_layout else ""


_KINDS = {"sequences": _sequences, "arms": _arms, "clusters": _clusters, "blocks": _blocks, "grid": _grid, "map": _map}


def treatments(marks: Marks, audit: Audit) -> Drawing:
    """Draw the allocation of the treatments."""
    axes, caption = _KINDS[marks.kind](marks, audit)
    alt = f"The allocation of {listed(map(_cut, marks.labels), 12)}." if marks.name else "The revisit scheme."
    return Drawing(axes, alt, caption.strip())
