"""Finding the tables in a workbook, including those that continue on the next worksheet."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.source_table import SourceTable
from drivescape.tabular.text_table import (
    WKT_PREFIX,
    NoHeaderError,
    TableSpec,
    count_nonempty_lines,
    get_row_cells,
    parse_text_table,
)
from drivescape.tabular.workbook import read_worksheets

_BLANK_ROW = re.compile(rb'(?:^|(?<=[\r\n]))[," \t]+(?=[\r\n])')
_ROW_END = re.compile(rb"(?<=[^\r\n])\r\n")
_CELL_TYPES = {
    "number": re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?$"),
    "time": re.compile(r".*\d:\d\d"),
    "geometry": WKT_PREFIX,
}


def read_workbook(path: Path, spec: TableSpec) -> dict[str, SourceTable]:
    """Return the tables that match `spec`, by worksheet name. They share one `RecordCounts`.

    A worksheet without a header is appended to the preceding table if its cells have the same
    types. Raises `DrivescapeError` if no table matches.
    """
    counts = RecordCounts()
    warnings: list[str] = []
    # Each table's worksheets by name, keyed by the name of the worksheet that has the header.
    tables: dict[str, dict[str, SourceTable]] = {}
    table_name: str | None = None  # of the table that has the last non-empty worksheet
    errors = []
    for name, text, is_visible in read_worksheets(path):
        counts.source_count += count_nonempty_lines(text)
        source = f"{path}, sheet '{name}'"
        source_table = None
        if is_visible:
            try:
                source_table = parse_text_table(text, source, spec)
                table_name = name
                tables[table_name] = {}
            except NoHeaderError as error:
                errors.append(error)
                if table_name:
                    header_table = tables[table_name][table_name]
                    source_table = _parse_continuation(text, source, header_table, spec)
        if source_table is None or table_name is None:
            reason = (
                ExclusionReason.HEADERLESS_SHEET if is_visible else ExclusionReason.HIDDEN_SHEET
            )
            blank_count = len(_BLANK_ROW.findall(text))
            row_count = count_nonempty_lines(text) - blank_count
            counts.exclude_records(ExclusionReason.BLANK, blank_count)
            counts.exclude_records(reason, row_count, label=name)
            if row_count:
                table_name = None
            continue
        if name != table_name:
            warnings.append(
                f"the sheet '{name}' has no header row, and is read as a continuation of "
                f"'{table_name}'. If it is a separate table, add a header row."
            )
        tables[table_name][name] = source_table
        counts.excluded += source_table.counts.excluded
    if not tables:
        raise errors[0] if errors else DrivescapeError(f"{path} has no visible sheet.")
    return {
        name: replace(_join_continuations(path, worksheets), counts=counts, warnings=warnings)
        for name, worksheets in tables.items()
    }


def _parse_continuation(
    text: bytes, source: str, header_table: SourceTable, spec: TableSpec
) -> SourceTable | None:
    """Parse `text` with the columns of `header_table`, or return None if they do not match."""
    names = header_table.table.column_names
    # A worksheet ends at its last non-empty column, so it may be narrower than the header.
    padded_text = _ROW_END.sub(b"," * len(names) + b"\r\n", text)
    try:
        continuation = parse_text_table(padded_text, source, replace(spec, header=names))
    except DrivescapeError:
        return None
    has_preamble = continuation.counts.excluded[ExclusionReason.PREAMBLE, ""]
    if continuation.table.column_names != names or has_preamble:
        return None
    cell_pairs = zip(get_row_cells(header_table, -1), get_row_cells(continuation, 0), strict=False)
    type_pairs = [
        (_classify_cell(last_cell), _classify_cell(next_cell))
        for last_cell, next_cell in cell_pairs
        if last_cell and next_cell
    ]
    has_position = (
        type_pairs.count(("number", "number")) >= 2 or ("geometry", "geometry") in type_pairs
    )
    has_equal_types = all(last_type == next_type for last_type, next_type in type_pairs)
    return continuation if has_position and has_equal_types else None


def _classify_cell(cell: str) -> str:
    return next((name for name, pattern in _CELL_TYPES.items() if pattern.match(cell)), "text")


def _join_continuations(path: Path, worksheets: dict[str, SourceTable]) -> SourceTable:
    source_tables = list(worksheets.values())
    if len(source_tables) == 1:
        return source_tables[0]
    location_prefixes = [f"sheet '{name}', " for name in worksheets]
    return concatenate_source_tables(str(path), source_tables, location_prefixes)


def concatenate_source_tables(
    source: str, source_tables: Sequence[SourceTable], location_prefixes: Sequence[str]
) -> SourceTable:
    """Concatenate `source_tables`, which have equal columns, and prefix their row locations."""
    offsets = [0, *accumulate(len(source_table.table) for source_table in source_tables)]

    def locate_row(row: int) -> str:
        index = bisect_right(offsets, row) - 1
        return location_prefixes[index] + source_tables[index].locate_row(row - offsets[index])

    table = pa.concat_tables(source_table.table for source_table in source_tables)
    return replace(source_tables[0], source=source, table=table, locate_row=locate_row)
