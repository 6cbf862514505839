"""The nine driving states, and their transition graphs in the probability and duration views."""

import numpy as np
from numpy.typing import NDArray

from drivescape.core.arrays import Bools, Float32s, Floats, Ints, divide_or_fill
from drivescape.core.groups import mark_run_starts
from drivescape.drivers.measure.events import Thresholds
from drivescape.drivers.measure.samples import MAX_AUTOMATIC_STEP_S, Samples

STATES = tuple(
    f"{speed}, {direction}"
    for speed in ("accelerating", "decelerating", "constant speed")
    for direction in ("turning right", "turning left", "straight")
)

TransitionGraphs = NDArray[np.float32]  # axes: slot, view, source state, target state

VIEWS = ("probability", "duration")
PROBABILITY_VIEW = VIEWS.index("probability")
DURATION_VIEW = VIEWS.index("duration")
STATE_COUNT = len(STATES)
EDGE_COUNT = STATE_COUNT**2


def classify_states(samples: Samples, thresholds: Thresholds) -> Ints:
    """Return each sample's index into `STATES`.

    Accelerations over a longer step are rescaled as if the change took `MAX_AUTOMATIC_STEP_S`.
    """
    scale = np.maximum(samples.step_s / np.maximum(samples.trace_step_s, MAX_AUTOMATIC_STEP_S), 1)
    forward_m_s2 = samples.forward_m_s2 * scale
    leftward_m_s2 = samples.leftward_m_s2 * scale
    speed_state = np.where(np.abs(forward_m_s2) < thresholds.speed_change_m_s2, 2, forward_m_s2 < 0)
    direction_state = np.where(np.abs(leftward_m_s2) < thresholds.turn_m_s2, 2, leftward_m_s2 > 0)
    return 3 * speed_state + direction_state


def build_transition_graphs(
    slot: Ints, state: Ints, is_continuation: Bools, slot_count: int, duration_s: Floats
) -> TransitionGraphs:
    """Return both graphs of each slot, from the `slot`, `state` and `duration_s` of the samples.

    An edge's probability is its fraction of all pairs of consecutive samples. Its duration is the
    mean dwell time in the source state before that transition. A self-loop's duration is the
    state's overall mean dwell time.
    """
    has_predecessor = is_continuation & ~mark_run_starts(slot)

    def sum_by_edge(sources: Ints, targets: Ints, weights: Floats | None = None) -> Floats:
        edges = slot[sources] * EDGE_COUNT + state[sources] * STATE_COUNT + state[targets]
        sums = np.bincount(edges, weights, slot_count * EDGE_COUNT)
        return sums.astype(float).reshape(slot_count, EDGE_COUNT)

    successors = np.flatnonzero(has_predecessor)
    transition_counts = sum_by_edge(successors - 1, successors)
    run_starts = np.flatnonzero(mark_run_starts(state) | ~has_predecessor)
    dwell_s = np.add.reduceat(duration_s, run_starts)
    transition_runs = np.flatnonzero(has_predecessor[run_starts[1:]])  # end in a change of state
    sources = np.r_[run_starts, run_starts[transition_runs]]
    targets = np.r_[run_starts, run_starts[transition_runs + 1]]
    total_dwell_s = sum_by_edge(sources, targets, np.r_[dwell_s, dwell_s[transition_runs]])
    views = (
        divide_or_fill(transition_counts, transition_counts.sum(axis=1, keepdims=True), 0),
        divide_or_fill(total_dwell_s, sum_by_edge(sources, targets), 0),
    )
    return np.stack(views, 1).astype(np.float32).reshape(-1, len(VIEWS), STATE_COUNT, STATE_COUNT)


def compute_state_fractions(graphs: TransitionGraphs) -> Floats:
    """Return each slot's driving state vector: the fraction of its samples in each state."""
    return graphs[:, PROBABILITY_VIEW].sum(axis=2, dtype=float)


def normalise_edge_weights(graphs: TransitionGraphs, step_s: Float32s) -> TransitionGraphs:
    """Map weights to [0, 1] with concave functions, which amplify rare edges and short dwells."""
    duration_s = graphs[:, DURATION_VIEW]
    normalised_durations = duration_s / (duration_s + 4 * step_s[:, None, None])
    return np.stack([np.sqrt(graphs[:, PROBABILITY_VIEW]), normalised_durations], 1)
