"""Clustering consecutive fixes into the observations of the hidden Markov model."""

import math

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel, kernel
from drivescape.matching import costs
from drivescape.matching.costs import UNTIMED_SPEED_M_S, HmmParameters
from drivescape.matching.hmm.noise import estimate_sigma_m
from drivescape.matching.hmm.records import (
    ACCEPTED,
    DEAD_RECKONED,
    OBSERVATION,
    REJECTED,
    ZERO,
    Fix,
    FixArray,
    HmmObservation,
    ObservationArray,
    PlanePoint,
)
from drivescape.roads.graph import Graph


@kernel
def build_observations(
    graph: Graph, params: HmmParameters, fixes: FixArray, fix_offsets: Ints, terminals: Floats
) -> tuple[ObservationArray, Ints, Floats]:
    """Return the observations of all traces, their offsets by trace, and each trace's error."""
    observations: ObservationArray = np.empty(len(fixes), OBSERVATION)
    observation_offsets = np.empty(len(fix_offsets), np.int64)
    sigmas_m = np.empty(len(fix_offsets) - 1)
    samples = np.empty(costs.NOISE_SAMPLE_COUNT)
    link_buffer = np.empty(1024, np.int32)
    rows = np.empty(len(fixes), np.int32)
    count = observation_offsets[0] = 0
    for trace in range(len(fix_offsets) - 1):
        first = fix_offsets[trace]
        end = fix_offsets[trace + 1]
        # The noise is estimated from the accepted fixes, with only one from each stay point.
        row_count = 0
        has_outliers = False
        for index in range(first, end):
            rows[row_count] = index
            has_outliers |= fixes[index].validity == REJECTED
            row_count += fixes[index].validity == ACCEPTED and fixes[index].stay in (-1, index)
        sigma_m = estimate_sigma_m(graph, params, fixes, rows[:row_count], samples, link_buffer)
        sigmas_m[trace] = sigma_m

        while end > first and fixes[end - 1].validity > DEAD_RECKONED:
            end -= 1
        while first < end:
            if fixes[first].validity > DEAD_RECKONED:
                first += 1
                continue
            size, is_stop = find_cluster_size(params, fixes, first, end, sigma_m)
            is_first = count == observation_offsets[trace]
            # A moving trace's first and last fix are not averaged: they set the route's ends.
            if size > 1 and not is_stop and (is_first or first + size == end):
                size = 1 if is_first else size - 1
            observation = observations[count]
            average_fixes(params, fixes, first, size, sigma_m, observation)
            if not is_first:
                set_gap_and_travel_cost(params, observations[count - 1], observation, terminals)
            if has_outliers and not (observation.is_stay_point or observation.follows_gap):
                observation.skip_cost -= costs.compute_skip_discount(params, observation)
            first += size
            count += 1
        observation_offsets[trace + 1] = count
        _discount_untimed_spikes(params, observations[observation_offsets[trace] : count])
    return observations[:count], observation_offsets, sigmas_m


@inline_kernel
def find_cluster_size(
    params: HmmParameters, fixes: FixArray, first: int, end: int, sigma_m: float
) -> tuple[int, bool]:
    """Return how many fixes the observation that starts at `first` spans, and whether it is a stop.

    A stay point is one observation. Other fixes join while they are near the first fix or, once
    the cluster is a stop, within a larger radius of its mean.
    """
    anchor = fixes[first]
    radius_m = max(params.cluster_radius_m, params.cluster_radius_sigmas * sigma_m)
    sum_x = sum_y = 0.0
    usable_count = 0
    size = 1
    is_stop = anchor.stay >= 0
    for index in range(first, end):
        fix = fixes[index]
        if fix.validity > DEAD_RECKONED:
            continue
        if fix.stay != anchor.stay:
            break
        if anchor.stay < 0:
            if is_stop:
                distance_m = compute_distance_m(fix, sum_x / usable_count, sum_y / usable_count)
                if distance_m > max(radius_m, costs.STOP_RADIUS_SIGMAS * sigma_m):
                    break
            elif compute_distance_m(fix, anchor.x, anchor.y) > radius_m:
                break
            usable_count += 1
            sum_x += fix.x
            sum_y += fix.y
            is_stop = usable_count > 2 and fix.time_s - anchor.time_s >= costs.MIN_STOP_S
        size = index + 1 - first
    return size, is_stop


@inline_kernel
def is_same_position(fix: Fix, other: Fix) -> bool:
    """Return whether the coordinates are exactly equal, as independent measurements rarely are."""
    return fix.x == other.x and fix.y == other.y


@inline_kernel
def compute_distance_m(point: PlanePoint, x: float, y: float) -> float:
    """Return the distance from a fix or observation to the plane coordinates `x`, `y`."""
    return point.scale * math.sqrt((point.x - x) ** 2 + (point.y - y) ** 2)


@inline_kernel
def compute_elapsed_s(previous: HmmObservation, observation: HmmObservation) -> float:
    """Return the time between two observations, less stationary time. NaN or 0 means unknown."""
    departure_s = previous.time_s
    if previous.is_stay_point or previous.is_repeated:
        departure_s = _get_departure_s(previous, observation)
    is_stationary = observation.is_stay_point or observation.is_repeated
    return (observation.start_s if is_stationary else observation.time_s) - departure_s


@inline_kernel
def _get_departure_s(previous: HmmObservation, observation: HmmObservation) -> float:
    """Return the last time at which the vehicle is known to have been at `previous`."""
    # A frozen position is correct only at its start.
    may_be_frozen = (
        previous.is_repeated
        and compute_distance_m(observation, previous.x, previous.y) > costs.MIN_SEARCH_RADIUS_M
    )
    return previous.start_s if may_be_frozen else previous.end_s


@inline_kernel
def estimate_elapsed_s(previous: HmmObservation, observation: HmmObservation) -> float:
    """Return `compute_elapsed_s` if it is known, or else an estimate from the distance."""
    elapsed_s = compute_elapsed_s(previous, observation)
    if elapsed_s > 0:
        return elapsed_s
    return compute_distance_m(observation, previous.x, previous.y) / UNTIMED_SPEED_M_S


@inline_kernel
def average_fixes(
    params: HmmParameters, fixes: FixArray, first: int, size: int, sigma_m: float,
    observation: HmmObservation,
) -> None:  # fmt: skip
    """Fill `observation` from `size` fixes from index `first`, as if it had no predecessor."""
    sum_x = sum_y = sum_accuracy_m = sum_heading_x = sum_heading_y = 0.0
    mean_time_s = timed_count = 0.0
    usable_count = ZERO
    last = first
    for index in range(first, first + size):
        fix = fixes[index]
        if fix.validity > DEAD_RECKONED:
            continue
        sum_x += fix.x
        sum_y += fix.y
        usable_count += 1
        last = index
        if not math.isnan(fix.time_s):
            timed_count += 1
            mean_time_s += (fix.time_s - mean_time_s) / timed_count
        if fix.accuracy_m > 0:
            sum_accuracy_m += fix.accuracy_m
        if not math.isnan(fix.heading_rad):
            sum_heading_x += math.sin(fix.heading_rad)
            sum_heading_y += math.cos(fix.heading_rad)

    is_stay_point = fixes[first].stay >= 0
    observation.x = sum_x / usable_count
    observation.y = sum_y / usable_count
    observation.scale = fixes[first].scale
    observation.time_s = mean_time_s if timed_count else math.nan
    observation.start_s = fixes[first].time_s
    observation.end_s = fixes[last].time_s
    observation.heading_x = sum_heading_x / usable_count
    observation.heading_y = sum_heading_y / usable_count
    observation.first_fix = first
    observation.fix_count = size
    observation.is_stay_point = is_stay_point
    observation.is_repeated = (
        usable_count > 1 and not is_stay_point and is_same_position(fixes[first], fixes[last])
    )

    observation.sigma_m = costs.compute_fix_sigma_m(sigma_m, sum_accuracy_m / usable_count)
    if is_stay_point:
        sum_squares = 0.0
        for fix in fixes[first : last + 1]:
            if fix.validity <= DEAD_RECKONED:
                sum_squares += compute_distance_m(fix, observation.x, observation.y) ** 2
        stay_sigma_m = min(math.sqrt(sum_squares / usable_count / 2), costs.MAX_FIX_SIGMA_M)
        observation.sigma_m = max(observation.sigma_m, stay_sigma_m)
    # The variance falls by less than 1/n, because the mean of fixes on a bend is off the road.
    white_variance = (1 - params.drift_fraction) * observation.sigma_m**2
    observation.white_variance = white_variance * (0.5 + 0.5 / usable_count)

    observation.gap_s = observation.travel_cost = 0.0
    observation.follows_gap = False
    observation.skip_cost = costs.compute_skip_cost(params, usable_count, is_stay_point)


@inline_kernel
def set_gap_and_travel_cost(
    params: HmmParameters, previous: HmmObservation, observation: HmmObservation, terminals: Floats
) -> None:
    """Set the fields of `observation` that depend on `previous`.

    A long gap between ferry `terminals` may be a crossing, so it does not set `follows_gap`.
    """
    chord_m = compute_distance_m(observation, previous.x, previous.y)
    observation.gap_s = observation.start_s - _get_departure_s(previous, observation)
    observation.follows_gap = (
        observation.gap_s > params.max_gap_s
        and chord_m > costs.MIN_GAP_DISPLACEMENT_M
        and not (_is_at_terminal(previous, terminals) and _is_at_terminal(observation, terminals))
    )
    elapsed_s = compute_elapsed_s(previous, observation)
    driving_s = costs.estimate_driving_time_s(chord_m, elapsed_s, observation.gap_s)
    observation.travel_cost = costs.compute_travel_cost(params, chord_m, driving_s)
    observation.skip_cost += observation.travel_cost


@inline_kernel
def _is_at_terminal(observation: HmmObservation, terminals: Floats) -> bool:
    is_near = False
    for index in range(len(terminals)):
        distance_m = compute_distance_m(observation, terminals[index, 0], terminals[index, 1])
        is_near |= distance_m < costs.TERMINAL_RADIUS_M
    return is_near


@inline_kernel
def _discount_untimed_spikes(params: HmmParameters, observations: ObservationArray) -> None:
    """Lower the skip cost of each untimed observation that is a long detour from its neighbours.

    Without timestamps, that is the only sign of a jump.
    """
    for index in range(2, len(observations) - 1):
        observation = observations[index]
        if not observation.gap_s > 0:
            x, y = observations[index - 1].x, observations[index - 1].y
            bypass_m = compute_distance_m(observations[index + 1], x, y)
            typical_m = max(bypass_m, 2.0 * compute_distance_m(observations[index - 2], x, y))
            typical_cost = costs.compute_travel_cost(
                params, typical_m, typical_m / UNTIMED_SPEED_M_S
            )
            observation.skip_cost -= max(0.0, observation.travel_cost - typical_cost)
