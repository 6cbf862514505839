"""User-defined geofences, and their intersections with positions, links and steps between fixes."""

import logging
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import shapely

from drivescape.core.arrays import Bools, Floats, Geometries, Ints, select_rows
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import mark_run_starts
from drivescape.roads.empty_map import is_empty_map
from drivescape.roads.graph import get_link_length_m
from drivescape.roads.link_geometry import build_link_lines
from drivescape.roads.road_map import RoadMap
from drivescape.roads.user_shapes import SHAPE_SUFFIXES, iterate_files, swap_axes
from drivescape.spans.borders import BORDER_TOLERANCE_M, FIX_TOLERANCE_M, Containment
from drivescape.spans.geofence_readers import GeofenceShapes, read_rule_file, read_shape_file
from drivescape.spans.shape_projection import LocalShapes
from drivescape.storage.files import register_inputs
from drivescape.tabular.gis import list_source_files

NO_ZONE = "none"  # the summary's value for the distance outside every zone and geofence

_RULE_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (*_RULE_SUFFIXES, *SHAPE_SUFFIXES)
# The path between two fixes may be far from the straight line. So a part of that line which no fix
# confirms counts only if the line is short, or the part is a large fraction of it.
_MAX_STRAIGHT_STEP_M = 2000.0
_MIN_UNCONFIRMED_FRACTION = 0.25
_MAP_MARGIN_M = 500.0  # a yard may be this far beyond the outermost roads
_MAX_LISTED_NAME_COUNT = 10
# A prepared geometry builds its index on first use, which is not thread-safe.
_PREPARED_GEOMETRY_LOCK = threading.Lock()
_LOG = logging.getLogger("drivescape")


class GeofenceSpans(NamedTuple):
    """The ranges of links that are inside geofences."""

    link_id: Ints
    start_m: Floats
    end_m: Floats
    geofence: Ints


class StepSpans(NamedTuple):
    """The ranges of straight steps that are inside geofences, as fractions of each step."""

    step: Ints
    start: Floats
    end: Floats
    geofence: Ints


class Geofences:
    """The geofences on a map. All shapes with the same name form one geofence.

    A geofence is identified by its index in `names`. `rule_names` are those defined by a rule.
    """

    def __init__(
        self, roads: RoadMap, shape_groups: Sequence[GeofenceShapes], rule_names: Sequence[str]
    ) -> None:
        shape_names = [name for group in shape_groups for name in group.names]
        self.names = list(dict.fromkeys([*rule_names, *shape_names]))
        self.rule_names = set(rule_names)
        if NO_ZONE in self.names:
            raise DrivescapeError(
                f"The geofence name '{NO_ZONE}' is reserved: summaries use it for the distance "
                "outside every zone. Rename the geofence."
            )
        index_by_name = {name: index for index, name in enumerate(self.names)}
        self._roads = roads
        self._shape_geofence = np.array([index_by_name[name] for name in shape_names], np.int64)
        self._geometries = np.concatenate(
            [np.empty(0, object), *(group.geometries for group in shape_groups)]
        )
        self._radius_m = np.concatenate([np.empty(0), *(group.radius_m for group in shape_groups)])
        self._sources = [group.source for group in shape_groups for _ in group.names]
        self._parts = LocalShapes.from_lonlat(self._geometries, self._radius_m)
        self._part_geofence = self._shape_geofence[self._parts.shape]
        # By margin in metres. Each part is buffered on first use.
        self._polygons: dict[float, Geometries] = defaultdict(
            lambda: np.empty(len(self._part_geofence), object)
        )

    @classmethod
    def from_files(
        cls, roads: RoadMap, paths: Sequence[Path], default_radius_m: float | None
    ) -> Self:
        """Read the files and directories in `paths`. Points and lines need a radius."""
        shape_groups: list[GeofenceShapes] = []
        rule_names = []
        for path in iterate_files("geofence", paths, _SUFFIXES, logs_exclusions=True):
            register_inputs(path)
            if path.suffix.lower() in _RULE_SUFFIXES:
                for name, shapes in read_rule_file(path, roads):
                    rule_names.append(name)
                    shape_groups.append(shapes)
            else:
                shape_groups += read_shape_file(path, default_radius_m)
        return cls(roads, shape_groups, rule_names)

    @cached_property
    def min_areas_m2(self) -> Floats:
        """The approximate area of each geofence's smallest shape. It is infinite for a rule."""
        min_areas_m2 = np.full(len(self.names), np.inf)
        np.minimum.at(min_areas_m2, self._shape_geofence, self._parts.compute_areas_m2())
        return np.where([name in self.rule_names for name in self.names], np.inf, min_areas_m2)

    def warn_if_off_map(self) -> None:
        """Log a warning for each file with geofences that have no shape on the map."""
        if is_empty_map(self._roads):
            return
        is_on_map = self._intersect_map(self._parts)
        is_off_map = ~np.isin(self._shape_geofence, self._shape_geofence[is_on_map])
        shapes = np.flatnonzero(is_off_map)
        swapped = swap_axes(self._geometries[shapes])
        is_swapped = np.abs(shapely.bounds(swapped)[:, 1::2]).max(axis=1) <= 90
        is_swapped[is_swapped] = self._intersect_map(
            LocalShapes.from_lonlat(swapped[is_swapped], self._radius_m[shapes[is_swapped]])
        )
        groups: dict[tuple[Path, bool], list[str]] = defaultdict(list)
        for shape, has_swapped_axes in zip(shapes, is_swapped, strict=True):
            name = self.names[self._shape_geofence[shape]]
            groups[self._sources[shape], has_swapped_axes].append(name)
        for (source, has_swapped_axes), names in groups.items():
            _LOG.warning(_describe_off_map(source, list(dict.fromkeys(names)), has_swapped_axes))

    def locate_position(self, lon: float, lat: float, tolerance_m: float) -> Containment:
        """Return the names of the geofences at a position, for borders of `tolerance_m`."""

        def find_names(margin_m: float) -> frozenset[str]:
            _, indices = self.intersect_points(np.array([[lon, lat]]), margin_m)
            return frozenset(self.names[index] for index in indices)

        if not (outer := find_names(tolerance_m)):
            return Containment()
        return Containment(inside=find_names(0), outer=outer, inner=find_names(-tolerance_m))

    def intersect_points(self, lonlat: Floats, margin_m: float = 0) -> tuple[Ints, Ints]:
        """Return pairs of a row of `lonlat` and a geofence, grown by `margin_m`, that has it."""
        if not len(self._shape_geofence):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        with _PREPARED_GEOMETRY_LOCK:
            row, part = self._find_intersecting_pairs(
                shapely.points(self._roads.projection.to_xy(lonlat)), margin_m
            )
        return row, self._part_geofence[part]

    def intersect_links(self, link_ids: Ints, margin_m: float = 0) -> GeofenceSpans:
        """Return the ranges of `link_ids` that are inside a shape, grown by `margin_m`."""
        if not len(self._shape_geofence):
            link_ids = link_ids[:0]
        lines = build_link_lines(self._roads.graph, link_ids)
        with _PREPARED_GEOMETRY_LOCK:
            line, part = self._find_intersecting_pairs(lines, margin_m)
            polygons = self._get_polygons(part, margin_m)
            pair, start_fraction, end_fraction = _clip_lines(lines[line], polygons)
        link_id = link_ids[line[pair]]
        length_m = get_link_length_m(self._roads.graph, link_id)
        return GeofenceSpans(
            link_id=link_id,
            start_m=start_fraction * length_m,
            end_m=end_fraction * length_m,
            geofence=self._part_geofence[part[pair]],
        )

    def intersect_steps(self, step_xy: Floats, margin_m: float = 0) -> StepSpans:
        """Return the ranges of steps that are inside a shape, grown by `margin_m`.

        `step_xy` has the projected positions of two consecutive fixes for each step.
        """
        lines = shapely.linestrings(step_xy)
        with _PREPARED_GEOMETRY_LOCK:
            step, part = self._find_intersecting_pairs(lines, margin_m)
            lines = lines[step]
            polygons = self._get_polygons(part, margin_m)
            pair, start, end = _clip_lines(lines, polygons)
            is_deep = shapely.intersects(self._get_polygons(part, -BORDER_TOLERANCE_M), lines)
        step_xy = step_xy[step]
        scale = self._roads.projection.compute_metres_per_unit(step_xy[:, 0])
        is_short = shapely.length(lines) * scale <= _MAX_STRAIGHT_STEP_M
        min_fraction = np.where(is_short, 0, _MIN_UNCONFIRMED_FRACTION)[pair]

        # Between two fixes inside, a vehicle follows a concave border or a corridor. Only a hole
        # interrupts its visit.
        has_start, has_end = (
            np.bincount(pair[is_at_fix], minlength=len(step)) > 0
            for is_at_fix in (start == 0, end == 1)
        )
        next_start = np.roll(start, -1)
        has_gap = (has_start & has_end)[pair] & (end < 1)
        is_hole = has_gap & (next_start - end >= min_fraction)
        is_hole[is_hole] = (self._parts.radius_m[part[pair[is_hole]]] == 0) & _is_within_shell(
            lines[pair[is_hole]], polygons[pair[is_hole]]
        )
        end = np.where(has_gap & ~is_hole, next_start, end)

        is_confirmed = (start == 0) | (end == 1) | has_gap
        is_kept = is_confirmed | (is_deep[pair] & (end - start >= min_fraction))
        spans = StepSpans(step[pair], start, end, self._part_geofence[part[pair]])
        return select_rows(spans, is_kept)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        """An R-tree of the parts, grown by the largest margin, in the map's projection."""
        return shapely.STRtree(self._parts.project_boxes(FIX_TOLERANCE_M, self._roads.projection))

    def _intersect_map(self, parts: LocalShapes) -> Bools:
        """Return whether each shape has one of `parts` whose bounding box is near the map's."""
        boxes = parts.project_boxes(_MAP_MARGIN_M, self._roads.projection)
        is_near = shapely.intersects(boxes, shapely.box(*self._roads.graph.bounds))
        return np.bincount(parts.shape, is_near) > 0

    def _find_intersecting_pairs(self, queries: Geometries, margin_m: float) -> tuple[Ints, Ints]:
        """Return pairs of an index into `queries` and a part whose buffer intersects it."""
        query, part = self._tree.query(queries)
        intersects = shapely.intersects(self._get_polygons(part, margin_m), queries[query])
        return query[intersects], part[intersects]

    def _get_polygons(self, parts: Ints, margin_m: float) -> Geometries:
        """Return the prepared buffers of `parts`, grown by `margin_m`, in the map's projection."""
        polygons = self._polygons[margin_m]
        if len(unbuffered := np.unique(parts[shapely.is_missing(polygons[parts])])):
            polygons[unbuffered] = select_rows(self._parts, unbuffered).project_buffers(
                margin_m, self._roads.projection
            )
            shapely.prepare(polygons[unbuffered])
        return polygons[parts]


def _is_within_shell(lines: Geometries, polygons: Geometries) -> Bools:
    """Return whether each of `lines` would be inside its polygon if that had no holes."""
    return np.asarray(shapely.covers(shapely.polygons(shapely.get_exterior_ring(polygons)), lines))


def _describe_off_map(source: Path, names: list[str], has_swapped_axes: bool) -> str:
    """Return the warning for the geofences `names` of the file `source`, which are off the map."""
    listed = ", ".join(f"'{name}'" for name in names[:_MAX_LISTED_NAME_COUNT])
    if len(names) > _MAX_LISTED_NAME_COUNT:
        listed += f" and {len(names) - _MAX_LISTED_NAME_COUNT} more"
    subject = f"the geofence {listed} is" if len(names) == 1 else f"the geofences {listed} are"
    advice = (
        "Latitude and longitude appear to be swapped: in the other order, the coordinates are on "
        "the map. Swap them in the file."
        if has_swapped_axes
        else "Check the coordinates and their CRS, or use a map that covers them."
    )
    return f"{source}: {subject} off the map. {advice}"


def _clip_lines(lines: Geometries, polygons: Geometries) -> tuple[Ints, Floats, Floats]:
    """Return the parts of each of `lines` that are inside the corresponding one of `polygons`.

    Each part is the index of its line, and its start and end as fractions of the line's length.
    """
    all_lines = np.arange(len(lines))
    crosses = ~shapely.contains(polygons, lines)
    crossings = shapely.intersection(lines[crosses], shapely.boundary(polygons[crosses]))
    crossing_xy, crossing_index = shapely.get_coordinates(crossings, return_index=True)
    crossing_line = all_lines[crosses][crossing_index]
    crossing_fraction = shapely.line_locate_point(
        lines[crossing_line], shapely.points(crossing_xy), normalized=True
    )
    # Split each line at its crossings, and keep the parts whose midpoint is inside.
    line = np.r_[all_lines, crossing_line, all_lines]
    fraction = np.r_[np.zeros(len(lines)), crossing_fraction, np.ones(len(lines))]
    order = np.lexsort((fraction, line))
    part_ends = np.flatnonzero(~mark_run_starts(line[order]))
    line = line[order][part_ends]
    start_fraction = fraction[order][part_ends - 1]
    end_fraction = fraction[order][part_ends]
    midpoints = shapely.line_interpolate_point(
        lines[line], (start_fraction + end_fraction) / 2, normalized=True
    )
    is_inside = shapely.intersects(polygons[line], midpoints)
    return line[is_inside], start_fraction[is_inside], end_fraction[is_inside]


def list_geofence_source_files(paths: Sequence[Path]) -> list[Path]:
    """Return every file that reading the geofences in `paths` reads, including sidecars."""
    geofence_files = iterate_files("geofence", paths, _SUFFIXES)
    return [file for path in geofence_files for file in list_source_files(path)]
