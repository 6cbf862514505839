"""Vectorised link geometry: Shapely lines, substrings and curvature, and the spatial hash grid."""

import numpy as np
import shapely
from numpy.typing import ArrayLike

from drivescape.core.arrays import Bools, Floats, Geometries, Ints, Numbers
from drivescape.core.errors import DrivescapeError
from drivescape.core.geodesy import LocalProjection
from drivescape.core.groups import (
    concatenate_ranges,
    mark_run_starts,
    offsets_to_groups,
    sizes_to_offsets,
)
from drivescape.roads.graph import (
    CELL_ROW_STRIDE,
    CELL_SIZE,
    Graph,
    VertexArray,
    arc_to_link,
    get_link_length_m,
    is_backward,
)

# The heading change at a vertex is distributed over half of each adjacent segment, up to this.
_MAX_BEND_HALF_LENGTH_M = 50.0
# Curvature is averaged over this window, because the positions of single vertices are noisy.
_CURVATURE_WINDOW_M = np.array([[-10.0], [10.0]])
_CURVATURE_STEP_M = 5.0
_MAX_CURVE_RADIUS_M = 1000.0
_MIN_CURVE_ANGLE_RAD = np.radians(15)
_MIN_TURN_ANGLE_RAD = np.radians(30)


def build_link_lines(graph: Graph, link_ids: Ints) -> Geometries:
    """Return a LineString in projected coordinates for each of `link_ids`."""
    if not len(link_ids):
        return np.empty(0, object)
    vertices, line_indices = _gather_vertices(graph, link_ids)
    return shapely.linestrings(vertices["x"], vertices["y"], indices=line_indices)


def build_link_substrings(
    graph: Graph, link_ids: Ints, start_m: Floats, end_m: Floats
) -> Geometries:
    """Return the lon/lat LineString from `start_m` to `end_m` along each of `link_ids`."""
    if not len(link_ids):
        return np.empty(0, object)
    lonlat, substring_indices = compute_substring_points(graph, link_ids, start_m, end_m)
    return shapely.linestrings(lonlat, indices=substring_indices)


def compute_substring_points(
    graph: Graph, link_ids: Ints, start_m: Floats, end_m: Floats
) -> tuple[Floats, Ints]:
    """Return the lon/lat points of `build_link_substrings` and each point's substring index.

    Every substring has at least two points.
    """
    if not len(link_ids):
        return np.empty((0, 2)), link_ids
    vertices, groups = _gather_vertices(graph, link_ids)
    offset_m = vertices["offset_m"]
    is_interior = (offset_m - start_m[groups]) * (end_m[groups] - offset_m) > 1e-6
    rows = np.arange(len(link_ids))
    substrings = np.r_[rows, groups[is_interior], rows]
    point_offset_m = np.r_[start_m, offset_m[is_interior], end_m]
    order = np.lexsort((np.abs(point_offset_m - start_m[substrings]), substrings))
    length_m = get_link_length_m(graph, link_ids)
    origin_m = compute_link_origins_m(length_m)
    query_m = (origin_m[substrings] + np.clip(point_offset_m, 0, length_m[substrings]))[order]
    xy = [np.interp(query_m, origin_m[groups] + offset_m, vertices[axis]) for axis in "xy"]
    return LocalProjection(*graph.centre).to_lonlat(np.column_stack(xy)), substrings[order]


def compute_link_origins_m(length_m: Floats) -> Floats:
    """Return each link's origin on a common axis, with a gap of 1 m between consecutive links.

    On this axis, one call of `np.interp` interpolates along all the links.
    """
    return np.cumsum(length_m + 1) - (length_m + 1)


def compute_curvature_per_m(graph: Graph, link_id: ArrayLike, offset_m: ArrayLike) -> Floats:
    """Return the curvature in rad/m at `offset_m` along `link_id`, positive to the left."""
    link_ids, offsets_m = np.broadcast_arrays(np.asarray(link_id, np.int64), offset_m)
    links, link_rows = np.unique(link_ids.ravel(), return_inverse=True)
    if not len(links):
        return np.zeros(link_ids.shape)
    if links[0] < 0 or links[-1] >= len(graph.way_ids):
        raise DrivescapeError(
            f"link_id must be between 0 and {len(graph.way_ids) - 1} on this map, "
            f"got {links[0] if links[0] < 0 else links[-1]}."
        )
    vertices, groups = _gather_vertices(graph, links)
    origin_m = compute_link_origins_m(get_link_length_m(graph, links))
    vertex_m = origin_m[groups] + vertices["offset_m"]
    tails = np.flatnonzero(groups[1:] == groups[:-1])
    heading_rad = np.unwrap(np.arctan2(np.diff(vertices["y"]), np.diff(vertices["x"]))[tails])
    intervals_m = _compute_straight_intervals_m(vertex_m[tails], vertex_m[tails + 1])
    segment_offsets = sizes_to_offsets(np.bincount(groups[tails]))
    curvature = _sample_curvature_per_m(
        intervals_m,
        heading_rad,
        query_m=origin_m[link_rows] + offsets_m.ravel(),
        min_m=intervals_m[segment_offsets[:-1], 0][link_rows],
        max_m=intervals_m[segment_offsets[1:] - 1, 1][link_rows],
    )
    return curvature.reshape(link_ids.shape)


def _compute_straight_intervals_m(start_m: Floats, end_m: Floats) -> Floats:
    """Return the central interval of each segment, in which the heading is constant.

    The heading is interpolated linearly between these intervals.
    """
    margin_m = np.minimum((end_m - start_m) / 2, _MAX_BEND_HALF_LENGTH_M)
    return np.column_stack([start_m + margin_m, end_m - margin_m])


def _sample_curvature_per_m(
    intervals_m: Floats,
    heading_rad: Floats,
    query_m: Floats,
    min_m: Floats | float,
    max_m: Floats | float,
) -> Floats:
    """Return the mean curvature in a window around `query_m`, clipped to [`min_m`, `max_m`]."""
    query_m = np.minimum(np.maximum(query_m, min_m), max_m)
    window_m = np.minimum(np.maximum(query_m + _CURVATURE_WINDOW_M, min_m), max_m)
    start_rad, end_rad = np.interp(window_m, intervals_m.ravel(), np.repeat(heading_rad, 2))
    return (end_rad - start_rad) / np.maximum(window_m[1] - window_m[0], 1e-3)


def find_path_curves(graph: Graph, arcs: Ints, is_junction: Bools) -> list[tuple[float, float]]:
    """Return the start distance and the minimum radius, in metres, of each curve along `arcs`.

    `is_junction` marks the arcs that start at a junction. A sharp angle there is a turn, and does
    not count as a curve.
    """
    heading_rad, end_m = _compute_path_headings(graph, arcs, is_junction)
    if heading_rad.max() - heading_rad.min() < _MIN_CURVE_ANGLE_RAD:
        return []
    intervals_m = _compute_straight_intervals_m(np.concatenate([[0.0], end_m[:-1]]), end_m)
    sample_m = np.arange(0, end_m[-1], _CURVATURE_STEP_M)
    curvature = _sample_curvature_per_m(intervals_m, heading_rad, sample_m, 0.0, end_m[-1])
    run_starts = np.flatnonzero(
        mark_run_starts(np.sign(curvature) * (abs(curvature) > 1 / _MAX_CURVE_RADIUS_M))
    )
    angle_rad = np.add.reduceat(curvature, run_starts) * _CURVATURE_STEP_M
    max_curvature = np.maximum.reduceat(abs(curvature), run_starts)
    is_curve = (abs(angle_rad) > _MIN_CURVE_ANGLE_RAD) & (max_curvature > 1 / _MAX_CURVE_RADIUS_M)
    start_m = sample_m[run_starts[is_curve]]
    return list(zip(start_m.tolist(), (1 / max_curvature[is_curve]).tolist(), strict=True))


def _compute_path_headings(graph: Graph, arcs: Ints, is_junction: Bools) -> tuple[Floats, Floats]:
    """Return each segment's heading relative to the first, and the path distance of its end.

    Turns at junctions do not change the heading.
    """
    first_vertices = graph.vertex_starts[arc_to_link(arcs)]
    segment_counts = graph.vertex_starts[arc_to_link(arcs) + 1] - first_vertices - 1
    arc_rows = np.repeat(np.arange(len(arcs)), segment_counts)
    ranks = concatenate_ranges(0 * segment_counts, segment_counts)
    strides = np.where(is_backward(arcs), -1, 1)[arc_rows]
    tail_indices = (first_vertices + is_backward(arcs) * segment_counts)[arc_rows] + strides * ranks
    tails = graph.vertices[tail_indices]
    heads = graph.vertices[tail_indices + strides]
    angles_rad = np.diff(np.arctan2(heads["y"] - tails["y"], heads["x"] - tails["x"]))
    angles_rad = (angles_rad + np.pi) % (2 * np.pi) - np.pi
    is_at_junction = (is_junction[arc_rows] & (ranks == 0))[1:]
    angles_rad[is_at_junction & (abs(angles_rad) > _MIN_TURN_ANGLE_RAD)] = 0
    heading_rad = np.concatenate([[0.0], np.cumsum(angles_rad)])
    return heading_rad, np.cumsum(abs(heads["offset_m"] - tails["offset_m"]))


def _gather_vertices(graph: Graph, link_ids: Ints) -> tuple[VertexArray, Ints]:
    """Return the concatenated vertices of `link_ids`, and each vertex's index into `link_ids`."""
    sizes = graph.vertex_starts[link_ids + 1] - graph.vertex_starts[link_ids]
    vertices = graph.vertices[concatenate_ranges(graph.vertex_starts[link_ids], sizes)]
    return vertices, offsets_to_groups(sizes_to_offsets(sizes))


def compute_grid_entries(xy: Floats, vertex_starts: Ints, first_link: int, link_count: int) -> Ints:
    """Return `bucket * link_count + link` for each grid cell that a link intersects.

    `xy` and `vertex_starts` describe consecutive links, of which `first_link` is the first.
    """
    tails = np.delete(np.arange(len(xy)), vertex_starts[1:] - 1)
    extents = (xy[tails + 1] - xy[tails]) / CELL_SIZE
    # A subsegment no longer than a cell intersects only the cells at its bounding box's corners.
    counts = np.clip(np.ceil(np.maximum(*np.abs(extents).T)), 1, 100_000).astype(np.int64)
    segments = np.repeat(np.arange(len(tails)), counts)
    step = extents[segments] / counts[segments, None]
    ranks = concatenate_ranges(np.zeros_like(counts), counts)
    start = xy[tails[segments]] / CELL_SIZE + ranks[:, None] * step
    first_cell = np.floor(start).astype(np.int64)
    last_cell = np.floor(start + step).astype(np.int64)
    links = first_link + offsets_to_groups(vertex_starts)[tails[segments]]
    entries = [
        _hash_cells(column, row, link_count) * link_count + links
        for column in (first_cell[:, 0], last_cell[:, 0])
        for row in (first_cell[:, 1], last_cell[:, 1])
    ]
    return _sort_unique_keys(np.concatenate(entries))


def build_grid_arrays(entries: Ints, link_count: int) -> tuple[Numbers, Numbers]:
    """Return `Graph.bucket_starts` and `Graph.bucket_links` for the grid `entries`."""
    buckets, links = np.divmod(np.sort(entries), link_count)
    offsets = np.zeros(_compute_bucket_count(link_count) + 1, np.int32)
    np.cumsum(np.bincount(buckets, minlength=len(offsets) - 1), out=offsets[1:])
    return offsets, links.astype(np.int32)


def find_links_in_boxes(graph: Graph, bounds: Floats) -> tuple[Ints, Ints]:
    """Return sorted pairs of a row of `bounds` and a candidate link.

    The candidates include every link that intersects the box, and some false positives.
    """
    link_count = len(graph.way_ids)
    min_cell, max_cell = np.hsplit(np.floor(bounds / CELL_SIZE).astype(np.int64), 2)
    width, height = (max_cell - min_cell + 1).T
    boxes = np.repeat(np.arange(len(bounds)), width * height)
    row, column = np.divmod(concatenate_ranges(0 * width, width * height), width[boxes])
    buckets = _hash_cells(min_cell[boxes, 0] + column, min_cell[boxes, 1] + row, link_count)
    sizes = graph.bucket_starts[buckets + 1] - graph.bucket_starts[buckets]
    links = graph.bucket_links[concatenate_ranges(graph.bucket_starts[buckets], sizes)]
    return np.divmod(_sort_unique_keys(np.repeat(boxes, sizes) * link_count + links), link_count)


def _compute_bucket_count(link_count: int) -> int:
    return 1 << (4 * link_count).bit_length()


def _hash_cells(column: Ints, row: Ints, link_count: int) -> Ints:
    return (row * CELL_ROW_STRIDE + column) & (_compute_bucket_count(link_count) - 1)


def _sort_unique_keys(keys: Ints) -> Ints:
    """Return the distinct `keys` in order, several times faster than the hash-based `np.unique`."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
