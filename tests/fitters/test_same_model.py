"""A script fits the model that was forecast: its estimates, put back into the forecast, give its standard errors."""

import importlib.util
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.model.covariance import Covariance

from support import described, need, panel, rscript

MEAN = "arm * week + poly(dose, 2) + log(age)"
CONTRASTS = ["arm at week=6", "arm:week"]


def trial():
    rng = np.random.default_rng(0)
    person, visit = np.divmod(np.arange(360), 4)
    frame = pd.DataFrame({"patient": person, "clinic": person % 15, "week": 2 * visit, "step": visit})
    frame = frame.assign(arm=np.where(person // 15 % 2, "new", "old"), age=rng.integers(20, 80, 90)[person])
    return frame.assign(dose=rng.normal(size=360).round(2)).drop(rng.choice(360, 20, replace=False))


def field():
    row, col = np.divmod(np.arange(64), 8)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"row": row, "col": col, "arm": rng.permutation(["new", "old"] * 32), "week": row % 2 * 6})
    return frame.assign(age=rng.integers(20, 80, 64), dose=rng.normal(size=64).round(2))


def printed_by_script(folder, frame, model, fitter):
    """Simulate from a model, run its script, and return the audit and the numbers printed after each label."""
    program = (importlib.util.find_spec("pymc") and sys.executable) if fitter == "pymc" else rscript(fitter)
    need(program, fitter)
    audited = described(frame, model=model, mean=MEAN).audited
    matrix = audited.declared.assume(audited.points).evaluate(audited.points.pairs())[0][0]
    frame = frame.assign(score=np.linalg.cholesky(matrix) @ np.random.default_rng(1).normal(size=len(frame)))
    result = auditor.audit(frame, model=model, mean=MEAN, contrast=CONTRASTS, outcome="score", fitter=fitter)
    script = result.save(folder / f"fit{result.code.suffix or '.R'}")[0]
    run = subprocess.run([program, script], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr

    def numbers(label):
        lines = re.findall(rf"(?m)^{re.escape(label)}(?:: \w+ vs \w+)? +(-?\d.*)", run.stdout)
        assert lines, (label, run.stdout)
        return [float(word) for word in lines[-1].split()]

    return result, numbers


def at_estimates(result, numbers):
    terms = []
    for term in result.audited.declared:
        names = [
            p.name.removeprefix(f"{term.label}.")
            for p in result.model.parameters
            if p.name.startswith(f"{term.label}.")
        ]
        values = {name: numbers(f"{term.label}.{name}")[0] for name in names}
        if by_level := [values.pop(name) for name in names if re.fullmatch(r"variance_\d", name)]:
            values["variance"] = tuple(by_level)
        terms.append(replace(term, values=values))
    return str(Covariance(tuple(terms)))


SLOPES = 'slope(on="dose", by="clinic", variance=1, slope_variance=0.5, correlation=0.3) + residual(variance=1)'
APART = 'slope(on="dose", by="clinic", variance=1, slope_variance=0.5, correlated=False) + residual(variance=1)'
CELLS = 'group("clinic", variance=1) + group("clinic:week", variance=1) + residual(variance=1)'
SERIAL = 'ar1(on="step", by="patient", variance=2, rho=0.6)'
UNEQUAL = 'group("patient", variance=1) + residual(by="arm", variance=[1, 4])'


@pytest.mark.parametrize(
    ("fitter", "model"),
    [
        *((fitter, model) for fitter in ("lme4", "nlme", "glmmTMB") for model in (SLOPES, APART, CELLS)),
        *((fitter, SERIAL) for fitter in ("nlme", "mmrm", "glmmTMB")),
        *((fitter, UNEQUAL) for fitter in ("nlme", "glmmTMB")),
        ("mmrm", 'ar1(on="step", by="patient", variance=[1, 2, 3, 4], rho=0.6, heterogeneous=True)'),
        ("nlme", 'group("clinic", variance=1) + ou(on="week", by="patient", variance=2, decay=0.2)'),
        ("mgcv", CELLS),
        ("mgcv", APART),
    ],
    ids=lambda value: value[:24],
)
def test_r_prints_the_forecasts_parameters_and_standard_errors(tmp_path, fitter, model):
    result, numbers = printed_by_script(tmp_path, trial(), model, fitter)
    again = auditor.audit(trial(), model=at_estimates(result, numbers), mean=MEAN, contrast=CONTRASTS)
    for contrast in again.contrasts:
        # glmmTMB and Kenward and Roger add a little for the uncertainty of the covariance.
        assert numbers(contrast.contrast)[1] == pytest.approx(contrast.se, rel=0.02)
        if fitter == "lme4":
            assert numbers(contrast.contrast)[2] == pytest.approx(contrast.df, rel=0.05)


def test_pymc_fits_a_row_by_column_field(tmp_path):
    model = 'ar1(on="row", variance=1, rho=0.6) * ar1(on="col", rho=0.4) + residual(variance=1)'
    result, numbers = printed_by_script(tmp_path, field(), model, "pymc")
    again = auditor.audit(field(), model=at_estimates(result, numbers), mean=MEAN, contrast=CONTRASTS)
    _, low, high, _ = numbers(f"contrast {CONTRASTS[0]}")
    assert (high - low) / 3.92 == pytest.approx(again.contrasts[0].se, rel=0.3)


def run_r(folder, frame, **options):
    need(rscript("lmerTest"), "lmerTest")
    described(frame, **options).save(folder / "fit.R")
    run = subprocess.run([rscript("lmerTest"), folder / "fit.R"], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_nlme_finds_a_negative_autocorrelation(tmp_path):
    frame = panel(range(6), 80).assign(y=np.random.default_rng(0).normal(size=480))
    frame["y"] -= 0.8 * frame["y"].shift(fill_value=0)
    printed = run_r(tmp_path, frame, model="gls(y ~ 1, correlation = corAR1(form = ~ t | id))")
    assert float(re.search(r"\.rho +(\S+)", printed)[1]) == pytest.approx(-0.8 / 1.64, abs=0.1)


def test_a_contrast_survives_a_new_reference_level(tmp_path):
    frame = trial().assign(y=lambda f: f["dose"] + 3 * (f["arm"] == "old"))
    printed = run_r(
        tmp_path, frame, model='y ~ relevel(factor(arm), ref = "old") + poly(week, 2)', contrast="arm[old vs new]"
    )
    assert float(re.search(r"arm\[old vs new\] +(\S+)", printed)[1]) == pytest.approx(3, abs=0.3)


def test_the_event_of_a_sas_step_is_what_the_table_counts(tmp_path):
    frame = panel(range(3), 10).assign(b=[0, 1, 1] * 10)
    step = 'proc glimmix; class id; model b(event="0") = t / dist=binary; random intercept / subject=id; run;'
    described(frame, model=step).save(tmp_path / "fit.R")
    assert pd.read_csv(tmp_path / "fit-data.csv").iloc[:, 1].sum() == 10


def test_a_binary_cluster_trial_is_tested_on_its_clusters(tmp_path):
    need(rscript("lme4"), "lme4")
    frame = pd.DataFrame({"site": np.repeat(range(10), 20), "y": np.random.default_rng(0).integers(2, size=200)})
    frame["arm"] = np.where(frame["site"] % 2, "new", "old")
    auditor.audit(frame, site="site", treatment="arm", family="binary", outcome="y").save(tmp_path / "fit.R")
    run = subprocess.run([rscript("lme4"), tmp_path / "fit.R"], capture_output=True, text=True, check=True)
    assert re.search(r"(?m)^arm +1 +8 ", run.stdout)
    assert re.search(r"(?m)^arm: old vs new +\S+ +\S+ +8 ", run.stdout)
