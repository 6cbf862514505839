"""The optional columns of the trace table, position validity, and partitioned tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.local_time import MIN_DATED_TIME_S
from drivescape.storage.tables import times_to_seconds

IDENTITY_COLUMNS = ("driver_id", "vehicle_id")
# The column that is `NO_ZONE_DOUBT` for a time whose zone is unknown, and otherwise null.
TIME_DOUBT = "time_doubt"
NO_ZONE_DOUBT = "no_zone"
# The directory of a file without a driver or vehicle, if the files are in several directories.
SOURCE_DIRECTORY = "source_directory"
# The optional columns that result tables copy from their trace.
TRACE_COLUMNS = (*IDENTITY_COLUMNS, TIME_DOUBT)
ACCELEROMETER_COLUMNS = ("accel_x", "accel_y", "accel_z")
# The column of each role that is a signal from the vehicle or the phone.
SIGNAL_COLUMNS = {"ignition": "ignition", "odometer": "odometer_m", "activity": "activity"}
OPTIONAL_TYPES = {
    "driver_id": pa.string(),
    "vehicle_id": pa.string(),
    "speed": pa.float64(),
    "heading": pa.float64(),
    "accuracy": pa.float64(),
    "valid": pa.bool_(),
    **dict.fromkeys(ACCELEROMETER_COLUMNS, pa.float64()),
    "ignition": pa.bool_(),
    "odometer_m": pa.float64(),
    "activity": pa.string(),
    TIME_DOUBT: pa.string(),
    SOURCE_DIRECTORY: pa.string(),
}


def find_first_values(
    traces: pa.Table, names: Iterable[str], trace_of_row: Ints, trace_count: int
) -> dict[str, pa.Array]:
    """Return each trace's first non-null value of those columns in `names` that `traces` has.

    A row whose `trace_of_row` is -1 is in no trace.
    """
    values = {}
    for name in names:
        if name in traces.schema.names:
            # In reverse order, so that a trace's first row is assigned last.
            rows = np.flatnonzero(np.asarray(traces[name].is_valid()) & (trace_of_row >= 0))[::-1]
            first_row = np.full(trace_count, -1)
            first_row[trace_of_row[rows]] = rows
            indices = pa.array(first_row, mask=first_row < 0)
            values[name] = traces[name].take(indices).combine_chunks()
    return values


def mark_ambiguous_times(table: pa.Table) -> Bools:
    """Return a mask of the rows of a trace or result `table` whose time zone is unknown."""
    if TIME_DOUBT not in table.column_names:
        return np.zeros(len(table), bool)
    return np.asarray(table[TIME_DOUBT].is_valid(), bool)


def mark_wall_clock_times(table: pa.Table, column: str) -> Bools:
    """Return a mask of the times in `column` that lack a date or a time zone, so are not UTC."""
    return (times_to_seconds(table[column]) < MIN_DATED_TIME_S) | mark_ambiguous_times(table)


def get_unambiguous_times_s(table: pa.Table, column: str) -> Floats:
    """Return the times in `column` as Unix seconds, with NaN where the time zone is unknown."""
    return np.where(mark_ambiguous_times(table), np.nan, times_to_seconds(table[column]))


def is_in_wgs84_range(lon: Any, lat: Any) -> Any:
    """Return whether `lon` and `lat`, scalars or arrays, are in WGS84's range. NaN is not."""
    return (abs(lat) <= 90) & (abs(lon) <= 180)


def is_valid_position(lon: Any, lat: Any) -> Any:
    """Return whether `lon` and `lat` are in range and not (0, 0), a receiver's no-fix value."""
    return is_in_wgs84_range(lon, lat) & ((lon != 0) | (lat != 0))


class Partitions(Protocol):
    """`TRACES` tables with one schema, such that no trace or driver is in more than one."""

    def map[Result](self, function: Callable[[pa.Table], Result]) -> Iterator[Result]:
        """Yield `function` of each partition, in order. It may run in another thread or process."""


@dataclass(frozen=True)
class SinglePartition:
    """An in-memory table as `Partitions` with one partition."""

    table: pa.Table

    def map[Result](self, function: Callable[[pa.Table], Result]) -> Iterator[Result]:
        yield function(self.table)
