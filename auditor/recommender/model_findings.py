"""Findings about a declared model: what the design rules out, what it omits, and what cannot be estimated."""

from collections.abc import Iterator

from auditor.analyzers.features import Measurements
from auditor.arrays import same_groups
from auditor.inference.mistakes import Cost
from auditor.model.covariance import Covariance
from auditor.model.kernels.spatial import Areal, Gneiting, Matern
from auditor.model.points import Points
from auditor.model.terms import Term
from auditor.recommender.assessment import Assessment
from auditor.recommender.findings import Code, Finding, Severity
from auditor.recommender.rulings import Ruling
from auditor.recommender.thresholds import HARMFUL_RATIO, HARMLESS_RATIO
from auditor.recommender.time_findings import cost_words, worst_cost
from auditor.wording import listed


def model_findings(
    measured: Measurements,
    points: Points,
    model: Covariance,
    rulings: list[Ruling],
    start: Covariance,
    assessment: Assessment | None,
    order_costs: tuple[Cost, ...],
) -> Iterator[Finding]:
    """Hold a declared model against the design's rules and its own forecast."""
    for term in model:
        against = ruling_on(term, rulings, points)
        if (
            against is None
            or against.supported
            or (
                term.name == "ar1_visit"
                and not against.applies
                and measured.features.time
                and measured.features.time.gaps
            )
        ):
            continue
        severity: Severity = "caution"
        message = f"The design does not support the {term.title}. {against.reason}"
        if term.name == "ar1_visit" and order_costs:
            worst = worst_cost(order_costs)
            if HARMLESS_RATIO <= worst.ratio <= 1 / HARMLESS_RATIO:
                continue
            severity = "problem" if worst.ratio < HARMFUL_RATIO else "caution"
            message += f" As a result, {cost_words(worst)}."
        yield Finding(Code.MODEL_RULED_OUT, severity, "forecast", message, f"Compare it with {start}.")

    if omitted := [term for term in start.without("residual", "period") if not _covered(points, term, model)]:
        # Leaving out the level at which the treatment was given is pseudoreplication.
        needed = {o.term.label for o in rulings if o.required}
        severity = "note"
        if needed.intersection(term.label for term in omitted):
            severity = "problem"
        elif not model.dependence.terms or any(not term.correlated for term in omitted):
            severity = "caution"
        yield Finding(
            Code.MODEL_OMITS_DEPENDENCE,
            severity,
            "forecast",
            f"The model has nothing in place of {listed(f'the {term.title}' for term in omitted)}. "
            "If that dependence exists, standard errors will be wrong, usually too small.",
            "Add it, or show from the residuals that it is absent.",
        )
    if assessment and assessment.verdict != "estimable":
        firm = assessment.verdict != "weak" and assessment.method != "upper_bound"
        yield Finding(
            Code.MODEL_NOT_ESTIMABLE,
            "problem" if firm else "caution",
            "forecast",
            " ".join(filter(None, [assessment.summary, assessment.harm])),
            "Simplify the model, or add to the design.",
        )


def ruling_on(term: Term, rulings: list[Ruling], points: Points) -> Ruling | None:
    """Return the ruling on a term itself or, for random coefficients, on an intercept for the same groups."""
    if own := next((ruling for ruling in rulings if ruling.term.label == term.label), None):
        return own
    if term.kernels or term.by is None:
        return None
    intercepts = (one for one in rulings if one.applies and one.term.is_intercept and one.term.by in points.columns)
    alike = [one for one in intercepts if same_groups(points.groups(one.term.by), points[term.by])]
    return max(alike, key=lambda ruling: ruling.supported, default=None)


def _is_spatial(term: Term) -> bool:
    return any(isinstance(kernel, Matern | Areal | Gneiting) for kernel in term.kernels)


def _covered(points: Points, wanted: Term, model: Covariance) -> bool:
    """Say whether some term of the model correlates the rows that a wanted term correlates."""
    if _is_spatial(wanted):
        return any(_is_spatial(term) or (term.correlated and term.by is None) for term in model)
    groups = points.groups(wanted.by)
    reached = [points[term.by] for term in model if term.by is not None]
    reached += [points["site"] for term in model if _is_spatial(term) and "site" in points.columns]
    return any(same_groups(groups, other) for other in reached)
