"""Everything measured about time, in one result."""

from dataclasses import dataclass

import numpy as np

from auditor.analyzers.distribution import Distribution, tidy
from auditor.analyzers.gaps import Visits, gap_distribution, lag_distribution
from auditor.analyzers.participation import FollowUp, Participation, Picture, follow_up, participation, picture
from auditor.analyzers.schedule import Schedule, ScheduleKind


@dataclass(frozen=True)
class Spread:
    """The least, middle and greatest of some counts."""

    min: int
    median: float
    max: int


@dataclass(frozen=True)
class Timing:
    """The design in time.

    Attributes
    ----------
    origin
        The date at time zero; absent for numeric times, and where it would be a subject's.
    step, months
        The grid step, and the same in calendar months where that is what it is.
    returning
        The units that are seen more than once, and so contribute gaps and lags.
    covers
        The least and greatest time, where units enter at different values of a time that is no date, such as age.
        The picture then shows those values, while the schedule counts from each first visit.
    """

    schedule: ScheduleKind
    unit: str
    origin: str | None
    from_first_visit: bool
    span: float
    step: float | None
    months: int | None
    units: int
    returning: int
    visits: int
    visits_per_unit: Spread
    gaps: Distribution | None
    lags: Distribution | None
    participation: Participation | None
    follow_up: tuple[FollowUp, ...]
    picture: Picture
    covers: tuple[float, float] | None = None

    @property
    def on_grid(self) -> bool:
        """Whether every gap is a whole number of steps."""
        return self.step is not None


def spread(counts: np.typing.ArrayLike) -> Spread:
    """Summarise counts."""
    values = np.asarray(counts)
    return Spread(int(values.min()), float(np.median(values)), int(values.max()))


def timing(visits: Visits, schedule: Schedule, *, show_dates: bool) -> Timing:
    """Measure gaps, lags and participation."""
    dates = visits.clock.dates
    own_values = schedule.from_first_visit and not visits.clock.on_calendar
    return Timing(
        schedule=schedule.kind,
        unit=visits.clock.unit,
        origin=dates[0].isoformat() if dates is not None and show_dates else None,
        from_first_visit=schedule.from_first_visit,
        span=tidy(np.ptp(schedule.aligned_time)),
        step=None if schedule.step is None else tidy(schedule.step),
        months=schedule.months,
        units=len(visits.first),
        returning=int((visits.per_unit > 1).sum()),
        visits=len(visits),
        visits_per_unit=spread(visits.per_unit),
        gaps=gap_distribution(visits),
        lags=lag_distribution(visits),
        participation=participation(visits, schedule),
        follow_up=follow_up(visits, schedule) if visits.returning.any() else (),
        picture=picture(visits, visits.time if own_values else schedule.aligned_time),
        covers=(tidy(visits.time.min()), tidy(visits.time.max())) if own_values else None,
    )
