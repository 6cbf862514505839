"""Selecting each POI's access link: the one link from which a vehicle reaches it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from drivescape.core.arrays import Bools, Floats, Geometries, Ints
from drivescape.core.geodesy import LocalProjection
from drivescape.core.groups import argmin_by_group
from drivescape.core.runtime import run_phase
from drivescape.roads.graph import (
    CLOSED,
    FIRST_FERRY_OR_TRAIN_CLASS,
    Graph,
    arc_to_link,
    get_forward_arcs,
    is_backward,
)
from drivescape.roads.pois.link_search import LinkSearch
from drivescape.roads.pois.names import normalise_street_names
from drivescape.roads.pois.taxonomy import PoiSettings
from drivescape.roads.tag_rules import ROAD_CLASSES

ACCESS_RULES = ("address", "nearest", "service_road", "remote")
_ADDRESS, _NEAREST, _SERVICE_ROAD, _REMOTE = range(len(ACCESS_RULES))

# Penalises gated and private links, so that the customers' route is preferred to a staff entrance.
_RESTRICTED_LINK_PENALTY_M = 1000.0
# A ramp is part of its motorway, so its length has almost no cost.
_RAMP_LENGTH_WEIGHT = 0.05
# A POI this close to a street is accessed from it, even if a driveway or alley is closer.
_MAX_FRONTAGE_DISTANCE_M = 25.0
# Beyond this distance, proximity to a motorway's service road is coincidental.
_MAX_MOTORWAY_SITE_DISTANCE_M = 50.0
_MAX_EXIT_COST_M = 5000.0
_ADDRESSES_PER_BATCH = 2000


class PoiAccess(NamedTuple):
    """The access link of each POI. The fields are columns of the POI table."""

    link_id: Ints
    offset_m: Floats
    distance_m: Floats
    rule: Ints  # index into ACCESS_RULES
    entry_link_id: Ints


class _FeederExits(NamedTuple):
    """Where the cheapest path over feeder links (service roads and ramps) joins a through road.

    Each array is indexed by the starting link, then by its end: 0 is `from_node`, 1 is `to_node`.
    """

    cost_m: Floats  # infinity if no through road is reachable
    link_id: Ints
    offset_m: Floats


class _LinkMasks(NamedTuple):
    """The roles that each link can have in access link selection."""

    is_land: Bools  # not a ferry or car train
    is_surface: Bools  # on land, and not a tunnel
    is_addressable: Bools  # on the surface, and not a motor road
    is_street: Bools  # addressable, and not a bridge, service road or track
    is_motor_road: Bools
    is_service_feeder: Bools  # an open service road or track that has an exit
    is_ramp_feeder: Bools  # a motor road's ramp that has an exit


class AccessFinder:
    """A selector of access links on one road network."""

    def __init__(self, nodes: pa.Table, links: pa.Table, graph: Graph) -> None:
        self._links = links
        self._projection = LocalProjection(*graph.centre)
        self._search = LinkSearch(graph)
        self._length_m = links["length_m"].to_numpy()
        self._masks, self._exits = _classify_links(nodes, links, graph)

    @run_phase("Finding the access link of each POI")
    def find_access_links(
        self,
        geometries: Geometries,
        street_names: pa.Array,
        has_motorway_access: Bools,
        settings: PoiSettings,
    ) -> PoiAccess:
        """Return the access link of each POI.

        `geometries` are the POIs' projected entrances or outlines, and `street_names` are their
        `addr:street` values.
        """
        metres_per_unit = self._projection.compute_metres_per_unit(
            shapely.bounds(geometries)[:, :2]
        )
        access = self._find_nearest_streets(geometries, metres_per_unit, settings)
        self._apply_service_road_rule(
            access, geometries, metres_per_unit, has_motorway_access, settings
        )
        if settings.use_addresses:
            radii = settings.address_radius_m / metres_per_unit
            self._apply_address_rule(access, geometries, street_names, radii)

        has_no_offset = np.isnan(access.offset_m)
        access.offset_m[has_no_offset] = self._compute_offsets_m(
            geometries[has_no_offset], access.link_id[has_no_offset]
        )
        access_points = shapely.line_interpolate_point(
            self._search.get_lines(access.link_id),
            access.offset_m / self._length_m[access.link_id],
            normalized=True,
        )
        distance_m = shapely.distance(geometries, access_points) * metres_per_unit
        return access._replace(distance_m=distance_m)

    def _find_nearest_streets(
        self, geometries: Geometries, metres_per_unit: Floats, settings: PoiSettings
    ) -> PoiAccess:
        """Return the access by the rules `nearest` and `remote`, with `offset_m` set to NaN."""
        masks = self._masks
        # A small extract may have no street.
        fallbacks = (masks.is_street, masks.is_addressable, masks.is_surface, masks.is_land)
        is_eligible = next(mask for mask in fallbacks if mask.any())
        link_ids, distances = self._search.find_nearest_links(
            geometries, is_eligible, np.full(len(geometries), np.inf)
        )
        distance_m = distances * metres_per_unit
        return PoiAccess(
            link_id=link_ids,
            offset_m=np.full(len(geometries), np.nan),
            distance_m=distance_m,
            rule=np.where(distance_m > settings.remote_beyond_m, _REMOTE, _NEAREST),
            entry_link_id=link_ids.copy(),
        )

    def _apply_service_road_rule(
        self,
        access: PoiAccess,
        geometries: Geometries,
        metres_per_unit: Floats,
        has_motorway_access: Bools,
        settings: PoiSettings,
    ) -> None:
        """Update `access` in place for POIs that are nearer to a feeder link than to a street."""
        masks = self._masks
        is_set_back = (access.distance_m > _MAX_FRONTAGE_DISTANCE_M) & ~has_motorway_access
        search_radius_m = max(settings.remote_beyond_m, _MAX_MOTORWAY_SITE_DISTANCE_M)
        for is_candidate, is_feeder in (
            (is_set_back, masks.is_service_feeder),
            (has_motorway_access, masks.is_service_feeder | masks.is_ramp_feeder),
        ):
            rows = np.flatnonzero(is_candidate)
            feeders, distances = self._search.find_nearest_links(
                geometries[rows], is_feeder, search_radius_m / metres_per_unit[rows]
            )
            distance_m = distances * metres_per_unit[rows]
            exit_links, exit_offset_m = self._select_exits(geometries[rows], feeders)
            max_distance_m = np.where(
                masks.is_motor_road[exit_links],
                _MAX_MOTORWAY_SITE_DISTANCE_M,
                settings.remote_beyond_m,
            )
            is_accepted = (distance_m <= access.distance_m[rows]) & (distance_m <= max_distance_m)
            rows = rows[is_accepted]
            access.entry_link_id[rows] = feeders[is_accepted]
            access.link_id[rows] = exit_links[is_accepted]
            access.offset_m[rows] = exit_offset_m[is_accepted]
            access.rule[rows] = _SERVICE_ROAD

    def _apply_address_rule(
        self, access: PoiAccess, geometries: Geometries, street_names: pa.Array, radii: Floats
    ) -> None:
        """Update `access` in place for POIs that have a link with their street name in `radii`."""
        rows, link_ids = self._find_address_links(geometries, street_names, radii)
        has_feeder = access.rule == _SERVICE_ROAD
        # The postal address of a motorway service area is that of its staff entrance.
        is_accepted = ~(has_feeder[rows] & self._masks.is_motor_road[access.link_id[rows]])
        rows = rows[is_accepted]
        link_ids = link_ids[is_accepted]
        access.entry_link_id[rows] = np.where(
            has_feeder[rows], access.entry_link_id[rows], link_ids
        )
        access.link_id[rows] = link_ids
        access.offset_m[rows] = np.nan
        access.rule[rows] = _ADDRESS

    def _select_exits(self, geometries: Geometries, feeders: Ints) -> tuple[Ints, Floats]:
        """Return the link and offset of the cheaper exit from each POI's position on its feeder."""
        offset_m = self._compute_offsets_m(geometries, feeders)
        end_distances_m = np.column_stack([offset_m, self._length_m[feeders] - offset_m])
        ends = (self._exits.cost_m[feeders] + end_distances_m).argmin(axis=1)
        return self._exits.link_id[feeders, ends], self._exits.offset_m[feeders, ends]

    def _find_address_links(
        self, geometries: Geometries, street_names: pa.Array, radii: Floats
    ) -> tuple[Ints, Ints]:
        """Return the POIs with a link of their street name within `radii`, and the nearest one."""
        link_names = self._links["name"].combine_chunks().dictionary_encode()
        normalised = normalise_street_names(pa.concat_arrays([link_names.dictionary, street_names]))
        codes = normalised.dictionary_encode().indices.to_numpy()
        named_links = np.flatnonzero(self._masks.is_addressable & np.asarray(link_names.is_valid()))
        link_codes = codes[link_names.indices.take(named_links).to_numpy()]
        poi_rows = np.flatnonzero(np.asarray(street_names.is_valid(), bool))
        poi_codes = codes[len(link_names.dictionary) :][poi_rows]

        boxes = shapely.bounds(geometries[poi_rows]) + radii[poi_rows, None] * [-1, -1, 1, 1]
        tree = shapely.STRtree(self._search.get_lines(named_links))
        pairs = [np.empty((2, 0), np.int64)]
        batch_count = 1 + len(poi_rows) // _ADDRESSES_PER_BATCH
        for batch in np.array_split(np.arange(len(poi_rows)), batch_count):
            box_indices, tree_indices = tree.query(shapely.box(*boxes[batch].T))
            is_match = poi_codes[batch[box_indices]] == link_codes[tree_indices]
            pairs.append(
                np.stack([poi_rows[batch[box_indices]], named_links[tree_indices]])[:, is_match]
            )
        rows, link_ids = np.concatenate(pairs, axis=1)
        distances = shapely.distance(geometries[rows], self._search.get_lines(link_ids))
        nearest = argmin_by_group(rows, distances)
        nearest = nearest[distances[nearest] <= radii[rows[nearest]]]
        return rows[nearest], link_ids[nearest]

    def _compute_offsets_m(self, geometries: Geometries, link_ids: Ints) -> Floats:
        """Project each geometry onto its link. A polygon is represented by its centroid."""
        is_area = shapely.get_dimensions(geometries) == 2
        points = np.where(is_area, shapely.centroid(geometries), geometries)
        lines = self._search.get_lines(link_ids)
        is_multipoint = shapely.get_type_id(points) != shapely.GeometryType.POINT
        connectors = shapely.shortest_line(lines[is_multipoint], points[is_multipoint])
        points[is_multipoint] = shapely.get_point(connectors, 0)
        return shapely.line_locate_point(lines, points, normalized=True) * self._length_m[link_ids]


def _classify_links(
    nodes: pa.Table, links: pa.Table, graph: Graph
) -> tuple[_LinkMasks, _FeederExits]:
    """Return the roles of `links`, and the exits of those that are service roads or ramps."""
    arcs = get_forward_arcs(graph)
    road_classes = arcs["road_class"]
    is_tunnel = np.asarray(links["tunnel"])
    is_bridge = np.asarray(links["bridge"])
    is_motor_road = np.asarray(links["motorroad"])
    is_ramp = is_motor_road & np.asarray(pc.ends_with(links["road_class"], "_link"))
    is_service = np.isin(road_classes, [ROAD_CLASSES.index("service"), ROAD_CLASSES.index("track")])
    is_land = road_classes < FIRST_FERRY_OR_TRAIN_CLASS
    is_surface = is_land & ~is_tunnel
    is_addressable = is_surface & ~is_motor_road
    exits = _find_feeder_exits(
        nodes,
        links,
        is_feeder=is_service | is_ramp,
        is_through_road=is_surface & ~is_service & ~is_ramp,
        road_classes=road_classes,
    )
    has_exit = exits.cost_m.min(axis=1) < _MAX_EXIT_COST_M
    is_open = arcs["access"] != CLOSED
    masks = _LinkMasks(
        is_land=is_land,
        is_surface=is_surface,
        is_addressable=is_addressable,
        is_street=is_addressable & ~is_bridge & ~is_service,
        is_motor_road=is_motor_road,
        is_service_feeder=is_service & ~is_tunnel & ~is_bridge & has_exit & is_open,
        is_ramp_feeder=is_ramp & ~is_tunnel & has_exit,
    )
    return masks, exits


def _find_feeder_exits(
    nodes: pa.Table, links: pa.Table, is_feeder: Bools, is_through_road: Bools, road_classes: Ints
) -> _FeederExits:
    """Run one multi-source Dijkstra search over the feeder links, from all through road nodes.

    At a node of several through roads, the exit is the link with the lowest road class index.
    """
    node_ids = nodes["node_id"].to_numpy()
    end_nodes = np.searchsorted(node_ids, np.column_stack([links["from_node"], links["to_node"]]))
    tails = end_nodes.ravel()  # by arc

    through_arcs = np.flatnonzero(np.repeat(is_through_road, 2))
    through_arcs = through_arcs[
        argmin_by_group(tails[through_arcs], road_classes[arc_to_link(through_arcs)])
    ]
    source_nodes = tails[through_arcs]
    exit_arc_by_node = np.zeros(len(node_ids), np.int64)
    exit_arc_by_node[source_nodes] = through_arcs

    costs_m = _compute_penalised_lengths_m(nodes, links, end_nodes)
    # A sparse matrix sums duplicate entries, so only the cheapest of parallel links is included.
    feeders = np.flatnonzero(is_feeder)
    node_pairs = end_nodes[feeders, 0] * len(node_ids) + end_nodes[feeders, 1]
    feeders = feeders[argmin_by_group(node_pairs, costs_m[feeders])]
    matrix = csr_array((costs_m[feeders], tuple(end_nodes[feeders].T)), shape=(len(node_ids),) * 2)
    node_costs_m, _, nearest_sources = dijkstra(
        matrix, directed=False, indices=source_nodes, min_only=True, return_predecessors=True
    )
    exit_arcs = exit_arc_by_node[np.maximum(nearest_sources, 0)][end_nodes]
    return _FeederExits(
        cost_m=node_costs_m[end_nodes],
        link_id=arc_to_link(exit_arcs),
        offset_m=links["length_m"].to_numpy()[arc_to_link(exit_arcs)] * is_backward(exit_arcs),
    )


def _compute_penalised_lengths_m(nodes: pa.Table, links: pa.Table, end_nodes: Ints) -> Floats:
    """Return each link's weighted length, plus a penalty if it has a barrier or is not public."""
    is_restricted = (
        np.asarray(pc.is_in(links["access"], pa.array(["private", "no"])))
        | np.asarray(pc.not_equal(nodes["barrier"], "none"))[end_nodes].any(axis=1)
        | np.asarray(pc.not_equal(links["barrier"], "none"))
    )
    is_ramp = np.asarray(pc.not_equal(links["road_class"], "service"))
    weighted_length_m = links["length_m"].to_numpy() * np.where(is_ramp, _RAMP_LENGTH_WEIGHT, 1)
    return weighted_length_m + _RESTRICTED_LINK_PENALTY_M * is_restricted
