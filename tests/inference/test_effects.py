"""Standard errors and degrees of freedom, against dense algebra, the analysis of variance and lmerTest."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import auditor
from auditor.inference.wrong_model import nested_power

from support import findings, panel


def same(column):
    return np.equal.outer(column.to_numpy(), column.to_numpy()) * 1.0


def satterthwaite(x, parts, weights):
    """The standard error and degrees of freedom of a contrast, where V is the sum of some matrices."""
    inverse = np.linalg.inv(sum(parts))
    phi = np.linalg.inv(x.T @ inverse @ x)
    h = weights @ phi @ x.T @ inverse
    p = inverse - inverse @ x @ phi @ x.T @ inverse
    information = np.array([[np.trace(p @ a @ p @ b) / 2 for a in parts] for b in parts])
    gradient, variance = np.array([h @ part @ h for part in parts]), weights @ phi @ weights
    return variance**0.5, 2 * variance**2 / (gradient @ np.linalg.solve(information, gradient))


@given(st.integers(0, 10**6), st.booleans())
def test_contrasts_equal_dense_algebra_on_unbalanced_crossed_designs(seed, slopes):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(30, size=150), rng.integers(6, size=150)
    frame = pd.DataFrame({"a": a, "b": b, "arm": np.where(a % 2, "new", "old"), "dose": rng.normal(size=150).round(2)})
    frame["shift"] = np.where(b % 2, "day", "night")
    va, vb, vs = rng.uniform(0.2, 2, 3).round(2)
    model = f'group("a", variance={va}) + group("b", variance={vb}) + residual(variance=1)'
    parts, dose = [va * same(frame["a"]), vb * same(frame["b"]), np.eye(150)], frame["dose"].to_numpy()
    if slopes:
        model += f' + slope(on="dose", by="b", intercept=False, slope_variance={vs})'
        parts.append(vs * same(frame["b"]) * np.outer(dose, dose))
    result = auditor.audit(
        frame, model=model, mean="arm * dose + shift", contrast=["arm at dose=1", "shift", "arm:dose"]
    )
    x = np.column_stack([np.ones(150), a % 2, dose, b % 2, a % 2 * dose])
    weights = np.array([[0, 1, 0, 0, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])
    for contrast, own in zip(result.contrasts, weights, strict=True):
        assert (contrast.se, contrast.df) == pytest.approx(satterthwaite(x, parts, own), rel=1e-4)


def test_a_crossed_design_matches_lmertest():
    """lmerTest 3.1 on this balanced design, at the variances that it estimated from one simulated outcome."""
    frame = pd.DataFrame([(s, i) for s in range(12) for i in range(8)], columns=["subject", "item"])
    frame = frame.assign(group=np.where(frame["subject"] % 2, "a", "b"), kind=np.where(frame["item"] % 2, "x", "y"))
    model = 'group("subject", variance=0.612729) + group("item", variance=1.08272) + residual(variance=0.881408)'
    effects = auditor.audit(frame, model=model, mean="group * kind").effects
    assert [e.denominator_df for e in effects] == pytest.approx([10, 6, 76], rel=1e-3)
    assert [e.se for e in effects] == pytest.approx([0.490885, 0.76032, 0.383277], rel=1e-3)


def split_plot():
    rows = [(b, v, n) for b in range(6) for v in "ABC" for n in ("none", "low", "mid", "high")]
    return pd.DataFrame(rows, columns=["block", "variety", "nitrogen"])


@pytest.mark.parametrize("family", ["", ", family = poisson"])
def test_a_split_plot_has_the_degrees_of_freedom_of_its_strata(family):
    call = "glmer" if family else "lmer"
    result = auditor.audit(split_plot(), model=f"{call}(y ~ variety * nitrogen + (1 | block / variety){family})")
    assert [(e.term, e.df) for e in result.effects] == [("variety", 2), ("nitrogen", 3), ("variety:nitrogen", 6)]
    assert result.effects[0].denominator_df == pytest.approx(10)
    if not family:
        assert result.effects[1].denominator_df == pytest.approx(45)


def test_swapping_two_of_three_labels_changes_no_standard_error():
    frame = panel([0, 1, 3], 30)
    arm = np.repeat([0] * 6 + [1] * 9 + [2] * 15, 3)
    first, second = (
        auditor.audit(frame.assign(arm=np.array(labels)[arm]), subject="id", time="t", treatment="arm")
        for labels in (list("abc"), list("cba"))
    )
    assert first.model.precision == second.model.precision


def test_one_clinic_in_each_arm_gives_no_degrees_of_freedom():
    frame = pd.DataFrame({"clinic": np.repeat(["north", "south"], 50), "arm": np.repeat(["a", "b"], 50)})
    result = auditor.audit(frame, treatment="arm", model="y ~ arm + (1 | clinic)")
    assert result.effects[0].denominator_df is None
    assert "No standard error can be estimated" in result.model.harm


def test_an_aliased_treatment_is_named_and_a_lacking_one_too():
    frame = pd.DataFrame({"tank": np.repeat(list("pqrs"), 5), "diet": np.repeat(list("aabb"), 5)})
    result = auditor.audit(frame, treatment="diet", mean="tank + diet")
    assert [(e.term, e.df, e.aliased) for e in result.effects] == [("tank", 2, False), ("diet", 0, True)]
    assert findings(result)["aliased-effects"].severity == "problem"
    assert "treatment-not-in-mean" in findings(auditor.audit(frame, treatment="diet", mean="tank"))


def test_the_chance_of_a_zero_variance_is_that_of_falling_one_variance_short():
    model = "subject(variance=0.05) + ou(variance=1, decay=0.5) + residual(variance=0.2)"
    result = auditor.audit(panel([0, 1, 3, 7, 15], 60), subject="id", time="t", model=model)
    intercept = result.model.parameters[0]
    assert 0.1 < intercept.zero_chance < 0.5
    assert intercept.zero_chance == pytest.approx(NormalDist(1, intercept.se_log).cdf(0), abs=1e-3)


@pytest.mark.parametrize("divergence", [0.0, 1.0, 4.0])
def test_the_power_against_a_boundary_follows_the_one_sided_normal_test(divergence):
    assert nested_power(divergence) == pytest.approx(stats.norm.sf(1.6449 - (2 * divergence) ** 0.5), abs=1e-3)
