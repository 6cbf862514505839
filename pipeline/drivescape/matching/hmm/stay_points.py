"""Detecting stay points: minutes to days of parking, with drift and jumps to cell towers.

A stay point grows forwards and backwards in time around its mean position. Fixes that leave it and
return are either an outlier excursion or a real trip, which lasts longer and has more distinct
positions. A traffic queue is not a stay point, because it advances in one direction.

`rows` are the indices of one trace's accepted fixes. A `direction` is 1 or -1, in time.
"""

import math
from typing import NamedTuple

from drivescape.core.arrays import Floats, Ints
from drivescape.core.jit import inline_kernel
from drivescape.matching import costs
from drivescape.matching.costs import (
    MAX_DRIFT_SPEED_M_S,
    MIN_MOVING_SPEED_M_S,
    MIN_STAY_S,
    STAY_RADIUS_SIGMAS,
)
from drivescape.matching.hmm.observations import compute_distance_m
from drivescape.matching.hmm.records import REJECTED, ZERO, Fix, FixArray

_SPEED_WINDOW_S = 10.0
_MAX_DRIFT_S = 900.0  # outside the radius
_MAX_FIX_WEIGHT_S = 120.0
_CENTRE_ITERATIONS = 8
_CENTRE_DEGREES_OF_FREEDOM = 2.0
_MAX_OUTLIER_SITES = 8  # the destinations of the most recent outlier excursions


class _StayCircle(NamedTuple):
    """The extent of a stay point, with the running sums from which it is estimated."""

    x: float
    y: float
    radius_m: float
    total_weight_s: float
    sum_squares: float  # the weighted squared distances per axis


class _Excursion(NamedTuple):
    """The fixes since the last one inside a stay point. A new position is at no outlier site."""

    fix_count: int
    position_count: int
    new_position_count: int
    first_new_s: float  # the time of the first new position, or NaN


@inline_kernel
def mark_stay_points(fixes: FixArray, rows: Ints, sigma_m: float, outlier_sites: Floats) -> bool:
    """Set `stay` for the fixes in stay points and reject their excursions.

    Return whether any fix was rejected. `outlier_sites` is a temporary array.
    """
    min_radius_m = max(costs.MIN_STAY_RADIUS_M, costs.compute_search_radius_m(sigma_m))
    seed = window_end = min_index = ZERO
    has_rejected = False
    while seed < len(rows):
        fix = fixes[rows[seed]]
        window_end = max(window_end, seed)
        while (
            window_end < len(rows) and not fixes[rows[window_end]].time_s - fix.time_s >= MIN_STAY_S
        ):
            window_end += 1
            if math.isnan(fix.time_s):
                break
        if window_end == len(rows):
            break
        later = fixes[rows[window_end]]
        if math.isnan(fix.time_s) or compute_distance_m(fix, later.x, later.y) > min_radius_m:
            seed += 1
            continue

        first, last, circle = _grow_stay(fixes, rows, seed, min_index, min_radius_m, outlier_sites)
        first, last = _trim_stay(fixes, rows, first, last, sigma_m)
        # A queue may start with a real stay point, so its first half is tested again.
        while _has_stay_duration(fixes, rows, first, last) and _is_queue(
            fixes, rows[first : last + 1], circle
        ):
            middle_s = (fixes[rows[first]].time_s + fixes[rows[last]].time_s) / 2
            while last > first and not _is_in_circle_by_time(fixes[rows[last]], circle, middle_s):
                last -= 1
        if _has_stay_duration(fixes, rows, first, last) and last >= seed:
            for row in rows[first : last + 1]:
                fixes[row].stay = rows[first]
                if compute_distance_m(fixes[row], circle.x, circle.y) > 2 * circle.radius_m:
                    fixes[row].validity = REJECTED
                    has_rejected = True
            seed = min_index = last + 1
        else:
            min_index = seed + 1
            seed += 1 + (window_end - seed) // costs.QUEUE_BLOCK_COUNT
    return has_rejected


@inline_kernel
def _has_stay_duration(fixes: FixArray, rows: Ints, first: int, last: int) -> bool:
    return fixes[rows[last]].time_s - fixes[rows[first]].time_s >= MIN_STAY_S


@inline_kernel
def _is_in_circle_by_time(fix: Fix, circle: _StayCircle, time_s: float) -> bool:
    return fix.time_s <= time_s and compute_distance_m(fix, circle.x, circle.y) <= circle.radius_m


@inline_kernel
def _grow_stay(
    fixes: FixArray, rows: Ints, seed: int, min_index: int, min_radius_m: float,
    outlier_sites: Floats,
) -> tuple[int, int, _StayCircle]:  # fmt: skip
    """Return the first and last index inside the stay point around `seed`, and its circle."""
    seed_fix = fixes[rows[seed]]
    circle = _StayCircle(seed_fix.x, seed_fix.y, min_radius_m, total_weight_s=1.0, sum_squares=0.0)
    inside_count = 1
    outside_count = site_count = ZERO
    first = last = seed
    for direction in (1, -1):
        last_inside = seed
        index = seed + direction
        excursion = _Excursion(ZERO, ZERO, ZERO, math.nan)
        while min_index <= index < len(rows):
            fix = fixes[rows[index]]
            previous = fixes[rows[index - direction]]
            distance_m = compute_distance_m(fix, circle.x, circle.y)
            is_driving = (
                fix.speed_m_s > MIN_MOVING_SPEED_M_S and previous.speed_m_s > MIN_MOVING_SPEED_M_S
            )
            if distance_m <= circle.radius_m and not is_driving:
                for row in rows[min(last_inside, index) + 1 : max(last_inside, index)]:
                    if compute_distance_m(fixes[row], circle.x, circle.y) > 2 * circle.radius_m:
                        site_count = _add_site(fixes[row], outlier_sites, site_count, min_radius_m)
                inside_count += 1
                outside_count += excursion.fix_count
                last_inside = index
                circle = _update_circle(circle, fix, previous, seed_fix.time_s, min_radius_m)
                excursion = _Excursion(ZERO, ZERO, ZERO, math.nan)
            elif (
                distance_m <= 2 * circle.radius_m
                and not is_driving
                and _is_drifting(fixes, rows, index, -direction)
            ):
                if abs(fix.time_s - fixes[rows[last_inside]].time_s) > _MAX_DRIFT_S:
                    break
            else:
                is_new = not _is_at_site(fix, outlier_sites, site_count, min_radius_m)
                excursion = _extend_excursion(excursion, fix, previous, is_new)
                if (
                    _is_real_trip(excursion, fix, is_new, is_driving)
                    or excursion.fix_count + outside_count > inside_count + 1
                ):
                    break
            index += direction
        first = min(first, last_inside)
        last = max(last, last_inside)
    return first, last, circle


@inline_kernel
def _update_circle(
    circle: _StayCircle, fix: Fix, previous: Fix, seed_time_s: float, min_radius_m: float
) -> _StayCircle:
    """Return `circle` with `fix` added to its weighted mean and variance."""
    # Weighted by time, or the many fixes of the departure would outweigh the few while parked.
    weight_s = min(max(1.0, abs(fix.time_s - previous.time_s)), _MAX_FIX_WEIGHT_S)
    distance_m = compute_distance_m(fix, circle.x, circle.y)
    total_weight_s = circle.total_weight_s + weight_s
    sum_squares = circle.sum_squares + weight_s * distance_m * distance_m / 2
    x = circle.x + (fix.x - circle.x) * weight_s / total_weight_s
    y = circle.y + (fix.y - circle.y) * weight_s / total_weight_s
    radius_m = circle.radius_m
    # The radius is fixed at first, or a slow drive would enlarge it indefinitely.
    if abs(fix.time_s - seed_time_s) > MIN_STAY_S:
        radius_m = STAY_RADIUS_SIGMAS * math.sqrt(sum_squares / total_weight_s)
        radius_m = max(min_radius_m, min(radius_m, costs.MAX_STAY_RADIUS_M))
    return _StayCircle(x, y, radius_m, total_weight_s, sum_squares)


@inline_kernel
def _extend_excursion(excursion: _Excursion, fix: Fix, previous: Fix, is_new: bool) -> _Excursion:
    """Return `excursion` with `fix` added. `is_new` means that `fix` is at no outlier site."""
    has_moved = not excursion.fix_count or compute_distance_m(fix, previous.x, previous.y) > 0
    is_first_new = is_new and math.isnan(excursion.first_new_s)
    return _Excursion(
        excursion.fix_count + 1,
        excursion.position_count + has_moved,
        excursion.new_position_count + (has_moved and is_new),
        fix.time_s if is_first_new else excursion.first_new_s,
    )


@inline_kernel
def _is_real_trip(excursion: _Excursion, fix: Fix, is_new: bool, is_driving: bool) -> bool:
    """Return whether `excursion`, up to `fix`, exceeds the limits of an outlier excursion."""
    new_count = excursion.new_position_count
    return (
        new_count + is_driving > costs.MAX_EXCURSION_NEW_POSITIONS
        or (excursion.position_count > costs.MAX_EXCURSION_POSITIONS and new_count > 0)
        or (is_new and abs(fix.time_s - excursion.first_new_s) > costs.MAX_EXCURSION_S)
    )


@inline_kernel
def _is_at_site(fix: Fix, sites: Floats, site_count: int, radius_m: float) -> bool:
    """Return whether `fix` is within `radius_m` of any of `sites`, which are pairs of x and y."""
    is_near = False
    for site in range(min(site_count, _MAX_OUTLIER_SITES)):
        is_near |= compute_distance_m(fix, sites[2 * site], sites[2 * site + 1]) < radius_m
    return is_near


@inline_kernel
def _add_site(fix: Fix, sites: Floats, site_count: int, radius_m: float) -> int:
    """Add `fix` to the ring buffer `sites` unless it is near one. Return the new `site_count`."""
    if _is_at_site(fix, sites, site_count, radius_m):
        return site_count
    slot = site_count % _MAX_OUTLIER_SITES
    sites[2 * slot], sites[2 * slot + 1] = fix.x, fix.y
    return site_count + 1


@inline_kernel
def _find_reference_fix(fixes: FixArray, rows: Ints, index: int, direction: int) -> Fix:
    """Return the nearest fix in `direction` that is far enough in time to measure a speed."""
    other_index = index
    while 0 <= other_index + direction < len(rows) and abs(other_index - index) < 200:
        other_index += direction
        if abs(fixes[rows[other_index]].time_s - fixes[rows[index]].time_s) >= _SPEED_WINDOW_S:
            break
    return fixes[rows[other_index]]


@inline_kernel
def _is_drifting(fixes: FixArray, rows: Ints, index: int, direction: int) -> bool:
    """Return whether the speed at `index` is low enough to be the drift of a parked receiver."""
    fix = fixes[rows[index]]
    reference = _find_reference_fix(fixes, rows, index, direction)
    max_distance_m = 2 * MAX_DRIFT_SPEED_M_S * abs(fix.time_s - reference.time_s)
    return compute_distance_m(fix, reference.x, reference.y) <= max_distance_m


@inline_kernel
def _trim_stay(
    fixes: FixArray, rows: Ints, first: int, last: int, sigma_m: float
) -> tuple[int, int]:
    """Return `first` and `last` without the fixes of arriving, manoeuvring and departing."""
    x, y, stay_sigma_m = _fit_stay_centre(fixes, rows[first : last + 1], sigma_m)
    max_distance_m = max(1.5 * sigma_m, STAY_RADIUS_SIGMAS * stay_sigma_m)
    for direction in (1, -1):
        while first < last:
            index = first if direction == 1 else last
            fix = fixes[rows[index]]
            inner_fix = _find_reference_fix(fixes, rows, index, direction)
            distance_m = compute_distance_m(fix, x, y)
            max_drift_m = max(sigma_m, MAX_DRIFT_SPEED_M_S * abs(fix.time_s - inner_fix.time_s))
            is_approaching = distance_m - compute_distance_m(inner_fix, x, y) > max_drift_m
            if distance_m <= max_distance_m and not is_approaching:
                break
            first += direction == 1
            last -= direction == -1
    return first, last


@inline_kernel
def _fit_stay_centre(fixes: FixArray, rows: Ints, sigma_m: float) -> tuple[float, float, float]:
    """Return x, y and the scale per axis of a time-weighted Student-t fit to `rows`."""
    x, y = fixes[rows[0]].x, fixes[rows[0]].y
    variance = costs.MAX_STAY_RADIUS_M**2
    degrees = _CENTRE_DEGREES_OF_FREEDOM
    for _ in range(_CENTRE_ITERATIONS):
        total_weight = sum_x = sum_y = sum_squares = 1e-9
        for index in range(len(rows)):
            fix = fixes[rows[index]]
            next_s = fixes[rows[min(index + 1, len(rows) - 1)]].time_s
            span_s = next_s - fixes[rows[max(index - 1, 0)]].time_s
            span_s = span_s if span_s > 0 else 0.0
            squared_distance = compute_distance_m(fix, x, y) ** 2
            weight = span_s * (degrees + 2) / (degrees + squared_distance / variance)
            total_weight += weight
            sum_squares += weight * squared_distance
            sum_x += weight * (fix.x - x)
            sum_y += weight * (fix.y - y)
        x += sum_x / total_weight
        y += sum_y / total_weight
        variance = max(sum_squares / total_weight / 2, (sigma_m / 4) ** 2)
    return x, y, math.sqrt(variance)


@inline_kernel
def _is_queue(fixes: FixArray, rows: Ints, circle: _StayCircle) -> bool:
    """Return whether the mean positions of equal blocks of time advance in one direction."""
    start = fixes[rows[0]]
    block_s = (fixes[rows[-1]].time_s - start.time_s) / costs.QUEUE_BLOCK_COUNT * 1.001
    first_x = first_y = last_x = last_y = math.nan
    sum_x = sum_y = path_length = 0.0
    fix_count = block = block_count = 0
    for index in range(len(rows) + 1):
        fix = fixes[rows[min(index, len(rows) - 1)]]
        if fix_count and (index == len(rows) or fix.time_s - start.time_s >= (block + 1) * block_s):
            mean_x, mean_y = sum_x / fix_count, sum_y / fix_count
            if block_count:
                path_length += math.sqrt((mean_x - last_x) ** 2 + (mean_y - last_y) ** 2)
            else:
                first_x, first_y = mean_x, mean_y
            last_x, last_y = mean_x, mean_y
            sum_x = sum_y = 0.0
            fix_count = 0
            block_count += 1
        is_inside = compute_distance_m(fix, circle.x, circle.y) <= circle.radius_m
        if is_inside and fix.time_s >= start.time_s:
            block = int((fix.time_s - start.time_s) / block_s)
            sum_x += fix.x
            sum_y += fix.y
            fix_count += 1
    displacement = math.sqrt((last_x - first_x) ** 2 + (last_y - first_y) ** 2)
    return (
        block_count > 2
        and displacement * start.scale > costs.MIN_QUEUE_DISPLACEMENT_M
        and displacement > costs.MIN_QUEUE_STRAIGHTNESS * path_length
    )
