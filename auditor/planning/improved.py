"""The improved design as a table, and its additions in words."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from auditor.analyzers.features import measure
from auditor.analyzers.indexing import index_records
from auditor.arrays import Array, levels
from auditor.design import DAYS, Design, Factor
from auditor.inference.power import undeclared
from auditor.model.covariance import Covariance
from auditor.model.indices import Grouping, Index
from auditor.model.presets import preset
from auditor.notation.terms import parse_terms
from auditor.pipeline import AuditedDesign, Progress, run
from auditor.planning.additions import Addition, fresh_levels
from auditor.planning.comparison import AIMS, Aim, Comparison, Proposal, side_by_side, under
from auditor.planning.periods import columns_that_follow_time
from auditor.planning.power import with_power
from auditor.study import Study
from auditor.wording import count, listed, number, power_percent, quantity, quoted, time_value


def _fresh_labels(factor: Factor, n: int) -> list[str]:
    prefix = "new"
    while factor.labels.str.startswith(prefix).any():
        prefix += "_"
    return [f"{prefix}{i + 1}" for i in range(n)]


def improved_table(design: Design, study: Study, additions: Sequence[Addition]) -> tuple[pd.DataFrame, Study]:
    """Return the design's own columns with the new rows last, and the study that reads them."""
    sizes = [len(design), *(len(addition.records) for addition in additions)]
    record = np.concatenate([np.repeat(np.arange(len(design)), design.count), *(a.records for a in additions)])
    sizes[0] = design.rows
    owner = np.repeat(np.arange(len(sizes)) - 1, sizes)
    indices: dict[Index, Factor | None] = {Grouping(name): factor for name, factor in design.groupings.items()}
    indices |= {"subject": design.subject, "site": design.site if design.named_sites else None}
    table: dict[str, Array] = {}
    columns = (*design.factors, *design.groupings.values(), *design.variables.values(), design.region, design.size)
    for column in filter(None, columns):
        table[column.name] = (
            column.labels.to_numpy(dtype=object)[column.codes[record]]
            if isinstance(column, Factor)
            else column.values[record]
        )
    following = [*columns_that_follow_time(design), design.clock and design.clock.name]
    for index, factor in indices.items():
        if factor and factor.name not in following and any(index in addition.fresh for addition in additions):
            fresh, level = fresh_levels(factor.codes, additions, index)
            labels = np.array(_fresh_labels(factor, levels(level)), dtype=object)
            table[factor.name] = factor.labels.to_numpy(dtype=object)[factor.codes[record]]
            table[factor.name][design.rows :][fresh] = labels[level]
    if design.space and design.site and design.space.locations.matrix is None:
        places = design.space.locations.points[design.space.of_site[design.site.codes[record]]]
        for i, addition in enumerate(additions):
            places[owner == i] = addition.place or places[owner == i]
        table |= {
            name: axis
            for name, axis in zip(
                (study.roles.x or study.roles.lon, study.roles.y or study.roles.lat), places.T, strict=True
            )
            if name
        }
    clock = design.clock
    if clock:
        shift = np.concatenate([np.zeros(sizes[0]), *(np.broadcast_to(a.shift, len(a.records)) for a in additions)])
        table[clock.name] = (clock.values[clock.codes[record]] + shift).round(9)
        for name, slope in columns_that_follow_time(design).items():
            table[name] = (table[name] + slope * shift).round(9)
        if clock.dates is not None:
            moved = pd.to_timedelta(shift * DAYS[clock.unit], "D").round("D" if clock.dates.is_normalized else "ms")
            dates = clock.dates[clock.codes[record]] + moved
            if design.clock and clock.unit in ("months", "years") and clock.dates.is_normalized:
                # A time that the design already has keeps its own date, whatever the month's length.
                known = np.minimum(np.searchsorted(clock.values, table[clock.name] - 1e-6), len(clock.values) - 1)
                dates = dates.where(~np.isclose(clock.values[known], table[clock.name]), clock.dates[known])
            table[clock.name] = dates.to_numpy()
    table["added" if "added" not in table else "added_by_suggest"] = (owner >= 0).astype(int)
    reads: dict[str, Any] = dict.fromkeys(
        ("table", "plan", "sites", "outcome", "time_format", "time_labels", "sheet", "decimal")
    )
    reads["mean"] = design.stated.mean and str(design.stated.mean)
    if design.size:
        reads["trials" if study.analysis.family == "binary" else "exposure"] = design.size.name
    schedule = None if any(addition.kind == "visits" for addition in additions) else study.source.schedule
    plain = study.with_options(
        **reads,
        where=(),
        missing=(),
        nested=(),
        truth=None,
        from_first_visit=False,
        schedule=schedule,
        window=study.source.window if schedule else None,
    )
    timed = clock and clock.unit in (*DAYS, "visits")
    return pd.DataFrame(table), plain.with_options(time_unit=clock.unit) if clock and timed else plain


def before_and_after(
    before: AuditedDesign, design: Design, study: Study, *, at_improved: bool, progress: Progress
) -> Comparison:
    """Set a design beside its improved form, both at one set of assumed values.

    Undeclared values are the first design's best case or, ``at_improved``, the second's.
    """
    assert before.declared is not None and before.audit.model is not None
    on_grid = "grid" in index_records(measure(design, study)).columns

    def for_both(model: Covariance) -> Covariance:
        # Added visits can leave a grid too sparse to count as one. The OU process is AR(1) at any times.
        if not on_grid and (process := model.find("ar1")):
            return model.swap(process, preset("ou", **process.values))
        return model

    best = before.audit.model
    if at_improved and best.best_case:
        best = run(*under(design, study, for_both(before.declared)), progress, wrong_models=False).audit.model or best
    model = for_both(parse_terms(best.assumed))
    pairs = ((before.measured.design, before.measured.study), (design, study))
    assumed = undeclared(before.declared, before.valued)
    audits = [with_power(run(*under(one, own, model), progress), in_full=False, assumed=assumed) for one, own in pairs]
    return side_by_side(["now", "improved"], audits, None)


def proposals(
    design: Design, study: Study, additions: Sequence[Addition], *, from_first_visit: bool
) -> tuple[Proposal, ...]:
    """Describe the additions; ``from_first_visit`` says how the design's schedule counts time."""
    if additions and additions[0].kind == "subjects":
        return (
            Proposal(
                f"{_counted(design, additions)}, each observed like an existing one",
                sum(len(a.records) for a in additions),
            ),
        )
    private, clock, found = design.personal_sites and not study.report.identify, design.clock, list[Proposal]()
    for addition in additions:
        if addition.place:
            what = (
                "A site (its coordinates are in the CSV)"
                if private
                else f"A site at {addition.place[0]:.10g}, {addition.place[1]:.10g}"
            )
        elif addition.kind == "years" and clock:
            what = f"Period {len(clock.values) + len(found) + 1}"
            if clock.dates is None:
                what = f"{'The year' if clock.unit == 'years' else 'Time'} {time_value(addition.at or 0)}"
        elif addition.kind == "revisits" and design.site and clock:
            record = addition.records[0]
            site = (
                quoted(design.site.labels[design.site.codes[record]])
                if design.named_sites
                else f"the site of row {design.row[record]}"
            )
            at = addition.at or 0.0
            when = (
                f"on {clock.dates[int(np.abs(clock.values - at).argmin())].date()}"
                if clock.dates is not None and np.isclose(clock.values, at).any()
                else f"at time {at:.10g}"
            )
            what = f"A revisit to {site} {when}"
        else:
            assert clock is not None
            at = round(addition.at or 0.0, 8)
            elapsed = from_first_visit or clock.dates is not None
            # A year such as 2010 is a name, and no amount of time.
            named = not elapsed and abs(clock.values[0]) > np.ptp(clock.values)
            when = f"time {at:.10g}" if named or clock.unit not in DAYS else quantity(at, clock.unit)
            when += " from the first" if elapsed else ""
            what = (
                f"A visit at {when}, for {count(len(np.unique(design.unit.codes[addition.records])), design.unit_noun)}"
            )
        found.append(Proposal(what, len(addition.records)))
    return tuple(found)


def _counted(design: Design, additions: Sequence[Addition]) -> str:
    index = additions[0].fresh[0] if additions[0].kind == "subjects" else ""
    nouns = {
        "visits": "visit time",
        "years": "year" if design.clock and design.clock.unit == "years" else "period",
        "sites": "site",
        "revisits": "revisit",
        "subjects": "level" if isinstance(index, Grouping) else str(index),
    }
    text = listed(
        count(n, f"more {nouns[kind]}") for kind, n in Counter(addition.kind for addition in additions).items()
    )
    return f"{text} of {quoted(index.name)}" if isinstance(index, Grouping) else text


def outcome_words(
    design: Design, additions: Sequence[Addition], comparison: Comparison, aim: Aim, budget: int | None
) -> str:
    """Say what the additions achieve."""
    was, now = (audit.model.verdict.replace("_", " ") if audit.model else "" for audit in comparison.designs)
    if not additions:
        if was == "estimable" and budget is None:
            return (
                "The model is already estimable, so nothing needs to be added. "
                "Give a budget with --add to improve it further."
            )
        return (
            f"The model is {was}, and no addition of this kind would mend that. Try another --by, or a simpler model."
        )
    before, after = (
        "infinite" if v is None else number(v, 2) for v in next(m for m in comparison.precision if m.name == aim).values
    )
    which = "the largest deciding standard error" if aim == "covariance" else f"the standard error of {AIMS[aim]}"
    verdict = f"The model goes from {was} to {now}." if was != now else f"The model stays {now}."
    stopped = ""
    if budget is None and now != "estimable":
        stopped = " The search stopped there; try another --by, or a simpler model."
    elif len(additions) < (budget or 0):
        stopped = " No more of this kind could be found."
    powers = [first.power for audit in comparison.designs for first in audit.contrasts[:1] if first.power]
    if aim == "contrast" and len(powers) == 2:
        verdict = f"Its power goes from {power_percent(powers[0])} to {power_percent(powers[1])}. {verdict}"
    return f"With {_counted(design, additions)}, {which} goes from {before} to {after}. {verdict}{stopped}"
