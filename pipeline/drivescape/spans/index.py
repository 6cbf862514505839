"""The index of a map's spans: zones, geofences and road features such as tunnels and signals.

Links are split into intervals wherever a span starts or ends, so each interval has one set of
labels per direction. Visits, passages, coverage and the horizon are all derived from those sets.
"""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from drivescape.core.arrays import Bools, Floats, Ints, concatenate_rows, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import concatenate_ranges, join_sorted, mark_run_starts
from drivescape.roads.graph import get_link_length_m
from drivescape.spans.borders import BORDER_TOLERANCE_M, Containment
from drivescape.spans.geofences import Geofences
from drivescape.spans.intervals import (
    LabelSets,
    LinkIntervals,
    interval_to_label_set,
    make_position_keys,
)
from drivescape.storage.contracts.roads import LINK_FEATURE_TYPES, ROAD_FEATURE_TYPES
from drivescape.zones.road_zones import LinkSegments, RoadZones

# The directions of travel that a span applies to.
BOTH, FORWARD, BACKWARD = range(3)

_ROAD_POINT_RADIUS_M = 10.0
_MIN_LAST_INTERVAL_M = 0.01


class Spans(NamedTuple):
    """Labelled ranges of links, which may overlap."""

    link_id: Ints
    start_m: Floats
    end_m: Floats
    label: Ints
    direction: Ints


class RoadPointPositions(NamedTuple):
    """The positions of road points on links."""

    link_id: Ints
    offset_m: Floats
    label: Ints
    direction: Ints
    row: Ints  # of the map's `road_points` table


class SpanIndex:
    """The spans of a map, computed on demand for given links.

    A label is an index into `label_names`: first the zone model's labels, then the geofences, then
    `ROAD_FEATURE_TYPES`. Each geofence also has an outer and an inner label after those, for the
    hysteresis at its border. They have no names, and appear in no result.
    """

    def __init__(self, zones: RoadZones, geofences: Geofences) -> None:
        if conflicts := set(zones.model.labels) & set(geofences.names):
            raise DrivescapeError(
                f"The geofence name '{min(conflicts)}' is also a label of the zone model. "
                "Rename the geofence."
            )
        self.zones = zones
        self.geofences = geofences
        self.roads = zones.roads
        self.label_names = [*zones.model.labels, *geofences.names, *ROAD_FEATURE_TYPES]
        self.model_labels = range(len(zones.model.labels))
        # A geofence behaves like a zone.
        self.zone_labels = range(len(zones.model.labels) + len(geofences.names))
        self.geofence_labels = self.zone_labels[self.model_labels.stop :]

    def list_geofence_margins(self, tolerance_m: float) -> list[tuple[int, float]]:
        """Return the first geofence's label and the margin in metres, by `Containment` field."""
        outer_label = len(self.label_names)
        inner_label = outer_label + len(self.geofence_labels)
        return [
            (self.geofence_labels.start, 0),
            (outer_label, tolerance_m),
            (inner_label, -tolerance_m),
        ]

    def is_geofence_label(self, label: Ints) -> Bools:
        """Return whether each `label` is that of a geofence, or its outer or inner label."""
        is_zone = label < self.zone_labels.stop
        return np.where(is_zone, label >= self.model_labels.stop, label >= len(self.label_names))

    def get_containment(self, labels: Collection[int]) -> Containment:
        """Return the containment, as geofence labels, of a position that has `labels`."""
        geofences = self.geofence_labels
        return Containment._make(
            frozenset(
                geofences[label - first] for label in labels if 0 <= label - first < len(geofences)
            )
            for first, _ in self.list_geofence_margins(0)
        )

    def get_feature_label(self, feature_type: str) -> int:
        """Return the label of one of `ROAD_FEATURE_TYPES`."""
        return self.zone_labels.stop + ROAD_FEATURE_TYPES.index(feature_type)

    def build_intervals(self, link_ids: ArrayLike) -> LinkIntervals:
        """Return the intervals of `link_ids`. Those of a link do not depend on the other links."""
        zone_segments = self.zones.pieces(link_ids)
        unique_link_ids = zone_segments.link_id[mark_run_starts(zone_segments.link_id)]
        span_groups = [_find_zone_spans(zone_segments)]
        if self.geofences.names:
            span_groups += [
                self._find_geofence_spans(unique_link_ids, first_label, margin_m)
                for first_label, margin_m in self.list_geofence_margins(BORDER_TOLERANCE_M)
            ]
        span_groups.append(self._find_link_feature_spans(unique_link_ids))
        span_groups.append(self._find_road_point_spans(unique_link_ids))
        spans = concatenate_rows(span_groups)

        link_id, start_m, end_m = self._split_links(
            np.concatenate([zone_segments.link_id, spans.link_id, spans.link_id]),
            np.concatenate([zone_segments.start_m, spans.start_m, spans.end_m]),
        )
        start_keys = make_position_keys(link_id, start_m)
        segment_keys = make_position_keys(zone_segments.link_id, zone_segments.start_m)
        return LinkIntervals(
            link_id=link_id,
            start_m=start_m,
            end_m=end_m,
            zone_segment=np.searchsorted(segment_keys, start_keys, "right") - 1,
            zone_segments=zone_segments,
            label_sets=_build_label_sets(spans, start_keys),
        )

    def find_road_points(self, link_ids: Ints) -> RoadPointPositions:
        """Return the road points on `link_ids`. A point at a junction is on all its links."""
        _, rows = join_sorted(self._road_points.link_id, link_ids)
        return select_rows(self._road_points, rows)

    def _split_links(self, link_id: Ints, offset_m: Floats) -> tuple[Ints, Floats, Floats]:
        """Return the link, start and end of the intervals that start at the given positions."""
        keys = make_position_keys(link_id, offset_m)
        length_m = get_link_length_m(self.roads.graph, link_id)
        is_before_end = (offset_m < length_m - _MIN_LAST_INTERVAL_M) | (offset_m == 0)
        order = np.argsort(keys, kind="stable")
        rows = order[mark_run_starts(keys[order]) & is_before_end[order]]
        link_id = link_id[rows]
        start_m = offset_m[rows]
        end_m = length_m[rows].astype(float)
        end_m[:-1] = np.where(link_id[1:] == link_id[:-1], start_m[1:], end_m[:-1])
        return link_id, start_m, end_m

    def _find_geofence_spans(self, link_ids: Ints, first_label: int, margin_m: float) -> Spans:
        inside = self.geofences.intersect_links(link_ids, margin_m)
        return Spans(
            link_id=inside.link_id,
            start_m=inside.start_m,
            end_m=inside.end_m,
            label=first_label + inside.geofence,
            direction=np.full_like(inside.geofence, BOTH),
        )

    def _find_link_feature_spans(self, link_ids: Ints) -> Spans:
        """Return a span over each of `link_ids` for each of its `LINK_FEATURE_TYPES`."""
        # The last type, ramp, has no column of its own.
        flag_names = LINK_FEATURE_TYPES[:-1]
        links = self.roads.links.select([*flag_names, "road_class"]).take(link_ids)
        flags = [*(links[name] for name in flag_names), pc.ends_with(links["road_class"], "_link")]
        feature_type, row = np.nonzero(np.stack([np.asarray(column, bool) for column in flags]))
        return Spans(
            link_id=link_ids[row],
            start_m=np.zeros(len(row)),
            end_m=get_link_length_m(self.roads.graph, link_ids[row]).astype(float),
            label=self.zone_labels.stop + feature_type,
            direction=np.full_like(feature_type, BOTH),
        )

    def _find_road_point_spans(self, link_ids: Ints) -> Spans:
        points = self.find_road_points(link_ids)
        length_m = get_link_length_m(self.roads.graph, points.link_id)
        return Spans(
            link_id=points.link_id,
            start_m=np.maximum(points.offset_m - _ROAD_POINT_RADIUS_M, 0),
            end_m=np.minimum(points.offset_m + _ROAD_POINT_RADIUS_M, length_m),
            label=points.label,
            direction=points.direction,
        )

    @cached_property
    def _road_points(self) -> RoadPointPositions:
        """All road points of the map, sorted by link."""
        roads = self.roads
        if not roads.has_road_points:
            no_indices = np.empty(0, int)
            return RoadPointPositions(no_indices, np.empty(0), no_indices, no_indices, no_indices)
        points = roads.road_points
        feature_type = pc.index_in(points["kind"], pa.array(ROAD_FEATURE_TYPES)).to_numpy()
        direction = pc.index_in(points["direction"], pa.array(["both", "forward", "backward"]))
        direction = direction.fill_null(BOTH).to_numpy()
        row = np.arange(len(points))
        link_id = points["link_id"].to_numpy()
        offset_m = points["offset_m"].to_numpy()

        # Copy a junction's points to its other links, except those that apply to one direction.
        is_at_junction = np.asarray(points["at_link_end"], bool) & (direction == BOTH)
        junction_rows = np.flatnonzero(is_at_junction)
        node_ids = points["osm_id"].to_numpy()
        junction_rows = junction_rows[np.argsort(node_ids[junction_rows], kind="stable")]
        for column, fraction in (("from_node", 0.0), ("to_node", 1.0)):
            links, matches = join_sorted(node_ids[junction_rows], roads.links[column].to_numpy())
            row = np.r_[row, junction_rows[matches]]
            link_id = np.r_[link_id, links]
            offset_m = np.r_[offset_m, fraction * get_link_length_m(roads.graph, links)]
        positions = RoadPointPositions(
            link_id=link_id,
            offset_m=offset_m,
            label=self.zone_labels.stop + feature_type[row],
            direction=direction[row],
            row=row,
        )
        return select_rows(positions, np.argsort(link_id, kind="stable"))


def _find_zone_spans(zone_segments: LinkSegments) -> Spans:
    row, label = np.nonzero(zone_segments.is_positive)
    return Spans(
        link_id=zone_segments.link_id[row],
        start_m=zone_segments.start_m[row],
        end_m=zone_segments.end_m[row],
        label=label,
        direction=np.full_like(label, BOTH),
    )


def _build_label_sets(spans: Spans, start_keys: Ints) -> LabelSets:
    """Return the labels of `spans` in both directions of the intervals that have `start_keys`."""
    start = np.searchsorted(start_keys, make_position_keys(spans.link_id, spans.start_m))
    end = np.searchsorted(start_keys, make_position_keys(spans.link_id, spans.end_m))
    interval = concatenate_ranges(start, end - start)
    direction = np.repeat(spans.direction, end - start)
    label = np.repeat(spans.label, end - start)
    applies_forward = direction != BACKWARD
    applies_backward = direction != FORWARD
    set_indices = [
        interval_to_label_set(interval[applies_forward], is_backward=False),
        interval_to_label_set(interval[applies_backward], is_backward=True),
    ]
    return LabelSets.from_pairs(
        np.concatenate(set_indices),
        np.concatenate([label[applies_forward], label[applies_backward]]),
        set_count=2 * len(start_keys),
    )
