"""The `Contract` class, and Parquet and Arrow IPC input and output."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import register_inputs, write_atomically

TIME = pa.timestamp("us", "UTC")
WKB = pa.binary()

# GeoParquet takes a column with no `crs` key as WGS84 longitude and latitude.
_GEO_METADATA = json.dumps(
    {
        "version": "1.1.0",
        "primary_column": "geometry",
        "columns": {"geometry": {"encoding": "WKB", "geometry_types": []}},
    }
)


class Column(NamedTuple):
    """One column of a contract."""

    name: str
    type: pa.DataType
    description: str
    nullable: bool = False


@dataclass(frozen=True)
class Contract:
    """The name and required columns of a table. `extra` describes any additional columns."""

    name: str
    description: str
    columns: tuple[Column, ...]
    extra: str | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        fields = [pa.field(column.name, column.type, column.nullable) for column in self.columns]
        has_geometry = any(column.name == "geometry" for column in self.columns)
        return pa.schema(fields, {"geo": _GEO_METADATA} if has_geometry else None)

    def build_table(self, columns: Mapping[str, Any]) -> pa.Table:
        """Build the table from arrays by column name. Additional columns are appended in order."""
        schema = self.schema
        arrays = [_to_arrow(columns[field.name], field.type) for field in schema]
        contract_names = set(schema.names)
        for name, values in columns.items():
            if name not in contract_names:
                arrays.append(_to_arrow(values, None))
                schema = schema.append(pa.field(name, arrays[-1].type))
        return pa.Table.from_arrays(arrays, schema=schema)

    def build_empty_table(self) -> pa.Table:
        return self.schema.empty_table()

    def list_extra_columns(self, table: pa.Table) -> list[str]:
        return [name for name in table.column_names if name not in self.schema.names]

    def get_path(self, directory: Path) -> Path:
        return directory / f"{self.name}.parquet"

    def write_table(self, table: pa.Table, directory: Path) -> None:
        with write_atomically(self.get_path(directory)) as temporary_path:
            write_parquet([table], temporary_path)

    def read_table(self, directory: Path) -> pa.Table:
        path = self.get_path(directory)
        if not path.is_file():
            raise DrivescapeError(f"{path} does not exist. Run the command that writes it first.")
        register_inputs(path)
        try:
            table = pq.ParquetFile(path).read()
        except (pa.ArrowInvalid, OSError) as error:
            raise DrivescapeError(f"{path} is damaged ({error}). Write it again.") from error
        if missing := [name for name in self.schema.names if name not in table.column_names]:
            raise DrivescapeError(f"{path} lacks the columns {', '.join(missing)}. Write it again.")
        return table

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form that is published in schemas/."""
        return {
            "table": self.name,
            "description": self.description,
            "columns": [column._asdict() | {"type": str(column.type)} for column in self.columns],
            "extra_columns": self.extra,
        }


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    """Write the concatenation of `tables` to `path`. There must be at least one."""
    chunks = iter(tables)
    first = next(chunks)
    # Dictionary encoding of numeric columns doubles the write time and saves no space.
    text_columns = [field.name for field in first.schema if field.type == pa.string()]
    with pq.ParquetWriter(
        path,
        first.schema,
        compression="zstd",
        use_dictionary=text_columns,
        write_batch_size=1 << 14,
    ) as file:
        file.write_table(first)
        for table in chunks:
            file.write_table(table)


def write_arrow(table: pa.Table, path: Path, *, is_deferred: bool = True) -> None:
    """Write `table` as an Arrow IPC file for `memory_map_arrow`, with `write_atomically`."""
    with (
        write_atomically(path, is_deferred=is_deferred) as temporary_path,
        pa.output_stream(temporary_path, compression=None, buffer_size=1 << 18) as sink,
        pa.ipc.new_file(sink, table.schema) as file,
    ):
        file.write_table(table)


def memory_map_arrow(path: Path) -> pa.Table:
    """Memory-map an Arrow IPC file. Pages are read on demand and shared between processes."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def nan_to_null(values: NDArray[np.floating]) -> pa.Array:
    """Return `values` as an Arrow array with null for NaN."""
    return pa.array(values, from_pandas=True)


def times_to_seconds(times: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """Convert a TIME column to Unix seconds, with NaN for null."""
    return times.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6


def seconds_to_times(seconds: NDArray[np.float64]) -> pa.Array:
    """Convert Unix seconds to a TIME column, with null for NaN."""
    is_null = np.isnan(seconds)
    microseconds = np.rint(np.where(is_null, 0, seconds) * 1e6).astype(np.int64)
    return pa.array(microseconds, mask=is_null).view(TIME)


def _to_arrow(values: Any, data_type: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if data_type is None or values.type == data_type else values.cast(data_type)
    return pa.array(values, data_type)


def get_columns(table: pa.Table) -> dict[str, Any]:
    """Return the columns of `table` by name, as `Contract.build_table` takes them."""
    return dict(zip(table.column_names, table.columns, strict=True))
