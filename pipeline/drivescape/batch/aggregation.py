"""Aggregating the stored results of `annotate`, one Parquet row group at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from drivescape.batch.checkpoints import ensure_checkpoint, load_checkpoint_table
from drivescape.batch.execution import ExecutionOptions
from drivescape.batch.work_directory import open_work_directory
from drivescape.storage.files import compute_cache_key
from drivescape.storage.stored_results import (
    check_tables_are_current,
    has_simulated_fixes,
    list_table_files,
    open_table_file,
)
from drivescape.traffic.source_tables import list_source_columns, upgrade_source_table
from drivescape.traffic.summaries import (
    SOURCE_TABLES,
    TIMELINE_TABLE_NAMES,
    PartialSums,
    Summary,
    SummaryAggregator,
)
lazy from drivescape.traffic.periods.repeats import RepeatedTrips

_SOURCE_COMMAND = "annotate"
_ROWS_PER_FIX = 20  # aggregating this many rows takes as long as annotating one fix


class _RowGroup(NamedTuple):
    """One row group of a source table's Parquet file."""

    directory: Path
    table_name: str
    file: Path
    group_index: int | None  # None for a file with no rows
    row_count: int
    schema: pa.Schema
    columns: list[str]  # those to read


def summarise_directories(
    directories: Sequence[Path],
    aggregator: SummaryAggregator,
    map_path: Path | None,
    output_directory: Path,
    execution: ExecutionOptions,
) -> Summary:
    """Return the summary of the `annotate` results in `directories`, ignoring duplicate paths."""
    directories = list(dict.fromkeys(directory.resolve() for directory in directories))
    for directory in directories:
        check_tables_are_current(directory, SOURCE_TABLES, _SOURCE_COMMAND)
    row_groups = [
        row_group
        for directory in directories
        for table_name in SOURCE_TABLES
        for row_group in _iterate_row_groups(directory, table_name)
    ]
    schemas = {group.file: group.schema for group in row_groups}
    provenance = aggregator.validate_sources(
        {str(file): schema for file, schema in schemas.items()},
        is_simulated=any(map(has_simulated_fixes, directories)),
    )
    timeline_sums: PartialSums = []
    repeats: dict[Path, RepeatedTrips | None] = dict.fromkeys(directories)
    if len(directories) > 1:
        timeline_sums, repeats = _sum_timelines(directories, row_groups, aggregator)
        row_groups = [group for group in row_groups if group.table_name not in TIMELINE_TABLE_NAMES]
    equivalent_fix_count = sum(group.row_count for group in row_groups) // _ROWS_PER_FIX
    settings = ("summarise", aggregator.time_zone)
    map_paths = [map_path] if map_path else []
    with (
        open_work_directory(
            output_directory, execution.cache, map_paths, settings
        ) as work_directory,
        execution.open_pool(
            equivalent_fix_count, [work_directory.path, *map_paths, *directories], []
        ) as pool,
    ):
        cache_keys = {file: compute_cache_key(file) for file in schemas}
        repeat_keys = {directory: trips and trips.cache_key for directory, trips in repeats.items()}
        items = [
            (
                work_directory.register_checkpoint(
                    cache_keys[group.file], group.group_index, repeat_keys[group.directory]
                ),
                group,
                repeats[group.directory],
            )
            for group in row_groups
        ]
        checkpoints = list(
            pool.map_items(partial(_store_partial_sums, aggregator), items, "Summing")
        )
        partial_sums = (
            (name, load_checkpoint_table(checkpoint, name))
            for checkpoint, group in zip(checkpoints, row_groups, strict=True)
            for name in SOURCE_TABLES[group.table_name].output_names
        )
        return aggregator.merge_partial_sums(chain(timeline_sums, partial_sums), provenance)


def _sum_timelines(
    directories: Sequence[Path], row_groups: Sequence[_RowGroup], aggregator: SummaryAggregator
) -> tuple[PartialSums, dict[Path, RepeatedTrips | None]]:
    """Apply `SummaryAggregator.sum_timelines` to `directories`, which have `row_groups`."""

    def read_table(directory: Path, name: str) -> pa.Table:
        return pa.concat_tables(
            _read_row_group(group)
            for group in row_groups
            if (group.directory, group.table_name) == (directory, name)
        )

    sums, repeats = aggregator.sum_timelines(
        list(map(str, directories)),
        *(
            [read_table(directory, name) for directory in directories]
            for name in TIMELINE_TABLE_NAMES
        ),
    )
    return sums, dict(zip(directories, repeats, strict=True))


def _iterate_row_groups(directory: Path, table_name: str) -> Iterator[_RowGroup]:
    """Yield the row groups of `table_name`. Raise DrivescapeError if a column is missing."""
    for file in list_table_files(directory, table_name, _SOURCE_COMMAND):
        with open_table_file(file, _SOURCE_COMMAND) as parquet_file:
            metadata = parquet_file.metadata
            schema = parquet_file.schema_arrow
        columns = list_source_columns(table_name, schema, str(file))
        for index in range(metadata.num_row_groups) or [None]:
            row_count = 0 if index is None else metadata.row_group(index).num_rows
            yield _RowGroup(directory, table_name, file, index, row_count, schema, columns)


def _store_partial_sums(
    aggregator: SummaryAggregator, item: tuple[Path, _RowGroup, RepeatedTrips | None]
) -> Path:
    """Aggregate one row group unless it is cached, and return its checkpoint."""
    checkpoint, group, repeats = item
    ensure_checkpoint(
        checkpoint,
        lambda: aggregator.compute_partial_sums(group.table_name, _read_row_group(group), repeats),
    )
    return checkpoint


def _read_row_group(group: _RowGroup) -> pa.Table:
    with open_table_file(group.file, _SOURCE_COMMAND) as parquet_file:
        indices = [] if group.group_index is None else [group.group_index]
        table = parquet_file.read_row_groups(indices, group.columns)
    return upgrade_source_table(group.table_name, table)
