"""Turn a page from the same templates into an editable Word document."""

import io
import re
from typing import Any

import docx
from bs4 import BeautifulSoup, Tag
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt, RGBColor
from html4docx import HtmlToDocx

_PAPER = {"A4": (210, 297), "Letter": (215.9, 279.4)}
_STYLES = {"caption": "Caption", "title": "Title", "subtitle": "Subtitle", "listing": "macro"}
_SHADES = dict(zip(("s1", "s2", "s3", "s4", "s5"), ("eaf1f6", "d3e3ee", "b5d0e2", "94bad4", "74a5c7"), strict=True))


class _Converter(HtmlToDocx):  # type: ignore[misc]
    def get_cell_html(self, soup: Tag) -> str:
        # The original puts spaces around subscripts, and unescapes text into markup.
        return soup.decode_contents()

    def get_table_rows(self, table_soup: Tag) -> list[Tag]:
        # The original passes a keyword that Soup Sieve refuses. Our tables are never nested.
        return table_soup.find_all("tr")


def to_word(page: str, paper: str) -> bytes:
    """Return a page as .docx, with real headings, tables, numbered captions and page numbers."""
    soup = BeautifulSoup(page, "html.parser")
    title = soup.h1.get_text() if soup.h1 else ""
    body = soup.main or soup
    _simplify(soup, body)
    document = docx.Document()
    converter = _Converter(style_map=_STYLES)
    converter.table_style = "Table Grid"
    converter.add_html_to_document(body.decode_contents(), document)
    _dress(document, paper)
    _fill_tables(document, body.find_all("table"))
    for shape, image in zip(document.inline_shapes, body.find_all("img"), strict=False):
        shape._inline.docPr.set("descr", str(image.get("alt", "")))
    properties = document.core_properties
    properties.title, properties.author, properties.comments = title[:255], "", ""
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _simplify(soup: BeautifulSoup, body: Tag) -> None:
    """Leave only markup that has a counterpart in Word, and nothing that the converter would fetch."""
    for tag in body.select('nav, style, link, script, [aria-hidden], img:not([src^="data:"])'):
        tag.decompose()
    for text in body.find_all(string=True):
        text.replace_with(
            re.sub(r"[\x00-\x08\x0b-\x1f]", "", text) if text.find_parent("pre") else re.sub(r"[\x00-\x20]+", " ", text)
        )
    for tag in body.select("caption, figcaption"):
        table = tag.find_parent("table")
        tag.insert(0, "Table #. " if table else "Figure #. ")
        tag.name, tag["class"] = "p", "caption"
        if table:
            table.insert_before(tag.extract())
    for image in body.find_all("img"):
        image["width"] = "600" if image.find_parent(class_="wide") else "400"
        image.wrap(soup.new_tag("p"))
    for term in body.find_all("dt"):
        term.name = "b"
        term.append(". ")
        if definition := term.find_next_sibling("dd"):
            definition.insert(0, term.extract())
    for item in body.select("li.finding"):
        if item.span and item.p:
            item.p.insert(0, f"{item.span.extract().get_text().strip()}. ")
            item.p.unwrap()
    for status in body.select("dd > .status"):
        status.append(".")
    renamed = {"h1": "title", ".kicker": "subtitle", "pre": "listing", "dd": ""}
    for selector, style in renamed.items():
        for tag in body.select(selector):
            tag.name, tag["class"] = "p", style
    for level in (2, 3, 4):
        for heading in body.find_all(f"h{level}"):
            heading.name = f"h{level - 1}"
    for listing in body.select(".listing"):
        first, *rest = listing.get_text().splitlines()
        listing.string = first
        for line in rest:
            listing.extend([soup.new_tag("br"), line.replace("  ", "\u00a0\u00a0")])
    for tag in body.find_all("code"):
        tag.string = f"“{tag.get_text()}”" if len(tag.get_text()) < 64 else tag.get_text()
    for tag in body.select("a, span, div, section, header, figure, dl, code"):
        tag.unwrap()
    body.smooth()


def _field(paragraph: Any, instruction: str, shown: str) -> Any:
    field = OxmlElement("w:fldSimple", {qn("w:instr"): instruction})
    field.append(paragraph.add_run(shown)._r)
    paragraph._p.append(field)
    return field


def _dress(document: Any, paper: str) -> None:
    section = document.sections[0]
    section.page_width, section.page_height = map(Mm, _PAPER[paper])
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Mm(24)
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    _field(footer, "PAGE", "1")
    for name, size in {
        "Normal": 10,
        "Subtitle": 11,
        "Title": 20,
        "Heading 1": 13,
        "Heading 2": 11,
        "Caption": 9,
        "macro": 7.5,
    }.items():
        document.styles[name].font.size = Pt(size)
        if name != "macro":
            document.styles[name].element.get_or_add_rPr()._remove_rFonts()
            document.styles[name].font.name = "Arial"
        document.styles[name].font.color.rgb = RGBColor(0x1C, 0x24, 0x30)
    document.styles["Normal"].paragraph_format.space_after = Pt(6)
    document.styles["Caption"].font.bold = False
    document.styles["Caption"].paragraph_format.space_before = Pt(6)
    document.styles["Caption"].paragraph_format.space_after = Pt(4)

    counters = {"Table": 0, "Figure": 0}
    for paragraph in document.paragraphs:
        pictured = bool(paragraph._p.xpath(".//w:drawing"))
        if not (paragraph.text.strip() or pictured):
            paragraph._p.getparent().remove(paragraph._p)
        elif pictured:
            paragraph.paragraph_format.keep_with_next = True
        elif paragraph.style.name == "Caption" and (
            match := re.match(r"(Table|Figure) #(.*)", paragraph.text, re.DOTALL)
        ):
            counters[match[1]] += 1
            paragraph.text = f"{match[1]} "
            _field(paragraph, f"SEQ {match[1]} \\* ARABIC", str(counters[match[1]]))
            paragraph.add_run(match[2])
            paragraph.paragraph_format.keep_with_next = match[1] == "Table"


def _fill_tables(document: Any, sources: list[Tag]) -> None:
    """Give each table its header row, alignment, shading and column widths."""
    room = document.sections[0].page_width - 2 * document.sections[0].left_margin
    for table, source in zip(document.tables, sources, strict=False):
        grid = [row.find_all(["th", "td"]) for row in source.find_all("tr")]
        numeric = bool({"heat", "numbers"} & set(source.get_attribute_list("class")))
        need = [max(len(cell.get_text()) for cell in column) ** 0.6 + 1.5 for column in zip(*grid, strict=False)]
        widths = [int(room * n / max(sum(need), 30)) for n in need]
        table.autofit = False
        for column, width in zip(table.columns, widths, strict=False):
            column.width = width
        table.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        for i, (row, tags) in enumerate(zip(table.rows, grid, strict=False)):
            row._tr.get_or_add_trPr().insert(0, OxmlElement("w:cantSplit"))
            for cell, tag, width in zip(row.cells, tags, widths, strict=False):
                cell.width, classes = width, tag.get_attribute_list("class")
                if shade := next((_SHADES[c] for c in classes if c in _SHADES), None):
                    cell._tc.get_or_add_tcPr().append(OxmlElement("w:shd", {qn("w:val"): "clear", qn("w:fill"): shade}))
                for paragraph in cell.paragraphs:
                    paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = Pt(1.5)
                    paragraph.paragraph_format.keep_with_next = len(grid) <= 12 and i < len(grid) - 1
                    if "n" in classes or (numeric and tag is not tags[0]):
                        paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
                    for run in paragraph.runs:
                        run.font.size, run.font.bold = Pt(9), i == 0 or tag.b is not None
        if (after := table._tbl.getnext()) is not None and after.tag == qn("w:p"):
            after.get_or_add_pPr().spacing_before = Pt(9)
