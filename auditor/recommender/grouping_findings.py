"""Findings about grouping factors: reused labels, movers, aliases and too few levels."""

from collections.abc import Iterator

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.analyzers.nesting import Levels, Relation
from auditor.arrays import combine, determines, distinct_pairs
from auditor.design import Factor
from auditor.recommender.findings import Code, Finding
from auditor.recommender.grouping_rules import fixed_blocks, fixed_columns, renumbered
from auditor.recommender.thresholds import FEWEST_LEVELS, STABLE_FREEDOM
from auditor.wording import agree, count, listed, quoted


def grouping_findings(measured: Measurements) -> Iterator[Finding]:
    """Judge each factor and each pair of factors."""
    factors = {factor.column: factor for factor in measured.features.factors}
    relations = measured.features.relations
    for relation in relations:
        a, b = factors[relation.a], factors[relation.b]
        if relation.relation == "equivalent" and a.levels > 1:
            yield _aliased(a, b)
        elif relation.almost_nested:
            yield _movers(relation, a)
        elif (a.role, b.role) == ("subject", "site") and (relation.at_once or 2 * relation.straying >= a.levels):
            yield _subject_labels(relation, a)
    yield from _restart_question(measured, factors)
    for treatment in measured.design.treatments:
        yield from _replication(measured, treatment)

    fixed = fixed_columns(measured)
    named = {factor.name for factor in measured.design.factors} - renumbered(measured.features)
    if few := [f for f in factors.values() if f.levels < FEWEST_LEVELS and f.column in named and f.column not in fixed]:
        sizes = listed(f"{quoted(f.column)} has {count(f.levels, 'level')}" for f in few)
        yield Finding(
            Code.FEW_LEVELS,
            "note",
            "grouping",
            f"{sizes}: too few to estimate a variance well.",
            _few_levels_advice(measured, few),
            {f.column: f.levels for f in few},
        )


def _few_levels_advice(measured: Measurements, few: list[Levels]) -> str:
    if all(factor.column in fixed_blocks(measured) for factor in few):
        return f"The mean takes {agree(len(few), 'it', 'them')} as fixed, so conclusions hold for these levels only."
    return "Keep the grouping all the same: an imprecise variance harms no test, and leaving it out can."


def _aliased(a: Levels, b: Levels) -> Finding:
    few = a.levels < FEWEST_LEVELS
    return Finding(
        Code.CONFOUNDED_FACTORS,
        "caution" if few else "note",
        "grouping",
        f"{quoted(a.column)} and {quoted(b.column)} split the rows into the same {a.levels:,} groups, so their "
        "effects cannot be told apart.",
        "Keep one of them."
        + (" If one is a treatment, its effect cannot be separated from the other's." if few else ""),
        {"levels": a.levels},
    )


def _movers(relation: Relation, child: Levels) -> Finding:
    noun, n = ("level" if child.role == "group" else child.role), relation.straying
    return Finding(
        Code.ALMOST_NESTED,
        "caution",
        "grouping",
        f"{quoted(relation.a)} is almost nested in {quoted(relation.b)}: {n:,} of {count(child.levels, noun)} "
        f"{agree(n, 'appears', 'appear')} under more than one. A nested formula would split "
        f"{agree(n, 'it', 'each')} in two.",
        "Check for typing errors. If they really moved, give the two factors separate intercepts.",
        {"straying": n, "levels": child.levels},
        relation.rows,
    )


def _subject_labels(relation: Relation, subject: Levels) -> Finding:
    declare = f"--nested {relation.a}:{relation.b}"
    if relation.at_once:
        message = (
            f"{relation.at_once:,} of {count(subject.levels, 'subject label')} "
            f"{agree(relation.at_once, 'is', 'are')} at two sites "
            "at the same time, so the labels probably restart in each site. As read, different subjects are merged."
        )
        advice = f"If they restart, run again with {declare}; every count here will change."
    else:
        message = (
            f"{relation.straying:,} of {count(subject.levels, 'subject label')} appear at more than one site. "
            "Either subjects visit several sites, or the labels restart in each."
        )
        advice = f"If they restart, run again with {declare}."
    evidence = {"at_once": relation.at_once, "straying": relation.straying}
    return Finding(
        Code.LABELS_REUSED,
        "problem" if relation.at_once else "caution",
        "grouping",
        message,
        advice,
        evidence,
        relation.rows,
    )


def _restart_question(measured: Measurements, factors: dict[str, Levels]) -> Iterator[Finding]:
    """Ask about factors that labels alone cannot show to be crossed."""
    design = measured.design
    settled = fixed_columns(measured) | {f.column for f in factors.values() if f.is_time}
    if design.clock:
        # A factor that changes within units over time is crossed with them by its nature.
        visit = combine(design.unit.codes, design.clock.codes) if design.groups else design.clock.codes
        changing = [g for g in design.groups if not determines(design.unit.codes, g.codes)]
        settled |= {g.name for g in changing if design.subject or determines(visit, g.codes)}
    for relation in measured.features.relations:
        pair = {relation.a, relation.b}
        if not relation.restarting or pair & settled or {factors[c].role for c in pair} == {"subject", "site"}:
            continue
        a, b = quoted(relation.a), quoted(relation.b)
        if combined := next((f for f in factors.values() if set(f.combines) == pair), None):
            message = (
                f"{a} and {b} look crossed, but {quoted(combined.column)} names each of their {relation.cells:,} "
                "combinations."
            )
            advice = (
                f"If the labels of one restart within the other, {quoted(combined.column)} is the nested factor, "
                "and the restarting one needs no effect."
            )
        else:
            message = (
                f"Are {a} and {b} really crossed? Labels that restart within each level of the other would look "
                "the same."
            )
            advice = "If they restart, declare it with --nested CHILD:PARENT. Otherwise nothing needs to change."
        yield Finding(Code.LABELS_REUSED, "note", "grouping", message, advice, {"cells": relation.cells})
        return


def _replication(measured: Measurements, arm: Factor) -> Iterator[Finding]:
    """Judge how many whole levels each arm has, at the coarsest grouping that the treatment is constant in."""
    design, declared = measured.design, measured.design.assigned.get(arm.name)
    whole = [unit for unit in design.factors if unit.size < design.rows and determines(unit.codes, arm.codes)]
    whole = [unit for unit in whole if unit.name != arm.name and unit.name not in measured.study.roles.treatment]
    if design.reading.inferred or declared:
        # A group that nobody named, and that only renames the arms, is no second factor.
        whole = [unit for unit in whole if unit.size > arm.size or unit not in design.groups or unit.name == declared]
    if arm.size < 2 or not whole:
        return
    unit = min(whole, key=lambda unit: (unit.name != declared, unit.size))
    noun = {design.subject: "subject", design.site: "site"}.get(unit, f"level of {quoted(unit.name)}")
    fewest, freedom = np.bincount(distinct_pairs(arm.codes, unit.codes)[0]).min(), unit.size - arm.size
    if fewest == 1:
        yield Finding(
            Code.CONFOUNDED_FACTORS,
            "caution" if freedom else "problem",
            "grouping",
            f"{'One' if freedom else 'Each'} arm of {quoted(arm.name)} is a single {noun}, so its effect cannot "
            f"be told from that {noun}'s own.",
            "No covariance model mends this. Replicate within each arm, or describe the difference without "
            "attributing it.",
            {"levels": unit.size, "arms": arm.size},
        )
    elif freedom < STABLE_FREEDOM // 2:
        yield Finding(
            Code.FEW_CLUSTERS,
            "caution",
            "grouping",
            f"{quoted(arm.name)} is given to whole levels of {quoted(unit.name)}, of which there are {unit.size}. "
            f"Its effect rests on {count(freedom, 'degree')} of freedom, however many rows there are.",
            "Keep that intercept random, and test the treatment against it with those degrees of freedom.",
            {"levels": unit.size, "degrees_of_freedom": freedom},
        )
