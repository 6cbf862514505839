"""Reading text from columns of structs, maps and lists, or of the same values as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from drivescape.tabular.source_table import Cells, SourceTable, is_text, mask_cells

_JSON_CONTAINER = r"""(?s)^(\{\s*["'].*\}|\[\s*["'{].*\]|\[\]|\{\}|null)$"""


def is_nested(table: SourceTable, column: str) -> bool:
    """Return whether `column` has a nested type, or only JSON objects and arrays."""
    cells = table.table[column]
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.JsonType):
        return True
    return is_text(cells) and bool(
        pc.all(pc.match_substring_regex(table.parse_values(column), _JSON_CONTAINER)).as_py()
    )


def read_nested_text(
    table: SourceTable, column: str, paths: Sequence[str], separator: str = ";"
) -> Cells:
    """Return the first non-null value at `paths` in each cell of `column`, as text.

    A path is a sequence of keys, separated by dots. A key of a list of records is read from the
    first record. The values of any other list are joined by `separator`.
    """
    if not is_nested(table, column):
        return table.parse_text(column)
    cells = table.table[column]
    if pa.types.is_struct(cells.type):
        # Converting only the required fields is several times as fast.
        keys = {path.partition(".")[0] for path in paths} & set(cells.type.names)
        if not keys:
            return pa.chunked_array([pa.nulls(len(cells), pa.string())])
        cells = pc.make_struct(*(pc.struct_field(cells, key) for key in keys), field_names=keys)
    if pa.types.is_nested(cells.type):
        values = cells.to_pylist(maps_as_pydicts="lossy")
    else:
        values = [_parse_json(table, column, *item) for item in enumerate(cells.to_pylist())]
    key_lists = [path.split(".") if path else [] for path in paths]
    texts = [
        next(filter(None, (_get_text(value, keys, separator) for keys in key_lists)), None)
        for value in values
    ]
    text = pc.utf8_trim_whitespace(pa.chunked_array([pa.array(texts, pa.string())]))
    return mask_cells(text, pc.equal(text, ""))


def _parse_json(table: SourceTable, column: str, row: int, text: str | None) -> Any:
    if not text or not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise table.make_cell_error(
            row,
            column,
            "is not valid JSON. Export the column as JSON, with to_json() in DuckDB, or save the "
            "table as Parquet.",
        ) from error


def _get_text(value: Any, keys: list[str], separator: str) -> str | None:
    """Return the scalar or the joined list of scalars at the path `keys` in `value`, or None."""
    for key in keys:
        record = value[0] if isinstance(value, list) and value else value
        value = record.get(key) if isinstance(record, dict) else None
    items = value if isinstance(value, list) else [value]
    return separator.join(str(item) for item in items if isinstance(item, str | int)) or None
