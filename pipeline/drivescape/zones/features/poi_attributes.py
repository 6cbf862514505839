"""The attributes of a POI that follow from its tags: its subtype and its features."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats
from drivescape.core.settings import StrictModel, read_yaml
from drivescape.storage.contracts.zone_features import POI_FEATURES

_MAJOR_LANGUAGES = ("ar", "de", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "ru", "zh")
_GENERIC_TAG_VALUES = ("yes", "administrative")
_MAX_AREA_M2 = 50_000


class _SubtypeRule(StrictModel):
    parents: list[str]
    words: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    unless_tagged: tuple[str, ...] = ()
    min_area_m2: float | None = None


class SubtypeDefinitions(StrictModel):
    """The content of kinds.yaml: a rule for each subtype, and subtype weights for each group."""

    subtypes: dict[str, _SubtypeRule]
    groups: dict[str, dict[str, float]]


@cache
def load_subtype_definitions() -> SubtypeDefinitions:
    """Read and validate kinds.yaml."""
    return SubtypeDefinitions.model_validate(read_yaml(Path(__file__).with_name("kinds.yaml")))


def classify_subtypes(pois: pa.Table) -> pa.DictionaryArray:
    """Return the subtype of each of `pois`, or its category if no rule in kinds.yaml matches."""
    categories = pois["category"].combine_chunks().dictionary_encode()
    names = categories.dictionary.to_pylist()
    codes = categories.indices.to_numpy().copy()
    area_m2 = pois["area_m2"].to_numpy()
    tags = pois["tags"].combine_chunks()
    tag_pairs = pc.binary_join_element_wise(tags.keys, tags.items, "=")
    tag_lines = pc.binary_join(pa.ListArray.from_arrays(tags.offsets, tag_pairs), "\n")
    english_names = get_tag_values(pois, "name:en")
    for name, rule in load_subtype_definitions().subtypes.items():
        rows = np.flatnonzero(np.isin(names, rule.parents)[codes])
        if not len(rows):
            continue
        is_match = area_m2[rows] >= (rule.min_area_m2 or np.inf)
        if rule.words:
            pattern = f"(?i){'|'.join(rule.words)}"
            has_word = _match_pattern(pois["name"].take(rows), pattern)
            has_word |= _match_pattern(english_names.take(rows), pattern)
            for key in rule.unless_tagged:
                tag_values = get_tag_values(pois.take(rows), key).fill_null("yes")
                has_word &= np.asarray(pc.is_in(tag_values, pa.array(_GENERIC_TAG_VALUES)), bool)
            is_match |= has_word
        if rule.tags:
            is_match |= _match_pattern(tag_lines.take(rows), f"(?m)^({'|'.join(rule.tags)})$")
        if name not in names:
            names.append(name)
        codes[rows[is_match]] = names.index(name)
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()))


def compute_poi_features(pois: pa.Table) -> Floats:
    """Return a column for each of POI_FEATURES. Those that depend on other POIs are 0."""
    tags = pois["tags"].combine_chunks()
    poi_indices = np.repeat(np.arange(len(tags)), np.diff(tags.offsets.to_numpy()))

    # The tag of the local language repeats `name`, so it is not counted as a translation.
    differs_from_name = np.asarray(
        pc.not_equal(tags.items, pois["name"].take(poi_indices)).fill_null(True)
    )

    def count_tags(*keys: str) -> Floats:
        has_key = np.asarray(pc.is_in(tags.keys, pa.array(keys)), bool)
        counts = np.bincount(poi_indices[has_key], differs_from_name[has_key], len(tags))
        return counts.astype(float)

    area_m2 = pois["area_m2"].to_numpy()
    features = {
        "unnamed": np.asarray(pois["name"].is_null()),
        "has_article": count_tags("wikidata", "wikipedia") > 0,
        "fame": np.log1p(count_tags(*(f"name:{language}" for language in _MAJOR_LANGUAGES))),
        "is_attraction": _match_pattern(get_tag_values(pois, "tourism"), "attraction"),
        "is_area": area_m2 > 0,
        "size": np.log1p(np.minimum(area_m2, _MAX_AREA_M2) / 1000),
        "has_brand": np.asarray(get_tag_values(pois, "brand").is_valid()),
        "is_listed": np.asarray(get_tag_values(pois, "heritage").is_valid()),
    }
    return np.column_stack([features.get(name, 0 * area_m2) for name in POI_FEATURES]).astype(float)


def get_group_weights(group: str, subtype_names: Sequence[str]) -> Floats:
    """Return the weight of each of `subtype_names` in a `group` of kinds.yaml."""
    weights = load_subtype_definitions().groups[group]
    return np.array([weights.get(name, weights.get("*", 0)) for name in subtype_names], float)


def get_tag_values(pois: pa.Table, key: str) -> pa.Array:
    """Return the value of the tag `key` for each of `pois`, or null where it is missing."""
    return pc.map_lookup(pois["tags"].combine_chunks(), pa.scalar(key), "first")


def _match_pattern(texts: pa.Array, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False), bool)
