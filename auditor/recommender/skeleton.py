"""The skeleton analysis of variance: the design's strata, what tests each effect, and the design's usual name."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from auditor.analyzers.strata import Kind, Need
from auditor.analyzers.tested import named_units, names_in
from auditor.arrays import Array, combine, determines, levels
from auditor.estimability.layout import distinct_to
from auditor.inference.effects import ContrastForecast, Effect
from auditor.model.covariance import Covariance
from auditor.model.expressions import Interaction, columns_in, interaction_text
from auditor.recommender.default_mean import changes_over_time
from auditor.recommender.false_positives import FalsePositives, contrast_key
from auditor.recommender.groupings import columns_of
from auditor.recommender.needs import Needs, name_of, reason_for


@dataclass(frozen=True)
class Stratum:
    """A source of variation that ``tests`` some terms.

    It is ``assumed`` where the table cannot show how a treatment was randomised, and an ``alternative`` where the
    tests hold without it. ``within`` and ``contains`` name the units and strata above and below it.
    """

    name: str
    kind: Kind
    levels: int
    tests: tuple[str, ...]
    standing: Literal["needed", "assumed", "alternative"]
    reason: str
    within: tuple[str, ...]
    contains: tuple[str, ...]


def is_assumed(need: Need, needs: Needs) -> bool:
    """Say whether a need rests on a guess at the randomisation."""
    return need.kind == "cells" and need.across != (needs.measured.study.roles.time,)


def strata(needs: Needs) -> tuple[Stratum, ...]:
    """Describe each need, coarsest first."""
    groupings = {unit.name: unit.codes for unit in named_units(needs.measured.design)}
    groupings |= {_name(need): need.codes for need in needs if need.kind != "slope"}
    found = []
    for need in sorted(needs.all, key=lambda need: (need.optional, levels(need.codes))):
        size = levels(need.codes)
        standing: Literal["needed", "assumed"] = "assumed" if is_assumed(need, needs) else "needed"
        found.append(
            Stratum(
                name=_name(need),
                kind=need.kind,
                levels=size,
                tests=tuple(map(interaction_text, need.terms)),
                standing="alternative" if need.optional else standing,
                reason=reason_for(need),
                within=tuple(
                    n for n, codes in groupings.items() if levels(codes) < size and determines(need.codes, codes)
                ),
                contains=tuple(
                    n for n, codes in groupings.items() if levels(codes) > size and determines(codes, need.codes)
                ),
            )
        )
    return tuple(found)


def _name(need: Need) -> str:
    return need.unit.name if need.unit and need.kind == "unit" else name_of(need)


def _stratum_of(term: Interaction, needs: Needs, model: Covariance) -> tuple[str, int]:
    """Return the coarsest random term that a term's estimate cannot average away, and its number of levels."""
    measured, points, names = needs.measured, needs.points, names_in(term)
    values = {column.name: points[column] for column in columns_in(*term)}
    found = [("rows", measured.design.rows)]
    for random in model.dependence:
        groups, by = points.groups(random.by), () if random.by is None else columns_of(measured, random.by)
        on = tuple(name for index in random.indices for name in columns_of(measured, index))
        varying = [name for name in names if not determines(groups, values[name])]
        if by and not varying:
            found.append((" × ".join(by), levels(groups)))
        elif (random.has_slopes or random.by_level) and by and set(varying) <= set(on):
            found.append((" × ".join((*by, *varying)), levels(groups)))
        elif random.correlated and all(
            determines(cells := distinct_to(random, points), own) for own in values.values()
        ):
            found.append((" × ".join(dict.fromkeys((*by, *on))), levels(cells)))
    return min(found, key=lambda pair: pair[1])


def with_strata_and_rates(effects: tuple[Effect, ...], needs: Needs, rates: FalsePositives) -> tuple[Effect, ...]:
    """Add to each effect what it is tested against, and how often that test would mislead."""
    described = []
    for effect, term in zip(effects, needs.mean.terms, strict=True):
        effect = replace(effect, tested=term in needs.tested.terms)
        if not effect.aliased:
            stratum, replicates = _stratum_of(term, needs, rates.valued)
            rate, cause = rates.rate(effect.term) if effect.denominator_df else (None, None)
            effect = replace(
                effect, stratum=stratum, replicates=replicates, false_positive_rate=rate, false_positive_cause=cause
            )
        described.append(effect)
    return tuple(described)


def with_rates(contrasts: tuple[ContrastForecast, ...], rates: FalsePositives) -> tuple[ContrastForecast, ...]:
    """Add to each contrast how often its test would mislead."""
    described = []
    for contrast in contrasts:
        rate, cause = rates.rate(contrast_key(contrast.contrast)) if contrast.df else (None, None)
        described.append(replace(contrast, false_positive_rate=rate, false_positive_cause=cause))
    return tuple(described)


def layout_name(needs: Needs) -> str | None:
    """Return the name of the design, if it is a known one."""
    design, time = needs.measured.design, needs.measured.study.roles.time
    treatments = {name: codes for name, codes in needs.tested.columns.items() if name != time}
    if not treatments:
        return None
    if any(group.ungrouped for group in design.groups):
        return "a partially nested trial"
    if design.treatment_follows_time and _never_switches_back(needs):
        return "a stepped wedge"
    if design.clock and any(changes_over_time(design, treatment) for treatment in design.treatments):
        return (
            "a cluster crossover"
            if any(need.unit and need.unit is not design.subject and _is_period(need, time) for need in needs)
            else "a crossover"
        )
    units, subject = named_units(design), design.subject
    wholes = [need for need in needs if need.kind == "unit" and need.unit and need.unit is not subject]
    if subject and any(
        not determines(subject.codes, need.codes) and not determines(need.codes, subject.codes) for need in wholes
    ):
        return "subjects crossed with items"
    if wholes and time in needs.tested.columns and not subject:
        return "a before-after comparison with controls" if design.clock and len(design.clock.values) == 2 else None
    plots = [*wholes, *(need for need in needs if is_assumed(need, needs) and need.unit is not subject)]
    factors = [needs.points[column] for column in needs.mean.columns if column.name != time]
    if any(_is_split_by(need, own) for need in plots for own in factors):
        return "a split plot"
    whole_blocks = [
        unit
        for unit in units
        if unit is not subject and not any(determines(unit.codes, c) for c in treatments.values())
    ]
    if wholes and (subject or not whole_blocks):
        return "a cluster trial"
    if whole_blocks:
        return "a multicentre trial" if subject else "a design in blocks"
    return None


def _is_period(need: Need, time: str | None) -> bool:
    return need.kind == "unit_time" or (need.kind == "unit" and time in need.columns)


def _is_split_by(need: Need, values: Array) -> bool:
    """Say whether each level of a stratum has every level of a factor once or equally often."""
    rows = np.bincount(combine(need.codes, values))
    return bool(
        levels(combine(values)) > 1 and len(rows) == levels(need.codes) * levels(combine(values)) and np.ptp(rows) == 0
    )


def _never_switches_back(needs: Needs) -> bool:
    design = needs.measured.design
    assert design.clock is not None and design.treatment is not None
    order = np.lexsort((design.clock.codes, design.unit.codes))
    switches = (np.diff(design.treatment.codes[order]) != 0) & (np.diff(design.unit.codes[order]) == 0)
    return bool(np.bincount(design.unit.codes[order][1:], switches).max() <= 1)
