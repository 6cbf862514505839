"""The time grid on which speed and heading are estimated."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, Numbers, divide_or_fill
from drivescape.core.groups import concatenate_ranges, round_to_fixed_point
from drivescape.motion.accelerometer import AccelerometerRecording
from drivescape.motion.displacements import MIN_DURATION_S, Displacements
from drivescape.motion.sensor_log import SensorLog
from drivescape.motion.time_series import MAX_DENSE_INTERVAL_S, shift_within_trace


class TimeGrid(NamedTuple):
    """The grid points of several traces. A point's step is the interval up to the next point."""

    trace: Ints
    log_index: Ints  # of the nearest measurement in the `SensorLog`
    is_logged: Bools  # whether that measurement is at this point
    time_s: Floats
    duration_s: Floats
    unobserved_s: Floats  # from the last measurement to the next
    displacement: Ints  # that contains the step, or -1
    fraction: Floats  # of that displacement's duration, up to this point
    is_fix: Bools  # whether a displacement starts here

    def broadcast_values(self, values: Numbers, fill_value: float = np.nan) -> Numbers:
        """Return, for each point, its displacement's element of `values`, or `fill_value`."""
        return np.append(values, np.array(fill_value).astype(values.dtype))[self.displacement]

    def interpolate_values(self, start_values: Floats, changes: Floats) -> Floats:
        """Interpolate a quantity from its `start_values` and `changes` in each displacement."""
        return self.broadcast_values(start_values) + self.fraction * self.broadcast_values(changes)


def find_row_displacements(log: SensorLog, displacements: Displacements) -> tuple[Bools, Ints]:
    """Return whether each row of `log` starts a displacement, and the one it is in, or -1."""
    started = np.full(len(log.trace), -1)
    started[displacements.log_index] = np.arange(len(displacements.log_index))
    latest = np.maximum.accumulate(started)
    is_same_trace = np.append(displacements.trace, -1)[latest] == log.trace
    return started >= 0, np.where(is_same_trace, latest, -1)


def build_time_grid(
    log: SensorLog, displacements: Displacements, recordings: list[AccelerometerRecording]
) -> TimeGrid:
    """Return a grid with a point at each position or speed update of `log`.

    Dense intervals are subdivided at about 1 Hz, or at 2 Hz in traces that have `recordings`.
    """
    is_fix, displacement = find_row_displacements(log, displacements)
    log_index = np.flatnonzero(is_fix | np.isfinite(log.speed_m_s))
    trace = log.trace[log_index]
    time_s = log.time_s[log_index]
    displacement = displacement[log_index]
    start_s, elapsed_s = _get_displacement_times_s(log, displacements, displacement)
    gap_s = shift_within_trace(time_s, trace, 1) - time_s
    # Within a displacement, durations follow the receiver's clock and not the timestamps.
    clock_rate = divide_or_fill(np.append(displacements.duration_s, 0)[displacement], elapsed_s, 1)
    unobserved_s = np.nan_to_num(np.maximum(gap_s * clock_rate, MIN_DURATION_S))

    step_count = _count_steps(trace, unobserved_s, log.is_parked[log_index], recordings)
    measurement = np.repeat(np.arange(len(log_index)), step_count)
    gap_fraction = concatenate_ranges(0 * step_count, step_count) / step_count[measurement]
    point_time_s = time_s[measurement] + gap_fraction * np.nan_to_num(gap_s)[measurement]
    return TimeGrid(
        trace=trace[measurement],
        log_index=log_index[measurement + (gap_fraction > 0.5)],
        is_logged=gap_fraction == 0,
        time_s=point_time_s,
        duration_s=round_to_fixed_point(unobserved_s / step_count)[measurement],
        unobserved_s=unobserved_s[measurement],
        displacement=displacement[measurement],
        fraction=divide_or_fill(point_time_s - start_s[measurement], elapsed_s[measurement], 0),
        is_fix=is_fix[log_index][measurement] & (gap_fraction == 0),
    )


def _get_displacement_times_s(
    log: SensorLog, displacements: Displacements, indices: Ints
) -> tuple[Floats, Floats]:
    """Return the start and the logged duration of the displacements at `indices`; NaN for -1."""
    start_s = log.time_s[displacements.log_index]
    elapsed_s = shift_within_trace(start_s, displacements.trace, 1) - start_s
    return np.append(start_s, np.nan)[indices], np.append(elapsed_s, np.nan)[indices]


def _count_steps(
    trace: Ints, unobserved_s: Floats, is_parked: Bools, recordings: list[AccelerometerRecording]
) -> Ints:
    """Return the number of grid steps from each measurement to the next."""
    rate_hz = np.where(np.isin(trace, [recording.trace for recording in recordings]), 2, 1)
    is_subdivided = (unobserved_s <= MAX_DENSE_INTERVAL_S * rate_hz) & ~is_parked
    return np.maximum(np.rint(unobserved_s * rate_hz) * is_subdivided, 1).astype(np.int64)
