"""Concatenating trace tables, with a unified schema and distinct trace ids."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Ints
from drivescape.core.groups import encode_values, offsets_to_groups, sizes_to_offsets
from drivescape.storage.contracts.traces import TRACES
from drivescape.storage.tables import get_columns
from drivescape.tabular.source_table import Cells, SourceTable
from drivescape.traces.formats.recording import to_string_array
from drivescape.traces.identity import has_shared_ids, prefix_ids
from drivescape.traces.table import IDENTITY_COLUMNS, OPTIONAL_TYPES


def disambiguate_trace_ids(
    ids: pa.Array, file_indices: Ints, file_names: Sequence[str]
) -> pa.Array:
    """Return `ids` with the file name as a prefix on each id that occurs in several files.

    `file_indices` holds each id's index into `file_names`. Files with equal names count as one.
    """
    index_by_name = {name: index for index, name in enumerate(file_names)}
    file_indices = np.array([index_by_name[name] for name in file_names])[file_indices]
    while len(index_by_name) > 1:
        id_codes = encode_values(ids)
        file_by_code = np.empty(len(ids), np.int64)  # any one file that has the id
        file_by_code[id_codes] = file_indices
        is_conflicting = np.isin(id_codes, id_codes[file_by_code[id_codes] != file_indices])
        if not is_conflicting.any():
            break
        prefixed_ids = prefix_ids(ids, pa.array(file_names).take(file_indices))
        ids = pc.if_else(is_conflicting, prefixed_ids, ids)
    return ids


def unify_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return the union of `schemas`. A column with incompatible types becomes a string column."""
    types_by_name: dict[str, set[pa.DataType]] = {}
    for schema in schemas:
        for name, data_type in zip(schema.names, schema.types, strict=True):
            types_by_name.setdefault(name, set()).add(data_type)
    fields = {field.name: field for field in TRACES.schema}
    for name in (*OPTIONAL_TYPES, *types_by_name):
        if name in types_by_name and name not in fields:
            variants = [pa.schema({name: data_type}) for data_type in types_by_name[name]]
            try:
                fields[name] = pa.unify_schemas(variants, promote_options="permissive").field(0)
            except pa.ArrowException:
                fields[name] = pa.field(name, pa.string())
    return pa.schema(fields.values())


def conform_to_schema(
    table: pa.Table, schema: pa.Schema, row_offset: int, trace_ids: Cells | None
) -> pa.Table:
    """Return one file's `table` converted to `schema`, the result of `unify_schemas`.

    `row_offset` is added to the `row` column, and `trace_ids`, unless None, replaces `trace_id`.
    """
    columns = get_columns(table)
    columns["row"] = pc.add(table["row"], row_offset)
    if trace_ids is not None:
        columns["trace_id"] = trace_ids

    def convert_column(field: pa.Field) -> Cells:
        if (cells := columns.get(field.name)) is None:
            return pa.nulls(len(table), field.type)
        if cells.type == field.type:
            return cells
        if field.type != pa.string():
            return cells.cast(field.type, safe=False)
        if pa.types.is_nested(cells.type):
            return to_string_array(cells)
        return SourceTable("One of the files", table).parse_text(field.name)

    return pa.Table.from_arrays([convert_column(field) for field in schema], schema=schema)


def concatenate_file_tables(tables: Sequence[pa.Table], file_names: Sequence[str]) -> pa.Table:
    """Concatenate `tables`, renumbering rows and prefixing conflicting ids with `file_names`."""
    ids_by_table = [pc.unique(table["trace_id"]) for table in tables]
    id_offsets = sizes_to_offsets(np.array([len(ids) for ids in ids_by_table]))
    row_offsets = sizes_to_offsets(np.array([len(table) for table in tables]))
    old_ids = pa.concat_arrays(ids_by_table)
    new_ids = disambiguate_trace_ids(old_ids, offsets_to_groups(id_offsets), file_names)
    has_new_ids = not new_ids.equals(old_ids)
    schema = unify_schemas(table.schema for table in tables if len(table))
    conformed_tables = []
    for index, table in enumerate(tables):
        trace_ids = None
        if has_new_ids:
            id_indices = pc.index_in(table["trace_id"], ids_by_table[index])
            trace_ids = new_ids[id_offsets[index] :].take(id_indices)
        conformed_tables.append(conform_to_schema(table, schema, row_offsets[index], trace_ids))
    return pa.concat_tables(conformed_tables)


def concatenate_recording_tables(tables: Sequence[pa.Table], *, has_tracks: bool) -> pa.Table:
    """Concatenate the `tables` of one file's recordings, such as worksheets with unequal headers.

    As within one table, an id that several drivers or vehicles share gets their id as a prefix.
    With `has_tracks`, each table numbers its tracks from 1, so equal ids also get a prefix.
    """
    combined = concatenate_file_tables(tables, [""] * len(tables))
    ids = combined["trace_id"]
    for column in reversed(IDENTITY_COLUMNS):
        if column in combined.column_names and has_shared_ids(ids, combined[column]):
            ids = prefix_ids(ids, combined[column])
    if has_tracks:
        table_indices = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        table_names = [str(index + 1) for index in range(len(tables))]
        ids = disambiguate_trace_ids(ids.combine_chunks(), table_indices, table_names)
    return combined.set_column(0, combined.schema.field(0), ids)
