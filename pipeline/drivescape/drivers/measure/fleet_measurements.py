"""Merging the measurements of all partitions, in an order that is independent of partitioning."""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from drivescape.core.arrays import Bools, Floats, Ints, concatenate_rows, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import split_at_run_boundaries
from drivescape.drivers.measure.fleet_index import FleetIndex
from drivescape.drivers.measure.fleet_scan import FleetScan, SlotLayout, choose_slot_layout
from drivescape.drivers.measure.partition_measurements import (
    BatchMeasurements,
    HarshEvents,
    MeasurementOptions,
    PartitionMeasurements,
    measure_partition,
)
from drivescape.drivers.measure.passes import PassArray, get_cells
from drivescape.drivers.measure.risk import RiskExposure
from drivescape.drivers.measure.samples import (
    DEFAULT_MIN_STEP_S,
    MIN_SAMPLE_COUNT,
    SAMPLES_PER_STEP,
)
from drivescape.drivers.measure.slots import EXPOSURES, Slots, SlotStore
from drivescape.drivers.measure.speed_profile import SpeedProfile
from drivescape.drivers.measure.speeding import SpeedingEpisodes, SpeedingTotals
from drivescape.drivers.settings import DriverSettings
from drivescape.storage.spill import SpillFile
from drivescape.traces.table import Partitions
lazy from drivescape.trips.annotator import Annotator

_FIXES_PER_SPILL_PARTITION = 200_000
_MAX_PLOTTED_FIXES = 500_000
_HASH_MULTIPLIER = np.uint64(0x9E37_79B9_7F4A_7C15)  # scatters a road's cells over spill partitions


@dataclass(frozen=True)
class FleetMeasurements:
    """Second-pass results of all partitions. No later step reads the fixes."""

    fleet: FleetIndex
    layout: SlotLayout
    is_measured: Bools  # by trace
    travelled_m: float  # including sampling gaps
    first_period: int  # that contains driving
    last_period: int
    slots: Slots
    passes: SpillFile  # partitioned by cell; each partition is sorted by location, then by slot
    events: HarshEvents  # sorted by trace and time, as are `episodes` and `speeds`
    episodes: SpeedingEpisodes
    speeding: SpeedingTotals
    risk_exposure: RiskExposure
    speeds: SpeedProfile
    zone_labels: list[str]

    def get_exposure_m(self, name: str) -> Floats:
        """Return each slot's distance under the condition `name`, which is one of `EXPOSURES`."""
        return self.slots.exposure_m[:, EXPOSURES.index(name)].astype(float)

    def compute_exposure_fraction(self, name: str) -> float:
        """Return the fraction of the fleet's measured distance under the condition `name`."""
        return min(float(self.get_exposure_m(name).sum() / self.slots.distance_m.sum()), 1.0)

    @classmethod
    def from_partitions(
        cls,
        partitions: Partitions,
        scan: FleetScan,
        settings: DriverSettings,
        annotator: Annotator | None = None,
        *,
        uses_chords: bool = False,
    ) -> Self:
        """Measure `partitions`. Raise DrivescapeError if every trace is too short."""
        options = MeasurementOptions(
            settings=settings,
            layout=choose_slot_layout(scan, settings),
            min_speed_stride=ceil(scan.fix_count / _MAX_PLOTTED_FIXES),
            uses_chords=uses_chords,
        )
        results = partitions.map(partial(measure_partition, options=options, annotator=annotator))
        buffer = _MeasurementBuffer(scan, options.layout)
        for result, trace_index in zip(results, scan.trace_indices, strict=True):
            buffer.add_partition(result, trace_index)
        if not buffer.slots.slot_count:
            min_fix_count = MIN_SAMPLE_COUNT // SAMPLES_PER_STEP + 2
            min_duration_s = min_fix_count * (settings.step_s or DEFAULT_MIN_STEP_S)
            raise DrivescapeError(
                f"The traces are too short: none has {min_fix_count} fixes and "
                f"{min_duration_s:g} s of continuous driving. Provide longer traces."
            )

        slots, slot_index = buffer.slots.load_sorted()
        events = _merge_batches(buffer.events, "trace", "time_s")
        episodes = _merge_batches(buffer.episodes, "trace")
        return cls(
            fleet=scan.fleet,
            layout=options.layout,
            is_measured=buffer.is_measured,
            travelled_m=float(buffer.travelled_m.sum()),
            first_period=int(min(buffer.period_bounds)),
            last_period=int(max(buffer.period_bounds)),
            slots=slots,
            passes=_sort_passes(buffer.passes, slot_index),
            events=events._replace(slot=slot_index[events.slot]),
            episodes=episodes._replace(slot=slot_index[episodes.slot]),
            speeding=_merge_batches(buffer.speeding, "driver"),
            risk_exposure=_merge_batches(buffer.risk_exposure, "driver"),
            speeds=_merge_batches(buffer.speeds, "trace"),
            zone_labels=annotator.model.labels if annotator else [],
        )


class _MeasurementBuffer:
    """Unsorted batch results, with their indices converted to those of the fleet."""

    def __init__(self, scan: FleetScan, layout: SlotLayout) -> None:
        self._fleet = scan.fleet
        self._layout = layout
        self._spill_partition_count = ceil(scan.fix_count / _FIXES_PER_SPILL_PARTITION)
        self.is_measured = np.zeros(len(scan.fleet.trace_ids), bool)
        self.travelled_m = np.zeros(len(scan.fleet.trace_ids))
        self.period_bounds: set[int] = set()
        self.slots = SlotStore()
        self.passes = SpillFile()
        self.events: list[HarshEvents] = []
        self.episodes: list[SpeedingEpisodes] = []
        self.speeding: list[SpeedingTotals] = []
        self.risk_exposure: list[RiskExposure] = []
        self.speeds: list[SpeedProfile] = []

    def add_partition(self, partition: PartitionMeasurements, trace_index: Ints) -> None:
        """Add `partition`. `trace_index` maps its trace indices to those of the fleet."""
        driver_index = np.empty(len(partition.fleet.driver_ids), np.int32)
        driver_index[partition.fleet.driver_of_trace] = self._fleet.driver_of_trace[trace_index]
        self.travelled_m[trace_index] = partition.travelled_m
        for batch in partition.batches:
            self._add_batch(batch, trace_index, driver_index)

    def _add_batch(
        self, batch: BatchMeasurements, trace_index: Ints, driver_index: NDArray[np.int32]
    ) -> None:
        first_slot = self.slots.slot_count
        events = batch.events
        episodes = batch.episodes
        exposure = batch.risk_exposure
        self.is_measured[trace_index[batch.measured_traces]] = True
        self.events.append(
            events._replace(slot=events.slot + first_slot, trace=trace_index[events.trace])
        )
        self.episodes.append(
            episodes._replace(slot=episodes.slot + first_slot, trace=trace_index[episodes.trace])
        )
        self.speeding.append(batch.speeding._replace(driver=driver_index[batch.speeding.driver]))
        self.risk_exposure.append(exposure._replace(driver=driver_index[exposure.driver]))
        self.speeds.append(batch.speeds._replace(trace=trace_index[batch.speeds.trace]))
        self.period_bounds |= {batch.passes["period"].min(), batch.passes["period"].max()}
        self._spill_passes(batch.passes, first_slot)

        trace = trace_index[batch.slots.trace]
        driver = self._fleet.driver_of_trace[trace]
        sequence = driver if self._layout.slot_type == "calendar" else trace
        self.slots.append_batch(batch.slots._replace(driver=driver, trace=trace, sequence=sequence))

    def _spill_passes(self, passes: PassArray, first_slot: int) -> None:
        """Append `passes` to the spill file, hash-partitioned by cell."""
        cell_hash = get_cells(passes).astype(np.uint64) * _HASH_MULTIPLIER >> np.uint64(32)
        partition = cell_hash.astype(np.int64) % self._spill_partition_count
        order = np.argsort(partition, kind="stable")
        partition = partition[order]
        sorted_passes = np.asarray(passes).take(order)
        sorted_passes["slot"] += first_slot
        for rows in split_at_run_boundaries(partition, 1):
            self.passes.append_records(partition[rows.start], sorted_passes[rows])


def _merge_batches[Columns: tuple[Any, ...]](batches: list[Columns], *sort_keys: str) -> Columns:
    """Concatenate `batches` and sort them stably by `sort_keys`. Empty the list to free memory."""
    merged = concatenate_rows(batches)
    batches.clear()
    return select_rows(merged, np.lexsort([getattr(merged, key) for key in reversed(sort_keys)]))


def _sort_passes(unsorted_passes: SpillFile, slot_index: Ints) -> SpillFile:
    """Return a copy with slots mapped through `slot_index`, sorted by location and slot."""
    sorted_passes = SpillFile()
    for partition, passes in enumerate(unsorted_passes):
        passes["slot"] = slot_index[passes["slot"]]
        order = np.lexsort((passes["slot"], passes["location"]))
        sorted_passes.append_records(partition, passes.take(order))
    return sorted_passes
