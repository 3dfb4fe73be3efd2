"""Add years or units to a plan by editing it, so that its dropout and its revisit scheme go on in what is added."""

from collections.abc import Sequence

import pandas as pd

from auditor.inference.power_results import Size
from auditor.loader.load import Loaded, load_plan
from auditor.loader.planned import drawn_table
from auditor.model.indices import Grouping
from auditor.pipeline import AuditedDesign
from auditor.planning.additions import Addition
from auditor.planning.layouts import with_plan
from auditor.planning.resized_plans import PlanResizer


def with_additions_in_plan(audited: AuditedDesign, additions: Sequence[Addition]) -> tuple[Loaded, pd.DataFrame] | None:
    """Return the enlarged plan and one draw of its table; None for a table, or additions that no plan can state."""
    study, plan = audited.measured.study, audited.measured.study.source.plan
    if not (plan and additions) or additions[0].kind not in ("years", "subjects"):
        return None
    resizer = PlanResizer(audited, plan)
    if additions[0].kind == "years":
        size = resizer.size(plan.time)
    else:
        index = additions[0].fresh[0]
        name = index.name if isinstance(index, Grouping) else plan.with_role(str(index))
        if name not in plan.unit_names:
            return None
        size = Size("subject", "levels", plan.subjects) if plan.subjects and name == "subject" else resizer.size(name)
    if size.parent:
        return None
    loaded = load_plan(with_plan(study, resizer.resized(plan, size, size.now + len(additions))))
    table = drawn_table(loaded.study).written_out()
    if size.kind == "times":
        added = table[plan.time] > plan.times[-1] + (plan.times[-1] - plan.times[-2]) / 2
    else:
        added = table[size.name].astype(str).str.lstrip("PS").astype(float) > size.now
    return loaded, table.assign(added=added.astype(int))
