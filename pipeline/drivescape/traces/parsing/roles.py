"""Assigning roles to the columns of a recording, using both their names and their values."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import (
    SAMPLE_ROW_COUNT,
    SourceTable,
    is_text,
    normalise_column_name,
)
from drivescape.traces.columns import find_roles
from drivescape.traces.formats.recording import Recording
from drivescape.traces.identity import (
    find_generic_id_column,
    has_shared_ids,
    has_vehicle_names,
    is_fix_counter,
)
from drivescape.traces.options import ROLES, ReadingOptions, format_column_option
from drivescape.traces.parsing.times import is_time_column, is_unix_time
from drivescape.traces.table import ACCELEROMETER_COLUMNS, IDENTITY_COLUMNS, SIGNAL_COLUMNS

# The parsers of these roles find their columns themselves.
_DELEGATED_ROLES = ("geometry", "valid", *ACCELEROMETER_COLUMNS, *SIGNAL_COLUMNS)


def assign_roles(recording: Recording, options: ReadingOptions) -> tuple[Recording, dict[str, str]]:
    """Return `recording` with any implicit time or vehicle column added, and each role's column.

    The last coordinate can supply the time, and `recording.vehicle_ids` the vehicle, if no column
    has that role.
    """
    source_table = recording.source_table
    coordinates = recording.coordinates
    skipped_roles = _DELEGATED_ROLES if coordinates is None else (*_DELEGATED_ROLES, "lat", "lon")
    roles = find_roles(
        source_table,
        options.columns,
        [role for role in ROLES if role not in skipped_roles],
        partial(_is_compatible_column, source_table),
    )
    # A time that is constant along each line is an attribute of the line, not of its vertices.
    if (
        coordinates is not None
        and recording.track_indices is not None
        and "time" in roles
        and not has_shared_ids(
            pa.array(recording.track_indices), source_table.parse_text(roles["time"])
        )
    ):
        del roles["time"]
    implicit_columns = {}
    if coordinates is not None and coordinates.shape[1] > 2 and is_unix_time(coordinates[:, -1]):
        implicit_columns["time"] = pa.array(coordinates[:, -1], from_pandas=True)
    if recording.vehicle_ids is not None and recording.track_indices is None:
        implicit_columns["vehicle_id"] = recording.vehicle_ids
    for role, cells in implicit_columns.items():
        if role not in roles and role not in options.columns:
            source_table = source_table.append_column(role, cells)
            roles[role] = source_table.table.column_names[-1]
    _check_track_column(source_table, roles, options)
    if "time" not in roles and "time" not in options.columns and recording.track_indices is None:
        _resolve_missing_time_role(source_table, roles, options)
    return replace(recording, source_table=source_table), roles


def _is_compatible_column(source_table: SourceTable, role: str, column: str) -> bool:
    """Return whether the values of `column` allow `role`. For example, a time needs digits."""
    cells = source_table.table[column]
    if pa.types.is_nested(cells.type):
        return False
    if role == "vehicle_id":
        return has_vehicle_names(source_table, column)
    if role not in ("time", "date") or not is_text(cells):
        return True
    sample = replace(source_table, table=source_table.table.select([column])[:SAMPLE_ROW_COUNT])
    # This is None if the sample has only nulls.
    has_digits = pc.any(pc.match_substring_regex(sample.parse_values(column), r"\d")).as_py()
    return source_table.resolve_fact(Fact.MAY_BE_TIME, has_digits is not False, column=column)


def _check_track_column(
    source_table: SourceTable, roles: dict[str, str], options: ReadingOptions
) -> None:
    """Raise if a column named `track` was detected as the trace id but has decimal numbers.

    In aviation and gpsd, `track` is the heading. As an id, it would make each fix a trace.
    """
    column = roles.get("trace_id", "")
    if normalise_column_name(column) == "track" and "trace_id" not in options.columns:
        source_table.check_cells(
            pc.match_substring_regex(source_table.parse_text(column), r"^\d+[.,]\d+$"),
            column,
            f"could be a heading or an id. Set {format_column_option(heading=column)} or "
            f"{format_column_option(trace_id=column)}.",
        )


def _resolve_missing_time_role(
    source_table: SourceTable, roles: dict[str, str], options: ReadingOptions
) -> None:
    """Reassign the date in `roles` as the time if it has times. Raise if an unused column does."""
    if "date" in roles and (options.time_format or is_time_column(source_table, roles["date"])):
        roles["time"] = roles.pop("date")
        return
    for column in source_table.table.column_names:
        if column not in roles.values() and is_time_column(source_table, column):
            raise DrivescapeError(
                f"{source_table.source}: '{column}' contains times, but its name is not "
                f"recognised. To use it, set {format_column_option(time=column)}. To read without "
                f"times, set {format_column_option(time=None)}."
            )


def update_id_roles(
    source_table: SourceTable, roles: dict[str, str], options: ReadingOptions, fixes: pa.Table
) -> None:
    """Remove detected ids that do not group `fixes` from `roles`, or add a column `id`."""
    for role in ("trace_id", "vehicle_id"):
        is_detected = role in roles and role not in options.columns
        if is_detected and is_fix_counter(source_table, roles[role], fixes):
            column = roles.pop(role)
            source_table.warnings.append(
                f"'{column}' differs in every row, so it is not used as the {role}."
            )
    if "trace_id" in options.columns:
        return
    if "trace_id" not in roles:
        if id_column := find_generic_id_column(source_table, fixes):
            roles["trace_id"] = id_column
    elif roles.keys() & IDENTITY_COLUMNS and _has_missing_ids(
        source_table, roles["trace_id"], fixes
    ):
        # A bus has no trip id while it is out of service.
        source_table.warnings.append(
            f"'{roles.pop('trace_id')}' is empty in some rows, so it is not used as the trace_id."
        )


def _has_missing_ids(source_table: SourceTable, column: str, fixes: pa.Table) -> bool:
    """Return whether `column` has values, but none for some of the `fixes` with a position."""
    ids = source_table.parse_text(column)
    is_missing = ids.null_count and pc.any(pc.and_(ids.is_null(), fixes["lat"].is_valid())).as_py()
    has_empty_cells = source_table.resolve_fact(Fact.HAS_MISSING_TRACE_ID, is_missing)
    return source_table.has_values(column, ids) and has_empty_cells
