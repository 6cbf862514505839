"""Reading Racelogic VBOX `.vbo` files."""

import datetime as dt
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.errors import DrivescapeError
from drivescape.core.local_time import DAY_S
from drivescape.storage.tables import TIME
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.source_table import Cells, SourceTable, deduplicate_names
from drivescape.traces.columns import find_roles, parse_column_unit
from drivescape.traces.formats.recording import Recording, check_table_size
from drivescape.traces.formats.vendors.lines import read_lines
from drivescape.traces.options import ReadingOptions
from drivescape.traces.parsing.dates import unwrap_times_of_day
from drivescape.traces.table import is_in_wgs84_range

_CREATION_DATE = re.compile(
    r"created (?:on|at) (\d{8}|[\d/.-]{10})\D*(?:(\d\d?):?(\d\d))?", re.IGNORECASE
)
_DATE_FORMATS = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d")
_REQUIRED_ROLES = ("time", "lat", "lon")
_SATELLITE_MODULUS = 64  # the higher bits of the satellite count flag a trigger and DGPS


def read_recordings(path: Path, options: ReadingOptions) -> list[Recording]:
    """Read the `[data]` section of `path` as one trace."""
    source_table, sections = _read_sections(path)
    roles = find_roles(source_table, {}, (*_REQUIRED_ROLES, "speed"))
    if missing_roles := [role for role in _REQUIRED_ROLES if role not in roles]:
        raise DrivescapeError(f"{path} has no channel for {missing_roles[0]}. Log that channel.")
    table = source_table.table
    lat, lon = (source_table.parse_numbers(roles[role]) for role in ("lat", "lon"))
    # As minutes, such values would be in the Gulf of Guinea.
    if is_in_wgs84_range(lon, lat).all() and lat.any():
        source_table.warnings.append("the positions are read as degrees, with east positive.")
    else:
        lat, lon = lat / 60, lon / -60 + 0.0  # west is positive; the sum removes a negative zero
    times = _parse_times(source_table, roles["time"], " ".join(sections[""]), options)
    columns = {"time": times, "lat": lat, "lon": lon}
    if "speed" in roles:
        names = (name for name in sections["header"] if name.lower().startswith("velocity"))
        unit = parse_column_unit(next(names, ""), "speed") or "km/h"
        columns[f"speed ({unit})"] = table[roles["speed"]]
    if "sats" in table.column_names:
        has_satellites = source_table.parse_numbers("sats") % _SATELLITE_MODULUS > 0
        if has_satellites.any():  # converters write 0 in every row
            columns["valid"] = has_satellites
    columns |= {name: table[name] for name in table.column_names if name not in roles.values()}
    return [Recording(replace(source_table, table=pa.table(columns)), is_untyped=True)]


def _read_sections(path: Path) -> tuple[SourceTable, dict[str, list[str]]]:
    """Return the data rows as text, and the lines of each other section by lower-case name."""
    lines = read_lines(path)
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    for header_line_count, line in enumerate(lines, 1):  # noqa: B007
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1].lower()
            if section == "data":
                break
        elif line:
            sections[section].append(line)
    else:
        raise DrivescapeError(f"{path} is not a VBOX file: it has no [data] section.")
    names = " ".join(sections["column names"]).split() or sections["header"]
    check_table_size(path, len(lines), len(names))
    text = pa.array(lines[header_line_count:], pa.string())
    fields = pc.utf8_split_whitespace(text)
    is_blank = pc.equal(text, "").to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(~is_blank & (pc.list_value_length(fields).to_numpy() == len(names)))
    counts = RecordCounts(int((~is_blank).sum()))
    counts.exclude_records(ExclusionReason.MALFORMED_LINE, counts.source_count - len(rows))
    if counts.source_count and not len(rows):
        raise DrivescapeError(
            f"{path} names {len(names)} columns, but no row of [data] has that many values."
        )
    fields = fields.take(rows)
    # Without the padding, as in +0410.00, the type of a passed-through channel is numeric.
    columns = [
        pc.replace_substring_regex(pc.list_element(fields, index), r"^\+?(-?)0*(\d)", r"\1\2")
        for index in range(len(names))
    ]
    source_table = SourceTable(
        str(path),
        pa.table(columns, deduplicate_names(names)),
        lambda row: f"line {header_line_count + rows[row] + 1}",
        counts=counts,
    )
    return source_table, sections


def _parse_times(
    source_table: SourceTable, column: str, title: str, options: ReadingOptions
) -> Cells:
    """Return the UTC times of day in `column` as timestamps, on the date in `title`."""
    hours, remainder = np.divmod(source_table.parse_numbers(column), 10_000)
    minutes, seconds = np.divmod(remainder, 100)
    is_valid = (hours >= 0) & (hours < 24) & (minutes < 60) & (seconds < 61)
    source_table.check_cells(~is_valid, column, "is not a time of day in the form HHMMSS.SS.")
    times_s = unwrap_times_of_day(hours * 3600 + minutes * 60 + seconds)
    match = _CREATION_DATE.search(title)
    date = _parse_date(match[1]) if match else None
    if match and date and match[2] and len(times_s):
        # The creation time may be local, and so on another day than the first fix.
        creation_s = int(match[2]) * 3600 + int(match[3]) * 60
        times_s = times_s + round((creation_s - times_s[0]) / DAY_S) * DAY_S
    if date := date or options.date:
        times_s = times_s + dt.datetime.combine(date, dt.time(), dt.UTC).timestamp()
    else:
        source_table.warnings.append("the first line has no date. Set date (--date).")
    return pa.array(np.rint(times_s * 1e3).astype(np.int64) * 1000, TIME)


def _parse_date(text: str) -> dt.date | None:
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            return dt.date.strptime(text, date_format)
    return None
