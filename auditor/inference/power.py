"""The power of a contrast, from the noncentral t or F distribution on Satterthwaite's degrees of freedom."""

import math
from dataclasses import dataclass, replace

import numpy as np

from auditor.arrays import Floats, independent_columns
from auditor.errors import OptionError
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine, prepare
from auditor.estimability.families import Outcome, noise
from auditor.estimability.layout import DECLARED
from auditor.inference.effects import EffectForecast
from auditor.inference.questions import Asked, Questions
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column
from auditor.study import Analysis

# The power rounds to one long before this many standard errors, past which the distributions lose their accuracy.
_CERTAIN = 200.0


@dataclass(frozen=True)
class Test:
    """The level and the sides of a test, and the power that is wanted of it."""

    alpha: float
    sides: int
    wanted: float

    @classmethod
    def of(cls, analysis: Analysis) -> "Test":
        """Return the test that a study declares, or the usual one."""
        return cls(analysis.alpha or 0.05, int(analysis.sides or 2), analysis.power or 0.8)

    def power(self, distance: float, comparisons: int, freedom: float) -> float:
        """Return the power where the truth is some standard errors from the null. One side is the truth's own."""
        from scipy import special

        distance = min(distance, _CERTAIN)
        if comparisons == 1 and self.sides == 1:
            missed = special.nctdtr(freedom, distance, special.stdtrit(freedom, 1 - self.alpha))
        else:
            missed = special.ncfdtr(
                comparisons, freedom, distance**2, special.fdtri(comparisons, freedom, 1 - self.alpha)
            )
        return 1.0 if math.isnan(missed) else float(1 - missed)

    def detectable(self, freedom: float) -> float | None:
        """Return the number of standard errors at which one comparison has the wanted power."""
        from scipy.optimize import brentq

        if self.power(_CERTAIN, 1, freedom) < self.wanted:
            return None
        return float(brentq(lambda distance: self.power(distance, 1, freedom) - self.wanted, 1e-6, _CERTAIN))


def undeclared(declared: Covariance, valued: Covariance) -> list[str]:
    """Return the values that had to be assumed."""
    return [
        f"{term.label}.{name}"
        for term, filled in zip(declared, valued, strict=True)
        for name in filled.values
        if name not in term.values and not (name in term.decays and name not in term.free_decays)
    ]


@dataclass(frozen=True)
class Powered:
    """One contrast under its alternative."""

    se: float
    freedom: float
    power: float


@dataclass(frozen=True, eq=False)
class Alternative:
    """A contrast with its declared size: one number, or the mean at each level of its factor."""

    questions: Questions
    asked: Asked
    sizes: tuple[float, ...]

    @classmethod
    def read(cls, questions: Questions, asked: Asked, text: str) -> "Alternative":
        """Read a size, refusing one that does not fit its contrast."""
        try:
            sizes = tuple(float(part.replace("−", "-")) for part in text.strip("[]() ").split(","))
        except ValueError:
            sizes = (math.nan,)
        if not np.isfinite(sizes).all():
            raise OptionError(f'--effect cannot be "{text}". Give a number, or means separated by commas.')
        found, name = cls(questions, asked, sizes), asked.contrast.text
        if len(sizes) == 1 and len(asked.independent) > 1:
            raise OptionError(
                f'"{name}" holds several comparisons. Give a mean for each level in --effect, in their sorted order, '
                "or name two levels, as in arm[b vs a]."
            )
        if len(sizes) > 1 and (found._factor is None or len(questions.grid.usual[found._factor]) != len(sizes)):
            raise OptionError(f'"{name}" is not a factor with {len(sizes)} levels, so it cannot take as many means.')
        return found

    @property
    def _factor(self) -> Column | None:
        first, *others = self.asked.contrast.compared
        column = self.questions.grid.columns_named(first.column)[0]
        return column if not (others or first.levels) and self.questions.grid.is_factor(column) else None

    def _means_at(self, values: Floats) -> Floats:
        assert self._factor is not None
        return np.array(self.sizes)[np.searchsorted(self.questions.grid.usual[self._factor], values)]

    def _differences(self) -> Floats:
        """Return the true value of each of the contrast's combinations."""
        if len(self.sizes) == 1 or self._factor is None:
            return np.full(len(self.asked.combinations), self.sizes[0])
        return np.array(
            [
                np.array([weight for weight, _ in one]) @ self._means_at(np.array([at[self._factor] for _, at in one]))
                for one in self.asked.combinations
            ]
        )

    def _shift(self, cells: Cells) -> Floats:
        """Return how far each cell's linear predictor is from that of the reference level."""
        if len(self.sizes) > 1 and self._factor is not None:
            return self._means_at(cells.points[self._factor]) - self.sizes[0]
        grid, combination = self.questions.grid, self.asked.combinations[0]
        shift = np.full(len(cells), self.sizes[0])
        for compared in self.asked.contrast.compared:
            column = grid.columns_named(compared.column)[0]
            values, high, low = cells.points[column], combination[0][1][column], combination[-1][1][column]
            if grid.is_factor(column):
                shift *= values == high
            else:
                shift *= (values - low) / (high - low) if compared.levels else values - values.min()
        return shift

    def on(self, cells: Cells, outcome: Outcome, model: Covariance, test: Test) -> Powered | None:
        """Return the power on some cells, or None where the contrast has no test or they are too many for one."""
        engine = prepare(cells, model, outcome, DECLARED, approximate=False)
        chosen = independent_columns(self.asked.weights.T)
        weights = self.questions.matrix.in_basis(self.asked.weights)
        forecast = EffectForecast(self.questions, engine, model)
        freedom = forecast.freedom(weights[chosen])
        if freedom is None or engine.method == "upper_bound":
            return None
        if outcome.family != "gaussian":
            engine = prepare(self._weighted(cells, engine, model), model, outcome, DECLARED, approximate=False)
            forecast = EffectForecast(self.questions, engine, model)
        own = engine.layout.restricted(weights)
        if own is None or forecast.fixed is None:
            return None
        truth, covariance = self._differences()[chosen], own[chosen] @ forecast.fixed.covariance @ own[chosen].T
        distance = math.sqrt(truth @ np.linalg.solve(covariance, truth))
        return Powered(forecast.fixed.standard_error(own), freedom, test.power(distance, len(chosen), freedom))

    def _weighted(self, cells: Cells, engine: Engine, model: Covariance) -> Cells:
        """Give each cell the weight of its own risk or rate, where the assumed mean is the reference level's."""
        outcome, shift = engine.outcome, self._shift(cells).clip(-12, 12)
        if outcome.family == "count":
            return replace(cells, size=cells.size * np.exp(shift))
        latent = sum(engine.variances(model).values())
        distinct, which = np.unique(shift.round(2), return_inverse=True)
        risks = 1 / (1 + (1 - outcome.mean) / outcome.mean * np.exp(-distinct))
        noises = np.array([noise(Outcome("binary", risk), latent).variance for risk in risks.clip(1e-6, 1 - 1e-6)])
        return replace(cells, size=cells.size * noise(outcome, latent).variance / noises[which])
