import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from auditor import AuditorError, covariance_matrix
from auditor.model.matrices import check_matrix, transitions


@pytest.mark.parametrize(
    ("model", "where", "upper"),
    [
        ("ou(variance=0.8, decay=0.3)", {"times": [0, 2, 5]}, [0.4390, 0.1785, 0.3253]),
        ("ou(variance=1.44, decay=0.2)", {"times": [0, 2, 5]}, [0.9653, 0.5297, 0.7903]),
        ("ou(decay=0.2)", {"times": [0, 2, 5]}, [0.6703, 0.3679, 0.5488]),
        ("ou(variance=2.25, decay=0.4)", {"times": [0, 1, 3, 4]}, [1.508, 0.6777, 0.4543, 1.011, 0.6777, 1.508]),
        ("ou(variance=1.6, decay=0.3)", {"times": [0, 1]}, [1.185]),
        ("ou(variance=1.6, decay=0.3)", {"times": [0, 3]}, [0.6505]),
        ("ou(decay=0.3)", {"times": [0, 1, 4]}, [0.7408, 0.3012, 0.4066]),
        ("ou(variance=4, decay=0.5)", {"times": [0, 2]}, [1.472]),
        ("spatial(variance=1.44, decay=0.4)", {"locations": [0, 2, 5]}, [0.6470, 0.1949, 0.4337]),
        ("spatial(variance=2, decay=0.5)", {"locations": [0, 3]}, [0.4463]),
        ("spatial(decay=0.2)", {"locations": [(0, 0), (3, 4)]}, [math.exp(-1)]),
        ("spatial(decay=1, smoothness=1.5)", {"locations": [0, 2]}, [3 * math.exp(-2)]),
        ("separable(variance=1.2, space_decay=0.4, time_decay=0.2)", {"times": [0, 3], "locations": [0, 2]}, [0.2959]),
        (
            "nonseparable(variance=1.2, space_decay=0.4, time_decay=0.2, interaction=0)",
            {"times": [0, 3], "locations": [0, 2]},
            [0.2959],
        ),
        ("ar1(rho=0.5)", {"times": [0, 2, 6]}, [0.5, 0.125, 0.25]),
        ("ar1_visit(rho=0.5)", {"times": [0, 2, 6]}, [0.5, 0.25, 0.5]),
        ("random_walk(variance=2)", {"times": [1, 2, 5]}, [0, 0, 2]),
        ("slope(variance=4, slope_variance=1, correlation=0.5)", {"times": [1, 3]}, [4 + 4 + 3]),
        ("subject(variance=2) + residual(variance=9)", {"times": [0, 1]}, [2]),
    ],
)
def test_worked_covariances(model, where, upper):
    matrix = covariance_matrix(model, **where).to_numpy()
    assert_allclose(matrix[np.triu_indices(len(matrix), 1)], upper, rtol=4e-4)


def test_transitions_keep_the_variance_stationary():
    steps = transitions([0, 1, 3, 4], variance=2.25, decay=0.4)
    assert_allclose([s.coefficient for s in steps], np.exp([-0.4, -0.8, -0.4]))
    assert_allclose([s.coefficient**2 * 2.25 + s.innovation_variance for s in steps], 2.25)


def test_a_repeated_time_is_singular_until_a_residual_is_added():
    assert check_matrix(covariance_matrix("ou(decay=1)", times=[0, 1, 1]).to_numpy()).singular
    mended = check_matrix(covariance_matrix("ou(decay=1) + residual(variance=0.3)", times=[0, 1, 1]).to_numpy())
    assert mended.smallest_eigenvalue == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("model", "where", "message"),
    [
        ("ou", {"times": [0, 1]}, "needs a value for decay"),
        ("ou(decay=1)", {"locations": [0, 1]}, "`times`"),
        ("ar1(decay=1)", {"times": [0, 2, 5]}, "regular grid"),
        ("ou(decay=1)", {"times": [0, 1], "locations": [0]}, "one entry per observation"),
        ("ou(decay=1)", {"times": [0, float("nan")]}, "finite"),
    ],
)
def test_refusals(model, where, message):
    with pytest.raises(AuditorError, match=message):
        covariance_matrix(model, **where)
