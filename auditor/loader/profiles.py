"""What each column of a table looks like by itself: its kind of values, its repeats and its runs."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from auditor.arrays import Floats, Ints, spread_out
from auditor.loader import names
from auditor.loader.labels import read_label
from auditor.loader.numbers import plain_numbers
from auditor.loader.table import Column, Table, as_text

Values = Literal["text", "whole", "decimal", "date"]

# A column repeats when it has this many rows for each value.
REPEATS = 1.1
_VALUES_READ = 80
_BLANK = ("", "NA", "NaN", "nan", "N/A", ".")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[-/.]\d\d?[-/.]\d{2,4}(?: .*)?|\d\d?[- ]?[A-Za-z]{3}[- ]?\d{2,4}.*")
_SEASON = re.compile(r"([12]\d{3})[-/–](?:\d\d)?(\d\d)")
_WHOLE, _DECIMAL = re.compile(r"[-+]?\d{1,15}(?:[.,]0*)?"), re.compile(r"[-+<>]?\d*[.,]?\d*(?:[eE][-+]?\d+)?")
_CODE = re.compile(r"([^\W\d][\w .#/-]{0,15}?)\d+[A-Za-z]?|[IVX]+|\d+[A-Za-z]?")
_YES_OR_NO = {"yes", "no", "y", "n", "true", "false", "t", "f"}


@dataclass(frozen=True, eq=False)
class Profile:
    """One column. A blank counts as a value like any other."""

    column: Column

    @property
    def name(self) -> str:
        """The column's name."""
        return self.column.name

    @property
    def codes(self) -> Ints:
        """Each row's value, as a code."""
        return self.column.codes

    @property
    def levels(self) -> int:
        """The number of distinct values."""
        return len(self.column.values)

    @property
    def repeats(self) -> bool:
        """Whether it has several values, each on several rows."""
        return self.levels > 1 and len(self.codes) >= REPEATS * self.levels

    @cached_property
    def _texts(self) -> list[str]:
        values = self.column.values
        some = values if len(values) <= _VALUES_READ else values[spread_out(len(values), _VALUES_READ)]
        return [(value if isinstance(value, str) else as_text(value)).strip() for value in some.tolist()]

    @cached_property
    def sample(self) -> list[str]:
        """Some of its distinct values, without the blank ones."""
        return [text for text in self._texts if text not in _BLANK]

    @cached_property
    def blanks(self) -> int:
        """The number of rows without a value."""
        if self.levels <= _VALUES_READ:
            return int(self.counts[[text in _BLANK for text in self._texts]].sum())
        return int(self.counts[np.asarray(self.column.text.isin(_BLANK))].sum())

    @cached_property
    def values(self) -> Values:
        """The kind of its values."""
        if self.column.values.dtype.kind in "Mm" or self.column.on_calendar:
            return "date"
        sample = self.sample
        if all(map(_WHOLE.fullmatch, sample)):
            return "whole"
        if sum(1 for text in sample if _DATE.fullmatch(text)) > len(sample) / 2:
            return "date"
        numeric = [text for text in sample if _DECIMAL.fullmatch(text)]
        # Whole numbers among other labels, as in 207, 207a and 207b, are labels too.
        fractional = not all(map(_WHOLE.fullmatch, numeric))
        return "decimal" if fractional and len(numeric) >= len(sample) / 2 else "text"

    @cached_property
    def counts(self) -> Ints:
        """The rows of each value."""
        return np.bincount(self.codes, minlength=self.levels)

    @cached_property
    def runs(self) -> int:
        """The number of stretches of rows with one value."""
        return int(np.count_nonzero(self.codes[1:] != self.codes[:-1])) + 1

    @property
    def is_contiguous(self) -> bool:
        """Whether nearly every value is one stretch of rows."""
        return self.runs <= 1.05 * self.levels

    @property
    def is_in_runs(self) -> bool:
        """Whether equal values follow each other far more often than chance would have it."""
        rows = len(self.codes)
        by_chance = float(self.counts @ (self.counts - 1.0)) / rows
        return rows - self.runs >= max(2 * by_chance, rows / 3) or self.is_contiguous

    @property
    def is_even(self) -> bool:
        """Whether most values have about equally many rows."""
        usual = np.median(self.counts)
        return bool(usual > 1 and (np.abs(self.counts - usual) <= 0.15 * usual).mean() >= 0.75)

    @property
    def is_balanced(self) -> bool:
        """Whether all values have the same number of rows, give or take one."""
        return bool(np.ptp(self.counts) <= 1)

    @cached_property
    def numbers(self) -> Floats:
        """Its distinct values as numbers, and NaN where they are none."""
        values = self.column.values
        if values.dtype.kind in "iuf":
            return values.to_numpy(dtype=float, na_value=np.nan)
        return plain_numbers(self.column.text)

    @cached_property
    def _known(self) -> Floats:
        return self.numbers[np.isfinite(self.numbers)]

    @property
    def is_numbered(self) -> bool:
        """Whether its values count up from zero or one, with few gaps."""
        if self.values != "whole" or not len(self._known):
            return False
        return bool(self._known.min() in (0, 1) and self._known.max() <= 1.5 * len(self._known))

    @property
    def has_long_numbers(self) -> bool:
        """Whether its values are whole numbers of three or more digits, as codes often are."""
        return bool(self.values == "whole" and len(self._known) and self._known.min() >= 100 and not self.holds_years)

    @property
    def holds_years(self) -> bool:
        """Whether its values could be calendar years."""
        if self.values != "whole" or any(len(text) < 4 for text in self.sample):
            return False
        return bool(len(self._known) and self._known.min() >= 1700 and self._known.max() <= 2100)

    @cached_property
    def holds_codes(self) -> bool:
        """Whether its labels are made up, as P01 and IV are, and say nothing of a level."""
        found = [_CODE.fullmatch(text) for text in self.sample] if self.values == "text" else []
        if not found or sum(map(bool, found)) < 0.9 * len(found) or self.holds_times:
            return False
        return not any(names.names_a_treatment(match[1] or "") for match in found[:5] if match)

    @cached_property
    def holds_times(self) -> bool:
        """Whether its labels spell times, as "Week 4" and "2007-2008" do."""
        if self.values != "text" or len(self.sample) < 2:
            return False
        seasons = (_SEASON.fullmatch(text) for text in self.sample)
        if all(match and (int(match[1]) + 1) % 100 == int(match[2]) for match in seasons):
            return True
        # A single letter before a number, as in D1 or M2, is as often a code.
        spelt = all(re.search(r"[A-Za-z]{2}", text) and read_label(text) for text in self.sample)
        return spelt and any(re.search(r"\d", text) for text in self.sample)

    @property
    def is_yes_or_no(self) -> bool:
        """Whether it answers a question."""
        answers = {text.lower() for text in self.sample}
        return self.levels <= 3 and (answers <= _YES_OR_NO or answers <= {"0", "1"})


_KNOWN: WeakKeyDictionary[Table, dict[str, Profile]] = WeakKeyDictionary()


def profiles_of(table: Table) -> dict[str, Profile]:
    """Return a profile of each column that has a name of its own, the same ones each time."""
    if table not in _KNOWN:
        own = [name.strip() for name in table.names if name.strip() and len(table.find(name)) == 1]
        columns = table.load(table.position(name) for name in own)
        _KNOWN[table] = {name: Profile(column) for name, column in zip(own, columns, strict=True)}
    return _KNOWN[table]
