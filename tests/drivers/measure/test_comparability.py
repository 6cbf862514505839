import numpy as np
import pytest

from drivescape import show
from simulated_fleets import (
    assess_without_ptarl,
    make_fleet_trace,
    simulate_accelerometer,
    simulate_motion,
)

POSITIONS, VELOCITIES = simulate_motion(*[(10, 1, 0), (10, 0, 6), (10, -1, 0), (10, 0, -6)] * 6)
ACCELEROMETER = dict(
    zip(("accel_x", "accel_y", "accel_z"), simulate_accelerometer(VELOCITIES).T, strict=True)
)
SPEED = {"speed": abs(VELOCITIES)}


def make_trace(driver_id, interval_s=1.0, **sensors):
    seconds = np.arange(len(POSITIONS)) / 10
    return make_fleet_trace(POSITIONS, seconds, driver_id, **sensors)[:: round(10 * interval_s)]


def get_warnings(*traces):
    warnings = assess_without_ptarl(*traces).notices
    return [warning for warning in warnings if "not comparable" in warning]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"interval_s": 2}, "range from 1 s (a) to 2 s (b)"),
        (SPEED, "Only 1 of 2 drivers are measured with logged speed: b."),
        (ACCELEROMETER, "Only 1 of 2 drivers are measured with an accelerometer: b."),
    ],
)
def test_warning_is_issued_when_loggers_differ(options, expected):
    (warning,) = get_warnings(make_trace("a"), make_trace("b", **options))
    assert expected in warning


@pytest.mark.parametrize("intervals_s", [(5, 5), (5, 6), (0.2, 1)])
def test_no_warning_is_issued_when_loggers_are_equivalent(intervals_s):
    traces = (make_trace(f"d{index}", value, **SPEED) for index, value in enumerate(intervals_s))
    assert get_warnings(*traces) == []


def test_warning_appears_in_log_and_report(caplog, tmp_path):
    result = assess_without_ptarl(make_trace("a"), make_trace("b", 5))
    show(result).save(tmp_path / "report.html")
    assert "not comparable" in caplog.text
    assert "not comparable" in (tmp_path / "report.html").read_text("utf-8")
