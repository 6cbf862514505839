"""Resampling fixes to mean positions, and splitting those into segments by speed."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, Vectors
from drivescape.core.groups import mark_run_starts, offsets_to_groups
from drivescape.matching.hmm.records import ACCEPTED, FixArray

# Segment types: at most walking speed; faster; a displacement without fixes; the end of a log.
SLOW, FAST, GAP, LOG_END = range(4)

MAX_SLOW_SPEED_M_S = 3.0
_BIN_S = 10.0
_MAX_ACCURACY_M = 60.0
_MIN_GAP_S = 150.0
_MIN_GAP_M = 300.0
_MAX_WALKED_GAP_S = 900.0
_MAX_WALKED_GAP_SPEED_M_S = 2.0
# A run of fast steps is a position error or one advance of a queue if it is this brief, or if it
# has few steps and a small net displacement.
_MAX_BURST_S = 25.0
_MAX_BURST_STEP_COUNT = 4
_MAX_BURST_DISPLACEMENT_M = 130.0


class Samples(NamedTuple):
    """The mean of the usable fixes in each time bin, and the step from it to the next sample.

    The last sample of a log has a step of zero length and duration.
    """

    first_fix: Ints
    last_fix: Ints
    position: Vectors  # in the map's plane
    scale: Floats  # metres per unit of `position`
    logged_speed_m_s: Floats  # NaN if unknown
    step_m: Floats
    step_s: Floats
    speed_m_s: Floats
    is_log_end: Bools

    @classmethod
    def from_fixes(cls, fixes: FixArray, fix_offsets: Ints) -> Samples | None:
        """Return the samples of the logs that `fix_offsets` delimit, or None if there are none."""
        is_usable = (fixes["validity"] == ACCEPTED) & np.isfinite(fixes["time_s"])
        rows = np.flatnonzero(is_usable & ~(fixes["accuracy_m"] > _MAX_ACCURACY_M))
        if not len(rows):
            return None
        usable = slice(None) if len(rows) == len(fixes) else rows  # a slice avoids copies
        logs = offsets_to_groups(fix_offsets)[usable]
        is_first = mark_run_starts(logs, np.floor(fixes["time_s"][usable] / _BIN_S))
        bins = np.cumsum(is_first) - 1
        starts = np.flatnonzero(is_first)
        counts = np.diff(starts, append=len(rows))
        x, y, time_s, logged_speed_m_s = (
            np.bincount(bins, fixes[name][usable]) / counts
            for name in ("x", "y", "time_s", "speed_m_s")
        )
        position = x + 1j * y
        scale = fixes["scale"][rows[starts]]
        is_log_end = np.diff(logs[starts], append=-1) != 0
        step_m = np.where(is_log_end, 0, np.abs(np.diff(position, append=0)) * scale)
        step_s = np.where(is_log_end, 0, np.diff(time_s, append=0))
        return cls(
            first_fix=rows[starts],
            last_fix=rows[starts + counts - 1],
            position=position,
            scale=scale,
            logged_speed_m_s=logged_speed_m_s,
            step_m=step_m,
            step_s=step_s,
            speed_m_s=step_m / np.maximum(step_s, _BIN_S / 2),
            is_log_end=is_log_end,
        )

    def compute_distances_m(self, first: Ints, second: Ints | int) -> Floats:
        """Return the distances between the samples at the indices `first` and `second`."""
        return np.abs(self.position[first] - self.position[second]) * self.scale[second]


class Segments(NamedTuple):
    """Runs of steps of one type, each from the sample `first` to the sample `last`.

    Every log ends with a LOG_END segment. The index -1 is therefore that of a LOG_END segment too.
    """

    type: Ints
    first: Ints
    last: Ints

    @classmethod
    def from_samples(cls, samples: Samples) -> Segments:
        """Classify the steps of `samples`, and merge consecutive steps of the same type."""
        is_gap = (samples.step_s > _MIN_GAP_S) & (samples.step_m > _MIN_GAP_M)
        is_gap &= (samples.step_s > _MAX_WALKED_GAP_S) | (
            samples.speed_m_s > _MAX_WALKED_GAP_SPEED_M_S
        )
        step_types = np.where(samples.speed_m_s > MAX_SLOW_SPEED_M_S, FAST, SLOW).astype(np.int8)
        step_types[is_gap] = GAP
        step_types[samples.is_log_end] = LOG_END
        runs = cls._from_step_types(step_types)
        is_burst = (runs.type == FAST) & (runs.last - runs.first <= _MAX_BURST_STEP_COUNT)
        is_burst &= mark_between(runs.type == SLOW)
        displacement_m = samples.compute_distances_m(runs.first[is_burst], runs.last[is_burst])
        is_brief = runs.sum_steps(samples.step_s)[is_burst] <= _MAX_BURST_S
        is_burst[is_burst] = is_brief | (displacement_m <= _MAX_BURST_DISPLACEMENT_M)
        step_types[runs.repeat_by_step(is_burst)] = SLOW
        return cls._from_step_types(step_types)

    @classmethod
    def _from_step_types(cls, step_types: Ints) -> Segments:
        first = np.flatnonzero(mark_run_starts(step_types))
        return cls(step_types[first], first, np.append(first[1:], len(step_types)))

    def sum_steps(self, values: Floats) -> Floats:
        """Return each segment's sum of `values`, which has one element for each step."""
        return np.add.reduceat(values, self.first)

    def repeat_by_step(self, is_selected: Bools) -> Bools:
        """Convert the mask of segments `is_selected` to a mask of steps."""
        return np.repeat(is_selected, self.last - self.first)

    def get_steps(self, index: int) -> slice:
        return slice(int(self.first[index]), int(self.last[index]))


def mark_between(is_selected: Bools) -> Bools:
    """Return whether both neighbours of each element are selected."""
    return np.roll(is_selected, 1) & np.roll(is_selected, -1)


def find_true_ranges(mask: Bools) -> list[list[int]]:
    """Return the start and stop index of each run of true values in `mask`."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
