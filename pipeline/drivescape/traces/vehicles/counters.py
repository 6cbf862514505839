"""Recognising the numbers in trace names that count clips, pages or drives, and not vehicles."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints, divide_or_fill
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import encode_values
from drivescape.traces.vehicles.extents import TraceExtents

# Where a counter may be in a key `directory\nstem`: in a download's name, as the last number, as
# the first, and as a time of day or a range.
_COUNTER_PATTERNS = (
    r"^(?P<prefix>.*\n.*?) ?\((?P<number>\d+)\)(?P<suffix>)$",
    r"^(?P<prefix>.*\n(?:.*\D)?)(?P<number>\d+)(?P<suffix>\D*)$",
    r"^(?P<prefix>.*\n\D*)(?P<number>\d+)(?P<suffix>.*)$",
    r"^(?P<prefix>.*\n(?:.*?[-_ ])??)(?P<number>\d+)(?:[-_:.]\d+)+(?P<suffix>\D*)$",
)
_VEHICLE_WORD = (
    r"(?i)(^|[^a-z])(van|car|bus|truck|lorry|taxi|cab|veh|vehicle|unit|device|driver|user)[-_ #]*$"
)
_MAX_COUNTER_STEP = 10

# One trace continues another if it starts within this many sampling intervals, at a position that
# the vehicle can reach.
_MAX_CONTINUATION_INTERVALS = 3
_CONTINUATION_RANGE_S = (5.0, 180.0)
_MAX_CONTINUATION_SPEED_M_S = 40.0
_POSITION_TOLERANCE_M = 30.0
_MAX_SAME_PLACE_M = 200.0
_MIN_ONE_WAY_M = 500.0
_MIN_CONTINUATIONS_PER_OVERLAP = 4


def remove_counters(keys: pa.Array, extents: TraceExtents) -> pa.Array:
    """Return `keys`, which name the traces of `extents`, without their counters.

    A number is a counter if the traces that differ only in it mostly continue each other.
    """
    for pattern in _COUNTER_PATTERNS:
        prefix, number, suffix = pc.extract_regex(keys, pattern).flatten()
        may_count = pc.invert(pc.match_substring_regex(prefix, _VEHICLE_WORD)).fill_null(False)
        stripped_keys = pc.if_else(may_count, pc.binary_join_element_wise(prefix, suffix, ""), keys)
        numbers = number.cast(pa.float64()).fill_null(0).to_numpy()
        is_counter = _mark_counted_traces(
            encode_values(stripped_keys), encode_values(keys), numbers, extents
        )
        keys = pc.if_else(is_counter, stripped_keys, keys)
    return keys


def _mark_counted_traces(family: Ints, key: Ints, numbers: Floats, extents: TraceExtents) -> Bools:
    """Return whether each trace's `family` continues itself where `key` and `numbers` change."""
    first_s = extents.first_fix[:, 0]
    order = np.lexsort((first_s, family))
    order = order[np.isfinite(first_s[order])]
    is_pair = (family[order[:-1]] == family[order[1:]]) & (key[order[:-1]] != key[order[1:]])
    earlier, later = order[:-1][is_pair], order[1:][is_pair]
    step = numbers[later] - numbers[earlier]
    evidence, is_overlap = _weigh_continuations(
        extents, earlier, later, is_consecutive=(step > 0) & (step <= _MAX_COUNTER_STEP)
    )
    pair_count, continuation_count, total_evidence, overlap_count = (
        np.bincount(family[later], weights, len(family))
        for weights in (None, evidence > 0, evidence, is_overlap)
    )
    is_counted = (2 * continuation_count >= pair_count) & (total_evidence >= 1)
    is_counted &= continuation_count > _MIN_CONTINUATIONS_PER_OVERLAP * overlap_count
    return is_counted[family]


def _weigh_continuations(
    extents: TraceExtents, earlier: Ints, later: Ints, *, is_consecutive: Bools
) -> tuple[Floats, Bools]:
    """Return the evidence that each `later` trace continues `earlier`, and whether they overlap.

    The evidence is 1 if it is conclusive, and 0.5 if it may be a coincidence.
    """
    start, end = extents.first_fix[earlier], extents.last_fix[earlier]
    next_start = extents.first_fix[later]
    interval_s = divide_or_fill(end[:, 0] - start[:, 0], extents.size[earlier] - 1, 0)
    max_gap_s = np.clip(_MAX_CONTINUATION_INTERVALS * interval_s, *_CONTINUATION_RANGE_S)
    gap_s = next_start[:, 0] - end[:, 0]
    offset_m = compute_distances_m(end[:, 1:], next_start[:, 1:])
    is_immediate = (abs(gap_s) <= max_gap_s) & (next_start[:, 0] > start[:, 0])
    is_immediate &= offset_m <= _POSITION_TOLERANCE_M + _MAX_CONTINUATION_SPEED_M_S * abs(gap_s)
    is_in_place = is_consecutive & (offset_m <= _MAX_SAME_PLACE_M)
    # Any vehicle may leave a depot after another's round trip, so that is no evidence.
    is_one_way = compute_distances_m(start[:, 1:], end[:, 1:]) >= _MIN_ONE_WAY_M
    is_plausible = is_immediate | (is_in_place & is_one_way & (gap_s > 0))
    return (is_plausible + 1.0 * (is_immediate & is_in_place)) / 2, (gap_s < 0) & ~is_immediate
