"""The legality and the features of a map's turns, for the turn model."""

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.horizon.through_traffic import estimate_through_traffic
from drivescape.roads.graph import BLOCK, CLOSED, GATE, Graph, arc_to_link, reverse_arc
from drivescape.roads.road_map import RoadMap
from drivescape.roads.tag_rules import ROAD_CLASSES

TURN_FEATURES = (
    "angle",  # in right angles
    "angle_squared",
    "class_drop",
    "class_rise",
    "access_drop",
    "same_way",
    "same_name",
    "dead_end",
    "ramp",
    "stays_on_roundabout",
    "through_traffic",  # the log of the turn's fraction of the flow at its junction
)

# Additive smoothing of the flows: a fraction of the junction's total, plus a constant.
_SMOOTHING_FRACTION = 0.05
_SMOOTHING_FLOW = 5.0

# Functional class levels, from 0 for a motorway. A ramp is between its road's level and the next.
_MAIN_CLASSES = ("motorway", "trunk", "primary", "secondary", "tertiary")
_LEVEL_BY_CLASS = {
    **{name: float(level) for level, name in enumerate(_MAIN_CLASSES)},
    **{f"{name}_link": level + 0.9 for level, name in enumerate(_MAIN_CLASSES)},
    **dict.fromkeys(["unclassified", "road", "residential"], 5.0),
    "living_street": 6.0,
}
_DEFAULT_LEVEL = 8.0
_CLASS_LEVELS = np.array([_LEVEL_BY_CLASS.get(name, _DEFAULT_LEVEL) for name in ROAD_CLASSES])
_IS_RAMP = np.array([name.endswith("_link") for name in ROAD_CLASSES])


def list_turn_arcs(graph: Graph) -> tuple[Ints, Ints]:
    """Return the incoming arc and the outgoing arc of each turn of `graph`."""
    return np.repeat(np.arange(len(graph.arcs)), graph.arcs["turn_count"]), graph.turns["to_arc"]


def mark_legal_turns(graph: Graph) -> Bools:
    """Return whether each turn of `graph` is legal.

    U-turns, banned turns, wrong-way turns, blocking barriers and entries to closed roads are not.
    """
    from_arc, to_arc = list_turn_arcs(graph)
    is_closed = graph.arcs["access"] == CLOSED
    return ~(
        (to_arc == reverse_arc(from_arc))
        | graph.turns["banned"]
        | graph.arcs["wrong_way"][to_arc]
        | (graph.turns["barrier"] == BLOCK)
        | (is_closed[to_arc] & ~is_closed[from_arc])
    )


def compute_turn_features(roads: RoadMap, turns: Ints, *, with_traffic: bool = True) -> Floats:
    """Return a row of `TURN_FEATURES` for each index in `turns`.

    Unless `with_traffic`, the expensive `through_traffic` feature is 0.
    """
    graph = roads.graph
    from_arc, to_arc = (arcs[turns] for arcs in list_turn_arcs(graph))
    from_link = arc_to_link(from_arc)
    to_link = arc_to_link(to_arc)
    from_class = graph.arcs["road_class"][from_arc]
    to_class = graph.arcs["road_class"][to_arc]
    access = graph.arcs["access"].astype(int)
    has_gate = graph.turns["barrier"][turns] == GATE
    angle = np.arccos(np.clip(graph.turns["cosine"][turns], -1, 1)) / (np.pi / 2)
    level_change = _CLASS_LEVELS[to_class] - _CLASS_LEVELS[from_class]
    name_ids = roads.street_names.dictionary_encode().indices.fill_null(-1).to_numpy()
    is_roundabout = np.asarray(roads.links["roundabout"])
    features = {
        "angle": angle,
        "angle_squared": angle**2,
        "class_drop": np.maximum(level_change, 0),
        "class_rise": np.maximum(-level_change, 0),
        "access_drop": np.maximum(access[to_arc] - access[from_arc], 0) + has_gate,
        "same_way": graph.way_ids[from_link] == graph.way_ids[to_link],
        "same_name": (name_ids[from_link] == name_ids[to_link]) & (name_ids[to_link] >= 0),
        "dead_end": graph.arcs["turn_count"][to_arc] == 1,
        "ramp": _IS_RAMP[to_class] & ~_IS_RAMP[from_class],
        "stays_on_roundabout": is_roundabout[from_link] & is_roundabout[to_link],
        "through_traffic": _compute_log_flow_fractions(roads)[turns] if with_traffic else 0 * angle,
    }
    return np.column_stack([features[name] for name in TURN_FEATURES]).astype(float)


def _compute_log_flow_fractions(roads: RoadMap) -> Floats:
    """Return the log of each turn's smoothed fraction of the flow from its incoming arc.

    Smoothing makes the fractions nearly equal where the flow is low.
    """
    is_street = _CLASS_LEVELS[roads.graph.arcs["road_class"]] < _DEFAULT_LEVEL
    flows = estimate_through_traffic(roads, is_street, mark_legal_turns(roads.graph))
    from_arc, _ = list_turn_arcs(roads.graph)
    totals = np.bincount(from_arc, flows)[from_arc]
    smoothed_flows = flows + _SMOOTHING_FRACTION * totals + _SMOOTHING_FLOW
    return np.log(smoothed_flows / (totals + 4 * _SMOOTHING_FLOW))
