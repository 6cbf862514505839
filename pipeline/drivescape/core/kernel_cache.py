"""The directory in which Numba caches a kernel's machine code.

Numba's default cache has three faults, which this module avoids through its public settings:

- It misses a change in an imported function or constant. Here the directory is named after the
  source of the kernel's module and of all that the module imports.
- It does not verify its files, and corrupt machine code crashes the process.
- Processes that start together all compile the same kernel, and race to write it.
"""

import json
import logging
import os
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import numba
from platformdirs import user_cache_path
lazy from filelock import FileLock

from drivescape.core.fingerprint import compute_code_fingerprint
from drivescape.core.signals import run_deferred_handlers

_CACHE_ROOT = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("drivescape"))
_LOCK_TIMEOUT_S = 300  # the process that holds the lock may have been suspended
_LOCK_POLL_INTERVAL_S = 0.05


def get_cache_directory(function: Callable[..., Any]) -> Path:
    """Return the directory for the machine code of `function`."""
    return _CACHE_ROOT / compute_code_fingerprint(function.__module__) / function.__name__


class KernelCacheLocator:
    """A locator for Numba's `CACHE_LOCATOR_CLASSES` that does not depend on the install path."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._directory = get_cache_directory(function)
        self._py_file = function.__code__.co_filename  # for Numba's warning about uncachable code

    @classmethod
    def from_function(cls, function: Callable[..., Any], _source_path: str) -> Self:
        """Return the locator of `function`. Raise OSError if its directory is not writable."""
        locator = cls(function)
        locator.ensure_cache_path()
        return locator

    def ensure_cache_path(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=self._directory).close()

    def get_cache_path(self) -> str:
        return str(self._directory)

    def get_source_stamp(self) -> None:
        """Return a constant, since the directory's name changes with the source."""

    def get_disambiguator(self) -> str:
        return "kernel"


def enable_caching(dispatcher: Any) -> bool:
    """Make `dispatcher` cache its code. Return False if its directory is not writable."""
    config: Any = numba.config
    previous_locators = config.CACHE_LOCATOR_CLASSES
    config.CACHE_LOCATOR_CLASSES = f"{__name__}.{KernelCacheLocator.__name__}"
    try:
        dispatcher.enable_caching()
    except OSError:
        return False
    finally:
        config.CACHE_LOCATOR_CLASSES = previous_locators
    return True


@contextmanager
def lock_and_verify(directory: Path) -> Iterator[None]:
    """Lock `directory` and delete corrupt files. Record checksums of what the block writes."""
    manifest_path = directory / "checksums.json"
    with ExitStack() as stack:
        verified_checksums = {}
        with suppress(OSError):
            _acquire_lock(directory / "lock", stack)
            verified_checksums = _verify_files(directory, manifest_path)
        yield
        with suppress(OSError):  # without a manifest, the next run compiles again
            if (checksums := _compute_checksums(directory)) != verified_checksums:
                manifest_path.write_text(json.dumps(checksums))


def _acquire_lock(path: Path, stack: ExitStack) -> None:
    """Hold the lock until `stack` closes. Handle Ctrl-C while waiting, and give up on timeout."""
    lock = FileLock(path)
    deadline_s = time.monotonic() + _LOCK_TIMEOUT_S
    while time.monotonic() < deadline_s:
        with suppress(TimeoutError):
            stack.enter_context(lock.acquire(timeout=_LOCK_POLL_INTERVAL_S))
            return
        run_deferred_handlers()


def _verify_files(directory: Path, manifest_path: Path) -> dict[str, int]:
    """Return the checksums of the cache files, after deleting them if the manifest differs."""
    checksums = _compute_checksums(directory)
    with suppress(FileNotFoundError, ValueError):
        if json.loads(manifest_path.read_bytes()) == checksums:
            return checksums
    for name in checksums:
        (directory / name).unlink()
    return {}


def _compute_checksums(directory: Path) -> dict[str, int]:
    cache_files = directory.glob("*.nb[ic]")  # Numba's index and code files
    return {path.name: zlib.crc32(path.read_bytes()) for path in cache_files}


@cache
def log_compilation(*, is_cached: bool) -> None:
    """Warn, once per process, that kernels are being compiled."""
    logging.getLogger(__name__).warning(
        "Compiling for this machine, which may take a minute. %s",
        "Later runs reuse the result."
        if is_cached
        else f"Every run will compile, because {_CACHE_ROOT} is not writable: "
        "set NUMBA_CACHE_DIR to a writable directory.",
    )
