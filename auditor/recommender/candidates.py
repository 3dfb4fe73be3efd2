"""Candidates: each structure with its standing, from the design's rules and then its forecast."""

from dataclasses import dataclass, replace
from typing import Literal

from auditor.estimability.forecaster import Evaluation, Forecaster
from auditor.estimability.scan import NOISE_SHARES
from auditor.estimability.verdict import WEAK_SE, Errors, Verdict
from auditor.model.covariance import Covariance
from auditor.model.kernels.serial import RandomWalk
from auditor.model.presets import preset
from auditor.model.terms import Term
from auditor.recommender.rulings import Ruling
from auditor.wording import rounded

Standing = Literal["recommended", "alternative", "ruled_out"]


@dataclass(frozen=True)
class Candidate:
    """One structure for this design.

    ``verdict`` and ``se_log`` are its best case when fitted as ``judged_as``. A structure that
    does not ``apply`` lacks its very index, such as coordinates.
    """

    structure: str
    column: str | None
    title: str
    standing: Standing
    applies: bool
    indexed_by: str
    formula: str
    reason: str
    assumptions: tuple[str, ...]
    verdict: Verdict | None = None
    se_log: float | None = None
    judged_as: str | None = None


def with_residual(term: Term, forecaster: Forecaster, *, residual: bool) -> Covariance:
    """Return the term beside a residual, or alone where the two cannot be separated."""
    alone = Covariance((term,))
    if not residual or term.by_level or term.is_residual:
        return alone
    both = Covariance((term, preset("residual")))
    errors = forecaster.evaluate(both).errors
    # A process within units is a usable model without a residual. A spatial field is not.
    traded = term.by == "unit" and any("residual" in (a.term, b.term) for a, b, _ in errors.linked)
    inseparable = errors.verdict == "not_identifiable" or (errors.worst > WEAK_SE and traded)
    if inseparable and term.correlated and forecaster.evaluate(alone).errors.worst < errors.worst:
        return alone
    return both


def forecast_rulings(
    rulings: list[Ruling], forecaster: Forecaster
) -> tuple[list[Ruling], dict[str, tuple[Covariance, Evaluation]]]:
    """Judge each supported term, and withdraw one that no scanned value makes even weakly estimable."""
    residual = any(o.term.is_residual and o.supported for o in rulings)
    revised, evaluations = [], {}
    for one in rulings:
        if one.supported and not one.term.is_residual:
            model = with_residual(one.term, forecaster, residual=residual)
            found = forecaster.evaluate(model)
            evaluations[one.term.label] = (model, found)
            if (
                not (one.required or is_kept(one.term, found.errors))
                and _hopeless(found)
                and _hopeless(forecaster.evaluate(_low_noise(model)))
            ):
                one = replace(
                    one,
                    supported=False,
                    reason="There are too few observations: no value tried makes it even weakly estimable.",
                )
        revised.append(one)
    return revised, evaluations


def is_kept(term: Term, errors: Errors) -> bool:
    """Say whether a term is a declared grouping that can be identified. Its dependence is there, however imprecise."""
    return term.is_intercept and term.by != "period" and errors.verdict != "not_identifiable"


def _hopeless(evaluation: Evaluation) -> bool:
    return evaluation.errors.worst > WEAK_SE and evaluation.method != "upper_bound"


def _low_noise(model: Covariance) -> Covariance:
    if not (residual := model.residual):
        return model
    quiet = model.swap(residual, residual.given(variance=NOISE_SHARES[0]))
    term = model.terms[0]
    return quiet if term.kernel(RandomWalk) else quiet.swap(term, term.given(variance=1 - NOISE_SHARES[0]))


def candidates(
    rulings: list[Ruling], start: Covariance, evaluations: dict[str, tuple[Covariance, Evaluation]]
) -> tuple[Candidate, ...]:
    """Give each ruling its standing, recommended ones first."""
    chosen = {term.label for term in start}
    listed = []
    for one in sorted(rulings, key=lambda o: not o.term.correlated):
        term = one.term
        standing: Standing = "alternative" if one.supported else "ruled_out"
        if term.label in chosen:
            standing = "recommended"
        candidate = Candidate(
            structure=term.name,
            column=term.column,
            title=term.title,
            standing=standing,
            applies=one.applies,
            indexed_by=term.about.indexed_by,
            formula=term.about.formula,
            reason=one.reason,
            assumptions=term.about.assumptions,
        )
        if term.label in evaluations and evaluations[term.label][1].verdict:
            model, found = evaluations[term.label]
            se = None if found.errors.verdict == "not_identifiable" else rounded(found.errors.worst, 4)
            candidate = replace(candidate, verdict=found.errors.verdict, se_log=se, judged_as=str(model))
        listed.append(candidate)
    return tuple(sorted(listed, key=lambda c: ("recommended", "alternative", "ruled_out").index(c.standing)))
