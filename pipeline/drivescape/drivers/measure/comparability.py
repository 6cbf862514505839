"""Detecting differences between drivers' loggers that bias a comparison of their results."""

import numpy as np
from numpy.typing import NDArray

from drivescape.core.arrays import Floats
from drivescape.core.groups import average_by_group
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.traces.identity import format_id_list

# Event recall drops measurably when the sampling interval doubles, and clock jitter stays below
# this ratio. No event window is shorter than 1 s, so faster loggers are equivalent.
_MAX_INTERVAL_RATIO = 1.5
_MIN_INTERVAL_S = 1.0
_SENSOR_EXPOSURES = {"logged speed": "with_speed", "an accelerometer": "with_accelerometer"}
_MIN_SENSOR_FRACTION = 0.5


def check_comparability(measurements: FleetMeasurements, trace_interval_s: Floats) -> list[str]:
    """Return a warning if the drivers' sampling intervals or sensors differ, else an empty list.

    Each driver is represented by the distance-weighted mean over their traces.
    """
    slots = measurements.slots
    drivers, slot_driver = np.unique(slots.driver, return_inverse=True)
    distance_m = np.bincount(slot_driver, slots.distance_m)
    driver_ids = np.array(measurements.fleet.driver_ids.take(drivers).to_pylist(), object)
    interval_s = average_by_group(
        slot_driver, trace_interval_s[slots.trace], len(drivers), slots.distance_m
    )
    differences = _describe_intervals(driver_ids, interval_s)
    for sensor, exposure in _SENSOR_EXPOSURES.items():
        sensor_distance_m = np.bincount(slot_driver, measurements.get_exposure_m(exposure))
        has_sensor = sensor_distance_m >= _MIN_SENSOR_FRACTION * distance_m
        if 0 < has_sensor[distance_m > 0].sum() < np.count_nonzero(distance_m):
            measured_ids = driver_ids[has_sensor & (distance_m > 0)].tolist()
            differences.append(
                f"Only {len(measured_ids):,} of {len(drivers):,} drivers are measured with "
                f"{sensor}: {format_id_list(measured_ids)}."
            )
    if not differences:
        return []
    return [
        "The drivers' loggers differ, so their event rates and ranks are not comparable. "
        f"{' '.join(differences)} A shorter interval or an additional sensor detects more events "
        "in the same driving. Compare only drivers with the same type of logger."
    ]


def _describe_intervals(driver_ids: NDArray[np.object_], interval_s: Floats) -> list[str]:
    """Return a sentence on the range of `interval_s` if it exceeds `_MAX_INTERVAL_RATIO`."""
    is_known = np.isfinite(interval_s)
    driver_ids = driver_ids[is_known]
    interval_s = interval_s[is_known]
    if not len(interval_s):
        return []
    min_index = interval_s.argmin()
    max_index = interval_s.argmax()
    if interval_s[max_index] <= _MAX_INTERVAL_RATIO * max(interval_s[min_index], _MIN_INTERVAL_S):
        return []
    return [
        f"Sampling intervals range from {interval_s[min_index]:.3g} s ({driver_ids[min_index]}) to "
        f"{interval_s[max_index]:.3g} s ({driver_ids[max_index]}), with a median of "
        f"{np.median(interval_s):.3g} s."
    ]
