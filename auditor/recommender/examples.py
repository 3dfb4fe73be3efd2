"""Example matrices, built on a few of the design's own times and locations."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.arrays import Floats
from auditor.estimability.families import assumed_outcome
from auditor.model.covariance import Covariance
from auditor.model.matrices import Checks, Transition, check_matrix, transitions
from auditor.model.points import Pairs, Points
from auditor.model.presets import preset
from auditor.model.responses import binary_correlation, count_correlation
from auditor.model.terms import Term
from auditor.recommender.assumed import Decays, at_decays
from auditor.recommender.choice import Choice
from auditor.recommender.example_rows import RowChooser
from auditor.recommender.explain import unit_along, value_words
from auditor.wording import number, rounded

type Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Example:
    """An illustrative latent covariance ``matrix``; nothing in it is estimated.

    Attributes
    ----------
    main
        Whether it is a correlated term of the declared or the starting model.
    separations
        The lags or distances between the rows, in ``separation_unit``.
    total
        The same rows with the residual added.
    by_order
        What AR(1) by visit order would give, where that differs.
    response
        The correlations of binary or count responses that ``matrix`` implies.
    step_correlation
        The AR(1) coefficient that an OU process has over one typical ``step``.
    """

    structure: str
    column: str | None
    main: bool
    title: str
    formula: str
    values: str
    rows_are: str
    labels: tuple[str, ...]
    matrix: Matrix
    checks: Checks
    separations: Matrix | None = None
    separation_unit: str | None = None
    total: Matrix | None = None
    by_order: Matrix | None = None
    response: Matrix | None = None
    transitions: tuple[Transition, ...] = ()
    step: float | None = None
    step_correlation: float | None = None


def as_matrix(matrix: Floats) -> Matrix:
    """Return an array as rows of rounded numbers."""
    # What is left of a zero by rounding error is a zero.
    matrix = np.where(np.abs(matrix) < 1e-14 * np.abs(matrix).max(initial=0), 0.0, matrix)
    return tuple(tuple(rounded(value, 6) + 0.0 for value in row) for row in matrix.tolist())


def response_correlation(measured: Measurements, latent: Floats) -> Floats | None:
    """Return the correlations of single binary or count responses at the assumed mean."""
    analysis = measured.study.analysis
    # A declared ICC is that at the average of the declared risks or rates.
    mean = fmean(analysis.response_means or [assumed_outcome(analysis).mean])
    if analysis.family == "binary":
        return binary_correlation(latent, mean)
    return count_correlation(latent, mean, analysis.overdispersion or 0) if analysis.family == "count" else None


class Illustrator:
    """Shows terms on a few rows of one design."""

    def __init__(self, measured: Measurements, points: Points) -> None:
        self.measured, self.points, self.rows = measured, points, RowChooser(measured, points)

    def example(self, term: Term, residual: Term | None, *, main: bool) -> Example:
        """Show a term at its declared values, or at round ones: variance 1, halving over a typical separation."""
        term = term.assume_roundly(Covariance((term,)).assume(self.points).terms[0], 2)
        rows = self.rows.for_term(term)
        pairs = rows.pairs
        # Only an intercept is shown on more than one level of its grouping.
        k = (term if term.is_intercept else replace(term, by=None)).evaluate(pairs)[0][0]
        separation = unit = None
        if len(term.decays) == len(term.kernels) == 1 and not term.heterogeneous:
            index = term.kernels[0].index
            separation = pairs.distance[0] if index == "location" else pairs.apart(index)[0]
            unit = unit_along(self.measured, *term.decays.values())
        example = Example(
            structure=term.name,
            column=term.column,
            main=main,
            title=term.title,
            formula=term.about.formula,
            values=value_words(self.measured, term),
            rows_are=rows.are,
            labels=tuple(rows.labels),
            matrix=as_matrix(k),
            checks=check_matrix(k, separation),
            separations=None if separation is None else as_matrix(separation),
            separation_unit=unit,
        )
        total = k
        if (
            main
            and residual
            and not self.measured.study.analysis.is_negative_binomial
            and not (residual.heterogeneous or term.by_level or term.is_residual)
        ):
            noise = residual.values.get("variance", 0.25)
            total = k + noise * np.eye(len(k))
            example = replace(
                example, total=as_matrix(total), values=f"{example.values}; residual variance {number(noise)}"
            )
        if main and (responses := response_correlation(self.measured, total)) is not None:
            example = replace(example, response=as_matrix(responses))
        return self._serial(example, term, pairs) if term.label in ("ou", "ar1") and not term.heterogeneous else example

    def _serial(self, example: Example, term: Term, pairs: Pairs) -> Example:
        variance, decay, index = term.values["variance"], term.values["decay"], term.kernels[0].index
        scale = self.points.scales.get("time")
        step = self.points.step if index == "grid" or not scale else scale.typical
        steps = transitions(pairs.sides(index)[0], variance=variance, decay=decay)
        by_order = None
        if len({rounded(s.gap, 3) for s in steps}) > 1:
            by_order = as_matrix(preset("ar1_visit", variance=variance, decay=decay * step).evaluate(pairs)[0][0])
        steps = tuple({rounded(s.gap, 6): s for s in steps}.values())
        return replace(
            example, transitions=steps, by_order=by_order, step=step, step_correlation=math.exp(-decay * step)
        )


def examples(choice: Choice, valued: Covariance, decays: Decays) -> tuple[Example, ...]:
    """Illustrate the main model at its assumed values, then the starting model's other terms, then the alternatives."""
    start, rulings = choice.start, choice.rulings
    terms: dict[str, Term] = {}
    for term in (*valued, *start, *(ruling.term for ruling in rulings if ruling.supported)):
        terms.setdefault(term.label, at_decays(term, decays))
    illustrator, residual = Illustrator(choice.needs.measured, choice.needs.points), valued.residual
    chosen = [term for term in (*valued, *start) if not term.is_residual]
    main = {term.label for term in [term for term in chosen if term.correlated] or chosen[:1]}
    return tuple(illustrator.example(term, residual, main=label in main) for label, term in terms.items())
