"""Kernels that compute the features of one POI-window pair."""

import math
from typing import NamedTuple

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel
from drivescape.roads.graph import Graph
from drivescape.roads.nearby import (
    find_nearby_links,
    interpolate_on_link,
    project_onto_link,
    project_onto_segment,
)
from drivescape.storage.contracts.zone_features import SEARCH_RADIUS_M
from drivescape.zones.features.columns import PAIR_COLUMNS
from drivescape.zones.features.records import (
    NO_LINK,
    NO_STREET,
    LinkRecordArray,
    PoiRecord,
    SamplePoint,
    SamplePointArray,
    SpatialArrays,
)
from drivescape.zones.features.windows import POINT_SPACING_M

_MAX_MAIN_ROAD_DISTANCE_M = 45.0
_MAX_SMALL_POI_RADIUS_M = 15.0
_MAX_FRONTAGE_DISTANCE_M = 35.0
_END_DECAY_M = 40.0
_MAX_ACCESS_DISTANCE_M = 100.0
_MAX_STREET_DISTANCE_M = 70.0
_MAX_OUTLINE_VERTICES = 32  # approximately; a longer outline is subsampled


class _ClosestApproach(NamedTuple):
    """The closest approach of a window to a POI."""

    distance_m: float
    point_index: int  # of the window's nearest sample point
    x: float  # the nearest position on the POI
    y: float
    entrance_m: float  # infinite if the POI has no entrance within the search radius
    frontage_count: int  # sample points within _MAX_FRONTAGE_DISTANCE_M


@inline_kernel
def compute_distance_m(point: SamplePoint | PoiRecord, x: float, y: float) -> float:
    """Return the distance from `point` to (`x`, `y`)."""
    return math.sqrt(compute_squared_distance_m2(point, x, y))


@inline_kernel
def compute_squared_distance_m2(point: SamplePoint | PoiRecord, x: float, y: float) -> float:
    """Return the squared distance from `point` to (`x`, `y`)."""
    return (point.x - x) ** 2 + (point.y - y) ** 2


@inline_kernel
def fill_pair_features(
    graph: Graph,
    arrays: SpatialArrays,
    poi: PoiRecord,
    points: SamplePointArray,
    link_buffer: Ints,
    features: Floats,
) -> bool:
    """Write all PAIR_FEATURES except `crowded_m` to `features`, for `poi` and a window's `points`.

    Returns False, and writes nothing, if `poi` is farther than SEARCH_RADIUS_M from the window.
    """
    closest = _find_closest_approach(arrays.edges, poi, points)
    if closest.distance_m > SEARCH_RADIUS_M:
        return False
    if math.isnan(poi.street_m):
        _set_street_distances(graph, arrays, poi, link_buffer)
    link_id = points[closest.point_index].link
    _fill_geometry_features(arrays.edges, poi, points, closest, features)
    _fill_access_features(graph, arrays.links, poi, points, link_id, features)
    _fill_road_type_features(arrays.links, poi, link_id, closest.distance_m, features)
    return True


@inline_kernel
def _find_closest_approach(
    edges: Floats, poi: PoiRecord, points: SamplePointArray
) -> _ClosestApproach:
    distance_m = math.inf
    entrance_m = math.inf
    nearest_index = 0
    nearest_x = 0.0
    nearest_y = 0.0
    frontage_count = 0
    has_entrances = poi.first_entrance < poi.end_edge
    for index, point in enumerate(points):
        # Skip a point that cannot be frontage, nor the nearest to the POI or to an entrance.
        best_m = entrance_m if has_entrances else distance_m
        cutoff_m = min(max(best_m, _MAX_FRONTAGE_DISTANCE_M), SEARCH_RADIUS_M)
        centre_m2 = compute_squared_distance_m2(poi, point.x, point.y)
        if centre_m2 > (cutoff_m + poi.radius_m) ** 2:
            continue
        if poi.radius_m:
            point_m, x, y = _project_onto_edges(edges, poi.first_edge, poi.end_edge, point)
        else:
            point_m = math.sqrt(centre_m2)
            x = poi.x
            y = poi.y
        frontage_count += point_m < _MAX_FRONTAGE_DISTANCE_M
        if point_m < distance_m:
            distance_m = point_m
            nearest_index = index
            nearest_x = x
            nearest_y = y
        if has_entrances:
            point_m, _, _ = _project_onto_edges(edges, poi.first_entrance, poi.end_edge, point)
            entrance_m = min(entrance_m, point_m)
    return _ClosestApproach(
        distance_m, nearest_index, nearest_x, nearest_y, entrance_m, frontage_count
    )


@inline_kernel
def _fill_geometry_features(
    edges: Floats,
    poi: PoiRecord,
    points: SamplePointArray,
    closest: _ClosestApproach,
    features: Floats,
) -> None:
    """Write the features that describe the position and size of `poi`."""
    distance_m = closest.distance_m
    setback_m = max(distance_m - poi.street_m, 0.0)
    entrance_excess_m = min(closest.entrance_m - distance_m, _MAX_ACCESS_DISTANCE_M)
    steps_to_end = min(closest.point_index, len(points) - 1 - closest.point_index)
    midpoint = points[len(points) // 2]
    midpoint_m, _, _ = _project_onto_edges(edges, poi.first_edge, poi.end_edge, midpoint)
    features[PAIR_COLUMNS.distance_m] = distance_m
    features[PAIR_COLUMNS.setback_m] = setback_m
    features[PAIR_COLUMNS.small_setback_m] = setback_m * (poi.radius_m < _MAX_SMALL_POI_RADIUS_M)
    features[PAIR_COLUMNS.door_m] = entrance_excess_m if closest.entrance_m < math.inf else 0.0
    features[PAIR_COLUMNS.overshoot_m] = _compute_overshoot_m(points, closest)
    features[PAIR_COLUMNS.at_end] = max(1 - steps_to_end * POINT_SPACING_M / _END_DECAY_M, 0.0)
    features[PAIR_COLUMNS.frontage] = closest.frontage_count / len(points)
    features[PAIR_COLUMNS.middle_m] = midpoint_m - distance_m
    features[PAIR_COLUMNS.extent] = math.log(1 + min(poi.radius_m, 200.0) / 20)
    features[PAIR_COLUMNS.inside] = distance_m == 0


@inline_kernel
def _fill_access_features(
    graph: Graph,
    links: LinkRecordArray,
    poi: PoiRecord,
    points: SamplePointArray,
    link_id: int,
    features: Floats,
) -> None:
    """Write the access and address features. `link_id` is the nearest link of the window."""
    access_x, access_y = interpolate_on_link(graph, poi.access_link, poi.access_offset_m)
    access_m2 = _MAX_ACCESS_DISTANCE_M**2
    passes_access = False
    matches_address = False
    for point in points:
        point_m2 = compute_squared_distance_m2(point, access_x, access_y)
        access_m2 = min(access_m2, point_m2)
        tolerance_m = POINT_SPACING_M * (1.0 if point.link == poi.access_link else 0.55)
        passes_access |= point_m2 <= tolerance_m**2
        passes_access |= point.link == poi.entry_link != poi.access_link
        matches_address |= point.link != NO_LINK and links[point.link].street_id == poi.street_id
    has_address = poi.street_id != NO_STREET and link_id != NO_LINK
    features[PAIR_COLUMNS.access_m] = 0.0 if passes_access else math.sqrt(access_m2)
    features[PAIR_COLUMNS.on_access_link] = passes_access
    features[PAIR_COLUMNS.on_its_street] = has_address and matches_address
    features[PAIR_COLUMNS.on_other_street] = has_address and not matches_address


@inline_kernel
def _fill_road_type_features(
    links: LinkRecordArray, poi: PoiRecord, link_id: int, distance_m: float, features: Floats
) -> None:
    """Write the features that depend on `link_id`, the window's nearest link to `poi`."""
    link = links[link_id]  # an arbitrary link if `link_id` is NO_LINK
    is_on_road = link_id != NO_LINK
    is_inaccessible = link.is_motorway and not links[poi.access_link].is_motorway
    is_service = is_on_road and link.is_service_road
    is_minor = is_on_road and not (link.is_main_road or is_service)
    is_on_site = is_service and link.site_id == links[poi.entry_link].site_id
    faces_street = poi.street_m < _MAX_FRONTAGE_DISTANCE_M / 2
    features[PAIR_COLUMNS.cut_off] = is_on_road and (link.is_tunnel or is_inaccessible)
    features[PAIR_COLUMNS.side_road] = is_minor and poi.main_road_m < _MAX_MAIN_ROAD_DISTANCE_M
    features[PAIR_COLUMNS.service_m] = distance_m * is_service
    features[PAIR_COLUMNS.on_its_site] = is_on_site
    features[PAIR_COLUMNS.at_its_back] = is_service and not is_on_site and faces_street
    features[PAIR_COLUMNS.thin_m] = distance_m * link.incompleteness * is_on_road


@inline_kernel
def _project_onto_edges(
    edges: Floats, first: int, end: int, point: SamplePoint
) -> tuple[float, float, float]:
    """Return the distance from `point` to `edges[first:end]`, and the closest x and y.

    The distance is 0 inside the polygon that the edges enclose.
    """
    min_distance_m2 = math.inf
    x = 0.0
    y = 0.0
    is_inside = False
    for edge in range(first, end):
        x0 = edges[edge, 0]
        y0 = edges[edge, 1]
        x1 = edges[edge, 2]
        y1 = edges[edge, 3]
        fraction, distance_m2 = project_onto_segment(point.x, point.y, x0, y0, x1, y1, 0.0, 1.0)
        if distance_m2 < min_distance_m2:
            min_distance_m2 = distance_m2
            x = x0 + fraction * (x1 - x0)
            y = y0 + fraction * (y1 - y0)
        if (y0 > point.y) != (y1 > point.y):
            is_inside ^= point.x < x0 + (point.y - y0) / (y1 - y0) * (x1 - x0)
    return (0.0, point.x, point.y) if is_inside else (math.sqrt(min_distance_m2), x, y)


@inline_kernel
def _compute_overshoot_m(points: SamplePointArray, closest: _ClosestApproach) -> float:
    """Return the distance of the POI beyond the window's end, along the window's direction."""
    index = closest.point_index
    if 0 < index < len(points) - 1 or len(points) < 2:
        return 0.0
    end = points[index]
    inner = points[1 if index == 0 else index - 1]
    dot_product = (closest.x - end.x) * (end.x - inner.x) + (closest.y - end.y) * (end.y - inner.y)
    return max(dot_product / max(compute_distance_m(end, inner.x, inner.y), 1e-9), 0.0)


@inline_kernel
def _set_street_distances(
    graph: Graph, arrays: SpatialArrays, poi: PoiRecord, link_buffer: Ints
) -> None:
    """Set `poi.street_m` and `poi.main_road_m`, measured from its vertices and entrances."""
    street_m = _MAX_STREET_DISTANCE_M
    main_road_m = _MAX_MAIN_ROAD_DISTANCE_M
    stride = 1 + (poi.end_edge - poi.first_edge) // _MAX_OUTLINE_VERTICES
    for edge in range(poi.first_edge, poi.end_edge, stride):
        x, y = arrays.edges[edge, 0], arrays.edges[edge, 1]
        link_count = find_nearby_links(graph, x, y, max(street_m, main_road_m), link_buffer)
        for link_id in link_buffer[:link_count]:
            link = arrays.links[link_id]
            if link.is_service_road or link.is_tunnel or link.is_motorway or link.is_ferry_or_train:
                continue
            distance_m = project_onto_link(graph, link_id, x, y)[1]
            street_m = min(street_m, distance_m)
            main_road_m = min(main_road_m, distance_m if link.is_main_road else main_road_m)
    # `street_m` is written last: other threads assume that both are set if it is not NaN.
    poi.main_road_m = main_road_m
    poi.street_m = street_m
