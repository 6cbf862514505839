"""The last step of `summarise`: the published tables, from the merged partial sums."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import divide_or_fill
from drivescape.core.geodesy import compute_mean_positions
from drivescape.roads.graph import get_link_length_m, link_to_arc
from drivescape.roads.link_geometry import build_link_substrings
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.trips import COVERAGE, DAYS, DIMENSIONS, ROAD_SPEEDS, STOP_PLACES
from drivescape.storage.spatial.wkb import points_to_wkb
from drivescape.storage.tables import WKB, nan_to_null
from drivescape.traces.table import IDENTITY_COLUMNS
from drivescape.traffic.partial_sums import KEY_COLUMNS, VECTOR_COLUMNS
from drivescape.traffic.source_tables import PLACE_COLUMNS


def build_days(sums: pa.Table) -> pa.Table:
    """Return the `days` table, by vehicle and date."""
    sums = sums.sort_by([(name, "ascending") for name in KEY_COLUMNS["days"]])
    columns = {name: sums[name] for name in KEY_COLUMNS["days"]}
    for name in ("distance_m", "inferred_m", "trips", "stops"):
        columns[name] = sums[name].fill_null(0)
    is_dated = sums["date"].is_valid()
    is_idle = pc.and_(is_dated, pc.equal(columns["distance_m"], 0))
    for name, is_zero in {"driving_s": is_idle, "standing_s": is_dated}.items():
        columns[name] = pc.if_else(is_zero, sums[name].fill_null(0), sums[name])
    columns["inconsistency"] = _flag_days(sums)
    columns["first_started_at"] = sums["started_min"]
    columns["last_ended_at"] = sums["ended_max"]
    for name in IDENTITY_COLUMNS:
        if f"{name}_min" in sums.column_names:
            is_unique = pc.equal(sums[f"{name}_min"], sums[f"{name}_max"])
            columns[name] = pc.if_else(is_unique, sums[f"{name}_min"], None)
    return DAYS.build_table(columns)


def _flag_days(sums: pa.Table) -> pa.ChunkedArray:
    """Return each day's `inconsistency`: that of its vehicle's rows or of a day's excess hours."""
    occupied_s = sum(sums[name].fill_null(0).to_numpy() for name in ("driving_s", "standing_s"))
    day_s = sums["midnight_max"].to_numpy() - sums["midnight_min"].to_numpy()
    flags = pc.if_else(occupied_s > day_s + 1, "overlap", sums["inconsistency_min"])
    flagged_days = pc.index_in(
        sums["vehicle"], sums["vehicle"].filter(flags.is_valid()).combine_chunks()
    )
    return flags.drop_null().take(flagged_days)


def build_coverage(sums: pa.Table) -> pa.Table:
    """Return the `coverage` table, by dimension and descending distance."""
    sums = sums.filter(pc.field("distance_m") > 1e-3)
    dimension = pc.index_in(sums["dimension"], pa.array(DIMENSIONS)).to_numpy()
    distance_m = sums["distance_m"].to_numpy()
    total_m = np.bincount(dimension, distance_m, len(DIMENSIONS))
    # Zones overlap, so their sum may exceed the distance driven.
    total_m[DIMENSIONS.index("zone")] = total_m[DIMENSIONS.index("evidence")]
    table = COVERAGE.build_table(
        {
            "dimension": sums["dimension"],
            "value": sums["value"],
            "distance_km": distance_m / 1000,
            "share": np.minimum(divide_or_fill(distance_m, total_m[dimension], 1), 1),
        }
    )
    return table.take(np.lexsort((-distance_m.round(3), dimension)))


def build_road_speeds(sums: pa.Table, roads: RoadMap) -> pa.Table:
    """Return the `road_speeds` table, by link, direction and hour."""
    keys = KEY_COLUMNS["road_speeds"]
    sums = sums.sort_by([(name, "ascending") for name in keys])
    link_id = sums["link_id"].to_numpy()
    is_forward = np.asarray(sums["forward"], bool)
    length_m = get_link_length_m(roads.graph, link_id).astype(float)
    speed_m_s = divide_or_fill(sums["timed_m"].to_numpy(), sums["timed_s"].to_numpy())
    limit_m_s = divide_or_fill(sums["limited_m"].to_numpy(), sums["at_limit_s"].to_numpy())

    _, first_row, arc_index = np.unique(
        link_to_arc(link_id, ~is_forward), return_index=True, return_inverse=True
    )
    start_m = (length_m * ~is_forward)[first_row]
    end_m = (length_m * is_forward)[first_row]
    lines = build_link_substrings(roads.graph, link_id[first_row], start_m, end_m)
    return ROAD_SPEEDS.build_table(
        {
            **{name: sums[name] for name in (*keys, "passes", "timed_passes", "measured_passes")},
            "speed_kmh": nan_to_null(3.6 * speed_m_s),
            "speed_limit_kmh": nan_to_null((3.6 * limit_m_s).round(1)),
            "travel_s": nan_to_null(length_m / speed_m_s),
            "delay_s": nan_to_null(np.maximum(length_m / speed_m_s - length_m / limit_m_s, 0)),
            "way_id": roads.graph.way_ids[link_id],
            "street": roads.street_names.take(link_id),
            "length_m": length_m,
            "geometry": pa.array(shapely.to_wkb(lines), WKB).take(arc_index),
        }
    )


def build_stop_places(sums: pa.Table) -> pa.Table:
    """Return the `stop_places` table, by descending stop count."""
    key_order = [(name, "ascending") for name in KEY_COLUMNS["stop_places"]]
    sums = sums.sort_by([("stops", "descending"), *key_order])
    mean_lonlat = compute_mean_positions(np.column_stack([sums[name] for name in VECTOR_COLUMNS]))
    columns = {name: sums[name] for name in (*PLACE_COLUMNS, "stops", "standing_s")}
    return STOP_PLACES.build_table(columns | {"geometry": points_to_wkb(mean_lonlat)})
