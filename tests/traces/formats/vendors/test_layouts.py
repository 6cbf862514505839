import datetime as dt
import json

import pytest

from drivescape.core.errors import DrivescapeError
from drivescape.traces.read import read_traces

UNIX_TIME = 1_747_123_200
ISO_TIME = "2025-05-13T08:00:00Z"
TIME = dt.datetime.fromisoformat(ISO_TIME)
POSITION = {"latitude": 48.5, "longitude": 9.25}
WIALON_POSITION = {"y": 48.5, "x": 9.25, "s": 36, "c": 90}
KNOTS = 10 * 3600 / 1852
MPH = 10 / 0.44704


def make_feed(*entities, time=UNIX_TIME):
    return {"header": {"gtfs_realtime_version": "2.0", "timestamp": time}, "entity": entities}


def make_entity(vehicle_id, **fields):
    position = POSITION | {"speed": 10, "bearing": 90}
    return {"id": "e", "vehicle": {"vehicle": {"id": vehicle_id}, "position": position, **fields}}


# Each export has one fix at TIME and POSITION, at 10 m/s, with these other values.
EXPORTS = {
    "gtfs_header_time": (
        make_feed({"id": "1", "trip_update": {}}, make_entity("bus", trip={"trip_id": "9"})),
        {"trace_id": "bus", "vehicle_id": "bus", "vehicle.trip.trip_id": "9", "heading": 90},
    ),
    "gtfs_camel_case": (
        {
            "header": {"gtfsRealtimeVersion": "2.0", "timestamp": str(UNIX_TIME + 9)},
            "entity": [
                {
                    "id": "1",
                    "vehicle": {
                        "vehicle": {"licensePlate": "AB 1"},
                        "position": POSITION | {"speed": 10, "odometer": 1200.5},
                        "timestamp": str(UNIX_TIME),
                    },
                }
            ],
        },
        {"vehicle_id": "AB 1", "odometer_m": 1200.5},
    ),
    "traccar_api": (
        [
            POSITION
            | {"id": 1, "deviceId": 7, "protocol": "osmand", "fixTime": ISO_TIME, "speed": KNOTS}
            | {"deviceTime": "2025-05-13T09:00:00Z", "serverTime": "2025-05-13T09:00:00Z"}
            | {"attributes": {"ignition": False, "odometer": 1200, "totalDistance": 5}}
        ],
        {"vehicle_id": "7", "ignition": False, "odometer_m": 1200},
    ),
    "traccar_csv": (
        "id,deviceId,protocol,fixTime,latitude,longitude,speed,ignition,odometer\n"
        f"1,7,teltonika,{ISO_TIME},48.5,9.25,{KNOTS},true,1.2E7",
        {"vehicle_id": "7", "ignition": True, "odometer_m": 12e6},
    ),
    "traccar_report": (
        "Valid,Time,Latitude,Longitude,Speed,Address,Attributes\n"
        f"true,{ISO_TIME},48.5,9.25,36.0 km/h,,sat=9 ignition=true odometer=1200 motion=false",
        {"ignition": True, "odometer_m": 1200, "valid": True},
    ),
    "wialon_messages": (
        {"count": 1, "messages": [{"t": UNIX_TIME, "pos": WIALON_POSITION, "p": {"io_239": 0}}]},
        {"heading": 90, "ignition": False},
    ),
    "wialon_events": (
        {"tm": 1, "events": [{"i": 7, "t": "m", "d": {"t": UNIX_TIME, "pos": WIALON_POSITION}}]},
        {"vehicle_id": "7"},
    ),
    "wialon_units": (
        {"items": [{"nm": "van", "id": 7, "pos": WIALON_POSITION | {"t": UNIX_TIME}}]},
        {"vehicle_id": "van"},
    ),
    "wialon_wln": (
        f'REG;{UNIX_TIME};9.25;48.5;36;90;ALT:410.0,ign:1;SATS:9;note:"a;b";;\nREG;{UNIX_TIME};9.2',
        {"heading": 90, "ignition": True, "p.SATS": 9, "p.note": "a;b"},
    ),
    "flespi": (
        {
            "result": [
                {"ident": "3520", "device.id": 7, "timestamp": UNIX_TIME, "position.speed": 36}
                | {"position.latitude": 48.5, "position.longitude": 9.25, "position.direction": 90}
                | {"engine.ignition.status": True, "vehicle.mileage": 1.5}
            ]
        },
        {"vehicle_id": "3520", "heading": 90, "ignition": True, "odometer_m": 1500},
    ),
    "geotab": (
        {
            "jsonrpc": "2.0",
            "result": {
                "data": [
                    POSITION
                    | {"id": "a", "device": {"id": "b1"}, "dateTime": ISO_TIME, "speed": 36}
                ]
            },
        },
        {"vehicle_id": "b1"},
    ),
    "samsara": (
        {
            "data": [
                {
                    "id": "281",
                    "gps": POSITION
                    | {"time": ISO_TIME, "speedMilesPerHour": MPH, "headingDegrees": 90}
                    | {"decorations": {"engineStates": {"value": "Idle"}}},
                }
            ]
        },
        {"vehicle_id": "281", "heading": 90, "ignition": True},
    ),
    "owntracks_api": (
        {
            "count": 1,
            "data": [
                {"_type": "location", "tst": UNIX_TIME, "lat": 48.5, "lon": 9.25, "tid": "ab"}
                | {"vel": 36, "cog": 90, "acc": 6, "t": "u", "motionactivities": ["automotive"]}
            ],
        },
        {"vehicle_id": "ab", "heading": 90, "accuracy": 6, "activity": "driving"},
    ),
    "owntracks_rec": (
        f'{ISO_TIME}\t*\t{{"_type":"location","tst":{UNIX_TIME},"lat":48.5,"lon":9.25,"vel":36}}\n'
        f'{ISO_TIME}\tlwt \t{{"_type":"lwt","tst":1}}\n'
        f'{ISO_TIME}\twaypoint\t{{"_type":"waypoint","tst":1,"lat":1,"lon":2}}\n'
        f'{ISO_TIME}\t*   \t{{"_type":"loc',
        {"_type": "location"},
    ),
    "overland": (
        {
            "locations": [
                {
                    "type": "Feature",
                    "geometry": {"type": "Point", "coordinates": [9.25, 48.5]},
                    "properties": {"timestamp": ISO_TIME, "speed": 10, "horizontal_accuracy": 6}
                    | {"motion": ["driving", "stationary"], "activity": "fitness"},
                }
            ]
        },
        {"accuracy": 6, "activity": "driving", "input_activity": "fitness"},
    ),
    "gpslogger": (
        "time,lat,lon,elevation,accuracy,bearing,speed,activity,timestamp_ms\n"
        f"{ISO_TIME},48.5,9.25,410,6,90,10,ON_FOOT,1",
        {"activity": "walking"},
    ),
    "racechrono": (
        "This file is created using RaceChrono\nFormat,3\n\n"
        "timestamp,fragment_id,lap_number,elapsed_time,latitude,longitude,speed,speed\n"
        "unix time,,,s,deg,deg,m/s,m/s\n,,,,100: gps,100: gps,100: gps,calc\n"
        f"{UNIX_TIME}.0,0,1,0,48.5,9.25,10,11",
        {"lap_number": 1},
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_vendor_export_is_read_without_options(trace_reader, name):
    content, other_values = EXPORTS[name]
    traces = trace_reader(
        content if isinstance(content, str) else json.dumps(content), name="a.txt"
    )
    expected = {"time": TIME, "lat": 48.5, "lon": 9.25, "speed": pytest.approx(10)} | other_values
    assert {column: traces[column] for column in expected} == {
        column: [value] for column, value in expected.items()
    }


@pytest.mark.parametrize("vehicle_reference", ["bus", {"value": "bus"}])
def test_siri_vehicle_activity_is_read(trace_reader, vehicle_reference):
    location = {"Latitude": "48.5", "Longitude": "9.25"}
    journey = {"VehicleRef": vehicle_reference, "VehicleLocation": location, "Bearing": 90}
    activity = {"RecordedAtTime": ISO_TIME, "MonitoredVehicleJourney": journey}
    delivery = {"VehicleMonitoringDelivery": [{"VehicleActivity": [activity]}]}
    traces = trace_reader(json.dumps({"Siri": {"ServiceDelivery": delivery}}), name="a.json")
    assert [traces[column] for column in ("trace_id", "time", "lat", "heading")] == [
        ["bus"],
        [TIME],
        [48.5],
        [90],
    ]


def test_snapshots_form_one_trace_per_vehicle_in_files_or_lines(tmp_path, trace_reader):
    feeds = [
        make_feed(
            *(make_entity(bus, trip={"trip_id": step}) for bus in "ab"), time=UNIX_TIME + step
        )
        for step in range(3)
    ]
    feeds += [make_feed(), make_feed({"id": "1", "alert": {}}), {"header": feeds[0]["header"]}]
    (directory := tmp_path / "feed").mkdir()
    for index, feed in enumerate(feeds):
        (directory / f"{index}.json").write_text(json.dumps(feed))
    traces = read_traces(directory).to_pydict()
    assert traces["trace_id"] == ["a", "b"] * 3
    assert trace_reader(*map(json.dumps, feeds), name="feed.jsonl") == traces


def test_samsara_readings_become_rows_without_position(trace_reader):
    vehicle = {
        "id": "281",
        "gps": [POSITION | {"time": ISO_TIME, "speedMilesPerHour": 0}],
        "engineStates": [{"time": "2025-05-13T08:00:09Z", "value": "Off"}],
        "obdOdometerMeters": [{"time": "2025-05-13T08:00:05Z", "value": 1200}],
    }
    traces = trace_reader(json.dumps({"data": [vehicle]}), name="a.json")
    assert traces["lat"] == [48.5, None, None]
    assert traces["odometer_m"] == [None, 1200, None]
    assert traces["ignition"] == [None, None, False]


def test_options_override_layout(trace_reader):
    content = json.dumps(EXPORTS["traccar_api"][0])
    traces = trace_reader(content, name="a.json", columns={"time": "deviceTime"}, speed_unit="m/s")
    assert (traces["time"][0].hour, traces["speed"]) == (9, [KNOTS])


def test_unknown_fields_in_vendor_envelope_raise(trace_reader):
    with pytest.raises(DrivescapeError, match="no columns for lat and lon"):
        trace_reader('{"messages": [{"north": 48.5, "east": 9.25}]}', name="a.json")


def test_trip_id_with_empty_cells_is_passed_through(trace_reader, caplog):
    traces = trace_reader("vehicle_id,trip_id,lat,lon", "bus,,1,2", "bus,9,1,2", "bus,,1,2")
    assert (traces["trace_id"], traces["trip_id"]) == (["bus"] * 3, [None, 9, None])
    assert "'trip_id' is empty in some rows" in caplog.text


def test_recorder_directories_identify_the_device(tmp_path):
    for user in ("ann", "bob"):
        (directory := tmp_path / "rec" / user / "phone").mkdir(parents=True)
        (directory / "2025-05.rec").write_text(EXPORTS["owntracks_rec"][0])
    vehicle_ids = read_traces(tmp_path)["vehicle_id"].to_pylist()
    assert vehicle_ids == ["owntracks/ann/phone", "owntracks/bob/phone"]
