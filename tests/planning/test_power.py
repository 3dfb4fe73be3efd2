"""Power and sample size, against the closed forms of simple designs."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import auditor


def t_power(distance, freedom, alpha=0.05):
    critical = stats.t.isf(alpha / 2, freedom)
    return stats.nct.sf(critical, freedom, distance) + stats.nct.sf(critical, freedom, -distance)


def clusters(arms, size):
    return pd.DataFrame({"site": np.repeat(range(len(arms)), size), "arm": np.repeat(list(arms), size)})


def contrast(frame, **options):
    return auditor.audit(frame, treatment="arm", contrast="arm", **options).contrasts[0]


@pytest.mark.parametrize(("arms", "step", "effect"), [("ab" * 5, 2, 0.6), ("abb" * 4, 3, 0.5), ("ab" * 20, 2, 2)])
def test_a_cluster_trial_has_the_power_of_its_design_effect_and_keeps_its_allocation(arms, step, effect):
    share = arms.count("a") / len(arms)

    def power(n):
        return t_power(effect / (4 * (1 + 14 * 0.1) / 15 / (n * share * (1 - share))) ** 0.5, n - 2)

    found = contrast(clusters(arms, 15), site="site", sd=2, icc=0.1, effect=effect, solve="site", power=0.9)
    assert found.power == pytest.approx(power(len(arms)), abs=1e-4)
    assert found.needed == next(n for n in count(2 * step, step) if power(n) >= 0.9)
    assert t_power(found.detectable / found.se, len(arms) - 2) == pytest.approx(0.9, abs=1e-4)


def test_one_side_and_another_level():
    found = contrast(clusters("ab" * 20, 1), site="site", sd=1, effect=-0.8, sides=1, alpha=0.01)
    assert found.power == pytest.approx(stats.nct.sf(stats.t.isf(0.01, 38), 38, 0.8 / 0.1**0.5), abs=1e-4)


def test_several_means_have_the_power_of_the_analysis_of_variance():
    found = contrast(clusters("abc" * 10, 1), site="site", sd=1, effect="0,0.5,1")
    assert found.power == pytest.approx(stats.ncf.sf(stats.f.isf(0.05, 2, 27), 2, 27, 10 * 0.5), abs=1e-4)


def test_a_cohort_gains_from_its_individual_autocorrelation():
    frame = clusters("ab" * 6, 10).assign(id=range(120)).merge(pd.DataFrame({"t": [0, 1]}), how="cross")
    roles = {"site": "site", "subject": "id", "time": "t", "treatment": "arm"}
    found = auditor.audit(frame, contrast="arm:t", icc=0.1, cac=0.5, iac=0.6, **roles)
    assert found.contrasts[0].se == pytest.approx((4 / 6 * (0.05 + 0.9 * 0.4 / 10)) ** 0.5, rel=1e-4)
    assert "standard deviations" in found.html()


@pytest.mark.parametrize(
    ("options", "effect", "information"),
    [
        ({"family": "binary", "prevalence": 0.2}, np.log(8 / 3), (0.16, 0.24)),
        ({"family": "count", "mean_count": 2}, np.log(1.5), (2, 3)),
    ],
)
def test_each_arm_is_weighted_by_its_own_risk_or_rate(options, effect, information):
    found = contrast(clusters("ab", 100).drop(columns="site"), model="y ~ arm", effect=effect, **options)
    assert found.se == pytest.approx(sum(1 / (100 * one) for one in information) ** 0.5, rel=2e-3)


def test_more_subjects_cannot_make_up_for_few_items(monkeypatch):
    monkeypatch.setattr("auditor.planning.sample_size.MOST_RECORDS", 6000)
    frame = pd.DataFrame([(s, i, "ab"[i % 2]) for s in range(10) for i in range(6)], columns=["id", "item", "arm"])
    model = 'subject(variance=1) + group("item", variance=1) + residual(variance=1)'
    found = contrast(frame, subject="id", model=model, effect=1, solve="id")
    assert found.needed is None
    assert f"1,000 levels of “id” give only {t_power(1 / (2 / 3) ** 0.5, 4):.0%} power" in found.needed_note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"icc": 1.2}, "under 1"),
        ({"effect": 1}, "Power needs declared values"),
        ({"effect": 1, "model": "site + residual(variance=1)"}, "none for site.variance"),
        ({"effect": [1, 2], "sd": 1}, "one `effect` for each"),
        ({"effect": "0,1,2", "sd": 1}, "not a factor with 3 levels"),
        ({"effect": "large", "sd": 1}, "Give a number"),
        ({"effect": 1, "sd": 1, "solve": "arm"}, "subject, site or group"),
        ({"sd": 1, "model": "residual"}, "one or the other"),
    ],
)
def test_impossible_inputs_get_one_clear_message(options, message):
    with pytest.raises(auditor.OptionError, match=message):
        contrast(clusters("ab" * 5, 4), site="site", **options)
