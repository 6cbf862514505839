"""Finding and parsing the columns of a table of user POIs, including Overture's nested ones."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats
from drivescape.core.errors import DrivescapeError
from drivescape.roads.osm.opl import OsmTags
from drivescape.roads.pois.names import extract_street_names
from drivescape.tabular.nested import is_nested, read_nested_text
from drivescape.tabular.source_table import (
    Cells,
    SourceTable,
    cast_to_floats,
    list_column_name_keys,
    normalise_column_name,
)

_LOG = logging.getLogger(__name__)

# Column names are in the form that `normalise_column_name` returns, the most specific first.
_OVERTURE_CATEGORY_COLUMNS = ("taxonomyprimary", "categoriesprimary", "categoriesmain")
_CATEGORY_COLUMNS = (
    *("subcategory", "category", "taxonomy", *_OVERTURE_CATEGORY_COLUMNS, "categories"),
    *("categoryname", "primarycategory", "categoryprimary", "maincategory", "categorymain"),
)
_HIERARCHY_COLUMNS = ("taxonomyhierarchy", "hierarchy")
_BROAD_CATEGORY_COLUMNS = ("basiccategory", "fsqcategorylabels", "topcategory", "poitype", "fclass")
_GENERIC_CATEGORY_COLUMNS = ("type", "types", "class", "kind")
_NAME_COLUMNS = (
    *("name", "names", "namesprimary", "primaryname", "nameprimary", "placename", "poiname"),
    *("locationname", "businessname", "title"),
)
_COLUMNS_BY_TAG_KEY = {
    "name": _NAME_COLUMNS,
    "addr:street": ("addrstreet", "street", "streetname"),
    "brand": ("brand", "brands", "brandnamesprimary", "brandname", "brandnames", "chain"),
}
_ADDRESS_COLUMNS = ("addresses", "addressesfreeform", "addressfreeform", "freeform", "address")
# Frequent labels that identify Overture's places after a query has renamed the columns.
_OVERTURE_ONLY_LABELS = pa.array(
    [
        *("landmark_and_historical_building", "community_services_non_profits", "church_cathedral"),
        *("christian_place_of_worship", "bank_or_credit_union", "personal_or_beauty_service"),
    ]
)
# The paths of a nested cell's main value, in Overture's current and earlier schemas.
_VALUE_PATHS = ("", "primary", "main", "common.value", "names.primary", "names.common.value")
_CLOSED_STATUS = r"(?i)^(closed|permanently.closed|closed.permanently)$"
# A column whose median is at most this may be a rating, such as 1 to 5, and not a percentage.
_MAX_RATING = 10


class PlaceColumns:
    """The categories, tags, status and confidence in a `table` of POIs.

    `labels` are its columns of category labels, in order of precedence. `is_overture` is whether
    its columns or labels identify it as Overture's places.
    """

    def __init__(self, table: SourceTable) -> None:
        self.table = table
        self.labels = self._read_labels()
        self.is_overture = bool(
            self._find_columns(("basiccategory", *_OVERTURE_CATEGORY_COLUMNS))
            or any(is_nested(table, name) for name in self._find_columns(("names", "taxonomy")))
            or any(pc.any(pc.is_in(cells, _OVERTURE_ONLY_LABELS)).as_py() for cells in self.labels)
        )

    def _find_columns(self, normalised_names: Iterable[str]) -> list[str]:
        """Return the names of the columns that match `normalised_names`, in that order."""
        return [
            name
            for normalised_name in normalised_names
            for name in self.table.table.column_names
            if normalised_name in list_column_name_keys(name)
        ]

    def _read_columns(
        self,
        normalised_names: Iterable[str],
        paths: Sequence[str] = _VALUE_PATHS,
        separator: str = ";",
    ) -> list[Cells]:
        return [
            read_nested_text(self.table, name, paths, separator)
            for name in self._find_columns(normalised_names)
        ]

    def _read_nested_columns(self, paths: Sequence[str], separator: str) -> list[Cells]:
        """Return the values at `paths` in Overture's category records."""
        return [
            read_nested_text(self.table, name, paths, separator)
            for name in self._find_columns(("taxonomy", "categories"))
            if is_nested(self.table, name)
        ]

    def _read_labels(self) -> list[Cells]:
        """Return the columns of category labels, in order of precedence."""
        labels = [
            *self._read_columns(_CATEGORY_COLUMNS),
            *self._read_nested_columns(["hierarchy"], ">"),
            *self._read_columns(_HIERARCHY_COLUMNS, separator=">"),
            *self._read_columns(_BROAD_CATEGORY_COLUMNS),
            *self._read_nested_columns(["alternate", "alternates"], ";"),
        ]
        # Overture's `type` is "place" in every row.
        generic_labels = self._read_columns(_GENERIC_CATEGORY_COLUMNS)
        return labels + [
            cells for cells in generic_labels if not pc.all(pc.equal(cells, "place")).as_py()
        ]

    def read_tags(self, keys: Iterable[str]) -> OsmTags:
        """Return each row's name, brand and street, and the columns named after the OSM `keys`."""
        names_by_key = {key: (normalise_column_name(key),) for key in keys} | _COLUMNS_BY_TAG_KEY
        columns = {key: self._read_columns(names) for key, names in names_by_key.items()}
        if self.is_overture:
            addresses = self._read_columns(_ADDRESS_COLUMNS, ["freeform"])
            columns["addr:street"] += map(extract_street_names, addresses)
            # Overture has only the brand's id. As `wikidata`, it would mark the POI as prominent.
            columns["brand:wikidata"] = [
                *self._read_columns(["brandwikidata"]),
                *columns.pop("wikidata", []),
                *(
                    read_nested_text(self.table, name, ["wikidata"])
                    for name in self._find_columns(["brand"])
                    if is_nested(self.table, name)
                ),
            ]
        tags = {key: pc.coalesce(*cells) for key, cells in columns.items() if cells}
        return OsmTags.from_columns(tags, len(self.table.table))

    def read_is_closed(self) -> Bools:
        """Return whether each row's `operating_status` is permanently closed."""
        is_closed = np.zeros(len(self.table.table), bool)
        for cells in self._read_columns(["operatingstatus"]):
            is_closed |= np.asarray(
                pc.match_substring_regex(cells, _CLOSED_STATUS).fill_null(False)
            )
        return is_closed

    def read_is_uncertain(self, min_confidence: float) -> Bools:
        """Return whether each row's `confidence` is below `min_confidence`. False for null.

        A column that has neither fractions nor percentages is ignored with a warning.
        """
        names = self._find_columns(["confidence"])
        if names and min_confidence:
            try:
                return self._parse_confidence(names[0]) < min_confidence
            except DrivescapeError as error:
                _LOG.warning("%s No POI of this file is dropped for its confidence.", error)
        return np.zeros(len(self.table.table), bool)

    def _parse_confidence(self, column: str) -> Floats:
        """Return `column` as fractions, with NaN for null. Raise if it has another scale."""
        table = self.table
        if cast_to_floats(table.table[column]) is None:
            cells = pc.utf8_rtrim(table.parse_text(column), "% ")
            table = replace(table, table=pa.table({column: cells}))
        values = table.parse_numbers(column, below_1000=True)
        if (values > 1).any() and np.nanmedian(values) > _MAX_RATING and np.nanmax(values) <= 100:
            _LOG.warning("%s: '%s' is read as a percentage.", table.source, column)
            values = values / 100
        table.check_cells(
            (values < 0) | (values > 1), column, "is not a confidence. Use numbers from 0 to 1."
        )
        # Rounding keeps a float32 0.7 at a minimum of 0.7.
        return values.round(6)
