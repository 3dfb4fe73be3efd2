"""Add power to an audit's contrasts: at the declared size, at other sizes of the design, and at other correlations."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from auditor.errors import OptionError
from auditor.estimability.layout import DECLARED
from auditor.inference.alternatives import Alternative, read_alternative
from auditor.inference.effects import ContrastForecast
from auditor.inference.power import Tested, Trial, detectable_distance, power_at, undeclared
from auditor.inference.power_results import PowerBasis, Sensitivity, Size
from auditor.inference.weights import latent_variance
from auditor.model.covariance import Covariance
from auditor.model.responses import logit_intercept, marginal_risk
from auditor.pipeline import Audit, AuditedDesign, one_thread
from auditor.planning.layouts import averaged_over_layouts, layouts_of
from auditor.planning.resized_plans import PlanResizer
from auditor.planning.resized_tables import TableResizer
from auditor.planning.sample_size import SizeSearch, tested_on
from auditor.planning.sensitivity import variations
from auditor.planning.sizes import REPLICATES, Resizer, name_of_size
from auditor.recommender.choice import forecaster_for
from auditor.recommender.needs import with_groupings_of
from auditor.wording import listed, rounded

_CURVE_POINTS = 25
# Past this cost of one forecast, in matrix entries, the table of power would take many seconds, and is left out.
_MOST_WORK_FOR_TABLE = 400_000


def with_power(audited: AuditedDesign, *, in_full: bool = True, assumed: Sequence[str] = ()) -> Audit:
    """Return the audit with what each contrast can detect and, where its size is declared, its power.

    A plan's random layouts are averaged. Unless ``in_full``, the curve, table and sensitivities are left out.
    ``assumed`` names any values that are in the model although the user did not declare them.
    """
    with one_thread():
        audit, study = averaged_over_layouts(audited.audit, audited), audited.measured.study
        if study.analysis.no_forecast or not audit.contrasts or not _has_declared_values(audited, assumed):
            return audit
        baseline = bool(study.source.plan and study.source.plan.baseline)
        test = replace(PowerBasis.of(study.analysis), given_baseline=baseline, layouts=len(layouts_of(audited)))
        contrasts = [_with_detectable(contrast, test) for contrast in audit.contrasts]
        if study.analysis.has_effect:
            calculator = _Calculator(audited, test)
            contrasts = [calculator.powered(i, contrast, in_full=in_full) for i, contrast in enumerate(contrasts)]
    return replace(audit, power=test, contrasts=tuple(contrasts))


def _has_declared_values(audited: AuditedDesign, filled_in: Sequence[str]) -> bool:
    """Say whether no value of the covariance was assumed, and refuse an effect if one was."""
    analysis = audited.measured.study.analysis
    assumed = [*filled_in, *undeclared(audited.model.covariance, audited.valued)]
    if analysis.has_effect and assumed:
        usual = {"gaussian": ["--sd"], "binary": [], "count": ["--overdispersion (0 for Poisson)"]}[analysis.family]
        if audited.valued.dependence.terms:
            usual.append("--icc")
        raise OptionError(
            f"Power needs declared values, and there are none for {listed(assumed, 4)}. Give them in --model, or "
            f"give {listed(usual)}."
        )
    undeclared_mean = analysis.family != "gaussian" and (analysis.prevalence or analysis.mean_count) is None
    if analysis.has_effect and undeclared_mean:
        option = "--prevalence" if analysis.family == "binary" else "--mean-count"
        raise OptionError(f"Power for a {analysis.family} outcome depends on its mean. Give {option}.")
    return not (assumed or undeclared_mean)


def _with_detectable(contrast: ContrastForecast, test: PowerBasis) -> ContrastForecast:
    distance = detectable_distance(test, contrast.df) if contrast.df else None
    return replace(contrast, detectable=rounded(distance * contrast.se, 5)) if distance and contrast.se else contrast


def _with_detectable_mean(contrast: ContrastForecast, latent: float) -> ContrastForecast:
    """Add the risk or the rate that the detectable effect means, where two of those were declared."""
    declared, null = contrast.declared_as, contrast.margin or 0.0
    if not (declared and declared.levels and contrast.detectable and contrast.effect and len(contrast.effect) == 1):
        return contrast
    size, control = null + math.copysign(contrast.detectable, contrast.effect[0] - null), declared.values[0]
    mean = control * math.exp(min(size, 30))
    if declared.kind == "risks":
        mean = marginal_risk(logit_intercept(control, latent) + size, latent)
    return replace(contrast, declared_as=replace(declared, detectable_mean=rounded(mean, 4)))


class _Calculator:
    """Works out the power of the contrasts of one audit."""

    def __init__(self, audited: AuditedDesign, test: PowerBasis) -> None:
        self.audited, self.test, self.model = audited, test, audited.valued
        self.analysis, plan = audited.measured.study.analysis, audited.measured.study.source.plan
        self.roles = audited.measured.study.roles
        self.resizer: Resizer = PlanResizer(audited, plan) if plan else TableResizer(audited)
        records = audited.forecaster.records
        self.trials = [Trial(records.all, audited.questions, records.outcome)]
        if test.layouts > 1:
            self.trials = self.resizer.trials({})

    def powered(self, number: int, contrast: ContrastForecast, *, in_full: bool) -> ContrastForecast:
        """Return one contrast with its power, and the size that it needs."""
        if not contrast.estimable:
            return contrast
        engine = self.audited.forecaster.effects_engine(self.model, DECLARED)
        latent = latent_variance(engine, self.model)
        alternative = read_alternative(self.audited.questions, number, self.analysis, latent)
        margin = None if self.analysis.margin is None else alternative.margin
        contrast = replace(contrast, effect=alternative.sizes, margin=margin, declared_as=alternative.declared)
        search = SizeSearch(self.resizer, alternative, self.model, self.test)
        if self.analysis.solve:
            solution = search.solve(
                self.resizer.size(name_of_size(self.resizer, self.roles, self.analysis.solve, "--solve"))
            )
            needed = solution.count * solution.size.parents if solution.enough else None
            contrast = replace(contrast, needed=needed, solution=solution)
        if (tested := tested_on(self.trials, alternative, self.model)) is None:
            return contrast
        power = round(tested.power(self.test), 5)
        contrast = replace(contrast, se=rounded(tested.se, 6), df=rounded(tested.freedom, 5), power=power)
        if not in_full:
            return contrast
        contrast = _with_detectable_mean(self._with_curve(contrast, alternative, tested), latent)
        contrast = replace(contrast, sensitivity=self._sensitivity(alternative))
        if tested.work <= _MOST_WORK_FOR_TABLE and (rows := self._rows(contrast, tested)):
            contrast = replace(contrast, table=search.table(rows, self._columns(rows, alternative), contrast.solution))
        return contrast

    def _with_curve(self, contrast: ContrastForecast, alternative: Alternative, tested: Tested) -> ContrastForecast:
        """Add the power against the effect. A binary or count outcome's standard error moves with the effect."""
        wanted = detectable_distance(self.test, tested.freedom, tested.comparisons)
        if wanted is None:
            return contrast
        multiples = np.linspace(0, max(1.25, 1.6 * wanted / tested.distance), _CURVE_POINTS)
        per_multiple = {1.0: tested.distance}
        if self.analysis.family != "gaussian":
            for multiple in (1e-3, wanted / tested.distance, float(multiples[-1])):
                if other := tested_on(self.trials, alternative.scaled(multiple), self.model):
                    per_multiple[multiple] = other.distance / multiple
        distances = multiples * np.interp(multiples, *np.transpose(sorted(per_multiple.items())))
        powers = [power_at(self.test, float(one), tested.comparisons, tested.freedom) for one in distances]
        curve = tuple(
            (rounded(alternative.scaled(multiple).extent, 4), round(power, 4))
            for multiple, power in zip(multiples.tolist(), powers, strict=True)
        )
        contrast = _with_detectable(replace(contrast, curve=curve), self.test)
        if len(alternative.sizes) == 1 and self.analysis.family != "gaussian":
            reached = np.maximum.accumulate(distances)
            gap = abs(alternative.sizes[0] - alternative.margin) * float(np.interp(wanted, reached, multiples))
            return replace(contrast, detectable=rounded(gap, 4) if reached[-1] >= wanted else None)
        return contrast

    def _sensitivity(self, alternative: Alternative) -> tuple[Sensitivity, ...]:
        found = []
        for variation in variations(self.audited):
            low, high = (self._power_under(alternative, model) if model else None for model in variation.models)
            if low or high:
                found.append(Sensitivity(variation.name, variation.assumed, variation.values, (low, high)))
        return tuple(found)

    def _power_under(self, alternative: Alternative, model: Covariance) -> float | None:
        """Return the power if the truth, and the model that is fitted, had other values. Declared risks stay."""
        audited, trials = self.audited, self.trials
        measured, points = with_groupings_of(audited.measured, audited.points, model)
        if measured is not audited.measured:
            trials = [replace(trials[0], cells=forecaster_for(measured, points, audited.model.mean).records.all)]
        model = model.assume(points)
        if self.analysis.risks:
            engine = forecaster_for(measured, points, audited.model.mean).effects_engine(model, DECLARED)
            alternative = read_alternative(audited.questions, 0, self.analysis, latent_variance(engine, model))
        tested = tested_on(trials, alternative, model)
        return round(tested.power(self.test), 4) if tested else None

    def _rows(self, contrast: ContrastForecast, tested: Tested) -> Size | None:
        """Return what the table varies down its side: what was solved for, or else the largest unit that can grow."""
        if contrast.solution:
            return contrast.solution.size
        roles = self.roles
        units = [roles.site, roles.subject, *self.resizer.unit_names]
        if roles.subject and tested.shares.get("site", 0) < 0.01 and "site:" not in "".join(tested.shares):
            units.insert(0, roles.subject)
        return self._first_size([name for name in units if name in self.resizer.unit_names], None)

    def _columns(self, rows: Size, alternative: Alternative) -> Size | None:
        """Return what it varies across: the times of a survey's trend, or the size of a unit, or else nothing."""
        resizer, roles = self.resizer, self.roles
        if self.analysis.vary:
            name = name_of_size(resizer, roles, self.analysis.vary, "--vary")
            if name == rows.name:
                raise OptionError(f'The table of power has "{name}" down its side, so --vary needs something else.')
            return resizer.size(name, rows)
        is_trend = [one.column for one in alternative.asked.contrast.compared] == [resizer.time] and not roles.subject
        if rows.kind != "levels" or rows.parent not in (None, resizer.time):
            return self._first_size([name for name in (roles.site, *resizer.unit_names) if name != rows.name][:1], rows)
        if is_trend and (times := self._first_size([resizer.time], rows)):
            return times
        for name in (*resizer.unit_names, REPLICATES):
            size = self._first_size([name], rows) if name != rows.name else None
            if size and size.now > 1 and (size.kind == "replicates" or rows.name in (size.parent or "").split(":")):
                return size
        return None

    def _first_size(self, names: list[str | None], beside: Size | None) -> Size | None:
        for name in filter(None, names):
            with suppress(OptionError):
                return self.resizer.size(name, beside)
        return None
