"""Texts as papers give them are read exactly, or refused with the part that we cannot read."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import auditor

from support import need, rscript


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame([(i, t) for i in range(60) for t in range(1, 5)], columns=["n", "time"])
    n = frame.pop("n")
    return frame.assign(
        id="S" + n.astype(str),
        site="C" + (n % 6).astype(str),
        arm=np.array(["a", "b"])[n // 6 % 2],
        visit="V" + frame["time"].astype(str),
        rater=rng.choice(list("pqrstuvw"), 240),
        x=rng.normal(size=240).round(3),
        z=rng.uniform(1, 5, 240).round(3),
        y=rng.normal(size=240) + rng.normal(size=60)[n],
        k=rng.poisson(3, 240),
        b=rng.integers(2, size=240),
    )


IN_R = {
    "lme4": [
        "lm(y ~ arm * visit + x, data = d)",
        "lm(y ~ 0 + arm + poly(x, 3) + log(z), d)",
        "lm(y ~ (arm + visit + x)^2 - arm:x, d)",
        "lm(y ~ arm / visit + I(x^2), d)",
        "glm(k ~ arm + offset(log(z)), family = poisson, data = d)",
        "lmer(y ~ x + (1 | id), d)",
        "lmer(y ~ arm * time + (time | id), d, REML = FALSE)",
        "lmer(y ~ arm + (time || id), d)",
        "lmer(y ~ arm + (1 | site / id), d)",
        "lmer(y ~ arm + (1 | id) + (1 | rater) + (0 + x | rater), d)",
        "lmer(y ~ arm + (1 + x + z | site), d)",
        "lmer(y ~ arm + (1 + factor(time) | site), d)",
        "lmer(y ~ arm + (0 + visit | site), d)",
        "lme4::lmer(y ~ arm + (1 | site) + (1 | site:visit), data = d)",
        "glmer(b ~ arm + (1 | id), d, binomial)",
        'glmer(cbind(k, 20 - k) ~ arm + (x | site), data = d, family = "binomial")',
    ],
    "nlme": [
        "lme(y ~ arm, random = ~ 1 | id, data = d)",
        "lme(y ~ arm * time, d, ~ time | id)",
        "lme(y ~ arm, random = ~ 1 | site / id, correlation = corAR1(), data = d)",
        "lme(y ~ arm, random = list(site = ~ 1, id = pdDiag(~ time)), data = d)",
        "lme(y ~ arm, random = ~ 1 | id, weights = varIdent(form = ~ 1 | arm), data = d)",
        "gls(y ~ arm, d, correlation = corCAR1(form = ~ time | id))",
        "gls(y ~ arm, d, correlation = corCompSymm(form = ~ 1 | id))",
        "gls(y ~ arm * visit, d, corSymm(form = ~ time | id), weights = varIdent(form = ~ 1 | visit))",
        "gls(y ~ arm, d, correlation = corExp(form = ~ x + z, nugget = TRUE))",
    ],
    "glmmTMB": [
        "glmmTMB(y ~ arm + ar1(visit + 0 | id), d)",
        "glmmTMB(k ~ arm + us(visit + 0 | site), d, family = poisson)",
        "glmmTMB(y ~ arm + diag(1 + x | site), d)",
        "glmmTMB(y ~ arm + cs(visit + 0 | id), d, dispformula = ~ 0)",
        "glmmTMB(k ~ arm + toep(visit + 0 | id), d, dispformula = ~ 0)",
    ],
    "mmrm": [
        "mmrm(y ~ arm * visit + us(visit | id), d)",
        "mmrm(y ~ arm + ar1h(visit | id), d)",
        "mmrm(y ~ arm + toep(visit | id), d)",
        "mmrm(y ~ arm + cs(visit | id), d)",
    ],
}


@pytest.mark.parametrize("package", IN_R)
def test_r_counts_as_many_parameters_as_we_read(tmp_path, package):
    need(rscript(package), package)
    table().to_csv(tmp_path / "d.csv", index=False)
    count = "length(coef(fit)) + length(fit$theta_est)" if package == "mmrm" else 'attr(logLik(fit), "df")'
    lines = [f"library({package})", 'd <- read.csv("d.csv", stringsAsFactors = TRUE)']
    if package == "glmmTMB":
        # Its log-likelihood is withheld where the fit does not converge, which does not matter here.
        count = "length(fit$obj$par)"
    lines += [f"fit <- {text}; cat({count}, '')" for text in IN_R[package]]
    (tmp_path / "count.R").write_text("\n".join(lines))
    run = subprocess.run([rscript(package), "count.R"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    for text, expected in zip(IN_R[package], run.stdout.split(), strict=True):
        result = auditor.audit(table(), model=text)
        fixed = len(result.audited.job().questions.matrix.kept)
        assert fixed + len(result.model.parameters if result.model else ()) == int(expected), text


@pytest.mark.parametrize(
    ("text", "mean", "covariance"),
    [
        ("y ~ x + (1|id)", "x", "subject + residual"),
        ("y ~ arm", "arm", "residual"),
        ("aov(y ~ arm * visit + Error(id), d)", "arm + visit + arm:visit", "subject + residual"),
        (
            "proc mixed; class id arm time; model y = arm|time; repeated time / subject=id type=un; run;",
            "arm + factor(time) + arm:factor(time)",
            "unstructured",
        ),
        (
            "PROC MIXED DATA=d; CLASS id; MODEL y = time / SOLUTION; RANDOM INTERCEPT time / SUB=id TYPE=UN; RUN;",
            "time",
            "slope + residual",
        ),
        (
            "proc mixed; class id; model y = time; random int time / subject=id; run;",
            "time",
            'subject + slope(on="time", by="id", intercept=False) + residual',
        ),
        (
            "proc glimmix; class site arm; model k = arm / dist=poisson; random site; run;",
            "arm",
            'group("site")',
        ),
        ("mixed y i.arm##c.time || site: || id:", "arm + time + arm:time", 'group("site") + subject + residual'),
        ("mixed y time || id: time, cov(unstructured) reml", "time", "slope + residual"),
        ("mixed y i.time || id:, noconstant residuals(ar 1, t(time))", "factor(time)", "ar1"),
    ],
)
def test_readings(text, mean, covariance):
    result = auditor.audit(table(), subject="id", time="time", model=text, no_forecast=True)
    assert (result.mean, result.protocol.model) == (mean, covariance)
    assert f"read as {covariance}" in repr(result)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("glmmTMB(k ~ arm + (1 | id), family = nbinom1)", "nbinom1"),
        ("glmmTMB(k ~ arm + (1 | id), family = poisson, ziformula = ~ 1)", "zero inflation"),
        ('glmer(b ~ arm + (1 | id), family = binomial("probit"))', "probit"),
        ("lmer(y ~ arm + (1 | id), weights = z)", "weights"),
        ("y ~ s(x) + (1 | id)", r"s\b"),
        ('y ~ system("ls")', "system"),
        ("gls(y ~ arm, correlation = corARMA(p = 2, form = ~ 1 | id))", "corARMA"),
        ("gls(y ~ arm, weights = varPower())", "varPower"),
        ("mmrm(y ~ arm + ad(visit | id))", r"ad\b"),
        ("proc mixed; class id; model y = x; repeated / subject=id type=ante(1); run;", "(?i)ante"),
        ("mixed y x || id:, residuals(ma 1, t(time))", "ma"),
        ("y ~ dose + (1 | id)", "dose"),
    ],
)
def test_refusals_name_the_part(text, named):
    with pytest.raises(auditor.AuditorError, match=named):
        auditor.audit(table(), model=text, no_forecast=True)
