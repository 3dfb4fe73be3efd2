import numpy as np
import pytest

import auditor
from auditor.model.responses import binary_correlation

from support import panel, scatter


def trial(times):
    frame = panel(times, 200)
    return frame.assign(arm=frame["id"].str[1:].astype(int) % 2)


@pytest.mark.parametrize(
    ("times", "decay", "independence", "by_order"),
    [
        ([0, 2, 5], 0.3, [0.75, 1.12, 0.75], [1.00, 0.98, 1.00]),
        ([0, 1, 2, 14, 28, 56], 0.1, [0.65, 0.80, 0.65], [0.96, 0.86, 0.98]),
    ],
)
def test_costs_match_values_checked_by_simulation(times, decay, independence, by_order):
    result = auditor.audit(
        trial(times), subject="id", time="t", treatment="arm", mean="t + arm", model=f"ou(variance=1, decay={decay})"
    )
    assert [c.effect for c in result.model.ignored] == ["mean", "trend", "treatment"]
    assert [c.ratio for c in result.model.ignored] == pytest.approx(independence, abs=0.01)
    assert [c.ratio for c in result.forecast.visit_order] == pytest.approx(by_order, abs=0.01)


def test_effective_rows_follow_the_design_effect():
    result = auditor.audit(panel(range(5), 400), subject="id", model="subject(variance=1) + residual(variance=1)")
    assert result.model.ignored[0].effective_rows == pytest.approx(2000 / (1 + 4 * 0.5), rel=0.01)


def test_two_visits_cannot_tell_ou_from_compound_symmetry_and_eight_can():
    chances = [
        auditor.audit(trial(times), subject="id", time="t").forecast.rivals[0].chance for times in ([0, 3], range(8))
    ]
    assert chances == pytest.approx([0.5, 1], abs=0.02)


def test_the_window_ends_where_a_declared_model_stops_being_estimable():
    roles = {"x": "x", "y": "y"}
    (window,) = auditor.audit(scatter(200), **roles).forecast.windows
    for end in (window.middle.low, window.middle.high):
        model = f"spatial(variance=0.75, decay={1 / end}) + residual(variance=0.25)"
        worst = max(p.se_log for p in auditor.audit(scatter(200), **roles, model=model).model.parameters if p.decides)
        assert worst == pytest.approx(0.5, abs=0.04)


def test_as_many_fixed_effects_as_visits_leave_nothing_to_compare():
    frame = panel([0, 1, 3, 4, 8, 9], 1).assign(arm=range(6))
    frame = frame.loc[frame.index.repeat(9)]
    assert auditor.audit(frame, time="t", treatment="arm").forecast.rivals[0].divergence == 0


def test_binary_correlation_matches_simulation():
    latent, rng = np.array([[2, 1.5], [1.5, 2]]), np.random.default_rng(0)
    y = rng.random((400_000, 2)) < 1 / (1 + np.exp(1 - rng.multivariate_normal([0, 0], latent, 400_000)))
    assert binary_correlation(latent, float(y.mean()))[0, 1] == pytest.approx(np.corrcoef(y.T)[0, 1], abs=0.005)
