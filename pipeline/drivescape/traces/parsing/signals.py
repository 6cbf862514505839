"""Finding and parsing the ignition, odometer and activity columns."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import Cells, SourceTable, remove_bracketed_text
from drivescape.traces.columns import is_ambiguous_signal_column, list_signal_columns, split_words
from drivescape.traces.formats.vendors.layouts import classify_activity
from drivescape.traces.options import format_column_option
from drivescape.traces.parsing.odometer import parse_odometer
from drivescape.traces.parsing.plausibility import has_movement
from drivescape.traces.parsing.signal_column import SignalColumn
from drivescape.traces.parsing.validity import parse_ignition
from drivescape.traces.table import SIGNAL_COLUMNS

_IGNITION_EVENT = r"(?i)^(?:ign(?:ition)?|engine|acc|key)[ _-]?(?:on|off)$"
# In a column with such a name, 1 and 0 may mean anything.
_GENERAL_STATUS_NAME = re.compile("event|status|reason", re.IGNORECASE)
_ACTIVITY_FILLER_WORDS = {"in", "on", "by", "passenger", "road", "light", "type", "activity"}
_UNKNOWN_ACTIVITY = "(?i)unknown|undefined|tilting|exiting"
# `running` may describe an engine and `train` a data set, but these have one meaning.
_UNAMBIGUOUS_ACTIVITIES = ("driving", "walking", "cycling")


class Signals(NamedTuple):
    """The parsed `SIGNAL_COLUMNS` by name, and the input columns that they make redundant."""

    columns: dict[str, Cells]
    consumed: set[str]


def parse_signals(
    source_table: SourceTable,
    overrides: Mapping[str, str | None],
    used_columns: Collection[str],
    fixes: pa.Table,
) -> Signals:
    """Return each signal from the best-named column whose values fit its role.

    `fixes` has `time`, `lat`, `lon` and `trace_id`. Columns in `used_columns` are not detected.
    Raises `DrivescapeError` if a column that `overrides` names does not fit.
    """
    signals = Signals({}, set())
    parsers = {"ignition": _parse_states, "odometer": parse_odometer, "activity": _parse_activity}
    for role, output_name in SIGNAL_COLUMNS.items():
        for column in _list_candidates(source_table, role, overrides, used_columns):
            cells = parsers[role](source_table, column, fixes)
            if cells is None:
                continue
            signals.columns[output_name] = cells
            # An activity such as `bus` is more specific than its class.
            if column.name == output_name and not (
                role == "activity" and _has_other_values(source_table, column.name, cells)
            ):
                signals.consumed.add(column.name)
            break
    return signals


def _list_candidates(
    source_table: SourceTable,
    role: str,
    overrides: Mapping[str, str | None],
    used_columns: Collection[str],
) -> list[SignalColumn]:
    """Return the columns that may have `role`, in order of preference."""
    if role in overrides:
        if not (requested_name := overrides[role]):
            return []
        try:
            name = source_table.find_column(requested_name)
        except DrivescapeError:  # `requested_name` may add a unit, as in "odo (km)"
            name = source_table.find_column(remove_bracketed_text(requested_name).strip())
        return [SignalColumn(name, role, requested_name)]
    names = [
        field.name
        for field in source_table.table.schema
        if field.name not in used_columns and _is_scalar_type(field.type)
    ]
    return [
        SignalColumn(name, role, is_ambiguous=is_ambiguous_signal_column(name, role))
        for name in sorted(list_signal_columns(names, role), key=SIGNAL_COLUMNS[role].__ne__)
        if name == SIGNAL_COLUMNS[role]
        or source_table.has_values(name, source_table.parse_text(name))
    ]


def _is_scalar_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is one that `SourceTable.parse_text` always converts."""
    is_bytes = pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type)
    return not (is_bytes or pa.types.is_nested(data_type))


def _has_other_values(source_table: SourceTable, column: str, cells: Cells) -> bool:
    """Return whether the text of `column` differs from `cells` in any chunk."""
    is_equal = pc.equal(source_table.parse_text(column).fill_null(""), cells.fill_null(""))
    return source_table.resolve_fact(
        Fact.HAS_OTHER_TYPE, not pc.all(is_equal).as_py(), column=column, variant="activity"
    )


def _parse_states(source_table: SourceTable, column: SignalColumn, fixes: pa.Table) -> Cells | None:
    """Return `column` as ignition states, or None if its values do not fit."""
    if column.is_ambiguous and _GENERAL_STATUS_NAME.search(column.name):
        return _parse_events(source_table, column.name)
    states, is_unrecognised = parse_ignition(source_table, column.name)

    def resolve_any(fact: Fact, mask: Cells, variant: str) -> bool:
        is_observed = pc.any(mask).as_py()
        return source_table.resolve_fact(fact, is_observed, column=column.name, variant=variant)

    if resolve_any(Fact.HAS_NON_SIGNALS, is_unrecognised, column.role):
        if (events := _parse_events(source_table, column.name)) is None:
            column.reject_values(
                source_table, "is not an ignition state such as 1 or on", is_unrecognised
            )
        return events
    if column.requested_name:
        return states
    has_on = resolve_any(Fact.HAS_SIGNAL_VALUE, states, "on")
    has_off = resolve_any(Fact.HAS_SIGNAL_VALUE, pc.invert(states), "off")
    if column.is_ambiguous:
        return states if has_on and has_off else None
    # A tracker whose ignition input is not wired reports "off" in every row.
    if has_off and not has_on and source_table.resolve_fact(Fact.HAS_MOVEMENT, has_movement(fixes)):
        source_table.warnings.append(
            f"'{column.name}' is never on although the vehicle moves, so it is not used as the "
            f"ignition. To use it, set {format_column_option(ignition=column.name)}."
        )
        return None
    return states


def _parse_events(source_table: SourceTable, column: str) -> Cells | None:
    """Return the states of events such as `Ignition on` in `column`, or None if it has none.

    The state at any other event is null.
    """
    text = source_table.parse_text(column)
    labels = pc.unique(text)
    events = labels.filter(pc.match_substring_regex(labels, _IGNITION_EVENT))
    if not source_table.resolve_fact(
        Fact.HAS_SIGNAL_VALUE, len(events), column=column, variant="event"
    ):
        return None
    return pc.ends_with(events, "on", ignore_case=True).take(pc.index_in(text, events))


def _parse_activity(
    source_table: SourceTable, column: SignalColumn, _fixes: pa.Table
) -> Cells | None:
    """Return the activity class of each cell of `column`, or None if its values do not fit."""
    text = source_table.parse_values(column.name)
    labels = pc.unique(text).drop_null()
    labels = labels.filter(pc.invert(pc.match_substring_regex(labels, _UNKNOWN_ACTIVITY)))
    activities = []
    for label in labels:
        if not (activity := _classify_label(label.as_py())):
            break
        activities.append(activity)
    has_unrecognised = len(activities) < len(labels)
    if source_table.resolve_fact(
        Fact.HAS_NON_SIGNALS, has_unrecognised, column=column.name, variant=column.role
    ):
        is_unrecognised = pc.is_in(text, labels[len(activities) :][:1])
        column.reject_values(
            source_table, "is not an activity such as driving or walking", is_unrecognised
        )
        return None
    is_evident = not set(activities).isdisjoint(_UNAMBIGUOUS_ACTIVITIES)
    if column.is_ambiguous and not source_table.resolve_fact(
        Fact.HAS_SIGNAL_VALUE, is_evident, column=column.name, variant=column.role
    ):
        return None
    return pa.array(activities, pa.string()).take(pc.index_in(text, labels))


def _classify_label(label: str) -> str | None:
    """Return the activity of `label`, or None if it has other words too, as `car wash` does."""
    words = [word for word in split_words(label) if word not in _ACTIVITY_FILLER_WORDS]
    activities = list(map(classify_activity, words))
    return activities[0] if activities and all(activities) else None
