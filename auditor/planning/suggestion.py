"""From a design and a request to the additions that help most, and what they achieve."""

from dataclasses import replace

import pandas as pd

from auditor.design import Design
from auditor.loader.load import load
from auditor.pipeline import AuditedDesign, Progress, one_thread, run
from auditor.planning.comparison import Comparison, side_by_side, under
from auditor.planning.edited_plans import with_additions_in_plan
from auditor.planning.improved import before_and_after, improved_table, outcome_words, proposals
from auditor.planning.search import Request, Search
from auditor.study import Study
from auditor.wording import listed


def suggestion(design: Design, study: Study, request: Request, progress: Progress) -> tuple[Comparison, pd.DataFrame]:
    """Return the design beside its improved form, and the improved table."""
    before, dropped = _to_improve(design, study, progress)
    design, study = before.measured.design, before.measured.study
    # An aim that the design lacks is refused before the search.
    side_by_side(["now"], [before.audit], request.aim)
    with one_thread():
        additions = Search(before, request).run(progress)

    # From here on, an addition lists each of its rows.
    additions = [replace(one, records=one.records.repeat(one.rows(design.count))) for one in additions]
    if edited := with_additions_in_plan(before, additions):
        improved, table = edited
    else:
        table, reading = improved_table(design, study, additions)
        improved = load(reading, table)
    until_estimable = request.budget is None and bool(additions)
    result = before_and_after(before, improved.design, improved.study, at_improved=until_estimable, progress=progress)
    conclusion = outcome_words(design, additions, result, request.aim, request.budget)
    if dropped:
        conclusion += f" The model includes {listed(dropped)}, which the report’s starting model had to leave out."
    aligned = bool(before.audit.time and before.audit.time.from_first_visit)
    added = proposals(design, study, additions, from_first_visit=aligned)
    if edited:
        # The rows that a plan gains are those that it expects, shared equally here among its additions.
        added = tuple(replace(one, rows=round((improved.design.rows - design.rows) / len(added))) for one in added)
    return replace(result, conclusion=conclusion, proposals=added), table


def _to_improve(design: Design, study: Study, progress: Progress) -> tuple[AuditedDesign, tuple[str, ...]]:
    """Audit the design under the model to improve. Where the recommender gave terms up, the aim is to win them back."""
    first = run(design, study, progress, wrong_models=False)
    if first.declared:
        return replace(first, measured=replace(first.measured, study=under(design, study, first.declared)[1])), ()
    dropped = first.audit.recommendation.dropped
    fuller = run(design, study.with_options(no_forecast=True)) if dropped else first
    return run(*under(design, study, fuller.model.covariance), progress, wrong_models=False), dropped
