"""Visits to zones and passages of road features, merged from the crossings of joined logs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.core.groups import argmin_by_group, find_run_bounds, mark_run_starts
from drivescape.spans.index import SpanIndex
from drivescape.storage.contracts.trips import PASSAGES, VISITS
from drivescape.storage.spatial.wkb import points_to_wkb
from drivescape.storage.tables import Contract, nan_to_null, seconds_to_times
from drivescape.traces.table import TRACE_COLUMNS
from drivescape.trips.settings import TripSettings
from drivescape.trips.time_intervals import TimeIntervals, compute_overlaps_s
from drivescape.trips.vehicles.leg_sequence import (
    LegSequence,
    build_speed_columns,
    unnest_columns,
)


class _SortedCrossings(NamedTuple):
    """Crossings sorted by label, then by vehicle and time."""

    table: pa.Table
    label: Ints
    log: Ints  # the index of the crossing's log in the `LegSequence`
    first_leg: Ints  # of that log
    last_leg: Ints
    driving_rank: Ints  # the crossing's position when sorted by vehicle and time alone


class _Windows(NamedTuple):
    """Runs of `_SortedCrossings` that each form one visit or passage."""

    first_crossing: Ints
    last_crossing: Ints
    longest_crossing: Ints
    entered_s: Floats
    left_s: Floats
    distance_m: Floats
    pass_count: Ints


def build_visits_and_passages(
    sequence: LegSequence, crossings: pa.Table, span_index: SpanIndex, settings: TripSettings
) -> tuple[pa.Table, pa.Table]:
    """Return the visits table and the passages table, each in driving order."""
    sorted_crossings = _sort_crossings(sequence, crossings)
    is_zone = sorted_crossings.label < span_index.zone_labels.stop
    windows = _merge_crossings(sequence, sorted_crossings, is_zone, settings)
    table = _build_window_table(sequence, sorted_crossings, windows, span_index.label_names)
    order = np.argsort(sorted_crossings.driving_rank[windows.first_crossing])
    is_visit = is_zone[windows.first_crossing][order]
    return (
        _conform_to_contract(table.take(order[is_visit]), VISITS, label_column="zone"),
        _conform_to_contract(table.take(order[~is_visit]), PASSAGES, label_column="kind"),
    )


def _sort_crossings(sequence: LegSequence, crossings: pa.Table) -> _SortedCrossings:
    first_leg, last_leg = find_run_bounds(sequence.is_log_start)
    log_rank = np.argsort(sequence.log_order)
    log = np.repeat(log_rank, sequence.legs["crossing_count"].to_numpy()[last_leg][log_rank])
    driving_rank = np.argsort(np.argsort(log, kind="stable"))
    label = crossings["label"].to_numpy()
    order = np.lexsort((driving_rank, label))
    return _SortedCrossings(
        table=crossings.take(order).combine_chunks(),
        label=label[order],
        log=log[order],
        first_leg=first_leg[log[order]],
        last_leg=last_leg[log[order]],
        driving_rank=driving_rank[order],
    )


def _merge_crossings(
    sequence: LegSequence, crossings: _SortedCrossings, is_zone: Bools, settings: TripSettings
) -> _Windows:
    """Merge the crossings that continue from one log into the next, and passages that are close.

    Only passages, which are the crossings where `is_zone` is False, are padded.
    """
    table = crossings.table
    is_log_start = np.asarray(table["is_log_start"], bool)
    is_log_end = np.asarray(table["is_log_end"], bool)
    padding_s = settings.passage_pad_s * ~is_zone
    entered_s = table["entered_s"].to_numpy() - padding_s
    log_end_s = sequence.end_s[crossings.last_leg]
    left_s = np.where(is_log_end, log_end_s, table["left_s"].to_numpy()) + padding_s

    is_continuation = is_log_start & np.roll(is_log_end, 1)
    is_continuation &= crossings.log == np.roll(crossings.log, 1) + 1
    is_close = ~is_zone & (entered_s - np.roll(left_s, 1) <= settings.passage_merge_s)
    is_window_start = mark_run_starts(crossings.label, sequence.chain[crossings.first_leg])
    is_window_start |= ~(is_continuation | is_close)
    is_continuation &= ~is_window_start

    first_crossing, last_crossing = find_run_bounds(is_window_start)
    gap_distance_m = is_continuation * sequence.gap_distance_m[crossings.first_leg - 1]
    distance_m = table["distance_m"].to_numpy() + gap_distance_m
    return _Windows(
        first_crossing=first_crossing,
        last_crossing=last_crossing,
        longest_crossing=argmin_by_group(np.cumsum(is_window_start), -distance_m),
        entered_s=entered_s[first_crossing],
        left_s=left_s[last_crossing],
        distance_m=np.add.reduceat(distance_m, first_crossing),
        pass_count=np.add.reduceat(~is_continuation, first_crossing, dtype=np.int32),
    )


def _build_window_table(
    sequence: LegSequence, crossings: _SortedCrossings, windows: _Windows, label_names: list[str]
) -> pa.Table:
    """Return a row for each of `windows`, with the columns of both visits and passages."""
    table = crossings.table
    first_crossing = windows.first_crossing
    first_leg = crossings.first_leg[first_crossing]
    duration_s = windows.left_s - windows.entered_s
    parked_s = compute_overlaps_s(
        TimeIntervals(sequence.chain[first_leg], windows.entered_s, windows.left_s),
        _get_stop_intervals(sequence),
    )
    top_kmh = np.fmax.reduceat(table["top_speed_kmh"].to_numpy(), first_crossing)
    limit_columns = [name for name in table.column_names if name.startswith("speed_limit")]
    source_crossing = {
        **dict.fromkeys((*limit_columns, "street", "pois"), windows.longest_crossing),
        **dict.fromkeys(("entry_lon", "entry_lat"), first_crossing),
        **dict.fromkeys(("exit_lon", "exit_lat"), windows.last_crossing),
    }
    entry_lonlat = np.column_stack([table["entry_lon"], table["entry_lat"]])[first_crossing]
    return pa.table(
        {
            **unnest_columns(table["ids"].take(first_crossing)),
            **{name: table[name].take(rows) for name, rows in source_crossing.items()},
            "label": pa.array(label_names).take(crossings.label[first_crossing]),
            "entered_at": seconds_to_times(windows.entered_s),
            "left_at": seconds_to_times(windows.left_s),
            "count": windows.pass_count,
            "distance_m": windows.distance_m,
            **build_speed_columns(windows.distance_m, duration_s, top_kmh),
            "on_road": np.logical_and.reduceat(np.asarray(table["on_road"], bool), first_crossing),
            "parked_s": nan_to_null(parked_s),
            "driving_s": nan_to_null(np.maximum(duration_s - parked_s, 0)),
            "geometry": points_to_wkb(entry_lonlat),
        }
    )


def _get_stop_intervals(sequence: LegSequence) -> TimeIntervals:
    """Return the stops of `sequence`, grouped by chain."""
    first_leg, last_leg = sequence.find_stop_bounds()
    return TimeIntervals(
        sequence.chain[first_leg], sequence.start_s[first_leg], sequence.end_s[last_leg]
    )


def _conform_to_contract(table: pa.Table, contract: Contract, *, label_column: str) -> pa.Table:
    """Select the columns of `contract` and the identity columns, with `label` as `label_column`."""
    names = (*contract.schema.names, *TRACE_COLUMNS)
    columns = {name: table[name] for name in names if name in table.schema.names}
    return contract.build_table(columns | {label_column: table["label"]})
