"""Choose the few rows of a design on which a term is shown."""

import string
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.arrays import Array, combine, representatives, starts
from auditor.estimability.subsets import outward_rank
from auditor.geometry import Locations
from auditor.model.indices import Index
from auditor.model.kernels.base import Kernel
from auditor.model.kernels.spatial import Areal
from auditor.model.points import Pairs, Points
from auditor.model.terms import Term
from auditor.recommender.explain import unit_along
from auditor.recommender.groupings import columns_of
from auditor.wording import listed, number, quoted, rounded, time_value

EXAMPLE_ROWS = 6
_AREAS_INVERTED = 800


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows as pairs, with a label for each, and what they ``are`` in words."""

    pairs: Pairs
    labels: list[str]
    are: str


class RowChooser:
    """Chooses rows without showing anything that could identify a subject."""

    def __init__(self, measured: Measurements, points: Points) -> None:
        self.measured, self.points, self.design = measured, points, measured.design
        self.private = self.design.personal_sites and not measured.study.report.identify

    def for_term(self, term: Term) -> Rows:
        """Return rows that show what a term does."""
        indices = set(term.indices)
        if term.kernel(Areal) and len(indices) == 1:
            return self._areas()
        if "location" in indices and indices <= {"location", "time"}:
            return self._places(with_time="time" in indices)
        if term.is_intercept:
            return self._levels(term)
        if not indices:
            index = np.arange(min(len(self.points), 4))
            return Rows(self.points.take(index).pairs(), [str(i + 1) for i in index], "Any rows")
        return self._visits if term.on_roles else self._on_columns(term)

    def _on_columns(self, term: Term) -> Rows:
        """Take rows of the largest group, with the first few values of each index."""
        group = self.points.groups(term.by)
        own = self.points.take(np.flatnonzero(group == np.bincount(group).argmax()))
        kernels = list({kernel.index: kernel for kernel in (*term.kernels, term.scale) if kernel.reads}.values())
        ranks = [combine(*own[kernel.index].reshape(len(own), -1).T) for kernel in kernels]
        distinct = representatives(combine(*ranks))
        # A corner of the grid shows every index changing.
        corner = np.argsort(np.max([rank[distinct] for rank in ranks], axis=0), kind="stable")[:EXAMPLE_ROWS]
        rows = own.take(distinct[np.sort(corner)])
        labels = [", ".join(parts) for parts in zip(*(self._values(kernel, rows) for kernel in kernels), strict=True)]
        columns = dict.fromkeys(name for kernel in kernels for name in columns_of(self.measured, kernel.index))
        are = f"Rows of one {quoted(term.column)}" if term.column else "Rows"
        if columns:
            are += f", by {listed(map(quoted, columns))}"
        return Rows(rows.pairs(), labels, are)

    def _values(self, kernel: Kernel, rows: Points) -> list[str]:
        """Label rows by their levels, by their distance from the first, or by a slope's one covariate."""
        values, roles = rows[kernel.index].reshape(len(rows), -1), self.measured.study.roles
        names = set(columns_of(self.measured, kernel.index))
        identifying = {roles.subject, roles.x, roles.y, roles.lon, roles.lat, roles.site if self.private else None}
        dated = bool(self.design.clock and self.design.clock.on_calendar and self.design.clock.name in names)
        if values.shape[1] > 1 or names & identifying or (dated and kernel.by_level):
            return [string.ascii_uppercase[code] for code in combine(*values.T)]
        if kernel.by_level and kernel.index != "order":
            return [rows.labels_of(kernel.index)[code] for code in values[:, 0]]
        if kernel.decays or dated:
            return [f"+{number(value, 4)}" for value in values[:, 0] - values.min()]
        return [time_value(value) for value in values[:, 0]]

    def _levels(self, term: Term) -> Rows:
        codes = self.points.groups(term.by)
        largest = np.argsort(-np.bincount(codes), kind="stable")[:2]
        members = [np.flatnonzero(codes == level)[:2] for level in largest]
        labels = [f"{letter}{i + 1}" for letter, own in zip("AB", members, strict=False) for i in range(len(own))]
        units = f"levels of {quoted(term.column)}" if term.column else f"{term.about.indexed_by}s"
        are = f"Rows of two {units}, A and B"
        return Rows(self.points.take(np.concatenate(members)).pairs(), labels, are)

    @cached_property
    def _visits(self) -> Rows:
        """Take the first visits of the first unit that has enough, with one tied row if it has any."""
        visits = self.measured.visits
        assert visits is not None
        own = np.flatnonzero(self.design.unit.codes == np.minimum(visits.per_unit, EXAMPLE_ROWS).argmax())
        own = own[np.argsort(visits.clock.codes[own], kind="stable")]
        first = np.flatnonzero(starts(visits.clock.codes[own]))
        index, rows = own[first[:EXAMPLE_ROWS]], np.add.reduceat(self.design.count[own], first)[:EXAMPLE_ROWS]
        if (rows > 1).any():
            tied = int((rows > 1).argmax())
            index = np.insert(index, tied, index[tied])
        points = self.points.take(index)
        are = f"Visits of one {self.design.unit_noun}, in {visits.clock.unit} from its first"
        return Rows(points.pairs(), [number(t, 4) for t in points.columns["since"]], are)

    def _places(self, *, with_time: bool) -> Rows:
        places, space = self.points.locations, self.measured.features.space
        assert places is not None and space is not None
        wanted = 3 if with_time else EXAMPLE_ROWS - 1
        if self.private and space.distances and space.nearest_neighbour:
            along = np.geomspace(space.nearest_neighbour.median, space.distances.median, wanted - 1)
            line = np.unique([0, *(rounded(d, 1) for d in along)])
            places, chosen = Locations(np.column_stack([line, 0 * line])), np.arange(len(line))
            are = "Places at representative distances along a line"
        else:
            off_centre = np.linalg.norm(places.flat - np.median(places.flat, axis=0), axis=1)
            if places.matrix is not None:
                # Only the largest network is shown.
                joined = np.isfinite(places.matrix).sum(axis=1)
                off_centre[joined < joined.max()] = np.inf
            away = places.distance(np.array([off_centre.argmin()]), np.arange(len(places)))
            near = np.argsort(away, kind="stable")[: np.isfinite(away).sum()]
            reach = min(max(len(near) // 3, wanted), len(near))
            ranks = np.maximum(np.geomspace(1, reach, wanted).astype(int) - 1, np.arange(wanted))
            chosen, are = (near[ranks[ranks < len(near)]], "A central location and others ever farther from it")
        labels = list(string.ascii_uppercase[: len(chosen)])
        columns: dict[Index, Array] = {"location": chosen}
        if with_time:
            scale = self.points.scales.get("shared_time")
            times = np.array([0, scale.typical if scale else 1.0])
            columns = {"location": np.tile(chosen, 2), "time": np.repeat(times, len(chosen))}
            labels = [f"{label}, {number(t)}" for t in times for label in labels]
            apart = " and ".join(number(d) for d in places.distance(chosen[:1], chosen[1:]))
            are = (
                f"Three places, {apart} {space.unit} from the first, at two times ({unit_along(self.measured, 'time')})"
            )
        return Rows(Points(columns | {"unit": np.arange(len(labels))}, places).pairs(), labels, are)

    def _areas(self) -> Rows:
        site, edges = self.design.site, self.design.edges
        assert site is not None and edges is not None
        outward = np.argsort(outward_rank(edges, site.size), kind="stable")[:_AREAS_INVERTED]
        points = self.points.take(representatives(site.codes)[outward])
        index = np.unique(np.geomspace(1, max(len(outward) // 2, min(len(outward), 5)), 5).astype(int) - 1)
        labels = string.ascii_uppercase[: len(index)] if self.private else site.labels[outward[index]]
        return Rows(
            Pairs(points, index[None]), list(labels), "The area with most neighbours, and others ever more borders away"
        )
