"""Read which areas are neighbours: from an edge list, a GAL file or polygons."""

from pathlib import Path

import numpy as np
import pandas as pd

from auditor.arrays import Ints, distinct_pairs
from auditor.design import ROWS_SHOWN, Factor, Remark
from auditor.errors import InputError
from auditor.loader.formats import open_table
from auditor.loader.opening import read_bytes
from auditor.loader.places import key_column
from auditor.loader.table import Table
from auditor.loader.text import decode
from auditor.study import Study

_ENDS = ("from", "to", "source", "target", "i", "j", "node1", "node2", "focal", "neighbor", "neighbour")
type _Labelled = tuple[list[str], list[str], list[str]]


def read_edges(site: Factor, study: Study, polygons: Table | None = None) -> tuple[Ints, Remark | None]:
    """Return each pair of neighbouring sites once, and a remark on listed areas that have no data."""
    path = Path(study.source.adjacency or "the table")
    if polygons is not None:
        first, second, areas = _touching(polygons, site, study)
    elif path.suffix.lower() == ".gal":
        first, second, areas = parse_gal(
            decode(read_bytes(str(path)), path.name, study.source.encoding).decode(), path.name
        )
    else:
        table = open_table(str(path), encoding=study.source.encoding).without_blank_rows([])
        first, second, areas = _edge_list(table, site) if table.geometry is None else _touching(table, site, study)
    listed = pd.Index(areas).unique()
    unmatched = listed[~listed.isin(site.labels)]
    if len(unmatched) == len(listed):
        example = f' It has "{listed[0]}" where the table has "{site.labels[0]}".' if len(listed) else ""
        raise InputError(
            f'No area in {path.name} matches a label of "{site.name}".{example} Use the same labels in both.'
        )
    a, b = site.labels.get_indexer(pd.Index(first)), site.labels.get_indexer(pd.Index(second))
    usable = (a >= 0) & (b >= 0) & (a != b)
    edges = np.column_stack(distinct_pairs(np.minimum(a, b)[usable], np.maximum(a, b)[usable])[:2])
    return edges, Remark(
        "unmatched-areas", site.name, len(unmatched), labels=tuple(sorted(unmatched)[:ROWS_SHOWN])
    ) if len(unmatched) else None


def _edge_list(table: Table, site: Factor) -> _Labelled:
    names = [name.strip() for name in table.names]
    named = [i for i, name in enumerate(names) if name]
    if len(named) < 2:
        raise InputError(f"{table.source} needs two columns of site labels, with one row per pair of neighbours.")
    columns = table.load(named)
    if (
        len(named) > 2
        and len(named) >= len(table)
        and all(column.text.isin(["0", "1", ""]).all() for column in columns[1:])
    ):
        raise InputError(
            f"{table.source} looks like a 0/1 matrix. Give an edge list: two columns, one row per pair of neighbours."
        )
    if len(named) > 2:
        ends = [i for i in named if names[i].lower() in _ENDS]
        named = (
            ends
            if len(ends) == 2
            else [i for i, c in zip(named, columns, strict=True) if c.labelled.isin(site.labels).mean() > 0.5]
        )
        if len(named) != 2:
            raise InputError(
                f'Cannot tell which two columns of {table.source} hold the neighbours. Name them "from" and "to".'
            )
        columns = table.load(named)
    first, second = (column.labelled[column.codes].tolist() for column in columns[:2])
    if site.labels.isin([names[named[0]], names[named[1]]]).any():
        # The file has no header, so its first row is an edge too.
        first, second = [names[named[0]], *first], [names[named[1]], *second]
    return first, second, [label for label in first + second if label]


def parse_gal(text: str, source: str) -> _Labelled:
    """Read a GAL file: a header, then each area with its count, followed by that many neighbours.

    Examples
    --------
    >>> parse_gal("3\\nA 1\\nB\\nB 1\\nA\\nC 0\\n\\n", "map.gal")
    (['A', 'B'], ['B', 'A'], ['A', 'B', 'C'])
    """
    lines = ((number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip())
    header = next(lines, (1, [""]))[1]
    first, second, areas = [], [], []
    for number, cells in lines:
        if len(cells) != 2 or not (cells[1].isdecimal() and len(cells[1]) < 10):
            raise InputError(
                f"{source}, line {number}: expected an area and its number of neighbours. Labels cannot hold spaces."
            )
        neighbours = next(lines, (0, []))[1] if int(cells[1]) else []
        if len(neighbours) != int(cells[1]):
            raise InputError(
                f'{source}, line {number}: "{cells[0]}" should have {cells[1]} neighbours, but '
                f"{len(neighbours)} follow."
            )
        areas.append(cells[0])
        first += [cells[0]] * len(neighbours)
        second += neighbours
    if header[len(header) > 1] != str(len(areas)):
        raise InputError(
            f"{source} lists {len(areas)} areas, which is not the number in its first line. It may be cut short."
        )
    return first, second, areas


def _touching(table: Table, site: Factor, study: Study) -> _Labelled:
    """Return queen contiguity: areas that share at least a point."""
    if not table.geometry.geom_type.dropna().str.contains("Polygon").all():
        raise InputError(f"{table.source} must hold polygons only. For points, give it as --sites.")
    key = table[key_column(table, site.labels, site.name, study)]
    one_each = np.unique(key.codes, return_index=True)[1] if study.source.adjacency is None else slice(None)
    labels, shapes = key.labelled[key.codes[one_each]], table.geometry.iloc[one_each].make_valid()
    a, b = shapes.sindex.query(shapes, predicate="intersects")
    return labels[a].tolist(), labels[b].tolist(), labels.tolist()
