"""The warnings and summary statistics that describe the coverage of an assessment."""

from typing import Any

import numpy as np

from drivescape.core.arrays import Bools
from drivescape.core.errors import DrivescapeError
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.fleet_scan import FleetScan
from drivescape.drivers.measure.samples import MAX_FIX_INTERVAL_S
from drivescape.drivers.model import DriverModel
from drivescape.motion.smoother import MAX_WINDOW_S
from drivescape.traces.identity import format_id_list
lazy from drivescape.roads.road_map import RoadMap

_MIN_COVERAGE = 0.5  # fraction of the distance below which a warning is issued


def describe_driver_fallback(scan: FleetScan) -> list[str]:
    """Return a warning if `vehicle_id` or `trace_id` replaces a missing `driver_id`."""
    sources = scan.driver_id_sources
    if sources == {"driver_id"} or (sources == {"trace_id"} and len(scan.fleet.trace_ids) == 1):
        return []
    if {"vehicle_id", "trace_id"} <= sources:
        unit = "vehicle, and each trace with no vehicle_id,"
    else:
        unit = "vehicle" if "vehicle_id" in sources else "trace"
    scope = "Where driver_id is blank," if "driver_id" in sources else "There is no driver_id, so"
    return [
        f"{scope} each {unit} counts as one driver. If another column identifies the driver, pass "
        "--column driver_id=NAME."
    ]


def check_map_coverage(measurements: FleetMeasurements, roads: RoadMap) -> list[str]:
    """Return a warning if `roads` covers under half of the distance. Raise if it covers none."""
    coverage = measurements.compute_exposure_fraction("on_map")
    if not coverage:
        raise DrivescapeError(
            f"None of the driving is on this map, whose centre is lat {roads.projection.lat:.4f}, "
            f"lon {roads.projection.lon:.4f}. "
            "Use a map that covers the traces, or omit roads (--map)."
        )
    if coverage >= _MIN_COVERAGE:
        return []
    return [
        f"The map covers {coverage:.0%} of the distance, and speeding and zones are measured only "
        "there. Use a map that covers the traces."
    ]


def describe_excluded_data(measurements: FleetMeasurements, scan: FleetScan) -> list[str]:
    """Return warnings about the traces and the distance that could not be measured."""
    trace_ids = measurements.fleet.trace_ids
    is_too_sparse = ~measurements.is_measured & (scan.interval_s > MAX_FIX_INTERVAL_S)
    is_too_short = ~measurements.is_measured & ~is_too_sparse
    warnings = []
    if is_too_sparse.any():
        warnings.append(
            f"Traces excluded as too sparse: {format_id_list(trace_ids.filter(is_too_sparse))}. "
            f"The sampling interval must be at most {MAX_FIX_INTERVAL_S:g} s, got "
            f"{scan.interval_s[is_too_sparse].min():.0f} s or more."
        )
    if is_too_short.any():
        warnings.append(
            "Traces excluded for too little continuous driving with timestamps and positions: "
            f"{format_id_list(trace_ids.filter(is_too_short))}."
        )
    coverage = measurements.slots.distance_m.sum() / max(measurements.travelled_m, 1)
    if coverage < _MIN_COVERAGE:
        warnings.append(
            f"Only {coverage:.0%} of the distance is measured. The remainder is in sampling gaps "
            f"of over {MAX_FIX_INTERVAL_S:g} s, or in short runs between them."
        )
    return warnings


def describe_sensor_limitations(measurements: FleetMeasurements, scan: FleetScan) -> list[str]:
    """Return warnings about loggers too slow for harsh events, and an unused accelerometer."""
    driver_ids = measurements.fleet.driver_ids
    driver = measurements.slots.driver
    distance_m = np.bincount(driver, measurements.slots.distance_m, len(driver_ids))
    resolved_m = np.bincount(driver, measurements.get_exposure_m("resolved"), len(driver_ids))
    is_unresolved = resolved_m < _MIN_COVERAGE * distance_m
    warnings = []
    if is_unresolved.any():
        warnings.append(
            "Harsh events cannot be measured at the sampling rate of "
            f"{format_id_list(driver_ids.filter(is_unresolved))}, over more than half of their "
            f"distance. Detection requires a valid fix every {MAX_WINDOW_S:.0f} s or less. Their "
            "distance, speeds and speeding are still reported, with the measurable components of "
            "the risk index."
        )
    if scan.has_accelerometer and not measurements.compute_exposure_fraction("with_accelerometer"):
        warnings.append(
            "The accelerometer is not used: its readings do not correlate with the motion of the "
            "fixes, or its sampling rate is below about 1 Hz."
        )
    return warnings


def describe_model_limitations(
    model: DriverModel, measurements: FleetMeasurements, is_in_sample: Bools
) -> list[str]:
    """Return warnings about applying `model`. `is_in_sample` marks its scored training drivers."""
    warnings = []
    if not model.scorer:
        warnings.append("The model was trained without scores, so it predicts none.")
    elif model.used_map and not measurements.compute_exposure_fraction("on_map"):
        warnings.append(
            "The model was trained with a map. Without roads (--map), speeding and braking in "
            "zones are imputed with their training means."
        )
    if is_in_sample.any():
        driver_ids = format_id_list(measurements.fleet.driver_ids.filter(is_in_sample))
        warnings.append(
            f"The model was trained on the scores of {driver_ids}. Their predictions are not out "
            "of fold, and are excluded from the metrics."
        )
    return warnings


def summarise_coverage(measurements: FleetMeasurements, scan: FleetScan) -> dict[str, Any]:
    """Return the counts, distances, coverage fractions and slot layout for `metrics.json`."""
    slots = measurements.slots
    fractions = {
        name: measurements.compute_exposure_fraction(name)
        for name in ("on_map", "resolved", "posted", "default")
    }
    has_map = bool(measurements.zone_labels)
    has_limits = fractions["posted"] or fractions["default"]
    return {
        "simulated": scan.is_simulated,
        "fixes": scan.fix_count,
        "has_local_hours": scan.has_local_hours,
        "drivers": len(np.unique(slots.driver)),
        "traces": int(measurements.is_measured.sum()),
        "traces_left_out": int((~measurements.is_measured).sum()),
        "distance_km": float(slots.distance_m.sum() / 1000),
        "travelled_km": measurements.travelled_m / 1000,
        "share_on_map": fractions["on_map"],
        "share_resolved": fractions["resolved"],
        "share_with_limit": fractions["posted"] if has_map else None,
        "share_with_default_limit": fractions["default"] if has_map else None,
        "harsh_events": len(measurements.events.slot) if fractions["resolved"] else None,
        "speeding_episodes": len(measurements.episodes.slot) if has_limits else None,
        "step_s": float(np.median(slots.step_s)),
        "step_range_s": [float(slots.step_s.min()), float(slots.step_s.max())],
        "slots": {
            "kind": measurements.layout.slot_type,
            "length_s": measurements.layout.slot_s,
            "calendar_s": measurements.layout.period_s,
            "count": len(slots.driver),
        },
    }
