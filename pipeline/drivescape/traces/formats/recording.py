"""The intermediate table that a format reader returns, and helpers that build it from records."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import RecordCounts
from drivescape.tabular.source_table import MAX_COLUMNS, Cells, SourceTable, deduplicate_names

# An unparsed fix or JSON object, as values by field name.
type RawRecord = dict[str, Any]

# The field that holds a record's track index. The NUL prevents a collision with an input field.
TRACK_FIELD = "\0track"

_RECORDS_PER_BATCH = 5000
_MAX_CELLS = 100_000_000
_MAX_TABLE_BYTES = 1_000_000_000
_MAX_LIST_DEPTH = 8


@dataclass(frozen=True)
class Recording:
    """The unparsed fixes of a file or data frame, or of a subset of one, with one row per fix."""

    source_table: SourceTable
    # x and y in `crs`, then any Z or M values. None if the positions are in the table's columns.
    coordinates: Floats | None = None
    crs: Any = None
    track_indices: Ints | None = None  # each row's track or line, if the format has them
    is_untyped: bool = False  # whether the format stores numbers as text
    vehicle_ids: Cells | None = None  # each row's worksheet name, KML folder name or feature id
    has_vendor_speed: bool = False  # whether the speed is an extension with no defined unit


class TextTableBuilder:
    """A builder of a table from records of strings, which holds one batch as Python objects."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._batch: list[RawRecord] = []
        self._tables: list[pa.Table] = []
        self._column_names: set[str] = set()
        self._size_bytes = 0
        self.row_count = 0

    def append_record(self, record: RawRecord) -> None:
        self._batch.append(record)
        self.row_count += 1
        if len(self._batch) == _RECORDS_PER_BATCH:
            self._flush_batch()

    def build_table(self) -> pa.Table:
        """Return all appended records, with one column per distinct field name."""
        self._flush_batch()
        return pa.concat_tables(self._tables or [pa.table({})], promote_options="default")

    def _flush_batch(self) -> None:
        if self._batch:
            table = records_to_table(self._batch, self._path)
            self._tables.append(table)
            self._batch = []
            self._column_names.update(table.column_names)
            self._size_bytes += table.nbytes
            check_table_size(self._path, self.row_count, len(self._column_names), self._size_bytes)


def make_source_table(
    path: Path, table: pa.Table, counts: RecordCounts, row_noun: str
) -> SourceTable:
    """Return `table` with row locations that use `row_noun`, as in "point 7"."""
    return SourceTable(str(path), table, lambda row: f"{row_noun} {row + 1}", counts=counts)


def make_track_recording(path: Path, table: pa.Table, counts: RecordCounts) -> Recording:
    """Return a recording of the text records in `table`, which is sorted by `TRACK_FIELD`."""
    if not len(table):
        return Recording(SourceTable(str(path), pa.table({}), counts=counts))
    _, track_indices = np.unique(table[TRACK_FIELD], return_inverse=True)
    source_table = make_source_table(path, table.drop_columns(TRACK_FIELD), counts, "point")
    return Recording(source_table, track_indices=track_indices, is_untyped=True)


def records_to_table(records: Sequence[RawRecord], path: Path) -> pa.Table:
    """Return `records`, read from `path`, as a table with one column per distinct field name."""
    names = list(dict.fromkeys(chain.from_iterable(records)))
    check_table_size(path, len(records), len(names))
    return columns_to_table(names, ([record.get(name) for record in records] for name in names))


def check_table_size(
    source: object, fix_count: int, column_count: int, size_bytes: int = 0
) -> None:
    """Raise `DrivescapeError` if a table of this shape or of `size_bytes` is too large.

    A table can be far larger than its file: every fix gets every field and its line's attributes.
    """
    has_too_many_cells = column_count > MAX_COLUMNS or fix_count * column_count > _MAX_CELLS
    if has_too_many_cells or size_bytes > _MAX_TABLE_BYTES:
        raise DrivescapeError(
            f"{source} has too many or too long fields for its number of fixes. "
            "Split it, or export fewer fields."
        )


def columns_to_table(names: Iterable[Any], columns: Iterable[Any]) -> pa.Table:
    """Return the lists or pandas `columns` as a table. A column of mixed types becomes text."""
    arrays = [_to_storable_array(values) for values in columns]
    return pa.table(arrays, deduplicate_names(map(str, names)))


def _to_storable_array(values: Any) -> pa.Array:
    """Return `values` with their inferred Arrow type, or as strings if that is not storable."""
    try:
        array = pa.array(values, from_pandas=True)
        # Parquet cannot store some nested types, such as an empty struct.
        type_name = str(array.type)
        is_storable = "struct<>" not in type_name and type_name.count("<") <= _MAX_LIST_DEPTH
        if is_storable and not pa.types.is_struct(array.type):
            return array
    except pa.ArrowException, OverflowError, TypeError:
        pass
    return to_string_array(values)


def to_string_array(values: Any) -> pa.Array:
    """Return `values` as strings, with lists and dictionaries encoded as JSON."""
    objects = values.to_pylist() if isinstance(values, pa.Array | pa.ChunkedArray) else values
    return pa.array([_format_value(value) for value in objects], pa.string())


def _format_value(value: Any) -> str | None:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
