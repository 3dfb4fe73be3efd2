"""Decide which rows are audited, counting every one that is not."""

import numpy as np

from auditor.arrays import Ints, Mask, smallest
from auditor.design import ROWS_SHOWN, Exclusion
from auditor.errors import InputError, OptionError, nearest
from auditor.loader.table import Column, Table
from auditor.study import Study
from auditor.wording import listed, quoted


def conditions(study: Study) -> dict[str, list[str]]:
    """Return the values that ``--where`` allows in each column."""
    allowed: dict[str, list[str]] = {}
    for condition in study.source.where:
        column, equals, value = condition.partition("=")
        if not equals or not column.strip():
            raise OptionError(f'Cannot read --where "{condition}". Write COL=VALUE.')
        allowed.setdefault(column.strip(), []).append(value.strip())
    return allowed


def selected(column: Column, values: list[str]) -> Mask:
    """Mark the rows that hold one of some values; a whole number may have been saved as 1.0."""
    spellings = [*values, *(f"{value}.0" for value in values)]
    return np.asarray((column.text.isin(spellings) | column.labelled.isin(values))[column.codes], dtype=bool)


class RowFilter:
    """The rows of a table that are still in, and why the others are out."""

    def __init__(self, table: Table, exclusions: tuple[Exclusion, ...] = ()) -> None:
        self.table, self.exclusions = table, exclusions
        self._out: Mask = np.zeros(len(table), dtype=bool)

    def exclude(self, rows: Mask, reason: str, *, chosen: bool = False) -> None:
        """Leave out some rows, each under the first reason that applies to it."""
        if rows.any() and (new := rows & ~self._out).any():
            first = tuple(smallest(self.table.row[new], ROWS_SHOWN).tolist())
            self.exclusions += (Exclusion(reason, int(self.table.count[new].sum()), first, chosen),)
            self._out |= new
        if self._out.all():
            why = listed(f"{e.reason} ({e.count:,})" for e in self.exclusions)
            raise InputError(f"{self.table.source} has no rows left to audit. Left out: {why}.")

    @property
    def kept(self) -> Ints | slice:
        """An index of the rows that are in."""
        return np.flatnonzero(~self._out) if self._out.any() else slice(None)

    def narrowed(self) -> RowFilter:
        """Return a row_filter over just the rows that are in, so that no other is parsed."""
        kept = self.kept
        return self if isinstance(kept, slice) else RowFilter(self.table.take(kept), self.exclusions)

    def where(self, study: Study) -> RowFilter:
        """Apply the user's filter. Values for one column are alternatives; all columns must match."""
        for name, values in conditions(study).items():
            column = self.table[name]
            for value in values:
                if not selected(column, [value]).any():
                    raise InputError(
                        f'No row of {self.table.source} has "{value}" in column "{column.name}". '
                        f"{nearest(value, column.labelled[:2000])}"
                    )
            self.exclude(~selected(column, values), f"not selected by {quoted(column.name)}", chosen=True)
        return self.narrowed()
