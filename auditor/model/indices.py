"""What a term can be indexed by.

The indices of the roles are plain words, which `Points` lists. The classes here index by the table's own columns.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
lazy from scipy.spatial import KDTree
lazy from scipy.spatial.distance import pdist

from auditor.arrays import Array, Floats, combine, representatives, spread_out, starts
from auditor.errors import ModelError
from auditor.model.expressions import INPUT_ROW, Column, Expression, columns_in, r_text
from auditor.model.functions import Levels, as_levels
from auditor.model.mean import Mean, treatment_coding
lazy from auditor.model.points import Points

# Separations in a plane are summarised from this many points.
_SAMPLED_POINTS = 1000


@dataclass(frozen=True)
class Grouping:
    """The levels of a column or, with a name such as ``block:plot``, the combinations of several."""

    name: str


class Derived(ABC):
    """An index that is worked out from others, on the whole design."""

    @property
    @abstractmethod
    def sources(self) -> tuple[Index, ...]:
        """The indices on which it depends."""

    @abstractmethod
    def compute(self, points: Points) -> Array | Levels:
        """Return its value at every point."""


type Index = str | Column | Grouping | Derived


@dataclass(frozen=True)
class Numbers(Derived):
    """An expression's values. Those of a factor count its levels."""

    expression: Expression

    @property
    def sources(self) -> tuple[Index, ...]:
        return columns_in(self.expression)

    def compute(self, points: Points) -> Array:
        values = points.variable(self.expression)
        if isinstance(values, Levels):
            points.require_order(self.expression)
            return values.codes.astype(float)
        return _single(values, self.expression)


@dataclass(frozen=True)
class Categories(Derived):
    """An expression's distinct values, as the levels of a factor."""

    expression: Expression

    @property
    def sources(self) -> tuple[Index, ...]:
        return columns_in(self.expression)

    def compute(self, points: Points) -> Levels:
        values = points.variable(self.expression)
        return as_levels(values if isinstance(values, Levels) else _single(values, self.expression))


def _single(values: Array, expression: Expression) -> Array:
    if values.ndim > 1 and values.shape[1] > 1:
        raise ModelError(f"{r_text(expression)} has several columns, so only a slope can be on it.")
    return values.ravel()


@dataclass(frozen=True)
class Position(Derived):
    """The place of each value of an index among the distinct values of its own group: first, second and so on."""

    of: Index
    by: Index | None

    @property
    def sources(self) -> tuple[Index, ...]:
        return (self.of,) if self.by is None else (self.of, self.by)

    def compute(self, points: Points) -> Levels:
        group = points.groups(self.by)
        place = combine(group, points[self.of])
        group_of_place = group[representatives(place)]
        codes = place - np.searchsorted(group_of_place, group)
        return Levels(codes, [str(i + 1) for i in range(codes.max() + 1)])


@dataclass(frozen=True)
class Coordinates(Derived):
    """Several columns of numbers, as the axes of a flat space."""

    axes: tuple[Numbers, ...]

    @property
    def sources(self) -> tuple[Index, ...]:
        return self.axes

    def compute(self, points: Points) -> Array:
        return np.column_stack([points[axis] for axis in self.axes])


@dataclass(frozen=True)
class Covariates(Derived):
    """The columns that R makes of a formula, without the intercept's."""

    formula: Mean

    @property
    def sources(self) -> tuple[Index, ...]:
        return self.formula.columns

    def compute(self, points: Points) -> Array:
        return np.hstack(self.formula.blocks(points.variable, treatment_coding))


def base_indices(index: Index) -> tuple[Index, ...]:
    """Return indices with one value for each point, such that points which agree in them agree in this one."""
    if isinstance(index, Derived) and not isinstance(index, Position):
        return tuple(base for source in index.sources for base in base_indices(source))
    return (index,)


def row_position(by: Index | None) -> Position:
    """Return the order of the input's rows within each group."""
    return Position(INPUT_ROW, by)


@dataclass(frozen=True)
class Scale:
    """The separations that a design has along one axis."""

    short: float
    typical: float
    long: float


@dataclass(frozen=True)
class Axis:
    """An index along which a correlation decays, within the levels of another."""

    on: Index
    by: Index | None

    def measure(self, points: Points) -> Scale | None:
        """Return its separations, or None if no group has two values."""
        values = points[self.on]
        if values.ndim > 1:
            return _scale_of_distances(np.unique(values, axis=0))
        group = points.groups(self.by)
        ordered = representatives(combine(group, values))
        first = starts(group[ordered])
        along = values[ordered].astype(float)
        gaps = np.diff(along)[~first[1:]]
        if not len(gaps):
            return None
        spans = np.maximum.reduceat(along, np.flatnonzero(first)) - along[first]
        # The single shortest gap may be a fluke, so it is tempered by the lower quartile.
        return Scale(float(np.sqrt(gaps.min() * np.quantile(gaps, 0.25))), float(np.median(gaps)), float(spans.max()))


def _scale_of_distances(places: Floats) -> Scale | None:
    if len(places) < 2:
        return None
    some = places[spread_out(len(places), _SAMPLED_POINTS)]
    nearest, distances = KDTree(places).query(some, k=[2])[0], pdist(some)
    typical = np.sqrt(np.median(nearest) * np.median(distances))
    return Scale(float(np.quantile(nearest, 0.25)), float(typical), float(distances.max()))
