"""Which structures within units a design's times support."""

from itertools import pairwise

from auditor.analyzers.features import Measurements
from auditor.analyzers.timing import Timing
from auditor.recommender.rulings import Ruling, allow, inapplicable, refuse
from auditor.recommender.thresholds import FEWEST_LEVELS, MOST_VISITS, UNITS_PER_VISIT, UNITS_PER_VISIT_PAIR
from auditor.wording import agree, count, plural, quantity, span

TEMPORAL = ("slope", "ou", "ar1", "ar1_visit", "random_walk", "unstructured", "toeplitz", "compound_symmetry")


def step_words(time: Timing) -> str:
    """Return the grid step as its owner would say it."""
    if time.months:
        return count(time.months // 12, "year") if time.months % 12 == 0 else count(time.months, "calendar month")
    return quantity(time.step or 0, time.unit)


def time_rulings(measured: Measurements) -> list[Ruling]:
    """Judge every structure that acts within a unit over time."""
    time, noun = measured.features.time, measured.design.unit_noun
    if not time:
        return inapplicable(TEMPORAL, "There is no time column.")
    if not (time.gaps and time.lags):
        return inapplicable(TEMPORAL, f"No {noun} is observed at two times.")
    if time.gaps.count < FEWEST_LEVELS:
        return [
            refuse(name, f"There {agree(time.gaps.count, 'is', 'are')} only {count(time.gaps.count, 'return visit')}.")
            for name in TEMPORAL
        ]

    gaps, step = span(time.gaps.min, time.gaps.max, time.unit), step_words(time)
    if time.on_grid:
        holes = ", with missed steps kept" if time.schedule == "regular_with_holes" else ""
        ou = allow("ou", "On this grid it is the same model as AR(1), with its rate per unit of time.")
        ar1 = allow("ar1", f"Visits lie on a grid with a step of {step}{holes}.")
    else:
        ou = allow("ou", f"Gaps run from {gaps}, and each gets the correlation that its length implies.")
        ar1 = refuse("ar1", f"Gaps of {gaps} fit no well-occupied grid.")
    if time.schedule == "regular":
        by_order = inapplicable(("ar1_visit",), "With equal gaps, visit order gives the same model as ar1.")[0]
    else:
        by_order = refuse("ar1_visit", f"It would treat gaps of {gaps} as equally long.")
    several = time.visits_per_unit.max > 2
    walk = allow("random_walk", "It suits change that accumulates instead of reverting to a mean.")
    return [
        _slope(time, noun),
        ou,
        ar1,
        by_order,
        walk if several else refuse("random_walk", "Two visits cannot show change accumulating."),
        *_by_visit(measured, time, noun),
    ]


def _slope(time: Timing, noun: str) -> Ruling:
    if time.returning < FEWEST_LEVELS:
        return refuse("slope", f"Only {count(time.returning, noun)} {agree(time.returning, 'returns', 'return')}.")
    if time.visits_per_unit.max < 3:
        return refuse("slope", f"With two visits, a {noun}’s own slope cannot be told from noise.")
    return allow("slope", f"{count(time.returning, noun)} are followed over time, so each can have its own trend.")


def fewest_for_a_pair(time: Timing) -> int | None:
    """Return the least number of units seen at both of two visits that take place."""
    if not (time.participation and time.participation.pairs):
        return None
    pairs = time.participation.pairs
    held = [j for j, row in enumerate(pairs) if row[j]]
    return min(pairs[j][k] for j in held for k in held)


def _by_visit(measured: Measurements, time: Timing, noun: str) -> list[Ruling]:
    if time.units < FEWEST_LEVELS:
        names = ("unstructured", "toeplitz", "compound_symmetry")
        return [
            refuse(
                name,
                f"A matrix by visit needs many {plural(noun)}, and there {agree(time.units, 'is', 'are')} "
                f"{time.units}.",
            )
            for name in names
        ]
    if measured.study.analysis.family == "binary" and not measured.design.size:
        latent = "A binary outcome has no residual variance of its own, so such matrices belong in a GEE model."
        return [refuse(name, latent) for name in ("unstructured", "toeplitz", "compound_symmetry")]
    repeats = measured.features.repeats
    if repeats and repeats.cells:
        tied = "Some rows share a time, and a matrix by visit holds one row for each."
        return [refuse(name, tied) for name in ("unstructured", "toeplitz", "compound_symmetry")]
    symmetric = allow(
        "compound_symmetry", f"It equals a {noun} intercept with a residual, but allows a negative correlation."
    )
    if objection := _no_visit_matrix(time, noun):
        return [refuse("unstructured", objection), refuse("toeplitz", objection), symmetric]

    assert time.participation is not None
    visits, fewest = time.participation.planned, fewest_for_a_pair(time) or 0
    parameters = count(visits * (visits + 1) // 2, "parameter")
    if not fewest:
        free = refuse("unstructured", f"No {noun} is seen at both of some pair of visits.")
    elif fewest < UNITS_PER_VISIT_PAIR:
        free = refuse("unstructured", f"One pair of visits is seen together in only {count(fewest, noun)}.")
    elif time.returning < UNITS_PER_VISIT * visits:
        free = refuse("unstructured", f"Its {parameters} are too many for {count(time.returning, noun)}.")
    else:
        free = allow(
            "unstructured",
            f"It has {parameters}, and every pair of the {visits} visits is seen in at least {count(fewest, noun)}.",
        )
    return [free, _toeplitz(time, noun), symmetric]


def _no_visit_matrix(time: Timing, noun: str) -> str | None:
    seen = time.participation
    if seen is None:
        return f"The {plural(noun)} share no schedule."
    if seen.planned > MOST_VISITS:
        return f"{seen.planned:,} visits are too many for a matrix by visit."
    if seen.collisions or seen.unscheduled:
        extra = seen.collisions + seen.unscheduled
        return (
            f"{count(extra, 'visit')} {agree(extra, 'has', 'have')} no planned visit of "
            f"{agree(extra, 'its', 'their')} own."
        )
    if seen.empty_steps:
        return f"No {noun} is seen at {seen.empty_steps} of the {seen.planned} planned times."
    return None


def _toeplitz(time: Timing, noun: str) -> Ruling:
    assert time.participation is not None
    pairs, planned = time.participation.pairs, [visit.time for visit in time.participation.visits]
    steps = [b - a for a, b in pairwise(planned)]
    if not steps or max(steps) > 1.1 * min(steps):
        return refuse("toeplitz", "It presumes equally spaced visits.")
    by_lag = [sum(pairs[j][j + lag] for j in range(len(pairs) - lag)) for lag in range(1, len(pairs))]
    if min(by_lag) < UNITS_PER_VISIT_PAIR:
        return refuse("toeplitz", f"Some lag is seen in fewer than {UNITS_PER_VISIT_PAIR} {plural(noun)}.")
    return allow("toeplitz", "Visits are equally spaced, and every lag is observed.")
