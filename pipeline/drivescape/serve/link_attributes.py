"""Conversion of link columns to Valhalla's edge attributes, with its defaults for null values."""

from functools import lru_cache
from typing import Any

LINK_COLUMNS = (
    *("way_id", "name", "ref", "road_class", "service", "toll", "tunnel", "bridge", "roundabout"),
    *("surface", "tracktype", "smoothness", "sidewalk", "forward_allowed", "backward_allowed"),
    *("lanes", "lanes_forward", "lanes_backward"),
)

_MAIN_CLASSES = (
    "motorway",
    "trunk",
    "primary",
    "secondary",
    "tertiary",
    "unclassified",
    "residential",
)
_FERRY_AND_TRAIN_CLASSES = ("ferry", "car_train")
_USE_BY_CLASS = {
    "track": "track",
    "living_street": "living_street",
    "pedestrian": "pedestrian",
    "ferry": "ferry",
    "car_train": "rail-ferry",
}
_SERVICE_USES = ("driveway", "alley", "parking_aisle", "emergency_access", "drive-through")
_HEADING_DISTANCES_M = {
    **dict.fromkeys(["motorway", "trunk"], 24.0),
    **dict.fromkeys(["primary", "secondary", "tertiary", *_FERRY_AND_TRAIN_CLASSES], 21.0),
    "pedestrian": 7.5,
}

# The first entry with a substring of the surface tag applies, so "unpaved" precedes "paved".
_SURFACE_SUBSTRINGS = (
    ("gravel", "unpaved"),
    ("paved_smooth", "paved pavement asphalt concrete cement chipseal metal"),
    ("paved", "tartan pavingstone paving_stones sett grass_paver rubber acrylic plastic"),
    ("paved_rough", "cobblestone brick"),
    ("compacted", "compacted wood boardwalk"),
    ("dirt", "dirt natural earth ground mud clay laterite soil"),
    ("gravel", "gravel pebblestone sand"),
    ("path", "grass artificial_turf rock stepping_stones"),
)
_SURFACE_BY_TRACKTYPE = {
    "grade1": "paved_rough",
    "grade2": "compacted",
    "grade3": "dirt",
    "grade4": "gravel",
    "grade5": "path",
}
_SURFACE_BY_SMOOTHNESS = {
    "excellent": "paved_smooth",
    "good": "paved_smooth",
    "intermediate": "paved_rough",
    "bad": "compacted",
    "very_bad": "dirt",
    "horrible": "gravel",
    "very_horrible": "path",
    "impassable": "impassable",
}
_DEFAULT_SURFACE_BY_USE = {"track": "dirt", "pedestrian": "compacted", "other": "paved"}
_SIDEWALKS = {"left": "left", "right": "right"} | dict.fromkeys(
    ["both", "yes", "shared", "raised"], "both"
)

DEFAULT_NODE_TYPE = "street_intersection"
_NODE_TYPES = {
    **dict.fromkeys(["gate", "yes", "lift_gate", "swing_gate", "sliding_beam"], "gate"),
    **dict.fromkeys(["bollard", "block", "chain", "bar", "kissing_gate"], "bollard"),
    **dict.fromkeys(["motorcycle_barrier", "cycle_barrier"], "bollard"),
    **{name: name for name in ("toll_booth", "toll_gantry", "border_control", "sump_buster")},
    "motorway_junction": "motor_way_junction",
}


def get_node_type(feature: str | None, barrier: str) -> str:
    """Return `node.type`. `barrier` is the fallback for a map without a `feature` column."""
    return _NODE_TYPES.get(feature or barrier, DEFAULT_NODE_TYPE)


def get_heading_distance_m(highway: str) -> float:
    """Return the distance from an edge's end over which Valhalla measures its heading."""
    return _HEADING_DISTANCES_M.get(highway.removesuffix("_link"), 15.0)


def _classify_link(link: dict[str, Any]) -> dict[str, str]:
    """Return Valhalla's `road_class` and `use` for `link`."""
    highway = link["road_class"]
    service = link["service"]
    road_class = highway.removesuffix("_link")
    if road_class != highway:
        use = "ramp"
    elif highway in _USE_BY_CLASS:
        use = _USE_BY_CLASS[highway]
    elif service in _SERVICE_USES:
        use = service.replace("-", "_")
    elif highway == "service":
        use = "service_road"
    else:
        use = "other" if service else "road"
    if road_class not in _MAIN_CLASSES:
        road_class = "primary" if highway in _FERRY_AND_TRAIN_CLASSES else "service_other"
    return {"road_class": road_class, "use": use}


def describe_link(link: dict[str, Any], *, is_forward: bool) -> dict[str, Any]:
    """Return the attributes of one direction of `link` that follow from LINK_COLUMNS."""
    classification = _classify_link(link)
    surface = _get_surface(link, **classification)
    attributes = classification | {
        "way_id": link["way_id"],
        "forward": is_forward,
        "surface": surface,
        "unpaved": not surface.startswith("paved"),
        "sidewalk": _SIDEWALKS.get(link["sidewalk"], "none"),
        "lane_count": _get_lane_count(link, is_forward=is_forward),
        **{name: bool(link[name]) for name in ("toll", "tunnel", "bridge", "roundabout")},
    }
    street_names, route_numbers = ((link[key] or "").split(";") for key in ("name", "ref"))
    is_number_first = classification["road_class"] in ("motorway", "trunk")
    names = route_numbers + street_names if is_number_first else street_names + route_numbers
    if names := list(dict.fromkeys(name.strip() for name in names if name.strip())):
        attributes["names"] = names
    return attributes


def _get_lane_count(link: dict[str, Any], *, is_forward: bool) -> int:
    """Return the number of lanes in one direction of `link`, which is at least 1."""
    if link["lanes_forward"] and link["lanes_backward"]:
        return int(link["lanes_forward" if is_forward else "lanes_backward"])
    direction_count = 2 if link["forward_allowed"] and link["backward_allowed"] else 1
    return max(int(link["lanes"] or 0) // direction_count, 1)


def _get_surface(link: dict[str, Any], road_class: str, use: str) -> str:
    """Return Valhalla's `surface` from the first tag of `surface`, `tracktype` and `smoothness`.

    If that tag's value is unknown, the default for `road_class` and `use` applies.
    """
    if link["surface"]:
        surface = _parse_surface(link["surface"].lower())
    elif link["tracktype"]:
        surface = _SURFACE_BY_TRACKTYPE.get(link["tracktype"])
    else:
        surface = _SURFACE_BY_SMOOTHNESS.get(link["smoothness"])
    if not surface and road_class == "service_other":
        surface = _DEFAULT_SURFACE_BY_USE.get(use)
    return surface or "paved_smooth"


@lru_cache(1024)
def _parse_surface(tag: str) -> str | None:
    """Return Valhalla's `surface` for the lower-case OSM value `tag`, or None if it is unknown."""
    for surface, substrings in _SURFACE_SUBSTRINGS:
        if any(substring in tag for substring in substrings.split()):
            return surface
    return "paved_rough" if tag == "stone" else None
