"""Open a table in any format, each through its own reader."""

import bz2
import gzip
import hashlib
import lzma
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyarrow.parquet

from auditor.errors import InputError
from auditor.loader.geometries import GEOGRAPHIC_FILES, attach_parquet_geometry, read_features
from auditor.loader.opening import read_bytes, reading, unpack
from auditor.loader.package_files import PACKAGES, package_table
from auditor.loader.r_files import R_FILES, r_table
from auditor.loader.table import Column, Table, from_arrow, from_series
from auditor.loader.text import read_text
from auditor.loader.workbooks import WORKBOOKS, workbook_table
from auditor.wording import printable

# R's own reader would unpack these without any limit.
_R_PACKINGS = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_SIGNATURES = {
    b"PK\x03\x04": ".xlsx or .zip",
    b"\xd0\xcf\x11\xe0": ".xls",
    b"PAR1": ".parquet",
    b"%PDF": ".pdf",
    b"\x1f\x8b": ".gz",
}


def open_table(
    path: str, wanted: Collection[str] = (), *, sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Return the table in a file; ``wanted`` column names help to find its header and sheet."""
    source = "standard input" if path == "-" else printable(Path(path).name)
    data = read_bytes(path)
    if not data:
        raise InputError(f"{source} is empty. It needs a header row and one row per observation.")
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(hashlib.sha256, data)
        if Path(path).suffix.lower() in GEOGRAPHIC_FILES:
            table = frame_table(read_features(data, Path(path), sheet), source)
        else:
            table = _by_format(data, source, wanted, sheet, encoding)
    table.sha256 = digest.result().hexdigest()
    return table


def _by_format(data: bytes, source: str, wanted: Collection[str], sheet: str | None, encoding: str | None) -> Table:
    name = source.lower()
    if name.endswith(".gz"):
        data, name = unpack(data, source, gzip.open), name.removesuffix(".gz")
    elif name.endswith(R_FILES) and (opener := _R_PACKINGS.get(data[:2])):
        data = unpack(data, source, opener)
    suffix = Path(name).suffix
    if suffix in WORKBOOKS:
        table = workbook_table(data, source, wanted, sheet)
    elif suffix in (".parquet", ".pq"):
        table = _parquet(data, source)
    elif suffix in PACKAGES:
        table = package_table(data, source, suffix, encoding)
    elif suffix in R_FILES:
        table = r_table(data, source, suffix, wanted, sheet, encoding)
    elif really := next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None):
        raise InputError(
            f"{source} is not text; it looks like a {really} file. Give it that suffix, or save it as CSV."
        )
    else:
        table = read_text(data, source, wanted, encoding)
    return table


def _parquet(data: bytes, source: str) -> Table:
    with reading(source, "Parquet"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    names = file.schema_arrow.names

    def read(positions: list[int]) -> list[Column]:
        with reading(source, "Parquet"):
            part = file.read([names[p] for p in positions])
            return [from_arrow(names[p].strip(), part[names[p]]) for p in positions]

    table = Table(source, names, read)
    if geo := (file.schema_arrow.metadata or {}).get(b"geo"):
        attach_parquet_geometry(table, data, geo)
    return table


def _pandas(frame: pd.DataFrame, source: str) -> Table:
    geometry = frame.geometry if hasattr(type(frame), "geometry") else None
    if geometry is not None:
        frame = pd.DataFrame(frame.drop(columns=geometry.name))
    keys = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if keys:
        frame = frame.reset_index(keys)
    if geometry is not None and frame.columns.empty:
        frame = frame.assign(**{"": np.nan})
    names = [str(name) for name in frame.columns]
    table = Table(source, names, lambda positions: [from_series(names[p].strip(), frame.iloc[:, p]) for p in positions])
    table.geometry = geometry
    return table


def frame_table(frame: Any, source: str = "the data frame") -> Table:
    """Return a pandas, Polars or Arrow table, or a GeoDataFrame, leaving it untouched."""
    if isinstance(frame, pd.DataFrame):
        table = _pandas(frame, source)
    elif hasattr(frame, "__arrow_c_stream__"):
        arrow = pa.table(frame.to_arrow() if hasattr(frame, "to_arrow") else frame)
        names = arrow.column_names
        table = Table(source, names, lambda positions: [from_arrow(names[p].strip(), arrow[p]) for p in positions])
    else:
        raise InputError(f"Cannot audit a {type(frame).__name__}. Give a path, or a pandas, Polars or Arrow table.")
    if not table.names or not len(frame):
        raise InputError(f"There are no rows in {source}: it is empty.")
    return table


def content_hash(columns: list[Column]) -> str:
    """Return a hash of the columns that were used, for a table that came from no file."""
    digest = hashlib.sha256()
    for column in columns:
        digest.update(column.name.encode() + pd.util.hash_pandas_object(column.values).to_numpy().tobytes())
        digest.update(np.ascontiguousarray(column.codes).data)
    return digest.hexdigest()
