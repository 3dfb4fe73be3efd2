"""Read a plan as a table: the one that is expected, or one draw of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from auditor.loader.binding import statement_of
from auditor.loader.formats import frame_table
from auditor.loader.locations import read_locations
from auditor.loader.table import Table
from auditor.model.expressions import Column, r_text
from auditor.plans.chance import Chance
from auditor.plans.plan import BASELINE, Plan
from auditor.plans.tables import PlanTable, plan_table
from auditor.study import Study

# Randomisation within this many sites is allowed for by fixed effects, as is usual.
_MOST_FIXED_SITES = 40
_LISTS = ("group", "treatment", "assigned", "fixed")


def _table(study: Study, chance: Chance) -> PlanTable:
    plan = study.source.plan
    assert plan is not None
    points, degrees = read_locations(plan.locations, study) if plan.locations else (None, False)
    return plan_table(plan, chance, points, degrees=degrees)


def drawn_table(study: Study) -> PlanTable:
    """Return the draw of a study's plan that its seed fixes."""
    assert study.source.plan is not None
    return _table(study, Chance(np.random.default_rng(study.source.plan.seed), expected=False))


def expected_table(study: Study, plan: Plan, layout: int) -> tuple[Table, Study]:
    """Return a plan's expected cells, in one of its numbered random layouts, and the study with its roles."""
    found = _table(study, Chance(np.random.default_rng(layout), expected=True))
    table = frame_table(found.cells, "the plan")
    if found.rows.max() > 1:
        table.stand_for(np.cumsum(found.rows) - found.rows + 1, found.rows)
    options: dict[str, Any] = found.options | {"nested": ()}
    options |= {role: tuple(dict.fromkeys((*options[role], *study.option(role)))) for role in _LISTS}
    if study.roles.outcome:
        # A plan has no outcomes, so the option only gives them a name.
        options |= {"outcome": None, "plan": replace(plan, outcome=study.roles.outcome)}
    if study.source.schedule:
        options.pop("schedule", None)
    study = study.with_options(**options)
    if plan.baseline and statement_of(study).mean is None:
        study = replace(study, analysis=replace(study.analysis, mean=_mean_with_baseline(study, plan)))
    return table, study


def _mean_with_baseline(study: Study, plan: Plan) -> str:
    """Return the usual analysis of covariance: treatments and the baseline, each by visit, and the sites."""
    parts = [" * ".join(r_text(Column(name)) for name in study.roles.treatment), BASELINE]
    if len(plan.times) > 2:
        visit = f"{'visit' if study.source.schedule else 'factor'}({r_text(Column(plan.time))})"
        parts = [f"{part} * {visit}" for part in parts if part]
    others = [r_text(Column(name)) for name in study.roles.fixed if name != BASELINE]
    if study.roles.site == "site" and plan.randomise == "subject" and 1 < (plan.sites or 0) <= _MOST_FIXED_SITES:
        others.append("site")
    return " + ".join(filter(None, [*parts, *others]))
