"""Vicinities: matched road sections, trimmed or extended to a standard length, and their POIs."""

from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from pydantic import Field, model_validator

from drivescape.core.errors import DrivescapeError
from drivescape.core.settings import Settings
from drivescape.horizon.probable_path import PathFinder
from drivescape.horizon.turn_model import TurnModel
from drivescape.roads.link_geometry import build_link_lines, build_link_substrings
from drivescape.roads.road_map import RoadMap
from drivescape.storage.contracts.zone_samples import SAMPLES, VICINITIES, VICINITY_POIS

_OFFSET_TOLERANCE_M = 0.01  # includes an access point exactly at the end of an interval
_MAX_LINK_DISTANCE_M = 500  # from a section to its matched links, if they are on the same map


class VicinitySettings(Settings):
    """The `vicinity` section of params.yaml: the length of road on which POIs are counted."""

    section = "vicinity"

    min_length_m: float = Field(200, ge=0, le=10_000)
    max_length_m: float = Field(250, gt=0)
    class_change_deg: float = Field(25, ge=0)

    @model_validator(mode="after")
    def _check_length_range(self) -> Self:
        if self.min_length_m > self.max_length_m:
            raise ValueError("min_length_m must not exceed max_length_m")
        return self


class _DirectedInterval(NamedTuple):
    """An interval of a link, driven from the offset `start_m` to the offset `end_m`."""

    link_id: int
    forward: bool
    start_m: float
    end_m: float

    @property
    def length_m(self) -> float:
        return abs(self.end_m - self.start_m)


type _RoadPath = list[_DirectedInterval]


def find_vicinities(
    samples: pa.Table, sample_links: pa.Table, roads: RoadMap, settings: VicinitySettings
) -> tuple[pa.Table, pa.Table]:
    """Return the VICINITIES and VICINITY_POIS tables of `samples`."""
    roads.require_pois()
    matched_paths = defaultdict(list)
    for row in sample_links.to_pylist():
        matched_paths[row.pop("sample_id")].append(_DirectedInterval(**row))
    _check_same_map(samples, matched_paths, roads)
    poi_columns = [name for name in VICINITY_POIS.schema.names if name != "sample_id"]
    pois = roads.pois.filter(pc.not_equal(roads.pois["access_rule"], "remote"))
    pois = pois.select([*poi_columns, "offset_m"]).sort_by("link_id")

    finder = PathFinder(roads, TurnModel.from_angle_and_class(settings.class_change_deg))
    paths = [
        _standardise_length(matched_paths[sample_id], roads, finder, settings)
        if sample_id in matched_paths
        else []
        for sample_id in samples["sample_id"].to_pylist()
    ]
    poi_rows = [_find_path_pois(path, pois) for path in paths]
    poi_counts = np.array([len(rows) for rows in poi_rows], int)
    lines = [
        _build_path_line(path, roads) if path else input_line
        for path, input_line in zip(paths, shapely.from_wkb(samples["geometry"]), strict=True)
    ]
    vicinities = {
        "sample_id": samples["sample_id"],
        "status": samples["status"],
        "length_m": [_sum_lengths_m(path) for path in paths],
        "poi_count": poi_counts,
        "geometry": shapely.to_wkb(np.array(lines, object)),
    } | {label: samples[label] for label in SAMPLES.list_extra_columns(samples)}
    vicinity_pois = pois.take(np.array([row for rows in poi_rows for row in rows], int))
    return VICINITIES.build_table(vicinities), VICINITY_POIS.build_table(
        {"sample_id": samples["sample_id"].take(np.repeat(np.arange(len(paths)), poi_counts))}
        | {name: vicinity_pois[name] for name in poi_columns}
    )


def _standardise_length(
    path: _RoadPath, roads: RoadMap, finder: PathFinder, settings: VicinitySettings
) -> _RoadPath:
    """Trim a long `path` to its middle, or extend a short one along the most probable path."""
    length_m = _sum_lengths_m(path)
    if length_m >= settings.min_length_m:
        trim_m = max(0.0, length_m - settings.max_length_m) / 2
        return _clip_path(path, trim_m, length_m - trim_m)
    last = path[-1]
    last_link = _make_link_interval(roads, last.link_id, last.forward)
    # The distance along `path` at which its last link starts; negative if `path` starts on it.
    last_link_start_m = _sum_lengths_m(path[:-1]) - abs(last.start_m - last_link.start_m)
    first_step, *next_steps = finder.find_probable_path(
        last.link_id, last.forward, settings.min_length_m - last_link_start_m
    ).path
    end_m = _make_link_interval(roads, first_step.link_id, first_step.forward).end_m
    extension = [_make_link_interval(roads, step.link_id, step.forward) for step in next_steps]
    return _clip_path(
        [*path[:-1], last._replace(end_m=end_m), *extension], 0, settings.min_length_m
    )


def _sum_lengths_m(path: _RoadPath) -> float:
    return sum(interval.length_m for interval in path)


def _make_link_interval(roads: RoadMap, link_id: int, forward: bool) -> _DirectedInterval:
    """Return the interval that covers the entire link in the direction `forward`."""
    length_m = roads.links["length_m"][link_id].as_py()
    start_m, end_m = (0, length_m) if forward else (length_m, 0)
    return _DirectedInterval(link_id, forward, start_m, end_m)


def _clip_path(path: _RoadPath, from_m: float, to_m: float) -> _RoadPath:
    """Return the subpath between the distances `from_m` and `to_m` along `path`."""
    intervals = []
    along_m = 0.0
    for interval in path:
        first_m = max(from_m - along_m, 0)
        last_m = min(to_m - along_m, interval.length_m)
        if last_m > first_m:
            sign = 1 if interval.forward else -1
            start_m = interval.start_m + sign * first_m
            end_m = interval.start_m + sign * last_m
            intervals.append(interval._replace(start_m=start_m, end_m=end_m))
        along_m += interval.length_m
    return intervals


def _find_path_pois(path: _RoadPath, pois: pa.Table) -> list[int]:
    """Return the rows of `pois`, which is sorted by link, whose access point is on `path`."""
    link_ids = pois["link_id"].to_numpy()
    offsets_m = pois["offset_m"].to_numpy()
    rows: set[int] = set()
    for interval in path:
        link_rows = np.arange(*np.searchsorted(link_ids, [interval.link_id, interval.link_id + 1]))
        from_centre_m = np.abs(offsets_m[link_rows] - (interval.start_m + interval.end_m) / 2)
        is_inside = from_centre_m <= interval.length_m / 2 + _OFFSET_TOLERANCE_M
        rows.update(link_rows[is_inside].tolist())
    return sorted(rows)


def _build_path_line(path: _RoadPath, roads: RoadMap) -> shapely.LineString:
    link_ids, _, start_m, end_m = map(np.array, zip(*path, strict=True))
    lonlat = shapely.get_coordinates(build_link_substrings(roads.graph, link_ids, start_m, end_m))
    return shapely.remove_repeated_points(shapely.linestrings(lonlat), 1e-9)


def _check_same_map(samples: pa.Table, paths: dict[str, _RoadPath], roads: RoadMap) -> None:
    """Raise DrivescapeError if the link ids in `paths` are from a map other than `roads`."""
    for sample in samples.select(["sample_id", "geometry"]).to_pylist():
        link_ids = np.array([item.link_id for item in paths.get(sample["sample_id"], [])], int)
        line = shapely.transform(shapely.from_wkb(sample["geometry"]), roads.projection.to_xy)
        if (link_ids >= len(roads.links)).any() or (
            shapely.distance(build_link_lines(roads.graph, link_ids), line) > _MAX_LINK_DISTANCE_M
        ).any():
            raise DrivescapeError(
                f"The sample {sample['sample_id']} was matched on another map. "
                "Run `drivescape samples` again."
            )
