"""From the scale of the link to that of a binary or count response, averaging over normal random effects."""

from functools import lru_cache

import numpy as np
lazy from scipy.optimize import brentq

from auditor.arrays import Floats

DEFAULT_PREVALENCE = 0.5
DEFAULT_MEAN_COUNT = 5.0

# Gauss–Hermite quadrature for the mean of a function of a standard normal.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


def _expit(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(x / 2)


def marginal_risk(logit: float, variance: float) -> float:
    """Return E[expit(logit + u)], with u normal."""
    return float(_WEIGHTS @ _expit(logit + np.sqrt(variance) * _NODES))


@lru_cache(maxsize=256)
def logit_intercept(prevalence: float, variance: float) -> float:
    """Return the logit whose marginal risk is the prevalence."""
    reach = 40 + np.sqrt(variance) * _NODES.max()
    return float(brentq(lambda logit: marginal_risk(logit, variance) - prevalence, -reach, reach))


def mean_slope(prevalence: float, variance: float) -> float:
    """Return E[p(1 − p)], the slope of the marginal risk in the logit."""
    p = _expit(logit_intercept(prevalence, variance) + np.sqrt(variance) * _NODES)
    return float(_WEIGHTS @ (p * (1 - p)))


def average(at_nodes: Floats) -> Floats:
    """Return the mean over a normal random effect of what has a column for each of its nodes."""
    return np.asarray(at_nodes @ _WEIGHTS)


def count_factors(variance: float) -> Floats:
    """Return a count's mean over its marginal mean, at each node."""
    return np.asarray(np.exp(np.sqrt(variance) * _NODES - variance / 2))


def binary_weights(logits: Floats, variance: float) -> Floats:
    """Return p(1 − p), the information in one trial about its logit, with a row for each logit, at each node."""
    return np.asarray(0.25 / np.cosh((logits[:, None] + np.sqrt(variance) * _NODES) / 2) ** 2)


def count_weight(means: Floats, variance: float, overdispersion: float) -> Floats:
    """Return E[μ / (1 + kμ)], the information in one count about its log mean, for some marginal means."""
    mu = means[:, None] * count_factors(variance)
    return average(mu / (1 + overdispersion * mu))


def binary_correlation(latent: Floats, prevalence: float) -> Floats:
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


def count_correlation(latent: Floats, mean: float, overdispersion: float = 0.0) -> Floats:
    """Return the correlations of counts whose log means have the covariance ``latent``.

    With marginal mean μ, two counts have the covariance μ²(exp c − 1), and one the variance μ + μ²((1 + k) exp v − 1)
    (Aitchison and Ho, 1989, with negative binomial overdispersion k).
    """
    latent = latent.clip(max=300)
    sd = np.sqrt(1 / mean + (1 + overdispersion) * np.exp(latent.diagonal()) - 1)
    correlation = np.expm1(latent) / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation)
