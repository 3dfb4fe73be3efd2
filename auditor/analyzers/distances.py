"""The design in space: distances, directions, and locations that look wrong."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from scipy.spatial import KDTree

from auditor.analyzers.all_pairs import pair_distances
from auditor.analyzers.distribution import Distribution, summarise, tally, tidy
from auditor.arrays import Mask, some_pairs, spread_out
from auditor.design import ROWS_SHOWN, Design, Space

Suspicion = Literal["origin", "swapped", "sign", "rescaled", "remote"]
DIRECTIONS = ("east–west", "northeast–southwest", "north–south", "northwest–southeast")
# A site has moved when a record lies farther from it than this share of the usual way to the next site.
MOVED_SHARE = 0.5
# Locations this many times farther from the middle than the bulk are more likely typed wrongly than remote.
OUTLYING = 50
# Projected coordinates this many times larger or smaller than the rest have lost a decimal mark or changed unit.
RESCALED = 8
# Points form tight clusters when the next neighbour out is this many times farther than the last one in.
CLUSTER_JUMP = 20
_CLUSTER_NEIGHBOURS = 40


@dataclass(frozen=True)
class Direction:
    """The share of pairs that lie within 22.5° of one direction."""

    direction: str
    share: float


@dataclass(frozen=True)
class Flagged:
    """Some sites, with their first input rows and, where they may be shown, their labels."""

    sites: int
    rows: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spacing:
    """Distances between distinct locations.

    Attributes
    ----------
    elongation
        The layout's width over its length: 0 for a transect, 1 for a round patch.
    coincident, moved, suspect
        Sites that share a location; whose records lie far apart; whose coordinates look wrong.
    drift
        The farthest that a record lies from its site's location.
    cluster_radius
        The size of clusters of near-identical points, where there is no site column to join them.
    unconnected_pairs
        Pairs at an infinite given distance, which the distributions leave out.
    """

    unit: str
    metric: Literal["planar", "great_circle", "given"]
    locations: int
    distances: Distribution | None
    nearest_neighbour: Distribution | None
    directions: tuple[Direction, ...]
    elongation: float
    coincident: Flagged
    moved: Flagged
    drift: float
    suspect: Flagged
    suspect_kind: Suspicion | None
    cluster_radius: float | None
    unconnected_pairs: int = 0


def spacing(design: Design, space: Space, *, show_labels: bool) -> Spacing:
    """Measure the distances between distinct locations, and screen the coordinates."""
    site, locations = design.site, space.locations
    assert site is not None
    several, given = len(locations) > 1, locations.matrix is not None

    def flagged(sites: Mask) -> Flagged:
        if not sites.any():
            return Flagged(0)
        labels = list(site.labels[np.flatnonzero(sites)[:ROWS_SHOWN]]) if show_labels and design.named_sites else []
        return Flagged(int(sites.sum()), design.first_rows(sites[site.codes]), tuple(labels))

    nearest = (
        summarise(*tally(locations.nearest_neighbour[np.isfinite(locations.nearest_neighbour)])) if several else None
    )
    kind, suspect = (None, np.zeros(len(locations), dtype=bool)) if given else _suspect(space)
    suspect = suspect[space.of_site]
    if kind == "rescaled" and suspect.mean() > 0.5:
        suspect = ~suspect
    extent = np.linalg.svd(locations.flat - locations.flat.mean(axis=0), compute_uv=False)
    measured_as: Literal["great_circle", "planar"] = "great_circle" if locations.geographic else "planar"
    return Spacing(
        unit=space.unit,
        metric="given" if given else measured_as,
        locations=len(locations),
        distances=pair_distances(locations) if several else None,
        nearest_neighbour=nearest,
        directions=_directions(space) if several and not given else (),
        elongation=round(float(extent[-1] / extent[0]), 3) if several else 0.0,
        coincident=flagged(np.bincount(space.of_site)[space.of_site] > 1),
        moved=flagged(space.drift > MOVED_SHARE * (nearest.median if nearest else np.inf)),
        drift=tidy(space.drift.max()),
        suspect=flagged(suspect),
        suspect_kind=kind,
        cluster_radius=None if design.named_sites or design.subject or kind else _cluster_radius(space),
        unconnected_pairs=0 if locations.matrix is None else int(np.isinf(locations.matrix).sum()) // 2,
    )


def _directions(space: Space) -> tuple[Direction, ...]:
    a, b = some_pairs(len(space.locations), 200_000)
    east, north = (space.locations.flat[a] - space.locations.flat[b]).T
    sector = np.rint(np.arctan2(north, east) / (np.pi / 4)).astype(int) % 4
    shares = np.bincount(sector, minlength=4) / len(sector)
    return tuple(Direction(name, round(float(share), 4)) for name, share in zip(DIRECTIONS, shares, strict=True))


def _suspect(space: Space) -> tuple[Suspicion | None, Mask]:
    """Find locations that lie far outside the rest, and the likeliest reason."""
    locations = space.locations
    points, cartesian = locations.points, locations.cartesian
    if len(points) < 5:
        return None, np.zeros(len(points), dtype=bool)
    away = np.linalg.norm(cartesian - np.median(cartesian, axis=0), axis=1)
    middle, typical = np.median(points, axis=0), float(np.median(away))

    origin = (points == 0).all(axis=1)
    if origin.any() and away[origin][0] > 5 * np.quantile(away[~origin], 0.9):
        return "origin", origin
    far = away > 10 * typical
    swapped = far & (np.linalg.norm(points[:, ::-1] - middle, axis=1) < 0.1 * np.linalg.norm(points - middle, axis=1))
    if swapped.any():
        return "swapped", swapped
    for flip in ((-1, 1), (1, -1)):
        unsigned = far & (
            np.linalg.norm(points * flip - middle, axis=1) < 0.1 * np.linalg.norm(points - middle, axis=1)
        )
        if unsigned.any() and unsigned.mean() < 0.1:
            return "sign", unsigned
    if not locations.geographic:
        # A projection puts the whole study far from zero, so its values agree in their order of magnitude.
        offset = np.abs(middle) > 4 * np.median(np.abs(points - middle), axis=0)
        ratio = np.abs(points[:, offset] / middle[offset])
        rescaled = (((ratio > RESCALED) | (ratio < 1 / RESCALED)) & far[:, None]).any(axis=1)
        if rescaled.any():
            return "rescaled", rescaled
        if (apart := _magnitude_split(space)) is not None:
            return "rescaled", apart
    remote = away > OUTLYING * np.quantile(away, 0.9 if len(points) > 10 else 0.75)
    return ("remote" if remote.any() else None), remote


def _magnitude_split(space: Space) -> Mask | None:
    """Find the smaller of two groups whose coordinates differ by a factor near a thousand or more."""
    size = np.abs(space.locations.points).max(axis=1)
    ordered = np.sort(size[size > 0])
    jump = int((ordered[1:] / ordered[:-1]).argmax())
    low, high = ordered[: jump + 1], ordered[jump + 1 :]
    if high[0] < 300 * low[-1] or min(len(low), len(high)) < 2 or low[-1] > 3 * low[0]:
        return None
    return np.asarray(size <= low[-1] if len(low) < len(high) else size > low[-1])


def _cluster_radius(space: Space) -> float | None:
    points = space.locations.cartesian
    if not 6 <= len(points) <= 200_000:
        return None
    ranks = range(2, min(_CLUSTER_NEIGHBOURS, len(points) // 3 + 1) + 1)
    outward = KDTree(points).query(points[spread_out(len(points), 1000)], k=list(ranks))[0]
    jumps = outward[:, 1:] / outward[:, :-1]
    clustered = jumps.max(axis=1) > CLUSTER_JUMP
    if clustered.mean() < 0.5:
        return None
    return tidy(float(np.median(outward[np.arange(len(outward)), jumps.argmax(axis=1)][clustered])))
