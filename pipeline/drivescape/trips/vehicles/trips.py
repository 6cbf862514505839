"""The trips table: the runs of driven legs with no stop between them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import (
    argmax_by_group_total,
    encode_values,
    find_run_bounds,
    find_runs,
    mark_run_starts,
    sizes_to_offsets,
)
from drivescape.matching.results import merge_input_columns
from drivescape.storage.contracts.trips import TRIPS
from drivescape.storage.spatial.wkb import lines_to_wkb
from drivescape.storage.tables import nan_to_null, seconds_to_times
from drivescape.trips.legs import MAX_POSITION_NOISE_M
from drivescape.trips.vehicles.leg_sequence import (
    UNKNOWN_ROAD_TOTALS,
    LegSequence,
    build_speed_columns,
    get_lonlat,
    unnest_columns,
)

# Links are measured in the map's plane, and straight lines on the ellipsoid.
_LENGTH_TOLERANCE = 1e-3


class _TripLegs(NamedTuple):
    """The legs of each trip."""

    driven_legs: Ints
    trip: Ints  # of each of `driven_legs`
    offsets: Ints  # into `driven_legs`
    origin_leg: Ints
    destination_leg: Ints


def build_trips(
    sequence: LegSequence, stop_places: pa.ChunkedArray, split_by: str | None
) -> pa.Table:
    """Return the trips of `sequence`, whose stops have `stop_places`."""
    trips = _find_trip_legs(sequence)
    origin_leg, destination_leg = trips.origin_leg, trips.destination_leg
    is_parked = sequence.is_parked
    is_untimed = sequence.is_untimed[origin_leg]
    start_s = np.where(is_parked, sequence.end_s, sequence.start_s)[origin_leg]
    end_s = sequence.start_s[destination_leg]
    columns = _measure_trips(sequence, trips)
    driving_s = np.where(is_untimed, np.nan, end_s - start_s - columns.pop("carried_s"))
    top_kmh = np.fmax.reduceat(
        sequence.legs["top_speed_kmh"].to_numpy()[trips.driven_legs], trips.offsets
    )

    def get_places(leg: Ints) -> pa.ChunkedArray:
        return stop_places.take(pa.array(sequence.stop[leg], mask=~is_parked[leg]))

    labelling_leg = _find_labelling_legs(sequence, trips)
    ids = pc.if_else(
        sequence.legs["fix_count"].to_numpy()[labelling_leg] > 0,
        sequence.legs["trip_ids"].take(labelling_leg),
        sequence.legs["stop_ids"].take(destination_leg),  # a trip that only crosses a gap
    )
    columns |= {
        **unnest_columns(ids),
        "trip": find_runs(mark_run_starts(sequence.vehicle[origin_leg])).rank,
        "started_at": seconds_to_times(start_s),
        "ended_at": seconds_to_times(end_s),
        "driving_s": nan_to_null(driving_s),
        **build_speed_columns(columns["distance_m"], driving_s, top_kmh),
        "from_place": get_places(origin_leg),
        "to_place": get_places(destination_leg),
        "doubt": sequence.legs["doubt"].take(labelling_leg),
        "geometry": _build_trip_lines(sequence, trips),
        "inconsistency": pa.nulls(len(origin_leg), pa.string()),
    }
    if split_by and split_by not in ids.type.names:
        values = sequence.legs["split_value"].take(origin_leg)
        columns = merge_input_columns(columns, pa.table({split_by: values}))
    return TRIPS.build_table(columns)


def _find_trip_legs(sequence: LegSequence) -> _TripLegs:
    """Group the driven legs into trips, without those whose only distance is position noise."""
    is_driving = sequence.is_driving
    is_trip_start = is_driving & (sequence.is_parked | sequence.is_split | ~np.roll(is_driving, 1))
    trip = np.cumsum(is_trip_start)
    leg_m, gap_m = (
        np.bincount(trip, distance_m * is_driving)[trip]
        for distance_m in (sequence.legs["distance_m"].to_numpy(), sequence.gap_distance_m)
    )
    driven_legs = np.flatnonzero(is_driving & ((leg_m > 0) | (gap_m > MAX_POSITION_NOISE_M)))
    first, last = find_run_bounds(is_trip_start[driven_legs])
    return _TripLegs(
        driven_legs=driven_legs,
        trip=np.cumsum(is_trip_start[driven_legs]) - 1,
        offsets=first,
        origin_leg=driven_legs[first],
        destination_leg=driven_legs[last] + 1,
    )


def _measure_trips(sequence: LegSequence, trips: _TripLegs) -> dict[str, Any]:
    """Return the totals of `trips`, their ends, and the straight line between those.

    A jump has no length, but the vehicle covered at least that line on an unknown road.
    """
    totals = {
        name: np.add.reduceat(values[trips.driven_legs], trips.offsets)
        for name, values in sequence.totals.items()
    }
    start_lonlat = get_lonlat(sequence.legs, "departure_")[trips.origin_leg]
    end_lonlat = get_lonlat(sequence.legs, "arrival_")[trips.destination_leg]
    straight_line_m = compute_distances_m(start_lonlat, end_lonlat)
    missing_m = straight_line_m - totals["distance_m"] - totals.pop("carried_line_m")
    missing_m *= missing_m > _LENGTH_TOLERANCE * straight_line_m
    totals |= {name: totals[name] + missing_m for name in UNKNOWN_ROAD_TOTALS}
    is_equal = np.isclose(straight_line_m, totals["distance_m"], rtol=2 * _LENGTH_TOLERANCE)
    return totals | {
        "start_lon": start_lonlat[:, 0],
        "start_lat": start_lonlat[:, 1],
        "end_lon": end_lonlat[:, 0],
        "end_lat": end_lonlat[:, 1],
        "straight_line_m": np.fmin(
            straight_line_m, np.where(is_equal, totals["distance_m"], np.nan)
        ),
    }


def _find_labelling_legs(sequence: LegSequence, trips: _TripLegs) -> Ints:
    """Return, for each trip, a leg whose `trip_ids` are those of most of its fixes."""
    trace = encode_values(pc.struct_field(sequence.legs["trip_ids"], "trace_id"))
    fix_counts: Floats = sequence.legs["fix_count"].to_numpy()
    best, _ = argmax_by_group_total(
        trips.trip, trace[trips.driven_legs], fix_counts[trips.driven_legs]
    )
    return trips.driven_legs[best]


def _build_trip_lines(sequence: LegSequence, trips: _TripLegs) -> pa.Array:
    """Return each trip's line as WKB. A leg without a line goes straight to the next leg."""
    driven_legs = trips.driven_legs
    lines = sequence.legs["line"].combine_chunks().take(driven_legs)
    vertex_counts = np.diff(lines.offsets) // 2
    is_empty = vertex_counts == 0
    endpoints = np.hstack(
        [
            get_lonlat(sequence.legs, "departure_")[driven_legs[is_empty]],
            get_lonlat(sequence.legs, "arrival_")[driven_legs[is_empty] + 1],
        ]
    ).reshape(-1, 2)
    insert_at = np.repeat(sizes_to_offsets(vertex_counts)[:-1][is_empty], 2)
    lonlat = np.insert(lines.flatten().to_numpy().reshape(-1, 2), insert_at, endpoints, axis=0)
    return lines_to_wkb(lonlat, np.add.reduceat(vertex_counts + 2 * is_empty, trips.offsets))
