"""The input of motion estimation: a log's sensor values, and the geometry of its matched routes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Bools, Floats, Ints, Vectors, divide_or_fill
from drivescape.core.geodesy import METRES_PER_DEGREE
from drivescape.core.groups import find_runs, mark_run_starts, round_to_fixed_point
from drivescape.matching.costs import MAX_SPEED_M_S
from drivescape.matching.fixes import to_fix_records
from drivescape.matching.results import MatchResult
from drivescape.storage.tables import times_to_seconds
from drivescape.traces.table import ACCELEROMETER_COLUMNS

_LINE_SPACING_M = 1000.0
# The ends of a stay point do not count as parked, so that arrival and departure are measured.
_STAY_MARGIN_S = 20.0


class SensorLog(NamedTuple):
    """The input rows that have a time, by trace and time. Unknown and rejected values are NaN."""

    trace: Ints
    row: Ints  # of the input table
    time_s: Floats
    lon: Floats
    lat: Floats
    is_parked: Bools
    speed_m_s: Floats
    heading_rad: Floats  # anticlockwise from east
    accuracy_m: Floats
    accelerometer: Floats  # a column for each axis that the table has
    route: Ints  # the row of the routes table, or -1 if unmatched
    route_m: Floats  # the distance along that route
    carried_m: Floats  # the cumulative distance on ferries and car trains

    @classmethod
    def from_traces(
        cls, traces: pa.Table, trace: Ints, is_accepted: Bools, stay_point: Ints
    ) -> Self:
        """Build a log without routes from `traces`.

        The arrays have an element for each row. `stay_point` is the matcher's index, or -1.
        """
        fixes = to_fix_records(traces)
        row = np.flatnonzero(np.isfinite(fixes["time_s"]))
        row = row[np.lexsort((fixes["time_s"][row], trace[row]))]
        fixes = fixes[row]
        is_accepted = is_accepted[row]
        is_parked = np.zeros(len(row), bool)
        is_parked[is_accepted] = _is_inside_stay_point(
            stay_point[row[is_accepted]], fixes["time_s"][is_accepted]
        )
        speed_m_s = fixes["speed_m_s"].astype(float)
        axes = [
            traces[name].to_numpy()[row]
            for name in ACCELEROMETER_COLUMNS
            if name in traces.schema.names
        ]
        return cls(
            trace=trace[row].astype(np.int64),
            row=row,
            time_s=fixes["time_s"].copy(),
            lon=np.where(is_accepted, traces["lon"].to_numpy()[row], np.nan),
            lat=np.where(is_accepted, traces["lat"].to_numpy()[row], np.nan),
            is_parked=is_parked,
            speed_m_s=np.where((speed_m_s >= 0) & (speed_m_s <= MAX_SPEED_M_S), speed_m_s, np.nan),
            heading_rad=np.pi / 2 - fixes["heading_rad"].astype(float),
            accuracy_m=fixes["accuracy_m"].astype(float),
            accelerometer=np.column_stack([np.empty((len(row), 0)), *axes]),
            route=np.full(len(row), -1),
            route_m=np.full(len(row), np.nan),
            carried_m=np.zeros(len(row)),
        )

    def attach_routes(self, result: MatchResult, route: Ints) -> Self:
        """Return a copy with the routes of `result`. `route` is as from `find_route_indices`."""
        route = route[self.row]
        return self._replace(
            route=route,
            route_m=result.fixes["route_m"].to_numpy()[self.row],
            carried_m=_interpolate_carried_m(result.traversals, route, self.time_s),
        )


def _is_inside_stay_point(stay_point: Ints, time_s: Floats) -> Bools:
    """Return whether each fix is more than `_STAY_MARGIN_S` from both ends of its stay point."""
    is_inside = stay_point >= 0
    for step in (1, -1):
        rank = find_runs(mark_run_starts(stay_point[::step])).rank
        ordered_s = time_s[::step]
        run_start_s = ordered_s[np.arange(len(rank)) - rank]
        is_inside[::step] &= abs(ordered_s - run_start_s) > _STAY_MARGIN_S
    return is_inside


def _interpolate_carried_m(traversals: pa.Table, route: Ints, time_s: Floats) -> Floats:
    """Return the distance that each `route` has covered by ferry or car train up to `time_s`."""
    cumulative_m = np.zeros(len(route))
    carried_m = traversals["carried_m"].to_numpy()
    if len(carried_rows := np.flatnonzero(carried_m > 0)):
        traversal_route = np.cumsum(traversals["seq"].to_numpy() == 0) - 1
        entered_s = times_to_seconds(traversals["entered_at"])
        left_s = times_to_seconds(traversals["left_at"])
        for row in carried_rows:
            is_on_route = route == traversal_route[row]
            cumulative_m[is_on_route] += np.interp(
                time_s[is_on_route], [entered_s[row], left_s[row]], [0, carried_m[row]]
            )
    return cumulative_m


def find_route_indices(result: MatchResult, trace: Ints, trace_ids: pa.Array) -> Ints:
    """Return the row of `result.routes` for each row of `result.fixes`, or -1 if unmatched.

    `trace` gives each row's index in `trace_ids`.
    """
    segment = result.fixes["segment"].fill_null(-1).to_numpy()
    route_trace = pc.index_in(result.routes["trace_id"], trace_ids).to_numpy()
    return np.where(segment < 0, -1, np.searchsorted(route_trace, trace) + segment)


class Polylines(NamedTuple):
    """Polylines on one odometer, spaced so that a query near one line cannot reach another.

    The cumulative sums are in fixed point, so a query's result is independent of the other lines.
    """

    odometer_m: Floats  # the odometer reading of each vertex
    position_m: Vectors  # of each vertex, from an arbitrary origin
    starts_m: Floats  # the odometer reading at the start of each line

    @classmethod
    def from_displacements(cls, line: Ints, length_m: Floats, displacement_m: Vectors) -> Self:
        """Build polylines from each vertex's `line` and its displacement to the next vertex.

        `length_m` and `displacement_m` are ignored for the last vertex of a line.
        """
        is_first = mark_run_starts(line)
        is_last = np.roll(is_first, -1)
        length_m = np.where(is_last, _LINE_SPACING_M, round_to_fixed_point(length_m))
        displacement_m = np.where(is_last, 0, round_to_fixed_point(displacement_m))
        odometer_m = np.cumsum(length_m) - length_m
        return cls(odometer_m, np.cumsum(displacement_m) - displacement_m, odometer_m[is_first])

    @classmethod
    def from_routes(cls, routes: pa.Table) -> Self:
        """Build a polyline for each of `routes`. One with a ferry has a length but no shape."""
        lonlat, line = shapely.get_coordinates(
            shapely.from_wkb(routes["geometry"]), return_index=True
        )
        displacement_m = compute_displacements_m(*lonlat.T) * ~np.roll(mark_run_starts(line), -1)
        geometry_length_m = np.bincount(line, np.abs(displacement_m), len(routes))
        scale = divide_or_fill(routes["length_m"].to_numpy(), geometry_length_m, 0)
        has_shape = routes["carried_m"].to_numpy() == 0
        return cls.from_displacements(
            line, np.abs(displacement_m) * scale[line], displacement_m * has_shape[line]
        )

    def compute_chords_m(self, odometer_m: Floats, offsets_m: Sequence[float]) -> Vectors:
        """Return the chords between consecutive `offsets_m` from each reading of `odometer_m`.

        The result has a row for each pair of offsets and a column for each reading.
        """
        points = [self._locate_readings(odometer_m + offset_m) for offset_m in offsets_m]
        return np.array(
            [
                self.position_m[end] - self.position_m[start] + (end_offset_m - start_offset_m)
                for (start, start_offset_m), (end, end_offset_m) in pairwise(points)
            ]
        )

    def _locate_readings(self, odometer_m: Floats) -> tuple[Ints, Vectors]:
        """Return the vertex before each reading of `odometer_m`, and the displacement from it."""
        odometer_m = round_to_fixed_point(odometer_m)
        vertex = np.maximum(np.searchsorted(self.odometer_m, odometer_m, "right") - 1, 0)
        next_vertex = np.minimum(vertex + 1, len(self.odometer_m) - 1)
        fraction = divide_or_fill(
            odometer_m - self.odometer_m[vertex],
            self.odometer_m[next_vertex] - self.odometer_m[vertex],
            0,
        )
        edge_m = self.position_m[next_vertex] - self.position_m[vertex]
        return vertex, np.maximum(fraction, 0) * edge_m


def compute_turn_angles_rad(chords_m: Vectors) -> Floats:
    """Return the anticlockwise angle from each row of `chords_m` to the next; 0 if either is 0."""
    products = chords_m[1:] * chords_m[:-1].conj()
    return np.where(products == 0, 0, np.angle(products))


def compute_displacements_m(lon: Floats, lat: Floats) -> Vectors:
    """Return the displacement from each point to the next, and from the last to the first."""
    east_deg = wrap_longitudes_deg(np.roll(lon, -1) - lon)
    north_deg = np.roll(lat, -1) - lat
    scaled_east_deg = east_deg * np.cos(np.radians(lat + north_deg / 2))
    return np.asarray(scaled_east_deg + 1j * north_deg, complex) * METRES_PER_DEGREE


def wrap_longitudes_deg(lon: Floats) -> Floats:
    """Return `lon` wrapped to the range from -180 to 180."""
    return (lon + 180) % 360 - 180
