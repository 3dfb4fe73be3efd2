"""Expected REML information, I_ab = ½ tr(P V_a P V_b), without forming V."""

from dataclasses import dataclass

import numpy as np

from auditor.arrays import Floats, Ints
from auditor.estimability.cells import Cells
from auditor.estimability.families import Noise
from auditor.estimability.layout import Batch, Layout
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Matrices, Parameter
from auditor.model.points import Pairs
from auditor.model.terms import Term

# The working variance of a binary response, which is estimated along with the rest but is no parameter of the model.
NUISANCE = Parameter("noise", "variance")
# Stands for a true residual that is no part of the covariance, but whose information with the parameters is wanted.
PROBE = Parameter("probe", "variance")
# With more parameters than this, their matrices are made twice instead of being kept.
_MOST_KEPT = 20


@dataclass(frozen=True, eq=False)
class Information:
    """The information ``matrix`` for some ``parameters``, and X′V⁻¹X, that for the ``fixed`` effects.

    ``fixed_derivatives`` holds X′V⁻¹V_aV⁻¹X for each parameter a, which is minus the derivative of the latter.
    """

    parameters: list[Parameter]
    matrix: Floats
    fixed: Floats
    fixed_derivatives: Floats | None = None


@dataclass(frozen=True)
class Diagonal:
    """The variation that is independent between rows: a latent residual, and the family's noise."""

    residual: Term | None
    noise: Noise
    probe: Term | None = None

    def probed(self, cells: Cells, index: Ints) -> dict[Parameter, Floats]:
        """Return the variance of one row under the ``probe``, if there is one."""
        if self.probe is None:
            return {}
        return {PROBE: self.probe.evaluate(Pairs(cells.points, index.reshape(-1, 1)))[0].reshape(index.shape)}

    def of_rows(self, cells: Cells, index: Ints) -> dict[Parameter, Floats]:
        """Return each parameter's part in the variance of one row of some cells."""
        parts = {}
        if self.residual:
            derivatives = self.residual.evaluate(Pairs(cells.points, index.reshape(-1, 1)))[1]
            parts = {parameter: part.reshape(index.shape) for parameter, part in derivatives.items()}
        return parts | ({NUISANCE: self.noise.variance / cells.size[index]} if self.noise.variance else {})

    def holds(self, parameter: Parameter) -> bool:
        """Say whether a parameter acts on the diagonal alone."""
        return parameter in (NUISANCE, PROBE) or (self.residual is not None and parameter.term == self.residual.label)


def block_matrices(cells: Cells, pairs: Pairs, terms: Covariance, diagonal: Diagonal) -> Matrices:
    """Return the covariance of cell means within blocks, and its derivatives."""
    total, derivatives = terms.evaluate(pairs)
    for parameter, part in (diagonal.of_rows(cells, pairs.index) | diagonal.probed(cells, pairs.index)).items():
        matrix = (part / cells.rows[pairs.index])[:, :, None] * np.eye(pairs.shape[-1])
        if parameter != PROBE:
            total += matrix
        if parameter != NUISANCE or diagonal.noise.free:
            derivatives[parameter] = matrix
    return total, derivatives


def inverse(matrices: Floats) -> Floats:
    """Invert positive definite matrices, raising ``LinAlgError`` for one that is not."""
    root = np.linalg.cholesky(matrices)
    if (np.einsum("mii->mi", root) ** 2 < 1e-12 * np.einsum("mii->mi", matrices)).any():
        raise np.linalg.LinAlgError("singular")
    inverse_root = _lower_inverse(root)
    return np.asarray(inverse_root.mT @ inverse_root)


def _lower_inverse(lower: Floats) -> Floats:
    """Invert triangular matrices by halves, since products are several times faster than a general inverse."""
    half = lower.shape[-1] // 2
    if half < 8:
        return np.linalg.inv(lower)
    result = np.zeros_like(lower)
    top = result[:, :half, :half] = _lower_inverse(lower[:, :half, :half])
    bottom = result[:, half:, half:] = _lower_inverse(lower[:, half:, half:])
    result[:, half:, :half] = -bottom @ lower[:, half:, :half] @ top
    return result


def gather(batch: Batch, left: Floats, right: Floats, size: int) -> Floats:
    """Add up each block's weighted share of left′right, a matrix over the columns of [Z X]."""
    weighted = left * batch.weight[:, None, None]
    if batch.has_every_column(size):
        return np.asarray(weighted.reshape(-1, size).T @ right.reshape(-1, size))
    index = batch.columns[:, :, None] * size + batch.columns[:, None, :]
    sums = np.bincount(index.ravel(), (weighted.mT @ right).ravel(), size * size)
    return np.asarray(sums, dtype=float).reshape(size, size)


def shared_matrices(layout: Layout, model: Covariance) -> tuple[Floats, dict[Parameter, tuple[slice, Floats]]]:
    """Return K, and each derivative with the columns of Z that it covers."""
    k, derivatives = np.zeros((layout.shared, layout.shared)), dict[Parameter, tuple[slice, Floats]]()
    for layer in layout.layers:
        own, slopes = Covariance(tuple(t for t in model if t.label in layer.labels)).evaluate(layer.pairs)
        k[layer.columns, layer.columns] = own[0]
        derivatives |= {name: (layer.columns, d[0]) for name, d in slopes.items()}
    return k, derivatives


def _traces(left: Floats, right: Floats) -> Floats:
    """Return the sum of elementwise products for each pair from two stacks of arrays."""
    return np.asarray(left.reshape(len(left), -1) @ right.reshape(len(right), -1).T)


def _solve(precision: Floats, derivative: Floats, *, is_diagonal: bool) -> Floats:
    return np.asarray(
        precision * np.einsum("mii->mi", derivative)[:, None, :] if is_diagonal else precision @ derivative
    )


def exact_information(layout: Layout, model: Covariance, diagonal: Diagonal) -> Information:
    """Return the information in the cell means.

    Write V = D + ZKZ′, with D in blocks and K dense, of size q. Let W = [Z X], with q + p columns, and
    G = W′D⁻¹W. By the mixed-model equations (Henderson, 1975), P = D⁻¹ − D⁻¹WMW′D⁻¹, where M inverts G plus
    the prior precision: K⁻¹ for Z, and none for X. Putting that into ½ tr(P V_a P V_b) gives

    - for two parameters of D: ½ [tr(D⁻¹D_aD⁻¹D_b) − 2 tr(M Q_ab) + tr(M S_a M S_b)],
    - for one of D and one of K: ½ tr(K_k R′ S_a R),
    - for two of K: ½ tr(H K_k H K_l),

    with S_a = W′D⁻¹D_aD⁻¹W and Q_ab = W′D⁻¹D_aD⁻¹D_bD⁻¹W, both (q + p) × (q + p) and summed over blocks;
    R = I − MG, cut to the q columns of Z; and H = Z′PZ, which is q × q.
    """
    q, size, local = layout.shared, layout.shared + len(layout.fixed), layout.local(model)
    g, solved_blocks = np.zeros((size, size)), []
    for batch in layout.batches:
        d, derivatives = block_matrices(layout.cells, batch.pairs, local, diagonal)
        precision = inverse(d)
        u = precision @ batch.w
        g += gather(batch, batch.w, u, size)
        solved_blocks.append((batch, precision, u, derivatives if len(derivatives) <= _MOST_KEPT else None))
    of_blocks, n = list(derivatives), len(derivatives)

    k, shared = shared_matrices(layout, model)
    m = np.zeros((size, size))
    m[:q, :q] = np.linalg.solve(k @ g[:q, :q] + np.eye(q), k)
    # V⁻¹X is D⁻¹W times this.
    adjusted = np.vstack([-m[:q, :q] @ g[:q, q:], np.eye(size - q)])
    fixed = g[q:] @ adjusted
    m += adjusted @ np.linalg.solve(fixed, adjusted.T)

    matrix, s = np.zeros((n + len(shared),) * 2), np.zeros((n, size, size))
    for batch, precision, u, kept in solved_blocks if n else ():
        derivatives = kept or block_matrices(layout.cells, batch.pairs, local, diagonal)[1]
        weight = batch.weight[:, None, None]
        a = np.stack([_solve(precision, one, is_diagonal=diagonal.holds(name)) for name, one in derivatives.items()])
        moved = np.stack([one @ u for one in derivatives.values()])
        for total, one in zip(s, moved, strict=True):
            total += gather(batch, u, one, size)
        if batch.has_every_column(size):
            through_m = (moved.reshape(-1, size) @ m).reshape(moved.shape)
        else:
            through_m = moved @ m[batch.columns[:, :, None], batch.columns[:, None, :]]
        matrix[:n, :n] += _traces(a * weight, a.mT) - 2 * _traces(through_m * weight, precision @ moved)
    if n:
        ms = m @ s
        matrix[:n, :n] += _traces(ms, ms.mT)
    if shared:
        r = np.eye(size, q) - m @ g[:, :q]
        h, rsr, hk = g[:q] @ r, r.T @ s @ r, np.zeros((len(shared), q, q))
        for i, (columns, derivative) in enumerate(shared.values()):
            hk[i][:, columns] = h[:, columns] @ derivative
            matrix[:n, n + i] = matrix[n + i, :n] = (rsr[:, columns, columns] * derivative).sum(axis=(1, 2))
        matrix[n:, n:] = _traces(hk, hk.mT)

    through_z = g[:q] @ adjusted
    fixed_derivatives = [*(adjusted.T @ s @ adjusted)]
    fixed_derivatives += [through_z[columns].T @ one @ through_z[columns] for columns, one in shared.values()]
    return Information([*of_blocks, *shared], (matrix + matrix.T) / 4, fixed, np.array(fixed_derivatives))


def within_cells(cells: Cells, diagonal: Diagonal, parameters: list[Parameter]) -> Floats:
    """Return the information in the scatter of rows about their cell mean, and of trials within rows."""
    matrix = np.zeros((len(parameters), len(parameters)))
    replicated = np.flatnonzero(cells.rows > 1)
    parts = diagonal.of_rows(cells, replicated) if len(replicated) else {}
    asked = parts | diagonal.probed(cells, replicated) if parts else {}
    if free := [parameter for parameter in asked if parameter in parameters]:
        shares = np.stack([asked[parameter] for parameter in free]) / sum(parts.values())
        index = [parameters.index(parameter) for parameter in free]
        matrix[np.ix_(index, index)] = (shares * (cells.rows[replicated] - 1)) @ shares.T / 2
    if NUISANCE in parameters:
        matrix[parameters.index(NUISANCE), parameters.index(NUISANCE)] += cells.rows @ (cells.size - 1) / 2
    return matrix * cells.stands_for
