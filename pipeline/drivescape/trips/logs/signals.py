"""What a vehicle reports about itself, at each of its fixes, such as its ignition.

The ignition and the odometer may come in rows without a position, so they are aligned by time.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Floats, Ints, divide_or_fill
from drivescape.core.groups import find_run_bounds, mark_run_starts, searchsorted_by_group
from drivescape.storage.tables import times_to_seconds

_MAX_ODOMETER_AGE_S = 60.0
_MAX_RESOLUTION_M = 1610.0  # a mile
# An odometer that advances by less than this fraction of the fixes' path is stuck or was reset.
MIN_ODOMETER_FRACTION = 0.7


class VehicleSignals(NamedTuple):
    """The signals by fix. An unknown value is NaN."""

    off_start_s: Floats  # of the period with the ignition off that the fix is in
    off_end_s: Floats
    odometer_m: Floats
    resolution_m: Floats  # the odometer's smallest advance in the series; NaN if it has none
    split_code: Ints  # the same for equal values of the column that splits trips


class Readings(NamedTuple):
    """The timed and non-null values of a column, by series and time."""

    series: Ints
    time_s: Floats
    value: Floats


def select_readings(traces: pa.Table, values: pa.ChunkedArray, series_of_row: Ints) -> Readings:
    """Return the readings among `values`, a numeric or boolean column for the rows of `traces`."""
    time_s = times_to_seconds(traces["time"])
    numbers = values.cast(pa.float64()).to_numpy()
    rows = np.flatnonzero(np.isfinite(time_s + numbers))
    rows = rows[np.lexsort((time_s[rows], series_of_row[rows]))]
    return Readings(series_of_row[rows], time_s[rows], numbers[rows])


def align_signals(
    traces: pa.Table, series_of_row: Ints, series: Ints, time_s: Floats, split_code: Ints
) -> VehicleSignals:
    """Return the signals in `traces` at the fixes that have `series` and `time_s`."""
    off_start_s, off_end_s, odometer_m, resolution_m = np.full((4, len(series)), np.nan)
    if "ignition" in traces.column_names:
        readings = select_readings(traces, traces["ignition"], series_of_row)
        off_start_s, off_end_s = _find_off_periods(readings, series, time_s)
    if "odometer_m" in traces.column_names:
        readings = select_readings(traces, traces["odometer_m"], series_of_row)
        odometer_m = _interpolate_odometer_m(readings, series, time_s)
        resolution_m = _find_resolutions_m(readings, series)
    return VehicleSignals(off_start_s, off_end_s, odometer_m, resolution_m, split_code)


def _find_resolutions_m(readings: Readings, series: Ints) -> Floats:
    """Return the smallest advance of the odometer `readings` for each of `series`, or NaN."""
    advance_m = np.diff(readings.value, prepend=np.nan)
    is_advance = (advance_m > 0) & ~mark_run_starts(readings.series)
    resolution_m = np.full(np.r_[0, series, readings.series].max() + 1, np.nan)
    np.fmin.at(resolution_m, readings.series[is_advance], advance_m[is_advance])
    return resolution_m[series].clip(max=_MAX_RESOLUTION_M)


def _find_off_periods(readings: Readings, series: Ints, time_s: Floats) -> Floats:
    """Return two rows: the start and the end of the period with the ignition off, for each fix.

    A period without a fix is assigned to the fix before it. One that never ends lasts for ever.
    """
    first, last = find_run_bounds(mark_run_starts(readings.series, readings.value))
    is_off = readings.value[first] == 0
    first, last = first[is_off], last[is_off]
    has_end = np.append(readings.series, -1)[last + 1] == readings.series[last]
    end_s = np.where(has_end, np.append(readings.time_s, 0)[last + 1], np.finfo(float).max)
    bounds_s = np.stack([readings.time_s[first], end_s])

    timed = np.flatnonzero(np.isfinite(time_s))
    period_series = readings.series[first]
    start, end = (
        searchsorted_by_group(series[timed], time_s[timed], period_series, bound_s)
        for bound_s in bounds_s
    )
    start -= (start == end) & (np.append(series[timed], -1)[start - 1] == period_series)
    period = np.searchsorted(start, np.arange(len(timed)), "right") - 1
    is_inside = np.arange(len(timed)) < np.append(end, 0)[period]
    result_s = np.full((2, len(series)), np.nan)
    result_s[:, timed[is_inside]] = bounds_s[:, period[is_inside]]
    return result_s


def _interpolate_odometer_m(readings: Readings, series: Ints, time_s: Floats) -> Floats:
    """Return the odometer at each fix, from the readings within `_MAX_ODOMETER_AGE_S` of it."""
    if not len(readings.series):
        return np.full(len(series), np.nan)
    later = searchsorted_by_group(readings.series, readings.time_s, series, np.nan_to_num(time_s))
    neighbours = np.clip([later - 1, later], 0, len(readings.series) - 1)
    age_s = abs(readings.time_s[neighbours] - time_s)
    is_recent = (readings.series[neighbours] == series) & (age_s <= _MAX_ODOMETER_AGE_S)
    earlier_m, later_m = np.where(is_recent, readings.value[neighbours], np.nan)
    interpolated_m = later_m - divide_or_fill(age_s[1], age_s.sum(axis=0), 0) * (
        later_m - earlier_m
    )
    return np.where(is_recent.all(axis=0), interpolated_m, np.fmax(earlier_m, later_m))
