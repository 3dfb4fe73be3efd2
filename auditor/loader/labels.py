"""Read visit labels, such as "Week 10" or "March", as times."""

import calendar
import re

from auditor.design import DAYS
from auditor.errors import OptionError

UNIT_WORDS = {
    "milliseconds": "ms|msec|milliseconds?",
    "seconds": "secs?|seconds",
    "minutes": "mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|wks?|weeks?",
    "months": "m|mos?|mths?|months?",
    "years": "y|yrs?|years?",
    "visits": "v|visits?|visitnum|avisitn|waves?|rounds?|periods?|sessions?|occasions?|cycles?|t|time|timepoint|tp",
}
_LABEL = re.compile(r"([a-z]*)[ _.:]*(-?\d+(?:\.\d+)?)[ _]*([a-z]*)")
_BASELINE = ("baseline", "base", "bl")
_MONTH_NUMBERS = {
    name.lower(): i for names in (calendar.month_name, calendar.month_abbr) for i, name in enumerate(names) if name
}


def unit_of_word(word: str) -> str | None:
    """Return the unit of time that a word names.

    Examples
    --------
    >>> unit_of_word("wk"), unit_of_word("weight")
    ('weeks', None)
    """
    return next((unit for unit, pattern in UNIT_WORDS.items() if re.fullmatch(pattern, word)), None)


def read_label(label: str) -> tuple[float, str | None] | None:
    """Return a label's value and unit; a baseline is zero in any unit.

    Examples
    --------
    >>> read_label("Week 10"), read_label("6 months"), read_label("Screening")
    ((10.0, 'weeks'), (6.0, 'months'), None)
    """
    # REDCap ends the name of each event with its arm.
    text = re.sub(r"_arm_\d+$", "", label.lower().replace("−", "-"))
    if text in _BASELINE:
        return 0.0, None
    if text in _MONTH_NUMBERS:
        return float(_MONTH_NUMBERS[text]), "months"
    if clock := re.fullmatch(r"(-?)(\d{1,8}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", text):
        hours = int(clock[2]) + int(clock[3]) / 60 + float(clock[4] or 0) / 3600
        return -hours if clock[1] else hours, "hours"
    match = _LABEL.fullmatch(text) if len(text) < 50 else None
    if not match or bool(match[1]) == bool(match[3]) or not (unit := unit_of_word(match[1] or match[3])):
        return None
    return float(match[2]), unit


def convert(value: float, unit: str | None, target: str) -> float:
    """Return a time in another unit."""
    return value if unit is None or unit == target else value * DAYS[unit] / DAYS[target]


def assignments(text: str, option: str) -> dict[str, float]:
    """Read ``NAME=TIME,...``.

    Examples
    --------
    >>> assignments("y1=0, y2=1.5", "--wide")
    {'y1': 0.0, 'y2': 1.5}
    """
    found = {}
    for item in text.split(","):
        name, _, value = item.rpartition("=")
        if not name.strip() or not re.fullmatch(r"\s*[-+]?(\d{1,15}\.?\d*|\.\d+)\s*", value, re.ASCII):
            raise OptionError(f'Cannot read "{item[:60]}" in {option}. Write NAME=TIME, with a number for the time.')
        if name.strip() in found:
            raise OptionError(f'{option} gives "{name.strip()}" twice.')
        found[name.strip()] = float(value)
    return found
