"""What it costs to fit the wrong covariance, and whether the design can tell two apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from auditor.arrays import Floats
from auditor.estimability.engine import Engine
from auditor.estimability.exact import block_matrices, gather, inverse, shared_matrices
from auditor.estimability.layout import Layout
from auditor.model.covariance import Covariance

_PHI = NormalDist().cdf


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The covariances of the fixed effects as a working model reports them, and as they truly are.

    ``divergence`` is the REML Kullback–Leibler divergence of the working model from the truth.
    """

    reported: Floats
    true: Floats
    divergence: float = math.nan

    def ratio(self, weights: Floats) -> float:
        """Return the reported over the true standard error of a combination, or of several on average."""
        reported, true = (((weights @ matrix) * weights).sum() for matrix in (self.reported, self.true))
        return float(np.sqrt(reported / true))


def coverage(ratio: float) -> float:
    """Return how often a nominal 95% interval covers, when its standard error is off by a ratio.

    Examples
    --------
    >>> round(coverage(1), 3), round(coverage(0.5), 3)
    (0.95, 0.673)
    """
    return 2 * _PHI(1.96 * ratio) - 1


def chance_truth_wins(divergence: float) -> float:
    """Return the chance that the true structure has the higher likelihood."""
    return _PHI(math.sqrt(max(divergence, 0) / 2))


def nested_power(divergence: float) -> float:
    """Return the power of a 5% test of a simpler structure against the true one that contains it."""
    return _PHI(math.sqrt(2 * max(divergence, 0)) - 1.645)


def ignoring_dependence(engine: Engine, truth: Covariance) -> Sandwich:
    """Fit independent rows with an estimated variance or dispersion, so that only dependence is ignored."""
    layout, diagonal = engine.plan, engine.diagonal(truth)
    assert isinstance(layout, Layout)
    cells, q, p = layout.cells, layout.shared, len(layout.fixed)
    k = shared_matrices(layout, truth)[0]
    bread, meat, gram, trace, rows = np.zeros((p, p)), np.zeros((p, p)), np.zeros((q + p, q + p)), 0.0, 0.0
    for batch in layout.batches:
        index, x = batch.pairs.index, batch.w[:, :, -p:]
        d = block_matrices(cells, batch.pairs, layout.local(truth), diagonal)[0]
        weighted = x * (cells.rows[index] * cells.size[index])[:, :, None]
        bread += np.tensordot(batch.weight, x.mT @ weighted, 1)
        meat += np.tensordot(batch.weight, weighted.mT @ d @ weighted, 1)
        size, counted = cells.size[index], cells.rows[index] * batch.weight[:, None]
        own = sum(diagonal.of_rows(cells, index).values(), start=np.zeros(size.shape))
        trace += float((size * (counted * np.einsum("mii->mi", d) + (counted - batch.weight[:, None]) * own)).sum())
        rows += float(counted.sum())
        if q:
            every_row = (cells.rows[index] * size)[:, :, None]
            gram += gather(batch, batch.w.mT @ (every_row * batch.w), q + p)
    meat += gram[q:, :q] @ k @ gram[:q, q:]
    b = np.linalg.inv(bread)
    scale = (trace + float(np.sum(k * gram[:q, :q])) - float(np.sum(b * meat))) / max(rows - p, 1)
    return Sandwich(max(scale, 1e-300) * b, b @ meat @ b)


def closest_fit(
    engine: Engine, truth: Covariance, working: Callable[[Floats], Covariance], start: list[float]
) -> Sandwich:
    """Fit a working family to data from the truth, by minimising the expected REML criterion.

    The engine's layout must have no shared layer. The family's overall scale is profiled out,
    and ``working`` maps its other parameters, on an unbounded scale, to a model.
    """
    from scipy.optimize import minimize, minimize_scalar

    layout = engine.plan
    assert isinstance(layout, Layout) and not layout.shared

    def blocks(model: Covariance) -> list[Floats]:
        terms, diagonal = model.dependence, engine.diagonal(model)
        return [block_matrices(layout.cells, batch.pairs, terms, diagonal)[0] for batch in layout.batches]

    true_blocks, p = blocks(truth), len(layout.fixed)
    free = sum(float(batch.weight.sum()) * batch.w.shape[1] for batch in layout.batches) - p

    if free < 1:
        # The fixed effects use up every observation, so no covariance can matter.
        return Sandwich(np.eye(p), np.eye(p), 0.0)

    def criterion(matrices: list[Floats]) -> tuple[float, Floats, Floats]:
        bread, meat, trace, log_det = np.zeros((p, p)), np.zeros((p, p)), 0.0, 0.0
        for batch, w, v in zip(layout.batches, matrices, true_blocks, strict=True):
            precision = inverse(w)
            u = precision @ batch.w
            bread += np.tensordot(batch.weight, batch.w.mT @ u, 1)
            meat += np.tensordot(batch.weight, u.mT @ v @ u, 1)
            trace += float(batch.weight @ (precision * v).sum(axis=(1, 2)))
            log_det += float(batch.weight @ np.linalg.slogdet(w)[1])
        b = np.linalg.inv(bread)
        scale = (trace - float(np.sum(b * meat))) / free
        value = log_det + np.linalg.slogdet(bread)[1] + free * math.log(scale)
        return float(value), scale * b, b @ meat @ b

    floor = criterion(true_blocks)[0]

    def excess(theta: Floats) -> float:
        return criterion(blocks(working(np.atleast_1d(theta))))[0] - floor

    if len(start) == 1:
        best = minimize_scalar(excess, bounds=(start[0] - 5, start[0] + 5), options={"xatol": 3e-3})
    else:
        bounds = [(value - 4, value + 4) for value in start]
        best = minimize(excess, start, method="L-BFGS-B", bounds=bounds, options={"maxfun": 60, "ftol": 1e-3})
    value, reported, true = criterion(blocks(working(np.atleast_1d(best.x))))
    return Sandwich(reported, true, round(max(value - floor, 0.0) / 2, 6))
