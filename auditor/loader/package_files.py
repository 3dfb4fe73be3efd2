"""SAS, SPSS and Stata files. They store times as numbers, and only each column's format says what those count."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.arrays import Floats
from auditor.errors import InputError, optional
from auditor.loader.opening import reading
from auditor.loader.stored_times import as_clock, as_dates
from auditor.loader.table import Column, Table, from_series

_DAY = 86_400
_SAS_AND_STATA_ORIGIN, _SPSS_ORIGIN = "1960-01-01", "1582-10-14"

# SAS formats without their widths. European (EURDF) and national (NL) ones come in families.
_SAS_DATETIMES = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601(DT|DN|DX|DZ|LX)|NLDATM\w*|[A-Z]{3}DFDT"
)
_SAS_TIMES = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(TM|TX|TZ|LZ)|NLTIM\w*"
_SAS_DATES = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAY|WEEKDAT[EX]|WORDDAT[EX]|WEEK[UVW]|YEAR|YYMON"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYWEEK[UVW]|(B|E|IS)8601DA|NLDATE\w*|MINGUO|NENGO|PDJUL[GI]"
    r"|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
_SPSS_DATES = r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR"
_SPSS_TIMES = r"[DM]?TIME"
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}


def _numbers(column: Column) -> Floats:
    return column.values.to_numpy(dtype=float, na_value=np.nan)


def _without_width(display_format: str) -> str:
    return re.sub(r"[\d.]*$", "", display_format.upper())


def _sas(column: Column, display_format: str) -> Column:
    name, values = _without_width(display_format), _numbers(column)
    # TOD shows the time of day of a time or of a date-time.
    if re.fullmatch(_SAS_DATETIMES, name) or (name == "TOD" and (np.abs(values) > 365 * _DAY).any()):
        return as_dates(column, values, _SAS_AND_STATA_ORIGIN)
    if re.fullmatch(_SAS_TIMES, name):
        return as_clock(column, values)
    if re.fullmatch(_SAS_DATES, name):
        return as_dates(column, np.floor(values) * _DAY, _SAS_AND_STATA_ORIGIN)
    return column


def _spss(column: Column, display_format: str) -> Column:
    name = _without_width(display_format)
    if re.fullmatch(_SPSS_DATES, name):
        return as_dates(column, _numbers(column), _SPSS_ORIGIN)
    if re.fullmatch(_SPSS_TIMES, name):
        return as_clock(column, _numbers(column))
    return column


def by_stata_format(column: Column, display_format: str) -> Column:
    """Go by the letter after %t; whatever follows it only changes the display. %d is an old name for %td."""
    letter = re.match(r"%-?(?:t([cCdwmqhy])|(d))", display_format)
    if letter is None:
        return column
    kind, values = letter[1] or letter[2], _numbers(column)
    if kind in "cC":
        return as_dates(column, values / 1000, _SAS_AND_STATA_ORIGIN)
    if kind == "d":
        return as_dates(column, np.floor(values) * _DAY, _SAS_AND_STATA_ORIGIN)
    if kind == "w":
        # Stata's year has exactly 52 weeks. As dates, its last would be 8 or 9 days long and break the grid.
        return replace(column, unit="weeks", on_calendar=True)
    if kind == "y":
        return replace(column, unit="years")
    months = np.where(np.abs(values) < 1e6, np.floor(values) * _STATA_MONTHS[kind], np.nan)
    first_days = np.datetime64(_SAS_AND_STATA_ORIGIN, "M") + months.astype("timedelta64[M]")
    return replace(column, values=pd.DatetimeIndex(first_days.astype("datetime64[us]")), value_labels={})


# Each suffix's reader in pyreadstat, and the meaning of its formats.
PACKAGES: dict[str, tuple[str, Callable[[Column, str], Column]]] = {
    ".xpt": ("read_xport", _sas),
    ".sas7bdat": ("read_sas7bdat", _sas),
    ".dta": ("read_dta", by_stata_format),
    ".sav": ("read_sav", _spss),
    ".zsav": ("read_sav", _spss),
}


def package_table(data: bytes, source: str, suffix: str, encoding: str | None) -> Table:
    """Return the table in a SAS, SPSS or Stata file, with its times and value labels."""
    pyreadstat = optional("pyreadstat", extra="stats", purpose=f"Reading {suffix} files")
    if suffix == ".xpt" and len(data) % 80:
        raise InputError(f"{source} is cut short or corrupt: a SAS transport file is made of 80-byte records.")
    reader, by_format = PACKAGES[suffix]
    with reading(source, f"a {suffix} file"), tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"table{suffix}")).write_bytes(data)
        # pyreadstat's own conversion knows few formats, and wraps a time round at 24 hours.
        frame, meta = getattr(pyreadstat, reader)(str(path), encoding=encoding, disable_datetime_conversion=True)
    names = list(frame.columns)

    def column(name: str) -> Column:
        stored = from_series(name.strip(), frame[name].infer_objects())
        stored = replace(stored, value_labels=meta.variable_value_labels.get(name, {}))
        if meta.readstat_variable_types[name] == "string":
            return stored
        return by_format(stored, meta.original_variable_types.get(name) or "")

    return Table(source, names, lambda positions: [column(names[p]) for p in positions])
