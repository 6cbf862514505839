"""Writing large simulated fleets as one interleaved CSV file or as a file per driver."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drivescape import RoadMap
from drivescape.simulation.fleet import FleetSettings, simulate_fleet
from drivescape.storage.exports import export_table, export_tables

_ROWS_PER_CHUNK = 500_000
_ADDED_NOISE_DEG = 3e-5
_COLUMNS = ["trace_id", "driver_id", "time", "lat", "lon"]


def simulate_base_fleet(roads: RoadMap, seed: int) -> pa.Table:
    """Return a few hundred thousand fixes at 1 Hz, sorted by time."""
    settings = FleetSettings(drivers=100, days=4, trip_m=6000, stops=0, seed=seed)
    return simulate_fleet(roads, settings).traces.select(_COLUMNS).sort_by("time")


def write_interleaved_file(fixes: pa.Table, copy_count: int, path: Path) -> None:
    """Write `copy_count` copies of `fixes` to `path` in time order, which interleaves traces."""
    chunk_size = max(_ROWS_PER_CHUNK // copy_count, 1)

    def iterate_chunks() -> Iterator[pa.Table]:
        for start in range(0, len(fixes), chunk_size):
            rows = np.arange(start, min(start + chunk_size, len(fixes)))
            copy_index = np.tile(np.arange(copy_count), len(rows))
            yield _perturb_copies(fixes.take(np.repeat(rows, copy_count)), copy_index, seed=start)

    export_tables(iterate_chunks(), path)


def write_driver_files(fixes: pa.Table, copy_count: int, directory: Path) -> None:
    """Write a CSV file to `directory` for each of `copy_count` copies of each driver."""
    for driver_index, driver_id in enumerate(fixes["driver_id"].unique()):
        driver_fixes = fixes.filter(pc.equal(fixes["driver_id"], driver_id))
        for copy_index in range(copy_count):
            seed = driver_index * copy_count + copy_index
            table = _perturb_copies(driver_fixes, np.full(len(driver_fixes), copy_index), seed)
            export_table(table, directory / f"{driver_id}-{copy_index}.csv")


def _perturb_copies(fixes: pa.Table, copy_index: np.ndarray, seed: int) -> pa.Table:
    """Return `fixes` with each row's `copy_index` appended to its ids, and with position noise."""
    rng = np.random.default_rng(seed)
    suffix = pa.array(copy_index).cast(pa.string())
    columns = {name: fixes[name] for name in _COLUMNS}
    for name in ("trace_id", "driver_id"):
        short_ids = pc.replace_substring(fixes[name], "simulated-", "sim")
        columns[name] = pc.binary_join_element_wise(short_ids, suffix, "-")
    for name in ("lat", "lon"):
        columns[name] = (rng.normal(0, _ADDED_NOISE_DEG, len(fixes)) + fixes[name]).round(6)
    return pa.table(columns)
