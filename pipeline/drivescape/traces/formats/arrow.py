"""Reading Parquet and GeoParquet files, Arrow tables and data frames."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from drivescape.core.errors import DrivescapeError
from drivescape.storage.spatial.geometry import find_geometry_column, get_parquet_schema
from drivescape.tabular.accounting import RecordCounts
from drivescape.tabular.source_table import (
    FileChunk,
    SourceTable,
    deduplicate_names,
    format_row_location,
)
from drivescape.traces.columns import has_role
from drivescape.traces.formats.recording import Recording, columns_to_table
from drivescape.traces.options import ReadingOptions
lazy from drivescape.traces.formats.geometry import from_geometries, from_geometry_column


def read_recordings(
    path: Path, options: ReadingOptions, chunk: FileChunk | None = None
) -> list[Recording]:
    """Read the Parquet or GeoParquet file `path`, or only the row groups of `chunk`."""
    try:
        with pq.ParquetFile(chunk.file if chunk else path) as file:
            row_groups = range(chunk.start, chunk.end) if chunk else range(file.num_row_groups)
            row_count = sum(file.metadata.row_group(index).num_rows for index in row_groups)
            table = file.read_row_groups(row_groups) if chunk else file.read()
            table = table.replace_schema_metadata(get_parquet_schema(file).metadata)
    except (pa.ArrowException, OSError) as error:
        raise DrivescapeError(f"{path} is not a valid Parquet file ({error}).") from error
    return [from_arrow(table, str(path), options, row_count, chunk)]


def from_arrow(
    table: pa.Table,
    source: str,
    options: ReadingOptions,
    row_count: int,
    chunk: FileChunk | None = None,
) -> Recording:
    """Return a recording of `table`, whose `source` declares `row_count` rows.

    A declared geometry column supplies the positions, unless `options` name a latitude column.
    """
    geometry = None if options.columns.get("lat") else find_geometry_column(table.schema)
    columns = [
        column
        for name, cells in zip(table.column_names, table.columns, strict=True)
        for column in _flatten_struct(name, _decode_column(cells))
    ]
    rows_before = chunk.rows_before if chunk else 0
    source_table = SourceTable(
        source,
        pa.table([cells for _, cells in columns], deduplicate_names(name for name, _ in columns)),
        locate_row=lambda row: format_row_location(rows_before + row),
        chunk=chunk,
        counts=RecordCounts(row_count),
    )
    if geometry is None:
        return Recording(source_table)
    return from_geometry_column(source_table, geometry.name, geometry.crs, geometry.encoding)


def _flatten_struct(name: str, cells: pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    """Return one named column per field of a struct if any has a role, as `position.lat` does.

    Any other column is returned unchanged, as the only item.
    """
    if not pa.types.is_struct(cells.type):
        return [(name, cells)]
    columns = [
        column
        for field_name, field_cells in zip(cells.type.names, cells.flatten(), strict=True)
        for column in _flatten_struct(f"{name}.{field_name}", _decode_column(field_cells))
    ]
    return columns if any(has_role(path) for path, _ in columns) else [(name, cells)]


def _decode_column(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast dictionary and string-view `cells`, which some Arrow kernels reject, to basic types."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    return cells.cast(pa.string()) if cells.type == pa.string_view() else cells


def from_frame(frame: Any, options: ReadingOptions) -> Recording:
    """Return a recording of a pandas or GeoPandas `frame`, with any named or datetime index."""
    index = frame.index
    index_columns = {
        name or "time": index.get_level_values(level)
        for level, name in enumerate(index.names)
        if (name or index.dtype.kind == "M") and (name or "time") not in frame.columns
    }
    geometry_name = getattr(frame, "active_geometry_name", None)
    columns = [
        *index_columns.items(),
        *((name, values) for name, values in frame.items() if name != geometry_name),
    ]
    table = columns_to_table((name for name, _ in columns), (values for _, values in columns))
    recording = from_arrow(table, "The data frame", options, row_count=len(frame))
    if geometry_name is None or options.columns.get("lat"):
        return recording
    return from_geometries(recording.source_table, np.asarray(frame.geometry), frame.crs)
