"""Selection of the links that a page draws as its base map."""

import numpy as np
import pyarrow as pa
import shapely

from drivescape.core.arrays import Floats, Ints, Vectors
from drivescape.roads.graph import get_forward_arcs
from drivescape.roads.road_map import RoadMap

DEFAULT_MAX_LINKS = 40_000
_GRID_CELL_M = 500.0
_MIN_MARGIN_M = 1500.0
# A grid cell is keyed by column + i * row. These are the offsets to its 3 x 3 neighbourhood.
_NEIGHBOUR_OFFSETS = np.add.outer([-1, 0, 1], [-1j, 0, 1j]).ravel()


def build_base_map(
    roads: RoadMap, lonlat: Floats | None = None, max_links: int = DEFAULT_MAX_LINKS
) -> pa.Table:
    """Return the table of the links that `select_base_map_links` selects."""
    return build_link_table(roads, select_base_map_links(roads, lonlat, max_links))


def build_link_table(roads: RoadMap, link_ids: Ints) -> pa.Table:
    """Return the columns of `link_ids` that the page's `MapView` uses."""
    table = roads.links.select(["road_class", "geometry"]).take(link_ids)
    return table.append_column("street", roads.street_names.take(link_ids))


def select_base_map_links(
    roads: RoadMap, lonlat: Floats | None, max_links: int = DEFAULT_MAX_LINKS
) -> Ints:
    """Return the ids of the links around the points `lonlat`, or of all links if there are none.

    Above `max_links`, links near a point have priority, and then those of a higher road class.
    """
    arcs = get_forward_arcs(roads.graph)
    end_xy = np.column_stack([arcs["end_x"], arcs["end_y"]])
    point_xy = roads.projection.to_xy(lonlat) if lonlat is not None and len(lonlat) else end_xy[:0]
    link_ids = np.arange(len(end_xy))
    if len(point_xy):
        extent_m = np.ptp(point_xy, axis=0).max()
        margin_m = max(extent_m / 2, _MIN_MARGIN_M) + arcs["length_m"][:, None]
        min_xy = point_xy.min(axis=0) - margin_m
        max_xy = point_xy.max(axis=0) + margin_m
        link_ids = link_ids[((end_xy > min_xy) & (end_xy < max_xy)).all(axis=1)]
    if len(link_ids) > max_links:
        nearby_cells = np.unique(_to_cell_keys(point_xy))[:, None] + _NEIGHBOUR_OFFSETS
        is_nearby = np.isin(_to_cell_keys(end_xy[link_ids]), nearby_cells)
        priority_order = np.lexsort((arcs["road_class"][link_ids], ~is_nearby))
        link_ids = np.sort(link_ids[priority_order[:max_links]])
    return link_ids


def extract_vertices(table: pa.Table) -> Floats:
    """Return the longitude and latitude of every vertex in the `geometry` column of `table`."""
    return shapely.get_coordinates(shapely.from_wkb(table["geometry"]))


def _to_cell_keys(xy: Floats) -> Vectors:
    return xy // _GRID_CELL_M @ np.array([1, 1j])
