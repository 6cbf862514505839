"""Assigning the traces of all files to partitions of about equal size."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.batch.reading import SortedCopy
from drivescape.core.arrays import Floats, Ints, Numbers
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import (
    concatenate_ranges,
    offsets_to_groups,
    sizes_to_offsets,
    split_by_group,
)
from drivescape.storage.tables import memory_map_arrow
from drivescape.traces.chunking import MAX_BYTES_PER_FIX
from drivescape.traces.joining import conform_to_schema, disambiguate_trace_ids, unify_schemas
from drivescape.traces.table import IDENTITY_COLUMNS
from drivescape.traces.vehicles.assignment import GROUP_COLUMN, attach_assignments
lazy from drivescape.drivers.driver_ids import resolve_driver_ids

# A trace is matched in one call, which needs about 0.7 GB per million fixes.
MAX_TRACE_FIXES = 20_000_000


class _CopySelection(NamedTuple):
    """The runs of one `SortedCopy` that belong to a partition."""

    path: Path
    first_row: int  # of the copy, in the complete input
    offsets: Ints
    sizes: Ints
    trace_ids: pa.Array | None  # by run; None if no id had to be disambiguated


@dataclass(frozen=True)
class Partition:
    """A set of complete traces, groups of traces or drivers. Traces first appear in input order."""

    index: int
    schema: pa.Schema
    selections: list[_CopySelection]
    assignments: pa.Table | None = None  # the rows of `assign_vehicles` for its traces

    @property
    def cache_key(self) -> object:
        """A value that changes if any row of the partition changes."""
        return (
            self.schema.to_string(),
            self.assignments and self.assignments.to_pydict(),
            [
                (path.name, first_row, offsets.tolist(), sizes.tolist(), ids and ids.to_pylist())
                for path, first_row, offsets, sizes, ids in self.selections
            ],
        )

    def read_table(self) -> pa.Table:
        """Return a `TRACES` table whose column `row` indexes the complete input."""
        table = pa.concat_tables(map(self._read_selection, self.selections)).combine_chunks()
        return attach_assignments(table, self.assignments) if self.assignments else table

    def select_columns(self, names: Collection[str]) -> Self:
        """Return a partition that reads only those of `names` that this one has."""
        fields = [field for field in self.schema if field.name in names]
        return replace(self, schema=pa.schema(fields))

    def _read_selection(self, selection: _CopySelection) -> pa.Table:
        path, first_row, offsets, sizes, run_ids = selection
        table = memory_map_arrow(path)
        table = table.select([name for name in table.column_names if name in self.schema.names])
        if (offsets[1:] == (offsets + sizes)[:-1]).all():
            table = table.slice(offsets[0], sizes.sum())
        else:
            table = table.take(concatenate_ranges(offsets, sizes))
        trace_ids = run_ids and run_ids.take(np.repeat(np.arange(len(sizes)), sizes))
        return conform_to_schema(table, self.schema, first_row, trace_ids)


class PartitionSlice(NamedTuple):
    """A range of a partition's rows."""

    partition_index: int
    start: int
    size: int


@dataclass(frozen=True)
class PartitionPlan:
    """The partitions, and the blocks from which the input order is restored.

    A block lists the slices that contain one range of input rows. The ranges are in order.
    """

    partitions: list[Partition]
    blocks: list[list[PartitionSlice]]


class _RunIndex(NamedTuple):
    """The runs of all copies, in input order."""

    copy_index: Ints
    size: Ints
    trace_ids: pa.Array | None  # None if no id had to be disambiguated
    group: Ints  # the trace, group or driver, which is never split; by first appearance
    group_ids: pa.Array  # by group
    assignments: pa.Table | None  # by run


def make_plan(
    copies: Sequence[SortedCopy],
    file_names: Sequence[str],
    target_fix_count: int,
    *,
    is_incremental: bool = False,
    assignments: pa.Table | None = None,
) -> PartitionPlan:
    """Divide `copies` into partitions and blocks of about `target_fix_count` fixes.

    `file_names` is indexed by `SortedCopy.file_index`. With `is_incremental`, appending a file
    changes only the last partition and block. The groups in `assignments`, a result of
    `assign_vehicles`, are not split.
    """
    runs = _index_runs(copies, file_names, assignments)
    # A load is a fix count in which a fix larger than `MAX_BYTES_PER_FIX` counts proportionally.
    copy_sizes = np.bincount(runs.copy_index, runs.size)
    copy_loads = np.maximum(copy_sizes, [copy.size_bytes / MAX_BYTES_PER_FIX for copy in copies])
    group_loads = np.bincount(runs.group, runs.size * (copy_loads / copy_sizes)[runs.copy_index])
    _check_group_loads(runs, group_loads)
    return _build_plan(
        copies,
        runs,
        partition_of_run=_assign_bins(group_loads, target_fix_count, is_incremental)[runs.group],
        block_of_copy=_assign_bins(copy_loads, target_fix_count, is_incremental),
    )


def _index_runs(
    copies: Sequence[SortedCopy], file_names: Sequence[str], assignments: pa.Table | None
) -> _RunIndex:
    """Concatenate the runs of `copies`, grouped by `assignments`, by driver, or else by trace."""
    runs = pa.concat_tables((copy.runs for copy in copies), promote_options="default")
    runs = runs.combine_chunks()
    copy_index = offsets_to_groups(sizes_to_offsets(np.array([len(copy.runs) for copy in copies])))
    file_index = np.array([copy.file_index for copy in copies])[copy_index]
    original_ids = runs["trace_id"].chunk(0)
    trace_ids = disambiguate_trace_ids(original_ids, file_index, file_names)
    group_ids = trace_ids
    if assignments:
        assignments = assignments.take(pc.index_in(trace_ids, assignments["trace_id"].chunk(0)))
        group_ids = assignments[GROUP_COLUMN].combine_chunks()
    elif not set(IDENTITY_COLUMNS).isdisjoint(runs.column_names):
        id_table = runs.drop_columns("trace_id").append_column("trace_id", trace_ids)
        group_ids = resolve_driver_ids(id_table).combine_chunks()
    groups = group_ids.dictionary_encode()
    return _RunIndex(
        copy_index=copy_index,
        size=runs["size"].to_numpy(),
        trace_ids=None if trace_ids.equals(original_ids) else trace_ids,
        group=groups.indices.to_numpy(),
        group_ids=groups.dictionary,
        assignments=assignments,
    )


def _check_group_loads(runs: _RunIndex, group_loads: Floats) -> None:
    """Raise DrivescapeError if the load of a trace or driver exceeds `MAX_TRACE_FIXES`."""
    largest = group_loads.argmax()
    if group_loads[largest] <= MAX_TRACE_FIXES:
        return
    fix_count = runs.size[runs.group == largest].sum()
    max_fix_count = round(MAX_TRACE_FIXES * fix_count / group_loads[largest])
    raise DrivescapeError(
        f"'{runs.group_ids[largest]}' has {fix_count:,} fixes, and the limit for one trace or "
        f"driver with these columns is {max_fix_count:,}. If it contains several vehicles, specify "
        "their column with --column trace_id=NAME. Otherwise split it."
    )


def _assign_bins(loads: Numbers, target_load: int, is_incremental: bool) -> Ints:
    """Return bin indices that group consecutive `loads` evenly, up to about `target_load`."""
    bin_count = -(-loads.sum() // target_load)
    bin_load = target_load if is_incremental else loads.sum() / bin_count
    return np.unique((np.cumsum(loads) - loads / 2) // bin_load, return_inverse=True)[1]


def _build_plan(
    copies: Sequence[SortedCopy], runs: _RunIndex, *, partition_of_run: Ints, block_of_copy: Ints
) -> PartitionPlan:
    """Add a selection and a slice for each pair of partition and copy that has runs."""
    run_offsets = sizes_to_offsets(runs.size)
    copy_offsets = run_offsets[np.searchsorted(runs.copy_index, np.arange(len(copies)))]
    schema = unify_schemas(copy.schema for copy in copies)
    partitions = [
        Partition(index, schema, [], runs.assignments and runs.assignments.take(rows))
        for index, rows in enumerate(split_by_group(partition_of_run))
    ]
    partition_sizes = [0] * len(partitions)
    blocks: list[list[PartitionSlice]] = [[] for _ in range(block_of_copy[-1] + 1)]
    order = np.lexsort((runs.group, runs.copy_index, partition_of_run))
    pair_keys = (partition_of_run * len(copies) + runs.copy_index)[order]
    for rows in np.split(order, np.flatnonzero(np.diff(pair_keys)) + 1):
        partition_index = int(partition_of_run[rows[0]])
        copy_index = runs.copy_index[rows[0]]
        size = int(runs.size[rows].sum())
        partitions[partition_index].selections.append(
            _CopySelection(
                path=copies[copy_index].path,
                first_row=int(copy_offsets[copy_index]),
                offsets=run_offsets[rows] - copy_offsets[copy_index],
                sizes=runs.size[rows],
                trace_ids=runs.trace_ids and runs.trace_ids.take(rows),
            )
        )
        block = blocks[block_of_copy[copy_index]]
        if block and block[-1].partition_index == partition_index:
            block[-1] = block[-1]._replace(size=block[-1].size + size)
        else:
            block.append(PartitionSlice(partition_index, partition_sizes[partition_index], size))
        partition_sizes[partition_index] += size
    return PartitionPlan(partitions, blocks)
