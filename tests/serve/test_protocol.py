"""The HTTP/1.1 protocol, driven through a fake transport and a manual clock."""

import asyncio
import http.client
import json

import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from uvicorn.server import ServerState

from drivescape.serve.errors import ServerLimits
from drivescape.serve.protocol import HttpProtocol

TIMEOUT_S = 3
KEEP_ALIVE_S = 75
REQUEST = b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n"
H2C_HEAD = (
    b"POST /?q=1 HTTP/1.1\r\nConnection: Upgrade, HTTP2-Settings\r\nHost: localhost\r\n"
    b"HTTP2-Settings: AAEAAEAA\r\nUpgrade: h2c\r\n"
)


async def echo_request(scope, receive, send):
    """Respond with the query and the body. The path /early responds without reading the body."""
    body = b"" if scope["path"] == "/early" else await Request(scope, receive).body()
    await Response(b"<%b|%b>" % (scope["query_string"], body))(scope, receive, send)


class FakeConnection(asyncio.Transport):
    """An in-memory transport for one HttpProtocol. It replaces the clock of `loop`."""

    def __init__(self, loop):
        super().__init__()
        self.loop = loop
        self.now_s = 0.0
        self.output = b""
        self.is_closed = False
        loop.time = lambda: self.now_s
        config = uvicorn.Config(echo_request, timeout_keep_alive=KEEP_ALIVE_S, log_config=None)
        self.protocol = HttpProtocol(
            ServerLimits(timeout_s=TIMEOUT_S),
            config=config,
            server_state=ServerState(),
            app_state={},
            _loop=loop,
        )
        self.protocol.connection_made(self)

    def send_bytes(self, data):
        self.loop.call_soon(self.protocol.data_received, data)
        self.advance_clock(0)

    def advance_clock(self, duration_s):
        self.now_s += duration_s
        for _ in range(10):
            self.loop.run_until_complete(asyncio.sleep(0))

    def write(self, data):
        self.output += data

    def close(self):
        self.is_closed = True

    def is_closing(self):
        return self.is_closed

    def get_protocol(self):
        return self.protocol

    def pause_reading(self):
        pass

    resume_reading = pause_reading


@pytest.fixture
def connection():
    loop = asyncio.new_event_loop()
    yield FakeConnection(loop)
    loop.close()


@pytest.mark.parametrize("read_size", [1, 7, 10_000])
@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: 5\r\n\r\nhello",
        b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
    ],
)
def test_h2c_upgrade_preserves_body_and_connection(connection, framing, read_size):
    data = 2 * (H2C_HEAD + framing) + REQUEST
    for offset in range(0, len(data), read_size):
        connection.send_bytes(data[offset : offset + read_size])
    assert connection.output.count(b"<q=1|hello>") == 2
    assert connection.output.count(b"200 OK") == 3
    assert not connection.is_closed


def test_h2c_upgrade_preserves_body_with_connection_close(connection):
    connection.send_bytes(H2C_HEAD + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi")
    assert connection.output.endswith(b"<q=1|hi>")
    assert connection.is_closed


@pytest.mark.parametrize(
    ("reads", "expected_statuses"),
    [
        ([], []),
        ([REQUEST[:20]], [408]),
        ([REQUEST, REQUEST[:20]], [200, 408]),
        ([REQUEST + REQUEST[:20]], [200, 408]),
        ([REQUEST, b"\r\n"], [200]),
        ([b"POST /early HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n"], [200]),
    ],
    ids=["no data", "first head", "second head", "pipelined head", "blank line", "unread body"],
)
def test_stalled_connection_closes_after_timeout(connection, reads, expected_statuses):
    for data in reads:
        connection.send_bytes(data)
    connection.advance_clock(TIMEOUT_S - 0.1)
    assert not connection.is_closed
    connection.advance_clock(0.2)
    assert connection.is_closed
    responses = connection.output.split(b"HTTP/1.1 ")[1:]
    assert [int(response[:3]) for response in responses] == expected_statuses


def test_slow_headers_do_not_extend_timeout(connection):
    connection.send_bytes(REQUEST)
    for index in range(4):
        assert not connection.is_closed
        connection.send_bytes(REQUEST[index : index + 1])
        connection.advance_clock(0.3 * TIMEOUT_S)
    assert connection.is_closed
    assert json.loads(connection.output.rpartition(b"\r\n")[2])["error_code"] == 901


def test_idle_connection_stays_open_until_keep_alive_timeout(connection):
    for _ in range(2):
        connection.send_bytes(REQUEST[:20])
        connection.send_bytes(REQUEST[20:])
        connection.advance_clock(KEEP_ALIVE_S - 1)
        assert not connection.is_closed
    connection.advance_clock(2)
    assert connection.is_closed


def test_server_validates_body_of_h2c_request(server_url):
    client = http.client.HTTPConnection(server_url.removeprefix("http://"))
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    client.request("POST", "/vehicles", '{"horizon_m": -1}', headers)
    assert "horizon_m" in json.load(client.getresponse())["error"]
    client.close()
