"""Finding and reading users' geometry files, which define geofences or POIs."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Geometries, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import register_inputs
from drivescape.storage.manifests import is_manifest
from drivescape.storage.spatial.geometry import find_geometry_column
from drivescape.tabular.accounting import (
    ExclusionReason,
    RecordCounts,
    log_exclusions,
    log_warnings,
)
from drivescape.tabular.delimited import read_single_table
from drivescape.tabular.gis import (
    LAYER_SUFFIXES,
    GisLayer,
    check_features,
    is_wgs84,
    list_source_files,
    parse_geometry_column,
    read_layers,
    to_lon_lat,
)
from drivescape.tabular.parquet import PARQUET_SUFFIXES, read_parquet_rows
from drivescape.tabular.source_table import SourceTable, deduplicate_names
from drivescape.tabular.workbook import WORKBOOK_SUFFIXES
from drivescape.traces.columns import find_roles
from drivescape.traces.formats.recording import Recording
from drivescape.traces.options import ReadingOptions
from drivescape.traces.parsing.positions import read_positions
from drivescape.traces.position_tables import make_table_spec
from drivescape.traces.table import is_in_wgs84_range

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
SHAPE_SUFFIXES = (*TABLE_SUFFIXES, *LAYER_SUFFIXES)
# Sidecar files, styles and documents, which contain no geometries.
_IGNORED_SUFFIX = re.compile(
    r"\.(dbf|shx|prj|cpg|qix|qm[dl]|sb[nx]|xsd|gfs|gpkg-(wal|shm|journal)|md|dvc|pdf|png|jpe?g)"
)
_HIVE_PARTITION = re.compile(r"\w+=.*")
_POSITION_ROLES = ("lat", "lon", "geometry")
_EXPECTED_COLUMNS = "lat and lon, or a column 'geometry' of WKT"
_DEGREE_COLUMN_NAMES = ("lat", "latitude", "lon", "lng", "long", "longitude")
# The fields of a `bbox` column in GeoParquet, and in Overture's earliest releases.
_BOX_FIELD_NAMES = (("xmin", "ymin", "xmax", "ymax"), ("minx", "miny", "maxx", "maxy"))


class Shapes(NamedTuple):
    """The rows that were read from one table of a file, with their lon/lat geometries."""

    table: SourceTable
    geometries: Geometries
    source_rows: Ints  # each row's index in the unfiltered table
    source_row_count: int


def iterate_files(
    content_name: str,
    paths: Sequence[Path],
    suffixes: Sequence[str],
    *,
    logs_exclusions: bool = False,
) -> Iterator[Path]:
    """Yield each file in `paths`, and the files with `suffixes` directly in each directory.

    Hive partitions, which are subdirectories named `key=value`, are included. `content_name`, such
    as "geofence", names the files' content in error messages.
    """
    for path in paths:
        if path.is_dir():
            yield from _list_directory_files(path, suffixes, logs_exclusions=logs_exclusions)
        elif not path.exists():
            raise DrivescapeError(f"The {content_name} file {path} does not exist.")
        elif path.suffix.lower() not in suffixes:
            raise DrivescapeError(
                f"{content_name.title()}s are read from {', '.join(suffixes)} files, got {path}."
            )
        else:
            yield path


def _list_directory_files(
    directory: Path, suffixes: Sequence[str], *, logs_exclusions: bool
) -> list[Path]:
    entries = sorted(directory.iterdir())
    counts = RecordCounts(len(entries))
    files = []
    partition_files = []
    for entry in entries:
        is_hidden = entry.name.startswith((".", "~$")) or entry.name == "_SUCCESS"
        if is_hidden or is_manifest(entry) or _IGNORED_SUFFIX.fullmatch(entry.suffix.lower()):
            counts.exclude_records(ExclusionReason.OTHER_FILE)
        elif _HIVE_PARTITION.fullmatch(entry.name) and entry.is_dir():
            counts.exclude_records(ExclusionReason.OTHER_FILE)
            partition_files += _list_directory_files(
                entry, suffixes, logs_exclusions=logs_exclusions
            )
        elif entry.suffix.lower() in suffixes:
            files.append(entry)
        else:
            counts.exclude_records(ExclusionReason.UNSUPPORTED_ENTRY, label=entry.name)
    if logs_exclusions:
        log_exclusions([(directory, counts.verify_counts(directory, len(files)))])
    return files + partition_files


def read_partition_values(file: Path, directory: Path) -> dict[str, str]:
    """Return the keys and values of the Hive partitions between `directory` and its `file`."""
    names = file.relative_to(directory).parts[:-1]
    return {key: unquote(value) for key, _, value in (name.partition("=") for name in names)}


def read_shapes(path: Path, bounds: Floats | None = None) -> Iterator[Shapes]:
    """Yield each table of the file at `path`, with the lon/lat geometry of each row.

    Rows of a Parquet file may be skipped if they are outside `bounds`: west, south, east, north.
    """
    register_inputs(*list_source_files(path))
    if path.suffix.lower() in PARQUET_SUFFIXES:
        yield _read_parquet_shapes(path, bounds)
    elif path.suffix.lower() in TABLE_SUFFIXES:
        yield table_to_shapes(read_shape_table(path))
    else:
        if path.suffix.lower().endswith("json"):
            check_features(path)
        for layer in read_layers(path):
            geometries = _read_geometries(layer)
            yield Shapes(layer[0], geometries, np.arange(len(geometries)), len(geometries))


def read_shape_table(
    path: Path, is_other_header: Callable[[list[str]], bool] = lambda _: False
) -> SourceTable:
    """Read a table whose header has position columns, or is accepted by `is_other_header`."""
    spec = make_table_spec(ReadingOptions())
    return read_single_table(
        path,
        replace(
            spec,
            is_header=lambda cells: spec.is_header(cells) or is_other_header(cells),
            expected=_EXPECTED_COLUMNS,
        ),
    )


def has_positions(table: SourceTable) -> bool:
    """Return whether `table` has a geometry column or both coordinate columns."""
    roles = find_roles(table, {}, _POSITION_ROLES)
    return "geometry" in roles or len(roles) == 2


def table_to_shapes(table: SourceTable) -> Shapes:
    """Return the rows of `table` with the geometries in its position columns."""
    geometries = _read_position_columns(table)
    table.verify_and_log(len(geometries))
    return Shapes(table, geometries, np.arange(len(geometries)), len(geometries))


def swap_axes(geometries: Any) -> Any:
    """Return a geometry, or an array of them, with x and y exchanged."""
    return shapely.transform(geometries, np.fliplr)


def _read_parquet_shapes(path: Path, bounds: Floats | None) -> Shapes:
    """Read a GeoParquet file, or a Parquet file with the position columns of a text table."""
    make_filter = None if bounds is None else partial(_make_bounds_filter, path, bounds)
    cells, rows, row_count = read_parquet_rows(path, make_filter)
    column = find_geometry_column(cells.schema)
    table = SourceTable(
        str(path),
        cells.rename_columns(deduplicate_names(cells.column_names)),
        lambda row: f"{'feature' if column else 'row'} {rows[row] + 1}",
    )
    if column:
        geometries = _read_geometries(GisLayer(table, column.name, column.crs))
    else:
        geometries = _read_position_columns(table)
    log_warnings([(path, table.warnings)])
    return Shapes(table, geometries, rows, row_count)


def _make_bounds_filter(path: Path, bounds: Floats, schema: pa.Schema) -> pc.Expression | None:
    """Return a filter for the rows that may be in `bounds`, if `schema` has columns of degrees."""
    geometry = find_geometry_column(schema)
    if geometry and not is_wgs84(geometry.crs):
        return None
    box_names = [field.name for column in schema if _is_box(column) for field in column.type]
    if names := next((names for names in _BOX_FIELD_NAMES if set(names) <= set(box_names)), None):
        fields = [pc.field("bbox", name) for name in names]
    elif geometry or len(set(schema.names)) < len(schema):
        return None
    else:
        roles = find_roles(SourceTable(str(path), schema.empty_table()), {}, _POSITION_ROLES)
        columns = [roles[role] for role in ("lon", "lat") if role in roles]
        # Other names, such as `x` or `lon_e7`, may have other units.
        if len(roles) != 2 or not all(_is_degrees(schema.field(name)) for name in columns):
            return None
        fields = [pc.field(name) for name in columns * 2]
    west, south, east, north = bounds.tolist()
    is_inside = (fields[0] <= east) & (fields[1] <= north)
    return is_inside & (fields[2] >= west) & (fields[3] >= south)


def _is_box(field: pa.Field) -> bool:
    return field.name == "bbox" and pa.types.is_struct(field.type)


def _is_degrees(field: pa.Field) -> bool:
    return field.name.lower() in _DEGREE_COLUMN_NAMES and pa.types.is_floating(field.type)


def _read_position_columns(table: SourceTable) -> Geometries:
    """Return the geometries in the WKT or WKB column of `table`, or else in its coordinates."""
    roles = find_roles(table, {}, _POSITION_ROLES)
    if "geometry" in roles:
        return _read_geometries(GisLayer(table, roles["geometry"]))
    if not has_positions(table):
        raise DrivescapeError(
            f"{table.source} has no positions. Add {_EXPECTED_COLUMNS}, or save it as GeoParquet. "
            f"Its columns are: {', '.join(table.table.column_names)}."
        )
    lat, lon = read_positions(Recording(table), roles, None)
    table.check_cells(np.isnan(lat), roles["lat"], "has no position. Set both lat and lon.")
    return np.asarray(shapely.points(lon, lat))


def _read_geometries(layer: GisLayer) -> Geometries:
    """Return the geometries of `layer` in longitude and latitude."""
    table, column, crs = layer
    geometries = shapely.force_2d(parse_geometry_column(table, column))
    is_invalid = shapely.is_missing(geometries) | shapely.is_empty(geometries)
    table.check_cells(is_invalid, column, "is not a valid geometry.")
    xy, rows = shapely.get_coordinates(geometries, return_index=True)
    lonlat = np.column_stack(to_lon_lat(xy[:, 0], xy[:, 1], crs))
    is_in_range = is_in_wgs84_range(*lonlat.T)
    if not is_in_range.all():
        is_swapped = is_in_wgs84_range(*np.fliplr(lonlat).T).all()
        cause = " Latitude and longitude appear to be swapped." if is_swapped else ""
        raise DrivescapeError(
            f"{table.source}, {table.locate_row(rows[is_in_range.argmin()])}: the coordinates are "
            f"not on Earth.{cause} Save the file in degrees, longitude first, or with its CRS."
        )
    return shapely.set_coordinates(geometries, lonlat)
