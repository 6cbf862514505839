"""Finding the records that have a position in JSON whose top level is not GeoJSON."""

from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.traces.columns import has_position_columns, has_role, is_identity_column
from drivescape.traces.formats.recording import (
    RawRecord,
    Recording,
    make_source_table,
    records_to_table,
)
from drivescape.traces.options import ReadingOptions

LINE_TYPES = ("LineString", "MultiLineString", "MultiPoint")

_GEOJSON_TYPES = ("FeatureCollection", "Feature", "Point", *LINE_TYPES)
_MAX_DEPTH = 4  # for flattening objects into columns, and for searching nested lists
_CONTAINER_TYPES = frozenset((list, dict))


def is_geojson(item: RawRecord) -> bool:
    """Return whether `item` is a GeoJSON collection, feature or supported geometry."""
    return item.get("type") in _GEOJSON_TYPES or isinstance(item.get("features"), list)


def _has_geojson(items: list[RawRecord]) -> bool:
    names = {*chain.from_iterable(items)}
    return ("type" in names or "features" in names) and any(map(is_geojson, items))


def _drop_geojson(items: list[Any]) -> list[Any]:
    """Return `items` without GeoJSON objects, whose positions the GeoJSON reader counts."""
    return [item for item in items if not (isinstance(item, dict) and is_geojson(item))]


def flatten_record(record: RawRecord, max_depth: int = _MAX_DEPTH) -> RawRecord:
    """Return `record` with nested objects as dotted fields, such as `device.id`."""
    if not max_depth or dict not in map(type, record.values()):
        return record
    fields = {}
    for name, value in record.items():
        if not isinstance(value, dict):
            fields[name] = value
        elif value.get("type") == "Point" and len(position := value.get("coordinates") or []) > 1:
            fields |= {f"{name}.lon": position[0], f"{name}.lat": position[1]}
        else:
            nested_fields = flatten_record(value, max_depth - 1)
            fields |= {f"{name}.{key}": field for key, field in nested_fields.items()}
    return fields


def records_to_recording(records: list[RawRecord], path: Path, counts: RecordCounts) -> Recording:
    """Return `records`, read from `path`, as a recording with one column per flattened field."""
    table = records_to_table([flatten_record(record) for record in records], path)
    if not table.num_columns:
        counts.exclude_records(ExclusionReason.BLANK, len(records))
    return Recording(make_source_table(path, table, counts, "record"))


def extract_records(
    items: list[RawRecord], options: ReadingOptions, counts: RecordCounts
) -> list[RawRecord]:
    """Return the fixes or GeoJSON objects nested in `items`, or `items` if there are none."""
    if any(map(is_geojson, items)):
        counts.source_count += len(items)
        return items
    finder = _FixFinder(options, counts)
    nested_count = finder.count_nested_records(items)
    counts.source_count += nested_count
    is_fix_list = len(items) > 1 and finder.has_fixes(items)
    if is_fix_list or not (records := finder.find_fixes(items)):
        counts.source_count += len(items)
        records = finder.unsearched_objects = items
    if nested_count and counts.source_count != len(records):
        skipped_count = finder.count_nested_records(_drop_geojson(finder.unsearched_objects))
        counts.exclude_records(ExclusionReason.NESTED_RECORD, skipped_count)
    return records


class _FixFinder:
    """A recursive search for lists of fixes in one JSON document."""

    def __init__(self, options: ReadingOptions, counts: RecordCounts) -> None:
        self._counts = counts
        self.unsearched_objects: list[RawRecord] = []  # whose nested lists `find_fixes` skipped
        self._has_position = lru_cache(1024)(
            lambda names: has_position_columns(names, options.columns)
        )

    def has_fixes(self, items: list[Any]) -> bool:
        """Return whether any of `items` is GeoJSON or an object with position fields."""
        return any(
            is_geojson(item) or self._has_position(tuple(flatten_record(item)))
            for item in items
            if isinstance(item, dict)
        )

    def count_nested_records(self, objects: list[RawRecord]) -> int:
        """Count the items of every list that contains a fix, at any depth below `objects`."""
        record_count = 0
        lists: list[list[Any]] = []
        # A breadth-first traversal is several times faster than one call per object.
        while objects or lists:
            children = chain.from_iterable(chain(map(dict.values, objects), lists))
            containers = [value for value in children if type(value) in _CONTAINER_TYPES]
            objects = [value for value in containers if type(value) is dict]
            lists = [value for value in containers if type(value) is list]
            list_objects = [item for item in chain.from_iterable(lists) if type(item) is dict]
            has_geojson = _has_geojson(list_objects)
            if has_geojson or self._has_position_candidates(list_objects):
                record_count += sum(len(items) for items in lists if self.has_fixes(items))
            if has_geojson:
                lists = [_drop_geojson(items) for items in lists]
        return record_count

    def _has_position_candidates(self, items: list[RawRecord]) -> bool:
        """Return whether any of `items` may have a position, with no false negatives."""
        values = chain.from_iterable(map(dict.values, items))
        return self._has_position(tuple({*chain.from_iterable(items)})) or dict in map(type, values)

    def find_fixes(self, items: list[Any], depth: int = 0) -> list[RawRecord]:
        """Return the records with a position in `items` or in lists nested within them."""
        objects = [item for item in items if isinstance(item, dict)]
        if depth > _MAX_DEPTH:
            self.unsearched_objects.append({"items": items})
            return []
        if len(objects) < len(items):
            self.unsearched_objects += [{"items": item} for item in items if isinstance(item, list)]
        # A single top-level object is searched even if it has a position, which may be the start.
        is_wrapper = len(items) == 1 and not depth
        if not is_wrapper and self.has_fixes(objects):
            self._counts.exclude_records(ExclusionReason.NON_OBJECT, len(items) - len(objects))
            self.unsearched_objects += objects
            return objects
        fixes: list[RawRecord] = []
        for number, parent in enumerate(objects, 1):
            fixes += self._find_child_fixes(
                parent, depth, number=number if len(objects) > 1 else None, is_wrapper=is_wrapper
            )
        return fixes

    def _find_child_fixes(
        self, parent: RawRecord, depth: int, *, number: int | None, is_wrapper: bool
    ) -> list[RawRecord]:
        """Return the fixes in the lists of `parent`, a vehicle or trip, with its fields added.

        `number` is its one-based index among its siblings, or None if it has none. A parent with
        siblings but no id column prefixes the fixes' trace id with its `id` or with `number`.
        """
        fields = flatten_record(parent)
        self.unsearched_objects += [value for value in fields.values() if isinstance(value, dict)]
        fixes_by_field = {
            name: fixes
            for name, value in fields.items()
            if isinstance(value, list) and (fixes := self.find_fixes(value, depth + 1))
        }
        inherited_fields = {
            name: value
            for name, value in fields.items()
            if not isinstance(value, list)
            and (is_identity_column(name) or not (is_wrapper or has_role(name)))
        }
        parent_id = None
        if number is not None and not any(map(is_identity_column, inherited_fields)):
            parent_id = inherited_fields.pop("id", number)
        child_fixes = []
        for name, fixes in fixes_by_field.items():
            defaults = inherited_fields
            if len(fixes_by_field) > 1:  # as in {"van 1": [...], "van 2": [...]}
                defaults = {"vehicle_id": name} | inherited_fields
            for fix in fixes:
                if parent_id is not None:
                    has_id = "trace_id" in fix
                    fix["trace_id"] = f"{parent_id}/{fix['trace_id']}" if has_id else parent_id
                child_fixes.append(defaults | fix if defaults else fix)
        return child_fixes
