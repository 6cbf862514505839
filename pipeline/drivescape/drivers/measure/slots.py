"""Assigning samples to time slots, and aggregating them by slot."""

from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Float32s, Floats, Ints
from drivescape.core.groups import (
    argmin_by_group,
    average_by_group,
    find_runs,
    mark_run_starts,
    sum_by_group,
)
from drivescape.drivers.measure.fleet_index import FleetIndex
from drivescape.drivers.measure.fleet_scan import SlotLayout
from drivescape.drivers.measure.samples import MIN_SAMPLE_COUNT, Samples
from drivescape.drivers.measure.states import TransitionGraphs, build_transition_graphs
from drivescape.storage.spill import SpillFile

# The conditions whose distance is summed in `Slots.exposure_m`. A column per zone follows them.
EXPOSURES = (
    *("resolved", "with_speed", "with_accelerometer", "on_map"),
    *("posted", "posted_speeding", "default", "default_speeding"),
)
_NUMBER_OFFSET = 1 << 31  # makes a slot number non-negative in a packed key


class SlotAssignment(NamedTuple):
    """Each sample's slot index, and each slot's `sequence` and `number` as in `Slots`."""

    slot: Ints
    sequence: Ints
    number: Ints


class Slots(NamedTuple):
    """One row per slot that contains driving, sorted by `sequence` and then by `number`."""

    driver: Ints
    trace: Ints  # for a calendar slot, the trace with the longest run of samples in it
    sequence: Ints  # the driver for calendar slots, else the trace
    number: Ints  # slots with the same number are peers
    start_s: Floats
    driving_s: Floats
    distance_m: Floats
    step_s: Float32s  # mean of `Samples.trace_step_s`
    exposure_m: Float32s  # a column for each of `EXPOSURES`, then for each zone
    graphs: TransitionGraphs
    measures: Float32s  # a column for each of `MEASURES`, NaN if unknown

    @classmethod
    def from_samples(
        cls,
        samples: Samples,
        assignment: SlotAssignment,
        fleet: FleetIndex,
        *,
        state: Ints,
        measures: Floats,
        exposure_m: Floats,
    ) -> Self:
        """Aggregate `samples` by slot. `state`, `measures` and `exposure_m` are given by sample."""
        slot = assignment.slot
        slot_count = len(assignment.number)
        run_starts = np.flatnonzero(mark_run_starts(slot, samples.trace))
        longest_run = argmin_by_group(slot[run_starts], -np.diff(run_starts, append=len(slot)))
        earliest_run = argmin_by_group(slot[run_starts], samples.time_s[run_starts])
        trace = samples.trace[run_starts[longest_run]]
        return cls(
            driver=fleet.driver_of_trace[trace],
            trace=trace,
            sequence=assignment.sequence,
            number=assignment.number,
            start_s=samples.time_s[run_starts[earliest_run]],
            driving_s=sum_by_group(slot, samples.duration_s, slot_count),
            distance_m=sum_by_group(slot, samples.distance_m, slot_count),
            step_s=average_by_group(slot, samples.trace_step_s, slot_count).astype(np.float32),
            exposure_m=sum_by_group(slot, exposure_m, slot_count).astype(np.float32),
            graphs=build_transition_graphs(
                slot, state, samples.is_continuation, slot_count, samples.duration_s
            ),
            # The square root keeps an outlying slot from dominating the mean of its trip.
            measures=np.sqrt(average_by_group(slot, measures, slot_count)).astype(np.float32),
        )


def assign_slots(samples: Samples, fleet: FleetIndex, layout: SlotLayout) -> SlotAssignment:
    """Group `samples` into the slots of `layout`."""
    if layout.slot_type == "calendar":
        sequence = fleet.driver_of_trace[samples.trace]
        number = _compute_calendar_slot_numbers(samples, layout.slot_s)
    else:
        sequence = samples.trace
        number = _compute_trip_slot_numbers(samples, layout.slot_s)
    keys, slot = np.unique((sequence << 32) + number + _NUMBER_OFFSET, return_inverse=True)
    return SlotAssignment(slot, sequence=keys >> 32, number=(keys & 0xFFFF_FFFF) - _NUMBER_OFFSET)


def _compute_calendar_slot_numbers(samples: Samples, slot_s: float) -> Ints:
    """Return each sample's slot number since the epoch.

    A trace's run of fewer than `MIN_SAMPLE_COUNT` samples is merged into its adjacent slot.
    """
    number = (samples.time_s // slot_s).astype(np.int64)
    runs = find_runs(mark_run_starts(samples.trace, number))
    is_short = runs.size < MIN_SAMPLE_COUNT
    run_start = np.arange(len(number)) - runs.rank
    for neighbour in np.clip([run_start + runs.size, run_start - 1], 0, len(number) - 1):
        should_merge = is_short & ~is_short[neighbour] & (samples.trace[neighbour] == samples.trace)
        should_merge &= abs(number[neighbour] - number) == 1
        number = np.where(should_merge, number[neighbour], number)
    return number


def _compute_trip_slot_numbers(samples: Samples, slot_s: float) -> Ints:
    """Return each sample's slot number within its trip. Equal slots avoid a short last one."""
    trips = find_runs(mark_run_starts(samples.trace))
    trip_s = np.bincount(trips.run_index, samples.duration_s)[trips.run_index]
    slot_counts = np.rint(trip_s / slot_s).astype(np.int64)
    slot_counts = np.clip(slot_counts, 1, trips.size // MIN_SAMPLE_COUNT)
    return trips.rank * slot_counts // trips.size


class SlotStore:
    """A buffer of `Slots` batches in a spill file."""

    def __init__(self) -> None:
        self.slot_count = 0
        self._sort_keys: list[Ints] = []
        self._batches = SpillFile()

    def append_batch(self, slots: Slots) -> None:
        columns = slots._asdict()
        fields = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
        self._batches.append_records(
            len(self._sort_keys), np.rec.fromarrays(list(slots), np.dtype(fields))
        )
        self._sort_keys.append(np.array([slots.number, slots.sequence]))
        self.slot_count += len(slots.number)

    def load_sorted(self) -> tuple[Slots, Ints]:
        """Return all slots in sorted order, and the sorted index of each in order of insertion."""
        sorted_index = np.argsort(np.lexsort(np.hstack(self._sort_keys)))
        dtype = self._batches.dtype
        slots = Slots._make(np.empty(self.slot_count, dtype[name]) for name in Slots._fields)
        # With each view contiguous in memory, the `graphs` table needs no copy.
        _, view_count, *graph_shape = slots.graphs.shape
        graphs = slots.graphs.reshape(view_count, -1, *graph_shape).swapaxes(0, 1)
        slots = slots._replace(graphs=graphs)
        start = 0
        for batch in self._batches:
            for name, column in slots._asdict().items():
                column[sorted_index[start : start + len(batch)]] = batch[name]
            start += len(batch)
        return slots, sorted_index
