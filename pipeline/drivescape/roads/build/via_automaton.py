"""The automaton that enforces via-way turn restrictions while it reads a route arc by arc.

A state represents the longest suffix of the route that is a prefix of a restriction. As in the
Aho-Corasick algorithm, a state inherits the bans of its shorter suffixes through a failure link.
Here the suffix of a single arc is the state `~arc`, which callers pass as 0.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drivescape.roads.graph import (
    VIA_TRANSITION,
    ArcArray,
    TurnArray,
    ViaTransitionArray,
    make_via_key,
)


class ViaRestriction(NamedTuple):
    """A via-way restriction, as a sequence of arcs."""

    is_only: bool  # True for `only_*`, False for `no_*`
    arcs: Sequence[int]


class _Trie(NamedTuple):
    """The prefix tree of the restrictions."""

    children: dict[tuple[int, int], int]  # (state, arc) -> next state
    banned: set[tuple[int, int]]  # the (state, arc) pairs that complete a `no_*` restriction
    mandatory_arcs: dict[int, set[int]]  # state -> the arcs that `only_*` restrictions allow


def build_via_transitions(
    restrictions: Iterable[ViaRestriction], arcs: ArcArray, turns: TurnArray
) -> ViaTransitionArray:
    """Return the automaton's transitions sorted by key, and set `starts_via` in `turns`."""
    children, banned, mandatory_arcs = _build_trie(restrictions)
    first_turns = arcs["first_turn"]
    turn_counts = arcs["turn_count"]

    def get_outgoing_turns(arc: int) -> TurnArray:
        return turns[first_turns[arc] :][: turn_counts[arc]]

    transitions = {
        (state, arc): (child, False) for (state, arc), child in children.items() if state < 0
    }
    # Breadth-first search over (state, its last arc, its failure state).
    queue = deque((child, arc, ~arc) for (_, arc), (child, _) in transitions.items())
    for root_state, arc in transitions:
        outgoing = get_outgoing_turns(~root_state)
        outgoing["starts_via"] |= outgoing["to_arc"] == arc
    while queue:
        state, arc, failure_state = queue.popleft()
        for next_arc in get_outgoing_turns(arc)["to_arc"].tolist():
            inherited_state, is_banned = transitions.get((failure_state, next_arc), (0, False))
            is_banned |= (state, next_arc) in banned
            is_banned |= state in mandatory_arcs and next_arc not in mandatory_arcs[state]
            if child := children.get((state, next_arc)):
                queue.append((child, next_arc, inherited_state or ~next_arc))
            transitions[state, next_arc] = child or inherited_state, is_banned
    records = sorted((make_via_key(*source), *target) for source, target in transitions.items())
    return np.array(records, VIA_TRANSITION)


def _build_trie(restrictions: Iterable[ViaRestriction]) -> _Trie:
    trie = _Trie(children={}, banned=set(), mandatory_arcs=defaultdict(set))
    for is_only, arcs in restrictions:
        state = ~arcs[0]
        for arc, next_arc in pairwise(arcs[1:]):
            state = trie.children.setdefault((state, arc), len(trie.children) + 1)
            if is_only:
                trie.mandatory_arcs[state].add(next_arc)
        if not is_only:
            trie.banned.add((state, arcs[-1]))
    return trie
