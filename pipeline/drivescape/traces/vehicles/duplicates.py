"""Finding differently named traces that hold the same fixes, as overlapping exports do."""

import logging
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.spatial import KDTree

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.geodesy import METRES_PER_DEGREE
from drivescape.core.groups import (
    argmin_by_group,
    encode_values,
    label_components,
)
from drivescape.traces.table import Partitions
from drivescape.traces.vehicles.extents import TraceExtents, list_dated_fixes

_LOG = logging.getLogger("drivescape")
# What file managers add to the name of a copy, and dashcams to that of each camera's clip.
_COPY_MARK = r"(?i)^copy of |[-_ ]*(\(\d+\)|\(?(copy|kopie|backup)\b.*|(?-i:[FRI]))$"
_MAX_OFFSET_M = 1.5  # between two exports of a fix, which may be rounded differently
_OFFSET_M_PER_S = 100.0  # so that their times must be equal to within 15 ms


def merge_duplicate_vehicles(
    names: pa.Array, has_id: Bools, extents: TraceExtents, partitions: Partitions
) -> pa.Array:
    """Return the vehicle `names` of the traces in `extents`, with one name for shared fixes.

    A name that `has_id` is preferred, and never changes. Test fleets repeat a whole trace under
    unrelated names, so those are only reported.
    """
    vehicle = encode_values(names)
    if not _has_simultaneous_vehicles(vehicle, extents):
        return names
    trace, other = _find_overlapping_traces(extents, partitions)
    is_open = (vehicle[trace] != vehicle[other]) & ~(has_id[trace] & has_id[other])
    trace, other = trace[is_open], other[is_open]

    original_name = encode_values(pc.replace_substring_regex(names, _COPY_MARK, ""))
    is_repetition = (original_name[trace] != original_name[other]) & ~has_id[trace] & ~has_id[other]
    for fixes in (extents.first_fix, extents.last_fix):
        is_repetition &= fixes[trace, 0] == fixes[other, 0]
    if is_repetition.any():
        trace_ids = extents.ids["trace_id"]
        _LOG.warning(
            "The traces '%s' and '%s' hold the same fixes, but count as two vehicles. Repeated "
            "traces: %d. If they are copies, remove them or add a vehicle_id column.",
            trace_ids[other[is_repetition][0]],
            trace_ids[trace[is_repetition][0]],
            len(np.unique(trace[is_repetition])),
        )
    edges = vehicle[trace[~is_repetition]], vehicle[other[~is_repetition]]
    component = label_components(vehicle.max() + 1, *edges)[vehicle]
    priority = pc.rank(names).to_numpy().astype(np.int64) - len(names) * has_id
    return pc.if_else(has_id, names, names.take(argmin_by_group(component, priority)[component]))


def _has_simultaneous_vehicles(vehicle: Ints, extents: TraceExtents) -> bool:
    """Return whether there are several vehicles, and any two traces overlap in time."""
    order = np.argsort(extents.start_s)
    is_overlap = extents.start_s[order[1:]] < np.fmax.accumulate(extents.end_s[order[:-1]])
    return bool(vehicle.max() > 0 and is_overlap.any())


def _find_overlapping_traces(extents: TraceExtents, partitions: Partitions) -> tuple[Ints, Ints]:
    """Return pairs of traces that have the same fixes at both ends of their common period."""
    end_fixes = np.nan_to_num(np.stack([extents.first_fix, extents.last_fix], axis=1))
    distinct_fixes, end_fix = np.unique(end_fixes.reshape(-1, 3), axis=0, return_inverse=True)
    tree = KDTree(_to_points(distinct_fixes))
    # The roundings of one fix form a cluster, which stands for them all.
    cluster = label_components(tree.n, *tree.query_pairs(_MAX_OFFSET_M, output_type="ndarray").T)
    end_fix = cluster[end_fix].reshape(-1, 2).astype(np.int64)
    holders = pa.concat_tables(partitions.map(partial(_find_holders, tree)))
    holder = pc.index_in(holders["trace_id"], extents.ids["trace_id"].combine_chunks()).to_numpy()
    held_fix = cluster[holders["fix"].to_numpy()].astype(np.int64)

    # A trace is paired only with the longest that holds one of its ends, to bound the pair count.
    longest = argmin_by_group(held_fix, (extents.start_s - extents.end_s)[holder])
    longest_holder = np.full(tree.n, -1)
    longest_holder[held_fix[longest]] = holder[longest]
    other = longest_holder[end_fix].ravel()
    trace = np.repeat(np.arange(len(end_fix)), 2)
    is_pair = (other >= 0) & (other != trace)
    trace, other = trace[is_pair], other[is_pair]

    later_start = np.where(extents.first_fix[trace, 0] > extents.first_fix[other, 0], trace, other)
    earlier_end = np.where(extents.last_fix[trace, 0] < extents.last_fix[other, 0], trace, other)
    common_fixes = end_fix[later_start, 0], end_fix[earlier_end, 1]
    holdings = held_fix * len(end_fix) + holder
    is_shared = [
        np.isin(fix * len(end_fix) + member, holdings)
        for fix in common_fixes
        for member in (trace, other)
    ]
    is_confirmed = np.all(is_shared, axis=0) & (common_fixes[0] != common_fixes[1])
    return trace[is_confirmed], other[is_confirmed]


def _find_holders(tree: KDTree, traces: pa.Table) -> pa.Table:
    """Return the `trace_id` of each row that is one of the fixes in `tree`, and its index `fix`."""
    rows, fixes = list_dated_fixes(traces)
    points = _to_points(fixes)
    is_simultaneous = np.isin(points[:, 0].round(-1), tree.data[:, 0].round(-1))
    _, fix = tree.query(points[is_simultaneous], distance_upper_bound=_MAX_OFFSET_M)
    is_found = fix < tree.n
    trace_ids = traces["trace_id"].take(rows[is_simultaneous][is_found])
    return pa.table({"trace_id": trace_ids, "fix": fix[is_found]})


def _to_points(fixes: Floats) -> Floats:
    """Return rows of time, longitude and latitude in units that are all comparable to metres."""
    return fixes * [_OFFSET_M_PER_S, METRES_PER_DEGREE, METRES_PER_DEGREE]
