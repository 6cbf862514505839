"""The attributes of each direction of a link, as Python objects for fast scalar access."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Ints
from drivescape.core.groups import concatenate_ranges
from drivescape.roads.graph import CLOSED, arc_to_link, get_link_length_m, is_forward, link_to_arc
from drivescape.roads.limits.in_force import ArcLimit
from drivescape.spans.borders import Containment
from drivescape.spans.index import BACKWARD, BOTH, FORWARD, SpanIndex
from drivescape.storage.contracts.roads import LINK_FEATURE_TYPES

# For each column of size limits, the dimension of a vehicle profile that it restricts.
_DIMENSION_BY_LIMIT = {
    "max_height_m": "height_m",
    "max_width_m": "width_m",
    "max_length_m": "length_m",
    "max_weight_t": "weight_t",
    "max_hgv_weight_t": "weight_t",
    "max_axle_load_t": "axle_load_t",
}

type RoadPoint = tuple[float, str, str | None]  # distance along the arc in metres, type, detail
type SizeLimits = tuple[tuple[str, float], ...]  # pairs of a column name and its value


class ArcAttributes(NamedTuple):
    """One direction of a link. Distances are from its start, and intervals are in driving order."""

    way_id: int
    length_m: float
    interval_starts_m: tuple[float, ...]
    zones: tuple[frozenset[str], ...]  # by interval, with the geofences that contain it
    geofences: tuple[Containment, ...]  # by interval
    probabilities: tuple[tuple[float, ...], ...]  # by interval and zone label
    feature_types: frozenset[str]  # of `LINK_FEATURE_TYPES`
    road_points: tuple[RoadPoint, ...]
    limit: ArcLimit
    size_limits: SizeLimits
    end_degree: int  # the number of roads that meet at the end
    blocking_size_limits: SizeLimits  # those that close one of these roads to the vehicle

    def find_interval(self, along_m: float) -> int:
        """Return the index of the interval that contains the position `along_m`."""
        return bisect_right(self.interval_starts_m, along_m, 1) - 1


class _LinkLabels(NamedTuple):
    """The feature types and the intervals of a link, in one direction."""

    feature_types: frozenset[str]
    starts_m: tuple[float, ...]
    ends_m: tuple[float, ...]
    zones: tuple[frozenset[str], ...]
    geofences: tuple[Containment, ...]
    probabilities: tuple[tuple[float, ...], ...]


class ArcAttributeLoader:
    """A batch loader of `ArcAttributes` for the vehicle profile of the map."""

    def __init__(self, span_index: SpanIndex) -> None:
        self._span_index = span_index
        self._roads = span_index.roads
        profile = self._roads.quality.get("profile", {})
        is_hgv = "hgv" in profile.get("modes", ())
        self._vehicle_sizes = {
            name: profile.get(dimension) or 0.0
            for name, dimension in _DIMENSION_BY_LIMIT.items()
            if is_hgv or "hgv" not in name
        }
        self._link_limits = {
            name: self._roads.links[name].to_numpy() for name in self._vehicle_sizes
        }

    def load_attributes(self, requested_arcs: list[int]) -> dict[int, ArcAttributes]:
        """Return the attributes by arc for both directions of the links of `requested_arcs`."""
        graph = self._roads.graph
        link_ids = np.unique(arc_to_link(np.array(requested_arcs, np.int64)))
        arcs = link_to_arc(link_ids.repeat(2), np.tile([0, 1], len(link_ids)))
        link_labels = list(self._iterate_link_labels(link_ids))
        road_points = self._find_road_points(link_ids)
        way_ids = graph.way_ids[arc_to_link(arcs)].tolist()
        lengths_m = get_link_length_m(graph, arc_to_link(arcs)).tolist()
        end_degrees = graph.arcs["turn_count"][arcs].tolist()
        speed_limits = self._roads.speed_limits.get_arc_limits(arcs)
        size_limits = self._find_size_limits(arcs)
        blocking_size_limits = self._find_blocking_size_limits(arcs)
        attributes = {}
        for row, arc in enumerate(arcs.tolist()):
            labels = link_labels[row // 2]
            if not is_forward(arc):
                labels = _reverse_link_labels(labels, lengths_m[row])
            attributes[arc] = ArcAttributes(
                way_id=way_ids[row],
                length_m=lengths_m[row],
                interval_starts_m=labels.starts_m,
                zones=labels.zones,
                geofences=labels.geofences,
                probabilities=labels.probabilities,
                feature_types=labels.feature_types,
                road_points=tuple(sorted(road_points.get(arc, ()), key=_get_sort_key)),
                limit=speed_limits[row],
                size_limits=size_limits[row],
                end_degree=end_degrees[row],
                blocking_size_limits=blocking_size_limits[row],
            )
        return attributes

    def _iterate_link_labels(self, link_ids: Ints) -> Iterator[_LinkLabels]:
        """Yield the labels of each of the sorted `link_ids`."""
        intervals = self._span_index.build_intervals(link_ids)
        # Zones and link features apply in both directions, so the forward label sets suffice.
        labels = intervals.label_sets.labels.tolist()
        set_offsets = intervals.label_sets.offsets.tolist()
        label_sets = [
            tuple(labels[start:end])
            for start, end in zip(set_offsets[:-1:2], set_offsets[1::2], strict=True)
        ]
        # Equal label sets share one frozenset, which saves memory and allows identity checks.
        names_by_set = {
            label_set: self._get_label_names(label_set) for label_set in set(label_sets)
        }
        zones, geofences, feature_types = zip(*map(names_by_set.get, label_sets), strict=True)
        starts_m = tuple(intervals.start_m.tolist())
        ends_m = tuple(intervals.end_m.tolist())
        probability_rows = intervals.zone_segments.probabilities[intervals.zone_segment].tolist()
        probabilities = tuple(map(tuple, probability_rows))
        link_offsets = np.searchsorted(intervals.link_id, np.append(link_ids, link_ids[-1] + 1))
        for start, end in pairwise(link_offsets.tolist()):
            yield _LinkLabels(
                feature_types=feature_types[start],
                starts_m=starts_m[start:end],
                ends_m=ends_m[start:end],
                zones=zones[start:end],
                geofences=geofences[start:end],
                probabilities=probabilities[start:end],
            )

    def _get_label_names(
        self, labels: tuple[int, ...]
    ) -> tuple[frozenset[str], Containment, frozenset[str]]:
        """Return the names of the zones, the geofences and the link features among `labels`."""
        index = self._span_index
        names = index.label_names
        zones = frozenset(names[label] for label in labels if label in index.zone_labels)
        geofences = Containment._make(
            frozenset(names[label] for label in field) for field in index.get_containment(labels)
        )
        feature_labels = range(index.zone_labels.stop, len(names))
        features = frozenset(names[label] for label in labels if label in feature_labels)
        return zones, geofences, features.intersection(LINK_FEATURE_TYPES)

    def _find_road_points(self, link_ids: Ints) -> dict[int, set[RoadPoint]]:
        """Return the road points by arc, for both directions of `link_ids`."""
        points = self._span_index.find_road_points(link_ids)
        points_by_arc: dict[int, set[RoadPoint]] = {}
        if not len(points.row):
            return points_by_arc
        for link_id, offset_m, label, direction, length_m, detail in zip(
            points.link_id.tolist(),
            points.offset_m.tolist(),
            points.label.tolist(),
            points.direction.tolist(),
            get_link_length_m(self._roads.graph, points.link_id).tolist(),
            self._roads.road_points["detail"].take(points.row).to_pylist(),
            strict=True,
        ):
            for arc_direction, along_m in ((FORWARD, offset_m), (BACKWARD, length_m - offset_m)):
                if direction in (BOTH, arc_direction):
                    arc = link_to_arc(link_id, arc_direction == BACKWARD)
                    point = round(along_m, 2), self._span_index.label_names[label], detail
                    points_by_arc.setdefault(arc, set()).add(point)
        return points_by_arc

    def _find_size_limits(self, arcs: Ints) -> list[SizeLimits]:
        """Return the size limits on each of `arcs`."""
        size_limits: list[SizeLimits] = [()] * len(arcs)
        link_ids = arc_to_link(arcs)
        for name, link_limits in self._link_limits.items():
            limits = link_limits[link_ids]
            for row in np.flatnonzero(limits < math.inf).tolist():
                size_limits[row] += ((name, float(limits[row])),)
        return size_limits

    def _find_blocking_size_limits(self, arcs: Ints) -> list[SizeLimits]:
        """Return the size limits that close a road at the end of each of `arcs` to the vehicle."""
        graph = self._roads.graph
        turn_counts = graph.arcs["turn_count"][arcs].astype(int)
        turn_row = np.repeat(np.arange(len(arcs)), turn_counts)
        turns = concatenate_ranges(graph.arcs["first_turn"][arcs], turn_counts)
        next_arcs = graph.turns["to_arc"][turns]
        next_link_ids = arc_to_link(next_arcs)
        is_closed = (graph.arcs["access"][next_arcs] == CLOSED) & ~graph.arcs["wrong_way"][
            next_arcs
        ]
        is_closed &= next_link_ids != arc_to_link(arcs)[turn_row]
        size_limits: list[SizeLimits] = [()] * len(arcs)
        for name, link_limits in self._link_limits.items():
            limits = link_limits[next_link_ids]
            for turn in np.flatnonzero(is_closed & (limits < self._vehicle_sizes[name])).tolist():
                size_limits[turn_row[turn]] += ((name, float(limits[turn])),)
        return size_limits


def _get_sort_key(point: RoadPoint) -> tuple[float, str, str]:
    """Return a key without ties, since the order of a set depends on the hash seed."""
    along_m, point_type, detail = point
    return along_m, point_type, detail or ""


def _reverse_link_labels(labels: _LinkLabels, length_m: float) -> _LinkLabels:
    """Return `labels` for the backward direction of a link of `length_m`."""
    return _LinkLabels(
        feature_types=labels.feature_types,
        starts_m=tuple([length_m - end_m for end_m in reversed(labels.ends_m)]),
        ends_m=tuple([length_m - start_m for start_m in reversed(labels.starts_m)]),
        zones=labels.zones[::-1],
        geofences=labels.geofences[::-1],
        probabilities=labels.probabilities[::-1],
    )
