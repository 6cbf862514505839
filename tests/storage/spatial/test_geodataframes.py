import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from drivescape import DrivescapeError, annotate, summarise, to_geopandas
from map_builder import sample_line


def test_every_table_of_map_and_results_converts(high_street):
    roads = high_street.build_map()
    result = annotate(high_street.make_trace(sample_line((0, 0), (2900, 0))), roads)
    values = [*vars(result).values(), *summarise(result, roads), roads.links, roads.pois]
    tables = [value for value in values if isinstance(value, pa.Table)]
    assert len(tables) == 13
    for table in tables:
        frame = to_geopandas(table)
        assert len(frame) == len(table)
        assert set(table.column_names) <= set(frame.columns)
        if "geometry" in table.column_names:
            assert frame.crs == "EPSG:4326"
            assert frame.geometry.to_wkb().tolist() == table["geometry"].to_pylist()
    trips = to_geopandas(result.trips)
    assert trips.to_crs(trips.estimate_utm_crs()).length.sum() == pytest.approx(2900, rel=0.01)


def test_lon_and_lat_become_points():
    frame = to_geopandas(pa.table({"lat": [60.0, None], "lon": [25.0, None]}))
    assert frame.geometry.tolist() == [shapely.Point(25, 60), None]


def test_table_without_positions_has_no_active_geometry():
    frame = to_geopandas(pa.table({"trips": [3]}))
    assert (frame.active_geometry_name, frame["trips"].tolist()) == (None, [3])


def test_declared_crs_is_preserved():
    geo = {"primary_column": "shape", "columns": {"shape": {"crs": "EPSG:3067"}}}
    table = pa.table({"shape": [shapely.Point(1, 2).wkb]}, metadata={"geo": json.dumps(geo)})
    assert to_geopandas(table).crs == "EPSG:3067"


def test_path_of_file_or_partition_directory_is_read(tmp_path):
    table = pa.table({"geometry": [shapely.Point(1, 2).wkb]})
    (directory := tmp_path / "stops.parquet").mkdir()
    for name in ("part-000000.parquet", "part-000001.parquet"):
        pq.write_table(table, directory / name)
    assert len(to_geopandas(directory)) == 2
    assert len(to_geopandas(str(directory / "part-000000.parquet"))) == 1


def test_invalid_argument_raises_error_that_names_cause(tmp_path):
    (tmp_path / "trips.csv").write_text("trip\n1\n")
    for argument, expected in [
        (tmp_path / "trips.csv", "cannot be read as a Parquet table"),
        (tmp_path, "cannot be read as a Parquet table"),
        (tmp_path / "missing.parquet", "does not exist"),
        ({"trips": []}, "table must be a Table, got dict"),
    ]:
        with pytest.raises(DrivescapeError, match=expected):
            to_geopandas(argument)
