"""Building the `drivers` table, which aggregates all measurements by driver."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import gammaincinv

from drivescape.core.arrays import Bools, Floats, Numbers, divide_or_fill
from drivescape.core.groups import average_by_group, sum_by_group
from drivescape.drivers.columns import to_list_column, to_vector_column
from drivescape.drivers.embed.similarity import find_nearest_neighbours
from drivescape.drivers.measure.events import BRAKING
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.risk import compute_risk_indices
from drivescape.drivers.measure.slots import EXPOSURES
from drivescape.drivers.measure.states import compute_state_fractions
from drivescape.drivers.score.features import SCORE_FACTORS
from drivescape.drivers.score.targets import TargetScores
from drivescape.drivers.score.validation import ScorePredictions
from drivescape.storage.contracts.drivers import DRIVERS, EVENT_TYPES, RISK_COMPONENTS
from drivescape.storage.tables import nan_to_null

_MAX_SIMILAR_DRIVERS = 5
_MAX_LISTED_FACTORS = 3


class _DriverGroups:
    """A grouping of slots and events by driver, with a group per driver that has a slot."""

    def __init__(self, measurements: FleetMeasurements) -> None:
        self.measurements = measurements
        self.drivers, self._slot_group = np.unique(measurements.slots.driver, return_inverse=True)
        self.driver_ids = measurements.fleet.driver_ids.take(self.drivers)

    def sum_slots(self, values: Numbers) -> Floats:
        return sum_by_group(self._slot_group, values, len(self.drivers))

    def average_slots(self, values: Numbers) -> Floats:
        """Return each driver's mean of the per-slot `values`, weighted by driving time."""
        driving_s = self.measurements.slots.driving_s
        return average_by_group(self._slot_group, values, len(self.drivers), driving_s)

    def sum_exposure_km(self, name: str) -> Floats:
        return self.sum_slots(self.measurements.get_exposure_m(name)) / 1000

    def count_events(self, rows: Bools | slice = slice(None)) -> Numbers:
        event_group = self._slot_group[self.measurements.events.slot[rows]]
        return np.bincount(event_group, minlength=len(self.drivers))

    def build_count_column(self, rows: Bools) -> pa.Array:
        """Return the count of the events `rows`, or null for a driver with no resolved distance."""
        return pa.array(self.count_events(rows), mask=self.sum_exposure_km("resolved") == 0)


def build_driver_table(
    measurements: FleetMeasurements,
    embeddings: Numbers,
    predictions: ScorePredictions,
    targets: TargetScores | None,
) -> pa.Table:
    """Return the `DRIVERS` table, with a row per driver that has a slot."""
    slots = measurements.slots
    groups = _DriverGroups(measurements)
    distance_km = groups.sum_slots(slots.distance_m) / 1000
    return DRIVERS.build_table(
        {
            "driver_id": groups.driver_ids,
            "distance_km": distance_km,
            "driving_h": groups.sum_slots(slots.driving_s) / 3600,
            **_build_event_columns(groups),
            **_build_score_columns(groups, predictions, targets),
            **_build_similarity_columns(groups, embeddings),
            **_build_risk_columns(groups),
            "step_s": groups.average_slots(slots.step_s),
            "resolved_km": groups.sum_exposure_km("resolved"),
            "logged_speed_km": groups.sum_exposure_km("with_speed"),
            "accelerometer_km": groups.sum_exposure_km("with_accelerometer"),
            **_build_speeding_columns(groups, distance_km),
            **_build_zone_columns(groups),
        }
    )


def _build_event_columns(groups: _DriverGroups) -> dict[str, Any]:
    """Return the event counts by type, and the total rate with its 90% Poisson interval."""
    event_type = groups.measurements.events.event_type
    event_counts = groups.count_events()
    resolved_km = groups.sum_exposure_km("resolved")

    def to_rate_column(counts: Numbers) -> pa.Array:
        return nan_to_null(100 * divide_or_fill(counts, resolved_km))

    return {
        **{
            name: groups.build_count_column(event_type == index)
            for index, name in enumerate(EVENT_TYPES)
        },
        "harsh_events_per_100_km": to_rate_column(event_counts),
        "harsh_events_per_100_km_low": to_rate_column(
            np.nan_to_num(gammaincinv(event_counts, 0.05))
        ),
        "harsh_events_per_100_km_high": to_rate_column(gammaincinv(event_counts + 1, 0.95)),
    }


def _build_score_columns(
    groups: _DriverGroups, predictions: ScorePredictions, targets: TargetScores | None
) -> dict[str, Any]:
    """Return the predicted and target scores, and the factors with the lowest contributions."""
    contributions = groups.average_slots(predictions.contributions)
    factors = np.argsort(contributions, axis=1)[:, :_MAX_LISTED_FACTORS]
    contributions = np.take_along_axis(contributions, factors, axis=1)
    is_negative = contributions < -1e-9
    list_sizes = is_negative.sum(axis=1)
    target_score = np.full(len(groups.drivers), np.nan)
    if targets:
        target_group = np.searchsorted(groups.drivers, targets.driver)
        target_score = average_by_group(target_group, targets.score, len(groups.drivers))
    return {
        "score": nan_to_null(groups.average_slots(predictions.score)),
        "given_score": nan_to_null(target_score),
        "lowered_by": to_list_column(
            pa.array(SCORE_FACTORS).take(factors[is_negative]), list_sizes
        ),
        "lowered_by_points": to_list_column(pa.array(contributions[is_negative]), list_sizes),
    }


def _build_similarity_columns(groups: _DriverGroups, embeddings: Numbers) -> dict[str, Any]:
    """Return the nearest drivers by mean embedding, or by state fractions without PTARL."""
    vectors = embeddings
    if not embeddings.shape[1]:
        vectors = np.sqrt(compute_state_fractions(groups.measurements.slots.graphs))
    neighbours, similarities = find_nearest_neighbours(
        groups.average_slots(vectors), _MAX_SIMILAR_DRIVERS
    )
    list_sizes = np.full(len(neighbours), neighbours.shape[1])
    return {
        "similar_drivers": to_list_column(groups.driver_ids.take(neighbours.ravel()), list_sizes),
        "similarities": to_vector_column(similarities),
    }


def _build_risk_columns(groups: _DriverGroups) -> dict[str, Any]:
    measurements = groups.measurements
    risk = compute_risk_indices(measurements.risk_exposure, len(measurements.fleet.driver_ids))
    return {
        "risk_index": nan_to_null(risk.estimate[groups.drivers]),
        "risk_index_low": nan_to_null(risk.lower_bound[groups.drivers]),
        "risk_index_high": nan_to_null(risk.upper_bound[groups.drivers]),
        **{
            f"risk_{name}": nan_to_null(risk.components[groups.drivers, index])
            for index, name in enumerate(RISK_COMPONENTS)
        },
    }


def _build_speeding_columns(groups: _DriverGroups, distance_km: Floats) -> dict[str, Any]:
    """Return the coverage and speeding columns for posted limits and for default limits."""
    has_map = bool(groups.measurements.zone_labels)
    columns: dict[str, Any] = {}
    for prefix, exposure in (("", "posted"), ("default_", "default")):
        limit_km = (
            groups.sum_exposure_km(exposure) if has_map else np.full_like(distance_km, np.nan)
        )
        speeding_km = np.where(limit_km > 0, groups.sum_exposure_km(f"{exposure}_speeding"), np.nan)
        columns |= {
            f"{prefix}limit_km": nan_to_null(limit_km),
            f"{prefix}limit_coverage": nan_to_null(np.minimum(limit_km / distance_km, 1)),
            f"{prefix}speeding_km": nan_to_null(speeding_km),
            f"{prefix}speeding_share": nan_to_null(divide_or_fill(speeding_km, limit_km)),
        }
    return columns


def _build_zone_columns(groups: _DriverGroups) -> dict[str, Any]:
    """Return the distance and harsh braking count in each zone, or no columns without a map."""
    measurements = groups.measurements
    if not measurements.compute_exposure_fraction("on_map"):
        return {}
    is_braking = measurements.events.event_type == BRAKING
    zone_distances_m = groups.sum_slots(measurements.slots.exposure_m[:, len(EXPOSURES) :]).T
    columns = {}
    for label, distance_m, is_in_zone in zip(
        measurements.zone_labels, zone_distances_m, measurements.events.zones.T, strict=True
    ):
        columns[f"{label}_km"] = distance_m / 1000
        columns[f"{label}_harsh_braking"] = groups.build_count_column(is_in_zone & is_braking)
    return columns
