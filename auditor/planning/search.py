"""Find the additions that help most, one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditor.arrays import Floats
from auditor.design import DAYS
from auditor.errors import OptionError
from auditor.estimability.engine import prepare
from auditor.estimability.forecaster import Forecaster
from auditor.estimability.layout import THOROUGH
from auditor.estimability.scan import best_case, free_decays, scanned_decays, with_decay
from auditor.estimability.verdict import ESTIMABLE_SE, Errors
from auditor.inference.questions import Questions
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column
from auditor.model.indices import Grouping, Index, Position
from auditor.model.kernels.serial import Autoregressive
from auditor.pipeline import AuditedDesign, Progress
from auditor.planning.additions import Addition, Kind, Options
from auditor.planning.comparison import Aim
from auditor.planning.enlarged import Enlarger
from auditor.planning.periods import can_add_periods, has_turnover, later_periods
from auditor.planning.scoring import Scorer

# The most that is added when no budget is given, and the most that a budget may be.
SEARCH_LIMITS: dict[Kind, int] = {"visits": 12, "years": 50, "sites": 150, "revisits": 150, "subjects": 50_000}
MAX_BUDGET: dict[Kind, int] = {"visits": 100, "years": 100, "sites": 500, "revisits": 500, "subjects": 100_000}
# Options tried at each step: when scored by updates, and when each needs its own forecast.
MANY_OPTIONS, FEW_OPTIONS = 240, 12
# A small margin keeps the verdict when the finished table is audited on its own scan.
_MARGIN = 0.97
_TREND_STEPS = 8


@dataclass(frozen=True, eq=False)
class Request:
    """What to add, how much, to what end, and within which limits. Without a budget: until it is estimable."""

    budget: int | None = None
    kind: Kind | None = None
    aim: Aim = "covariance"
    times: Floats | None = None
    places: Floats | None = None


def scenarios(model: Covariance, forecaster: Forecaster) -> list[Covariance]:
    """Return the model at its declared values or, where decays are free, at a short, a middle and a long one."""
    points, found = forecaster.points, []
    free = [
        (term, name, scanned_decays(scale)) for term, name, axis in free_decays(model) if (scale := points.scale(axis))
    ]
    for position in (3, 5, 7) if free else (0,):
        valued = model
        for term, name, decays in free:
            valued = with_decay(valued, term.label, name, decays[position])
        found.append(valued.assume(points))
    return found


def _goal(chosen: Sequence[Addition]) -> float:
    return (_MARGIN if chosen else 1) * ESTIMABLE_SE


class Search:
    """One design, one model and one request."""

    def __init__(self, audited: AuditedDesign, request: Request) -> None:
        model = audited.model.covariance
        self.design, self.model, self.request = audited.measured.design, model, request
        self.forecaster = audited.forecaster
        self.enlarger = Enlarger(self.forecaster.records, audited.measured.study.roles)
        questions = Questions(self.design, self.forecaster.records.mean)
        self.scorer = Scorer(self.forecaster, self.enlarger, questions, scenarios(model, self.forecaster), request.aim)
        self.kinds = self._kinds(audited)
        on_grid = model.has(Autoregressive)
        self.options = Options(self.design, audited.points, times=request.times, places=request.places, on_grid=on_grid)

    def _kinds(self, audited: AuditedDesign) -> list[Kind]:
        design, model, request, audit = self.design, self.model, self.request, audited.audit
        located = bool(design.space and design.space.locations.matrix is None and len(design.space.locations) > 1)
        timed = (audit.counts.times or 0) > 1 and self._takes_any_time(audited)
        possible: dict[Kind, bool] = {
            "visits": timed,
            "years": can_add_periods(design, audited.points, audited.model)
            and bool(audited.measured.study.source.plan or not has_turnover(design)),
            "sites": located and design.edges is None,
            "revisits": timed
            and not design.subject
            and bool(audit.overlap and (audit.overlap.fill < 1 or request.times is not None)),
            "subjects": bool(design.factors) and not (design.edges is not None and not design.subject),
        }
        across = any("location" in term.reads for term in model)
        within = "unit" in model.groupings
        # A survey of whole years, or of other whole periods, is not extended by fractions of one.
        annual = possible["years"] and request.times is None and self._has_whole_periods()
        compared = [one.column for first in design.stated.contrasts[:1] for one in first.compared]
        of_trend = request.aim == "trend" or (request.aim == "contrast" and audit.roles.time in compared)
        wanted: list[list[Kind]] = []
        if request.places is not None:
            wanted.append(["sites"])
        if annual and of_trend:
            wanted.append(["years"])
        if across and request.times is None:
            wanted.append(["sites", "revisits"])
        if not design.subject and not (audit.time and audit.time.gaps):
            wanted.append(["revisits"])
        if (within and request.aim in ("covariance", "trend")) or request.times is not None:
            wanted.append(["years" if annual else "visits"])
        wanted.append(["subjects"])
        if request.kind:
            wanted = [["years" if annual and request.kind == "visits" else request.kind]]
        if request.kind == "sites" and design.site and not design.space:
            # Sites without places are added as copies, as subjects are.
            wanted = [["subjects"]]
        if kinds := next((found for group in wanted if (found := [kind for kind in group if possible[kind]])), None):
            return kinds
        can = [kind for kind, holds in possible.items() if holds]
        raise OptionError(
            f"Cannot add {request.kind or 'anything'} to this design under {model}."
            + (
                f" Try --by {can[0]}."
                if can
                else " Name its subjects, sites or coordinates, which are what can be added."
            )
        )

    def _has_whole_periods(self) -> bool:
        clock = self.design.clock
        assert clock is not None
        years = np.diff(clock.values) * DAYS.get(clock.unit, np.nan) / DAYS["years"]
        return bool(np.allclose(years.min(), 1, atol=0.01) or np.isclose(np.diff(clock.values).min(), 1))

    def _takes_any_time(self, audited: AuditedDesign) -> bool:
        """Say whether the model reads the time only as a number, so that a new one has a place in it."""
        name, points = audited.measured.study.roles.time or "", audited.points
        reads = {*audited.model.mean.columns, *(index for term in self.model for index in term.reads)}
        by_level = {index for term in self.model if term.by_level or term.heterogeneous for index in term.reads}
        groupings = [self.design.groupings[index.name] for index in reads if isinstance(index, Grouping)]
        return not (
            reads & {"visit", "order", Column(name, "visit")}
            or any(isinstance(index, Position) for index in reads)
            or (Column(name) in reads and (Column(name) in points.labels or Column(name) in by_level))
            or any(name in (grouping.name, *grouping.columns) for grouping in groupings)
        )

    def errors(self, chosen: Sequence[Addition]) -> Errors:
        """Return the forecast with some additions, as an audit would judge it."""
        cells = self.enlarger.cells(chosen)[0]
        return best_case(prepare(cells, self.model, self.forecaster.outcome, THOROUGH), self.model)[1]

    def _enough(self, chosen: Sequence[Addition]) -> bool:
        return self.errors(chosen).worst <= _goal(chosen)

    def _next(self, chosen: Sequence[Addition]) -> Addition | None:
        if self.kinds == ["years"]:
            return later_periods(self.design, self.forecaster.points, len(chosen) + 1)[-1]
        single = self.design.site is None or self.design.site.size == len(self.design) or self.kinds == ["revisits"]
        most, options = MANY_OPTIONS if single and self.scorer.quick(chosen) else FEW_OPTIONS, list[Addition]()
        if "visits" in self.kinds:
            options += self.options.visits(chosen)
        if "sites" in self.kinds:
            middle = self.scorer.scenarios[len(self.scorer.scenarios) // 2]
            ranges = [1 / t.values[name] for t in middle for name, axis in t.decays.items() if axis == "space"]
            options += self.options.sites(
                chosen, min(ranges, default=self.forecaster.points.scales["space"].typical), most
            )
        if "revisits" in self.kinds:
            options += self.options.revisits(chosen, most // 2)
        if not options:
            return None
        # Sites and revisits may differ in size, so they are compared by their gain for each row.
        scores = self.scorer.each(chosen, options)
        if len(self.kinds) > 1 and len({len(option.records) for option in options}) > 1:
            scores = (scores - self.scorer.one(chosen)) / np.array([len(option.records) for option in options])
        return options[int(scores.argmin())]

    def run(self, progress: Progress) -> list[Addition]:
        """Return the additions, in the order chosen."""
        budget, kind = self.request.budget, self.kinds[0]
        if budget is not None and not 1 <= budget <= MAX_BUDGET[kind]:
            raise OptionError(f"--add must be from 1 to the limit of {MAX_BUDGET[kind]:,} for {kind}.")
        if kind == "subjects":
            return self._more(budget)
        chosen: list[Addition] = []
        reached: list[float] = []
        while len(chosen) < (budget or SEARCH_LIMITS[kind]):
            if budget is None:
                reached.append(self.errors(chosen).worst)
                # Stop at the goal, or once the last few additions show that it is out of reach.
                left, gain = SEARCH_LIMITS[kind] - len(chosen), reached[-1] / (reached[-_TREND_STEPS:][0] or 1)
                stalled = (
                    len(reached) > _TREND_STEPS and not reached[-1] * gain ** (left / _TREND_STEPS) <= ESTIMABLE_SE
                )
                if stalled or reached[-1] <= _goal(chosen):
                    break
            progress(f"Choosing addition {len(chosen) + 1}")
            if (best := self._next(chosen)) is None:
                break
            chosen.append(best)
        return chosen

    def _more(self, budget: int | None) -> list[Addition]:
        """Add subjects or, unless those were asked for, levels of the factor whose variance is least sure."""
        before = self.errors([])
        index: Index = self.design.unit_index
        if not (self.design.subject or self.design.site):
            index = Grouping(self.design.groups[0].name)
        if self.request.kind == "sites":
            index = "site"
        if self.request.kind is None and self.request.aim == "covariance" and before.deciding:
            by = self.model[before.weakest.term].by
            if by == "site" or isinstance(by, Grouping):
                index = by
        if budget:
            return self.options.more(index, budget)
        if before.worst <= _goal([]) or before.verdict == "not_identifiable":
            return []
        low, high = 0, 1
        while not self._enough(self.options.more(index, high)):
            if high >= SEARCH_LIMITS["subjects"]:
                return []
            low, high = high, min(4 * high, SEARCH_LIMITS["subjects"])
        while high - low > max(1, high // 100):
            middle = (low + high) // 2
            low, high = (low, middle) if self._enough(self.options.more(index, middle)) else (middle, high)
        return self.options.more(index, high)
