"""The request-independent attributes of arcs as Valhalla edges, and their cache."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import concatenate_ranges, mark_run_starts, sizes_to_offsets
from drivescape.core.local_time import find_time_zones
from drivescape.roads.graph import (
    CLOSED,
    Graph,
    arc_to_link,
    get_link_length_m,
    is_forward,
    reverse_arc,
)
from drivescape.roads.limits.assign import get_country_by_time_zone
from drivescape.roads.link_geometry import compute_substring_points
from drivescape.roads.road_map import RoadMap
from drivescape.roads.tag_rules import ROAD_CLASSES
from drivescape.serve.link_attributes import (
    LINK_COLUMNS,
    describe_link,
    get_heading_distance_m,
    get_node_type,
)
from drivescape.tracking.arc_cache import ArcCache

_MAX_CACHED_ARCS = 100_000
_MIN_SPEED_M_S = 0.1
_HEADING_DISTANCES_M = np.array([get_heading_distance_m(name) for name in ROAD_CLASSES])
# Indexed by access bits: bit 0 is set if an arc is open, and bit 1 if its reverse is.
_TRAVERSABILITIES = ("none", "forward", "backward", "both")
_REVERSED_TRAVERSABILITIES = ("none", "backward", "forward", "both")


class ValhallaEdge(NamedTuple):
    """The attributes of one arc, under Valhalla's names."""

    attributes: dict[str, Any]
    intersecting_attributes: dict[str, Any]  # for its entries in `intersecting_edges`
    end_node_attributes: dict[str, Any]
    successor_arcs: list[int]
    speed_m_s: float
    end_country_code: str | None


class EdgeCache:
    """A thread-safe cache of the edges of `roads` by arc, which loads its misses in bulk."""

    def __init__(self, roads: RoadMap) -> None:
        self._graph = roads.graph
        self._cache = ArcCache(self._load_edges, _MAX_CACHED_ARCS)
        self._links = roads.links.select([*LINK_COLUMNS, "from_node", "to_node"])
        self._nodes = roads.nodes.select(["feature", "barrier", "lon", "lat"])
        self._node_ids = roads.nodes["node_id"].to_numpy()
        self.get_edges([0])  # loads the time zone data before the first request

    def get_edges(self, arcs: list[int]) -> list[ValhallaEdge]:
        """Return the edge of each of `arcs`."""
        return self._cache.get_values(arcs)

    def _load_edges(self, arc_list: list[int]) -> dict[int, ValhallaEdge]:
        graph = self._graph
        arcs = np.array(arc_list)
        links = self._links.take(arc_to_link(arcs))
        end_node_ids = np.where(is_forward(arcs), links["to_node"], links["from_node"])
        end_nodes = self._nodes.take(np.searchsorted(self._node_ids, end_node_ids))
        access_bits = (_is_open(graph, arcs) + 2 * _is_open(graph, reverse_arc(arcs))).tolist()
        attributes = _build_edge_attributes(graph, arcs, links, access_bits)
        successors = _list_successor_arcs(graph, arcs)
        records = graph.arcs[arcs]
        durations_s = np.maximum(records["duration_s"], 1e-9)
        speeds_m_s = (records["length_m"].astype(float) / durations_s).tolist()
        country_codes = _find_country_codes(end_nodes)
        return {
            arc: ValhallaEdge(
                attributes=attributes[row],
                intersecting_attributes=_describe_intersecting(attributes[row], access_bits[row]),
                end_node_attributes={"type": get_node_type(node["feature"], node["barrier"])},
                successor_arcs=successors[row],
                speed_m_s=max(speeds_m_s[row], _MIN_SPEED_M_S),
                end_country_code=country_codes[row],
            )
            for row, (arc, node) in enumerate(zip(arc_list, end_nodes.to_pylist(), strict=True))
        }


def _is_open(graph: Graph, arcs: Ints) -> Bools:
    """Return whether the map's vehicle may drive each of `arcs`."""
    records = graph.arcs[arcs]
    return ~(records["wrong_way"] | (records["access"] == CLOSED))


def _build_edge_attributes(
    graph: Graph, arcs: Ints, links: pa.Table, access_bits: list[int]
) -> list[dict[str, Any]]:
    """Return the `edge.` attributes of `arcs`. `links` and `access_bits` have a row per arc."""
    begin_headings_deg = np.rint(_compute_begin_heading_deg(graph, arcs))
    end_headings_deg = np.rint(_compute_begin_heading_deg(graph, reverse_arc(arcs)) + 180)
    rows = zip(
        arcs.tolist(),
        links.to_pylist(),
        access_bits,
        (begin_headings_deg.astype(int) % 360).tolist(),
        (end_headings_deg.astype(int) % 360).tolist(),
        strict=True,
    )
    attributes = []
    for arc, link, access, begin_heading_deg, end_heading_deg in rows:
        # `traversability` is relative to the way's direction, not the edge's.
        traversabilities = _TRAVERSABILITIES if is_forward(arc) else _REVERSED_TRAVERSABILITIES
        arc_attributes = {
            "id": arc,
            "begin_heading": begin_heading_deg,
            "end_heading": end_heading_deg,
            "traversability": traversabilities[access],
            "travel_mode": "drive",
        }
        attributes.append(describe_link(link, is_forward=is_forward(arc)) | arc_attributes)
    return attributes


def _describe_intersecting(edge_attributes: dict[str, Any], access_bits: int) -> dict[str, Any]:
    """Return an edge's `node.intersecting_edge.` attributes. A closed edge has no driveability."""
    attributes = {name: edge_attributes[name] for name in ("road_class", "use", "begin_heading")}
    if access_bits:
        attributes["driveability"] = _TRAVERSABILITIES[access_bits]
    return attributes


def _list_successor_arcs(graph: Graph, arcs: Ints) -> list[list[int]]:
    """Return, for each of `arcs`, the arcs that its turns lead to."""
    turn_counts = graph.arcs["turn_count"][arcs].astype(int)
    turns = concatenate_ranges(graph.arcs["first_turn"][arcs], turn_counts)
    successors = graph.turns["to_arc"][turns].tolist()
    return [
        successors[start:end] for start, end in pairwise(sizes_to_offsets(turn_counts).tolist())
    ]


def _find_country_codes(nodes: pa.Table) -> list[str | None]:
    """Return the country of each of `nodes`, according to its time zone."""
    zone_names, zone_indices = find_time_zones(np.column_stack([nodes["lon"], nodes["lat"]]))
    countries_by_zone = get_country_by_time_zone()
    return [countries_by_zone.get(zone_names[index]) for index in zone_indices.tolist()]


def _compute_begin_heading_deg(graph: Graph, arcs: Ints) -> Floats:
    """Return the heading at the start of each of `arcs`, over Valhalla's distance for its class."""
    links = arc_to_link(arcs)
    lengths_m = get_link_length_m(graph, links)
    distances_m = _HEADING_DISTANCES_M[graph.arcs["road_class"][arcs]]
    arc_offsets_m = np.column_stack([0 * lengths_m, np.minimum(lengths_m, distances_m)])
    link_offsets_m = np.where(
        is_forward(arcs)[:, None], arc_offsets_m, lengths_m[:, None] - arc_offsets_m
    )
    lonlat, substring_indices = compute_substring_points(graph, links, *link_offsets_m.T)
    is_first = mark_run_starts(substring_indices)
    start_lon, start_lat = lonlat[is_first].T
    end_lon, end_lat = lonlat[np.roll(is_first, -1)].T
    east_deg = ((end_lon - start_lon + 180) % 360 - 180) * np.cos(np.radians(start_lat))
    return np.degrees(np.arctan2(east_deg, end_lat - start_lat))
