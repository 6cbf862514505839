"""Interpreting a way's or node's tags for a vehicle. Explicit tags override implied values."""

import re
from typing import Any

from drivescape.roads.tag_values import (
    DIMENSIONS,
    DIRECTIONS,
    TagValues,
    list_tag_keys,
    parse_duration_s,
    parse_size_limit,
    resolve_tag,
)
lazy from drivescape.roads.profiles import Profile

# Typical speeds between stops, for routing. They are not speed limits.
TYPICAL_SPEED_KMH = {
    "motorway": 105,
    "trunk": 80,
    "primary": 58,
    "secondary": 50,
    "tertiary": 42,
    "motorway_link": 55,
    "trunk_link": 45,
    "primary_link": 38,
    "secondary_link": 35,
    "tertiary_link": 30,
    "unclassified": 34,
    "road": 30,
    "busway": 30,
    "residential": 27,
    "service": 15,
    "track": 15,
    "living_street": 12,
    "pedestrian": 8,
    "ferry": 20,
    "car_train": 60,
}
ROAD_CLASSES = tuple(TYPICAL_SPEED_KMH)  # append only: stored maps contain these indices
ROAD_CLASS_BY_ROUTE = {"ferry": "ferry", "shuttle_train": "car_train"}
HIGHWAY_CLASSES = ROAD_CLASSES[: -len(ROAD_CLASS_BY_ROUTE)]
ACCESS_LEVELS = ("public", "destination", "private", "no")
BARRIERS = ("none", "gate", "block")
NODE_HIGHWAY_TAGS = ("toll_gantry", "motorway_junction")

GENERAL_MODES = ("motor_vehicle", "vehicle")
# Ways of these classes are roads only if a key of `list_motor_access_keys` admits the vehicle.
OPT_IN_CLASSES = ("track", "pedestrian")
# The exclusion reason of a ferry that is included only if it connects to roads.
UNLESS_BETWEEN_ROADS = "unless_between_roads"

_ACCESS_LEVEL_BY_VALUE = {
    **dict.fromkeys(["yes", "permissive", "designated", "official", "public"], "public"),
    **dict.fromkeys(["destination", "customers", "discouraged", "unknown", "local"], "destination"),
    **dict.fromkeys(["no", "agricultural", "forestry", "emergency", "psv", "bus"], "no"),
}
_OPEN_LEVELS = ("public", "destination")
# Maps a `oneway` value to whether travel is allowed (forward, backward).
_DIRECTIONS_BY_ONEWAY = {
    **dict.fromkeys(["yes", "true", "1"], (True, False)),
    **dict.fromkeys(["-1", "reverse"], (False, True)),
    **dict.fromkeys(["no", "false", "0", "reversible", "alternating"], (True, True)),
}
_PASSABLE_BARRIERS = {
    *("no", "entrance", "toll_booth", "border_control", "cattle_grid", "kerb"),
    *("height_restrictor", "sally_port", "arch", "checkpoint", "coupure"),
}
_MOVABLE_BARRIERS = {"yes", "chain", "rope", "bar", "sliding_beam", "spikes", "wedge", "door"}
_FOOT_BARRIERS = {
    *("kissing_gate", "wicket_gate", "lych_gate", "stile", "horse_stile", "turnstile"),
    *("full-height_turnstile", "cycle_barrier", "motorcycle_barrier"),
}
_EXEMPT_MODES_BY_BARRIER = {
    "bus_trap": {"bus"},
    "sump_buster": {"bus", "hgv", "coach", "agricultural"},
}
_DIMENSIONS_BY_COLUMN = {
    "max_height_m": ("height",),
    "max_width_m": ("width",),
    "max_length_m": ("length",),
    "max_weight_t": ("weight", "weightrating"),
    "max_axle_load_t": ("axleload",),
}


def list_motor_access_keys(profile: Profile) -> tuple[str, ...]:
    """Return the access keys for `profile` that are specific to motor traffic."""
    return (*profile.modes, *profile.also_barred_with, "motor_vehicle")


def make_road_key_pattern(profile: Profile) -> str:
    """Return a regex for the tag keys that `compute_road_attributes` reads."""
    exact_keys = "highway|area|service|junction|bridge|tunnel|motorroad|route|ferry|duration"
    return (
        f"^({exact_keys}|foot|bicycle)$|^(oneway|busway|lanes:(bus|psv))(:|$)"
        f"|{_make_access_key_pattern(profile)}"
    )


def make_barrier_key_pattern(profile: Profile) -> str:
    """Return a regex for the tag keys that `classify_barrier` reads."""
    return f"^(barrier|bollard)$|{_make_access_key_pattern(profile)}"


def _make_access_key_pattern(profile: Profile) -> str:
    modes = "|".join([*list_motor_access_keys(profile), "vehicle", "access", "hgv", "hazmat"])
    return f"^({modes}|max({'|'.join(DIMENSIONS)}))(:|$)"


def compute_road_attributes(tags: TagValues, profile: Profile) -> dict[str, Any]:
    """Return the attributes that are common to all links of a way, except the speed limits."""
    tags = _add_reserved_lane_tags(tags, profile)
    route_class = _get_ferry_or_train_class(tags)
    is_allowed = dict(zip(DIRECTIONS, compute_allowed_directions(tags, profile), strict=True))
    levels = {
        direction: _select_strictest_level(
            compute_access_level(tags, profile, direction),
            _compute_size_access_level(tags, profile, direction),
        )
        for direction in DIRECTIONS
        if is_allowed[direction]
    }
    best_level = min(levels.values(), key=ACCESS_LEVELS.index)
    stricter_levels = {
        direction: level for direction, level in levels.items() if level != best_level
    }
    has_clearance = any(
        _compute_size_access_level(tags, profile, direction, ("height", "width")) != "no"
        for direction in DIRECTIONS
    )
    return {
        "exclusion_reason": find_exclusion_reason(tags, profile),
        "forward_allowed": is_allowed["forward"],
        "backward_allowed": is_allowed["backward"],
        "road_class": route_class or tags.get("highway"),
        "service": None if route_class else tags.get("service"),
        "access": best_level,
        "access_forward": stricter_levels.get("forward"),
        "access_backward": stricter_levels.get("backward"),
        "barrier": BARRIERS.index("none" if has_clearance else "block"),
        "bridge": tags.get("bridge", "no") != "no",
        "tunnel": tags.get("tunnel", "no") != "no",
        "roundabout": _is_roundabout(tags),
        "motorroad": tags.get("motorroad", "yes" if _is_motorway(tags) else "no") == "yes",
        "crossing_s": parse_duration_s(tags.get("duration", "")) if route_class else None,
        "hgv": tags.get("hgv"),
        "hazmat": tags.get("hazmat"),
        "max_hgv_weight_t": _find_min_limit(tags, ("weight", "weightrating"), (":hgv", ":goods")),
    } | _parse_size_limits(tags)


def _parse_size_limits(tags: TagValues) -> dict[str, float | None]:
    """Return, by column name, the minimum limit for all vehicles in either direction."""
    suffixes = ("", ":physical", ":forward", ":backward")
    return {
        column: _find_min_limit(tags, dimensions, suffixes)
        for column, dimensions in _DIMENSIONS_BY_COLUMN.items()
    }


def _find_min_limit(
    tags: TagValues, dimensions: tuple[str, ...], suffixes: tuple[str, ...]
) -> float | None:
    """Return the minimum value of the tags `max<dimension><suffix>`, or None."""
    limits = (
        parse_size_limit(dimension, tags[key])
        for dimension in dimensions
        for suffix in suffixes
        if (key := f"max{dimension}{suffix}") in tags
    )
    return min(filter(None, limits), default=None)


def find_exclusion_reason(tags: TagValues, profile: Profile) -> str | None:
    """Return the reason to exclude a way from the map, or None if it is a road.

    Closed roads are included, because vehicles are observed on them. `OPT_IN_CLASSES` need an
    explicit permission.
    """
    if _get_ferry_or_train_class(tags):
        return _find_ferry_exclusion_reason(tags, profile)
    if tags.get("highway") not in HIGHWAY_CLASSES:
        return "not_for_cars"
    if tags.get("area") == "yes":
        return "area"
    if tags["highway"] in OPT_IN_CLASSES:
        has_motor_key = any(key in tags for key in list_motor_access_keys(profile))
        unconditional_tags = {
            key: value for key, value in tags.items() if not key.endswith(":conditional")
        }
        if not (
            has_motor_key and compute_access_level(unconditional_tags, profile) in _OPEN_LEVELS
        ):
            return "not_for_cars"
    return None


def _get_ferry_or_train_class(tags: TagValues) -> str | None:
    """Return `ferry`, `car_train` or None. A road with a `route` tag, such as a ramp, is None."""
    is_road = tags.get("highway") in HIGHWAY_CLASSES
    return None if is_road else ROAD_CLASS_BY_ROUTE.get(tags.get("route", ""))


def _find_ferry_exclusion_reason(tags: TagValues, profile: Profile) -> str | None:
    """Return the reason to exclude a ferry or car train, or None.

    Most ferries carry only passengers, so one without access tags gets `UNLESS_BETWEEN_ROADS`.
    """
    if compute_access_level(tags, profile) == "no":
        return "not_for_cars"
    has_vehicle_key = any(key in tags for key in (*list_motor_access_keys(profile), "vehicle"))
    if has_vehicle_key or tags["route"] == "shuttle_train":
        return None
    if tags.get("ferry") in HIGHWAY_CLASSES and tags["ferry"] not in OPT_IN_CLASSES:
        return None
    has_other_modes = tags.get("ferry", "yes") != "yes" or "foot" in tags or "bicycle" in tags
    return "not_for_cars" if has_other_modes else UNLESS_BETWEEN_ROADS


def _add_reserved_lane_tags(tags: TagValues, profile: Profile) -> TagValues:
    """Return `tags` with the access tags that a lane reserved for the vehicle implies."""
    implied_tags = {}
    for mode in profile.modes:
        for suffix in ("", ":forward", ":backward"):
            has_lane_count = re.fullmatch("[1-9]", tags.get(f"lanes:{mode}{suffix}", ""))
            if has_lane_count or "designated" in tags.get(f"{mode}:lanes{suffix}", ""):
                implied_tags[mode + suffix] = "designated"
    if "bus" in profile.modes:
        busways = {tags.get(f"busway{side}") for side in ("", ":left", ":right", ":both")}
        if busways & {"lane", "opposite_lane"}:
            implied_tags["bus"] = "designated"
        if "opposite_lane" in busways:
            implied_tags["oneway:bus"] = "no"
    return implied_tags | dict(tags)


def compute_allowed_directions(tags: TagValues, profile: Profile) -> tuple[bool, bool]:
    """Return whether the vehicle may travel in, and against, the way's node order.

    A time-dependent rule forbids no direction. If access tags close both directions, only the
    one-way rules apply here, and `compute_access_level` reports the closure.
    """
    modes = (*profile.modes, *GENERAL_MODES)
    keys = list_tag_keys("oneway", modes)
    valid_tags = {
        key: value
        for key, value in tags.items()
        if key not in keys or value in _DIRECTIONS_BY_ONEWAY
    }
    oneway = resolve_tag(valid_tags, keys, profile)
    implied_directions = True, not (tags.get("highway") == "motorway" or _is_roundabout(tags))
    alternatives = [
        _DIRECTIONS_BY_ONEWAY.get(value or "", implied_directions)
        for value in (oneway.value, *dict(oneway.exceptions))
    ]
    overriding_modes = modes[: keys.index(oneway.key or "oneway")]
    is_allowed = []
    is_open = []
    for index, direction in enumerate(DIRECTIONS):
        level = compute_access_level(tags, profile, direction)
        is_exempt = level in _OPEN_LEVELS and any(
            f"{mode}:{direction}" in tags for mode in overriding_modes
        )
        is_allowed.append(is_exempt or any(alternative[index] for alternative in alternatives))
        is_open.append(is_allowed[-1] and level != "no")
    forward, backward = is_open if any(is_open) else is_allowed
    return forward, backward


def compute_access_level(tags: TagValues, profile: Profile, direction: str | None = None) -> str:
    """Return the way's level in `ACCESS_LEVELS` for `profile`, ignoring size limits."""
    is_closed_by_default = tags.get("service") == "emergency_access" or (
        tags.get("highway") == "busway" and "bus" not in profile.modes
    )
    if tags.get("highway") == "busway" and not is_closed_by_default:
        tags = {profile.modes[-1]: "designated"} | dict(tags)
    default_level = "no" if is_closed_by_default else "public"
    return _compute_tagged_access_level(tags, profile, direction) or default_level


def _compute_tagged_access_level(
    tags: TagValues, profile: Profile, direction: str | None
) -> str | None:
    """Return the level that explicit access tags define, or None if no such tag applies."""
    key_lists = [
        list_tag_keys("", (*profile.modes, *extra_modes, *GENERAL_MODES), direction)
        for extra_modes in {(), profile.also_barred_with}
    ]
    if profile.hazmat:
        key_lists.append(list_tag_keys("hazmat", (), direction))
    levels = []
    for keys in key_lists:
        value, _, exceptions = resolve_tag(tags, keys, profile)
        if value is not None:
            # A conditionally open road is not a through route, but using it is not a violation.
            is_conditionally_open = any(
                _parse_access_level(conditional_value, profile) in _OPEN_LEVELS
                for conditional_value, _ in exceptions
            )
            level = _parse_access_level(value, profile)
            is_relaxed = is_conditionally_open and level not in _OPEN_LEVELS
            levels.append("destination" if is_relaxed else level)
    return _select_strictest_level(*levels) if levels else None


def _parse_access_level(text: str, profile: Profile) -> str:
    """Return the least restrictive level in a list of values such as `delivery;destination`."""
    profile_levels = dict.fromkeys(profile.purposes, "destination")
    profile_levels |= dict.fromkeys(profile.modes, "public")
    values = [value.strip() for value in text.split(";")]
    levels = [
        profile_levels.get(value) or _ACCESS_LEVEL_BY_VALUE.get(value, "private")
        for value in values
    ]
    return min(levels, key=ACCESS_LEVELS.index)


def _compute_size_access_level(
    tags: TagValues,
    profile: Profile,
    direction: str | None,
    dimensions: tuple[str, ...] = tuple(DIMENSIONS),
) -> str:
    """Return the access level that the limits on `dimensions` imply for `profile`.

    An exceeded limit gives `no`, or `destination` if it is not physical and has an exception.
    """
    level = "public"
    for dimension in dimensions:
        vehicle_size = getattr(profile, DIMENSIONS[dimension])
        prefix = f"max{dimension}"
        if not vehicle_size or not any(key.startswith(prefix) for key in tags):
            continue
        modes = (*profile.modes, *(["goods"] if "hgv" in profile.modes else []))
        value, _, exceptions = resolve_tag(tags, list_tag_keys(prefix, modes, direction), profile)
        exception_values = [*dict(exceptions), *filter(None, [tags.get(f"{prefix}:destination")])]
        is_within_legal, is_within_physical, *is_within_exception = (
            vehicle_size <= (parse_size_limit(dimension, text) or vehicle_size)
            for text in (value or "", tags.get(f"{prefix}:physical", ""), *exception_values)
        )
        if not (is_within_legal and is_within_physical):
            is_exempt = is_within_physical and any(is_within_exception)
            level = _select_strictest_level(level, "destination" if is_exempt else "no")
    return level


def classify_barrier(tags: TagValues, profile: Profile) -> str:
    """Return a node's class in `BARRIERS`. A `gate` can be opened, and a `block` cannot."""
    barrier_types = set(re.split("[;,] ?", tags.get("barrier", "no")))
    if barrier_types <= _FOOT_BARRIERS:  # here a general access tag refers to pedestrians
        tags = {key: value for key, value in tags.items() if key != "access"}
    level = _compute_tagged_access_level(tags, profile, None) if barrier_types != {"no"} else None
    if level == "no" or _compute_size_access_level(tags, profile, None) == "no":
        return "block"
    passable_types = _PASSABLE_BARRIERS | {
        name for name, modes in _EXEMPT_MODES_BY_BARRIER.items() if modes & set(profile.modes)
    }
    if level == "public" or (barrier_types <= passable_types and level != "private"):
        return "none"
    is_movable = any(
        "gate" in name or name in _MOVABLE_BARRIERS for name in barrier_types - _FOOT_BARRIERS
    )
    return "gate" if is_movable or level or tags.get("bollard") == "rising" else "block"


def get_node_feature(tags: TagValues) -> str | None:
    """Return the node's `barrier` tag, or else its `highway` tag if in `NODE_HIGHWAY_TAGS`."""
    if tags.get("barrier", "no") != "no":
        return tags["barrier"]
    return tags["highway"] if tags.get("highway") in NODE_HIGHWAY_TAGS else None


def count_lanes(tags: TagValues) -> int | None:
    """Return the total lane count of both directions, or None if it is not tagged."""
    counts = [parse_lane_count(tags, f"lanes:{direction}") or 0 for direction in DIRECTIONS]
    return parse_lane_count(tags, "lanes") or (sum(counts) if all(counts) else None)


def parse_lane_count(tags: TagValues, key: str) -> int | None:
    """Return the minimum count in the tag `key`, rounded down, or None if it is absent or 0."""
    counts = re.findall(r"(?:^|;)\s*([1-4]?\d)(?!\d)", tags.get(key, ""))
    return min(map(int, counts), default=0) or None


def has_toll(tags: TagValues, profile: Profile) -> bool | None:
    """Return whether a toll applies to `profile`, or None if it is not tagged."""
    is_category_n3 = "hgv" in profile.modes and (profile.weight_t or 0) > 12
    modes = (*profile.modes, *(["N3"] if is_category_n3 else []), *GENERAL_MODES)
    toll = resolve_tag(tags, list_tag_keys("toll", modes), profile)
    return {"yes": True, "no": False}.get(toll.value or "")


def _select_strictest_level(*levels: str) -> str:
    return max(levels, key=ACCESS_LEVELS.index)


def _is_roundabout(tags: TagValues) -> bool:
    return tags.get("junction") in {"roundabout", "circular"}


def _is_motorway(tags: TagValues) -> bool:
    return tags.get("highway") in {"motorway", "motorway_link"}
