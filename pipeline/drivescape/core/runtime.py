"""Process-level tuning: memory allocators, garbage collection, threads and subprocesses."""

import ctypes
import gc
import os
import pickle
import platform
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

lazy import pyarrow as pa

from drivescape.core.errors import DrivescapeError
from drivescape.core.progress import report_progress

_GC_THRESHOLD = 200_000
_MAX_THREADS = 4  # each thread increases peak memory
# By environment variable: the parameter number for `mallopt`, and the threshold in bytes.
_GLIBC_THRESHOLDS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 200 << 20),
    "MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20),
}
_GLIBC_DEFAULT_BYTES = 128 << 10  # for both thresholds


def configure_allocators() -> None:
    """Make this process and its workers retain freed memory. Call this before importing Arrow."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "5000")  # Arrow's allocator, in milliseconds
    if _has_glibc():
        for name, (parameter, size_bytes) in _GLIBC_THRESHOLDS.items():
            if name not in os.environ:
                os.environ[name] = str(size_bytes)
                ctypes.CDLL(None).mallopt(parameter, size_bytes)


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Raise glibc's thresholds during the block. Dask's own setting would double a task's time."""
    if not _has_glibc():
        yield
        return
    for parameter, size_bytes in _GLIBC_THRESHOLDS.values():
        ctypes.CDLL(None).mallopt(parameter, size_bytes)
    try:
        yield
    finally:
        for name, (parameter, _) in _GLIBC_THRESHOLDS.items():
            configured = os.environ.get(name, "")
            ctypes.CDLL(None).mallopt(
                parameter, int(configured) if configured.isdigit() else _GLIBC_DEFAULT_BYTES
            )


def raise_gc_threshold() -> None:
    """Collect garbage less often, since most of a command's objects live until it exits."""
    gc.set_threshold(_GC_THRESHOLD)


@contextmanager
def run_phase(description: str) -> Iterator[None]:
    """Display a phase of work with GC paused, and release unused memory before and after it."""
    _release_unused_memory()
    with report_progress(description), pause_gc():
        yield
    _release_unused_memory()


def _release_unused_memory() -> None:
    pa.default_memory_pool().release_unused()
    if _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


@cache
def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


@contextmanager
def pause_gc() -> Iterator[None]:
    """Disable the garbage collector, which triples the time to create Shapely objects in bulk."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items` while a background thread produces the next one. No item may be None."""
    with ThreadPoolExecutor(1) as reader:
        next_item = reader.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = reader.submit(next, items, None)
            yield item


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Apply a `function` that releases the GIL to `items` in a thread pool, in order.

    The first item runs in the calling thread, so that Ctrl-C can interrupt a compilation.
    """
    yield from map(function, items[:1])
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items[1:], buffersize=thread_count)


def can_start_python() -> bool:
    """Return whether `sys.executable` is Python, which it is not in a host such as QGIS."""
    return Path(sys.executable or "").name.lower().startswith("python")


def run_in_subprocess[Result](task: Callable[[], Result]) -> Result:
    """Run the picklable `task` in a subprocess, which Ctrl-C can kill, if one can be started."""
    if not can_start_python():
        return task()
    command = [
        sys.executable,
        "-P",
        "-c",
        f"import {__name__} as module; module._run_pickled_task()",
    ]
    # The import system also ignores entries that are not strings.
    search_path = [entry for entry in sys.path if isinstance(entry, str)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}
    process = subprocess.run(
        command, input=pickle.dumps(task), capture_output=True, env=environment, check=False
    )
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DrivescapeError(
            f"A worker process died, possibly because memory ran out. {cause}".strip()
        )
    if isinstance(result := pickle.loads(process.stdout), Exception):
        raise result
    return result


def _run_pickled_task() -> None:
    """Run the task on standard input, and write its result or exception to standard output."""
    try:
        result = pickle.load(sys.stdin.buffer)()
    except Exception as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
