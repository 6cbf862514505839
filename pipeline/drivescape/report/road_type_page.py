"""The HTML map of the road types that `drivescape kinds` finds."""

import numpy as np
import pyarrow as pa

from drivescape.report.base_map import build_base_map, build_link_table
from drivescape.report.pages import Page, render_page
from drivescape.roads.road_map import RoadMap

_MAX_LINKS = 60_000


def build_road_type_page(
    map_name: str, roads: RoadMap, link_types: pa.Table, road_types: pa.Table
) -> Page:
    """Return a map of links coloured by road type. Above `_MAX_LINKS`, keep those with most POIs.

    `link_types` and `road_types` are the tables `road_kinds` and `kinds`.
    """
    classified_ids = np.flatnonzero(np.asarray(link_types["kind"].is_valid(), bool))
    density_order = np.argsort(-link_types["places"].to_numpy()[classified_ids], kind="stable")
    displayed_ids = np.sort(classified_ids[density_order[:_MAX_LINKS]])
    links = build_link_table(roads, displayed_ids)
    tables = {
        "links": links.append_column("kind", link_types["kind"].take(displayed_ids)),
        "road_types": road_types.select(["kind", "name", "links", "length_m", "places"]),
        "roads": build_base_map(roads),
    }
    return render_page(
        "road_types",
        tables,
        map_name=map_name,
        has_road_types=bool(len(road_types)),
        unclassified_count=len(link_types) - len(classified_ids),
        omitted_count=len(classified_ids) - len(displayed_ids),
    )
