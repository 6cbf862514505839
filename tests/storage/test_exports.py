import csv
import datetime as dt

import geopandas
import pyarrow as pa
import pytest
import shapely

from drivescape.core.errors import DrivescapeError
from drivescape.storage.exports import export_table
from drivescape.storage.tables import TIME

NOON = dt.datetime(2024, 3, 1, 12, tzinfo=dt.UTC)
LINE = shapely.LineString([(24.95, 60.17), (24.9612345, 60.18)])
FIXES = pa.table(
    {
        "trace_id": ["007", "007"],
        "time": pa.array([NOON, None], TIME),
        "lat": [60.17, None],
        "lon": [24.95, None],
        "status": pa.array(["matched", "invalid"]).dictionary_encode(),
        "error_m": [1.5, float("nan")],
        "tags": [["a"], None],
        "unused": [None, None],
        "fid": [7, 7],
        "Status": ["mine", "mine"],
    }
)


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+49 171", "-2+3", "\t=1", "-5.5", 'Töölö, "A"']
    export_table(pa.table({"=name": texts, "lon": [-1.5] * 7}), tmp_path / "out.csv")
    written = read_csv_rows(tmp_path / "out.csv")
    assert [row["'=name"] for row in written] == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert {row["lon"] for row in written} == {"-1.5"}


def test_csv_has_wkt_geometry_and_scalar_cells(tmp_path):
    export_table(FIXES.append_column("geometry", pa.array([LINE.wkb, None])), tmp_path / "out.csv")
    first, second = read_csv_rows(tmp_path / "out.csv")
    assert shapely.from_wkt(first["geometry"]) == LINE
    assert dt.datetime.fromisoformat(first["time"]) == NOON
    assert (first["tags"], second["error_m"], second["geometry"]) == ('["a"]', "", "")


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
def test_gis_formats_round_trip_geometry_and_attributes(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    export_table(FIXES, path)
    frame = geopandas.read_file(path)
    assert frame.crs.to_epsg() == 4326
    assert frame.geometry.tolist() == [shapely.Point(24.95, 60.17), None]
    assert (frame["trace_id"][0], frame["time"][0], frame["status"][1]) == ("007", NOON, "invalid")
    assert len(frame.columns) == FIXES.num_columns + 1

    routes = pa.table({"segment": [0], "geometry": [LINE.wkb]})
    export_table(routes, path)
    assert geopandas.read_file(path).geometry.tolist() == [LINE]
    export_table(routes[:0], path)
    assert geopandas.read_file(path).empty
    assert list(tmp_path.iterdir()) == [path]


def test_failed_export_preserves_existing_file(tmp_path):
    path = tmp_path / "out.geojson"
    path.write_text("earlier")
    with pytest.raises(DrivescapeError, match="Write it as CSV"):
        export_table(pa.table({"score": [1]}), path)
    assert path.read_text() == "earlier"
    with pytest.raises(DrivescapeError, match=r"one of \.csv"):
        export_table(FIXES, tmp_path / "out.xlsx")


def write_layers(path, *names):
    for name in names:
        frame = geopandas.GeoDataFrame({"owner": [name]}, geometry=[LINE], crs=4326)
        frame.to_file(path, layer=name)


def test_geopackage_export_replaces_only_its_layer(tmp_path):
    write_layers(path := tmp_path / "project.gpkg", "depots", "customers")
    export_table(FIXES, path)
    export_table(FIXES[:1], path)
    assert sorted(geopandas.list_layers(path)["name"]) == ["customers", "depots", "project"]
    assert geopandas.read_file(path, layer="depots")["owner"].tolist() == ["depots"]
    assert len(geopandas.read_file(path, layer="project")) == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("case", "expected"),
    [("name_clash", "other columns"), ("in_use", "open in another"), ("invalid", "cannot be read")],
)
def test_geopackage_that_cannot_be_updated_is_unchanged(tmp_path, case, expected):
    write_layers(path := tmp_path / "project.gpkg", "depots", "Project")
    if case == "in_use":
        (tmp_path / "project.gpkg-wal").touch()
    if case == "invalid":
        path.write_text("not a database")
    original = path.read_bytes()
    with pytest.raises(DrivescapeError, match=expected):
        export_table(FIXES, path)
    assert path.read_bytes() == original


def test_geopackage_layer_name_is_case_insensitive(tmp_path):
    export_table(FIXES, tmp_path / "Fixes.gpkg")
    path = (tmp_path / "Fixes.gpkg").rename(tmp_path / "fixes.gpkg")
    export_table(FIXES[:1], path)
    assert geopandas.list_layers(path)["name"].tolist() == ["fixes"]
    assert len(geopandas.read_file(path)) == 1
