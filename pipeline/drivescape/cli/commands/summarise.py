"""The `summarise` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from drivescape.batch.execution import ExecutionOptions
from drivescape.cli.options import OptionalMapPath, OutputDirectory, ParamsFile
from drivescape.cli.trace_options import add_execution_options
from drivescape.core.errors import DrivescapeError
lazy from drivescape.batch.aggregation import summarise_directories
lazy from drivescape.report.summary_page import build_summary_page, format_totals
lazy from drivescape.roads.empty_map import resolve_optional_map
lazy from drivescape.storage.exports import export_table
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.traffic.settings import SummarySettings
lazy from drivescape.traffic.summaries import SummaryAggregator


@add_execution_options
def summarise_trips(
    annotated: Annotated[
        list[Path], Argument(help="Directories written by `drivescape annotate`.")
    ],
    output_directory: OutputDirectory,
    execution_options: ExecutionOptions,
    map_path: OptionalMapPath = None,
    time_zone: Annotated[
        str | None,
        Option(
            "--time-zone",
            help="Time zone of days and hours, such as Europe/Berlin. "
            "Default: the local time zone of each position.",
        ),
    ] = None,
    params_file: ParamsFile = None,
) -> Provenance:
    """Aggregate annotated trips into daily totals per vehicle, coverage and road speeds.

    Example: drivescape summarise annotated --map maps/city --out summary
    """
    if any(directory.resolve() == output_directory.resolve() for directory in annotated):
        raise DrivescapeError(
            f"--out must differ from the input directories, got {output_directory}, whose "
            "report.html would be overwritten. Choose another directory."
        )
    roads = resolve_optional_map(map_path, pois=False)
    settings = SummarySettings.load_if_present(params_file, time_zone=time_zone)
    aggregator = SummaryAggregator(roads, settings.time_zone)
    summary = summarise_directories(
        annotated, aggregator, map_path, output_directory, execution_options
    )
    for name, table in summary._asdict().items():
        export_table(table, output_directory / f"{name}.parquet")
    provenance = summary.provenance or Provenance()
    report_path = output_directory / "report.html"
    build_summary_page(summary, roads, is_simulated=provenance.is_simulated).save(report_path)
    echo(format_totals(summary, is_simulated=provenance.is_simulated))
    echo(f"The report is {report_path}")
    return provenance
