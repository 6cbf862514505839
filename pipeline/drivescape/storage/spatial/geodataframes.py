"""Conversion of result tables to GeoPandas."""

import os
from pathlib import Path

import pyarrow as pa
lazy from geopandas import GeoDataFrame

from drivescape.core.errors import DrivescapeError, require_extra
from drivescape.core.validation import check_type
from drivescape.storage.spatial.geometry import WGS84
from drivescape.storage.spatial.table_geometry import split_geometry
from drivescape.storage.stored_results import read_parquet_table


def to_geopandas(table: pa.Table | str | os.PathLike[str]) -> GeoDataFrame:
    """Convert a result table to a GeoDataFrame.

    Parameters
    ----------
    table : pyarrow.Table or path-like
        A table of a map or a result, or the path of one that is stored as Parquet.

    Returns
    -------
    geopandas.GeoDataFrame
        The rows of `table`, in EPSG:4326 unless its metadata names another coordinate system.
        The geometry is the table's WKB column, or else points from `lon` and `lat`. A table that
        has neither, such as `days`, gives a frame with no active geometry.

    Raises
    ------
    DrivescapeError
        If `table` is not a table or a Parquet file, or the extra `geopandas` is not installed.
    """
    if isinstance(table, str | os.PathLike):
        if not Path(table).exists():
            raise DrivescapeError(f"table must be a Parquet file, but {table} does not exist.")
        table = read_parquet_table(Path(table))
    check_type("table", table, pa.Table, "Pass one table of a result, such as result.trips.")
    with require_extra("geopandas"):
        frame_type = GeoDataFrame
    attributes, geometries, crs = split_geometry(table)
    frame = attributes.to_pandas()
    if geometries is None:
        return frame_type(frame)
    return frame_type(frame, geometry=geometries, crs="EPSG:4326" if crs == WGS84 else crs)
