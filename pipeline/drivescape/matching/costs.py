"""The parameters, constants and cost functions of the matcher's hidden Markov model.

Costs are negative log-likelihoods, in nats. The kernels in `hmm` only sum them.
"""

import math
from typing import NamedTuple

from drivescape.core.jit import inline_kernel
from drivescape.matching.hmm.records import (
    MATCHED,
    HmmObservation,
    Hypothesis,
    MatchedFix,
    SearchLabel,
    Transition,
)
from drivescape.matching.settings import MatchSettings
from drivescape.roads.graph import (
    BLOCK,
    CLOSED,
    DESTINATION,
    FIRST_FERRY_OR_TRAIN_CLASS,
    GATE,
    PRIVATE,
    Arc,
    ArcTurn,
    Graph,
    arc_to_link,
    get_link_length_m,
)


class HmmParameters(NamedTuple):
    """The tunable parameters of the matcher, which `benchmarks/fit_matcher.py` fits.

    A length whose name ends in `_sigmas` is a multiple of the position error per axis.
    """

    # GNSS error: a slow drift plus white noise, with Student-t tails
    min_sigma_m: float = 6.0
    prior_sigma_m: float = 6.0  # an estimate from few fixes is shrunk towards it
    sigma_per_road_distance: float = 2.1  # times the median distance to the nearest road
    sigma_per_jitter: float = 1.5
    drift_fraction: float = 0.43  # of the error variance
    drift_time_constant_s: float = 40.0
    degrees_of_freedom: float = 18.0
    heading_cost: float = 2.0

    # Outlier filter. An episode is a sequence of rejected runs of fixes.
    max_acceleration_m_s2: float = 5.6  # between consecutive fixes
    max_sustained_acceleration_m_s2: float = 2.5  # across an episode
    jump_cost: float = 16.0  # times the squared jump ratio
    episode_cost: float = 3.0
    run_cost: float = 2.0
    episode_cost_per_s: float = 0.25
    road_evidence_weight: float = 1.0
    end_fix_cost: float = 4.0  # per rejected fix at a trace's ends, where nothing confirms it

    # Consecutive fixes within the larger radius form one observation
    cluster_radius_m: float = 11.0
    cluster_radius_sigmas: float = 2.0

    # Route preference: drivers prefer fast, short and straight routes
    cost_per_s: float = 0.21
    cost_per_m: float = 0.004
    turn_cost: float = 1.4
    sharp_turn_cost: float = 11.0
    sharp_turn_cosine: float = 0.52
    u_turn_cost: float = 9.0
    sparse_weight: float = 0.48  # of these costs between distant fixes, which can hide side trips

    # Traffic rules are soft constraints, because drivers break them and maps have errors
    wrong_way_factor: float = 4.0
    wrong_way_cost: float = 8.0
    banned_turn_cost: float = 6.0
    restricted_factor: float = 1.0
    restricted_cost: float = 2.0

    # Agreement of a route with the distance and time between its fixes
    detour_sigmas: float = 1.3
    detour_m_per_s: float = 6.0
    shortfall_sigmas: float = 2.5
    backward_cost: float = 0.7
    overspeed_ratio: float = 1.3
    sparse_overspeed_ratio: float = 1.7  # from 30 s between fixes
    overspeed_cost: float = 1.0
    idle_cost: float = 0.9

    # Skipping an observation, and ending a segment
    skip_cost: float = 6.7
    repeated_skip_fraction: float = 0.84  # errors come in bursts
    skip_surcharge_per_s: float = 0.1  # added to the cost of the distance that a skip omits
    outlier_skip_discount: float = 0.15  # fraction of `skip_cost`, in a trace with rejected fixes
    outlier_travel_discount: float = 0.3  # fraction of the travel cost, in such a trace
    break_cost: float = 45.0

    # Search effort
    beam_width: float = 7.0
    sparse_beam_width: float = 4.3
    heuristic_speed_m_s: float = 9.5
    heuristic_speed_ratio: float = 1.0
    rewind_threshold: float = 7.1  # the cumulative excess cost that triggers a wider search
    beam_widening: float = 4.0
    # The search explores this fraction of the beam, since a label's cost omits its emission cost
    search_beam_fraction: float = 0.7
    sparse_search_beam_fraction: float = 0.4

    # Confidence: a logistic function of the margin over the runner-up, fitted on simulated drives
    margin_slope: float = 0.7
    margin_bias: float = 0.2
    margin_cap: float = 8.0
    along_sigmas: float = 0.9

    # From `MatchSettings`. An int in any field would make Numba compile the kernels again.
    max_gap_s: float = float(MatchSettings().max_gap_s)
    fixed_sigma_m: float = 0.0  # 0 estimates the error for each trace

    def with_settings(self, settings: MatchSettings) -> HmmParameters:
        """Return a copy with the `max_gap_s` and `noise_m` of `settings`."""
        return self._replace(
            max_gap_s=float(settings.max_gap_s), fixed_sigma_m=float(settings.noise_m or 0)
        )


# Speeds
MAX_SPEED_M_S = 75.0  # no vehicle is faster
MAX_TYPICAL_SPEED_M_S = 40.0  # the upper end of typical speeds
URBAN_SPEED_M_S = 9.0
UNTIMED_SPEED_M_S = 8.0  # assumed between fixes without timestamps
MIN_MOVING_SPEED_M_S = 2.0
MIN_HEADING_SPEED_M_S = 2.0  # at lower speeds a receiver's heading is noise

# Noise estimation
NOISE_SAMPLE_COUNT = 40
MIN_JITTER_SAMPLE_COUNT = 8
NOISE_RADIUS_M = 60.0
PRIOR_SIGMA_WEIGHT = 2.0  # in fixes
MAX_JITTER_M = 100.0  # a larger residual is a jump
MAX_JITTER_SPAN_S = 4.0  # over a longer span, steering and braking would count as noise
SIGMAS_PER_ACCURACY = 1.51  # receivers report the radius that contains 68% of fixes
MAX_FIX_SIGMA_M = 100.0  # from a fix's reported accuracy
MAX_TRACE_SIGMA_M = 40.0  # estimated for a trace

# Outlier filter. A fix is inaccurate if its reported accuracy exceeds both of the first two.
MAX_ACCURACY_M = 150.0
MAX_ACCURACY_RATIO = 4.0  # to the trace's typical accuracy
CLOCK_ERROR_S = 1.0
VELOCITY_TIME_CONSTANT_S = 4.0
SUSPECT_JUMP_RATIO = 0.55
MAX_JUMP_RATIO = 1.5
MIN_OUTAGE_S = 15.0  # after fixes are rejected for this long, an offset may have begun unobserved
MAX_EPISODE_RUNS = 48
MAX_ROAD_SAMPLE_COUNT = 8  # per run
MIN_ROAD_SAMPLE_SPACING_M = 30.0
BACKGROUND_ROAD_DISTANCE_M = 30.0  # the mean distance from a random point to a road
OFF_ROAD_FRACTION = 0.1  # of correct fixes
# A repeated position was frozen if the speed after it exceeds ratio * typical speed + margin.
FROZEN_SPEED_RATIO = 1.3
FROZEN_SPEED_MARGIN_M_S = 3.0

# Dead reckoning
MAX_DEAD_RECKONING_INTERVAL_S = 10.0  # the longest interval over which logged speeds are integrated
DEAD_RECKONING_ERROR = 0.15  # per metre driven
DEAD_RECKONING_ACCURACY_M = 15.0

# Stay points
MIN_STAY_S = 180.0  # the minimum duration
MIN_STAY_RADIUS_M = 75.0
MAX_STAY_RADIUS_M = 150.0
STAY_RADIUS_SIGMAS = 3.5
STAY_SKIP_FRACTION = 0.75  # of `break_cost`
MAX_DRIFT_SPEED_M_S = 1.5  # of a parked receiver's position
# An excursion from a stay point that exceeds any of these three is a real trip.
MAX_EXCURSION_S = 90.0
MAX_EXCURSION_NEW_POSITIONS = 2
MAX_EXCURSION_POSITIONS = 3
# A queue, unlike a stay point, advances in one direction over equal blocks of time.
QUEUE_BLOCK_COUNT = 8
MIN_QUEUE_STRAIGHTNESS = 0.65
MIN_QUEUE_DISPLACEMENT_M = 25.0

# Ferries and car trains
TERMINAL_RADIUS_M = 2000.0
FERRY_RADIUS_FRACTION = 0.1  # of the link's length
MIN_FERRY_RADIUS_M = 200.0
MAX_FERRY_RADIUS_M = 3000.0

# Observations and sampling gaps
MIN_STOP_S = 12.0
STOP_RADIUS_SIGMAS = 3.0
MIN_GAP_DISPLACEMENT_M = 200.0
IDLE_GAP_FRACTION = 0.125  # of `max_gap_s`: a gap with more idle time is not bridged
GAP_DURATION_FACTOR = 1.5  # idle time starts at this multiple of the typical travel time
SPARSE_TRAVEL_COST = 21.0  # about one minute of driving

# Search
MIN_SEARCH_RADIUS_M = 45.0
RADIUS_SIGMAS = 4.5
MAX_BACKWARD_SIGMAS = 4.0
MAX_SKIPS = 6
LONG_SEARCH_M = 250.0  # a longer search first checks that there is a road at its target
REWIND_M = 800.0  # how far back the decoder restarts after a jump in cost
MAX_REWIND_OBSERVATIONS = 64
TYPICAL_OBSERVATION_COST = 2.5
MAX_DENSE_INTERVAL_S = 3.5

# Placing fixes on the path
INTERPOLATION_ERROR = 0.15  # per metre from the nearest observed fix
MIN_OUTAGE_INTERVALS = 2.5  # in median sampling intervals
UNTIMED_INTERVAL_S = 100.0  # long enough that smoothing does not move the fix
DRIFT_SMOOTHING_GAIN = 0.9
ACCELERATION_VARIANCE = 1.5  # (m/s)² per second
OUTLIER_SIGMAS = 3.0
EXPECTED_POSITION_WEIGHT = 0.1  # relative to the weight of the measured position
MAX_U_TURN_EXTENSION_M = 40.0
MIN_INFERRED_GAP_S = 10.0
MIN_INFERRED_GAP_M = 150.0  # for fixes without timestamps

# Match quality. A fix is a misfit if its error exceeds both of the first two.
MISFIT_M = 25.0
MISFIT_SIGMAS = 2.2
MAX_MISFIT_FRACTION = 0.3
MISFIT_MARGIN = 0.8  # added to that fraction, over the square root of the independent fix count
MAX_JUMP_FRACTION = 0.2
MIN_JUMP_COUNT = 4
POOR_FIT_CONFIDENCE_FACTOR = 0.25

# Online matching
MAX_MULTIPATH_S = 60.0
MAX_MULTIPATH_M = 400.0
ONLINE_DEAD_RECKONING_ERROR = 0.05  # per metre driven
MAX_DEAD_RECKONING_ACCURACY_M = 60.0
DEAD_RECKONING_CORRECTION_M = 200.0  # the distance over which it converges on the matched road
MISFIT_WINDOW_M = 600.0
MISFIT_WINDOW_OBSERVATIONS = 14.0
MAX_ONLINE_MISFIT_FRACTION = 0.55
ONLINE_BEAM_WIDENING = 2.5  # online decoding cannot rewind, so the beam is always wide
# The log-odds weights of the features in hmm/online_selection.py, from benchmarks/fit_live.py
ONLINE_WEIGHTS = (
    -0.32, -0.75, -0.82, -0.28, -0.98, -1.15, -0.95, -0.16, 0.81, -0.83, -0.34, 0.47, -0.14,
)  # fmt: skip
ONLINE_CALIBRATION = 0.76, 1.15  # the bias and slope applied to the log-odds of a confidence
MAX_ONLINE_LABELS = 20_000  # bounds the work of one search
# How much history is kept and placed again with each fix
ONLINE_OBSERVATION_COUNT = 12
MAX_ONLINE_NODES = 600
MAX_STATIONARY_FIXES = 3  # averaging more would steady a stop but detect the departure later


@inline_kernel
def compute_search_radius_m(sigma_m: float) -> float:
    """Return the maximum distance from a fix with error `sigma_m` to its road."""
    return max(MIN_SEARCH_RADIUS_M, RADIUS_SIGMAS * sigma_m)


@inline_kernel
def compute_fix_sigma_m(sigma_m: float, accuracy_m: float) -> float:
    """Return the larger of the trace's error `sigma_m` and the error that `accuracy_m` implies."""
    reported_sigma_m = min(accuracy_m / SIGMAS_PER_ACCURACY, MAX_FIX_SIGMA_M)
    return max(sigma_m, reported_sigma_m)


@inline_kernel
def compute_max_distance_m(elapsed_s: float, radius_m: float) -> float:
    """Return the maximum distance between two correct fixes that are `elapsed_s` apart."""
    return MAX_SPEED_M_S * (elapsed_s + CLOCK_ERROR_S) + 2.0 * radius_m


@inline_kernel
def compute_jump_ratio(
    dx_m: float, dy_m: float, elapsed_s: float, velocity_x: float, velocity_y: float,
    radius_m: float, acceleration_m_s2: float,
) -> float:  # fmt: skip
    """Return a displacement's deviation from constant velocity, over the largest drivable one.

    A ratio of 1 or more is a jump. The velocity may be NaN, and then only the top speed is tested.
    """
    distance_m = math.sqrt(dx_m**2 + dy_m**2)
    if not elapsed_s > 0 or distance_m < radius_m * SUSPECT_JUMP_RATIO:
        return 0.0
    if distance_m > compute_max_distance_m(elapsed_s, radius_m):
        return MAX_JUMP_RATIO
    tolerance_m = radius_m + 0.5 * acceleration_m_s2 * elapsed_s**2
    tolerance_m += CLOCK_ERROR_S * math.sqrt(velocity_x**2 + velocity_y**2)
    residual_m = math.sqrt(
        (dx_m - velocity_x * elapsed_s) ** 2 + (dy_m - velocity_y * elapsed_s) ** 2
    )
    return min(residual_m / tolerance_m, MAX_JUMP_RATIO) if residual_m > 0 else 0.0


@inline_kernel
def compute_jump_cost(params: HmmParameters, jump_ratio: float) -> float:
    """Return the cost of accepting the fixes at both ends of a displacement."""
    return params.jump_cost * max(jump_ratio * jump_ratio - SUSPECT_JUMP_RATIO**2, 0.0)


@inline_kernel
def compute_road_evidence(params: HmmParameters, road_distance_m: float, sigma_m: float) -> float:
    """Return the log-likelihood ratio of a correct fix to an outlier at `road_distance_m`."""
    distance_m = min(road_distance_m, NOISE_RADIUS_M)
    inlier_density = math.sqrt(2 / math.pi) / sigma_m * math.exp(-0.5 * (distance_m / sigma_m) ** 2)
    outlier_density = (
        math.exp(-distance_m / BACKGROUND_ROAD_DISTANCE_M) / BACKGROUND_ROAD_DISTANCE_M
    )
    ratio = OFF_ROAD_FRACTION + (1 - OFF_ROAD_FRACTION) * inlier_density / outlier_density
    return params.road_evidence_weight * math.log(ratio)


@inline_kernel
def compute_arc_radius_m(arc: Arc, radius_m: float) -> float:
    """Return the search radius for `arc`. It exceeds `radius_m` only on a ferry or car train."""
    if arc.road_class < FIRST_FERRY_OR_TRAIN_CLASS:
        return radius_m
    ferry_radius_m = max(FERRY_RADIUS_FRACTION * arc.length_m, MIN_FERRY_RADIUS_M)
    return max(radius_m, min(ferry_radius_m, MAX_FERRY_RADIUS_M))


@inline_kernel
def compute_ferry_emission_cost(residual_m: float, radius_m: float, arc_radius_m: float) -> float:
    """Return the Gaussian cost of a fix `residual_m` from the line of a ferry or car train."""
    normalisation = math.log(arc_radius_m / radius_m)
    return normalisation + 0.5 * (RADIUS_SIGMAS * residual_m / arc_radius_m) ** 2


@inline_kernel
def compute_driving_cost(params: HmmParameters, length_m: float, duration_s: float) -> float:
    """Return the base cost of driving, from which arc, heuristic and skip costs all derive."""
    return params.cost_per_m * length_m + params.cost_per_s * duration_s


@inline_kernel
def compute_arc_cost_per_m(params: HmmParameters, transition: Transition, arc: Arc) -> float:
    """Return the cost of driving one metre of `arc`."""
    factor = 1.0 + params.wrong_way_factor * arc.wrong_way
    if arc.access >= PRIVATE:
        factor += params.restricted_factor
    elif arc.access == DESTINATION:
        factor += params.restricted_factor / 3
    factor *= transition.weight
    duration_per_m = transition.duration_factor * arc.duration_s / arc.length_m
    return factor * compute_driving_cost(params, 1.0, duration_per_m)


@inline_kernel
def estimate_remaining_cost(
    observation: HmmObservation, transition: Transition, length_m: float, distance_m: float
) -> float:
    """Return the A* heuristic for a route of `length_m` that ends `distance_m` from `observation`.

    It is not admissible: it trades the optimality guarantee for speed.
    """
    remaining_m = max(0.0, distance_m - observation.sigma_m)
    detour_m = max(0.0, length_m + remaining_m - transition.chord_m)
    return transition.heuristic_per_m * remaining_m + transition.detour_per_m * detour_m


@inline_kernel
def compute_travel_cost(params: HmmParameters, chord_m: float, duration_s: float) -> float:
    """Return the driving cost charged to a skip, so that skipping is not cheaper than driving."""
    length_m = min(chord_m, MAX_TYPICAL_SPEED_M_S * duration_s)
    surcharge = params.skip_surcharge_per_s * duration_s
    return compute_driving_cost(params, length_m, duration_s) + surcharge


@inline_kernel
def estimate_driving_time_s(chord_m: float, elapsed_s: float, gap_s: float) -> float:
    """Return the driving part of `elapsed_s` between observations with a sampling gap `gap_s`."""
    untimed_s = chord_m / UNTIMED_SPEED_M_S
    return min(elapsed_s, gap_s + 5.0, 60.0 + 3.0 * untimed_s) if gap_s > 0 else untimed_s


@inline_kernel
def compute_skip_cost(params: HmmParameters, fix_count: int, is_stay_point: bool) -> float:
    """Return the cost of treating an observation of `fix_count` fixes as an outlier.

    A stay point has a high but fixed cost: its position is certain, but it may be off the road.
    """
    if is_stay_point:
        return STAY_SKIP_FRACTION * params.break_cost
    return params.skip_cost * (1.0 + 0.3 * math.log(fix_count))


@inline_kernel
def compute_skip_discount(params: HmmParameters, observation: HmmObservation) -> float:
    """Return the reduction of the skip cost in a trace that has rejected fixes."""
    return (
        params.outlier_skip_discount * params.skip_cost
        + params.outlier_travel_discount * observation.travel_cost
    )


@inline_kernel
def compute_repeated_skip_cost(params: HmmParameters, observation: HmmObservation) -> float:
    """Return the cost of skipping `observation` when the previous one was skipped too."""
    return observation.skip_cost - (1 - params.repeated_skip_fraction) * params.skip_cost


@inline_kernel
def compute_sparseness(observation: HmmObservation) -> float:
    """Return 0 if `observation` is next to the previous one, rising to 1 at a minute's drive."""
    return min(1.0, observation.travel_cost / SPARSE_TRAVEL_COST)


@inline_kernel
def compute_beam_width(params: HmmParameters, observation: HmmObservation) -> float:
    """Return the maximum cost difference between a retained hypothesis and the best one."""
    sparseness = compute_sparseness(observation)
    return params.beam_width + sparseness * (params.sparse_beam_width - params.beam_width)


@inline_kernel
def get_search_beam_fraction(params: HmmParameters, observation: HmmObservation) -> float:
    """Return the fraction of the beam width that the search explores.

    It is larger for dense fixes, where parallel hypotheses persist and each must be reached again.
    """
    if observation.gap_s > MAX_DENSE_INTERVAL_S:
        return params.sparse_search_beam_fraction
    return params.search_beam_fraction


@inline_kernel
def set_transition_costs(
    params: HmmParameters, observation: HmmObservation, speed_m_s: float, road_speed_m_s: float,
    transition: Transition,
) -> None:  # fmt: skip
    """Set the cost terms of a `transition` whose chord, time and radius are already set."""
    # The longer a vehicle drives unobserved, the more its route may differ from the chord.
    unobserved_s = min(transition.elapsed_s, 5.0 + transition.chord_m / 2.0)
    transition.detour_per_m = 1 / (
        params.detour_sigmas * observation.sigma_m + params.detour_m_per_s * unobserved_s
    )
    transition.max_length_m = math.inf
    if transition.is_timed:
        transition.max_length_m = compute_max_distance_m(transition.elapsed_s, transition.radius_m)
    transition.shortfall_per_m = 1 / (params.shortfall_sigmas * observation.sigma_m)
    transition.duration_factor = min(1.0, max(road_speed_m_s, URBAN_SPEED_M_S) / (speed_m_s + 1e-9))
    transition.weight = 1.0 + compute_sparseness(observation) * (params.sparse_weight - 1.0)
    expected_speed_m_s = max(params.heuristic_speed_m_s, params.heuristic_speed_ratio * speed_m_s)
    cost_per_m = compute_driving_cost(params, 1.0, 1 / expected_speed_m_s)
    transition.heuristic_per_m = transition.weight * cost_per_m


@inline_kernel
def compute_length_cost(transition: Transition, length_m: float) -> float:
    """Return the cost of the difference between a route's `length_m` and the chord."""
    excess_m = length_m - transition.chord_m
    return max(excess_m * transition.detour_per_m, -excess_m * transition.shortfall_per_m)


@inline_kernel
def compute_arrival_cost(
    params: HmmParameters, observation: HmmObservation, transition: Transition, label: SearchLabel,
    arc: Arc, along_m: float,
) -> float:  # fmt: skip
    """Return the cost of a route's last `arc` up to `along_m`, plus its length and time costs."""
    driven_m = along_m - label.start_m
    length_m = label.length_m + driven_m
    duration_s = label.duration_s + max(driven_m, 0.0) * arc.duration_s / arc.length_m
    cost = compute_arc_cost_per_m(params, transition, arc) * max(driven_m, 0.0)
    cost += params.backward_cost * (min(driven_m, 0.0) / observation.sigma_m) ** 2
    cost += compute_length_cost(transition, length_m)
    return cost + _compute_timing_cost(params, transition, length_m, duration_s)


@inline_kernel
def compute_heading_cost(
    params: HmmParameters, observation: HmmObservation, tangent_x: float, tangent_y: float
) -> float:
    """Return the cost of the angle between the road's unit tangent and the logged heading."""
    heading_x, heading_y = observation.heading_x, observation.heading_y
    magnitude = math.sqrt(heading_x**2 + heading_y**2)
    deviation = magnitude - heading_x * tangent_x - heading_y * tangent_y
    return params.heading_cost * min(magnitude, deviation)


@inline_kernel
def compute_start_cost(params: HmmParameters, arc: Arc) -> float:
    """Return the cost of starting a segment on `arc`."""
    return params.wrong_way_cost * arc.wrong_way + params.restricted_cost * arc.access / CLOSED


@inline_kernel
def compute_u_turn_cost(params: HmmParameters, arc: Arc) -> float:
    """Return the cost of a U-turn onto `arc` between junctions."""
    return params.u_turn_cost + params.wrong_way_cost * arc.wrong_way


@inline_kernel
def compute_turn_cost(
    params: HmmParameters, transition: Transition, from_arc: Arc, turn: ArcTurn, to_arc: Arc,
    is_u_turn: bool, is_banned: bool,
) -> float:  # fmt: skip
    """Return the cost of `turn` at a junction. `is_u_turn` means a return along the same link."""
    if is_u_turn:
        cost = params.u_turn_cost * (0.7 if from_arc.turn_count == 1 else 1.0)
    else:
        cost = params.turn_cost * (1.0 - turn.cosine)
        # Most sharp turns are banned, even where the map has no restriction.
        cost += params.sharp_turn_cost * max(0.0, -params.sharp_turn_cosine - turn.cosine)
        cost *= transition.weight
    if is_banned:
        cost += params.banned_turn_cost
    if to_arc.wrong_way and not from_arc.wrong_way:
        cost += params.wrong_way_cost
    if to_arc.access > from_arc.access:
        cost += params.restricted_cost * (to_arc.access - from_arc.access) * 2 / CLOSED
    if turn.barrier == GATE:
        cost += params.restricted_cost
    elif turn.barrier == BLOCK:
        cost += params.banned_turn_cost
    return cost


@inline_kernel
def _compute_timing_cost(
    params: HmmParameters, transition: Transition, length_m: float, duration_s: float
) -> float:
    """Return the cost of the difference between a route's `duration_s` and the elapsed time."""
    if not transition.is_timed:
        return 0.0
    if length_m > transition.max_length_m:
        return math.inf
    duration_s *= transition.duration_factor
    # Covering the chord itself in less than the typical time is not penalised.
    available_s = max(transition.elapsed_s, duration_s * transition.chord_m / max(length_m, 1.0))
    sigma_s = 2.0 + 0.15 * available_s
    sparseness = min(1.0, transition.elapsed_s / 30.0)
    ratio = params.overspeed_ratio + sparseness * (
        params.sparse_overspeed_ratio - params.overspeed_ratio
    )
    overspeed = max(0.0, duration_s - ratio * available_s) / sigma_s
    idle = max(0.0, transition.elapsed_s - duration_s) / sigma_s
    overspeed_cost = params.overspeed_cost * min(overspeed * overspeed, 4.0 * overspeed)
    return overspeed_cost + params.idle_cost * min(idle, 4.0)


@inline_kernel
def apply_emission(
    params: HmmParameters, observation: HmmObservation, transition: Transition, normal_x: float,
    normal_y: float, residual_m: float, hypothesis: Hypothesis,
) -> float:  # fmt: skip
    """Update the drift estimate of `hypothesis`, and return the emission cost of `observation`.

    `residual_m` is the drift-corrected distance to the road along the unit normal, since only the
    cross-track error is observable. This is a Kalman update with a Student-t likelihood.
    """
    gain_x = transition.drift_xx * normal_x + transition.drift_xy * normal_y
    gain_y = transition.drift_xy * normal_x + transition.drift_yy * normal_y
    variance = gain_x * normal_x + gain_y * normal_y + observation.white_variance
    z_squared = residual_m * residual_m / variance
    degrees = params.degrees_of_freedom
    precision = min(1.0, (degrees + 1.0) / (degrees + z_squared)) / variance
    hypothesis.drift_x = transition.drift_x + precision * gain_x * residual_m
    hypothesis.drift_y = transition.drift_y + precision * gain_y * residual_m
    hypothesis.drift_xx = transition.drift_xx - precision * gain_x * gain_x
    hypothesis.drift_xy = transition.drift_xy - precision * gain_x * gain_y
    hypothesis.drift_yy = transition.drift_yy - precision * gain_y * gain_y
    normalisation = 0.5 * math.log(variance / observation.white_variance)
    return normalisation + 0.5 * (degrees + 1.0) * math.log(1.0 + z_squared / degrees)


@inline_kernel
def set_confidence(
    graph: Graph, params: HmmParameters, sigma_m: float, position: MatchedFix, margin: float,
    variance: float,
) -> None:  # fmt: skip
    """Set the `confidence` and `along_sigma_m` of `position`.

    Confidence is the probability that the route is correct, that the fix is between the link's ends
    and that it is on a road at all. `margin` is the extra cost of the runner-up route, and
    `variance` is that of the position along the route.
    """
    route_probability = _compute_logistic(
        params.margin_bias + params.margin_slope * min(margin, params.margin_cap)
    )
    total_variance = params.drift_fraction * sigma_m**2 + variance
    position.along_sigma_m = params.along_sigmas * math.sqrt(total_variance)
    steepness = 1.7 / position.along_sigma_m  # the logistic then approximates the normal CDF
    remaining_m = get_link_length_m(graph, arc_to_link(position.arc)) - position.offset_m
    link_probability = _compute_logistic(steepness * remaining_m)
    link_probability -= _compute_logistic(-steepness * position.offset_m)
    relative_error = 0.0
    if position.status == MATCHED:
        relative_error = position.error_m / compute_search_radius_m(sigma_m)
    position.confidence = route_probability * link_probability / (1.0 + relative_error**4)


@inline_kernel
def calibrate_online_confidence(confidence: float) -> float:
    """Return the `confidence` of `set_confidence`, recalibrated for a fix with no successor."""
    probability = min(max(confidence, 1e-6), 1 - 1e-6)
    bias, gain = ONLINE_CALIBRATION
    return _compute_logistic(bias + gain * math.log(probability / (1 - probability)))


@inline_kernel
def _compute_logistic(value: float) -> float:
    return 1.0 / (1.0 + math.exp(-value)) if abs(value) < 12 else 1.0 * (value > 0)
