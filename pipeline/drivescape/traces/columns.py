"""Assigning roles, such as latitude or time, to input columns by their names."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.source_table import (
    SourceTable,
    is_matching_column,
    list_column_name_keys,
    remove_bracketed_text,
)
from drivescape.traces.options import format_column_option

# The normalised column names of each role, in space-separated tiers of decreasing preference.
_NAMES_BY_ROLE = {
    "lat": ("lat latitude", "breite breitengrad latitud latitudine latitudens", "y northing"),
    "lon": (
        "lon lng long longitude",
        "länge längengrad laenge longitud longitudine longitudeew",
        "x easting",
    ),
    "geometry": ("geometry", "geom wkt thegeom point", "wkb ewkb ewkt wkbgeometry geog geography"),
    "time": (
        "time",
        "timestamp datetime",
        "ts epoch unixtime unixtimestamp epochtime recordedat fixtime timeofday headerstamp",
        "devicetime loggingtime createdat stamp tst",
        "zeit uhrzeit zeitstempel heure hora utc t seconds elapsed elapsedtime localtime",
    ),
    "date": ("date", "datum fecha"),
    "trace_id": (
        "traceid",
        "tripid trackid trajectoryid trajid journeyid rideid",
        "trace trip track trajectory journey tripno tripnumber",
    ),
    "driver_id": ("driverid", "driver drivername"),
    "vehicle_id": (
        "vehicleid",
        "vehicle carid taxiid truckid busid",
        "deviceid device devicetag imei unitid trackerid assetid userid plate licenseplate vin",
        "car truck taxi bus van cab lorry tram fahrzeug vehiclename vehicleno vehiclenumber vanid "
        "cabid carno carnumber busno busnumber truckno taxino",
        "unit tracker asset registration numberplate kennzeichen devicename unitname",
    ),
    "speed": ("speed", "velocity groundspeed sog spd geschwindigkeit vitesse"),
    "heading": ("heading", "course cog", "bearing"),
    "accuracy": ("accuracy", "horizontalaccuracy hacc"),
}
# As above. The names in the last tier of each role also have other meanings.
_NAMES_BY_SIGNAL_ROLE = {
    "ignition": (
        "ignition ignitionstatus ignitionstate ignitionon isignitionon engineignitionstatus",
        "ign ignstatus ignstate ignon zündung zuendung zundung ignicion ignición ignição ignicao "
        "accensione io239 kl15 terminal15",
        "engineon isengineon enginestate enginestatus enginerunning keyon keystate keystatus "
        "accon accstatus accstate",
        "acc engine motor contact event eventtype eventname status reason",
    ),
    "odometer": (
        "odometer odometerreading odometervalue totalodometer vehicleodometer obdodometer",
        "odo mileage milage totalmileage vehiclemileage kilometerstand kmstand tachostand "
        "kilometrage kilométrage kilometraje odometro odómetro odômetro hodometro hodômetro io16",
        "totaldistance totalvehicledistance tripodometer tripmeter",
        "distance dist tripdistance cumulativedistance distancetravelled distancetraveled "
        "km miles totalkm totalmiles",
    ),
    "activity": (
        "activity activitytype motionactivity detectedactivity transportmode transportationmode "
        "travelmode modeoftransport",
        "mode motion transport",
    ),
}
_TIERS_BY_ROLE = _NAMES_BY_ROLE | _NAMES_BY_SIGNAL_ROLE

_COORDINATE_SCALES = {scale: scale for scale in ("e7", "e6", "e5", "semicircles")}
# The space-separated spellings of each unit, by role.
_UNIT_SPELLINGS = {
    "speed": {
        "m/s": "ms mps ms1 mpers meterssecond metressecond meterspersecond metrespersecond",
        "km/h": "kmh kph kmph kmhr kmperh kilometersperhour",
        "mph": "mph mih milesperhour",
        "knots": "kn kt kts knot knots",
    },
    "time": {"s": "s sec secs seconds", "ms": "ms millis milliseconds", "us": "us", "ns": "ns"},
    "lat": _COORDINATE_SCALES,
    "lon": _COORDINATE_SCALES,
    "accuracy": {"m": "m meters metres", "ft": "ft feet"},
    "odometer": {
        "m": "m meter meters metre metres",
        "km": "km kms kilometer kilometers kilometre kilometres",
        "mi": "mi mile miles",
    },
}
_DEGREE_SUFFIXES = "deg degrees dd wgs84"
# Suffixes that do not affect the role of a column.
_IGNORED_SUFFIXES = {
    "lat": _DEGREE_SUFFIXES,
    "lon": _DEGREE_SUFFIXES,
    "heading": _DEGREE_SUFFIXES,
    "time": "utc gmt iso iso8601 local unix epoch",
    "date": "utc gmt local",
}
_IGNORED_PREFIX = re.compile("^(gps|gnss|position|location|utc)(?=.)")

_PATH_SEPARATOR = re.compile(r"(?<=[\w/])[./:](?=[^\W\d])")
_WORD = re.compile(r"[^\W_]+")
# A name with one of these words does not describe the fix itself, as in wind.speed.
_UNRELATED_WORD = re.compile(
    r"wind|engine|wheel|fan|weather|start|end|origin|dest|target|max|avg|mean"
)
# A match of the full name has a rank below both of these.
_MIN_PATH_RANK = 20
_LAST_WORD_RANK = 40
_MIN_AMBIGUOUS_VEHICLE_RANK = 6
_MAX_NAME_LENGTH = 200


def _rank_full_name(name: str, role: str) -> int | None:
    """Return the rank of `name` for `role`, ignoring any prefix or unit, or None if no match."""
    _, full_key = list_column_name_keys(name)
    key = _IGNORED_PREFIX.sub("", full_key)
    unit_spellings = _UNIT_SPELLINGS.get(role, {}).values()
    suffixes = " ".join([*unit_spellings, _IGNORED_SUFFIXES.get(role, "")]).split()
    stems = {key, *(key.removesuffix(suffix) for suffix in suffixes if len(key) > len(suffix) + 1)}
    for tier, tier_names in enumerate(_TIERS_BY_ROLE[role]):
        if stems.intersection(tier_names.split()):
            return 2 * tier + (key != full_key)
    return None


@lru_cache(maxsize=1 << 15)
def _rank_column(column: str, role: str) -> int | None:
    """Return the rank of the name `column` for `role`, where 0 is best, or None if no match."""
    if len(column) > _MAX_NAME_LENGTH:
        return None
    if (rank := _rank_full_name(column, role)) is not None:
        return rank
    # Match the end of a path, as in field.header.stamp or /gps/fix/latitude.
    name = remove_bracketed_text(column)
    for separator in _PATH_SEPARATOR.finditer(name):
        parent_words = _WORD.findall(name[: separator.start()].casefold())
        suffix = name[separator.end() :]
        # A short suffix such as x may be any axis.
        is_candidate = len(suffix) > 2 and not any(map(_UNRELATED_WORD.fullmatch, parent_words))
        if is_candidate and (rank := _rank_full_name(suffix, role)) is not None:
            return _MIN_PATH_RANK + rank
    # Match a coordinate's last word, as in vehicle_lat. Text with several spaces is a title.
    words = split_words(name)
    if (
        role in ("lat", "lon")
        and len(name.split()) < 3
        and not any(map(_UNRELATED_WORD.fullmatch, words))
    ):
        suffixes = ("".join(words[-word_count:]) for word_count in (1, 2))
        if any(_rank_full_name(suffix, role) == 0 for suffix in suffixes):
            return _LAST_WORD_RANK
    return None


def split_words(name: str) -> list[str]:
    """Return the lower-case words of `name`, split at punctuation and camel-case boundaries."""
    return re.findall(r"[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def has_role(column: str, roles: Iterable[str] = _NAMES_BY_ROLE) -> bool:
    """Return whether the name `column` matches any of `roles`."""
    return any(_rank_column(column, role) is not None for role in roles)


def is_position_or_time_column(column: str) -> bool:
    """Return whether the name `column` matches a position, time or date role."""
    return has_role(column, ("lat", "lon", "geometry", "time", "date"))


def is_identity_column(column: str) -> bool:
    """Return whether the name `column` matches a trace, driver or vehicle id."""
    return has_role(column, ("trace_id", "driver_id", "vehicle_id"))


def is_ambiguous_vehicle_column(column: str) -> bool:
    """Return whether the name `column`, such as `car`, may denote either a vehicle id or a make."""
    return (_rank_column(column, "vehicle_id") or 0) >= _MIN_AMBIGUOUS_VEHICLE_RANK


def list_signal_columns(column_names: Iterable[str], role: str) -> list[str]:
    """Return the `column_names` that match the signal `role`, best first."""
    ranks = {name: rank for name in column_names if (rank := _rank_column(name, role)) is not None}
    return sorted(ranks, key=lambda name: (is_ambiguous_signal_column(name, role), ranks[name]))


def is_ambiguous_signal_column(column: str, role: str) -> bool:
    """Return whether `column` matches the signal `role` by a name such as `acc` or `mode`."""
    tier = (_rank_column(column, role) or 0) % _MIN_PATH_RANK // 2
    return tier == len(_NAMES_BY_SIGNAL_ROLE[role]) - 1


def parse_column_unit(column: str, role: str) -> str | None:
    """Return the unit of `role` that ends the name `column`, as in `Speed (km/h)` or `time_ms`."""
    words = split_words(column)
    suffixes = {"".join(words[start:]) for start in range(1, len(words))}
    for unit, spellings in _UNIT_SPELLINGS[role].items():
        if suffixes.intersection(spellings.split()):
            return unit
    return None


def has_position_columns(column_names: Sequence[str], overrides: Mapping[str, str | None]) -> bool:
    """Return whether `column_names` include latitude and longitude, or a geometry.

    A role in `overrides` must have the column that is named there.
    """

    def has_column(role: str) -> bool:
        if requested_name := overrides.get(role):
            return any(is_matching_column(name, requested_name) for name in column_names)
        return any(_rank_column(name, role) is not None for name in column_names)

    return (has_column("lat") and has_column("lon")) or has_column("geometry")


def _select_sibling_columns(columns: list[str], lat_column: str) -> list[str]:
    """Return the `columns` with the most words in common with `lat_column`, such as its parent."""
    lat_words = set(split_words(lat_column))
    overlaps = {column: len(lat_words.intersection(split_words(column))) for column in columns}
    return [column for column in columns if overlaps[column] == max(overlaps.values())]


def find_roles(
    source_table: SourceTable,
    overrides: Mapping[str, str | None],
    roles: Sequence[str],
    is_compatible: Callable[[str, str], bool] = lambda _role, _column: True,
) -> dict[str, str]:
    """Return the column of each of `roles` that has one. Raise if two columns match equally well.

    `overrides` maps a role to its column, or to None to disable it. `is_compatible(role, column)`
    returns whether the column's values allow the role that its name suggests.
    """
    column_by_role = {
        role: source_table.find_column(name)
        for role, name in overrides.items()
        if name and role in roles
    }
    unassigned = [
        name for name in source_table.table.column_names if name not in column_by_role.values()
    ]
    for role in roles:
        ranks = {
            name: rank for name in unassigned if (rank := _rank_column(name, role)) is not None
        }
        if role in overrides or not ranks:
            continue
        tiers = (
            [name for name in ranks if ranks[name] == rank and is_compatible(role, name)]
            for rank in sorted(set(ranks.values()))
        )
        if not (matches := next(filter(None, tiers), None)):
            continue
        if len(matches) > 1 and role not in ("lat", "lon") and ranks[matches[0]] >= _MIN_PATH_RANK:
            matches = _select_sibling_columns(matches, column_by_role.get("lat", ""))
        column_by_role[role] = _resolve_tie(source_table, role, matches)
    return column_by_role


def _resolve_tie(source_table: SourceTable, role: str, matches: list[str]) -> str:
    """Return the one of the equally ranked `matches` to use for `role`, or raise if ambiguous."""
    if len(matches) == 1:
        return matches[0]
    if role in matches and f"{role} (2)" not in matches:
        return role
    first, second = matches[:2]
    if role == "speed" and all(parse_column_unit(name, role) for name in matches):
        source_table.warnings.append(f"the speed is read from '{first}', not from '{second}'.")
        return first
    raise DrivescapeError(
        f"{source_table.source}: both '{first}' and '{second}' match the role {role}. "
        f"Select one, as in {format_column_option(**{role: first})}."
    )
