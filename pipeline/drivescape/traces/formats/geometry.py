"""Reading fixes from geometry: a point is a fix, and a line is a trace of its vertices."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from shapely import GeometryType

from drivescape.core.arrays import Floats, Geometries, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import ExclusionReason
from drivescape.tabular.facts import Fact
from drivescape.tabular.gis import parse_geometries, read_unverified_layers
from drivescape.tabular.source_table import Cells, SourceTable
from drivescape.traces.formats.recording import Recording, check_table_size
from drivescape.traces.options import ReadingOptions

_POINT_TYPES = (GeometryType.MISSING, GeometryType.POINT)
_LINE_TYPES = (
    GeometryType.MISSING,
    GeometryType.LINESTRING,
    GeometryType.MULTILINESTRING,
    GeometryType.MULTIPOINT,
)
# The wire format of a little-endian 2D point, in which both header fields are 1.
_WKB_POINT = np.dtype([("byte_order", "u1"), ("geometry_type", "<u4"), ("xy", "<f8", 2)])


def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read the only geometry layer of the GeoPackage or Shapefile `path`.

    FlatGeobuf is not supported, since its spatial index reorders the fixes.
    """
    layers = read_unverified_layers(path, requires_single_layer=True)
    return [
        from_geometry_column(layer.source_table, layer.geometry_column, layer.crs)
        for layer in layers
    ]


def from_geometry_column(
    source_table: SourceTable, column: str, crs: Any, encoding: str = "wkb"
) -> Recording:
    """Return a recording with positions from `column`: WKT, WKB, or GeoArrow points or lines."""
    cells = source_table.table[column]
    attributes = replace(source_table, table=source_table.table.drop_columns(column))
    if pa.types.is_nested(cells.type) and "polygon" not in encoding:
        return _from_geoarrow(attributes, cells.combine_chunks(), crs)
    if (coordinates := _decode_wkb_points(cells)) is not None:
        return Recording(attributes, coordinates, crs)
    geometries, srid_crs = parse_geometries(source_table, column)
    return from_geometries(attributes, geometries, crs or srid_crs)


def _from_geoarrow(source_table: SourceTable, cells: pa.Array, crs: Any) -> Recording:
    """Return a recording of `cells`: points as structs or lists of numbers, or lists of points."""
    row_count = len(cells)
    vertex_rows = None
    while not pa.types.is_struct(cells.type) and pa.types.is_nested(cells.type.value_type):
        parent_indices = pc.list_parent_indices(cells).to_numpy()
        vertex_rows = parent_indices if vertex_rows is None else vertex_rows[parent_indices]
        cells = cells.flatten()
    if pa.types.is_struct(cells.type):
        axes = [pc.struct_field(cells, axis) for axis in "xyzm" if axis in cells.type.names]
    else:
        axis_count = pc.min(pc.list_value_length(cells)).as_py() or 0
        axes = [pc.list_element(cells, index) for index in range(axis_count)]
    if len(axes) < 2:
        raise DrivescapeError(f"{source_table.source} has a geometry column without x and y.")
    coordinates = np.column_stack(
        [axis.cast(pa.float64()).to_numpy(zero_copy_only=False) for axis in axes]
    )
    if vertex_rows is None:
        return Recording(source_table, coordinates, crs)
    return _from_vertices(source_table, coordinates, vertex_rows, row_count, crs)


def _from_vertices(
    source_table: SourceTable, coordinates: Floats, vertex_rows: Ints, row_count: int, crs: Any
) -> Recording:
    """Return a recording with one row per vertex, given each vertex's row index in `vertex_rows`.

    `row_count` is a parameter because a table without columns has no length.
    """
    source_table.resolve_fact(Fact.NEEDS_WHOLE_FILE, True)  # lines are numbered across the file
    table = source_table.table
    size_bytes = len(vertex_rows) * (table.nbytes // max(len(table), 1))
    check_table_size(source_table.source, len(vertex_rows), table.num_columns, size_bytes)
    vertex_counts = np.bincount(vertex_rows, minlength=row_count)
    # Each vertex replaces its row as a source record.
    source_table.counts.source_count += int(np.maximum(vertex_counts - 1, 0).sum())
    source_table.counts.exclude_records(
        ExclusionReason.NO_GEOMETRY, int(np.count_nonzero(vertex_counts == 0))
    )
    return Recording(
        source_table.take_rows(vertex_rows), coordinates, crs, track_indices=vertex_rows
    )


def _decode_wkb_points(cells: Cells) -> Floats | None:
    """Return x and y if all `cells` are little-endian 2D WKB points, or else None.

    This fast path avoids creating a Shapely object per fix.
    """
    if cells.type != pa.binary() or cells.null_count or not len(cells):
        return None
    try:
        array = cells.cast(pa.binary(_WKB_POINT.itemsize)).combine_chunks()
    except pa.ArrowInvalid:
        return None
    _, data_buffer = array.buffers()
    points = np.frombuffer(data_buffer, _WKB_POINT, array.offset + len(array))[array.offset :]
    is_supported = (points["byte_order"] == 1) & (points["geometry_type"] == 1)
    return points["xy"].copy() if is_supported.all() else None


def from_geometries(source_table: SourceTable, geometries: Geometries, crs: Any) -> Recording:
    """Return a recording of `geometries`, with a Shapely object or None per `source_table` row."""
    type_ids = shapely.get_type_id(geometries)
    has_m = bool(shapely.has_m(geometries).any())
    coordinates, vertex_rows = shapely.get_coordinates(
        geometries, include_z=not has_m, include_m=has_m, return_index=True
    )
    if np.isin(type_ids, _POINT_TYPES).all():
        row_coordinates = np.full((len(geometries), 3), np.nan)
        row_coordinates[vertex_rows] = coordinates
        return Recording(source_table, row_coordinates, crs)
    if not (is_line := np.isin(type_ids, _LINE_TYPES)).all():
        row = int(is_line.argmin())
        raise DrivescapeError(
            f"{source_table.source}, {source_table.locate_row(row)}: a {geometries[row].geom_type} "
            "is not a trace. Use either one point per fix or one line per trace."
        )
    return _from_vertices(source_table, coordinates, vertex_rows, len(geometries), crs)
