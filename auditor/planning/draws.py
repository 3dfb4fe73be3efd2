"""Whether a plan's verdict is an accident of one random draw."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from auditor.analyzers.features import measure
from auditor.analyzers.indexing import index_records
from auditor.design import Design
from auditor.errors import ModelError
from auditor.estimability.layout import THOROUGH
from auditor.model.mean import Mean
from auditor.notation.terms import parse_terms
from auditor.pipeline import Audit, one_thread
from auditor.recommender.choice import forecaster_for
from auditor.recommender.findings import Code, Finding, ranked
from auditor.recommender.needs import with_groupings_of
from auditor.study import Study
from auditor.wording import listed

OTHER_DRAWS = 4


def with_draws(audit: Audit, mean: Mean, study: Study, others: Iterable[Design]) -> Audit:
    """Return the audit of a plan, saying what the same model gets in other draws of it."""
    if audit.model is None:
        return audit
    model, verdicts = parse_terms(audit.model.assumed), Counter[str]([audit.model.verdict])
    with one_thread():
        for design in others:
            measured = measure(design, study)
            measured, points = with_groupings_of(measured, index_records(measured), model)
            try:
                model.check(points)
                forecaster = forecaster_for(measured, points, mean)
            except ModelError:
                verdicts["impossible to index"] += 1
            else:
                verdicts[forecaster.evaluate(model, THOROUGH).errors.verdict] += 1
    if len(verdicts) == 1:
        notes = (*audit.reading.notes, f"The verdict is the same in {verdicts.total()} draws.")
        return replace(audit, reading=replace(audit.reading, notes=notes))
    tally = listed(f"{verdict.replace('_', ' ')} in {n}" for verdict, n in verdicts.most_common())
    finding = Finding(
        Code.VERDICT_DEPENDS_ON_DRAW,
        "caution",
        "forecast",
        f"The verdict depends on chance. Over {verdicts.total()} draws of this plan, the model is {tally}.",
        "Plan for the worse verdict, or enlarge the design.",
        dict(verdicts),
    )
    return replace(audit, findings=ranked([*audit.findings, finding]))
