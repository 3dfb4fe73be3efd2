"""The noise that a count or binary outcome adds, on the scale of the linear predictor."""

from dataclasses import dataclass

import numpy as np

from auditor.model.family import Family
from auditor.model.responses import DEFAULT_MEAN_COUNT, DEFAULT_PREVALENCE, mean_slope
from auditor.study import Analysis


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
    low, a, high = (mean_slope(p, s2 * np.exp(shift)) for shift in (-h, 0, h))
    return Noise(p * (1 - p) / a**2 - s2, free=True, damping=float(np.log(high / low) / h))
