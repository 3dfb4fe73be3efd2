"""Index the records in every way that a covariance term can use."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from auditor.analyzers.distribution import tidy
from auditor.analyzers.features import Measurements
from auditor.analyzers.gaps import Visits
from auditor.analyzers.schedule import Schedule
from auditor.arrays import Array, Ints, recode
from auditor.design import Covariate, Design, Factor
from auditor.model.expressions import INPUT_ROW, Column
from auditor.model.functions import number_label
from auditor.model.indices import Grouping, Index, Scale
from auditor.model.points import MOST_SCHEDULED_VISITS, Columns, Points

type Recipe = Callable[[Array | slice], Array]
type Recipes = dict[Index, Recipe]
type Labels = dict[Index, Sequence[str]]


def index_records(measured: Measurements) -> Points:
    """Return one point per record."""
    design, space, site, schedule = measured.design, measured.design.space, measured.design.site, measured.schedule
    factors: dict[Index, Factor | None] = {"unit": design.unit, "subject": design.subject, "site": site}
    factors |= {Grouping(name): factor for name, factor in design.groupings.items()}
    recipes: Recipes = {name: factor.codes.__getitem__ for name, factor in factors.items() if factor}
    recipes[INPUT_ROW] = design.row.__getitem__
    recipes |= {Column(name): _values_of(variable) for name, variable in design.variables.items()}
    labelled = {Column(name): one for name, one in design.variables.items() if isinstance(one, Factor)}
    labels: Labels = {column: factor.labels.tolist() for column, factor in labelled.items()}
    if space and site:
        recipes["location"] = lambda i: space.of_site[site.codes[i]]
    if (region := _regions(design)) is not None:
        recipes["region"] = region.__getitem__
        labels["region"] = [str(i + 1) for i in range(int(region.max()) + 1)]

    step = 1.0
    if measured.visits and schedule:
        values = measured.visits.clock.values
        step = schedule.step or float(np.diff(values).min(initial=np.ptp(values) or 1))
        recipes |= _in_time(design, measured.visits, schedule)
        by_visit, visit_labels = _by_visit(design, measured.visits, schedule)
        recipes, labels = recipes | by_visit, labels | visit_labels
    unordered = {column for column, factor in labelled.items() if not factor.ordered}
    locations = space.locations if space else None
    return Points(Columns(recipes), locations, design.edges, step, _scales(measured), labels, unordered)


def _values_of(variable: Factor | Covariate) -> Recipe:
    if isinstance(variable, Factor):
        return variable.codes.__getitem__
    return lambda i: variable.distinct[variable.codes[i]]


def _in_time(design: Design, visits: Visits, schedule: Schedule) -> Recipes:
    clock, unit, slot, step = visits.clock, design.unit.codes, schedule.slot, schedule.step

    def visit(i: Array | slice) -> Ints:
        return visits.locate(unit[i], clock.codes[i])

    def time(i: Array | slice) -> Array:
        return clock.values[clock.codes[i]]

    study_time = schedule.study_time(visits, subjects=bool(design.subject))

    def own_time(i: Array | slice) -> Array:
        return study_time[visit(i)] if clock.on_calendar else time(i)

    # A random intercept at year 0 would mean nothing, so a distant origin moves to the study's start.
    start = float(study_time.min())
    origin = start if abs(start) > np.ptp(study_time) else 0.0
    recipes: Recipes = {
        "period": clock.codes.__getitem__,
        "time": time,
        Column(clock.name, "time"): own_time,
        "study_time": lambda i: own_time(i) - origin,
        "aligned_time": lambda i: schedule.aligned_time[visit(i)],
        "since": lambda i: time(i) - visits.time[visits.first[unit[i]]],
        "order": lambda i: (visit(i) - visits.first[unit[i]]).astype(np.int32),
    }
    steps = np.diff(clock.values)
    if step and slot is not None and (slot >= 0).all():
        recipes["grid"] = lambda i: slot[visit(i)] * step
    elif schedule.kind == "single_visit" or np.allclose(steps, steps[0]):
        # Where no pair shares a unit, any grid will do; this lets one model be compared across revisit schemes.
        recipes["grid"] = time
    return recipes


def _by_visit(design: Design, visits: Visits, schedule: Schedule) -> tuple[Recipes, Labels]:
    """Index by planned visit. A covariance keeps a visit that nobody attends, and a mean does not."""
    slot, nominal = schedule.slot, schedule.nominal
    if slot is None or nominal is None or (slot < 0).any() or len(nominal) > MOST_SCHEDULED_VISITS:
        return {}, {}
    attended = np.bincount(slot, minlength=len(nominal)) > 0
    among_attended, labels = np.cumsum(attended) - 1, [number_label(tidy(time)) for time in nominal.tolist()]

    def planned(i: Array | slice) -> Ints:
        return slot[visits.locate(design.unit.codes[i], visits.clock.codes[i])]

    in_mean = Column(visits.clock.name, "visit")
    recipes: Recipes = {"visit": planned, in_mean: lambda i: among_attended[planned(i)]}
    return recipes, {"visit": labels, in_mean: list(compress(labels, attended))}


def _regions(design: Design) -> Ints | None:
    """Return the declared regions or, for want of them, the two halves of the map."""
    if design.region:
        return design.region.codes
    if not (design.space and design.site and design.clock and len(design.space.locations) > 1):
        return None
    flat = design.space.locations.flat
    along = flat[:, int(np.ptp(flat, axis=0).argmax())]
    return recode((along > np.median(along)).astype(np.int32))[design.space.of_site[design.site.codes]]


def _scales(measured: Measurements) -> dict[str, Scale]:
    time, space, scales = measured.features.time, measured.features.space, {}
    if time and time.gaps and time.lags:
        # The single shortest gap may be a fluke, so it is tempered by the lower quartile.
        scales["time"] = Scale((time.gaps.min * time.gaps.q1) ** 0.5, time.gaps.median, time.lags.max)
        scales["follow_up"] = Scale(time.lags.median, time.lags.q3, time.lags.max)
        scales["order"] = Scale(1, 1, time.visits_per_unit.max - 1)
    if measured.design.clock and len(values := measured.design.clock.values) > 1:
        steps = np.diff(values)
        typical = time.gaps.median if time and time.gaps else max(float(np.median(steps)), float(np.ptp(values)) / 20)
        scales["shared_time"] = Scale(min(float(np.median(steps)), typical), typical, float(np.ptp(values)))
    if space and space.distances and space.nearest_neighbour:
        near = space.nearest_neighbour
        scales["space"] = Scale(near.q1, (near.median * space.distances.median) ** 0.5, space.distances.max)
    return scales
