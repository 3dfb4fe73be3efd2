"""Scripts are run for real, on outcomes simulated from known values in awkward units and under awkward names."""

import importlib.util
import re
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.notation.terms import parse_terms

from support import described, need, network, panel, rscript, scatter

ARM, OUTCOME = 'arm"); stop("x") #', "2nd score (µg/l)\n%put"
FOLLOWED = {"subject": "id", "time": "t", "time_unit": "days"}
PLACES = {"site": "site", "x": "x", "y": "y", "distance_unit": "m"}


def visits(times, subjects, jitter=0):
    frame = panel(times, subjects)
    frame["t"] += np.random.default_rng(1).integers(-jitter, jitter + 1, len(frame))
    return frame.sample(frac=0.95, random_state=1).assign(
        **{ARM: lambda f: np.where(f["id"].str[1:].astype(int) % 2, "=1+1", "NA ")}
    )


def simulate(frame, model, roles, family="gaussian"):
    audited = described(frame, **roles).audited
    matrix = parse_terms(model).assume(audited.points).evaluate(audited.points.pairs())[0][0]
    rng = np.random.default_rng(5)
    u = np.linalg.cholesky(matrix + 1e-8 * np.eye(len(frame))) @ rng.normal(size=len(frame))
    if family == "count":
        return frame.assign(**{OUTCOME: rng.poisson(frame["n"] * np.exp(u))})
    return frame.assign(**{OUTCOME: rng.binomial(frame["n"], 1 / (1 + np.exp(-u))) if family == "binary" else 500 + u})


def fit(folder, frame, model, fitter, **options):
    name = 'my "модель".py' if fitter == "pymc" else 'my "модель".R'
    program = (importlib.util.find_spec("pymc") and sys.executable) if fitter == "pymc" else rscript(fitter)
    need(program, fitter)
    described(frame, model=model, fitter=fitter, outcome=OUTCOME, **options).save(folder / name)
    run = subprocess.run([program, folder / name], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return {m[1]: float(m[2]) for m in re.finditer(r"(?m)^(\S.*?\.[a-z_0-9]+) +(-?[\d.]+(?:e[-+]\d+)?)", run.stdout)}


def assert_recovered(found, model, tolerance=0.3):
    for term in parse_terms(model):
        for name, value in term.values.items():
            values = [v for key, v in found.items() if re.fullmatch(rf"{re.escape(term.label)}\.{name}[_\d]*", key)]
            if term.name == "residual":
                # Beside a correlated term, these designs fix it only within a factor of about two.
                assert value / 2 < values[0] < value * 2
            elif name != "smoothness":
                assert values[0] == pytest.approx(value, rel=tolerance), (term.name, name, found)
            if name == "decay":
                assert found[f"{term.label}.half_life"] == pytest.approx(np.log(2) / values[0], rel=0.1)


SERIAL = "ou(variance=400, decay=0.004) + residual(variance=100)"


@pytest.mark.parametrize(
    ("fitter", "frame", "model"),
    [
        ("nlme", visits([0, 90, 180, 400, 800], 400, jitter=30), SERIAL),
        ("glmmTMB", pd.concat([visits([0, 90, 180, 400, 800], 200)] * 2), SERIAL),
        ("mmrm", visits([0, 90, 180, 400], 300, jitter=30), "ou(variance=400, decay=0.004)"),
        *((f, visits([0, 30, 90, 120], 300), "ar1(variance=9, decay=0.012)") for f in ("nlme", "glmmTMB", "mmrm")),
        *((f, visits([0, 5, 90, 100], 300), "ar1_visit(variance=9, decay=0.5)") for f in ("nlme", "mmrm")),
        *(
            (f, visits([0, 30, 60], 300), f"{term}variance=9, correlation=0.6)")
            for f in ("nlme", "glmmTMB", "mmrm")
            for term in ("unstructured(", "toeplitz(heterogeneous=True, ", "compound_symmetry(")
        ),
        *(
            (
                f,
                visits([0, 200, 400, 800], 400),
                "slope(variance=4, slope_variance=1e-05, correlation=0.6) + residual(variance=1)",
            )
            for f in ("nlme", "glmmTMB")
        ),
    ],
    ids=lambda value: value[:14] if isinstance(value, str) else "",
)
def test_r_recovers_processes_within_subjects(tmp_path, fitter, frame, model):
    assert_recovered(fit(tmp_path, simulate(frame, model, FOLLOWED), model, fitter, treatment=ARM, **FOLLOWED), model)


def test_restarting_labels_are_nested(tmp_path):
    frame = pd.concat([panel([0, 30, 60, 90], 5).assign(site=f"C{i}") for i in range(80)])
    roles, model = {**FOLLOWED, "site": "site", "nested": "id:site"}, "site(variance=4) + ar1(variance=9, decay=0.02)"
    assert_recovered(fit(tmp_path, simulate(frame, model, roles), model, "nlme", **roles), model, 0.4)


PAIRED = pd.concat(
    [scatter(110, side=9e4), scatter(110, side=9e4).assign(site=lambda f: f["site"] + "b", x=lambda f: f["x"] + 900)]
)
DEGREES = PAIRED.assign(x=lambda f: 179.5 + f["x"] / 6e4, y=lambda f: 60 + f["y"] / 1.1e5)


@pytest.mark.parametrize(
    ("fitter", "frame", "options", "model"),
    [
        ("nlme", PAIRED, PLACES, "spatial(variance=9, decay=0.0002) + residual(variance=1)"),
        ("nlme", DEGREES, {"lon": "x", "lat": "y"}, "spatial(variance=9, decay=0.2) + residual(variance=1)"),
        (
            "glmmTMB",
            PAIRED.assign(n=60),
            {**PLACES, "family": "binary", "trials": "n"},
            "spatial(variance=1, decay=0.0002)",
        ),
        (
            "glmmTMB",
            PAIRED[::2].assign(n=90),
            {**PLACES, "family": "count", "exposure": "n"},
            "spatial(variance=1, decay=0.0004, smoothness=1.5)",
        ),
    ],
)
def test_r_recovers_spatial_effects(tmp_path, fitter, frame, options, model):
    frame = simulate(frame, model, options, options.get("family", "gaussian"))
    assert_recovered(fit(tmp_path, frame, model, fitter, **options), model, 0.5)


@pytest.fixture
def areas(tmp_path):
    """Two separate lattices and three islands."""
    edges = [
        (k + i, k + j) for k in (0, 64) for i in range(64) for j in (i + 1, i + 8) if j < 64 and (j - i == 8 or j % 8)
    ]
    pd.DataFrame(edges, columns=["from", "to"]).to_csv(tmp_path / "borders.csv", index=False)
    return pd.DataFrame({"site": range(131), "n": 80}), {"site": "site", "adjacency": tmp_path / "borders.csv"}


def test_mgcv_recovers_an_areal_effect_with_islands(tmp_path, areas):
    options, model = {**areas[1], "family": "count", "exposure": "n"}, "areal(variance=0.5) + residual(variance=0.02)"
    found = fit(tmp_path, simulate(areas[0], model, options, "count"), model, "mgcv", **options)
    assert found["areal.variance"] == pytest.approx(0.5, rel=0.3)


@pytest.mark.parametrize(
    "model",
    [
        "site(variance=2) + ou(variance=3, decay=0.01) + period(variance=0.5)",
        "slope(variance=2, slope_variance=0.0001, correlation=0.4) + random_walk(variance=0.02)",
        "regional_time(variance=1, decay=0.02) + spatial(variance=2, decay=0.0001, smoothness=2.5) + "
        "areal(variance=1.5)",
        "separable(variance=2, space_decay=0.0001, time_decay=0.01)",
        "nonseparable(variance=2, space_decay=0.0001, time_decay=0.01, interaction=0.7)",
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_pymc_implies_the_audits_covariance_matrix(tmp_path, model):
    need(importlib.util.find_spec("pymc"), "PyMC")
    import pytensor

    (tmp_path / "borders.csv").write_text("from,to\nP0,P1\nP1,P2\n")
    frame = network(4, [0, 30, 100]).assign(x=lambda f: f["x"] * 300, y=lambda f: f["y"] * 300, v=range(12))[1:]
    options = {**PLACES, "time": "t", "adjacency": tmp_path / "borders.csv", "outcome": "v"}
    result = described(frame, model=f"{model} + residual", **options)
    result.save(tmp_path / "fit.py")
    script = runpy.run_path(str(tmp_path / "fit.py"))
    built, u = script["build"](1)

    inputs = [v for v in built.free_RVs if "." in v.name]
    point = {v.name: np.full(v.shape.eval(mode="FAST_COMPILE"), float(v.name[-1] != "z")) for v in inputs}

    def compiled(output):
        return pytensor.function(inputs, output, on_unused_input="ignore", mode="FAST_COMPILE")

    def per_unit(name):
        """What a parameter is, in the table's units, where the sampler's own value is one."""
        return float(compiled(built[name])(*point.values()))

    for term in parse_terms(model):
        if term.has_slopes:
            point["_slope.correlation"][:] = [1, 0, 1]
            a, b = ((term.values[name] / per_unit(f"slope.{name}")) ** 0.5 for name in ("variance", "slope_variance"))
            rho = term.values["correlation"]
            point["_slope.correlation"][:] = [a, rho * b, (1 - rho**2) ** 0.5 * b]
            continue
        for name, value in term.values.items():
            for own in [key for key in point if re.fullmatch(rf"_?{term.label}\.{name}(_\d)?", key)]:
                ratio = value / per_unit(own.removeprefix("_"))
                point[own][...] = ratio**0.5 if name == "variance" else ratio
    latent = compiled(u)
    columns = []
    # The latent effect is linear in the standard normals, so one column for each gives its covariance exactly.
    for z in (values for name, values in point.items() if name.endswith(".z")):
        for index in np.ndindex(z.shape):
            z[index] = 1
            columns.append(latent(*point.values()).copy())
            z[index] = 0
    points = result.audited.points.take(script["d"]["input_row"].to_numpy() - 1)
    expected = parse_terms(model).assume(points).evaluate(points.pairs())[0][0]
    np.testing.assert_allclose(np.array(columns).T @ columns, expected, atol=1e-6)


def test_pymc_runs_unedited_and_recovers_a_process(tmp_path):
    model, options = "ou(variance=0.8, decay=0.01)", {**FOLLOWED, "family": "count", "exposure": "n"}
    frame = simulate(visits([0, 40, 120], 50).assign(n=6), model, options, "count")
    assert_recovered(fit(tmp_path, frame, model, "pymc", treatment=ARM, **options), model, 0.5)


def test_sas_is_labelled_as_not_executed_and_no_name_reaches_its_code(tmp_path):
    frame = visits([0, 90, 400], 20).assign(**{OUTCOME: 1.5}).rename(columns={ARM: "a*/ %run;"})
    described(frame, model="subject + ou + residual", treatment="a*/ %run;", outcome=OUTCOME, **FOLLOWED).save(
        tmp_path / "fit.sas"
    )
    text = (tmp_path / "fit.sas").read_text()
    assert "NOT been executed" in text
    assert "repeated / subject=id type=sp(exp)(_axis1) local;" in text
    assert "parms (&v) (&v) (1) (&v);" in text
    assert "%run" not in text
    assert set(pd.read_csv(tmp_path / "fit-data.csv", keep_default_na=False)["a_run"]) == {"'=1+1", "NA"}


def test_a_package_that_cannot_express_a_model_names_one_that_can(tmp_path):
    result = described(network(12, range(4)), time="t", model="separable + residual", **PLACES)
    assert result.code.fitter == "kalman"
    with pytest.raises(auditor.AuditorError, match=r"SAS has no separable.*fitter='pymc'"):
        result.save(tmp_path / "fit.sas")


@pytest.mark.parametrize(
    ("frame", "options", "fitter"),
    [
        (panel([0, 2, 5]), {"model": "ou + residual"}, "nlme"),
        (panel([0, 2, 2, 5]), {"model": "ou + residual"}, "glmmTMB"),
        (panel([0, 2, 5]), {"model": "ou", "family": "count"}, "glmmTMB"),
        (panel([0, 2, 5]), {"model": "unstructured"}, "mmrm"),
        (visits([0, 900, 1800], 400, jitter=400), {"model": "ou", "family": "count"}, "pymc"),
    ],
)
def test_the_default_package_goes_by_family_ties_and_size(frame, options, fitter):
    assert described(frame, **FOLLOWED, **options).code.fitter == fitter


def test_mmrm_gives_the_exact_standard_error_on_twenty_complete_subjects(tmp_path):
    need(rscript("mmrm"), "mmrm")
    frame = panel([0, 1, 2, 3], 20).assign(arm=np.repeat(["a", "b"], 40), v=np.random.default_rng(3).normal(size=80))
    described(frame, model="unstructured", treatment="arm", outcome="v", **FOLLOWED).save(tmp_path / "fit.R")
    printed = subprocess.run([rscript("mmrm"), tmp_path / "fit.R"], capture_output=True, text=True, check=True).stdout
    two_sample = np.sqrt(frame.query("t == 0").groupby("arm")["v"].var().mean() * 2 / 10)
    assert float(re.search(r"(?m)^armb +\S+ +(\S+)", printed)[1]) == pytest.approx(two_sample, rel=2e-3)


def test_an_impossible_outcome_is_refused(tmp_path):
    with pytest.raises(auditor.AuditorError, match=r'row 2: "2" .* is not 0 or 1'):
        described(panel([0, 2]).assign(v=lambda f: f["t"]), outcome="v", family="binary", **FOLLOWED).save(
            tmp_path / "fit.R"
        )
