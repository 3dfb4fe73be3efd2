"""Power and sample size, against the closed forms of simple designs."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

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


def test_more_subjects_cannot_make_up_for_few_items():
    frame = pd.DataFrame([(s, i, "ab"[i % 2]) for s in range(10) for i in range(6)], columns=["id", "item", "arm"])
    model = 'subject(variance=1) + group("item", variance=1) + residual(variance=1)'
    found = contrast(frame, subject="id", model=model, effect=1, solve="id")
    assert found.needed is None
    assert found.solution.limit == pytest.approx(t_power(1 / (2 / 3) ** 0.5, 4), abs=0.005)
    assert "item" in found.solution.limited_by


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
        ({"effect": 0, "sd": 1}, "add `margin`"),
        ({"effect": 3, "margin": 2, "sd": 1}, "beyond `margin`"),
        ({"risks": [0.2, 0.2], "margin": 0.1, "icc": 0.1}, "odds ratio of 1.71"),
        ({"risks": [30, 20], "icc": 0.1}, "between 0 and 1"),
        ({"risks": [0.3, 0.2]}, "none for site.variance"),
        ({"risks": [0.3, 0.2], "family": "count"}, "imply"),
        ({"yearly_change": -3, "sd": 1}, "slope on time"),
        ({"effect": 1, "family": "binary", "icc": 0.1}, "depends on its mean"),
    ],
)
def test_impossible_inputs_get_one_clear_message(options, message):
    with pytest.raises(auditor.OptionError, match=message):
        contrast(clusters("ab" * 5, 4), site="site", **options)


def normal_mean(function, variance):
    return integrate.quad(lambda z: function(z * variance**0.5) * stats.norm.pdf(z), -9, 9)[0]


def logit_for(risk, variance):
    return optimize.brentq(lambda b: normal_mean(lambda u: special.expit(b + u), variance) - risk, -20, 20)


def site_variance(result):
    return result.audited.valued["site"].values["variance"]


def test_a_binary_icc_is_that_of_the_responses_and_risks_are_population_averages():
    options = {"site": "site", "treatment": "arm", "contrast": "arm", "risks": "30%,20%", "icc": 0.05}
    result = auditor.audit(clusters("ab" * 15, 30), **options)
    variance = site_variance(result)
    control, average = logit_for(0.3, variance), logit_for(0.25, variance)
    both = normal_mean(lambda u: special.expit(average + u) ** 2, variance)
    assert (both - 0.25**2) / (0.25 * 0.75) == pytest.approx(0.05)
    assert result.contrasts[0].effect[0] == pytest.approx(logit_for(0.2, variance) - control)
    # Donner and Klar's formula for proportions.
    by_formula = t_power(0.1 / ((0.21 + 0.16) * (1 + 29 * 0.05) / 450) ** 0.5, 28)
    assert result.contrasts[0].power == pytest.approx(by_formula, abs=0.01)
    assert "those of the responses themselves" in result.html()
    latent = auditor.audit(clusters("ab" * 15, 30), icc_scale="latent", **options)
    assert site_variance(latent) == pytest.approx(0.05 / 0.95 * np.pi**2 / 3)


def test_the_icc_of_a_count_is_that_of_the_responses():
    result = auditor.audit(clusters("ab" * 5, 4), site="site", mean_count=4, overdispersion=0.5, icc=0.1)
    between = 16 * np.expm1(site_variance(result))
    assert between / (4 + 0.5 * (16 + between) + between) == pytest.approx(0.1)


def test_negative_binomial_rates_follow_zhu_and_lakkis():
    found = contrast(clusters("ab", 150).drop(columns="site"), rates=[1.2, 0.8], overdispersion=0.7)
    assert found.se == pytest.approx(((1 / 1.2 + 1 / 0.8 + 2 * 0.7) / 150) ** 0.5, rel=1e-3)


@pytest.mark.parametrize(("effect", "margin"), [(None, -2), (0.5, -2), (-0.5, 2), (0.5, 2)])
def test_non_inferiority_is_a_one_sided_test_against_the_margin(effect, margin):
    found = contrast(clusters("ab" * 50, 1), site="site", sd=4, effect=effect, margin=margin)
    distance = abs((effect or 0) - margin) / 0.8
    assert found.power == pytest.approx(stats.nct.sf(stats.t.isf(0.025, 98), 98, distance), abs=1e-4)


def test_a_margin_beside_risks_is_an_odds_ratio():
    found = contrast(clusters("ab", 400).drop(columns="site"), risks=[0.2, 0.2], margin=1.5)
    assert found.margin == pytest.approx(np.log(1.5))
    assert found.se == pytest.approx((2 / 400 / 0.16) ** 0.5, rel=1e-3)


def test_the_table_the_curve_and_the_sensitivities_follow_the_design_effect():
    def power(n=12, size=10, icc=0.1, effect=0.6, sd=1):
        return t_power(effect / sd / (4 * (1 + (size - 1) * icc) / size / n) ** 0.5, n - 2)

    for source in (clusters("ab" * 6, 10), {"plan": {"sites": 12, "arms": 2, "replicates": 10}}):
        found = contrast(source, site="site", sd=1, icc=0.1, effect=0.6)
        expected = [[power(n, size) for size in found.table.column_values] for n in found.table.row_counts]
        assert found.table.column_values == (5, 10, 20, 40)
        np.testing.assert_allclose(found.table.powers, expected, atol=1e-4)
        assert [p for _, p in found.curve] == pytest.approx([power(effect=size) for size, _ in found.curve], abs=1e-3)
        for one in found.sensitivity:
            assert one.powers == pytest.approx([power(**{one.name: value}) for value in one.values], abs=1e-4)
        needed = contrast(source, site="site", sd=1, icc=0.1, effect=0.7, solve="replicates").needed
        assert needed == next(size for size in count(1) if power(size=size, effect=0.7) >= 0.8)
        limit = contrast(source, site="site", sd=1, icc=0.1, effect=0.4, solve="replicates").solution.limit
        assert limit == pytest.approx(power(size=1e9, effect=0.4), abs=0.003)


SURVEY = {
    "site": "site",
    "time": "year",
    "contrast": "year",
    "yearly_change": -3,
    "model": "site(variance=1) + period(variance=0.02) + residual(variance=0.3)",
}


def survey(years, sites=20):
    return pd.DataFrame(
        [(site, 2010 + year) for site in range(sites) for year in range(years)], columns=["site", "year"]
    )


def trend_power(years, sites=20):
    """Urquhart and others (1998), for sites that are all seen every year."""
    return t_power(-np.log(0.97) / ((0.02 + 0.3 / sites) * 12 / (years**3 - years)) ** 0.5, years - 2)


@pytest.mark.parametrize("source", [survey(6), survey(30), {"plan": {"sites": 20, "time": "year", "visits": range(6)}}])
def test_years_for_a_yearly_decline(source):
    found = auditor.audit(source, solve="years", **SURVEY).contrasts[0]
    assert found.needed == next(years for years in count(4) if trend_power(years) >= 0.8)
    expected = [[trend_power(years, sites) for sites in found.table.column_values] for years in found.table.row_counts]
    np.testing.assert_allclose(found.table.powers, expected, atol=1e-3)


def test_a_yearly_change_is_converted_to_the_unit_of_time():
    in_months = survey(12).assign(year=lambda frame: 12 * frame["year"])
    found = auditor.audit(in_months, time_unit="months", **SURVEY).contrasts[0]
    assert found.power == pytest.approx(trend_power(12), abs=1e-4)


def test_suggest_adds_whole_years_and_can_aim_at_a_contrast():
    better = auditor.suggest(survey(8), add=4, aim="contrast", **SURVEY)
    assert better.table.query("added == 1").groupby("year").size().to_dict() == dict.fromkeys(range(2018, 2022), 20)
    assert [one.contrasts[0].power for one in better.designs] == pytest.approx(
        [trend_power(8), trend_power(12)], abs=1e-4
    )


def test_added_years_carry_on_the_cycle_of_panels():
    panels = survey(7, sites=9).query("site % 3 == year % 3")
    table = auditor.suggest(panels, add=4, by="years", site="site", time="year", model=SURVEY["model"]).table
    assert len(table) == 33
    assert (table["site"].astype(int) % 3 == table["year"] % 3).all()


def test_compare_chooses_by_what_a_contrast_can_detect():
    few, many = ({"plan": {"sites": n, "arms": 2, "replicates": size}} for n, size in ((4, 500), (40, 3)))
    options = {"contrast": "arm", "effect": 0.5, "icc": 0.02, "sd": 1}
    result = auditor.compare(few, many, names=["few", "many"], aim="contrast", **options)
    errors = [(4 * (0.02 + 0.98 / size) / n) ** 0.5 for n, size in ((4, 500), (40, 3))]
    assert result.precision[-1].values == pytest.approx(errors, rel=1e-4)
    assert errors[0] < errors[1]
    assert "choose “many”" in result.conclusion
    assert result.designs[0].contrasts[0].power == pytest.approx(t_power(0.5 / errors[0], 2), abs=1e-3)
    with pytest.raises(auditor.OptionError, match="Power needs declared values"):
        auditor.compare(few, many, contrast="arm", effect=0.5)


@pytest.mark.parametrize(
    ("plan", "request_", "edit", "options"),
    [
        (
            {"sites": 10, "visits": range(6), "revisit": "rotating"},
            {"by": "years", "add": 9},
            {"visits": range(15)},
            SURVEY,
        ),
        ({"sites": 20, "visits": range(6), "dropout": 0.1}, {"by": "years", "add": 9}, {"visits": range(15)}, SURVEY),
        (
            {"subjects": 100, "arms": 2, "visits": [0, 12], "baseline": True, "total_dropout": 0.4},
            {"by": "subjects", "add": 40},
            {"subjects": 140},
            {"contrast": "arm at year=12", "effect": 0.5, "sd": 1, "iac": 0.6},
        ),
        (
            {"sites": 10, "arms": 2, "replicates": 9},
            {"by": "sites", "add": 4},
            {"sites": 14},
            {"contrast": "arm", "effect": 0.5, "icc": 0.1},
        ),
    ],
)
def test_what_is_added_to_a_plan_follows_the_plan(plan, request_, edit, options):
    plan = {"time": "year", **plan}
    better = auditor.suggest({"plan": plan}, aim="contrast", **request_, **options)
    edited = auditor.audit({"plan": plan | edit}, **options)
    assert better.designs[1].contrasts[0].power == pytest.approx(edited.contrasts[0].power, abs=1e-4)
    assert 0 < better.table["added"].mean() < 1


def test_years_are_not_copied_onto_a_table_whose_sites_are_replaced():
    rotating = survey(6, sites=40).query("0 <= site - 5 * (year - 2010) < 10")
    with pytest.raises(auditor.OptionError, match="as a plan"):
        auditor.audit(rotating, solve="years", **SURVEY)


def test_a_yearly_change_needs_a_unit_for_a_time_that_does_not_count_in_ones():
    with pytest.raises(auditor.OptionError, match="`time_unit`"):
        auditor.audit({"plan": {"sites": 9, "visits": [0, 6, 12, 18]}}, contrast="time", yearly_change="-3%", icc=0.5)


def test_a_list_of_sizes_is_shared_between_the_arms():
    found = contrast({"plan": {"sites": 20, "arms": 2, "replicates": [5, 55]}}, icc=0.05)
    assert found.se == pytest.approx((2 / sum(5 / (0.05 + 0.95 / size) for size in (5, 55))) ** 0.5, rel=1e-4)


def test_clusters_with_few_events_tell_less_than_their_mean_count_suggests():
    plan = {"sites": 40, "arms": 2, "replicates": 3}
    found = contrast({"plan": plan}, rates=[0.3, 0.1], model="site(variance=1.5)")
    told = [normal_mean(lambda u, rate=rate: 1 / (1.5 + np.exp(0.75 - u) / (3 * rate)), 1.5) for rate in (0.3, 0.1)]
    assert found.se == pytest.approx(sum(1 / (20 * one) for one in told) ** 0.5, rel=5e-3)


def test_designs_can_be_compared_without_a_random_term_and_with_or_without_a_baseline():
    equal, unequal = ({"plan": {"subjects": 400, "arms": 2, "allocation": ratio}} for ratio in ([1, 1], [1, 3]))
    result = auditor.compare(equal, unequal, contrast="arm", risks=[0.3, 0.2])
    variances = [1 / (a * 0.21) + 1 / (b * 0.16) for a, b in ((200, 200), (100, 300))]
    assert result.precision[0].values == pytest.approx(np.sqrt(variances), rel=1e-3)
    assert "Power for" in result.html()
    adjusted = {"plan": equal["plan"] | {"visits": [0, 1], "baseline": True}}
    once = {"plan": equal["plan"] | {"visits": [1]}}
    errors = auditor.compare(adjusted, once, contrast="arm", sd=1, iac=0.6).precision[-1].values
    assert errors == pytest.approx([0.08, 0.1], rel=1e-3)
