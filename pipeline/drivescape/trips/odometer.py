"""Correcting a timeline with the vehicle's odometer, where the road does not give the distance."""

import numpy as np

from drivescape.core.arrays import divide_or_fill
from drivescape.core.groups import compute_group_medians, mark_run_starts
from drivescape.matching.costs import MAX_SPEED_M_S, MIN_INFERRED_GAP_S, MIN_OUTAGE_INTERVALS
from drivescape.trips.logs.signals import MIN_ODOMETER_FRACTION, VehicleSignals
from drivescape.trips.timeline import Timeline


def apply_odometer(timeline: Timeline, signals: VehicleSignals) -> Timeline:
    """Scale the steps off the road and across outages to the odometer in its fixes' `signals`.

    Distance beyond that of the route is on an unknown road.
    """
    if np.isnan(signals.odometer_m).all():
        return timeline
    fix_point = np.flatnonzero(timeline.fix >= 0)
    trace = timeline.trace[fix_point]
    is_last = np.roll(mark_run_starts(trace), -1)
    elapsed_s = np.where(is_last, np.nan, np.diff(timeline.time_s[fix_point], append=0))
    advance_m = np.where(is_last, np.nan, np.diff(signals.odometer_m, append=0))
    length_m = np.add.reduceat(timeline.length_m, fix_point)

    interval_s = compute_group_medians(trace, elapsed_s, trace[-1] + 1)[trace]
    is_outage = elapsed_s > np.fmax(MIN_OUTAGE_INTERVALS * interval_s, MIN_INFERRED_GAP_S)
    is_off_road = np.isnan(np.diff(timeline.route_m[fix_point], append=0))
    is_used = (is_outage | is_off_road) & (advance_m >= 0) & ~timeline.is_carried[fix_point]
    # A coarse odometer advances in few of the steps, so consecutive ones are compared together.
    run = np.cumsum(mark_run_starts(trace, is_used, is_outage) | is_outage) - 1
    run_advance_m, run_length_m, run_s = (
        np.bincount(run, values)[run] for values in (advance_m, length_m, elapsed_s)
    )
    is_used &= abs(run_advance_m - run_length_m) > signals.resolution_m
    is_used &= run_advance_m >= MIN_ODOMETER_FRACTION * run_length_m
    is_used &= run_advance_m <= MAX_SPEED_M_S * run_s

    scale = np.where(is_used, divide_or_fill(run_advance_m, run_length_m, 1), 1)
    latest_fix = np.maximum.accumulate(timeline.fix)
    scale = scale[latest_fix]
    extra_m = timeline.length_m * np.maximum(scale - 1, 0)
    return timeline._replace(
        length_m=timeline.length_m * scale,
        inferred_m=timeline.inferred_m * np.minimum(scale, 1) + extra_m * is_outage[latest_fix],
        off_road_m=timeline.off_road_m * np.minimum(scale, 1) + extra_m,
    )
