"""How large a model text may be, and how a grammar reports what it cannot read."""

from functools import cache
from typing import Any

lazy from lark import Lark, UnexpectedInput

from auditor.errors import ModelError

MAX_MODEL_LENGTH = 4000
MAX_MODEL_DEPTH = 10
MAX_TERMS = 40
MAX_MEAN_TERMS = 300


def check_limits(text: str) -> None:
    """Refuse a model text that is too long or too deeply nested."""
    if len(text) > MAX_MODEL_LENGTH:
        raise ModelError(f"The model text is longer than the limit of {MAX_MODEL_LENGTH:,} characters.")
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_MODEL_DEPTH:
            raise ModelError(f"The model text nests brackets deeper than the limit of {MAX_MODEL_DEPTH}.")


@cache
def _parser(grammar: str) -> Any:
    return Lark(grammar, parser="lalr", maybe_placeholders=True)


def parse_tree(grammar: str, text: str, language: str) -> Any:
    """Return a text's tree under a Lark grammar, or refuse it at the first part that does not fit."""
    check_limits(text)
    try:
        return _parser(grammar).parse(text)
    except UnexpectedInput as error:
        shown = " ".join(text.split())[:200]
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            raise ModelError(f'Cannot read "{shown}" as {language}: it ends too soon.') from error
        rest = " ".join(text[error.pos_in_stream :].split())
        raise ModelError(f'Cannot read "{shown}" as {language}, from "{rest[:40]}" on.') from error
