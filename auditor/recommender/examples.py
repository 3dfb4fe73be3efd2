"""Example matrices, built on a few of the design's own times and locations."""

import math
import string
from dataclasses import dataclass, replace

import numpy as np

from auditor.analyzers.features import Survey
from auditor.arrays import Floats, Ints, representatives, starts
from auditor.covariance.matrices import Checks, Transition, check_matrix, transitions
from auditor.covariance.model import Model, Term
from auditor.covariance.points import Pairs, Points
from auditor.estimability.families import DEFAULT_PREVALENCE, response_correlation
from auditor.estimability.subsets import outward_rank
from auditor.geometry import Locations
from auditor.recommender.explain import axis_units, value_words
from auditor.wording import number, rounded

EXAMPLE_ROWS = 6
_AREAS_INVERTED = 800

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Example:
    """An illustrative latent covariance ``matrix``; nothing in it is estimated.

    Attributes
    ----------
    main
        Whether it is a correlated term of the declared or the starting model.
    separations
        The lags or distances between the rows, in ``separation_unit``.
    total
        The same rows with the residual added.
    by_order
        What AR(1) by visit order would give, where that differs.
    response
        The correlations of binary responses that ``matrix`` implies.
    step_correlation
        The AR(1) coefficient that an OU process has over one typical ``step``.
    """

    structure: str
    column: str | None
    main: bool
    title: str
    formula: str
    values: str
    rows_are: str
    labels: tuple[str, ...]
    matrix: Matrix
    checks: Checks
    separations: Matrix | None = None
    separation_unit: str | None = None
    total: Matrix | None = None
    by_order: Matrix | None = None
    response: Matrix | None = None
    transitions: tuple[Transition, ...] = ()
    step: float | None = None
    step_correlation: float | None = None


@dataclass(frozen=True, eq=False)
class _Rows:
    pairs: Pairs
    labels: list[str]
    are: str


def _plain(matrix: Floats) -> Matrix:
    return tuple(tuple(rounded(value, 6) + 0.0 for value in row) for row in matrix.tolist())


class Illustrator:
    """Chooses rows of one design, and shows terms on them."""

    def __init__(self, survey: Survey, points: Points) -> None:
        self.survey, self.points, self.design = survey, points, survey.design
        self.private = self.design.personal_sites and not survey.study.identify
        self._unit_rows: _Rows | None = None

    def example(self, term: Term, residual: Term | None, *, main: bool) -> Example:
        """Show a term at its declared values, or at round ones: variance 1, halving over a typical separation."""
        filled = Model((term,)).assume(self.points).terms[0]
        term = replace(
            filled,
            values={k: v if k in term.values or "rho" in term.values else rounded(v) for k, v in filled.values.items()},
        )
        rows = self._rows(term)
        pairs, units = rows.pairs, axis_units(self.survey)
        k = term.evaluate(pairs)[0][0]
        axes = list(term.structure.decays.values())
        separation = None
        if axes == ["space"]:
            separation = pairs.distance[0]
        elif len(axes) == 1:
            separation = pairs.apart("grid" if term.name == "ar1" else axes[0])[0]
        example = Example(
            structure=term.name,
            column=term.column,
            main=main,
            title=term.title,
            formula=term.formula,
            values=value_words(term, units),
            rows_are=rows.are,
            labels=tuple(rows.labels),
            matrix=_plain(k),
            checks=check_matrix(k, separation),
            separations=None if separation is None else _plain(separation),
            separation_unit=None if separation is None else units[axes[0]],
        )
        total = k
        if main and residual and not term.structure.complete and term.name != "residual":
            noise = residual.values.get("variance", 0.25)
            total = k + noise * np.eye(len(k))
            example = replace(
                example, total=_plain(total), values=f"{example.values}; residual variance {number(noise)}"
            )
        if main and self.survey.study.family == "binary":
            prevalence = self.survey.study.prevalence or DEFAULT_PREVALENCE
            example = replace(example, response=_plain(response_correlation(total, prevalence)))
        return self._serial(example, term, pairs) if term.name in ("ou", "ar1") else example

    def _serial(self, example: Example, term: Term, pairs: Pairs) -> Example:
        variance, decay = term.values["variance"], term.values["decay"]
        scale = self.points.scales.get("time")
        step = self.points.step if term.name == "ar1" or not scale else scale.typical
        steps = transitions(pairs.sides("grid" if term.name == "ar1" else "time")[0], variance=variance, decay=decay)
        by_order = None
        if len({rounded(s.gap, 3) for s in steps}) > 1:
            by_order = _plain(Term("ar1_visit", {"variance": variance, "decay": decay * step}).evaluate(pairs)[0][0])
        steps = tuple({rounded(s.gap, 6): s for s in steps}.values())
        return replace(
            example, transitions=steps, by_order=by_order, step=step, step_correlation=math.exp(-decay * step)
        )

    def _rows(self, term: Term) -> _Rows:
        uses = term.structure.uses
        if term.name == "areal":
            return self._areas()
        if "location" in uses:
            return self._places(with_time="time" in uses)
        if term.name == "residual":
            index = np.arange(min(len(self.points), 4))
            return _Rows(self.points.take(index).pairs(), [str(i + 1) for i in index], "Any rows")
        if uses:
            self._unit_rows = self._unit_rows or self._visits()
            return self._unit_rows
        return self._levels(term)

    def _levels(self, term: Term) -> _Rows:
        codes = self.points.columns[term.within[0]]
        largest = np.argsort(-np.bincount(codes), kind="stable")[:2]
        members = [np.flatnonzero(codes == level)[:2] for level in largest]
        labels = [f"{letter}{i + 1}" for letter, own in zip("AB", members, strict=False) for i in range(len(own))]
        are = f"Rows of two {term.structure.indexed_by}s, A and B"
        return _Rows(self.points.take(np.concatenate(members)).pairs(), labels, are)

    def _visits(self) -> _Rows:
        """Take the first visits of the first unit that has enough, with one tied row if it has any."""
        visits = self.survey.visits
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
        return _Rows(points.pairs(), [number(t, 4) for t in points.columns["since"]], are)

    def _places(self, *, with_time: bool) -> _Rows:
        places, space = self.points.locations, self.survey.features.space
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
        columns: dict[str, Floats | Ints] = {"location": chosen}
        if with_time:
            scale = self.points.scales.get("shared_time")
            times = np.array([0, scale.typical if scale else 1.0])
            columns = {"location": np.tile(chosen, 2), "time": np.repeat(times, len(chosen))}
            labels = [f"{label}, {number(t)}" for t in times for label in labels]
            apart = " and ".join(number(d) for d in places.distance(chosen[:1], chosen[1:]))
            are = f"Three places, {apart} {space.unit} from the first, at two times ({axis_units(self.survey)['time']})"
        return _Rows(Points({"unit": np.arange(len(labels)), **columns}, places).pairs(), labels, are)

    def _areas(self) -> _Rows:
        site, edges = self.design.site, self.design.edges
        assert site is not None and edges is not None
        outward = np.argsort(outward_rank(edges, site.size), kind="stable")[:_AREAS_INVERTED]
        points = self.points.take(representatives(site.codes)[outward])
        index = np.unique(np.geomspace(1, max(len(outward) // 2, min(len(outward), 5)), 5).astype(int) - 1)
        labels = string.ascii_uppercase[: len(index)] if self.private else site.labels[outward[index]]
        return _Rows(
            Pairs(points, index[None]), list(labels), "The area with most neighbours, and others ever more borders away"
        )
