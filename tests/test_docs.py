"""The manual's commands run, and its reference pages are complete."""

import json
import re
import shlex
import shutil
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest
from typer.testing import CliRunner

import auditor
from auditor.cli import app
from auditor.model.presets import PRESETS
from auditor.plans.plan import Plan
from auditor.recommender.findings import Code
from auditor.report.stored import schema
from auditor.settings import make_study
from auditor.study import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "example_designs", tmp_path / "example_designs")
    monkeypatch.chdir(tmp_path)
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text(page)):
        if language == "python":
            exec(block, {})
        elif language == "toml":
            make_study({key: value for key, value in tomllib.loads(block).items() if key != "format_version"})
        elif language == "sh":
            for line in block.splitlines():
                assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0, line
    assert [link for link in re.findall(r"\]\(([^)#]+)", text(page)) if not (PAGES[page].parent / link).exists()] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("options.md", [f"--{f.name.replace('_', '-')}" for f in OPTIONS.values() if f.metadata]),
        ("models.md", list(PRESETS)),
        ("planning.md", [f.name for f in fields(Plan)]),
        ("findings.md", list(Code)),
    ],
)
def test_references_are_complete(page, names):
    assert [name for name in names if f"`{name}" not in text(page)] == []


def test_the_published_schema_is_current():
    def outline(document):
        # msgspec's releases differ in how they spell the same types.
        return {name: sorted(part.get("properties") or part["enum"]) for name, part in document["$defs"].items()}

    assert outline(json.loads((ROOT / "docs" / "audit.schema.json").read_bytes())) == outline(schema())


def assert_holds(opened, stored):
    """A later release may add keys, but must keep every stored value."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(opened[key], value)
    elif isinstance(stored, list):
        for pair in zip(opened, stored, strict=True):
            assert_holds(*pair)
    else:
        assert opened == stored


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/*.json")), ids=lambda path: path.name)
def test_audits_stored_by_any_release_open_whole(path):
    result = auditor.audit(path)
    assert_holds(json.loads(result.json()), json.loads(path.read_bytes()))
    assert result.summary in result.html()


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/*.toml")), ids=lambda path: path.name)
def test_study_files_stored_by_any_release_open(path):
    assert auditor.audit(path, no_forecast=True).counts.sites == 12
