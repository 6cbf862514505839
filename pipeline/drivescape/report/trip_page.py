"""The HTML report of `annotate`: a fleet's trips, stops, zone visits and fixes."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Ints
from drivescape.core.local_time import find_time_zones
from drivescape.matching.statistics import MatchStatistics
from drivescape.report.base_map import build_base_map
from drivescape.report.pages import Page, list_truncations, render_page
from drivescape.report.payload import select_columns
from drivescape.roads.empty_map import is_empty_map
from drivescape.roads.link_geometry import build_link_substrings
from drivescape.roads.road_map import RoadMap
from drivescape.traces.table import IDENTITY_COLUMNS, mark_wall_clock_times

_MAX_FIXES = 120_000
_MAX_TRIPS = 10_000
_MAX_TRIP_VERTICES = 600_000
_MAX_ROWS = 100_000  # for each of stops, visits and inferred traversals
_WKB_BYTES_PER_VERTEX = 16
_SIMPLIFY_TOLERANCE_DEG = 1e-5
_COLUMNS = {
    "fixes": "trace_id vehicle row time lat lon status error_m reach_m confidence matched_lat "
    "matched_lon speed_kmh speed_limit_kmh speed_limit_source street",
    "trips": "trace_id vehicle started_at ended_at distance_m inferred_m driving_s top_speed_kmh "
    "from_place to_place doubt inconsistency geometry",
    "stops": "trace_id vehicle started_at ended_at duration_s place place_category street lat lon",
    "visits": "trace_id vehicle zone entered_at left_at entry_lat entry_lon distance_m parked_s "
    "mean_speed_kmh top_speed_kmh speed_limit_kmh street pois",
}

# Returns the chunks of the table with the given name. No trace is split between chunks.
type ChunkLoader = Callable[[str], Iterable[pa.Table]]


def build_trip_page(
    load_chunks: ChunkLoader,
    roads: RoadMap,
    *,
    summary: str,
    fix_count: int,
    labels: Sequence[str] = (),
    is_pretrained_model: bool = False,
) -> Page:
    """Return the report of the tables of `load_chunks`. A large table is cut to its first rows.

    `fix_count` is the total number of fixes, and `labels` are those of the zone model, if any.
    """
    trips, trip_count = _select_first_trips(load_chunks("trips"))
    fixes = _add_vehicle_column(_select_first_rows(load_chunks("fixes"), _MAX_FIXES))
    fixes = _set_column(fixes, "street", roads.street_names.take(fixes["link_id"]))
    tables = {"fixes": fixes, "trips": trips, "stops": pa.table({}), "visits": pa.table({})}
    row_counts = {"trips": (len(trips), trip_count), "fixes": (len(fixes), fix_count)}
    for name in ("stops", "visits"):
        if chunks := list(load_chunks(name)):
            tables[name] = pa.concat_tables(chunks)[:_MAX_ROWS]
            row_counts[name] = (len(tables[name]), sum(map(len, chunks)))
    tables = {name: select_columns(table, _COLUMNS[name]) for name, table in tables.items()}

    lines = shapely.simplify(
        shapely.from_wkb(trips["geometry"]), _SIMPLIFY_TOLERANCE_DEG, preserve_topology=False
    )
    lonlat, trip_indices = shapely.get_coordinates(lines, return_index=True)
    time_zones = _find_start_time_zones(
        lonlat, trip_indices, len(trips), _find_default_position(fixes, roads)
    )
    is_shown_as_logged = np.append(mark_wall_clock_times(trips, "started_at"), False)
    time_zones = pc.if_else(is_shown_as_logged, "UTC", time_zones)
    geometry = pa.array(shapely.to_wkb(lines), pa.binary())
    tables["trips"] = _set_column(tables["trips"], "geometry", geometry).append_column(
        "time_zone", time_zones[:-1]
    )
    tables["inferred"] = _select_inferred_traversals(
        load_chunks("traversals"), fixes["trace_id"].unique(), roads
    )
    tables["roads"] = build_base_map(roads, lonlat)
    has_map = not is_empty_map(roads)
    return render_page(
        "trips",
        tables,
        {"labels": list(labels), "default_time_zone": time_zones[-1].as_py(), "has_map": has_map},
        has_map=has_map,
        summary=summary,
        truncations=list_truncations(row_counts),
        has_zones=bool(labels),
        is_pretrained_model=is_pretrained_model,
    )


def format_annotation(statistics: MatchStatistics, roads: RoadMap, load_chunks: ChunkLoader) -> str:
    """Return the fix counts of a result of `annotate`, its distance and its tables' row counts."""
    fix_counts = statistics.format_fix_counts()
    distance_km, inferred_km, off_road_km = (
        sum(chunk[name].to_numpy().sum() for chunk in load_chunks("trips")) / 1000
        for name in ("distance_m", "inferred_m", "off_road_m")
    )
    counts = {name: sum(map(len, load_chunks(name))) for name in ("trips", "stops", "visits")}
    parts = f"{inferred_km:,.1f} km is inferred"
    if is_empty_map(roads):
        fix_counts = fix_counts.replace("off_map", "accepted")
    else:
        parts += f", and {off_road_km:,.1f} km is off the map's roads"
        counts["passages"] = sum(map(len, load_chunks("passages")))
    trips = f"Trips: {counts.pop('trips'):,}, {distance_km:,.1f} km. Of that, {parts}."
    other_counts = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    return f"{fix_counts} {trips} {other_counts.capitalize()}."


def convert_routes_to_trips(routes: pa.Table) -> pa.Table:
    """Return `routes` with the column names of trips, for a match result that has no trips."""
    return _add_vehicle_column(routes).rename_columns({"length_m": "distance_m"})


def _select_first_trips(chunks: Iterable[pa.Table]) -> tuple[pa.Table, int]:
    """Return the first trips within the trip and vertex limits, and the total number of trips."""
    trips = pa.concat_tables(chunks)
    wkb_sizes = pc.binary_length(trips["geometry"][:_MAX_TRIPS]).fill_null(0)
    cumulative_vertex_counts = np.cumsum(wkb_sizes) // _WKB_BYTES_PER_VERTEX
    included_count = max(int(np.searchsorted(cumulative_vertex_counts, _MAX_TRIP_VERTICES)), 1)
    return trips[:included_count], len(trips)


def _select_first_rows(chunks: Iterable[pa.Table], row_count: int) -> pa.Table:
    """Return the first `row_count` rows, without loading the chunks after them."""
    slices = []
    for chunk in chunks:
        slices.append(chunk[:row_count])
        row_count -= len(chunk)
        if row_count <= 0:
            break
    return pa.concat_tables(slices)


def _find_default_position(fixes: pa.Table, roads: RoadMap) -> Floats:
    """Return the centre of `roads` or, without a map, the first accepted position in `fixes`."""
    if is_empty_map(roads) and (row := pc.index(fixes["status"], "off_map").as_py()) >= 0:
        return np.array([fixes[name][row].as_py() for name in ("lon", "lat")])
    return np.array(roads.projection)


def _find_start_time_zones(
    lonlat: Floats, trip_indices: Ints, trip_count: int, default_lonlat: Floats
) -> pa.Array:
    """Return the time zone at each trip's first vertex, followed by that at `default_lonlat`.

    `trip_indices` gives the trip of each vertex. A trip without vertices takes the default.
    """
    start_lonlat = np.full((trip_count + 1, 2), default_lonlat)
    start_lonlat[trip_indices[::-1]] = lonlat[::-1]  # reversed, so the first vertex is set last
    names, name_indices = find_time_zones(start_lonlat)
    return pa.array(names).take(name_indices)


def _add_vehicle_column(table: pa.Table) -> pa.Table:
    """Set the column `vehicle`, which a match result or an earlier release does not write."""
    names = (*reversed(IDENTITY_COLUMNS), "vehicle", "trace_id")
    ids = [table[name].cast(pa.string()) for name in names if name in table.column_names]
    return _set_column(table, "vehicle", pc.coalesce(*ids))


def _set_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    """Append the column `name`, dropping any column of that name, such as one from the input."""
    if name in table.column_names:
        table = table.drop_columns([name])
    return table.append_column(name, values)


def _select_inferred_traversals(
    chunks: Iterable[pa.Table], trace_ids: pa.Array, roads: RoadMap
) -> pa.Table:
    """Return the traversals of `trace_ids` that are more than half inferred, with geometries.

    `trace_ids` must be the first traces, since reading stops at a chunk that has another.
    """
    inferred_chunks = []
    for chunk in chunks:
        included = chunk.filter(pc.field("trace_id").isin(trace_ids))
        inferred_chunks.append(included.filter(pc.field("inferred_m") * 2 > pc.field("length_m")))
        if len(included) < len(chunk):
            break
    table = pa.concat_tables(inferred_chunks)[:_MAX_ROWS]
    lines = build_link_substrings(
        roads.graph, *(table[name].to_numpy() for name in ("link_id", "start_m", "end_m"))
    )
    geometry = pa.array(shapely.to_wkb(lines), pa.binary())
    return table.select(["trace_id", "entered_at", "left_at"]).append_column("geometry", geometry)
