"""Vecchia's approximation to the information, for layers and series too large to invert."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.spatial import KDTree

from auditor.arrays import Floats, Ints, generator
from auditor.estimability.cells import Cells
from auditor.estimability.exact import Diagonal, Information, block_matrices, exact_information
from auditor.estimability.layout import Effort, Layout, Split, arrange
from auditor.model.covariance import Covariance
from auditor.model.indices import Index
from auditor.model.points import Pairs

# Neighbours share a level when the least correlated has this share of the covariance of the most.
_SHARED_LEVEL = 0.5


@dataclass(frozen=True, eq=False)
class Conditioning:
    """A dense ``head``, then sampled cells, each last in a block of its earlier neighbours."""

    cells: Cells
    head: Layout
    pairs: Pairs
    weight: Floats


def positions(cells: Cells, model: Covariance) -> Floats | None:
    """Place cells so that near ones are strongly correlated, if the model has such a geometry."""
    points, axes, groupings = cells.points, list[Floats](), set[Index | None]()
    for term in model:
        for kernel in term.kernels:
            if (own := kernel.position(points)) is not None:
                groupings.add(term.by)
                if not any(np.array_equal(own, other) for other in axes):
                    axes.append(own)
    if not axes:
        return None
    where = np.hstack(axes)
    if len(groupings) == 1 and (by := groupings.pop()) is not None:
        # Different groups share next to nothing, so they are set far apart.
        return np.column_stack([where, points[by] * (np.linalg.norm(np.ptp(where, axis=0)) + 1)])
    return where


def condition(cells: Cells, model: Covariance, where: Floats, effort: Effort) -> Conditioning:
    """Order the cells at random, and find the neighbours of a sample from each doubling of that order."""
    order = generator().permutation(len(cells))
    where = where.take(order, axis=0)
    starts = [effort.head << doublings for doublings in range(((len(cells) - 1) // effort.head).bit_length())]
    # The last doubling costs as much as all the others, so a second thread halves the time.
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda start: _blocks(where[: 2 * start], start, effort), reversed(starts)))
    blocks, weights = map(np.concatenate, zip(*reversed(found), strict=True))
    head = replace(cells.take(order[: effort.head]), stands_for=1.0)
    layout = arrange(head, model, Split(np.zeros(len(head), dtype=np.int32), [], 0), effort)
    return Conditioning(cells, layout, Pairs(cells.points, order[blocks]), weights)


def _blocks(where: Floats, start: int, effort: Effort) -> tuple[Ints, Floats]:
    """Draw cells from ``start`` on. Return each after its nearest earlier ones, with the cells that it stands for."""
    end, k = len(where), effort.neighbours
    drawn = np.unique(np.linspace(start, end - 1, effort.per_doubling).astype(np.int64))
    tree = KDTree(where, leafsize=128, balanced_tree=False, compact_nodes=False)
    # Over half of the cells in the tree come earlier, so this many nearly always hold k that do.
    near = tree.query(where[drawn], min(4 * k, end))[1]
    earliest = np.argsort(near >= drawn[:, None], axis=1, kind="stable")[:, :k]
    near = np.take_along_axis(near, earliest, axis=1)
    usable = (near < drawn[:, None]).all(axis=1)
    kept = int(usable.sum())
    return np.column_stack([near, drawn])[usable], np.full(kept, (end - start) / max(kept, 1))


def approximate_information(plan: Conditioning, model: Covariance, diagonal: Diagonal) -> Information:
    """Add each later cell's information, given its neighbours, to the REML information of the head."""
    head = exact_information(plan.head, model, diagonal)
    v, derivatives = block_matrices(plan.cells, plan.pairs, model.dependence, diagonal)
    precision = np.linalg.inv(v[:, :-1, :-1])
    # u turns a block into the error of predicting its last cell from the others.
    weights, ones = precision @ v[:, :-1, -1:], precision.sum(axis=2, keepdims=True)
    # Where all neighbours are about equally correlated, they share one level that earlier cells have
    # already revealed. Counting it again at every cell would make any long range look estimable, so
    # there the level is treated as unknown (ordinary kriging).
    across = v[:, :-1, -1]
    level = (across.min(axis=1) > _SHARED_LEVEL * across.max(axis=1))[:, None, None] / ones.sum(axis=1, keepdims=True)
    weights, precision = (
        weights + level * ones * (1 - weights.sum(axis=1, keepdims=True)),
        precision - level * ones * ones.mT,
    )
    u = np.concatenate([-weights, np.ones((len(v), 1, 1))], axis=1)
    variance = (u.mT @ v @ u)[:, 0, 0]
    if (variance <= 1e-12 * v[:, -1, -1]).any():
        raise np.linalg.LinAlgError("singular")
    moved = np.concatenate([derivatives[name] @ u for name in head.parameters], axis=2)
    of_variance = (u.mT @ moved)[:, 0] / variance[:, None]
    of_mean = moved[:, :-1].mT @ precision @ moved[:, :-1]
    matrix = np.tensordot(plan.weight / variance, of_mean, 1) + (of_variance.T * plan.weight) @ of_variance / 2
    x = (u.mT @ plan.cells.basis[plan.cells.pattern[plan.pairs.index]][:, :, plan.head.fixed])[:, 0]
    fixed = head.fixed + (x.T * (plan.weight / variance)) @ x
    return Information(head.parameters, (head.matrix + matrix) * plan.cells.stands_for, fixed * plan.cells.stands_for)
