import geopandas
import pyarrow as pa
import shapely

from drivescape.storage.tables import TIME
from drivescape.traces.gpx_export import write_gpx


def test_write_gpx_round_trips_tracks_and_waypoints_through_gdal(tmp_path):
    lines = [[(1, 50), (2, 50)], [(3, 50), (4, 51)]]
    routes = pa.table(
        {
            "trace_id": ["A&B\x01"] * 2,
            "segment": [0, 1],
            "geometry": [shapely.LineString(line).wkb for line in lines],
        }
    )
    fixes = pa.table(
        {
            "trace_id": ["A&B\x01"] * 4,
            "time": pa.array([2_000_000, 1_000_000, 3_000_000, None], TIME),
            "lat": [50.1, 50.1, 55.0, None],
            "lon": [2.0, 1.0, 9.0, None],
            "status": ["matched", "matched", "off_map", "invalid"],
            "segment": [0, 0, None, None],
            "matched_lat": [50.0, 50.0, None, None],
            "matched_lon": [2.0, 1.0, None, None],
        }
    )
    path = tmp_path / "out.gpx"
    write_gpx(lambda: [(routes, fixes)], path)
    tracks = geopandas.read_file(path, layer="tracks")
    assert tracks["name"].tolist() == ["A&B", "A&B fixes"]
    assert tracks.geometry.tolist() == [
        shapely.MultiLineString(segments) for segments in (lines, lines[:1])
    ]
    times = geopandas.read_file(path, layer="track_points")["time"].dropna()
    assert times.dt.second.tolist() == [1, 2]
    waypoints = geopandas.read_file(path, layer="waypoints")
    assert waypoints["name"].tolist() == ["off_map"]
    assert waypoints.geometry[0] == shapely.Point(9, 55)
