"""Settle an audit's one mean, and under it the starting model."""

from dataclasses import dataclass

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
from auditor.recommender.compose import Composer
from auditor.recommender.default_mean import default_mean
from auditor.recommender.rulings import Ruling


@dataclass(frozen=True, eq=False)
class Choice:
    """The rulings and the starting model under one mean. ``evaluated`` holds each candidate's own forecast."""

    questions: Questions
    forecaster: Forecaster | None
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


def choose(measured: Measurements, points: Points, by_rule: list[Ruling], declared: Covariance | None) -> Choice:
    """Use the stated mean, or else the default one of the declared model, or else that of the starting model."""
    if stated := measured.design.stated.mean:
        return _under(stated, measured, points, by_rule)
    expected = declared or Composer(measured, by_rule, None).by_rule()
    choice = _under(default_mean(measured, points, expected), measured, points, by_rule)
    if declared is None and (mean := default_mean(measured, points, choice.start)) != choice.mean:
        return _under(mean, measured, points, by_rule)
    return choice


def _under(mean: Mean, measured: Measurements, points: Points, by_rule: list[Ruling]) -> Choice:
    ready = forecaster_for(measured, points, mean)
    forecaster = None if measured.study.analysis.no_forecast else ready
    rulings, evaluated = forecast_rulings(by_rule, forecaster) if forecaster else (by_rule, {})
    composer = Composer(measured, rulings, forecaster)
    questions = Questions(measured.design, ready.records.mean)
    return Choice(questions, forecaster, rulings, evaluated, composer, *composer.starting_model())
