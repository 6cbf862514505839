"""The invariants of a vehicle's trips and stops, which every run of `annotate` checks."""

import logging
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import accumulate_group_maxima, mark_run_starts
from drivescape.core.local_time import is_dated
from drivescape.matching.costs import MAX_SPEED_M_S
from drivescape.matching.quality import QUALITY_FLAGS
from drivescape.storage.contracts.trips import INCONSISTENCIES
from drivescape.storage.tables import times_to_seconds
from drivescape.traces.identity import format_id_list
from drivescape.trips.passes import compute_max_mean_speeds_kmh

_LOG = logging.getLogger("drivescape")
_TIME_TOLERANCE_S = 0.001
_TOTAL_TOLERANCE_M = 1.0


def flag_inconsistencies(
    trips: pa.Table, stops: pa.Table, road_totals: pa.Table
) -> tuple[pa.Table, pa.Table]:
    """Return `trips` and `stops` with `inconsistency` set in all rows of a vehicle that has one.

    `road_totals` has the sum of `driven_m` and the maximum of `speed_kmh` of any sets of the
    traversals of each `vehicle`.
    """
    tables = trips, stops, road_totals
    names = pa.chunked_array([table["vehicle"].combine_chunks() for table in tables]).unique()
    trip_vehicle, stop_vehicle, road_vehicle = (
        pc.index_in(table["vehicle"], names).to_numpy() for table in tables
    )

    def sum_by_vehicle(vehicle: Ints, values: Floats | Bools) -> Floats:
        return np.bincount(vehicle, values, len(names)).astype(float)

    distance_m = trips["distance_m"].to_numpy()
    duration_s = times_to_seconds(trips["ended_at"]) - times_to_seconds(trips["started_at"])
    has_no_ferry = trips["driving_s"].to_numpy() >= duration_s - _TIME_TOLERANCE_S
    is_short = has_no_ferry & (distance_m < trips["straight_line_m"].to_numpy())
    top_kmh = trips["top_speed_kmh"].to_numpy()
    is_fast = (trips["mean_speed_kmh"].to_numpy() > top_kmh) | (top_kmh > 3.6 * MAX_SPEED_M_S)
    vehicle_top_kmh = np.zeros(len(names))
    np.fmax.at(vehicle_top_kmh, trip_vehicle, top_kmh)
    max_pass_kmh = compute_max_mean_speeds_kmh(vehicle_top_kmh)[road_vehicle]
    has_fast_pass = road_totals["speed_kmh"].to_numpy() > max_pass_kmh
    surplus_m = sum_by_vehicle(trip_vehicle, distance_m - trips["off_road_m"].to_numpy())
    surplus_m -= sum_by_vehicle(road_vehicle, road_totals["driven_m"].to_numpy())
    vehicle = np.r_[trip_vehicle, stop_vehicle]
    is_broken = {
        "overlap": sum_by_vehicle(vehicle, _mark_overlaps(vehicle, trips, stops)) > 0,
        "distance": sum_by_vehicle(trip_vehicle, is_short) > 0,
        "speed": sum_by_vehicle(np.r_[trip_vehicle, road_vehicle], np.r_[is_fast, has_fast_pass])
        > 0,
        "total": abs(surplus_m) > _TOTAL_TOLERANCE_M,
    }
    first_broken = np.argmax(list(is_broken.values()), axis=0)
    is_consistent = ~np.any(list(is_broken.values()), axis=0)
    flags = pa.array(is_broken).take(pa.array(first_broken, mask=is_consistent))

    def set_flags(table: pa.Table, vehicle: Ints) -> pa.Table:
        index = table.schema.get_field_index("inconsistency")
        return table.set_column(index, table.field(index), flags.take(vehicle))

    return set_flags(trips, trip_vehicle), set_flags(stops, stop_vehicle)


def _mark_overlaps(vehicle: Ints, *tables: pa.Table) -> Bools:
    """Return whether each row of `tables` is reversed or overlaps an earlier one of `vehicle`."""
    start_s, end_s = (
        np.concatenate([times_to_seconds(table[name]) for table in tables])
        for name in ("started_at", "ended_at")
    )
    order = np.lexsort((end_s, start_s, vehicle))
    order = order[(is_dated(start_s) & is_dated(end_s))[order]]
    previous_end_s = np.roll(accumulate_group_maxima(vehicle[order], end_s[order]), 1)
    is_overlap = end_s < start_s - _TIME_TOLERANCE_S
    is_overlap[order] |= ~mark_run_starts(vehicle[order]) & (
        start_s[order] < previous_end_s - _TIME_TOLERANCE_S
    )
    return is_overlap


def report_inconsistencies(tables: Iterable[pa.Table]) -> None:
    """Log a warning for each value of `inconsistency` in `tables`, with the first vehicles."""
    flagged = pa.concat_tables(
        table.select(["vehicle", "inconsistency"]).drop_null() for table in tables
    )
    for flag, explanation in INCONSISTENCIES.items():
        vehicles = flagged["vehicle"].filter(pc.equal(flagged["inconsistency"], flag)).unique()
        if len(vehicles):
            _LOG.warning(
                "The results of the vehicle %s are inconsistent: %s The rows have "
                "inconsistency = '%s'.",
                format_id_list(vehicles),
                explanation,
                flag,
            )


def report_off_road_jumps(trip_tables: Iterable[pa.Table]) -> None:
    """Log a warning for the flag `jumps` in trips on no road, which the matcher does not report."""
    is_flagged = (pc.field("doubt") == "jumps") & (pc.field("off_road_m") >= pc.field("distance_m"))
    flagged = pa.concat_tables(trips.filter(is_flagged) for trips in trip_tables)
    if len(flagged):
        trace_ids = format_id_list(flagged["trace_id"].unique())
        _LOG.warning("The trips of %s are unreliable: %s", trace_ids, QUALITY_FLAGS["jumps"])
