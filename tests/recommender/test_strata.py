"""The strata of classic designs, with the degrees of freedom of their analyses of variance, and the review."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import auditor

from support import described, findings, panel, scatter, severities


def grid(**sizes):
    return pd.DataFrame(product(*map(range, sizes.values())), columns=list(sizes))


def with_arm(frame, codes):
    return frame.assign(arm=np.array(list("abcd"))[np.asarray(codes, dtype=int)])


def freedom(result):
    return {effect.term: round(effect.denominator_df, 3) for effect in result.effects if effect.tested}


def groupings(result):
    return {frozenset(columns) for columns in result.recommendation.groupings}


PLOTS = grid(block=6, arm=3, sub=4).assign(
    arm=lambda f: "v" + f["arm"].astype(str), sub=lambda f: "n" + f["sub"].astype(str)
)
CLUSTERS = with_arm(frame := grid(site=12, row=10), frame["site"] % 2)
BEFORE_AFTER = with_arm(frame := grid(site=8, t=2, row=5), frame["site"] % 2).drop(columns="row")
WEDGE = with_arm(frame := grid(site=8, t=5, row=6), frame["t"] > frame["site"] % 4)
WEDGE["id"] = WEDGE["site"] * 6 + WEDGE["row"]
ITEMS = with_arm(frame := grid(id=16, item=10), frame["item"] % 2)
CROSSOVER = with_arm(frame := grid(id=20, t=2), (frame["id"] + frame["t"]) % 2)
CENTRES = with_arm(frame := grid(site=10, row=12), frame["row"] % 2).assign(id=range(120))
TOTALS = with_arm(grid(site=12), np.arange(12) % 2).assign(n=50)
SITES_IN_TIME = {"site": "site", "time": "t"}


@pytest.mark.parametrize(
    ("frame", "roles", "layout", "stratum", "term", "df"),
    [
        (PLOTS, {"group": "block", "fixed": "sub"}, "split plot", "block × arm", "arm", 10),
        (PLOTS, {"group": "block", "fixed": "sub", "assigned": "arm=each-row"}, "in blocks", "rows", "arm", 61),
        (CLUSTERS, {"site": "site"}, "cluster trial", "site", "arm", 10),
        (BEFORE_AFTER, SITES_IN_TIME, "before-after", "site × t", "arm:t", 6),
        (CROSSOVER, {"subject": "id", "time": "t"}, "crossover", "rows", "arm", 18),
        (CENTRES, {"subject": "id", "site": "site"}, "multicentre", "rows", "arm", 109),
        (WEDGE, {"subject": "id", **SITES_IN_TIME}, "stepped wedge", "site × t", "arm", None),
        (ITEMS, {"subject": "id", "group": "item"}, "items", "item", "arm", None),
    ],
)
def test_the_starting_model_tests_each_treatment_in_its_stratum(frame, roles, layout, stratum, term, df):
    result = auditor.audit(frame, treatment="arm", **roles)
    effect = next(effect for effect in result.effects if effect.term == term)
    assert layout in result.layout
    assert effect.stratum == stratum
    assert df is None or effect.denominator_df == pytest.approx(df)
    assert effect.false_positive_rate < 0.075
    assert set(severities(result).values()) <= {"note"}


def test_few_blocks_move_into_the_mean_and_their_whole_plots_stay_random():
    result = auditor.audit(
        PLOTS.query("block < 3"), group="block", treatment=["arm", "sub"], assigned={"sub": "each-row"}
    )
    assert freedom(result) == {"arm": 4, "sub": 18, "arm:sub": 18}
    assert "factor(block)" in result.code.text
    assert groupings(result) == {frozenset({"block"}), frozenset({"block", "arm"})}
    assert "stratum-assumed" in findings(result)


def test_strips_give_three_strata():
    frame = grid(block=5, a=3, b=4, row=2)
    result = auditor.audit(frame, group="block", assigned={"a": "block:a", "b": "block:b"})
    assert list(freedom(result).values()) == [8, 12, 24]


def test_a_unit_within_which_the_treatment_changes_is_refused():
    with pytest.raises(auditor.OptionError, match='changes within a level of "block"'):
        described(PLOTS, group="block", assigned="arm=block")


def test_controls_without_a_therapist_stay_and_share_no_effect():
    frame = with_arm(grid(id=80), np.arange(80) >= 40).assign(therapist=[f"T{i % 8}" for i in range(40)] + [""] * 40)
    result = auditor.audit(frame, subject="id", treatment="arm", group="therapist")
    assert (result.counts.rows_excluded, result.layout) == (0, "a partially nested trial")
    # The therapists' variance, 0.75 by default, is averaged over 8 of them, and the residual's over 40 in each arm.
    assert result.effects[0].se == pytest.approx((1.5 / 8 + 0.25 * 2 / 40) ** 0.5, rel=1e-4)
    stray = frame.assign(therapist=frame["therapist"].where(frame["id"] != 3, ""))
    assert described(stray, subject="id", treatment="arm", group="therapist").counts.rows_excluded == 1


def test_a_trial_on_an_unequal_schedule_starts_unstructured_and_its_package_fits_every_fallback():
    frame = with_arm(panel([0, 1, 2, 4, 8, 12, 24], 60), np.arange(420) // 7 % 2)
    result = auditor.audit(frame, subject="id", time="t", treatment="arm")
    assert (result.recommendation.start.model, result.code.fitter) == ("unstructured", "mmrm")
    assert [step.model for step in result.recommendation.fallbacks] == ["compound_symmetry"]
    assert "cannot express" not in result.code.text


def test_a_trend_over_shared_years_keeps_a_year_effect_and_slopes_in_every_fallback():
    advice = auditor.audit(grid(site=12, t=15), **SITES_IN_TIME).recommendation
    assert advice.fallbacks
    assert all(step.model.startswith("period + slope") for step in (advice.start, *advice.fallbacks))


@pytest.mark.parametrize(
    ("frame", "options", "standing"),
    [
        (PLOTS, {"model": "y ~ arm * sub + (1 | block / arm)"}, "defensible"),
        (PLOTS, {"model": "y ~ arm * sub + (1 | block)"}, "defensible_with_reservations"),
        (PLOTS, {"model": "y ~ arm * sub + (1 | block)", "assigned": "arm=block:arm"}, "not_defensible"),
        (
            CLUSTERS,
            {"site": "site", "treatment": "arm", "model": "site(variance=0.01) + residual(variance=1)"},
            "defensible",
        ),
        (CLUSTERS, {"site": "site", "treatment": "arm", "model": "y ~ arm"}, "not_defensible"),
        (CLUSTERS, {"site": "site", "treatment": "arm", "model": "y ~ arm + factor(site)"}, "not_defensible"),
        (PLOTS, {"assigned": "arm=block:arm", "model": "y ~ sub + arm * factor(block)"}, "not_defensible"),
        (TOTALS, {"assigned": "arm=site", "family": "binary", "trials": "n", "model": "y ~ arm"}, "not_defensible"),
        (TOTALS, {"assigned": "arm=site", "family": "binary", "trials": "n", "model": "(1 | site)"}, "defensible"),
        (WEDGE, {**SITES_IN_TIME, "treatment": "arm", "model": "y ~ factor(t) + arm"}, "not_defensible"),
        (
            WEDGE,
            {**SITES_IN_TIME, "treatment": "arm", "model": "y ~ t + arm + (1 | site / t)"},
            "defensible_with_reservations",
        ),
        (
            with_arm(CROSSOVER, CROSSOVER["t"]),
            {"subject": "id", "time": "t", "treatment": "arm", "model": "y ~ arm + (1 | id)"},
            "not_defensible",
        ),
        (CLUSTERS.query("site < 2"), {"group": "site", "treatment": "arm", "model": "y ~ arm"}, "not_defensible"),
        (WEDGE, {**SITES_IN_TIME, "treatment": "arm", "model": "y ~ arm + (1 | site / t)"}, "not_defensible"),
        (WEDGE, {**SITES_IN_TIME, "treatment": "arm", "model": "y ~ factor(t) + arm + (1 | site / t)"}, "defensible"),
        (CENTRES, {"subject": "id", "site": "site", "treatment": "arm", "model": "y ~ arm + (1 | site)"}, "defensible"),
        (
            panel([0, 3], 90),
            {"subject": "id", "time": "t", "model": "subject + ou + residual"},
            "defensible_with_reservations",
        ),
    ],
)
def test_the_review_goes_by_whether_the_tests_hold(frame, options, standing):
    assert auditor.audit(frame, **options).review.standing == standing


@pytest.mark.parametrize(
    ("claim", "request_"),
    [
        ("y ~ arm * t + (1 | site)", "y ~ arm * t + (1 | site) + (1 | site:t)"),
        ("lmer(y ~ arm * t + (1 | site), d)", "+ (1 | site:t)"),
        ("proc mixed; class site arm; model y = arm|t; random site; run;", "random intercept / subject=site*t;"),
        ("site + residual", 'site + group("site:t") + residual'),
    ],
)
def test_the_brief_opens_with_the_consequence_and_asks_in_the_authors_notation(claim, request_):
    result = auditor.audit(BEFORE_AFTER, treatment="arm", model=claim, kind="review", **SITES_IN_TIME)
    assert "is tested on 70 degrees of freedom, and the design gives it 6." in result.review.consequence
    assert result.review.ask_for == request_
    assert result.html().index("the design gives it 6") < result.html().index("Claimed")


def test_ignored_distances_are_a_finding():
    frame = scatter(150).assign(arm=lambda f: np.where(f["x"] < 50, "west", "east"))
    result = auditor.audit(frame, x="x", y="y", treatment="arm", model="v ~ arm")
    assert result.effects[0].false_positive_rate > 0.15
    assert severities(result)["model-omits-dependence"] == "caution"


def test_a_report_assumes_one_decay():
    result = auditor.example("irregular_visits")
    decay = result.assumed_decays["time"]
    assert f"decay={decay:g}" in result.model.assumed
    assert result.forecast.visit_order_decay == decay
    half_lives = {
        text.split("half-life ")[1].split(")")[0]
        for text in [result.forecast.rivals[0].message, *(e.values for e in result.examples if "half-life" in e.values)]
    }
    assert len(half_lives) == 1


def test_a_model_that_only_sampling_could_fit_is_no_start_for_a_large_table():
    frame = grid(site=30, t=700).merge(scatter(30).assign(site=range(30)))
    assert described(frame, x="x", y="y", **SITES_IN_TIME).code.fitter == "kalman"
    assert described(frame, x="x", y="y", family="count", **SITES_IN_TIME).code.fitter in ("lme4", "glmmTMB")
