"""Arrange cells so that V = D + ZKZ′, with D in small blocks and K small and dense."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from auditor.arrays import (
    Array,
    Floats,
    Ints,
    combine,
    determines,
    generator,
    independent_columns,
    levels,
    representatives,
    triangle_of,
)
from auditor.estimability.cells import Cells
from auditor.model.covariance import Covariance
from auditor.model.points import Pairs, Points
from auditor.model.terms import Term

# Entries of the largest array that one batch may need for each of this many parameters.
_BATCH_ENTRIES, _PARAMETERS_AT_ONCE = 500_000, 15


@dataclass(frozen=True)
class Effort:
    """How much work a forecast may take.

    Attributes
    ----------
    dense
        The largest matrix that is inverted.
    work
        The sum of block costs past which blocks are sampled.
    head, per_doubling, neighbours
        The dense start of Vecchia's approximation, its sample from each doubling of the
        order, and the earlier points on which each of those is conditioned.
    subset
        The largest matrix for a subset, which serves where nothing else brings a design within the effort.
    """

    dense: int
    work: float
    head: int
    per_doubling: int
    neighbours: int
    subset: int


DECLARED = Effort(dense=2000, work=1e9, head=1000, per_doubling=500, neighbours=30, subset=2000)
THOROUGH = Effort(dense=800, work=1e6, head=500, per_doubling=400, neighbours=30, subset=400)
QUICK = Effort(dense=260, work=6e4, head=150, per_doubling=80, neighbours=20, subset=260)
# However small the budget, a sample of blocks keeps at least this many.
FEWEST_BLOCKS = 4


@dataclass(frozen=True, eq=False)
class Batch:
    """Blocks of equal length, each standing for ``weight`` of its kind.

    ``w`` holds each block's rows of [Z X], keeping only the ``columns`` that it touches.
    """

    pairs: Pairs
    weight: Floats
    w: Floats
    columns: Ints

    def has_every_column(self, size: int) -> bool:
        """Say whether each block holds all of [Z X], in order."""
        return self.columns.shape[1] == size and bool((self.columns == np.arange(size)).all())


@dataclass(frozen=True, eq=False)
class Layer:
    """Terms that are shared between blocks, and the columns of Z on which they act."""

    labels: frozenset[str]
    pairs: Pairs
    columns: slice


@dataclass(frozen=True, eq=False)
class Layout:
    """The blocks and layers of one design under one set of terms. ``share`` of the blocks is used.

    Those blocks determine the ``fixed`` columns of the mean design, and say nothing along its ``unseen`` directions.
    """

    cells: Cells
    batches: list[Batch]
    layers: list[Layer]
    shared: int
    share: float
    fixed: list[int]
    unseen: Floats

    @property
    def work(self) -> float:
        """The rough cost of one forecast, in matrix entries."""
        blocks = sum(len(batch.w) * block_cost(np.array(batch.w.shape[1]), batch.w.shape[2]) for batch in self.batches)
        return float(blocks + block_cost(np.array(self.shared)))

    def restricted(self, weights: Floats) -> Floats | None:
        """Return combinations of all fixed effects as combinations of those here, if these blocks determine them."""
        if np.abs(weights @ self.unseen).max(initial=0) > 1e-6 * np.abs(weights).max():
            return None
        return weights[:, self.fixed]

    def local(self, model: Covariance) -> Covariance:
        """Return the correlated terms that act within blocks."""
        elsewhere = {label for layer in self.layers for label in layer.labels}
        return Covariance(tuple(term for term in model.dependence if term.label not in elsewhere))


@dataclass(frozen=True, eq=False)
class Split:
    """One way to cut the cells into blocks, with the terms left over."""

    block: Ints
    layers: list[tuple[list[Term], Ints]]
    cost: float


def block_cost(length: Array, width: Array | int = 0) -> Floats:
    """Return the rough cost of blocks, in matrix entries; only long ones are bound by their cube."""
    return np.asarray((length + width + 1.0) ** 2 * (1 + length / 250))


def best_split(cells: Cells, model: Covariance, effort: Effort, *, noisy: bool) -> Split | None:
    """Return the cheapest exact arrangement within the effort, if there is one.

    A term can move into a layer only if D stays invertible: through noise, or a process with no tied times.
    """
    points, n = cells.points, len(cells)
    terms = model.dependence.terms
    blockings = [combine(points[index]) for index in model.groupings]
    process = None if noisy else next((term for term in model if term.full_rank and term.by is not None), None)
    untied = process is not None and levels(distinct_to(process, points)) == n
    indices: dict[str, Ints] = {}
    options = []
    for block in (np.zeros(n, dtype=np.int32), *blockings, np.arange(n)):
        sizes = np.bincount(block)
        # A sample stands for more units, so its blocks cannot be anything larger.
        if sizes.max() > effort.dense or (cells.stands_for > 1 and not determines(block, points["unit"])):
            continue
        shared = [t for t in terms if len(sizes) > 1 and not _inside(cells, t, block)]
        if shared and not (noisy or (untied and process not in shared)):
            continue
        indices |= {t.label: distinct_to(t, points) for t in shared if t.label not in indices}
        found = _layers([(term, indices[term.label]) for term in shared], effort.dense)
        if found is not None:
            width = sum((1 if determines(block, codes) else sizes for _, codes in found), start=0)
            q = sum(levels(codes) for _, codes in found)
            options.append(Split(block, found, float(block_cost(sizes, width).sum() + 2 * block_cost(np.array(q)))))
    return min(options, key=lambda split: split.cost, default=None)


def _inside(cells: Cells, term: Term, block: Ints) -> bool:
    return term.by is not None and determines(cells.points[term.by], block)


def distinct_to(term: Term, points: Points) -> Ints:
    """Number the points so that those which a term cannot tell apart agree."""
    return combine(*(points[index] for index in term.reads))


def _layers(indexed: list[tuple[Term, Ints]], most: int) -> list[tuple[list[Term], Ints]] | None:
    """Give each shared term a layer, letting a coarser one ride on a finer one; None past ``most`` levels."""
    layers: list[tuple[list[Term], Ints]] = []
    for term, codes in sorted(indexed, key=lambda pair: -levels(pair[1])):
        if (host := next((members for members, finer in layers if determines(finer, codes)), None)) is not None:
            host.append(term)
        elif (most := most - levels(codes)) >= 0:
            layers.append(([term], codes))
        else:
            return None
    return layers


def arrange(cells: Cells, model: Covariance, split: Split, effort: Effort) -> Layout:
    """Batch the blocks by length, computing equal ones once and sampling them past the effort."""
    order = np.argsort(split.block, kind="stable")
    sizes = np.bincount(split.block)
    first = np.cumsum(sizes) - sizes
    kind = _kinds(cells, model, split, order, first, sizes)
    chosen = representatives(kind)
    weight: Floats = np.bincount(kind) * cells.stands_for

    work, share = float(block_cost(sizes[chosen]).sum()), 1 / cells.stands_for
    # Every shared level and fixed effect should keep some blocks, or its share of the information is lost.
    q = sum(levels(codes) for _, codes in split.layers)
    wanted = max(int(len(chosen) * effort.work / work), FEWEST_BLOCKS, 8 * q, 8 * (cells.basis.shape[1] - 3))
    if wanted < len(chosen):
        chosen, weight = _sample(chosen, weight, sizes[chosen], wanted)
        share *= len(chosen) / levels(kind)

    fixed, unseen = _determined(cells.basis, cells.pattern[np.isin(split.block, chosen)])
    layers, indices, offset = [], [], 0
    for terms, codes in split.layers:
        pairs = Pairs(cells.points, representatives(codes)[None])
        layers.append(Layer(frozenset(t.label for t in terms), pairs, slice(offset, offset + levels(codes))))
        indices.append(codes + offset)
        offset += levels(codes)
    batches, entries = [], _BATCH_ENTRIES // max(1, _parameter_count(cells, model) // _PARAMETERS_AT_ONCE)
    for length in np.unique(sizes[chosen]).tolist():
        alike = np.flatnonzero(sizes[chosen] == length)
        pieces = math.ceil(len(alike) * (length * (1 + len(layers)) + len(fixed)) ** 2 / entries)
        for part in np.array_split(alike, min(pieces, len(alike))):
            index = order[first[chosen[part], None] + np.arange(length)]
            batches.append(_batch(cells, index, weight[part], indices, offset, fixed))
    return Layout(cells, batches, layers, offset, share, fixed, unseen)


def _parameter_count(cells: Cells, model: Covariance) -> int:
    return len(model.assume(cells.points).evaluate(Pairs(cells.points, np.zeros((1, 1), dtype=int)))[1])


def _determined(basis: Floats, patterns: Ints) -> tuple[list[int], Floats]:
    """Return the columns of the mean design that some of its rows determine, and the directions that they miss."""
    width = basis.shape[1]
    triangle = triangle_of(basis[np.unique(patterns)])
    fixed = independent_columns(triangle, scale=float(np.abs(triangle).max()))
    return fixed, np.zeros((width, 0)) if len(fixed) == width else np.linalg.svd(triangle)[2][len(fixed) :].T


def _kinds(cells: Cells, model: Covariance, split: Split, order: Ints, first: Ints, sizes: Ints) -> Ints:
    """Number the blocks so that those with the same matrices agree, by hashing what they hold."""
    points = cells.points
    features = [cells.rows, cells.size, cells.pattern, *(codes for _, codes in split.layers)]
    shared = {term.label for terms, _ in split.layers for term in terms}
    for term in model:
        if term.label not in shared:
            # The label that defines a block says nothing about its matrix.
            defines_block = term.by is not None and determines(split.block, points[term.by])
            features += [points[index] for index in term.reads if not (defines_block and index == term.by)]
    place_in_block = np.arange(len(order)) - np.repeat(first, sizes)
    held = pd.DataFrame(dict(enumerate([place_in_block, *(feature[order] for feature in features)])), copy=False)
    # pandas joins its columns' hashes by sums and products, so they are mixed once more before a block's are added.
    hashes = hash_array(hash_pandas_object(held, index=False).to_numpy())
    return combine(np.add.reduceat(hashes, first))


def _sample(blocks: Ints, weight: Floats, sizes: Ints, wanted: int) -> tuple[Ints, Floats]:
    """Draw blocks systematically, in order of length and in proportion to the cells they stand for."""
    order = np.lexsort((generator().random(len(blocks)), sizes))
    mass = np.cumsum((weight * sizes)[order])
    drawn, times = np.unique(np.searchsorted(mass, (np.arange(wanted) + 0.5) / wanted * mass[-1]), return_counts=True)
    return blocks[order[drawn]], times * mass[-1] / wanted / sizes[order[drawn]]


def _batch(cells: Cells, index: Ints, weight: Floats, indices: list[Ints], shared: int, fixed: list[int]) -> Batch:
    blocks, length = index.shape
    parts, columns = list[Floats](), list[Ints]()
    for codes in indices:
        touched = codes[index]
        constant = bool((touched == touched[:, :1]).all())
        part = np.ones((length, 1)) if constant else np.eye(length)
        parts.append(np.broadcast_to(part, (blocks, *part.shape)))
        columns.append(touched[:, :1] if constant else touched)
    parts.append(cells.basis[cells.pattern[index]][:, :, fixed])
    columns.append(np.broadcast_to(shared + np.arange(len(fixed)), (blocks, len(fixed))))
    return Batch(Pairs(cells.points, index), weight, np.concatenate(parts, axis=2), np.concatenate(columns, axis=1))
