"""Building the road point table: signals, signs, crossings and similar nodes, located on links."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Bools, Floats, Ints, concatenate_rows, select_rows
from drivescape.core.geodesy import LocalProjection
from drivescape.core.groups import argmin_by_group
from drivescape.roads.graph import (
    FIRST_FERRY_OR_TRAIN_CLASS,
    Graph,
    get_forward_arcs,
    get_link_length_m,
)
from drivescape.roads.link_geometry import build_link_lines, find_links_in_boxes
from drivescape.roads.osm.opl import OsmNodes
from drivescape.roads.osm.read import OsmSelection
from drivescape.roads.tag_values import TagValues
from drivescape.storage.contracts.roads import ROAD_POINTS
from drivescape.storage.spatial.wkb import points_to_wkb
from drivescape.storage.tables import get_columns
lazy from drivescape.roads.build.network import RoadNetwork

_POINT_TYPE_BY_TAG = {
    **{("highway", name): name for name in ("traffic_signals", "stop", "give_way", "crossing")},
    ("highway", "speed_camera"): "speed_camera",
    ("highway", "toll_gantry"): "toll_booth",
    ("barrier", "toll_booth"): "toll_booth",
    ("railway", "level_crossing"): "level_crossing",
    ("railway", "tram_level_crossing"): "level_crossing",
}
POINT_SELECTION = OsmSelection(
    node_keys=frozenset({"traffic_calming"}), node_tags=frozenset(_POINT_TYPE_BY_TAG)
)
_DETAIL_KEY_BY_TYPE = {"level_crossing": "crossing:barrier", "speed_camera": "maxspeed"}
_KEY_PATTERN = (
    "^(highway|barrier|railway|maxspeed|crossing(:barrier)?|stop|traffic_(signals|calming))$"
    "|^((traffic_signals|stop|give_way):)?direction$"
)
_POINT_LIST_TYPE = pa.list_(pa.struct(dict.fromkeys(["kind", "detail", "direction"], pa.string())))
# A speed camera is often mapped at its physical position, beside the road.
_MAX_CAMERA_DISTANCE_M = 30.0


class _PointLocations(NamedTuple):
    """The link positions of road points."""

    point_rows: Ints
    link_ids: Ints
    offset_m: Floats
    is_at_link_end: Bools


def build_road_points(
    nodes: OsmNodes, network: RoadNetwork, graph: Graph
) -> tuple[pa.Table, dict[str, Any]]:
    """Return the road point table and its statistics for `quality.json`."""
    point_lists = nodes.tags.map_tag_sets(_parse_road_points, _KEY_PATTERN, _POINT_LIST_TYPE)
    node_rows = pc.list_parent_indices(point_lists).to_numpy()
    points = pa.Table.from_struct_array(point_lists.flatten())
    on_road = _locate_points_on_links(points, nodes.ids[node_rows], network, graph)

    is_roadside_camera = np.asarray(pc.equal(points["kind"], "speed_camera"), bool)
    is_roadside_camera &= ~np.isnan(nodes.lonlat[node_rows, 0])
    is_roadside_camera[on_road.point_rows] = False
    camera_rows = np.flatnonzero(is_roadside_camera)
    roadside = _snap_cameras(camera_rows, nodes.lonlat[node_rows[camera_rows]], graph)

    locations = concatenate_rows([on_road, roadside])
    locations = select_rows(locations, np.lexsort((locations.offset_m, locations.link_ids)))
    node_rows = node_rows[locations.point_rows]
    located_points = points.take(locations.point_rows)
    table = ROAD_POINTS.build_table(
        get_columns(located_points)
        | {
            "osm_id": nodes.ids[node_rows],
            "link_id": locations.link_ids,
            "offset_m": locations.offset_m,
            "at_link_end": locations.is_at_link_end,
            "geometry": points_to_wkb(nodes.lonlat[node_rows]),
        }
    )
    return table, {"count": len(table), "dropped": {"not_on_a_road": len(points) - len(table)}}


def _parse_road_points(tags: TagValues) -> list[dict[str, str | None]]:
    """Return a node's road points. It may have several, such as a crossing and a speed table."""
    point_types = [
        name for (key, value), name in _POINT_TYPE_BY_TAG.items() if tags.get(key) == value
    ]
    if "traffic_signals" in point_types and "crossing" in tags:
        point_types.append("crossing")
    if "traffic_calming" in tags:
        point_types.append("traffic_calming")
    points = []
    for point_type in dict.fromkeys(point_types):
        direction = tags.get(f"{point_type}:direction", tags.get("direction"))
        if direction not in {"forward", "backward", "both"} or point_type == "crossing":
            direction = None
        detail = tags.get(_DETAIL_KEY_BY_TYPE.get(point_type, point_type))
        if detail != "no" or point_type == "level_crossing":
            points.append({"kind": point_type, "detail": detail, "direction": direction})
    return points


def _locate_points_on_links(
    points: pa.Table, node_ids: Ints, network: RoadNetwork, graph: Graph
) -> _PointLocations:
    """Return one location for each of `points` whose node is on a link.

    At a junction, prefer a link on which the point's traffic arrives, then the highest road class.
    """
    point_rows, link_ids, offset_m = network.locate_nodes(node_ids)
    is_at_link_end = (offset_m == 0) | (offset_m == network.links["length_m"][link_ids])
    is_backward = np.asarray(pc.equal(points["direction"], "backward").fill_null(False), bool)
    is_outgoing = (offset_m == 0) != is_backward[point_rows]
    costs = 256 * is_outgoing + get_forward_arcs(graph)["road_class"][link_ids].astype(int)
    candidates = _PointLocations(point_rows, link_ids, offset_m, is_at_link_end)
    return select_rows(candidates, argmin_by_group(point_rows, costs))


def _snap_cameras(point_rows: Ints, lonlat: Floats, graph: Graph) -> _PointLocations:
    """Return the nearest link position of each camera within `_MAX_CAMERA_DISTANCE_M` of a road."""
    xy = LocalProjection(*graph.centre).to_xy(lonlat)
    bounds = np.c_[xy - _MAX_CAMERA_DISTANCE_M, xy + _MAX_CAMERA_DISTANCE_M]
    rows, link_ids = find_links_in_boxes(graph, bounds)
    lines = build_link_lines(graph, link_ids)
    points = shapely.points(xy[rows])
    distance_m = shapely.distance(lines, points)
    road_classes = get_forward_arcs(graph)["road_class"][link_ids]
    distance_m[road_classes >= FIRST_FERRY_OR_TRAIN_CLASS] = np.inf
    nearest = argmin_by_group(rows, distance_m)
    nearest = nearest[distance_m[nearest] <= _MAX_CAMERA_DISTANCE_M]
    fractions = shapely.line_locate_point(lines[nearest], points[nearest], normalized=True)
    return _PointLocations(
        point_rows=point_rows[rows[nearest]],
        link_ids=link_ids[nearest],
        offset_m=fractions * get_link_length_m(graph, link_ids[nearest]),
        is_at_link_end=np.zeros(len(nearest), bool),
    )
