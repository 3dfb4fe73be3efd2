"""How well one design can estimate any covariance, under one mean."""

from dataclasses import dataclass, replace

import numpy as np

from auditor.arrays import combine, determines, levels
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine, Method, for_effects, prepare
from auditor.estimability.families import Outcome
from auditor.estimability.layout import DECLARED, QUICK, THOROUGH, Effort, distinct_to
from auditor.estimability.records import Records
from auditor.estimability.scan import Window, best_case, free_decays, improved_case, scanned_case, window
from auditor.estimability.subsets import some_levels
from auditor.estimability.verdict import ESTIMABLE_SE, WEAK_SE, Errors, Verdict
from auditor.model.covariance import Covariance
from auditor.model.kernels.spatial import Areal

_ENGINES_KEPT = 4
# Under a mean with more columns than this, a quick forecast takes only some levels of its largest factor.
_WIDE_MEAN, _LEVELS_DRAWN = 60, 24
_NARROW_MEAN = 8
# Past this many records, the fixed effects are solved on the whole design only for the sake of a contrast.
_MOST_SOLVED_UNASKED = 200_000


@dataclass(frozen=True)
class Evaluation:
    """A covariance with all its values, and the errors forecast there."""

    model: Covariance
    errors: Errors
    method: Method

    @property
    def verdict(self) -> Verdict | None:
        """The verdict, unless a subset of the rows fell short, which says nothing of the whole."""
        return None if self.method == "upper_bound" and self.errors.worst > WEAK_SE else self.errors.verdict


class Forecaster:
    """Evaluates covariances on one design, keeping each answer."""

    def __init__(self, records: Records, outcome: Outcome) -> None:
        self.records, self.outcome, self.points = records, outcome, records.points
        self._engines: dict[tuple[object, ...], Engine] = {}
        self._evaluations: dict[tuple[str, Effort], Evaluation] = {}

    def cells(self, model: Covariance, effort: Effort) -> Cells:
        """Return the sample if each term is within units, or has so few levels that the sample meets them all."""
        return self.records.sample if self._sample_serves(model, effort) else self.records.all

    def _sample_serves(self, model: Covariance, effort: Effort) -> bool:
        if effort == DECLARED or not self.records.is_sampled:
            return False
        shared = [term for term in model.dependence if not self.records.is_within_units(term)]
        invertible = self.outcome.family != "gaussian" or any(term.is_residual or term.full_rank for term in model)
        few_levels = sum(levels(distinct_to(term, self.records.sample.points)) for term in shared) <= effort.dense
        return not shared or (invertible and few_levels)

    def _is_large(self, model: Covariance, effort: Effort) -> bool:
        """Say whether the design has very many records, for which no sample of units can stand."""
        return self.records.is_large and not self._sample_serves(model, effort)

    def _kept(self, key: tuple[object, ...], engine: Engine) -> Engine:
        self._engines = dict(list(self._engines.items())[1 - _ENGINES_KEPT :]) | {key: engine}
        return engine

    def engine(self, model: Covariance, effort: Effort) -> Engine:
        """Return the design made ready for a model's terms."""
        key = (effort, *(term.specs for term in model))
        if key in self._engines:
            return self._engines[key]
        if effort == QUICK and self._is_large(model, effort) and len(self.records.mean.kept) <= _NARROW_MEAN:
            # So many rows lose next to nothing to a few fixed effects, and without those, more of them share a cell.
            engine = prepare(self.records.without_mean, model, self.outcome, effort)
            return self._kept(key, replace(engine, method="approximate") if engine.method == "exact" else engine)
        cells = self.cells(model, effort)
        if effort == QUICK and (fewer := _with_fewer_fixed_levels(cells, self.records, model)):
            engine = prepare(fewer, model, self.outcome, effort)
            if engine.method in ("exact", "sampled"):
                return self._kept(key, replace(engine, method="sampled", copies=cells.rows.sum() / fewer.rows.sum()))
        return self._kept(key, prepare(cells, model, self.outcome, effort))

    def effects_engine(self, model: Covariance, effort: Effort) -> Engine:
        """Return the design made ready for questions about the fixed effects."""
        key, design = ("effects", effort, *(term.specs for term in model)), self.records.design
        if key in self._engines:
            return self._engines[key]
        engine = self.engine(model, effort)
        if engine.method in ("exact", "sampled"):
            return engine
        solve = bool(design.stated.contrasts) or len(design) <= _MOST_SOLVED_UNASKED
        return self._kept(key, for_effects(engine, self.records.all, model, effort, on_whole=solve))

    def evaluate(self, model: Covariance, effort: Effort = QUICK) -> Evaluation:
        """Forecast a model at its declared values, and at the best case for the rest."""
        key = (str(model), effort)
        if key not in self._evaluations:
            if effort == QUICK:
                found = self._evaluate_quickly(model)
            elif free_decays(model):
                found = self._evaluate_more_closely(model, effort)
            else:
                found = _evaluated(self.engine(model, effort), model)
            self._evaluations[key] = found
        return self._evaluations[key]

    def _evaluate_quickly(self, model: Covariance) -> Evaluation:
        """Judge a large design by part of it first. What that can estimate, the whole can too."""
        effort = THOROUGH if model.has(Areal) else QUICK
        if self._is_large(model, effort):
            best, errors = scanned_case(prepare(self.records.part, model, self.outcome, effort), model)
            if errors.worst <= ESTIMABLE_SE:
                return Evaluation(best, errors, "upper_bound")
        return _evaluated(self.engine(model, effort), model)

    def _evaluate_more_closely(self, model: Covariance, effort: Effort) -> Evaluation:
        """Repeat a quick best case with more effort, searching again where a rough one may have missed the best."""
        quick = self.evaluate(model)
        if quick.method == "exact":
            return quick
        found = self.evaluate(quick.model, effort)
        if found.errors.worst <= ESTIMABLE_SE or found.method == "upper_bound":
            return found
        return Evaluation(*improved_case(self.engine(model, effort), model, found.model, found.errors), found.method)

    def windows(self, model: Covariance, units: dict[str, str]) -> list[Window]:
        """Scan each decay of a model's first term, which is a preset; ``units`` names each axis's unit."""
        term, at, engine = model.terms[0], self.evaluate(model).model, self.engine(model, QUICK)
        return [
            window(engine, model, at, term, name, units[str(axis)])
            for name, axis in term.decays.items()
            if self.points.scale(axis)
        ]


def _evaluated(engine: Engine, model: Covariance) -> Evaluation:
    return Evaluation(*best_case(engine, model), engine.method)


def _with_fewer_fixed_levels(cells: Cells, records: Records, model: Covariance) -> Cells | None:
    """Return the cells in some levels of a large fixed factor, if the model makes its levels independent."""
    factors = [column for column in records.mean.mean.columns if column in cells.points.labels]
    if cells.basis.shape[1] <= _WIDE_MEAN or not factors:
        return None
    codes = max((combine(cells.points[column]) for column in factors), key=levels)
    if levels(codes) < 2 * _LEVELS_DRAWN or not all(
        determines(cells.points.groups(t.by), codes) for t in model.dependence
    ):
        return None
    return cells.take(np.flatnonzero(some_levels(codes, _LEVELS_DRAWN)))
