"""The displacements between consecutive fixes of a trace, and their errors.

The noise is estimated from each trace. Position noise causes both along-track and cross-track
residuals. Timestamp noise causes only along-track residuals, in proportion to the speed.
"""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, Vectors, divide_or_fill
from drivescape.core.groups import round_to_fixed_point
from drivescape.matching.costs import MAX_SPEED_M_S, SIGMAS_PER_ACCURACY
from drivescape.motion.plausibility import (
    can_interpolate_velocities,
    validate_velocities,
)
from drivescape.motion.sensor_log import SensorLog, compute_displacements_m
from drivescape.motion.time_series import (
    MAX_DENSE_INTERVAL_S,
    broadcast_trace_medians,
    compute_running_medians,
    estimate_trace_sigmas,
    find_sensor_updates,
    shift_within_trace,
    unwrap_angles_rad,
)

MIN_DURATION_S = 2.0**-7

_MIN_MOVING_SPEED_M_S = 1.0
_MIN_RESIDUAL_SPEED_M_S = 3.0  # slower displacements are not used to estimate the noise
_PRIOR_POSITION_SIGMA_M = 3.0
_MIN_POSITION_SIGMA_M = 0.1
_PRIOR_TIME_SIGMA_S = 0.2
_MIN_TIME_SIGMA_S = 0.005
# A receiver's filter makes its error correlated in time, which the residuals do not show.
_DRIFT_M_S = 0.1
_DRIFT_FRACTION = 0.01
_MAX_LOGGER_LATENCY_S = 1.0  # of a logger that polls the receiver's latest fix
_MAX_HIGH_RATE_INTERVAL_S = 2.5
# A chord has a direction if it is this many position errors long. A shorter one is extended by up
# to this many displacements on each side.
_MIN_CHORD_SIGMAS = 8.0
_MAX_CHORD_EXTENSION = 6
_LOW_RATE_SIGMA_WEIGHT = 0.6
# Over a shorter interval, the route is no more accurate than the chord, and has sharper corners.
_MIN_ROUTE_INTERVAL_S = 3.0


class Displacements(NamedTuple):
    """Row k is the displacement from fix k to the next. A trace's last row has a duration of 0."""

    log_index: Ints  # of the fix in the `SensorLog`
    trace: Ints
    duration_s: Floats
    length_m: Floats
    direction_rad: Floats  # unwrapped along the trace
    velocity_m_s: Vectors  # along the chord
    has_direction: Bools
    is_valid: Bools
    is_known: Bools  # valid, or briefly invalid between displacements that agree
    is_on_route: Bools
    is_carried: Bools  # by a ferry or a car train
    path_error_m: Floats  # the error of `length_m` from the unknown path and timing
    position_sigma_m: Floats  # of the fix, per axis
    time_sigma_s: Floats  # of the fix's timestamp
    repeat_delay_s: Floats  # the further timing error of a position that was repeated
    interval_s: Floats  # the trace's median sampling interval while moving; NaN if it never moves

    @property
    def speed_m_s(self) -> Floats:
        """The mean speed of each displacement, or NaN if it is invalid."""
        return np.where(self.is_valid, divide_or_fill(self.length_m, self.duration_s), np.nan)

    @property
    def fix_speed_m_s(self) -> Floats:
        """The higher `speed_m_s` of the two displacements at each fix, ignoring NaN."""
        speed_m_s = self.speed_m_s
        return np.fmax(speed_m_s, shift_within_trace(speed_m_s, self.trace, -1))

    @property
    def along_track_sigma_m(self) -> Floats:
        """The along-track error of each fix, from position and timestamp noise."""
        timing_error_m = self.time_sigma_s * np.nan_to_num(self.fix_speed_m_s)
        return np.hypot(self.position_sigma_m, timing_error_m)


class _Chords(NamedTuple):
    """The straight lines between consecutive position updates, before validation."""

    log_index: Ints
    trace: Ints
    vector_m: Vectors  # 0 if `is_parked`
    duration_s: Floats  # NaN at the end of a trace
    velocity_m_s: Vectors
    is_parked: Bools  # at either end
    interval_s: Floats
    repeat_delay_s: Floats


class _ChordErrors(NamedTuple):
    """The errors of each chord, and of the fix at its start."""

    position_sigma_m: Floats
    time_sigma_s: Floats
    repeat_error_m: Floats  # the length error that `repeat_delay_s` can cause
    velocity_tolerance_m_s: Floats


class _Paths(NamedTuple):
    """The estimated path along each chord."""

    length_m: Floats
    length_error_m: Floats
    direction_rad: Floats
    has_direction: Bools


def find_displacements(log: SensorLog) -> Displacements:
    """Return the displacements between the position updates of `log`."""
    chords = _measure_chords(log)
    errors = _estimate_chord_errors(chords, log.accuracy_m[chords.log_index])
    kinematics = chords.velocity_m_s, chords.duration_s, errors.velocity_tolerance_m_s
    is_valid = validate_velocities(chords.trace, *kinematics)
    is_known = is_valid | can_interpolate_velocities(is_valid, *kinematics)
    carried_m = log.carried_m[chords.log_index]
    is_carried = shift_within_trace(carried_m, chords.trace, 1) - carried_m > 0
    is_valid &= ~is_carried

    paths = _estimate_paths(chords, is_valid, errors.position_sigma_m)
    route = log.route[chords.log_index]
    route_m = log.route_m[chords.log_index]
    route_length_m = np.roll(route_m, -1) - route_m
    is_on_route = (route >= 0) & (route == np.roll(route, -1)) & is_valid & ~chords.is_parked
    is_on_route &= route_length_m <= MAX_SPEED_M_S * chords.duration_s
    paths = _apply_route_lengths(paths, route_length_m, is_on_route, chords.duration_s)
    return Displacements(
        log_index=chords.log_index,
        trace=chords.trace,
        duration_s=np.nan_to_num(chords.duration_s),
        length_m=paths.length_m,
        direction_rad=paths.direction_rad,
        velocity_m_s=chords.velocity_m_s,
        has_direction=paths.has_direction,
        is_valid=is_valid,
        is_known=is_known,
        is_on_route=is_on_route,
        is_carried=is_carried,
        path_error_m=np.fmax(paths.length_error_m, 2 * errors.repeat_error_m),
        position_sigma_m=errors.position_sigma_m,
        time_sigma_s=errors.time_sigma_s,
        repeat_delay_s=chords.repeat_delay_s,
        interval_s=chords.interval_s,
    )


def estimate_outlier_errors(
    displacements: Displacements,
    means: Floats,
    logged_means: Floats,
    noise_sigma: Floats,
    max_error: Floats,
) -> Floats:
    """Return the error of each displacement's mean value, from its residual beyond the noise.

    The residual of `means` is taken from `logged_means`, or from the running median where those
    are NaN. The part that 2 `noise_sigma` does not explain is the error, up to `max_error`.
    """
    medians = np.where(
        displacements.duration_s <= _MAX_HIGH_RATE_INTERVAL_S,
        compute_running_medians(means, displacements.trace, 2),
        compute_running_medians(means, displacements.trace, 1),
    )
    residual = abs(means - np.where(np.isnan(logged_means), medians, logged_means))
    return np.minimum(np.sqrt(np.fmax(residual**2 - 4 * noise_sigma**2, 0)), max_error)


def estimate_length_errors_m(displacements: Displacements, logged_m_s: Floats) -> Floats:
    """Return the error of each displacement's length that the next displacement does not cancel."""
    duration_s = displacements.duration_s
    speed_m_s = displacements.speed_m_s
    noise_sigma_m_s = divide_or_fill(2**0.5 * displacements.along_track_sigma_m, duration_s)
    max_speed_m_s = np.fmax(speed_m_s, _compute_neighbour_maxima(speed_m_s, displacements.trace))
    max_error_m_s = np.where(
        duration_s <= _MAX_HIGH_RATE_INTERVAL_S,
        np.inf,
        divide_or_fill(_MAX_LOGGER_LATENCY_S * max_speed_m_s, duration_s),
    )
    error_m_s = estimate_outlier_errors(
        displacements, speed_m_s, logged_m_s, noise_sigma_m_s, max_error_m_s
    )
    # Errors come in bursts, so a neighbour of an invalid displacement may have a smaller one.
    is_invalid = ~displacements.is_valid & (duration_s > 0)
    is_suspect = np.roll(is_invalid, 1) | np.roll(is_invalid, -1)
    is_suspect &= duration_s > _MAX_HIGH_RATE_INTERVAL_S
    error_m_s = np.where(is_suspect, max_error_m_s, error_m_s)
    drift_m = (
        _DRIFT_M_S * np.minimum(duration_s, MAX_DENSE_INTERVAL_S)
        + _DRIFT_FRACTION * displacements.length_m
    )
    return np.sqrt((error_m_s * duration_s) ** 2 + drift_m**2 + displacements.path_error_m**2)


def _compute_neighbour_maxima(values: Floats, trace: Ints) -> Floats:
    """Return the larger of the next and the previous value in the trace, ignoring NaN."""
    return np.fmax(shift_within_trace(values, trace, 1), shift_within_trace(values, trace, -1))


def _measure_chords(log: SensorLog) -> _Chords:
    log_index, repeat_delay_s = find_sensor_updates(
        log.trace, log.time_s, log.lon + 1j * log.lat, min_change=2e-5, max_hold_periods=5.5
    )
    trace = log.trace[log_index]
    time_s = log.time_s[log_index]
    is_parked = log.is_parked[log_index] | np.roll(log.is_parked[log_index], -1)
    elapsed_s = shift_within_trace(time_s, trace, 1) - time_s
    vector_m = np.where(
        is_parked, 0, compute_displacements_m(log.lon[log_index], log.lat[log_index])
    )
    is_moving = abs(vector_m) > _MIN_MOVING_SPEED_M_S * elapsed_s
    interval_s = broadcast_trace_medians(trace, np.where(is_moving, elapsed_s, np.nan))
    duration_s = _remove_timestamp_jitter(trace, vector_m, elapsed_s, interval_s)
    return _Chords(
        log_index=log_index,
        trace=trace,
        vector_m=vector_m,
        duration_s=duration_s,
        velocity_m_s=np.asarray(vector_m * (1 / duration_s), complex),
        is_parked=is_parked,
        interval_s=interval_s,
        repeat_delay_s=repeat_delay_s,
    )


def _remove_timestamp_jitter(
    trace: Ints, vector_m: Vectors, elapsed_s: Floats, interval_s: Floats
) -> Floats:
    """Return `elapsed_s`, rounded to multiples of `interval_s` where that reduces the residuals.

    A receiver samples at a constant rate, but a phone timestamps the fixes when they arrive.
    """

    def compute_median_residual_m(duration_s: Floats) -> Floats:
        along_track_m, _ = _compute_residuals_m(trace, vector_m * (1 / duration_s), duration_s)
        return broadcast_trace_medians(trace, abs(along_track_m))

    rounded_s = np.rint(interval_s)
    period_s = np.where(abs(interval_s - rounded_s) < 0.1, rounded_s, interval_s)
    regular_s = np.maximum(np.rint(divide_or_fill(elapsed_s, period_s)), 1) * period_s
    regular_s = np.where(elapsed_s <= 2 * MAX_DENSE_INTERVAL_S, regular_s, np.nan)
    if (abs(regular_s - elapsed_s) > 1e-3).any():
        regular_residual_m = compute_median_residual_m(regular_s)
        logged_residual_m = compute_median_residual_m(np.maximum(elapsed_s, 0.01))
        is_regular = (regular_residual_m < 0.8 * logged_residual_m) & (regular_s > 0)
        elapsed_s = np.where(is_regular, regular_s, elapsed_s)
    return np.maximum(round_to_fixed_point(elapsed_s), MIN_DURATION_S)


def _compute_residuals_m(
    trace: Ints, velocity_m_s: Vectors, duration_s: Floats
) -> tuple[Floats, Floats]:
    """Return the along-track and cross-track residuals of each velocity.

    The residual is the difference from a linear interpolation between the two neighbours, scaled
    to the position error that would cause it. It is NaN for slow or sparse displacements.
    """
    previous_m_s = shift_within_trace(velocity_m_s, trace, -1)
    next_m_s = shift_within_trace(velocity_m_s, trace, 1)
    previous_s = np.roll(duration_s, 1)
    next_s = np.roll(duration_s, -1)
    fraction = (previous_s + duration_s) / (previous_s + 2 * duration_s + next_s)
    previous_weight = (1 - fraction) / previous_s
    weight = 1 / duration_s
    next_weight = fraction / next_s
    noise_gain = np.sqrt(
        previous_weight**2
        + (previous_weight + weight) ** 2
        + (weight + next_weight) ** 2
        + next_weight**2
    )
    velocity_sum_m_s = previous_m_s + velocity_m_s + next_m_s
    is_usable = abs(velocity_sum_m_s) > 3 * _MIN_RESIDUAL_SPEED_M_S
    is_usable &= np.maximum(np.maximum(previous_s, next_s), duration_s) <= MAX_DENSE_INTERVAL_S
    residual_m_s = (velocity_m_s - (1 - fraction) * previous_m_s - fraction * next_m_s) * np.exp(
        -1j * np.angle(velocity_sum_m_s)
    )
    return (
        np.where(is_usable, residual_m_s.real / noise_gain, np.nan),
        np.where(is_usable, residual_m_s.imag / noise_gain, np.nan),
    )


def _estimate_fix_sigmas(chords: _Chords) -> tuple[Floats, Floats]:
    """Return each trace's position error in metres and timestamp error in seconds, by fix."""
    trace = chords.trace
    along_track_m, cross_track_m = _compute_residuals_m(
        trace, chords.velocity_m_s, chords.duration_s
    )
    along_track_sigma_m, cross_track_sigma_m = (
        estimate_trace_sigmas(trace, residual_m, _MIN_POSITION_SIGMA_M, _PRIOR_POSITION_SIGMA_M)
        for residual_m in (along_track_m, cross_track_m)
    )
    position_sigma_m = np.minimum(along_track_sigma_m, cross_track_sigma_m)
    residual_s = divide_or_fill(along_track_m, abs(chords.velocity_m_s))
    time_sigma_s = estimate_trace_sigmas(trace, residual_s, _MIN_TIME_SIGMA_S, _PRIOR_TIME_SIGMA_S)
    # Attribute to the timestamps only the variance that the position noise does not explain.
    unexplained_fraction = np.maximum(1 - 1.5 * (position_sigma_m / along_track_sigma_m) ** 2, 0)
    is_sparse = chords.interval_s > MAX_DENSE_INTERVAL_S
    return position_sigma_m, time_sigma_s * np.where(is_sparse, 1, np.sqrt(unexplained_fraction))


def _estimate_chord_errors(chords: _Chords, accuracy_m: Floats) -> _ChordErrors:
    """Combine each trace's noise with the `accuracy_m` that the receiver reports for each fix."""
    position_sigma_m, time_sigma_s = _estimate_fix_sigmas(chords)
    excess_accuracy_m = np.fmax(
        accuracy_m - 2 * broadcast_trace_medians(chords.trace, accuracy_m), 0
    )
    position_sigma_m = np.hypot(position_sigma_m, excess_accuracy_m / SIGMAS_PER_ACCURACY)

    speed_m_s = np.abs(chords.velocity_m_s)
    median_speed_m_s = compute_running_medians(speed_m_s, chords.trace, 2)
    max_speed_m_s = np.fmax(median_speed_m_s, _compute_neighbour_maxima(speed_m_s, chords.trace))
    # A repeated position may have been logged early, or have replaced a fix.
    repeat_delay_s = np.maximum(chords.repeat_delay_s, np.roll(chords.repeat_delay_s, -1))
    repeat_error_m = repeat_delay_s * max_speed_m_s

    fix_sigma_m = np.hypot(position_sigma_m, time_sigma_s * np.nan_to_num(median_speed_m_s))
    tolerance_m = 4 * np.hypot(fix_sigma_m, np.roll(fix_sigma_m, -1)) + repeat_error_m
    return _ChordErrors(
        position_sigma_m=position_sigma_m,
        time_sigma_s=time_sigma_s,
        repeat_error_m=repeat_error_m,
        velocity_tolerance_m_s=tolerance_m / chords.duration_s,
    )


def _estimate_paths(chords: _Chords, is_valid: Bools, position_sigma_m: Floats) -> _Paths:
    """Project each valid chord onto its direction of travel, so that noise adds no length."""
    trace = chords.trace
    chord_m = np.where(is_valid, chords.vector_m, 0)
    # At a lower rate the noise estimate includes manoeuvres, and a long baseline cuts corners.
    sigma_weight = np.select(
        [chords.duration_s <= _MAX_HIGH_RATE_INTERVAL_S, chords.duration_s <= MAX_DENSE_INTERVAL_S],
        [1, _LOW_RATE_SIGMA_WEIGHT],
    )
    baseline_m = _extend_chords(trace, chord_m, sigma_weight * position_sigma_m)
    has_direction = is_valid & (abs(baseline_m) > _MIN_CHORD_SIGMAS / 2 * position_sigma_m)
    baseline_rad = unwrap_angles_rad(trace, np.angle(baseline_m), has_direction)
    projected_m = chord_m * np.exp(-1j * np.angle(baseline_m))
    along_track_m = projected_m.real
    arc_excess_m = _compute_arc_excess_m(trace, along_track_m, baseline_rad, chords.duration_s)
    # The cross-track offset from an extended chord is noise that the next displacement cancels.
    typical_length_m = np.fmax(along_track_m, compute_running_medians(along_track_m, trace, 2))
    offset_rad = divide_or_fill(projected_m.imag, typical_length_m, 0)
    return _Paths(
        length_m=along_track_m + arc_excess_m,
        length_error_m=2 * abs(arc_excess_m),
        direction_rad=baseline_rad + np.clip(offset_rad, -1.5, 1.5),
        has_direction=has_direction,
    )


def _extend_chords(trace: Ints, chord_m: Vectors, position_sigma_m: Floats) -> Vectors:
    """Add neighbours to each chord until its length is large against `position_sigma_m`."""
    extended_m = chord_m.copy()
    min_length_m = _MIN_CHORD_SIGMAS * position_sigma_m
    short_chords = np.flatnonzero(compute_running_medians(np.abs(chord_m), trace, 2) < min_length_m)
    last_index = len(trace) - 1
    for offset in range(1, _MAX_CHORD_EXTENSION + 1):
        for neighbour in (
            np.maximum(short_chords - offset, 0),
            np.minimum(short_chords + offset, last_index),
        ):
            is_in_trace = trace[neighbour] == trace[short_chords]
            is_in_trace &= abs(neighbour - short_chords) == offset
            extended_m[short_chords] += chord_m[neighbour] * is_in_trace
        short_chords = short_chords[abs(extended_m[short_chords]) < min_length_m[short_chords]]
    return extended_m


def _compute_arc_excess_m(
    trace: Ints, chord_length_m: Floats, direction_rad: Floats, duration_s: Floats
) -> Floats:
    """Return how much longer than each dense chord a circular arc is, at its neighbours' turn."""
    turn_sum_rad = sum(
        abs(shift_within_trace(direction_rad, trace, offset) - direction_rad) for offset in (1, -1)
    )
    turn_rad = np.minimum(np.nan_to_num(turn_sum_rad / 2), np.pi / 2)
    turn_rad = turn_rad * (duration_s <= MAX_DENSE_INTERVAL_S)
    return chord_length_m * turn_rad**2 / 24


def _apply_route_lengths(
    paths: _Paths, route_length_m: Floats, is_on_route: Bools, duration_s: Floats
) -> _Paths:
    """Correct the length and error of the `paths` whose matched route is longer."""
    is_longer = is_on_route & (duration_s > _MIN_ROUTE_INTERVAL_S)
    is_longer &= route_length_m > paths.length_m
    route_error_m = np.fmax(paths.length_error_m, (route_length_m - paths.length_m) / 2)
    # Matched positions are smoothed, so between dense fixes the route only increases the error.
    is_replaced = is_longer & (duration_s > MAX_DENSE_INTERVAL_S)
    return paths._replace(
        length_m=np.where(is_replaced, route_length_m, paths.length_m),
        length_error_m=np.where(is_longer, route_error_m, paths.length_error_m),
    )
