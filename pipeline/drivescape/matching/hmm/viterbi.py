"""Viterbi decoding with a beam: finding the most likely path of each trace."""

import math

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel, kernel
from drivescape.core.records import RecordArray
from drivescape.matching import costs
from drivescape.matching.costs import (
    MAX_REWIND_OBSERVATIONS,
    MAX_SKIPS,
    HmmParameters,
    compute_search_radius_m,
)
from drivescape.matching.hmm.backtracking import compute_depth, extract_path
from drivescape.matching.hmm.observations import (
    compute_distance_m,
    compute_elapsed_s,
    estimate_elapsed_s,
)
from drivescape.matching.hmm.records import (
    ARC_ENTRY,
    EMISSION,
    FRONTIER,
    HYPOTHESIS,
    MAX_HYPOTHESES,
    MAX_LABELS,
    PATH_NODE,
    SEGMENT_START,
    U_TURN,
    ZERO,
    Frontier,
    FrontierArray,
    HmmObservation,
    Hypothesis,
    HypothesisArray,
    ObservationArray,
    PathNodeArray,
    SearchWorkspace,
    Transition,
)
from drivescape.matching.hmm.search import allocate_label, evaluate_candidate, search_candidates
from drivescape.roads.graph import FIRST_FERRY_OR_TRAIN_CLASS, Graph, link_to_arc
from drivescape.roads.nearby import find_nearby_links, project_onto_link

_MAX_NODES_PER_OBSERVATION = MAX_LABELS + MAX_HYPOTHESES
_OVERHEAD_LABELS = 10  # the fixed cost of an observation, in labels' worth of time
_NEW_SEGMENT_SOURCE = MAX_HYPOTHESES  # the `source` of a label that starts a segment
_RING_SIZE = MAX_REWIND_OBSERVATIONS  # of the ring buffers of frontiers and hypotheses


@kernel
def decode_paths(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace,
    observations: ObservationArray, observation_offsets: Ints,
) -> PathNodeArray:  # fmt: skip
    """Return the concatenated best paths of all traces.

    In a node with an observation, `margin` is the extra cost of the best path through another link.
    A narrow beam is nearly always sufficient, so the decoder rewinds and widens it only when the
    cost jumps. If it is cancelled or exceeds `label_budget`, it returns the completed traces.
    """
    frontiers: FrontierArray = np.empty(_RING_SIZE, FRONTIER)
    hypotheses: RecordArray[HypothesisArray] = np.empty((_RING_SIZE, MAX_HYPOTHESES), HYPOTHESIS)
    tree: PathNodeArray = np.empty(2 * _MAX_NODES_PER_OBSERVATION, PATH_NODE)
    paths: PathNodeArray = np.empty(4 * len(observations), PATH_NODE)
    link_marks = np.zeros(len(graph.way_ids), np.int32)
    margins = np.empty(len(observations))
    counters = workspace.counters[0]
    node_count = ZERO
    for trace in range(len(observation_offsets) - 1):
        index = max_index = wide_beam_end = last_restart = observation_offsets[trace]
        reset_frontier(frontiers[index % _RING_SIZE])
        excess_cost = 0.0
        while index < observation_offsets[trace + 1] and not counters.is_cancelled:
            previous = frontiers[index % _RING_SIZE]
            frontier = frontiers[(index + 1) % _RING_SIZE]
            tree = _ensure_capacity(tree, previous.node_count + _MAX_NODES_PER_OBSERVATION)
            advance_frontier(
                graph, params, workspace, tree, observations, index,
                previous, hypotheses[index % _RING_SIZE],
                frontier, hypotheses[(index + 1) % _RING_SIZE],
                params.beam_widening if index < wide_beam_end else 1.0,
            )  # fmt: skip
            counters.label_budget -= counters.label_count + _OVERHEAD_LABELS
            if counters.label_budget < 0:
                counters.is_cancelled = True
            excess_cost = _accumulate_excess_cost(
                params, excess_cost, previous, frontier, observations[index].travel_cost
            )
            max_index = max(max_index, index)
            restart = tree[frontier.break_node].observation + 1 if frontier.break_node >= 0 else -1
            if excess_cost > params.rewind_threshold and index >= wide_beam_end:
                restart = _find_rewind_index(observations, index, wide_beam_end)
                wide_beam_end = index + MAX_SKIPS + 2
                index = restart
                excess_cost = 0.0
            elif max(last_restart, max_index - _RING_SIZE + 2) < restart <= index:
                # Observations skipped before the break became cheapest belong to the new segment.
                _force_break(frontiers[restart % _RING_SIZE], frontier.break_node)
                wide_beam_end = max(wide_beam_end, max_index)
                index = last_restart = restart
            else:
                index += 1

        if counters.is_cancelled:
            break
        paths, node_count = _append_best_path(
            tree, frontiers[index % _RING_SIZE], hypotheses[index % _RING_SIZE],
            link_marks, trace + 1, margins, paths, node_count,
        )  # fmt: skip
    return paths[:node_count]


@kernel
def _append_best_path(
    tree: PathNodeArray, frontier: Frontier, hypotheses: HypothesisArray, link_marks: Ints,
    mark: int, margins: Floats, paths: PathNodeArray, node_count: int,
) -> tuple[PathNodeArray, int]:  # fmt: skip
    """Append the best path of a trace's final `frontier`. Return `paths` and its new node count."""
    ends_on_road = frontier.best_cost <= frontier.unmatched_cost
    last_node = frontier.best_node if ends_on_road else frontier.unmatched_node
    end = node_count + compute_depth(tree, last_node)
    paths = _ensure_capacity(paths, end)
    hypotheses = hypotheses[: frontier.hypothesis_count]
    regrets = np.empty(frontier.node_count)
    path = paths[node_count:end]
    extract_path(tree, last_node, hypotheses, link_marks, mark, regrets, margins, path)
    return paths, end


@kernel
def _ensure_capacity(nodes: PathNodeArray, size: int) -> PathNodeArray:
    """Return `nodes`, or a larger copy if it has fewer than `size` elements."""
    if size <= len(nodes):
        return nodes
    enlarged: PathNodeArray = np.empty(2 * size, PATH_NODE)
    for index in range(len(nodes)):
        enlarged[index] = nodes[index]
    return enlarged


@inline_kernel
def _accumulate_excess_cost(
    params: HmmParameters, total: float, previous: Frontier, frontier: Frontier, travel_cost: float
) -> float:
    """Return the CUSUM `total` of cost above the typical, updated for one observation.

    The increment is capped, so that a single outlier does not reach `rewind_threshold`.
    """
    if previous.best_cost > previous.unmatched_cost:
        return 0.0
    excess = frontier.best_cost - previous.best_cost - travel_cost - costs.TYPICAL_OBSERVATION_COST
    return max(0.0, total + min(excess, 0.9 * params.rewind_threshold))


@inline_kernel
def _force_break(frontier: Frontier, last_node: int) -> None:
    """Discard the hypotheses of `frontier`, so that a new segment starts after `last_node`."""
    frontier.hypothesis_count = 0
    frontier.best_cost = math.inf
    frontier.unmatched_cost = 0.0
    frontier.unmatched_node = last_node


@inline_kernel
def _find_rewind_index(observations: ObservationArray, index: int, min_index: int) -> int:
    """Return the index of the observation about `REWIND_M` before `index`, at least `min_index`."""
    min_index = max(min_index, index - _RING_SIZE + 2)
    target = index
    distance_m = 0.0
    while target > min_index and (distance_m < costs.REWIND_M or index - target < 2):
        previous = observations[target - 1]
        distance_m += compute_distance_m(observations[target], previous.x, previous.y)
        target -= 1
    return target


@inline_kernel
def reset_frontier(frontier: Frontier) -> None:
    """Set `frontier` to the state before a trace's first observation."""
    frontier.hypothesis_count = frontier.node_count = 0
    frontier.best_cost = math.inf
    frontier.unmatched_cost = 0.0
    frontier.best_node = frontier.unmatched_node = -1


@inline_kernel
def advance_frontier(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, tree: PathNodeArray,
    observations: ObservationArray, index: int, previous: Frontier, sources: HypothesisArray,
    frontier: Frontier, hypotheses: HypothesisArray, beam_widening: float,
) -> None:  # fmt: skip
    """Fill `frontier` and `hypotheses` for observation `index`, from `previous` and `sources`."""
    counters = workspace.counters[0]
    observation = observations[index]
    sources = sources[: 0 if observation.follows_gap else previous.hypothesis_count]
    break_cost = 0.0 if observation.follows_gap else params.break_cost
    unmatched_cost = previous.unmatched_cost
    unmatched_node = previous.unmatched_node
    if previous.best_cost + break_cost < unmatched_cost:
        unmatched_cost = previous.best_cost + break_cost
        unmatched_node = previous.best_node

    beam_width = counters.beam_width = beam_widening * costs.compute_beam_width(params, observation)
    counters.search_beam_width = beam_width * costs.get_search_beam_fraction(params, observation)
    counters.label_count = counters.heap_size = counters.candidate_count = 0
    counters.node_count = previous.node_count
    counters.best_cost = math.inf
    min_cost = min(previous.best_cost, unmatched_cost)
    counters.cost_limit = min_cost + observation.skip_cost + beam_width

    # Continue the current segment, or start a new one.
    road_speed_m_s = _find_road_speed_m_s(graph, workspace, sources, observation)
    if road_speed_m_s > 0:
        speed_m_s = _estimate_speed_m_s(observations[index - 1], observation)
        for source_index, source in enumerate(sources):
            transition = workspace.transitions[source_index]
            _predict_transition(
                params, observations[source.observation], observation, source, transition
            )
            costs.set_transition_costs(params, observation, speed_m_s, road_speed_m_s, transition)
        # The route also covers skipped observations, and an outlier hides how long it is.
        counters.cost_limit += observation.travel_cost + params.break_cost
        search_candidates(graph, params, workspace, sources, observation)
    start_cost = unmatched_cost + observation.travel_cost
    if start_cost < min(counters.cost_limit, counters.best_cost + beam_width):
        _start_segment(graph, params, workspace, observation, start_cost, unmatched_node)

    # Keep the candidates in the beam, and the sources that can afford to skip the observation.
    count = ZERO
    for candidate in workspace.candidates[: counters.candidate_count]:
        if candidate.cost < counters.best_cost + beam_width:
            _append_nodes(workspace, tree, candidate, index)
            hypotheses[count] = candidate
            count += 1
    cost_limit = min(counters.best_cost, previous.best_cost + observation.skip_cost) + beam_width
    repeated_skip_cost = costs.compute_repeated_skip_cost(params, observation)
    for source in sources:
        is_first_skip = source.observation == index - 1
        cost = source.cost + (observation.skip_cost if is_first_skip else repeated_skip_cost)
        if cost < cost_limit and index - source.observation <= MAX_SKIPS:
            count = _insert_skip_hypothesis(hypotheses, count, source, cost)

    unmatched_cost += repeated_skip_cost if unmatched_node >= 0 else observation.skip_cost
    frontier.unmatched_cost = unmatched_cost
    frontier.unmatched_node = unmatched_node
    frontier.node_count = counters.node_count
    _set_best_hypothesis(frontier, hypotheses[:count])


@inline_kernel
def _set_best_hypothesis(frontier: Frontier, hypotheses: HypothesisArray) -> None:
    """Set the hypothesis count, best cost, best node and break node of `frontier`."""
    frontier.hypothesis_count = len(hypotheses)
    frontier.best_cost = math.inf
    for hypothesis in hypotheses:
        if hypothesis.cost < frontier.best_cost:
            frontier.best_cost = hypothesis.cost
            frontier.best_node = hypothesis.node
            frontier.break_node = hypothesis.break_node
    if frontier.unmatched_cost < frontier.best_cost:
        frontier.break_node = frontier.unmatched_node


@inline_kernel
def _estimate_speed_m_s(previous: HmmObservation, observation: HmmObservation) -> float:
    """Return a lower bound on the straight-line speed, or 0 if the elapsed time is unknown."""
    chord_m = compute_distance_m(observation, previous.x, previous.y)
    min_distance_m = max(0.0, chord_m - 2.0 * observation.sigma_m)
    elapsed_s = compute_elapsed_s(previous, observation)
    return min(min_distance_m / elapsed_s, costs.MAX_TYPICAL_SPEED_M_S) if elapsed_s > 0 else 0.0


@inline_kernel
def _predict_transition(
    params: HmmParameters, previous: HmmObservation, observation: HmmObservation,
    source: Hypothesis, transition: Transition,
) -> None:  # fmt: skip
    """Set the chord, time and radius of `transition`, and the Kalman prediction of the drift."""
    transition.chord_m = compute_distance_m(observation, previous.x, previous.y)
    transition.break_node = source.break_node
    transition.is_timed = compute_elapsed_s(previous, observation) > 0
    transition.elapsed_s = estimate_elapsed_s(previous, observation)
    transition.radius_m = compute_search_radius_m(observation.sigma_m)
    decay = math.exp(-transition.elapsed_s / params.drift_time_constant_s)
    process_variance = (1 - decay * decay) * params.drift_fraction * observation.sigma_m**2
    transition.drift_x = decay * source.drift_x
    transition.drift_y = decay * source.drift_y
    transition.drift_xx = decay * decay * source.drift_xx + process_variance
    transition.drift_xy = decay * decay * source.drift_xy
    transition.drift_yy = decay * decay * source.drift_yy + process_variance


@inline_kernel
def _find_road_speed_m_s(
    graph: Graph, workspace: SearchWorkspace, sources: HypothesisArray, observation: HmmObservation
) -> float:
    """Return the typical speed of the fastest road at `sources` or at a distant `observation`.

    Return 0 if a distant `observation` has no road, since its search would explore the whole map.
    """
    x, y = observation.x, observation.y
    max_speed_m_s = 0.0
    if (
        len(sources)
        and compute_distance_m(observation, sources[0].x, sources[0].y) > costs.LONG_SEARCH_M
    ):
        radius = compute_search_radius_m(observation.sigma_m) / observation.scale
        link_count = find_nearby_links(graph, x, y, radius, workspace.link_buffer)
        for link in workspace.link_buffer[:link_count]:
            arc = graph.arcs[link_to_arc(link)]
            speed_m_s = arc.length_m / arc.duration_s
            if speed_m_s > max_speed_m_s and project_onto_link(graph, link, x, y)[1] <= radius:
                max_speed_m_s = speed_m_s
        if max_speed_m_s == 0 and not _has_turn_onto_ferry(graph, sources):
            return 0.0
    for source in sources:
        arc = graph.arcs[source.arc]
        max_speed_m_s = max(max_speed_m_s, arc.length_m / arc.duration_s)
    return max_speed_m_s


@inline_kernel
def _has_turn_onto_ferry(graph: Graph, sources: HypothesisArray) -> bool:
    """Return whether the arc of any of `sources` leads onto a ferry or car train."""
    has_ferry = False
    for source in sources:
        arc = graph.arcs[source.arc]
        for turn in graph.turns[arc.first_turn : arc.first_turn + arc.turn_count]:
            has_ferry |= graph.arcs[turn.to_arc].road_class >= FIRST_FERRY_OR_TRAIN_CLASS
    return has_ferry


@inline_kernel
def _start_segment(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, observation: HmmObservation,
    cost: float, break_node: int,
) -> None:  # fmt: skip
    """Evaluate each arc near `observation` as the start of a segment that follows `break_node`."""
    counters = workspace.counters[0]
    transition = workspace.transitions[_NEW_SEGMENT_SOURCE]
    transition.radius_m = compute_search_radius_m(observation.sigma_m)
    transition.break_node = break_node
    transition.chord_m = transition.detour_per_m = transition.shortfall_per_m = 0.0
    transition.drift_x = transition.drift_y = transition.drift_xy = 0.0
    transition.drift_xx = transition.drift_yy = params.drift_fraction * observation.sigma_m**2
    radius = transition.radius_m / observation.scale
    links = workspace.link_buffer
    link_count = find_nearby_links(graph, observation.x, observation.y, radius, links)
    for link in links[: min(link_count, (len(workspace.labels) - counters.label_count) // 2)]:
        for arc in (link_to_arc(link, False), link_to_arc(link, True)):
            label_index = counters.label_count
            label = allocate_label(workspace, arc, -1, _NEW_SEGMENT_SOURCE)
            label.cost = cost + costs.compute_start_cost(params, graph.arcs[arc])
            evaluate_candidate(graph, params, workspace, observation, label_index, break_node)


@inline_kernel
def _insert_skip_hypothesis(
    hypotheses: HypothesisArray, count: int, source: Hypothesis, cost: float
) -> int:
    """Add a copy of `source` with `cost`, and return the new `count`.

    If `hypotheses` is full, the copy replaces the worst one, provided that it is cheaper.
    """
    index = count
    if count == MAX_HYPOTHESES:
        index = 0
        for other in range(count):
            if hypotheses[other].cost > hypotheses[index].cost:
                index = other
        if hypotheses[index].cost <= cost:
            return count
    hypotheses[index] = source
    hypotheses[index].cost = cost
    return max(count, index + 1)


@inline_kernel
def _append_nodes(
    workspace: SearchWorkspace, tree: PathNodeArray, hypothesis: Hypothesis, observation_index: int
) -> None:
    """Append `hypothesis` and the new arcs of its route to `tree`, parents before children."""
    counters = workspace.counters[0]
    labels = workspace.labels
    new_count = 0
    label_index = hypothesis.label
    parent = hypothesis.node
    while label_index >= 0 and labels[label_index].node < 0:
        new_count += labels[label_index].parent >= 0 or labels[label_index].is_u_turn
        label_index = labels[label_index].parent
    if label_index >= 0:
        parent = labels[label_index].node

    label_index = hypothesis.label
    for node_index in range(counters.node_count + new_count - 1, counters.node_count - 1, -1):
        label = labels[label_index]
        node = tree[node_index]
        node.node_type = U_TURN if label.is_u_turn else ARC_ENTRY
        node.arc = label.arc
        node.observation = -1
        node.along_m = label.start_m
        node.runner_up = label.runner_up
        node.margin = label.margin
        node.parent = node_index - 1 if node_index > counters.node_count else parent
        label.node = node_index
        label_index = label.parent
    counters.node_count += new_count

    node = tree[counters.node_count]
    starts_segment = labels[hypothesis.label].source == _NEW_SEGMENT_SOURCE
    node.node_type = SEGMENT_START if starts_segment else EMISSION
    node.arc = hypothesis.arc
    node.observation = observation_index
    node.along_m = hypothesis.along_m
    node.drift_x, node.drift_y = hypothesis.drift_x, hypothesis.drift_y
    node.runner_up = hypothesis.runner_up
    node.margin = hypothesis.margin
    node.parent = counters.node_count - 1 if new_count else parent
    hypothesis.node = counters.node_count
    hypothesis.observation = observation_index
    counters.node_count += 1
