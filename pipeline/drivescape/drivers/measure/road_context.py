"""The road at each sample: its type and, with a map, its link, speed limit and zones."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Bools, Floats, Ints, divide_or_fill
from drivescape.core.geodesy import METRES_PER_DEGREE
from drivescape.core.groups import find_runs, mark_run_starts, round_to_fixed_point
from drivescape.drivers.measure.samples import Samples
from drivescape.matching.costs import HmmParameters
from drivescape.matching.fixes import to_fix_records
from drivescape.matching.hmm.outlier_filter import filter_outliers
from drivescape.matching.hmm.records import ACCEPTED
from drivescape.motion.estimate import Motion, estimate_motion
from drivescape.motion.sensor_log import Polylines, SensorLog, compute_turn_angles_rad
from drivescape.roads.graph import get_forward_arcs
from drivescape.roads.link_geometry import compute_substring_points
from drivescape.roads.tag_rules import ROAD_CLASSES
from drivescape.storage.contracts.drivers import ROAD_CATEGORY_NAMES, ROAD_SHAPE_NAMES
from drivescape.storage.contracts.speed_limits import LIMIT_SOURCES
from drivescape.traces.table import get_unambiguous_times_s
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.trips.annotator import Annotator, LocatedTraces

# A dataclass evaluates its field types. An alias defers that, and with it the lazy import.
type _LocatedTraces = LocatedTraces
type _Annotator = Annotator

# A road type is the index `category * len(ROAD_SHAPE_NAMES) + shape`.
ROAD_TYPE_COUNT = len(ROAD_CATEGORY_NAMES) * len(ROAD_SHAPE_NAMES)
_MAIN_ROAD_CLASSES = ("trunk", "primary", "secondary")
_SPEED_WINDOW_M = 1000.0  # on each side of a sample
_MAX_SLOW_ROAD_M_S = 50 / 3.6
_MIN_FAST_ROAD_M_S = 80 / 3.6
_MIN_TRANSITION_M_S = 30 / 3.6  # difference between the mean speeds on the two sides
_SHAPE_RADII_M = (600.0, 200.0, 60.0)  # boundaries between `ROAD_SHAPE_NAMES`
_BEND_OFFSETS_M = range(-60, 121, 30)  # drivers brake before a bend and accelerate after it
_MIN_MATCH_CONFIDENCE = 0.5
_PEDESTRIAN_ZONES = ("shopping_zone", "public_station")
_DEFAULT_LIMIT_SOURCES = [LIMIT_SOURCES.index(name) for name in ("default", "default_unlimited")]


class RoadContext(NamedTuple):
    """Road attributes by sample. The speed limit is the highest on the road that it covers."""

    road_type: Ints
    link_id: Ints  # -1 if unmatched
    offset_m: Floats
    limit_kmh: Floats
    ceiling_kmh: Floats  # upper bound of the limit, so that uncertainty never implies speeding
    limit_source: Ints  # index into `LIMIT_SOURCES`, or -1
    zones: Bools  # a column per label of the zone model
    is_pedestrian_zone: Bools  # in one of `_PEDESTRIAN_ZONES`

    @property
    def has_default_limit(self) -> Bools:
        """Whether the limit is the country's default."""
        return np.isfinite(self.ceiling_kmh) & np.isin(self.limit_source, _DEFAULT_LIMIT_SOURCES)

    @property
    def has_posted_limit(self) -> Bools:
        """Whether the limit comes from the road's tags."""
        return np.isfinite(self.ceiling_kmh) & ~np.isin(self.limit_source, _DEFAULT_LIMIT_SOURCES)

    def compute_lonlat(self, roads: RoadMap, rows: Ints) -> Floats:
        """Return the matched longitude and latitude of the samples `rows`, which need a link."""
        offset_m = self.offset_m[rows]
        lonlat, _ = compute_substring_points(roads.graph, self.link_id[rows], offset_m, offset_m)
        return lonlat[::2].round(7)  # further digits depend on the other points of the call


@dataclass(frozen=True)
class LocatedMotion:
    """The estimated motion of a batch of traces and, with a map, their match result."""

    motion: Motion
    located: _LocatedTraces | None = None
    annotator: _Annotator | None = None

    @classmethod
    def from_traces(cls, traces: pa.Table, trace: Ints, annotator: Annotator | None) -> Self:
        """Estimate the motion of `traces`. `trace` is each row's trace index, ascending from 0."""
        if not annotator:
            return cls(estimate_motion(_build_unmatched_log(traces, trace), manoeuvres=True))
        indexed_traces = traces.set_column(0, traces.field(0), pa.array(trace).cast(pa.string()))
        located = annotator.locate_traces(indexed_traces, manoeuvres=True)
        return cls(located.motion, located, annotator)

    def compute_road_context(self, samples: Samples) -> RoadContext:
        """Return the road attributes of `samples`, from the map where they are matched."""
        context = _infer_road_context(samples)
        if not (self.located and self.annotator):
            return context
        zone_model = self.annotator.model
        input_row = self.motion.row[samples.grid_index]
        fix = self.located.ordered_fixes.fix_of_row[input_row]
        zones = self.located.attributes.probabilities[fix] >= zone_model.thresholds
        zones &= (fix >= 0)[:, None]
        _fill_link_attributes(context, samples, self.located, self.annotator.roads)
        return context._replace(
            zones=zones, is_pedestrian_zone=zones @ np.isin(zone_model.labels, _PEDESTRIAN_ZONES)
        )


def _build_unmatched_log(traces: pa.Table, trace: Ints) -> SensorLog:
    """Return the log of `traces`, with outliers and stay points detected without a map."""
    all_fixes = to_fix_records(traces)
    rows = np.flatnonzero(all_fixes["validity"] == ACCEPTED)
    fixes = all_fixes[rows]
    lon = traces["lon"].to_numpy()[rows]
    lat = traces["lat"].to_numpy()[rows]
    is_first = mark_run_starts(trace[rows])
    origin = np.arange(len(rows)) - find_runs(is_first).rank  # first fix of the same trace
    east_deg = (lon - lon[origin] + 180) % 360 - 180
    fixes["x"] = east_deg * np.cos(np.radians(lat[origin])) * METRES_PER_DEGREE
    fixes["y"] = (lat - lat[origin]) * METRES_PER_DEGREE
    fixes["scale"] = 1
    filter_outliers(None, HmmParameters(), fixes, np.append(np.flatnonzero(is_first), len(rows)))
    all_fixes[rows] = fixes
    return SensorLog.from_traces(
        traces, trace, all_fixes["validity"] == ACCEPTED, all_fixes["stay"]
    )


def _infer_road_context(samples: Samples) -> RoadContext:
    """Return road types inferred from the speed and path of `samples`, with no map attributes."""
    sample_count = len(samples.trace)
    displacement_m = np.asarray(
        samples.distance_m * np.exp(1j * samples.heading_rad), np.complex128
    )
    path = Polylines.from_displacements(
        np.cumsum(~samples.is_continuation), samples.distance_m, displacement_m
    )
    return RoadContext(
        road_type=_encode_road_types(
            _classify_by_speed(samples, path.odometer_m), _classify_shapes(path, path.odometer_m)
        ),
        link_id=np.full(sample_count, -1),
        offset_m=np.full(sample_count, np.nan),
        limit_kmh=np.full(sample_count, np.nan),
        ceiling_kmh=np.full(sample_count, np.nan),
        limit_source=np.full(sample_count, -1),
        zones=np.zeros((sample_count, 0), bool),
        is_pedestrian_zone=np.zeros(sample_count, bool),
    )


def _fill_link_attributes(
    context: RoadContext, samples: Samples, located: LocatedTraces, roads: RoadMap
) -> None:
    """Write the link, road type and speed limit of each matched sample into `context`."""
    routes = located.routes
    matched = np.flatnonzero(samples.route_m >= 0)
    if not (routes and len(matched)):
        return
    traversals = _TraversalIndex.from_routes(located, routes)
    link_id, offset_m = traversals.locate_on_links(samples.route_m[matched])
    context.link_id[matched] = link_id
    context.offset_m[matched] = offset_m
    context.road_type[matched] = _encode_road_types(
        _classify_links(roads, context.link_id[matched]),
        _classify_shapes(routes, samples.route_m[matched]),
    )
    input_row = located.motion.row[samples.grid_index[matched]]
    confidence = located.result.fixes["confidence"].to_numpy()[input_row]
    confident = matched[~(confidence < _MIN_MATCH_CONFIDENCE)]
    first_index = samples.first_grid_index[confident]
    last_index = samples.last_grid_index[confident]
    # A mean speed does not show where in the interval the vehicle was fastest.
    route_m = located.motion.route_m
    limit_kmh, ceiling_kmh, limit_source = traversals.find_highest_limits(
        roads, route_m[first_index], np.fmax(route_m[last_index + 1] - 0.01, route_m[last_index])
    )
    context.limit_kmh[confident] = limit_kmh
    context.ceiling_kmh[confident] = ceiling_kmh
    context.limit_source[confident] = limit_source


@dataclass(frozen=True)
class _TraversalIndex:
    """Matched traversals, searchable by cumulative distance along their routes."""

    traversals: pa.Table
    starts_m: Floats
    route_index: Ints
    has_quality_flag: Bools  # whether the traversal's route has a `doubt` value

    @classmethod
    def from_routes(cls, located: LocatedTraces, routes: Polylines) -> Self:
        traversals = located.result.traversals
        runs = find_runs(traversals["seq"].to_numpy() == 0)
        length_m = round_to_fixed_point(traversals["length_m"].to_numpy())
        cumulative_m = np.cumsum(length_m) - length_m
        route_start = np.arange(len(length_m)) - runs.rank
        has_quality_flag = np.asarray(located.result.routes["doubt"].is_valid(), bool)
        return cls(
            traversals=traversals,
            starts_m=routes.starts_m[runs.run_index] + (cumulative_m - cumulative_m[route_start]),
            route_index=runs.run_index,
            has_quality_flag=has_quality_flag[runs.run_index],
        )

    def locate_on_links(self, route_m: Floats) -> tuple[Ints, Floats]:
        """Return the link id and the offset along that link at each distance `route_m`."""
        rows = self._find_traversals(route_m)
        link_id, start_m, end_m = (
            self.traversals[name].to_numpy()[rows] for name in ("link_id", "start_m", "end_m")
        )
        driven_m = np.minimum(route_m - self.starts_m[rows], abs(end_m - start_m))
        return link_id, start_m + np.sign(end_m - start_m) * driven_m

    def find_highest_limits(
        self, roads: RoadMap, start_m: Floats, end_m: Floats
    ) -> tuple[Floats, Floats, Ints]:
        """Return the highest limit between `start_m` and `end_m`, with its ceiling and source.

        The result is unknown if any traversal in that range has an unknown limit.
        """
        table = self.traversals
        limits = roads.speed_limits.along(
            table["link_id"].to_numpy(),
            table["forward"],
            get_unambiguous_times_s(table, "entered_at"),
        )
        ceiling_kmh = np.where(self.has_quality_flag, np.nan, limits.ceiling_kmh)
        source = pc.index_in(limits.source, pa.array(LIMIT_SOURCES)).fill_null(-1).to_numpy()
        order = np.lexsort((source, ceiling_kmh))  # NaN sorts last, so it is the maximum
        first_row = self._find_traversals(start_m)
        last_row = np.maximum(self._find_traversals(end_m), first_row)
        bounds = np.column_stack([first_row, last_row + 1]).ravel()
        highest = order[np.maximum.reduceat(np.append(np.argsort(order), 0), bounds)[::2]]
        is_known = np.isfinite(start_m + end_m + ceiling_kmh[highest])
        is_known &= self.route_index[first_row] == self.route_index[last_row]
        return (
            np.where(is_known, limits.kmh[highest], np.nan),
            np.where(is_known, ceiling_kmh[highest], np.nan),
            np.where(is_known, source[highest], -1),
        )

    def _find_traversals(self, route_m: Floats) -> Ints:
        return np.maximum(np.searchsorted(self.starts_m, route_m, "right") - 1, 0)


def _encode_road_types(category: Ints, shape: Ints) -> Ints:
    return category * len(ROAD_SHAPE_NAMES) + shape


def decode_road_types(road_type: Ints) -> tuple[Ints, Ints]:
    """Return the indices of `road_type` into `ROAD_CATEGORY_NAMES` and `ROAD_SHAPE_NAMES`."""
    return np.divmod(road_type, len(ROAD_SHAPE_NAMES))


def _classify_shapes(lines: Polylines, distance_m: Floats) -> Ints:
    """Return the road shape at each `distance_m` along `lines`, from the sharpest nearby turn."""
    turn_rad = compute_turn_angles_rad(lines.compute_chords_m(distance_m, _BEND_OFFSETS_M))
    boundaries_rad = _BEND_OFFSETS_M.step / np.array(_SHAPE_RADII_M)
    return np.searchsorted(boundaries_rad, abs(turn_rad).max(axis=0))


def _classify_by_speed(samples: Samples, distance_m: Floats) -> Ints:
    """Return each sample's road category from the mean speed within `_SPEED_WINDOW_M` of it."""
    index = np.arange(len(distance_m))
    runs = find_runs(~samples.is_continuation)
    run_start = index - runs.rank
    window_start = np.maximum(np.searchsorted(distance_m, distance_m - _SPEED_WINDOW_M), run_start)
    window_end = np.minimum(
        np.searchsorted(distance_m, distance_m + _SPEED_WINDOW_M), run_start + runs.size
    )
    cumulative_m, weighted_speeds = (
        np.r_[0, np.cumsum(round_to_fixed_point(samples.distance_m * factor))]
        for factor in (1, samples.speed_m_s)
    )

    def average_speed_m_s(start: Ints, end: Ints) -> Floats:
        return divide_or_fill(
            weighted_speeds[end] - weighted_speeds[start],
            cumulative_m[end] - cumulative_m[start],
            0,
        )

    mean_m_s = average_speed_m_s(window_start, window_end)
    before_m_s = average_speed_m_s(window_start, index + 1)
    after_m_s = average_speed_m_s(index, window_end)
    is_transition = np.maximum(before_m_s, after_m_s) > _MIN_FAST_ROAD_M_S
    is_transition &= abs(before_m_s - after_m_s) > _MIN_TRANSITION_M_S
    conditions = {
        "between fast and slow roads": is_transition,
        "fast road": mean_m_s > _MIN_FAST_ROAD_M_S,
        "middling road": mean_m_s > _MAX_SLOW_ROAD_M_S,
    }
    return np.select(
        list(conditions.values()),
        [ROAD_CATEGORY_NAMES.index(name) for name in conditions],
        default=ROAD_CATEGORY_NAMES.index("slow road"),
    )


def _classify_links(roads: RoadMap, link_id: Ints) -> Ints:
    """Return the road category of each `link_id`, from its road class and `motorroad` flag."""
    names = [
        "ramp"
        if name.endswith("_link")
        else "main road"
        if name in _MAIN_ROAD_CLASSES
        else "street"
        for name in ROAD_CLASSES
    ]
    category_of_class = np.array([ROAD_CATEGORY_NAMES.index(name) for name in names])
    category = category_of_class[get_forward_arcs(roads.graph)["road_class"][link_id]]
    is_motorway = np.asarray(roads.links["motorroad"].take(link_id), bool)
    is_ramp = category == ROAD_CATEGORY_NAMES.index("ramp")
    return np.where(is_motorway & ~is_ramp, ROAD_CATEGORY_NAMES.index("motorway"), category)


def get_street_names(roads: RoadMap | None, link_id: Ints) -> pa.Array:
    """Return each link's name, or else its road number. Null for -1, or without `roads`."""
    if not roads:
        return pa.nulls(len(link_id), pa.string())
    return roads.street_names.take(pa.array(link_id, mask=link_id < 0))
