"""Operations on integer codes, which stand in for labels everywhere past the loader."""

import os
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array, csgraph

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Array = NDArray[Any]

# Every sample in an audit is drawn from this seed, so equal input gives equal output.
SEED = 20_270_101
THREADS = min(os.process_cpu_count() or 1, 8)
# Counting into a table beats sorting until the table is this many times the length of the data.
_DENSE_RATIO = 4
# A counterexample usually turns up among this many first elements.
_GLANCE = 5000


def generator() -> np.random.Generator:
    """Return a fresh generator on the audit's fixed seed."""
    return np.random.default_rng(SEED)


def starts(ordered: Array) -> Mask:
    """Mark the first element of each run of equal values.

    Examples
    --------
    >>> starts(np.array([4, 4, 7])).tolist()
    [True, False, True]
    """
    first = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def recode(values: Array) -> Ints:
    """Number distinct values from zero, in their sorted order.

    Examples
    --------
    >>> recode(np.array([30, 10, 30])).tolist()
    [1, 0, 1]
    """
    if values.dtype.kind == "i" and len(values) and values.min() >= 0 and values.max() < _DENSE_RATIO * len(values):
        present = np.zeros(int(values.max()) + 1, dtype=bool)
        present[values] = True
        return values if present.all() else (np.cumsum(present, dtype=np.int32) - 1).take(values)
    if (values[1:] >= values[:-1]).all():
        return np.cumsum(starts(values), dtype=np.int32) - 1
    if len(values) > _GLANCE and len(np.unique(values[spread_out(len(values), _GLANCE)])) < _GLANCE / 2:
        # Hashing beats sorting where there are few distinct values.
        return pd.factorize(values, sort=True, use_na_sentinel=False)[0]
    return np.unique(values, return_inverse=True)[1]


def levels(codes: Ints) -> int:
    """Return how many levels a set of codes without holes has."""
    return int(codes.max(initial=-1)) + 1


def combine(first: Array, *others: Array) -> Ints:
    """Number the distinct combinations of several arrays, ordered by the first, then the next.

    Examples
    --------
    >>> combine(np.array([1, 0, 1]), np.array([0.5, 0.5, 0.2])).tolist()
    [2, 0, 1]
    """
    codes = recode(first)
    for other in others:
        if not determines(codes, other):
            inner = recode(other)
            codes = recode(codes.astype(np.int64) * levels(inner) + inner)
    return codes


def representatives(codes: Ints) -> Ints:
    """Return the position of the first element of each level."""
    first = np.empty(levels(codes), dtype=np.int64)
    first[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return first


def determines(a: Ints, b: Array) -> bool:
    """Say whether each level of ``a`` occurs with one value of ``b`` only.

    Examples
    --------
    >>> determines(np.array([0, 1, 2]), np.array([0, 0, 1])), determines(np.array([0, 0]), np.array([0, 1]))
    (True, False)
    """
    if a is b:
        return True
    if len(a) > _GLANCE and not determines(recode(a[:_GLANCE]), b[:_GLANCE]):
        return False
    of_level = np.empty(levels(a), dtype=b.dtype)
    of_level[a] = b
    return bool(np.array_equal(of_level.take(a), b))


def same_groups(a: Ints, b: Ints) -> bool:
    """Say whether two sets of codes split the elements alike."""
    return np.array_equal(a, b) or (determines(a, b) and determines(b, a))


def independent_columns(x: Floats, *, scale: float | None = None) -> list[int]:
    """Return the columns that add something to those before them, with the tolerance of R's ``qr``.

    What a column adds is measured against its own length, or against ``scale``.

    Examples
    --------
    >>> independent_columns(np.array([[1.0, 2, 0], [1, 2, 1]]))
    [0, 2]
    """
    basis, kept = np.empty(x.T.shape), list[int]()
    for j, column in enumerate(x.T):
        known, new = basis[: len(kept)], column
        # A second pass removes what rounding left of the first.
        for _ in range(2):
            new = new - (known @ new) @ known
        if (length := np.linalg.norm(new)) > 1e-7 * (scale or np.linalg.norm(column)):
            basis[len(kept)] = new / length
            kept.append(j)
    return kept


def distinct_pairs(a: Ints, b: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the distinct pairs of two code arrays, sorted, and how often each occurs.

    Examples
    --------
    >>> [x.tolist() for x in distinct_pairs(np.array([1, 0, 1]), np.array([2, 0, 2]))]
    [[0, 1], [0, 2], [1, 2]]
    """
    shift = max(levels(b) - 1, 1).bit_length()
    packed: Array = a.astype(np.int32 if levels(a) << shift < 2**31 else np.int64)
    packed <<= shift
    packed |= b
    packed.sort()
    first = starts(packed)
    if first.all():
        often: Ints = np.broadcast_to(np.int32(1), len(packed))
    else:
        packed, again = packed[first], np.flatnonzero(~first)
        often = np.ones(len(packed), dtype=np.int32)
        np.add.at(often, again - np.arange(1, len(again) + 1), np.int32(1))
    inner = packed.astype(np.int32)
    inner &= (1 << shift) - 1
    packed >>= shift
    return packed.astype(np.int32, copy=False), inner, often


def smallest(values: Array, most: int) -> Array:
    """Return the first few distinct values, without sorting them all.

    Examples
    --------
    >>> smallest(np.array([9, 2, 2, 5]), 2).tolist()
    [2, 5]
    """
    return np.unique(values if len(values) <= _GLANCE else np.partition(values, _GLANCE)[:_GLANCE])[:most]


def spread_out(n: int, most: int) -> Ints:
    """Return at most ``most`` evenly spaced positions among ``n``, both ends included."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.int64)


def components(n: int, a: Ints, b: Ints) -> Ints:
    """Label the connected components of ``n`` nodes joined by the edges ``a``–``b``."""
    edges = coo_array((np.ones(len(a), dtype=bool), (a.astype(np.int32), b.astype(np.int32))), shape=(n, n))
    return np.asarray(csgraph.connected_components(edges, directed=False)[1])


def random_pairs(rng: np.random.Generator, n: int | Ints, size: int) -> tuple[Ints, Ints]:
    """Draw pairs of two different positions among ``n``, which may be given for each pair."""
    first = rng.integers(n, size=size)
    return first, (first + rng.integers(1, n, size=size)) % n


def some_pairs(n: int, most: int) -> tuple[Ints, Ints]:
    """Return all pairs among ``n`` or, if there are more than ``most``, a seeded sample.

    Examples
    --------
    >>> [x.tolist() for x in some_pairs(3, 10)]
    [[0, 0, 1], [1, 2, 2]]
    """
    if n * (n - 1) // 2 > most:
        return random_pairs(generator(), n, most)
    first, second = np.triu_indices(n, 1)
    return first, second


def triangle_of(matrix: Floats) -> Floats:
    """Return R in the QR decomposition of a matrix."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def ranks_within(groups: Ints, order: Array | None = None) -> Ints:
    """Number the elements of each group from zero, by some order or else as they stand.

    Examples
    --------
    >>> ranks_within(np.array([1, 0, 1]), np.array([9, 5, 2])).tolist()
    [1, 0, 0]
    """
    by_group = np.argsort(groups, kind="stable") if order is None else np.lexsort((order, groups))
    ranks = np.empty(len(groups), dtype=np.int64)
    ranks[by_group] = np.arange(len(groups)) - np.searchsorted(groups[by_group], groups[by_group])
    return ranks


def centred_ranks(values: Array) -> Floats:
    """Return ranks about their mean. Ties share one, since the order that a sort gives them depends on the processor.

    Examples
    --------
    >>> centred_ranks(np.array([7, 3, 7])).tolist()
    [0.5, -1.0, 0.5]
    """
    return np.asarray(pd.Series(values).rank() - (len(values) + 1) / 2)
