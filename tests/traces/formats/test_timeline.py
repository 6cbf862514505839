import json

import pytest

from drivescape.traces.read import read_traces

TYPES = ("IN_PASSENGER_VEHICLE", "IN_TRAIN", "WALKING", "IN_BUS")


def format_time(minute):
    return f"2025-03-04T12:{minute:02}:00Z"


def make_monthly_file(lon_e7=110_000_000):
    location = {"latitudeE7": 485_000_000, "longitudeE7": lon_e7}
    segments = [
        {"activityType": name, "startLocation": location, "endLocation": location}
        | {
            "duration": {
                "startTimestamp": format_time(10 * index),
                "endTimestamp": format_time(10 * index + 10),
            }
        }
        for index, name in enumerate(TYPES)
    ]
    return {"timelineObjects": [{"activitySegment": segment} for segment in segments]}


def make_phone_segments(position):
    return [
        {
            "startTime": format_time(10 * index),
            "endTime": format_time(10 * index + 10),
            "activity": {"start": position, "end": position, "topCandidate": {"type": name}},
        }
        for index, name in enumerate(TYPES)
    ]


@pytest.mark.parametrize(
    "content",
    [
        make_monthly_file(),
        make_phone_segments("geo:48.5,11.0"),
        {"semanticSegments": make_phone_segments({"latLng": "48.5°, 11.0°"})},
    ],
    ids=["monthly", "ios", "android"],
)
def test_train_rides_and_walks_are_excluded_and_end_traces(trace_reader, caplog, content):
    traces = trace_reader(json.dumps(content), name="a.json")
    assert [time.minute for time in traces["time"]] == [0, 10, 30, 40]
    assert traces["trace_id"] == ["a/1", "a/1", "a/2", "a/2"]
    assert (set(traces["vehicle_id"]), set(traces["activity"])) == ({"a"}, {"driving"})
    assert "'rail': 2, 'walking': 2" in caplog.text


def test_path_points_take_the_activity_of_their_time(trace_reader):
    path = [{"point": "geo:48.5,11.0", "time": format_time(minute)} for minute in (5, 15, 25, 35)]
    content = [*make_phone_segments("geo:48.5,11.0"), {"timelinePath": path}]
    traces = trace_reader(json.dumps(content), name="a.json")
    assert [time.minute for time in traces["time"]] == [0, 5, 10, 30, 35, 40]


def test_unsigned_e7_longitude_is_negative(trace_reader):
    content = make_monthly_file(lon_e7=2**32 - 110_000_000)
    assert set(trace_reader(json.dumps(content), name="a.json")["lon"]) == {-11}


def test_takeout_directory_is_read_once(tmp_path):
    (year_directory := tmp_path / "Semantic Location History" / "2025").mkdir(parents=True)
    (year_directory / "2025_MARCH.json").write_text(json.dumps(make_monthly_file()))
    (tmp_path / "Settings.json").write_text('{"deviceSettings": []}')
    assert len(read_traces(tmp_path)) == 4
    record = {"latitudeE7": 485_000_000, "longitudeE7": 110_000_000, "timestamp": format_time(0)}
    record["activity"] = [{"activity": [{"type": "IN_RAIL_VEHICLE"}, {"type": "STILL"}]}]
    (tmp_path / "Records.json").write_text(json.dumps({"locations": [record]}))
    assert read_traces(tmp_path)["activity"].to_pylist() == ["rail"]
