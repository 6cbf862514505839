"""Reading geometry from GIS files and from WKT or WKB columns, and converting it to WGS84."""

import re
import warnings
import zipfile
from functools import partial
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
lazy import pyogrio
lazy from pyogrio.errors import DataLayerError, DataSourceError
lazy from pyproj import Transformer
lazy from pyproj.exceptions import ProjError

from drivescape.core.arrays import Floats, Geometries
from drivescape.core.errors import DrivescapeError
from drivescape.storage.spatial.geometry import (
    HEX_WKB,
    WGS84,
    find_geometry_column,
    is_nested_deeply,
)
from drivescape.tabular.accounting import ExclusionReason, RecordCounts
from drivescape.tabular.json_text import read_json
from drivescape.tabular.kmz import read_kml_documents
from drivescape.tabular.parquet import PARQUET_SUFFIXES, read_parquet_rows
from drivescape.tabular.source_table import SourceTable, deduplicate_names, is_text

LAYER_SUFFIXES = (
    ".geojson",
    ".geojsonl",
    ".geojsons",
    ".geojsonseq",
    ".json",
    ".gpkg",
    ".shp",
    ".zip",
    ".fgb",
    ".kml",
    ".kmz",
    ".gml",
    ".gpx",
    *PARQUET_SUFFIXES,
)
_MAX_JSON_BYTES = 100_000_000
_MAX_KML_BYTES = 2_000_000_000
_SIDECAR_SUFFIXES = {".shp": ("shx", "dbf", "prj", "cpg"), ".gml": ("xsd", "gfs")}
# SQLite stores recent transactions in these. Its -shm file has no data, and changes on reading.
_JOURNAL_SUFFIXES = ("-wal", "-journal")
_SRID_PREFIX = r"^(?i:SRID)=(?P<srid>-?\d{1,9});"
# The WKT that GDAL returns for a GeoPackage's reference systems 0 and -1.
_UNDEFINED_CRS = re.compile(r'\w+\["Undefined (\w+ )?SRS"', re.IGNORECASE)
_QGIS_LAYERS = ("layer_styles", "qgis_projects")  # metadata tables in a GeoPackage
# Comments and CDATA sections are consumed, so that a tag inside them is not captured.
_PLACEMARK = re.compile(rb"<!--.*?-->|<!\[CDATA\[.*?]]>|<(?:\w+:)?(Placemark)[\s/>]", re.DOTALL)


class GisLayer(NamedTuple):
    """A GIS layer. `crs` is None if the source declares no coordinate reference system."""

    source_table: SourceTable
    geometry_column: str
    crs: Any = None


def list_sidecars(path: Path) -> list[Path]:
    """Return the existing sidecar files of the GIS file `path`, such as a Shapefile's `.dbf`."""
    sidecars: list[Path] = []
    for suffix in _SIDECAR_SUFFIXES.get(path.suffix.lower(), ()):
        case_variants = map("".join, product(*zip(suffix, suffix.upper(), strict=True)))
        candidates = [path.with_suffix(f".{variant}") for variant in case_variants]
        # On a case-insensitive file system, every variant is the same inode.
        files_by_inode = {
            file.stat().st_ino: file for file in reversed(candidates) if file.is_file()
        }
        sidecars += files_by_inode.values()
    return sidecars


def list_source_files(path: Path) -> list[Path]:
    """Return `path`, its sidecars and its non-empty SQLite journals: all that a reader opens."""
    candidates = (Path(f"{path.resolve()}{suffix}") for suffix in _JOURNAL_SUFFIXES)
    journals = (file for file in candidates if file.is_file() and file.stat().st_size)
    return [path, *list_sidecars(path), *journals]


def read_layer(path: Path) -> GisLayer:
    """Read the only geometry layer of the GIS file `path`, and log the excluded records."""
    return read_layers(path, requires_single_layer=True)[0]


def read_layers(path: Path, *, requires_single_layer: bool = False) -> list[GisLayer]:
    """Read the geometry layers of the GIS file `path`, and log the excluded records."""
    layers = read_unverified_layers(path, requires_single_layer=requires_single_layer)
    layers[0].source_table.verify_and_log(sum(len(layer.source_table.table) for layer in layers))
    return layers


def read_unverified_layers(path: Path, *, requires_single_layer: bool = False) -> list[GisLayer]:
    """Read the geometry layers of a GeoParquet file, or of any format that GDAL supports.

    The layers share one `RecordCounts`, which the caller must verify.
    """
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return [_read_geoparquet(path)]
    try:
        with warnings.catch_warnings():
            # GDAL warns when it repairs or drops a feature. Callers report the affected rows.
            warnings.simplefilter("ignore", RuntimeWarning)
            warnings.filterwarnings("ignore", "Measured")  # `read_arrow` does preserve M values
            geometry_types = dict(pyogrio.list_layers(path).tolist())
            names = [name for name, geometry_type in geometry_types.items() if geometry_type]
            if not names or (requires_single_layer and len(names) > 1):
                raise DrivescapeError(
                    f"{path} has {len(names)} layers with geometry ({', '.join(names)}). "
                    "Save the required layer as a separate file."
                )
            # If parsed as timestamps, times without an offset would be interpreted as UTC.
            raw_layers = [
                pyogrio.read_arrow(path, layer=name, datetime_as_string=True) for name in names
            ]
            read_count = sum(len(table) for _, table in raw_layers)
            counts = _count_features(path, geometry_types, read_count)
    except (DataLayerError, DataSourceError) as error:
        raise DrivescapeError(f"Cannot read {path}: {error}") from error
    nonempty_layers = [(metadata, table) for metadata, table in raw_layers if len(table)]
    return [
        GisLayer(
            _make_feature_table(path, table, counts),
            geometry_column=metadata["geometry_name"] or "wkb_geometry",
            crs=None if _UNDEFINED_CRS.match(metadata["crs"] or "") else metadata["crs"],
        )
        for metadata, table in nonempty_layers or raw_layers[:1]
    ]


def _count_features(path: Path, geometry_types: dict[str, Any], read_count: int) -> RecordCounts:
    """Count the features that `path` declares, of which GDAL returned `read_count`."""
    counts = RecordCounts()
    for name, geometry_type in geometry_types.items():
        if not geometry_type and name not in _QGIS_LAYERS:
            row_count = pyogrio.read_info(path, layer=name, force_feature_count=True)["features"]
            counts.source_count += row_count
            counts.exclude_records(ExclusionReason.ATTRIBUTE_LAYER, row_count, label=name)
    declared_count = 0
    if path.suffix.lower() in (".kml", ".kmz"):
        documents = read_kml_documents(path, _MAX_KML_BYTES)
        declared_count = sum(_PLACEMARK.findall(text).count(b"Placemark") for _, text in documents)
    elif path.suffix.lower() in (".shp", ".zip"):  # a Shapefile's count includes deleted features
        names = (name for name, geometry_type in geometry_types.items() if geometry_type)
        declared_count = sum(pyogrio.read_info(path, layer=name)["features"] for name in names)
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        for member_name in _list_unread_members(path, set(geometry_types)):
            counts.source_count += 1
            counts.exclude_records(ExclusionReason.UNREAD_MEMBER, label=member_name)
    # GDAL does not report the features that it skips, so only this count is a difference.
    counts.source_count += max(declared_count, read_count)
    counts.exclude_records(ExclusionReason.UNREAD_FEATURE, max(declared_count - read_count, 0))
    return counts


def _list_unread_members(path: Path, layer_names: set[str]) -> list[str]:
    """Return the GIS files in the zip archive `path` that are not among GDAL's `layer_names`.

    GDAL opens either an archive's only file, or one Shapefile of each name in its top directory.
    """
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(name) for name in archive.namelist()]
    members = [
        member
        for member in members
        if member.suffix.lower() in LAYER_SUFFIXES and not member.name.startswith("._")
    ]
    if len(members) < 2:
        return []
    unread_members = []
    for member in sorted(members, key=lambda member: len(member.parts)):
        if member.suffix.lower() == ".shp" and member.stem in layer_names:
            layer_names = layer_names - {member.stem}
        else:
            unread_members.append(str(member))
    return unread_members


def _make_feature_table(path: Path, table: pa.Table, counts: RecordCounts) -> SourceTable:
    table = table.rename_columns(deduplicate_names(table.column_names))
    return SourceTable(str(path), table, lambda row: f"feature {row + 1}", counts=counts)


def _read_geoparquet(path: Path) -> GisLayer:
    table, _, row_count = read_parquet_rows(path)
    if not (column := find_geometry_column(table.schema)):
        raise DrivescapeError(f"{path} declares no geometry. Save it as GeoParquet.")
    return GisLayer(
        _make_feature_table(path, table, RecordCounts(row_count)), column.name, column.crs
    )


def check_features(path: Path) -> None:
    """Raise if a GeoJSON feature in `path` has the wrong `type`, which GDAL would skip silently."""
    document = read_json(path, _MAX_JSON_BYTES)[0]
    features = document.get("features") if isinstance(document, dict) else None
    for feature_number, feature in enumerate(features if isinstance(features, list) else (), 1):
        if not isinstance(feature, dict) or feature.get("type") != "Feature":
            raise DrivescapeError(f'{path}, feature {feature_number}: "type" must be "Feature".')


def parse_geometry_column(source_table: SourceTable, column: str) -> Geometries:
    """Return the geometries of `parse_geometries`, in WGS84 if `column` is text with an SRID."""
    geometries, crs = parse_geometries(source_table, column)
    if is_wgs84(crs) or not is_text(source_table.table[column]):
        return geometries
    return shapely.transform(geometries, partial(to_lon_lat, crs=crs), interleaved=False)


def parse_geometries(source_table: SourceTable, column: str) -> tuple[Geometries, str | None]:
    """Return `column` as Shapely geometries, with None for empty cells, and the CRS of its SRID.

    A cell is WKT or WKB, which may be hexadecimal, or PostGIS's extension of either with an SRID.
    """
    cells = source_table.table[column]
    is_wkt = np.zeros(len(cells), bool)
    wkt_srids = 0
    if is_text(cells):
        text = source_table.parse_values(column)
        srid_text = pc.struct_field(pc.extract_regex(text, _SRID_PREFIX), "srid")
        wkt_srids = srid_text.cast(pa.int64()).fill_null(0).to_numpy()
        # PostgreSQL writes \x before the hexadecimal digits of a bytea.
        cells = pc.replace_substring_regex(text, rf"{_SRID_PREFIX}|^\\+x", "")
        is_wkt = ~pc.match_substring_regex(cells, HEX_WKB).fill_null(True).to_numpy()
    try:
        source_table.check_cells(
            is_nested_deeply(cells), column, "is nested too deeply to be a geometry."
        )
        values = cells.to_numpy(zero_copy_only=False)
        geometries = np.empty(len(values), object)
        with np.errstate(invalid="ignore", over="ignore"):
            geometries[is_wkt] = shapely.from_wkt(
                values[is_wkt].astype(object), on_invalid="ignore"
            )
            geometries[~is_wkt] = shapely.from_wkb(values[~is_wkt], on_invalid="ignore")
    except (TypeError, NotImplementedError) as error:
        raise DrivescapeError(
            f"{source_table.source}: the column '{column}' must be WKT or WKB without curves."
        ) from error
    source_table.check_cells(
        shapely.is_missing(geometries) & cells.is_valid().to_numpy(zero_copy_only=False),
        column,
        "is not a valid geometry. Use WKT such as LINESTRING (24.95 60.17, 24.96 60.17).",
    )
    srids = np.maximum(shapely.get_srid(geometries), wkt_srids)
    if not (stated_srids := srids[srids > 0]).size:
        return geometries, None
    source_table.check_cells(
        (srids > 0) & (srids != stated_srids[0]),
        column,
        f"has another SRID than the first row's {stated_srids[0]}. Convert all rows to one.",
    )
    return geometries, f"EPSG:{stated_srids[0]}"


def is_wgs84(crs: Any) -> bool:
    """Return whether the GeoParquet `crs` is known to be longitude and latitude on WGS84."""
    identifier = crs.get("id") if isinstance(crs, dict) else None
    if isinstance(identifier, dict):
        crs = f"{identifier.get('authority')}:{identifier.get('code')}"
    return crs in (None, WGS84, "EPSG:4326")


def to_lon_lat(x: Floats, y: Floats, crs: Any) -> tuple[Floats, Floats]:
    """Convert `x` and `y` from `crs` to WGS84 longitude and latitude. None means WGS84."""
    if crs in (None, WGS84):
        return x, y
    try:
        transformer = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except ProjError as error:
        raise DrivescapeError(
            f"Cannot convert from the coordinate reference system '{str(crs)[:80]}'. "
            "Use an identifier such as EPSG:25832."
        ) from error
    return transformer.transform(x, y)
