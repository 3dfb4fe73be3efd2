"""Correlations along one axis of numbers, such as time."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from auditor.arrays import Floats
from auditor.errors import ModelError
from auditor.model.expressions import INPUT_ROW, Interaction
from auditor.model.indices import Axis, Index, Position
from auditor.model.kernels.base import DECAY, Kernel, Matrices, Parameter, Setting, Values
from auditor.model.points import Pairs, Points


@dataclass(frozen=True, kw_only=True)
class InTime(Kernel):
    """A correlation along time, or along another column of numbers."""

    def position(self, points: Points) -> Floats | None:
        if not isinstance(self.on, str):
            return super().position(points)
        # However a preset counts time, its near points are near on the clock.
        scale = points.scale("time") or points.scale("shared_time")
        return points["time"][:, None] / (scale.typical if scale else 1.0)


@dataclass(frozen=True, kw_only=True)
class Exponential(InTime):
    """exp(−φ|s − t|), with a rate φ: the stationary process of Uhlenbeck and Ornstein (1930)."""

    settings: ClassVar[tuple[Setting, ...]] = (DECAY,)

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        exponent = -values["decay"] * pairs.apart(self.index)
        k = np.exp(exponent)
        return k, {Parameter("decay", "decay"): exponent * k}


@dataclass(frozen=True, kw_only=True)
class Autoregressive(Exponential):
    """ρᵏ for k steps of length Δ, with ρ = exp(−φΔ): AR(1) as in Box and Jenkins (1970), for ρ above zero."""

    settings = (DECAY, Setting("rho", "shape", 1e-6, 0.999999, "lie between 0 and 1"))
    by_steps = True

    def step(self, points: Points) -> float:
        """Return Δ: the step of the time grid, or one unit of any other index."""
        return points.step if self.on == "grid" else 1.0

    def assume(self, points: Points, given: Values) -> Values:
        if "rho" in given:
            return {"decay": -math.log(given["rho"]) / self.step(points)}
        return super().assume(points, given)


@dataclass(frozen=True, kw_only=True)
class AutoregressiveByOrder(Autoregressive):
    """ρᵏ for values that are k places apart in their own group, however far apart that is."""

    def indexed(self, on: tuple[Interaction, ...], by: Index | None) -> Self:
        if on == ((INPUT_ROW,),):
            return super().indexed(on, by)
        order = Position(super().indexed(on, by).index if on else "time", by)
        return replace(self, on=order, axis=Axis(order, by))


@dataclass(frozen=True, kw_only=True)
class RandomWalk(InTime):
    """min(s, t), for distances s and t from the start: Brownian motion (Wiener, 1923).

    The preset starts at each unit's first visit. On a column, it starts where that column is zero.
    """

    full_rank = False

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        return np.minimum(*pairs.sides(self.index)).astype(float), {}

    def check(self, points: Points, values: Values) -> None:
        if not isinstance(self.on, str) and points[self.index].min() < 0:
            raise ModelError("starts where its column is zero, so that column cannot be negative")


@dataclass(frozen=True, kw_only=True)
class RegionalExponential(InTime):
    """exp(−φᵣ|s − t|) within region r, evaluated where the rates are all equal."""

    settings = (DECAY,)

    @property
    def reads(self) -> tuple[Index, ...]:
        return ("region", self.index)

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        exponent = -values["decay"] * pairs.apart(self.index)
        k = np.exp(exponent) * pairs.same("region")
        region = pairs.sides("region")[0]
        regions = range(len(pairs.points.labels_of("region")))
        return k, {Parameter(f"decay_{r + 1}", "decay"): exponent * k * (region == r) for r in regions}
