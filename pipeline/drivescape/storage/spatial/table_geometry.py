"""The positions of a table's rows as Shapely geometries."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import shapely

from drivescape.core.arrays import Geometries
from drivescape.core.errors import DrivescapeError
from drivescape.storage.spatial.geometry import (
    WGS84,
    GeometryColumn,
    find_geometry_column,
    is_nested_deeply,
)


class GeometryTable(NamedTuple):
    """A table without its WKB column, and a geometry for each row if the table has positions."""

    attributes: pa.Table
    geometries: Geometries | None
    crs: Any


def is_binary_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` holds variable-length bytes."""
    return data_type in (pa.binary(), pa.large_binary())


def find_wkb_column(table: pa.Table) -> GeometryColumn | None:
    """Return the geometry column of `table`, or None if it has none that is WKB."""
    column = find_geometry_column(table.schema) or GeometryColumn("geometry", WGS84)
    is_present = column.name in table.column_names and is_binary_type(table[column.name].type)
    return column if is_present else None


def parse_wkb(cells: pa.ChunkedArray) -> Geometries:
    """Return the geometry of each of `cells`, or None for a null."""
    if is_nested_deeply(cells).any():
        raise DrivescapeError("The table has a geometry that is nested too deeply. Remove it.")
    try:
        return shapely.from_wkb(cells.to_numpy())
    except (shapely.errors.ShapelyError, NotImplementedError) as error:
        raise DrivescapeError(f"The table has a geometry that is not valid ({error}).") from error


def split_geometry(table: pa.Table) -> GeometryTable:
    """Take the geometries from the WKB column of `table`, or else from `lon` and `lat`."""
    if column := find_wkb_column(table):
        geometries = parse_wkb(table[column.name])
        return GeometryTable(table.drop_columns(column.name), geometries, column.crs)
    if {"lat", "lon"} <= set(table.column_names):
        lon = table["lon"].to_numpy()
        lat = table["lat"].to_numpy()
        points = np.where(np.isfinite(lon + lat), shapely.points(lon, lat), np.array(None))
        return GeometryTable(table, points, WGS84)
    return GeometryTable(table, None, None)
