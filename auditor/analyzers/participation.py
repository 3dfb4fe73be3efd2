"""Who was seen when: attendance by visit, missed visits, follow-up and visit pairs."""

from dataclasses import dataclass

import numpy as np

from auditor.analyzers.distribution import tidy
from auditor.analyzers.gaps import Visits
from auditor.analyzers.schedule import Schedule
from auditor.analyzers.windows import in_follow_up
from auditor.arrays import Floats, Ints, spread_out

# Past this many planned visits, nobody reads a table by visit or fits a model by visit.
LISTED_VISITS = 24
PATTERNS_SHOWN = 6
PICTURE_ROWS, PICTURE_COLUMNS = 60, 200


@dataclass(frozen=True)
class PlannedVisit:
    """Attendance at one planned time. Nine visits in ten fall from ``early`` to ``late`` of it."""

    time: float
    units: int
    early: float
    late: float


@dataclass(frozen=True)
class Attendance:
    """The units that share one pattern, written with ● for seen and ○ for not."""

    pattern: str
    units: int


@dataclass(frozen=True)
class Participation:
    """Attendance against a schedule.

    A visit is ``skipped`` only between two that its unit attended, and at a time when
    someone was seen. A unit ``ended_early`` if it
    was last seen before the final planned time, for whatever reason. ``collisions`` are visits
    beyond a unit's first in one window. ``pairs`` counts the units seen at both of two visits.
    """

    planned: int
    complete: int
    skipped: int
    units_skipping: int
    started_late: int
    ended_early: int
    unscheduled: int
    collisions: int
    units_colliding: int
    empty_steps: int
    empty_times: tuple[float, ...]
    visits: tuple[PlannedVisit, ...]
    patterns: tuple[Attendance, ...]
    pairs: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class FollowUp:
    """The units between their first and last visit at one time."""

    time: float
    units: int


@dataclass(frozen=True)
class Picture:
    """Some of ``units`` as rows of characters, evenly spaced from ``start`` to ``end``; x is a visit."""

    start: float
    end: float
    units: int
    rows: tuple[str, ...]


def participation(visits: Visits, schedule: Schedule) -> Participation | None:
    """Tabulate attendance, where there is a schedule to attend."""
    if schedule.slot is None or schedule.nominal is None or (schedule.slot < 0).all():
        return None
    unit, slot, time, planned = visits.unit, schedule.slot, schedule.aligned_time, len(schedule.nominal)
    on_schedule = slot >= 0
    if not on_schedule.all():
        unit, slot, time = unit[on_schedule], slot[on_schedule], time[on_schedule]
    same_unit, advance = unit[1:] == unit[:-1], np.diff(slot)
    collides = same_unit & (advance == 0)
    first, last = slot[np.append(True, ~same_unit)], slot[np.append(~same_unit, True)]
    seen = np.bincount(slot, minlength=planned) - np.bincount(slot[1:][collides], minlength=planned)
    if not seen.all():
        advance = np.diff(np.cumsum(seen > 0)[slot])
    skips = same_unit & (advance > 1)
    attended = np.bincount(unit) - np.bincount(unit[1:][collides], minlength=int(unit[-1]) + 1)

    by_visit: tuple[PlannedVisit, ...] = ()
    patterns: tuple[Attendance, ...] = ()
    pairs: tuple[tuple[int, ...], ...] = ()
    if planned <= LISTED_VISITS:
        scatter = [
            np.quantile(time[slot == j] - at, [0.05, 0.95]) if schedule.kind == "windowed" and seen[j] else (0, 0)
            for j, at in enumerate(schedule.nominal)
        ]
        by_visit = tuple(
            PlannedVisit(tidy(at), int(n), tidy(early), tidy(late))
            for at, n, (early, late) in zip(schedule.nominal, seen, scatter, strict=True)
        )
        patterns, pairs = _patterns(np.flatnonzero(np.append(True, ~same_unit)), slot, planned)
    return Participation(
        planned=planned,
        complete=int((attended == (seen > 0).sum()).sum()),
        skipped=int((advance[skips] - 1).sum()),
        units_skipping=len(np.unique(unit[1:][skips])),
        started_late=int((first > 0).sum()),
        ended_early=int((last < planned - 1).sum()),
        unscheduled=int((~on_schedule).sum()),
        collisions=int(collides.sum()),
        units_colliding=len(np.unique(unit[1:][collides])),
        empty_steps=int((seen == 0).sum()),
        empty_times=tuple(map(tidy, schedule.nominal[seen == 0][:LISTED_VISITS])),
        visits=by_visit,
        patterns=patterns,
        pairs=pairs,
    )


def _patterns(first: Ints, slot: Ints, planned: int) -> tuple[tuple[Attendance, ...], tuple[tuple[int, ...], ...]]:
    masks, units = np.unique(np.bitwise_or.reduceat(np.int32(1) << slot, first), return_counts=True)
    present = (masks[:, None] >> np.arange(planned)) & 1
    pairs = (present.T * units.astype(float)) @ present
    commonest = np.lexsort((-masks, -units))[:PATTERNS_SHOWN]
    return (
        tuple(Attendance("".join("○●"[bit] for bit in present[i]), int(units[i])) for i in commonest),
        tuple(map(tuple, pairs.astype(np.int64).tolist())),
    )


def follow_up(visits: Visits, schedule: Schedule) -> tuple[FollowUp, ...]:
    """Count the units in follow-up across the study."""
    time = schedule.aligned_time
    exact = schedule.nominal is not None and schedule.kind != "windowed" and len(schedule.nominal) <= PICTURE_ROWS
    at = schedule.nominal if exact and schedule.nominal is not None else np.linspace(time.min(), time.max(), 60)
    slack = 0.2 * (schedule.step or 0.0)
    return tuple(FollowUp(tidy(t), int(n)) for t, n in zip(at, in_follow_up(visits, time, at, slack), strict=True))


def picture(visits: Visits, time: Floats) -> Picture:
    """Draw evenly chosen units, ordered by when they start and then by how long they stay."""
    start, end = float(time.min()), float(time.max())
    pool = spread_out(len(visits.first), 20_000)
    order = pool[np.lexsort((-visits.per_unit[pool], -time[visits.last[pool]], time[visits.first[pool]]))]
    rows = []
    for unit in order[spread_out(len(order), PICTURE_ROWS)]:
        own = time[visits.first[unit] : visits.last[unit] + 1]
        marks = np.full(PICTURE_COLUMNS + 1, ".")
        marks[np.rint((own - start) / ((end - start) or 1) * PICTURE_COLUMNS).astype(int)] = "x"
        rows.append("".join(marks))
    return Picture(tidy(start), tidy(end), len(visits.first), tuple(rows))
