import numpy as np
import pytest

from auditor.arrays import components, generator, random_pairs


def test_components_follow_edges_in_either_direction():
    assert components(6, np.array([4, 0, 3]), np.array([0, 2, 5])).tolist() == [0, 1, 0, 2, 0, 2]


def test_random_pairs_are_even_over_the_pairs_of_different_positions():
    shares = np.zeros((4, 4))
    np.add.at(shares, random_pairs(generator(), 4, 120_000), 1 / 120_000)
    assert shares == pytest.approx((1 - np.eye(4)) / 12, abs=0.003)
