"""What a Python caller sees: help, types, pickles and the spelling of errors."""

import inspect
import pickle

import pytest

import auditor
from auditor.study import OPTIONS

from support import command, panel


def test_every_option_shows_in_the_signature_the_help_and_the_types():
    names = OPTIONS.keys() - {"table"}
    assert auditor.Options.__annotations__.keys() == names
    for function in (auditor.audit, auditor.compare, auditor.suggest):
        assert names <= inspect.signature(function).parameters.keys()
        assert OPTIONS["nested"].metadata["help"] in function.__doc__
    assert {"audit", "Finding", "Result"} <= set(dir(auditor))
    assert all(getattr(auditor, name) for name in auditor.__all__)


def test_a_pickled_result_still_writes_its_script_and_table(tmp_path):
    result = auditor.audit(panel([0, 1, 3]).assign(y=range(36)), subject="id", time="t", outcome="y")
    result.save(tmp_path / "a.R")
    copy = pickle.loads(pickle.dumps(result))
    copy.save(tmp_path / "b.R")
    assert copy.json() == result.json()
    assert (tmp_path / "b-data.csv").read_bytes() == (tmp_path / "a-data.csv").read_bytes()


def test_errors_name_keywords_in_python_and_flags_in_the_command(tmp_path):
    with pytest.raises(auditor.OptionError, match=r"^`mean_count` and `exposure` need `family='count'`\.$"):
        auditor.audit(panel([0, 1]), mean_count=3)
    assert (
        "--mean-count and --exposure need --family count."
        in command("report", "a.csv", "--mean-count", 3, cwd=tmp_path).stderr
    )


def test_a_template_that_replaces_nothing_is_named(tmp_path):
    (tmp_path / "script.R.jinja").write_text("")
    with pytest.warns(auditor.AuditorWarning, match=r"scripts/script\.R\.jinja"):
        auditor.audit(panel([0, 1]), subject="id", templates=tmp_path)
