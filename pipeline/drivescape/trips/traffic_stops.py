"""Recognising the standstills that traffic caused, and a vehicle that is at rest or slow."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.groups import searchsorted_by_group
from drivescape.roads.graph import arc_to_link
from drivescape.spans.index import SpanIndex
from drivescape.trips.crossings import LabelRuns
from drivescape.trips.fix_attributes import LabelledFixes
from drivescape.trips.stop_candidates import STANDSTILL, StopCandidates
from drivescape.trips.timeline import Timeline


class _QueueLimits(NamedTuple):
    """The bounds within which a standstill before a traffic control counts as queueing."""

    max_distance_m: float
    max_duration_s: float


_QUEUE_LIMITS = {
    "traffic_signals": _QueueLimits(max_distance_m=80.0, max_duration_s=300.0),
    "level_crossing": _QueueLimits(max_distance_m=250.0, max_duration_s=900.0),
    "toll_booth": _QueueLimits(max_distance_m=250.0, max_duration_s=900.0),
}
_MAX_IN_LANE_OFFSET_M = 20.0
# Traffic is congested if the mean speed in a window next to the standstill is below this.
_MAX_SLOW_SPEED_M_S = 3.0
_CONGESTION_WINDOW_S = 120.0
_MAX_MOTORWAY_CONGESTION_S = 3600.0
_MAX_MAIN_ROAD_CONGESTION_S = 900.0
_MIN_REST_WINDOW_S = 10.0
_MAX_REST_WINDOW_S = 30.0
_MAIN_ROAD_CLASSES = ("trunk", "primary", "secondary")


def is_traffic_induced(
    candidates: StopCandidates,
    timeline: Timeline,
    fixes: LabelledFixes,
    label_runs: LabelRuns,
    span_index: SpanIndex,
) -> Bools:
    """Return whether each of `candidates` is a standstill in the lane, in a queue or congestion."""
    roads = span_index.roads
    duration_s = candidates.end_s - candidates.start_s
    arc = timeline.arc[candidates.last_point]
    if not (arc >= 0).any():
        return np.zeros(len(arc), bool)
    links = roads.links.select(["motorroad", "road_class"]).take(np.maximum(arc_to_link(arc), 0))

    is_slow_before, is_slow_after = (
        _is_slow(timeline, point, time_s, window_s)[0]
        for point, time_s, window_s in (
            (candidates.first_point, candidates.start_s, -_CONGESTION_WINDOW_S),
            (candidates.last_point, candidates.end_s, _CONGESTION_WINDOW_S),
        )
    )
    is_motorway = np.asarray(links["motorroad"], bool)
    is_main_road = np.asarray(pc.is_in(links["road_class"], pa.array(_MAIN_ROAD_CLASSES)), bool)
    is_congested = (
        is_motorway & (is_slow_before | is_slow_after) & (duration_s < _MAX_MOTORWAY_CONGESTION_S)
    ) | (is_main_road & is_slow_before & is_slow_after & (duration_s < _MAX_MAIN_ROAD_CONGESTION_S))
    is_queueing = _is_queueing(candidates, timeline, label_runs, span_index)

    logged_xy = roads.projection.to_xy(fixes.lonlat[timeline.fix[candidates.last_point]])
    matched_xy = roads.projection.to_xy(timeline.lonlat[candidates.last_point])
    is_in_lane = (arc >= 0) & (np.hypot(*(logged_xy - matched_xy).T) < _MAX_IN_LANE_OFFSET_M)
    is_in_lane &= np.asarray(pc.not_equal(links["road_class"], "service"), bool)
    return (is_queueing | is_congested) & is_in_lane & (candidates.candidate_type == STANDSTILL)


def _is_queueing(
    candidates: StopCandidates,
    timeline: Timeline,
    label_runs: LabelRuns,
    span_index: SpanIndex,
) -> Bools:
    """Return whether each of `candidates` is within `_QUEUE_LIMITS` of a traffic control ahead."""
    duration_s = candidates.end_s - candidates.start_s
    trace = timeline.trace[candidates.last_point]
    travelled_m = timeline.accumulate_lengths_m()
    is_queueing = np.zeros(len(trace), bool)
    for feature_type, limits in _QUEUE_LIMITS.items():
        label = span_index.get_feature_label(feature_type)
        controls = select_rows(label_runs, label_runs.label == label)
        next_control = np.searchsorted(controls.last_point, candidates.first_point)
        control_point = np.append(controls.first_point, 0)[next_control]
        distance_m = travelled_m[control_point] - travelled_m[candidates.last_point]
        is_queueing |= (
            (next_control < len(controls.label))
            & (timeline.trace[control_point] == trace)
            & (distance_m < limits.max_distance_m)
            & (duration_s < limits.max_duration_s)
        )
    return is_queueing


def is_at_rest(timeline: Timeline, point: Ints) -> Bools:
    """Return whether the fixes after each `point` show that the vehicle is not yet under way."""
    is_slow, elapsed_s = _is_slow(timeline, point, timeline.time_s[point], _MIN_REST_WINDOW_S)
    return is_slow & (elapsed_s <= _MAX_REST_WINDOW_S)


def _is_slow(
    timeline: Timeline, point: Ints, time_s: Floats, window_s: float
) -> tuple[Bools, Floats]:
    """Return whether the vehicle is slow from each `point` at `time_s`, and over what duration.

    That duration extends `window_s`, which is negative for the past, to a point of `timeline`.
    """
    trace = timeline.trace[point]
    window_end = searchsorted_by_group(
        timeline.trace, np.nan_to_num(timeline.time_s), trace, np.nan_to_num(time_s + window_s)
    )
    window_end = np.clip(window_end - (window_s < 0), 0, len(timeline.trace) - 1)
    travelled_m = timeline.accumulate_lengths_m()
    distance_m = abs(travelled_m[window_end] - travelled_m[point])
    elapsed_s = abs(timeline.time_s[window_end] - time_s)
    is_slow = distance_m < _MAX_SLOW_SPEED_M_S * elapsed_s
    return is_slow & (timeline.trace[window_end] == trace), elapsed_s
