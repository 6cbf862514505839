"""Deduplication: finding the objects that represent the same POI."""

import numpy as np
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Geometries, Ints, Numbers
from drivescape.core.groups import argmin_by_group, find_runs, label_components, mark_run_starts
from drivescape.roads.pois.names import normalise_names
from drivescape.roads.pois.objects import PoiObjects
from drivescape.roads.pois.taxonomy import Taxonomy

_SAME_NAME_RADIUS_M = 20.0
_MAX_CANDIDATES_PER_CELL = 32
# The radii for user POIs are larger, because geocoded addresses have errors of tens of metres.
_USER_SAME_NAME_RADIUS_M = 80.0
_USER_UNNAMED_RADIUS_M = 30.0
# POIs of these categories are usually named after another POI nearby.
_DERIVED_NAME_CATEGORIES = (
    "bus_stop",
    "tram_stop",
    "parking",
    "taxi_rank",
    "charging_station",
    "retail_area",
)


def group_objects(objects: PoiObjects, projected: Geometries, taxonomy: Taxonomy) -> Ints:
    """Return each object's POI index. `projected` contains the objects' projected geometries.

    Nearby objects of one merge group are merged if their names match. An unnamed object joins only
    its best candidate, so it never connects two POIs that have different names.
    """
    categories = taxonomy.categories.values()
    merge_m = np.array([category.merge_m for category in categories])[objects.categories]
    is_part = np.array([category.part is not None for category in categories])[objects.categories]
    is_entrance = taxonomy.is_entrance[objects.categories]
    names = normalise_names(objects.tags.get_column("name")).to_numpy(zero_copy_only=False)
    same_name_radius_m = np.maximum(merge_m, _SAME_NAME_RADIUS_M)

    left, right = _find_candidate_pairs(
        projected, taxonomy.merge_groups[objects.categories], same_name_radius_m, names
    )
    distance_m = shapely.distance(projected[left], projected[right])
    # An entrance is usually named after its street, so its name does not identify its station.
    is_named = (names != "") & ~is_part
    is_same_name = (names[left] == names[right]) & (names[left] != "")
    is_match = is_same_name & (distance_m <= same_name_radius_m[left])
    is_match &= is_entrance[left] == is_entrance[right]
    is_in_radius = distance_m <= merge_m[left]
    # One name may contain the other, as with "Hauptbahnhof" and "München Hauptbahnhof".
    for pair in np.flatnonzero(is_in_radius & is_named[left] & is_named[right] & ~is_match):
        is_match[pair] = f" {names[left[pair]]} " in f" {names[right[pair]]} "

    # An unnamed object joins only an object of higher rank, which prevents cycles.
    ranks = 4 * is_named + 2 * ~is_entrance + (shapely.get_dimensions(projected) == 2)
    joins = np.flatnonzero(is_in_radius & ~is_named[left] & (ranks[right] > ranks[left]))
    costs = distance_m[joins] + merge_m[left[joins]] * ~is_same_name[joins]
    joins = joins[argmin_by_group(left[joins], costs)]
    # Entrances that joined a station must not connect it to another through a common name.
    has_station = np.isin(np.arange(len(objects)), left[joins]) & is_entrance
    pairs = np.r_[np.flatnonzero(is_match & ~has_station[left] & ~has_station[right]), joins]
    return label_components(len(objects), left[pairs], right[pairs])


def _find_candidate_pairs(
    geometries: Geometries, merge_groups: Ints, radius_m: Floats, names: Numbers
) -> tuple[Ints, Ints]:
    """Return ordered pairs of one merge group whose bounding boxes are within `radius_m`.

    A faulty import can leave many objects in one grid cell. To keep the pair count linear, at most
    `_MAX_CANDIDATES_PER_CELL` of them can be the second of a pair, and each named one is also
    paired with the first object of that name in the cell.
    """
    bounds = shapely.bounds(geometries)
    cell_x, cell_y = np.floor(bounds[:, :2] / _SAME_NAME_RADIUS_M).T
    order = np.lexsort((names == "", cell_y, cell_x, merge_groups))
    cells = find_runs(mark_run_starts(merge_groups[order], cell_x[order], cell_y[order]))
    is_overflow = np.zeros(len(geometries), bool)
    is_overflow[order] = cells.rank >= _MAX_CANDIDATES_PER_CELL
    is_in_dense_cell = (cells.size > _MAX_CANDIDATES_PER_CELL) & (names[order] != "")
    dense_rows = order[is_in_dense_cell]
    name_codes = np.unique(names[dense_rows], return_inverse=True)[1]
    _, first_indices, inverse = np.unique(
        cells.run_index[is_in_dense_cell] * len(geometries) + name_codes,
        return_index=True,
        return_inverse=True,
    )
    pairs = [np.stack([dense_rows, dense_rows[first_indices[inverse]]])]
    for merge_group in np.unique(merge_groups):
        rows = np.flatnonzero(merge_groups == merge_group)
        candidates = rows[~is_overflow[rows]]
        boxes = shapely.box(*(bounds[rows] + radius_m[rows, None] * [-1, -1, 1, 1]).T)
        box_indices, tree_indices = shapely.STRtree(geometries[candidates]).query(boxes)
        pairs.append(np.stack([rows[box_indices], candidates[tree_indices]]))
    left, right = np.concatenate(pairs, axis=1)
    return left[left != right], right[left != right]


def find_user_duplicates(
    objects: PoiObjects, projected: Geometries, taxonomy: Taxonomy
) -> tuple[Ints, Ints]:
    """Return the rows of the user POIs that duplicate an OSM object, and those objects' rows."""
    user_rows, osm_rows = _find_nearby_osm_objects(objects, projected)
    merge_groups = taxonomy.merge_groups[objects.categories]
    names = normalise_names(objects.tags.get_column("name"))
    name_codes = pc.replace_substring(names, " ", "").dictionary_encode().indices.to_numpy()
    is_named = np.asarray(pc.not_equal(names, ""))
    has_derived_name = np.isin(list(taxonomy.categories), _DERIVED_NAME_CATEGORIES)
    has_derived_name = has_derived_name[objects.categories]
    is_same_name = (name_codes[user_rows] == name_codes[osm_rows]) & is_named[user_rows]
    is_candidate = (merge_groups[user_rows] == merge_groups[osm_rows]) | (
        is_same_name & ~has_derived_name[user_rows] & ~has_derived_name[osm_rows]
    )
    user_rows = user_rows[is_candidate]
    osm_rows = osm_rows[is_candidate]
    is_same_name = is_same_name[is_candidate]

    distance_m = shapely.distance(projected[user_rows], projected[osm_rows])
    name_list = names.to_pylist()
    has_both_names = is_named[user_rows] & is_named[osm_rows]
    for pair in np.flatnonzero(has_both_names & ~is_same_name):
        is_same_name[pair] = _is_name_variant(name_list[user_rows[pair]], name_list[osm_rows[pair]])
    pairs = np.flatnonzero(
        is_same_name | (~has_both_names & (distance_m <= _USER_UNNAMED_RADIUS_M))
    )
    costs = distance_m + _USER_SAME_NAME_RADIUS_M * ~is_same_name
    # The matching is one-to-one, so that adjacent shops do not all merge into one OSM object.
    for rows in (user_rows, osm_rows):
        pairs = pairs[argmin_by_group(rows[pairs], costs[pairs])]
    return user_rows[pairs], osm_rows[pairs]


def _find_nearby_osm_objects(objects: PoiObjects, projected: Geometries) -> tuple[Ints, Ints]:
    """Return the (user POI, OSM object) pairs within `_USER_SAME_NAME_RADIUS_M`, as rows."""
    user_rows = np.flatnonzero(objects.is_user_defined)
    osm_rows = np.flatnonzero(~objects.is_user_defined)
    user_indices, osm_indices = shapely.STRtree(projected[osm_rows]).query(
        projected[user_rows], "dwithin", _USER_SAME_NAME_RADIUS_M
    )
    return user_rows[user_indices], osm_rows[osm_indices]


def _is_name_variant(first: str, second: str) -> bool:
    """Return whether one name contains the other, as "starbucks coffee" contains "starbucks".

    An ASCII name must match at word boundaries.
    """
    shorter, longer = sorted((first, second), key=len)
    return f" {shorter} " in f" {longer} " if shorter.isascii() else shorter in longer
