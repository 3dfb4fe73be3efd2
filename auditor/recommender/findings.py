"""What a finding is. A published code never changes its meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

Severity = Literal["problem", "caution", "note"]
Section = Literal["reading", "grouping", "time", "space", "overlap", "effects", "forecast"]


class Code(StrEnum):
    """Finding codes, in order of consequence among findings of one severity."""

    SUSPECT_COORDINATES = "suspect-coordinates"
    LABELS_REUSED = "labels-reused"
    MODEL_OMITS_DEPENDENCE = "model-omits-dependence"
    MODEL_NOT_ESTIMABLE = "model-not-estimable"
    MODEL_RULED_OUT = "model-ruled-out"
    ALIASED_EFFECTS = "aliased-effects"
    TREATMENT_NOT_IN_MEAN = "treatment-not-in-mean"
    SITE_TIME_CONFOUNDED = "site-time-confounded"
    CONFOUNDED_FACTORS = "confounded-factors"
    FEW_CLUSTERS = "few-clusters"
    INVALID_DISTANCES = "invalid-distances"
    DEGREES_AS_PLANE = "degrees-as-plane"
    VERDICT_DEPENDS_ON_DRAW = "verdict-depends-on-draw"
    UNUSED_GROUPING = "unused-grouping"
    STRATUM_ASSUMED = "stratum-assumed"
    EFFECT_MAY_VARY = "effect-may-vary"
    CARRYOVER = "carryover"
    REPEATED_TIMES = "repeated-times"
    UNMATCHED_SITES = "unmatched-sites"
    SITE_MOVES = "site-moves"
    ROWS_EXCLUDED = "rows-excluded"
    MISSING_CODE = "missing-code"
    LABELS_DIFFER_BY_CASE = "labels-differ-by-case"
    UNEQUAL_GAPS = "unequal-gaps"
    EMPTY_TIME_STEP = "empty-time-step"
    VISIT_PAIR_UNOBSERVED = "visit-pair-unobserved"
    VISIT_COLLISIONS = "visit-collisions"
    DISCONNECTED_AREAS = "disconnected-areas"
    CLUSTERED_POINTS = "clustered-points"
    ALMOST_NESTED = "almost-nested"
    COINCIDENT_SITES = "coincident-sites"
    FEW_LEVELS = "few-levels"
    INCOMPLETE_FOLLOW_UP = "incomplete-follow-up"
    NARROW_LAYOUT = "narrow-layout"
    STUDY_DAY_WITHOUT_ZERO = "study-day-without-zero"
    ELAPSED_TIME_UNKNOWN = "elapsed-time-unknown"


@dataclass(frozen=True)
class Finding:
    """The numbers and their consequence (``message``), and the choice that follows (``advice``).

    A problem changes conclusions or stops a fit. ``rows`` are the first input rows concerned.
    """

    code: Code
    severity: Severity
    section: Section
    message: str
    advice: str
    evidence: Mapping[str, int | float] = field(default_factory=dict)
    rows: tuple[int, ...] = ()


def ranked(findings: list[Finding]) -> tuple[Finding, ...]:
    """Order findings by consequence."""
    codes = list(Code)
    return tuple(
        sorted(findings, key=lambda f: (("problem", "caution", "note").index(f.severity), codes.index(f.code)))
    )
