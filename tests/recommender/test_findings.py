import numpy as np
import pandas as pd
import pytest

import auditor

from support import described, findings, followed, network, offered, panel, scatter, series, severities

PLACES = {"site": "site", "x": "x", "y": "y"}


@pytest.mark.parametrize(
    ("frame", "roles"),
    [
        (panel(range(6), 40), {"subject": "id", "time": "t"}),
        (scatter(60), PLACES),
        (network(20, range(6)), {**PLACES, "time": "t"}),
        (
            panel(range(4), 60).assign(site=np.arange(240) // 24, arm=np.arange(240) // 120),
            {"subject": "id", "site": "site", "time": "t", "treatment": "arm"},
        ),
    ],
)
def test_sound_designs_raise_nothing(frame, roles):
    assert auditor.audit(frame, **roles).findings == ()


@pytest.mark.parametrize(("times", "severity"), [([*range(0, 21, 2), 21], "note"), ([0, 0.5, 1, 3, 6, 12], "caution")])
def test_unequal_gaps_are_graded_by_their_cost(times, severity):
    result = auditor.audit(panel(times, 50), subject="id", time="t")
    assert severities(result) == {"unequal-gaps": "note"}
    by_order = auditor.audit(panel(times, 50), subject="id", time="t", model="ar1_visit")
    assert severities(by_order)["unequal-gaps"] == severity
    assert "ar1" not in offered(result)


def test_an_empty_step_is_kept_and_reported():
    result = followed(panel([1, 2, 3, 5, 6]))
    assert "(at 4)" in findings(result)["empty-time-step"].message
    assert "ar1" in offered(result)


def test_visits_never_seen_together_rule_out_unstructured():
    result = followed(series(*[[1, 2, 3], [1, 2, 4]] * 30))
    assert "visits 3 and 4" in findings(result)["visit-pair-unobserved"].message
    assert "unstructured" not in offered(result)


@pytest.mark.parametrize("no_forecast", [False, True])
@pytest.mark.parametrize(("regional", "severity"), [(True, "problem"), (False, "note")])
def test_new_sites_matter_only_on_new_ground(regional, severity, no_forecast):
    frame = scatter(100)
    frame["t"] = (frame["x"] > 50).astype(int) if regional else np.arange(100) % 2
    result = auditor.audit(frame, **PLACES, time="t", no_forecast=no_forecast)
    assert severities(result)["site-time-confounded"] == severity
    assert not (regional and "separable" in offered(result))


def test_a_rotating_panel_is_not_confounded():
    frame = pd.DataFrame([(s, t) for s in range(40) for t in range(8) if (s + t) % 4 < 2], columns=["site", "t"])
    assert "site-time-confounded" not in findings(described(frame, site="site", time="t"))


def test_one_subject_in_two_sites_at_once_means_restarting_labels():
    frame = pd.concat([panel([0, 1], 5).assign(site=site) for site in "ABCDE"])
    assert severities(followed(frame, site="site"))["labels-reused"] == "problem"
    assert followed(frame, site="site", nested="id:site").findings == ()


def test_plots_that_may_restart_in_each_site_raise_a_question():
    frame = pd.DataFrame(
        [(s, p, t) for s in "ABCDEF" for p in range(8) for t in range(3)], columns=["site", "plot", "year"]
    )
    assert "--nested" in findings(described(frame, site="site", group="plot", time="year"))["labels-reused"].advice
    assert described(frame).reading.nested == (("plot", "site"),)


def test_degrees_declared_as_a_plane():
    assert "degrees-as-plane" in findings(described(scatter(9).rename(columns={"x": "lon"}), x="lon", y="y"))


def test_a_few_movers_leave_a_hierarchy():
    frame = panel([0, 1], 60).assign(site=np.arange(120) // 20)
    frame.loc[1, "site"] = 3
    found = findings(followed(frame, site="site"))
    assert (list(found), found["almost-nested"].rows) == (["almost-nested"], (1, 2))


def test_a_treatment_on_four_chambers_keeps_the_chamber_and_says_what_it_rests_on():
    frame = panel(range(4), 40).assign(chamber=np.arange(160) // 40, arm=np.arange(160) // 80)
    roles = {"subject": "id", "time": "t", "group": "chamber", "treatment": "arm"}
    result = auditor.audit(frame, **roles)
    assert (sorted(findings(result)), findings(result)["few-clusters"].evidence["degrees_of_freedom"]) == (
        ["few-clusters", "few-levels"],
        2,
    )
    assert all(
        'group("chamber")' in step.model for step in (result.recommendation.start, *result.recommendation.fallbacks)
    )
    assert auditor.audit(frame, **roles, model="subject + residual").review.standing == "not_defensible"


def test_a_stepped_wedge_gets_fixed_periods_and_the_textbook_standard_error():
    plan = {"plan": {"sites": 6, "visits": [0, 1, 2, 3], "stepped_wedge": True}}
    result = auditor.audit(plan, model="site(variance=1) + residual(variance=1)")
    assert "stepped wedge" in findings(result)["confounded-factors"].message
    assert "y ~ arm + factor(time)" in result.code.text
    # Hussey and Hughes's variance, with U treated cells, and W and V their squared sums by period and by site.
    i, t, u, w, v = 6, 4, 12, 4 + 16 + 36, 2 * (9 + 4 + 1)
    assert result.model.precision[-1].se ** 2 == pytest.approx(
        i * (1 + t) / ((i * u - w) + (u**2 + i * t * u - t * w - i * v)), rel=1e-4
    )


def test_time_as_a_fixed_effect_replaces_the_scripts_trend():
    assert "y ~ t + (1 | id)" in followed(panel(range(4)), fixed="t", model="subject + residual").code.text


def test_one_site_per_arm_is_confounded():
    frame = pd.DataFrame({"site": list("AB") * 20, "arm": list("xy") * 20})
    assert severities(described(frame, site="site", treatment="arm"))["confounded-factors"] == "problem"


@pytest.mark.parametrize(
    ("origin", "fault", "roles", "kind"),
    [
        ((5, 52), lambda x, y: (0, 0), ("lon", "lat"), "origin"),
        ((5, 52), lambda x, y: (-x, y), ("lon", "lat"), "sign"),
        ((5, 52), lambda x, y: (y, x), ("lon", "lat"), "swapped"),
        ((160_000, 210_000), lambda x, y: (x * 1000, y * 100), ("x", "y"), "rescaled"),
        ((160_000, 210_000), lambda x, y: (x / 1000, y / 1000), ("x", "y"), "rescaled"),
    ],
)
def test_suspect_coordinates(origin, fault, roles, kind):
    frame = scatter(40, side=origin[0] / 5)
    frame[["x", "y"]] += np.array(origin)
    options = dict(zip(roles, "xy", strict=True))
    assert "suspect-coordinates" not in findings(described(frame, **options))
    frame.loc[7, ["x", "y"]] = fault(*frame.loc[7, ["x", "y"]])
    result = described(frame, **options)
    assert (result.space.suspect_kind, result.findings[0].severity, result.findings[0].rows) == (kind, "problem", (8,))


def test_gps_scatter_is_not_a_move_but_a_far_record_is():
    frame = network(15, range(4))
    frame[["x", "y"]] += np.random.default_rng(0).normal(0, 0.005, (60, 2))
    assert described(frame, **PLACES, time="t").findings == ()
    assert "clustered-points" in findings(described(frame, x="x", y="y"))
    frame.loc[0, "x"] += 60
    assert findings(described(frame, **PLACES, time="t"))["site-moves"].evidence["sites"] == 1


def test_a_declared_model_is_held_against_the_design():
    result = auditor.audit(panel([0, 0.5, 1, 3, 6, 12], 80), subject="id", time="t", model="ar1_visit")
    assert "model-ruled-out" in findings(result)
    assert severities(followed(panel(range(5)), model="residual"))["model-omits-dependence"] == "caution"
