"""Detecting harsh acceleration, braking and cornering."""

from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from drivescape.core.arrays import Floats, Ints, concatenate_rows, select_rows
from drivescape.core.groups import argmin_by_group, mark_run_starts, searchsorted_by_group
from drivescape.core.settings import StrictModel
from drivescape.drivers.measure.samples import Samples
from drivescape.motion.estimate import Motion, Peaks
from drivescape.motion.plausibility import MAX_ACCELERATION_M_S2
from drivescape.motion.smoother import CONFIDENCE_SIGMAS
from drivescape.storage.contracts.drivers import EVENT_TYPES

BRAKING = EVENT_TYPES.index("harsh_braking")
_HYSTERESIS_FRACTION = 0.6  # a manoeuvre ends below this fraction of the threshold
_MAX_PAUSE_S = 1.5  # within one manoeuvre


class Thresholds(StrictModel):
    """Thresholds for driving states, harsh events and speeding.

    Parameters
    ----------
    stop_m_s : float
        Speed below which a vehicle is stationary.
    speed_change_m_s2 : float
        Longitudinal acceleration from which the state is accelerating or decelerating.
    turn_m_s2 : float
        Lateral acceleration from which the state is turning.
    harsh_acceleration_m_s2 : float
        Minimum acceleration of a harsh acceleration event.
    harsh_braking_m_s2 : float
        Minimum deceleration of a harsh braking event.
    harsh_cornering_m_s2 : float
        Minimum lateral acceleration of a harsh cornering event.
    speeding_tolerance : float
        Fraction by which the speed must exceed the limit to count as speeding.
    """

    stop_m_s: PositiveFloat = 1.0
    speed_change_m_s2: PositiveFloat = 0.3
    turn_m_s2: PositiveFloat = 0.3
    harsh_acceleration_m_s2: PositiveFloat = 2.0
    harsh_braking_m_s2: PositiveFloat = 2.5
    harsh_cornering_m_s2: PositiveFloat = 3.0
    speeding_tolerance: NonNegativeFloat = 0.1

    @property
    def harsh_m_s2(self) -> tuple[float, float, float]:
        """The harsh-event thresholds, in the order of `EVENT_TYPES`."""
        return self.harsh_acceleration_m_s2, self.harsh_braking_m_s2, self.harsh_cornering_m_s2


class HarshManoeuvres(NamedTuple):
    """Detected manoeuvres, each at the window with the highest lower confidence bound."""

    event_type: Ints  # index into `EVENT_TYPES`
    sample: Ints  # index of the nearest sample
    grid_index: Ints  # row of `Motion` nearest to `time_s`
    time_s: Floats  # centre of the window
    window_s: Floats
    acceleration_m_s2: Floats
    lower_bound_m_s2: Floats


def split_by_event_type(forward_m_s2: Floats, leftward_m_s2: Floats) -> Floats:
    """Return a column per event type, positive where the acceleration is in its direction."""
    return np.column_stack([forward_m_s2, -forward_m_s2, abs(leftward_m_s2)])


def detect_harsh_manoeuvres(
    motion: Motion, samples: Samples, thresholds: Thresholds
) -> HarshManoeuvres:
    """Return the manoeuvres whose mean acceleration in a window significantly exceeds a threshold.

    A window longer than the manoeuvre can only lower the mean, so a sparse or noisy log causes
    false negatives but no false positives.
    """
    forward, leftward = (Peaks(*axis.T) for axis in motion.peaks.swapaxes(0, 1))
    magnitudes_m_s2 = split_by_event_type(forward.acceleration_m_s2, leftward.acceleration_m_s2).T
    manoeuvres_by_type = []
    for event_type, peaks in enumerate((forward, forward, leftward)):
        threshold_m_s2 = thresholds.harsh_m_s2[event_type]
        rows = np.flatnonzero(magnitudes_m_s2[event_type] >= _HYSTERESIS_FRACTION * threshold_m_s2)
        magnitude_m_s2 = magnitudes_m_s2[event_type, rows]
        end_s = motion.time_s[rows]
        window_s = peaks.window_s[rows]
        lower_bound_m_s2 = magnitude_m_s2 - CONFIDENCE_SIGMAS * peaks.sigma_m_s2[rows]
        is_first = mark_run_starts(motion.trace[rows])
        is_first |= end_s - window_s > np.roll(end_s, 1) + _MAX_PAUSE_S
        best = argmin_by_group(np.cumsum(is_first), -lower_bound_m_s2)
        best = best[
            (lower_bound_m_s2[best] >= threshold_m_s2)
            & (magnitude_m_s2[best] <= MAX_ACCELERATION_M_S2)
        ]
        trace = motion.trace[rows[best]]
        time_s = (end_s - window_s / 2)[best]
        manoeuvres_by_type.append(
            HarshManoeuvres(
                event_type=np.full(len(best), event_type),
                sample=_find_nearest_rows(samples, trace, time_s),
                grid_index=_find_nearest_rows(motion, trace, time_s),
                time_s=time_s,
                window_s=window_s[best],
                acceleration_m_s2=magnitude_m_s2[best],
                lower_bound_m_s2=lower_bound_m_s2[best],
            )
        )
    return _drop_unsampled_manoeuvres(concatenate_rows(manoeuvres_by_type), motion, samples)


def _drop_unsampled_manoeuvres(
    manoeuvres: HarshManoeuvres, motion: Motion, samples: Samples
) -> HarshManoeuvres:
    """Drop `manoeuvres` outside `samples`, whose distance is the denominator of event rates."""
    is_same_trace = samples.trace[manoeuvres.sample] == motion.trace[manoeuvres.grid_index]
    offset_s = abs(samples.time_s[manoeuvres.sample] - manoeuvres.time_s)
    is_near = offset_s <= 2 * samples.step_s[manoeuvres.sample]
    return select_rows(manoeuvres, is_same_trace & is_near)


def _find_nearest_rows(series: Motion | Samples, trace: Ints, time_s: Floats) -> Ints:
    """Return the row of `series` that is nearest to each `time_s` within its `trace`."""
    next_row = searchsorted_by_group(series.trace, series.time_s, trace, time_s)
    neighbours = np.clip([next_row - 1, next_row], 0, len(series.trace) - 1)
    before_s, after_s = np.where(
        series.trace[neighbours] == trace, abs(series.time_s[neighbours] - time_s), np.inf
    )
    return np.where(before_s <= after_s, *neighbours)
