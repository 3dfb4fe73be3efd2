"""Read dates and times of day, in one spelling for a whole column."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.arrays import Array, Floats, Mask
from auditor.errors import OptionError
from auditor.loader.numbers import matches
from auditor.loader.table import Column, Table, text_index
from auditor.wording import count

_CLOCK = (
    r"(?i)^(?P<date>.*?)(?:(?:T|[ :_,]+)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?:(?P<utc>Z|UTC|GMT)|(?P<east>[-+]\d\d):?(?P<east_minutes>\d\d)?)?|T\d\d)?$"
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Spellings once every separator is a hyphen and month names have three letters.
_FULL = (
    "%Y-%m-%d",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%m-%y",
    "%m-%d-%y",
    "%y-%m-%d",
    "%d-%b-%Y",
    "%b-%d-%Y",
    "%d-%b-%y",
    "%Y-%b-%d",
    "%Y%m%d",
)
_MONTHLY = ("%Y-%m", "%m-%Y", "%b-%Y", "%Y-%b", "%b-%y", "%Y%m")
_UNKNOWN = r"(?:(?:unk?n?|uk|nk|xx+)+|00)"
_PARTIAL = (
    rf"(?:{_UNKNOWN}-)*(?:(?:\d\d?|{_MONTHS})-)?(?:{_UNKNOWN}-)*"
    rf"\d{{4}}(?:-(?:\d\d?|{_MONTHS}))?(?:-{_UNKNOWN})*|\d{{6}}(?:00)?"
)
# An ISO 8601 interval, as Darwin Core's eventDate allows. Its end may leave out what it shares with its start.
_INTERVAL = r"\d{4}-\d\d(?:-\d\d(?:[T ][^/]*)?)?/\d[^/]*|\d{4}/\d{4}"
# An interval longer than this, and than twice the table's usual one, says only that the date is not known.
LONGEST_VISIT_DAYS = 31


@dataclass(frozen=True, eq=False)
class Moments:
    """Distinct values as ``wall``-clock times, NaT where missing or partial.

    ``offset`` is seconds east of UTC, and ``timed`` marks the values that give a time of day.
    """

    wall: Array
    offset: Floats
    timed: Mask
    spelling: str | None = None
    notes: tuple[str, ...] = ()


def typed_moments(values: pd.Index[pd.Timestamp]) -> Moments:
    """Return values that were stored as dates."""
    stamps = pd.DatetimeIndex(values.to_timestamp() if isinstance(values, pd.PeriodIndex) else values)
    wall = stamps.tz_localize(None).as_unit("us").to_numpy()
    utc = stamps.tz_convert(None).as_unit("us").to_numpy() if stamps.tz else wall
    return Moments(wall, np.nan_to_num((wall - utc) / np.timedelta64(1, "s")), ~np.isnat(wall))


def parse_dates(table: Table, column: Column, missing: Mask, spelling: str | None) -> Moments | None:
    """Return a column of text as dates, or None if nothing in it looks like one."""
    text = column.text.where(~missing, "").str.replace(r"\s+", " ", regex=True)
    if not spelling and (spanning := matches(text, _INTERVAL)).any():
        return _interval_starts(table, replace(column, values=text), spanning, missing)
    if spelling and re.search("%[HIMSfzTXc]", spelling):
        stamps = _strptime(text, spelling)
        table.refuse(
            column, stamps.isna() & ~missing, f"does not fit the format {spelling}", "Correct it, or --time-format."
        )
        return typed_moments(stamps)
    parts = pc.extract_regex(pa.array(text, pa.string()), _CLOCK)

    def part(name: str) -> pd.Index[str]:
        return text_index(pc.struct_field(parts, name).fill_null(""))

    def amount(name: str) -> Floats:
        field = part(name)
        return np.asarray(pa.array(field.where(field != "", "0")).cast(pa.float64()), dtype=float)

    of_value, written = pd.factorize(part("date"))
    found = _days(table, column, pd.Index(written), of_value, spelling)
    if found is None:
        return None
    days, used = found
    hour, half = amount("hour"), part("half").str.upper()
    hour = np.where(half == "", hour, hour % 12 + 12 * np.asarray(half == "PM", dtype=float))
    seconds = 3600 * hour + 60 * amount("minute") + amount("second")
    sign = np.where(part("east").str.startswith("-"), -1, 1)
    timed = np.asarray(part("hour") != "", dtype=bool)
    zoned = np.asarray((part("east") != "") | (part("utc") != ""), dtype=bool)
    if zoned.any():
        table.refuse(
            column, timed & ~zoned, "has no UTC offset, though other times do", "Give every time an offset, or none."
        )
    wall = days[of_value] + np.rint(seconds * 1e6).astype("timedelta64[us]")
    return Moments(wall, 3600 * amount("east") + sign * 60 * amount("east_minutes"), timed, used)


def _interval_starts(table: Table, column: Column, spanning: Mask, missing: Mask) -> Moments | None:
    """Read each interval as its start, and one that is too long to be a visit as a partial date."""
    begins, days = column.text.tolist(), np.zeros(len(column.values))
    for i in np.flatnonzero(spanning):
        begins[i], end = begins[i].split("/")
        days[i] = _days_spanned(begins[i], end)
    table.refuse(column, ~(days >= 0), "is not an interval from one date to a later one", "Correct it.")
    moments = parse_dates(table, replace(column, values=pd.Index(begins, dtype="string[pyarrow]")), missing, None)
    if moments is None:
        return None
    usual = np.median(days[column.codes][~missing[column.codes]])
    vague = days > max(LONGEST_VISIT_DAYS, 2 * usual)
    wall = np.where(vague, np.datetime64("NaT", "us"), moments.wall)
    read = int((spanning & ~np.isnat(wall))[column.codes].sum())
    notes = [f"A date interval is read as its start ({count(read, 'row')})."] if read else []
    return replace(moments, wall=wall, notes=tuple(notes))


def _days_spanned(begin: str, end: str) -> float:
    """Return the days from an interval's first date to its last, or NaN if either is no date.

    Examples
    --------
    >>> _days_spanned("2007-11-13", "15"), _days_spanned("2007-11-13T08:00", "09:30"), _days_spanned("2007", "2008")
    (2.0, 0.0, 365.0)
    """
    first, last = re.split("[T ]", begin)[0], re.split("[T ]", end)[0]
    if ":" in last:
        return 0.0
    last = first[: max(len(first) - len(last), 0)] + last
    try:
        return float(np.diff(np.array([first, last], dtype="datetime64[D]")).astype(float)[0])
    except ValueError:
        return np.nan


def _strptime(text: pd.Index[str], spelling: str) -> pd.DatetimeIndex:
    try:
        return pd.DatetimeIndex(pd.to_datetime(text, format=spelling, errors="coerce", utc="%z" in spelling)).as_unit(
            "us"
        )
    except (ValueError, re.error) as error:
        raise OptionError(f'Cannot use --time-format "{spelling}": {error}. An example is %d/%m/%Y.') from error


def _normalised(written: pd.Index[str]) -> pd.Index[str]:
    text = written.str.lower()
    for pattern, replacement in (
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b", ""),
        (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
        (rf"({_MONTHS})(?:r?uary|t?ember|ober|ust|ch|il|e|y|t)?", r"-\1-"),
        (r"^(\d{4})---(\d\d)$", r"\1"),
        (r"^([a-z]+)(\d{4})$", r"\1-\2"),
        (r"[-/., ]+", "-"),
        (r"^-|-$", ""),
        (r"^q([1-4])-(\d{4})$", r"\2q\1"),
        (r"^(\d{4})m(\d\d?)$", r"\1-\2"),
        *((rf"^(\d{{4}})-?q{q}$", rf"\1-{3 * q - 2}") for q in range(1, 5)),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def _days(
    table: Table, column: Column, written: pd.Index[str], of_value: Array, spelling: str | None
) -> tuple[Array, str] | None:
    """Find the one spelling that fits every date that is not partial."""
    text = _normalised(written)
    empty = np.asarray(written == "", dtype=bool)
    options: dict[str, Array] = {}
    if spelling:
        options, excused = {spelling: _strptime(written, spelling).to_numpy()}, matches(text, _PARTIAL)
    else:
        for spellings, shape, partial in (
            (_FULL, r"\w+-\w+-\w+|\d{8}", _PARTIAL),
            (_MONTHLY, r"\w+-\w+|\d{6}", r"\d{4}"),
        ):
            # A two-digit year comes first only where hyphens suggest ISO order.
            tried = [s for s in spellings if s != "%y-%m-%d" or written.str.contains("-", regex=False).any()]
            shaped, excused = text.where(matches(text, shape), ""), matches(text, partial)
            if (shaped != "").any():
                options = {s: days for s in tried if not np.isnat(days := _plausible(_strptime(shaped, s))).all()}
            if options:
                break
        else:
            return None
    unread = {s: np.isnat(days) & ~empty & ~excused for s, days in options.items()}
    best = min(options, key=lambda s: int(unread[s].sum()))
    like = "does not fit the format" if spelling else "is not a date in the spelling of the others,"
    table.refuse(
        column,
        unread[best][of_value],
        f"{like} {_as_written(best, written)}",
        "Use one spelling throughout, or declare the value missing with --missing.",
    )
    for rival, days in options.items():
        if not unread[rival].any():
            choice = " or ".join(f"--time-format {_as_written(s, written)}" for s in (best, rival))
            differs = (days != options[best]) & ~np.isnat(days)
            table.refuse(
                column, differs[of_value], "is ambiguous: every date fits two orders of day and month", f"Add {choice}."
            )
    if best == "%b-%y" and not _runs_by_year(options[best]):
        table.refuse(
            column,
            ~empty[of_value],
            "may be a month and day, or a month and year",
            f"Use full dates, or add --time-format '{_as_written(best, written)}'.",
        )
    return _one_century(options[best]) if "%y" in best else options[best], spelling or _as_written(best, written)


def _runs_by_year(days: Array) -> bool:
    """Say whether the numbers in dates like Jun-08 behave as years: too large for days, or without holes."""
    years = np.unique(pd.DatetimeIndex(days).dropna().year % 100)
    return bool(years.max() > 31 or (np.diff(years) == 1).all())


def _one_century(days: Array) -> Array:
    """Mend two-digit years that the usual cut, between 68 and 69, tears a century apart."""
    dates = pd.DatetimeIndex(days)
    mended = dates.where(~(dates.year >= 2045), dates - pd.DateOffset(years=100))
    return (mended if mended.max() - mended.min() < dates.max() - dates.min() else dates).to_numpy()


def _plausible(days: pd.DatetimeIndex) -> Array:
    return days.where((days.year >= 1000) & (days.year <= 2500)).to_numpy()


def _as_written(spelling: str, written: pd.Index[str]) -> str:
    separator = re.search(r"[-/. ]", max(written[:50], key=len))
    return spelling.replace("-", separator[0] if separator else "")
