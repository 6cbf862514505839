"""Rejecting frozen and cached positions, which a receiver without a signal repeats exactly.

`rows` are the indices of one trace's accepted fixes, and `repeat_flags` has an element for each
fix. Each `reject_` function returns whether it rejected any fix.
"""

import math

from drivescape.core.arrays import Ints
from drivescape.core.jit import inline_kernel
from drivescape.matching import costs
from drivescape.matching.costs import MIN_MOVING_SPEED_M_S, compute_search_radius_m
from drivescape.matching.hmm.observations import compute_distance_m, is_same_position
from drivescape.matching.hmm.records import REJECTED, FixArray

_LOOKAHEAD_FIXES = 4  # outliers may interrupt or follow a frozen position
_MAX_INTERRUPTION_FIXES = 200
_SPEED_WINDOW_S = 5.0
# Repeat flags: a position's first occurrence, a later one, and a repeat after other positions.
_ORIGINAL = 1
_COPY = 2
_RECURRING = 4


@inline_kernel
def mark_repeats(fixes: FixArray, rows: Ints, repeat_flags: Ints, hash_table: Ints) -> bool:
    """Flag the fixes whose exact position occurs more than once. Return whether any does."""
    table_size = 2
    while table_size < 2 * len(rows):
        table_size *= 2
    for slot in range(table_size):
        hash_table[slot] = -1
    has_repeats = False
    for index, row in enumerate(rows):
        fix = fixes[row]
        slot = (int(fix.x * 7919.0) * 40_503 + int(fix.y * 6007.0)) & (table_size - 1)
        while hash_table[slot] >= 0 and not is_same_position(fixes[hash_table[slot]], fix):
            slot = (slot + 1) & (table_size - 1)
        if hash_table[slot] >= 0:
            has_repeats = True
            earlier = hash_table[slot]
            is_consecutive = earlier == rows[index - 1]
            flags = repeat_flags[earlier] & _RECURRING if is_consecutive else _RECURRING
            repeat_flags[earlier] |= flags if repeat_flags[earlier] else flags | _ORIGINAL
            repeat_flags[row] = flags | _COPY
        hash_table[slot] = row
    return has_repeats


@inline_kernel
def reject_frozen_positions(
    fixes: FixArray, rows: Ints, repeat_flags: Ints, sigma_m: float
) -> bool:
    """Reject repeats during which the vehicle moved, by its logged speed or by the next fixes."""
    has_rejected = False
    last_checked = -1
    radius_m = compute_search_radius_m(sigma_m)
    for first in range(len(rows)):
        original = fixes[rows[first]]
        if not repeat_flags[rows[first]] or (
            first <= last_checked and is_same_position(original, fixes[rows[last_checked]])
        ):
            continue
        last, repeat_count = _find_last_repeat(fixes, rows, first)
        last_checked = max(last_checked, last)
        if not repeat_count:
            continue
        end_s = fixes[rows[last]].time_s
        departure_s = end_s - _estimate_frozen_s(fixes, rows, repeat_flags, first, last, radius_m)
        # Fixes that interrupt a frozen position are wrong too, unlike those between cached ones.
        is_outage = repeat_flags[rows[first]] & _ORIGINAL != 0 and 2 * repeat_count >= last - first
        min_speed_m_s = max(MIN_MOVING_SPEED_M_S, radius_m / (end_s - original.time_s))
        for row in rows[first + 1 : last + 1]:
            fix = fixes[row]
            is_moving = fix.speed_m_s > min_speed_m_s or fix.time_s > departure_s
            if is_moving and (is_outage or is_same_position(fix, original)):
                fix.validity = REJECTED
                has_rejected = True
    return has_rejected


@inline_kernel
def _find_last_repeat(fixes: FixArray, rows: Ints, first: int) -> tuple[int, int]:
    """Return the index of the last repeat of the position at `first`, and the repeat count.

    The scan ends after `_LOOKAHEAD_FIXES` other positions in a row.
    """
    last = first
    repeat_count = other_count = 0
    for index in range(first + 1, len(rows)):
        if is_same_position(fixes[rows[index]], fixes[rows[first]]):
            last = index
            repeat_count += 1
            other_count = 0
        elif not is_same_position(fixes[rows[index]], fixes[rows[index - 1]]):
            other_count += 1
        if other_count >= _LOOKAHEAD_FIXES or index - last > _MAX_INTERRUPTION_FIXES:
            break
    return last, repeat_count


@inline_kernel
def _estimate_frozen_s(
    fixes: FixArray, rows: Ints, repeat_flags: Ints, first: int, last: int, radius_m: float
) -> float:
    """Return how long before the `last` repeat the vehicle must have left, or 0 for a real stop."""
    last_repeat = fixes[rows[last]]
    jump_m = jump_speed_m_s = 0.0
    resume_index = last
    for index in range(last + 1, min(last + _LOOKAHEAD_FIXES, len(rows))):
        fix = fixes[rows[index]]
        distance_m = compute_distance_m(last_repeat, fix.x, fix.y) - radius_m
        if distance_m < 0:
            return 0.0
        elapsed_s = fix.time_s - last_repeat.time_s
        if distance_m > jump_speed_m_s * elapsed_s > -1 and not repeat_flags[rows[index]] & _COPY:
            jump_m = distance_m
            jump_speed_m_s = distance_m / elapsed_s
            resume_index = index
    adjacent_speed_m_s = max(
        _measure_speed_m_s(fixes, rows, first, -1), _measure_speed_m_s(fixes, rows, resume_index, 1)
    )
    max_speed_m_s = costs.FROZEN_SPEED_RATIO * min(adjacent_speed_m_s, costs.MAX_TYPICAL_SPEED_M_S)
    if not jump_speed_m_s > max_speed_m_s + costs.FROZEN_SPEED_MARGIN_M_S:
        return 0.0
    repeated_s = last_repeat.time_s - fixes[rows[first]].time_s
    is_moving_throughout = repeated_s < jump_m / MIN_MOVING_SPEED_M_S + costs.MIN_STAY_S
    return math.inf if is_moving_throughout else jump_m / costs.UNTIMED_SPEED_M_S


@inline_kernel
def _measure_speed_m_s(fixes: FixArray, rows: Ints, index: int, direction: int) -> float:
    """Return the speed just before (`direction` -1) or after (1) a fix, or 0 at the trace's end."""
    fix = other = fixes[rows[index]]
    for offset in range(1, 100):
        other_index = index + direction * offset
        if not 0 <= other_index < len(rows) or abs(other.time_s - fix.time_s) >= _SPEED_WINDOW_S:
            break
        other = fixes[rows[other_index]]
    elapsed_s = abs(other.time_s - fix.time_s)
    return compute_distance_m(fix, other.x, other.y) / elapsed_s if elapsed_s > 0 else 0.0


@inline_kernel
def reject_repeats_in_outages(fixes: FixArray, rows: Ints, sigma_m: float) -> bool:
    """Reject a repeated position that has an outage on both sides and is far from both ends."""
    has_rejected = False
    first = 0
    radius_m = compute_search_radius_m(sigma_m)
    for index in range(1, len(rows)):
        repeated = fixes[rows[first]]
        following = fixes[rows[index]]
        if is_same_position(repeated, following):
            continue
        if (
            0 < first < index - 1
            and fixes[rows[index - 1]].time_s - repeated.time_s < costs.MIN_STAY_S
        ):
            previous = fixes[rows[first - 1]]
            is_in_outage = rows[first] - rows[first - 1] > 1 and rows[index] - rows[index - 1] > 1
            distance_m = min(
                compute_distance_m(repeated, previous.x, previous.y),
                compute_distance_m(repeated, following.x, following.y),
            )
            if is_in_outage and distance_m > radius_m:
                for row in rows[first:index]:
                    fixes[row].validity = REJECTED
                    has_rejected = True
        first = index
    return has_rejected


@inline_kernel
def reject_cached_positions(
    fixes: FixArray, rows: Ints, repeat_flags: Ints, sigma_m: float
) -> bool:
    """Reject recurring positions that are a detour between the unique positions around them.

    Between sparse fixes a cached position is reachable, so it does not show as a jump.
    """
    has_rejected = False
    last_unique = position_count = 0
    for index in range(1, len(rows)):
        fix = fixes[rows[index]]
        previous = fixes[rows[index - 1]]
        flags = repeat_flags[rows[index]]
        # Only an adjacent stay point distinguishes a cell tower's first fix from a correct one.
        is_next_to_stay = max(previous.stay, fixes[rows[min(index + 1, len(rows) - 1)]].stay) >= 0
        if flags & _RECURRING and fix.stay < 0 and (flags & _COPY or is_next_to_stay):
            position_count += not is_same_position(fix, previous)
            continue
        start = fixes[rows[last_unique]]
        for row in rows[last_unique + 1 : index if position_count < _LOOKAHEAD_FIXES else 0]:
            detour_m = compute_distance_m(fixes[row], start.x, start.y)
            detour_m += compute_distance_m(fixes[row], fix.x, fix.y)
            direct_m = compute_distance_m(start, fix.x, fix.y)
            if detour_m > direct_m + 2 * compute_search_radius_m(sigma_m):
                fixes[row].validity = REJECTED
                has_rejected = True
        last_unique = index
        position_count = 0
    return has_rejected
