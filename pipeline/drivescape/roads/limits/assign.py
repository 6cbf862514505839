"""Assigning speed limits to links, from their tags or from the defaults for their road type."""

import math
import zoneinfo
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.geodesy import METRES_PER_DEGREE
from drivescape.core.groups import concatenate_ranges, find_sorted_indices, sizes_to_offsets
from drivescape.core.local_time import find_time_zones
from drivescape.roads.limits.defaults import DefaultLimits, parse_limit_kmh, parse_road_type
from drivescape.roads.profiles import Profile
from drivescape.roads.tag_rules import GENERAL_MODES, HIGHWAY_CLASSES
from drivescape.roads.tag_values import DIRECTIONS, TagValues, list_tag_keys, resolve_tag
from drivescape.storage.contracts.roads import CONDITIONAL_LIMITS, LIMIT_COLUMNS
from drivescape.storage.tables import get_columns

# Regexes for the tag keys that determine the road type, and for all keys that this module reads.
ROAD_TYPE_KEY_PATTERN = "^(highway|motorroad|lit|bicycle_road|cyclestreet)$"
LIMIT_KEY_PATTERN = (
    f"{ROAD_TYPE_KEY_PATTERN}|^(maxspeed|source:maxspeed|zone:maxspeed|zone:traffic)(:|$)"
)
# The keys whose value may be a limit code, such as `DE:rural`.
_CODE_KEYS = (
    "zone:maxspeed",
    "maxspeed:type",
    "source:maxspeed",
    "maxspeed:source",
    "zone:traffic",
)
_STREET_CLASSES = ("residential", "living_street", "pedestrian", "service")
# The defaults for public highways are not representative of these classes.
_CLASSES_WITHOUT_DEFAULT = ("service", "track", "pedestrian")
_URBAN_ROAD_TYPES = ("living_street", "bicycle_road", "residential", "urban")
# The road type whose default is the ceiling. The inferred type is uncertain, and roads are often
# signed with the limit of the next faster type.
_CEILING_ROAD_TYPE = {
    "living_street": "urban",
    "bicycle_road": "urban",
    "residential": "urban",
    "urban": "rural",
    "dual": "motorway",
    "motorroad": "motorway",
}

# A link is urban if the 3 x 3 grid cells around its midpoint contain this many street links.
_MIN_URBAN_STREET_COUNT = 2
_URBAN_CELL_SIZE_M = 100.0
# A shorter one-way link is more often a slip road or one side of a traffic island.
_MIN_DUAL_CARRIAGEWAY_M = 300.0

# A link's context, as inferred from the network.
_RURAL, _DUAL, _URBAN = _CONTEXTS = range(3)


class _AssignedLimit(NamedTuple):
    """The speed limit of one direction of a road. Infinity means unlimited."""

    kmh: float | None = None
    source: str | None = None
    ceiling_kmh: float | None = None
    exceptions: Sequence[tuple[float, str]] = ()  # (km/h, condition)


def assign_limits(
    links: dict[str, Any],
    midpoints: Floats,
    tag_sets: Sequence[TagValues],
    tag_set_indices: Ints,
    profile: Profile,
    defaults: DefaultLimits,
) -> tuple[dict[str, pa.Array], pa.Table]:
    """Return the `LIMIT_COLUMNS` of `links`, and the table of conditional limits.

    `midpoints` contains each link's lon/lat, and `tag_set_indices` its index into `tag_sets`. The
    limits are computed once for each case: a distinct tag set, time zone and context.
    """
    time_zones, zone_indices = find_time_zones(midpoints)
    shape = len(tag_sets), len(time_zones), len(_CONTEXTS)
    contexts = _classify_contexts(links, midpoints)
    case_keys, case_indices = np.unique(
        np.ravel_multi_index((tag_set_indices, zone_indices, contexts), shape), return_inverse=True
    )
    limit_rows = []
    conditional_rows = []
    for tag_set_index, zone_index, context in zip(*np.unravel_index(case_keys, shape), strict=True):
        time_zone = time_zones[zone_index]
        country = get_country_by_time_zone().get(time_zone, "")
        limits = [
            _compute_limit(tag_sets[tag_set_index], direction, country, context, profile, defaults)
            for direction in DIRECTIONS
        ]
        limit_rows.append(_make_limit_row(*limits))
        conditional_rows.append(_make_conditional_rows(limits, time_zone, country))
    columns = {
        column.name: pa.array([row[column.name] for row in limit_rows], column.type).take(
            case_indices
        )
        for column in LIMIT_COLUMNS
    }
    return columns, _build_conditional_table(conditional_rows, case_indices, links["way_id"])


def _make_limit_row(forward: _AssignedLimit, backward: _AssignedLimit) -> dict[str, Any]:
    source = forward.source or backward.source
    return {
        "speed_limit_forward_kmh": _convert_infinity_to_none(forward.kmh),
        "speed_limit_backward_kmh": _convert_infinity_to_none(backward.kmh),
        "speed_limit_source": source,
        "speed_limit_backward_source": None if backward.source == source else backward.source,
        "speed_limit_ceiling_kmh": forward.ceiling_kmh or backward.ceiling_kmh,
    }


def _make_conditional_rows(
    limits: Sequence[_AssignedLimit], time_zone: str, country: str
) -> list[dict[str, Any]]:
    """Return the exceptions of the forward and backward `limits`, as rows without link ids."""
    return [
        {
            "forward": direction == "forward",
            "condition": condition,
            "limit_kmh": _convert_infinity_to_none(kmh),
            "time_zone": time_zone,
            "country": country or None,
        }
        for direction, limit in zip(DIRECTIONS, limits, strict=True)
        for kmh, condition in limit.exceptions
    ]


def _build_conditional_table(
    rows_by_case: Sequence[list[dict[str, Any]]], case_indices: Ints, way_ids: pa.ChunkedArray
) -> pa.Table:
    """Return the `conditional_limits` table, in which each link has the rows of its case."""
    counts = np.array([len(rows) for rows in rows_by_case])
    link_ids = np.repeat(np.arange(len(case_indices)), counts[case_indices])
    columns = {"link_id": link_ids, "way_id": way_ids.take(link_ids)}
    schema = pa.schema(field for field in CONDITIONAL_LIMITS.schema if field.name not in columns)
    table = pa.Table.from_pylist([row for rows in rows_by_case for row in rows], schema).take(
        concatenate_ranges(sizes_to_offsets(counts)[case_indices], counts[case_indices])
    )
    columns |= get_columns(table)
    return CONDITIONAL_LIMITS.build_table(columns)


def _convert_infinity_to_none(kmh: float | None) -> float | None:
    return None if kmh == math.inf else kmh


def _compute_limit(
    tags: TagValues,
    direction: str,
    country: str,
    context: int,
    profile: Profile,
    defaults: DefaultLimits,
) -> _AssignedLimit:
    """Return the limit for `profile` in one `direction` of a road with `tags`."""
    if tags.get("highway") not in HIGHWAY_CLASSES:
        return _AssignedLimit()

    def parse_value_kmh(text: str) -> float | None:
        limits_kmh = [
            parse_limit_kmh(item) or defaults.parse_code_kmh(item, country)
            for item in text.split(";")
        ]
        return min(filter(None, limits_kmh), default=None)

    keys = list_tag_keys("maxspeed", (*profile.modes, *GENERAL_MODES), direction)
    maxspeed = resolve_tag(tags, keys, profile)
    lanes = tags.get(f"maxspeed:lanes:{direction}") or tags.get("maxspeed:lanes", "")
    value = maxspeed.value or max(lanes.split("|"), key=lambda lane: parse_value_kmh(lane) or 0)
    codes = [
        tags[key] for stem in _CODE_KEYS for key in (f"{stem}:{direction}", stem) if key in tags
    ]
    road_type = _classify_road_type(tags, [value, *codes], context)
    ceiling_type = _CEILING_ROAD_TYPE.get(road_type, road_type)

    ceiling_kmh = None
    if kmh := parse_value_kmh(value):
        source = "tagged" if parse_limit_kmh(value) else "code"
    elif kmh := next(
        filter(None, map(parse_value_kmh, _filter_codes(codes, tags, road_type))), None
    ):
        source = "code"
    elif value in {"signals", "variable"} or tags["highway"] in _CLASSES_WITHOUT_DEFAULT:
        source = None
    else:
        kmh = defaults.get_general_kmh(country, road_type)
        source = "default"
        ceiling_kmh = defaults.get_general_kmh(country, ceiling_type)

    if maxspeed.key and set(maxspeed.key.split(":")) & set(profile.modes):
        # A sign for the vehicle's own mode overrides the national limit for that mode.
        vehicle_kmh = profile.max_speed_kmh or math.inf
    else:
        vehicle_kmh = _get_vehicle_limit_kmh(kmh, country, road_type, defaults)
    exceptions = [
        (min(conditional_kmh, vehicle_kmh), condition)
        for text, condition in maxspeed.exceptions
        if (conditional_kmh := parse_value_kmh(text))
    ]
    if not kmh:
        return _AssignedLimit(exceptions=exceptions)
    if vehicle_kmh < kmh:
        kmh = vehicle_kmh
        source = source if source == "default" else "vehicle"
    if kmh == math.inf:
        source = "default_unlimited" if source == "default" else "unlimited"
    ceiling_kmh = min(ceiling_kmh or kmh, defaults.get_vehicle_kmh(country, ceiling_type))
    return _AssignedLimit(kmh, source, ceiling_kmh if ceiling_kmh > kmh else None, exceptions)


def _filter_codes(codes: list[str], tags: TagValues, road_type: str) -> list[str]:
    """Return the `codes` that can define the limit of a road of `road_type`."""
    if road_type in {"living_street", "bicycle_road", "motorway"}:
        # These road types take precedence over the surrounding traffic zone.
        codes = [code for code in codes if parse_road_type(code) not in {"urban", "rural"}]
    # Except in `zone:maxspeed`, a number is a year or a reference.
    return [code for code in codes if not code.isdigit() or code == tags.get("zone:maxspeed")]


def _get_vehicle_limit_kmh(
    road_kmh: float | None, country: str, road_type: str, defaults: DefaultLimits
) -> float:
    """Return the vehicle's limit. An urban road counts as rural if `road_kmh` is a rural limit."""
    rural_kmh = defaults.get_general_kmh(country, "rural") or 0
    is_fast_urban_road = road_type in _URBAN_ROAD_TYPES and (road_kmh or 0) >= rural_kmh
    return defaults.get_vehicle_kmh(country, "rural" if is_fast_urban_road else road_type)


def _classify_road_type(tags: TagValues, codes: list[str], context: int) -> str:
    """Return the road type for default limits, which is a key of `FALLBACK_BY_ROAD_TYPE`."""
    highway = tags["highway"]
    if highway in {"motorway", "motorway_link"}:
        return "motorway"
    if highway == "living_street":
        return "living_street"
    if "yes" in (tags.get("bicycle_road"), tags.get("cyclestreet")):
        return "bicycle_road"
    if coded_type := next(filter(None, map(parse_road_type, codes)), None):
        return coded_type
    if tags.get("motorroad") == "yes":
        return "motorroad"
    if highway == "residential":
        return "residential"
    if context == _URBAN or tags.get("lit") == "yes":
        return "urban"
    return "dual" if context == _DUAL and highway in {"trunk", "primary", "secondary"} else "rural"


def _classify_contexts(links: dict[str, Any], midpoints: Floats) -> Ints:
    """Return each link's context: `_URBAN`, else `_DUAL` for a dual carriageway, else `_RURAL`."""
    is_one_way = np.asarray(links["forward_allowed"]) != np.asarray(links["backward_allowed"])
    is_dual = is_one_way & (links["length_m"] >= _MIN_DUAL_CARRIAGEWAY_M)
    is_street = np.asarray(pc.is_in(links["road_class"], pa.array(_STREET_CLASSES)))
    return np.select([_is_urban(midpoints, is_street), is_dual], [_URBAN, _DUAL], _RURAL)


def _is_urban(midpoints: Floats, is_street: Bools) -> Bools:
    """Return whether at least `_MIN_URBAN_STREET_COUNT` street links surround each midpoint."""
    lon, lat = midpoints.T
    cell_size_deg = _URBAN_CELL_SIZE_M / METRES_PER_DEGREE
    rows = np.floor(lat / cell_size_deg).astype(np.int64)
    # One scale for each integer latitude aligns the columns of adjacent rows.
    lon_scale = np.cos(np.radians(np.round(lat)))
    keys = (rows << 32) + np.floor(lon * lon_scale / cell_size_deg).astype(np.int64)
    cells, cell_indices = np.unique(keys, return_inverse=True)
    street_counts = np.r_[np.bincount(cell_indices, is_street), 0]
    offsets = [(north << 32) + east for north in (-1, 0, 1) for east in (-1, 0, 1)]
    neighbourhood_counts = np.sum(
        [street_counts[find_sorted_indices(cells, cells + offset)] for offset in offsets], axis=0
    )
    return (neighbourhood_counts >= _MIN_URBAN_STREET_COUNT)[cell_indices]


@cache
def get_country_by_time_zone() -> dict[str, str]:
    """Return the ISO 3166 country code of each time zone, from the IANA database's `zone.tab`."""
    directories = [Path(directory) for directory in zoneinfo.TZPATH]
    if (package := find_spec("tzdata")) and package.origin:
        directories.insert(0, Path(package.origin).with_name("zoneinfo"))
    for path in (directory / "zone.tab" for directory in directories):
        if path.is_file():
            lines = path.read_text("utf-8").splitlines()
            rows = (line.split("\t") for line in lines if not line.startswith("#"))
            return {time_zone: country for country, _, time_zone, *_ in rows}
    raise DrivescapeError("No time zone database is installed. Run: pip install tzdata")
