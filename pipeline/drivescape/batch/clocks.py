"""Checking the clocks of a file that was read in chunks, where a trace may span several copies."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.batch.checkpoints import ensure_checkpoint, get_checkpoint_file
from drivescape.batch.workers import WorkerPool
from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import (
    argsort_groups,
    concatenate_ranges,
    encode_values,
    sizes_to_offsets,
)
from drivescape.storage.tables import memory_map_arrow, times_to_seconds
from drivescape.tabular.accounting import Exclusions
from drivescape.traces.clocks.corrections import (
    CLOCK_COLUMNS,
    ClockCorrections,
    find_clock_corrections,
    replace_times,
)
from drivescape.traces.clocks.week_rollover import WeekRollover, list_days
from drivescape.traces.parsing.time_zones import REPEAT_COLUMN

_PROGRESS_LABEL = "Checking clocks"


class _CopyRuns(NamedTuple):
    """Runs of rows in one copy."""

    path: Path
    copy_offset: int  # the number of rows in the file's earlier copies
    starts: Ints
    sizes: Ints


class CorrectedCopies(NamedTuple):
    """The result of `correct_copies`."""

    paths: list[Path]
    counts: Exclusions
    warnings: list[str]


def correct_copies(
    paths: Sequence[Path],
    runs: Sequence[pa.Table],
    *,
    file_name: str,
    date: dt.date | None,
    fixes_per_batch: int,
    pool: WorkerPool,
) -> CorrectedCopies:
    """Apply `correct_clocks` to the sorted copies of one file, a batch of whole traces at a time.

    `paths` and `runs` are the fields of each `SortedCopy`. A copy that changes gets a new path.
    """
    days = np.unique(np.concatenate(list(pool.map_items(_read_days, paths, _PROGRESS_LABEL))))
    copy_offsets = sizes_to_offsets(np.array([table["size"].to_numpy().sum() for table in runs]))
    check_batch = partial(_check_batch, WeekRollover.from_days(days, file_name, date))
    batches = _plan_batches(paths, runs, copy_offsets, fixes_per_batch)
    results = list(pool.map_items(check_batch, batches, _PROGRESS_LABEL))
    rows = np.concatenate([result.rows for result in results])
    order = np.argsort(rows)
    rows, time_s = rows[order], np.concatenate([result.time_s for result in results])[order]
    bounds = np.searchsorted(rows, copy_offsets)
    return CorrectedCopies(
        paths=[
            _write_corrected_copy(path, rows[start:end] - copy_offset, time_s[start:end])
            for path, copy_offset, start, end in zip(
                paths, copy_offsets[:-1], bounds[:-1], bounds[1:], strict=True
            )
        ],
        counts=sum((result.counts for result in results), Counter()),
        warnings=[message for result in results for message in result.warnings],
    )


def _read_days(path: Path) -> Floats:
    return list_days(times_to_seconds(memory_map_arrow(path)["time"]))


def _plan_batches(
    paths: Sequence[Path], runs: Sequence[pa.Table], copy_offsets: Ints, fixes_per_batch: int
) -> list[list[_CopyRuns]]:
    """Group the runs of all copies into batches that split no trace."""
    all_runs = pa.concat_tables(table.select(["trace_id", "size"]) for table in runs)
    trace = encode_values(all_runs["trace_id"])
    trace_offsets = sizes_to_offsets(np.bincount(trace, all_runs["size"]).astype(np.int64))
    run_offsets = sizes_to_offsets(np.array([len(table) for table in runs]))
    run_batches = np.split((trace_offsets // fixes_per_batch)[trace], run_offsets[1:-1])
    batches: dict[int, list[_CopyRuns]] = {}
    for path, table, offset, batch in zip(paths, runs, copy_offsets[:-1], run_batches, strict=True):
        sizes = table["size"].to_numpy()
        starts = sizes_to_offsets(sizes)
        order = argsort_groups(batch)
        for indices in np.split(order, np.flatnonzero(np.diff(batch[order])) + 1):
            copy_runs = _CopyRuns(path, offset, starts[indices], sizes[indices])
            batches.setdefault(batch[indices[0]], []).append(copy_runs)
    return list(batches.values())


def _check_batch(rollover: WeekRollover, batch: list[_CopyRuns]) -> ClockCorrections:
    """Return the corrections for `batch`, with rows that count through the file's copies."""
    tables = []
    file_rows = []
    for path, copy_offset, starts, sizes in batch:
        table = memory_map_arrow(path)
        rows = concatenate_ranges(starts, sizes)
        # Sorting by driver may have reordered the rows of a trace.
        rows = rows[np.argsort(table["row"].to_numpy()[rows], kind="stable")]
        names = [name for name in CLOCK_COLUMNS if name in table.column_names]
        tables.append(table.select(names).take(rows))
        file_rows.append(copy_offset + rows)
    traces = pa.concat_tables(tables, promote_options="default")
    corrections = find_clock_corrections(traces, rollover)
    return corrections._replace(rows=np.concatenate(file_rows)[corrections.rows])


def _write_corrected_copy(path: Path, rows: Ints, time_s: Floats) -> Path:
    """Return `path`, or the path of a copy with `time_s` at `rows` if there is any change."""
    table = memory_map_arrow(path)
    if not len(rows) and REPEAT_COLUMN not in table.column_names:
        return path
    checkpoint = get_checkpoint_file(path, "corrected")
    ensure_checkpoint(checkpoint, lambda: {"arrow": replace_times(table, rows, time_s)})
    return get_checkpoint_file(checkpoint, "arrow")
