"""Grouping the partitions' results of `annotate` by vehicle, and building trip tables from them."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.batch.checkpoints import ensure_checkpoint, load_checkpoint_table
from drivescape.batch.results import StoredResults, TableChunk
from drivescape.batch.stored_traces import StoredTraces
from drivescape.core.arrays import Ints
from drivescape.core.groups import (
    concatenate_ranges,
    encode_values,
    mark_run_starts,
    sizes_to_offsets,
)
from drivescape.trips.annotator import Annotator
from drivescape.trips.vehicles.inputs import INPUT_TABLE_NAMES
from drivescape.trips.vehicles.segmentation import TripTables

_ROWS_PER_GROUP = 100_000


class _LogSelection(NamedTuple):
    """Some logs of one partition. The arrays have a column for each of `INPUT_TABLE_NAMES`."""

    checkpoint: Path
    offsets: Ints
    sizes: Ints


class AnnotatedResults(StoredResults):
    """Stored results that also provide `TripTables`, in chunks that contain complete vehicles."""

    def __init__(self, traces: StoredTraces, annotator: Annotator) -> None:
        provenance = annotator.describe_inputs(traces.plan.partitions[0].schema)
        super().__init__(traces, annotator, annotator.roads, provenance)
        self._annotator = annotator

    def iterate_chunks(self, name: str) -> Iterator[TableChunk]:
        if name not in TripTables._fields:
            return super().iterate_chunks(name)
        return (TableChunk.from_checkpoint(path, name) for path in self._trip_checkpoints)

    @cached_property
    def _trip_checkpoints(self) -> list[Path]:
        """The checkpoints of the trip tables, one per group of vehicles."""
        self.collect_statistics()  # waits for all partitions
        items = [
            (self.traces.work_directory.register_checkpoint(self.checkpoints, index), selections)
            for index, selections in enumerate(_group_by_vehicle(self.checkpoints))
        ]
        store_trip_tables = partial(_store_trip_tables, self._annotator)
        return list(self.traces.pool.map_items(store_trip_tables, items, "Finding trips"))


def _group_by_vehicle(checkpoints: list[Path]) -> list[list[_LogSelection]]:
    """Divide the logs of `checkpoints` into groups of about `_ROWS_PER_GROUP` rows.

    All logs of a vehicle are in one group.
    """
    count_tables = [load_checkpoint_table(checkpoint, "row_counts") for checkpoint in checkpoints]
    row_counts = pa.concat_tables(count_tables)
    sizes = np.column_stack([row_counts[name] for name in INPUT_TABLE_NAMES])
    partition = np.repeat(np.arange(len(count_tables)), [len(table) for table in count_tables])
    offsets = np.cumsum(sizes, axis=0) - sizes
    offsets -= offsets[np.searchsorted(partition, partition)]  # relative to the partition
    vehicle = encode_values(row_counts["vehicle"])
    vehicle_offsets = sizes_to_offsets(np.bincount(vehicle, sizes.sum(axis=1)).astype(int))
    group = (vehicle_offsets // _ROWS_PER_GROUP)[vehicle]
    return [
        [
            _LogSelection(checkpoints[partition[rows].max(initial=0)], offsets[rows], sizes[rows])
            for rows in _split_by_key(group_rows, partition)
        ]
        for group_rows in _split_by_key(np.argsort(group, kind="stable"), group)
    ]


def _split_by_key(rows: Ints, keys: Ints) -> list[Ints]:
    """Split `rows` wherever `keys[rows]` changes. Empty `rows` give one empty array."""
    return np.split(rows, np.flatnonzero(mark_run_starts(keys[rows]))[1:])


def _store_trip_tables(annotator: Annotator, item: tuple[Path, list[_LogSelection]]) -> Path:
    """Build the trip tables of one group of vehicles unless cached, and return their checkpoint."""
    checkpoint, selections = item

    def load_input_table(name: str) -> pa.Table:
        column = INPUT_TABLE_NAMES.index(name)
        return pa.concat_tables(
            load_checkpoint_table(source, name).take(
                concatenate_ranges(offsets[:, column], sizes[:, column])
            )
            for source, offsets, sizes in selections
        )

    ensure_checkpoint(
        checkpoint,
        lambda: annotator.build_trip_tables(*map(load_input_table, INPUT_TABLE_NAMES))._asdict(),
    )
    return checkpoint
