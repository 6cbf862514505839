"""Flagging traces that fit the map poorly as a whole, with the likely cause."""

import math

import numpy as np

from drivescape.core.arrays import Ints
from drivescape.core.jit import inline_kernel, kernel
from drivescape.matching import costs
from drivescape.matching.hmm.records import (
    ACCEPTED,
    OUTLIER,
    FixArray,
    MatchedFixArray,
    SignalQualityArray,
)
from drivescape.roads.graph import FIRST_FERRY_OR_TRAIN_CLASS, Graph

# The values of the `doubt` column, each with the explanation that ends its warning.
QUALITY_FLAGS = {
    "jumps": "many displacements are too large for a vehicle. If the trace contains several "
    "vehicles, specify their id column with --column trace_id=NAME (`columns` of `read_traces`). "
    "Otherwise the points may not be from a drive.",
    "offset": "many fixes are far from their roads. The coordinates may use another datum (GCJ-02, "
    "or an incorrect --crs), the points may not be from a drive, or the map may lack these roads.",
    "single_fix": "each trace has only one fix. If the trace id is unique to each row, specify the "
    "correct column with --column trace_id=NAME (`columns` of `read_traces`), or no column with "
    "--column trace_id=.",
}
NO_FLAG, _JUMPS, _OFFSET, _SINGLE_FIX = range(-1, len(QUALITY_FLAGS))
_MIN_FIX_COUNT = 6
_INDEPENDENT_FIXES_PER_S = 0.1  # the errors of more frequent fixes are correlated


@kernel
def flag_poor_matches(
    graph: Graph, fixes: FixArray, fix_offsets: Ints, qualities: SignalQualityArray,
    positions: MatchedFixArray,
) -> Ints:  # fmt: skip
    """Return each trace's index into `QUALITY_FLAGS`, or `NO_FLAG`.

    The confidence of a flagged trace's `positions` is reduced in place.
    """
    flags = np.empty(len(qualities), np.int64)
    for trace in range(len(qualities)):
        first = fix_offsets[trace]
        end = fix_offsets[trace + 1]
        quality = qualities[trace]
        flags[trace] = _SINGLE_FIX if end - first == 1 else NO_FLAG
        if quality.jump_count >= max(costs.MAX_JUMP_FRACTION * (end - first), costs.MIN_JUMP_COUNT):
            flags[trace] = _JUMPS
        elif _has_poor_fit(graph, fixes[first:end], positions[first:end], quality.jitter_m):
            flags[trace] = _OFFSET
        if flags[trace] != NO_FLAG:
            for index in range(first, end):
                positions[index].confidence *= costs.POOR_FIT_CONFIDENCE_FACTOR
    return flags


@inline_kernel
def _has_poor_fit(
    graph: Graph, fixes: FixArray, positions: MatchedFixArray, jitter_m: float
) -> bool:
    """Return whether significantly too many of a trace's `fixes` are far from their roads."""
    tested_count = misfit_count = 0
    independent_count = 0.0
    previous_s = -math.inf
    for index in range(len(fixes)):
        fix = fixes[index]
        position = positions[index]
        independence = (fix.time_s - previous_s) * _INDEPENDENT_FIXES_PER_S
        previous_s = fix.time_s
        # Stay points, ferries and driving off the mapped roads are no evidence about the fit.
        is_on_ferry = (
            position.arc >= 0 and graph.arcs[position.arc].road_class >= FIRST_FERRY_OR_TRAIN_CLASS
        )
        if fix.validity != ACCEPTED or fix.stay >= 0 or position.status > OUTLIER or is_on_ferry:
            continue
        sigma_m = max(jitter_m, fix.accuracy_m / costs.SIGMAS_PER_ACCURACY)
        is_far = position.error_m > max(costs.MISFIT_M, costs.MISFIT_SIGMAS * sigma_m)
        tested_count += 1
        misfit_count += is_far or position.status == OUTLIER
        independent_count += max(independence, 0.0) if independence < 1 else 1.0
    margin = costs.MISFIT_MARGIN / math.sqrt(max(independent_count, 1.0))
    max_misfit_count = (costs.MAX_MISFIT_FRACTION + margin) * tested_count
    return tested_count >= _MIN_FIX_COUNT and misfit_count > max_misfit_count
