"""Terms with their assumed values, and models as sums of terms."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from auditor.arrays import Floats
from auditor.covariance.kernels import Matrices, variances_by_visit
from auditor.covariance.points import MOST_SCHEDULED_VISITS, Pairs, Points
from auditor.covariance.structures import STRUCTURES, Structure
from auditor.errors import ModelError, nearest
from auditor.wording import quoted

# The share of variance taken as noise where no value is declared.
RESIDUAL_SHARE = 0.25
# Middling values for parameters that no scan covers.
_MIDDLING = {"correlation": 0.5, "interaction": 0.5}
# An unstructured matrix on this many visits has 820 parameters, and its forecast needs a matrix for each.
MOST_UNSTRUCTURED_VISITS = 40

_NEEDS = {
    "subject": "a subject column (--subject)",
    "site": "a site column (--site)",
    "location": "coordinates (--x and --y, or --lon and --lat)",
    "region": "a region column (--region)",
    "grid": "times on a regular grid; use ou for unequal gaps, or ar1_visit for visit order",
    "visit": (
        f"every visit to fall in a window of one schedule, with at most {MOST_SCHEDULED_VISITS} planned times. "
        "Where the study has one, declare it with --schedule and --window; otherwise use ou"
    ),
}


@dataclass(frozen=True)
class Term:
    """One structure in a model, with whatever values are known so far."""

    name: str
    values: Mapping[str, float] = field(default_factory=dict)
    column: str | None = None
    heterogeneous: bool = False

    @property
    def structure(self) -> Structure:
        """The definition of this kind of term."""
        return STRUCTURES[self.name]

    @property
    def label(self) -> str:
        """The name that its parameters carry."""
        return self.name if self.column is None else f"group({json.dumps(self.column, ensure_ascii=False)})"

    @property
    def title(self) -> str:
        """Its name in prose."""
        if self.column is not None:
            return f"intercept for {quoted(self.column)}"
        varying = self.heterogeneous and self.name != "unstructured"
        return ("heterogeneous " if varying else "") + self.structure.title

    @property
    def formula(self) -> str:
        """Its covariance, with ``_{}`` and ``^{}`` for sub- and superscripts."""
        if (smoothness := self.values.get("smoothness", 0.5)) != 0.5:
            return f"τ^{{2}} 2^{{1−ν}} (φd)^{{ν}} K_{{ν}}(φd) / Γ(ν), with ν = {smoothness:g}"
        if self.heterogeneous:
            return self.structure.formula.replace("τ^{2}", "τ_{i}τ_{j}")
        return self.structure.formula

    @property
    def within(self) -> tuple[str, ...]:
        """The columns in which correlated observations agree."""
        return self.structure.within if self.column is None else (f"group:{self.column}",)

    @property
    def reads(self) -> tuple[str, ...]:
        """Every column of `Points` that it depends on."""
        return (*self.within, *self.structure.uses, *(("visit",) if self.heterogeneous else ()))

    def __str__(self) -> str:
        parts = [f"{key}={value:.6g}" for key, value in self.values.items()]
        parts += ["heterogeneous=True"] if self.heterogeneous else []
        parts = parts if self.column is None else [json.dumps(self.column, ensure_ascii=False), *parts]
        return f"{self.name}({', '.join(parts)})" if parts else self.name

    def given(self, **values: float) -> "Term":
        """Return the term with more, or other, values."""
        return replace(self, values={**self.values, **values})

    def evaluate(self, pairs: Pairs) -> Matrices:
        """Return its covariance, and the derivatives under names such as ``ou.decay``."""
        k, derivatives = self.structure.kernel(pairs, self.values)
        if self.heterogeneous and "variance" in derivatives:
            del derivatives["variance"]
            derivatives = variances_by_visit(pairs, k) | derivatives
        for column in self.within:
            if not (together := pairs.same(column)).all():
                k = k * together
                derivatives = {name: d * together for name, d in derivatives.items()}
        return k, {f"{self.label}.{name}": d for name, d in derivatives.items()}


@dataclass(frozen=True)
class Model:
    """A sum of independent terms."""

    terms: tuple[Term, ...]

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __str__(self) -> str:
        return " + ".join(map(str, self.terms)) or "no random terms"

    def find(self, *names: str) -> Term | None:
        """Return the first term of one of these structures."""
        return next((term for term in self if term.name in names), None)

    def without(self, *names: str) -> "Model":
        """Return the model less the terms of these structures."""
        return Model(tuple(term for term in self if term.name not in names))

    def swap(self, old: Term, new: Term | None) -> "Model":
        """Return the model with one term replaced or dropped."""
        return Model(tuple(filter(None, (new if term.label == old.label else term for term in self))))

    def evaluate(self, pairs: Pairs) -> Matrices:
        """Return the summed covariance, and every term's derivatives."""
        total: Floats = np.zeros(pairs.shape)
        derivatives: dict[str, Floats] = {}
        for term in self:
            k, own = term.evaluate(pairs)
            total += k
            derivatives |= own
        return total, derivatives

    def check(self, points: Points) -> None:
        """Refuse a term that needs an index which the design lacks."""
        for term in self:
            groups = [name.removeprefix("group:") for name in points.columns if name.startswith("group:")]
            if term.column is not None and term.column not in groups:
                hint = nearest(term.column, groups) if groups else ""
                raise ModelError(f'{term.label} needs --group "{term.column}". {hint}'.strip())
            for column in term.reads:
                if column not in points.columns:
                    need = _NEEDS.get(column, "") if "time" in points.columns or column not in ("grid", "visit") else ""
                    raise ModelError(f"The term {term.name} needs {need or 'a time column (--time)'}.")
            if term.name == "unstructured" and points.visits > MOST_UNSTRUCTURED_VISITS:
                raise ModelError(
                    f"unstructured would have {points.visits * (points.visits + 1) // 2:,} parameters for these "
                    f"{points.visits} visits; the limit is {MOST_UNSTRUCTURED_VISITS} visits. "
                    "Use toeplitz(heterogeneous=True) or ou, or keep fewer visits with --where."
                )
            if term.name == "areal" and points.edges is None:
                raise ModelError("The term areal needs the neighbours of the sites (--adjacency).")

    def assume(self, points: Points, residual_share: float = RESIDUAL_SHARE) -> "Model":
        """Fill in every value that is not declared.

        The residual takes its share and the other terms split the rest, on the scale that any
        declared variances set. A decay halves the correlation over a typical separation. A slope
        or a random walk adds its share of variance over a typical follow-up.
        """
        others = len(self.without("residual").terms)
        noise = (residual_share if others else 1.0) if self.find("residual") else 0.0
        share = {t.label: noise if t.name == "residual" else (1 - noise) / others for t in self}
        declared = [t for t in self if "variance" in t.values and t.name != "random_walk"]
        total = sum(t.values["variance"] for t in declared) / sum(share[t.label] for t in declared) if declared else 1
        return Model(tuple(_completed(term, points, share[term.label] * total) for term in self))


def _completed(term: Term, points: Points, variance: float) -> Term:
    given = dict(term.values)
    if "rho" in given:
        given["decay"] = -math.log(given.pop("rho")) / (points.step if term.name == "ar1" else 1)
    length = points.scales["follow_up"].typical if "follow_up" in points.scales else 1.0
    values = {"variance": variance / length if term.name == "random_walk" else variance}
    for name, axis in term.structure.decays.items():
        values[name] = math.log(2) / (points.scales[axis].typical if axis in points.scales else 1.0)
    values |= {name: value for name, value in _MIDDLING.items() if name in term.structure.settings}
    if term.name == "slope":
        values |= {"slope_variance": given.get("variance", variance) / length**2, "correlation": 0.0}
    return replace(term, values=values | given)
