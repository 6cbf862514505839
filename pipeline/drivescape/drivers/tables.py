"""Building the result tables of an assessment."""

from typing import Any

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Floats, Ints
from drivescape.drivers.columns import build_road_type_columns, to_vector_column
from drivescape.drivers.driver_table import build_driver_table
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.road_context import get_street_names
from drivescape.drivers.measure.states import DURATION_VIEW, PROBABILITY_VIEW
from drivescape.drivers.prediction import ModelOutput
from drivescape.drivers.risky_areas import find_risky_areas
from drivescape.drivers.score.targets import TargetScores
from drivescape.storage.contracts.drivers import (
    DRIVER_SCORES,
    DRIVERS,
    EMBEDDINGS,
    EVENT_TYPES,
    GRAPHS,
    HARSH_EVENTS,
    RISKY_AREAS,
    SPEEDING,
    SPEEDING_EPISODES,
    SPEEDS,
)
from drivescape.storage.contracts.speed_limits import LIMIT_SOURCES
from drivescape.storage.spatial.wkb import points_to_wkb
from drivescape.storage.tables import nan_to_null, seconds_to_times
lazy from drivescape.roads.road_map import RoadMap


def build_tables(
    measurements: FleetMeasurements,
    output: ModelOutput,
    targets: TargetScores | None,
    roads: RoadMap | None,
) -> dict[str, pa.Table]:
    """Return all tables of an `Assessment` by name."""
    predictions = output.predictions
    return _build_slot_tables(measurements, output) | {
        DRIVERS.name: build_driver_table(measurements, output.embeddings, predictions, targets),
        HARSH_EVENTS.name: _build_event_table(measurements, roads),
        SPEEDING_EPISODES.name: _build_episode_table(measurements, roads),
        SPEEDING.name: _build_speeding_table(measurements, roads),
        SPEEDS.name: _build_speed_table(measurements),
        RISKY_AREAS.name: find_risky_areas(
            measurements, predictions.score, roads, output.settings.area_m
        ),
    }


def _build_slot_tables(measurements: FleetMeasurements, output: ModelOutput) -> dict[str, pa.Table]:
    """Return the tables that have a row per slot, by name."""
    slots = measurements.slots
    slot_columns = {
        "driver_id": measurements.fleet.driver_ids.take(slots.driver),
        "trace_id": measurements.fleet.trace_ids.take(slots.trace),
        "slot": _compute_slot_numbers(measurements),
        "started_at": seconds_to_times(slots.start_s),
        "driving_s": slots.driving_s,
    }
    graph_columns = {
        "probability": to_vector_column(slots.graphs[:, PROBABILITY_VIEW]),
        "duration_s": to_vector_column(slots.graphs[:, DURATION_VIEW]),
    }
    tables = {
        GRAPHS.name: GRAPHS.build_table(slot_columns | graph_columns),
        EMBEDDINGS.name: EMBEDDINGS.build_empty_table(),
        DRIVER_SCORES.name: DRIVER_SCORES.build_empty_table(),
    }
    if output.model.ptarl:
        embedding_columns = {"embedding": to_vector_column(output.embeddings)}
        tables[EMBEDDINGS.name] = EMBEDDINGS.build_table(slot_columns | embedding_columns)
    if output.model.scorer:
        score_columns = {
            "score": nan_to_null(output.predictions.score),
            "out_of_fold": ~output.is_in_sample[slots.driver],
        }
        tables[DRIVER_SCORES.name] = DRIVER_SCORES.build_table(slot_columns | score_columns)
    return tables


def _build_event_table(measurements: FleetMeasurements, roads: RoadMap | None) -> pa.Table:
    events = measurements.events
    columns = {
        **_build_id_columns(measurements, events.trace),
        "row": events.row,
        "time": seconds_to_times(events.time_s),
        "kind": pa.array(EVENT_TYPES).take(events.event_type),
        "acceleration_m_s2": events.acceleration_m_s2,
        "speed_kmh": events.speed_m_s * 3.6,
        "geometry": _to_point_column(events.lon, events.lat),
        "acceleration_low_m_s2": events.lower_bound_m_s2,
        "window_s": events.window_s,
        **_build_slot_number_columns(measurements, events.slot, events.period),
        **build_road_type_columns(events.road_type),
    }
    if measurements.compute_exposure_fraction("on_map"):
        columns |= {
            "link_id": pa.array(events.link_id, mask=events.link_id < 0),
            "street": get_street_names(roads, events.link_id),
            "speed_limit_kmh": nan_to_null(events.limit_kmh),
        }
        for label, is_in_zone in zip(measurements.zone_labels, events.zones.T, strict=True):
            columns[f"zone_{label}" if label in columns else label] = is_in_zone
    return HARSH_EVENTS.build_table(columns)


def _build_episode_table(measurements: FleetMeasurements, roads: RoadMap | None) -> pa.Table:
    episodes = measurements.episodes
    return SPEEDING_EPISODES.build_table(
        {
            **_build_id_columns(measurements, episodes.trace),
            "started_at": seconds_to_times(episodes.start_s),
            "ended_at": seconds_to_times(episodes.end_s),
            "distance_m": episodes.distance_m,
            "mean_speed_kmh": 3.6 * episodes.distance_m / episodes.speeding_s,
            "top_speed_kmh": 3.6 * episodes.max_speed_m_s,
            "speed_limit_kmh": nan_to_null(episodes.limit_kmh),
            "speed_limit_ceiling_kmh": episodes.ceiling_kmh,
            "speed_limit_source": pa.array(LIMIT_SOURCES).take(
                pa.array(episodes.limit_source, mask=episodes.limit_source < 0)
            ),
            "default_limit": episodes.has_default_limit,
            "link_id": episodes.link_id,
            "street": get_street_names(roads, episodes.link_id),
            "lon": episodes.lon,
            "lat": episodes.lat,
            **_build_slot_number_columns(measurements, episodes.slot, episodes.period),
            "geometry": episodes.line_wkb,
        }
    )


def _build_speeding_table(measurements: FleetMeasurements, roads: RoadMap | None) -> pa.Table:
    speeding = measurements.speeding
    return SPEEDING.build_table(
        {
            "driver_id": measurements.fleet.driver_ids.take(speeding.driver),
            "link_id": speeding.link_id,
            "street": get_street_names(roads, speeding.link_id),
            "distance_m": speeding.distance_m,
            "default_limit": speeding.has_default_limit,
        }
    )


def _build_speed_table(measurements: FleetMeasurements) -> pa.Table:
    speeds = measurements.speeds
    return SPEEDS.build_table(
        {
            **_build_id_columns(measurements, speeds.trace),
            "started_at": seconds_to_times(speeds.start_s),
            "driving_s": speeds.duration_s,
            "mean_speed_kmh": 3.6 * speeds.mean_speed_m_s,
            "top_speed_kmh": 3.6 * speeds.max_speed_m_s,
            "speed_limit_kmh": nan_to_null(speeds.limit_kmh),
            "geometry": _to_point_column(speeds.lon, speeds.lat),
        }
    )


def _build_id_columns(measurements: FleetMeasurements, trace: Ints) -> dict[str, pa.Array]:
    fleet = measurements.fleet
    return {
        "driver_id": fleet.trace_driver_ids.take(trace),
        "trace_id": fleet.trace_ids.take(trace),
    }


def _to_point_column(lon: Floats, lat: Floats) -> pa.Array:
    return points_to_wkb(np.column_stack([lon, lat]))


def _compute_slot_numbers(measurements: FleetMeasurements) -> Ints:
    """Return each slot's number, counted from the fleet's first period or from its trip's start."""
    is_calendar = measurements.layout.slot_type == "calendar"
    return measurements.slots.number - (measurements.first_period if is_calendar else 0)


def _build_slot_number_columns(
    measurements: FleetMeasurements, slot: Ints, period: Ints
) -> dict[str, Any]:
    return {
        "slot": _compute_slot_numbers(measurements)[slot],
        "calendar_slot": period - measurements.first_period,
    }
