"""The forecast for one model, and for the design as a whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

from auditor.analyzers.features import Measurements
from auditor.estimability.engine import Method
from auditor.estimability.forecaster import Evaluation, Forecaster
from auditor.estimability.layout import DECLARED, THOROUGH
from auditor.estimability.scan import Window, free_decays
from auditor.estimability.verdict import Errors, Verdict
from auditor.inference.effects import EffectForecast, Precision
from auditor.inference.mistakes import (
    Cost,
    divergence_of_compound_symmetry,
    divergence_of_separable,
    independence_costs,
    visit_order_cost,
)
from auditor.inference.questions import Questions
from auditor.inference.wrong_model import chance_truth_wins, nested_power
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import LINKS
from auditor.model.presets import preset
from auditor.recommender.compose import in_words, only_variances_imprecise
from auditor.recommender.explain import (
    METHODS,
    harm_words,
    remedy_words,
    trade_offs,
    unit_along,
    value_words,
    verdict_words,
    window_words,
)
from auditor.wording import number, percent, rounded, sentence


@dataclass(frozen=True)
class Parameter:
    """A predicted standard error on ``scale``; ``se_log`` is None where it is not identifiable.

    ``zero_chance`` is how often a variance that does not decide the verdict would be estimated as zero.
    """

    name: str
    scale: str
    se_log: float | None
    decides: bool
    zero_chance: float | None


@dataclass(frozen=True)
class Assessment:
    """A forecast under assumptions for the declared model, or else the recommended one.

    Attributes
    ----------
    assumed
        The model with every value at which it was evaluated.
    best_case
        Whether some of those values were chosen by us, and not declared.
    ignored
        The cost of fitting independent rows when this model is true; on a subset of the rows
        where ``ignored_method`` is ``upper_bound``.
    effects_on_subset
        Whether the standard errors of the fixed effects are those of a subset, and so too large.
    """

    text: str
    words: str
    declared: bool
    assumed: str
    assumptions: tuple[str, ...]
    best_case: bool
    verdict: Verdict
    summary: str
    method: Method
    accuracy: str
    parameters: tuple[Parameter, ...]
    trade_offs: tuple[str, ...]
    harm: str | None
    remedy: str | None
    precision: tuple[Precision, ...]
    ignored: tuple[Cost, ...]
    ignored_method: Method
    only_variances_imprecise: bool = False
    effects_on_subset: bool = False


@dataclass(frozen=True)
class Discrimination:
    """How often the design would prefer a true structure to a rival."""

    truth: str
    rival: str
    divergence: float
    chance: float
    message: str


@dataclass(frozen=True)
class Forecast:
    """What the design can measure, whatever model is chosen."""

    headlines: tuple[str, ...]
    windows: tuple[Window, ...]
    visit_order: tuple[Cost, ...]
    visit_order_decay: float | None
    rivals: tuple[Discrimination, ...]


def effect_forecast(
    forecaster: Forecaster | None, questions: Questions, model: Covariance, *, declared: bool
) -> EffectForecast:
    """Return the answers about the fixed effects, at the values under which the model is assessed."""
    if forecaster is None:
        return EffectForecast(questions, None, model)
    effort = DECLARED if declared else THOROUGH
    valued = forecaster.evaluate(model, effort).model if model.terms else model
    return EffectForecast(questions, forecaster.effects_engine(model, effort), valued)


def _parameters(errors: Errors) -> Iterator[Parameter]:
    for one, se in errors.se.items():
        decides, zero_chance = one in errors.deciding, None
        if one.name.endswith("variance") and not decides and not math.isinf(se):
            # An estimate falls below zero when it is one whole variance too small.
            zero_chance = round(NormalDist().cdf(-1 / se), 3)
        yield Parameter(str(one), LINKS[one.kind], None if math.isinf(se) else rounded(se, 6), decides, zero_chance)


def assess(
    measured: Measurements, forecaster: Forecaster, model: Covariance, effects: EffectForecast, *, declared: bool
) -> Assessment:
    """Forecast one model in full."""
    evaluation = forecaster.evaluate(model, DECLARED if declared else THOROUGH)
    outcome, engine = forecaster.outcome, effects.engine
    assert engine is not None
    ignored, ignored_method = tuple[Cost, ...](), engine.method
    if model.dependence.terms and effects.fixed:
        ignored, ignored_method = independence_costs(engine, evaluation.model, effects.questions.targets())
    assumptions = [f"{sentence(term.title)}: {value_words(measured, term)}." for term in evaluation.model]
    if measured.study.analysis.is_negative_binomial and (residual := evaluation.model.residual):
        assumptions[-1] = f"Overdispersion: k = {number(residual.values['variance'])}."
    if outcome.family != "gaussian":
        mean = "Prevalence" if outcome.family == "binary" else "Mean count"
        if measured.study.analysis.has_effect:
            mean += " at the reference level or the start"
        assumptions.append(f"{mean}: {number(outcome.mean)}.")
    approximation = (
        "" if outcome.family == "gaussian" else f", under a normal approximation to the {outcome.family} outcome"
    )
    precision = effects.precision()
    return Assessment(
        text=str(model),
        words=in_words(model),
        declared=declared,
        assumed=str(evaluation.model),
        assumptions=tuple(assumptions),
        best_case=bool(free_decays(model)) or not all(term.has_variance for term in model),
        method=evaluation.method,
        accuracy=METHODS[evaluation.method] + approximation,
        precision=precision,
        ignored=ignored,
        ignored_method=ignored_method,
        effects_on_subset=engine.effects_on_subset,
        **_from_errors(measured, model, evaluation.errors, precision),
    )


def with_errors(assessment: Assessment, measured: Measurements, model: Covariance, errors: Errors) -> Assessment:
    """Return an assessment with other standard errors for its covariance parameters, and the verdict on those."""
    return replace(assessment, **_from_errors(measured, model, errors, assessment.precision))


def _from_errors(
    measured: Measurements, model: Covariance, errors: Errors, precision: tuple[Precision, ...]
) -> dict[str, Any]:
    # The overall mean is of interest only where nothing else is estimated.
    of_interest = tuple(one for one in precision if one.effect != "mean") or precision
    return {
        "verdict": errors.verdict,
        "summary": verdict_words(model, errors),
        "parameters": tuple(_parameters(errors)),
        "trade_offs": trade_offs(model, errors),
        "harm": harm_words(errors, of_interest),
        "remedy": remedy_words(measured, model, errors),
        "only_variances_imprecise": only_variances_imprecise(model, errors.verdict),
    }


def forecast(
    measured: Measurements,
    forecaster: Forecaster,
    questions: Questions,
    evaluations: dict[str, tuple[Covariance, Evaluation]],
    start: Covariance,
    declared: Covariance | None,
    decays: dict[str, float],
) -> Forecast:
    """Scan the design's own lags and distances, and cost the usual mistakes."""
    time = measured.features.time
    units = {axis: unit_along(measured, axis) for axis in ("time", "shared_time", "space")}
    scanned = ["separable" if start.find("separable") else "spatial"]
    if measured.design.subject or not start.find("separable"):
        scanned.insert(0, "ar1" if time and time.on_grid else "ou")
    windows = tuple(
        w for name in scanned if name in evaluations for w in forecaster.windows(evaluations[name][0], units)
    )

    decay, by_order = None, tuple[Cost, ...]()
    if "ou" in evaluations and time and time.schedule != "regular" and time.gaps and time.gaps.min < time.gaps.max:
        decay = decays["time"]
        by_order = visit_order_cost(forecaster.records, questions.targets(), decay)
    gaussian = measured.study.analysis.family == "gaussian"
    crowded = len((declared or start).dependence.terms) > 1
    rivals = tuple(_rivals(measured, forecaster, evaluations, decays)) if gaussian else ()
    return Forecast(
        tuple(window_words(window, gaussian=gaussian, beside_others=crowded) for window in windows),
        windows,
        by_order,
        decay,
        rivals,
    )


def _rivals(
    measured: Measurements,
    forecaster: Forecaster,
    evaluations: dict[str, tuple[Covariance, Evaluation]],
    decays: dict[str, float],
) -> list[Discrimination]:
    found, points = [], forecaster.points
    if "ou" in evaluations and not evaluations["ou"][1].errors.singular:
        truth = Covariance((preset("ou", decay=decays["time"]), preset("residual"))).assume(points)
        divergence = divergence_of_compound_symmetry(forecaster.records, truth)
        chance = chance_truth_wins(divergence)
        message = (
            f"If the truth is an Ornstein–Uhlenbeck process ({value_words(measured, truth.terms[0])}) with 25% noise, "
            f"it would fit better than compound symmetry in {percent(chance)} of studies like this."
        )
        found.append(Discrimination("ou", "compound_symmetry", rounded(divergence, 3), round(chance, 3), message))
    if "nonseparable" in evaluations and not evaluations["nonseparable"][1].errors.singular:
        model = evaluations["nonseparable"][1].model
        truth = Covariance((model.terms[0].given(interaction=1.0, variance=0.75), preset("residual", variance=0.25)))
        divergence, scaled = divergence_of_separable(points, truth)
        chance = nested_power(divergence)
        message = (
            "If space and time interact as strongly as nonseparable allows, a 5% test would reject separability "
            f"in {percent(chance)} "
            "of studies like this"
            + (" (a rough figure, scaled up from a central patch of the design)." if scaled else ".")
        )
        found.append(Discrimination("nonseparable", "separable", rounded(divergence, 3), round(chance, 3), message))
    return found
