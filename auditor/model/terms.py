"""A covariance term: a variance, times whether two rows share a group, times a product of correlations."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from auditor.arrays import Floats
from auditor.errors import ModelError
from auditor.model.expressions import Column, Interaction, interaction_text, r_text
from auditor.model.indices import Axis, Derived, Grouping, Index, base_indices
from auditor.model.kernels.base import Kernel, Matrices, Parameter, ScaleKernel, Setting, Values
from auditor.model.kernels.variances import Independent, Slopes
from auditor.model.points import MOST_SCHEDULED_VISITS, Pairs, Points
from auditor.wording import rounded

_NEEDS: dict[Index, str] = {
    "subject": "a subject column (--subject)",
    "site": "a site column (--site)",
    "location": "coordinates (--x and --y, or --lon and --lat)",
    "region": "a region column (--region)",
    "grid": "times on a regular grid; use ou for unequal gaps, or ar1_visit for visit order",
    "visit": (
        f"every visit to fall in a window of one schedule, with at most {MOST_SCHEDULED_VISITS} planned times. "
        "Where the study has one, declare it with --schedule; without windows, each visit takes the nearest planned "
        "time. Leave out any baseline rows with --where. With no schedule, use ou"
    ),
}


@dataclass(frozen=True)
class Spec:
    """One structure as our notation writes it, without its values. A product has several.

    Attributes
    ----------
    options
        Choices such as ``intercept=False``, where they differ from the default.
    prefix
        What the names of its values start with, in a product.
    """

    name: str
    on: tuple[Interaction, ...] = ()
    by: str | None = None
    options: tuple[tuple[str, bool | Interaction], ...] = ()
    prefix: str = ""

    def text(self, values: Values, *, with_options: bool = True) -> str:
        """Return it as a model text, with some values."""
        parts = []
        if self.on:
            quoted = [_on_text(one) for one in self.on]
            parts.append(f"on={quoted[0]}" if len(quoted) == 1 else f"on=[{', '.join(quoted)}]")
        if self.by is not None:
            by = json.dumps(self.by, ensure_ascii=False)
            parts.append(by if self.name == "group" else f"by={by}")
        parts += [f"{key}={_value_text(value, exact=_needs_digits(key, value))}" for key, value in values.items()]
        for key, choice in self.options if with_options else ():
            parts.append(f"{key}={choice if isinstance(choice, bool) else _on_text(choice)}")
        return f"{self.name}({', '.join(parts)})" if parts else self.name


def _on_text(interaction: Interaction) -> str:
    """Return a column's bare name, or else a term with enough backticks or brackets to show that it is no name."""
    first = interaction[0]
    if len(interaction) == 1 and isinstance(first, Column) and not first.reading and not set("(`") & set(first.name):
        return json.dumps(first.name, ensure_ascii=False)
    text = interaction_text(interaction)
    if '"' in text and not set("'\\") & set(text) and text.isprintable():
        return f"'{text}'"
    return json.dumps(text if set("(`") & set(text) else f"({text})", ensure_ascii=False)


def _needs_digits(key: str, value: Any) -> bool:
    """Say whether six digits could turn a valid covariance into an invalid one."""
    if key == "matrix":
        matrix = np.array(value)
        deviations = np.sqrt(matrix.diagonal())
        return bool(np.linalg.eigvalsh(matrix / np.outer(deviations, deviations))[0] < 1e-3)
    return key == "correlation" and abs(value) > 0.999


def _value_text(value: Any, *, exact: bool) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(_value_text(item, exact=exact) for item in value)}]"
    return f"{value:.15g}" if exact else f"{value:.6g}"


@dataclass(frozen=True)
class Description:
    """A term in words. In ``formula``, ``_{}`` and ``^{}`` mark sub- and superscripts."""

    title: str
    indexed_by: str
    formula: str
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class Term:
    """One term of a covariance, with whatever values are known so far. `presets.make_term` builds it.

    Attributes
    ----------
    by
        Two rows are correlated only if they agree in this index.
    scale, kernels
        Its variance, and the correlations that multiply it.
    """

    specs: tuple[Spec, ...]
    about: Description
    by: Index | None
    scale: ScaleKernel
    kernels: tuple[Kernel, ...] = ()
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of its preset."""
        return self.specs[0].name if len(self.specs) == 1 else "product"

    @cached_property
    def label(self) -> str:
        """The name that its parameters carry."""
        return " * ".join(spec.text({}, with_options=False) for spec in self.specs)

    @property
    def title(self) -> str:
        """Its name in prose."""
        return self.about.title

    @property
    def on_roles(self) -> bool:
        """Whether it takes all its indices from the roles."""
        return self.label == self.name

    @property
    def is_intercept(self) -> bool:
        """Whether it correlates all rows of a group equally."""
        return not self.kernels and not self.has_slopes

    @property
    def column(self) -> str | None:
        """The grouping that it names, if it does not take one from the roles."""
        return self.by.name if isinstance(self.by, Grouping) else None

    @property
    def is_residual(self) -> bool:
        """Whether it is independent between rows."""
        return self.kernel(Independent) is not None

    @property
    def correlated(self) -> bool:
        """Whether it describes a pattern of correlation, and so decides a verdict."""
        return bool(self.kernels) and not self.is_residual

    @property
    def has_slopes(self) -> bool:
        """Whether it is a set of random slopes."""
        return isinstance(self.scale, Slopes)

    @property
    def by_level(self) -> bool:
        """Whether it is a matrix over levels, which already holds variation that is independent between them."""
        return bool(self.kernels) and all(kernel.by_level for kernel in self.kernels)

    @property
    def heterogeneous(self) -> bool:
        """Whether its variance differs between the levels of a factor."""
        return self.scale.by_level

    @property
    def full_rank(self) -> bool:
        """Whether, within a group, each distinct value of its indices has some variation of its own."""
        return self.correlated and all(kernel.full_rank for kernel in self.kernels)

    @cached_property
    def indices(self) -> tuple[Index, ...]:
        """The indices that its kernels read."""
        return tuple(dict.fromkeys(index for kernel in (*self.kernels, self.scale) for index in kernel.reads))

    @cached_property
    def reads(self) -> tuple[Index, ...]:
        """Its grouping, then indices with one value a point, such that points which agree in all are alike to it."""
        own = [base for index in self.indices for base in base_indices(index)]
        return tuple(dict.fromkeys(own if self.by is None else [self.by, *own]))

    @property
    def settings(self) -> dict[str, Setting]:
        """The values that it can be given."""
        return {one.prefix + setting.name: setting for one in (self.scale, *self.kernels) for setting in one.settings}

    @property
    def decays(self) -> dict[str, str | Axis]:
        """The axis of each decay."""
        return {kernel.prefix + name: axis for kernel in self.kernels for name, axis in kernel.decays.items()}

    @property
    def free_decays(self) -> dict[str, str | Axis]:
        """The same, for the decays that no value settles."""
        return {
            kernel.prefix + name: axis
            for kernel in self.kernels
            for name, axis in kernel.decays.items()
            if not {name, "rho"} & self.values_of(kernel).keys()
        }

    def kernel[K: Kernel](self, kind: type[K]) -> K | None:
        """Return its first correlation kernel of some class."""
        return next((kernel for kernel in self.kernels if isinstance(kernel, kind)), None)

    def values_of(self, kernel: Kernel) -> dict[str, Any]:
        """Return the values of one of its kernels, under the kernel's own names."""
        names = [setting.name for setting in kernel.settings]
        if kernel is self.scale:
            # A matrix given to a correlation kernel holds the variances too.
            names.append("matrix")
        return {name: self.values[kernel.prefix + name] for name in names if kernel.prefix + name in self.values}

    def __str__(self) -> str:
        return " * ".join(spec.text(values) for spec, values in zip(self.specs, self.values_by_spec(), strict=True))

    def values_by_spec(self) -> list[dict[str, Any]]:
        """Return its values as each factor of a product is given them."""
        own: dict[Spec, dict[str, Any]] = {spec: {} for spec in self.specs}
        for key, value in self.values.items():
            # A product's one variance has no prefix, and is written in its first factor.
            owners = [spec for spec in self.specs if key.startswith(spec.prefix)] or self.specs[:1]
            owner = max(owners, key=lambda spec: len(spec.prefix))
            own[owner][key.removeprefix(owner.prefix)] = value
        return list(own.values())

    def given(self, **values: Any) -> Term:
        """Return the term with more, or other, values."""
        return replace(self, values={**self.values, **values})

    def share(self, points: Points) -> float | None:
        """Return the variance that its declared values add to a typical row, or None if they do not say."""
        return self.scale.share(points, self.values_of(self.scale))

    @property
    def has_variance(self) -> bool:
        """Whether its values say how large it is."""
        return any(self.settings[name].kind == "variance" for name in self.values)

    def assume(self, points: Points, share: float) -> Term:
        """Return the term with all its values; where those are not declared, it adds ``share`` of variance."""
        scale_values = self.scale.assume_share(points, self.values_of(self.scale), share)
        values = {self.scale.prefix + name: value for name, value in scale_values.items()}
        for kernel in self.kernels:
            own = kernel.assume(points, self.values_of(kernel))
            values |= {kernel.prefix + name: value for name, value in own.items()}
        return replace(self, values=values)

    def assume_roundly(self, assumed: Term, digits: int) -> Term:
        """Return the term with the values that it lacks taken from another, and rounded where that is safe."""
        # Far from their origin, an intercept and a slope are valid together only to many digits.
        fragile = "rho" in self.values or (self.has_slopes and not self.on_roles)
        values = {
            name: value if fragile or name in self.values or isinstance(value, tuple) else rounded(value, digits)
            for name, value in assumed.values.items()
        }
        return replace(self, values=values)

    def check(self, points: Points) -> None:
        """Refuse a design that lacks one of its indices, or that its values do not fit."""
        for index in (*filter(None, [self.by]), *self.indices):
            require_index(points, index, f"The term {self.label}")
        for kernel in (*self.kernels, self.scale):
            try:
                kernel.check(points, self.values_of(kernel))
            except ModelError as error:
                message = error.for_command
                raise ModelError(message if message[0].isupper() else f"The term {self.label} {message}.") from error

    def factor(self, kernel: Kernel, pairs: Pairs) -> Matrices:
        """Return one of its kernels at its values, with the derivatives under the names of its own parameters."""
        matrix, own = kernel.evaluate(pairs, self.values_of(kernel))
        return matrix, {Parameter(kernel.prefix + one.name, one.kind, self.label): d for one, d in own.items()}

    def evaluate(self, pairs: Pairs) -> Matrices:
        """Return its covariance and the derivatives, by the product rule."""
        kernels = (self.scale, *self.kernels)
        factors = [self.factor(kernel, pairs) for kernel in kernels]
        matrices = [matrix for matrix, _ in factors]
        if self.by is not None and not (together := pairs.same(self.by)).all():
            matrices.append(together)
        total = np.broadcast_to(_product(matrices), pairs.shape)
        derivatives: dict[Parameter, Floats] = {}
        for i, (matrix, own) in enumerate(factors):
            # The derivative of a factor with respect to its own log is the factor.
            needs_others = any(derivative is not matrix for derivative in own.values())
            others = _product(matrices[:i] + matrices[i + 1 :]) if needs_others else 1.0
            for parameter, derivative in own.items():
                derivatives[parameter] = (
                    total if derivative is matrix else np.broadcast_to(derivative * others, pairs.shape)
                )
        return total, derivatives


def _product(matrices: list[Floats]) -> Floats:
    return reduce(np.multiply, matrices) if matrices else np.ones(())


def require_index(points: Points, index: Index, who: str) -> None:
    """Refuse an index that the design lacks, saying what would supply it."""
    if isinstance(index, Derived):
        for source in index.sources:
            require_index(points, source, who)
        points[index]
    elif index not in points.columns:
        key = (index.reading or index) if isinstance(index, Column) else index
        if key in _NEEDS and ("time" in points.columns or key not in ("grid", "visit")):
            need = _NEEDS[key]
        elif isinstance(key, str):
            need = "a time column (--time)"
        else:
            need = f"a table with the column {r_text(key) if isinstance(key, Column) else getattr(key, 'name', key)}"
        raise ModelError(f"{who} needs {need}.")
