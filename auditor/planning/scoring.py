"""Score additions by the standard error that the design would have with them. Lower is better."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from auditor.arrays import THREADS, Floats
from auditor.estimability.cells import Cells
from auditor.estimability.engine import prepare
from auditor.estimability.exact import Information, block_matrices, inverse
from auditor.estimability.forecaster import Forecaster
from auditor.estimability.layout import QUICK
from auditor.estimability.verdict import deciding
from auditor.inference.questions import Questions
from auditor.model.covariance import Covariance
from auditor.model.mean_matrix import MeanMatrix
from auditor.model.points import Pairs
from auditor.planning.additions import Addition
from auditor.planning.comparison import Aim
from auditor.planning.enlarged import Enlarger

# Rows up to which single additions are scored together, by rank-one updates of one dense inverse.
DENSE_ROWS = 1200
# A little prior information keeps a score finite while a parameter is not yet identifiable.
_PRIOR = 1e-4
# The largest error is smoothed to this norm, so that a step which helps the runner-up still counts.
_NORM = 8


@dataclass(frozen=True, eq=False)
class Scorer:
    """The log of the aimed-at standard error, averaged over ``scenarios`` of assumed values."""

    forecaster: Forecaster
    enlarger: Enlarger
    questions: Questions
    scenarios: Sequence[Covariance]
    aim: Aim

    def _score(self, model: Covariance, information: Information, target: Floats | None) -> Floats:
        if target is not None:
            fixed = information.fixed
            covariance = np.linalg.inv(fixed + 1e-9 * np.eye(fixed.shape[-1]))
            return np.asarray(np.log(np.einsum("qi,...ij,qj->...", target, covariance, target) / len(target)) / 2)
        parameters = information.parameters
        variances = np.einsum("...ii->...i", np.linalg.inv(information.matrix + _PRIOR * np.eye(len(parameters))))
        chosen = np.abs(variances[..., [parameters.index(one) for one in deciding(model, parameters)]])
        return np.asarray(np.log((chosen ** (_NORM / 2)).sum(axis=-1)) / _NORM)

    def _target(self, matrix: MeanMatrix) -> Floats | None:
        if self.aim == "contrast":
            return self.questions.target(self.questions.contrasts[0].combinations, matrix)
        return None if self.aim == "covariance" else self.questions.targets(matrix).get(self.aim)

    def one(self, additions: Sequence[Addition]) -> float:
        """Score a design by forecasting it afresh."""
        cells, matrix = self.enlarger.cells(additions)
        engine, target = prepare(cells, self.scenarios[0], self.forecaster.outcome, QUICK), self._target(matrix)
        if target is not None:
            target = engine.restricted(target)
        if target is None and self.aim != "covariance":
            return np.inf
        found = [(model, engine.information(model)) for model in self.scenarios]
        return float(np.mean([float(self._score(model, one, target)) if one else np.inf for model, one in found]))

    def quick(self, chosen: Sequence[Addition]) -> bool:
        """Say whether single rows can be scored by updates."""
        records, outcome = self.forecaster.records.all, self.forecaster.outcome
        noisy = self.scenarios[0].residual or outcome.family == "count"
        return (
            bool(noisy)
            and outcome.family != "binary"
            and len(records) + len(chosen) <= DENSE_ROWS
            and records.rows.max() == 1
        )

    def each(self, chosen: Sequence[Addition], options: Sequence[Addition]) -> Floats:
        """Score each option, taken after those already chosen."""
        if self.quick(chosen) and all(len(option.records) == 1 for option in options):
            cells, matrix = self.enlarger.cells([*chosen, *options])
            # An update cannot bring a new column into the mean.
            if len(matrix.kept) == len(self.enlarger.cells(chosen)[1].kept):
                target = self._target(matrix)
                updated = [_with_each_row(cells, len(options), model, self.forecaster) for model in self.scenarios]
                scores = [self._score(model, one, target) for model, one in zip(self.scenarios, updated, strict=True)]
                return np.asarray(np.mean(scores, axis=0))
        designs = [[*chosen, option] for option in options]
        # In a large design the time goes on linear algebra, which threads can share.
        with ThreadPoolExecutor(THREADS if len(self.forecaster.records.all) > DENSE_ROWS else 1) as pool:
            return np.array(list(pool.map(self.one, designs)))


def _with_each_row(cells: Cells, new: int, model: Covariance, forecaster: Forecaster) -> Information:
    """Return the information with each of the last ``new`` rows added alone, stacked.

    Predicting the row from the others by universal kriging leaves one error contrast u′y, which is
    independent of all earlier ones, so REML gains exactly its conditional information.
    """
    n = len(cells) - new
    diagonal = forecaster.engine(model, QUICK).diagonal(model)
    v, derivatives = block_matrices(cells, Pairs(cells.points, np.arange(len(cells))[None]), model.dependence, diagonal)
    precision, across, x = inverse(v[:, :n, :n])[0], v[0, :n, n:], cells.x[:n]
    solved, fixed = precision @ x, x.T @ precision @ x
    covariance = np.linalg.pinv(fixed, hermitian=True)
    p = precision - solved @ covariance @ solved.T
    simple = precision @ across
    unexplained, own = cells.x[n:].T - x.T @ simple, v[0].diagonal()[n:] - (across * simple).sum(axis=0)
    weights = simple + solved @ covariance @ unexplained
    variance = own + (unexplained * (covariance @ unexplained)).sum(axis=0)

    slopes = np.stack([d[0] for d in derivatives.values()])
    moved = slopes[:, :n, n:] - slopes[:, :n, :n] @ weights
    of_variance = (np.einsum("aii->ai", slopes)[:, n:] - ((slopes[:, :n, n:] + moved) * weights).sum(axis=1)) / variance
    base = p @ slopes[:, :n, :n]
    gain = (
        np.einsum("aim,bim->mab", moved, p @ moved) / variance[:, None, None]
        + np.einsum("am,bm->mab", of_variance, of_variance) / 2
    )
    matrix = np.einsum("aij,bji->ab", base, base) / 2 + gain
    return Information(list(derivatives), matrix, fixed + np.einsum("im,jm->mij", unexplained, unexplained / own))
