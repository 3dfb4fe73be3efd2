import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import auditor
from auditor.estimability.layout import DECLARED, QUICK
from auditor.estimability.networks import Network
from auditor.estimability.verdict import standard_errors
from auditor.notation.terms import parse_terms

from support import forecaster, network

ROLES = {"site": "site", "x": "x", "y": "y", "time": "t"}


@pytest.mark.parametrize("fill", [1, 0.4])
@pytest.mark.parametrize("others", ["", "site + period + ", "slope + "])
@pytest.mark.parametrize("decay", [0.05, 1])
def test_a_network_s_errors_are_within_a_tenth_of_exact(fill, others, decay):
    made = forecaster(network(30, range(30)).sample(frac=fill, random_state=2), **ROLES)
    model = parse_terms(f"{others}separable(space_decay=0.05, time_decay={decay}) + residual").assume(made.points)
    exact, rough = (made.engine(model, effort) for effort in (DECLARED, QUICK))
    assert (exact.method, type(rough.plan)) == ("exact", Network)
    assert standard_errors(model, rough.information(model)).worst == pytest.approx(
        standard_errors(model, exact.information(model)).worst, rel=0.1
    )


def test_sites_that_come_and_go_are_not_taken_for_a_grid_with_random_gaps():
    frame = network(40, range(30))
    made = forecaster(frame[(frame["t"] + frame["site"].str[1:].astype(int)) % 30 < 12], **ROLES)
    model = parse_terms("separable + residual").assume(made.points)
    assert not isinstance(made.engine(model, QUICK).plan, Network)


def generalised_least_squares_error(frame, covariance):
    x = np.column_stack([np.ones(len(frame)), frame["arm"]])
    return np.sqrt(np.linalg.inv(x.T @ np.linalg.solve(covariance, x))[1, 1])


def test_a_large_network_s_contrast_is_that_of_all_its_rows():
    frame = network(30, range(90)).sample(2300, random_state=3)
    frame["arm"] = frame["x"] > 50
    v = np.exp(-0.04 * cdist(frame[["x", "y"]], frame[["x", "y"]]) - 0.2 * cdist(frame[["t"]], frame[["t"]]))
    model = "separable(variance=1, space_decay=0.04, time_decay=0.2) + residual(variance=0.5)"
    result = auditor.audit(frame, mean="arm", contrast="arm", model=model, **ROLES)
    assert (result.model.method, result.model.effects_on_subset) == ("approximate", False)
    assert result.contrasts[0].se == pytest.approx(
        generalised_least_squares_error(frame, v + 0.5 * np.eye(len(v))), rel=0.01
    )


def test_a_large_crossed_design_s_contrast_is_that_of_all_its_rows():
    rng = np.random.default_rng(4)
    person, item = (rng.permutation(np.arange(4200) // 2) for _ in range(2))
    frame = pd.DataFrame({"id": person, "item": item, "arm": item % 2})
    v = np.equal.outer(person, person) + 0.5 * np.equal.outer(item, item) + 0.3 * np.eye(len(frame))
    model = 'subject(variance=1) + group("item", variance=0.5) + residual(variance=0.3)'
    result = auditor.audit(frame, subject="id", group="item", mean="arm", contrast="arm", model=model)
    assert (result.model.method, result.model.effects_on_subset) == ("upper_bound", False)
    assert result.contrasts[0].se == pytest.approx(generalised_least_squares_error(frame, v), rel=0.01)
