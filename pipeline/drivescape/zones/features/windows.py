"""Windows of road, each represented by evenly spaced sample points."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import concatenate_ranges, offsets_to_groups, sizes_to_offsets
from drivescape.core.jit import inline_kernel, kernel
from drivescape.roads.graph import (
    Graph,
    arc_to_link,
    get_link_length_m,
    is_backward,
    link_to_arc,
    reverse_arc,
)
from drivescape.roads.nearby import interpolate_on_link
from drivescape.roads.road_map import RoadMap
from drivescape.zones.features.records import (
    NO_LINK,
    NO_STREET,
    SAMPLE_POINT,
    LinkRecordArray,
    SamplePointArray,
)

WINDOW_LENGTH_M = 200.0
POINT_SPACING_M = 10.0

_MAX_SEGMENT_LENGTH_M = 50.0
_MAX_SECTION_WINDOW_M = 300.0
_POINTS_PER_SIDE = round(WINDOW_LENGTH_M / 2 / POINT_SPACING_M)
_MAX_LINKS_PER_SIDE = 200
_OFF_ROAD_RADIUS_M = 30.0

# A road continues through a junction if the turn's cosine, with these adjustments, is large enough.
_MIN_CONTINUATION_SCORE = 0.5
_SAME_NAME_BONUS = 0.6
_SERVICE_ROAD_CHANGE_PENALTY = 0.3


class Windows(NamedTuple):
    """Windows of road. Window i has the `points` from offsets[i] to offsets[i + 1]."""

    offsets: Ints
    points: SamplePointArray

    def select_rows(self, rows: Ints) -> Windows:
        """Return the windows at the indices `rows`."""
        sizes = self.offsets[rows + 1] - self.offsets[rows]
        points = self.points[concatenate_ranges(self.offsets[rows], sizes)]
        return Windows(sizes_to_offsets(sizes), points)


@kernel
def split_links(graph: Graph, link_ids: Ints) -> tuple[Ints, Floats, Floats]:
    """Split each link into equal segments of up to 50 m; return their links, starts and ends."""
    length_m = np.empty(len(link_ids))
    total_count = 0
    for row, link in enumerate(link_ids):
        length_m[row] = get_link_length_m(graph, link)
        total_count += max(1, math.ceil(length_m[row] / _MAX_SEGMENT_LENGTH_M))
    segment_links = np.empty(total_count, np.int64)
    start_m = np.empty(total_count)
    end_m = np.empty(total_count)
    segment = 0
    for row, link in enumerate(link_ids):
        segment_count = max(1, math.ceil(length_m[row] / _MAX_SEGMENT_LENGTH_M))
        for index in range(segment_count):
            segment_links[segment] = link
            start_m[segment] = length_m[row] * (index / segment_count)
            end_m[segment] = length_m[row] * ((index + 1) / segment_count)
            segment += 1
    return segment_links, start_m, end_m


@kernel
def build_road_windows(
    graph: Graph, links: LinkRecordArray, link_ids: Ints, centre_m: Floats
) -> Windows:
    """Return a window around the offset `centre_m` of each of `link_ids`.

    A window follows the road in both directions, ignoring one-way rules, and stops where it ends.
    """
    offsets = np.zeros(len(link_ids) + 1, np.int64)
    points = np.empty(len(link_ids) * (2 * _POINTS_PER_SIDE + 1), SAMPLE_POINT)
    count = 0
    for window, link in enumerate(link_ids):
        first = count
        for backward in (1, 0):
            arc = link_to_arc(link, backward)
            remaining_links = _MAX_LINKS_PER_SIDE
            along_m = graph.arcs[arc].length_m - centre_m[window] if backward else centre_m[window]
            for _ in range(_POINTS_PER_SIDE + backward):
                along_m += POINT_SPACING_M * (count > first)
                while arc >= 0 and along_m > graph.arcs[arc].length_m and count > first:
                    along_m -= graph.arcs[arc].length_m
                    arc = find_continuation(graph, links, arc) if remaining_links else -1
                    remaining_links -= 1
                if arc < 0:
                    break
                offset_m = graph.arcs[arc].length_m - along_m if is_backward(arc) else along_m
                _set_point(graph, arc_to_link(arc), offset_m, points, count)
                count += 1
            if backward:
                _reverse_points(points, first, count - 1)
        offsets[window + 1] = count
    return Windows(offsets, points[:count])


def build_off_road_windows(xy: Floats) -> Windows:
    """Return a window for each position in `xy`: a ring with as many points as a road window."""
    angles = np.linspace(0, 2 * np.pi, 2 * _POINTS_PER_SIDE + 1)
    ring = _OFF_ROAD_RADIUS_M * np.column_stack([np.cos(angles), np.sin(angles)])
    points = _make_off_road_points((xy[:, None] + ring).reshape(-1, 2))
    return Windows(len(ring) * np.arange(len(xy) + 1), points)


@kernel
def _make_link_points(graph: Graph, link_ids: Ints, offset_m: Floats) -> SamplePointArray:
    points = np.empty(len(link_ids), SAMPLE_POINT)
    for index, link in enumerate(link_ids):
        _set_point(graph, link, offset_m[index], points, index)
    return points


def _make_off_road_points(xy: Floats) -> SamplePointArray:
    points = np.empty(len(xy), SAMPLE_POINT)
    points["x"], points["y"] = xy.T
    points["link"] = NO_LINK
    return points


@inline_kernel
def _set_point(
    graph: Graph, link: int, offset_m: float, points: SamplePointArray, index: int
) -> None:
    """Set `points[index]` to the position at `offset_m` along `link`."""
    point = points[index]
    point.x, point.y = interpolate_on_link(graph, link, offset_m)
    point.link = link


@inline_kernel
def _reverse_points(points: SamplePointArray, first: int, last: int) -> None:
    """Reverse `points` in place, from index `first` to index `last` inclusive."""
    for step in range((last - first + 1) // 2):
        left = points[first + step]
        right = points[last - step]
        left.x, right.x = right.x, left.x
        left.y, right.y = right.y, left.y
        left.link, right.link = right.link, left.link


@inline_kernel
def find_continuation(graph: Graph, links: LinkRecordArray, arc: int) -> int:
    """Return the arc on which the road continues after `arc`, or -1 if the road ends."""
    incoming = graph.arcs[arc]
    link = links[arc_to_link(arc)]
    best_arc = -1
    # Without a junction, the road continues at any angle.
    best_score = _MIN_CONTINUATION_SCORE if incoming.turn_count > 2 else -2.0
    for turn in graph.turns[incoming.first_turn : incoming.first_turn + incoming.turn_count]:
        next_link = links[arc_to_link(turn.to_arc)]
        has_same_name = NO_STREET != link.street_id == next_link.street_id
        score = turn.cosine + _SAME_NAME_BONUS * has_same_name
        score -= _SERVICE_ROAD_CHANGE_PENALTY * (link.is_service_road != next_link.is_service_road)
        if turn.to_arc != reverse_arc(arc) and score > best_score:
            best_arc = turn.to_arc
            best_score = score
    return best_arc


class SectionWindows(NamedTuple):
    """The windows of road sections. Section i has those from offsets[i] to offsets[i + 1].

    A section has one window unless it is longer than 300 m.
    """

    offsets: Ints
    windows: Windows

    def select_middle_windows(self) -> Windows:
        """Return the middle window of each section."""
        return self.windows.select_rows((self.offsets[:-1] + self.offsets[1:]) // 2)


def build_section_windows(
    samples: pa.Table, sample_links: pa.Table, roads: RoadMap
) -> SectionWindows:
    """Sample each of `samples` along its `sample_links`, or along its geometry if it has none."""
    link_sections = pc.index_in(sample_links["sample_id"], samples["sample_id"]).to_numpy()
    spans = sample_links.take(np.argsort(link_sections, kind="stable"))
    span_m = np.abs(spans["end_m"].to_numpy() - spans["start_m"].to_numpy())
    matched_m = np.bincount(np.sort(link_sections), span_m, len(samples))
    length_m = np.where(matched_m > 0, matched_m, samples["length_m"].to_numpy())
    window_counts = np.ceil(np.maximum(length_m, 1) / _MAX_SECTION_WINDOW_M).astype(int)
    window_offsets = sizes_to_offsets(window_counts)
    point_offsets, sections, fractions = _distribute_points(length_m, window_offsets)

    lines = shapely.transform(
        shapely.from_wkb(samples["geometry"].to_numpy()), roads.projection.to_xy
    )
    line_points = shapely.line_interpolate_point(lines[sections], fractions, normalized=True)
    points = _make_off_road_points(shapely.get_coordinates(line_points))
    is_on_road = matched_m[sections] > 0
    # With the spans of all sections concatenated, one search finds the span of every point.
    remaining_m = matched_m[sections] * np.clip(1 - fractions, 1e-6, 1 - 1e-6)
    along_m = np.cumsum(matched_m)[sections] - remaining_m
    points[is_on_road] = _interpolate_on_spans(roads.graph, spans, span_m, along_m[is_on_road])
    return SectionWindows(window_offsets, Windows(point_offsets, points))


def _distribute_points(length_m: Floats, window_offsets: Ints) -> tuple[Ints, Ints, Floats]:
    """Space sample points evenly over the windows of sections of `length_m`.

    Returns the point offsets of the windows, each point's section, and its fraction of the length.
    """
    window_sections = offsets_to_groups(window_offsets)
    window_counts = np.diff(window_offsets)[window_sections]
    window_m = np.maximum(length_m[window_sections], 1) / window_counts
    step_counts = np.maximum(np.ceil(window_m / POINT_SPACING_M - 0.25).astype(int), 1)
    point_offsets = sizes_to_offsets(step_counts + 1)
    windows = offsets_to_groups(point_offsets)
    sections = window_sections[windows]
    window_fractions = concatenate_ranges(0 * step_counts, step_counts + 1) / step_counts[windows]
    fractions = (windows - window_offsets[sections] + window_fractions) / window_counts[windows]
    return point_offsets, sections, fractions


def _interpolate_on_spans(
    graph: Graph, spans: pa.Table, span_m: Floats, along_m: Floats
) -> SamplePointArray:
    """Return the points at the distances `along_m` along the concatenated `spans`."""
    cumulative_m = np.cumsum(span_m)
    rows = np.searchsorted(cumulative_m[:-1], along_m)
    signs = np.where(np.asarray(spans["forward"])[rows], 1, -1)
    offset_m = spans["end_m"].to_numpy()[rows] - (cumulative_m[rows] - along_m) * signs
    return _make_link_points(graph, spans["link_id"].to_numpy()[rows], offset_m)
