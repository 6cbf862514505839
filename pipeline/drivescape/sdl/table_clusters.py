"""Clustering of the rows of a user's table (`drivescape cluster`)."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.sdl.estimator import MAX_MAGNITUDE, SDLClustering
from drivescape.storage.files import register_inputs
from drivescape.tabular.source_table import SourceTable
from drivescape.traces.columns import has_role, is_ambiguous_vehicle_column, is_identity_column

_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_COORDINATE_WORDS = {"lat", "latitude", "lon", "lng", "longitude", "easting", "northing"}
# In `lat_accel`, lat means lateral.
_ACCELERATION_WORDS = {"acc", "accel", "acceleration", "g", "jerk"}
_ID_WORDS = {"id", "uid", "uuid", "osmid", "fid", "objectid", "index", "row", "cluster"}
# The id columns of Drivescape's output tables.
_ID_PATTERN = re.compile(r"(from|to|via)_(node|link|way)|segment|seq|component|__index_level_.*")
_MAX_REPORTED_SIZES = 12
_MAX_REPORTED_COLUMNS = 3


class ClusteringResult(NamedTuple):
    """The input table with a `cluster` column, and the lines of a summary for the user."""

    table: pa.Table
    notes: list[str]


def read_table(path: Path) -> SourceTable:
    """Read the Parquet file, or directory of Parquet files, at `path`."""
    if not path.exists():
        raise DrivescapeError(f"{path} does not exist. Give a Parquet file.")
    register_inputs(*path.rglob("*.parquet"))
    try:
        return SourceTable(str(path), pq.read_table(path))
    except (pa.ArrowException, OSError) as error:
        raise DrivescapeError(f"Cannot read {path} ({error}). Give a Parquet file.") from error


def cluster_table(
    source_table: SourceTable, requested_columns: Sequence[str], estimator: SDLClustering
) -> ClusteringResult:
    """Cluster the rows of `source_table` by `requested_columns`, or by the default selection.

    Constant columns are ignored. A row with a missing value gets a null cluster.
    """
    table = source_table.table
    if not len(table):
        raise DrivescapeError(f"{source_table.source} has no rows to cluster.")
    columns, excluded_names = _read_columns(source_table, requested_columns)
    features = {name: values for name, values in columns.items() if not _is_constant(values)}
    points = np.column_stack([*features.values()] or [np.zeros(len(table))])
    is_complete = np.isfinite(points).all(axis=1)
    missing_counts = _format_missing_counts(features)
    if not is_complete.any():
        raise DrivescapeError(
            f"Every row of {source_table.source} has a missing value, most often in "
            f"{missing_counts}. Select columns with fewer missing values with --column."
        )
    labels = np.zeros(len(table), np.int32)
    labels[is_complete] = estimator.fit_predict(points[is_complete])

    notes = [f"Columns used: {', '.join(features) or 'none'}."]
    if excluded_names:
        notes.append(
            f"Excluded as ids or coordinates: {', '.join(excluded_names)}. --column overrides this."
        )
    if constant_names := [name for name in columns if name not in features]:
        notes.append(f"Excluded as constant or empty: {', '.join(constant_names)}.")
    if missing_counts:
        notes.append(
            f"Rows without a cluster: {np.sum(~is_complete)}, "
            f"due to missing values in {missing_counts}."
        )
    sizes = ", ".join(map(str, np.bincount(labels[is_complete])[:_MAX_REPORTED_SIZES]))
    notes.append(f"Clusters: {estimator.n_clusters_}. Rows in the largest: {sizes}.")
    clusters = pa.array(labels, mask=~is_complete)
    return ClusteringResult(_append_cluster_column(table, clusters), notes)


def _read_columns(
    source_table: SourceTable, requested_columns: Sequence[str]
) -> tuple[dict[str, Floats], list[str]]:
    """Return the selected columns by name, and the names that the default selection excluded."""
    names, excluded_names = (
        ([source_table.find_column(name) for name in requested_columns], [])
        if requested_columns
        else _select_columns(source_table.table)
    )
    columns = {name: _parse_column(source_table, name) for name in names}
    if not any(np.isfinite(values).any() for values in columns.values()):
        raise DrivescapeError(
            f"{source_table.source} has no numbers to cluster by. Select columns with --column "
            f"from: {', '.join(source_table.table.column_names)}."
        )
    return columns, excluded_names


def _format_missing_counts(columns: dict[str, Floats]) -> str:
    """Return the `columns` with the most NaN values and their counts, or an empty string."""
    counts = Counter({name: int(np.isnan(values).sum()) for name, values in columns.items()})
    top_counts = counts.most_common(_MAX_REPORTED_COLUMNS)
    return ", ".join(f"{name} ({count})" for name, count in top_counts if count)


def _is_numeric_type(data_type: pa.DataType) -> bool:
    predicates = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(predicate(data_type) for predicate in predicates)


def _select_columns(table: pa.Table) -> tuple[list[str], list[str]]:
    """Split the numeric columns into those to cluster by default and those to exclude.

    Ids are always excluded. Coordinates are used only if `table` has no other numbers.
    """
    numeric = [field.name for field in table.schema if _is_numeric_type(field.type)]
    candidates = [name for name in numeric if not _is_id_column(name)]
    selected = [
        name for name in candidates if not _is_coordinate_column(name, numeric)
    ] or candidates
    return selected, [name for name in numeric if name not in selected]


def _split_words(name: str) -> list[str]:
    """Split snake_case, camelCase or spaced text into lower-case words without digits."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)]


def _is_id_column(name: str) -> bool:
    return bool(
        _ID_WORDS.intersection(_split_words(name)[-1:])
        or _ID_PATTERN.fullmatch(name)
        or (is_identity_column(name) and not is_ambiguous_vehicle_column(name))
    )


def _is_coordinate_column(name: str, columns: list[str]) -> bool:
    """Return whether the column `name` holds a coordinate.

    `x`, `y` and `long` are ambiguous, so they count only if `columns` also has the other axis.
    """
    has_both_axes = all(
        any(has_role(column, [axis]) for column in columns) for axis in ("lat", "lon")
    )
    words = _split_words(name)
    return bool(
        (_COORDINATE_WORDS.intersection(words) and not _ACCELERATION_WORDS.intersection(words))
        or (has_both_axes and has_role(name, ["lat", "lon"]))
    )


def _parse_column(source_table: SourceTable, name: str) -> Floats:
    """Return the column `name` as floats, with NaN for null, infinite and overly large values."""
    values = source_table.parse_numbers(name)
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)


def _is_constant(values: Floats) -> bool:
    """Return whether `values` has at most one distinct finite value."""
    finite_values = values[np.isfinite(values)]
    return not (len(finite_values) and np.ptp(finite_values) > 0)


def _append_cluster_column(table: pa.Table, clusters: pa.Array) -> pa.Table:
    """Return `table` with `clusters` as `cluster`. An existing one gets the prefix `input_`."""
    unused_name = "cluster"
    while unused_name in table.column_names:
        unused_name = f"input_{unused_name}"
    renamed = table.rename_columns(
        [unused_name if name == "cluster" else name for name in table.column_names]
    )
    return renamed.append_column("cluster", clusters).replace_schema_metadata(table.schema.metadata)
