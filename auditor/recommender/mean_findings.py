"""Findings about the fixed effects: what the design cannot tell apart, and what a formula leaves out."""

from collections.abc import Iterator

from auditor.analyzers.tested import Tested
from auditor.inference.hypotheses import aliased_with
from auditor.inference.questions import Questions
from auditor.model.expressions import Interaction, interaction_text
from auditor.recommender.findings import Code, Finding
from auditor.wording import agree, listed, quoted


def mean_findings(questions: Questions, tested: Tested) -> Iterator[Finding]:
    """Name aliased terms, contrasts that the design does not determine, and treatments that the mean lacks."""
    if aliased := [test.term for test in questions.tests if test.aliased]:
        yield _aliased(questions, aliased, [term for term in aliased if term in tested.terms])
    if lost := [quoted(asked.contrast.text) for asked in questions.contrasts if not asked.estimable]:
        yield Finding(
            Code.ALIASED_EFFECTS,
            "problem",
            "effects",
            f"The design does not determine the {agree(len(lost), 'contrast', 'contrasts')} {listed(lost)}: a "
            "combination of levels that it averages over has no rows, or its terms are aliased.",
            "Compare levels that were observed together, as in 'arm at week=24', or leave the interaction out.",
        )
    used = {column.name for column in questions.matrix.mean.columns}
    if absent := [quoted(one.name) for one in questions.design.treatments if one.size > 1 and one.name not in used]:
        yield Finding(
            Code.TREATMENT_NOT_IN_MEAN,
            "caution",
            "effects",
            f"The formula has no term for the {agree(len(absent), 'treatment', 'treatments')} {listed(absent)}, so "
            "the model does not test it.",
            "Add it to the formula, unless another column stands for it.",
        )


def _aliased(questions: Questions, terms: list[Interaction], tested: list[Interaction]) -> Finding:
    first = (tested or terms)[0]
    partners = [quoted(interaction_text(other)) for other in aliased_with(questions.matrix, first)]
    message = (
        f"The effect of {quoted(interaction_text(first))} cannot be told from {listed(partners) or 'the intercept'}"
    )
    message += ", so it has no test."
    if others := [quoted(interaction_text(term)) for term in terms if term != first]:
        message += f" Nor {agree(len(others), 'has', 'have')} {listed(others)}."
    advice = "Leave one of them out of the mean; the fit is the same."
    if tested:
        advice = "No covariance mends this. If the other term is a unit that received the treatment, make it random."
    return Finding(
        Code.ALIASED_EFFECTS, "problem" if tested else "caution", "effects", message, advice, {"terms": len(terms)}
    )
