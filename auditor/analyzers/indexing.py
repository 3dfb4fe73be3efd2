"""Index the records in every way that a covariance term can use."""

from collections.abc import Callable

import numpy as np

from auditor.analyzers.features import Survey
from auditor.analyzers.gaps import Visits
from auditor.analyzers.schedule import Schedule
from auditor.arrays import Array, Ints, recode
from auditor.covariance.points import MOST_SCHEDULED_VISITS, Columns, Points, Scale
from auditor.design import Design

Recipes = dict[str, Callable[[Array | slice], Array]]


def index_records(survey: Survey) -> Points:
    """Return one point per record."""
    design, space, site, schedule = survey.design, survey.design.space, survey.design.site, survey.schedule
    factors = {"unit": design.unit, "subject": design.subject, "site": site} | {
        f"group:{g.name}": g for g in design.groups
    }
    recipes: Recipes = {name: factor.codes.__getitem__ for name, factor in factors.items() if factor}
    if space and site:
        recipes["location"] = lambda i: space.of_site[site.codes[i]]
    if (region := _regions(design)) is not None:
        recipes["region"] = region.__getitem__

    step, planned = 1.0, 0
    if survey.visits and schedule:
        values = survey.visits.clock.values
        step = schedule.step or float(np.diff(values).min(initial=np.ptp(values) or 1))
        recipes |= _in_time(design, survey.visits, schedule)
        planned = len(schedule.nominal) if schedule.nominal is not None and "visit" in recipes else 0
    regions = 0 if region is None else int(region.max()) + 1
    return Points(
        Columns(recipes), space.locations if space else None, design.edges, step, planned, regions, _scales(survey)
    )


def _in_time(design: Design, visits: Visits, schedule: Schedule) -> Recipes:
    clock, unit, slot, step = visits.clock, design.unit.codes, schedule.slot, schedule.step

    def visit(i: Array | slice) -> Ints:
        return visits.locate(unit[i], clock.codes[i])

    def time(i: Array | slice) -> Array:
        return clock.values[clock.codes[i]]

    # An intercept at year 0 would mean nothing, so a distant origin moves to the study's start.
    study_time = schedule.study_time(visits, subjects=bool(design.subject))
    start = float(study_time.min())
    origin = start if abs(start) > np.ptp(study_time) else 0.0
    recipes: Recipes = {
        "period": clock.codes.__getitem__,
        "time": time,
        "study_time": lambda i: study_time[visit(i)] - origin,
        "aligned_time": lambda i: schedule.aligned_time[visit(i)],
        "since": lambda i: time(i) - visits.time[visits.first[unit[i]]],
        "order": lambda i: (visit(i) - visits.first[unit[i]]).astype(np.int32),
    }
    if schedule.kind == "single_visit":
        # No pair shares a unit, so any grid will do; this lets one model be compared across revisit schemes.
        recipes["grid"] = time
    if slot is not None and schedule.nominal is not None and (slot >= 0).all():
        if step:
            recipes["grid"] = lambda i: slot[visit(i)] * step
        if len(schedule.nominal) <= MOST_SCHEDULED_VISITS:
            recipes["visit"] = lambda i: slot[visit(i)]
    return recipes


def _regions(design: Design) -> Ints | None:
    """Return the declared regions or, for want of them, the two halves of the map."""
    if design.region:
        return design.region.codes
    if not (design.space and design.site and design.clock and len(design.space.locations) > 1):
        return None
    flat = design.space.locations.flat
    along = flat[:, int(np.ptp(flat, axis=0).argmax())]
    return recode((along > np.median(along)).astype(np.int32))[design.space.of_site[design.site.codes]]


def _scales(survey: Survey) -> dict[str, Scale]:
    time, space, scales = survey.features.time, survey.features.space, {}
    if time and time.gaps and time.lags:
        # The single shortest gap may be a fluke, so it is tempered by the lower quartile.
        scales["time"] = Scale((time.gaps.min * time.gaps.q1) ** 0.5, time.gaps.median, time.lags.max)
        scales["follow_up"] = Scale(time.lags.median, time.lags.q3, time.lags.max)
        scales["order"] = Scale(1, 1, time.visits_per_unit.max - 1)
    if survey.design.clock and len(values := survey.design.clock.values) > 1:
        steps = np.diff(values)
        typical = time.gaps.median if time and time.gaps else max(float(np.median(steps)), float(np.ptp(values)) / 20)
        scales["shared_time"] = Scale(min(float(np.median(steps)), typical), typical, float(np.ptp(values)))
    if space and space.distances and space.nearest_neighbour:
        near = space.nearest_neighbour
        scales["space"] = Scale(near.q1, (near.median * space.distances.median) ** 0.5, space.distances.max)
    return scales
