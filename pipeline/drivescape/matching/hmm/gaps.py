"""Splitting a decoded path at sampling gaps that are too long for its route to be reliable."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats
from drivescape.core.jit import inline_kernel, kernel
from drivescape.matching import costs
from drivescape.matching.costs import MIN_GAP_DISPLACEMENT_M, HmmParameters
from drivescape.matching.hmm.observations import compute_distance_m
from drivescape.matching.hmm.records import (
    EMISSION,
    SEGMENT_START,
    ObservationArray,
    PathNodeArray,
)
from drivescape.roads.graph import FIRST_FERRY_OR_TRAIN_CLASS, Graph, arc_to_link
from drivescape.roads.road_map import RoadMap


class OutageLocations(NamedTuple):
    """The parts of a map where a GNSS outage is expected."""

    terminals: Floats  # x and y of each end of a ferry or car train link
    is_tunnel: Bools  # by link

    @classmethod
    def from_map(cls, roads: RoadMap) -> OutageLocations:
        """Return the locations on `roads`, which caches them."""

        def find_locations() -> OutageLocations:
            arcs = roads.graph.arcs
            ferries = arcs[arcs["road_class"] >= FIRST_FERRY_OR_TRAIN_CLASS]
            terminals = np.column_stack([ferries["end_x"], ferries["end_y"]])
            return cls(terminals, np.array(roads.links["tunnel"], bool))

        return roads.get_derived(cls, find_locations)


@kernel
def split_path_at_gaps(
    graph: Graph, params: HmmParameters, is_tunnel: Bools, observations: ObservationArray,
    path: PathNodeArray,
) -> PathNodeArray:  # fmt: skip
    """Remove each transition that does not explain its sampling gap, and return the shorter path.

    The observation after the gap gets `follows_gap`. `path` is compacted in place.
    """
    node_count = 0
    previous = 0  # the last retained node that has an observation
    for index in range(len(path)):
        path[node_count] = path[index]
        node = path[node_count]
        if node.node_type == EMISSION:
            after_gap = observations[node.observation]
            for skipped in observations[path[previous].observation + 1 : node.observation]:
                after_gap = skipped if skipped.gap_s > after_gap.gap_s else after_gap
            subpath = path[previous : node_count + 1]
            if after_gap.gap_s > costs.IDLE_GAP_FRACTION * params.max_gap_s and _is_gap_unexplained(
                graph, params, is_tunnel, observations, subpath, after_gap.gap_s
            ):
                node.node_type = SEGMENT_START
                after_gap.follows_gap = True
                node_count = previous + 1
                path[node_count] = node
        if path[node_count].node_type <= EMISSION:
            previous = node_count
        node_count += 1
    return path[:node_count]


@inline_kernel
def _is_gap_unexplained(
    graph: Graph, params: HmmParameters, is_tunnel: Bools, observations: ObservationArray,
    subpath: PathNodeArray, gap_s: float,
) -> bool:  # fmt: skip
    """Return whether `gap_s` is too long for the route `subpath` between two observations.

    A ferry explains a gap of any length, and a tunnel one of up to `max_gap_s`.
    """
    length_m = duration_s = tunnel_m = 0.0
    for index in range(len(subpath)):
        node = subpath[index]
        arc = graph.arcs[node.arc]
        if arc.road_class >= FIRST_FERRY_OR_TRAIN_CLASS:
            return False
        # The last node subtracts the part of its arc that the node before it counted in excess.
        is_last = index == len(subpath) - 1
        driven_m = node.along_m - arc.length_m if is_last else arc.length_m - node.along_m
        length_m += driven_m
        duration_s += driven_m * arc.duration_s / arc.length_m
        tunnel_m += driven_m * is_tunnel[arc_to_link(node.arc)]
    first = observations[subpath[0].observation]
    last = observations[subpath[-1].observation]
    chord_m = compute_distance_m(first, last.x, last.y)
    if chord_m <= MIN_GAP_DISPLACEMENT_M and length_m <= 2 * MIN_GAP_DISPLACEMENT_M:
        return False
    idle_s = gap_s - costs.GAP_DURATION_FACTOR * duration_s
    is_idle = idle_s > costs.IDLE_GAP_FRACTION * params.max_gap_s and tunnel_m < length_m / 2
    return is_idle or gap_s > params.max_gap_s
