"""What a covariance term can see: the indices of observations, and relations between pairs of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from auditor.arrays import Array, Floats, Ints, components, levels
from auditor.geometry import UNCONNECTED, Locations

# Each visit can bring a variance and a correlation, and each of those a matrix as large as the design's blocks.
MOST_SCHEDULED_VISITS = 200


@dataclass(frozen=True)
class Scale:
    """The separations that a design has along one axis."""

    short: float
    typical: float
    long: float


class Columns(Mapping[str, Array]):
    """Columns that are computed when first read, and only for the rows that were taken.

    Each recipe maps an index of the design's records to their values.
    """

    def __init__(
        self, recipes: Mapping[str, Callable[[Array | slice], Array]], index: Array | slice = slice(None)
    ) -> None:
        self.recipes, self.index, self._known = recipes, index, dict[str, Array]()

    def __getitem__(self, name: str) -> Array:
        if name not in self._known:
            self._known[name] = self.recipes[name](self.index)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self.recipes

    def __iter__(self) -> Iterator[str]:
        return iter(self.recipes)

    def __len__(self) -> int:
        return len(self.recipes)

    def take(self, index: Array) -> "Columns":
        """Return the same columns for some of the rows."""
        return Columns(self.recipes, index if isinstance(self.index, slice) else self.index[index])


@dataclass(frozen=True, eq=False)
class Points:
    """Observations, as parallel arrays.

    Attributes
    ----------
    columns
        Codes of ``unit``, ``subject``, ``site``, ``period``, ``region``, ``location`` and
        ``group:NAME``; ``time``, shared by all units; ``study_time``, on which slopes act;
        ``aligned_time``, on which their schedules agree;
        time ``since`` the unit's first visit; ``grid``, the same snapped to whole steps;
        the ``order`` of a visit within its unit; and the scheduled ``visit``. What the design
        lacks is absent.
    step
        The length of a grid step.
    scales
        Separations in ``time`` (within units), ``follow_up``, ``shared_time``, ``space`` and ``order``.
    """

    columns: Mapping[str, Array]
    locations: Locations | None = None
    edges: Ints | None = None
    step: float = 1.0
    visits: int = 0
    regions: int = 0
    scales: Mapping[str, Scale] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns["unit"])

    def take(self, index: Array) -> "Points":
        """Return some of the observations."""
        if isinstance(self.columns, Columns):
            return replace(self, columns=self.columns.take(index))
        return replace(self, columns={name: values[index] for name, values in self.columns.items()})

    def pairs(self) -> "Pairs":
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
        self._same: dict[str, Array] = {}
        self._apart: dict[str, Floats] = {}

    def sides(self, column: str) -> tuple[Array, Array]:
        """Return a column for the first and the second of each pair."""
        values = self.points.columns[column][self.index]
        return values[:, :, None], values[:, None, :]

    def same(self, column: str) -> Array:
        """Mark the pairs that agree in a column."""
        if column not in self._same:
            self._same[column] = np.equal(*self.sides(column))
        return self._same[column]

    def apart(self, column: str) -> Floats:
        """Return absolute differences in a column."""
        if column not in self._apart:
            self._apart[column] = np.abs(np.subtract(*self.sides(column)), dtype=float)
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
