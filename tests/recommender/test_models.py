import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import auditor

from support import conclusions, described, offered, panel, scatter


def test_the_bundled_designs_reach_every_row_of_the_design_table():
    results = [auditor.example(name, no_forecast=True) for name in auditor.examples()]
    assert len(results) >= 9
    assert np.array([[row.triggered for row in result.design_table] for result in results]).any(axis=0).all()
    assert all({e.structure for e in result.examples} >= offered(result) for result in results)


def test_the_starting_model_is_simplified_until_it_can_be_estimated():
    frame, roles = panel([0, 2, 5], 200), {"subject": "id", "time": "t", "mean": "1"}
    assert described(frame, **roles).recommendation.start.model == "subject + ou + residual"
    result = auditor.audit(frame, **roles)
    assert result.model.verdict in ("estimable", "weak")
    assert (result.recommendation.start.model, result.recommendation.dropped) == (
        "subject + ou",
        ("the independent residual",),
    )


@pytest.mark.parametrize(("family", "allowed"), [("gaussian", True), ("count", True), ("binary", False)])
def test_an_observation_level_effect_depends_on_the_family(family, allowed):
    result = described(scatter(30), site="site", x="x", y="y", family=family)
    assert ("residual" in offered(result), "site" in offered(result)) == (allowed, False)


def test_example_matrices_use_the_designs_own_times():
    example = described(panel([0, 2, 5]), subject="id", time="t", model="ou(variance=0.8, decay=0.3)").examples[0]
    assert example.labels == ("0", "2", "5")
    assert example.matrix[0] == pytest.approx([0.8, 0.4390, 0.1785], abs=1e-4)
    assert example.by_order[0][1] == example.by_order[1][2]


ROLES = {"subject": "id", "site": "site", "time": "t", "group": "g", "treatment": "arm"}


@given(
    st.integers(0, 10**6),
    st.integers(1, 70),
    st.sets(st.sampled_from([*ROLES, "xy"]), min_size=1),
    st.sampled_from(["gaussian", "binary", "count"]),
)
@example(30, 6, {"time", "subject", "site", "group"}, "gaussian")
@example(513915, 60, {"site", "group", "subject", "treatment"}, "binary")
@example(62, 58, {"time", "subject", "site"}, "binary")
def test_any_small_table_gets_a_report_whatever_its_row_order(seed, rows, roles, family):
    rng = np.random.default_rng(seed)
    draw = {name: rng.integers(rng.choice([1, 2, 4, 12, 40]), size=rows) for name in ("id", "t", "g", "arm", "site")}
    frame = pd.DataFrame(draw).assign(site=lambda f: "P" + f["site"].astype(str)).merge(scatter(40, seed))
    options = {role: ROLES[role] for role in roles - {"xy"}} | (
        {"x": "x", "y": "y"} if "xy" in roles or roles == {"treatment"} else {}
    )
    # A column without a role is judged partly by its runs, which shuffling does change.
    frame = frame[list(options.values())]
    result = auditor.audit(frame, family=family, **options)
    assert " nan" not in result.html()
    assert conclusions(auditor.audit(frame.sample(frac=1, random_state=1), family=family, **options)) == conclusions(
        result
    )
