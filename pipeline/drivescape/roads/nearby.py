"""Kernel helpers on the search graph: turn restrictions, positions on arcs and radius queries."""

import math

from drivescape.core.arrays import Numbers
from drivescape.core.jit import inline_kernel, register_kernel_helper
from drivescape.roads.graph import (
    CELL_ROW_STRIDE,
    CELL_SIZE,
    ArcTurn,
    Graph,
    LinkBox,
    ViaTransitionArray,
    arc_to_link,
    get_link_length_m,
    is_backward,
    is_forward,
    link_to_arc,
    make_via_key,
    reverse_arc,
)

# Registered here and not in `graph`, so that building a map does not import Numba.
for _helper in (
    link_to_arc,
    arc_to_link,
    is_backward,
    is_forward,
    reverse_arc,
    get_link_length_m,
    make_via_key,
):
    register_kernel_helper(_helper)


@inline_kernel
def apply_turn(graph: Graph, state: int, from_arc: int, turn: ArcTurn) -> tuple[int, bool]:
    """Return the via-way automaton's state after `turn`, and whether the turn is banned.

    A route starts in `state` 0.
    """
    if not (state or turn.starts_via):
        return 0, turn.banned
    next_state, is_banned = advance_via_state(graph.via_moves, state, from_arc, turn.to_arc)
    return next_state, is_banned or turn.banned


@inline_kernel
def advance_via_state(
    transitions: ViaTransitionArray, state: int, from_arc: int, to_arc: int
) -> tuple[int, bool]:
    """Return the state after the turn onto `to_arc`, and whether a via-way restriction bans it."""
    key = make_via_key(state or -1 - from_arc, to_arc)
    low = 0
    high = len(transitions)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if transitions[middle].key < key else (low, middle)
    if low < len(transitions) and transitions[low].key == key:
        return int(transitions[low].state), transitions[low].banned
    return 0, False


@inline_kernel
def convert_arc_offset_m(graph: Graph, arc: int, distance_m: float) -> float:
    """Convert `distance_m` along `arc` to an offset along its link, or vice versa."""
    return (
        get_link_length_m(graph, arc_to_link(arc)) - distance_m if is_backward(arc) else distance_m
    )


@inline_kernel
def get_arc_vertex_range(graph: Graph, arc: int) -> tuple[int, int, int, float]:
    """Return the first vertex index, index stride, segment count and first link offset of `arc`."""
    first = graph.vertex_starts[arc_to_link(arc)]
    last = graph.vertex_starts[arc_to_link(arc) + 1] - 1
    if is_backward(arc):
        return last, -1, last - first, graph.vertices[last].offset_m
    return first, 1, last - first, 0.0


@inline_kernel
def interpolate_on_link(graph: Graph, link: int, offset_m: float) -> tuple[float, float]:
    """Return the projected coordinates of the point at `offset_m` along `link`."""
    low: int = graph.vertex_starts[link]
    high: int = graph.vertex_starts[link + 1] - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if graph.vertices[middle].offset_m <= offset_m else (low, middle)
    start = graph.vertices[low]
    end = graph.vertices[high]
    fraction = (offset_m - start.offset_m) / max(end.offset_m - start.offset_m, 1e-9)
    return start.x + fraction * (end.x - start.x), start.y + fraction * (end.y - start.y)


@inline_kernel
def project_onto_segment(
    x: float,
    y: float,
    x0: float,
    y0: float,
    x1: float,
    y1: float,
    min_fraction: float,
    max_fraction: float,
) -> tuple[float, float]:
    """Project (`x`, `y`) onto the segment from (`x0`, `y0`) to (`x1`, `y1`).

    Return the fraction along the segment, clamped to [`min_fraction`, `max_fraction`], and the
    squared distance to that point.
    """
    dx = x1 - x0
    dy = y1 - y0
    unclamped = ((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy + 1e-12)
    fraction = min(max(unclamped, min_fraction), max_fraction)
    return fraction, (x0 + fraction * dx - x) ** 2 + (y0 + fraction * dy - y) ** 2


@inline_kernel
def project_onto_link(graph: Graph, link: int, x: float, y: float) -> tuple[float, float]:
    """Return the offset on `link` nearest to (`x`, `y`), and the distance in projected units."""
    min_squared_distance = math.inf
    offset_m = 0.0
    for index in range(graph.vertex_starts[link], graph.vertex_starts[link + 1] - 1):
        start = graph.vertices[index]
        end = graph.vertices[index + 1]
        fraction, squared_distance = project_onto_segment(
            x, y, start.x, start.y, end.x, end.y, 0.0, 1.0
        )
        if squared_distance < min_squared_distance:
            min_squared_distance = squared_distance
            offset_m = start.offset_m + fraction * (end.offset_m - start.offset_m)
    return offset_m, math.sqrt(min_squared_distance)


@inline_kernel
def find_nearby_links(graph: Graph, x: float, y: float, radius: float, links: Numbers) -> int:
    """Fill the buffer `links` with the links within `radius` of (`x`, `y`), and return the count.

    The result may contain duplicates, and links of which only the bounding box is within `radius`.
    """
    # Far from the map's centre, a radius of a few metres may cover millions of grid cells.
    bounds = graph.bounds
    if max(bounds[0] - x, x - bounds[2], bounds[1] - y, y - bounds[3]) > radius:
        return 0
    count = 0
    bucket_mask = len(graph.bucket_starts) - 2
    for row in range(_to_cell_index(y - radius), _to_cell_index(y + radius) + 1):
        for column in range(_to_cell_index(x - radius), _to_cell_index(x + radius) + 1):
            bucket = (row * CELL_ROW_STRIDE + column) & bucket_mask
            for entry in range(graph.bucket_starts[bucket], graph.bucket_starts[bucket + 1]):
                if count < len(links):
                    link: int = graph.bucket_links[entry]
                    links[count] = link
                    squared_distance = _compute_squared_box_distance(graph.boxes[link], x, y)
                    count += squared_distance <= radius * radius
    return count


@inline_kernel
def _compute_squared_box_distance(box: LinkBox, x: float, y: float) -> float:
    return max(box.west - x, x - box.east, 0.0) ** 2 + max(box.south - y, y - box.north, 0.0) ** 2


@inline_kernel
def compute_road_distance(
    graph: Graph, x: float, y: float, radius: float, link_buffer: Numbers
) -> float:
    """Return the distance from (`x`, `y`) to the nearest link, or infinity beyond `radius`."""
    min_distance = math.inf
    for search_radius in (radius / 4, radius):  # the smaller radius suffices for most points
        for index in range(find_nearby_links(graph, x, y, search_radius, link_buffer)):
            link: int = link_buffer[index]
            if _compute_squared_box_distance(graph.boxes[link], x, y) < min_distance * min_distance:
                min_distance = min(min_distance, project_onto_link(graph, link, x, y)[1])
        if min_distance <= search_radius:
            return min_distance
    return math.inf


@inline_kernel
def _to_cell_index(coordinate: float) -> int:
    return math.floor(coordinate / CELL_SIZE)
