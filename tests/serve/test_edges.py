"""Edge and node attributes. The expected values are those of pyvalhalla 3.9.1."""

import json
import shutil

import msgspec
import pytest

from drivescape import RoadMap, Tracker
from drivescape.serve.edges import EdgeCache
from drivescape.serve.trace_request import parse_request
from drivescape.serve.valhalla import TraceAttributesService
from map_builder import MapBuilder
from server_map import make_shape, post_trace

DEFAULT_ATTRIBUTES = {
    "toll": False,
    "unpaved": False,
    "surface": "paved_smooth",
    "lane_count": 1,
    "sidewalk": "none",
    "use": "road",
    "traversability": "both",
}
# A way's tags, and the attributes that differ from DEFAULT_ATTRIBUTES in the way's direction.
WAY_CASES = [
    ({}, {}),
    ({"lanes": "3", "lanes__forward": "2", "lanes__backward": "1"}, {"lane_count": 2}),
    ({"lanes": "4"}, {"lane_count": 2}),
    ({"lanes": "3", "oneway": "yes"}, {"lane_count": 3, "traversability": "forward"}),
    ({"oneway": "-1"}, {"traversability": "backward"}),
    ({"toll": "yes"}, {"toll": True}),
    ({"surface": "clay"}, {"surface": "dirt", "unpaved": True}),
    ({"surface": "unpaved"}, {"surface": "gravel", "unpaved": True}),
    ({"tracktype": "grade2", "smoothness": "good"}, {"surface": "compacted", "unpaved": True}),
    ({"smoothness": "intermediate"}, {"surface": "paved_rough"}),
    ({"sidewalk": "left"}, {"sidewalk": "left"}),
    ({"highway": "service"}, {"use": "service_road"}),
    ({"highway": "service", "service": "drive-through"}, {"use": "drive_through"}),
    ({"highway": "living_street"}, {"use": "living_street"}),
    ({"name": "A 1", "ref": "A 1;B 2"}, {"names": ["A 1", "B 2"]}),
]
NODE_CASES = [
    ({"barrier": "toll_booth"}, "toll_booth"),
    ({"barrier": "border_control"}, "border_control"),
    ({"barrier": "lift_gate", "access": "yes"}, "gate"),
    ({"barrier": "bollard"}, "bollard"),
    ({"highway": "toll_gantry"}, "toll_gantry"),
    ({"highway": "motorway_junction"}, "motor_way_junction"),
    ({"highway": "crossing"}, "street_intersection"),
]


@pytest.fixture(scope="module")
def edge_cache(tmp_path_factory):
    """The edges of a map whose link n has the tags of WAY_CASES[n] and ends at NODE_CASES[n]."""
    builder = MapBuilder(tmp_path_factory.mktemp("cases"))
    for index, (tags, _) in enumerate(WAY_CASES):
        builder.add_road((0, 300 * index), (500, 300 * index), **tags)
    for index, (tags, _) in enumerate(NODE_CASES):
        builder.add_node((500, 300 * index), **tags)
    return EdgeCache(builder.build_map(pois=False))


@pytest.mark.parametrize("index", range(len(WAY_CASES)))
def test_edge_attributes_follow_tags(edge_cache, index):
    expected = DEFAULT_ATTRIBUTES | WAY_CASES[index][1]
    attributes = edge_cache.get_edges([2 * index])[0].attributes
    assert {name: attributes[name] for name in expected} == expected


def test_backward_edge_has_directional_lanes_and_way_relative_traversability(edge_cache):
    three_lanes, reversed_one_way = edge_cache.get_edges([3, 9])
    assert three_lanes.attributes["lane_count"] == 1
    assert reversed_one_way.attributes["traversability"] == "backward"
    assert reversed_one_way.intersecting_attributes["driveability"] == "forward"


def test_node_type_follows_tags(edge_cache):
    edges = edge_cache.get_edges([2 * index for index in range(len(NODE_CASES))])
    node_types = [edge.end_node_attributes["type"] for edge in edges]
    assert node_types == [expected for _, expected in NODE_CASES]


@pytest.mark.parametrize("format_name", ["format-1", "format-2"])
def test_map_in_earlier_format_returns_default_attributes(repository_root, tmp_path, format_name):
    roads = RoadMap.load(
        shutil.copytree(repository_root / f"tests/stored/{format_name}/map", tmp_path / "m")
    )
    coordinates = {node["node_id"]: node for node in roads.nodes.to_pylist()}
    link = roads.links.to_pylist()[0]
    points = [
        {axis: coordinates[link[end]][axis] for axis in ("lat", "lon")}
        for end in ("from_node", "to_node")
    ]
    body = json.dumps({"costing": "auto", "shape": points}).encode()
    service = TraceAttributesService(Tracker(roads).horizon_provider, max_fixes=10)
    response = service.build_response(*parse_request(body, b""))
    edge = msgspec.to_builtins(response)["edges"][0]
    assert (edge["sidewalk"], edge["toll"], edge["lane_count"]) == ("none", False, 1)


@pytest.mark.parametrize(("end_m", "expected"), [(400, "street_intersection"), (700, "toll_booth")])
def test_node_type_is_default_when_trace_ends_before_node(server_url, served_map, end_m, expected):
    response = post_trace(server_url, shape=make_shape(served_map, (100, 0), (end_m, 0))).json()
    assert response["edges"][0]["end_node"]["type"] == expected
