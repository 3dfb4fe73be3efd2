"""How each treatment is allocated, and the marks of one picture that shows it."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from auditor.analyzers.features import Measurements
from auditor.analyzers.tested import named_units
from auditor.arrays import Array, Ints, combine, determines, distinct_pairs, levels, ranks_within, representatives
from auditor.design import Design, Factor
from auditor.wording import time_value

MOST_LEVELS = 12
# Larger pictures than these could not be read.
_MOST_ROWS, _MOST_COLUMNS, _MOST_MARKS = 24, 60, 1500


@dataclass(frozen=True)
class Allocation:
    """One treatment. Its ``labels`` are left out where they are many.

    ``unit`` is the coarsest grouping within which it is constant, with the ``units`` that each level has.
    """

    name: str
    levels: int
    labels: tuple[str, ...]
    unit: str | None
    units: tuple[int, ...]


@dataclass(frozen=True)
class Marks:
    """Marks at ``x`` and ``y``, each with a ``level`` of one treatment and perhaps a ``second`` of another.

    Attributes
    ----------
    kind
        What the axes are. For ``sequences``, periods and the groups of units that share a sequence; for ``arms``,
        time and the units seen; for ``clusters``, their rank and size; for ``blocks``, the rows within each; for a
        ``grid``, two crossed groupings; for a ``map``, the shares of the area's longer side.
    complete
        Whether every unit is drawn.
    outlines
        The least and greatest x and y of each block on a map, or of each whole plot in a block.
    """

    kind: Literal["sequences", "arms", "clusters", "blocks", "grid", "map"]
    name: str
    labels: tuple[str, ...]
    x: tuple[float, ...]
    y: tuple[float, ...]
    level: tuple[int, ...]
    x_title: str = ""
    y_title: str = ""
    x_labels: tuple[str, ...] = ()
    y_labels: tuple[str, ...] = ()
    second_name: str | None = None
    second_labels: tuple[str, ...] = ()
    second: tuple[int, ...] = ()
    complete: bool = True
    outlines: tuple[tuple[float, float, float, float], ...] = ()


def _in_order(design: Design, treatment: Factor) -> Factor:
    """Return a treatment with its levels as the mean orders them."""
    variable = design.variables[treatment.name]
    if isinstance(variable, Factor):
        return variable
    first = representatives(treatment.codes)
    order = np.argsort(variable.distinct[variable.codes[first]], kind="stable")
    return Factor(treatment.name, np.argsort(order)[treatment.codes], treatment.labels[order])


def allocations(design: Design) -> tuple[Allocation, ...]:
    """Describe each treatment."""
    found, units = [], named_units(design)
    for arm in (_in_order(design, treatment) for treatment in design.treatments):
        whole = next((unit for unit in units if not unit.ungrouped and determines(unit.codes, arm.codes)), None)
        name = whole.name if whole else None
        if arm.size > MOST_LEVELS:
            found.append(Allocation(arm.name, arm.size, (), name, ()))
            continue
        counts = np.bincount(arm.codes[representatives(whole.codes)]).tolist() if whole else []
        found.append(Allocation(arm.name, arm.size, tuple(arm.labels), name, tuple(counts)))
    return tuple(found)


def treatment_marks(measured: Measurements) -> Marks | None:
    """Return the picture that shows the treatments best or, for a planned survey without any, its revisit scheme."""
    design = measured.design
    arms = [_in_order(design, one) for one in design.treatments if 1 < one.size <= MOST_LEVELS][:2]
    periods = _periods(measured)
    if not arms:
        planned = measured.study.source.plan and not design.subject and periods
        scheme = _sequences(design, None, *periods) if planned and periods else None
        return scheme if scheme and scheme.complete and len(scheme.y_labels) > 1 else None
    if periods and design.unit.name:
        if any(not determines(design.unit.codes, arm.codes) for arm in arms):
            if wedge := _sequences(design, _combined(arms), *periods):
                return wedge
        elif not _are_plots(design):
            return _arms_over_time(measured, _combined(arms), *periods)
    return _map(design, arms) or _grid(design, arms) or _blocks(measured, arms) or _clusters(design, arms[0])


def _are_plots(design: Design) -> bool:
    return bool(design.space and not design.subject)


def _periods(measured: Measurements) -> tuple[Ints, list[float]] | None:
    """Return the planned visit of each record, or −1, and the times of those visits."""
    visits, schedule, design = measured.visits, measured.schedule, measured.design
    if not (visits and schedule and visits.returning.any()):
        return None
    if schedule.slot is not None and schedule.nominal is not None and len(schedule.nominal) <= _MOST_COLUMNS:
        return schedule.slot[visits.locate(design.unit.codes, visits.clock.codes)], schedule.nominal.tolist()
    shared = not design.subject and len(visits.clock.values) <= _MOST_COLUMNS
    return (visits.clock.codes, visits.clock.values.tolist()) if shared else None


def _combined(arms: list[Factor]) -> Factor:
    """Return two treatments as one, if their combinations are few."""
    codes = combine(*(arm.codes for arm in arms))
    if len(arms) == 1 or levels(codes) > MOST_LEVELS // 2:
        return arms[0]
    labels = [", ".join(arm.labels[arm.codes[record]] for arm in arms) for record in representatives(codes)]
    return Factor(" and ".join(arm.name for arm in arms), codes, pd.Index(labels))


def _marks(kind: str, arm: Factor | None, x: Array, y: Array, level: Array, **more: object) -> Marks:
    name, labels = (arm.name, tuple(arm.labels)) if arm else ("", ("visited",))
    x_values, y_values = (tuple(np.round(values, 6).astype(float).tolist()) for values in (x, y))
    return Marks(kind, name, labels, x_values, y_values, tuple(level.tolist()), **more)  # type: ignore[arg-type]


def _sequences(design: Design, arm: Factor | None, period: Ints, times: list[float]) -> Marks | None:
    """Give a row to each of the commonest sequences, of the largest unit that has one treatment at a time."""
    level = arm.codes if arm else np.zeros(len(design), dtype=np.int32)
    followed = (unit for unit in named_units(design) if not determines(unit.codes, period))
    unit = next((one for one in followed if determines(combine(one.codes, period + 1), level)), None)
    if unit is None:
        return None
    by_unit, seen = np.full((unit.size, len(times)), -1, dtype=np.int8), period >= 0
    by_unit[unit.codes[seen], period[seen]] = level[seen]
    sequence = combine(*(by_unit.T.astype(np.int32) + 1))
    units = np.bincount(sequence)
    common = np.argsort(-units, kind="stable")[:_MOST_ROWS]
    rows = by_unit[representatives(sequence)[common]]
    # Earlier changes of treatment come first, and then earlier visits.
    order = np.lexsort((*np.where(rows < 0, 0, -1 - rows).T[::-1], -rows.clip(0).sum(axis=1)))
    y, x = np.nonzero(rows[order] >= 0)
    return _marks(
        "sequences",
        arm,
        x,
        y,
        rows[order][y, x],
        x_title=design.clock.name if design.clock else "",
        y_title=unit.name,
        x_labels=tuple(map(time_value, times)),
        y_labels=tuple(f"{n:,}" for n in units[common][order]),
        complete=len(units) <= _MOST_ROWS,
    )


def _arms_over_time(measured: Measurements, arm: Factor, period: Ints, times: list[float]) -> Marks:
    design, seen = measured.design, period >= 0
    unit, visit, _ = distinct_pairs(design.unit.codes[seen], period[seen])
    level, visit, units = distinct_pairs(arm.codes[representatives(design.unit.codes)][unit], visit)
    return _marks("arms", arm, np.array(times)[visit], units, level)


def _with_second(marks: Marks, arms: list[Factor], records: Ints) -> Marks:
    if len(arms) < 2:
        return marks
    second = arms[1]
    codes = tuple(second.codes[records].tolist())
    return replace(marks, second_name=second.name, second_labels=tuple(second.labels), second=codes)


def _bounds(groups: Ints, x: Array, y: Array) -> tuple[tuple[float, float, float, float], ...]:
    inside = (groups == level for level in range(levels(groups)))
    return tuple((float(x[i].min()), float(y[i].min()), float(x[i].max()), float(y[i].max())) for i in inside)


def _map(design: Design, arms: list[Factor]) -> Marks | None:
    site, space = design.site, design.space
    if not (site and space) or design.personal_sites or not 1 < len(space.locations) <= _MOST_MARKS:
        return None
    location = space.of_site[site.codes]
    if not (arms := [arm for arm in arms if determines(location, arm.codes)]):
        return None
    records, flat = representatives(location), space.locations.flat
    x, y = ((flat - flat.min(axis=0)) / (np.ptp(flat, axis=0).max() or 1)).round(3).T
    marks = _with_second(_marks("map", arms[0], x, y, arms[0].codes[records]), arms, records)
    for block in named_units(design):
        if block.size <= _MOST_ROWS and block.size < len(records) and determines(location, block.codes):
            outlines = _bounds(block.codes[records], x, y)
            # Outlines say nothing of blocks that are scattered over the map.
            outlined_area = sum((east - west) * (north - south) for west, south, east, north in outlines)
            map_area = x.max() * y.max()
            if outlined_area <= map_area:
                return replace(marks, outlines=outlines, y_title=block.name)
    return marks


def _by_number(factor: Factor) -> Ints:
    """Return a factor's codes, in the order of its labels' numbers where they are such."""
    numbers = pd.to_numeric(factor.labels.to_series(), errors="coerce").to_numpy(dtype=float)
    return np.argsort(np.argsort(numbers, kind="stable"))[factor.codes] if np.isfinite(numbers).all() else factor.codes


def _grid(design: Design, arms: list[Factor]) -> Marks | None:
    if len(design) > _MOST_MARKS:
        return None
    for rows, columns in combinations([unit for unit in design.factors if unit.size <= _MOST_COLUMNS], 2):
        one_each = levels(combine(rows.codes, columns.codes)) == len(design) > max(rows.size, columns.size)
        if one_each and not any(determines(unit.codes, arms[0].codes) for unit in (rows, columns)):
            titles = {"x_title": columns.name, "y_title": rows.name}
            x, y = _by_number(columns), _by_number(rows)
            records = np.lexsort((x, y))
            marks = _marks("grid", arms[0], x[records], y[records], arms[0].codes[records], **titles)
            return _with_second(marks, arms, records)
    return None


def _blocks(measured: Measurements, arms: list[Factor]) -> Marks | None:
    """Give a row to each block, with its whole plots side by side."""
    design = measured.design
    units = named_units(design)
    block = next((unit for unit in units if not all(determines(unit.codes, arm.codes) for arm in arms)), None)
    if block is None or np.bincount(block.codes).max() > _MOST_COLUMNS:
        return None
    records = np.flatnonzero(_by_number(block) < _MOST_ROWS)
    if not measured.study.source.plan:
        # The order of a table's rows need not be that of the field.
        records = records[np.lexsort([*(arm.codes[records] for arm in reversed(arms)), block.codes[records]])]
    y, plot = _by_number(block)[records], combine(block.codes, arms[0].codes)[records]
    split = len(arms) > 1 and not determines(plot, arms[1].codes[records])
    x = ranks_within(y, representatives(combine(plot))[combine(plot)] if split else None)
    marks = _marks(
        "blocks", arms[0], x, y, arms[0].codes[records], y_title=block.name, complete=block.size <= _MOST_ROWS
    )
    return _with_second(replace(marks, outlines=_bounds(combine(plot), x, y) if split else ()), arms, records)


def _clusters(design: Design, arm: Factor) -> Marks | None:
    whole = (unit for unit in named_units(design) if unit is not design.subject)
    unit = next((one for one in whole if one.size < design.rows and determines(one.codes, arm.codes)), None)
    if unit is None or unit.size > 5 * _MOST_COLUMNS:
        return None
    level, rows = arm.codes[representatives(unit.codes)], design.rows_per(unit.codes)
    order = np.lexsort((-rows, level))
    return _marks("clusters", arm, np.arange(unit.size), rows[order], level[order], x_title=unit.name)
