"""Formats that templates apply to numbers and formulas."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup, escape

from auditor import wording
from auditor.estimability.verdict import WEAK_SE
from auditor.model.presets import PRESETS
from auditor.recommender.explain import decay_words
from auditor.recommender.summary import schedule_words
from auditor.report import opening, power_words

SHADES = 5


def formula(text: str) -> Markup:
    """Return ``_{}`` and ``^{}`` as sub- and superscripts.

    Examples
    --------
    >>> print(formula("τ_{0}^{2} < 1"))
    τ<sub>0</sub><sup>2</sup> &lt; 1
    """
    marked = re.sub(r"_\{(.*?)\}", r"<sub>\1</sub>", str(escape(text)))
    return Markup(re.sub(r"\^\{(.*?)\}", r"<sup>\1</sup>", marked))


def with_options(text: str) -> Markup:
    """Return a sentence with its command-line options set as code, so that none breaks across lines.

    Examples
    --------
    >>> print(with_options("a < b; see --time-unit."))
    a &lt; b; see <code class="option">--time-unit</code>.
    """
    return Markup(re.sub(r"(?<![\w“-])--[a-z]+(-[a-z]+)*", r'<code class="option">\g<0></code>', str(escape(text))))


def standard_error(value: float | None) -> str:
    """Return a forecast standard error; past 1 its size means nothing."""
    if value is None:
        return "not identifiable"
    if value > WEAK_SE:
        return f"> {WEAK_SE:g}"
    return f"{value:.2f}" if value >= 0.01 else "< 0.01"


def shaded(matrix: Sequence[Sequence[float]], *, counts: bool = False) -> list[list[tuple[str, int]]]:
    """Return each entry as text with one number of decimals for all, and its shade."""
    top = max(abs(value) for row in matrix for value in row) or 1
    decimals = 0 if counts else min(max(3 - math.floor(math.log10(top) + 0.7), 0), 12)
    return [
        [
            (
                f"{round(value, decimals) + 0:,.{decimals}f}".replace("-", "−"),
                math.ceil(SHADES * max(value, 0) / top - 0.1),
            )
            for value in row
        ]
        for row in matrix
    ]


FILTERS: dict[str, Callable[..., Any]] = {
    "power_words": power_words.power_words,
    "basis_words": power_words.basis_words,
    "power_percent": wording.power_percent,
    "column_heads": power_words.column_heads,
    "column_words": power_words.column_words,
    "what_is_counted": power_words.counted,
    "detectable": power_words.detectable_words,
    "exact_percent": power_words.exact_percent,
    "test_words": power_words.level_words,
    "freedom": wording.degrees_of_freedom,
    "headline": opening.headline,
    "allocation_words": opening.allocation_words,
    "first_findings": opening.first_findings,
    "structure_title": lambda name: PRESETS[name].title,
    "input_name": lambda name: power_words.INPUTS.get(name, name),
    "number": wording.number,
    "rounded": wording.rounded,
    "counted": wording.count,
    "agree": wording.agree,
    "singular": wording.singular,
    "plural": wording.plural,
    "quantity": wording.quantity,
    "percent": wording.percent,
    "listed": wording.listed,
    "quoted": wording.quoted,
    "sentence": wording.sentence,
    "spaced": lambda code: str(code).replace("_", " "),
    "schedule": schedule_words,
    "time_label": wording.time_value,
    "decay": lambda decay, unit: decay_words(decay, "time", unit),
    "up_to": lambda end: f"≤\u00a0{wording.number(end)}" if end else "0",
    "formula": formula,
    "options": with_options,
    "se": standard_error,
    "shaded": shaded,
}
