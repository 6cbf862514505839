"""Map matching of labelled road sections."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from drivescape.core.arrays import Floats, Geometries, Ints
from drivescape.core.geodesy import LocalProjection, compute_step_lengths_m
from drivescape.core.groups import argmin_by_group
from drivescape.core.settings import Settings
from drivescape.matching.settings import MatchSettings
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.traces import TRACES
from drivescape.storage.contracts.zone_samples import SAMPLE_LINKS, SAMPLES
from drivescape.zones.labels import Labels
from drivescape.zones.training.conflicts import check_label_conflicts
lazy from drivescape.matching.api import match_table

_FIX_SPACING_M = 10.0
_MAX_FIXES_PER_SECTION = 20_000
# A match beyond either limit has the status `mismatch`.
_MAX_RELATIVE_LENGTH_ERROR = 0.3
_MAX_MEAN_ERROR_M = 25.0


class SampleSettings(Settings):
    """The `samples` section of params.yaml: the directory of label files, and their columns."""

    section = "samples"

    folder: Path = Path("data/labels")
    label_columns: list[str] | None = None


def match_samples(
    labels: Labels, roads: RoadMap, settings: MatchSettings
) -> tuple[pa.Table, pa.Table]:
    """Match `labels` to `roads`, and return the SAMPLES and SAMPLE_LINKS tables.

    SAMPLES has a row and a status for every section. Raises DrivescapeError if `labels` contradict
    each other on a road section.
    """
    ids = pa.array(labels.sample_ids, pa.string())
    length_m = np.array(
        [compute_step_lengths_m(shapely.get_coordinates(line)).sum() for line in labels.lines]
    )
    fix_counts = np.ceil(length_m / _FIX_SPACING_M).astype(int) + 1
    fix_counts = np.clip(fix_counts, 2, _MAX_FIXES_PER_SECTION)
    traces = _convert_lines_to_traces(ids, labels.lines, fix_counts, roads.projection)
    result = match_table(traces, roads, settings)

    segments, matched_m = _find_longest_segments(result.routes, ids)
    fix_sections = np.repeat(np.arange(len(ids)), fix_counts)
    error_m = result.fixes["error_m"].fill_null(0).to_numpy()
    is_accepted = abs(matched_m - length_m) <= _MAX_RELATIVE_LENGTH_ERROR * length_m
    is_accepted &= np.bincount(fix_sections, error_m) / fix_counts <= _MAX_MEAN_ERROR_M
    samples = {
        "sample_id": ids,
        "status": np.where(segments < 0, "off_map", np.where(is_accepted, "matched", "mismatch")),
        "length_m": length_m,
        "matched_length_m": np.where(is_accepted, matched_m, 0),
        "geometry": shapely.to_wkb(labels.lines),
    }

    sections = pc.index_in(result.traversals["trace_id"], ids).to_numpy()
    traversals = result.traversals.filter(
        is_accepted[sections] & (segments[sections] == result.traversals["segment"].to_numpy())
    )
    sample_links = SAMPLE_LINKS.build_table(
        {"sample_id": traversals["trace_id"]}
        | {name: traversals[name] for name in SAMPLE_LINKS.schema.names if name != "sample_id"}
    )
    check_label_conflicts([(labels, sample_links)])
    return SAMPLES.build_table(samples | labels.values), sample_links


def _convert_lines_to_traces(
    ids: pa.Array, lines: Geometries, fix_counts: Ints, plane: LocalProjection
) -> pa.Table:
    """Return a TRACES table with `fix_counts` evenly spaced, untimed fixes on each of `lines`."""
    line_indices = np.repeat(np.arange(len(ids)), fix_counts)
    fractions = np.concatenate([np.linspace(0, 1, count) for count in fix_counts])
    projected_lines = shapely.transform(lines, plane.to_xy)
    points = shapely.line_interpolate_point(
        projected_lines[line_indices], fractions, normalized=True
    )
    lon, lat = plane.to_lonlat(shapely.get_coordinates(points)).T
    return TRACES.build_table(
        {
            "trace_id": ids.take(line_indices),
            "row": np.arange(len(line_indices)),
            "lon": lon,
            "lat": lat,
            "time": pa.nulls(len(line_indices)),
        }
    )


def _find_longest_segments(routes: pa.Table, ids: pa.Array) -> tuple[Ints, Floats]:
    """Return the number and length of the longest route segment of each of `ids`, or -1 and 0."""
    sections = pc.index_in(routes["trace_id"], ids).to_numpy()
    route_m = routes["length_m"].to_numpy()
    longest_rows = argmin_by_group(sections, -route_m)
    segments = np.full(len(ids), -1)
    segments[sections[longest_rows]] = routes["segment"].to_numpy()[longest_rows]
    length_m = np.zeros(len(ids))
    length_m[sections[longest_rows]] = route_m[longest_rows]
    return segments, length_m
