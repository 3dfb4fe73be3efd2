"""A plan in the words of a protocol: what is intended, and not one table that it could give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.design import DAYS
from auditor.plans.attendance import retention, windows_of
from auditor.plans.grammar import UNOBSERVED, Treatment, labels_of, parts_of
from auditor.plans.plan import Plan
from auditor.wording import count, listed, number, percent, plural, quantity, quoted, sentence, singular, time_value

_TIMES_LISTED = 8


@dataclass(frozen=True)
class PlanWords:
    """The planned ``units``, ``allocation``, ``schedule``, expected ``losses`` and ``places``; each may be empty."""

    units: str
    allocation: str
    schedule: str
    losses: str
    places: str
    random_layout: bool
    outcome: str | None


def plan_words(measured: Measurements) -> PlanWords | None:
    """Describe the study's plan, if it has one."""
    plan = measured.study.source.plan
    if plan is None:
        return None
    unit = measured.design.clock.unit if measured.design.clock else ""
    parts = (_allocation(plan), _schedule(plan, unit), _losses(plan, unit), _places(plan, measured))
    allocation, schedule, losses, places = (" ".join(map(sentence, part)) for part in parts)
    return PlanWords(
        _units(plan, measured), allocation, schedule, losses, places, plan.laid_out_at_random, plan.outcome
    )


def _noun(name: str) -> str:
    """Return a unit's name as a noun. The plan's author chose it, so it is taken to be one if it can be."""
    return name if name.isalpha() else f"level of {quoted(name)}"


def _nouns(name: str) -> str:
    if not name.isalpha():
        return f"levels of {quoted(name)}"
    if name.endswith(("ss", "x", "ch", "sh")):
        return f"{name}es"
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return f"{name[:-1]}ies"
    return name if name.endswith("s") else plural(name)


def _each(combination: str) -> str:
    return listed(map(_noun, parts_of(combination)))


def _number_of(given: int | tuple[int, ...], cv: float, nouns: str) -> str:
    sizes = (given,) if isinstance(given, int) else given
    words = f"{min(sizes):,} {nouns}" if min(sizes) == max(sizes) else f"{min(sizes):,} to {max(sizes):,} {nouns}"
    return f"on average {words} (coefficient of variation {number(cv)})" if cv else words


def _units(plan: Plan, measured: Measurements) -> str:
    sites, parts = plan.sites or measured.features.counts.sites or 0, []
    if plan.subjects:
        parts.append(
            count(plan.subjects, "subject") + (f" at {count(sites, 'site')}" if "site" in plan.unit_names else "")
        )
    elif "site" in plan.unit_names and "site" not in (plan.units or {}):
        parts.append(count(sites, "site") + ("" if plan.revisit == "all" else " at each time"))
    for name, unit in (plan.units or {}).items():
        words = _number_of(unit.count, unit.cv, _nouns(name))
        if unit.within:
            words += f" in each {_each(unit.within)}"
        elif parts:
            words += ", crossed with those"
        parts.append(words + (f" (which are groups only under {quoted(unit.only)})" if unit.only else ""))
    words = listed(parts, len(parts))
    if plan.replicates != 1:
        cell = "in each cell" if len(plan.unit_names) > 1 else f"in each {_noun(plan.unit_names[0])}"
        words += f", with {_number_of(plan.replicates, plan.replicates_cv, 'observations')} {cell}"
        words += " at each time" if plan.times else ""
    return words


def _ratio(ratio: tuple[int, ...]) -> str:
    if len(set(ratio)) < 2:
        return "in equal numbers"
    return f"in the ratio {':'.join(str(share // math.gcd(*ratio)) for share in ratio)}"


def _levels(levels: int | tuple[str | float, ...], noun: str) -> str:
    return count(levels, noun) if isinstance(levels, int) else listed(map(quoted, labels_of(levels)), 12)


def _allocation(plan: Plan) -> Iterator[str]:
    if plan.arms:
        unit = plan.randomise if plan.subjects else "site"
        within = ", within each site" if unit == "subject" and "site" in plan.unit_names else ""
        yield f"{plural(unit)} are randomised to {_levels(plan.arms, 'arm')} {_ratio(plan.allocation)}{within}."
    if plan.stepped_wedge:
        yield (
            f"sites are randomised to {len(plan.times) - 1} sequences in equal numbers. All start under “control”, and "
            "one sequence crosses over to “treated” at each later time."
        )
    if (sequences := plan.sequences) and not sequences.are_panels:
        rows = len(sequences.rows)
        yield (
            f"{_nouns(plan.sequenced or '')} are randomised to {rows} sequences of "
            f"{listed(map(quoted, sequences.labels), 12)}, {_ratio(sequences.ratio)}."
        )
        if any(UNOBSERVED in row for row in sequences.rows):
            yield "some periods of a sequence are not observed."
    for name, treatment in (plan.treatments or {}).items():
        yield f"{quoted(name)} ({_levels(treatment.levels, 'level')}) {_given(plan, treatment)}."


def _given(plan: Plan, treatment: Treatment) -> str:
    parts = parts_of(treatment.unit)
    if parts == [plan.time]:
        return f"divides the times in order, {_ratio(treatment.ratio)}"
    if treatment.blocks:
        units = listed(_nouns(part) for part in parts if part not in parts_of(treatment.blocks))
        return f"is randomised to {units} within each {_each(treatment.blocks)}, {_ratio(treatment.ratio)}"
    if len(parts) > 1:
        return f"is counterbalanced over {listed(map(_nouns, parts))}"
    return f"is a property of whole {_nouns(parts[0])}, {_ratio(treatment.ratio)}"


def _times(times: tuple[float, ...], unit: str) -> str:
    shown = [time_value(time) for time in times]
    steps = {round(b - a, 9) for a, b in pairwise(times)}
    if unit == "visits" or (unit not in DAYS and steps == {1}):
        return f"in {count(len(times), 'period')}"
    if steps == {1} and unit == "years" and times[0] > 1000:
        return f"in the {len(times)} years from {shown[0]} to {shown[-1]}"
    if len(steps) == 1 and len(times) > _TIMES_LISTED:
        return f"at {len(times)} equally spaced times from {shown[0]} to {shown[-1]}" + (
            f" {unit}" if unit in DAYS else ""
        )
    if unit == "years" and times[0] > 1000:
        return f"in {listed(shown, 40)}"
    return f"at {listed(shown, 40)} {unit}" if unit in DAYS else f"at times {listed(shown, 40)}"


def _schedule(plan: Plan, unit: str) -> Iterator[str]:
    if not plan.times:
        return
    yield f"observations are made {_times(plan.times, unit)}."
    if plan.baseline:
        yield "the first is the baseline, which is a covariate and not an outcome."
    if (windows := windows_of(plan)).any():
        widths = listed((f"±{number(window)}" for window in windows[np.argmax(windows > 0) :]), 40)
        if len(set(windows[1:])) == 1 and windows[0] in (0, windows[1]):
            widths = f"±{number(windows[1])}"
        yield f"the windows{'' if windows[0] else ' of the later visits'} are {widths}" + (
            f" {unit}." if unit in DAYS else "."
        )
    if (sequences := plan.sequences) and sequences.are_panels:
        nouns = _nouns(plan.sequenced or "")
        yield f"the {nouns} form {len(sequences.rows)} panels {_ratio(sequences.ratio)}, which are visited in turn."
    elif "site" in plan.unit_names and not plan.subjects:
        yield {
            "all": "every site is observed each time." if not (plan.arms or plan.stepped_wedge or sequences) else "",
            "new": "new sites are chosen each time.",
            "core": f"{plan.core} sites are permanent, and the others are new each time.",
            "rotating": f"each site stays for {count(plan.stay, 'visit')}, and is then replaced.",
        }[plan.revisit]


def _losses(plan: Plan, unit: str) -> Iterator[str]:
    nouns = _nouns(plan.followed or "")
    if plan.entry:
        yield f"{nouns} enter evenly over {quantity(plan.entry, unit)}."
    if plan.end is not None:
        yield f"the study closes at {singular(unit) if unit in DAYS else 'time'} {time_value(plan.end)}."
    if plan.dropout or plan.total_dropout:
        pace = "at a constant rate" if plan.total_dropout else f"at {number(100 * plan.dropout)}% a visit"
        yield f"by the last visit, {percent(1 - retention(plan)[-1])} of {nouns} are expected to drop out, {pace}."
    if plan.missed:
        yield f"those in follow-up are expected to miss {number(100 * plan.missed)}% of their later visits."


def _places(plan: Plan, measured: Measurements) -> Iterator[str]:
    space = measured.features.space
    if not space:
        return
    sides = plan.extent if isinstance(plan.extent, tuple) else (plan.extent, plan.extent)
    area = f"{number(sides[0])} by {quantity(sides[1], space.unit)}"
    yield {
        None: "the sites are at given locations.",
        "grid": f"the sites lie on a grid of {area}.",
        "transect": f"the sites are evenly spaced along {quantity(sides[0], space.unit)}.",
        "random": f"the sites are placed at random in an area of {area}.",
        "clusters": f"the sites are placed in random clusters, in an area of {area}.",
    }[plan.layout]
