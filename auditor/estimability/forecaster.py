"""Forecasts for one design: any model's errors, its fixed effects, and its rivals."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from auditor.arrays import Floats, Ints, combine, levels, representatives
from auditor.covariance.model import Model, Term
from auditor.covariance.points import Points
from auditor.design import Covariate, Design, Factor
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine, Method, prepare
from auditor.estimability.exact import Information
from auditor.estimability.families import DEFAULT_MEAN_COUNT, DEFAULT_PREVALENCE, Outcome
from auditor.estimability.layout import DECLARED, FULL_RANK, QUICK, THOROUGH, Effort
from auditor.estimability.scan import Window, best_case, free_decays, improved_case, window
from auditor.estimability.subsets import some_levels, thinned
from auditor.estimability.verdict import ESTIMABLE_SE, WEAK_SE, Errors, Verdict
from auditor.estimability.wrong_model import closest_fit, coverage, ignoring_dependence
from auditor.study import Study
from auditor.wording import rounded

# Records past which whole units are drawn before anything else is done, and the fewest units that make a sample.
DRAWN_RECORDS, FEWEST_DRAWN = 30_000, 300
# Correlations over a typical gap at which indexing by visit order is tried; the worst is reported.
ORDER_CORRELATIONS = (0.4, 0.8)
# A declared decay is tried in their place if it takes away this much correlation over a short gap.
SLOWEST_DECAY = 1e-4
# The spatial range, as a share of the largest distance, at which confounding with time is judged.
CONFOUNDING_RANGE = 1 / 7
_RIVAL_SITES, _RIVAL_CELLS = 16, 160


@dataclass(frozen=True)
class Judged:
    """A model with all its values, and the errors forecast there."""

    model: Model
    errors: Errors
    method: Method

    @property
    def verdict(self) -> Verdict | None:
        """The verdict, unless a subset of the rows fell short, which says nothing of the whole."""
        return None if self.method == "upper_bound" and self.errors.worst > WEAK_SE else self.errors.verdict


@dataclass(frozen=True)
class Cost:
    """What a wrong covariance does to one fixed effect: ``ratio`` is reported over true standard error."""

    effect: str
    ratio: float
    coverage: float
    effective_rows: float


@dataclass(frozen=True)
class Precision:
    """The standard error of a fixed effect, and Satterthwaite's degrees of freedom for it."""

    effect: str
    se: float
    degrees_of_freedom: float | None


def _dummies(column: Factor | Covariate, index: Ints | slice, rows: Ints) -> Floats:
    if isinstance(column, Covariate):
        values = column.values[index]
        return np.asarray((values - np.average(values, weights=rows)) / (values.std() or 1))[:, None]
    indicators = column.codes[index][:, None] == np.arange(1, column.size)
    return np.asarray(indicators - np.average(indicators, axis=0, weights=rows))


class Forecaster:
    """Answers questions about one design, keeping each answer."""

    def __init__(self, design: Design, study: Study, points: Points) -> None:
        self.design, self.points = design, points
        means = {"binary": study.prevalence or DEFAULT_PREVALENCE, "count": study.mean_count or DEFAULT_MEAN_COUNT}
        self.outcome = Outcome(study.family, means.get(study.family, 0.0))
        self._engines: dict[tuple[object, ...], Engine] = {}
        self._judged: dict[tuple[str, Effort], Judged] = {}

    def _records(self, index: Ints | slice) -> Cells:
        design = self.design
        rows = design.count[index]
        size = design.size.values[index] if design.size else np.broadcast_to(1.0, len(rows))
        if design.size and self.outcome.family == "count":
            size = size / np.average(design.size.values, weights=design.count)
        declared = [_dummies(column, index, rows) for column in filter(None, (design.treatment, *design.fixed))]
        points = self.points if isinstance(index, slice) else self.points.take(index)
        return Cells(
            points, np.hstack([np.ones((len(rows), 1)), *declared]), rows, size, design.rows / float(rows.sum())
        )

    @cached_property
    def records(self) -> Cells:
        """Every record of the design."""
        return self._records(slice(None))

    @cached_property
    def _drawn(self) -> Cells:
        """A seeded sample of whole units from a large design, standing for them all."""
        unit = self.design.unit
        wanted = unit.size * DRAWN_RECORDS // len(self.design)
        return (
            self._records(np.flatnonzero(some_levels(unit.codes, wanted)))
            if FEWEST_DRAWN <= wanted < unit.size
            else self.records
        )

    def _cells(self, model: Model, effort: Effort) -> Cells:
        """Return the sample if each term is within units, or has so few levels that the sample meets them all."""
        if effort == DECLARED or self._drawn.stands_for == 1:
            return self.records
        own, columns = {"unit", self.design.unit_index}, self._drawn.points.columns
        shared = [term for term in model.without("residual") if not own & set(term.within[:1])]
        sizes = [levels(combine(*(columns[name] for name in term.reads))) for term in shared]
        invertible = self.outcome.family != "gaussian" or model.find("residual", *FULL_RANK)
        return self._drawn if not shared or (invertible and sum(sizes) <= effort.dense) else self.records

    def engine(self, model: Model, effort: Effort) -> Engine:
        """Return the design made ready for a model's terms."""
        key = (effort, *((term.label, term.heterogeneous) for term in model))
        if key not in self._engines:
            self._engines = dict(list(self._engines.items())[-3:])
            self._engines[key] = prepare(self._cells(model, effort), model, self.outcome, effort)
        return self._engines[key]

    def judge(self, model: Model, effort: Effort = QUICK) -> Judged:
        """Forecast a model at its declared values, and at the best case for the rest."""
        key = (str(model), effort)
        if key not in self._judged:
            if effort != QUICK and free_decays(model):
                found = self._judge_more_closely(model, effort)
            else:
                engine = self.engine(model, THOROUGH if effort == QUICK and model.find("areal") else effort)
                found = Judged(*best_case(engine, model), engine.method)
            self._judged[key] = found
        return self._judged[key]

    def _judge_more_closely(self, model: Model, effort: Effort) -> Judged:
        """Repeat a quick best case with more effort, searching again where a rough one may have missed the best."""
        quick = self.judge(model)
        if quick.method == "exact":
            return quick
        found = self.judge(quick.model, effort)
        if found.errors.worst <= ESTIMABLE_SE or found.method == "upper_bound":
            return found
        return Judged(*improved_case(self.engine(model, effort), model, found.model, found.errors), found.method)

    def windows(self, model: Model, units: dict[str, str]) -> list[Window]:
        """Scan each decay of the first term of a model; ``units`` names each axis's unit."""
        term, at, engine = model.terms[0], self.judge(model).model, self.engine(model, QUICK)
        return [
            window(engine, model, at, term, name, units[axis])
            for name, axis in term.structure.decays.items()
            if axis in self.points.scales
        ]

    def with_trend(self, cells: Cells, centred_on: int | None = None) -> tuple[Cells, dict[int, tuple[str, float]]]:
        """Put time after the intercept, and name each effect with the divisor of its standard error.

        Time is centred and scaled on the first ``centred_on`` cells, so that additions do not move the target.
        """
        named, x = {0: ("mean", 1.0)}, cells.x
        time = cells.points.columns.get("study_time")
        if self.design.treatment_follows_time:
            period = cells.points.columns["period"][:, None] == np.arange(1, levels(cells.points.columns["period"]))
            x = np.hstack([x, period - np.average(period, axis=0, weights=cells.rows)])
        elif time is not None and np.ptp(time) > 0:
            first = slice(centred_on)
            sd = float(np.ptp(time)) / 4
            x = np.column_stack([x[:, 0], (time - np.average(time[first], weights=cells.rows[first])) / sd, x[:, 1:]])
            named[1] = ("trend", sd)
        if self.design.treatment and self.design.treatment.size > 1:
            named[len(named)] = ("treatment", 1.0)
        return replace(cells, x=x), named

    def effects(self, model: Model) -> tuple[tuple[Precision, ...], tuple[Cost, ...], Method]:
        """Return the precision of the mean, trend and treatment effect, and the cost of ignoring the model."""
        cells, named = self.with_trend(self._cells(model, THOROUGH))
        # Vecchia's approximation overstates what is known about a mean, so a subset gives a safe bound instead.
        engine = prepare(cells, model, self.outcome, THOROUGH, approximate=False)
        information = engine.information(model)
        if information is None:
            return (), (), engine.method
        precision = tuple(
            _precision(information, i, *named[column]) for i, column in enumerate(engine.fixed) if column in named
        )
        if self.design.rows <= len(engine.fixed):
            return precision, (), engine.method
        return precision, self._costs(engine, ignoring_dependence(engine, model).ratio, named), engine.method

    def _costs(self, engine: Engine, ratios: Floats, named: dict[int, tuple[str, float]]) -> tuple[Cost, ...]:
        rows = float(engine.cells.rows.sum()) if engine.method == "upper_bound" else self.design.rows
        return tuple(
            Cost(named[column][0], rounded(ratio, 4), round(coverage(ratio), 4), rounded(rows * ratio**2, 3))
            for column, ratio in zip(engine.fixed, ratios.tolist(), strict=True)
            if column in named
        )

    @cached_property
    def _visits(self) -> Cells:
        """One row for each visit, with series cut into pieces short enough to invert."""
        columns = self._drawn.points.columns
        visit = combine(columns["unit"], columns["order"])
        x = np.column_stack([np.bincount(visit, column) / np.bincount(visit) for column in self._drawn.x.T])
        cells = replace(self._drawn.take(representatives(visit)), x=x)
        pieces = combine(cells.points.columns["unit"], cells.points.columns["order"] // 100)
        points = replace(cells.points, columns={**cells.points.columns, "unit": pieces})
        return replace(cells, points=points, rows=np.ones(len(cells)), size=np.ones(len(cells)))

    def visit_order_cost(self, decay: float | None = None) -> tuple[float, tuple[Cost, ...]]:
        """Fit AR(1) by visit order where the truth is OU. Return the worst decay tried, and its costs."""
        gap = self.points.scales["time"].typical
        cells, named = self.with_trend(self._visits)
        engine = prepare(cells, Model((Term("ou"), Term("ar1_visit"))), Outcome(), QUICK)

        def working(theta: Floats) -> Model:
            return Model((Term("ar1_visit", {"variance": 1, "decay": math.exp(theta[0])}),))

        tried = []
        # Without noise, a process that hardly decays has a singular matrix.
        usable = decay and decay * self.points.scales["time"].short > SLOWEST_DECAY
        for rate in [decay] if decay and usable else [-math.log(rho) / gap for rho in ORDER_CORRELATIONS]:
            truth = Model((Term("ou", {"variance": 1, "decay": rate}),))
            ratios = closest_fit(engine, truth, working, [math.log(rate * gap)]).ratio
            tried.append((rate, self._costs(engine, ratios, named)))
        return max(tried, key=lambda pair: max(abs(math.log(cost.ratio)) for cost in pair[1]))

    def confounding_cost(self) -> Cost | None:
        """Fit a trend to independent sites where the truth is a spatial field that never changes."""
        columns = self.points.columns
        site = columns["site"]
        time = np.bincount(site, columns["time"] * self.design.count) / self.design.rows_per(site)
        if np.ptp(time) == 0:
            return None
        x = np.column_stack([np.ones(len(time)), (time - time.mean()) / time.std()])
        cells = Cells(self.points.take(representatives(site)), x, np.ones(len(x)), np.ones(len(x)))
        decay = 1 / (CONFOUNDING_RANGE * self.points.scales["space"].long)
        truth = Model((Term("spatial", {"decay": decay}), Term("residual"))).assume(self.points)
        engine = prepare(thinned(cells, truth, THOROUGH.dense), truth, Outcome(), THOROUGH)
        costs = self._costs(engine, ignoring_dependence(engine, truth).ratio, {1: ("trend", 1.0)})
        return costs[0] if costs else None

    def against_compound_symmetry(self, truth: Model) -> float:
        """Return the divergence of the closest compound symmetry from a temporal process."""
        engine = prepare(self._visits, Model((*truth, Term("compound_symmetry"))), Outcome(), QUICK)

        def working(theta: Floats) -> Model:
            return Model((Term("compound_symmetry", {"variance": 1, "correlation": 1 / (1 + math.exp(-theta[0]))}),))

        return closest_fit(engine, truth, working, [-1.0]).divergence

    def against_separable(self, truth: Model) -> tuple[float, bool]:
        """Return the divergence of the closest separable model, and whether it is scaled up from a patch."""
        columns, places = self.points.columns, self.points.locations
        assert places is not None
        near = np.argsort(np.linalg.norm(places.flat - np.median(places.flat, axis=0), axis=1), kind="stable")
        first = representatives(combine(columns["period"], columns["location"]))
        sites = max(_RIVAL_SITES, _RIVAL_CELLS * len(places) // len(first))
        patch = first[np.isin(columns["location"][first], near[:sites])][:_RIVAL_CELLS]
        ones = np.ones(len(patch))
        engine = prepare(Cells(self.points.take(patch), ones[:, None], ones, ones), truth, Outcome(), QUICK)
        values = truth.terms[0].values

        def working(theta: Floats) -> Model:
            across, along, noise = np.exp(theta).tolist()
            product = Term("separable", {"variance": 1, "space_decay": across, "time_decay": along})
            return Model((product, Term("residual", {"variance": noise})))

        start = [math.log(values["space_decay"]), math.log(1.5 * values["time_decay"]), math.log(1 / 3)]
        divergence = closest_fit(engine, truth, working, start).divergence
        return divergence * len(first) / len(patch), len(patch) < len(first)


def _precision(information: Information, i: int, effect: str, divisor: float) -> Precision:
    column = np.linalg.inv(information.fixed)[:, i]
    freedom = None
    if information.leverage is not None and len(information.names):
        gradient = information.leverage @ column @ column / column[i]
        scale = 1 / np.sqrt(np.maximum(information.matrix.diagonal(), 1e-10))
        scaled = np.linalg.pinv(information.matrix * np.outer(scale, scale), rcond=1e-10, hermitian=True)
        freedom = rounded(2 / max((gradient * scale) @ scaled @ (gradient * scale), 1e-12), 3)
    return Precision(effect, rounded(math.sqrt(column[i]) / divisor, 6), freedom)
