"""Finding where a walk starts and ends in a slow segment, and what precedes and follows it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.motion.modes.labels import DRIVING, LABEL_LATENCY_S, UNLABELLED
from drivescape.motion.modes.pace import Pace
from drivescape.motion.modes.proximity import compute_railway_distances_m
from drivescape.motion.modes.samples import (
    FAST,
    GAP,
    LOG_END,
    MAX_SLOW_SPEED_M_S,
    SLOW,
    Samples,
    Segments,
    mark_between,
)
from drivescape.motion.modes.walk_evidence import (
    MIN_LABELLED_M,
    MIN_STEADY_S,
    MIN_STEADY_STEP_COUNT,
    WalkEvidence,
)
from drivescape.roads.road_map import RoadMap

# A log without this much driving at this speed may be that of a slow vehicle.
_MIN_DRIVING_SPEED_M_S = 7.0
_MIN_DRIVEN_M = 200.0
_DRIVING_SAMPLE_COUNT = 6  # on each side of a walk, to test the map's coverage

_RETURN_RADIUS_M = 30.0
_MAX_ANCHOR_SEARCH_COUNT = 12  # moving steps at each end of a walk
_MIN_LOG_BREAK_S = 900.0
_STATION_RADIUS_M = 300.0
_MIN_STATION_ACCESS_S = 50.0
_MIN_STATION_ACCESS_STEP_COUNT = 2
_NO_STEPS = slice(0, 0)


@dataclass(frozen=True)
class WalkDetector:
    """Finds the walks in the logs of `samples`. `labels` is by step, and `is_ride` by segment."""

    samples: Samples
    segments: Segments
    labels: Ints
    is_ride: Bools
    roads: RoadMap

    def mark_steps(self) -> Bools:
        """Return whether each step is part of a ride, a walk or a halt away from the vehicle."""
        is_ride = self.is_ride | self._mark_metro_gaps()
        is_candidate = self._is_driven_log & self._mark_steady(MIN_STEADY_S, MIN_STEADY_STEP_COUNT)
        is_candidate |= self._labelled_m >= MIN_LABELLED_M
        is_candidate |= np.roll(is_ride, 1) | np.roll(is_ride, -1)
        is_outside = self.segments.repeat_by_step(is_ride)
        for index in np.flatnonzero(
            is_candidate & (self.segments.type == SLOW) & ~is_ride
        ).tolist():
            is_outside[self._find_walk(index, is_ride)] = True
        return is_outside

    @cached_property
    def _pace(self) -> Pace:
        return Pace.from_samples(self.samples, self.segments)

    def _mark_steady(self, min_duration_s: float, min_step_count: int) -> Bools:
        """Return whether each segment has this duration and count of steps at walking pace."""
        rows = np.flatnonzero(self._pace.is_steady)
        indices = np.searchsorted(self.segments.first, rows, "right") - 1
        count = len(self.segments.first)
        is_long = np.bincount(indices, self.samples.step_s[rows], count) >= min_duration_s
        return is_long & (np.bincount(indices, minlength=count) >= min_step_count)

    @cached_property
    def _is_labelled(self) -> Bools:
        """Whether each step moves slowly with the label of a mode other than driving.

        A step next to a fast one is excluded, because the vehicle may brake or accelerate in it.
        """
        is_slow = self.segments.repeat_by_step(self.segments.type != FAST)
        has_label = (self.labels != DRIVING) & (self.labels != UNLABELLED)
        return self._pace.is_moving & has_label & mark_between(is_slow)

    @cached_property
    def _labelled_m(self) -> Floats:
        return self.segments.sum_steps(self.samples.step_m * self._is_labelled)

    @cached_property
    def _is_driven_log(self) -> Bools:
        """Whether the log of each segment reaches the speed of road traffic."""
        is_driven = self.segments.repeat_by_step(self.segments.type == FAST)
        is_driven &= self.samples.speed_m_s >= _MIN_DRIVING_SPEED_M_S
        logs = np.cumsum(np.roll(self.segments.type == LOG_END, 1))
        driven_m = np.bincount(logs, self.segments.sum_steps(self.samples.step_m * is_driven))
        return driven_m[logs] >= _MIN_DRIVEN_M

    @cached_property
    def _is_gap_between_walks(self) -> Bools:
        is_steady = self._mark_steady(_MIN_STATION_ACCESS_S, _MIN_STATION_ACCESS_STEP_COUNT)
        return (self.segments.type == GAP) & mark_between(is_steady)

    @cached_property
    def _is_log_break(self) -> Bools:
        """Whether each segment ends or interrupts the log, so that no driving is seen to resume."""
        is_long = self.samples.step_s[self.segments.first] >= _MIN_LOG_BREAK_S
        is_long_gap = (self.segments.type == GAP) & is_long
        return (self.segments.type == LOG_END) | is_long_gap | self._is_gap_between_walks

    def _mark_metro_gaps(self) -> Bools:
        """Return whether each segment is a gap from one walk to another, both near a railway."""
        is_metro_gap = self._is_gap_between_walks.copy()
        for ends in (self.segments.first, self.segments.last):
            rows = ends[is_metro_gap]
            railway_m = compute_railway_distances_m(
                self.roads, self.samples, rows, _STATION_RADIUS_M
            )
            is_metro_gap[is_metro_gap] = np.isfinite(railway_m)
        for index in np.flatnonzero(is_metro_gap).tolist():
            is_metro_gap[index] = all(
                self._get_evidence(side, self.segments.get_steps(side)).is_station_access()
                for side in (index - 1, index + 1)
            )
        return is_metro_gap

    def _find_walk(self, index: int, is_ride: Bools) -> slice:
        """Return the steps of the slow segment `index` that are away from the vehicle."""
        steps = self.segments.get_steps(index)
        neighbours = [index - 1, index + 1]
        is_vehicle = ~(is_ride[neighbours] | self._is_log_break[neighbours])
        if is_ride[neighbours].any():
            if not is_vehicle.any():
                return steps
            # A vehicle that creeps out of its parking space still has the previous label.
            remaining_s = np.cumsum(self.samples.step_s[steps][::-1])[::-1]
            is_labelled = self._is_labelled[steps] & (remaining_s > LABEL_LATENCY_S)
            walk = self._span_steps(self._pace.is_steady[steps] | is_labelled, steps)
        else:
            walk, is_round_trip = self._classify_walk(index, is_between_drives=all(is_vehicle))
            if is_round_trip:
                return walk
        if walk == _NO_STEPS:
            return walk
        return slice(
            walk.start if is_vehicle[0] else steps.start, walk.stop if is_vehicle[1] else steps.stop
        )

    def _classify_walk(self, index: int, *, is_between_drives: bool) -> tuple[slice, bool]:
        """Return the walk in the segment `index`, if any, and whether it ends where it starts."""
        steps = self.segments.get_steps(index)
        is_steady = self._pace.is_steady[steps]
        if self._labelled_m[index] >= MIN_LABELLED_M:
            # Steady steps supply the start that a late label misses, unless they are a queue.
            for is_seed in (self._is_labelled[steps] | is_steady, self._is_labelled[steps]):
                walk, is_round_trip = self._trim_to_round_trip(self._span_steps(is_seed, steps))
                is_transfer = is_between_drives and not is_round_trip
                if self._get_evidence(index, walk).is_labelled_walk(is_transfer=is_transfer):
                    return walk, is_round_trip
        if self._is_driven_log[index] and is_steady.sum() >= MIN_STEADY_STEP_COUNT:
            walk, is_round_trip = self._trim_to_round_trip(self._span_steps(is_steady, steps))
            if self._get_evidence(index, walk).is_unlabelled_walk(
                is_round_trip=is_round_trip, is_transfer=is_between_drives and not is_round_trip
            ):
                return walk, is_round_trip
        return _NO_STEPS, False

    def _span_steps(self, is_seed: Bools, steps: slice) -> slice:
        """Return the part of `steps` that covers `is_seed`, up to a halt or burst on each side."""
        seeds = np.flatnonzero(is_seed)
        if not len(seeds):
            return _NO_STEPS
        is_burst = self.samples.speed_m_s[steps] > MAX_SLOW_SPEED_M_S
        limits = np.flatnonzero(is_burst | ~self._pace.is_moving[steps])
        start = limits[limits < seeds[0]].max(initial=-1) + 1
        stop = limits[limits > seeds[-1]].min(initial=len(is_seed))
        return slice(steps.start + int(start), steps.start + int(stop))

    def _trim_to_round_trip(self, walk: slice) -> tuple[slice, bool]:
        """Return the longest part of `walk` that ends where it starts, and whether there is one.

        If there is none, return `walk`. Both ends are searched, because the vehicle may creep
        before it parks and after it leaves.
        """
        rows = walk.start + np.flatnonzero(self._pace.is_moving[walk])
        count = min(_MAX_ANCHOR_SEARCH_COUNT, (len(rows) + 3) // 4)
        starts, stops = rows[:count, None], rows[::-1][:count] + 1
        radius_m = np.maximum(_RETURN_RADIUS_M, self.samples.step_m[starts] * 0.75)
        is_return = self.samples.compute_distances_m(starts, stops) <= radius_m
        start_ranks, stop_ranks = np.nonzero(is_return)
        if not len(start_ranks):
            return walk, False
        best = np.argmin(start_ranks + stop_ranks)
        return slice(int(starts[start_ranks[best], 0]), int(stops[stop_ranks[best]])), True

    def _get_evidence(self, index: int, walk: slice) -> WalkEvidence:
        """Return the evidence about the steps `walk` of the segment `index`."""
        steps = self.segments.get_steps(index)
        driving_rows: list[int] = []
        has_parking_halts = True
        for neighbour, between, direction in (
            (index - 1, slice(steps.start, walk.start), -1),
            (index + 1, slice(walk.stop, steps.stop), 1),
        ):
            if self.segments.type[neighbour] == FAST:
                rows = range(self.segments.first[neighbour], self.segments.last[neighbour] + 1)
                driving_rows += rows[::direction][1 : _DRIVING_SAMPLE_COUNT + 1]
                has_parking_halts &= not self._pace.is_moving[between].all()
        return WalkEvidence(
            samples=self.samples,
            pace=self._pace,
            labels=self.labels,
            roads=self.roads,
            steps=walk,
            driving_rows=np.array(driving_rows, np.int64),
            has_parking_halts=has_parking_halts,
        )
