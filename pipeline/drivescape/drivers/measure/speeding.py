"""Detecting episodes in which the speed significantly exceeds the limit plus its tolerance."""

from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from drivescape.core.arrays import Bools, Float32s, Floats, Ints, divide_or_fill
from drivescape.core.groups import argmin_by_group, mark_run_starts, sum_by_group
from drivescape.drivers.measure.road_context import RoadContext
from drivescape.drivers.measure.samples import Samples
from drivescape.motion.estimate import Motion
from drivescape.motion.smoother import CONFIDENCE_SIGMAS
lazy from drivescape.roads.road_map import RoadMap

_MIN_EPISODE_S = 2.9


def compute_speed_ratios(motion: Motion, samples: Samples, context: RoadContext) -> Floats:
    """Return the lower confidence bound of each sample's speed over its limit's ceiling."""
    sigma_m_s = np.maximum(
        motion.mean_sigma_m_s[samples.first_grid_index],
        motion.mean_sigma_m_s[samples.last_grid_index],
    )
    mean_m_s = divide_or_fill(samples.distance_m, samples.duration_s, 0)
    return 3.6 * (mean_m_s - CONFIDENCE_SIGMAS * sigma_m_s) / context.ceiling_kmh


def label_episodes(
    samples: Samples, context: RoadContext, speed_ratio: Floats, tolerance: float
) -> Ints:
    """Return each sample's episode index, or -1 if it is not speeding.

    An episode ends when `speed_ratio` falls to 1 or the limit changes.
    """
    is_speeding = speed_ratio > 1 + tolerance
    is_first = mark_run_starts(
        speed_ratio > 1, np.nan_to_num(context.ceiling_kmh), context.limit_source
    )
    run_index = np.cumsum(is_first | ~samples.is_continuation)
    speeding_s = np.bincount(run_index, samples.duration_s * is_speeding)
    is_speeding &= (speeding_s >= _MIN_EPISODE_S)[run_index]
    episode = np.full(len(run_index), -1)
    episode[is_speeding] = np.cumsum(mark_run_starts(run_index[is_speeding])) - 1
    return episode


class SpeedingEpisodes(NamedTuple):
    """One row per episode. The slot, link and position are those at its maximum speed."""

    slot: Ints
    period: Ints
    trace: Ints
    start_s: Floats
    end_s: Floats
    distance_m: Floats
    speeding_s: Floats
    max_speed_m_s: Floats
    limit_kmh: Floats
    ceiling_kmh: Floats
    limit_source: Ints
    has_default_limit: Bools
    link_id: Ints
    lon: Floats
    lat: Floats
    line_wkb: NDArray[np.object_]

    @classmethod
    def from_samples(
        cls,
        samples: Samples,
        context: RoadContext,
        *,
        episode: Ints,
        slot: Ints,
        period: Ints,
        roads: RoadMap | None,
    ) -> Self:
        """Aggregate `samples` by `episode`. `episode`, `slot` and `period` are given by sample."""
        rows = np.flatnonzero(episode >= 0)
        episode = episode[rows]
        is_first = mark_run_starts(episode)
        first_row = rows[is_first]
        last_row = rows[np.roll(is_first, -1)]
        speed_m_s = divide_or_fill(samples.distance_m[rows], samples.duration_s[rows], 0)
        peak = argmin_by_group(episode, -speed_m_s)
        peak_row = rows[peak]
        lonlat = np.empty((0, 2))
        line_wkb = np.empty(0, object)
        if roads and len(rows):
            lonlat = context.compute_lonlat(roads, rows)
            # A LineString needs two vertices, so a single sample is repeated.
            vertex = np.repeat(np.arange(len(rows)), 1 + (first_row == last_row)[episode])
            line_wkb = shapely.to_wkb(shapely.linestrings(lonlat[vertex], indices=episode[vertex]))
        lon, lat = lonlat[peak].T
        return cls(
            slot=slot[peak_row],
            period=period[peak_row],
            trace=samples.trace[peak_row],
            start_s=samples.start_s[first_row],
            end_s=samples.start_s[last_row] + samples.duration_s[last_row],
            distance_m=np.bincount(episode, samples.distance_m[rows]).astype(float),
            speeding_s=np.bincount(episode, samples.duration_s[rows]).astype(float),
            max_speed_m_s=speed_m_s[peak],
            limit_kmh=context.limit_kmh[peak_row],
            ceiling_kmh=context.ceiling_kmh[peak_row],
            limit_source=context.limit_source[peak_row],
            has_default_limit=context.has_default_limit[peak_row],
            link_id=context.link_id[peak_row],
            lon=lon,
            lat=lat,
            line_wkb=line_wkb,
        )


class SpeedingTotals(NamedTuple):
    """The distance of speeding episodes, summed by driver, link and type of limit."""

    driver: NDArray[np.int32]
    link_id: NDArray[np.int32]
    has_default_limit: Bools
    distance_m: Float32s

    @classmethod
    def from_samples(
        cls, driver: Ints, samples: Samples, context: RoadContext, is_speeding: Bools
    ) -> Self:
        packed_keys = driver << 33 | context.link_id << 1 | context.has_default_limit
        keys, group = np.unique(packed_keys[is_speeding], return_inverse=True)
        distance_m = sum_by_group(group, samples.distance_m[is_speeding], len(keys))
        return cls(
            driver=(keys >> 33).astype(np.int32),
            link_id=(keys >> 1 & 0xFFFF_FFFF).astype(np.int32),
            has_default_limit=(keys & 1).astype(bool),
            distance_m=distance_m.astype(np.float32),
        )
