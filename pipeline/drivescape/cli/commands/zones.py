"""The `zones` command."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Option, echo
lazy import pyarrow as pa

from drivescape.cli.commands.experiments import check_map_coverage
from drivescape.cli.options import MapPath, ZoneModelPath
from drivescape.cli.params import load_zone_model
lazy from drivescape.matching.settings import MatchSettings
lazy from drivescape.report.zone_page import build_zone_page, select_displayed_rows
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.storage.exports import check_format, export_tables
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.zones.labels import read_labels
lazy from drivescape.zones.model import ZoneModel
lazy from drivescape.zones.road_zones import RoadZones, ZoneTotals, label_sections
lazy from drivescape.zones.training.samples import match_samples


def classify_zones(
    map_path: MapPath,
    output_file: Annotated[
        Path,
        Option(
            "--out",
            dir_okay=False,
            help="Output file: .parquet, .geojson, .gpkg, .csv, or .html for an interactive map.",
        ),
    ],
    sections_file: Annotated[
        Path | None,
        Option(
            "--samples",
            help="Classify only the road sections in this CSV, GeoJSON or GeoPackage file.",
        ),
    ] = None,
    model_path: ZoneModelPath = None,
    write_report: Annotated[
        bool,
        Option("--report", help="Also write the interactive map, as --out with the suffix .html."),
    ] = False,
) -> Provenance:
    """Classify every link segment into zones, and list the POIs that support each zone.

    Example: drivescape zones --map city.osm.pbf --out zones.gpkg
    """
    is_page_only = output_file.suffix.lower() == ".html"
    if not is_page_only:
        check_format(output_file)
    zone_model = load_zone_model(model_path)
    tables: Iterable[pa.Table]
    if sections_file:
        roads, section_zones = _classify_sections(sections_file, map_path, zone_model)
        tables = [section_zones]
        total_format = "{:.0f} road sections"
    else:
        roads = RoadMap.load(map_path)
        tables = RoadZones(roads, zone_model).tables()
        total_format = "{:.1f} km"
    totals = ZoneTotals(zone_model.labels)
    page_tables = []

    def stream_tables() -> Iterator[pa.Table]:
        """Yield each of `tables`, after adding it to `totals` and `page_tables`."""
        for table in map(totals.add_table, tables):
            if write_report or is_page_only:
                page_tables.append(select_displayed_rows(table, zone_model))
            yield table

    if is_page_only:
        deque(stream_tables(), maxlen=0)
    else:
        export_tables(stream_tables(), output_file)
    if page_tables:
        page_path = output_file if is_page_only else output_file.with_suffix(".html")
        build_zone_page(page_tables, roads, zone_model).save(page_path)
    for label, total in totals.by_label.items():
        echo(f"{label:<22} {total_format.format(total)}")
    edge_line = f"Near the extract's edge: {total_format.format(totals.near_edge)}"
    if totals.unknown_edge:
        edge_line += f" (unknown for {total_format.format(totals.unknown_edge)})"
    echo(edge_line)
    echo(f"Wrote {total_format.format(totals.overall)} to {output_file}")
    return Provenance.from_inputs([roads.record], {"zone_model": zone_model.record})


def _classify_sections(
    sections_file: Path, map_path: Path, zone_model: ZoneModel
) -> tuple[RoadMap, pa.Table]:
    """Return the map at `map_path`, and the zones of each road section in `sections_file`."""
    sections = read_labels(sections_file, [])
    roads = RoadMap.load(map_path)
    samples, sample_links = match_samples(sections, roads, MatchSettings())
    check_map_coverage(samples, sections_file, map_path)
    table = label_sections(RoadZones(roads, zone_model), samples, sample_links)
    if unmatched_count := len(table) - table["status"].to_pylist().count("matched"):
        echo(f"{unmatched_count} road sections are unmatched. See the `status` column.", err=True)
    return roads, table
