"""The usual name of a design, where its strata show that it is a known one."""

import numpy as np

from auditor.analyzers.strata import Need
from auditor.analyzers.tested import named_units
from auditor.arrays import Array, Ints, combine, determines, levels
from auditor.design import Design, Factor
from auditor.recommender.default_mean import changes_over_time
from auditor.recommender.needs import Needs
from auditor.recommender.skeleton import is_assumed


def layout_name(needs: Needs) -> str | None:
    """Return the name with its article, or None."""
    design, time = needs.measured.design, needs.measured.study.roles.time
    treatments = [codes for name, codes in needs.tested.columns.items() if name != time]
    if not treatments:
        return None
    if any(group.ungrouped for group in design.groups):
        return "a partially nested trial"
    if design.clock and design.treatment and changes_over_time(design, design.treatment):
        return _over_time(needs, design.treatment)
    subject = design.subject
    units = [unit for unit in named_units(design) if unit is not subject and not _is_within_times(design, unit)]
    if subject and any(unit is not design.site and _are_crossed(subject.codes, unit.codes) for unit in units):
        return "subjects crossed with items"
    wholes = [need for need in needs if need.kind == "unit" and need.unit in units]
    if wholes and not subject and design.clock and any(determines(design.clock.codes, codes) for codes in treatments):
        return "a before-after comparison with controls"
    if wholes and not subject and time in needs.tested.columns and design.clock:
        return "a before-after comparison with controls" if len(design.clock.values) == 2 else None
    if plots := _whole_plots(needs, wholes):
        return plots
    blocks = [unit for unit in units if not any(determines(unit.codes, codes) for codes in treatments)]
    if wholes and (subject or not blocks):
        return "a cluster trial"
    if subject and design.site in blocks:
        return "a multicentre trial"
    return "a design in blocks" if blocks else None


def _is_within_times(design: Design, unit: Factor) -> bool:
    return bool(design.clock and len(design.clock.values) > 1 and determines(unit.codes, design.clock.codes))


def _are_crossed(a: Ints, b: Ints) -> bool:
    return not (determines(a, b) or determines(b, a))


def _over_time(needs: Needs, arm: Factor) -> str:
    """Name a design whose units change treatment, by the directions and the times of the changes."""
    design = needs.measured.design
    assert design.clock is not None
    unit = design.unit.codes if design.unit.name else design.groups[0].codes
    order = np.lexsort((design.clock.codes, unit))
    arms, times = arm.codes[order], design.clock.codes[order]
    changes = (np.diff(arms) != 0) & (np.diff(unit[order]) == 0)
    if changes.any() and levels(combine(arms[:-1][changes], arms[1:][changes])) == 1:
        return "a stepped wedge" if np.ptp(times[1:][changes]) else "a difference-in-differences design"
    clusters = any(need.unit is not design.subject and design.clock.name in need.columns for need in needs)
    return "a cluster crossover" if clusters else "a crossover"


def _whole_plots(needs: Needs, wholes: list[Need]) -> str | None:
    design = needs.measured.design
    if any(_are_crossed(a.codes, b.codes) for a in wholes for b in wholes):
        return "a strip plot"
    plots = [*wholes, *(need for need in needs if is_assumed(need, needs) and need.unit is not design.subject)]
    factors = [needs.points[column] for column in needs.mean.columns if column.name != needs.measured.study.roles.time]
    return "a split plot" if any(_is_split_by(need, values) for need in plots for values in factors) else None


def _is_split_by(need: Need, values: Array) -> bool:
    """Say whether each level of a stratum has every level of a factor equally often."""
    rows, parts = np.bincount(combine(need.codes, values)), levels(combine(values))
    return bool(parts > 1 and len(rows) == levels(need.codes) * parts and np.ptp(rows) == 0)
