"""How well one design can estimate any covariance, under one mean."""

from dataclasses import dataclass

from auditor.arrays import levels
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine, Method, prepare
from auditor.estimability.families import Outcome
from auditor.estimability.layout import DECLARED, QUICK, THOROUGH, Effort, distinct_to
from auditor.estimability.records import Records
from auditor.estimability.scan import Window, best_case, free_decays, improved_case, window
from auditor.estimability.verdict import ESTIMABLE_SE, WEAK_SE, Errors, Verdict
from auditor.model.covariance import Covariance
from auditor.model.kernels.spatial import Areal

_ENGINES_KEPT = 4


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
        if effort == DECLARED or self.records.sample.stands_for == 1:
            return self.records.all
        sample = self.records.sample
        shared = [term for term in model.dependence if not self.records.is_within_units(term)]
        invertible = self.outcome.family != "gaussian" or any(term.is_residual or term.full_rank for term in model)
        few_levels = sum(levels(distinct_to(term, sample.points)) for term in shared) <= effort.dense
        return sample if not shared or (invertible and few_levels) else self.records.all

    def engine(self, model: Covariance, effort: Effort, *, approximate: bool = True) -> Engine:
        """Return the design made ready for a model's terms; without ``approximate``, on a subset if need be."""
        if not approximate and (usual := self.engine(model, effort)).method != "approximate":
            return usual
        key = (effort, approximate, *(term.specs for term in model))
        if key not in self._engines:
            self._engines = dict(list(self._engines.items())[1 - _ENGINES_KEPT :])
            cells = self.cells(model, effort)
            self._engines[key] = prepare(cells, model, self.outcome, effort, approximate=approximate)
        return self._engines[key]

    def evaluate(self, model: Covariance, effort: Effort = QUICK) -> Evaluation:
        """Forecast a model at its declared values, and at the best case for the rest."""
        key = (str(model), effort)
        if key not in self._evaluations:
            if effort != QUICK and free_decays(model):
                found = self._evaluate_more_closely(model, effort)
            else:
                engine = self.engine(model, THOROUGH if effort == QUICK and model.has(Areal) else effort)
                found = Evaluation(*best_case(engine, model), engine.method)
            self._evaluations[key] = found
        return self._evaluations[key]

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
