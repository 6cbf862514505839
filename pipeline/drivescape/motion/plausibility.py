"""Detection of displacements between fixes that no vehicle could have driven."""

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, Vectors, divide_or_fill
from drivescape.matching.costs import MAX_SPEED_M_S, MIN_SEARCH_RADIUS_M
from drivescape.motion.time_series import (
    MAX_DENSE_INTERVAL_S,
    compute_running_medians,
    shift_within_trace,
)

MAX_ACCELERATION_M_S2 = 10.0

# A jump exceeds this speed, and this multiple of the speed of its neighbours on each side.
_MIN_JUMP_SPEED_M_S = 30.0
_MIN_JUMP_SPEED_RATIO = 1.6
_JUMP_NEIGHBOUR_COUNT = 3

_MIN_SPIKE_LENGTH_M = 20.0
_MIN_ISOLATED_SPEED_M_S = 6.0

# Invalid displacements are interpolated over if they last this long at most, and the velocities
# on either side differ by no more than this acceleration explains.
_MAX_INTERPOLATED_S = 4.1
_MAX_INTERPOLATED_ACCELERATION_M_S2 = 2.0


def detect_jumps(length_m: Floats, elapsed_s: Floats, trace: Ints) -> Bools:
    """Return whether each `length_m` is far too long for its `elapsed_s`.

    Missing rows cause such a jump, even where a road connects the two fixes.
    """
    speed_m_s = divide_or_fill(length_m, elapsed_s)
    is_jump = np.zeros(len(speed_m_s), bool)
    if len(candidates := np.flatnonzero(speed_m_s > _MIN_JUMP_SPEED_M_S)):
        offsets = np.arange(-_JUMP_NEIGHBOUR_COUNT, _JUMP_NEIGHBOUR_COUNT + 1)
        windows = np.add.outer(candidates, offsets)
        clipped = np.clip(windows, 0, len(trace) - 1)
        is_in_trace = (clipped == windows) & (trace[clipped] == trace[candidates, None])
        window_m_s = np.nan_to_num(speed_m_s[clipped]) * is_in_trace
        # Take the third highest speed: the candidate is the highest, and a neighbour may also jump.
        typical_m_s = np.sort(window_m_s, axis=1)[:, -3]
        is_outlier = speed_m_s[candidates] > _MIN_JUMP_SPEED_RATIO * typical_m_s
        is_outlier &= length_m[candidates] > 2 * MIN_SEARCH_RADIUS_M
        is_impossible = length_m[candidates] > MAX_SPEED_M_S * (elapsed_s[candidates] + 0.2)
        is_jump[candidates] = is_outlier | is_impossible
    return is_jump


def validate_velocities(
    trace: Ints, velocity_m_s: Vectors, duration_s: Floats, tolerance_m_s: Floats
) -> Bools:
    """Return whether each displacement's velocity is plausible, within `tolerance_m_s` of error."""
    speed_m_s = abs(velocity_m_s)
    next_velocity_m_s = shift_within_trace(velocity_m_s, trace, 1)
    median_east_m_s = compute_running_medians(velocity_m_s.real, trace, 2)
    median_north_m_s = compute_running_medians(velocity_m_s.imag, trace, 2)
    residual_m_s = abs(velocity_m_s - (median_east_m_s + 1j * median_north_m_s))
    is_valid = (residual_m_s <= 2 + 1.5 * duration_s + tolerance_m_s) & (speed_m_s <= MAX_SPEED_M_S)
    is_valid &= ~detect_jumps(speed_m_s * duration_s, duration_s, trace)
    is_valid &= ~_detect_spikes(trace, velocity_m_s, next_velocity_m_s, duration_s, tolerance_m_s)

    max_change_m_s = (
        MAX_ACCELERATION_M_S2 * (duration_s + np.roll(duration_s, -1)) / 2 + 2 * tolerance_m_s
    )
    is_discontinuous = is_valid & np.roll(is_valid, -1)
    is_discontinuous &= abs(next_velocity_m_s - velocity_m_s) > max_change_m_s
    is_valid &= ~(is_discontinuous | np.roll(is_discontinuous, 1))

    # Where two clocks beat against each other, every displacement is wrong, and so is their median.
    is_invalid = ~is_valid & (duration_s <= MAX_DENSE_INTERVAL_S)
    follows_invalid, precedes_invalid = (
        (shift_within_trace(is_invalid, trace, direction) == 1)
        | (shift_within_trace(is_invalid, trace, 2 * direction) == 1)
        for direction in (-1, 1)
    )
    return is_valid & ~(follows_invalid & precedes_invalid)


def _detect_spikes(
    trace: Ints,
    velocity_m_s: Vectors,
    next_velocity_m_s: Vectors,
    duration_s: Floats,
    tolerance_m_s: Floats,
) -> Bools:
    """Flag pairs of long displacements in opposite directions, and single fast ones in a stop."""
    speed_m_s = abs(velocity_m_s)
    min_speed_m_s = np.where(duration_s <= MAX_DENSE_INTERVAL_S, speed_m_s - tolerance_m_s, 0)
    is_long = min_speed_m_s * duration_s > _MIN_SPIKE_LENGTH_M
    is_reversed = np.cos(np.angle(next_velocity_m_s * velocity_m_s.conj())) < -0.7
    is_outbound = is_long & np.roll(is_long, -1) & is_reversed
    neighbour_m_s = np.maximum(shift_within_trace(speed_m_s, trace, -1), abs(next_velocity_m_s))
    is_isolated = (min_speed_m_s > _MIN_ISOLATED_SPEED_M_S) & (neighbour_m_s < 0.5)
    return is_outbound | np.roll(is_outbound, 1) | is_isolated


def can_interpolate_velocities(
    is_valid: Bools, velocity_m_s: Vectors, duration_s: Floats, tolerance_m_s: Floats
) -> Bools:
    """Return whether each displacement is between two valid ones of similar time and velocity."""
    index = np.arange(len(is_valid))
    previous_valid = np.maximum.accumulate(index * is_valid)
    next_valid = np.minimum.accumulate(np.where(is_valid, index, len(index) - 1)[::-1])[::-1]
    end_s = np.cumsum(np.fmin(duration_s, 2 * MAX_DENSE_INTERVAL_S))
    invalid_s = end_s[next_valid - 1] - end_s[previous_valid]
    max_change_m_s = (
        _MAX_INTERPOLATED_ACCELERATION_M_S2 * (invalid_s + duration_s[previous_valid])
        + tolerance_m_s[previous_valid]
    )
    return (
        is_valid[previous_valid]
        & is_valid[next_valid]
        & (invalid_s <= _MAX_INTERPOLATED_S)
        & (abs(velocity_m_s[next_valid] - velocity_m_s[previous_valid]) <= max_change_m_s)
    )
