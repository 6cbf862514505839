"""Validation of the speeds in a log against its positions."""

import numpy as np

from drivescape.core.arrays import Floats, divide_or_fill
from drivescape.core.groups import mark_run_starts
from drivescape.matching.costs import MIN_MOVING_SPEED_M_S
from drivescape.motion.displacements import Displacements
from drivescape.motion.sensor_log import SensorLog
from drivescape.motion.time_grid import find_row_displacements
from drivescape.motion.time_series import (
    MAX_DENSE_INTERVAL_S,
    broadcast_trace_sums,
    find_sensor_updates,
    shift_within_trace,
)

_MAX_SCALE_ERROR = 0.25  # of a trace's distance from its logged speeds, against its positions


def filter_logged_speeds(log: SensorLog, displacements: Displacements) -> Floats:
    """Return `log.speed_m_s`, with NaN for stale values and those that the positions contradict."""
    speed_m_s = np.full(len(log.trace), np.nan)
    if not np.isfinite(log.speed_m_s).any():
        return speed_m_s
    updates, _ = find_sensor_updates(
        log.trace, log.time_s, log.speed_m_s, min_change=0.5, max_hold_periods=1.5
    )
    speed_m_s[updates] = log.speed_m_s[updates]
    is_fix, displacement = find_row_displacements(log, displacements)
    speed_m_s[~(is_fix | mark_run_starts(log.trace, log.lon, log.lat, log.speed_m_s))] = np.nan

    def broadcast_to_rows(values: Floats) -> Floats:
        return np.append(values, np.nan)[displacement]

    # Reject a whole trace with a wrong unit or a column of zeros.
    derived_m_s = broadcast_to_rows(displacements.speed_m_s)
    duration_s = broadcast_to_rows(displacements.duration_s)
    is_comparable = (duration_s <= MAX_DENSE_INTERVAL_S) & np.isfinite(derived_m_s + log.speed_m_s)
    noise_m_s = divide_or_fill(broadcast_to_rows(displacements.position_sigma_m), duration_s)
    tolerance_m_s = _MAX_SCALE_ERROR * derived_m_s + (1 + noise_m_s) / 2
    bias_sum_m_s = broadcast_trace_sums(log.trace, (log.speed_m_s - derived_m_s) * is_comparable)
    is_invalid = abs(bias_sum_m_s) > broadcast_trace_sums(log.trace, tolerance_m_s * is_comparable)
    has_movement = broadcast_trace_sums(log.trace, derived_m_s > MIN_MOVING_SPEED_M_S) > 0
    is_invalid |= (broadcast_trace_sums(log.trace, log.speed_m_s) == 0) & has_movement

    # Reject dropouts and spikes. The range over neighbouring displacements allows for a lag.
    min_speed_m_s, max_speed_m_s = map(broadcast_to_rows, _compute_speed_ranges_m_s(displacements))
    noise_m_s = divide_or_fill(3 * broadcast_to_rows(displacements.along_track_sigma_m), duration_s)
    tolerance_m_s = 2 + duration_s + noise_m_s + 0.3 * speed_m_s
    excess_m_s = np.maximum(min_speed_m_s - speed_m_s, speed_m_s - max_speed_m_s)
    is_invalid |= is_comparable & (excess_m_s > tolerance_m_s)

    # Receivers report a speed of 0 while they have no fix.
    has_position = is_fix & np.isfinite(broadcast_to_rows(displacements.fix_speed_m_s))
    is_invalid |= (speed_m_s == 0) & ~has_position & ~(derived_m_s < MIN_MOVING_SPEED_M_S)
    return np.where(is_invalid, np.nan, speed_m_s)


def _compute_speed_ranges_m_s(displacements: Displacements) -> tuple[Floats, Floats]:
    """Return the minimum and maximum speed of the four displacements around each fix."""
    speed_m_s = displacements.speed_m_s
    windows = [
        speed_m_s,
        *(shift_within_trace(speed_m_s, displacements.trace, offset) for offset in (-2, -1, 1)),
    ]
    return np.fmin.reduce(windows), np.fmax.reduce(windows)
