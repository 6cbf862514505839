"""Socket binding, and running of the application under uvicorn."""

import gc
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn

from drivescape.core.errors import DrivescapeError
from drivescape.serve.errors import ServerLimits
from drivescape.serve.protocol import HttpProtocol

_BACKLOG = 4096
_TICKS_PER_FULL_COLLECTION = 1200  # two minutes
_KEEP_ALIVE_TIMEOUT_S = 75
_SHUTDOWN_TIMEOUT_S = 2
_GIL_SWITCH_INTERVAL_S = 0.001  # how long a matching thread can block the event loop


class _IncrementalGcServer(uvicorn.Server):
    """A uvicorn server that collects garbage in small steps.

    A full collection traverses every vehicle and blocks all clients for 100 ms. Each tick therefore
    collects only the objects created since the previous tick, and full collections are rare.
    """

    async def on_tick(self, counter: int) -> bool:
        if counter and counter % _TICKS_PER_FULL_COLLECTION == 0:
            gc.unfreeze()
        gc.collect()
        gc.freeze()
        return await super().on_tick(counter)


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a TCP socket that is bound to `host` and `port`, but not yet listening.

    Binding before the map is loaded reports a port that is in use without delay.
    """
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, socket_type, protocol, _, address = addresses[0]
        server_socket = socket.socket(family, socket_type, protocol)
        try:
            server_socket.setsockopt(
                socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32"
            )
            server_socket.bind(address)
        except OSError:
            server_socket.close()
            raise
    except (OSError, UnicodeError) as error:
        raise DrivescapeError(
            f"Cannot listen on {host}, port {port}: {error}. Use another --host or --port."
        ) from error
    return server_socket


def run_server(
    app: Any,
    server_socket: socket.socket,
    limits: ServerLimits,
    max_message_bytes: int,
    on_listening: Callable[[], None],
) -> None:
    """Serve `app` on `server_socket` until SIGINT or SIGTERM."""
    protocol: Any = partial(HttpProtocol, limits)
    config = uvicorn.Config(
        app,
        http=protocol,
        ws_max_size=max_message_bytes,
        ws_per_message_deflate=False,
        access_log=False,  # a request's path may contain a vehicle id, which is a secret
        log_level="warning",
        backlog=_BACKLOG,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_S,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
    )
    config.load()
    gc.collect()
    gc.freeze()
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    server_socket.listen(_BACKLOG)
    on_listening()
    _IncrementalGcServer(config).run([server_socket])
