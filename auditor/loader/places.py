"""Give each site one location: from coordinates in the table, a site register, or a distance matrix."""

from typing import Any

import numpy as np
import pandas as pd

from auditor.arrays import Floats, Ints, combine, representatives, starts
from auditor.design import UNKNOWN_DISTANCE_UNIT, Factor, Space
from auditor.errors import InputError
from auditor.geometry import Locations
from auditor.loader.formats import open_table
from auditor.loader.numbers import matches, parse_numbers, read_numbers
from auditor.loader.table import Column, Table
from auditor.study import Study

MAX_MATRIX_SITES = 3000


def read_points(table: Table, study: Study) -> Floats:
    """Return each row's coordinates, NaN where one is missing."""
    if study.roles.x:
        east = read_numbers(table, study.roles.x, study, "a coordinate")
        return np.column_stack(
            [east, read_numbers(table, study.roles.y, study, "a coordinate") if study.roles.y else 0 * east]
        )
    assert study.roles.lon and study.roles.lat
    lon, lat = (read_numbers(table, name, study, "decimal degrees") for name in (study.roles.lon, study.roles.lat))
    for name, bad, what in (
        (study.roles.lat, np.abs(lat) > 90, "latitude"),
        (study.roles.lon, (lon < -180) | (lon > 360), "longitude"),
    ):
        if bad.any():
            swapped = not (np.abs(lon) > 90).any() and not (np.abs(lat) > 360).any() and bad.mean() > 0.5
            step = (
                "--lon and --lat may be swapped."
                if swapped
                else "Correct it, declare it with --missing, or give projected coordinates as --x and --y."
            )
            table.stop(table[name], int(bad.argmax()), f"is not a possible {what}", step)
    # One place has one spelling, whether written from 0 to 360, on the date line or at a pole.
    lon = np.where(np.abs(lat) == 90, 0 * lon, np.where(lon >= 180, lon - 360, lon))
    return np.column_stack([lon.round(11), lat])


def _unit(study: Study) -> str:
    return "km" if study.roles.lon else study.source.distance_unit or UNKNOWN_DISTANCE_UNIT


def sites_from_points(points: Floats, study: Study) -> tuple[Factor, Space]:
    """Treat each distinct coordinate pair as a site."""
    codes = combine(points[:, 0], points[:, 1])
    locations = Locations(points[representatives(codes)], geographic=bool(study.roles.lon))
    n = len(locations)
    numbered: pd.Index[Any] = pd.RangeIndex(n)
    return Factor("location", codes, numbered), Space(locations, np.arange(n), np.zeros(n), _unit(study))


def locate_sites(site: Ints, points: Floats, count: Ints | None, study: Study) -> Space:
    """Put each site at the record nearest to the median of its rows; every site must have one."""
    record = combine(site, points[:, 0], points[:, 1])
    distinct, rows = representatives(record), np.bincount(record, count)
    site, recorded = site[distinct], Locations(points[distinct], geographic=bool(study.roles.lon))
    first = np.flatnonzero(starts(site))
    halfway = np.cumsum(total := np.bincount(site, rows)) - total / 2
    orders = [np.lexsort((axis, site)) for axis in recorded.cartesian.T]
    middle = np.column_stack(
        [
            axis[order[np.searchsorted(np.cumsum(rows[order]), halfway)]]
            for axis, order in zip(recorded.cartesian.T, orders, strict=True)
        ]
    )
    central = np.lexsort((np.linalg.norm(recorded.cartesian - middle[site], axis=1).round(9), site))[first]
    drift = np.maximum.reduceat(recorded.distance(central[site], np.arange(len(site))), first)
    of_site = combine(*recorded.points[central].T)
    locations = Locations(recorded.points[central][representatives(of_site)], recorded.geographic)
    return Space(locations, of_site, drift, _unit(study))


def key_column(table: Table, labels: pd.Index[str], site: str, study: Study) -> str:
    """Return the column of a register, or of polygons, that holds the site labels."""
    if study.source.site_key:
        return study.source.site_key
    if table.find(site):
        return site
    columns = table.load(range(len(table.names)))
    matched = {column.name: int(labels.isin(column.labelled).sum()) for column in columns if column.name}
    best = [name for name, n in matched.items() if n == max(matched.values()) and n >= len(labels) / 2]
    if not best or any(
        not table[name].labelled[table[name].codes].equals(table[best[0]].labelled[table[best[0]].codes])
        for name in best[1:]
    ):
        raise InputError(
            f'Cannot tell which column of {table.source} holds the labels of "{site}". Name it with --site-key.'
        )
    table.notes.append(f"Sites are matched to the column “{best[0]}” of {table.source}.")
    return best[0]


def register_points(register: Table, site: Factor, study: Study) -> tuple[Ints, Floats]:
    """Return the register's rows for these sites: the site of each, and its coordinates."""
    key = register[key_column(register, site.labels, site.name, study)]
    of_row = site.labels.get_indexer(key.labelled)[key.codes]
    wanted = np.flatnonzero(of_row >= 0)
    if not len(wanted):
        raise InputError(f'No label of "{site.name}" is in column "{key.name}" of {register.source}. Check --site-key.')
    points = read_points(register.take(wanted), study)
    known = np.isfinite(points).all(axis=1)
    return of_row[wanted][known], points[known]


def given_distances(site: Factor, study: Study) -> Space:
    """Read a square table whose header and first column hold the site labels."""
    assert study.source.distances
    table = open_table(study.source.distances, encoding=study.source.encoding).without_blank_rows([])
    if len(table) > MAX_MATRIX_SITES:
        raise InputError(
            f"{table.source} has {len(table):,} sites; the limit for a distance matrix is {MAX_MATRIX_SITES:,}."
        )
    labelled_rows = len(table.names) > len(table)
    across = pd.Index([name.strip() for name in table.names[labelled_rows:]])
    first = table.load(range(len(table.names)))[0]
    down = first.text[first.codes] if labelled_rows else across
    if len(across) != len(table) or not (across.is_unique and down.is_unique):
        raise InputError(
            f"{table.source} must be square, with each site's label once in the header and once in the first column."
        )
    rows, columns = down.get_indexer(site.labels), across.get_indexer(site.labels)
    if (lacking := (rows < 0) | (columns < 0)).any():
        raise InputError(
            f'{table.source} has no distances for the site "{site.labels[lacking][0]}". Add it, or correct its label.'
        )
    matrix = np.column_stack(
        [_distances_in(table, c, study)[c.codes][rows] for c in table.load(columns + labelled_rows)]
    )
    # One triangle is enough.
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
    zero = matrix == 0
    faults = {
        "is missing, negative or not a number": ~(matrix >= 0),
        "must be zero": np.diag(~zero.diagonal()),
        "differs from the distance back": ~np.isclose(matrix, matrix.T, rtol=1e-6),
        "is zero, yet their distances to other sites differ": zero
        & (zero.argmax(axis=1)[:, None] != zero.argmax(axis=1)),
    }
    for fault, bad in faults.items():
        if bad.any():
            a, b = np.argwhere(bad)[0].tolist()
            raise InputError(
                f'{table.source}, row {table.row[rows[a]]}: the distance from "{site.labels[a]}" to '
                f'"{site.labels[b]}" {fault}. Correct it.'
            )
    of_site = combine(zero.argmax(axis=1))
    distinct = representatives(of_site)
    matrix = matrix[np.ix_(distinct, distinct)]
    if np.isinf(matrix).any() and not (np.isfinite(matrix) & (matrix > 0)).any():
        raise InputError(f"{table.source} has no finite distance between two sites. Leave out --distances.")
    return Space(
        Locations(_embedded(matrix), matrix=(matrix + matrix.T) / 2), of_site, np.zeros(site.size), _unit(study)
    )


def _distances_in(table: Table, column: Column, study: Study) -> Floats:
    """Return a column's distinct values. Sites that no path joins, as on separate rivers, are infinitely far apart."""
    unconnected = matches(column.text, r"(?i)\+?(?:inf|infinity|∞)")
    return np.where(unconnected, np.inf, parse_numbers(table, column, study)[0])


def _embedded(matrix: Floats) -> Floats:
    """Return the plane that best keeps the distances (classical scaling), with separate networks set well apart."""
    squared = np.minimum(matrix, 2 * matrix[np.isfinite(matrix)].max()) ** 2
    inner = -(squared - squared.mean(axis=0) - squared.mean(axis=1)[:, None] + squared.mean()) / 2
    values, vectors = np.linalg.eigh(inner)
    leading = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :2]
    return np.pad(leading, [(0, 0), (0, 2 - leading.shape[1])])
