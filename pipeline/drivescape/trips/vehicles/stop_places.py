"""Selection of the POI that each stop most probably visited."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import argmin_by_group
from drivescape.roads.link_geometry import find_links_in_boxes
from drivescape.roads.road_map import RoadMap

_MAX_POI_DISTANCE_M = 100.0
_LINK_SEARCH_RADIUS_M = 400.0  # a large POI's access link may be this far from the stop
_HOUR_S = 3600.0

# Costs and bonuses are in nats.
_WALKING_M_PER_NAT = 25.0
_OVERSTAY_WEIGHT = 3
_ENTRY_ROAD_BONUS = 2.0
_INSIDE_BONUS = 1.0
_NAME_BONUS = 0.3
_MAX_COST = 4.0


class _CategoryPrior(NamedTuple):
    """How strongly a POI category attracts vehicles, and its longest typical stop."""

    bonus: float
    max_duration_s: float


_DEFAULT_PRIOR = _CategoryPrior(0.0, 3 * _HOUR_S)
_PRIOR_GROUPS = {
    ("fuel",): _CategoryPrior(2.0, 0.5 * _HOUR_S),
    ("car_wash",): _CategoryPrior(0.5, _HOUR_S),
    ("supermarket", "mall", "hardware_shop", "fast_food"): _CategoryPrior(1.0, 3 * _HOUR_S),
    ("motorway_services", "rest_area", "charging_station"): _CategoryPrior(1.0, 16 * _HOUR_S),
    ("hospital", "school", "university", "office", "workshop"): _CategoryPrior(0.0, 12 * _HOUR_S),
    ("hotel", "guest_house", "car_repair", "car_rental"): _CategoryPrior(0.0, np.inf),
    ("rail_station", "ferry_terminal", "air_terminal"): _CategoryPrior(0.0, np.inf),
    # Fallbacks, for stops with no more specific POI nearby.
    ("parking", "military", "airfield", "marina_or_beach"): _CategoryPrior(-2.5, np.inf),
    ("retail_area", "park", "square", "taxi_rank"): _CategoryPrior(-3.0, 3 * _HOUR_S),
    ("factory", "logistics", "port"): _CategoryPrior(-0.5, np.inf),
    ("retail_building", "commercial_building"): _CategoryPrior(-2.5, 12 * _HOUR_S),
    ("public_building", "landmark"): _CategoryPrior(-2.5, 12 * _HOUR_S),
    ("industrial_area", "commercial_area"): _CategoryPrior(-3.0, np.inf),
    # Never selected.
    ("pedestrian_street", "old_town"): _CategoryPrior(-np.inf, 1.0),
    ("bus_stop", "tram_stop", "memorial_or_artwork", "boat_fuel"): _CategoryPrior(-np.inf, 1.0),
}
_PRIORS = {category: prior for group, prior in _PRIOR_GROUPS.items() for category in group}


class _StopPoiPairs(NamedTuple):
    """Pairs of a stop and a POI within `_MAX_POI_DISTANCE_M`, sorted by stop and POI."""

    stop: Ints
    poi_row: Ints
    distance_m: Floats


def find_stop_pois(
    roads: RoadMap, lonlat: Floats, link_id: Ints, duration_s: Floats
) -> tuple[pa.Array, Floats]:
    """Return each stop's row in `roads.pois` or null, and its distance from that POI or NaN.

    `link_id` is -1 for a stop that is on no link.
    """
    pairs = _find_nearby_pois(roads, roads.projection.to_xy(lonlat))
    cost = _compute_pair_costs(roads, pairs, link_id[pairs.stop], duration_s[pairs.stop])
    best_pair = argmin_by_group(pairs.stop, cost)
    best_pair = best_pair[cost[best_pair] < _MAX_COST]
    poi_row = np.full(len(lonlat), -1)
    poi_row[pairs.stop[best_pair]] = pairs.poi_row[best_pair]
    distance_m = np.full(len(lonlat), np.nan)
    distance_m[pairs.stop[best_pair]] = pairs.distance_m[best_pair]
    return pa.array(poi_row, mask=poi_row < 0), distance_m


def _find_nearby_pois(roads: RoadMap, xy: Floats) -> _StopPoiPairs:
    # Decode only the geometries of POIs on links near a grid cell that has a stop.
    grid_xy = np.unique(np.round(xy / _MAX_POI_DISTANCE_M), axis=0) * _MAX_POI_DISTANCE_M
    boxes = np.c_[grid_xy - _LINK_SEARCH_RADIUS_M, grid_xy + _LINK_SEARCH_RADIUS_M]
    _, nearby_links = find_links_in_boxes(roads.graph, boxes)
    is_nearby = np.zeros(len(roads.links), bool)
    is_nearby[nearby_links] = True
    pois = roads.pois
    poi_rows = np.flatnonzero(
        is_nearby[pois["link_id"].to_numpy()] | is_nearby[pois["entry_link_id"].to_numpy()]
    )
    geometries = shapely.from_wkb(pois["geometry"].take(poi_rows).to_numpy())
    geometries = shapely.transform(geometries, roads.projection.to_xy)

    points = shapely.points(xy)
    stop, poi = shapely.STRtree(geometries).query(points, "dwithin", _MAX_POI_DISTANCE_M)
    order = np.lexsort((poi, stop))
    return _StopPoiPairs(
        stop=stop[order],
        poi_row=poi_rows[poi[order]],
        distance_m=shapely.distance(points[stop[order]], geometries[poi[order]]),
    )


def _compute_pair_costs(
    roads: RoadMap, pairs: _StopPoiPairs, link_id: Ints, duration_s: Floats
) -> Floats:
    """Return the cost of each of `pairs`, from the `link_id` and `duration_s` of its stop."""
    pois = roads.pois.select(["category", "name", "entry_link_id"]).take(pairs.poi_row)
    category = pc.index_in(pois["category"], pa.array(list(_PRIORS))).fill_null(-1).to_numpy()
    bonus, max_duration_s = np.array([*_PRIORS.values(), _DEFAULT_PRIOR])[category].T
    entry_link_id = pois["entry_link_id"].to_numpy()
    is_service_road = pc.equal(roads.links["road_class"].take(entry_link_id), "service")
    is_on_entry_road = (entry_link_id == link_id) & np.asarray(is_service_road, bool)
    overstay_cost = _OVERSTAY_WEIGHT * np.log(np.maximum(duration_s / max_duration_s, 1))
    cost = pairs.distance_m / _WALKING_M_PER_NAT - bonus + overstay_cost
    cost -= _ENTRY_ROAD_BONUS * is_on_entry_road + _INSIDE_BONUS * (pairs.distance_m == 0)
    cost -= _NAME_BONUS * np.asarray(pois["name"].is_valid(), bool)
    return cost
