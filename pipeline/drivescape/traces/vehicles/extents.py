"""The extent of each trace: its ids, its time range, and its first and last fix."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.local_time import is_dated
from drivescape.storage.tables import times_to_seconds
from drivescape.traces.table import (
    IDENTITY_COLUMNS,
    SOURCE_DIRECTORY,
    Partitions,
    find_first_values,
    is_valid_position,
)

_ID_COLUMNS = (*IDENTITY_COLUMNS, SOURCE_DIRECTORY)
# The columns of a trace table that vehicles are assigned from.
EXTENT_SOURCE_COLUMNS = ("trace_id", "row", "time", "lat", "lon", *_ID_COLUMNS)


class TraceExtents(NamedTuple):
    """A row for each trace. Times are Unix seconds, and are NaN if the trace is undated."""

    ids: pa.Table  # `trace_id` and `_ID_COLUMNS`
    size: Ints
    start_s: Floats  # of all rows, including those without a position
    end_s: Floats
    first_fix: Floats  # time, longitude and latitude
    last_fix: Floats

    @classmethod
    def from_partitions(cls, partitions: Partitions) -> Self:
        ids, *arrays = zip(*partitions.map(_measure_extents), strict=True)
        return cls(pa.concat_tables(ids).combine_chunks(), *map(np.concatenate, arrays))

    def select_traces(self, rows: Ints) -> TraceExtents:
        return TraceExtents._make([self.ids.take(rows), *(column[rows] for column in self[1:])])


def list_dated_fixes(traces: pa.Table) -> tuple[Ints, Floats]:
    """Return the rows that have a date and a position, and their time, longitude and latitude."""
    fixes = np.column_stack([times_to_seconds(traces["time"]), traces["lon"], traces["lat"]])
    rows = np.flatnonzero(is_dated(fixes[:, 0]) & is_valid_position(fixes[:, 1], fixes[:, 2]))
    return rows, fixes[rows]


def _measure_extents(traces: pa.Table) -> TraceExtents:
    encoded_ids = traces["trace_id"].combine_chunks().dictionary_encode()
    trace = encoded_ids.indices.to_numpy()
    trace_count = len(encoded_ids.dictionary)
    ids = {name: pa.nulls(trace_count, pa.string()) for name in _ID_COLUMNS}
    ids |= find_first_values(traces, _ID_COLUMNS, trace, trace_count)

    def reduce_times_s(function: np.ufunc, trace: Ints, time_s: Floats) -> Floats:
        result_s = np.full(trace_count, np.nan)
        function.at(result_s, trace, time_s)
        return result_s

    rows, fixes = list_dated_fixes(traces)

    def select_fixes(function: np.ufunc) -> Floats:
        is_extreme: Bools = (
            fixes[:, 0] == reduce_times_s(function, trace[rows], fixes[:, 0])[trace[rows]]
        )
        selected = np.full((trace_count, 3), np.nan)
        selected[trace[rows[is_extreme]]] = fixes[is_extreme]
        return selected

    time_s = times_to_seconds(traces["time"])
    time_s = np.where(is_dated(time_s), time_s, np.nan)
    return TraceExtents(
        ids=pa.table({"trace_id": encoded_ids.dictionary, **ids}),
        size=np.bincount(trace, minlength=trace_count),
        start_s=reduce_times_s(np.fmin, trace, time_s),
        end_s=reduce_times_s(np.fmax, trace, time_s),
        first_fix=select_fixes(np.fmin),
        last_fix=select_fixes(np.fmax),
    )
