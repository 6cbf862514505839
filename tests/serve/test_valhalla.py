"""The request options, response fields and errors of /trace_attributes, and its clients."""

import json

import numpy as np
import polyline
import pytest
import requests

from drivescape.serve.trace_request import build_trace, parse_request
from map_builder import sample_line
from server_map import ROUTE, make_shape, post_trace


@pytest.mark.parametrize(
    "get_overrides",
    [
        lambda _: {"heading": -1, "accuracy": -1},
        lambda _: {"heading": 1e308, "accuracy": None},
        lambda point: {"time": 1_741_089_600_000 + 1000 * point["time"]},
        lambda point: {"time": 1_741_089_600_000_000 + 1_000_000 * point["time"]},
        lambda point: {"lon": point["lon"] + 360},
        lambda point: {"time": None} if point["time"] in (50, 51, 100) else {},
        lambda point: {"time": 1e308} if point["time"] == 50 else {},
    ],
)
def test_unusual_point_values_are_normalised(server_url, served_map, get_overrides):
    points = [point | get_overrides(point) for point in make_shape(served_map)]
    edges = post_trace(server_url, shape=points, use_timestamps=True).json()["edges"]
    assert [edge["way_id"] for edge in edges] == [1, 1, 2]
    elapsed_s = [edge["end_node"]["elapsed_time"] for edge in edges]
    assert elapsed_s == pytest.approx([50, 100, 140], abs=0.5)


@pytest.mark.parametrize(
    ("options", "expected_codes"),
    [
        ({"format": None, "units": None, "shape_match": None, "linear_references": False}, []),
        ({"filters": {"action": "none", "attributes": []}}, []),
        ({"trace_options": {"gps_accuracy": 5}, "costing_options": {"auto": {}}}, []),
        ({"costing": "hov"}, [101]),
        ({"best_paths": 1}, [103]),
        ({"format": "gpx"}, [211]),
        ({"filters": {"action": "include", "attributes": ["raw_score"]}}, [900]),
        ({"filters": {"attributes": ["edge.names"]}}, [901]),
    ],
)
def test_options_are_accepted_with_expected_warnings(
    server_url, served_map, options, expected_codes
):
    response = post_trace(server_url, shape=make_shape(served_map), **options).json()
    assert len(response["edges"]) == 3
    assert [warning["code"] for warning in response.get("warnings", [])] == expected_codes


def test_warning_names_each_ignored_option(server_url, served_map):
    options = {"trace_options": {"search_radius": 30}, "costing_options": {"auto": {"height": 2}}}
    (warning,) = post_trace(
        server_url, shape=make_shape(served_map), unit="miles", **options
    ).json()["warnings"]
    assert warning["text"].endswith(": unit, trace_options.search_radius, costing_options")


def test_gps_accuracy_is_default_point_accuracy():
    points = [{"lat": 1, "lon": 1}, {"lat": 1, "lon": 1, "accuracy": 7}]
    body = json.dumps({"shape": points, "trace_options": {"gps_accuracy": 40}}).encode()
    assert build_trace(parse_request(body, b"")[0], 2)["accuracy"].to_pylist() == [40, 7]


def test_response_has_valhalla_top_level_fields(server_url, served_map):
    request = {"costing": "motorcycle", "id": 17, "shape": make_shape(served_map, noise_m=5)}
    response = requests.post(
        f"{server_url}/trace_attributes?units=miles&id=other", json=request
    ).json()
    assert (response["units"], response["id"], response["confidence_score"]) == ("miles", "17", 1)
    assert response["admins"] == [{"country_code": "DE"}]
    edge = response["edges"][-1]
    assert (edge["vehicle_type"], edge["use"]) == ("motorcycle", "service_road")
    assert edge["end_node"]["admin_index"] == 0


@pytest.mark.parametrize(
    "options", [{"format": "pbf"}, {"alternates": 1}, {"elevation_interval": 30}]
)
def test_unimplemented_option_returns_501(server_url, served_map, options):
    response = post_trace(server_url, shape=make_shape(served_map), **options)
    assert (response.status_code, response.json()["error_code"]) == (501, 107)


def test_response_has_edges_points_and_zones(server_url, served_map):
    points = make_shape(served_map, (100, 0), *ROUTE[1:])
    response = post_trace(server_url, shape=points, id="trace-1").json()
    assert response["id"] == "trace-1"

    first, second, third = edges = response["edges"]
    assert [edge["way_id"] for edge in edges] == [1, 1, 2]
    assert [edge["length"] for edge in edges] == [0.4, 0.5, 0.4]
    assert [edge["begin_heading"] for edge in edges] == [90, 90, 0]
    assert [edge["zones"] for edge in edges] == [[], ["motor_service_area"], []]
    assert first["names"] == ["High Street"]
    assert (first["road_class"], first["speed_limit"], first["lane_count"]) == ("primary", 48, 2)
    assert third["bridge"] is True
    assert (third["traversability"], third["road_class"]) == ("forward", "service_other")
    assert not {"speed_limit", "names"} & third.keys()
    assert (first["source_percent_along"], third["target_percent_along"]) == (0.2, 0.8)
    assert [edge["begin_heading"] for edge in first["end_node"]["intersecting_edges"]] == [180]

    lonlat = np.array(polyline.decode(response["shape"], 6, geojson=True))
    shape_m = np.column_stack(served_map.projection(*lonlat.T))
    vertices_m = shape_m[[second["begin_shape_index"], second["end_shape_index"], -1]]
    assert vertices_m == pytest.approx(np.array([(500, 0), (1000, 0), (1000, 400)]), abs=0.3)

    assert len(response["matched_points"]) == len(points)
    fuel_station_point = response["matched_points"][60]
    assert (fuel_station_point["type"], fuel_station_point["edge_index"]) == ("matched", 1)
    assert fuel_station_point["zones"] == ["motor_service_area"]
    assert fuel_station_point["distance_along_edge"] == pytest.approx(0.4, abs=0.002)


def test_get_request_supports_polyline_miles_and_include_filter(server_url, served_map):
    points = make_shape(served_map)
    request = {
        "costing": "auto",
        "encoded_polyline": polyline.encode([(point["lat"], point["lon"]) for point in points], 6),
        "durations": [2] * (len(points) - 1),
        "use_timestamps": True,
        "units": "miles",
        "filters": {
            "action": "include",
            "attributes": ["edge.speed_limit", "node.elapsed_time", "edge.density"],
        },
    }
    response = requests.get(f"{server_url}/trace_attributes", {"json": json.dumps(request)}).json()
    assert response["edges"][0] == {
        "speed_limit": 30,
        "end_node": {"elapsed_time": pytest.approx(100, abs=1)},
    }
    assert response.keys() == {"units", "edges", "alternate_paths", "warnings"}
    assert "edge.density" in response["warnings"][0]["text"]


def test_exclude_filter_removes_only_listed_attributes(server_url, served_map):
    filters = {"action": "exclude", "attributes": ["shape", "edge.names"]}
    response = post_trace(server_url, shape=make_shape(served_map), filters=filters).json()
    assert "shape" not in response
    assert "names" not in response["edges"][0]
    assert "way_id" in response["edges"][0]


def test_response_marks_discontinuity_and_outlier(server_url, served_map):
    points = make_shape(served_map, (0, 0), (300, 0))
    for point in make_shape(served_map, (0, 3000), (300, 3000)):
        points.append(point | {"time": point["time"] + 4000})
    outlier = points[10]
    outlier["lat"] += 0.01
    response = post_trace(server_url, shape=points).json()
    matched_points = response["matched_points"]
    assert matched_points[10] == {
        "type": "unmatched",
        "lat": pytest.approx(outlier["lat"]),
        "lon": pytest.approx(outlier["lon"]),
    }
    assert matched_points[30]["begin_route_discontinuity"] is True
    assert matched_points[31]["end_route_discontinuity"] is True
    assert [edge["begin_shape_index"] for edge in response["edges"]] == [0, 2]
    assert [edge["end_shape_index"] for edge in response["edges"]] == [1, 3]


@pytest.mark.parametrize(
    ("options", "expected_code"),
    [
        ({"shape": []}, 114),
        ({"shape": [{"lat": 48, "lon": 9}]}, 123),
        ({"costing": None}, 124),
        ({"costing": "truck"}, 125),
        ({"shape": [{"lat": 100, "lon": 9}] * 2}, 134),
        ({"encoded_polyline": "~~"}, 134),
        ({"durations": [1]}, 136),
        ({"costing": "multimodal"}, 140),
        ({"shape": [{"lat": 48, "lon": 9}] * 3001}, 153),
        ({"trace_options": {"search_radius": 500}}, 158),
        ({"shape_match": "edge_walk"}, 443),
        ({"shape": [{"lat": 0, "lon": 0}, {"lat": 1, "lon": 1}]}, 444),
        ({"shape_match": "x"}, 445),
        ({"trace_options": {"gps_accuracy": -1}}, 158),
        ({"use_timestamps": True, "shape": [{"lat": 48, "lon": 9}] * 2}, 159),
    ],
)
def test_invalid_request_returns_valhalla_error(server_url, served_map, options, expected_code):
    response = post_trace(server_url, **{"shape": make_shape(served_map, noise_m=5)} | options)
    assert response.status_code == 400
    assert response.json() | {"error": ""} == {
        "error_code": expected_code,
        "error": "",
        "status_code": 400,
        "status": "Bad Request",
    }


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_mappymatch_client_matches_trace_with_long_url(server_url, served_map):
    from mappymatch.constructs.trace import Trace
    from mappymatch.matchers.valhalla import ValhallaMatcher

    frame = served_map.make_trace(sample_line(*ROUTE, step_m=0.7))
    trace = Trace.from_dataframe(frame.rename(columns={"lat": "latitude", "lon": "longitude"}))
    result = ValhallaMatcher(f"{server_url}/trace_attributes").match_trace(trace)
    assert [road.road_id.key for road in result.path] == [1, 1, 2]
    assert [result.matches[row].road.road_id.key for row in (0, 1999)] == [1, 2]


def test_routingpy_client_parses_response_and_error(server_url, served_map):
    from routingpy import Valhalla
    from routingpy.exceptions import RouterApiError

    client = Valhalla(server_url)
    points = [[point["lon"], point["lat"]] for point in make_shape(served_map)]
    result = client.trace_attributes(points, profile="auto")
    assert [edge.osm_way_id for edge in result.matched_edges] == [1, 1, 2]
    assert len(result.matched_points) == len(points)
    with pytest.raises(RouterApiError, match="No costing method found"):
        client.trace_attributes(points, profile="bicycle")
