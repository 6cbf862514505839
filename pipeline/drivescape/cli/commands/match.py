"""The `match` command."""

from functools import partial

from typer import echo

from drivescape.batch.execution import ExecutionOptions
from drivescape.cli.options import MapPath, OutputDirectory
from drivescape.cli.trace_options import (
    OutputFormat,
    OutputFormats,
    TracePaths,
    add_execution_options,
    add_match_options,
    add_reading_options,
    finish_trace_run,
)
from drivescape.matching.settings import MatchSettings
from drivescape.traces.options import ReadingOptions
lazy from drivescape.batch.results import StoredResults, write_results
lazy from drivescape.batch.stored_traces import open_stored_traces
lazy from drivescape.matching.api import match_table
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.storage.provenance import Provenance

MATCH_TABLE_NAMES = ["fixes", "traversals", "routes"]


@add_execution_options
@add_reading_options
@add_match_options
def match_traces(
    traces: TracePaths,
    map_path: MapPath,
    output_directory: OutputDirectory,
    reading_options: ReadingOptions,
    execution_options: ExecutionOptions,
    match_settings: MatchSettings,
    formats: OutputFormats = None,
) -> Provenance:
    """Map-match GPS traces to the road network.

    Example: drivescape match drive.gpx --map city.osm.pbf --out matched
    """
    formats = formats or [OutputFormat.PARQUET]
    roads = RoadMap.load(map_path, pois=False)
    with open_stored_traces(
        traces,
        reading_options,
        output_directory,
        execution_options,
        dependencies=[map_path],
        settings=match_settings,
    ) as stored_traces:
        roads = stored_traces.share_map(roads)
        provenance = Provenance.from_inputs([roads.record], settings=[match_settings])
        job = partial(match_table, roads=roads, settings=match_settings)
        results = StoredResults(stored_traces, job, roads, provenance)
        echo(write_results(results, MATCH_TABLE_NAMES, formats, output_directory))
    return finish_trace_run(provenance, reading_options, stored_traces)
