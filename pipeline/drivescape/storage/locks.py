"""The lock that prevents two runs from writing to the same output path."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import hash_repr

_LOCK_FILE_NAME = ".drivescape-lock"


@contextmanager
def lock_output(output_path: Path, *, is_directory: bool) -> Iterator[None]:
    """Lock `output_path` during the block, or raise DrivescapeError if another process holds it.

    The operating system releases the lock of a process that is killed.
    """
    lock_path = (
        output_path / _LOCK_FILE_NAME
        if is_directory
        else output_path.with_name(f"{_LOCK_FILE_NAME}-{hash_repr(output_path.name)}")
    )
    new_directories = [directory for directory in lock_path.parents if not directory.exists()]
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_path)
    try:
        lock.acquire(timeout=0.2)
    except Timeout as error:
        raise DrivescapeError(
            f"Another run is writing {output_path}. Wait for it to end, or choose another --out."
        ) from error
    try:
        yield
    finally:
        # Unlink before releasing, or the next run could lock a file that is then deleted.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
        for directory in new_directories:
            with suppress(OSError):  # only an empty directory is removed
                directory.rmdir()
