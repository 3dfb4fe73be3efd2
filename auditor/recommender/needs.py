"""The needs of a design's tests as covariance terms, and whether a model meets them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.analyzers.indexing import index_records
from auditor.analyzers.strata import Need, crossed_factor, find_needs
from auditor.analyzers.tested import Tested, find_tested, names_in
from auditor.arrays import Ints, combine, determines, distinct_pairs, levels, same_groups
from auditor.design import Covariate, Design, Factor
from auditor.estimability.layout import distinct_to
from auditor.model.covariance import Covariance
from auditor.model.expressions import Call, Column, Constant, Interaction, columns_in, interaction_text
from auditor.model.functions import Levels
from auditor.model.indices import Categories
from auditor.model.kernels.variances import Slopes
from auditor.model.mean import Mean
from auditor.model.points import Points
from auditor.model.presets import group_intercept, make_term, preset
from auditor.model.terms import Spec, Term
from auditor.recommender.groupings import columns_of
from auditor.wording import listed, quoted


def intercept_for(design: Design, unit: Factor) -> Term:
    """Return the term that gives each level of a named unit an effect, in the arms where it groups the rows."""
    if unit is design.subject or unit is design.site:
        return preset("subject" if unit is design.subject else "site")
    if unit.ungrouped is None:
        return group_intercept(unit.name)
    return _in_grouped_arms(design, unit, unit.name)


def _in_grouped_arms(design: Design, unit: Factor, by: str, *slope_on: Column) -> Term:
    """Return an effect, or a slope, that acts only in the arms where a unit groups the rows."""
    assert unit.ungrouped is not None
    name, labels = unit.ungrouped
    numeric = isinstance(design.variables[name], Covariate)
    tests = [Call("!=", (Column(name), Constant(float(label) if numeric else label))) for label in labels]
    grouped = Call("as.numeric", (reduce(lambda a, b: Call("&", (a, b)), tests),))
    term = make_term([Spec("slope", ((grouped, *slope_on),), by, (("intercept", False),))])
    title = f"{'slope for' if slope_on else 'effect of'} {quoted(by)} in the arms that have one"
    return replace(term, about=replace(term.about, title=title))


def with_groupings(measured: Measurements, points: Points, wanted: list[Factor]) -> tuple[Measurements, Points]:
    """Return the design and its points with some more groupings that terms can act within."""
    design = measured.design
    new = {factor.name: factor for factor in wanted if factor.name not in design.groupings}
    if not new:
        return measured, points
    measured = replace(measured, design=replace(design, groupings={**design.groupings, **new}))
    return measured, index_records(measured)


def with_groupings_of(measured: Measurements, points: Points, model: Covariance | None) -> tuple[Measurements, Points]:
    """Supply the strata of a model that was composed for another design of the same columns."""
    names = [term.column for term in model or () if term.column and term.column not in measured.design.groupings]
    found = (crossed_factor(measured.design, tuple(name.split(":"))) for name in names)
    return with_groupings(measured, points, [factor for factor in found if factor])


@dataclass(frozen=True, eq=False)
class Needs:
    """What the tests under one mean need. ``all`` includes the optional needs."""

    measured: Measurements
    points: Points
    mean: Mean
    tested: Tested
    all: tuple[Need, ...]
    _known: dict[tuple[object, Need], bool] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Need]:
        return (need for need in self.all if not need.optional)

    def term(self, need: Need) -> Term:
        """Return the plainest term that meets a need."""
        design, unit = self.measured.design, need.unit
        if self._is_by_row(need):
            return preset("residual")
        if unit is None:
            return preset("period")
        if unit.ungrouped and need.kind == "slope":
            return _in_grouped_arms(design, unit, unit.name, self.covariate(need))
        if unit.ungrouped:
            return _in_grouped_arms(design, unit, ":".join(need.columns))
        if need.kind == "slope":
            if unit is design.unit and design.clock and need.across == (design.clock.name,):
                return preset("slope")
            return make_term([Spec("slope", ((self.covariate(need),),), unit.name)])
        named = (factor for factor in design.factors if factor.size == levels(need.codes))
        twin = next((factor for factor in named if same_groups(factor.codes, need.codes)), None)
        return intercept_for(design, twin) if twin else group_intercept(":".join(need.columns))

    def covariate(self, need: Need) -> Column:
        """Return the column that a needed slope is on, as the mean reads it."""
        return next(column for column in self.mean.columns if column.name == need.across[0])

    def is_met(self, need: Need, model: Covariance) -> bool:
        """Say whether some random term, or some fixed factor, allows for a need."""
        # Fixed effects for the very units that got a treatment leave its test on the rows within them.
        fixed = need.kind not in ("unit", "unit_time") and self.is_fixed(need)
        return fixed or any(self.covers(term, need) for term in model)

    def _is_by_row(self, need: Need) -> bool:
        return need.kind != "slope" and levels(need.codes) == self.measured.design.rows

    def met_by(self, model: Covariance) -> Needs:
        """Return only the needs that a model meets."""
        return replace(self, all=tuple(need for need in self if self.is_met(need, model)))

    @cached_property
    def _fixed_factors(self) -> list[tuple[set[str], Ints]]:
        """For each term of the mean, the columns that are numbers in it, and the cells of its factors."""
        found, first = [], self.points.take(np.arange(1))
        for term in self.mean.terms:
            factors = [one for one in term if isinstance(first.variable(one), Levels)]
            numbers = set(names_in(tuple(one for one in term if one not in factors)))
            if not factors and len(numbers) == 1 and levels(values := self._codes(term)) == 2:
                # A line through two values fits both.
                found.append((set[str](), values))
            if factors:
                found.append((numbers, combine(*(self.points[Categories(one)] for one in factors))))
        return found

    def _codes(self, term: Interaction) -> Ints:
        column = columns_in(*term)[0]
        variable = None if column.reading else self.measured.design.variables[column.name]
        return combine(variable.codes if variable else self.points[column])

    def has_fixed_levels(self, codes: Ints, slope_on: tuple[str, ...] = ()) -> bool:
        """Say whether the mean has an effect, or a slope, for each level of some codes."""
        return any(
            numbers == set(slope_on) and levels(cells) >= levels(codes) and determines(cells, codes)
            for numbers, cells in self._fixed_factors
        )

    def is_fixed(self, need: Need) -> bool:
        """Say whether the mean has an effect for each level of a need."""
        return self.has_fixed_levels(need.codes, need.across if need.kind == "slope" else ())

    def covers(self, term: Term, need: Need) -> bool:
        """Say whether a term lets the levels of a need, or their slopes, vary independently."""
        key = (term.specs, need)
        if key not in self._known:
            self._known[key] = self._covers(term, need)
        return self._known[key]

    def _covers(self, term: Term, need: Need) -> bool:
        if term.is_residual:
            return self._is_by_row(need)
        groups = self.points.groups(term.by)
        on = {name for index in term.indices for name in columns_of(self.measured, index)}
        alike = levels(groups) == levels(need.codes) and same_groups(groups, need.codes)
        if need.kind == "slope":
            free = term.has_slopes or (term.by_level and term.heterogeneous)
            return alike and free and need.across[0] in on
        if alike or not term.indices or not determines(need.codes, groups):
            return alike
        cells = distinct_to(term, self.points)
        if isinstance(term.scale, Slopes):
            per_group = int(np.bincount(distinct_pairs(groups, need.codes)[0]).max())
            return (
                determines(cells, need.codes) and term.scale.size(self.points) + 1 - term.scale.intercept >= per_group
            )
        return term.full_rank and same_groups(cells, need.codes)

    def completed(self, terms: list[Term]) -> list[Term]:
        """Return some terms with those that the needs lack, less the cells that a process already gives an effect."""
        for need in self:
            plain = self.term(need)
            others = [term for term in terms if term.label != plain.label]
            # A spatial field does not stand in for the unit that got the treatment.
            if any(self.covers(term, need) and (term.by or need.across) for term in others):
                terms = others if need.across and not plain.is_residual else terms
            elif len(others) == len(terms) and not self.is_fixed(need):
                terms = [*terms, plain]
        return [term for term in terms if not self._is_held_by_slopes(term, terms)]

    def _is_held_by_slopes(self, term: Term, terms: list[Term]) -> bool:
        slopes = (other for other in terms if isinstance(other.scale, Slopes) and other.scale.intercept)
        groups = self.points.groups(term.by)
        return term.is_intercept and any(same_groups(groups, self.points.groups(other.by)) for other in slopes)


def needs_under(measured: Measurements, points: Points, mean: Mean) -> Needs:
    """Find the needs of a mean's tests. Their design and points hold every grouping that their terms name."""
    tested = find_tested(measured.design, points, mean)
    needs = Needs(
        measured, points, mean, tested, tuple(find_needs(measured.design, tested, measured.study.analysis.family))
    )
    wanted = []
    for need in needs:
        if need.unit and need.kind == "slope":
            wanted.append(need.unit)
        elif needs.term(need).column:
            ungrouped = need.unit.ungrouped if need.unit else None
            wanted.append(replace(Factor.numbered(need.columns, need.codes), ungrouped=ungrouped))
    measured, points = with_groupings(measured, points, wanted)
    return replace(needs, measured=measured, points=points)


def name_of(need: Need) -> str:
    """Return a stratum as an analysis of variance lists it."""
    return " × ".join(need.columns)


def reason_for(need: Need) -> str:
    """Say what the table shows that makes a term necessary."""
    tests = listed((quoted(interaction_text(term)) for term in need.terms[:1]), 4)
    if need.terms and len(names := names_in(need.terms[0])) == 1:
        tests = quoted(names[0])
    unit, across = quoted(need.unit.name if need.unit else ""), listed(map(quoted, need.across))
    return {
        "unit": f"{tests} is constant within each {unit}, so its replicates are those, and not the rows.",
        "sequence": f"Each {unit} takes up {tests} at a time of its own, so its replicates are those.",
        "unit_time": f"{tests} is constant within each {unit} at one time, so the rows there are no replicates.",
        "cells": f"{across} varies within each {unit}, with several rows in each combination.",
        "slope": f"{across} varies within each {unit}, so each may have a slope of its own.",
        "period": f"Rows share the values of {across}, so a good or bad period can pass for an effect of {tests}.",
    }[need.kind]
