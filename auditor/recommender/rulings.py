"""What the design's rules say of each structure, before any forecast."""

from dataclasses import dataclass

from auditor.model.presets import preset
from auditor.model.terms import Term


@dataclass(frozen=True)
class Ruling:
    """A term, whether the design supports it, and why.

    One that does not ``apply`` lacks its very index. A ``required`` one is needed by a test.
    """

    term: Term
    supported: bool
    reason: str
    applies: bool = True
    required: bool = False


def allow(name: str, reason: str) -> Ruling:
    """Support a structure."""
    return Ruling(preset(name), True, reason)


def refuse(name: str, reason: str) -> Ruling:
    """Rule a structure out."""
    return Ruling(preset(name), False, reason)


def inapplicable(names: tuple[str, ...], reason: str) -> list[Ruling]:
    """Rule out structures whose index the table lacks."""
    return [Ruling(preset(name), False, reason, applies=False) for name in names]
