"""Which scheduled visits take place, and when."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.arrays import Floats, Ints, Mask, combine, levels, ranks_within, representatives
from auditor.plans.chance import GOLDEN, SILVER, Chance
from auditor.plans.plan import Plan
from auditor.plans.schedule import Schedule

# Three equally likely values with the mean and the variance of a standard normal.
_BASELINE_SCORES = np.array([-1, 0, 1]) * 1.5**0.5


def retention(plan: Plan) -> Floats:
    """Return the share of units that have not dropped out by each visit.

    A total dropout builds up at a constant hazard between the first visit and the last.

    Examples
    --------
    >>> retention(Plan(subjects=9, visits=(0, 12, 24), total_dropout=0.19)).round(3).tolist()
    [1.0, 0.9, 0.81]
    """
    times = np.array(plan.times or [0.0])
    if plan.total_dropout:
        return np.asarray((1 - plan.total_dropout) ** ((times - times[0]) / np.ptp(times)))
    return (1 - plan.dropout) ** np.arange(len(times), dtype=float)


@dataclass(frozen=True, eq=False)
class Attendance:
    """The visits of the followed units. A visit is one unit at one time; what is returned is for each cell."""

    schedule: Schedule
    chance: Chance

    @cached_property
    def unit(self) -> Ints:
        """The followed unit of each cell."""
        return self.schedule.combined(self.schedule.plan.followed)

    @cached_property
    def _visit(self) -> Ints:
        return combine(self.schedule.period, self.unit)

    @cached_property
    def _arm(self) -> Ints:
        return self.schedule.strata(self.unit)

    @cached_property
    def _order(self) -> Ints:
        """The place of each unit in its arm. Sites take turns, so that they share the losses."""
        site = self.schedule.combined(self.schedule.plan.with_role("site"))[representatives(self.unit)]
        return ranks_within(self._arm, combine(ranks_within(combine(self._arm, site)), site))

    def kept(self) -> Mask:
        """Drop missed visits, and those after a unit leaves. Its first visit always takes place."""
        plan, chance, one = self.schedule.plan, self.chance, representatives(self._visit)
        unit, period = self.unit[one], self.schedule.period[one]
        first = period[representatives(unit)][unit]
        present = np.ones(len(one), dtype=bool)
        if plan.dropout and not chance.expected:
            present = period - first < chance.rng.geometric(plan.dropout, levels(unit))[unit]
        elif plan.dropout or plan.total_dropout:
            share = retention(plan)
            present = chance.uniform(self._arm, self._order)[unit] < share[period] / share[first]
        attends = chance.uniform(combine(self._arm[unit], period, present)) >= plan.missed
        return np.asarray(((period == first) | (present & attends))[self._visit])

    def times(self) -> Floats:
        """Return the time of each cell, within the window of its visit."""
        plan, windows = self.schedule.plan, windows_of(self.schedule.plan)
        period = self.schedule.period[representatives(self._visit)]
        offset = (2 * self.chance.uniform(period) - 1) * windows[period]
        # Whole-number schedules with windows of a few units are kept to whole units, as days are.
        whole = not np.any(np.array([*plan.times, *windows]) % 1) and windows.max() >= 2
        offset = offset.round() if whole else np.trunc(offset * 1e4) / 1e4
        return np.asarray((np.array(plan.times)[period] + offset).round(9)[self._visit])

    def entries(self) -> Floats:
        """Return the calendar time at which each cell's unit enters."""
        return self.schedule.plan.entry * self.chance.uniform(self._arm, self._order * GOLDEN % 1)[self.unit]

    def baselines(self) -> Floats:
        """Return a standardised baseline value for each cell's unit. Expected ones are alike in every arm."""
        if not self.chance.expected:
            return np.asarray(self.chance.rng.normal(size=len(self._arm)).round(3)[self.unit])
        return np.asarray(_BASELINE_SCORES[ranks_within(self._arm, self._order * SILVER % 1) % 3].round(3)[self.unit])


def windows_of(plan: Plan) -> Floats:
    """Return the window of each visit. One for all does not apply to a subject's first, which starts its time."""
    windows = np.array(np.broadcast_to(plan.window, len(plan.times)), dtype=float)
    if plan.with_role("subject") and not isinstance(plan.window, tuple):
        windows[:1] = 0
    return windows
