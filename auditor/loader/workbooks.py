"""Excel and OpenDocument workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
lazy from python_calamine import CalamineWorkbook

from auditor.loader.header import ROWS_SEARCHED, find_header, header_is_data
from auditor.loader.opening import check_unpacked_size, choose_table, named_parts, reading
from auditor.loader.table import Column, Table, as_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type Grid = list[list[Any]]
# The top row, bottom row and first column of some merged cells, counted from zero.
type Merge = tuple[int, int, int]


def workbook_table(data: bytes, source: str, wanted: Collection[str], sheet: str | None) -> Table:
    """Return the sheet that is named, or else the only one with the wanted columns."""
    tables = {}
    with reading(source, "a workbook"):
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive:
            check_unpacked_size(sum(part.file_size for part in archive.infolist()), data, source)
        ods = archive.read("content.xml") if archive and "content.xml" in archive.namelist() else None
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in named_parts(book.sheet_names, sheet, source, "sheet"):
            page = book.get_sheet_by_name(name, load_merged_cells=ods is None)
            if ods is None:
                merges = [(top, bottom, left) for (top, left), (bottom, _) in page.merged_cell_ranges]
            else:
                merges = list(_ods_merges(ods, name))
            if (table := _sheet(page.to_python(skip_empty_area=False), merges, source, wanted)) is not None:
                tables[name] = table
    return choose_table(tables, source, wanted, "sheet")


def _ods_merges(content: bytes, name: str) -> Iterator[Merge]:
    """Find the merged cells of an OpenDocument sheet, which calamine does not report."""
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return
    sheets = ElementTree.fromstring(content).iter(f"{_ODS_TABLE}table")
    top = 0
    for row in next(one for one in sheets if one.get(f"{_ODS_TABLE}name") == name).iter(f"{_ODS_TABLE}table-row"):
        left = 0
        for cell in row:
            if (height := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
                yield top, top + height - 1, left
            left += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
        top += int(row.get(f"{_ODS_TABLE}number-rows-repeated", 1))


def _sheet(grid: Grid, merges: list[Merge], source: str, wanted: Collection[str]) -> Table | None:
    header = find_header(_first_rows(grid), wanted)
    if header is None:
        return None
    for top, bottom, left in merges:
        # A merged cell is stored in its top row only. One that starts at or above the header is a heading.
        last = min(bottom, len(grid) - 1 if top > header else header)
        if left < len(grid[0]):
            for row in range(top + 1, last + 1):
                grid[row][left] = grid[top][left]
    names, body = [as_text(cell) for cell in grid[header]], grid[header + 1 :]

    def column(position: int) -> Column:
        codes, values = pd.factorize(np.array([row[position] for row in body], dtype=object))
        # The reader gives a midnight as a bare date, which beside other times of day it is not.
        timed = any(isinstance(value, datetime.datetime) for value in values)
        text = [f"{value} 00:00" if timed and type(value) is datetime.date else as_text(value) for value in values]
        return Column(names[position].strip(), codes, pd.Index(text, dtype="string[pyarrow]"))

    table = Table(source, names, lambda positions: [column(p) for p in positions], first_row=header + 2)
    table.lacks_header = header_is_data(names, _first_rows(body), wanted)
    return table


def _first_rows(grid: Grid) -> list[list[str]]:
    return [[as_text(cell) for cell in row] for row in grid[:ROWS_SEARCHED]]
