"""Measure the time and peak memory of assessing a large simulated fleet and writing its outputs.

Usage: python benchmarks/many_drivers.py [--drivers 10000] [--fixes 20000000] [--interval-s 1]
       [--slots calendar] [--map MAP]

The fleet is generated one partition at a time. Without a map, its drives are random walks in a
square of 50 km. With a map, they are sampled from the drives of `drivescape simulate`.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter

from drivescape import DriverSettings, RoadMap
from drivescape.core.geodesy import METRES_PER_DEGREE
from drivescape.core.local_time import DAY_S
from drivescape.drivers.api import assess_partitions
from drivescape.report.driver_page import build_driver_page
from drivescape.simulation.fleet import FleetSettings, simulate_fleet
from drivescape.storage.contracts.traces import TRACES
from drivescape.trips.annotator import Annotator

FIXES_PER_PARTITION = 500_000
DAY_COUNT = 20
AREA_WIDTH_M = 50_000

# Maps driver indices and a trip's fix count to positions lon + i lat, by driver, day and fix.
PositionGenerator = Callable[[np.ndarray, int], np.ndarray]


def compute_speed_volatility(drivers: np.ndarray) -> np.ndarray:
    """Return each driver's scale of speed changes, which also determines their score."""
    return 0.5 + drivers % 97 / 64


def generate_random_walks(drivers: np.ndarray, fix_count: int, interval_s: int) -> np.ndarray:
    """Return positions from an autoregressive speed and a random-walk heading."""
    rng = np.random.default_rng(drivers[0])
    shape = (len(drivers), DAY_COUNT, fix_count)
    sigma_m_s = 0.6 * compute_speed_volatility(drivers)[:, None, None] * interval_s**0.5
    innovations_m_s = rng.normal(0, sigma_m_s, shape)
    speed_m_s = np.abs(14 + lfilter([1], [1, -np.exp(-interval_s / 40)], innovations_m_s))
    heading_rad = rng.normal(0, 0.04 * interval_s**0.5, shape).cumsum(axis=2)
    heading_rad += rng.uniform(0, 2 * np.pi, (*shape[:2], 1))
    start_m = rng.uniform(0, AREA_WIDTH_M, (*shape[:2], 1, 2)) @ [1, 1j]
    displacement_m = (speed_m_s * np.exp(1j * heading_rad)).cumsum(axis=2) * interval_s
    return (start_m + displacement_m) / METRES_PER_DEGREE


def sample_drive_sections(
    drivers: np.ndarray, fix_count: int, drives: list[np.ndarray]
) -> np.ndarray:
    """Return a random section of `fix_count` positions from `drives` for each driver and day."""
    rng = np.random.default_rng(drivers[0])
    trips = [drives[index] for index in rng.integers(len(drives), size=len(drivers) * DAY_COUNT)]
    sections = [trip[rng.integers(len(trip) - fix_count + 1) :][:fix_count] for trip in trips]
    return np.reshape(sections, (len(drivers), DAY_COUNT, fix_count))


def make_map_generator(roads: RoadMap, fix_count: int, interval_s: int) -> PositionGenerator:
    """Return a generator that samples simulated drives on `roads`."""
    trip_m = max(3000, 15 * fix_count * interval_s)
    settings = FleetSettings(interval_s=interval_s, trip_m=trip_m, stops=0)
    trips = simulate_fleet(roads, settings).traces.to_pandas().groupby("trace_id")
    drives = [(trip.lon + 1j * trip.lat).to_numpy() for _, trip in trips if len(trip) >= fix_count]
    return partial(sample_drive_sections, drives=drives)


@dataclass(frozen=True)
class SimulatedPartitions:
    """An implementation of `Partitions` that generates each partition on demand."""

    generate_positions: PositionGenerator
    driver_count: int
    fixes_per_trip: int
    interval_s: int

    def map(self, function: Callable[[pa.Table], Any]) -> Iterator[Any]:
        drivers_per_partition = max(1, FIXES_PER_PARTITION // (DAY_COUNT * self.fixes_per_trip))
        for start in range(0, self.driver_count, drivers_per_partition):
            end = min(start + drivers_per_partition, self.driver_count)
            yield function(self._generate_partition(np.arange(start, end)))

    def _generate_partition(self, drivers: np.ndarray) -> pa.Table:
        positions = self.generate_positions(drivers, self.fixes_per_trip).ravel()
        row = drivers[0] * DAY_COUNT * self.fixes_per_trip + np.arange(len(positions))
        trip, fix = np.divmod(row, self.fixes_per_trip)
        columns = {
            "trace_id": pa.array(trip),
            "row": row,
            "time": (trip % DAY_COUNT * DAY_S + fix * self.interval_s) * 10**6,
            "lat": positions.imag,
            "lon": positions.real,
            "driver_id": pa.array(trip // DAY_COUNT).cast(pa.string()),
        }
        return TRACES.build_table(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drivers", type=int, default=10_000)
    parser.add_argument("--fixes", type=int, default=20_000_000)
    parser.add_argument("--interval-s", type=int, default=1)
    parser.add_argument("--slots", choices=["calendar", "trip"], default="calendar")
    parser.add_argument("--map", type=RoadMap.load)
    arguments = parser.parse_args()
    roads = arguments.map
    interval_s = arguments.interval_s
    fixes_per_trip = arguments.fixes // (arguments.drivers * DAY_COUNT)
    if roads:
        generator = make_map_generator(roads, fixes_per_trip, interval_s)
    else:
        generator = partial(generate_random_walks, interval_s=interval_s)
    partitions = SimulatedPartitions(generator, arguments.drivers, fixes_per_trip, interval_s)
    drivers = np.arange(arguments.drivers)
    scores = {
        "driver_id": drivers.astype(str),
        "score": 100 - 30 * compute_speed_volatility(drivers),
    }

    start_s = time.process_time()
    settings = DriverSettings(slots=arguments.slots)
    annotator = Annotator(roads) if roads else None
    result = assess_partitions(partitions, scores=scores, annotator=annotator, settings=settings)
    with TemporaryDirectory() as directory:
        result.save(directory)
        build_driver_page(result, roads).save(Path(directory, "report.html"))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # KiB on Linux
    print(result.metrics)
    print(f"{time.process_time() - start_s:.0f} CPU-seconds, and a peak of {peak_gb:.2f} GB.")


if __name__ == "__main__":
    main()
