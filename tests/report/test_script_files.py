"""Writing a script loses nothing of the user's, and never changes the rows that another script reads."""

import pandas as pd
import pytest

from auditor import AuditorError

from support import command, described, followed, panel

FRAME = panel([0, 2, 5]).assign(v=range(36), sex=["f"] * 18 + ["m"] * 18)


def audit(sex, outcome="v"):
    return followed(FRAME, outcome=outcome, where=f"sex={sex}", model="subject + residual")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("women", "men"), [("женщины", "мужчины"), ("a b", "a_b"), ("a'b", "a&b")])
def test_each_script_has_its_own_table(tmp_path, women, men):
    audit("f").save(tmp_path / f"{women}.R")
    audit("m").save(tmp_path / f"{men}.R")
    assert f'"{women}-data.csv"' in (tmp_path / f"{women}.R").read_text(encoding="utf-8")
    assert [pd.read_csv(tmp_path / f"{name}-data.csv")["input_row"].min() for name in (women, men)] == [1, 19]


@pytest.mark.parametrize("name", ["fit.R", "fit.py", "fit.sas"])
def test_untouched_files_are_replaced_even_with_other_line_endings(tmp_path, name):
    for path in audit("f").save(tmp_path / name):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    audit("m").save(tmp_path / name)
    assert pd.read_csv(tmp_path / "fit-data.csv")["input_row"].min() == 19


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("fit.R", lambda data: b"# mine\n" + data),
        ("fit.R", lambda data: data + b"plot(d)\n"),
        ("fit.R", lambda data: data[: data.index(b"# Checksums")]),
        ("fit-data.csv", lambda data: data.replace(b"\n1,0,", b"\n1,7,")),
    ],
    ids=["at the top", "at the end", "without checksums, as in the first release", "one value"],
)
@pytest.mark.parametrize("sex", ["f", "m"])
def test_an_edit_is_kept_unless_overwriting_is_asked_for(tmp_path, name, edit, sex):
    audit("f").save(tmp_path / "fit.R")
    (tmp_path / name).write_bytes(edited := edit((tmp_path / name).read_bytes()))
    before = contents(tmp_path)
    with pytest.raises(AuditorError, match=rf"{name} exists and may hold your edits.*overwrite"):
        audit(sex).save(tmp_path / "fit.R", tmp_path / "a.json")
    assert contents(tmp_path) == before
    audit(sex).save(tmp_path / "fit.R", overwrite=True)
    assert (tmp_path / name).read_bytes() != edited


def test_scripts_of_one_name_share_a_table_only_while_its_rows_agree(tmp_path):
    audit("f").save(tmp_path / "fit.R")
    audit("f").save(tmp_path / "fit.py")
    with pytest.raises(AuditorError, match=r"fit\.R reads .* whose rows would change"):
        audit("m").save(tmp_path / "fit.py")
    assert len(audit("m").save(tmp_path / "fit.py", tmp_path / "fit.R")) == 3


def test_a_script_without_a_table_does_not_inherit_an_old_one(tmp_path):
    audit("f").save(tmp_path / "fit.R")
    with pytest.raises(AuditorError, match="left from another audit"):
        audit("m", outcome=None).save(tmp_path / "fit.R")


def test_the_command_has_the_way_on(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv")
    (tmp_path / "fit.R").write_text("mine")
    arguments = ["report", "t.csv", "--subject", "id", "--no-forecast", "-o", "fit.R"]
    assert [command(*arguments, *more, cwd=tmp_path).returncode for more in ([], ["--overwrite"])] == [2, 0]


def test_a_copy_of_a_script_keeps_its_rows(tmp_path):
    audit("f").save(tmp_path / "fit.R")
    (tmp_path / "women.R").write_bytes(b"# mine\n" + (tmp_path / "fit.R").read_bytes())
    with pytest.raises(AuditorError, match=r"women\.R reads"):
        audit("m").save(tmp_path / "fit.R")


def test_no_other_output_replaces_a_scripts_table(tmp_path):
    plan = described({"plan": {"subjects": 9}})
    assert plan.save(tmp_path / "my-data.csv") == described({"plan": {"subjects": 8}}).save(tmp_path / "my-data.csv")
    audit("f").save(tmp_path / "fit.R")
    with pytest.raises(AuditorError, match=r"fit\.R reads"):
        plan.save(tmp_path / "fit-data.csv")
