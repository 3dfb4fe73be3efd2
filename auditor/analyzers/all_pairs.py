"""The distribution of distances between all pairs of locations, in bounded memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
lazy from scipy.spatial import ConvexHull, KDTree
lazy from scipy.spatial.distance import cdist, pdist

from auditor.analyzers.distribution import ON_EDGE, QUARTILES, Distribution, as_bins, bin_width, summarise, tally, tidy
from auditor.arrays import THREADS, Floats, Ints, generator, random_pairs, some_pairs
from auditor.geometry import Locations

EXACT_LOCATIONS = 20_000
SAMPLED_PAIRS = 10_000_000
# Up to here every distance fits in memory at once.
_HELD_LOCATIONS = 1000
_FINE_BINS = 256
_PILOT_PAIRS = 200_000
# Pairs per block: few enough to stay in the processor's cache.
_BLOCK = 100_000


def pair_distances(locations: Locations) -> Distribution:
    """Summarise the distances between two or more distinct locations, leaving out infinite ones."""
    n = len(locations)
    total = n * (n - 1) // 2
    if n <= _HELD_LOCATIONS or locations.matrix is not None:
        distances = locations.distance(*some_pairs(n, total))
        return summarise(*tally(distances[np.isfinite(distances)]))
    shortest, longest = float(locations.nearest_neighbour.min()), _diameter(locations)
    width = bin_width(longest)
    fine = width / _FINE_BINS
    size = _FINE_BINS * int(np.ceil(longest / width - ON_EDGE))
    if n <= EXACT_LOCATIONS:
        counts, quartiles = _exact(locations, fine, size)
    else:
        counts, quartiles = _sampled(locations, fine, size)
    bins = as_bins(counts.reshape(-1, _FINE_BINS).sum(axis=1) * (total / counts.sum()), width)
    q1, median, q3 = map(tidy, quartiles)
    sampled = None if n <= EXACT_LOCATIONS else int(counts.sum())
    return Distribution(total, tidy(shortest), q1, median, q3, tidy(longest), bins, sampled)


def _fine_bin(distances: Floats, fine: float) -> Ints:
    # Shrinking the scale a little puts a distance that lies on an edge in the bin below it.
    return (distances * ((1 - ON_EDGE) / fine)).astype(np.intp)


def _exact(locations: Locations, fine: float, size: int, margin: float = 0.005) -> tuple[Ints, Floats]:
    """Count every pair, keeping only the distances that a pilot sample puts near a quartile."""
    points, n = locations.cartesian, len(locations)
    pilot = locations.distance(*some_pairs(n, _PILOT_PAIRS))
    kept_bins = np.zeros(size + 1, dtype=bool)
    for low, high in np.quantile(pilot, np.clip(QUARTILES[:, None] + [-margin, margin], 0, 1)):
        kept_bins[max(int(low / fine) - 1, 0) : int(high / fine) + 1] = True
    side = int(_BLOCK**0.5)

    def strip(start: int) -> tuple[Ints, Floats]:
        own, counts, kept = points[start : start + side], np.zeros(size + 1, dtype=np.int64), []
        for other in range(start, n, side):
            chords = pdist(own) if other == start else cdist(own, points[other : other + side]).ravel()
            distances = locations.from_chord(chords)
            index = _fine_bin(distances, fine)
            counts += np.bincount(index, minlength=size + 1)
            kept.append(distances.compress(kept_bins.take(index)))
        return counts, np.concatenate(kept)

    with ThreadPoolExecutor(THREADS) as pool:
        strips = list(pool.map(strip, range(0, n, side)))
    counts = np.sum([counted for counted, _ in strips], axis=0)
    ranks = QUARTILES * (counts.sum() - 1)
    wanted = np.stack([np.floor(ranks), np.ceil(ranks)]).astype(np.int64)
    holding = np.searchsorted(np.cumsum(counts), wanted, side="right")
    if not kept_bins[holding].all():
        return _exact(locations, fine, size, margin * 4)
    band = np.sort(np.concatenate([kept for _, kept in strips]))
    below, above = band[wanted - np.cumsum(counts * ~kept_bins)[holding]]
    return counts[:size], below + (above - below) * (ranks % 1)


def _sampled(locations: Locations, fine: float, size: int) -> tuple[Ints, Floats]:
    n, rounds = len(locations), SAMPLED_PAIRS // _BLOCK

    def draw(rng: np.random.Generator) -> Floats:
        a, b = random_pairs(rng, n, _BLOCK)
        step = locations.cartesian.take(a, axis=0) - locations.cartesian.take(b, axis=0)
        return locations.from_chord(np.sqrt(np.einsum("ij,ij->i", step, step)))

    with ThreadPoolExecutor(THREADS) as pool:
        blocks = list(pool.map(draw, generator().spawn(rounds)))
    counts = np.sum([np.bincount(_fine_bin(block, fine), minlength=size + 1) for block in blocks], axis=0)
    distances = np.concatenate(blocks)
    distances.sort()
    return counts[:size], distances[(QUARTILES * len(distances)).astype(int)]


def _diameter(locations: Locations) -> float:
    """Return the largest distance, exactly."""
    points = locations.cartesian
    # Two sweeps to the farthest point give a pair that is nearly the diameter.
    a = points[np.linalg.norm(points - points[0], axis=1).argmax()]
    b = points[np.linalg.norm(points - a, axis=1).argmax()]
    best = float(np.linalg.norm(a - b))
    # Any longer pair has both ends far from its midpoint.
    radius = np.linalg.norm(points - (a + b) / 2, axis=1)
    rim = points[radius >= (best - radius.max()) * (1 - 1e-9)]
    if not locations.geographic:
        return _hull_diameter(rim)
    # On a sphere, the farthest point from one place is the nearest to its antipode.
    opposite = KDTree(rim, balanced_tree=False).query(-rim, workers=-1)[1]
    return float(locations.from_chord(np.linalg.norm(rim - rim[opposite], axis=1)).max())


def _hull_diameter(points: Floats) -> float:
    centred = points - points.mean(axis=0)
    _, extent, axes = np.linalg.svd(centred, full_matrices=False)
    if len(points) < 3 or extent[-1] <= 1e-9 * extent[0]:
        return float(np.ptp(centred @ axes[0]))
    hull = centred[ConvexHull(centred).vertices]
    # The ends of a diameter touch parallel sides, so pair each side with the corner opposite.
    sides = np.roll(hull, -1, axis=0) - hull
    heading = np.unwrap(np.arctan2(sides[:, 1], sides[:, 0]))
    opposite = np.searchsorted(np.concatenate([heading, heading + 2 * np.pi]), heading + np.pi)
    ends = [(hull, hull[(opposite + k) % len(hull)]) for k in (-1, 0, 1)]
    ends += [(np.roll(hull, -1, axis=0), far) for _, far in ends]
    return max(float(np.linalg.norm(near - far, axis=1).max()) for near, far in ends)
