"""What goes wrong with input. A weak design is a finding, never one of these."""

import difflib
import importlib
import warnings
from collections.abc import Iterable
from types import ModuleType


class AuditorError(Exception):
    """A problem that the user can mend; the message says how."""


class InputError(AuditorError):
    """A table or side file cannot be read as declared."""


class OptionError(AuditorError):
    """An option, keyword or study-file key is unknown or contradicts another."""


class ModelError(AuditorError):
    """A model text is malformed, or needs something that the design lacks."""


class OutputError(AuditorError):
    """A file cannot be written."""


class MissingExtraError(AuditorError):
    """An optional library is not installed."""


class AuditorWarning(UserWarning):
    """Something was ignored or assumed, and the work went on. The command prints these."""


def warn(message: str) -> None:
    """Tell the user something without stopping."""
    warnings.warn(message, AuditorWarning, stacklevel=2)


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest choice, or else lists the first few.

    Examples
    --------
    >>> nearest("tiem", ["id", "time"])
    'Did you mean "time"?'
    """
    by_lower = {choice.lower(): choice for choice in choices if choice}
    if close := difflib.get_close_matches(word.lower()[:100], by_lower, n=1):
        return f'Did you mean "{by_lower[close[0]]}"?'
    names = list(by_lower.values())
    return f"Choose from: {', '.join(names[:25])}{', …' if len(names) > 25 else '.'}"


def optional(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import a library from an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}. In the Design Auditor folder, run: pip install '.[{extra}]'"
        ) from error
