"""Driving-style measures of each sample, which are the inputs of the scorer."""

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import find_runs, mark_run_starts, round_to_fixed_point
from drivescape.drivers.measure.events import BRAKING, Thresholds, split_by_event_type
from drivescape.drivers.measure.road_context import RoadContext
from drivescape.drivers.measure.samples import SAMPLES_PER_STEP, Samples
from drivescape.motion.estimate import Motion

# These names appear in reports. `PEER_MEASURES` are also compared between drivers by location.
PEER_MEASURES = (
    "speed",
    "unsteady speed",
    "jerky speed changes",
    "sudden braking",
    "weaving",
    "acceleration",
    "braking",
    "cornering",
)
# Stored scorers index their weights by position in this tuple, so only append to it.
MEASURES = (
    *PEER_MEASURES,
    "strong acceleration",
    "strong braking",
    "strong cornering",
    "speed above 90 km/h",
    "speed above 120 km/h",
    "speed above the limit",
    "braking in shopping zones and at stations",
    "abrupt acceleration",
    "abrupt braking",
    "swerving",
)
MIN_STRONG_HARSHNESS = 0.3  # engine braking and wide bends stay below this
_MANOEUVRE_S = 4.0  # typical duration
_SPEED_TREND_WINDOW_S = 30.0
_ACCELERATION_TREND_WINDOW_S = 10.0
_MIN_TRANSIENT_M_S2 = 0.4  # above the moving mean over `_MANOEUVRE_S`


def compute_harshness(samples: Samples, thresholds: Thresholds) -> Floats:
    """Return each sample's acceleration as a multiple of the threshold, a column per event type.

    A step longer than a manoeuvre attenuates its acceleration, so the multiple is scaled by the
    square root of their ratio. Linear scaling would count any gradual stop from high speed.
    """
    acceleration_m_s2 = split_by_event_type(samples.forward_m_s2, samples.leftward_m_s2)
    multiples = acceleration_m_s2 / thresholds.harsh_m_s2
    return np.maximum(multiples, 0) * np.sqrt(np.maximum(samples.step_s / _MANOEUVRE_S, 1))[:, None]


def compute_measures(
    motion: Motion, samples: Samples, thresholds: Thresholds, context: RoadContext
) -> Floats:
    """Return a row per sample and a column for each of `MEASURES`, with NaN where unknown."""

    def remove_trend(values: Floats, window_s: float) -> Floats:
        radius = np.rint(window_s / 2 * SAMPLES_PER_STEP / samples.trace_step_s).astype(np.int64)
        return values - _compute_moving_mean(values, samples.is_continuation, np.maximum(radius, 1))

    speed_kmh = samples.speed_m_s * 3.6
    harshness = compute_harshness(samples, thresholds)
    forward_residual_m_s2 = remove_trend(samples.forward_m_s2, _ACCELERATION_TREND_WINDOW_S)
    columns = (
        speed_kmh,
        np.abs(remove_trend(speed_kmh, _SPEED_TREND_WINDOW_S)),
        np.abs(forward_residual_m_s2),
        np.minimum(forward_residual_m_s2, 0) ** 2,
        np.abs(remove_trend(samples.leftward_m_s2, _ACCELERATION_TREND_WINDOW_S)),
        harshness,  # three columns
        np.maximum(harshness - MIN_STRONG_HARSHNESS, 0),  # three columns
        np.maximum(speed_kmh - 90, 0),
        np.maximum(speed_kmh - 120, 0),
        np.maximum(speed_kmh / context.ceiling_kmh - 1, 0),
        np.where(context.is_pedestrian_zone, harshness[:, BRAKING] ** 2, np.nan),
        *_compute_transients(motion, samples),
    )
    return np.column_stack(columns)


def _compute_transients(motion: Motion, samples: Samples) -> list[Floats]:
    """Return the accelerations that are shorter than a step, as an array per event type.

    The value is NaN where the sampling rate does not resolve them.
    """
    is_resolved = motion.is_resolved & np.roll(motion.is_resolved, -1)
    duration_s = np.where(is_resolved, motion.duration_s, np.inf)
    radius = np.maximum(np.rint(_MANOEUVRE_S / 2 / np.maximum(duration_s, 0.1)), 1).astype(np.int64)
    spacing_s = (duration_s + np.roll(duration_s, -1)) / 2
    forward_m_s2 = np.diff(motion.mean_m_s, append=0) / spacing_s
    yaw_rate_rad_s = np.diff(motion.heading_rad, append=0) / spacing_s
    leftward_m_s2 = yaw_rate_rad_s * np.minimum(motion.mean_m_s, np.roll(motion.mean_m_s, -1))
    is_continuation = is_resolved & np.roll(is_resolved, 1) & ~mark_run_starts(motion.trace)
    forward_m_s2, leftward_m_s2 = (
        values - _compute_moving_mean(values, is_continuation, radius)
        for values in (forward_m_s2, leftward_m_s2)
    )
    start = samples.first_grid_index
    end = np.maximum(samples.last_grid_index, start + 1)
    transients_m_s2 = round_to_fixed_point(
        np.maximum(split_by_event_type(forward_m_s2, leftward_m_s2) - _MIN_TRANSIENT_M_S2, 0)
    )
    cumulative = np.cumsum(transients_m_s2, axis=0) - transients_m_s2
    means = (cumulative[end] - cumulative[start]) / (end - start)[:, None]
    return list(np.where(is_resolved[samples.grid_index], means.T, np.nan))


def _compute_moving_mean(values: Floats, is_continuation: Bools, max_radius: Ints) -> Floats:
    """Return the centred moving mean of `values`. The window shrinks to stay within a run."""
    index = np.arange(len(values))
    runs = find_runs(~is_continuation)
    radius = np.minimum(np.minimum(runs.rank, runs.size - 1 - runs.rank), max_radius)
    cumulative = np.r_[0, np.cumsum(round_to_fixed_point(values))]
    return (cumulative[index + radius + 1] - cumulative[index - radius]) / (2 * radius + 1)
