"""Building the road tables: selecting the ways that are roads and interpreting their tags."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import offsets_to_groups
from drivescape.core.runtime import run_phase
from drivescape.roads import tag_rules
from drivescape.roads.build.arrays import build_graph
from drivescape.roads.build.network import RoadNetwork, RoadWays, build_network
from drivescape.roads.build.points import POINT_SELECTION, build_road_points
from drivescape.roads.build.railways import RAILWAY_SELECTION, build_railways
from drivescape.roads.build.restrictions import RELATION_TYPES, build_restrictions
from drivescape.roads.graph import Graph
from drivescape.roads.limits.assign import LIMIT_KEY_PATTERN, assign_limits
from drivescape.roads.limits.defaults import DefaultLimits
from drivescape.roads.osm.opl import OsmNodes, OsmTags, OsmWays
from drivescape.roads.osm.read import OsmData, OsmSelection, read_header_bounds
from drivescape.roads.profiles import MapSettings, Profile
from drivescape.roads.tag_values import DIRECTIONS, TagValues, parse_length_m
from drivescape.storage.contracts.roads import LINKS, ROAD_COLUMNS

_DEFAULT_ROAD_CLASSES = [
    name for name in tag_rules.HIGHWAY_CLASSES if name not in tag_rules.OPT_IN_CLASSES
]
# The Arrow types of the values of `compute_road_attributes`, except `exclusion_reason`.
ROAD_ATTRIBUTE_TYPES = {"barrier": pa.int8()} | {
    column.name: column.type for column in ROAD_COLUMNS
}
# The tags that are copied unchanged into link columns.
COPIED_KEYS = ("name", "ref", "surface", "sidewalk", "tracktype", "smoothness")


class RoadBuildResult(NamedTuple):
    """The road tables by name, their statistics for `quality.json`, and the search graph."""

    tables: dict[str, pa.Table]
    quality: dict[str, Any]
    graph: Graph


class RoadBuilder:
    """A builder of road tables for one vehicle profile and one set of default speed limits.

    `selection` defines the OSM objects that `build_roads` requires.
    """

    def __init__(self, settings: MapSettings) -> None:
        self.profile = Profile.load(settings.profile)
        self._default_limits = DefaultLimits(self.profile, settings.speed_limits)
        self._keep_tags = settings.keep_tags
        road_selection = OsmSelection(
            keys=frozenset(tag_rules.list_motor_access_keys(self.profile)),
            node_keys=frozenset({"barrier", "maxheight", "maxheight:physical"}),
            node_tags=frozenset(("highway", value) for value in tag_rules.NODE_HIGHWAY_TAGS),
            tags=frozenset(
                [("highway", value) for value in _DEFAULT_ROAD_CLASSES]
                + [("route", value) for value in tag_rules.ROAD_CLASS_BY_ROUTE]
                + [("type", value) for value in RELATION_TYPES]
            ),
        )
        self.selection = road_selection | POINT_SELECTION | RAILWAY_SELECTION

    def build_roads(self, osm: OsmData, extract: Path) -> RoadBuildResult:
        """Build the road tables and the graph from `osm`. Error messages cite `extract`."""
        with run_phase("Reading road tags"):
            rows, attributes, dropped_counts = self._select_roads(osm.ways, extract)
            tag_sets, tag_set_indices = osm.ways.tags.find_unique_sets(LIMIT_KEY_PATTERN, rows)
            ways = self._build_road_ways(osm, rows, attributes)
            del attributes
        with run_phase("Splitting roads into links"):
            network = build_network(ways)
            del ways
            network.quality["dropped"] |= dropped_counts
            network.links["max_height_m"] = _merge_node_height_limits(network, osm.nodes)
            tables = self.build_link_tables(network, tag_sets, tag_set_indices[network.way_rows])
            tables["restrictions"], skipped_counts = build_restrictions(
                osm.relations, tables["links"], network.aliases, self.profile
            )
        graph = build_graph(tables["nodes"], tables["links"], tables["restrictions"])
        tables["road_points"], point_quality = build_road_points(osm.nodes, network, graph)
        tables["railways"], railway_quality = build_railways(osm.ways)
        quality: dict[str, Any] = {
            "profile": self.profile.model_dump(mode="json"),
            "roads": network.quality,
            "restrictions": {"turns": len(tables["restrictions"]), "dropped": skipped_counts},
            "road_points": point_quality,
            "railways": railway_quality,
        }
        if header_bounds := read_header_bounds(extract):
            quality["header_bounds"] = header_bounds
        return RoadBuildResult(tables, quality, graph)

    def build_link_tables(
        self, network: RoadNetwork, tag_sets: Sequence[TagValues], tag_set_indices: Ints
    ) -> dict[str, pa.Table]:
        """Assign speed limits, and return the tables `nodes`, `links` and `conditional_limits`.

        `tag_set_indices` contains each link's index into `tag_sets`.
        """
        limit_columns, conditional_limits = assign_limits(
            links=network.links,
            midpoints=network.midpoints,
            tag_sets=tag_sets,
            tag_set_indices=tag_set_indices,
            profile=self.profile,
            defaults=self._default_limits,
        )
        links = LINKS.build_table(network.links | limit_columns)
        return {"nodes": network.nodes, "links": links, "conditional_limits": conditional_limits}

    def _select_roads(self, ways: OsmWays, extract: Path) -> tuple[Ints, pa.Table, dict[str, int]]:
        """Return the rows of `ways` that are roads, their attributes, and the dropped counts."""
        tags = ways.tags
        has_motor_key = tags.has_any_key(tag_rules.list_motor_access_keys(self.profile))
        rows = np.flatnonzero(
            tags.has_value("highway", _DEFAULT_ROAD_CLASSES)
            | (tags.has_value("highway", tag_rules.OPT_IN_CLASSES) & has_motor_key)
            | tags.has_value("route", list(tag_rules.ROAD_CLASS_BY_ROUTE))
        )
        attributes = pa.Table.from_struct_array(
            tags.map_tag_sets(
                partial(tag_rules.compute_road_attributes, profile=self.profile),
                tag_rules.make_road_key_pattern(self.profile),
                pa.struct({"exclusion_reason": pa.string()} | ROAD_ATTRIBUTE_TYPES),
                rows,
            )
        )
        reasons = attributes["exclusion_reason"]
        is_road = np.asarray(reasons.is_null())
        if not tags.has_value("highway", tag_rules.HIGHWAY_CLASSES)[rows[is_road]].any():
            raise DrivescapeError(f"{extract} contains no road for cars. Use a larger extract.")
        is_undecided = np.asarray(pc.is_in(reasons, pa.array([tag_rules.UNLESS_BETWEEN_ROADS])))
        if is_undecided.any():
            is_road[is_undecided] = _is_between_roads(ways, rows[is_undecided], rows[is_road])
        area_count = pc.sum(pc.equal(reasons, "area"), min_count=0).as_py()
        dropped_counts = {
            "ways_area": area_count,
            "ways_not_for_cars": int((~is_road).sum()) - area_count,
        }
        road_attributes = attributes.drop_columns("exclusion_reason").filter(is_road)
        return rows[is_road], road_attributes, dropped_counts

    def _build_road_ways(self, osm: OsmData, rows: Ints, attributes: pa.Table) -> RoadWays:
        """Combine the ways at `rows` with their `attributes`, barriers and node features."""
        for name, column in self._read_tag_columns(osm.ways.tags, rows).items():
            attributes = attributes.append_column(name, column)
        barrier_levels = osm.nodes.tags.map_tag_sets(
            lambda tags: tag_rules.BARRIERS.index(tag_rules.classify_barrier(tags, self.profile)),
            tag_rules.make_barrier_key_pattern(self.profile),
            pa.int64(),
        ).to_numpy()
        features = osm.nodes.tags.map_tag_sets(
            tag_rules.get_node_feature, "^(barrier|highway)$", pa.string()
        )
        feature_ids = osm.nodes.ids[np.asarray(features.is_valid(), bool)].tolist()
        node_indices, node_offsets = osm.ways.get_node_indices(rows)
        return RoadWays(
            attributes=attributes.append_column("way_id", pa.array(osm.ways.ids[rows])),
            node_offsets=node_offsets,
            node_ids=osm.ways.node_ids[node_indices],
            lonlat=osm.ways.lonlat[node_indices],
            barrier_ids=osm.nodes.ids[barrier_levels > 0],
            barrier_levels=barrier_levels[barrier_levels > 0],
            features_by_node_id=dict(
                zip(feature_ids, features.drop_null().to_pylist(), strict=True)
            ),
        )

    def _read_tag_columns(self, tags: OsmTags, rows: Ints) -> dict[str, pa.Array]:
        """Return the copied tags, lane counts and toll flags of `rows`, by column name.

        A key in `keep_tags` that collides with a column of `LINKS` is named `osm_<key>`.
        """
        key_by_column = {key: key for key in COPIED_KEYS} | {
            f"osm_{key}" if key in LINKS.schema.names else key: key
            for key in self._keep_tags
            if key not in COPIED_KEYS
        }
        columns = {name: tags.get_column(key).take(rows) for name, key in key_by_column.items()}
        columns["lanes"] = tags.map_tag_sets(
            tag_rules.count_lanes, "^lanes(:forward|:backward)?$", pa.int8(), rows
        )
        for direction in DIRECTIONS:
            key = f"lanes:{direction}"
            columns[f"lanes_{direction}"] = tags.map_tag_sets(
                partial(tag_rules.parse_lane_count, key=key), f"^{key}$", pa.int8(), rows
            )
        columns["toll"] = tags.map_tag_sets(
            partial(tag_rules.has_toll, profile=self.profile), "^toll(:|$)", pa.bool_(), rows
        )
        return columns


def _is_between_roads(ways: OsmWays, ferry_rows: Ints, road_rows: Ints) -> Bools:
    """Return whether each ferry has at least two nodes in common with roads."""
    ferry_indices, ferry_offsets = ways.get_node_indices(ferry_rows)
    road_indices, _ = ways.get_node_indices(road_rows)
    is_on_road = np.isin(ways.node_ids[ferry_indices], ways.node_ids[road_indices])
    return np.bincount(offsets_to_groups(ferry_offsets), is_on_road, len(ferry_rows)) >= 2


def _merge_node_height_limits(network: RoadNetwork, nodes: OsmNodes) -> pa.Array:
    """Return `max_height_m`, lowered by the height limits of each link's interior nodes.

    Such a limit is often tagged on a node, for example the bar over a car park's entrance.
    """
    max_height_m = network.links["max_height_m"].to_numpy().copy()
    for key in ("maxheight", "maxheight:physical"):
        node_rows, values = nodes.tags.get_values(key)
        limits_m = np.array([parse_length_m(value) for value in values.to_pylist()], float)
        rows, link_ids, offset_m = network.locate_nodes(nodes.ids[node_rows])
        # A limit at a junction would also restrict links that can be used without passing it.
        is_interior = (offset_m > 0) & (offset_m < network.links["length_m"][link_ids])
        np.fmin.at(max_height_m, link_ids[is_interior], limits_m[rows[is_interior]])
    return pa.array(max_height_m, mask=np.isnan(max_height_m))
