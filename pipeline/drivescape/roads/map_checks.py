"""Consistency checks between the tables of a map directory, which users may edit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Geometries
from drivescape.core.geodesy import LocalProjection
from drivescape.roads.tag_rules import ACCESS_LEVELS, BARRIERS, ROAD_CLASSES
from drivescape.storage.contracts.roads import MAP_TABLES

_MAX_SAMPLE_ROWS = 2000
_MAX_ROAD_POINT_DISTANCE_M = 35
_VALID_VALUES = {"road_class": ROAD_CLASSES, "barrier": BARRIERS} | dict.fromkeys(
    ["access", "access_forward", "access_backward"], ACCESS_LEVELS
)


def find_inconsistency(tables: Mapping[str, pa.Table], quality: Mapping[str, Any]) -> str | None:
    """Return a description of the first inconsistency in `tables`, or None.

    The description starts with a file name. Edited values are accepted if they are valid.
    """
    if error := _find_invalid_value(tables):
        return error
    nodes = tables["nodes"]
    links = tables["links"]
    if not np.array_equal(links["link_id"], np.arange(quality["roads"]["links"])):
        return "links.parquet was sorted or filtered, or belongs to another map"
    if not np.array_equal(nodes["node_id"], np.union1d(links["from_node"], links["to_node"])):
        return "nodes.parquet was sorted or filtered, or is inconsistent with links.parquet"
    predicates = {
        "restrictions": _has_matching_via_nodes,
        "pois": _has_matching_positions,
        "road_points": _has_matching_positions,
        "conditional_limits": _has_matching_way_ids,
    }
    for name, is_consistent in predicates.items():
        table = tables[name]
        if len(table):
            is_valid = _has_valid_link_ids(table, links) and is_consistent(table, links)
        else:
            is_valid = not quality.get(name, {}).get("count")
        if not is_valid:
            return f"{name}.parquet is inconsistent with links.parquet"
    return None


def _find_invalid_value(tables: Mapping[str, pa.Table]) -> str | None:
    """Describe the first null in a required column or unknown enumerated value, if any."""
    for contract in MAP_TABLES:
        for column in contract.columns:
            values = tables[contract.name][column.name]
            if values.null_count and not column.nullable:
                return f"{contract.name}.parquet has a null {column.name}"
            valid = _VALID_VALUES.get(column.name)
            if valid and (invalid := set(pc.unique(values).to_pylist()) - {*valid, None}):
                return f"{contract.name}.parquet has the unknown {column.name} '{min(invalid)}'"
    return None


def _has_valid_link_ids(table: pa.Table, links: pa.Table) -> bool:
    columns = [table[name] for name in table.column_names if name.endswith(("link_id", "_link"))]
    if "via_links" in table.column_names:
        columns.append(pc.list_flatten(table["via_links"]))
    return all(np.isin(column, links["link_id"]).all() for column in columns)


def _has_matching_via_nodes(restrictions: pa.Table, links: pa.Table) -> bool:
    """Return whether every restriction's `via_node` is an end node of its `from_link`."""
    end_nodes = links.select(["from_node", "to_node"]).take(restrictions["from_link"])
    is_equal = restrictions["via_node"] == np.column_stack(end_nodes.columns).T
    return bool(is_equal.any(axis=0).all())


def _has_matching_way_ids(limits: pa.Table, links: pa.Table) -> bool:
    return np.array_equal(links["way_id"].take(limits["link_id"]), limits["way_id"])


def _has_matching_positions(table: pa.Table, links: pa.Table) -> bool:
    """Return whether a sample of rows is near the position that `link_id` and `offset_m` define.

    The tolerance is based on `distance_m` for POIs, and is constant for road points.
    """
    sample = table.take(np.arange(0, len(table), 1 + len(table) // _MAX_SAMPLE_ROWS))
    sample_links = links.select(["geometry", "length_m"]).take(sample["link_id"])
    lines = shapely.from_wkb(sample_links["geometry"])
    projection = LocalProjection.from_points(shapely.get_coordinates(lines))

    def project_wkb(wkb: pa.ChunkedArray) -> Geometries:
        return shapely.transform(shapely.from_wkb(wkb), projection.to_xy)

    fractions = sample["offset_m"].to_numpy() / sample_links["length_m"].to_numpy()
    points = shapely.line_interpolate_point(
        project_wkb(sample_links["geometry"]), fractions, normalized=True
    )
    is_poi = "distance_m" in sample.column_names
    wkb = pc.coalesce(sample["entrances"], sample["geometry"]) if is_poi else sample["geometry"]
    distance_m = shapely.distance(project_wkb(wkb), points)
    distance_m *= projection.compute_metres_per_unit(shapely.get_coordinates(points))
    max_m = 1.02 * sample["distance_m"].to_numpy() + 5 if is_poi else _MAX_ROAD_POINT_DISTANCE_M
    return bool((distance_m <= max_m).all())
