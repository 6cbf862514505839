"""The Host and Origin checks. Other hosts appear only as header values."""

import json
from unittest.mock import MagicMock

import pytest
import requests
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from drivescape import DrivescapeError
from drivescape.serve.access import AccessPolicy
from drivescape.serve.errors import RequestError


def is_allowed(policy, **headers):
    try:
        policy.check_headers([(name.encode(), value.encode()) for name, value in headers.items()])
    except RequestError:
        return False
    return True


@pytest.mark.parametrize(
    ("host", "expected_on_loopback", "expected_on_wildcard"),
    [
        ("127.0.0.1:8002", True, True),
        ("[::1]:8002", True, True),
        ("LOCALHOST.", True, True),
        ("maps.localhost:80", True, True),
        ("maps.example:443", True, True),
        ("192.0.2.7:8002", False, True),
        ("0.0.0.0:8002", False, True),
        ("other.example", False, False),
        ("127.0.0.1.other.example", False, False),
        ("localhost.other.example", False, False),
        ("localhost:80@other.example", False, False),
    ],
)
def test_host_check_depends_on_bound_address(host, expected_on_loopback, expected_on_wildcard):
    assert is_allowed(AccessPolicy("::1", ["Maps.example"]), host=host) == expected_on_loopback
    assert is_allowed(AccessPolicy("0.0.0.0", ["Maps.example"]), host=host) == expected_on_wildcard


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("http://localhost:8002", True),
        ("https://app.example", True),
        ("http://app.example", False),
        ("http://localhost:3000", False),
        ("null", False),
        ("", False),
    ],
)
def test_origin_check_applies_when_any_host_is_allowed(origin, expected):
    policy = AccessPolicy("0.0.0.0", ["*"], ["https://App.example:443/"])
    assert is_allowed(policy, host="localhost:8002", origin=origin) == expected
    assert is_allowed(policy, host="other.example")


@pytest.mark.parametrize(
    ("hosts", "origins"),
    [(["a.example:80"], []), (["http://a.example"], []), ([], ["null"]), ([], ["a.example"])],
)
def test_malformed_allow_option_raises(hosts, origins):
    with pytest.raises(DrivescapeError, match="--allow-host" if hosts else "--allow-origin"):
        AccessPolicy("127.0.0.1", hosts, origins)


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "other.example"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Origin": "https://other.example", "Content-Type": "text/plain"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "maps.example"}, 201),
        ({"Origin": "https://app.example", "Sec-Fetch-Site": "cross-site"}, 201),
    ],
)
def test_server_applies_policy_to_http_requests(server_url, headers, expected_status):
    response = requests.post(f"{server_url}/vehicles", "{}", headers=headers)
    assert response.status_code == expected_status


def test_server_applies_policy_to_websocket_handshakes(server_url):
    address = f"ws{server_url[4:]}/stream"
    with pytest.raises(InvalidStatus) as error:
        connect(address, origin="https://other.example", proxy=None)
    response = error.value.response
    assert (response.status_code, json.loads(response.body)["error_code"]) == (403, 905)
    with connect(address, origin=server_url, proxy=None) as stream:
        stream.send('{"id": "unknown"}')
        assert json.loads(stream.recv())["error_code"] == 903


@pytest.mark.parametrize(("address", "expects_warning"), [("0.0.0.0", True), ("127.0.0.1", False)])
def test_serve_warns_when_host_is_not_loopback(cli, monkeypatch, caplog, address, expects_warning):
    fake_socket = MagicMock()
    fake_socket.__enter__.return_value.getsockname.return_value = address, 8002
    monkeypatch.setattr("drivescape.serve.server.bind_socket", lambda *_: fake_socket)
    outcome = cli("serve", "--map", "missing", "--host", address)
    assert "missing does not exist" in outcome.err
    assert ("is not a loopback address" in caplog.text + outcome.err) == expects_warning
