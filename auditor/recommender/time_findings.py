"""Findings about gaps, missed visits and repeated times."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import mode

from auditor.analyzers.features import Measurements
from auditor.analyzers.participation import Participation
from auditor.analyzers.repeats import Repeats
from auditor.analyzers.timing import Timing
from auditor.inference.mistakes import Cost
from auditor.recommender.findings import Code, Finding, Severity
from auditor.recommender.thresholds import HARMFUL_RATIO, HARMLESS_RATIO, MOST_VISITS
from auditor.recommender.time_rules import fewest_for_a_pair, step_words
from auditor.wording import agree, count, listed, number, percent, quantity, quoted, rounded, span, time_value

# Without a forecast, gaps are judged by whether the middle half of them differ by this factor.
UNEVEN_GAPS = 1.5
# Shorter follow-up is worth a note from this share of units.
SHORT_FOLLOW_UP = 0.1


def time_findings(measured: Measurements, order_costs: tuple[Cost, ...]) -> Iterator[Finding]:
    """Judge the times; ``order_costs`` is the forecast cost of indexing by visit order, if any."""
    time, repeats, noun = measured.features.time, measured.features.repeats, measured.design.unit_noun
    if not time:
        return
    if repeats and repeats.cells:
        yield _repeated(measured, repeats)
    if not time.gaps:
        return
    if time.schedule != "regular" and time.gaps.min < time.gaps.max:
        yield _unequal(time, order_costs)
    if time.participation:
        yield from _attendance(time, time.participation, noun)
    if time.unit == "visits":
        yield Finding(
            Code.ELAPSED_TIME_UNKNOWN,
            "note",
            "time",
            "Times are visit numbers, so the time that passed between visits is unknown.",
            "AR(1) and Toeplitz assume that the visits were equally spaced. If they were not, audit the actual times.",
        )


def worst_cost(costs: tuple[Cost, ...]) -> Cost:
    """Return the effect whose standard error is most too small or, if none is, furthest off."""
    lowest = min(costs, key=lambda cost: cost.ratio)
    return lowest if lowest.ratio < HARMLESS_RATIO else max(costs, key=lambda cost: max(cost.ratio, 1 / cost.ratio))


def cost_words(cost: Cost) -> str:
    """Return what a wrong model does to an effect's standard error."""
    name = "treatment effect" if cost.effect == "treatment" else cost.effect
    off = f"{percent(abs(1 - cost.ratio))} too {'small' if cost.ratio < 1 else 'large'}"
    return f"the standard error of the {name} would be {off}"


def _unequal(time: Timing, costs: tuple[Cost, ...]) -> Finding:
    assert time.gaps is not None
    gaps = time.gaps
    missed = time.on_grid and time.participation and time.participation.skipped
    cause = "Missed visits leave gaps of" if missed else "Gaps run from"
    message = f"{cause} {span(gaps.min, gaps.max, time.unit)} (median {number(gaps.median)}). "
    if odd := _one_odd_gap(time):
        message = odd
    evidence = {"min": gaps.min, "median": gaps.median, "max": gaps.max}
    if costs:
        worst = worst_cost(costs)
        harmless = HARMLESS_RATIO <= worst.ratio <= 1 / HARMLESS_RATIO
        evidence["ratio"] = worst.ratio
        if harmless:
            moved = percent(max(abs(1 - worst.ratio), 0.01))
            message += (
                "At the assumed half-life that hardly matters: AR(1) by visit order would move standard errors "
                f"by about {moved}."
            )
        else:
            message += f"With AR(1) by visit order, {cost_words(worst)}."
            harmless = 1 < worst.ratio < 1 / HARMFUL_RATIO
    else:
        harmless = gaps.q3 < UNEVEN_GAPS * gaps.q1 and gaps.max <= 4 * gaps.median
        message += "AR(1) by visit order would give them all the same correlation."
    index = "grid step (ar1)" if time.on_grid else "elapsed time (ou, the Ornstein–Uhlenbeck process)"
    advice = f"Index any correlation over time by {index}, not by row or visit order."
    return Finding(Code.UNEQUAL_GAPS, "note" if harmless else "caution", "time", message, advice, evidence)


def _one_odd_gap(time: Timing) -> str | None:
    """Name the gap that differs, where a shared schedule has only one."""
    if time.schedule != "unequal" or not time.participation or len(time.participation.visits) < 5:
        return None
    steps = [rounded(b.time - a.time, 6) for a, b in pairwise(time.participation.visits)]
    usual = mode(steps)
    odd = [i for i, step in enumerate(steps) if step != usual]
    if len(odd) != 1:
        return None
    which = {0: "the first gap", len(steps) - 1: "the last gap"}.get(odd[0], f"gap {odd[0] + 1}")
    size = "short" if steps[odd[0]] < usual else "long"
    return (
        f"Visits are {quantity(usual, time.unit)} apart, but {which} is {size} ({quantity(steps[odd[0]], time.unit)}). "
    )


def _repeated(measured: Measurements, repeats: Repeats) -> Finding:
    noun, design = measured.design.unit_noun, measured.design
    cells = count(repeats.cells, f"{noun}-time combination" if noun != "series" else "time")
    opening = f"{cells} {agree(repeats.cells, 'has', 'have')} more than one row (up to {repeats.largest:,})"
    needs = "Such rows share one latent value, so a temporal process needs a residual beside it"
    severity: Severity = "caution"
    if repeats.column:
        column = quoted(repeats.column)
        message = (
            f"{opening}, told apart by {column}. The models here pool them as one outcome, sharing each latent value."
        )
        if design.site and repeats.column == design.site.name:
            advice = "Check first whether subject labels restart in each site."
        elif not design.subject and any((one.name, one.kind) == (repeats.column, "counter") for one in design.columns):
            severity, message, advice = "note", f"{opening}, numbered by {column}.", f"{needs}."
        elif repeats.column in (*measured.study.roles.group, *design.variables) and not design.reading.inferred:
            severity, message, advice = "note", f"{opening}, told apart by {column}.", f"{needs}."
        else:
            advice = (
                f"If {column} marks different outcomes, audit one at a time with --where. "
                f"If it marks parts of one {noun}, model it as a factor"
                + (", with --nested if its labels restart." if noun == "site" else ".")
            )
    elif repeats.kind == "copies":
        message = (
            f"{opening}, and the {count(repeats.extra_rows, 'extra row')} "
            f"{agree(repeats.extra_rows, 'equals', 'equal')} another in every column."
        )
        advice = "Remove them if they were entered twice: copies make the residual variance look too small."
    else:
        severity = "caution" if design.subject else "note"
        copies = (
            f" {count(repeats.copies, 'row')} {agree(repeats.copies, 'equals', 'equal')} another in every column."
            if repeats.copies
            else ""
        )
        message = f"{opening}, and no column tells them apart.{copies} {needs}."
        advice = (
            "If they are replicates, keep them and use a fitter with a latent process; nlme and mmrm stop on "
            "tied times."
        )
    evidence = {"cells": repeats.cells, "extra_rows": repeats.extra_rows, "copies": repeats.copies}
    return Finding(Code.REPEATED_TIMES, severity, "time", message, advice, evidence, repeats.rows)


def _attendance(time: Timing, seen: Participation, noun: str) -> Iterator[Finding]:
    if seen.empty_steps and time.on_grid:
        at = "" if time.origin else f" (at {listed(map(time_value, seen.empty_times), 5)})"
        who = "The series has no row" if noun == "series" else f"No {noun} is seen"
        yield Finding(
            Code.EMPTY_TIME_STEP,
            "caution",
            "time",
            f"{who} at {seen.empty_steps:,} of the {seen.planned:,} steps of {step_words(time)}{at}. "
            "A fitter that takes time as a factor closes such a hole silently, which biases a correlation over time.",
            "If you model it, index by the true step, or use an Ornstein–Uhlenbeck process (ou).",
            {"empty_steps": seen.empty_steps},
        )
    if fewest_for_a_pair(time) == 0 and seen.planned <= MOST_VISITS and time.units > 1:
        held = [j for j, row in enumerate(seen.pairs) if row[j]]
        unseen = [(j, k) for j in held for k in held if j < k and not seen.pairs[j][k]]
        first = " and ".join(str(j + 1) for j in unseen[0])
        yield Finding(
            Code.VISIT_PAIR_UNOBSERVED,
            "caution" if noun == "subject" else "note",
            "time",
            f"No {noun} is seen at both of visits {first}"
            + (f", nor at {count(len(unseen) - 1, 'other pair')}" if len(unseen) > 1 else "")
            + ". An unstructured fit would invent that covariance without a warning.",
            "Use a structure that ties covariances to elapsed time.",
            {"pairs": len(unseen)},
        )
    if seen.collisions or seen.unscheduled:
        parts = []
        if seen.collisions:
            among = f"{seen.units_colliding:,} of {count(time.units, noun)}"
            parts.append(
                f"{count(seen.collisions, 'extra visit')} {agree(seen.collisions, 'falls', 'fall')} in an "
                f"occupied window ({among})"
            )
        if seen.unscheduled:
            parts.append(
                f"{count(seen.unscheduled, 'visit')} {agree(seen.unscheduled, 'falls', 'fall')} outside every window"
            )
        yield Finding(
            Code.VISIT_COLLISIONS,
            "caution",
            "time",
            f"{listed(parts)}. A model indexed by visit has no place for "
            f"{agree(seen.collisions + seen.unscheduled, 'it', 'them')}.",
            "Use actual time, or state in advance which visits are kept.",
            {"collisions": seen.collisions, "unscheduled": seen.unscheduled},
        )
    if noun == "subject" and seen.ended_early >= SHORT_FOLLOW_UP * time.units:
        yield Finding(
            Code.INCOMPLETE_FOLLOW_UP,
            "note",
            "time",
            f"{seen.ended_early:,} of {count(time.units, noun)} {agree(seen.ended_early, 'is', 'are')} last "
            "seen before the final visit time. "
            "The table cannot tell dropout from shorter planned follow-up.",
            "A mixed model is valid if leaving depends only on what was observed. State that assumption.",
            {"ended_early": seen.ended_early, "units": time.units},
        )
