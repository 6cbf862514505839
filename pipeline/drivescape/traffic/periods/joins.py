"""Filling the gaps between results with stops and trips, and merging the rows that then touch."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Bools, Floats, concatenate_rows, select_rows
from drivescape.core.geodesy import METRES_PER_DEGREE, compute_distances_m
from drivescape.core.groups import argmin_by_group, find_run_bounds, mark_run_starts
from drivescape.storage.tables import nan_to_null
from drivescape.traces.table import TRACE_COLUMNS
from drivescape.traces.vehicles.names import DEFAULT_VEHICLE_NAME
from drivescape.traffic.periods.rows import TIME_TOLERANCE_S, PeriodRows
from drivescape.traffic.source_tables import PLACE_COLUMNS, TRIP_DISTANCE_COLUMNS
from drivescape.trips.legs import MAX_REPOSITION_OFFSET_M
from drivescape.trips.vehicles.gaps import Gaps, classify_gaps
from drivescape.trips.vehicles.leg_sequence import UNKNOWN_ROAD_TOTALS

_GAP_PERIOD = -1


def join_periods(
    trips: pa.Table, trip_rows: PeriodRows, stops: pa.Table, stop_rows: PeriodRows
) -> tuple[pa.Table, pa.Table]:
    """Return `trips` and `stops` as if their results had been annotated together.

    The tables have a row for each of `trip_rows`, which are disjoint, and of `stop_rows`.
    """
    id_names = [name for name in ("vehicle", *TRACE_COLUMNS) if name in trips.column_names]
    ids = pa.concat_tables(table.select(id_names) for table in (trips, stops))
    rows = concatenate_rows([trip_rows, stop_rows])._replace(row=np.arange(len(ids)))
    is_unnamed = np.asarray(pc.equal(ids["vehicle"], DEFAULT_VEHICLE_NAME), bool)
    gap_trips, distance_m, gap_stops = _fill_gaps(rows.sort_by_time(), len(trips), is_unnamed)

    gap_totals = {
        name: distance_m * (name in UNKNOWN_ROAD_TOTALS) for name in TRIP_DISTANCE_COLUMNS
    }
    gap_totals["driving_s"] = gap_trips.end_s - gap_trips.start_s
    gap_places = _find_known_places(gap_stops.start_lonlat, stops, stop_rows.start_lonlat)
    return (
        _merge_trips(*_append_rows(trips, trip_rows, ids, gap_trips, gap_totals)),
        _merge_stops(*_append_rows(stops, stop_rows, ids, gap_stops, gap_places)),
    )


def _fill_gaps(
    rows: PeriodRows, trip_count: int, is_unnamed: Bools
) -> tuple[PeriodRows, Floats, PeriodRows]:
    """Return the trips between the sorted `rows` of two results, their distances, and the stops.

    Each refers to the row before its gap. The first `trip_count` rows of the table are trips.
    A row that `is_unnamed` may be of any vehicle, so it is continued only in the same place.
    """
    covering, has_covering = rows.find_covering_rows()
    is_gap = has_covering & (rows.period != rows.period[covering])
    is_gap &= rows.start_s > rows.end_s[covering] + TIME_TOLERANCE_S
    before, after = select_rows(rows, covering[is_gap]), select_rows(rows, is_gap)
    gaps = classify_gaps(
        Gaps(
            duration_s=after.start_s - before.end_s,
            straight_line_m=compute_distances_m(before.end_lonlat, after.start_lonlat),
            odometer_m=np.full(len(after.row), np.nan),
            resumes_at_rest=np.zeros(len(after.row), bool),
            needs_evidence=is_unnamed[before.row],
        )
    )
    has_stop = (gaps.standing_s > 0) | (np.maximum(before.row, after.row) >= trip_count)
    is_parked = gaps.is_driven & has_stop & (gaps.distance_m < MAX_REPOSITION_OFFSET_M)
    departure_s = np.where(is_parked, after.start_s, before.end_s + gaps.standing_s)
    template = before._replace(
        period=np.full(len(after.row), _GAP_PERIOD), start_lonlat=before.end_lonlat
    )
    trips = template._replace(
        start_s=departure_s, end_s=after.start_s, end_lonlat=after.start_lonlat
    )
    stops = template._replace(start_s=before.end_s, end_s=departure_s)
    is_trip = gaps.is_driven & ~is_parked
    return (
        select_rows(trips, is_trip),
        gaps.distance_m[is_trip],
        select_rows(stops, stops.end_s > stops.start_s),
    )


def _find_known_places(lonlat: Floats, stops: pa.Table, stop_lonlat: Floats) -> dict[str, Any]:
    """Return, for each of `lonlat`, the place of the nearest of `stops` if that is close."""
    query, stop = shapely.STRtree(shapely.points(stop_lonlat)).query_nearest(
        shapely.points(lonlat), MAX_REPOSITION_OFFSET_M / METRES_PER_DEGREE, all_matches=False
    )
    nearest = np.full(len(lonlat), -1)
    nearest[query] = stop
    return {name: stops[name].take(pa.array(nearest, mask=nearest < 0)) for name in PLACE_COLUMNS}


def _append_rows(
    table: pa.Table, rows: PeriodRows, ids: pa.Table, new_rows: PeriodRows, columns: dict[str, Any]
) -> tuple[pa.Table, PeriodRows]:
    """Append `new_rows`, which refer to `ids` and have `columns`. Return the rows sorted."""
    new_table = pa.table(new_rows.take_columns(ids) | columns)
    table = pa.concat_tables([table, new_table], promote_options="default")
    rows = concatenate_rows([rows, new_rows])._replace(row=np.arange(len(table)))
    return table, rows.sort_by_time()


def _mark_separate_rows(rows: PeriodRows) -> Bools:
    """Return whether each of the sorted `rows` starts after the earlier ones have ended."""
    covering, has_covering = rows.find_covering_rows()
    return ~has_covering | (rows.start_s > rows.end_s[covering] + TIME_TOLERANCE_S)


def _merge_trips(trips: pa.Table, rows: PeriodRows) -> pa.Table:
    """Merge the trips that continue in another result."""
    first, last = find_run_bounds(_mark_separate_rows(rows) | ~mark_run_starts(rows.period))
    merged = select_rows(rows, first)._replace(end_s=rows.end_s[last])
    columns = merged.take_columns(trips)
    for name in (*TRIP_DISTANCE_COLUMNS, "driving_s"):
        columns[name] = nan_to_null(np.add.reduceat(trips[name].to_numpy()[rows.row], first))
    columns["start_lon"], columns["start_lat"] = merged.start_lonlat.T
    return pa.table(columns)


def _merge_stops(stops: pa.Table, rows: PeriodRows) -> pa.Table:
    """Merge the stops that overlap or touch. Each takes its place from its best-known part."""
    is_first = _mark_separate_rows(rows)
    first = np.flatnonzero(is_first)
    stored_s = np.nan_to_num(stops["duration_s"].to_numpy()[rows.row], nan=np.inf)
    duration_s = rows.end_s - rows.start_s
    is_clipped = stored_s > duration_s + TIME_TOLERANCE_S
    best = argmin_by_group(np.cumsum(is_first), np.where(is_clipped, 0, -duration_s))
    merged = select_rows(rows, best)._replace(
        start_s=rows.start_s[first], end_s=np.maximum.reduceat(rows.end_s, first)
    )
    columns = merged.take_columns(stops)
    columns["duration_s"] = merged.end_s - merged.start_s
    columns["lon"], columns["lat"] = merged.start_lonlat.T
    return pa.table(columns)
