"""Detecting cached files that were truncated, edited or deleted after they were written."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from drivescape.storage.checksums import FileStatus, compute_checksum


def record_files(marker: Path, files: Iterable[Path]) -> None:
    """Write the `marker` that declares `files`, in the same directory, to be complete."""
    marker.write_text(json.dumps({file.name: _get_signature(file) for file in files}))


def verify_files(marker: Path) -> bool:
    """Return whether `marker` exists and all the files that it lists are unchanged."""
    with suppress(OSError, ValueError, AttributeError):
        signatures = json.loads(marker.read_bytes()).items()
        return all(_get_signature(marker.with_name(name)) == value for name, value in signatures)
    return False


def _get_signature(file: Path) -> object:
    """Return the checksum of a Parquet `file`, or the file status of any other.

    Arrow files are too large to hash. A Parquet file's status is not stable, because the hard link
    that publishes it changes its ctime.
    """
    return compute_checksum(file) if file.suffix == ".parquet" else list(FileStatus.from_path(file))
