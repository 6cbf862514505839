"""Running every clock check on the traces of a file, and applying the corrections."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.groups import mark_run_starts
from drivescape.storage.tables import TIME, seconds_to_times, times_to_seconds
from drivescape.tabular.accounting import ExclusionReason, Exclusions
from drivescape.traces.clocks.outliers import MIN_JUMP_S, MIN_PERIOD_GAP_S, correct_outliers
from drivescape.traces.clocks.timed_fixes import TimedFixes, TimedTraces, is_in_time_order
from drivescape.traces.clocks.wall_clock import (
    MINUTE_S,
    interpolate_seconds,
    resolve_repeated_hours,
)
from drivescape.traces.clocks.week_rollover import (
    ROLLOVER_WARNING,
    WeekRollover,
    has_suspect_dates,
    list_days,
)
from drivescape.traces.parsing.time_zones import REPEAT_COLUMN

# The columns that `find_clock_corrections` reads. The last is optional.
CLOCK_COLUMNS = ("trace_id", "time", "lat", "lon", REPEAT_COLUMN)


class ClockCorrections(NamedTuple):
    """New times for some rows of a table, with their counts by reason."""

    rows: Ints
    time_s: Floats  # NaN for null
    counts: Exclusions
    warnings: list[str]


def correct_clocks(
    traces: pa.Table, file_name: str, date: dt.date | None
) -> tuple[pa.Table, ClockCorrections]:
    """Return `traces`, which are all the rows of a file, with corrected times."""
    days = list_days(times_to_seconds(traces["time"]))
    corrections = find_clock_corrections(traces, WeekRollover.from_days(days, file_name, date))
    return replace_times(traces, corrections.rows, corrections.time_s), corrections


def find_clock_corrections(traces: pa.Table, rollover: WeekRollover) -> ClockCorrections:
    """Check the times of `traces`, which must have all rows of each trace, in input order.

    Each trace is checked independently, so the result does not depend on the others in the table.
    """
    counts: Exclusions = Counter()
    time_s = times_to_seconds(traces["time"])
    needs_conversion = REPEAT_COLUMN in traces.column_names or rollover.shift_days.any()
    if traces["time"].null_count == len(traces) or (
        _is_increasing(time_s) and not needs_conversion
    ):
        return ClockCorrections(np.empty(0, np.int64), np.empty(0), counts, _list_warnings(time_s))
    timed = TimedTraces.from_table(traces, time_s)
    original_s = timed.time_s.copy()
    is_whole_minute = _mark_whole_minute_traces(timed)
    if REPEAT_COLUMN in traces.column_names:
        _resolve_offset_changes(traces, timed, counts)
    if rollover.shift_days.any():
        with _count_changes(timed.time_s, counts, ExclusionReason.WEEK_ROLLOVER, None):
            rollover.correct_times(timed.time_s)
    for fixes in timed.iterate_traces(traces, _mark_traces_with_jumps(timed)):
        reasons = ExclusionReason.ESTIMATED_TIME, ExclusionReason.OUTLYING_TIME
        with _select_timed(fixes) as known, _count_changes(known.time_s, counts, *reasons):
            correct_outliers(known)
    if is_whole_minute.any():
        is_whole_minute &= is_in_time_order(*timed.count_steps())
    for fixes in timed.iterate_traces(traces, is_whole_minute):
        reasons = ExclusionReason.MISSING_SECONDS, ExclusionReason.OUTLYING_TIME
        with _select_timed(fixes) as known, _count_changes(known.time_s, counts, *reasons):
            interpolate_seconds(known)
    changed = np.flatnonzero(timed.time_s != original_s)
    warnings = _list_warnings(timed.time_s)
    return ClockCorrections(timed.row[changed], timed.time_s[changed], +counts, warnings)


def replace_times(traces: pa.Table, rows: Ints, time_s: Floats) -> pa.Table:
    """Return `traces` with `time_s` at `rows`, and without the column `REPEAT_COLUMN`."""
    if REPEAT_COLUMN in traces.column_names:
        traces = traces.drop_columns(REPEAT_COLUMN)
    if not len(rows):
        return traces
    indices = np.arange(len(traces))
    indices[rows] = len(traces) + np.arange(len(rows))
    times = pa.chunked_array([*traces["time"].chunks, seconds_to_times(time_s)], TIME).take(indices)
    index = traces.schema.get_field_index("time")
    return traces.set_column(index, traces.field(index), times)


def _is_increasing(time_s: Floats) -> bool:
    """Return whether `time_s` strictly increase within one period, so that no check can fail."""
    return bool(time_s[-1] - time_s[0] <= MIN_PERIOD_GAP_S and (time_s[1:] > time_s[:-1]).all())


def _list_warnings(time_s: Floats) -> list[str]:
    """Return the warnings about `time_s` that no correction resolves."""
    return [ROLLOVER_WARNING] if has_suspect_dates(time_s) else []


def _resolve_offset_changes(traces: pa.Table, timed: TimedTraces, counts: Exclusions) -> None:
    """Correct the local times in `timed` that occur twice or never, and add to `counts`."""
    repeat_s = traces[REPEAT_COLUMN].fill_null(0).to_numpy()
    has_repeats = np.maximum.reduceat(repeat_s[timed.row], timed.offsets[:-1]) > 0
    with _count_changes(timed.time_s, counts, None, ExclusionReason.REPEATED_HOUR):
        for fixes in timed.iterate_traces(traces, has_repeats):
            resolve_repeated_hours(fixes.time_s, repeat_s[fixes.row])
    with _count_changes(timed.time_s, counts, None, ExclusionReason.SKIPPED_HOUR):
        timed.time_s[repeat_s[timed.row] < 0] = np.nan


def _mark_whole_minute_traces(timed: TimedTraces) -> Bools:
    """Mark the traces whose times are all whole minutes, some of them equal."""
    has_ties = timed.count_by_trace(~mark_run_starts(timed.time_s)[1:]) > 0
    if not has_ties.any():
        return has_ties
    has_seconds = np.logical_or.reduceat(timed.time_s % MINUTE_S != 0, timed.offsets[:-1])
    return has_ties & ~has_seconds


def _mark_traces_with_jumps(timed: TimedTraces) -> Bools:
    """Mark the traces that `correct_outliers` may change."""
    is_selected = timed.count_by_trace(np.diff(timed.time_s) < -MIN_JUMP_S) > 0
    if is_selected.any():
        is_selected &= is_in_time_order(*timed.count_steps())
    spans_s = np.fmax.reduceat(timed.time_s, timed.offsets[:-1]) - np.fmin.reduceat(
        timed.time_s, timed.offsets[:-1]
    )
    return is_selected | (spans_s > MIN_PERIOD_GAP_S)


@contextmanager
def _select_timed(fixes: TimedFixes) -> Iterator[TimedFixes]:
    """Yield a copy of the `fixes` that still have a time, and then copy its times back."""
    is_timed = ~np.isnan(fixes.time_s)
    selected = select_rows(fixes, is_timed)
    yield selected
    fixes.time_s[is_timed] = selected.time_s


@contextmanager
def _count_changes(
    time_s: Floats,
    counts: Exclusions,
    corrected_reason: ExclusionReason | None,
    nulled_reason: ExclusionReason | None,
) -> Iterator[None]:
    """Add to `counts` the elements of `time_s` that the block corrects or sets to NaN."""
    before_s = time_s.copy()
    yield
    if corrected_reason:
        counts[corrected_reason, ""] += int((np.abs(time_s - before_s) > 0).sum())
    if nulled_reason:
        counts[nulled_reason, ""] += int((np.isnan(time_s) & ~np.isnan(before_s)).sum())
