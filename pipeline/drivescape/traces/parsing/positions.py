"""Parsing positions from coordinate columns or geometry, and converting them to WGS84."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape.core.arrays import Floats
from drivescape.core.errors import DrivescapeError
from drivescape.storage.spatial.geometry import WGS84
from drivescape.tabular.facts import Fact
from drivescape.tabular.source_table import (
    SourceTable,
    cast_to_floats,
    mask_cells,
    normalise_column_name,
)
from drivescape.traces.columns import parse_column_unit
from drivescape.traces.formats.recording import Recording
from drivescape.traces.options import format_column_option, format_option
from drivescape.traces.table import is_in_wgs84_range
lazy from drivescape.tabular.gis import to_lon_lat

_NUMBER = r"\d+(?:[.,]\d+)?"
_DMS_FIELDS = (
    rf"^(?P<prefix>[NSEW]?)\s*(?P<sign>[-+]?)(?P<degrees>{_NUMBER})\s*(?:[°º]\s*"
    rf"(?:(?P<minutes>{_NUMBER})\s*['\x{{2032}}\x{{2019}}]?\s*"
    rf"(?:(?P<seconds>{_NUMBER})\s*(?:[\x22\x{{2033}}\x{{201d}}]|'')\s*)?)?)?(?P<suffix>[NSEW]?)$"
)
_HEMISPHERES = {"lat": ("N", "S"), "lon": ("E", "W")}  # positive, negative
_UNITS_PER_DEGREE = {"e7": 1e7, "e6": 1e6, "e5": 1e5, "semicircles": 2**31 / 180}


def read_positions(
    recording: Recording, roles: Mapping[str, str], crs: Any
) -> tuple[Floats, Floats]:
    """Return WGS84 latitude and longitude, with NaN in both if either is missing or out of range.

    `crs` applies if `recording` declares none. Raises `DrivescapeError` if most positions are out
    of range.
    """
    source_table = recording.source_table
    x, y = _read_coordinates(recording, roles, may_be_projected=crs is not None)
    has_value = ~(np.isnan(x) | np.isnan(y))
    # GeoJSON and GeoParquet default to WGS84, which `crs` overrides if the values are not degrees.
    overrides_crs = (
        crs is not None
        and recording.crs == WGS84
        and source_table.resolve_fact(
            Fact.HAS_PROJECTED_POSITIONS, 2 * is_in_wgs84_range(x, y).sum() < has_value.sum()
        )
    )
    source_crs = crs if overrides_crs else recording.crs or crs
    lon, lat = x, y
    if source_crs not in (None, WGS84):
        lon, lat = to_lon_lat(x, y, source_crs)
        # Receivers write (0, 0) when they have no position, in any coordinate reference system.
        lon, lat = (np.where((x == 0) & (y == 0), 0.0, degrees) for degrees in (lon, lat))
    is_in_range = is_in_wgs84_range(lon, lat)
    # A minority of out-of-range values are sentinels for "no fix". A majority is an input error.
    is_mostly_valid = source_table.resolve_fact(
        Fact.HAS_VALID_POSITIONS, 2 * is_in_range.sum() >= max(has_value.sum(), 1)
    )
    if is_in_range.all():
        return lat, lon
    if has_value.any() and not is_mostly_valid:
        row = int(np.argmax(has_value & ~is_in_range))
        raise _make_range_error(source_table, row, x[row], y[row])
    return np.where(is_in_range, lat, np.nan), np.where(is_in_range, lon, np.nan)


def _make_range_error(source_table: SourceTable, row: int, x: float, y: float) -> DrivescapeError:
    if is_in_wgs84_range(y, x):
        option = format_column_option(lat="NAME", lon="NAME")
        remedy = f"Latitude and longitude appear to be swapped: set {option}."
    else:
        option = format_option("crs", "EPSG:25832")
        remedy = f"Convert them to degrees, or set their reference system, as in {option}."
    return DrivescapeError(
        f"{source_table.source}, {source_table.locate_row(row)}: latitude {y:.10g} and "
        f"longitude {x:.10g} are out of range. {remedy}"
    )


def _read_coordinates(
    recording: Recording, roles: Mapping[str, str], *, may_be_projected: bool
) -> tuple[Floats, Floats]:
    """Return x and y from the geometry of `recording`, or from its `lon` and `lat` columns."""
    source_table = recording.source_table
    if recording.coordinates is not None:
        return recording.coordinates[:, 0], recording.coordinates[:, 1]
    if "lat" not in roles or "lon" not in roles:
        raise DrivescapeError(
            f"{source_table.source} has no columns for lat and lon among: "
            f"{', '.join(source_table.table.column_names)}. "
            f"Set {format_column_option(lat='NAME', lon='NAME')}."
        )
    x, y = (
        _parse_coordinate(source_table, roles[role], role, is_degrees=not may_be_projected)
        for role in ("lon", "lat")
    )
    return _scale_to_degrees(source_table, x, y, roles, infers_scale=not may_be_projected)


def _scale_to_degrees(
    source_table: SourceTable, x: Floats, y: Floats, roles: Mapping[str, str], *, infers_scale: bool
) -> tuple[Floats, Floats]:
    """Divide `x` and `y` by the fixed-point scale in the column name, or by an inferred one."""
    scale = parse_column_unit(roles["lat"], "lat")
    if (
        not scale
        and infers_scale
        and source_table.resolve_fact(Fact.HAS_E7_POSITIONS, _is_e7(x, y))
    ):
        # FIT converters keep the format's field names and its unit.
        scale = "semicircles" if roles["lat"].endswith("position_lat") else "e7"
        source_table.warnings.append(
            f"'{roles['lat']}' and '{roles['lon']}' are read as {scale.upper()}."
        )
    if not scale:
        return x, y
    if scale == "e7":  # some Google exports have negative values as unsigned 32-bit integers
        x, y = (np.where((axis > 2**31) & (axis < 2**32), axis - 2**32, axis) for axis in (x, y))
    return x / _UNITS_PER_DEGREE[scale], y / _UNITS_PER_DEGREE[scale]


def _is_e7(x: Floats, y: Floats) -> bool:
    """Return whether `x` and `y` are mostly integers too large to be metres or microdegrees."""
    is_large = (np.abs(y) > 90e6) | (np.abs(x) > 180e6)
    if 2 * is_large.sum() <= np.count_nonzero(np.abs(y) > 0):
        return False
    x = x[is_large]
    y = y[is_large]
    return bool((is_in_wgs84_range(x / 1e7, y / 1e7) & (np.rint(x) == x) & (np.rint(y) == y)).all())


def _parse_coordinate(
    source_table: SourceTable, column: str, role: str, *, is_degrees: bool
) -> Floats:
    """Parse `column` as the coordinate `role`, with the sign from any hemisphere column."""
    positive_letter, negative_letter = _HEMISPHERES[role]
    values = cast_to_floats(source_table.table[column])
    if values is None:
        cells = source_table.parse_values(column)
        if pc.any(pc.match_substring_regex(cells, r"^[NSEW]|[NSEW]$|[°º]")).as_py():
            values = _parse_dms_coordinate(source_table, column, role)
        else:
            values = source_table.parse_numbers(column, below_1000=is_degrees)
    hemisphere_keys = {
        (positive_letter + negative_letter).lower(),
        *(normalise_column_name(column) + suffix for suffix in ("ref", "dir", "hemisphere")),
    }
    for name in source_table.table.column_names:
        if normalise_column_name(name) in hemisphere_keys:
            letters = pc.ascii_upper(pc.utf8_slice_codeunits(source_table.parse_text(name), 0, 1))
            is_negative = pc.equal(letters, negative_letter).fill_null(False).to_numpy()
            values = np.where(is_negative, -np.abs(values), values)
    return values


def _parse_dms_coordinate(source_table: SourceTable, column: str, role: str) -> Floats:
    """Parse `column` with hemisphere letters or DMS, as in 31.7659N, S 12.5° or 60°10'26.5"N."""
    positive_letter, negative_letter = _HEMISPHERES[role]
    cells = source_table.parse_values(column)
    fields = pc.extract_regex(cells, _DMS_FIELDS)
    source_table.check_cells(
        pc.and_(cells.is_valid(), fields.is_null()), column, "is not a coordinate such as 60.174."
    )
    prefix, sign, *numeric_fields, suffix = fields.flatten()
    letters = pc.binary_join_element_wise(prefix, suffix, "")
    source_table.check_cells(
        pc.invert(pc.is_in(letters.fill_null(""), pa.array(["", *_HEMISPHERES[role]]))),
        column,
        f"must have the hemisphere {positive_letter} or {negative_letter}. "
        "Check whether latitude and longitude are swapped.",
    )
    degrees, minutes, seconds = (
        pc.cast(mask_cells(pc.replace_substring(text, ",", "."), pc.equal(text, "")), pa.float64())
        for text in numeric_fields
    )
    magnitude = degrees.to_numpy() + minutes.fill_null(0).to_numpy() / 60
    magnitude += seconds.fill_null(0).to_numpy() / 3600
    is_negative = pc.or_(pc.equal(sign, "-"), pc.equal(letters, negative_letter))
    return np.where(is_negative.fill_null(False).to_numpy(), -magnitude, magnitude)
