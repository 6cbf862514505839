"""Rejecting outlier fixes before the route search.

A receiver without a signal repeats its last position or a cached one, and multipath offsets the
position. Each appears as a jump that no vehicle can make. The fixes are split into runs at such
jumps, and a Viterbi pass selects the runs to accept. Dead reckoning then fills the outages.

`rows` are the indices of one trace's accepted fixes. Each `_reject_` function returns False if it
rejected no fix.
"""

import math
from typing import Protocol

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel, kernel
from drivescape.core.records import Int32, RecordArray, make_dtype
from drivescape.matching import costs
from drivescape.matching.costs import (
    MIN_OUTAGE_S,
    SUSPECT_JUMP_RATIO,
    HmmParameters,
    compute_fix_sigma_m,
    compute_search_radius_m,
)
from drivescape.matching.hmm.dead_reckoning import fill_outages
from drivescape.matching.hmm.noise import estimate_jitter_sigma_m, get_median, insert_sorted
from drivescape.matching.hmm.observations import compute_distance_m
from drivescape.matching.hmm.records import (
    ACCEPTED,
    MAX_NEARBY_LINKS,
    REJECTED,
    SIGNAL_QUALITY,
    ZERO,
    Fix,
    FixArray,
    SignalQualityArray,
)
from drivescape.matching.hmm.repeated_positions import (
    mark_repeats,
    reject_cached_positions,
    reject_frozen_positions,
    reject_repeats_in_outages,
)
from drivescape.matching.hmm.stay_points import mark_stay_points
from drivescape.roads.graph import Graph
from drivescape.roads.nearby import compute_road_distance

_JUMP_WINDOW_FIXES = 3


class HasVelocity(Protocol):
    """A record with a smoothed velocity in m/s, which is NaN if unknown."""

    velocity_x: float
    velocity_y: float


class _FixRun(Protocol):
    """Consecutive fixes with no jump between them. `first` and `last` index `rows`."""

    cost: float  # of the cheapest selection that ends by accepting this run
    rejection_cost: float
    entry_jump_ratio: float  # of the displacement to its first fix
    velocity_x: float
    velocity_y: float
    first: Int32
    last: Int32
    fix_count: Int32
    parent: Int32  # the previous accepted run in that selection


_FIX_RUN = make_dtype(_FixRun)
type _FixRunArray = RecordArray[_FixRun]


@kernel
def filter_outliers(
    graph: Graph | None, params: HmmParameters, fixes: FixArray, fix_offsets: Ints
) -> SignalQualityArray:
    """Set the validity and stay point of each fix, and return the signal quality of each trace.

    Without a `graph`, the distance to roads is not used as evidence.
    """
    max_size = 1
    for trace in range(len(fix_offsets) - 1):
        max_size = max(max_size, fix_offsets[trace + 1] - fix_offsets[trace])
    qualities: SignalQualityArray = np.empty(len(fix_offsets) - 1, SIGNAL_QUALITY)
    runs: _FixRunArray = np.empty(max_size, _FIX_RUN)
    row_buffer = np.empty(max_size, np.int32)
    repeat_flags = np.zeros(len(fixes), np.uint8)
    hash_table = np.empty(4 * max_size, np.int32)
    samples = np.empty(costs.NOISE_SAMPLE_COUNT)
    link_buffer = np.empty(MAX_NEARBY_LINKS, np.int32)
    for trace in range(len(fix_offsets) - 1):
        first = fix_offsets[trace]
        end = fix_offsets[trace + 1]
        for index in range(first, end):
            row_buffer[index - first] = index
        rows: Ints = row_buffer[: end - first]
        rows = rows[: _compact_rows(fixes, rows)]
        if _reject_inaccurate_fixes(fixes, rows, samples):
            rows = rows[: _compact_rows(fixes, rows)]
        sigma_m = qualities[trace].jitter_m = estimate_jitter_sigma_m(params, fixes, rows, samples)
        has_repeats = mark_repeats(fixes, rows, repeat_flags, hash_table)
        if has_repeats and reject_frozen_positions(fixes, rows, repeat_flags, sigma_m):
            rows = rows[: _compact_rows(fixes, rows)]

        run_count = 0
        for is_first_pass in (True, False):
            run_count, qualities[trace].jump_count = _split_runs(params, fixes, rows, sigma_m, runs)
            if not (
                is_first_pass
                and _reject_isolated_repeats(fixes, rows, repeat_flags, runs[:run_count])
            ):
                break
            rows = rows[: _compact_rows(fixes, rows)]
        if graph is not None:
            _add_road_evidence(graph, params, fixes, rows, runs[:run_count], sigma_m, link_buffer)
        if _reject_runs(params, fixes, rows, runs[:run_count], sigma_m):
            rows = rows[: _compact_rows(fixes, rows)]

        if reject_repeats_in_outages(fixes, rows, sigma_m):
            rows = rows[: _compact_rows(fixes, rows)]
        if mark_stay_points(fixes, rows, sigma_m, samples):
            rows = rows[: _compact_rows(fixes, rows)]
        if reject_cached_positions(fixes, rows, repeat_flags, sigma_m):
            rows = rows[: _compact_rows(fixes, rows)]
        if len(rows) < end - first:
            fill_outages(fixes, rows)
    return qualities


@inline_kernel
def _compact_rows(fixes: FixArray, rows: Ints) -> int:
    """Move the `rows` that are still accepted to the front, and return their count."""
    row_count = 0
    for row in rows:
        rows[row_count] = row
        row_count += fixes[row].validity == ACCEPTED
    return row_count


@inline_kernel
def is_inaccurate(fix: Fix, typical_accuracy_m: float) -> bool:
    """Return whether the reported accuracy of `fix` is too poor to use, as from a cell tower."""
    return fix.accuracy_m > max(costs.MAX_ACCURACY_M, costs.MAX_ACCURACY_RATIO * typical_accuracy_m)


@inline_kernel
def _reject_inaccurate_fixes(fixes: FixArray, rows: Ints, samples: Floats) -> bool:
    finite_count = ZERO
    sample_count = min(len(rows), len(samples))
    for sample in range(sample_count):
        accuracy_m = fixes[rows[sample * len(rows) // sample_count]].accuracy_m
        finite_count = insert_sorted(
            samples, finite_count, accuracy_m if accuracy_m > 0 else math.inf
        )
    # The lower quartile, because most fixes of a parked phone may be inaccurate.
    typical_accuracy_m = get_median(samples, (finite_count + 1) // 2)
    has_rejected = False
    for row in rows:
        if is_inaccurate(fixes[row], typical_accuracy_m):
            fixes[row].validity = REJECTED
            has_rejected = True
    return has_rejected


@inline_kernel
def measure_jump_ratio(
    params: HmmParameters, previous: Fix, fix: Fix, motion: HasVelocity, sigma_m: float,
    is_consecutive: bool,
) -> float:  # fmt: skip
    """Return the jump ratio from `previous` to `fix`, given the earlier velocity in `motion`.

    Unless `is_consecutive`, rejected fixes lie between them, and the lower limit of sustained
    acceleration applies.
    """
    max_sigma_m = max(
        compute_fix_sigma_m(sigma_m, fix.accuracy_m),
        compute_fix_sigma_m(sigma_m, previous.accuracy_m),
    )
    return costs.compute_jump_ratio(
        dx_m=(fix.x - previous.x) * fix.scale,
        dy_m=(fix.y - previous.y) * fix.scale,
        elapsed_s=fix.time_s - previous.time_s,
        velocity_x=motion.velocity_x,
        velocity_y=motion.velocity_y,
        radius_m=compute_search_radius_m(max_sigma_m),
        acceleration_m_s2=(
            params.max_acceleration_m_s2
            if is_consecutive
            else params.max_sustained_acceleration_m_s2
        ),
    )


@inline_kernel
def update_velocity(motion: HasVelocity, previous: Fix, fix: Fix) -> None:
    """Update the moving average in `motion` with the velocity from `previous` to `fix`."""
    elapsed_s = fix.time_s - previous.time_s
    if elapsed_s > 0:
        velocity_x = (fix.x - previous.x) * fix.scale / elapsed_s
        velocity_y = (fix.y - previous.y) * fix.scale / elapsed_s
        if math.isnan(motion.velocity_x):
            motion.velocity_x, motion.velocity_y = velocity_x, velocity_y
        gain = min(1.0, elapsed_s / costs.VELOCITY_TIME_CONSTANT_S)
        motion.velocity_x += gain * (velocity_x - motion.velocity_x)
        motion.velocity_y += gain * (velocity_y - motion.velocity_y)


@inline_kernel
def _is_untimed_reversal(first: Fix, middle: Fix, last: Fix) -> bool:
    """Return whether two long displacements without increasing times oppose each other."""
    min_distance_m = 2 * costs.MIN_SEARCH_RADIUS_M
    is_timed = last.time_s > middle.time_s > first.time_s
    if is_timed or compute_distance_m(last, middle.x, middle.y) < min_distance_m:
        return False
    dot_product = (middle.x - first.x) * (last.x - middle.x)
    dot_product += (middle.y - first.y) * (last.y - middle.y)
    return dot_product < 0 and compute_distance_m(first, middle.x, middle.y) > min_distance_m


@inline_kernel
def _is_after_outage(fixes: FixArray, rows: Ints, index: int) -> bool:
    """Return whether rejected fixes precede `rows[index]` for more than `MIN_OUTAGE_S`."""
    if not (0 < index < len(rows) and fixes[rows[index] - 1].validity == REJECTED):
        return False
    return fixes[rows[index]].time_s - fixes[rows[index - 1]].time_s > MIN_OUTAGE_S


@inline_kernel
def _is_sparse_near_jump(fixes: FixArray, rows: Ints, index: int, sigma_m: float) -> bool:
    """Return whether `rows[index]` follows a long interval and is within a few fixes of a jump.

    Being reachable in a long interval does not confirm a fix, so it must start a run of its own.
    """
    if not (index and fixes[rows[index]].time_s - fixes[rows[index - 1]].time_s > MIN_OUTAGE_S):
        return False
    has_jump = False
    radius_m = compute_search_radius_m(sigma_m)
    window_end = min(index + _JUMP_WINDOW_FIXES + 1, len(rows))
    for neighbour in range(max(index - _JUMP_WINDOW_FIXES, 1), window_end):
        fix = fixes[rows[neighbour]]
        previous = fixes[rows[neighbour - 1]]
        max_distance_m = costs.compute_max_distance_m(fix.time_s - previous.time_s, radius_m)
        has_jump |= compute_distance_m(fix, previous.x, previous.y) > max_distance_m
    return has_jump


@inline_kernel
def _add_road_evidence(
    graph: Graph, params: HmmParameters, fixes: FixArray, rows: Ints, runs: _FixRunArray,
    sigma_m: float, link_buffer: Ints,
) -> None:  # fmt: skip
    """Raise the `rejection_cost` of runs that follow roads, and lower that of the others."""
    if len(runs) < 2 or not len(graph.arcs):
        return
    for run in runs:
        first = fixes[rows[run.first]]
        last = fixes[rows[run.last]]
        spacing_count = compute_distance_m(first, last.x, last.y) / costs.MIN_ROAD_SAMPLE_SPACING_M
        sample_count = min(run.fix_count, costs.MAX_ROAD_SAMPLE_COUNT, 1 + int(spacing_count))
        evidence = 0.0
        for sample in range(sample_count):
            fix = fixes[rows[run.first + (2 * sample + 1) * run.fix_count // (2 * sample_count)]]
            distance = compute_road_distance(graph, fix.x, fix.y, costs.NOISE_RADIUS_M, link_buffer)
            fix_sigma_m = compute_fix_sigma_m(sigma_m, fix.accuracy_m)
            evidence += costs.compute_road_evidence(params, distance * fix.scale, fix_sigma_m)
        run.rejection_cost = max(run.rejection_cost + evidence, params.run_cost)


@inline_kernel
def _split_runs(
    params: HmmParameters, fixes: FixArray, rows: Ints, sigma_m: float, runs: _FixRunArray
) -> tuple[int, int]:
    """Fill `runs` by splitting at suspected jumps. Return the counts of runs and definite jumps."""
    run_count = jump_count = 0
    for index in range(len(rows)):
        previous = fixes[rows[max(index - 1, 0)]]
        fix = fixes[rows[index]]
        run = runs[max(run_count - 1, 0)]
        ratio = measure_jump_ratio(params, previous, fix, run, sigma_m, True) if index else 0.0
        jump_count += ratio >= 1 or (
            index > 1 and _is_untimed_reversal(fixes[rows[index - 2]], previous, fix)
        )
        is_plausible = index > 0 and ratio <= SUSPECT_JUMP_RATIO
        is_after_outage = _is_after_outage(fixes, rows, index)
        must_split = is_after_outage or _is_sparse_near_jump(fixes, rows, index, sigma_m)
        if is_plausible and not must_split:
            run.last = index
            run.fix_count += 1
            update_velocity(run, previous, fix)
        else:
            new_run = runs[run_count]
            # An offset preserves the velocity, but two consecutive jumps invalidate it.
            keeps_velocity = is_plausible or (index > 0 and run.fix_count > 1)
            new_run.velocity_x = run.velocity_x if keeps_velocity else math.nan
            new_run.velocity_y = run.velocity_y if keeps_velocity else math.nan
            if is_plausible:
                update_velocity(new_run, previous, fix)
            new_run.entry_jump_ratio = 1.0 if is_after_outage else ratio
            new_run.first = new_run.last = index
            new_run.fix_count = 1
            run_count += 1
    for run in runs[:run_count]:
        duration_s = fixes[rows[run.last]].time_s - fixes[rows[run.first]].time_s
        extends_outage = _is_after_outage(fixes, rows, run.first)
        extends_outage |= _is_after_outage(fixes, rows, run.last + 1)
        run.rejection_cost = params.episode_cost_per_s * duration_s + params.run_cost
        run.rejection_cost += 0.0 if extends_outage else params.episode_cost
        if not run.rejection_cost >= 0:
            run.rejection_cost = math.inf  # the run has fixes without timestamps
    return run_count, jump_count


@inline_kernel
def _reject_isolated_repeats(
    fixes: FixArray, rows: Ints, repeat_flags: Ints, runs: _FixRunArray
) -> bool:
    """Reject each single-fix run that has a repeated position and is next to a jump or outage."""
    has_rejected = False
    for index in range(1, len(runs)):
        run = runs[index]
        next_run = runs[min(index + 1, len(runs) - 1)]
        row = rows[run.first]
        jump_ratio = max(run.entry_jump_ratio, next_run.entry_jump_ratio)
        if run.fix_count == 1 and repeat_flags[row] and jump_ratio >= 1:
            fixes[row].validity = REJECTED
            has_rejected = True
    return has_rejected


@inline_kernel
def _reject_runs(
    params: HmmParameters, fixes: FixArray, rows: Ints, runs: _FixRunArray, sigma_m: float
) -> bool:
    """Reject the subset of `runs` that minimises the sum of jump costs and rejection costs."""
    if len(runs) < 2:
        return False
    # Rejecting a prefix or suffix costs extra, because no fix beyond it confirms the decision.
    prefix_cost = 0.0
    for index in range(len(runs)):
        run = runs[index]
        run.cost = prefix_cost
        run.parent = -1
        episode_cost = 0.0
        for parent in range(index - 1, max(index - costs.MAX_EPISODE_RUNS, 0) - 1, -1):
            parent_run = runs[parent]
            previous = fixes[rows[parent_run.last]]
            fix = fixes[rows[run.first]]
            is_consecutive = parent == index - 1
            ratio = measure_jump_ratio(params, previous, fix, parent_run, sigma_m, is_consecutive)
            cost = parent_run.cost + episode_cost + costs.compute_jump_cost(params, ratio)
            if cost <= run.cost:
                run.cost = cost
                run.parent = parent
            episode_cost += parent_run.rejection_cost
        prefix_cost += run.rejection_cost + params.end_fix_cost * (run.fix_count - 1)

    accepted_index = 0
    min_cost = math.inf
    suffix_cost = 0.0
    for index in range(len(runs) - 1, -1, -1):
        run = runs[index]
        if run.cost + suffix_cost < min_cost:
            accepted_index = index
            min_cost = run.cost + suffix_cost
        suffix_cost += run.rejection_cost + params.end_fix_cost * (run.fix_count - 1)

    for index in range(len(runs) - 1, -1, -1):
        if index == accepted_index:
            accepted_index = runs[index].parent
        else:
            for row in rows[runs[index].first : runs[index].last + 1]:
                fixes[row].validity = REJECTED
    return True
