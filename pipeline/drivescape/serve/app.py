"""The ASGI application. Traces are matched in threads, and live updates on the event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec
import pyarrow as pa
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from drivescape.core.errors import DrivescapeError
from drivescape.roads.graph import arc_to_link, is_forward
from drivescape.serve.access import AccessPolicy
from drivescape.serve.errors import (
    ErrorCode,
    ErrorResponse,
    RequestError,
    ServerLimits,
    decode_json,
)
from drivescape.serve.matching_pool import MatchingPool
from drivescape.serve.openapi import Operation, build_openapi_document
from drivescape.serve.trace_request import ShapePoint, TraceRequest, parse_request
from drivescape.serve.valhalla import TraceAttributesService, TraceResponse, adapt_for_routingpy
from drivescape.serve.vehicles import (
    FixMessage,
    FixRequest,
    RouteRequest,
    VehicleRegistry,
    VehicleRequest,
    VehicleResponse,
)
from drivescape.tracking.horizon_provider import HorizonProvider
from drivescape.tracking.state import TrackerState
from drivescape.tracking.tracker import Tracker

MAX_MESSAGE_BYTES = 4096  # of one fix, over HTTP or WebSocket
_MAX_EXPIRY_INTERVAL_S = 10.0


class HealthResponse(msgspec.Struct):
    """The status of a ready server, with its kernels compiled. `map_id` is `RoadMap.id`."""

    status: str
    map_id: str


class RequestHandlers:
    """The handlers of all endpoints for one map. Their docstrings are the OpenAPI summaries."""

    def __init__(self, horizon_provider: HorizonProvider, limits: ServerLimits) -> None:
        horizon_provider.preload_arcs()
        self._horizon_provider = horizon_provider
        self._limits = limits
        self._vehicles = VehicleRegistry(limits)
        self._trace_service = TraceAttributesService(horizon_provider, limits.max_fixes)
        self._pool = MatchingPool(limits)
        self._health = HealthResponse(status="ok", map_id=horizon_provider.roads.id)
        self._warm_up_matcher()

    def _warm_up_matcher(self) -> None:
        """Match a trivial trace, so that no request waits for the kernels to load."""
        nodes = self._horizon_provider.roads.nodes.select(["lat", "lon"])[:1].to_pylist()
        with suppress(RequestError):
            self._trace_service.match_trace(
                TraceRequest(2 * [ShapePoint(**node) for node in nodes])
            )

    def list_operations(self) -> list[Operation]:
        """Return the HTTP operations. Their ids are public, so they must not change."""
        trace_operation = partial(
            Operation,
            path="/trace_attributes",
            handler=self.get_trace_attributes,
            request_type=TraceRequest,
            response_type=TraceResponse,
        )
        return [
            Operation(
                "get_health", "GET", "/health", self.get_health, response_type=HealthResponse
            ),
            trace_operation("get_trace_attributes", "GET"),
            trace_operation("post_trace_attributes", "POST"),
            Operation(
                "post_add_vehicle",
                "POST",
                "/vehicles",
                self.create_vehicle,
                request_type=VehicleRequest,
                response_type=VehicleResponse,
                status=HTTPStatus.CREATED,
            ),
            Operation(
                "post_take_fix",
                "POST",
                "/vehicles/{id}/fixes",
                self.update_vehicle,
                request_type=FixRequest,
                response_type=TrackerState,
            ),
            Operation(
                "put_set_route",
                "PUT",
                "/vehicles/{id}/route",
                self.set_route,
                request_type=RouteRequest,
                status=HTTPStatus.NO_CONTENT,
            ),
            Operation(
                "get_last_state",
                "GET",
                "/vehicles/{id}",
                self.get_vehicle_state,
                response_type=TrackerState,
            ),
            Operation(
                "delete_remove_vehicle",
                "DELETE",
                "/vehicles/{id}",
                self.delete_vehicle,
                status=HTTPStatus.NO_CONTENT,
            ),
        ]

    async def get_health(self, _request: Request) -> HealthResponse:
        """Return the status and the map id. It responds once the server is ready."""
        return self._health

    async def get_trace_attributes(self, request: Request) -> msgspec.Raw:
        """Map-match a trace, and return the attributes of its edges and points."""
        body = await self._read_body(request)
        query_string = request.scope["query_string"]
        if len(query_string) > (max_bytes := self._limits.max_body_bytes):
            raise RequestError(
                ErrorCode.TOO_LARGE,
                f"The URL exceeds --max-body-bytes ({max_bytes}).",
                HTTPStatus.CONTENT_TOO_LARGE,
            )

        def build_response() -> msgspec.Raw:
            response = self._trace_service.build_response(*parse_request(body, query_string))
            if request.headers.get("user-agent", "").startswith("routingpy/"):
                adapt_for_routingpy(response)
            return msgspec.Raw(msgspec.json.encode(response))

        return await self._pool.run_task(build_response)

    async def create_vehicle(self, request: Request) -> VehicleResponse:
        """Start tracking a new vehicle, and return its id."""
        self._vehicles.check_capacity()
        options = decode_json(await self._read_body(request) or b"{}", VehicleRequest)
        tracker = Tracker.from_horizon_provider(
            self._horizon_provider,
            horizon_m=options.horizon_m,
            noise_m=options.noise_m,
            max_gap_s=options.max_gap_s,
        )
        await self._apply_route(tracker, options)
        return self._vehicles.add_vehicle(tracker)

    async def update_vehicle(self, request: Request) -> dict[str, Any]:
        """Process a vehicle's next fix, and return its matched position and horizon."""
        fix = decode_json(await self._read_body(request, MAX_MESSAGE_BYTES), FixRequest)
        return self._vehicles.update_vehicle(request.path_params["id"], fix).to_dict()

    async def set_route(self, request: Request) -> None:
        """Set or clear a vehicle's planned route."""
        tracker = self._vehicles.get_vehicle(request.path_params["id"]).tracker
        await self._apply_route(tracker, decode_json(await self._read_body(request), RouteRequest))

    async def get_vehicle_state(self, request: Request) -> dict[str, Any]:
        """Return a vehicle's state after its latest fix."""
        return self._vehicles.get_vehicle(request.path_params["id"]).state.to_dict()

    async def delete_vehicle(self, request: Request) -> None:
        """Stop tracking a vehicle, and delete its state."""
        self._vehicles.remove_vehicle(request.path_params["id"])

    async def handle_websocket(self, socket: WebSocket) -> None:
        """Reply to each fix on `socket` with the vehicle's state or an error, in order."""
        await socket.accept()
        with suppress(WebSocketDisconnect):
            while (message := await socket.receive())["type"] == "websocket.receive":
                reply: dict[str, Any] = {"id": None}
                try:
                    fix = decode_json(
                        message.get("text") or message.get("bytes") or b"", FixMessage
                    )
                    reply["id"] = fix.id
                    reply |= self._vehicles.update_vehicle(fix.id, fix).to_dict()
                except (RequestError, DrivescapeError) as error:
                    reply |= msgspec.structs.asdict(_to_error_response(error))
                await socket.send_text(msgspec.json.encode(reply).decode())
                await asyncio.sleep(0)  # so that one client's backlog does not block the others

    @asynccontextmanager
    async def manage_lifespan(self, _app: Starlette) -> AsyncIterator[None]:
        """Remove idle vehicles periodically while the server runs, then close the thread pool."""

        async def run_expiry_loop() -> None:
            while True:
                await asyncio.sleep(min(self._limits.idle_s, _MAX_EXPIRY_INTERVAL_S))
                self._vehicles.remove_idle_vehicles()

        expiry_task = asyncio.create_task(run_expiry_loop())
        yield
        expiry_task.cancel()
        self._pool.close()

    async def _apply_route(self, tracker: Tracker, request: RouteRequest) -> None:
        """Map-match `request.route` and set it on `tracker`. An empty route clears it."""

        def match_route() -> pa.Table:
            points = [ShapePoint(waypoint.lat, waypoint.lon) for waypoint in request.route]
            arcs = self._trace_service.match_trace(TraceRequest(points)).match.traversals["arc"]
            return pa.table({"link_id": arc_to_link(arcs), "forward": is_forward(arcs)})

        tracker.follow(await self._pool.run_task(match_route) if request.route else None)

    async def _read_body(self, request: Request, max_bytes: int | None = None) -> bytes:
        """Return the body of `request`. `max_bytes` defaults to --max-body-bytes."""
        max_bytes = max_bytes or self._limits.max_body_bytes
        _check_body_size(int(request.headers.get("content-length", 0)), max_bytes)
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.timeout_s):
                async for chunk in request.stream():
                    body += chunk
                    _check_body_size(len(body), max_bytes)
        except (TimeoutError, ClientDisconnect) as error:
            raise RequestError(
                ErrorCode.TIMEOUT,
                f"The body did not arrive within --timeout-s ({self._limits.timeout_s:g}).",
                HTTPStatus.REQUEST_TIMEOUT,
            ) from error
        return bytes(body)


def _check_body_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise RequestError(
            ErrorCode.TOO_LARGE,
            f"The body must have at most {max_bytes} bytes, got at least {size_bytes}.",
            HTTPStatus.CONTENT_TOO_LARGE,
        )


class _AccessMiddleware:
    """Middleware that returns 403 for a request or WebSocket handshake that `policy` denies."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app = app
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            self._policy.check_headers(scope.get("headers", ()))
        except RequestError as error:
            app = _make_json_response(error.response, error.response.status_code)
        await app(scope, receive, send)


def make_app(handlers: RequestHandlers, policy: AccessPolicy) -> Starlette:
    """Return the application for `handlers`, with its OpenAPI document at /openapi.json."""
    operations = handlers.list_operations()
    document = build_openapi_document(operations)

    async def get_openapi_document(_request: Request) -> dict[str, Any]:
        return document

    document_operation = Operation("get_openapi", "GET", "/openapi.json", get_openapi_document)
    operations_by_path: dict[str, dict[str, Operation]] = {}
    for operation in (*operations, document_operation):
        operations_by_path.setdefault(operation.path, {})[operation.method] = operation
    routes = [
        Route(
            path, partial(_dispatch_request, operations_by_method), methods=[*operations_by_method]
        )
        for path, operations_by_method in operations_by_path.items()
    ]
    app = Starlette(
        routes=[*routes, WebSocketRoute("/stream", handlers.handle_websocket)],
        middleware=[Middleware(_AccessMiddleware, policy)],
        exception_handlers={HTTPException: _handle_routing_error},
        lifespan=handlers.manage_lifespan,
    )
    app.router.redirect_slashes = False
    return app


async def _dispatch_request(
    operations_by_method: dict[str, Operation], request: Request
) -> Response:
    """Call the handler for `request.method`, and encode its result or its error as JSON."""
    operation = operations_by_method.get(request.method) or operations_by_method["GET"]  # for HEAD
    try:
        if request.scope["query_string"] and operation.path.startswith("/vehicles"):
            raise RequestError(
                ErrorCode.INVALID_VALUE,
                f"{operation.path} takes no query parameters. Send options in the JSON body.",
            )
        return _make_json_response(await operation.handler(request), operation.status.value)
    except (RequestError, DrivescapeError) as error:
        content = _to_error_response(error)
        return _make_json_response(content, content.status_code)


async def _handle_routing_error(_request: Request, error: Any) -> Response:
    """Convert Starlette's 404 or 405 `error` to Valhalla's format."""
    if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        request_error = RequestError(
            ErrorCode.METHOD_NOT_ALLOWED,
            f"Try {error.headers['Allow']} instead.",
            HTTPStatus.METHOD_NOT_ALLOWED,
        )
    else:
        request_error = RequestError(
            ErrorCode.UNKNOWN_PATH,
            "Try any of: '/trace_attributes' '/vehicles' '/health' '/openapi.json'",
            HTTPStatus.NOT_FOUND,
        )
    response = _make_json_response(request_error.response, error.status_code)
    response.headers.update(error.headers or {})
    return response


def _to_error_response(error: RequestError | DrivescapeError) -> ErrorResponse:
    if isinstance(error, RequestError):
        return error.response
    return RequestError(ErrorCode.INVALID_VALUE, str(error)).response


def _make_json_response(content: Any, status_code: int) -> Response:
    """Return `content` encoded as JSON, or a response without a body if it is None."""
    if content is None:
        return Response(status_code=status_code)
    return Response(msgspec.json.encode(content), status_code, media_type="application/json")
