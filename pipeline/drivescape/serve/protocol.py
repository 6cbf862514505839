"""uvicorn's HTTP/1.1 protocol, with long URLs, ignored upgrades and limits on the request head.

uvicorn has no setting for these, so this module extends its protocol class through `Config.http`.
"""

import asyncio
from http import HTTPStatus
from typing import Any

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from drivescape.serve.errors import ErrorCode, RequestError, ServerLimits

_MAX_READ_BYTES = 1 << 18  # the read that ends a body is counted with the next head


class _RequestParser(httptools.HttpRequestParser):
    """A parser that can preserve the body of a request with a declined Upgrade header.

    httptools skips such a body. If `rewritten_head` is set, parsing stops after the head, and the
    remaining bytes are in `unparsed_data`.
    """

    def __init__(self, protocol: Any) -> None:
        super().__init__(protocol)
        self.set_dangerous_leniencies(lenient_data_after_close=True)  # as in uvicorn's parser
        self.rewritten_head: bytes | None = None
        self.unparsed_data = memoryview(b"")

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if self.rewritten_head is None:
                raise
            self.unparsed_data = memoryview(data)[upgrade.args[0] :]


class HttpProtocol(HttpToolsProtocol):
    """A connection, whose request heads must fit in `max_body_bytes` and arrive in `timeout_s`."""

    parser: _RequestParser

    def __init__(self, limits: ServerLimits, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.parser = _RequestParser(self)
        self._limits = limits
        self._head_size_bytes: int | None = 0  # None within a body
        self._has_partial_head = False
        self._head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_head_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_head_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        while (parser := self.parser) and parser.rewritten_head:
            self.parser = _RequestParser(self)
            super().data_received(parser.rewritten_head)
            if not self.transport.is_closing():
                super().data_received(parser.unparsed_data)
        if self.transport.is_closing() or self.transport.get_protocol() is not self:
            return  # closed, or upgraded to WebSocket
        if self._head_size_bytes is not None:
            self._head_size_bytes += len(data)
            if self._head_size_bytes > (max_bytes := self._limits.max_body_bytes) + _MAX_READ_BYTES:
                message = f"The URL and headers exceed --max-body-bytes ({max_bytes})."
                self._close_with_error(
                    RequestError(ErrorCode.TOO_LARGE, message, HTTPStatus.CONTENT_TOO_LARGE)
                )
        # Any byte cancels uvicorn's keep-alive timer, including one that starts no request.
        if self.cycle is None or self.cycle.response_complete:
            self._start_head_timer()

    def on_message_begin(self) -> None:
        self._has_partial_head = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and self._should_ignore_upgrade():
            self.parser.rewritten_head = self._build_head_without_upgrade()
            return
        self._cancel_head_timer()
        self._head_size_bytes = None
        self._has_partial_head = False
        # Some clients put a trace in the query string, and httptools parses only 64 kB of a URL.
        self.url, _, query = self.url.partition(b"?")
        super().on_headers_complete()
        self.scope["query_string"] = query

    def on_message_complete(self) -> None:
        if self.parser.rewritten_head is None:
            self._head_size_bytes = 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        is_mid_request = self._has_partial_head or self._head_size_bytes is None
        if is_mid_request and self.cycle.response_complete:  # a pipelined head or an unread body
            self._start_head_timer()

    def _should_ignore_upgrade(self) -> bool:
        """Return whether the upgrade is not to WebSocket. RFC 9110, 7.8, allows ignoring it."""
        protocols = [value.lower() for name, value in self.headers if name == b"upgrade"]
        is_websocket = protocols == [b"websocket"] and self.parser.get_method() == b"GET"
        return bool(protocols) and not is_websocket

    def _build_head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        request_line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([request_line, *headers, b"", b""])

    def _start_head_timer(self) -> None:
        """Start the timer unless it is running, so that a slow client cannot extend its timeout."""
        if self._head_timer is None and not self.transport.is_closing():
            self._head_timer = self.loop.call_later(self._limits.timeout_s, self._handle_timeout)

    def _cancel_head_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None

    def _handle_timeout(self) -> None:
        if self._has_partial_head and not self.transport.is_closing():
            message = f"The headers did not arrive within --timeout-s ({self._limits.timeout_s:g})."
            self._close_with_error(
                RequestError(ErrorCode.TIMEOUT, message, HTTPStatus.REQUEST_TIMEOUT)
            )
        self.transport.close()

    def _close_with_error(self, error: RequestError) -> None:
        response = error.response
        body = msgspec.json.encode(response)
        head = (
            f"HTTP/1.1 {response.status_code} {response.status}\r\n"
            "content-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()
