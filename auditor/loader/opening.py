"""What the readers of all formats share: bytes, limits on unpacking, and the choice among several tables."""

import io
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from auditor.errors import AuditorError, InputError, nearest
from auditor.loader.table import Table
from auditor.wording import listed

MAX_UNPACKED_BYTES = 4 << 30
# No real table packs this well, unless it is small enough not to matter.
MAX_PACKING_RATIO, SMALL_BYTES = 300, 200 << 20


def read_bytes(path: str) -> bytes:
    """Return a file's content, or standard input for ``-``."""
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot open {path}: {getattr(error, 'strerror', error)}.") from error


@contextmanager
def reading(source: str, kind: str) -> Iterator[None]:
    """Report a library's failure to read a file. Each reader raises its own zoo of errors on corrupt bytes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except AuditorError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {source} as {kind}: {str(error)[:200].rstrip('.')}.\nIt may be cut short, corrupt or in "
            "another format."
        ) from error


def _unpacked_limit(data: bytes) -> int:
    return min(MAX_UNPACKED_BYTES, max(SMALL_BYTES, MAX_PACKING_RATIO * len(data)))


def check_unpacked_size(size: int, data: bytes, source: str) -> None:
    """Refuse a file that unpacks to far more than any table would."""
    if size > _unpacked_limit(data):
        raise InputError(
            f"{source} unpacks to more than the limit of {_unpacked_limit(data) >> 20:,} MB for a file of its size. "
            "Unpack it, or keep only the design's columns."
        )


def unpack(data: bytes, source: str, opener: Any) -> bytes:
    """Return the content of a compressed file."""
    with reading(source, "a compressed file"), opener(io.BytesIO(data)) as packed:
        plain: bytes = packed.read(_unpacked_limit(data) + 1)
    check_unpacked_size(len(plain), data, source)
    return plain


def choose_table(tables: Mapping[str, Table], source: str, wanted: Collection[str], noun: str) -> Table:
    """Return the only table, or the only one with the wanted columns."""
    if not tables:
        raise InputError(f"{source} is empty: it holds no table.")
    fitting = [name for name, table in tables.items() if all(table.find(column) for column in wanted)] or list(tables)
    if len(fitting) > 1:
        raise InputError(f"{source} has several {noun}s: {listed(fitting, 20)}. Choose one with --sheet.")
    if len(tables) > 1:
        tables[fitting[0]].notes.append(f"The {noun} “{fitting[0]}” is the only one with these columns.")
    return tables[fitting[0]]


def named_parts(names: Collection[str], sheet: str | None, source: str, noun: str) -> list[str]:
    """Return the sheet, object or layer that the user named, or else all of them."""
    if sheet is None:
        return list(names)
    found = [name for name in names if name == sheet] or [
        name for name in names if name.strip().casefold() == sheet.casefold()
    ]
    if not found:
        raise InputError(f'{source} has no {noun} "{sheet}". {nearest(sheet, names)}')
    return found[:1]
