"""The tables that carry the annotation of logs to the stage that joins each vehicle's logs."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats, Ints
from drivescape.core.groups import encode_values, mark_run_starts
from drivescape.core.local_time import is_dated
from drivescape.spans.index import SpanIndex
from drivescape.spans.intervals import LabelSets
from drivescape.storage.tables import get_columns
from drivescape.traces.table import mark_ambiguous_times
from drivescape.trips.crossings import LabelRuns, find_crossings
from drivescape.trips.fix_attributes import LabelledFixes
from drivescape.trips.legs import Legs, describe_legs, find_dominant_sources
from drivescape.trips.logs.cutting import VehicleLogs
from drivescape.trips.logs.signals import VehicleSignals
from drivescape.trips.stop_candidates import LOG_END, LOG_START, SPLIT
from drivescape.trips.timeline import Timeline
from drivescape.zones.road_zones import LinkSegments

INPUT_TABLE_NAMES = ("legs", "crossings")


class LogAnnotation(NamedTuple):
    """The timeline of `logs`, and what was derived from it."""

    logs: VehicleLogs
    timeline: Timeline
    fixes: LabelledFixes  # the measured ones
    signals: VehicleSignals  # of `fixes`
    legs: Legs
    label_runs: LabelRuns
    label_sets: LabelSets
    zone_segments: LinkSegments
    quality_flags: pa.Array  # by log

    def get_sources(self, fix: Ints) -> Ints:
        """Return the row of `logs.sources` for each of the measured fixes `fix`."""
        return self.logs.source_of_row[self.fixes.row[fix]]

    def get_ids(self, source: Ints) -> pa.ChunkedArray:
        """Return the rows `source` of `logs.sources` as a struct column."""
        sources = self.logs.sources
        return pc.make_struct(*sources.take(source).columns, field_names=sources.column_names)


def build_vehicle_inputs(
    annotation: LogAnnotation, traversals: pa.Table, span_index: SpanIndex
) -> dict[str, pa.Table]:
    """Return the tables `INPUT_TABLE_NAMES` and their `row_counts`, as in `TraceAnnotation`."""
    columns = describe_legs(
        annotation.legs, annotation.timeline, annotation.fixes, annotation.label_sets, span_index
    )
    columns |= _label_legs(annotation) | _describe_log_ends(annotation)
    legs = pa.table(columns | _total_traversals(traversals, columns["vehicle"]))
    first_legs = np.flatnonzero(mark_run_starts(encode_values(legs["vehicle"])))
    row_counts = {
        "vehicle": legs["vehicle"].take(first_legs),
        "legs": np.diff(first_legs, append=len(legs)),
        "crossings": np.add.reduceat(legs["crossing_count"].to_numpy(), first_legs),
    }
    return {
        "legs": legs,
        "crossings": _build_crossings(annotation, span_index),
        "row_counts": pa.table(row_counts),
    }


def _total_traversals(traversals: pa.Table, vehicles: pa.ChunkedArray) -> dict[str, Floats]:
    """Return the distance and the top speed of each vehicle's `traversals`, at its first leg.

    The invariants compare them with the trips. `vehicles` has an element for each leg.
    """
    leg = pc.index_in(traversals["vehicle"], vehicles.combine_chunks()).to_numpy()
    speed_kmh = np.full(len(vehicles), np.nan)
    np.fmax.at(speed_kmh, leg, traversals["speed_kmh"].to_numpy())
    driven_m = np.bincount(leg, traversals["driven_m"].to_numpy(), len(vehicles))
    return {"driven_m": driven_m.astype(float), "speed_kmh": speed_kmh}


def _label_legs(annotation: LogAnnotation) -> dict[str, Any]:
    """Return the ids of each leg's stop candidate and of its movement, and its other labels."""
    logs, timeline, fixes, _, legs, *_ = annotation
    candidates = legs.candidates
    log = timeline.trace[candidates.first_point]
    stop_source = annotation.get_sources(timeline.fix[candidates.first_point])
    trip_source, fix_counts = find_dominant_sources(
        legs, timeline, annotation.get_sources(np.arange(len(fixes.row)))
    )
    # A change of the split column next to a standstill takes effect at the standstill.
    looks_ahead = ~np.isin(candidates.candidate_type, (SPLIT, LOG_END))
    last_fix = timeline.fix[candidates.last_point]
    log_last_fix = timeline.fix[candidates.last_point[_find_log_end_legs(annotation)]]
    split_fix = np.minimum(last_fix + looks_ahead, log_last_fix)
    # Times without a date, or those of a contradictory trace, are not comparable between traces.
    is_separate = logs.is_conflicting[log] | ~is_dated(candidates.start_s)
    return {
        "vehicle": logs.sources["vehicle"].take(stop_source),
        "separate_id": logs.sources["trace_id"].take(pa.array(stop_source, mask=~is_separate)),
        "stop_ids": annotation.get_ids(stop_source),
        "trip_ids": annotation.get_ids(trip_source),
        "fix_count": fix_counts,
        "split_value": logs.split_values.take(fixes.row[split_fix]),
        "doubt": annotation.quality_flags.take(log),
    }


def _find_log_end_legs(annotation: LogAnnotation) -> Ints:
    """Return, for each leg, the next one at which its log ends or is interrupted."""
    is_final = annotation.legs.candidates.candidate_type == LOG_END
    return np.flatnonzero(is_final)[np.cumsum(is_final) - is_final]


def _describe_log_ends(annotation: LogAnnotation) -> dict[str, Any]:
    """Return the columns that matter for the legs at which a log starts or ends."""
    logs, timeline, _, signals, legs, label_runs, *_ = annotation
    point = legs.candidates.first_point
    log = timeline.trace[point]
    is_first_leg = mark_run_starts(log)
    is_final = legs.candidates.candidate_type == LOG_END
    crossing_counts = np.zeros(len(point), np.int64)
    crossing_counts[is_final] = np.diff(
        np.searchsorted(label_runs.first_point, point[is_final], "right"), prepend=0
    )
    return {
        "odometer_m": signals.odometer_m[timeline.fix[point]],
        "resolution_m": signals.resolution_m[timeline.fix[point]],
        "borders_absence": (is_first_leg & logs.follows_absence[log])
        | (np.roll(is_first_leg, -1) & logs.precedes_absence[log]),
        "crossing_count": crossing_counts,
    }


def _build_crossings(annotation: LogAnnotation, span_index: SpanIndex) -> pa.Table:
    """Return the crossings, each with the ids of the fix at or after its entry."""
    logs, timeline, fixes, _, legs, label_runs, *_ = annotation
    log_source = np.zeros(len(logs.is_conflicting), np.int64)
    log_source[fixes.trace] = annotation.get_sources(np.arange(len(fixes.row)))
    crossings = find_crossings(
        label_runs,
        timeline,
        has_ambiguous_times=mark_ambiguous_times(logs.sources.take(log_source)),
        span_index=span_index,
        zone_segments=annotation.zone_segments,
    )
    entry_fix = np.searchsorted(np.flatnonzero(timeline.fix >= 0), label_runs.first_point)
    candidates = legs.candidates
    log_starts, log_ends = (
        candidates.first_point[candidates.candidate_type == candidate_type]
        for candidate_type in (LOG_START, LOG_END)
    )
    return pa.table(
        {
            **get_columns(crossings),
            "ids": annotation.get_ids(annotation.get_sources(entry_fix)),
            "is_log_start": np.isin(label_runs.first_point, log_starts),
            "is_log_end": np.isin(label_runs.last_point, log_ends),
        }
    )
