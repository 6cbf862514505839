"""Operations on the time series of several traces, stored in flat arrays by trace and time."""

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, Numbers
from drivescape.core.groups import compute_group_medians, find_runs, mark_run_starts
from drivescape.core.jit import kernel

# Over a longer sampling interval, manoeuvres are aliased and cannot be separated from noise.
MAX_DENSE_INTERVAL_S = 8.0
MEDIAN_ERROR_PER_SIGMA = 0.675  # the median absolute value of a standard normal variable

_PRIOR_SAMPLE_COUNT = 2  # the weight of a prior standard deviation
_MIN_UPDATE_INTERVAL_S = 0.5
_MAX_HOLD_S = 15.0


def shift_within_trace(values: Numbers, trace: Ints, offset: int) -> Numbers:
    """Return `values[i + offset]` for each index `i`, or NaN where that is outside its trace."""
    shifted = np.full(len(trace), np.nan, np.result_type(values, float))
    head = slice(None, -abs(offset))
    tail = slice(abs(offset), None)
    target, source = (head, tail) if offset > 0 else (tail, head)
    np.copyto(shifted[target], values[source], where=trace[target] == trace[source])
    return shifted


def broadcast_trace_sums(trace: Ints, values: Floats | Bools) -> Floats:
    """Return, for each element, the sum of its trace's `values`. NaN counts as 0."""
    group = np.cumsum(mark_run_starts(trace)) - 1
    return np.bincount(group, np.nan_to_num(values))[group]


def broadcast_trace_medians(trace: Ints, values: Floats) -> Floats:
    """Return, for each element, the median of its trace's finite `values`."""
    is_trace_start = mark_run_starts(trace)
    group = np.cumsum(is_trace_start) - 1
    is_finite = np.isfinite(values)
    trace_count = int(is_trace_start.sum())
    return compute_group_medians(group[is_finite], values[is_finite], trace_count)[group]


def estimate_trace_sigmas(
    trace: Ints, errors: Floats, min_sigma: float, prior_sigma: float
) -> Floats:
    """Return, for each element, a robust standard deviation of its trace's `errors`.

    The estimate is at least `min_sigma` before it is shrunk towards `prior_sigma`, which dominates
    in a trace with few finite errors.
    """
    error_count = broadcast_trace_sums(trace, np.isfinite(errors))
    median_error = broadcast_trace_medians(trace, np.abs(errors))
    sigma = np.fmax(median_error / MEDIAN_ERROR_PER_SIGMA, min_sigma)
    prior_weight = _PRIOR_SAMPLE_COUNT / (error_count + _PRIOR_SAMPLE_COUNT)
    return sigma * (prior_sigma / sigma) ** prior_weight


def compute_running_medians(values: Floats, trace: Ints, half_width: int) -> Floats:
    """Return the median of each value and `half_width` neighbours on each side in its trace.

    The filter leaves a monotonic series unchanged, whatever its gradient.
    """
    windows = np.empty((len(values), 2 * half_width + 1))
    windows[:, 0] = values
    is_incomplete = np.isnan(values)
    for offset in range(1, half_width + 1):
        previous_values = shift_within_trace(values, trace, -offset)
        next_values = shift_within_trace(values, trace, offset)
        windows[:, offset] = previous_values
        windows[:, -offset] = next_values
        is_incomplete |= np.isnan(previous_values + next_values)
    # Mirror the window at the ends, so that an outlier in the first value is not the median.
    incomplete = windows[is_incomplete]
    neighbours = incomplete[:, 1:]
    incomplete[:, 1:] = np.where(np.isnan(neighbours), neighbours[:, ::-1], neighbours)
    windows[is_incomplete] = np.where(np.isnan(incomplete), incomplete[:, :1], incomplete)
    return _compute_row_medians(windows)


@kernel
def _compute_row_medians(matrix: Floats) -> Floats:
    """Return the median of each row by counting, since NumPy's sort has a high overhead per row."""
    medians = np.full(len(matrix), np.nan)
    half_width = matrix.shape[1] // 2
    for row in range(len(matrix)):
        for candidate in matrix[row]:
            smaller_count = 0
            larger_count = 0
            for value in matrix[row]:
                smaller_count += value < candidate
                larger_count += not value <= candidate
            if smaller_count <= half_width and larger_count <= half_width:
                medians[row] = candidate
                break
    return medians


def find_sensor_updates(
    trace: Ints, time_s: Floats, values: Numbers, min_change: float, max_hold_periods: float
) -> tuple[Ints, Floats]:
    """Return the indices of the `values` that are new measurements, and the timing error of each.

    A logger repeats a sensor's last value until the next update. The update period is estimated
    where consecutive values differ by more than `min_change`. A repeated value counts as a
    measurement only if it is held for more than `max_hold_periods` such periods.
    """
    finite_indices = np.flatnonzero(np.isfinite(values))
    trace = trace[finite_indices]
    time_s = time_s[finite_indices]
    values = values[finite_indices]

    # A run is a sequence of equal values.
    is_run_start = mark_run_starts(trace, values)
    run = np.cumsum(is_run_start) - 1
    run_trace = trace[is_run_start]
    run_end_s = shift_within_trace(time_s[is_run_start], run_trace, 1)
    hold_s = run_end_s - time_s[is_run_start]
    period_s = _estimate_update_periods_s(run_trace, values[is_run_start], hold_s, min_change)

    is_stale = hold_s <= np.minimum(max_hold_periods * period_s, _MAX_HOLD_S)
    is_before_update = run_end_s[run] - time_s < np.minimum(0.75 * period_s, _MAX_HOLD_S)[run]
    updates = np.flatnonzero(is_run_start | ~(is_stale[run] | is_before_update))
    updates = updates[mark_run_starts(trace[updates], time_s[updates] // _MIN_UPDATE_INTERVAL_S)]
    was_repeated = is_stale & (np.bincount(run, minlength=len(run_trace)) > 1)
    timing_error_s = np.where(was_repeated, np.maximum(hold_s - period_s, 0), 0)
    return finite_indices[updates], timing_error_s[run[updates]]


def _estimate_update_periods_s(
    trace: Ints, values: Numbers, hold_s: Floats, min_change: float
) -> Floats:
    """Return the trace's median `hold_s` among values that differ clearly from both neighbours."""
    change = abs(shift_within_trace(values, trace, 1) - values)
    is_changing = (change > min_change) & (shift_within_trace(change, trace, -1) > min_change)
    return broadcast_trace_medians(trace, np.where(is_changing, hold_s, np.nan))


def wrap_angles_rad(angle_rad: Floats) -> Floats:
    """Return `angle_rad` wrapped to the range from -π to π."""
    return angle_rad - 2 * np.pi * np.rint(angle_rad / (2 * np.pi))


def unwrap_angles_rad(trace: Ints, angle_rad: Floats, is_known: Bools) -> Floats:
    """Return `angle_rad` without discontinuities of 2π within each trace.

    Where `is_known` is False, the angle is the last known one of the trace, or 0.
    """
    index = np.arange(len(trace))
    is_trace_start = mark_run_starts(trace)
    last_known = np.maximum.accumulate(index * (is_known | is_trace_start))
    angle_rad = np.where(is_known, angle_rad, 0)[last_known]
    revolutions = np.cumsum(np.rint(np.diff(angle_rad, prepend=0) / (2 * np.pi)))
    trace_start = index - find_runs(is_trace_start).rank
    return angle_rad - 2 * np.pi * (revolutions - revolutions[trace_start])
