"""What every fitter is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.arrays import Floats, combine, levels, spread_out
from auditor.fitters.data import AnalysisTable, DataColumn
from auditor.inference.effects import EffectForecast
from auditor.inference.power_results import PowerBasis
from auditor.inference.questions import Asked, Questions
from auditor.inference.reference_grid import Combination
from auditor.model.covariance import Covariance, Model
from auditor.model.expressions import Column
from auditor.model.family import Family
from auditor.model.indices import Index
from auditor.model.kernels.base import Kernel
from auditor.model.points import Points
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods
from auditor.wording import rounded

# Distinct values are counted only against limits far below this many rows.
_COUNTED_ROWS = 50_000
# A factor with more pairs of levels than this has each level compared with the first only.
_MOST_PAIRS_SHOWN = 15

REML = "restricted maximum likelihood (REML)"
LAPLACE = "maximum likelihood with the Laplace approximation"
WALD = "Wald tests and intervals"


class Inexpressible(Exception):
    """A package cannot express a model; the message completes "it ..."."""


def require(condition: object, reason: str) -> None:
    """Give up on a package unless a condition holds."""
    if not condition:
        raise Inexpressible(reason)


def lacks(term: Term) -> Inexpressible:
    """Return the reason for giving up on a term that a package has no form for."""
    return Inexpressible(f"has no {term.title} in these scripts")


@dataclass(frozen=True)
class Code:
    """Statements that fit a model, and expressions for its covariance parameters, in the table's own units."""

    lines: list[str]
    estimates: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Job:
    """One design and its models, the first of which is the main one. They share their mean and family.

    ``forecast`` gives the main model's degrees of freedom, where it has random terms and was assessed.
    """

    measured: Measurements
    questions: Questions
    models: tuple[Model, ...]
    forecast: EffectForecast | None = None

    @property
    def points(self) -> Points:
        """The indices of the records."""
        return self.questions.matrix.points

    @property
    def family(self) -> Family:
        """The outcome's family."""
        return self.models[0].family

    @property
    def negative_binomial(self) -> bool:
        """Whether the residual term of a count is the overdispersion of a negative binomial."""
        return self.measured.study.analysis.is_negative_binomial

    @property
    def confidence(self) -> float:
        """The level of the interval that excludes the null just when the study's test rejects it."""
        test = PowerBasis.of(self.measured.study.analysis)
        return round(1 - test.alpha * 2 / test.sides, 12)

    @property
    def has_aliased_columns(self) -> bool:
        """Whether some columns of the mean repeat others."""
        return len(self.questions.matrix.kept) < self.questions.matrix.width

    @cached_property
    def table(self) -> AnalysisTable:
        """The table that scripts read."""
        return AnalysisTable(self.measured, self.points, self.models)

    def group(self, term: Term) -> str:
        """Return the column within whose levels a term acts."""
        if term.by is None:
            raise Inexpressible(f"needs a grouping for the {term.title}")
        return self.table.group(term.by).name

    def axes(self, term: Term, kernel: Kernel) -> list[DataColumn]:
        """Return the columns along which a kernel decays."""
        columns = self.table.axes(self.table.along(kernel.index, term))
        require(columns, "cannot take a matrix of distances")
        return columns

    def scale(self, kernel: Kernel, decay: str = "decay") -> float:
        """Return a round, typical separation, by which scripts divide so that a decay starts near one."""
        axis = kernel.decays.get(decay, "time")
        scale = self.points.scale(axis) or self.points.scale("shared_time" if axis == "time" else axis)
        return rounded(scale.typical, 1) if scale else 1.0

    def distinct(self, *indices: Index) -> int:
        """Return the number of distinct combinations of some indices, among enough rows to compare with a limit."""
        some = self.points.take(spread_out(len(self.points), _COUNTED_ROWS))
        return levels(
            combine(
                some.groups(None), *(column for index in indices for column in some[index].reshape(len(some), -1).T)
            )
        )

    def has_ties(self, term: Term) -> bool:
        """Say whether two rows share every index of a term."""
        rows, visits = self.measured.design.rows, self.measured.visits
        if visits and term.by == "unit" and term.on_roles:
            windows = self.measured.features.time and self.measured.features.time.participation
            return len(visits) < rows or bool("visit" in term.reads and windows and windows.collisions)
        own = [index for kernel in term.kernels for index in kernel.reads]
        columns = (column for index in own for column in self.points[index].reshape(len(self.points), -1).T)
        return levels(combine(self.points.groups(term.by), *columns)) < rows

    def require_noise(self, covariance: Covariance) -> None:
        """Give up on a Gaussian model that leaves the rows no variation of their own."""
        own = covariance.residual or any(term.full_rank and not self.has_ties(term) for term in covariance)
        require(self.family != "gaussian" or own, "needs a residual term in this model")

    @cached_property
    def contrasts(self) -> list[tuple[str, Combination]]:
        """Each comparison that a script prints, with its label."""
        return [pair for asked in self.questions.script_contrasts if asked.estimable for pair in self._labelled(asked)]

    def _labelled(self, asked: Asked) -> list[tuple[str, Combination]]:
        grid, combinations = self.questions.grid, asked.combinations
        unnamed = {one.column for one in asked.contrast.compared if one.levels is None}
        compared = [column for column in combinations[0][0][1] if column.name in unnamed and grid.is_factor(column)]
        if len(combinations) > _MOST_PAIRS_SHOWN:
            combinations = [one for one in combinations if all(one[-1][1][c] == grid.usual[c][0] for c in compared)]

        def label(combination: Combination) -> str:
            high, low = combination[0][1], combination[-1][1]
            pairs = [f"{self.label(column, high[column])} vs {self.label(column, low[column])}" for column in compared]
            return f"{asked.contrast.text}: {', '.join(pairs)}" if pairs else asked.contrast.text

        return [(label(one), one) for one in combinations]

    def freedom(self, weights: Floats) -> str:
        """Return the forecast degrees of freedom of some combinations of coefficients, as R writes a number."""
        in_basis = self.questions.matrix.in_basis(weights)
        freedom = self.forecast.freedom(in_basis) if self.forecast and np.isfinite(in_basis).all() else None
        return f"{freedom:.3g}" if freedom else "Inf"

    @property
    def wald(self) -> str:
        """The tests of an R package that has no small-sample form, in words."""
        if self.forecast is None:
            return WALD
        return "Wald t and F tests, on Satterthwaite’s degrees of freedom at the assumed values"

    def label(self, column: Column, value: float) -> str:
        """Return a value of a column as the table holds it."""
        own = self.table.source(column)
        return own.labels[int(value)] if own.labels else self.questions.grid.label(column, value)


@dataclass(frozen=True)
class Package:
    """A fitting package: its name in prose, the suffix of its scripts, its translator, and its methods in words."""

    title: str
    suffix: str
    write: Callable[[Job, Covariance], Code]
    methods: Callable[[Job, Covariance], Methods]
