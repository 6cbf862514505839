"""Reading the user's target scores, and mapping them to drivers, trips and slots."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array, csr_array, diags_array

from drivescape.core.arrays import Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.drivers.measure.fleet_index import FleetIndex
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.tabular.delimited import read_delimited_table
from drivescape.tabular.source_table import Cells, SourceTable, list_column_name_keys
from drivescape.traces.columns import find_roles
from drivescape.traces.identity import format_id_list

ALL_TRACES = -1
_ID_COLUMNS = ("driver_id", "trace_id")
_MAX_SCORE = 1e12

type _IdPair = tuple[str | None, str | None]  # `_ID_COLUMNS`


class TargetScores(NamedTuple):
    """The user's scores, with a row per scored driver or trip."""

    driver: Ints
    trace: Ints  # `ALL_TRACES` for a driver's score
    score: Floats

    @classmethod
    def from_source(cls, source: Any, fleet: FleetIndex) -> tuple[Self, list[str]]:
        """Return the scores in a file or table, and its ids that are not in `fleet`."""
        table = _open_score_table(source)
        id_columns = find_roles(table, {}, _ID_COLUMNS)
        if not id_columns:
            raise DrivescapeError(f"{table.source} has no column driver_id. Add that column.")
        column = table.find_column("score")
        scores = table.parse_numbers(column)
        table.check_cells(
            np.abs(scores) > _MAX_SCORE,
            column,
            f"is too large: a score's magnitude must be at most {_MAX_SCORE:g}.",
        )
        driver_ids, trace_ids = (
            table.parse_ids(id_columns[name]) if name in id_columns else pa.nulls(len(scores))
            for name in _ID_COLUMNS
        )
        has_no_id = np.asarray(pc.and_(driver_ids.is_null(), trace_ids.is_null()))
        table.check_cells(
            has_no_id & ~np.isnan(scores), column, "has no driver_id or trace_id. Add the id."
        )

        id_lookup = _build_id_lookup(fleet)
        score_by_key: dict[tuple[int, int], float] = {}
        unknown_ids = []
        id_pairs = zip(_normalise_ids(driver_ids), _normalise_ids(trace_ids), strict=True)
        for row, id_pair in enumerate(id_pairs):
            if np.isnan(scores[row]):
                continue
            if id_pair not in id_lookup:
                unknown_ids.append("/".join(filter(None, id_pair)))
            elif score_by_key.setdefault(id_lookup[id_pair], scores[row]) != scores[row]:
                raise table.make_cell_error(
                    row,
                    column,
                    "is a second score for the same id. Remove it, or add a trace_id column.",
                )
        if not score_by_key:
            raise _make_no_match_error(table.source, unknown_ids, fleet)
        keys = sorted(score_by_key)
        driver, trace = np.array(keys).T
        return cls(driver, trace, np.array([score_by_key[key] for key in keys])), unknown_ids

    def build_pooling_matrix(self, measurements: FleetMeasurements) -> csr_array:
        """Return the matrix that averages slots into these rows, weighted by driving time.

        The row of a driver or trip without slots is zero.
        """
        slots = measurements.slots
        driver_count = len(measurements.fleet.driver_ids)
        # The intermediate matrix has a row per driver, followed by a row per trace.
        rows = np.r_[slots.driver, driver_count + slots.trace]
        columns = np.tile(np.arange(len(slots.driver)), 2)
        shape = (driver_count + len(measurements.fleet.trace_ids), len(slots.driver))
        target_rows = np.where(self.trace == ALL_TRACES, self.driver, driver_count + self.trace)
        time_s = coo_array((slots.driving_s[columns], (rows, columns)), shape).tocsr()[target_rows]
        return diags_array(1 / np.maximum(time_s.sum(axis=1), 1e-9)) @ time_s


def _open_score_table(source: Any) -> SourceTable:
    if not isinstance(source, str | os.PathLike):
        try:
            return SourceTable("The table of scores", pa.table(source))
        except (TypeError, ValueError) as error:
            raise DrivescapeError(
                f"Cannot read the scores ({error}). scores must be the path of a CSV file or a "
                "table, with the columns driver_id and score."
            ) from error

    def is_header(cells: list[str]) -> bool:
        return len(cells) > 1 and any("score" in list_column_name_keys(cell) for cell in cells)

    return read_delimited_table(Path(source), is_header, "the columns driver_id and score")


def _build_id_lookup(fleet: FleetIndex) -> dict[_IdPair, tuple[int, int]]:
    """Return the driver and trace indices of each unambiguous pair of driver id and trace id."""
    driver_ids = _normalise_ids(fleet.driver_ids)
    driver_of_trace = fleet.driver_of_trace.tolist()
    trace_driver_ids = [driver_ids[driver] for driver in driver_of_trace]
    trace_ids = _normalise_ids(fleet.trace_ids)
    # The trace reader adds a prefix to a trace id that several drivers or files use.
    unprefixed_ids = [trace_id and trace_id.rpartition("/")[2] for trace_id in trace_ids]
    lookup: dict[_IdPair, tuple[int, int]] = {}
    for id_columns in (
        (trace_driver_ids, unprefixed_ids),
        ([None] * len(trace_ids), trace_ids),
        (trace_driver_ids, trace_ids),
    ):
        id_pairs = list(zip(*id_columns, strict=True))
        pair_counts = Counter(id_pairs)
        lookup |= {
            id_pair: (driver_of_trace[trace], trace)
            for trace, id_pair in enumerate(id_pairs)
            if pair_counts[id_pair] == 1
        }
    return lookup | {
        (driver_id, None): (driver, ALL_TRACES) for driver, driver_id in enumerate(driver_ids)
    }


def _normalise_ids(ids: Cells) -> list[str | None]:
    """Return `ids` in Unicode form NFKC, which replaces no-break spaces, for example."""
    return [value and normalize("NFKC", value) for value in ids.to_pylist()]


def _make_no_match_error(source: str, unknown_ids: list[str], fleet: FleetIndex) -> DrivescapeError:
    if not unknown_ids:
        return DrivescapeError(f"{source} contains no scores. Add some, or omit scores (--scores).")
    return DrivescapeError(
        f"{source} contains only ids that are not in the traces: {format_id_list(unknown_ids)}. "
        f"The drivers are {format_id_list(fleet.driver_ids)} and the traces "
        f"{format_id_list(fleet.trace_ids)}. Correct the ids, or specify the traces' driver column "
        "with read_traces(columns={'driver_id': NAME}) or --column driver_id=NAME."
    )
