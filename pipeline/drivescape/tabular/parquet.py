"""Reading the rows of a Parquet file that pass a filter."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
lazy import pyarrow.dataset as ds

from drivescape.core.arrays import Ints
from drivescape.core.errors import DrivescapeError
from drivescape.storage.spatial.geometry import get_parquet_schema

PARQUET_SUFFIXES = (".parquet", ".geoparquet")
_ROW_COLUMN = "__source_row"


class ParquetRows(NamedTuple):
    """Selected rows of a file, their indices in it, and its total row count."""

    table: pa.Table
    source_rows: Ints
    source_row_count: int


def read_parquet_rows(
    path: Path, make_filter: Callable[[pa.Schema], pc.Expression | None] | None = None
) -> ParquetRows:
    """Read the rows of `path` except those for which the filter for its schema is false.

    Row groups whose statistics exclude a match are not read.
    """
    try:
        with pq.ParquetFile(path) as file:
            row_count = file.metadata.num_rows
            schema = get_parquet_schema(file)
            row_filter = make_filter(schema) if make_filter else None
            if row_filter is None:
                table = file.read().replace_schema_metadata(schema.metadata)
                return ParquetRows(table, np.arange(row_count), row_count)
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            offsets = np.cumsum([0, *sizes])
            fragment = next(ds.dataset(path, format="parquet").get_fragments())
            tables = [schema.empty_table()]
            rows = [np.empty(0, int)]
            for group in fragment.subset(row_filter).row_groups:
                indices = pa.array(np.arange(offsets[group.id], offsets[group.id + 1]))
                table = file.read_row_group(group.id).append_column(_ROW_COLUMN, indices)
                # The caller reports a row with a null position.
                table = table.filter(row_filter | row_filter.is_null())
                rows.append(table[_ROW_COLUMN].to_numpy())
                tables.append(table.drop_columns(_ROW_COLUMN))
            return ParquetRows(pa.concat_tables(tables), np.concatenate(rows), row_count)
    except (pa.ArrowException, OSError) as error:
        raise DrivescapeError(f"{path} is not a valid Parquet file ({error}).") from error
