"""The plain-text summary of a Parquet table that `drivescape inspect` prints."""

import re
import textwrap
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import shapely

from drivescape.core.errors import DrivescapeError
from drivescape.storage.contracts.registry import CONTRACTS
from drivescape.storage.spatial.geometry import WGS84, find_geometry_column, is_nested_deeply
from drivescape.storage.tables import Contract

_MAX_DISTINCT_VALUES = 12
_MAX_CELL_WIDTH = 36
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def summarise_table(path: Path, row_count: int) -> str:
    """Return the contract, the value counts and the first `row_count` rows of the table `path`."""
    _check_table_path(path)
    try:
        dataset = ds.dataset(path, format="parquet")
        value_counts = _format_value_counts(dataset)
        first_rows = dataset.head(row_count)
    except (pa.ArrowException, OSError) as error:
        raise DrivescapeError(f"{path} is not a valid Parquet file ({error}).") from error
    schema = dataset.schema
    lines = [f"{path}: {dataset.count_rows():,} rows, {len(schema)} columns"]
    descriptions: dict[str, str] = {}
    if contract_entry := _find_contract(schema, path.stem):
        key, contract = contract_entry
        descriptions = {column.name: column.description for column in contract.columns}
        lines.append(f"Contract {key}. {contract.description}")
        if contract.extra:
            lines.append(f"Other columns: {contract.extra}")
    else:
        lines.append("The table matches none of Drivescape's contracts.")
    if geometry_column := find_geometry_column(schema):
        crs_name = _format_crs(geometry_column.crs)
        lines.append(f"GeoParquet: {geometry_column.name}, with the coordinate system {crs_name}")
    column_rows = [["column", "type", "counts", "description"]] + [
        [field.name, str(field.type), value_counts[field.name], descriptions.get(field.name, "")]
        for field in schema
    ]
    lines += ["", *_align_columns(_wrap_column(column_rows, column_index=2))]
    if len(first_rows):
        geometry_name = geometry_column.name if geometry_column else None
        lines += ["", *_format_rows(first_rows, geometry_name)]
    return "\n".join(_CONTROL_CHARACTER_PATTERN.sub(" ", line) for line in lines)


def _check_table_path(path: Path) -> None:
    """Raise DrivescapeError unless `path` is a file or a `.parquet` directory of partitions."""
    if not path.exists():
        raise DrivescapeError(f"{path} does not exist. Pass the path of a Parquet file.")
    if path.is_dir() and path.suffix != ".parquet":
        files = ", ".join(map(str, sorted(path.glob("*.parquet")))) or "it has none"
        raise DrivescapeError(f"{path} is a directory. Pass one of its Parquet files: {files}.")


def _find_contract(schema: pa.Schema, table_name: str) -> tuple[str, Contract] | None:
    """Return the key and contract that best match `schema`, among those whose columns it has.

    A contract called `table_name` has priority, and then the one with the most columns.
    """
    candidates = {
        key: contract
        for key, contract in CONTRACTS.items()
        if set(contract.schema.names) <= set(schema.names)
    }
    if not candidates:
        return None
    best_key = max(
        candidates,
        key=lambda key: (candidates[key].name == table_name, len(candidates[key].columns)),
    )
    return best_key, candidates[best_key]


def _format_crs(crs: Any) -> str:
    name = crs.get("name") if isinstance(crs, dict) else crs
    return "WGS 84" if name == WGS84 else name or "unknown"


def _format_value_counts(dataset: ds.Dataset) -> dict[str, str]:
    """Return each column's null count as text, with its value counts if it has few values."""
    null_counts = dict.fromkeys(dataset.schema.names, 0)
    counts_by_column: dict[str, dict[Any, int]] = {
        field.name: {} for field in dataset.schema if field.type in (pa.bool_(), pa.string())
    }
    for batch in dataset.to_batches(batch_readahead=1, fragment_readahead=1):
        for name, column in zip(null_counts, batch.columns, strict=True):
            null_counts[name] += column.null_count
            if (counts := counts_by_column.get(name)) is not None:
                for entry in pc.value_counts(column.drop_null())[: _MAX_DISTINCT_VALUES + 1]:
                    value = entry["values"].as_py()
                    counts[value] = counts.get(value, 0) + entry["counts"].as_py()
                if len(counts) > _MAX_DISTINCT_VALUES:
                    del counts_by_column[name]
    texts = {}
    for name, null_count in null_counts.items():
        entries = sorted(counts_by_column.get(name, {}).items(), key=lambda entry: -entry[1])
        if null_count:
            entries.append(("null", null_count))
        texts[name] = ", ".join(f"{count:,} {_format_cell(value)}" for value, count in entries)
    return texts


def _format_rows(table: pa.Table, geometry_name: str | None) -> list[str]:
    """Return `table` transposed, with one line per column."""
    rows = [["first rows", *map(str, range(len(table)))]]
    for name in table.column_names:
        is_geometry = name == geometry_name
        cells = [_format_cell(value, is_geometry=is_geometry) for value in table[name].to_pylist()]
        rows.append([name, *cells])
    return _align_columns(rows)


def _format_cell(value: object, *, is_geometry: bool = False) -> str:
    """Return `value` as text of at most `_MAX_CELL_WIDTH` characters. WKB is shown as WKT."""
    if is_geometry and isinstance(value, bytes) and not is_nested_deeply(pa.array([value]))[0]:
        value = shapely.to_wkt(shapely.from_wkb(value, on_invalid="ignore"), rounding_precision=5)
    text = f"{value:.8g}" if isinstance(value, float) else "null" if value is None else str(value)
    return text if len(text) <= _MAX_CELL_WIDTH else text[: _MAX_CELL_WIDTH - 3] + "..."


def _wrap_column(rows: list[list[str]], column_index: int) -> list[list[str]]:
    """Return `rows` with long cells at `column_index` continued in additional, empty rows."""
    wrapped_rows = []
    for row in rows:
        lines = textwrap.wrap(row[column_index], _MAX_CELL_WIDTH) or [""]
        for line_index, line in enumerate(lines):
            cells = [""] * len(row) if line_index else list(row)
            cells[column_index] = line
            wrapped_rows.append(cells)
    return wrapped_rows


def _align_columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
