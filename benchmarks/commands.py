"""Measure the time and peak memory of every command and public call, on small and large inputs.

    python benchmarks/commands.py SMALL.osm.pbf LARGE.osm.pbf LIGHTS_CLIP --work DIR

LARGE must cover SMALL. A cold run uses the small input and an empty kernel cache. The stages of the
paper's method run only on Helsinki's labels. For a Python call, the set-up code before `;;` is
excluded from the time but included in the peak memory.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import drivescape
from matching import print_header, print_row
from resource_usage import ResourceUsage, measure_command

ROOT = Path(__file__).parents[1]
DRIVER_COUNTS = {"small": 24, "large": 600}
# `{}` is replaced by the input size, which is also the name of its directory.
COMMANDS = [
    "build {}.osm.pbf --out {}/map",
    "pois {}.osm.pbf --map {}/map --out {}/other-map",
    "zones --map {}/map --out {}/zones.parquet",
    "kinds --map {}/map --out {}/kinds",
    "simulate --map small/map --drivers {drivers} --out {}/fleet",
    "match {}/fleet/traces.parquet --map small/map --out {}/matched",
    "annotate {}/fleet/traces.parquet --map small/map --out {}/annotated",
    "drivers {}/fleet --map small/map --out {}/drivers",
    "cluster {}/matched/fixes.parquet --column lat --column lon --out {}/clusters.parquet",
    "inspect {}/zones.parquet",
    "summarise {}/annotated --map small/map --out {}/summary",
    "label --map {}/map --out {}/label.html",
]
SMALL_ONLY_COMMANDS = [
    "--help",
    "annotate trip.csv --map small/map --out trip",
    "annotate trip.csv --map large/map --out trip",
    "extract helsinki --out extract",
    "samples labels/helsinki.csv --map helsinki --out samples/helsinki",
    "vicinity samples/helsinki --map helsinki --out vicinity/helsinki",
    "features vicinity --region helsinki --out features",
    "train features --out models",
    "evaluate features --models models --out report",
    "fit features --out zone-model",
    "lights train clip --out lights",
    "lights detect clip --model lights --out lights.parquet",
    "lights evaluate clip --model lights",
]
_LOAD_TRACES_CODE = (
    "traces = read_traces('{}/fleet/traces.parquet'); roads = RoadMap.load('small/map')"
)
CALLS = {
    "RoadMap.load": ";; RoadMap.load('{}/map')",
    "RoadZones(...).table": "roads = RoadMap.load('{}/map');; RoadZones(roads).table()",
    "Tracker": "roads = RoadMap.load('{}/map');; Tracker(roads).update(lat=0, lon=0)",
    "read_traces": ";; read_traces('{}/fleet/traces.parquet')",
    "match": _LOAD_TRACES_CODE + ";; match(traces, roads)",
    "annotate": _LOAD_TRACES_CODE + ";; annotate(traces, roads)",
    "TurnModel().fit": _LOAD_TRACES_CODE
    + "; m = match(traces, roads);; TurnModel().fit(m.traversals, roads)",
    "assess_drivers": _LOAD_TRACES_CODE + ";; assess_drivers(traces)",
    "SDLClustering().fit": _LOAD_TRACES_CODE
    + ";; SDLClustering().fit(traces.to_pandas()[['lat', 'lon']])",
}


def measure_command_line(line: str, **environment: str) -> ResourceUsage:
    return measure_command("drivescape", *line.split(), **environment)


def measure_call(code: str, **environment: str) -> ResourceUsage:
    """Run `code` in a new interpreter, and time only the statement after `;;`."""
    imported_names = [name for name in drivescape.__all__ if name in code]
    set_up, call = code.split(";; ")
    script = f"import time\nfrom drivescape import {', '.join(imported_names)}\n{set_up}\n"
    script += f"started = time.perf_counter()\n{call}\nprint(time.perf_counter() - started)"
    usage = measure_command(sys.executable, "-c", script, **environment)
    return usage._replace(wall_s=float(usage.output.split()[-1]))


def print_measurements(
    title: str,
    template: str,
    sizes: list[str],
    measure: Callable[..., ResourceUsage] = measure_command_line,
) -> None:
    """Print a row with a cold run at the first of `sizes`, and a warm run at each."""
    lines = [template.replace("{}", size).format(drivers=DRIVER_COUNTS[size]) for size in sizes]
    with tempfile.TemporaryDirectory() as cache_directory:
        cold = measure(lines[0], NUMBA_CACHE_DIR=cache_directory)
        warm = [measure(line, NUMBA_CACHE_DIR=cache_directory) for line in lines]
    cells = [f"{usage.wall_s:.1f} / {usage.peak_mb:,.0f}" for usage in (cold, *warm)]
    print_row(f"`{title}`", *cells, *[""] * (2 - len(sizes)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("small", "large", "clip"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    symlink_targets = {
        "small.osm.pbf": options.small,
        "large.osm.pbf": options.large,
        "clip": options.clip,
    }
    symlink_targets = {name: path.resolve() for name, path in symlink_targets.items()}
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work.resolve()) as work_directory:
        os.chdir(work_directory)
        for name, path in (symlink_targets | {"labels": ROOT / "data/labels"}).items():
            Path(name).symlink_to(path)
        print_header("Command or call", "Small, cold", "Small", "Large")
        for template in COMMANDS:
            print_measurements(template.split()[0], template, list(DRIVER_COUNTS))
        prepare_small_inputs()
        for line in SMALL_ONLY_COMMANDS:
            words = line.split()
            title = " ".join(words[: {"lights": 2, "annotate": 4}.get(words[0], 1)])
            print_measurements(title, line, ["small"])
        for title, code in CALLS.items():
            print_measurements(f"{title}()", code, list(DRIVER_COUNTS), measure_call)


def prepare_small_inputs() -> None:
    """Write the single trip and the Helsinki map that `SMALL_ONLY_COMMANDS` use."""
    import pandas as pd

    fleet = pd.read_parquet("small/fleet/traces.parquet")
    fleet[fleet.trace_id == fleet.trace_id[0]].to_csv("trip.csv", index=False)
    measure_command_line("extract helsinki --out helsinki-extract")
    measure_command_line("build helsinki-extract --out helsinki")


if __name__ == "__main__":
    main()
