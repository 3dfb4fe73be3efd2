"""The mean that an audit uses where the user gives no formula."""

from functools import reduce

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.arrays import combine, determines, same_groups, spread_out
from auditor.design import MOST_PERIOD_EFFECTS, Covariate, Design, Factor
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column, Expression, Interaction, as_factor
from auditor.model.mean import Mean
from auditor.model.points import Points
from auditor.notation.formulas import crossed, in_r_order
from auditor.recommender.grouping_rules import fixed_blocks

# Two readings of the time that agree on this many records are one.
_RECORDS_COMPARED = 20_000


def default_mean(measured: Measurements, points: Points, covariance: Covariance) -> Mean:
    """Return the treatments crossed with each other, then time, then other fixed effects and few blocks.

    Time is a factor where the covariance is by visit or a treatment changes over time within units, and
    otherwise a line. It is crossed with the treatments that belong to whole units.
    """
    design, roles = measured.design, measured.study.roles
    treatments = [treatment for treatment in design.treatments if treatment.size > 1]
    terms = list(_all_crossings([_as_factor(design, treatment.name) for treatment in treatments]))
    clock = design.clock
    if clock and len(clock.values) > 1 and clock.name not in (*roles.treatment, *roles.fixed):
        time = _time(measured, points.take(spread_out(len(points), _RECORDS_COMPARED)), covariance)
        of_whole_units = [_as_factor(design, one.name) for one in treatments if belongs_to_followed_units(design, one)]
        terms += [(time,), *crossed(_all_crossings(of_whole_units), [(time,)])]
    return in_r_order(
        [*terms, *filter(None, (_fixed(measured, name) for name in (*roles.fixed, *fixed_blocks(measured))))]
    )


def _all_crossings(variables: list[Expression]) -> tuple[Interaction, ...]:
    start: tuple[Interaction, ...] = ()
    return reduce(lambda terms, one: (*terms, (one,), *crossed(terms, [(one,)])), variables, start)


def _as_factor(design: Design, name: str) -> Expression:
    return as_factor(Column(name)) if isinstance(design.variables[name], Covariate) else Column(name)


def _fixed(measured: Measurements, name: str) -> Interaction | None:
    """Return a fixed effect. A column that also groups the rows is a factor, within any parent that it restarts in."""
    design, roles = measured.design, measured.study.roles
    variable = design.variables[name]
    if isinstance(variable, Factor) and variable.size < 2:
        return None
    if name not in (roles.subject, roles.site, *roles.group, *roles.treatment):
        return (Column(name),)
    names, parents = [name], dict(design.reading.nested)
    while names[0] in parents:
        names.insert(0, parents[names[0]])
    return tuple(_as_factor(design, one) for one in names)


def _followed(design: Design) -> list[Factor]:
    """Return the groupings whose levels are seen at more than one time."""
    assert design.clock is not None
    return [
        factor
        for factor in filter(None, (design.subject, design.site, *design.groups))
        if not determines(factor.codes, design.clock.codes)
    ]


def belongs_to_followed_units(design: Design, treatment: Factor) -> bool:
    return any(determines(factor.codes, treatment.codes) for factor in _followed(design))


def changes_over_time(design: Design, treatment: Factor) -> bool:
    """Say whether units have one treatment at a time, and change it over a few shared times."""
    clock = design.clock
    assert clock is not None
    if len(clock.values) > min(MOST_PERIOD_EFFECTS, design.rows / 3) or determines(clock.codes, treatment.codes):
        return False
    if belongs_to_followed_units(design, treatment):
        return False
    return any(determines(combine(factor.codes, clock.codes), treatment.codes) for factor in _followed(design))


def linear_time(name: str, points: Points) -> Column:
    """Return the time as a number: the user's own column, wherever that is the same."""
    own, read = Column(name), Column(name, "time")
    return own if own not in points.labels and np.allclose(points[own], points[read], rtol=1e-12, atol=0) else read


def _time(measured: Measurements, some: Points, covariance: Covariance) -> Expression:
    design, timing = measured.design, measured.features.time
    assert design.clock is not None and timing is not None
    name = design.clock.name
    own = Column(name)
    if any(changes_over_time(design, treatment) for treatment in design.treatments):
        by = "period"
    # Where units enter at different ages, the same visit is not the same time.
    elif any("visit" in term.reads for term in covariance) and not timing.covers and "visit" in some.columns:
        by = "visit"
    elif any(term.by_level and own in term.reads for term in covariance):
        return _as_factor(design, name)
    else:
        return linear_time(name, some)
    if same_groups(combine(some[own]), combine(some[by])):
        return _as_factor(design, name)
    return Column(name, "visit") if by == "visit" else as_factor(Column(name, "time"))
