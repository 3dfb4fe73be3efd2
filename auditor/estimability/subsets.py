"""Parts of a design that are small enough for exact algebra and still look like the whole."""

from dataclasses import replace

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from auditor.arrays import Array, Ints, Mask, generator, levels
from auditor.estimability.cells import Cells
from auditor.model.covariance import Covariance
from auditor.model.kernels.spatial import Areal

# A subset takes whole levels where they are small, and about this many cells of each where they are not.
_CELLS_PER_LEVEL = 12


def some_levels(codes: Ints, most: int) -> Mask:
    """Mark the elements in a seeded sample of the levels."""
    return np.asarray(generator().permutation(levels(codes))[codes] < most)


def thinned(cells: Cells, model: Covariance, most: int) -> Cells:
    """Return at most ``most`` cells, keeping whole levels and neighbouring areas together."""
    if len(cells) <= most:
        return cells
    points = cells.points
    rank: Array = generator().permutation(len(cells))
    if model.has(Areal) and points.edges is not None:
        rank = outward_rank(points.edges, levels(points.columns["site"]))[points.columns["site"]]
    elif names := [index for index in model.groupings if index != "period"]:
        # A cell is kept early only if each of its levels is, so crossed factors stay replicated.
        rng, share = generator(), (most / len(cells)) ** (1 / len(names))
        for codes in (points[name] for name in names):
            present = np.count_nonzero(np.bincount(codes))
            wanted = max(share * present, most / _CELLS_PER_LEVEL)
            rank = rank + len(cells) * (rng.permutation(levels(codes)) * present // levels(codes) // wanted)[codes]
    return replace(cells.take(np.flatnonzero(rank <= np.partition(rank, most - 1)[most - 1])[:most]), stands_for=1.0)


def outward_rank(edges: Ints, areas: int) -> Ints:
    """Rank areas by the steps from the best-connected one."""
    areas = max(areas, levels(edges))
    graph = coo_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), shape=(areas, areas)).tocsr()
    start = int(np.bincount(edges.ravel(), minlength=1).argmax())
    reached = csgraph.breadth_first_order(graph, start, directed=False, return_predecessors=False)
    rank = np.full(areas, areas)
    rank[reached] = np.arange(len(reached))
    return rank
