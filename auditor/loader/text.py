"""Delimited text: its encoding, separator and header, then Arrow's reader."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from auditor.errors import InputError, OptionError
from auditor.loader.header import ROWS_SEARCHED, find_header, header_is_data
from auditor.loader.table import MAX_CELL_LENGTH, Column, Table, from_arrow

SEPARATORS = ("\t", ";", "|", ",", " ")
# Arrow reads in blocks of this many bytes, so no row can be longer.
MAX_ROW_BYTES = 1 << 22


def decode(data: bytes, source: str, encoding: str | None) -> bytes:
    """Return text as UTF-8."""
    if encoding:
        try:
            return data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
        except LookupError as error:
            raise OptionError(f'There is no encoding "{encoding}". Examples: utf-8, cp1250, shift_jis.') from error
        except UnicodeError as error:
            raise InputError(f"{source} is not in {encoding}: {error}. Give another --encoding.") from error
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Name its --encoding, or save it as CSV."
        )
    return data if match.encoding == "utf_8" and not match.bom else str(match).encode()


def read_text(data: bytes, source: str, wanted: Collection[str], encoding: str | None = None) -> Table:
    """Return a delimited file as a table of text."""
    data = decode(data, source, encoding)
    head = data[:MAX_ROW_BYTES].decode(errors="ignore")
    if "\0" in head:
        raise InputError(f"{source} holds binary data, not a table of text. Check its suffix, or save it as CSV.")
    lines = list(islice(io.StringIO(head, newline=""), ROWS_SEARCHED))
    if (
        not re.search(r'[,;|\t"]', head)
        and re.search(r"(?m)  |^ ", head)
        and len({len(line.split()) for line in lines[:-1] if line.strip()} - {1}) == 1
        and len(lines[0].split()) > 1
    ):
        # Columns that are lined up with spaces.
        return read_text(
            re.sub(rb"(?m)^ +| +(?=\r?$)|(?<= ) +", b"", data).replace(b" ", b"\t"), source, wanted, "utf-8"
        )
    declared = re.match(r'"?sep=(.)"?[,;\t]*\s*$', lines[0], re.IGNORECASE) if lines else None
    try:
        separator = (
            declared[1]
            if declared and declared[1].isascii() and declared[1] not in '"\r'
            else _separator(lines, wanted)
        )
        reader = csv.reader(["\n", *lines[1:]] if declared else lines, delimiter=separator)
        numbered = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise InputError(
            f"{source} has a cell longer than the limit of {MAX_CELL_LENGTH:,} characters. Look for an unclosed quote."
        ) from error
    rows = [row for row, _ in numbered]
    header = find_header(rows, wanted)
    if header is None:
        raise InputError(f"{source} is empty. It needs a header row and one row per observation.")
    names, header_line = _names(rows[header], rows[header + 1 :]), numbered[header][1]
    body = pa.py_buffer(data).slice(len("".join(lines[:header_line]).encode()))
    quoted = b'"' in data

    def read(positions: list[int]) -> list[Column]:
        if not body.size:
            raise InputError(f"{source} has a header but no rows.")
        parsed = _parse(body, separator, len(names), positions, quoted=quoted, source=source, header_line=header_line)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = list(pool.map(lambda p: from_arrow(names[p].strip(), parsed[str(p)]), positions))
        parsed = None
        pa.default_memory_pool().release_unused()
        return columns

    if quoted and data.count(b'"') % 2:
        _check_quotes(data, separator, source, header_line)
    table = Table(source, names, read, first_row=header_line + 1)
    table.commas_are_decimal = separator == ";"
    table.lacks_header = header_is_data(names, rows[header + 1 :], wanted)
    if any(cell.strip() for row in rows[:header] for cell in row):
        table.notes.append(f"The header is in row {header_line}; the text above it is skipped.")
    return table


def _separator(lines: list[str], wanted: Collection[str]) -> str:
    """Return the separator that finds the wanted names or else cuts most rows, header included, to one width."""
    names = {name.strip().casefold() for name in wanted}

    def merit(separator: str) -> tuple[int, bool, int]:
        rows = [row for row in csv.reader(lines, delimiter=separator) if any(row)]
        found = max((len(names.intersection(cell.strip().casefold() for cell in row)) for row in rows), default=0)
        width, agreeing = Counter(map(len, reversed(rows))).most_common(1)[0] if rows else (1, 0)
        splits = width > 1 and (separator != " " or agreeing == len(rows))
        return found, splits and separator != " ", agreeing if splits else -(separator != ",")

    return max(SEPARATORS, key=merit)


def _names(header: list[str], below: list[list[str]]) -> list[str]:
    """Square the header with rows that all have more cells: trailing separators, or R's row names."""
    rows = [row for row in below[:-1] or below if any(row)]
    widths = {len(row) for row in rows}
    extra = widths.pop() - len(header) if len(widths) == 1 else 0
    if extra > 0 and not any(cell for row in rows for cell in row[-extra:]):
        return [*header, *[""] * extra]
    if extra < 0 and not any(header[extra:]):
        return header[:extra]
    row_names = extra == 1 and [row[0] for row in rows] == [str(i + 1) for i in range(len(rows))]
    return ["", *header] if row_names else header


def _parse(
    body: Any, separator: str, width: int, positions: list[int], *, quoted: bool, source: str, header_line: int
) -> Any:
    ragged = []

    def judge(row: Any) -> str:
        if not row.text.strip(f" \t\x1a{separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    def attempt(*, threads: bool) -> Any:
        return pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(
                use_threads=threads, block_size=MAX_ROW_BYTES, column_names=[str(p) for p in range(width)]
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=None if threads else judge,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types={str(p): pa.dictionary(pa.int32(), pa.string()) for p in positions},
                include_columns=[str(p) for p in positions],
            ),
        )

    try:
        return attempt(threads=True)
    except pa.ArrowInvalid:
        pass
    try:
        # Only a single thread knows the number of the row that it is on.
        return attempt(threads=False)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(
                f"{source} has a row longer than the limit of {MAX_ROW_BYTES:,} bytes. Look for an unclosed quote."
            ) from error
        row = ragged[0]
        raise InputError(
            f"{source}, row {row.number + header_line}: {row.actual_columns} cells where the header has {width}: "
            f"{row.text[:60]}\n"
            "The file may be cut short, end in a note, or hold an unquoted separator. Mend or remove that row."
        ) from error


def _check_quotes(data: bytes, separator: str, source: str, header_line: int) -> None:
    """Refuse an unclosed quote, which would silently swallow the rows after it."""
    reader = csv.reader(
        islice(io.StringIO(data.decode(), newline=""), header_line, None), delimiter=separator, strict=True
    )
    complete = 0
    try:
        for _ in reader:
            complete = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source}, row {header_line + complete + 1}: a quote is not closed. The file may be cut short; mend "
            "that row."
        ) from error
