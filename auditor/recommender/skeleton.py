"""The skeleton analysis of variance: the design's strata, and what tests each effect."""

from dataclasses import dataclass, replace
from typing import Literal

from auditor.analyzers.strata import Kind, Need
from auditor.analyzers.tested import named_units, names_in
from auditor.arrays import determines, levels
from auditor.estimability.layout import distinct_to
from auditor.inference.effects import ContrastForecast, Effect
from auditor.model.covariance import Covariance
from auditor.model.expressions import Interaction, columns_in, interaction_text
from auditor.recommender.false_positives import FalsePositives, contrast_key
from auditor.recommender.groupings import columns_of
from auditor.recommender.needs import Needs, name_of, reason_for
from auditor.recommender.protocol import contrast_words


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
    return need.unit.name if need.unit and not need.across else name_of(need)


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
    """Add to each contrast its words, and how often its test would mislead."""
    described = []
    questions = rates.choice.questions
    for contrast, asked in zip(contrasts, questions.contrasts, strict=True):
        contrast = replace(contrast, words=contrast_words(questions, asked))
        rate, cause = rates.rate(contrast_key(contrast.contrast)) if contrast.df else (None, None)
        described.append(replace(contrast, false_positive_rate=rate, false_positive_cause=cause))
    return tuple(described)
