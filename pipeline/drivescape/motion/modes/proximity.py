"""Distances from samples to the nearest road and the nearest railway."""

from functools import partial

import numpy as np
import shapely

from drivescape.core.arrays import Floats, Ints, Vectors
from drivescape.core.jit import kernel
from drivescape.matching.hmm.records import MAX_NEARBY_LINKS
from drivescape.motion.modes.samples import Samples
from drivescape.roads.graph import Graph, get_forward_arcs
from drivescape.roads.link_geometry import build_link_lines, find_links_in_boxes
from drivescape.roads.nearby import compute_road_distance
from drivescape.roads.road_map import RoadMap
from drivescape.roads.tag_rules import ROAD_CLASSES
lazy from drivescape.roads.build.arrays import build_line_graph


def compute_road_distances_m(
    roads: RoadMap, samples: Samples, rows: Ints, radius_m: float
) -> Floats:
    """Return the distance from each of `rows` to a link, or infinity beyond `radius_m`."""
    if not len(roads.links):
        return np.full(len(rows), np.inf)
    return _compute_distances(roads.graph, samples.position[rows], radius_m)


def compute_railway_distances_m(
    roads: RoadMap, samples: Samples, rows: Ints, radius_m: float
) -> Floats:
    """Return the distance from each of `rows` to a railway, or infinity beyond `radius_m`."""
    if not len(roads.railways):
        return np.full(len(rows), np.inf)
    build_graph = partial(build_line_graph, roads.graph, roads.railways["geometry"])
    graph = roads.get_derived("railway_graph", build_graph)
    return _compute_distances(graph, samples.position[rows], radius_m)


def follows_road_class(
    roads: RoadMap, samples: Samples, rows: Ints, road_class: str, radius_m: float
) -> bool:
    """Return whether most of `rows` are within `radius_m` of a link of `road_class`."""
    if not len(roads.links):
        return False
    xy = np.c_[samples.position[rows].real, samples.position[rows].imag]
    indices, link_ids = find_links_in_boxes(roads.graph, np.c_[xy - radius_m, xy + radius_m])
    has_class = get_forward_arcs(roads.graph)["road_class"][link_ids] == ROAD_CLASSES.index(
        road_class
    )
    indices = indices[has_class]
    lines = build_link_lines(roads.graph, link_ids[has_class])
    is_near = shapely.dwithin(lines, shapely.points(xy[indices]), radius_m)
    return 2 * len(np.unique(indices[is_near])) > len(rows)


def _compute_distances(graph: Graph, positions: Vectors, radius: float) -> Floats:
    distances = np.empty(len(positions))
    _fill_distances(graph, positions, radius, np.empty(MAX_NEARBY_LINKS, np.int32), distances)
    return distances


@kernel
def _fill_distances(
    graph: Graph, positions: Vectors, radius: float, link_buffer: Ints, distances: Floats
) -> None:
    for index in range(len(positions)):
        position = positions[index]
        distances[index] = compute_road_distance(
            graph, position.real, position.imag, radius, link_buffer
        )
