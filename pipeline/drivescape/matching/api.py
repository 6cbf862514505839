"""The entry points of batch map matching."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Ints
from drivescape.matching.costs import HmmParameters
from drivescape.matching.fixes import OrderedFixes, order_fixes
from drivescape.matching.hmm.gaps import OutageLocations, split_path_at_gaps
from drivescape.matching.hmm.observations import build_observations
from drivescape.matching.hmm.outlier_filter import filter_outliers
from drivescape.matching.hmm.placement import locate_fixes
from drivescape.matching.hmm.records import (
    SEARCH_COUNTERS,
    MatchedFixArray,
    ObservationArray,
    PathNodeArray,
    RoutePointArray,
    SearchWorkspace,
    SegmentArray,
    TraversalArray,
)
from drivescape.matching.hmm.viterbi import decode_paths
from drivescape.matching.quality import flag_poor_matches
from drivescape.matching.results import MatchResult, build_match_result
from drivescape.matching.settings import MatcherName, MatchSettings
from drivescape.matching.statistics import MatchStatistics
from drivescape.matching.threads import get_task_counters, map_trace_batches, run_in_threads
from drivescape.roads.road_map import MapLike, RoadMap, resolve_map
from drivescape.storage.provenance import Provenance
from drivescape.traces.read import TraceSource, read_traces
lazy from drivescape.matching.leuven import decode_with_leuven

_MAX_UNINTERRUPTIBLE_LABELS = 1_000_000  # delays Ctrl-C by about 0.1 s


def match(
    traces: TraceSource,
    roads: MapLike,
    *,
    matcher: MatcherName | None = None,
    noise_m: float | None = None,
    max_gap_s: float | None = None,
    workers: int | None = None,
) -> MatchResult:
    """Map-match GNSS traces to a road network.

    Traces that match poorly or not at all are reported as warnings of the "drivescape" logger.

    Parameters
    ----------
    traces : TraceSource
        Any input that `read_traces` accepts, such as a path, a list of paths or a table.
    roads : RoadMap, str or os.PathLike
        The road network, or the path of a built map or of an OSM file.
    matcher : {"hmm", "leuven"}, optional
        The decoder. Defaults to "hmm". "leuven" requires the `leuven` extra.
    noise_m : float, optional
        The position error per axis in metres, from 1 to 100. Estimated for each trace if None.
    max_gap_s : float, optional
        Movement during a longer sampling gap starts a new segment. Defaults to 1800 seconds.
    workers : int, optional
        The number of threads. Defaults to the CPU count. It does not affect the result.

    Returns
    -------
    MatchResult
        The Arrow tables `fixes`, `traversals` and `routes`.

    Raises
    ------
    DrivescapeError
        If an argument is invalid, or if every fix is outside the map.
    """
    settings = MatchSettings.load(None, matcher=matcher, noise_m=noise_m, max_gap_s=max_gap_s)
    roads = resolve_map(roads, pois=False)
    if settings.matcher == "leuven":
        workers = 1  # it holds the GIL
    match_batch = partial(match_table, roads=roads, settings=settings)
    result = map_trace_batches(match_batch, read_traces(traces), workers)
    report_match_quality(result, roads)
    return result.with_provenance(Provenance.from_inputs([roads.record], settings=[settings]))


def report_match_quality[Result: MatchResult](result: Result, roads: RoadMap) -> Result:
    """Log the flagged and unmatched traces of `result`, which covers a whole input, and return it.

    Raise DrivescapeError if every fix is outside `roads`.
    """
    fixes = result.fixes
    routes = result.routes
    has_unmatched_trace = fixes["segment"].null_count and (
        len(routes["trace_id"].unique()) < len(fixes["trace_id"].unique())
    )
    if has_unmatched_trace or routes["doubt"].null_count < len(routes):
        MatchStatistics.from_tables(fixes, routes).report_unmatched_traces(roads)
    return result


def match_table(
    traces: pa.Table,
    roads: RoadMap,
    settings: MatchSettings,
    params: HmmParameters | None = None,
) -> MatchResult:
    """Match a table that conforms to `TRACES`, without reporting unmatched traces."""
    ordered_fixes = order_fixes(traces, roads.projection)
    arrays = match_ordered_fixes(ordered_fixes, roads, settings, params)
    return build_match_result(traces, ordered_fixes, roads.graph, **arrays._asdict())


class MatchArrays(NamedTuple):
    """The result of matching, as the kernels' record arrays."""

    observations: ObservationArray
    quality_flags: Ints  # by trace
    positions: MatchedFixArray  # by fix
    traversals: TraversalArray
    points: RoutePointArray
    segments: SegmentArray


def match_ordered_fixes(
    ordered_fixes: OrderedFixes,
    roads: RoadMap,
    settings: MatchSettings,
    params: HmmParameters | None = None,
) -> MatchArrays:
    """Run all stages of the matcher on `ordered_fixes`, whose records it updates in place.

    If the task is cancelled (see `run_cancellable`), the remaining traces are left unmatched.
    """
    graph = roads.graph
    params = (params or HmmParameters()).with_settings(settings)
    fixes = ordered_fixes.fixes
    fix_offsets = ordered_fixes.fix_offsets
    outages = OutageLocations.from_map(roads)
    qualities = filter_outliers(graph, params, fixes, fix_offsets)
    observations, observation_offsets, trace_sigmas_m = build_observations(
        graph, params, fixes, fix_offsets, outages.terminals
    )
    if settings.matcher == "leuven":
        paths = decode_with_leuven(roads, observations, observation_offsets)
    else:
        paths = _decode_interruptibly(roads, params, observations, observation_offsets)
    paths = split_path_at_gaps(graph, params, outages.is_tunnel, observations, paths)
    fix_sigmas_m = np.repeat(trace_sigmas_m, np.diff(fix_offsets))
    positions, traversals, points, segments = locate_fixes(
        graph, params, fixes, fix_sigmas_m, observations, paths
    )
    if settings.matcher == "leuven":
        positions["confidence"] = np.nan  # it reports no margin over the runner-up
    return MatchArrays(
        observations=observations,
        quality_flags=flag_poor_matches(graph, fixes, fix_offsets, qualities, positions),
        positions=positions,
        traversals=traversals,
        points=points,
        segments=segments,
    )


def _decode_interruptibly(
    roads: RoadMap, params: HmmParameters, observations: ObservationArray, observation_offsets: Ints
) -> PathNodeArray:
    """Call `decode_paths`. If it exceeds its label budget, continue in a cancellable thread."""
    thread_local = roads.get_derived(SearchWorkspace, threading.local)
    if not hasattr(thread_local, "workspace"):
        thread_local.workspace = SearchWorkspace.from_graph(roads.graph)
    counters = get_task_counters()
    if counters is None:
        counters = np.zeros(1, SEARCH_COUNTERS)
        counters["label_budget"] = _MAX_UNINTERRUPTIBLE_LABELS
    else:
        counters["label_budget"] = np.inf
    workspace = thread_local.workspace._replace(counters=counters)
    paths = decode_paths(roads.graph, params, workspace, observations, observation_offsets)
    if counters["label_budget"][0] >= 0:
        return paths
    next_trace = np.searchsorted(observation_offsets, paths["observation"].max(initial=-1), "right")
    decode_remainder = partial(
        _decode_interruptibly, roads, params, observations, observation_offsets[next_trace:]
    )
    return np.concatenate([paths, *run_in_threads([decode_remainder], thread_count=1)])
