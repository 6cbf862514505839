"""Readers of geofence files: shapes in GIS files and tables, and proximity rules in YAML."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from pydantic import BeforeValidator, Field, ValidationError

from drivescape.core.arrays import Floats, Geometries
from drivescape.core.errors import DrivescapeError
from drivescape.core.settings import StrictModel, format_validation_error, read_yaml
from drivescape.roads.empty_map import is_empty_map
from drivescape.roads.road_map import RoadMap
from drivescape.roads.user_shapes import (
    TABLE_SUFFIXES,
    has_positions,
    read_shape_table,
    read_shapes,
    table_to_shapes,
)
from drivescape.spans.vendor_geofences import (
    is_vendor_header,
    parse_vendor_records,
    read_vendor_records,
)
from drivescape.storage.contracts.roads import ROAD_POINT_TYPES
from drivescape.tabular.source_table import SourceTable, normalise_column_name
lazy from drivescape.roads.pois.taxonomy import Taxonomy

# Normalised names of the columns that may name a geofence, by priority.
_NAME_COLUMNS = (
    "name",
    "geofence",
    "geofencename",
    "zone",
    "zonename",
    "site",
    "label",
    "title",
    "id",
)
# The group is the unit, which a second header row may repeat.
_RADIUS_COLUMN_PATTERN = re.compile(r"(?:radius|buffer)(?:in)?([a-z]*?)\1?")
_METRES_PER_UNIT = {
    **dict.fromkeys(("", "m", "metres", "meters"), 1.0),
    **dict.fromkeys(("ft", "feet"), 0.3048),
    **dict.fromkeys(("mi", "miles"), 1609.344),
    "km": 1000.0,
    "yd": 0.9144,
}
_MAX_RADIUS_M = 100_000.0


class GeofenceShapes(NamedTuple):
    """Named geometries in longitude and latitude, each with the radius of its buffer."""

    names: list[str]
    geometries: Geometries
    radius_m: Floats
    source: Path


def _wrap_string(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class _ProximityRule(StrictModel):
    """A geofence within `within_m` of all POIs and road points of the types in `near`."""

    near: Annotated[list[str], BeforeValidator(_wrap_string)]
    within_m: float = Field(gt=0, le=_MAX_RADIUS_M)


def read_rule_file(path: Path, roads: RoadMap) -> Iterator[tuple[str, GeofenceShapes]]:
    """Yield the name of each rule in the YAML file `path`, and its shapes on `roads`."""
    known_types = {*ROAD_POINT_TYPES, *Taxonomy.load().categories}
    known_types |= set(roads.pois["category"].unique().to_pylist())
    for key, definition in read_yaml(path, may_be_empty=True).items():
        name = str(key)
        rule = _parse_rule(path, name, definition, known_types)
        if is_empty_map(roads):
            raise DrivescapeError(
                f"{path}: the rule '{name}' selects features of a map, so roads (--map) is "
                "required. Set it, or remove the file from geofences (--geofences)."
            )
        sources = [(roads.pois, "category")]
        if set(rule.near) & set(ROAD_POINT_TYPES):
            sources.append((roads.road_points, "kind"))
        wkb = np.concatenate(
            [
                table["geometry"]
                .filter(pc.is_in(table[column], pa.array(rule.near, "utf8")))
                .to_numpy()
                for table, column in sources
            ]
        )
        radius_m = np.full(len(wkb), rule.within_m)
        yield name, GeofenceShapes([name] * len(wkb), shapely.from_wkb(wkb), radius_m, path)


def _parse_rule(path: Path, name: str, definition: Any, known_types: set[str]) -> _ProximityRule:
    try:
        rule = _ProximityRule.model_validate(definition)
    except ValidationError as error:
        raise DrivescapeError(
            f"{path}: {format_validation_error(error, name)} Write a rule as "
            "'near_school: {near: school, within_m: 100}'."
        ) from error
    if unknown_types := set(rule.near) - known_types:
        unknown_type = min(unknown_types)
        suggestions = ", ".join(difflib.get_close_matches(unknown_type, known_types))
        raise DrivescapeError(
            f"{path}: {name}.near must be a POI category or a road point type, got "
            f"'{unknown_type}'." + (f" Did you mean {suggestions}?" if suggestions else "")
        )
    return rule


def read_shape_file(path: Path, default_radius_m: float | None) -> Iterator[GeofenceShapes]:
    """Yield the shapes of each layer or table in `path`.

    Points and lines that have no radius get `default_radius_m`.
    """
    for source, geometries in _read_tables(path, default_radius_m):
        if not len(geometries):
            raise DrivescapeError(f"{path} contains no geofence. Add one, or omit the file.")
        columns = {
            normalise_column_name(name): name for name in reversed(source.table.column_names)
        }
        names = _read_names(path, source, columns, len(geometries))
        radius_m = _read_radii_m(path, source, columns, len(geometries))
        has_radius = radius_m > 0
        # A closed line without a radius is the outline of a polygon.
        for row in np.flatnonzero(shapely.is_closed(geometries) & ~has_radius):
            if geometries[row].geom_type == "LineString" and len(geometries[row].coords) > 3:
                geometries[row] = shapely.Polygon(geometries[row].coords)
        needs_radius = (shapely.get_dimensions(geometries) < 2) & ~has_radius
        if needs_radius.any() and not default_radius_m:
            raise DrivescapeError(
                f"{path}, {source.locate_row(int(needs_radius.argmax()))}: a point or a line needs "
                "a radius. Add a radius_m column, or set geofence_radius_m (--geofence-radius-m)."
            )
        radius_m = np.where(needs_radius, default_radius_m or 0, np.nan_to_num(radius_m))
        yield GeofenceShapes(names, geometries, radius_m, path)


def _read_tables(
    path: Path, default_radius_m: float | None
) -> list[tuple[SourceTable, Geometries]]:
    """Return each table of `path` with its geometries, from a platform's export or any other."""
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        source = read_shape_table(path, is_vendor_header)
        if has_positions(source) or not is_vendor_header(source.table.column_names):
            return [table_to_shapes(source)[:2]]
        records = source.table.to_pylist()
        source.verify_and_log(len(records))
    elif suffix == ".json" and (records := read_vendor_records(path)):
        source = SourceTable(str(path), pa.table({}), lambda row: f"record {row + 1}")
    else:
        return [shapes[:2] for shapes in read_shapes(path)]
    table, geometries = parse_vendor_records(records, source, default_radius_m)
    return [(replace(source, table=table), geometries)]


def _read_names(
    path: Path, source: SourceTable, columns: dict[str, str], row_count: int
) -> list[str]:
    """Return each row's name, by default from the file name. `columns` is by normalised name."""
    candidates = [source.parse_text(columns[key]) for key in _NAME_COLUMNS if key in columns]
    names = pc.coalesce(*candidates).to_pylist() if candidates else [path.stem] * row_count
    return [name or f"{path.stem} {row}" for row, name in enumerate(names, 1)]


def _read_radii_m(
    path: Path, source: SourceTable, columns: dict[str, str], row_count: int
) -> Floats:
    """Return each row's largest value in a radius column, or NaN."""
    radius_m = np.full(row_count, np.nan)
    for key, column in columns.items():
        if match := _RADIUS_COLUMN_PATTERN.fullmatch(key):
            if (unit := match[1]) not in _METRES_PER_UNIT:
                raise DrivescapeError(
                    f"{path}: the unit of the column '{column}' must be m, km, ft, yd or mi, "
                    f"got '{unit}'."
                )
            column_m = source.parse_numbers(column) * _METRES_PER_UNIT[unit]
            is_invalid = (column_m < 0) | (column_m > _MAX_RADIUS_M)
            source.check_cells(is_invalid, column, "is outside the range 0 to 100 km.")
            radius_m = np.fmax(radius_m, column_m)
    return radius_m
