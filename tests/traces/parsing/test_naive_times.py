"""The time zone of times without a UTC offset."""

import pytest

from drivescape import read_traces

NAIVE_TIME = "2025-07-01 12:00:00"
KML = (
    '<kml xmlns:gx="http://www.google.com/kml/ext/2.2"><Placemark><gx:Track>'
    "<when>2025-07-01T12:00:00</when><gx:coord>11 48 0</gx:coord></gx:Track></Placemark></kml>"
)
GPX = (
    '<gpx><trk><trkseg><trkpt lat="48" lon="11"><time>2025-07-01T12:00:00</time>{}</trkpt>'
    "</trkseg></trk></gpx>"
)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("time", "03:00"),
        ("time (UTC)", "12:00"),
        ("timestamp_utc", "12:00"),
        ("UTCTime", "12:00"),
        ("Time (GMT+05:30)", "06:30"),
        ("Time (UTC-4)", "16:00"),
        ("time [America/New_York]", "16:00"),
        ("Time (CET)", "10:00"),
    ],
)
def test_zone_in_column_name_overrides_option(trace_reader, column, expected):
    fixes = trace_reader(f"{column},lat,lon", f"{NAIVE_TIME},48,11", time_zone="Asia/Tokyo")
    assert f"{fixes['time'][0]:%H:%M}" == expected
    assert "time_doubt" not in fixes


@pytest.mark.parametrize("column", ["local_time", "LocalTime"])
@pytest.mark.parametrize(("time_zone", "expected_hour"), [(None, 10), ("Asia/Tokyo", 3)])
def test_local_time_uses_option_or_else_zone_of_fixes(
    trace_reader, column, time_zone, expected_hour
):
    fixes = trace_reader(f"{column},lat,lon", f"{NAIVE_TIME},48,11", time_zone=time_zone)
    assert fixes["time"][0].hour == expected_hour


def test_local_time_uses_zone_of_each_vehicle(trace_reader):
    rows = [f"{row},{NAIVE_TIME}" for row in ("a,48,11", "b,41,-8", "a,,", "b,,")]
    fixes = trace_reader("vehicle,lat,lon,local_time", *rows)
    assert [time.hour for time in fixes["time"]] == [10, 11, 10, 11]


@pytest.mark.parametrize(
    ("name", "content", "options", "expected_hour"),
    [
        ("drive.kml", KML, {}, 3),
        ("drive.gpx", GPX.format(""), {}, 12),
        ("drive.csv", f"time,lat,lon\n{NAIVE_TIME} CEST,48,11", {}, 10),
        ("drive.csv", "time,lat,lon\n250701 12Z,48,11", {"time_format": "%y%m%d %HZ"}, 12),
    ],
)
def test_option_applies_only_where_format_has_no_zone(
    trace_reader, name, content, options, expected_hour
):
    fixes = trace_reader(content, name=name, time_zone="Asia/Tokyo", **options)
    assert fixes["time"][0].hour == expected_hour


@pytest.mark.parametrize(
    ("element", "expected_m_s"),
    [
        ("<speed>36</speed>", 36),
        (
            "<extensions><TrackPointExtension><speed>36</speed></TrackPointExtension></extensions>",
            36,
        ),
        ("<extensions><speed>36</speed></extensions>", 10),
    ],
)
def test_speed_unit_applies_only_to_vendor_speed_in_gpx(trace_reader, element, expected_m_s):
    fixes = trace_reader(GPX.format(element), name="drive.gpx", speed_unit="km/h")
    assert fixes["speed"] == pytest.approx([expected_m_s])


def test_unknown_zone_is_flagged_by_row_with_one_warning(tmp_path, caplog):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"time,lat,lon\n{NAIVE_TIME},48,11\n")
    (tmp_path / "c.csv").write_text(f"time,lat,lon\n{NAIVE_TIME}Z,48,11\n")
    assert read_traces(tmp_path)["time_doubt"].to_pylist() == ["no_zone", "no_zone", None]
    assert caplog.text.count("no UTC offset") == 1


def test_flag_survives_export_until_a_zone_is_set(trace_reader):
    lines = "time,lat,lon,time_doubt", f"{NAIVE_TIME}Z,48,11,no_zone", f"{NAIVE_TIME}Z,48,11,"
    assert trace_reader(*lines)["time_doubt"] == ["no_zone", None]
    fixes = trace_reader(*lines, time_zone="Europe/Berlin")
    assert [time.hour for time in fixes["time"]] == [10, 12]
    assert "time_doubt" not in fixes
