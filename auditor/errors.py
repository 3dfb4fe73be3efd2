"""What goes wrong with input. A weak design is a finding, never one of these."""

import difflib
import importlib
import re
import shlex
import warnings
from collections.abc import Iterable
from types import ModuleType

_SWITCHES = ("overwrite", "identify", "strict", "no-forecast", "from-first-visit")
_CHOSEN = r"(?:(?<=--family)|(?<=--kind)|(?<=--fitter)|(?<=--by)|(?<=--aim)|(?<=--decimal)) (?!and|or|cannot|needs)\w+"
_SPELT = r"""[ =](?:"[^"]*"|'[^']*'|[A-Z]{3,}(?::[A-Z]+)?\b|\S*[\d:=%]\S*[^\s.,;)]|\d)"""
# Quoted text, which may be the user's own, or else a flag with any value that follows it.
_FLAG = re.compile(rf'("[^"]*"|“[^”]*”)|(?<![\w-])--([a-z]+(?:-[a-z]+)*)({_CHOSEN}|{_SPELT})?')
_COMMAND = re.compile(r"(?m)^  auditor report TABLE (.*)$")


def _as_keyword(found: re.Match[str]) -> str:
    quoted, flag, value = found.groups()
    if quoted:
        return quoted
    keyword = flag.replace("-", "_")
    if flag in _SWITCHES:
        return f"`{keyword}=True`{value or ''}"
    if value:
        text = value[1:].strip("\"'")
        return f"`{keyword}={text!r}`"
    return f"`{keyword}`"


def _as_call(found: re.Match[str]) -> str:
    words, given = shlex.split(found[1]), dict[str, list[str]]()
    for flag, value in zip(words[::2], words[1::2], strict=False):
        given.setdefault(flag.removeprefix("--").replace("-", "_"), []).append(value)
    keywords = [f"{name}={values[0] if len(values) == 1 else values!r}" for name, values in given.items()]
    return f"  audit(table, {', '.join(keywords)})"


class _Message(Exception):
    """Text that is written with the command's flags, and shown to Python callers with keywords in their place."""

    @property
    def for_command(self) -> str:
        """The message with flags."""
        return super().__str__()

    def __str__(self) -> str:
        return _FLAG.sub(_as_keyword, _COMMAND.sub(_as_call, self.for_command))


class AuditorError(_Message):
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


class AuditorWarning(_Message, UserWarning):
    """Something was ignored or assumed, and the work went on. The command prints these."""


def warn(message: str) -> None:
    """Tell the user something without stopping."""
    warnings.warn(AuditorWarning(message), stacklevel=2)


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
