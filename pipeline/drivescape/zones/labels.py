"""Reading and validation of label files, which list labelled road sections."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from drivescape.core.arrays import Bools, Geometries
from drivescape.core.errors import DrivescapeError
from drivescape.storage.manifests import is_manifest
from drivescape.tabular.accounting import ExclusionReason, log_exclusions
from drivescape.tabular.compression import read_first_bytes
from drivescape.tabular.delimited import read_delimited_table
from drivescape.tabular.gis import (
    GisLayer,
    check_features,
    parse_geometry_column,
    read_layer,
    to_lon_lat,
)
from drivescape.tabular.source_table import (
    SourceTable,
    list_column_name_keys,
    normalise_column_name,
)
from drivescape.tabular.workbook import WORKBOOK_SUFFIXES
from drivescape.traces.table import is_in_wgs84_range

_TEXT_SUFFIXES = (".csv", ".tsv")
_JSON_SUFFIXES = (".geojson", ".json")
_LAYER_SUFFIXES = (*_JSON_SUFFIXES, ".gpkg", ".shp", ".fgb")
_NON_WORKBOOK_SUFFIXES = (*_TEXT_SUFFIXES, *_LAYER_SUFFIXES)
_LABEL_FILE_SUFFIXES = (*_NON_WORKBOOK_SUFFIXES, *WORKBOOK_SUFFIXES)
# Documentation, and the sidecar files that GIS programs write with a layer.
_SIDECAR_SUFFIXES = (".md", ".dbf", ".shx", ".prj", ".cpg", ".qix", ".qml", ".qmd", ".csvt")

_GEOMETRY_KEYS = ("geometry", "wkt", "geom", "thegeom", "geometrywkt", "wktgeom")
_ID_KEYS = ("sampleid", "id")
# `column1` and `unnamed0` are the row numbers that pandas writes.
_NON_LABEL_KEYS = {
    *_GEOMETRY_KEYS,
    *_ID_KEYS,
    *("street", "stratum", "unsure", "name", "note", "notes", "comment", "comments"),
    *("description", "fid", "objectid", "index", "column1", "unnamed0"),
}
# Road attributes in OSM exports whose values can all be parsed as booleans.
_ROAD_ATTRIBUTE_KEYS = {
    *("lanes", "oneway", "reversed", "layer", "level", "lit", "bridge", "tunnel", "toll"),
}

_TRUE_VALUES = {
    *("1", "true", "t", "yes", "y", "x", "✓", "✔"),
    *("wahr", "ja", "vrai", "oui", "verdadero", "sí"),
}
_FALSE_VALUES = {*("0", "false", "f", "no", "n"), *("falsch", "nein", "faux", "non", "falso")}
_MAX_CHECK_MARK_LENGTH = 3
_NUMBER_PATTERN = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")
# The fixed columns of the tables that also have a column for each label.
RESERVED_NAMES = {
    *("sample_id", "status", "length_m", "matched_length_m", "poi_count", "region", "split"),
    *("link_id", "start_m", "end_m", "geometry", "near_edge"),
}
_LIST_LABELS_REMEDY = "list the labels in label_columns (--label)"

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Labels:
    """The road sections of a label file, and their label values.

    Parameters
    ----------
    sample_ids, lines, values, source : object
        The values of the attributes below.

    Attributes
    ----------
    sample_ids : list of str
        Unique id of each section.
    lines : numpy.ndarray
        A Shapely LineString for each section, in WGS84 longitude and latitude.
    values : dict of str to numpy.ndarray
        For each label, a boolean for each section.
    source : str
        Path of the file, for messages.
    """

    sample_ids: list[str]
    lines: Geometries
    values: dict[str, Bools]
    source: str = "the labels"

    def __repr__(self) -> str:
        labels = ", ".join(self.values) or "none"
        return f"<Labels sections: {len(self.sample_ids):,}, labels: {labels}>"


def check_label_names(labels: Collection[str], origin: str = "") -> None:
    """Raise DrivescapeError if one of `labels` collides with another column of an output table.

    `origin` is inserted in the message after "A label".
    """
    derived_names = {f"{label}_{suffix}" for label in labels for suffix in ("probability", "pois")}
    if collisions := (RESERVED_NAMES | derived_names) & {*labels}:
        raise DrivescapeError(
            f"A label{origin} cannot be called '{min(collisions)}', because an output table has a "
            f"column with that name. Rename it, or {_LIST_LABELS_REMEDY}."
        )


def check_new_labels(labels: Collection[str]) -> None:
    """Raise DrivescapeError if `read_labels` would not detect one of `labels` as a label column."""
    for label in labels:
        key = re.sub(r"[\W_]", "", label.casefold())
        if not re.fullmatch(r"\w[\w-]*", label) or key in _NON_LABEL_KEYS:
            raise DrivescapeError(
                f"'{label}' cannot name a label. A label name must be one word, such as "
                "school_zone, and must differ from the other columns of a label file."
            )
    check_label_names(labels)


def find_label_file(directory: Path, region: str) -> Path | None:
    """Return the label file under `directory` that is named after `region`, or None."""
    paths = sorted(
        path
        for path in directory.rglob("*")
        if _get_file_region(path, directory) == _normalise_region(region)
        and path.suffix.lower() in _LABEL_FILE_SUFFIXES
    )
    # A workbook is used only if there is no other file, which is probably its export.
    paths = [path for path in paths if path.suffix.lower() in _NON_WORKBOOK_SUFFIXES] or paths[:1]
    if len(paths) > 1:
        raise DrivescapeError(
            f"{directory} has several label files for the region {region}: "
            f"{', '.join(path.name for path in paths)}. Keep one."
        )
    return paths[0] if paths else None


def list_label_files(directory: Path) -> list[Path]:
    """Return the label files under `directory`, and log the other files that are not read."""
    paths = [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and not is_manifest(path)
        if not any(component[0] in ".~" for component in path.relative_to(directory).parts)
    ]
    regions = sorted({_get_file_region(path, directory) for path in paths})
    label_paths = [path for region in regions if (path := find_label_file(directory, region))]
    exclusions = Counter(
        (ExclusionReason.UNSUPPORTED_ENTRY, str(path.relative_to(directory)))
        for path in paths
        if path.suffix.lower() not in (*_LABEL_FILE_SUFFIXES, *_SIDECAR_SUFFIXES)
    )
    log_exclusions([(directory, exclusions)])
    for path in paths:
        if path.suffix.lower() in WORKBOOK_SUFFIXES and path not in label_paths:
            _log.warning("Excluded the workbook %s, as another label file has its name.", path)
    return label_paths


def _get_file_region(path: Path, directory: Path) -> str:
    """Return the normalised region name that the file `path` under `directory` is named after."""
    return _normalise_region(str(path.relative_to(directory).with_suffix("")))


def _normalise_region(name: str) -> str:
    """Normalise case and separators, so that germany/berlin matches germany-berlin.csv."""
    return re.sub(r"[-/\\_ ]", "-", name.casefold())


def read_labels(
    path: str | os.PathLike[str],
    label_columns: Sequence[str] | None = None,
    *,
    allow_missing: bool = False,
) -> Labels:
    """Read the road sections and label values of a label file.

    Parameters
    ----------
    path : str or os.PathLike
        A CSV, TSV or workbook with a WKT column, or a GeoJSON, GeoPackage, Shapefile or
        FlatGeobuf file.
    label_columns : sequence of str, optional
        Names of the label columns. Defaults to every column of yes/no values. With an empty
        sequence, only the ids and geometry are read.
    allow_missing : bool, default False
        If True, skip the `label_columns` that the file does not have. If it has none of them,
        detect its label columns.

    Returns
    -------
    Labels
        The `sample_ids`, `lines` and label `values` of the sections, in file order.

    Raises
    ------
    DrivescapeError
        If the file cannot be read, has no rows or no label column, or has an invalid label
        value, id or geometry.
    """
    path = Path(path)
    layer = _open_label_file(path)
    source = layer.source_table
    if not len(source.table):
        raise DrivescapeError(
            f"{path} contains no road sections. Add a row for each section, or remove the file."
        )
    if allow_missing and label_columns:
        keys = {key for name in source.table.column_names for key in list_column_name_keys(name)}
        label_columns = [
            name for name in label_columns if normalise_column_name(name) in keys
        ] or None
    if label_columns is None:
        columns = {name: name for name in _find_label_columns(layer)}
    else:
        columns = {name: source.find_column(name) for name in label_columns}
    check_label_names(columns, f" of {path}")
    values = {name: _parse_label_values(source, column) for name, column in columns.items()}
    return Labels(_parse_sample_ids(source, path.stem), _parse_lines(layer), values, str(path))


def _open_label_file(path: Path) -> GisLayer:
    """Read `path` as a GIS layer or as a table with a WKT column, by its suffix and first bytes."""
    if not path.is_file():
        raise DrivescapeError(f"The label file {path} does not exist.")
    first_bytes = read_first_bytes(path, 64)
    is_json = path.suffix.lower() in _JSON_SUFFIXES or first_bytes.lstrip().startswith(b"{")
    if is_json:
        check_features(path)
    if is_json or path.suffix.lower() in _LAYER_SUFFIXES or first_bytes.startswith(b"SQLite"):
        return read_layer(path)
    source = read_delimited_table(
        path,
        lambda names: bool(_select_columns(names, _GEOMETRY_KEYS)),
        "a column 'geometry' with each road section as WKT",
    )
    column, *other_columns = _select_columns(source.table.column_names, _GEOMETRY_KEYS)
    if other_columns:
        raise DrivescapeError(
            f"{path} has geometry in both '{column}' and '{other_columns[0]}'. Keep one column."
        )
    return GisLayer(source, column)


def _select_columns(names: list[str], keys: Sequence[str]) -> list[str]:
    """Return the `names` that normalise to one of `keys`, in the order of `keys`."""
    return [name for key in keys for name in names if normalise_column_name(name) == key]


def _normalise_cells(source: SourceTable, column: str) -> list[str]:
    """Return the cells of `column` in lower case, with forms such as 1.0 and 0,00 as 1 and 0."""
    cells = (cell or "" for cell in source.parse_text(column).to_pylist())
    return [re.sub(r"^([01])([.,]0+)?(e[-+]?0+)?$", r"\1", cell.casefold()) for cell in cells]


def _find_label_columns(layer: GisLayer) -> list[str]:
    """Return the columns with yes/no values. `_parse_label_values` rejects any other value."""
    source = layer.source_table
    columns = {
        field.name: _normalise_cells(source, field.name)
        for field in source.table.schema
        if field.name != layer.geometry_column
        and normalise_column_name(field.name) not in _NON_LABEL_KEYS
        and not field.type.num_fields
    }
    non_empty = {name: [cell for cell in cells if cell] for name, cells in columns.items()}
    labels = {name for name, cells in non_empty.items() if _is_label_candidate(source, name, cells)}
    if any("" in columns[name] for name in labels):
        # If blank means no, a column with no check mark, or one mistyped mark, is also a label.
        labels |= {
            name
            for name, cells in non_empty.items()
            if len(cells) <= 1 and all(len(cell) <= _MAX_CHECK_MARK_LENGTH for cell in cells)
        }
    if not labels:
        raise DrivescapeError(
            f"{source.source} has no label column. Add a column of 1 and 0 for each label. "
            f"Its columns are: {', '.join(source.table.column_names)}."
        )
    for name in labels:
        if f"{name} (2)" in columns:
            raise DrivescapeError(f"{source.source} has two columns called '{name}'. Keep one.")
    names = [name for name in columns if name in labels]
    if attributes := [
        name for name in names if normalise_column_name(name) in _ROAD_ATTRIBUTE_KEYS
    ]:
        raise DrivescapeError(
            f"{source.source}: these columns may be either labels or road attributes: "
            f"{', '.join(attributes)}. Delete them, or {_LIST_LABELS_REMEDY}."
        )
    return names


def _is_label_candidate(source: SourceTable, column: str, cells: list[str]) -> bool:
    """Return whether the non-empty `cells` have a yes/no value and are not mainly other numbers."""
    other_cells = [cell for cell in cells if cell not in _TRUE_VALUES and cell not in _FALSE_VALUES]
    if len(other_cells) == len(cells):
        return False
    if 2 * len(other_cells) > len(cells) and all(map(_NUMBER_PATTERN.fullmatch, other_cells)):
        _log.warning(
            "%s: the column '%s' is not read as a label, as %d of its %d values are numbers other "
            "than 0 and 1.",
            *(source.source, column, len(other_cells), len(cells)),
        )
        return False
    return True


def _parse_label_values(source: SourceTable, column: str) -> Bools:
    """Parse `column` as booleans. A blank is false only if the column has no explicit false."""
    cells = _normalise_cells(source, column)
    is_true = np.array([cell in _TRUE_VALUES for cell in cells])
    is_false = np.array([cell in _FALSE_VALUES for cell in cells])
    is_blank = np.array([not cell for cell in cells])
    source.check_cells(
        ~(is_true | is_false | is_blank),
        column,
        "is not a label value. Use 1/0, true/false, yes/no or x/blank. "
        f"If the column is not a label, {_LIST_LABELS_REMEDY}.",
    )
    if is_false.any():
        source.check_cells(
            is_blank,
            column,
            "may mean negative or unlabelled, as other rows have an explicit no. Enter a value.",
        )
    return is_true


def _parse_sample_ids(source: SourceTable, file_stem: str) -> list[str]:
    """Return a unique id for each row. A missing id is generated from `file_stem` and the row."""
    columns = _select_columns(source.table.column_names, _ID_KEYS)
    input_ids = source.parse_ids(columns[0]).to_pylist() if columns else [None] * len(source.table)
    used_ids = set(input_ids)
    row_by_id: dict[str, int] = {}
    for row, sample_id in enumerate(input_ids):
        if sample_id in row_by_id:
            raise source.make_cell_error(
                row,
                columns[0],
                f"is also the id on {source.locate_row(row_by_id[sample_id])}. Ids must be unique.",
            )
        generated_id = f"{file_stem}-{row + 1:03d}"
        while generated_id in used_ids:
            generated_id += "+"
        row_by_id[sample_id or generated_id] = row
    return list(row_by_id)


def _parse_lines(layer: GisLayer) -> Geometries:
    """Return the geometry of each row as a validated LineString in longitude and latitude."""
    source, column, crs = layer
    lines = shapely.force_2d(parse_geometry_column(source, column))

    def check_rows(is_invalid: Bools, problem: str) -> None:
        if is_invalid.any():
            location = source.locate_row(int(is_invalid.argmax()))
            raise DrivescapeError(f"{source.source}, {location}: the road section {problem}")

    check_rows(
        shapely.is_missing(lines) | shapely.is_empty(lines),
        "has no geometry. Add a LineString, or delete the row.",
    )
    # GIS programs save even a single line as a MultiLineString.
    is_multi = shapely.get_type_id(lines) == shapely.GeometryType.MULTILINESTRING
    lines[is_multi] = shapely.line_merge(lines[is_multi], directed=True)
    check_rows(
        shapely.get_type_id(lines) != shapely.GeometryType.LINESTRING,
        "is not one continuous line. Draw it as a LineString along the road, in driving order.",
    )
    points, line_indices = shapely.get_coordinates(lines, return_index=True)
    lon, lat = to_lon_lat(points[:, 0], points[:, 1], crs)
    check_rows(
        np.bincount(line_indices, ~is_in_wgs84_range(lon, lat)) > 0,
        "is not in degrees of longitude, then latitude. Convert it, "
        "or save the file as a GeoPackage with its coordinate system.",
    )
    lines = shapely.linestrings(lon, lat, indices=line_indices)
    check_rows(shapely.length(lines) == 0, "has zero length. Draw it along the road.")
    return lines
