"""Conversion between a map's tables and an osmnx graph."""

from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from drivescape.core.errors import DrivescapeError, require_extra
from drivescape.core.groups import sizes_to_offsets
from drivescape.roads.build.network import RoadWays, build_network
from drivescape.roads.build.tables import COPIED_KEYS, ROAD_ATTRIBUTE_TYPES, RoadBuilder
from drivescape.roads.profiles import MapSettings, Profile
from drivescape.roads.tag_rules import (
    ROAD_CLASS_BY_ROUTE,
    ROAD_CLASSES,
    compute_road_attributes,
    count_lanes,
    has_toll,
)

with require_extra("osmnx"):
    import networkx as nx
    import osmnx


_ACCESS_TAG_BY_LEVEL = {"destination": "destination", "private": "private", "no": "no"}
_FIRST_SHAPE_POINT_ID = -(2**62)  # the interior points of an edge have no node ids
_EDGE_SCHEMA = pa.schema(
    ROAD_ATTRIBUTE_TYPES
    | {"way_id": pa.int64(), "lanes": pa.int8(), "toll": pa.bool_()}
    # These remain null, because an edge may run against its way.
    | dict.fromkeys(["lanes_forward", "lanes_backward"], pa.int8())
    | dict.fromkeys(COPIED_KEYS, pa.string())
)

type _EdgeKey = tuple[int, int, bytes]  # tail node, head node, rounded coordinates


def convert_tables_to_osmnx(nodes: pa.Table, links: pa.Table) -> Any:
    """Return an osmnx graph with an edge for each allowed direction of `links`."""
    graph = nx.MultiDiGraph(crs="epsg:4326", simplified=True)
    for node in nodes.select(["node_id", "lon", "lat", "degree"]).to_pylist():
        graph.add_node(node["node_id"], x=node["lon"], y=node["lat"], street_count=node["degree"])
    for link, line in zip(links.to_pylist(), shapely.from_wkb(links["geometry"]), strict=True):
        if link["forward_allowed"]:
            attributes = _make_edge_attributes(link, "forward")
            graph.add_edge(link["from_node"], link["to_node"], **attributes, geometry=line)
        if link["backward_allowed"]:
            attributes = _make_edge_attributes(link, "backward")
            graph.add_edge(
                link["to_node"], link["from_node"], **attributes, geometry=line.reverse()
            )
    return graph


def _make_edge_attributes(link: dict[str, Any], direction: str) -> dict[str, Any]:
    """Return the osmnx attributes of one `direction` of `link`, without default speed limits."""
    limit_source = link["speed_limit_backward_source"] if direction == "backward" else None
    is_default = (limit_source or link["speed_limit_source"]) == "default"
    limit_kmh = None if is_default else link[f"speed_limit_{direction}_kmh"]
    attributes = {
        "osmid": link["way_id"],
        "link_id": link["link_id"],
        "length": link["length_m"],
        "highway": link["road_class"],
        "oneway": not (link["forward_allowed"] and link["backward_allowed"]),
        "reversed": direction == "backward",
        "maxspeed": limit_kmh and f"{limit_kmh:g}",
        "access": _ACCESS_TAG_BY_LEVEL.get(link["access"]),
        "junction": "roundabout" if link["roundabout"] else None,
        **{key: link[key] for key in (*COPIED_KEYS, "service")},
        "lanes": link["lanes"] and str(link["lanes"]),
        **{key: "yes" for key in ("bridge", "tunnel", "motorroad") if link[key]},
    }
    return {key: value for key, value in attributes.items() if value is not None}


def convert_osmnx_to_tables(graph: Any) -> tuple[dict[str, pa.Table], dict[str, Any]]:
    """Return the tables and quality statistics of a map with the roads of `graph`.

    Each edge, or pair of opposite edges, becomes one link. The edges, not their tags, determine the
    allowed directions.
    """
    if not graph.number_of_edges():
        raise DrivescapeError("graph has no edges. Pass an osmnx graph of at least one road.")
    if "crs" not in graph.graph or not all(isinstance(node, int | np.integer) for node in graph):
        raise DrivescapeError(
            "graph must be an osmnx graph, with a 'crs' attribute and integer node ids."
        )
    builder = RoadBuilder(MapSettings())
    roads = _merge_opposite_edges(graph, builder.profile)
    rows = list(roads.values())
    lines = [row["geometry"] for row in rows]
    offsets = sizes_to_offsets(shapely.get_num_coordinates(lines))
    node_ids = _FIRST_SHAPE_POINT_ID + np.arange(offsets[-1])
    node_ids[offsets[:-1]] = [tail for tail, _, _ in roads]
    node_ids[offsets[1:] - 1] = [head for _, head, _ in roads]
    ways = RoadWays(
        attributes=pa.Table.from_pylist(rows, _EDGE_SCHEMA),
        node_offsets=offsets,
        node_ids=node_ids,
        lonlat=shapely.get_coordinates(lines),
    )
    network = build_network(ways)
    tables = builder.build_link_tables(network, [row["tags"] for row in rows], network.way_rows)
    return tables, {"roads": network.quality}


def _merge_opposite_edges(graph: Any, profile: Profile) -> dict[_EdgeKey, dict[str, Any]]:
    """Return the attributes of each road, which is one edge or a pair of opposite edges."""
    edges = osmnx.graph_to_gdfs(graph, nodes=False).to_crs(4326).to_dict("index")
    roads: dict[_EdgeKey, dict[str, Any]] = {}
    # Reversed edges are processed last, so that links have their way's node order.
    for (tail, head, _), edge in sorted(
        edges.items(), key=lambda item: item[1].get("reversed") is True
    ):
        line = edge["geometry"]
        road = _parse_edge(edge, profile)
        if opposite := roads.get((head, tail, _make_geometry_key(line.reverse()))):
            opposite["backward_allowed"] = True
            opposite["tags"]["maxspeed:backward"] = road["tags"].get("maxspeed", "")
        else:
            road["backward_allowed"] = not graph.is_directed()
            roads[tail, head, _make_geometry_key(line)] = road
    return roads


def _parse_edge(edge: dict[str, Any], profile: Profile) -> dict[str, Any]:
    """Return the road attributes of `edge`. If osmnx merged several ways, use the first values."""
    values = {key: value[0] if isinstance(value, list) else value for key, value in edge.items()}
    tags = {key: value for key, value in values.items() if isinstance(value, str)}
    if tags.get("highway") not in ROAD_CLASSES:
        tags["highway"] = "road"
    route_by_class = {road_class: route for route, road_class in ROAD_CLASS_BY_ROUTE.items()}
    if tags["highway"] in route_by_class:
        tags["route"] = route_by_class[tags["highway"]]
    return compute_road_attributes(tags, profile) | {
        "way_id": int(np.nan_to_num(values.get("osmid", 0))),
        **{key: tags.get(key) for key in COPIED_KEYS},
        "lanes": count_lanes(tags),
        "toll": has_toll(tags, profile),
        "tags": tags,
        "forward_allowed": True,
        "geometry": edge["geometry"],
    }


def _make_geometry_key(line: shapely.LineString) -> bytes:
    # Adding 0.0 converts -0.0 to 0.0.
    return (np.round(shapely.get_coordinates(line), 7) + 0.0).tobytes()
