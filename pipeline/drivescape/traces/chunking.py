"""Splitting a large CSV or Parquet file into chunks that each fit in memory."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from drivescape.core.errors import DrivescapeError
from drivescape.storage.spatial.geometry import get_parquet_schema
from drivescape.tabular.compression import (
    BLOCK_BYTES,
    check_extracted_size,
    count_decompressed_bytes,
    detect_codec,
    open_decompressed,
    read_first_bytes,
)
from drivescape.tabular.source_table import FileChunk
from drivescape.traces.sniffing import detect_format

BYTES_PER_FIX = 64  # in a typical CSV file
# A fix that uses more memory than this counts as several, which bounds a partition's memory.
MAX_BYTES_PER_FIX = 256
_COMPRESSED_FORMAT_SUFFIXES = (".kmz", ".xlsx", ".parquet", ".geoparquet", ".pq")
_DEFAULT_COMPRESSION_RATIO = 8
_MAX_COUNTED_BYTES = 64 << 20
_MAX_CELL_BYTES = 1 << 20
_MAX_LINE_BYTES = 32 << 20
_MAX_CHUNKS_PER_ROW_GROUP = 5


class _ChunkRange(NamedTuple):
    """The range of a `FileChunk`, in bytes of text or in Parquet row groups."""

    start: int
    end: int
    rows_before: int


def split_file(
    path: Path, size_bytes: int, fix_count: int, temporary_path: Path
) -> list[FileChunk]:
    """Return chunks of `path` with about `fix_count` fixes each, or [] if it is not to be split.

    `size_bytes` is its estimated size as text. A file that does not allow random access is first
    rewritten to `temporary_path`.
    """
    file_format = detect_format(path)
    if file_format == "text" and size_bytes > 2 * fix_count * BYTES_PER_FIX:
        file = _make_splittable_text(path, temporary_path)
        ranges = list(_iterate_text_ranges(file, fix_count * BYTES_PER_FIX))
    elif file_format == "arrow" and size_bytes:
        try:
            fix_count = _scale_fix_count(path, fix_count)
            file = _limit_row_group_size(path, fix_count, temporary_path)
        except pa.ArrowInvalid as error:
            raise DrivescapeError(f"{path} is not a valid Parquet file ({error}).") from error
        ranges = list(_iterate_row_group_ranges(pq.read_metadata(file), fix_count))
    else:
        return []
    if len(ranges) < 2:
        return []
    return [
        FileChunk(file, **chunk_range._asdict(), is_last=chunk_range is ranges[-1])
        for chunk_range in ranges
    ]


def estimate_text_bytes(path: Path) -> int:
    """Estimate the size of `path` as uncompressed text, or return 0 if it is unreadable."""
    try:
        size_bytes = count_decompressed_bytes(path, _MAX_COUNTED_BYTES)
        is_compressed_format = path.suffix.lower() in _COMPRESSED_FORMAT_SUFFIXES
        if is_compressed_format or (size_bytes > _MAX_COUNTED_BYTES and detect_codec(path)):
            return max(size_bytes, _DEFAULT_COMPRESSION_RATIO * path.stat().st_size)
    except DrivescapeError:  # the file's reader reports the error
        return 0
    return size_bytes


def _make_splittable_text(path: Path, temporary_path: Path) -> Path:
    """Return `path` if it can be split at LF bytes, or else a converted copy at `temporary_path`.

    The copy is decompressed, with UTF-16 transcoded to UTF-8 and CR line endings replaced by LF.
    """
    first_bytes = read_first_bytes(path)
    is_utf16 = first_bytes.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    has_cr_endings = b"\r" in first_bytes and b"\n" not in first_bytes
    if not (is_utf16 or has_cr_endings or detect_codec(path)):
        return path
    with open_decompressed(path) as stream, temporary_path.open("wb") as output:
        blocks: Iterator[bytes] = iter(lambda: stream.read(BLOCK_BYTES), b"")
        if is_utf16:
            blocks = (text.encode() for text in codecs.iterdecode(blocks, "utf-16"))
        line_bytes = 0
        for block in blocks:
            converted_block = block.replace(b"\r", b"\n") if has_cr_endings else block
            output.write(converted_block)
            line_bytes = 0 if b"\n" in converted_block else line_bytes + len(converted_block)
            _check_line_length(line_bytes, path)
            check_extracted_size(path, output.tell())
    return temporary_path


def _check_line_length(line_bytes: int, path: Path) -> None:
    if line_bytes >= _MAX_LINE_BYTES:
        raise DrivescapeError(
            f"{path} has a line of over {_MAX_LINE_BYTES >> 20} MB. "
            "Check that it is a delimited text file."
        )


def _scale_fix_count(path: Path, fix_count: int) -> int:
    """Return `fix_count`, reduced in proportion if rows use over `MAX_BYTES_PER_FIX` of memory.

    A sample is decoded, since the sizes in Parquet metadata understate repeated strings.
    """
    with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        first_batch = next(file.iter_batches(256), None)
    fix_bytes = first_batch.nbytes // len(first_batch) if first_batch else 0
    return max(fix_count * MAX_BYTES_PER_FIX // max(fix_bytes, MAX_BYTES_PER_FIX), 1)


def _iterate_text_ranges(path: Path, chunk_bytes: int) -> Iterator[_ChunkRange]:
    """Yield ranges of about `chunk_bytes` that end at a line break outside any quoted cell."""
    file_bytes = path.stat().st_size
    # Equal sizes avoid a short last chunk, whose few rows could be unrepresentative.
    chunk_bytes = file_bytes // max(file_bytes // chunk_bytes, 1) + 1
    start = line_count = 0
    with path.open("rb") as stream:
        while block := stream.read(chunk_bytes):
            extra_lines = [stream.readline(_MAX_LINE_BYTES)]
            _check_line_length(len(extra_lines[0]), path)
            quote_count = _count_byte(block, b'"') + extra_lines[0].count(b'"')
            # A quote that is not closed by this offset is a literal, as in 5" tyre.
            max_end = start + chunk_bytes + _MAX_CELL_BYTES
            while quote_count % 2 and extra_lines[-1] and stream.tell() < max_end:
                extra_lines.append(stream.readline(_MAX_LINE_BYTES))
                quote_count += extra_lines[-1].count(b'"')
            yield _ChunkRange(start, stream.tell(), rows_before=line_count)
            start = stream.tell()
            line_count += _count_byte(block, b"\n") + len(extra_lines)


def _count_byte(block: bytes, byte: bytes) -> int:
    """Count `byte` in `block`, several times faster than `bytes.count`, as this stage is serial."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def _limit_row_group_size(path: Path, fix_count: int, temporary_path: Path) -> Path:
    """Return `path`, or a copy at `temporary_path` if a row group is far over `fix_count` rows."""
    with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        row_counts = [
            file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)
        ]
        if max(row_counts, default=0) <= _MAX_CHUNKS_PER_ROW_GROUP * fix_count:
            return path
        with pq.ParquetWriter(
            temporary_path, get_parquet_schema(file), use_dictionary=False
        ) as writer:
            for batch in file.iter_batches(fix_count):
                writer.write_batch(batch)
    return temporary_path


def _iterate_row_group_ranges(metadata: pq.FileMetaData, fix_count: int) -> Iterator[_ChunkRange]:
    """Yield ranges of row groups with at least `fix_count` rows. The last may have half as many."""
    start = rows_before = row_count = 0
    for index in range(metadata.num_row_groups):
        row_count += metadata.row_group(index).num_rows
        remaining_count = metadata.num_rows - row_count
        is_full = row_count - rows_before >= fix_count and remaining_count > fix_count // 2
        if is_full or index + 1 == metadata.num_row_groups:
            yield _ChunkRange(start, index + 1, rows_before)
            start = index + 1
            rows_before = row_count
