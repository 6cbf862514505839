"""LeuvenMapMatching as an alternative decoder. The stages before and after it are unchanged."""

import logging
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from drivescape.core.arrays import Ints
from drivescape.core.errors import require_extra
from drivescape.matching.hmm.records import (
    ARC_ENTRY,
    EMISSION,
    PATH_NODE,
    SEGMENT_START,
    U_TURN,
    ObservationArray,
    PathNodeArray,
)
from drivescape.roads.graph import Graph, link_to_arc, reverse_arc
from drivescape.roads.road_map import RoadMap

with require_extra("leuven"):
    from leuvenmapmatching.map.inmem import InMemMap
    from leuvenmapmatching.matcher.distance import DistanceMatcher


_MARGIN_M = 2000.0  # Leuven receives only the links within this margin of the traces' bounds
_LATTICE_WIDTH = 10


class _ArcInterval(NamedTuple):
    """The part of an arc that one straight edge of Leuven's graph represents."""

    arc: int
    from_m: float
    to_m: float


class _DecodedNode(NamedTuple):
    """The fields of a `PathNode` that Leuven provides."""

    node_type: int
    arc: int
    observation: int = -1
    along_m: float = 0.0


type _Adjacency = dict[int, tuple[tuple[float, float], list[int]]]  # id: ((y, x), successor ids)
type _EdgeIntervals = dict[tuple[int, int], _ArcInterval]  # by the ids of an edge's ends


def decode_with_leuven(
    roads: RoadMap, observations: ObservationArray, observation_offsets: Ints
) -> PathNodeArray:
    """Return the concatenated paths of all traces, in the format of `decode_paths`."""
    logging.getLogger("be.kuleuven.cs.dtai.mapmatching").setLevel(logging.ERROR)
    adjacency, intervals = _build_leuven_graph(roads, observations)
    nodes: list[_DecodedNode] = []
    if intervals:
        network = InMemMap(
            "roads", use_latlon=False, use_rtree=True, index_edges=True, graph=adjacency
        )
        for first, end in pairwise(observation_offsets.tolist()):
            for start, states in _match_segments(network, observations[first:end]):
                nodes += _convert_states(states, first + start, intervals)
    paths = np.zeros(len(nodes), PATH_NODE)
    for name in _DecodedNode._fields:
        paths[name] = [getattr(node, name) for node in nodes]
    return paths


def _find_links_near(graph: Graph, observations: ObservationArray) -> list[int]:
    """Return the links that have a vertex within `_MARGIN_M` of the bounds of `observations`."""
    if not len(observations):
        return []
    is_near = np.ones(len(graph.vertices), bool)
    for axis in "xy":
        is_near &= graph.vertices[axis] > observations[axis].min() - _MARGIN_M
        is_near &= graph.vertices[axis] < observations[axis].max() + _MARGIN_M
    return np.flatnonzero(np.logical_or.reduceat(is_near, graph.vertex_starts[:-1])).tolist()


def _assign_vertex_ids(roads: RoadMap) -> Ints:
    """Return a Leuven node id for each vertex. Links that meet share the id of their junction."""
    offsets = roads.graph.vertex_starts
    vertex_ids = len(roads.nodes) + np.arange(len(roads.graph.vertices))
    for column, vertices in (("from_node", offsets[:-1]), ("to_node", offsets[1:] - 1)):
        vertex_ids[vertices] = np.searchsorted(roads.nodes["node_id"], roads.links[column])
    return vertex_ids


def _build_leuven_graph(
    roads: RoadMap, observations: ObservationArray
) -> tuple[_Adjacency, _EdgeIntervals]:
    """Return the roads near `observations` as a directed graph that obeys one-way rules."""
    graph = roads.graph
    vertex_ids = _assign_vertex_ids(roads)
    adjacency: _Adjacency = {}
    intervals: _EdgeIntervals = {}
    for link in _find_links_near(graph, observations):
        vertex_range = slice(graph.vertex_starts[link], graph.vertex_starts[link + 1])
        ids = vertex_ids[vertex_range].tolist()
        vertices = graph.vertices[vertex_range]
        for vertex_id, x, y in zip(
            ids, vertices["x"].tolist(), vertices["y"].tolist(), strict=True
        ):
            adjacency.setdefault(vertex_id, ((y, x), []))
        for arc, stride in ((link_to_arc(link), 1), (link_to_arc(link, True), -1)):
            if graph.arcs["wrong_way"][arc]:
                continue
            offsets_m = vertices["offset_m"][::stride]
            along_m = np.abs(offsets_m - offsets_m[0]).tolist()
            for (tail, head), ends_m in zip(
                pairwise(ids[::stride]), pairwise(along_m), strict=True
            ):
                _, successors = adjacency[tail]
                successors.append(head)
                intervals[tail, head] = _ArcInterval(arc, *ends_m)
    return adjacency, intervals


def _match_segments(
    network: Any, observations: ObservationArray
) -> Iterator[tuple[int, list[Any]]]:
    """Yield the first observation index and Leuven's states for each segment of one trace.

    Leuven stops at the first observation that it cannot reach, so it is restarted from there.
    """
    if not len(observations):
        return
    points = list(zip(observations["y"].tolist(), observations["x"].tolist(), strict=True))
    sigma_m = float(observations["sigma_m"][0])
    spacing_m = float(np.percentile(np.r_[0, np.hypot(*np.diff(points, axis=0).T)], 90))
    boundaries = [*(1 + np.flatnonzero(observations["follows_gap"][1:])).tolist(), len(points)]
    start = 0
    while start < len(points):
        matcher = DistanceMatcher(
            network,
            obs_noise=2 * sigma_m,
            obs_noise_ne=max(4 * sigma_m, spacing_m / 3),
            dist_noise=max(2 * sigma_m, spacing_m / 10),
            max_dist=max(10 * sigma_m, spacing_m / 2, 60),
            max_dist_init=max(4 * sigma_m, 45),
            max_lattice_width=_LATTICE_WIDTH,
            non_emitting_states=True,
        )
        end = next(boundary for boundary in boundaries if boundary > start)
        matched_edges, last_index = matcher.match(points[start:end])
        if matched_edges:
            yield start, matcher.lattice_best
        start += last_index + 1


def _convert_states(
    states: list[Any], first_observation: int, intervals: _EdgeIntervals
) -> list[_DecodedNode]:
    """Convert Leuven's `states` for one segment to path nodes."""
    nodes: list[_DecodedNode] = []
    for state in states:
        arc, from_m, to_m = intervals[state.edge_m.l1, state.edge_m.l2]
        if nodes and arc != nodes[-1].arc:
            is_u_turn = arc == reverse_arc(nodes[-1].arc) and nodes[-1].node_type <= EMISSION
            nodes.append(_DecodedNode(U_TURN if is_u_turn else ARC_ENTRY, arc))
        if state.is_emitting():
            node = _DecodedNode(
                node_type=EMISSION if nodes else SEGMENT_START,
                arc=arc,
                observation=first_observation + state.obs,
                along_m=from_m + state.edge_m.ti * (to_m - from_m),
            )
            nodes.append(node)
    while nodes and nodes[-1].node_type > EMISSION:
        nodes.pop()
    return nodes
