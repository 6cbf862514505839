"""`MatchResult`, and the conversion of the kernels' record arrays to its tables."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Floats, Ints, Numbers
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import sizes_to_offsets
from drivescape.matching.fixes import OrderedFixes
from drivescape.matching.hmm import records
from drivescape.matching.hmm.records import (
    MatchedFixArray,
    ObservationArray,
    RoutePointArray,
    SegmentArray,
    TraversalArray,
)
from drivescape.matching.projection import unproject_points
from drivescape.matching.quality import NO_FLAG, QUALITY_FLAGS
from drivescape.roads.graph import (
    FIRST_FERRY_OR_TRAIN_CLASS,
    PRIVATE,
    Graph,
    arc_to_link,
    get_link_length_m,
    is_forward,
)
from drivescape.storage.contracts.matching import FIXES, ROUTES, TRAVERSALS
from drivescape.storage.provenance import Provenance
from drivescape.storage.result_repr import format_result_repr
from drivescape.storage.spatial.wkb import lines_to_wkb, points_to_wkb
from drivescape.storage.tables import seconds_to_times
from drivescape.traces.table import TRACE_COLUMNS, find_first_values, is_valid_position
lazy from drivescape.storage.stored_results import read_current_tables

_INPUT_COLUMN_PREFIX = "input_"
_QUALITY_FLAG_NAMES = pa.array(QUALITY_FLAGS)
# The status of a row with a position that was removed from `OrderedFixes`, and so is not matched.
NOT_DRIVING = "not_driving"
STATUSES = (*records.STATUSES, NOT_DRIVING)
_STATUS_NAMES = pa.array(STATUSES)
_END_REASON_NAMES = pa.array(records.END_REASONS)


@dataclass(frozen=True)
class MatchResult:
    """The result of `match`: three Arrow tables, whose schemas are in `schemas/matching`.

    A table's `to_pandas` method converts it to a data frame.

    Parameters
    ----------
    fixes, traversals, routes : pyarrow.Table
        The tables, as described under Attributes.

    Attributes
    ----------
    fixes : pyarrow.Table
        One row for each input row, in input order, with its status and matched position.
    traversals : pyarrow.Table
        One row for each time that a link is driven, in driving order.
    routes : pyarrow.Table
        One row for each unbroken segment of a trace, with its geometry.
    """

    fixes: pa.Table
    traversals: pa.Table
    routes: pa.Table

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read the output directory of `drivescape match` into memory.

        Parameters
        ----------
        directory : str or os.PathLike
            The `--out` directory of a run that wrote Parquet.

        Returns
        -------
        MatchResult
            The stored tables.

        Raises
        ------
        DrivescapeError
            If a table is missing, damaged, or not from the latest run in `directory`.
        """
        return cls(**read_current_tables(directory, ("fixes", "traversals", "routes"), "match"))

    def __repr__(self) -> str:
        return format_result_repr(type(self).__name__, vars(self))

    @property
    def provenance(self) -> Provenance | None:
        """The map, model and settings that produced this result, or None if not recorded."""
        return Provenance.from_schema(self.traversals.schema)

    def with_provenance(self, provenance: Provenance) -> Self:
        """Return a copy whose tables have `provenance` in their metadata."""
        return replace(self, **provenance.attach_to_tables(vars(self)))


def build_match_result(
    traces: pa.Table,
    ordered_fixes: OrderedFixes,
    graph: Graph,
    *,
    observations: ObservationArray,
    quality_flags: Ints,
    positions: MatchedFixArray,
    traversals: TraversalArray,
    points: RoutePointArray,
    segments: SegmentArray,
) -> MatchResult:
    """Build the tables for `traces` from the fields of its `MatchArrays`."""
    first_fix = segments["first_fix"]
    last_fix = segments["last_fix"]
    trace = np.searchsorted(ordered_fixes.fix_offsets, first_fix, side="right") - 1
    segment_keys = {
        "trace_id": ordered_fixes.trace_ids.take(trace),
        "segment": _rank_in_group(trace),
    }
    trace_count = len(ordered_fixes.trace_ids)
    identities = find_first_values(traces, TRACE_COLUMNS, ordered_fixes.trace_of_row, trace_count)
    identities = {name: ids.take(trace) for name, ids in identities.items()}
    lengths_m = _compute_lengths_m(graph, traversals, positions)
    time_s = ordered_fixes.fixes["time_s"]
    trace_ends = ordered_fixes.fix_offsets[trace + 1]
    route_columns = {
        **segment_keys,
        "started_at": seconds_to_times(time_s[first_fix]),
        "ended_at": seconds_to_times(time_s[last_fix]),
        **{
            name: np.bincount(traversals["segment"], length_m, len(segments))
            for name, length_m in lengths_m.items()
        },
        "doubt": name_quality_flags(quality_flags[trace]),
        "fix_count": last_fix - first_fix + 1,
        "end_reason": _find_end_reasons(segments, trace_ends, observations, positions),
        "geometry": lines_to_wkb(unproject_points(graph, points), segments["point_count"]),
    }
    return MatchResult(
        fixes=_build_fix_table(traces, ordered_fixes, graph, positions, segment_keys["segment"]),
        traversals=_build_traversal_table(graph, traversals, lengths_m, segment_keys | identities),
        routes=ROUTES.build_table(route_columns | identities),
    )


def name_quality_flags(flags: Ints) -> pa.Array:
    """Return the keys of `QUALITY_FLAGS` at the indices `flags`, with null for `NO_FLAG`."""
    return _QUALITY_FLAG_NAMES.take(pa.array(flags, mask=flags == NO_FLAG))


def _compute_lengths_m(
    graph: Graph, traversals: TraversalArray, positions: MatchedFixArray
) -> dict[str, Floats]:
    """Return the length columns of `traversals`, and remove ferry distance from `positions`."""
    length_m = traversals["to_m"] - traversals["from_m"]
    is_ferry = graph.arcs["road_class"][traversals["arc"]] >= FIRST_FERRY_OR_TRAIN_CLASS
    ferry_m = length_m * is_ferry
    if is_ferry.any():
        first_of_segment = np.searchsorted(traversals["segment"], traversals["segment"])
        earlier_ferry_m = np.cumsum(ferry_m) - ferry_m
        earlier_ferry_m = earlier_ferry_m - earlier_ferry_m[first_of_segment]
        start_m = traversals["route_m"] - traversals["route_m"][first_of_segment]
        traversal = np.repeat(np.arange(len(traversals)), traversals["fix_count"])
        is_on_route = positions["arc"] >= 0
        route_m = np.where(
            is_ferry[traversal], start_m[traversal], positions["route_m"][is_on_route]
        )
        positions["route_m"][is_on_route] = np.maximum(route_m - earlier_ferry_m[traversal], 0)
    inferred_m = np.where(
        traversals["inferred"], length_m, np.minimum(traversals["inferred_m"], length_m)
    )
    return {
        "length_m": length_m - ferry_m,
        "inferred_m": inferred_m * ~is_ferry,
        "carried_m": ferry_m,
    }


def _build_fix_table(
    traces: pa.Table,
    ordered_fixes: OrderedFixes,
    graph: Graph,
    positions: MatchedFixArray,
    segment_numbers: Ints,
) -> pa.Table:
    """Return the `fixes` table. `segment_numbers` has each segment's number within its trace."""
    has_position = ordered_fixes.has_position
    fix_of_row = ordered_fixes.fix_of_row
    if len(positions):
        rows: Numbers = np.take(positions, fix_of_row)
    else:
        rows = np.zeros(len(traces), positions.dtype)
    status = np.where(ordered_fixes.is_duplicate, records.DUPLICATE, rows["status"])
    status[fix_of_row < 0] = STATUSES.index(NOT_DRIVING)
    status[~has_position] = records.NO_POSITION
    input_lonlat = np.column_stack([traces["lon"], traces["lat"]])
    matched_lonlat = unproject_points(graph, rows)
    if (is_dead_reckoned := ordered_fixes.fixes["validity"] == records.DEAD_RECKONED).any():
        # The kernel measured these errors from the dead-reckoned position, not the input one.
        replaced = np.flatnonzero(has_position & (fix_of_row >= 0) & is_dead_reckoned[fix_of_row])
        rows["error_m"][replaced] = compute_distances_m(
            input_lonlat[replaced], matched_lonlat[replaced]
        )

    link = arc_to_link(rows["arc"].astype(np.int64))
    match_columns = {
        "segment": np.append(segment_numbers, np.int32(0))[rows["segment"]],
        "link_id": link,
        "way_id": graph.way_ids[link] if len(graph.way_ids) else link,  # null if `link` is -1
        "forward": is_forward(rows["arc"]),
        **{name: rows[name] for name in ("offset_m", "error_m", "confidence", "route_m")},
        "reach_m": rows["reach_m"].astype(float),
        "matched_lon": matched_lonlat[:, 0],
        "matched_lat": matched_lonlat[:, 1],
    }
    is_unmatched = (fix_of_row < 0) | (link < 0)
    mask = is_unmatched if is_unmatched.any() else None
    columns = {name: pa.array(values, mask=mask) for name, values in match_columns.items()}
    if not has_position.all():
        columns["error_m"] = pa.array(rows["error_m"], mask=is_unmatched | ~has_position)
    if np.isnan(positions["confidence"][:1]).any():
        columns["confidence"] = pa.nulls(len(rows), pa.float64())
    columns["geometry"] = points_to_wkb(input_lonlat, is_valid_position(*input_lonlat.T))
    columns["status"] = _STATUS_NAMES.take(status)
    return FIXES.build_table(merge_input_columns(columns, traces))


def merge_input_columns(result_columns: dict[str, Any], input_table: pa.Table) -> dict[str, Any]:
    """Return `result_columns` plus those of `input_table`, prefixing input names that collide."""
    columns = dict(result_columns)
    input_names = input_table.schema.names
    for name, column in zip(input_names, input_table.columns, strict=True):
        unique_name = name
        while unique_name in columns or (unique_name != name and unique_name in input_names):
            unique_name = _INPUT_COLUMN_PREFIX + unique_name
        columns[unique_name] = column
    return columns


def _build_traversal_table(
    graph: Graph,
    traversals: TraversalArray,
    lengths_m: dict[str, Floats],
    segment_columns: dict[str, Any],
) -> pa.Table:
    """Return the `traversals` table. Each of `segment_columns` has a value for each segment."""
    arc = traversals["arc"]
    segment = traversals["segment"]
    link = arc_to_link(arc)
    forward = is_forward(arc)
    link_length_m = get_link_length_m(graph, link)
    columns: dict[str, Any] = {
        **{name: values.take(segment) for name, values in segment_columns.items()},
        "seq": _rank_in_group(segment),
        "link_id": link.astype(np.int64),
        "way_id": graph.way_ids[link],
        "forward": forward,
        "entered_at": seconds_to_times(traversals["entered_s"]),
        "left_at": seconds_to_times(traversals["left_s"]),
        "start_m": np.where(forward, traversals["from_m"], link_length_m - traversals["from_m"]),
        "end_m": np.where(forward, traversals["to_m"], link_length_m - traversals["to_m"]),
        **lengths_m,
        "wrong_way": graph.arcs["wrong_way"][arc],
        "no_access": graph.arcs["access"][arc] >= PRIVATE,
        **{name: traversals[name] for name in ("fix_count", "inferred", "banned_turn")},
    }
    return TRAVERSALS.build_table(columns)


def _find_end_reasons(
    segments: SegmentArray,
    trace_ends: Ints,
    observations: ObservationArray,
    positions: MatchedFixArray,
) -> pa.Array:
    """Return each segment's end reason, from the fixes between it and the next segment."""
    end = segments["last_fix"] + 1
    next_start = np.minimum(np.append(segments["first_fix"][1:], len(positions)), trace_ends)
    gap_fixes = observations["first_fix"][observations["follows_gap"]]
    has_gap = np.searchsorted(gap_fixes, next_start, "right") > np.searchsorted(gap_fixes, end)
    off_road_fixes = np.flatnonzero(positions["status"] >= records.OFF_ROAD)
    leaves_road = np.searchsorted(off_road_fixes, next_start) > np.searchsorted(off_road_fixes, end)
    reasons = np.where(next_start == trace_ends, records.TRACE_END, records.NO_ROUTE)
    reasons[has_gap] = records.GAP
    reasons[leaves_road] = records.LEFT_ROAD
    return _END_REASON_NAMES.take(reasons)


def _rank_in_group(groups: Ints) -> Ints:
    """Return each element's index within its group. `groups` is sorted."""
    return (np.arange(len(groups)) - sizes_to_offsets(np.bincount(groups))[groups]).astype(np.int32)
