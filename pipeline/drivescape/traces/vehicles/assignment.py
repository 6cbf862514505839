"""Assigning each trace to a vehicle, and to a group of traces that are matched as one log."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Ints
from drivescape.core.groups import accumulate_group_maxima, encode_values, mark_run_starts
from drivescape.core.local_time import DAY_S
from drivescape.traces.table import Partitions
from drivescape.traces.vehicles.extents import TraceExtents
from drivescape.traces.vehicles.names import name_vehicles

# The columns that `attach_assignments` adds. The prefix keeps them apart from the input's.
VEHICLE_COLUMN = "drivescape:vehicle"
GROUP_COLUMN = "drivescape:group"

# A logger that never pauses would make one group of all its files. These limits bound the memory,
# and the work that is repeated when a day is added.
_MAX_GROUP_DURATION_S = 7 * DAY_S
_MAX_GROUP_FIXES = 200_000


def assign_vehicles(partitions: Partitions, max_gap_s: float) -> pa.Table:
    """Return the `trace_id`, `VEHICLE_COLUMN` and `GROUP_COLUMN` of each trace in `partitions`.

    A group has the traces of a vehicle that overlap or are at most `max_gap_s` apart, and is named
    after one of them. An undated trace is a group of its own.
    """
    extents = TraceExtents.from_partitions(partitions)
    vehicles = name_vehicles(extents, partitions)
    trace_ids = extents.ids["trace_id"]
    group_ids = trace_ids.take(_find_group_leaders(extents, encode_values(vehicles), max_gap_s))
    return pa.table({"trace_id": trace_ids, VEHICLE_COLUMN: vehicles, GROUP_COLUMN: group_ids})


def attach_assignments(traces: pa.Table, assignments: pa.Table) -> pa.Table:
    """Return `traces` with the columns of `assignments`, a result of `assign_vehicles`."""
    rows = pc.index_in(traces["trace_id"], assignments["trace_id"].combine_chunks())
    for name in (VEHICLE_COLUMN, GROUP_COLUMN):
        traces = traces.append_column(name, assignments[name].take(rows))
    return traces


def _find_group_leaders(extents: TraceExtents, vehicle: Ints, max_gap_s: float) -> Ints:
    """Return the earliest trace in the group of each trace."""
    order = np.lexsort((extents.start_s, vehicle))
    order = order[np.isfinite(extents.start_s[order])]
    start_s = extents.start_s[order]
    gap_s = start_s - np.roll(accumulate_group_maxima(vehicle[order], extents.end_s[order]), 1)
    is_first = mark_run_starts(vehicle[order]) | (gap_s > max_gap_s)

    # The limits count from the start of a group, so that later traces never change earlier groups.
    first = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    fix_offset = np.cumsum(extents.size[order]) - extents.size[order]
    is_first |= (gap_s >= 0) & mark_run_starts(
        (start_s - start_s[first]) // _MAX_GROUP_DURATION_S,
        (fix_offset - fix_offset[first]) // _MAX_GROUP_FIXES,
    )
    leader = np.arange(len(vehicle))
    leader[order] = order[is_first][np.cumsum(is_first) - 1]
    return leader
