"""Compare forecast standard errors with the spread of real fits, by nlme and glmmTMB.

Outcomes are simulated from covariance formulas written out here, not from the product's own.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import auditor
from auditor.estimability.layout import DECLARED
from auditor.recommender.choice import forecaster_for

rng = np.random.default_rng(404)


def visits(subjects, times=None, each=5, missed=0.0):
    rows = [
        (i, t) for i in range(subjects) for t in (times or np.sort(rng.uniform(0, 10, each))) if rng.random() >= missed
    ]
    return pd.DataFrame(rows, columns=["id", "t"])


def places(n, clusters=0):
    centres = rng.uniform(0, 100, (clusters or n, 2))
    return pd.DataFrame(centres[np.arange(n) % len(centres)] + rng.normal(0, 3, (n, 2)), columns=["east", "north"])


def crossed(subjects, levels, each):
    return pd.DataFrame(
        [(i, g) for i in range(subjects) for g in rng.choice(levels, each, replace=False)], columns=["id", "g"]
    )


# Each design: a name, its table, the fit in the R script, and the true values.
DESIGNS = [
    ("3 visits", visits(60, [0, 1, 4]), "ou", {"ou": (1, 0.4)}),
    ("2 visits", visits(150, [0, 2]), "ou", {"ou": (2, 0.3)}),
    ("irregular visits", visits(40), "ou", {"ou": (1, 0.8)}),
    ("missed visits", visits(50, [0, 1, 2, 4, 8], missed=0.3), "ou", {"ou": (0.5, 0.2)}),
    ("noisy, unequal", visits(100, [0, 0.5, 1, 3, 6]), "ou_residual", {"ou": (1, 0.4), "residual": 0.3}),
    ("noisy, irregular", visits(70, each=6), "ou_residual", {"ou": (1, 0.5), "residual": 0.5}),
    ("4 long series", visits(4, list(range(60))), "ou_residual", {"ou": (1, 0.25), "residual": 0.2}),
    ("noisy, 15 subjects", visits(15, [0, 1, 2, 5]), "ou_residual", {"ou": (1, 0.3), "residual": 0.5}),
    ("intercept and process", visits(70, list(range(7))), "subject_ou", {"subject": 1, "ou": (1, 1)}),
    ("intercept, irregular", visits(60, each=6), "subject_ou", {"subject": 0.6, "ou": (1, 1.5)}),
    ("150 scattered sites", places(150), "spatial", {"spatial": (1, 0.1), "residual": 0.1}),
    ("120 clustered sites", places(120, 30), "spatial", {"spatial": (1, 0.15), "residual": 0.2}),
    ("140 paired sites", places(140, 70), "spatial", {"spatial": (1, 0.12), "residual": 0.25}),
    ("50 scattered sites", places(50), "spatial", {"spatial": (1, 0.05), "residual": 0.3}),
    ("slopes, balanced", visits(40, [0, 1, 2, 3]), "slope", {"slope": (1, 0.3), "residual": 0.4}),
    ("slopes, irregular", visits(60), "slope", {"slope": (1, 0.05), "residual": 0.5}),
    ("slopes, missed visits", visits(80, [0, 1, 3, 6], missed=0.2), "slope", {"slope": (2, 0.1), "residual": 1}),
    ("fully crossed", crossed(20, 15, 15), "crossed", {"subject": 1, "group": 0.5, "residual": 1}),
    ("sparsely crossed", crossed(80, 25, 3), "crossed", {"subject": 1, "group": 1, "residual": 0.7}),
    ("6 raters", crossed(40, 6, 3), "crossed", {"subject": 1, "group": 0.5, "residual": 1}),
    ("counts, mean 8", visits(50, [0, 1, 2]), "count", {"subject": 0.3, "mean": 8}),
    ("counts, mean 1.5", visits(100, [0, 1, 2, 3]), "count", {"subject": 0.4, "mean": 1.5}),
    ("counts, mean 0.5", visits(150, [0, 1, 2, 3]), "count", {"subject": 1, "mean": 0.5}),
    ("counts with a process", visits(60, [0, 1, 3, 6]), "count_ou", {"ou": (0.4, 0.3), "mean": 12}),
]


def truth(table, values):
    """Return the model text and the covariance matrix that some values imply."""
    column = {name: table[name].to_numpy()[:, None] for name in table}
    same = {name: x == x.T for name, x in column.items()}
    terms, matrix = [], np.zeros((len(table),) * 2)
    for name, value in values.items():
        if name in ("ou", "spatial"):
            axes = ["t"] if name == "ou" else ["east", "north"]
            apart = np.sqrt(sum((column[axis] - column[axis].T) ** 2 for axis in axes))
            matrix += value[0] * np.exp(-value[1] * apart) * same.get("id", 1)
            terms.append(f"{name}(variance={value[0]}, decay={value[1]})")
        elif name == "slope":
            matrix += (value[0] + value[1] * column["t"] * column["t"].T) * same["id"]
            terms.append(f"slope(variance={value[0]}, slope_variance={value[1]}, correlation=0)")
        elif name != "mean":
            matrix += value * {"subject": same.get("id"), "group": same.get("g"), "residual": np.eye(len(table))}[name]
            terms.append(f'group("g", variance={value})' if name == "group" else f"{name}(variance={value})")
    return " + ".join(terms), matrix


def validate(table, fit, values, fits):
    """Return the verdict, the simulated over the predicted errors, the fits that converged, and both times."""
    model, matrix = truth(table, values)
    roles = {
        role: name
        for role, name in {"subject": "id", "time": "t", "x": "east", "y": "north", "group": "g"}.items()
        if name in table
    }
    family = {"family": "count", "mean_count": values["mean"]} if "mean" in values else {}
    started = time.perf_counter()
    result = auditor.audit(table, model=model, mean="1", **roles, **family)
    finished = time.perf_counter()
    forecast, audited = result.model, result.audited
    # The fits answer for this one model, so its forecast is also timed apart from the rest of the audit.
    forecaster_for(audited.measured, audited.points, audited.model.mean).evaluate(audited.declared, DECLARED)
    ours = time.perf_counter() - finished, finished - started

    y = rng.multivariate_normal(np.zeros(len(table)), matrix, fits, method="eigh").T
    if family:
        y = rng.poisson(values["mean"] * np.exp(y - matrix[0, 0] / 2))
    with tempfile.TemporaryDirectory() as folder:
        table.join(pd.DataFrame(y).add_prefix("y")).to_csv(f"{folder}/data.csv", index=False)
        script = Path(__file__).with_name("fit_simulations.R")
        run = subprocess.run(
            ["Rscript", script, "data.csv", fit, "fits.csv"], cwd=folder, stdout=subprocess.PIPE, check=True
        )
        estimates = pd.read_csv(f"{folder}/fits.csv")
    ratios = [estimates[p.name].std() / p.se_log for p in forecast.parameters if p.decides]
    return forecast.verdict, ratios, len(estimates), ours, float(run.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=200)
    fits = parser.parse_args().fits
    auditor.example("irregular_visits")  # Imports are not timed on either side.
    print(
        "| Design | Verdict | Simulated ÷ predicted | Fits | Their time ÷ the forecast's | ÷ a whole audit's "
        "|\n|---|---|---|---|---|---|"
    )
    close = []
    for name, *design in DESIGNS:
        verdict, ratios, converged, ours, theirs = validate(*design, fits)
        shown = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        print(
            f"| {name} | {verdict} | {shown} | {converged} | {theirs / ours[0]:,.0f} | {theirs / ours[1]:,.0f} |",
            flush=True,
        )
        if verdict == "estimable":
            close.append(all(abs(1 / ratio - 1) <= 0.2 for ratio in ratios))
    print(
        f"\nEvery predicted error is within 20% of the simulated spread in {sum(close)} of {len(close)} "
        "estimable designs."
    )


if __name__ == "__main__":
    main()
