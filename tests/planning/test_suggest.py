import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.planning.search import Request, Search

from support import command, described, errors, panel, scatter

PLACES = {"site": "site", "x": "x", "y": "y"}
FOLLOWED = {"subject": "id", "time": "t"}


@pytest.mark.parametrize("aim", ["covariance", "trend"])
def test_rank_one_updates_equal_a_fresh_forecast(aim):
    audited = described(
        scatter(30).assign(t=np.arange(30) % 3), time="t", model="site + separable + residual", **PLACES
    ).audited
    search = Search(audited, Request(aim=aim))
    scorer, options = search.scorer, search.options
    chosen = options.revisits([], 2)
    tried = options.sites(chosen, 10, 4) + options.revisits(chosen, 3)
    assert scorer.each(chosen, tried) == pytest.approx([scorer.one([*chosen, one]) for one in tried], rel=1e-6)


def test_close_sites_mend_a_coarse_grid(tmp_path):
    grid = pd.DataFrame([(f"={i}{j}", i, j) for i in range(10) for j in range(10)], columns=["site", "x", "y"])
    options = {**PLACES, "model": "spatial(variance=1, decay=3) + residual(variance=0.25)"}
    auditor.suggest(grid, add=20, **options).save(tmp_path / "better.csv")
    after = auditor.audit(tmp_path / "better.csv", **options)
    assert (after.counts.sites, after.model.verdict) == (120, "estimable")
    assert "'=00" in (tmp_path / "better.csv").read_text()


@pytest.mark.parametrize(
    "model", ["subject + ou + residual", "subject(variance=0.5) + ou(variance=0.8, decay=0.3) + residual(variance=0.4)"]
)
def test_visit_times_make_a_decay_estimable(model):
    result = auditor.suggest(panel([0, 2, 5], 200), model=model, **FOLLOWED)
    assert result.designs[0].model.verdict == "not_estimable"
    assert errors(auditor.audit(result.table, model=model, **FOLLOWED))["ou.decay"] <= 0.5


def test_the_subjects_needed_follow_the_square_root_law():
    options = {**FOLLOWED, "model": "ou(variance=0.8, decay=0.3) + residual(variance=0.4)"}
    result = auditor.suggest(panel([0, 1, 3, 4], 20), by="subjects", **options)
    needed = 20 * (errors(result.designs[0])["ou.decay"] / 0.5) ** 2
    assert needed * 0.95 <= result.designs[1].counts.subjects <= needed * 1.1


def test_a_new_batch_brings_new_samples():
    frame = pd.DataFrame({"batch": np.arange(36) // 6, "sample": np.arange(36) // 2})
    model = 'group("batch", variance=1) + group("sample", variance=1) + residual(variance=0.2)'
    after = auditor.suggest(frame, add=2, group=["batch", "sample"], model=model).designs[1]
    assert ([f.levels for f in after.factors], after.relations[0].relation) == ([8, 24], "nested")


def test_a_trend_wants_the_latest_allowed_time():
    frame = panel(pd.to_datetime(["2024-01-01", "2024-01-08"]), 20)
    result = auditor.suggest(frame, add=1, aim="trend", times=[3, 10, 28], model="subject + residual", **FOLLOWED)
    assert set(result.table.query("added == 1")["t"]) == {pd.Timestamp("2024-01-29")}


def test_only_candidate_locations_are_used(tmp_path):
    scatter(9, seed=4).to_csv(tmp_path / "allowed.csv")
    result = auditor.suggest(
        scatter(40), add=3, candidates=tmp_path / "allowed.csv", model="spatial + residual", **PLACES
    )
    assert len(result.table.query("added == 1").merge(scatter(9, seed=4), on=["x", "y"])) == 3


def test_revisits_link_periods_that_cover_different_ground():
    frame = scatter(60).assign(t=lambda f: (f["x"] > 50).astype(int))
    model = "separable(space_decay=0.05, time_decay=0.5) + residual"
    result = auditor.suggest(frame, add=8, by="revisits", model=model, time="t", **PLACES)
    assert [design.overlap.components for design in result.designs] == [2, 1]
    assert errors(result.designs[1])["separable.time_decay"] < errors(result.designs[0])["separable.time_decay"] / 1.5


def test_a_weak_report_gives_the_remedy_and_the_command_works(tmp_path):
    panel([0, 1, 3, 7], 14).to_csv(tmp_path / "v.csv", index=False)
    arguments = ["v.csv", "--model", "ou + residual"]
    command("report", *arguments, "-o", "r.html", cwd=tmp_path)
    opening, _, sections = (tmp_path / "r.html").read_text(encoding="utf-8").partition("<nav")
    assert "auditor suggest" in sections
    assert "auditor suggest" not in opening
    run = command("suggest", *arguments, "--add", "2", "-o", "s.html", "-o", "better.csv", cwd=tmp_path)
    assert "With 2 more visit times" in run.stdout
    assert command("compare", *arguments, "better.csv", "-o", "c.json", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(("aim", "add"), [("trend", 6), ("covariance", 6), ("covariance", None)])
def test_before_and_after_share_their_assumed_values(aim, add):
    frame = scatter(45).assign(t=np.arange(45) % 3)
    result = auditor.suggest(frame, add=add, aim=aim, model="spatial + residual", time="t", **PLACES)
    before, after = (design.model for design in result.designs)
    assert before.assumed == after.assumed
    again = auditor.audit(result.table, model=before.assumed, time="t", **PLACES)
    assert again.model.precision == after.precision


def test_a_visit_that_leaves_the_grid_does_not_break_ar1():
    result = auditor.suggest(panel(range(4), 30), add=1, times=[9.5], model="ar1(rho=0.5) + residual", **FOLLOWED)
    assert result.designs[1].model.assumed.startswith("ou(variance=0.75, decay=0.693147)")
    assert errors(result.designs[1])["ou.decay"] < errors(result.designs[0])["ou.decay"]
