"""Compare forecast power with the share of real fits that reject, on the bundled plans and some binary and count ones.

Each simulated study is one draw of its plan: sizes, dropout and layout are drawn afresh for every hundred fits. It is
fitted and tested by the audit's own script. Usage: python benchmarks/validate_power.py [FOLDER]. Fits that a folder
already holds are kept.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import auditor
from auditor.fitters.scripts import PACKAGES
from auditor.inference.alternatives import read_alternative
from auditor.loader.planned import drawn_table
from auditor.model.responses import logit_intercept

DRAWS, FITS_PER_DRAW, SEED = 10, 100, 2027
ROLES = ("subject", "site", "time", "group", "treatment", "assigned", "fixed")

# Sourced after the head of a script, which reads the table and defines interval().
HARNESS = """
outcomes <- read.csv("outcomes.csv")[d$input_row, ]
one <- function(y) {{
  d$y <- y
  {code}
  interval(rownames(comparisons)[1], fit)[["p"]]
}}
p <- sapply(outcomes, function(y) tryCatch(suppressMessages(suppressWarnings(one(y))), error = function(e) NA))
write.csv(data.frame(p), "p.csv", row.names = FALSE)
"""


def bundled(name, **changes):
    return tomllib.loads(auditor.examples()[f"plan_{name}"].read_text()) | {"format_version": None} | changes


CASES = {
    "Trial with baseline, 2:1, dropout": bundled("baseline_trial", effect=3),
    "Three-level cluster trial": bundled("three_levels"),
    "Crossover": bundled("crossover"),
    "Partial nesting": bundled("partial_nesting"),
    "Subjects × items": bundled("subjects_items"),
    "Split plot": bundled("split_plot", contrast="variety[C vs A]", effect=2.5),
    "Before-after with controls": bundled("before_after"),
    "Binary cluster trial, unequal sizes": bundled("unequal_clusters"),
    "Binary stepped wedge": bundled("wedge_matrix", risks=[0.3, 0.2]),
    "Binary two-arm trial": {"plan": {"subjects": 400, "arms": 2}, "contrast": "arm", "risks": [0.15, 0.27]},
    "Count cluster trial": {
        "plan": {"sites": 24, "arms": 2, "replicates": 8},
        **{"contrast": "arm", "rates": [3, 2.1], "model": "site(variance=0.08)"},
    },
    "Negative binomial trend": {
        "plan": {"sites": 20, "time": "year", "visits": list(range(12))},
        **{"contrast": "year", "yearly_change": -4.5, "mean_count": 6, "overdispersion": 0.3},
        "model": "site(variance=0.5) + period(variance=0.01)",
    },
    "Random slopes with dropout": {
        "plan": {"subjects": 80, "arms": 2, "visits": [0, 1, 2, 3, 4], "dropout": 0.1},
        **{"contrast": "arm:time", "effect": 0.35},
        "model": "slope(variance=2, slope_variance=0.2, correlation=0.3) + residual(variance=1)",
    },
    "Cohort stepped wedge": {
        "plan": {"subjects": 96, "sites": 12, "visits": [0, 1, 2, 3, 4], "stepped_wedge": True},
        **{"contrast": "arm", "effect": 0.35, "sd": 1, "icc": 0.05, "cac": 0.7, "iac": 0.4},
    },
}


def drawn_study(planned, seed):
    """Return one draw of a plan, audited as a table under the plan's own model. Binary rows are counted as trials."""
    study = planned.study
    drawn = drawn_table(study.with_options(plan=type(study.source.plan)(**vars(study.source.plan) | {"seed": seed})))
    options = {key: study.option(key) for key in (*ROLES, "contrast", "family", "prevalence", "mean_count")}
    options |= {
        "model": str(planned.audited.valued),
        "mean": planned.mean,
        "overdispersion": study.analysis.overdispersion,
    }
    if planned.family == "binary" and drawn.rows.max() > 1:
        return auditor.audit(drawn.cells.assign(y=0, n=drawn.rows), outcome="y", trials="n", **options)
    return auditor.audit(drawn.written_out().assign(y=0), outcome="y", **options)


def outcomes(planned, result, rng):
    audited, analysis = result.audited, planned.study.analysis
    cells = audited.forecaster.records.all
    model = audited.valued if result.family == "gaussian" else audited.valued.dependence
    matrix = model.evaluate(audited.points.pairs())[0][0]
    variance = matrix.diagonal().mean()
    values, vectors = np.linalg.eigh(matrix)
    shift = read_alternative(audited.questions, 0, analysis, variance).shift(cells)
    latent = shift[:, None] + vectors * np.sqrt(values.clip(0)) @ rng.normal(size=(len(matrix), FITS_PER_DRAW))
    if result.family == "binary":
        risks = special.expit(logit_intercept(analysis.prevalence, variance) + latent)
        return rng.binomial(cells.size.astype(int)[:, None], risks)
    if result.family == "count":
        k = analysis.overdispersion
        noise = rng.gamma(1 / k, k, latent.shape) if k else 1
        return rng.poisson(analysis.mean_count * np.exp(latent - variance / 2) * noise)
    return latent


def prepare(planned, folder, seed):
    folder.mkdir(exist_ok=True, parents=True)
    result = drawn_study(planned, seed)
    simulated = outcomes(planned, result, np.random.default_rng([SEED, seed]))
    pd.DataFrame(simulated).round(5).to_csv(folder / "outcomes.csv", index=False)
    result.save(folder / "fit.R", overwrite=True)
    head = (folder / "fit.R").read_text().split("# ---- Other models")[0].split("# ---- 1.")[0]
    job = result.audited.job()
    code = "\n".join(PACKAGES[result.code.fitter].write(job, job.models[0].covariance).lines)
    (folder / "fits.R").write_text(head + HARNESS.format(code=code))
    return result.code.fitter


def fit(folder):
    """Return the p-values of one draw's fits, and the seconds that they took."""
    if not (folder / "p.csv").exists():
        needs_mmrm = "library(mmrm)" in (folder / "fits.R").read_text()
        program, start = os.environ.get("MMRM_RSCRIPT", "Rscript") if needs_mmrm else "Rscript", time.perf_counter()
        subprocess.run([program, "fits.R"], cwd=folder, check=True, capture_output=True)
        (folder / "seconds").write_text(str(time.perf_counter() - start))
    return pd.read_csv(folder / "p.csv")["p"].dropna(), float((folder / "seconds").read_text())


def main(work):
    print("| Design | Rows | Package | Forecast | Simulated | Fits | Seconds to fit |\n" + "|---" * 7 + "|")
    for number, (name, settings) in enumerate(CASES.items()):
        planned = auditor.audit({key: value for key, value in settings.items() if value is not None})
        folders = [work / f"{number}-{draw}" for draw in range(DRAWS)]
        packages = [prepare(planned, folder, 100 * number + draw) for draw, folder in enumerate(folders)]
        with ThreadPoolExecutor(int(os.environ.get("JOBS", "2"))) as pool:
            results = list(pool.map(fit, folders))
        p, seconds = pd.concat([p for p, _ in results]), sum(seconds for _, seconds in results)
        forecast = planned.contrasts[0].power
        print(
            f"| {name} | {planned.counts.rows:,} | {packages[0]} | {forecast:.1%} | {(p < 0.05).mean():.1%} | "
            f"{len(p):,} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    if not shutil.which("Rscript"):
        sys.exit("This benchmark needs R with lmerTest, glmmTMB and mmrm.")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
