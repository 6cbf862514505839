"""Deriving the search graph from a map's tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Ints, concatenate_rows, make_batch_slices
from drivescape.core.geodesy import LocalProjection
from drivescape.core.groups import concatenate_ranges, offsets_to_groups, sizes_to_offsets
from drivescape.core.runtime import run_phase
from drivescape.roads.build.via_automaton import ViaRestriction, build_via_transitions
from drivescape.roads.graph import (
    ARC,
    LINK_BOX,
    TURN,
    VERTEX,
    ArcArray,
    Graph,
    LinkBoxArray,
    TurnArray,
    VertexArray,
    ViaTransitionArray,
    arc_to_link,
    interleave_by_arc,
    link_to_arc,
    reverse_arc,
)
from drivescape.roads.limits.in_force import get_posted_limits_kmh
from drivescape.roads.link_geometry import (
    build_grid_arrays,
    compute_grid_entries,
    compute_link_origins_m,
)
from drivescape.roads.tag_rules import ACCESS_LEVELS, BARRIERS, ROAD_CLASSES, TYPICAL_SPEED_KMH
from drivescape.roads.tag_values import DIRECTIONS

# Turn angles are measured over this distance, because mappers round off a way's last metres.
_HEADING_BASELINE_M = 8.0
_MIN_LINE_GRID_CAPACITY = 4096
_LINKS_PER_BATCH = 10_000


class _LinkGeometry(NamedTuple):
    """The projected geometry of consecutive links."""

    vertices: VertexArray
    vertex_counts: Ints  # by link
    tail_xy: Floats  # by arc
    tail_directions: Floats  # by arc: the unit vector in which it leaves its tail node
    grid_entries: Ints


@run_phase("Indexing links")
def build_graph(nodes: pa.Table, links: pa.Table, restrictions: pa.Table) -> Graph:
    """Project `links`, and build their arcs, turns and spatial index."""
    projection = LocalProjection.from_points(np.column_stack([nodes["lon"], nodes["lat"]]))
    batches = make_batch_slices(len(links), _LINKS_PER_BATCH)
    geometry = concatenate_rows([_project_links(links, rows, projection) for rows in batches])
    vertices = geometry.vertices
    vertex_offsets = sizes_to_offsets(geometry.vertex_counts)

    arcs = _build_arcs(links, geometry.tail_xy)
    turns, turn_offsets = _build_turns(nodes, links, geometry.tail_directions)
    arcs["first_turn"] = turn_offsets[:-1]
    arcs["turn_count"] = np.diff(turn_offsets)
    via_transitions = _apply_restrictions(links, restrictions, arcs, turns)
    boxes = _compute_boxes(vertices, vertex_offsets[:-1])
    bucket_starts, bucket_links = build_grid_arrays(geometry.grid_entries, len(links))
    return Graph(
        centre=np.array(projection),
        bounds=_compute_bounds(vertices),
        arcs=arcs,
        turns=turns,
        way_ids=links["way_id"].to_numpy().copy(),
        vertex_starts=vertex_offsets.astype(np.int32),
        vertices=vertices,
        boxes=boxes,
        bucket_starts=bucket_starts,
        bucket_links=bucket_links,
        via_moves=via_transitions,
    )


def build_line_graph(graph: Graph, wkb: pa.ChunkedArray) -> Graph:
    """Return a copy of `graph` in which the LineStrings `wkb` replace the links' geometry.

    It supports only spatial queries, such as `nearby.compute_road_distance`.
    """
    lines = shapely.from_wkb(wkb)
    offsets = sizes_to_offsets(shapely.get_num_coordinates(lines))
    xy = LocalProjection(*graph.centre).to_xy(shapely.get_coordinates(lines))
    vertices = np.zeros(len(xy), VERTEX)
    vertices["x"], vertices["y"] = xy.T
    # Long lines occupy many cells each, so they need more hash buckets than as many links.
    capacity = max(len(xy), _MIN_LINE_GRID_CAPACITY)
    grid_entries = compute_grid_entries(xy, offsets, 0, capacity)
    bucket_starts, bucket_links = build_grid_arrays(grid_entries, capacity)
    return graph._replace(
        bounds=_compute_bounds(vertices),
        vertex_starts=offsets.astype(np.int32),
        vertices=vertices,
        boxes=_compute_boxes(vertices, offsets[:-1]),
        bucket_starts=bucket_starts,
        bucket_links=bucket_links,
    )


def _project_links(links: pa.Table, rows: slice, projection: LocalProjection) -> _LinkGeometry:
    lines = shapely.from_wkb(links["geometry"][rows])
    vertex_counts = shapely.get_num_coordinates(lines)
    xy = projection.to_xy(shapely.get_coordinates(lines))
    offsets = sizes_to_offsets(vertex_counts)
    length_m = links["length_m"][rows].to_numpy()
    vertices = _build_vertices(xy, offsets, length_m)
    tail_xy = xy[interleave_by_arc(offsets[:-1], offsets[1:] - 1)]
    return _LinkGeometry(
        vertices=vertices,
        vertex_counts=vertex_counts,
        tail_xy=tail_xy,
        tail_directions=_compute_tail_directions(vertices, offsets, length_m, tail_xy),
        grid_entries=compute_grid_entries(xy, offsets, rows.start, len(links)),
    )


def _build_arcs(links: pa.Table, tail_xy: Floats) -> ArcArray:
    """Return the arcs of `links`, with `first_turn` and `turn_count` still zero."""
    arcs = np.zeros(2 * len(links), ARC)
    arcs["end_x"], arcs["end_y"] = tail_xy[reverse_arc(np.arange(len(arcs)))].T
    arcs["length_m"] = np.repeat(links["length_m"].to_numpy(), 2)
    arcs["road_class"] = np.repeat(_encode_column(links["road_class"], ROAD_CLASSES), 2)
    levels = [
        pc.coalesce(links[f"access_{direction}"], links["access"]) for direction in DIRECTIONS
    ]
    arcs["access"] = interleave_by_arc(*(_encode_column(level, ACCESS_LEVELS) for level in levels))
    arcs["wrong_way"] = ~interleave_by_arc(links["forward_allowed"], links["backward_allowed"])
    # A default limit is not specific to the road, so only posted limits adjust the class's speed.
    speed_kmh = _estimate_speed_kmh(arcs["road_class"], get_posted_limits_kmh(links))
    arcs["duration_s"] = arcs["length_m"] * 3.6 / speed_kmh
    crossing_s = np.repeat(links["crossing_s"].to_numpy(), 2)
    np.copyto(arcs["duration_s"], crossing_s, where=~np.isnan(crossing_s))
    return arcs


def _encode_column(column: pa.ChunkedArray, categories: Sequence[str]) -> Ints:
    """Return the index into `categories` of each value in `column`."""
    return pc.index_in(column, pa.array(categories)).to_numpy()


def _estimate_speed_kmh(road_class: Ints, limit_kmh: Floats) -> Floats:
    """Return the typical speed of `road_class`, adjusted where `limit_kmh` is not NaN.

    A low limit caps the speed. A high limit indicates a road that is fast for its class.
    """
    class_kmh = np.array(list(TYPICAL_SPEED_KMH.values()), float)[road_class]
    adjusted_kmh = np.minimum(np.maximum(limit_kmh, 5), class_kmh**0.6 * limit_kmh**0.4)
    return np.where(np.isnan(limit_kmh), class_kmh, adjusted_kmh)


def _build_vertices(xy: Floats, offsets: Ints, length_m: Floats) -> VertexArray:
    """Return the vertex records, with `offset_m` scaled to each link's geodesic `length_m`."""
    links = offsets_to_groups(offsets)
    step_lengths = np.r_[0, np.hypot(*np.diff(xy, axis=0).T)]
    step_lengths[offsets[:-1]] = 0
    distances = np.cumsum(step_lengths)
    distances -= distances[offsets[:-1]][links]
    vertices = np.zeros(len(xy), VERTEX)
    vertices["x"], vertices["y"] = xy.T
    vertices["offset_m"] = distances / distances[offsets[1:] - 1][links] * length_m[links]
    return vertices


def _compute_bounds(vertices: VertexArray) -> Floats:
    return np.array([reduce(vertices[axis]) for reduce in (np.min, np.max) for axis in "xy"])


def _compute_boxes(vertices: VertexArray, first_vertices: Ints) -> LinkBoxArray:
    """Return each link's bounding box, rounded outwards to float32."""
    boxes = np.empty(len(first_vertices), LINK_BOX)
    for axis, min_side, max_side in (("x", "west", "east"), ("y", "south", "north")):
        for side, ufunc, limit in ((min_side, np.minimum, -np.inf), (max_side, np.maximum, np.inf)):
            rounded = ufunc.reduceat(vertices[axis], first_vertices).astype(np.float32)
            boxes[side] = np.nextafter(rounded, np.float32(limit))
    return boxes


def _compute_tail_directions(
    vertices: VertexArray, offsets: Ints, length_m: Floats, tail_xy: Floats
) -> Floats:
    """Return the unit vector in which each arc leaves its tail node."""
    origin_m = compute_link_origins_m(length_m)
    vertex_m = origin_m[offsets_to_groups(offsets)] + vertices["offset_m"]
    baseline_m = np.minimum(_HEADING_BASELINE_M, length_m / 2)
    query_m = interleave_by_arc(origin_m + baseline_m, origin_m + length_m - baseline_m)
    vectors = np.column_stack([np.interp(query_m, vertex_m, vertices[axis]) for axis in "xy"])
    vectors -= tail_xy
    return vectors / np.maximum(np.hypot(*vectors.T), 1e-9)[:, None]


def _build_turns(
    nodes: pa.Table, links: pa.Table, tail_directions: Floats
) -> tuple[TurnArray, Ints]:
    """Return all turns grouped by incoming arc, and the offset of each arc's group."""
    node_ids = nodes["node_id"].to_numpy()
    tails = np.searchsorted(node_ids, interleave_by_arc(links["from_node"], links["to_node"]))
    heads = tails[reverse_arc(np.arange(len(tails)))]
    arcs_by_tail = np.argsort(tails, kind="stable")
    degrees = np.bincount(tails)
    turn_counts = np.minimum(degrees[heads], np.iinfo(ARC["turn_count"]).max)
    turn_offsets = sizes_to_offsets(turn_counts)
    first_outgoing = sizes_to_offsets(degrees)[heads]
    node_barriers = _encode_column(nodes["barrier"], BARRIERS)
    link_barriers = _encode_column(links["barrier"], BARRIERS)

    turns = np.zeros(turn_offsets[-1], TURN)
    for arcs in make_batch_slices(len(heads), 2 * _LINKS_PER_BATCH):
        from_arcs = np.repeat(np.arange(arcs.start, arcs.stop), turn_counts[arcs])
        to_arcs = arcs_by_tail[concatenate_ranges(first_outgoing[arcs], turn_counts[arcs])]
        batch = turns[turn_offsets[arcs.start] : turn_offsets[arcs.stop]]
        batch["to_arc"] = to_arcs
        batch["cosine"] = -np.einsum(
            "ij,ij->i", tail_directions[reverse_arc(from_arcs)], tail_directions[to_arcs]
        )
        batch["barrier"] = np.maximum(
            node_barriers[heads[from_arcs]], link_barriers[arc_to_link(to_arcs)]
        )
    return turns, turn_offsets


def _apply_restrictions(
    links: pa.Table, restrictions: pa.Table, arcs: ArcArray, turns: TurnArray
) -> ViaTransitionArray:
    """Set `banned` in `turns`, and return the transitions of the via-way automaton."""
    tails = interleave_by_arc(links["from_node"], links["to_node"])
    from_links = restrictions["from_link"].to_numpy()
    to_links = restrictions["to_link"].to_numpy()
    from_arcs = link_to_arc(
        from_links, tails[link_to_arc(from_links, True)] != restrictions["via_node"].to_numpy()
    )
    is_only = np.asarray(pc.equal(restrictions["kind"], "only"), bool)
    is_via_way = np.asarray(restrictions["via_links"].is_valid(), bool)

    next_links = to_links.copy()
    via_restrictions = []
    via_link_lists = restrictions["via_links"].drop_null().to_pylist()
    for row, via_links in zip(np.flatnonzero(is_via_way), via_link_lists, strict=True):
        route = _build_arc_route(int(from_arcs[row]), [*via_links, int(to_links[row])], tails)
        via_restrictions.append(ViaRestriction(is_only[row], route))
        next_links[row] = arc_to_link(route[1])

    turn_counts = arcs["turn_count"][from_arcs].astype(np.int64) * (is_only | ~is_via_way)
    restriction_rows = np.repeat(np.arange(len(turn_counts)), turn_counts)
    turn_indices = concatenate_ranges(arcs["first_turn"][from_arcs], turn_counts)
    is_target = arc_to_link(turns["to_arc"][turn_indices]) == next_links[restriction_rows]
    is_only = is_only[restriction_rows]
    # Two `only_*` restrictions from the same link allow both of their turns.
    turns["banned"][turn_indices[is_only]] = True
    turns["banned"][turn_indices[is_only & is_target]] = False
    turns["banned"][turn_indices[~is_only & is_target]] = True
    return build_via_transitions(via_restrictions, arcs, turns)


def _build_arc_route(first_arc: int, links: Sequence[int], tails: Ints) -> list[int]:
    """Return `first_arc`, then the arc of each of `links` that starts where the last one ends."""
    route = [first_arc]
    for link in links:
        is_reversed = bool(tails[link_to_arc(link)] != tails[reverse_arc(route[-1])])
        route.append(link_to_arc(link, is_reversed))
    return route
