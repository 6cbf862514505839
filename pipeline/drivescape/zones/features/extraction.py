"""The kernel that extracts the features of windows of road and of their nearby POIs."""

import math

import numpy as np

from drivescape.core.arrays import Floats, Ints, Numbers
from drivescape.core.jit import inline_kernel, kernel
from drivescape.roads.graph import Graph, arc_to_link, link_to_arc
from drivescape.storage.contracts.zone_features import (
    DENSITY_GROUPS,
    DENSITY_RADII_M,
    PAIR_FEATURES,
    SEARCH_RADIUS_M,
    WINDOW_FEATURES,
)
from drivescape.zones.features.columns import DENSITY_COLUMNS, PAIR_COLUMNS, WINDOW_COLUMNS
from drivescape.zones.features.disc_grid import find_nearby_discs
from drivescape.zones.features.pair_features import (
    compute_distance_m,
    compute_squared_distance_m2,
    fill_pair_features,
)
from drivescape.zones.features.records import (
    NO_LINK,
    LinkRecordArray,
    SamplePoint,
    SamplePointArray,
    SpatialArrays,
)
from drivescape.zones.features.scoring import WindowFeatures
from drivescape.zones.features.windows import (
    POINT_SPACING_M,
    WINDOW_LENGTH_M,
    Windows,
    find_continuation,
)

_PAIR_FEATURE_COUNT = len(PAIR_FEATURES)
_WINDOW_FEATURE_COUNT = len(WINDOW_FEATURES)
_GROUP_COUNT = len(DENSITY_GROUPS)
_RADIUS_COUNT = len(DENSITY_RADII_M)
_INVERSE_SQUARED_RADII = 1 / np.square(DENSITY_RADII_M)
_TYPICAL_LOG_DENSITY = 3.5  # of the feature `places_400m`
_STREET_RANGE_M = 400.0
_MAX_STREET_LINKS = 40
_MAX_NEARBY_LINKS = 4096
_INITIAL_PAIR_CAPACITY = 512


@kernel
def extract_features(graph: Graph, arrays: SpatialArrays, windows: Windows) -> WindowFeatures:
    """Return the features of `windows`, and of each POI within SEARCH_RADIUS_M of a window."""
    window_count = len(windows.offsets) - 1
    by_window = np.zeros((window_count, _WINDOW_FEATURE_COUNT))
    offsets = np.zeros(window_count + 1, np.int64)
    poi_indices = np.empty(_INITIAL_PAIR_CAPACITY, np.int64)
    by_pair = np.empty((_INITIAL_PAIR_CAPACITY, _PAIR_FEATURE_COUNT))
    disc_buffer = np.empty(max(len(arrays.pois), len(arrays.density_xy)), np.int64)
    link_buffer = np.empty(_MAX_NEARBY_LINKS, np.int32)
    density_buffer = np.empty((_RADIUS_COUNT, _GROUP_COUNT))
    pair_count = 0
    for window in range(window_count):
        points = windows.points[windows.offsets[window] : windows.offsets[window + 1]]
        centre = points[len(points) // 2]
        _fill_road_features(arrays.links, points, by_window[window])
        if centre.link != NO_LINK:
            _fill_street_features(graph, arrays.links, centre.link, by_window[window])
        _fill_density_features(arrays, centre, disc_buffer, density_buffer, by_window[window])
        density = max(by_window[window, WINDOW_COLUMNS.places_400m] - _TYPICAL_LOG_DENSITY, -1.0)

        radius_m = SEARCH_RADIUS_M + POINT_SPACING_M * (len(points) // 2 + 1)
        nearby_count = find_nearby_discs(arrays.poi_grid, centre.x, centre.y, radius_m, disc_buffer)
        if pair_count + nearby_count > len(poi_indices):
            poi_indices = _grow_array(poi_indices, 2 * (pair_count + nearby_count))
            by_pair = _grow_array(by_pair.ravel(), len(poi_indices) * _PAIR_FEATURE_COUNT).reshape(
                len(poi_indices), _PAIR_FEATURE_COUNT
            )
        for poi_index in disc_buffer[:nearby_count]:
            poi = arrays.pois[poi_index]
            if compute_distance_m(poi, centre.x, centre.y) < radius_m + poi.radius_m and (
                fill_pair_features(graph, arrays, poi, points, link_buffer, by_pair[pair_count])
            ):
                distance_m = by_pair[pair_count, PAIR_COLUMNS.distance_m]
                by_pair[pair_count, PAIR_COLUMNS.crowded_m] = distance_m * density
                poi_indices[pair_count] = poi_index
                pair_count += 1
        offsets[window + 1] = pair_count
    return WindowFeatures(by_window, offsets, poi_indices[:pair_count], by_pair[:pair_count])


@kernel
def _grow_array(values: Numbers, size: int) -> Numbers:
    """Return an array of `size` elements that starts with a copy of `values`."""
    result = np.empty(size, values.dtype)
    for index in range(len(values)):
        result[index] = values[index]
    return result


@inline_kernel
def _fill_road_features(links: LinkRecordArray, points: SamplePointArray, features: Floats) -> None:
    """Write the window's length feature, and the fraction of its `points` on each road type."""
    count = len(points)
    length_m = min(max(POINT_SPACING_M * (count - 1), 50.0), 250.0)
    features[WINDOW_COLUMNS.shortness] = math.log(WINDOW_LENGTH_M / length_m)
    features[WINDOW_COLUMNS.off_road] = points[0].link == NO_LINK
    for point in points:
        if point.link != NO_LINK:
            link = links[point.link]
            features[WINDOW_COLUMNS.motorway] += link.is_motorway / count
            features[WINDOW_COLUMNS.tunnel] += link.is_tunnel / count
            features[WINDOW_COLUMNS.bridge] += link.is_bridge / count
            features[WINDOW_COLUMNS.main_road] += link.is_main_road / count
            features[WINDOW_COLUMNS.service_road] += link.is_service_road / count
            features[WINDOW_COLUMNS.slow_street] += link.is_slow_street / count
            features[WINDOW_COLUMNS.major_road] += link.is_major_road / count
            features[WINDOW_COLUMNS.parking_aisle] += link.is_parking_aisle / count
            features[WINDOW_COLUMNS.alley] += link.is_alley / count


@inline_kernel
def _fill_street_features(
    graph: Graph, links: LinkRecordArray, link_id: int, features: Floats
) -> None:
    """Write the storefront, signal and incompleteness features of the street through `link_id`.

    A link's storefronts and signals are assumed to be uniformly distributed along it. `features`
    must already have `main_road`.
    """
    min_storefronts = math.inf
    storefronts = 0.0
    signals = 0.0
    for backward in (0, 1):
        arc = link_to_arc(link_id, backward)
        direction_storefronts = 0.0
        start_m = -graph.arcs[arc].length_m / 2
        for _ in range(_MAX_STREET_LINKS):
            length_m = max(graph.arcs[arc].length_m, 0.01)
            link = links[arc_to_link(arc)]
            near_m = max(start_m, 0.0)
            far_m = min(start_m + length_m, _STREET_RANGE_M)
            weight = (far_m - near_m) / length_m * (1 - (near_m + far_m) / (2 * _STREET_RANGE_M))
            direction_storefronts += weight * link.storefronts
            signals += weight * link.signals
            arc = find_continuation(graph, links, arc)
            start_m = start_m + length_m
            if arc < 0 or start_m >= _STREET_RANGE_M or arc_to_link(arc) == link_id:
                break
        min_storefronts = min(min_storefronts, direction_storefronts)
        storefronts += direction_storefronts
    column = WINDOW_COLUMNS
    incompleteness = links[link_id].incompleteness
    features[column.run] = math.log(1 + storefronts)
    features[column.run_both_ways] = math.log(1 + min_storefronts)
    features[column.run_signals] = math.log(1 + signals)
    features[column.thinness] = incompleteness
    features[column.thin_run] = incompleteness * features[column.run]
    features[column.thin_run_both_ways] = incompleteness * features[column.run_both_ways]
    features[column.thin_run_signals] = incompleteness * features[column.run_signals]
    features[column.thin_main_road] = incompleteness * features[column.main_road]


@inline_kernel
def _fill_density_features(
    arrays: SpatialArrays, centre: SamplePoint, disc_buffer: Ints, sums: Floats, features: Floats
) -> None:
    """Write the POI densities around `centre`. `sums` is a buffer indexed by radius and group."""
    for radius in range(_RADIUS_COUNT):
        for group in range(_GROUP_COUNT):
            sums[radius, group] = 0.0
    cell_count = find_nearby_discs(
        arrays.density_grid, centre.x, centre.y, DENSITY_RADII_M[-1], disc_buffer
    )
    for cell in disc_buffer[:cell_count]:
        x, y = arrays.density_xy[cell, 0], arrays.density_xy[cell, 1]
        distance_m2 = compute_squared_distance_m2(centre, x, y)
        for radius in range(_RADIUS_COUNT - 1, -1, -1):
            weight = 1 - distance_m2 * _INVERSE_SQUARED_RADII[radius]
            if weight <= 0:
                break
            for group in range(_GROUP_COUNT):
                sums[radius, group] += weight * arrays.density_weights[cell, group]
    for radius in range(_RADIUS_COUNT):
        for group in range(_GROUP_COUNT):
            if sums[radius, group]:
                features[DENSITY_COLUMNS[radius, group]] = math.log(1 + sums[radius, group])
