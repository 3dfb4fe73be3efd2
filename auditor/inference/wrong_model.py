"""Whether a design can tell two covariances apart, and what a wrong standard error does to an interval."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
lazy from scipy.optimize import minimize, minimize_scalar

from auditor.arrays import Floats
from auditor.estimability.engine import Engine
from auditor.estimability.exact import block_matrices, inverse
from auditor.estimability.layout import Layout
from auditor.model.covariance import Covariance

_PHI = NormalDist().cdf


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


def closest_divergence(
    engine: Engine, truth: Covariance, working: Callable[[Floats], Covariance], start: list[float]
) -> float:
    """Return the least REML Kullback–Leibler divergence of a working family from the truth.

    The engine's layout must have no shared layer. The family's overall scale is profiled out,
    and ``working`` maps its other parameters, on an unbounded scale, to a model.
    """
    layout = engine.plan
    assert isinstance(layout, Layout) and not layout.shared

    def blocks(model: Covariance) -> list[Floats]:
        terms, diagonal = model.dependence, engine.diagonal(model)
        return [block_matrices(layout.cells, batch.pairs, terms, diagonal)[0] for batch in layout.batches]

    true_blocks, p = blocks(truth), len(layout.fixed)
    free = sum(float(batch.weight.sum()) * batch.w.shape[1] for batch in layout.batches) - p

    if free < 1:
        # The fixed effects use up every observation, so no covariance can matter.
        return 0.0

    def criterion(matrices: list[Floats]) -> float:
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
        return float(value)

    floor = criterion(true_blocks)

    def excess(theta: Floats) -> float:
        return criterion(blocks(working(np.atleast_1d(theta)))) - floor

    if len(start) == 1:
        best = minimize_scalar(excess, bounds=(start[0] - 5, start[0] + 5), options={"xatol": 3e-3})
    else:
        bounds = [(value - 4, value + 4) for value in start]
        best = minimize(excess, start, method="L-BFGS-B", bounds=bounds, options={"maxfun": 60, "ftol": 1e-3})
    return round(max(float(best.fun), 0.0) / 2, 6)
