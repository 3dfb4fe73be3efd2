"""The precision of the fixed effects in a design that is too large to invert, by conjugate gradients.

Write V = N + AA′, with N diagonal. Each term brings some columns Z(R₁ ⊗ R₂ ⊗ …) to A, where Z is sparse and each R is
the root of a small matrix along one of the term's indices. Then V⁻¹X = N⁻¹(X − Ab), where b solves the mixed-model
equations (A′N⁻¹A + I) b = A′N⁻¹X (Henderson, 1975). For any b, F = (X − Ab)′N⁻¹(X − Ab) + b′b exceeds X′V⁻¹X by at most
r′r, where r is the residual of those equations. That says when to stop.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.linalg import LinearOperator, cg

from auditor.arrays import Floats, Ints, combine, levels, representatives
from auditor.estimability.cells import Cells
from auditor.estimability.exact import Diagonal
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Kernel, Parameter
from auditor.model.kernels.variances import Slopes
from auditor.model.points import Pairs
from auditor.model.terms import Term

# The largest matrix along one index, and the most multiplications that one product with A and A′ may take.
MOST_ALONG_INDEX, MOST_WORK = 2500, 4e8
# An entry of Z costs as much as this many multiplications of a dense product.
_COST_OF_ENTRY = 10
# No variance of a combination of fixed effects is left further from exact than this share.
_TOLERANCE = 0.02
_MOST_ITERATIONS = 400


@dataclass(frozen=True, eq=False)
class _Spread:
    """One term's Z, which has a column for each cell of a grid: its groups by the levels of each of its ``kernels``."""

    z: Any
    shape: tuple[int, ...]
    kernels: list[tuple[Kernel, Pairs]]


@dataclass(frozen=True, eq=False)
class WholeDesign:
    """Every cell of a design, with the spread of each term by label."""

    cells: Cells
    spreads: dict[str, _Spread]


def _indexed(term: Term, cells: Cells) -> list[tuple[Kernel, Ints]]:
    points = cells.points
    return [
        (kernel, combine(*(column for index in kernel.reads for column in points[index].reshape(len(points), -1).T)))
        for kernel in term.kernels
    ]


def whole_design(records: Cells, model: Covariance) -> WholeDesign | None:
    """Return a design ready for conjugate gradients, unless some term is no product of small matrices."""
    terms, width = model.dependence.terms, records.basis.shape[1]
    if any(term.heterogeneous for term in terms) or len(records) * len(terms) * width * _COST_OF_ENTRY > MOST_WORK:
        return None
    cells, spreads, work = records.collapse(model), {}, 0.0
    for term in terms:
        group, indexed = combine(cells.points.groups(term.by)), _indexed(term, cells)
        covariates = term.scale.covariates(cells.points) if isinstance(term.scale, Slopes) else np.ones((len(cells), 1))
        shape = (levels(group), *(levels(codes) for _, codes in indexed), covariates.shape[1])
        work += width * (math.prod(shape) * sum(shape[1:]) + _COST_OF_ENTRY * covariates.size)
        if max(shape[1:]) > MOST_ALONG_INDEX or work > MOST_WORK:
            return None
        first = np.ravel_multi_index((group, *(codes for _, codes in indexed)), shape[:-1]) * shape[-1]
        columns, starts = first[:, None] + np.arange(shape[-1]), np.arange(0, covariates.size + 1, shape[-1])
        z = csr_array((covariates.ravel(), columns.ravel(), starts), shape=(len(cells), math.prod(shape)))
        kernels = [(kernel, Pairs(cells.points, representatives(codes)[None])) for kernel, codes in indexed]
        spreads[term.label] = _Spread(z, shape, kernels)
    return WholeDesign(cells, spreads)


def _along_axes(matrices: list[Floats], grid: Floats) -> Floats:
    """Multiply by a Kronecker product. The axes of the grid are the groups, each matrix, and the columns."""
    for axis, matrix in enumerate(matrices, start=1):
        grid = np.moveaxis(np.tensordot(matrix, grid, (1, axis)), 0, axis)
    return grid


@dataclass(frozen=True, eq=False)
class _Valued:
    """One term at its values: the matrix along each axis, and its derivatives."""

    spread: _Spread
    matrices: list[Floats]
    derivatives: list[dict[Parameter, Floats]]

    @classmethod
    def of(cls, term: Term, spread: _Spread) -> _Valued:
        factors = [term.factor(kernel, pairs) for kernel, pairs in spread.kernels]
        matrices = [matrix[0] for matrix, _ in factors]
        derivatives = [{name: one[0] for name, one in own.items()} for _, own in factors]
        if isinstance(term.scale, Slopes):
            last, own = term.scale.coefficient_matrices(spread.shape[-1], term.values_of(term.scale))
        else:
            last = np.array([[term.values["variance"]]])
            own = {Parameter("variance", "variance"): last}
        matrices.append(last)
        derivatives.append({name._replace(term=term.label): one for name, one in own.items()})
        return cls(spread, matrices, derivatives)

    @cached_property
    def roots(self) -> list[Floats]:
        """A root of each matrix, along its eigenvectors. On a full grid, that makes A′A diagonal."""
        return [vectors * np.sqrt(values.clip(0)) for values, vectors in map(np.linalg.eigh, self.matrices)]

    def _grid(self, columns: Floats) -> Floats:
        return columns.reshape(*self.spread.shape, -1)

    def times(self, b: Floats) -> Floats:
        """Return Ab."""
        return np.asarray(self.spread.z @ _along_axes(self.roots, self._grid(b)).reshape(b.shape))

    def transposed_times(self, u: Floats) -> Floats:
        """Return A′u."""
        return _along_axes([root.T for root in self.roots], self._grid(self.spread.z.T @ u)).reshape(-1, u.shape[1])

    def rough_diagonal(self, precision: Floats) -> Floats:
        """Return the diagonal of A′N⁻¹A, as if Z′N⁻¹Z were diagonal."""
        squares = self._grid(self.spread.z.power(2).T @ precision)
        return _along_axes([root.T**2 for root in self.roots], squares).ravel()

    def forms(self, u: Floats) -> dict[Parameter, Floats]:
        """Return u′V_a u for each parameter a."""
        sums, found = self.spread.z.T @ u, {}
        for axis, own in enumerate(self.derivatives):
            for parameter, derivative in own.items():
                matrices = [*self.matrices[:axis], derivative, *self.matrices[axis + 1 :]]
                found[parameter] = sums.T @ _along_axes(matrices, self._grid(sums)).reshape(sums.shape)
        return found


def variance_of_sums(whole: WholeDesign, model: Covariance, diagonal: Diagonal, u: Floats) -> Floats:
    """Return u′Vu, the covariance of some weighted sums of the cell means."""
    cells = whole.cells
    noise = sum(diagonal.of_rows(cells, np.arange(len(cells))).values(), start=np.zeros(len(cells))) / cells.rows
    total = (u * noise[:, None]).T @ u
    for label, spread in whole.spreads.items():
        term, sums = _Valued.of(model[label], spread), spread.z.T @ u
        total += sums.T @ _along_axes(term.matrices, sums.reshape(*spread.shape, -1)).reshape(sums.shape)
    return np.asarray(total)


def fixed_information(
    whole: WholeDesign, model: Covariance, diagonal: Diagonal
) -> tuple[Floats, dict[Parameter, Floats]] | None:
    """Return X′V⁻¹X and each X′V⁻¹V_aV⁻¹X, or None if the iterations do not settle."""
    cells, x = whole.cells, whole.cells.x
    parts = {name: part / cells.rows for name, part in diagonal.of_rows(cells, np.arange(len(cells))).items()}
    precision = 1 / np.sum(list(parts.values()), axis=0)[:, None]
    terms = [_Valued.of(model[label], spread) for label, spread in whole.spreads.items()]
    ends = np.cumsum([term.spread.z.shape[1] for term in terms])

    def fitted(b: Floats) -> Floats:
        return np.asarray(sum(term.times(own) for term, own in zip(terms, np.split(b, ends[:-1]), strict=True)))

    def gathered(u: Floats) -> Floats:
        return np.vstack([term.transposed_times(u) for term in terms])

    # The equations for all columns of X are solved as one system.
    target = gathered(precision * x)
    scale = np.repeat(1 / (1 + np.concatenate([term.rough_diagonal(precision) for term in terms])), x.shape[1])
    shape = (target.size, target.size)
    system = LinearOperator(
        shape, lambda b: b + gathered(precision * fitted(b.reshape(target.shape))).ravel(), dtype=float
    )
    jacobi = LinearOperator(shape, lambda r: scale * r, dtype=float)
    b, allowed = np.zeros(target.shape), 1e-3 * float(np.linalg.norm(target))
    for _ in range(4):
        b = cg(system, target.ravel(), b.ravel(), rtol=0, atol=allowed, maxiter=_MOST_ITERATIONS, M=jacobi)[0]
        b = b.reshape(target.shape)
        u = precision * (x - fitted(b))
        fixed, r = u.T @ (u / precision) + b.T @ b, gathered(u) - b
        if np.linalg.eigvals(np.linalg.solve(fixed, r.T @ r)).real.max() <= _TOLERANCE:
            forms = {name: (u * part[:, None]).T @ u for name, part in parts.items()}
            return fixed, forms | {name: form for term in terms for name, form in term.forms(u).items()}
        allowed = 0.7 * math.sqrt(_TOLERANCE * np.linalg.eigvalsh(fixed)[0])
    return None
