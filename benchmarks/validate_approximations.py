"""Compare the binary form with a simulated exact likelihood, and the approximations with exact algebra."""

import itertools

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special, stats
from scipy.spatial import distance

import auditor
from auditor.estimability.layout import DECLARED, QUICK, THOROUGH
from auditor.notation.terms import parse_terms
from auditor.recommender.choice import forecaster_for

SUBJECTS = 5000


def simulated_errors(times, prevalence, values):
    """Return the errors of log(subject variance, process variance, decay) from every response pattern's probability."""
    normal = stats.norm.ppf(stats.qmc.Sobol(len(times), seed=1).random(2**16))
    patterns = np.array(list(itertools.product([0, 1], repeat=len(times))))

    def logits(theta):
        level, variance, decay = np.exp(theta[1:])
        return (
            theta[0]
            + normal @ np.linalg.cholesky(level + variance * np.exp(-decay * np.abs(np.subtract.outer(times, times)))).T
        )

    def chances(theta):
        eta = logits(theta)
        return np.exp(eta @ patterns.T - np.logaddexp(0, eta).sum(axis=1)[:, None]).mean(axis=0)

    intercept = optimize.brentq(lambda b: special.expit(logits(np.r_[b, np.log(values)])).mean() - prevalence, -9, 9)
    theta = np.r_[intercept, np.log(values)]
    slopes = np.array([(chances(theta + step) - chances(theta - step)) / 2e-4 for step in 1e-4 * np.eye(4)])
    return np.sqrt(np.linalg.inv(SUBJECTS * (slopes / chances(theta)) @ slopes.T).diagonal())[1:]


def binary():
    ratios = []
    for times, prevalence, values in itertools.product(
        ([0, 1, 2, 3, 4, 5], [0, 0.5, 1, 3, 6, 12]),
        (0.5, 0.2, 0.05),
        ((0.5, 0.5, 0.5), (0.3, 1.5, 0.3), (1.5, 1, 1), (2, 2, 0.5)),
    ):
        table = pd.DataFrame(itertools.product(range(SUBJECTS), times), columns=["id", "t"])
        model = "subject(variance={}) + ou(variance={}, decay={})".format(*values)
        forecast = auditor.audit(
            table, subject="id", time="t", family="binary", prevalence=prevalence, model=model, mean="1"
        ).model
        ratios += list([p.se_log for p in forecast.parameters] / simulated_errors(times, prevalence, values))
    low, median, high = np.quantile(ratios, [0, 0.5, 1])
    print(
        f"Binary, intercept + process, {len(ratios) // 3} settings: forecast ÷ exact {low:.2f} to {high:.2f}, "
        f"median {median:.2f}"
    )


def approximations():
    rng = np.random.default_rng(7)
    sites = pd.DataFrame(rng.uniform(0, 100, (1800, 2)), columns=["x", "y"])
    network = sites[:45].merge(pd.DataFrame({"t": range(40)}), how="cross")
    grid = sites[:150].reset_index().merge(pd.DataFrame({"t": range(36)}), how="cross")
    thinly = grid.sample(1800, random_state=1)
    rotating = grid[(grid["t"] + grid["index"]) % 36 < 12]
    place_and_time, space_time = (
        {"x": "x", "y": "y", "time": "t"},
        "separable(space_decay=0.05, time_decay={}) + residual",
    )
    with_intercepts = f"site + {space_time}"
    cases = {
        "space": (sites, {"x": "x", "y": "y"}, "spatial(decay={}) + residual"),
        "series": (pd.DataFrame({"t": rng.uniform(0, 2000, 1800)}), {"time": "t"}, "ou(decay={}) + residual"),
        "space-time, full grid": (network, place_and_time, space_time),
        "space-time and site, full grid": (network, place_and_time, with_intercepts),
        "space-time, a third of visits at random": (thinly, place_and_time, with_intercepts),
        "space-time, rotating sites": (rotating, place_and_time, with_intercepts),
        "space-time, new sites each time": (sites.assign(t=np.arange(1800) % 8), place_and_time, space_time),
        "subjects": (
            pd.DataFrame({"id": rng.integers(20_000, size=100_000), "t": rng.uniform(0, 20, 100_000)}),
            {"subject": "id", "time": "t"},
            "ou(decay={}) + residual",
        ),
    }
    print("\n| Design | Verdict's error ÷ exact, final | In scans |\n|---|---|---|")
    for name, (table, roles, text) in cases.items():
        audited = auditor.audit(table, no_forecast=True, mean="1", **roles).audited
        forecaster = forecaster_for(audited.measured, audited.points, audited.model.mean)
        models = [parse_terms(text.format(decay)) for decay in (0.02, 0.05, 0.15, 0.5, 1)]
        exact, final, scan = (
            np.array([forecaster.evaluate(m, effort).errors.worst for m in models])
            for effort in (DECLARED, THOROUGH, QUICK)
        )
        print(
            f"| {name} | "
            + " | ".join(f"{(e / exact).min():.2f} to {(e / exact).max():.2f}" for e in (final, scan))
            + " |"
        )


def contrast_line(name, table, covariance, **options):
    """Print the forecast's error for the arms beside that from the dense ``covariance``."""
    x = np.column_stack([np.ones(len(table)), table["t"], table["arm"]])
    forecast = auditor.audit(table, mean="t + arm", contrast="arm", **options).contrasts[0].se
    # The transpose is in LAPACK's order, so the matrix is factored in place.
    solved = linalg.cho_solve(linalg.cho_factor(covariance.T, overwrite_a=True, check_finite=False), x)
    exact = np.sqrt(np.linalg.inv(x.T @ solved)[-1, -1])
    print(f"| {name} | {len(table):,} | {forecast / exact:.3f} |")


def contrasts(rows=12_000):
    rng = np.random.default_rng(8)
    print("\n| Design | Rows | Contrast's error ÷ exact |\n|---|---|---|")
    sites = pd.DataFrame(rng.uniform(0, 100, (60, 2)), columns=["x", "y"]).assign(arm=np.arange(60) % 2)
    table = sites.merge(pd.DataFrame({"t": range(240)}), how="cross").sample(rows, random_state=1)
    v = np.exp(
        -0.05 * distance.cdist(table[["x", "y"]], table[["x", "y"]]) - 0.2 * distance.cdist(table[["t"]], table[["t"]])
    )
    v[np.diag_indices(rows)] += 0.5
    model = "separable(variance=1, space_decay=0.05, time_decay=0.2) + residual(variance=0.5)"
    contrast_line("60 sites × 240 times", table, v, x="x", y="y", time="t", model=model)

    person, item = rng.integers(3000, size=rows), rng.integers(2500, size=rows)
    v = 1.0 * np.equal.outer(person, person) + 0.5 * np.equal.outer(item, item)
    v[np.diag_indices(rows)] += 0.5
    model = 'subject(variance=1) + group("item", variance=0.5) + residual(variance=0.5)'
    table = pd.DataFrame({"id": person, "item": item, "t": rng.normal(size=rows), "arm": item % 2})
    contrast_line("3,000 subjects crossed with 2,500 items", table, v, subject="id", group="item", model=model)


if __name__ == "__main__":
    binary()
    approximations()
    contrasts()
