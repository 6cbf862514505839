"""The job of `annotate` that runs on each partition of traces."""

import logging
import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drivescape.core.arrays import Floats, Numbers, select_rows
from drivescape.matching.api import match_ordered_fixes
from drivescape.matching.costs import MAX_SPEED_M_S
from drivescape.matching.fixes import OrderedFixes, order_fixes
from drivescape.matching.results import MatchResult, build_match_result, name_quality_flags
from drivescape.matching.settings import MatchSettings
from drivescape.motion.estimate import Motion, estimate_motion
from drivescape.motion.sensor_log import Polylines, SensorLog
from drivescape.roads.empty_map import list_map_records
from drivescape.roads.road_map import RoadMap
from drivescape.spans.geofences import Geofences
from drivescape.spans.index import SpanIndex
from drivescape.spans.intervals import LinkIntervals
from drivescape.storage.provenance import Provenance
from drivescape.traces.vehicles.assignment import GROUP_COLUMN, VEHICLE_COLUMN
from drivescape.trips.crossings import find_label_runs
from drivescape.trips.fix_attributes import FixAttributes, compute_fix_attributes
from drivescape.trips.geofence_hysteresis import apply_geofence_hysteresis
from drivescape.trips.geofence_interpolation import interpolate_geofence_borders
from drivescape.trips.legs import find_legs, restrict_to_legs
from drivescape.trips.logs.cutting import VehicleLogs, build_logs
from drivescape.trips.logs.relabelling import relabel_result
from drivescape.trips.match_tables import extend_fixes, extend_traversals
from drivescape.trips.odometer import apply_odometer
from drivescape.trips.settings import TripSettings
from drivescape.trips.stop_candidates import add_split_candidates, find_stop_candidates
from drivescape.trips.timeline import Timeline, build_timeline
from drivescape.trips.traffic_stops import is_traffic_induced
from drivescape.trips.vehicles.inputs import LogAnnotation, build_vehicle_inputs
from drivescape.trips.vehicles.segmentation import TripTables, segment_vehicles
from drivescape.zones.model import ZoneModel
from drivescape.zones.road_zones import RoadZones

_LOG = logging.getLogger("drivescape")

# In a worker process, the annotator of the latest run, so that its caches outlive a partition.
_annotator_by_run_id: dict[uuid.UUID, Annotator] = {}


@dataclass(frozen=True)
class TraceAnnotation(MatchResult):
    """The results for independent groups of traces, before those of each vehicle are joined."""

    legs: pa.Table
    crossings: pa.Table
    row_counts: pa.Table  # of those two tables, for each run of their rows with one `vehicle`


class LocatedTraces(NamedTuple):
    """Matched traces with their zones and motion."""

    ordered_fixes: OrderedFixes
    result: MatchResult
    quality_flags: pa.Array  # by trace, which may have no route
    intervals: LinkIntervals
    attributes: FixAttributes
    routes: Polylines | None  # only if manoeuvres were requested
    motion: Motion


class Annotator:
    """The job that annotates a partition of traces. It scores each link once per process."""

    def __init__(
        self,
        roads: RoadMap,
        model: ZoneModel | None = None,
        match_settings: MatchSettings | None = None,
        trip_settings: TripSettings | None = None,
    ) -> None:
        roads.require_pois()
        self.roads = roads
        self.model = model or ZoneModel.pretrained()
        self._match_settings = match_settings or MatchSettings()
        self._trip_settings = trip_settings or TripSettings()
        self._run_id = uuid.uuid4()

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.roads, self.model, self._match_settings, self._trip_settings
        return _get_or_create_annotator, (self._run_id, *arguments)

    @cached_property
    def span_index(self) -> SpanIndex:
        settings = self._trip_settings
        geofences = Geofences.from_files(self.roads, settings.geofences, settings.geofence_radius_m)
        return SpanIndex(RoadZones.get_shared(self.roads, self.model), geofences)

    def describe_inputs(self, fix_schema: pa.Schema) -> Provenance:
        """Return the provenance of the results for fixes that have `fix_schema`."""
        return Provenance.from_inputs(
            list_map_records(self.roads),
            {"zone_model": self.model.record},
            [self._match_settings, self._trip_settings],
            is_simulated="simulated" in fix_schema.names,
        )

    def validate_inputs(self) -> None:
        """Read the geofences, so that errors are raised early. Warn of what the map lacks."""
        self.span_index.geofences.warn_if_off_map()
        if not self.span_index.roads.has_road_points:
            _LOG.warning(
                "The map has no road points, so passages omit signals, signs and crossings. "
                "Rebuild it with `drivescape build`."
            )

    def build_trip_tables(self, legs: pa.Table, crossings: pa.Table) -> TripTables:
        """Join the tables of `TraceAnnotation`, which must cover all logs of each vehicle."""
        return segment_vehicles(legs, crossings, self.span_index, self._trip_settings)

    def locate_traces(
        self,
        traces: pa.Table,
        ordered_fixes: OrderedFixes | None = None,
        *,
        manoeuvres: bool = False,
    ) -> LocatedTraces:
        """Match `traces`, or their `ordered_fixes`, label the fixes and estimate their motion."""
        ordered_fixes = ordered_fixes or order_fixes(traces, self.roads.projection)
        arrays = match_ordered_fixes(ordered_fixes, self.roads, self._match_settings)
        result = build_match_result(traces, ordered_fixes, self.roads.graph, **arrays._asdict())
        intervals = self.span_index.build_intervals(result.traversals["link_id"].to_numpy())
        attributes = compute_fix_attributes(result, ordered_fixes, self.span_index, intervals)
        log = _build_sensor_log(traces, ordered_fixes, result, attributes)
        routes = Polylines.from_routes(result.routes) if manoeuvres and len(result.routes) else None
        return LocatedTraces(
            ordered_fixes=ordered_fixes,
            result=result,
            quality_flags=name_quality_flags(arrays.quality_flags),
            intervals=intervals,
            attributes=attributes,
            routes=routes,
            motion=estimate_motion(log, routes, manoeuvres=manoeuvres),
        )

    def __call__(self, traces: pa.Table) -> TraceAnnotation:
        """Annotate each group of `traces`, which have the columns of `attach_assignments`."""
        logs = build_logs(traces, self.roads, self._trip_settings.split_by)
        located = self.locate_traces(
            traces.drop_columns([VEHICLE_COLUMN, GROUP_COLUMN]), logs.ordered_fixes
        )
        speed_kmh = _compute_fix_speeds_kmh(located)
        timeline, attributes = self._build_timeline(located, logs, speed_kmh)
        fixes = select_rows(attributes.fixes, attributes.is_measured)
        signals = select_rows(logs.signals, attributes.is_measured)
        label_runs = find_label_runs(timeline, attributes.label_sets)
        candidates = find_stop_candidates(timeline, fixes, signals)
        is_wait = is_traffic_induced(candidates, timeline, fixes, label_runs, self.span_index)
        candidates = add_split_candidates(
            select_rows(candidates, ~is_wait), timeline, signals.split_code
        )
        legs = find_legs(candidates, timeline, fixes, self._trip_settings.min_stop_s)
        timeline = restrict_to_legs(timeline, legs)

        traversals = extend_traversals(located.result, timeline, legs, logs.ordered_fixes.trace_ids)
        result = relabel_result(replace(located.result, traversals=traversals), logs, self.roads)
        annotation = LogAnnotation(
            logs=logs,
            timeline=timeline,
            fixes=fixes,
            signals=signals,
            legs=legs,
            label_runs=label_runs,
            label_sets=attributes.label_sets,
            zone_segments=located.intervals.zone_segments,
            quality_flags=located.quality_flags,
        )
        return TraceAnnotation(
            fixes=extend_fixes(
                result.fixes,
                vehicles=traces[VEHICLE_COLUMN],
                fix_of_row=logs.ordered_fixes.fix_of_row,
                attributes=attributes,
                speed_kmh=speed_kmh,
                span_index=self.span_index,
            ),
            traversals=result.traversals,
            routes=result.routes,
            **build_vehicle_inputs(annotation, result.traversals, self.span_index),
        )

    def _build_timeline(
        self, located: LocatedTraces, logs: VehicleLogs, speed_kmh: Floats
    ) -> tuple[Timeline, FixAttributes]:
        """Return the timeline of `logs`, and their fixes' attributes with the same geofences."""
        is_measured = located.attributes.is_measured
        timeline = build_timeline(
            located.result,
            select_rows(located.attributes.fixes, is_measured),
            speed_kmh=speed_kmh[is_measured],
            motion=located.motion,
            intervals=located.intervals,
            roads=self.roads,
            max_gap_s=self._match_settings.max_gap_s,
        )
        timeline = apply_odometer(timeline, select_rows(logs.signals, is_measured))
        timeline, attributes = interpolate_geofence_borders(
            timeline, located.attributes, self.span_index
        )
        return apply_geofence_hysteresis(timeline, attributes, self.span_index)


def _get_or_create_annotator(run_id: uuid.UUID, *arguments: Any) -> Annotator:
    """Unpickle an `Annotator`, reusing this process's instance for `run_id`."""
    if (annotator := _annotator_by_run_id.get(run_id)) is None:
        _annotator_by_run_id.clear()
        annotator = _annotator_by_run_id[run_id] = Annotator(*arguments)
    return annotator


def _build_sensor_log(
    traces: pa.Table, ordered_fixes: OrderedFixes, result: MatchResult, attributes: FixAttributes
) -> SensorLog:
    """Return the log of `traces`, with only measured positions and well-matched routes."""

    def broadcast_to_rows(fix_values: Numbers, fill_value: int) -> Numbers:
        return np.append(fix_values, fix_values.dtype.type(fill_value))[ordered_fixes.fix_of_row]

    fixes = attributes.fixes
    log = SensorLog.from_traces(
        traces,
        ordered_fixes.trace_of_row,
        is_accepted=broadcast_to_rows(attributes.is_measured, False) & ordered_fixes.has_position,
        stay_point=broadcast_to_rows(fixes.stay_point, -1),
    )
    log = select_rows(log, slice(np.searchsorted(log.trace, 0), None))  # -1 is in no trace
    route = np.where(fixes.zone_segment >= 0, fixes.route, -1)
    return log.attach_routes(result, broadcast_to_rows(route, -1))


def _compute_fix_speeds_kmh(located: LocatedTraces) -> Floats:
    """Return each fix's estimated speed, or its logged speed if it has no time."""
    fixes = located.attributes.fixes
    logged_m_s = located.ordered_fixes.fixes["speed_m_s"].astype(float)
    logged_m_s[~((logged_m_s >= 0) & (logged_m_s <= MAX_SPEED_M_S))] = np.nan
    estimated_m_s = located.motion.interpolate_speeds_m_s(fixes.trace, fixes.time_s)
    return 3.6 * np.where(
        np.isnan(located.ordered_fixes.fixes["time_s"]), logged_m_s, estimated_m_s
    )
