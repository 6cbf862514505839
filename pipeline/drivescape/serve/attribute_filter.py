"""The attributes that /trace_attributes supports, and their selection by a request's `filters`."""

from collections.abc import Set as AbstractSet
from typing import NamedTuple

from drivescape.serve.trace_request import Filters

_NAMES_BY_PREFIX = {
    "": "shape confidence_score admin.country_code",
    "edge.": "names length speed speed_limit road_class use begin_heading end_heading "
    "begin_shape_index end_shape_index traversability toll unpaved tunnel bridge roundabout "
    "surface sidewalk travel_mode vehicle_type id way_id forward lane_count zones",
    "node.": "elapsed_time type admin_index",
    "node.intersecting_edge.": "begin_heading driveability use road_class",
    "matched.": "point type edge_index begin_route_discontinuity end_route_discontinuity "
    "distance_along_edge distance_from_trace_point confidence zones",
}
_ATTRIBUTES = frozenset(
    f"{prefix}{name}" for prefix, names in _NAMES_BY_PREFIX.items() for name in names.split()
)
EDGE_ATTRIBUTES = frozenset(_NAMES_BY_PREFIX["edge."].split())


class AttributeSelection(NamedTuple):
    """The attributes to include in a response. The names in each group have no prefix."""

    full_names: AbstractSet[str]
    edge: set[str]
    node: set[str]
    intersecting_edge: set[str]
    matched_point: set[str]
    unavailable_names: list[str]  # requested, but not supported


def select_attributes(filters: Filters) -> AttributeSelection:
    """Return the attributes that `filters` selects."""
    listed_names = {*(filters.attributes or ())}
    full_names = _ATTRIBUTES
    unavailable_names = []
    if filters.action == "include":
        full_names &= listed_names
        unavailable_names = sorted(listed_names - _ATTRIBUTES)
    elif filters.action == "exclude":
        full_names -= listed_names

    def select_group(prefix: str) -> set[str]:
        return {name.removeprefix(prefix) for name in full_names if name.startswith(prefix)}

    return AttributeSelection(
        full_names=full_names,
        edge=select_group("edge."),
        node=select_group("node."),
        intersecting_edge=select_group("node.intersecting_edge."),
        matched_point=select_group("matched."),
        unavailable_names=unavailable_names,
    )
