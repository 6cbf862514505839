"""Trace files of any size, stored on disk as partitions that workers process independently."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa

from drivescape.batch.execution import ExecutionOptions
from drivescape.batch.plan import Partition, PartitionPlan, make_plan
from drivescape.batch.reading import CopyReader, SortedCopy
from drivescape.batch.work_directory import WorkDirectory, open_work_directory
from drivescape.batch.workers import WorkerPool
from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import compute_cache_key, register_inputs, suspend_transaction
from drivescape.tabular.accounting import log_exclusions, log_warnings
from drivescape.tabular.gis import list_source_files
from drivescape.traces.chunking import BYTES_PER_FIX, estimate_text_bytes
from drivescape.traces.options import ReadingOptions
from drivescape.traces.sources import (
    NO_FIXES_WARNING,
    TraceFile,
    find_trace_files,
    open_trace_files,
)
from drivescape.traces.vehicles.assignment import assign_vehicles
from drivescape.traces.vehicles.extents import EXTENT_SOURCE_COLUMNS
lazy from drivescape.roads.empty_map import is_empty_map
lazy from drivescape.roads.road_map import RoadMap

_LOG = logging.getLogger("drivescape")


@dataclass(frozen=True)
class StoredTraces:
    """An on-disk implementation of `traces.table.Partitions`."""

    plan: PartitionPlan
    pool: WorkerPool
    work_directory: WorkDirectory
    skipped_message: str | None  # None if every file was read

    def map[Result](self, function: Callable[[pa.Table], Result]) -> Iterator[Result]:
        """Apply `function` to each partition's table on the workers."""
        apply_function = partial(_apply_to_partition, function)
        return self.pool.map_items(apply_function, self.plan.partitions, "Measuring")

    def select_columns(self, names: Collection[str]) -> Self:
        """Return the same traces with only those of the columns `names` that they have."""
        partitions = [partition.select_columns(names) for partition in self.plan.partitions]
        return replace(self, plan=replace(self.plan, partitions=partitions))

    def share_map(self, roads: RoadMap) -> RoadMap:
        """Return `roads` backed by files, so that worker processes memory-map one copy."""
        if roads.directory or is_empty_map(roads) or not self.pool.is_multiprocess:
            return roads
        map_directory = self.work_directory.path / "map"
        with suspend_transaction():
            roads.save(map_directory)
        return roads.load(map_directory)


def _apply_to_partition[Result](
    function: Callable[[pa.Table], Result], partition: Partition
) -> Result:
    return function(partition.read_table())


@contextmanager
def open_stored_traces(
    paths: Sequence[Path],
    options: ReadingOptions,
    output_directory: Path,
    execution: ExecutionOptions,
    *,
    by_driver: bool = False,
    group_gap_s: float | None = None,
    dependencies: Sequence[Path] = (),
    settings: object = None,
    excluded_paths: Sequence[Path] = (),
) -> Iterator[StoredTraces]:
    """Partition the traces in `paths` for a command that writes to `output_directory`.

    The checkpoints of an earlier run are reused if the files in `dependencies` (such as the map)
    and `settings` are unchanged. `by_driver` keeps each driver in one partition. With
    `group_gap_s`, partitions have the columns and the groups of `assign_vehicles`. The files in
    `excluded_paths` are not traces. Unreadable files are logged and skipped.
    """
    trace_paths = _find_input_files(paths, output_directory, excluded_paths)
    if execution.scheduler is not None:
        trace_paths = [path.absolute() for path in trace_paths]
    register_inputs(
        *(file for path in trace_paths for file in list_source_files(path)), *excluded_paths
    )
    dbc_keys = [compute_cache_key(Path(file)) for file in options.dbc or ()]
    run_settings = (options, dbc_keys, by_driver, execution.part_fixes, settings)
    with (
        open_work_directory(
            output_directory, execution.cache, dependencies, run_settings
        ) as work_directory,
        ExitStack() as stack,
    ):
        files = open_trace_files(trace_paths, work_directory.path)
        sizes_bytes = [estimate_text_bytes(file.path) for file in files]
        fix_count = sum(sizes_bytes) // BYTES_PER_FIX
        if not (execution.is_large_input(fix_count) or execution.cache):
            stack.callback(work_directory.prune_checkpoints)  # a small run is never resumed
        pool = stack.enter_context(
            execution.open_pool(
                fix_count, [work_directory.path, *paths, *dependencies], trace_paths
            )
        )
        reader = CopyReader(options, by_driver, execution.part_fixes, work_directory)
        copies, errors = reader.read_files(files, sizes_bytes, pool)
        log_exclusions((files[copy.file_index].display_name, copy.exclusions) for copy in copies)
        copies = [copy for copy in copies if len(copy.runs)]
        if not copies:
            work_directory.prune_checkpoints()
            raise _make_no_fixes_error(paths, list(errors.values()))
        _log_file_warnings(files, copies, errors)
        plan_partitions = partial(
            make_plan,
            copies,
            [file.id_namespace for file in files],
            execution.part_fixes,
            is_incremental=work_directory.is_persistent,
        )
        skipped_message = (
            f"{len(errors)} of {len(files)} files could not be read; see the warnings above. "
            f"The results in {output_directory} cover the other files."
        )
        traces = StoredTraces(
            plan_partitions(), pool, work_directory, skipped_message if errors else None
        )
        if group_gap_s is not None:
            assignments = assign_vehicles(traces.select_columns(EXTENT_SOURCE_COLUMNS), group_gap_s)
            traces = replace(traces, plan=plan_partitions(assignments=assignments))
        yield traces


def _find_input_files(
    paths: Sequence[Path], output_directory: Path, excluded_paths: Sequence[Path]
) -> list[Path]:
    """Return the trace files in `paths`, without `excluded_paths`."""
    if any(path.is_dir() and path.resolve() == output_directory.resolve() for path in paths):
        raise DrivescapeError(
            f"--out must differ from the directory of the traces, got {output_directory}. "
            "Choose another directory."
        )
    excluded_files = {path.resolve() for path in excluded_paths}
    return [file for file in find_trace_files(paths) if file.resolve() not in excluded_files]


def _log_file_warnings(
    files: Sequence[TraceFile], copies: Sequence[SortedCopy], errors: Mapping[int, DrivescapeError]
) -> None:
    """Log the `errors` of skipped files, the warnings of `copies`, and the files without fixes."""
    for error in errors.values():
        _LOG.warning("Skipped: %s", error)
    log_warnings((files[copy.file_index].display_name, copy.warnings) for copy in copies)
    empty_files = set(range(len(files))).difference(errors, (copy.file_index for copy in copies))
    log_warnings((files[index].display_name, [NO_FIXES_WARNING]) for index in sorted(empty_files))


def _make_no_fixes_error(paths: Sequence[Path], errors: list[DrivescapeError]) -> DrivescapeError:
    if not errors:
        return DrivescapeError(f"There are no fixes in {', '.join(map(str, paths))}.")
    message = str(errors[0])
    if len(errors) > 1:
        message += f" No other file has fixes that can be read ({len(errors)} failed)."
    return DrivescapeError(message)
