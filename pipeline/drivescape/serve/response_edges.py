"""The `edges` array of a /trace_attributes response, with each edge's `end_node`."""

from typing import Any, NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.matching.api import MatchArrays
from drivescape.matching.hmm.records import TraversalArray
from drivescape.roads.graph import reverse_arc
from drivescape.serve.attribute_filter import EDGE_ATTRIBUTES, AttributeSelection
from drivescape.serve.edges import EdgeCache, ValhallaEdge
from drivescape.serve.link_attributes import DEFAULT_NODE_TYPE
from drivescape.tracking.arc_attributes import ArcAttributes

POSITION_TOLERANCE_M = 2.0  # within which a position counts as on a road or at a node
_SEGMENT_OFFSET_M = 1e8  # longer than any segment
_COSTINGS_WITH_VEHICLE_TYPE = ("truck", "bus", "motorcycle")  # the others have the type car


class MatchedPath(NamedTuple):
    """A match, with an entry in each list for each of its traversals."""

    match: MatchArrays
    arcs: list[int]
    edges: list[ValhallaEdge]
    arc_attributes: list[ArcAttributes]

    def list_country_codes(self) -> list[str | None]:
        """Return the distinct countries of the end nodes, in driving order."""
        return list(dict.fromkeys(edge.end_country_code for edge in self.edges))


def build_edge_rows(
    path: MatchedPath, names: set[str], costing: str | None, units_per_km: float
) -> list[dict[str, Any]]:
    """Return the edge attributes `names` of each traversal in `path`."""
    columns = _compute_edge_columns(path, names, costing, units_per_km)
    is_filtered = not names >= EDGE_ATTRIBUTES
    traversals = path.match.traversals
    rows = []
    for index, (edge, arc, from_m, to_m, entered_s) in enumerate(
        zip(
            path.edges,
            path.arc_attributes,
            *(traversals[field].tolist() for field in ("from_m", "to_m", "entered_s")),
            strict=True,
        )
    ):
        row = _select_keys(edge.attributes, names) if is_filtered else edge.attributes.copy()
        for name, values in columns.items():
            row[name] = values[index]
        if "speed_limit" in names and (limit := _get_posted_limit(arc, entered_s, units_per_km)):
            row["speed_limit"] = limit
        if "zones" in names:
            interval_zones = arc.zones[arc.find_interval(from_m) : arc.find_interval(to_m) + 1]
            row["zones"] = sorted(frozenset().union(*interval_zones))
        if "length" in names and from_m > 0:
            row["source_percent_along"] = round(from_m / arc.length_m, 3)
        if "length" in names and to_m < arc.length_m:
            row["target_percent_along"] = round(to_m / arc.length_m, 3)
        rows.append(row)
    return rows


def _compute_edge_columns(
    path: MatchedPath, names: set[str], costing: str | None, units_per_km: float
) -> dict[str, list[Any]]:
    """Return those of the attributes `names` that are computed for all traversals at once."""
    traversals = path.match.traversals
    vehicle_type = costing if costing in _COSTINGS_WITH_VEHICLE_TYPE else "car"
    begin_indices, end_indices = _find_shape_indices(path.match)
    columns = {
        "length": ((traversals["to_m"] - traversals["from_m"]) * units_per_km / 1000).round(3),
        "speed": np.rint(_get_speeds_m_s(path) * 3.6 * units_per_km).astype(int),
        "begin_shape_index": begin_indices,
        "end_shape_index": end_indices,
        "vehicle_type": np.full(len(traversals), vehicle_type),
    }
    return {name: values.tolist() for name, values in columns.items() if name in names}


def add_end_nodes(
    rows: list[dict[str, Any]],
    path: MatchedPath,
    selection: AttributeSelection,
    edge_cache: EdgeCache,
    *,
    use_timestamps: bool,
) -> None:
    """Add `end_node` to each of `rows`, which `build_edge_rows` returned for `path`."""
    traversals = path.match.traversals
    elapsed_s = np.cumsum((traversals["to_m"] - traversals["from_m"]) / _get_speeds_m_s(path))
    if use_timestamps:
        elapsed_s = _compute_elapsed_s(traversals, elapsed_s)
    country_codes = path.list_country_codes()
    for row, edge, arc, to_m, node_elapsed_s in zip(
        rows,
        path.edges,
        path.arc_attributes,
        traversals["to_m"].tolist(),
        elapsed_s.round(3).tolist(),
        strict=True,
    ):
        node = edge.end_node_attributes | {
            "elapsed_time": node_elapsed_s,
            "admin_index": country_codes.index(edge.end_country_code),
        }
        # As in Valhalla, a trace that ends inside an edge ends at a node of the default type.
        if arc.length_m - to_m > POSITION_TOLERANCE_M:
            node["type"] = DEFAULT_NODE_TYPE
        row["end_node"] = _select_keys(node, selection.node)
    if selection.intersecting_edge:
        _add_intersecting_edges(rows, path, selection.intersecting_edge, edge_cache)


def _add_intersecting_edges(
    rows: list[dict[str, Any]], path: MatchedPath, names: set[str], edge_cache: EdgeCache
) -> None:
    """Add the edges that `path` does not take to each `end_node` that it passes through."""
    arcs_by_node = [
        [arc for arc in edge.successor_arcs if arc not in (reverse_arc(incoming), outgoing)]
        if outgoing in edge.successor_arcs
        else []
        for edge, incoming, outgoing in zip(
            path.edges, path.arcs, [*path.arcs[1:], -1], strict=True
        )
    ]
    edges = iter(edge_cache.get_edges([arc for arcs in arcs_by_node for arc in arcs]))
    for row, arcs in zip(rows, arcs_by_node, strict=True):
        if arcs:
            row["end_node"]["intersecting_edges"] = [
                _select_keys(next(edges).intersecting_attributes, names) for _ in arcs
            ]


def _get_speeds_m_s(path: MatchedPath) -> Floats:
    return np.array([edge.speed_m_s for edge in path.edges])


def _compute_elapsed_s(traversals: TraversalArray, estimated_s: Floats) -> Floats:
    """Return the time from the start to each traversal's end, according to the timestamps.

    Missing times are interpolated by distance, or extrapolated with `estimated_s`.
    """
    time_s = np.r_[traversals["entered_s"][0], traversals["left_s"]]
    if not (is_known := ~np.isnan(time_s)).any():
        return estimated_s
    estimated_s = np.r_[0, estimated_s]
    distance_m = np.r_[0, np.cumsum(traversals["to_m"] - traversals["from_m"])]
    filled_s = np.interp(distance_m, distance_m[is_known], time_s[is_known])
    filled_s += estimated_s - estimated_s.clip(*estimated_s[is_known][[0, -1]])
    time_s = np.where(is_known, time_s, filled_s)
    return time_s[1:] - time_s[0]


def _select_keys(attributes: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name in names}


def _get_posted_limit(arc: ArcAttributes, time_s: float, units_per_km: float) -> int | str | None:
    """Return the `speed_limit` of `arc` at `time_s`. As in Valhalla, a legal default gives None."""
    limit = arc.limit.get_limit_at(time_s)
    if limit.source is None or limit.source.startswith("default"):
        return None
    return "unlimited" if limit.kmh is None else round(limit.kmh * units_per_km)


def _find_shape_indices(match: MatchArrays) -> tuple[Ints, Ints]:
    """Return the indices in `match.points` of each traversal's first and last point."""
    traversals = match.traversals
    point_counts = match.segments["point_count"]
    # Offsetting each segment's distances makes them increase overall, so one search covers all.
    point_segments = np.repeat(np.arange(len(point_counts)), point_counts)
    point_keys_m = match.points["route_m"] + _SEGMENT_OFFSET_M * point_segments
    start_keys_m = traversals["route_m"] + _SEGMENT_OFFSET_M * traversals["segment"]
    end_keys_m = start_keys_m + traversals["to_m"] - traversals["from_m"]
    max_indices = np.cumsum(point_counts)[traversals["segment"]] - 1
    begin_indices, end_indices = (
        np.minimum(np.searchsorted(point_keys_m, keys_m - 1e-3), max_indices)
        for keys_m in (start_keys_m, end_keys_m)
    )
    return begin_indices, end_indices
