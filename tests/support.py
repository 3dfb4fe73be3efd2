"""Small designs, and ways to look at their audits."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.recommender.choice import forecaster_for


def need(present, what):
    """Skip where a program is absent, except in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@cache
def rscript(package):
    """An Rscript that has a package. MMRM_RSCRIPT may name a second installation."""
    for program in filter(None, [shutil.which("Rscript"), os.environ.get("MMRM_RSCRIPT")]):
        if not subprocess.run([program, "-e", f"library({package})"], capture_output=True, check=False).returncode:
            return program
    return None


def need_pango():
    try:
        import weasyprint  # noqa: F401
    except OSError:
        need(False, "Pango")


def panel(times, subjects=12):
    return pd.DataFrame([(f"S{i}", t) for i in range(subjects) for t in times], columns=["id", "t"])


def series(*schedules):
    return pd.DataFrame([(f"S{i}", t) for i, times in enumerate(schedules) for t in times], columns=["id", "t"])


def scatter(n, seed=0, side=100.0):
    x, y = np.random.default_rng(seed).uniform(0, side, (2, n)).round(3)
    return pd.DataFrame({"site": [f"P{i}" for i in range(n)], "x": x, "y": y})


def network(sites, times, seed=0):
    return scatter(sites, seed).merge(pd.DataFrame({"t": times}), how="cross")


def described(source, **options):
    return auditor.audit(source, no_forecast=True, **options)


def followed(source, **options):
    return described(source, subject="id", time="t", **options)


def forecaster(frame, **options):
    audited = described(frame, **options).audited
    return forecaster_for(audited.measured, audited.points, audited.model.mean)


def findings(result):
    return {str(f.code): f for f in reversed(result.findings)}


def severities(result):
    return {code: f.severity for code, f in findings(result).items()}


def offered(result):
    return {c.structure for c in result.candidates if c.standing != "ruled_out"}


def errors(result):
    return {p.name: p.se_log for p in result.model.parameters}


def conclusions(result):
    """The audit without what depends on the file: its name, hash, settings, other columns and row numbers."""
    audit = json.loads(result.json())
    del audit["reading"], audit["provenance"], audit["columns"]

    def without_rows(value):
        if isinstance(value, dict):
            return {
                k: without_rows(v)
                for k, v in value.items()
                if not (k == "rows" and isinstance(v, list) and "start" not in value)
            }
        if isinstance(value, list):
            return [without_rows(v) for v in value]
        return float(f"{value:.8g}") if isinstance(value, float) else value

    return without_rows(audit)


def readable(page):
    """A page with its figures decoded."""
    return re.sub(r"base64,([A-Za-z0-9+/=]+)", lambda m: base64.b64decode(m[1]).decode(), page)


def command(*arguments, cwd, **options):
    call = [sys.executable, "-m", "auditor", *map(str, arguments)]
    return subprocess.run(call, cwd=cwd, capture_output=True, encoding="utf-8", check=False, **options)
