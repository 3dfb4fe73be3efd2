"""R's data files. Only the columns that are asked for are converted, so no other object can spoil a file."""

import zoneinfo
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditor.errors import InputError, optional
from auditor.loader.opening import choose_table, named_parts, reading
from auditor.loader.package_files import by_stata_format
from auditor.loader.stored_times import as_clock, as_dates
from auditor.loader.table import Column, Table, from_series
lazy from auditor.loader.r_workspace import parse

R_FILES = (".rds", ".rda", ".rdata")
_DIFFTIME_UNITS = {"secs": "seconds", "mins": "minutes", "hours": "hours", "days": "days", "weeks": "weeks"}
_PLAIN_VECTORS = ("LGL", "INT", "REAL", "STR")


def r_table(
    data: bytes, source: str, suffix: str, wanted: Collection[str], name: str | None, encoding: str | None
) -> Table:
    """Return the data frame in an R file: the one that is named, or else the only one with the wanted columns."""
    rdata = optional("rdata", extra="stats", purpose=f"Reading {suffix} files")
    with reading(source, "an R file"):
        try:
            parsed = parse(data, ".rds" if suffix == ".rds" else ".rda")
        except NotImplementedError as error:
            raise InputError(
                f"{source} is corrupt, or holds a kind of R object that cannot be read ({error}). "
                "Save the data frame alone, with saveRDS() or write.csv()."
            ) from error
        reader = _Reader(rdata, source, encoding or "utf_8")
        objects = {"": parsed} if suffix == ".rds" else dict(reader.pairs(parsed))
        frames = {key: value for key, value in objects.items() if "data.frame" in reader.classes(value)}
        tables = {key: reader.table(frames[key]) for key in named_parts(frames, name, source, "data frame")}
    return choose_table(tables, source, wanted, "data frame")


class _Reader:
    """Reads the parts of rdata's tree of R objects that make up a data frame."""

    def __init__(self, rdata: Any, source: str, encoding: str) -> None:
        self.rdata, self.source, self.encoding = rdata, source, encoding

    def _text(self, characters: Any) -> str | None:
        text = self.rdata.conversion.convert_char(characters, default_encoding=self.encoding)
        if isinstance(text, bytes):
            raise InputError(f"{self.source} holds text that is not in {self.encoding}. Name its --encoding.")
        return None if text is None else str(text)

    def pairs(self, pairlist: Any) -> Iterator[tuple[str, Any]]:
        """Yield the names and values of a pairlist: the objects of a workspace, or the attributes of an object."""
        while pairlist is not None and pairlist.info.type.name == "LIST":
            symbol = pairlist.tag.referenced_object or pairlist.tag
            value, pairlist = pairlist.value
            yield self._text(symbol.value) or "", value

    def _attribute(self, item: Any, name: str) -> Any:
        return dict(self.pairs(item.attributes)).get(name) if item is not None else None

    def _vector(self, item: Any) -> list[Any]:
        """Return a short vector, such as an attribute; it is empty where there is none."""
        if item is None or item.info.type.name not in _PLAIN_VECTORS:
            return []
        if item.info.type.name != "STR":
            return list(item.value.tolist())
        distinct = {id(one): one for one in item.value}
        texts = {key: self._text(one) for key, one in distinct.items()}
        return [texts[id(one)] for one in item.value]

    def _read(self, item: Any, attribute: str) -> list[Any]:
        return self._vector(self._attribute(item, attribute))

    def classes(self, item: Any) -> list[Any]:
        """Return an object's classes."""
        return self._read(item, "class")

    def table(self, frame: Any) -> Table:
        """Return a data frame, without the columns that hold more than one plain value in a row."""
        names, items, unread = [], [], []
        for name, item in zip(self._read(frame, "names"), frame.value, strict=True):
            plain = item.info.type.name in _PLAIN_VECTORS and np.prod(self._read(item, "dim")[1:]) == 1
            if plain or "POSIXlt" in self.classes(item):
                names.append(name or "")
                items.append(item)
            else:
                unread.append(name or "")
        if not names:
            names, items = [""], [None]

        def read(positions: list[int]) -> list[Column]:
            with reading(self.source, "an R file"):
                return [self._column(names[p].strip(), items[p]) for p in positions]

        table = Table(self.source, names, read)
        table.leave_out(unread, "holds a matrix, a list or another compound value")
        return table

    def _column(self, name: str, item: Any) -> Column:
        classes = self.classes(item)
        if item is None or item.info.type.name == "STR":
            text = pd.Series(self._vector(item), dtype="string[pyarrow]")
            column = from_series(name, text.mask(text.isin(self._read(item, "na_values"))))
            return replace(column, value_labels=self._value_labels(item))
        if "POSIXlt" in classes:
            return from_series(name, self._calendar_times(item))
        if "integer64" in classes:
            # bit64 keeps whole numbers in the bits of doubles, with the least of them for NA.
            whole = np.asarray(item.value, dtype=np.float64).view(np.int64)
            return from_series(name, pd.Series(whole, dtype="Int64").mask(whole == np.iinfo(np.int64).min))
        numbers = np.ma.filled(item.value.astype(float), np.nan)
        if "factor" in classes:
            levels = np.array([None, *self._read(item, "levels")], dtype=object)
            labels = pd.Series(levels[np.nan_to_num(numbers).astype(int)], dtype="string[pyarrow]")
            return replace(from_series(name, labels), levels=[level or "" for level in levels[1:]])
        if item.info.type.name == "LGL":
            return from_series(name, pd.Series(numbers).astype("boolean"))
        return self._measured(from_series(name, pd.Series(self._without_missing_codes(item, numbers))), item)

    def _calendar_times(self, item: Any) -> pd.Series[Any]:
        """Return times that R keeps as a list of their parts, with months from zero and years from 1900."""
        second, minute, hour, day, month, year = (np.array(self._vector(part), dtype=float) for part in item.value[:6])
        dates = pd.to_datetime(pd.DataFrame({"year": year + 1900, "month": month + 1, "day": day}), errors="coerce")
        return pd.Series(dates + pd.to_timedelta(3600 * hour + 60 * minute + second, "s"))

    def _zone(self, item: Any) -> str:
        """Return a column's time zone. R also takes names such as GMT+2, and reads an unknown one as UTC."""
        zone = next(iter(self._read(item, "tzone")), "") or "UTC"
        return next((name for name in (zone, f"Etc/{zone}") if name in zoneinfo.available_timezones()), "UTC")

    def _without_missing_codes(self, item: Any, numbers: Any) -> Any:
        """Blank the values that haven carries over from SPSS as missing."""
        low, high = self._read(item, "na_range") or (np.inf, -np.inf)
        coded = np.isin(numbers, self._read(item, "na_values")) | ((numbers >= low) & (numbers <= high))
        return np.where(coded, np.nan, numbers)

    def _measured(self, column: Column, item: Any) -> Column:
        """Give a column of numbers the meaning that its class and attributes state."""
        classes, values = self.classes(item), column.values.to_numpy(dtype=float)
        if "Date" in classes:
            return as_dates(column, values * 86_400, "1970-01-01")
        if "POSIXct" in classes:
            return as_dates(column, values, "1970-01-01", self._zone(item))
        if "hms" in classes:
            return as_clock(column, values)
        if "difftime" in classes:
            return replace(column, unit=_DIFFTIME_UNITS[self._read(item, "units")[0]])
        if "yearmon" in classes or "yearqtr" in classes:
            return replace(column, unit="years")
        column = replace(column, value_labels=self._value_labels(item))
        # haven leaves Stata's weeks, months and quarters as numbers, with their format beside them.
        return by_stata_format(column, next(iter(self._read(item, "format.stata")), ""))

    def _value_labels(self, item: Any) -> dict[Any, str]:
        """Return value labels, which haven and foreign each keep as the names of a vector."""
        labels = self._attribute(item, "labels") or self._attribute(item, "value.labels")
        return dict(zip(self._vector(labels), self._read(labels, "names"), strict=False))
