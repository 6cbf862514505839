import pandas as pd
import pytest

from drivescape import read_traces
from drivescape.traces.options import SPEED_UNITS_M_S
from trace_files import simulate_drive


@pytest.mark.parametrize(
    ("header", "unit", "speed"),
    [
        ("speed", None, 36),
        ("speed", "km/h", 10),
        ("Speed (km/h)", None, 10),
        ("speedKmh", "mph", 10),
        ("speed_mph", None, 16.09344),
        ("SOG [kn]", None, 18.52),
    ],
)
def test_speed_is_converted_to_metres_per_second(trace_reader, header, unit, speed):
    fixes = trace_reader(f"lat,lon,{header}", "60,24,36", "60,24,-1", speed_unit=unit)
    assert fixes["speed"] == [pytest.approx(speed), None]


def test_heading_and_accuracy_are_normalised(trace_reader):
    fixes = trace_reader("lat,lon,accuracy_ft,bearing", "60,24,10,-90", "60,24,,360")
    assert list(fixes)[5:] == ["heading", "accuracy"]
    assert (fixes["heading"], fixes["accuracy"]) == ([270, 0], [pytest.approx(3.048), None])
    assert trace_reader("lat,lon,course", "60,24,-1", "60,24,5")["heading"] == [None, 5]


def test_speed_and_heading_are_read_when_position_is_missing(trace_reader):
    table = trace_reader("time,lat,lon,speed,heading", "0,60.1,24.9,10,90", "1,,,11,91")
    assert (table["lat"], table["speed"], table["heading"]) == ([60.1, None], [10, 11], [90, 91])


@pytest.mark.parametrize("step_s", [0.2, 1, 10, 60])
@pytest.mark.parametrize("unit", SPEED_UNITS_M_S)
def test_speed_unit_is_inferred_from_positions(caplog, unit, step_s):
    fleet = pd.concat(
        simulate_drive(step_s, lon=11 + car).assign(car=car) for car in range(2)
    ).sort_values("time")
    table = read_traces(fleet.assign(speed=fleet["speed"] / SPEED_UNITS_M_S[unit]))
    assert table["speed"].to_numpy() == pytest.approx(fleet["speed"].to_numpy())
    assert (f"read as {unit}" in caplog.text) == (unit != "m/s")


def test_speed_unit_is_not_inferred_when_specified_or_stationary():
    fixes = simulate_drive().assign(speed=43.0)
    assert read_traces(fixes, speed_unit="m/s")["speed"][0].as_py() == 43
    assert read_traces(fixes.assign(lat=48.0))["speed"][0].as_py() == 43


def test_sentinel_measurements_become_null(trace_reader):
    fixes = trace_reader("lat,lon,speed,heading,accuracy", "1,2,1e200,3.4e38,0")
    assert fixes["speed"] == fixes["heading"] == fixes["accuracy"] == [None]
