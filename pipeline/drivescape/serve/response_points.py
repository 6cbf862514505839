"""The `matched_points` array of a /trace_attributes response."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools
from drivescape.matching.api import MatchArrays
from drivescape.matching.fixes import OrderedFixes
from drivescape.matching.hmm.records import MATCHED, MatchedFixArray
from drivescape.matching.projection import unproject_points
from drivescape.roads.graph import Graph, arc_to_link, get_link_length_m, is_forward
from drivescape.tracking.arc_attributes import ArcAttributes

_POINT_TYPES = np.array(["unmatched", "interpolated", "matched"], object)


class MatchedTrace(NamedTuple):
    """A request's points as a table, the ordered fixes derived from them, and their match."""

    points: pa.Table
    fixes: OrderedFixes
    match: MatchArrays


def build_point_rows(
    trace: MatchedTrace, arc_attributes: list[ArcAttributes], names: set[str], graph: Graph
) -> list[dict[str, Any]]:
    """Return the attributes `names` of each input point. `arc_attributes` is by traversal."""
    positions = trace.match.positions[trace.fixes.fix_of_row]
    is_on_road = (
        trace.fixes.has_position
        & (positions["arc"] >= 0)
        & (positions["error_m"] <= positions["reach_m"])
    )
    common_columns = _compute_common_columns(trace, positions, is_on_road, names, graph)
    columns = common_columns | _compute_road_columns(trace, positions, arc_attributes, names, graph)
    rows = [dict(zip(columns, values)) for values in zip(*columns.values(), strict=True)]  # noqa: B905
    rows = rows or [{} for _ in range(len(positions))]
    for index in np.flatnonzero(~is_on_road).tolist():
        rows[index] = {name: rows[index][name] for name in common_columns}
    _mark_discontinuities(rows, trace, names)
    return rows


def _compute_common_columns(
    trace: MatchedTrace,
    positions: MatchedFixArray,
    is_on_road: Bools,
    names: set[str],
    graph: Graph,
) -> dict[str, list[Any]]:
    """Return those of the attributes `names` that an unmatched point also has."""
    columns = {}
    if "point" in names:
        input_lonlat = np.column_stack([trace.points["lon"], trace.points["lat"]])
        lonlat = np.where(is_on_road[:, None], unproject_points(graph, positions), input_lonlat)
        columns["lon"], columns["lat"] = lonlat.round(6).T.tolist()
    if "type" in names:
        is_matched = (positions["status"] == MATCHED) & ~trace.fixes.is_duplicate
        columns["type"] = _POINT_TYPES[is_on_road * (1 + is_matched)].tolist()
    return columns


def _compute_road_columns(
    trace: MatchedTrace,
    positions: MatchedFixArray,
    arc_attributes: list[ArcAttributes],
    names: set[str],
    graph: Graph,
) -> dict[str, list[Any]]:
    """Return those of the attributes `names` that only a point on a road has."""
    match = trace.match
    edge_indices_by_fix = np.zeros(len(match.positions), int)
    edge_indices_by_fix[match.positions["arc"] >= 0] = np.repeat(
        np.arange(len(match.traversals)), match.traversals["fix_count"]
    )
    edge_indices = edge_indices_by_fix[trace.fixes.fix_of_row]
    arcs = positions["arc"]
    lengths_m = get_link_length_m(graph, arc_to_link(np.maximum(arcs, 0)))
    offsets_m = np.where(is_forward(arcs), positions["offset_m"], lengths_m - positions["offset_m"])
    arrays = {
        "edge_index": edge_indices,
        "distance_along_edge": (offsets_m / np.maximum(lengths_m, 1e-9)).round(6),
        "distance_from_trace_point": positions["error_m"].round(3),
        "confidence": positions["confidence"].round(3),
    }
    columns = {name: values.tolist() for name, values in arrays.items() if name in names}
    if "zones" in names:
        point_arcs = (arc_attributes[index] for index in edge_indices.tolist())
        columns["zones"] = [
            sorted(arc.zones[arc.find_interval(offset_m)])
            for arc, offset_m in zip(point_arcs, offsets_m.tolist(), strict=True)
        ]
    return columns


def _mark_discontinuities(rows: list[dict[str, Any]], trace: MatchedTrace, names: set[str]) -> None:
    """Flag the `rows` on either side of each break between segments."""
    segments = trace.match.segments
    fixes_by_name = {
        "begin_route_discontinuity": segments["last_fix"][:-1],
        "end_route_discontinuity": segments["first_fix"][1:],
    }
    for name, fixes in fixes_by_name.items():
        if len(fixes) and name in names:
            is_flagged = np.isin(trace.fixes.fix_of_row, fixes) & ~trace.fixes.is_duplicate
            for index in np.flatnonzero(is_flagged).tolist():
                rows[index][name] = True
