"""Naming the vehicle of each trace: from its ids, or else from its name and its fixes."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Ints
from drivescape.core.groups import encode_values, mark_run_starts
from drivescape.traces.sniffing import FORMAT_BY_SUFFIX
from drivescape.traces.table import SOURCE_DIRECTORY, Partitions
from drivescape.traces.vehicles.counters import remove_counters
from drivescape.traces.vehicles.duplicates import merge_duplicate_vehicles
from drivescape.traces.vehicles.extents import TraceExtents
from drivescape.traces.vehicles.name_dates import remove_dates

DEFAULT_VEHICLE_NAME = "vehicle"

# The parts of a name that identify no vehicle: a page number, and a file's suffix.
_SOURCE_MARK = re.compile(
    rf"(?i)(?<![a-z])page[-_ ]?\d+|({'|'.join(map(re.escape, FORMAT_BY_SUFFIX))})$"
)
# A dashcam moves some clips to a subdirectory.
_CLIP_DIRECTORY = re.compile(r"(?i)(^|/)(ro|normal|event|parking|locked|emergency|front|rear)$")


def name_vehicles(extents: TraceExtents, partitions: Partitions) -> pa.Array:
    """Return the vehicle of each trace of `partitions`, which have `extents`."""
    names = pc.coalesce(extents.ids["vehicle_id"], extents.ids["driver_id"]).combine_chunks()
    if not names.null_count:
        return names
    has_id = np.asarray(names.is_valid(), bool)
    unnamed = extents.select_traces(np.flatnonzero(~has_id))
    keys = remove_counters(_build_keys(unnamed), unnamed)
    names = pc.replace_with_mask(names, ~has_id, _shorten_keys(keys))
    return merge_duplicate_vehicles(names, has_id, extents, partitions)


def _build_keys(extents: TraceExtents) -> pa.Array:
    """Return each trace's directory and the stem of its id, without dates, on a line each."""
    keys = []
    for trace_id, directory, start_s, end_s in zip(
        extents.ids["trace_id"].to_pylist(),
        extents.ids[SOURCE_DIRECTORY].fill_null("").to_pylist(),
        extents.start_s.tolist(),
        extents.end_s.tolist(),
        strict=True,
    ):
        stem = _SOURCE_MARK.sub("", trace_id.removeprefix(f"{directory}/"))
        # A date may begin in the directory and end in the stem, as 2024/05/01 does.
        path = remove_dates(f"{_CLIP_DIRECTORY.sub('', directory)}/{stem}", start_s, end_s)
        stem = remove_dates(stem, start_s, end_s)
        stem = stem if path.endswith(stem) else ""
        keys.append(f"{path.removesuffix(stem).rstrip('/_-. ')}\n{stem}")
    return pa.array(keys, pa.string())


def _shorten_keys(keys: pa.Array) -> pa.Array:
    """Return `keys` as names, which include the directory only if they would be ambiguous."""
    directories, stems = (
        pc.utf8_trim(pc.list_element(pc.split_pattern(keys, "\n", max_splits=1), index), "/_-. ")
        for index in (0, 1)
    )
    paths = pc.utf8_trim(pc.binary_join_element_wise(directories, stems, "/"), "/")
    short_names = pc.if_else(pc.equal(stems, ""), paths, stems)
    is_ambiguous = _count_distinct(encode_values(short_names), encode_values(paths)) > 1
    names = pc.if_else(is_ambiguous, paths, short_names)
    return pc.if_else(pc.equal(names, ""), DEFAULT_VEHICLE_NAME, names)


def _count_distinct(groups: Ints, values: Ints) -> Ints:
    """Return, for each element, the number of distinct `values` in its group."""
    order = np.lexsort((values, groups))
    is_first = mark_run_starts(groups[order], values[order])
    return np.bincount(groups[order][is_first])[groups]
