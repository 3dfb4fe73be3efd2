"""Tables with a geometry: GeoPackage, GeoJSON, shapefiles, GeoParquet and GeoDataFrames."""

import importlib.util
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
lazy import geopandas

from auditor.errors import InputError, optional
from auditor.loader.opening import named_parts, reading
from auditor.loader.table import Table, from_series, unused_name
from auditor.study import Study
from auditor.wording import listed

GEOGRAPHIC_FILES = {".geojson": "GeoJSON", ".json": "GeoJSON", ".gpkg": "GeoPackage", ".shp": "shapefile"}
_SIGNATURES = {".gpkg": b"SQLite format 3", ".shp": b"\x00\x00\x27\x0a"}


def read_features(data: bytes, path: Path, layer: str | None = None) -> Any:
    """Return the GeoDataFrame in a file whose bytes are given."""
    geopandas = optional("geopandas", extra="geo", purpose=f"Reading {path.name}")
    suffix = path.suffix.lower()
    kind = GEOGRAPHIC_FILES[suffix]
    # GDAL goes by content, and some of its formats point to other files or to servers.
    if not data.startswith(_SIGNATURES.get(suffix, b"")):
        raise InputError(f"{path.name} is not a {kind}. It may be corrupt or in another format.")
    with reading(path.name, f"a {kind}"):
        if suffix not in _SIGNATURES:
            features = json.loads(data)
            # GeoJSON is in degrees, unless it names another system in the old way.
            code = re.search(r"EPSG:+(\d+)", json.dumps(features.get("crs")))
            return geopandas.GeoDataFrame.from_features(features, crs=int(code[1]) if code else 4326)
        layers = geopandas.list_layers(path.resolve())
        with_geometry = layers["name"][layers["geometry_type"].notna()].tolist()
        chosen = named_parts(with_geometry, layer, path.name, "layer")
        if len(chosen) != 1:
            raise InputError(
                f"{path.name} has {len(chosen)} layers with a geometry: {listed(chosen, 20) or 'none'}. "
                "Save one by itself or, for the main table, choose it with --sheet."
            )
        return geopandas.read_file(path.resolve(), layer=chosen[0])


def attach_parquet_geometry(table: Table, data: bytes, metadata: bytes) -> None:
    """Give a GeoParquet table its geometry, or note why that is not used."""
    if importlib.util.find_spec("geopandas") is None:
        table.notes.append(f"The geometry in {table.source} is not used: reading it needs pip install '.[geo]'.")
        return
    with reading(table.source, "GeoParquet"):
        name = json.loads(metadata)["primary_column"]
        table.geometry = geopandas.read_parquet(io.BytesIO(data), columns=[name]).geometry
    # Its bytes are no labels, so they must not be taken for a group.
    table.names[table.position(name)] = ""


def with_coordinates(table: Table, study: Study) -> tuple[Table, Study]:
    """Return a table of points with two more columns, and the study that takes them as its coordinates."""
    geometry = table.geometry
    if (
        geometry is None
        or study.roles.x
        or study.roles.lon
        or study.source.distances
        or not _all_are(geometry, "Point")
    ):
        return table, study
    if _stretches_distances(geometry.crs):
        table.notes.append("The map projection stretches distances, so they are measured on the globe.")
        geometry = geometry.to_crs(geometry.crs.geodetic_crs)
    east, north = (unused_name(name, table.names) for name in ("geometry.x", "geometry.y"))
    table = table.take(np.arange(len(table)), [from_series(east, geometry.x), from_series(north, geometry.y)])
    if geometry.crs is not None and geometry.crs.is_geographic:
        return table, study.with_options(lon=east, lat=north)
    unit = study.source.distance_unit
    if unit is None and geometry.crs is not None:
        unit = geometry.crs.axis_info[0].unit_name.replace("metre", "m").replace("kilom", "km")
    return table, study.with_options(x=east, y=north, distance_unit=unit)


def _stretches_distances(crs: Any) -> bool:
    """Say whether a projection is one of those for whole-world maps, such as Web Mercator."""
    method = (
        crs.coordinate_operation.method_name
        if crs is not None and crs.is_projected and crs.coordinate_operation
        else ""
    )
    return bool(re.match(r"(Popular Visualisation Pseudo )?Mercator|Equidistant Cylindrical", method))


def polygons_of(table: Table, study: Study) -> Table | None:
    """Return the table if its geometry gives the neighbours of the sites. Note a geometry that serves nothing."""
    geometry = table.geometry
    if geometry is None or _all_are(geometry, "Point") or study.source.adjacency:
        return None
    if not _all_are(geometry, "(Multi)?Polygon"):
        table.notes.append(f"The geometry in {table.source} is not used, since it is not all points or all polygons.")
        return None
    if not study.roles.site:
        table.notes.append(f"The polygons in {table.source} are not used. Name their labels with --site.")
        return None
    return table


def _all_are(geometry: Any, kind: str) -> bool:
    return bool(geometry.geom_type.dropna().str.fullmatch(kind).all())
