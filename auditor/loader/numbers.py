"""Read numbers as people write them, with one decimal mark for a whole column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.arrays import Floats, Mask
from auditor.loader.table import Column, Table, text_index
from auditor.study import Study

# Spellings of "missing" in times, coordinates and outcomes. Identifiers are missing only when empty.
MISSING = ("", "na", "nan", ".", "n/a", "#n/a", "null", "nat", "<na>")
_PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_POINT = rf"{_PLAIN}|[-+]?[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+(?:\.[0-9]*)?"
_COMMA = r"[-+]?(?:[0-9]+,?[0-9]*|,[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?"


def matches(text: pd.Index[str], pattern: str) -> Mask:
    """Mark the values that fit a pattern from end to end."""
    return np.asarray(text.str.fullmatch(f"(?:{pattern})"), dtype=bool)


def declared_missing(column: Column, study: Study) -> Mask:
    """Mark the distinct values that the user declared missing; −99 also covers −99.0."""
    if not study.source.missing:
        return np.zeros(len(column.values), dtype=bool)
    codes = [code.strip() for code in study.source.missing]
    plain = column.text.str.replace(r"[.,]0+$", "", regex=True)
    return np.asarray(column.text.isin(codes) | plain.isin(codes) | column.labelled.isin(codes), dtype=bool)


def absent(column: Column, study: Study) -> Mask:
    """Mark the distinct values that mean "missing" in a time, coordinate or outcome."""
    typed = column.values.dtype.kind in "iufMmb"
    blank = column.values.isna() if typed else column.text.str.lower().isin(MISSING)
    return np.asarray(blank | declared_missing(column, study), dtype=bool)


def parse_numbers(table: Table, column: Column, study: Study) -> tuple[Floats, Mask]:
    """Return each distinct value as a number, NaN where missing, and mark those that are no numbers."""
    missing = absent(column, study)
    if column.values.dtype.kind in "iuf":
        values = column.values.to_numpy(dtype=float, na_value=np.nan)
        if str(column.values.dtype).lower() == "float32":
            # Single precision stores 0.1 as 0.100000001; its shortest spelling is what was meant.
            values = values.astype(np.float32).astype(str).astype(float)
    else:
        values = _from_text(table, column, missing, study)
    values = np.where(missing, np.nan, values)
    return values, ~missing & ~(np.abs(values) < 1e100)


def plain_numbers(text: pd.Index[str]) -> Floats:
    """Return texts as numbers, and NaN for those that are not plainly written as one."""
    return _cast(text, matches(text, _PLAIN))


def _cast(text: pd.Index[str], readable: Mask) -> Floats:
    return np.asarray(pa.array(text.where(readable, "nan")).cast(pa.float64()), dtype=float)


def _from_text(table: Table, column: Column, missing: Mask, study: Study) -> Floats:
    text = column.text
    readable = matches(text, _PLAIN)
    if study.source.decimal == "comma" or not (readable | missing).all():
        text = text_index(pc.utf8_normalize(pa.array(text, pa.string()), "NFKC"))
        text = text.str.replace("−", "-").str.replace("(\\d)[ \u00a0\u202f'’](\\d{3})", r"\1\2", regex=True)
        text = text.str.replace("(\\d)[ \u00a0\u202f'’](\\d{3})", r"\1\2", regex=True)
        point, comma = matches(text, _POINT) & ~missing, matches(text, _COMMA) & ~missing
        mark = study.source.decimal
        if mark is None and point.sum() == comma.sum():
            if not table.commas_are_decimal:
                unsure = point & comma & np.asarray(text.str.contains(",", regex=False), dtype=bool)
                table.refuse(
                    column,
                    unsure,
                    "may have a decimal comma or a thousands separator",
                    "Say which with --decimal comma or --decimal point.",
                )
            mark = "comma"
        if mark == "comma" or (mark is None and comma.sum() > point.sum()):
            readable, text = comma, text.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
        else:
            readable, text = point, text.str.replace(",", "", regex=False)
    return _cast(text, readable)


def read_numbers(table: Table, name: str, study: Study, what: str) -> Floats:
    """Return a column as numbers, row by row, NaN where missing."""
    column = table[name]
    values, bad = parse_numbers(table, column, study)
    table.refuse(column, bad, f"cannot be read as {what}", "Correct it, or declare it missing with --missing.")
    return values[column.codes]
