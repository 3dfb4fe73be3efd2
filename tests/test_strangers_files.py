"""A study file or a template from a stranger runs nothing, connects nowhere and reads no device."""

import json
import os
import socket
import sys

import docx
import pytest

import auditor
from auditor import AuditorError, AuditorWarning

from support import command, described, followed, panel, readable

SHELL = "{{ cycler.__init__.__globals__.os.system('touch ran') }}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    panel([0, 2, 5]).assign(v=1.5).to_csv(tmp_path / "visits.csv", index=False)
    (tmp_path / "style" / "scripts").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def study(folder, *lines, table="visits.csv"):
    roles = [f"table = {json.dumps(table)}", 'subject = "id"', 'time = "t"', "no_forecast = true"]
    (folder / "study.toml").write_text("\n".join([*roles, *lines]))
    return folder / "study.toml"


def test_a_study_file_cannot_choose_templates(folder):
    (folder / "style/scripts/script.R.jinja").write_text("system('anything')")
    study(folder, 'templates = "style"')
    run = command("report", "study.toml", "-o", "fit.R", cwd=folder)
    assert (run.returncode, "add --templates FOLDER" in run.stderr) == (0, True)
    assert "anything" not in (folder / "fit.R").read_text()
    run = command("report", "study.toml", "--templates", "style", "-o", "fit.R", cwd=folder)
    assert (run.stderr, "anything" in (folder / "fit.R").read_text()) == ("", True)


def test_a_study_file_cannot_open_a_connection(folder):
    (folder / "parts").mkdir()
    panel([0, 2, 5]).to_parquet(folder / "parts/0.parquet")
    with socket.create_server(("127.0.0.1", 0)) as server:
        path = study(folder, f'scheduler = "tcp://127.0.0.1:{server.getsockname()[1]}"', table="parts")
        with pytest.warns(AuditorWarning, match="add `scheduler="):
            assert auditor.audit(path).counts.rows == 36
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_terminal_says_when_a_study_file_turns_on_identify(folder):
    study(folder, "identify = true")
    assert "turns on identify" in command("report", "study.toml", "-o", "a.json", cwd=folder).stderr


def test_init_writes_no_key_that_would_be_ignored(folder):
    with pytest.warns(AuditorWarning, match="`templates`"):
        assert "templates" not in auditor.init("visits.csv", templates="style").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a named pipe")
@pytest.mark.parametrize("key", ["table", "sites", "adjacency", "distances"])
def test_a_path_in_a_study_file_is_a_regular_file_or_a_folder(folder, key):
    os.mkfifo(folder / "pipe")
    for path in ("pipe", os.devnull):
        written = study(folder, table=path) if key == "table" else study(folder, f'{key} = "{path}"')
        with pytest.raises(AuditorError, match="not a regular file or a folder"):
            auditor.audit(written)


@pytest.mark.parametrize(("path", "message"), [("-", "Cannot open"), ("//localhost/share/t.csv", "another machine")])
def test_a_study_file_reads_neither_standard_input_nor_a_share(folder, path, message):
    with pytest.raises(AuditorError, match=message):
        auditor.audit(study(folder, table=path).name)


def test_a_stylesheet_is_plain_text(folder):
    (folder / "style/custom.css").write_text(f"p > a {{ color: red }} {SHELL} {{#x</style><script>")
    page = followed("visits.csv", templates="style").html()
    assert f"p > a {{ color: red }} {SHELL} {{#x<\\/style>" in page
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("full.html", SHELL),
        ("full.html", "{{ a.save('ran.json') }}"),
        ("full.html", "{{ a.time.gaps.table.to_csv('ran') }}"),
        ("full.html", "{{ (a.time.gaps.table|attr('to_csv'))('ran') }}"),
        ("scripts/script.R.jinja", "{{ columns[0].values().tofile('ran') }}"),
    ],
)
def test_a_template_can_neither_run_a_command_nor_write_a_file(folder, name, text):
    (folder / "style" / name).write_text(text)
    with pytest.raises(AuditorError, match="cannot be used"):
        followed("visits.csv", templates="style").html()
    assert not list(folder.glob("ran*"))


@pytest.mark.parametrize("name", ["monitoring_network", "areal_units", "regular_trial"])
def test_our_own_templates_give_the_same_page_in_the_sandbox(folder, name):
    sandboxed = auditor.example(name, templates="style").html()
    assert sandboxed.replace("; templates <code>(given)</code>", "") == auditor.example(name).html()


@pytest.mark.parametrize("mistake", ["{{ 1 / 0 }}", "{{ a.summary + 1 }}", "{% if %}", "{{ a.nothing }}", "{{ 1|no }}"])
def test_a_mistake_in_a_template_is_named_with_its_line(folder, mistake):
    (folder / "style/full.html").write_text(f"<p>\n{mistake}")
    with pytest.raises(AuditorError, match=r"full\.html, line 2"):
        followed("visits.csv", templates="style").html()


@pytest.mark.parametrize("target", ["full.html", "review.html", "mine.html"])
def test_a_template_is_never_overwritten(folder, target):
    texts = {"full.html": "{% include 'mi' ~ 'ne.html' %}", "review.html": "review", "mine.html": "mine"}
    for name, text in texts.items():
        (folder / "style" / name).write_text(text)
    result = followed("visits.csv", templates="style")
    with pytest.raises(AuditorError, match="is an input"):
        result.save(folder / "style" / target, overwrite=True)
    assert (folder / "style" / target).read_text() == texts[target]
    assert result.save("style/report.html") == result.save("style/report.html")


def lists_in(value):
    if isinstance(value, list) and value:
        yield value
    for item in value.values() if isinstance(value, dict) else value[:1] if isinstance(value, list) else ():
        yield from lists_in(item)


def test_a_stored_audit_with_an_emptied_list_is_shown_or_refused(folder):
    stored = json.loads(auditor.audit(panel([0, 2, 5]), subject="id", time="t", model="ou + residual").json())
    refused = 0
    for part in [*lists_in(stored["time"]["picture"]), *lists_in(stored["forecast"]), stored["time"]["gaps"]["bins"]]:
        kept = part[:]
        part.clear()
        (folder / "a.json").write_text(json.dumps(stored))
        part += kept
        try:
            auditor.audit("a.json").html()
        except AuditorError as error:
            refused += "Audit its table again" in str(error)
    assert refused >= 3


def test_control_characters_become_spaces_in_every_document(folder):
    frame = panel([0, 2, 5]).assign(**{"lab\x0b1": lambda f: f.index % 6, "g": lambda f: f.index % 5})
    result = described(frame, subject="id", time="t", group=["lab\x0b1", "g"], title="A\x01B\udcff", author="C\x1bD")
    result.save("r.docx", "r.json", "r.html")
    assert docx.Document("r.docx").core_properties.title.strip() == "A B"
    assert not set(readable(result.html())) & set("\x01\x0b\x1b")


def test_a_missing_code_is_shown_only_if_it_cannot_be_a_subjects():
    result = followed(panel([0, 2, 5]), missing=["S11", "NA", "-99", "1047", "2021-02-03"])
    assert result.provenance.settings["missing"] == "(hidden), NA, -99, (hidden), (hidden)"


def test_a_date_in_a_filter_or_a_time_label_is_hidden():
    frame = panel(["2021-02-03", "end"]).assign(entered="2021-01-09")
    assert "2021-" not in followed(frame, where="entered=2021-01-09", time_labels="2021-02-03=0,end=4").json()


@pytest.mark.parametrize("name", ["jones.v2", "jones.parquet"])
def test_a_folders_name_is_never_shown(folder, name):
    (folder / name).mkdir()
    panel([0, 2, 5]).to_parquet(folder / name / "0.parquet")
    assert "jones" not in followed(name).json()
    assert "jones" not in auditor.compare(name, "visits.csv", subject="id", time="t").json()
