import pytest

from drivescape import DrivescapeError, read_traces
from trace_files import make_csv_lines


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("ignition", ["1", "0", ""]),
        ("Ignition Status", ["ON", "Off", "Unknown"]),
        ("engineState", ["Idle", "Off", "NA"]),
        ("Zündung", ["Ein", "Aus", "-"]),
        ("ACC", ["ACC ON", "ACC OFF", ""]),
        ("attributes.ignition", ["true", "false", ""]),
        ("io239", ["1.0", "0.0", "255"]),
        ("Event", ["Ignition On", "Ignition-Off", "Start"]),
        ("Event", ["Ignition On", "Ignition Off", "Harsh braking"]),
    ],
)
def test_ignition_is_detected_and_source_column_is_kept(trace_reader, column, cells):
    traces = trace_reader(*make_csv_lines(column, cells))
    assert traces["ignition"] == [True, False, None]
    assert set(list(traces)[5:]) == {"ignition", column}


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("activity", ["IN_VEHICLE", "onFoot", "UNKNOWN"], ["driving", "walking", None]),
        ("mode", ["bus", "subway", "airplane"], ["driving", "rail", "other"]),
        ("Motion Activity", ["Still", "IN_RAIL_VEHICLE", ""], ["stationary", "rail", None]),
    ],
)
def test_activity_is_classified_and_source_labels_are_kept(trace_reader, column, cells, expected):
    traces = trace_reader(*make_csv_lines(column, cells))
    assert traces["activity"] == expected
    assert [*traces.values()][-1][:2] == cells[:2]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("acc", ["1", "0", "12"]),
        ("acc", ["0", "0", "0"]),
        ("status", ["1", "0", "1"]),
        ("mode", ["3", "2", "3"]),
        ("mode", ["train", "train", "train"]),
        ("transport_mode", ["car", "car wash", "walk"]),
        ("engine_state", ["0", "1", "2"]),
        ("ign", ["0", "0", "0"]),
        ("odometer", ["high", "low", "low"]),
    ],
)
def test_detected_column_that_does_not_fit_is_passed_through(trace_reader, column, cells):
    traces = trace_reader(*make_csv_lines(column, cells))
    assert list(traces)[5:] == [column]


def test_unfit_column_with_reserved_name_gets_prefix_and_warning(trace_reader, caplog):
    traces = trace_reader(*make_csv_lines("activity", ["Driving", "Rest"]))
    assert list(traces)[5:] == ["input_activity"]
    assert "not used as the activity" in caplog.text


@pytest.mark.parametrize(
    ("role", "first_cell"), [("ignition", "on"), ("odometer", "12"), ("activity", "walk")]
)
def test_requested_column_that_does_not_fit_is_an_error(trace_reader, role, first_cell):
    with pytest.raises(DrivescapeError, match="line 3, column 'in1': 'blue'"):
        trace_reader(*make_csv_lines("in1", [first_cell, "blue"]), columns={role: "in1"})


def test_columns_option_selects_or_disables_signal(trace_reader):
    traces = trace_reader(*make_csv_lines("in1", "00"), columns={"ignition": "in1"})
    assert traces["ignition"] == [False, False]
    assert "ignition" not in trace_reader(*make_csv_lines("ign", "10"), columns={"ignition": None})


def test_columns_option_overrides_vendor_layout(trace_reader):
    traces = trace_reader(
        "deviceId,protocol,fixTime,latitude,longitude,ignition,in1,totalDistance (m)",
        "7,gt06,2024-03-14T08:00:00Z,48.5,9.25,true,0,1200",
        columns={"ignition": "in1"},
    )
    assert traces["ignition"] == [False]
    assert "odometer_m" not in traces, "Traccar's totalDistance is not an odometer"


def test_signals_without_position_are_kept_and_survive_reading_again(tmp_path):
    (tmp_path / "a.csv").write_text(
        "time,lat,lon,ACC,Odometer (km),mode\n"
        "2024-03-14T08:00:00Z,48.5,9.25,1,1200.5,bus\n"
        "2024-03-14T08:00:10Z,,,0,1200.6,\n"
    )
    traces = read_traces(tmp_path / "a.csv")
    assert traces.select(["lat", "ignition", "odometer_m"]).to_pylist()[1] == {
        "lat": None,
        "ignition": False,
        "odometer_m": pytest.approx(1_200_600),
    }
    assert read_traces(traces.to_pandas()).to_pydict() == traces.to_pydict()
