"""Reduce a table that is larger than memory to counted cells, with Dask. No other module knows of Dask."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditor.errors import InputError, OptionError, optional
from auditor.loader.formats import frame_table
from auditor.loader.numbers import absent
from auditor.loader.opening import reading
from auditor.loader.rows import selected
from auditor.loader.table import Table, from_series
from auditor.model.expressions import columns_in
from auditor.notation.texts import read_statement
from auditor.study import Study

MAX_CELLS = 50_000_000
_COUNT, _ROW = "rows of this cell", "first row of this cell"


def is_partitioned(frame: Any) -> bool:
    """Say whether a frame is Dask's."""
    return hasattr(frame, "map_partitions") and hasattr(frame, "npartitions")


def counted_table(
    frame: Any, study: Study, wanted: list[str], possible: list[str], filters: dict[str, list[str]]
) -> Table:
    """Return the distinct combinations of the wanted columns, each with its rows and its first row.

    ``frame`` is a Dask frame, or None for the study's Parquet folder. The ``possible`` columns are kept if
    they are there.
    """
    source = "the partitioned table"
    if not study.has_roles or study.source.wide:
        raise OptionError(
            "A partitioned table must be long, and needs its roles declared: --subject, --time and so on."
        )
    dataframe = optional("dask.dataframe", extra="cluster", purpose="Reading a partitioned table")
    with _client(study.source.scheduler), reading(source, "a partitioned table"):
        frame = dataframe.read_parquet(str(Path(study.source.table or "").absolute())) if frame is None else frame
        header = Table(source, [str(name) for name in frame.columns], lambda positions: [])
        stored = {name: frame.columns[header.position(name)] for name in (*wanted, *filter(header.find, possible))}
        response = read_statement(study.analysis.model, study.analysis.mean).response
        outcome = study.roles.outcome or (columns_in(response)[0].name if response and columns_in(response) else "")
        frame = frame[list(dict.fromkeys(stored.values()))]
        offsets = np.cumsum([1, *frame.map_partitions(len).compute()])
        if offsets[-1] == 1:
            raise InputError(f"{source} has no rows.")
        task = (
            study,
            stored.get(outcome),
            {stored[name]: values for name, values in filters.items()},
            offsets,
        )
        meta = _count_partition(frame._meta, *task, partition_info={"number": 0})
        cells = frame.map_partitions(_count_partition, *task, meta=meta, enforce_metadata=False)
        # Once a unit's cells share a partition, each partition can be finished by itself.
        key = stored.get(study.roles.subject or study.roles.site or "") or list(frame.columns)
        cells = cells.shuffle(on=key, ignore_index=True).map_partitions(_merge, meta=meta, enforce_metadata=False)
        if offsets[-1] > MAX_CELLS and (total := int(cells.map_partitions(len).compute().sum())) > MAX_CELLS:
            raise InputError(
                f"{source} has {total:,} distinct cells; the limit is {MAX_CELLS:,}. "
                "Round the times, or audit part of it with --where."
            )
        reduced = cells.compute().sort_values(_ROW)
    table = frame_table(reduced.drop(columns=[_COUNT, _ROW]).reset_index(drop=True), source)
    if header.find("geometry") and not (study.roles.x or study.roles.lon):
        table.notes.append("The geometry of a partitioned table is not used; name columns that hold its coordinates.")
    table.stand_for(reduced[_ROW].to_numpy(), reduced[_COUNT].to_numpy())
    return table


def _client(address: str | None) -> Any:
    if address is None:
        return nullcontext()
    distributed = optional("distributed", extra="cluster", purpose="--scheduler")
    try:
        return distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot reach the scheduler at {address}: {error}") from error


def _count_partition(
    part: pd.DataFrame,
    study: Study,
    outcome: str | None,
    filters: dict[str, list[str]],
    offsets: Any,
    partition_info: Any = None,
) -> pd.DataFrame:
    part = part.reset_index(drop=True).astype(dict.fromkeys(part.select_dtypes("category"), object))
    if outcome:
        # Only the presence of an outcome leaves the workers.
        column = from_series(outcome, part[outcome])
        part[outcome] = np.where(absent(column, study)[column.codes], np.nan, 1.0)
    if filters and len(part):
        kept = np.all([selected(from_series(name, part[name]), values) for name, values in filters.items()], axis=0)
        # Rows that a filter rejects only need counting, so they all take the other values of one of them.
        others = [name for name in part.columns if name not in filters]
        alike = np.where(kept, np.arange(len(part)), np.argmin(kept))
        part[others] = part[others].iloc[alike].reset_index(drop=True)
    return _merge(part.assign(**{_COUNT: 1, _ROW: offsets[partition_info["number"]] + np.arange(len(part))}))


def _merge(cells: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in cells.columns if name not in (_COUNT, _ROW)]
    return cells.groupby(keys, dropna=False, sort=False, observed=True).agg({_COUNT: "sum", _ROW: "min"}).reset_index()
