"""Cutting the merged traces into logs, wherever the matcher must not infer a route."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Ints, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import (
    concatenate_ranges,
    encode_values,
    find_run_bounds,
    mark_run_starts,
    offsets_to_groups,
    searchsorted_by_group,
)
from drivescape.matching.costs import MIN_STAY_S
from drivescape.matching.fixes import OrderedFixes, regroup_fixes
from drivescape.matching.hmm.records import ACCEPTED, FixArray
from drivescape.motion.modes.detection import mark_fixes_outside_vehicle
from drivescape.roads.road_map import RoadMap
from drivescape.traces.columns import has_role
from drivescape.traces.table import IDENTITY_COLUMNS
from drivescape.traces.vehicles.assignment import GROUP_COLUMN, VEHICLE_COLUMN
from drivescape.trips.logs.merging import MergedTraces, merge_traces
from drivescape.trips.logs.signals import VehicleSignals, align_signals, select_readings

_DRIVING_ACTIVITIES = pa.array(["driving", "stationary", "ferry", None])
_MIN_ABSENCE_S = 60.0  # in a shorter gap, such an activity is a wrong label
_MIN_TRANSPORT_M = 500.0
# A route between two fixes is at most this much longer than their straight line.
_MAX_DETOUR_FACTOR = 1.5
_MAX_DETOUR_MARGIN_M = 400.0


class VehicleLogs(NamedTuple):
    """The fixes in the vehicles, by log. A log is matched as one trace, whatever its sources."""

    ordered_fixes: OrderedFixes  # its traces are the logs
    sources: pa.Table  # as in `MergedTraces`
    source_of_row: Ints
    source_of_fix: Ints
    signals: VehicleSignals
    split_values: pa.ChunkedArray  # by row; all null unless trips are split by a column
    # By log:
    is_conflicting: Bools
    follows_absence: Bools  # whether the logger was away from the vehicle just before it
    precedes_absence: Bools


def build_logs(traces: pa.Table, roads: RoadMap, split_by: str | None) -> VehicleLogs:
    """Return the logs of `traces`, which have the columns of `attach_assignments`."""
    merged = merge_traces(traces, roads.projection)
    fixes = merged.ordered_fixes.fixes
    series = offsets_to_groups(merged.ordered_fixes.fix_offsets)
    row = merged.ordered_fixes.find_source_rows()
    series_of_row = merged.series_of_source[merged.source_of_row]
    split_values = pa.chunked_array([pa.nulls(len(traces), pa.bool_())])
    if split_by:
        split_values = traces[find_split_column(traces.schema, split_by)]
    split_code = encode_values(split_values)[row]
    signals = align_signals(traces, series_of_row, series, fixes["time_s"], split_code)
    activity = traces["activity"].take(row) if "activity" in traces.column_names else None
    is_outside = mark_fixes_outside_vehicle(
        fixes, merged.ordered_fixes.fix_offsets, activity and activity.combine_chunks(), roads
    )
    is_outside |= _mark_transported_fixes(fixes, series, signals)
    is_series_start = mark_run_starts(series)
    follows_absence = np.roll(is_outside, 1) & ~is_series_start
    follows_absence |= _mark_reported_absences(traces, merged, series)
    precedes_absence = np.roll(follows_absence | is_outside, -1) & ~np.roll(is_series_start, -1)

    follows_gap = np.diff(fixes["time_s"], prepend=np.nan) >= MIN_STAY_S
    is_log_start = is_series_start | follows_absence
    is_log_start |= follows_gap & mark_run_starts(split_code)
    is_log_start |= follows_gap & _mark_hidden_detours(fixes, signals)
    is_log_start &= ~is_outside
    is_log_end = np.roll(is_log_start | is_outside, -1) & ~is_outside
    log_ids = pa.array(np.arange(is_log_start.sum())).cast(pa.string())
    inside = np.flatnonzero(~is_outside)
    return VehicleLogs(
        ordered_fixes=regroup_fixes(
            merged.ordered_fixes, inside, log_ids, np.cumsum(is_log_start) - 1
        ),
        sources=merged.sources,
        source_of_row=merged.source_of_row,
        source_of_fix=merged.source_of_row[row[inside]],
        signals=select_rows(signals, inside),
        split_values=split_values,
        is_conflicting=merged.is_conflicting[series[is_log_start]],
        follows_absence=follows_absence[is_log_start],
        precedes_absence=precedes_absence[is_log_end],
    )


def find_split_column(schema: pa.Schema, split_by: str) -> str:
    """Return the column of a trace table that the input's column `split_by` has become."""
    roles = [role for role in ("trace_id", *IDENTITY_COLUMNS) if has_role(split_by, [role])]
    names = [field.name for field in schema if not pa.types.is_nested(field.type)]
    names = [name for name in names if name not in (VEHICLE_COLUMN, GROUP_COLUMN)]
    for name in (split_by, *roles):
        if name in names:
            return name
    raise DrivescapeError(
        f"split_by (--split-by) must be a column of the traces, got '{split_by}'. "
        f"Choose one of {', '.join(names)}."
    )


def _mark_reported_absences(traces: pa.Table, merged: MergedTraces, series: Ints) -> Bools:
    """Return whether each fix follows a row that has no position and an activity such as rail."""
    follows_absence = np.zeros(len(series), bool)
    if "activity" not in traces.column_names:
        return follows_absence
    is_absence = pc.and_not(
        pa.array(merged.ordered_fixes.fix_of_row < 0),
        pc.is_in(traces["activity"], _DRIVING_ACTIVITIES),
    )
    readings = select_readings(
        traces, pc.if_else(is_absence, 1, None), merged.series_of_source[merged.source_of_row]
    )
    time_s = merged.ordered_fixes.fixes["time_s"]
    timed = np.flatnonzero(np.isfinite(time_s))
    gap_s = np.append(np.diff(time_s[timed], prepend=np.nan), np.nan)
    # A row at the time of a fix describes the longer of the two gaps beside it.
    left, right = (
        searchsorted_by_group(series[timed], time_s[timed], readings.series, readings.time_s, side)
        for side in ("left", "right")
    )
    later = np.where(gap_s[left] > gap_s[right], left, right)
    is_in_series = np.append(series[timed], -1)[later] == readings.series
    follows_absence[timed[later[is_in_series & (gap_s[later] >= _MIN_ABSENCE_S)]]] = True
    return follows_absence


def _mark_hidden_detours(fixes: FixArray, signals: VehicleSignals) -> Bools:
    """Return whether the odometer shows that each fix was not reached by a direct route."""
    chord_m = np.hypot(*(np.diff(fixes[axis], prepend=np.nan) for axis in ("x", "y")))
    max_route_m = _MAX_DETOUR_FACTOR * chord_m * fixes["scale"] + _MAX_DETOUR_MARGIN_M
    advance_m = np.diff(signals.odometer_m, prepend=np.nan)
    return advance_m > max_route_m + np.nan_to_num(signals.resolution_m)


def _mark_transported_fixes(fixes: FixArray, series: Ints, signals: VehicleSignals) -> Bools:
    """Return a mask of the fixes at which the vehicle moves although it is off, as on a tow truck.

    The ignition may be miswired, so an odometer that works elsewhere must be constant too.
    """
    is_off = np.isfinite(signals.off_start_s + signals.odometer_m + signals.resolution_m)
    rows = np.flatnonzero(is_off & (fixes["validity"] == ACCEPTED))
    first, last = find_run_bounds(mark_run_starts(series[rows], signals.off_start_s[rows]))
    first, last = rows[first], rows[last]
    offset_m = np.hypot(*(fixes[axis][last] - fixes[axis][first] for axis in ("x", "y")))
    min_offset_m = _MIN_TRANSPORT_M + signals.resolution_m[first]
    is_moved = offset_m * fixes["scale"][first] > min_offset_m
    is_moved &= signals.odometer_m[last] == signals.odometer_m[first]
    is_transported = np.zeros(len(series), bool)
    is_transported[concatenate_ranges(first[is_moved] + 1, (last - first - 1)[is_moved])] = True
    return is_transported
