"""The registry of tracked vehicles, and the request and response types of their endpoints."""

import secrets
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

from msgspec import Meta, Struct

from drivescape.serve.errors import ErrorCode, RequestError, ServerLimits
from drivescape.serve.trace_request import Latitude
from drivescape.tracking.input_validation import (
    MAX_ACCURACY_M,
    MAX_HEADING_DEG,
    MAX_SPEED_M_S,
    MAX_TIME_S,
    MIN_TIME_S,
    format_time,
)
from drivescape.tracking.state import TrackerState
from drivescape.tracking.tracker import Tracker

Longitude = Annotated[float, Meta(ge=-180, le=180)]
UnixSeconds = Annotated[float, Meta(ge=MIN_TIME_S, le=MAX_TIME_S)]

_ID_BYTES = 18  # an id is the only credential for its vehicle, so it must be unguessable


class Waypoint(Struct, forbid_unknown_fields=True):
    """A point of a route, in WGS84 degrees."""

    lat: Latitude
    lon: Longitude


class RouteRequest(Struct, forbid_unknown_fields=True):
    """A vehicle's planned route, as points along it. An empty `route` clears it."""

    route: list[Waypoint]


class VehicleRequest(RouteRequest):
    """The options of a new vehicle: an optional `route`, and the parameters of `Tracker`."""

    route: list[Waypoint] = []
    horizon_m: Annotated[float, Meta(gt=0, le=5000)] = 500.0
    noise_m: Annotated[float, Meta(ge=1, le=100)] | None = None
    max_gap_s: Annotated[float, Meta(gt=0)] | None = None


class VehicleResponse(Struct):
    """A new vehicle. `id` grants full access to it, and expires after `idle_s` without a fix."""

    id: str
    idle_s: float


class FixRequest(Struct, forbid_unknown_fields=True):
    """The parameters of `Tracker.update`. `time` is Unix seconds or ISO 8601, and `speed` m/s."""

    lat: Latitude | None = None
    lon: Longitude | None = None
    time: UnixSeconds | Annotated[str, Meta(max_length=40)] | None = None
    speed: Annotated[float, Meta(le=MAX_SPEED_M_S)] | None = None
    heading: Annotated[float, Meta(le=MAX_HEADING_DEG)] | None = None
    accuracy: Annotated[float, Meta(le=MAX_ACCURACY_M)] | None = None
    valid: bool | None = None


class FixMessage(FixRequest, kw_only=True):
    """A message to the WebSocket /stream: a fix with the `id` of its vehicle."""

    id: str


@dataclass(slots=True)
class TrackedVehicle:
    """A vehicle's tracker and its latest state."""

    tracker: Tracker
    updated_at_s: float  # clock time of its creation or its latest fix
    state: TrackerState


class VehicleRegistry:
    """The tracked vehicles by id. It is not thread-safe, so only the event loop may call it."""

    def __init__(self, limits: ServerLimits, clock: Callable[[], float] = time.monotonic) -> None:
        self._limits = limits
        self._clock = clock
        self._vehicles: OrderedDict[str, TrackedVehicle] = OrderedDict()  # by `updated_at_s`

    def remove_idle_vehicles(self) -> None:
        """Remove the vehicles that have had no fix for `limits.idle_s`."""
        cutoff_s = self._clock() - self._limits.idle_s
        while self._vehicles and next(iter(self._vehicles.values())).updated_at_s < cutoff_s:
            self._vehicles.popitem(last=False)

    def check_capacity(self) -> None:
        """Raise RequestError if another vehicle would exceed `limits.max_vehicles`."""
        self.remove_idle_vehicles()
        if len(self._vehicles) >= self._limits.max_vehicles:
            raise RequestError(
                ErrorCode.OVERLOADED,
                f"The server has reached --max-vehicles ({self._limits.max_vehicles}). "
                "Delete a vehicle or retry later.",
                HTTPStatus.SERVICE_UNAVAILABLE,
            )

    def add_vehicle(self, tracker: Tracker) -> VehicleResponse:
        """Register `tracker` under a new random id, and return that id."""
        self.check_capacity()
        vehicle_id = secrets.token_urlsafe(_ID_BYTES)
        state = TrackerState("no_position")
        self._vehicles[vehicle_id] = TrackedVehicle(tracker, self._clock(), state)
        return VehicleResponse(vehicle_id, self._limits.idle_s)

    def get_vehicle(self, vehicle_id: str) -> TrackedVehicle:
        """Return the vehicle `vehicle_id`. Raise RequestError if it is unknown or has expired."""
        self.remove_idle_vehicles()
        if vehicle_id not in self._vehicles:
            raise RequestError(
                ErrorCode.UNKNOWN_VEHICLE,
                "The vehicle id is unknown or has expired. Create a vehicle with POST /vehicles.",
                HTTPStatus.NOT_FOUND,
            )
        return self._vehicles[vehicle_id]

    def remove_vehicle(self, vehicle_id: str) -> None:
        """Remove the vehicle `vehicle_id`. Raise RequestError if it is unknown or has expired."""
        self.get_vehicle(vehicle_id)
        del self._vehicles[vehicle_id]

    def update_vehicle(self, vehicle_id: str, fix: FixRequest) -> TrackerState:
        """Pass `fix` to the tracker of the vehicle `vehicle_id`, and return its new state."""
        vehicle = self.get_vehicle(vehicle_id)
        if isinstance(fix.time, str) and format_time(fix.time) is None:
            raise RequestError(ErrorCode.INVALID_VALUE, f"The time '{fix.time}' is out of range.")
        vehicle.state = vehicle.tracker.update(
            **{name: getattr(fix, name) for name in FixRequest.__struct_fields__}
        )
        vehicle.updated_at_s = self._clock()
        self._vehicles.move_to_end(vehicle_id)
        return vehicle.state
