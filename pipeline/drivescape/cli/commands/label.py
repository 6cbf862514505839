"""The `label` command."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo
lazy import numpy as np
lazy import shapely

from drivescape.cli.options import MapPath, ZoneModelPath
from drivescape.cli.params import load_zone_model
from drivescape.core.errors import DrivescapeError
lazy from drivescape.report.label_page import build_label_page
lazy from drivescape.roads.road_map import RoadMap
lazy from drivescape.storage.provenance import Provenance
lazy from drivescape.zones.labels import check_new_labels, read_labels
lazy from drivescape.zones.road_zones import RoadZones
lazy from drivescape.zones.training.proposals import propose_sections


def write_label_page(
    map_path: MapPath,
    output_file: Annotated[Path, Option("--out", dir_okay=False, help="Output .html file.")],
    labels: Annotated[
        list[str] | None,
        Option("--label", help="New or existing zone to label. Repeatable. Default: the model's."),
    ] = None,
    model_path: ZoneModelPath = None,
    section_count: Annotated[
        int, Option("--count", min=1, max=2000, help="Number of road sections to propose.")
    ] = 60,
    excluded_files: Annotated[
        list[Path] | None,
        Option("--skip", help="Label file whose road sections are not proposed again. Repeatable."),
    ] = None,
    seed: Annotated[
        int, Option("--seed", min=0, help="Random seed for sampling road sections.")
    ] = 0,
) -> Provenance:
    """Write an HTML page for labelling road sections, which exports a label file for `fit`.

    Example: drivescape label --map maps/city --out label.html
    """
    if output_file.suffix.lower() not in (".html", ".htm"):
        raise DrivescapeError(
            f"--out must be an HTML file, got {output_file}. "
            f"Use {output_file.with_suffix('.html')}."
        )
    zone_model = load_zone_model(model_path)
    labels = list(dict.fromkeys(labels or zone_model.labels))
    check_new_labels(labels)
    excluded_lines = [line for path in excluded_files or () for line in read_labels(path, []).lines]
    roads = RoadMap.load(map_path)
    excluded_lonlat = shapely.get_coordinates(shapely.centroid(np.array(excluded_lines, object)))
    proposals = propose_sections(
        RoadZones(roads, zone_model), labels, section_count, seed, excluded_lonlat
    )
    file_name = f"{output_file.stem}.csv"
    build_label_page(proposals, roads, labels, file_name=file_name).save(output_file)
    echo(
        f"Open {output_file} to label {len(proposals)} road sections. "
        f"It saves {file_name}, for `fit`."
    )
    provenance = Provenance.from_inputs([roads.record], {"zone_model": zone_model.record})
    return provenance.with_settings("label", labels=labels, count=section_count, seed=seed)
