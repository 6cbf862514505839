"""Export of tables as CSV, GeoJSON, GeoPackage or Parquet."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyogrio
lazy import shapely
lazy from pyogrio.errors import DataLayerError, DataSourceError
lazy from pyproj import CRS
lazy from pyproj.exceptions import CRSError

from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import write_atomically
from drivescape.storage.spatial.geometry import (
    WGS84,
    GeometryColumn,
)
from drivescape.storage.spatial.table_geometry import (
    find_wkb_column,
    is_binary_type,
    parse_wkb,
    split_geometry,
)
from drivescape.storage.tables import write_parquet
lazy from drivescape.storage.spatial.geopackage import copy_for_update

SUFFIXES = (".csv", ".geojson", ".gpkg", ".parquet")

# Without OVERWRITE, a layer whose name differs only in case could not be replaced.
_GEOPACKAGE_OPTIONS = {"GEOMETRY_NAME": "geometry", "OVERWRITE": "YES"}
_FORMULA_PATTERN = r"^(\s*[-+=@]|[\t\r])"
_NUMBER_PATTERN = r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"


def check_format(path: Path) -> None:
    """Raise DrivescapeError unless `export_table` supports the suffix of `path`."""
    if path.suffix.lower() not in SUFFIXES:
        raise DrivescapeError(
            f"Cannot write {path}. Its suffix must be one of {', '.join(SUFFIXES)}."
        )


def export_table(table: pa.Table, path: Path) -> None:
    """Write `table` atomically, in the format that the suffix of `path` names."""
    export_tables([table], path)


def export_tables(tables: Iterable[pa.Table], path: Path) -> None:
    """Write the concatenation of `tables` like `export_table`. There must be at least one."""
    check_format(path)
    suffix = path.suffix.lower()
    with write_atomically(path) as temporary_path:
        if suffix == ".parquet":
            write_parquet(tables, temporary_path)
        elif suffix == ".csv":
            _write_csv(tables, temporary_path)
        else:
            _write_layer(iter(tables), temporary_path, path)


def _flatten_column(cells: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Convert `cells` to a scalar type that CSV and GDAL can store."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_finite(cells), cells, None)
    if pa.types.is_duration(cells.type):
        return pc.divide(cells.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    if pa.types.is_nested(cells.type) or is_binary_type(cells.type):
        encode = (
            bytes.hex if is_binary_type(cells.type) else lambda cell: json.dumps(cell, default=str)
        )
        texts = [None if cell is None else encode(cell) for cell in cells.to_pylist()]
        return pa.array(texts, pa.string())
    is_text = cells.type in (pa.null(), pa.large_string(), pa.string_view())
    return cells.cast(pa.string()) if is_text else cells


def _escape_formulas(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Prefix an apostrophe to each text that a spreadsheet would evaluate as a formula."""
    is_formula = pc.match_substring_regex(texts, _FORMULA_PATTERN)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _NUMBER_PATTERN))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_csv(tables: Iterable[pa.Table], path: Path) -> None:
    with pa.OSFile(str(path), "wb") as file:
        for chunk_index, table in enumerate(tables):
            options = pyarrow.csv.WriteOptions(include_header=not chunk_index)
            pyarrow.csv.write_csv(_to_csv_table(table), file, options)


def _to_csv_table(table: pa.Table) -> pa.Table:
    if column := find_wkb_column(table):
        geometries = parse_wkb(table[column.name])
        wkt = pa.array(shapely.to_wkt(geometries, rounding_precision=7), pa.string())
        table = table.set_column(table.column_names.index(column.name), column.name, wkt)
    columns = [_flatten_column(cells) for cells in table.columns]
    columns = [_escape_formulas(cells) if cells.type == pa.string() else cells for cells in columns]
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table(columns, names)


def _to_feature_table(table: pa.Table, path: Path) -> tuple[pa.Table, str]:
    """Return `table` with scalar columns and a WKB `geometry`, and its geometry type."""
    table, geometries, _ = split_geometry(table)
    if geometries is None:
        raise DrivescapeError(f"{path} needs geometry, and this table has none. Write it as CSV.")
    _, first_indices = np.unique(shapely.get_type_id(geometries), return_index=True)
    geometry_types = [
        geometry.geom_type for geometry in geometries[first_indices] if geometry is not None
    ]
    is_geopackage = path.suffix.lower() == ".gpkg"
    # GDAL ignores case in names, and a GeoPackage reserves `fid`.
    used_names = {"geometry", "fid"} if is_geopackage else {"geometry"}
    columns = {}
    for original_name, cells in zip(table.column_names, table.columns, strict=True):
        name = original_name
        while name.lower() in used_names:
            name = f"input_{name}"
        used_names.add(name.lower())
        columns[name] = _flatten_column(cells)
    columns["geometry"] = pa.array(shapely.to_wkb(geometries), pa.binary())
    return pa.table(columns), geometry_types.pop() if len(geometry_types) == 1 else "Unknown"


def _get_gdal_crs(column: GeometryColumn | None, path: Path) -> str:
    """Return the CRS that GDAL stores in a GeoPackage, or reprojects GeoJSON from."""
    if column is None or column.crs == WGS84:
        return "EPSG:4326"

    try:
        return CRS.from_user_input(column.crs).to_wkt()
    except CRSError as error:
        raise DrivescapeError(
            f"{path} needs a coordinate system, and that of the table's geometry is unknown. "
            "Set it in the table, or write Parquet or CSV."
        ) from error


def _write_layer(tables: Iterator[pa.Table], temporary_path: Path, path: Path) -> None:
    is_geopackage = path.suffix.lower() == ".gpkg"
    first = next(tables)
    crs = _get_gdal_crs(find_wkb_column(first), path)
    first, geometry_type = _to_feature_table(first, path)
    features = chain([first], (_to_feature_table(table, path)[0] for table in tables))
    batches = (batch for table in features for batch in table.to_batches())
    if is_geopackage:
        copy_for_update(path, temporary_path, path.stem, first.column_names)
    try:
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(first.schema, batches),
            temporary_path,
            layer=path.stem,
            driver="GPKG" if is_geopackage else "GeoJSON",
            geometry_name="geometry",
            geometry_type=geometry_type,
            crs=crs,
            layer_options=_GEOPACKAGE_OPTIONS if is_geopackage else {"RFC7946": "YES"},
        )
    except (DataLayerError, DataSourceError) as error:
        raise DrivescapeError(f"Cannot write {path} ({error}). Is the disk full?") from error
