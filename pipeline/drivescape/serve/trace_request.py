"""Parsing and validation of a request to Valhalla's /trace_attributes."""

import math
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import parse_qs

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta, Raw, Struct
from pypolyline.cutil import decode_polyline

from drivescape.core.arrays import Floats
from drivescape.core.local_time import MAX_TIME_S
from drivescape.serve.errors import ErrorCode, RequestError, decode_json
from drivescape.storage.tables import seconds_to_times

Latitude = Annotated[float, Meta(ge=-90, le=90)]

POLYLINE_DIGITS = 6
# Valhalla's warning codes. It serves these costings as auto.
DEPRECATED_COSTING_CODES = {"auto_shorter": 100, "hov": 101, "auto_data_fix": 102}
_DEPRECATED_BEST_PATHS = 103
_UNSUPPORTED_FORMAT = 211
# Drivescape's warning codes, in a range that Valhalla does not use.
_UNAVAILABLE_ATTRIBUTE = 900
_IGNORED_OPTION = 901

_SHAPE_MATCHES = ("walk_or_snap", "map_snap", "edge_walk")
_MAX_TRACE_OPTION_M = 100.0
_MAX_ACCURACY_M = 1e6
_MAX_WARNING_CHARACTERS = 1000
_MAX_UNIX_TIME_S = 1e11  # a larger value has a finer unit: in milliseconds, this is 1973
_NULL = Raw(b"null")
_EMPTY_VALUES = (Raw(b"false"), Raw(b"{}"), Raw(b"[]"))


class ShapePoint(Struct):
    """A trace point. `lon` wraps at 180. Negative `time`, `accuracy` or `heading` is unknown."""

    lat: Latitude
    lon: Annotated[float, Meta(ge=-1e9, le=1e9)]
    time: float | None = None
    accuracy: float | None = None
    heading: float | None = None


class Filters(Struct):
    """An attribute filter. `action` is include or exclude; as in Valhalla, others are ignored."""

    attributes: list[str] | None = None
    action: str | None = None


class Directions(Struct):
    """The deprecated location of `units`."""

    units: str | None = None


class TraceOptions(Struct):
    """Matcher options. `gps_accuracy` is the default point `accuracy`; the others are ignored."""

    search_radius: float | None = None
    gps_accuracy: float | None = None


class TraceRequest(Struct):
    """A trace, as `shape` or `encoded_polyline`, and the `costing` of the map's vehicle."""

    shape: list[ShapePoint] | None = None
    encoded_polyline: str | None = None
    costing: str | None = None
    shape_match: str = "walk_or_snap"
    begin_time: float = 0.0
    durations: list[Annotated[float, Meta(ge=0, le=1e7)]] | None = None
    use_timestamps: bool = False
    filters: Filters | None = None
    units: str | None = None
    directions_options: Directions | None = None
    trace_options: TraceOptions | None = None
    costing_options: dict[str, Any] | None = None
    id: str | int | float | None = None
    format: str = "json"
    elevation_interval: float = 0.0
    best_paths: int | None = None
    alternates: int = 0


def parse_request(body: bytes, query_string: bytes) -> tuple[TraceRequest, list[str]]:
    """Return the request, and the names of its options that have no effect.

    As in Valhalla, the parameter `json` replaces `body`, other query parameters are options that
    the JSON overrides, null is the default, and numbers may be quoted.
    """
    parameters = parse_qs(query_string.decode("latin-1"))
    content = parameters.pop("json")[0] if "json" in parameters else body or b"{}"
    # The JSON is only scanned here: a Raw value is not parsed.
    options: dict[str, Any] = {name: values[0] for name, values in parameters.items()} | {
        name: value
        for name, value in decode_json(content, dict[str, Raw]).items()
        if value != _NULL
    }
    request = decode_json(msgspec.json.encode(options), TraceRequest, strict=False)
    ignored_names = [
        name
        for name, value in options.items()
        if name not in TraceRequest.__struct_fields__ and value not in _EMPTY_VALUES
    ]
    if request.trace_options:
        ignored_names += [
            f"trace_options.{name}"
            for name, value in decode_json(options["trace_options"], dict[str, Raw]).items()
            if name != "gps_accuracy" and value != _NULL
        ]
    if any((request.costing_options or {}).values()):
        ignored_names.append("costing_options")
    filters = request.filters or Filters()
    if filters.attributes and filters.action not in ("include", "exclude"):
        ignored_names.append("filters")
    return request, ignored_names


def validate_request(request: TraceRequest, costings: tuple[str, ...]) -> None:
    """Raise RequestError for an option that a map with these `costings` cannot serve."""
    if not request.costing:
        raise RequestError(ErrorCode.MISSING_COSTING, "No edge/node costing provided")
    if request.costing == "multimodal":
        raise RequestError(
            ErrorCode.MULTIMODAL_COSTING,
            "Action does not support multimodal costing: trace_attributes",
        )
    if request.costing not in costings:
        raise RequestError(
            ErrorCode.UNKNOWN_COSTING,
            f"No costing method found: '{request.costing[:40]}'. "
            f"This map serves {', '.join(costings)}.",
        )
    if request.shape_match not in _SHAPE_MATCHES:
        raise RequestError(
            ErrorCode.INVALID_SHAPE_MATCH,
            f"shape_match must be one of {', '.join(_SHAPE_MATCHES)}, "
            f"got '{request.shape_match[:40]}'.",
        )
    for name, value_m in msgspec.structs.asdict(request.trace_options or TraceOptions()).items():
        if not 0 <= (value_m or 0) <= _MAX_TRACE_OPTION_M:
            raise RequestError(
                ErrorCode.OPTION_OUT_OF_BOUNDS,
                f"Input trace option is out of bounds: {name} must be from 0 to "
                f"{_MAX_TRACE_OPTION_M:g}, got {value_m:g}.",
            )
    is_unsupported_by_name = {
        "format": request.format == "pbf",
        "elevation_interval": request.elevation_interval > 0,
        "best_paths": (request.best_paths or 1) > 1,
        "alternates": request.alternates > 0,
    }
    for name, is_unsupported in is_unsupported_by_name.items():
        if is_unsupported:
            message = f"Not Implemented: {name}={getattr(request, name)}. Omit this option."
            raise RequestError(ErrorCode.NOT_IMPLEMENTED, message, HTTPStatus.NOT_IMPLEMENTED)


def build_warnings(
    request: TraceRequest, ignored_names: list[str], unavailable_attributes: list[str]
) -> list[dict[str, Any]]:
    """Return the `warnings` of the response to `request`."""
    texts_by_code = {}
    if code := DEPRECATED_COSTING_CODES.get(request.costing or ""):
        texts_by_code[code] = f"The costing {request.costing} is deprecated, and is served as auto."
    if request.best_paths is not None:
        texts_by_code[_DEPRECATED_BEST_PATHS] = "best_paths is deprecated."
    if request.format != "json":
        texts_by_code[_UNSUPPORTED_FORMAT] = f"Using json, not the format '{request.format}'."
    if unavailable_attributes:
        names = ", ".join(unavailable_attributes)
        texts_by_code[_UNAVAILABLE_ATTRIBUTE] = f"These attributes are not available: {names}"
    if ignored_names:
        texts_by_code[_IGNORED_OPTION] = f"These options have no effect: {', '.join(ignored_names)}"
    return [
        {"code": code, "text": text[:_MAX_WARNING_CHARACTERS]}
        for code, text in texts_by_code.items()
    ]


def build_trace(request: TraceRequest, max_fixes: int) -> pa.Table:
    """Return the points of `request` as a table of fixes."""
    lon, lat, times, accuracy_m, heading_deg = _read_points(request, max_fixes).T.copy()
    if request.durations:
        if len(request.durations) != len(lon) - 1:
            raise RequestError(
                ErrorCode.INVALID_DURATIONS, "durations size not compatible with trace size"
            )
        begin_time_s = np.nan_to_num(_convert_to_seconds(np.array([request.begin_time])))
        times = begin_time_s + np.cumsum([0, *request.durations])
    time_s = _convert_to_seconds(times)
    if request.use_timestamps and np.isnan(time_s).all():
        raise RequestError(
            ErrorCode.MISSING_TIMESTAMPS, "use_timestamps set with no timestamps present"
        )
    default_accuracy_m = (request.trace_options or TraceOptions()).gps_accuracy or math.nan
    return pa.table(
        {
            "trace_id": np.zeros(len(lon), np.int8),
            "lon": np.where(abs(lon) > 180, (lon + 180) % 360 - 180, lon),
            "lat": lat,
            "accuracy": np.where(
                accuracy_m >= 0, np.minimum(accuracy_m, _MAX_ACCURACY_M), default_accuracy_m
            ),
            "heading": np.where((heading_deg >= 0) & (heading_deg <= 360), heading_deg, math.nan),
            "time": seconds_to_times(time_s),
        }
    )


def _read_points(request: TraceRequest, max_fixes: int) -> Floats:
    """Return a row of lon, lat, time, accuracy and heading for each point, with NaN if absent."""
    if request.encoded_polyline:
        lonlat = _decode_polyline(request.encoded_polyline)
        rows = np.pad(lonlat, ((0, 0), (0, 3)), constant_values=math.nan)
    elif request.shape:
        rows = np.array(
            [
                (point.lon, point.lat, point.time, point.accuracy, point.heading)
                for point in request.shape
            ],
            float,
        )
    else:
        raise RequestError(
            ErrorCode.MISSING_SHAPE,
            "Insufficiently specified required parameter 'shape' or 'encoded_polyline'",
        )
    if len(rows) < 2:
        raise RequestError(ErrorCode.TOO_FEW_POINTS, "Insufficient shape provided")
    if len(rows) > max_fixes:
        raise RequestError(
            ErrorCode.TOO_MANY_POINTS,
            f"Too many shape points: ({len(rows)}). The limit is {max_fixes}",
        )
    return rows


def _decode_polyline(polyline: str) -> Floats:
    try:
        return np.array(decode_polyline(polyline.encode(), POLYLINE_DIGITS), float).reshape(-1, 2)
    except RuntimeError as error:
        raise RequestError(
            ErrorCode.INVALID_SHAPE, "Failed to parse shape: bad encoded polyline"
        ) from error


def _convert_to_seconds(times: Floats) -> Floats:
    """Convert `times` to seconds from s, ms, us or ns, which is inferred from their median.

    A time outside the supported date range becomes NaN.
    """
    known_times = np.sort(times[times >= 0])
    median = known_times[(len(known_times) - 1) // 2] if len(known_times) else 0.0
    units_per_s = next((scale for scale in (1, 1e3, 1e6) if median / scale < _MAX_UNIX_TIME_S), 1e9)
    time_s = times / units_per_s
    return np.where((time_s >= 0) & (time_s < MAX_TIME_S), time_s, math.nan)
