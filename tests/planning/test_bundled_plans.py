"""Each kind of plan, against a published formula or generalised least squares written out in full."""

import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.loader.planned import drawn_table


def example(name, **options):
    return auditor.example(f"plan_{name}", **options)


def written(result, **changes):
    plan = result.study.source.plan
    return drawn_table(result.study.with_options(plan=type(plan)(**vars(plan) | changes))).written_out()


def same(column):
    return np.equal.outer(np.asarray(column), np.asarray(column))


def last_error(x, v):
    return np.linalg.inv(x.T @ np.linalg.solve(v, x))[-1, -1] ** 0.5


@pytest.mark.parametrize(
    ("name", "variance", "freedom"),
    [
        ("three_levels", 4 / 30 * (0.1 + 0.05 / 3 + 0.85 / 60), 28),
        ("crossover", 2 * 0.4 / 24, 22),
        ("partial_nesting", 0.1 / 8 + 2 / 64, None),
        ("subjects_items", 0.1 / 20 + 0.1 / 16 + 0.4 / 320, None),
        ("blocks", 2 / 6, 15),
        ("split_plot", 2 * (1 + 2 / 4) / 4, 6),
        ("before_after", (1 / 3 + 1 / 5) * (2 / 3) * (0.15 + 0.6 / 3), 34),
    ],
)
def test_balanced_plans_have_the_variances_of_their_analysis_of_variance(name, variance, freedom):
    result = example(name)
    assert result.contrasts[0].se == pytest.approx(variance**0.5, rel=1e-4)
    assert result.contrasts[0].df == pytest.approx(freedom or result.contrasts[0].df, rel=1e-3)
    assert result.review.standing == "defensible"


def last_visit_variance(matrix, retention):
    """Lu, Luo and Chen (2008): each subject brings the inverse of the covariance of the visits that it attends."""
    information = np.zeros_like(matrix)
    for visits, share in enumerate(retention - np.append(retention[1:], 0), start=1):
        information[:visits, :visits] += share * np.linalg.inv(matrix[:visits, :visits])
    return np.linalg.inv(information)[-1, -1]


def test_a_trial_with_a_baseline_covariate_unequal_arms_and_dropout():
    given_baseline = 100 * (0.5 + 0.5 * np.eye(3) - 0.25)
    variance = last_visit_variance(given_baseline, 0.8 ** (np.array([4, 12, 24]) / 24)) * (1 / 100 + 1 / 200)
    assert example("baseline_trial").contrasts[0].se == pytest.approx(variance**0.5, rel=2e-3)


def test_a_pilot_matrix_that_includes_the_baseline_is_conditioned_on_it():
    plan = {"subjects": 120, "arms": 2, "visits": [0, 1, 2], "baseline": True}
    model = "unstructured(matrix=[[4, 3, 2], [3, 5, 3], [2, 3, 6]])"
    found = auditor.audit({"plan": plan}, model=model, contrast="arm at time=2").contrasts[0]
    assert found.se == pytest.approx(((6 - 2**2 / 4) * 4 / 120) ** 0.5, rel=1e-3)


def test_a_plan_gives_expectations_whatever_its_seed_and_solving_agrees_with_editing_it():
    def audited(**changes):
        plan = {"subjects": 100, "arms": 2, "visits": [1, 2, 3, 4], "dropout": 0.1, "missed": 0.1, **changes}
        options = {"mean": "arm * factor(time)", "contrast": "arm at time=4", "effect": 0.5, "solve": "subjects"}
        return auditor.audit({"plan": plan}, sd=1, iac=0.6, **options)

    first, other = audited(), audited(seed=9)
    assert first.contrasts == other.contrasts
    assert not written(first).equals(written(other))
    attending = [visit.units for visit in first.time.participation.visits]
    assert attending == pytest.approx([100, 81, 72.9, 65.6], abs=2)
    needed = first.contrasts[0].needed
    assert audited(subjects=needed - 2).contrasts[0].power < 0.8 <= audited(subjects=needed).contrasts[0].power


def test_unequal_clusters_cost_what_van_breukelen_and_others_say():
    plan = {"sites": 40, "arms": 2, "replicates": 20, "replicates_cv": 0.5}
    result = auditor.audit({"plan": plan}, contrast="arm", icc=0.05)
    reliability = 20 / (20 + 0.95 / 0.05)
    efficiency = 1 - 0.5**2 * reliability * (1 - reliability)
    assert result.counts.rows == 800
    assert result.contrasts[0].se == pytest.approx((4 * 1.95 / 800 / efficiency) ** 0.5, rel=5e-3)


def test_the_bundled_binary_cluster_trial_is_near_the_design_effect_for_proportions():
    reliability = 40 / (40 + 0.97 / 0.03)
    effect = (1 + 39 * 0.03) / (1 - 0.6**2 * reliability * (1 - reliability))
    found = example("unequal_clusters").contrasts[0]
    assert abs(found.effect[0]) / found.se == pytest.approx(0.1 / (0.37 * effect / 600) ** 0.5, rel=0.02)


@pytest.mark.parametrize("decaying", [False, True])
def test_a_wedge_from_a_matrix_with_transition_periods(decaying):
    matrix = example("wedge_matrix").study.source.plan.sequences.matrix
    plan = {"sites": 8, "replicates": 5, "sequences": matrix, "visits": [0, 3, 6, 9, 12, 15]}
    result = auditor.audit({"plan": plan}, contrast="arm", icc=0.1, cac=0.7, decay_per_period=decaying)
    d = written(result)
    assert len(d) == 8 * 5 * 5
    lag = np.abs(np.subtract.outer(d["time"].to_numpy(), d["time"].to_numpy())) / 3
    v = 0.1 * same(d["site"]) * 0.7 ** (lag if decaying else lag > 0) + 0.9 * np.eye(len(d))
    x = np.column_stack([pd.get_dummies(d["time"]), d["arm"] == "new"]).astype(float)
    assert result.contrasts[0].se == pytest.approx(last_error(x, v), rel=1e-4)


def test_a_field_is_averaged_over_randomisations():
    result = example("field")
    errors = []
    for seed in range(100, 140):
        d = written(result, seed=seed)
        assert (d.groupby("row")["variety"].nunique() == 6).all()
        rows, columns = (np.abs(np.subtract.outer(*[d[name].to_numpy(dtype=int)] * 2)) for name in ("row", "column"))
        x = np.column_stack([np.ones(48), *(d["variety"] == level for level in "CDEFB")])
        errors.append(last_error(x, 0.6**rows * 0.4**columns + 0.3 * np.eye(48)))
    assert result.contrasts[0].se == pytest.approx(np.mean(errors), abs=np.std(errors))


def test_panels_repeat_for_as_long_as_the_survey_runs():
    plan = example("panels").study.source.plan
    model = "site(variance=1) + period(variance=0.04) + residual(variance=0.25)"
    result = auditor.audit({"plan": plan}, contrast="year", model=model)
    d = written(result)
    assert d.groupby("year").size().tolist() == [30] * 15
    v = same(d["site"]) + 0.04 * same(d["year"]) + 0.25 * np.eye(len(d))
    assert result.contrasts[0].se == pytest.approx(last_error(np.vander(d["year"] - 2030, 2, True), v), rel=1e-4)


def test_two_treatments_of_one_unit_are_crossed_and_two_units_give_a_latin_square():
    factorial = {"units": {"pot": 12}, "treatments": {"a": {"unit": "pot"}, "b": {"unit": "pot", "levels": 3}}}
    assert set(written(auditor.audit({"plan": factorial})).value_counts(["a", "b"])) == {2}
    square = {"units": {"row": 5, "col": 5}, "treatments": {"t": {"unit": "row:col", "levels": 5}}}
    d = written(auditor.audit({"plan": square}))
    assert {*d.value_counts(["row", "t"]), *d.value_counts(["col", "t"])} == {1}


def test_replicates_are_counted_and_not_written_out():
    plan = {"sites": 12, "visits": [0, 1, 2, 3, 4], "stepped_wedge": True, "replicates": 4000}
    result = auditor.audit({"plan": plan}, contrast="arm", icc=0.05)
    assert (result.counts.rows, len(result.loaded.design)) == (240_000, 60)
    # Hussey and Hughes (2007), equation 8.
    x = np.repeat(np.triu(np.ones((4, 5)), 1), 3, axis=0)
    u, w, v, e = x.sum(), (x.sum(axis=0) ** 2).sum(), (x.sum(axis=1) ** 2).sum(), 0.95 / 4000
    variance = 12 * e * (e + 5 * 0.05) / ((12 * u - w) * e + (u**2 + 60 * u - 5 * w - 12 * v) * 0.05)
    assert result.contrasts[0].se == pytest.approx(variance**0.5, rel=1e-4)
