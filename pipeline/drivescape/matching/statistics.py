"""Summary statistics of a match result, and the warnings about flagged and unmatched traces."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools
from drivescape.core.errors import DrivescapeError
from drivescape.matching.quality import QUALITY_FLAGS
from drivescape.matching.results import NOT_DRIVING, STATUSES
from drivescape.roads.empty_map import is_empty_map
from drivescape.roads.road_map import RoadMap

_LOG = logging.getLogger("drivescape")
_MAX_LISTED_TRACES = 5
_MAX_SAMPLED_FIXES = 1000
_MAX_SEARCH_RADIUS_M = 450.0  # a fix this far outside the map's bounds may still match


@dataclass(frozen=True)
class MatchStatistics:
    """Mergeable counts and distances of a match result. An unmatched trace is one with no route."""

    status_counts: Counter[str]  # the fix count of each status
    trace_count: int
    segment_count: int
    length_m: float
    inferred_m: float
    ferry_m: float
    flag_counts: Counter[str]  # the trace count of each quality flag
    flagged_ids: dict[str, list[str]]  # the first few trace ids of each flag
    unmatched_count: int
    unmatched_ids: list[str]  # the first few
    unmatched_fixes: pa.Table  # a sample of the unmatched traces' fixes

    @classmethod
    def from_tables(cls, fixes: pa.Table, routes: pa.Table) -> Self:
        """Compute the statistics of a result's `fixes` and `routes`."""
        status_counts = fixes["status"].value_counts().to_pylist()
        trace_ids = fixes["trace_id"].unique()
        has_route = pc.is_in(trace_ids, routes["trace_id"].combine_chunks())
        unmatched_ids = trace_ids.filter(pc.invert(has_route))
        rows = np.empty(0, np.int64)
        if len(unmatched_ids):
            # A trace is not unmatched if its fixes were matched in another, or are a walk.
            is_excused = pc.is_in(fixes["status"], pa.array(["duplicate", NOT_DRIVING]))
            is_missed = pc.and_not(pc.not_equal(fixes["status"], "no_position"), is_excused)
            is_reported = pc.or_(
                pc.is_in(unmatched_ids, fixes["trace_id"].filter(is_missed).unique()),
                pc.invert(pc.is_in(unmatched_ids, fixes["trace_id"].filter(is_excused).unique())),
            )
            unmatched_ids = unmatched_ids.filter(is_reported)
            is_unmatched = pc.is_in(fixes["trace_id"], unmatched_ids)
            has_position = pc.not_equal(fixes["status"], "no_position")
            rows = np.flatnonzero(pc.and_(is_unmatched, has_position))
        sampled_rows = rows[:: 1 + len(rows) // _MAX_SAMPLED_FIXES]
        flagged_ids = {
            flag: routes["trace_id"].filter(pc.equal(routes["doubt"], flag)).unique()
            for flag in QUALITY_FLAGS
        }
        return cls(
            status_counts=Counter({row["values"]: row["counts"] for row in status_counts}),
            trace_count=len(trace_ids),
            segment_count=len(routes),
            length_m=pc.sum(routes["length_m"], min_count=0).as_py(),
            inferred_m=pc.sum(routes["inferred_m"], min_count=0).as_py(),
            ferry_m=pc.sum(routes["carried_m"], min_count=0).as_py(),
            flag_counts=Counter({flag: len(ids) for flag, ids in flagged_ids.items()}),
            flagged_ids={
                flag: ids[:_MAX_LISTED_TRACES].to_pylist() for flag, ids in flagged_ids.items()
            },
            unmatched_count=len(unmatched_ids),
            unmatched_ids=unmatched_ids[:_MAX_LISTED_TRACES].to_pylist(),
            unmatched_fixes=fixes.select(["status", "lon", "lat"]).take(sampled_rows),
        )

    @classmethod
    def from_partitions(cls, partitions: Sequence[Self]) -> Self:
        """Merge the statistics of `partitions` that have no trace in common."""
        return cls(
            status_counts=sum((partition.status_counts for partition in partitions), Counter()),
            trace_count=sum(partition.trace_count for partition in partitions),
            segment_count=sum(partition.segment_count for partition in partitions),
            length_m=sum(partition.length_m for partition in partitions),
            inferred_m=sum(partition.inferred_m for partition in partitions),
            ferry_m=sum(partition.ferry_m for partition in partitions),
            flag_counts=sum((partition.flag_counts for partition in partitions), Counter()),
            flagged_ids={
                flag: _merge_listed_ids(partition.flagged_ids[flag] for partition in partitions)
                for flag in QUALITY_FLAGS
            },
            unmatched_count=sum(partition.unmatched_count for partition in partitions),
            unmatched_ids=_merge_listed_ids(partition.unmatched_ids for partition in partitions),
            unmatched_fixes=pa.concat_tables(partition.unmatched_fixes for partition in partitions),
        )

    def format_fix_counts(self) -> str:
        """Return a sentence with the number of fixes of each status."""
        counts = ", ".join(
            f"{self.status_counts[status]} {status}"
            for status in STATUSES
            if status in self.status_counts
        )
        return f"Fixes: {counts or 'none'}."

    def __str__(self) -> str:
        text = (
            f"{self.format_fix_counts()} "
            f"Segments: {self.segment_count}, {self.length_m / 1000:.1f} km in all: "
            f"{(self.length_m - self.inferred_m) / 1000:.1f} km measured and "
            f"{self.inferred_m / 1000:.1f} km inferred."
        )
        if self.ferry_m > 0:
            text += f" Also {self.ferry_m / 1000:.1f} km by ferry or car train."
        return text

    def report_unmatched_traces(self, roads: RoadMap) -> None:
        """Log flagged and unmatched traces. Raise DrivescapeError if every fix is off the map."""
        for flag, count in (+self.flag_counts).items():
            # Any fleet has a few single-fix traces, so only a majority of them is reported.
            if flag != "single_fix" or count > max(self.trace_count / 2, 1):
                ids = _format_ids(self.flagged_ids[flag], count)
                subject = f"{count} traces ({ids})" if count > 1 else f"the trace {ids}"
                _LOG.warning("Confidence is low in %s: %s", subject, QUALITY_FLAGS[flag])
        if not (count := self.unmatched_count):
            return
        ids = _format_ids(self.unmatched_ids, count)
        subject = f"{count} traces ({ids}) have" if count > 1 else f"The trace {ids} has"
        if not len(self.unmatched_fixes):
            _LOG.warning("%s no fix with a position.", subject)
            return
        if is_empty_map(roads):
            return
        message = f"{subject} no fix on a road of this map. {self._format_remedy(roads)}"
        if self._is_outside_map(roads):
            raise DrivescapeError(
                f"{message} To find trips, stops and geofence visits without a map, run "
                "`annotate` and omit --map (`roads`)."
            )
        _LOG.warning(message)

    def _is_outside_map(self, roads: RoadMap) -> bool:
        """Return whether every fix is outside `roads`. Outliers are tested by their position."""
        if self.status_counts.keys() - {"outlier", "no_position", "duplicate", NOT_DRIVING} != {
            "off_map"
        }:
            return False
        outliers = self.unmatched_fixes.filter(pc.field("status") == "outlier")
        lon, lat = outliers["lon"], outliers["lat"]
        return not _is_within_bounds(roads, lon, lat, _MAX_SEARCH_RADIUS_M).any()

    def _format_remedy(self, roads: RoadMap) -> str:
        """Return advice on the unmatched fixes: swap the coordinates, or use another map."""
        lon, lat = self.unmatched_fixes["lon"], self.unmatched_fixes["lat"]
        is_off_map = np.asarray(pc.equal(self.unmatched_fixes["status"], "off_map"))
        if (_is_within_bounds(roads, lon=lat, lat=lon) & is_off_map).any():
            return (
                "With lat and lon swapped the fixes would be on the map. Check these two columns."
            )
        median_lon, median_lat = np.median(np.column_stack([lon, lat]), axis=0)
        return (
            f"The fixes are around lat {median_lat:.4f}, lon {median_lon:.4f} and the map is "
            f"around lat {roads.projection.lat:.4f}, lon {roads.projection.lon:.4f}. "
            "Use a map that covers them."
        )


def _merge_listed_ids(id_lists: Iterable[list[str]]) -> list[str]:
    return list(islice(chain.from_iterable(id_lists), _MAX_LISTED_TRACES))


def _format_ids(listed_ids: list[str], total_count: int) -> str:
    return ", ".join(listed_ids) + (", ..." if total_count > _MAX_LISTED_TRACES else "")


def _is_within_bounds(
    roads: RoadMap, lon: pa.ChunkedArray, lat: pa.ChunkedArray, margin_m: float = 0.0
) -> Bools:
    xy = roads.projection.to_xy(np.column_stack([lon, lat]))
    min_xy, max_xy = np.split(roads.graph.bounds, 2)
    return ((xy >= min_xy - margin_m) & (xy <= max_xy + margin_m)).all(axis=1)
