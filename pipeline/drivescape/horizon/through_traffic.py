"""Estimating the traffic through each turn, by assigning sampled trips to their fastest routes."""

from functools import partial, reduce

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.heap import HEAP_ENTRY, HeapArray, pop_heap, push_heap
from drivescape.core.jit import kernel
from drivescape.core.runtime import map_in_threads, run_phase
from drivescape.roads.graph import PRIVATE, ArcArray, Graph, TurnArray
from drivescape.roads.road_map import RoadMap

_ARCS_PER_ORIGIN = 50
_MIN_ORIGIN_COUNT = 300  # on a small map every street is an origin, since its trees are small too
_MAX_ORIGIN_COUNT = 5000  # about 4 CPU seconds
_TREES_PER_TASK = 300
_MAX_ARCS_PER_TREE = 6000  # in a city, trips of up to about eight minutes
_RIGHT_ANGLE_TURN_S = 5.0
# An arc's cost is a weighted geometric mean of its time and of its length at a typical speed.
_TYPICAL_SPEED_M_S = 10.0
_TIME_EXPONENT = 0.8
# Each origin multiplies the arc costs by different log-normal factors, from a shared table.
_COST_NOISE_SIGMA = 0.3
_COST_NOISE_SIZE = 4096
_MAX_FRONTAGE_M = 200.0  # the maximum length of an arc that attracts trips
_MIN_CACHED_ARCS = 5000
_CACHE_FILE = "flows.npy"


def estimate_through_traffic(roads: RoadMap, is_street: Bools, is_legal: Bools) -> Floats:
    """Return the flow through each turn, in 100 m of destination street per 100 origin arcs.

    `is_street` is by arc and `is_legal` by turn. The result is cached for `roads`, so they must
    depend only on the map.
    """

    def compute_arrays() -> dict[str, Floats]:
        return {_CACHE_FILE: _compute_flows(roads.graph, is_street, is_legal)}

    def load_flows() -> Floats:
        if len(roads.graph.arcs) < _MIN_CACHED_ARCS:
            return compute_arrays()[_CACHE_FILE]
        arrays = roads.get_cached_arrays("traffic", __name__, [_CACHE_FILE], compute_arrays)
        return arrays[_CACHE_FILE]

    return roads.get_derived(estimate_through_traffic, load_flows)


@run_phase("Estimating through traffic")
def _compute_flows(graph: Graph, is_street: Bools, is_legal: Bools) -> Floats:
    """Sum the flows of the shortest-path trees from a random sample of origin streets."""
    arcs = graph.arcs
    turns = graph.turns
    rng = np.random.default_rng(0)
    is_open = is_street & ~arcs["wrong_way"] & (arcs["access"] < PRIVATE)
    streets = np.flatnonzero(is_open)
    origin_count = max(len(streets) // _ARCS_PER_ORIGIN, min(len(streets), _MIN_ORIGIN_COUNT))
    origin_count = min(origin_count, _MAX_ORIGIN_COUNT)
    origins = rng.choice(streets, origin_count, replace=False)
    arc_costs_s = arcs["duration_s"].astype(float) ** _TIME_EXPONENT
    arc_costs_s *= (arcs["length_m"] / _TYPICAL_SPEED_M_S) ** (1 - _TIME_EXPONENT)
    turn_costs_s = np.where(
        is_legal & is_open[turns["to_arc"]], _RIGHT_ANGLE_TURN_S * (1.0 - turns["cosine"]), np.inf
    ).astype(float)
    demands = np.minimum(arcs["length_m"].astype(float), _MAX_FRONTAGE_M) / 100
    cost_noise = rng.lognormal(0, _COST_NOISE_SIGMA, _COST_NOISE_SIZE)
    assign_batch = partial(
        _assign_traffic, arcs, turns, arc_costs_s, turn_costs_s, demands, cost_noise, origins
    )
    first_trees = range(0, max(origin_count, 1), _TREES_PER_TASK)
    flows = reduce(np.add, map_in_threads(assign_batch, first_trees))
    return flows * len(streets) / 100 / max(origin_count, 1)


@kernel
def _assign_traffic(
    arcs: ArcArray, turns: TurnArray, arc_costs_s: Floats, turn_costs_s: Floats,
    demands: Floats, cost_noise: Floats, origins: Ints, first_tree: int,
) -> Floats:  # fmt: skip
    """Return the flow through each turn from `_TREES_PER_TASK` origins, from index `first_tree`.

    Dijkstra's algorithm builds each origin's tree. The `demands` of its arcs are then accumulated
    from the leaves to the root.
    """
    flows = np.zeros(len(turns))
    subtree_demands = np.zeros(len(arcs))
    costs_s = np.zeros(len(arcs))
    tree_of_arc = np.full(len(arcs), -1, np.int32)  # the last tree that reached the arc
    parent_arcs = np.empty(len(arcs), np.int32)
    parent_turns = np.empty(len(arcs), np.int32)
    settled_arcs = np.empty(_MAX_ARCS_PER_TREE, np.int32)
    heap: HeapArray = np.empty(8 * _MAX_ARCS_PER_TREE, HEAP_ENTRY)
    for tree in range(first_tree, min(first_tree + _TREES_PER_TASK, len(origins))):
        arc = origins[tree]
        costs_s[arc] = 0.0
        tree_of_arc[arc] = tree
        push_heap(heap, 0, 0.0, arc)
        heap_size = 1
        settled_count = 0
        while heap_size and settled_count < _MAX_ARCS_PER_TREE:
            cost_s = heap[0].key
            arc = pop_heap(heap, heap_size)
            heap_size -= 1
            if cost_s > costs_s[arc]:
                continue
            settled_arcs[settled_count] = arc
            settled_count += 1
            subtree_demands[arc] = demands[arc]
            for turn in range(arcs[arc].first_turn, arcs[arc].first_turn + arcs[arc].turn_count):
                next_arc = turns[turn].to_arc
                noise = cost_noise[((next_arc * 2654435761 + tree * 40503) >> 3) % _COST_NOISE_SIZE]
                next_cost_s = cost_s + turn_costs_s[turn] + arc_costs_s[next_arc] * noise
                best_cost_s = costs_s[next_arc] if tree_of_arc[next_arc] == tree else np.inf
                if next_cost_s < best_cost_s and heap_size < len(heap):
                    costs_s[next_arc] = next_cost_s
                    tree_of_arc[next_arc] = tree
                    parent_arcs[next_arc] = arc
                    parent_turns[next_arc] = turn
                    push_heap(heap, heap_size, next_cost_s, next_arc)
                    heap_size += 1
        for index in range(settled_count - 1, 0, -1):
            arc = settled_arcs[index]
            flows[parent_turns[arc]] += subtree_demands[arc]
            subtree_demands[parent_arcs[arc]] += subtree_demands[arc]
    return flows
