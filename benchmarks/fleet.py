"""Benchmark `match`, `annotate` and `drivers` on a large simulated fleet, including file I/O.

Usage: python benchmarks/fleet.py EXTRACT --work DIR [--fixes 20000000]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
from distributed import LocalCluster

from drivescape import RoadMap, match, read_traces
from fleet_inputs import simulate_base_fleet, write_driver_files, write_interleaved_file
from matching import print_header, print_row
from resource_usage import measure_command

IN_MEMORY_FIX_COUNT = 3_000_000  # about 2 GB


def measure_in_memory_rate(trace_directory: Path, roads: RoadMap, fix_count: int) -> float:
    """Return the fixes per second of a single-threaded `match` on about `IN_MEMORY_FIX_COUNT`."""
    paths = sorted(trace_directory.iterdir())
    traces = read_traces(paths[:: max(fix_count // IN_MEMORY_FIX_COUNT, 1)]).combine_chunks()
    pa.set_cpu_count(1)
    match(traces[:1000], roads, workers=1)
    start_s = time.perf_counter()
    match(traces, roads, workers=1)
    return len(traces) / (time.perf_counter() - start_s)


def benchmark_command(
    output_directory: Path, command: str, traces: Path, worker_label: str, *options: object
) -> float:
    """Run `command` on `traces`, print its table row and return its wall time in seconds."""
    usage = measure_command("drivescape", command, traces, "--out", output_directory, *options)
    fix_count = ds.dataset(output_directory / "fixes.parquet").count_rows()
    input_label = f"{len(list(traces.iterdir())):,} files" if traces.is_dir() else "One file"
    values = (usage.wall_s, fix_count / usage.wall_s / 1000, usage.peak_mb)
    cells = (f"{value:,.0f}" for value in values)
    print_row(f"`{command}`", input_label, f"{fix_count:,}", worker_label, *cells)
    return usage.wall_s


def measure_concurrent_runs(traces: Path, map_directory: Path, work_directory: Path) -> float:
    """Return the wall time of two concurrent single-worker `match` runs, in seconds."""
    command = ("drivescape", "match", traces, "--map", map_directory, "--workers=1", "--out")
    output_directories = [work_directory / "out", work_directory / "other"]
    with ThreadPoolExecutor(2) as pool:
        usages = pool.map(partial(measure_command, *command), output_directories)
        return max(usage.wall_s for usage in usages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extract", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--fixes", type=int, default=20_000_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    work_directory = options.work / f"fleet-{options.extract.name}-{options.fixes}-{options.seed}"
    trace_directory = work_directory / "files"
    interleaved_file = work_directory / "interleaved.csv"
    map_directory = work_directory / "map"
    RoadMap.from_osm(options.extract).save(map_directory)
    roads = RoadMap.load(map_directory)
    if not interleaved_file.exists():
        base_fixes = simulate_base_fleet(roads, options.seed)
        copy_count = -(-options.fixes // len(base_fixes))
        write_driver_files(base_fixes, copy_count, trace_directory)
        write_interleaved_file(base_fixes, copy_count, interleaved_file)
    fixes_per_s = measure_in_memory_rate(trace_directory, roads, options.fixes)
    print(f"In memory, on one thread: {fixes_per_s / 1000:.0f} thousand fixes per second.\n")

    print_header("Command", "Input", "Fixes", "Workers", "Seconds", "1000 fixes/s", "Peak MB")
    run_benchmark = partial(benchmark_command, work_directory / "out")
    map_option = ("--map", map_directory)
    for traces in (trace_directory, interleaved_file):
        single_run_s = run_benchmark("match", traces, "1", *map_option, "--workers=1")
        run_benchmark("match", traces, "2", *map_option, "--workers=2")
    run_benchmark("annotate", interleaved_file, "2", *map_option, "--workers=2")
    run_benchmark("drivers", interleaved_file, "2", "--workers=2")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        scheduler_option = ("--scheduler", cluster.scheduler_address)
        for command in ("match", "annotate"):
            run_benchmark(command, interleaved_file, "2, Dask", *map_option, *scheduler_option)

    # Two cores with a shared cache or clock have less than twice the throughput of one.
    concurrent_s = measure_concurrent_runs(interleaved_file, map_directory, work_directory)
    speedup = 2 * single_run_s / concurrent_s
    print(f"\nTwo concurrent runs have {speedup:.2f} times the throughput of one.")


if __name__ == "__main__":
    main()
