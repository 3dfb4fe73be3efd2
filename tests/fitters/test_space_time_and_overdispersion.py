"""The Kalman filter against REML written out in full, and the negative binomial in each package that has it."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest

import auditor

from support import need, network, rscript

ROLES = {"site": "site", "time": "t", "x": "x", "y": "y", "outcome": "z"}


def run(result, folder, package, *arguments):
    need(rscript(package), package)
    script = result.save(folder / "fit.R")[0]
    done = subprocess.run([rscript(package), script, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return lambda label: float(re.findall(rf"(?m)^{re.escape(label)} +(-?\d\S*)", done.stdout)[-1])


def survey():
    frame = network(14, [0, 1, 2, 4, 5, 8, 9, 10]).sample(frac=0.9, random_state=1)
    return pd.concat([frame, frame.head(6)], ignore_index=True)


def dense(frame, model, value):
    t, site = frame["t"].to_numpy(), frame["site"].to_numpy(dtype=str)
    lag, same = np.abs(t[:, None] - t), site[:, None] == site
    apart = np.hypot(*(np.subtract.outer(*[frame[axis].to_numpy()] * 2) for axis in "xy"))
    v = value("residual.variance") * np.eye(len(t))
    v += value("separable.variance") * np.exp(
        -value("separable.space_decay") * apart - value("separable.time_decay") * lag
    )
    if "slope" in model:
        a, b = value("slope.variance"), value("slope.slope_variance")
        across = value("slope.correlation") * (a * b) ** 0.5
        return v + same * (a + across * (t[:, None] + t) + b * np.outer(t, t)) + value("period.variance") * (lag == 0)
    return v + same * value("ou.variance") * np.exp(-value("ou.decay") * lag)


def restricted_deviance(v, x, z):
    precision = np.linalg.inv(v)
    information = x.T @ precision @ x
    residual = z - x @ np.linalg.solve(information, x.T @ precision @ z)
    logs = np.linalg.slogdet(v)[1] + np.linalg.slogdet(information)[1] + (len(z) - x.shape[1]) * np.log(2 * np.pi)
    return logs + residual @ precision @ residual


@pytest.mark.parametrize("model", ["period + slope + separable + residual", "ou + separable + residual"])
def test_the_filter_finds_the_maximum_of_the_exact_restricted_likelihood(tmp_path, model):
    frame = survey()
    truth = {
        "separable.space_decay": 0.03,
        "separable.time_decay": 0.3,
        "slope.slope_variance": 0.05,
        "slope.correlation": 0,
    }
    true = dense(frame, model, lambda name: truth.get(name, 0.8))
    frame["z"] = np.linalg.cholesky(true) @ np.random.default_rng(2).normal(size=len(frame))
    result = auditor.audit(frame, model=model, mean="t", **ROLES)
    assert result.code.fitter == "kalman"
    printed = run(result, tmp_path, "stats")
    x, z = np.vander(frame["t"], 2, increasing=True), frame["z"].to_numpy()
    best = restricted_deviance(dense(frame, model, printed), x, z)
    assert printed("REML deviance") == pytest.approx(best, abs=1e-3)
    for name in ("separable.variance", "separable.space_decay", "separable.time_decay", "residual.variance"):
        for factor in (0.9, 1.1):
            moved = dense(frame, model, lambda one, name=name, f=factor: printed(one) * (f if one == name else 1))
            assert restricted_deviance(moved, x, z) > best - 1e-3


def test_the_fallback_of_a_space_time_model_runs_in_the_same_script(tmp_path):
    frame = network(12, range(8))
    frame["z"] = np.random.default_rng(0).normal(size=len(frame))
    result = auditor.audit(frame, model="site + separable + residual", **ROLES)
    assert result.protocol.fallbacks
    assert run(result, tmp_path, "stats", "2")("residual.variance") < 1.5


@pytest.mark.parametrize("fitter", ["glmmTMB", "lme4", "mgcv"])
def test_each_r_package_recovers_the_overdispersion(tmp_path, fitter):
    rng = np.random.default_rng(3)
    site = np.repeat(range(20), 60)
    counts = rng.poisson(8 * np.exp(rng.normal(0, 0.4, 20))[site] * rng.gamma(2, 0.5, len(site)))
    frame = pd.DataFrame({"site": site, "arm": np.where(site % 2, "a", "b"), "z": counts})
    result = auditor.audit(frame, model="glmer.nb(z ~ arm + (1 | site))", fitter=fitter)
    assert "negative binomial" in result.protocol.kind
    assert run(result, tmp_path, fitter)("residual.variance") == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize(
    ("fitter", "code"), [("sas", "dist=negbin"), ("pymc", "NegativeBinomial("), (None, "nbinom2()")]
)
def test_the_other_packages_are_told_of_it_and_get_no_effect_for_each_row(fitter, code):
    text = auditor.audit(network(12, range(4)), site="site", time="t", overdispersion=0.4, fitter=fitter).code.text
    assert code in text
    assert not re.search(r"subject=input_row|\| input_row|normal\(\"residual", text)


def test_a_script_gives_the_interval_of_the_declared_test():
    result = auditor.example("plan_crossover", sides=1, alpha=0.1, kind="appendix")
    assert "qt(0.9, w$df)" in result.code.text
    assert "80% interval" in result.html()
