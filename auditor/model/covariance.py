"""A covariance as a sum of terms, and a model as a mean, a covariance and a family."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from auditor.arrays import Floats
from auditor.model.family import Family
from auditor.model.indices import Index
from auditor.model.kernels.base import Kernel, Matrices, Parameter
from auditor.model.mean import Mean
from auditor.model.points import Pairs, Points
from auditor.model.terms import Term

# The share of variance taken as noise where no value is declared.
RESIDUAL_SHARE = 0.25


@dataclass(frozen=True)
class Covariance:
    """A sum of independent terms."""

    terms: tuple[Term, ...]

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __str__(self) -> str:
        return " + ".join(map(str, self.terms)) or "none"

    def __getitem__(self, label: str) -> Term:
        return next(term for term in self if term.label == label)

    @property
    def residual(self) -> Term | None:
        """The term that is independent between rows."""
        return next((term for term in self if term.is_residual), None)

    @property
    def dependence(self) -> Covariance:
        """The terms other than the residual."""
        return Covariance(tuple(term for term in self if not term.is_residual))

    @property
    def has_correlations(self) -> bool:
        """Whether some term describes a pattern of correlation, and not only a variance."""
        return any(term.correlated for term in self)

    @property
    def groupings(self) -> list[Index]:
        """The indices that its terms act within, each once, in an order that does not depend on theirs."""
        return sorted({term.by for term in self if term.by is not None}, key=str)

    def find(self, *labels: str) -> Term | None:
        """Return the first term with one of some labels. That of a preset on the roles is its name."""
        return next((term for term in self if term.label in labels), None)

    def has(self, *kinds: type[Kernel]) -> bool:
        """Say whether some term has a kernel of one of these classes."""
        return any(isinstance(kernel, kinds) for term in self for kernel in (term.scale, *term.kernels))

    def without(self, *labels: str) -> Covariance:
        """Return the sum less the terms with these labels."""
        return Covariance(tuple(term for term in self if term.label not in labels))

    def swap(self, old: Term, new: Term | None) -> Covariance:
        """Return the sum with one term replaced or dropped."""
        return Covariance(tuple(filter(None, (new if term.label == old.label else term for term in self))))

    def evaluate(self, pairs: Pairs) -> Matrices:
        """Return the summed covariance, and every term's derivatives."""
        total: Floats = np.zeros(pairs.shape)
        derivatives: dict[Parameter, Floats] = {}
        for term in self:
            k, own = term.evaluate(pairs)
            total += k
            derivatives |= own
        return total, derivatives

    def check(self, points: Points) -> None:
        """Refuse a term that the design cannot take."""
        for term in self:
            term.check(points)

    def assume(self, points: Points, residual_share: float = RESIDUAL_SHARE) -> Covariance:
        """Fill in every value that is not declared.

        The residual takes its share and the other terms split the rest, on the scale that any
        declared variances set. A decay halves the correlation over a typical separation. A slope
        or a random walk adds its share of variance over a typical follow-up.
        """
        others = len(self.dependence.terms)
        noise = 0.0
        if self.residual:
            noise = residual_share if others else 1.0
        shares = [noise if term.is_residual else (1 - noise) / others for term in self]
        pairs = [(term.share(points), share) for term, share in zip(self, shares, strict=True)]
        declared = [(variance, share) for variance, share in pairs if variance is not None]
        total = sum(variance for variance, _ in declared) / sum(share for _, share in declared) if declared else 1.0
        return Covariance(tuple(term.assume(points, share * total) for term, share in zip(self, shares, strict=True)))


@dataclass(frozen=True)
class Model:
    """All that a forecast, a script or a protocol needs to know of a mixed model."""

    mean: Mean
    covariance: Covariance
    family: Family = "gaussian"
