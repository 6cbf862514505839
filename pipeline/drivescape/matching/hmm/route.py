"""Converting a decoded segment to arc traversals and to a polyline, and searching that polyline."""

import math

from drivescape.core.arrays import Floats
from drivescape.core.jit import inline_kernel
from drivescape.matching.costs import MAX_U_TURN_EXTENSION_M
from drivescape.matching.hmm.records import (
    ARC_ENTRY,
    DEAD_RECKONED,
    EMISSION,
    U_TURN,
    ZERO,
    ArcTraversal,
    FixArray,
    ObservationArray,
    PathNodeArray,
    RoutePoint,
    RoutePointArray,
    TraversalArray,
)
from drivescape.roads.graph import Graph, Vertex, arc_to_link, get_link_length_m
from drivescape.roads.nearby import (
    apply_turn,
    convert_arc_offset_m,
    get_arc_vertex_range,
    project_onto_link,
    project_onto_segment,
)


@inline_kernel
def build_traversals(
    graph: Graph, fixes: FixArray, observations: ObservationArray, path: PathNodeArray,
    traversals: TraversalArray, node_route_m: Floats,
) -> int:  # fmt: skip
    """Fill `traversals` and the `node_route_m` of each node of `path`. Return the traversal count.

    The first and last traversal cover their whole arcs.
    """
    last = via_state = ZERO
    _initialise_traversal(graph, traversals[0], path[0].arc, 0.0, 0.0)
    for index in range(len(path)):
        node = path[index]
        current = traversals[last]
        if node.node_type in (ARC_ENTRY, U_TURN):
            from_m = 0.0
            if node.node_type == U_TURN:
                turn_m = _locate_u_turn_m(graph, fixes, observations, path, index)
                from_m = current.to_m - max(turn_m, current.from_m)
                current.to_m -= from_m
            last += 1
            _initialise_traversal(graph, traversals[last], node.arc, from_m, get_end_m(current))
            via_state, is_banned = _apply_turn_between(graph, via_state, current.arc, node.arc)
            if node.node_type == U_TURN:
                via_state = 0
                is_banned = False
            current = traversals[last]
            current.banned_turn = is_banned
        node_route_m[index] = current.route_m + max(0.0, node.along_m - current.from_m)
    return last + 1


@inline_kernel
def get_end_m(traversal: ArcTraversal) -> float:
    """Return the `route_m` at the end of `traversal`."""
    return traversal.route_m + traversal.to_m - traversal.from_m


@inline_kernel
def _initialise_traversal(
    graph: Graph, traversal: ArcTraversal, arc: int, from_m: float, route_m: float
) -> None:
    traversal.arc = arc
    traversal.from_m = from_m
    traversal.to_m = get_link_length_m(graph, arc_to_link(arc))
    traversal.route_m = route_m
    traversal.fix_count = 0
    traversal.inferred = traversal.banned_turn = False
    traversal.inferred_m = 0.0


@inline_kernel
def _apply_turn_between(
    graph: Graph, via_state: int, from_arc: int, to_arc: int
) -> tuple[int, bool]:
    """Return the via state after the turn from `from_arc` to `to_arc`, and whether it is banned."""
    arc = graph.arcs[from_arc]
    for turn in graph.turns[arc.first_turn : arc.first_turn + arc.turn_count]:
        if turn.to_arc == to_arc:
            return apply_turn(graph, via_state, from_arc, turn)
    return 0, False


@inline_kernel
def _locate_u_turn_m(
    graph: Graph, fixes: FixArray, observations: ObservationArray, path: PathNodeArray, index: int
) -> float:
    """Return how far along its arc the vehicle drove before the U-turn at `path[index]`.

    Observations are averages, so the fixes around the turn extend further than the path does.
    """
    previous = path[index - 1]
    following = path[index + 1]
    link = arc_to_link(previous.arc)
    decoded_m = max_along_m = float(previous.along_m)
    first = observations[previous.observation]
    last = observations[following.observation] if following.node_type == EMISSION else first
    for fix in fixes[first.first_fix : last.first_fix + last.fix_count]:
        offset_m = project_onto_link(graph, link, fix.x, fix.y)[0]
        along_m = convert_arc_offset_m(graph, previous.arc, offset_m)
        if fix.validity <= DEAD_RECKONED and along_m < decoded_m + MAX_U_TURN_EXTENSION_M:
            max_along_m = max(max_along_m, along_m)
    return min(max_along_m, get_link_length_m(graph, link))


@inline_kernel
def build_polyline(graph: Graph, traversals: TraversalArray, points: RoutePointArray) -> int:
    """Fill `points` with the polyline of `traversals`. Return the point count, at least 2."""
    point_count = 0
    for traversal in traversals:
        vertex, stride, segment_count, origin_m = get_arc_vertex_range(graph, traversal.arc)
        for _ in range(segment_count):
            start = graph.vertices[vertex]
            end = graph.vertices[vertex + stride]
            start_m = stride * (start.offset_m - origin_m)
            end_m = stride * (end.offset_m - origin_m)
            vertex += stride
            if point_count == 0 and end_m >= traversal.from_m:
                _set_point(points[0], traversal, start, end, start_m, end_m, traversal.from_m)
                point_count = 1
            if end_m > traversal.from_m and start_m < traversal.to_m:
                along_m = min(end_m, traversal.to_m)
                _set_point(points[point_count], traversal, start, end, start_m, end_m, along_m)
                point_count += 1
    if point_count == 1:
        points[1] = points[0]
    return max(point_count, 2)


@inline_kernel
def _set_point(
    point: RoutePoint, traversal: ArcTraversal, start: Vertex, end: Vertex, start_m: float,
    end_m: float, along_m: float,
) -> None:  # fmt: skip
    """Set `point` to the position at `along_m` between the vertices `start` and `end`."""
    fraction = (along_m - start_m) / (end_m - start_m + 1e-12)
    point.x = start.x + fraction * (end.x - start.x)
    point.y = start.y + fraction * (end.y - start.y)
    point.route_m = traversal.route_m + along_m - traversal.from_m


@inline_kernel
def find_point_index(polyline: RoutePointArray, hint: int, route_m: float) -> int:
    """Return the index of the point that starts the line segment at `route_m`.

    The search is linear, from the index `hint`.
    """
    while hint > 0 and polyline[hint].route_m > route_m:
        hint -= 1
    while hint < len(polyline) - 2 and polyline[hint + 1].route_m < route_m:
        hint += 1
    return hint


@inline_kernel
def project_onto_route(
    polyline: RoutePointArray, first: int, x: float, y: float, expected_m: float, window_m: float,
    weight: float,
) -> float:  # fmt: skip
    """Return the `route_m` nearest to `x`, `y`, from point `first` to `expected_m + window_m`.

    `weight` penalises the squared distance from `expected_m`, which selects the correct pass where
    the route overlaps itself.
    """
    min_cost = math.inf
    best_m = expected_m
    for index in range(first, len(polyline) - 1):
        start = polyline[index]
        end = polyline[index + 1]
        if start.route_m > expected_m + window_m:
            break
        fraction, squared_distance = project_onto_segment(
            x, y, start.x, start.y, end.x, end.y, 0.0, 1.0
        )
        route_m = start.route_m + fraction * (end.route_m - start.route_m)
        cost = squared_distance + weight * (route_m - expected_m) ** 2
        if cost < min_cost:
            min_cost = cost
            best_m = route_m
    return best_m
