"""Read a column for a formula: as numbers, or as a factor whose levels are in their natural order."""

import re

import numpy as np

from auditor.arrays import Floats
from auditor.design import Covariate, Factor
from auditor.loader.labels import convert, read_label
from auditor.loader.numbers import parse_numbers
from auditor.loader.table import Column, Table
from auditor.study import Study

# Past this, a column is an identifier, and the order of its labels means nothing.
_MOST_SORTED = 5000


def numbers_in(table: Table, column: Column, study: Study, *, despite_labels: bool = False) -> Floats | None:
    """Return a column's distinct values if all are numbers or missing, and its source does not call it a factor."""
    if column.levels is not None or (column.value_labels and not despite_labels):
        return None
    values, words = parse_numbers(table, column, study)
    return None if words.any() or np.isnan(values).all() else values


def identifies_by_text(column: Column, values: Floats) -> bool:
    """Say whether labels such as 007 and 7, or NA, would be lost if an identifier were read as a number."""
    labelled = np.asarray(column.text != "", dtype=bool)
    return bool(np.isnan(values[labelled]).any() or len(np.unique(values[labelled])) < column.text[labelled].nunique())


def covariate(column: Column, values: Floats) -> Covariate:
    """Return a column of numbers, coded by size, so that nothing depends on the order of the rows."""
    distinct, rank = np.unique(values, return_inverse=True)
    return Covariate(column.name, rank.astype(np.int32)[column.codes], distinct)


def ordered_factor(column: Column, factor: Factor) -> Factor:
    """Return a factor with its levels as its source orders them, or by the times that they name, or sorted."""
    if factor.size > _MOST_SORTED:
        return factor
    labels: list[str] = factor.labels.tolist()
    order, known = _order(column, labels)
    return Factor(factor.name, np.argsort(order)[factor.codes], factor.labels[order], ordered=known)


def _order(column: Column, labels: list[str]) -> tuple[list[int], bool]:
    """Return the order of some labels, and whether it means anything."""
    places = range(len(labels))
    if column.levels is not None:
        rank = {label.strip(): i for i, label in enumerate(column.levels)}
        return sorted(places, key=lambda i: rank.get(labels[i], len(rank))), True
    if column.value_labels:
        stored = dict(zip(column.labelled, column.values, strict=True))
        return sorted(places, key=lambda i: stored[labels[i]]), True
    times = [read_label(label) for label in labels]
    units = {time[1] for time in times if time} - {None}
    if all(times) and (len(units) < 2 or "visits" not in units):
        days = [time[0] if len(units) < 2 else convert(*time, "days") for time in times if time]
        return sorted(places, key=days.__getitem__), True
    # Runs of digits count as numbers, so that V2 comes before V10.
    pieces = [re.split(r"([0-9]{1,15})", label.casefold()) for label in labels]
    order = sorted(places, key=lambda i: [int(piece) if j % 2 else piece for j, piece in enumerate(pieces[i])])
    return order, len({tuple(own[::2]) for own in pieces}) == 1 or len(labels) < 3
