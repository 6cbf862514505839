"""The rules that distinguish a walk from a slow vehicle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import mark_run_starts
from drivescape.motion.modes.labels import DRIVING, LABEL_LATENCY_S, UNLABELLED
from drivescape.motion.modes.pace import MAX_DENSE_STEP_S, Pace
from drivescape.motion.modes.proximity import compute_road_distances_m, follows_road_class
from drivescape.motion.modes.samples import Samples
from drivescape.roads.road_map import RoadMap

MIN_STEADY_S = 100.0
MIN_STEADY_STEP_COUNT = 5
MIN_LABELLED_M = 30.0

_MIN_STEADY_FRACTION = 0.6
_MAX_COUNTED_SPEED_M_S = 4.0  # limits the weight of a position jump
# The standard deviation of the steps' speeds over their mean. Short steps are noisier. Long ones
# hide the halts of traffic, but its mean speed still varies more than a walker's.
_MAX_DENSE_SPEED_VARIATION = 0.45
_MAX_SPARSE_SPEED_VARIATION = 0.2
_MIN_EXTENT_M = 80.0
_MAX_DISTANCE_PER_EXTENT = 6.0  # a tractor or a mower makes more passes over its area
_MIN_DWELL_S = 60.0

# A walk without a halt at a destination must be longer.
_MIN_LONG_STEADY_S = 180.0
_MIN_LONG_EXTENT_M = 200.0
_MIN_PAVEMENT_STEADY_FRACTION = 0.75
_MAX_CARRIAGEWAY_M = 4.0
_MIN_OFF_ROAD_M = 20.0
_MIN_OFF_ROAD_FRACTION = 0.4
_MIN_OFF_ROAD_S = 150.0
_FERRY_RADIUS_M = 150.0  # a slow ferry deviates from its mapped route

_MIN_ONE_WAY_LABELLED_S = 90.0
_MAX_DRIVING_LABEL_FRACTION = 0.8


@dataclass(frozen=True)
class WalkEvidence:
    """The evidence that the slow `steps` are a walk. Map queries run only if a rule needs them.

    `labels` and `pace` cover all steps. `driving_rows` are samples of the adjacent driving,
    and `has_parking_halts` is whether a halt separates `steps` from it on each side that has any.
    """

    samples: Samples
    pace: Pace
    labels: Ints
    roads: RoadMap
    steps: slice
    driving_rows: Ints
    has_parking_halts: bool

    def is_labelled_walk(self, *, is_transfer: bool) -> bool:
        """Return whether the labels report a walk, and the motion does not contradict them.

        `is_transfer` means that driving resumes elsewhere, as it does after a queue.
        """
        step_s = self.samples.step_s[self.steps]
        labels = self.labels[self.steps]
        is_labelled = (labels != DRIVING) & (labels != UNLABELLED)
        is_driving = (labels == DRIVING) & (np.cumsum(step_s) > LABEL_LATENCY_S)
        labelled_m = self._moved_m[is_labelled].sum()
        if labelled_m < max(MIN_LABELLED_M, 2 * self._moved_m[is_driving].sum()):
            return False
        return not is_transfer or (
            step_s[is_labelled & (self._moved_m > 0)].sum() >= _MIN_ONE_WAY_LABELLED_S
            and self._steady_fraction >= _MIN_STEADY_FRACTION
            and not self._is_on_motorway()
        )

    def is_unlabelled_walk(self, *, is_round_trip: bool, is_transfer: bool) -> bool:
        """Return whether the motion and the map show a walk.

        Pace alone never suffices, because a queue or a street sweeper can be as steady.
        """
        if self._steady_s < MIN_STEADY_S or not self._has_walking_pace():
            return False
        extent_m = self._distances_m[self._steady_rows - self.steps.start].max()
        steady_m = self._steady_fraction * self._moved_m.sum()
        if extent_m < _MIN_EXTENT_M or steady_m > _MAX_DISTANCE_PER_EXTENT * extent_m:
            return False
        if is_round_trip and self._compute_dwell_s(extent_m / 2) >= _MIN_DWELL_S:
            return True
        if self._steady_s < _MIN_LONG_STEADY_S or extent_m < _MIN_LONG_EXTENT_M:
            return False
        return self._is_off_road() or (not is_transfer and self._is_on_pavement())

    def is_station_access(self) -> bool:
        """Return whether the steps can be a walk to or from a station."""
        return self._has_walking_pace() and not self._is_on_carriageway()

    @cached_property
    def _steady_rows(self) -> Ints:
        return self.steps.start + np.flatnonzero(self.pace.is_steady[self.steps])

    @cached_property
    def _steady_s(self) -> float:
        return self.samples.step_s[self._steady_rows].sum()

    @cached_property
    def _moved_m(self) -> Floats:
        """The distance of each step, or 0 for a halt."""
        speed_m_s = np.minimum(self.pace.speed_m_s[self.steps], _MAX_COUNTED_SPEED_M_S)
        return speed_m_s * self.samples.step_s[self.steps] * self.pace.is_moving[self.steps]

    @cached_property
    def _steady_fraction(self) -> float:
        return self._moved_m[self.pace.is_steady[self.steps]].sum() / self._moved_m.sum()

    @cached_property
    def _distances_m(self) -> Floats:
        """The distance from the first sample to the end of each step."""
        rows = np.arange(self.steps.start, self.steps.stop) + 1
        return self.samples.compute_distances_m(rows, self.steps.start)

    @cached_property
    def _road_m(self) -> Floats:
        """The distance from each steady sample to a road, or infinity if it is off the road."""
        return compute_road_distances_m(
            self.roads, self.samples, self._steady_rows, _MIN_OFF_ROAD_M
        )

    def _has_walking_pace(self) -> bool:
        rows = self._steady_rows
        if not len(rows) or self._steady_fraction < _MIN_STEADY_FRACTION:
            return False
        if (self.labels[rows] == DRIVING).mean() > _MAX_DRIVING_LABEL_FRACTION:
            return False
        speed_m_s = self.samples.speed_m_s[rows]
        is_dense = self._steady_s <= MAX_DENSE_STEP_S * len(rows)
        max_variation = _MAX_DENSE_SPEED_VARIATION if is_dense else _MAX_SPARSE_SPEED_VARIATION
        return bool(speed_m_s.std() <= max_variation * speed_m_s.mean())

    def _compute_dwell_s(self, min_distance_m: float) -> float:
        """Return the duration of the longest halt beyond `min_distance_m` from the start."""
        is_far_halt = (self._moved_m == 0) & (self._distances_m > min_distance_m)
        runs = np.cumsum(mark_run_starts(is_far_halt))
        return np.bincount(runs, self.samples.step_s[self.steps] * is_far_halt).max()

    def _is_mapped(self) -> bool:
        """Return whether the adjacent driving is on roads of the map."""
        rows = self.driving_rows
        road_m = compute_road_distances_m(self.roads, self.samples, rows, _MIN_OFF_ROAD_M)
        return bool(3 * np.isfinite(road_m).sum() > 2 * len(rows))

    def _is_off_road(self) -> bool:
        rows = self._steady_rows
        off_road_s = float(self.samples.step_s[rows][np.isinf(self._road_m)].sum())
        return (
            off_road_s >= max(_MIN_OFF_ROAD_S, _MIN_OFF_ROAD_FRACTION * self._steady_s)
            and self._is_mapped()
            and not follows_road_class(self.roads, self.samples, rows, "ferry", _FERRY_RADIUS_M)
        )

    def _is_on_pavement(self) -> bool:
        """Return whether the steps are very steady and beside any lane.

        Where the map cannot show that, a halt in which the vehicle was parked is required.
        """
        return (
            self._steady_fraction >= _MIN_PAVEMENT_STEADY_FRACTION
            and not self._is_on_carriageway()
            and (self.has_parking_halts or self._is_mapped())
        )

    def _is_on_carriageway(self) -> bool:
        return bool(np.median(self._road_m) < _MAX_CARRIAGEWAY_M) or self._is_on_motorway()

    def _is_on_motorway(self) -> bool:
        rows = self._steady_rows
        return follows_road_class(self.roads, self.samples, rows, "motorway", _MIN_OFF_ROAD_M)
