"""Matching batches of traces in threads, and cancelling their searches on Ctrl-C."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import encode_values, mark_run_starts, sizes_to_offsets
from drivescape.matching.hmm.records import SEARCH_COUNTERS, SearchCountersArray
from drivescape.matching.results import MatchResult

_MIN_BATCH_FIXES = 8000
_MAX_BATCH_FIXES = 150_000
_BATCHES_PER_THREAD = 3
_thread_local = threading.local()


def run_in_threads[Result](
    tasks: Sequence[Callable[[], Result]], thread_count: int
) -> list[Result]:
    """Return the results of `tasks` from a thread pool, and cancel their searches on an exception.

    A kernel cannot handle signals, so the calling thread waits here to receive Ctrl-C.
    """
    task_counters = [np.zeros(1, SEARCH_COUNTERS) for _ in tasks]
    with ThreadPoolExecutor(thread_count) as pool:
        try:
            return list(pool.map(run_cancellable, tasks, task_counters))
        finally:
            for counters in task_counters:
                counters["is_cancelled"] = True


def run_cancellable[Result](task: Callable[[], Result], counters: SearchCountersArray) -> Result:
    """Run `task` in this worker thread. Setting `is_cancelled` in `counters` stops its searches."""
    _thread_local.counters = counters
    return task()


def get_task_counters() -> SearchCountersArray | None:
    """Return the `counters` that `run_cancellable` received in this thread, or None."""
    return getattr(_thread_local, "counters", None)


def map_trace_batches[Result: MatchResult](
    function: Callable[[pa.Table], Result],
    traces: pa.Table,
    workers: int | None,
    id_column: str = "trace_id",
) -> Result:
    """Return `function(traces)`, computed on batches of whole traces in `workers` threads.

    `function` must process the rows of each value of `id_column` independently.
    """
    if workers is not None and workers < 1:
        raise DrivescapeError(
            f"workers must be at least 1, got {workers}. Omit it to use every CPU core."
        )
    workers = workers or os.process_cpu_count() or 1
    batch_size = _MAX_BATCH_FIXES  # even one thread uses batches, to keep the arrays small
    if workers > 1:
        batch_size = len(traces) // (workers * _BATCHES_PER_THREAD)
        batch_size = min(max(batch_size, _MIN_BATCH_FIXES), _MAX_BATCH_FIXES)
    if len(traces) < 2 * batch_size:
        return function(traces)

    batches, row_order = _split_traces(traces, id_column, batch_size)
    if workers == 1:
        results = [function(batch) for batch in batches]
    else:
        function(batches[0][:2])  # compiles the kernels in this thread, which receives Ctrl-C
        results = run_in_threads([partial(function, batch) for batch in batches], workers)
    tables = {
        field.name: pa.concat_tables(getattr(result, field.name) for result in results)
        for field in fields(results[0])
    }
    if row_order is not None:
        inverse_order = np.empty_like(row_order)
        inverse_order[row_order] = np.arange(len(row_order))
        tables["fixes"] = tables["fixes"].combine_chunks().take(inverse_order)
    return type(results[0])(**tables)


def _split_traces(
    traces: pa.Table, id_column: str, batch_size: int
) -> tuple[list[pa.Table], Ints | None]:
    """Split `traces` into batches of about `batch_size` rows that split no value of `id_column`.

    Also return the order of the rows in the batches, or None if it is the input order.
    """
    trace_of_row = encode_values(traces[id_column])
    batch_of_row = (sizes_to_offsets(np.bincount(trace_of_row)) // batch_size)[trace_of_row]
    row_order = None
    if (np.diff(batch_of_row) < 0).any():
        row_order = np.argsort(batch_of_row, kind="stable")
        traces = traces.take(row_order)
        batch_of_row = batch_of_row[row_order]
    offsets = [*np.flatnonzero(mark_run_starts(batch_of_row)).tolist(), len(traces)]
    return [traces[start:end] for start, end in pairwise(offsets)], row_order
