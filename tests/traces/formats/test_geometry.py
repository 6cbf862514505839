import struct

import geopandas
import pandas as pd
import pyarrow as pa
import pyogrio
import pytest
import shapely

from drivescape import DrivescapeError, read_traces
from trace_files import (
    FIXES,
    LATITUDES,
    LONG_POSITIONS,
    LONGITUDES,
    UNIX_TIMES,
    assert_sample_trace,
)

LINE_WITH_M_TIMES = "LINESTRING M ({})".format(
    ", ".join(
        f"{x} {y} {unix_time}" for unix_time, (_, (x, y)) in zip(UNIX_TIMES, FIXES, strict=True)
    )
)
NESTING_DEPTH = 100_000


@pytest.mark.parametrize("source_type", ["frame", "arrow", "WKB", "geoarrow", "gpkg", "geojson"])
def test_projected_points_are_converted_to_wgs84(tmp_path, source_type):
    points = [*shapely.points(LONGITUDES, LATITUDES), None]
    source = geopandas.GeoDataFrame({"lat": [0, 0, 0]}, geometry=points, crs=4326).to_crs(3067)
    if source_type == "arrow":
        source = source.to_arrow()
    elif source_type in ("WKB", "geoarrow"):
        source.to_parquet(source := tmp_path / "drive.parquet", geometry_encoding=source_type)
    elif source_type != "frame":
        source.to_file(source := tmp_path / f"drive.{source_type}")
    fixes = read_traces(source).to_pydict()
    assert fixes["lat"] == pytest.approx([*LATITUDES, None])
    assert fixes["lon"] == pytest.approx([*LONGITUDES, None])
    assert fixes["input_lat"] == [0, 0, 0]


def test_each_line_in_geodataframe_becomes_trace():
    line = shapely.linestrings(LONGITUDES, LATITUDES)
    fixes = read_traces(geopandas.GeoDataFrame(geometry=[line, line])).to_pydict()
    assert (fixes["trace_id"], fixes["lat"]) == (["trace/1"] * 2 + ["trace/2"] * 2, LATITUDES * 2)
    with pytest.raises(DrivescapeError, match="row 2: a Polygon is not a trace"):
        read_traces(geopandas.GeoDataFrame(geometry=[line, line.buffer(1)]))


@pytest.mark.parametrize("byte_order", [0, 1])
def test_wkb_points_are_decoded_and_column_types_preserved(byte_order):
    points = shapely.to_wkb(
        shapely.points([0, *LONGITUDES], [0, *LATITUDES]), byte_order=byte_order
    )
    fixes = read_traces(pa.table({"geom": points, "code": ["1", "2", "3"]})[1:]).to_pydict()
    assert (fixes["lat"], fixes["lon"], fixes["code"]) == (LATITUDES, LONGITUDES, ["2", "3"])


def test_rows_without_geometry_are_logged_when_frame_has_lines(caplog):
    frame = geopandas.GeoDataFrame(geometry=[shapely.LineString(LONG_POSITIONS[:2]), None])
    assert len(read_traces(frame)) == 2
    assert caplog.messages == ["Excluded 1 feature without geometry: The data frame."]


def test_m_coordinate_is_read_as_unix_time(tmp_path, trace_reader):
    table = pa.table(
        {"geometry": shapely.to_wkb([shapely.from_wkt(LINE_WITH_M_TIMES)], flavor="iso")}
    )
    assert_sample_trace(read_traces(table).to_pydict())
    pyogrio.write_arrow(
        table,
        tmp_path / "a.gpkg",
        geometry_name="geometry",
        geometry_type="Unknown",
        crs="EPSG:4326",
    )
    assert_sample_trace(read_traces(tmp_path / "a.gpkg").to_pydict())
    assert trace_reader("wkt", '"LINESTRING M (24 60 0, 25 60 55000)"')["time"] == [None, None]


@pytest.mark.parametrize("interleaved", [True, False])
def test_geoarrow_lines_become_traces(interleaved):
    lines = geopandas.GeoDataFrame(geometry=[shapely.linestrings([1, 2], [3, 4])] * 2)
    fixes = read_traces(lines.to_arrow(geometry_encoding="geoarrow", interleaved=interleaved))
    assert fixes["lat"].to_pylist() == [3, 4, 3, 4]
    assert len(fixes["trace_id"].unique()) == 2


def test_time_zone_applies_to_naive_geopackage_times(tmp_path):
    frame = {"time": pd.to_datetime(["2024-03-14 12:00"]), "geometry": [shapely.Point(9, 48)]}
    geopandas.GeoDataFrame(frame, crs=4326).to_file(tmp_path / "a.gpkg")
    assert read_traces(tmp_path / "a.gpkg", time_zone="Europe/Berlin")["time"][0].as_py().hour == 11


@pytest.mark.parametrize("header", [struct.pack("<BII", 1, 7, 1), struct.pack(">BII", 0, 1004, 1)])
def test_deeply_nested_wkb_raises(header):
    with pytest.raises(DrivescapeError, match="nested too deeply"):
        read_traces(pa.table({"geometry": [header * NESTING_DEPTH]}))
