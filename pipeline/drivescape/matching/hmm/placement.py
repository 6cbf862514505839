"""Positioning every fix on its decoded path, so that fixes, traversals and routes are consistent.

`positions` has a record for each of `fixes`. `states` covers only the observed fixes of a segment.
"""

import math

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel, kernel
from drivescape.matching import costs
from drivescape.matching.costs import HmmParameters, compute_search_radius_m, set_confidence
from drivescape.matching.hmm import records
from drivescape.matching.hmm.dead_reckoning import integrate_logged_speed_m
from drivescape.matching.hmm.noise import get_median, insert_sorted
from drivescape.matching.hmm.observations import compute_distance_m
from drivescape.matching.hmm.records import (
    ACCEPTED,
    EMISSION,
    MATCHED,
    OUTLIER,
    REJECTED,
    SEGMENT_START,
    ZERO,
    FixArray,
    HmmObservation,
    MatchedFixArray,
    ObservationArray,
    PathNodeArray,
    PlanePoint,
    RoutePointArray,
    SegmentArray,
    TraversalArray,
)
from drivescape.matching.hmm.route import (
    build_polyline,
    build_traversals,
    find_point_index,
    get_end_m,
    project_onto_route,
)
from drivescape.matching.hmm.route_smoothing import (
    ROUTE_STATE,
    RouteStateArray,
    project_fixes,
    smooth_drift,
    smooth_states,
)
from drivescape.roads.graph import Graph, arc_to_link
from drivescape.roads.nearby import compute_road_distance, convert_arc_offset_m

_MIN_TRAVERSAL_M = 0.01


@kernel
def locate_fixes(
    graph: Graph, params: HmmParameters, fixes: FixArray, sigmas_m: Floats,
    observations: ObservationArray, paths: PathNodeArray,
) -> tuple[MatchedFixArray, TraversalArray, RoutePointArray, SegmentArray]:  # fmt: skip
    """Return the matched position of each fix, and the traversals, points and segments of `paths`.

    `sigmas_m` has an element for each fix: the position error of its trace.
    """
    segment_count, max_point_count = _count_segments_and_points(graph, paths)
    positions: MatchedFixArray = np.empty(len(fixes), records.MATCHED_FIX)
    all_traversals: TraversalArray = np.empty(len(paths), records.TRAVERSAL)
    points: RoutePointArray = np.empty(max_point_count, records.ROUTE_POINT)
    segments: SegmentArray = np.empty(segment_count, records.SEGMENT)
    state_buffer: RouteStateArray = np.empty(len(fixes), ROUTE_STATE)
    node_route_m = np.empty(len(paths))
    samples = np.empty(costs.NOISE_SAMPLE_COUNT)
    _initialise_positions(fixes, sigmas_m, positions)

    traversal_count = point_count = 0
    for segment_index in range(segment_count):
        path_size = 1
        while path_size < len(paths) and paths[path_size].node_type != SEGMENT_START:
            path_size += 1
        path = paths[:path_size]
        paths = paths[path_size:]

        # Measure along the whole arcs of the path.
        traversals = all_traversals[traversal_count:]
        traversals = traversals[
            : build_traversals(graph, fixes, observations, path, traversals, node_route_m)
        ]
        polyline = points[point_count:][: build_polyline(graph, traversals, points[point_count:])]
        smooth_drift(params, observations, path)
        states = state_buffer[
            : project_fixes(params, fixes, observations, path, node_route_m, polyline, state_buffer)
        ]
        smooth_states(states, observations)

        # Trim the route to its first and last fix, and position the fixes on it.
        traversals = traversals[: _trim_traversals(traversals, states, segment_index)]
        polyline = points[point_count:][: build_polyline(graph, traversals, points[point_count:])]
        fix_range = slice(states[0].fix, states[-1].fix + 1)
        _interpolate_route_m(fixes, states, polyline, positions)
        _set_positions(graph, fixes[fix_range], traversals, polyline, positions[fix_range])
        _set_confidences(graph, params, observations, states, positions)
        _set_traversal_times(
            fixes[fix_range], positions[fix_range], traversals, polyline[0].route_m
        )
        _mark_inferred_traversals(fixes, states, traversals, samples)

        segment = segments[segment_index]
        segment.first_fix, segment.last_fix = states[0].fix, states[-1].fix
        segment.point_count = len(polyline)
        traversal_count += len(traversals)
        point_count += len(polyline)
    _set_unmatched_statuses(graph, fixes, observations, positions, np.empty(1024, np.int32))
    return positions, all_traversals[:traversal_count], points[:point_count], segments


@inline_kernel
def _count_segments_and_points(graph: Graph, paths: PathNodeArray) -> tuple[int, int]:
    """Return the number of segments in `paths`, and an upper bound on their polyline points."""
    segment_count = 0
    max_point_count = 2
    for node in paths:
        link = arc_to_link(node.arc)
        if node.node_type != EMISSION:
            max_point_count += 1 + graph.vertex_starts[link + 1] - graph.vertex_starts[link]
        segment_count += node.node_type == SEGMENT_START
    return segment_count, max_point_count


@inline_kernel
def _initialise_positions(fixes: FixArray, sigmas_m: Floats, positions: MatchedFixArray) -> None:
    """Set each of `positions` to unmatched, with the search radius of its fix."""
    for index in range(len(positions)):
        position = positions[index]
        position.segment = position.arc = -1
        position.x = position.y = position.route_m = position.offset_m = 0.0
        position.error_m = position.confidence = 0.0
        sigma_m = costs.compute_fix_sigma_m(sigmas_m[index], fixes[index].accuracy_m)
        position.reach_m = compute_search_radius_m(sigma_m)
        position.is_observed = False


@inline_kernel
def _trim_traversals(traversals: TraversalArray, states: RouteStateArray, segment: int) -> int:
    """Trim `traversals` in place to the range of `states`, and return their new count."""
    total_m = get_end_m(traversals[-1])
    for state in states:
        state.route_m = min(max(state.route_m, 0.0), total_m)
    start_m = states[0].route_m
    end_m = states[-1].route_m
    count = 0
    for index in range(len(traversals)):
        traversal = traversals[index]
        start_trim_m = max(0.0, start_m - traversal.route_m)
        end_trim_m = max(0.0, get_end_m(traversal) - end_m)
        length_m = traversal.to_m - traversal.from_m - start_trim_m - end_trim_m
        # Negligible traversals at the ends are dropped, but a stationary vehicle keeps one.
        is_interior = count > 0 and end_trim_m == 0 and length_m > 0
        is_only = count == 0 and get_end_m(traversal) >= end_m
        if length_m > _MIN_TRAVERSAL_M or is_interior or is_only:
            traversal.from_m = min(traversal.from_m + start_trim_m, traversal.to_m)
            traversal.to_m = max(traversal.to_m - end_trim_m, traversal.from_m)
            traversal.route_m += start_trim_m
            traversal.segment = segment
            traversals[count] = traversal
            count += 1
    traversals[0].banned_turn = False
    return count


@inline_kernel
def _interpolate_route_m(
    fixes: FixArray, states: RouteStateArray, polyline: RoutePointArray, positions: MatchedFixArray
) -> None:
    """Set `route_m` for every fix of a segment, by interpolation between the observed ones."""
    for index in range(len(states)):
        previous = states[max(index - 1, 0)]
        state = states[index]
        positions[state.fix].route_m = state.route_m
        positions[state.fix].is_observed = True
        if state.fix - previous.fix < 2:
            continue
        logged_m = 0.0
        for fix in range(previous.fix + 1, state.fix + 1):
            logged_m += integrate_logged_speed_m(fixes[fix - 1], fixes[fix])
        start = previous.fix
        start_m = previous.route_m
        for end in range(previous.fix + 1, state.fix + 1):
            # A skipped stay point, such as one off the road, is pinned to the nearest route point.
            is_pinned = fixes[end].stay >= 0 and fixes[end].validity == ACCEPTED and end < state.fix
            if not is_pinned and end < state.fix:
                continue
            end_m = state.route_m
            if is_pinned and fixes[end].stay == fixes[start].stay:
                end_m = start_m
            elif is_pinned:
                middle_m = (start_m + end_m) / 2
                window_m = (end_m - start_m) / 2
                hint = find_point_index(polyline, len(polyline) // 2, start_m)
                nearest_m = project_onto_route(
                    polyline, hint, fixes[end].x, fixes[end].y, middle_m, window_m, 0.0
                )
                end_m = min(max(nearest_m, start_m), end_m)
            _distribute_distance(
                fixes[start : end + 1], logged_m > 0, start_m, end_m, positions[start : end + 1]
            )
            start = end
            start_m = end_m


@inline_kernel
def _distribute_distance(
    fixes: FixArray, has_speed: bool, start_m: float, end_m: float, positions: MatchedFixArray
) -> None:
    """Interpolate `route_m` from `start_m` to `end_m` by logged speed, by time or else evenly."""
    total = 0.0
    for is_second_pass in (False, True):
        progress = 0.0
        for index in range(1, len(fixes)):
            previous = fixes[index - 1]
            fix = fixes[index]
            elapsed_s = fix.time_s - previous.time_s
            increment = integrate_logged_speed_m(previous, fix) if has_speed else elapsed_s
            progress += 1e-6 + (increment if increment > 0 else 0.0)
            if is_second_pass:
                positions[index].route_m = start_m + (end_m - start_m) * progress / total
        total = progress
    positions[-1].route_m = end_m


@inline_kernel
def _set_positions(
    graph: Graph, fixes: FixArray, traversals: TraversalArray, polyline: RoutePointArray,
    positions: MatchedFixArray,
) -> None:  # fmt: skip
    """Derive the arc, offset, coordinates and status of each of `positions` from its `route_m`.

    A fix is `MATCHED` only if it is accepted, observed and within its search radius.
    """
    traversal_index = hint = ZERO
    for index in range(len(fixes)):
        fix = fixes[index]
        position = positions[index]
        route_m = min(max(position.route_m, polyline[0].route_m), polyline[-1].route_m)
        while traversal_index < len(traversals) - 1 and route_m > get_end_m(
            traversals[traversal_index]
        ):
            traversal_index += 1
        traversal = traversals[traversal_index]
        traversal.fix_count += 1
        along_m = min(traversal.from_m + route_m - traversal.route_m, traversal.to_m)
        position.offset_m = convert_arc_offset_m(graph, traversal.arc, along_m)
        position.arc = traversal.arc
        position.segment = traversal.segment
        position.route_m = route_m - polyline[0].route_m
        hint = find_point_index(polyline, hint, route_m)
        start = polyline[hint]
        end = polyline[hint + 1]
        fraction = (route_m - start.route_m) / (end.route_m - start.route_m + 1e-12)
        position.x = start.x + fraction * (end.x - start.x)
        position.y = start.y + fraction * (end.y - start.y)
        position.error_m = compute_distance_m(fix, position.x, position.y)
        position.reach_m = costs.compute_arc_radius_m(graph.arcs[position.arc], position.reach_m)
        is_near = position.error_m <= position.reach_m
        is_matched = position.is_observed and fix.validity == ACCEPTED and is_near
        position.status = MATCHED if is_matched else OUTLIER


@inline_kernel
def _set_confidences(
    graph: Graph, params: HmmParameters, observations: ObservationArray, states: RouteStateArray,
    positions: MatchedFixArray,
) -> None:  # fmt: skip
    """Set the confidence of a segment's fixes. An interpolated one has a larger variance."""
    for index in range(len(states)):
        previous = states[max(index - 1, 0)]
        state = states[index]
        sigma_m = observations[state.observation].sigma_m
        start = positions[previous.fix]
        end = positions[state.fix]
        set_confidence(graph, params, sigma_m, end, state.margin, state.variance)
        for position in positions[previous.fix + 1 : state.fix]:
            distance_m = min(position.route_m - start.route_m, end.route_m - position.route_m)
            variance = state.variance + (costs.INTERPOLATION_ERROR * distance_m) ** 2
            set_confidence(graph, params, sigma_m, position, state.margin, variance)


@inline_kernel
def _set_traversal_times(
    fixes: FixArray, positions: MatchedFixArray, traversals: TraversalArray, origin_m: float
) -> None:
    """Interpolate the time at each junction between the fixes on either side of it."""
    next_fix = 0
    entered_s = fixes[0].time_s
    for traversal in traversals:
        next_fix += traversal.fix_count
        traversal.entered_s = entered_s
        traversal.left_s = fixes[-1].time_s
        if 0 < next_fix < len(fixes):
            from_s = fixes[next_fix - 1].time_s
            from_m = positions[next_fix - 1].route_m
            interval_s = fixes[next_fix].time_s - from_s
            interval_m = positions[next_fix].route_m - from_m
            fraction = (get_end_m(traversal) - origin_m - from_m) / (interval_m + 1e-12)
            traversal.left_s = from_s + min(max(fraction, 0.0), 1.0) * interval_s
        entered_s = traversal.left_s


@inline_kernel
def _mark_inferred_traversals(
    fixes: FixArray, states: RouteStateArray, traversals: TraversalArray, samples: Floats
) -> None:
    """Set `inferred` on traversals that are entirely within a sampling gap, and sum `inferred_m`.

    For any other traversal, `inferred_m` is the length within an outage, which is a gap much longer
    than the median sampling interval.
    """
    finite_count = ZERO
    sample_count = min(len(states) - 1, len(samples))
    for sample in range(sample_count):
        index = 1 + sample * (len(states) - 1) // sample_count
        has_moved = states[index].route_m > states[index - 1].route_m
        interval_s = states[index].elapsed_s if has_moved else math.inf
        finite_count = insert_sorted(samples, finite_count, interval_s)
    min_outage_s = min(
        costs.MIN_OUTAGE_INTERVALS * get_median(samples, finite_count), costs.UNTIMED_INTERVAL_S
    )
    first = 0
    for index in range(1, len(states)):
        from_m = states[index - 1].route_m
        to_m = states[index].route_m
        gap_s = fixes[states[index].fix].time_s - fixes[states[index - 1].fix].time_s
        if not (
            gap_s > costs.MIN_INFERRED_GAP_S
            if gap_s > 0
            else to_m - from_m > costs.MIN_INFERRED_GAP_M
        ):
            continue
        while first < len(traversals) - 1 and get_end_m(traversals[first]) < from_m:
            first += 1
        for traversal in traversals[first:]:
            if traversal.route_m > to_m:
                break
            overlap_m = min(to_m, get_end_m(traversal)) - max(from_m, traversal.route_m)
            is_inside = from_m <= traversal.route_m and get_end_m(traversal) < to_m
            traversal.inferred |= is_inside and traversal.route_m > states[0].route_m
            if traversal.inferred or gap_s > min_outage_s:
                traversal.inferred_m += max(overlap_m, 0.0)


@inline_kernel
def classify_unmatched(graph: Graph, observation: HmmObservation, link_buffer: Ints) -> int:
    """Return `OUTLIER`, `OFF_ROAD` or `OFF_MAP` for an `observation` that is on no path."""
    radius = compute_search_radius_m(observation.sigma_m) / observation.scale
    if compute_road_distance(graph, observation.x, observation.y, radius, link_buffer) < math.inf:
        return OUTLIER
    return records.OFF_ROAD if _is_within_bounds(graph, observation) else records.OFF_MAP


@inline_kernel
def _set_unmatched_statuses(
    graph: Graph, fixes: FixArray, observations: ObservationArray, positions: MatchedFixArray,
    link_buffer: Ints,
) -> None:  # fmt: skip
    """Set the status of the fixes that are on no segment."""
    for index in range(len(fixes)):
        if positions[index].arc < 0:
            fix = fixes[index]
            is_off_map = fix.validity == REJECTED and not _is_within_bounds(graph, fix)
            is_off_map &= len(graph.arcs) > 0  # without a map, that status means an accepted fix
            positions[index].status = records.OFF_MAP if is_off_map else OUTLIER
    for observation in observations:
        first = observation.first_fix
        if positions[first].arc < 0:
            status = classify_unmatched(graph, observation, link_buffer)
            for index in range(first, first + observation.fix_count):
                if fixes[index].validity == ACCEPTED:
                    positions[index].status = status


@inline_kernel
def _is_within_bounds(graph: Graph, point: PlanePoint) -> bool:
    min_x, min_y = graph.bounds[0], graph.bounds[1]
    max_x, max_y = graph.bounds[2], graph.bounds[3]
    return min_x <= point.x <= max_x and min_y <= point.y <= max_y
