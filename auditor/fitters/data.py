"""The table that scripts read. It is the same for every package, and keeps the user's names, labels and units."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from auditor.analyzers.features import Measurements
from auditor.arrays import Array, Floats, same_groups, spread_out
from auditor.geometry import UNCONNECTED
from auditor.model.covariance import Model
from auditor.model.expressions import R_RESERVED, Call, Column, Constant, Expression, columns_in, r_text
from auditor.model.functions import Levels, as_levels
from auditor.model.indices import Categories, Coordinates, Covariates, Grouping, Index, Numbers, Position
from auditor.model.kernels.spatial import Areal
from auditor.model.kernels.variances import Slopes
from auditor.model.mean import Mean
from auditor.model.points import Points
from auditor.model.terms import Term
from auditor.recommender.default_mean import linear_time
from auditor.wording import spreadsheet_text

Kind = Literal["number", "factor", "identifier"]
TABLES = ("data", "edges", "distances")
# SAS allows no longer name.
_LONGEST_NAME = 32
_RESERVED = (*R_RESERVED.split(), "d", "pi", "input_row", "int", "intercept")
# Two indices that agree on this many records are taken to be one column.
_RECORDS_COMPARED = 20_000


@dataclass(frozen=True, eq=False)
class DataColumn:
    """One column of the table.

    Attributes
    ----------
    values
        Gives its numbers, or its codes into ``labels``. An identifier is written as its codes.
    public
        Whether code, which reports show, may name its labels.
    about
        What it is, where its name does not say.
    """

    name: str
    kind: Kind
    values: Callable[[], Array]
    labels: Sequence[str] = ()
    public: bool = False
    about: str | None = None

    @property
    def written(self) -> list[str]:
        """Its labels as the file holds them."""
        return [spreadsheet_text(label) for label in self.labels]

    @property
    def has_numeric_labels(self) -> bool:
        """Whether a reader will take its labels for numbers."""
        return all(re.fullmatch(r"-?\d+\.?\d*(e[-+]\d+)?", label) for label in self.labels)

    @property
    def sorted_levels(self) -> list[int]:
        """Its levels in the order in which SAS and pandas sort them."""
        keys = [float(label) for label in self.labels] if self.has_numeric_labels else self.written
        return sorted(range(len(keys)), key=keys.__getitem__)


class AnalysisTable:
    """The columns that some models need, each made when it is first asked for."""

    def __init__(self, measured: Measurements, points: Points, models: Sequence[Model]) -> None:
        self.design, self.roles, self.points, self.models = measured.design, measured.study.roles, points, models
        self.columns: dict[object, DataColumn] = {}
        self._some = points.take(spread_out(len(points), _RECORDS_COMPARED))
        self._names = set(map(_as_sas_sees, _RESERVED))
        response = self.design.stated.response
        self.outcome = self._claim(r_text(response) if response else self.roles.outcome or "y")
        terms = [term for model in models for term in model.covariance]
        # The user's own columns come first, so that they keep their names.
        for column in (*models[0].mean.columns, *(c for term in terms for c in _columns_of(term))):
            self.source(column)
        for term in terms:
            self._add_term(term)
        for variable in models[0].mean.variables:
            self.variable(variable)
        self.size = self._size()

    def _claim(self, wanted: str) -> str:
        """Return the nearest free name that R, Python and SAS all take as it stands."""
        plain = unicodedata.normalize("NFKD", wanted.replace("ß", "ss")).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9_.]+", "_", plain).strip("_.")
        stem = (stem if stem[:1].isalpha() else f"v_{stem}".rstrip("_"))[:_LONGEST_NAME]
        name, copy = stem, 1
        while _as_sas_sees(name) in self._names:
            copy += 1
            name = f"{stem[: _LONGEST_NAME - 4]}_{copy}"
        self._names.add(_as_sas_sees(name))
        return name

    def _add(self, key: object, wanted: str, kind: Kind, values: Callable[[], Array], **more: object) -> DataColumn:
        if key not in self.columns:
            name = self._claim(wanted)
            more.setdefault("about", None if name == wanted else f'the column "{wanted}"')
            self.columns[key] = DataColumn(name, kind, values, **more)  # type: ignore[arg-type]
        return self.columns[key]

    def _add_term(self, term: Term) -> None:
        if term.by is not None:
            self.group(term.by)
        if isinstance(term.scale, Slopes):
            for variable in self.slope_formula(term.scale).variables:
                self.variable(variable)
        for kernel in (term.scale, *term.kernels):
            for index in kernel.reads if not isinstance(kernel, Slopes) else ():
                if kernel.by_level or index == "region":
                    self.factor(index)
                elif isinstance(kernel, Areal):
                    self.area()
                else:
                    self.axes(self.along(index, term))

    def source(self, column: Column) -> DataColumn:
        """Return one of the user's columns, or our reading of the time."""
        if column in self.columns:
            return self.columns[column]
        values, labels = (lambda: self.points[column]), self.points.labels.get(column)
        clock, name = self.design.clock, column.name
        if clock and name == clock.name and (column.reading or clock.on_calendar):
            unit = clock.unit.replace("time units", "time")
            if column.reading == "visit":
                about = f'the planned time of "{name}", in {clock.unit}'
                return self._add(column, f"{name}_visit", "factor", values, labels=labels, public=True, about=about)
            aligned = " on the study's own clock" if column.reading else " from the earliest"
            about = f'"{name}" in {clock.unit}{aligned if clock.on_calendar else ""}'
            return self._add(column, f"{name}_{unit}", "number", values, about=about)
        if labels is None:
            return self._add(column, name, "number", values)
        if name == self.roles.subject or (name == self.roles.site and self.design.personal_sites):
            return self._add(column, name, "identifier", values, labels=[str(i) for i in range(len(labels))])
        return self._add(column, name, "factor", values, labels=labels, public=name in self._public_columns())

    def _public_columns(self) -> set[str | None]:
        contrasts = self.design.stated.contrasts
        named = {one.column for contrast in contrasts for one in contrast.compared}
        named |= {name for contrast in contrasts for name, _ in contrast.at}
        indexing = {column.name for model in self.models for term in model.covariance for column in _columns_of(term)}
        return {*self.roles.treatment, self.roles.time, *named, *indexing}

    def group_name(self, index: Index) -> str:
        """Return the user's name for a grouping."""
        design = self.design
        if isinstance(index, Grouping):
            return index.name
        factor = {"unit": design.unit, "subject": design.subject, "site": design.site}.get(str(index))
        if index == "period" and design.clock:
            return design.clock.name
        return factor.name or "series" if factor else str(index)

    def group(self, index: Index) -> DataColumn:
        """Return the column of a grouping. Its identifiers are unique even where their labels restart."""
        name = self.group_name(index)
        own = self.columns.get(Column(name))
        if own and own.kind != "number" and same_groups(self._some[index], self._some[Column(name)]):
            return own
        wanted = f"{name}_id" if own else name.replace(":", "_")
        about = {"about": f'the levels of "{name}"'} if wanted != name else {}
        return self._add(("group", name), wanted, "identifier", lambda: self.points[index], **about)

    def area(self) -> DataColumn:
        """Return the sites under the numbers that the table of edges uses."""
        own = self.group("site")
        if own.kind == "identifier" and not own.labels:
            return own
        return self._add(
            "area", "area", "identifier", lambda: self.points["site"], about="the site's number in the edges"
        )

    def factor(self, index: Index) -> DataColumn:
        """Return the column of an index that is read as levels, which code may name in their order."""
        if isinstance(index, Categories):
            if isinstance(index.expression, Column) and index.expression in self.points.labels:
                return self.source(index.expression)
            return self._derived_factor(index.expression)
        if index == "visit":
            return self._visit()
        labels = self.points.labels_of(index) if index != "order" else [str(i + 1) for i in range(self._most_visits())]
        name = self.roles.region or "region" if index == "region" else "position"
        about = "the region's number" if index == "region" else "the place of a row or a visit in its group's order"
        return self._add(index, name, "factor", lambda: self.points[index], labels=labels, public=True, about=about)

    def _most_visits(self) -> int:
        return int(self.points["order"].max()) + 1

    def _visit(self) -> DataColumn:
        assert self.design.clock is not None
        name, labels = self.design.clock.name, self.points.labels["visit"]
        for column in (Column(name), Column(name, "visit")):
            own = self.points.labels.get(column, ())
            if len(own) == len(labels) and np.array_equal(self._some[column], self._some["visit"]):
                return self.source(column)
        about = f'the planned time of "{name}", with those that nobody attends'
        return self._add(
            "visit", f"{name}_planned", "factor", lambda: self.points["visit"], labels=labels, public=True, about=about
        )

    def _derived_factor(self, expression: Expression) -> DataColumn:
        match expression:
            case Call("factor" | "as.factor" | "ordered" | "as.ordered" | "as.character", (inner,)):
                if isinstance(inner, Column) and inner in self.points.labels:
                    return self.source(inner)
                expression = inner
        levels, text = as_levels(self.points.variable(expression)), r_text(expression)
        public = all(column.name in self._public_columns() for column in columns_in(expression))
        wanted, about = f"{text}_level", f"{text} as a factor"
        return self._add(
            ("factor", expression),
            wanted,
            "factor",
            lambda: levels.codes,
            labels=levels.labels,
            public=public,
            about=about,
        )

    def variable(self, expression: Expression) -> list[DataColumn]:
        """Return the columns that hold a variable of a formula, for packages that cannot work it out themselves."""
        if isinstance(expression, Column):
            return [self.source(expression)]
        first, text = self.points.take(np.arange(1)).variable(expression), r_text(expression)
        if isinstance(first, Levels):
            return [self._derived_factor(expression)]

        def part(j: int) -> DataColumn:
            def values() -> Array:
                return np.reshape(self.points.variable(expression), (len(self.points), -1))[:, j]  # type: ignore[arg-type]

            wanted, about = (text, text) if first.size == 1 else (f"{text}{j + 1}", f"column {j + 1} of {text}")
            return self._add((expression, j), wanted, "number", values, about=about)

        return [part(j) for j in range(first.size)]

    def time_variable(self) -> Column:
        """Return the time as a number: the user's own column wherever that is the same."""
        assert self.design.clock is not None
        return linear_time(self.design.clock.name, self._some)

    def slope_formula(self, kernel: Slopes) -> Mean:
        """Return what some random slopes are on."""
        if isinstance(kernel.on, Covariates):
            return kernel.on.formula
        time: Expression = self.time_variable()
        if origin := float(self._some[self.time_variable()][0] - self._some["study_time"][0]):
            time = Call("I", (Call("-" if origin > 0 else "+", (time, Constant(float(f"{abs(origin):.12g}")))),))
        return Mean(((time,),), kernel.intercept)

    def along(self, index: Index, term: Term) -> Index:
        """Return the index on which scripts run a process. Within units, they count time from the first visit."""
        return "since" if index == "time" and term.by == "unit" else index

    def axes(self, index: Index) -> list[DataColumn]:
        """Return the numbers of an index: one column, or for a place, one for each coordinate."""
        if isinstance(index, Coordinates):
            return [column for axis in index.axes for column in self.axes(axis)]
        if index == "location":
            return self._coordinates()

        def values() -> Array:
            return self.points[index]

        if isinstance(index, Numbers):
            if not isinstance(self._some.variable(index.expression), Levels):
                return self.variable(index.expression)
            text = r_text(index.expression)
            return [
                self._add(
                    index, f"{columns_in(index.expression)[0].name}_step", "number", values, about=f"the rank of {text}"
                )
            ]
        if isinstance(index, Position) or index == "order":
            return [
                self._add(("number", index), "order", "number", values, about="the order within each group, from zero")
            ]
        assert self.design.clock is not None
        name, unit, own = self.design.clock.name, self.design.clock.unit, Column(self.design.clock.name)
        if own not in self.points.labels and np.allclose(self._some[own], self._some[index], rtol=1e-12, atol=0):
            return [self.source(own)]
        suffix, about = {
            "since": ("elapsed", f"{unit} since the first visit"),
            "grid": ("grid", f"{unit} on the grid of steps"),
            "time": ("time", f'"{name}" in {unit}'),
        }[str(index)]
        return [self._add(index, f"{name}_{suffix}", "number", values, about=about)]

    def _coordinates(self) -> list[DataColumn]:
        """Return the sites' coordinates: three, through the globe, for longitude and latitude. Distances have none."""
        places, roles = self.points.locations, self.roles
        assert places is not None
        if places.matrix is not None:
            self.group("location")
            return []
        if places.geographic:
            names: dict[str, str | None] = dict.fromkeys(
                ("chord_x", "chord_y", "chord_z"), "an axis through the globe, in km"
            )
        else:
            names = {name: None for name in (roles.x, roles.y) if name}

        def axis(j: int, name: str, about: str | None) -> DataColumn:
            more = {"about": about} if about else {}
            return self._add(("axis", j), name, "number", lambda: places.cartesian[self.points["location"], j], **more)

        return [axis(j, name, about) for j, (name, about) in enumerate(names.items())]

    def _size(self) -> DataColumn | None:
        size = self.design.size
        if size is None:
            return None
        return self.columns.get(Column(size.name)) or self._add("size", size.name, "number", lambda: size.values)

    def frames(self, outcome: Floats) -> dict[str, pd.DataFrame]:
        """Return ``data`` and, where needed, ``edges`` and ``distances``.

        Rows are sorted by unit and time, and ``input_row`` leads back to the user's table.
        """
        design, places = self.design, self.points.locations
        table = {"input_row": design.row, self.outcome: outcome}
        for column in self.columns.values():
            table[column.name] = (
                np.array(column.written)[column.values()] if column.kind == "factor" else column.values()
            )
        order = np.lexsort((self.points.columns.get("time", design.row), design.unit.codes))
        frames = {"data": pd.DataFrame(table).iloc[order]}
        if design.edges is not None and any(model.covariance.has(Areal) for model in self.models):
            frames["edges"] = pd.DataFrame(design.edges, columns=["a", "b"])
        if ("group", "location") in self.columns and places and places.matrix is not None:
            frames["distances"] = pd.DataFrame(np.minimum(places.matrix, UNCONNECTED)).add_prefix("location")
        return frames

    def named_in(self, code: Iterable[str]) -> list[DataColumn]:
        """Return the columns that some lines of code use."""
        words = set(re.findall(r"[A-Za-z][\w.]*", "\n".join(code)))
        return [column for column in self.columns.values() if {column.name, column.name.replace(".", "_")} & words]


def _as_sas_sees(name: str) -> str:
    return name.lower().replace(".", "_")


def _columns_of(term: Term) -> list[Column]:
    return [index for index in term.reads if isinstance(index, Column) and index.name]
