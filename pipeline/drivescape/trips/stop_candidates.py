"""Stop candidates in a log.

A candidate is a stay point, a period with the ignition off, a sampling gap that driving does not
explain, or a point at which the log starts, ends or is interrupted. Candidates become stops once a
vehicle's logs are joined.
"""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, concatenate_rows, select_rows
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import (
    concatenate_ranges,
    find_run_bounds,
    mark_run_starts,
    round_to_fixed_point,
)
from drivescape.matching.costs import (
    MIN_INFERRED_GAP_S,
    MIN_MOVING_SPEED_M_S,
    MIN_STAY_S,
    UNTIMED_SPEED_M_S,
)
from drivescape.trips.fix_attributes import LabelledFixes
from drivescape.trips.logs.signals import VehicleSignals
from drivescape.trips.timeline import MAX_STOP_GAP_DISTANCE_M, Timeline, estimate_gap_standing_s

# The types of candidate, in their order at one point.
LOG_START, STANDSTILL, IGNITION_OFF, SPLIT, LOG_END = range(5)

# If a vehicle moves further with the ignition off, the signal is wrong.
_MAX_IGNITION_OFF_DISTANCE_M = 100.0
_POSITION_TOLERANCE_M = 30.0
_MAX_DRIFT_M = 20.0
_MIN_DRIFT_S = 600.0
# Idling for this long before or after a period with the ignition off is part of that stop.
_MIN_IDLE_STOP_S = 900.0


class StopCandidates(NamedTuple):
    """Ranges of timeline points, in driving order."""

    first_point: Ints
    last_point: Ints
    start_s: Floats
    end_s: Floats
    candidate_type: Ints


class _FixSteps(NamedTuple):
    """The step from each measured fix to the next. `point` and `time_s` are those of the fix."""

    point: Ints
    time_s: Floats
    elapsed_s: Floats
    distance_m: Floats
    is_continuous: Bools
    is_stationary: Bools  # inside a stay point, or drifting
    is_log_end: Bools

    def select_candidates(
        self,
        candidate_type: int,
        first: Ints | Bools,
        last: Ints | Bools,
        lead_s: Floats | float = 0.0,
        lag_s: Floats | float = 0.0,
    ) -> StopCandidates:
        """Return the ranges between the fixes `first` and `last`, extended by two durations."""
        return StopCandidates(
            first_point=self.point[first],
            last_point=self.point[last],
            start_s=(self.time_s - lead_s)[first],
            end_s=(self.time_s + lag_s)[last],
            candidate_type=np.full(len(self.point[last]), candidate_type),
        )


def find_stop_candidates(
    timeline: Timeline, fixes: LabelledFixes, signals: VehicleSignals
) -> StopCandidates:
    """Return the stop candidates of `timeline`, whose measured fixes are `fixes` with `signals`."""
    steps = _describe_steps(timeline, fixes)
    is_off, ignition_candidates = _find_ignition_candidates(timeline, steps, signals)
    is_standing = _mark_standing_steps(steps, is_off)
    gap_standing_s = estimate_gap_standing_s(
        steps.elapsed_s, steps.distance_m, MAX_STOP_GAP_DISTANCE_M
    )
    gap_standing_s *= (steps.is_continuous | steps.is_stationary) & ~is_standing & ~is_off
    # A stay point also gets half of the unexplained time in the step before it and after it.
    margin_s = np.fmax(steps.elapsed_s - steps.distance_m / UNTIMED_SPEED_M_S, 0) / 2
    margin_s *= steps.is_continuous & (gap_standing_s == 0) & ~is_off

    is_log_start = np.roll(steps.is_log_end, 1)
    was_standing = np.roll(is_standing, 1)
    has_gap = gap_standing_s > 0
    return _merge_candidates(
        steps.select_candidates(LOG_START, is_log_start, is_log_start),
        steps.select_candidates(
            STANDSTILL,
            is_standing & ~was_standing,
            was_standing & ~is_standing,
            lead_s=np.roll(margin_s, 1),
            lag_s=margin_s,
        ),
        steps.select_candidates(STANDSTILL, has_gap, has_gap, lag_s=gap_standing_s),
        ignition_candidates,
        steps.select_candidates(LOG_END, steps.is_log_end, steps.is_log_end),
    )


def add_split_candidates(
    candidates: StopCandidates, timeline: Timeline, split_code: Ints
) -> StopCandidates:
    """Add a candidate at each measured fix whose `split_code` differs from the previous one's.

    A change in the step to or from one of `candidates` happened there, so it adds none.
    """
    first_fix = timeline.fix[candidates.first_point]
    is_covered = np.zeros(len(split_code) + 1, bool)
    is_covered[
        concatenate_ranges(first_fix, timeline.fix[candidates.last_point] - first_fix + 2)
    ] = True
    point = np.flatnonzero(timeline.fix >= 0)[mark_run_starts(split_code) & ~is_covered[:-1]]
    time_s = timeline.time_s[point]
    splits = StopCandidates(point, point, time_s, time_s, np.full(len(point), SPLIT))
    return _merge_candidates(candidates, splits)


def _merge_candidates(*batches: StopCandidates) -> StopCandidates:
    """Return `batches` in driving order, with no candidate before the previous one's end."""
    candidates = concatenate_rows(batches)
    order = np.lexsort((candidates.candidate_type, candidates.last_point, candidates.first_point))
    candidates = select_rows(candidates, order)
    previous_end_s = np.roll(candidates.end_s, 1)
    is_early = (candidates.start_s < previous_end_s) & (candidates.candidate_type != LOG_START)
    start_s = np.where(is_early, previous_end_s, candidates.start_s)
    return candidates._replace(start_s=start_s, end_s=np.maximum(candidates.end_s, start_s))


def _describe_steps(timeline: Timeline, fixes: LabelledFixes) -> _FixSteps:
    point = np.flatnonzero(timeline.fix >= 0)
    elapsed_s = np.diff(fixes.time_s, append=np.nan)
    is_continuous = timeline.is_continuous[point]
    is_trace_end = np.roll(mark_run_starts(fixes.trace), -1)
    is_stationary = (fixes.stay_point == np.roll(fixes.stay_point, -1)) & (fixes.stay_point >= 0)
    is_stationary &= ~is_trace_end
    distance_m = np.add.reduceat(timeline.length_m, point)
    is_ordinary = is_continuous & ~is_stationary & (elapsed_s < MIN_STAY_S)
    is_stationary |= _mark_drifting_steps(fixes.time_s, distance_m, is_ordinary)
    is_explained = is_continuous | is_stationary | timeline.is_carried[point]
    return _FixSteps(
        point=point,
        time_s=fixes.time_s,
        elapsed_s=elapsed_s,
        distance_m=distance_m,
        is_continuous=is_continuous,
        is_stationary=is_stationary,
        is_log_end=is_trace_end | ((elapsed_s >= MIN_STAY_S) & ~is_explained),
    )


def _mark_drifting_steps(time_s: Floats, distance_m: Floats, is_ordinary: Bools) -> Bools:
    """Return a mask of the runs of `is_ordinary` steps that barely advance for a long time.

    The matcher takes a parked receiver's steady drift for a queue, and so finds no stay point.
    """
    step_m = np.where(is_ordinary, round_to_fixed_point(distance_m), 2 * _MAX_DRIFT_M)
    travelled_m = np.cumsum(step_m) - step_m
    last = np.searchsorted(travelled_m, travelled_m + _MAX_DRIFT_M, "right") - 1
    is_start = time_s[last] - time_s >= _MIN_DRIFT_S
    return np.arange(len(last)) < np.maximum.accumulate(last * is_start)


def _find_ignition_candidates(
    timeline: Timeline, steps: _FixSteps, signals: VehicleSignals
) -> tuple[Bools, StopCandidates]:
    """Return a mask of the stationary fixes with the ignition off, and their runs."""
    is_off = ~np.isnan(signals.off_start_s) & ~timeline.is_carried[steps.point]
    is_joined = (steps.is_continuous | steps.is_stationary) & is_off & np.roll(is_off, -1)
    is_joined &= signals.off_start_s == np.roll(signals.off_start_s, -1)
    first, last = find_run_bounds(~np.roll(is_joined, 1))

    # Noise lengthens the path of a parked vehicle, and drift in a stay point moves it.
    lonlat = timeline.lonlat[steps.point]
    offset_m = np.zeros(len(is_off))
    offset_m[is_off] = compute_distances_m(
        lonlat[is_off], lonlat[np.repeat(first, last - first + 1)[is_off]]
    )
    distance_m = np.minimum(
        np.add.reduceat(steps.distance_m * is_joined, first), np.maximum.reduceat(offset_m, first)
    )
    min_speed_m_s = np.fmin.reduceat(timeline.speed_kmh[steps.point], first) / 3.6
    # A sparse log gives only mean speeds, which do not contradict a short stop.
    is_sparse = steps.elapsed_s[first] > MIN_INFERRED_GAP_S
    is_stop = is_off[first] & (distance_m <= _MAX_IGNITION_OFF_DISTANCE_M)
    is_stop &= is_sparse | ~(min_speed_m_s > MIN_MOVING_SPEED_M_S)

    # The signal's own times may lie in the adjacent steps, whose driving time limits them.
    driving_s = np.maximum(steps.distance_m - _POSITION_TOLERANCE_M, 0) / UNTIMED_SPEED_M_S
    max_lag_s = np.where(steps.is_log_end, 0, np.fmax(steps.elapsed_s - driving_s, 0))
    candidates = steps.select_candidates(
        IGNITION_OFF,
        first[is_stop],
        last[is_stop],
        lead_s=np.minimum(steps.time_s - signals.off_start_s, np.roll(max_lag_s, 1)),
        lag_s=np.minimum(signals.off_end_s - steps.time_s, max_lag_s),
    )
    return np.repeat(is_stop, last - first + 1), candidates


def _mark_standing_steps(steps: _FixSteps, is_off: Bools) -> Bools:
    """Return a mask of the steps in stay points, without those that the ignition decides."""
    if not is_off.any():
        return steps.is_stationary
    stay_point = np.cumsum(~np.roll(steps.is_stationary, 1))
    has_ignition_off = np.bincount(stay_point, is_off)[stay_point] > 0
    is_idling = steps.is_stationary & ~is_off & ~np.roll(is_off, -1)
    run = np.cumsum(mark_run_starts(is_idling))
    idle_s = np.bincount(run, np.nan_to_num(steps.elapsed_s))[run]
    return is_idling & (~has_ignition_off | (idle_s >= _MIN_IDLE_STOP_S))
