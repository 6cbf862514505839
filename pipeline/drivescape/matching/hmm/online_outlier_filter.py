"""The causal outlier filter: accepting, rejecting or dead-reckoning a fix from past fixes only."""

import math
from typing import Protocol

from drivescape.core.jit import inline_kernel
from drivescape.core.records import Int64, RecordArray, make_dtype
from drivescape.matching import costs
from drivescape.matching.costs import (
    MAX_STAY_RADIUS_M,
    MIN_MOVING_SPEED_M_S,
    HmmParameters,
    compute_search_radius_m,
)
from drivescape.matching.hmm.dead_reckoning import integrate_logged_speed_m
from drivescape.matching.hmm.observations import compute_distance_m, is_same_position
from drivescape.matching.hmm.outlier_filter import (
    is_inaccurate,
    measure_jump_ratio,
    update_velocity,
)
from drivescape.matching.hmm.records import (
    ACCEPTED,
    DEAD_RECKONED,
    INVALID,
    REJECTED,
    Fix,
    FixArray,
)


class OutlierFilterState(Protocol):
    """The scalar state of the filter. Saved tracker states hold its raw bytes."""

    velocity_x: float
    velocity_y: float
    accuracy_m: float  # a moving average of the reported accuracy
    accepted_since_s: float
    rejected_since_s: float
    dead_reckoned_x: float
    dead_reckoned_y: float
    dead_reckoned_m: float  # the distance since the last accepted fix
    last_jump_ratio: float  # of the last accepted displacement
    accepted_count: Int64  # since the last accepted jump
    rejected_count: Int64  # consecutive rejected fixes that are consistent with each other
    outlier_site_count: Int64
    is_frozen: bool


FILTER_STATE = make_dtype(OutlierFilterState, align=False)
type FilterStateArray = RecordArray[OutlierFilterState]

# Indices into `history`, the fixes that the filter retains.
_LAST_ACCEPTED = 0
_STAY_START = 1
_LAST_REJECTED = 2
_PREVIOUS = 3  # whatever its validity
_FIRST = 4
_OUTLIER_SITES = 5  # the start of a ring buffer of positions that outliers jumped to
_MAX_OUTLIER_SITES = 6
HISTORY_SIZE = _OUTLIER_SITES + _MAX_OUTLIER_SITES

STATIONARY = -1  # an additional fix validity: the repeated position of a stopped vehicle


@inline_kernel
def classify_fix(
    params: HmmParameters, state: OutlierFilterState, history: FixArray, fix: Fix, sigma_m: float
) -> int:
    """Update `state` and `history`, and return the validity of `fix`, which may be `STATIONARY`."""
    if fix.validity == INVALID:
        return INVALID
    last_accepted = history[_LAST_ACCEPTED]
    last_rejected = history[_LAST_REJECTED]
    jump_ratio = measure_jump_ratio(params, last_accepted, fix, state, sigma_m, True)
    if not state.accepted_count:
        state.velocity_x = state.velocity_y = state.accuracy_m = math.nan
        history[_FIRST] = history[_STAY_START] = fix
    elif is_inaccurate(fix, state.accuracy_m if state.accuracy_m > 0 else 0.0):
        return REJECTED
    elif is_same_position(fix, last_accepted):
        state.rejected_count = 0
        return REJECTED if _is_frozen(params, state, history, fix, sigma_m) else STATIONARY
    elif _is_outlier(params, state, history, fix, sigma_m):
        if not state.rejected_count:
            state.rejected_since_s = fix.time_s
        continues_run = (
            state.rejected_count
            and not measure_jump_ratio(params, last_rejected, fix, state, sigma_m, True) >= 1
        )
        state.rejected_count = state.rejected_count + 1 if continues_run else 1
        history[_LAST_REJECTED] = fix
        return REJECTED
    elif jump_ratio < 1:
        state.last_jump_ratio = jump_ratio
        update_velocity(state, last_accepted, fix)
    else:
        state.velocity_x = state.velocity_y = math.nan
        state.accepted_count = 0
    _accept_fix(state, history, fix)
    return ACCEPTED


@inline_kernel
def _accept_fix(state: OutlierFilterState, history: FixArray, fix: Fix) -> None:
    """Make `fix` the last accepted fix, and record where the preceding outliers were."""
    last_rejected = history[_LAST_REJECTED]
    stay_start = history[_STAY_START]
    if (
        state.rejected_count
        and compute_distance_m(fix, last_rejected.x, last_rejected.y) > MAX_STAY_RADIUS_M
    ):
        history[_OUTLIER_SITES + state.outlier_site_count % _MAX_OUTLIER_SITES] = last_rejected
        state.outlier_site_count += 1
    if compute_distance_m(fix, stay_start.x, stay_start.y) > MAX_STAY_RADIUS_M:
        history[_STAY_START] = fix
    if not state.accepted_count:
        state.accepted_since_s = fix.time_s
    if fix.accuracy_m > 0:
        accuracy_m = state.accuracy_m if state.accuracy_m > 0 else fix.accuracy_m
        state.accuracy_m = accuracy_m + 0.1 * (fix.accuracy_m - accuracy_m)
    history[_LAST_ACCEPTED] = fix
    state.accepted_count += 1
    state.rejected_count = 0
    state.is_frozen = False
    state.dead_reckoned_x, state.dead_reckoned_y = fix.x, fix.y
    state.dead_reckoned_m = 0.0


@inline_kernel
def _is_frozen(
    params: HmmParameters, state: OutlierFilterState, history: FixArray, fix: Fix, sigma_m: float
) -> bool:
    """Return whether a repeated position contradicts the logged speed or the braking limit."""
    last_accepted = history[_LAST_ACCEPTED]
    previous = history[_PREVIOUS]
    elapsed_s = fix.time_s - last_accepted.time_s
    speed_m_s = fix.speed_m_s
    if math.isnan(speed_m_s):
        speed_m_s = math.sqrt(state.velocity_x**2 + state.velocity_y**2)
        is_first_repeat = (
            is_same_position(previous, fix) and previous.time_s == last_accepted.time_s
        )
        if is_first_repeat:
            max_speed_change_m_s = 2 * params.max_acceleration_m_s2 * elapsed_s
            state.is_frozen = speed_m_s > max_speed_change_m_s + MIN_MOVING_SPEED_M_S
    else:
        state.is_frozen = speed_m_s > MIN_MOVING_SPEED_M_S
    return state.is_frozen and speed_m_s * elapsed_s > compute_search_radius_m(sigma_m)


@inline_kernel
def _is_outlier(
    params: HmmParameters, state: OutlierFilterState, history: FixArray, fix: Fix, sigma_m: float
) -> bool:
    """Return whether `fix` is a cached position, a jump, or the continuation of an offset."""
    last_accepted = history[_LAST_ACCEPTED]
    last_rejected = history[_LAST_REJECTED]
    rejected_count = state.rejected_count
    distance_m = compute_distance_m(fix, last_accepted.x, last_accepted.y)
    is_cached = is_same_position(fix, history[_FIRST])
    for site in history[_OUTLIER_SITES : _OUTLIER_SITES + state.outlier_site_count]:
        is_cached |= is_same_position(fix, site)
    is_jump = (
        measure_jump_ratio(params, last_accepted, fix, state, sigma_m, not rejected_count) >= 1
    )
    is_far = distance_m > 2 * compute_search_radius_m(sigma_m)
    if is_cached and is_far and (is_jump or rejected_count < 3):
        return True

    if rejected_count and measure_jump_ratio(params, last_rejected, fix, state, sigma_m, True) < 1:
        # `fix` continues from the jump. A multipath offset is small and brief, and then reverts.
        max_duration_s = min(costs.MAX_MULTIPATH_S, last_accepted.time_s - state.accepted_since_s)
        is_multipath = (
            last_rejected.time_s - state.rejected_since_s < max_duration_s
            and state.rejected_since_s - last_accepted.time_s < costs.MIN_OUTAGE_S
        )
        # A single outlier on either side of the jump is not an offset.
        is_multipath &= state.last_jump_ratio < costs.SUSPECT_JUMP_RATIO
        is_multipath &= is_jump or rejected_count > 2
        elapsed_s = fix.time_s - last_accepted.time_s
        speed_m_s = math.sqrt(state.velocity_x**2 + state.velocity_y**2)
        return is_multipath and distance_m < costs.MAX_MULTIPATH_M + speed_m_s * elapsed_s

    if rejected_count and fix.time_s - state.rejected_since_s > costs.MAX_MULTIPATH_S:
        return False
    is_parked = history[_PREVIOUS].time_s - history[_STAY_START].time_s > costs.MIN_STAY_S
    return is_jump or (is_parked and distance_m > MAX_STAY_RADIUS_M and not rejected_count)


@inline_kernel
def extrapolate_position(
    state: OutlierFilterState, history: FixArray, fix: Fix, road_x: float, road_y: float,
    road_heading_rad: float,
) -> None:  # fmt: skip
    """Dead-reckon a position for a rejected or invalid `fix`, if it has a speed.

    The estimate is corrected towards the last matched position, `road_x` and `road_y`. A fix
    without a heading uses `road_heading_rad`.
    """
    distance_m = integrate_logged_speed_m(history[_PREVIOUS], fix)
    if not (state.accepted_count and distance_m > 0):
        return
    has_heading = not math.isnan(fix.heading_rad)
    heading_rad = fix.heading_rad if has_heading else road_heading_rad
    gain = 1.0
    if has_heading and state.dead_reckoned_m:
        gain = min(distance_m / costs.DEAD_RECKONING_CORRECTION_M, 1.0)
    start_x = state.dead_reckoned_x + gain * (road_x - state.dead_reckoned_x)
    start_y = state.dead_reckoned_y + gain * (road_y - state.dead_reckoned_y)
    fix.scale = history[_LAST_ACCEPTED].scale
    fix.x = state.dead_reckoned_x = start_x + distance_m * math.sin(heading_rad) / fix.scale
    fix.y = state.dead_reckoned_y = start_y + distance_m * math.cos(heading_rad) / fix.scale
    state.dead_reckoned_m += distance_m
    error_m = costs.ONLINE_DEAD_RECKONING_ERROR * state.dead_reckoned_m
    accuracy_m = costs.DEAD_RECKONING_ACCURACY_M + error_m
    fix.accuracy_m = min(accuracy_m, costs.MAX_DEAD_RECKONING_ACCURACY_M)
    fix.validity = DEAD_RECKONED


@inline_kernel
def store_previous_fix(history: FixArray, fix: Fix) -> None:
    """Store `fix` whatever its validity, since the next update needs its time and speed."""
    history[_PREVIOUS] = fix
