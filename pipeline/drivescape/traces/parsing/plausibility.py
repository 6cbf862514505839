"""Inferring the speed unit and validating id columns from the fixes' positions and times."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.core.geodesy import METRES_PER_DEGREE
from drivescape.storage.tables import times_to_seconds
from drivescape.tabular.source_table import Cells
from drivescape.traces.options import SPEED_UNITS_M_S
from drivescape.traces.table import is_valid_position

MAX_SPEED_M_S = 70
MAX_SAMPLE_FIXES = 50_000

_MIN_WINDOW_S = 8  # long enough for GNSS error to be small relative to the distance
_MAX_STRAIGHT_WINDOW_S = 20  # the path in a shorter window is assumed to be straight
_MAX_WINDOW_S = 300
_MIN_CHORD_M = 25
_MIN_WINDOW_COUNT = 2
_MIN_LONG_WINDOW_COUNT = 4
_MIN_STEADY_SPEED_RATIO = 0.7  # of the lower to the higher speed at a window's ends
_MIN_QUANTILE_RATIO = 0.8
_MAX_UNIT_ERROR_FACTOR = 1.25
_DEFAULT_INTERVAL_S = 30  # between fixes that have no times
_MAX_PARKED_EXTENT_M = 1000


class _SpeedWindows(NamedTuple):
    """Time windows of steady speed."""

    duration_s: Floats
    # The chord length divided by the integral of the logged speed: m/s per logged unit.
    unit_m_s: Floats


def infer_speed_unit(fixes: pa.Table, trace_ids: Cells, speeds: Floats) -> str | None:
    """Return the unit in which `speeds` match the displacements of `fixes`, or None if unclear."""
    windows = _measure_speed_windows(fixes, trace_ids, speeds)
    if windows is None:
        return None
    window_count = len(windows.unit_m_s)
    low_m_s, estimate_m_s, high_m_s = np.quantile(windows.unit_m_s, [0.25, 0.5, 0.9])
    if np.median(windows.duration_s) > _MAX_STRAIGHT_WINDOW_S:
        # Bends and stops shorten the chord of a long window, so the windows must agree.
        if low_m_s < _MIN_QUANTILE_RATIO * high_m_s or window_count < _MIN_LONG_WINDOW_COUNT:
            # Otherwise only km/h, the smallest unit, can be identified.
            is_kmh = high_m_s < _MAX_UNIT_ERROR_FACTOR * SPEED_UNITS_M_S["km/h"]
            return "km/h" if is_kmh and window_count >= 2 * _MIN_LONG_WINDOW_COUNT else None
        estimate_m_s = (estimate_m_s + high_m_s) / 2
    log_errors = {
        unit: abs(np.log(estimate_m_s / unit_m_s)) for unit, unit_m_s in SPEED_UNITS_M_S.items()
    }
    best_unit = min(log_errors, key=log_errors.__getitem__)
    return best_unit if log_errors[best_unit] < np.log(_MAX_UNIT_ERROR_FACTOR) else None


def _measure_speed_windows(
    fixes: pa.Table, trace_ids: Cells, speeds: Floats
) -> _SpeedWindows | None:
    """Return the steady-speed windows in a sample of moving fixes, or None if there are too few."""
    rows = np.flatnonzero(speeds > 0)[:MAX_SAMPLE_FIXES]
    if len(rows) <= _MIN_WINDOW_COUNT:
        return None
    time_s, lon, lat = get_fix_arrays(fixes.take(rows))
    sample_ids = trace_ids.take(rows)
    trace_index = pc.index_in(sample_ids, pc.unique(sample_ids)).to_numpy()
    order = np.lexsort((time_s, trace_index))
    order = order[(is_valid_position(lon, lat) & ~np.isnan(time_s))[order]]
    if not len(order):
        return None
    # The traces share one time axis, with gaps between them that no valid window can span.
    steps_s = np.where(np.diff(trace_index[order]), 2 * _MAX_WINDOW_S, np.diff(time_s[order]))
    elapsed_s = np.r_[0, np.cumsum(steps_s)]
    ends = np.minimum(np.searchsorted(elapsed_s, elapsed_s + _MIN_WINDOW_S), len(order) - 1)
    duration_s = elapsed_s[ends] - elapsed_s
    speed = speeds[rows][order]
    speed_integral = np.r_[0, np.cumsum(steps_s * (speed[1:] + speed[:-1]) / 2)]
    chord_m = compute_chords_m(lon, lat, order, order[ends])
    is_usable = (
        (np.minimum(speed, speed[ends]) > _MIN_STEADY_SPEED_RATIO * np.maximum(speed, speed[ends]))
        & (duration_s > 0)
        & (duration_s <= _MAX_WINDOW_S)
        & (chord_m > _MIN_CHORD_M)
    )
    if is_usable.sum() < _MIN_WINDOW_COUNT:
        return None
    return _SpeedWindows(
        duration_s=duration_s[is_usable],
        unit_m_s=chord_m[is_usable] / (speed_integral[ends] - speed_integral)[is_usable],
    )


def is_single_trajectory(fixes: pa.Table) -> bool:
    """Return whether most consecutive `fixes` are close enough to come from one vehicle."""
    time_s, lon, lat = get_fix_arrays(fixes[:MAX_SAMPLE_FIXES])
    order = np.argsort(time_s, kind="stable")
    order = order[is_valid_position(lon, lat)[order]]
    steps_s = np.nan_to_num(np.diff(time_s[order]), nan=_DEFAULT_INTERVAL_S)
    is_reachable = compute_chords_m(lon, lat, order[:-1], order[1:]) < MAX_SPEED_M_S * steps_s
    return bool(2 * is_reachable.sum() > len(is_reachable))


def has_movement(fixes: pa.Table) -> bool:
    """Return whether the positions of any `trace_id` in `fixes` are too far apart to be parked."""
    _, lon, lat = get_fix_arrays(fixes)
    bounds = (
        fixes.filter(is_valid_position(lon, lat))
        .group_by("trace_id")
        .aggregate([(axis, bound) for axis in ("lon", "lat") for bound in ("min", "max")])
    )
    lon, lat = (np.r_[bounds[f"{axis}_min"], bounds[f"{axis}_max"]] for axis in ("lon", "lat"))
    rows = np.arange(len(bounds))
    return bool((compute_chords_m(lon, lat, rows, rows + len(rows)) > _MAX_PARKED_EXTENT_M).any())


def get_fix_arrays(fixes: pa.Table) -> tuple[Floats, Floats, Floats]:
    """Return the Unix time in seconds, longitude and latitude of `fixes`."""
    return times_to_seconds(fixes["time"]), fixes["lon"].to_numpy(), fixes["lat"].to_numpy()


def compute_chords_m(lon: Floats, lat: Floats, start_rows: Ints, end_rows: Ints) -> Floats:
    """Return the equirectangular distance from each of `start_rows` to each of `end_rows`."""
    east_deg = (lon[end_rows] - lon[start_rows]) * np.cos(np.radians(lat[start_rows]))
    return METRES_PER_DEGREE * np.hypot(east_deg, lat[end_rows] - lat[start_rows])
