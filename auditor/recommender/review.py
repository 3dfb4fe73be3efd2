"""A reviewer's reading of a claimed model: is it defensible, and what should the authors be asked?"""

from dataclasses import dataclass
from typing import Literal

from auditor.analyzers.features import Measurements
from auditor.model.covariance import Covariance
from auditor.model.kernels.serial import Autoregressive, RandomWalk
from auditor.model.kernels.spatial import Gneiting, Matern
from auditor.model.kernels.variances import Slopes, VarianceByLevel
from auditor.model.terms import Term
from auditor.notation.writing import Added, amended, is_whole_call
from auditor.recommender.assessment import Assessment
from auditor.recommender.choice import Choice
from auditor.recommender.false_positives import FalsePositives, Omission
from auditor.recommender.findings import Code, Finding
from auditor.recommender.groupings import columns_of
from auditor.recommender.model_findings import ruling_on
from auditor.recommender.needs import reason_for
from auditor.recommender.rulings import Ruling
from auditor.recommender.skeleton import is_assumed
from auditor.recommender.strata_findings import spoken
from auditor.recommender.thresholds import TOLERATED_RATE
from auditor.wording import degrees_of_freedom, percent, plural, quoted, sentence

Standing = Literal["defensible", "defensible_with_reservations", "not_defensible"]

MOST_QUESTIONS = 7
_ABOUT_THE_TREATMENT = (Code.ALIASED_EFFECTS, Code.CONFOUNDED_FACTORS)
_ABOUT_THE_MODEL = (Code.MODEL_RULED_OUT, Code.MODEL_OMITS_DEPENDENCE, Code.MODEL_NOT_ESTIMABLE)

_QUESTIONS = {
    Code.SUSPECT_COORDINATES: "Some coordinates lie far from the rest. Were they corrected before the analysis?",
    Code.LABELS_REUSED: "Do the labels of one factor restart within another, and how did the model treat them?",
    Code.MODEL_NOT_ESTIMABLE: (
        "What are the estimates of the covariance parameters, with intervals? Was any at a boundary?"
    ),
    Code.MODEL_OMITS_DEPENDENCE: "How do the standard errors and degrees of freedom change with that term?",
    Code.ALIASED_EFFECTS: "Some fixed effects are aliased. Which columns did the software drop?",
    Code.SITE_TIME_CONFOUNDED: (
        "Different sites were seen in different periods. How was a change over time told from a difference "
        "between sites?"
    ),
    Code.CONFOUNDED_FACTORS: (
        "The treatment or a factor coincides with another factor, or with time. How were their effects told apart?"
    ),
    Code.FEW_CLUSTERS: "The treatment was given to a few whole clusters. On what degrees of freedom was it tested?",
    Code.INVALID_DISTANCES: "Was the fitted covariance matrix positive definite on these distances?",
    Code.REPEATED_TIMES: "Some rows share a unit and a time. Were they kept, averaged or dropped?",
    Code.SITE_MOVES: "Some sites have records at different places. Which location was used?",
    Code.ROWS_EXCLUDED: "How many rows entered the fit, and how were those with missing values handled?",
    Code.EMPTY_TIME_STEP: "Some time steps have no observations. Did the software keep them when counting lags?",
    Code.VISIT_COLLISIONS: "Where two visits fell in one window, or outside all, which were analysed?",
    Code.DISCONNECTED_AREAS: "How were islands and separate groups of areas constrained and scaled?",
    Code.ALMOST_NESTED: "A few units appear under more than one parent. How were they assigned?",
    Code.INCOMPLETE_FOLLOW_UP: "Why did follow-up end early for some subjects, and could that depend on the outcome?",
}


@dataclass(frozen=True)
class ClaimedTerm:
    """One term of the claimed model, against the design's rules."""

    title: str
    supported: bool
    reason: str


@dataclass(frozen=True)
class Review:
    """The conclusion on a declared model, with neutral questions for its authors.

    ``consequence`` says what its gravest fault does to a test. ``ask_for`` is the model to ask for, in the authors'
    notation where that has it; with ``ask_to_add``, it is only what to add to their call.
    """

    standing: Standing
    conclusion: str
    terms: tuple[ClaimedTerm, ...]
    questions: tuple[str, ...]
    consequence: str | None = None
    ask_for: str | None = None
    ask_to_add: bool = False


def review(
    model: Covariance, rates: FalsePositives, findings: tuple[Finding, ...], assessment: Assessment | None
) -> Review:
    """Conclude from whether the tests hold."""
    choice = rates.choice
    standing, conclusion = _conclusion(findings, forecast=choice.forecaster is not None)
    if not assessment and not choice.forecaster:
        conclusion += " Its false-positive rates, and whether it can be estimated, were not assessed."
    questions = _questions(choice.needs.measured, model, findings)
    terms = tuple(_claimed(term, choice, findings) for term in model)
    if standing == "defensible":
        return Review(standing, conclusion, terms, questions)
    return Review(standing, conclusion, terms, questions, _consequence(rates), *_request(model, rates))


def _conclusion(findings: tuple[Finding, ...], *, forecast: bool) -> tuple[Standing, str]:
    problems = {finding.code for finding in findings if finding.severity == "problem"}
    cautions = {finding.code for finding in findings if finding.severity == "caution"}
    if problems.intersection(_ABOUT_THE_MODEL):
        return "not_defensible", "The tests of this model do not hold as it is stated."
    if problems.intersection(_ABOUT_THE_TREATMENT):
        return "not_defensible", "The design or the formula cannot tell the treatment from something else."
    if problems:
        return "defensible_with_reservations", "The design has a problem that no covariance mends; see the findings."
    in_time = any((f.code, f.severity, f.section) == (Code.CONFOUNDED_FACTORS, "caution", "effects") for f in findings)
    if in_time or cautions.intersection(_ABOUT_THE_MODEL):
        return "defensible_with_reservations", "The model can be defended, but the points below need an answer."
    if forecast:
        return (
            "defensible",
            "False positives stay near 5%, even if a term that it omits is there at a modest size.",
        )
    return "defensible", "The model has the terms that its tests need."


def _claimed(term: Term, choice: Choice, findings: tuple[Finding, ...]) -> ClaimedTerm:
    needs = choice.needs
    if not term.is_residual and (need := next((need for need in needs if needs.covers(term, need)), None)):
        return ClaimedTerm(sentence(term.title), True, reason_for(need))
    ruling = ruling_on(term, choice.by_rule, needs.points) or Ruling(term, True, "The table holds its columns.")
    harmful = any(f.code == Code.MODEL_RULED_OUT and f.severity != "note" for f in findings)
    upheld = harmful and term.correlated and not ruling.supported
    harmless = " That does the tests no harm." if ruling.applies and not (ruling.supported or upheld) else ""
    return ClaimedTerm(sentence(term.title), not upheld, ruling.reason + harmless)


def _consequence(rates: FalsePositives) -> str | None:
    """Say what the gravest omission does to the test that it harms most."""
    measured = [(worst, scenario) for scenario in rates.scenarios if (worst := rates.worst(scenario))]
    if not measured:
        return None
    (name, risk), scenario = max(measured, key=lambda pair: pair[0][1].rate)
    if risk.rate <= TOLERATED_RATE:
        return None
    true = rates.true_freedom(scenario, name)
    if true and true < risk.freedom / 1.2:
        opening = f"{spoken(name)} is tested on {degrees_of_freedom(risk.freedom)}, and the design gives it "
        opening += f"{max(round(true), 1):,}."
        if scenario.omission and scenario.omission.need and scenario.omission.need.kind not in ("slope", "period"):
            opening += " That is pseudoreplication."
    else:
        opening = f"the standard error of {spoken(name)} would be {percent(1 - risk.ratio)} too small."
    often = f"About one such study in {round(1 / risk.rate)}" if risk.rate < 0.6 else "Most such studies"
    given = "under the stated truth"
    if scenario.omission:
        given = f"if the variance of {scenario.cause} is {rates.size_words}"
    if scenario.omission and (need := scenario.omission.need) and is_assumed(need, rates.choice.needs):
        opening = f"if {quoted(need.across[0])} was given to several rows together, as we assume, {opening}"
    return f"{sentence(opening)} {often} would find an effect that is not there, {given}."


def _request(model: Covariance, rates: FalsePositives) -> tuple[str | None, bool]:
    """Return the model to ask for, or what to add to the authors' call, and whether it is the latter."""
    needs = rates.choice.needs
    harmful = {
        one.omission for one in rates.scenarios if (worst := rates.worst(one)) and worst[1].rate > TOLERATED_RATE
    }
    lacking = [one for one in rates.omissions if one.need or one in harmful]
    # A stratum is the usual mend, and often makes a process or a field needless.
    lacking = [one for one in lacking if not one.term.correlated] or lacking
    if not lacking:
        return None, False
    written = needs.measured.design.stated.written
    if written is None or any(one.term.correlated or _is_partial(one) for one in lacking):
        terms = needs.completed([*model, *(one.term for one in lacking)])
        return str(Covariance(tuple(sorted(terms, key=lambda term: term.is_residual)))), False
    additions = []
    for one in lacking:
        by = (
            one.need.columns if one.need and one.term.is_residual else columns_of(needs.measured, one.term.by or "unit")
        )
        additions.append(Added(by, one.need.across[0] if one.need and one.need.kind == "slope" else None))
    return amended(written, additions), is_whole_call(written)


def _is_partial(omission: Omission) -> bool:
    return bool(omission.need and omission.need.unit and omission.need.unit.ungrouped)


def _questions(measured: Measurements, model: Covariance, findings: tuple[Finding, ...]) -> tuple[str, ...]:
    time, units = measured.features.time, plural(measured.design.unit_noun)
    raised = {f.code for f in findings}
    asked = [_QUESTIONS[f.code] for f in findings if f.code in _QUESTIONS and f.severity != "note"]
    if Code.STRATUM_ASSUMED in raised:
        asked.insert(0, "What was each treatment given to: single rows, or several together?")
    if model.has(Autoregressive) and any(f.code == Code.UNEQUAL_GAPS and f.severity != "note" for f in findings):
        asked.append(
            "Gaps between visits differ. Was the correlation indexed by elapsed time, and do the conclusions "
            "hold if it is?"
        )
    if time and time.gaps:
        if not model.has(Slopes, RandomWalk, VarianceByLevel):
            asked.append(
                "The model gives every visit the same variance. Does the variance change over follow-up, and "
                f"were {units} allowed trends of their own?"
            )
        if Code.MODEL_OMITS_DEPENDENCE in raised or not any(term.correlated for term in model):
            asked.append(f"Do the residuals show correlation within {units} that the model leaves out?")
    if model.find("separable"):
        asked.append(
            "Separability makes the spatial correlation the same at every lag in time. Was that checked against "
            "a nonseparable model or a space-time variogram?"
        )
    if model.has(Matern, Gneiting):
        asked.append(
            "What range was estimated, in what unit, and do the residuals differ by direction or across barriers?"
        )
    if measured.study.analysis.family != "gaussian":
        asked.append("Are the reported correlations on the latent scale or that of the responses?")
    if Code.INCOMPLETE_FOLLOW_UP in raised:
        asked.append(_QUESTIONS[Code.INCOMPLETE_FOLLOW_UP])
    closing = "Was this structure chosen in advance?"
    if Code.MODEL_OMITS_DEPENDENCE not in raised:
        closing = (
            "Was this structure chosen in advance, and how do the main standard errors change under a simpler one?"
        )
    return (*list(dict.fromkeys(asked))[: MOST_QUESTIONS - 1], closing)
