"""Merging each group of traces into one time-ordered series of fixes, without duplicates."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.geodesy import LocalProjection
from drivescape.core.groups import encode_values, mark_run_starts, offsets_to_groups
from drivescape.matching import costs
from drivescape.matching.fixes import OrderedFixes, order_fixes, regroup_fixes
from drivescape.matching.hmm.records import ACCEPTED, FixArray
from drivescape.traces.table import TRACE_COLUMNS, find_first_values
from drivescape.traces.vehicles.assignment import GROUP_COLUMN, VEHICLE_COLUMN

# Two exports of one fix may be rounded differently.
_MAX_DUPLICATE_OFFSET_M = 15.0
_POSITION_TOLERANCE_M = 150.0


class MergedTraces(NamedTuple):
    """The fixes of a trace table by series. A source is one of the table's traces."""

    ordered_fixes: OrderedFixes  # its traces are the series
    sources: pa.Table  # `trace_id`, `vehicle` and `TRACE_COLUMNS`, by series and time
    source_of_row: Ints
    series_of_source: Ints
    is_conflicting: Bools  # by series: whether it is a source that contradicts the others


def merge_traces(traces: pa.Table, projection: LocalProjection) -> MergedTraces:
    """Merge `traces`, which have the columns of `attach_assignments`.

    The result depends on the fixes and not on the order of the traces. A trace that is elsewhere
    at the same time as the others of its group is a series of its own.
    """
    by_source = order_fixes(traces, projection)
    trace_ids = by_source.trace_ids
    columns = find_first_values(
        traces,
        (VEHICLE_COLUMN, GROUP_COLUMN, *TRACE_COLUMNS),
        by_source.trace_of_row,
        len(trace_ids),
    )
    group = encode_values(columns.pop(GROUP_COLUMN))
    source = offsets_to_groups(by_source.fix_offsets)
    time_s = _fill_times_s(by_source.fixes["time_s"], source, by_source.fix_offsets)
    # Of equal fixes, the one in the earliest and then the longest trace is retained.
    start_s = np.append(time_s, 0)[by_source.fix_offsets[:-1]]
    end_s = np.append(time_s, 0)[by_source.fix_offsets[1:] - 1]
    priorities = pc.rank(trace_ids).to_numpy(), -end_s, start_s
    rank = np.argsort(np.lexsort(priorities))

    order = np.lexsort((rank[source], time_s, group[source]))
    is_conflicting = _find_conflicts(by_source.fixes[order], source[order], group)
    own_key = np.where(is_conflicting, rank + 1, 0)
    _, series = np.unique(group.astype(np.int64) * (len(rank) + 1) + own_key, return_inverse=True)
    if is_conflicting.any():
        order = order[np.argsort(series[source[order]], kind="stable")]
    _equalise_rounded_copies(by_source.fixes, order, source, series)

    source_order = np.lexsort((rank, series))
    sources = pa.table({"trace_id": trace_ids, "vehicle": columns.pop(VEHICLE_COLUMN), **columns})
    series_ids = pa.array(np.arange(series.max(initial=-1) + 1)).cast(pa.string())
    return MergedTraces(
        ordered_fixes=regroup_fixes(by_source, order, series_ids, series[source]),
        sources=sources.take(source_order),
        source_of_row=np.argsort(source_order)[by_source.trace_of_row],
        series_of_source=series[source_order],
        is_conflicting=np.bincount(series, is_conflicting) > 0,
    )


def _fill_times_s(time_s: Floats, source: Ints, fix_offsets: Ints) -> Floats:
    """Return `time_s` with the previous time of the source, or else its next, in place of NaN."""
    timed = np.flatnonzero(~np.isnan(time_s))
    if len(timed) in (0, len(time_s)):
        return np.nan_to_num(time_s)
    previous = np.searchsorted(timed, np.arange(len(time_s)), "right") - 1
    first = np.searchsorted(timed, fix_offsets[source])
    return time_s[timed.take(np.maximum(previous, first), mode="clip")]


def _measure_source_changes(fixes: FixArray, indices: Ints) -> tuple[Floats, Floats]:
    """Return the distance and the time between the `fixes` in the two rows of `indices`."""
    earlier, later = fixes[indices[0, :]], fixes[indices[1, :]]
    distance_m = np.hypot(later["x"] - earlier["x"], later["y"] - earlier["y"]) * later["scale"]
    is_valid = (earlier["validity"] == ACCEPTED) & (later["validity"] == ACCEPTED)
    return np.where(is_valid, distance_m, np.nan), later["time_s"] - earlier["time_s"]


def _find_source_changes(source: Ints, group: Ints) -> Ints:
    """Return the indices of consecutive fixes from different sources of a `group`, as two rows."""
    later = np.flatnonzero(mark_run_starts(source) & ~mark_run_starts(group[source]))
    return np.stack([later - 1, later])


def _find_conflicts(fixes: FixArray, source: Ints, group: Ints) -> Bools:
    """Return whether each source repeatedly jumps to and from the others in the merged `fixes`."""
    changes = _find_source_changes(source, group)
    distance_m, elapsed_s = _measure_source_changes(fixes, changes)
    is_jump = distance_m > costs.MAX_TYPICAL_SPEED_M_S * elapsed_s + _POSITION_TOLERANCE_M
    change_count = np.bincount(source[changes].ravel(), minlength=len(group))
    jump_count = np.bincount(source[changes[:, is_jump]].ravel(), minlength=len(group))
    return jump_count >= np.maximum(costs.MAX_JUMP_FRACTION * change_count, costs.MIN_JUMP_COUNT)


def _equalise_rounded_copies(fixes: FixArray, order: Ints, source: Ints, series: Ints) -> None:
    """Move each of `fixes` onto a simultaneous and nearby one of another source."""
    changes = order[_find_source_changes(source[order], series)]
    distance_m, elapsed_s = _measure_source_changes(fixes, changes)
    is_copy = (elapsed_s == 0) & (distance_m <= _MAX_DUPLICATE_OFFSET_M)
    earlier, later = changes[:, is_copy]
    # Consecutive copies all take the position of the first.
    is_first = earlier != np.roll(later, 1)
    original = earlier[is_first][np.cumsum(is_first) - 1]
    for axis in ("x", "y"):
        fixes[axis][later] = fixes[axis][original]
