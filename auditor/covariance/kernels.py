"""Covariance functions and their derivatives.

A kernel returns its matrices and, by parameter name, their derivatives with respect to the log
of a variance or decay, the Fisher z of a correlation, or twice an interaction. A decay is
always the rate φ in exp(−φd). Kernels ignore unit boundaries; `Term` applies those.
"""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import TypeAlias

import numpy as np

from auditor.arrays import Floats
from auditor.covariance.points import Pairs

Values: TypeAlias = Mapping[str, float]
Matrices: TypeAlias = tuple[Floats, dict[str, Floats]]
Kernel: TypeAlias = Callable[[Pairs, Values], Matrices]


def intercept(pairs: Pairs, values: Values) -> Matrices:
    """τ² for every pair."""
    k = np.broadcast_to(float(values["variance"]), pairs.shape)
    return k, {"variance": k}


def residual(pairs: Pairs, values: Values) -> Matrices:
    """σ² on the diagonal."""
    k = np.broadcast_to(values["variance"] * np.eye(pairs.shape[-1]), pairs.shape)
    return k, {"variance": k}


def slope(pairs: Pairs, values: Values) -> Matrices:
    """τ₀² + ρτ₀τ₁(s + t) + τ₁²st, for study times s and t."""
    s, t = pairs.sides("study_time")
    level, tilt, rho = values["variance"], values["slope_variance"] * s * t, values["correlation"]
    cross = np.sqrt(level * values["slope_variance"]) * (s + t)
    return level + rho * cross + tilt, {
        "variance": level + rho * cross / 2,
        "slope_variance": tilt + rho * cross / 2,
        "correlation": (1 - rho**2) * cross,
    }


def _exponential(separation: Floats, values: Values) -> Matrices:
    exponent = -values["decay"] * separation
    k = values["variance"] * np.exp(exponent)
    return k, {"variance": k, "decay": exponent * k}


def ou(pairs: Pairs, values: Values) -> Matrices:
    """τ² exp(−φ|s − t|), the stationary Ornstein–Uhlenbeck covariance."""
    return _exponential(pairs.apart("time"), values)


def ar1(pairs: Pairs, values: Values) -> Matrices:
    """τ²ρᵏ for k grid steps of length Δ, with ρ = exp(−φΔ)."""
    return _exponential(pairs.apart("grid"), values)


def ar1_visit(pairs: Pairs, values: Values) -> Matrices:
    """τ² exp(−φk) for visits k places apart, however long that took."""
    return _exponential(pairs.apart("order"), values)


def random_walk(pairs: Pairs, values: Values) -> Matrices:
    """τ² min(s, t), for times since the unit's first visit."""
    k = values["variance"] * np.minimum(*pairs.sides("since"))
    return k, {"variance": k}


def compound_symmetry(pairs: Pairs, values: Values) -> Matrices:
    """τ² at one visit and τ²ρ between any two."""
    variance, rho, same = values["variance"], values["correlation"], pairs.same("order")
    k = variance * np.where(same, 1.0, rho)
    return k, {"variance": k, "correlation": variance * (1 - rho**2) * ~same}


def toeplitz(pairs: Pairs, values: Values) -> Matrices:
    """τ²ρₖ for scheduled visits k apart, evaluated where ρₖ = ρᵏ."""
    variance, rho, lag = values["variance"], values["correlation"], pairs.apart("visit")
    k = variance * rho**lag
    free = range(1, pairs.points.visits)
    return k, {"variance": k} | {f"correlation_{j}": variance * (1 - rho ** (2 * j)) * (lag == j) for j in free}


def unstructured(pairs: Pairs, values: Values) -> Matrices:
    """τⱼτₖρⱼₖ for scheduled visits j and k, evaluated where variances and correlations are all equal."""
    variance, rho = values["variance"], values["correlation"]
    a, b = pairs.sides("visit")
    k = variance * np.where(a == b, 1.0, rho)
    low, high = np.minimum(a, b), np.maximum(a, b)
    return k, variances_by_visit(pairs, k) | {
        f"correlation_{i + 1}_{j + 1}": variance * (1 - rho**2) * ((low == i) & (high == j))
        for i, j in combinations(range(pairs.points.visits), 2)
    }


def variances_by_visit(pairs: Pairs, k: Floats) -> dict[str, Floats]:
    """Return the derivatives of ``k`` when each scheduled visit has a variance of its own."""
    a, b = pairs.sides("visit")
    return {f"variance_{j + 1}": k * (0.5 * (a == j) + 0.5 * (b == j)) for j in range(pairs.points.visits)}


def spatial(pairs: Pairs, values: Values) -> Matrices:
    """τ² exp(−φd) or, with smoothness ν, the Matérn τ² 2¹⁻ᵛ/Γ(ν) (φd)ᵛ Kᵥ(φd)."""
    nu = values.get("smoothness", 0.5)
    if nu == 0.5:
        return _exponential(pairs.distance, values)
    from scipy.special import gamma, kv

    apart = pairs.chord > 0
    u = np.where(apart, np.clip(values["decay"] * pairs.chord, 1e-12, 1e3), 1.0)
    front = values["variance"] * 2 ** (1 - nu) / gamma(nu) * u**nu
    k = np.where(apart, front * kv(nu, u), values["variance"])
    return k, {"variance": k, "decay": np.where(apart, -front * u * kv(nu - 1, u), 0.0)}


def areal(pairs: Pairs, values: Values) -> Matrices:
    """τ² times the scaled intrinsic CAR covariance of the neighbour graph."""
    areas, covariance = pairs.points.areal
    a, b = (np.searchsorted(areas, side) for side in pairs.sides("site"))
    k = values["variance"] * covariance[a, b]
    return k, {"variance": k}


def separable(pairs: Pairs, values: Values) -> Matrices:
    """τ² exp(−φₛd) exp(−φₜh)."""
    across, along = -values["space_decay"] * pairs.distance, -values["time_decay"] * pairs.apart("time")
    k = values["variance"] * np.exp(across + along)
    return k, {"variance": k, "space_decay": across * k, "time_decay": along * k}


def nonseparable(pairs: Pairs, values: Values) -> Matrices:
    """τ² exp(−φₜh) ψ^(−βn/2) exp(−φₛd ψ^(−β/2)), with ψ = 1 + φₜh, in n dimensions.

    This is a covariance of Gneiting's class times an exponential in time, so it is valid for β
    from 0 to 1 and separable at 0. On the globe, d is the chord and n is 3.
    """
    assert pairs.points.locations is not None
    beta, half_n = values["interaction"], pairs.points.locations.cartesian.shape[1] / 2
    along = values["time_decay"] * pairs.apart("time")
    log_psi = np.log1p(along)
    across = values["space_decay"] * pairs.chord * np.exp(-beta / 2 * log_psi)
    k = values["variance"] * np.exp(-along - beta * half_n * log_psi - across)
    pull = across / 2 - half_n
    return k, {
        "variance": k,
        "space_decay": -across * k,
        "time_decay": along * (beta * pull / (1 + along) - 1) * k,
        "interaction": log_psi * pull * k / 2,
    }


def regional_time(pairs: Pairs, values: Values) -> Matrices:
    """τ² exp(−φᵣ|s − t|) in region r, evaluated where the decays are all equal."""
    k, derivatives = ou(pairs, values)
    region = pairs.sides("region")[0]
    by_region = {f"decay_{r + 1}": derivatives["decay"] * (region == r) for r in range(pairs.points.regions)}
    return k, {"variance": k} | by_region
