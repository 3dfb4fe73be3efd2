"""Turn a column of numbers, dates or visit labels into a clock."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from auditor.arrays import Floats, Ints, Mask, combine, representatives
from auditor.design import DAYS, UNKNOWN_TIME_UNIT
from auditor.errors import OptionError
from auditor.loader.calendars import joined, respelt
from auditor.loader.dates import Moments, parse_dates, typed_moments
from auditor.loader.labels import assignments, convert, read_label, unit_of_word
from auditor.loader.names import words
from auditor.loader.numbers import absent, matches, parse_numbers
from auditor.loader.table import Column, Table
from auditor.study import Study
from auditor.wording import quoted

_DAY = np.timedelta64(1, "D")


@dataclass(eq=False)
class Times:
    """Each row's time, as a code into distinct ``values`` (NaN where unusable) and any ``moments``.

    ``on_calendar`` marks numbers that stand for dates.
    """

    name: str
    codes: Ints
    values: Floats
    unit: str
    moments: Moments | None = None
    partial: Mask | None = None
    study_day: bool = False
    on_calendar: bool = False
    notes: list[str] = field(default_factory=list)


def time_columns(table: Table, time: str) -> list[str]:
    """Return the column that ``--time`` names, or the two or three of a split date."""
    return [time] if table.find(time) or "," not in time else [part.strip() for part in time.split(",")]


def read_times(table: Table, time: str, study: Study) -> Times:
    """Read the time of every row."""
    names = time_columns(table, time)
    if is_on_two_scales(table, names):
        return _on_two_scales(table, names, study)
    column = joined(table, names, study) if len(names) > 1 else table[time]
    missing = absent(column, study)
    if column.unit and not (study.source.time_format or study.source.time_labels):
        return _in_stored_unit(table, column, study)
    if not (study.source.time_format or study.source.time_labels) and column.values.dtype.kind not in "Mm":
        column = respelt(column, missing)
    if column.values.dtype.kind == "M" or isinstance(column.values, pd.PeriodIndex):
        return _dated(column, typed_moments(column.values.where(~missing)), missing, study)
    if column.values.dtype.kind == "m":
        unit = _elapsed_unit(study)
        return Times(column.name, column.codes, np.asarray(column.values.to_numpy() / _DAY / DAYS[unit]), unit)
    if study.source.time_labels or _labels_give_times(column, missing):
        return _labelled(table, column, missing, study)

    numbers, words_among = parse_numbers(table, column, study)
    mostly_numbers = not study.source.time_format and words_among.sum() <= np.isfinite(numbers).sum()
    if study.source.time_format or words_among.any() or _compact_dates(numbers):
        if moments := parse_dates(table, column, missing, study.source.time_format):
            return _dated(column, moments, missing, study)
        if not mostly_numbers:
            return _labelled(table, column, missing, study)
    table.refuse(
        column,
        words_among,
        "cannot be read as a time",
        "Use numbers or dates, declare it missing with --missing, or choose another column with --time.",
    )
    return _numeric(column, numbers, study)


def is_on_two_scales(table: Table, names: list[str]) -> bool:
    """Say whether the second of two columns counts occasions within the first, and is no part of a date."""
    if len(names) != 2 or not all(matches(table[name].text, r"-?\d+(?:\.0*)?|NA|").all() for name in names):
        return False
    units = {unit_of_word(word) for word in words(names[1]) if word not in ("t", "time")} - {None}
    years = matches(table[names[0]].text, r"[12]\d{3}(?:\.0*)?").any()
    return units == {"visits"} or not (units or years)


def _on_two_scales(table: Table, names: list[str], study: Study) -> Times:
    """Spread the occasions evenly over the first half of each step, so that a gap between steps is the longer."""
    outer, inner = (read_times(table, name, study) for name in names)
    codes = combine(outer.codes, inner.codes)
    first = representatives(codes)
    steps, counts = np.diff(np.unique(outer.values[np.isfinite(outer.values)])), inner.values - np.nanmin(inner.values)
    spacing = (steps.min() if len(steps) else 1.0) / (2 * (np.nanmax(counts) + 1))
    values = outer.values[outer.codes[first]] + spacing * counts[inner.codes[first]]
    note = (
        f"{quoted(inner.name)} counts within each {quoted(outer.name)}. The time between its values is not known, so "
        "they are spread over the first half of each step."
    )
    return Times(f"{outer.name},{inner.name}", codes, values, outer.unit, notes=[*outer.notes, note])


def _labels_give_times(column: Column, missing: Mask) -> bool:
    """Say whether value labels say more than the stored values. Visit numbers do not, beside unequal steps."""
    read = [read_label(label) for label in column.labelled[~missing]] if column.value_labels else []
    if not (read and all(read)):
        return False
    if column.values.dtype.kind not in "iuf" or any(one and one[1] not in ("visits", None) for one in read):
        return True
    stored, numbered = column.values[~missing].to_numpy(dtype=float), np.array([one[0] for one in read if one])
    return bool(np.ptp(stored - numbered) == 0)


def _in_stored_unit(table: Table, column: Column, study: Study) -> Times:
    assert column.unit
    unit = _elapsed_unit(study, column.unit)
    values = parse_numbers(table, column, study)[0] * (DAYS[column.unit] / DAYS[unit])
    if column.on_calendar and np.isfinite(values).any():
        values -= np.nanmin(values)
    return Times(column.name, column.codes, values, unit, on_calendar=column.on_calendar)


def _compact_dates(numbers: Floats) -> bool:
    """Say whether whole numbers spell dates, as 20240131 and 202401 do."""
    known = numbers[np.isfinite(numbers)]
    if not len(known) or (known % 1).any():
        return False
    months = np.where(known > 1e7, known // 100, known)
    fits = (months > 180000) & (months < 220000) & (months % 100 <= 12) & (months % 100 >= 1) & (known % 100 <= 31)
    # Eight digits are dates even if a few are wrong, which the date parser then reports.
    return bool(fits.all() or (fits & (known > 1e7)).mean() > 0.5)


def _numeric(column: Column, numbers: Floats, study: Study) -> Times:
    known = numbers[np.isfinite(numbers)]
    if (
        "date" in words(column.name)
        and not study.source.time_unit
        and len(known)
        and 3000 < known.min() <= known.max() < 80_000
    ):
        note = f"The numbers in {quoted(column.name)} are taken to be date serials, which count days."
        return Times(column.name, column.codes, numbers - known.min(), "days", on_calendar=True, notes=[note])
    # Seconds since 1970 are exact dates too, and only differences matter.
    on_calendar = bool(len(known) and known.min() > 1e6)
    numbers = numbers - known.min() if on_calendar else numbers
    # In lower case, two letters and "dy" can be a word, such as "body".
    cdisc = bool(
        re.fullmatch(r"(?i:a(st|en)?dy|visitdy|[a-z]{2}(st|en)dy|(vs|lb|eg|qs|pc|rs|tr|sv)dy)|[A-Z]{2}DY", column.name)
    )
    named = {
        unit_of_word(word) for word in words(column.name) if len(word) > 1 and word not in ("time", "timepoint")
    } - {None}
    # In "visit_week", the week is the unit.
    units = {"days"} if cdisc else (named - {"visits"} or named)
    implied = units.pop() if len(units) == 1 else None
    times = Times(
        column.name,
        column.codes,
        numbers,
        study.source.time_unit or implied or UNKNOWN_TIME_UNIT,
        on_calendar=on_calendar,
    )
    if implied and not study.source.time_unit:
        times.notes.append(f"Times are taken to be in {implied}, from the column's name.")
    if cdisc and (numbers < 0).any() and (numbers > 0).any() and not (numbers == 0).any():
        times.values, times.study_day = numbers - (numbers > 0), True
    return times


def _labelled(table: Table, column: Column, missing: Mask, study: Study) -> Times:
    given = (
        {k.casefold(): v for k, v in assignments(study.source.time_labels, "--time-labels").items()}
        if study.source.time_labels
        else {}
    )
    numbers = parse_numbers(table, column, study)[0]
    read = [
        (given[label.casefold()], None)
        if label.casefold() in given
        else read_label(label) or ((value, None) if np.isfinite(value) else None)
        for label, value in zip(column.labelled, numbers.tolist(), strict=True)
    ]
    unread = np.array([one is None for one in read]) & ~missing
    step = 'Use numbers or dates, give it a time with --time-labels "LABEL=TIME", or choose another column with --time.'
    table.refuse(column, unread, "cannot be read as a time", step)
    short = matches(column.labelled, r"[\d.]+ ?m")
    units = {one[1] for one, bare in zip(read, short, strict=True) if one and one[1] and not bare}
    if short.any():
        beside = {*units, *filter(None, [study.source.time_unit])}
        table.refuse(column, short & (not beside), "may be in minutes or months", "Say which with --time-unit.")
        meant = "minutes" if beside & {"seconds", "minutes", "hours"} else "months"
        read = [(one[0], meant) if one and bare else one for one, bare in zip(read, short, strict=True)]
        units.add(meant)
    if "visits" in units and len(units) > 1:
        table.refuse(
            column,
            np.array([bool(one and one[1] == "visits") for one in read]),
            "is a visit number among elapsed times",
            step,
        )
    if units <= {"visits"}:
        unit = study.source.time_unit or ("visits" if units else UNKNOWN_TIME_UNIT)
        values = [one[0] if one else np.nan for one in read]
    else:
        unit = study.source.time_unit if study.source.time_unit in DAYS else min(units, key=DAYS.__getitem__)
        values = [convert(one[0], one[1], unit) if one else np.nan for one in read]
    if not given and _wraps(column, np.array(values), missing, DAYS.get(unit, 1)):
        table.refuse(
            column,
            ~missing,
            "is among times that may run on past midnight or the new year",
            'Use full dates, or give each label a time with --time-labels "LABEL=TIME,...".',
        )
    note = f"The labels in {quoted(column.name)} are read by their value" + (
        "." if unit == UNKNOWN_TIME_UNIT else f", in {unit}."
    )
    return Times(column.name, column.codes, np.where(missing, np.nan, values), unit, notes=[note])


def _wraps(column: Column, values: Floats, missing: Mask, days_per_unit: float) -> bool:
    """Say whether month names or clock times lie closer together when they run on past the end of their cycle."""
    text, seen = column.labelled[~missing], np.unique(values[~missing]) * days_per_unit
    if len(seen) < 2:
        return False
    if matches(text, r"[A-Za-z]+").all():
        cycle = DAYS["years"]
    elif matches(text, r"\d+:.*").all() and seen[-1] < 1 - 1e-9:
        cycle = 1
    else:
        return False
    return bool(np.diff(seen).max() > cycle - np.ptp(seen) + 1e-9)


def _elapsed_unit(study: Study, default: str = "days") -> str:
    if study.source.time_unit == "visits":
        raise OptionError("The time column holds dates or durations, so --time-unit cannot be visits.")
    return study.source.time_unit or default


def _dated(column: Column, moments: Moments, missing: Mask, study: Study) -> Times:
    unread = np.isnat(moments.wall)
    values = (moments.wall - np.datetime64("2000-01-01")) / _DAY
    times = Times(column.name, column.codes, values, _elapsed_unit(study), moments, unread & ~missing)
    times.notes += moments.notes
    if moments.spelling and moments.spelling != "%Y-%m-%d":
        times.notes.append(f"Dates are read as {moments.spelling}.")
    return times
