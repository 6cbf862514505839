"""Discounting the traversals and visits of a result's trips that another result also has."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import divide_or_fill
from drivescape.core.fingerprint import hash_repr
from drivescape.storage.tables import times_to_seconds
from drivescape.traces.table import IDENTITY_COLUMNS
from drivescape.trips.time_intervals import TimeIntervals, compute_overlaps_s

_MIN_DURATION_S = 0.001


class RepeatedTrips(NamedTuple):
    """The trips of one result's vehicles that have a repeated one. Groups index `vehicles`."""

    vehicles: pa.Array
    trips: TimeIntervals
    repeated_parts: TimeIntervals
    traces: pa.Table  # `trace_id` and `vehicle`, for traversals that lack the latter

    @property
    def cache_key(self) -> str:
        """A value that changes if the result of `discount_rows` for the same result does."""
        group, start_s, end_s = self.repeated_parts
        return hash_repr([self.vehicles.take(group).to_pylist(), start_s.tolist(), end_s.tolist()])

    def discount_rows(self, table: pa.Table) -> pa.Table:
        """Return traversals or visits with only the distance that is not in `repeated_parts`."""
        start_s = times_to_seconds(table["entered_at"])
        end_s = np.fmax(times_to_seconds(table["left_at"]), start_s + _MIN_DURATION_S)
        vehicle = pc.index_in(self._find_vehicles(table), self.vehicles).fill_null(-1).to_numpy()
        rows = TimeIntervals(np.where(vehicle < 0, len(self.vehicles), vehicle), start_s, end_s)
        repeated_s = compute_overlaps_s(rows, self.repeated_parts)
        fraction = 1 - divide_or_fill(repeated_s, compute_overlaps_s(rows, self.trips), 0)
        # A pass is counted whole or not at all.
        weights = {"distance_m": fraction, "driven_m": fraction, "pass_m": 1.0 * (fraction > 0.5)}
        return pa.table(
            {
                name: pc.multiply(column, weights[name]) if name in weights else column
                for name, column in zip(table.column_names, table.columns, strict=True)
            }
        )

    def _find_vehicles(self, table: pa.Table) -> pa.ChunkedArray:
        trace = pc.index_in(table["trace_id"], self.traces["trace_id"].combine_chunks())
        names = [
            name for name in ("vehicle", *IDENTITY_COLUMNS[::-1]) if name in table.column_names
        ]
        return pc.coalesce(*table.select(names).columns, self.traces["vehicle"].take(trace))
