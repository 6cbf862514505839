"""A multi-source A* search from all hypotheses to the next observation.

Route cost is additive, so one search replaces a search for each pair of candidates. The candidates
are the arcs that the search reaches near the observation, so an unreachable arc costs no work.
"""

import math
from typing import NamedTuple

from drivescape.core.heap import pop_heap, push_heap
from drivescape.core.jit import inline_kernel, prefetch_element
from drivescape.matching import costs
from drivescape.matching.costs import HmmParameters, compute_arc_radius_m, estimate_remaining_cost
from drivescape.matching.hmm.observations import compute_distance_m
from drivescape.matching.hmm.records import (
    MAX_HYPOTHESES,
    HmmObservation,
    Hypothesis,
    HypothesisArray,
    SearchLabel,
    SearchWorkspace,
    Transition,
)
from drivescape.roads.graph import Graph, is_backward, reverse_arc
from drivescape.roads.nearby import apply_turn, get_arc_vertex_range, project_onto_segment


class _ArcPoint(NamedTuple):
    """A point on an arc, with the arc's unit tangent there."""

    x: float
    y: float
    along_m: float
    tangent_x: float
    tangent_y: float


@inline_kernel
def search_candidates(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, sources: HypothesisArray,
    observation: HmmObservation,
) -> None:  # fmt: skip
    """Fill `workspace.candidates` with the hypotheses that `sources` reach within `cost_limit`."""
    counters = workspace.counters[0]
    for index in range(len(sources)):
        _push_source(graph, params, workspace, observation, index, sources[index], False)
    while counters.heap_size and workspace.heap[0].key < counters.cost_limit:
        label_index = pop_heap(workspace.heap, counters.heap_size)
        counters.heap_size -= 1
        label = workspace.labels[label_index]
        if label.is_closed:
            continue
        label.is_closed = True
        source = sources[label.source]
        if label.is_near:
            evaluate_candidate(graph, params, workspace, observation, label_index, source.node)
        if label.parent < 0 and not label.is_u_turn:
            _push_source(graph, params, workspace, observation, label.source, source, True)
        _expand_label(graph, params, workspace, sources, observation, label_index)


@inline_kernel
def allocate_label(workspace: SearchWorkspace, arc: int, parent: int, source: int) -> SearchLabel:
    """Initialise and return the next free label. The caller sets its costs."""
    counters = workspace.counters[0]
    label = workspace.labels[counters.label_count]
    counters.label_count += 1
    label.arc = arc
    label.parent = parent
    label.source = source
    label.node = label.runner_up = -1
    label.start_m = label.length_m = label.duration_s = 0.0
    label.via_state = 0
    label.margin = math.inf
    label.is_closed = label.is_u_turn = False
    return label


@inline_kernel
def _push_source(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, observation: HmmObservation,
    source_index: int, source: Hypothesis, is_u_turn: bool,
) -> None:  # fmt: skip
    """Push a label that starts at `source`, in its direction or after a U-turn within the link."""
    counters = workspace.counters[0]
    transition = workspace.transitions[source_index]
    arc_index = reverse_arc(source.arc) if is_u_turn else source.arc
    arc = graph.arcs[arc_index]
    cost = source.cost
    if is_u_turn:
        cost += costs.compute_u_turn_cost(params, arc)
    distance_m = compute_distance_m(observation, source.x, source.y)
    key = cost + estimate_remaining_cost(observation, transition, 0.0, distance_m)
    has_capacity = max(counters.label_count, counters.heap_size) < len(workspace.labels) - 1
    if key < counters.cost_limit and has_capacity:
        label = allocate_label(workspace, arc_index, -1, source_index)
        label.start_m = arc.length_m - source.along_m if is_u_turn else source.along_m
        label.cost = cost
        label.key = key
        label.is_u_turn = is_u_turn
        label.via_state = 0 if is_u_turn else source.via_state
        label.end_distance_m = compute_distance_m(observation, arc.end_x, arc.end_y)
        radius_m = compute_arc_radius_m(arc, transition.radius_m)
        label.is_near = distance_m < 2 * radius_m + arc.length_m - label.start_m
        push_heap(workspace.heap, counters.heap_size, key, counters.label_count - 1)
        counters.heap_size += 1


@inline_kernel
def _expand_label(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, sources: HypothesisArray,
    observation: HmmObservation, label_index: int,
) -> None:  # fmt: skip
    """Extend a label to the end of its arc, and relax each turn from there."""
    counters = workspace.counters[0]
    label = workspace.labels[label_index]
    arc = graph.arcs[label.arc]
    transition = workspace.transitions[label.source]
    remaining_m = max(0.0, arc.length_m - label.start_m)
    end_cost = label.cost + remaining_m * costs.compute_arc_cost_per_m(params, transition, arc)
    length_m = label.length_m + remaining_m
    heuristic = estimate_remaining_cost(observation, transition, length_m, label.end_distance_m)
    if end_cost + heuristic >= counters.cost_limit or length_m > transition.max_length_m:
        return
    for turn_index in range(arc.first_turn, arc.first_turn + arc.turn_count):
        turn = graph.turns[turn_index]
        is_u_turn = turn.to_arc == reverse_arc(label.arc)
        if is_u_turn and not (label.is_near or label.parent < 0):
            continue  # a U-turn far from both observations never lowers the cost
        next_arc = graph.arcs[turn.to_arc]
        via_state, is_banned = apply_turn(graph, label.via_state, label.arc, turn)
        cost = end_cost + costs.compute_turn_cost(
            params, transition, arc, turn, next_arc, is_u_turn, is_banned
        )
        if cost + heuristic >= counters.cost_limit:
            continue
        end_distance_m = compute_distance_m(observation, next_arc.end_x, next_arc.end_y)
        # By the triangle inequality, the left side is at most twice the arc's distance.
        is_near = label.end_distance_m + end_distance_m - next_arc.length_m < (
            2 * compute_arc_radius_m(next_arc, transition.radius_m)
        )
        heap_key = cost + heuristic
        if not is_near:
            if next_arc.turn_count == 1:
                continue  # a dead end
            # The route must traverse the whole arc, which gives a tighter key.
            heap_key = cost + next_arc.length_m * costs.compute_arc_cost_per_m(
                params, transition, next_arc
            )
            heap_key += estimate_remaining_cost(
                observation, transition, length_m + next_arc.length_m, end_distance_m
            )
            if heap_key >= counters.cost_limit:
                continue
        prefetch_element(graph.turns, next_arc.first_turn)
        child_index = _relax_arc(
            workspace, sources, turn.to_arc, via_state, label.source, cost + heuristic
        )
        if child_index >= 0:
            child = workspace.labels[child_index]
            child.parent = label_index
            child.source = label.source
            child.is_near = is_near
            child.cost = cost
            child.key = cost + heuristic
            child.end_distance_m = end_distance_m
            child.length_m = length_m
            child.duration_s = label.duration_s + remaining_m * arc.duration_s / arc.length_m
            push_heap(workspace.heap, counters.heap_size, heap_key, child_index)
            counters.heap_size += 1


@inline_kernel
def _relax_arc(
    workspace: SearchWorkspace, sources: HypothesisArray, arc: int, via_state: int, source: int,
    key: float,
) -> int:  # fmt: skip
    """Return the index of the label to overwrite if `key` is the best for `arc` so far, or -1.

    The losing source is recorded as the label's runner-up.
    """
    counters = workspace.counters[0]
    if max(counters.label_count, counters.heap_size) >= len(workspace.labels) - 1:
        return -1
    if via_state:  # its later turns are restricted, so it must not replace an unrestricted label
        allocate_label(workspace, arc, 0, source).via_state = via_state
        return counters.label_count - 1
    index = int(workspace.label_of_arc[arc])
    label = workspace.labels[min(index, counters.label_count)]
    if index >= counters.label_count or label.arc != arc or label.parent < 0 or label.via_state:
        workspace.label_of_arc[arc] = counters.label_count
        allocate_label(workspace, arc, 0, source)
        return counters.label_count - 1
    if key < label.key and not label.is_closed:
        if source == label.source:
            label.margin += label.key - key
        else:
            label.runner_up = sources[label.source].node
            label.margin = label.key - key
        return index
    if source != label.source and key - label.key < label.margin:
        label.runner_up = sources[source].node
        label.margin = max(0.0, key - label.key)
    return -1


@inline_kernel
def evaluate_candidate(
    graph: Graph, params: HmmParameters, workspace: SearchWorkspace, observation: HmmObservation,
    label_index: int, source_node: int,
) -> None:  # fmt: skip
    """Project `observation` onto a label's arc, and add the hypothesis to the candidates.

    `source_node` is the node of the backpointer tree at which the label's route starts.
    """
    label = workspace.labels[label_index]
    transition = workspace.transitions[label.source]
    arc = graph.arcs[label.arc]
    x = observation.x - transition.drift_x / observation.scale
    y = observation.y - transition.drift_y / observation.scale
    point = _find_best_point(graph, label, transition, observation, x, y)
    if label.parent >= 0 and point.along_m <= 0:
        return  # the end of the previous arc already covers this point

    residual_x, residual_y = (x - point.x) * observation.scale, (y - point.y) * observation.scale
    residual_m = math.sqrt(residual_x * residual_x + residual_y * residual_y)
    radius_m = compute_arc_radius_m(arc, transition.radius_m)
    continues_segment = transition.detour_per_m > 0
    if residual_m > (radius_m if continues_segment else transition.radius_m):
        return
    if residual_m < 1e-3:
        normal_x, normal_y = point.tangent_y, -point.tangent_x
    else:
        normal_x, normal_y = residual_x / residual_m, residual_y / residual_m

    ferry_cost = 0.0
    if radius_m > transition.radius_m:
        # A ferry's distance from its line is not a GNSS error, so it must not update the drift.
        ferry_cost = costs.compute_ferry_emission_cost(residual_m, transition.radius_m, radius_m)
        residual_m = 0.0
    candidate = workspace.candidates[MAX_HYPOTHESES]
    cost = costs.apply_emission(
        params, observation, transition, normal_x, normal_y, residual_m, candidate
    )
    cost += label.cost + ferry_cost
    cost += costs.compute_heading_cost(params, observation, point.tangent_x, point.tangent_y)
    if continues_segment:
        cost += costs.compute_arrival_cost(
            params, observation, transition, label, arc, point.along_m
        )
    candidate.cost = cost
    candidate.x, candidate.y = point.x, point.y
    candidate.along_m = point.along_m
    candidate.arc = label.arc
    candidate.via_state = label.via_state
    candidate.label = label_index
    candidate.node = source_node
    candidate.break_node = transition.break_node
    candidate.runner_up = -1
    candidate.margin = math.inf
    _insert_candidate(workspace, candidate)


@inline_kernel
def _find_best_point(
    graph: Graph, label: SearchLabel, transition: Transition, observation: HmmObservation,
    x: float, y: float,
) -> _ArcPoint:  # fmt: skip
    """Return the most likely point on the arc of `label` for the drift-corrected `x`, `y`.

    On a hairpin bend it may not be the closest point, since the route length must fit too.
    """
    # On the source's own arc, noise may make the vehicle appear to move slightly backwards.
    min_along_m = 0.0
    if label.parent < 0:
        min_along_m = label.start_m - costs.MAX_BACKWARD_SIGMAS * observation.sigma_m
    vertex, stride, segment_count, origin_m = get_arc_vertex_range(graph, label.arc)
    weight = 0.5 * (observation.scale / observation.sigma_m) ** 2
    min_cost = math.inf
    best_vertex = vertex
    best_fraction = best_along_m = 0.0
    for _ in range(segment_count):
        start = graph.vertices[vertex]
        end = graph.vertices[vertex + stride]
        from_m = stride * (start.offset_m - origin_m)
        to_m = stride * (end.offset_m - origin_m)
        detour_m = label.length_m + from_m - label.start_m - transition.chord_m
        if detour_m * transition.detour_per_m > min_cost:
            break
        if to_m >= min_along_m:
            fraction = (min_along_m - from_m) / (to_m - from_m) if from_m < min_along_m else 0.0
            fraction, squared_distance = project_onto_segment(
                x, y, start.x, start.y, end.x, end.y, fraction, 1.0
            )
            along_m = from_m + fraction * (to_m - from_m)
            cost = weight * squared_distance + costs.compute_length_cost(
                transition, label.length_m + along_m - label.start_m
            )
            if cost < min_cost:
                min_cost = cost
                best_vertex = vertex
                best_fraction = fraction
                best_along_m = along_m
        vertex += stride
    return _interpolate_arc_point(graph, label.arc, best_vertex, best_fraction, best_along_m)


@inline_kernel
def _interpolate_arc_point(
    graph: Graph, arc: int, vertex: int, fraction: float, along_m: float
) -> _ArcPoint:
    """Return the point at `fraction` of the line segment of `arc` that starts at `vertex`."""
    start = graph.vertices[vertex]
    end = graph.vertices[vertex + (-1 if is_backward(arc) else 1)]
    dx, dy = end.x - start.x, end.y - start.y
    length = math.sqrt(dx**2 + dy**2) + 1e-9
    x, y = start.x + fraction * dx, start.y + fraction * dy
    return _ArcPoint(x, y, along_m, dx / length, dy / length)


@inline_kernel
def _insert_candidate(workspace: SearchWorkspace, candidate: Hypothesis) -> None:
    """Keep the cheapest candidate in the beam for each arc, with its margin over the runner-up."""
    counters = workspace.counters[0]
    candidates = workspace.candidates
    if not candidate.cost < counters.best_cost + counters.beam_width:
        return
    if candidate.cost < counters.best_cost:
        counters.best_cost = candidate.cost
        counters.cost_limit = min(counters.cost_limit, candidate.cost + counters.search_beam_width)
    worst_index = 0
    for index in range(counters.candidate_count):
        existing = candidates[index]
        if existing.arc == candidate.arc and existing.via_state == candidate.via_state:
            if candidate.cost < existing.cost:
                candidate.runner_up = existing.node
                candidate.margin = existing.cost - candidate.cost
                candidates[index] = candidate
            elif (
                candidate.cost - existing.cost < existing.margin and candidate.node != existing.node
            ):
                existing.runner_up = candidate.node
                existing.margin = candidate.cost - existing.cost
            return
        if existing.cost > candidates[worst_index].cost:
            worst_index = index
    if counters.candidate_count < MAX_HYPOTHESES:
        candidates[counters.candidate_count] = candidate
        counters.candidate_count += 1
    elif candidate.cost < candidates[worst_index].cost:
        candidates[worst_index] = candidate
