import contextlib

import docx
import numpy as np
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

import auditor
from auditor.notation.terms import parse_terms

from support import described, followed, need_pango, panel, scatter

TRIAL = panel([0, 7, 14, 21], 36).assign(site=np.arange(144) // 24, rater=np.arange(144) % 7, visit=[1, 2, 3, 4] * 36)


@pytest.mark.parametrize(
    ("claim", "options", "model"),
    [
        ("(1 | site/id) + ar1(visit + 0 | id)", {}, "site + subject + ar1 + residual"),
        ("y ~ site * t + (1 + t | id) + (1 | rater)", {}, 'slope + group("rater") + residual'),
        ("(1 | id) + (0 + t | id)", {"family": "count"}, 'subject + slope(on="t", by="id", intercept=False)'),
        ("(1 | site:rater)", {}, 'group("site:rater") + residual'),
        ("us(factor(t) + 0 | id)", {}, "unstructured"),
        ("(1|id) + corAR1(form = ~ 1 | id)", {}, "subject + ar1_visit"),
        ("ou(numFactor(t) - 1 | `id`)", {}, "ou + residual"),
    ],
)
def test_claims_are_read_as_their_authors_wrote_them(claim, options, model):
    assert followed(TRIAL, site="site", model=claim, **options).protocol.model == model


def test_ar1_on_unequal_levels_is_by_visit_order_and_exp_is_spatial():
    assert followed(panel([0, 1, 6, 12]), model="ar1(factor(t) + 0 | id)").protocol.model == "ar1_visit + residual"
    assert described(scatter(20), x="x", y="y", model="exp(pos + 0 | group)").protocol.model == "spatial + residual"


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("y ~ arm + (1 | id)", 'no column "arm"'),
        ("(1 | idd)", "Did you mean"),
        ("1 | id", "random term"),
    ],
)
def test_claims_that_cannot_be_assessed_are_refused(claim, message):
    with pytest.raises(auditor.AuditorError, match=message):
        followed(TRIAL, site="site", model=claim)


def test_the_brief_weighs_a_mismatch_and_fits_two_pages(tmp_path):
    need_pango()
    result = auditor.audit(
        panel([*range(0, 21, 2), 21], 50), subject="id", time="t", model="slope + ar1_visit", kind="review"
    )
    result.save(tmp_path / "brief.pdf")
    pages = pypdf.PdfReader(tmp_path / "brief.pdf").pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert len(pages) <= 2
    assert all(words in text for words in ("the last gap is short", "hardly matters", "Questions for the authors"))
    assert result.review.standing == "defensible"


def test_a_brief_needs_a_claim():
    with pytest.raises(auditor.AuditorError, match="`model`"):
        followed(TRIAL, kind="review").html()


def test_the_word_appendix_is_a_real_document(tmp_path):
    result = auditor.example(
        "irregular_visits", kind="appendix", title="A <b> trial", protocol="P-7", author=["First author"]
    )
    result.save(tmp_path / "appendix.docx")
    document = docx.Document(tmp_path / "appendix.docx")
    styled = [(p.style.name, p.text.strip()) for p in document.paragraphs]
    text = " ".join(text for _, text in styled)
    assert ("Title", "A <b> trial") in styled
    assert ("Heading 1", "4. If the fit fails") in styled
    assert sum(style == "Caption" for style, _ in styled) == len(document.tables) + len(document.inline_shapes) == 5
    assert any(
        run.font.superscript for row in document.tables[0].rows for cell in row.cells for run in cell.paragraphs[0].runs
    )
    assert all(
        item in text
        for item in (
            "P-7",
            "fixed effects",
            "REML",
            "degrees of freedom",
            "R package",
            "To decide",
            result.reading.sha256,
        )
    )


def test_templates_and_styles_can_be_replaced(tmp_path):
    (tmp_path / "sections").mkdir()
    (tmp_path / "sections" / "time.html").write_text("<p>Our {{ a.counts.subjects }} people</p>")
    (tmp_path / "custom.css").write_text("h1 { color: teal }")
    page = followed(TRIAL, templates=tmp_path).html()
    assert ("Our 36 people" in page, "teal" in page, "Our 36" in followed(TRIAL).html()) == (True, True, False)
    (tmp_path / "sections" / "time.html").write_text("{% if %}")
    with pytest.raises(auditor.AuditorError, match="line 1"):
        followed(TRIAL, templates=tmp_path).html()


CLAIM_PIECES = [
    "(",
    ")",
    "1",
    "0",
    "|",
    "||",
    "+",
    "-",
    "/",
    ":",
    "~",
    "`",
    "id",
    "site",
    "t",
    "rater",
    "ar1",
    "exp",
    "us",
    "factor(",
    " ",
    "(1|",
    "|id)",
]


@given(st.lists(st.sampled_from(CLAIM_PIECES), max_size=9).map("".join), st.booleans())
def test_any_claim_is_translated_or_refused(text, bracketed):
    with contextlib.suppress(auditor.AuditorError):
        assert parse_terms(
            followed(TRIAL[:48], site="site", model=f"({text})" if bracketed else text).protocol.model
        ).terms
