"""The noise that a count or binary outcome adds, on the scale of the linear predictor."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from auditor.arrays import Floats
from auditor.model.family import Family
from auditor.study import Analysis

DEFAULT_PREVALENCE = 0.5
DEFAULT_MEAN_COUNT = 5.0

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True)
class Outcome:
    """A family with its assumed mean: a prevalence, or the count of an average row."""

    family: Family = "gaussian"
    mean: float = 0.0


def assumed_outcome(analysis: Analysis) -> Outcome:
    """Return the family with the mean that the user gave, or else the default one."""
    means = {"binary": analysis.prevalence or DEFAULT_PREVALENCE, "count": analysis.mean_count or DEFAULT_MEAN_COUNT}
    return Outcome(analysis.family, means.get(analysis.family, 0.0))


@dataclass(frozen=True)
class Noise:
    """What one trial, or one row of unit exposure, adds to the diagonal.

    For a binary outcome the ``variance`` is a ``free`` nuisance parameter, and ``damping`` is
    2 ∂log a/∂log s², by which a larger latent variance flattens the response.
    """

    variance: float = 0.0
    free: bool = False
    damping: float = 0.0


def noise(outcome: Outcome, latent_variance: float) -> Noise:
    """Return the working noise of a family, given the total latent variance s²."""
    if outcome.family == "gaussian":
        return Noise()
    if outcome.family == "count":
        return Noise(1 / outcome.mean)
    p, s2, h = outcome.mean, latent_variance, 1e-3
    low, a, high = (_mean_slope(p, s2 * np.exp(shift)) for shift in (-h, 0, h))
    return Noise(p * (1 - p) / a**2 - s2, free=True, damping=float(np.log(high / low) / h))


def _expit(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(x / 2)


@lru_cache(maxsize=256)
def logit_intercept(prevalence: float, variance: float) -> float:
    """Solve E[expit(b + u)] = prevalence for b, with u normal."""
    from scipy.optimize import brentq

    spread = np.sqrt(variance) * _NODES
    reach = 40 + spread.max()
    return float(brentq(lambda b: _WEIGHTS @ _expit(b + spread) - prevalence, -reach, reach))


def _mean_slope(prevalence: float, variance: float) -> float:
    p = _expit(logit_intercept(prevalence, variance) + np.sqrt(variance) * _NODES)
    return float(_WEIGHTS @ (p * (1 - p)))


def response_correlation(latent: Floats, prevalence: float) -> Floats:
    """Return the correlations of binary responses whose logits have the covariance ``latent``."""
    sd = np.sqrt(np.maximum(latent.diagonal(), 1e-12))
    rho = np.clip(latent / np.outer(sd, sd), -1, 1)[:, :, None, None]
    b = np.array([logit_intercept(prevalence, float(s**2)) for s in sd])
    first = _expit(b[:, None] + sd[:, None] * _NODES)[:, None, :, None]
    u = rho * _NODES[:, None] + np.sqrt(1 - rho**2) * _NODES
    second = _expit(b[None, :, None, None] + sd[None, :, None, None] * u)
    correlation = ((first * second) @ _WEIGHTS @ _WEIGHTS - prevalence**2) / (prevalence * (1 - prevalence))
    np.fill_diagonal(correlation, 1)
    return np.asarray((correlation + correlation.T) / 2)
