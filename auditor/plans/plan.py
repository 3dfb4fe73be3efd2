"""A design that is described instead of tabulated: the ``[plan]`` table of a study file."""

from dataclasses import dataclass
from typing import Literal

from auditor.plans.grammar import Sequences, Treatment, Unit

MAX_PLAN_ROWS = 10_000_000
BASELINE = "baseline"


@dataclass(frozen=True)
class Plan:
    """Who will be seen, where and when. ``docs/planning.md`` describes each key, and `checks` refuses a bad one."""

    seed: int = 1
    outcome: str | None = None
    subjects: int | None = None
    sites: int | None = None
    units: dict[str, Unit] | None = None
    replicates: int | tuple[int, ...] = 1
    replicates_cv: float = 0.0

    arms: int | tuple[str, ...] = ()
    allocation: tuple[int, ...] = ()
    randomise: Literal["subject", "site"] = "subject"
    stepped_wedge: bool = False
    treatments: dict[str, Treatment] | None = None
    sequences: Sequences | None = None

    time: str = "time"
    visits: tuple[float, ...] = ()
    baseline: bool = False
    window: float | tuple[float, ...] = 0.0
    missed: float = 0.0
    dropout: float = 0.0
    total_dropout: float = 0.0
    entry: float = 0.0
    end: float | None = None

    layout: Literal["grid", "transect", "random", "clusters"] | None = None
    locations: str | None = None
    extent: float | tuple[float, float] = 100.0
    clusters: int | None = None
    cluster_radius: float | None = None
    revisit: Literal["all", "rotating", "core", "new"] = "all"
    core: int | None = None
    stay: int = 2

    @property
    def times(self) -> tuple[float, ...]:
        """The planned visits. Without any, the periods of the sequences count from one."""
        if self.visits or not self.sequences:
            return self.visits
        return tuple(float(period + 1) for period in range(max(map(len, self.sequences.rows), default=0)))

    @property
    def unit_names(self) -> list[str]:
        """The name of every grouping."""
        counted = {"subject": self.subjects, "site": self.sites or self.locations}
        return [*(name for name, given in counted.items() if given), *(self.units or ())]

    def with_role(self, role: str) -> str | None:
        """Return the unit that is the subject, or the site: the one that says so, or else the one of that name."""
        units = self.units or {}
        stated = (name for name, unit in units.items() if unit.role == role)
        named = role in self.unit_names and not (role in units and units[role].role)
        return next(stated, role if named else None)

    @property
    def followed(self) -> str | None:
        """The unit that misses visits and drops out."""
        return self.with_role("subject") or self.with_role("site")

    @property
    def sequenced(self) -> str | None:
        """The unit whose levels take the sequences."""
        return (self.sequences and self.sequences.unit) or self.with_role("site") or self.with_role("subject")

    @property
    def laid_out_at_random(self) -> bool:
        """Whether chance decides where the sites or the treatments lie."""
        interleaved = self.layout is not None and self.revisit != "all"
        in_blocks = any(treatment.blocks for treatment in (self.treatments or {}).values())
        return self.layout in ("random", "clusters") or interleaved or in_blocks

    @property
    def left_to_chance(self) -> bool:
        """Whether chance decides who is seen when, or how many."""
        unequal = self.replicates_cv or any(unit.cv for unit in (self.units or {}).values())
        closes = self.entry and self.end is not None
        return bool(self.window or self.missed or self.dropout or self.total_dropout or closes or unequal)
