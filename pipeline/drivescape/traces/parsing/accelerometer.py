"""Detecting and parsing accelerometer columns. Units and axis orientation are left unchanged."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import Cells, SourceTable, normalise_column_name
from drivescape.traces.table import ACCELEROMETER_COLUMNS

_SENSOR = "(?:acc|accel|acceleration|accelerometer|gforce|gsensor)(?:sensor)?"
_AXIS = "(x|y|z|long|longitudinal|lat|lateral|vert|vertical)(?:axis)?"
_UNIT = "(?:g|mg|ms2|mps2|mss|ms²)?"
_COLUMN_NAME = re.compile(rf"(?:(?:\w*{_SENSOR}|a|g|gf){_AXIS}|{_AXIS}(?:{_SENSOR}|g)){_UNIT}")
_AXIS_INDEX_BY_PREFIX = {"x": 0, "lo": 0, "y": 1, "la": 1, "z": 2, "ve": 2}
_MAX_NAME_LENGTH = 100
_MAX_MAGNITUDE = 1e6  # larger values are loggers' sentinels for a missing reading


def parse_accelerometer(
    source_table: SourceTable, overrides: Mapping[str, str | None], used_columns: Collection[str]
) -> tuple[dict[str, Cells], set[str]]:
    """Return the accelerometer axes by role, and the names of their input columns.

    Columns in `used_columns` are not detected as axes. A non-numeric column raises an error if
    `overrides` names it, and is otherwise skipped with a warning.
    """
    axes = {}
    axis_columns = set()
    detected_columns = _detect_axis_columns(
        [name for name in source_table.table.column_names if name not in used_columns]
    )
    for role in ACCELEROMETER_COLUMNS:
        if not (name := overrides.get(role, detected_columns.get(role))):
            continue
        column = source_table.find_column(name) if role in overrides else name
        try:
            values = source_table.parse_numbers(column, below_1000=True)
        except DrivescapeError:
            if role in overrides:
                raise
            values = None
        has_text = source_table.resolve_fact(Fact.HAS_NON_NUMBERS, values is None, column=column)
        if has_text or values is None:
            source_table.warnings.append(
                f"'{column}' is not numeric, so it is not read as an accelerometer axis."
            )
            continue
        axes[role] = pa.array(values, mask=~(np.abs(values) < _MAX_MAGNITUDE))
        axis_columns.add(column)
    return axes, axis_columns


def _detect_axis_columns(column_names: list[str]) -> dict[str, str]:
    """Return the column of each axis role, for the first sensor that has at least two axes.

    A single axis is accepted only if its column has the name of a role, such as `accel_x`.
    """
    axes_by_sensor: dict[str, dict[str, str]] = {}
    for name in sorted(column_names, key=lambda name: name not in ACCELEROMETER_COLUMNS):
        key = normalise_column_name(name)
        # Unlike G(x), the names gx, gy and gz denote a gyroscope.
        is_gyroscope = len(key) == 2 and "g" in key and "(" not in name
        if len(key) > _MAX_NAME_LENGTH or is_gyroscope:
            continue
        if match := _COLUMN_NAME.fullmatch(key):
            start, end = match.span(match.lastindex or 0)
            role = ACCELEROMETER_COLUMNS[_AXIS_INDEX_BY_PREFIX[key[start:end][:2]]]
            axes_by_sensor.setdefault(key[:start] + key[end:], {}).setdefault(role, name)
    accepted_sensors = (
        axes for axes in axes_by_sensor.values() if len(axes) > 1 or {*axes} & {*axes.values()}
    )
    return next(accepted_sensors, {})
