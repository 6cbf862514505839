"""Selecting the hypothesis that the online matcher reports.

The cheapest hypothesis lags behind the vehicle, because stopping short of a junction defers the
cost of the turn. A log-linear model therefore rescores the hypotheses by their position and their
recent motion.
"""

import math
from typing import NamedTuple

from drivescape.core.arrays import Floats
from drivescape.core.jit import inline_kernel
from drivescape.matching.costs import ONLINE_WEIGHTS
from drivescape.matching.hmm.observations import compute_distance_m
from drivescape.matching.hmm.records import (
    ARC_ENTRY,
    EMISSION,
    SEGMENT_START,
    U_TURN,
    Fix,
    FixArray,
    Hypothesis,
    HypothesisArray,
    ObservationArray,
    PathNodeArray,
)
from drivescape.roads.graph import Graph, arc_to_link

# The columns of the feature matrix, in the order of `ONLINE_WEIGHTS`.
FEATURE_COUNT = len(ONLINE_WEIGHTS)
(
    EXCESS_COST,  # above the cheapest hypothesis
    _AT_ARC_END,
    _UPCOMING_TURN,  # the smallest legal turn at the next junction, decaying with distance
    _RECENT_JUNCTIONS,
    _NEAR_ARC_START,
    _RESIDUAL,  # the distance to the latest fix, in sigmas
    _MINOR_ROAD,
    # The remaining features are 0 unless the fixes are close in time.
    _SPEED_RESIDUAL,  # the squared deviation of the last displacement from the earlier speed
    _PROGRESS,
    _TURN_AT_SPEED,  # vehicles turn slowly
    _TURN_WITH_ACCELERATION,
    _AT_ARC_END_AT_SPEED,
    _NEAR_ARC_END_AT_SPEED,
) = range(FEATURE_COUNT)
ODDS = FEATURE_COUNT  # one more column, for the unnormalised probability

_HISTORY_OBSERVATIONS = 4
_HISTORY_FIXES = 3
_MAX_INTERVAL_S = 3.0
_TYPICAL_SPEED_M_S = 7.0


class _RecentMotion(NamedTuple):
    """A summary of a hypothesis's path over its last few observations."""

    turning: float  # the sum of 1 - cosine over its turns, decaying with distance
    junctions: float  # their count, decaying with distance
    residual_m: float  # the last displacement, less that predicted from the earlier speed
    driven_m: float


@inline_kernel
def select_hypothesis(
    graph: Graph, hypotheses: HypothesisArray, tree: PathNodeArray, observations: ObservationArray,
    fixes: FixArray, features: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Return the index of the most probable hypothesis, and the log-odds of its link.

    Only hypotheses that match the last observation qualify, and the index is -1 if none does.
    `features` receives a row for each hypothesis.
    """
    last_observation = len(observations) - 1
    min_cost = math.inf
    for hypothesis in hypotheses:
        if hypothesis.observation == last_observation:
            min_cost = min(min_cost, hypothesis.cost)
    total_odds = 0.0
    for index, hypothesis in enumerate(hypotheses):
        features[index, :] = 0.0
        if hypothesis.observation == last_observation:
            features[index, EXCESS_COST] = hypothesis.cost - min_cost
            _compute_features(graph, hypothesis, tree, observations, fixes, features[index])
            log_odds = 0.0
            for column, weight in enumerate(ONLINE_WEIGHTS):
                log_odds += weight * features[index, column]
            features[index, ODDS] = math.exp(min(max(log_odds, -60.0), 60.0))
            total_odds += features[index, ODDS]

    best_index = -1
    best_score = best_link_odds = 0.0
    for index, hypothesis in enumerate(hypotheses):
        link = arc_to_link(hypothesis.arc)
        way_odds = link_odds = 0.0
        for other in range(len(hypotheses)):
            other_link = arc_to_link(hypotheses[other].arc)
            way_odds += features[other, ODDS] * (graph.way_ids[other_link] == graph.way_ids[link])
            link_odds += features[other, ODDS] * (other_link == link)
        # Select the most probable OSM way, and then the most probable position on it.
        score = way_odds + 1e-3 * features[index, ODDS]
        if features[index, ODDS] > 0 and score > best_score:
            best_index = index
            best_score = score
            best_link_odds = link_odds
    other_odds = total_odds - best_link_odds
    return best_index, math.log(max(best_link_odds, 1e-300) / max(other_odds, 1e-300))


@inline_kernel
def _compute_features(
    graph: Graph, hypothesis: Hypothesis, tree: PathNodeArray, observations: ObservationArray,
    fixes: FixArray, features: Floats,
) -> None:  # fmt: skip
    """Fill the row `features` for `hypothesis`, except for `EXCESS_COST` and `ODDS`."""
    arc = graph.arcs[hypothesis.arc]
    sigma_m = observations[-1].sigma_m
    remaining_m = max(arc.length_m - hypothesis.along_m, 0.0)
    max_cosine = -1.0
    for turn in graph.turns[arc.first_turn : arc.first_turn + arc.turn_count]:
        if not (turn.banned or graph.arcs[turn.to_arc].wrong_way):
            max_cosine = max(max_cosine, turn.cosine)
    motion = _summarise_motion(graph, hypothesis, tree, observations)
    latest = fixes[-1]
    earlier = fixes[max(len(fixes) - 1 - _HISTORY_FIXES, 0)]
    features[_AT_ARC_END] = remaining_m < 0.01
    features[_UPCOMING_TURN] = min(1 - max_cosine, 1.0) * math.exp(-remaining_m / 20)
    features[_RECENT_JUNCTIONS] = motion.junctions
    features[_NEAR_ARC_START] = math.exp(-max(hypothesis.along_m, 0.0) / sigma_m)
    features[_RESIDUAL] = compute_distance_m(latest, hypothesis.x, hypothesis.y) / sigma_m
    features[_MINOR_ROAD] = min(arc.road_class, 14) / 10
    if 0 < latest.time_s - earlier.time_s <= _HISTORY_FIXES * _MAX_INTERVAL_S:
        earliest = fixes[max(len(fixes) - 2 - 2 * _HISTORY_FIXES, 0)]
        speed_m_s = _compute_speed_m_s(earlier, latest)
        speed_change_m_s = speed_m_s - _compute_speed_m_s(earliest, earlier)
        relative_speed = min(speed_m_s / _TYPICAL_SPEED_M_S, 2.0) - 1
        relative_acceleration = min(max(speed_change_m_s / 4, -1.0), 1.0)
        features[_SPEED_RESIDUAL] = min(abs(motion.residual_m) / sigma_m, 3.0) ** 2
        features[_PROGRESS] = min(motion.driven_m, 400.0) / sigma_m / 10
        features[_TURN_AT_SPEED] = motion.turning * relative_speed
        features[_TURN_WITH_ACCELERATION] = motion.turning * relative_acceleration
        features[_AT_ARC_END_AT_SPEED] = features[_AT_ARC_END] * relative_speed
        features[_NEAR_ARC_END_AT_SPEED] = math.exp(-remaining_m / sigma_m) * relative_speed


@inline_kernel
def _compute_speed_m_s(earlier: Fix, later: Fix) -> float:
    elapsed_s = later.time_s - earlier.time_s
    return compute_distance_m(later, earlier.x, earlier.y) / elapsed_s if elapsed_s > 0 else 0.0


@inline_kernel
def _summarise_motion(
    graph: Graph, hypothesis: Hypothesis, tree: PathNodeArray, observations: ObservationArray
) -> _RecentMotion:
    """Follow the backpointers of `hypothesis` for a few observations, or to its last U-turn."""
    node = tree[hypothesis.node]
    along_m = hypothesis.along_m
    observation_count = 0
    junction_distance_m = turning = junctions = last_m = last_s = driven_m = driven_s = 0.0
    while (
        node.parent >= 0
        and node.node_type != SEGMENT_START
        and observation_count < _HISTORY_OBSERVATIONS
    ):
        parent = tree[node.parent]
        if node.node_type == ARC_ENTRY:
            arc = graph.arcs[parent.arc]
            junction_distance_m += max(along_m, 0.0)
            along_m = arc.length_m
            junctions += math.exp(-junction_distance_m / 10)
            decay = math.exp(-junction_distance_m / 25)
            for turn in graph.turns[arc.first_turn : arc.first_turn + arc.turn_count]:
                turning += (turn.to_arc == node.arc) * min(1 - turn.cosine, 1.5) * decay
        elif node.node_type == U_TURN:
            break
        if parent.node_type <= EMISSION:
            driven_m = junction_distance_m + along_m - parent.along_m
            driven_s = observations[-1].time_s - observations[parent.observation].time_s
            if not observation_count:
                last_m = driven_m
                last_s = driven_s
            observation_count += 1
        node = parent
    residual_m = 0.0
    if driven_s > last_s:
        residual_m = last_m - (driven_m - last_m) / (driven_s - last_s) * last_s
    return _RecentMotion(turning, junctions, residual_m, driven_m)
