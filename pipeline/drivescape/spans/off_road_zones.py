"""The rules by which a fix takes its zones from nearby POIs instead of its matched road.

Each rule is applied to a window of fixes: a centred one in `annotate`, a trailing one in `Tracker`.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.jit import kernel
from drivescape.roads.graph import Graph
from drivescape.roads.nearby import compute_road_distance
from drivescape.zones.road_zones import RoadZones

# The values of `zone_source`.
ROAD = "road"
SURROUNDINGS = "surroundings"
WINDOW_FIX_COUNT = 5

_MAX_WINDOW_OFFSET_S = 15.0  # fixes that are further apart are treated as independent
_MAX_MATCH_ERROR_M = 40.0
# The map covers a position that is this close to a road, inside and outside the map's bounds.
_COVERAGE_RADIUS_M = 500.0
_OUT_OF_BOUNDS_COVERAGE_RADIUS_M = 130.0


def is_poor_match(errors_m: Iterable[Any]) -> Any:
    """Return whether the majority of a window's `errors_m` is large, so one outlier has no effect.

    Each error is a number, or an array with an element for each of several windows.
    """
    return 2 * sum(error_m > _MAX_MATCH_ERROR_M for error_m in errors_m) > WINDOW_FIX_COUNT


def compute_window_medians(probabilities: ArrayLike) -> Floats:
    """Return the median of `probabilities`, whose last two axes are the window and the label."""
    return np.median(np.asarray(probabilities), axis=-2)


def build_centred_windows(trace: Ints, time_s: Floats) -> Ints:
    """Return a row of neighbour indices for each fix. A missing neighbour is the fix itself."""
    fix = np.arange(len(trace))
    padded = np.pad(fix, WINDOW_FIX_COUNT // 2, constant_values=-1)
    windows = sliding_window_view(padded, WINDOW_FIX_COUNT)
    is_missing = (windows < 0) | (trace[windows] != trace[:, None])
    is_missing |= abs(time_s[windows] - time_s[:, None]) > _MAX_WINDOW_OFFSET_S
    return np.where(is_missing, fix[:, None], windows)


def has_map_coverage(zones: RoadZones, lonlat: Floats, probabilities: Floats) -> Bools:
    """Return whether each off-road position in `lonlat` is in a zone or near a road."""
    is_in_zone = (probabilities >= zones.model.thresholds).any(axis=1)
    return is_in_zone | _has_nearby_road(zones.roads.graph, zones.roads.projection.to_xy(lonlat))


@kernel
def _has_nearby_road(graph: Graph, xy: Floats) -> Bools:
    has_road = np.empty(len(xy), np.bool_)
    link_buffer = np.empty(4096, np.int32)
    bounds = graph.bounds
    for row in range(len(xy)):
        x = xy[row, 0]
        y = xy[row, 1]
        is_in_bounds = bounds[0] <= x <= bounds[2] and bounds[1] <= y <= bounds[3]
        radius_m = _COVERAGE_RADIUS_M if is_in_bounds else _OUT_OF_BOUNDS_COVERAGE_RADIUS_M
        has_road[row] = compute_road_distance(graph, x, y, radius_m, link_buffer) < np.inf
    return has_road
