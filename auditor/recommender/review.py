"""A reviewer's reading of a claimed model: is it defensible, and what should the authors be asked?"""

from dataclasses import dataclass
from typing import Literal

from auditor.analyzers.features import Measurements
from auditor.model.covariance import Covariance
from auditor.model.kernels.serial import Autoregressive, RandomWalk
from auditor.model.kernels.spatial import Gneiting, Matern
from auditor.model.kernels.variances import Slopes, VarianceByLevel
from auditor.model.points import Points
from auditor.recommender.assessment import Assessment
from auditor.recommender.findings import Code, Finding
from auditor.recommender.model_findings import ruling_on
from auditor.recommender.rulings import Ruling
from auditor.wording import plural, sentence

MOST_QUESTIONS = 7
_ABOUT_THE_MODEL = (Code.MODEL_RULED_OUT, Code.MODEL_OMITS_DEPENDENCE, Code.MODEL_NOT_ESTIMABLE)

_QUESTIONS = {
    Code.SUSPECT_COORDINATES: "Some coordinates lie far from the rest. Were they corrected before the analysis?",
    Code.LABELS_REUSED: "Do the labels of one factor restart within another, and how did the model treat them?",
    Code.MODEL_NOT_ESTIMABLE: (
        "What are the estimates of the covariance parameters, with intervals? Was any at a boundary?"
    ),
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
    """The conclusion on a declared model, with neutral questions for its authors."""

    standing: Literal["defensible", "defensible_with_reservations", "not_defensible"]
    conclusion: str
    terms: tuple[ClaimedTerm, ...]
    questions: tuple[str, ...]


def review(
    measured: Measurements,
    points: Points,
    model: Covariance,
    rulings: list[Ruling],
    findings: tuple[Finding, ...],
    assessment: Assessment | None,
) -> Review:
    """Conclude from the findings that bear on the model."""
    objected = [f.message for f in findings if f.code == Code.MODEL_RULED_OUT]
    terms = []
    for term in model:
        ruling = ruling_on(term, rulings, points) or Ruling(term, True, "The table holds the columns that it needs.")
        upheld = any(term.title in message for message in objected)
        harmless = " Here that does no harm." if ruling.applies and not (ruling.supported or upheld) else ""
        terms.append(ClaimedTerm(sentence(term.title), not upheld, ruling.reason + harmless))

    severities = {f.severity for f in findings if f.code in _ABOUT_THE_MODEL}
    questions = _questions(measured, model, findings)
    unchecked = "" if assessment else " Whether it can be estimated was not assessed."
    if "problem" in severities:
        return Review(
            "not_defensible", "The design does not support this model as it is stated.", tuple(terms), questions
        )
    if any(f.severity == "problem" for f in findings):
        conclusion = "The design has a problem that no choice of covariance mends; see the findings."
    elif "caution" in severities:
        conclusion = "The model can be defended, but the points below need an answer."
    else:
        conclusion = "The model suits this design" + (", which can estimate it." if assessment else ".")
        return Review("defensible", conclusion + unchecked, tuple(terms), questions)
    return Review("defensible_with_reservations", conclusion + unchecked, tuple(terms), questions)


def _questions(measured: Measurements, model: Covariance, findings: tuple[Finding, ...]) -> tuple[str, ...]:
    time, units = measured.features.time, plural(measured.design.unit_noun)
    raised = {f.code for f in findings}
    asked = [_QUESTIONS[f.code] for f in findings if f.code in _QUESTIONS and f.severity != "note"]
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
    closing = "Was this structure chosen in advance, and how do the main standard errors change under a simpler one?"
    return (*list(dict.fromkeys(asked))[: MOST_QUESTIONS - 1], closing)
