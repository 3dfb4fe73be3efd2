"""What every kernel declares, and what it may leave to these defaults."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

from auditor.arrays import Floats
from auditor.errors import ModelError
from auditor.model.expressions import INPUT_ROW, Expression, Interaction, interaction_text
from auditor.model.indices import Axis, Categories, Index, Numbers, row_position
from auditor.model.points import Pairs, Points

Kind = Literal["variance", "decay", "correlation", "interaction", "shape"]
# The scale on which each kind of parameter is estimated. A shape is held fixed.
LINKS: dict[Kind, str] = {
    "variance": "log",
    "decay": "log",
    "correlation": "Fisher z",
    "interaction": "twice the value",
}


class Parameter(NamedTuple):
    """One estimated parameter. A kernel leaves its ``term`` for the term to fill in."""

    name: str
    kind: Kind
    term: str = ""

    def __str__(self) -> str:
        return f"{self.term}.{self.name}"


@dataclass(frozen=True)
class Setting:
    """A value that a model text may give. With one or two ``dimensions`` it may be a list or a matrix."""

    name: str
    kind: Kind
    low: float = 1e-30
    high: float = 1e30
    demand: str = "be positive"
    dimensions: tuple[int, ...] = (0,)


VARIANCE = Setting("variance", "variance")
DECAY = Setting("decay", "decay")
CORRELATION = Setting("correlation", "correlation", -0.999, 0.999, "lie between −1 and 1")
MATRIX = Setting("matrix", "variance", -1e30, 1e30, "hold finite numbers", dimensions=(2,))
# Taken for a correlation or an interaction that is not declared.
MIDDLING = 0.5

type Values = Mapping[str, Any]
# Covariances or correlations of pairs, and their derivatives on each parameter's link scale.
type Matrices = tuple[Floats, dict[Parameter, Floats]]


@dataclass(frozen=True, kw_only=True)
class Kernel(ABC):
    """One factor of a term's covariance. It ignores the term's grouping, and neither plots nor fits.

    One decay φ serves all of a report's terms in time, so each scales it to halve the correlation at log(2)/φ.

    Attributes
    ----------
    on
        The index that it reads.
    axis
        The separations against which its decay is judged.
    prefix
        What sets its parameters' names apart from those of the term's other kernels.
    settings
        The values that a model text may give.
    full_rank
        Whether each distinct value of ``on`` has some variation of its own.
    by_level
        Whether ``on`` is read as the levels of a factor, and not as numbers.
    by_steps
        Whether successive labels of ``on`` lie one step apart, whatever times they name.
    """

    on: Index | None = None
    axis: str | Axis | None = None
    prefix: str = ""

    settings: ClassVar[tuple[Setting, ...]] = ()
    full_rank: ClassVar[bool] = True
    by_level: ClassVar[bool] = False
    by_steps: ClassVar[bool] = False

    @abstractmethod
    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        """Return its value for each pair, and the derivatives. Each array must broadcast to the pairs' shape."""

    @property
    def index(self) -> Index:
        """``on``, for a kernel that must have one."""
        assert self.on is not None
        return self.on

    @property
    def reads(self) -> tuple[Index, ...]:
        """Every index that it depends on."""
        return () if self.on is None else (self.on,)

    @property
    def decays(self) -> dict[str, str | Axis]:
        """The axis of each decay."""
        return {one.name: self.axis for one in self.settings if one.kind == "decay" and self.axis}

    def indexed(self, on: tuple[Interaction, ...], by: Index | None) -> Self:
        """Return the kernel on the table's own columns, or with none given, within another grouping."""
        if not on:
            return replace(self, axis=Axis(self.index, by)) if self.axis == "time" else self
        variable = only_variable(on)
        if variable == INPUT_ROW:
            index: Index = row_position(by)
        else:
            index = Categories(variable) if self.by_level else Numbers(variable)
        return replace(self, on=index, axis=Axis(index, by))

    def assume(self, points: Points, given: Values) -> Values:
        """Return all its values. A decay that is not given halves the correlation over a typical separation."""
        values: dict[str, float] = {}
        for one in self.settings:
            if one.name in self.decays:
                scale = points.scale(self.decays[one.name])
                values[one.name] = math.log(2) / (scale.typical if scale else 1.0)
            elif one.kind in ("correlation", "interaction"):
                values[one.name] = MIDDLING
        return values | dict(given)

    def check(self, points: Points, values: Values) -> None:  # noqa: B027
        """Refuse a design or values that it cannot take; the message completes "The term … "."""

    def position(self, points: Points) -> Floats | None:
        """Return coordinates in which near points are strongly correlated, if it has any."""
        scale = points.scale(self.axis) if self.axis and self.decays else None
        return points[self.index].reshape(len(points), -1) / scale.typical if scale else None


@dataclass(frozen=True, kw_only=True)
class ScaleKernel(Kernel):
    """The kernel that gives a term its variance. Each term has one; its other kernels are correlations."""

    full_rank: ClassVar[bool] = False

    @abstractmethod
    def share(self, points: Points, given: Values) -> float | None:
        """Return the variance that the given values add to a typical row, or None if they do not say."""

    @abstractmethod
    def assume_share(self, points: Points, given: Values, share: float) -> Values:
        """Return all its values, with those that are not given chosen to add this much variance."""


def only_variable(on: tuple[Interaction, ...]) -> Expression:
    """Return the one column that most kernels are on."""
    if len(on) > 1 or len(on[0]) > 1:
        raise ModelError(f"takes one column in on, not {', '.join(map(interaction_text, on))}")
    return on[0][0]
