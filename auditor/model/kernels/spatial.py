"""Correlations between places."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy from scipy.special import gamma, kv

from auditor.arrays import Floats
from auditor.errors import ModelError
from auditor.model.expressions import Interaction
from auditor.model.indices import Axis, Coordinates, Index, Numbers
from auditor.model.kernels.base import DECAY, Kernel, Matrices, Parameter, Setting, Values, only_variable
from auditor.model.points import Pairs, Points


def _places(points: Points) -> Floats | None:
    scale = points.scale("space")
    if not (points.locations and scale):
        return None
    return np.asarray(points.locations.cartesian.take(points["location"], axis=0) / scale.short)


@dataclass(frozen=True, kw_only=True)
class Matern(Kernel):
    """exp(−φd) or, with smoothness ν, 2¹⁻ᵛ/Γ(ν) (φd)ᵛ Kᵥ(φd), with a rate φ (Matérn, 1960).

    On the globe the smoother forms take the chord for d, since they are not valid on great circles.
    """

    settings = (DECAY, Setting("smoothness", "shape", 0.1, 10.0, "lie from 0.1 to 10"))

    def indexed(self, on: tuple[Interaction, ...], by: Index | None) -> Self:
        if not on:
            return self
        axes = Coordinates(tuple(Numbers(only_variable((one,))) for one in on))
        return replace(self, on=axes, axis=Axis(axes, by))

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        nu, decay = values.get("smoothness", 0.5), Parameter("decay", "decay")
        if self.on != "location":
            distance = pairs.apart(self.index)
        elif nu == 0.5:
            distance = pairs.distance
        else:
            distance = pairs.chord
        if nu == 0.5:
            exponent = -values["decay"] * distance
            k = np.exp(exponent)
            return k, {decay: exponent * k}
        apart = distance > 0
        u = np.where(apart, np.clip(values["decay"] * distance, 1e-12, 1e3), 1.0)
        front = 2 ** (1 - nu) / gamma(nu) * u**nu
        return np.where(apart, front * kv(nu, u), 1.0), {decay: np.where(apart, -front * u * kv(nu - 1, u), 0.0)}

    def position(self, points: Points) -> Floats | None:
        return _places(points) if self.on == "location" else super().position(points)


@dataclass(frozen=True, kw_only=True)
class Areal(Kernel):
    """The intrinsic CAR covariance of the neighbour graph (Besag, 1974), scaled as by Sørbye and Rue (2014)."""

    full_rank = False

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        areas, covariance = pairs.points.areal
        a, b = (np.searchsorted(areas, side) for side in pairs.sides("site"))
        return covariance[a, b], {}

    def check(self, points: Points, values: Values) -> None:
        if points.edges is None:
            raise ModelError("needs the neighbours of the sites (--adjacency)")


@dataclass(frozen=True, kw_only=True)
class Gneiting(Kernel):
    """exp(−φₜh) ψ^(−βn/2) exp(−φₛd ψ^(−β/2)), with ψ = 1 + φₜh, in n dimensions. Both φ are rates.

    This is a covariance of the class of Gneiting (2002) times an exponential in time, so it is valid
    for β from 0 to 1 and separable at 0. On the globe, d is the chord and n is 3.
    """

    settings = (
        Setting("space_decay", "decay"),
        Setting("time_decay", "decay"),
        Setting("interaction", "interaction", 0.0, 1.0, "lie from 0 to 1"),
    )

    @property
    def reads(self) -> tuple[Index, ...]:
        return ("location", "time")

    @property
    def decays(self) -> dict[str, str | Axis]:
        return {"space_decay": "space", "time_decay": "shared_time"}

    def evaluate(self, pairs: Pairs, values: Values) -> Matrices:
        assert pairs.points.locations is not None
        beta, half_n = values["interaction"], pairs.points.locations.cartesian.shape[1] / 2
        along = values["time_decay"] * pairs.apart("time")
        log_psi = np.log1p(along)
        across = values["space_decay"] * pairs.chord * np.exp(-beta / 2 * log_psi)
        k = np.exp(-along - beta * half_n * log_psi - across)
        pull = across / 2 - half_n
        return k, {
            Parameter("space_decay", "decay"): -across * k,
            Parameter("time_decay", "decay"): along * (beta * pull / (1 + along) - 1) * k,
            Parameter("interaction", "interaction"): log_psi * pull * k / 2,
        }

    def position(self, points: Points) -> Floats | None:
        places, scale = _places(points), points.scale("time") or points.scale("shared_time")
        times = points["time"][:, None] / (scale.typical if scale else 1.0)
        return times if places is None else np.hstack([places, times])
