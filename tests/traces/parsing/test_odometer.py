import numpy as np
import pytest

from drivescape import DrivescapeError

STEP_M = 150
DISTANCES_M = 123_456_000 + STEP_M * np.arange(60.0)


def make_drive_lines(column, cells, *, interval_s=10, step_m=STEP_M):
    """Return a drive to the north with `step_m` between fixes, and `cells` in `column`."""
    rows = (
        f"{1_710_400_000 + index * interval_s};{48 + index * step_m / 111_195:.6f};9.0;{cell}"
        for index, cell in enumerate(cells)
    )
    return [f"time;lat;lon;{column}", *rows]


def swap_separators(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("column", "format_reading", "resolution_m"),
    [
        ("odometer", lambda metres: f"{metres:.0f}", 1),
        ("odo", lambda metres: f"{metres // 1000:.0f}", 1000),
        ("mileage", lambda metres: f"{metres / 1000:.1f}", 100),
        ("mileage", lambda metres: f"{metres / 1609.344:,.1f}", 161),
        ("total_distance", lambda metres: f"{metres / 1000:.3f}", 1),
        ("distance", lambda metres: f"{metres:,.0f}", 1),
        ("OdometerMeters", lambda metres: swap_separators(f"{metres:,.0f}"), 1),
        ("Odometer", lambda metres: f"{metres / 1609.344:,.2f} mi", 17),
        ("Odometer (km)", lambda metres: f"{metres // 1000:,.0f}", 1000),
        ("Odometer (km)", lambda metres: swap_separators(f"{metres // 1000:,.0f}"), 1000),
        ("Kilometerstand", lambda metres: swap_separators(f"{metres / 1000:,.1f}"), 100),
        ("Kilometerstand", lambda metres: swap_separators(f"{metres / 1000:.3f}"), 1),
    ],
)
def test_odometer_is_converted_to_metres(trace_reader, column, format_reading, resolution_m):
    traces = trace_reader(*make_drive_lines(column, map(format_reading, DISTANCES_M)))
    assert traces["odometer_m"] == pytest.approx(DISTANCES_M, abs=resolution_m)
    assert column in traces


@pytest.mark.parametrize("unit_m", [1, 1000, 1609.344])
def test_unit_is_inferred_from_sparse_fixes_on_winding_roads(trace_reader, unit_m):
    distances_m = 5e7 + np.cumsum(np.resize([2100, 2600, 3400, 2200], 20))
    cells = (f"{metres / unit_m:.1f}" for metres in distances_m)
    traces = trace_reader(*make_drive_lines("odo", cells, interval_s=300, step_m=2000))
    assert traces["odometer_m"] == pytest.approx(distances_m, abs=100)


def test_sentinels_are_null(trace_reader):
    cells = [f"{metres / 1000:.2f}" for metres in DISTANCES_M]
    cells[10:50:10] = ["0", "-1", "4294967295", "4294967.295"]
    readings_m = trace_reader(*make_drive_lines("odometer", cells))["odometer_m"]
    assert [row for row, reading in enumerate(readings_m) if reading is None] == [10, 20, 30, 40]
    assert readings_m[-1] == pytest.approx(DISTANCES_M[-1])


def test_trip_counter_keeps_its_zeros_and_restarts(trace_reader):
    distances_m = STEP_M * (np.arange(60) % 20)
    cells = (swap_separators(f"{metres / 1000:.3f}") for metres in distances_m)
    traces = trace_reader(*make_drive_lines("odometer", cells))
    assert traces["odometer_m"] == pytest.approx(distances_m)


@pytest.mark.parametrize("cells", [[149, 151] * 30, [150] * 60, range(9000, 0, -150)])
def test_column_that_does_not_grow_is_not_an_odometer(trace_reader, cells):
    for column in ("distance_m", "odometer_km"):
        assert list(trace_reader(*make_drive_lines(column, cells)))[5:] == [column]
    with pytest.raises(DrivescapeError, match="'in1' does not grow"):
        trace_reader(*make_drive_lines("in1", cells), columns={"odometer": "in1"})


def test_inconclusive_unit_gives_warning_whose_remedy_works(trace_reader, caplog):
    lines = make_drive_lines("odo", [1200] * 5, step_m=0)
    assert "odometer_m" not in trace_reader(*lines)
    assert "--column 'odometer=odo (km)'" in caplog.text
    assert trace_reader(*lines, columns={"odometer": "odo (km)"})["odometer_m"] == [1.2e6] * 5


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("odo (km)", "12,345", "commas may be"), ("odo (0.1 km)", "12345", "no unit can be inferred")],
)
def test_ambiguous_reading_is_not_guessed(trace_reader, caplog, column, cell, message):
    assert "odometer_m" not in trace_reader(*make_drive_lines(column, [cell] * 5, step_m=0))
    assert message in caplog.text
