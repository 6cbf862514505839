"""Validation of the arguments of `Tracker.update`."""

import math
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from drivescape.core.errors import DrivescapeError
from drivescape.matching.fixes import to_valid_heading_rad
from drivescape.traces.table import is_valid_position

Time = datetime | np.datetime64 | str | float | None

# Inclusive bounds. Times span the years 1 to 9999, less a margin for any time zone's offset.
MIN_TIME_S = -6.2e10
MAX_TIME_S = 2.5e11
MAX_SPEED_M_S = 1000.0
MAX_HEADING_DEG = 360.0
MAX_ACCURACY_M = 1e7


class FixValues(NamedTuple):
    """A fix in the order and units of `OnlineMatcher.update`. Unknown values are NaN."""

    lon: float
    lat: float
    time_s: float
    accuracy_m: float
    heading_rad: float
    speed_m_s: float


def parse_fix(
    lat: Any, lon: Any, time: Time, speed: Any, heading: Any, accuracy: Any, valid: Any
) -> tuple[FixValues, dict[str, str]]:
    """Return the fix, and by argument name a warning for each value that is out of range.

    Such a value is treated as unknown. A value of the wrong type raises DrivescapeError.
    """
    warnings = {}

    def parse_measurement(name: str, value: Any, max_value: float, unit: str) -> float:
        """Return `value`, or NaN if out of range. A negative one means unknown, so is no error."""
        number = _parse_number(name, value)
        if number > max_value:
            warnings[name] = f"{name} must be at most {max_value:g} {unit}, got {number:g}."
        return number if 0 <= number <= max_value else math.nan

    time_s = _parse_time(time)
    if time_s < MIN_TIME_S or time_s > MAX_TIME_S:
        warnings["time"] = (
            f"time must be from {MIN_TIME_S:g} to {MAX_TIME_S:g} Unix seconds, got {time_s:g}. "
            "Divide milliseconds by 1000."
        )
        time_s = math.nan
    speed_m_s = parse_measurement("speed", speed, MAX_SPEED_M_S, "m/s")
    accuracy_m = parse_measurement("accuracy", accuracy, MAX_ACCURACY_M, "m")
    heading_deg = parse_measurement("heading", heading, MAX_HEADING_DEG, "degrees")
    heading_rad = (
        float(to_valid_heading_rad(heading_deg, speed_m_s)) if heading_deg > 0 else math.nan
    )
    lon = _parse_number("lon", lon)
    lat = _parse_number("lat", lat)
    if _parse_number("valid", valid) == 0 or not is_valid_position(lon, lat):
        lon = lat = math.nan
    return FixValues(lon, lat, time_s, accuracy_m, heading_rad, speed_m_s), warnings


def _parse_number(name: str, value: Any) -> float:
    """Return the argument `name` as a float, or NaN if it is None."""
    try:
        return math.nan if value is None else float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    except (TypeError, ValueError) as error:
        expected = "True, False" if name == "valid" else "a number"
        raise DrivescapeError(f"{name} must be {expected} or None, got {value!r:.80}.") from error


def is_naive_time(time: Time) -> bool:
    """Return whether `time` is a date and time without a UTC offset."""
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    if isinstance(time, datetime):
        return time.tzinfo is None and time == time  # pandas' NaT is a datetime
    return isinstance(time, np.datetime64) and not np.isnat(time)


def format_time(time: Time) -> str | float | None:
    """Return `time` as a JSON value, or None if it is unknown or out of range."""
    if not MIN_TIME_S <= (time_s := _parse_time(time)) <= MAX_TIME_S:
        return None
    if isinstance(time, np.datetime64):
        time = datetime.fromtimestamp(time_s, UTC)
    if isinstance(time, datetime):
        return time.isoformat()
    return time if isinstance(time, str) else time_s


def _parse_time(time: Time) -> float:
    """Return Unix seconds, or NaN. A time without an offset is read as if in UTC."""
    if isinstance(time, str):
        try:
            time = datetime.fromisoformat(time)
        except ValueError as error:
            raise DrivescapeError(f"time must be in ISO 8601 format, got '{time}'.") from error
    if isinstance(time, datetime):
        if time != time:  # pandas' NaT
            return math.nan
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if isinstance(time, np.datetime64):
        return float((time - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return _parse_number("time", time)
