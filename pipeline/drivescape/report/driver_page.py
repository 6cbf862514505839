"""The HTML report of `drivescape drivers`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, divide_or_fill
from drivescape.core.local_time import find_time_zones
from drivescape.drivers.api import Assessment
from drivescape.drivers.measure.states import EDGE_COUNT, STATE_COUNT, STATES
from drivescape.drivers.score.validation import NDCG_DEPTHS
from drivescape.report.base_map import build_base_map, extract_vertices
from drivescape.report.pages import Page, render_page
from drivescape.report.payload import select_columns
from drivescape.roads.road_map import RoadMap

_MAX_DETAIL_ROWS = 200_000  # of events, episodes and speeds together
_MAX_DRIVERS = 20_000
_MAX_AREAS_PER_SLOT = 200
_GRID_CELL_DEG = 0.5
_DETAIL_COLUMNS = {
    "events": "time kind acceleration_m_s2 acceleration_low_m_s2 speed_kmh street",
    "episodes": "started_at ended_at distance_m top_speed_kmh speed_limit_kmh "
    "speed_limit_ceiling_kmh speed_limit_source street",
    "speeds": "started_at driving_s mean_speed_kmh speed_limit_kmh",
}


class _ZoneBraking(NamedTuple):
    """A row of the table of harsh braking by zone."""

    zone: str
    distance_km: float
    event_count: int


def build_driver_page(result: Assessment, roads: RoadMap | None) -> Page:
    """Return the report of `result`, with drivers ranked by lowest score or else highest risk.

    For a large fleet, only the first drivers' events, episodes and speeds are included.
    """
    scores = result.scores.filter(pc.field("score").is_valid())
    has_scores = bool(len(scores))
    sort_key = ("score", "ascending") if has_scores else ("risk_index", "descending")
    drivers = result.drivers.sort_by([sort_key])[:_MAX_DRIVERS]
    detail_tables = {
        "events": result.events,
        "episodes": result.speeding_episodes,
        "speeds": result.speeds,
    }
    detailed_count = _count_detailed_drivers(drivers["driver_id"], list(detail_tables.values()))
    is_detailed = pc.field("driver_id").isin(drivers["driver_id"][:detailed_count].combine_chunks())
    tables = {
        name: select_columns(table, f"driver_id trace_id geometry {_DETAIL_COLUMNS[name]}").filter(
            is_detailed
        )
        for name, table in detail_tables.items()
    }
    lonlat = extract_vertices(tables["speeds"])
    bounds = _find_densest_bounds(lonlat)
    has_local_hours = result.metrics.get("has_local_hours", True)
    time_zone = find_time_zones(bounds.mean(axis=0)[None])[0][0] if has_local_hours else "UTC"
    has_road_context = bool(result.metrics["share_on_map"])
    if roads and has_road_context:
        tables["roads"] = build_base_map(roads, lonlat)
    tables |= {
        "drivers": drivers.append_column("has_details", [np.arange(len(drivers)) < detailed_count]),
        "areas": _select_riskiest_areas(result.risky_areas),
        "scores": scores.select(["driver_id", "started_at", "score"]).filter(is_detailed),
    }
    config = {
        "time_zone": time_zone,
        "slot_s": result.metrics["slots"]["calendar_s"],
        "has_scores": has_scores,
        "score_range": [value or 0 for value in pc.min_max(scores["score"]).as_py().values()],
        "bounds": bounds[:, ::-1].tolist(),
    }
    return render_page(
        "drivers",
        tables,
        config,
        metrics=result.metrics,
        warnings=result.notices,
        thresholds=result.model.settings.thresholds,
        has_scores=has_scores,
        has_road_context=has_road_context,
        has_roads="roads" in tables,
        detailed_count=detailed_count,
        driver_count=len(result.drivers),
        time_zone=time_zone,
        has_local_hours=has_local_hours,
        zone_braking=_sum_braking_by_zone(result.drivers),
        robustness=result.robustness,
        ndcg_depths=NDCG_DEPTHS,
        states=STATES,
        graphs=_average_transition_graphs(result.graphs),
    )


def _count_detailed_drivers(driver_ids: pa.ChunkedArray, tables: list[pa.Table]) -> int:
    """Return how many of the first `driver_ids` fit in `_MAX_DETAIL_ROWS` rows, at least one."""
    row_counts = sum(
        np.bincount(
            pc.index_in(table["driver_id"], driver_ids.combine_chunks()).drop_null(),
            minlength=len(driver_ids),
        )
        for table in tables
    )
    return max(int(np.searchsorted(np.cumsum(row_counts), _MAX_DETAIL_ROWS)), 1)


def _find_densest_bounds(lonlat: Floats) -> Floats:
    """Return the south-west and north-east corners of the region with the most points.

    A fleet may operate in several distant regions, which one initial view cannot show.
    """
    if not len(lonlat):
        return np.zeros((2, 2))
    _, cell_indices, point_counts = np.unique(
        lonlat // _GRID_CELL_DEG @ [1, 1000], return_inverse=True, return_counts=True
    )
    centre = lonlat[cell_indices == point_counts.argmax()].mean(axis=0)
    nearby_lonlat = lonlat[(np.abs(lonlat - centre) <= _GRID_CELL_DEG).all(axis=1)]
    return np.quantile(nearby_lonlat, [0.01, 0.99], axis=0)


def _select_riskiest_areas(areas: pa.Table) -> pa.Table:
    """Return the first `_MAX_AREAS_PER_SLOT` rows of each time slot, with point geometries."""
    slots = areas["slot"].fill_null(-1).to_numpy()
    ranks = np.arange(len(slots)) - np.searchsorted(slots, slots)
    areas = areas.filter(ranks < _MAX_AREAS_PER_SLOT)
    points = shapely.to_wkb(shapely.points(areas["lon"].to_numpy(), areas["lat"].to_numpy()))
    return areas.drop_columns("geometry").append_column("geometry", pa.array(points, pa.binary()))


def _sum_braking_by_zone(drivers: pa.Table) -> list[_ZoneBraking]:
    """Return the totals of each zone and of all roads, over drivers whose events are detectable."""
    suffix = "_harsh_braking"
    zones = [name.removesuffix(suffix) for name in drivers.column_names if name.endswith(suffix)]
    if not zones or not len(drivers := drivers.filter(pc.field("resolved_km") > 0)):
        return []
    columns = {zone.replace("_", " "): (f"{zone}_km", zone + suffix) for zone in zones}
    columns["all roads"] = ("distance_km", "harsh_braking")
    return [
        _ZoneBraking(
            zone=zone,
            distance_km=pc.sum(drivers[distance_column]).as_py(),
            event_count=pc.sum(drivers[count_column]).as_py(),
        )
        for zone, (distance_column, count_column) in columns.items()
    ]


def _average_transition_graphs(graphs: pa.Table) -> dict[str, list[list[float]]]:
    """Return the mean probability and duration matrices of `graphs`, by caption.

    An edge's duration is averaged over the graphs that have that edge.
    """
    probability_sums, duration_sums_s, graph_counts = np.zeros((3, EDGE_COUNT))
    for batch in graphs.to_batches():
        probabilities, durations_s = (
            batch[column].flatten().to_numpy().reshape(-1, EDGE_COUNT)
            for column in ("probability", "duration_s")
        )
        probability_sums += probabilities.sum(axis=0)
        duration_sums_s += durations_s.sum(axis=0)
        graph_counts += (durations_s > 0).sum(axis=0)
    mean_durations_s = divide_or_fill(duration_sums_s, graph_counts, 0)
    means = {
        "Probability view: percentage of transitions": 100 * probability_sums / len(graphs),
        "Duration view: seconds before the transition": mean_durations_s,
    }
    return {title: mean.reshape(STATE_COUNT, STATE_COUNT).tolist() for title, mean in means.items()}
