"""The first pass over the traces: sampling intervals, driving times and the slot layout."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Floats, Ints, concatenate_rows, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import mark_run_starts
from drivescape.core.local_time import DAY_S
from drivescape.drivers.driver_ids import find_driver_id_sources
from drivescape.drivers.measure.fleet_index import FleetIndex, split_into_batches
from drivescape.drivers.measure.samples import MAX_AUTOMATIC_STEP_S, MAX_FIX_INTERVAL_S
from drivescape.drivers.settings import DriverSettings, SlotType
from drivescape.motion.sensor_log import compute_displacements_m
from drivescape.motion.time_series import broadcast_trace_medians, shift_within_trace
from drivescape.storage.tables import times_to_seconds
from drivescape.traces.identity import format_id_list
from drivescape.traces.table import (
    ACCELEROMETER_COLUMNS,
    Partitions,
    is_valid_position,
    mark_wall_clock_times,
)

_HOUR_S = 3600
# Candidate durations of a calendar slot. Each is a multiple of the first.
_PERIODS_S = (
    *(600, 1800, _HOUR_S, 3 * _HOUR_S, 6 * _HOUR_S, 12 * _HOUR_S),
    *(DAY_S, 7 * DAY_S, 28 * DAY_S),
)
_MAX_PERIOD_COUNT = 30
_MIN_PERIODS_PER_DRIVER = 3
_MIN_PEER_FRACTION = 0.8
_STEPS_PER_TRIP_SLOT = 40
_MIN_TRIP_SLOT_S = 120


class DrivingTimes(NamedTuple):
    """A timestamp in each period in which a trace moves, for every candidate period duration."""

    trace: Ints
    time_s: Floats


class _PartitionScan(NamedTuple):
    """First-pass statistics of one partition. Trace indices refer to its `fleet`."""

    fleet: FleetIndex
    interval_s: Floats
    driving_times: list[DrivingTimes]
    fix_count: int
    has_times: bool
    has_local_hours: bool
    has_accelerometer: bool
    driver_id_sources: set[str]
    is_simulated: bool


@dataclass(frozen=True)
class FleetScan:
    """First-pass statistics of all partitions."""

    fleet: FleetIndex
    trace_indices: list[Ints]  # per partition, the index in `fleet` of each of its traces
    interval_s: Floats  # each trace's median sampling interval while moving; NaN if stationary
    driving_times: DrivingTimes
    fix_count: int
    has_local_hours: bool  # whether every time has a date and a known time zone
    has_accelerometer: bool
    driver_id_sources: set[str]  # the columns that identify drivers
    is_simulated: bool

    @classmethod
    def from_partitions(cls, partitions: Partitions, settings: DriverSettings) -> Self:
        """Scan `partitions`. Raise DrivescapeError if they have no timestamps or no motion."""
        scans = list(partitions.map(partial(_scan_partition, settings=settings)))
        if not any(scan.has_times for scan in scans):
            raise DrivescapeError(
                "The traces have no timestamps, which are required to measure driving. Specify "
                "their column with read_traces(columns={'time': NAME}) or --column time=NAME."
            )
        fleet, trace = FleetIndex.from_ids(
            pa.chunked_array([scan.fleet.trace_driver_ids for scan in scans]),
            pa.chunked_array([scan.fleet.trace_ids for scan in scans]),
        )
        interval_s = np.concatenate([scan.interval_s for scan in scans])[np.argsort(trace)]
        if np.isnan(interval_s).all():
            raise DrivescapeError(
                "No trace contains a moving vehicle. Check the time and position columns."
            )
        trace_counts = [len(scan.fleet.trace_ids) for scan in scans]
        trace_indices = np.split(trace, np.cumsum(trace_counts)[:-1])
        driving_times = [
            DrivingTimes(trace_index[batch.trace], batch.time_s)
            for scan, trace_index in zip(scans, trace_indices, strict=True)
            for batch in scan.driving_times
        ]
        return cls(
            fleet=fleet,
            trace_indices=trace_indices,
            interval_s=interval_s,
            driving_times=concatenate_rows(driving_times),
            fix_count=sum(scan.fix_count for scan in scans),
            has_local_hours=all(scan.has_local_hours for scan in scans),
            has_accelerometer=any(scan.has_accelerometer for scan in scans),
            driver_id_sources={name for scan in scans for name in scan.driver_id_sources},
            is_simulated=any(scan.is_simulated for scan in scans),
        )


def _scan_partition(traces: pa.Table, settings: DriverSettings) -> _PartitionScan:
    fleet, batches = split_into_batches(traces)
    interval_s = np.full(len(fleet.trace_ids), np.nan)
    driving_times = []
    periods_s = (_PERIODS_S[0], settings.slot_s or _PERIODS_S[0])
    for batch, batch_trace in batches:
        lon = batch["lon"].to_numpy()
        lat = batch["lat"].to_numpy()
        rows = np.flatnonzero(is_valid_position(lon, lat))
        rows = rows[mark_run_starts(batch_trace[rows], lon[rows], lat[rows])]
        trace = batch_trace[rows]
        time_s = times_to_seconds(batch["time"])[rows]
        elapsed_s = shift_within_trace(time_s, trace, 1) - time_s
        distance_m = abs(compute_displacements_m(lon[rows], lat[rows]))
        is_moving = distance_m > settings.thresholds.stop_m_s * elapsed_s
        interval_s[trace] = broadcast_trace_medians(trace, np.where(is_moving, elapsed_s, np.nan))
        moving_times = select_rows(
            DrivingTimes(trace, time_s), is_moving & (elapsed_s <= MAX_FIX_INTERVAL_S)
        )
        periods = (moving_times.time_s // period_s for period_s in periods_s)
        driving_times.append(
            select_rows(moving_times, mark_run_starts(moving_times.trace, *periods))
        )
    return _PartitionScan(
        fleet=fleet,
        interval_s=interval_s,
        driving_times=driving_times,
        fix_count=len(traces),
        has_times=traces["time"].null_count < len(traces),
        has_local_hours=not mark_wall_clock_times(traces, "time").any(),
        has_accelerometer=not set(ACCELEROMETER_COLUMNS).isdisjoint(traces.column_names),
        driver_id_sources=find_driver_id_sources(traces),
        is_simulated=_has_simulated_rows(traces),
    )


def _has_simulated_rows(traces: pa.Table) -> bool:
    return "simulated" in traces.column_names and any(
        str(value).lower() == "true" for value in traces["simulated"].unique().to_pylist()
    )


class SlotLayout(NamedTuple):
    """The type and duration of the time slots."""

    slot_type: SlotType
    slot_s: float
    period_s: float  # duration of a calendar slot, which risky areas use with either type


def choose_slot_layout(scan: FleetScan, settings: DriverSettings) -> SlotLayout:
    """Return the slot layout of `settings`, with its unset values derived from `scan`."""
    trace, time_s = scan.driving_times
    if not len(trace):
        raise DrivescapeError(
            f"The traces are too sparse: {format_id_list(scan.fleet.trace_ids)}. The sampling "
            f"interval must be at most {MAX_FIX_INTERVAL_S:g} s, got "
            f"{np.nanmin(scan.interval_s):.0f} s or more. Log at a higher rate."
        )
    driver = scan.fleet.driver_of_trace[trace]
    period_s = _choose_period_s(driver, time_s)
    has_peers = _has_concurrent_drivers(driver, time_s // (settings.slot_s or period_s))
    slot_type = settings.slots or ("calendar" if has_peers else "trip")
    if slot_type == "calendar":
        slot_s = period_s = settings.slot_s or period_s
    else:
        median_step_s = min(round(np.nanmedian(scan.interval_s)), MAX_AUTOMATIC_STEP_S)
        step_s = max(median_step_s, settings.step_s or 0)
        slot_s = settings.slot_s or max(_MIN_TRIP_SLOT_S, _STEPS_PER_TRIP_SLOT * step_s)
    return SlotLayout(slot_type, float(slot_s), float(period_s))


def _choose_period_s(driver: Ints, time_s: Floats) -> float:
    """Return the shortest of `_PERIODS_S` that gives at most `_MAX_PERIOD_COUNT` slots.

    Prefer a duration at which a slot contains a third of the drivers on average.
    """
    candidates_s = [
        period_s
        for period_s in _PERIODS_S
        if len(np.unique(time_s // period_s)) <= _MAX_PERIOD_COUNT
    ]
    for period_s in candidates_s:
        period_counts, driver_counts = _count_driver_periods(driver, time_s // period_s)
        if (
            np.median(period_counts) >= _MIN_PERIODS_PER_DRIVER
            and driver_counts.mean() >= len(period_counts) / 3
        ):
            return period_s
    return candidates_s[0] if candidates_s else _PERIODS_S[-1]


def _count_driver_periods(driver: Ints, period: Floats) -> tuple[Ints, Ints]:
    """Return the number of distinct periods per driver, and of distinct drivers per period."""
    pairs = np.unique(driver + 1j * period)  # one complex number per (driver, period) pair
    return np.unique_counts(pairs.real).counts, np.unique_counts(pairs.imag).counts


def _has_concurrent_drivers(driver: Ints, period: Floats) -> bool:
    """Return whether the median driver has several periods, and periods usually have peers."""
    period_counts, driver_counts = _count_driver_periods(driver, period)
    return bool(
        np.median(period_counts) >= _MIN_PERIODS_PER_DRIVER
        and driver_counts[driver_counts > 1].sum() >= _MIN_PEER_FRACTION * driver_counts.sum()
    )
