"""Put the kept rows' times on one clock, and read a declared schedule."""

import re

import numpy as np
import pandas as pd

from auditor.arrays import Array, Floats, Ints, combine, levels, recode
from auditor.design import DAYS, Clock, Planned
from auditor.errors import OptionError
from auditor.loader.dates import Moments
from auditor.loader.times import Times
from auditor.study import Study

# A unit that is always seen within this many hours of one time of day gives daily data.
DAILY_BAND_HOURS = 3
_DAY = np.timedelta64(1, "D")


def make_clock(times: Times, kept: Ints | slice, unit: Ints, *, from_first_visit: bool) -> Clock:
    """Return the clock of the kept rows, whose units are given."""
    codes = times.codes[kept]
    used = np.flatnonzero(np.bincount(codes))
    codes, values, dates = recode(codes), times.values[used], None
    if times.moments:
        dates = _instants(times, times.moments, used, codes, unit)
        values = _elapsed(pd.DatetimeIndex(dates), times.unit)
    if from_first_visit:
        first = np.full(levels(unit), np.inf)
        np.minimum.at(first, unit, values[codes])
        values, codes = np.unique(values[codes] - first[unit], return_inverse=True)
        dates = None
    order = np.argsort(values, kind="stable")
    # Times that differ only in the last bits, as 0.1 + 0.2 and 0.3 do, are one time.
    new = np.diff(values[order], prepend=-np.inf) > 1e-14 * np.abs(values).max()
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.cumsum(new) - 1
    chosen = order[new]
    on_calendar = (times.on_calendar or dates is not None) and not from_first_visit
    chosen_dates = None if dates is None else pd.DatetimeIndex(dates[chosen])
    return Clock(times.name, rank[codes], values[chosen], times.unit, chosen_dates, on_calendar)


def _instants(times: Times, moments: Moments, used: Ints, codes: Ints, unit: Ints) -> Array:
    """Return calendar days for daily data, and instants in UTC for finer data."""
    wall, timed = moments.wall[used], moments.timed[used]
    day = wall.astype("datetime64[D]").astype(wall.dtype)
    hours = (wall - day) / np.timedelta64(1, "h")
    if not hours.any():
        return day
    if not timed.all():
        steps = np.diff(np.unique(wall))
        # Some programs write a midnight as a bare date; it then sits on the same fine grid as the rest.
        if hours[timed].min() == 0 or np.median(steps) >= _DAY or (steps == np.median(steps)).mean() < 0.8:
            times.notes.append("Dates are mixed with date-times, so all are read in whole days.")
            return day
    else:
        # Midnights that daylight saving moved to 23:00 belong to the next day.
        shift = DAILY_BAND_HOURS if np.minimum(hours, 24 - hours).max() <= 1 and hours.min() <= 1 else 0
        day = (wall + np.timedelta64(shift, "h")).astype("datetime64[D]").astype(wall.dtype)
        if day.max() > day.min() and _daily((hours + shift) % 24, recode(day), codes, unit):
            times.notes.append("Each unit is seen at about one time of day, so times are read by calendar day.")
            return day
    offset = moments.offset[used]
    return np.asarray(wall - (offset - offset[wall.argmin()]).astype("timedelta64[s]"))


def _daily(hours: Floats, day: Ints, codes: Ints, unit: Ints) -> bool:
    """Say whether each unit keeps to one time of day, and is never seen twice in a day."""
    earliest = np.full(levels(unit), np.inf)
    np.minimum.at(earliest, unit, hours[codes])
    if (hours[codes] - earliest[unit]).max() > DAILY_BAND_HOURS:
        return False
    visits = levels(combine(unit, codes))
    return (visits > levels(unit) or float(np.ptp(hours)) <= DAILY_BAND_HOURS) and levels(
        combine(unit, day[codes])
    ) == visits


def _elapsed(dates: pd.DatetimeIndex, unit: str) -> Floats:
    """Return the time since the earliest date; whole calendar months count as equally long."""
    monthly = (dates.day == dates.day[0]).all() or dates.is_month_end.all()
    if unit in ("months", "years") and monthly and dates.is_normalized:
        months = (dates.year * 12 + dates.month).to_numpy()
        return np.asarray((months - months.min()) / (12 if unit == "years" else 1))
    return np.asarray((dates - dates.min()) / pd.Timedelta(days=DAYS[unit]), dtype=float)


def read_schedule(study: Study, *, study_days: bool) -> Planned | None:
    """Read ``--schedule 0,28±3,56``. A time without a window takes ``--window``, or else any visit nearest to it."""
    if not study.source.schedule:
        return None
    number = r"\d{1,15}(?:\.\d+)?"
    items = [
        re.fullmatch(rf"\s*(-?{number})\s*(?:(?:±|\+/?-)\s*({number}))?\s*", item, re.ASCII)
        for item in study.source.schedule.split(",")
    ]
    usual_window = np.inf if study.source.window is None else study.source.window
    planned = [(float(item[1]), float(item[2] or usual_window)) for item in items if item]
    if len(planned) < max(len(items), 2) or (np.diff([time for time, _ in planned]) <= 0).any():
        raise OptionError("--schedule needs two or more increasing times, such as 0,28,56 or 0,28±3,56±7.")
    if study_days:
        # Study days have no day zero: day 1 is the start.
        planned = [(time - 1 if time > 0 else time, window) for time, window in planned]
    return Planned(*zip(*planned, strict=True))
