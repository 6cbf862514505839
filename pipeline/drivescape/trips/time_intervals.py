"""The overlap between grouped intervals of time."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Ints, select_rows
from drivescape.core.groups import searchsorted_by_group


class TimeIntervals(NamedTuple):
    """Intervals in Unix seconds, each in a group such as a trace."""

    group: Ints
    start_s: Floats
    end_s: Floats


def compute_overlaps_s(queries: TimeIntervals, intervals: TimeIntervals) -> Floats:
    """Return the overlap of each of `queries` with the `intervals` of its group; NaN if untimed.

    `intervals` must be disjoint, and sorted by group and time.
    """
    intervals = select_rows(intervals, intervals.end_s > intervals.start_s)
    # Integer microseconds make a difference of cumulative sums independent of earlier intervals.
    durations_us = np.append(_to_microseconds(intervals.end_s - intervals.start_s), 0)
    cumulative_us = np.cumsum(durations_us) - durations_us

    def sum_durations_before_us(time_s: Floats) -> Ints:
        started_count = searchsorted_by_group(
            intervals.group, intervals.start_s, queries.group, np.nan_to_num(time_s), "right"
        )
        latest = np.maximum(started_count - 1, 0)
        is_in_group = (started_count > 0) & (
            np.append(intervals.group, -1)[latest] == queries.group
        )
        remaining_us = _to_microseconds(np.fmax(np.append(intervals.end_s, 0)[latest] - time_s, 0))
        return cumulative_us[started_count] - remaining_us * is_in_group

    overlap_us = sum_durations_before_us(queries.end_s) - sum_durations_before_us(queries.start_s)
    return np.where(np.isnan(queries.end_s - queries.start_s), np.nan, overlap_us / 1e6)


def _to_microseconds(duration_s: Floats) -> Ints:
    return np.rint(duration_s * 1e6).astype(np.int64)
