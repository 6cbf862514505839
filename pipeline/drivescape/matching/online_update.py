"""The kernel that advances the online matcher by one fix."""

import math

from drivescape.core.arrays import Floats
from drivescape.core.jit import inline_kernel, kernel
from drivescape.matching import costs
from drivescape.matching.costs import (
    MISFIT_WINDOW_OBSERVATIONS,
    ONLINE_OBSERVATION_COUNT,
    HmmParameters,
)
from drivescape.matching.hmm.backtracking import compute_depth, extract_path
from drivescape.matching.hmm.noise import estimate_jitter_sigma_m, estimate_sigma_m
from drivescape.matching.hmm.observations import (
    average_fixes,
    compute_distance_m,
    find_cluster_size,
    set_gap_and_travel_cost,
)
from drivescape.matching.hmm.online_outlier_filter import (
    classify_fix,
    extrapolate_position,
    store_previous_fix,
)
from drivescape.matching.hmm.online_selection import EXCESS_COST, select_hypothesis
from drivescape.matching.hmm.placement import classify_unmatched
from drivescape.matching.hmm.records import (
    ACCEPTED,
    ARC_ENTRY,
    DEAD_RECKONED,
    EMISSION,
    INVALID,
    MATCHED,
    OUTLIER,
    REJECTED,
    SEGMENT_START,
    Hypothesis,
    SearchWorkspace,
)
from drivescape.matching.hmm.viterbi import advance_frontier, reset_frontier
from drivescape.matching.online_memory import (
    COMMITTED,
    MAX_OBSERVATION_FIXES,
    PROVISIONAL,
    RETAINED_FIX_COUNT,
    ThreadBuffers,
    VehicleMemory,
)
from drivescape.matching.projection import project_point
from drivescape.roads.graph import (
    FIRST_FERRY_OR_TRAIN_CLASS,
    Graph,
    arc_to_link,
    get_link_length_m,
    is_backward,
)
from drivescape.roads.nearby import convert_arc_offset_m, interpolate_on_link

_NOISE_UPDATE_INTERVAL = 8  # in fixes
_TANGENT_HALF_LENGTH_M = 2.0
_UNREACHED, _REACHED = -1, 0  # marks in `new_node_indices`


@kernel
def update_memory(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, buffers: ThreadBuffers,
    terminals: Floats, memory: VehicleMemory, lon: float, lat: float, time_s: float,
    accuracy_m: float, heading_rad: float, speed_m_s: float,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Process one fix. Return its validity, followed by the result of `_extract_window`.

    The last three are 0 if there is no new path to locate fixes on.
    """
    state = memory.state[0]
    fixes = memory.fixes
    observations = memory.observations
    _discard_old_fixes(memory)
    fix = fixes[state.fix_count]
    has_position = not math.isnan(lon)
    fix.x, fix.y, fix.scale = project_point(graph, lon, lat) if has_position else (0.0, 0.0, 1.0)
    fix.time_s = time_s
    fix.accuracy_m = accuracy_m
    fix.heading_rad = heading_rad
    fix.speed_m_s = speed_m_s
    fix.validity = ACCEPTED if has_position else INVALID
    fix.stay = -1
    validity = _filter_fix(graph, params, memory)
    if validity not in (ACCEPTED, DEAD_RECKONED):
        return validity, 0, 0, 0
    if state.fix_count == 0:
        reset_frontier(memory.frontiers[COMMITTED])
    state.fix_count += 1
    if state.fix_count < _NOISE_UPDATE_INTERVAL or state.fix_count % _NOISE_UPDATE_INTERVAL == 0:
        rows = buffers.fix_indices[: state.fix_count]
        state.jitter_m = estimate_jitter_sigma_m(params, fixes, rows, buffers.samples)
        state.sigma_m = estimate_sigma_m(
            graph, params, fixes, rows, buffers.samples, workspace.link_buffer
        )

    # Complete observations are committed, and the remaining fixes form a provisional one. Both use
    # one loop, so that the search is inlined only once.
    is_complete = True
    while is_complete:
        first = state.first_pending_fix
        end = min(state.fix_count, first + MAX_OBSERVATION_FIXES)
        size, is_stop = find_cluster_size(params, fixes, first, end, state.sigma_m)
        is_complete = first + size < state.fix_count
        if not is_complete:
            size = min(size, costs.MAX_STATIONARY_FIXES) if is_stop else 1
            first = state.fix_count - size
        index = state.observation_count
        average_fixes(params, fixes, first, size, state.sigma_m, observations[index])
        if index:
            set_gap_and_travel_cost(params, observations[index - 1], observations[index], terminals)
        for node in range(memory.frontiers[COMMITTED].node_count):
            buffers.tree[node] = memory.tree[node]
        advance_frontier(
            graph, params, workspace, buffers.tree, observations, index,
            memory.frontiers[COMMITTED], memory.hypotheses[COMMITTED],
            memory.frontiers[PROVISIONAL], memory.hypotheses[PROVISIONAL],
            costs.ONLINE_BEAM_WIDENING,
        )  # fmt: skip
        if is_complete:
            _update_misfit_fraction(graph, memory)
            _commit_observation(buffers, memory, size)

    selected = _update_position(graph, params, workspace, buffers, memory)
    if selected < 0 or validity == DEAD_RECKONED:
        return validity, 0, 0, 0
    last_node = memory.hypotheses[PROVISIONAL][selected].node
    first_fix, observation_count, path_size = _extract_window(buffers, memory, last_node)
    return validity, first_fix, observation_count, path_size


@inline_kernel
def _filter_fix(graph: Graph, params: HmmParameters, memory: VehicleMemory) -> int:
    """Apply the outlier filter and dead reckoning to the new fix, and return its validity."""
    state = memory.state[0]
    position = memory.position[0]
    filter_state = memory.filter_state[0]
    history = memory.filter_history
    fix = memory.fixes[state.fix_count]
    sigma_m = max(state.sigma_m, params.min_sigma_m)
    fix.validity = classify_fix(params, filter_state, history, fix, sigma_m)
    if fix.validity == REJECTED and filter_state.rejected_count == 1:  # a new jump
        state.misfit_fraction += (1 - state.misfit_fraction) / MISFIT_WINDOW_OBSERVATIONS
    if fix.validity >= REJECTED and position.arc >= 0:
        link = arc_to_link(position.arc)
        forward_m = -_TANGENT_HALF_LENGTH_M if is_backward(position.arc) else _TANGENT_HALF_LENGTH_M
        x0, y0 = interpolate_on_link(graph, link, position.offset_m - forward_m)
        x1, y1 = interpolate_on_link(graph, link, position.offset_m + forward_m)
        road_heading_rad = math.atan2(x1 - x0, y1 - y0)
        extrapolate_position(filter_state, history, fix, position.x, position.y, road_heading_rad)
    store_previous_fix(history, fix)
    return fix.validity


@inline_kernel
def _update_misfit_fraction(graph: Graph, memory: VehicleMemory) -> None:
    """Add the observation that is being committed to `misfit_fraction`, weighted by distance."""
    state = memory.state[0]
    position = memory.position[0]
    fix = memory.fixes[state.first_pending_fix]
    if position.status > OUTLIER or fix.validity != ACCEPTED:
        return
    sigma_m = costs.compute_fix_sigma_m(state.jitter_m, fix.accuracy_m)
    is_misfit = position.arc < 0 or (
        position.error_m > max(costs.MISFIT_M, costs.MISFIT_SIGMAS * sigma_m)
        and graph.arcs[position.arc].road_class < FIRST_FERRY_OR_TRAIN_CLASS
    )
    observation = memory.observations[state.observation_count]
    previous = memory.observations[max(state.observation_count - 1, 0)]
    distance_m = compute_distance_m(observation, previous.x, previous.y)
    gain = min(distance_m / costs.MISFIT_WINDOW_M, 1 / MISFIT_WINDOW_OBSERVATIONS)
    state.misfit_fraction += (is_misfit - state.misfit_fraction) * gain


@inline_kernel
def _commit_observation(buffers: ThreadBuffers, memory: VehicleMemory, fix_count: int) -> None:
    """Make the provisional state the committed one, for an observation of `fix_count` fixes."""
    state = memory.state[0]
    committed = memory.hypotheses[COMMITTED]
    state.first_pending_fix += fix_count
    state.observation_count += 1
    memory.frontiers[COMMITTED] = memory.frontiers[PROVISIONAL]
    for index in range(memory.frontiers[COMMITTED].hypothesis_count):
        committed[index] = memory.hypotheses[PROVISIONAL][index]
    _store_pruned_tree(buffers, memory)
    if state.observation_count == len(memory.observations):
        # Discard the older half of the observations.
        for index in range(ONLINE_OBSERVATION_COUNT):
            memory.observations[index] = memory.observations[index + ONLINE_OBSERVATION_COUNT]
        state.observation_count = ONLINE_OBSERVATION_COUNT
        for hypothesis in committed:
            hypothesis.observation -= ONLINE_OBSERVATION_COUNT
        for node in memory.tree[: memory.frontiers[COMMITTED].node_count]:
            node.observation -= ONLINE_OBSERVATION_COUNT


@inline_kernel
def _store_pruned_tree(buffers: ThreadBuffers, memory: VehicleMemory) -> None:
    """Copy the recent ancestors of the committed hypotheses to `memory.tree`, as many as fit."""
    frontier = memory.frontiers[COMMITTED]
    hypotheses = memory.hypotheses[COMMITTED][: frontier.hypothesis_count]
    tree = buffers.tree
    new_indices = buffers.new_node_indices
    min_observation = memory.state[0].observation_count - ONLINE_OBSERVATION_COUNT

    # Mark the nodes to retain, from the leaves upwards.
    new_indices[: frontier.node_count] = _UNREACHED
    free_count = costs.MAX_ONLINE_NODES - len(hypotheses) - 1
    for hypothesis in hypotheses:
        new_indices[hypothesis.node] = _REACHED
    for index in range(frontier.node_count - 1, -1, -1):
        parent = tree[index].parent
        continues = tree[index].node_type != SEGMENT_START and parent >= 0
        if new_indices[index] == _REACHED and continues and free_count > 0:
            is_recent = tree[parent].node_type > EMISSION or (
                tree[parent].observation >= min_observation
            )
            if is_recent and new_indices[parent] == _UNREACHED:
                new_indices[parent] = _REACHED
                free_count -= 1

    # Copy and renumber them.
    node_count = 0
    for index in range(frontier.node_count):
        if new_indices[index] == _REACHED:
            memory.tree[node_count] = tree[index]
            node = memory.tree[node_count]
            node.parent = new_indices[node.parent] if node.parent >= 0 else -1
            node.runner_up = -1
            new_indices[index] = node_count
            node_count += 1
    for hypothesis in hypotheses:
        hypothesis.node = new_indices[hypothesis.node]
        hypothesis.break_node = -1

    # The path before a break is never extracted, so one dummy node replaces it.
    dummy_node = memory.tree[node_count]
    dummy_node.node_type = ARC_ENTRY
    dummy_node.arc = dummy_node.observation = 0
    dummy_node.parent = dummy_node.runner_up = -1
    frontier.best_node = node_count
    frontier.unmatched_node = node_count if frontier.unmatched_node >= 0 else -1
    frontier.node_count = node_count + 1


@inline_kernel
def _update_position(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, buffers: ThreadBuffers,
    memory: VehicleMemory,
) -> int:  # fmt: skip
    """Set `memory.position` from the selected hypothesis. Return its index, or -1 if unmatched."""
    state = memory.state[0]
    position = memory.position[0]
    frontier = memory.frontiers[PROVISIONAL]
    hypotheses = memory.hypotheses[PROVISIONAL][: frontier.hypothesis_count]
    observations = memory.observations[: state.observation_count + 1]
    fixes = memory.fixes[: state.fix_count]
    selected, margin = select_hypothesis(
        graph, hypotheses, buffers.tree, observations, fixes, buffers.features
    )
    match_cost = math.inf  # of the cheapest hypothesis that does not skip the fix
    if selected >= 0:
        match_cost = hypotheses[selected].cost - buffers.features[selected, EXCESS_COST] - 1e-9
    # The first fix that is cheaper to skip is an outlier. A second one in a row is matched.
    if selected < 0 or (match_cost > frontier.best_cost and not state.misfit_streak):
        position.status = classify_unmatched(graph, observations[-1], workspace.link_buffer)
        if not state.misfit_streak and frontier.hypothesis_count:
            position.status = OUTLIER
        position.arc = -1
        state.misfit_streak += 1
        return -1

    _set_matched_position(graph, params, memory, hypotheses[selected], margin)
    state.via_state = hypotheses[selected].via_state
    state.misfit_streak = 0 if match_cost <= frontier.best_cost else state.misfit_streak + 1
    return selected


@inline_kernel
def _set_matched_position(
    graph: Graph, params: HmmParameters, memory: VehicleMemory, hypothesis: Hypothesis,
    margin: float,
) -> None:  # fmt: skip
    """Set `memory.position` to that of `hypothesis`, whose link has the log-odds `margin`."""
    state = memory.state[0]
    position = memory.position[0]
    fix = memory.fixes[state.fix_count - 1]
    length_m = get_link_length_m(graph, arc_to_link(hypothesis.arc))
    offset_m = convert_arc_offset_m(graph, hypothesis.arc, hypothesis.along_m)
    position.arc = hypothesis.arc
    position.x, position.y = hypothesis.x, hypothesis.y
    position.offset_m = min(max(offset_m, 0), length_m)
    position.error_m = compute_distance_m(fix, hypothesis.x, hypothesis.y)
    sigma_m = costs.compute_fix_sigma_m(state.sigma_m, fix.accuracy_m)
    radius_m = costs.compute_search_radius_m(sigma_m)
    is_far = position.error_m > costs.compute_arc_radius_m(graph.arcs[hypothesis.arc], radius_m)
    position.status = OUTLIER if is_far else MATCHED
    # The search caps the error of a dead-reckoned position, but the true error keeps growing.
    error_m = costs.ONLINE_DEAD_RECKONING_ERROR * memory.filter_state[0].dead_reckoned_m
    variance = memory.observations[state.observation_count].white_variance + error_m**2
    costs.set_confidence(graph, params, state.sigma_m, position, margin, variance)
    position.confidence = costs.calibrate_online_confidence(position.confidence)
    if state.misfit_fraction > costs.MAX_ONLINE_MISFIT_FRACTION:
        position.confidence *= costs.POOR_FIT_CONFIDENCE_FACTOR


@inline_kernel
def _extract_window(
    buffers: ThreadBuffers, memory: VehicleMemory, last_node: int
) -> tuple[int, int, int]:
    """Copy the recent path to `last_node` and its observations to `buffers`, for `locate_fixes`.

    Return the index of the window's first fix, its observation count and its path size.
    """
    state = memory.state[0]
    frontier = memory.frontiers[PROVISIONAL]
    hypotheses = memory.hypotheses[PROVISIONAL][: frontier.hypothesis_count]
    path = buffers.path[: compute_depth(buffers.tree, last_node)]
    regrets = buffers.regrets[: frontier.node_count]
    marks = buffers.link_marks
    marks[-1] += 1
    extract_path(
        buffers.tree, last_node, hypotheses, marks, marks[-1], regrets, buffers.margins, path
    )

    # The window starts at the current segment's oldest observation whose fixes are still in memory.
    start = len(path) - 1
    for index in range(len(path) - 1, -1, -1):
        node = path[index]
        if node.node_type <= EMISSION and memory.observations[node.observation].first_fix >= 0:
            start = index
        if node.node_type == SEGMENT_START:
            break
    first_observation = path[start].observation
    first_fix = min(memory.observations[first_observation].first_fix, state.first_pending_fix)
    observation_count = state.observation_count + 1 - first_observation

    for index in range(len(path) - start):
        path[index] = path[start + index]
        path[index].observation -= first_observation
    path[0].node_type = SEGMENT_START
    for index in range(observation_count):
        buffers.observations[index] = memory.observations[first_observation + index]
        buffers.observations[index].first_fix -= first_fix
    # The provisional observation averaged only the newest fixes, but it covers all pending ones.
    provisional = buffers.observations[observation_count - 1]
    provisional.first_fix = state.first_pending_fix - first_fix
    provisional.fix_count = state.fix_count - state.first_pending_fix
    for index in range(state.fix_count - first_fix):
        buffers.sigmas_m[index] = state.sigma_m
    return first_fix, observation_count, len(path) - start


@inline_kernel
def _discard_old_fixes(memory: VehicleMemory) -> None:
    """Discard the older half of `memory.fixes` if the array is full."""
    state = memory.state[0]
    if state.fix_count == len(memory.fixes):
        for index in range(RETAINED_FIX_COUNT):
            memory.fixes[index] = memory.fixes[index + RETAINED_FIX_COUNT]
        state.fix_count = RETAINED_FIX_COUNT
        state.first_pending_fix -= RETAINED_FIX_COUNT
        state.discarded_fix_count += RETAINED_FIX_COUNT
        for observation in memory.observations[: state.observation_count]:
            observation.first_fix = max(observation.first_fix - RETAINED_FIX_COUNT, -1)
