"""Selecting the geometry to read from a file that mixes tracks, lines and points."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats
from drivescape.tabular.accounting import ExclusionReason, RecordCounts

_MAX_MARKER_COUNT = 2  # a start marker and an end marker
# Timed points replace an untimed line if there is at least one point per this many vertices.
_MAX_VERTICES_PER_TIMED_POINT = 4
_COORDINATE_DECIMALS = 6


class GeometryType(Enum):
    """A feature's geometry type. `TRACK` is a line declared as a recording, such as a gx:Track."""

    TRACK = auto()
    LINE = auto()
    POINT = auto()


class FeatureSummary(NamedTuple):
    """The attributes of a feature on which the selection depends."""

    geometry_type: GeometryType
    position_count: int
    has_times: bool
    vehicle_key: str = ""  # identifies the vehicle or KML folder, and is empty if there is none


def select_features(
    features: Sequence[FeatureSummary],
    counts: RecordCounts,
    get_coordinates: Callable[[int], Floats] | None = None,
) -> Bools:
    """Return a mask of the `features` to read, and record the others in `counts`.

    One geometry type is selected per vehicle, preferably one with times. `get_coordinates` returns
    x and y for a feature index, and is required if features have a `vehicle_key`.
    """
    is_point = [feature.geometry_type is GeometryType.POINT for feature in features]
    is_mixed = len(set(is_point)) == 2
    candidates = list(range(len(features)))
    if is_mixed and len({is_point[i] for i in candidates if features[i].vehicle_key}) < 2:
        # Points and lines cannot be paired by vehicle, so they may describe the same drives.
        prefers_points = _select_geometry_type(features) is GeometryType.POINT
        candidates = [index for index in candidates if is_point[index] == prefers_points]
        is_mixed = False
    indices_by_vehicle: dict[str, list[int]] = defaultdict(list)
    for index in candidates:
        indices_by_vehicle[features[index].vehicle_key].append(index)
    is_selected = np.zeros(len(features), bool)
    for vehicle_key, indices in indices_by_vehicle.items():
        may_be_markers = not vehicle_key or len(indices) <= _MAX_MARKER_COUNT
        if not (is_mixed and may_be_markers and all(is_point[index] for index in indices)):
            selected_type = _select_geometry_type([features[index] for index in indices])
            is_selected[indices] = [
                features[index].geometry_type is selected_type for index in indices
            ]
    if len(indices_by_vehicle) > 1 and get_coordinates:
        is_selected[_find_duplicate_lines(features, is_selected, get_coordinates)] = False
    for index in np.flatnonzero(~is_selected).tolist():
        reason = (
            ExclusionReason.REDUNDANT_POINT if is_point[index] else ExclusionReason.REDUNDANT_LINE
        )
        counts.exclude_records(reason, features[index].position_count)
    return is_selected


def _select_geometry_type(features: Sequence[FeatureSummary]) -> GeometryType:
    """Return the geometry type to read from `features`, which describe the same drives."""
    position_counts = dict.fromkeys(GeometryType, 0)
    timed_counts = dict.fromkeys(GeometryType, 0)
    for feature in features:
        position_counts[feature.geometry_type] += feature.position_count
        timed_counts[feature.geometry_type] += feature.position_count * feature.has_times
    line_type = GeometryType.TRACK if position_counts[GeometryType.TRACK] else GeometryType.LINE
    vertex_count = position_counts[line_type]
    timed_point_count = timed_counts[GeometryType.POINT]
    if not vertex_count:
        return GeometryType.POINT
    if timed_counts[line_type]:
        prefers_points = line_type is GeometryType.LINE and timed_point_count >= vertex_count
    else:
        # With as many points as vertices, the line was probably derived from the points.
        has_point_per_vertex = (
            line_type is GeometryType.LINE and position_counts[GeometryType.POINT] >= vertex_count
        )
        prefers_points = has_point_per_vertex or (
            timed_point_count > _MAX_MARKER_COUNT
            and _MAX_VERTICES_PER_TIMED_POINT * timed_point_count >= vertex_count
        )
    return GeometryType.POINT if prefers_points else line_type


def _find_duplicate_lines(
    features: Sequence[FeatureSummary], is_selected: Bools, get_coordinates: Callable[[int], Floats]
) -> list[int]:
    """Return the indices of selected untimed lines whose vertices are mostly timed fixes too."""
    selected_indices = np.flatnonzero(is_selected).tolist()
    timed_indices = [index for index in selected_indices if features[index].has_times]
    line_indices = [
        index
        for index in selected_indices
        if not features[index].has_times and features[index].geometry_type is not GeometryType.POINT
    ]
    if not (timed_indices and line_indices):
        return []

    def list_position_keys(index: int) -> list[complex]:
        x, y = get_coordinates(index).round(_COORDINATE_DECIMALS).T
        return (x + 1j * y).tolist()

    timed_positions = {key for index in timed_indices for key in list_position_keys(index)}
    return [
        index
        for index in line_indices
        if 2 * sum(key in timed_positions for key in list_position_keys(index))
        > features[index].position_count
    ]
