"""Reading traces from files, directories and in-memory tables."""

import datetime as dt
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from drivescape.core.errors import DISK_FULL_ERRNOS, DrivescapeError
from drivescape.storage.contracts.traces import TRACES
from drivescape.tabular.accounting import Exclusions, log_exclusions, log_warnings
from drivescape.tabular.source_table import FileChunk, SourceTable, is_matching_column
from drivescape.traces.clocks.corrections import correct_clocks
from drivescape.traces.formats.arrow import from_arrow, from_frame
from drivescape.traces.formats.recording import Recording
from drivescape.traces.formats.text import apply_t_drive_defaults
from drivescape.traces.joining import concatenate_file_tables, concatenate_recording_tables
from drivescape.traces.normalise import normalise_recording
from drivescape.traces.options import ReadingOptions, list_dbc_paths
from drivescape.traces.sniffing import ARCHIVE_FORMAT, detect_format
from drivescape.traces.sources import (
    NO_FIXES_WARNING,
    TraceFile,
    find_trace_files,
    open_trace_files,
)
from drivescape.traces.table import IDENTITY_COLUMNS, OPTIONAL_TYPES, SOURCE_DIRECTORY

_DEFAULT_OPTIONS = ReadingOptions()
_REQUIRED_FIELDS = list(zip(TRACES.schema.names, TRACES.schema.types, strict=True))
# These formats define their field names and most units, so the options for tables in the same
# directory must not apply to them.
_SELF_DESCRIBING_FORMATS = ("gpx", "kml", "nmea", "tcx", "fit")
_ZONE_OPTIONAL_FORMATS = ("kml", "tcx")  # the others define their times as UTC
_FORMAT_DEFINED_ROLES = ("lat", "lon", "geometry", "time", "date")
_DEFAULT_TRACE_ID = "trace"


class FileResult(NamedTuple):
    """The fixes, warnings and excluded record counts of a file or chunk."""

    table: pa.Table
    warnings: list[str]
    exclusions: Exclusions


class ArrowStream(Protocol):
    """A table that exports the Arrow stream interface, as pandas, Polars and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type TraceSource = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | ArrowStream


def read_traces(
    source: TraceSource,
    *,
    columns: Mapping[str, str | None] | None = None,
    header: Sequence[str] | None = None,
    speed_unit: str | None = None,
    time_unit: str | None = None,
    time_zone: str | None = None,
    time_format: str | None = None,
    day_first: bool | None = None,
    date: dt.date | None = None,
    crs: Any = None,
    dbc: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
) -> pa.Table:
    """Read GNSS traces into one Arrow table, with one row per fix in input order.

    The file format, column roles, units and time format are detected. A unit, UTC offset or
    coordinate reference system that the source declares takes precedence over the corresponding
    option. Wrong timestamps are corrected or set to null. These, inferred units and excluded
    records are logged as warnings.

    Parameters
    ----------
    source : TraceSource
        A path to a file, directory or zip archive, a sequence of paths, a pandas or GeoPandas data
        frame, or any table that exports the Arrow stream interface.
    columns : mapping of str to str or None, optional
        The column name for each role that is not detected, as in ``{"lat": "Breite"}``. None
        disables a role. The roles are lat, lon, geometry, time, date, trace_id, driver_id,
        vehicle_id, speed, heading, accuracy, valid, accel_x, accel_y, accel_z, ignition, odometer
        and activity. The name for odometer may add a unit, as in ``"odo (km)"``.
    header : sequence of str, optional
        The column names of a text file that has no header row.
    speed_unit : {"m/s", "km/h", "mph", "knots"}, optional
        The unit of the speed column. By default it is inferred from the positions, or is m/s if
        they are inconclusive.
    time_unit : {"s", "ms", "us", "ns"}, optional
        The unit of numeric times. By default it is inferred from the magnitude of Unix times, and
        elapsed times are in seconds.
    time_zone : str, optional
        The IANA name or UTC offset for times that have no offset, such as "Europe/Berlin" or
        "+02:00". A zone in the column name, as in "time (UTC)", takes precedence. Without
        either, a column such as "local_time" has the zone of each fix, and other such times are
        kept as written and flagged in `time_doubt`.
    time_format : str, optional
        The ``strptime`` format of the times. Separate date and time columns are joined by a space.
    day_first : bool, optional
        Whether 01/02/2024 is 1 February. By default the order is inferred, and ambiguous dates
        raise an error.
    date : datetime.date, optional
        The start date of a trace that has only times of day, which is otherwise undated and starts
        on 1970-01-01. Also the approximate true date of a trace with the GPS week rollover.
    crs : str, int or pyproj.CRS, optional
        The coordinate reference system of a source that declares none, such as "EPSG:25832".
        Defaults to WGS84.
    dbc : path or sequence of paths, optional
        The DBC files that decode the CAN frames of an MDF recording. Defaults to those in the
        recording's directory.

    Returns
    -------
    pyarrow.Table
        The columns `trace_id`, `row`, `time` (UTC), `lat` and `lon` (WGS84). If the input has
        them, `driver_id`, `vehicle_id`, `speed` (m/s), `heading` (degrees), `accuracy` (metres),
        `valid`, the accelerometer axes, `ignition`, `odometer_m`, `activity` and `time_doubt`
        follow, and then the input's other columns.
        An Arrow table that already has this schema is returned unchanged if no option is set.

    Raises
    ------
    DrivescapeError
        If an option is invalid, a file is unreadable or ambiguous, or the files have no fixes.
    """
    options = ReadingOptions(
        columns=columns or {},
        header=header,
        speed_unit=speed_unit,
        time_unit=time_unit,
        time_zone=time_zone,
        time_format=time_format,
        day_first=day_first,
        date=date,
        crs=crs,
        dbc=list_dbc_paths(dbc),
    )
    if isinstance(source, pa.Table) and options == _DEFAULT_OPTIONS and _is_normalised(source):
        return source
    if isinstance(source, str | os.PathLike):
        return _read_files([source], options)
    if isinstance(source, Sequence) and all(isinstance(path, str | os.PathLike) for path in source):
        return _read_files(source, options)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _read_recording(from_frame(source, options), options)
    if hasattr(source, "__arrow_c_stream__"):
        table = source if isinstance(source, pa.Table) else pa.table(source)
        return _read_recording(from_arrow(table, "The table", options, len(table)), options)
    raise DrivescapeError(
        "The trace source must be a path, a sequence of paths, a data frame or an Arrow table, "
        f"got {type(source).__name__}."
    )


def read_trace_file(
    file: TraceFile, options: ReadingOptions, chunk: FileChunk | None = None
) -> FileResult:
    """Read `file`, or only `chunk` of it, and verify that every record is accounted for.

    The clocks of a chunk are not checked, because its traces may continue in other chunks.
    """
    with translate_file_errors(file):
        if not file.path.stat().st_size:
            return FileResult(TRACES.build_empty_table(), warnings=[], exclusions=Counter())
        file_format = detect_format(file.path)
        if file_format == ARCHIVE_FORMAT:
            raise DrivescapeError(f"{file.path} is a nested archive. Extract it.")
        if file_format == "text":
            options = apply_t_drive_defaults(file.path, options)
        reader = import_module(f"drivescape.traces.formats.{file_format}")
        # Only the formats that `split_file` splits take a chunk.
        arguments = (file.path, options, chunk) if chunk else (file.path, options)
        recordings: list[Recording] = reader.read_recordings(*arguments)
        source_tables = [recording.source_table for recording in recordings]
        tables = []
        for recording in recordings:
            if file_format in _SELF_DESCRIBING_FORMATS:
                table_options = _restrict_to_format(options, recording, file_format)
            else:
                table_options = _restrict_to_table(options, recording.source_table, source_tables)
            tables.append(
                normalise_recording(recording, file.name, table_options, file.partition_values)
            )
        table = tables[0]
        if len(tables) > 1:
            has_tracks = any(recording.track_indices is not None for recording in recordings)
            table = concatenate_recording_tables(tables, has_tracks=has_tracks)
        warnings = [message for source_table in source_tables for message in source_table.warnings]
        exclusions = source_tables[0].counts.verify_counts(file.path, len(table))
        if not chunk:
            table, corrections = correct_clocks(table, file.display_name.name, options.date)
            warnings += corrections.warnings
            exclusions += corrections.counts
        table = _add_source_directory(table, file)
        return FileResult(table, list(dict.fromkeys(warnings)), exclusions)


def _add_source_directory(table: pa.Table, file: TraceFile) -> pa.Table:
    """Add `SOURCE_DIRECTORY` if the times or numbers of `file` could suggest another's vehicle."""
    has_clues = table["time"].null_count < len(table) or any(map(str.isdigit, file.name))
    if file.directory is None or not has_clues or set(IDENTITY_COLUMNS) & set(table.column_names):
        return table
    return table.append_column(SOURCE_DIRECTORY, pa.repeat(file.directory, len(table)))


def _restrict_to_table(
    options: ReadingOptions, source_table: SourceTable, file_tables: list[SourceTable]
) -> ReadingOptions:
    """Drop the `options.columns` that `source_table` lacks but another of `file_tables` has."""
    if len(file_tables) == 1:
        return options

    def has_column(candidate: SourceTable, column: str) -> bool:
        return any(is_matching_column(name, column) for name in candidate.table.column_names)

    columns = {
        role: column
        for role, column in options.columns.items()
        if not column
        or has_column(source_table, column)
        or not any(has_column(candidate, column) for candidate in file_tables)
    }
    return replace(options, columns=columns)


def _restrict_to_format(
    options: ReadingOptions, recording: Recording, file_format: str
) -> ReadingOptions:
    """Return the `options` that apply to a self-describing `file_format`.

    These disable a role, or assign an existing field to a role that the format does not define.
    The speed unit and the time zone apply only where the format defines none.
    """
    column_names = recording.source_table.table.column_names
    columns = {
        role: column
        for role, column in options.columns.items()
        if not column or (column in column_names and role not in _FORMAT_DEFINED_ROLES)
    }
    has_speed_unit = file_format != "kml" and not recording.has_vendor_speed
    return ReadingOptions(
        columns,
        speed_unit="m/s" if has_speed_unit else options.speed_unit,
        time_zone=options.time_zone if file_format in _ZONE_OPTIONAL_FORMATS else "UTC",
    )


@contextmanager
def translate_file_errors(file: TraceFile) -> Iterator[None]:
    """Convert errors from reading `file` to a one-line `DrivescapeError` with its display name.

    A batch run can then skip the file and continue. A full disk is not converted.
    """
    if file.error_message:
        raise DrivescapeError(file.error_message)
    try:
        yield
    except DrivescapeError as error:
        message = str(error).replace(str(file.path), str(file.display_name))
        raise DrivescapeError(" ".join(message.splitlines())) from error
    except RecursionError as error:
        raise DrivescapeError(
            f"Cannot read {file.display_name}: it is nested too deeply."
        ) from error
    except (OSError, MemoryError, UnicodeError, pa.ArrowException) as error:
        if getattr(error, "errno", None) in DISK_FULL_ERRNOS:
            raise
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
        raise DrivescapeError(
            f"Cannot read {file.display_name}: {cause or 'out of memory'}."
        ) from error


def _is_normalised(table: pa.Table) -> bool:
    """Return whether `table` already satisfies the `TRACES` contract."""
    fields = list(zip(table.schema.names, table.schema.types, strict=True))
    return (
        fields[: len(_REQUIRED_FIELDS)] == _REQUIRED_FIELDS
        and all(OPTIONAL_TYPES.get(name, data_type) == data_type for name, data_type in fields)
        and not table.column(0).null_count  # trace_id
    )


def _read_recording(recording: Recording, options: ReadingOptions) -> pa.Table:
    table = normalise_recording(recording, _DEFAULT_TRACE_ID, options)
    table, corrections = correct_clocks(table, "", options.date)
    source_table = recording.source_table
    source_table.warnings.extend(corrections.warnings)
    source_table.verify_and_log(len(table))
    log_exclusions([(source_table.source, corrections.counts)])
    return table


def _read_files(paths: Sequence[str | os.PathLike[str]], options: ReadingOptions) -> pa.Table:
    with TemporaryDirectory(prefix="drivescape-") as temporary_directory:
        files = open_trace_files(find_trace_files(paths), Path(temporary_directory))
        results = {file.display_name: read_trace_file(file, options) for file in files}
        id_namespaces = [file.id_namespace for file in files]  # reads the extracted files
    log_exclusions((name, result.exclusions) for name, result in results.items())
    tables = [result.table for result in results.values()]
    if not any(map(len, tables)):
        raise DrivescapeError(f"There are no fixes in {', '.join(map(str, paths))}.")
    log_warnings(
        (name, result.warnings if len(result.table) else [NO_FIXES_WARNING])
        for name, result in results.items()
    )
    if len(tables) == 1:
        return tables[0]
    return concatenate_file_tables(tables, id_namespaces)
