"""What a reader sees first, and what a protocol files."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import auditor

from support import command, network, panel, readable

PLANS = [name for name in auditor.examples() if name.startswith("plan_")]
OATS = pd.DataFrame(
    [(block, variety, dose) for block in range(6) for variety in "ABC" for dose in ("n0", "n1", "n2", "n3")],
    columns=["block", "variety", "nitrogen"],
)


def words(page):
    return re.sub(r"\s+", " ", BeautifulSoup(page, "html.parser").main.get_text(" "))


def test_a_split_plot_opens_with_its_formula_its_tests_and_one_question():
    result = auditor.audit(OATS, group="block", treatment=["variety", "nitrogen"], assigned="nitrogen=each-row")
    screen = words(result.html().partition("<nav")[0])
    assert "A split plot, probably" in screen
    assert "y ~ variety * nitrogen + (1 | block) + (1 | block:variety)" in screen
    assert "variety block × variety 18 2 and 10" in screen
    assert re.search(r"One question\..* Without that term, \d+% of such studies", screen)


def test_a_detectable_difference_is_in_standard_deviations_unless_every_value_is_declared():
    options = {"group": "block", "treatment": "variety", "assigned": "variety=each-row"}
    frame = OATS.query("nitrogen == 'n0'")[["block", "variety"]]
    declared = auditor.audit(frame, model='group("block", variance=3) + residual(variance=4)', **options).effects[0]
    assumed = auditor.audit(frame, **options).effects[0]
    # On 10 degrees of freedom, 80% power takes 3.11 standard errors.
    assert (declared.detectable, declared.standardised) == (pytest.approx(3.11 * (8 / 6) ** 0.5, rel=5e-3), False)
    assert (assumed.detectable, assumed.standardised) == (pytest.approx(3.11 * (0.5 / 6) ** 0.5, rel=5e-3), True)
    assert auditor.audit(panel([0, 1, 3, 9], 40), model="ou + residual").effects[0].detectable is None


@pytest.mark.parametrize(
    ("model", "written"),
    [
        ("slope + residual", "y ~ t + (1 + t | id)"),
        ("subject + ou", "y ~ t + (1 | id), correlation = corCAR1(form = ~ t | id)"),
        ("ou + residual", "y ~ t, correlation = corExp(form = ~ t | id, nugget = TRUE)"),
        ("unstructured", "y ~ factor(t) + us(t | id)"),
    ],
)
def test_the_familiar_formula_reads_back_as_the_same_model(model, written):
    frame = panel([0, 1, 3, 9], 40)
    result = auditor.audit(frame, subject="id", time="t", model=model)
    assert str(result.protocol.familiar) == written
    call = (
        written
        if "correlation" not in written
        else f"gls({written})".replace("gls(y ~ t + (1 | id)", "lme(y ~ t, random = ~ 1 | id")
    )
    again = auditor.audit(frame, subject="id", time="t", model=call)
    assert sorted(p.se_log for p in again.model.parameters) == pytest.approx(
        sorted(p.se_log for p in result.model.parameters), rel=0.05
    )


@pytest.mark.parametrize(
    ("name", "kind", "marks"),
    [
        ("wedge_matrix", "sequences", 4 * 5),
        ("baseline_trial", "arms", 2 * 3),
        ("split_plot", "blocks", 48),
        ("field", "grid", 48),
        ("three_levels", "clusters", 30),
        ("panels", "sequences", 15 + 15),
    ],
)
def test_each_design_gets_the_picture_of_its_treatments(name, kind, marks):
    found = auditor.example(f"plan_{name}", no_forecast=True).treatment_marks
    assert (found.kind, len(found.x)) == (kind, marks)


def test_a_wedge_is_drawn_with_its_earliest_sequence_first():
    marks = auditor.example("plan_stepped_wedge", no_forecast=True).treatment_marks
    assert np.reshape(marks.level, (5, 6)).tolist() == np.triu(np.ones((5, 6)), 1).tolist()


def test_a_field_map_outlines_its_blocks_and_keeps_labels_as_text():
    frame = pd.DataFrame(
        [(x // 2, x, y, f"$<b>{(x + y) % 2}") for x in range(12) for y in range(3)], columns=list("bxyv")
    )
    result = auditor.audit(frame, x="x", y="y", group="b", treatment="v", no_forecast=True)
    assert (result.treatment_marks.kind, len(result.treatment_marks.outlines)) == ("map", 6)
    assert "<b>0" not in readable(result.html())


def test_the_whole_matrix_is_at_the_planned_visits_whatever_their_windows():
    plan = {"subjects": 30, "visits": [0, 14, 42], "window": 5, "missed": 0.3}
    model = "subject(variance=1) + ou(variance=2, decay=0.05) + residual(variance=0.5)"
    whole, t = auditor.audit({"plan": plan}, model=model).whole_matrix, np.array([0, 14, 42])
    assert whole.labels == ("0", "14", "42")
    np.testing.assert_allclose(whole.covariance, 1 + 2 * np.exp(-0.05 * abs(t[:, None] - t)) + 0.5 * np.eye(3), 1e-5)


def test_the_correlation_of_counts_stands_beside_the_latent_one():
    result = auditor.audit(panel([0, 1], 30), subject="id", time="t", family="count", model="subject(variance=0.4)")
    rng = np.random.default_rng(0)
    counts = rng.poisson(5 * np.exp(rng.normal(-0.2, 0.4**0.5, 200_000)), (2, 200_000))
    assert result.whole_matrix.correlation[0][1] == 1
    assert result.whole_matrix.responses[0][1] == pytest.approx(np.corrcoef(counts)[0, 1], abs=0.01)


@pytest.mark.parametrize("name", PLANS)
def test_an_appendix_holds_nothing_that_an_author_must_delete(name):
    text = words(auditor.example(name, kind="appendix").html())
    assert not re.findall(
        r"Look for|\(\d+\.0,|\('|\.000000|seed|one draw|\b1 degrees|\b2,0[0-4]\d\b|[a-z]\.[A-Z]", text
    )


def test_the_appendix_of_a_trial_states_its_plan_contrast_and_sample_size():
    text = words(auditor.example("plan_baseline_trial", kind="appendix", solve="subjects").html())
    for part in (
        "300 subjects",
        "in the ratio 1:2",
        "20% of subjects",
        "“active” minus “placebo”",
        "84% power",
        "IAC 0.5",
    ):
        assert part in text
    assert "To decide" not in text


def test_a_comparison_can_be_filed_with_the_first_design():
    designs = [{"plan": {"sites": n, "arms": 2, "replicates": 600 // n}} for n in (30, 10)]
    result = auditor.compare(*designs, names=["many", "few"], contrast="arm", effect=0.4, icc=0.05, kind="appendix")
    text = words(result.html())
    assert "30 sites" in text
    assert "This design, “many”, was compared with “few”" in text


def test_years_have_no_comma_and_unknown_units_no_name():
    frame = network(12, [2007, 2008, 2010, 2011, 2012, 2013]).rename(columns={"t": "year"})
    page = readable(auditor.audit(frame).html())
    assert not re.findall(r"2,0[01]\d|\(distance units\)|\(time units\)|site <code>site|\bOU\b", page)


def test_the_script_of_a_plan_says_how_to_get_that_of_its_data(tmp_path):
    planned = auditor.example("plan_wedge_matrix")
    planned.save(tmp_path / "DATA.csv")
    pd.read_csv(tmp_path / "DATA.csv").assign(OUTCOME=0).to_csv(tmp_path / "DATA.csv", index=False)
    line = re.search(r"#   auditor (.*)", planned.code.text)[1]
    assert command(*shlex.split(line), cwd=tmp_path).returncode == 0
    assert 'mean_at(arm = "new") - mean_at(arm = "usual")' in (tmp_path / "fit.R").read_text()


def test_the_units_of_a_plan_are_factors_in_a_formula():
    result = auditor.example("plan_split_plot", model="aov(y ~ block + variety * nitrogen)", effect=[])
    assert [effect.denominator_df for effect in result.effects if effect.term == "variety"] == [33]


def test_an_appendix_flags_too_little_power_and_names_the_outcome():
    text = words(auditor.example("plan_wedge_matrix", kind="appendix", outcome="falls").html())
    assert "less than the wanted power" in text
    assert "falls ~ arm + factor(period)" in text
