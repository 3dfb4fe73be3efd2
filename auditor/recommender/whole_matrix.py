"""The whole model's covariance on a few rows: the planned visits of one unit, or rows that share different groups."""

import string
from dataclasses import dataclass, replace

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.arrays import Floats, combine, representatives, starts
from auditor.inference.power import undeclared
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column
from auditor.model.kernels.variances import correlations_of
from auditor.model.points import Points
from auditor.recommender.examples import Matrix, as_matrix, response_correlation
from auditor.recommender.groupings import columns_of
from auditor.wording import listed, quoted, time_value

_MOST_VISITS, _MOST_GROUPED_ROWS = 8, 6
_TIMES = ("time", "since", "study_time", "aligned_time")


@dataclass(frozen=True)
class WholeMatrix:
    """The ``covariance`` and ``correlation`` on the scale of the link, and any correlation of the ``responses``."""

    rows_are: str
    labels: tuple[str, ...]
    covariance: Matrix
    correlation: Matrix
    responses: Matrix | None


def whole_matrix(measured: Measurements, points: Points, valued: Covariance) -> WholeMatrix | None:
    """Show a model at its assumed values. Without visits, that is done only for intercepts."""
    model = valued.dependence if measured.study.analysis.is_negative_binomial else valued
    time = measured.features.time
    if not model.dependence.terms or undeclared(model, model.assume(points)):
        return None
    model = model.assume(points)
    if time and time.gaps:
        rows, labels, are = _visits(measured, points, model)
    elif len(model.terms) <= _MOST_GROUPED_ROWS and all(term.is_intercept or not term.reads for term in model):
        rows, labels, are = _grouped_rows(measured, points, model)
    else:
        return None
    covariance = model.evaluate(rows.pairs())[0][0]
    if len(labels) < 2 or covariance.diagonal().min() <= 0:
        return None
    responses = response_correlation(measured, covariance)
    shown = (as_matrix(covariance), as_matrix(correlations_of(covariance)))
    return WholeMatrix(are, tuple(labels), *shown, None if responses is None else as_matrix(responses))


def _visits(measured: Measurements, points: Points, model: Covariance) -> tuple[Points, list[str], str]:
    """Take a row from each visit of the unit with most, at their planned times, and a second where rows share one."""
    design, visits, schedule = measured.design, measured.visits, measured.schedule
    assert visits and schedule
    unit = int(visits.per_unit.argmax())
    own = np.flatnonzero(design.unit.codes == unit)
    # Rows of one visit are ordered by what the model reads, so that their order in the table does not matter.
    rows = points.take(own)
    cell = combine(rows["period"], *(rows[index] for term in model for index in term.reads))
    own = own[np.argsort(cell, kind="stable")]
    first = np.flatnonzero(starts(visits.clock.codes[own]))
    tied = np.add.reduceat(design.count[own], first)[0] > 1
    shown = np.arange(min(len(first), _MOST_VISITS - tied))
    visit = visits.first[unit] + shown
    times = schedule.aligned_time[visit]
    scheduled = schedule.slot is not None and schedule.nominal is not None and (schedule.slot[visit] >= 0).all()
    if scheduled and schedule.slot is not None and schedule.nominal is not None:
        times = schedule.nominal[schedule.slot[visit]]
    records, early = own[first[shown]], times - schedule.aligned_time[visit]
    relative = schedule.from_first_visit or (bool(design.subject) and not scheduled) or visits.clock.dates is not None
    labels = [time_value(time) for time in (times - times[0] if relative else times)]
    which = "The first" if len(shown) < len(first) else "The"
    noun = "planned visits" if scheduled else "visits"
    are = f"{which} {noun} of one {design.unit_noun}, by {quoted(visits.clock.name)}"
    if relative:
        are += " from the first"
    if tied:
        second = own[1] if len(first) > 1 and first[1] > 1 else own[0]
        records, early = np.insert(records, 1, second), np.insert(early, 1, early[0])
        labels[:1] = [f"{labels[0]} (a)", f"{labels[0]} (b)"]
        are += "; (a) and (b) are two observations at one time"
    return _moved(points.take(records), early, visits.clock.name), labels, are


def _moved(rows: Points, shift: Floats, time: str) -> Points:
    if not shift.any():
        return rows
    moving = [index for index in (*_TIMES, Column(time), Column(time, "time")) if index not in rows.labels]
    return replace(rows, columns={**rows.columns, **{index: rows[index] + shift for index in moving}})


def _grouped_rows(measured: Measurements, points: Points, model: Covariance) -> tuple[Points, list[str], str]:
    """Take a row of the fullest cell, and one other for each set of groupings that a row can share with it."""
    cell = combine(*(points[index] for index in model.groupings))
    rows, near = measured.design.rows_per(cell), representatives(cell)
    reference = near[rows.argmax()]
    if rows.max() == 1:
        near = near[near != reference]
    shared = np.array([points[index][near] == points[index][reference] for index in model.groupings])
    others = representatives(combine(*(~shared).astype(np.int32)))
    others = others[np.argsort(-shared[:, others].sum(axis=0), kind="stable")][: _MOST_GROUPED_ROWS - 1]
    names = [quoted(":".join(columns_of(measured, index))) for index in model.groupings]
    labels = list(string.ascii_uppercase[: len(others) + 1])
    phrases = [
        f"{label} shares {listed(name for name, same in zip(names, column, strict=True) if same) or 'nothing'}"
        for label, column in zip(labels[1:], shared[:, others].T, strict=True)
    ]
    return (
        points.take(np.append(reference, near[others])),
        labels,
        f"Each row is an observation. With A, {listed(phrases)}",
    )
