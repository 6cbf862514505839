"""Assigning a time zone to the times that have no UTC offset."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Ints
from drivescape.core.groups import argsort_groups, encode_values
from drivescape.core.local_time import MIN_DATED_TIME_S, find_time_zones
from drivescape.storage.tables import TIME
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import Cells, SourceTable
from drivescape.traces.options import format_option
from drivescape.traces.parsing.time_zones import (
    LOCAL_ZONE,
    REPEAT_COLUMN,
    LonLat,
    convert_to_utc,
    parse_column_time_zone,
)
from drivescape.traces.table import NO_ZONE_DOUBT, TIME_DOUBT, is_valid_position

_NO_ZONE_WARNING = (
    "the times have no UTC offset, so they are kept as written, and daylight, local hours and "
    f"timed speed limits are unknown. Set their zone, as in {format_option('time_zone', 'UTC')}."
)
_UNDATED_WARNING = (
    "the times have no date, so days, daylight, local hours and timed speed limits are unknown."
)


def find_first_position(fixes: pa.Table) -> LonLat | None:
    """Return the first valid position among the first 1,000 `fixes`, or None."""
    lon, lat = (fixes[name][:1000].to_numpy() for name in ("lon", "lat"))
    rows = np.flatnonzero(is_valid_position(lon, lat))
    return (float(lon[rows[0]]), float(lat[rows[0]])) if len(rows) else None


def localise_times(
    source_table: SourceTable,
    roles: Mapping[str, str],
    fixes: pa.Table,
    is_naive: Bools | bool,
    time_zone: str | None,
) -> dict[str, Cells]:
    """Return the column `time` in UTC, and `TIME_DOUBT` or `REPEAT_COLUMN` if a row needs it.

    `fixes` has the trace ids, the positions and the `ParsedTimes`, whose mask is `is_naive`. A
    zone in the name of the time or date column overrides `time_zone`.
    """
    times = fixes["time"]
    if times.null_count == len(times):
        return {}
    is_dated = pc.max(times).value >= MIN_DATED_TIME_S * 1e6
    if not (is_dated := source_table.resolve_fact(Fact.HAS_DATED_TIMES, is_dated)):
        source_table.warnings.append(_UNDATED_WARNING)
    if TIME_DOUBT in source_table.table.column_names:  # an exported result
        is_naive = is_naive | np.asarray(source_table.parse_values(TIME_DOUBT).is_valid(), bool)
    if not np.any(is_naive) or not (is_naive := is_naive & np.asarray(times.is_valid())).any():
        return {}
    position = find_first_position(fixes)
    columns = [roles[role] for role in ("time", "date") if role in roles]
    stated_zones = (parse_column_time_zone(column, position) for column in columns)
    zone = next(filter(None, stated_zones), time_zone)
    # A name such as `local_time` does not say which zone is local, so the option applies.
    if zone == LOCAL_ZONE and (
        time_zone or not is_dated or not _has_positions(source_table, fixes)
    ):
        zone = time_zone
    if zone in ("UTC", "+00:00"):
        return {}
    if zone:
        return _convert_rows(times, _group_by_zone(fixes, np.flatnonzero(is_naive), zone))
    if not is_dated:
        return {}
    source_table.warnings.append(_NO_ZONE_WARNING)
    return {TIME_DOUBT: pc.if_else(is_naive, NO_ZONE_DOUBT, None)}


def _has_positions(source_table: SourceTable, fixes: pa.Table) -> bool:
    """Return whether `fixes` have a valid position. A chunk without one needs the other chunks."""
    has_positions = is_valid_position(fixes["lon"].to_numpy(), fixes["lat"].to_numpy()).any()
    source_table.resolve_fact(Fact.NEEDS_WHOLE_FILE, not has_positions)
    return bool(has_positions)


def _group_by_zone(fixes: pa.Table, rows: Ints, zone: str) -> Iterator[tuple[str, Ints]]:
    """Yield each time zone with those of `rows` that are in it. `zone` may be `LOCAL_ZONE`."""
    if zone != LOCAL_ZONE:
        yield zone, rows
        return
    lonlat = np.column_stack([fixes["lon"], fixes["lat"]])
    trace = encode_values(fixes["trace_id"])
    order = argsort_groups(trace)
    positioned = np.flatnonzero(is_valid_position(*lonlat[order].T))
    names, zone_indices = find_time_zones(lonlat[order[positioned]])
    # A row without a position takes the zone of the previous fix of its trace, or else of the next.
    previous = np.maximum(np.searchsorted(positioned, np.arange(len(order)), "right") - 1, 0)
    is_other_trace = trace[order[positioned[previous]]] < trace[order]
    zone_of_row = np.empty(len(order), np.int64)
    zone_of_row[order] = zone_indices[np.minimum(previous + is_other_trace, len(positioned) - 1)]
    for index, name in enumerate(names):
        yield name, rows[zone_of_row[rows] == index]


def _convert_rows(times: Cells, rows_by_zone: Iterator[tuple[str, Ints]]) -> dict[str, Cells]:
    """Return `times` with the rows of each zone converted to UTC, and any `REPEAT_COLUMN`."""
    times_us = times.cast(pa.int64()).fill_null(0).to_numpy().copy()
    repeat_s = np.zeros(len(times))
    for zone, rows in rows_by_zone:
        utc_times, repeat_s[rows] = convert_to_utc(pa.array(times_us[rows]), zone)
        times_us[rows] = utc_times.cast(pa.int64()).to_numpy()
    columns = {"time": pa.array(times_us, TIME, mask=np.asarray(times.is_null()))}
    return columns | ({REPEAT_COLUMN: pa.array(repeat_s)} if repeat_s.any() else {})
