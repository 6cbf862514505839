"""Reading logs with one message per line: OwnTracks Recorder's `.rec` and Wialon's `.wln`."""

import json
import re
from pathlib import Path

from drivescape.core.errors import DrivescapeError
from drivescape.core.runtime import pause_gc
from drivescape.core.text import transcode_to_utf8
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.compression import read_bytes
from drivescape.tabular.source_table import SourceTable
from drivescape.traces.formats.json_records import flatten_record
from drivescape.traces.formats.recording import RawRecord, Recording, records_to_table
from drivescape.traces.options import ReadingOptions

MAX_BYTES = 300_000_000

# The fields have the paths of Wialon's API, so that one layout serves both.
_WLN_FIELDS = ("t", "pos.x", "pos.y", "pos.s", "pos.c")
_WLN_PARAMETER = re.compile(r'([^\s,;:"]+):(?:"([^"]*)"|([^,;]*))')


def read_lines(path: Path) -> list[str]:
    """Return the lines of the text file `path`, without surrounding whitespace."""
    content = transcode_to_utf8(read_bytes(path, MAX_BYTES))
    return [line.decode().strip("\ufeff\0 \t") for line in content.splitlines()]


@pause_gc()
def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read each line of `path` as a message, excluding any that is malformed or truncated."""
    counts = RecordCounts()
    records = []
    line_numbers = []
    # The Recorder stores a device's messages in rec/USER/DEVICE/MONTH.rec.
    directories = path.absolute().parent.parts[-3:]
    defaults = (
        {"topic": "/".join(("owntracks", *directories[1:]))} if directories[0] == "rec" else {}
    )
    for line_number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        counts.source_count += 1
        record = _parse_wln_line(line) if line.startswith("REG;") else _parse_rec_line(line)
        if record is None:
            counts.exclude_records(ExclusionReason.MALFORMED_LINE)
        elif "lat" in record or "pos.y" in record:
            records.append(defaults | record)
            line_numbers.append(line_number)
        else:
            counts.exclude_records(ExclusionReason.OTHER_MESSAGE)
    if (
        counts.source_count
        and counts.source_count == counts.excluded[ExclusionReason.MALFORMED_LINE, ""]
    ):
        raise DrivescapeError(
            f"{path} has no line of an OwnTracks Recorder or Wialon log. If it has another "
            "format, change its suffix."
        )
    source_table = SourceTable(
        str(path),
        records_to_table(records, path),
        lambda row: f"line {line_numbers[row]}",
        counts=counts,
    )
    return [Recording(source_table, is_untyped=True)]


def _parse_rec_line(line: str) -> RawRecord | None:
    """Return the JSON object after the time and topic in `line`, or None if there is none."""
    try:
        return flatten_record(json.loads(line[line.index("{") :]))
    except ValueError:
        return None


def _parse_wln_line(line: str) -> RawRecord | None:
    """Return the fields and `name:value` parameters of `line`, or None if it is truncated."""
    fields = line.split(";", len(_WLN_FIELDS) + 1)[1:]
    if len(fields) <= len(_WLN_FIELDS):
        return None
    parameters = {
        f"p.{name}": quoted_value or value
        for name, quoted_value, value in _WLN_PARAMETER.findall(fields.pop())
    }
    return dict(zip(_WLN_FIELDS, fields, strict=True)) | parameters
