import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

from drivescape.core.errors import DrivescapeError
from drivescape.tabular.gis import parse_geometry_column, read_layer
from drivescape.tabular.source_table import SourceTable
from drivescape.traces.read import read_traces

UTM_POINT = shapely.Point(500_000, 0)  # 9 degrees east on the equator in EPSG:25832


def to_hex_ewkb(point, srid):
    return shapely.to_wkb(shapely.set_srid(point, srid), hex=True, include_srid=True)


@pytest.mark.parametrize(
    "cell",
    [
        to_hex_ewkb(UTM_POINT, 25832),
        to_hex_ewkb(shapely.Point(9, 0), 4326),
        "\\x" + to_hex_ewkb(UTM_POINT, 25832).lower(),
        "SRID=25832;POINT(500000 0)",
    ],
)
def test_srid_determines_crs_of_shapes_and_traces(cell):
    table = pa.table({"geom": [cell, None]})
    point, missing_point = parse_geometry_column(SourceTable("a", table), "geom")
    assert (point.x, point.y, missing_point) == (pytest.approx(9), pytest.approx(0), None)
    assert read_traces(table, crs="EPSG:3857")["lon"].to_pylist() == [pytest.approx(9), None]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (to_hex_ewkb(UTM_POINT, 3857), "another SRID"),
        ("0101000020E610", "not a valid geometry"),
        ("010700000001000000" * 1000, "nested too deeply"),
    ],
    ids=["mixed_srids", "truncated", "nested"],
)
def test_invalid_ewkb_names_its_row(cell, message):
    with pytest.raises(DrivescapeError, match=f"row 2.*{message}"):
        read_traces(pa.table({"geom": [to_hex_ewkb(UTM_POINT, 25832), cell]}))


class WkbType(pa.ExtensionType):
    """The Arrow type that Parquet stores as its logical type GEOMETRY."""

    def __init__(self):
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return b'{"crs": "EPSG:25832"}'

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls()


def test_parquet_geometry_type_determines_crs(tmp_path):
    cells = pa.ExtensionArray.from_storage(WkbType(), pa.array([UTM_POINT.wkb]))
    pq.write_table(pa.table({"shape": cells}), path := tmp_path / "a.parquet", store_schema=False)
    assert read_traces(path)["lon"].to_pylist() == [pytest.approx(9)]
    assert read_layer(path).crs == "EPSG:25832"


@pytest.mark.parametrize("srs_id", [0, -1])
def test_undefined_geopackage_crs_takes_option(tmp_path, srs_id):
    path = tmp_path / "a.gpkg"
    geometry = np.array([UTM_POINT.wkb], object)
    pyogrio.raw.write(path, geometry, [], [], geometry_type="Point", crs="EPSG:3857")
    with closing(sqlite3.connect(path, autocommit=True)) as database:
        for table in ("gpkg_contents", "gpkg_geometry_columns"):
            database.execute(f"UPDATE {table} SET srs_id = {srs_id}")
    assert read_traces(path, crs="EPSG:25832")["lon"].to_pylist() == [pytest.approx(9)]
