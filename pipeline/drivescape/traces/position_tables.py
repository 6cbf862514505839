"""Recognising the header and the footer of a delimited table of positions."""

from dataclasses import replace
from functools import partial

import numpy as np

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import SourceTable
from drivescape.tabular.text_table import TableSpec, get_row_cells
from drivescape.traces.columns import find_roles, has_position_columns
from drivescape.traces.formats.recording import Recording
from drivescape.traces.formats.vendors.layouts import find_layout
from drivescape.traces.options import ReadingOptions, format_column_option
from drivescape.traces.parsing.positions import read_positions
from drivescape.traces.table import is_valid_position

_MEAN_LABELS = ("average", "mean")
_MAX_ROUNDING_ERROR = 0.005  # of an aggregate with two decimals


def make_table_spec(options: ReadingOptions) -> TableSpec:
    """Return the spec of a table with the position columns in `options`, or the default ones."""
    lat_column, lon_column = (options.columns.get(role) or role for role in ("lat", "lon"))
    return TableSpec(
        is_header=lambda cells: _is_header(cells, options),
        expected=f"the columns {lat_column} and {lon_column}. "
        f"Set {format_column_option(lat='NAME', lon='NAME')}, or if the file has no header row, "
        "set header=['trace_id', 'time', 'lon', 'lat'] (--header trace_id,time,lon,lat) or similar",
        header=options.header,
        is_last_row_data=partial(_is_last_row_position, options),
    )


def _is_header(cells: list[str], options: ReadingOptions) -> bool:
    if has_position_columns(cells, options.columns):
        return True
    layout = find_layout(tuple(cells))
    return layout is not None and "lat" in layout.roles


def _is_last_row_position(options: ReadingOptions, source_table: SourceTable) -> bool:
    """Return whether the last row has a valid position that is not the others' sum or mean."""
    # The copy has no chunk and separate warnings, so parsing it has no side effects.
    table_copy = SourceTable(source_table.source, source_table.table)
    try:
        roles = find_roles(table_copy, options.columns, ("lat", "lon"))
        last_row = Recording(replace(table_copy, table=table_copy.table[-1:]))
        lat, lon = read_positions(last_row, roles, options.crs)
    except DrivescapeError:
        return False
    if not is_valid_position(lon[0], lat[0]):
        return False
    label = next(filter(None, get_row_cells(source_table, -1)))
    is_mean = label.casefold().startswith(_MEAN_LABELS)
    source_table.resolve_fact(Fact.NEEDS_WHOLE_FILE, is_mean)
    try:
        columns = [table_copy.parse_numbers(column, below_1000=True) for column in roles.values()]
    except DrivescapeError:  # a spreadsheet cannot aggregate text such as 60.17N
        return True
    for values in columns:
        preceding = values[:-1][~np.isnan(values[:-1])]
        if not len(preceding):
            return True
        aggregate = preceding.mean() if is_mean else preceding.sum()
        if abs(values[-1] - aggregate) > _MAX_ROUNDING_ERROR:
            return True
    # The total of a single row equals that row exactly, whereas a nearby position does not.
    return len(source_table.table) == 2 and any(values[0] != values[1] for values in columns)
