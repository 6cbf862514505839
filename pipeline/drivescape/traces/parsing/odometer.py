"""Parsing an odometer column into metres."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import Cells, SourceTable, cast_to_floats, is_text
from drivescape.traces.columns import parse_column_unit
from drivescape.traces.options import format_column_option
from drivescape.traces.parsing.odometer_evidence import DISTANCE_UNITS_M, examine_odometer
from drivescape.traces.parsing.signal_column import SignalColumn

_NUMBER_WITH_UNIT = r"^(?P<number>.*\d)\s*(?P<unit>[A-Za-z]+)$"
_SCALED_UNIT = re.compile(r"[(\[]\D*\d")  # as in "Odometer (0.1 km)"
_GROUPED_INTEGER = r"^[1-9]\d{0,2}([.,]\d{3})+$"
# Numbers that show their decimal separator, unlike 1,234 and 1.234.
_DECIMAL_NUMBER = r"{0}(\d\d?|\d{{4,}})$|(^0|\d{{4}}|[^\d{0}]\d{{3}}){0}\d{{3}}$"
_MAX_READING_M = 1e10
# The largest 24-bit and 32-bit integers mean "not available", also when scaled by a power of ten.
_SENTINELS = np.outer([2**24 - 1, 2**31 - 1, 2**32 - 1], [1, 0.1, 0.01, 0.001]).ravel().round(3)
# A column with a positive reading below this is a trip counter, whose zeros are readings too.
_MAX_FIRST_TRIP_READING_M = 5000


def parse_odometer(
    source_table: SourceTable, column: SignalColumn, fixes: pa.Table
) -> Cells | None:
    """Return `column` in metres, or None if it is not an odometer or its unit is unknown."""
    try:
        readings_by_notation, cell_unit = _parse_readings(source_table, column.name)
    except DrivescapeError:
        if column.requested_name:
            raise
        readings_by_notation, cell_unit = {}, None
    if source_table.resolve_fact(
        Fact.HAS_NON_NUMBERS, not readings_by_notation, column=column.name
    ):
        if not column.requested_name:
            column.reject_values(source_table, "is not numeric")
        return None
    stated_unit = cell_unit or _find_unit_in_names(column)
    readings_m = _convert_to_metres(source_table, column, fixes, readings_by_notation, stated_unit)
    if readings_m is None:
        return None
    is_small = (readings_m > 0) & (readings_m < _MAX_FIRST_TRIP_READING_M)
    is_trip_counter = source_table.resolve_fact(
        Fact.IS_TRIP_COUNTER, is_small.any(), column=column.name
    )
    is_valid = (readings_m < _MAX_READING_M) & ((readings_m > 0) | is_trip_counter)
    return pa.array(readings_m, mask=~is_valid)


def _find_unit_in_names(column: SignalColumn) -> str | None:
    """Return the unit that the name of `column`, or else its requested name, states."""
    names = (name for name in (column.name, column.requested_name) if name)
    units = (parse_column_unit(name, "odometer") for name in names if not _SCALED_UNIT.search(name))
    return next(filter(None, units), None)


def _convert_to_metres(
    source_table: SourceTable,
    column: SignalColumn,
    fixes: pa.Table,
    readings_by_notation: dict[str, Floats],
    stated_unit: str | None,
) -> Floats | None:
    """Return the readings in the notation and unit that `fixes` confirm or `stated_unit` gives."""
    units = [stated_unit] if stated_unit else list(DISTANCE_UNITS_M)
    variants = {
        f"{notation} {unit}": (notation, unit)
        for notation in readings_by_notation
        for unit in units
    }
    evidence = {
        notation: examine_odometer(fixes, readings)
        for notation, readings in readings_by_notation.items()
    }
    confirmed = (
        key for key, (notation, unit) in variants.items() if evidence[notation].unit == unit
    )
    if variant := source_table.resolve_variant(
        Fact.HAS_ODOMETER_UNIT, variants, lambda: next(confirmed, None), column=column.name
    ):
        notation, unit = variants[variant]
        if not stated_unit:
            source_table.warnings.append(
                f"'{column.name}' is read as an odometer in {unit}, the unit inferred from the "
                "positions."
            )
        return readings_by_notation[notation] * DISTANCE_UNITS_M[unit]
    if column.is_ambiguous:
        return None

    def resolve_fact(fact: Fact, is_observed: object) -> bool:
        return source_table.resolve_fact(fact, is_observed, column=column.name)

    grows = resolve_fact(Fact.HAS_GROWING_READINGS, any(item.grows for item in evidence.values()))
    is_denied = all(item.grows is False for item in evidence.values())
    if resolve_fact(Fact.HAS_NON_GROWING_READINGS, is_denied) and not grows:
        column.reject_values(source_table, "does not grow with the distance driven")
    elif stated_unit and "plain" in readings_by_notation:
        return readings_by_notation["plain"] * DISTANCE_UNITS_M[stated_unit]
    elif stated_unit:
        source_table.warnings.append(
            f"'{column.name}' is not used as the odometer, since its commas may be decimal or "
            "thousands separators. Write it with decimal points and no thousands separators."
        )
    else:
        source_table.warnings.append(
            f"'{column.name}' is not used as the odometer, since no unit can be inferred from the "
            "positions. Add m, km or mi to its name, as in "
            f"{format_column_option(odometer=f'{column.name} (km)')}."
        )
    return None


def _parse_readings(source_table: SourceTable, column: str) -> tuple[dict[str, Floats], str | None]:
    """Return the numbers in `column` for each possible notation, and any unit in its cells.

    Sentinels and negative numbers are NaN.
    """
    cells = source_table.table[column]
    unit = None
    if is_text(cells) or (numbers := cast_to_floats(cells)) is None:
        text, unit = _split_unit(source_table, column)
        numbers_by_notation = {
            notation: replace(source_table, table=pa.table({column: cells})).parse_numbers(column)
            for notation, cells in _list_notations(source_table, column, text).items()
        }
    else:
        numbers_by_notation = {"plain": numbers}
    return {
        notation: np.where((numbers < 0) | np.isin(numbers, _SENTINELS), np.nan, numbers)
        for notation, numbers in numbers_by_notation.items()
    }, unit


def _split_unit(source_table: SourceTable, column: str) -> tuple[Cells, str | None]:
    """Return the text of `column` without a unit that ends its cells, as in `12 km`, and that."""
    text = source_table.parse_values(column)
    first_cell = text.drop_null()[:1].to_pylist()
    match = re.match(_NUMBER_WITH_UNIT, first_cell[0]) if first_cell else None
    cell_unit = parse_column_unit(f"odometer {match['unit']}", "odometer") if match else None
    if match and cell_unit:
        text = pc.replace_substring_regex(text, rf"\s*{match['unit']}$", "")
    unit = source_table.resolve_variant(
        Fact.HAS_UNIT_IN_CELLS, DISTANCE_UNITS_M, lambda: cell_unit, column=column
    )
    return text, cell_unit or unit


def _list_notations(source_table: SourceTable, column: str, text: Cells) -> dict[str, Cells]:
    """Return `text` with its ambiguous separators resolved in each way that the column allows.

    The notation `plain` needs no confirmation. In `comma`, 1,234 has a decimal comma, and in
    `grouped`, 1,234 and 1.234 have a thousands separator.
    """

    def has_match(pattern: str) -> bool:
        is_observed = pc.any(pc.match_substring_regex(text, pattern)).as_py()
        return source_table.resolve_fact(
            Fact.HAS_NUMBER_PATTERN, is_observed, column=column, variant=pattern
        )

    def remove_separators(separators: str) -> Cells:
        ungrouped = pc.replace_substring_regex(text, separators, "")
        return pc.if_else(pc.match_substring_regex(text, _GROUPED_INTEGER), ungrouped, text)

    if not has_match(_GROUPED_INTEGER):
        return {"plain": text}
    if has_match(_DECIMAL_NUMBER.format(r"\.")):
        return {"plain": remove_separators(",")}
    decimal_text = pc.replace_substring_regex(remove_separators(r"\."), r"^(\d+),(\d+)$", r"\1.\2")
    if has_match(_DECIMAL_NUMBER.format(",")):
        return {"plain": decimal_text}
    grouped_text = remove_separators("[.,]")
    if has_match(r"[.,]\d{3}[.,]"):
        return {"plain": grouped_text}
    if has_match(","):
        return {"comma": decimal_text, "grouped": grouped_text}
    return {"plain": text, "grouped": grouped_text}
