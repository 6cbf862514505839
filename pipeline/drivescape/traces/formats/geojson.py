"""Reading GeoJSON and JSON records, as one document or as a sequence of documents."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, compress, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.core.runtime import pause_gc
from drivescape.storage.spatial.geometry import WGS84
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.json_text import read_json
from drivescape.traces.columns import has_role
from drivescape.traces.formats.json_records import (
    LINE_TYPES,
    extract_records,
    flatten_record,
    is_geojson,
    records_to_recording,
)
from drivescape.traces.formats.recording import (
    RawRecord,
    Recording,
    check_table_size,
    columns_to_table,
    make_source_table,
    records_to_table,
)
from drivescape.traces.formats.selection import FeatureSummary, GeometryType, select_features
from drivescape.traces.formats.timeline import is_timeline, read_timeline
from drivescape.traces.formats.vendors.documents import (
    count_unlocated_records,
    extract_vendor_records,
)
from drivescape.traces.options import ReadingOptions
from drivescape.traces.parsing.times import is_unix_time

MAX_BYTES = 300_000_000

# The properties in which converters store the time of each vertex.
_VERTEX_TIME_PROPERTIES = ("coordTimes", "times", "timestamps")
_TIME_ROLES = ("time", "date")
_ID_ROLES = ("vehicle_id", "driver_id", "trace_id")
_NO_VERTEX_PROPERTIES: dict[str, list[Any]] = {}
_MISSING_KEY = "\0"  # matches no property
# Raised when a document does not have the expected structure.
_STRUCTURE_ERRORS = (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError)


class _GeoJsonFeature(NamedTuple):
    """A point or line feature. A feature without geometry is a point whose position is empty."""

    is_point: bool
    positions: list[Any]
    properties: RawRecord
    feature_id: Any
    vertex_properties: dict[str, list[Any]]  # of a line, with one value per vertex


@pause_gc()
def read_recordings(path: Path, options: ReadingOptions) -> list[Recording]:
    """Read each point or record in the JSON file `path` as a fix, and each line as a trace."""
    documents = read_json(path, MAX_BYTES)
    content = documents[0] if len(documents) == 1 else documents
    objects = content if isinstance(content, list) else [content]
    if not all(isinstance(item, dict) for item in objects):
        raise DrivescapeError(
            f"{path} is neither GeoJSON nor a list of objects with one fix each. Convert it."
        )
    expected = "a valid Timeline export" if is_timeline(content) else "valid GeoJSON"
    counts = RecordCounts()
    try:
        if is_timeline(content):
            return [read_timeline(content, path)]
        if (records := extract_vendor_records(objects, counts)) is not None:
            return [records_to_recording(records, path, counts)]
        documents = objects
        objects = extract_records(documents, options, counts)
        if not any(map(is_geojson, objects)):
            if objects is documents and (
                empty_counts := count_unlocated_records(documents, options)
            ):
                return [records_to_recording([], path, empty_counts)]
            return [records_to_recording(objects, path, counts)]
        raw_features = [feature for item in objects for feature in item.get("features", [item])]
        # Each position replaces its top-level object as a source record.
        counts.source_count += sum(map(_count_positions, objects)) - len(objects)
        crs = objects[0].get("crs")
        return [
            replace(recording, crs=crs["properties"]["name"] if crs else WGS84)
            for recording in _from_features(raw_features, path, options, counts)
        ]
    except _STRUCTURE_ERRORS as error:
        raise DrivescapeError(f"{path} is not {expected} ({error!r:.200}).") from error


def _count_positions(item: RawRecord) -> int:
    """Count the positions in a collection, feature or geometry. An empty feature counts as one."""
    if "features" in item:
        return sum(map(_count_positions, item["features"]))
    geometry = item.get("geometry", item)
    if not geometry or geometry["type"] not in LINE_TYPES:
        return 1
    coordinates = geometry["coordinates"]
    is_multipart = geometry["type"] == "MultiLineString"
    return (sum(map(len, coordinates)) if is_multipart else len(coordinates)) or 1


def _from_features(
    raw_features: list[RawRecord], path: Path, options: ReadingOptions, counts: RecordCounts
) -> list[Recording]:
    """Return one recording of the selected points and one of the selected lines, if non-empty."""
    features = _parse_features(raw_features, path, counts)
    if len({feature.is_point for feature in features}) == 2:
        features = _select_points_or_lines(features, options, counts)
    points, lines = _split_points_and_lines(features)
    recordings = []
    if points or not lines:
        table = records_to_table([point.properties for point in points], path)
        recordings.append(
            Recording(
                make_source_table(path, table, counts, "point"),
                vehicle_ids=_get_repeated_ids(points),
                coordinates=_parse_coordinates(points),
            )
        )
    if lines:
        vertex_counts = [len(line.positions) for line in lines]
        table = _build_vertex_table(lines, sum(vertex_counts), path)
        recordings.append(
            Recording(
                make_source_table(path, table, counts, "point"),
                coordinates=_parse_coordinates(lines),
                track_indices=np.repeat(np.arange(len(lines)), vertex_counts),
            )
        )
    # The type of the first feature comes first.
    return recordings if not features or features[0].is_point else recordings[::-1]


def _parse_features(
    raw_features: list[RawRecord], path: Path, counts: RecordCounts
) -> list[_GeoJsonFeature]:
    """Return the points and non-empty lines in `raw_features`. Raise for any other geometry."""
    features = []
    for number, (raw_feature, properties) in enumerate(_iterate_properties(raw_features), 1):
        geometry = raw_feature.get("geometry", raw_feature) or {"type": "Point", "coordinates": []}
        feature_id = raw_feature.get("id")
        if geometry["type"] == "Point":
            positions = [geometry["coordinates"]]
            features.append(
                _GeoJsonFeature(True, positions, properties, feature_id, _NO_VERTEX_PROPERTIES)
            )
            continue
        location = f"{path}, feature {number}"
        if geometry["type"] not in LINE_TYPES:
            raise DrivescapeError(
                f"{location}: a {geometry['type']!s:.40} is not a trace. "
                "Use either one point per fix or one line per trace."
            )
        line = _parse_line(geometry, properties, feature_id, location)
        if line.positions:
            features.append(line)
        else:
            counts.exclude_records(ExclusionReason.NO_GEOMETRY)
    return features


def _iterate_properties(raw_features: list[RawRecord]) -> Iterator[tuple[RawRecord, RawRecord]]:
    """Yield each feature with its flattened properties, including its id unless ids are indices."""
    ids = [str(feature.get("id")) for feature in raw_features]
    is_sequential = any(
        ids == [str(start + index) for index in range(len(ids))] for start in (0, 1)
    )
    for feature in raw_features:
        properties = feature.get("properties") or {}
        if "id" in feature and "id" not in properties and not is_sequential:
            properties["id"] = feature["id"]
        if vertex_properties := properties.pop("coordinateProperties", None):
            properties = properties | vertex_properties
        yield feature, flatten_record(properties)


def _parse_line(
    geometry: RawRecord, properties: RawRecord, feature_id: Any, location: str
) -> _GeoJsonFeature:
    """Return a line feature, treating `properties` with one value per vertex as per-vertex."""
    vertices = geometry["coordinates"]
    lists = {name: value for name, value in properties.items() if isinstance(value, list)}
    if geometry["type"] == "MultiLineString":
        vertices = _flatten_list(vertices)
        lists = {name: _flatten_list(values) for name, values in lists.items()}
    for name in _VERTEX_TIME_PROPERTIES:
        if name in lists:
            del properties[name]
            lists["time"] = lists.pop(name)
    if "time" in lists and len(lists["time"]) != len(vertices):
        raise DrivescapeError(
            f"{location} has {len(lists['time'])} times for {len(vertices)} positions, "
            "so they cannot be paired. Export it again."
        )
    return _GeoJsonFeature(
        is_point=False,
        positions=vertices,
        properties=properties,
        feature_id=feature_id,
        vertex_properties={
            name: values for name, values in lists.items() if len(values) == len(vertices)
        },
    )


def _flatten_list(items: list[Any]) -> list[Any]:
    """Return `items` with one level of nested lists removed."""
    return [value for item in items for value in (item if isinstance(item, list) else [item])]


def _split_points_and_lines(
    features: list[_GeoJsonFeature],
) -> tuple[list[_GeoJsonFeature], list[_GeoJsonFeature]]:
    points = [feature for feature in features if feature.is_point]
    lines = [feature for feature in features if not feature.is_point]
    return points, lines


def _parse_coordinates(features: list[_GeoJsonFeature]) -> Floats:
    """Return an array with three columns, and a row for each position in `features`."""
    positions = [position for feature in features for position in feature.positions]
    return np.fromiter(map(_pad_position, positions), (np.float64, 3), len(positions))


def _pad_position(position: list[Any] | None) -> tuple[Any, Any, Any]:
    """Return x, y and the last extra coordinate, which may be a time, with NaN for any absent."""
    if not position:
        return np.nan, np.nan, np.nan
    return position[0], position[1], position[-1] if len(position) > 2 else np.nan


def _get_repeated_ids(points: list[_GeoJsonFeature]) -> pa.ChunkedArray | None:
    """Return the feature ids of `points` if they repeat, and so identify vehicles, or else None."""
    table = columns_to_table(["id"], [[point.feature_id for point in points]])
    ids = table["id"].cast(pa.string())
    return ids if not ids.null_count and 2 * len(ids.unique()) <= len(ids) else None


def _select_points_or_lines(
    features: list[_GeoJsonFeature], options: ReadingOptions, counts: RecordCounts
) -> list[_GeoJsonFeature]:
    """Return either the points or the lines of each vehicle, and record the rest in `counts`."""
    nonempty = [feature for feature in features if not feature.is_point or feature.positions[0]]
    summaries = [
        FeatureSummary(
            geometry_type=GeometryType.POINT if feature.is_point else GeometryType.LINE,
            position_count=len(feature.positions),
            has_times=_has_times(feature, options),
            vehicle_key=vehicle_key,
        )
        for feature, vehicle_key in zip(
            nonempty, _find_vehicle_keys(nonempty, options), strict=True
        )
    ]
    is_selected = select_features(
        summaries, counts, lambda index: _parse_coordinates([nonempty[index]])[:, :2]
    )
    selected = list(compress(nonempty, is_selected))
    # If points are selected, a feature without geometry is a fix without a position.
    if any(feature.is_point for feature in selected):
        selected += [
            feature for feature in features if feature.is_point and not feature.positions[0]
        ]
    else:
        counts.exclude_records(ExclusionReason.NO_GEOMETRY, len(features) - len(nonempty))
    selected_ids = set(map(id, selected))
    return [feature for feature in features if id(feature) in selected_ids]


def _get_property(feature: _GeoJsonFeature, role: str, options: ReadingOptions) -> Any:
    """Return the value of the first property that has `role`, or None. A line's time is a list."""
    is_per_vertex = role in _TIME_ROLES and not feature.is_point
    properties = feature.vertex_properties if is_per_vertex else feature.properties
    if role in options.columns:
        return properties.get(options.columns[role] or _MISSING_KEY)
    return properties.get(_find_property_name(tuple(properties), role))


@lru_cache(maxsize=1 << 10)
def _find_property_name(names: tuple[str, ...], role: str) -> str:
    return next((name for name in names if has_role(name, [role])), _MISSING_KEY)


def _has_times(feature: _GeoJsonFeature, options: ReadingOptions) -> bool:
    """Return whether `feature` has a time property, or Unix time as its last coordinate."""
    for role in _TIME_ROLES:
        if _get_property(feature, role, options) is not None:
            return True
    position = feature.positions[0] or []
    return len(position) > 2 and is_unix_time(np.array([position[-1]], np.float64))


def _find_vehicle_keys(features: list[_GeoJsonFeature], options: ReadingOptions) -> list[str]:
    """Return each feature's value of the first id that both points and lines have, or ""."""
    points, lines = _split_points_and_lines(features)
    id_getters: list[Callable[[_GeoJsonFeature], Any]] = [
        partial(_get_property, role=role, options=options) for role in _ID_ROLES
    ]
    if _get_repeated_ids(points) is not None:
        id_getters.append(attrgetter("feature_id"))
    for get_id in id_getters:
        if all(any(get_id(feature) is not None for feature in group) for group in (lines, points)):
            return ["" if value is None else str(value) for value in map(get_id, features)]
    return [""] * len(features)


def _build_vertex_table(lines: list[_GeoJsonFeature], vertex_count: int, path: Path) -> pa.Table:
    """Return one row per vertex of `lines`, with its vertex properties and those of its line."""
    names = list(
        dict.fromkeys(
            name for line in lines for name in (*line.properties, *line.vertex_properties)
        )
    )
    repeated_bytes = sum(
        len(line.positions) * len(str(value))
        for line in lines
        for name, value in line.properties.items()
        if name not in line.vertex_properties
    )
    check_table_size(path, vertex_count, len(names), repeated_bytes)

    def build_column(name: str) -> list[Any]:
        values_by_line = (
            line.vertex_properties.get(name)
            or repeat(line.properties.get(name), len(line.positions))
            for line in lines
        )
        return list(chain.from_iterable(values_by_line))

    return columns_to_table(names, map(build_column, names))
