"""Reading Garmin FIT files."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fitdecode

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.compression import read_bytes
from drivescape.traces.formats.recording import (
    RawRecord,
    Recording,
    make_source_table,
    records_to_table,
)
from drivescape.traces.options import ReadingOptions

MAX_BYTES = 20_000_000

_UNIX_EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)
_COLUMN_BY_FIELD = {
    "timestamp": "time",
    "position_lat": "lat_semicircles",
    "position_long": "lon_semicircles",
    "enhanced_speed": "speed",
    "enhanced_altitude": "ele",
    "altitude": "ele",
    "gps_accuracy": "accuracy",
}


def read_recordings(path: Path, _options: ReadingOptions) -> list[Recording]:
    """Read the `record` messages of `path` as one trace, or else a camera's `gps_metadata`."""
    counts = RecordCounts()
    fixes_by_type: dict[str, list[RawRecord]] = {"record": [], "gps_metadata": []}
    power_on_time = None
    warnings = []
    try:
        for message in _iterate_messages(read_bytes(path, MAX_BYTES)):
            counts.source_count += 1
            if message.name in fixes_by_type:
                fix = _extract_fix(message)
                fixes_by_type[message.name].append(fix)
                power_on_time = power_on_time or _find_power_on_time(fix, "time", "utc_timestamp")
            elif message.has_field("position_lat"):
                counts.exclude_records(ExclusionReason.NON_RECORD_MESSAGE, label=message.name)
            else:
                counts.exclude_records(ExclusionReason.OTHER_MESSAGE)
                if message.name == "timestamp_correlation":
                    fields = _extract_fix(message)
                    power_on_time = _find_power_on_time(fields, "system_timestamp", "time")
    except DrivescapeError:
        raise
    except Exception as error:  # the CRC is checked last, so corruption may raise any exception
        if not (isinstance(error, fitdecode.FitEOFError) and any(fixes_by_type.values())):
            raise DrivescapeError(
                f"{path} is not a valid FIT file ({error}). Export it again."
            ) from error
        warnings.append("the file is truncated. Its complete messages are read, with no checksum.")
    fixes = _select_fixes(fixes_by_type, counts)
    for fix in fixes:
        _resolve_time(fix, power_on_time)
    source_table = make_source_table(path, records_to_table(fixes, path), counts, "record")
    source_table.warnings.extend(warnings)
    return [Recording(source_table)]


def _iterate_messages(content: bytes) -> Iterator[Any]:
    """Yield the data messages in `content`."""
    if content[4:12] == b"\0\0\0\0.FIT":
        # A device writes the data size and the header's CRC only when it closes the file.
        header_size = content[0]
        data_size = (len(content) - header_size).to_bytes(4, "little")
        header = (content[:4] + data_size + b".FIT").ljust(header_size, b"\0")
        content = header + content[header_size:]
    with fitdecode.FitReader(
        content, check_crc=fitdecode.CrcCheck.RAISE, error_handling=fitdecode.ErrorHandling.IGNORE
    ) as frames:
        yield from (frame for frame in frames if frame.frame_type == fitdecode.FIT_FRAME_DATA)


def _select_fixes(
    fixes_by_type: dict[str, list[RawRecord]], counts: RecordCounts
) -> list[RawRecord]:
    """Return the `record` messages, unless only `gps_metadata` has positions. Exclude the rest."""
    records, metadata = fixes_by_type.values()
    record_count, metadata_count = (
        sum(fix["lat_semicircles"] is not None for fix in fixes) for fixes in (records, metadata)
    )
    if metadata_count and not record_count:
        counts.exclude_records(ExclusionReason.OTHER_MESSAGE, len(records))
        return metadata
    counts.exclude_records(ExclusionReason.NON_RECORD_MESSAGE, metadata_count, "gps_metadata")
    counts.exclude_records(ExclusionReason.OTHER_MESSAGE, len(metadata) - metadata_count)
    return records


def _find_power_on_time(fields: RawRecord, system_name: str, utc_name: str) -> dt.datetime | None:
    """Return the origin of system time if `fields` has one instant as both system time and UTC."""
    system_s, utc_time = fields.get(system_name), fields.get(utc_name)
    if not (isinstance(system_s, int) and isinstance(utc_time, dt.datetime)):
        return None
    if "system_timestamp_ms" in fields:
        fraction_ms = fields.get("timestamp_ms", 0) - fields["system_timestamp_ms"]
        utc_time += dt.timedelta(milliseconds=fraction_ms)
    return utc_time - dt.timedelta(seconds=system_s)


def _resolve_time(fix: RawRecord, power_on_time: dt.datetime | None) -> None:
    """Convert a `time` of `fix` that counts seconds from power-on to UTC, and add any fraction."""
    utc_time = fix.pop("utc_timestamp", None)
    time = fix.get("time", utc_time)
    if isinstance(time, int):  # fitdecode converts only the values that are UTC
        time = (power_on_time or _UNIX_EPOCH) + dt.timedelta(seconds=time)
    if isinstance(time, dt.datetime):
        fix["time"] = time + dt.timedelta(milliseconds=fix.pop("timestamp_ms", 0))


def _extract_fix(message: Any) -> RawRecord:
    """Return the scalar fields of `message` that the FIT profile defines, by column name."""
    fix = dict.fromkeys(("lat_semicircles", "lon_semicircles"))
    for field in message.fields:
        is_scalar = isinstance(field.value, int | float | str | dt.datetime)
        if is_scalar and not field.name.startswith("unknown"):
            fix[_COLUMN_BY_FIELD.get(field.name, field.name)] = field.value
    return fix
