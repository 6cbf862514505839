"""Applying the hysteresis of geofence borders to a timeline and its fixes."""

from itertools import chain, pairwise

import numpy as np

from drivescape.core.arrays import Ints
from drivescape.core.groups import mark_run_starts
from drivescape.spans.borders import resolve_geofences
from drivescape.spans.index import SpanIndex
from drivescape.spans.intervals import LabelSets
from drivescape.trips.fix_attributes import FixAttributes
from drivescape.trips.timeline import Timeline


def apply_geofence_hysteresis(
    timeline: Timeline, attributes: FixAttributes, span_index: SpanIndex
) -> tuple[Timeline, FixAttributes]:
    """Return `timeline` and `attributes` with label sets that do not alternate along a border.

    Visits, stops, fixes and the unzoned distance all use these sets, so they agree.
    """
    if not span_index.geofences.names or not len(timeline.trace):
        return timeline, attributes
    label_sets = attributes.label_sets
    # A block is a run of a trace's points that have the same label set.
    is_block_start = mark_run_starts(timeline.trace, timeline.label_set)
    block_set = timeline.label_set[is_block_start]
    block, label = label_sets.list_pairs(block_set)
    is_geofence = span_index.is_geofence_label(label)
    geofence_sets = LabelSets.from_pairs(block[is_geofence], label[is_geofence], len(block_set))
    geofence_block, geofence_label = _resolve_blocks(
        geofence_sets, timeline.trace[is_block_start], span_index
    )
    new_sets = LabelSets.from_pairs(
        np.r_[block[~is_geofence], geofence_block],
        np.r_[label[~is_geofence], geofence_label],
        set_count=len(block_set),
    )

    point_set = label_sets.set_count + np.cumsum(is_block_start) - 1
    fix_set = attributes.fixes.label_set.copy()
    fix_set[attributes.is_measured] = point_set[timeline.fix >= 0]
    return timeline._replace(label_set=point_set), attributes._replace(
        fixes=attributes.fixes._replace(label_set=fix_set),
        label_sets=label_sets.concatenate_sets(new_sets),
    )


def _resolve_blocks(
    geofence_sets: LabelSets, trace: Ints, span_index: SpanIndex
) -> tuple[Ints, Ints]:
    """Return pairs of a block and a geofence's label. Each block has a set and a `trace`."""
    # Only the blocks at which the set changes become Python objects.
    is_run_start = geofence_sets.mark_changes() | mark_run_starts(trace)
    first_blocks = np.flatnonzero(is_run_start)
    offsets = geofence_sets.offsets
    path = [
        span_index.get_containment(geofence_sets.labels[start:end].tolist())
        for start, end in zip(offsets[first_blocks], offsets[first_blocks + 1], strict=True)
    ]
    trace_offsets = [*np.flatnonzero(mark_run_starts(trace[first_blocks])), len(path)]
    resolved: list[frozenset[int]] = []
    for start, end in pairwise(trace_offsets):
        resolved += resolve_geofences(path[start:end])
    run = np.repeat(np.arange(len(resolved)), list(map(len, resolved)))
    run_sets = LabelSets.from_pairs(run, np.fromiter(chain(*resolved), np.int64), len(resolved))
    return run_sets.list_pairs(np.cumsum(is_run_start) - 1)
