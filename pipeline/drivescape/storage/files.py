"""Atomic file writes, transactions over several files, and protection of input files."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import hash_repr
from drivescape.storage.checksums import compute_checksum

PARTITION_FILE_NAME = "part-{:06}.parquet"

PARTITION_FILE_PATTERN = re.compile(r"part-\d{6}\.parquet")
_TEMPORARY_NAME_PATTERN = re.compile(r"\.drivescape-(?:new|old)-\w+-(.+)")
# Process ids can collide between machines that write to a shared file system.
_RANDOM_TOKEN = secrets.token_hex(4)


@dataclass
class _Transaction:
    # The temporary path of each written file, by its final path.
    files: dict[Path, Path] = field(default_factory=dict)
    new_directories: list[Path] = field(default_factory=list)
    deletions: list[Path] = field(default_factory=list)


_current_transaction: ContextVar[_Transaction | None] = ContextVar("pending", default=None)


@dataclass
class _InputRegistry:
    exempt_directory: Path | None
    # Keyed by device and inode, so that links and other paths to a file compare equal.
    files: dict[tuple[int, int], Path] = field(default_factory=dict)


_current_inputs: ContextVar[_InputRegistry | None] = ContextVar("inputs", default=None)


@contextmanager
def guard_inputs(exempt_directory: Path | None = None) -> Iterator[None]:
    """Make `write_atomically` reject the paths that the block passes to `register_inputs`."""
    token = _current_inputs.set(_InputRegistry(exempt_directory and exempt_directory.resolve()))
    try:
        yield
    finally:
        _current_inputs.reset(token)


def register_inputs(*paths: Path) -> None:
    """Record `paths` as inputs, if `guard_inputs` is active."""
    if inputs := _current_inputs.get():
        for path in paths:
            is_exempt = inputs.exempt_directory and path.parent.resolve() == inputs.exempt_directory
            if not is_exempt and (identity := _get_file_identity(path)):
                inputs.files[identity] = path


def is_input(path: Path) -> bool:
    """Return whether `path`, or a file directly in it, is a registered input."""
    inputs = _current_inputs.get()
    return bool(
        inputs and any(_get_file_identity(file) in inputs.files for file in (path, *path.glob("*")))
    )


def hash_inputs(excluded: Path | None = None) -> str:
    """Hash the paths and contents of the registered inputs, except `excluded`."""
    inputs = _current_inputs.get()
    paths = [path for path in inputs.files.values() if path != excluded] if inputs else []
    return hash_repr(sorted((str(path), compute_checksum(path) or 0) for path in paths))


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


@contextmanager
def begin_transaction() -> Iterator[_Transaction]:
    """Defer the block's atomic writes, and commit them if the outermost block succeeds."""
    if transaction := _current_transaction.get():
        yield transaction
        return
    token = _current_transaction.set(transaction := _Transaction())
    try:
        yield transaction
        _commit_files(transaction.files, transaction.deletions)
    except BaseException:
        for temporary_path in transaction.files.values():
            _remove_path(temporary_path)
        for directory in reversed(transaction.new_directories):
            with suppress(OSError):  # only an empty directory is removed
                directory.rmdir()
        raise
    finally:
        _current_transaction.reset(token)


def make_directory(directory: Path) -> None:
    """Create `directory`. If the transaction fails, remove it again unless it has content."""
    with begin_transaction() as transaction:
        transaction.new_directories += [
            parent for parent in (*reversed(directory.parents), directory) if not parent.exists()
        ]
        directory.mkdir(parents=True, exist_ok=True)


@contextmanager
def suspend_transaction() -> Iterator[None]:
    """Commit the block's writes independently, so that they survive a failed transaction."""
    token = _current_transaction.set(None)
    try:
        yield
    finally:
        _current_transaction.reset(token)


@contextmanager
def write_atomically(path: Path, *, is_deferred: bool = True) -> Iterator[Path]:
    """Yield a temporary path, for a file or a directory of partitions, that replaces `path`.

    If `is_deferred`, that happens when the transaction commits. Otherwise it happens at the end of
    the block, and the parent directory must exist.
    """
    check_replaceable(path)
    temporary_path = _get_temporary_path(path, "new")
    with begin_transaction() as transaction:
        if is_deferred:
            make_directory(path.parent)
        try:
            yield temporary_path
            if is_deferred:
                transaction.files[path] = temporary_path
            else:
                temporary_path.replace(path)
        except BaseException:
            _remove_path(temporary_path)
            raise


def resolve_pending_path(path: Path) -> Path:
    """Return the temporary path of an uncommitted write to `path`, or else `path`."""
    return get_pending_files().get(path, path)


def get_pending_files() -> dict[Path, Path]:
    """Return the temporary path of each file in the current transaction, by its final path."""
    return (_current_transaction.get() or _Transaction()).files


def delete_on_commit(path: Path) -> None:
    """Delete `path` when the outermost transaction commits."""
    check_replaceable(path)
    with begin_transaction() as transaction:
        transaction.deletions.append(path)


def check_replaceable(path: Path) -> None:
    """Raise DrivescapeError if `path` is an input, or a directory with more than partitions."""
    if is_input(path):
        raise DrivescapeError(f"{path} is one of the inputs. Choose another --out.")
    if path.is_dir():
        for entry in path.iterdir():
            if not PARTITION_FILE_PATTERN.fullmatch(entry.name):
                raise DrivescapeError(
                    f"Writing {path} would delete {entry}, which Drivescape did not write. "
                    "Move it, or choose another --out."
                )


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as UTF-8 with LF line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: object) -> None:
    """Write `content` atomically as JSON. NaN raises ValueError, since other parsers reject it."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def _get_temporary_path(path: Path, role: str) -> Path:
    return path.with_name(f".drivescape-{role}-{_RANDOM_TOKEN}{os.getpid()}-{path.name}")


def _commit_files(pending: dict[Path, Path], deletions: list[Path]) -> None:
    """Rename the `pending` files to their final paths, and roll back if a rename fails.

    The old files are renamed first and deleted last. Renaming takes microseconds while deleting a
    large file is slow, and old and new files are never visible together.
    """
    moves = [
        (path, _get_temporary_path(path, "old"))
        for path, temporary_path in pending.items()
        if path.exists() and (len(pending) > 1 or path.is_dir() or temporary_path.is_dir())
    ]
    moves += [(path, _get_temporary_path(path, "old")) for path in deletions]
    moves += [(temporary_path, path) for path, temporary_path in pending.items()]
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if not source.exists() and len(moves) > 1:
                target.replace(source)
        raise
    # This also removes the temporary files that a killed run left for the same paths.
    replaced = {*pending, *deletions}
    for directory in {path.parent for path in replaced}:
        for entry in directory.iterdir():
            if (
                name_match := _TEMPORARY_NAME_PATTERN.fullmatch(entry.name)
            ) and directory / name_match[1] in replaced:
                _remove_path(entry)


def _remove_path(path: Path) -> None:
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def compute_cache_key(path: Path) -> object:
    """Return a cache key for the content of a file, or of the files directly in a directory."""
    if path.is_dir():
        return [compute_cache_key(file) for file in sorted(path.iterdir()) if file.is_file()]
    with suppress(OSError):  # the file's reader reports the error
        return str(path.absolute()), path.stat().st_size, compute_checksum(path)
    return str(path)


def link_or_copy(source: Path, target: Path) -> None:
    """Hard-link the immutable file `source` to `target`, or copy it if linking fails."""
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)
