"""The timed rows of a trace table, grouped by trace and in logging order."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import (
    argsort_groups,
    encode_values,
    mark_run_starts,
    reverse_descending_groups,
)
from drivescape.traces.parsing.plausibility import compute_chords_m
from drivescape.traces.table import is_valid_position

_MAX_BACKWARD_STEP_FRACTION = 0.2  # about half of the steps of shuffled rows are backward


class TimedFixes(NamedTuple):
    """Timed rows by trace. Each trace is in input order, or reversed if its times descend."""

    row: Ints  # of the table
    time_s: Floats
    lon: Floats  # NaN if the position is invalid
    lat: Floats

    def compute_distances_m(self, start: Ints | int, end: Ints | int) -> Floats:
        """Return the distances between the fixes at the indices `start` and `end`."""
        return compute_chords_m(self.lon, self.lat, np.asarray(start), np.asarray(end))


class TimedTraces(NamedTuple):
    """The row order of `TimedFixes`, without the positions that few checks need."""

    row: Ints
    time_s: Floats  # corrected in place
    offsets: Ints  # by trace

    @classmethod
    def from_table(cls, traces: pa.Table, time_s: Floats) -> Self:
        """Order the timed rows of `traces`, whose times in Unix seconds are `time_s`."""
        runs = pc.run_end_encode(traces["trace_id"].combine_chunks())
        run_trace = encode_values(runs.values)
        trace = np.repeat(run_trace, np.diff(runs.run_ends, prepend=0))
        row = np.arange(len(traces))
        if traces["time"].null_count or (np.diff(run_trace) < 0).any():
            row = row[~np.isnan(time_s)]
            row = row[argsort_groups(trace[row])]
            trace, time_s = trace[row], time_s[row]
        order = reverse_descending_groups(trace, time_s)
        offsets = np.append(np.flatnonzero(mark_run_starts(trace)), len(row))
        return cls(row[order], time_s[order], offsets)

    def count_by_trace(self, step_mask: Bools) -> Ints:
        """Count the true elements of `step_mask`, which has one per pair of consecutive fixes."""
        steps = np.flatnonzero(step_mask)
        return np.searchsorted(steps, self.offsets[1:] - 1) - np.searchsorted(
            steps, self.offsets[:-1]
        )

    def count_steps(self) -> tuple[Ints, Ints]:
        """Return the number of forward and of backward time steps in each trace."""
        time_s = self.time_s
        return (
            self.count_by_trace(time_s[1:] > time_s[:-1]),
            self.count_by_trace(time_s[1:] < time_s[:-1]),
        )

    def iterate_traces(self, traces: pa.Table, is_selected: Bools) -> Iterator[TimedFixes]:
        """Yield the fixes of each selected trace. Their `time_s` is a writable view."""
        if not is_selected.any():
            return
        lon, lat = (traces[name].to_numpy()[self.row] for name in ("lon", "lat"))
        lon[~is_valid_position(lon, lat)] = np.nan
        for trace in np.flatnonzero(is_selected):
            fixes = slice(self.offsets[trace], self.offsets[trace + 1])
            yield TimedFixes(self.row[fixes], self.time_s[fixes], lon[fixes], lat[fixes])


def is_in_time_order(forward_count: Ints | int, backward_count: Ints | int) -> Bools:
    """Return whether a trace with these step counts is in time order, apart from a few rows."""
    step_count = np.add(forward_count, backward_count)
    return np.less_equal(backward_count, _MAX_BACKWARD_STEP_FRACTION * step_count)
