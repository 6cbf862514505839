"""Parsing a column of timestamps, numbers or text into times."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from drivescape.core.arrays import Bools, Floats
from drivescape.core.errors import DrivescapeError
from drivescape.core.local_time import DAY_S, MIN_DATED_TIME_S
from drivescape.storage.tables import TIME, times_to_seconds
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import SAMPLE_ROW_COUNT, Cells, SourceTable, is_text
from drivescape.traces.columns import parse_column_unit
from drivescape.traces.options import TIME_UNITS_US, ReadingOptions, format_option
from drivescape.traces.parsing.dates import UNIX_EPOCH_DATE, parse_dates, unwrap_times_of_day
from drivescape.traces.parsing.time_zones import (
    INVALID_TIME_PROBLEM,
    NAIVE_TIME,
    LonLat,
    parse_utc_offsets_s,
)

# The year 2100. Its ratio to `MIN_DATED_TIME_S` is below 1,000, so a magnitude implies its unit.
_MAX_UNIX_TIME_S = 4.1e9
_MAX_UINT32_TIME_S = 2**32  # loggers write the maximum for a missing time
_MAX_ABSOLUTE_TIME_US = 62_135_596_800_000_000  # the year 1, which .NET writes for a missing time
_MAX_ELAPSED_S = 1e8
# Spreadsheets store a time as a serial date, in days since 1899-12-30.
_MIN_SERIAL_DATE = 31_000
_MAX_SERIAL_DATE = 73_000
_UNIX_EPOCH_SERIAL_DATE = 25_569
_MAX_SERIAL_DATE_STEP = 0.01

_DATETIME_FIELDS = (
    r"^(?P<date>.*?)[T\s,_]*(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"[\s\x{202f}]*(?P<am_pm>(?i:[ap]\.?m\.?)?)\s*(?P<zone>.*)$"
)
# Java's `Date`, as in Tue May 14 09:00:00 CEST 2024, and C's `asctime`, which has no zone.
_YEAR_LAST = r"^([A-Za-z]{3} +[A-Za-z]{3} +\d\d?) (\d\d:[\d:.]+)(.*) (\d{4})$"
# The zone name that Java and JavaScript append, as in +02:00[Europe/Berlin] and GMT+0200 (CEST).
_ZONE_NAME_SUFFIX = r"([Z\d])\s*[(\[][^()]*[)\]]$"


class ParsedTimes(NamedTuple):
    """Timestamps, of which those without a UTC offset hold their wall-clock time as if in UTC."""

    times: Cells
    is_naive: Bools | bool = False  # by row, or for all rows


def parse_times(
    source_table: SourceTable,
    column: str,
    date_column: str | None,
    options: ReadingOptions,
    position: LonLat | None = None,
) -> ParsedTimes:
    """Return `column` as timestamps. A time of day takes its date from `date_column`.

    `position` is that of any fix, and is used to resolve time zone abbreviations.
    """
    times, is_naive = _parse_time_column(source_table, column, date_column, options, position)
    times = times.cast(TIME)
    times_us = times.cast(pa.int64())
    extremes_us = pc.min_max(times_us).values()
    if any(abs(time_us.as_py() or 0) > _MAX_ABSOLUTE_TIME_US for time_us in extremes_us):
        row = pc.index(pc.greater(pc.abs(times_us), _MAX_ABSOLUTE_TIME_US), True).as_py()
        raise DrivescapeError(
            f"{source_table.source}, {source_table.locate_row(row)}, column '{column}': the time "
            "is out of range by thousands of years. Correct it."
        )
    # ROS splits a timestamp into columns of seconds and nanoseconds.
    stem = re.sub("secs?$", "", column)
    nanosecond_names = {f"{stem}nanosec", f"{stem}nsec", f"{stem}nsecs"}
    for name in nanosecond_names & {*source_table.table.column_names}:
        fraction_us = np.nan_to_num(source_table.parse_numbers(name)).clip(0, 1e9) // 1000
        times = pc.add(times_us, fraction_us.astype(np.int64)).cast(TIME)
    return ParsedTimes(times, is_naive)


def is_unix_time(values: Floats) -> bool:
    """Return whether `values`, such as M coordinates, are Unix times in any supported unit."""
    return _infer_unix_time_unit(values[np.isfinite(values)]) is not None


def is_time_column(source_table: SourceTable, column: str) -> bool:
    """Return whether the first value of `column` is a timestamp or a time of day."""
    cells = source_table.table[column]
    if not is_text(cells):
        return bool(pa.types.is_timestamp(cells.type))
    text = _get_first_value(source_table, column)
    match = re.match(r"(\d[-\w/. ,]{5,}[T ])?\d\d?:\d\d\b", text) or re.match(_YEAR_LAST, text)
    return source_table.resolve_fact(Fact.HAS_TIMES, match, column=column)


def _infer_unix_time_unit(finite_values: Floats) -> str | None:
    """Return the unit in which the median of `finite_values` is a plausible Unix time, or None."""
    median = _estimate_median(finite_values)
    for unit, unit_us in TIME_UNITS_US.items():
        if MIN_DATED_TIME_S < median * unit_us / 1e6 < _MAX_UNIX_TIME_S:
            return unit
    return None


def _estimate_median(values: Floats) -> float:
    """Return the median of up to 1,000 evenly spaced `values`, or 0 if there are none."""
    return float(np.median(values[:: len(values) // 1000 + 1])) if len(values) else 0.0


def _parse_time_column(
    source_table: SourceTable,
    column: str,
    date_column: str | None,
    options: ReadingOptions,
    position: LonLat | None,
) -> ParsedTimes:
    """Parse `column` with the parser that its type and first value indicate."""
    cells = source_table.table[column]
    if pa.types.is_duration(cells.type):
        return ParsedTimes(cells.cast(pa.duration("us"), safe=False).cast(pa.int64()))
    if pa.types.is_timestamp(cells.type):
        return ParsedTimes(cells.cast(TIME, safe=False), is_naive=not cells.type.tz)
    first_value = _get_first_value(source_table, column)
    if not first_value:
        return ParsedTimes(pa.nulls(len(cells), TIME))
    is_time_of_day = re.match(r"\d\d?:", first_value) is not None
    is_number = re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", first_value) is not None
    may_be_hhmmss = is_number and len(re.split("[.,]", first_value)[0]) <= len("HHMMSS")
    if date_column and (is_time_of_day or (may_be_hhmmss and not _get_time_unit(column, options))):
        source_table = _join_date_and_time(source_table, column, date_column)
    elif is_number and not options.time_format:
        return _parse_numeric_times(source_table, column, options)
    if options.time_format:
        return _parse_formatted_times(source_table, column, options.time_format, options)
    if is_text(cells := source_table.table[column]):
        # Arrow's cast is a fast path for ISO 8601, with or without an offset.
        for time_type in (TIME, NAIVE_TIME):
            with suppress(pa.ArrowInvalid):
                cells[:SAMPLE_ROW_COUNT].cast(time_type)  # fails fast
                return ParsedTimes(cells.cast(time_type), is_naive=time_type == NAIVE_TIME)
    return _parse_text_times(source_table, column, options, position)


def _get_first_value(source_table: SourceTable, column: str) -> str:
    """Return up to 200 characters of the first non-null value of `column`, or an empty string."""
    table = source_table.table.select([column])
    for rows in (table[:SAMPLE_ROW_COUNT], table):
        if len(values := SourceTable(source_table.source, rows).parse_values(column).drop_null()):
            return str(values[0].as_py())[:200]
    return ""


def _get_time_unit(column: str, options: ReadingOptions) -> str | None:
    return parse_column_unit(column, "time") or options.time_unit


def _join_date_and_time(source_table: SourceTable, column: str, date_column: str) -> SourceTable:
    """Return a table of only `column`, with each value prefixed by `date_column` and a space."""
    times = source_table.parse_values(column)
    # A time such as 063510 loses its leading zero if it is stored as a number.
    times = pc.if_else(pc.utf8_is_digit(times), pc.utf8_lpad(times, 6, "0"), times)
    dates = pc.replace_substring_regex(
        source_table.parse_values(date_column), r"[T ]00:00(:00[.0]*)?Z?$", ""
    )
    source_table.check_cells(
        pc.and_(dates.is_null(), times.is_valid()),
        date_column,
        "is not a date. Every row with a time must have a date.",
    )
    datetimes = pc.binary_join_element_wise(dates, times, " ")
    return replace(source_table, table=pa.table({column: datetimes}))


def _to_timestamps(times_us: Floats) -> pa.Array:
    """Round `times_us` to timestamps, with null for non-finite values."""
    is_missing = ~np.isfinite(times_us)
    rounded_us = np.rint(np.where(is_missing, 0, times_us)).astype(np.int64)
    return pa.array(rounded_us, TIME, mask=is_missing if is_missing.any() else None)


def _parse_numeric_times(
    source_table: SourceTable, column: str, options: ReadingOptions
) -> ParsedTimes:
    """Parse `column` as Unix time, YYYYMMDDHHMMSS, spreadsheet serial dates or elapsed time."""
    cells = source_table.table[column]
    values = source_table.parse_numbers(column)
    finite_values = values[np.isfinite(values)]
    if is_text(cells) and not (finite_values[:SAMPLE_ROW_COUNT] % 1000).any():
        source_table.check_rounded_numbers(cells[:SAMPLE_ROW_COUNT], column)
    median = _estimate_median(finite_values)
    unit = _get_time_unit(column, options) or _infer_unix_time_unit(finite_values)
    if unit is None:
        if 1.985e13 < median < 2.1e13:
            return _parse_formatted_times(source_table, column, "%Y%m%d%H%M%S", options)
        is_serial_date = _is_serial_date(finite_values, median)
        if not source_table.resolve_fact(Fact.IS_NOT_SERIAL_DATE, not is_serial_date):
            times_ms = np.rint((values - _UNIX_EPOCH_SERIAL_DATE) * DAY_S * 1e3)
            return ParsedTimes(_to_timestamps(times_ms * 1e3), is_naive=True)
        if abs(median) > _MAX_ELAPSED_S or _is_hhmmss(finite_values):
            source_table.check_cells(
                ~np.isnan(values),
                column,
                "is not clearly Unix time or elapsed seconds. Set time_unit (--time-unit) to s, "
                f"ms, us or ns, or set a format such as {format_option('time_format', '%H%M%S')}.",
            )
    times_us = values.clip(-1e30, 1e30) * TIME_UNITS_US[unit or "s"]
    source_table.check_cells(
        np.abs(times_us) > _MAX_UINT32_TIME_S * 1e6,
        column,
        f"is after the year 2100 when read in {unit or 's'}. "
        "Correct it, or set time_unit (--time-unit).",
    )
    return ParsedTimes(_to_timestamps(times_us))


def _is_serial_date(values: Floats, median: float) -> bool:
    """Return whether `values` have the magnitude and step size of spreadsheet serial dates.

    A step below 0.01 is implausible in seconds (over 100 Hz), and under 15 minutes in days.
    """
    if not _MIN_SERIAL_DATE < median < _MAX_SERIAL_DATE:
        return False
    steps = np.diff(np.unique(values))
    return len(steps) > 0 and bool(np.median(steps) < _MAX_SERIAL_DATE_STEP)


def _is_hhmmss(values: Floats) -> bool:
    """Return whether the last two digits of `values` roll over at 60, unlike elapsed seconds."""
    if (
        not len(values)
        or not 1000 <= values.min() <= values.max() < 240_000
        or (values % 100 >= 60).any()
    ):
        return False
    return len(np.unique(values % 100)) >= 4 and bool(np.ptp(values // 100))


def _parse_formatted_times(
    source_table: SourceTable, column: str, time_format: str, options: ReadingOptions
) -> ParsedTimes:
    """Parse `column` with `time_format`, in pandas: Arrow's `strptime` lacks fractional seconds."""
    cells = source_table.parse_values(column)
    if time_format.startswith("%H%M%S"):
        cells = pc.replace_substring_regex(cells, r"^(\d{5}(\.|$))", r"0\1")
    has_offset = "%z" in time_format.lower()
    try:
        parsed = pd.to_datetime(
            cells.to_pandas(), format=time_format, errors="coerce", utc=has_offset
        )
    except (ValueError, re.error) as error:
        raise DrivescapeError(
            f"time_format (--time-format) must be a valid strptime format, got '{time_format}': "
            f"{error}"
        ) from error
    times = pa.array(parsed).cast(TIME, safe=False)
    source_table.check_cells(
        pc.and_(times.is_null(), cells.is_valid()),
        column,
        f"does not match the format '{time_format}'. "
        "Correct it, or set time_format (--time-format).",
    )
    if not re.search("%[dj]", time_format):
        times_s = _assign_dates(times_to_seconds(times) % DAY_S, source_table, options)
        times = _to_timestamps(times_s * 1e6)
    is_utc = time_format.endswith(("Z", "UTC", "GMT"))
    return ParsedTimes(times, is_naive=not (has_offset or is_utc))


def _assign_dates(
    seconds_of_day: Floats, source_table: SourceTable, options: ReadingOptions
) -> Floats:
    """Return `seconds_of_day` as seconds since 1970, starting on `options.date` if it is set."""
    # Midnight rollovers are counted from the first row.
    source_table.resolve_fact(Fact.NEEDS_WHOLE_FILE, True)
    first_day = (options.date or UNIX_EPOCH_DATE).toordinal() - UNIX_EPOCH_DATE.toordinal()
    return unwrap_times_of_day(seconds_of_day) + first_day * DAY_S


def _parse_text_times(
    source_table: SourceTable, column: str, options: ReadingOptions, position: LonLat | None
) -> ParsedTimes:
    """Parse `column` by splitting each cell into a date, a time of day and a time zone.

    Each distinct date and zone is parsed only once.
    """
    cells = _normalise_time_text(source_table, column)
    fields = pc.extract_regex(cells, _DATETIME_FIELDS)
    source_table.check_cells(
        pc.and_(cells.is_valid(), fields.is_null()), column, INVALID_TIME_PROBLEM
    )
    dates, hour_text, minute_text, second_text, am_pm, zones = fields.flatten()
    second_text = pc.if_else(pc.equal(second_text, ""), "0", second_text)
    hours, minutes, seconds = (
        text.cast(pa.float64()).to_numpy()
        for text in (hour_text, minute_text, pc.replace_substring(second_text, ",", "."))
    )
    is_12_hour, is_pm = (
        pc.match_substring(am_pm, letter, ignore_case=True).fill_null(False).to_numpy()
        for letter in "mp"
    )
    source_table.check_cells(
        (hours > np.where(is_12_hour, 12, 24)) | (minutes >= 60) | (seconds >= 61),
        column,
        INVALID_TIME_PROBLEM,
    )
    times_s = seconds + 60 * minutes + 3600 * np.where(is_12_hour, hours % 12 + 12 * is_pm, hours)
    if pc.all(pc.equal(dates, "")).as_py():
        times_s = _assign_dates(times_s, source_table, options)
    else:
        times_s += DAY_S * parse_dates(dates, options.day_first, source_table, column)
    offsets_s = parse_utc_offsets_s(zones, source_table, column, options.time_zone, position)
    times = _to_timestamps((times_s - np.nan_to_num(offsets_s)) * 1e6)
    return ParsedTimes(times, is_naive=np.isnan(offsets_s))


def _normalise_time_text(source_table: SourceTable, column: str) -> Cells:
    """Return the text of `column` in the order date, time, zone, with colons in the time."""
    cells = source_table.parse_values(column)
    first_value = _get_first_value(source_table, column)
    if "T" in first_value and ":" not in first_value:
        cells = pc.replace_substring_regex(cells, r"T(\d\d)(\d\d)(\d\d)", r"T\1:\2:\3")
    if re.match(_YEAR_LAST, first_value):
        cells = pc.replace_substring_regex(cells, _YEAR_LAST, r"\1 \4 \2\3")
    if first_value.endswith((")", "]")):
        cells = pc.replace_substring_regex(cells, _ZONE_NAME_SUFFIX, r"\1")
    # Spreadsheets omit the time at midnight.
    is_date_only = pc.match_substring_regex(cells, r"^\w+[-/.]\w+[-/.]\d+$")
    return pc.if_else(is_date_only, pc.binary_join_element_wise(cells, "0:00", " "), cells)
