"""Estimation of speed and heading, with their errors, from all the sensors in a log.

Each trace is estimated independently. Its time grid has a point at each sensor update, and about
one point per second between updates that are dense enough to resolve manoeuvres.
"""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import (
    Bools,
    Floats,
    Ints,
    Vectors,
    concatenate_rows,
    divide_or_fill,
    select_rows,
)
from drivescape.core.groups import (
    round_to_fixed_point,
    searchsorted_by_group,
    split_at_run_boundaries,
)
from drivescape.matching.costs import MAX_DEAD_RECKONING_INTERVAL_S, MAX_SPEED_M_S
from drivescape.motion.accelerometer import (
    AccelerometerRecording,
    estimate_acceleration,
    find_recordings,
)
from drivescape.motion.displacements import Displacements, find_displacements
from drivescape.motion.logged_speeds import filter_logged_speeds
from drivescape.motion.measurements import (
    add_route_headings,
    build_heading_points,
    build_speed_points,
)
from drivescape.motion.sensor_log import Polylines, SensorLog, wrap_longitudes_deg
from drivescape.motion.smoother import MAX_WINDOW_S, GridPointArray, smooth_grid_points
from drivescape.motion.time_grid import TimeGrid, build_time_grid
from drivescape.motion.time_series import (
    MAX_DENSE_INTERVAL_S,
    broadcast_trace_medians,
    shift_within_trace,
)

_BATCH_ROW_COUNT = 20_000
_MAX_UNCONFIRMED_SPEED_M_S = 30.0
_MIN_MEASURED_FRACTION = 0.5
_MIN_UNEXPLAINED_FRACTION = 0.05
_RECEIVER_FILTER_ERROR_M_S = 0.5
_MAX_ACCELERATION_NOISE_M_S2 = 0.3
# A receiver filters its fixes over about a second, so shorter windows show only artefacts. A
# phone's heading changes in discrete steps.
_MIN_SPEED_WINDOW_S = 1.85
_MIN_HEADING_WINDOW_S = 2.8
_MIN_ACCELEROMETER_WINDOW_S = 0.9
# Relative errors of an acceleration that the smoother does not model: scale and road banking.
_LONGITUDINAL_RELATIVE_ERROR = 0.035
_LATERAL_RELATIVE_ERROR = 0.08
_ACCELEROMETER_RELATIVE_ERROR_PER_S = 0.015


class Peaks(NamedTuple):
    """The window up to each grid point whose acceleration has the highest lower bound."""

    acceleration_m_s2: Floats  # the mean acceleration in the window
    sigma_m_s2: Floats  # infinite if there is no window
    window_s: Floats


class Motion(NamedTuple):
    """The estimate at each grid point, by trace and time. A point's step ends at the next point."""

    trace: Ints
    row: Ints  # the nearest row of the input table
    time_s: Floats
    lon: Floats
    lat: Floats
    route_m: Floats  # on the odometer of the routes; NaN unless the step follows a route
    speed_m_s: Floats  # NaN if unknown
    duration_s: Floats  # of the step, by the receiver's clock; 0 at the end of a trace
    is_measured: Bools  # whether positions or logged speeds cover the step
    unobserved_s: Floats  # from the last sensor update to the next
    mean_m_s: Floats  # the mean speed in the step
    confirmed_m_s: Floats  # that speed, without a peak that a late timestamp explains
    mean_sigma_m_s: Floats
    resolution_s: Floats  # the shortest window in which the trace resolves acceleration
    is_resolved: Bools  # whether a manoeuvre in the step would be detected
    has_speed: Bools  # whether logged speeds cover the step
    has_accelerometer: Bools  # whether an accelerometer was used for the step
    chord_m_s: Vectors  # the unsmoothed velocity from fix to fix; NaN if invalid
    heading_rad: Floats  # the mean in the step, anticlockwise from east and unwrapped
    peaks: Floats  # indexed by point, direction (forward, leftward) and field of `Peaks`

    def interpolate_speeds_m_s(self, trace: Ints, time_s: Floats) -> Floats:
        """Return the speed of each `trace` at `time_s`, or NaN. A sparse step gives its mean."""
        if not len(self.trace):
            return np.full(len(trace), np.nan)
        end = searchsorted_by_group(self.trace, self.time_s, trace, np.nan_to_num(time_s), "right")
        point = np.maximum(end - 1, 0)
        next_point = np.minimum(point + 1, len(self.trace) - 1)
        elapsed_s = np.where(self.trace[point] == trace, time_s - self.time_s[point], np.nan)
        fraction = divide_or_fill(elapsed_s, self.time_s[next_point] - self.time_s[point], 0)
        start_m_s = self.speed_m_s[point]
        interpolated_m_s = np.where(
            self.duration_s[point] > MAX_DENSE_INTERVAL_S,
            self.confirmed_m_s[point],
            start_m_s + fraction * (self.speed_m_s[next_point] - start_m_s),
        )
        # In a log with a higher rate than the grid, some rows follow the last grid point.
        held_m_s = np.where((elapsed_s >= 0) & (elapsed_s < 1), start_m_s, np.nan)
        return np.where(self.is_measured[point] & (elapsed_s > 0), interpolated_m_s, held_m_s)

    def integrate_speeds_m(self, trace: Ints, start_s: Floats, end_s: Floats) -> Floats:
        """Return the distance of each `trace` between two times, or NaN if mostly unmeasured."""
        if not len(self.trace):
            return np.full(len(trace), np.nan)
        mean_m_s = np.where(self.is_measured, self.mean_m_s, 0)
        rates = np.stack([np.maximum(np.nan_to_num(mean_m_s), 0), self.is_measured])
        increments = round_to_fixed_point(rates * self.duration_s)
        totals = np.cumsum(increments, axis=1) - increments
        step_s = np.diff(self.time_s, append=0)

        def interpolate_totals(time_s: Floats) -> Floats:
            point = searchsorted_by_group(self.trace, self.time_s, trace, time_s, "right") - 1
            fraction = divide_or_fill(time_s - self.time_s[point], step_s[point], 0).clip(0, 1)
            values = totals[:, point] + round_to_fixed_point(fraction * increments[:, point])
            return np.where(self.trace[point] == trace, values, np.nan)

        distance_m, measured_s = interpolate_totals(np.nan_to_num(end_s)) - interpolate_totals(
            np.nan_to_num(start_s)
        )
        is_measured = measured_s > _MIN_MEASURED_FRACTION * (end_s - start_s)
        return np.where(is_measured, distance_m, np.nan)


class _SensorFusion(NamedTuple):
    """The smoothing procedure for speed and heading, which adds the accelerometer where it fits."""

    grid: TimeGrid
    is_measured: Bools
    is_resolved: Bools
    recordings: list[AccelerometerRecording]
    calibration_window_s: Floats
    find_peaks: bool

    def smooth_points(
        self,
        points: GridPointArray,
        *,
        velocity_scale_m_s: Floats,
        min_value: float,
        min_window_s: float,
    ) -> Bools:
        """Smooth `points` in place, and return whether each step used the accelerometer.

        `velocity_scale_m_s` converts a unit of the value to a velocity.
        """
        points["baseline_rate_sigma"][~self.is_measured] *= 20  # decouples the two sides of a gap
        points["min_window_s"] = np.where(self.is_resolved, min_window_s, np.inf)
        smooth_grid_points(points, min_value, self.find_peaks)
        if not self.recordings:
            return np.zeros(len(points), bool)
        is_used = self._add_control_input(points, velocity_scale_m_s)
        smooth_grid_points(points, min_value, self.find_peaks)
        return is_used

    def _add_control_input(self, points: GridPointArray, velocity_scale_m_s: Floats) -> Bools:
        """Calibrate the accelerometer against smoothed `points`. Return the steps that use it."""
        grid = self.grid
        rate = divide_or_fill(np.diff(points["estimate"], append=0), grid.duration_s)
        has_gnss = self.is_measured & (grid.unobserved_s <= 2 * MAX_DENSE_INTERVAL_S)
        sensor = estimate_acceleration(
            self.recordings,
            grid.trace,
            grid.time_s,
            gnss_m_s2=np.where(has_gnss, rate * velocity_scale_m_s, np.nan),
            window_s=self.calibration_window_s,
        )
        is_used = sensor.is_used & has_gnss
        change_m_s = sensor.acceleration_m_s2 * grid.duration_s
        points["control_input"] = change_m_s / velocity_scale_m_s * is_used
        points["control_variance"] = sensor.noise_m2_s3 * grid.duration_s / velocity_scale_m_s**2
        points["baseline_rate_sigma"] *= np.sqrt(
            np.maximum(sensor.unexplained_fraction, _MIN_UNEXPLAINED_FRACTION)
        )
        # The receiver's filter removes changes that the accelerometer measures.
        filter_variance = (_RECEIVER_FILTER_ERROR_M_S * is_used / velocity_scale_m_s) ** 2
        points["value_variance"] += filter_variance
        points["drift_variance"] += filter_variance * grid.duration_s
        points["min_window_s"][is_used] = _MIN_ACCELEROMETER_WINDOW_S
        return is_used


def estimate_motion(
    log: SensorLog, routes: Polylines | None = None, *, manoeuvres: bool = False
) -> Motion:
    """Estimate the motion of each trace in `log`.

    `Motion.route_m` is NaN without `routes`. `Motion.heading_rad` and `Motion.peaks` have no
    columns unless `manoeuvres` is True.
    """
    batches = split_at_run_boundaries(log.trace, _BATCH_ROW_COUNT) or [slice(0, 0)]
    return concatenate_rows(
        [_estimate_batch(select_rows(log, rows), routes, manoeuvres) for rows in batches]
    )


def _estimate_batch(log: SensorLog, routes: Polylines | None, manoeuvres: bool) -> Motion:
    displacements = find_displacements(log)
    recordings = find_recordings(log)
    log = log._replace(speed_m_s=filter_logged_speeds(log, displacements))
    grid = build_time_grid(log, displacements, recordings)
    logged_m_s = np.where(grid.is_logged, log.speed_m_s[grid.log_index], np.nan)
    has_speed = _is_between_logged_speeds(grid, logged_m_s)
    is_measured = grid.broadcast_values(displacements.is_known, False) | has_speed
    is_measured &= (grid.duration_s > 0) & ~grid.broadcast_values(displacements.is_carried, False)

    speed_points, sparse_sigma_m_s = build_speed_points(grid, displacements, log, logged_m_s)
    resolution_s = _estimate_resolutions_s(grid, displacements, speed_points)
    fusion = _SensorFusion(
        grid=grid,
        is_measured=is_measured,
        is_resolved=is_measured & (np.maximum(resolution_s, grid.unobserved_s) <= MAX_WINDOW_S),
        recordings=recordings,
        calibration_window_s=np.fmax(2, 1.5 * resolution_s),
        find_peaks=manoeuvres,
    )
    has_accelerometer = fusion.smooth_points(
        speed_points,
        velocity_scale_m_s=np.ones(len(speed_points)),
        min_value=0.0,
        min_window_s=_MIN_SPEED_WINDOW_S,
    )

    confirmed_m_s = _confirm_mean_speeds(grid, np.where(is_measured, speed_points["mean"], np.nan))
    route_m = _interpolate_route_m(grid, displacements, log, routes)
    heading_rad = peaks = np.empty((len(speed_points), 0))
    if manoeuvres:
        heading_points = build_heading_points(grid, displacements, log, speed_points["estimate"])
        if routes:
            add_route_headings(heading_points, grid, displacements, routes, route_m)
        heading_rad, peaks = _estimate_manoeuvres(fusion, speed_points, heading_points)
    return Motion(
        trace=grid.trace,
        row=log.row[grid.log_index],
        time_s=grid.time_s,
        lon=_interpolate_longitudes(grid, log.lon[displacements.log_index]),
        lat=_interpolate_latitudes(grid, log.lat[displacements.log_index]),
        route_m=route_m,
        speed_m_s=_clip_speed_overshoot(grid, speed_points, confirmed_m_s),
        duration_s=grid.duration_s,
        is_measured=is_measured,
        unobserved_s=grid.unobserved_s,
        mean_m_s=speed_points["mean"].copy(),
        confirmed_m_s=confirmed_m_s,
        mean_sigma_m_s=np.fmin(
            np.maximum(speed_points["sigma"], np.roll(speed_points["sigma"], -1)), sparse_sigma_m_s
        ),
        resolution_s=resolution_s,
        is_resolved=fusion.is_resolved | has_accelerometer,
        has_speed=has_speed,
        has_accelerometer=has_accelerometer,
        chord_m_s=grid.broadcast_values(
            np.where(displacements.is_valid, displacements.velocity_m_s, np.nan)
        ),
        heading_rad=heading_rad,
        peaks=peaks,
    )


def _is_between_logged_speeds(grid: TimeGrid, logged_m_s: Floats) -> Bools:
    """Return whether each step is between two logged speeds close enough for dead reckoning."""
    has_speed = np.isfinite(logged_m_s)
    time_s = grid.time_s[has_speed]
    gap_s = shift_within_trace(time_s, grid.trace[has_speed], 1) - time_s
    return np.append(gap_s <= MAX_DEAD_RECKONING_INTERVAL_S, False)[np.cumsum(has_speed) - 1]


def _estimate_resolutions_s(
    grid: TimeGrid, displacements: Displacements, speed_points: GridPointArray
) -> Floats:
    """Return, for each grid point, the shortest window in which its trace resolves acceleration."""
    moving_sigma_m = np.where(
        displacements.speed_m_s > 1, displacements.along_track_sigma_m, np.nan
    )
    fix_sigma_m = broadcast_trace_medians(displacements.trace, moving_sigma_m)
    # The second difference of positions has √6 times the error of one position.
    position_resolution_s = np.sqrt(6**0.5 * fix_sigma_m / _MAX_ACCELERATION_NOISE_M_S2)
    first_displacement = np.searchsorted(displacements.trace, grid.trace)
    position_resolution_s = np.append(position_resolution_s, np.nan)[first_displacement]
    interval_s = np.append(displacements.interval_s, np.nan)[first_displacement]
    interval_s[np.append(displacements.trace, -1)[first_displacement] != grid.trace] = np.nan

    logged_sigma_m_s = np.where(
        speed_points["value"] > 1, np.sqrt(speed_points["value_variance"]), np.nan
    )
    speed_resolution_s = (
        broadcast_trace_medians(grid.trace, logged_sigma_m_s) / _MAX_ACCELERATION_NOISE_M_S2
    )
    return np.maximum(interval_s, np.fmin(position_resolution_s, speed_resolution_s))


def _interpolate_longitudes(grid: TimeGrid, fix_lon: Floats) -> Floats:
    change_deg = wrap_longitudes_deg(np.diff(fix_lon, append=0))
    return wrap_longitudes_deg(grid.interpolate_values(fix_lon, change_deg))


def _interpolate_latitudes(grid: TimeGrid, fix_lat: Floats) -> Floats:
    return grid.interpolate_values(fix_lat, np.diff(fix_lat, append=0))


def _interpolate_route_m(
    grid: TimeGrid, displacements: Displacements, log: SensorLog, routes: Polylines | None
) -> Floats:
    """Return each grid point's reading on the odometer of `routes`, or NaN if it is on none."""
    if routes is None:
        return np.full(len(grid.trace), np.nan)
    fix_route_m = log.route_m[displacements.log_index]
    route_m = grid.interpolate_values(
        np.where(displacements.is_on_route, fix_route_m, np.nan), np.diff(fix_route_m, append=0)
    )
    route_start_m = np.append(routes.starts_m, 0)[log.route[displacements.log_index]]
    return round_to_fixed_point(route_m) + grid.broadcast_values(route_start_m)


def _confirm_mean_speeds(grid: TimeGrid, mean_m_s: Floats) -> Floats:
    """Return `mean_m_s`, with a high speed in a sparse step only as far as it holds for two steps.

    The timestamps of a sparse log can be seconds late, which shortens one step and lengthens the
    next.
    """
    distance_m = mean_m_s * grid.duration_s
    next_pair_m_s = divide_or_fill(
        distance_m + shift_within_trace(distance_m, grid.trace, 1),
        grid.duration_s + shift_within_trace(grid.duration_s, grid.trace, 1),
    )
    pair_m_s = np.fmax(next_pair_m_s, shift_within_trace(next_pair_m_s, grid.trace, -1))
    max_m_s = np.maximum(pair_m_s, _MAX_UNCONFIRMED_SPEED_M_S)
    return np.where(
        (grid.duration_s > MAX_DENSE_INTERVAL_S) & (mean_m_s > max_m_s), max_m_s, mean_m_s
    )


def _clip_speed_overshoot(
    grid: TimeGrid, speed_points: GridPointArray, next_mean_m_s: Floats
) -> Floats:
    """Return each point's speed, clipped to the two adjacent means if either step is sparse."""
    previous_mean_m_s = shift_within_trace(next_mean_m_s, grid.trace, -1)
    max_step_s = np.fmax(grid.duration_s, shift_within_trace(grid.duration_s, grid.trace, -1))
    clipped_m_s = np.clip(
        speed_points["estimate"],
        np.fmin(previous_mean_m_s, next_mean_m_s),
        np.fmax(previous_mean_m_s, next_mean_m_s),
    )
    is_dense = ~(max_step_s > MAX_DENSE_INTERVAL_S) & np.isfinite(clipped_m_s)
    is_logged = np.isfinite(speed_points["value"])
    speed_m_s = np.where(is_logged | is_dense, speed_points["estimate"], clipped_m_s)
    return np.where(speed_m_s <= MAX_SPEED_M_S, speed_m_s, np.nan)


def _estimate_manoeuvres(
    fusion: _SensorFusion, speed_points: GridPointArray, heading_points: GridPointArray
) -> tuple[Floats, Floats]:
    """Smooth `heading_points`, and return `Motion.heading_rad` and `Motion.peaks`."""
    has_accelerometer = fusion.smooth_points(
        heading_points,
        velocity_scale_m_s=np.maximum(speed_points["mean"], 3),
        min_value=-np.inf,
        min_window_s=_MIN_HEADING_WINDOW_S,
    )
    # In a long bend a phone's gravity estimate drifts, which only dense fixes can correct.
    drift_s = np.minimum(fusion.grid.unobserved_s, MAX_DENSE_INTERVAL_S) * has_accelerometer
    lateral_error = _LATERAL_RELATIVE_ERROR + _ACCELEROMETER_RELATIVE_ERROR_PER_S * np.roll(
        drift_s, 1
    )
    window_speed_m_s = _compute_window_speeds_m_s(
        fusion.grid, speed_points["estimate"], heading_points["window_s"]
    )
    forward = _compute_peaks(speed_points, 1.0, _LONGITUDINAL_RELATIVE_ERROR)
    leftward = _compute_peaks(heading_points, window_speed_m_s, lateral_error)
    peaks = np.stack([np.column_stack(forward), np.column_stack(leftward)], axis=1)
    return heading_points["mean"].copy(), peaks


def _compute_window_speeds_m_s(grid: TimeGrid, speed_m_s: Floats, window_s: Floats) -> Floats:
    """Return the mean speed at the two ends of each window, or that at its centre if lower."""
    step_s = np.minimum(grid.duration_s, MAX_DENSE_INTERVAL_S)
    end_s = np.cumsum(step_s) - step_s
    end_s += grid.trace  # separates consecutive traces
    centre_m_s = speed_m_s[np.searchsorted(end_s, end_s - window_s * 0.5)]
    start_m_s = speed_m_s[np.searchsorted(end_s, end_s - window_s)]
    return np.minimum(centre_m_s, (start_m_s + speed_m_s) / 2)


def _compute_peaks(
    points: GridPointArray, velocity_scale_m_s: Floats | float, relative_error: Floats | float
) -> Peaks:
    """Convert the peak rates of `points` to accelerations, and add `relative_error` to each."""
    scale = np.maximum(velocity_scale_m_s, 1e-3)
    acceleration_m_s2 = points["peak_rate"] * scale
    sigma_m_s2 = np.hypot(points["peak_rate_sigma"] * scale, relative_error * acceleration_m_s2)
    return Peaks(acceleration_m_s2, sigma_m_s2, points["window_s"])
