"""A table from any source, as columns of codes into their distinct values.

All parsing works on the distinct values, so its cost does not grow with repeated rows.
"""

import datetime
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.arrays import Ints, Mask, recode
from auditor.design import Factor
from auditor.errors import InputError, nearest
from auditor.wording import quoted

MAX_COLUMNS = 20_000
MAX_CELL_LENGTH = 100_000
MOST_ORDERED_LEVELS = 5000


@dataclass(frozen=True, eq=False)
class Column:
    """One column, with what a statistical package says of its numbers.

    Attributes
    ----------
    value_labels
        Labels by stored value.
    levels
        The labels in order, where the source calls the column a factor.
    unit, on_calendar
        The unit of time that the numbers count, and whether they count it from a fixed date.
    """

    name: str
    codes: Ints
    values: pd.Index[Any]
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    levels: Sequence[str] | None = None
    unit: str | None = None
    on_calendar: bool = False

    @cached_property
    def text(self) -> pd.Index[str]:
        """The distinct values as trimmed text, empty where missing."""
        values = self.values
        if not isinstance(values.dtype, pd.StringDtype):
            whole = values.dtype.kind in "iu" and not values.hasnans
            values = text_index(pa.array(values if whole else [as_text(value) for value in values]))
        return pd.Index(values.fillna("").str.strip())

    @cached_property
    def labelled(self) -> pd.Index[str]:
        """The same, with value labels in place of the values that have one of their own."""
        if not self.value_labels or len(set(self.value_labels.values())) < len(self.value_labels):
            return self.text
        return pd.Index(
            [str(self.value_labels.get(v, t)).strip() for v, t in zip(self.values, self.text, strict=True)],
            dtype="string[pyarrow]",
        )

    def take(self, index: Ints) -> Column:
        """Return some rows, with only the values that they use."""
        codes = self.codes[index]
        return replace(self, codes=recode(codes), values=self.values[np.flatnonzero(np.bincount(codes))])

    def factor(self) -> Factor:
        """Return the column as labels, short ones first so that 2 comes before 10."""
        labels = pa.array(self.labelled, pa.large_string())
        labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
        keys = pa.table({"length": pc.utf8_length(labels), "label": labels})
        order = pc.sort_indices(keys, [("length", "ascending"), ("label", "ascending")]).to_numpy()
        ordered = labels.take(order)
        new = np.concatenate([[True], pc.not_equal(ordered[1:], ordered[:-1]).to_numpy(zero_copy_only=False)])
        rank = np.empty(len(order), dtype=np.int32)
        rank[order] = np.cumsum(new) - 1
        return Factor(self.name, rank[self.codes], self.labelled[order[new]])


def text_index(array: Any) -> pd.Index[Any]:
    """Return an Arrow array as text, without a Python object for each value."""
    return pd.Index(pd.arrays.ArrowStringArray(array.cast(pa.large_string())))


def as_text(value: object) -> str:
    """Return a typed cell as a user would have written it.

    Examples
    --------
    >>> as_text(7.0), as_text(float("nan")), as_text(None)
    ('7', '', '')
    """
    if value is None or value is pd.NA or value is pd.NaT or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.timedelta):
        return clock_text(value.total_seconds())
    return str(value)


def clock_text(seconds: float) -> str:
    """Return a duration in hours, minutes and seconds; the hours may pass 24.

    Examples
    --------
    >>> clock_text(180_000), clock_text(-90.5)
    ('50:00:00', '-00:01:30.5')
    """
    minutes, milliseconds = divmod(round(abs(seconds) * 1000), 60_000)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".rstrip("0").rstrip(".")
    return f"-{text}" if seconds < 0 else text


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Return a name for a new column, with as many underscores as set it apart from the others."""
    folded = {_folded(other) for other in taken}
    while _folded(name) in folded:
        name += "_"
    return name


def from_series(name: str, series: pd.Series[Any]) -> Column:
    """Return a pandas column as codes."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = series.cat.categories
        column = from_series(name, series.astype(object if series.hasnans else categories.dtype))
        return replace(column, levels=[as_text(one) for one in categories[:MOST_ORDERED_LEVELS]])
    try:
        codes, values = pd.factorize(series, use_na_sentinel=False)
    except TypeError, pa.ArrowException:
        codes, values = pd.factorize(series.map(str))
    return Column(name, codes.astype(np.int32), pd.Index(values.tolist()) if values.dtype == object else values)


def from_arrow(name: str, array: Any) -> Column:
    """Return an Arrow column as codes."""
    if pa.types.is_dictionary(array.type) and array.null_count:
        array = array.cast(array.type.value_type)
    if pa.types.is_string_view(array.type):
        array = array.cast(pa.large_string())
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type):
        return from_series(name, array.to_pandas())
    coded = pc.dictionary_encode(array, null_encoding="encode").combine_chunks()
    kind = coded.dictionary.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        values = text_index(coded.dictionary)
    else:
        values = pd.Index(coded.dictionary.to_pandas(integer_object_nulls=True, date_as_object=False))
    column = Column(name, coded.indices.to_numpy().astype(np.int32, copy=False), values)
    # A stored dictionary may list values that no row uses.
    return column if np.bincount(column.codes, minlength=len(values)).all() else column.take(np.arange(len(array)))


class Table:
    """Named columns that are read when first asked for.

    Parameters
    ----------
    read
        Returns the columns at some positions.
    first_row
        The number, as its owner sees it, of the first row of data.
    """

    def __init__(
        self, source: str, names: Sequence[str], read: Callable[[list[int]], list[Column]], *, first_row: int = 1
    ) -> None:
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}. Keep only the design's columns."
            )
        self.source, self.names, self.first_row = source, list(names), first_row
        self.sha256 = ""
        self.notes: list[str] = []
        self.commas_are_decimal = self.lacks_header = False
        self.geometry: Any = None
        self._unread: dict[str, str] = {}
        self._read, self._columns = read, dict[int, Column]()
        self._row: Ints | None = None
        self.weights: Ints | None = None

    def load(self, positions: Iterable[int]) -> list[Column]:
        """Return columns by position, reading the new ones together."""
        wanted = list(positions)
        if unread := sorted(set(wanted) - self._columns.keys()):
            self._columns |= zip(unread, self._read(unread), strict=True)
        return [self._columns[position] for position in wanted]

    def leave_out(self, names: Sequence[str], reason: str) -> None:
        """Record that the source has columns which cannot be read, and why."""
        self._unread |= {_folded(name): reason for name in names}
        self.notes += [f"The column {quoted(name)} {reason}, and is not read." for name in names]

    def require_header(self) -> Table:
        """Return the table, unless its first row is an observation."""
        if self.lacks_header:
            raise InputError(
                f"{self.source} seems to have no header: row {self.first_row - 1} looks like the rows below it. "
                "Add a first row that names the columns."
            )
        return self

    def find(self, name: str) -> list[int]:
        """Return the positions that a name matches: exactly or else, ignoring case and spaces."""
        for fold, positions in self._positions.items():
            if found := positions.get(fold(name)):
                return found
        return []

    @cached_property
    def _positions(self) -> dict[Callable[[str], str], dict[str, list[int]]]:
        positions: dict[Callable[[str], str], dict[str, list[int]]] = {str: {}, str.strip: {}, _folded: {}}
        for fold, known in positions.items():
            for i, name in enumerate(self.names):
                known.setdefault(fold(name), []).append(i)
        return positions

    def position(self, name: str) -> int:
        """Return the one position that a name matches."""
        found = self.find(name)
        if not found and (reason := self._unread.get(_folded(name))):
            raise InputError(
                f'The column "{name}" of {self.source} {reason}. Save what you need of it as a plain column.'
            )
        if not found:
            raise InputError(f'{self.source} has no column "{name}". {nearest(name, self.names)}')
        if len(found) > 1:
            raise InputError(
                f"{self.source} has a duplicate header: columns {found[0] + 1} and {found[1] + 1} are both "
                f'"{name}". Rename one.'
            )
        return found[0]

    def __getitem__(self, name: str) -> Column:
        column = self.load([self.position(name)])[0]
        if isinstance(column.values.dtype, pd.StringDtype):
            long = np.asarray(column.text.str.len() > MAX_CELL_LENGTH, dtype=bool)
            self.refuse(
                column,
                long,
                f"is longer than the limit of {MAX_CELL_LENGTH:,} characters",
                "Look for an unclosed quote.",
            )
        return column

    def __len__(self) -> int:
        return len(self.row)

    @property
    def row(self) -> Ints:
        """The input row number of each row."""
        if self._row is None:
            column = next(iter(self._columns.values()), None) or self.load([0])[0]
            self._row = np.arange(self.first_row, self.first_row + len(column.codes), dtype=np.int32)
        return self._row

    def take(self, index: Ints, extra: Sequence[Column] = ()) -> Table:
        """Return some rows, with some new columns after the old."""
        own = len(self.names)

        def read(positions: list[int]) -> list[Column]:
            old = [column.take(index) for column in self.load(p for p in positions if p < own)]
            return [*old, *(extra[p - own] for p in positions if p >= own)]

        part = Table(self.source, [*self.names, *(column.name for column in extra)], read)
        part.sha256, part.notes, part.commas_are_decimal = self.sha256, self.notes, self.commas_are_decimal
        part._unread, part.geometry = self._unread, None if self.geometry is None else self.geometry.iloc[index]
        part.stand_for(self.row[index], None if self.weights is None else self.weights[index])
        return part

    def stand_for(self, row: Ints, weights: Ints | None) -> None:
        """Say which input row each of our rows is and, if they are counted cells, how many each stands for."""
        self._row, self.weights = row, weights

    @property
    def count(self) -> Ints:
        """How many input rows each row stands for."""
        return np.broadcast_to(np.int32(1), len(self)) if self.weights is None else self.weights

    def without_blank_rows(self, names: Sequence[str]) -> Table:
        """Drop rows that are empty throughout, reading every column only if the named ones leave any."""
        blank: Mask | None = None if self.geometry is None else self.geometry.isna().to_numpy()
        for positions in ([self.position(name) for name in names] or [0], range(len(self.names))):
            for column in self.load(positions):
                typed = column.values.dtype.kind in "iufMmb"
                empty = np.asarray(column.values.isna() if typed else column.text == "", dtype=bool)
                if not empty.any():
                    return self
                blank = empty[column.codes] if blank is None else blank & empty[column.codes]
                if not blank.any():
                    return self
        assert blank is not None
        return self.take(np.flatnonzero(~blank))

    def refuse(self, column: Column, bad: Mask, fault: str, step: str) -> None:
        """Stop at the first row whose value is marked among the column's distinct values."""
        if bad.any():
            self.stop(column, int(bad[column.codes].argmax()), fault, step)

    def stop(self, column: Column, position: int, fault: str, step: str) -> NoReturn:
        """Stop at one row, naming its file, number and value."""
        value = column.text[column.codes[position]]
        shown = value if len(value) <= 60 else f"{value[:60]}…"
        raise InputError(
            f'{self.source}, row {self.row[position]}: "{shown}" in column "{column.name}" {fault}.\n{step}'
        )


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()
