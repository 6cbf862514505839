"""Interpolating the geofence borders between fixes where no road gives the path."""

import numpy as np

from drivescape.core.arrays import Floats, Ints, Numbers, concatenate_rows, select_rows
from drivescape.core.groups import concatenate_ranges, mark_run_starts
from drivescape.spans.borders import FIX_TOLERANCE_M
from drivescape.spans.geofences import StepSpans
from drivescape.spans.index import SpanIndex
from drivescape.spans.intervals import LabelSets
from drivescape.trips.fix_attributes import FixAttributes
from drivescape.trips.timeline import MAX_STOP_GAP_DISTANCE_M, Timeline, estimate_gap_standing_s

# The fields of `Timeline` that are divided among the parts of a step.
_STEP_LENGTH_FIELDS = ("length_m", "inferred_m", "off_road_m")


def interpolate_geofence_borders(
    timeline: Timeline, attributes: FixAttributes, span_index: SpanIndex
) -> tuple[Timeline, FixAttributes]:
    """Add a point to `timeline` wherever a straight step off the road crosses a geofence's border.

    The returned `attributes` also have the label sets of the new points.
    """
    if not span_index.geofences.names or not len(timeline.trace):
        return timeline, attributes
    # The position that decided a point's geofences. For a parked vehicle it is the median.
    fix_lonlat = attributes.fixes.lonlat[attributes.is_measured][timeline.fix]
    lonlat = np.where((timeline.arc < 0)[:, None], fix_lonlat, timeline.lonlat)
    is_off_road = np.minimum(timeline.arc[:-1], timeline.arc[1:]) < 0
    is_moving = (lonlat[:-1] != lonlat[1:]).any(axis=1)
    steps = np.flatnonzero(timeline.is_continuous[:-1] & is_off_road & is_moving)
    projection = span_index.roads.projection
    step_xy = np.stack([projection.to_xy(lonlat[steps + end]) for end in (0, 1)], axis=1)
    spans = _find_labelled_spans(step_xy, span_index)

    # Complex keys sort by step, then by fraction.
    keys = np.unique(np.r_[spans.step + 1j * spans.start, spans.step + 1j * spans.end])
    keys = keys[(keys.imag > 0) & (keys.imag < 1)]
    step = keys.real.astype(np.int64)
    new_sets = _build_label_sets(
        keys, spans, attributes.label_sets.list_pairs(timeline.label_set[steps[step]]), span_index
    )
    start_xy, end_xy = step_xy[step].swapaxes(0, 1)
    timeline = _split_steps(
        timeline,
        steps[step],
        fraction=keys.imag,
        lonlat=projection.to_lonlat(start_xy + keys.imag[:, None] * (end_xy - start_xy)),
        label_set=attributes.label_sets.set_count + np.arange(len(keys)),
    )
    return timeline, attributes._replace(
        label_sets=attributes.label_sets.concatenate_sets(new_sets)
    )


def _find_labelled_spans(step_xy: Floats, span_index: SpanIndex) -> StepSpans:
    """Return the spans of the steps. `geofence` is a geofence's label, outer or inner label."""
    batches = []
    for first_label, margin_m in span_index.list_geofence_margins(FIX_TOLERANCE_M):
        spans = span_index.geofences.intersect_steps(step_xy, margin_m)
        batches.append(spans._replace(geofence=first_label + spans.geofence))
    return concatenate_rows(batches)


def _build_label_sets(
    keys: Numbers, spans: StepSpans, step_labels: tuple[Ints, Ints], span_index: SpanIndex
) -> LabelSets:
    """Return a set for each of `keys`: the `spans` there, and the other labels of its step.

    `step_labels` are pairs of an index into `keys` and a label at the start of that step.
    """
    first_key = np.searchsorted(keys, spans.step + 1j * spans.start)
    key_counts = np.searchsorted(keys, spans.step + 1j * spans.end) - first_key
    key, label = step_labels
    is_inherited = ~span_index.is_geofence_label(label)
    return LabelSets.from_pairs(
        np.r_[key[is_inherited], concatenate_ranges(first_key, key_counts)],
        np.r_[label[is_inherited], np.repeat(spans.geofence, key_counts)],
        set_count=len(keys),
    )


def _split_steps(
    timeline: Timeline, point: Ints, *, fraction: Floats, lonlat: Floats, label_set: Ints
) -> Timeline:
    """Insert a point at each `fraction` of the step after `point`. Both are in driving order."""
    end_s = timeline.time_s[point + 1]
    driving_s = end_s - timeline.time_s[point]
    driving_s -= estimate_gap_standing_s(
        driving_s, timeline.length_m[point], MAX_STOP_GAP_DISTANCE_M
    )
    start_kmh, end_kmh = timeline.speed_kmh[[point, point + 1]]
    new_values = {
        "time_s": end_s - (1 - fraction) * driving_s,
        "lonlat": lonlat,
        "speed_kmh": start_kmh + fraction * (end_kmh - start_kmh),
        "route_m": np.nan,
        "arc": -1,
        "offset_m": np.nan,
        "zone_segment": -1,
        "label_set": label_set,
        "fix": -1,
    }
    source = np.insert(np.arange(len(timeline.trace)), point + 1, point)
    is_new = ~mark_run_starts(source)
    start = np.insert(np.zeros(len(timeline.trace)), point + 1, fraction)
    end = np.where(np.roll(is_new, -1), np.roll(start, -1), 1)
    timeline = select_rows(timeline, source)
    for name, values in new_values.items():
        getattr(timeline, name)[is_new] = values
    for name in _STEP_LENGTH_FIELDS:
        getattr(timeline, name)[:] *= end - start
    return timeline
