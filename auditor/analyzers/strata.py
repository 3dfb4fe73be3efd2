"""The random terms that each test needs, from the level at which its columns vary."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from auditor.analyzers.tested import Tested, named_units, names_in
from auditor.arrays import Ints, combine, determines, distinct_pairs, levels, same_groups
from auditor.design import FEWEST_LEVELS, Design, Factor
from auditor.model.expressions import Interaction
from auditor.model.family import Family

# A grouping is a stratum when it has this many rows for each level. A few stray duplicates do not make one.
SEVERAL_ROWS = 1.1

Kind = Literal["unit", "sequence", "unit_time", "cells", "slope", "period"]


@dataclass(frozen=True, eq=False)
class Need:
    """A source of variation against which some terms must be tested.

    Attributes
    ----------
    kind
        ``unit``: a treatment is constant within it. ``unit_time``: the same, at one time. ``sequence``: it takes up
        a treatment at a time of its own. ``cells``: a factor varies within a unit, with several rows at each level.
        ``slope``: a number does. ``period``: sites share times.
    unit, across
        The named unit, if any, and the columns that split it or that the slope is on.
    codes
        The levels of the term's grouping.
    optional
        Whether the test holds without it, so that it only widens the question that is asked.
    """

    kind: Kind
    unit: Factor | None
    across: tuple[str, ...]
    codes: Ints
    terms: tuple[Interaction, ...]
    optional: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns whose combinations are its levels, or for a slope, its unit's and the one that it is on."""
        own = (self.unit.columns or (self.unit.name,)) if self.unit else ()
        return tuple(dict.fromkeys((*own, *self.across)))


def find_needs(design: Design, tested: Tested, family: Family) -> list[Need]:
    """Return each need once, with all the terms that have it."""
    found: list[Need] = []
    finder = _Finder(design, tested, family)
    for need in (need for term in tested.terms for need in finder.needs_of(term)):
        twin = next((other for other in found if _same(need, other)), None)
        if twin is None:
            found.append(need)
        elif twin.optional and not need.optional:
            found[found.index(twin)] = need
        elif need.optional == twin.optional:
            found[found.index(twin)] = replace(twin, terms=tuple(dict.fromkeys((*twin.terms, *need.terms))))
    return found


def _same(a: Need, b: Need) -> bool:
    if "slope" in (a.kind, b.kind) and (a.kind, a.across) != (b.kind, b.across):
        return False
    return levels(a.codes) == levels(b.codes) and same_groups(a.codes, b.codes)


def contains(larger: Factor, smaller: Factor) -> bool:
    """Say whether one unit is made of several whole levels of another."""
    return larger.size < smaller.size and determines(smaller.codes, larger.codes)


def _coarsest(units: list[Factor]) -> list[Factor]:
    return [unit for unit in units if not any(contains(other, unit) for other in units)]


class _Finder:
    def __init__(self, design: Design, tested: Tested, family: Family) -> None:
        self.counts = family == "count"
        # Binomial totals stand for a row for each trial.
        trials = design.size.values if design.size and family == "binary" else 1
        self.observations = float((design.count * trials).sum())
        self.design, self.tested, self.units = design, tested, named_units(design)
        self.time = design.clock.name if design.clock else None
        self.constant_in = {
            name: [unit for unit in self.units if determines(unit.codes, codes)]
            for name, codes in tested.columns.items()
        }
        self.treatments = [name for name in tested.columns if name != self.time]
        self.holders = {name: self._holders(name) for name in self.treatments}
        self.switching = {name: self._switching(name) for name in self.treatments}

    def _has_several_rows(self, codes: Ints) -> bool:
        return self.observations >= SEVERAL_ROWS * levels(codes)

    def _holders(self, name: str) -> list[Factor]:
        """Return the units that a treatment was given to: the declared one, or else the coarsest that it could be."""
        if declared := self.design.assigned.get(name):
            codes = next(factor.codes for factor in self._all_factors() if factor.name == declared)
            return [unit for unit in self.units if same_groups(unit.codes, codes)]
        values = levels(self.tested.columns[name])
        return _coarsest([unit for unit in self.constant_in[name] if unit.size > values])

    def _all_factors(self) -> Iterator[Factor]:
        yield from (*self.design.factors, *self.design.groupings.values())

    def _switching(self, name: str) -> list[Factor]:
        """Return the coarsest units that change a treatment over time, and have it whole at each time."""
        clock, codes = self.design.clock, self.tested.columns[name]
        if clock is None:
            return []
        changing = [unit for unit in self.units if unit not in self.constant_in[name]]
        cells = {unit: combine(unit.codes, clock.codes) for unit in changing}
        stepped = self.design.treatment_follows_time
        whole = [unit for unit, own in cells.items() if determines(own, codes)]
        return _coarsest([unit for unit in whole if stepped or self._has_several_rows(cells[unit])])

    @cached_property
    def _with_a_stated_stratum(self) -> set[str]:
        """The factors to which a claimed model gives whole plots, where no treatment is declared."""
        stated = self.design.stated
        if self.design.treatments or stated.covariance is None:
            return set()
        return {
            name
            for name in self.treatments
            if any(contains(block, plot) for plot in self.holders[name] for block in self.units)
        }

    def needs_of(self, term: Interaction) -> Iterator[Need]:
        names = names_in(term)
        codes = combine(*(self.tested.columns[name] for name in names))
        yield from self._whole_units(term, names, codes)
        for name in (name for name in names if self.switching.get(name)):
            yield from self._unit_times(term, name)
        for unit in self.units:
            varying = tuple(name for name in names if unit not in self.constant_in[name])
            if varying and (need := self._within(unit, varying, term, codes)):
                yield need
        if self._needs_periods(names):
            assert self.design.clock is not None
            yield Need("period", None, (self.design.clock.name,), self.design.clock.codes, (term,))

    def _whole_units(self, term: Interaction, names: tuple[str, ...], codes: Ints) -> Iterator[Need]:
        whole = [unit for unit in self.units if all(unit in self.constant_in[name] for name in names)]
        holders = [holder for name in names for holder in self.holders.get(name, ())]
        fine_enough = [unit for unit in whole if not any(contains(unit, holder) for holder in holders)]
        # With one level for each value the treatment is unreplicated, which no term mends.
        for unit in _coarsest([unit for unit in fine_enough if unit.size > levels(codes)]):
            # A count's Poisson noise is no variation between the units that it was counted on.
            counted_on = self.counts and any(self.design.assigned.get(name) for name in names)
            if self._has_several_rows(unit.codes) or counted_on:
                yield Need("unit", unit, (), unit.codes, (term,))

    def _unit_times(self, term: Interaction, name: str) -> Iterator[Need]:
        clock = self.design.clock
        assert clock is not None
        for unit in self.switching[name]:
            if self.design.treatment_follows_time:
                yield Need("sequence", unit, (), unit.codes, (term,))
            cells = combine(unit.codes, clock.codes)
            if self._has_several_rows(cells) and self.design.assigned.get(name, "") is not None:
                yield Need("unit_time", unit, (clock.name,), cells, (term,))

    def _within(self, unit: Factor, varying: tuple[str, ...], term: Interaction, codes: Ints) -> Need | None:
        """Return what a term needs of a unit within which some of its columns vary."""
        names, assigned = names_in(term), self.design.assigned
        if any(self.switching.get(name) or assigned.get(name, "") is None for name in names):
            return None
        larger = [name for name in names if any(contains(unit, holder) for holder in self._holders_beside(name))]
        if any(name in assigned for name in larger):
            return None
        stated = self._with_a_stated_stratum
        optional = bool(larger or (stated and set(varying) - stated - {self.time}))
        if not self.tested.numbers.intersection(varying):
            cells = combine(unit.codes, *(self.tested.columns[name] for name in varying))
            replicated = self._has_several_rows(cells) and levels(cells) > levels(codes)
            return Need("cells", unit, varying, cells, (term,), optional) if replicated else None
        # The slopes of what is followed take in those of its parts, and a stretch of time has no trend of its own.
        part = varying == (self.time,) and (
            contains(self.design.unit, unit) or determines(self.tested.columns[varying[0]], unit.codes)
        )
        if len(varying) == 1 and not part and self._can_have_slopes(unit, self.tested.columns[varying[0]]):
            return Need("slope", unit, varying, unit.codes, (term,), optional)
        return None

    def _holders_beside(self, name: str) -> list[Factor]:
        """Return a treatment's units or, for time, those of the treatments that it is crossed with, or the subjects."""
        if name != self.time:
            return self.holders[name]
        crossed = {other for term in self.tested.terms if name in names_in(term) for other in names_in(term)} - {name}
        holders = [holder for other in crossed for holder in self.holders[other]]
        return holders or [unit for unit in self.units if unit is self.design.subject]

    def _can_have_slopes(self, unit: Factor, covariate: Ints) -> bool:
        """Say whether enough levels have two values, and enough rows beyond those to tell a slope from noise."""
        values = np.bincount(distinct_pairs(unit.codes, covariate)[0])
        spare = int((self.design.rows_per(unit.codes)[values > 1] - 2).sum())
        holds_treatment = any(unit in holders for holders in self.holders.values())
        return int((values > 1).sum()) >= (3 if holds_treatment else FEWEST_LEVELS) and spare >= FEWEST_LEVELS

    def _needs_periods(self, names: tuple[str, ...]) -> bool:
        """Say whether a term changes only with a time that several rows share, apart from subjects' own schedules."""
        design, clock = self.design, self.design.clock
        if clock is None or len(clock.values) < FEWEST_LEVELS or design.rows < 2 * len(clock.values):
            return False
        if names == (clock.name,):
            return clock.name in self.tested.numbers and not design.subject
        return all(determines(clock.codes, self.tested.columns[name]) for name in names)


def crossed_factor(design: Design, columns: tuple[str, ...]) -> Factor | None:
    """Return the combinations of some columns that the design holds, or None if it lacks one."""
    known: dict[str, Ints] = {name: variable.codes for name, variable in design.variables.items()}
    known |= {factor.name: factor.codes for factor in (*design.factors, *design.groupings.values())}
    known |= {design.clock.name: design.clock.codes} if design.clock else {}
    if not known.keys() >= set(columns):
        return None
    return Factor.numbered(columns, combine(*(known[name] for name in columns)))
