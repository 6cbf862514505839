"""A trace's timeline: its measured fixes, and the link interval boundaries between them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.geodesy import compute_distances_m
from drivescape.matching.costs import (
    GAP_DURATION_FACTOR,
    IDLE_GAP_FRACTION,
    MAX_SPEED_M_S,
    MIN_GAP_DISPLACEMENT_M,
    MIN_STAY_S,
    UNTIMED_SPEED_M_S,
    URBAN_SPEED_M_S,
)
from drivescape.matching.results import MatchResult
from drivescape.motion.estimate import Motion
from drivescape.motion.plausibility import detect_jumps
from drivescape.motion.time_series import MAX_DENSE_INTERVAL_S
from drivescape.roads.graph import link_to_arc
from drivescape.roads.link_geometry import compute_substring_points
from drivescape.roads.road_map import RoadMap
from drivescape.spans.intervals import (
    LinkIntervals,
    TraversedIntervals,
    find_traversed_intervals,
    interval_to_label_set,
)
from drivescape.trips.fix_attributes import LabelledFixes

# If a vehicle moves further along its route in a sampling gap, it may just have driven slowly.
MAX_STOP_GAP_DISTANCE_M = 2 * MIN_GAP_DISPLACEMENT_M

_ROUTE_SPACING_M = 1  # so that each value of `Timeline.route_m` belongs to one route


class Timeline(NamedTuple):
    """Points in driving order. A point's step is the movement from it to the next point.

    A step that is not continuous may still have a length, which counts only towards its trip.
    """

    trace: Ints
    time_s: Floats
    lonlat: Floats
    is_continuous: Bools  # whether the vehicle is known to drive the step
    length_m: Floats
    speed_kmh: Floats
    inferred_m: Floats  # the part of `length_m` that no fix shows
    off_road_m: Floats  # the part of `length_m` that is on no traversal
    route_m: Floats  # the position along all routes; NaN off the road
    arc: Ints  # -1 off the road
    offset_m: Floats
    zone_segment: Ints  # -1 if the zones do not come from a road
    label_set: Ints
    fix: Ints  # the index among the measured fixes, or -1 for a boundary
    is_carried: Bools  # by a ferry or a car train

    def accumulate_lengths_m(self) -> Floats:
        """Return the distance from the first point to each point."""
        return np.cumsum(self.length_m) - self.length_m


class _Points(NamedTuple):
    """The positions of fixes or of boundaries, in the form in which the two are merged."""

    trace: Ints
    time_s: Floats
    lonlat: Floats
    route_m: Floats
    speed_kmh: Floats
    arc: Ints
    offset_m: Floats
    zone_segment: Ints
    label_set: Ints
    fix: Ints


class _Steps(NamedTuple):
    """How the vehicle gets from each point to the next."""

    is_continuous: Bools
    is_carried: Bools
    off_road_m: Floats  # NaN along a route


class _Boundaries(NamedTuple):
    """The entries into link intervals that are strictly between two consecutive fixes."""

    entries: TraversedIntervals
    is_forward: Bools
    previous_fix: Ints
    next_fix: Ints


def build_timeline(
    result: MatchResult,
    fixes: LabelledFixes,
    *,
    speed_kmh: Floats,
    motion: Motion,
    intervals: LinkIntervals,
    roads: RoadMap,
    max_gap_s: float,
) -> Timeline:
    """Merge the measured `fixes`, which have `speed_kmh`, with the boundaries of `intervals`.

    The boundaries give exact entries and exits, even for a zone between two sparse fixes.
    """
    traversals = result.traversals
    traversal_start_m = compute_traversal_starts_m(traversals)
    is_carried = traversals["carried_m"].to_numpy() > 0
    fix_points = _build_fix_points(result, fixes, speed_kmh)
    fix_steps = _classify_steps(fixes, fix_points, motion, traversal_start_m[is_carried], max_gap_s)

    driven_traversals = traversals.filter(~is_carried)
    entries = find_traversed_intervals(driven_traversals, intervals, traversal_start_m[~is_carried])
    boundaries = _select_boundaries(entries, driven_traversals, fixes, fix_points, fix_steps)
    boundary_points = _build_boundary_points(boundaries, fix_points, motion, intervals, roads)
    boundary_steps = select_rows(fix_steps, boundaries.previous_fix)
    points = _insert_rows(fix_points, boundaries.next_fix, boundary_points)
    steps = _insert_rows(fix_steps, boundaries.next_fix, boundary_steps)

    length_m, inferred_m, off_road_m = _measure_steps(points, steps, traversals, traversal_start_m)
    return Timeline(
        trace=points.trace,
        time_s=points.time_s,
        lonlat=points.lonlat,
        is_continuous=steps.is_continuous,
        length_m=length_m,
        speed_kmh=points.speed_kmh,
        inferred_m=inferred_m,
        off_road_m=off_road_m,
        route_m=points.route_m,
        arc=points.arc,
        offset_m=points.offset_m,
        zone_segment=points.zone_segment,
        label_set=points.label_set,
        fix=points.fix,
        is_carried=steps.is_carried,
    )


def estimate_gap_standing_s(gap_s: Floats, distance_m: Floats, max_distance_m: float) -> Floats:
    """Return how long a vehicle stood at the start of each sampling gap, or 0 if it did not stop.

    That is the part of `gap_s` that driving `distance_m` does not explain.
    """
    excess_s = gap_s - distance_m / UNTIMED_SPEED_M_S
    return np.where((excess_s >= MIN_STAY_S) & (distance_m <= max_distance_m), excess_s, 0)


def _insert_rows[Columns: tuple[Any, ...]](
    columns: Columns, indices: Ints, new_rows: Columns
) -> Columns:
    """Return `columns` with `new_rows` inserted before `indices`."""
    pairs = zip(columns, new_rows, strict=True)
    return type(columns)(*(np.insert(column, indices, rows, axis=0) for column, rows in pairs))


def compute_traversal_starts_m(traversals: pa.Table) -> Floats:
    """Return `Timeline.route_m` at the start of each of `traversals`."""
    length_m = traversals["length_m"].to_numpy()
    spacing_m = _ROUTE_SPACING_M * (traversals["seq"].to_numpy() == 0)
    return np.cumsum(length_m + spacing_m) - length_m - _ROUTE_SPACING_M


def _build_fix_points(result: MatchResult, fixes: LabelledFixes, speed_kmh: Floats) -> _Points:
    """Return `fixes` at their matched positions, or at their logged ones if unmatched."""
    matches = result.fixes.take(fixes.row)
    has_link = np.asarray(matches["link_id"].is_valid(), bool)
    link_id = matches["link_id"].fill_null(0).to_numpy()
    is_forward = matches["forward"].fill_null(True).to_numpy()
    matched_lonlat = np.column_stack([matches["matched_lon"], matches["matched_lat"]])
    logged_lonlat = np.column_stack([matches["lon"], matches["lat"]])
    route_start_m = np.r_[0, np.cumsum(result.routes["length_m"].to_numpy() + _ROUTE_SPACING_M)]
    return _Points(
        trace=fixes.trace,
        time_s=fixes.time_s,
        lonlat=np.where(has_link[:, None], matched_lonlat, logged_lonlat),
        route_m=route_start_m[fixes.route] + matches["route_m"].to_numpy(),
        speed_kmh=speed_kmh,
        arc=np.where(has_link, link_to_arc(link_id, ~is_forward), -1),
        offset_m=matches["offset_m"].to_numpy(),
        zone_segment=fixes.zone_segment,
        label_set=fixes.label_set,
        fix=np.arange(len(matches)),
    )


def _classify_steps(
    fixes: LabelledFixes, points: _Points, motion: Motion, carried_start_m: Floats, max_gap_s: float
) -> _Steps:
    """Classify the step after each fix. `carried_start_m` is the `route_m` of ferries.

    A step across a route break, a jump or a gap that driving does not explain is not continuous.
    """
    route = fixes.route
    route_m = points.route_m
    elapsed_s = np.diff(fixes.time_s)
    is_on_route = (route[1:] == route[:-1]) & (route[1:] >= 0)
    is_stationary = (fixes.stay_point[1:] == fixes.stay_point[:-1]) & (fixes.stay_point[1:] >= 0)
    is_between_routes = (np.diff(fixes.trace) == 0) & ~is_on_route
    is_off_road = is_between_routes & (np.minimum(route[1:], route[:-1]) < 0)

    off_road_m = np.where(is_on_route, np.nan, 0)
    steps = np.flatnonzero(is_between_routes & ~is_stationary)
    off_road_m[steps] = _measure_off_road_steps(points, motion, steps, is_off_road[steps])
    is_off_road &= is_stationary | ~_is_unexplained_gap(elapsed_s, off_road_m, max_gap_s)
    length_m = np.where(is_on_route, np.diff(route_m), off_road_m)

    carried_before = np.searchsorted(carried_start_m, route_m[:-1] - 1e-3)
    is_carried = np.searchsorted(carried_start_m, route_m[1:] + 1e-3) > carried_before
    is_driven = (is_on_route & ~is_carried) | is_off_road
    # The matcher bridges such a gap only if fixes that are not measured divide it.
    is_driven &= ~((elapsed_s > max_gap_s) & (length_m > MAX_STOP_GAP_DISTANCE_M))
    is_driven &= ~detect_jumps(np.where(is_driven, length_m, np.nan), elapsed_s, fixes.trace[1:])
    return _Steps(
        is_continuous=np.r_[is_driven, False],
        is_carried=np.r_[is_on_route & is_carried, False],
        off_road_m=np.r_[off_road_m, 0],
    )


def _measure_off_road_steps(
    points: _Points, motion: Motion, steps: Ints, is_off_road: Bools
) -> Floats:
    """Return the lengths of `steps`: straight lines, except where `is_off_road` and dense.

    Noise lengthens the line between close fixes, so their estimated speed is integrated instead.
    """
    length_m = compute_distances_m(points.lonlat[steps], points.lonlat[steps + 1])
    elapsed_s = points.time_s[steps + 1] - points.time_s[steps]
    dense = np.flatnonzero(is_off_road & (elapsed_s <= MAX_DENSE_INTERVAL_S))
    if len(dense):
        first = steps[dense]
        integral_m = motion.integrate_speeds_m(
            points.trace[first], points.time_s[first], points.time_s[first + 1]
        )
        length_m[dense] = np.where(np.isnan(integral_m), length_m[dense], integral_m)
    return length_m


def _is_unexplained_gap(gap_s: Floats, distance_m: Floats, max_gap_s: float) -> Bools:
    """Return whether the matcher would leave each gap open on a road of `distance_m`."""
    idle_s = gap_s - GAP_DURATION_FACTOR * distance_m / URBAN_SPEED_M_S
    is_long = (idle_s > IDLE_GAP_FRACTION * max_gap_s) | (gap_s > max_gap_s)
    return is_long & (distance_m > MIN_GAP_DISPLACEMENT_M)


def _select_boundaries(
    entries: TraversedIntervals,
    traversals: pa.Table,
    fixes: LabelledFixes,
    points: _Points,
    steps: _Steps,
) -> _Boundaries:
    """Select the `entries` of `traversals` that are inside a continuous step along a route."""
    route_m = points.route_m
    matched_fixes = np.flatnonzero(points.arc >= 0)
    passed_count = np.searchsorted(route_m[matched_fixes], entries.odometer_m)
    previous_fix = np.r_[0, matched_fixes][passed_count]
    next_fix = np.minimum(previous_fix + 1, len(fixes.route) - 1)
    is_inside_step = (
        steps.is_continuous[previous_fix]
        & (fixes.route[next_fix] == fixes.route[previous_fix])
        & (route_m[previous_fix] < entries.odometer_m)
        & (entries.odometer_m < route_m[next_fix])
    )
    entries = select_rows(entries, is_inside_step)
    return _Boundaries(
        entries=entries,
        is_forward=np.asarray(traversals["forward"], bool)[entries.traversal],
        previous_fix=previous_fix[is_inside_step],
        next_fix=next_fix[is_inside_step],
    )


def _build_boundary_points(
    boundaries: _Boundaries,
    fix_points: _Points,
    motion: Motion,
    intervals: LinkIntervals,
    roads: RoadMap,
) -> _Points:
    """Interpolate the time, position and speed at each of `boundaries`."""
    entries, is_forward, previous_fix, next_fix = boundaries
    step_end_m = fix_points.route_m[next_fix]
    step_end_s = fix_points.time_s[next_fix]
    step_m = step_end_m - fix_points.route_m[previous_fix]
    driving_s = step_end_s - fix_points.time_s[previous_fix]
    driving_s -= estimate_gap_standing_s(driving_s, step_m, MAX_STOP_GAP_DISTANCE_M)
    time_s = step_end_s - (step_end_m - entries.odometer_m) / step_m * driving_s

    trace = fix_points.trace[previous_fix]
    link_id = intervals.link_id[entries.interval]
    endpoints, _ = compute_substring_points(
        roads.graph, link_id, entries.offset_m, entries.offset_m
    )
    # After a poorly matched fix, the zones of its surroundings apply up to the next fix.
    is_on_road = fix_points.zone_segment[previous_fix] >= 0
    road_label_set = interval_to_label_set(entries.interval, is_backward=~is_forward)
    return _Points(
        trace=trace,
        time_s=time_s,
        lonlat=endpoints[::2],
        route_m=entries.odometer_m,
        speed_kmh=3.6 * motion.interpolate_speeds_m_s(trace, time_s),
        arc=link_to_arc(link_id, ~is_forward),
        offset_m=entries.offset_m,
        zone_segment=np.where(is_on_road, intervals.zone_segment[entries.interval], -1),
        label_set=np.where(is_on_road, road_label_set, fix_points.label_set[previous_fix]),
        fix=np.full(len(time_s), -1),
    )


def _measure_steps(
    points: _Points, steps: _Steps, traversals: pa.Table, traversal_start_m: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the length of each step, and the parts of it that are inferred and off the road."""
    is_on_route = np.isnan(steps.off_road_m)
    length_m = np.where(is_on_route, np.diff(points.route_m, append=0), steps.off_road_m)
    # A jump that is physically possible has a wrong time, but its path is still part of the trip.
    is_possible = length_m <= MAX_SPEED_M_S * np.diff(points.time_s, append=0)
    length_m *= steps.is_continuous | steps.is_carried | is_possible

    cumulative_m = _interpolate_inferred_m(traversals, traversal_start_m, points.route_m)
    inferred_m = np.where(is_on_route, np.clip(np.diff(cumulative_m, append=0), 0, length_m), 0)
    return length_m, np.where(steps.is_continuous, inferred_m, length_m), length_m * ~is_on_route


def _interpolate_inferred_m(
    traversals: pa.Table, traversal_start_m: Floats, route_m: Floats
) -> Floats:
    """Return the cumulative `inferred_m` of `traversals` at each `route_m`."""
    if not len(traversals):
        return np.zeros(len(route_m))
    traversal_end_m = traversal_start_m + traversals["length_m"].to_numpy()
    bounds_m = np.column_stack([traversal_start_m, traversal_end_m]).ravel()
    cumulative_m = np.r_[0, np.cumsum(traversals["inferred_m"].to_numpy())]
    return np.interp(route_m, bounds_m, np.repeat(cumulative_m, 2)[1:-1])
