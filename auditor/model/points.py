"""What a covariance term can see: the indices of observations, and relations between pairs of them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from auditor.arrays import Array, Floats, Ints, components, levels
from auditor.errors import ModelError
from auditor.geometry import UNCONNECTED, Locations
from auditor.model.expressions import INPUT_ROW, Call, Column, Expression, columns_in, r_text
from auditor.model.functions import Levels, Transform, Values, as_variable, evaluate
from auditor.model.indices import Axis, Derived, Index, Scale

# Each visit can bring a variance and a correlation, and each of those a matrix as large as the design's blocks.
MOST_SCHEDULED_VISITS = 200


class Columns(Mapping[Index, Array]):
    """Columns that are computed when first read, and only for the rows that were taken.

    Each recipe maps an index of the design's records to their values.
    """

    def __init__(
        self, recipes: Mapping[Index, Callable[[Array | slice], Array]], index: Array | slice = slice(None)
    ) -> None:
        self.recipes, self.index, self._known = recipes, index, dict[Index, Array]()

    def __getitem__(self, name: Index) -> Array:
        if name not in self._known:
            self._known[name] = self.recipes[name](self.index)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self.recipes

    def __iter__(self) -> Iterator[Index]:
        return iter(self.recipes)

    def __len__(self) -> int:
        return len(self.recipes)

    def take(self, index: Array) -> Columns:
        """Return the same columns for some of the rows."""
        return Columns(self.recipes, index if isinstance(self.index, slice) else self.index[index])


@dataclass(frozen=True, eq=False)
class Points:
    """Observations, as parallel arrays. ``points[index]`` gives any index of them.

    Attributes
    ----------
    columns
        The table's own columns and groupings, and the indices of the roles. What the design lacks is absent.

        - Codes: ``unit``, ``subject``, ``site``, ``period``, ``region`` and ``location``.
        - ``time``, shared by all units; ``study_time``, on which slopes act; ``aligned_time``, on which
          schedules agree; time ``since`` the unit's first visit; and ``grid``, snapped to whole steps.
        - The ``order`` of a visit within its unit, and the scheduled ``visit``.
    step
        The length of a grid step.
    scales
        Separations in ``time`` (within units), ``follow_up``, ``shared_time``, ``space`` and ``order``.
    labels
        The labels of those columns that are factors.
    unordered
        The factors whose labels say nothing of their order.
    origin
        The whole design that these points were taken from, and their places in it.
    """

    columns: Mapping[Index, Array]
    locations: Locations | None = None
    edges: Ints | None = None
    step: float = 1.0
    scales: Mapping[str, Scale] = field(default_factory=dict)
    labels: Mapping[Index, Sequence[str]] = field(default_factory=dict)
    unordered: Collection[Column] = ()
    origin: tuple[Points, Array] | None = None
    _known: dict[object, Any] = field(default_factory=dict, init=False)
    _learnt: dict[Call, Transform] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.columns["unit"])

    def __getitem__(self, index: Index) -> Array:
        if not isinstance(index, Derived):
            return self.columns[index]
        values = self._worked_out(index, index.compute)
        return values.codes if isinstance(values, Levels) else values

    @property
    def whole(self) -> Points:
        """The design that these points are part of."""
        return self.origin[0] if self.origin else self

    def _worked_out(self, key: object, compute: Callable[[Points], Values]) -> Values:
        """Return values that are computed once, on the whole design, since their levels and centres depend on it."""
        if key not in self._known:
            if self.origin is None:
                self._known[key] = compute(self)
            else:
                whole, rows = self.whole._worked_out(key, compute), self.origin[1]
                self._known[key] = replace(whole, codes=whole.codes[rows]) if isinstance(whole, Levels) else whole[rows]
        return self._known[key]  # type: ignore[no-any-return]

    def variable(self, expression: Expression) -> Values:
        """Return the values of a variable of a formula."""
        if isinstance(expression, Column):
            values = self.columns[expression]
            return Levels(values, self.labels[expression]) if expression in self.labels else values
        return self._worked_out(expression, lambda whole: whole._checked(expression))

    def _checked(self, expression: Expression) -> Values:
        values = as_variable(evaluate(expression, self.variable, self._learnt))
        if isinstance(values, Levels) and np.ndim(values.codes) == 1:
            return values
        if not isinstance(values, np.ndarray) or not values.ndim or len(values) != len(self):
            raise ModelError(f"{r_text(expression)} does not give a value for each row.")
        if not (finite := np.isfinite(values).reshape(len(values), -1).all(axis=1)).all():
            row = self.columns[INPUT_ROW][finite.argmin()]
            raise ModelError(
                f"{r_text(expression)} is not a finite number in row {row}. Change it, or leave that row out."
            )
        return values

    def variable_at(self, expression: Expression, settings: Mapping[Column, Values]) -> Values:
        """Return a variable at other values of its columns, with the levels and centres that it has in the design."""
        self.whole.variable(expression)
        return as_variable(evaluate(expression, settings.__getitem__, self.whole._learnt))

    def require_order(self, expression: Expression) -> None:
        """Refuse to count steps between labels that have no known order."""
        for column in columns_in(expression):
            if column in self.unordered:
                raise ModelError(f'The labels of "{column.name}" do not show their order. Use a column of numbers.')

    def labels_of(self, index: Index) -> Sequence[str]:
        """Return the labels of an index that is a factor."""
        if not isinstance(index, Derived):
            return self.labels[index]
        values = self.whole._worked_out(index, index.compute)
        assert isinstance(values, Levels)
        return values.labels

    def groups(self, by: Index | None) -> Ints:
        """Return the codes of a grouping, or one level for all where there is none."""
        return np.zeros(len(self), dtype=np.int32) if by is None else self[by]

    def scale(self, axis: str | Axis) -> Scale | None:
        """Return the separations along an axis, if the design has any."""
        if isinstance(axis, str):
            return self.scales.get(axis)
        known = self.whole._known
        if axis not in known:
            known[axis] = axis.measure(self.whole)
        return known[axis]  # type: ignore[no-any-return]

    def take(self, index: Array) -> Points:
        """Return some of the observations."""
        origin = (self.whole, self.origin[1][index] if self.origin else index)
        if isinstance(self.columns, Columns):
            return replace(self, columns=self.columns.take(index), origin=origin)
        return replace(self, columns={name: values[index] for name, values in self.columns.items()}, origin=origin)

    def pairs(self) -> Pairs:
        """Return all pairs, as one block."""
        return Pairs(self, np.arange(len(self))[None])

    @cached_property
    def areal(self) -> tuple[Ints, Floats]:
        """The areas present, and their scaled intrinsic CAR covariance.

        Each component sums to zero and has a geometric mean variance of one.
        An island is independent, with variance one.
        """
        assert self.edges is not None
        areas = np.unique(self.columns["site"])
        a, b = np.searchsorted(areas, self.edges[np.isin(self.edges, areas).all(axis=1)]).T
        laplacian = np.zeros((len(areas), len(areas)))
        laplacian[a, b] = laplacian[b, a] = -1
        np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
        covariance = np.eye(len(areas))
        part = components(len(areas), a, b)
        for label in np.flatnonzero(np.bincount(part, minlength=levels(part)) > 1):
            members = np.flatnonzero(part == label)
            block = np.ix_(members, members)
            # Adding and removing the constant direction gives the pseudo-inverse.
            inverse = np.linalg.inv(laplacian[block] + 1 / len(members)) - 1 / len(members)
            covariance[block] = inverse / np.exp(np.log(inverse.diagonal()).mean())
        return areas, covariance


class Pairs:
    """All pairs within each of a batch of equally long blocks; every array is blocks × n × n.

    Results are kept, because a scan asks for the same separations at many assumed values.
    """

    def __init__(self, points: Points, index: Ints) -> None:
        self.points = points
        self.index = index
        self.shape = (*index.shape, index.shape[-1])
        self._same: dict[Index, Array] = {}
        self._apart: dict[Index, Floats] = {}

    def sides(self, column: Index) -> tuple[Array, Array]:
        """Return a column for the first and the second of each pair."""
        values = self.points[column][self.index]
        return values[:, :, None], values[:, None, :]

    def same(self, column: Index) -> Array:
        """Mark the pairs that agree in a column."""
        if column not in self._same:
            self._same[column] = np.equal(*self.sides(column))
        return self._same[column]

    def apart(self, column: Index) -> Floats:
        """Return absolute differences in a column, or straight-line distances in several."""
        if column not in self._apart:
            steps = np.abs(np.subtract(*self.sides(column)), dtype=float)
            self._apart[column] = steps if steps.ndim == len(self.shape) else np.linalg.norm(steps, axis=-1)
        return self._apart[column]

    @cached_property
    def chord(self) -> Floats:
        """Straight-line distances, which keep smooth kernels valid on the globe."""
        assert self.points.locations is not None
        return np.minimum(self.points.locations.chord(*self.sides("location")), UNCONNECTED)

    @cached_property
    def distance(self) -> Floats:
        """Distances; great-circle on the globe."""
        assert self.points.locations is not None
        return self.points.locations.from_chord(self.chord)
