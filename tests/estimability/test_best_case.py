"""No declared decay beats the best case, and no valid value stops a forecast."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import auditor

from support import errors, panel, scatter

PLACES = {"site": "site", "x": "x", "y": "y"}
FOLLOWED = {"subject": "id", "time": "t"}


def worst(result):
    return max(p.se_log for p in result.model.parameters if p.decides)


def test_the_best_case_of_several_decays_is_as_good_as_any_point_of_a_grid():
    frame = scatter(150, seed=2).assign(t=np.arange(150) % 5)

    def forecast(model):
        return worst(auditor.audit(frame, time="t", model=f"{model} + residual", **PLACES))

    tried = [
        forecast(f"spatial(decay={lasting}) + separable(space_decay={across}, time_decay={along})")
        for lasting, across, along in product((0.07, 0.2), (0.03, 0.08), (0.6, 1.2))
    ]
    assert 0.5 < forecast("spatial + separable") <= 1.01 * min(tried)


@pytest.mark.parametrize("model", ["subject + ou(decay={}) + residual", "ou(decay={})", "ar1_visit(decay={})"])
@pytest.mark.parametrize("decay", [1e-30, 1e-13, 1e13])
def test_an_extreme_decay_gets_a_verdict_and_a_report(model, decay):
    result = auditor.audit(panel([0, 2, 5, 11]), model=model.format(decay), **FOLLOWED)
    assert result.model.verdict in ("not_estimable", "not_identifiable")
    assert result.model.summary in result.html()


def test_unstructured_goes_past_24_visits_and_then_names_its_limit():
    result = auditor.audit(panel(range(26), 201), model="unstructured", **FOLLOWED)
    # The log of a sample variance on 200 degrees of freedom has a variance of 2/200.
    assert errors(result)["unstructured.variance_26"] == pytest.approx(0.1, rel=0.01)
    with pytest.raises(auditor.AuditorError, match=r"the limit is 40 visits\. Use toeplitz"):
        auditor.audit(panel(range(41)), model="unstructured", **FOLLOWED)
    assert auditor.audit(panel(range(41), 60), model="toeplitz(heterogeneous=True)", **FOLLOWED).model.parameters


@pytest.mark.parametrize("smoothness", [0.5, 1.5])
def test_separate_river_networks_are_independent(tmp_path, smoothness):
    along = np.tile(np.arange(12.0) ** 1.5, 2)
    river, sites = np.arange(24) // 12, [f"R{i}" for i in range(24)]
    frame = pd.DataFrame({"site": sites * 2, "t": np.repeat([0, 1], 24)})

    def audit(between):
        matrix = np.where(river[:, None] == river, np.abs(along[:, None] - along), between)
        pd.DataFrame(matrix, sites, sites).to_csv(tmp_path / "d.csv")
        model = f"spatial(decay=0.2, smoothness={smoothness}) + residual"
        return auditor.audit(frame, site="site", time="t", distances=tmp_path / "d.csv", model=model)

    result = audit(np.inf)
    assert (result.space.unconnected_pairs, result.space.distances.count) == (144, 132)
    assert errors(result) == pytest.approx(errors(audit(1e6)))
    result.save(tmp_path / "a.json")
    assert "No path joins 144 other pairs" in auditor.audit(tmp_path / "a.json").html()
