"""Removing the time that several results cover, so that each instant of a vehicle counts once."""

import numpy as np

from drivescape.core.arrays import Floats, Ints, select_rows
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import concatenate_ranges, mark_run_starts, searchsorted_by_group
from drivescape.matching.costs import MIN_STAY_S
from drivescape.traffic.periods.rows import TIME_TOLERANCE_S, PeriodRows

# Two results of the same fixes differ by at most this much at the ends of a trip or stop.
_POSITION_TOLERANCE_M = 400.0


def find_contradicted_vehicles(rows: PeriodRows, distance_m: Floats) -> Ints:
    """Return the vehicles that are in two places at once in the sorted `rows`.

    A copy starts on the path of the row that it overlaps, which is `distance_m` long.
    """
    covering, has_covering = rows.find_covering_rows()
    is_overlap = has_covering & (rows.start_s < rows.end_s[covering] - MIN_STAY_S / 2)
    later = select_rows(rows, is_overlap)
    earlier = select_rows(rows, covering[is_overlap])
    is_inside = later.end_s <= earlier.end_s
    waypoints = [
        earlier.start_lonlat,
        later.start_lonlat,
        np.where(is_inside[:, None], later.end_lonlat, later.start_lonlat),
        earlier.end_lonlat,
    ]
    path_m = sum(map(compute_distances_m, waypoints[:-1], waypoints[1:], strict=True))
    is_off_path = path_m > distance_m[covering[is_overlap]] + _POSITION_TOLERANCE_M
    return np.unique(later.vehicle[is_off_path])


def clip_trips(trips: PeriodRows) -> PeriodRows:
    """Return the sorted `trips`, each starting no earlier than the end of those before it."""
    covering, has_covering = trips.find_covering_rows()
    covered_until_s = np.where(has_covering, trips.end_s[covering], -np.inf)
    start_s = np.where(
        covered_until_s > trips.start_s + TIME_TOLERANCE_S, covered_until_s, trips.start_s
    )
    return trips._replace(start_s=np.minimum(start_s, trips.end_s))


def clip_stops(stops: PeriodRows, trips: PeriodRows) -> PeriodRows:
    """Return the parts of `stops` between the disjoint and sorted `trips`.

    A result that lacks a day takes it for a stop, which another result's trips disprove.
    """
    first_trip = searchsorted_by_group(
        trips.vehicle, trips.end_s, stops.vehicle, stops.start_s + TIME_TOLERANCE_S
    )
    end_trip = searchsorted_by_group(
        trips.vehicle, trips.start_s, stops.vehicle, stops.end_s - TIME_TOLERANCE_S
    )
    part_counts = np.maximum(end_trip - first_trip, 0) + 1
    stop = np.repeat(np.arange(len(part_counts)), part_counts)
    next_trip = concatenate_ranges(first_trip, part_counts)
    parts = select_rows(stops, stop)
    is_first = mark_run_starts(stop)
    parts = parts._replace(
        start_s=np.where(is_first, parts.start_s, np.append(trips.end_s, 0)[next_trip - 1]),
        end_s=np.where(np.roll(is_first, -1), parts.end_s, np.append(trips.start_s, 0)[next_trip]),
    )
    is_retained = (part_counts[stop] == 1) | (parts.end_s - parts.start_s >= MIN_STAY_S)
    return select_rows(parts, is_retained)
