"""Read the size of a contrast, in any of the terms that it can be given in, onto the scale of the link."""

import math
from dataclasses import dataclass, replace

import numpy as np

from auditor.arrays import Floats
from auditor.design import DAYS
from auditor.errors import OptionError
from auditor.estimability.cells import Cells
from auditor.inference.power_results import AsDeclared
from auditor.inference.questions import Asked, Questions
from auditor.model.expressions import Column
from auditor.model.responses import logit_intercept
from auditor.study import Analysis, numbers_of

# Beside risks, a margin up to this is surely meant as a difference, and not as an odds ratio.
_LARGEST_RISK_DIFFERENCE = 0.3
_MARGIN_OF_RATES = "With --rates, --margin is a rate ratio such as 1.25."


@dataclass(frozen=True, eq=False)
class Alternative:
    """A contrast with its true size: one number, or the mean at each level of its factor.

    The null hypothesis is that it equals the ``margin``.
    """

    questions: Questions
    asked: Asked
    sizes: tuple[float, ...]
    margin: float = 0.0
    declared: AsDeclared | None = None

    @property
    def factor(self) -> Column | None:
        """The factor whose levels are all compared, if that is what the contrast does."""
        first, *others = self.asked.contrast.compared
        column = self.questions.grid.columns_named(first.column)[0]
        return column if not (others or first.levels) and self.questions.grid.is_factor(column) else None

    def scaled(self, multiple: float) -> Alternative:
        """Return the alternative that is some multiple as far from the null."""
        return replace(self, sizes=tuple(self.margin + multiple * (size - self.margin) for size in self.sizes))

    @property
    def extent(self) -> float:
        """The size, or the difference between the highest mean and the lowest."""
        return self.sizes[0] if len(self.sizes) == 1 else max(self.sizes) - min(self.sizes)

    def _means_at(self, values: Floats) -> Floats:
        assert self.factor is not None
        sizes: Floats = np.array(self.sizes)
        return sizes[np.searchsorted(self.questions.grid.usual[self.factor], values)]

    def departures(self) -> Floats:
        """Return how far each of the contrast's combinations is from the null."""
        combinations = self.asked.combinations
        if len(self.sizes) == 1 or self.factor is None:
            return np.full(len(combinations), self.sizes[0] - self.margin)
        weights = np.array([[weight for weight, _ in one] for one in combinations])
        at = np.array([[setting[self.factor] for _, setting in one] for one in combinations])
        return np.asarray((weights * self._means_at(at)).sum(axis=1))

    def shift(self, cells: Cells) -> Floats:
        """Return how far each cell's linear predictor is from that of the reference level."""
        if len(self.sizes) > 1 and self.factor is not None:
            return self._means_at(cells.points[self.factor]) - self.sizes[0]
        grid, combination = self.questions.grid, self.asked.combinations[0]
        shift = np.full(len(cells), self.sizes[0])
        for compared in self.asked.contrast.compared:
            column = grid.columns_named(compared.column)[0]
            values, high, low = cells.points[column], combination[0][1][column], combination[-1][1][column]
            if grid.is_factor(column):
                shift *= values == high
            elif compared.levels:
                shift *= (values - low) / (high - low)
            else:
                shift *= values - values.min()
        return shift


def read_alternative(questions: Questions, number: int, analysis: Analysis, latent_variance: float) -> Alternative:
    """Return the declared size of one of the contrasts, refusing one that does not fit it."""
    found = Alternative(questions, questions.contrasts[number], (0.0,), analysis.margin or 0.0)
    if analysis.effect:
        found = replace(found, sizes=numbers_of(analysis.effect[number], "--effect", percent=False))
    elif analysis.yearly_change is not None:
        found = _from_yearly_change(found, analysis.yearly_change)
    elif analysis.risks or analysis.rates:
        found = _from_means(found, analysis, latent_variance)
    _check(found, has_margin=analysis.margin is not None)
    return found


def _from_yearly_change(found: Alternative, percent: float) -> Alternative:
    clock, grid = found.questions.design.clock, found.questions.grid
    columns = [grid.columns_named(one.column)[0] for one in found.asked.contrast.compared if not one.levels]
    slopes = [column for column in columns if not grid.is_factor(column)]
    if not slopes:
        raise OptionError(f'--yearly-change is a slope on time, which "{found.asked.contrast.text}" is not.')
    unit = clock.unit if clock and clock.name == slopes[0].name else None
    # A column of unknown unit is taken to count years only if it goes in steps of one.
    if unit == "visits" or (unit not in DAYS and not np.isclose(np.diff(np.unique(grid.points[slopes[0]])).min(), 1)):
        raise OptionError(f'--yearly-change needs the unit of "{slopes[0].name}". Give it as --time, with --time-unit.')
    years = DAYS.get(unit or "", DAYS["years"]) / DAYS["years"]
    if found.margin <= -100:
        raise OptionError("With --yearly-change, --margin is a change in percent, above −100.")
    size, margin = (years * math.log1p(value / 100) for value in (percent, found.margin))
    declared = AsDeclared("yearly_change", (percent,), margin=found.margin or None, years_per_unit=years)
    return replace(found, sizes=(size,), margin=margin, declared=declared)


def _from_means(found: Alternative, analysis: Analysis, latent_variance: float) -> Alternative:
    """Convert risks or rates, which are averages over the random effects, to a difference within a unit."""
    means, margin = analysis.response_means, analysis.margin

    def on_link(mean: float) -> float:
        if analysis.risks:
            return logit_intercept(mean, latent_variance) - logit_intercept(means[0], latent_variance)
        return math.log(mean / means[0])

    if margin is not None and (margin <= (_LARGEST_RISK_DIFFERENCE if analysis.risks else 0) or margin == 1):
        raise OptionError(_margin_is_a_ratio(means[0], margin) if analysis.risks else _MARGIN_OF_RATES)
    first, grid = found.asked.contrast.compared[0], found.questions.grid
    column = grid.columns_named(first.column)[0]
    values = grid.usual[column].tolist()
    if len(means) == 2:
        values = [found.asked.combinations[0][i][1][column] for i in (-1, 0)]
    if not (grid.is_factor(column) or first.levels or set(np.unique(grid.points[column])) == {0, 1}):
        raise OptionError(f'Risks and rates compare levels, and "{first.column}" is a number. Give --effect instead.')
    labels = tuple(grid.label(column, value) for value in values)
    sizes = tuple(map(on_link, means if len(means) > 2 else means[1:]))
    declared = AsDeclared("risks" if analysis.risks else "rates", means, labels, margin)
    return replace(found, sizes=sizes, margin=math.log(margin or 1), declared=declared)


def _margin_is_a_ratio(control: float, margin: float) -> str:
    message = "With --risks, --margin is an odds ratio such as 1.5, since that is what a logistic model tests."
    if 0 < (risk := control + margin) < 1:
        ratio = risk / (1 - risk) * (1 - control) / control
        message += (
            f" From {control:.4g}, a difference of {margin:.4g} is an odds ratio of {ratio:.3g}, but a test of the "
            "difference itself can need quite another sample size."
        )
    return message


def _check(found: Alternative, *, has_margin: bool) -> None:
    name, sizes = found.asked.contrast.text, found.sizes
    if len(sizes) == 1 and len(found.asked.independent) > 1:
        raise OptionError(
            f'"{name}" holds several comparisons. Give a mean for each level, in their order, or name two levels, '
            "as in arm[b vs a]."
        )
    if len(sizes) > 1 and (found.factor is None or len(found.questions.grid.usual[found.factor]) != len(sizes)):
        raise OptionError(f'"{name}" is not a factor with {len(sizes)} levels, so it cannot take as many means.')
    if has_margin and len(sizes) > 1:
        raise OptionError("--margin is for one difference. Give that as the effect, and not a list of means.")
    if has_margin and sizes[0] / found.margin >= 1:
        raise OptionError(
            "The effect lies at or beyond --margin, so the margin cannot be ruled out. The margin has the sign of "
            "harm: negative where lower is worse."
        )
    if not found.departures().any():
        raise OptionError("An effect of zero cannot be detected. For non-inferiority, add --margin.")
