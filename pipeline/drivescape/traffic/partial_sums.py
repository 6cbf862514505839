"""The map step of `summarise`: additive sums from any subset of the rows of an annotated table."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import (
    Bools,
    Floats,
    Ints,
    concatenate_rows,
    divide_or_fill,
    select_rows,
)
from drivescape.core.errors import DrivescapeError
from drivescape.core.geodesy import to_unit_vectors
from drivescape.core.groups import concatenate_ranges
from drivescape.core.local_time import (
    DAY_S,
    DAYLIGHT_PHASES,
    SUN_STEP_S,
    classify_daylight,
    compute_midnights_s,
    find_time_zones,
    is_dated,
    to_local_seconds,
)
from drivescape.roads.empty_map import is_empty_map
from drivescape.roads.graph import get_link_length_m, link_to_arc
from drivescape.roads.limits.in_force import LimitArrays
from drivescape.roads.road_map import RoadMap
from drivescape.spans.geofences import NO_ZONE
from drivescape.storage.tables import nan_to_null, times_to_seconds
from drivescape.traces.table import IDENTITY_COLUMNS, get_unambiguous_times_s, mark_ambiguous_times
from drivescape.traffic.source_tables import PLACE_COLUMNS, TRIP_DISTANCE_COLUMNS

# Positions are summed as unit vectors, so that their mean is also right at the antimeridian.
VECTOR_COLUMNS = ("x", "y", "z")
# The columns by which the sums for each summary table are grouped.
KEY_COLUMNS = {
    "days": ("vehicle", "date"),
    "coverage": ("dimension", "value"),
    "road_speeds": ("link_id", "forward", "hour"),
    "stop_places": (*PLACE_COLUMNS, "grid_cell"),
}

_NO_LIMIT = "none"
_ROAD_DIMENSIONS = ("road_class", "speed_limit", "speed_limit_source")
# A pass shorter than both this and half its link, as at a trip's end, does not represent the link.
_MIN_TIMED_PASS_M = 100.0
_GRID_CELL_SIZE_DEG = 0.003  # separates the stops along a long street

# Pairs of a summary table's name and rows to be summed for it.
type NamedRows = Iterator[tuple[str, pa.Table]]


class SummaryContext(NamedTuple):
    """The inputs of the sums, apart from the rows."""

    roads: RoadMap
    time_zone: str | None  # None selects the time zone at each position

    def group_by_time_zone(self, lonlat: Floats) -> Iterator[tuple[str, Ints]]:
        """Yield the name of each time zone, and the rows of `lonlat` that are in it."""
        if self.time_zone:
            yield self.time_zone, np.arange(len(lonlat))
            return
        names, zone_index = find_time_zones(lonlat)
        for index, name in enumerate(names):
            yield name, np.flatnonzero(zone_index == index)


class _DayParts(NamedTuple):
    """Time intervals that have been split at local midnights."""

    row: Ints  # of the trip or stop
    day: Ints  # local days since 1970, or -1 if undated
    fraction: Floats  # of the row's duration
    is_first: Bools
    midnights_s: Floats  # the start and the end of the day; NaN if undated


def aggregate_by_keys(name: str, tables: list[pa.Table]) -> pa.Table:
    """Return one row for each key of the summary table `name`.

    A column whose name ends in `_min` or `_max` is reduced with that function. Others are summed.
    """
    table = pa.concat_tables(tables, promote_options="default")
    keys = KEY_COLUMNS[name]
    aggregations = [
        (column, column[-3:] if column.endswith(("_min", "_max")) else "sum")
        for column in table.column_names
        if column not in keys
    ]
    aggregated = table.group_by(keys, use_threads=False).aggregate(aggregations)
    return aggregated.rename_columns(
        {f"{column}_{function}": column for column, function in aggregations}
    )


def sum_trips(context: SummaryContext, trips: pa.Table) -> NamedRows:
    """Yield the rows that `trips` contribute to `days` and `coverage`."""
    lonlat = np.column_stack([trips["start_lon"], trips["start_lat"]])
    parts = _split_at_midnights(context, trips, lonlat)
    days = _label_days(trips, parts)
    for name in ("distance_m", "inferred_m", "driving_s"):
        days[name] = nan_to_null(trips[name].to_numpy()[parts.row] * parts.fraction)
    starting_trip = pa.array(parts.row, mask=~parts.is_first)
    days["trips"] = parts.is_first.astype(np.int64)
    days["started_min"] = trips["started_at"].take(starting_trip)
    days["ended_max"] = trips["ended_at"].take(starting_trip)
    yield "days", pa.table(days)

    totals = {name: trips[name].to_numpy().sum() for name in TRIP_DISTANCE_COLUMNS}
    for dimension in _ROAD_DIMENSIONS:
        yield _build_coverage_rows(dimension, [None], [totals["off_road_m"]])
    yield _sum_off_road_daylight(trips, lonlat)
    yield _build_coverage_rows("zone", [NO_ZONE, None], [totals["unzoned_m"], totals["unmapped_m"]])
    measured_m = totals["distance_m"] - totals["inferred_m"]
    yield _build_coverage_rows(
        "evidence", ["measured", "inferred"], [measured_m, totals["inferred_m"]]
    )


def sum_stops(context: SummaryContext, stops: pa.Table) -> NamedRows:
    """Yield the rows that `stops` contribute to `days` and `stop_places`."""
    lonlat = np.column_stack([stops["lon"], stops["lat"]])
    duration_s = stops["duration_s"].to_numpy()
    parts = _split_at_midnights(context, stops, lonlat)
    days = _label_days(stops, parts)
    days["standing_s"] = duration_s[parts.row] * parts.fraction
    days["stops"] = parts.is_first.astype(np.int64)
    yield "days", pa.table(days)

    # Stops without a place are grouped by street and grid cell.
    grid_cell = np.floor(lonlat / _GRID_CELL_SIZE_DEG).astype(np.int64) @ [1 << 32, 1]
    places = {name: stops[name] for name in PLACE_COLUMNS}
    places |= zip(VECTOR_COLUMNS, to_unit_vectors(lonlat).T, strict=True)
    places["street"] = pc.if_else(stops["place"].is_valid(), None, stops["street"])
    places["grid_cell"] = grid_cell * np.asarray(stops["place"].is_null(), bool)
    places["stops"] = np.ones(len(stops), np.int64)
    places["standing_s"] = duration_s
    yield "stop_places", pa.table(places)


def sum_visits(_context: SummaryContext, visits: pa.Table) -> NamedRows:
    """Yield the rows that `visits` contribute to `coverage`."""
    yield _build_coverage_rows("zone", visits["zone"], visits["distance_m"])


def sum_traversals(context: SummaryContext, traversals: pa.Table) -> NamedRows:
    """Yield the rows that `traversals` contribute to `coverage` and `road_speeds`."""
    roads = context.roads
    _check_way_ids(traversals, roads)
    traversals = traversals.filter((pc.field("driven_m") > 0) | (pc.field("pass_m") > 0))
    link_id = traversals["link_id"].to_numpy()
    is_forward = np.asarray(traversals["forward"], bool)
    entered_s = get_unambiguous_times_s(traversals, "entered_at")
    hour, daylight = _classify_entry_times(context, link_to_arc(link_id, ~is_forward), entered_s)
    limits = roads.speed_limits.along(link_id, is_forward, entered_s)
    dimension_values = {
        "road_class": roads.links["road_class"].take(link_id),
        "speed_limit": _format_speed_limits(limits),
        "speed_limit_source": limits.source,
        "daylight": daylight,
    }
    for dimension, values in dimension_values.items():
        yield _build_coverage_rows(dimension, values, traversals["driven_m"].to_numpy())
    keys = {"link_id": link_id, "forward": is_forward, "hour": hour}
    passes = pa.table(keys | _measure_passes(traversals, limits, roads))
    yield "road_speeds", passes.filter(traversals["pass_m"].to_numpy() > 0)


def _build_coverage_rows(dimension: str, values: Any, distance_m: Any) -> tuple[str, pa.Table]:
    """Return rows for `coverage`. `values` is a list or an Arrow array."""
    values = pa.array(values, pa.string()) if isinstance(values, list) else values.cast(pa.string())
    dimensions = pa.repeat(dimension, len(distance_m))
    return "coverage", pa.table(
        {"dimension": dimensions, "value": values, "distance_m": distance_m}
    )


def _check_way_ids(traversals: pa.Table, roads: RoadMap) -> None:
    """Detect results from another map, which may have no provenance to show it."""
    link_id = traversals["link_id"].to_numpy()
    way_ids = roads.graph.way_ids
    has_unknown_link = (link_id >= len(way_ids)).any()
    if has_unknown_link and is_empty_map(roads):
        raise DrivescapeError(
            "The traversals were made with a map, so roads (--map) is required. Set it to that map."
        )
    if has_unknown_link or (way_ids[link_id] != traversals["way_id"].to_numpy()).any():
        raise DrivescapeError(
            "The traversals were not made with this map: their link_id and way_id do not match "
            "its links. Set roads (--map) to the map that annotate used."
        )


def _classify_entry_times(
    context: SummaryContext, arc: Ints, entered_s: Floats
) -> tuple[pa.Array, pa.Array]:
    """Return the local hour and the daylight phase of each entry into an `arc`; null if undated."""
    dated_rows = np.flatnonzero(is_dated(entered_s))
    unique_arcs, arc_index = np.unique(arc[dated_rows], return_inverse=True)
    arc_records = context.roads.graph.arcs[unique_arcs]
    end_xy = np.column_stack([arc_records["end_x"], arc_records["end_y"]])
    lonlat = context.roads.projection.to_lonlat(end_xy)
    phase = np.full(len(arc), -1, np.int8)
    phase[dated_rows] = classify_daylight(entered_s[dated_rows], lonlat[arc_index])
    hour = np.full(len(arc), -1, np.int8)
    for time_zone, zone_arcs in context.group_by_time_zone(lonlat):
        rows = dated_rows[np.isin(arc_index, zone_arcs)]
        hour[rows] = to_local_seconds(entered_s[rows], time_zone) % DAY_S // 3600
    daylight = pa.array(DAYLIGHT_PHASES).take(pa.array(phase, mask=phase < 0))
    return pa.array(hour, mask=hour < 0), daylight


def _sum_off_road_daylight(trips: pa.Table, lonlat: Floats) -> tuple[str, pa.Table]:
    """Return the off-road distance of `trips`, which start at `lonlat`, by daylight phase.

    Each trip's off-road distance is spread evenly over its duration.
    """
    off_road_m = trips["off_road_m"].to_numpy()
    start_s = get_unambiguous_times_s(trips, "started_at")
    end_s = times_to_seconds(trips["ended_at"])
    is_known = is_dated(start_s) & is_dated(end_s) & (off_road_m > 0)
    duration_s = (end_s - start_s)[is_known]
    counts = np.ceil(duration_s / SUN_STEP_S).clip(1, DAY_S // SUN_STEP_S).astype(np.int64)
    trip = np.repeat(np.flatnonzero(is_known), counts)
    sample_counts = np.repeat(counts, counts)
    fraction = (concatenate_ranges(np.zeros_like(counts), counts) + 0.5) / sample_counts
    phase = classify_daylight(start_s[trip] + fraction * (end_s - start_s)[trip], lonlat[trip])
    distance_m = np.bincount(phase, off_road_m[trip] / sample_counts, len(DAYLIGHT_PHASES))
    return _build_coverage_rows(
        "daylight", [*DAYLIGHT_PHASES, None], np.r_[distance_m, off_road_m[~is_known].sum()]
    )


def _format_speed_limits(limits: LimitArrays) -> pa.Array:
    """Return each limit as a value of `coverage`: whole km/h, `_NO_LIMIT`, or null if unknown."""
    unique_kmh, index = np.unique(limits.kmh.round(), return_inverse=True)
    texts = pa.array([f"{kmh:g}" if kmh > 0 else _NO_LIMIT for kmh in unique_kmh], pa.string())
    return texts.take(pa.array(index, mask=np.asarray(limits.source.is_null(), bool)))


def _measure_passes(traversals: pa.Table, limits: LimitArrays, roads: RoadMap) -> dict[str, Any]:
    """Return the counts, distances and times from which `road_speeds` is computed."""
    length_m = traversals["pass_m"].to_numpy()
    link_length_m = get_link_length_m(roads.graph, traversals["link_id"].to_numpy())
    duration_s = 3.6 * divide_or_fill(length_m, traversals["speed_kmh"].to_numpy())
    is_timed = (
        (duration_s > 0)
        & (length_m >= np.minimum(link_length_m / 2, _MIN_TIMED_PASS_M))
        & np.asarray(traversals["doubt"].is_null(), bool)
    )
    has_limit = is_timed & (limits.kmh > 0)
    return {
        "passes": np.ones(len(traversals), np.int64),
        "timed_passes": is_timed.astype(np.int64),
        "measured_passes": (is_timed & ~np.asarray(traversals["inferred"], bool)).astype(np.int64),
        "timed_m": length_m * is_timed,
        "timed_s": np.where(is_timed, duration_s, 0),
        "limited_m": length_m * has_limit,
        "at_limit_s": np.where(has_limit, 3.6 * length_m / limits.kmh, 0),
    }


def _split_at_midnights(context: SummaryContext, table: pa.Table, lonlat: Floats) -> _DayParts:
    """Split the trips or stops in `table` by local day, in the time zones at `lonlat`.

    A time whose zone is unknown is a wall-clock time, so it keeps the date that it was logged with.
    """
    start_s = times_to_seconds(table["started_at"])
    end_s = times_to_seconds(table["ended_at"])
    has_dates = is_dated(start_s) & is_dated(end_s)
    is_ambiguous = mark_ambiguous_times(table)
    dated_rows = np.flatnonzero(has_dates & ~is_ambiguous)
    undated_rows = np.flatnonzero(~has_dates)
    undated_parts = _DayParts(
        row=undated_rows,
        day=np.full(len(undated_rows), -1),
        fraction=np.ones(len(undated_rows)),
        is_first=np.ones(len(undated_rows), bool),
        midnights_s=np.full((len(undated_rows), 2), np.nan),
    )
    dated_parts = [
        _split_in_time_zone(dated_rows[indices], start_s, end_s, time_zone)
        for time_zone, indices in context.group_by_time_zone(lonlat[dated_rows])
    ]
    ambiguous_rows = np.flatnonzero(has_dates & is_ambiguous)
    ambiguous_parts = _split_in_time_zone(ambiguous_rows, start_s, end_s, "UTC")
    return concatenate_rows([undated_parts, ambiguous_parts, *dated_parts])


def _split_in_time_zone(rows: Ints, start_s: Floats, end_s: Floats, time_zone: str) -> _DayParts:
    """Split the intervals at `rows` of `start_s` and `end_s` by local day."""
    first_day = to_local_seconds(start_s[rows], time_zone).astype(np.int64) // DAY_S
    last_day = to_local_seconds(end_s[rows], time_zone).astype(np.int64) // DAY_S
    day_counts = np.maximum(last_day - first_day, 0) + 1
    row = np.repeat(rows, day_counts)
    day = concatenate_ranges(first_day, day_counts)
    midnights_s = np.stack([compute_midnights_s(day + offset, time_zone) for offset in (0, 1)])
    part_start_s, part_end_s = np.clip(midnights_s, start_s[row], end_s[row])
    fraction = divide_or_fill(part_end_s - part_start_s, end_s[row] - start_s[row], 1.0)
    parts = _DayParts(row, day, fraction, day == np.repeat(first_day, day_counts), midnights_s.T)
    return select_rows(parts, fraction > 0)


def _label_days(table: pa.Table, parts: _DayParts) -> dict[str, Any]:
    """Return the columns of `days` that are not sums, for the `parts` of the rows of `table`."""
    columns = {
        "vehicle": table["vehicle"].take(parts.row),
        "date": pa.array(parts.day.astype(np.int32), pa.date32(), mask=parts.day < 0),
        "inconsistency_min": table["inconsistency"].take(parts.row),
        # A day on which the vehicle changes time zone has the hours of both.
        "midnight_min": nan_to_null(parts.midnights_s[:, 0]),
        "midnight_max": nan_to_null(parts.midnights_s[:, 1]),
    }
    # A day has one id exactly if the minimum and the maximum are equal.
    for name in IDENTITY_COLUMNS:
        if name in table.column_names:
            columns[f"{name}_min"] = columns[f"{name}_max"] = table[name].take(parts.row)
    return columns
