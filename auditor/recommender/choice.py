"""Settle an audit's one mean, and under it the starting model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from auditor.analyzers.features import Measurements
from auditor.estimability.families import assumed_outcome
from auditor.estimability.forecaster import Evaluation, Forecaster
from auditor.estimability.records import Records
from auditor.inference.questions import Questions
from auditor.model.covariance import Covariance
from auditor.model.mean import Mean
from auditor.model.mean_matrix import mean_matrix
from auditor.model.points import Points
from auditor.recommender.candidates import forecast_rulings
from auditor.recommender.compose import Composer, fullest_names
from auditor.recommender.default_mean import default_mean
from auditor.recommender.needs import Needs, needs_under, reason_for
from auditor.recommender.rulings import Ruling
from auditor.study import Fitter

# Returns the package that would fit a covariance on a design, if one can. The fitters supply it.
type Fitting = Callable[[Measurements, Questions, Covariance, Fitter | None], Fitter | None]


@dataclass(frozen=True, eq=False)
class Choice:
    """The starting model under one mean.

    ``by_rule`` are the rulings before any forecast, and ``evaluated`` holds each candidate's own forecast.
    """

    needs: Needs
    questions: Questions
    forecaster: Forecaster | None
    by_rule: list[Ruling]
    rulings: list[Ruling]
    evaluated: dict[str, tuple[Covariance, Evaluation]]
    composer: Composer
    start: Covariance
    dropped: list[str]

    @property
    def mean(self) -> Mean:
        """The fixed effects."""
        return self.questions.matrix.mean


def forecaster_for(measured: Measurements, points: Points, mean: Mean) -> Forecaster:
    """Return the forecaster of one design under one mean."""
    outcome = assumed_outcome(measured.study.analysis)
    return Forecaster(Records(measured.design, mean_matrix(mean, points), outcome), outcome)


def choose(
    measured: Measurements, points: Points, by_rule: list[Ruling], declared: Covariance | None, fitting: Fitting
) -> Choice:
    """Use the stated mean, or else the default one of the declared model, or else that of the starting model."""
    if stated := measured.design.stated.mean:
        return _under(needs_under(measured, points, stated), by_rule, fitting)
    supported = {ruling.term.label: ruling.term for ruling in by_rule if ruling.supported}
    expected = declared or Covariance(tuple(supported[name] for name in fullest_names(measured, supported)))
    choice = _under(needs_under(measured, points, default_mean(measured, points, expected)), by_rule, fitting)
    if declared is None and (mean := default_mean(measured, points, choice.start)) != choice.mean:
        return _under(needs_under(measured, points, mean), by_rule, fitting)
    return choice


def _with_needs(by_rule: list[Ruling], needs: Needs) -> list[Ruling]:
    """Support each term that a test needs, whatever the design's other rules say of it."""
    rulings = {ruling.term.label: ruling for ruling in by_rule}
    for need in needs:
        if not needs.is_fixed(need):
            term = needs.term(need)
            rulings[term.label] = Ruling(term, True, reason_for(need), required=True)
    return list(rulings.values())


def _unless_fixed(ruling: Ruling, needs: Needs) -> Ruling:
    """Give the true reason against a random intercept for levels that the mean already has."""
    term = ruling.term
    if ruling.supported or not (ruling.applies and term.is_intercept and term.by in needs.points.columns):
        return ruling
    if needs.has_fixed_levels(needs.points.groups(term.by)):
        return replace(ruling, reason="It is not needed, since the mean has a fixed effect for each of its levels.")
    return ruling


def _under(needs: Needs, by_rule: list[Ruling], fitting: Fitting) -> Choice:
    measured, by_rule = needs.measured, _with_needs(by_rule, needs)
    ready = forecaster_for(measured, needs.points, needs.mean)
    forecaster = None if measured.study.analysis.no_forecast else ready
    rulings, evaluated = forecast_rulings(by_rule, forecaster) if forecaster else (by_rule, {})
    rulings = [_unless_fixed(ruling, needs) for ruling in rulings]
    questions = Questions(measured.design, ready.records.mean)
    composer = Composer(needs, rulings, forecaster, partial(fitting, measured, questions))
    return Choice(needs, questions, forecaster, by_rule, rulings, evaluated, composer, *composer.starting_model())
