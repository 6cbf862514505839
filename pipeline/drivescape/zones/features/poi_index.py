"""Construction and caching of a map's POI index."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints, Numbers
from drivescape.core.geodesy import LocalProjection
from drivescape.core.groups import label_components, sizes_to_offsets
from drivescape.core.runtime import run_phase
from drivescape.roads.graph import FIRST_FERRY_OR_TRAIN_CLASS, PRIVATE, get_forward_arcs
from drivescape.roads.pois.names import normalise_street_names
from drivescape.roads.road_map import RoadMap
from drivescape.roads.tag_rules import ROAD_CLASSES
from drivescape.zones.features.columns import POI_COLUMNS
from drivescape.zones.features.density import compute_neighbourhood_statistics
from drivescape.zones.features.disc_grid import DiscGrid, build_disc_grid
from drivescape.zones.features.poi_attributes import (
    classify_subtypes,
    compute_poi_features,
    get_tag_values,
)
from drivescape.zones.features.records import (
    LINK_RECORD,
    NO_STREET,
    POI_RECORD,
    LinkRecordArray,
    PoiRecordArray,
    SpatialArrays,
)

_OUTLINE_TOLERANCE_M = 2.0
_MIN_CACHED_POIS = 2000  # fewer are indexed in under 0.2 s


class PoiIndex(NamedTuple):
    """The subtypes, features and geometry of a map's POIs, in the order of its POI table."""

    subtype_names: list[str]
    subtypes: Ints  # indices into `subtype_names`
    features: Floats  # a column for each of POI_FEATURES
    arrays: SpatialArrays

    def select_pois(self, mask: Bools) -> SpatialArrays:
        """Return `arrays` with only the POIs in `mask` searchable. Densities still count all."""
        rows = np.flatnonzero(mask)
        grid = _build_poi_grid(self.arrays.pois[rows])
        return self.arrays._replace(poi_grid=grid._replace(disc_indices=rows[grid.disc_indices]))


@run_phase("Indexing POIs")
def build_poi_index(roads: RoadMap) -> PoiIndex:
    """Project, classify and index the POIs of `roads`."""
    roads.require_pois()
    table = roads.pois
    encoded_subtypes = classify_subtypes(table)
    subtype_names = encoded_subtypes.dictionary.to_pylist()
    subtypes = encoded_subtypes.indices.to_numpy().astype(np.int64)
    is_underground = (np.array(subtype_names, str) == "metro_station")[subtypes]
    pois, edges = _build_poi_records(table, roads.projection, is_underground)
    links = _build_link_records(roads)
    links["street_id"], pois["street_id"] = _encode_street_names(roads.links["name"], table)

    features = compute_poi_features(table)
    statistics = compute_neighbourhood_statistics(
        roads, pois, subtype_names, subtypes, fame=features[:, POI_COLUMNS.fame]
    )
    features[:, POI_COLUMNS.thinness] = statistics.poi_incompleteness
    features[:, POI_COLUMNS.stands_in] = statistics.proxy_incompleteness
    links["incompleteness"] = statistics.link_incompleteness
    links["storefronts"] = statistics.link_storefronts
    links["signals"] = statistics.link_signals
    arrays = SpatialArrays(
        links=links,
        pois=pois,
        edges=edges,
        poi_grid=_build_poi_grid(pois),
        density_xy=statistics.cell_xy,
        density_weights=statistics.cell_weights,
        density_grid=build_disc_grid(statistics.cell_xy, np.zeros(len(statistics.cell_xy))),
    )
    return PoiIndex(subtype_names, subtypes, features, arrays)


def _build_poi_grid(pois: PoiRecordArray) -> DiscGrid:
    return build_disc_grid(np.column_stack([pois["x"], pois["y"]]), pois["radius_m"])


def _build_poi_records(
    table: pa.Table, plane: LocalProjection, is_underground: Bools
) -> tuple[PoiRecordArray, Floats]:
    """Return a record for each POI of `table`, without `street_id`, and the edges of all POIs."""
    shapes = shapely.transform(shapely.from_wkb(table["geometry"].to_numpy()), plane.to_xy)
    outline_edges, outline_pois = _extract_outline_edges(shapes)
    point_pois = np.setdiff1d(np.arange(len(table)), outline_pois)
    entrances = shapely.from_wkb(table["entrances"].to_numpy())
    entrance_lonlat, entrance_pois = shapely.get_coordinates(entrances, return_index=True)
    point_xy = np.r_[
        shapely.get_coordinates(shapely.centroid(shapes[point_pois])), plane.to_xy(entrance_lonlat)
    ]
    edge_pois = np.r_[outline_pois, point_pois, entrance_pois]
    edges = np.r_[outline_edges, np.c_[point_xy, point_xy]][np.argsort(edge_pois, kind="stable")]
    offsets = sizes_to_offsets(np.bincount(edge_pois, minlength=len(table)))

    pois = np.zeros(len(table), POI_RECORD)
    pois["first_edge"] = offsets[:-1]
    pois["first_entrance"] = offsets[1:] - np.bincount(entrance_pois, minlength=len(table))
    pois["end_edge"] = offsets[1:]
    # The distance to an underground POI is measured to its entrances only, if it has any.
    uses_entrances = is_underground & (pois["first_entrance"] < pois["end_edge"])
    pois["first_edge"][uses_entrances] = pois["first_entrance"][uses_entrances]
    min_xy = np.minimum.reduceat(edges[:, :2], offsets[:-1])
    max_xy = np.maximum.reduceat(edges[:, :2], offsets[:-1])
    pois["x"], pois["y"] = (min_xy + max_xy).T / 2
    pois["radius_m"] = np.hypot(*(max_xy - min_xy).T) / 2
    pois["street_m"] = np.nan
    pois["access_link"] = table["link_id"]
    pois["entry_link"] = table["entry_link_id"]
    pois["access_offset_m"] = table["offset_m"]
    return pois, edges


def _extract_outline_edges(shapes: Geometries) -> tuple[Floats, Ints]:
    """Return the simplified boundary edges of the polygons in `shapes`, and each edge's shape."""
    polygon_rows = np.flatnonzero(shapely.get_dimensions(shapes) == 2)
    outlines = shapely.simplify(
        shapely.boundary(shapes[polygon_rows]), _OUTLINE_TOLERANCE_M, preserve_topology=False
    )
    rings, ring_polygons = shapely.get_parts(outlines, return_index=True)
    vertices, vertex_rings = shapely.get_coordinates(rings, return_index=True)
    first_vertices = np.flatnonzero(vertex_rings[:-1] == vertex_rings[1:])
    edges = np.c_[vertices[first_vertices], vertices[first_vertices + 1]]
    return edges, polygon_rows[ring_polygons[vertex_rings[first_vertices]]]


def _build_link_records(roads: RoadMap) -> LinkRecordArray:
    """Return a record for each link of `roads`, with only its flags and `site_id` set."""
    arcs = get_forward_arcs(roads.graph)

    def has_class(*names: str) -> Bools:
        return np.isin(ROAD_CLASSES, names)[arcs["road_class"]]

    service = roads.links["service"].fill_null("")
    links = np.zeros(len(roads.links), LINK_RECORD)
    links["is_motorway"] = roads.links["motorroad"]
    links["is_tunnel"] = roads.links["tunnel"]
    links["is_bridge"] = roads.links["bridge"]
    links["is_main_road"] = has_class(*ROAD_CLASSES[: ROAD_CLASSES.index("unclassified")])
    links["is_service_road"] = has_class("service", "track")
    links["is_slow_street"] = has_class("living_street", "pedestrian")
    links["is_major_road"] = has_class(*ROAD_CLASSES[: ROAD_CLASSES.index("tertiary")])
    links["is_parking_aisle"] = pc.equal(service, "parking_aisle")
    links["is_alley"] = (arcs["access"] >= PRIVATE) | np.asarray(pc.equal(service, "alley"))
    links["is_ferry_or_train"] = arcs["road_class"] >= FIRST_FERRY_OR_TRAIN_CLASS
    links["site_id"] = _label_service_sites(roads.links, links["is_service_road"])
    return links


def _encode_street_names(link_names: pa.ChunkedArray, pois: pa.Table) -> list[Ints]:
    """Return codes for `link_names` and for the addresses of `pois`, equal for equal names."""
    names = pa.concat_arrays([*link_names.chunks, get_tag_values(pois, "addr:street")])
    encoded = names.dictionary_encode()
    normalised = normalise_street_names(encoded.dictionary).dictionary_encode()
    codes = normalised.indices.take(encoded.indices)
    return np.split(codes.fill_null(NO_STREET).to_numpy(), [len(link_names)])


def _label_service_sites(links: pa.Table, is_service: Bools) -> Ints:
    """Return a component id for each service road, such as a car park's aisles, and -1 for others.

    Two service roads are connected if they have a common node that is not on a street.
    """
    nodes = np.column_stack([links["from_node"], links["to_node"]])
    link_ids, ends = np.nonzero(is_service[:, None] & ~np.isin(nodes, nodes[~is_service]))
    order = np.argsort(nodes[link_ids, ends], kind="stable")
    pairs = np.flatnonzero(np.diff(nodes[link_ids, ends][order]) == 0)
    link_ids = link_ids[order]
    components = label_components(len(nodes), link_ids[pairs], link_ids[pairs + 1])
    return np.where(is_service, components, -1)


def load_poi_index(roads: RoadMap) -> PoiIndex:
    """Return the POI index of `roads`. That of a large stored map is cached and memory-mapped."""
    # A user's POIs may be licensed, so they are never copied outside the map's directory.
    has_user_pois = pc.any(pc.equal(roads.pois["osm_type"], "own")).as_py()
    if has_user_pois or len(roads.pois) < _MIN_CACHED_POIS:
        return build_poi_index(roads)
    file_names = _list_array_files(PoiIndex, "")
    arrays = roads.get_cached_arrays(
        "places",
        __name__,
        file_names,
        lambda: dict(zip(file_names, _flatten_arrays(build_poi_index(roads)), strict=True)),
    )
    index = _unflatten_arrays(PoiIndex, iter(arrays.values()))
    return index._replace(subtype_names=index.subtype_names.tolist())


def _list_array_files(value_type: Any, prefix: str) -> list[str]:
    """Return a file name for each array in `value_type`, which may be a nested named tuple."""
    if not hasattr(value_type, "_fields"):
        return [f"{prefix}npy"]
    return [
        file_name
        for field, field_type in value_type.__annotations__.items()
        for file_name in _list_array_files(field_type, f"{prefix}{field}.")
    ]


def _flatten_arrays(value: Any) -> list[Numbers]:
    """Return the arrays in a nested tuple, in depth-first order."""
    if not isinstance(value, tuple):
        return [np.asarray(value)]
    return [array for item in value for array in _flatten_arrays(item)]


def _unflatten_arrays(value_type: Any, arrays: Iterator[Numbers]) -> Any:
    """Build a `value_type` from `arrays`, which are in the order of `_flatten_arrays`."""
    if not hasattr(value_type, "_fields"):
        return next(arrays)
    field_types = value_type.__annotations__.values()
    return value_type(*(_unflatten_arrays(field_type, arrays) for field_type in field_types))
