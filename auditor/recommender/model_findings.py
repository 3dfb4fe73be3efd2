"""Findings about a declared model: what the design rules out, and what cannot be estimated."""

from collections.abc import Iterator
from dataclasses import replace

from auditor.arrays import same_groups
from auditor.inference.mistakes import Cost
from auditor.model.covariance import Covariance
from auditor.model.indices import Position
from auditor.model.kernels.by_level import FreeCorrelation, Toeplitz
from auditor.model.kernels.serial import Autoregressive, AutoregressiveByOrder
from auditor.model.kernels.spatial import Areal
from auditor.model.points import Points
from auditor.model.terms import Term
from auditor.recommender.assessment import Assessment
from auditor.recommender.choice import Choice
from auditor.recommender.findings import Code, Finding, Severity
from auditor.recommender.rulings import Ruling
from auditor.recommender.strata_findings import spoken
from auditor.recommender.thresholds import HARMFUL_RATIO, HARMLESS_RATIO
from auditor.recommender.time_findings import cost_words, worst_cost
from auditor.wording import listed


def model_findings(
    model: Covariance,
    choice: Choice,
    assessment: Assessment | None,
    untestable: list[str],
    order_costs: tuple[Cost, ...],
) -> Iterator[Finding]:
    """Hold a declared model against the design's rules and its own forecast.

    ``untestable`` names the deciding tests whose standard errors the model cannot estimate.
    """
    time = choice.needs.measured.features.time
    for term in model:
        against = ruling_on(term, choice.by_rule, choice.needs.points)
        by_order = term.label == "ar1_visit"
        if against is None or against.supported or (by_order and not against.applies and time and time.gaps):
            continue
        severity: Severity = "note"
        message = f"The design’s rules do not call for the {term.title}. {against.reason}"
        if by_order and order_costs:
            worst = worst_cost(order_costs)
            if HARMLESS_RATIO <= worst.ratio <= 1 / HARMLESS_RATIO:
                continue
            severity = "problem" if worst.ratio < HARMFUL_RATIO else "caution"
            message += f" As a result, {cost_words(worst)}."
        elif by_order or (term.correlated and not assessment):
            severity = "caution"
        yield Finding(Code.MODEL_RULED_OUT, severity, "forecast", message, f"Compare it with {choice.start}.")
    if assessment and assessment.verdict != "estimable" and not untestable:
        yield _not_estimable(model, assessment)


def no_test(names: list[str]) -> Finding:
    """Report tests whose standard errors depend on a variance that is not identifiable."""
    message = (
        f"The standard error of {listed(map(spoken, names))} depends on a variance that the design cannot "
        "identify, so there is no test. A fitter may print one all the same."
    )
    return Finding(
        Code.MODEL_NOT_ESTIMABLE, "problem", "forecast", message, "Add replicates at the level where it varies."
    )


def _not_estimable(model: Covariance, assessment: Assessment) -> Finding:
    message = assessment.summary
    severity: Severity = "note"
    advice = "The tests do not depend on that being precise, so keep the model."
    if not assessment.parameters:
        severity, advice = "problem", "Change the model so that it can be fitted."
    elif assessment.verdict == "not_identifiable":
        severity, advice = (
            "caution",
            "The tests are unharmed, but the fit may stop. Merge the terms that stand in for each other.",
        )
    elif assessment.verdict == "not_estimable" and any(term.correlated for term in model):
        severity = "note" if assessment.method == "upper_bound" else "caution"
        advice = "Use a simpler correlation, or add to the design. Keep every grouping."
    return Finding(Code.MODEL_NOT_ESTIMABLE, severity, "forecast", message, advice)


def as_they_bear(findings: list[Finding], model: Covariance) -> list[Finding]:
    """Return the findings, with those about a structure that the model does not use as notes."""
    reads = {index for term in model for index in term.reads}
    in_use = {
        Code.UNEQUAL_GAPS: model.has(AutoregressiveByOrder) or any(isinstance(index, Position) for index in reads),
        Code.EMPTY_TIME_STEP: model.has(Autoregressive, Toeplitz),
        Code.VISIT_PAIR_UNOBSERVED: model.has(FreeCorrelation),
        Code.VISIT_COLLISIONS: "visit" in reads,
        Code.DISCONNECTED_AREAS: model.has(Areal),
        Code.INVALID_DISTANCES: "location" in reads,
    }
    return [one if in_use.get(one.code, True) else replace(one, severity="note") for one in findings]


def ruling_on(term: Term, rulings: list[Ruling], points: Points) -> Ruling | None:
    """Return the ruling on a term itself or, for random coefficients, on an intercept for the same groups."""
    if own := next((ruling for ruling in rulings if ruling.term.label == term.label), None):
        return own
    if term.kernels or term.by is None:
        return None
    intercepts = (one for one in rulings if one.applies and one.term.is_intercept and one.term.by in points.columns)
    alike = [one for one in intercepts if same_groups(points.groups(one.term.by), points[term.by])]
    return max(alike, key=lambda ruling: ruling.supported, default=None)


def without_what_a_plan_settles(findings: list[Finding], model: Covariance) -> list[Finding]:
    """Return the findings less the doubts about a table that its plan answers, and without numbers of rows."""
    settled = [Code.LABELS_REUSED, Code.REPEATED_TIMES, Code.INCOMPLETE_FOLLOW_UP, Code.UNUSED_GROUPING]
    if not model.has_correlations:
        settled.append(Code.ELAPSED_TIME_UNKNOWN)
    if not model.has(AutoregressiveByOrder):
        settled.append(Code.UNEQUAL_GAPS)
    return [replace(one, rows=()) for one in findings if one.code not in settled]
