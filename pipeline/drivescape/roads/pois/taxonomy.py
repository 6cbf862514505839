"""The POI taxonomy, which maps OSM tags to categories, and the POI settings."""

import re
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, ConfigDict, Field, PrivateAttr, ValidationError

from drivescape.core.arrays import Bools, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.settings import Settings, StrictModel, format_validation_error, read_yaml
from drivescape.roads.osm.opl import OsmTags
from drivescape.roads.osm.read import OsmSelection
from drivescape.roads.pois.overture import EXCLUDED_NAME, find_overture_category

_BUILT_IN_PATH = Path(__file__).with_name("taxonomy.yaml")
NO_CATEGORY = -1
EXCLUDED = -2

# Most OSM objects have one of these keys, so only the values that rules name are read.
_FREQUENT_KEYS = {"building", "highway", "landuse", "natural", "railway", "waterway", "barrier"}
# The values of these keys are unambiguous without the key, unlike `station` in `railway=station`.
_UNAMBIGUOUS_VALUE_KEYS = {"amenity", "shop", "tourism", "leisure", "historic"}


class PoiSettings(Settings):
    """The `pois` section of `params.yaml`: POI classification and access link selection."""

    section = "pois"

    taxonomy: Path | None = None  # None selects the built-in taxonomy
    places: Path | None = None  # a file of user POIs, or a directory of such files
    min_confidence: float = Field(0.6, ge=0, le=1)  # for user POIs that have a `confidence`
    use_addresses: bool = True
    address_radius_m: float = Field(150, gt=0, le=1000)
    remote_beyond_m: float = Field(250, gt=0)


class _TagCondition(NamedTuple):
    """A condition of the form `key=a|b` or `key=*`, or its negation with `!=`."""

    key: str
    values: tuple[str, ...] | None  # None matches any value
    is_negated: bool


def _parse_rule(rule: str) -> list[_TagCondition]:
    """Parse `rule`, a conjunction of conditions that are separated by spaces."""
    conditions = []
    for text in rule.split():
        if not (match := re.fullmatch(r"([^=!]+)(!?)=([^=]+)", text)):
            raise ValueError(f"'{text}' is not of the form key=value|value, key=* or key!=value")
        key, negation, value_text = match.groups()
        values = None if value_text == "*" else tuple(value_text.split("|"))
        conditions.append(_TagCondition(key, values, is_negated=bool(negation)))
    if not conditions or conditions[0].is_negated:
        raise ValueError(f"the rule '{rule}' must start with a condition that is not negated")
    return conditions


def _validate_rule(rule: str) -> str:
    _parse_rule(rule)
    return rule


_Rule = Annotated[str, AfterValidator(_validate_rule)]


def _normalise_label(label: str) -> str:
    """Return a category `label` in lower case, with underscores between its words."""
    return re.sub(r"[^\w*]+", "_", label.casefold().replace("é", "e").replace("'", "")).strip("_")


class PoiCategory(StrictModel):
    """A POI category: the tag rules that select its objects, and how those are merged."""

    rules: list[_Rule] = Field(min_length=1)
    group: str | None = None  # objects of categories in the same group can merge
    merge_m: float = Field(0, ge=0, le=2000)
    part: Literal["building", "entrance"] | None = None  # joins a POI regardless of its name
    motorway_access: bool = False


class Taxonomy(StrictModel):
    """An ordered set of POI categories. An object is assigned the first one that matches."""

    categories: dict[str, PoiCategory] = Field(min_length=1)
    exclude: list[_Rule] = Field(default_factory=list)
    keep_tags: list[str] = Field(default_factory=list)
    # An external label or glob -> its category, or None to exclude it
    places: dict[str, str | None] = Field(default_factory=dict)

    _user_labels: set[str] = PrivateAttr(default_factory=set)  # of a file that extends the built-in

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def load(cls, path: Path | None = None) -> Taxonomy:
        """Load the taxonomy at `path`, or the built-in one.

        A file that has `places` and no `categories` extends the built-in taxonomy.
        """
        path = path or _BUILT_IN_PATH
        content = read_yaml(path)
        user_labels: dict[str, str | None] = {}
        try:
            if "places" in content and "categories" not in content:
                built_in = cls.load()
                content = built_in.model_dump() | content
                user_labels = cls.model_validate(content).places
                # The user's labels come first in order, and their values take precedence.
                content["places"] = user_labels | built_in.places | user_labels
            taxonomy = cls.model_validate(content)
        except ValidationError as error:
            raise DrivescapeError(format_validation_error(error, str(path))) from error
        taxonomy._user_labels.update(map(_normalise_label, user_labels))
        for label, category in taxonomy.places.items():
            if category is not None and category not in taxonomy.categories:
                raise DrivescapeError(
                    f"{path}: places.{label} must be a category of the taxonomy, got '{category}'."
                )
        return taxonomy

    @property
    def merge_groups(self) -> Ints:
        """The merge group index of each category. Only objects of one group can be merged."""
        groups = [category.group or name for name, category in self.categories.items()]
        return np.unique(groups, return_inverse=True)[1]

    @property
    def is_entrance(self) -> Bools:
        """Whether each category's objects are entrances of another POI."""
        return np.array([category.part == "entrance" for category in self.categories.values()])

    @property
    def selection(self) -> OsmSelection:
        """The OSM objects to read: those that can match the first condition of a rule."""
        keys = set()
        tags = set()
        for category in self.categories.values():
            for key, values, _ in (_parse_rule(rule)[0] for rule in category.rules):
                if values and key in _FREQUENT_KEYS:
                    tags |= {(key, value) for value in values}
                else:
                    keys.add(key)
        return OsmSelection(
            keys=frozenset(keys), node_keys=frozenset({"entrance"}), tags=frozenset(tags)
        )

    def classify_label(self, text: str, *, is_overture: bool = False) -> int:
        """Return the category index for another source's label, or `NO_CATEGORY`, or `EXCLUDED`.

        In a list, the first label with a category is used. In a hierarchy such as `A > B`, the last
        known one is. `is_overture` selects Overture's meaning of a label that is also an OSM value.
        """
        hierarchies = [reversed(item.split(">")) for item in re.split(r"[;|]", text)]
        result = NO_CATEGORY
        for levels in ([text], *hierarchies, *([item] for item in text.split(","))):
            names = (self._find_category(level.strip(), is_overture) for level in levels)
            if (name := next(filter(None, names), None)) == EXCLUDED_NAME:
                result = EXCLUDED
            elif name:
                return list(self.categories).index(name)
        return result

    def _find_category(self, text: str, is_overture: bool) -> str | None:
        """Return the category name for the single label `text`, or `EXCLUDED_NAME`, or None."""
        label = _normalise_label(text)
        name = self._match_label(label)
        # Overture's vocabulary overrides only what the built-in taxonomy infers from a label.
        is_custom = label in self._user_labels or name not in (
            None,
            _load_built_in()._match_label(label),
        )
        if is_custom or (label in self._category_by_label and not is_overture):
            return name
        # The patterns would misread other sources' labels, such as "Motorway Service".
        overture_name = find_overture_category(label, uses_patterns=is_overture or text == label)
        return overture_name if overture_name in (*self.categories, EXCLUDED_NAME) else name

    def _match_label(self, label: str) -> str | None:
        """Return the category name that this taxonomy alone gives the normalised `label`."""
        for variant in (label, label.removesuffix("s"), re.sub("_(shop|store)s?$", "", label)):
            if variant in self._category_by_label:
                return self._category_by_label[variant]
        for pattern, name in self._place_categories.items():
            if "*" in pattern and fnmatchcase(label, pattern):
                return name
        return None

    @cached_property
    def _place_categories(self) -> dict[str, str]:
        """`places`, with normalised labels and with `EXCLUDED_NAME` for null."""
        return {
            _normalise_label(label): name or EXCLUDED_NAME for label, name in self.places.items()
        }

    @cached_property
    def _category_by_label(self) -> dict[str, str]:
        """The category name for each known label.

        In increasing precedence, the labels are the values of single-tag rules, the category names
        and the keys of `places`.
        """
        categories = {}
        for name, category in reversed(self.categories.items()):
            for (key, values, _), *other_conditions in map(_parse_rule, category.rules):
                if all(condition.is_negated for condition in other_conditions):
                    for value in set(values or ()) - {"yes"}:
                        categories[_normalise_label(f"{key}={value}")] = name
                        if key in _UNAMBIGUOUS_VALUE_KEYS:
                            categories[_normalise_label(value)] = name
        categories |= {_normalise_label(name): name for name in self.categories}
        return categories | self._place_categories

    def classify_objects(self, tags: OsmTags) -> Ints:
        """Return each object's index into `categories`, or `NO_CATEGORY`, or `EXCLUDED`."""

        @cache
        def split_values(key: str) -> tuple[Ints, pa.Array]:
            rows, values = tags.get_values(key)
            value_lists = pc.split_pattern(values, ";")
            rows = rows[pc.list_parent_indices(value_lists).to_numpy()]
            return rows, pc.utf8_trim_whitespace(value_lists.flatten())

        def evaluate_condition(condition: _TagCondition) -> Bools:
            rows, values = split_values(condition.key)
            if condition.values is not None:
                rows = rows[np.asarray(pc.is_in(values, pa.array(condition.values)), bool)]
            is_match = np.full(len(tags), condition.is_negated)
            is_match[rows] = not condition.is_negated
            return is_match

        def evaluate_rule(rule: str) -> Bools:
            return np.logical_and.reduce(list(map(evaluate_condition, _parse_rule(rule))))

        codes = np.full(len(tags), NO_CATEGORY)
        for code, category in reversed(list(enumerate(self.categories.values()))):
            for rule in category.rules:
                codes[evaluate_rule(rule)] = code
        for rule in self.exclude:
            codes[evaluate_rule(rule) & (codes >= 0)] = EXCLUDED
        return codes


@cache
def _load_built_in() -> Taxonomy:
    return Taxonomy.load()
