"""Parsing OSM tag values: quantities with units, durations and conditional values."""

import operator
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

lazy from drivescape.roads.profiles import Profile

TagValues = Mapping[str, str]

DIRECTIONS = ("forward", "backward")
MODES = (
    *("motorcar", "motorcycle", "moped", "motorhome", "goods", "hgv", "hgv_articulated"),
    *("agricultural", "tourist_bus", "coach", "psv", "bus", "minibus", "taxi", "emergency"),
)

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_QUANTITY = re.compile(
    rf"\s*(?P<amount>{_NUMBER})\s*(?P<unit>[^\d\s.-]*)\.?[\s-]*"
    rf"(?:(?P<inches>{_NUMBER})\s*(?P<second_unit>\D*))?"
)
_METRES_PER_UNIT = {
    **dict.fromkeys(["", "m", "meter", "meters", "metre", "metres"], 1.0),
    **dict.fromkeys(["'", "ft", "feet", "foot"], 0.3048),
    **dict.fromkeys(['"', "''", "in", "inch", "inches"], 0.0254),
    "cm": 0.01,
}
_TONNES_PER_UNIT = {
    **dict.fromkeys(["", "t", "to", "ton", "tons", "tonne", "tonnes"], 1.0),
    **dict.fromkeys(["lb", "lbs"], 0.00045359237),
    "kg": 0.001,
    "st": 0.90718474,
    "lt": 1.0160469,
}
_KMH_PER_UNIT = {
    **dict.fromkeys(["", "km/h", "kmh", "kph", "kmph"], 1.0),
    "mph": 1.609344,
    "knots": 1.852,
}
_TO_ASCII_QUOTES = str.maketrans("\u2019\u2032\u00b4\u201d\u2033", "'''\"\"")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
}
# Maps each dimension that OSM limits with a `max<dimension>` key to the field of `Profile`.
DIMENSIONS = {
    "height": "height_m",
    "width": "width_m",
    "length": "length_m",
    "weight": "weight_t",
    "weightrating": "weight_t",
    "axleload": "axle_load_t",
}


def parse_length_m(text: str) -> float | None:
    """Parse a length such as `3.5`, `3,5 m`, `350 cm`, `11'6"` or `11 ft 6 in` to metres."""
    return _parse_min_quantity(text, _METRES_PER_UNIT, decimals=3)


def parse_weight_t(text: str) -> float | None:
    """Parse a weight such as `7.5`, `7,5 t`, `7500 kg`, `10,000 lbs` or `5 st` to tonnes.

    The unit `st` is the short ton.
    """
    without_separators = re.sub(r"(?<=\d)[, ](?=\d{3}\s*(kg|lb))", "", text.lower())
    return _parse_min_quantity(without_separators, _TONNES_PER_UNIT, decimals=3)


def parse_speed_kmh(text: str) -> float | None:
    """Parse a speed such as `50`, `30 mph` or `10 knots` to km/h."""
    return _parse_min_quantity(text, _KMH_PER_UNIT, decimals=1)


def parse_size_limit(dimension: str, text: str) -> float | None:
    """Parse a limit on `dimension`, a key of `DIMENSIONS`, to the unit of the profile's field."""
    return parse_length_m(text) if DIMENSIONS[dimension].endswith("_m") else parse_weight_t(text)


def _parse_min_quantity(text: str, factors: Mapping[str, float], decimals: int) -> float | None:
    """Return the minimum valid quantity in the semicolon-separated `text`, or None.

    `factors` maps each accepted unit to its conversion factor.
    """
    amounts = []
    for item in text.lower().translate(_TO_ASCII_QUOTES).replace(",", ".").split(";"):
        match = _QUANTITY.fullmatch(item)
        if not match or match["unit"] not in factors:
            continue
        amount = float(match["amount"]) * factors[match["unit"]]
        if match["inches"]:  # a second number is valid only as inches after feet
            is_feet = factors[match["unit"]] == _METRES_PER_UNIT["ft"]
            if not is_feet or match["second_unit"].strip(" .") in {"m", "cm"}:
                continue
            amount += float(match["inches"]) * _METRES_PER_UNIT["in"]
        amounts.append(round(amount, decimals))
    return min((amount for amount in amounts if 0 < amount < 1e6), default=None)


def parse_duration_s(text: str) -> float | None:
    """Parse a duration in the format mm, hh:mm, hh:mm:ss or ISO 8601 to seconds."""
    patterns = (
        r"(?P<m>\d+(?:\.\d+)?) ?(?:min\w*)?",
        r"(?P<h>\d+):(?P<m>\d\d?)(?::(?P<s>\d\d?))?",
        r"P(?:(?P<d>\d+)D)?T?(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:(?P<s>\d+)S)?",
    )
    seconds_per_unit = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
    for pattern in patterns:
        if match := re.fullmatch(pattern, text.strip()):
            amounts = match.groupdict("0").items()
            return sum(float(amount) * seconds_per_unit[unit] for unit, amount in amounts) or None
    return None


class ResolvedTag(NamedTuple):
    """The tag value that applies to a vehicle, with its key and its conditional exceptions.

    Each exception is a (value, condition) pair. The last one whose condition is true overrides
    `value`.
    """

    value: str | None
    key: str | None
    exceptions: list[tuple[str, str]]


def resolve_tag(tags: TagValues, keys: Iterable[str], profile: Profile) -> ResolvedTag:
    """Return the first of `keys` that has a value for `profile`.

    `<key>:conditional` takes precedence over `<key>`. Conditions that `profile` does not determine
    are returned as exceptions.
    """
    exceptions: list[tuple[str, str]] = []
    for key in keys:
        if text := tags.get(f"{key}:conditional"):
            for rule in reversed(re.split(r";(?=[^;@()]*@)", text)):
                value, _, condition = (field.strip() for field in rule.partition("@"))
                residual = _simplify_condition(condition, profile) if condition else None
                if residual == "":
                    return ResolvedTag(value, key, exceptions)
                if residual:
                    exceptions.insert(0, (value, residual))
        if key in tags:
            return ResolvedTag(tags[key], key, exceptions)
    return ResolvedTag(None, None, exceptions)


def _simplify_condition(condition: str, profile: Profile) -> str | None:
    """Return `condition` without the terms that are true for `profile`, or None if one is false."""
    terms = [term.strip("(); ") for term in re.split(r"(?i)\s+and\s+", condition)]
    results = [_evaluate_term(term.lower(), profile) for term in terms]
    if False in results:
        return None
    return " AND ".join(
        term or "?" for term, result in zip(terms, results, strict=True) if result is None
    )


def _evaluate_term(term: str, profile: Profile) -> bool | None:
    """Return the truth value of `term` for `profile`, or None if that does not determine it."""
    if term in MODES:
        return term in profile.modes
    if term in {"trailer", "articulated", "hazmat"}:
        return profile.hazmat if term == "hazmat" else profile.trailer
    match = re.fullmatch(r"(?:max)?(?P<dimension>\w+)\s*(?P<operator>[<>]=?|=)(?P<limit>.+)", term)
    if not match or match["dimension"] not in DIMENSIONS:
        return None
    vehicle_size = getattr(profile, DIMENSIONS[match["dimension"]])
    limit = parse_size_limit(match["dimension"], match["limit"])
    return _COMPARISONS[match["operator"]](vehicle_size, limit) if vehicle_size and limit else None


def list_tag_keys(prefix: str, modes: Iterable[str], direction: str | None = None) -> list[str]:
    """Return keys such as `maxspeed:hgv:forward` in order of precedence.

    A mode takes precedence over a direction. An empty `prefix` selects the access keys.
    """
    stems = [*(f"{prefix}:{mode}" if prefix else mode for mode in modes), prefix or "access"]
    suffixes = [f":{direction}", ""] if direction else [""]
    return [stem + suffix for stem in stems for suffix in suffixes]
