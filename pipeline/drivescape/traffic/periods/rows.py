"""The trips or stops of several results, as rows of one timeline for each vehicle."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Bools, Floats, Ints, select_rows
from drivescape.core.groups import accumulate_group_maxima, mark_run_starts
from drivescape.storage.tables import get_columns, seconds_to_times, times_to_seconds

TIME_TOLERANCE_S = 0.001


class PeriodRows(NamedTuple):
    """Intervals of vehicles' time. Each refers to a row of a table, whose times it replaces."""

    row: Ints
    period: Ints  # the result that the row is from
    vehicle: Ints
    start_s: Floats
    end_s: Floats
    start_lonlat: Floats
    end_lonlat: Floats

    @classmethod
    def from_table(cls, table: pa.Table, period: Ints, vehicle: Ints) -> Self:
        """Return a row for each of the trips or stops in `table`."""
        prefixes = ("start_", "end_") if "start_lon" in table.column_names else ("", "")
        return cls(
            np.arange(len(table)),
            period,
            vehicle,
            *(times_to_seconds(table[name]) for name in ("started_at", "ended_at")),
            *(
                np.column_stack([table[f"{prefix}lon"], table[f"{prefix}lat"]])
                for prefix in prefixes
            ),
        )

    def sort_by_time(self) -> PeriodRows:
        """Return the rows by vehicle and start, and then by descending duration."""
        return select_rows(self, np.lexsort((-self.end_s, self.start_s, self.vehicle)))

    def find_covering_rows(self) -> tuple[Ints, Bools]:
        """Return for each row the earlier one that ends last, and whether its vehicle has one.

        The rows must be sorted by `sort_by_time`.
        """
        is_first = mark_run_starts(self.vehicle)
        latest_s = accumulate_group_maxima(self.vehicle, self.end_s)
        is_latest = is_first | mark_run_starts(latest_s)
        return np.roll(np.flatnonzero(is_latest)[np.cumsum(is_latest) - 1], 1), ~is_first

    def take_columns(self, table: pa.Table) -> dict[str, Any]:
        """Return the columns of `table` for these rows, with their times."""
        return get_columns(table.take(self.row)) | {
            "started_at": seconds_to_times(self.start_s),
            "ended_at": seconds_to_times(self.end_s),
        }
