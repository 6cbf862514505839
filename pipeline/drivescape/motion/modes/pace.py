"""Classifying the steps of slow segments: halted, at a steady walking pace, or otherwise moving."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats
from drivescape.core.groups import mark_run_starts
from drivescape.motion.modes.samples import (
    MAX_SLOW_SPEED_M_S,
    SLOW,
    Samples,
    Segments,
    mark_between,
)

MAX_DENSE_STEP_S = 25.0
_MIN_PACE_M_S = 0.7
_MAX_PACE_M_S = 2.0
# The speed of a single step is noisier than that of three, so it has a wider range.
_MAX_HALT_SPEED_M_S = 0.4
_MAX_STEP_SPEED_M_S = 2.7
_MAX_STEP_S = 100.0
_MIN_STEADY_RUN_S = 28.0


class Pace(NamedTuple):
    """The motion in each step. Both masks are false outside slow segments."""

    speed_m_s: Floats  # over three steps if the sampling is dense, except in a burst
    is_moving: Bools
    is_steady: Bools  # part of a run of steps at walking pace

    @classmethod
    def from_samples(cls, samples: Samples, segments: Segments) -> Pace:
        """Classify the steps of `samples`."""
        is_slow = segments.repeat_by_step(segments.type == SLOW)
        is_dense = is_slow & (samples.step_s <= MAX_DENSE_STEP_S)
        rows = np.flatnonzero(is_dense & mark_between(is_dense))
        window_s = samples.step_s[rows - 1] + samples.step_s[rows] + samples.step_s[rows + 1]
        speed_m_s = samples.speed_m_s.copy()
        speed_m_s[rows] = samples.compute_distances_m(rows - 1, rows + 2) / window_s
        is_moving = is_slow & (np.minimum(speed_m_s, samples.speed_m_s) > _MAX_HALT_SPEED_M_S)

        is_paced = is_moving & (speed_m_s >= _MIN_PACE_M_S) & (speed_m_s <= _MAX_PACE_M_S)
        is_paced &= (samples.step_s <= _MAX_STEP_S) & (samples.speed_m_s <= _MAX_STEP_SPEED_M_S)
        logged_m_s = samples.logged_speed_m_s
        is_paced &= ~((logged_m_s < _MAX_HALT_SPEED_M_S) | (logged_m_s > _MAX_STEP_SPEED_M_S))
        rows = np.flatnonzero(is_paced)
        runs = np.cumsum(mark_run_starts(rows - np.arange(len(rows))))
        is_long_run = np.bincount(runs, samples.step_s[rows]) >= _MIN_STEADY_RUN_S
        is_paced[rows] = (is_long_run & (np.bincount(runs) > 1))[runs]
        is_burst = samples.speed_m_s > MAX_SLOW_SPEED_M_S
        return cls(np.where(is_burst, samples.speed_m_s, speed_m_s), is_moving, is_paced)
