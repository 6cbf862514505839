"""Options that specify how to read a trace file, where the file itself does not."""

import datetime as dt
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from drivescape.core.errors import DrivescapeError
from drivescape.core.settings import Settings

type StrPath = str | os.PathLike[str]

ROLES = (
    *("lat", "lon", "geometry", "time", "date", "trace_id", "driver_id", "vehicle_id"),
    *("speed", "heading", "accuracy", "valid", "accel_x", "accel_y", "accel_z"),
    *("ignition", "odometer", "activity"),
)
# The size of each speed unit and of each time unit.
SPEED_UNITS_M_S = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "knots": 1852 / 3600}
TIME_UNITS_US = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


@dataclass(frozen=True)
class ReadingOptions:
    """The validated keyword arguments of `read_traces`, which documents each field."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    header: Sequence[str] | None = None
    speed_unit: str | None = None
    time_unit: str | None = None
    time_zone: str | None = None
    time_format: str | None = None
    day_first: bool | None = None
    date: dt.date | None = None
    crs: Any = None
    dbc: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for role in self.columns:
            _check_choice("Each role in columns (--column)", role, ROLES)
        _check_choice("speed_unit (--speed-unit)", self.speed_unit, tuple(SPEED_UNITS_M_S))
        _check_choice("time_unit (--time-unit)", self.time_unit, tuple(TIME_UNITS_US))
        if self.time_zone is not None:
            check_time_zone(self.time_zone)
        for file in self.dbc or ():
            if not Path(file).is_file():
                raise DrivescapeError(f"dbc (--dbc) must be a DBC file, got '{file}'.")


class DriveSettings(Settings):
    """The `drives` section of `params.yaml`: the trace directory and the `ReadingOptions`."""

    section = "drives"

    folder: str | None = None
    columns: dict[str, str | None] = Field(default_factory=dict)
    header: list[str] | None = None
    speed_unit: str | None = None
    time_unit: str | None = None
    time_zone: str | None = None
    time_format: str | None = None
    day_first: bool | None = None
    date: dt.date | None = None
    crs: str | int | None = None
    dbc: list[str] | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _replace_null_columns(cls, columns: Any) -> Any:
        return columns or {}

    @field_validator("header", mode="before")
    @classmethod
    def _split_header(cls, names: Any) -> Any:
        return names.split(",") if isinstance(names, str) else names


def list_dbc_paths(dbc: StrPath | Sequence[StrPath] | None) -> list[str] | None:
    """Return the one or more paths in `dbc` as absolute paths, or None if there are none."""
    paths = [dbc] if isinstance(dbc, str | os.PathLike) else dbc or ()
    return [str(Path(path).absolute()) for path in paths] or None


def check_time_zone(time_zone: str) -> None:
    """Raise `DrivescapeError` unless Arrow accepts `time_zone` as a zone name or a UTC offset."""
    try:
        pc.assume_timezone(pa.scalar(0, pa.timestamp("s")), time_zone, nonexistent="earliest")
    except pa.ArrowInvalid as error:
        raise DrivescapeError(
            "time_zone (--time-zone) must be an IANA name such as Europe/Berlin or an offset such "
            f"as +02:00, got '{time_zone}'."
        ) from error


def _check_choice(parameter: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise DrivescapeError(f"{parameter} must be one of {', '.join(choices)}, got '{value}'.")


def format_option(parameter: str, value: str) -> str:
    """Return `parameter` set to `value`, in Python and CLI syntax, for use in a message."""
    return f"{parameter}={value!r} (--{parameter.replace('_', '-')} {shlex.quote(value)})"


def format_column_option(**columns: str | None) -> str:
    """Return the mapping of roles to `columns`, in Python and CLI syntax, for use in a message."""
    assignments = (f"{role}={column or ''}" for role, column in columns.items())
    flags = " ".join(f"--column {shlex.quote(assignment)}" for assignment in assignments)
    return f"columns={columns!r} ({flags})"
