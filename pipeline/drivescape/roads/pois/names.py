"""Normalising POI and street names for comparison."""

import pyarrow as pa
import pyarrow.compute as pc

_EXPANSION_BY_SUFFIX = {"str": "strasse", " st": " street", " rd": " road", " ave": " avenue"}
_HOUSE_NUMBER = r"\d+[A-Za-z]?([-/]\d+[A-Za-z]?)?"
_UNIT = r"\s*#.*|\s+(?i:ste|suite|apt|unit|fl|floor|rm|room|bldg)\b.*"
# The quadrants are last, because a street type is recognised before an abbreviated quadrant.
_ADDRESS_WORDS = {
    "St": "Street",
    "Ave": "Avenue",
    "Rd": "Road",
    "Blvd": "Boulevard",
    "Dr": "Drive",
    "Ln": "Lane",
    "Pl": "Place",
    "Ct": "Court",
    "Ter": "Terrace",
    "Hwy": "Highway",
    "NW": "Northwest",
    "NE": "Northeast",
    "SW": "Southwest",
    "SE": "Southeast",
}


def normalise_names(names: pa.Array) -> pa.Array:
    """Return `names` in lower case, without accents or punctuation. A null becomes empty."""
    text = pc.utf8_lower(pc.utf8_normalize(names.fill_null(""), "NFKD"))
    text = pc.replace_substring(text, "ß", "ss")
    text = pc.replace_substring_regex(text, r"[\p{Mn}'\x{2019}]", "")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"[^\p{L}\p{M}\p{N}]+", " "))


def normalise_street_names(names: pa.Array) -> pa.Array:
    """Apply `normalise_names`, expand abbreviated suffixes and remove spaces.

    "Haupt-Str." then equals "Hauptstraße", and "Main St" equals "Main Street".
    """
    text = normalise_names(names)
    for suffix, expansion in _EXPANSION_BY_SUFFIX.items():
        text = pc.replace_substring_regex(text, f"{suffix}$", expansion)
    return pc.replace_substring(text, " ", "")


def extract_street_names(addresses: pa.Array) -> pa.Array:
    """Return the street of each address line, such as "Main Street" for "12 Main St Ste 3"."""
    text = pc.replace_substring_regex(addresses, rf"^{_HOUSE_NUMBER},?\s+", "")
    has_leading_number = pc.not_equal(text, addresses)
    text = pc.replace_substring_regex(text, r"\s*,.*", "")
    # One trailing number is removed at most, since "Calle 26 #13-19" is on Calle 26.
    text = pc.if_else(
        has_leading_number,
        pc.replace_substring_regex(text, _UNIT, ""),
        pc.replace_substring_regex(text, rf"{_UNIT}|\s+{_HOUSE_NUMBER}$", ""),
    )
    for abbreviation, word in _ADDRESS_WORDS.items():
        text = pc.replace_substring_regex(text, rf" {abbreviation}\.?( [NS][EW])?$", rf" {word}\1")
    return pc.if_else(pc.match_substring_regex(text, r"\p{L}"), text, None)
