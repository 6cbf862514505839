"""Reading Garmin Training Center XML (TCX) files."""

from pathlib import Path

from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.compression import read_bytes
from drivescape.traces.formats.recording import (
    TRACK_FIELD,
    Recording,
    TextTableBuilder,
    make_track_recording,
)
from drivescape.traces.formats.xml_elements import collect_texts, iterate_elements
from drivescape.traces.options import ReadingOptions

MAX_BYTES = 500_000_000

_COLUMN_BY_TAG = {
    "LatitudeDegrees": "lat",
    "LongitudeDegrees": "lon",
    "AltitudeMeters": "ele",
    "Value": "heart_rate",
}


def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read each activity or course in `path` as one trace, with all of its laps."""
    counts = RecordCounts()
    builder = TextTableBuilder(path)
    track_index = 0
    for element, _ in iterate_elements(
        read_bytes(path, MAX_BYTES),
        path,
        root_tag="TrainingCenterDatabase",
        record_tags=("Trackpoint", "CoursePoint"),
        container_tags=("Activity", "Course"),
        counts=counts,
    ):
        if element.tag == "Trackpoint":
            texts = collect_texts(element)
            fields = {_COLUMN_BY_TAG.get(tag, tag): text for tag, text in texts.items()}
            builder.append_record({"lat": None, "lon": None, TRACK_FIELD: track_index} | fields)
        elif element.tag == "CoursePoint":
            counts.exclude_records(ExclusionReason.REDUNDANT_POINT)
        else:
            track_index += 1
    return [make_track_recording(path, builder.build_table(), counts)]
