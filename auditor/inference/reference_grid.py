"""Contrasts as weighted sums of the mean at chosen settings, as in emmeans (Searle, Speed and Milliken, 1980).

Columns that a setting leaves open are averaged: factors with equal weights, and numbers at their means.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, product

import numpy as np

from auditor.arrays import Floats, Ints
from auditor.errors import ModelError, nearest
from auditor.model.expressions import Call, Column, columns_in, parts
from auditor.model.functions import FACTORS, Levels, Values, number_label
from auditor.model.mean import Coding, Compared, Contrast, Mean, sum_coding, term_columns
from auditor.model.points import Points

# The value of some columns: a number, or the code of a factor's level.
type Setting = Mapping[Column, float]
# Weights, each with the setting at which it takes the mean.
type Combination = list[tuple[float, Setting]]

# A slope is the difference over this share of a column's standard deviation on either side.
_STEP = 1e-3
# Among more pairs of levels than this, each level is compared with the next only.
_MOST_PAIRS = 300


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """The settings of one mean. ``rows`` counts the rows behind each point; by default there is one."""

    mean: Mean
    points: Points
    rows: Ints | None = None

    @cached_property
    def _factors(self) -> set[Column]:
        wrapped = (
            part.arguments[0]
            for variable in self.mean.variables
            for part in parts(variable)
            if isinstance(part, Call) and part.function in FACTORS and part.arguments
        )
        inside = {column for one in wrapped for column in columns_in(one) if one == column}
        return inside | {column for column in self.mean.columns if column in self.points.labels}

    def is_factor(self, column: Column) -> bool:
        """Say whether the mean has a column's levels, and not its numbers."""
        return column in self._factors

    @cached_property
    def usual(self) -> dict[Column, Floats]:
        """The values over which each column is averaged: a factor's levels, or a number's mean."""
        return {
            column: np.unique(self.points[column]).astype(float)
            if self.is_factor(column)
            else np.array([np.average(self.points[column], weights=self.rows)])
            for column in self.mean.columns
        }

    def label(self, column: Column, value: float) -> str:
        """Return a value of a column as the user writes it."""
        labels = self.points.labels.get(column)
        return number_label(value) if labels is None else labels[int(value)]

    def weights(self, combination: Combination, coding: Coding = sum_coding, points: Points | None = None) -> Floats:
        """Return a combination as weights on the coefficients, with the levels and centres that some points give."""
        with np.errstate(all="ignore"):
            rows = np.array(
                [weight * self._row(setting, coding, points or self.points) for weight, setting in combination]
            )
            total = rows.sum(axis=0)
            # What is left of two equal parts after their subtraction is rounding error.
            return np.where(np.abs(total) < 1e-13 * np.abs(rows).max(axis=0), 0.0, total)

    def _row(self, setting: Setting, coding: Coding, points: Points) -> Floats:
        """Return the average row of X at a setting. Each term needs a grid of its own columns only."""
        first = points.take(np.arange(1))
        full = self.mean.fully_coded(lambda variable: isinstance(first.variable(variable), Levels))
        row: list[Floats] = [np.ones(int(self.mean.intercept))]
        for term, every_level in zip(self.mean.terms, full, strict=True):
            columns = columns_in(*term)
            axes = np.meshgrid(
                *([setting[one]] if one in setting else self.usual[one] for one in columns), indexing="ij"
            )
            grid = {column: self._values(column, axis.ravel()) for column, axis in zip(columns, axes, strict=True)}
            variables = [(points.variable_at(variable, grid), variable in every_level) for variable in term]
            row.append(term_columns(variables, coding).mean(axis=0))
        return np.concatenate(row)

    def _values(self, column: Column, values: Floats) -> Values:
        return Levels(values.astype(int), self.points.labels[column]) if column in self.points.labels else values

    def columns_named(self, name: str) -> list[Column]:
        """Return the readings of one column that the mean holds."""
        return [column for column in self.mean.columns if column.name == name]

    def combinations(self, contrast: Contrast) -> list[Combination]:
        """Return what a contrast compares: one combination or, for a factor with several levels, one for each pair.

        A product of columns is a difference of differences, or of slopes.
        """
        held = {
            column: self._value(contrast, column, text)
            for name, text in contrast.at
            if not self._is_only_value(name, text)
            for column in self._in_mean(contrast, name)
        }
        found: list[Combination] = [[(1.0, held)]]
        for compared in contrast.compared:
            column, *others = self._in_mean(contrast, compared.column)
            if others:
                raise ModelError(f'The mean reads "{column.name}" in two ways, so "{contrast.text}" is ambiguous.')
            found = [
                [(w * v, {**setting, column: value}) for w, setting in before for v, value in change]
                for before, change in product(found, self._changes(contrast, compared, column))
            ]
            if len(found) > _MOST_PAIRS * 4:
                raise ModelError(f'"{contrast.text}" holds too many comparisons. Name two levels, as in arm[b vs a].')
        return found

    def _is_only_value(self, name: str, text: str) -> bool:
        """Say whether every row has one number in a column that the mean lacks, as after a single visit."""
        column = Column(name)
        if self.columns_named(name) or column not in self.points.columns or column in self.points.labels:
            return False
        return [number_label(value) for value in np.unique(self.points[column])[:2].tolist()] == [text]

    def _in_mean(self, contrast: Contrast, name: str) -> list[Column]:
        if not (columns := self.columns_named(name)):
            raise ModelError(
                f'The contrast "{contrast.text}" names "{name}", which is not in the mean {self.mean}. Add it with '
                "--treatment or --mean."
            )
        return columns

    def _changes(self, contrast: Contrast, compared: Compared, column: Column) -> list[list[tuple[float, float]]]:
        if compared.levels is not None:
            high, low = (self._value(contrast, column, text) for text in compared.levels)
            return [[(1.0, high), (-1.0, low)]]
        if not self.is_factor(column):
            return [self.slope(column)]
        values = self.usual[column].tolist()
        pairs = list(combinations(values, 2))
        if len(pairs) > _MOST_PAIRS:
            pairs = list(pairwise(values))
        return [[(1.0, high), (-1.0, low)] for low, high in pairs]

    def slope(self, column: Column) -> list[tuple[float, float]]:
        """Return the weights and values that give the slope per unit of a number, at its mean."""
        middle = float(self.usual[column][0])
        straight = all(variable == column for variable in self.mean.variables if column in columns_in(variable))
        if straight:
            return [(1.0, 1.0), (-1.0, 0.0)]
        step = float(f"{_STEP * (self.points[column].std() or 1):.1g}")
        return [(0.5 / step, middle + step), (-0.5 / step, middle - step)]

    def _value(self, contrast: Contrast, column: Column, text: str) -> float:
        try:
            number: float | None = float(text.replace("−", "-"))
        except ValueError:
            number = None
        if not self.is_factor(column):
            labels = [label.casefold() for label in self.points.labels.get(Column(column.name), ())]
            if text.casefold() in labels:
                # The label of a visit stands for its time.
                return float(
                    self.points[column][self.points[Column(column.name)] == labels.index(text.casefold())].mean()
                )
            if number is None or not np.isfinite(number):
                raise ModelError(
                    f'In "{contrast.text}", "{column.name}" needs a number, not "{text}". In the mean it runs from '
                    f"{self.points[column].min():.6g} to {self.points[column].max():.6g}."
                )
            return number
        values: dict[str, float] = {self.label(column, value): value for value in self.usual[column].tolist()}
        for spelling in (text, number_label(number) if number is not None else text):
            if spelling in values:
                return values[spelling]
        if len(alike := [label for label in values if label.casefold() == text.casefold()]) == 1:
            return values[alike[0]]
        raise ModelError(f'In "{contrast.text}", "{column.name}" has no level "{text}". {nearest(text, values)}')
