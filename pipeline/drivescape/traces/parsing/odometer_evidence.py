"""Comparing odometer readings with the path of the fixes, to validate them and infer their unit."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.traces.parsing.plausibility import (
    MAX_SAMPLE_FIXES,
    MAX_SPEED_M_S,
    compute_chords_m,
    get_fix_arrays,
)
from drivescape.traces.table import is_valid_position

DISTANCE_UNITS_M = {"m": 1.0, "km": 1000.0, "mi": 1609.344}

_MIN_STEP_S = 10  # long enough for GNSS error to be small relative to the distance
_MIN_SPEED_M_S = 1  # slower steps are the drift of a parked vehicle
_MAX_DENSE_STEP_S = 60
_MIN_WINDOW_M = 200
_MIN_SPARSE_WINDOW_COUNT = 4
# Bounds of the path length divided by the odometer distance. Chords cut corners.
_MIN_PATH_RATIO, _MAX_PATH_RATIO = 0.75, 1.15
_MAX_DECREASE_FRACTION = 0.25  # of the changes, which allows for a trip counter's restarts
_MIN_CHANGE_COUNT = 4
_MAX_CONSTANT_M = 3500  # over twice the coarsest resolution, which is a mile


class OdometerEvidence(NamedTuple):
    """The result of `examine_odometer`. A field is None if the fixes are inconclusive."""

    grows: bool | None
    unit: str | None


class _Readings(NamedTuple):
    """Odometer readings in order of trace and time, with the path of the fixes at each."""

    value: Floats
    trace_index: Ints
    path_m: Floats
    step_s: float  # the median interval of the moving fixes


def examine_odometer(fixes: pa.Table, readings: Floats) -> OdometerEvidence:
    """Return whether `readings` grow as `fixes` move, and the unit in which the two agree.

    Successive samples are examined until one gives a unit. Zeros are ignored, as they may be
    sentinels.
    """
    verdicts = set()
    for start in range(0, len(fixes), MAX_SAMPLE_FIXES):
        rows = slice(start, start + MAX_SAMPLE_FIXES)
        if (sample := _align_readings(fixes[rows], readings[rows])) is None:
            continue
        grows = _is_growing(sample)
        if grows is not False and (unit := _infer_unit(sample)):
            return OdometerEvidence(grows=True, unit=unit)
        verdicts.add(grows)
    return OdometerEvidence(grows=max(verdicts - {None}, key=bool, default=None), unit=None)


def _align_readings(fixes: pa.Table, values: Floats) -> _Readings | None:
    """Return the positive `values` with the path length at their times, or None if there are none.

    The path is interpolated, since a reading may have a row of its own.
    """
    time_s, lon, lat = get_fix_arrays(fixes)
    trace_index = pc.index_in(fixes["trace_id"], pc.unique(fixes["trace_id"])).to_numpy()
    order = np.lexsort((values, time_s, trace_index))
    order = order[~np.isnan(time_s[order])]
    reading_rows = order[values[order] > 0]
    fix_rows = order[is_valid_position(lon, lat)[order]]
    if not (len(reading_rows) and len(fix_rows)):
        return None
    # The traces share one time axis, on which they do not overlap.
    elapsed_s = time_s - time_s[order].min()
    elapsed_s += trace_index * (elapsed_s[order].max() + 2 * _MIN_STEP_S)
    is_first = np.diff(elapsed_s[fix_rows] // _MIN_STEP_S, prepend=-1) > 0
    is_last = np.diff(trace_index[fix_rows], append=-1) != 0
    fix_rows = fix_rows[is_first | is_last]
    steps_s = np.diff(elapsed_s[fix_rows])
    chords_m = compute_chords_m(lon, lat, fix_rows[:-1], fix_rows[1:])
    is_moving = (
        (np.diff(trace_index[fix_rows]) == 0)
        & (chords_m > _MIN_SPEED_M_S * steps_s)
        & (chords_m < MAX_SPEED_M_S * steps_s)
    )
    path_m = np.r_[0, np.cumsum(chords_m * is_moving)]
    return _Readings(
        value=values[reading_rows],
        trace_index=trace_index[reading_rows],
        path_m=np.interp(elapsed_s[reading_rows], elapsed_s[fix_rows], path_m),
        step_s=float(np.median(steps_s[is_moving])) if is_moving.any() else np.inf,
    )


def _is_growing(readings: _Readings) -> bool | None:
    """Return whether `readings` rarely decrease and do not stay constant, or None if unclear."""
    is_within_trace = np.diff(readings.trace_index) == 0
    changes = np.diff(readings.value)[is_within_trace]
    if not (change_count := np.count_nonzero(changes)):
        traces = readings.trace_index[1:][is_within_trace]
        paths_m = np.bincount(traces, np.diff(readings.path_m)[is_within_trace])
        return False if (paths_m > _MAX_CONSTANT_M).any() else None
    if change_count < _MIN_CHANGE_COUNT:
        return None
    return bool((changes < 0).sum() <= _MAX_DECREASE_FRACTION * change_count)


def _infer_unit(readings: _Readings) -> str | None:
    """Return the unit in which the increases of `readings` match the path, or None if unclear."""
    changes = np.diff(readings.value)
    is_within_trace = np.diff(readings.trace_index) == 0
    run_index = np.r_[0, np.cumsum(~is_within_trace | (changes < 0))]
    # Windows start and end where the reading changes, so a coarse resolution does not bias them.
    rows = np.flatnonzero(is_within_trace & (changes > 0)) + 1
    path_m = readings.path_m[rows]
    ends = np.searchsorted(path_m, path_m + _MIN_WINDOW_M)
    starts, ends = rows[ends < len(rows)], rows[ends[ends < len(rows)]]
    is_usable = run_index[starts] == run_index[ends]
    starts, ends = starts[is_usable], ends[is_usable]
    is_dense = readings.step_s <= _MAX_DENSE_STEP_S
    if len(starts) < (1 if is_dense else _MIN_SPARSE_WINDOW_COUNT):
        return None
    units_m = (readings.path_m[ends] - readings.path_m[starts]) / (
        readings.value[ends] - readings.value[starts]
    )
    # Between sparse fixes, only the straightest windows have the length of the road.
    estimates_m = np.quantile(units_m, [0.3, 0.7] if is_dense else [0.9])
    for unit, unit_m in DISTANCE_UNITS_M.items():
        ratios = estimates_m / unit_m
        if ((ratios > _MIN_PATH_RATIO) & (ratios < _MAX_PATH_RATIO)).all():
            return unit
    return None
