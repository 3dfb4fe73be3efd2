"""What an audit holds about power and sample size."""

from dataclasses import dataclass, field
from typing import Literal

from auditor.study import Analysis

# The power rounds to one long before this many standard errors, past which the distributions lose their accuracy.
CERTAIN = 200.0


@dataclass(frozen=True)
class PowerBasis:
    """The test that power is worked out for, and the inputs that stood in for a model.

    Attributes
    ----------
    wanted
        The power that detectable effects and needed sizes have.
    standardised
        Whether effects are in total standard deviations, because none was given.
    inputs
        Those of ``sd``, ``icc``, ``cac``, ``iac`` and ``overdispersion`` that were given.
    icc_scale
        For a binary or count outcome, the scale of its correlations.
    given_baseline
        Whether the model's variances are those that remain given a baseline covariate.
    layouts
        The number of random layouts that are averaged.
    """

    alpha: float
    sides: int
    wanted: float
    standardised: bool = False
    inputs: dict[str, float] = field(default_factory=dict)
    icc_scale: Literal["response", "latent"] | None = None
    decay_per_period: bool = False
    given_baseline: bool = False
    layouts: int = 1

    @classmethod
    def of(cls, analysis: Analysis) -> PowerBasis:
        """Return what a study declares. A test against a margin is by default one-sided, at 2.5%."""
        sides = int(analysis.sides or (2 if analysis.margin is None else 1))
        usual = 0.025 if analysis.margin is not None and sides == 1 else 0.05
        given = {name: getattr(analysis, name) for name in ("sd", "icc", "cac", "iac", "overdispersion")}
        gaussian = analysis.family == "gaussian"
        return cls(
            alpha=analysis.alpha or usual,
            sides=sides,
            wanted=analysis.power or 0.8,
            standardised=gaussian and analysis.has_correlations and analysis.sd is None,
            inputs={name: value for name, value in given.items() if value is not None},
            icc_scale=(analysis.icc_scale or "response") if analysis.has_correlations and not gaussian else None,
            decay_per_period=analysis.decay_per_period,
        )


@dataclass(frozen=True)
class Size:
    """Something that a design has a number of: the levels of a grouping, its times, or the rows in each cell.

    A nested grouping is counted within each of its ``parents``, which are levels of the ``parent``.
    The count goes in multiples of ``step``, which keep the allocation.
    """

    name: str
    kind: Literal["levels", "times", "replicates"]
    now: int
    step: int = 1
    parent: str | None = None
    parents: int = 1


@dataclass(frozen=True)
class Solution:
    """The search for a size. It ended at ``count``, with some ``power``; that may be ``enough`` or not.

    Where no count is enough, ``limit`` is the power that is approached, and ``limited_by`` the title of the term
    that then makes up most of the contrast's variance.
    """

    size: Size
    count: int
    power: float | None
    enough: bool
    limit: float | None = None
    limited_by: str | None = None


@dataclass(frozen=True)
class PowerTable:
    """The power at each count of ``rows``, by each of ``columns`` or, without those, by multiples of the effect."""

    rows: Size
    row_counts: tuple[int, ...]
    columns: Size | None
    column_values: tuple[float, ...]
    powers: tuple[tuple[float | None, ...], ...]


@dataclass(frozen=True)
class Sensitivity:
    """The power with one assumed value at a lower and at a higher one, while the others stay."""

    name: str
    assumed: float
    values: tuple[float, float]
    powers: tuple[float | None, float | None]


@dataclass(frozen=True)
class AsDeclared:
    """An effect in the terms in which it was given: risks or rates at two ``levels``, or a change a year in percent."""

    kind: Literal["risks", "rates", "yearly_change"]
    values: tuple[float, ...]
    levels: tuple[str, ...] = ()
    margin: float | None = None
    years_per_unit: float = 1.0
    detectable_mean: float | None = None
