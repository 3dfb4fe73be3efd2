"""Correlations between the levels of a factor, such as scheduled visits. See Jennrich and Schluchter (1986)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from auditor.errors import ModelError
from auditor.model.indices import Categories
from auditor.model.kernels.base import CORRELATION, MATRIX, Kernel, Matrices, Parameter, Values
from auditor.model.kernels.variances import MOST_FREE_LEVELS, check_length, correlations_of
from auditor.model.points import MOST_SCHEDULED_VISITS, Pairs, Points


@dataclass(frozen=True, kw_only=True)
class Exchangeable(Kernel):
    """One at the same level, and ρ between any two."""

    settings = (CORRELATION,)
    by_level = True

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        rho, same = values["correlation"], pairs.same(self.index)
        return np.where(same, 1.0, rho), {Parameter("correlation", "correlation"): (1 - rho**2) * ~same}


@dataclass(frozen=True, kw_only=True)
class Toeplitz(Kernel):
    """ρₖ for levels k apart, evaluated where ρₖ = ρᵏ."""

    settings = (CORRELATION,)
    by_level = True

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        rho, lag = values["correlation"], pairs.apart(self.index)
        derivatives = {}
        for k in range(1, len(pairs.points.labels_of(self.index))):
            # On Fisher's z scale ρₖ changes at the rate 1 − ρₖ², and only for the pairs that are k apart.
            derivatives[Parameter(f"correlation_{k}", "correlation")] = np.where(lag == k, 1 - rho ** (2 * k), 0.0)
        return rho**lag, derivatives

    def check(self, points: Points, values: Values) -> None:
        if isinstance(self.on, Categories):
            points.require_order(self.on.expression)
        if (n := len(points.labels_of(self.index))) > MOST_SCHEDULED_VISITS:
            raise ModelError(f"has {n:,} levels; the limit is {MOST_SCHEDULED_VISITS}. Use ou")


@dataclass(frozen=True, kw_only=True)
class FreeCorrelation(Kernel):
    """ρⱼₖ for levels j and k: those of a given covariance matrix, or else all equal."""

    settings = (CORRELATION, MATRIX)
    by_level = True

    def assume(self, points: Points, given: Values) -> Values:
        return given if "matrix" in given else super().assume(points, given)

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        n = len(pairs.points.labels_of(self.index))
        if "matrix" in values:
            rho = correlations_of(np.array(values["matrix"]))
        else:
            rho = np.where(np.eye(n), 1.0, values["correlation"])
        a, b = pairs.sides(self.index)
        pair = np.minimum(a, b) * n + np.maximum(a, b)
        return rho[a, b], {
            Parameter(f"correlation_{i + 1}_{j + 1}", "correlation"): (1 - rho[i, j] ** 2) * (pair == i * n + j)
            for i, j in combinations(range(n), 2)
        }

    def check(self, points: Points, values: Values) -> None:
        n = len(points.labels_of(self.index))
        if n > MOST_FREE_LEVELS:
            raise ModelError(
                f"would have {n * (n + 1) // 2:,} parameters for these {n:,} visits; the limit is {MOST_FREE_LEVELS} "
                "visits. Use toeplitz(heterogeneous=True) or ou, or keep fewer visits with --where"
            )
        check_length(values, "matrix", n)
