"""Building the POI table: classifying objects, merging them, and selecting access links."""

from collections import Counter
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.geodesy import LocalProjection
from drivescape.core.groups import argmin_by_group, label_components
from drivescape.core.runtime import run_phase
from drivescape.roads.graph import Graph
from drivescape.roads.osm.read import OsmData
from drivescape.roads.pois.access import ACCESS_RULES, AccessFinder
from drivescape.roads.pois.merging import find_user_duplicates, group_objects
from drivescape.roads.pois.objects import OSM_TYPES, PoiObjects, extract_poi_objects
from drivescape.roads.pois.taxonomy import PoiSettings, Taxonomy
from drivescape.storage.contracts.roads import POIS
lazy from drivescape.roads.pois.user_pois import read_user_pois

# User POIs this far outside the map's bounds still contribute to its neighbourhood features.
_MAP_MARGIN_M = 1200.0


class PoiBuilder:
    """A builder of POI tables for one taxonomy. `places` overrides `settings.places`.

    `selection` defines the OSM objects that `find_objects` requires.
    """

    def __init__(self, settings: PoiSettings | None = None, places: Path | None = None) -> None:
        self._settings = settings or PoiSettings()
        self._user_poi_path = places or self._settings.places
        self._taxonomy = Taxonomy.load(self._settings.taxonomy)
        self.selection = self._taxonomy.selection

    @run_phase("Finding POIs")
    def find_objects(self, osm: OsmData) -> tuple[PoiObjects, dict[str, int]]:
        """Return the objects and dropped counts for `build_table`, so that `osm` can be freed."""
        return extract_poi_objects(osm, self._taxonomy)

    @run_phase("Assigning POIs to roads")
    def build_table(
        self,
        extracted: tuple[PoiObjects, dict[str, int]],
        nodes: pa.Table,
        links: pa.Table,
        graph: Graph,
    ) -> tuple[pa.Table, dict[str, Any]]:
        """Return the POI table and its statistics. `extracted` is the result of `find_objects`."""
        objects, dropped_counts = extracted
        if self._user_poi_path:
            user_objects, user_dropped_counts = read_user_pois(
                self._user_poi_path,
                self._taxonomy,
                partial(_is_near_map, graph),
                _compute_lonlat_bounds(graph),
                self._settings.min_confidence,
            )
            objects = reduce(PoiObjects.append_objects, user_objects, objects)
            dropped_counts = dropped_counts | user_dropped_counts
        if len(objects):
            pois = self._build_rows(objects, nodes, links, graph)
        else:
            pois = POIS.build_empty_table()
        rule_counts = Counter(pois["access_rule"].to_pylist())
        return pois, {
            "count": len(pois),
            "access_rules": {rule: rule_counts[rule] for rule in ACCESS_RULES},
            "dropped": dropped_counts | {"merged_into_another": len(objects) - len(pois)},
        }

    @run_phase("Merging POIs")
    def _assign_poi_indices(self, objects: PoiObjects, projection: LocalProjection) -> Ints:
        """Return the index of the POI that each of `objects` is merged into."""
        projected = shapely.transform(objects.geometries, projection.to_xy)
        poi_indices = group_objects(objects, projected, self._taxonomy)
        if not objects.is_user_defined.any():
            return poi_indices
        user_rows, osm_rows = find_user_duplicates(objects, projected, self._taxonomy)
        merged_indices = label_components(
            poi_indices.max() + 1, poi_indices[user_rows], poi_indices[osm_rows]
        )
        return merged_indices[poi_indices]

    def _merge_tags(
        self, objects: PoiObjects, order: Ints, poi_indices: Ints
    ) -> tuple[pa.Array, pa.Array]:
        """Return each POI's street name and `keep_tags`. Earlier objects in `order` override."""
        tags = objects.tags.select_rows(order)
        groups = poi_indices[order]
        street_names = _coalesce_by_group(tags.get_column("addr:street"), groups)
        return street_names, tags.to_map_array(self._taxonomy.keep_tags, groups, groups.max() + 1)

    def _build_rows(
        self, objects: PoiObjects, nodes: pa.Table, links: pa.Table, graph: Graph
    ) -> pa.Table:
        """Return the POI table for at least one object."""
        projection = LocalProjection(*graph.centre)
        categories = self._taxonomy.categories
        poi_indices = self._assign_poi_indices(objects, projection)
        names = objects.tags.get_column("name")
        # A POI's primary object is chosen by preferring OSM objects, then the category that is
        # listed first, then named objects, then ways and relations.
        is_node = objects.osm_types == OSM_TYPES.index("node")
        order = np.lexsort(
            (is_node, np.asarray(names.is_null()), objects.categories, objects.is_user_defined)
        )
        primary_rows = order[np.unique(poi_indices[order], return_index=True)[1]]
        street_names, tags = self._merge_tags(objects, order, poi_indices)

        footprints = _merge_footprints(objects.geometries, poi_indices, primary_rows)
        is_entrance = self._taxonomy.is_entrance[objects.categories]
        entrances = _collect_entrances(objects, poi_indices, is_entrance)
        targets = np.where(shapely.is_missing(entrances), footprints, entrances)
        has_motorway_access = np.array(
            [category.motorway_access for category in categories.values()]
        )
        access = AccessFinder(nodes, links, graph).find_access_links(
            geometries=shapely.transform(targets, projection.to_xy),
            street_names=street_names,
            has_motorway_access=has_motorway_access[objects.categories[primary_rows]],
            settings=self._settings,
        )
        projected = shapely.transform(footprints, projection.to_xy)
        metres_per_unit = projection.compute_metres_per_unit(shapely.bounds(projected)[:, :2])
        return POIS.build_table(
            {
                "osm_type": pa.array(OSM_TYPES).take(objects.osm_types[primary_rows]),
                "osm_id": objects.osm_ids[primary_rows],
                "category": pa.array(list(categories)).take(objects.categories[primary_rows]),
                "name": _coalesce_by_group(names.take(order), poi_indices[order]),
                "link_id": access.link_id,
                "offset_m": access.offset_m,
                "distance_m": access.distance_m,
                "access_rule": pa.array(ACCESS_RULES).take(access.rule),
                "entry_link_id": access.entry_link_id,
                "area_m2": shapely.area(projected) * metres_per_unit**2,
                "object_count": np.bincount(poi_indices),
                "tags": tags,
                "entrances": shapely.to_wkb(entrances),
                "geometry": shapely.to_wkb(footprints),
            }
        )


def _make_search_box(graph: Graph) -> shapely.Polygon:
    """Return the map's projected bounding box, extended by `_MAP_MARGIN_M`."""
    return shapely.box(*(graph.bounds + _MAP_MARGIN_M * np.array([-1, -1, 1, 1])))


def _compute_lonlat_bounds(graph: Graph) -> Floats | None:
    """Return lon/lat bounds of the search box, or None if it has a pole or the antimeridian."""
    outline = _make_search_box(graph).buffer(_MAP_MARGIN_M).segmentize(_MAP_MARGIN_M)
    lonlat = LocalProjection(*graph.centre).to_lonlat(shapely.get_coordinates(outline))
    bounds = np.r_[lonlat.min(axis=0), lonlat.max(axis=0)]
    return bounds if np.ptp(lonlat[:, 0]) < 180 and np.abs(bounds).max() <= 180 else None


def _is_near_map(graph: Graph, geometries: Geometries) -> Bools:
    """Return whether each lon/lat geometry is within `_MAP_MARGIN_M` of the map's bounding box."""
    projected = shapely.transform(geometries, LocalProjection(*graph.centre).to_xy)
    return shapely.intersects(_make_search_box(graph), projected)


def _coalesce_by_group(values: pa.Array, groups: Ints) -> pa.Array:
    """Return the first non-null value of each group, or null if it has none."""
    return values.take(argmin_by_group(groups, np.asarray(values.is_null()).astype(int)))


def _merge_footprints(geometries: Geometries, poi_indices: Ints, primary_rows: Ints) -> Geometries:
    """Return the union of each POI's polygons, or its primary object's point if it has none."""
    footprints = geometries[primary_rows]
    area_rows = np.flatnonzero(shapely.get_dimensions(geometries) == 2)
    footprints[poi_indices[area_rows]] = geometries[area_rows]
    area_counts = np.bincount(poi_indices[area_rows], minlength=len(primary_rows))
    union_rows = area_rows[area_counts[poi_indices[area_rows]] > 1]
    union_rows = union_rows[np.argsort(poi_indices[union_rows], kind="stable")]
    union_pois, offsets = np.unique(poi_indices[union_rows], return_index=True)
    for poi_index, rows in zip(union_pois, np.split(union_rows, offsets)[1:], strict=True):
        footprints[poi_index] = shapely.union_all(geometries[rows])
    return footprints


def _collect_entrances(objects: PoiObjects, poi_indices: Ints, is_entrance: Bools) -> Geometries:
    """Return a MultiPoint of each POI's entrances, or None.

    These are the entrance nodes on its outlines and the objects that `is_entrance` marks.
    """
    object_lonlat = shapely.get_coordinates(shapely.centroid(objects.geometries[is_entrance]))
    groups = np.r_[poi_indices[objects.entrance_object_rows], poi_indices[is_entrance]]
    order = np.argsort(groups, kind="stable")
    entrances = np.full(poi_indices.max() + 1, None, object)
    if len(groups):
        lonlat = np.concatenate([objects.entrance_lonlat, object_lonlat])
        shapely.multipoints(lonlat[order], indices=groups[order], out=entrances)
    return entrances
