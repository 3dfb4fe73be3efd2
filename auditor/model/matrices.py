"""The checks on a small matrix that a reader can repeat by hand."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from auditor.arrays import Floats
from auditor.wording import listed, number

# An eigenvalue this small, relative to the largest, is rounding error.
SINGULAR = 1e-10


@dataclass(frozen=True)
class Checks:
    """What holds for one matrix. ``falls_with_separation`` is None where no single separation applies."""

    symmetric: bool
    constant_diagonal: bool
    falls_with_separation: bool | None
    smallest_eigenvalue: float
    singular: bool

    @property
    def words(self) -> str:
        """The checks as sentences."""
        passed = {
            "symmetric": self.symmetric,
            "equal on the diagonal": self.constant_diagonal,
            "never larger at a longer separation": self.falls_with_separation,
        }
        opening = (
            f"It is {listed(claim for claim, holds in passed.items() if holds)}. "
            f"Its smallest eigenvalue is {number(self.smallest_eigenvalue)}"
        )
        if self.smallest_eigenvalue < 0:
            return f"{opening}, so it is not a valid covariance matrix."
        return (
            f"{opening}: it is singular, because some rows are fixed by others."
            if self.singular
            else f"{opening}, so it is positive definite."
        )


@dataclass(frozen=True)
class Transition:
    """One gap of an OU process: the next value is ``coefficient`` × the last, plus an innovation."""

    gap: float
    coefficient: float
    innovation_variance: float


def check_matrix(matrix: Floats, separation: Floats | None = None) -> Checks:
    """Check symmetry, the diagonal, ordering by separation and positive definiteness."""
    eigenvalues = np.linalg.eigvalsh(matrix)
    singular = bool(eigenvalues[0] <= SINGULAR * eigenvalues[-1])
    falls = None
    if separation is not None:
        nearest_first = matrix.ravel()[np.argsort(separation.ravel(), kind="stable")]
        falls = bool((np.diff(nearest_first) <= 1e-9 * matrix.max()).all())
    return Checks(
        symmetric=bool(np.allclose(matrix, matrix.T)),
        constant_diagonal=bool(np.allclose(matrix.diagonal(), matrix[0, 0])),
        falls_with_separation=falls,
        smallest_eigenvalue=0.0 if abs(eigenvalues[0]) <= SINGULAR * eigenvalues[-1] else float(eigenvalues[0]),
        singular=singular,
    )


def transitions(times: ArrayLike, *, variance: float, decay: float) -> tuple[Transition, ...]:
    """Return a = exp(−φΔ) and the innovation variance τ²(1 − a²) for each successive gap.

    Examples
    --------
    >>> round(transitions([0, 2], variance=4, decay=0.5)[0].coefficient, 4)
    0.3679
    """
    return tuple(
        Transition(gap, math.exp(-decay * gap), -variance * math.expm1(-2 * decay * gap))
        for gap in np.diff(np.unique(np.asarray(times, dtype=float))).tolist()
    )
