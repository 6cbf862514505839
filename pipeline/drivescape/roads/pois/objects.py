"""Extracting the OSM objects that have a POI category, with their geometries and entrances."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.groups import find_sorted_indices, offsets_to_groups
from drivescape.roads.osm.opl import OsmNodes, OsmRelations, OsmTags, OsmWays
from drivescape.roads.osm.read import OsmData
from drivescape.roads.pois.taxonomy import EXCLUDED, NO_CATEGORY, Taxonomy
from drivescape.roads.tag_rules import ROAD_CLASSES

OSM_TYPES = ("node", "way", "relation", "own")
USER_DEFINED_TYPE = OSM_TYPES.index("own")  # a row of a user's POI file
_PUBLIC_ENTRANCE_VALUES = ("main", "yes", "shop", "entrance")


@dataclass(frozen=True)
class PoiObjects:
    """Objects that have a POI category, before those that represent the same POI are merged."""

    osm_types: Ints  # indices into OSM_TYPES
    osm_ids: Ints
    categories: Ints  # indices into `Taxonomy.categories`
    tags: OsmTags
    geometries: Geometries  # in lon/lat
    entrance_object_rows: Ints  # by entrance: the object whose outline it is on
    entrance_lonlat: Floats

    def __len__(self) -> int:
        return len(self.geometries)

    @property
    def is_user_defined(self) -> Bools:
        return self.osm_types == USER_DEFINED_TYPE

    def append_objects(self, other: PoiObjects) -> PoiObjects:
        """Return the concatenation of these objects and `other`."""
        return PoiObjects(
            osm_types=np.r_[self.osm_types, other.osm_types],
            osm_ids=np.r_[self.osm_ids, other.osm_ids],
            categories=np.r_[self.categories, other.categories],
            tags=OsmTags.from_chunks([self.tags, other.tags]),
            geometries=np.r_[self.geometries, other.geometries],
            entrance_object_rows=np.r_[
                self.entrance_object_rows, len(self) + other.entrance_object_rows
            ],
            entrance_lonlat=np.r_[self.entrance_lonlat, other.entrance_lonlat],
        )


def extract_poi_objects(osm: OsmData, taxonomy: Taxonomy) -> tuple[PoiObjects, dict[str, int]]:
    """Return the objects of `osm` that have a category, and the dropped counts by reason."""
    # These lists are in the order of OSM_TYPES.
    sources: list[OsmNodes | OsmWays | OsmRelations] = [osm.nodes, osm.ways, osm.relations]
    categories = [taxonomy.classify_objects(source.tags) for source in sources]
    node_rows, way_rows, all_relation_rows = (np.flatnonzero(codes >= 0) for codes in categories)
    is_multipolygon = osm.relations.tags.has_value("type", ["multipolygon"])
    relation_rows = all_relation_rows[is_multipolygon[all_relation_rows]]
    rows_by_type = [node_rows, way_rows, relation_rows]

    member_groups, member_way_rows = _find_outline_members(osm, relation_rows)
    member_lines = _build_way_lines(osm.ways, member_way_rows)
    geometries = np.concatenate(
        [
            _build_node_points(osm.nodes, node_rows),
            _build_way_geometries(osm.ways, way_rows),
            _build_multipolygons(member_lines, member_groups, len(relation_rows)),
        ]
    )
    is_complete = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))

    # For each outline way, the index into `geometries` of its way or relation.
    outline_objects = (
        len(node_rows) + np.r_[np.arange(len(way_rows)), len(way_rows) + member_groups]
    )
    entrance_objects, entrance_lonlat = _find_entrances(
        osm,
        way_rows=np.r_[way_rows, member_way_rows][is_complete[outline_objects]],
        object_rows=outline_objects[is_complete[outline_objects]],
    )
    selections = list(zip(sources, categories, rows_by_type, strict=True))
    tags = OsmTags.from_chunks([source.tags.select_rows(rows) for source, _, rows in selections])
    objects = PoiObjects(
        osm_types=np.repeat(np.arange(3), [len(rows) for rows in rows_by_type])[is_complete],
        osm_ids=np.concatenate([source.ids[rows] for source, _, rows in selections])[is_complete],
        categories=np.concatenate([codes[rows] for _, codes, rows in selections])[is_complete],
        tags=tags.select_rows(np.flatnonzero(is_complete)),
        geometries=geometries[is_complete],
        entrance_object_rows=(np.cumsum(is_complete) - 1)[entrance_objects],
        entrance_lonlat=entrance_lonlat,
    )
    return objects, {
        "closed_or_disused": sum(int((codes == EXCLUDED).sum()) for codes in categories),
        "not_in_taxonomy": sum(
            int((source.tags.has_any_key(taxonomy.selection.keys) & (codes == NO_CATEGORY)).sum())
            for source, codes, _ in selections
        ),
        "relations_that_are_not_areas": len(all_relation_rows) - len(relation_rows),
        "outline_incomplete": int((~is_complete).sum()),
    }


def _build_node_points(nodes: OsmNodes, rows: Ints) -> Geometries:
    """Return a Point for each node at `rows`, or None if it has no position."""
    points = shapely.points(nodes.lonlat[rows])
    points[np.isnan(nodes.lonlat[rows, 0])] = None
    return points


def _build_way_lines(ways: OsmWays, rows: Ints) -> Geometries:
    """Return a LineString for each way at `rows`, or None if its row is -1 or a node is missing."""
    present_indices = np.flatnonzero(rows >= 0)
    node_indices, offsets = ways.get_node_indices(rows[present_indices])
    groups = present_indices[offsets_to_groups(offsets)]
    lonlat = ways.lonlat[node_indices]
    is_complete = np.bincount(groups, np.isnan(lonlat[:, 0]), len(rows)) == 0
    is_valid = (is_complete & (np.bincount(groups, minlength=len(rows)) > 1))[groups]
    lines = np.full(len(rows), None, object)
    if is_valid.any():
        shapely.linestrings(lonlat[is_valid], indices=groups[is_valid], out=lines)
    return lines


def _build_way_geometries(ways: OsmWays, rows: Ints) -> Geometries:
    """Return a polygon for each closed way at `rows`, and the midpoint of an open way or a road."""
    geometries = _build_way_lines(ways, rows)
    tags = ways.tags.select_rows(rows)
    is_road = tags.has_value("highway", ROAD_CLASSES) & ~tags.has_value("area", ["yes"])
    is_area = shapely.is_closed(geometries) & (shapely.get_num_points(geometries) > 3) & ~is_road
    lonlat, groups = shapely.get_coordinates(geometries[is_area], return_index=True)
    geometries[~is_area] = shapely.line_interpolate_point(
        geometries[~is_area], 0.5, normalized=True
    )
    if is_area.any():
        rings = shapely.linearrings(lonlat, indices=groups)
        geometries[is_area] = _repair_polygons(shapely.polygons(rings))
    return geometries


def _find_outline_members(osm: OsmData, relation_rows: Ints) -> tuple[Ints, Ints]:
    """Return each outline member's index into `relation_rows`, and its way's row or -1."""
    members = osm.relations.members
    has_outline_role = pc.is_in(members["role"], pa.array(["outer", "inner", ""]))
    members = members.filter(pc.and_(pc.equal(members["type"], "w"), has_outline_role))
    groups = find_sorted_indices(relation_rows, members["relation_row"].to_numpy())
    way_ids = members["id"].to_numpy()[groups >= 0]
    return groups[groups >= 0], find_sorted_indices(osm.ways.ids, way_ids)


def _build_multipolygons(lines: Geometries, groups: Ints, group_count: int) -> Geometries:
    """Return the area that each group of `lines` encloses, or None if one of them is missing."""
    is_complete = (np.bincount(groups, shapely.is_missing(lines), group_count) == 0)[groups]
    outlines = np.full(group_count, None, object)
    if is_complete.any():
        shapely.multilinestrings(lines[is_complete], indices=groups[is_complete], out=outlines)
    return _repair_polygons(shapely.build_area(shapely.node(outlines)))


def _repair_polygons(polygons: Geometries) -> Geometries:
    is_invalid = ~shapely.is_valid(polygons)
    polygons[is_invalid] = shapely.make_valid(
        polygons[is_invalid], method="structure", keep_collapsed=False
    )
    return polygons


def _find_entrances(osm: OsmData, way_rows: Ints, object_rows: Ints) -> tuple[Ints, Floats]:
    """Return the object row and lon/lat of the entrance nodes on the ways at `way_rows`.

    `object_rows` contains each way's object. If an object has a main entrance, its other public
    entrances are omitted.
    """
    nodes = osm.nodes
    entrance_rows = np.flatnonzero(nodes.tags.has_value("entrance", _PUBLIC_ENTRANCE_VALUES))
    node_indices, offsets = osm.ways.get_node_indices(way_rows)
    matches = find_sorted_indices(nodes.ids[entrance_rows], osm.ways.node_ids[node_indices])
    is_entrance = matches >= 0
    pairs = np.column_stack(
        [object_rows[offsets_to_groups(offsets)][is_entrance], entrance_rows[matches[is_entrance]]]
    )
    objects, node_rows = np.unique(pairs, axis=0).T
    is_main = nodes.tags.has_value("entrance", ["main"])[node_rows]
    is_selected = is_main | ~np.isin(objects, objects[is_main])
    return objects[is_selected], nodes.lonlat[node_rows[is_selected]]
