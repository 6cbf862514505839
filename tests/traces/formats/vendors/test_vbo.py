import datetime as dt

import pytest

from drivescape.core.errors import DrivescapeError

ROWS = ("137 235959.50 +02910.00000 -00555.00000 036.000", "064 000000.50 -00090.0 +07200.0 036.0")


def make_lines(title="File created on 03/05/2025 @ 23:59", velocity="velocity kmh", rows=ROWS):
    header = ("[header]", "satellites", "time", "latitude", "longitude", velocity)
    return title, "", *header, "[column names]", "sats time lat long velocity", "[data]", *rows


@pytest.mark.parametrize(
    "title",
    [
        "File created on 03/05/2025 at 23:59:50",
        "File created on 04/05/2025 @ 01:59",  # local time
        "File created at 20250503-235950",
    ],
)
def test_minutes_and_times_of_day_are_converted(trace_reader, title):
    traces = trace_reader(*make_lines(title), name="run.vbo")
    assert [time.isoformat() for time in traces["time"]] == [
        "2025-05-03T23:59:59.500000+00:00",
        "2025-05-04T00:00:00.500000+00:00",
    ]
    assert (traces["lat"], traces["lon"]) == ([48.5, -1.5], [9.25, -120])
    assert traces["valid"] == [True, False]


@pytest.mark.parametrize(("unit", "expected_m_s"), [("kmh", 10), ("knots", 18.52)])
def test_speed_unit_comes_from_header(trace_reader, unit, expected_m_s):
    traces = trace_reader(*make_lines(velocity=f"velocity {unit}"), name="run.txt")
    assert traces["speed"] == pytest.approx([expected_m_s] * 2)


def test_undated_file_takes_date_option(trace_reader):
    traces = trace_reader(*make_lines(title=""), name="run.vbo", date=dt.date(2024, 2, 1))
    assert [time.day for time in traces["time"]] == [1, 2]


def test_truncated_row_is_reported(trace_reader, caplog):
    assert len(trace_reader(*make_lines(rows=(*ROWS, "011 0000")), name="run.vbo")["lat"]) == 2
    assert "Excluded 1 line with missing or malformed fields" in caplog.text


def test_invalid_time_names_its_line(trace_reader):
    with pytest.raises(DrivescapeError, match=r"line 12.*HHMMSS"):
        trace_reader(*make_lines(rows=["011 256100.00 2910 -555 0"]), name="run.vbo")
