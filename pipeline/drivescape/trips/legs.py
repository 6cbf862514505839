"""Legs: each stop candidate of a log, with the movement up to the next candidate."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.geodesy import compute_distances_m
from drivescape.core.groups import (
    argmax_by_group_total,
    concatenate_ranges,
    mark_run_starts,
    offsets_to_groups,
    sizes_to_offsets,
)
from drivescape.matching.costs import MIN_GAP_DISPLACEMENT_M
from drivescape.roads.graph import arc_to_link, is_forward
from drivescape.roads.link_geometry import compute_substring_points
from drivescape.roads.road_map import RoadMap
from drivescape.spans.index import SpanIndex
from drivescape.spans.intervals import LabelSets
from drivescape.storage.tables import nan_to_null
from drivescape.trips.fix_attributes import LabelledFixes
from drivescape.trips.stop_candidates import IGNITION_OFF, LOG_END, LOG_START, StopCandidates
from drivescape.trips.timeline import Timeline
from drivescape.trips.traffic_stops import is_at_rest

# The columns of a leg that are summed over a trip.
LEG_TOTALS = (
    *("distance_m", "inferred_m", "off_road_m", "unzoned_m", "unmapped_m"),
    *("carried_s", "carried_line_m"),  # on ferries: the time, and the straight lines between fixes
)

# Two stop candidates are one stop if they are this close, and the drive between them this short.
MAX_REPOSITION_OFFSET_M = 60.0
MAX_REPOSITION_DISTANCE_M = 150.0
MAX_POSITION_NOISE_M = 20.0  # replaces that offset if the ignition is off at both


class Legs(NamedTuple):
    """The stop candidates of a timeline, and the steps between them."""

    candidates: StopCandidates
    is_manoeuvre: Bools  # whether the leg's movement is within a stop, or may be
    is_at_rest: Bools  # whether the vehicle is slow just after the candidate's first point
    step_points: Ints  # the start of each step of the other legs
    step_leg: Ints


def find_legs(
    candidates: StopCandidates, timeline: Timeline, fixes: LabelledFixes, min_stop_s: float
) -> Legs:
    """Return the legs of `timeline`, whose measured fixes are `fixes`."""
    candidate_type = candidates.candidate_type
    is_final = candidate_type == LOG_END
    next_first_point = np.roll(candidates.first_point, -1)
    travelled_m = timeline.accumulate_lengths_m()
    is_off = candidate_type == IGNITION_OFF
    is_repositioning = mark_repositioning(
        fixes.lonlat[timeline.fix[candidates.first_point]],
        travelled_m[next_first_point] - travelled_m[candidates.last_point],
        is_off,
    )
    is_repositioning &= ~is_final & np.isfinite(candidates.start_s)
    # The vehicle may stand before or after the log, which only the adjacent logs can show.
    may_be_parked = is_off | is_final | (candidate_type == LOG_START)
    standing_s = np.where(
        may_be_parked, np.inf, np.nan_to_num(candidates.end_s - candidates.start_s)
    )
    is_manoeuvre = is_repositioning & (pool_standing_s(is_repositioning, standing_s) >= min_stop_s)
    step_counts = np.where(is_final | is_manoeuvre, 0, next_first_point - candidates.last_point)
    return Legs(
        candidates=candidates,
        is_manoeuvre=is_manoeuvre,
        is_at_rest=is_at_rest(timeline, candidates.first_point),
        step_points=concatenate_ranges(candidates.last_point, step_counts),
        step_leg=offsets_to_groups(sizes_to_offsets(step_counts)),
    )


def mark_repositioning(lonlat: Floats, distance_m: Floats, is_ignition_off: Bools) -> Bools:
    """Return whether each candidate at `lonlat`, `distance_m` before the next, shares its place."""
    offset_m = compute_distances_m(lonlat, np.roll(lonlat, -1, axis=0))
    is_between_off = is_ignition_off & np.roll(is_ignition_off, -1)
    max_offset_m = np.where(is_between_off, MAX_POSITION_NOISE_M, MAX_REPOSITION_OFFSET_M)
    # Two stays beside the road may be further apart than their matched positions.
    max_offset_m[distance_m < MAX_POSITION_NOISE_M] = MIN_GAP_DISPLACEMENT_M
    return (offset_m < max_offset_m) & (distance_m < MAX_REPOSITION_DISTANCE_M)


def pool_standing_s(is_repositioning: Bools, standing_s: Floats) -> Floats:
    """Return, for each leg, the total `standing_s` of the legs that repositioning links it to."""
    group = np.cumsum(~np.roll(is_repositioning, 1))
    return np.bincount(group, standing_s)[group].astype(float)


def restrict_to_legs(timeline: Timeline, legs: Legs) -> Timeline:
    """Return `timeline` without the distance inside stops, so that all its sums agree."""
    is_driven = np.zeros(len(timeline.trace), bool)
    is_driven[legs.step_points] = True
    return timeline._replace(
        length_m=timeline.length_m * is_driven,
        inferred_m=timeline.inferred_m * is_driven,
        off_road_m=timeline.off_road_m * is_driven,
    )


def find_dominant_sources(legs: Legs, timeline: Timeline, source: Ints) -> tuple[Ints, Ints]:
    """Return the commonest `source` of the measured fixes that each leg reaches, and its count.

    A leg that reaches no fix has the source of its candidate, and a count of 0.
    """
    fix = timeline.fix[legs.step_points + 1]
    leg = legs.step_leg[fix >= 0]
    reached_source = source[fix[fix >= 0]]
    is_first = mark_run_starts(leg, reached_source)
    run_sizes = np.diff(np.flatnonzero(is_first), append=len(leg))
    best, totals = argmax_by_group_total(leg[is_first], reached_source[is_first], run_sizes)
    leg_source = source[timeline.fix[legs.candidates.last_point]]
    fix_counts = np.zeros(len(leg_source))
    leg_source[leg[is_first][best]] = reached_source[is_first][best]
    fix_counts[leg[is_first][best]] = totals
    return leg_source, fix_counts.astype(np.int64)


def describe_legs(
    legs: Legs,
    timeline: Timeline,
    fixes: LabelledFixes,
    label_sets: LabelSets,
    span_index: SpanIndex,
) -> dict[str, Any]:
    """Return the columns of `legs` that come from `timeline`.

    `start_s`, `end_s` and the positions are those of the stop candidate. `lon` and `lat` are as
    logged, and the arrival and the departure are on the path.
    """
    candidates = legs.candidates
    leg_count = len(legs.is_manoeuvre)
    top_speed_kmh = np.full(leg_count, np.nan)
    np.fmax.at(top_speed_kmh, legs.step_leg, timeline.speed_kmh[legs.step_points])
    np.fmax.at(top_speed_kmh, legs.step_leg, timeline.speed_kmh[legs.step_points + 1])
    first_points = select_rows(timeline, candidates.first_point)
    columns = {
        "start_s": candidates.start_s,
        "end_s": candidates.end_s,
        "link_id": pa.array(arc_to_link(first_points.arc), pa.int64(), mask=first_points.arc < 0),
        "zones": label_sets.list_names(
            first_points.label_set, span_index.label_names, span_index.zone_labels
        ),
        "is_mapped": fixes.is_mapped[first_points.fix],
        "is_final": candidates.candidate_type == LOG_END,
        "is_ignition_off": candidates.candidate_type == IGNITION_OFF,
        "is_manoeuvre": legs.is_manoeuvre,
        "is_at_rest": legs.is_at_rest,
        "top_speed_kmh": nan_to_null(top_speed_kmh),
        "line": _build_leg_lines(
            timeline, legs.step_points, legs.step_leg, leg_count, span_index.roads
        ),
    }
    for prefix, lonlat in (
        ("", fixes.lonlat[first_points.fix]),
        ("arrival_", first_points.lonlat),
        ("departure_", timeline.lonlat[candidates.last_point]),
    ):
        columns |= {f"{prefix}lon": lonlat[:, 0], f"{prefix}lat": lonlat[:, 1]}
    has_zone = label_sets.has_any_label(span_index.zone_labels)
    for name, values in _compute_step_totals(timeline, fixes, legs.step_points, has_zone).items():
        columns[name] = np.bincount(legs.step_leg, values, leg_count).astype(float)
    return columns


def _compute_step_totals(
    timeline: Timeline, fixes: LabelledFixes, points: Ints, has_zone: Bools
) -> dict[str, Floats]:
    """Return `LEG_TOTALS` for the step after each of `points`. `has_zone` is by label set."""
    length_m = timeline.length_m[points]
    latest_fix = np.maximum.accumulate(timeline.fix)[points]
    is_mapped = fixes.is_mapped[latest_fix] | (timeline.zone_segment[points] >= 0)
    duration_s = timeline.time_s[points + 1] - timeline.time_s[points]
    is_carried = timeline.is_carried[points]
    carried_line_m = np.zeros(len(points))
    carried_line_m[is_carried] = compute_distances_m(
        timeline.lonlat[points[is_carried]], timeline.lonlat[points[is_carried] + 1]
    )
    return {
        "distance_m": length_m,
        "inferred_m": timeline.inferred_m[points],
        "off_road_m": timeline.off_road_m[points],
        "unzoned_m": length_m * (is_mapped & ~has_zone[timeline.label_set[points]]),
        "unmapped_m": length_m * ~is_mapped,
        "carried_s": np.nan_to_num(np.where(is_carried, duration_s, 0)),
        "carried_line_m": carried_line_m,
    }


def _build_leg_lines(
    timeline: Timeline, points: Ints, leg: Ints, leg_count: int, roads: RoadMap
) -> pa.Array:
    """Return each leg's polyline along the links, as interleaved longitudes and latitudes.

    `points` are the timeline points at which the steps start, and `leg` is the leg of each.
    """
    arc = timeline.arc[points]
    is_on_link = (arc >= 0) & timeline.is_continuous[points] & (timeline.arc[points + 1] >= 0)
    # A run is a sequence of steps along one arc.
    run_starts = np.flatnonzero(mark_run_starts(leg, arc, is_on_link) | ~is_on_link)
    length_m = np.add.reduceat(timeline.length_m[points], run_starts)[is_on_link[run_starts]]
    run_starts = run_starts[is_on_link[run_starts]]
    start_m = timeline.offset_m[points[run_starts]]
    end_m = start_m + np.where(is_forward(arc[run_starts]), length_m, -length_m)
    link_lonlat, run = compute_substring_points(
        roads.graph, arc_to_link(arc[run_starts]), start_m, end_m
    )
    is_run_end = np.roll(mark_run_starts(run), -1)  # dropped, since the next step starts there

    straight_steps = np.flatnonzero(~is_on_link)
    last_steps = np.flatnonzero(np.roll(mark_run_starts(leg), -1))
    lonlat = np.r_[
        link_lonlat[~is_run_end],
        timeline.lonlat[np.r_[points[straight_steps], points[last_steps] + 1]],
    ]
    vertex_step = np.r_[run_starts[run[~is_run_end]], straight_steps, last_steps]
    offsets = sizes_to_offsets(2 * np.bincount(leg[vertex_step], minlength=leg_count))
    order = np.argsort(vertex_step, kind="stable")
    return pa.LargeListArray.from_arrays(offsets, lonlat[order].ravel())
