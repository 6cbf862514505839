"""Time `drivescape build` and pyrosm on tiled copies of an extract, and `zones` on the built map.

`--referee` is an external directory with the tiling script and the pyrosm baseline, and `--python`
is the interpreter of its environment.

    python benchmarks/build.py EXTRACT --referee DIR --python PYTHON --work DIR [--copies 26 260]

Each figure is the median over interleaved runs of a complete process, including start-up.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

from resource_usage import measure_command

DRIVESCAPE_COMMAND = [sys.executable, "-m", "drivescape"]
# The tiling script shifts each copy east, and the last copy must not cross the antimeridian.
MAX_TOTAL_SHIFT_DEG = 90
DEFAULT_SHIFT_DEG = 0.3


def make_tiled_extract(options: argparse.Namespace, copy_count: int) -> Path:
    """Return an extract of `copy_count` tiles, which is cached in the work directory."""
    path = options.work / f"{options.extract.name.partition('.')[0]}-{copy_count}.osm.pbf"
    if not path.is_file():
        shift_deg = min(DEFAULT_SHIFT_DEG, MAX_TOTAL_SHIFT_DEG / copy_count)
        temporary_path = path.with_name(f"partial-{path.name}")
        command = [
            options.python,
            options.referee / "tile_extract.py",
            options.extract,
            temporary_path,
        ]
        subprocess.run([*command, f"--copies={copy_count}", f"--degrees={shift_deg}"], check=True)
        temporary_path.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extract", type=Path)
    for name in ("--referee", "--python", "--work"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--copies", type=int, nargs="+", default=[26])
    parser.add_argument(
        "--peer-up-to",
        type=int,
        default=26,
        help="maximum copy count for pyrosm, which needs 35 MB each",
    )
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    map_directory = options.work / "map"
    zones_path = options.work / "zones.parquet"
    # A warm-up run, which compiles the kernels.
    measure_command(*DRIVESCAPE_COMMAND, "zones", "--map", options.extract, "--out", zones_path)

    print("| Copies | PBF, MB | Job | CPU, s | Wall, s | Peak memory, MB | CPU, build = 1 |")
    print("|---" * 7 + "|")
    for copy_count in options.copies:
        extract = make_tiled_extract(options, copy_count)
        jobs = {
            "`build`": [*DRIVESCAPE_COMMAND, "build", extract, "--out", map_directory],
            "`zones`": [*DRIVESCAPE_COMMAND, "zones", "--map", map_directory, "--out", zones_path],
        }
        if copy_count <= options.peer_up_to:
            jobs["pyrosm"] = [options.python, options.referee / "build_peer.py", extract]
        runs = [
            [measure_command(*command) for command in jobs.values()] for _ in range(options.runs)
        ]
        samples = [[(usage.cpu_s, usage.wall_s, usage.peak_mb) for usage in run] for run in runs]
        medians = np.median(samples, axis=0)
        build_cpu_s = medians[0, 0]
        for job, (cpu_s, wall_s, peak_mb) in zip(jobs, medians, strict=True):
            print(
                f"| {copy_count} | {extract.stat().st_size / 1e6:.0f} | {job} | {cpu_s:.1f} "
                f"| {wall_s:.1f} | {peak_mb:.0f} | {cpu_s / build_cpu_s:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
