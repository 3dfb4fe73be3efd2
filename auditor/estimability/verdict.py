"""From information to standard errors, trade-offs and a verdict."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from auditor.arrays import Floats
from auditor.estimability.exact import NUISANCE, Information
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Parameter

Verdict = Literal["estimable", "weak", "not_estimable", "not_identifiable"]

# Up to this SE of a log, nearly every simulated fit lands within a factor of two of the truth.
ESTIMABLE_SE = 0.5
# Up to this one about seven in ten do; beyond it the SE no longer forecasts the spread of fits.
WEAK_SE = 1.0
# An eigenvalue of the scaled information below this is rounding error.
NULL_EIGENVALUE = 1e-10
# Two estimates this strongly correlated trade off. That explains a verdict, and never decides one.
TRADE_OFF = 0.8


@dataclass(frozen=True, eq=False)
class Errors:
    """Standard errors by parameter, infinite where not identifiable, and the pairs that trade off."""

    se: dict[Parameter, float]
    deciding: list[Parameter]
    linked: list[tuple[Parameter, Parameter, float]]
    singular: bool = False

    @property
    def worst(self) -> float:
        """The standard error on which the verdict rests."""
        return max((self.se[name] for name in self.deciding), default=np.inf if self.singular else 0.0)

    @property
    def weakest(self) -> Parameter:
        """The parameter on which the verdict rests, where some parameter decides."""
        return max(self.deciding, key=self.se.__getitem__)

    @property
    def verdict(self) -> Verdict:
        """The verdict."""
        if np.isinf(self.worst):
            return "not_identifiable"
        if self.worst > WEAK_SE:
            return "not_estimable"
        return "weak" if self.worst > ESTIMABLE_SE else "estimable"


def deciding(model: Covariance, parameters: list[Parameter]) -> list[Parameter]:
    """Return the parameters of the correlated terms or, failing those, the other variances but the residual."""
    own = [parameter for parameter in parameters if parameter != NUISANCE]
    correlated = [parameter for parameter in own if model[parameter.term].correlated]
    variances = [one for one in own if one.kind == "variance" and not model[one.term].is_residual]
    return correlated or variances or own


def standard_errors(model: Covariance, information: Information | None) -> Errors:
    """Invert the information; only parameters that load on its null space are not identifiable."""
    if information is None:
        return Errors({}, [], [], singular=True)
    names = information.parameters
    diagonal = information.matrix.diagonal()
    informed = diagonal > NULL_EIGENVALUE
    scale = np.where(informed, 1 / np.sqrt(np.where(informed, diagonal, 1)), 0)
    values, vectors = np.linalg.eigh(information.matrix * np.outer(scale, scale))
    null = values < NULL_EIGENVALUE
    aliasing = vectors[:, null] @ vectors[:, null].T
    lost = aliasing.diagonal() > 1e-8
    covariance = (vectors[:, ~null] / values[~null]) @ vectors[:, ~null].T
    se = np.where(lost, np.inf, np.sqrt(np.abs(covariance.diagonal())) * scale)
    correlation = np.where(
        np.outer(lost, lost), np.sign(np.round(aliasing, 6)), _correlation(covariance) * np.outer(~lost, ~lost)
    )

    labels = [term.label for term in model]
    shown = [i for i, name in enumerate(names) if name != NUISANCE]
    shown.sort(key=lambda i: labels.index(names[i].term))
    linked = [
        (names[i], names[j], float(correlation[i, j]))
        for i, j in combinations(shown, 2)
        if abs(correlation[i, j]) >= TRADE_OFF and max(se[i], se[j]) > ESTIMABLE_SE
    ]
    linked.sort(key=lambda pair: -abs(pair[2]))
    return Errors({names[i]: float(se[i]) for i in shown}, deciding(model, [names[i] for i in shown]), linked)


def _correlation(covariance: Floats) -> Floats:
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    return np.asarray(np.clip(covariance / sd / sd[:, None], -1, 1))
