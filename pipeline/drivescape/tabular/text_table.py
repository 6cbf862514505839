"""Parsing delimited text, with detection of the delimiter, header, unit row and footer."""

import codecs
import csv
import io
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from drivescape.core.errors import DrivescapeError
from drivescape.core.text import transcode_to_utf8
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.compression import read_bytes
from drivescape.tabular.source_table import MAX_COLUMNS, FileChunk, SourceTable, deduplicate_names

WKT_PREFIX = re.compile(r"(SRID=\d+;)?(MULTI)?(POINT|LINESTRING|POLYGON)[ ZM]*\(", re.IGNORECASE)

_DELIMITERS = ",;\t|"
_MAX_HEADER_SEARCH_LINES = 100
_MAX_HEADER_SEARCH_BYTES = 1 << 20
_PARSE_BLOCK_BYTES = 1 << 22
_COUNT_BLOCK_BYTES = 1 << 18  # fits in the CPU cache
_UNIT = re.compile(
    r"[(\[]?(-|[°%]|deg(rees)?|k?m|ft|m?s|sec|m/s|km/h|kph|mph|kn|knots|utc)[)\]]?", re.IGNORECASE
)
_FOOTER_LABEL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_MARKDOWN_FENCE = "```"
_LINE_BREAKS = r"[\r\n]+"
_LF = ord("\n")
_CR = ord("\r")
_FIELD_LIMIT_LOCK = threading.RLock()


@dataclass(frozen=True)
class TableSpec:
    """The criteria for recognising a table in delimited text.

    The header is the first row that `is_header` accepts with any supported delimiter. `expected`
    completes the error message "no header row with ...". `header` supplies the column names of a
    file that has no header row. `is_last_row_data` is called if the last row is labelled as a
    total, and returns True to keep that row.
    """

    is_header: Callable[[list[str]], bool]
    expected: str
    header: Sequence[str] | None = None
    is_last_row_data: Callable[[SourceTable], bool] | None = None


@dataclass(frozen=True)
class _TextLayout:
    """The delimiter, column names and line offsets of a table in text."""

    delimiter: str
    header: list[str]
    preamble_line_count: int  # above the header, or above the data if there is no header
    data_line_index: int
    omitted_line_count: int = 0  # between the header and the start of a chunk


class _HeaderCandidate(NamedTuple):
    """One row, split at one delimiter. It spans several lines if a quoted cell does."""

    line_index: int
    line_count: int
    delimiter: str
    cells: list[str]


class NoHeaderError(DrivescapeError):
    """The error for text in which no row matches the `TableSpec`."""


@contextmanager
def _raise_field_size_limit() -> Iterator[None]:
    """Allow fields over the `csv` module's process-wide limit of 128 kB, such as long WKT."""
    with _FIELD_LIMIT_LOCK:
        previous_limit = csv.field_size_limit(2**31 - 1)
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


def read_text_file(path: Path, spec: TableSpec, chunk: FileChunk | None = None) -> SourceTable:
    """Read `path`, or only `chunk` of it, as string columns. The caller must verify the counts."""
    content = _read_first_lines(chunk.file) if chunk else read_bytes(path)
    return parse_text_table(content, str(path), spec, chunk)


def parse_text_table(
    content: bytes, source: str, spec: TableSpec, chunk: FileChunk | None = None
) -> SourceTable:
    """Parse the table in `content` that matches `spec`. Each non-empty line is one source record.

    With `chunk`, `content` is only the start of the file, and the rows are read from `chunk`.
    """
    try:
        content = _normalise_text(content)
        first_lines = list(
            islice(_iterate_lines(content[:_MAX_HEADER_SEARCH_BYTES]), _MAX_HEADER_SEARCH_LINES)
        )
        layout = _detect_layout(first_lines, spec, source)
        if chunk:
            content, layout = _read_chunk_with_header(chunk, first_lines, layout)
    except UnicodeError as error:
        raise DrivescapeError(f"Cannot read {source}: {error}. Save it as 'CSV UTF-8'.") from error
    counts = RecordCounts(count_nonempty_lines(content))
    preamble_count = 0
    if not (chunk and chunk.start):  # only the first chunk reports the preamble
        preamble_count = sum(map(_has_values, first_lines[: layout.preamble_line_count]))
    header_text = "".join(first_lines[: layout.data_line_index]).encode()
    counts.exclude_records(ExclusionReason.PREAMBLE, preamble_count)
    counts.exclude_records(
        ExclusionReason.HEADER, count_nonempty_lines(header_text) - preamble_count
    )
    table = _parse_rows(content, layout, source, counts)

    def locate_row(row: int) -> str:
        with _raise_field_size_limit():
            line_number, _ = next(islice(_iterate_rows(content, layout, source), row, None))
        return f"line {line_number}"

    source_table = SourceTable(source, table, locate_row, chunk=chunk, counts=counts)
    if b'"' in content:
        _check_multiline_cells(source_table, layout.delimiter)
    source_table = _drop_non_data_rows(source_table, layout)
    source_table = _drop_empty_columns(source_table, layout)
    source_table = _merge_unit_row(source_table)
    return source_table if chunk and not chunk.is_last else _drop_footer(source_table, spec)


def count_nonempty_lines(content: bytes) -> int:
    """Count the lines of `content` that have any character. Lines may end in LF, CR or CRLF."""
    bom_length = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    codes = np.frombuffer(content, np.uint8)[bom_length:]
    has_carriage_returns = b"\r" in content
    line_count = int(len(codes) > 0 and codes[0] not in (_LF, _CR))
    for start in range(0, len(codes), _COUNT_BLOCK_BYTES):
        block = codes[start : start + _COUNT_BLOCK_BYTES + 1]
        is_break = block == _LF
        if has_carriage_returns:
            is_break |= block == _CR
        line_count += int(np.count_nonzero(is_break[:-1] > is_break[1:]))
    return line_count


def _has_values(line: str) -> bool:
    """Return whether `line` is more than delimiters, Excel's `sep=` or a Markdown fence."""
    text = line.strip(f'{_DELIMITERS} "\r\n')
    return text not in ("", "sep=") and not text.startswith(_MARKDOWN_FENCE)


def _normalise_text(content: bytes) -> bytes:
    """Return `content` in UTF-8, without the NUL bytes with which some loggers pad cells."""
    return transcode_to_utf8(content).replace(b"\0", b"")


def _read_first_lines(path: Path) -> bytes:
    with path.open("rb") as stream:
        return b"".join(islice(stream, _MAX_HEADER_SEARCH_LINES))


def _iterate_lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace", newline="")


def _detect_layout(lines: list[str], spec: TableSpec, source: str) -> _TextLayout:
    """Return the layout of the table in `lines` that matches `spec`, or raise `NoHeaderError`."""
    with _raise_field_size_limit():
        if spec.header:
            layout = _find_first_data_row(lines, spec.header)
            expected = f"row of {len(spec.header)} cells"
        else:
            layout = _find_header_row(lines, spec.is_header)
            expected = f"header row with {spec.expected}"
    if layout is None:
        first_line = next((line.strip() for line in lines if line.strip()), "")
        preview = "".join(filter(str.isprintable, first_line[:200].replace("\t", " ")))
        detail = f"It starts with: {preview}" if first_line else "It is empty."
        raise NoHeaderError(f"{source} has no {expected}. {detail}")
    return layout


def _iterate_header_candidates(lines: list[str], delimiters: str) -> Iterator[_HeaderCandidate]:
    """Yield the row that starts at each of `lines`, split at each of `delimiters`."""
    for line_index in range(len(lines)):
        for delimiter in delimiters:
            reader = csv.reader(lines[line_index:], delimiter=delimiter, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader)]
            yield _HeaderCandidate(line_index, reader.line_num, delimiter, cells)


def _find_header_row(
    lines: list[str], is_header: Callable[[list[str]], bool]
) -> _TextLayout | None:
    """Return the layout for the first row in `lines` that `is_header` accepts, or None."""
    # The space is tried last, or a title such as "lat and lon of van 7" would match as a header.
    for delimiters in (_DELIMITERS, " "):
        for row in _iterate_header_candidates(lines, delimiters):
            if 0 < len(row.cells) <= MAX_COLUMNS and is_header(row.cells):
                return _TextLayout(
                    delimiter=row.delimiter,
                    header=row.cells,
                    preamble_line_count=row.line_index,
                    data_line_index=row.line_index + row.line_count,
                )
    return None


def _find_first_data_row(lines: list[str], header: Sequence[str]) -> _TextLayout | None:
    """Return the layout for the first row with a number and enough cells for `header`, or None."""
    for row in _iterate_header_candidates(lines, _DELIMITERS + " "):
        has_number = any(cell[-1:].isdigit() for cell in row.cells)
        if len(header) <= len(row.cells) <= MAX_COLUMNS and has_number:
            return _TextLayout(
                delimiter=row.delimiter,
                header=[*header, *[""] * (len(row.cells) - len(header))],
                preamble_line_count=row.line_index,
                data_line_index=row.line_index,
            )
    return None


def _read_chunk_with_header(
    chunk: FileChunk, first_lines: list[str], layout: _TextLayout
) -> tuple[bytes, _TextLayout]:
    """Return the text of `chunk` after the file's preamble, header and unit row, and its layout."""
    with chunk.file.open("rb") as stream:
        stream.seek(chunk.start)
        chunk_text = _normalise_text(stream.read(chunk.end - chunk.start))
    if not chunk.start:
        return chunk_text, layout
    prefix_line_count = layout.data_line_index
    reader = csv.reader(
        first_lines[prefix_line_count:], delimiter=layout.delimiter, skipinitialspace=True
    )
    nonempty_rows = (cells for row in reader if any(cells := [cell.strip() for cell in row]))
    with _raise_field_size_limit():
        if _is_unit_row(next(nonempty_rows, [])):
            prefix_line_count += reader.line_num
    prefix = "".join(first_lines[:prefix_line_count]).encode()
    omitted_line_count = chunk.rows_before - prefix_line_count
    return prefix + chunk_text, replace(layout, omitted_line_count=omitted_line_count)


def _iterate_rows(
    content: bytes, layout: _TextLayout, source: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each data row, skipping empty lines as Arrow does."""
    lines = islice(_iterate_lines(content), layout.data_line_index, None)
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    line_number = first_line_number = layout.data_line_index + layout.omitted_line_count + 1
    try:
        for cells in reader:
            if cells:
                yield line_number, cells
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        raise DrivescapeError(
            f"{source}, line {line_number}: a quoted field has no closing quote at its end. "
            "Close or remove the quote."
        ) from error


def _parse_rows(content: bytes, layout: _TextLayout, source: str, counts: RecordCounts) -> pa.Table:
    """Parse the data rows with Arrow, after rewriting them with `csv` if they are irregular."""
    names = deduplicate_names(layout.header)
    codes = np.frombuffer(content, np.uint8)
    quote_offsets = np.flatnonzero(codes == ord('"')) if b'"' in content else np.empty(0, int)

    def parse_csv(text: bytes, *, skip_rows: int, block_bytes: int) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=skip_rows,
                block_size=block_bytes,
                use_threads=len(text) > _PARSE_BLOCK_BYTES,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=len(quote_offsets) > 0
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    # Arrow reads an unclosed quote to the end of the file, and ignores a quote after a space.
    padded_quote_offsets = quote_offsets[codes[quote_offsets - 1] == ord(" ")]
    if (
        len(quote_offsets) % 2 == 0
        and not (codes[padded_quote_offsets - 2] == ord(layout.delimiter)).any()
    ):
        try:
            return parse_csv(
                content, skip_rows=layout.data_line_index, block_bytes=_PARSE_BLOCK_BYTES
            )
        except pa.ArrowInvalid:
            pass
    with _raise_field_size_limit():
        rewritten = _rewrite_rows(content, layout, source, counts)
    # Each row must fit in one block.
    return parse_csv(rewritten, skip_rows=1, block_bytes=min(len(rewritten), 1 << 30))


def _rewrite_rows(content: bytes, layout: _TextLayout, source: str, counts: RecordCounts) -> bytes:
    """Return the table as CSV with one header line and every row as wide as `layout.header`."""
    column_count = len(layout.header)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=layout.delimiter)
    writer.writerow(range(column_count))
    for line_number, cells in _iterate_rows(content, layout, source):
        if cells[0].startswith("#") and len(cells) != column_count:
            writer.writerow([""] * column_count)  # keeps row indices aligned with `_iterate_rows`
            counts.exclude_records(ExclusionReason.COMMENT)
            counts.exclude_records(ExclusionReason.MERGED, _count_line_breaks(cells))
        elif any(cell.strip() for cell in cells[column_count:]):
            raise DrivescapeError(
                f"{source}, line {line_number}: expected {column_count} cells, got {len(cells)}. "
                f"Quote any cell that contains '{layout.delimiter}'."
            )
        else:
            writer.writerow((cells + [""] * column_count)[:column_count])
            if len(cells) > column_count:
                counts.exclude_records(
                    ExclusionReason.BLANK, _count_line_breaks(cells[column_count:])
                )
    return text.getvalue().encode()


def _count_line_breaks(cells: list[str]) -> int:
    return len(re.findall(_LINE_BREAKS, " ".join(cells)))


def _check_multiline_cells(source_table: SourceTable, delimiter: str) -> None:
    """Count line breaks in cells as merged records. Raise if a cell appears to contain rows."""
    table = source_table.table
    delimiters_per_row = table.num_columns - 1
    for name, cells in zip(table.column_names, table.columns, strict=True):
        # A string array's buffers are its validity bitmap, its offsets and its data.
        data_buffers = (bytes(array.buffers()[2] or b"") for array in cells.chunks)
        if not any(b"\n" in buffer or b"\r" in buffer for buffer in data_buffers):
            continue
        break_count = pc.sum(pc.count_substring_regex(cells, _LINE_BREAKS)).as_py()
        source_table.counts.exclude_records(ExclusionReason.MERGED, break_count)
        if delimiters_per_row:
            newline_counts = pc.count_substring(cells, "\n").fill_null(0).to_numpy()
            delimiter_counts = pc.count_substring(cells, delimiter).fill_null(0).to_numpy()
            has_row_delimiters = delimiter_counts >= 0.75 * delimiters_per_row * newline_counts
            has_numbers = pc.match_substring_regex(cells, r"\n.*\d").fill_null(False).to_numpy()
            is_wkt = pc.match_substring_regex(cells, r"^[A-Z ]+\(").fill_null(False).to_numpy()
            source_table.check_cells(
                has_row_delimiters & has_numbers & ~is_wkt,
                name,
                "has an unbalanced quote, so the field spans several rows. "
                "Close or remove the quote.",
            )


def _drop_non_data_rows(source_table: SourceTable, layout: _TextLayout) -> SourceTable:
    """Drop empty rows, and the repeated header rows that result from concatenating files."""
    is_empty = is_header = pa.scalar(True)
    for cells, name in zip(source_table.table.columns, layout.header, strict=True):
        trimmed = pc.utf8_trim(cells.fill_null(""), " \t\ufeff")
        is_empty = pc.and_(is_empty, pc.equal(trimmed, ""))
        is_header = pc.and_(is_header, pc.equal(trimmed, name))
        is_dropped = pc.or_(is_empty, is_header)
        if not pc.any(is_dropped).as_py():
            return source_table
    counts = source_table.counts
    comment_count = counts.excluded[
        ExclusionReason.COMMENT, ""
    ]  # `_rewrite_rows` made these rows empty
    counts.exclude_records(ExclusionReason.BLANK, pc.sum(is_empty).as_py() - comment_count)
    counts.exclude_records(ExclusionReason.HEADER, pc.sum(pc.and_not(is_header, is_empty)).as_py())
    return source_table.take_rows(np.flatnonzero(~is_dropped.to_numpy()))


def _drop_empty_columns(source_table: SourceTable, layout: _TextLayout) -> SourceTable:
    """Drop the columns that have neither a name in the header nor any value."""
    empty_columns = [
        name
        for name, header_cell in zip(source_table.table.column_names, layout.header, strict=True)
        if not header_cell and not source_table.has_values(name, source_table.parse_text(name))
    ]
    return replace(source_table, table=source_table.table.drop_columns(empty_columns))


def get_row_cells(source_table: SourceTable, row: int) -> list[str]:
    """Return the trimmed text of `row`, or an empty list if `source_table` has no rows."""
    columns = source_table.table.columns
    return [(cells[row].as_py() or "").strip() for cells in columns if len(cells)]


def _is_unit_row(cells: list[str]) -> bool:
    return bool(cells) and all(_UNIT.fullmatch(cell) for cell in cells if cell)


def _merge_unit_row(source_table: SourceTable) -> SourceTable:
    """Move a first row of units into the column names, as in `speed (km/h)`."""
    units = get_row_cells(source_table, 0)
    if not _is_unit_row(units):
        return source_table
    names = [
        f"{name} ({unit.strip('()[]')})" if unit.strip("-()[]") else name
        for name, unit in zip(source_table.table.column_names, units, strict=True)
    ]
    table = source_table.table.rename_columns(deduplicate_names(names))
    source_table.counts.exclude_records(ExclusionReason.HEADER)
    return replace(source_table, table=table).take_rows(np.arange(1, len(table)))


def _drop_footer(source_table: SourceTable, spec: TableSpec) -> SourceTable:
    """Drop a last row of totals or a closing Markdown fence, unless the row has a position."""
    cells = get_row_cells(source_table, -1)
    label = next(filter(None, cells), "")
    if label == _MARKDOWN_FENCE:
        source_table.counts.exclude_records(ExclusionReason.BLANK)
    elif (
        _FOOTER_LABEL.fullmatch(label)
        and not any(map(WKT_PREFIX.match, cells))
        and not (spec.is_last_row_data and spec.is_last_row_data(source_table))
    ):
        source_table.counts.exclude_records(ExclusionReason.FOOTER)
    else:
        return source_table
    return replace(source_table, table=source_table.table[:-1])
