"""The record types and the workspace that the matcher's kernels share.

`along_m` is measured along an arc, `offset_m` along its link and `route_m` along a whole matched
segment. `x` and `y` are in the map's plane, where one unit is `scale` metres. An index is -1 if it
refers to nothing.

Saved tracker states hold raw `Fix`, `HmmObservation`, `Frontier`, `Hypothesis`, `PathNode` and
`MatchedFix` records, so the order and types of their fields are part of a stored format.
"""

from typing import NamedTuple, Protocol, cast

import numpy as np

from drivescape.core.arrays import Ints
from drivescape.core.heap import HEAP_ENTRY, HeapArray
from drivescape.core.records import Float32, Int32, Int64, RecordArray, make_dtype
from drivescape.roads.graph import Graph

# Fix validity: accepted, dead-reckoned from the logged speed and heading, rejected as an outlier,
# or without a position. Only the first two are matched.
ACCEPTED, DEAD_RECKONED, REJECTED, INVALID = range(4)

# Path node types: a segment's first observation, a later observation, the entry to an arc at a
# junction, and a U-turn within a link. Only the first two have an observation.
SEGMENT_START, EMISSION, ARC_ENTRY, U_TURN = range(4)

STATUSES = ("matched", "outlier", "off_road", "off_map", "duplicate", "no_position")
MATCHED, OUTLIER, OFF_ROAD, OFF_MAP, DUPLICATE, NO_POSITION = range(6)
END_REASONS = ("end", "gap", "off_road", "no_route")
TRACE_END, GAP, LEFT_ROAD, NO_ROUTE = range(4)

MAX_HYPOTHESES = 24
MAX_LABELS = 100_000
MAX_NEARBY_LINKS = 4096

# The initial value of a counter that is passed to another kernel. With a literal 0, Numba would
# compile that kernel twice: for the literal, and for int64.
ZERO = cast(int, np.int64(0))


class PlanePoint(Protocol):
    """The fields that a `Fix` and an `HmmObservation` have in common."""

    x: float
    y: float
    scale: float


class Fix(Protocol):
    """An input row. An unknown value is NaN."""

    x: float
    y: float
    scale: float
    time_s: float
    accuracy_m: Float32
    heading_rad: Float32  # radians clockwise from north
    speed_m_s: Float32
    validity: Int32  # the fix validity
    stay: Int32  # index of the first fix of its stay point


class SignalQuality(Protocol):
    """The outlier filter's statistics of one trace."""

    jitter_m: float  # a lower bound on the position error per axis
    jump_count: Int32  # displacements that no vehicle can make


class HmmObservation(Protocol):
    """The mean of a cluster of consecutive fixes. Its range of fixes may include rejected ones."""

    x: float
    y: float
    scale: float
    time_s: float  # the mean time of its fixes
    start_s: float
    end_s: float
    gap_s: float  # the sampling gap since the previous observation
    sigma_m: float
    white_variance: float
    heading_x: float  # the mean of the unit heading vectors
    heading_y: float
    skip_cost: float
    travel_cost: float  # the part of `skip_cost` that stands for the distance driven
    first_fix: Int32
    fix_count: Int32
    follows_gap: bool  # no route may join it to the previous observation
    is_stay_point: bool
    is_repeated: bool  # its fixes repeat one position, because of a stop or a frozen receiver


class Hypothesis(Protocol):
    """An HMM state in the beam: a position on an arc, with the best path that leads to it."""

    cost: float
    along_m: float
    x: float
    y: float
    drift_x: float  # the mean and covariance of the Kalman estimate of the GNSS drift
    drift_y: float
    drift_xx: float
    drift_xy: float
    drift_yy: float
    margin: float  # how much more the runner-up costs
    arc: Int32
    via_state: Int32  # progress into a via-way restriction, from `apply_turn`
    observation: Int32  # the last one that it matched to a road
    node: Int32  # its leaf in the backpointer tree
    break_node: Int32  # the last node of the previous segment
    label: Int32
    runner_up: Int32  # the node of the second-best path to this state


class Frontier(Protocol):
    """The decoder's state after an observation, apart from the hypotheses.

    The unmatched state is that of being on no road. From it a new segment may start anywhere.
    """

    best_cost: float
    unmatched_cost: float
    hypothesis_count: Int32
    best_node: Int32
    unmatched_node: Int32
    break_node: Int32  # where the best path last broke off
    node_count: Int32


class Transition(Protocol):
    """The cost terms of the move from one hypothesis to the current observation."""

    elapsed_s: float
    max_length_m: float
    chord_m: float
    radius_m: float  # the search radius around the observation
    duration_factor: float  # scales travel times; below 1 if the vehicle exceeds the map's speeds
    weight: float  # of the route preference costs
    heuristic_per_m: float
    detour_per_m: float  # 0 at the start of a segment
    shortfall_per_m: float
    drift_x: float  # the predicted mean and covariance of the GNSS drift
    drift_y: float
    drift_xx: float
    drift_xy: float
    drift_yy: float
    break_node: Int32
    is_timed: bool


class SearchLabel(Protocol):
    """An A* label: the cheapest known route onto an arc in the search for one observation."""

    cost: float
    key: float  # `cost` plus the heuristic
    start_m: Float32  # where the route joins the arc
    length_m: Float32  # of the route so far
    duration_s: Float32
    end_distance_m: Float32  # from the arc's end to the observation
    margin: Float32  # how much more the runner-up costs
    arc: Int32
    via_state: Int32
    parent: Int32
    source: Int32  # the hypothesis at which the route starts
    runner_up: Int32  # the node of the second-best source
    node: Int32  # its own node, once it is in the backpointer tree
    is_near: bool  # the arc may be within the observation's search radius
    is_closed: bool
    is_u_turn: bool


class PathNode(Protocol):
    """A node of the backpointer tree of all hypotheses. A decoded path is one branch."""

    along_m: Float32
    drift_x: Float32
    drift_y: Float32
    margin: Float32
    node_type: Int32
    arc: Int32
    observation: Int32
    parent: Int32
    runner_up: Int32


class MatchedFix(Protocol):
    """The matched position and status of a fix. `arc` is -1 if it is on no segment."""

    x: float
    y: float
    route_m: float
    offset_m: float
    error_m: float
    confidence: float
    reach_m: Float32  # the search radius
    along_sigma_m: Float32  # the standard deviation along the road
    status: Int32
    segment: Int32
    arc: Int32
    is_observed: bool  # projected onto the route, not interpolated


class ArcTraversal(Protocol):
    """The part of an arc that a segment drives, from `from_m` to `to_m` along it."""

    from_m: float
    to_m: float
    route_m: float  # at its start
    entered_s: float
    left_s: float
    inferred_m: float
    segment: Int32
    arc: Int32
    fix_count: Int32
    inferred: bool
    banned_turn: bool


class RoutePoint(Protocol):
    """A vertex of a segment's polyline."""

    x: float
    y: float
    route_m: float


class RouteSegment(Protocol):
    """An unbroken part of a matched trace."""

    first_fix: Int32
    last_fix: Int32
    point_count: Int32


class SearchCounters(Protocol):
    """The used length of each workspace array, and the bounds of the current search."""

    label_count: Int64
    heap_size: Int64
    candidate_count: Int64
    node_count: Int64
    is_cancelled: Int64  # another thread may set it
    best_cost: float
    cost_limit: float
    beam_width: float
    search_beam_width: float
    label_budget: float  # decoding stops when it is negative


FIX = make_dtype(Fix)
SIGNAL_QUALITY = make_dtype(SignalQuality)
OBSERVATION = make_dtype(HmmObservation)
HYPOTHESIS = make_dtype(Hypothesis)
FRONTIER = make_dtype(Frontier)
TRANSITION = make_dtype(Transition)
LABEL = make_dtype(SearchLabel)
PATH_NODE = make_dtype(PathNode)
MATCHED_FIX = make_dtype(MatchedFix)
TRAVERSAL = make_dtype(ArcTraversal)
ROUTE_POINT = make_dtype(RoutePoint)
SEGMENT = make_dtype(RouteSegment)
SEARCH_COUNTERS = make_dtype(SearchCounters, align=False)

type FixArray = RecordArray[Fix]
type SignalQualityArray = RecordArray[SignalQuality]
type ObservationArray = RecordArray[HmmObservation]
type HypothesisArray = RecordArray[Hypothesis]
type FrontierArray = RecordArray[Frontier]
type TransitionArray = RecordArray[Transition]
type LabelArray = RecordArray[SearchLabel]
type PathNodeArray = RecordArray[PathNode]
type MatchedFixArray = RecordArray[MatchedFix]
type TraversalArray = RecordArray[ArcTraversal]
type RoutePointArray = RecordArray[RoutePoint]
type SegmentArray = RecordArray[RouteSegment]
type SearchCountersArray = RecordArray[SearchCounters]


class SearchWorkspace(NamedTuple):
    """The preallocated arrays of the A* search. Each thread has its own."""

    counters: SearchCountersArray  # one record
    labels: LabelArray
    label_of_arc: Ints  # an entry is valid only if its label has that arc, so it is never cleared
    heap: HeapArray
    transitions: TransitionArray  # by source hypothesis, then one for the start of a segment
    candidates: HypothesisArray  # the new hypotheses, then one temporary record
    link_buffer: Ints

    @classmethod
    def from_graph(cls, graph: Graph, max_labels: int = MAX_LABELS) -> SearchWorkspace:
        """Allocate a workspace for searches of at most `max_labels` labels."""
        return cls(
            counters=np.zeros(1, SEARCH_COUNTERS),
            labels=np.empty(max_labels, LABEL),
            label_of_arc=np.zeros(len(graph.arcs), np.uint32),
            heap=np.empty(max_labels, HEAP_ENTRY),
            transitions=np.empty(MAX_HYPOTHESES + 1, TRANSITION),
            candidates=np.empty(MAX_HYPOTHESES + 1, HYPOTHESIS),
            link_buffer=np.empty(MAX_NEARBY_LINKS, np.int32),
        )
