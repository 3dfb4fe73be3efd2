"""What every fitter needs to know about a design, under the column names of the analysis table.

Scripts use only these names. A user's own names and labels appear in comments and data, never in code.
"""

import keyword
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from auditor.analyzers.features import Survey
from auditor.arrays import Array, combine, determines, levels, spread_out
from auditor.covariance.model import Model, Term
from auditor.covariance.points import Points
from auditor.design import Covariate, Factor
from auditor.wording import rounded

EXPONENTIAL = ("ou", "ar1", "ar1_visit")
BY_VISIT = ("unstructured", "toeplitz", "compound_symmetry")
INTERCEPTS = ("subject", "site", "group", "period")
# The column along which each process runs.
AXIS = {
    "ou": "elapsed",
    "ar1": "grid",
    "ar1_visit": "visit_order",
    "random_walk": "elapsed",
    "regional_time": "elapsed",
}

# Distinct values are counted only against limits far below this many rows.
_COUNTED_ROWS = 50_000
_OURS = (
    "input_row y size unit subject site period region location east north up time study_time elapsed grid "
    "visit_order visit "
    "t s lag pos whole row obs basis d w f x1 x2 x3 function repeat next true false null inf nan na intercept "
    "int residual"
)


class Inexpressible(Exception):
    """A package cannot express a model; the message completes "it ..."."""


@dataclass(frozen=True, eq=False)
class Job:
    """One design, as its scripts see it."""

    survey: Survey
    points: Points

    @property
    def family(self) -> str:
        """The outcome's family."""
        return self.survey.study.family

    @cached_property
    def effects(self) -> dict[str, Factor | Covariate]:
        """The treatment and the other fixed effects, under names that are safe in R, Python and SAS."""
        design, named = self.survey.design, dict[str, Factor | Covariate]()
        for column in {c.name: c for c in filter(None, (design.treatment, *design.fixed))}.values():
            if isinstance(column, Factor) and column.size < 2:
                continue
            name = re.sub(r"[^A-Za-z0-9]+", "_", column.name).strip("_")[:26]
            if (
                not name[:1].isalpha()
                or keyword.iskeyword(name)
                or name.lower() in _OURS.split()
                or re.match(r"(?i)group\d|na_", name)
            ):
                name = f"v_{name}"
            clash = name.lower() in map(str.lower, named)
            named[f"{name}_{len(named)}" if clash else name] = column
        return named

    @property
    def factors(self) -> list[str]:
        """The fixed effects that are factors."""
        return [name for name, column in self.effects.items() if isinstance(column, Factor)]

    def column(self, index: str) -> str:
        """Return the analysis table's name for an index of `Points`."""
        design = self.survey.design
        if index == "unit" and (design.subject or design.site):
            return design.unit_index
        if index.startswith("group:"):
            return f"group{[group.name for group in design.groups].index(index.removeprefix('group:')) + 1}"
        return {"since": "elapsed", "order": "visit_order"}.get(index, index)

    def level(self, term: Term) -> str:
        """Return the column within whose levels a term acts."""
        return self.column(term.within[0])

    def codes(self, term: Term) -> Array:
        """Return that column's codes."""
        return self.points.columns[term.within[0]]

    def scale(self, axis: str) -> float:
        """Return a round, typical separation, by which scripts divide so that decays start near one."""
        scale = self.points.scales.get(axis) or self.points.scales.get("shared_time" if axis == "time" else "")
        return rounded(scale.typical, 1) if scale and axis != "order" else 1.0

    @property
    def coordinates(self) -> list[str]:
        """The coordinate columns: three, through the globe, for longitude and latitude."""
        assert self.points.locations is not None
        if self.points.locations.matrix is not None:
            raise Inexpressible("cannot take a matrix of distances")
        return ["east", "north", "up"][: self.points.locations.cartesian.shape[1]]

    def distinct(self, *indices: str) -> int:
        """Return the number of distinct combinations of some indices."""
        if set(indices) in ({"unit", "time"}, {"unit", "order"}) and self.survey.visits:
            return len(self.survey.visits)
        if indices == ("location",) and self.points.locations:
            return len(self.points.locations)
        some = self.points.take(spread_out(len(self.points), _COUNTED_ROWS))
        return levels(combine(*(some.columns[index] for index in indices)))

    def tied(self, term: Term) -> bool:
        """Say whether two rows share every index of a process or field."""
        if term.name == "spatial":
            return self.distinct("location") < self.survey.design.rows
        return self.distinct("unit", "time") < self.survey.design.rows

    @cached_property
    def trend(self) -> bool:
        """Whether scripts add time to the mean: it varies, and is not declared as a fixed effect already."""
        return (self.survey.features.counts.times or 0) > 1 and self.survey.study.time not in self.survey.study.fixed

    def mean_terms(self, model: Model) -> list[str]:
        """Return the fixed effects: time (by visit where the covariance is), crossed with a between-unit treatment."""
        design, names = self.survey.design, list(self.effects)
        if not self.trend:
            return names
        timing = self.survey.features.time
        # Where units enter at different ages, the same visit is not the same time.
        by_visit = any("visit" in term.reads for term in model) and not (timing and timing.covers)
        time = "visit" if by_visit else "t"
        time = "period" if design.treatment_follows_time else time
        treated = bool(names) and self.effects[names[0]] is design.treatment
        followed = bool(self.survey.features.time and self.survey.features.time.gaps)
        between = (
            treated
            and followed
            and design.treatment is not None
            and determines(design.unit.codes, design.treatment.codes)
        )
        return [time, *names, *([f"{time}:{names[0]}"] if between else [])]

    def indices(self, models: Iterable[Model]) -> list[str]:
        """Return the indices of `Points` that any script for these models reads."""
        wanted = {"study_time"} if self.trend else set()
        wanted |= {"period"} if self.trend and self.survey.design.treatment_follows_time else set()
        for term in (term for model in models for term in model):
            wanted |= {"since" if index == "time" and term.within else index for index in term.reads}
            wanted |= {"visit"} & self.points.columns.keys() if term.name in BY_VISIT else set()
            wanted |= {"period"} if "time" in term.reads and not term.within else set()
        return [index for index in self.points.columns if index in wanted]


def split(model: Model) -> tuple[list[Term], list[Term]]:
    """Return a model's intercepts and slope, and its correlated terms."""
    terms = model.without("residual").terms
    return [t for t in terms if not t.structure.correlated], [t for t in terms if t.structure.correlated]


def require(condition: object, reason: str) -> None:
    """Give up on a package unless a condition holds."""
    if not condition:
        raise Inexpressible(reason)


def require_terms(model: Model, names: Iterable[str]) -> None:
    """Give up on a package that lacks one of a model's structures."""
    for term in model:
        require(term.name in (*names, "residual"), f"has no {term.title} in these scripts")


def require_noise(job: Job, model: Model) -> None:
    """Give up on a Gaussian model that leaves the rows no variation of their own."""
    own = model.find("residual", *BY_VISIT) or any(
        not job.tied(t) for t in model if t.name in (*EXPONENTIAL, "spatial")
    )
    require(job.family != "gaussian" or own, "needs a residual term in this model")


@dataclass(frozen=True)
class Code:
    """Statements that fit a model, and an expression for each estimate to print, in the table's own units."""

    lines: list[str]
    estimates: dict[str, str]
