"""The HTML report of `summarise`: a fleet's road speeds, coverage, stops and daily totals."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.report.base_map import build_base_map, build_link_table, extract_vertices
from drivescape.report.pages import Page, list_truncations, render_page
from drivescape.roads.empty_map import is_empty_map
from drivescape.roads.road_map import RoadMap
from drivescape.traffic.summaries import Summary

_MAX_LINKS = 30_000
_MAX_SPEED_ROWS = 300_000
_MAX_STOP_LOCATIONS = 1000
_MAX_DAYS = 20_000
_MAX_LISTED_STREETS = 10
_MAX_COVERAGE_VALUES = 10
_MIN_RELIABLE_PASSES = 5  # a link with fewer is drawn as a thin line
_DIMENSION_TITLES = {
    "road_class": "Road class",
    "zone": "Zones and geofences",
    "speed_limit": "Speed limit, km/h",
    "speed_limit_source": "Speed limit source",
    "daylight": "Daylight",
    "evidence": "Evidence",
}


def format_totals(summary: Summary, *, is_simulated: bool) -> str:
    """Return one line with the numbers of vehicles, days, trips, kilometres and stops."""
    totals = _compute_totals(summary.days)
    return (
        f"{'Simulated vehicles' if is_simulated else 'Vehicles'}: {totals['vehicle']:,}. "
        f"Days: {totals['date']:,}. Trips: {totals['trips']:,}, "
        f"{totals['distance_m'] / 1000:,.1f} km. Stops: {totals['stops']:,}."
    )


def build_summary_page(summary: Summary, roads: RoadMap, *, is_simulated: bool) -> Page:
    """Return the report of `summary`.

    For a large fleet it includes the busiest links and stop locations, and the first days.
    """
    speeds = _aggregate_speeds(summary.road_speeds, ["link_id", "forward", "hour"])
    link_totals = speeds.group_by("link_id", use_threads=False).aggregate(
        [("passes", "sum"), ([], "count_all")]
    )
    link_totals = link_totals.sort_by([("passes_sum", "descending")])
    link_count = int(np.searchsorted(np.cumsum(link_totals["count_all"]), _MAX_SPEED_ROWS))
    link_ids = np.sort(link_totals["link_id"][: min(link_count, _MAX_LINKS)].to_numpy())
    speeds = speeds.append_column("link_index", pc.index_in(speeds["link_id"], pa.array(link_ids)))
    speed_columns = ["link_index", "forward", "hour", "passes", "length_m", "travel_s"]
    links = build_link_table(roads, link_ids)
    tables = {
        "links": links,
        "speeds": speeds.select(speed_columns).drop_null(),
        "hours": _aggregate_speeds(summary.road_speeds, ["hour"]).sort_by("hour"),
        "stop_locations": summary.stop_places[:_MAX_STOP_LOCATIONS],
        "days": summary.days[:_MAX_DAYS],
        "roads": build_base_map(roads, extract_vertices(links)),
    }
    row_counts = {
        "links": (len(links), len(link_totals)),
        "stop locations": (len(tables["stop_locations"]), len(summary.stop_places)),
        "days": (len(tables["days"]), len(summary.days)),
    }
    streets = _aggregate_speeds(summary.road_speeds, ["street"]).drop_null()
    delayed_streets = streets.sort_by([("delay_s", "descending")])[:_MAX_LISTED_STREETS]
    has_map = not is_empty_map(roads)
    return render_page(
        "summary",
        tables,
        {"min_reliable_passes": _MIN_RELIABLE_PASSES, "has_map": has_map},
        has_map=has_map,
        totals=_compute_totals(summary.days),
        is_simulated=is_simulated,
        coverage=_group_coverage_rows(summary.coverage, has_map=has_map),
        delayed_streets=delayed_streets.to_pylist(),
        truncations=list_truncations(row_counts),
        min_reliable_passes=_MIN_RELIABLE_PASSES,
    )


def _compute_totals(days: pa.Table) -> dict[str, Any]:
    """Return the sums of the measures in `days`, and its numbers of distinct vehicles and dates."""
    summed_columns = ("distance_m", "driving_s", "standing_s", "trips", "stops")
    sums = {name: pc.sum(days[name], min_count=0).as_py() for name in summed_columns}
    return sums | {name: pc.count_distinct(days[name]).as_py() for name in ("vehicle", "date")}


def _group_coverage_rows(coverage: pa.Table, *, has_map: bool) -> dict[str, list[dict[str, Any]]]:
    """Return each dimension's first `_MAX_COVERAGE_VALUES` rows and its null row, by title.

    Without a map, a dimension that has only its null row is omitted.
    """
    rows_by_title = {}
    for dimension, title in _DIMENSION_TITLES.items():
        rows = coverage.filter(pc.field("dimension") == dimension).to_pylist()
        if any(has_map or row["value"] is not None for row in rows):
            rows_by_title[title] = [
                row
                for rank, row in enumerate(rows)
                if rank < _MAX_COVERAGE_VALUES or row["value"] is None
            ]
    return rows_by_title


def _aggregate_speeds(road_speeds: pa.Table, keys: list[str]) -> pa.Table:
    """Return the timed `passes` and their total `length_m`, `travel_s` and `delay_s` by `keys`."""
    road_speeds = road_speeds.filter(pc.field("timed_passes") > 0)
    pass_counts = road_speeds["timed_passes"]
    totals = {"passes": pass_counts} | {
        name: pc.multiply(road_speeds[name], pass_counts)
        for name in ("length_m", "travel_s", "delay_s")
    }
    table = pa.table({name: road_speeds[name] for name in keys} | totals)
    sums = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in totals])
    return sums.rename_columns([*keys, *totals])
