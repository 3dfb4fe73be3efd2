"""Refuse a plan that contradicts itself, saying what it needs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from auditor.errors import OptionError, nearest
from auditor.plans.grammar import UNOBSERVED, Sequences, labels_of, parts_of
from auditor.plans.plan import BASELINE, MAX_PLAN_ROWS, Plan

_MOST_LEVELS, _LARGEST_CV = 100, 2
_RANGES = {
    ("subjects", "sites", "replicates", "clusters", "core", "stay"): (1, MAX_PLAN_ROWS),
    ("seed", "window", "entry", "extent", "cluster_radius"): (0, 10**12),
    ("visits", "end"): (-(10**12), 10**12),
    ("missed", "dropout", "total_dropout"): (0, 0.99),
    ("arms",): (2, _MOST_LEVELS),
    ("replicates_cv",): (0, _LARGEST_CV),
}


def check_plan(plan: Plan) -> None:
    """Raise an error for the first fault of a plan."""
    for faults in (_ranges, _names, _units, _visits, _places, _arms, _treatments, _sequences):
        if need := next(faults(plan), None):
            raise OptionError(f"A plan {need}" + ("" if need.endswith(("?", ".")) else "."))


def _failed(needs: dict[str, Any]) -> Iterator[str]:
    return (need for need, fails in needs.items() if fails)


def _out_of_range(name: str, given: Any, low: float, high: float) -> Iterator[str]:
    values = given if isinstance(given, tuple) else [given]
    if any(isinstance(value, int | float) and not low <= value <= high for value in values):
        yield f"needs {name} from {low:,} to {high:,}"


def _ranges(plan: Plan) -> Iterator[str]:
    # msgspec's own constraints crash the interpreter on these unions, so ranges are checked here.
    for names, (low, high) in _RANGES.items():
        for name in names:
            yield from _out_of_range(name, getattr(plan, name), low, high)
    if plan.replicates == ():
        yield "needs a number of replicates"


def _names(plan: Plan) -> Iterator[str]:
    names = [*plan.unit_names, *(plan.treatments or ())]
    written = {
        plan.time: plan.times,
        "arm": plan.arms or plan.stepped_wedge,
        BASELINE: plan.baseline,
        "calendar_time": plan.entry or plan.end is not None,
    }
    names += [name for name, is_written in written.items() if is_written]
    if plan.sequences and not plan.sequences.are_panels:
        names.append(plan.sequences.treatment)
    if plan.layout or plan.locations:
        names += ["x", "y", "lon", "lat"]
    folded = [name.casefold() for name in names]
    for name in names:
        if not name or name != name.strip() or set(name) & set(":=,`") or not name.isprintable():
            yield f'cannot have a column called "{name}". Use letters, digits and underscores'
        if folded.count(name.casefold()) > 1:
            yield f'would have two columns called "{name}"'


def _unknown(combination: str | None, known: list[str], who: str) -> Iterator[str]:
    for name in parts_of(combination):
        if name not in known:
            yield f'has no unit "{name}" for {who}. {nearest(name, known) if known else ""}'.strip()


def _with_time(plan: Plan, names: list[str]) -> list[str]:
    return [*names, plan.time] if plan.times else names


def _units(plan: Plan) -> Iterator[str]:
    units, names = plan.units or {}, plan.unit_names
    if not names:
        yield "needs subjects, sites, locations or units"
    for name, unit in units.items():
        if set(parts_of(unit.within)) & set(names[names.index(name) :]):
            yield f'needs the parent of "{name}" to be listed before it'
        yield from _unknown(unit.within, _with_time(plan, names), f'"{name}" to be within')
        yield from _out_of_range(f'the count of "{name}"', unit.count or 0, 1, MAX_PLAN_ROWS)
        yield from _out_of_range(f'the cv of "{name}"', unit.cv, 0, _LARGEST_CV)
        if not unit.within and (unit.cv or isinstance(unit.count, tuple)):
            yield f'needs "{name}" to be within another unit, for its count to vary'
        if unit.only and name in (plan.with_role("subject"), plan.with_role("site")):
            yield f'cannot have its subjects or sites in one arm only. Give "{name}" another name, and no role'
    for role, counted in (("subject", plan.subjects), ("site", plan.sites or plan.locations)):
        if bool(counted) + sum((unit.role or name) == role for name, unit in units.items()) > 1:
            yield f"can have only one unit as its {role}"


def _visits(plan: Plan) -> Iterator[str]:
    over_time = (plan.window, plan.missed, plan.dropout, plan.total_dropout, plan.entry, plan.baseline)
    needs_visits = any(over_time) or plan.end is not None or plan.revisit != "all" or plan.stepped_wedge
    yield from _failed(
        {
            "needs its visits in increasing order": any(a >= b for a, b in pairwise(plan.times)),
            "needs one window, or one for each visit": isinstance(plan.window, tuple)
            and len(plan.window) != len(plan.times),
            "needs two or more visits for window, missed, dropout, entry, end, baseline, revisit or stepped_wedge": (
                needs_visits and len(plan.times) < 2
            ),
            "takes dropout or total_dropout, not both": plan.dropout and plan.total_dropout,
            'with visits needs to know which unit is followed. Give it role = "subject" or role = "site"': plan.times
            and not plan.followed,
            "with a baseline needs subjects": plan.baseline and not plan.with_role("subject"),
        }
    )


def _places(plan: Plan) -> Iterator[str]:
    sited = plan.sites or plan.locations
    yield from _failed(
        {
            "needs sites for a layout, a revisit scheme, a stepped wedge or randomising by site": not sited
            and (plan.layout or plan.revisit != "all" or plan.stepped_wedge or plan.randomise == "site"),
            "takes a layout or locations, not both": plan.layout and plan.locations,
            "needs an extent above zero": min(plan.extent if isinstance(plan.extent, tuple) else [plan.extent]) <= 0,
            'takes clusters and cluster_radius only with layout = "clusters"': plan.layout != "clusters"
            and (plan.clusters or plan.cluster_radius),
            'needs core, at most its sites, exactly when revisit = "core"': (plan.revisit == "core") != bool(plan.core)
            or (plan.core or 0) > (plan.sites or MAX_PLAN_ROWS),
            'takes subjects, sequences and stepped_wedge only with revisit = "all"': plan.revisit != "all"
            and (plan.subjects or plan.stepped_wedge or plan.sequences),
            "needs at least as many subjects as sites": (plan.subjects or MAX_PLAN_ROWS) < (plan.sites or 0),
        }
    )


def _levels(name: str, levels: int | tuple[str | float, ...], ratio: tuple[int, ...]) -> Iterator[str]:
    n = levels if isinstance(levels, int) else len(levels)
    yield from _out_of_range(f"the number of levels of {name}", n, 2, _MOST_LEVELS)
    yield from _out_of_range(f"the shares of {name}", ratio, 1, _MOST_LEVELS)
    if not isinstance(levels, int) and len({label.strip() for label in labels_of(levels)} - {""}) < n:
        yield f"needs a label of its own for each level of {name}"
    if ratio and len(ratio) != n:
        yield f"needs {n} numbers in the ratio of {name}, not {len(ratio)}"


def _arms(plan: Plan) -> Iterator[str]:
    if plan.arms and plan.stepped_wedge:
        yield "takes arms or stepped_wedge, not both. To name the arms of a wedge, write its sequences"
    if plan.allocation and not plan.arms:
        yield "takes an allocation only with arms. Treatments and sequences have a ratio of their own"
    if plan.arms and not (plan.subjects or plan.sites or plan.locations):
        yield "takes arms only with subjects or sites. For other units, use treatments"
    if plan.arms:
        yield from _levels("its arms", plan.arms, plan.allocation)


def _treatments(plan: Plan) -> Iterator[str]:
    known = _with_time(plan, plan.unit_names)
    for name, treatment in (plan.treatments or {}).items():
        yield from _unknown(treatment.unit or " ", known, f'"{name}" to be given to')
        yield from _unknown(treatment.blocks, known, f'the blocks of "{name}"')
        yield from _levels(f'"{name}"', treatment.levels, treatment.ratio)


def _sequences(plan: Plan) -> Iterator[str]:
    sequences: Sequences | None = plan.sequences
    if sequences is None:
        return
    rows, periods = sequences.rows, len(plan.times)
    if plan.sequenced not in plan.unit_names:
        yield from _unknown(plan.sequenced or " ", plan.unit_names, "the sequences")
        yield "gives its sequences to one unit"
    yield from _out_of_range("the number of sequences", len(rows), 1, 10 * _MOST_LEVELS)
    yield from _out_of_range("the shares of its sequences", sequences.ratio, 1, 100 * _MOST_LEVELS)
    if sequences.ratio and len(sequences.ratio) != len(rows):
        yield f"needs {len(rows)} numbers in the ratio of its sequences, not {len(sequences.ratio)}"
    for number, row in enumerate(rows, start=1):
        if set(row) <= {UNOBSERVED}:
            yield f"observes nothing in sequence {number}"
        if not sequences.are_panels and len(row) != periods:
            yield f"has {periods} periods, but sequence {number} has {len(row)}. Put spaces between its labels"
    if periods < 2:
        yield 'needs two or more periods for its sequences. Put spaces between their labels, as in "A B"'
