"""The kind of schedule that visits follow, and the planned visit to which each belongs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from auditor.analyzers.distribution import tally
from auditor.analyzers.gaps import Visits
from auditor.analyzers.windows import assign, find_windows, in_follow_up
from auditor.arrays import Floats, Ints, determines, recode, representatives
from auditor.design import DAYS, Planned

ScheduleKind = Literal["single_visit", "regular", "regular_with_holes", "unequal", "windowed", "irregular"]

# Gaps within this share of a step are equal: 365 and 366 days are both a year.
STEP_TOLERANCE = 0.01
# Whole days make any times a sparse grid, so a grid must be at least this well occupied.
GRID_OCCUPANCY = 0.7
# A schedule is shared when, on average, this share of the units in follow-up is seen at each of its times.
SHARED_OCCUPANCY = 0.5
# A time at which a smaller share than this is seen is a late or extra visit, not a planned one.
STRAY_SHARE = 0.1
DETECTION_VISITS = 50_000


@dataclass(frozen=True, eq=False)
class Schedule:
    """The schedule, with one entry per visit in each array but ``nominal``.

    Attributes
    ----------
    aligned_time
        Time on the scale where units' schedules agree: ``from_first_visit``, or as recorded.
    step, months
        The length of a grid step, and the same in calendar months where that is what it is.
    nominal, slot
        The planned times, and each visit's place among them; −1 is unscheduled.
    """

    kind: ScheduleKind
    aligned_time: Floats
    from_first_visit: bool = False
    step: float | None = None
    months: int | None = None
    nominal: Floats | None = None
    slot: Ints | None = None

    def study_time(self, visits: Visits, *, subjects: bool) -> Floats:
        """Return the time on which a mean or a slope acts.

        Subjects' dates are aligned as their schedule is. An age or a year keeps its own value.
        """
        return self.aligned_time if subjects and visits.clock.on_calendar else visits.time


def find_schedule(visits: Visits, *, subjects: bool, planned: Planned | None = None) -> Schedule:
    """Tell the six kinds of schedule apart.

    Parameters
    ----------
    subjects
        Whether the units are subjects, who enter a study on dates of their own.
    planned
        A declared schedule, which takes the place of a detected one.
    """
    enrolled = subjects and (visits.clock.on_calendar or visits.clock.values[0] > np.ptp(visits.clock.values))
    if planned:
        return _declared(visits, planned, from_first_visit=visits.clock.on_calendar)
    if not visits.returning.any():
        return Schedule("single_visit", visits.time)
    month = DAYS["months"] / DAYS.get(visits.clock.unit, 1)
    calendar = _calendar_months(visits)
    time = visits.time if calendar is None else calendar * month
    gaps, often = visits.gaps if calendar is None else tally(visits.steps(time))
    if grid := _grid(gaps, often, visits):
        months = None if calendar is None else round(grid[1] / month)
        return _on_grid(visits, time, *grid, months=months, subjects=subjects, enrolled=enrolled)

    scales = [(False, time), (True, visits.since_first(time))]
    if enrolled:
        scales.reverse()
    # A sample of units is enough to find windows, and to reject a shared schedule before testing it on all.
    some, index = visits.some_units(DETECTION_VISITS)
    likely = [(relative, t) for relative, t in scales if _shared_slots(some, t[index]) is not None]
    shared = [(relative, t, slot) for relative, t in likely if (slot := _shared_slots(visits, t)) is not None]
    unequal = None
    if shared:
        relative, t, slot = min(shared, key=lambda option: (option[2].max(), option[0]))
        times = t[representatives(slot)]
        unequal = Schedule("unequal", t, relative, nominal=times, slot=slot)
        if (np.bincount(slot) >= STRAY_SHARE * in_follow_up(visits, t, times)).all():
            return unequal
    for relative, t in scales:
        if (nominal := find_windows(some, t[index])) is not None:
            return Schedule("windowed", t, relative, nominal=nominal, slot=assign(t, nominal))
    return unequal or Schedule("irregular", scales[0][1], scales[0][0])


def _declared(visits: Visits, planned: Planned, *, from_first_visit: bool) -> Schedule:
    nominal = np.array(planned.times)
    time = visits.time
    if from_first_visit:
        # Dates count from each unit's first visit, unless one shared start fits as well:
        # then a late first visit is a missed baseline.
        own, common = visits.since_first(time) + nominal[0], time - time.min() + nominal[0]
        misfit = [np.abs(t - nominal[assign(t, nominal)]).sum() for t in (own, common)]
        from_first_visit = bool(misfit[0] < misfit[1])
        time = own if from_first_visit else common
    slot = assign(time, nominal, np.array(planned.windows))
    if not visits.returning.any():
        return Schedule("single_visit", visits.time)
    if (slot < 0).any() or not np.allclose(time, nominal[slot]):
        return Schedule("windowed", time, from_first_visit, nominal=nominal, slot=slot)
    steps = np.diff(nominal)
    if not np.allclose(steps, steps[0]):
        return Schedule("unequal", time, from_first_visit, nominal=nominal, slot=slot)
    kind: ScheduleKind = "regular" if np.allclose(visits.gaps[0], steps[0]) else "regular_with_holes"
    return Schedule(kind, time, from_first_visit, float(steps[0]), nominal=nominal, slot=slot)


def _calendar_months(visits: Visits) -> Ints | None:
    """Return each visit's month, if every unit keeps to its own day of the month."""
    dates = visits.clock.dates
    if dates is None or visits.gaps[0][0] * DAYS[visits.clock.unit] < 27:
        return None
    day, end = dates.day.to_numpy()[visits.code], np.asarray(dates.is_month_end)[visits.code]
    # A month too short for the unit's day ends early, so a month's end matches any later day.
    kept = (day[1:] == day[:-1]) | (end[1:] & (day[1:] < day[:-1])) | (end[:-1] & (day[:-1] < day[1:]))
    if not kept[visits.returning[1:]].all():
        return None
    months = (dates.year * 12 + dates.month).to_numpy()
    return np.asarray(months - months[0])[visits.code]


def _grid(gaps: Floats, often: Ints, visits: Visits) -> tuple[ScheduleKind, float] | None:
    """Return the kind of grid and its step, if every gap is a multiple of the commonest."""
    commonest = float(gaps[often.argmax()])
    tolerance = max(STEP_TOLERANCE * commonest, _rounding(visits.clock.values, commonest))
    near = np.abs(gaps - commonest) <= tolerance
    step = float(np.average(gaps[near], weights=often[near]))
    multiple = np.round(gaps / step)
    if multiple[0] < 1:
        return None
    # Long gaps pin the step down better than single ones, whose rounding they would multiply.
    step = float(gaps @ often / (multiple @ often))
    if (np.abs(gaps - multiple * step) > tolerance).any():
        return None
    if multiple[-1] == 1:
        return "regular", step
    occupancy = len(visits) / (multiple @ often + len(visits.first))
    return ("regular_with_holes", step) if occupancy >= GRID_OCCUPANCY - 1e-9 else None


def _rounding(values: Floats, step: float) -> float:
    """Return how far rounded fractions, such as months written as 0.08 and 0.17 years, can move a gap."""
    for decimals in range(7):
        if np.allclose(values, values.round(decimals), rtol=0, atol=1e-9):
            last_place = 10.0**-decimals
            return 1.01 * last_place if decimals >= 2 and last_place < step / 7 else 0.0
    return 0.0


def _on_grid(
    visits: Visits, time: Floats, kind: ScheduleKind, step: float, *, months: int | None, subjects: bool, enrolled: bool
) -> Schedule:
    since = visits.since_first(time)
    origin = float(time.min())
    entry = (time[visits.first] - origin) / step
    slot = np.rint(since / step).astype(np.int32)
    shift = np.rint(entry).astype(np.int32)
    in_phase = np.abs(entry - shift).max() < 0.2
    # Subjects who enter one after another follow one schedule, each from their own start.
    reach, own_reach = int((slot[visits.last] + shift).max()), int(slot.max())
    staggered = subjects and reach > own_reach and (enrolled or reach > 2 * own_reach)
    if not in_phase or staggered or reach > len(visits):
        return Schedule(kind, since, True, step, months, step * np.arange(own_reach + 1), slot)
    slot += np.repeat(shift, visits.per_unit)
    return Schedule(kind, time, False, step, months, origin + step * np.arange(reach + 1), slot)


def _shared_slots(visits: Visits, time: Floats) -> Ints | None:
    """Return each visit's place among the distinct times, if the units have those in common."""
    slot = recode(np.round(time / visits.gaps[0][0], 6))
    seen = np.bincount(slot)
    if len(visits.first) < 2 or np.median(seen) < 2 or determines(slot, visits.unit):
        return None
    followed = in_follow_up(visits, time, time[representatives(slot)])
    # First visits are left out, since they agree by construction when time counts from them.
    return slot if (seen[1:].sum() / followed[1:].sum()) >= SHARED_OCCUPANCY else None
