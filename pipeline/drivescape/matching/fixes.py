"""Converting a trace table to fix records, sorted by trace and time and deduplicated."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.geodesy import LocalProjection, project_to_plane
from drivescape.core.groups import reverse_descending_groups
from drivescape.core.jit import inline_kernel, kernel
from drivescape.matching.costs import MIN_HEADING_SPEED_M_S
from drivescape.matching.hmm.records import ACCEPTED, FIX, INVALID, ZERO, Fix, FixArray
from drivescape.storage.tables import times_to_seconds
from drivescape.traces.table import is_valid_position

_MAX_DUPLICATE_LOOKBACK = 50  # fixes with the same timestamp


class OrderedFixes(NamedTuple):
    """The fixes of a table, sorted by trace and time, and the mapping from its rows to them."""

    trace_ids: pa.Array
    trace_of_row: Ints
    fixes: FixArray
    fix_offsets: Ints  # by trace
    fix_of_row: Ints  # -1 for a row with neither a position nor a speed
    has_position: Bools  # by row
    is_duplicate: Bools  # by row

    def find_source_rows(self) -> Ints:
        """Return the row that each fix comes from."""
        rows = np.flatnonzero((self.fix_of_row >= 0) & ~self.is_duplicate)
        row_of_fix = np.empty(len(rows), np.int64)
        row_of_fix[self.fix_of_row[rows]] = rows
        return row_of_fix


def order_fixes(traces: pa.Table, projection: LocalProjection) -> OrderedFixes:
    """Project, sort and deduplicate the rows of `traces`.

    The sort is stable, and a row without a timestamp stays after the previous row of its trace.
    A trace whose times descend is reversed first, so that its equal times are reversed too.
    """
    encoded_ids = traces["trace_id"].combine_chunks().dictionary_encode()
    trace_of_row = encoded_ids.indices.to_numpy()
    rows = to_fix_records(traces)
    lon, lat = _get_float_column(traces, "lon"), _get_float_column(traces, "lat")
    is_retained = has_position = rows["validity"] == ACCEPTED
    if not has_position.all():
        # An invalid row is retained for its time and speed, if it has a speed or a stale position.
        is_informative = is_valid_position(lon, lat) | np.isfinite(rows["speed_m_s"])
        is_retained = has_position | (np.isfinite(rows["time_s"]) & is_informative)
        lon = np.where(has_position, lon, projection.lon)
        lat = np.where(has_position, lat, projection.lat)
    rows["x"], rows["y"], rows["scale"] = project_to_plane(*projection, lon, lat)
    order = _sort_rows(trace_of_row, rows["time_s"], np.flatnonzero(is_retained))
    return _gather_fixes(rows, order, encoded_ids.dictionary, trace_of_row, has_position)


def regroup_fixes(
    ordered_fixes: OrderedFixes, order: Ints, trace_ids: pa.Array, trace_of_fix: Ints
) -> OrderedFixes:
    """Return the fixes at `order`, without duplicates, as the traces `trace_ids`.

    `trace_of_fix[order]` must be sorted. A row that gives none of the new fixes is in the trace -1.
    """
    has_position = ordered_fixes.has_position
    by_fix = _gather_fixes(ordered_fixes.fixes, order, trace_ids, trace_of_fix, has_position)
    old_fix = ordered_fixes.fix_of_row
    fix_of_row = np.append(by_fix.fix_of_row, -1)[old_fix]
    is_duplicate = ordered_fixes.is_duplicate | np.append(by_fix.is_duplicate, False)[old_fix]
    is_source = (fix_of_row >= 0) & ~is_duplicate
    return by_fix._replace(
        trace_of_row=np.where(is_source, np.append(trace_of_fix, -1)[old_fix], -1),
        fix_of_row=fix_of_row,
        is_duplicate=is_duplicate,
    )


def _gather_fixes(
    rows: FixArray, order: Ints, trace_ids: pa.Array, trace_of_row: Ints, has_position: Bools
) -> OrderedFixes:
    fixes = np.empty(len(order), FIX)
    fix_counts = np.zeros(len(trace_ids) + 1, np.int64)
    fix_of_row = np.full(len(rows), -1)
    is_duplicate = np.zeros(len(rows), bool)
    _gather_unique_fixes(
        rows, trace_of_row.astype(np.int64), order, fixes, fix_counts, fix_of_row, is_duplicate
    )
    fix_offsets = np.cumsum(fix_counts)
    return OrderedFixes(
        trace_ids=trace_ids,
        trace_of_row=trace_of_row,
        fixes=fixes[: fix_offsets[-1]],
        fix_offsets=fix_offsets,
        fix_of_row=fix_of_row,
        has_position=has_position,
        is_duplicate=is_duplicate,
    )


def to_fix_records(traces: pa.Table) -> FixArray:
    """Return a `Fix` for each row of `traces`, with `x`, `y` and `scale` uninitialised."""
    lon, lat = _get_float_column(traces, "lon"), _get_float_column(traces, "lat")
    is_valid = is_valid_position(lon, lat)
    if "valid" in traces.schema.names:
        is_valid &= np.asarray(traces["valid"].fill_null(True), bool)
    rows = np.empty(len(traces), FIX)
    rows["validity"] = np.where(is_valid, ACCEPTED, INVALID)
    rows["stay"] = -1
    rows["time_s"] = times_to_seconds(traces["time"])
    with np.errstate(over="ignore", invalid="ignore"):
        rows["accuracy_m"] = _get_float_column(traces, "accuracy")
        rows["speed_m_s"] = _get_float_column(traces, "speed")
        heading_deg = _get_float_column(traces, "heading")
        rows["heading_rad"] = to_valid_heading_rad(heading_deg, rows["speed_m_s"])
    return rows


def to_valid_heading_rad(heading_deg: Any, speed_m_s: Any) -> Any:
    """Convert `heading_deg` to radians, or to NaN if it is out of range or `speed_m_s` is too low.

    0 counts as out of range, because devices write 0 or -1 for an unknown heading.
    """
    is_valid = (heading_deg > 0) & (heading_deg <= 360) & ~np.less(speed_m_s, MIN_HEADING_SPEED_M_S)
    return np.where(is_valid, np.radians(heading_deg), np.nan)


def _get_float_column(traces: pa.Table, name: str) -> Floats:
    """Return the column `name`, or one NaN to broadcast if `traces` has no such column."""
    return traces[name].to_numpy() if name in traces.schema.names else np.full(1, np.nan)


def _sort_rows(trace_of_row: Ints, time_s: Floats, rows: Ints) -> Ints:
    """Return `rows` sorted by trace and time. A NaN time takes that of the previous row."""
    rows = rows[np.argsort(trace_of_row[rows], kind="stable")]
    trace = trace_of_row[rows]
    rows = rows[reverse_descending_groups(trace, time_s[rows])]
    time_s = time_s[rows]
    is_first = np.diff(trace, prepend=-1) != 0
    if (is_untimed := np.isnan(time_s)).any():
        last_timed = np.maximum.accumulate(
            np.where(is_untimed & ~is_first, 0, np.arange(len(rows)))
        )
        time_s = np.nan_to_num(time_s[last_timed], nan=-1e18)
    if ((np.diff(time_s) < 0) & ~is_first[1:]).any():
        return rows[np.lexsort((time_s, trace))]
    return rows


@kernel
def _gather_unique_fixes(
    rows: FixArray, trace_of_row: Ints, order: Ints, fixes: FixArray, fix_counts: Ints,
    fix_of_row: Ints, is_duplicate: Bools,
) -> None:  # fmt: skip
    """Copy `rows` to `fixes` in `order`, without duplicates, and fill the last three arrays.

    The count of trace `i` goes in `fix_counts[i + 1]`.
    """
    fix_count = ZERO
    for row in order:
        trace = trace_of_row[row]
        first = fix_count - min(fix_counts[trace + 1], _MAX_DUPLICATE_LOOKBACK)
        original = _find_duplicate(fixes, first, fix_count, rows[row])
        is_duplicate[row] = original >= 0
        fix_of_row[row] = original if original >= 0 else fix_count
        if original < 0:
            fixes[fix_count] = rows[row]
            fix_counts[trace + 1] += 1
            fix_count += 1


@inline_kernel
def _find_duplicate(fixes: FixArray, first: int, end: int, fix: Fix) -> int:
    """Return the index in `first:end` of a fix with the time and position of `fix`, or -1.

    A fix without a timestamp is compared only with the last one.
    """
    for index in range(end - 1, first - 1, -1):
        earlier = fixes[index]
        is_untimed = index == end - 1 and math.isnan(earlier.time_s) and math.isnan(fix.time_s)
        if earlier.time_s != fix.time_s and not is_untimed:
            break
        if earlier.x == fix.x and earlier.y == fix.y:
            return index
    return -1
