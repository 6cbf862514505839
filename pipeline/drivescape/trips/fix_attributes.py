"""The zones and geofences of each fix: from its link interval, or else from nearby POIs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints, divide_or_fill
from drivescape.core.groups import (
    compute_group_medians,
    find_runs,
    mark_run_starts,
    round_to_fixed_point,
)
from drivescape.matching.costs import UNTIMED_SPEED_M_S
from drivescape.matching.fixes import OrderedFixes
from drivescape.matching.hmm.records import ACCEPTED, FixArray
from drivescape.matching.results import MatchResult
from drivescape.motion.sensor_log import find_route_indices
from drivescape.spans.borders import BORDER_TOLERANCE_M, FIX_TOLERANCE_M
from drivescape.spans.index import SpanIndex
from drivescape.spans.intervals import LabelSets, LinkIntervals, interval_to_label_set
from drivescape.spans.off_road_zones import (
    build_centred_windows,
    compute_window_medians,
    has_map_coverage,
    is_poor_match,
)
from drivescape.zones.road_zones import RoadZones

_MATCH_COLUMNS = ["lon", "lat", "status", "link_id", "forward", "offset_m", "error_m"]
_MIN_OFF_ROAD_FIX_COUNT = 3
_ONE_EMPTY_SET = LabelSets(offsets=np.zeros(2, np.int64), labels=np.empty(0, np.int64))


class LabelledFixes(NamedTuple):
    """Fixes in driving order, with their labels."""

    row: Ints  # of the input table
    trace: Ints
    time_s: Floats
    stay_point: Ints  # -1 outside a stay point
    zone_segment: Ints  # -1 if the zones do not come from a road
    label_set: Ints
    is_mapped: Bools  # whether the zones are known
    lonlat: Floats  # as logged, or the median of the stay point
    route: Ints  # the row of the routes table, or -1


class FixAttributes(NamedTuple):
    """All fixes in driving order, with the label sets that they refer to."""

    fixes: LabelledFixes
    probabilities: Floats  # a column for each label of the zone model; NaN if unknown
    has_position: Bools  # accepted, or interpolated on a road
    is_measured: Bools  # only these fixes contribute to visits, speeds and distances
    label_sets: LabelSets


def compute_fix_attributes(
    result: MatchResult,
    ordered_fixes: OrderedFixes,
    span_index: SpanIndex,
    intervals: LinkIntervals,
) -> FixAttributes:
    """Label each of `ordered_fixes`. `intervals` must cover the links in `result`."""
    row = ordered_fixes.find_source_rows()
    trace = ordered_fixes.trace_of_row[row]
    time_s = _estimate_missing_times_s(ordered_fixes.fixes, trace)
    stay_point = ordered_fixes.fixes["stay"]
    is_accepted = ordered_fixes.fixes["validity"] == ACCEPTED
    matches = result.fixes.select(_MATCH_COLUMNS).take(row)

    is_on_road = _is_matched_to_road(matches, trace, time_s)
    zone_segment, label_set = _find_road_labels(matches, is_on_road, intervals)
    probabilities = np.full((len(matches), len(span_index.model_labels)), np.nan)
    probabilities[is_on_road] = intervals.zone_segments.probabilities[zone_segment[is_on_road]]

    stationary = np.flatnonzero(is_accepted & (stay_point >= 0))
    lonlat = np.column_stack([matches["lon"], matches["lat"]])
    lonlat[stationary] = _broadcast_stay_point_medians(lonlat[stationary], stay_point[stationary])
    if len(off_road := np.flatnonzero(is_accepted & ~is_on_road)):
        probabilities[off_road] = _score_off_road_positions(
            span_index.zones, lonlat[off_road], trace[off_road], time_s[off_road]
        )

    # A yard is often unmapped, so the geofences of a parked vehicle depend on its own position.
    relabelled = np.union1d(off_road, stationary) if span_index.geofences.names else off_road
    label_sets, label_set[relabelled] = _add_position_labels(
        span_index,
        label_sets=intervals.label_sets.concatenate_sets(_ONE_EMPTY_SET),
        label_set=label_set[relabelled],
        lonlat=lonlat[relabelled],
        probabilities=probabilities[relabelled],
        is_parked=stay_point[relabelled] >= 0,
    )
    route_of_row = find_route_indices(result, ordered_fixes.trace_of_row, ordered_fixes.trace_ids)
    return FixAttributes(
        fixes=LabelledFixes(
            row=row,
            trace=trace,
            time_s=time_s,
            stay_point=stay_point,
            zone_segment=zone_segment,
            label_set=label_set,
            is_mapped=~np.isnan(probabilities[:, 0]),
            lonlat=lonlat,
            route=route_of_row[row],
        ),
        probabilities=probabilities,
        has_position=is_on_road | is_accepted,
        is_measured=_mark_measured_fixes(matches, trace, stay_point, is_accepted),
        label_sets=label_sets,
    )


def _mark_measured_fixes(
    matches: pa.Table, trace: Ints, stay_point: Ints, is_accepted: Bools
) -> Bools:
    """Return a mask of the accepted fixes, without those that the matcher skipped.

    A skipped stay point is in an unmapped yard, and several skipped fixes in a row beyond the end
    of a route are on an unmapped road, so both are retained.
    """
    is_skipped = np.asarray(pc.equal(matches["status"], "outlier"), bool)[is_accepted]
    is_skipped &= stay_point[is_accepted] < 0
    has_link = np.asarray(matches["link_id"].is_valid(), bool)[is_accepted]
    run_size = find_runs(mark_run_starts(trace[is_accepted], has_link)).size
    is_measured = is_accepted.copy()
    is_measured[is_accepted] = ~is_skipped | (~has_link & (run_size >= _MIN_OFF_ROAD_FIX_COUNT))
    return is_measured


def _estimate_missing_times_s(fixes: FixArray, trace: Ints) -> Floats:
    """Return the times of `fixes`, with estimates for the untimed fixes of mostly timed traces.

    Otherwise a single null time could leave a trip undated, or hide the stop before it.
    """
    time_s = fixes["time_s"]
    is_untimed = np.isnan(time_s)
    if not is_untimed.any():
        return time_s
    is_mostly_timed = 2 * np.bincount(trace, is_untimed) < np.bincount(trace)
    missing = np.flatnonzero(is_untimed & is_mostly_timed[trace])
    timed = np.flatnonzero(~is_untimed)
    neighbours = timed.take(np.searchsorted(timed, missing) + np.array([[-1], [0]]), mode="clip")
    previous, following = neighbours
    is_neighbour = (trace[neighbours] == trace[missing]) & [previous < missing, following > missing]
    previous_s, following_s = np.where(is_neighbour, time_s[neighbours], np.nan)

    step_m = np.hypot(np.diff(fixes["x"]), np.diff(fixes["y"])) * fixes["scale"][1:]
    is_accepted = fixes["validity"] == ACCEPTED
    step_s = np.where(is_accepted[1:] & is_accepted[:-1], step_m / UNTIMED_SPEED_M_S, 0)
    elapsed_s = np.r_[0, np.cumsum(round_to_fixed_point(step_s))]
    # In a long gap the fixes lead up to the next timed one, as they do after a receiver's start-up.
    fraction = divide_or_fill(missing - previous, following - previous)
    estimate_s = np.fmax(
        previous_s + fraction * (following_s - previous_s),
        following_s - (elapsed_s[following] - elapsed_s[missing]),
    )
    time_s = time_s.copy()
    time_s[missing] = np.where(
        is_neighbour[1], estimate_s, previous_s + (elapsed_s[missing] - elapsed_s[previous])
    )
    return time_s


def _is_matched_to_road(matches: pa.Table, trace: Ints, time_s: Floats) -> Bools:
    """Return whether each fix has a link, and its window of fixes is not a poor match."""
    has_link = np.asarray(matches["link_id"].is_valid(), bool)
    if not len(matches):
        return has_link
    # An outlier's matched position is interpolated, so its error does not measure the match.
    is_matched = np.asarray(pc.equal(matches["status"], "matched"), bool)
    error_m = np.where(is_matched, matches["error_m"].to_numpy(), 0)
    window_errors_m = error_m[build_centred_windows(trace, time_s).T]
    return has_link & ~(is_matched & is_poor_match(window_errors_m))


def _find_road_labels(
    matches: pa.Table, is_on_road: Bools, intervals: LinkIntervals
) -> tuple[Ints, Ints]:
    """Return each fix's zone segment and label set. Off the road they are -1 and the set count."""
    positions = matches.select(["link_id", "offset_m", "forward"]).filter(is_on_road)
    interval = intervals.find_intervals(
        positions["link_id"].to_numpy(), positions["offset_m"].to_numpy()
    )
    zone_segment = np.full(len(matches), -1)
    zone_segment[is_on_road] = intervals.zone_segment[interval]
    label_set = np.full(len(matches), intervals.label_sets.set_count)
    label_set[is_on_road] = interval_to_label_set(
        interval, is_backward=~np.asarray(positions["forward"], bool)
    )
    return zone_segment, label_set


def _broadcast_stay_point_medians(lonlat: Floats, stay_point: Ints) -> Floats:
    """Return, for each row of `lonlat`, the median position of its `stay_point`."""
    group = np.cumsum(mark_run_starts(stay_point)) - 1
    medians = [compute_group_medians(group, axis, len(group))[group] for axis in lonlat.T]
    return np.column_stack(medians)


def _score_off_road_positions(
    zones: RoadZones, lonlat: Floats, trace: Ints, time_s: Floats
) -> Floats:
    """Return the median-filtered zone probabilities at `lonlat`; NaN where the map has no data."""
    is_distinct = mark_run_starts(*lonlat.T)  # a stay point is scored once
    probabilities = zones.around(*lonlat[is_distinct].T)[np.cumsum(is_distinct) - 1]
    probabilities = compute_window_medians(probabilities[build_centred_windows(trace, time_s)])
    is_mapped = has_map_coverage(zones, lonlat, probabilities)
    return np.where(is_mapped[:, None], probabilities, np.nan)


def _add_position_labels(
    span_index: SpanIndex,
    *,
    label_sets: LabelSets,
    label_set: Ints,
    lonlat: Floats,
    probabilities: Floats,
    is_parked: Bools,
) -> tuple[LabelSets, Ints]:
    """Add to each fix's `label_set` the zones of its `probabilities` and geofences at its `lonlat`.

    Return `label_sets` with the new sets appended, and the new index of each fix's set.
    """
    is_positive = probabilities >= span_index.zones.model.thresholds
    is_distinct = mark_run_starts(label_set, *lonlat.T, *is_positive.T, is_parked)
    road_set, road_label = label_sets.list_pairs(label_set[is_distinct])
    zone_set, zone_label = np.nonzero(is_positive[is_distinct])
    geofence_set, geofence_label = _find_geofence_labels(
        span_index, lonlat[is_distinct], is_parked[is_distinct]
    )
    # A geofence on the road also needs a position within its tolerance, and so not in a hole.
    _, (first_outer_label, _), _ = span_index.list_geofence_margins(0)
    outer_label = road_label - span_index.geofence_labels.start + first_outer_label
    is_kept = ~span_index.is_geofence_label(road_label) | (
        (road_label < span_index.zone_labels.stop)
        & np.isin(road_set << 32 | outer_label, geofence_set << 32 | geofence_label)
    )
    new_sets = LabelSets.from_pairs(
        np.concatenate([road_set[is_kept], zone_set, geofence_set]),
        np.concatenate([road_label[is_kept], zone_label, geofence_label]),
        set_count=int(is_distinct.sum()),
    )
    return label_sets.concatenate_sets(new_sets), label_sets.set_count + np.cumsum(is_distinct) - 1


def _find_geofence_labels(
    span_index: SpanIndex, lonlat: Floats, is_parked: Bools
) -> tuple[Ints, Ints]:
    """Return pairs of a row of `lonlat` and a geofence's label, outer label or inner label."""
    rows = []
    labels = []
    for is_selected, tolerance_m in (is_parked, BORDER_TOLERANCE_M), (~is_parked, FIX_TOLERANCE_M):
        for first_label, margin_m in span_index.list_geofence_margins(tolerance_m):
            row, geofence = span_index.geofences.intersect_points(lonlat[is_selected], margin_m)
            rows.append(np.flatnonzero(is_selected)[row])
            labels.append(first_label + geofence)
    return np.concatenate(rows), np.concatenate(labels)
