"""Access to the survey files, and to the maps that are built for them."""

import json
import lzma
from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple

import geopandas
import osmium
import pandas as pd
import pooch
from osmium.osm.mutable import Node, Way

from drivescape import RoadMap
from drivescape.core.settings import read_yaml


def add_directory_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the shared data")
    parser.add_argument(
        "--work", type=Path, default=Path("build/surveys"), help="for downloads and built maps"
    )


class SurveyFiles(NamedTuple):
    """The directory of the shared data, and the one for downloaded files and built maps."""

    shared_directory: Path
    work_directory: Path

    def get_path(self, name: str) -> Path:
        """Return a file of files.yaml, downloaded and verified, or else one of the shared data."""
        if source := read_yaml(Path(__file__).with_name("files.yaml")).get(name):
            path = self.work_directory / "files" / name
            return Path(pooch.retrieve(source["url"], source["sha256"], path.name, path.parent))
        return self.shared_directory / name

    def read_layer(self, name: str) -> geopandas.GeoDataFrame:
        """Read the features of a GIS file that have a geometry, in WGS84."""
        path = self.get_path(name)
        frame = (
            geopandas.read_parquet(path) if path.suffix == ".parquet" else geopandas.read_file(path)
        )
        return frame[frame.geometry.count_coordinates() > 0].to_crs(4326)

    def read_layers(self, *names: str) -> geopandas.GeoSeries:
        """Return the geometries of all the files `names`."""
        return pd.concat(self.read_layer(name).geometry for name in names)

    def build_map(self, region: str, extract_name: str) -> Path:
        """Return the directory of the map of the extract `extract_name`, which is built once."""
        directory = self.work_directory / "maps" / region
        if not directory.exists():
            extract = self.get_path(extract_name)
            if extract.name.endswith(".geojson.xz"):
                extract = convert_geojson_to_osm(extract)
            RoadMap.from_osm(extract).save(directory)
        return directory

    def load_map(self, region: str, extract_name: str) -> RoadMap:
        return RoadMap.load(self.build_map(region, extract_name))


def to_points(frame: pd.DataFrame, lon_column: str, lat_column: str) -> geopandas.GeoDataFrame:
    """Return the rows of `frame` that have coordinates, as points."""
    frame = frame.dropna(subset=[lon_column, lat_column])
    return geopandas.GeoDataFrame(
        frame, geometry=geopandas.points_from_xy(frame[lon_column], frame[lat_column])
    )


def convert_geojson_to_osm(path: Path) -> Path:
    """Convert a BBBike GeoJSON export to PBF. It has no ids, so equal positions become one node."""
    node_ids = {}
    node_tags = {}
    ways = {}

    def get_node_id(position: list[float]) -> int:
        return node_ids.setdefault(tuple(position), len(node_ids) + 1)

    for feature in json.loads(lzma.decompress(path.read_bytes()))["features"]:
        coordinates = feature["geometry"]["coordinates"]
        match feature["geometry"]["type"]:
            case "Point":
                node_tags[get_node_id(coordinates)] = feature["properties"]
                continue
            case "LineString":
                lines = [coordinates]
            case _:
                lines = [polygon[0] for polygon in coordinates]
        for line in lines:
            nodes = list(map(get_node_id, line))
            # A closed way is exported both as a line and as a polygon.
            ways.setdefault(frozenset(nodes), (nodes, feature["properties"]))
    output_path = path.with_name("converted.osm.pbf")
    with osmium.SimpleWriter(output_path, overwrite=True) as writer:
        for position, node_id in node_ids.items():
            writer.add_node(Node(id=node_id, location=position, tags=node_tags.get(node_id, {})))
        for way_id, (nodes, tags) in enumerate(ways.values(), 1):
            writer.add_way(Way(id=way_id, nodes=nodes, tags=tags))
    return output_path
