"""Validation of the Host and Origin headers, against cross-site requests and DNS rebinding."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from http import HTTPStatus
from ipaddress import ip_address

from drivescape.core.errors import DrivescapeError
from drivescape.serve.errors import ErrorCode, RequestError

_HOST_NAME_PATTERN = r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]"
_AUTHORITY_PATTERN = re.compile(rf"({_HOST_NAME_PATTERN})(:\d*)?")
_ORIGIN_PATTERN = re.compile(rf"[a-z][a-z0-9+.-]*://({_HOST_NAME_PATTERN})(:\d+)?")
_DEFAULT_PORT_PATTERN = re.compile(r"^(http://.*):80$|^(https://.*):443$")
_ANY_HOST = "*"
_MAX_QUOTED_CHARACTERS = 100
_MAX_HOST_CHARACTERS = 260  # a DNS name and a port


class AccessPolicy:
    """The hosts and origins that a server on `bound_address` accepts.

    DNS rebinding needs a DNS name in Host, so IP addresses, localhost and `server_name` (the value
    of --host) need no entry in `allowed_hosts`. A server on loopback accepts no other address.
    """

    def __init__(
        self,
        bound_address: str,
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
        server_name: str = "localhost",
    ) -> None:
        self.is_loopback = ip_address(bound_address).is_loopback
        self._hosts = {"localhost", server_name.lower(), *map(_parse_allowed_host, allowed_hosts)}
        self._origins = {*map(_parse_allowed_origin, allowed_origins)}
        self._is_host_allowed = lru_cache(64)(self._match_host)

    def check_headers(self, headers: Iterable[tuple[bytes, bytes]]) -> None:
        """Raise RequestError if a request with these ASGI `headers` is not allowed."""
        values_by_name = dict(headers)
        host = values_by_name.get(b"host", b"").decode("latin-1").lower()
        # HTTP/1.0 clients may omit Host. Browsers never do.
        if host and (len(host) > _MAX_HOST_CHARACTERS or not self._is_host_allowed(host)):
            raise _build_forbidden_error("Host", host, "--allow-host")
        if b"origin" in values_by_name:
            origin = values_by_name[b"origin"].decode("latin-1").lower()
            # Some WebSocket libraries send the server's address as the origin.
            if origin not in self._origins and origin not in (f"http://{host}", f"https://{host}"):
                raise _build_forbidden_error("Origin", origin, "--allow-origin")
        elif values_by_name.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            # A browser sends no Origin with the GET of an image, a script or a link.
            raise RequestError(
                ErrorCode.FORBIDDEN,
                "A request from another site (Sec-Fetch-Site) needs an allowed Origin header.",
                HTTPStatus.FORBIDDEN,
            )

    def _match_host(self, host: str) -> bool:
        """Return whether the lower-case Host header value `host` is allowed."""
        if _ANY_HOST in self._hosts:
            return True
        if not (authority := _AUTHORITY_PATTERN.fullmatch(host)):
            return False
        name = authority[1].removesuffix(".")
        if name in self._hosts or name.endswith(".localhost"):
            return True
        try:
            address = ip_address(name.strip("[]"))
        except ValueError:
            return False
        return address.is_loopback or not self.is_loopback


def _parse_allowed_host(value: str) -> str:
    """Return the --allow-host `value` in lower case, without a trailing dot."""
    name = value.lower().removesuffix(".")
    if name != _ANY_HOST and not re.fullmatch(_HOST_NAME_PATTERN, name):
        raise DrivescapeError(
            "--allow-host must be an ASCII host name without a scheme or port, such as "
            f"maps.example.com, or '{_ANY_HOST}'. Got '{value}'."
        )
    return name


def _parse_allowed_origin(value: str) -> str:
    """Return the --allow-origin `value` as a browser serialises it."""
    origin = value.lower().removesuffix("/")
    if not _ORIGIN_PATTERN.fullmatch(origin):
        raise DrivescapeError(
            "--allow-origin must be a scheme, a host and an optional port, such as "
            f"https://maps.example.com. Got '{value}'."
        )
    return _DEFAULT_PORT_PATTERN.sub(r"\1\2", origin)


def _build_forbidden_error(header_name: str, value: str, option: str) -> RequestError:
    return RequestError(
        ErrorCode.FORBIDDEN,
        f"The {header_name} '{value[:_MAX_QUOTED_CHARACTERS]}' is not allowed. "
        f"To allow it, start the server with {option}.",
        HTTPStatus.FORBIDDEN,
    )
