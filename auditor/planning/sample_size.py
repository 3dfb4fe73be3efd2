"""Add power to an audit's contrasts, and find how many levels of a grouping would give enough."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from auditor.arrays import Ints, combine, determines, distinct_pairs, generator, levels
from auditor.design import Factor
from auditor.errors import OptionError, nearest
from auditor.estimability.cells import Cells
from auditor.estimability.records import Records
from auditor.inference.effects import ContrastForecast
from auditor.inference.power import Alternative, Test, undeclared
from auditor.inference.questions import Questions
from auditor.model.indices import Grouping
from auditor.pipeline import Audit, AuditedDesign, one_thread
from auditor.recommender.choice import forecaster_for
from auditor.wording import listed, percent, quoted, rounded

# The search for a size stops at a design with this many records.
MOST_RECORDS = 400_000
# An allocation is kept exactly if that takes steps of at most this many levels, or one for each arm or sequence.
_LONGEST_STEP = 6
_MOST_ARMS = 20


def with_power(audit: Audit, audited: AuditedDesign) -> Audit:
    """Return the audit with each contrast's detectable size and, where its size is declared, its power."""
    analysis, declared = audited.measured.study.analysis, audited.declared
    assumed = undeclared(declared, audited.valued) if declared else ["the covariance"]
    if analysis.effect and assumed:
        raise OptionError(
            f"Power needs declared values, and there are none for {listed(assumed, 4)}. Give them in --model, or "
            "give --sd and --icc."
        )
    if assumed or analysis.no_forecast or not audit.contrasts:
        return audit
    test = Test.of(analysis)
    with one_thread():
        contrasts = list(audit.contrasts)
        if analysis.effect:
            records = forecaster_for(audited.measured, audited.points, audited.model.mean).records
            questions = Questions(records.design, records.mean)
            resizer = Resizer(audited, records) if analysis.solve else None
            for i, (asked, text) in enumerate(zip(questions.contrasts, analysis.effect, strict=True)):
                if asked.estimable:
                    alternative = Alternative.read(questions, asked, text)
                    contrasts[i] = _powered(contrasts[i], alternative, audited, records, resizer)
    return replace(audit, contrasts=tuple(_with_detectable(one, test) for one in contrasts))


def _with_detectable(contrast: ContrastForecast, test: Test) -> ContrastForecast:
    errors = test.detectable(contrast.df) if contrast.df else None
    return replace(contrast, detectable=rounded(errors * contrast.se, 5)) if errors and contrast.se else contrast


def _powered(
    contrast: ContrastForecast,
    alternative: Alternative,
    audited: AuditedDesign,
    records: Records,
    resizer: "Resizer | None",
) -> ContrastForecast:
    test = Test.of(audited.measured.study.analysis)
    contrast = replace(contrast, effect=alternative.sizes)
    if found := alternative.on(records.all, records.outcome, audited.valued, test):
        contrast = replace(contrast, se=rounded(found.se, 6), power=round(found.power, 5))
    if resizer is None:
        return contrast

    def power(cells: Cells) -> float | None:
        resized = alternative.on(cells, records.outcome, audited.valued, test)
        return resized.power if resized else None

    needed, note = resizer.fewest(power, test.wanted)
    return replace(contrast, needed=needed, needed_note=note)


class Resizer:
    """The same design with another number of levels of one grouping. Each new level is a copy of an existing one."""

    def __init__(self, audited: AuditedDesign, records: Records) -> None:
        self.cells, self.unit = records.all, _solved_unit(audited)
        codes = self.unit.codes
        self.members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        arms = _allocation(audited, self.unit)
        sizes = np.bincount(arms)
        # Levels are taken in an order that keeps each arm at its share.
        shuffled = generator().permutation(len(arms))
        by_arm = shuffled[np.argsort(arms[shuffled], kind="stable")]
        place = np.arange(len(arms)) - np.searchsorted(arms[by_arm], arms[by_arm])
        self.order = by_arm[np.argsort((place + 0.5) / sizes[arms[by_arm]], kind="stable")]
        whole = len(arms) // math.gcd(*sizes.tolist())
        self.step = whole if whole <= max(_LONGEST_STEP, len(sizes)) else 1

    def resized(self, n: int) -> Cells:
        """Return the cells of ``n`` levels. What is nested in a level is new in each copy of it."""
        chosen = [self.members[level] for level in np.resize(self.order, n)]
        copy = np.repeat(np.arange(n), [len(members) for members in chosen])
        cells, old = self.cells.take(np.concatenate(chosen)), self.cells.points
        columns = dict(cells.points.columns)
        for index, codes in columns.items():
            if isinstance(index, Grouping) or index in ("unit", "subject", "site", "period"):
                nested = determines(old[index], self.unit.codes)
                columns[index] = combine(copy, codes) if nested else combine(codes)
        return replace(cells, points=replace(cells.points, columns=columns))

    def fewest(self, power: Callable[[Cells], float | None], wanted: float) -> tuple[int | None, str]:
        """Return the fewest levels with the wanted power, by doubling and halving, and a sentence about them."""
        at = cache(lambda steps: power(self.resized(steps * self.step)))
        name, most = quoted(self.unit.name), max(MOST_RECORDS * self.unit.size // len(self.cells) // self.step, 1)
        low, high = 0, -(-self.unit.size // self.step)
        while (reached := at(high)) is None or reached < wanted:
            if reached is None and (low or high * self.step > 4 * self.unit.size):
                return None, f"The power could not be worked out for {high * self.step:,} levels of {name}."
            if high >= most:
                return None, (
                    f"Even {high * self.step:,} levels of {name} give only {percent(reached or 0)} power. The effect "
                    "is too small, or its standard error depends on another grouping."
                )
            low, high = high if reached is not None else 0, min(4 * high, most)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if (at(middle) or 0) >= wanted else (middle, high)
        return high * self.step, f"{high * self.step:,} levels of {name} give {percent(at(high) or 0)} power."


def _solved_unit(audited: AuditedDesign) -> Factor:
    design, wanted = audited.measured.design, audited.measured.study.analysis.solve or ""
    units = {factor.name.casefold(): factor for factor in design.factors}
    if (unit := units.get(wanted.casefold())) is None:
        choices = nearest(wanted, [factor.name for factor in design.factors]) if units else "This design has none."
        raise OptionError(f'--solve takes a subject, site or group, and "{wanted}" is not one. {choices}')
    in_mean = {column.name for column in audited.model.mean.columns}
    own = [term for term in audited.valued.dependence if term.correlated]
    across = any(term.by is None or not determines(audited.points[term.by], unit.codes) for term in own)
    if unit.name in in_mean:
        raise OptionError(f'"{unit.name}" is a fixed effect, so --solve cannot add levels of it. Make it random.')
    if across:
        raise OptionError(
            f'The model correlates different levels of "{unit.name}", so new ones need places. Use suggest.'
        )
    return unit


def _allocation(audited: AuditedDesign, unit: Factor) -> Ints:
    """Number the levels so that those with the same treatments, or that start them at the same time, agree."""
    design, points = audited.measured.design, audited.points
    compared = {one.column for contrast in design.stated.contrasts for one in contrast.compared}
    names = (compared | {treatment.name for treatment in design.treatments}) - {audited.measured.study.roles.time}
    kinds = [np.zeros(unit.size)]
    for column in audited.model.mean.columns:
        values = combine(points[column])
        if column.name in names and levels(values) <= _MOST_ARMS:
            level, value, rows = distinct_pairs(unit.codes, values)
            share = np.bincount(level, value * rows) / np.bincount(level, rows)
            # Shares that differ by chance, as they do in a multicentre trial, are no allocation.
            if len(np.unique(share.round(9))) <= max(unit.size // 2, 2) or design.treatment_follows_time:
                kinds.append(share.round(9))
    return combine(*kinds)
