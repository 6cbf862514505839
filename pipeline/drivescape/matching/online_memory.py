"""The fixed-size arrays of the online matcher: each vehicle's memory and each thread's buffers."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from drivescape.core.arrays import Floats, Ints
from drivescape.core.fingerprint import hash_repr
from drivescape.core.records import Int64, RecordArray, make_dtype
from drivescape.matching.costs import (
    MAX_ONLINE_LABELS,
    MAX_ONLINE_NODES,
    NOISE_SAMPLE_COUNT,
    ONLINE_OBSERVATION_COUNT,
)
from drivescape.matching.hmm import records
from drivescape.matching.hmm.online_outlier_filter import (
    FILTER_STATE,
    HISTORY_SIZE,
    FilterStateArray,
)
from drivescape.matching.hmm.online_selection import FEATURE_COUNT
from drivescape.matching.hmm.records import (
    MAX_HYPOTHESES,
    FixArray,
    FrontierArray,
    HypothesisArray,
    MatchedFixArray,
    ObservationArray,
    PathNodeArray,
)
from drivescape.roads.graph import Graph

MAX_OBSERVATION_FIXES = 60  # a longer stop becomes several observations
RETAINED_FIX_COUNT = MAX_OBSERVATION_FIXES + NOISE_SAMPLE_COUNT

# Indices into `frontiers` and `hypotheses`: the state after the last complete observation, and the
# state after a provisional observation of the newest fixes.
COMMITTED = 0
PROVISIONAL = 1

type ArraySpec = tuple[int | tuple[int, int], np.dtype[Any]]  # shape and dtype


class OnlineState(Protocol):
    """The scalar state of the online matcher."""

    fix_count: Int64
    discarded_fix_count: Int64  # fixes that preceded the first one in the array
    first_pending_fix: Int64  # the first fix that is in no committed observation
    observation_count: Int64  # committed ones
    misfit_streak: Int64  # consecutive fixes that were cheaper to skip than to match
    via_state: Int64
    sigma_m: float
    jitter_m: float
    misfit_fraction: float  # an exponential moving average


class VehicleMemory(NamedTuple):
    """The whole state of one vehicle. Saved tracker states hold the raw bytes of these arrays."""

    state: RecordArray[OnlineState]  # one record
    fixes: FixArray
    observations: ObservationArray
    frontiers: FrontierArray
    hypotheses: RecordArray[HypothesisArray]
    tree: PathNodeArray
    position: MatchedFixArray  # one record, for the latest fix
    filter_state: FilterStateArray  # one record
    filter_history: FixArray


MEMORY_SPECS: dict[str, ArraySpec] = {
    "state": (1, make_dtype(OnlineState, align=False)),
    "fixes": (2 * RETAINED_FIX_COUNT, records.FIX),
    "observations": (2 * ONLINE_OBSERVATION_COUNT, records.OBSERVATION),
    "frontiers": (2, records.FRONTIER),
    "hypotheses": ((2, MAX_HYPOTHESES), records.HYPOTHESIS),
    "tree": (MAX_ONLINE_NODES, records.PATH_NODE),
    "position": (1, records.MATCHED_FIX),
    "filter_state": (1, FILTER_STATE),
    "filter_history": (HISTORY_SIZE, records.FIX),
}


class ThreadBuffers(NamedTuple):
    """The temporary arrays that all vehicles on one map share within a thread."""

    tree: PathNodeArray
    path: PathNodeArray
    observations: ObservationArray
    sigmas_m: Floats  # by fix
    regrets: Floats  # by node
    new_node_indices: Ints  # by node
    margins: Floats  # by observation
    features: Floats  # by hypothesis
    samples: Floats
    fix_indices: Ints  # 0, 1, 2, ...
    link_marks: Ints  # by link; the extra last element is the latest mark


def allocate_memory() -> VehicleMemory:
    """Return the memory of a vehicle that has no fixes yet."""
    memory = VehicleMemory(**{name: np.zeros(*spec) for name, spec in MEMORY_SPECS.items()})
    memory.position["arc"] = -1
    memory.position["status"] = records.NO_POSITION
    return memory


def allocate_buffers(graph: Graph) -> ThreadBuffers:
    """Return uninitialised buffers for one thread on `graph`."""
    max_nodes = MAX_ONLINE_NODES + MAX_ONLINE_LABELS + MAX_HYPOTHESES
    return ThreadBuffers(
        tree=np.empty(max_nodes, records.PATH_NODE),
        path=np.empty(max_nodes, records.PATH_NODE),
        observations=np.empty(2 * ONLINE_OBSERVATION_COUNT, records.OBSERVATION),
        sigmas_m=np.empty(2 * RETAINED_FIX_COUNT),
        regrets=np.empty(max_nodes),
        new_node_indices=np.empty(max_nodes, np.int32),
        margins=np.empty(2 * ONLINE_OBSERVATION_COUNT),
        features=np.empty((MAX_HYPOTHESES, FEATURE_COUNT + 1)),
        samples=np.empty(NOISE_SAMPLE_COUNT),
        fix_indices=np.arange(2 * RETAINED_FIX_COUNT, dtype=np.int32),
        link_marks=np.zeros(len(graph.way_ids) + 1, np.int64),
    )


def hash_layout(specs: Iterable[ArraySpec]) -> str:
    """Return a hash of the shapes, field types and padding of `specs`, without the field names."""
    return hash_repr([(shape, [field[1:] for field in dtype.descr]) for shape, dtype in specs])
