"""Indexing a fleet's drivers and traces, and batching their fixes in index order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import (
    encode_values,
    find_run_bounds,
    mark_run_starts,
    split_at_run_boundaries,
)
from drivescape.core.local_time import is_dated
from drivescape.drivers.driver_ids import resolve_driver_ids
from drivescape.storage.contracts.traces import TRACES
from drivescape.storage.tables import times_to_seconds
from drivescape.tabular.source_table import Cells
from drivescape.traces.table import IDENTITY_COLUMNS, OPTIONAL_TYPES

_ROWS_PER_BATCH = 60_000


@dataclass(frozen=True)
class FleetIndex:
    """Driver and trace ids in sorted order, so that indices do not depend on the input order."""

    driver_ids: pa.Array
    trace_ids: pa.Array
    driver_of_trace: Ints

    @classmethod
    def from_ids(cls, driver_ids: Cells, trace_ids: Cells) -> tuple[Self, Ints]:
        """Return the index of the pairs of `driver_ids` and `trace_ids`, and each pair's trace."""
        unique_drivers, driver_codes = _encode_sorted(driver_ids)
        unique_traces, trace_codes = _encode_sorted(trace_ids)
        pairs, trace = _encode_sorted(pa.array(driver_codes * len(unique_traces) + trace_codes))
        driver_of_trace, code_of_trace = np.divmod(pairs.to_numpy(), len(unique_traces))
        return cls(unique_drivers, unique_traces.take(code_of_trace), driver_of_trace), trace

    @property
    def trace_driver_ids(self) -> pa.Array:
        """The driver id of each trace."""
        return self.driver_ids.take(self.driver_of_trace)


def split_into_batches(traces: pa.Table) -> tuple[FleetIndex, Iterator[tuple[pa.Table, Ints]]]:
    """Return the index of `traces`, and batches of its timed rows with their trace indices.

    Rows are sorted by trace and time, and a fix that several files have under one id is retained
    once. A batch never splits a driver. Batching bounds the memory use of the later steps.
    """
    fleet, trace = FleetIndex.from_ids(resolve_driver_ids(traces), traces["trace_id"])
    time_s = times_to_seconds(traces["time"])
    order = np.flatnonzero(np.isfinite(time_s))
    order = order[np.lexsort((time_s[order], trace[order]))]
    order = order[~_mark_copies(traces, order, fleet, trace[order], time_s[order])]
    required_columns = {*TRACES.schema.names, *OPTIONAL_TYPES} - {*IDENTITY_COLUMNS}
    traces = traces.select([name for name in traces.column_names if name in required_columns])
    batch_slices = split_at_run_boundaries(fleet.driver_of_trace[trace[order]], _ROWS_PER_BATCH)
    return fleet, ((traces.take(order[rows]), trace[order[rows]]) for rows in batch_slices)


def _mark_copies(
    traces: pa.Table, rows: Ints, fleet: FleetIndex, trace: Ints, time_s: Floats
) -> Bools:
    """Return whether an earlier version of its trace has the time and position of each of `rows`.

    Versions have one driver, and ids that differ only in a prefix such as their file's name. `rows`
    are sorted by their `trace` and `time_s`.
    """
    plain_id = encode_values(pc.replace_substring_regex(fleet.trace_ids, "^.*/", ""))
    original = (fleet.driver_of_trace * len(plain_id) + plain_id)[trace]
    first, last = find_run_bounds(mark_run_starts(trace))
    by_start = np.lexsort((time_s[first], original[first]))
    first, last = first[by_start], last[by_start]
    is_overlap = (original[first][1:] == original[last][:-1]) & (
        time_s[first][1:] <= time_s[last][:-1]
    )
    indices = np.flatnonzero(np.isin(original, original[first][1:][is_overlap]) & is_dated(time_s))
    lon, lat = (np.nan_to_num(traces[name].to_numpy()[rows[indices]]) for name in ("lon", "lat"))
    keys = np.stack([lon, lat, time_s[indices], original[indices]])
    order = np.lexsort(keys)
    is_first = mark_run_starts(*keys[:, order])
    indices = indices[order]
    is_copy = np.zeros(len(rows), bool)
    is_copy[indices] = trace[indices] != trace[indices[is_first]][np.cumsum(is_first) - 1]
    return is_copy


def _encode_sorted(values: Cells) -> tuple[pa.Array, Ints]:
    """Return the sorted unique `values`, and the index of each value among them."""
    unique_values = pc.unique(values).sort()
    return unique_values, pc.index_in(values, unique_values).to_numpy().astype(np.int64)
