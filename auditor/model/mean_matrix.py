"""The columns of a mean on one design, and a well-conditioned basis for them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.arrays import Floats, Ints, combine, independent_columns, representatives, spread_out, triangle_of
from auditor.errors import ModelError
from auditor.model.expressions import Interaction, r_text
from auditor.model.functions import Levels
from auditor.model.mean import Mean, sum_coding
from auditor.model.points import Points
from auditor.model.terms import require_index

MOST_COLUMNS = 1000
# Columns that are independent on this many rows are so on all, so the others are read only if they are not.
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class MeanMatrix:
    """X for a mean, with factors coded to sum to zero. It is never held whole.

    Attributes
    ----------
    blocks
        The columns of each term. Any intercept is the first column.
    triangle
        R in X = QR, for some or all of X's distinct rows. It has the same linear dependencies as X.
    kept
        The columns that add something to those before them.
    """

    mean: Mean
    points: Points
    blocks: tuple[slice, ...]
    triangle: Floats
    kept: list[int]

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.triangle.shape[1])

    @cached_property
    def _to_basis(self) -> Floats:
        return np.linalg.inv(triangle_of(self.triangle[:, self.kept]))

    def in_basis(self, rows: Floats) -> Floats:
        """Return rows of X, or estimable combinations of its coefficients, in the basis that forecasts use."""
        return np.asarray(rows[:, self.kept] @ self._to_basis)

    def rows(self, points: Points) -> tuple[Ints, Floats]:
        """Return the distinct rows of X at some points, in that basis, and which of them each point has."""
        pattern = _patterns(self.mean, points)
        return pattern, self.in_basis(_columns(self.mean, points.take(representatives(pattern))))

    def factors_in(self, term: Interaction) -> int:
        """Return how many of a term's variables are factors."""
        first = self.points.take(np.arange(1))
        return sum(isinstance(first.variable(variable), Levels) for variable in term)

    def is_estimable(self, weights: Floats) -> bool:
        """Say whether the design determines some combinations of the coefficients, one in each row."""
        if len(self.kept) == self.width:
            return True
        # Each column is a combination of the kept ones, and estimable weights must follow the same combinations.
        made_of = np.linalg.lstsq(self.triangle[:, self.kept], self.triangle, rcond=None)[0]
        implied = weights[:, self.kept] @ made_of
        size = np.abs(weights[:, self.kept]) @ np.abs(made_of) + np.abs(weights).max()
        return bool((np.abs(implied - weights) <= 1e-6 * size).all())


def mean_matrix(mean: Mean, points: Points) -> MeanMatrix:
    """Work out the columns of a mean, refusing one that the design cannot supply or that is too wide."""
    for column in mean.columns:
        require_index(points, column, f"{r_text(column)} in the mean")
    _check_width(mean, points)
    widths = [block.shape[1] for block in mean.blocks(points.take(np.arange(1)).variable, sum_coding)]
    ends = np.cumsum([mean.intercept, *widths]).tolist()
    if not ends[-1]:
        raise ModelError("The mean has no fixed effect at all. Keep at least the intercept.")
    triangle = _triangle(mean, points.take(spread_out(len(points), _ROWS_AT_ONCE)))
    kept = independent_columns(triangle)
    if len(kept) < ends[-1] and len(points) > _ROWS_AT_ONCE:
        triangle = _triangle(mean, points)
        kept = independent_columns(triangle)
    if not kept:
        raise ModelError("Every column of the mean is zero. Keep at least the intercept.")
    return MeanMatrix(mean, points, tuple(map(slice, ends[:-1], ends[1:], strict=True)), triangle, kept)


def _check_width(mean: Mean, points: Points) -> None:
    first, sizes = points.take(np.arange(1)), {}
    for variable in mean.variables:
        values = first.variable(variable)
        sizes[variable] = len(values.labels) if isinstance(values, Levels) else values.size
    width = 0
    is_factor = {variable: isinstance(first.variable(variable), Levels) for variable in mean.variables}
    for term, full in zip(mean.terms, mean.fully_coded(is_factor.__getitem__), strict=True):
        width += np.prod([sizes[one] - (is_factor[one] and one not in full) for one in term], dtype=float)
    if width > MOST_COLUMNS:
        largest = max(sizes, key=sizes.__getitem__)
        raise ModelError(
            f"The mean has {width:,.0f} columns; the limit is {MOST_COLUMNS:,}. Its largest part is {r_text(largest)}, "
            f"with {sizes[largest]:,} levels. Make that a random effect or, if it should be a number, declare its "
            "words with --missing."
        )


def _patterns(mean: Mean, points: Points) -> Ints:
    return combine(points.groups(None), *(points[column] for column in mean.columns))


def _columns(mean: Mean, points: Points) -> Floats:
    return np.hstack([np.ones((len(points), int(mean.intercept))), *mean.blocks(points.variable, sum_coding)])


def _triangle(mean: Mean, points: Points) -> Floats:
    distinct = representatives(_patterns(mean, points))
    triangle = None
    for part in np.array_split(distinct, math.ceil(len(distinct) / _ROWS_AT_ONCE)):
        x = _columns(mean, points.take(part)) / np.sqrt(len(distinct))
        triangle = triangle_of(x if triangle is None else np.vstack([triangle, x]))
    assert triangle is not None
    return triangle
