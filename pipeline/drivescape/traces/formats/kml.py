"""Reading KML and KMZ files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.kmz import read_kml_documents
from drivescape.tabular.source_table import (
    cast_to_floats,
    deduplicate_names,
    normalise_column_name,
)
from drivescape.traces.columns import has_role, is_position_or_time_column
from drivescape.traces.formats.recording import (
    TRACK_FIELD,
    RawRecord,
    Recording,
    TextTableBuilder,
    make_track_recording,
)
from drivescape.traces.formats.selection import FeatureSummary, GeometryType, select_features
from drivescape.traces.formats.xml_elements import get_text, iterate_elements
from drivescape.traces.options import ReadingOptions
from drivescape.traces.table import IDENTITY_COLUMNS

MAX_BYTES = 200_000_000

# The name of a placemark's KMZ member, followed by those of its enclosing `Folder` elements.
type _FolderPath = tuple[str, ...]

# The field that holds a record's `_FolderPath`, joined by NUL.
_FOLDER_FIELD = "\0folder"
_VERTEX = re.compile(r"[^\s,]+(?:\s*,\s*[^\s,]+)*")
_GEOMETRY_TYPES = {
    "Track": GeometryType.TRACK,
    "LineString": GeometryType.LINE,
    "Point": GeometryType.POINT,
}
# Exporters group one vehicle's placemarks in `Folder` elements with these names.
_GENERIC_FOLDER_NAME = re.compile(
    r"((track|way|route)?point|track|path|route|line|marker|placemark|place|poi|stop|event|photo)s?"
)


@dataclass(frozen=True, slots=True)
class _PlacemarkGeometry:
    """The positions of one geometry type in one placemark."""

    geometry_type: GeometryType
    row_offset: int  # in the table of `geometry_type`
    position_count: int
    has_times: bool
    folder_path: _FolderPath
    identity_key: str  # the driver and vehicle ids in `ExtendedData`, joined by NUL


def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read each KML folder's tracks, lines or timed points, as chosen by `select_features`."""
    counts = RecordCounts()
    builders = {geometry_type: TextTableBuilder(path) for geometry_type in GeometryType}
    geometries: list[_PlacemarkGeometry] = []
    for index, (placemark, folder_path) in enumerate(_iterate_placemarks(path, counts)):
        geometries += _extract_geometries(
            placemark, index, folder_path, builders=builders, counts=counts, path=path
        )
    if not geometries:
        _check_empty_file(path, counts)
    tables = {geometry_type: builder.build_table() for geometry_type, builder in builders.items()}
    tables = _filter_tables(geometries, tables, counts)
    points = tables.pop(GeometryType.POINT)
    lines = pa.concat_tables(tables.values(), promote_options="default")
    if all(map(len, tables.values())):
        lines = lines.sort_by(TRACK_FIELD)
    recordings = [
        make_track_recording(path, lines, counts),
        replace(make_track_recording(path, points, counts), track_indices=None),
    ]
    nonempty = [recording for recording in recordings if len(recording.source_table.table)]
    return _assign_vehicle_ids(nonempty) or recordings[:1]


def _check_empty_file(path: Path, counts: RecordCounts) -> None:
    """Raise if `path`, which has no fixes, has other content according to `counts`."""
    reasons = {reason for reason, _ in counts.excluded}
    if ExclusionReason.EXTERNAL_LINK in reasons:
        raise DrivescapeError(f"{path} only links to other files. Pass those files instead.")
    if reasons - {ExclusionReason.MERGED}:
        raise DrivescapeError(f"{path} contains placemarks but no track. Export the track instead.")


def _iterate_placemarks(path: Path, counts: RecordCounts) -> Iterator[tuple[Element, _FolderPath]]:
    """Yield each placemark in `path` with its folder path, and record network links in `counts`."""
    documents = read_kml_documents(path, MAX_BYTES)
    member_names = {PurePosixPath(name).name.casefold() for name, _ in documents}
    stems = deduplicate_names(PurePosixPath(name).stem for name, _ in documents)
    for stem, (_, content) in zip(stems, documents, strict=True):
        for element, ancestors in iterate_elements(
            content, path, root_tag="kml", record_tags=("Placemark", "NetworkLink"), counts=counts
        ):
            if element.tag == "Placemark":
                names = (
                    get_text(ancestor.find("name"))
                    for ancestor in ancestors
                    if ancestor.tag != "kml"
                )
                yield element, (stem, *filter(None, names))
                continue
            target = unquote(get_text(element.find("*/href")) or "")
            if "://" not in target and PurePosixPath(target).name.casefold() in member_names:
                counts.exclude_records(ExclusionReason.MERGED)
            else:  # the query string is not logged, since it may contain an access token
                counts.exclude_records(
                    ExclusionReason.EXTERNAL_LINK, label=PurePosixPath(target.split("?")[0]).name
                )


def _count_records(placemark: Element) -> int:
    """Count the track points and vertices in `placemark`. A polygon's ring counts as one."""
    record_count = 0
    for element in placemark.iter():
        if element.tag == "Track":
            record_count += len(element.findall("coord"))
        elif element.tag == "LinearRing":
            record_count += 1
        elif element.tag in _GEOMETRY_TYPES:
            texts = (child.text or "" for child in element.findall("coordinates"))
            record_count += sum(len(_VERTEX.findall(text)) for text in texts)
    return record_count


def _extract_geometries(
    placemark: Element,
    placemark_index: int,
    folder_path: _FolderPath,
    *,
    builders: dict[GeometryType, TextTableBuilder],
    counts: RecordCounts,
    path: Path,
) -> Iterator[_PlacemarkGeometry]:
    """Append the positions in `placemark` to `builders`, and yield one entry per geometry type."""
    if not (record_count := _count_records(placemark)):
        counts.exclude_records(ExclusionReason.NO_GEOMETRY)
        return
    counts.source_count += record_count - 1  # the placemark itself is already counted
    counts.exclude_records(ExclusionReason.POLYGON, len(list(placemark.iter("LinearRing"))))
    fields = _read_extended_data(placemark)
    name = get_text(placemark.find("name"))
    identity_key = "\0".join(
        value for key, value in fields.items() if value and has_role(key, IDENTITY_COLUMNS)
    )
    for tag, geometry_type in _GEOMETRY_TYPES.items():
        if not (elements := list(placemark.iter(tag))):
            continue
        defaults = fields | {TRACK_FIELD: placemark_index, _FOLDER_FIELD: "\0".join(folder_path)}
        if name:
            defaults["name" if tag == "Point" else "track_name"] = name
        fixes: Iterator[RawRecord]
        if tag == "Track":
            fixes = (fix for track in elements for fix in _iterate_track_fixes(track, path, counts))
            has_times = any(get_text(track.find("when")) for track in elements)
        elif tag == "LineString":
            fixes = _iterate_vertices(elements)
            has_times = False
        elif time := _get_placemark_time(placemark):
            fixes = (fix | {"time": time} for fix in _iterate_vertices(elements))
            has_times = True
        else:
            counts.exclude_records(
                ExclusionReason.UNTIMED_POINT, len(list(_iterate_vertices(elements)))
            )
            continue
        builder = builders[geometry_type]
        row_offset = builder.row_count
        for fix in fixes:
            builder.append_record(defaults | fix)
        if builder.row_count > row_offset:
            yield _PlacemarkGeometry(
                geometry_type=geometry_type,
                row_offset=row_offset,
                position_count=builder.row_count - row_offset,
                has_times=has_times,
                folder_path=folder_path,
                identity_key=identity_key,
            )


def _get_placemark_time(placemark: Element) -> str | None:
    return get_text(placemark.find("TimeStamp/when")) or get_text(placemark.find("TimeSpan/begin"))


def _filter_tables(
    geometries: list[_PlacemarkGeometry], tables: dict[GeometryType, pa.Table], counts: RecordCounts
) -> dict[GeometryType, pa.Table]:
    """Return `tables` with only the rows of the `geometries` that `select_features` selects."""
    folder_names = _shorten_folder_paths({geometry.folder_path for geometry in geometries})
    # `ExtendedData` identifies vehicles only if every geometry type has such ids.
    types_with_ids = {geometry.geometry_type for geometry in geometries if geometry.identity_key}
    uses_ids = types_with_ids == {geometry.geometry_type for geometry in geometries}
    summaries = [
        FeatureSummary(
            geometry_type=geometry.geometry_type,
            position_count=geometry.position_count,
            has_times=geometry.has_times,
            vehicle_key=(uses_ids and geometry.identity_key) or folder_names[geometry.folder_path],
        )
        for geometry in geometries
    ]

    @cache
    def parse_coordinates(geometry_type: GeometryType) -> Floats:
        table = tables[geometry_type]
        axes = (
            cast_to_floats(table[name]) if name in table.column_names else None
            for name in ("lon", "lat")
        )
        missing = np.full(len(table), np.nan)  # `normalise_recording` reports the invalid cell
        return np.column_stack([missing if values is None else values for values in axes])

    def get_coordinates(index: int) -> Floats:
        geometry = geometries[index]
        rows = slice(geometry.row_offset, geometry.row_offset + geometry.position_count)
        return parse_coordinates(geometry.geometry_type)[rows]

    is_selected = select_features(summaries, counts, get_coordinates)
    filtered_tables = {}
    for geometry_type, table in tables.items():
        indices = [
            index
            for index, geometry in enumerate(geometries)
            if geometry.geometry_type is geometry_type
        ]
        position_counts = [geometries[index].position_count for index in indices]
        mask = np.repeat(is_selected[indices], position_counts)
        filtered_tables[geometry_type] = (
            table if mask.all() else _drop_null_columns(table.filter(mask))
        )
    return filtered_tables


def _drop_null_columns(table: pa.Table) -> pa.Table:
    return table.select(
        [name for name in table.column_names if table[name].null_count < len(table)]
    )


def _shorten_folder_paths(
    folder_paths: set[_FolderPath], *, keeps_generic_names: bool = False
) -> dict[_FolderPath, str]:
    """Map each path to its distinguishing components, so that Fleet/Van 1/Points gives Van 1."""
    common_names = set.intersection(*map(set, folder_paths)) if folder_paths else set()
    return {
        folder_path: "/".join(
            name
            for name in folder_path
            if name not in common_names
            and (
                keeps_generic_names
                or not _GENERIC_FOLDER_NAME.fullmatch(normalise_column_name(name))
            )
        )
        for folder_path in folder_paths
    }


def _read_extended_data(placemark: Element) -> RawRecord:
    """Return the `ExtendedData` fields of `placemark`.

    Position and time fields get the prefix input_, so that the geometry and timestamp are used.
    """
    fields = {
        data.get("name", "value"): get_text(data.find("value") if data.tag == "Data" else data)
        for xpath in ("ExtendedData/Data", "ExtendedData/SchemaData/SimpleData")
        for data in placemark.iterfind(xpath)
    }
    return {
        f"input_{name}" if is_position_or_time_column(name) else name: value
        for name, value in fields.items()
    }


def _assign_vehicle_ids(recordings: list[Recording]) -> list[Recording]:
    """Replace the `_FOLDER_FIELD` column by vehicle ids, if there are several KML folders."""
    folder_paths = {
        tuple(key.split("\0"))
        for recording in recordings
        for key in pc.unique(recording.source_table.table[_FOLDER_FIELD]).to_pylist()
    }
    names = _shorten_folder_paths(folder_paths)
    if len(set(names.values())) < len(folder_paths):
        names = _shorten_folder_paths(folder_paths, keeps_generic_names=True)
    folder_keys = pa.array(["\0".join(folder_path) for folder_path in names], pa.string())
    vehicle_ids = pa.array([name or None for name in names.values()], pa.string())

    def replace_folder_column(recording: Recording) -> Recording:
        table = recording.source_table.table
        source_table = replace(recording.source_table, table=table.drop_columns(_FOLDER_FIELD))
        recording = replace(recording, source_table=source_table)
        if len(folder_paths) == 1:
            return _infer_vehicle_ids_from_names(recording)
        folder_indices = pc.index_in(table[_FOLDER_FIELD], folder_keys)
        return replace(recording, vehicle_ids=vehicle_ids.take(folder_indices))

    return [replace_folder_column(recording) for recording in recordings]


def _infer_vehicle_ids_from_names(recording: Recording) -> Recording:
    """Use the names of points as vehicle ids, if names repeat and several share a timestamp."""
    table = recording.source_table.table
    is_points = recording.track_indices is None
    if is_points and "name" in table.column_names and not table["name"].null_count:
        name_count, time_count = (len(pc.unique(table[column])) for column in ("name", "time"))
        if name_count > 1 and 2 * name_count <= len(table) and 4 * time_count <= 3 * len(table):
            return replace(recording, vehicle_ids=table["name"])
    return recording


def _make_position_record(coordinates: list[str]) -> RawRecord:
    return dict(zip(("lon", "lat", "ele"), coordinates, strict=False))


def _iterate_vertices(elements: list[Element]) -> Iterator[RawRecord]:
    for element in elements:
        for coordinates in element.findall("coordinates"):
            for match in _VERTEX.finditer(coordinates.text or ""):
                yield _make_position_record("".join(match[0].split()).split(","))


def _iterate_track_fixes(track: Element, path: Path, counts: RecordCounts) -> Iterator[RawRecord]:
    """Return the fixes of the `gx:Track` element `track`, with their times and array data."""
    positions = [get_text(coord) for coord in track.iterfind("coord")]
    times = [get_text(when) for when in track.iterfind("when")]
    if times and len(times) != len(positions):
        raise DrivescapeError(
            f"{path}: a track has {len(times)} times for {len(positions)} positions, "
            "so they cannot be paired. Export it again."
        )
    arrays = {
        data.get("name", "value"): [get_text(value) for value in data.iterfind("value")]
        for data in track.iter("SimpleArrayData")
    } | {"time": times}
    arrays = {name: values for name, values in arrays.items() if len(values) == len(positions)}
    # An empty position marks a pause in the recording, and is not a fix.
    counts.exclude_records(ExclusionReason.EMPTY_POSITION, positions.count(None))
    return (
        {name: values[index] for name, values in arrays.items()}
        | _make_position_record(position.replace(",", " ").split())
        for index, position in enumerate(positions)
        if position
    )
