import pyarrow as pa
import pytest

from drivescape import read_traces
from trace_files import make_csv_lines, simulate_drive


@pytest.mark.parametrize(
    ("header", "cells", "trace_ids"),
    [
        ("Trip ID", ["007", "7", "007"], ["007", "7", "007"]),
        ("vehicle_id", ["a", "b", "a"], ["a", "b", "a"]),
        ("driver", ["a", "b", "a"], ["a", "b", "a"]),
        ("driver,vehicle", ["a,1", "a,2"], ["a/1", "a/2"]),
        ("driver,trip", ["a,1", "b,2"], ["1", "2"]),
        ("driver,trip", ["a,1", "b,1"], ["a/1", "b/1"]),
        ("id", ["a", "b", "a", "b"], ["a", "b", "a", "b"]),
        ("id", ["1", "2", "3", "4"], ["drive"] * 4),
        ("trace_id", ["", ""], ["drive"] * 2),
    ],
)
def test_trace_id_is_derived_from_id_columns(trace_reader, header, cells, trace_ids):
    rows = [f"{cell},60,24.{row}" for row, cell in enumerate(cells)]
    assert trace_reader(f"{header},lat,lon", *rows)["trace_id"] == trace_ids


def test_id_column_is_ignored_when_only_duplicate_rows_repeat_it(trace_reader):
    assert set(trace_reader("id,lat,lon", *["1,60,24", "2,60,25"] * 2)["trace_id"]) == {"drive"}


@pytest.mark.parametrize("column", ["car", "Truck", "taxi", "bus", "van", "unit", "vehicle_id"])
def test_vehicle_column_sets_trace_id(trace_reader, column):
    table = trace_reader(*make_csv_lines(column, ["07", "7", "07"]))
    assert table["trace_id"] == table["vehicle_id"] == table[column] == ["07", "7", "07"]


def test_unit_column_is_not_vehicle_id_when_values_are_units(trace_reader):
    assert trace_reader(*make_csv_lines("unit", ["km/h", "mph"]))["trace_id"] == ["drive", "drive"]


def test_float_ids_remain_distinct_when_outside_int64_range(caplog):
    table = pa.table({"trip": [1e19, 2e19, 1e19, 7.0], "lat": [60.0] * 4, "lon": [24.0] * 4})
    expected = [str(10**19), str(2 * 10**19), str(10**19), "7"]
    assert read_traces(table)["trace_id"].to_pylist() == expected
    assert "floating-point ids above 2**53" in caplog.text


def test_id_column_is_ignored_when_unique_within_one_trajectory(caplog):
    table = read_traces(simulate_drive().assign(trace_id=range(300)))
    assert table["trace_id"].unique().to_pylist() == ["trace"]
    assert table["input_trace_id"].to_pylist() == list(range(300))
    assert "differs in every row" in caplog.text


def test_unique_vehicle_ids_are_used_when_fixes_are_simultaneous():
    snapshot = simulate_drive(60).assign(time=0, vehicle=range(300))
    assert len(read_traces(snapshot)["trace_id"].unique()) == 300


def test_car_column_extends_trace_id_only_when_driver_has_several(trace_reader):
    assert trace_reader("driver,car,lat,lon", "ann,Golf,1,2")["trace_id"] == ["ann"]
    fixes = trace_reader("driver,car,lat,lon", "ann,a,1,2", "ann,b,1,2")
    assert fixes["trace_id"] == ["ann/a", "ann/b"]
