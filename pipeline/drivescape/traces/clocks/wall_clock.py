"""Resolving, from the row order, the repeated hour of local time and times without seconds."""

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import find_runs, mark_run_starts
from drivescape.core.local_time import DAY_S
from drivescape.traces.clocks.timed_fixes import TimedFixes
from drivescape.traces.parsing.plausibility import MAX_SPEED_M_S

MINUTE_S = 60

_MAX_CONTINUOUS_STEP_S = 1800  # half of the usual change of the UTC offset
_MIN_SHARED_MINUTE_FRACTION = 0.1
_MIN_REACHABLE_FRACTION = 0.9


def resolve_repeated_hours(time_s: Floats, repeat_s: Floats) -> None:
    """Correct one trace's `time_s` in place, or set them to NaN where the order is inconclusive.

    `repeat_s` is positive for a local time that occurs twice: it is the interval from the first
    occurrence, which `time_s` holds, to the second.
    """
    repeated = np.flatnonzero(repeat_s > 0)
    padded_s = np.r_[-np.inf, time_s, np.inf]
    repeated = repeated[np.argsort(time_s[repeated])]
    later_changes = np.flatnonzero(np.diff(time_s[repeated]) > DAY_S) + 1
    for fixes in map(np.sort, np.split(repeated, later_changes)):
        is_contiguous = fixes[-1] - fixes[0] + 1 == len(fixes)
        steps_s = np.diff(padded_s[fixes[0] : fixes[-1] + 3])
        first_count = _count_first_occurrences(steps_s, repeat_s[fixes[0]])
        if is_contiguous and first_count is not None:
            time_s[fixes[first_count:]] += repeat_s[fixes[first_count:]]
        else:
            time_s[fixes] = np.nan


def _count_first_occurrences(steps_s: Floats, repeat_s: float) -> int | None:
    """Return how many of a run of repeated times precede the clock change, or None if unclear.

    `steps_s` are the steps into, within and out of the run, with each time at its first occurrence.
    """
    entry_s, inner_s, exit_s = steps_s[0], steps_s[1:-1], steps_s[-1] - repeat_s
    if min(entry_s, exit_s) < 0:
        return None
    if (inner_s < 0).any():
        # Rows that are slightly out of order also step back, but by much less.
        backward_s = np.sort(inner_s[inner_s < 0])
        is_unique = len(backward_s) == 1 or backward_s[0] < 10 * backward_s[1]
        if is_unique and (backward_s[0] < -MINUTE_S or len(inner_s) < 2):
            return int(inner_s.argmin()) + 1
        if backward_s[0] < -MINUTE_S:
            return None
    if len(inner_s) == 1 and inner_s[0] == 0:  # an hourly logger
        return 1
    # Without a backward step, the run continues the fixes on one side of it.
    follows_previous = entry_s < min(exit_s, _MAX_CONTINUOUS_STEP_S)
    precedes_next = exit_s < min(entry_s, _MAX_CONTINUOUS_STEP_S)
    if max(entry_s, exit_s) < _MAX_CONTINUOUS_STEP_S:
        # It continues both, so an hour is missing at the longest step, if one stands out.
        gaps_s = np.r_[entry_s, inner_s, exit_s]
        return int(gaps_s.argmax()) if gaps_s.max() > 2 * np.sort(gaps_s)[-2] else None
    if follows_previous:
        return len(inner_s) + 1
    return 0 if precedes_next else None


def interpolate_seconds(fixes: TimedFixes) -> None:
    """Spread the fixes of each minute evenly over it, in place. All times must be whole minutes.

    A row that repeats the previous one keeps its time, so that it remains a duplicate.
    """
    time_s = fixes.time_s
    is_distinct = mark_run_starts(time_s, np.nan_to_num(fixes.lon), np.nan_to_num(fixes.lat))
    distinct = np.flatnonzero(is_distinct)
    is_first = mark_run_starts(time_s[distinct])
    minutes = find_runs(is_first)
    counts = np.bincount(minutes.run_index)
    if is_first.all() or (counts > 1).mean() < _MIN_SHARED_MINUTE_FRACTION:
        return
    offsets_s, intervals_s = _compute_minute_grids(time_s[distinct][is_first], counts)
    seconds = offsets_s[minutes.run_index] + minutes.rank * intervals_s[minutes.run_index]

    # Fixes of several vehicles share a minute too, but are too far apart for one vehicle.
    later = np.flatnonzero(~is_first)
    distances_m = fixes.compute_distances_m(distinct[later - 1], distinct[later])
    is_unreachable = distances_m > MAX_SPEED_M_S * intervals_s[minutes.run_index[later]]
    if 1 - is_unreachable.mean() >= _MIN_REACHABLE_FRACTION:
        time_s += seconds[np.cumsum(is_distinct) - 1]


def _compute_minute_grids(minute_s: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Return the offset of the first fix in each minute, and the interval between its fixes.

    The first and last minutes of a drive are partial, so they use the trace's typical interval.
    """
    has_previous = np.diff(minute_s, prepend=-np.inf) == MINUTE_S
    has_next = np.diff(minute_s, append=np.inf) == MINUTE_S
    is_complete = has_previous & has_next
    typical_count = np.median(counts[is_complete]) if is_complete.any() else counts.max()
    intervals_s = MINUTE_S / np.where(is_complete, counts, np.maximum(counts, typical_count))
    return (MINUTE_S - counts * intervals_s) * (has_next & ~has_previous), intervals_s
