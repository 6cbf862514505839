"""Parsing UTC offsets and time zone abbreviations, and converting local times to UTC."""

import datetime as dt
import re
from contextlib import suppress
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from tzfpy import get_tz

from drivescape.core.arrays import Floats
from drivescape.storage.tables import TIME
from drivescape.tabular.source_table import Cells, SourceTable, mask_cells
from drivescape.traces.options import format_option

type LonLat = tuple[float, float]

NAIVE_TIME = pa.timestamp("us")
LOCAL_ZONE = "local"  # stands for the time zone at each fix
# A temporary column of the trace table, which the clock checks remove. For a local time that occurs
# twice, it has the seconds from the first occurrence to the second. It is negative for a local
# time that does not occur, and otherwise 0 or null.
REPEAT_COLUMN = "\0repeat_s"
INVALID_TIME_PROBLEM = (
    "is not a time. Correct it, or set a format such as "
    f"{format_option('time_format', '%y%m%d %H%M%S')}."
)

_OFFSET = re.compile(r"(?:Z|UTC|GMT)?\s*(?:([-+])(\d\d?):?(\d\d)?(?: [A-Z]+)?)?", re.IGNORECASE)
_UTC_IN_NAME = re.compile(
    r"(?i)(?:\b|time|date|stamp)(?:utc|gmt|zulu|(?<=[(\[])z)(?:time|date|stamp)*"
    r"(?:\s*(?P<offset>[-+]\d\d?(?::?\d\d)?)|\b)"
)
_LOCAL_IN_NAME = re.compile(r"(?i)(?:\b|time|date|stamp)local(?:time|date|stamp)*\b")
# The abbreviations of these zones, such as CEST and EST, are unambiguous.
_UNAMBIGUOUS_ZONES = ("Europe/Berlin", "Europe/Helsinki", "Europe/Lisbon", "America/New_York")


def parse_utc_offsets_s(
    zones: Cells,
    source_table: SourceTable,
    column: str,
    time_zone: str | None,
    position: LonLat | None,
) -> Floats:
    """Return the UTC offset of each of `zones`, the suffixes of `column`, or NaN if it has none.

    An abbreviation that cannot be resolved gives NaN if `time_zone` is set.
    """
    zones = mask_cells(zones, pc.equal(zones, ""))
    unique_zones = pc.unique(zones).drop_null()
    offsets_s = np.full(len(unique_zones) + 1, np.nan)  # the last element is for null
    for index, zone in enumerate(unique_zones.to_pylist()):
        if (offset_s := _parse_offset_s(zone)) is not None:
            offsets_s[index] = offset_s
        elif not zone.isalpha():
            source_table.check_cells(pc.equal(zones, zone), column, INVALID_TIME_PROBLEM)
        elif time := _find_abbreviation(zone, position, time_zone):
            offsets_s[index] = (time.utcoffset() or dt.timedelta()).total_seconds()
        elif not time_zone:
            source_table.check_cells(
                pc.equal(zones, zone),
                column,
                "has a time zone abbreviation that may be ambiguous. "
                f"Set an IANA name, such as {format_option('time_zone', 'Europe/Berlin')}.",
            )
    return offsets_s[pc.index_in(zones, unique_zones).fill_null(len(unique_zones)).to_numpy()]


def _parse_offset_s(text: str) -> int | None:
    """Return the UTC offset that `text` states, as in Z, +02:00 or GMT-5, or None."""
    if not (match := _OFFSET.fullmatch(text)):
        return None
    sign, hours, minutes = match.groups("0")
    return (-60 if sign == "-" else 60) * (60 * int(hours) + int(minutes))


def _find_abbreviation(
    abbreviation: str, position: LonLat | None, time_zone: str | None = None
) -> dt.datetime | None:
    """Return a time whose zone has `abbreviation`, or None if no candidate zone uses it.

    `time_zone` and the zone at `position` are tried first: IST may denote India, Ireland or Israel.
    """
    local_zones = [get_tz(*position)] if position else []
    for zone in (time_zone, *local_zones) if time_zone else (*local_zones, *_UNAMBIGUOUS_ZONES):
        with suppress(ZoneInfoNotFoundError, ValueError):
            for month in (1, 7):  # standard and daylight saving time
                time = dt.datetime(2024, month, 1, tzinfo=ZoneInfo(zone))
                if time.tzname() == abbreviation:
                    return time
    return None


def parse_column_time_zone(column: str, position: LonLat | None) -> str | None:
    """Return the time zone that the name `column` states, `LOCAL_ZONE`, or None.

    An abbreviation denotes its region, since exports keep a name such as `Time (PST)` all year.
    """
    for name in re.findall(r"[A-Z][a-z]+(?:/[A-Z][\w-]+)+", column):
        with suppress(ZoneInfoNotFoundError, ValueError):
            return ZoneInfo(name).key
    text = " ".join(re.split(r"_|(?<=[a-z])(?=[A-Z])", column))
    if match := _UTC_IN_NAME.search(text):
        offset_s = _parse_offset_s(match["offset"] or "") or 0
        hours, minutes = divmod(abs(offset_s) // 60, 60)
        if hours < 24:
            return f"{'-' if offset_s < 0 else '+'}{hours:02}:{minutes:02}"
    for word in re.findall(r"\b[A-Z]{2,4}T\b", text):
        if time := _find_abbreviation(word, position):
            return str(time.tzinfo)
    return LOCAL_ZONE if _LOCAL_IN_NAME.search(text) else None


def convert_to_utc(local_times: Cells, time_zone: str) -> tuple[Cells, Floats]:
    """Return the wall-clock `local_times` in `time_zone` as UTC, and their `REPEAT_COLUMN`."""
    naive_times = local_times.cast(NAIVE_TIME)
    earliest, latest = (
        pc.assume_timezone(naive_times, time_zone, ambiguous=policy, nonexistent=policy)
        for policy in ("earliest", "latest")
    )
    is_skipped = pc.not_equal(pc.local_timestamp(earliest), naive_times)
    repeat_us = pc.subtract(latest.cast(pa.int64()), earliest.cast(pa.int64())).to_numpy()
    return earliest.cast(TIME), np.where(is_skipped, -1, repeat_us / 1e6)
