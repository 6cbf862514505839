"""Time zones, local time and daylight at a position."""

from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from astral import Observer, sun
lazy from tzfpy import get_tz

from drivescape.core.arrays import Bools, Floats, Ints

DAY_S = 86_400
# The year 1985. An earlier time is elapsed time or a receiver's start-up date.
MIN_DATED_TIME_S = 4.7e8
MAX_TIME_S = 2.5e11  # about the year 9900
DAYLIGHT_PHASES = ("night", "twilight", "day")
SUN_STEP_S = 300  # the time resolution of `classify_daylight`
_SUN_ELEVATIONS_DEG = (-6.0, -0.833)  # at civil dusk and at sunset
_SUN_CELL_DEG = 0.5
_ZONE_CELL_DEG = 0.002


def find_time_zones(lonlat: Floats) -> tuple[list[str], Ints]:
    """Return the distinct time zone names of `lonlat`, and each point's index into them."""
    column, row = np.round(lonlat / _ZONE_CELL_DEG).astype(np.int64).T
    _, first_indices, cell = np.unique((row << 32) + column, return_index=True, return_inverse=True)
    names = pa.array(
        [get_tz(lon, lat) for lon, lat in lonlat[first_indices].tolist()], "utf8"
    ).dictionary_encode()
    return names.dictionary.to_pylist(), names.indices.to_numpy()[cell]


def is_dated(time_s: Floats) -> Bools:
    """Return a mask of the Unix times that are calendar dates, unlike NaN or elapsed time."""
    return (time_s >= MIN_DATED_TIME_S) & (time_s < MAX_TIME_S)


def to_local_seconds(time_s: Floats, zone: str) -> Floats:
    """Return `time_s` shifted by the UTC offset that `zone` has at each time."""
    floor_s = np.floor(time_s)
    local = pc.local_timestamp(pa.array(floor_s.astype(np.int64), pa.timestamp("s", zone)))
    return local.cast(pa.int64()).to_numpy() + (time_s - floor_s)


def compute_midnights_s(days: Ints, zone: str) -> Floats:
    """Return the Unix time of local midnight in `zone` for `days`, counted from 1970-01-01."""
    local = pa.array(days * DAY_S, pa.timestamp("s"))
    times = pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest")
    return times.cast(pa.int64()).to_numpy().astype(float)


def classify_daylight(time_s: Floats, lonlat: Floats) -> Ints:
    """Return indices into DAYLIGHT_PHASES. Transitions are accurate to about four minutes."""
    step = (time_s // SUN_STEP_S).astype(np.int64)
    column, row = np.rint((lonlat + np.array([180, 90])) / _SUN_CELL_DEG).astype(np.int64).T
    keys, key_index = np.unique((step * 1000 + column) * 1000 + row, return_inverse=True)
    return np.searchsorted(_SUN_ELEVATIONS_DEG, [*map(_compute_sun_elevation_deg, keys.tolist())])[
        key_index
    ]


@lru_cache(1 << 17)
def _compute_sun_elevation_deg(key: int) -> float:
    """Return the elevation for a `key` that packs a time step and a grid cell."""
    step = key // 1000_000
    column = key // 1000 % 1000
    row = key % 1000
    observer = Observer(row * _SUN_CELL_DEG - 90, column * _SUN_CELL_DEG - 180)
    return sun.elevation(observer, datetime.fromtimestamp((step + 0.5) * SUN_STEP_S, UTC), False)
