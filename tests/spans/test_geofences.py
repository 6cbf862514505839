"""Reading geofences, and their effect on `annotate` and `Tracker`."""

import pytest
import shapely

from drivescape import DrivescapeError, Tracker, annotate
from drivescape.spans.geofences import Geofences, list_geofence_source_files
from geofence_helpers import list_geofence_visits, track_with_geofences, write_shapes
from log_builder import LogBuilder
from map_builder import make_rectangle, sample_line


@pytest.mark.parametrize(
    ("suffix", "crs"),
    [("geojson", 4326), ("gpkg", 25832), ("shp", 3857), ("kml", 4326), ("parquet", 25832)],
)
def test_gis_polygons_give_visits_between_sparse_fixes(high_street, tmp_path, suffix, crs):
    hole = make_rectangle(1200, -50, 100, 100)
    shapes = [
        shapely.Polygon(make_rectangle(1000, -200, 1000, 400), [hole]),
        shapely.Polygon(make_rectangle(1900, -20, 200, 40)),
    ]
    path = tmp_path / f"areas.{suffix}"
    write_shapes(high_street, path, shapes, crs, Name=["Port", "Gate 1"])
    trace = high_street.make_trace([(0, 0), (1100, 0), (3000, 0)], [0, 100, 280])
    result = annotate(trace, high_street.build_map(), geofences=path)
    expected = [("Port", 1000, 200), ("Port", 1300, 700), ("Gate 1", 1900, 200)]
    assert list_geofence_visits(result, high_street) == expected
    assert result.fixes["Port"].to_pylist() == [False, True, False]
    assert result.fixes["geofences"].to_pylist() == ["", "Port", ""]


@pytest.mark.parametrize(
    ("column_name", "radius"), [("radius", "100"), ("Radius (km)", "0,1"), ("radius_ft", "328.1")]
)
def test_csv_point_with_radius_defines_geofence(high_street, tmp_path, column_name, radius):
    lon, lat = high_street.projection(1000, 60, inverse=True)
    path = tmp_path / "sites.csv"
    path.write_text(f"Site;Latitude;Longitude;{column_name}\nlat;{lat};{lon};{radius}\n")
    trace = high_street.make_trace(sample_line((0, 0), (3000, 0)))
    result = annotate(trace, high_street.build_map(), geofences=[path])
    assert list_geofence_visits(result, high_street) == [("lat", 920, 160)]
    assert result.fixes["lat"].to_pylist() == trace.lat.tolist()
    assert result.fixes["geofence_lat"][100].as_py()


def test_rule_defines_geofence_for_annotate_and_tracker(high_street, tmp_path):
    high_street.add_way(*make_rectangle(1000, 60, 100, 100), amenity="school")
    path = tmp_path / "rules.yaml"
    path.write_text("near_school: {near: school, within_m: 100}\n")
    roads = high_street.build_map()
    trace = high_street.make_trace(sample_line((0, 0), (3000, 0)))
    result = annotate(trace, roads, geofences=path)
    assert list_geofence_visits(result, high_street) == [("near_school", 920, 260)]
    states = track_with_geofences(roads, trace, path)
    entry = states[80].zones_ahead[0]
    assert (entry.zone, entry.distance_m) == ("near_school", pytest.approx(120, abs=2))
    is_inside = ["near_school" in states[index].zones for index in (90, 95, 115, 121)]
    assert is_inside == [False, True, True, False]


@pytest.mark.parametrize("road_offset_m", [30, 200])
def test_stop_place_is_geofence_when_depot_has_no_mapped_road(high_street, tmp_path, road_offset_m):
    shapes = [
        shapely.Polygon(make_rectangle(0, -500, 3000, 1000)),
        shapely.Polygon(make_rectangle(960, road_offset_m - 15, 80, 60)),
    ]
    path = write_shapes(high_street, tmp_path / "areas.geojson", shapes, name=["Town", "Depot"])
    log = LogBuilder((0, 0)).drive_to((1000, 0)).drive_to((1000, road_offset_m), 3)
    trace = log.add_stop(7200, 60).make_trace(high_street)
    roads = high_street.build_map()
    result = annotate(trace, roads, geofences=path)
    stops = result.stops.select(["place", "zones"]).to_pylist()
    assert stops == [{"place": "Depot", "zones": "Town; Depot"}]
    visits = result.visits.to_pandas().set_index("zone")
    assert visits.parked_s[["Town", "Depot"]].tolist() == pytest.approx([7200, 7200], abs=70)
    assert track_with_geofences(roads, trace, path)[-1].zones == {"Town", "Depot"}


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", "name,lat,lon\nA,48,9\n", "needs a radius"),
        ("a.csv", "name,lat,lon,radius\nA,48,9,-5\n", "0 to 100 km"),
        ("a.csv", "name,lat,lon,radius\nA,,9,5\nB,48,9,5\n", "no position"),
        ("a.csv", "name,lat,lon,radius\nshopping_zone,48,9,5\n", "also a label of the zone model"),
        ("a.csv", 'name,wkt\nA,"POINT (500000 5300000)"\n', "not on Earth"),
        ("a.csv", 'name,wkt\nA,"POINT (45 -122)"\n', "appear to be swapped"),
        ("a.yaml", "a: {near: shcool, within_m: 50}", "Did you mean school"),
        ("a.csv", "name;lat;lon;radius\nA;48;9;80,5\nB;48;9;1.500\n", "thousands separator"),
        ("a.yaml", "a: school", "Write a rule as"),
        ("a.docx", "", "are read from"),
    ],
)
def test_invalid_geofence_file_raises_error_with_cause(
    high_street, tmp_path, file_name, content, expected_message
):
    path = tmp_path / file_name
    path.write_text(content)
    trace = high_street.make_trace([(0, 0), (9, 0)])
    with pytest.raises(DrivescapeError, match=expected_message):
        annotate(trace, high_street.build_map(), geofences=path)


def test_reserved_geofence_name_is_rejected(high_street, tmp_path):
    path = tmp_path / "sites.csv"
    path.write_text("name,lat,lon,radius_m\nnone,48,11,200\n")
    with pytest.raises(DrivescapeError, match="The geofence name 'none' is reserved"):
        Geofences.from_files(high_street.build_map(), [path], None)


def test_excluded_files_and_features_are_logged(high_street, tmp_path, caplog):
    directory = tmp_path / "geofences"
    directory.mkdir()
    shapes = [shapely.Polygon(make_rectangle(1000, -200, 100, 100))] * 2
    path = write_shapes(high_street, directory / "areas.shp", shapes, name=["Port", "Gate"])
    dbf_bytes = bytearray(path.with_suffix(".dbf").read_bytes())
    header_size = int.from_bytes(dbf_bytes[8:10], "little")
    dbf_bytes[header_size] = ord("*")  # marks the first record as deleted
    path.with_suffix(".dbf").write_bytes(dbf_bytes)
    (directory / "sites.csv").write_text("name,lat,lon,radius_m\nA,48,11,9\nTotal,48.1,11,9\n")
    (directory / "yard.dxf").touch()
    geofences = Geofences.from_files(high_street.build_map(), [directory], None)
    assert geofences.names == ["Gate", "A", "Total"]
    assert "Excluded 1 feature that GDAL skips" in caplog.text
    assert "('yard.dxf')" in caplog.text
    suffixes = {file.suffix for file in list_geofence_source_files([directory])}
    assert suffixes == {".shp", ".shx", ".dbf", ".prj", ".cpg", ".csv"}


@pytest.mark.parametrize("uses_tracker", [False, True])
def test_geofences_off_map_are_named_in_warning(high_street, tmp_path, caplog, uses_tracker):
    lon, lat = high_street.projection(1000, 0, inverse=True)
    path = tmp_path / "sites.csv"
    rows = [f"Yard,{lat},{lon}", "Yard,1,1", f"Depot,{lon},{lat}", "Port,2,2", "Mine,3,3"]
    path.write_text("\n".join(["name,lat,lon", *rows]))
    options = {"geofences": path, "geofence_radius_m": 50}
    if uses_tracker:
        tracker = Tracker(high_street.build_map(), **options)
        assert "Yard" in tracker.update(lat=lat, lon=lon).zones
    else:
        trace = high_street.make_trace([(0, 0), (3000, 0)], [0, 300])
        result = annotate(trace, high_street.build_map(), **options)
        assert list_geofence_visits(result, high_street) == [("Yard", 950, 100)]
    swapped, distant = (message for message in caplog.messages if "off the map" in message)
    assert "sites.csv: the geofence 'Depot' is off the map. Latitude and longitude" in swapped
    assert "the geofences 'Port', 'Mine' are off the map. Check the coordinates" in distant
