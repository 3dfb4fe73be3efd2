"""The power of a contrast, from the noncentral t or F distribution on Satterthwaite's degrees of freedom."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from auditor.arrays import Floats, independent_columns
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine, for_effects, prepare
from auditor.estimability.families import Outcome
from auditor.estimability.layout import DECLARED
from auditor.inference.alternatives import Alternative
from auditor.inference.effects import EffectForecast
from auditor.inference.power_results import CERTAIN, PowerBasis
from auditor.inference.questions import Questions
from auditor.inference.satterthwaite import FixedEffects
from auditor.inference.weights import at_own_means
from auditor.model.covariance import Covariance


def power_at(test: PowerBasis, distance: float, comparisons: int, freedom: float) -> float:
    """Return the power where the truth is some standard errors from the null. One side is the truth's own."""
    distance = min(distance, CERTAIN)
    if comparisons == 1 and test.sides == 1:
        missed = special.nctdtr(freedom, distance, special.stdtrit(freedom, 1 - test.alpha))
    else:
        critical = special.fdtri(comparisons, freedom, 1 - test.alpha)
        missed = special.ncfdtr(comparisons, freedom, distance**2, critical)
    return 1.0 if math.isnan(missed) else float(1 - missed)


def detectable_distance(test: PowerBasis, freedom: float, comparisons: int = 1) -> float | None:
    """Return the number of standard errors at which a test has the wanted power."""
    if power_at(test, CERTAIN, comparisons, freedom) < test.wanted:
        return None
    if comparisons == 1 and test.sides == 1:
        return float(special.nctdtrinc(freedom, 1 - test.wanted, special.stdtrit(freedom, 1 - test.alpha)))
    critical = special.fdtri(comparisons, freedom, 1 - test.alpha)
    return math.sqrt(special.ncfdtrinc(comparisons, freedom, 1 - test.wanted, critical))


def undeclared(declared: Covariance, valued: Covariance) -> list[str]:
    """Return the values that had to be assumed."""
    return [
        f"{term.label}.{name}"
        for term, filled in zip(declared, valued, strict=True)
        for name in filled.values
        if name not in term.values and not (name in term.decays and name not in term.free_decays)
    ]


@dataclass(frozen=True)
class Tested:
    """One contrast under its alternative.

    Attributes
    ----------
    distance
        The root of the noncentrality: for one comparison, the true departure over its standard error.
    shares
        The part of its variance that comes from each term, by label.
    work
        The rough cost of the algebra, in matrix entries.
    """

    se: float
    freedom: float
    distance: float
    comparisons: int
    shares: dict[str, float]
    work: float

    def power(self, test: PowerBasis) -> float:
        """Return the power of a test."""
        return power_at(test, self.distance, self.comparisons, self.freedom)


@dataclass(frozen=True, eq=False)
class Trial:
    """A design on which power is worked out: its cells, the questions about its mean, and its outcome."""

    cells: Cells
    questions: Questions
    outcome: Outcome

    def _engine(self, cells: Cells, model: Covariance) -> Engine:
        return for_effects(prepare(cells, model, self.outcome, DECLARED), cells, model, DECLARED)

    def tested(self, alternative: Alternative, model: Covariance) -> Tested | None:
        """Return a contrast's test, or None where it has none or the cells are too many."""
        asked = alternative.asked
        if self.questions is not alternative.questions:
            asked = self.questions.ask(asked.contrast)
        if not asked.estimable or not asked.weights.any() or len(asked.weights) != len(alternative.asked.weights):
            return None
        chosen, weights = independent_columns(asked.weights.T), self.questions.matrix.in_basis(asked.weights)
        engine = self._engine(self.cells, model)
        forecast = EffectForecast(self.questions, engine, model)
        freedom = forecast.freedom(weights[chosen])
        if freedom is None or engine.effects_on_subset:
            return None
        if self.outcome.family != "gaussian":
            weighted = at_own_means(engine, model, alternative.shift(engine.effect_cells))
            engine = self._engine(weighted, model)
            forecast = EffectForecast(self.questions, engine, model)
        own, fixed = engine.restricted(weights), forecast.fixed
        if own is None or fixed is None:
            return None
        departures, covariance = alternative.departures()[chosen], own[chosen] @ fixed.covariance @ own[chosen].T
        distance = math.sqrt(departures @ np.linalg.solve(covariance, departures))
        shares = _shares(fixed, own)
        return Tested(
            fixed.standard_error(own),
            freedom,
            distance,
            len(chosen),
            shares,
            math.inf if engine.whole else engine.layout.work,
        )


def _shares(fixed: FixedEffects, weights: Floats) -> dict[str, float]:
    """Split a contrast's variance between the terms. It is the sum of its derivatives in their log variances."""
    solved, information = fixed.covariance @ weights.T, fixed.information
    assert information.fixed_derivatives is not None
    shares = defaultdict[str, float](float)
    for parameter, derivative in zip(information.parameters, information.fixed_derivatives, strict=True):
        if parameter.kind == "variance" and parameter.term:
            shares[parameter.term] += float(np.trace(solved.T @ derivative @ solved) / np.trace(weights @ solved))
    return dict(shares)
