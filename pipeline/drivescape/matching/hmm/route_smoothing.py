"""Estimating the distance along a decoded segment of each observed fix."""

import math
from typing import Protocol

from drivescape.core.arrays import Floats
from drivescape.core.jit import inline_kernel
from drivescape.core.records import Int32, RecordArray, make_dtype
from drivescape.matching import costs
from drivescape.matching.costs import OUTLIER_SIGMAS, UNTIMED_INTERVAL_S, HmmParameters
from drivescape.matching.hmm.observations import estimate_elapsed_s
from drivescape.matching.hmm.records import (
    ACCEPTED,
    DEAD_RECKONED,
    EMISSION,
    ZERO,
    FixArray,
    ObservationArray,
    PathNodeArray,
    RoutePointArray,
)
from drivescape.matching.hmm.route import find_point_index, project_onto_route

_INITIAL_SPEED_VARIANCE = 900.0  # (m/s)²


class RouteState(Protocol):
    """The Kalman state of an observed fix along its segment.

    `route_m` and `variance` hold the measurement until smoothing replaces them with estimates.
    """

    route_m: float
    measured_m: float
    variance: float
    elapsed_s: float  # since the previous state
    speed_m_s: float
    covariance: float
    speed_variance: float
    margin: float  # of its path node
    block_size: Int32  # for the isotonic regression
    fix: Int32
    observation: Int32


ROUTE_STATE = make_dtype(RouteState)
type RouteStateArray = RecordArray[RouteState]


@inline_kernel
def smooth_drift(
    params: HmmParameters, observations: ObservationArray, path: PathNodeArray
) -> None:
    """Smooth the drift in `path` backwards, since a turn reveals the earlier along-track drift."""
    later = path[-1]
    for index in range(len(path) - 2, -1, -1):
        node = path[index]
        if node.node_type <= EMISSION:
            elapsed_s = estimate_elapsed_s(
                observations[node.observation], observations[later.observation]
            )
            decay = math.exp(-elapsed_s / params.drift_time_constant_s)
            gain = costs.DRIFT_SMOOTHING_GAIN * decay
            node.drift_x += gain * (later.drift_x - decay * node.drift_x)
            node.drift_y += gain * (later.drift_y - decay * node.drift_y)
            later = node


@inline_kernel
def project_fixes(
    params: HmmParameters, fixes: FixArray, observations: ObservationArray, path: PathNodeArray,
    node_route_m: Floats, polyline: RoutePointArray, states: RouteStateArray,
) -> int:  # fmt: skip
    """Project each accepted fix of `path` onto `polyline`, near its observation.

    Fill `states` with the measurements, and return their count.
    """
    state_count = hint = ZERO
    for index in range(len(path)):
        node = path[index]
        if node.node_type > EMISSION:
            continue
        observation = observations[node.observation]
        radius_m = max(params.cluster_radius_m, params.cluster_radius_sigmas * observation.sigma_m)
        first_fix = observation.first_fix
        for fix_index in range(first_fix, first_fix + observation.fix_count):
            fix = fixes[fix_index]
            # A segment needs a first and a last state even if it is entirely dead-reckoned.
            is_endpoint = index in (0, len(path) - 1) and fix.validity == DEAD_RECKONED
            if fix.validity != ACCEPTED and not is_endpoint:
                continue
            state = states[state_count]
            state.route_m = node_route_m[index]
            state.margin = node.margin
            state.fix = fix_index
            state.observation = node.observation
            state.variance = (1 - params.drift_fraction) * observation.sigma_m**2
            if len(path) > 1 and not observation.is_stay_point:
                fraction = (fix_index - first_fix + 0.5) / observation.fix_count
                expected_m = node_route_m[index] + radius_m * (fraction - 0.5)
                hint = find_point_index(polyline, hint, expected_m - 2 * radius_m)
                x = fix.x - node.drift_x / observation.scale
                y = fix.y - node.drift_y / observation.scale
                state.route_m = project_onto_route(
                    polyline, hint, x, y, expected_m, 2 * radius_m, costs.EXPECTED_POSITION_WEIGHT
                )
            previous = fixes[states[state_count - 1].fix] if state_count else fix
            elapsed_s = fix.time_s - previous.time_s
            state.elapsed_s = (
                min(elapsed_s, UNTIMED_INTERVAL_S) if elapsed_s > 0 else UNTIMED_INTERVAL_S
            )
            state.measured_m = state.route_m
            state_count += 1
    return state_count


@inline_kernel
def smooth_states(states: RouteStateArray, observations: ObservationArray) -> None:
    """Apply a constant-speed Kalman smoother to `states`, then make `route_m` non-decreasing."""
    states[0].speed_m_s = states[0].covariance = 0.0
    states[0].speed_variance = _INITIAL_SPEED_VARIANCE
    for index in range(1, len(states)):
        previous = states[index - 1]
        state = states[index]
        route_m, variance, covariance, speed_variance = _predict_state(previous, state.elapsed_s)
        innovation_m = state.route_m - route_m
        total_variance = max(variance + state.variance, (innovation_m / OUTLIER_SIGMAS) ** 2)
        state.route_m = route_m + variance / total_variance * innovation_m
        state.speed_m_s = previous.speed_m_s + covariance / total_variance * innovation_m
        state.variance = variance - variance * variance / total_variance
        state.covariance = covariance - variance * covariance / total_variance
        state.speed_variance = speed_variance - covariance * covariance / total_variance

    for index in range(len(states) - 2, -1, -1):
        state = states[index]
        following = states[index + 1]
        route_m, variance, covariance, speed_variance = _predict_state(state, following.elapsed_s)
        residual_m = following.route_m - route_m
        residual_m_s = following.speed_m_s - state.speed_m_s
        determinant = variance * speed_variance - covariance * covariance
        route_adjoint = (speed_variance * residual_m - covariance * residual_m_s) / determinant
        speed_adjoint = (variance * residual_m_s - covariance * residual_m) / determinant
        speed_adjoint += following.elapsed_s * route_adjoint
        state.route_m += state.variance * route_adjoint + state.covariance * speed_adjoint
        state.speed_m_s += state.covariance * route_adjoint + state.speed_variance * speed_adjoint

    # The constant-speed model must not move a stay point, or distribute a jump over its neighbours.
    for state in states:
        observation = observations[state.observation]
        limit_m = 0.0 if observation.is_stay_point else OUTLIER_SIGMAS * observation.sigma_m
        state.route_m = min(
            max(state.route_m, state.measured_m - limit_m), state.measured_m + limit_m
        )
    _apply_isotonic_regression(states)


@inline_kernel
def _predict_state(state: RouteState, elapsed_s: float) -> tuple[float, float, float, float]:
    """Return `route_m`, `variance`, `covariance` and `speed_variance` after `elapsed_s`."""
    process_variance = costs.ACCELERATION_VARIANCE * elapsed_s
    covariance = state.covariance + elapsed_s * state.speed_variance
    variance_rate = state.covariance + covariance + process_variance * elapsed_s / 3
    return (
        state.route_m + elapsed_s * state.speed_m_s,
        state.variance + elapsed_s * variance_rate,
        covariance + process_variance * elapsed_s / 2,
        state.speed_variance + process_variance,
    )


@inline_kernel
def _apply_isotonic_regression(states: RouteStateArray) -> None:
    """Make `route_m` non-decreasing, by the pool-adjacent-violators algorithm."""
    # The last state of a block holds the block's mean and size.
    for index in range(len(states)):
        state = states[index]
        state.block_size = 1
        while (
            index >= state.block_size and states[index - state.block_size].route_m > state.route_m
        ):
            block = states[index - state.block_size]
            state.block_size += block.block_size
            state.route_m += (block.route_m - state.route_m) * block.block_size / state.block_size
    index = len(states) - 1
    while index >= 0:
        for member in range(index - states[index].block_size + 1, index):
            states[member].route_m = states[index].route_m
        index -= states[index].block_size
