"""R's data files. Only the columns that are asked for are converted, so no other object can spoil a file."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditor.errors import InputError, optional
from auditor.loader.opening import choose_table, named_parts, reading
from auditor.loader.stored_times import as_clock, as_dates
from auditor.loader.table import Column, Table, from_series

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
            parsed = rdata.parser.parse_data(data, extension=".rds" if suffix == ".rds" else ".rda")
        except NotImplementedError as error:
            raise InputError(
                f"{source} is corrupt, or holds a kind of R object that cannot be read ({error}). "
                "Save the data frame alone, with saveRDS() or write.csv()."
            ) from error
        reader = _Reader(rdata, source, encoding or "utf_8")
        objects = {"": parsed.object} if suffix == ".rds" else dict(reader.pairs(parsed.object))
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
        return [self._text(one) for one in item.value] if item.info.type.name == "STR" else item.value.tolist()

    def _read(self, item: Any, attribute: str) -> list[Any]:
        return self._vector(self._attribute(item, attribute))

    def classes(self, item: Any) -> list[Any]:
        """Return an object's classes."""
        return self._read(item, "class")

    def table(self, frame: Any) -> Table:
        """Return a data frame, without the columns that hold more than one plain value in a row."""
        names, items, unread = [], [], []
        for name, item in zip(self._read(frame, "names"), frame.value, strict=True):
            if item.info.type.name in _PLAIN_VECTORS and np.prod(self._read(item, "dim")[1:]) == 1:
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
            return from_series(name, pd.Series(self._vector(item), dtype="string[pyarrow]"))
        if "integer64" in classes:
            # bit64 keeps whole numbers in the bits of doubles, with the least of them for NA.
            whole = np.asarray(item.value, dtype=np.float64).view(np.int64)
            return from_series(name, pd.Series(whole, dtype="Int64").mask(whole == np.iinfo(np.int64).min))
        numbers = np.ma.filled(item.value.astype(float), np.nan)
        if "factor" in classes:
            levels = np.array([None, *self._read(item, "levels")], dtype=object)
            return from_series(name, pd.Series(levels[np.nan_to_num(numbers).astype(int)], dtype="string[pyarrow]"))
        if item.info.type.name == "LGL":
            return from_series(name, pd.Series(numbers).astype("boolean"))
        return self._measured(from_series(name, pd.Series(self._without_missing_codes(item, numbers))), item)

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
            return as_dates(column, values, "1970-01-01", next(iter(self._read(item, "tzone")), "") or "UTC")
        if "hms" in classes:
            return as_clock(column, values)
        if "difftime" in classes:
            return replace(column, unit=_DIFFTIME_UNITS[self._read(item, "units")[0]])
        if "yearmon" in classes or "yearqtr" in classes:
            return replace(column, unit="years")
        # haven and foreign each keep value labels as the names of a vector.
        labels = self._attribute(item, "labels") or self._attribute(item, "value.labels")
        named = zip(self._vector(labels), self._read(labels, "names"), strict=False)
        return replace(column, value_labels=dict(named))
