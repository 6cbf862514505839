"""Time `dvc repro summarise` on 30 daily files without a cache, then incrementally with a 31st.

Usage: python benchmarks/growing.py EXTRACT --work DIR [--vehicles 100]

The fleet is simulated. One day's drives are repeated on each date.
"""

import argparse
import shutil
import sys
from contextlib import chdir
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import yaml

from drivescape import RoadMap
from drivescape.cli.project import write_project
from drivescape.simulation.fleet import FleetSettings, simulate_fleet
from resource_usage import measure_command

DAY_COUNT = 31
REPRO_COMMAND = (sys.executable, "-m", "dvc", "repro", "--quiet")


def hash_output_files() -> dict[Path, int]:
    """Return a hash of each Parquet file that `annotate` and `summarise` wrote."""
    files = (
        file for name in ("annotated", "summary") for file in Path("data", name).rglob("*.parquet")
    )
    return {file: hash(file.read_bytes()) for file in files if file.is_file()}


def configure_project(extract: Path) -> None:
    """Make the project in the current directory use `extract` and the trace directory `logs`."""
    params = yaml.safe_load(Path("params.yaml").read_text())
    params["regions"] = ["custom"]
    params["extract"]["catalogue"] = {"custom": {"path": str(extract)}}
    params["drives"]["folder"] = "logs"
    Path("params.yaml").write_text(yaml.safe_dump(params))
    Path("logs").mkdir()


def write_daily_file(fixes: pa.Table, day_index: int) -> None:
    """Write `fixes` to `logs`, with their times shifted by `day_index` days."""
    shifted = fixes.set_column(1, "time", pc.add(fixes["time"], timedelta(days=day_index)))
    pyarrow.csv.write_csv(shifted, f"logs/2024-05-{day_index + 1:02}.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extract", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--vehicles", type=int, default=100)
    options = parser.parse_args()
    extract = options.extract.absolute()
    project_directory = options.work / "growing"
    settings = FleetSettings(drivers=options.vehicles, days=1, trip_m=40_000, stops=6)
    fleet = simulate_fleet(RoadMap.from_osm(extract), settings)
    daily_fixes = fleet.traces.select(["driver_id", "time", "lat", "lon"])
    shutil.rmtree(project_directory, ignore_errors=True)
    write_project(project_directory)
    with chdir(project_directory):
        configure_project(extract)
        for day_index in range(DAY_COUNT - 1):
            write_daily_file(daily_fixes, day_index)
        measure_command(*REPRO_COMMAND, "map")
        full_run = measure_command(*REPRO_COMMAND, "summarise")
        write_daily_file(daily_fixes, DAY_COUNT - 1)
        incremental_run = measure_command(*REPRO_COMMAND, "summarise")
        incremental_hashes = hash_output_files()
        unchanged_run = measure_command(*REPRO_COMMAND, "summarise")
        for name in ("cache", "annotated", "summary"):
            shutil.rmtree(Path("data", name))
        measure_command(*REPRO_COMMAND, "--force", "--single-item", "annotate", "summarise")
        trip_count = pq.read_metadata("data/annotated/trips.parquet").num_rows
        time_fraction = incremental_run.wall_s / full_run.wall_s
        print(f"{DAY_COUNT * len(daily_fixes):,} fixes and {trip_count:,} trips")
        print(f"30 days: {full_run.wall_s:.1f} s, {full_run.peak_mb:,.0f} MB")
        print(f"31st day: {incremental_run.wall_s:.1f} s, {time_fraction:.0%}")
        print(f"No change: {unchanged_run.wall_s:.1f} s")
        print(f"Output equals that of an uncached run: {incremental_hashes == hash_output_files()}")


if __name__ == "__main__":
    main()
