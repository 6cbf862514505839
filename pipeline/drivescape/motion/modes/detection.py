"""Marking the fixes that a phone logged away from its vehicle: on foot, by bicycle or by train."""

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Ints
from drivescape.matching.hmm.records import ACCEPTED, FixArray
from drivescape.motion.modes.labels import encode_step_labels, extend_over_labelled_steps
from drivescape.motion.modes.rides import RideDetector
from drivescape.motion.modes.samples import (
    GAP,
    MAX_SLOW_SPEED_M_S,
    Samples,
    Segments,
    find_true_ranges,
)
from drivescape.motion.modes.walks import WalkDetector
from drivescape.roads.road_map import RoadMap

_POSITION_NOISE_M = 5.0


def mark_fixes_outside_vehicle(
    fixes: FixArray, fix_offsets: Ints, activity: pa.Array | None, roads: RoadMap
) -> Bools:
    """Mark the periods in which the logging device is away from its vehicle.

    Parameters
    ----------
    fixes : FixArray
        The fixes of `order_fixes`, in the projection of `roads`. They are not modified.
    fix_offsets : numpy.ndarray
        The offsets of the continuous logs in `fixes`. Each log is processed independently.
    activity : pyarrow.Array or None
        The phone's activity label of each fix, or null.
    roads : RoadMap
        The map, which may have no links or railways.

    Returns
    -------
    numpy.ndarray
        Whether each fix is part of a walk or a ride, or of a halt between two of them. It is false
        where the vehicle stands before and after such a period, and wherever evidence is weak.
    """
    is_outside = np.zeros(len(fixes), bool)
    if (samples := Samples.from_fixes(fixes, fix_offsets)) is None:
        return is_outside
    segments = Segments.from_samples(samples)
    labels = encode_step_labels(activity, samples, fixes["time_s"], fix_offsets)
    is_ride = RideDetector(samples, segments, labels, roads).mark_segments()
    is_outside_step = WalkDetector(samples, segments, labels, is_ride, roads).mark_steps()
    if activity is not None:
        is_outside_step = extend_over_labelled_steps(is_outside_step, samples, labels)
    is_gap = segments.repeat_by_step(segments.type == GAP)
    for first, last in find_true_ranges(is_outside_step):
        # The samples `first` and `last` belong to the vehicle, unless no fix of it adjoins them.
        log = np.searchsorted(fix_offsets, samples.first_fix[first], "right") - 1
        start, stop = fix_offsets[log : log + 2]
        if is_gap[first - 1]:
            start = samples.first_fix[first]
        elif not samples.is_log_end[first - 1]:
            start = _find_parked_fix(fixes, samples.first_fix[first - 1], samples.last_fix[first])
            start += 1
        if is_gap[last]:
            stop = samples.last_fix[last] + 1
        elif not samples.is_log_end[last]:
            stop = _find_parked_fix(fixes, samples.last_fix[last + 1], samples.first_fix[last])
        is_outside[start:stop] = True
    return is_outside


def _find_parked_fix(fixes: FixArray, outer: int, inner: int) -> int:
    """Return the fix nearest to `inner`, in the range from `outer`, at which the vehicle stands.

    `inner` is the fix next to a walk, to within the resolution of a sample. If the vehicle arrives
    or departs within the range, the fixes beyond its position are part of the walk too.
    """
    direction = 1 if inner > outer else -1
    indices = np.arange(outer, inner + direction, direction)
    indices = indices[fixes["validity"][indices] == ACCEPTED]
    position_m = (fixes["x"][indices] + 1j * fixes["y"][indices]) * fixes["scale"][inner]
    max_step_m = MAX_SLOW_SPEED_M_S * np.abs(np.diff(fixes["time_s"][indices])) + _POSITION_NOISE_M
    arrivals = np.flatnonzero(np.abs(np.diff(position_m)) > max_step_m) + 1
    if not len(arrivals):
        return inner
    is_parked = np.abs(position_m - position_m[arrivals[-1]]) <= _POSITION_NOISE_M
    return int(indices[is_parked][-1])
