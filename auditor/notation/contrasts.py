"""Contrasts, such as ``arm``, ``dose[high vs placebo] at week=24`` or ``arm:week``."""

from auditor.errors import ModelError
from auditor.model.mean import Compared, Contrast
from auditor.notation.limits import parse_tree

_GRAMMAR = r"""
start: compared (":" compared)* (_AT setting ("," setting)*)?
compared: (WORDS | QUOTED | _WRAPPER (WORDS | QUOTED) ")") ["[" (LEVEL | QUOTED) _VS (LEVEL | QUOTED) "]"]
setting: (WORDS | QUOTED) "=" (VALUE | QUOTED)
_AT.3: /at\s/
_VS.3: /vs\.?\s/
_WRAPPER.2: /(factor|time|visit)\(/
QUOTED.2: /`[^`]*`|"[^"]*"|'[^']*'/
WORDS: /((?!\sat\s)[^:\[\]=,()`])+/
LEVEL: /((?!\svs\.?\s)[^\]])+/
VALUE: /[^,]+/
%ignore /\s+/
"""


def _text(token: str) -> str:
    return token[1:-1] if getattr(token, "type", "") == "QUOTED" else token.strip()


def parse_contrast(text: str) -> Contrast:
    """Return the comparison that a text asks for.

    Examples
    --------
    >>> contrast = parse_contrast("dose[high dose vs placebo] at study week=24")
    >>> contrast.compared, contrast.at
    ((Compared(column='dose', levels=('high dose', 'placebo')),), (('study week', '24'),))
    """
    compared, at = [], []
    for node in parse_tree(_GRAMMAR, text.strip(), "a contrast, such as arm[b vs a] at week=24").children:
        name, first, *others = node.children
        if node.data == "setting":
            at.append((_text(name), _text(first)))
        else:
            compared.append(Compared(_text(name), None if first is None else (_text(first), _text(others[0]))))
    names = [name.casefold() for name in (*(one.column for one in compared), *(name for name, _ in at))]
    if len(set(names)) < len(names):
        raise ModelError(f'The contrast "{text}" names a column twice.')
    return Contrast(" ".join(text.split()), tuple(compared), tuple(at))
