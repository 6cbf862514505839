"""Each trace's speed over time, downsampled for plotting."""

from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Float32s, Floats, Ints, divide_or_fill
from drivescape.core.groups import find_runs
from drivescape.drivers.measure.road_context import RoadContext
from drivescape.drivers.measure.samples import SAMPLES_PER_STEP, Samples

_INTERVAL_S = 5


class SpeedProfile(NamedTuple):
    """One row per interval of about `_INTERVAL_S` of driving, with the position at its start."""

    trace: Ints
    start_s: Floats
    duration_s: Float32s
    mean_speed_m_s: Float32s
    max_speed_m_s: Float32s
    limit_kmh: Float32s  # at the maximum speed
    lon: Floats
    lat: Floats

    @classmethod
    def from_samples(cls, samples: Samples, context: RoadContext, min_stride: int) -> Self:
        """Aggregate consecutive `samples`, starting a row at most every `min_stride` samples."""
        stride = np.maximum(_INTERVAL_S * SAMPLES_PER_STEP // samples.trace_step_s, min_stride)
        is_first = find_runs(~samples.is_continuation).rank % stride == 0
        interval = np.cumsum(is_first) - 1
        first_rows = np.flatnonzero(is_first)
        speed_m_s = divide_or_fill(samples.distance_m, samples.duration_s, 0)
        max_speed_m_s = np.maximum.reduceat(speed_m_s, first_rows)
        is_peak = speed_m_s == max_speed_m_s[interval]
        limit_kmh = np.fmax.reduceat(np.where(is_peak, context.limit_kmh, np.nan), first_rows)
        duration_s = np.bincount(interval, samples.duration_s)
        mean_speed_m_s = divide_or_fill(np.bincount(interval, samples.distance_m), duration_s, 0)
        return cls(
            trace=samples.trace[first_rows],
            start_s=samples.start_s[first_rows],
            duration_s=duration_s.astype(np.float32),
            mean_speed_m_s=mean_speed_m_s.astype(np.float32),
            max_speed_m_s=max_speed_m_s.astype(np.float32),
            limit_kmh=limit_kmh.astype(np.float32),
            lon=samples.lon[first_rows],
            lat=samples.lat[first_rows],
        )
