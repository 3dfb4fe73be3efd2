"""Average a plan's answers over random layouts, and say whether its verdict is an accident of one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auditor.analyzers.features import measure
from auditor.analyzers.indexing import index_records
from auditor.estimability.forecaster import Forecaster
from auditor.estimability.layout import DECLARED
from auditor.inference.effects import ContrastForecast, Effect, EffectForecast, Precision
from auditor.inference.questions import Questions
from auditor.loader.load import load_plan
from auditor.pipeline import Audit, AuditedDesign
from auditor.plans.plan import Plan
from auditor.recommender.assessment import with_errors
from auditor.recommender.choice import forecaster_for
from auditor.recommender.findings import Code, Finding, ranked
from auditor.recommender.needs import with_groupings_of
from auditor.study import Study
from auditor.wording import listed, rounded

LAYOUTS = 5
# A layout of more records than this differs too little from another to be worth its time.
_MOST_RECORDS = 400


def layouts_of(audited: AuditedDesign) -> range:
    """Return the numbers of the layouts to average: one, unless they are random and the model can tell them apart."""
    design, plan = audited.measured.design, audited.measured.study.source.plan
    across_units = any(term.correlated and term.by != "unit" for term in audited.valued)
    several = plan and plan.laid_out_at_random and across_units and len(design) <= _MOST_RECORDS
    return range(1, LAYOUTS + 1 if several else 2)


def with_plan(study: Study, plan: Plan) -> Study:
    """Return a study with another plan, and without a schedule that no longer holds."""
    if plan.times != (study.source.plan or plan).times:
        study = study.with_options(schedule=None, window=None)
    return study.with_options(plan=plan)


def forecaster_of_plan(audited: AuditedDesign, plan: Plan, layout: int) -> Forecaster:
    """Return the forecaster of a plan in one layout, under the mean and the terms of an audit."""
    loaded = load_plan(with_plan(audited.measured.study, plan), layout)
    measured = measure(loaded.design, loaded.study)
    measured, points = with_groupings_of(measured, index_records(measured), audited.valued)
    audited.valued.check(points)
    return forecaster_for(measured, points, audited.model.mean)


def averaged_over_layouts(audit: Audit, audited: AuditedDesign) -> Audit:
    """Return the audit of a plan with the mean of each standard error over its layouts."""
    plan, model, layouts = audited.measured.study.source.plan, audited.valued, layouts_of(audited)
    if not (plan and audit.model and len(layouts) > 1):
        return audit
    forecasters = [audited.forecaster, *(forecaster_of_plan(audited, plan, layout) for layout in layouts[1:])]
    errors = [forecaster.evaluate(model, DECLARED).errors for forecaster in forecasters]
    answers = [
        EffectForecast(Questions(one.records.design, one.records.mean), one.effects_engine(model, DECLARED), model)
        for one in forecasters
    ]
    mean_errors = {name: float(np.mean([one.se.get(name, np.inf) for one in errors])) for name in errors[0].se}
    assessment = replace(audit.model, precision=_averaged(audit.model.precision, [one.precision() for one in answers]))
    assessment = with_errors(assessment, audited.measured, audited.model.covariance, replace(errors[0], se=mean_errors))
    note = f"Standard errors are averaged over {len(layouts)} random layouts; the figures show one of them."
    return replace(
        audit,
        model=assessment,
        effects=_averaged(audit.effects, [one.effects() for one in answers]),
        contrasts=_averaged(audit.contrasts, [one.contrasts() for one in answers]),
        reading=replace(audit.reading, notes=(*audit.reading.notes, note)),
        findings=ranked([*audit.findings, *_dependence_on_layout(Counter(one.verdict for one in errors))]),
    )


def _averaged[Forecast: (Effect, ContrastForecast, Precision)](
    first: tuple[Forecast, ...], layouts: Sequence[tuple[Forecast, ...]]
) -> tuple[Forecast, ...]:
    found = []
    for i, forecast in enumerate(first):
        errors = [se for layout in layouts if len(layout) == len(first) and (se := layout[i].se)]
        found.append(replace(forecast, se=rounded(float(np.mean(errors)), 6)) if forecast.se and errors else forecast)
    return tuple(found)


def _dependence_on_layout(verdicts: Counter[str]) -> list[Finding]:
    if len(verdicts) == 1:
        return []
    tally = listed(f"{verdict.replace('_', ' ')} in {n}" for verdict, n in verdicts.most_common())
    message = f"The verdict depends on chance. Over {verdicts.total()} layouts of this plan, the model is {tally}."
    advice = "Plan for the worse verdict, or enlarge the design."
    return [Finding(Code.VERDICT_DEPENDS_ON_DRAW, "caution", "forecast", message, advice, dict(verdicts))]
