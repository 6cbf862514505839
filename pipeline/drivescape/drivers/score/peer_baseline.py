"""Comparing each slot's style measures with those of other drivers at the same locations."""

from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import (
    Bools,
    Float32s,
    Floats,
    Ints,
    Numbers,
    concatenate_rows,
    select_rows,
)
from drivescape.core.groups import find_sorted_indices, mark_run_starts
from drivescape.core.jit import kernel
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.style_features import PEER_MEASURES

_MIN_PEER_COUNT = 2
_MEASURE_COUNT = len(PEER_MEASURES)
# Columns of the per-slot totals: the compared time, then the time-weighted sums of the slot's
# measures, then those of its peers' measures.
_TIME_COLUMN = 0
_FIRST_SLOT_COLUMN = 1
_FIRST_PEER_COLUMN = _FIRST_SLOT_COLUMN + _MEASURE_COUNT


class PeerBaseline(NamedTuple):
    """The driver count and the sum of the drivers' mean `PEER_MEASURES` at each location.

    A location is a grid cell and a heading quadrant.
    """

    locations: Ints
    driver_counts: Ints
    sums: Float32s

    @classmethod
    def from_measurements(
        cls, measurements: FleetMeasurements, is_training_driver: Bools
    ) -> tuple[Self, Float32s]:
        """Return the baseline of the training drivers, and every slot's deviations from it.

        Each driver is excluded from the baseline with which their slots are compared.
        """
        totals = _allocate_totals(measurements)
        partial_baselines = []
        for passes in measurements.passes:
            driver = measurements.slots.driver[passes["slot"]]
            measures = passes["measures"].astype(np.float32)
            is_first = mark_run_starts(passes["location"])
            location = np.cumsum(is_first) - 1
            offsets = np.append(np.flatnonzero(mark_run_starts(location, driver)), len(location))
            is_training = is_training_driver[driver]
            counts, sums, driver_means = _sum_driver_means(location, offsets, is_training, measures)
            peer_counts = counts[location] - is_training
            _accumulate_totals(
                totals, passes["slot"], passes["driving_s"], measures,
                location, sums, driver_means, peer_counts,
            )  # fmt: skip
            baseline = cls(passes["location"][is_first], counts, sums)
            partial_baselines.append(select_rows(baseline, counts >= _MIN_PEER_COUNT))
        deviations = _to_deviations(totals)
        baseline = concatenate_rows(partial_baselines)
        del totals, partial_baselines  # frees memory for the sort
        return select_rows(baseline, np.argsort(baseline.locations)), deviations

    def compute_deviations(self, measurements: FleetMeasurements) -> Float32s:
        """Return each slot's deviations from the baseline, a column for each of `PEER_MEASURES`."""
        totals = _allocate_totals(measurements)
        driver_counts = np.append(self.driver_counts, 0)  # index -1 is an unknown location
        for passes in measurements.passes:
            location = find_sorted_indices(self.locations, passes["location"])
            measures = passes["measures"].astype(np.float32)
            excluded_means = measures * 0
            _accumulate_totals(
                totals, passes["slot"], passes["driving_s"], measures,
                location, self.sums, excluded_means, driver_counts[location],
            )  # fmt: skip
        return _to_deviations(totals)


def _allocate_totals(measurements: FleetMeasurements) -> Floats:
    return np.zeros((len(measurements.slots.driver), _FIRST_PEER_COLUMN + _MEASURE_COUNT))


def _to_deviations(totals: Floats) -> Float32s:
    """Return the square roots of each slot's mean measures minus those of its peers."""
    root_time, slot_roots, peer_roots = np.hsplit(
        np.sqrt(totals, dtype=np.float32), [_FIRST_SLOT_COLUMN, _FIRST_PEER_COLUMN]
    )
    return (slot_roots - peer_roots) / np.where(root_time > 0, root_time, np.nan)


@kernel
def _sum_driver_means(
    location: Ints, offsets: Ints, is_training: Bools, measures: Float32s
) -> tuple[Ints, Float32s, Float32s]:
    """Return each location's training driver count and sum of means, and each pass's driver mean.

    `offsets` delimits the groups of passes that have the same `location` and driver.
    """
    counts = np.zeros(location[-1] + 1, np.int64)
    sums = np.zeros((len(counts), _MEASURE_COUNT), np.float32)
    driver_means = np.zeros_like(measures)
    for group in range(len(offsets) - 1):
        start = offsets[group]
        end = offsets[group + 1]
        if is_training[start]:
            counts[location[start]] += 1
            for column in range(_MEASURE_COUNT):
                total = 0.0
                for row in range(start, end):
                    total += measures[row, column]
                for row in range(start, end):
                    driver_means[row, column] = total / (end - start)
                sums[location[start], column] += driver_means[start, column]
    return counts, sums, driver_means


@kernel
def _accumulate_totals(
    totals: Floats,
    slot: Numbers,
    driving_s: Float32s,
    measures: Float32s,
    location: Ints,
    sums: Float32s,
    excluded_means: Float32s,
    peer_counts: Ints,
) -> None:
    """Add each pass that has at least `_MIN_PEER_COUNT` peers to its slot's `totals`.

    `excluded_means` is the contribution of the pass's driver to `sums` at its `location`.
    """
    for row in range(len(slot)):
        if peer_counts[row] >= _MIN_PEER_COUNT:
            totals[slot[row], _TIME_COLUMN] += driving_s[row]
            for column in range(_MEASURE_COUNT):
                peer_sum = max(sums[location[row], column] - excluded_means[row, column], 0)
                peer_mean = peer_sum / peer_counts[row]
                weighted_measure = driving_s[row] * measures[row, column]
                totals[slot[row], _FIRST_SLOT_COLUMN + column] += weighted_measure
                totals[slot[row], _FIRST_PEER_COLUMN + column] += driving_s[row] * peer_mean
