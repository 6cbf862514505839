"""Calibration of an accelerometer with an unknown unit, mounting angle and clock offset.

All three are fitted to the acceleration from GNSS. A sensor that is loose, inactive or only noisy
explains too little of that acceleration, and is not used.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import average_by_group, mark_run_starts, split_at_run_boundaries
from drivescape.motion.sensor_log import SensorLog
from drivescape.motion.time_series import MEDIAN_ERROR_PER_SIGMA

_BIN_S = 0.1
_MAX_GAP_S = 1.6  # readings that are further apart miss the acceleration between them
_MIN_RECORDING_S = 30.0
_MAX_RECORDING_S = 1200.0  # a phone's mounting angle may change, so it is fitted again
_LAGS_S = np.arange(-3, 3.1, 0.25)
_BIAS_WINDOW_COUNT = 10  # gravity, road grade and bias are the mean over this many windows
_MIN_FIT_WINDOW_COUNT = 12
_MIN_EXPLAINED_FRACTION = 0.2
_MIN_RESCALING_FRACTION = 0.6  # the lowest explained variance that the weights are corrected for
_UNITS_M_S2 = (1.0, 9.81, 0.00981)  # m/s², g and mg
_MAX_GAIN = 1.25
_MIN_OTHER_UNIT_GAIN = 3.0
_RIDGE_PENALTY = 0.02
# The sensor is rejected around a residual that exceeds both of these.
_MAX_RESIDUAL_M_S2 = 2.0
_MAX_RESIDUAL_SIGMAS = 5.0


class IntegratedSignal(NamedTuple):
    """The cumulative time integral of a signal, with a column for each axis."""

    time_s: Floats
    integrals: Floats

    @classmethod
    def from_steps(cls, time_s: Floats, values: Floats) -> Self:
        """Integrate a signal that has one of `values` between each pair of `time_s`."""
        return cls(time_s, np.r_[0, np.cumsum(values * np.diff(time_s))][:, None])

    def compute_means(self, start_s: Floats, end_s: Floats) -> Floats:
        """Return a row of means for each interval, clipped to the signal's time range."""
        bounds_s = np.clip([start_s, end_s], self.time_s[0], self.time_s[-1])
        at_start, at_end = np.stack(
            [np.interp(bounds_s, self.time_s, axis) for axis in self.integrals.T], axis=-1
        )
        return (at_end - at_start) / np.maximum(bounds_s[1] - bounds_s[0], 1e-3)[:, None]

    def compute_moving_means(self, centre_s: Floats, width_s: float) -> Floats:
        """Return a row of means over `width_s` around each of `centre_s`."""
        return self.compute_means(centre_s - width_s / 2, centre_s + width_s / 2)

    def apply_band_pass(self, centre_s: Floats, window_s: float) -> Floats:
        """Return the means over `window_s` around each of `centre_s`, less the slow bias."""
        bias = self.compute_moving_means(centre_s, _BIAS_WINDOW_COUNT * window_s)
        return self.compute_moving_means(centre_s, window_s) - bias


class AccelerometerRecording(NamedTuple):
    """A continuous run of one trace's accelerometer readings, less their mean."""

    trace: int
    readings: Floats  # a column for each axis
    signal: IntegratedSignal


class AccelerometerEstimate(NamedTuple):
    """The calibrated acceleration along one axis of the vehicle, for each step of a time grid."""

    is_used: Bools
    acceleration_m_s2: Floats
    noise_m2_s3: Floats  # the variance of speed that vibration adds per second
    unexplained_fraction: Floats  # of the variance of the GNSS acceleration


class _Regression(NamedTuple):
    """The fit of the sensor's axes to the GNSS acceleration, at the best lag."""

    lag_s: float
    axes: Floats  # band-pass filtered at that lag
    weights: Floats
    unexplained_fraction: float
    is_inlier: Bools


def find_recordings(log: SensorLog) -> list[AccelerometerRecording]:
    """Return the accelerometer recordings in `log` that are long enough to calibrate."""
    has_value = np.isfinite(log.accelerometer)
    if not has_value.any():
        return []
    recordings: list[AccelerometerRecording] = []
    for trace_rows in split_at_run_boundaries(log.trace, 1):
        has_axis = has_value[trace_rows].any(axis=0)
        is_complete = has_value[trace_rows][:, has_axis].all(axis=1) & has_axis.any()
        if len(rows := trace_rows.start + np.flatnonzero(is_complete)):
            time_s, readings = _resample_readings(
                log.time_s[rows], log.accelerometer[rows][:, has_axis]
            )
            recordings += _split_readings(log.trace[trace_rows.start], time_s, readings)
    return recordings


def _resample_readings(time_s: Floats, readings: Floats) -> tuple[Floats, Floats]:
    """Return the means of `time_s` and `readings` in bins of `_BIN_S`."""
    bin_index = np.cumsum(mark_run_starts(time_s // _BIN_S)) - 1
    bin_count = bin_index[-1] + 1
    bin_time_s = time_s[0] + average_by_group(bin_index, time_s - time_s[0], bin_count)
    return bin_time_s, average_by_group(bin_index, readings, bin_count)


def _split_readings(
    trace: int, time_s: Floats, readings: Floats
) -> Iterator[AccelerometerRecording]:
    """Yield recordings that have no gap and last at most `_MAX_RECORDING_S`."""
    gap_ends = np.flatnonzero(np.diff(time_s) > _MAX_GAP_S) + 1
    for start, end in pairwise([0, *gap_ends, len(time_s)]):
        if (duration_s := time_s[end - 1] - time_s[start]) < _MIN_RECORDING_S:
            continue
        for rows in np.array_split(np.arange(start, end), np.ceil(duration_s / _MAX_RECORDING_S)):
            centred = readings[rows] - readings[rows].mean(axis=0)
            trapezoids = (centred[1:] + centred[:-1]) / 2 * np.diff(time_s[rows])[:, None]
            integrals = np.vstack([0 * centred[:1], np.cumsum(trapezoids, axis=0)])
            yield AccelerometerRecording(trace, centred, IntegratedSignal(time_s[rows], integrals))


def estimate_acceleration(
    recordings: list[AccelerometerRecording],
    trace: Ints,
    time_s: Floats,
    gnss_m_s2: Floats,
    window_s: Floats,
) -> AccelerometerEstimate:
    """Calibrate `recordings` and return their acceleration in the step after each of `time_s`.

    `gnss_m_s2` is the acceleration from GNSS along one axis of the vehicle, or NaN. It is accurate
    only as a mean over `window_s`.
    """
    estimate = AccelerometerEstimate(
        is_used=np.zeros(len(trace), bool),
        acceleration_m_s2=np.zeros(len(trace)),
        noise_m2_s3=np.zeros(len(trace)),
        unexplained_fraction=np.ones(len(trace)),
    )
    for recording in recordings:
        start, end = np.searchsorted(trace, [recording.trace, recording.trace + 1])
        start, end = start + np.searchsorted(time_s[start:end], recording.signal.time_s[[0, -1]])
        if end - start <= _MIN_FIT_WINDOW_COUNT:
            continue
        steps = slice(start, end - 1)
        if calibrated := _calibrate_recording(
            recording, time_s[start:end], gnss_m_s2[steps], window_s[start]
        ):
            for column, values in zip(estimate, calibrated, strict=True):
                column[steps] = values
    return estimate


def _calibrate_recording(
    recording: AccelerometerRecording, time_s: Floats, gnss_m_s2: Floats, window_s: float
) -> AccelerometerEstimate | None:
    """Regress `gnss_m_s2` on the sensor's axes, in the frequency band that both cover.

    Return None if `recording` explains too little of the variance.
    """
    centre_s = (time_s[1:] + time_s[:-1]) / 2

    def is_far_from(is_flagged: Bools, window_count: int) -> Bools:
        """Return whether no step is flagged within `window_count` windows around each step."""
        flags = IntegratedSignal.from_steps(time_s, is_flagged.astype(float))
        return flags.compute_moving_means(centre_s, window_count * window_s)[:, 0] == 0

    gnss_signal = IntegratedSignal.from_steps(time_s, np.nan_to_num(gnss_m_s2))
    target_m_s2 = gnss_signal.apply_band_pass(centre_s, window_s)[:, 0]
    has_gnss = is_far_from(np.isnan(gnss_m_s2), 2)
    lagged_axes = [
        recording.signal.apply_band_pass(centre_s + lag_s, window_s) for lag_s in _LAGS_S
    ]
    regression = _fit_best_lag(lagged_axes, target_m_s2, has_gnss, np.diff(time_s), window_s)
    if regression is None or not regression.unexplained_fraction < 1 - _MIN_EXPLAINED_FRACTION:
        return None

    weights = _rescale_weights(regression.weights, regression.unexplained_fraction)
    is_outlier = _detect_large_residuals(abs(regression.axes @ weights - target_m_s2))
    is_used = is_far_from(is_outlier | (has_gnss & ~regression.is_inlier), _BIAS_WINDOW_COUNT)
    sensor_time_s = time_s + regression.lag_s
    step_means = recording.signal.compute_means(sensor_time_s[:-1], sensor_time_s[1:])
    bias = recording.signal.compute_moving_means(
        centre_s + regression.lag_s, _BIAS_WINDOW_COUNT * window_s
    )
    return AccelerometerEstimate(
        is_used=is_used,
        acceleration_m_s2=((step_means - bias) @ weights) * is_used,
        noise_m2_s3=np.where(is_used, _estimate_vibration_m2_s3(recording, weights), 0.0),
        unexplained_fraction=np.where(is_used, regression.unexplained_fraction, 1),
    )


def _fit_best_lag(
    lagged_axes: list[Floats], target_m_s2: Floats, has_gnss: Bools, step_s: Floats, window_s: float
) -> _Regression | None:
    """Return the best regression over `_LAGS_S`, or None if too few steps are usable."""
    is_inlier = has_gnss
    for _ in range(2):  # the second pass excludes the steps in which the sensor was handled
        if step_s[is_inlier].sum() < _MIN_FIT_WINDOW_COUNT * window_s:
            return None
        fits = [_fit_ridge(axes[is_inlier], target_m_s2[is_inlier]) for axes in lagged_axes]
        best_lag = int(np.argmin([unexplained_fraction for _, unexplained_fraction in fits]))
        # Handling affects every axis, with a magnitude that no manoeuvre reaches.
        magnitude = np.linalg.norm(lagged_axes[best_lag], axis=1)
        is_inlier = has_gnss & (magnitude <= 3 * np.quantile(magnitude, 0.97))
    weights, unexplained_fraction = fits[best_lag]
    return _Regression(
        lag_s=_LAGS_S[best_lag],
        axes=lagged_axes[best_lag],
        weights=weights,
        unexplained_fraction=unexplained_fraction,
        is_inlier=is_inlier,
    )


def _fit_ridge(axes: Floats, target: Floats) -> tuple[Floats, float]:
    """Return the weight of each axis, and the unexplained fraction of the variance of `target`.

    All axes have the same penalty, so the fit is invariant to a rotation of the sensor.
    """
    gram = axes.T @ axes
    penalty = (_RIDGE_PENALTY * gram.trace() / len(gram) + 1e-30) * np.eye(len(gram))
    weights = np.linalg.solve(gram + penalty, axes.T @ target)
    squared_error = np.square(target - axes @ weights).sum()
    return weights, float((squared_error + 1e-9) / (target @ target + 1e-9))


def _rescale_weights(weights: Floats, unexplained_fraction: float) -> Floats:
    """Correct `weights` for regression dilution, and limit their gain over a known unit."""
    # Sensor noise biases the weights towards 0, which would attenuate the peaks.
    weights = weights / max(1 - unexplained_fraction, _MIN_RESCALING_FRACTION) ** 0.5
    # A phone that mistakes sustained acceleration for tilt inflates the weights.
    for unit_m_s2 in _UNITS_M_S2:
        if _MAX_GAIN < (gain := np.linalg.norm(weights) / unit_m_s2) < _MIN_OTHER_UNIT_GAIN:
            weights = weights * _MAX_GAIN / gain
    return weights


def _detect_large_residuals(residual_m_s2: Floats) -> Bools:
    threshold_m_s2 = _MAX_RESIDUAL_SIGMAS * np.median(residual_m_s2) / MEDIAN_ERROR_PER_SIGMA
    return residual_m_s2 > max(_MAX_RESIDUAL_M_S2, threshold_m_s2)


def _estimate_vibration_m2_s3(recording: AccelerometerRecording, weights: Floats) -> float:
    """Return the spectral density of the white noise in the readings along `weights`."""
    interval_s = np.median(np.diff(recording.signal.time_s))
    return np.diff(recording.readings @ weights).var() / 2 * interval_s
