from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import auditor
from auditor.analyzers import gaps

from support import followed, panel, series

RNG = np.random.default_rng(3)


def test_gaps_and_lags_follow_elapsed_time_not_row_order():
    time = followed(series([10, 1, 4, 4], [7])).time
    assert [b.low for b in time.gaps.bins] == [3, 6]
    assert [b.low for b in time.lags.bins] == [3, 6, 9]
    assert (time.units, time.returning) == (2, 1)


@given(st.lists(st.lists(st.integers(-50, 400), min_size=2, max_size=8, unique=True), min_size=1, max_size=8))
def test_gaps_and_lags_equal_a_plain_count(schedules):
    time = followed(series(*schedules)).time
    successive = np.concatenate([np.diff(sorted(times)) for times in schedules])
    lags = [abs(a - b) for times in schedules for a, b in combinations(times, 2)]
    for found, plain in ((time.gaps, successive), (time.lags, lags)):
        assert found.count == len(plain) == found.table["count"].sum()
        assert [found.min, found.q1, found.median, found.q3, found.max] == list(
            np.quantile(plain, [0, 0.25, 0.5, 0.75, 1])
        )


def test_sampled_lags_keep_the_count_and_extremes_exact(monkeypatch):
    monkeypatch.setattr(gaps, "EXACT_LAGS", 100)
    lags = followed(panel(range(100), 2)).time.lags
    assert (lags.count, lags.min, lags.max, lags.sampled) == (9900, 1, 99, gaps.SAMPLED_LAGS)
    assert lags.median == pytest.approx(100 * (1 - 0.5**0.5), abs=1)


@pytest.mark.parametrize(
    ("frame", "kind"),
    [
        (series([0], [3], [9]), "single_visit"),
        (series([0, 2, 4], [5, 7], [2, 4, 6, 8]), "regular"),
        (panel(np.arange(1, 13) * 0.1), "regular"),
        (panel(np.round(np.arange(24) / 12, 2)), "regular"),
        (panel(np.round(2020 + np.arange(24) / 12, 3)), "regular"),
        (panel(pd.date_range("2023-01-31", periods=14, freq="ME")), "regular"),
        (panel(pd.date_range("2020-01-01", periods=9, freq="QS")), "regular"),
        (panel(pd.date_range("2019-01-01", periods=6, freq="YS")), "regular"),
        (
            series(*[[pd.Timestamp(2023, 1, d) + pd.DateOffset(months=m) for m in range(5)] for d in (3, 17, 30, 31)]),
            "regular",
        ),
        (series([0, 1, 2, 3], [0, 1, 3], [0, 2, 3]), "regular_with_holes"),
        (panel([0, 1, 2, 6, 12, 24]), "unequal"),
        (series([0, 4, 9, 12], *[[0, 4, 8, 12]] * 30), "windowed"),
        (panel([0, 2, 4, 6, 7]), "unequal"),
        (series(*[start + np.array([0, 7, 30, 90]) for start in range(0, 300, 13)]), "unequal"),
        (series(*[np.r_[0, np.array([30, 90, 180, 360]) + RNG.integers(-5, 6, 4)] for _ in range(40)]), "windowed"),
        (series(*[RNG.choice(60, 5, replace=False) for _ in range(500)]), "irregular"),
        (series(*[RNG.uniform(0, 100, 5) for _ in range(30)]), "irregular"),
        (series([0, 1, 5, 17, 18.5]), "irregular"),
    ],
)
def test_kinds_of_schedule(frame, kind):
    assert followed(frame).time.schedule == kind


def test_skipped_visits_are_told_from_short_follow_up():
    seen = followed(series([0, 1, 2, 3], [0, 1, 2, 3], [0, 1], [0, 2, 3], [1, 2, 3])).time.participation
    assert (seen.complete, seen.skipped, seen.ended_early, seen.started_late) == (2, 1, 1, 1)
    assert seen.pairs == ((4, 3, 3, 3), (3, 4, 3, 3), (3, 3, 4, 4), (3, 3, 4, 4))
    assert (seen.patterns[0].pattern, seen.patterns[0].units) == ("●●●●", 2)


def test_a_declared_schedule_counts_collisions_and_unscheduled_visits():
    seen = followed(series([0, 27, 30, 56], [0, 42, 57], [0, 55]), schedule="0,28,56", window=3).time.participation
    assert (seen.collisions, seen.unscheduled, seen.skipped) == (1, 1, 2)
    assert [visit.units for visit in seen.visits] == [3, 1, 3]


def test_a_step_that_nobody_has_is_not_a_missed_visit():
    result = followed(panel([0, 3, 6, 12]))
    assert (result.time.participation.skipped, result.summary) == (
        0,
        "12 subjects, with 48 visits at times 0, 3, 6 and 12.",
    )


def test_a_missed_baseline_is_not_early_leaving():
    dates = pd.date_range("2024-01-01", periods=3, freq="28D")
    seen = followed(series(dates, dates, dates[1:]), schedule="0,28,56").time.participation
    assert (seen.started_late, seen.ended_early) == (1, 0)


def test_staggered_entry_shares_one_schedule():
    entries = pd.date_range("2023-01-02", periods=20, freq="5D")
    time = followed(series(*[entry + pd.to_timedelta([0, 7, 14], "D") for entry in entries])).time
    assert (time.schedule, time.from_first_visit, time.participation.complete) == ("regular", True, 20)


@pytest.mark.parametrize(
    ("extra", "options", "kind", "column"),
    [
        ({"eye": ["L", "R"] * 6, "v": RNG.normal(size=12)}, {}, "factor", "eye"),
        ({"v": np.repeat(np.arange(6.5, 12), 2)}, {}, "copies", None),
        ({"v": np.arange(12)}, {}, "replicates", None),
        ({"v": np.arange(12), "sex": "f"}, {"outcome": "v"}, "replicates", None),
    ],
)
def test_repeated_times_are_explained(extra, options, kind, column):
    repeats = followed(panel([0, 0, 1, 1], 3).assign(**extra), **options).repeats
    assert (repeats.cells, repeats.kind, repeats.column) == (6, kind, column)


COHORTS = series(*[[entry, entry + 2, entry + 4] for entry in (8, 10, 12, 14) for _ in range(10)]).assign(v=1.0)


def test_an_accelerated_cohort_keeps_its_ages_in_the_report_the_forecast_and_the_script(tmp_path):
    result = auditor.audit(COHORTS, subject="id", time="t", outcome="v", model="residual(variance=1)")
    assert (result.time.picture.start, result.time.picture.end) == (8, 18)
    assert "runs from 8 to 18" in result.summary
    trend = next(p.se for p in result.model.precision if p.effect == "trend")
    assert trend == pytest.approx(((COHORTS["t"] - 13) ** 2).sum() ** -0.5, rel=1e-5)
    result.save(tmp_path / "fit.R")
    assert sorted(pd.read_csv(tmp_path / "fit-data.csv")["t"]) == sorted(COHORTS["t"])


def test_ages_are_aligned_when_that_is_asked_for():
    time = followed(COHORTS, from_first_visit=True).time
    assert (time.picture.start, time.picture.end, time.covers) == (0, 4, None)
