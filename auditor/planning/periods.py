"""Whole periods, such as years, added to the end of a survey."""

import numpy as np

from auditor.arrays import combine, determines, distinct_pairs, levels, representatives
from auditor.design import Covariate, Design
from auditor.model.covariance import Model
from auditor.model.expressions import Column
from auditor.model.indices import Grouping, Index, Position
from auditor.model.points import Points
from auditor.planning.additions import Addition
from auditor.recommender.default_mean import changes_over_time

# Revisit cycles are looked for up to this many periods.
_LONGEST_CYCLE = 12
# A few late entrants are no scheme of replacement.
_MOST_NEW = 0.1


def can_add_periods(design: Design, points: Points, model: Model) -> bool:
    """Say whether sites are seen on a regular grid of shared times, which the model reads only as numbers or groups."""
    clock = design.clock
    if not (clock and len(clock.values) > 1) or design.subject:
        return False
    gaps = np.diff(clock.values)
    reads = {*model.mean.columns, *(index for term in model.covariance for index in term.reads)}
    by_position = reads & {"visit", "order", Column(clock.name, "visit")} or any(
        isinstance(index, Position) for index in reads
    )
    labelled = Column(clock.name) in reads and Column(clock.name) in points.labels
    by_level = any(term.by_level or term.heterogeneous for term in model.covariance)
    on_grid = (
        np.allclose(gaps / gaps.min(), np.rint(gaps / gaps.min()), atol=0.02) and np.median(gaps) < 1.1 * gaps.min()
    )
    switching = any(changes_over_time(design, treatment) for treatment in design.treatments)
    return bool(on_grid and not (by_position or labelled or by_level or switching))


def has_turnover(design: Design) -> bool:
    """Say whether some sites stay while others keep being replaced, which a copy of the last periods would stop."""
    assert design.clock is not None
    unit, period, _ = distinct_pairs(design.unit.codes, design.clock.codes)
    first, last_cycle = period[representatives(unit)], len(design.clock.values) - revisit_cycle(design)
    new = float((first[unit] >= last_cycle)[period >= last_cycle].mean())
    return design.unit.size < len(unit) and last_cycle >= revisit_cycle(design) and new > _MOST_NEW


def revisit_cycle(design: Design) -> int:
    """Return the number of periods after which most units are seen again."""
    assert design.clock is not None
    periods = len(design.clock.values)
    unit, period, _ = distinct_pairs(design.unit.codes, design.clock.codes)
    seen = unit.astype(np.int64) * 2 * periods + period

    def share_seen_again(lag: int) -> float:
        return round(float(np.isin(seen[period < periods - lag] + lag, seen).mean()), 2)

    return max(range(1, min(periods - 1, _LONGEST_CYCLE) + 1), key=share_seen_again)


def later_periods(design: Design, points: Points, n: int) -> list[Addition]:
    """Return ``n`` more periods, which repeat the last revisit cycle. What lies within a period is new in each."""
    assert design.clock is not None
    times, period, cycle = design.clock.values, design.clock.codes, revisit_cycle(design)
    groupings = [name for name in points.columns if name in ("unit", "site") or isinstance(name, Grouping)]
    fresh: tuple[Index, ...] = tuple(name for name in groupings if determines(points[name], period))
    additions = []
    for i in range(n):
        copied, at = len(times) - cycle + i % cycle, float(times[-1] + (i + 1) * np.median(np.diff(times)))
        additions.append(Addition("years", np.flatnonzero(period == copied), at - times[copied], fresh=fresh, at=at))
    return additions


def columns_that_follow_time(design: Design) -> dict[str, float]:
    """Return the other columns that are a straight line in the time, such as centred years, with their slopes."""
    clock, found = design.clock, {}
    if clock is None or len(clock.values) < 3:
        return {}
    for name, variable in design.variables.items():
        if isinstance(variable, Covariate) and name != clock.name and determines(clock.codes, variable.codes):
            values = variable.values[representatives(clock.codes)]
            slopes = np.diff(values) / np.diff(clock.values)
            if levels(combine(values)) == len(values) and np.allclose(slopes, slopes[0], rtol=1e-3):
                found[name] = float(slopes.mean())
    return found
