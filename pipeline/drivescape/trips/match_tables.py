"""The columns that `annotate` adds to the matcher's fixes and traversals."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.matching.results import MatchResult, merge_input_columns
from drivescape.spans.index import SpanIndex
from drivescape.spans.off_road_zones import ROAD, SURROUNDINGS
from drivescape.storage.contracts.matching import FIXES
from drivescape.storage.contracts.trips import ZONED_FIXES
from drivescape.storage.tables import get_columns, nan_to_null, times_to_seconds
from drivescape.traces.table import get_unambiguous_times_s
from drivescape.trips.fix_attributes import FixAttributes
from drivescape.trips.legs import Legs
from drivescape.trips.passes import measure_passes
from drivescape.trips.time_intervals import TimeIntervals, compute_overlaps_s
from drivescape.trips.timeline import Timeline

_MAX_GEOFENCE_COLUMN_COUNT = 100


def extend_traversals(
    result: MatchResult, timeline: Timeline, legs: Legs, trace_ids: pa.Array
) -> pa.Table:
    """Return the traversals of `result` with the columns of `TIMED_TRAVERSALS`, except `vehicle`.

    The traces of `timeline` are indices into `trace_ids`.
    """
    traversals = result.traversals
    route = np.cumsum(traversals["seq"].to_numpy() == 0) - 1
    trace = pc.index_in(result.routes["trace_id"], trace_ids).to_numpy()[route]
    entered_s = times_to_seconds(traversals["entered_at"])
    left_s = times_to_seconds(traversals["left_at"])
    first_point, _, start_s, end_s, _ = legs.candidates
    parked_s = compute_overlaps_s(
        TimeIntervals(trace, entered_s, left_s),
        TimeIntervals(timeline.trace[first_point], start_s, end_s),
    )
    driven_m, speed_kmh = measure_passes(traversals, timeline, legs)
    columns = {
        "parked_s": nan_to_null(parked_s),
        "doubt": result.routes["doubt"].take(route),
        "driven_m": driven_m,
        "pass_m": traversals["length_m"].to_numpy() * (driven_m > 0),
        "speed_kmh": nan_to_null(np.where(parked_s == 0, speed_kmh, np.nan)),
    }
    return pa.table(get_columns(traversals) | columns)


def extend_fixes(
    fixes: pa.Table,
    *,
    vehicles: pa.ChunkedArray,
    fix_of_row: Ints,
    attributes: FixAttributes,
    speed_kmh: Floats,
    span_index: SpanIndex,
) -> pa.Table:
    """Return `fixes` with columns for the speed, the speed limit, the zones and the geofences.

    `fix_of_row` is each row's index into `attributes` and `speed_kmh`, or -1.
    """

    def mask_fix_indices(is_known: Bools) -> pa.Array:
        """Return `fix_of_row`, with null for the fixes where `is_known` is False."""
        return pa.array(fix_of_row, mask=~np.append(is_known, False)[fix_of_row])

    limits = span_index.roads.speed_limits.along(
        fixes["link_id"].fill_null(-1).to_numpy(),
        fixes["forward"].fill_null(True),
        get_unambiguous_times_s(fixes, "time"),
    )
    columns = {name: fixes[name] for name in FIXES.schema.names} | limits.to_columns()
    columns["speed_kmh"] = pa.array(speed_kmh).take(mask_fix_indices(~np.isnan(speed_kmh)))

    mapped_fix = mask_fix_indices(attributes.fixes.is_mapped)
    is_on_road = pa.array((attributes.fixes.zone_segment >= 0).astype(np.int8)).take(mapped_fix)
    columns["zone_source"] = pa.array([SURROUNDINGS, ROAD]).take(is_on_road)
    model = span_index.zones.model
    is_positive = attributes.probabilities >= model.thresholds
    for suffix, matrix in (("", is_positive), ("_probability", attributes.probabilities)):
        for label, values in zip(model.labels, matrix.T, strict=True):
            columns[f"{label}{suffix}"] = pa.array(values).take(mapped_fix)

    if span_index.geofences.names:
        positioned_fix = mask_fix_indices(attributes.has_position)
        columns["geofences"] = _join_geofence_names(attributes, span_index, positioned_fix)
        for name, is_inside in _iterate_geofence_flags(attributes, span_index):
            # A rule depends on the map's data, and a shape only on the position.
            known_fix = mapped_fix if name in span_index.geofences.rule_names else positioned_fix
            column_name = f"geofence_{name}" if name in columns else name
            columns[column_name] = pa.array(is_inside).take(known_fix)
    input_columns = fixes.drop_columns(FIXES.schema.names)
    if "vehicle" not in input_columns.column_names:  # an input column of that name is the id
        columns.setdefault("vehicle", vehicles)
    return ZONED_FIXES.build_table(merge_input_columns(columns, input_columns))


def _join_geofence_names(
    attributes: FixAttributes, span_index: SpanIndex, fix_indices: pa.Array
) -> pa.Array:
    """Return the geofences of each of `fix_indices` as one string."""
    label_sets = attributes.label_sets
    name_lists = label_sets.list_names(
        np.arange(label_sets.set_count), span_index.label_names, span_index.geofence_labels
    )
    label_set = pa.array(attributes.fixes.label_set).take(fix_indices)
    return pc.binary_join(name_lists, "; ").take(label_set)


def _iterate_geofence_flags(
    attributes: FixAttributes, span_index: SpanIndex
) -> Iterator[tuple[str, Bools]]:
    """Yield each geofence's name and whether each fix is inside it, unless there are too many."""
    if len(span_index.geofence_labels) <= _MAX_GEOFENCE_COLUMN_COUNT:
        for label in span_index.geofence_labels:
            has_label = attributes.label_sets.has_any_label(range(label, label + 1))
            yield span_index.label_names[label], has_label[attributes.fixes.label_set]
