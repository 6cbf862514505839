"""Extracting the records of a JSON document that has a vendor's layout."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.traces.columns import has_position_columns
from drivescape.traces.formats.json_records import flatten_record, records_to_recording
from drivescape.traces.formats.recording import RawRecord, Recording
from drivescape.traces.formats.vendors.layouts import (
    DocumentSpec,
    find_layout,
    list_layouts,
    select_fields,
)
from drivescape.traces.options import ReadingOptions

_SAMPLE_COUNT = 1000  # of documents or records, for recognising a layout


def extract_vendor_records(
    documents: list[RawRecord], counts: RecordCounts
) -> list[RawRecord] | None:
    """Return the flattened records of `documents`, or None if they match no layout."""
    sample = documents[:_SAMPLE_COUNT]
    root_names = {name for document in sample for name in document}
    for layout in list_layouts():
        if not (spec := layout.document):
            continue
        for path in spec.records:
            keys = path.split(".")
            if not select_fields(root_names, keys[:1]):
                continue
            # A feed may list all of its trip updates before its first vehicle position.
            max_count = None if spec.snapshot_pattern else _SAMPLE_COUNT
            records = islice(_iterate_records(sample, keys, spec, RecordCounts()), max_count)
            if any(find_layout(tuple(record)) is layout for record in records):
                return list(_iterate_records(documents, keys, spec, counts))
    return None


def snapshot_to_recording(document: RawRecord, record_count: int, path: Path) -> Recording:
    """Return the fixes among the `record_count` records of `document`, a feed's JSON form."""
    counts = RecordCounts()
    if (records := extract_vendor_records([document], counts)) is None:
        counts = RecordCounts(record_count)
        counts.exclude_records(ExclusionReason.NON_POSITION_MESSAGE, record_count)
    return records_to_recording(records or [], path, counts)


def count_unlocated_records(
    documents: list[RawRecord], options: ReadingOptions
) -> RecordCounts | None:
    """Return the counts of `documents` if they are a vendor's and have no position, or else None.

    A feed is empty when no vehicle is in service, which must not be an error.
    """
    root_names = tuple(
        {name for item in documents[:_SAMPLE_COUNT] for name in flatten_record(item)}
    )
    if has_position_columns(root_names, options.columns) or find_layout(root_names):
        return None
    for spec in filter(None, (layout.document for layout in list_layouts())):
        if select_fields(root_names, spec.markers):
            counts = RecordCounts()
            records = [
                record
                for path in spec.records
                for record in _iterate_records(documents, path.split("."), spec, counts)
            ]
            # Outside a feed, the records may have position fields that the user must name.
            if records and not spec.snapshot_pattern:
                return None
            counts.exclude_records(ExclusionReason.NON_POSITION_MESSAGE, len(records))
            return counts
    return None


def _get_items(parent: RawRecord, key: str) -> list[Any]:
    """Return the value of `key` in `parent` as a list, which is empty for null or no value."""
    value = next((parent[name] for name in select_fields(parent, [key])), None)
    return value if isinstance(value, list) else [] if value is None else [value]


def _iterate_records(
    parents: list[Any],
    keys: list[str],
    spec: DocumentSpec,
    counts: RecordCounts,
    prefix: str = "",
) -> Iterator[RawRecord]:
    """Yield the objects at the path `keys` below `parents`, whose own path is `prefix`."""
    for parent in parents:
        if not isinstance(parent, dict):
            counts.source_count += 1
            counts.exclude_records(ExclusionReason.NON_OBJECT)
            continue
        fields = flatten_record(parent)
        if not keys:
            counts.source_count += 1
            yield fields
            continue
        fields = {prefix + name: value for name, value in fields.items()}
        inherited = {name: fields[name] for name in select_fields(fields, spec.inherit)}
        children = _get_items(parent, keys[0])
        if len(keys) == 1 and (readings := _list_readings(parent, spec)):
            children = sorted(children + readings, key=lambda child: str(child.get("time")))
        for record in _iterate_records(children, keys[1:], spec, counts, f"{prefix}{keys[0]}."):
            yield inherited | record


def _list_readings(parent: RawRecord, spec: DocumentSpec) -> list[RawRecord]:
    """Return the items of `spec.readings` in `parent` as records with a time and no position."""
    return [
        {"time": reading.get("time"), name: {"value": reading.get("value")}}
        for name in spec.readings
        for reading in _get_items(parent, name)
    ]
