"""The public function `annotate`, and its result."""

import os
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from drivescape.matching.api import report_match_quality
from drivescape.matching.results import MatchResult
from drivescape.matching.settings import MatcherName, MatchSettings
from drivescape.matching.threads import map_trace_batches
from drivescape.roads.empty_map import resolve_optional_map
from drivescape.roads.road_map import MapLike
from drivescape.storage.contracts.trips import STOPS
from drivescape.storage.result_repr import format_result_repr
from drivescape.storage.stored_results import read_current_tables
from drivescape.traces.read import TraceSource, read_traces
from drivescape.traces.table import TRACE_COLUMNS, SinglePartition
from drivescape.traces.vehicles.assignment import GROUP_COLUMN, assign_vehicles, attach_assignments
from drivescape.trips.annotator import Annotator
from drivescape.trips.settings import GeofencePaths, TripSettings
from drivescape.trips.vehicles.invariants import report_inconsistencies, report_off_road_jumps
from drivescape.trips.vehicles.segmentation import TripTables
from drivescape.zones.model import ZoneModelLike, resolve_zone_model


@dataclass(frozen=True)
class Annotation(MatchResult):
    """The result of `annotate`: Arrow tables whose columns are described in `schemas/trips`.

    Attributes
    ----------
    fixes : pyarrow.Table
        One row per input row, with its match, speed, speed limit, zones and geofences.
    traversals : pyarrow.Table
        One row per pass over a link, with its parked time.
    routes : pyarrow.Table
        One row per continuously matched segment of a trace.
    trips : pyarrow.Table
        One row per drive between two stops or ends of a log.
    stops : pyarrow.Table
        One row per period in which a vehicle was parked.
    visits : pyarrow.Table
        One row per continuous period in a zone or a geofence.
    passages : pyarrow.Table
        One row per time window at a road feature, such as a tunnel or traffic signals.
    labels : list of str
        The labels of the zone model. Each is a boolean column of `fixes` and `stops`.
    """

    trips: pa.Table
    stops: pa.Table
    visits: pa.Table
    passages: pa.Table
    labels: list[str]

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read the output directory of `drivescape annotate` into memory.

        Parameters
        ----------
        directory : str or os.PathLike
            The `--out` directory of a run that wrote Parquet.

        Returns
        -------
        Annotation
            The stored tables. `provenance` is None if the release that wrote them recorded none.

        Raises
        ------
        DrivescapeError
            If a table is missing, damaged, or not from the latest run in `directory`.
        """
        names = ("fixes", "traversals", "routes", *TripTables._fields)
        tables = read_current_tables(directory, names, "annotate")
        extra_columns = STOPS.list_extra_columns(tables["stops"])
        return cls(**tables, labels=[name for name in extra_columns if name not in TRACE_COLUMNS])

    def __repr__(self) -> str:
        return format_result_repr(type(self).__name__, vars(self))


def annotate(
    traces: TraceSource,
    roads: MapLike | None = None,
    model: ZoneModelLike | None = None,
    *,
    matcher: MatcherName | None = None,
    noise_m: float | None = None,
    max_gap_s: float | None = None,
    geofences: GeofencePaths | None = None,
    geofence_radius_m: float | None = None,
    min_stop_s: float | None = None,
    split_by: str | None = None,
    passage_pad_s: float | None = None,
    passage_merge_s: float | None = None,
    workers: int | None = None,
) -> Annotation:
    """Map-match traces, and find their zones, trips, stops, visits and passages.

    Parameters
    ----------
    traces : TraceSource
        Any input that `read_traces` accepts.
    roads : RoadMap, str or os.PathLike, optional
        A road map with POIs, or the path of a built map or an OSM file. Without one, trips, stops
        and geofence visits are found from the positions alone. Zones, links and speed limits are
        then null, and `traversals`, `routes` and `passages` are empty.
    model : ZoneModel, str or os.PathLike, optional
        The zone model, or its directory. Defaults to `ZoneModel.pretrained()`.
    matcher : {"hmm", "leuven"}, optional
        The map matcher. Defaults to "hmm".
    noise_m : float, optional
        Position error per axis, in metres, from 1 to 100. Estimated per trace by default.
    max_gap_s : float, optional
        Movement during a longer sampling gap starts a new segment. Defaults to 1800.
    geofences : str, os.PathLike or a sequence of them, optional
        GIS files, tables, YAML rule files, or directories of them. Rules need `roads`.
    geofence_radius_m : float, optional
        Radius of the points and lines in `geofences` that have none, in metres.
    min_stop_s : float, optional
        Minimum duration of a stop, in seconds. Defaults to 180, the lowest allowed value. It does
        not apply while an `ignition` column is off.
    split_by : str, optional
        A column of `traces` whose changes also end trips, such as a taxi's fare flag.
    passage_pad_s : float, optional
        Seconds added at both ends of each passage. Defaults to 0.
    passage_merge_s : float, optional
        Passages of one kind are merged if, after padding, they are at most this many seconds
        apart. Defaults to 0.
    workers : int, optional
        Thread count. Defaults to the CPU count. The result does not depend on it.

    Returns
    -------
    Annotation
        The tables `fixes`, `traversals`, `routes`, `trips`, `stops`, `visits` and `passages`.

    Raises
    ------
    DrivescapeError
        If an argument or an input file is invalid, or `roads` is given and every fix is
        outside it.
    """
    match_settings = MatchSettings.load(None, matcher=matcher, noise_m=noise_m, max_gap_s=max_gap_s)
    trip_settings = TripSettings.load(
        None,
        geofences=geofences,
        geofence_radius_m=geofence_radius_m,
        min_stop_s=min_stop_s,
        split_by=split_by,
        passage_pad_s=passage_pad_s,
        passage_merge_s=passage_merge_s,
    )
    roads = resolve_optional_map(roads)
    annotator = Annotator(roads, resolve_zone_model(model), match_settings, trip_settings)
    annotator.validate_inputs()
    table = read_traces(traces)
    assignments = assign_vehicles(SinglePartition(table), match_settings.max_gap_s)
    by_trace = map_trace_batches(
        annotator, attach_assignments(table, assignments), workers, GROUP_COLUMN
    )
    by_trace = report_match_quality(by_trace, roads)
    tables = annotator.build_trip_tables(by_trace.legs, by_trace.crossings)
    report_inconsistencies([tables.trips, tables.stops])
    report_off_road_jumps([tables.trips])
    annotation = Annotation(
        fixes=by_trace.fixes,
        traversals=by_trace.traversals,
        routes=by_trace.routes,
        **tables._asdict(),
        labels=annotator.model.labels,
    )
    return annotation.with_provenance(annotator.describe_inputs(by_trace.fixes.schema))
