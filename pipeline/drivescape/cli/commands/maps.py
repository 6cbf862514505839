"""The commands that produce a map: `extract`, `build` and `pois`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from drivescape.cli.options import MapPath, MirrorDirectory, OutputDirectory, ParamsFile
from drivescape.core.errors import DrivescapeError
from drivescape.storage.files import suspend_transaction
lazy from drivescape.roads.osm.extracts import ExtractSettings, fetch_extract
lazy from drivescape.roads.osm.files import find_extract, list_osm_files
lazy from drivescape.roads.osm.read import read_osm
lazy from drivescape.roads.pois.build import PoiBuilder
lazy from drivescape.roads.pois.taxonomy import PoiSettings
lazy from drivescape.roads.profiles import MapSettings
lazy from drivescape.roads.road_map import MAP_FORMAT, RoadMap

TaxonomyFile = Annotated[
    Path | None, Option("--taxonomy", help="YAML file of custom POI categories.")
]
CustomPoisPath = Annotated[
    Path | None,
    Option(
        "--places",
        help="Custom POIs, such as Overture's: a CSV, Parquet or GIS file, or a directory of them.",
    ),
]
MinConfidence = Annotated[
    float | None,
    Option("--min-confidence", help="Drop --places with a lower confidence, 0 to 1. Default: 0.6."),
]


def fetch_region(
    region: Annotated[
        str, Argument(metavar="region", help="Region name from the catalogue or from pyrosm.")
    ],
    output_directory: OutputDirectory,
    params_file: ParamsFile = None,
    mirror_directory: MirrorDirectory = None,
) -> None:
    """Fetch the OpenStreetMap extract of a region.

    Example: drivescape extract helsinki --out data/extract/helsinki
    """
    with suspend_transaction():
        settings = ExtractSettings.load(params_file, mirror=mirror_directory)
        echo(fetch_extract(region, output_directory, settings))


def build_map(
    extract_path: Annotated[
        Path,
        Argument(
            metavar="extract",
            help="OSM file, or a directory that contains one. With --no-pois, also a built map.",
        ),
    ],
    output_directory: OutputDirectory,
    params_file: ParamsFile = None,
    include_pois: Annotated[
        bool, Option("--pois/--no-pois", help="Include POIs. Map matching does not need them.")
    ] = True,
    taxonomy_file: TaxonomyFile = None,
    custom_pois_path: CustomPoisPath = None,
    min_confidence: MinConfidence = None,
    profile: Annotated[
        str | None,
        Option("--profile", help="Vehicle profile: car (default), truck, bus or a YAML file."),
    ] = None,
    speed_limits_file: Annotated[
        Path | None,
        Option("--speed-limits", help="YAML file of custom default speed limits by country."),
    ] = None,
    tag_keys: Annotated[
        list[str] | None,
        Option("--keep-tag", help="OSM key to keep as a column of the links table. Repeatable."),
    ] = None,
) -> None:
    """Build a map of links, nodes, turn restrictions, road points and POIs.

    Example: drivescape build city.osm.pbf --out maps/city
    """
    if custom_pois_path and not include_pois:
        raise DrivescapeError("--places cannot be combined with --no-pois. Remove one of them.")
    poi_settings = None
    if include_pois:
        poi_settings = PoiSettings.load(
            params_file,
            taxonomy=taxonomy_file,
            places=custom_pois_path,
            min_confidence=min_confidence,
        )
    if not include_pois and _is_built_map(extract_path):
        if profile or speed_limits_file or tag_keys:
            raise DrivescapeError(
                f"{extract_path} is a built map. --profile, --speed-limits and --keep-tag need the "
                "OSM file that it was built from."
            )
        roads = RoadMap.load(extract_path).without_pois()
    else:
        map_settings = MapSettings.load_if_present(
            params_file, profile=profile, speed_limits=speed_limits_file, keep_tags=tag_keys
        )
        roads = RoadMap.from_osm(
            extract_path, pois=include_pois, settings=poi_settings, **dict(map_settings)
        )
    _save_map(roads, output_directory)


def rebuild_pois(
    extract_path: Annotated[
        Path,
        Argument(
            metavar="extract", help="OSM file (PBF or XML), or a directory that contains one."
        ),
    ],
    map_path: MapPath,
    output_directory: OutputDirectory,
    params_file: ParamsFile = None,
    taxonomy_file: TaxonomyFile = None,
    custom_pois_path: CustomPoisPath = None,
    min_confidence: MinConfidence = None,
) -> None:
    """Write a map with the roads of --map and the extract's POIs, each assigned an access link.

    Example: drivescape pois city.osm.pbf --map maps/city --taxonomy mine.yaml --out maps/city
    """
    settings = PoiSettings.load(
        params_file, taxonomy=taxonomy_file, places=custom_pois_path, min_confidence=min_confidence
    )
    builder = PoiBuilder(settings)
    roads = RoadMap.load(map_path, pois=False)
    osm_objects = builder.find_objects(read_osm(find_extract(extract_path), builder.selection))
    roads = roads.with_pois(
        *builder.build_table(osm_objects, roads.nodes, roads.links, roads.graph)
    )
    if 0 < len(roads.pois) == roads.quality["pois"]["access_rules"]["remote"]:
        raise DrivescapeError(
            f"No POI of {extract_path} is near a road of {map_path}. "
            "Use an extract of the map's area."
        )
    _save_map(roads, output_directory)


def _is_built_map(path: Path) -> bool:
    """Return whether `path` is a map directory that contains no OSM file to rebuild it from."""
    return (path / MAP_FORMAT.file).is_file() and not list_osm_files(path)


def _save_map(roads: RoadMap, output_directory: Path) -> None:
    roads.save(output_directory)
    echo(f"{len(roads.links)} links and {len(roads.pois)} POIs written to {output_directory}")
