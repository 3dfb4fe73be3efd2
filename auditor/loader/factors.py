"""Read identifiers. They are text: 007 is not 7, and NA may be Namibia."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from auditor.arrays import Ints, Mask, combine, recode, representatives
from auditor.design import ROWS_SHOWN, Factor, Remark
from auditor.errors import OptionError
from auditor.loader.numbers import MISSING, declared_missing
from auditor.loader.table import Column, Table
from auditor.plans.tables import EACH_ROW
from auditor.study import Study

SENTINELS = ("-9", "-99", "-999", "-9999")
_LOOKS_MISSING = (*MISSING[1:], *SENTINELS, "missing", "unknown", "?", "-")


def unlabelled(column: Column, study: Study) -> Mask:
    """Mark the rows whose label is empty or declared missing."""
    blank: Mask = np.asarray((column.labelled == "") | declared_missing(column, study), dtype=bool)
    return blank[column.codes]


def restrict(factor: Factor, kept: Ints | slice) -> Factor:
    """Return a factor on some rows, without the levels that they lack."""
    if isinstance(kept, slice):
        return factor
    codes = factor.codes[kept]
    return replace(factor, codes=recode(codes), labels=factor.labels[np.flatnonzero(np.bincount(codes))])


def grouping_columns(table: Table, name: str) -> tuple[str, ...]:
    """Return the column of that name or, for a name such as ``block:plot``, the columns that it combines."""
    parts = [name] if table.find(name) or ":" not in name else [part.strip(" `") for part in name.split(":")]
    return tuple(dict.fromkeys(table[part].name for part in parts))


def assigned_units(table: Table, study: Study) -> dict[str, str | None]:
    """Read each ``--assigned COL=UNIT``, in the table's own spelling. The unit is None for each row."""
    units: dict[str, str | None] = {}
    for text in study.roles.assigned:
        column, _, unit = (part.strip() for part in text.rpartition("="))
        if not (column and unit):
            raise OptionError(f'Cannot read --assigned "{text}". Write COL=UNIT, as in variety=block:variety.')
        by_row = unit.lower().replace("_", "-") == EACH_ROW and not table.find(unit)
        spelt = None if by_row else ":".join(grouping_columns(table, unit))
        if units.setdefault(table[column].name, spelt) != spelt:
            raise OptionError(f'--assigned gives "{column}" two units. Keep one.')
    return units


def partly_grouped(group: Factor, blank: Mask, arm: Factor, unit: Ints) -> Factor | None:
    """Return a grouping that is blank in some whole arms, with each unit there as a level by itself; else None."""
    rows, blanks = np.bincount(arm.codes), np.bincount(arm.codes, blank)
    whole = (rows == blanks) & (rows > 0)
    if not 0 < whole.sum() < np.count_nonzero(rows) or "" in arm.labels[np.flatnonzero(whole)]:
        return None
    alone, codes = whole[arm.codes], group.codes.copy()
    own = recode(unit[alone])
    codes[alone] = group.size + own
    labels = group.labels.append(pd.Index([f"(none {i + 1})" for i in range(own.max() + 1)]))
    used = np.flatnonzero(np.bincount(codes))
    return Factor(
        group.name, recode(codes), labels[used], ungrouped=(arm.name, tuple(arm.labels[np.flatnonzero(whole)]))
    )


def crossing(parts: Sequence[Factor]) -> Factor:
    """Return the combinations of some factors that occur."""
    if len(parts) == 1:
        return parts[0]
    combined = reduce(lambda parent, child: nest(child, parent), parts)
    columns = tuple(part.name for part in parts)
    return replace(combined, name=":".join(columns), columns=columns)


def nestings(table: Table, study: Study) -> list[tuple[str, str]]:
    """Read each ``--nested CHILD:PARENT``, parents before their children."""
    parents: dict[str, str] = {}
    for text in study.roles.nested:
        cuts = [(text[:i], text[i + 1 :]) for i, character in enumerate(text) if character == ":"]
        if not cuts:
            raise OptionError(f'Cannot read --nested "{text}". Write CHILD:PARENT.')
        child, parent = (table[name].name for name in next((cut for cut in cuts if all(map(table.find, cut))), cuts[0]))
        if parents.setdefault(child, parent) != parent:
            raise OptionError(f'--nested gives "{child}" two parents. Nest one parent in the other.')
    ordered: list[tuple[str, str]] = []
    while parents:
        ready = [child for child, parent in parents.items() if parent not in parents]
        if not ready:
            raise OptionError("--nested goes round in a circle: a column cannot be nested in itself.")
        ordered += [(child, parents.pop(child)) for child in ready]
    return ordered


def nest(child: Factor, parent: Factor) -> Factor:
    """Return a factor whose labels restart in each parent, with labels that do not."""
    codes = combine(parent.codes, child.codes)
    first = representatives(codes)
    return Factor(child.name, codes, parent.labels[parent.codes[first]] + ":" + child.labels[child.codes[first]])


def label_remarks(factor: Factor, row: Ints, count: Ints, *, private: bool) -> Iterator[Remark]:
    """Remark on labels that look like missing codes, or differ only by case."""
    lower = factor.labels.str.lower()
    for level in np.flatnonzero(lower.isin(_LOOKS_MISSING))[:1]:
        rows = row[factor.codes == level]
        yield Remark(
            "missing-code",
            factor.name,
            int(count[factor.codes == level].sum()),
            tuple(np.unique(rows)[:ROWS_SHOWN].tolist()),
            (factor.labels[int(level)],),
        )
    if (lower != factor.labels).any() and (alike := lower.duplicated(keep=False)).any():
        rows = np.unique(row[representatives(factor.codes)[alike]])[:ROWS_SHOWN]
        labels = () if private else tuple(factor.labels[alike][:ROWS_SHOWN])
        yield Remark("case", factor.name, int(alike.sum()), tuple(rows.tolist()), labels)
