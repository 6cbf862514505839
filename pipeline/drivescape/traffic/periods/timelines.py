"""Combining the trips and stops of several results, which may be consecutive or overlap."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, concatenate_rows, divide_or_fill, select_rows
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import mark_run_starts
from drivescape.core.local_time import is_dated
from drivescape.traffic.periods.joins import join_periods
from drivescape.traffic.periods.overlaps import clip_stops, clip_trips, find_contradicted_vehicles
from drivescape.traffic.periods.repeats import RepeatedTrips
from drivescape.traffic.periods.rows import TIME_TOLERANCE_S, PeriodRows
from drivescape.traffic.source_tables import TRIP_DISTANCE_COLUMNS
from drivescape.trips.time_intervals import TimeIntervals

_LOG = logging.getLogger("drivescape")


class CombinedPeriods(NamedTuple):
    """The result of `combine_periods`."""

    trips: pa.Table
    stops: pa.Table
    repeats: list[RepeatedTrips | None]  # by result


def combine_periods(
    names: Sequence[str], trip_tables: Sequence[pa.Table], stop_tables: Sequence[pa.Table]
) -> CombinedPeriods:
    """Combine the trips and stops of the results that have `names`.

    The rows of a vehicle that is in two places at once are not combined, and are flagged.
    """
    trips, stops = (
        pa.concat_tables(tables, promote_options="default") for tables in (trip_tables, stop_tables)
    )
    vehicles = pa.chunked_array([trips["vehicle"].unique(), stops["vehicle"].unique()]).unique()
    trip_rows, stop_rows = (
        PeriodRows.from_table(
            table,
            period=np.repeat(np.arange(len(tables)), list(map(len, tables))),
            vehicle=pc.index_in(table["vehicle"], vehicles).to_numpy().astype(np.int64),
        )
        for table, tables in ((trips, trip_tables), (stops, stop_tables))
    )
    is_contradicted = _mark_contradicted_vehicles(trips, trip_rows, stop_rows, len(vehicles))
    separate_trips, trip_rows = _select_combinable_rows(trips, trip_rows, is_contradicted)
    separate_stops, stop_rows = _select_combinable_rows(stops, stop_rows, is_contradicted)

    _report_renamed_copies(trip_rows, names, vehicles)
    clipped_rows = clip_trips(trip_rows)
    is_repeated = clipped_rows.start_s > trip_rows.start_s
    if is_repeated.any():
        _report_repeats(trip_rows, is_repeated, names, vehicles)
    repeats = [
        _find_repeats(trips, trip_rows, clipped_rows, period, vehicles)
        for period in range(len(names))
    ]
    trips, trip_rows = _shorten_trips(trips, trip_rows, clipped_rows)
    stop_rows = clip_stops(stop_rows, trip_rows)
    trips, stops = join_periods(trips, trip_rows, stops.take(stop_rows.row), stop_rows)
    return CombinedPeriods(
        trips=pa.concat_tables([trips, separate_trips], promote_options="default"),
        stops=pa.concat_tables([stops, separate_stops], promote_options="default"),
        repeats=repeats,
    )


def _select_dated_rows(rows: PeriodRows) -> PeriodRows:
    return select_rows(rows, is_dated(rows.start_s) & is_dated(rows.end_s)).sort_by_time()


def _mark_contradicted_vehicles(
    trips: pa.Table, trip_rows: PeriodRows, stop_rows: PeriodRows, vehicle_count: int
) -> Bools:
    """Return whether each vehicle overlaps itself in one result, or is elsewhere in another."""
    is_contradicted = np.zeros(vehicle_count, bool)
    rows = concatenate_rows([trip_rows, stop_rows])
    rows = _select_dated_rows(rows._replace(vehicle=rows.period * vehicle_count + rows.vehicle))
    covering, has_covering = rows.find_covering_rows()
    is_overlap = has_covering & (rows.start_s < rows.end_s[covering] - TIME_TOLERANCE_S)
    is_contradicted[rows.vehicle[is_overlap] % vehicle_count] = True

    rows = _select_dated_rows(trip_rows)
    # A trip that includes a ferry may be shorter than its straight line.
    straight_line_m = compute_distances_m(rows.start_lonlat, rows.end_lonlat)
    distance_m = np.maximum(trips["distance_m"].to_numpy()[rows.row], straight_line_m)
    is_contradicted[find_contradicted_vehicles(rows, distance_m)] = True
    return is_contradicted


def _select_combinable_rows(
    table: pa.Table, rows: PeriodRows, is_contradicted: Bools
) -> tuple[pa.Table, PeriodRows]:
    """Return the undated or contradicted part of `table`, and the other `rows` by time."""
    is_flagged = is_contradicted[rows.vehicle]
    flags = pc.if_else(is_flagged, "overlap", table["inconsistency"])
    combinable = _select_dated_rows(select_rows(rows, ~is_flagged))
    is_separate = np.ones(len(table), bool)
    is_separate[combinable.row] = False
    table = table.set_column(table.schema.get_field_index("inconsistency"), "inconsistency", flags)
    return table.filter(is_separate), combinable


def _shorten_trips(
    trips: pa.Table, rows: PeriodRows, clipped_rows: PeriodRows
) -> tuple[pa.Table, PeriodRows]:
    """Return what `clipped_rows` retain of `rows`, with totals in proportion to their time."""
    fraction = divide_or_fill(rows.end_s - clipped_rows.start_s, rows.end_s - rows.start_s, 1)
    clipped_rows = select_rows(clipped_rows, fraction > 0)
    columns = clipped_rows.take_columns(trips)
    for name in (*TRIP_DISTANCE_COLUMNS, "driving_s"):
        columns[name] = pc.multiply(columns[name], fraction[fraction > 0])
    return pa.table(columns), clipped_rows


def _find_repeats(
    trips: pa.Table, rows: PeriodRows, clipped_rows: PeriodRows, period: int, vehicles: pa.Array
) -> RepeatedTrips | None:
    """Return the parts of the trips of `period` that `clipped_rows` lack, or None."""
    is_repeated = (rows.period == period) & (clipped_rows.start_s > rows.start_s)
    if not is_repeated.any():
        return None
    is_own = (rows.period == period) & np.isin(rows.vehicle, rows.vehicle[is_repeated])
    traces = trips.select(["trace_id", "vehicle"]).take(rows.row[is_own])
    return RepeatedTrips(
        vehicles=vehicles,
        trips=select_rows(TimeIntervals(rows.vehicle, rows.start_s, rows.end_s), is_own),
        repeated_parts=select_rows(
            TimeIntervals(rows.vehicle, rows.start_s, clipped_rows.start_s), is_repeated
        ),
        traces=traces.group_by(traces.column_names, use_threads=False).aggregate([]),
    )


def _report_repeats(
    rows: PeriodRows, is_repeated: Bools, names: Sequence[str], vehicles: pa.Array
) -> None:
    covering, _ = rows.find_covering_rows()
    first = np.argmax(is_repeated)
    _LOG.warning(
        "%s and %s overlap for the vehicle %s. Overlapping trips count once: %d, of %d vehicles.",
        names[rows.period[covering[first]]],
        names[rows.period[first]],
        vehicles[rows.vehicle[first]],
        is_repeated.sum(),
        mark_run_starts(rows.vehicle[is_repeated]).sum(),
    )


def _report_renamed_copies(rows: PeriodRows, names: Sequence[str], vehicles: pa.Array) -> None:
    """Log a warning if two results have the same trip under different vehicles."""
    keys = np.vstack([rows.start_s, rows.end_s, rows.start_lonlat.T, rows.end_lonlat.T])
    order = np.lexsort(keys)
    rows = select_rows(rows, order)
    is_copy = ~mark_run_starts(*keys[:, order])
    is_copy &= mark_run_starts(rows.vehicle) & mark_run_starts(rows.period)
    if is_copy.any():
        pair = np.argmax(is_copy) - np.array([1, 0])
        _LOG.warning(
            "%s and %s have the same trip under the vehicles %s and %s, so it counts twice. "
            "If they are one vehicle, annotate their logs together.",
            *(names[period] for period in rows.period[pair]),
            *vehicles.take(rows.vehicle[pair]).to_pylist(),
        )
