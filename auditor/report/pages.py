"""Render templates to HTML, and HTML to PDF."""

import contextlib
import io
from typing import Any

from auditor.errors import OptionError, OutputError
from auditor.pipeline import Audit
from auditor.planning.comparison import Comparison
from auditor.report.figures.canvas import finish, style
from auditor.report.figures.catalogue import Figures
from auditor.report.figures.coverage import coverage
from auditor.report.filters import FILTERS
from auditor.study import Study
from auditor.templating import fill
from auditor.wording import printable, span

PANGO_HELP = (
    "A PDF needs the Pango library, which is not installed. HTML and JSON work without it.\n"
    "Debian or Ubuntu: apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0. macOS: brew install pango. "
    "Windows or conda: conda install -c conda-forge pango."
)


def render(template: str, study: Study, **context: Any) -> str:
    """Render a page."""
    return printable(fill(template, study.report.templates, FILTERS, study=study.report, span=span, **context))


def audit_page(audit: Audit, study: Study, *, for_word: bool = False) -> str:
    """Return an audit as one self-contained page of the study's kind."""
    if study.report.kind == "review" and audit.review is None:
        raise OptionError("--kind review needs the model that the manuscript claims. Give it with --model.")
    return render(f"{study.report.kind}.html", study, a=audit, c=None, figures=Figures(audit, raster=for_word))


def comparison_page(comparison: Comparison, study: Study, *, for_word: bool = False) -> str:
    """Return a comparison as one self-contained page, or as part of the appendix of its first design."""
    if study.report.kind == "appendix" and not comparison.proposals:
        chosen = comparison.designs[0]
        return render("appendix.html", study, a=chosen, c=comparison, figures=Figures(chosen, raster=for_word))
    with style():
        charts = [finish(drawing, raster=for_word) for drawing in coverage(comparison)]
    return render("comparison.html", study, c=comparison, charts=charts)


def to_pdf(page: str) -> bytes:
    """Typeset a page. It can draw on nothing but its own embedded data."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            import weasyprint
    except (OSError, ImportError) as error:
        raise OutputError(PANGO_HELP) from error
    fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    return bytes(weasyprint.HTML(string=page, url_fetcher=fetcher).write_pdf())
