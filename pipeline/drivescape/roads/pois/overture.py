"""Overture's place categories, mapped to the categories of the built-in taxonomy."""

import re
from fnmatch import translate
from functools import cache
from pathlib import Path

from drivescape.core.settings import read_yaml

EXCLUDED_NAME = "(excluded)"
_MAPPING_PATH = Path(__file__).with_name("overture.yaml")
_SYNONYMS = {"store": "shop", "or": "and"}


def _to_lookup_key(label: str) -> str:
    """Return `label` without the differences in spelling between Overture's releases."""
    words = re.sub(r"s(?=[_*]|$)", "", label).split("_")
    return "_".join(_SYNONYMS.get(word, word) for word in words)


@cache
def _load_mapping() -> tuple[dict[str, str], list[tuple[re.Pattern[str], str]]]:
    """Return the category of each exact lookup key, and the patterns in order of precedence."""
    category_by_key: dict[str, str] = {}
    patterns = []
    for entry in read_yaml(_MAPPING_PATH)["categories"]:
        for category, labels in entry.items():
            keys = [_to_lookup_key(label) for label in labels.split()]
            category_by_key |= {key: category for key in keys if "*" not in key}
            if globs := [translate(key) for key in keys if "*" in key]:
                patterns.append((re.compile("|".join(globs)), category))
    return category_by_key, patterns


def find_overture_category(label: str, *, uses_patterns: bool) -> str | None:
    """Return the category name for the normalised `label`, `EXCLUDED_NAME`, or None if unknown."""
    category_by_key, patterns = _load_mapping()
    key = _to_lookup_key(label)
    if key in category_by_key or not uses_patterns:
        return category_by_key.get(key)
    return next((category for pattern, category in patterns if pattern.match(key)), None)
