"""Crossings: the passes of one log through spans, from which visits and passages are merged."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.groups import (
    argmin_by_group,
    concatenate_ranges,
    mark_run_starts,
    offsets_to_groups,
    sizes_to_offsets,
)
from drivescape.roads.graph import arc_to_link, is_forward
from drivescape.roads.road_map import RoadMap
from drivescape.spans.index import SpanIndex
from drivescape.spans.intervals import LabelSets
from drivescape.storage.tables import nan_to_null
from drivescape.trips.timeline import Timeline
from drivescape.zones.road_zones import LinkSegments, RoadZones


class LabelRuns(NamedTuple):
    """Maximal continuous runs of timeline points that have a label, in driving order."""

    label: Ints
    first_point: Ints
    last_point: Ints


def find_crossings(
    label_runs: LabelRuns,
    timeline: Timeline,
    *,
    has_ambiguous_times: Bools,
    span_index: SpanIndex,
    zone_segments: LinkSegments,
) -> pa.Table:
    """Return a row for each of `label_runs`. Times are Unix seconds.

    `has_ambiguous_times` is indexed by the traces of `timeline`.
    """
    label, first_point, last_point = label_runs
    point_counts = last_point - first_point + 1
    offsets = sizes_to_offsets(point_counts)
    crossing = offsets_to_groups(offsets)
    points = select_rows(timeline, concatenate_ranges(first_point, point_counts))
    length_m = points.length_m * points.is_continuous
    exit_point = last_point + timeline.is_continuous[last_point]

    # A zone takes its street from its most probable point, any other span from its longest step.
    is_model_zone = label < span_index.model_labels.stop
    weight = np.where(
        is_model_zone[crossing],
        _get_zone_probabilities(zone_segments, points.zone_segment, label[crossing]),
        length_m,
    )
    representative = select_rows(points, argmin_by_group(crossing, -weight))
    has_no_street = (representative.arc < 0) | (representative.zone_segment < 0)
    link_id = pa.array(arc_to_link(representative.arc), mask=has_no_street)
    return pa.table(
        {
            "label": label,
            "entered_s": timeline.time_s[first_point],
            "left_s": timeline.time_s[exit_point],
            "entry_lon": timeline.lonlat[first_point, 0],
            "entry_lat": timeline.lonlat[first_point, 1],
            "exit_lon": timeline.lonlat[exit_point, 0],
            "exit_lat": timeline.lonlat[exit_point, 1],
            "distance_m": np.bincount(crossing, length_m, len(label)).astype(float),
            "top_speed_kmh": nan_to_null(np.fmax.reduceat(points.speed_kmh, offsets[:-1])),
            "on_road": np.bincount(crossing, points.zone_segment < 0, len(label)) == 0,
            "street": span_index.roads.street_names.take(link_id),
            "pois": _describe_zone_pois(
                span_index.zones,
                zone_segments,
                zone_segment=np.where(is_model_zone, representative.zone_segment, -1),
                label=label,
            ),
        }
        | _find_dominant_limits(span_index.roads, points, has_ambiguous_times, crossing, length_m)
    )


def find_label_runs(timeline: Timeline, label_sets: LabelSets) -> LabelRuns:
    """Return the runs of the labels that `timeline` has in `label_sets`."""
    # A block is a continuous run of points that have the same label set.
    follows_previous = np.roll(timeline.is_continuous, 1)
    block_first = np.flatnonzero(mark_run_starts(timeline.label_set) | ~follows_previous)
    block_last = np.append(block_first, len(follows_previous))[1:] - 1
    block, label = label_sets.list_pairs(timeline.label_set[block_first])
    order = np.argsort(label, kind="stable")
    block = block[order]
    label = label[order]
    is_run_start = mark_run_starts(label, block - np.arange(len(block)))
    is_run_start |= ~follows_previous[block_first[block]]
    runs = LabelRuns(
        label=label[is_run_start],
        first_point=block_first[block[is_run_start]],
        last_point=block_last[block[np.roll(is_run_start, -1)]],
    )
    return select_rows(runs, np.argsort(runs.first_point, kind="stable"))


def _get_zone_probabilities(zone_segments: LinkSegments, zone_segment: Ints, label: Ints) -> Floats:
    """Return the probability of each `label` in its `zone_segment`, or 0 if it has none."""
    probabilities = np.zeros(len(label))
    is_scored = (zone_segment >= 0) & (label < zone_segments.probabilities.shape[1])
    probabilities[is_scored] = zone_segments.probabilities[
        zone_segment[is_scored], label[is_scored]
    ]
    return probabilities


def _describe_zone_pois(
    zones: RoadZones, zone_segments: LinkSegments, *, zone_segment: Ints, label: Ints
) -> pa.Array:
    """Return the POIs that make each `zone_segment` a zone of its `label`; null for -1."""
    link_ids = np.unique(zone_segments.link_id[zone_segment[zone_segment >= 0]])
    table = zones.table(link_ids)
    row = np.searchsorted(np.flatnonzero(np.isin(zone_segments.link_id, link_ids)), zone_segment)
    columns = [table[f"{name}_pois"].combine_chunks() for name in zones.model.labels]
    return pa.concat_arrays(columns).take(pa.array(label * len(table) + row, mask=zone_segment < 0))


def _find_dominant_limits(
    roads: RoadMap, points: Timeline, has_ambiguous_times: Bools, crossing: Ints, length_m: Floats
) -> dict[str, pa.Array]:
    """Return the columns of the known speed limit that covers the most metres of each crossing."""
    time_s = np.where(has_ambiguous_times[points.trace], np.nan, points.time_s)
    limits = roads.speed_limits.along(arc_to_link(points.arc), is_forward(points.arc), time_s)
    unique_kmh, limit_index = np.unique(limits.kmh, return_inverse=True)
    _, group = np.unique(crossing * len(unique_kmh) + limit_index, return_inverse=True)
    is_known = np.asarray(limits.source.is_valid(), bool)
    total_m = np.bincount(group, length_m * is_known)[group].round(3)
    # Among the points with that limit, prefer one where it is certain.
    score = np.where(is_known, total_m + 1e-4 * limits.certain, -1)
    best_point = argmin_by_group(crossing, -score)
    return {name: column.take(best_point) for name, column in limits.to_columns().items()}
