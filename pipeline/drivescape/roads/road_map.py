"""`RoadMap`, the road network that the other packages use, and its storage in a directory."""

import json
import os
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache
from numpy.typing import ArrayLike
from platformdirs import user_cache_path
lazy from networkx import MultiDiGraph

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.core.fingerprint import compute_code_fingerprint, hash_repr
from drivescape.core.geodesy import LocalProjection
from drivescape.core.validation import check_type
from drivescape.roads.graph import Graph
from drivescape.roads.identity import describe_source, hash_tables
from drivescape.roads.limits.in_force import SpeedLimits
from drivescape.storage.array_cache import ArrayCache, Contents, compute_checksums
from drivescape.storage.contracts.roads import (
    CONDITIONAL_LIMITS,
    LINKS,
    MAP_TABLES,
    NODES,
    POIS,
    RAILWAYS,
    RESTRICTIONS,
    ROAD_POINTS,
)
from drivescape.storage.files import begin_transaction, resolve_pending_path, write_json
from drivescape.storage.models import StorageFormat
from drivescape.storage.provenance import MapRecord, MapSource
from drivescape.storage.result_repr import format_result_repr
lazy from drivescape.roads.build.arrays import build_graph
lazy from drivescape.roads.build.osmnx_exchange import (
    convert_osmnx_to_tables,
    convert_tables_to_osmnx,
)
lazy from drivescape.roads.build.tables import RoadBuilder
lazy from drivescape.roads.link_geometry import compute_curvature_per_m
lazy from drivescape.roads.map_checks import find_inconsistency
lazy from drivescape.roads.osm.files import find_extract
lazy from drivescape.roads.osm.read import OsmSelection, read_osm
lazy from drivescape.roads.pois.build import PoiBuilder
lazy from drivescape.roads.pois.taxonomy import PoiSettings
lazy from drivescape.roads.profiles import MapSettings, Profile

MAP_FORMAT = StorageFormat("map", "drivescape build", version=3, file="map.json")
_QUALITY_FILE = "quality.json"
_CONTRACTS_BY_VERSION = {1: MAP_TABLES[:4], 2: MAP_TABLES[:6], 3: MAP_TABLES}
_ARRAYS_VERSION = 5  # increment when a `Graph` array changes or a table gains a column
_ARRAY_FILES = [f"{name}.npy" for name in Graph._fields]
_TABLE_NAME_BY_FILE = {f"{contract.name}.arrow": contract.name for contract in MAP_TABLES}
_MAX_DERIVED_COUNT = 12
_CACHE_LOCK = threading.Lock()
_DERIVE_LOCK = threading.RLock()

type MapLike = RoadMap | str | os.PathLike[str]


class RoadMap:
    """A road network for one vehicle profile, with its turn restrictions, road points and POIs.

    Create one with `load`, `from_osm` or `from_osmnx`.

    Parameters
    ----------
    tables : mapping of str to pyarrow.Table
        The map's tables by name. A table that is omitted is empty.
    quality : dict
        Build statistics, in the format of `quality.json`.

    Attributes
    ----------
    links : pyarrow.Table
        One row for each section of a way between junctions.
    nodes : pyarrow.Table
        One row for each end node of a link.
    restrictions : pyarrow.Table
        One row for each restricted turn.
    road_points : pyarrow.Table
        One row for each traffic signal, sign, crossing or similar point.
    railways : pyarrow.Table
        One row for each section of railway track.
    pois : pyarrow.Table
        One row for each POI, with its access link.
    speed_limits : SpeedLimits
        Speed limit lookup by link, direction and time.
    id : str
        Hash of the road tables.
    poi_id : str or None
        Hash of the POI table, or None if the map was built without POIs.
    source : MapSource or None
        The extract and settings of the build, or None if they were not recorded.
    quality : dict
        Counts of included and dropped objects, and the vehicle profile.
    directory : pathlib.Path or None
        The directory that the map was loaded from, or None if it was built in memory.
    """

    def __init__(self, tables: Mapping[str, pa.Table], quality: dict[str, Any]) -> None:
        empty_tables = {contract.name: contract.build_empty_table() for contract in MAP_TABLES}
        self._tables = empty_tables | dict(tables)
        self.quality = quality
        self.directory: Path | None = None
        self.source: MapSource | None = None
        self._derived: LRUCache[object, Any] = LRUCache(_MAX_DERIVED_COUNT)

    def __repr__(self) -> str:
        tables = {"links": self.links, "nodes": self.nodes}
        return format_result_repr(
            "RoadMap", tables | ({"pois": self.pois} if self.has_pois else {})
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_derived": LRUCache(_MAX_DERIVED_COUNT)}

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle a stored map as its path, which the receiving process loads once."""
        if self.directory:
            return _load_pickled_map, (self.directory, self.id, self.poi_id)
        return super().__reduce_ex__(protocol)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, pois: bool = True) -> RoadMap:
        """Load a map directory, or build a map from an OSM file.

        Parameters
        ----------
        path : str or os.PathLike
            A directory written by `save` or `drivescape build`, or an OSM file.
        pois : bool, default True
            Whether to extract POIs if `path` is an OSM file. False makes the build faster.

        Returns
        -------
        RoadMap
            The map. The cached tables and arrays of a directory are memory-mapped.

        Raises
        ------
        DrivescapeError
            If `path` does not exist, or the map is damaged, inconsistent or of a newer format.
        """
        path = Path(path)
        if path.is_file():
            return cls.from_osm(path, pois=pois)
        if not path.exists():
            raise DrivescapeError(f"{path} does not exist. Specify a map directory or an OSM file.")
        version, manifest = _read_manifest(path)
        with MAP_FORMAT.translate_errors(path / _QUALITY_FILE):
            quality = dict(json.loads((path / _QUALITY_FILE).read_bytes()))
        with MAP_FORMAT.translate_errors(path):
            cache = _make_array_cache(path, version)
            identity = _resolve_identity(manifest, cache.cache_key)
            source = MapSource(**identity["source"]) if identity.get("source") else None
        cache = replace(cache, cache_key=cache.cache_key | identity)

        def compute_contents() -> Contents:
            with MAP_FORMAT.translate_errors(path):
                contracts = _CONTRACTS_BY_VERSION[version]
                roads = cls(
                    {contract.name: contract.read_table(path) for contract in contracts}, quality
                )
                error = _find_damaged_table(manifest, cache.cache_key)
                if error := error or find_inconsistency(roads._tables, quality):
                    raise DrivescapeError(
                        f"In the map {path}, {error}. Restore it, or run `drivescape build` again."
                    )
                return roads._collect_cache_contents()

        contents = cache.load_or_compute(compute_contents)
        roads = cls({name: contents[file] for file, name in _TABLE_NAME_BY_FILE.items()}, quality)
        roads.graph = Graph(*(contents[file] for file in _ARRAY_FILES))
        roads.directory = path.absolute()
        roads.source = source
        if "id" in identity:
            roads.id = identity["id"]
            roads.poi_id = identity.get("poi_id")
        return roads

    @classmethod
    def from_osm(
        cls,
        path: str | os.PathLike[str],
        *,
        pois: bool = True,
        settings: PoiSettings | None = None,
        profile: str | os.PathLike[str] | dict[str, Any] | Profile = "car",
        speed_limits: str | os.PathLike[str] | None = None,
        keep_tags: Sequence[str] = (),
        places: str | os.PathLike[str] | None = None,
    ) -> RoadMap:
        """Build a map from an OpenStreetMap extract.

        Parameters
        ----------
        path : str or os.PathLike
            A PBF file, an XML file (optionally `.gz` or `.bz2`), or a directory that contains
            exactly one such file.
        pois : bool, default True
            Whether to extract POIs, which zone prediction requires.
        settings : PoiSettings, optional
            The POI taxonomy and the parameters of access link selection.
        profile : str, os.PathLike, dict or Profile, default "car"
            The vehicle: "car", "truck", "bus", the path of a YAML profile, or its content.
        speed_limits : str or os.PathLike, optional
            A YAML file of default speed limits, which override the built-in ones.
        keep_tags : sequence of str, optional
            OSM keys to add to `links` as string columns.
        places : str or os.PathLike, optional
            A file of additional POIs, or a directory of such files.

        Returns
        -------
        RoadMap
            The map, in memory. Call `save` to store it.

        Raises
        ------
        DrivescapeError
            If an argument is invalid, or the extract is unreadable, too large or has no roads.
        """
        extract = find_extract(Path(path))
        map_settings = MapSettings.load(
            None,
            profile=_normalise_path(profile),
            speed_limits=_normalise_path(speed_limits),
            keep_tags=keep_tags,
        )
        road_builder = RoadBuilder(map_settings)
        poi_builder = PoiBuilder(settings, Path(places) if places else None) if pois else None
        poi_selection = poi_builder.selection if poi_builder else OsmSelection()
        osm = read_osm(extract, road_builder.selection | poi_selection)
        tables, quality, graph = road_builder.build_roads(osm, extract)
        roads = cls(tables, quality)
        roads.graph = graph
        roads.source = describe_source(extract, road_builder.profile, map_settings.speed_limits)
        if not poi_builder:
            return roads
        poi_objects = poi_builder.find_objects(osm)
        del osm
        return roads.with_pois(
            *poi_builder.build_table(poi_objects, roads.nodes, roads.links, graph)
        )

    @classmethod
    def from_osmnx(cls, graph: MultiDiGraph[Any]) -> RoadMap:
        """Build a map from an osmnx graph.

        Parameters
        ----------
        graph : networkx.MultiDiGraph
            An osmnx graph, simplified or not, in any CRS.

        Returns
        -------
        RoadMap
            A map for the car profile, without POIs, road points or turn restrictions.

        Raises
        ------
        DrivescapeError
            If the extra `osmnx` is not installed, or `graph` has no edges, no `crs` attribute or
            non-integer node ids.
        """
        return cls(*convert_osmnx_to_tables(graph))

    def to_osmnx(self) -> MultiDiGraph[Any]:
        """Convert the road network to an osmnx graph.

        Returns
        -------
        networkx.MultiDiGraph
            A graph in WGS84 with one edge for each link and allowed direction. Each edge has a
            `link_id`, and `reversed` is true if it runs against that link.

        Raises
        ------
        DrivescapeError
            If the extra `osmnx` is not installed.
        """
        return convert_tables_to_osmnx(self.nodes, self.links)

    @begin_transaction()
    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the tables, `quality.json`, `map.json` and the search arrays.

        Parameters
        ----------
        directory : str or os.PathLike
            The output directory, which is created if necessary. Unrelated files in it are not
            modified.
        """
        directory = Path(directory)
        for contract in MAP_TABLES:
            contract.write_table(self._tables[contract.name], directory)
        write_json(directory / _QUALITY_FILE, self.quality)
        cache = _make_array_cache(directory)
        identity = self.record.model_dump(mode="json")
        cache = replace(cache, cache_key=cache.cache_key | identity)
        cache.store_contents(self._collect_cache_contents())

    def curvature(self, link_id: ArrayLike, offset_m: ArrayLike) -> Floats:
        """Compute the signed curvature at positions on links, as the mean over 20 m.

        Parameters
        ----------
        link_id : array_like of int
            The link of each position.
        offset_m : array_like of float
            The distance along the link, in metres. It is broadcast against `link_id`.

        Returns
        -------
        numpy.ndarray
            The reciprocal of the radius in 1/m, positive where the link curves to the left in its
            forward direction.

        Raises
        ------
        DrivescapeError
            If a `link_id` is out of range.
        """
        return compute_curvature_per_m(self.graph, link_id, offset_m)

    @property
    def nodes(self) -> pa.Table:
        """The table of link end nodes, sorted by `node_id`."""
        return self._tables[NODES.name]

    @property
    def links(self) -> pa.Table:
        """The table of links, in which the row index equals `link_id`."""
        return self._tables[LINKS.name]

    @property
    def restrictions(self) -> pa.Table:
        """The table of turn restrictions that apply to the map's vehicle."""
        return self._tables[RESTRICTIONS.name]

    @property
    def pois(self) -> pa.Table:
        """The table of POIs, which is empty if `has_pois` is false."""
        return self._tables[POIS.name]

    @property
    def has_pois(self) -> bool:
        """Whether the build extracted POIs, even if it found none."""
        return "pois" in self.quality

    @property
    def road_points(self) -> pa.Table:
        """The table of traffic signals, signs, crossings and similar points.

        Reading it raises DrivescapeError if `has_road_points` is false.
        """
        if not self.has_road_points:
            raise DrivescapeError(
                "This map has no road points, because it was built by an earlier Drivescape "
                "release or from an osmnx graph. Run `drivescape build` on its extract."
            )
        return self._tables[ROAD_POINTS.name]

    @property
    def has_road_points(self) -> bool:
        """Whether the build extracted road points, even if it found none."""
        return ROAD_POINTS.name in self.quality

    @property
    def railways(self) -> pa.Table:
        """The table of railway tracks, which is empty in a map of format 1 or 2 or from osmnx."""
        return self._tables[RAILWAYS.name]

    @cached_property
    def speed_limits(self) -> SpeedLimits:
        """The speed limit lookup, with `at` for one position and `along` for arrays."""
        return SpeedLimits(self.links, self._tables[CONDITIONAL_LIMITS.name], self.graph)

    @cached_property
    def id(self) -> str:
        """The hash of the road tables. A result's `link_id` refers to the map with this id."""
        contracts = [contract for contract in MAP_TABLES if contract not in (POIS, RAILWAYS)]
        return hash_tables(self._tables, contracts)

    @cached_property
    def poi_id(self) -> str | None:
        """The hash of the POI table, or None if the map was built without POIs."""
        return hash_tables(self._tables, [POIS]) if self.has_pois else None

    @property
    def record(self) -> MapRecord:
        """The ids and source that identify this map in a result's provenance."""
        return MapRecord(id=self.id, poi_id=self.poi_id, source=self.source)

    @cached_property
    def street_names(self) -> pa.Array:
        """The street name of each link: its `name`, or its `ref` if `name` is null."""
        return pc.coalesce(self.links["name"], self.links["ref"]).combine_chunks()

    @cached_property
    def graph(self) -> Graph:
        """The search arrays that kernels read."""
        return build_graph(self.nodes, self.links, self.restrictions)

    @property
    def projection(self) -> LocalProjection:
        """The projection in which `graph` stores coordinates."""
        return LocalProjection(*self.graph.centre.tolist())

    def require_pois(self) -> None:
        """Raise DrivescapeError if the map was built without POIs."""
        if not self.has_pois:
            raise DrivescapeError(
                "This map was built without POIs. Add them with `drivescape pois`."
            )

    def with_pois(self, pois: pa.Table, quality: dict[str, Any]) -> RoadMap:
        """Return a copy of the map with the POI table `pois` and its statistics `quality`."""
        return self._replace_pois(pois, self.quality | {"pois": quality})

    def without_pois(self) -> RoadMap:
        """Return a copy of the map that has no POIs."""
        quality = {name: counts for name, counts in self.quality.items() if name != "pois"}
        return self._replace_pois(POIS.build_empty_table(), quality)

    def _replace_pois(self, pois: pa.Table, map_quality: dict[str, Any]) -> RoadMap:
        roads = RoadMap(self._tables | {POIS.name: pois}, map_quality)
        roads.graph = self.graph
        roads.source = self.source
        return roads

    def get_derived[Derived](self, key: object, compute_value: Callable[[], Derived]) -> Derived:
        """Return the result of `compute_value`, cached under `key` in this map's LRU cache."""
        with _CACHE_LOCK:
            value = self._derived.get(key)
        if value is None:
            # A separate lock, so that cache hits do not wait for a slow `compute_value`.
            with _DERIVE_LOCK:
                with _CACHE_LOCK:
                    value = self._derived.get(key)
                if value is None:
                    value = compute_value()
                    with _CACHE_LOCK:
                        self._derived[key] = value
        return value

    def get_cached_arrays(
        self,
        cache_name: str,
        module_name: str,
        files: list[str],
        compute_contents: Callable[[], Contents],
    ) -> Contents:
        """Return the result of `compute_contents`, cached on disk as `files` for a stored map.

        A change to the map or to the code of `module_name` invalidates the cache. It is in the
        user's cache directory, because the map directory may be read-only or a DVC stage's output.
        """
        if self.directory is None:
            return compute_contents()
        directory = user_cache_path("drivescape") / cache_name / hash_repr(self.directory.resolve())
        cache_key = {"code": compute_code_fingerprint(module_name), "map": [self.id, self.poi_id]}
        cache = ArrayCache(directory, files, directory / "stamp.json", cache_key)
        return cache.load_or_compute(compute_contents)

    def _collect_cache_contents(self) -> Contents:
        """Return the graph arrays and the tables, keyed by their file names in `arrays/`."""
        tables = {file: self._tables[name] for file, name in _TABLE_NAME_BY_FILE.items()}
        return dict(zip(_ARRAY_FILES, self.graph, strict=True)) | tables


def resolve_map(roads: MapLike, *, pois: bool = True) -> RoadMap:
    """Return `roads` if it is a `RoadMap`, or load the map at that path.

    `pois=False` skips POI extraction if the path is an OSM file.
    """
    if isinstance(roads, str | os.PathLike):
        return RoadMap.load(roads, pois=pois)
    remedy = "The path of a map directory or an OSM file is also accepted."
    check_type("roads", roads, RoadMap, remedy)
    return roads


def _normalise_path(value: object) -> object:
    """Convert an `os.PathLike` to a `Path` for validation. Return any other `value` unchanged."""
    return Path(value) if isinstance(value, os.PathLike) else value


@lru_cache(maxsize=1)
def _load_pickled_map(directory: Path, map_id: str, poi_id: str | None) -> RoadMap:
    """Load the map in `directory`, and check that its ids are still `map_id` and `poi_id`."""
    roads = RoadMap.load(directory)
    if (roads.id, roads.poi_id) != (map_id, poi_id):
        raise DrivescapeError(f"The map {directory} was replaced while in use. Load it again.")
    return roads


def _read_manifest(directory: Path) -> tuple[int, dict[str, Any]]:
    """Return the format version in `map.json`, and the file's other fields."""
    for version in (1, 2):
        earlier_format = replace(MAP_FORMAT, version=version)
        with suppress(DrivescapeError), earlier_format.open_description(directory) as manifest:
            return version, manifest
    with MAP_FORMAT.open_description(directory) as manifest:
        return 3, manifest


def _make_array_cache(directory: Path, version: int = 3) -> ArrayCache:
    """Return the cache in `arrays/`, keyed by the checksums of the map's source files.

    The manifest retains `version`, so that the release that stored the map can still load it.
    """
    paths = [contract.get_path(directory) for contract in _CONTRACTS_BY_VERSION[version]]
    cache_key = {
        "arrays": _ARRAYS_VERSION,
        "sources": compute_checksums([*paths, directory / _QUALITY_FILE]),
        "footers": {
            path.name: _compute_footer_checksum(resolve_pending_path(path)) for path in paths
        },
    }
    cache_key = replace(MAP_FORMAT, version=version).add_version(cache_key)
    files = [*_ARRAY_FILES, *_TABLE_NAME_BY_FILE]
    return ArrayCache(directory / "arrays", files, directory / MAP_FORMAT.file, cache_key)


def _resolve_identity(manifest: dict[str, Any], cache_key: dict[str, Any]) -> dict[str, Any]:
    """Return the ids and source in `manifest`. If a table was edited, omit the stale ids."""
    if manifest.get("sources") == cache_key["sources"]:
        return {key: manifest[key] for key in MapRecord.model_fields if key in manifest}
    return {"source": manifest["source"] | {"is_edited": True}} if manifest.get("source") else {}


def _compute_footer_checksum(path: Path) -> int | None:
    """Return the CRC-32 of a Parquet file's footer, or None if it cannot be read."""
    with suppress(OSError), path.open("rb") as stream:  # the table's reader reports the error
        stream.seek(-8, os.SEEK_END)
        footer_size = int.from_bytes(stream.read(4), "little")
        stream.seek(-8 - footer_size, os.SEEK_END)
        return zlib.crc32(stream.read())
    return None


def _find_damaged_table(manifest: dict[str, Any], cache_key: dict[str, Any]) -> str | None:
    """Return an error description if a table's checksum changed but its footer did not.

    An edit always rewrites the footer, so such a change indicates corruption.
    """
    for name, footer_checksum in manifest.get("footers", {}).items():
        is_same_footer = footer_checksum == cache_key["footers"][name]
        if is_same_footer and manifest["sources"][name] != cache_key["sources"][name]:
            return f"{name} is damaged"
    return None
