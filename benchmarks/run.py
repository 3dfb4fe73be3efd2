"""Run Design Auditor and its peers in turn on generated tables, and print ratios and peak memory."""

import argparse
import compileall
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mixed
import numpy as np
import pandas as pd
import tables

HERE = Path(__file__).resolve().parent
ROLES = ["--subject", "subject", "--site", "clinic", "--time", "date"]
GSTAT = """suppressMessages(library(gstat)); d <- read.csv(commandArgs(TRUE), header = FALSE); d$z <- rnorm(nrow(d))
cat(system.time(variogram(z ~ 1, ~ V1 + V2, d, cutoff = 150, width = 5))[["elapsed"]])"""
# A child's peak memory starts from its parent's, so a small process in between does the measuring.
WATCH = """import resource, subprocess, sys, time
started = time.perf_counter(); subprocess.run(sys.argv[1:], check=True)
print(f"\\n{time.perf_counter() - started} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}")"""


def measure(command, *, inner=False, repeats=3):
    """Return the best seconds and the peak MB of a command; ``inner`` takes the time that it prints itself."""
    best = []
    for _ in range(repeats):
        printed = subprocess.run(
            [sys.executable, "-c", WATCH, *map(str, command)], stdout=subprocess.PIPE, text=True, check=True
        ).stdout.split()
        best.append(
            (
                float(printed[0] if inner else printed[-2]),
                int(printed[-1]) / (2**20 if sys.platform == "darwin" else 2**10),
            )
        )
    return min(best)


def ours(*arguments, **options):
    return measure([sys.executable, "-m", "auditor", *arguments], **options)


def contestant(name, path, **options):
    return measure([sys.executable, HERE / "contestants.py", name, path], **options)


def line(work, mine, peer="", theirs=None):
    against = f"{peer} | {theirs[0]:.2f} s, {theirs[1]:,.0f} MB | {theirs[0] / mine[0]:.1f}×" if theirs else " | | "
    print(f"| {work} | {mine[0]:.2f} s, {mine[1]:,.0f} MB | {against} |", flush=True)


def beside_skrub(description, table, options):
    """Time a default report through the command and in a session; return both ratios and the command's memory."""
    table.to_csv("mixed.csv", index=False)
    Path("mixed.json").write_text(json.dumps(options))
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    mine, theirs = ours("report", "mixed.csv", *flags, repeats=2), contestant("skrub_report", "mixed.csv", repeats=2)
    line(f"{description} (command)", mine, "skrub", theirs)
    called, peer = (contestant(f"{who}_in_a_session", "mixed.csv", inner=True, repeats=1) for who in ("ours", "skrub"))
    line(f"{description} (session)", called, "skrub", peer)
    return theirs[0] / mine[0], peer[0] / called[0], mine[1]


def drawn():
    """Default reports on twelve drawn tables of each size. SEED in the environment picks another twelve."""
    first = int(os.environ.get("SEED", "0"))
    for n in (10**3, 10**6):
        command, session, memory = np.transpose(
            [beside_skrub(*mixed.draw(n, seed)) for seed in range(first, first + 12)]
        )
        for face, ratios in (("command", command), ("session", session)):
            summary = f"median {np.median(ratios):.2f}×, worst {ratios.min():.2f}×"
            print(f"| **{n:,} rows, {face}** | at most {memory.max():,.0f} MB | skrub | | {summary} |", flush=True)


def demanding():
    for shape in mixed.named_shapes():
        beside_skrub(*shape)


def reports():
    for n in (10**3, 10**5, 10**6):
        tables.cohort(n).to_csv("cohort.csv", index=False)
        peer = contestant("skrub_report", "cohort.csv")
        line(f"HTML, no forecast, {n:,} rows", ours("report", "cohort.csv", *ROLES, "--no-forecast"), "skrub", peer)
        line(f"HTML, defaults, {n:,} rows", page := ours("report", "cohort.csv", *ROLES), "skrub", peer)
        if n == 10**3:
            line(f"PDF, defaults, {n:,} rows", ours("report", "cohort.csv", *ROLES, "-o", "r.pdf"), "our HTML", page)


def tabulation():
    tables.cohort(10**7).to_csv("cohort.csv", index=False)
    mine = contestant("our_tabulation", "cohort.csv", inner=True, repeats=2)
    for peer in ("pandas", "duckdb"):
        line(
            "Gaps, repeats, nesting, 10,000,000 rows",
            mine,
            peer,
            contestant(f"{peer}_tabulation", "cohort.csv", inner=True, repeats=2),
        )
    line("Whole report, 10,000,000 rows", ours("report", "cohort.csv", *ROLES, repeats=1))


def distances():
    for n, peer in ((10**4, "pdist"), (10**5, "treecorr")):
        np.savetxt("points.csv", np.random.default_rng(0).uniform(0, 100, (n, 2)), delimiter=",")
        mine, work = contestant("our_distances", "points.csv", inner=True), f"Distances, {n:,} locations"
        line(work, mine, peer, contestant(f"{peer}_distances", "points.csv", inner=True, repeats=2))
        if peer == "pdist" and shutil.which("Rscript"):
            line(work, mine, "gstat", measure(["Rscript", "-e", GSTAT, "points.csv"], inner=True, repeats=2))


def shapes():
    for n in (10**5, 10**6):
        for name, table, options in tables.shapes(n):
            table.to_csv("shape.csv", index=False)
            measured = ours("report", "shape.csv", *options.split(), "-o", "r.html", repeats=1)
            line(f"{name.capitalize()}, {n:,} rows ({Path('r.html').stat().st_size // 1000} kB page)", measured)


def features():
    import pyreadstat

    table = tables.cohort(10**5).astype({"clinic": str, "arm": str, "date": str})
    table["date"] = pd.to_datetime(table["date"])
    writers = {
        "csv.gz": lambda path: table.to_csv(path, index=False),
        "parquet": table.to_parquet,
        "xlsx": lambda path: table.to_excel(path, index=False),
        "dta": table.to_stata,
        "sav": lambda path: pyreadstat.write_sav(table, path),
        "xpt": lambda path: pyreadstat.write_xport(table, path),
    }
    for suffix, write in writers.items():
        write(f"cohort.{suffix}")
        line(
            f"JSON from .{suffix}, 100,000 rows",
            ours("report", f"cohort.{suffix}", *ROLES, "--no-forecast", "-o", "r.json", repeats=1),
        )
    line(
        "The same from .csv.gz, roles inferred",
        ours("report", "cohort.csv.gz", "--no-forecast", "-o", "r.json", repeats=1),
    )
    line("Word appendix", ours("example", "irregular_visits", "--kind", "appendix", "-o", "r.docx", repeats=1))
    line("Compare three plans", ours("compare", *sorted(HERE.parent.glob("example_designs/plan_survey_*")), repeats=1))
    pd.DataFrame(np.random.default_rng(0).uniform(0, 100, (300, 2)), columns=["x", "y"]).to_csv(
        "sites.csv", index=False
    )
    line("Suggest 20 more for 300 sites", ours("suggest", "sites.csv", "--add", "20", repeats=1))
    table = pd.read_csv("sites.csv").merge(pd.Series(range(100), name="day"), how="cross")
    table.to_csv("network.csv", index=False)
    roles = ["--x", "x", "--y", "y", "--time", "day"]
    line("Suggest 20 more for 300 sites × 100 times", ours("suggest", "network.csv", *roles, "--add", "20", repeats=1))
    line("--help", ours("--help"))


def main():
    parts = {part.__name__: part for part in (drawn, demanding, reports, tabulation, distances, shapes, features)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    chosen = parser.parse_args().parts or parts
    os.environ.update(DO_NOT_TRACK="1", SCARF_NO_ANALYTICS="true")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for package in ("auditor", "skrub", "sklearn", "pandas", "matplotlib", "scipy", "numpy", "pyarrow", "weasyprint"):
        compileall.compile_dir(importlib.util.find_spec(package).submodule_search_locations[0], quiet=2)
    started = time.perf_counter()
    print("| Work | Design Auditor | Peer | Its time and memory | Its time ÷ ours |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in chosen:
            parts[name]()
    print(f"\n{os.cpu_count()} cores, Python {sys.version.split()[0]}, {time.perf_counter() - started:.0f} s in all.")


if __name__ == "__main__":
    main()
