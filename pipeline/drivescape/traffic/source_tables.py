"""The columns that `summarise` reads from the tables of `annotate`, in any release."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import divide_or_fill
from drivescape.core.errors import DrivescapeError
from drivescape.storage.tables import get_columns, nan_to_null, times_to_seconds
from drivescape.traces.table import TRACE_COLUMNS

TRIP_DISTANCE_COLUMNS = ("distance_m", "inferred_m", "off_road_m", "unzoned_m", "unmapped_m")
PLACE_COLUMNS = ("place", "place_category", "place_id", "street")

_INTERVAL_COLUMNS = ("trace_id", "vehicle", "started_at", "ended_at")
_PASS_COLUMNS = ("trace_id", "entered_at", "left_at")
_REQUIRED_COLUMNS = {
    "trips": (*_INTERVAL_COLUMNS, *TRIP_DISTANCE_COLUMNS, "driving_s", "start_lon", "start_lat"),
    "stops": (*_INTERVAL_COLUMNS, "duration_s", "lon", "lat", *PLACE_COLUMNS),
    "visits": (*_PASS_COLUMNS, "zone", "distance_m"),
    "traversals": (
        *_PASS_COLUMNS,
        *("link_id", "way_id", "forward", "length_m", "inferred", "parked_s", "doubt"),
    ),
}
# The columns that a stored result may lack.
_OPTIONAL_COLUMNS = {
    "trips": ("end_lon", "end_lat", "inconsistency"),
    "stops": ("inconsistency",),
    "visits": ("vehicle",),
    "traversals": ("vehicle", "driven_m", "pass_m", "speed_kmh"),
}


def list_source_columns(source: str, schema: pa.Schema, description: str) -> list[str]:
    """Return the columns to read from the table `source`, which has `schema`.

    Raise DrivescapeError, naming `description`, if it lacks a required one.
    """
    required_columns = _REQUIRED_COLUMNS[source]
    if missing_columns := [name for name in required_columns if name not in schema.names]:
        raise DrivescapeError(
            f"{description} lacks the columns {', '.join(missing_columns)}. "
            "Run `drivescape annotate` again."
        )
    optional_columns: Collection[str] = (*_OPTIONAL_COLUMNS[source], *TRACE_COLUMNS)
    if source == "trips" and "end_lon" not in schema.names:
        optional_columns = (*optional_columns, "geometry")
    return [*required_columns, *(name for name in optional_columns if name in schema.names)]


def upgrade_source_table(source: str, table: pa.Table) -> pa.Table:
    """Return `table`, with the `list_source_columns` of `source`, as this release writes it."""
    columns: dict[str, Any] = get_columns(table)
    if source in ("trips", "stops"):
        columns.setdefault("inconsistency", pa.nulls(len(table), pa.string()))
    if "geometry" in columns:
        ends = shapely.get_point(shapely.from_wkb(columns.pop("geometry")), -1)
        columns |= {"end_lon": shapely.get_x(ends), "end_lat": shapely.get_y(ends)}
    if source == "traversals" and "pass_m" not in columns:
        length_m = table["length_m"].to_numpy()
        duration_s = times_to_seconds(table["left_at"]) - times_to_seconds(table["entered_at"])
        speed_kmh = nan_to_null(3.6 * divide_or_fill(length_m, duration_s))
        columns |= {
            "driven_m": length_m,
            "pass_m": length_m,
            "speed_kmh": pc.if_else(pc.equal(table["parked_s"], 0), speed_kmh, None),
        }
    return pa.table(columns)
