"""Reading selected objects of an OSM file into arrays.

One native osmium pass dumps the objects to temporary files that Arrow can read. Osmium's tag and id
filters are not used: testing every rule on every tag is slower than writing the objects, and its
id sets allocate 4 MB for each isolated id.
"""

import ctypes
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Protocol

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc
from osmium.filter import EmptyTagFilter, EntityFilter, InvertFilter, KeyFilter
from osmium.osm import NODE, NOTHING, RELATION

from drivescape.core.arrays import Floats, Ints
from drivescape.core.errors import DrivescapeError
from drivescape.core.groups import find_sorted_indices
from drivescape.core.records import Int64, RecordArray, make_dtype
from drivescape.core.runtime import run_in_subprocess, run_phase
from drivescape.roads.osm import opl
from drivescape.roads.osm.files import FORMAT_SUFFIXES, get_canonical_suffix
from drivescape.roads.osm.xml_extensions import (
    FormatExtensions,
    scan_xml_extensions,
    strip_unsupported_elements,
)

MAX_PBF_BYTES = 5e9
# The approximate size of each format, and of the temporary files, relative to PBF.
_SIZE_RATIO_BY_FORMAT = {"osm.pbf": 1, "osm.bz2": 2, "osm.gz": 3, "osm": 20}
_DUMP_SIZE_RATIO = 6
_MAX_IN_PROCESS_BYTES = 30e6  # takes about a second to read
_COORDINATE_UNITS_PER_DEGREE = 1e7
_DISK_FULL_MESSAGE = re.compile(
    r"\bspace\b|quota|too large|(write|resize|truncate)\w* fail|not (resize|write)", re.IGNORECASE
)


class _NodeLocation(Protocol):
    """An entry of osmium's sparse location file. The unused entries at its end have id 0."""

    id: Int64
    lonlat: Annotated[Ints, (np.int32, 2)]  # in units of 1e-7 degrees


_NODE_LOCATION = make_dtype(_NodeLocation, align=False)
type _NodeLocationArray = RecordArray[_NodeLocation]


@dataclass(frozen=True)
class OsmSelection:
    """The objects to read: those with any of `keys` or `tags`.

    Nodes are also selected by `node_keys` and `node_tags`. The operator `|` gives the union.
    """

    keys: frozenset[str] = frozenset()
    node_keys: frozenset[str] = frozenset()
    tags: frozenset[tuple[str, str]] = frozenset()
    node_tags: frozenset[tuple[str, str]] = frozenset()

    def __or__(self, other: OsmSelection) -> OsmSelection:
        return OsmSelection(
            keys=self.keys | other.keys,
            node_keys=self.node_keys | other.node_keys,
            tags=self.tags | other.tags,
            node_tags=self.node_tags | other.node_tags,
        )


@dataclass(frozen=True)
class OsmData:
    """The selected objects of a file, and the member ways of its selected multipolygons."""

    nodes: opl.OsmNodes
    ways: opl.OsmWays
    relations: opl.OsmRelations


@dataclass(frozen=True)
class _OsmDump:
    """The temporary files: tagged nodes, ways and relations as OPL, and all node locations."""

    nodes: opl.OplFile
    ways: opl.OplFile
    relations: opl.OplFile
    locations_path: Path
    has_locations_on_ways: bool


def read_osm(path: Path, selection: OsmSelection) -> OsmData:
    """Read the objects in `selection` from the PBF or XML file at `path`, which may be unsorted."""
    with TemporaryDirectory(prefix="drivescape-") as directory:
        with suppress(opl.FullDumpRequiredError):
            return _read_selection(path, Path(directory), selection, full_dump=False)
        return _read_selection(path, Path(directory), selection, full_dump=True)


def read_timestamp(path: Path) -> str | None:
    """Return the timestamp of the OSM data, or None if the file's header has none."""
    return _read_header(path).get("osmosis_replication_timestamp") or None


def read_header_bounds(path: Path) -> list[float] | None:
    """Return west, south, east and north from the file's header, or None if it has no box."""
    if not (box := _read_header(path).box()).valid():
        return None
    return [box.bottom_left.lon, box.bottom_left.lat, box.top_right.lon, box.top_right.lat]


def _read_header(path: Path) -> osmium.io.Header:
    file = osmium.io.File(path.absolute(), _detect_format(path))
    with osmium.io.Reader(file, NOTHING) as reader:
        return reader.header()


def _read_selection(
    path: Path, directory: Path, selection: OsmSelection, *, full_dump: bool
) -> OsmData:
    """Dump the file at `path` into `directory`, and read the objects in `selection` from there."""
    with run_phase(f"Reading {path.name}"):
        write_dump = partial(_write_dump, path, directory, full_dump=full_dump)
        # When interrupted, osmium still decodes the rest of a PBF. A subprocess can be killed.
        is_large = path.stat().st_size > _MAX_IN_PROCESS_BYTES
        dump = run_in_subprocess(write_dump) if is_large else write_dump()
    with run_phase("Selecting objects"):
        tag_filter = opl.make_tag_filter(selection.keys, selection.tags)
        relations = opl.read_relations(dump.relations, tag_filter)
        member_ids = pa.array(_find_multipolygon_way_ids(relations))
        locations = _LocationIndex.from_file(dump.locations_path)
        ways = opl.read_ways(
            dump.ways,
            lambda ids, fields: tag_filter(ids, fields) | np.asarray(pc.is_in(ids, member_ids)),
            locations.locate_nodes,
            has_locations=dump.has_locations_on_ways,
        )
        # Osmium's location index supports neither versions nor the negative ids of editors.
        if len(duplicate_ids := locations.duplicate_ids) or (ways.node_ids < 0).any():
            if not full_dump:
                raise opl.FullDumpRequiredError
            unindexed_nodes = opl.read_nodes(
                dump.nodes, lambda ids, _: (ids < 0) | np.isin(ids, duplicate_ids)
            )
            ways = _replace_locations(ways, unindexed_nodes)
        del locations
        node_filter = opl.make_tag_filter(
            selection.keys | selection.node_keys, selection.tags | selection.node_tags
        )
        return OsmData(opl.read_nodes(dump.nodes, node_filter), ways, relations)


def _find_multipolygon_way_ids(relations: opl.OsmRelations) -> Ints:
    members = relations.members
    is_multipolygon = relations.tags.has_value("type", ["multipolygon"])
    is_member_way = is_multipolygon[members["relation_row"].to_numpy()]
    is_member_way &= np.asarray(pc.equal(members["type"], "w"), bool)
    return np.unique(members["id"].to_numpy()[is_member_way])


def _replace_locations(ways: opl.OsmWays, nodes: opl.OsmNodes) -> opl.OsmWays:
    """Return `ways` with the positions of `nodes` substituted for their references."""
    rows = find_sorted_indices(nodes.ids, ways.node_ids)
    lonlat = ways.lonlat.copy()
    lonlat[rows >= 0] = nodes.lonlat[rows[rows >= 0]]
    return replace(ways, lonlat=lonlat)


@dataclass(frozen=True)
class _LocationIndex:
    """The positions of all nodes, for lookup by id."""

    entries: _NodeLocationArray  # sorted by id
    duplicate_ids: Ints

    @classmethod
    def from_file(cls, path: Path) -> _LocationIndex:
        """Memory-map osmium's location file. If it is unsorted, sort a copy in memory."""
        entries = np.asarray(np.memmap(path, _NODE_LOCATION, "r"))
        entries = entries[: len(entries) - np.argmax(entries["id"][::-1] != 0)]
        duplicate_ids = np.empty(0, np.int64)
        if (entries["id"][1:] <= entries["id"][:-1]).any() and entries["id"][-1]:
            entries = entries[np.argsort(entries["id"], kind="stable")]
            duplicate_ids = entries["id"][1:][np.diff(entries["id"]) == 0]
        return cls(entries, duplicate_ids)

    def locate_nodes(self, node_ids: Ints) -> Floats:
        """Return the lon/lat of `node_ids`, or NaN for a node that is missing or out of range."""
        order = np.argsort(node_ids)  # sorted lookups have better cache locality
        rows = np.empty_like(node_ids)
        rows[order] = find_sorted_indices(self.entries["id"], node_ids[order])
        lonlat = self.entries["lonlat"][rows] / _COORDINATE_UNITS_PER_DEGREE
        lonlat[(rows < 0) | (np.abs(lonlat[:, 0]) > 180) | (np.abs(lonlat[:, 1]) > 90)] = np.nan
        return lonlat


class _GilYieldHandler:
    """An osmium handler that does nothing except call into Python.

    Osmium holds the GIL, so these occasional calls let signal handlers and the progress bar run.
    """

    TRIGGER_KEY = "wikidata"  # an infrequent key

    def _skip_object(self, _: object) -> bool:
        return True

    node = way = relation = _skip_object


def _write_dump(path: Path, directory: Path, *, full_dump: bool) -> _OsmDump:
    """Dump the file at `path` into `directory`. A `full_dump` has untagged nodes and versions."""
    file_format = _detect_format(path)
    _check_size(path, path.stat().st_size / _SIZE_RATIO_BY_FORMAT[file_format], directory)
    with _translate_errors(path, directory), ExitStack() as stack:
        # With an absolute path, osmium cannot interpret a name such as "http:x" as a URL.
        file = osmium.io.File(path.absolute(), file_format)
        extensions = _detect_extensions(file, path, file_format)
        if extensions.has_unsupported_elements:
            strip_unsupported_elements(path, directory / "standard.osm")
            file = osmium.io.File(directory / "standard.osm", "osm")
        # The version metadata includes the `visible` flag, which can be false only in XML.
        has_versions = full_dump or file_format != "osm.pbf"
        opl_files = {
            object_type: opl.OplFile(directory / f"{object_type}.opl", has_versions, deleted_ids)
            for object_type, deleted_ids in extensions.deleted_ids.items()
        }
        dump = _OsmDump(
            nodes=opl_files["node"],
            ways=opl_files["way"],
            relations=opl_files["relation"],
            locations_path=directory / "locations",
            has_locations_on_ways=extensions.has_locations_on_ways,
        )
        opl_format = (
            f"opl,add_metadata={'version' if has_versions else 'false'},"
            f"locations_on_ways={'true' if dump.has_locations_on_ways else 'false'}"
        )
        writers = {
            object_type: stack.enter_context(
                _open_writer(osmium.io.File(opl_file.path, opl_format))
            )
            for object_type, opl_file in opl_files.items()
        }
        empty_tag_filter = EmptyTagFilter()
        empty_tag_filter.enable_for(NOTHING if full_dump else NODE)
        handlers = [
            stack.enter_context(_open_location_store(dump.locations_path)),
            empty_tag_filter,
            # An inverted handler chain is a branch: it forwards the objects that it filtered out.
            InvertFilter(KeyFilter(_GilYieldHandler.TRIGGER_KEY), _GilYieldHandler()),
            InvertFilter(EntityFilter(NODE), writers["node"]),
            InvertFilter(EntityFilter(RELATION), writers["relation"]),
            writers["way"],
        ]
        osmium.apply(stack.enter_context(osmium.io.Reader(file)), *handlers)
    return dump


@contextmanager
def _open_writer(file: osmium.io.File) -> Iterator[osmium.SimpleWriter]:
    """Yield a writer for `file`, and close it on exit."""
    writer = osmium.SimpleWriter(file, overwrite=True)
    try:
        yield writer
    finally:
        try:
            writer.close()
        except RuntimeError:
            # The destructor of a failed writer, as on a full disk, aborts the process. Leak it.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(writer))
            raise


@contextmanager
def _open_location_store(path: Path) -> Iterator[osmium.NodeLocationsForWays]:
    """Yield a handler that writes node locations to `path`, and close that file on exit.

    Osmium never closes it, but its descriptor is predictable: it is the lowest unused one.
    """
    if "," in str(path):
        raise DrivescapeError(
            f"Osmium cannot use the temporary file {path}. "
            "Set TMPDIR to a directory whose path contains no comma."
        )
    path.unlink(missing_ok=True)
    os.close(descriptor := os.open(path, os.O_CREAT | os.O_RDWR))
    handler = osmium.NodeLocationsForWays(osmium.index.create_map(f"sparse_file_array,{path}"))
    handler.apply_nodes_to_ways = False
    try:
        yield handler
    finally:
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                os.close(descriptor)


def _detect_extensions(file: osmium.io.File, path: Path, file_format: str) -> FormatExtensions:
    """Return the format extensions that `file` uses. Raise DrivescapeError for a history file."""
    with osmium.io.Reader(file, NOTHING) as reader:
        header = reader.header()
    if header.has_multiple_object_versions:
        raise _make_history_error(path)
    if file_format != "osm.pbf":
        return scan_xml_extensions(path, header.get("generator"))
    features = [header.get(f"pbf_optional_feature_{index}") for index in range(8)]
    return FormatExtensions(has_locations_on_ways="LocationsOnWays" in features)


def _check_size(path: Path, pbf_bytes: float, directory: Path) -> None:
    """Raise DrivescapeError if `pbf_bytes` exceeds the limit or the free space in `directory`."""
    if pbf_bytes > MAX_PBF_BYTES:
        raise DrivescapeError(
            f"{path} is too large for one map: the limit is {MAX_PBF_BYTES / 1e9:.0f} GB of PBF, "
            "or the equivalent in XML. Create a smaller extract with `osmium extract`."
        )
    if (required_bytes := _DUMP_SIZE_RATIO * pbf_bytes) > shutil.disk_usage(directory).free:
        raise DrivescapeError(
            f"Reading {path} requires about {required_bytes / 1e9:.1f} GB in {directory.parent}. "
            "Free disk space there, or set TMPDIR to another directory."
        )


def _detect_format(path: Path) -> str:
    """Return osmium's format name for the suffix of `path`."""
    if {".osh", ".osc"} & set(path.suffixes[-2:]):
        raise _make_history_error(path)
    if (suffix := get_canonical_suffix(path.name)) is None:
        raise DrivescapeError(
            f"{path} has an unsupported suffix. The name of an OSM file must end in one of "
            f"{', '.join(FORMAT_SUFFIXES)}."
        )
    return suffix.removeprefix(".")


def _make_history_error(path: Path) -> DrivescapeError:
    return DrivescapeError(
        f"{path} is a history or change file, but a snapshot is required. "
        "Create one with `osmium time-filter`."
    )


@contextmanager
def _translate_errors(path: Path, directory: Path) -> Iterator[None]:
    """Convert errors from reading `path` or writing to `directory` into DrivescapeError."""
    try:
        yield
    except (
        RuntimeError,
        ValueError,
        OSError,
        EOFError,
        zlib.error,
        osmium.InvalidLocationError,
    ) as error:
        if _DISK_FULL_MESSAGE.search(str(error).replace(str(path), "")):
            raise DrivescapeError(
                f"Cannot write temporary files in {directory.parent}: {error}. "
                "Free disk space there, or set TMPDIR to another directory."
            ) from error
        raise DrivescapeError(
            f"Cannot read {path}: {error}. If the file is truncated or damaged, download it again."
        ) from error
