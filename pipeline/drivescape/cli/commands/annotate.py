"""The `annotate` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option, echo
lazy import pyarrow as pa

from drivescape.batch.execution import ExecutionOptions
from drivescape.cli.commands.match import MATCH_TABLE_NAMES
from drivescape.cli.options import OptionalMapPath, OutputDirectory, ParamsFile
from drivescape.cli.params import load_zone_model, resolve_params_path, resolve_zone_model_path
from drivescape.cli.trace_options import (
    OutputFormat,
    OutputFormats,
    TracePaths,
    add_execution_options,
    add_match_options,
    add_reading_options,
    add_trip_options,
    finish_trace_run,
)
from drivescape.matching.settings import MatchSettings
from drivescape.traces.options import ReadingOptions
lazy from drivescape.batch.results import write_results
lazy from drivescape.batch.stored_traces import open_stored_traces
lazy from drivescape.batch.vehicles import AnnotatedResults
lazy from drivescape.matching.statistics import MatchStatistics
lazy from drivescape.report.trip_page import build_trip_page, format_annotation
lazy from drivescape.roads.empty_map import resolve_optional_map
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.spans.geofences import list_geofence_source_files
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.trips.annotator import Annotator
lazy from drivescape.trips.settings import TripSettings
lazy from drivescape.trips.vehicles.invariants import report_inconsistencies, report_off_road_jumps
lazy from drivescape.trips.vehicles.segmentation import TripTables
lazy from drivescape.zones.model import ZoneModel


@add_execution_options
@add_reading_options
@add_match_options
@add_trip_options
def annotate_traces(
    traces: TracePaths,
    output_directory: OutputDirectory,
    reading_options: ReadingOptions,
    execution_options: ExecutionOptions,
    match_settings: MatchSettings,
    trip_settings: TripSettings,
    map_path: OptionalMapPath = None,
    model_path: Annotated[
        Path | None,
        Option(
            "--model",
            help="Zone model directory. Default: zones.model in --params, or the pretrained model.",
        ),
    ] = None,
    formats: OutputFormats = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Map-match GPS traces, extract trips, stops, zone visits and passages, and write a report.

    Without --map, only trips, stops and geofence visits are extracted.

    Example: drivescape annotate drive.gpx --map city.osm.pbf --out trip
    """
    formats = formats or [OutputFormat.PARQUET]
    model_path = resolve_zone_model_path(model_path, params_file)
    zone_model = load_zone_model(model_path)
    roads = resolve_optional_map(map_path)
    geofence_paths = [
        resolve_params_path(path, params_file).absolute() for path in trip_settings.geofences
    ]
    trip_settings = trip_settings.model_copy(update={"geofences": tuple(geofence_paths)})
    geofence_files = list_geofence_source_files(geofence_paths)
    with open_stored_traces(
        traces,
        reading_options,
        output_directory,
        execution_options,
        group_gap_s=match_settings.max_gap_s,
        dependencies=[*filter(None, [map_path, model_path]), *geofence_files],
        settings=(match_settings, trip_settings),
        excluded_paths=geofence_files,
    ) as stored_traces:
        annotator = Annotator(
            stored_traces.share_map(roads), zone_model, match_settings, trip_settings
        )
        annotator.validate_inputs()
        results = AnnotatedResults(stored_traces, annotator)
        table_names = [*MATCH_TABLE_NAMES, *TripTables._fields]
        statistics = write_results(results, table_names, formats, output_directory)
        _write_report(results, statistics, roads, zone_model, output_directory / "report.html")
    return finish_trace_run(results.provenance, reading_options, stored_traces)


def _write_report(
    results: AnnotatedResults,
    statistics: MatchStatistics,
    roads: RoadMap,
    zone_model: ZoneModel,
    report_path: Path,
) -> None:
    """Write the trip page to `report_path`, and print the match statistics and row counts."""

    def load_chunks(table_name: str) -> Iterator[pa.Table]:
        return (chunk.load_table() for chunk in results.iterate_chunks(table_name))

    report_inconsistencies([*load_chunks("trips"), *load_chunks("stops")])
    report_off_road_jumps(load_chunks("trips"))
    summary = format_annotation(statistics, roads, load_chunks)
    page = build_trip_page(
        load_chunks,
        roads,
        summary=summary,
        fix_count=statistics.status_counts.total(),
        labels=zone_model.labels,
        is_pretrained_model=zone_model.is_pretrained,
    )
    page.save(report_path)
    echo(f"{summary}\nThe report is {report_path}")
