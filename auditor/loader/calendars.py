"""Dates that are split over columns, or written as seasons or ISO weeks."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.arrays import Mask, combine, representatives
from auditor.errors import InputError, OptionError
from auditor.loader.labels import read_label, unit_of_word
from auditor.loader.names import words
from auditor.loader.numbers import absent, matches, read_numbers
from auditor.loader.stored_times import as_clock
from auditor.loader.table import Column, Table
from auditor.study import Study

_QUARTERS = {"q1": 1, "q2": 2, "q3": 3, "q4": 4}
_FORMS = "YEAR,MONTH,DAY or YEAR,MONTH or YEAR,QUARTER or YEAR,WEEK, or a date followed by CLOCK, HOUR or HOUR,MINUTE"


def joined(table: Table, names: list[str], study: Study) -> Column:
    """Return a time that is split over columns as one column."""
    starts_with_year = matches(table[names[0]].text, r"\d{1,4}(?:\.0*)?")[~absent(table[names[0]], study)].any()
    of_date = 3 if starts_with_year else 1
    if starts_with_year and table[names[1]].text.str.contains(":", regex=False).any():
        raise OptionError(f'"{names[0]}" does not hold dates, so it cannot take a clock time. Use --time {_FORMS}.')
    date = _split_date(table, names[:of_date], study) if starts_with_year else table[names[0]]
    if len(names) <= of_date:
        return date
    clock = _time_of_day(table, names[of_date:], study)
    codes = combine(date.codes, clock.codes)
    first = representatives(codes)
    day, time = (column.text.where(~absent(column, study), "")[column.codes[first]] for column in (date, clock))
    stamps = day.str.removesuffix(" 00:00:00") + " " + time
    return Column(f"{date.name},{clock.name}", codes, stamps.where((day != "") & (time != ""), ""))


def _time_of_day(table: Table, names: list[str], study: Study) -> Column:
    """Return a column of clock times as it is, and hours with any minutes and seconds as clock times."""
    columns = [table[name] for name in names]
    if len(columns) == 1 and columns[0].text.str.contains(":", regex=False).any():
        return columns[0]
    if len(columns) > 3:
        raise OptionError(f"--time has too many columns. A split time is {_FORMS}.")
    codes = combine(*(column.codes for column in columns))
    first = representatives(codes)
    seconds = np.zeros(len(first))
    for column, unit, most, length in zip(
        columns, ("hours", "minutes", "seconds"), (24, 60, 60), (3600, 60, 1), strict=False
    ):
        if {unit_of_word(word) for word in words(column.name) if word not in ("t", "time", "day")} - {None, unit}:
            raise OptionError(f'"{column.name}" is not named as {unit} of the day. A split time is --time {_FORMS}.')
        values = read_numbers(table, column.name, study, unit)
        if (bad := (values < 0) | (values > most)).any():
            table.stop(
                column, int(bad.argmax()), f"is not from 0 to {most} {unit}", "Correct it, or write it as HH:MM."
            )
        seconds += length * values[first]
    return as_clock(Column(",".join(column.name for column in columns), codes, pd.Index(seconds)), seconds)


def _split_date(table: Table, names: list[str], study: Study) -> Column:
    columns = [table[name] for name in names]
    name, second = ",".join(column.name for column in columns), columns[1]
    codes = combine(*(column.codes for column in columns))
    first = representatives(codes)
    named = np.array([(read_label(label) or (np.nan,))[0] for label in second.labelled])
    numbered = matches(second.text, r"(?i)q[1-4]").any()
    year, *day = (read_numbers(table, n, study, "part of a date")[first] for n in (names[0], *names[2:]))
    if numbered:
        named = np.array([_QUARTERS.get(label.lower(), np.nan) for label in second.text])
    part = (
        named[second.codes] if np.isfinite(named).any() else read_numbers(table, names[1], study, "part of a date")
    )[first]
    units = {unit_of_word(word) or word for word in words(second.name)}
    incomplete = np.isnan(np.stack([year, part, *day])).any(axis=0)
    if not day and "weeks" in units:
        dates = pd.to_datetime(
            [f"{y:g}-{w:g}-1" for y, w in zip(year, part, strict=True)], format="%G-%V-%u", errors="coerce"
        )
    else:
        quarters = not day and (numbered or bool(units & {"quarter", "qtr", "q"}))
        if not (day or quarters or units & {"months", "mon", "mm"} or np.nanmax(part, initial=0) == 12):
            raise OptionError(
                f'Cannot tell what part of a date "{second.name}" is. A split time is --time {_FORMS}, with '
                "columns so named."
            )
        month = 3 * part - 2 if quarters else part
        frame = pd.DataFrame({"year": year, "month": month, "day": day[0] if day else 1})
        dates = pd.DatetimeIndex(pd.to_datetime(frame.where(frame.abs() < 1e4), errors="coerce"))
    if (bad := np.isnat(dates.to_numpy()) & ~incomplete).any():
        row = int(bad[codes].argmax())
        spelt = ", ".join(column.text[column.codes[row]] for column in columns)
        raise InputError(
            f"{table.source}, row {table.row[row]}: {spelt} is not a date.\nCorrect it, and give the columns as "
            f"--time {_FORMS}."
        )
    return Column(name, codes, dates)


def respelt(column: Column, missing: Mask) -> Column:
    """Return seasons such as 2019/20 as their first years, and ISO weeks such as 2020-W01 as their Mondays."""
    if len(column.values) > 20_000 or missing.all():
        return column
    text = column.text.where(~missing, "")
    seasons = [re.fullmatch(r"(\d{4})[-/–](?:\d\d)?(\d\d)", value) for value in text[~missing]]
    if len(seasons) > 1 and all(m and (int(m[1]) + 1) % 100 == int(m[2]) for m in seasons):
        return replace(column, values="Year " + text.str[:4])
    week = r"(\d{4})[- ]?[Ww]?(\d\d)" if "week" in words(column.name) else r"(\d{4})[- ]?[Ww](\d\d?)"
    if matches(text, week)[~missing].all():
        mondays = pd.to_datetime(text.str.replace(week, r"\1-\2-1", regex=True), format="%G-%V-%u", errors="coerce")
        return column if (mondays.isna() & ~missing).any() else replace(column, values=mondays)
    return column
