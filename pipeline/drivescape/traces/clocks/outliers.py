"""Finding the start-up dates and outlying timestamps of a trace, and estimating the true times.

A long gap alone is never an error, since vehicles do park for months. A timestamp is rejected only
if it is impossible, or if the row order and the positions contradict it.
"""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.local_time import DAY_S, is_dated
from drivescape.traces.clocks.timed_fixes import TimedFixes, is_in_time_order
from drivescape.traces.parsing.plausibility import MAX_SPEED_M_S

MIN_JUMP_S = 600
MIN_PERIOD_GAP_S = 30 * DAY_S

_MIN_JUMP_INTERVALS = 10
_MAX_PARKING_S = 3 * 365 * DAY_S
_MAX_PLAUSIBLE_TIME_S = 3.1e9  # 2068, after which two-digit years such as 70 and 80 are misread
_GPS_EPOCHS = np.array(["1999-08-22", "2019-04-07"], "datetime64[D]")
_MAX_STARTUP_DURATION_S = 2 * DAY_S
_MAX_RUN_LENGTH = 100
_MAX_ISOLATED_LENGTH = 10
_MIN_ORDERED_LENGTH = 8  # fewer shuffled rows are often nearly sorted by chance
_MAX_DENSE_INTERVAL_S = 300  # the positions of a sparser trace do not constrain its times
_MAX_EXCURSION_INTERVAL_S = 6 * 3600  # sparser rows may be out of order by any amount
_SAME_POSITION_M = 200
_MAX_PARKED_DRIFT_M = 20
_MIN_MOVING_SPEED_M_S = 3
_MAX_INTERVAL_ERROR = 0.1


class _Sampling(NamedTuple):
    """How a trace was logged."""

    interval_s: float  # the median
    is_regular: bool
    is_ordered: bool

    @property
    def min_jump_s(self) -> float:
        """The shortest time step that counts as a clock jump."""
        return max(MIN_JUMP_S, _MIN_JUMP_INTERVALS * self.interval_s)

    def get_max_span_s(self, fix_count: int) -> float:
        """Return the longest time between two fixes with `fix_count` fixes and no gap between."""
        return max(3 * (fix_count + 1) * self.interval_s, MIN_JUMP_S)

    def is_reachable(self, distance_m: Floats) -> Bools:
        """Return whether consecutive fixes can be `distance_m` apart."""
        return distance_m <= _SAME_POSITION_M + MAX_SPEED_M_S * self.interval_s


def correct_outliers(fixes: TimedFixes) -> None:
    """Replace the wrong times of one trace in place, with NaN where they cannot be estimated."""
    if not np.diff(fixes.time_s).any():
        return
    sampling = _measure_sampling(fixes.time_s)
    is_wrong = _mark_wrong_periods(fixes, sampling)
    if sampling.is_ordered and sampling.interval_s <= _MAX_EXCURSION_INTERVAL_S:
        remaining = np.flatnonzero(~is_wrong)
        remaining_fixes = select_rows(fixes, remaining)
        is_wrong[remaining] = _mark_excursions(remaining_fixes, sampling)
    bounds = np.flatnonzero(np.diff(is_wrong, prepend=False, append=False))
    for start, end in bounds.reshape(-1, 2):
        fixes.time_s[start:end] = (
            _estimate_times_s(fixes, start, end, sampling) if sampling.is_ordered else np.nan
        )


def _measure_sampling(time_s: Floats) -> _Sampling:
    steps_s = np.diff(time_s)
    forward_s = steps_s[steps_s > 0]
    interval_s = float(np.quantile(np.abs(steps_s[steps_s != 0]), 0.5, method="lower"))
    is_ordered = is_in_time_order(len(forward_s), int((steps_s < 0).sum()))
    return _Sampling(
        interval_s=interval_s,
        is_regular=bool(_is_near_interval(steps_s, interval_s).mean() > 0.75),
        is_ordered=bool(is_ordered) and len(time_s) >= _MIN_ORDERED_LENGTH,
    )


def _is_near_interval(steps_s: Floats, interval_s: float) -> Bools:
    return np.abs(steps_s - interval_s) <= _MAX_INTERVAL_ERROR * interval_s


def _mark_wrong_periods(fixes: TimedFixes, sampling: _Sampling) -> Bools:
    """Split the times into periods at gaps of over a month, and mark the fixes of wrong periods."""
    time_s = fixes.time_s
    is_wrong = ~is_dated(time_s) | (time_s > _MAX_PLAUSIBLE_TIME_S)
    if is_wrong.all():  # elapsed times
        return ~is_wrong
    order = np.flatnonzero(~is_wrong)
    order = order[np.argsort(time_s[order], kind="stable")]
    periods = np.split(order, np.flatnonzero(np.diff(time_s[order]) > MIN_PERIOD_GAP_S) + 1)
    is_startup = [_is_startup_period(time_s[period]) for period in periods]
    main_index = max(
        range(len(periods)), key=lambda index: (not is_startup[index], len(periods[index]), index)
    )
    for index, period in enumerate(periods):
        if index == main_index:
            continue
        # The fix nearest to the period in time, on the side of the main period.
        edge, neighbour = (
            (period[-1], periods[index + 1][0])
            if index < main_index
            else (period[0], periods[index - 1][-1])
        )
        is_remote = abs(time_s[edge] - time_s[neighbour]) > _MAX_PARKING_S
        is_short = len(period) <= _MAX_RUN_LENGTH and 2 * len(period) <= len(periods[main_index])
        is_wrong[period] = (is_remote and (is_short or is_startup[index])) or (
            is_short and _is_contradicted(fixes, period, neighbour, sampling)
        )
    return is_wrong


def _is_startup_period(time_s: Floats) -> bool:
    """Return whether the sorted `time_s` start on 1 January or a GPS epoch, in any time zone."""
    nearest_day = np.datetime64(int(time_s[0] + 14 * 3600) // DAY_S, "D")
    is_epoch = nearest_day == nearest_day.astype("datetime64[Y]") or nearest_day in _GPS_EPOCHS
    return bool(is_epoch and time_s[-1] - time_s[0] <= _MAX_STARTUP_DURATION_S)


def _is_contradicted(fixes: TimedFixes, period: Ints, neighbour: int, sampling: _Sampling) -> bool:
    """Return whether the few fixes of `period` were logged in the middle of a drive.

    `neighbour` is the fix that precedes or follows them in time.
    """
    if len(period) > _MAX_ISOLATED_LENGTH or sampling.interval_s > _MAX_DENSE_INTERVAL_S:
        return False
    is_single = len(period) == 1
    displacement_m = fixes.compute_distances_m(period, neighbour).min()
    is_displaced = displacement_m > _SAME_POSITION_M
    if is_single and is_displaced:
        # A parked vehicle would be at `neighbour`, not elsewhere on the path of the trace.
        distances_m = fixes.compute_distances_m(period[0], np.arange(len(fixes.row)))
        if (distances_m < _SAME_POSITION_M).sum() > 1:
            return True
    if not sampling.is_ordered:
        return False
    for edge, direction in ((int(period.min()), -1), (int(period.max()), 1)):
        adjacent, further = edge + direction, edge + 2 * direction
        if not 0 <= further < len(fixes.row):
            continue
        gap_m = fixes.compute_distances_m(edge, adjacent)
        is_backward = direction * (fixes.time_s[adjacent] - fixes.time_s[edge]) < 0
        is_misplaced = is_backward and gap_m < _SAME_POSITION_M and (is_single or is_displaced)
        is_parked = displacement_m < gap_m / 2
        if is_misplaced or (not is_parked and _is_in_motion(fixes, edge, direction)):
            return True
    return False


def _is_in_motion(fixes: TimedFixes, edge: int, direction: int) -> bool:
    """Return whether the fix `edge` extrapolates the movement of the next two in `direction`."""
    adjacent, further = edge + direction, edge + 2 * direction
    gap_m, step_m, total_m = fixes.compute_distances_m(
        np.array([edge, adjacent, edge]), np.array([adjacent, further, further])
    )
    step_s = abs(fixes.time_s[further] - fixes.time_s[adjacent])
    is_moving = step_m > _MIN_MOVING_SPEED_M_S * max(step_s, 1)
    return bool(is_moving and step_m / 2 < gap_m < 2 * step_m and total_m > 0.9 * (gap_m + step_m))


def _mark_excursions(fixes: TimedFixes, sampling: _Sampling) -> Bools:
    """Mark each short run where the clock jumps and then returns to its earlier course."""
    time_s = fixes.time_s
    is_wrong = np.zeros(len(time_s), bool)
    jumps = np.flatnonzero(np.abs(np.diff(time_s)) > sampling.min_jump_s) + 1
    order = np.argsort(time_s, kind="stable")
    for index, start in enumerate(jumps):
        if is_wrong[start - 1]:
            continue
        for end in jumps[index + 1 : np.searchsorted(jumps, start + _MAX_RUN_LENGTH, "right")]:
            if 0 <= time_s[end] - time_s[start - 1] <= sampling.get_max_span_s(end - start):
                is_wrong[start:end] = _is_misdated_run(fixes, order, int(start), int(end), sampling)
                break
    return is_wrong


def _is_misdated_run(
    fixes: TimedFixes, order: Ints, start: int, end: int, sampling: _Sampling
) -> bool:
    """Return whether the fixes from `start` to `end` fit their rows, but not their times.

    Fixes that were merely delivered late fit their times. `order` sorts the fixes by time.
    """
    run_s = fixes.time_s[start:end]
    if ((run_s >= fixes.time_s[start - 1]) & (run_s <= fixes.time_s[end])).any():
        return False
    row_gaps_m = fixes.compute_distances_m(np.array([start - 1, end - 1]), np.array([start, end]))
    if not sampling.is_reachable(row_gaps_m).all() or 2 * (end - start) > len(order):
        return False
    others = order[(order < start) | (order >= end)]
    others_s = fixes.time_s[others]
    # The other fixes just before and just after the time of each fix in the run.
    ranks = np.searchsorted(others_s, run_s) + np.array([[-1], [0]])
    neighbours = others[ranks.clip(0, len(others) - 1)]
    time_gap_m = fixes.compute_distances_m(neighbours, np.arange(start, end)).min()
    margin_s = sampling.min_jump_s
    if ((run_s < others_s[0] - margin_s) | (run_s > others_s[-1] + margin_s)).all():
        # A misplaced drive starts or ends where the vehicle was parked.
        return bool(len(run_s) == 1 or time_gap_m + _MAX_PARKED_DRIFT_M > row_gaps_m.max())
    is_dense = sampling.interval_s <= _MAX_DENSE_INTERVAL_S
    return bool(is_dense and time_gap_m > _SAME_POSITION_M + 3 * row_gaps_m.max())


def _estimate_times_s(fixes: TimedFixes, start: int, end: int, sampling: _Sampling) -> Floats:
    """Return the true times of the fixes from `start` to `end`, or NaN if they are undetermined."""
    run_s = fixes.time_s[start:end]
    interval_s = sampling.interval_s
    previous_s = fixes.time_s[start - 1] if start else np.nan
    next_s = fixes.time_s[end] if end < len(fixes.row) else np.nan
    candidates = []
    if interval_s <= _MAX_DENSE_INTERVAL_S:
        # Only the date is wrong if the time of day continues that of an adjacent fix.
        for adjacent_s, edge_s in ((previous_s, run_s[0]), (next_s, run_s[-1])):
            shift_s = DAY_S * np.round((adjacent_s - edge_s) / DAY_S)
            if abs(edge_s + shift_s - adjacent_s) <= 3 * interval_s:
                candidates.append(run_s + shift_s)
    if sampling.is_regular:
        if abs((next_s - previous_s) / interval_s - (len(run_s) + 1)) < 0.5:
            candidates.append(np.linspace(previous_s, next_s, len(run_s) + 2)[1:-1])
        # A clock that ran from its start-up date was set one interval after the last of its fixes.
        is_running = len(run_s) > 1 and _is_near_interval(np.diff(run_s), interval_s).all()
        has_next = end < len(fixes.row)
        if (
            is_running
            and has_next
            and sampling.is_reachable(fixes.compute_distances_m(end - 1, end))
        ):
            candidates.append(run_s + (next_s - interval_s - run_s[-1]))
    for estimate_s in candidates:
        if not (np.diff(np.r_[previous_s, estimate_s, next_s]) <= 0).any():
            return estimate_s
    return np.full(len(run_s), np.nan)
