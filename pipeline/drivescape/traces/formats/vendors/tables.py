"""Applying a vendor's layout to a table: its roles, units, row filter and derived columns."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.tabular.accounting import ExclusionReason
from drivescape.tabular.source_table import Cells, SourceTable, is_matching_column
from drivescape.traces.formats.recording import Recording, to_string_array
from drivescape.traces.formats.vendors.layouts import (
    DerivedColumn,
    Layout,
    RowFilter,
    classify_activity,
    find_layout,
    select_fields,
)
from drivescape.traces.options import ReadingOptions
from drivescape.traces.parsing.validity import parse_ignition
from drivescape.traces.table import IDENTITY_COLUMNS, SIGNAL_COLUMNS


def apply_layout(recording: Recording, options: ReadingOptions) -> tuple[Recording, ReadingOptions]:
    """Return `recording` and `options` completed by the layout that the column names match, if any.

    Values that are set in `options` take precedence over the layout.
    """
    layout = find_layout(tuple(recording.source_table.table.column_names))
    if layout is None:
        return recording, options
    # Only a plain table can lose rows: other recordings have arrays that are parallel to it.
    if layout.filter and recording.coordinates is None and recording.vehicle_ids is None:
        recording = replace(
            recording, source_table=_filter_rows(recording.source_table, layout.filter)
        )
    source_table, columns = _assign_layout_roles(recording.source_table, layout, options)
    requested_speed = options.columns.get("speed")
    is_layout_speed = not requested_speed or any(
        is_matching_column(requested_speed, path) for path in layout.roles.get("speed", ["speed"])
    )
    source_table, disabled_roles = _add_derived_columns(source_table, layout, options)
    return replace(recording, source_table=source_table), replace(
        options,
        columns=columns | dict.fromkeys(disabled_roles),
        speed_unit=options.speed_unit or (layout.speed_unit if is_layout_speed else None),
        time_format=options.time_format or layout.time_format,
    )


def _filter_rows(source_table: SourceTable, row_filter: RowFilter) -> SourceTable:
    if not (names := select_fields(source_table.table.column_names, [row_filter.path])):
        return source_table
    is_match = pc.match_substring_regex(source_table.parse_text(names[0]), row_filter.pattern)
    is_kept = is_match.fill_null(False).to_numpy()
    source_table.counts.exclude_records(ExclusionReason[row_filter.reason], (~is_kept).sum())
    return source_table if is_kept.all() else source_table.take_rows(np.flatnonzero(is_kept))


def _assign_layout_roles(
    source_table: SourceTable, layout: Layout, options: ReadingOptions
) -> tuple[SourceTable, dict[str, str | None]]:
    """Return `source_table` with fallback values filled in, and the column of each known role."""
    columns = dict(options.columns)
    column_names = source_table.table.column_names
    for role, paths in layout.roles.items():
        # A column such as `vehicle_id` was added by the user, or is a partition's.
        if role in columns or (role in ("trace_id", *IDENTITY_COLUMNS) and role in column_names):
            continue
        names = select_fields(column_names, paths)
        if names or not paths:
            columns[role] = next(iter(names), None)
        if len(names) > 1:
            cells = pc.coalesce(*map(source_table.parse_text, names))
            source_table = _set_column(source_table, names[0], cells)
    return source_table, columns


def _set_column(source_table: SourceTable, name: str, cells: Cells) -> SourceTable:
    table = source_table.table
    return replace(
        source_table, table=table.set_column(table.column_names.index(name), name, cells)
    )


def _add_derived_columns(
    source_table: SourceTable, layout: Layout, options: ReadingOptions
) -> tuple[SourceTable, list[str]]:
    """Return `source_table` with `ignition`, `odometer_m` and `activity`, where `layout` has them.

    An input column with one of those names gets the prefix `input_`, and a role in `options` is
    skipped. Also return the roles that must not be detected among the other columns.
    """
    disabled_roles = []
    for role, name in SIGNAL_COLUMNS.items():
        if role in options.columns or (spec := getattr(layout, name)) is None:
            continue
        if (text := _extract_text(source_table, spec)) is None:
            disabled_roles += [role] if spec.is_exclusive else []
            continue
        values = replace(source_table, table=pa.table({name: text}))
        if name == "ignition":
            cells, _ = parse_ignition(values, name)
        elif name == "odometer_m":
            cells = pa.array(values.parse_numbers(name) * spec.scale, from_pandas=True)
        else:
            unique_text = pc.unique(text).drop_null()
            activities = pa.array(map(classify_activity, unique_text.to_pylist()), pa.string())
            cells = activities.take(pc.index_in(text, unique_text))
        if name in source_table.table.column_names:
            source_table = source_table.append_column(name, source_table.table[name])
            source_table = _set_column(source_table, name, cells)
        else:
            source_table = source_table.append_column(name, cells)
    return source_table, disabled_roles


def _extract_text(source_table: SourceTable, spec: DerivedColumn) -> Cells | None:
    """Return each row's text for `spec`, or None if `source_table` has none of its paths."""
    table = source_table.table

    def get_text(name: str) -> Cells:
        is_nested = pa.types.is_nested(table[name].type)
        return to_string_array(table[name]) if is_nested else source_table.parse_values(name)

    candidates = [get_text(name) for name in select_fields(table.column_names, spec.paths)]
    candidates += [
        pc.struct_field(pc.extract_regex(get_text(name), pattern), "value")
        for path, pattern in spec.embedded.items()
        for name in select_fields(table.column_names, [path])
    ]
    return pc.coalesce(*candidates) if candidates else None
