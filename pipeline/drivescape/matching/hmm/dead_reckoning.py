"""Dead reckoning from the logged speed and heading, through an outage between accepted fixes."""

import math

from drivescape.core.arrays import Ints
from drivescape.core.jit import inline_kernel
from drivescape.matching import costs
from drivescape.matching.costs import DEAD_RECKONING_ACCURACY_M
from drivescape.matching.hmm.observations import compute_distance_m
from drivescape.matching.hmm.records import DEAD_RECKONED, Fix, FixArray


@inline_kernel
def integrate_logged_speed_m(previous: Fix, fix: Fix) -> float:
    """Return the distance from `previous` to `fix` by their logged speeds, or NaN if unknown."""
    elapsed_s = fix.time_s - previous.time_s
    speed_m_s = (
        fix.speed_m_s
        if math.isnan(previous.speed_m_s)
        else (previous.speed_m_s + fix.speed_m_s) / 2
    )
    is_known = (
        0 <= elapsed_s <= costs.MAX_DEAD_RECKONING_INTERVAL_S and speed_m_s <= costs.MAX_SPEED_M_S
    )
    return speed_m_s * elapsed_s if is_known else math.nan


@inline_kernel
def fill_outages(fixes: FixArray, rows: Ints) -> None:
    """Dead-reckon the fixes between consecutive `rows`, the indices of the accepted fixes."""
    for index in range(1, len(rows)):
        if rows[index] - rows[index - 1] > 1:
            _fill_outage(fixes[rows[index - 1] : rows[index] + 1])


@inline_kernel
def _fill_outage(fixes: FixArray) -> None:
    """Dead-reckon the positions between the first and last of `fixes`, which are accepted.

    The first pass measures the closure error at the last fix. If that is small enough, the second
    pass writes the positions, with the error distributed in proportion to distance.
    """
    start = fixes[0]
    end = fixes[-1]
    total_m = closure_x = closure_y = 0.0
    for is_second_pass in (False, True):
        x, y = start.x, start.y
        heading_rad = start.heading_rad
        driven_m = 0.0
        for index in range(1, len(fixes)):
            fix = fixes[index]
            distance_m = integrate_logged_speed_m(fixes[index - 1], fix)
            heading_rad = heading_rad if math.isnan(fix.heading_rad) else fix.heading_rad
            if distance_m != 0:
                x += distance_m * math.sin(heading_rad) / start.scale
                y += distance_m * math.cos(heading_rad) / start.scale
            driven_m += distance_m
            if is_second_pass and index < len(fixes) - 1:
                fraction = driven_m / total_m
                fix.x = x + fraction * closure_x
                fix.y = y + fraction * closure_y
                fix.scale = start.scale
                variance = (closure_x**2 + closure_y**2) * max(fraction * (1 - fraction), 0.0)
                fix.accuracy_m = DEAD_RECKONING_ACCURACY_M + 2 * math.sqrt(variance)
                fix.validity = DEAD_RECKONED
        if not is_second_pass:
            total_m = driven_m
            closure_x, closure_y = end.x - x, end.y - y
            tolerance_m = DEAD_RECKONING_ACCURACY_M + costs.DEAD_RECKONING_ERROR * total_m
            if not (
                total_m > costs.MIN_SEARCH_RADIUS_M and compute_distance_m(end, x, y) < tolerance_m
            ):
                return
