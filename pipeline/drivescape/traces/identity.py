"""Grouping fixes into traces, deriving trace ids, and listing ids in messages."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import (
    SAMPLE_ROW_COUNT,
    Cells,
    SourceTable,
    normalise_column_name,
)
from drivescape.traces.columns import is_ambiguous_vehicle_column
from drivescape.traces.formats.recording import Recording
from drivescape.traces.parsing.plausibility import is_single_trajectory
from drivescape.traces.table import IDENTITY_COLUMNS

_MAX_LISTED_IDS = 5
_MIN_COUNTER_LENGTH = 4
_BOOLEAN_OR_UNIT = (
    r"(?i)^(true|false|yes|no|km/?h|kph|mph|m/s|kn|knots|k?m|mi|ft|deg|metric|imperial)$"
)


def has_vehicle_names(source_table: SourceTable, column: str) -> bool:
    """Return whether `column` has a value other than booleans and units such as km/h."""
    unique_cells = pc.unique(source_table.parse_text(column))
    is_non_name = pc.match_substring_regex(unique_cells, _BOOLEAN_OR_UNIT)
    has_names = not pc.all(is_non_name, min_count=0).as_py()
    return source_table.resolve_fact(Fact.HAS_VEHICLE_NAMES, has_names, column=column)


def is_fix_counter(source_table: SourceTable, column: str, fixes: pa.Table) -> bool:
    """Return whether `column` is unique in every row although `fixes` form a single trajectory."""
    ids = source_table.parse_text(column)
    # Real ids repeat within the sample, which avoids scanning the full column.
    is_unique = all(
        pc.count_distinct(cells).as_py() == len(cells) for cells in (ids[:SAMPLE_ROW_COUNT], ids)
    )
    is_counter = len(fixes) >= _MIN_COUNTER_LENGTH and is_unique and is_single_trajectory(fixes)
    return not source_table.resolve_fact(Fact.GROUPS_FIXES, not is_counter, column=column)


def find_generic_id_column(source_table: SourceTable, fixes: pa.Table) -> str | None:
    """Return the column named `id` if its values identify groups of `fixes`, or else None."""
    for name in source_table.table.column_names:
        if normalise_column_name(name) == "id":
            is_repeated = _has_repeated_ids(source_table.parse_text(name), fixes)
            return name if source_table.resolve_fact(Fact.HAS_REPEATED_IDS, is_repeated) else None
    return None


def _has_repeated_ids(ids: Cells, fixes: pa.Table) -> bool:
    """Return whether `ids` are mostly non-null and average at least two distinct `fixes` each."""
    id_count = pc.count_distinct(ids).as_py()
    if ids.null_count * 2 > len(ids) or id_count * 2 > len(ids):
        return False
    # Only distinct fixes count, or duplicate rows would make a row number look like a trace id.
    fixes = fixes.append_column("id", ids)
    return any(
        id_count * 2 <= len(rows.group_by(rows.column_names).aggregate([]))
        for rows in (fixes[: id_count * 4], fixes)
    )


def assign_trace_ids(
    recording: Recording, roles: Mapping[str, str], default_id: str, has_position: Cells
) -> Cells:
    """Return each fix's trace id: from its id column, its driver and vehicle, or `default_id`.

    An id that several drivers, vehicles or tracks share is extended to distinguish them. Raises
    `DrivescapeError` if only some of the fixes that have a position have an id.
    """
    source_table = recording.source_table
    id_columns = [roles[role] for role in ("trace_id", *IDENTITY_COLUMNS) if role in roles]
    ids_by_column = {column: source_table.parse_ids(column) for column in id_columns}
    ids_by_column = {
        column: ids for column, ids in ids_by_column.items() if source_table.has_values(column, ids)
    }
    if not ids_by_column:
        ids = pa.repeat(default_id, len(has_position))
    elif roles.get("trace_id") in ids_by_column:
        ids = _prefix_shared_ids(source_table, ids_by_column)
    else:
        ids = _join_driver_and_vehicle(source_table, ids_by_column)
    if ids.null_count:
        if recording.track_indices is None and recording.vehicle_ids is None:
            source_table.check_cells(
                pc.and_(ids.is_null(), has_position),
                next(iter(ids_by_column)),
                "is not a valid id. Every row with a position must have one.",
            )
        ids = ids.fill_null(default_id)
    if recording.track_indices is not None and has_shared_ids(
        ids, pa.array(recording.track_indices)
    ):
        track_numbers = pa.array(recording.track_indices + 1).cast(pa.string())
        ids = pc.binary_join_element_wise(ids, track_numbers, "/")
    return ids


def _prefix_shared_ids(source_table: SourceTable, ids_by_column: Mapping[str, Cells]) -> Cells:
    """Return the first column's trace ids, prefixed by each other column whose values share one."""
    (id_column, ids), *identity_columns = ids_by_column.items()
    for identity_column, identities in reversed(identity_columns):
        if _resolve_shared_ids(source_table, id_column, ids, identity_column, identities):
            id_column = f"{identity_column}/{id_column}"
            ids = prefix_ids(ids, identities)
    return ids


def _join_driver_and_vehicle(
    source_table: SourceTable, ids_by_column: Mapping[str, Cells]
) -> Cells:
    """Return ids of the form `driver/vehicle`, or only one of the two if the other is absent."""
    if len(ids_by_column) == 1:
        return next(iter(ids_by_column.values()))
    (driver_column, drivers), (vehicle_column, vehicles) = ids_by_column.items()
    # A column such as `car` may be the make, so it is used only if it distinguishes traces.
    if is_ambiguous_vehicle_column(vehicle_column) and not (
        _resolve_shared_ids(source_table, driver_column, drivers, vehicle_column, vehicles)
        or source_table.resolve_fact(Fact.HAS_MISSING_DRIVER, drivers.null_count)
    ):
        return drivers
    return pc.coalesce(pc.binary_join_element_wise(drivers, vehicles, "/"), drivers, vehicles)


def prefix_ids(ids: Cells, prefixes: Cells) -> Cells:
    """Return `ids` as `prefix/id`, or unchanged where `prefixes` is null."""
    return pc.coalesce(pc.binary_join_element_wise(prefixes, ids, "/"), ids)


def has_shared_ids(ids: Cells, values: Cells) -> bool:
    """Return whether any of `ids` occurs with more than one distinct value in `values`."""
    return _has_duplicate_id(_find_distinct_pairs(ids, values))


def _has_duplicate_id(pairs: pa.Table) -> bool:
    return bool(len(pairs) > pc.count_distinct(pairs["id"]).as_py())


def _resolve_shared_ids(
    source_table: SourceTable, id_column: str, ids: Cells, identity_column: str, identities: Cells
) -> bool:
    """Return whether any of `ids` has several `identities`, considering all chunks of the file."""
    pairs = _find_distinct_pairs(ids, identities)
    if source_table.chunk:
        key = Fact.HAS_SHARED_IDS.to_key(id_column, identity_column)
        source_table.chunk.identities[key] = pairs
    return source_table.resolve_fact(
        Fact.HAS_SHARED_IDS, _has_duplicate_id(pairs), column=id_column, variant=identity_column
    )


def _find_distinct_pairs(ids: Cells, values: Cells) -> pa.Table:
    """Return the distinct non-null pairs of `ids` and `values`, as columns `id` and `identity`."""
    table = pa.table({"id": ids, "identity": values}).drop_null()
    encoded_ids, encoded_values = (
        pc.dictionary_encode(cells.combine_chunks()) for cells in table.columns
    )
    value_count = max(len(encoded_values.dictionary), 1)
    pair_codes = pc.unique(
        encoded_ids.indices.to_numpy().astype(np.int64) * value_count
        + encoded_values.indices.to_numpy()
    )
    id_codes, value_codes = np.divmod(pair_codes.to_numpy(), value_count)
    return pa.table(
        [encoded_ids.dictionary.take(id_codes), encoded_values.dictionary.take(value_codes)],
        table.column_names,
    )


def format_id_list(ids: list[str] | pa.Array) -> str:
    """Return the first few `ids`, separated by commas, followed by the count of the others."""
    names = ids if isinstance(ids, list) else ids.to_pylist()
    omitted_count = len(names) - _MAX_LISTED_IDS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_IDS]) + suffix
