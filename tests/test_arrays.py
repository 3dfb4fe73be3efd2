import numpy as np
import pytest

from auditor.arrays import combine, components, generator, random_pairs


def test_components_follow_edges_in_either_direction():
    assert components(6, np.array([4, 0, 3]), np.array([0, 2, 5])).tolist() == [0, 1, 0, 2, 0, 2]


def test_random_pairs_are_even_over_the_pairs_of_different_positions():
    shares = np.zeros((4, 4))
    np.add.at(shares, random_pairs(generator(), 4, 120_000), 1 / 120_000)
    assert shares == pytest.approx((1 - np.eye(4)) / 12, abs=0.003)


@pytest.mark.parametrize("seed", range(30))
def test_combinations_are_numbered_as_sorted_tuples_whatever_shortcut_applies(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([7, 6000]))
    unit = rng.integers(n // 3, size=n)
    kinds = [
        unit,
        np.sort(unit) * 1000,
        rng.normal(size=n // 3)[unit],
        rng.choice([-0.5, 0.25, 1e9], size=n),
        rng.normal(size=n),
        # Fixed by the unit in all rows but the last.
        np.append(unit[:-1] % 2, 5),
    ]
    columns = [kinds[i] for i in rng.integers(len(kinds), size=3)]
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    number = {row: i for i, row in enumerate(sorted(set(rows)))}
    assert combine(*columns).tolist() == [number[row] for row in rows]
