"""Checksums of files, cached until a file is modified."""

import time
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

lazy from platformdirs import user_cache_path

from drivescape.core.fingerprint import hash_repr

_MIN_DISK_CACHED_BYTES = 1 << 24
# A file system's timestamps may be this coarse, so a newer file could change unnoticed.
_TIMESTAMP_RESOLUTION_S = 2.0


class FileStatus(NamedTuple):
    """File metadata that any write changes. Programs can restore `mtime_ns`, but not `ctime_ns`."""

    inode: int
    size_bytes: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def from_path(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def compute_checksum(path: Path) -> int | None:
    """Return the CRC-32 of a file, or None if `path` is not a readable file."""
    with suppress(OSError):
        if path.is_file():
            status = FileStatus.from_path(path)
            age_s = time.time() - max(status.mtime_ns, status.ctime_ns) / 1e9
            if age_s > _TIMESTAMP_RESOLUTION_S:
                return _get_cached_checksum(path, status)
            return _read_checksum(path)
    return None


@lru_cache(maxsize=1 << 16)
def _get_cached_checksum(path: Path, status: FileStatus) -> int:
    """Return the checksum. For a large file, also cache it on disk for later runs."""
    if status.size_bytes < _MIN_DISK_CACHED_BYTES:
        return _read_checksum(path)
    entry = user_cache_path("drivescape") / "checksums" / hash_repr(path.resolve())
    with suppress(OSError, ValueError):
        # The status comes last, so a partly written entry does not match.
        checksum, *cached_status = map(int, entry.read_text().split())
        if cached_status == list(status):
            return checksum
    checksum = _read_checksum(path)
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(" ".join(map(str, [checksum, *status])))
    return checksum


def _read_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as stream:
        while block := stream.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return checksum
