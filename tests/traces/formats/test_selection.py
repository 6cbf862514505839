import pytest

from drivescape import read_traces
from trace_files import (
    LONG_POSITIONS,
    LONG_ROWS,
    encode_zip,
    format_feature_collection,
    make_feature,
)


def format_kml_points(start, stop):
    return "".join(
        f"<Placemark><TimeStamp><when>{time}</when></TimeStamp>"
        f"<Point><coordinates>{lon},{lat}</coordinates></Point></Placemark>"
        for time, lat, lon in LONG_ROWS[start:stop]
    )


def format_kml_line(start, stop):
    vertices = " ".join(f"{lon},{lat}" for lon, lat in LONG_POSITIONS[start:stop])
    return f"<Placemark><LineString><coordinates>{vertices}</coordinates></LineString></Placemark>"


def format_kml_track(start, stop):
    points = (
        f"<when>{t}</when><coord>{lon} {lat}</coord>" for t, lat, lon in LONG_ROWS[start:stop]
    )
    return f"<Placemark><Track>{''.join(points)}</Track></Placemark>"


def format_kml_folder(name, content):
    return f"<Folder><name>{name}</name>{content}</Folder>"


def count_fixes_by_vehicle(fixes):
    """Return (fix count, timed fix count) by vehicle. Each vehicle must have one trace."""
    vehicles = fixes.get("vehicle_id", [None] * len(fixes["lat"]))
    traces = set(zip(vehicles, fixes["trace_id"], strict=True))
    assert len(traces) == len(set(vehicles)) == len(set(fixes["trace_id"]))
    timed = [vehicle for vehicle, time in zip(vehicles, fixes["time"], strict=True) if time]
    return {vehicle: (vehicles.count(vehicle), timed.count(vehicle)) for vehicle in vehicles}


KML_CASES = {
    "timed points with their line": (
        format_kml_points(1, 20) + format_kml_line(0, 20),
        {None: (19, 19)},
    ),
    "markers with a line": (format_kml_points(0, 2) + format_kml_line(0, 4), {None: (4, 0)}),
    "a track with its line": (format_kml_line(0, 9) + format_kml_track(0, 3), {None: (3, 3)}),
    "a type for each vehicle": (
        format_kml_folder("van 1", format_kml_track(0, 3))
        + format_kml_folder("van 2", format_kml_line(3, 20))
        + format_kml_folder(
            "van 3",
            format_kml_folder("Points", format_kml_points(20, 25)) + format_kml_line(20, 26),
        )
        + format_kml_folder("Stops", format_kml_points(30, 35)),
        {"van 1": (3, 3), "van 2": (17, 0), "van 3": (5, 5)},
    ),
    "one drive in two folders": (
        format_kml_folder("Punkte", format_kml_points(1, 20))
        + format_kml_folder("Strecke", format_kml_line(0, 20)),
        {None: (19, 19)},
    ),
    "markers in a separate folder": (
        format_kml_folder("Ziele", format_kml_points(0, 2))
        + format_kml_folder("Fahrt", format_kml_track(0, 9)),
        {None: (9, 9)},
    ),
}


def make_point_features(start, stop, **properties):
    return [
        make_feature("Point", [lon, lat], time=t, **properties)
        for t, lat, lon in LONG_ROWS[start:stop]
    ]


@pytest.mark.parametrize("name", KML_CASES)
def test_kml_geometry_type_is_selected_per_folder_element(trace_reader, caplog, name):
    content, expected = KML_CASES[name]
    assert count_fixes_by_vehicle(trace_reader(f"<kml>{content}</kml>", name="a.kml")) == expected
    assert "Excluded" in caplog.text


@pytest.mark.parametrize("second_name", ["files/tuesday.kml", "doc.kml"])
def test_every_kml_member_of_kmz_is_read(tmp_path, caplog, second_name):
    link = f"<NetworkLink><Link><href>{second_name}</href></Link></NetworkLink>"
    members = [
        ("doc.kml", f"<kml>{format_kml_track(0, 3)}{link}</kml>"),
        (second_name, f"<kml>{format_kml_points(3, 20)}</kml>"),
        ("__MACOSX/._doc.kml", "attributes"),
    ]
    (tmp_path / "a.kmz").write_bytes(encode_zip(members))
    fixes = read_traces(tmp_path / "a.kmz").to_pydict()
    assert sorted(count_fixes_by_vehicle(fixes).values()) == [(3, 3), (17, 17)]
    assert not caplog.messages


def test_geojson_geometry_type_is_selected_per_vehicle(trace_reader, caplog):
    line = make_feature("LineString", LONG_POSITIONS[:20])
    fixes = trace_reader(
        format_feature_collection(*make_point_features(1, 20), line), name="a.geojson"
    )
    assert count_fixes_by_vehicle(fixes) == {None: (19, 19)}
    assert "Excluded 20 positions of lines" in caplog.text
    features = [
        *make_point_features(0, 5, vehicle="a"),
        make_feature("LineString", LONG_POSITIONS[:6], vehicle="a"),
        make_feature("LineString", LONG_POSITIONS[6:], vehicle="b"),
    ]
    fixes = trace_reader(format_feature_collection(*features), name="a.geojson")
    assert count_fixes_by_vehicle(fixes) == {"a": (5, 5), "b": (34, 0)}


def test_timed_gpx_waypoints_replace_untimed_route(trace_reader):
    waypoints = (f'<wpt lat="{y}" lon="{x}"><time>{t}</time></wpt>' for t, y, x in LONG_ROWS[:5])
    route = (f'<rtept lat="{y}" lon="{x}"/>' for _, y, x in LONG_ROWS[:6])
    fixes = trace_reader(
        f"<gpx>{''.join(waypoints)}<rte>{''.join(route)}</rte></gpx>", name="a.gpx"
    )
    assert count_fixes_by_vehicle(fixes) == {None: (5, 5)}
