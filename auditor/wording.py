"""Numbers, counts and lists as they stand in a sentence."""

import math
import re
from collections.abc import Iterable


def number(value: float, digits: int = 3) -> str:
    """Return a number to a few significant digits, never rounding away whole units.

    Examples
    --------
    >>> [number(x) for x in (1372.66, 0.30000004, -2.5, 0.00012345, 0)]
    ['1,373', '0.3', '−2.5', '0.000123', '0']
    """
    if value == 0:
        return "0"
    if not 1e-7 <= abs(value) < 1e15:
        return f"{value:.{digits}g}".replace("-", "−")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "−")


def rounded(value: float, digits: int = 2) -> float:
    """Return a number with only its leading digits.

    Examples
    --------
    >>> rounded(1372.66)
    1400.0
    """
    return float(f"{value:.{digits}g}")


def count(n: int, noun: str) -> str:
    """Return a count with its noun.

    Examples
    --------
    >>> count(1, "subject"), count(1945, "visit")
    ('1 subject', '1,945 visits')
    """
    return f"{n:,} {noun if n == 1 else plural(noun)}"


def plural(noun: str) -> str:
    """Return the plural of one of our own nouns."""
    return noun if noun == "series" else f"{noun}s"


def agree(n: int, one: str, many: str) -> str:
    """Return the form of a word that agrees with a count."""
    return one if n == 1 else many


def singular(unit: str) -> str:
    """Return a unit as it stands after "per" or "1".

    Examples
    --------
    >>> singular("days"), singular("km"), singular("ms")
    ('day', 'km', 'ms')
    """
    return unit[:-1] if len(unit) > 3 and unit.endswith("s") else unit


def quantity(value: float, unit: str) -> str:
    """Return a number with its unit.

    Examples
    --------
    >>> quantity(1.0, "days"), quantity(43.93, "m")
    ('1 day', '43.9 m')
    """
    text = number(value)
    return f"{text} {singular(unit) if text == '1' else unit}"


def span(low: float, high: float, unit: str) -> str:
    """Return a range with its unit, or one value where the ends agree."""
    return quantity(low, unit) if number(low) == number(high) else f"{number(low)} to {quantity(high, unit)}"


def percent(share: float) -> str:
    """Return a share in whole percent, without claiming "none" or "all" falsely.

    Examples
    --------
    >>> percent(0.25), percent(0.996), percent(0.001), percent(1)
    ('25%', 'over 99%', 'under 1%', '100%')
    """
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def listed(items: Iterable[object], limit: int = 8) -> str:
    """Return items as an English list, cut after ``limit``.

    Examples
    --------
    >>> listed("abc"), listed("abcd", limit=2)
    ('a, b and c', 'a, b and 2 more')
    """
    words = [str(item) for item in items]
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def printable(text: str) -> str:
    """Return text with a space for each character that HTML, XML or UTF-8 cannot hold.

    Examples
    --------
    >>> printable("arm\\x0bA")
    'arm A'
    """
    return re.sub("[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]", " ", text)


def quoted(name: str) -> str:
    """Return a user's column name or label, set off from our own words."""
    return f"“{name if len(name) <= 60 else name[:59] + '…'}”"


def sentence(text: str) -> str:
    """Return text with its first letter in capitals and the rest untouched."""
    return text[:1].upper() + text[1:]


def spreadsheet_text(label: str) -> str:
    """Return a label so that a spreadsheet cannot take it for a formula.

    Examples
    --------
    >>> spreadsheet_text("=1+1"), spreadsheet_text("-2.5")
    ("'=1+1", '-2.5')
    """
    return f"'{label}" if re.match(r"\s*[-=+@]|[\t\r]", label) and not re.fullmatch(r"[-+]?\d+\.?\d*", label) else label


def time_value(time: float) -> str:
    """Return a time as a label, without the comma that would spoil a year.

    Examples
    --------
    >>> time_value(2007.0), time_value(0.25)
    ('2007', '0.25')
    """
    return number(time, 6 if abs(time) >= 1000 else 4).replace(",", "")


def degrees_of_freedom(freedom: float) -> str:
    """Return a number of degrees of freedom, which may be a fraction.

    Examples
    --------
    >>> degrees_of_freedom(1.0), degrees_of_freedom(0.3), degrees_of_freedom(288.66)
    ('1 degree of freedom', 'less than 1 degree of freedom', '289 degrees of freedom')
    """
    shown = "less than 1" if freedom < 0.95 else number(freedom, 2)
    return f"{shown} degree{'' if shown in ('1', 'less than 1') else 's'} of freedom"


def power_percent(power: float | None) -> str:
    """Return a power in whole percent, rounded down so that a target is never claimed too soon.

    Examples
    --------
    >>> power_percent(0.7962), power_percent(0.9999), power_percent(None)
    ('79%', 'over 99%', '–')
    """
    if power is None:
        return "–"
    return "over 99%" if power >= 0.995 else f"{math.floor(100 * power + 1e-6)}%"
