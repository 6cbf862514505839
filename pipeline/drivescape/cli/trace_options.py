"""The option groups of the commands that read and match traces."""

import datetime as dt
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from drivescape.batch.execution import DEFAULT_PARTITION_FIXES, ExecutionOptions
from drivescape.cli.options import MatcherOption, ParamsFile, SkippedInputError, make_option_group
from drivescape.core.errors import DrivescapeError
from drivescape.matching.settings import MatchSettings
from drivescape.traces.options import (
    ROLES,
    SPEED_UNITS_M_S,
    TIME_UNITS_US,
    DriveSettings,
    ReadingOptions,
    list_dbc_paths,
)
lazy from drivescape.batch.stored_traces import StoredTraces
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.trips.settings import TripSettings


class OutputFormat(StrEnum):
    """A file format for result tables."""

    PARQUET = "parquet"
    CSV = "csv"
    GEOJSON = "geojson"
    GPX = "gpx"


OutputFormats = Annotated[
    list[OutputFormat] | None,
    Option("--format", help="Output format. Repeatable. Default: parquet."),
]
TracePaths = Annotated[
    list[Path],
    Argument(
        help="Trace files (CSV, Excel, Parquet, GPX, JSON, KML, NMEA, FIT or TCX), "
        "or directories or zip archives of them."
    ),
]


def _make_reading_option(flag: str, **keywords: Any) -> Any:
    return Option(flag, rich_help_panel="Reading traces", **keywords)


def _build_reading_options(
    *,
    column_roles: Annotated[
        list[str] | None,
        _make_reading_option(
            "--column",
            metavar="ROLE=NAME",
            help="Assign a column to a role; ROLE= leaves the role unused. Repeatable. "
            f"Roles: {', '.join(ROLES)}.",
        ),
    ] = None,
    header: Annotated[
        str | None,
        _make_reading_option(
            "--header",
            help="Column names for a file without a header row, such as trace_id,time,lon,lat.",
        ),
    ] = None,
    speed_unit: Annotated[
        str | None,
        _make_reading_option(
            "--speed-unit",
            help=f"Unit of the speed column: {', '.join(SPEED_UNITS_M_S)}. "
            "Default: inferred from the positions.",
        ),
    ] = None,
    time_unit: Annotated[
        str | None,
        _make_reading_option(
            "--time-unit", help=f"Unit of numeric timestamps: {', '.join(TIME_UNITS_US)}."
        ),
    ] = None,
    time_zone: Annotated[
        str | None,
        _make_reading_option(
            "--time-zone",
            help="Time zone of timestamps without an offset, such as Europe/Berlin or UTC.",
        ),
    ] = None,
    time_format: Annotated[
        str | None,
        _make_reading_option(
            "--time-format", help="Format of the timestamps, such as '%d.%m.%Y %H:%M:%S'."
        ),
    ] = None,
    day_first: Annotated[
        bool | None,
        _make_reading_option(
            "--day-first/--month-first", help="Field order of ambiguous dates such as 01/02/2024."
        ),
    ] = None,
    start_date: Annotated[
        dt.datetime | None,
        _make_reading_option(
            "--date", formats=["%Y-%m-%d"], help="Start date of a trace that has only times of day."
        ),
    ] = None,
    crs: Annotated[
        str | None,
        _make_reading_option(
            "--crs",
            help="Coordinate reference system of a file that declares none, such as EPSG:25832.",
        ),
    ] = None,
    dbc_files: Annotated[
        list[Path] | None,
        _make_reading_option(
            "--dbc",
            help="DBC file for the CAN frames of an MDF recording; repeatable. "
            "Default: those beside the recording.",
        ),
    ] = None,
    params_file: ParamsFile = None,
) -> ReadingOptions:
    """Merge the flags with the `drives` section of `params_file`. Flags take precedence."""
    columns = _parse_column_roles(column_roles or [])
    file_settings = DriveSettings.load_if_present(params_file)
    flag_options = ReadingOptions(
        columns=file_settings.columns | columns,
        header=header.split(",") if header else None,
        speed_unit=speed_unit,
        time_unit=time_unit,
        time_zone=time_zone,
        time_format=time_format,
        day_first=day_first,
        date=start_date.date() if start_date else None,
        crs=crs,
        dbc=list_dbc_paths(dbc_files),
    )
    unset_names = {name for name, value in vars(flag_options).items() if value is None}
    return replace(flag_options, **file_settings.model_dump(include=unset_names))


def _parse_column_roles(assignments: list[str]) -> dict[str, str | None]:
    """Return the column name by role for `ROLE=NAME` strings. An empty name becomes None."""
    columns: dict[str, str | None] = {}
    for assignment in assignments:
        role, separator, name = map(str.strip, assignment.partition("="))
        if not separator:
            raise DrivescapeError(
                f"--column must have the form ROLE=NAME, such as lat=Breite, got '{assignment}'."
            )
        if role in columns:
            raise DrivescapeError(f"--column assigns the role '{role}' twice. Remove one of them.")
        columns[role] = name or None
    return columns


def _build_match_settings(
    *,
    matcher: MatcherOption = None,
    noise_m: Annotated[
        float | None,
        Option(
            "--noise-m", help="Position error per axis, in metres. Default: estimated per trace."
        ),
    ] = None,
    max_gap_s: Annotated[
        float | None,
        Option(
            "--max-gap-s",
            help="Movement during a longer sampling gap, in seconds, splits the trace. "
            "Default: 1800.",
        ),
    ] = None,
    params_file: ParamsFile = None,
) -> MatchSettings:
    return MatchSettings.load(params_file, matcher=matcher, noise_m=noise_m, max_gap_s=max_gap_s)


def _build_trip_settings(
    *,
    geofence_paths: Annotated[
        list[Path] | None,
        Option(
            "--geofences",
            help="Geofences: a GIS file, a table, a directory of them, or YAML rules. Repeatable.",
        ),
    ] = None,
    geofence_radius_m: Annotated[
        float | None,
        Option(
            "--geofence-radius-m",
            help="Radius, in metres, of point and line geofences that specify none.",
        ),
    ] = None,
    min_stop_s: Annotated[
        float | None,
        Option(
            "--min-stop-s",
            help="Minimum stop duration, in seconds. Default and minimum: 180.",
        ),
    ] = None,
    split_by: Annotated[
        str | None,
        Option("--split-by", help="Column whose changes also end trips, such as a fare flag."),
    ] = None,
    passage_pad_s: Annotated[
        float | None,
        Option("--passage-pad-s", help="Seconds to add before and after each passage."),
    ] = None,
    passage_merge_s: Annotated[
        float | None,
        Option(
            "--passage-merge-s",
            help="Merge passages of the same type that are within this many seconds.",
        ),
    ] = None,
    params_file: ParamsFile = None,
) -> TripSettings:
    return TripSettings.load_if_present(
        params_file,
        geofences=[path.absolute() for path in geofence_paths] if geofence_paths else None,
        geofence_radius_m=geofence_radius_m,
        min_stop_s=min_stop_s,
        split_by=split_by,
        passage_pad_s=passage_pad_s,
        passage_merge_s=passage_merge_s,
    )


def _make_execution_option(flag: str, **keywords: Any) -> Any:
    return Option(flag, rich_help_panel="Large inputs", **keywords)


def _build_execution_options(
    *,
    worker_count: Annotated[
        int | None,
        _make_execution_option(
            "--workers",
            min=1,
            max=1024,
            help="Number of worker processes. Default: 2, or 1 on a single core.",
        ),
    ] = None,
    scheduler_address: Annotated[
        str | None,
        _make_execution_option(
            "--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."
        ),
    ] = None,
    partition_fix_count: Annotated[
        int,
        _make_execution_option(
            "--part-fixes", min=100, help="Number of fixes that a worker processes at a time."
        ),
    ] = DEFAULT_PARTITION_FIXES,
    cache_directory: Annotated[
        Path | None,
        _make_execution_option(
            "--cache",
            file_okay=False,
            help="Directory for intermediate results, so that a rerun processes only new input.",
        ),
    ] = None,
) -> ExecutionOptions:
    return ExecutionOptions(worker_count, scheduler_address, partition_fix_count, cache_directory)


add_reading_options = make_option_group("reading_options", _build_reading_options)
add_match_options = make_option_group("match_settings", _build_match_settings)
add_trip_options = make_option_group("trip_settings", _build_trip_settings)
add_execution_options = make_option_group("execution_options", _build_execution_options)


def finish_trace_run(
    provenance: Provenance, reading_options: ReadingOptions, stored_traces: StoredTraces
) -> Provenance:
    """Add `reading_options` to `provenance`. Raise SkippedInputError if files were skipped."""
    provenance = provenance.with_settings(DriveSettings.section, **vars(reading_options))
    if stored_traces.skipped_message:
        raise SkippedInputError(stored_traces.skipped_message, provenance)
    return provenance
