"""The `serve` command."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from drivescape.cli.options import MapPath, ZoneModelPath
from drivescape.core.errors import require_extra
lazy from drivescape.horizon.turn_model import TurnModel
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.tracking.tracker import Tracker
lazy from drivescape.zones.model import ZoneModel


def serve_map(
    map_path: MapPath,
    host: Annotated[
        str, Option("--host", help="Address to listen on. The server has no authentication.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", min=0, max=65535, help="Port to listen on. 0 selects a free port.")
    ] = 8002,
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", help="Additional name to accept in the Host header. Repeatable."),
    ] = None,
    allowed_origins: Annotated[
        list[str] | None,
        Option("--allow-origin", help="Web origin whose pages may connect. Repeatable."),
    ] = None,
    model_path: ZoneModelPath = None,
    turn_model_path: Annotated[
        Path | None, Option("--turns", help="Turn model file written by `TurnModel.save`.")
    ] = None,
    geofence_paths: Annotated[
        list[Path] | None, Option("--geofences", help="Geofences, as for `annotate`. Repeatable.")
    ] = None,
    geofence_radius_m: Annotated[
        float | None,
        Option(
            "--geofence-radius-m", help="Radius, in metres, of point geofences that specify none."
        ),
    ] = None,
    max_body_bytes: Annotated[
        int | None,
        Option("--max-body-bytes", help="Maximum size of a request body. Default: 2,000,000."),
    ] = None,
    max_fixes: Annotated[
        int | None,
        Option("--max-fixes", help="Maximum number of fixes per trace. Default: 16,000."),
    ] = None,
    max_vehicles: Annotated[
        int | None,
        Option("--max-vehicles", help="Maximum number of tracked vehicles. Default: 10,000."),
    ] = None,
    idle_s: Annotated[
        float | None,
        Option("--idle-s", help="Seconds until an inactive vehicle expires. Default: 600."),
    ] = None,
    timeout_s: Annotated[
        float | None,
        Option(
            "--timeout-s",
            help="Timeout, in seconds, for each of a request's headers, body and matching. "
            "Default: 30.",
        ),
    ] = None,
) -> None:
    """Serve Valhalla's /trace_attributes API, and live tracking over HTTP and WebSocket.

    Example: drivescape serve --map maps/city --port 8002
    """
    with require_extra("serve"):
        from drivescape.serve.access import AccessPolicy
        from drivescape.serve.app import MAX_MESSAGE_BYTES, RequestHandlers, make_app
        from drivescape.serve.errors import ServerLimits
        from drivescape.serve.server import bind_socket, run_server

    limits = ServerLimits.load(
        None,
        max_body_bytes=max_body_bytes,
        max_fixes=max_fixes,
        max_vehicles=max_vehicles,
        idle_s=idle_s,
        timeout_s=timeout_s,
    )
    with bind_socket(host, port) as server_socket:
        bound_address, bound_port = server_socket.getsockname()[:2]
        url_host = f"[{host}]" if ":" in host else host
        policy = AccessPolicy(bound_address, allowed_hosts or (), allowed_origins or (), url_host)
        if not policy.is_loopback:
            logging.getLogger("drivescape").warning(
                "--host %s is not a loopback address, and the server has no authentication or TLS. "
                "Anyone who can reach port %d can use it. Restrict that with a proxy or firewall.",
                host,
                bound_port,
            )
        # All vehicles share this tracker's horizon provider.
        tracker = Tracker(
            RoadMap.load(map_path),
            ZoneModel.load(model_path) if model_path else None,
            turns=TurnModel.load(turn_model_path) if turn_model_path else None,
            geofences=geofence_paths or (),
            geofence_radius_m=geofence_radius_m,
        )
        app = make_app(RequestHandlers(tracker.horizon_provider, limits), policy)
        print_url = partial(echo, f"Serving on http://{url_host}:{bound_port}")
        run_server(app, server_socket, limits, MAX_MESSAGE_BYTES, print_url)
