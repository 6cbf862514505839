"""Simulated traces with known motion, and a small simulated fleet."""

from functools import cache

import numpy as np
import pandas as pd

from drivescape import DriverSettings, assess_drivers, read_traces
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.fleet_scan import FleetScan
from drivescape.drivers.settings import PtarlSettings
from drivescape.simulation.fleet import FleetSettings, simulate_fleet
from drivescape.traces.table import SinglePartition
from map_builder import START_TIME

SMALL_PTARL_SETTINGS = DriverSettings(ptarl=PtarlSettings(steps=30), folds=3)
NO_PTARL_SETTINGS = DriverSettings(ptarl=PtarlSettings(enabled=False))
SMOOTH_PHASES = [(30, 0, 0), (10, 0.5, 0), (10, -0.5, 0)] * 3


def simulate_motion(*phases, speed_m_s=10.0):
    """Return positions and velocities at 10 Hz, as complex numbers east + i north.

    Each phase is (duration in s, forward acceleration in m/s², left yaw rate in degrees/s).
    """
    durations_s, accelerations_m_s2, yaw_rates_deg_s = zip(*phases, strict=True)
    sample_counts = [duration_s * 10 for duration_s in durations_s]
    forward_m_s2 = np.repeat(accelerations_m_s2, sample_counts)
    heading_deg = np.cumsum(np.repeat(yaw_rates_deg_s, sample_counts)) / 10
    speed = np.maximum(speed_m_s + np.cumsum(forward_m_s2) / 10, 0)
    velocity = speed * np.exp(1j * np.radians(heading_deg))
    return np.cumsum(velocity) / 10, velocity


def simulate_positions(*phases, speed_m_s=10.0):
    """Return the positions of `simulate_motion` at 1 Hz."""
    return simulate_motion(*phases, speed_m_s=speed_m_s)[0][::10]


def generate_noise(count, sigma_m, seed=0):
    """Return `count` Gaussian position errors as complex numbers."""
    return np.random.default_rng(seed).normal(0, sigma_m, (count, 2)) @ [1, 1j]


def simulate_accelerometer(velocity):
    """Return noisy forward, leftward and upward readings of a level accelerometer at 10 Hz."""
    body_m_s2 = 10 * np.gradient(velocity) * np.exp(-1j * np.angle(velocity))
    axes = np.column_stack([body_m_s2.real, body_m_s2.imag, np.full(len(body_m_s2), 9.81)])
    return axes + np.random.default_rng(1).normal(0, 0.3, axes.shape)


def make_fleet_trace(points, seconds=None, driver_id="a", lon=9.0, **columns):
    """Return a data frame of fixes at `points`, in metres from latitude 48 and `lon`."""
    seconds = np.arange(len(points)) if seconds is None else seconds
    return pd.DataFrame(
        {
            "driver_id": driver_id,
            "time": START_TIME + pd.to_timedelta(seconds, unit="s").round("ms"),
            "lat": 48 + points.imag / 111_195,
            "lon": (lon + points.real / (111_195 * np.cos(np.radians(48))) + 180) % 360 - 180,
        }
        | columns
    )


def make_phase_trace(driver_id, phases, interval_s=1, speed_m_s=13):
    """Return the trace of `phases`, sampled every `interval_s` seconds."""
    points = simulate_positions(*phases, speed_m_s=speed_m_s)
    return make_fleet_trace(points[::interval_s], np.arange(len(points))[::interval_s], driver_id)


def make_smooth_fleet(driver_count=4):
    """Return the traces of the drivers d0, d1 and so on, which have no harsh events."""
    return pd.concat(
        make_phase_trace(f"d{index}", SMOOTH_PHASES, speed_m_s=9 + index)
        for index in range(driver_count)
    )


def measure_fleet(*frames, **options):
    """Return the `FleetMeasurements` of `frames`. `options` are fields of `DriverSettings`."""
    partitions = SinglePartition(read_traces(pd.concat(frames)))
    settings = DriverSettings(**options)
    scan = FleetScan.from_partitions(partitions, settings)
    return FleetMeasurements.from_partitions(partitions, scan, settings)


def assess_without_ptarl(*frames, **options):
    return assess_drivers(pd.concat(frames), settings=NO_PTARL_SETTINGS, **options)


def to_driver_frame(assessment):
    """Return `assessment.drivers` as a data frame indexed by `driver_id`."""
    return assessment.drivers.to_pandas().set_index("driver_id")


@cache
def simulate_small_fleet(roads):
    return simulate_fleet(roads, FleetSettings(drivers=12, days=4, trip_m=2000, stops=0))
