"""Read the outcome for a script's analysis table. No audit ever sees these values."""

from dataclasses import dataclass

import numpy as np

from auditor.arrays import Floats, Ints
from auditor.design import Design
from auditor.errors import InputError, OptionError
from auditor.loader.numbers import parse_numbers, read_numbers
from auditor.loader.table import Column, Table
from auditor.model import expressions
from auditor.model.expressions import Expression, columns_in, r_text
from auditor.model.functions import Levels, Values, evaluate
from auditor.study import Study

_EVENTS = {"yes": 1, "y": 1, "true": 1, "present": 1, "no": 0, "n": 0, "false": 0, "absent": 0}


@dataclass(frozen=True, eq=False)
class OutcomeCells:
    """The audited rows of the outcome's columns, as they stand in the table. ``response`` is any expression of them."""

    source: str
    columns: tuple[Column, ...]
    row: Ints
    commas_are_decimal: bool
    response: Expression | None

    def table(self) -> Table:
        """Return them as a table."""
        table = Table(self.source, [one.name for one in self.columns], lambda at: [self.columns[i] for i in at])
        table.stand_for(self.row, None)
        table.commas_are_decimal = self.commas_are_decimal
        return table


def outcome_cells(table: Table, kept: Ints | slice, study: Study, response: Expression | None) -> OutcomeCells | None:
    """Set the outcome aside, unless there is none or the table's rows are counted cells."""
    if not study.roles.outcome or table.weights is not None:
        return None
    names = [column.name for column in columns_in(response)] if response else [study.roles.outcome]
    columns = tuple(table[name] if isinstance(kept, slice) else table[name].take(kept) for name in names)
    return OutcomeCells(table.source, columns, table.row[kept], table.commas_are_decimal, response)


def read_outcome(cells: OutcomeCells | None, design: Design, study: Study) -> Floats:
    """Return the outcome of each audited row, refusing a value that its family cannot have."""
    if cells is None:
        raise OptionError("A partitioned table gives no analysis table. For the script alone, leave out --outcome.")
    table, column, family = cells.table(), cells.columns[0], study.analysis.family
    y = _worked_out(table, cells.response, study) if cells.response else _as_it_stands(table, column, study)
    if family == "gaussian":
        return y
    if cells.response:
        # A proportion times its trials is whole only as far as the proportion's digits go.
        y = np.where(np.abs(y - y.round()) < 0.05, y.round(), y)
    if family == "count":
        most, kind = np.full(len(y), np.inf), "a count"
    elif design.size:
        most, kind = design.size.values, "a number of successes"
    else:
        most, kind = np.ones(len(y)), "0 or 1"
    if (bad := (y < 0) | (y % 1 > 0) | (y > most)).any():
        table.stop(column, int(bad.argmax()), f"is not {kind}", "Correct it, or check --family and --trials.")
    return y


def _as_it_stands(table: Table, column: Column, study: Study) -> Floats:
    values, words = parse_numbers(table, column, study)
    if study.analysis.family == "binary" and words.any():
        values = np.array([_EVENTS.get(label.lower(), value) for label, value in zip(column.text, values, strict=True)])
    step = "Recode it as a number, or declare it missing with --missing."
    table.refuse(column, ~np.isfinite(values), "cannot be read as an outcome", step)
    return values[column.codes]


def _worked_out(table: Table, response: Expression, study: Study) -> Floats:
    def read(column: expressions.Column) -> Values:
        own = table[column.name]
        if parse_numbers(table, own, study)[1].any():
            return Levels(own.codes, own.labelled.tolist())
        return read_numbers(table, column.name, study, "a number")

    y = evaluate(response, read, {})
    if isinstance(y, Levels) or np.size(y) != len(table):
        raise InputError(f"The response {r_text(response)} is not one number for each row.")
    if (bad := ~np.isfinite(y)).any():
        raise InputError(
            f"{table.source}, row {table.row[bad.argmax()]}: the response {r_text(response)} has no value."
        )
    return np.asarray(y, dtype=float).ravel()
