"""Standard errors of combinations of fixed effects, and their degrees of freedom (Satterthwaite, 1946)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.arrays import Floats
from auditor.estimability.exact import Information
from auditor.estimability.verdict import NULL_EIGENVALUE

# Fewer degrees of freedom than this are rounding error in information that is really zero.
_NO_FREEDOM = 0.01


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """The precision of the fixed effects under one covariance.

    ``residual_freedom`` is the number of rows less that of the fixed effects. No test has more.
    """

    information: Information
    residual_freedom: float

    @cached_property
    def covariance(self) -> Floats:
        """Φ = (X′V⁻¹X)⁻¹."""
        return np.linalg.inv(self.information.fixed)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats]:
        """The scale that gives the information a unit diagonal, and its eigenvalues and eigenvectors on that scale."""
        diagonal = self.information.matrix.diagonal()
        scale = 1 / np.sqrt(np.where(diagonal > NULL_EIGENVALUE, diagonal, 1.0))
        values, vectors = np.linalg.eigh(self.information.matrix * np.outer(scale, scale))
        return scale, values, vectors

    def standard_error(self, weights: Floats) -> float:
        """Return the standard error of one combination or, of several, the root of their mean variance."""
        return float(np.sqrt(((weights @ self.covariance) * weights).sum(axis=1).mean()))

    def freedom(self, weights: Floats) -> float | None:
        """Return the denominator degrees of freedom of the test that some independent combinations are all zero.

        For one combination l they are 2(l′Φl)² / g′I⁻¹g, where g is the gradient of l′Φl in the covariance
        parameters. Several are turned to the eigenvectors of LΦL′ and joined as by Fai and Cornelius (1996).
        None means that the test needs a variance which the design cannot identify.
        """
        variances, directions = np.linalg.eigh(weights @ self.covariance @ weights.T)
        each = self._freedom_of_each(self.covariance @ weights.T @ directions, variances)
        if each.min() < _NO_FREEDOM:
            return None
        if np.ptp(each) <= 1e-6 * each.max():
            return float(each.mean())
        if each.min() <= 2:
            return 2.0
        expected = float((each / (each - 2)).sum())
        return 2 * expected / (expected - len(each))

    def _freedom_of_each(self, solved: Floats, variances: Floats) -> Floats:
        derivatives = self.information.fixed_derivatives
        assert derivatives is not None
        if not len(derivatives):
            return np.full(len(variances), self.residual_freedom)
        scale, values, vectors = self._spectrum
        gradients = ((derivatives @ solved) * solved).sum(axis=1) / variances
        along = vectors.T @ (gradients * scale[:, None])
        known = values > NULL_EIGENVALUE
        # Where only a sum of variances matters, the gradient has no part along what cannot be told apart.
        unidentified = np.linalg.norm(along[~known], axis=0) > 1e-5 * np.linalg.norm(along, axis=0) + 1e-9
        spread = (along[known] ** 2 / values[known, None]).sum(axis=0)
        return np.asarray(
            np.where(unidentified, 0.0, np.minimum(2 / np.maximum(spread, 1e-300), self.residual_freedom))
        )
