"""The cells that a plan schedules, with their treatments, before anyone misses a visit."""

import math
from dataclasses import dataclass, field

import numpy as np

from auditor.arrays import Array, Ints, combine, determines, levels, ranks_within, representatives
from auditor.errors import OptionError, nearest
from auditor.plans.chance import Chance
from auditor.plans.grammar import UNOBSERVED, Sequences, Treatment, Unit, labels_of, parts_of
from auditor.plans.plan import MAX_PLAN_ROWS, Plan

# The key of the allocation to sequences. No column can have this name.
_SEQUENCE = ":sequence"


@dataclass(eq=False)
class Schedule:
    """One entry for each cell, in parallel arrays. It is built up a unit at a time.

    Attributes
    ----------
    codes
        The level of each unit, of the time, and of each treatment. A treatment's −1 marks a cell that is not observed.
    labels
        The levels of each treatment.
    allocations
        The arm or the sequence of each cell, for every allocation that has been made.
    """

    plan: Plan
    codes: dict[str, Ints]
    labels: dict[str, list[str]] = field(default_factory=dict)
    allocations: dict[str, Ints] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.period)

    @property
    def period(self) -> Ints:
        """The number of each cell's visit."""
        return self.codes[self.plan.time]

    def combined(self, combination: str | None) -> Ints:
        """Number the levels of some units that are joined by a colon; with none, there is one level."""
        return combine(np.zeros(len(self), dtype=np.int32), *(self.codes[name] for name in parts_of(combination)))

    def strata(self, codes: Ints) -> Ints:
        """Number the levels of some codes so that those agree which were allocated alike."""
        alike = (own for own in self.allocations.values() if determines(codes, own))
        return combine(np.zeros(len(self), dtype=np.int32), *alike)[representatives(codes)]

    def take(self, index: Array) -> None:
        """Keep, or repeat, some cells."""
        self.codes = {name: codes[index] for name, codes in self.codes.items()}
        self.allocations = {name: codes[index] for name, codes in self.allocations.items()}


def check_size(rows: float) -> None:
    """Refuse a plan that is too large to write out."""
    if rows > MAX_PLAN_ROWS:
        raise OptionError(f"This plan has more rows than the limit of {MAX_PLAN_ROWS:,}.")


def in_turn(ratio: tuple[int, ...]) -> Ints:
    """Return one round of an allocation, in an order that keeps each level near its share throughout.

    Examples
    --------
    >>> in_turn((2, 4)).tolist()
    [1, 0, 1]
    """
    shares = np.array(ratio) // math.gcd(*ratio)
    level = np.repeat(np.arange(len(shares)), shares)
    due = (ranks_within(level) + 0.5) / shares[level]
    return np.asarray(level[np.argsort(due, kind="stable")])


def scheduled(plan: Plan, sites: int, chance: Chance) -> Schedule:
    """Return every cell of a plan that has some number of ``sites``."""
    schedule = _subjects_and_sites(plan, sites)
    _allocate(schedule, chance)
    for name, unit in (plan.units or {}).items():
        _add_unit(schedule, name, unit, chance)
        _allocate(schedule, chance)
    return schedule


def _subjects_and_sites(plan: Plan, sites: int) -> Schedule:
    periods, seen = max(len(plan.times), 1), plan.subjects or sites or 1
    check_size(seen * periods)
    period, unit = np.divmod(np.arange(seen * periods), seen)
    if plan.revisit == "rotating":
        unit = unit + period * math.ceil(sites / plan.stay)
    elif plan.revisit != "all":
        core = plan.core or 0
        unit = np.where(unit < core, unit, unit + period * (sites - core))
    site = unit % sites if plan.subjects and sites else unit
    schedule = Schedule(plan, {plan.time: period})
    if plan.subjects:
        schedule.codes["subject"] = unit
    if sites:
        schedule.codes["site"] = site
    if plan.stepped_wedge:
        # Every site starts as a control, and an equal share crosses over at each later visit.
        step = schedule.allocations["arm"] = site % (periods - 1)
        schedule.codes["arm"], schedule.labels["arm"] = (period > step).astype(np.int32), ["control", "treated"]
    elif plan.arms:
        names = [f"arm {i + 1}" for i in range(plan.arms)] if isinstance(plan.arms, int) else list(plan.arms)
        within_sites = plan.subjects and sites and plan.randomise == "subject"
        turn, round_ = unit // sites + site if within_sites else site, in_turn(plan.allocation or (1,) * len(names))
        _record(schedule, "arm", round_[turn % len(round_)], names)
    return schedule


def _record(schedule: Schedule, name: str, level: Ints, labels: list[str]) -> None:
    if np.count_nonzero(np.bincount(level)) < len(labels):
        raise OptionError(f'The plan has too few units for each level of "{name}" to get one.')
    schedule.codes[name], schedule.allocations[name], schedule.labels[name] = level, level, labels


def _add_unit(schedule: Schedule, name: str, unit: Unit, chance: Chance) -> None:
    parent = schedule.combined(unit.within)
    sizes = chance.sizes(unit.count, unit.cv, schedule.strata(parent))
    check_size(sizes[parent].sum(dtype=float))
    cell = np.repeat(np.arange(len(schedule)), sizes[parent])
    schedule.take(cell)
    schedule.codes[name] = (np.cumsum(sizes) - sizes)[parent[cell]] + ranks_within(cell)


def _allocate(schedule: Schedule, chance: Chance) -> None:
    """Make each allocation as soon as its units exist, so that sizes within them can be spread over its arms."""
    plan = schedule.plan
    if plan.sequences and plan.sequenced in schedule.codes and _SEQUENCE not in schedule.allocations:
        _give_sequences(schedule, plan.sequences)
    for name, treatment in (plan.treatments or {}).items():
        needed = {*parts_of(treatment.unit), *parts_of(treatment.blocks)}
        if name not in schedule.codes and needed <= schedule.codes.keys():
            _give_treatment(schedule, name, treatment, chance)


def _turns(schedule: Schedule, name: str) -> Ints:
    """Number the levels of a unit afresh within each earlier allocation, which crosses a new one with them all."""
    codes = schedule.combined(name)
    first = representatives(codes)
    # Subjects are dealt out to sites in turn, so they are first sorted by site.
    site = schedule.codes["site"][first] if name == "subject" and schedule.plan.sites else 0 * first
    return ranks_within(schedule.strata(codes), combine(site, np.arange(len(first))))[codes]


def _give_treatment(schedule: Schedule, name: str, treatment: Treatment, chance: Chance) -> None:
    given = treatment.levels
    labels = [f"{name} {i + 1}" for i in range(given)] if isinstance(given, int) else labels_of(given)
    round_ = in_turn(treatment.ratio or (1,) * len(labels))
    if treatment.blocks:
        cell = schedule.combined(f"{treatment.blocks}:{treatment.unit}")
        block = schedule.combined(treatment.blocks)[representatives(cell)]
        place = ranks_within(block, chance.rng.random(len(block))) + np.searchsorted(block, block)
        level = round_[place[cell] % len(round_)]
    elif treatment.unit == schedule.plan.time:
        # Periods take the levels in order, as before and after.
        level = np.sort(round_)[((schedule.period + 0.5) / levels(schedule.period) * len(round_)).astype(int)]
    else:
        level = round_[np.sum([_turns(schedule, part) for part in parts_of(treatment.unit)], axis=0) % len(round_)]
    _record(schedule, name, level, labels)


def _give_sequences(schedule: Schedule, sequences: Sequences) -> None:
    plan, rows, labels = schedule.plan, sequences.rows, sequences.labels
    assert plan.sequenced is not None
    round_ = in_turn(sequences.ratio or (1,) * len(rows))
    sequence = schedule.allocations[_SEQUENCE] = round_[_turns(schedule, plan.sequenced) % len(round_)]
    if np.count_nonzero(np.bincount(sequence)) < len(rows):
        raise OptionError(f'The plan has too few levels of "{plan.sequenced}" for each of its {len(rows)} sequences.')
    # The row of a panel repeats for as long as the survey runs.
    matrix = np.array(
        [np.resize([-1 if one == UNOBSERVED else labels.index(one) for one in row], len(plan.times)) for row in rows]
    )
    level = matrix[sequence, schedule.period]
    if not sequences.are_panels:
        schedule.codes[sequences.treatment], schedule.labels[sequences.treatment] = level, labels
    schedule.take(np.flatnonzero(level >= 0))


def grouped_cells(schedule: Schedule, name: str, arm: str) -> Array:
    """Mark the cells in the one arm in which a unit groups the rows."""
    for treatment, labels in schedule.labels.items():
        if arm in labels:
            return np.asarray(schedule.codes[treatment] == labels.index(arm))
    known = [label for labels in schedule.labels.values() for label in labels]
    raise OptionError(f'The plan has "{name}" only in "{arm}", which is no level of a treatment. {nearest(arm, known)}')
