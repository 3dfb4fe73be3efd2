"""The design in one sentence, and what no design can show."""

from auditor.analyzers.distances import Spacing
from auditor.analyzers.features import Measurements
from auditor.analyzers.timing import Timing
from auditor.design import UNKNOWN_TIME_UNIT
from auditor.recommender.thresholds import PAIRS_PER_BIN
from auditor.recommender.time_rules import step_words
from auditor.wording import agree, count, listed, number, percent, quantity, quoted, sentence, span, time_value

_TIMES_LISTED = 7


def design_sentence(measured: Measurements) -> str:
    """Return who, where and when, in a sentence."""
    f, design = measured.features, measured.design
    rows = count(design.rows, "row")
    place = ""
    if f.counts.sites:
        noun = "site" if design.named_sites else "location"
        place = count(f.counts.sites, "area" if f.adjacency else noun)
        if f.space and f.space.distances:
            place += f" up to {quantity(f.space.distances.max, f.space.unit)} apart"
    if f.counts.subjects:
        who = count(f.counts.subjects, "subject") + (f" at {place}" if place else "")
    elif place or not f.factors:
        who = place or "one series"
    else:
        who = listed((f"{count(factor.levels, 'level')} of {quoted(factor.column)}" for factor in f.factors), 4)
    if not f.time:
        return sentence(f"{who}, in {rows}.")
    if not f.time.gaps:
        times = f.counts.times or 0
        when = (
            "at one time" if times == 1 else f"once each, at {times:,} times over {quantity(f.time.span, f.time.unit)}"
        )
        return sentence(f"{who}, seen {when} ({rows}).")
    visits = count(f.time.visits, "visit") + (f" ({rows})" if f.time.visits != design.rows else "")
    entries = ""
    if f.time.covers and design.clock:
        low, high = (time_value(end) for end in f.time.covers)
        entries = f" They enter at different times, so that {quoted(design.clock.name)} runs from {low} to {high}."
    return sentence(f"{who}, with {visits} {schedule_words(f.time)}.{entries}")


def schedule_words(time: Timing) -> str:
    """Return the schedule as a phrase that follows "visits"."""
    assert time.gaps is not None
    seen, length = time.participation, quantity(time.span, time.unit)
    if time.on_grid and not (seen and seen.empty_steps and seen.visits and not time.origin):
        missed = ""
        if seen and seen.skipped:
            missed = f"; {percent(seen.skipped / (seen.skipped + time.visits))} of visits are missed"
        if seen and seen.empty_steps:
            missed += f"; {count(seen.empty_steps, 'step')} {agree(seen.empty_steps, 'is', 'are')} empty"
        if time.unit == "visits":
            return f"numbered in sequence{missed}"
        return f"at steps of {step_words(time)} over {length}{missed}"
    if seen and seen.visits and time.origin and not time.from_first_visit:
        return f"{'near' if time.schedule == 'windowed' else 'on'} {seen.planned} shared dates over {length}"
    if seen and seen.visits:
        times = [time_value(visit.time) for visit in seen.visits if visit.units]
        shown = (
            listed(times) if len(times) <= _TIMES_LISTED else f"{', '.join(times[:4])} … {times[-2]} and {times[-1]}"
        )
        at = f"times {shown}" if time.unit == UNKNOWN_TIME_UNIT else f"{shown} {time.unit}"
        if time.unit == "years" and seen.visits[0].time > 1000:
            return f"in {shown}"
        return f"{'near' if time.schedule == 'windowed' else 'at'} {at}" + (
            " from the first" if time.from_first_visit else ""
        )
    kind = {"windowed": "near planned times", "unequal": "on one unequal schedule"}.get(
        time.schedule, "at irregular times"
    )
    return f"{kind}, {span(time.gaps.min, time.gaps.max, time.unit)} apart"


def scarce_distances(space: Spacing | None) -> str | None:
    """Name the distances, up to half the largest, at which a bin holds too few pairs."""
    if not (space and space.distances) or space.distances.bins[0].low > 0:
        return None
    runs: list[list[float]] = []
    for one in space.distances.bins:
        if one.count < PAIRS_PER_BIN and one.low < space.distances.max / 2:
            if runs and runs[-1][1] == one.low:
                runs[-1][1] = one.high
            else:
                runs.append([one.low, one.high])
    return f"{listed((f'{number(low)} to {number(high)}' for low, high in runs), 3)} {space.unit}" if runs else None


def blind_spots(measured: Measurements) -> tuple[str, ...]:
    """Return what this kind of design leaves to the outcomes or to subject knowledge."""
    f = measured.features
    followed = bool(f.time and f.time.gaps)
    spots = {
        "whether variance and correlation stay the same over time": followed,
        "whether visits or dropout depend on the outcome": followed,
        "whether dependence is the same in all directions and places": bool(f.space),
        "barriers that make near places unlike": bool(f.space or f.adjacency),
        "whether space and time are separable": bool(f.space and f.overlap),
        "whether all groups have the same variance": not (followed or f.space),
        f"any {measured.design.unit_noun if measured.design.unit.name else 'unit'} that is wholly absent from "
        "the table": True,
    }
    return tuple(spot for spot, applies in spots.items() if applies)
