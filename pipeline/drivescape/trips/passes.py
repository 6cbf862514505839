"""The distance and the speed of each pass over a link, according to the timeline."""

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, divide_or_fill
from drivescape.storage.tables import times_to_seconds
from drivescape.trips.legs import Legs
from drivescape.trips.timeline import Timeline, compute_traversal_starts_m

_ROUNDING_M = 1e-4  # exceeds the error of `Timeline.route_m`, which depends on earlier routes
_MAX_UNTIMED_M = 0.5
# The times of a short pass are noisy, so its speed may exceed the estimates at its fixes by this.
_SPEED_TOLERANCE_FACTOR = 1.1
_SPEED_TOLERANCE_KMH = 5.0


def measure_passes(traversals: pa.Table, timeline: Timeline, legs: Legs) -> tuple[Floats, Floats]:
    """Return the distance of each of `traversals` that is part of a trip, and its speed in km/h.

    The speed is NaN if the pass includes a stop or a jump, or is faster than its fixes.
    """
    points = np.flatnonzero(np.isfinite(timeline.route_m))
    if not len(points):
        return np.zeros(len(traversals)), np.full(len(traversals), np.nan)
    length_m = traversals["length_m"].to_numpy()
    start_m = compute_traversal_starts_m(traversals)
    route_m = timeline.route_m[points]

    def sum_over_passes(step_m: Floats) -> Floats:
        cumulative_m = (np.cumsum(step_m) - step_m)[points]
        return np.diff(np.interp([start_m, start_m + length_m], route_m, cumulative_m), axis=0)[0]

    road_m = timeline.length_m - timeline.off_road_m
    timed_m = sum_over_passes(road_m * _mark_timed_steps(timeline, legs))
    entered_s, left_s = (times_to_seconds(traversals[name]) for name in ("entered_at", "left_at"))
    speed_kmh = 3.6 * divide_or_fill(length_m, left_s - entered_s)

    first = np.maximum(np.searchsorted(route_m, start_m + _ROUNDING_M) - 1, 0)
    last = np.minimum(np.searchsorted(route_m, start_m + length_m - _ROUNDING_M), len(points) - 1)
    bounds = np.column_stack([first, last + 1]).ravel()
    fix_kmh = np.fmax.reduceat(np.append(timeline.speed_kmh[points], np.nan), bounds)[::2]
    is_timed = (timed_m >= length_m - _MAX_UNTIMED_M) & (timed_m > 2 * _ROUNDING_M)
    is_timed &= speed_kmh <= compute_max_mean_speeds_kmh(fix_kmh)
    driven_m = sum_over_passes(road_m).clip(max=length_m)
    return driven_m * (driven_m > _ROUNDING_M), np.where(is_timed, speed_kmh, np.nan)


def compute_max_mean_speeds_kmh(top_speed_kmh: Floats) -> Floats:
    """Return the highest mean speed that fixes with `top_speed_kmh` do not contradict."""
    return _SPEED_TOLERANCE_FACTOR * top_speed_kmh + _SPEED_TOLERANCE_KMH


def _mark_timed_steps(timeline: Timeline, legs: Legs) -> Bools:
    """Return a mask of the continuous steps in which the vehicle does not also stand."""
    first_point, last_point, start_s, end_s, _ = legs.candidates
    is_timed = timeline.is_continuous.copy()
    fix = np.maximum.accumulate(timeline.fix)
    standing_fixes = np.r_[
        fix[first_point[start_s < timeline.time_s[first_point]]] - 1,
        fix[last_point[end_s > timeline.time_s[last_point]]],
    ]
    is_timed[np.isin(fix, standing_fixes)] = False
    return is_timed
