import datetime as dt

import pytest

from drivescape import DrivescapeError

REFERENCE_TIME = dt.datetime(2024, 3, 14, 15, 9, 26, tzinfo=dt.UTC)
SUMMER_TIME = dt.datetime(2024, 5, 14, 8, tzinfo=dt.UTC)


@pytest.fixture
def time_parser(trace_reader):
    """A function that reads `cells` as the time column of a CSV file and returns the times."""

    def parse_cells(*cells, header="time", **options):
        rows = [f"{cell};60;24" for cell in cells]
        return trace_reader(f"{header};lat;lon", *rows, **options)["time"]

    return parse_cells


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2024-03-14T15:09:26Z", {}),
        ("2024-03-14T15:09:26.000000000Z", {}),
        ("2024-03-14 15:09:26", {}),
        ("2024-03-14 17:09:26+0200", {"time_zone": "Asia/Tokyo"}),
        ("2024-03-14 15:09:26 UTC", {}),
        ("2024-03-14 16:09:26", {"time_zone": "Europe/Berlin"}),
        ("2024-03-14 16:09:26 CET", {"time_zone": "Europe/Berlin"}),
        ("2024/03/14 09:39:26 -05:30", {}),
        ("14.03.24 15:09:26,0", {}),
        ("14/03/2024 15:09:26", {}),
        ("3/14/2024 3:09:26 PM", {}),
        ("Thu, 14 Mar 2024 15:09:26 GMT", {}),
        ("March 14, 2024, 3:09:26 p.m.", {}),
        ("1710428966", {"time_zone": "Asia/Tokyo"}),
        ("1710428966000", {}),
        ("1710428966000000", {}),
        ("1710428966000000000", {}),
        ("20240314150926", {}),
        ("20240314T150926Z", {}),
        ("240314 150926.0", {"time_format": "%y%m%d %H%M%S.%f"}),
        ("15:09:26", {"date": dt.date(2024, 3, 14)}),
        ("150926", {"date": dt.date(2024, 3, 14), "time_format": "%H%M%S"}),
    ],
)
def test_time_formats_parse_to_same_instant(time_parser, cell, options):
    assert time_parser("", cell, "NA", **options) == [None, REFERENCE_TIME, None]


def test_date_and_time_columns_are_joined(time_parser):
    assert time_parser("14/03/2024;15:09:26", header="Date;Time") == [REFERENCE_TIME]
    assert time_parser("2024-03-14 15:09:26", header="Date") == [REFERENCE_TIME]
    early = time_parser("240314;50926", header="Date;Time", time_format="%y%m%d %H%M%S")
    assert early == [REFERENCE_TIME.replace(hour=5)]


def test_spreadsheet_serial_dates_are_parsed(time_parser):
    assert time_parser("45365.5", "45365.500011574") == [
        dt.datetime(2024, 3, 14, 12, 0, second, tzinfo=dt.UTC) for second in (0, 1)
    ]


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("time", ["0", "1,5"], {}),
        ("time_ms", ["0", "1500"], {}),
        ("time", ["0", "1500"], {"time_unit": "ms"}),
    ],
)
def test_elapsed_time_starts_at_unix_epoch(time_parser, header, cells, options):
    assert [time.timestamp() for time in time_parser(*cells, header=header, **options)] == [0, 1.5]


def test_times_of_day_roll_over_midnight_when_unsorted(time_parser):
    times = time_parser("00:00:01", "23:59:59", "00:00:03")
    assert [time.timestamp() for time in times] == [86401, 86399, 86403]


def test_date_order_follows_day_first_or_unambiguous_row(time_parser):
    assert time_parser("01/02/2024 10:00", day_first=True)[0].month == 2
    assert time_parser("01/02/2024 10:00", day_first=False)[0].month == 1
    assert time_parser("01/02/2024 10:00", "13/02/2024 10:00")[0].month == 2


def test_time_zone_applies_only_to_rows_without_offset(time_parser):
    cells = ("2024-03-14 16:09:26+01:00", "2024-03-14 17:09:26")
    assert time_parser(*cells, time_zone="Europe/Helsinki") == [REFERENCE_TIME, REFERENCE_TIME]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["02/02/2024 10:00", "03/02/2024 10:00"], {}, "line 3.*day_first.*--day-first"),
        (["13/02/2024 10:00", "02/13/2024 10:00"], {}, "line 3.*fits the other rows"),
        (["2024-02-30 10:00"], {}, "line 2.*no date"),
        (["2024-03-14 10:00", "soon"], {}, "line 3.*'soon' is not a time"),
        (["2024-03-14 10:61"], {}, "is not a time"),
        (["2024-03-14 10:00 CST"], {}, "time_zone.*--time-zone"),
        (["2024-03-14 10:00"], {"time_zone": "Mars/Olympus"}, "time_zone.*got 'Mars/Olympus'"),
        (["2024-03-14 10:00"], {"time_format": "%d.%m.%Y"}, "does not match"),
        (["2024-03-14 10:00"], {"time_format": "%Q"}, "time_format.*got '%Q'"),
        (["240314150926"], {}, "time_unit.*--time-unit"),
        (["150958", "150959", "151000", "151001"], {}, "time_format.*--time-format"),
        (["1.71043E+09"], {}, "lost digits"),
        (["1710428966", "1710428967", "1710428968000"], {}, "line 4.*after the year 2100"),
    ],
)
def test_invalid_or_ambiguous_time_raises(time_parser, cells, options, message):
    with pytest.raises(DrivescapeError, match=message):
        time_parser(*cells, **options)


def test_time_column_raises_when_name_is_unrecognised(time_parser):
    with pytest.raises(DrivescapeError, match=r"columns={'time': 'aika'} \(--column time=aika\)"):
        time_parser("2024-03-14 15:09:26", header="aika")
    times = time_parser("2024-03-14 15:09:26", header="aika", columns={"time": "aika"})
    assert times == [REFERENCE_TIME]
    assert time_parser("2024-03-14 15:09:26", header="aika", columns={"time": None}) == [None]


def test_alphabetic_column_is_not_detected_as_time(trace_reader):
    assert trace_reader("T,lat,lon", "A,1,2")["time"] == [None]
    fixes = trace_reader("time,epoch,lat,lon", f"morning,{SUMMER_TIME.timestamp()},1,2")
    assert fixes["time"] == [SUMMER_TIME]


def test_ros_nanosecond_column_is_added_to_time(trace_reader):
    header = "header.stamp.sec,header.stamp.nanosec,latitude,longitude"
    times = trace_reader(header, f"{SUMMER_TIME.timestamp():.0f},250000000,1,2")["time"]
    assert times == [SUMMER_TIME + dt.timedelta(seconds=0.25)]


@pytest.mark.parametrize(
    ("time", "position"),
    [
        ("Tue May 14 09:00:00 GMT+01:00 2024", "48,11"),
        ("Tue May 14 10:00:00 CEST 2024", "60,24"),
        ("Tue May 14 13:30:00 IST 2024", "28.6,77.2"),
        ("Tue May 14 09:00:00 IST 2024", "53.3,-6.3"),
        ("Tue May 14 08:00:00 2024", "48,11"),
        ("2024-05-14T10:00+02:00[Europe/Berlin]", "48,11"),
        ("Tue May 14 2024 10:00:00 GMT+0200 (Central European Summer Time)", "48,11"),
    ],
)
def test_java_javascript_and_c_date_strings_are_parsed(trace_reader, time, position):
    assert trace_reader("time,lat,lon", f"{time},{position}")["time"] == [SUMMER_TIME]
