"""Feeds in Protocol Buffers and XML, which must give the same table as their JSON form."""

import datetime as dt
import gzip
import json
import shutil
import sys

import pytest
from google.protobuf.json_format import ParseDict
from google.transit.gtfs_realtime_pb2 import FeedMessage

from drivescape.core.errors import DrivescapeError
from drivescape.traces.read import read_traces

START_TIME = dt.datetime(2025, 5, 13, 8, tzinfo=dt.UTC)
TRIP_UPDATE = {"id": "u", "trip_update": {"trip": {"trip_id": "9"}}}
ALERT = {"id": "x", "alert": {"cause": "STRIKE"}}
OSM_PBF = b"\0\0\0\x0d\x0a\x09OSMHeader\x18\x00"


def make_gtfs_feed(*entities, step=0, version="2.0"):
    timestamp = str(int(START_TIME.timestamp()) + step)
    return {
        "header": {"gtfs_realtime_version": version, "timestamp": timestamp},
        "entity": list(entities),
    }


def make_entity(vehicle_id):
    position = {"latitude": 48.51234, "longitude": 9.25, "bearing": 90.0, "speed": 0.0}
    vehicle = {"trip": {"trip_id": "9"}, "position": position, "vehicle": {"id": vehicle_id}}
    return {"id": vehicle_id, "vehicle": vehicle}


def encode_protobuf(feed):
    return ParseDict(feed, FeedMessage()).SerializeToString()


def make_siri_feed(*activities):
    delivery = {"VehicleMonitoringDelivery": [{"VehicleActivity": list(activities)}]}
    return {"Siri": {"ServiceDelivery": delivery}}


def make_activity(vehicle_id, step=0):
    journey = {
        "LineRef": "12",
        "OriginName": ["Gare", "Bahnhof"],
        "VehicleLocation": {"Longitude": 9.25, "Latitude": 48.51234},
        "Bearing": 90.0,
        "VehicleRef": vehicle_id,
        "MonitoredCall": {"VehicleLocationAtStop": {"Longitude": "9.3", "Latitude": "48.6"}},
    }
    time = START_TIME + dt.timedelta(seconds=step)
    return {"RecordedAtTime": time.isoformat(), "MonitoredVehicleJourney": journey}


def format_element(tag, value):
    if isinstance(value, list):
        return "".join(format_element(tag, item) for item in value)
    if isinstance(value, dict):
        value = "\n".join(format_element(*item) for item in value.items())
    return f"<s:{tag}>{value}</s:{tag}>"


def encode_xml(feed):
    text = format_element("Siri", feed["Siri"])
    return text.replace(">", ' xmlns:s="http://www.siri.org.uk/siri">', 1).encode()


GTFS_FEEDS = [
    make_gtfs_feed(make_entity("007"), TRIP_UPDATE, make_entity("8")),
    make_gtfs_feed(make_entity("007"), make_entity("8"), step=1, version="1"),
    make_gtfs_feed(TRIP_UPDATE, ALERT),
    make_gtfs_feed(),
]
SIRI_FEEDS = [
    make_siri_feed(make_activity("007"), {"ItemIdentifier": "1"}, make_activity("8")),
    make_siri_feed(make_activity("007", step=1), make_activity("8", step=1)),
    make_siri_feed({"ItemIdentifier": "1"}, {"ItemIdentifier": "2"}),
    make_siri_feed(),
]


def write_snapshots(directory, contents, suffix):
    directory.mkdir()
    for index, content in enumerate(contents):
        compress = gzip.compress if suffix.endswith(".gz") else bytes
        (directory / f"{index}{suffix}").write_bytes(compress(content))
    return directory


@pytest.mark.parametrize(
    ("feeds", "encode", "suffix"),
    [
        *((GTFS_FEEDS, encode_protobuf, suffix) for suffix in (".pb", "", ".gz", ".pbf")),
        *((SIRI_FEEDS, encode_xml, suffix) for suffix in (".xml", "", ".xml.gz")),
    ],
)
def test_snapshots_equal_their_json_form(tmp_path, caplog, feeds, encode, suffix):
    directory = write_snapshots(tmp_path / "feed", map(encode, feeds), suffix)
    traces = read_traces(directory)
    assert traces["trace_id"].to_pylist() == ["007", "8"] * 2
    assert [(time - START_TIME).seconds for time in traces["time"].to_pylist()] == [0, 0, 1, 1]
    assert traces["lat"].to_pylist() == [48.51234] * 4
    assert "3 messages other than position reports" in caplog.text

    json_contents = (json.dumps(feed).encode() for feed in feeds)
    assert traces == read_traces(write_snapshots(tmp_path / "json", json_contents, ".json"))
    assert traces == read_traces(shutil.make_archive(str(directory), "zip", directory))


def test_other_files_beside_snapshots_are_skipped(tmp_path, caplog):
    (tmp_path / "positions").write_bytes(encode_protobuf(GTFS_FEEDS[1]))
    (tmp_path / "map.osm.pbf").write_bytes(OSM_PBF)
    (tmp_path / "map.xml").write_text("<osm></osm>")
    (tmp_path / "alerts.xml").write_text("<Siri><SituationExchangeDelivery/></Siri>")
    (tmp_path / "settings").write_text('{"entity": "bus"}')
    assert len(read_traces(tmp_path)) == 2
    assert "3 files with an unknown suffix" in caplog.text


def test_position_after_many_trip_updates_is_read(tmp_path):
    feed = make_gtfs_feed(*[TRIP_UPDATE] * 1001, make_entity("8"))
    (tmp_path / "a.pb").write_bytes(encode_protobuf(feed))
    assert read_traces(tmp_path)["time"].to_pylist() == [START_TIME]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", encode_protobuf(GTFS_FEEDS[0])[:-3], "valid GTFS-realtime feed. If it is truncated"),
        ("a.pb", b"<html>Bad gateway</html>", "not a valid GTFS-realtime feed"),
        ("a.pb", b"\x08\x01", "no header.gtfs_realtime_version"),
        ("a.pb", encode_protobuf(GTFS_FEEDS[2]), "There are no fixes"),
        ("a.xml", encode_xml(SIRI_FEEDS[0])[:-30], "not well-formed XML.*truncated"),
        ("a.xml", b"<Siri><EstimatedTimetableDelivery/></Siri>", "Use the Vehicle Monitoring"),
        ("a.xml", b"<Siri>" + b"<a>" * 200, "too deep"),
    ],
    ids=["truncated", "html", "other_schema", "trip_updates", "truncated_xml", "siri_et", "deep"],
)
def test_invalid_snapshot_raises(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DrivescapeError, match=message):
        read_traces(tmp_path / name)


def test_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "drivescape.traces.formats.vendors.gtfs_realtime", False)
    monkeypatch.setitem(sys.modules, "google.transit.gtfs_realtime_pb2", None)
    (tmp_path / "a.pb").write_bytes(encode_protobuf(GTFS_FEEDS[0]))
    with pytest.raises(DrivescapeError, match=r"pip install 'drivescape\[gtfs\]'"):
        read_traces(tmp_path)
