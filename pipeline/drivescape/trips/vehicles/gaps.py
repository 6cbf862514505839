"""What a vehicle did between the end of one log and the start of its next."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats
from drivescape.matching.costs import (
    MAX_SPEED_M_S,
    MAX_TYPICAL_SPEED_M_S,
    MIN_GAP_DISPLACEMENT_M,
    MIN_STAY_S,
    UNTIMED_SPEED_M_S,
)
from drivescape.trips.legs import MAX_REPOSITION_DISTANCE_M
from drivescape.trips.logs.signals import MIN_ODOMETER_FRACTION
from drivescape.trips.timeline import estimate_gap_standing_s

_MAX_COLD_START_DISTANCE_M = 2000.0  # driven before a receiver gets its first fix
_MAX_GAP_S = 366 * 86_400.0  # a longer gap is a clock error


class Gaps(NamedTuple):
    """The evidence about the gaps between logs."""

    duration_s: Floats  # NaN if there is no next log
    straight_line_m: Floats
    odometer_m: Floats  # its advance, or NaN
    resumes_at_rest: Bools  # unlike after a cold start
    needs_evidence: Bools  # whether no movement may be assumed, as after a walk


class GapStates(NamedTuple):
    """The conclusions about `Gaps`. Where there is none, the vehicle's state is unknown."""

    standing_s: Floats  # at the start of the gap
    is_driven: Bools  # whether the vehicle then drove to the next log
    distance_m: Floats  # 0 unless `is_driven`
    is_untimed: Bools  # whether it drove at an unknown time in the gap


def classify_gaps(gaps: Gaps) -> GapStates:
    """Decide whether the vehicle stood, drove or did both in each of `gaps`."""
    duration_s = gaps.duration_s
    is_gap = (duration_s >= 0) & (duration_s < _MAX_GAP_S)
    has_odometer = is_gap & (gaps.odometer_m >= MIN_ODOMETER_FRACTION * gaps.straight_line_m)
    has_odometer &= gaps.odometer_m <= MAX_SPEED_M_S * duration_s
    distance_m = np.where(
        has_odometer, np.fmax(gaps.odometer_m, gaps.straight_line_m), gaps.straight_line_m
    )
    is_explained = has_odometer | (distance_m <= MIN_GAP_DISPLACEMENT_M)
    is_gap &= is_explained | ~gaps.needs_evidence

    standing_s = (
        estimate_gap_standing_s(duration_s, distance_m, _MAX_COLD_START_DISTANCE_M) * is_gap
    )
    drivable_m = np.where(has_odometer, distance_m, distance_m.clip(max=_MAX_COLD_START_DISTANCE_M))
    is_non_stop = is_gap & (duration_s < MIN_STAY_S + drivable_m / UNTIMED_SPEED_M_S)
    is_non_stop &= distance_m <= MAX_TYPICAL_SPEED_M_S * duration_s + MAX_REPOSITION_DISTANCE_M
    is_cold_start = (standing_s > 0) & (is_explained | ~gaps.resumes_at_rest)
    is_driven = is_non_stop | is_cold_start | has_odometer
    return GapStates(
        standing_s=standing_s,
        is_driven=is_driven,
        distance_m=np.where(is_driven, distance_m, 0),
        is_untimed=is_driven & ~is_non_stop & ~is_cold_start,
    )
