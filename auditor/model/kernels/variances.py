"""Kernels that give a term its variance: one for all rows, one for each level, or random slopes."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from auditor.arrays import Floats, Ints, spread_out, triangle_of
from auditor.errors import ModelError
from auditor.model.expressions import Interaction
from auditor.model.indices import Covariates, Index
from auditor.model.kernels.base import (
    CORRELATION,
    MATRIX,
    VARIANCE,
    Kernel,
    Matrices,
    Parameter,
    ScaleKernel,
    Setting,
    Values,
)
from auditor.model.mean import Mean
from auditor.model.points import MOST_SCHEDULED_VISITS, Pairs, Points

# A free matrix of this size has 820 parameters, and a forecast needs a matrix for each.
MOST_FREE_LEVELS = 40
_ROWS_FOR_MOMENTS = 20_000


@dataclass(frozen=True, kw_only=True)
class Variance(ScaleKernel):
    """τ² for every pair."""

    settings = (VARIANCE,)

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        variance = np.asarray(values["variance"], dtype=float)
        return variance, {Parameter("variance", "variance"): variance}

    def share(self, points: Points, given: Values) -> float | None:
        return given.get("variance")

    def assume_share(self, points: Points, given: Values, share: float) -> Values:
        return {"variance": share, **given}


@dataclass(frozen=True, kw_only=True)
class VarianceRate(Variance):
    """τ² for each unit along an axis, as a random walk has it. Its share is what builds up over a typical span."""

    def share(self, points: Points, given: Values) -> float | None:
        return None

    def indexed(self, on: tuple[Interaction, ...], by: Index | None) -> Self:
        return replace(self, axis=super().indexed(on, by).axis) if on else self

    def assume_share(self, points: Points, given: Values, share: float) -> Values:
        scale = points.scale(self.axis) if self.axis else None
        if scale is None:
            return {"variance": share, **given}
        return {"variance": share / (scale.typical if isinstance(self.axis, str) else scale.long), **given}


@dataclass(frozen=True, kw_only=True)
class VarianceByLevel(ScaleKernel):
    """τⱼτₖ for rows at levels j and k. The variances are one value for all, a list, or a matrix's diagonal."""

    settings = (replace(VARIANCE, dimensions=(0, 1)),)
    by_level = True

    def _variances(self, points: Points, values: Values) -> Floats:
        given = np.diagonal(values["matrix"]) if "matrix" in values else values["variance"]
        return np.broadcast_to(np.asarray(given, dtype=float), len(points.labels_of(self.index)))

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        sd = np.sqrt(self._variances(pairs.points, values))
        a, b = pairs.sides(self.index)
        k = sd[a] * sd[b]
        return k, {
            Parameter(f"variance_{j + 1}", "variance"): k * (0.5 * (a == j) + 0.5 * (b == j)) for j in range(len(sd))
        }

    def share(self, points: Points, given: Values) -> float | None:
        return float(self._variances(points, given).mean()) if {"variance", "matrix"} & given.keys() else None

    def assume_share(self, points: Points, given: Values, share: float) -> Values:
        return given if "matrix" in given else {"variance": share, **given}

    def check(self, points: Points, values: Values) -> None:
        n = len(points.labels_of(self.index))
        if n > MOST_SCHEDULED_VISITS:
            raise ModelError(f"would have a variance for each of {n:,} levels; the limit is {MOST_SCHEDULED_VISITS}")
        check_length(values, "variance", n)


def check_length(values: Values, name: str, n: int) -> None:
    """Refuse a list or a matrix of another size than the design needs."""
    if np.ndim(values.get(name, 0.0)) and len(values[name]) != n:
        raise ModelError(f"needs a {name} of size {n} on this table, not {len(values[name])}")


def correlations_of(covariance: Floats) -> Floats:
    """Return a covariance matrix scaled to a unit diagonal."""
    sd = np.sqrt(np.diagonal(covariance))
    return np.asarray(covariance / np.outer(sd, sd))


@dataclass(frozen=True, kw_only=True)
class Slopes(ScaleKernel):
    """z′Gz̃ for rows with covariates z and z̃, where G is the covariance of the random coefficients.

    This is the model of Laird and Ware (1982). With an ``intercept``, z starts with a one.
    """

    intercept: bool = True
    correlated: bool = True

    # Far from its origin, a slope is almost perfectly correlated with its intercept.
    settings = (
        VARIANCE,
        Setting("slope_variance", "variance", dimensions=(0, 1)),
        replace(CORRELATION, low=-1 + 1e-12, high=1 - 1e-12),
        MATRIX,
    )

    def indexed(self, on: tuple[Interaction, ...], by: Index | None) -> Self:
        return replace(self, on=Covariates(Mean(on, self.intercept)), axis=None) if on else self

    def covariates(self, points: Points, chosen: Ints | slice = slice(None)) -> Floats:
        """Return z for each point, or for some ``chosen`` ones, along the last axis."""
        slopes = points[self.index].reshape(len(points), -1)[chosen]
        return np.concatenate([np.ones((*slopes.shape[:-1], 1)), slopes], axis=-1) if self.intercept else slopes

    def size(self, points: Points) -> int:
        """Return the number of random coefficients."""
        return int(self.covariates(points.take(np.arange(1))).shape[1])

    def entries(self, points: Points) -> dict[Parameter, tuple[int, int]]:
        """Return each parameter's place in G."""
        return self._entries(self.size(points))

    def _entries(self, size: int) -> dict[Parameter, tuple[int, int]]:
        slopes = size - self.intercept
        names = ["slope_variance"] if slopes == 1 else [f"slope_variance_{j + 1}" for j in range(slopes)]
        if self.intercept:
            names.insert(0, "variance")
        entries = {Parameter(name, "variance"): (i, i) for i, name in enumerate(names)}
        for i, j in combinations(range(size), 2) if self.correlated else ():
            entries[Parameter("correlation" if size == 2 else f"correlation_{i + 1}_{j + 1}", "correlation")] = (i, j)
        return entries

    def _g(self, size: int, values: Values) -> Floats:
        if "matrix" in values:
            return np.array(values["matrix"], dtype=float)
        variances = np.broadcast_to(values["slope_variance"], size - self.intercept)
        sd = np.sqrt(np.append(values["variance"], variances) if self.intercept else variances)
        return np.asarray(np.outer(sd, sd) * np.where(np.eye(size), 1.0, values.get("correlation", 0.0)))

    def coefficient_matrices(self, size: int, values: Values) -> Matrices:
        """Return G for some number of coefficients, and its derivatives."""
        g, derivatives = self._g(size, values), dict[Parameter, Floats]()
        for parameter, (i, j) in self._entries(size).items():
            half = np.zeros_like(g)
            if i == j:
                # The log of a variance scales one row and one column of G.
                half[i] = g[i] / 2
            else:
                full = g[i, i] * g[j, j]
                half[i, j] = (full - g[i, j] ** 2) / np.sqrt(full)
            derivatives[parameter] = half + half.T
        return g, derivatives

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        z = self.covariates(pairs.points, pairs.index)
        g, derivatives = self.coefficient_matrices(z.shape[-1], values)
        return z @ g @ z.mT, {parameter: z @ one @ z.mT for parameter, one in derivatives.items()}

    def _some_covariates(self, points: Points) -> Floats:
        whole = points.whole
        return self.covariates(whole.take(spread_out(len(whole), _ROWS_FOR_MOMENTS)))

    def _mean_squares(self, points: Points) -> Floats:
        """Return the square of a typical value of each covariate; for the preset, of a typical follow-up."""
        if self.axis:
            scale = points.scale(self.axis)
            return np.array([scale.typical**2 if scale else 1.0])
        squares = (self._some_covariates(points)[:, self.intercept :] ** 2).mean(axis=0)
        return np.where(squares > 0, squares, 1.0)

    def share(self, points: Points, given: Values) -> float | None:
        if "matrix" in given and self.intercept:
            return float(given["matrix"][0][0])
        if self.intercept:
            return given.get("variance")
        variances = np.diagonal(given["matrix"]) if "matrix" in given else given.get("slope_variance")
        return None if variances is None else float((self._mean_squares(points) * variances).sum())

    def assume_share(self, points: Points, given: Values, share: float) -> Values:
        if "matrix" in given:
            return given
        if (
            self.correlated
            and self.intercept
            and not (given or self.axis)
            and (centred := self._centred(points, share))
        ):
            return centred
        squares = self._mean_squares(points)
        each = (given.get("variance", share) / squares / len(squares)).tolist()
        values: dict[str, object] = {"variance": share} if self.intercept else {}
        values["slope_variance"] = each[0] if len(each) == 1 else tuple(each)
        if self.correlated and len(each) + self.intercept > 1:
            values["correlation"] = 0.0
        return values | dict(given)

    def _centred(self, points: Points, share: float) -> Values | None:
        """Take the coefficients as independent where the covariates are centred and uncorrelated.

        Independence at a covariate's zero would mean something else for every choice of its origin.
        """
        z = self._some_covariates(points)
        if len(z) < z.shape[1]:
            return None
        triangle = triangle_of(z / np.sqrt(len(z)))
        if (np.abs(triangle.diagonal()) <= 1e-5 * np.linalg.norm(triangle, axis=0)).any():
            return None
        slopes = z.shape[1] - 1
        back = np.linalg.inv(triangle)
        weights = np.concatenate([[1], np.full(slopes, 1 / slopes)])
        g = share * (back * weights) @ back.T
        if slopes > 1:
            return {"matrix": tuple(map(tuple, ((g + g.T) / 2).tolist()))}
        correlation = round(float(correlations_of(g)[0, 1]), 12) + 0.0
        return {"variance": float(g[0, 0]), "slope_variance": float(g[1, 1]), "correlation": correlation}

    def check(self, points: Points, values: Values) -> None:
        size = self.size(points)
        if size == self.intercept:
            raise ModelError("is on a factor with one level")
        if size > MOST_FREE_LEVELS:
            raise ModelError(f"has {size:,} coefficients; the limit is {MOST_FREE_LEVELS}")
        if "variance" in values and not self.intercept:
            raise ModelError("has no intercept, so its variance is called slope_variance")
        if not (self.correlated and size > 1) and {"correlation", "matrix"} & values.keys():
            raise ModelError("has no correlation")
        if size > 2 and values.get("correlation", 0) <= -1 / (size - 1):
            raise ModelError(f"cannot have so negative a correlation between all {size} coefficients")
        check_length(values, "slope_variance", size - self.intercept)
        check_length(values, "matrix", size)


@dataclass(frozen=True, kw_only=True)
class Independent(Kernel):
    """One for a row with itself, and zero for any two rows."""

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        return np.eye(pairs.shape[-1]), {}
