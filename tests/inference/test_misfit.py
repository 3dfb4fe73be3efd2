"""The fit of a working model to a truth, against dense minimisation and the analysis of variance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import auditor
from auditor.estimability.layout import DECLARED
from auditor.inference.misfit import fit_to_truth
from auditor.notation.terms import parse_terms

from support import forecaster, panel


@pytest.mark.parametrize(
    ("working", "start", "truth"),
    [
        ("subject(variance={}) + residual(variance={})", [1, 1], "ou(variance=2, decay=0.3) + site(variance=0.4)"),
        ("ar1_visit(variance={}, decay={})", [1, 1], "ou(variance=2, decay=0.1) + residual(variance=0.5)"),
        (
            "site(variance={}) + ou(variance={}, decay={}) + residual(variance={})",
            [1, 1, 0.3, 1],
            "slope(variance=2, slope_variance=0.02, correlation=0.3) + site(variance=1) + residual(variance=1)",
        ),
        (
            "slope(variance={}, slope_variance={}, correlation={}) + residual(variance={})",
            [1, 0.01, 0.2, 1],
            "slope(variance=2, slope_variance=0.05, correlation=0.5) + ou(variance=1, decay=1) + period(variance=0.1)",
        ),
    ],
)
def test_scoring_finds_the_minimum_of_the_dense_expected_criterion(working, start, truth):
    frame = panel([0, 1, 3, 8], 18).sample(frac=0.9, random_state=0)
    person = frame["id"].str[1:].astype(int)
    made = forecaster(
        frame.assign(site=person % 6, arm=person % 2), subject="id", site="site", time="t", mean="arm * t"
    )
    cells, true = made.records.all, parse_terms(truth).assume(made.points)
    x, v = cells.x, true.evaluate(cells.points.pairs())[0][0]

    def matrix(logs):
        return parse_terms(working.format(*np.exp(logs))).assume(made.points).evaluate(cells.points.pairs())[0][0]

    def criterion(logs):
        inverse = np.linalg.inv(matrix(logs))
        bread = x.T @ inverse @ x
        p = inverse - inverse @ x @ np.linalg.solve(bread, x.T @ inverse)
        return np.linalg.slogdet(bread)[1] - np.linalg.slogdet(inverse)[1] + np.trace(p @ v)

    bounds = [(-9, -0.01 if value == 0.2 else 4) for value in start]
    inverse = np.linalg.inv(matrix(optimize.minimize(criterion, np.log(start), bounds=bounds).x))
    phi = np.linalg.inv(x.T @ inverse @ x)
    misfit = fit_to_truth(cells, made.outcome, parse_terms(working.format(*start)), true, DECLARED)
    assert_allclose(misfit.reported.covariance.diagonal(), phi.diagonal(), rtol=0.02)
    assert_allclose(misfit.true.diagonal(), (phi @ x.T @ inverse @ v @ inverse @ x @ phi).diagonal(), rtol=0.02)


@pytest.mark.parametrize("arms", [2, 4])
def test_ignored_clusters_inflate_the_f_ratio_by_the_ratio_of_expected_mean_squares(arms):
    frame = pd.DataFrame({"site": np.repeat(range(24), 10), "arm": np.repeat(list("abcd"[:arms]) * (24 // arms), 10)})
    truth = "site(variance=0.1) + residual(variance=1)"
    (effect,) = auditor.audit(frame, site="site", treatment="arm", model="residual", truth=truth).effects
    between, left = 1 + 10 * 0.1, 240 - arms
    pooled = (between * (24 - arms) + 216) / left
    expected = stats.f.sf(stats.f.isf(0.05, arms - 1, left) * pooled / between, arms - 1, left)
    assert effect.false_positive_rate == pytest.approx(expected, abs=1e-4)


def test_the_true_model_keeps_its_level_whatever_the_start_values():
    truth = "subject(variance=50) + ou(variance=30, decay=0.2) + residual(variance=5)"
    frame = panel([0, 1, 3, 8, 15], 40).assign(arm=np.repeat([0, 1], 100))
    result = auditor.audit(frame, subject="id", time="t", treatment="arm", model="subject + ou + residual", truth=truth)
    assert [effect.false_positive_rate for effect in result.effects] == pytest.approx([0.05] * 3, abs=1e-3)


def test_a_small_arm_with_a_large_variance_is_the_problem_of_behrens_and_fisher():
    frame = pd.DataFrame({"arm": ["a"] * 20 + ["b"] * 80})
    result = auditor.audit(frame, treatment="arm", model="y ~ arm", truth='residual(by="arm", variance=[4, 1])')
    reported, true = (19 * 4 + 79) / 98 * (1 / 20 + 1 / 80), 4 / 20 + 1 / 80
    expected = 2 * stats.t.sf(stats.t.isf(0.025, 98) * (reported / true) ** 0.5, 98)
    assert result.effects[0].false_positive_rate == pytest.approx(expected, abs=1e-4)
