"""Routing, request limits and start-up of a `drivescape serve` process on loopback."""

import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import requests

from drivescape import RoadMap
from server_map import make_shape, post_trace


def test_malformed_oversized_and_unroutable_requests_return_error_codes(server_url):
    def request_error(method, path, **options):
        response = requests.request(method, server_url + path, **options)
        return response.status_code, response.json()["error_code"]

    assert request_error("POST", "/trace_attributes", data="{") == (400, 100)
    assert request_error("POST", "/trace_attributes", data='{"x":' + "[" * 100_000) == (400, 100)
    assert request_error("POST", "/trace_attributes", data=" " * 300_001) == (413, 900)
    assert request_error("POST", "/trace_attributes", data=iter([b" " * 1000] * 301)) == (413, 900)
    assert request_error("GET", "/trace_attributes?json=" + "x" * 300_001) == (413, 900)
    assert request_error("GET", "/route") == (404, 106)
    assert request_error("GET", "/vehicles") == (405, 101)
    assert request_error("GET", "/vehicles/unknown") == (404, 903)


def test_stalled_request_times_out_without_blocking_others(server_url, served_map):
    shape = make_shape(served_map)
    with socket.create_connection(("127.0.0.1", urlsplit(server_url).port)) as stalled_socket:
        stalled_socket.sendall(
            b"POST /trace_attributes HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n{"
        )
        with ThreadPoolExecutor(6) as pool:
            bodies = set(pool.map(lambda _: post_trace(server_url, shape=shape).content, range(12)))
        assert len(bodies) == 1
        assert stalled_socket.recv(100).startswith(b"HTTP/1.1 408")


def test_health_returns_map_id(server_url, served_map):
    expected = {"status": "ok", "map_id": RoadMap.load(served_map.directory / "map").id}
    assert requests.get(f"{server_url}/health").json() == expected


def test_serve_reports_port_in_use(cli, server_url):
    outcome = cli("serve", "--map", "missing", "--port", urlsplit(server_url).port)
    assert "Use another --host or --port" in outcome.err
