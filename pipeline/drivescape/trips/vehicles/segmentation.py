"""Segmentation of each vehicle's joined logs into trips, stops, visits and passages.

Logs are matched independently, so the cost of a day's file does not depend on earlier files.
Only this stage needs all the logs of a vehicle.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import argmin_by_group
from drivescape.spans.index import SpanIndex
from drivescape.storage.contracts.trips import STOPS
from drivescape.storage.spatial.wkb import points_to_wkb
from drivescape.storage.tables import nan_to_null, seconds_to_times
from drivescape.trips.settings import TripSettings
from drivescape.trips.vehicles.invariants import flag_inconsistencies
from drivescape.trips.vehicles.leg_sequence import (
    LegSequence,
    build_leg_sequence,
    get_lonlat,
    unnest_columns,
)
from drivescape.trips.vehicles.stop_places import find_stop_pois
from drivescape.trips.vehicles.trips import build_trips
from drivescape.trips.vehicles.visits import build_visits_and_passages


class TripTables(NamedTuple):
    """The tables of `annotate` that span traces. Their contracts are in schemas/trips."""

    trips: pa.Table
    stops: pa.Table
    visits: pa.Table
    passages: pa.Table


class _StopZones(NamedTuple):
    """Pairs of a stop and a zone or geofence that contains it."""

    stop: Ints
    label: Ints
    name: pa.Array


def segment_vehicles(
    legs: pa.Table,
    crossings: pa.Table,
    span_index: SpanIndex,
    settings: TripSettings,
) -> TripTables:
    """Build the tables from those of `TraceAnnotation`, which must cover all of each vehicle."""
    sequence = build_leg_sequence(legs, settings.min_stop_s)
    stops = _build_stops(sequence, span_index)
    trips = build_trips(sequence, stops["place"], settings.split_by)
    return TripTables(
        *flag_inconsistencies(trips, stops, road_totals=legs),
        *build_visits_and_passages(sequence, crossings, span_index, settings),
    )


def _build_stops(sequence: LegSequence, span_index: SpanIndex) -> pa.Table:
    """Return the stops table. A stop has the position and zones of its longest stop candidate."""
    first_leg, last_leg = sequence.find_stop_bounds()
    parked_legs = np.flatnonzero(sequence.is_parked)
    standing_s = (sequence.end_s - sequence.start_s)[parked_legs]
    longest_leg = parked_legs[argmin_by_group(sequence.stop[parked_legs], -standing_s)]
    candidates = sequence.legs.take(longest_leg)
    lonlat = get_lonlat(candidates)
    duration_s = sequence.end_s[last_leg] - sequence.start_s[first_leg]
    has_arrival = np.roll(sequence.reaches_next, 1)[first_leg]

    zone_lists = candidates["zones"].combine_chunks()
    zones = _flatten_zone_lists(zone_lists, span_index.label_names)
    is_unmapped = ~np.asarray(candidates["is_mapped"], bool)
    is_unknown = is_unmapped & (np.bincount(zones.stop, minlength=len(candidates)) == 0)
    columns = {
        **unnest_columns(sequence.legs["stop_ids"].take(first_leg)),
        **_build_place_columns(candidates, lonlat, duration_s, zones, span_index),
        "started_at": seconds_to_times(sequence.start_s[first_leg]),
        "ended_at": seconds_to_times(sequence.end_s[last_leg]),
        "duration_s": duration_s,
        "is_whole": has_arrival & sequence.reaches_next[last_leg],
        "zones": pc.if_else(is_unknown, None, pc.binary_join(zone_lists, "; ")),
        "link_id": candidates["link_id"],
        "street": span_index.roads.street_names.take(candidates["link_id"]),
        "lon": lonlat[:, 0],
        "lat": lonlat[:, 1],
        "geometry": points_to_wkb(lonlat),
        "inconsistency": pa.nulls(len(candidates), pa.string()),
    }
    for label, name in enumerate(span_index.zones.model.labels):
        is_in_zone = np.bincount(zones.stop[zones.label == label], minlength=len(candidates)) > 0
        columns[name] = pa.array(is_in_zone, mask=is_unmapped)
    return STOPS.build_table(columns)


def _flatten_zone_lists(zone_lists: pa.Array, label_names: list[str]) -> _StopZones:
    names = zone_lists.flatten()
    return _StopZones(
        stop=pc.list_parent_indices(zone_lists).to_numpy(),
        label=pc.index_in(names, pa.array(label_names)).to_numpy(),
        name=names,
    )


def _build_place_columns(
    candidates: pa.Table,
    lonlat: Floats,
    duration_s: Floats,
    zones: _StopZones,
    span_index: SpanIndex,
) -> dict[str, Any]:
    """Return each stop's place: its smallest geofence that is not a rule, or else a nearby POI."""
    model_areas_m2 = np.full(len(span_index.model_labels), np.inf)
    area_m2 = np.r_[model_areas_m2, span_index.geofences.min_areas_m2][zones.label]
    smallest = argmin_by_group(zones.stop, area_m2)
    smallest = smallest[np.isfinite(area_m2[smallest])]
    geofence_row = np.full(len(candidates), -1)
    geofence_row[zones.stop[smallest]] = smallest
    has_geofence = geofence_row >= 0
    geofence_name = zones.name.take(pa.array(geofence_row, mask=~has_geofence))

    link_id = candidates["link_id"].fill_null(-1).to_numpy()
    poi_row, poi_distance_m = find_stop_pois(span_index.roads, lonlat, link_id, duration_s)
    pois = span_index.roads.pois.select(["name", "category", "osm_type", "osm_id"]).take(poi_row)
    poi_id = pc.binary_join_element_wise(pois["osm_type"], pois["osm_id"].cast(pa.string()), "/")
    return {
        "place": pc.coalesce(geofence_name, pois["name"], pois["category"]),
        "place_category": pc.if_else(has_geofence, "geofence", pois["category"]),
        "place_id": pc.if_else(has_geofence, None, poi_id),
        "place_distance_m": nan_to_null(np.where(has_geofence, np.nan, poi_distance_m)),
    }
