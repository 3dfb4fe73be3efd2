"""Try a model at decays that span the design's own separations."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
lazy from scipy.optimize import minimize

from auditor.arrays import Floats
from auditor.estimability.engine import Engine
from auditor.estimability.verdict import ESTIMABLE_SE, Errors, standard_errors
from auditor.model.covariance import RESIDUAL_SHARE, Covariance
from auditor.model.indices import Axis, Scale
from auditor.model.kernels.base import Parameter
from auditor.model.terms import Term
from auditor.wording import rounded

NOISE_SHARES = (0.1, RESIDUAL_SHARE, 0.5)
SCAN_POINTS = 10
# Standard errors past this are all the same to a reader, and are stored as this.
LARGEST_SE = 99.0
# No finer search brings a standard error from here down to a weak verdict.
HOPELESS_SE = 5.0
# In a large design, no better case is looked for than one that is already this precise.
AMPLE_SE = 0.15


@dataclass(frozen=True)
class Curve:
    """The deciding standard error at each scanned length, and where it is ``estimable``.

    ``open_low`` and ``open_high`` say that the window runs to that end of the scan.
    """

    noise_share: float
    errors: tuple[float, ...]
    low: float | None
    high: float | None
    open_low: bool
    open_high: bool


@dataclass(frozen=True)
class Window:
    """The half-lives (log 2/φ) or spatial ranges (1/φ) that a design can estimate."""

    structure: str
    parameter: str
    measure: str
    unit: str
    lengths: tuple[float, ...]
    curves: tuple[Curve, ...]
    method: str

    @property
    def middle(self) -> Curve:
        """The curve at the middle share of noise."""
        return self.curves[len(self.curves) // 2]


def scanned_decays(scale: Scale) -> Floats:
    """Return decays whose ranges run from a third of the short separations to the longest."""
    return 1 / np.geomspace(scale.short / 3, max(scale.long, 6 * scale.short), SCAN_POINTS)


def free_decays(model: Covariance) -> list[tuple[Term, str, str | Axis]]:
    """Return each decay without a declared value, with its term and axis."""
    return [(term, name, axis) for term in model for name, axis in term.free_decays.items()]


def errors_at(engine: Engine, model: Covariance) -> Errors:
    """Return the standard errors at a model's values."""
    return standard_errors(model, engine.information(model))


def with_decay(model: Covariance, label: str, name: str, decay: float) -> Covariance:
    """Return the model with one decay of one term set."""
    return Covariance(tuple(term.given(**{name: decay}) if term.label == label else term for term in model))


def best_case(engine: Engine, model: Covariance) -> tuple[Covariance, Errors]:
    """Fill in the model's values, with its undeclared decays where the design estimates it best.

    Each decay is first scanned in turn. That is enough where it finds the model estimable.
    """
    return improved_case(engine, model, *scanned_case(engine, model))


def scanned_case(engine: Engine, model: Covariance) -> tuple[Covariance, Errors]:
    """Fill in the model's values, scanning each undeclared decay in turn."""
    best = model.assume(engine.cells.points)
    errors = errors_at(engine, best)
    if errors.singular or (engine.method != "exact" and errors.worst <= AMPLE_SE):
        return best, errors
    for label, name, decays in _scanned(engine, model):
        best, errors = _scan_one_decay(engine, best, errors, label, name, decays)
    return best, errors


def improved_case(engine: Engine, model: Covariance, best: Covariance, errors: Errors) -> tuple[Covariance, Errors]:
    """Move the undeclared decays together from the ``best`` values so far, where that could change the verdict."""
    free = _scanned(engine, model)
    if not (free and ESTIMABLE_SE < errors.worst < HOPELESS_SE):
        return best, errors
    # One decay at a time can end in a corner, from which no small step leads down.
    start = model.assume(engine.cells.points) if len(free) > 1 else best
    trial = _move_decays_together(engine, start, free, errors.deciding)
    found = errors_at(engine, trial)
    return (trial, found) if found.worst < errors.worst else (best, errors)


def _scanned(engine: Engine, model: Covariance) -> list[tuple[str, str, Floats]]:
    """Return the term's label, the name and the values to try of each undeclared decay."""
    scales = [(term, name, engine.cells.points.scale(axis)) for term, name, axis in free_decays(model)]
    return [(term.label, name, scanned_decays(scale)) for term, name, scale in scales if scale]


def _scan_one_decay(
    engine: Engine, best: Covariance, errors: Errors, label: str, name: str, decays: Floats
) -> tuple[Covariance, Errors]:
    start = best[label].values[name]
    for direction in (decays[decays > start][::-1], decays[decays < start]):
        for decay in direction.tolist():
            trial = with_decay(best, label, name, rounded(decay, 2))
            found = errors_at(engine, trial)
            if found.worst < errors.worst:
                best, errors = trial, found
            elif errors.worst <= ESTIMABLE_SE and found.worst > 1.05 * errors.worst:
                break
    return best, errors


def _move_decays_together(
    engine: Engine, start: Covariance, free: list[tuple[str, str, Floats]], deciding: list[Parameter]
) -> Covariance:
    """Minimise the largest deciding standard error over the log decays, within their scanned ranges.

    The largest has a kink wherever two errors cross, so it is written as a bound that each must stay under.
    """

    def at(log_decays: Floats, digits: int = 12) -> Covariance:
        model = start
        for (label, name, _), log_decay in zip(free, log_decays.tolist(), strict=True):
            model = with_decay(model, label, name, rounded(math.exp(log_decay), digits))
        return model

    @cache
    def log_errors(*log_decays: float) -> Floats:
        found = errors_at(engine, at(np.array(log_decays))).se
        return np.log([min(found.get(name, LARGEST_SE), LARGEST_SE) for name in deciding])

    bounds = [(math.log(decays.min()), math.log(decays.max())) for _, _, decays in free]
    first = np.clip([math.log(start[label].values[name]) for label, name, _ in free], *np.transpose(bounds))
    result = minimize(
        lambda point: point[-1],
        np.append(first, log_errors(*first).max()),
        jac=lambda point: np.eye(len(point))[-1],
        method="SLSQP",
        bounds=[*bounds, (None, None)],
        constraints={"type": "ineq", "fun": lambda point: point[-1] - log_errors(*point[:-1])},
        options={"maxiter": 12, "ftol": 0.01, "eps": 0.02},
    )
    return at(result.x[:-1], digits=2)


def window(engine: Engine, model: Covariance, at: Covariance, term: Term, name: str, unit: str) -> Window:
    """Scan one decay at low, middle and high noise, holding any other where it is in ``at``."""
    axis = term.decays[name]
    points = engine.cells.points
    scale = points.scale(axis)
    assert scale is not None
    decays = scanned_decays(scale)
    lengths = (1 if axis == "space" else math.log(2)) / decays
    held = {key: at[term.label].values[key] for key in term.decays}
    curves = []
    for share in NOISE_SHARES if model.residual else (0.0,):
        base = model.swap(term, term.given(**held)).assume(points, share)
        errors = [errors_at(engine, with_decay(base, term.label, name, decay)).worst for decay in decays.tolist()]
        curves.append(_curve(share, lengths, np.clip(errors, 1e-9, LARGEST_SE)))
    measure = "range" if axis == "space" else "half-life"
    return Window(term.name, name, measure, unit, tuple(map(_short, lengths)), tuple(curves), engine.method)


def _short(value: float) -> float:
    return rounded(value, 4)


def _curve(share: float, lengths: Floats, errors: Floats) -> Curve:
    good = np.flatnonzero(errors <= ESTIMABLE_SE)
    if not len(good):
        return Curve(share, tuple(map(_short, errors)), None, None, False, False)

    def crossing(inside: int, outside: int) -> float:
        if not 0 <= outside < len(errors):
            return _short(lengths[inside])
        pair = [inside, outside]
        return _short(np.exp(np.interp(np.log(ESTIMABLE_SE), np.log(errors[pair]), np.log(lengths[pair]))))

    low, high = int(good[0]), int(good[-1])
    ends = (crossing(low, low - 1), crossing(high, high + 1), low == 0, high == len(errors) - 1)
    return Curve(share, tuple(map(_short, errors)), *ends)
