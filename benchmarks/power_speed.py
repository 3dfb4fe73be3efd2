"""Time power on a small and a large stepped wedge, beside lmer. Usage: python benchmarks/power_speed.py."""

import subprocess
import tempfile
import timeit
from pathlib import Path

import auditor
from auditor.inference.alternatives import read_alternative
from auditor.inference.power import Trial

OPTIONS = {"contrast": "arm", "effect": 0.3, "sd": 1, "icc": 0.05, "cac": 0.8}
ROLES = {"site": "site", "time": "time", "treatment": "arm"}
FITS = """
suppressMessages(library(lmerTest))
d <- read.csv("wedge.csv")
cell <- as.integer(interaction(d$site, d$time))
cat(system.time(for (i in 1:1000) {
  d$y <- rnorm(12, sd = 0.2)[factor(d$site)] + rnorm(60, sd = 0.1)[cell] + rnorm(nrow(d))
  coef(summary(suppressMessages(lmer(y ~ arm + factor(time) + (1 | site) + (1 | site:time), d))))
})[["elapsed"]])
"""


def best(work):
    return min(timeit.repeat(work, number=1, repeat=5))


def timings(replicates, table):
    plan = {"plan": {"sites": 12, "visits": [0, 1, 2, 3, 4], "stepped_wedge": True, "replicates": replicates}}
    result = auditor.audit(plan, **OPTIONS)
    result.save(table)
    audited = result.audited
    records = audited.forecaster.records
    trial = Trial(records.all, audited.questions, records.outcome)
    alternative = read_alternative(audited.questions, 0, result.study.analysis, 0)
    return (
        best(lambda: trial.tested(alternative, audited.valued).power(result.power)),
        best(lambda: auditor.audit(plan, **OPTIONS)),
        best(lambda: auditor.audit(plan, solve="site", **OPTIONS)),
        best(lambda: auditor.audit(table, **OPTIONS, **ROLES)),
    )


with tempfile.TemporaryDirectory() as folder:
    print(
        "| Rows | One power | Whole audit of the plan | With `--solve` | Whole audit of its CSV |\n" + "|---" * 5 + "|"
    )
    for replicates in (4000, 10):
        seconds = timings(replicates, Path(folder) / "wedge.csv")
        print(f"| {60 * replicates:,} | " + " | ".join(f"{1000 * one:,.0f} ms" for one in seconds) + " |")
    fits = subprocess.run(["Rscript", "-e", FITS], cwd=folder, capture_output=True, text=True, check=True).stdout
    print(
        f"\n1,000 lmer fits of the smaller take {float(fits):.0f} s: {float(fits) / seconds[0]:,.0f} times one power."
    )
