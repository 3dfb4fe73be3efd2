import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.loader.planned import drawn_table

from support import conclusions, described, findings, panel


def table(**plan):
    return drawn_table(described({"plan": plan}).study).written_out()


@pytest.mark.parametrize(
    ("scheme", "sites"),
    [
        ({}, 12),
        ({"revisit": "new"}, 48),
        ({"revisit": "core", "core": 4}, 36),
        ({"revisit": "rotating", "stay": 3}, 24),
    ],
)
def test_revisit_schemes_keep_the_effort_per_period(scheme, sites):
    implied = table(sites=12, layout="grid", visits=[0, 1, 2, 3], **scheme)
    assert (implied["site"].nunique(), implied.groupby("time").size().tolist()) == (sites, [12] * 4)


def test_windows_missed_visits_and_dropout_have_their_stated_rates():
    implied = table(subjects=4000, arms=2, visits=[0, 30, 90], window=5, missed=0.1, dropout=0.2)
    by_visit = implied.groupby(pd.cut(implied["time"], [-1, 0, 35, 95]), observed=False)["time"]
    assert (by_visit.size() / 4000).tolist() == pytest.approx([1, 0.8 * 0.9, 0.64 * 0.9], abs=0.02)
    assert by_visit.min().tolist() == [0, 25, 85]
    assert implied.groupby("arm", observed=True)["subject"].nunique().tolist() == [2000, 2000]


def test_a_closing_date_shortens_the_follow_up_of_late_entrants():
    assert (table(subjects=4000, visits=[0, 50], entry=100, end=100)["time"] == 50).sum() == pytest.approx(
        2000, rel=0.05
    )


def test_a_stepped_wedge_crosses_an_equal_share_over_at_each_step():
    implied = table(sites=6, visits=[0, 1, 2, 3], stepped_wedge=True)
    assert (implied["arm"] == "treated").groupby(implied["time"]).sum().tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(("randomise", "arms"), [("subject", 2), ("site", 1)])
def test_arms_go_to_subjects_or_to_sites(randomise, arms):
    assert set(
        table(subjects=40, sites=4, arms=2, randomise=randomise).groupby("site", observed=True)["arm"].nunique()
    ) == {arms}


def test_layouts(tmp_path):
    (tmp_path / "sites.csv").write_text("lon,lat\n0,0\n1,0\n")
    (tmp_path / "plan.toml").write_text('[plan]\nlocations = "sites.csv"\n')
    assert described(tmp_path / "plan.toml").space.distances.max == pytest.approx(111.195, rel=1e-5)
    assert table(sites=5, layout="transect", extent=8)["x"].tolist() == [0, 2, 4, 6, 8]
    assert described({"plan": {"sites": 9, "layout": "grid", "extent": 2}}).space.distances.max == pytest.approx(
        np.sqrt(8)
    )
    assert (
        described(
            {"plan": {"sites": 20, "layout": "clusters", "clusters": 4, "cluster_radius": 1}}
        ).space.nearest_neighbour.max
        < 2
    )


def test_the_written_table_audits_like_its_plan(tmp_path):
    result = described({"plan": {"sites": 15, "layout": "random", "visits": [0, 1, 3]}})
    result.save(tmp_path / "implied.csv")
    of_table, of_plan = conclusions(described(tmp_path / "implied.csv")), conclusions(result)
    assert {key for key in of_plan if of_plan[key] != of_table[key]} == {"plan", "code", "findings"}


def test_a_verdict_on_the_edge_is_said_to_depend_on_the_draw():
    study = {
        "plan": {"sites": 85, "layout": "random"},
        "model": "spatial(variance=1, decay=0.1) + residual(variance=0.25)",
    }
    assert "verdict-depends-on-draw" in findings(auditor.audit(study))


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"subjcts": 3}, 'Did you mean "subjects"'),
        ({"subjects": 3, "time_unit": "days"}, "above the"),
        ({"subjects": 3, "visits": [2, 1]}, "increasing"),
        ({"subjects": 3, "visits": [0, 1], "dropout": 20}, "dropout"),
        ({"subjects": 9_000_000, "visits": [0, 1]}, "limit"),
        ({"sites": 3, "visits": [0, 1], "revisit": "core"}, "needs core"),
        ({"units": {"plot": {"count": 3, "within": "blok"}, "block": 2}}, 'no unit "blok"'),
        ({"units": {"plot": {"count": 3, "within": "block"}, "block": 2}}, "listed before"),
        ({"units": {"plot": {"count": 3, "inside": "block"}}}, "inside"),
        ({"units": {"a": 5000, "b": 5000}}, "limit"),
        ({"units": {"patient": 9}, "visits": [0, 1]}, "which unit is followed"),
        ({"units": {"a": 2}, "treatments": {"t": {"unit": "a", "levels": 3}}}, "too few units"),
        ({"units": {"a": 2}, "treatments": {"a": {"unit": "a"}}}, "two columns"),
        ({"subjects": 9, "arms": 2, "allocation": [1, 2, 3]}, "2 numbers"),
        ({"subjects": 4, "sequences": ["AB", "BA"]}, "Put spaces"),
        ({"sites": 4, "sequences": ["0 1 1", "0 1"]}, "sequence 2 has 2"),
        ({"subjects": 4, "visits": {"from": 3, "to": 1}}, "from = 2027"),
    ],
)
def test_bad_plans(plan, message):
    with pytest.raises(auditor.AuditorError, match=message):
        table(**plan)


def test_revisit_schemes_trade_the_trend_against_the_mean():
    result = auditor.compare(*(auditor.examples()[f"plan_survey_{name}"] for name in ("all", "core", "new")))
    errors = {measure.name: measure.values for measure in result.precision}
    assert errors["trend"] == pytest.approx([0.045, 0.060, 0.079], rel=0.05)
    assert errors["mean"] == pytest.approx([0.26, 0.23, 0.22], rel=0.05)
    assert "choose" not in result.conclusion
    assert "trend per year" in result.html()


def test_a_table_against_its_plan():
    achieved = panel([0, 4, 8], 60).query("t < 8 or id < 'S4'")
    plan = {"plan": {"subjects": 60, "visits": [0, 4, 8]}}
    result = auditor.compare(
        plan, achieved, names=["plan", "table"], subject="id", time="t", model="subject + residual", aim="trend"
    )
    assert f"short of {180 - len(achieved)} at 8" in " ".join(result.shortfall)
    assert "choose “plan”" in result.conclusion
