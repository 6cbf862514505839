"""Parsing the validity flags that a log records for its fixes."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import Cells, SourceTable, normalise_column_name


def _make_token_map(*, valid: str, invalid: str) -> dict[str, bool]:
    """Map the space-separated tokens in `valid` to True, and those in `invalid` to False."""
    return dict.fromkeys(valid.split(), True) | dict.fromkeys(invalid.split(), False)


_STATUS_TOKENS = _make_token_map(
    valid="a valid fix 2d 3d 2dfix 3dfix fix2d fix3d gps gnss gpsfix sps pps dgps dgpsfix sbas "
    "waas rtk frtk rtkfixed rtkfloat fixed float single autonomous differential estimated "
    "estimatedmode dr deadreckoning",
    invalid="v void invalid nofix nogps",
)
_BOOLEAN_TOKENS = _STATUS_TOKENS | _make_token_map(
    valid="1 true t yes y ok wahr", invalid="0 false f no n falsch none"
)
# Fix quality codes vary between receivers, except that 0 means no fix.
_QUALITY_TOKENS = _BOOLEAN_TOKENS | _make_token_map(valid="2 3 4 5 6 7 8 9", invalid="-1")
# The tokens allowed for each column name. A numeric `status` is excluded: it may be taxi occupancy.
_TOKENS_BY_NAME_PATTERN = (
    (r"(gps|gnss|fix|position|location)?(is)?valid(ity|fix)?|hasfix|fixok", _BOOLEAN_TOKENS),
    (r"(gps|gnss)?fix(type|quality|mode|status)?|(gps|gnss)(quality|qual)", _QUALITY_TOKENS),
    (r"(gps|gnss)?status", _STATUS_TOKENS),
    (r"\w*statusstatus", _make_token_map(valid="0 1 2", invalid="-1 -2")),  # ROS's NavSatFix
)
_IGNITION_TOKENS = _make_token_map(
    valid="1 true t yes y on idle idling run running start started crank cranking wahr ja ein an "
    "vrai oui encendido ligado ignitionon ignon engineon accon keyon",
    invalid="0 false f no n off lock acc accessory stop stopped falsch nein aus faux non apagado "
    "desligado ignitionoff ignoff engineoff accoff keyoff",
)
_NULL_TOKENS = ("", "-", "na", "nan", "null", "unknown")
_IGNITION_NULL_TOKENS = (*_NULL_TOKENS, "none", "#na", "\\n", "-1", "255")


def parse_validity(
    source_table: SourceTable, overrides: Mapping[str, str | None]
) -> tuple[Cells | None, list[str]]:
    """Return the `valid` column, or None if there is no flag column, and the flag columns' names.

    A fix is invalid if any flag column marks it so. `overrides` may name the only column to use.
    """
    if "valid" in overrides:
        if not (requested_name := overrides["valid"]):
            return None, []
        column = source_table.find_column(requested_name)
        flags, is_unrecognised = _parse_flags(source_table, column, _QUALITY_TOKENS)
        source_table.check_cells(is_unrecognised, column, "is not a validity flag such as 1 or 0.")
        return flags, [column]
    valid = None
    flag_columns = []
    for field in source_table.table.schema:
        column = field.name
        key = normalise_column_name(column)
        tokens = next(
            (tokens for pattern, tokens in _TOKENS_BY_NAME_PATTERN if re.fullmatch(pattern, key)),
            None,
        )
        if tokens is None or pa.types.is_nested(field.type):
            continue
        flags, is_unrecognised = _parse_flags(source_table, column, tokens)
        has_non_flags = pc.any(is_unrecognised).as_py()
        if source_table.resolve_fact(Fact.HAS_NON_FLAGS, has_non_flags, column=column):
            continue
        # A logger that has no quality information writes 0 in every row.
        is_informative = pc.any(flags if tokens is _QUALITY_TOKENS else flags.is_valid()).as_py()
        if source_table.resolve_fact(Fact.HAS_INFORMATIVE_FLAGS, is_informative, column=column):
            flag_columns.append(column)
            valid = (
                flags if valid is None else pc.coalesce(pc.and_kleene(valid, flags), valid, flags)
            )
    return valid, flag_columns


def parse_ignition(source_table: SourceTable, column: str) -> tuple[Cells, Cells]:
    """Return `column` as on, off or null, and a mask of its unrecognised non-null cells."""
    return _parse_flags(source_table, column, _IGNITION_TOKENS, _IGNITION_NULL_TOKENS)


def _parse_flags(
    source_table: SourceTable,
    column: str,
    tokens: Mapping[str, bool],
    null_tokens: Sequence[str] = _NULL_TOKENS,
) -> tuple[Cells, Cells]:
    """Return `column` mapped through `tokens`, and a mask of its unrecognised non-null cells."""
    cells = source_table.parse_text(column).fill_null("")
    unique_cells = pc.unique(cells)
    keys = pc.replace_substring_regex(
        pc.ascii_lower(unique_cells), r"[ _/]|\b-\b|[.,]0+$|\(.*\)", ""
    )
    flags = pa.array(tokens.values()).take(pc.index_in(keys, pa.array(list(tokens))))
    is_unrecognised = pc.and_not(flags.is_null(), pc.is_in(keys, pa.array(null_tokens)))
    indices = pc.index_in(cells, unique_cells)
    return flags.take(indices), is_unrecognised.take(indices)
