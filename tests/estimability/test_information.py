import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import auditor
from auditor.estimability.engine import prepare
from auditor.estimability.layout import DECLARED, QUICK, THOROUGH, Effort
from auditor.estimability.verdict import standard_errors
from auditor.inference.misfit import fit_to_truth
from auditor.notation.terms import parse_terms

from support import errors, forecaster, network, panel, scatter

TERMS = [
    "subject", "site", 'group("g")', "period", "ou", "ar1", "ar1_visit", "random_walk", "spatial", "separable",
    "nonseparable", "regional_time", "unstructured", "toeplitz", "compound_symmetry(heterogeneous=True)",
]  # fmt: skip


def dense(model, cells, known=0.0):
    """½ tr(P V_a P V_b), straight from its definition, on every row."""
    v, derivatives = model.evaluate(cells.points.pairs())
    v = v[0] + np.diag(known / cells.size)
    inverse, x = np.linalg.inv(v), cells.x
    p = inverse - inverse @ x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse)
    return v, {
        a: {b: np.trace(p @ da[0] @ p @ db[0]) / 2 for b, db in derivatives.items()} for a, da in derivatives.items()
    }


@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from(TERMS), min_size=1, max_size=4, unique=True),
    st.booleans(),
    st.booleans(),
)
def test_fast_paths_equal_the_dense_formula(seed, terms, counts, slopes):
    rng = np.random.default_rng(seed)
    frame = panel(range(4), 24)
    person = frame["id"].str[1:].astype(int)
    frame = frame.assign(
        site="P" + (person % 6).astype(str), g=rng.integers(5, size=96), arm=person % 2, e=rng.integers(1, 3, 96)
    )
    frame = pd.concat([frame.sample(88, random_state=rng), frame.sample(9, random_state=rng)]).merge(scatter(6, seed))
    family = {"family": "count", "mean_count": 4, "exposure": "e"} if counts else {}
    made = forecaster(frame, subject="id", time="t", site="site", x="x", y="y", group="g", mean="arm", **family)
    text = " + ".join([*terms, "residual"])
    model = parse_terms(text.replace("subject", "slope") if slopes else text).assume(made.points)

    engine = prepare(made.records.all, model, made.outcome, DECLARED)
    found = engine.information(model)
    v, plain = dense(model, made.records.all, 0.25 if counts else 0)
    assert engine.method == "exact"
    assert_allclose(
        found.matrix, [[plain[a][b] for b in found.parameters] for a in found.parameters], rtol=1e-7, atol=1e-8
    )
    x = made.records.all.x
    assert_allclose(found.fixed, x.T @ np.linalg.solve(v, x), rtol=1e-7, atol=1e-9)
    if not counts:
        b = np.linalg.inv(x.T @ x)
        scale = np.trace(v - x @ b @ x.T @ v) / (len(x) - 2)
        misfit = fit_to_truth(made.records.all, made.outcome, parse_terms("residual(variance=1)"), model, DECLARED)
        assert_allclose(misfit.reported.covariance, scale * b, atol=1e-9)
        assert_allclose(misfit.true, b @ x.T @ v @ x @ b, atol=1e-9)


def test_one_way_layout_matches_the_analysis_of_variance():
    result = auditor.audit(panel(range(4), 10), subject="id", model="subject(variance=2) + residual(variance=1)")
    between, within = 2 * (1 + 4 * 2) ** 2 / 9, 2 / 30
    assert errors(result) == pytest.approx(
        {"subject.variance": (between + within) ** 0.5 / 4 / 2, "residual.variance": within**0.5}, rel=1e-5
    )
    assert result.model.precision[0].se == pytest.approx((9 / 40) ** 0.5, rel=1e-5)
    assert result.model.precision[0].degrees_of_freedom == pytest.approx(9)


def test_three_equal_visits_cannot_identify_intercept_process_and_residual():
    result = auditor.audit(panel([0, 1, 2], 300), subject="id", time="t", model="subject + ou + residual")
    assert result.model.verdict == "not_identifiable"
    assert (result.findings[0].code, result.findings[0].severity) == ("model-not-estimable", "caution")


def test_aliased_variances_leave_the_spatial_parameters_alone():
    roles = {"site": "site", "x": "x", "y": "y"}
    split = auditor.audit(
        scatter(80), **roles, model="spatial(variance=1, decay=0.1) + site(variance=0.1) + residual(variance=0.1)"
    )
    merged = auditor.audit(scatter(80), **roles, model="spatial(variance=1, decay=0.1) + residual(variance=0.2)")
    assert errors(split)["site.variance"] is errors(split)["residual.variance"] is None
    assert errors(split)["spatial.decay"] == pytest.approx(errors(merged)["spatial.decay"], rel=1e-4)
    assert "merge" in split.model.trade_offs[0]


def test_tied_rows_without_a_residual_are_singular():
    model = auditor.audit(panel([0, 0, 1, 3]), subject="id", time="t", model="ou").model
    assert (model.verdict, "singular" in model.summary) == ("not_identifiable", True)


def test_binomial_totals_equal_their_bernoulli_rows():
    options = {"site": "site", "x": "x", "y": "y", "family": "binary", "model": "spatial(variance=1, decay=0.1)"}
    totals = auditor.audit(scatter(30).assign(n=6), trials="n", **options)
    assert errors(totals) == pytest.approx(errors(auditor.audit(pd.concat([scatter(30)] * 6), **options)))


def test_binary_forecast_is_close_to_the_exact_likelihood():
    """A random intercept on pairs of responses has three outcomes, so its exact information is a short sum."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def chances(log_variance):
        p = 1 / (1 + np.exp(-np.exp(log_variance / 2) * nodes))
        return np.array([p**2, 2 * p * (1 - p), (1 - p) ** 2]) @ weights / weights.sum()

    exact = (1000 * (((chances(1e-4) - chances(-1e-4)) / 2e-4) ** 2 / chances(0)).sum()) ** -0.5
    result = auditor.audit(panel([0, 1], 1000), subject="id", family="binary", model="subject(variance=1)")
    assert 1 <= errors(result)["subject.variance"] / exact <= 1.1


@pytest.mark.parametrize(
    ("frame", "roles", "text"),
    [
        (scatter(900), {"site": "site", "x": "x", "y": "y"}, "spatial(decay=0.15) + residual"),
        (pd.DataFrame({"t": np.random.default_rng(0).uniform(0, 900, 900)}), {"time": "t"}, "ou + residual"),
        (network(30, range(30)), {"site": "site", "x": "x", "y": "y", "time": "t"}, "site + separable + residual"),
    ],
)
@pytest.mark.parametrize("effort", [QUICK, THOROUGH])
def test_approximations_are_within_their_stated_accuracy(frame, roles, text, effort):
    made = forecaster(frame, **roles)
    model = parse_terms(text).assume(made.points)
    exact, rough = (standard_errors(model, made.engine(model, e).information(model)) for e in (DECLARED, effort))
    assert made.engine(model, effort).method == "approximate"
    assert rough.worst == pytest.approx(exact.worst, rel=0.1)
    assert rough.se.get(("variance", "variance", "site"), 1) >= (2 / 29) ** 0.5


def test_more_points_in_one_area_cannot_pin_down_a_range_as_long_as_the_area():
    model = parse_terms("spatial(decay=1/50) + residual")
    few, many = (
        forecaster(scatter(n), x="x", y="y").evaluate(model, effort) for n, effort in ((800, DECLARED), (60_000, QUICK))
    )
    assert (few.method, many.method) == ("exact", "approximate")
    assert 0.7 * few.errors.worst < many.errors.worst < few.errors.worst


def test_sampled_units_and_subsets_are_labelled_and_honest():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": rng.integers(2000, size=9000), "t": rng.uniform(0, 9, 9000), "g": rng.integers(400, size=9000)}
    )
    made = forecaster(frame, subject="id", time="t", group="g")
    serial = parse_terms("ou + residual").assume(made.points)
    assert made.evaluate(serial, Effort(260, 2e4, 150, 80, 20, 260)).method == "sampled"
    assert made.evaluate(serial, Effort(260, 2e4, 150, 80, 20, 260)).errors.worst == pytest.approx(
        made.evaluate(serial, DECLARED).errors.worst, rel=0.1
    )
    crossed = parse_terms('subject + group("g") + residual').assume(made.points)
    assert made.evaluate(crossed).method == "upper_bound"
    assert made.evaluate(crossed).errors.worst > made.evaluate(crossed, DECLARED).errors.worst
