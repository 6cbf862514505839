"""Finding the most probable path ahead of an arc, with the branches that leave it."""

import math
from itertools import zip_longest
from typing import NamedTuple, Protocol

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel, kernel
from drivescape.core.records import Int64, RecordArray, make_dtype
from drivescape.horizon.turn_model import ONWARD, TurnModel
from drivescape.roads.graph import (
    Arc,
    ArcArray,
    TurnArray,
    ViaTransitionArray,
    arc_to_link,
    interleave_by_arc,
    is_forward,
    link_to_arc,
    reverse_arc,
)
from drivescape.roads.nearby import advance_via_state
from drivescape.roads.road_map import RoadMap

_MAX_ARCS = 4000
_MAX_TURNS_PER_ARC = 256
# Added to the lengths of the two vectors in `_compute_alignment`, to discount short ones.
_ORIGIN_DAMPING_M = 180.0
_LINK_DAMPING_M = 10.0
_RETURN_WEIGHT = 0.02  # multiplies the probability of a turn that only leads back to the path
_END_REASONS = ("length", "dead_end", "no_legal_turn", "loop", "map_edge")
_LENGTH, _DEAD_END, _NO_LEGAL_TURN, _LOOP, _MAP_EDGE = range(5)


class _ArcAhead(Protocol):
    """The kernel's form of a `LinkAhead`."""

    arc: Int64
    distance_m: float
    probability: float


_ARC_AHEAD = make_dtype(_ArcAhead, align=False)
type _ArcAheadArray = RecordArray[_ArcAhead]


class LinkAhead(NamedTuple):
    """A directed link of a `Horizon`.

    Parameters
    ----------
    link_id, forward, distance_m, probability : int, bool, float, float
        The fields, as described under Attributes.

    Attributes
    ----------
    link_id : int
        The row of the map's links table.
    forward : bool
        Whether the link is driven in its own direction.
    distance_m : float
        The distance along the path to the point where the link is entered.
    probability : float
        The probability that the vehicle enters the link.
    """

    link_id: int
    forward: bool
    distance_m: float
    probability: float


class Horizon(NamedTuple):
    """The most probable path ahead of a vehicle, and the branches that leave it.

    Parameters
    ----------
    path, branches, length_m, end_reason : list, list, float, str
        The fields, as described under Attributes.

    Attributes
    ----------
    path : list of LinkAhead
        The links in driving order. The first is the current link, at distance 0.
    branches : list of LinkAhead
        The first link of each legal turn off the path.
    length_m : float
        The length of the path.
    end_reason : {"length", "dead_end", "no_legal_turn", "loop", "map_edge", "route_end"}
        Why the path ends.
    """

    path: list[LinkAhead]
    branches: list[LinkAhead]
    length_m: float
    end_reason: str

    def __repr__(self) -> str:
        return (
            f"<Horizon length_m: {self.length_m:.0f}, path links: {len(self.path)}, "
            f"branches: {len(self.branches)}, end_reason: {self.end_reason}>"
        )

    def clip_range(self, along_m: float, length_m: float) -> Horizon:
        """Return the next `length_m` of the horizon from `along_m` into its first link."""

        def shift_links(links: list[LinkAhead]) -> list[LinkAhead]:
            return [
                LinkAhead(link_id, forward, distance_m - along_m, probability)
                for link_id, forward, distance_m, probability in links
                if distance_m - along_m < length_m
            ]

        remaining_m = max(self.length_m - along_m, 0.0)
        return Horizon(
            self.path[:1] + shift_links(self.path[1:]),
            shift_links(self.branches),
            min(remaining_m, length_m),
            self.end_reason if remaining_m < length_m else _END_REASONS[_LENGTH],
        )


class PathFinder:
    """A greedy search that takes the most probable legal turn at each junction, without loops."""

    def __init__(self, roads: RoadMap, turns: TurnModel | None = None) -> None:
        turns = turns or TurnModel()
        self._graph = roads.graph
        self._probabilities = turns.probabilities(roads)
        self._onward_weight = turns.weights.get(ONWARD, 0.0)
        boundary_nodes = roads.nodes["node_id"].filter(roads.nodes["boundary"])
        end_nodes = interleave_by_arc(roads.links["to_node"], roads.links["from_node"])
        self._ends_at_boundary = np.isin(end_nodes, boundary_nodes)

    def find_probable_path(
        self,
        link_id: int,
        forward: bool,
        length_m: float,
        via_state: int = 0,
        origin: tuple[float, float] | None = None,
    ) -> Horizon:
        """Return the horizon of at least `length_m` from the start of a directed link.

        `via_state` is the result of `apply_turn` on entering the link, if that is known. `origin`
        is an earlier position of the vehicle in the map's plane; turns away from it are preferred.
        """
        graph = self._graph
        path, branches, total_m, reason = _extend_path(
            graph.arcs,
            graph.turns,
            graph.via_moves,
            self._probabilities,
            link_to_arc(link_id, not forward),
            int(via_state),
            float(length_m),
            float(self._onward_weight if origin else 0),
            *(origin or (0.0, 0.0)),
        )
        if reason in (_DEAD_END, _NO_LEGAL_TURN) and self._ends_at_boundary[path["arc"][-1]]:
            reason = _MAP_EDGE
        return Horizon(_to_links(path), _to_links(branches), total_m, _END_REASONS[reason])

    def follow_route(self, route: Ints, length_m: float) -> Horizon:
        """Return the horizon of at least `length_m` along the known arcs `route`."""
        arcs = self._graph.arcs
        path: list[LinkAhead] = []
        branches: list[LinkAhead] = []
        distance_m = 0.0
        route_arcs = route[:_MAX_ARCS].tolist()
        for arc, next_arc in zip_longest(route_arcs, route_arcs[1:]):
            path.append(LinkAhead(arc_to_link(arc), is_forward(arc), distance_m, 1.0))
            distance_m += float(arcs["length_m"][arc])
            if distance_m >= length_m:
                return Horizon(path, branches, distance_m, _END_REASONS[_LENGTH])
            if next_arc is None:
                break
            first_turn = arcs["first_turn"][arc]
            turns = slice(first_turn, first_turn + arcs["turn_count"][arc])
            legal_arcs = self._graph.turns["to_arc"][turns][self._probabilities[turns] > 0]
            branches += [
                LinkAhead(arc_to_link(branch), is_forward(branch), distance_m, 0.0)
                for branch in legal_arcs.tolist()
                if branch != next_arc
            ]
        return Horizon(path, branches, distance_m, "route_end")


def _to_links(arcs_ahead: _ArcAheadArray) -> list[LinkAhead]:
    return [
        LinkAhead(arc_to_link(arc), is_forward(arc), distance_m, probability)
        for arc, distance_m, probability in np.asarray(arcs_ahead).tolist()
    ]


@kernel
def _extend_path(
    arcs: ArcArray, turns: TurnArray, via_moves: ViaTransitionArray,
    probabilities: Floats, arc: int, via_state: int, length_m: float, onward_weight: float,
    origin_x: float, origin_y: float,
) -> tuple[_ArcAheadArray, _ArcAheadArray, float, int]:  # fmt: skip
    """Return the greedy path from `arc`, its branches, its length and its end reason."""
    path: _ArcAheadArray = np.empty(_MAX_ARCS, _ARC_AHEAD)
    branches: _ArcAheadArray = np.empty(_MAX_ARCS, _ARC_AHEAD)
    weights = np.empty(_MAX_TURNS_PER_ARC)  # of the turns at the current junction
    path_size = branch_count = 0
    distance_m = 0.0
    probability = 1.0
    while True:
        _set_arc_ahead(path[path_size], arc, distance_m, probability)
        path_size += 1
        distance_m += arcs[arc].length_m
        first_turn = arcs[arc].first_turn
        turn_count = np.intp(arcs[arc].turn_count)
        if distance_m >= length_m or max(path_size, branch_count) + turn_count >= _MAX_ARCS:
            return path[:path_size], branches[:branch_count], distance_m, _LENGTH

        total_weight = 1e-300
        for index in range(turn_count):
            to_arc = turns[first_turn + index].to_arc
            is_banned = via_state != 0 and advance_via_state(via_moves, via_state, arc, to_arc)[1]
            weights[index] = 0.0 if is_banned else probabilities[first_turn + index]
            alignment = _compute_alignment(arcs[arc], arcs[to_arc], origin_x, origin_y)
            weights[index] *= math.exp(onward_weight * alignment)
            if onward_weight and _is_return(arcs, turns, probabilities, path[:path_size], to_arc):
                weights[index] *= _RETURN_WEIGHT
            total_weight += weights[index]
        for index in range(turn_count):
            weights[index] /= total_weight

        best = -1
        reason = _DEAD_END if turn_count == 1 else _NO_LEGAL_TURN
        for index in range(turn_count):
            if weights[index] > (weights[best] if best >= 0 else 0.0):
                if _has_arc(path[:path_size], turns[first_turn + index].to_arc):
                    reason = _LOOP
                else:
                    best = index
        if best < 0:
            return path[:path_size], branches[:branch_count], distance_m, reason

        for index in range(turn_count):
            if index != best and weights[index] > 0:
                to_arc = turns[first_turn + index].to_arc
                branch = branches[branch_count]
                _set_arc_ahead(branch, to_arc, distance_m, probability * weights[index])
                branch_count += 1
        best_turn = turns[first_turn + best]
        if via_state or best_turn.starts_via:
            via_state = advance_via_state(via_moves, via_state, arc, best_turn.to_arc)[0]
        arc = best_turn.to_arc
        probability *= weights[best]


@inline_kernel
def _compute_alignment(from_arc: Arc, to_arc: Arc, origin_x: float, origin_y: float) -> float:
    """Return the damped cosine between the vector from the origin to a junction and `to_arc`."""
    driven_x, driven_y = from_arc.end_x - origin_x, from_arc.end_y - origin_y
    next_x, next_y = to_arc.end_x - from_arc.end_x, to_arc.end_y - from_arc.end_y
    driven_m = math.hypot(driven_x, driven_y) + _ORIGIN_DAMPING_M
    next_m = math.hypot(next_x, next_y) + _LINK_DAMPING_M
    return (driven_x * next_x + driven_y * next_y) / (driven_m * next_m)


@inline_kernel
def _is_return(
    arcs: ArcArray, turns: TurnArray, probabilities: Floats, path: _ArcAheadArray,
    arc: int,
) -> bool:  # fmt: skip
    """Return whether every legal turn from `arc` is onto a link of `path`, as on a roundabout."""
    legal_count = return_count = 0
    for turn in range(arcs[arc].first_turn, arcs[arc].first_turn + arcs[arc].turn_count):
        if probabilities[turn] > 0:
            to_arc = turns[turn].to_arc
            legal_count += 1
            return_count += _has_arc(path, to_arc) or _has_arc(path, reverse_arc(to_arc))
    return 0 < legal_count == return_count


@inline_kernel
def _set_arc_ahead(record: _ArcAhead, arc: int, distance_m: float, probability: float) -> None:
    record.arc = arc
    record.distance_m = distance_m
    record.probability = probability


@inline_kernel
def _has_arc(path: _ArcAheadArray, arc: int) -> bool:
    has_arc = False
    for record in path:
        has_arc |= record.arc == arc
    return has_arc
