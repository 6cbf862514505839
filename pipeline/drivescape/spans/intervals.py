"""Link intervals and their label sets: the form in which all spans are queried."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import (
    concatenate_ranges,
    mark_run_starts,
    offsets_to_groups,
    sizes_to_offsets,
)
from drivescape.zones.road_zones import LinkSegments


class LabelSets(NamedTuple):
    """Sorted sets of labels. Set i is `labels[offsets[i] : offsets[i + 1]]`."""

    offsets: Ints
    labels: Ints

    @classmethod
    def from_pairs(cls, set_index: Ints, label: Ints, set_count: int) -> Self:
        """Build `set_count` sets from pairs of a `set_index` and a `label`, which may repeat."""
        keys = np.sort(set_index.astype(np.int64) << 32 | label)
        keys = keys[mark_run_starts(keys)]
        sizes = np.bincount(keys >> 32, minlength=set_count)
        return cls(sizes_to_offsets(sizes), keys & 0xFFFF_FFFF)

    @property
    def set_count(self) -> int:
        return len(self.offsets) - 1

    def concatenate_sets(self, other: LabelSets) -> LabelSets:
        """Return these sets followed by those of `other`."""
        offsets = np.r_[self.offsets, self.offsets[-1] + other.offsets[1:]]
        return LabelSets(offsets, np.r_[self.labels, other.labels])

    def list_pairs(self, set_indices: Ints) -> tuple[Ints, Ints]:
        """Return pairs of an index into `set_indices` and each label of that set."""
        sizes = np.diff(self.offsets)[set_indices]
        labels = self.labels[concatenate_ranges(self.offsets[set_indices], sizes)]
        return np.repeat(np.arange(len(set_indices)), sizes), labels

    def mark_changes(self) -> Bools:
        """Return a mask of the first set and those that differ from their predecessor."""
        sizes = np.diff(self.offsets)
        set_index = offsets_to_groups(self.offsets)
        differs = self.labels != self.labels[np.arange(len(self.labels)) - sizes[set_index]]
        return mark_run_starts(sizes) | (np.bincount(set_index, differs, self.set_count) > 0)

    def has_any_label(self, label_range: range) -> Bools:
        """Return whether each set has a label in `label_range`."""
        is_in_range = (self.labels >= label_range.start) & (self.labels < label_range.stop)
        matching_sets = offsets_to_groups(self.offsets)[is_in_range]
        return np.bincount(matching_sets, minlength=self.set_count) > 0

    def list_names(self, set_indices: Ints, label_names: list[str], label_range: range) -> pa.Array:
        """Return, for each of `set_indices`, a list of the names of its labels in `label_range`."""
        row, label = self.list_pairs(set_indices)
        is_in_range = (label >= label_range.start) & (label < label_range.stop)
        offsets = sizes_to_offsets(np.bincount(row[is_in_range], minlength=len(set_indices)))
        names = pa.array(label_names, pa.string()).take(label[is_in_range])
        return pa.ListArray.from_arrays(offsets, names)


class LinkIntervals(NamedTuple):
    """Intervals of links in which no span starts or ends, sorted by link and start."""

    link_id: Ints
    start_m: Floats
    end_m: Floats
    zone_segment: Ints  # the row of `zone_segments` that contains the interval
    zone_segments: LinkSegments
    label_sets: LabelSets  # two for each interval; see `interval_to_label_set`

    def find_intervals(self, link_id: Ints, offset_m: Floats) -> Ints:
        """Return the interval that contains each position. An interval includes its start."""
        start_keys = make_position_keys(self.link_id, self.start_m)
        return np.searchsorted(start_keys, make_position_keys(link_id, offset_m), "right") - 1


class TraversedIntervals(NamedTuple):
    """The entries of traversals into link intervals, in driving order."""

    interval: Ints
    traversal: Ints
    odometer_m: Floats  # of the entry, on an odometer that runs through all routes
    offset_m: Floats  # of the entry, along the link


def interval_to_label_set(interval: Ints, *, is_backward: Bools | bool) -> Ints:
    """Return the index in `LinkIntervals.label_sets` for a direction of each `interval`."""
    return 2 * interval + is_backward


def make_position_keys(link_id: Ints, offset_m: Floats) -> Ints:
    """Return integer keys that sort positions by link, then by offset to the millimetre."""
    offset_mm = np.rint(np.maximum(offset_m, 0) * 1000).astype(np.int64)
    return (link_id.astype(np.int64) << 32) + offset_mm


def find_traversed_intervals(
    traversals: pa.Table, intervals: LinkIntervals, traversal_start_m: Floats
) -> TraversedIntervals:
    """Return the `intervals` that `traversals` enter.

    `traversal_start_m` is the odometer reading at the start of each traversal.
    """
    link_id = traversals["link_id"].to_numpy()
    start_m = traversals["start_m"].to_numpy()
    first_interval = intervals.find_intervals(link_id, start_m)
    last_interval = intervals.find_intervals(link_id, traversals["end_m"].to_numpy())
    interval_counts = np.abs(last_interval - first_interval) + 1
    traversal = offsets_to_groups(sizes_to_offsets(interval_counts))
    rank = concatenate_ranges(np.zeros_like(interval_counts), interval_counts)
    is_forward = np.asarray(traversals["forward"], bool)[traversal]
    interval = first_interval[traversal] + np.where(is_forward, rank, -rank)
    offset_m = np.where(is_forward, intervals.start_m[interval], intervals.end_m[interval])
    offset_m[rank == 0] = start_m
    return TraversedIntervals(
        interval=interval,
        traversal=traversal,
        odometer_m=traversal_start_m[traversal] + np.abs(offset_m - start_m[traversal]),
        offset_m=offset_m,
    )
