"""National default speed limits, which apply without a sign, and the OSM codes that name them."""

import math
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from drivescape.core.errors import DrivescapeError
from drivescape.core.settings import read_yaml
from drivescape.roads.profiles import Profile
from drivescape.roads.tag_values import MODES, parse_speed_kmh, resolve_tag

_BUILT_IN_PATH = Path(__file__).with_name("defaults.yaml")

# Maps each road type to the type whose limit applies if a country defines none for it.
FALLBACK_BY_ROAD_TYPE = {
    "living_street": "residential",
    "bicycle_road": "residential",
    "residential": "urban",
    "urban": None,
    "rural": None,
    "dual": "rural",
    "motorroad": "dual",
    "motorway": None,
}
_ROAD_TYPE_BY_CODE = {
    **{name: name for name in FALLBACK_BY_ROAD_TYPE},
    "nsl_restricted": "urban",
    "nsl_single": "rural",
    "nsl_dual": "dual",
    "trunk": "motorroad",
    "expressway": "motorroad",
    "pedestrian_zone": "living_street",
    "cyclestreet": "bicycle_road",
    "urban_motorway": "urban",
    "national": "rural",
}
_LIMIT_CODE = re.compile(r"(?:(?P<country>[a-z]{2}(?:-\w+)?):)?(?:zone:?(?=\d))?(?P<value>.+)")
_WALKING_SPEED_KMH = 7.0
_ALL_MODES = ""

# Transport mode (or `_ALL_MODES`) -> road type -> limit in OSM syntax.
type _CountryLimits = dict[str, dict[str, str]]


@lru_cache(1024)
def parse_limit_kmh(text: str) -> float | None:
    """Parse a country-independent limit: a speed, `walk`, or `none`, which gives infinity."""
    keyword_kmh = {"none": math.inf, "walk": _WALKING_SPEED_KMH}.get(text.strip().lower())
    return keyword_kmh or parse_speed_kmh(text)


def parse_road_type(code: str) -> str | None:
    """Return the road type in a limit `code` such as `DE:rural`, or None."""
    return _ROAD_TYPE_BY_CODE.get(code.partition(";")[0].rpartition(":")[2].strip().lower())


class DefaultLimits:
    """The built-in default limits for `profile`, overridden value by value by `overrides_path`."""

    def __init__(self, profile: Profile, overrides_path: Path | None = None) -> None:
        self._profile = profile
        self._limits_by_country = _load_limits(overrides_path)
        self._get_limit_kmh = cache(self._resolve_limit_kmh)

    def get_general_kmh(self, country: str, road_type: str) -> float | None:
        """Return the limit for all traffic on `road_type` in `country`, or None if unknown."""
        return self._get_limit_kmh(country, _ALL_MODES, road_type)

    def get_vehicle_kmh(self, country: str, road_type: str) -> float:
        """Return the vehicle's maximum speed regardless of signs, or infinity if it has none."""
        limits_kmh = (self._get_limit_kmh(country, mode, road_type) for mode in self._profile.modes)
        legal_kmh = next(filter(None, limits_kmh), math.inf)
        return min(legal_kmh, self._profile.max_speed_kmh or math.inf)

    def parse_code_kmh(self, code: str, country: str) -> float | None:
        """Return the limit of a `code` such as `FR:rural` or `DE:zone30`, or None.

        `country` applies if `code` has no country prefix.
        """
        if not (match := _LIMIT_CODE.fullmatch(code.strip().lower())):
            return None
        country = (match["country"] or country).upper().replace("UK", "GB")
        value = match["value"]
        if road_type := _ROAD_TYPE_BY_CODE.get(value):
            return self.get_general_kmh(country, road_type)
        uses_mph = "mph" in self._get_country_limits(country).get(_ALL_MODES, {}).get("urban", "")
        return parse_speed_kmh(f"{value} mph" if uses_mph and value.isdigit() else value)

    def _get_country_limits(self, country: str) -> _CountryLimits:
        """Return the limits of `country`. A subdivision such as BE-VLG inherits its country's."""
        limits = self._limits_by_country
        return _merge_limits(limits.get(country[:2], {}), limits.get(country, {}))

    def _resolve_limit_kmh(self, country: str, mode: str, road_type: str | None) -> float | None:
        """Return the limit of `road_type` or its fallback, with vehicle conditions evaluated."""
        limits = self._get_country_limits(country).get(mode, {})
        while road_type and road_type not in limits:
            road_type = FALLBACK_BY_ROAD_TYPE[road_type]
        if not road_type:
            return None
        unconditional, _, conditional = limits[road_type].partition(";")
        tags = {"limit": unconditional, "limit:conditional": conditional}
        return parse_limit_kmh(resolve_tag(tags, ["limit"], self._profile).value or "")


def _load_limits(overrides_path: Path | None) -> dict[str, _CountryLimits]:
    """Return the built-in limits by country, merged with the file at `overrides_path`."""
    limits = dict(_load_built_in_limits())
    if overrides_path and overrides_path.resolve() != _BUILT_IN_PATH.resolve():
        for country, overrides in _read_limits_file(overrides_path).items():
            limits[country] = _merge_limits(limits.get(country, {}), overrides)
    return limits


def _merge_limits(base: _CountryLimits, overrides: _CountryLimits) -> _CountryLimits:
    return {mode: base.get(mode, {}) | overrides.get(mode, {}) for mode in base | overrides}


@cache
def _load_built_in_limits() -> dict[str, _CountryLimits]:
    return _read_limits_file(_BUILT_IN_PATH)


def _read_limits_file(path: Path) -> dict[str, _CountryLimits]:
    """Read and validate a YAML file of default limits by country."""
    content: dict[Any, Any] = read_yaml(path)
    limits_by_country = {}
    for name, entry in content.items():
        # YAML parses Norway's code, NO, as False.
        country = "NO" if name is False else str(name).strip().upper()
        if not re.fullmatch(r"[A-Z]{2}(-\w+)?", country) or not isinstance(entry, dict):
            raise DrivescapeError(
                f"{path}: the entry '{name}' must map a two-letter country code to its limits, "
                "as in 'KE: {urban: 50, rural: 100}'."
            )
        limits_by_mode = {
            key: value for key, value in entry.items() if key in MODES and isinstance(value, dict)
        }
        limits_by_mode[_ALL_MODES] = {
            key: value for key, value in entry.items() if key not in limits_by_mode
        }
        limits_by_country[country.replace("UK", "GB")] = {
            mode: {
                road_type: _validate_limit(f"{path}: {country}", road_type, value)
                for road_type, value in limits.items()
            }
            for mode, limits in limits_by_mode.items()
        }
    return limits_by_country


def _validate_limit(location: str, road_type: Any, value: Any) -> str:
    """Return `value` as a string, or raise a DrivescapeError that starts with `location`."""
    if road_type not in FALLBACK_BY_ROAD_TYPE:
        raise DrivescapeError(
            f"{location} has the unknown key '{road_type}'. Use one of "
            f"{', '.join(FALLBACK_BY_ROAD_TYPE)}, or a transport mode such as hgv with its limits."
        )
    unconditional, *rules = str(value).split(";")
    limits = [unconditional, *(rule.partition("@")[0] if "@" in rule else "" for rule in rules)]
    if value is None or not all(map(parse_limit_kmh, limits)):
        raise DrivescapeError(
            f"{location}.{road_type} must be a limit such as 50, 30 mph, walk or none, "
            f"got '{value}'."
        )
    return str(value)
