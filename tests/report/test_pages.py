import io
import json
import os
import shutil
import sys

import jsonschema
import numpy as np
import pandas as pd
import pypdf
import pytest

import auditor
from auditor.report.stored import schema

from support import described, followed, need, need_pango, network, panel, readable


@pytest.fixture(scope="module")
def visits():
    return auditor.example("irregular_visits")


def test_equal_input_gives_equal_output(visits):
    again = auditor.example("irregular_visits")
    assert (again.html(), again.json()) == (visits.html(), visits.json())


def test_a_stored_audit_fits_the_schema_and_reopens_whole(visits, tmp_path):
    visits.save(tmp_path / "audit.json")
    jsonschema.validate(json.loads(visits.json()), schema())
    assert auditor.audit(tmp_path / "audit.json", title=visits.study.report.title).html() == visits.html()


def test_tables_keep_their_columns_when_empty(visits):
    assert visits.tables["gaps"]["count"].sum() == visits.time.gaps.count
    assert visits.tables["distances"].dtypes.to_dict() == {"low": float, "high": float, "count": np.int64}


def test_nothing_personal_is_shown_by_default(tmp_path):
    rng = np.random.default_rng(0)
    home = pd.DataFrame(
        {
            "id": [f"MRN-{i}" for i in range(30)],
            "lon": rng.uniform(3.1, 3.2, 30).round(5),
            "lat": rng.uniform(51.4, 51.5, 30).round(5),
        }
    )
    frame = home.merge(pd.DataFrame({"t": ["2021-02-03", "2021-02-12", "2021-04-20"]}), how="cross").assign(v=918273.5)
    frame.loc[0, "id"] = "mrn-0"
    (folder := tmp_path / "secret-folder").mkdir()
    frame.to_csv(folder / "homes.csv", index=False)
    options = {"subject": "id", "time": "t", "lon": "lon", "lat": "lat", "outcome": "v"}
    result = auditor.audit(folder / "homes.csv", **options)
    shown = (readable(result.html()) + result.json() + repr(result)).lower()
    for secret in ("mrn-", "2021-02", "918273", "secret-folder", *map(str, home["lat"])):
        assert secret not in shown
    assert result.map.binned
    assert "mrn-0" in auditor.audit(folder / "homes.csv", identify=True, **options).html()


def test_a_filter_on_another_label_of_one_subject_is_hidden():
    assert "MRN" not in followed(panel([0, 1]).assign(alias=lambda f: "MRN" + f["id"]), where="alias=MRNS3").json()


def test_users_text_stays_text():
    frame = network(12, range(3)).assign(
        site=lambda f: "<script>" + f["site"], g=np.arange(36) % 6, h=np.arange(36) % 2
    )
    frame.loc[0, "x"] += 500
    frame = frame.rename(columns={"g": "<b>$x^2$</b>", "h": "{{ 7*7 }}"})
    result = described(
        frame, site="site", x="x", y="y", group=["<b>$x^2$</b>", "{{ 7*7 }}"], title="</title><i>", distance_unit="<u>"
    )
    page = readable(result.html())
    assert not any(markup in page for markup in ("<script>", "<b>$", "<i>", "<u>"))
    assert all(text in page for text in ("&lt;script&gt;P0", "&lt;b&gt;$x^2$", "{{ 7*7 }}"))
    assert "<script>" not in result._repr_html_()


def test_no_forecast_never_looks_like_a_pass():
    page = followed(panel(range(4))).html()
    assert "Not assessed" in page
    assert "Estimable<" not in page


@pytest.mark.parametrize(("paper", "width"), [("A4", 595), ("Letter", 612)])
def test_the_pdf_has_contents_page_numbers_and_bookmarks(tmp_path, paper, width):
    need_pango()
    result = followed(panel([0, 2, 5]), paper=paper)
    result.save(tmp_path / "r.pdf")
    pdf = pypdf.PdfReader(io.BytesIO((tmp_path / "r.pdf").read_bytes()))
    first = " ".join(pdf.pages[0].extract_text().split())
    assert round(pdf.pages[0].mediabox.width) == width
    assert all(text in first for text in (result.summary, "Contents", f"Page 1 of {len(pdf.pages)}"))
    assert any("Example matrices" in str(entry) for entry in pdf.outline[1])


def test_without_pango_a_pdf_request_says_what_to_install_and_writes_nothing(visits, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "weasyprint", None)
    with pytest.raises(auditor.AuditorError, match="apt install libpango"):
        visits.save(tmp_path / "r.html", tmp_path / "r.pdf")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("regular_trial", "full"),
        ("monitoring_network", "full"),
        ("plan_survey_all", "review"),
        ("nested_labels", "appendix"),
    ],
)
def test_the_page_is_accessible_and_works_offline_without_scripts_from_phone_to_desktop(tmp_path, name, kind):
    from axe_playwright_python.sync_playwright import Axe
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium")
    auditor.example(name, kind=kind).save(tmp_path / "r.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, chromium_sandbox=os.geteuid() != 0).new_page(
            java_script_enabled=False
        )
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
        assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        assert len([url for url in requests if not url.startswith("data:")]) == 1
        scripted = page.context.browser.new_page(bypass_csp=True)
        scripted.goto((tmp_path / "r.html").as_uri())
        checked = Axe().run(scripted)
        assert checked.violations_count == 0, checked.generate_report()
