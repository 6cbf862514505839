"""Finding where a map's extract was cut out of a larger road network.

The edge is inferred from the road tables, so it needs no particular map format. The outline
encloses the junctions of short ways, which cannot be far beyond the extract. An exit is a point
where a road leaves the map. The outline is cut between nearby exits. A long part without exits
follows a coast or other terrain that no through road crosses. The header's box is used where the
roads confirm it.
"""

import threading
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import shapely
lazy from scipy.spatial import Delaunay, KDTree, QhullError

from drivescape.core.arrays import Bools, Floats, Geometries, Ints, select_rows
from drivescape.core.groups import argmin_by_group, label_components
from drivescape.roads.graph import FIRST_FERRY_OR_TRAIN_CLASS, get_forward_arcs
from drivescape.roads.link_geometry import build_link_lines
from drivescape.roads.road_map import RoadMap
from drivescape.roads.tag_rules import ROAD_CLASSES

_MAJOR_CLASSES = ("motorway", "trunk", "primary")
_MINOR_CLASSES = ("secondary", "tertiary", "motorway_link", "trunk_link", "primary_link")
_MAX_INNER_WAY_M = 400.0  # a complete way extends at most its length beyond the extract
_MIN_OUTLINE_NODES = 20
# The outline spans concavities up to this fraction of the map's size, within these limits.
_SPAN_FRACTION = 0.25
_SPAN_LIMITS_M = (1500.0, 10_000.0)
_MAX_EXIT_INSET_M = 200.0  # a dead end farther inside the outline is not an exit
_MAX_CUT_GAP_M = 3000.0  # along the outline, between consecutive exits of one cut
_MIN_COAST_FRACTION = 0.27  # a longer part of the outline without an exit is not a cut
_MIN_EXITS_PER_CUT = 4  # if none of them is certain
_MIN_ENCLOSED_FRACTION = 0.98  # of the inner nodes, in a credible header box
_MAX_BOX_DEG = 60.0
_SAMPLE_STEP_M = 25.0
_DIRECTIONS = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
_UNCUT, _UNKNOWN, _CUT = range(3)

type OptionalBools = np.ma.MaskedArray[tuple[int, ...], np.dtype[np.bool_]]


class _DeadEnds(NamedTuple):
    """The link ends at which a road stops or is clipped."""

    link_id: Ints
    xy: Floats
    is_clipped: Bools  # whether the way's next node is missing from the extract
    is_certain: Bools  # whether such a road practically never ends at a coast
    is_through_road: Bools  # whether such a road rarely ends


class _Border(NamedTuple):
    """An area outside which the map may be incomplete, and the state of its boundary points."""

    area: shapely.Geometry
    xy: Floats
    states: Ints


class ExtractEdge:
    """The cut edge of the extract of `roads`, in the map's projected coordinates."""

    def __init__(self, roads: RoadMap) -> None:
        dead_ends = _find_dead_ends(roads)
        inner_xy = _select_inner_nodes(roads)
        outline = _build_outline(inner_xy)
        self._default_state = _UNKNOWN if outline.is_empty else _UNCUT
        borders = _classify_header_box(roads, inner_xy, dead_ends)
        points = [(dead_ends.xy[dead_ends.is_clipped], np.full(dead_ends.is_clipped.sum(), _CUT))]
        if not outline.is_empty:
            through_roads = select_rows(dead_ends, dead_ends.is_through_road)
            border, exit_xy, exit_states = _classify_outline(roads, outline, through_roads)
            borders.append(border)
            points.append((exit_xy, exit_states))
        points += [(border.xy, border.states) for border in borders]
        xy, states = map(np.concatenate, zip(*points, strict=True))
        self._trees = {state: KDTree(xy[states == state]) for state in (_UNKNOWN, _CUT)}
        self._borders = [(border, KDTree(border.xy)) for border in borders]
        # A prepared geometry builds its index on first use, which is not thread-safe.
        self._lock = threading.Lock()

    @classmethod
    def get_shared(cls, roads: RoadMap) -> ExtractEdge:
        """Return the instance that `roads` caches."""
        return roads.get_derived(cls, lambda: cls(roads))

    def is_near(self, xy: Floats, distance_m: float) -> OptionalBools:
        """Return whether each of `xy` is beyond the edge or within `distance_m` of it.

        A value is masked if the map does not show whether the extract was cut there.
        """
        states = np.full(len(xy), self._default_state)
        for border, tree in self._borders:
            with self._lock:
                is_outside = ~_mark_enclosed(border.area, xy)
            border_states = border.states[tree.query(xy[is_outside])[1]]
            states[is_outside] = np.maximum(states[is_outside], border_states)
        for state, tree in self._trees.items():
            is_in_range = np.isfinite(tree.query(xy, distance_upper_bound=distance_m)[0])
            states[is_in_range] = np.maximum(states[is_in_range], state)
        return np.ma.MaskedArray(states == _CUT, states == _UNKNOWN)


def _classify_header_box(roads: RoadMap, inner_xy: Floats, dead_ends: _DeadEnds) -> list[_Border]:
    """Return the box in the extract's header, unless it is absent or contradicts the roads.

    A side is cut only if roads end at it or beyond it.
    """
    if not (bounds := roads.quality.get("header_bounds")) or not len(inner_xy):
        return []
    corners = shapely.get_coordinates(shapely.box(*bounds))
    if not 0 < np.ptp(corners, axis=0).min() <= np.ptp(corners, axis=0).max() < _MAX_BOX_DEG:
        return []
    sides = shapely.segmentize(shapely.linestrings(np.stack([corners[:-1], corners[1:]], 1)), 0.01)
    xy, side_indices = _sample_lines(shapely.transform(sides, roads.projection.to_xy))
    area = shapely.simplify(shapely.Polygon(xy), 1)
    is_enclosed = _mark_enclosed(area.buffer(_MAX_INNER_WAY_M), inner_xy)
    if is_enclosed.mean() < _MIN_ENCLOSED_FRACTION:
        return []
    is_exit = ~_mark_enclosed(area.buffer(-_MAX_EXIT_INSET_M), dead_ends.xy)
    exit_sides = side_indices[KDTree(xy).query(dead_ends.xy[is_exit])[1]]
    is_cut = _mark_cut_groups(exit_sides, dead_ends.is_certain[is_exit], len(sides))
    return [_Border(area, xy, np.where(is_cut[side_indices], _CUT, _UNCUT))]


def _classify_outline(
    roads: RoadMap, outline: shapely.Geometry, dead_ends: _DeadEnds
) -> tuple[_Border, Floats, Ints]:
    """Return the classified `outline`, and the points and states of the exits' links outside it."""
    ring_xy, ring_indices = _sample_lines(shapely.get_parts(outline.boundary))
    tree = KDTree(ring_xy)
    is_exit = ~_mark_enclosed(outline, dead_ends.xy)
    is_exit |= np.isfinite(tree.query(dead_ends.xy, distance_upper_bound=_MAX_EXIT_INSET_M)[0])
    exits = select_rows(dead_ends, is_exit)
    xy, exit_indices = _sample_lines(build_link_lines(roads.graph, exits.link_id))
    distance_m, nearest_points = tree.query(xy)
    # A complete way crosses the outline far from its end.
    exit_points = nearest_points[argmin_by_group(exit_indices, distance_m)]
    states = np.full(len(ring_xy), _UNCUT)
    for ring in np.unique(ring_indices[exit_points]):
        first, end = np.searchsorted(ring_indices, [ring, ring + 1])
        is_on_ring = ring_indices[exit_points] == ring
        states[first:end] = _classify_ring(
            ring_xy[first:end], exit_points[is_on_ring] - first, exits.is_certain[is_on_ring]
        )
    is_outside = ~_mark_enclosed(outline, xy)
    exit_states = states[exit_points[exit_indices[is_outside]]]
    return _Border(outline, ring_xy, states), xy[is_outside], exit_states


def _mark_cut_groups(groups: Ints, is_certain: Bools, group_count: int) -> Bools:
    """Return whether each group of exits has a certain one, or at least `_MIN_EXITS_PER_CUT`."""
    weights = np.where(is_certain, _MIN_EXITS_PER_CUT, 1)
    return np.bincount(groups, weights, group_count) >= _MIN_EXITS_PER_CUT


def _mark_enclosed(area: shapely.Geometry, xy: Floats) -> Bools:
    """Return whether each of `xy` is in `area`, which this prepares."""
    shapely.prepare(area)
    return shapely.intersects_xy(area, *xy.T)


def _sample_lines(lines: Geometries) -> tuple[Floats, Ints]:
    """Return points at most `_SAMPLE_STEP_M` apart on `lines`, and each point's line index."""
    return shapely.get_coordinates(shapely.segmentize(lines, _SAMPLE_STEP_M), return_index=True)


def _get_link_ends(roads: RoadMap) -> tuple[Ints, Floats]:
    """Return the row in the nodes table and the position of each link's two ends."""
    graph = roads.graph
    node_ids = np.column_stack([roads.links["from_node"], roads.links["to_node"]])
    vertices = graph.vertices[
        np.column_stack([graph.vertex_starts[:-1], graph.vertex_starts[1:] - 1])
    ]
    node_rows = np.searchsorted(roads.nodes["node_id"].to_numpy(), node_ids)
    return node_rows, np.stack([vertices["x"], vertices["y"]], axis=-1)


def _find_dead_ends(roads: RoadMap) -> _DeadEnds:
    """Return the dead ends and clipped ends of all roads except ferries and car trains."""
    node_rows, xy = _get_link_ends(roads)
    road_classes = get_forward_arcs(roads.graph)["road_class"]
    is_major = np.isin(ROAD_CLASSES, _MAJOR_CLASSES)[road_classes]
    is_minor = np.isin(ROAD_CLASSES, _MINOR_CLASSES)[road_classes]
    is_one_way = np.asarray(pc.xor(roads.links["forward_allowed"], roads.links["backward_allowed"]))
    is_one_way = is_one_way & (road_classes != ROAD_CLASSES.index("service"))
    is_clipped = np.asarray(roads.nodes["boundary"])[node_rows]
    is_dead_end = roads.nodes["degree"].to_numpy()[node_rows] == 1
    is_selected = is_clipped | is_dead_end
    links, ends = np.nonzero(is_selected & (road_classes < FIRST_FERRY_OR_TRAIN_CLASS)[:, None])
    is_clipped = is_clipped[links, ends]
    is_certain = is_clipped | is_major[links]
    is_through_road = is_certain | (is_minor | is_one_way)[links]
    return _DeadEnds(links, xy[links, ends], is_clipped, is_certain, is_through_road)


def _select_inner_nodes(roads: RoadMap) -> Floats:
    """Return the positions of the nodes that are inside the extract or close to it."""
    node_rows, xy = _get_link_ends(roads)
    arcs = get_forward_arcs(roads.graph)
    way_indices = np.unique(roads.graph.way_ids, return_inverse=True)[1]
    way_length_m = np.bincount(way_indices, arcs["length_m"])[way_indices, None]
    is_junction = roads.nodes["degree"].to_numpy()[node_rows] > 2
    is_inner = is_junction & (way_length_m <= _MAX_INNER_WAY_M)
    is_inner |= np.asarray(roads.nodes["boundary"])[node_rows]
    is_inner &= (arcs["road_class"] < FIRST_FERRY_OR_TRAIN_CLASS)[:, None]
    return xy[is_inner][np.unique(node_rows[is_inner], return_index=True)[1]]


def _build_outline(xy: Floats) -> shapely.Geometry:
    """Return the alpha shape of `xy` without holes. It is empty if there are too few points."""
    if len(xy) < _MIN_OUTLINE_NODES:
        return shapely.MultiPolygon()
    size_m = np.sqrt(np.diff(np.quantile(xy, [0.01, 0.99], axis=0), axis=0).prod())
    span_m = np.clip(_SPAN_FRACTION * size_m, *_SPAN_LIMITS_M)
    # Only the outermost points of each grid cell can be on the outline.
    cells = np.floor((xy - xy.min(axis=0)) / (span_m / 4)).astype(np.int64) @ [2**32, 1]
    xy = xy[np.unique([argmin_by_group(cells, xy @ direction) for direction in _DIRECTIONS])]
    try:
        corners = xy[Delaunay(xy).simplices]
    except QhullError:  # the points are collinear
        return shapely.MultiPolygon()
    side_m = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    area = shapely.union_all(shapely.polygons(corners[side_m.max(axis=1) <= span_m]))
    if area.is_empty:
        return shapely.MultiPolygon()
    return shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(area))))


def _classify_ring(ring: Floats, exit_points: Ints, is_certain: Bools) -> Ints:
    """Return the state of each point of the closed `ring`, which has exits at `exit_points`."""
    offset_m = np.r_[0, np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum()]
    points, exit_indices = np.unique(exit_points, return_inverse=True)
    # Gap `i` is between `points[i]` and the next exit around the ring.
    gap_m = np.diff(offset_m[points], append=offset_m[points[0]] + offset_m[-1])
    successors = np.roll(np.arange(len(points)), -1)
    is_coast = gap_m > _MIN_COAST_FRACTION * offset_m[-1]
    is_short = (gap_m <= _MAX_CUT_GAP_M) & ~is_coast
    groups = label_components(len(points), np.flatnonzero(is_short), successors[is_short])
    is_cut = _mark_cut_groups(groups[exit_indices], is_certain, len(points))[groups]
    gap_states = np.select([is_short & is_cut, ~is_coast & is_cut.any()], [_CUT, _UNKNOWN], _UNCUT)
    states = gap_states[np.searchsorted(points, np.arange(len(ring)), "right") - 1]
    states[points] = np.where(is_cut, _CUT, _UNKNOWN)
    return states
