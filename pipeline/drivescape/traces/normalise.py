"""Converting a `Recording` to a table that satisfies the `TRACES` contract."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools
from drivescape.storage.contracts.traces import TRACES
from drivescape.storage.tables import TIME
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import (
    SAMPLE_ROW_COUNT,
    Cells,
    SourceTable,
    is_text,
)
from drivescape.traces.columns import find_roles
from drivescape.traces.formats.recording import Recording
from drivescape.traces.formats.vendors.layouts import find_layout
from drivescape.traces.formats.vendors.tables import apply_layout
from drivescape.traces.identity import assign_trace_ids
from drivescape.traces.options import ReadingOptions
from drivescape.traces.parsing.accelerometer import parse_accelerometer
from drivescape.traces.parsing.measurements import parse_measurements
from drivescape.traces.parsing.naive_times import find_first_position, localise_times
from drivescape.traces.parsing.positions import read_positions
from drivescape.traces.parsing.roles import assign_roles, update_id_roles
from drivescape.traces.parsing.signals import parse_signals
from drivescape.traces.parsing.times import ParsedTimes, parse_times
from drivescape.traces.parsing.validity import parse_validity
from drivescape.traces.table import IDENTITY_COLUMNS, OPTIONAL_TYPES, TIME_DOUBT
lazy from drivescape.traces.formats.geometry import from_geometry_column

# Text that converts to a number without loss, unlike 007 or a 20-digit id.
_INTEGER = r"^-?(0|[1-9]\d{0,14})$"
_DECIMAL = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?$"


def normalise_recording(
    recording: Recording,
    default_trace_id: str,
    options: ReadingOptions,
    partition_values: Mapping[str, str | None] | None = None,
) -> pa.Table:
    """Return `recording` as a table under the `TRACES` contract, with one row per fix.

    `default_trace_id` is the id of fixes that have none. Each item of `partition_values` becomes a
    constant column, unless the recording already has that column. The result must then be passed
    to the clock checks, which need whole traces.
    """
    recording = _extract_coordinates(recording, options)
    coordinates = recording.coordinates
    fix_count = len(recording.source_table.table if coordinates is None else coordinates)
    if not fix_count:
        return TRACES.build_empty_table()
    recording = _add_partition_columns(recording, partition_values or {}, fix_count)
    recording, options = apply_layout(recording, options)
    if coordinates is None and not (fix_count := len(recording.source_table.table)):
        return TRACES.build_empty_table()
    recording, roles = assign_roles(recording, options)
    source_table = recording.source_table
    fixes, is_naive = _parse_fixes(recording, roles, options, fix_count)
    update_id_roles(source_table, roles, options, fixes)
    trace_ids = assign_trace_ids(recording, roles, default_trace_id, fixes["lat"].is_valid())
    columns = {name: fixes[name] for name in fixes.column_names}
    columns |= {"trace_id": trace_ids, "row": np.arange(fix_count)}
    columns |= {
        role: source_table.parse_ids(roles[role]) for role in IDENTITY_COLUMNS if role in roles
    }
    if recording.vehicle_ids is not None and "vehicle_id" not in options.columns:
        columns.setdefault("vehicle_id", recording.vehicle_ids)
    columns |= parse_measurements(source_table, roles, options.speed_unit, fixes, trace_ids)
    valid, flag_columns = parse_validity(source_table, options.columns)
    if valid is not None:
        columns["valid"] = valid
    axes, axis_columns = parse_accelerometer(source_table, options.columns, roles.values())
    columns |= axes
    identified_fixes = fixes.append_column("trace_id", trace_ids)
    signals = parse_signals(source_table, options.columns, roles.values(), identified_fixes)
    columns |= signals.columns
    columns |= localise_times(source_table, roles, identified_fixes, is_naive, options.time_zone)
    # Date, vehicle, flag, axis and signal columns may carry more than their role, so they are also
    # passed through, unless they already have the role's name.
    consumed = {column for role, column in roles.items() if role not in ("date", "vehicle_id")}
    consumed |= {TIME_DOUBT} | {"valid"}.intersection(flag_columns)
    consumed |= {"vehicle_id"}.intersection(roles.values())
    consumed |= axis_columns.intersection(axes) | signals.consumed
    _add_extra_columns(columns, recording, consumed)
    return TRACES.build_table(columns)


def _extract_coordinates(recording: Recording, options: ReadingOptions) -> Recording:
    """Return `recording` with `coordinates` from a geometry column, if it needs and has one."""
    source_table = recording.source_table
    if recording.coordinates is not None:
        return recording
    layout = find_layout(tuple(source_table.table.column_names))
    if not options.columns.get("geometry") and (
        (layout and "lat" in layout.roles)  # it selects one of several positions in a record
        or len(find_roles(source_table, options.columns, ["lat", "lon"])) == 2
    ):
        return recording
    if column := find_roles(source_table, options.columns, ["geometry"]).get("geometry"):
        parsed = from_geometry_column(source_table, column, crs=None)
        vehicle_ids = recording.vehicle_ids
        if vehicle_ids is not None and parsed.track_indices is not None:
            vehicle_ids = vehicle_ids.take(parsed.track_indices)
        return replace(parsed, is_untyped=recording.is_untyped, vehicle_ids=vehicle_ids)
    return recording


def _add_partition_columns(
    recording: Recording, partition_values: Mapping[str, str | None], fix_count: int
) -> Recording:
    source_table = recording.source_table
    for name, value in partition_values.items():
        if name not in source_table.table.column_names:
            cells = pa.repeat(pa.scalar(value, pa.string()), fix_count)
            source_table = source_table.append_column(name, cells)
    return replace(recording, source_table=source_table)


def _parse_fixes(
    recording: Recording, roles: Mapping[str, str], options: ReadingOptions, fix_count: int
) -> tuple[pa.Table, Bools | bool]:
    """Return the `time`, `lat` and `lon` columns of `recording`, and `ParsedTimes.is_naive`."""
    lat_lon = read_positions(recording, roles, options.crs)
    positions = pa.table([pa.array(axis, from_pandas=True) for axis in lat_lon], ["lat", "lon"])
    times, is_naive = ParsedTimes(pa.nulls(fix_count, TIME))
    if "time" in roles:
        times, is_naive = parse_times(
            recording.source_table,
            column=roles["time"],
            date_column=roles.get("date"),
            options=options,
            position=find_first_position(positions),
        )
    return positions.add_column(0, "time", times), is_naive


def _add_extra_columns(columns: dict[str, Any], recording: Recording, consumed: set[str]) -> None:
    """Add the input columns that are not `consumed` to `columns`, prefixing any reserved name."""
    source_table = recording.source_table
    extra_names = [name for name in source_table.table.column_names if name not in consumed]
    for name in extra_names:
        cells = source_table.table[name]
        if recording.is_untyped and is_text(cells):
            cells = _infer_column_type(source_table, name)
        if name == "row" and _is_row_index(source_table, cells):
            continue
        output_name = name
        while (
            output_name in columns
            or output_name in OPTIONAL_TYPES
            or (output_name != name and output_name in extra_names)
        ):
            output_name = f"input_{output_name}"
        columns[output_name] = cells


def _is_row_index(source_table: SourceTable, cells: Cells) -> bool:
    """Return whether `cells` count the file's rows from 0, as `row` does in an exported table."""
    is_index = cells.type == pa.int64() and not cells.null_count
    if is_index:
        values = cells.to_numpy()
        is_first_chunk = not (source_table.chunk and source_table.chunk.start)
        is_index = (np.diff(values) == 1).all() and (values[0] == 0) == is_first_chunk
    return not source_table.resolve_fact(Fact.IS_NOT_ROW_INDEX, not is_index)


def _infer_column_type(source_table: SourceTable, column: str) -> Cells:
    """Return `column` cast to int64 or float64 if every cell allows it, or else as strings."""
    cells = source_table.parse_text(column)
    for pattern, data_type in ((_INTEGER, pa.int64()), (_DECIMAL, pa.float64())):
        is_match = all(
            pc.all(pc.match_substring_regex(subset, pattern), min_count=0).as_py()
            for subset in (cells[:SAMPLE_ROW_COUNT], cells)
        )
        if not source_table.resolve_fact(
            Fact.HAS_OTHER_TYPE, not is_match, column=column, variant=str(data_type)
        ):
            return cells.cast(data_type if source_table.has_values(column, cells) else pa.string())
    return cells
