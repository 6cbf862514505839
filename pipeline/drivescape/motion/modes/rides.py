"""Finding the legs that are faster than walking but not driven: by train, bicycle or running."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import mark_run_starts
from drivescape.motion.modes.labels import (
    DRIVING,
    LABEL_LATENCY_S,
    MAX_OVERSPEED_FRACTION,
    MAX_SPEED_M_S_BY_LABEL,
    RAIL,
    UNLABELLED,
)
from drivescape.motion.modes.proximity import (
    compute_railway_distances_m,
    compute_road_distances_m,
    follows_road_class,
)
from drivescape.motion.modes.samples import (
    FAST,
    GAP,
    SLOW,
    Samples,
    Segments,
    find_true_ranges,
    mark_between,
)
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.roads import RAILWAYS

_MIN_TRANSFER_S = 90.0  # a shorter halt does not end a leg

_MIN_LABEL_FRACTION = 0.6
_MIN_LABELLED_LEG_S = 90.0
_MIN_LABELLED_PARTIAL_LEG_S = 120.0
_ROAD_RADIUS_M = 30.0

_MIN_TRAIN_RIDE_M = 1000.0
_RAILWAY_RADIUS_M = 60.0
_MIN_FOLLOWING_FRACTION = 0.8
# A sample is evidence of a train if it is on the track, and further from any road by a margin.
_MAX_TRACK_DISTANCE_M = 20.0
_MIN_ROAD_MARGIN_M = 15.0
_MAX_EVIDENCE_PER_SAMPLE_M = 250.0
_MIN_EVIDENCE_M = 700.0
_MIN_EVIDENCE_FRACTION = 0.3
# The route of a car train is a separate way, which is often drawn less exactly than the track.
_CAR_TRAIN_RADIUS_M = 150.0


@dataclass(frozen=True)
class _Legs:
    """Runs of segments. `numbers` has each segment's leg, from 1, or 0 if it is in none."""

    segments: Segments
    numbers: Ints

    def sum_steps(self, values: Floats) -> Floats:
        """Return for each segment the sum of the step `values` in its leg, or 0 outside a leg."""
        sums = np.bincount(self.numbers, self.segments.sum_steps(values))
        return np.where(self.numbers > 0, sums[self.numbers], 0)

    def iterate_selected(self, is_selected: Bools) -> Iterator[tuple[slice, Ints]]:
        """Yield the segments and sample indices of each leg that the mask `is_selected` covers."""
        for start, stop in find_true_ranges(is_selected):
            rows = np.arange(self.segments.first[start], self.segments.first[stop])
            yield slice(start, stop), rows


@dataclass(frozen=True)
class RideDetector:
    """Finds the rides in the logs of `samples`. `labels` has one element for each step."""

    samples: Samples
    segments: Segments
    labels: Ints
    roads: RoadMap

    def mark_segments(self) -> Bools:
        """Return whether each segment is part of a ride."""
        is_ride = np.zeros(len(self.segments.type), bool)
        if len(self.roads.railways):
            is_ride |= self._mark_train_rides()
        if (self.labels != UNLABELLED).any():
            for label in (*MAX_SPEED_M_S_BY_LABEL, RAIL):
                is_ride |= self._mark_labelled_rides(label)
        return is_ride

    @cached_property
    def _duration_s(self) -> Floats:
        return self.segments.sum_steps(self.samples.step_s)

    @cached_property
    def _is_moving(self) -> Bools:
        return (self.segments.type == FAST) | (self.segments.type == GAP)

    def _find_legs(self, is_selected: Bools) -> _Legs:
        """Join the segments in the mask `is_selected` across the short halts between them."""
        is_halt = (self.segments.type == SLOW) & (self._duration_s < _MIN_TRANSFER_S)
        is_in_leg = is_selected | (is_halt & mark_between(is_selected))
        return _Legs(self.segments, np.cumsum(mark_run_starts(is_in_leg)) * is_in_leg)

    def _mark_labelled_rides(self, label: int) -> Bools:
        """Return the segments of the legs in which `label` predominates and is plausible.

        A phone often reports a wrong or stale label briefly, so part of a leg needs a longer run.
        """
        moving_s = self.samples.step_s * self.segments.repeat_by_step(self._is_moving)
        labelled_s = moving_s * (self.labels == label)
        driving_s = moving_s * (self.labels == DRIVING)
        overspeed_s = moving_s * (
            self.samples.speed_m_s > MAX_SPEED_M_S_BY_LABEL.get(label, np.inf)
        )
        balance_s = self.segments.sum_steps(labelled_s - driving_s)
        has_label = balance_s > 0
        is_driven = balance_s < -LABEL_LATENCY_S
        is_any_ride = np.zeros(len(has_label), bool)
        for legs, min_labelled_s in (
            (self._find_legs(self._is_moving & ~is_driven), _MIN_LABELLED_LEG_S),
            (self._find_legs(has_label), _MIN_LABELLED_PARTIAL_LEG_S),
        ):
            leg_s = legs.sum_steps(moving_s)
            is_ride = legs.sum_steps(labelled_s) >= np.maximum(
                min_labelled_s, _MIN_LABEL_FRACTION * leg_s
            )
            is_ride &= legs.sum_steps(overspeed_s) <= MAX_OVERSPEED_FRACTION * leg_s
            for indices, rows in legs.iterate_selected(is_ride):
                is_any_ride[indices] |= label != RAIL or self._permits_train(rows)
        return is_any_ride

    def _permits_train(self, rows: Ints) -> bool:
        """Return whether the map permits the samples at `rows` to be on a passenger train."""
        if self._follows_car_train(rows):
            return False
        if RAILWAYS.name not in self.roads.quality:
            return True
        road_m = compute_road_distances_m(self.roads, self.samples, rows, _ROAD_RADIUS_M)
        railway_m = compute_railway_distances_m(self.roads, self.samples, rows, _RAILWAY_RADIUS_M)
        return bool(2 * (np.isfinite(road_m) & np.isinf(railway_m)).sum() < len(rows))

    def _follows_car_train(self, rows: Ints) -> bool:
        return follows_road_class(self.roads, self.samples, rows, "car_train", _CAR_TRAIN_RADIUS_M)

    def _mark_segments_near_railway(self) -> Bools:
        """Return whether each segment is fast, and near a railway at its middle sample."""
        is_near = self.segments.type == FAST
        rows = (self.segments.first[is_near] + self.segments.last[is_near]) // 2
        railway_m = compute_railway_distances_m(self.roads, self.samples, rows, _RAILWAY_RADIUS_M)
        is_near[is_near] = np.isfinite(railway_m)
        return is_near

    def _mark_train_rides(self) -> Bools:
        """Return the segments of the legs that follow a railway, and fit it better than any road.

        A car cannot reach a track without a halt, so all of a fast segment must follow it.
        """
        samples, segments = self.samples, self.segments
        rows = np.flatnonzero(segments.repeat_by_step(self._mark_segments_near_railway()))
        railway_m = np.full(len(samples.step_m), np.inf)
        railway_m[rows] = compute_railway_distances_m(self.roads, samples, rows, _RAILWAY_RADIUS_M)
        following_m = samples.step_m * np.isfinite(railway_m)
        is_following = (
            segments.sum_steps(following_m - _MIN_FOLLOWING_FRACTION * samples.step_m) > 0
        )
        is_tunnel = (segments.type == GAP) & mark_between(is_following)
        legs = self._find_legs(is_following | is_tunnel)
        leg_m = legs.sum_steps(following_m)

        is_candidate = segments.repeat_by_step(leg_m >= _MIN_TRAIN_RIDE_M)
        rows = np.flatnonzero(is_candidate & (railway_m <= _MAX_TRACK_DISTANCE_M))
        radius_m = _MAX_TRACK_DISTANCE_M + _MIN_ROAD_MARGIN_M
        road_m = compute_road_distances_m(self.roads, samples, rows, radius_m)
        rows = rows[road_m >= railway_m[rows] + _MIN_ROAD_MARGIN_M]
        evidence_m = np.zeros(len(railway_m))
        evidence_m[rows] = samples.step_m[rows]
        is_ride = legs.sum_steps(evidence_m) >= _MIN_EVIDENCE_FRACTION * leg_m
        capped_evidence_m = np.minimum(evidence_m, _MAX_EVIDENCE_PER_SAMPLE_M)
        is_ride &= legs.sum_steps(capped_evidence_m) >= _MIN_EVIDENCE_M
        for indices, leg_rows in legs.iterate_selected(is_ride):
            is_ride[indices] = not self._follows_car_train(leg_rows)
        return is_ride
