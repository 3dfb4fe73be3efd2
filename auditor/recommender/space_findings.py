"""Findings about coordinates, neighbours, and the overlap of sites and times."""

from collections.abc import Iterator

import numpy as np

from auditor.analyzers.distances import Flagged, Spacing
from auditor.analyzers.features import Measurements
from auditor.estimability.scan import scanned_decays
from auditor.geometry import Locations
from auditor.inference.mistakes import confounding_cost
from auditor.model.indices import Scale
from auditor.model.points import Points
from auditor.recommender.findings import Code, Finding
from auditor.recommender.thresholds import BETWEEN_SITES, FEWEST_LOCATIONS, HARMFUL_RATIO, SEPARATE_GROUND, TRANSECT
from auditor.recommender.time_findings import cost_words
from auditor.wording import agree, count, listed, percent, quantity, quoted

_SUSPECT = {
    "origin": "at exactly (0, 0), far from the rest, which usually stands for a missing position",
    "swapped": "far from the rest, and would fall among them with the two coordinates swapped",
    "sign": "far from the rest, and would fall among them with the sign of one coordinate changed",
    "rescaled": "at coordinates of another order of magnitude, as when a decimal mark is lost or units are mixed",
    "remote": "far outside the rest of the study",
}


def _named(flagged: Flagged) -> str:
    if not flagged.labels:
        return ""
    return f" ({listed(map(quoted, flagged.labels[:4]))}{', among others' if flagged.sites > 4 else ''})"


def space_findings(measured: Measurements) -> Iterator[Finding]:
    """Judge the locations and the neighbour graph."""
    space, graph = measured.features.space, measured.features.adjacency
    if space and measured.design.space:
        yield from _coordinates(space, measured.features.counts.sites or 0)
        yield from _given_distances(measured.design.space.locations, space)
    if graph and graph.components > 1:
        named = (
            f" ({listed(map(quoted, graph.island_labels))})" if 0 < len(graph.island_labels) == graph.islands else ""
        )
        islands = (
            f", {graph.islands:,} of them {agree(graph.islands, 'an island', 'islands')}{named}"
            if graph.islands
            else ""
        )
        yield Finding(
            Code.DISCONNECTED_AREAS,
            "caution",
            "space",
            f"The {count(graph.areas, 'area')} with data form {graph.components:,} separate groups{islands}. "
            "An intrinsic CAR effect with one constraint is then improper, and fitters may not say so.",
            "Constrain and scale each group by itself, and give each island an independent effect.",
            {"components": graph.components, "islands": graph.islands},
        )


def _coordinates(space: Spacing, sites: int) -> Iterator[Finding]:
    if space.suspect_kind:
        n = space.suspect.sites
        yield Finding(
            Code.SUSPECT_COORDINATES,
            "caution" if space.suspect_kind == "remote" else "problem",
            "space",
            f"{n:,} of {count(sites, 'site')}{_named(space.suspect)} {agree(n, 'lies', 'lie')} "
            f"{_SUSPECT[space.suspect_kind]}. "
            f"The distances and spatial forecasts here include {agree(n, 'it', 'them')}.",
            "Check these coordinates before relying on any of those, and run again.",
            {"sites": n},
            space.suspect.rows,
        )
    if n := space.moved.sites:
        yield Finding(
            Code.SITE_MOVES,
            "caution",
            "space",
            f"{count(n, 'site')}{_named(space.moved)} {agree(n, 'has', 'have')} records up to "
            f"{quantity(space.drift, space.unit)} "
            "from the site's central record, which is the location used here.",
            "If one label covers different places, give each its own. If it is an error, correct it.",
            {"sites": n, "drift": space.drift},
            space.moved.rows,
        )
    if n := space.coincident.sites:
        yield Finding(
            Code.COINCIDENT_SITES,
            "note",
            "space",
            f"{count(n, 'site')}{_named(space.coincident)} share a location with another, so {sites:,} sites have "
            f"{count(space.locations, 'location')}. A spatial effect gives such sites one value.",
            "Keep a site effect or a residual beside it. nlme stops on zero distances; do not jitter them.",
            {"sites": n},
            space.coincident.rows,
        )
    if space.cluster_radius:
        yield Finding(
            Code.CLUSTERED_POINTS,
            "note",
            "space",
            f"Most points lie in tight clusters about {quantity(space.cluster_radius, space.unit)} across. "
            "Each point is counted as a site.",
            "If a cluster is one site with GPS scatter, name the sites with --site.",
            {"radius": space.cluster_radius},
        )
    if (
        space.elongation < TRANSECT
        and space.locations >= FEWEST_LOCATIONS
        and space.metric != "given"
        and not space.suspect_kind
    ):
        yield Finding(
            Code.NARROW_LAYOUT,
            "note",
            "space",
            "The sites lie nearly along one line, so they say almost nothing about dependence across it.",
            "Read a spatial range as holding along that line only.",
            {"elongation": space.elongation},
        )


def _given_distances(locations: Locations, space: Spacing) -> Iterator[Finding]:
    """Check that exp(−φd) is a covariance on given distances, as it always is on a map."""
    if locations.matrix is None or not (space.distances and space.nearest_neighbour):
        return
    for decay in scanned_decays(Scale(space.nearest_neighbour.q1, 0, space.distances.max)):
        try:
            np.linalg.cholesky(np.exp(-decay * locations.matrix) + 1e-8 * np.eye(len(locations)))
        except np.linalg.LinAlgError:
            yield Finding(
                Code.INVALID_DISTANCES,
                "problem",
                "space",
                "On these distances exp(−φd) is not a valid covariance at a range of "
                f"{quantity(1 / decay, space.unit)}: "
                "it implies a negative variance.",
                "Use distances along a network without loops, embed the sites in a plane first, or use an "
                "adjacency-based effect.",
                {"range": 1 / float(decay)},
            )
            return


def overlap_finding(measured: Measurements, points: Points) -> Finding | None:
    """Judge whether a change over time can be told from a change of sites."""
    f = measured.features
    overlap, sites, times = f.overlap, f.counts.sites or 0, f.counts.times or 0
    if not overlap or times < 2 or sites < 2:
        return None
    evidence = {"components": overlap.components, "between_sites": overlap.between_sites}
    if overlap.stages == 1 and overlap.between_sites < BETWEEN_SITES:
        return None
    if measured.design.personal_sites and f.time and f.time.gaps and f.time.from_first_visit:
        return None
    if not overlap.revisited:
        opening = f"None of the {sites:,} sites is seen twice"
    elif overlap.stages > 1:
        opening = f"The study falls into {overlap.stages:,} stages that share no site"
    else:
        opening = (
            f"Sites are seen in different periods ({percent(overlap.between_sites)} of the variance in time lies "
            "between sites)"
        )
    revisit = "Revisit some early sites later"
    if not f.space or f.space.locations < FEWEST_LOCATIONS or f.space.suspect_kind:
        message = f"{opening}, so a change over time may be a difference between sites."
        advice = f"{revisit}, or show that every period's sites are a sample of the same ground" + (
            "." if f.space else ": coordinates let this audit check."
        )
        return Finding(Code.SITE_TIME_CONFOUNDED, "caution", "overlap", message, advice, evidence)

    cost = None if measured.study.analysis.no_forecast else confounding_cost(measured.design, points)
    harmful = cost.ratio < HARMFUL_RATIO if cost else (overlap.ground or 0) > SEPARATE_GROUND
    evidence |= {"ratio": cost.ratio} if cost else {}
    if harmful:
        price = f" If a lasting spatial pattern were ignored, {cost_words(cost)}." if cost else ""
        message = (
            f"{opening}, and the periods cover different ground, so a trend cannot be told from a spatial "
            f"pattern.{price}"
        )
        return Finding(
            Code.SITE_TIME_CONFOUNDED,
            "problem",
            "overlap",
            message,
            f"{revisit}, or spread each period's sites over the whole area.",
            evidence,
        )
    message = f"{opening}, but the periods cover the same ground, so a trend is not confounded with place."
    return Finding(
        Code.SITE_TIME_CONFOUNDED, "note", "overlap", message, "Link the periods through a spatial effect.", evidence
    )
