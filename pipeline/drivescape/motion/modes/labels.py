"""Activity labels as evidence about the steps between samples."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import mark_run_starts
from drivescape.motion.modes.samples import Samples

# Any other activity, such as "stationary" or "ferry", occurs both in and outside a vehicle.
_ACTIVITIES = ("driving", "walking", "running", "cycling", "rail")
DRIVING, WALKING, RUNNING, CYCLING, RAIL, UNLABELLED = range(6)
MAX_SPEED_M_S_BY_LABEL = {WALKING: 4.0, RUNNING: 6.5, CYCLING: 12.5}
MAX_OVERSPEED_FRACTION = 0.1
LABEL_LATENCY_S = 60.0  # after a change of mode, a phone reports the previous one for this long
_MIN_MOVING_SPEED_M_S = 1.0
# Some phones report an activity with only a few of their fixes.
_MAX_LABEL_AGE_S = 180.0


def encode_step_labels(
    activity: pa.Array | None, samples: Samples, time_s: Floats, fix_offsets: Ints
) -> Ints:
    """Return the label of each step: the latest activity at its end, unless that is too old.

    `activity` and `time_s` have one element for each fix.
    """
    if activity is None or activity.null_count == len(activity):
        return np.full(len(samples.step_s), UNLABELLED, np.int8)
    codes = pc.index_in(activity.cast(pa.string()), pa.array(_ACTIVITIES)).fill_null(UNLABELLED)
    is_reported = np.array(activity.is_valid(), bool)
    is_reported[fix_offsets[:-1][np.diff(fix_offsets) > 0]] = True  # no label crosses logs
    latest = np.maximum.accumulate(np.where(is_reported, np.arange(len(activity)), 0))
    end_fixes = np.where(samples.is_log_end, samples.last_fix, np.roll(samples.first_fix, -1))
    is_recent = time_s[end_fixes] - time_s[latest[end_fixes]] <= _MAX_LABEL_AGE_S
    return np.where(is_recent, np.asarray(codes)[latest[end_fixes]], UNLABELLED).astype(np.int8)


def extend_over_labelled_steps(is_outside: Bools, samples: Samples, labels: Ints) -> Bools:
    """Extend the step mask `is_outside` over the fragments of a labelled walk or ride.

    A fragment lies between two marked periods, or between one and an end of the log. Nearly all
    of its movement has the label of a mode that can reach its speed.
    """
    if not is_outside.any():
        return is_outside
    is_first = mark_run_starts(is_outside, samples.is_log_end)
    runs = np.cumsum(is_first) - 1
    max_speed_m_s = np.array(
        [MAX_SPEED_M_S_BY_LABEL.get(code, 0) for code in range(UNLABELLED + 1)]
    )
    moving_s = samples.step_s * (samples.speed_m_s >= _MIN_MOVING_SPEED_M_S)
    unexplained_s = np.bincount(runs, moving_s * (samples.speed_m_s > max_speed_m_s[labels]))
    run_s = np.bincount(runs, moving_s)
    is_fragment = (run_s >= LABEL_LATENCY_S / 2) & (unexplained_s < MAX_OVERSPEED_FRACTION * run_s)
    is_fragment &= np.roll(is_outside[is_first], 1) | np.roll(is_outside[is_first], -1)
    return is_outside | is_fragment[runs]
