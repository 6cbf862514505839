"""The commands that use SDL clustering: `cluster` and `kinds`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from drivescape.cli.options import MapPath, OutputDirectory, ParamsFile
from drivescape.core.errors import DrivescapeError
from drivescape.core.progress import report_progress
lazy from drivescape.report.road_type_page import build_road_type_page
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.sdl.estimator import SDLClustering
lazy from drivescape.sdl.road_kinds import KindSettings, find_road_kinds
lazy from drivescape.sdl.table_clusters import cluster_table, read_table
lazy from drivescape.storage.contracts.road_kinds import KINDS, ROAD_KINDS
lazy from drivescape.storage.exports import check_format, export_table
lazy from drivescape.storage.provenance import Provenance


def cluster_rows(
    table_path: Annotated[
        Path, Argument(metavar="table", help="Parquet file, or a directory of Parquet files.")
    ],
    output_file: Annotated[
        Path,
        Option("--out", dir_okay=False, help="Output file: .parquet, .csv, .geojson or .gpkg."),
    ],
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            help="Feature column. Repeatable. "
            "Default: all numeric columns except ids and coordinates.",
        ),
    ] = None,
    faithful: Annotated[
        bool, Option("--faithful", help="Use the algorithm in Table 1 of the SDL paper.")
    ] = False,
    demand: Annotated[
        int | None,
        Option(
            "--demand", min=1, help="Approximate number of clusters to find. Requires --faithful."
        ),
    ] = None,
) -> Provenance:
    """Cluster the rows of a table with SDL, and write the table with a `cluster` column.

    Example: drivescape cluster trips.parquet --column speed --column stops --out groups.parquet
    """
    if demand and not faithful:
        raise DrivescapeError("--demand requires --faithful. Add --faithful, or remove --demand.")
    check_format(output_file)
    estimator = SDLClustering(faithful=faithful, demand=demand)
    with report_progress("Clustering"):
        clustering = cluster_table(read_table(table_path), columns or [], estimator)
    export_table(clustering.table, output_file)
    echo("\n".join([*clustering.notes, f"{len(clustering.table)} rows written to {output_file}"]))
    return Provenance().with_settings("cluster", columns=columns, faithful=faithful, demand=demand)


def cluster_roads(
    map_path: MapPath, output_directory: OutputDirectory, params_file: ParamsFile = None
) -> Provenance:
    """Cluster links into road types by their nearby POIs, without labels, and map the types.

    Example: drivescape kinds --map maps/city --out kinds/city
    """
    settings = KindSettings.load(params_file)
    roads = RoadMap.load(map_path)
    with report_progress("Clustering roads"):
        link_types, road_types = find_road_kinds(roads, settings)
    ROAD_KINDS.write_table(link_types, output_directory)
    KINDS.write_table(road_types, output_directory)
    report_path = output_directory / "report.html"
    build_road_type_page(map_path.absolute().name, roads, link_types, road_types).save(report_path)
    echo(f"{len(road_types)} road types. The map is {report_path}")
    return Provenance.from_inputs([roads.record], settings=[settings])
