"""Neighbourhood statistics of a map: POI densities, storefront counts and incompleteness."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import find_sorted_indices
from drivescape.roads.graph import get_forward_arcs
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.roads import ROAD_POINTS
from drivescape.storage.contracts.zone_features import DENSITY_GROUPS
from drivescape.zones.features.disc_grid import KEY_STRIDE
from drivescape.zones.features.poi_attributes import get_group_weights, load_subtype_definitions
from drivescape.zones.features.records import PoiRecordArray

_DENSITY_CELL_M = 60.0
_MAX_STOREFRONT_DISTANCE_M = 50.0  # from a business to its street

_INCOMPLETENESS_CELL_M = 500.0
_INCOMPLETENESS_RADIUS_CELLS = 4
_SHOP_PSEUDOCOUNT = 5.0  # added to both counts, so that a small village does not seem incomplete
_MAX_INCOMPLETENESS = 3.0


class NeighbourhoodStatistics(NamedTuple):
    """The statistics that depend on nearby POIs, by POI, by link and by density cell."""

    poi_incompleteness: Floats
    proxy_incompleteness: Floats  # 0 for a POI that is not a proxy for shops
    link_incompleteness: Floats
    link_storefronts: Floats
    link_signals: Floats
    cell_xy: Floats
    cell_weights: Floats  # a column for each of DENSITY_GROUPS


def compute_neighbourhood_statistics(
    roads: RoadMap, pois: PoiRecordArray, subtype_names: list[str], subtypes: Ints, fame: Floats
) -> NeighbourhoodStatistics:
    """Compute the statistics of the `pois` and the signals of `roads`.

    `subtypes` has an index into `subtype_names` for each POI, and `fame` has its feature `fame`.
    """
    signals = _select_signals(roads)
    signal_types = signals["kind"].combine_chunks().dictionary_encode()
    signal_xy = roads.projection.to_xy(
        shapely.get_coordinates(shapely.from_wkb(signals["geometry"].to_numpy()))
    )
    poi_count = len(pois)
    # `xy` and each array of `weights` have the POIs first, then the signals.
    xy = np.r_[np.c_[pois["x"], pois["y"]], signal_xy]
    weights = {
        group: np.r_[
            get_group_weights(group, subtype_names)[subtypes],
            get_group_weights(group, signal_types.dictionary.to_pylist())[signal_types.indices],
        ]
        for group in (*DENSITY_GROUPS, "small_shops", "anchors")
    }
    weights["fame"][:poi_count] *= fame

    arcs = get_forward_arcs(roads.graph)
    incompleteness = _compute_incompleteness(
        np.r_[xy, np.c_[arcs["end_x"], arcs["end_y"]]], weights["small_shops"], weights["anchors"]
    )
    storefronts = np.maximum(weights["shops"], weights["small_shops"]) + weights["stand_ins"] / 2
    is_at_street = roads.pois["distance_m"].to_numpy() < _MAX_STOREFRONT_DISTANCE_M
    storefronts = np.minimum(storefronts[:poi_count], 2) * is_at_street
    cell_xy, cell_weights = _aggregate_by_cell(
        xy, np.column_stack([weights[group] for group in DENSITY_GROUPS])
    )
    link_count = len(roads.links)
    return NeighbourhoodStatistics(
        poi_incompleteness=incompleteness[:poi_count],
        proxy_incompleteness=incompleteness[:poi_count] * (weights["stand_ins"][:poi_count] > 0),
        link_incompleteness=incompleteness[len(xy) :],
        link_storefronts=np.bincount(pois["access_link"], storefronts, link_count),
        link_signals=np.bincount(signals["link_id"], weights["signals"][poi_count:], link_count),
        cell_xy=cell_xy,
        cell_weights=cell_weights,
    )


def _select_signals(roads: RoadMap) -> pa.Table:
    """Return the road points whose type is in the group `signals`."""
    points = roads.road_points if roads.has_road_points else ROAD_POINTS.build_empty_table()
    signal_types = pa.array(load_subtype_definitions().groups["signals"])
    return points.filter(pc.is_in(points["kind"], signal_types))


def _compute_incompleteness(xy: Floats, mapped_shops: Floats, expected_shops: Floats) -> Floats:
    """Return log(expected / mapped shops) around each of `xy`, from distance-weighted cell sums.

    `mapped_shops` and `expected_shops` have the counts at the first rows of `xy`.
    """
    column, row = np.floor(xy.T / _INCOMPLETENESS_CELL_M).astype(np.int64)
    keys, cell_indices = np.unique(row * KEY_STRIDE + column, return_inverse=True)
    # The extra last column is 0. It is read at index -1, for a neighbouring cell that is empty.
    cell_counts = np.array(
        [
            np.bincount(cell_indices[: len(counts)], counts, len(keys) + 1)
            for counts in (mapped_shops, expected_shops)
        ]
    )
    sums = np.full((2, len(keys)), _SHOP_PSEUDOCOUNT)
    radius = _INCOMPLETENESS_RADIUS_CELLS
    for north, east in product(range(-radius, radius + 1), repeat=2):
        if (weight := 1 - (north**2 + east**2) / (radius + 0.5) ** 2) > 0:
            neighbours = find_sorted_indices(keys, keys + north * KEY_STRIDE + east)
            sums += weight * cell_counts[:, neighbours]
    mapped_sums, expected_sums = sums
    return np.clip(np.log(expected_sums / mapped_sums), 0, _MAX_INCOMPLETENESS)[cell_indices]


def _aggregate_by_cell(xy: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the centroid and the summed `weights` of each cell, to shorten wide density sums."""
    cell_indices = np.unique(np.round(xy / _DENSITY_CELL_M) @ [1, 1j], return_inverse=True)[1]
    sums = np.column_stack([np.bincount(cell_indices, column) for column in (*xy.T, *weights.T)])
    centroids = sums[:, :2] / np.bincount(cell_indices)[:, None]
    return centroids, sums[:, 2:].astype(float)
