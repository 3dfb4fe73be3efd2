"""A design that is described instead of tabulated: the ``[plan]`` table of a study file."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from auditor.errors import OptionError

MAX_PLAN_ROWS = 10_000_000


@dataclass(frozen=True)
class Plan:
    """Who will be seen, where and when. ``docs/planning.md`` describes each key."""

    seed: int = 1
    subjects: int | None = None
    sites: int | None = None
    replicates: int = 1
    arms: int | tuple[str, ...] = ()
    randomise: Literal["subject", "site"] = "subject"
    stepped_wedge: bool = False

    visits: tuple[float, ...] = ()
    window: float | tuple[float, ...] = 0.0
    missed: float = 0.0
    dropout: float = 0.0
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

    def __post_init__(self) -> None:
        self._check_ranges()
        sited = self.sites or self.locations
        contradictions = {
            "needs subjects, sites or locations": not (self.subjects or sited),
            "needs its visits in increasing order": any(a >= b for a, b in pairwise(self.visits)),
            "needs one window, or one for each visit": isinstance(self.window, tuple)
            and len(self.window) != len(self.visits),
            "needs two or more visits for window, missed, dropout, entry, end, revisit or stepped_wedge": len(
                self.visits
            )
            < 2
            and (
                self.window
                or self.missed
                or self.dropout
                or self.entry
                or self.end is not None
                or self.revisit != "all"
                or self.stepped_wedge
            ),
            "needs sites for a layout, a revisit scheme, a stepped wedge or randomising by site": not sited
            and (self.layout or self.revisit != "all" or self.stepped_wedge or self.randomise == "site"),
            "takes a layout or locations, not both": self.layout and self.locations,
            "needs an extent above zero": min(self.extent if isinstance(self.extent, tuple) else [self.extent]) <= 0,
            'takes clusters and cluster_radius only with layout = "clusters"': self.layout != "clusters"
            and (self.clusters or self.cluster_radius),
            'needs core, at most its sites, exactly when revisit = "core"': (self.revisit == "core") != bool(self.core)
            or (self.core or 0) > (self.sites or MAX_PLAN_ROWS),
            "takes arms or stepped_wedge, not both": self.arms and self.stepped_wedge,
            'takes subjects and stepped_wedge only with revisit = "all"': self.revisit != "all"
            and (self.subjects or self.stepped_wedge),
            "needs at least as many subjects as sites": (self.subjects or MAX_PLAN_ROWS) < (self.sites or 0),
        }
        for need, holds in contradictions.items():
            if holds:
                raise OptionError(f"A plan {need}.")

    def _check_ranges(self) -> None:
        # msgspec's own constraints crash the interpreter on these unions, so ranges are checked here.
        ranges = {
            ("subjects", "sites", "replicates", "clusters", "core", "stay"): (1, MAX_PLAN_ROWS),
            ("seed", "window", "entry", "extent", "cluster_radius"): (0, 10**12),
            ("visits", "end"): (-(10**12), 10**12),
            ("missed", "dropout"): (0, 0.99),
            ("arms",): (2, 100),
        }
        for names, (low, high) in ranges.items():
            for name in names:
                given = getattr(self, name)
                values = given if isinstance(given, tuple) else [given]
                if any(isinstance(value, int | float) and not low <= value <= high for value in values):
                    raise OptionError(f"A plan needs {name} from {low:,} to {high:,}.")

    @property
    def random(self) -> bool:
        """Whether another seed would give another design."""
        return bool(
            self.window
            or self.missed
            or self.dropout
            or (self.entry and self.end is not None)
            or self.layout in ("random", "clusters")
        )
