"""Geofences as fleet platforms export them. Each platform's layout is a row of `_LAYOUTS`."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import shapely

from drivescape.core.arrays import Geometries
from drivescape.core.errors import DrivescapeError
from drivescape.roads.user_shapes import swap_axes
from drivescape.tabular.json_text import read_json
from drivescape.tabular.source_table import SourceTable, normalise_column_name
from drivescape.traces.table import is_in_wgs84_range


class _Layout(NamedTuple):
    """The fields of one type of a platform's shapes. A dot in a path selects a nested field."""

    platform: str
    name: str
    geometry_type: str
    coordinates: str  # the path of a vertex, a list of vertices, or WKT
    axes: tuple[str, str] | None = None  # a vertex's longitude and latitude, if they have names
    radius: str | None = None  # in metres
    radius_scale: float = 1.0
    default_radius_m: float = 0.0
    condition: tuple[str, Any] | None = None  # a path, and the value that it must have


_WKT = "WKT"  # with the latitude first
_XY = "x", "y"
_DEGREES = "longitude", "latitude"
_CIRCLE = "geofence.circle"
# The first layout that fits a record applies.
_LAYOUTS = (
    _Layout("Traccar", "name", _WKT, "area", None, "attributes.polylineDistance", 1, 25),
    _Layout("Samsara", "name", "Polygon", "geofence.polygon.vertices", _DEGREES),
    _Layout("Samsara", "name", "Point", _CIRCLE, _DEGREES, f"{_CIRCLE}.radiusMeters"),
    # A circle without a centre is around its address.
    _Layout("Samsara", "name", "Point", "", _DEGREES, f"{_CIRCLE}.radiusMeters"),
    _Layout("Geotab", "name", "Polygon", "points", _XY),
    _Layout("Wialon", "n", "LineString", "p", _XY, "w", radius_scale=0.5, condition=("t", 1)),
    _Layout("Wialon", "n", "Polygon", "p", _XY, condition=("t", 2)),
    _Layout("Wialon", "n", "Point", "p", _XY, "w", condition=("t", 3)),
    _Layout("Amazon Location", "GeofenceId", "Polygon", "Geometry.Polygon"),
    _Layout("Amazon Location", "GeofenceId", "MultiPolygon", "Geometry.MultiPolygon"),
    _Layout(
        "Amazon Location",
        "GeofenceId",
        "Point",
        "Geometry.Circle.Center",
        radius="Geometry.Circle.Radius",
    ),
)
_ENVELOPE_KEYS = ("data", "result", "Entries")
_CIRCLE_WKT = re.compile(r"\s*CIRCLE\s*\(([^,]+),([^,]+)\)\s*", re.IGNORECASE)
_MAX_JSON_BYTES = 100_000_000

_normalise_key = cache(normalise_column_name)


def is_vendor_header(column_names: Iterable[str]) -> bool:
    """Return whether a table with `column_names` has the layout of a platform."""
    keys = set(map(normalise_column_name, column_names))
    return any(
        {layout.name, layout.coordinates} <= keys
        for layout in _LAYOUTS
        if layout.geometry_type == _WKT
    )


def read_vendor_records(path: Path) -> list[Any]:
    """Return the records of the JSON file `path`, or none if it is not a platform's export."""
    records = _unwrap_records(read_json(path, _MAX_JSON_BYTES))
    return records if any(map(_find_layout, records)) else []


def parse_vendor_records(
    records: Sequence[Any], source: SourceTable, default_radius_m: float | None
) -> tuple[pa.Table, Geometries]:
    """Return the `name` and `radius_m` of `records`, and their geometries in lon/lat.

    `source` locates a record in error messages.
    """
    names = []
    radii_m = []
    geometries = np.empty(len(records), object)
    for row, record in enumerate(records):
        location = f"{source.source}, {source.locate_row(row)}"
        if not (layout := _find_layout(record)):
            raise DrivescapeError(f"{location}: the geofence has no shape. Add one, or remove it.")
        try:
            geometries[row], radius_m = _parse_shape(record, layout, default_radius_m)
        except (ValueError, TypeError, IndexError, shapely.errors.ShapelyError) as error:
            raise DrivescapeError(
                f"{location}: '{layout.coordinates}' is not a valid shape in the format of "
                f"{layout.platform} ({str(error).strip()}). Export the geofences again."
            ) from error
        name = _get_field(record, layout.name)
        names.append(None if name is None else str(name))
        radii_m.append(radius_m)
    return pa.table({"name": pa.array(names, pa.string()), "radius_m": radii_m}), geometries


def _unwrap_records(value: Any) -> list[Any]:
    """Return the records in `value`, which may be an API response or a list of pages."""
    if isinstance(value, list):
        return [record for item in value for record in _unwrap_records(item)]
    if isinstance(value, dict):
        for key in _ENVELOPE_KEYS:
            if isinstance(value.get(key), list | dict):
                return _unwrap_records(value[key])
    return [value]


def _get_field(value: Any, path: str) -> Any:
    """Return the field at `path` in `value`, or None. Keys are compared as column names are."""
    for key in filter(None, path.split(".")):
        if isinstance(value, str):  # a table's cell with JSON
            with suppress(ValueError):
                value = json.loads(value)
        if not isinstance(value, dict):
            return None
        matches = (name for name in value if _normalise_key(name) == _normalise_key(key))
        value = value.get(next(matches, None))
    return value


def _find_layout(record: Any) -> _Layout | None:
    return next((layout for layout in _LAYOUTS if _has_layout(record, layout)), None)


def _has_layout(record: Any, layout: _Layout) -> bool:
    if layout.condition and _get_field(record, layout.condition[0]) != layout.condition[1]:
        return False
    if not (coordinates := _get_field(record, layout.coordinates)):
        return False
    if layout.geometry_type == _WKT:
        return isinstance(coordinates, str)
    if layout.radius and _get_field(record, layout.radius) is None:
        return False
    vertex = coordinates[0] if isinstance(coordinates, list) else coordinates
    return all(_get_field(vertex, axis) is not None for axis in layout.axes or ())


def _parse_shape(
    record: Any, layout: _Layout, default_radius_m: float | None
) -> tuple[shapely.Geometry, float]:
    """Return the geometry of `record` in lon/lat, and its radius in metres or 0."""
    coordinates = _get_field(record, layout.coordinates)
    radius = _get_field(record, layout.radius) if layout.radius else None
    if layout.geometry_type == _WKT:
        if circle := _CIRCLE_WKT.fullmatch(coordinates):
            coordinates = f"POINT ({circle[1]})"
            radius = circle[2]
        geometry = swap_axes(shapely.from_wkt(coordinates, on_invalid="fix"))
    else:
        if layout.axes:
            vertices = coordinates if isinstance(coordinates, list) else [coordinates]
            lonlat = [[_get_field(vertex, axis) for axis in layout.axes] for vertex in vertices]
            coordinates = [lonlat] if layout.geometry_type == "Polygon" else lonlat
        geometry = shapely.geometry.shape(
            {"type": layout.geometry_type, "coordinates": coordinates}
        )
    if geometry is None or geometry.is_empty:
        raise ValueError("it cannot be parsed or is empty")
    if not is_in_wgs84_range(*shapely.get_coordinates(geometry).T).all():
        raise ValueError("the coordinates are not on Earth; the axes may be swapped")
    if shapely.get_dimensions(geometry) == 2:
        return geometry, 0.0
    radius_m = layout.radius_scale * float(radius or 0)
    return geometry, radius_m or default_radius_m or layout.default_radius_m
