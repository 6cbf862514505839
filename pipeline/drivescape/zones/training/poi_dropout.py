"""Data augmentation that simulates an incomplete map by dropping POIs and tags."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats
from drivescape.core.groups import offsets_to_groups, sizes_to_offsets
from drivescape.roads.road_map import RoadMap
from drivescape.zones.features.poi_attributes import classify_subtypes, get_group_weights

# Tags that mappers typically add later than the POI itself.
_DETAIL_KEY_PATTERN = "^(wiki|name:|heritage|brand|addr:)"
_DETAIL_DROPOUT_EXPONENT = 0.4
# Mappers survey whole streets, so most grid cells of a real map have few or nearly all shops.
_CLUSTER_CELL_M = 300.0
_CLUSTER_BETA_SHAPE = 0.3
_MIN_CELL_KEEP_FRACTION = 0.01


def apply_poi_dropout(
    roads: RoadMap,
    keep_fraction: float,
    seed: int,
    *,
    uniform: bool = False,
    clustered: bool = False,
) -> RoadMap:
    """Return `roads` with `keep_fraction` of its small shops, and more of what is mapped earlier.

    With `uniform`, keep `keep_fraction` of the POIs of every subtype, with all their tags. With
    `clustered`, `keep_fraction` is the mean of a fraction that varies between grid cells.
    """
    rng = np.random.default_rng(seed)
    pois = roads.pois
    fractions = _sample_cell_fractions(roads, keep_fraction, rng) if clustered else keep_fraction
    if uniform:
        return roads.with_pois(pois.filter(rng.random(len(pois)) < fractions), {})
    pois = pois.filter(rng.random(len(pois)) < fractions ** _get_dropout_exponents(pois))
    tags = pois["tags"].combine_chunks()
    tag_pois = offsets_to_groups(tags.offsets.to_numpy())
    drops_details = rng.random(len(pois)) > keep_fraction**_DETAIL_DROPOUT_EXPONENT
    is_detail = np.asarray(pc.match_substring_regex(tags.keys, _DETAIL_KEY_PATTERN), bool)
    tag_mask = ~(drops_details[tag_pois] & is_detail)
    offsets = sizes_to_offsets(np.bincount(tag_pois[tag_mask], minlength=len(pois)))
    tags = pa.MapArray.from_arrays(
        offsets.astype(np.int32), tags.keys.filter(tag_mask), tags.items.filter(tag_mask)
    )
    return roads.with_pois(pois.set_column(pois.column_names.index("tags"), "tags", tags), {})


def _get_dropout_exponents(pois: pa.Table) -> Floats:
    subtypes = classify_subtypes(pois)
    return get_group_weights("dropout_exponent", subtypes.dictionary.to_pylist())[subtypes.indices]


def _sample_cell_fractions(roads: RoadMap, mean: float, rng: np.random.Generator) -> Floats:
    """Return each POI's keep fraction, from a beta distribution, equal within a grid cell."""
    centroids = shapely.centroid(shapely.from_wkb(roads.pois["geometry"].to_numpy()))
    xy = roads.projection.to_xy(shapely.get_coordinates(centroids))
    cells, cell_indices = np.unique(xy // _CLUSTER_CELL_M, axis=0, return_inverse=True)
    fractions = rng.beta(_CLUSTER_BETA_SHAPE, _CLUSTER_BETA_SHAPE * (1 / mean - 1), len(cells))
    return np.maximum(fractions, _MIN_CELL_KEEP_FRACTION)[cell_indices]
