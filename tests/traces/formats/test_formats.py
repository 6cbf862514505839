"""Tests that cover several trace formats."""

import csv
import datetime as dt
import gzip
import json
import zipfile

import pytest

from drivescape import DrivescapeError, read_traces
from trace_files import (
    FILES,
    FIXES,
    POSITIONS,
    RECORDS,
    TIMES,
    assert_sample_trace,
    format_feature_collection,
    format_gpx_points,
    format_nmea_sentence,
    make_feature,
)

GPX_TRACK = f"<trk><trkseg>{format_gpx_points('trkpt')}</trkseg></trk>"
KML_TRACK = (
    '<kml xmlns:gx="http://www.google.com/kml/ext/2.2"><Placemark><gx:Track>'
    + "".join(f"<when>{t}</when><gx:coord>{x} {y} 0</gx:coord>" for t, (x, y) in FIXES)
    + "<when>2024-03-15T00:00:02Z</when><gx:coord/></gx:Track></Placemark></kml>"
)
KML_LINE = "<Placemark><LineString><coordinates>1,2 3, 4,0</coordinates></LineString></Placemark>"
RMC_SENTENCES = [
    format_nmea_sentence("GNRMC,235959,A,6030.0,N,02457.0,E,10.0,90.0,140324,,,A"),
    format_nmea_sentence("GNRMC,000000,V,,,,,,,150324,,,N"),
    "$GNRMC,000000,A,6030.0,N,02457.0,E,10.0,90.0,150324,,,A*00",
    "log: " + format_nmea_sentence("GNRMC,000001,A,6045.0,N,02457.6,E,,,150324,,,A") + ",17",
    "$GNRMC,000002,A,6045.0,N,02457.6,E,,,15032",
]
GGA_SENTENCES = [
    format_nmea_sentence("GPGGA,235959,6030.0,N,02457.0,E,1,09,0.8,4,M,0,M,,"),
    format_nmea_sentence("GPGGA,000001,6045.0,N,02457.6,E,1,09,0.8,4,M,0,M,,"),
]
POINT_FEATURES = [make_feature("Point", xy, time=time) for time, xy in FIXES]


def format_placemarks(extra=""):
    return "".join(
        f"<Placemark>{extra}<TimeStamp><when>{time}</when></TimeStamp>"
        f"<Point><coordinates>{x},{y}</coordinates></Point></Placemark>"
        for time, (x, y) in FIXES
    )


FORMAT_VARIANTS = {
    "track.gpx": f'<gpx><wpt lat="1" lon="1"/>{GPX_TRACK}</gpx>',
    "route.gpx": f"<gpx><rte>{format_gpx_points('rtept')}</rte></gpx>",
    "waypoints.gpx": f"<gpx>{format_gpx_points('wpt')}</gpx>",
    "track.kml": KML_TRACK,
    "points.kml": f"<kml>{format_placemarks()}{KML_LINE}</kml>",
    "rmc.log": "\n".join(RMC_SENTENCES + GGA_SENTENCES),
    "zda.nmea": "\n".join([*GGA_SENTENCES, format_nmea_sentence("GPZDA,000002,15,03,2024,00,00")]),
    "points.geojson": format_feature_collection(*POINT_FEATURES),
    "points.ndjson": "\n".join(map(json.dumps, POINT_FEATURES)),
    "line.geojson": format_feature_collection(
        POINT_FEATURES[0], make_feature("LineString", POSITIONS, coordTimes=TIMES)
    ),
    "parts.geojson": json.dumps(
        make_feature(
            "MultiLineString",
            [[[*xy, 0, 0]] for xy in POSITIONS],
            coordinateProperties={"times": [[time] for time in TIMES]},
        )
    ),
    "records.json": json.dumps({"fixes": [{"ts": t, "lng": x, "lat": y} for t, (x, y) in FIXES]}),
}


def concatenate_vehicles(make_content):
    """Return the sum of `make_content` for the vehicle names "a" and "b"."""
    return make_content("a") + make_content("b")


def format_two_vehicle_kml(template):
    """Return KML in which each placemark contains `template`, formatted with its vehicle name."""
    placemarks = concatenate_vehicles(lambda name: format_placemarks(template.format(name)))
    return f"<kml>{placemarks}</kml>"


VEHICLE_DATA = '<ExtendedData><Data name="vehicle"><value>{}</value></Data></ExtendedData>'
TWO_VEHICLE_FILES = {
    "folders.kml": "<kml><Folder><name>Fleet</name>{}</Folder></kml>".format(
        concatenate_vehicles(
            lambda name: f"<Folder><name>{name}</name>{format_placemarks()}</Folder>"
        )
    ),
    "data.kml": format_two_vehicle_kml(VEHICLE_DATA),
    "names.kml": format_two_vehicle_kml("<name>{}</name>"),
    "ids.geojson": format_feature_collection(
        *concatenate_vehicles(
            lambda name: [make_feature("Point", xy, time=t) | {"id": name} for t, xy in FIXES]
        )
    ),
    "nested.json": json.dumps(
        concatenate_vehicles(lambda name: [fix | {"device": {"id": name}} for fix in RECORDS])
    ),
    "parents.json": json.dumps({"fleet": [{"vehicle": name, "points": RECORDS} for name in "ab"]}),
    "keys.json": json.dumps({"a": RECORDS, "b": RECORDS}),
}
NESTING_DEPTH = 100_000


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_format_variants_parse_to_sample_trace(trace_reader, name):
    assert_sample_trace(trace_reader(FORMAT_VARIANTS[name], name=name))


def test_kmz_parses_to_sample_trace(tmp_path):
    with zipfile.ZipFile(tmp_path / "drive.kmz", "w") as archive:
        archive.writestr("doc.kml", KML_TRACK)
    assert_sample_trace(read_traces(tmp_path / "drive.kmz").to_pydict())


def test_nmea_uses_date_option_when_log_has_no_date(trace_reader):
    assert_sample_trace(trace_reader(*GGA_SENTENCES, name="a.nmea", date=dt.date(2024, 3, 14)))
    times = trace_reader(*GGA_SENTENCES, name="a.nmea")["time"]
    assert [time.timestamp() for time in times] == [86399, 86401]


def test_table_options_are_ignored_when_format_is_self_describing(trace_reader):
    fixes = trace_reader(
        *RMC_SENTENCES, name="a.nmea", speed_unit="mph", columns={"lat": "Breite"}, crs=3067
    )
    assert_sample_trace(fixes)
    assert (fixes["speed"], fixes["heading"]) == ([pytest.approx(5.1444, 1e-4), None], [90, None])


def test_each_track_or_line_becomes_trace(trace_reader):
    fixes = trace_reader(f"<gpx>{GPX_TRACK * 2}</gpx>", name="a.gpx")
    assert fixes["trace_id"] == ["a/1"] * 2 + ["a/2"] * 2
    assert trace_reader(f"<kml>{KML_LINE}</kml>", name="a.kml")["lat"] == [2, 4]
    lines = [make_feature("LineString", POSITIONS, trip=trip, time=TIMES[0]) for trip in "xy"]
    fixes = trace_reader(format_feature_collection(*lines), name="a.geojson")
    assert (fixes["trace_id"], fixes["time"]) == (["x", "x", "y", "y"], [None] * 4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gpx", FORMAT_VARIANTS["track.gpx"][:-20], "not well-formed"),
        ("a.gpx", KML_TRACK, "not GPX"),
        ("a.gpx", '<gpx><wpt lat="1" lon="1"/></gpx>', "waypoints but no track"),
        ("a.gpx", "<gpx/>", "no fixes"),
        ("a.kml", KML_TRACK.replace("<gx:coord/>", ""), "3 times for 2 positions"),
        ("a.kmz", "text", "not a zip"),
        ("a.nmea", "text", "no RMC or GGA"),
        ("a.nmea", RMC_SENTENCES[1], "no fixes"),
        ("a.parquet", "text", "not a valid Parquet"),
        ("a.csv.gz", "BZh text", "Cannot read"),
        ("a.fit", "text", "not a valid FIT"),
        ("a.xlsx", "PK\x03\x04", "not a readable workbook"),
        ("a.zip", "text", "Cannot extract"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", "[1, 2]", "neither GeoJSON"),
        ("a.json", '[{"north": 1}]', "no columns for lat and lon"),
        ("a.geojson", format_feature_collection(make_feature("Point", [1])), "not valid GeoJSON"),
        (
            "a.geojson",
            format_feature_collection(make_feature("Polygon", [])),
            "a Polygon is not a trace",
        ),
        (
            "a.geojson",
            format_feature_collection(make_feature("LineString", POSITIONS, times=[1])),
            "1 times for 2",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_read_traces_raises_when_file_is_malformed(trace_reader, name, text, message):
    with pytest.raises(DrivescapeError, match=message):
        trace_reader(text, name=name)


def test_real_device_files_match_reference_index(shared_directory):
    directory = shared_directory / "data/trace-formats"
    index = list(csv.DictReader((directory / "index.csv").read_text().splitlines()))
    assert len(index) == 26
    for entry in index:
        fixes = read_traces(directory / entry["file"]).to_pylist()
        if entry["file"] == "subsecond.nmea":  # the index omits two epochs that have only GGA
            assert len(fixes) == int(entry["points"]) + 2
            fixes = [fix for fix in fixes if fix["speed"] is not None]
        assert len(fixes) == int(entry["points"]), entry["file"]
        for fix, key in ((fixes[0], "first_lat_lon_time"), (fixes[-1], "last_lat_lon_time")):
            lat, lon, *time = entry[key].split()
            assert (fix["lat"], fix["lon"]) == pytest.approx((float(lat), float(lon)), abs=1e-6)
            text = " ".join(time).replace("/", "-")
            if entry["file"] == "gga-only.nmea":
                assert fix["time"].timetz() == dt.time.fromisoformat(text)
            elif text:
                century = "20" if entry["file"] == "columbus-v900.csv" else ""
                expected = dt.datetime.fromisoformat(century + text)
                assert fix["time"] == expected.replace(tzinfo=expected.tzinfo or dt.UTC)
            else:
                assert fix["time"] is None


def test_matching_benchmark_files_are_read_completely(shared_directory):
    directory = shared_directory / "data/matching"
    files = [*directory.glob("*/traces.csv"), *directory.glob("graphhopper-cases/*.gpx")]
    assert len(files) == 7
    for path in files:
        text = path.read_text()
        table = read_traces(path)
        assert len(table) == (text.count("<trkpt") or text.count("\n") - 1)
        assert table["lat"].null_count == 0


@pytest.mark.parametrize("new_name", [None, "drive.dat", "DRIVE.GZ"])
@pytest.mark.parametrize("name", FILES)
def test_format_is_detected_regardless_of_file_name(tmp_path, name, new_name):
    content = FILES[name]
    if new_name == "DRIVE.GZ" and not content.startswith(b"PK"):
        content = gzip.compress(content)
    (path := tmp_path / (new_name or name)).write_bytes(content)
    assert_sample_trace(read_traces(path).to_pydict())


@pytest.mark.parametrize("name", TWO_VEHICLE_FILES)
def test_vehicle_ids_are_extracted_from_kml_and_json_structure(trace_reader, name):
    fixes = trace_reader(TWO_VEHICLE_FILES[name], name=name)
    assert fixes["vehicle_id"] == list("aabb")
    assert len(set(zip(fixes["trace_id"], fixes["vehicle_id"], strict=True))) == 2
    assert len(set(fixes["trace_id"])) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b"[" * NESTING_DEPTH + b"]" * NESTING_DEPTH, "nested too deeply"),
        ("a.gpx", b"<gpx>" + b"<a>" * NESTING_DEPTH, "too deep"),
        ("a.gpx", b'<!DOCTYPE a [<!ENTITY b "c">]><gpx/>', "entities"),
        ("a.csv", b"wkt\n" + b"GEOMETRYCOLLECTION(" * NESTING_DEPTH, "nested too deeply"),
        ("a.csv", b"time,lat,lon\n1e200,1,2", "not clearly Unix time"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_pathological_file_raises_single_line_error(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DrivescapeError, match=message) as error:
        read_traces(tmp_path / name)
    assert "\n" not in str(error.value)


def test_size_limit_applies_to_decompressed_content(tmp_path, monkeypatch):
    monkeypatch.setattr("drivescape.traces.formats.gpx.MAX_BYTES", 1_000_000)
    (tmp_path / "a.gpx.gz").write_bytes(gzip.compress(FILES["drive.gpx"] + b" " * 1_000_000))
    with pytest.raises(DrivescapeError, match="over 1 MB uncompressed"):
        read_traces(tmp_path / "a.gpx.gz")
