"""Parsing speed, heading and accuracy into m/s, degrees and metres."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import Cells, SourceTable
from drivescape.traces.columns import parse_column_unit
from drivescape.traces.options import SPEED_UNITS_M_S, format_column_option
from drivescape.traces.parsing.plausibility import infer_speed_unit

_METRES_PER_FOOT = 0.3048
_NUMBER_WITH_UNIT = r"^(?P<number>-?[\d.,]+)\s*(?P<unit>[A-Za-z/]+)$"
# A higher speed in an unknown unit may well not be in m/s, so it gets a warning.
_MAX_TYPICAL_SPEED_M_S = 25
# Larger values are loggers' sentinels for a missing reading, such as the maximum float32.
_MAX_MAGNITUDES = {"speed": 5000, "heading": 720, "accuracy": 1e8}


def parse_measurements(
    source_table: SourceTable,
    roles: Mapping[str, str],
    speed_unit: str | None,
    fixes: pa.Table,
    trace_ids: Cells,
) -> dict[str, Cells]:
    """Return those of `speed`, `heading` and `accuracy` that have a column in `roles`.

    A unit in the column name overrides `speed_unit`. Without either, the unit is inferred from
    the times and positions in `fixes`.
    """
    measurements = {}
    for role, max_magnitude in _MAX_MAGNITUDES.items():
        if (column := roles.get(role)) is None:
            continue
        try:
            values, cell_unit = _parse_values(source_table, column, role)
        except DrivescapeError as error:
            option = format_column_option(**{role: None})
            raise DrivescapeError(f"{error} To ignore the column, set {option}.") from error
        if (is_sentinel := np.abs(values) > max_magnitude).any():
            source_table.warnings.append(
                f"values of '{column}' with a magnitude over {max_magnitude:g} are read as null."
            )
            values = np.where(is_sentinel, np.nan, values)
        is_missing = np.isnan(values)
        if role == "heading":
            # Phones write -1 for a missing heading, but other sources use the range -180 to 180.
            if not source_table.resolve_fact(Fact.HAS_SIGNED_HEADINGS, (values < -1).any()):
                is_missing |= values == -1
            values = np.where(is_missing, 0, values) % 360
        elif role == "speed":
            is_missing |= values < 0
            unit = (
                cell_unit
                or parse_column_unit(column, role)
                or speed_unit
                or _resolve_speed_unit(source_table, column, fixes, trace_ids, values)
            )
            values = values * SPEED_UNITS_M_S[unit]
        else:
            is_missing |= values <= 0
            values = values * (_METRES_PER_FOOT if parse_column_unit(column, role) == "ft" else 1)
        measurements[role] = pa.array(values, mask=is_missing)
    return measurements


def _parse_values(source_table: SourceTable, column: str, role: str) -> tuple[Floats, str | None]:
    """Return the numbers in `column`, and their unit if its cells are speeds such as `45 km/h`."""
    try:
        return source_table.parse_numbers(column, below_1000=True), None
    except DrivescapeError:
        if role != "speed":
            raise
        cells = source_table.parse_values(column)
        numbers, suffixes = pc.extract_regex(cells, _NUMBER_WITH_UNIT).flatten()
        units = {
            parse_column_unit(f"speed {suffix}", role)
            for suffix in suffixes.unique().drop_null().to_pylist()
        }
        if numbers.null_count > cells.null_count or len(units) != 1 or None in units:
            raise
    number_table = replace(source_table, table=pa.table({column: numbers}))
    return number_table.parse_numbers(column, below_1000=True), units.pop()


def _resolve_speed_unit(
    source_table: SourceTable, column: str, fixes: pa.Table, trace_ids: Cells, speeds: Floats
) -> str:
    """Return the unit of `speeds` inferred for the file, or m/s, and warn if it may be wrong."""
    unit = source_table.resolve_variant(
        Fact.HAS_SPEED_UNIT, SPEED_UNITS_M_S, lambda: infer_speed_unit(fixes, trace_ids, speeds)
    )
    remedy = "To override it, set speed_unit (--speed-unit)."
    if unit not in (None, "m/s"):
        source_table.warnings.append(
            f"'{column}' is read as {unit}, the unit inferred from the positions. {remedy}"
        )
    elif unit is None and (speeds > _MAX_TYPICAL_SPEED_M_S).any():
        source_table.warnings.append(
            f"'{column}' is read as m/s, since no unit can be inferred from the positions. {remedy}"
        )
    return unit or "m/s"
