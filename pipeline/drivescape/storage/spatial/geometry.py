"""GeoParquet and GeoArrow metadata, and detection of geometries that are unsafe to parse."""

import json
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from drivescape.core.arrays import Bools

WGS84 = "OGC:CRS84"
HEX_WKB = r"^0[01](?:[0-9A-Fa-f]{2})+$"

_MAX_COLLECTIONS = 200
_MIN_HEADER_BYTES = 9
_WKT_COLLECTION = re.compile("collection|multi|curve", re.IGNORECASE)
# A byte order, then a type from 4 to 12: plain, with ISO's thousands or with PostGIS's flags.
_COLLECTION_TYPE_CODES = [
    type_code + 1000 * axes for type_code in range(4, 13) for axes in range(4)
]
_WKB_COLLECTION = re.compile(
    rb"\x01(?:%b)\0|\0[\0\x20\x40\x60\x80\xa0\xc0\xe0]\0(?:%b)"
    % (
        b"|".join(
            re.escape(type_code.to_bytes(2, "little")) for type_code in _COLLECTION_TYPE_CODES
        ),
        b"|".join(re.escape(type_code.to_bytes(2, "big")) for type_code in _COLLECTION_TYPE_CODES),
    )
)


class GeometryColumn(NamedTuple):
    """A table's geometry column. `crs` is None if the metadata declares it unknown."""

    name: str
    crs: Any
    encoding: str = "wkb"


def find_geometry_column(schema: pa.Schema) -> GeometryColumn | None:
    """Return the column that `schema` declares as geometry. None for absent or invalid metadata."""
    try:
        geo = json.loads((schema.metadata or {}).get(b"geo", "{}"))
        if (name := geo.get("primary_column")) in schema.names:
            column_metadata = geo["columns"][name]
            return GeometryColumn(
                name,
                column_metadata.get("crs", WGS84),
                column_metadata.get("encoding", "wkb").lower(),
            )
        for field in schema:
            field_metadata = field.metadata or {}
            family, _, encoding = (
                field_metadata.get(b"ARROW:extension:name", b"").decode().partition(".")
            )
            if family == "geoarrow":
                crs = json.loads(field_metadata.get(b"ARROW:extension:metadata") or "{}").get("crs")
                return GeometryColumn(field.name, crs, encoding)
    except AttributeError, KeyError, RecursionError, TypeError, ValueError:
        pass
    return None


def get_parquet_schema(file: pq.ParquetFile) -> pa.Schema:
    """Return the Arrow schema of `file`, with a GEOMETRY or GEOGRAPHY column in its `geo` metadata.

    GeoParquet 2.0 needs only Parquet's logical type, which Arrow reads as plain binary.
    """
    schema = file.schema_arrow
    if find_geometry_column(schema):
        return schema
    metadata = (file.metadata.metadata or {}) | (schema.metadata or {})
    for column in file.schema:
        logical_type = json.loads(column.logical_type.to_json())
        if logical_type["Type"] in ("Geometry", "Geography") and column.path in schema.names:
            crs = logical_type.get("crs") or WGS84
            if isinstance(crs, str) and crs.startswith("projjson:"):
                crs = metadata.get(crs.removeprefix("projjson:").encode(), b"").decode() or crs
            elif isinstance(crs, str) and crs.startswith("srid:"):
                crs = None if crs == "srid:0" else crs.replace("srid", "EPSG")
            geo = {"primary_column": column.path, "columns": {column.path: {"crs": crs}}}
            return schema.with_metadata((schema.metadata or {}) | {b"geo": json.dumps(geo)})
    return schema


def is_nested_deeply(cells: pa.Array | pa.ChunkedArray) -> Bools:
    """Return a mask of the WKT or WKB `cells` whose nesting could overflow the stack of GEOS."""
    is_deep = np.zeros(len(cells), bool)
    sizes = pc.binary_length(cells).fill_null(0).to_numpy()
    for row in np.flatnonzero(sizes > _MAX_COLLECTIONS * _MIN_HEADER_BYTES):
        cell = cells[row].as_py()
        if isinstance(cell, str) and re.fullmatch(HEX_WKB, cell):
            cell = bytes.fromhex(cell)
        if isinstance(cell, str):
            is_deep[row] = len(_WKT_COLLECTION.findall(cell)) > _MAX_COLLECTIONS
        elif _WKB_COLLECTION.match(cell):
            is_deep[row] = len(_WKB_COLLECTION.findall(cell)) > _MAX_COLLECTIONS
    return is_deep
