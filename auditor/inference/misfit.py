"""Fit any working covariance to any truth, without data, and say how often its tests would then mislead.

The fit minimises the expected REML criterion by Fisher scoring. With W the working covariance and V the true one,
the expected score of a parameter a is ½ tr(P W_a P (V − W)). Each true term enters the usual information as a probe:
a derivative of a covariance to which it adds nothing. The score, and the true variance of the estimates, are then sums
of entries of that information, so every layout of the engine serves here too.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.special import fdtrc, fdtri

from auditor.arrays import Floats, combine, representatives
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine, prepare
from auditor.estimability.exact import NUISANCE, PROBE, Diagonal, Information, exact_information, within_cells
from auditor.estimability.families import Noise, Outcome
from auditor.estimability.layout import Effort
from auditor.inference.satterthwaite import FixedEffects
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Matrices, Parameter
from auditor.model.points import Pairs
from auditor.model.terms import Term

_EXACT = 1e-12
_MOST_STEPS, _MOST_HALVINGS = 25, 6
# The fit is done when no reported variance of a fixed effect changes by more than this share.
_SETTLED = 2e-3
# One step may take away this much of a variance, and change the log of a decay by this much.
_LARGEST_FALL, _LARGEST_DECAY_STEP = 0.95, 1.0


def _parts(term: Term) -> dict[str, Any]:
    return {one.name: getattr(term, one.name) for one in fields(Term)}


@dataclass(frozen=True)
class _Probe(Term):
    """A true term."""

    @cached_property
    def label(self) -> str:
        return f"true {Term(**_parts(self)).label}"

    @property
    def full_rank(self) -> bool:
        return False

    def evaluate(self, pairs: Pairs) -> Matrices:
        return np.zeros(()), {PROBE._replace(term=self.label): super().evaluate(pairs)[0]}


@dataclass(frozen=True)
class _Moved(Term):
    """A working term as Σ cₐDₐ, over the derivatives D at its values. That is exact but for decays, which move there.

    A term is the sum of its derivatives in its log variances, so those ``amounts`` c start at one, and others at zero.
    """

    amounts: Mapping[Parameter, float] = field(default_factory=dict)

    def amount(self, parameter: Parameter) -> float:
        return self.amounts.get(parameter, float(parameter.kind == "variance"))

    def evaluate(self, pairs: Pairs) -> Matrices:
        derivatives = super().evaluate(pairs)[1]
        total = sum((self.amount(one) * d for one, d in derivatives.items()), start=np.zeros(()))
        scale = float(np.mean([self.amount(one) for one in derivatives if one.kind == "variance"]))
        factors = {one: self.amount(one) if one.kind == "variance" else 1.0 for one in derivatives}
        factors |= {one: scale for one in derivatives if self._is_decay(one)}
        return total, {one: factors[one] * d for one, d in derivatives.items()}

    def _is_decay(self, parameter: Parameter) -> bool:
        return parameter.kind == "decay" and parameter.name in self.values

    def stepped(self, steps: Mapping[Parameter, float]) -> _Moved:
        values, amounts = dict(self.values), dict(self.amounts)
        for one, step in steps.items():
            if one.term != self.label:
                continue
            if self._is_decay(one):
                values[one.name] *= math.exp(step)
            elif one.kind == "variance":
                amounts[one] = self.amount(one) * (1 + step)
            else:
                amounts[one] = self.amount(one) + step
        return replace(self, values=values, amounts=amounts)


@dataclass(frozen=True)
class Risk:
    """One test under a wrong model: how often it rejects a true null, its reported over its true standard error."""

    rate: float
    ratio: float
    freedom: float


@dataclass(frozen=True, eq=False)
class Misfit:
    """A working model at its closest to the truth: what it reports, and the ``true`` covariance of its estimates."""

    engine: Engine
    reported: FixedEffects
    true: Floats

    def ratio(self, weights: Floats) -> float | None:
        """Return the reported over the true standard error of a combination, or of several on average."""
        own = self.engine.layout.restricted(weights)
        if own is None:
            return None
        reported, true = (np.trace(own @ matrix @ own.T) for matrix in (self.reported.covariance, self.true))
        return math.sqrt(reported / max(true, _EXACT * reported))

    def risk(self, weights: Floats, nominal: float) -> Risk | None:
        """Return the risk of the test that some independent combinations are zero, if there is such a test.

        The statistic is a weighted sum of squares, matched in its first two moments to a multiple of an F.
        """
        own = self.engine.layout.restricted(weights) if len(weights) else None
        freedom = None if own is None else self.reported.freedom(own)
        if own is None or freedom is None:
            return None
        inflation = np.linalg.solve(own @ self.reported.covariance @ own.T, own @ self.true @ own.T)
        # Under a truth without a residual, a comparison can be exact.
        sizes = np.linalg.eigvals(inflation).real.clip(_EXACT)
        mean, matched = sizes.mean(), sizes.sum() ** 2 / (sizes @ sizes)
        rate = fdtrc(matched, freedom, fdtri(len(own), freedom, 1 - nominal) / mean)
        return Risk(float(rate), float(mean**-0.5), freedom)


@dataclass(frozen=True, eq=False)
class _Scoring:
    """One point on the way: the working terms, and for a binary outcome, the working noise over the true one."""

    engine: Engine
    truth: Covariance
    noise: Noise
    terms: tuple[_Moved, ...]
    noise_amount: float = 1.0

    @cached_property
    def _joint(self) -> Information:
        working, probes = Covariance(self.terms), _probes(self.truth)
        noise = replace(self.noise, variance=self.noise.variance * self.noise_amount)
        diagonal = Diagonal(working.residual, noise, self.truth.residual)
        found = exact_information(self.engine.layout, Covariance((*working, *probes)), diagonal)
        return replace(found, matrix=found.matrix + within_cells(self.engine.cells, diagonal, found.parameters))

    @cached_property
    def _own(self) -> list[int]:
        return [i for i, one in enumerate(self._joint.parameters) if one.name != PROBE.name]

    @cached_property
    def _excess(self) -> Floats:
        """V − W, as a combination of the derivatives and the probes."""
        terms, excess = {term.label: term for term in self.terms}, []
        for one in self._joint.parameters:
            if one.name == PROBE.name:
                excess.append(1.0)
            elif one == NUISANCE:
                excess.append(1 / self.noise_amount - 1)
            else:
                excess.append(-1.0 if one.kind == "variance" else -terms[one.term].amount(one))
        return np.array(excess)

    @cached_property
    def misfit(self) -> Misfit:
        joint, own, engine = self._joint, self._own, self.engine
        assert joint.fixed_derivatives is not None
        parameters = [joint.parameters[i] for i in own]
        working = Information(parameters, joint.matrix[np.ix_(own, own)], joint.fixed, joint.fixed_derivatives[own])
        observations = engine.cells.observations(as_trials=engine.outcome.family == "binary")
        reported = FixedEffects(working, observations - len(joint.fixed))
        phi = reported.covariance
        return Misfit(engine, reported, phi + phi @ np.tensordot(self._excess, joint.fixed_derivatives, 1) @ phi)

    def steps(self) -> dict[Parameter, float]:
        """Solve the scoring equations, holding any step that goes too far at its bound."""
        information = self.misfit.reported.information
        parameters, matrix = information.parameters, information.matrix
        score = (self._joint.matrix @ self._excess)[self._own]
        bounds = {"variance": (-_LARGEST_FALL, np.inf), "decay": (-_LARGEST_DECAY_STEP, _LARGEST_DECAY_STEP)}
        low, high = np.reshape([bounds.get(one.kind, (-np.inf, np.inf)) for one in parameters], (-1, 2)).T
        step, free = np.zeros(len(parameters)), matrix.diagonal() > 1e-12
        while free.any():
            scale = matrix.diagonal()[free] ** -0.5
            inverse = np.linalg.pinv(matrix[np.ix_(free, free)] * np.outer(scale, scale), 1e-9, hermitian=True)
            step[free] = scale * (inverse @ (scale * (score[free] - matrix[np.ix_(free, ~free)] @ step[~free])))
            beyond = free & ((step < low) | (step > high))
            step, free = step.clip(low, high), free & ~beyond
            if not beyond.any():
                break
        return dict(zip(parameters, step.tolist(), strict=True))

    def next(self) -> _Scoring:
        """Take the longest part of the step that leaves the working covariance valid."""
        steps = self.steps()
        for halvings in range(_MOST_HALVINGS):
            part = {one: step / 2**halvings for one, step in steps.items()}
            terms = tuple(term.stepped(part) for term in self.terms)
            moved = replace(self, terms=terms, noise_amount=self.noise_amount * (1 + part.get(NUISANCE, 0.0)))
            with suppress(np.linalg.LinAlgError):
                if (moved.misfit.reported.covariance.diagonal() > 0).all():
                    return moved
        return self


def _probes(truth: Covariance) -> list[Term]:
    return [_Probe(**_parts(term)) for term in truth.dependence]


def _apart_by_residual(cells: Cells, truth: Covariance) -> Cells:
    """Give rows whose true residual variances differ different patterns, so that no cell mixes them."""
    if not (truth.residual and truth.residual.reads):
        return cells
    pattern = combine(cells.pattern, *(cells.points[index] for index in truth.residual.reads))
    return replace(cells, pattern=pattern, basis=cells.basis[cells.pattern[representatives(pattern)]])


def fit_to_truth(
    cells: Cells, outcome: Outcome, working: Covariance, truth: Covariance, effort: Effort
) -> Misfit | None:
    """Return the closest fit, starting from the working model's values, or None if that model is singular."""
    both = Covariance((*working, *_probes(truth)))
    engine = prepare(_apart_by_residual(cells, truth), both, outcome, effort, approximate=False)
    noise = engine.diagonal(truth).noise
    if not (working.residual or noise.variance) and engine.cells.rows.max() > 1:
        return None
    current = _Scoring(engine, truth, noise, tuple(_Moved(**_parts(term)) for term in working))
    try:
        before = current.misfit.reported.covariance.diagonal()
    except np.linalg.LinAlgError:
        return None
    for _ in range(_MOST_STEPS):
        current = current.next()
        after = current.misfit.reported.covariance.diagonal()
        if np.abs(after / before - 1).max() < _SETTLED:
            break
        before = after
    return current.misfit
