"""Decompression of input files, with limits on the decompressed size."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

import pyarrow as pa

from drivescape.core.errors import DISK_FULL_ERRNOS, DrivescapeError

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
BLOCK_BYTES = 1 << 20
ZIP_SIGNATURE = b"PK\x03\x04"
# Raised by `zipfile` for a corrupt or encrypted archive, or an unsupported compression method.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)

_CODEC_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ\0": "xz",
}
# The size limit is the maximum ratio times the compressed size, but never below the minimum.
_MAX_MEMORY_RATIO = 25
_MIN_MEMORY_LIMIT_BYTES = 64_000_000
_MAX_DISK_RATIO = 100
_MIN_DISK_LIMIT_BYTES = 200_000_000


def detect_codec(path: Path) -> str | None:
    """Return the compression codec of `path`, or None if it is uncompressed.

    The file signature is used, since a browser may decompress a download and keep its suffix.
    """
    with path.open("rb", buffering=0) as file:
        return _match_codec_signature(file.read(8))


def _match_codec_signature(first_bytes: bytes) -> str | None:
    signatures = _CODEC_SIGNATURES.items()
    return next((codec for prefix, codec in signatures if first_bytes.startswith(prefix)), None)


@contextmanager
def open_decompressed(path: Path) -> Iterator[Any]:
    """Open `path` as a binary stream of its decompressed content."""
    try:
        with path.open("rb") as file:
            if not (codec := _match_codec_signature(file.peek(8))):
                yield file
                return
            with lzma.open(file) if codec == "xz" else pa.input_stream(file, codec) as stream:
                yield stream
    except (OSError, EOFError, lzma.LZMAError) as error:
        if getattr(error, "errno", None) in DISK_FULL_ERRNOS:
            raise
        cause = getattr(error, "strerror", None) or error
        raise DrivescapeError(f"Cannot read {path}: {cause}.") from error


def read_first_bytes(path: Path, byte_count: int = 1 << 16) -> bytes:
    """Return the first `byte_count` decompressed bytes of `path`, or b"" if it is unreadable."""
    with suppress(DrivescapeError), open_decompressed(path) as stream:
        return bytes(stream.read(byte_count))
    return b""


def count_decompressed_bytes(path: Path, limit_bytes: int) -> int:
    """Return the decompressed size of `path`. Streams it, and stops once over `limit_bytes`."""
    with open_decompressed(path) as stream:
        if isinstance(stream, BufferedReader):
            return path.stat().st_size
        size_bytes = 0
        while size_bytes <= limit_bytes and (block := stream.read(BLOCK_BYTES)):
            size_bytes += len(block)
        return size_bytes


def check_size(path: Path | str, size_bytes: int, limit_bytes: int) -> None:
    """Raise `DrivescapeError` if `size_bytes` exceeds `limit_bytes`, which bounds memory use."""
    if size_bytes > limit_bytes:
        raise DrivescapeError(
            f"{path} is over {limit_bytes / 1e6:,.0f} MB uncompressed, the limit for a file that "
            "is loaded into memory. Split it, or save it as uncompressed CSV or Parquet."
        )


def check_extracted_size(path: Path, size_bytes: int) -> None:
    """Raise `DrivescapeError` if extracting `path` to `size_bytes` risks filling the disk."""
    limit_bytes = max(_MIN_DISK_LIMIT_BYTES, _MAX_DISK_RATIO * path.stat().st_size)
    if size_bytes > limit_bytes:
        raise DrivescapeError(
            f"{path} decompresses to over {limit_bytes / 1e6:,.0f} MB, an implausible compression "
            "ratio for traces. If the file is valid, decompress it before reading it."
        )


def read_bytes(path: Path, limit_bytes: int | None = None) -> bytes:
    """Return the decompressed content of `path`, or raise if it exceeds `limit_bytes`.

    The default limit is proportional to the compressed size.
    """
    with open_decompressed(path) as stream:
        limit_bytes = limit_bytes or max(
            _MIN_MEMORY_LIMIT_BYTES, _MAX_MEMORY_RATIO * path.stat().st_size
        )
        size_bytes = count_decompressed_bytes(path, limit_bytes)
        check_size(path, size_bytes, limit_bytes)
        return bytes(stream.read(size_bytes))
