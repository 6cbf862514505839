"""Operations on groups in flat arrays: offsets, runs of equal keys and aggregation."""

from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy from scipy.sparse import coo_array, csc_array
lazy from scipy.sparse.csgraph import connected_components

from drivescape.core.arrays import Bools, Floats, Ints, Numbers, divide_or_fill

_FIXED_POINT_SCALE = 2.0**20


def sizes_to_offsets(sizes: Ints) -> Ints:
    """Return the start offset of each group, followed by the total size."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def offsets_to_groups(offsets: Ints) -> Ints:
    """Return the group index of each element, given the result of `sizes_to_offsets`."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def concatenate_ranges(first_indices: Ints, sizes: Ints) -> Ints:
    """Return `arange(first, first + size)` for each pair of arguments, concatenated."""
    offsets = sizes_to_offsets(sizes)
    return np.arange(offsets[-1]) + np.repeat(first_indices - offsets[:-1], sizes)


def encode_values(values: pa.Array | pa.ChunkedArray) -> Ints:
    """Return integer codes for `values`, in order of first appearance. Null is a value too."""
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return values.dictionary_encode(null_encoding="encode").indices.to_numpy()


def accumulate_group_maxima(groups: Ints, values: Floats) -> Floats:
    """Return the running maximum of the finite `values` within each of the sorted `groups`."""
    return np.maximum.accumulate(groups + 1j * values).imag


def argmin_by_group(groups: Ints, costs: Floats | Ints) -> Ints:
    """Return the index of each group's minimum cost, in group order. Ties go to the first."""
    order = np.lexsort((costs, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def argmax_by_group_total(groups: Ints, keys: Ints, weights: Numbers) -> tuple[Ints, Floats]:
    """Return, for each group, the first index of the key with the most weight, and that weight."""
    pair_codes = groups.astype(np.int64) * (keys.max(initial=0) + 1) + keys
    _, pair = np.unique(pair_codes, return_inverse=True)
    totals = np.bincount(pair, weights)[pair].astype(float)
    best = argmin_by_group(groups, -totals)
    return best, totals[best]


def find_sorted_indices(sorted_values: Ints, queries: Ints) -> Ints:
    """Return the index of each of `queries` in `sorted_values`, or -1 if it is absent."""
    if not len(sorted_values):
        return np.full(len(queries), -1)
    indices = np.minimum(np.searchsorted(sorted_values, queries), len(sorted_values) - 1)
    return np.where(sorted_values[indices] == queries, indices, -1)


def searchsorted_by_group(
    groups: Ints,
    values: Floats,
    query_groups: Ints,
    query_values: Floats,
    side: Literal["left", "right"] = "left",
) -> Ints:
    """Return `np.searchsorted` indices into rows that are sorted by group, then by value."""
    # NumPy orders complex numbers by their real part, then by their imaginary part.
    return np.searchsorted(groups + 1j * values, query_groups + 1j * query_values, side)


def join_sorted(sorted_values: Ints, queries: Ints) -> tuple[Ints, Ints]:
    """Return the index pairs (into `queries`, into `sorted_values`) of all equal values."""
    first = np.searchsorted(sorted_values, queries)
    end = np.searchsorted(sorted_values, queries, "right")
    return np.repeat(np.arange(len(queries)), end - first), concatenate_ranges(first, end - first)


def label_components(node_count: int, sources: Ints, targets: Ints) -> Ints:
    """Return each node's connected component, given the edges from `sources` to `targets`."""
    edges = coo_array(
        (np.ones(len(sources), bool), (sources, targets)), shape=(node_count, node_count)
    )
    return connected_components(edges, directed=False)[1]


class Runs(NamedTuple):
    """For each element: the index of its run, its index within that run, and the run's length."""

    run_index: Ints
    rank: Ints
    size: Ints


def sum_by_group(groups: Numbers, values: Numbers, group_count: int) -> Floats:
    """Return the sum of each group's rows of `values`, which is a vector or a matrix."""
    size = len(groups)
    return csc_array((np.ones(size), groups, np.arange(size + 1)), (group_count, size)) @ values


def average_by_group(
    groups: Ints, values: Numbers, group_count: int, weights: Floats | None = None
) -> Floats:
    """Return the mean of each group's finite `values`, or NaN for a group that has none."""
    if values.ndim == 2:
        return np.column_stack(
            [average_by_group(groups, column, group_count, weights) for column in values.T]
        )
    is_known = np.isfinite(values)
    weight = is_known if weights is None else is_known * weights
    sums = np.bincount(groups, np.where(is_known, values, 0) * weight, group_count)
    return divide_or_fill(sums, np.bincount(groups, weight, group_count))


def argsort_groups(groups: Ints) -> Ints:
    """Return the stable argsort of `groups`, cast so that NumPy can use its radix sort."""
    return np.argsort(groups.astype(np.min_scalar_type(groups.max(initial=0))), kind="stable")


def split_by_group(groups: Ints) -> list[Ints]:
    """Return the indices of the elements of each group, from group 0 to the highest."""
    return np.split(argsort_groups(groups), np.cumsum(np.bincount(groups))[:-1])


def compute_group_medians(groups: Ints, values: Floats, group_count: int) -> Floats:
    """Return the lower median of each group, or NaN if it is empty. `groups` must be sorted."""
    offsets = sizes_to_offsets(np.bincount(groups, minlength=group_count))
    order = np.argsort(values)  # with SIMD, which `lexsort` does not use
    order = order[argsort_groups(groups[order])]
    sorted_values = np.append(values[order], np.nan)
    return sorted_values[np.where(np.diff(offsets) > 0, (offsets[:-1] + offsets[1:] - 1) // 2, -1)]


def round_to_fixed_point(values: Any) -> Any:
    """Round `values` to multiples of 2**-20, so that their sums are exact.

    Differences of a cumulative sum are then independent of the preceding traces.
    """
    return np.rint(values * _FIXED_POINT_SCALE) / _FIXED_POINT_SCALE


def mark_run_starts(*keys: Numbers) -> Bools:
    """Return a mask of the first element and those that differ from their predecessor in a key."""
    is_start = np.zeros(len(keys[0]), bool)
    is_start[:1] = True
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return is_start


def find_runs(is_first: Bools) -> Runs:
    """Return the runs that start where `is_first` is true. `is_first[0]` must be true."""
    first_indices = np.flatnonzero(is_first)
    run_index = np.cumsum(is_first) - 1
    sizes = np.diff(first_indices, append=len(is_first))
    return Runs(run_index, np.arange(len(is_first)) - first_indices[run_index], sizes[run_index])


def find_run_bounds(is_run_start: Bools) -> tuple[Ints, Ints]:
    """Return the first and the last index of each run."""
    return np.flatnonzero(is_run_start), np.flatnonzero(np.roll(is_run_start, -1))


def split_at_run_boundaries(key: Ints, size: int) -> list[slice]:
    """Return slices of about `size` elements that split no run of equal values in `key`."""
    offsets = np.flatnonzero(mark_run_starts(key))
    return [
        slice(*ends) for ends in pairwise([*offsets[mark_run_starts(offsets // size)], len(key)])
    ]


def reverse_descending_groups(groups: Ints, values: Floats) -> Ints:
    """Return the permutation that reverses each of the sorted `groups` whose `values` descend.

    A group descends if it has more negative steps than positive ones. NaN is skipped.
    """
    indices = np.arange(len(groups))
    is_known = ~np.isnan(values)
    known_groups, known_values = (
        (groups, values) if is_known.all() else (groups[is_known], values[is_known])
    )
    is_same_group = known_groups[1:] == known_groups[:-1]
    if not (is_same_group & (known_values[1:] < known_values[:-1])).any():
        return indices
    signs = np.sign(np.diff(known_values)) * is_same_group
    is_descending = np.bincount(known_groups[1:], signs, groups[-1] + 1) < 0
    offsets = sizes_to_offsets(np.bincount(groups))
    reversed_indices = offsets[groups] + offsets[groups + 1] - 1 - indices
    return np.where(is_descending[groups], reversed_indices, indices)
