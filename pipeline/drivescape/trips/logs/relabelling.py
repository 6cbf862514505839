"""Dividing the match result of logs among the traces that their fixes came from.

The movement between two fixes belongs to the trace of the later one.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints, divide_or_fill
from drivescape.core.groups import (
    find_run_bounds,
    find_runs,
    mark_run_starts,
    offsets_to_groups,
    sizes_to_offsets,
)
from drivescape.matching.results import MatchResult
from drivescape.roads.link_geometry import compute_substring_points
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.matching import FIXES, ROUTES
from drivescape.storage.contracts.trips import TIMED_TRAVERSALS
from drivescape.storage.spatial.wkb import lines_to_wkb
from drivescape.storage.tables import get_columns
from drivescape.trips.logs.cutting import VehicleLogs

_ROUTE_TOTALS = ("length_m", "inferred_m", "carried_m", "fix_count")
# The columns of a traversal that are shared out by length when it is divided.
_PROPORTIONAL_COLUMNS = ("length_m", "inferred_m", "carried_m", "driven_m", "parked_s")
_MATCH_COLUMNS = FIXES.schema.names[FIXES.schema.names.index("segment") : -1]


class _Pieces(NamedTuple):
    """The parts of traversals that each have one source. Only fixes on routes are counted."""

    traversal: Ints
    first_fix: Ints
    is_continuation: Bools  # of the previous piece's traversal
    source: Ints


def relabel_result(result: MatchResult, logs: VehicleLogs, roads: RoadMap) -> MatchResult:
    """Return `result`, whose routes and traversals are those of `logs`, by source trace."""
    row = logs.ordered_fixes.find_source_rows()
    is_on_route = np.asarray(result.fixes["segment"].is_valid(), bool)[row]
    route_row = row[is_on_route]
    route_source = logs.source_of_fix[is_on_route]
    pieces = _find_pieces(result.traversals, route_source)
    columns = _divide_traversals(result, pieces, route_row)

    old_route = np.cumsum(result.traversals["seq"].to_numpy() == 0)[pieces.traversal] - 1
    is_route_start = mark_run_starts(old_route, pieces.source)
    route = np.cumsum(is_route_start) - 1
    source = pieces.source[is_route_start]
    route_order = np.argsort(source, kind="stable")
    segment = np.empty(len(source), np.int32)
    segment[route_order] = find_runs(mark_run_starts(source[route_order])).rank
    columns |= {"seq": find_runs(is_route_start).rank, "segment": segment[route]}
    traversals = TIMED_TRAVERSALS.build_table(
        columns | get_columns(logs.sources.take(pieces.source))
    )

    fix_route = np.repeat(route, columns["fix_count"])
    first_fix, last_fix = find_run_bounds(mark_run_starts(fix_route))
    route_columns = {
        **_divide_routes(result.routes, old_route[is_route_start], traversals, route, roads),
        **get_columns(logs.sources.drop_columns("vehicle").take(source)),
        "segment": segment,
        "started_at": result.fixes["time"].take(route_row[first_fix]),
        "ended_at": result.fixes["time"].take(route_row[last_fix]),
    }
    route_of_fix = np.full(len(row), -1)
    route_of_fix[is_on_route] = fix_route
    route_start_m = _accumulate_route_m(traversals, old_route)[is_route_start]
    if (np.diff(source) < 0).any():
        traversals = traversals.take(np.argsort(pieces.source, kind="stable"))
    return MatchResult(
        fixes=_relabel_fixes(result.fixes, logs, route_of_fix, segment, route_start_m),
        traversals=traversals,
        routes=ROUTES.build_table(route_columns).take(route_order),
    )


def _accumulate_route_m(traversals: pa.Table, route: Ints) -> Floats:
    """Return the distance from the start of its `route` to the start of each of `traversals`."""
    length_m = traversals["length_m"].to_numpy()
    start_m = np.cumsum(length_m) - length_m
    return start_m - start_m[np.searchsorted(route, route)]


def _find_pieces(traversals: pa.Table, source: Ints) -> _Pieces:
    """Divide `traversals` at the last fix before each change of `source` within a route."""
    fix_offsets = sizes_to_offsets(traversals["fix_count"].to_numpy())
    traversal_of_fix = offsets_to_groups(fix_offsets)
    route = np.cumsum(traversals["seq"].to_numpy() == 0)
    route_of_fix = route[traversal_of_fix]
    changes = np.flatnonzero(mark_run_starts(source) & ~mark_run_starts(route_of_fix))
    insert_at = traversal_of_fix[changes - 1] + 1
    first_fix = np.insert(fix_offsets[:-1], insert_at, changes)
    traversal = np.insert(np.arange(len(traversals)), insert_at, insert_at - 1)
    last_route_fix = np.searchsorted(route_of_fix, route[traversal], "right") - 1
    return _Pieces(
        traversal=traversal,
        first_fix=first_fix,
        is_continuation=np.insert(np.zeros(len(traversals), bool), insert_at, True),
        source=source[np.minimum(first_fix, last_route_fix)],
    )


def _divide_traversals(result: MatchResult, pieces: _Pieces, route_row: Ints) -> dict[str, Any]:
    """Return the columns of the traversals, with a row for each of `pieces`."""
    is_continuation = pieces.is_continuation
    columns: dict[str, Any] = {
        **get_columns(result.traversals.take(pieces.traversal)),
        "fix_count": np.diff(pieces.first_fix, append=len(route_row)),
    }
    full_m = columns["end_m"].to_numpy() - columns["start_m"].to_numpy()
    cuts = result.fixes.select(["offset_m", "time"]).take(
        route_row[pieces.first_fix[is_continuation] - 1]
    )
    for mask, names in (
        (is_continuation, ("start_m", "entered_at")),
        (np.roll(is_continuation, -1), ("end_m", "left_at")),
    ):
        for name, values in zip(names, cuts.columns, strict=True):
            columns[name] = pc.replace_with_mask(
                columns[name].combine_chunks(), mask, values.combine_chunks()
            )
    piece_m = columns["end_m"].to_numpy() - columns["start_m"].to_numpy()
    fraction = np.where(full_m == 0, ~is_continuation, divide_or_fill(abs(piece_m), abs(full_m), 0))
    columns |= {name: pc.multiply(columns[name], fraction) for name in _PROPORTIONAL_COLUMNS}
    columns["pass_m"] = pc.if_else(is_continuation, 0.0, columns["pass_m"])
    columns["banned_turn"] = pc.and_not(columns["banned_turn"], is_continuation)
    return columns


def _divide_routes(
    routes: pa.Table, old_route: Ints, traversals: pa.Table, route: Ints, roads: RoadMap
) -> dict[str, Any]:
    """Return the columns of the parts of `routes`. Each of `traversals` is in the part `route`."""
    columns = get_columns(routes.take(old_route))
    for name in _ROUTE_TOTALS:
        totals = np.bincount(route, traversals[name].to_numpy(), len(old_route))
        columns[name] = totals.astype(routes[name].to_numpy().dtype)
    is_continued = np.append(old_route[1:] == old_route[:-1], False)[: len(old_route)]
    columns["end_reason"] = pc.if_else(is_continued, "end", columns["end_reason"])

    is_part = is_continued | np.roll(is_continued, 1)
    rows = np.flatnonzero(is_part[route])
    lonlat, piece = compute_substring_points(
        roads.graph,
        *(traversals[name].to_numpy()[rows] for name in ("link_id", "start_m", "end_m")),
    )
    part = (np.cumsum(is_part) - 1)[route[rows[piece]]]
    is_vertex = ~mark_run_starts(piece) | mark_run_starts(part)  # pieces share their ends
    lines = lines_to_wkb(lonlat[is_vertex], np.bincount(part[is_vertex]))
    columns["geometry"] = pc.replace_with_mask(
        columns["geometry"].combine_chunks(), is_part, lines.combine_chunks()
    )
    return columns


def _relabel_fixes(
    fixes: pa.Table, logs: VehicleLogs, route_of_fix: Ints, segment: Ints, route_start_m: Floats
) -> pa.Table:
    """Return `fixes` on the new routes. A duplicate of another trace's fix is on no route."""
    fix_of_row = logs.ordered_fixes.fix_of_row
    is_in_trace = np.append(logs.source_of_fix, -1)[fix_of_row] == logs.source_of_row
    route = np.where(is_in_trace, np.append(route_of_fix, -1)[fix_of_row], -1)
    route_m = fixes["route_m"].to_numpy() - np.append(route_start_m, 0)[route]
    columns = {name: fixes[name] for name in _MATCH_COLUMNS} | {
        "segment": pa.array(np.append(segment, np.int32(0))[route]),
        "route_m": pa.array(np.maximum(route_m, 0)),
    }
    is_on_route = pa.array(route >= 0)
    for name, values in columns.items():
        index = fixes.schema.get_field_index(name)
        fixes = fixes.set_column(index, fixes.field(index), pc.if_else(is_on_route, values, None))
    return fixes
