"""Compare forecast false-positive rates with those of real fits to null data, on designs drawn at random.

Each design gets a model that lacks a term, and the audit's own starting model. Both are fitted by the code of their
scripts. Usage: python benchmarks/validate_false_positives.py [FOLDER]. Fits that a folder already holds are kept.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import auditor
from auditor.fitters.scripts import PACKAGES
from auditor.model.responses import logit_intercept

FITS, DRAWS, SEED = 500, 3, 2027

# Sourced after the head of a script, which reads the table and defines X and wald().
HARNESS = """
outcomes <- read.csv("outcomes.csv")[d$input_row, ]
L <- diag(ncol(X))[attr(X, "assign") == max(attr(X, "assign")), , drop = FALSE]
colnames(L) <- colnames(X)
one <- function(y) {{
  d$y <- y
  {code}
  w <- wald(fit, L)
  statistic <- drop(w$estimate %*% solve(w$variance, w$estimate)) / nrow(L)
  pf(statistic, nrow(L), c({freedom}, w$df[1]), lower.tail = FALSE)
}}
p <- sapply(outcomes, function(y) tryCatch(suppressMessages(suppressWarnings(one(y))), error = function(e) c(NA, NA)))
write.csv(t(p), "{name}-p.csv", row.names = FALSE)
"""


@dataclass
class Case:
    """The last term of the mean is the one that is tested."""

    name: str
    table: pd.DataFrame
    options: dict
    truth: str
    wrong: str
    family: dict = field(default_factory=dict)


def grid(**sizes):
    return pd.DataFrame(itertools.product(*map(range, sizes.values())), columns=list(sizes))


def letters(codes):
    return np.array(list("abcdefgh"))[codes]


def variance(rng, low, high):
    return round(rng.uniform(low, high), 2)


def cluster_trial(rng, name="cluster trial", rows=(6, 20), size=(0.03, 0.2), **family):
    arms = rng.integers(2, 5)
    table = grid(site=arms * rng.integers(6, 11), row=rng.integers(*rows)).sample(frac=0.85, random_state=rng)
    table["arm"] = letters(table["site"] % arms)
    residual = "" if family else " + residual(variance=1)"
    truth = f"site(variance={variance(rng, *size)}){residual}"
    return Case(name, table, {"site": "site", "treatment": "arm"}, truth, "y ~ arm", family)


def binary_trial(rng):
    return cluster_trial(
        rng, "binary cluster trial", (10, 20), (0.2, 0.6), family="binary", prevalence=variance(rng, 0.3, 0.5)
    )


def count_trial(rng):
    return cluster_trial(
        rng, "count cluster trial", (3, 6), (0.03, 0.12), family="count", mean_count=float(rng.integers(3, 9))
    )


def split_plot(rng):
    table = grid(block=rng.integers(5, 8), arm=rng.integers(2, 5), sub=rng.integers(3, 6))
    table = table.assign(arm=letters(table["arm"]), sub=letters(table["sub"]))
    truth = (
        f'group("block", variance=0.5) + group("block:arm", variance={variance(rng, 0.1, 0.8)}) + residual(variance=1)'
    )
    return Case("split plot", table, {"group": "block", "treatment": "arm"}, truth, "y ~ sub + arm + (1 | block)")


def before_after(rng):
    table = grid(site=2 * rng.integers(4, 8), t=2, row=rng.integers(4, 12))
    table["arm"] = letters(table["site"] % 2)
    truth = f'site(variance=0.5) + group("site:t", variance={variance(rng, 0.05, 0.4)}) + residual(variance=1)'
    return Case(
        "before-after", table, {"site": "site", "time": "t", "treatment": "arm"}, truth, "y ~ arm * t + (1 | site)"
    )


def stepped_wedge(rng):
    steps = rng.integers(3, 6)
    table = grid(site=steps * rng.integers(3, 5), t=steps + 1, row=rng.integers(3, 7))
    table["arm"] = letters((table["t"] > table["site"] % steps).astype(int))
    truth = f'site(variance=0.2) + group("site:t", variance={variance(rng, 0.05, 0.3)}) + residual(variance=1)'
    options = {"site": "site", "time": "t", "treatment": "arm"}
    return Case("stepped wedge", table, options, truth, "y ~ factor(t) + arm + (1 | site)")


def growth(rng):
    arms = rng.integers(2, 4)
    table = grid(id=arms * rng.integers(10, 16), t=3).sample(frac=0.95, random_state=rng)
    table["arm"] = letters(table["id"] % arms)
    truth = f"slope(variance=1, slope_variance={variance(rng, 0.2, 0.8)}, correlation=0.2) + residual(variance=1)"
    return Case("slopes", table, {"subject": "id", "time": "t", "treatment": "arm"}, truth, "y ~ arm * t + (1 | id)")


def repeated_conditions(rng):
    table = grid(id=rng.integers(10, 20), arm=rng.integers(2, 5), row=rng.integers(3, 8)).sample(
        frac=0.9, random_state=rng
    )
    table["arm"] = letters(table["arm"])
    truth = f'subject(variance=1) + group("id:arm", variance={variance(rng, 0.05, 0.4)}) + residual(variance=1)'
    return Case("subject × condition", table, {"subject": "id", "treatment": "arm"}, truth, "y ~ arm + (1 | id)")


def spatial_field(rng):
    table = pd.DataFrame(rng.uniform(0, 100, (rng.integers(70, 100), 2)).round(1), columns=["east", "north"])
    table["arm"] = letters((table["east"] // rng.integers(18, 35) % 2).astype(int))
    truth = f"spatial(variance={variance(rng, 0.4, 1)}, decay={variance(rng, 0.06, 0.12)}) + residual(variance=1)"
    return Case("spatial field", table, {"x": "east", "y": "north", "treatment": "arm"}, truth, "y ~ arm")


def serial_process(rng):
    times = rng.integers(10, 15)
    table = grid(id=rng.integers(10, 15), t=times)
    table["arm"] = letters((table["t"] >= rng.integers(2, times - 1, 20)[table["id"]]).astype(int))
    truth = f"subject(variance=1) + ar1(variance=1, rho={variance(rng, 0.3, 0.7)})"
    options = {"subject": "id", "time": "t", "treatment": "arm"}
    return Case("serial process", table, options, truth, "y ~ factor(t) + arm + (1 | id)")


KINDS = (
    *(cluster_trial, split_plot, before_after, stepped_wedge, growth, repeated_conditions),
    *(spatial_field, serial_process, binary_trial, count_trial),
)


def null_outcomes(case, rng):
    audited = auditor.audit(case.table, model=case.truth, no_forecast=True, **case.options, **case.family).audited
    matrix = audited.declared.assume(audited.points).evaluate(audited.points.pairs())[0][0]
    values, vectors = np.linalg.eigh(matrix)
    latent = vectors * np.sqrt(values.clip(0)) @ rng.normal(size=(len(matrix), FITS))
    if "prevalence" in case.family:
        return rng.binomial(1, special.expit(logit_intercept(case.family["prevalence"], matrix[0, 0]) + latent))
    if "mean_count" in case.family:
        return rng.poisson(case.family["mean_count"] * np.exp(latent - matrix[0, 0] / 2))
    return latent


def write_fits(folder, name, result):
    """Write the script's own fit inside the harness. Binary and count outcomes are tested on the forecast's freedom."""
    result.save(folder / f"{name}.R", overwrite=True)
    head = (folder / f"{name}.R").read_text().split("# ---- Other models")[0].split("# ---- 1.")[0]
    job = result.audited.job()
    code = "\n".join(PACKAGES[result.code.fitter].write(job, job.models[0].covariance).lines)
    freedom = "w$df[1]" if result.family == "gaussian" else result.effects[-1].denominator_df
    (folder / f"{name}-fits.R").write_text(head + HARNESS.format(code=code, freedom=freedom, name=name))


def prepare(case, folder, rng):
    folder.mkdir(exist_ok=True)
    table = case.table.reset_index(drop=True).assign(y=0)
    pd.DataFrame(null_outcomes(case, rng)).round(5).to_csv(folder / "outcomes.csv", index=False)
    options = {"outcome": "y", **case.options, **case.family}
    wrong = auditor.audit(table, model=case.wrong, truth=case.truth, **options)
    start = auditor.audit(table, mean=wrong.mean, **options)
    write_fits(folder, "wrong", wrong)
    write_fits(folder, "start", start)
    return wrong.effects[-1], start


def simulated(folder, name):
    """Return the rate on the forecast's degrees of freedom, that on the package's own, and the number of fits."""
    if not (folder / f"{name}-p.csv").exists():
        needs_mmrm = "library(mmrm)" in (folder / f"{name}-fits.R").read_text()
        program = os.environ.get("MMRM_RSCRIPT", "Rscript") if needs_mmrm else "Rscript"
        subprocess.run([program, f"{name}-fits.R"], cwd=folder, check=True, capture_output=True)
    p = pd.read_csv(folder / f"{name}-p.csv").dropna()
    return (*(p < 0.05).mean(), len(p))


def main(work):
    rows = []
    for draw, (number, kind) in itertools.product(range(DRAWS), enumerate(KINDS)):
        rng = np.random.default_rng([SEED, number, draw])
        case, folder = kind(rng), work / f"{kind.__name__}-{draw}"
        rows.append((case, folder, *prepare(case, folder, rng)))
    with ThreadPoolExecutor(2) as pool:
        fits = list(pool.map(lambda row: (simulated(row[1], "wrong"), simulated(row[1], "start")), rows))
    print("| Design | Rows | df | Forecast | Simulated | Starting model | Its rate | With Wald z | Fits |")
    print("|---" * 9 + "|")
    close = 0
    for (case, _, effect, start), (wrong, own) in zip(rows, fits, strict=True):
        forecast = effect.false_positive_rate
        close += abs(forecast - wrong[0]) <= max(0.03, wrong[0] / 5)
        print(
            f"| {case.name} | {len(case.table)} | {effect.df} | {forecast:.3f} | {wrong[0]:.3f} | "
            f"`{start.recommendation.start.model}` | {own[0]:.3f} | {own[1]:.3f} | {wrong[2]}, {own[2]} |"
        )
    held = sum(own[0] < 0.08 for _, own in fits)
    print(f"\nWithin 3 points or a fifth: {close} of {len(rows)}. Starting model under 8%: {held} of {len(rows)}.")


if __name__ == "__main__":
    if not shutil.which("Rscript"):
        sys.exit("This benchmark needs R with lmerTest, nlme, glmmTMB and mmrm.")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
