"""The vehicle endpoints over HTTP and WebSocket, and the registry behind them."""

import json

import pytest
import requests
from websockets.sync.client import connect

from drivescape import RoadMap, Tracker
from drivescape.serve.errors import RequestError, ServerLimits
from drivescape.serve.vehicles import FixRequest, VehicleRegistry
from server_map import make_shape


def create_vehicle(server_url, **options):
    return requests.post(f"{server_url}/vehicles", json=options).json()["id"]


@pytest.mark.parametrize(
    ("method", "path", "body", "expected_text"),
    [
        ("POST", "/vehicles", {"horizon": 800}, "horizon"),
        ("POST", "/vehicles?horizon_m=800", {}, "query parameters"),
        ("POST", "/vehicles", {"route": [{"lat": 48, "lon": 9, "heading": 90}] * 2}, "heading"),
        ("PUT", "/vehicles/{id}/route", {}, "route"),
        ("POST", "/vehicles/{id}/fixes?speed=3", {}, "query parameters"),
        ("POST", "/vehicles/{id}/fixes", {"time": 1e308}, "time"),
        ("POST", "/vehicles/{id}/fixes", {"time": 1_741_089_600_000}, "time"),
        ("POST", "/vehicles/{id}/fixes", {"time": "0001-01-01T00:00:00"}, "time"),
        ("POST", "/vehicles/{id}/fixes", {"speed": 1e29}, "speed"),
        ("POST", "/vehicles/{id}/fixes", {"heading": 361}, "heading"),
        ("POST", "/vehicles/{id}/fixes", {"accuracy": 1e308}, "accuracy"),
    ],
)
def test_invalid_option_returns_400(server_url, method, path, body, expected_text):
    vehicle_id = requests.post(f"{server_url}/vehicles").json()["id"]
    response = requests.request(method, server_url + path.format(id=vehicle_id), json=body)
    assert (response.status_code, response.json()["error_code"]) == (400, 904)
    assert expected_text in response.json()["error"]


def test_negative_measurements_are_accepted_as_unknown(server_url):
    vehicle_id = create_vehicle(server_url, max_gap_s=60)
    fix = {"lat": 48, "lon": 9.001, "speed": -1, "heading": -1, "accuracy": -1}
    state = requests.post(f"{server_url}/vehicles/{vehicle_id}/fixes", json=fix).json()
    assert state["status"] == "matched"


def test_http_and_websocket_states_equal_library_states(server_url, served_map):
    http_id = create_vehicle(server_url, horizon_m=800)
    stream_id = create_vehicle(server_url, horizon_m=800)
    tracker = Tracker(RoadMap.load(served_map.directory / "map"), horizon_m=800)
    with requests.Session() as session, connect(f"ws{server_url[4:]}/stream", proxy=None) as stream:
        for fix in make_shape(served_map, noise_m=3)[:20]:
            expected = tracker.update(**fix).to_dict()
            response = session.post(f"{server_url}/vehicles/{http_id}/fixes", json=fix)
            assert response.json() == expected
            stream.send(json.dumps(fix | {"id": stream_id}))
            assert json.loads(stream.recv()) == expected | {"id": stream_id}
        for message, expected_code in (
            ("{", 100),
            ('{"id": "unknown"}', 903),
            (json.dumps({"id": stream_id, "time": "noon"}), 904),
        ):
            stream.send(message)
            assert json.loads(stream.recv())["error_code"] == expected_code
    vehicle_url = f"{server_url}/vehicles/{stream_id}"
    assert requests.get(vehicle_url).json() == expected
    assert requests.delete(vehicle_url).status_code == 204
    assert requests.get(vehicle_url).status_code == 404


def test_horizon_follows_route_until_route_is_cleared(server_url, served_map):
    points = make_shape(served_map, step_m=100)
    route = [{"lat": point["lat"], "lon": point["lon"]} for point in points]
    vehicle_url = f"{server_url}/vehicles/{create_vehicle(server_url, route=route)}"
    for fix in make_shape(served_map, (600, 0), (700, 0)):
        state = requests.post(f"{vehicle_url}/fixes", json=fix).json()
    assert "bridge" in [item["kind"] for item in state["ahead"]]
    assert requests.put(f"{vehicle_url}/route", json={"route": []}).status_code == 204
    assert requests.post(f"{vehicle_url}/fixes", json=fix).json()["on_route"] is None


def test_registry_removes_idle_vehicles_and_frees_capacity(served_map):
    now_s = 0
    roads = RoadMap.load(served_map.directory / "map")
    registry = VehicleRegistry(ServerLimits(max_vehicles=2, idle_s=60), clock=lambda: now_s)
    active_id = registry.add_vehicle(Tracker(roads)).id
    idle_id = registry.add_vehicle(Tracker(roads)).id
    with pytest.raises(RequestError) as error:
        registry.check_capacity()
    assert (error.value.response.error_code, error.value.response.status_code) == (902, 503)
    now_s = 50
    registry.update_vehicle(active_id, FixRequest())
    now_s = 70
    registry.add_vehicle(Tracker(roads))
    assert registry.get_vehicle(active_id).updated_at_s == 50
    with pytest.raises(RequestError):
        registry.get_vehicle(idle_id)
