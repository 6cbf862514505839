"""Motion estimation on simulated drives, with defects of the receiver and the accelerometer."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from drivescape import DrivescapeError, annotate, assess_drivers, read_traces
from drivescape.drivers.measure.road_context import LocatedMotion
from simulated_fleets import (
    NO_PTARL_SETTINGS,
    generate_noise,
    make_fleet_trace,
    simulate_accelerometer,
    simulate_motion,
)

# Each phase has a duration in seconds, an acceleration in m/s² and a yaw rate in degrees/s.
URBAN_PHASES = [(20, 0, 0), (8, 1.2, 0), (15, 0, 2), (8, -1.2, 0), (6, 0, -12)] * 10
SIMULATION_RATE_HZ = 10


def sample_motion(phases, interval_s=1, **options):
    """Return the simulated positions and speeds at every `interval_s`."""
    positions, velocities = simulate_motion(*phases, **options)
    stride = SIMULATION_RATE_HZ * interval_s
    return positions[::stride], abs(velocities[::stride])


def estimate_traces(*frames):
    """Return the motion of `frames`, each of which is one trace."""
    trace = np.repeat(range(len(frames)), [len(frame) for frame in frames])
    return LocatedMotion.from_traces(read_traces(pd.concat(frames)), trace, None).motion


def list_event_types(frame):
    return assess_drivers(frame, settings=NO_PTARL_SETTINGS).events["kind"].to_pylist()


@pytest.mark.parametrize(("interval_s", "noise_m"), [(1, 0.3), (1, 3), (3, 2), (5, 1)])
def test_speed_sigma_is_calibrated(interval_s, noise_m):
    positions, _ = sample_motion(URBAN_PHASES, interval_s)
    time_s = np.arange(len(positions)) * interval_s
    noisy_positions = positions + generate_noise(len(positions), noise_m)
    motion = estimate_traces(make_fleet_trace(noisy_positions, time_s))
    _, true_velocities = simulate_motion(*URBAN_PHASES)
    step_start = np.rint((motion.time_s - motion.time_s[0]) * SIMULATION_RATE_HZ).astype(int)[:-1]
    error_m_s = motion.mean_m_s[:-1] - abs(true_velocities[step_start + SIMULATION_RATE_HZ // 2])
    assert np.mean(abs(error_m_s) < 2 * motion.mean_sigma_m_s[:-1]) > 0.88
    assert np.median(motion.mean_sigma_m_s) < 0.9
    assert abs(error_m_s.mean()) < 0.1


def test_logged_speed_reduces_error_when_positions_are_noisy():
    positions, speed_m_s = sample_motion(URBAN_PHASES)
    frame = make_fleet_trace(positions + generate_noise(len(positions), 5))
    error_without_speed_m_s = estimate_traces(frame).speed_m_s - speed_m_s
    error_with_speed_m_s = estimate_traces(frame.assign(speed=speed_m_s)).speed_m_s - speed_m_s
    assert error_with_speed_m_s.std() < 0.2
    assert error_without_speed_m_s.std() > 0.5


@pytest.mark.parametrize("defect", ["zeros", "dropout", "spike", "stale", "unit", "cached start"])
def test_invalid_logged_speed_causes_no_events(defect):
    positions, true_m_s = sample_motion(URBAN_PHASES)
    logged_m_s = true_m_s.copy()
    if defect == "zeros":
        logged_m_s[:] = 0
    elif defect == "dropout":
        logged_m_s[100:104] = 0
    elif defect == "spike":
        logged_m_s[[65, 130]] += [7, 30]
    elif defect == "stale":
        logged_m_s = logged_m_s[np.arange(len(logged_m_s)) // 5 * 5]
    elif defect == "unit":
        logged_m_s *= 3.6
    else:
        positions[0] = -900
        logged_m_s[0] = 0
    frame = make_fleet_trace(positions, speed_mps=logged_m_s)
    assert list_event_types(frame) == []
    assert np.nanmedian(abs(estimate_traces(frame).speed_m_s[-500:] - true_m_s[-500:])) < 0.3


@pytest.mark.parametrize("has_speed", [False, True])
@pytest.mark.parametrize(("interval_s", "jitter_s"), [(1, 0.3), (2, 1), (4, 2), (6, 3)])
def test_timestamp_jitter_causes_no_events(interval_s, jitter_s, has_speed):
    positions, speed_m_s = sample_motion(URBAN_PHASES * 3, interval_s)
    delay_s = np.random.default_rng(0).uniform(0, jitter_s, len(positions))
    time_s = np.arange(len(positions)) * interval_s + delay_s
    speed_column = {"speed_mps": speed_m_s} if has_speed else {}
    assert list_event_types(make_fleet_trace(positions, time_s, **speed_column)) == []


@pytest.mark.parametrize("has_speed", [False, True])
def test_alternating_fix_latency_causes_no_events(has_speed):
    time_s = np.arange(100) * 2
    latency_s = np.isin(np.arange(100), [40, 42, 44])
    positions = 28 * (time_s - latency_s) + generate_noise(100, 0.2)
    speed_column = {"speed_mps": 28.0} if has_speed else {}
    assert list_event_types(make_fleet_trace(positions, time_s, **speed_column)) == []


@pytest.mark.parametrize("layout", ["separate rows", "repeated fixes"])
@pytest.mark.parametrize(("seed", "units_per_m_s2"), [(0, 1), (1, 1 / 9.81), (2, 1000)])
def test_accelerometer_detects_short_braking_at_any_mounting_angle(layout, seed, units_per_m_s2):
    positions, velocities = simulate_motion(
        *URBAN_PHASES[:23], (1, -4, 0), (4, 1, 0), *URBAN_PHASES[23:]
    )
    row = np.arange(len(positions))
    noisy_positions = positions + generate_noise(len(positions), 1)
    latest_fix = row // SIMULATION_RATE_HZ * SIMULATION_RATE_HZ
    frame = make_fleet_trace(noisy_positions[latest_fix], row / SIMULATION_RATE_HZ)
    if layout == "separate rows":
        frame.loc[row != latest_fix, ["lat", "lon"]] = np.nan
    assert list_event_types(frame) == []

    mounting = Rotation.random(random_state=seed)
    readings = mounting.apply(simulate_accelerometer(velocities)) * units_per_m_s2
    frame[["AccX", "AccY", "AccZ"]] = np.roll(readings, -5 * seed, axis=0)  # the receiver lags
    result = assess_drivers(frame, settings=NO_PTARL_SETTINGS)
    (event,) = result.events.to_pylist()
    assert (event["kind"], event["window_s"]) == ("harsh_braking", 1)
    assert event["acceleration_m_s2"] == pytest.approx(4, abs=1.1)
    assert event["row"] == pytest.approx(2715, abs=10)
    assert result.drivers["accelerometer_km"][0].as_py() > 7


@pytest.mark.parametrize("defect", ["noise", "inactive", "temporary tilt", "permanent tilt"])
def test_invalid_accelerometer_causes_no_events(defect):
    positions, velocities = simulate_motion(*URBAN_PHASES)
    readings = simulate_accelerometer(velocities)
    if defect == "noise":
        readings = np.random.default_rng(0).normal(0, 4, readings.shape)
    elif defect == "inactive":
        readings[:] = 0
    elif defect == "temporary tilt":
        readings[2000:2060] = Rotation.from_euler("y", 50, degrees=True).apply(readings[2000:2060])
    else:
        readings[3000:] = Rotation.from_euler("y", 25, degrees=True).apply(readings[3000:])
    frame = make_fleet_trace(positions, np.arange(len(positions)) / SIMULATION_RATE_HZ)
    frame[["accel_x", "accel_y", "accel_z"]] = readings
    result = assess_drivers(frame, settings=NO_PTARL_SETTINGS)
    assert len(result.events) == 0
    is_rejected = any("accelerometer is not used" in warning for warning in result.notices)
    assert is_rejected == (defect in ("noise", "inactive"))


def test_trace_motion_is_independent_of_other_traces():
    frames = []
    for interval_s in (1, 4, 30):
        positions, _ = sample_motion(URBAN_PHASES, interval_s)
        noisy_positions = positions + generate_noise(len(positions), interval_s)
        time_s = np.arange(len(positions)) * interval_s
        frames.append(make_fleet_trace(noisy_positions, time_s, f"d{interval_s}"))
    combined = estimate_traces(*frames)
    expected = estimate_traces(frames[1])
    for name in ("speed_m_s", "heading_rad", "peaks"):
        actual = getattr(combined, name)[combined.trace == 1]
        np.testing.assert_array_equal(actual, getattr(expected, name))


def test_annotate_and_assess_drivers_report_same_speed(high_street):
    phases = [(50, 0, 0), (3, -4, 0), (12, 1, 0), (60, 0, 0)]
    positions, speed_m_s = sample_motion(phases, speed_m_s=15)
    frame = make_fleet_trace(positions, speed_mps=speed_m_s)
    roads = high_street.build_map()
    (event,) = assess_drivers(frame, roads=roads, settings=NO_PTARL_SETTINGS).events.to_pylist()
    speed_kmh = annotate(frame, roads).fixes["speed_kmh"].to_numpy()
    assert speed_kmh == pytest.approx(3.6 * speed_m_s, abs=2)
    assert event["speed_kmh"] == pytest.approx(speed_kmh[event["row"]])


def generate_random_log(rng, *, has_two_traces):
    """Return a log with a random length, sampling intervals, sensors and missing values."""
    row_count = rng.choice([1, 2, 3, 12, 150])
    intervals_s = rng.choice([0, 0.1, 1, 1, 1, 4, 60, 1e5], 2)
    time_s = np.cumsum(rng.choice(intervals_s, row_count))
    noise_m = generate_noise(row_count, rng.choice([0, 4]))
    positions = np.minimum(12 * time_s, 2900 + np.arange(row_count)) + noise_m
    trace_id = rng.integers(2, size=row_count) * has_two_traces
    frame = make_fleet_trace(positions, time_s, trace_id=trace_id)
    for name in rng.choice(["speed_mps", "heading", "accuracy", "accel_x", "accel_y"], 3):
        frame[name] = rng.choice([0, 12, 90]) + rng.normal(0, rng.choice([0, 2]), row_count)
    for name in frame.columns.difference(["driver_id", "trace_id"]):
        frame[name] = frame[name].mask(rng.random(row_count) < rng.choice([0, 0, 0, 0.3, 1]))
    return frame


def test_random_logs_give_plausible_result_or_drivescape_error(high_street):
    roads = high_street.build_map()
    rng = np.random.default_rng(0)
    for iteration in range(30):
        frame = generate_random_log(rng, has_two_traces=iteration % 2 == 1)
        with suppress(DrivescapeError):
            assert not (annotate(frame, roads).fixes["speed_kmh"].to_numpy() > 270).any()
        with suppress(DrivescapeError):
            optional_roads = roads if iteration % 3 == 0 else None
            result = assess_drivers(frame, roads=optional_roads, settings=NO_PTARL_SETTINGS)
            assert 0 < result.metrics["distance_km"] < 8
            assert np.isfinite(result.speeds["top_speed_kmh"]).all()
