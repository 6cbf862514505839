"""Reading GPX 1.0 and 1.1 files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.compression import read_bytes
from drivescape.traces.formats.recording import (
    TRACK_FIELD,
    RawRecord,
    Recording,
    TextTableBuilder,
    make_track_recording,
)
from drivescape.traces.formats.selection import FeatureSummary, GeometryType, select_features
from drivescape.traces.formats.xml_elements import collect_texts, get_text, iterate_elements
from drivescape.traces.options import ReadingOptions

MAX_BYTES = 500_000_000

_POINT_TYPES = {"trkpt": GeometryType.TRACK, "rtept": GeometryType.LINE, "wpt": GeometryType.POINT}
_SHAPING_POINT_TAG = "rpt"  # a Garmin extension for the vertices between route points
# GPX 1.0 and Garmin define the speed in m/s.
_STANDARD_SPEED_PATHS = ("speed", "extensions/TrackPointExtension/speed")
_RECORD_TAGS = (*_POINT_TYPES, _SHAPING_POINT_TAG)


def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read the tracks, routes or timed waypoints of `path`, as chosen by `select_features`."""
    counts = RecordCounts()
    tables, has_vendor_speed = _read_point_tables(path, counts)
    candidates = []
    summaries: list[FeatureSummary] = []
    for tag, table in tables.items():
        if not len(table):
            continue
        untimed_count = table["time"].null_count if "time" in table.column_names else len(table)
        if tag == "wpt" and untimed_count:
            if not summaries:
                raise DrivescapeError(
                    f"{path} contains waypoints but no track. Export the track instead."
                )
            counts.exclude_records(ExclusionReason.REDUNDANT_POINT, len(table))
        else:
            candidates.append(table)
            has_times = untimed_count < len(table)
            summaries.append(FeatureSummary(_POINT_TYPES[tag], len(table), has_times))
    selected = np.flatnonzero(select_features(summaries, counts))
    table = candidates[selected[0]] if len(selected) else pa.table({})
    return [replace(make_track_recording(path, table, counts), has_vendor_speed=has_vendor_speed)]


def _read_point_tables(path: Path, counts: RecordCounts) -> tuple[dict[str, pa.Table], bool]:
    """Return a table for each tag in `_POINT_TYPES`, and `Recording.has_vendor_speed`."""
    has_standard_speed = None
    builders = {tag: TextTableBuilder(path) for tag in _POINT_TYPES}
    track_index = 0
    has_time = False  # whether the last point has one
    for element, ancestors in iterate_elements(
        read_bytes(path, MAX_BYTES),
        path,
        root_tag="gpx",
        record_tags=_RECORD_TAGS,
        container_tags=("trkseg", "trk", "rte"),
        counts=counts,
    ):
        if (tag := element.tag) in builders:
            position: RawRecord = {"lat": element.get("lat"), "lon": element.get("lon")}
            # The position comes first, and overrides child elements with the same names.
            fix = position | collect_texts(element) | position
            fix[TRACK_FIELD] = 0 if tag == "wpt" else track_index
            if len(ancestors) > 1 and (track_name := get_text(ancestors[1].find("name"))):
                fix["track_name"] = track_name
            if has_standard_speed is None and "speed" in fix:
                has_standard_speed = any(element.findall(xpath) for xpath in _STANDARD_SPEED_PATHS)
            builders[tag].append_record(fix)
            has_time = "time" in fix
        elif tag == _SHAPING_POINT_TAG:
            counts.exclude_records(ExclusionReason.REDUNDANT_LINE)
        elif tag != "trkseg" or not has_time:
            # A segment ends where reception was lost. Only times would show that gap otherwise.
            track_index += 1
    return {tag: builder.build_table() for tag, builder in builders.items()}, not has_standard_speed
