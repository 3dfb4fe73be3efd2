"""Which figures an audit has. Each is drawn when a template first asks for it."""

import math
from collections.abc import Callable
from functools import partial

from auditor.pipeline import Audit
from auditor.report.figures import grouping, power, separations, space, time, treatments
from auditor.report.figures.canvas import Chart, Drawing, finish, style

type Recipe = Callable[[], Drawing]


class Figures:
    """An audit's figures by name; ``lead`` names the one picture of the design."""

    def __init__(self, audit: Audit, *, raster: bool = False) -> None:
        self._recipes = _time(audit) | _space(audit) | _power(audit) | _others(audit)
        self._raster, self._drawn = raster, dict[str, Chart]()
        followed = bool(audit.time and audit.time.gaps)
        order = ["pattern" if followed else "map", "map", "neighbours", "pattern", "nesting"]
        order.insert(0, "treatments")
        self.lead = next((name for name in order if name in self._recipes), None)

    def __contains__(self, name: str) -> bool:
        return name in self._recipes

    def __getitem__(self, name: str) -> Chart:
        if name not in self._drawn:
            with style():
                self._drawn[name] = finish(self._recipes[name](), raster=self._raster)
        return self._drawn[name]


def _halving(audit: Audit, axis: str, otherwise: float) -> float:
    """Return the separation at which the report's assumed correlation halves."""
    return math.log(2) / audit.assumed_decays[axis] if axis in audit.assumed_decays else otherwise


def _time(audit: Audit) -> dict[str, Recipe]:
    t, noun = audit.time, audit.unit
    if not t or audit.counts.times == 1:
        return {}
    relative = t.from_first_visit and not t.covers
    recipes: dict[str, Recipe] = {"pattern": lambda: time.pattern(t.picture, t, noun, relative=relative)}
    if len({f.units for f in t.follow_up}) > 1:
        recipes["follow_up"] = lambda: time.follow_up(t, noun)
    if (gaps := t.gaps) and gaps.min < gaps.max:
        advice = "Time between successive visits. One bar would mean that visit order and elapsed time agree."
        recipes["gaps"] = lambda: separations.histogram(gaps, "gap", t.unit, "Gaps", advice)
    if gaps and (lags := t.lags) and lags.min < lags.max:
        caption = (
            f"Time between any two visits of one {noun}. A decay is learned from pairs where the curve is falling."
        )
        recipes["lags"] = lambda: separations.histogram(
            lags, "lag", t.unit, "Pairs", caption, half_life=_halving(audit, "time", (gaps.median * lags.median) ** 0.5)
        )
    if (overlap := audit.overlap) and noun == "subject" and audit.roles.site and overlap.fill < 1:
        recipes["site_times"] = lambda: time.pattern(overlap.picture, t, "site", relative=False)
    return recipes


def _space(audit: Audit) -> dict[str, Recipe]:
    s, layout = audit.space, audit.map
    if not (s and layout and (apart := s.distances) and (near := s.nearest_neighbour)):
        return {}
    recipes: dict[str, Recipe] = {"map": lambda: space.whole_map(layout, s)}
    if layout.by_period:
        recipes["period_maps"] = lambda: space.period_maps(layout, s)
    if apart.count > 3:
        caption, half = (
            "Distances between all pairs of locations. Look for scarce pairs where the curve is falling.",
            _halving(audit, "space", (near.median * apart.median) ** 0.5),
        )
        recipes["distances"] = lambda: separations.histogram(
            apart, "distance", s.unit, "Pairs", caption, half_life=half
        )
    if near.min < near.max:
        advice = (
            "Distance from each location to the nearest other. Close pairs are what separates a spatial effect "
            "from noise."
        )
        recipes["nearest"] = lambda: separations.histogram(near, "nearest neighbour", s.unit, "Locations", advice)
    return recipes


def _power(audit: Audit) -> dict[str, Recipe]:
    recipes: dict[str, Recipe] = {}
    for contrast in audit.contrasts:
        if contrast.curve:
            recipes[f"power_by_effect{contrast.contrast}"] = partial(power.by_effect, contrast, audit)
        if contrast.table and len(contrast.table.row_counts) > 1:
            recipes[f"power_by_size{contrast.contrast}"] = partial(power.by_size, contrast, audit)
    return recipes


def _others(audit: Audit) -> dict[str, Recipe]:
    recipes: dict[str, Recipe] = {}
    if marks := audit.treatment_marks:
        recipes["treatments"] = partial(treatments.treatments, marks, audit)
    if graph := audit.adjacency:
        recipes["neighbours"] = lambda: separations.neighbours(graph)
    named = [f for f in audit.factors if f.role != "site" or audit.roles.site]
    strata = [one for one in audit.strata if one.kind != "slope" and one.standing != "alternative"]
    elsewhere = {term for one in strata for term in one.tests}
    by_row = [e.term for e in audit.effects if e.tested and e.stratum == "rows" and e.term not in elsewhere]
    boxes = len({*(factor.column for factor in named), *(one.name for one in strata)})
    if (2 if audit.time or audit.space else 0) < boxes <= grouping.MOST_BOXES:
        recipes["nesting"] = lambda: grouping.nesting(
            named, audit.relations, strata, audit.counts.rows - audit.counts.rows_excluded, by_row
        )
    if audit.forecast:
        for i, (scan, headline) in enumerate(zip(audit.forecast.windows, audit.forecast.headlines, strict=True)):
            recipes[f"window{i}"] = lambda scan=scan, headline=headline: separations.window(scan, headline)  # type: ignore[misc]
    return recipes
