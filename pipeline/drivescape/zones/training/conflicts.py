"""Detection of contradictory labels on one road section."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.errors import DrivescapeError
from drivescape.zones.labels import Labels

# Two sections are duplicates if they overlap by more than this fraction of the shorter one.
MAX_OVERLAP_FRACTION = 0.5
_MAX_LISTED_CONFLICTS = 5


def check_label_conflicts(files: Sequence[tuple[Labels, pa.Table]]) -> None:
    """Raise DrivescapeError if two rows give the same road section opposite values of a label.

    Each item of `files` has a file's labels and their SAMPLE_LINKS table, all on one map. Sections
    are compared by their matched links, so direction and drawing errors do not matter.
    """
    rows = [(labels, row) for labels, _ in files for row in range(len(labels.lines))]
    conflicts = []
    for first_index, second_index in _find_overlapping_pairs(files):
        first, first_row = rows[first_index]
        second, second_row = rows[second_index]
        names = [
            name
            for name, values in first.values.items()
            if name in second.values and values[first_row] != second.values[name][second_row]
        ]
        if names:
            other_source = "" if first is second else f" of {second.source}"
            conflicts.append(
                f"'{first.sample_ids[first_row]}' of {first.source} and "
                f"'{second.sample_ids[second_row]}'{other_source} differ in {', '.join(names)}"
            )
    if conflicts:
        raise DrivescapeError(
            f"Pairs of rows with opposite labels for the same road section ({len(conflicts)}): "
            f"{'; '.join(conflicts[:_MAX_LISTED_CONFLICTS])}"
            f"{'; ...' * (len(conflicts) > _MAX_LISTED_CONFLICTS)}. "
            "Correct or delete one row of each pair."
        )


def _find_overlapping_pairs(files: Sequence[tuple[Labels, pa.Table]]) -> Iterator[tuple[int, int]]:
    """Yield pairs of row indices, counted through all `files`, that are duplicate sections."""
    tables = []
    row_count = 0
    for labels, links in files:
        rows = pc.index_in(links["sample_id"], pa.array(labels.sample_ids, pa.string()))
        columns = {
            "row": pc.add(rows, row_count),
            "link_id": links["link_id"],
            "low_m": pc.min_element_wise(links["start_m"], links["end_m"]),
            "high_m": pc.max_element_wise(links["start_m"], links["end_m"]),
        }
        tables.append(pa.table(columns))
        row_count += len(labels.lines)
    if not tables:
        return
    intervals = pa.concat_tables(tables)
    pairs = intervals.join(intervals, "link_id", join_type="inner", right_suffix="_other")
    pair_rows = np.c_[pairs["row"].to_numpy(), pairs["row_other"].to_numpy()]
    low_m = np.maximum(pairs["low_m"], pairs["low_m_other"])
    high_m = np.minimum(pairs["high_m"], pairs["high_m_other"])
    keys, pair_indices = np.unique(pair_rows, axis=0, return_inverse=True)
    overlap_m = np.bincount(pair_indices, np.maximum(high_m - low_m, 0))
    length_m = np.bincount(intervals["row"], np.subtract(intervals["high_m"], intervals["low_m"]))
    is_duplicate = overlap_m > MAX_OVERLAP_FRACTION * length_m[keys].min(axis=1)
    yield from map(tuple, keys[is_duplicate & (keys[:, 0] < keys[:, 1])].tolist())
