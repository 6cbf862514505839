"""The HTML page of `drivescape label`, on which a user labels road sections."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Ints
from drivescape.core.fingerprint import hash_repr
from drivescape.report.base_map import build_link_table, extract_vertices, select_base_map_links
from drivescape.report.pages import Page, render_page
from drivescape.roads.road_map import RoadMap
from drivescape.zones.training.conflicts import MAX_OVERLAP_FRACTION
from drivescape.zones.training.proposals import SECTION_LENGTH_M

_MAX_POIS = 40_000
_TOPOLOGY_COLUMNS = ("from_node", "to_node", "forward_allowed", "backward_allowed")


def build_label_page(
    proposals: pa.Table, roads: RoadMap, labels: Sequence[str], *, file_name: str
) -> Page:
    """Return a page for labelling the road sections `proposals`, which downloads `file_name`.

    The page keeps its state in `localStorage`, under a key that depends on `roads` and `labels`.
    """
    lonlat = extract_vertices(proposals)
    link_ids = select_base_map_links(roads, lonlat)
    links = build_link_table(roads, link_ids)
    for name in _TOPOLOGY_COLUMNS:
        links = links.append_column(name, roads.links[name].take(link_ids))
    # Users' unsaved labels are stored under this hash, so it must be stable across releases.
    storage_hash = hash_repr([tuple(roads.projection), len(roads.links), labels])
    config = {
        "labels": list(labels),
        "file_name": file_name,
        "storage_key": f"drivescape-labels-{storage_hash}",
        "section_length_m": SECTION_LENGTH_M,
        "max_overlap_fraction": MAX_OVERLAP_FRACTION,
    }
    tables = {
        "proposals": proposals,
        "pois": _select_nearest_pois(roads, link_ids, lonlat),
        "roads": links,
    }
    return render_page("label", tables, config, file_name=file_name)


def _select_nearest_pois(roads: RoadMap, link_ids: Ints, lonlat: Floats) -> pa.Table:
    """Return up to `_MAX_POIS` POIs of `link_ids` as points, keeping those nearest to `lonlat`."""
    pois = roads.pois.filter(pc.is_in(roads.pois["link_id"], pa.array(link_ids)))
    points = shapely.point_on_surface(shapely.from_wkb(pois["geometry"]))
    _, distances_deg = shapely.STRtree(shapely.points(lonlat)).query_nearest(
        points, return_distance=True, all_matches=False
    )
    rows = np.sort(np.argsort(distances_deg)[:_MAX_POIS])
    geometry = pa.array(shapely.to_wkb(points[rows]), pa.binary())
    return pois.select(["name", "category"]).take(rows).append_column("geometry", geometry)
