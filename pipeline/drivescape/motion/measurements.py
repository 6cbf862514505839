"""The smoother's input: measurements of speed and heading on the time grid, with their errors."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Ints, divide_or_fill
from drivescape.motion.displacements import (
    Displacements,
    estimate_length_errors_m,
    estimate_outlier_errors,
)
from drivescape.motion.sensor_log import Polylines, SensorLog, compute_turn_angles_rad
from drivescape.motion.smoother import GRID_POINT, GridPointArray
from drivescape.motion.time_grid import TimeGrid
from drivescape.motion.time_series import (
    MAX_DENSE_INTERVAL_S,
    MEDIAN_ERROR_PER_SIGMA,
    compute_running_medians,
    estimate_trace_sigmas,
    shift_within_trace,
    wrap_angles_rad,
)

_BASELINE_ACCELERATION_M_S2 = 0.5  # longitudinal and lateral, outside manoeuvres
_MAX_BASELINE_YAW_RATE_RAD_S = 0.15  # at low speed, the steering lock limits the yaw rate
# The noise of a logged speed, and the lateral noise of a logged heading.
_MIN_LOGGED_SIGMA_M_S = 0.15
_PRIOR_LOGGED_SIGMA_M_S = 0.3
_MAX_RESIDUAL_SPAN_S = 5  # over a longer span, manoeuvres cannot be separated from noise
_BURST_HALF_WIDTH = 5  # in samples
_ROUTE_CHORD_LENGTH_M = 20.0
_ROUTE_HEADING_SIGMA_RAD = 0.1
_UNINFORMATIVE_SIGMA = 1e3  # per second; the smoother effectively ignores such an integral


class _DisplacementMeans(NamedTuple):
    """The mean speed or heading of each displacement, or NaN, and its error from fix noise."""

    values: Floats
    sigma: Floats


def build_speed_points(
    grid: TimeGrid, displacements: Displacements, log: SensorLog, logged_m_s: Floats
) -> tuple[GridPointArray, Floats]:
    """Return the smoother's input for the speed, and the error of each point's mean speed.

    That error is NaN except in sparse displacements. `logged_m_s` has a value for each grid point.
    """
    duration_s = displacements.duration_s
    fix_sigma_m = displacements.along_track_sigma_m
    means = _DisplacementMeans(
        displacements.speed_m_s, divide_or_fill(2**0.5 * fix_sigma_m, duration_s)
    )
    logged_means_m_s = _average_logged_values(displacements, log.speed_m_s[displacements.log_index])
    length_error_m = estimate_length_errors_m(displacements, logged_means_m_s)
    points = _build_integral_points(grid, displacements, means.values, fix_sigma_m, length_error_m)
    points["baseline_rate_sigma"] = _BASELINE_ACCELERATION_M_S2
    if np.isfinite(logged_m_s).any():
        _add_logged_values(points, grid, displacements, logged_m_s, means, np.ones(len(points)))
    sigma_m_s = np.hypot(means.sigma, divide_or_fill(length_error_m, duration_s))
    is_sparse = duration_s > MAX_DENSE_INTERVAL_S
    return points, grid.broadcast_values(np.where(is_sparse, sigma_m_s, np.nan))


def build_heading_points(
    grid: TimeGrid, displacements: Displacements, log: SensorLog, speed_m_s: Floats
) -> GridPointArray:
    """Return the smoother's input for the heading, from `speed_m_s` at each grid point.

    A cross-track error causes an angular error that is inversely proportional to the speed.
    """
    has_logged_heading = grid.is_logged & (speed_m_s > 2)
    speed_m_s = np.maximum(speed_m_s, 0.5)
    reference_rad = grid.broadcast_values(displacements.direction_rad)
    logged_offset_rad = wrap_angles_rad(log.heading_rad[grid.log_index] - reference_rad)
    logged_rad = reference_rad + np.where(has_logged_heading, logged_offset_rad, np.nan)
    fix_sigma_rad_s = displacements.position_sigma_m / speed_m_s[grid.is_fix]
    means = _DisplacementMeans(
        values=np.where(displacements.has_direction, displacements.direction_rad, np.nan),
        sigma=divide_or_fill(2**0.5 * fix_sigma_rad_s, displacements.duration_s),
    )
    outlier_error_rad = estimate_outlier_errors(
        displacements,
        means.values,
        logged_means=_average_logged_values(displacements, logged_rad[grid.is_fix]),
        noise_sigma=means.sigma,
        max_error=np.array(np.pi),
    )
    drift_rad = 0.15 / speed_m_s[grid.is_fix]
    drift_rad_s = np.hypot(outlier_error_rad, drift_rad) * displacements.duration_s
    points = _build_integral_points(grid, displacements, means.values, fix_sigma_rad_s, drift_rad_s)
    points["baseline_rate_sigma"] = np.minimum(
        _BASELINE_ACCELERATION_M_S2 / speed_m_s, _MAX_BASELINE_YAW_RATE_RAD_S
    )
    if np.isfinite(logged_rad).any():
        _add_logged_values(points, grid, displacements, logged_rad, means, speed_m_s)
    return points


def add_route_headings(
    points: GridPointArray,
    grid: TimeGrid,
    displacements: Displacements,
    routes: Polylines,
    route_m: Floats,
) -> None:
    """Add the direction of `routes` at `route_m` as a measurement to the `points` between fixes.

    Drivers cut corners and the match may be wrong, so the variance grows where the route turns or
    diverges from the fixes.
    """
    if not len(indices := np.flatnonzero(np.isfinite(route_m) & ~grid.is_logged)):
        return
    reference_rad = grid.broadcast_values(displacements.direction_rad)[indices]
    chords_m = routes.compute_chords_m(
        route_m[indices], [-_ROUTE_CHORD_LENGTH_M, 0, _ROUTE_CHORD_LENGTH_M]
    )
    chord_m = chords_m.sum(axis=0)
    offset_rad = np.where(chord_m == 0, np.nan, wrap_angles_rad(np.angle(chord_m) - reference_rad))
    error_rad = np.hypot(compute_turn_angles_rad(chords_m)[0], offset_rad)
    points["value"][indices] = reference_rad + offset_rad
    points["value_variance"][indices] = _ROUTE_HEADING_SIGMA_RAD**2 + error_rad**2 / 2


def _average_logged_values(displacements: Displacements, fix_values: Floats) -> Floats:
    """Return the mean of `fix_values` at the two ends of each dense displacement, else NaN."""
    means = (fix_values + shift_within_trace(fix_values, displacements.trace, 1)) / 2
    return np.where(displacements.duration_s <= MAX_DENSE_INTERVAL_S, means, np.nan)


def _build_integral_points(
    grid: TimeGrid,
    displacements: Displacements,
    means: Floats,
    integral_sigma: Floats,
    drift_sigma: Floats,
) -> GridPointArray:
    """Return grid points that measure the integrals of `means`, one for each displacement."""
    points = np.zeros(len(grid.trace), GRID_POINT)
    points["duration_s"] = grid.duration_s
    points["integral"] = np.nan
    points["value"] = np.nan
    fix_indices = np.flatnonzero(grid.is_fix)
    integrals = shift_within_trace(means * displacements.duration_s, displacements.trace, -1)
    points["integral"][fix_indices] = np.nan_to_num(integrals)
    points["integral_variance"][fix_indices] = integral_sigma**2
    unknown_sigma = _UNINFORMATIVE_SIGMA * (1 + displacements.duration_s)
    drift_sigma = np.where(np.isnan(means), unknown_sigma, drift_sigma)
    points["drift_variance"][fix_indices] = drift_sigma**2
    return points


class _LoggedSeries(NamedTuple):
    """Logged values, with the change and the time interval to each one's two neighbours."""

    trace: Ints
    values: Floats
    previous_change: Floats
    next_change: Floats
    previous_s: Floats
    next_s: Floats


def _add_logged_values(
    points: GridPointArray,
    grid: TimeGrid,
    displacements: Displacements,
    logged_values: Floats,
    means: _DisplacementMeans,
    velocity_scale_m_s: Floats,
) -> None:
    """Add `logged_values` to `points`, with errors from noise, timing and conflict with `means`.

    `velocity_scale_m_s` converts a unit of the value to a velocity.
    """
    indices = np.flatnonzero(np.isfinite(logged_values))
    series = _build_logged_series(grid.trace[indices], grid.time_s[indices], logged_values[indices])
    velocity_scale_m_s = velocity_scale_m_s[indices]
    noise_sigma = _estimate_noise_m_s(series, velocity_scale_m_s) / velocity_scale_m_s

    max_rate = np.fmax(
        abs(series.previous_change) / series.previous_s, abs(series.next_change) / series.next_s
    )
    time_error_s = grid.broadcast_values(
        displacements.time_sigma_s + displacements.repeat_delay_s, 0
    )
    timing_error = np.nan_to_num(max_rate) * time_error_s[indices]

    lower_bound, upper_bound = _compute_value_bounds(grid, displacements, means)
    excess = np.maximum(lower_bound[indices] - series.values, series.values - upper_bound[indices])
    # Between sparse values, a true peak also exceeds the bounds, so the excess is discounted.
    spike_height = abs(series.values - compute_running_medians(series.values, series.trace, 1))
    conflict_error = np.where(
        series.previous_s + series.next_s <= _MAX_RESIDUAL_SPAN_S,
        np.fmax(excess, 0),
        np.fmax(np.fmin(excess, spike_height) / 4, 0),
    )
    points["value"] = logged_values
    points["value_variance"][indices] = noise_sigma**2 + timing_error**2 + conflict_error**2


def _build_logged_series(trace: Ints, time_s: Floats, values: Floats) -> _LoggedSeries:
    return _LoggedSeries(
        trace=trace,
        values=values,
        previous_change=shift_within_trace(values, trace, -1) - values,
        next_change=shift_within_trace(values, trace, 1) - values,
        previous_s=np.maximum(abs(shift_within_trace(time_s, trace, -1) - time_s), 0.1),
        next_s=np.maximum(abs(shift_within_trace(time_s, trace, 1) - time_s), 0.1),
    )


def _estimate_noise_m_s(series: _LoggedSeries, velocity_scale_m_s: Floats) -> Floats:
    """Return each logged value's noise as a velocity, from its linear interpolation residual."""
    span_s = series.previous_s + series.next_s
    weighted_change = (
        series.previous_change * series.next_s + series.next_change * series.previous_s
    )
    residual_m_s = weighted_change / span_s / 1.5**0.5 * velocity_scale_m_s
    # A stationary receiver reports a constant 0, which shows no noise.
    is_moving = (series.previous_change != 0) | (series.next_change != 0) | (series.values != 0)
    trace_sigma_m_s = estimate_trace_sigmas(
        series.trace,
        np.where((span_s <= _MAX_RESIDUAL_SPAN_S) & is_moving, residual_m_s, np.nan),
        min_sigma=_MIN_LOGGED_SIGMA_M_S,
        prior_sigma=_PRIOR_LOGGED_SIGMA_M_S,
    )
    # Errors come in bursts, as under trees, which last longer than the start or end of a manoeuvre.
    burst_median_m_s = compute_running_medians(
        np.where(span_s < 2.5, abs(residual_m_s), 0), series.trace, _BURST_HALF_WIDTH
    )
    return np.maximum(trace_sigma_m_s, burst_median_m_s / MEDIAN_ERROR_PER_SIGMA)


def _compute_value_bounds(
    grid: TimeGrid, displacements: Displacements, means: _DisplacementMeans
) -> tuple[Floats, Floats]:
    """Return the 2-sigma range of `means` over each point's displacement and the previous one.

    The bounds are NaN unless both displacements are dense.
    """
    is_dense = displacements.duration_s <= MAX_DENSE_INTERVAL_S
    lower_bound = np.where(is_dense, means.values - 2 * means.sigma, np.nan)
    upper_bound = np.where(is_dense, means.values + 2 * means.sigma, np.nan)
    lower_bound = np.minimum(lower_bound, shift_within_trace(lower_bound, displacements.trace, -1))
    upper_bound = np.maximum(upper_bound, shift_within_trace(upper_bound, displacements.trace, -1))
    return grid.broadcast_values(lower_bound), grid.broadcast_values(upper_bound)
