"""Distances between locations: on a plane, on the globe, or from a given matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.spatial import KDTree

from auditor.arrays import Floats, Ints

EARTH_RADIUS_KM = 6371.0088
# What arithmetic uses for an infinite distance: every kernel is zero there, without multiplying zero by infinity.
UNCONNECTED = 1e100


@dataclass(frozen=True, eq=False)
class Locations:
    """Distinct locations and the way that distance between them is measured.

    Attributes
    ----------
    points
        One row each: x and y, or longitude and latitude in degrees. Beside a
        ``matrix`` they only approximate it, and serve for maps.
    geographic
        Whether distances are great-circle kilometres.
    matrix
        Given distances, which take the place of computed ones. They are infinite between separate networks.
    """

    points: Floats
    geographic: bool = False
    matrix: Floats | None = None

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def cartesian(self) -> Floats:
        """Coordinates in which straight lines order pairs as distance does."""
        if not self.geographic:
            return self.points
        lon, lat = np.radians(self.points).T
        unit = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        return np.asarray(EARTH_RADIUS_KM * unit)

    @cached_property
    def flat(self) -> Floats:
        """East and north of the centre: an azimuthal equidistant map for longitude and latitude."""
        centre = self.cartesian.mean(axis=0)
        if not self.geographic:
            return np.asarray(self.points - centre)
        lon, lat = np.arctan2(centre[1], centre[0]), np.arctan2(centre[2], np.hypot(*centre[:2]))
        east = self.cartesian @ [-np.sin(lon), np.cos(lon), 0]
        north = self.cartesian @ [-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]
        up = self.cartesian @ [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        across = np.maximum(np.hypot(east, north), 1e-12)
        stretch = EARTH_RADIUS_KM * np.arctan2(across, up) / across
        return np.column_stack([east * stretch, north * stretch])

    def from_chord(self, chord: Floats) -> Floats:
        """Turn straight-line lengths between ``cartesian`` points into distances."""
        if not self.geographic:
            return chord
        return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS_KM), 1)))

    def chord(self, a: Ints, b: Ints) -> Floats:
        """Return straight-line lengths between locations, broadcasting their indices."""
        if self.matrix is not None:
            return self.matrix[a, b]
        return np.asarray(np.sqrt(sum((axis[a] - axis[b]) ** 2 for axis in self.cartesian.T)))

    def distance(self, a: Ints, b: Ints) -> Floats:
        """Return distances between locations, broadcasting their indices.

        Examples
        --------
        >>> equator = Locations(np.array([[179.5, 0], [-179.5, 0]]), geographic=True)
        >>> equator.distance(np.array([0]), np.array([1])).round(1).tolist()
        [111.2]
        """
        return self.from_chord(self.chord(a, b))

    def nearest(self, of: Ints, among: Ints, *, rank: int = 1) -> Floats:
        """Return the distance from each of some locations to its ``rank``-th nearest among others."""
        if self.matrix is not None:
            ranked: Floats = np.sort(self.matrix[np.ix_(of, among)], axis=1)
            return ranked[:, rank - 1]
        tree = KDTree(self.cartesian[among], balanced_tree=False)
        return self.from_chord(tree.query(self.cartesian[of], k=[rank], workers=-1)[0][:, 0])

    @cached_property
    def nearest_neighbour(self) -> Floats:
        """The distance from each location to the closest other one."""
        everyone = np.arange(len(self))
        return self.nearest(everyone, everyone, rank=2)
