from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import auditor
from auditor.geometry import Locations
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column
from auditor.model.indices import Grouping
from auditor.model.kernels.base import DECAY, Kernel, Parameter
from auditor.model.points import Points
from auditor.model.presets import PRESETS, Preset
from auditor.notation.terms import parse_terms

from support import panel

TEXTS = [
    *(PRESETS.keys() - {"group"}),
    'group("g")',
    "spatial(smoothness=1.7)",
    "ar1(heterogeneous=True)",
    "slope(correlation=0.4)",
    'slope(on=["u", "v"], by="g", variance=1, slope_variance=0.5, correlation=0.3)',
    'slope(on="u", by="g", intercept=False)',
    'ar1(on="u") * ou(on="v")',
    'spatial(on=["u", "v"], by="g")',
    'unstructured(on="u", by="g")',
    'residual(by="u")',
]
ALL = [parse_terms(text).terms[0] for text in sorted(TEXTS)]


def points(geographic=False):
    unit, visit = np.divmod(np.arange(20), 4)
    time = np.array([0.0, 1, 3, 7])[visit]
    columns = dict.fromkeys(["unit", "subject", "site", "location", Grouping("g")], unit)
    columns |= dict.fromkeys(["time", "study_time", "since", "grid"], time)
    columns |= dict.fromkeys(["order", "visit", "period"], visit)
    columns |= {"region": unit % 2, Column("u"): visit * 1.0, Column("v"): np.sqrt(np.arange(20))}
    places = Locations(np.random.default_rng(1).uniform(0, 0.02 if geographic else 3, (5, 2)), geographic)
    return Points(columns, places, np.array([[0, 1], [1, 2], [2, 3]]), labels={"visit": "abcd", "region": "ab"})


def moved(name, value, step):
    if name == "correlation":
        return np.tanh(np.arctanh(value) + step)
    return value + step / 2 if name == "interaction" else value * np.exp(step)


@pytest.mark.parametrize("geographic", [False, True])
@pytest.mark.parametrize("term", ALL, ids=str)
def test_derivatives_match_finite_differences_and_matrices_are_valid(term, geographic):
    at = points(geographic)
    term = Covariance((term,)).assume(at).terms[0]
    k, derivatives = term.evaluate(at.pairs())
    assert np.linalg.eigvalsh(k[0]).min() > -1e-10
    for name, value in term.values.items():
        if name == "smoothness":
            continue
        low, high = (term.given(**{name: moved(name, value, h)}).evaluate(at.pairs())[0] for h in (-1e-5, 1e-5))
        # One value may stand for a family, such as a variance for each visit.
        family = {key: d for key, d in derivatives.items() if key.name.rstrip("_0123456789") == name}
        if term.name == "toeplitz" and name == "correlation":
            lags = enumerate(family.values(), 1)
            family = {j: d * j * value ** (j - 1) * (1 - value**2) / (1 - value ** (2 * j)) for j, d in lags}
        assert_allclose(sum(family.values()), (high - low) / 2e-5, atol=1e-7)


def test_areal_components_sum_to_zero_and_islands_are_independent():
    covariance = points().areal[1]
    assert_allclose(covariance[:4, :4].sum(axis=1), 0, atol=1e-12)
    assert np.prod(covariance.diagonal()[:4]) == pytest.approx(1)
    assert covariance[4].tolist() == [0, 0, 0, 0, 1]


def test_a_new_kernel_needs_only_its_class_and_a_name(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Cauchy(Kernel):
        settings = (DECAY,)

        def evaluate(self, pairs, values):
            r = values["decay"] * pairs.apart(self.index) / np.log(2)
            return 1 / (1 + r), {Parameter("decay", "decay"): -r / (1 + r) ** 2}

    kernels = (Cauchy(on="time", axis="time"),)
    monkeypatch.setitem(
        PRESETS, "cauchy", Preset("Cauchy process", "time", "$ / (1 + φh / log 2)", (), kernels, by="unit")
    )
    model = f"cauchy(variance=2, decay={np.log(2)}) + residual"
    result = auditor.audit(panel([0, 1, 3], 40), subject="id", time="t", model=model)
    assert result.examples[0].matrix[0] == pytest.approx((2, 1, 0.5), rel=1e-5)
    assert "half-life 1 " in result.model.assumptions[0]
    assert [p.name for p in result.model.parameters if p.decides] == ["cauchy.variance", "cauchy.decay"]
    assert "Cauchy process" in result.html()
    labelled = panel(["Week 0", "Week 1", "Week 3"], 40)
    on_labels = auditor.audit(labelled, subject="id", time="t", model=model.replace("(", '(on="t", by="id", '))
    assert on_labels.examples[0].matrix == result.examples[0].matrix


DECAYING_IN_TIME = {name for name, one in PRESETS.items() if [k.axis for k in one.kernels if k.decays] == ["time"]}


@pytest.mark.parametrize("name", sorted(DECAYING_IN_TIME - {"regional_time"}))
def test_every_decay_in_time_halves_the_correlation_at_its_half_life(name):
    matrix = auditor.covariance_matrix(f"{name}(variance=1, decay={np.log(2) / 2})", times=[0, 1, 2])
    assert np.asarray(matrix)[0, 2] == pytest.approx(0.5)
