"""The thresholds behind the choice of a model, with their reasons. The report prints this table."""

from dataclasses import dataclass

from auditor.analyzers.nesting import ALMOST_NESTED
from auditor.analyzers.schedule import GRID_OCCUPANCY, STEP_TOLERANCE
from auditor.design import FEWEST_LEVELS as FEWEST_LEVELS
from auditor.estimability.verdict import ESTIMABLE_SE, WEAK_SE

PAIRS_PER_BIN = 30
FEWEST_LOCATIONS = 10
UNITS_PER_VISIT_PAIR = 5
UNITS_PER_VISIT = 3
MOST_VISITS = 12
NETWORK_SITES, NETWORK_TIMES = 15, 6
BETWEEN_SITES = 0.9
SEPARATE_GROUND = 3.0
HARMFUL_RATIO = 0.8
HARMLESS_RATIO = 0.95
MANY_EXCLUDED = 0.1
TRANSECT = 0.15
STABLE_FREEDOM = 10
NOMINAL_RATE = 0.05
TOLERATED_RATE = 1.5 * NOMINAL_RATE
OMITTED_SHARE = 0.25


@dataclass(frozen=True)
class Threshold:
    """One threshold as a reader meets it, and the part of an audit to which it applies."""

    topic: str
    rule: str
    reason: str


THRESHOLDS = (
    Threshold(
        "grouping",
        f"A variance needs {FEWEST_LEVELS} levels",
        "Rule of thumb; with fewer it is often estimated as zero.",
    ),
    Threshold(
        "grouping", f"Almost nested: at most {ALMOST_NESTED:.0%} of levels stray", "A few movers leave a hierarchy."
    ),
    Threshold("time", f"Gaps within {STEP_TOLERANCE:.0%} of a step are equal", "365 and 366 days are both a year."),
    Threshold(
        "time",
        f"A grid has {GRID_OCCUPANCY:.0%} of its steps observed",
        "Any times in whole days lie on a sparse grid.",
    ),
    Threshold(
        "time",
        f"A model by visit has at most {MOST_VISITS} visits, {UNITS_PER_VISIT} units per visit "
        f"and {UNITS_PER_VISIT_PAIR} for every visit pair",
        "Rule of thumb; each covariance is learned only from the units seen at both visits.",
    ),
    Threshold(
        "space",
        f"A spatial effect needs {FEWEST_LOCATIONS} locations",
        "Rule of thumb; fewer give no usable variogram.",
    ),
    Threshold(
        "space",
        f"{PAIRS_PER_BIN} pairs in a distance bin, up to half the largest distance",
        "Rule of thumb from variogram practice.",
    ),
    Threshold(
        "overlap",
        f"A flexible space-time model needs {NETWORK_SITES} revisited sites and {NETWORK_TIMES} times",
        "Rule of thumb; it must see a spatial pattern change.",
    ),
    Threshold(
        "overlap",
        f"Site and time are entangled when {BETWEEN_SITES:.0%} of the variance in time lies between sites",
        "A trend then rests on comparing different sites.",
    ),
    Threshold(
        "forecast",
        f"Estimable: standard error of a log up to {ESTIMABLE_SE}; weak: up to {WEAK_SE:g}",
        "Nearly all fits land within a factor of two of the truth at the first, and about 70% at the second.",
    ),
    Threshold(
        "forecast",
        f"A {NOMINAL_RATE:.0%} test holds while it rejects a true null in at most {TOLERATED_RATE:.1%} of studies",
        "Bradley’s liberal criterion of one and a half times the nominal rate.",
    ),
    Threshold(
        "forecast",
        f"A term that the model lacks is tried at {OMITTED_SHARE:.0%} of the residual variance",
        "A modest size; give your own with --truth.",
    ),
    Threshold(
        "forecast",
        f"A reported standard error under {HARMFUL_RATIO} of the true one is harmful; within "
        f"{1 - HARMLESS_RATIO:.0%} it is harmless",
        "At the first, a 5% test rejects 12% of the time.",
    ),
)
