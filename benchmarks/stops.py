"""Stop detection and distance on logs with injected faults, against movingpandas and trackintel.

    python benchmarks/stops.py A.osm.pbf B.osm.pbf --referee DIR --python PYTHON --work DIR

The peers run in `--stop-python`, through stop_peers.py. A stop is detected if both its ends are
within 90 s of the truth. Throughput is by CPU time, with the log in memory and the map loaded.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from pyproj import Geod

from drivescape import RoadMap, annotate, read_traces
from drivescape.storage.tables import times_to_seconds
from matching import EvaluationHarness, Row, print_header, print_row

TOLERANCE_S = 90
PEERS = ("movingpandas", "trackintel")


def run_drivescape(directory: Path, roads: RoadMap) -> Row:
    """Return the stops, distance and throughput for `directory`, as stop_peers.py prints them."""
    traces = read_traces(directory / "traces.csv")
    cpu_times_s = []
    for _ in range(4):
        start_s = time.process_time()
        result = annotate(traces, roads, workers=1)
        cpu_times_s.append(time.process_time() - start_s)
    stops = zip(
        result.stops["trace_id"].to_pylist(),
        times_to_seconds(result.stops["started_at"]),
        times_to_seconds(result.stops["ended_at"]),
        strict=True,
    )
    return {
        "stops": list(stops),
        "distance_m": result.trips["distance_m"].to_numpy().sum(),
        "fixes_per_s": len(traces) / np.median(cpu_times_s[1:]),  # the first run fills the caches
    }


def run_peer(python: Path, peer: str, directory: Path) -> Row:
    script = Path(__file__).with_name("stop_peers.py")
    return json.loads(subprocess.check_output([python, script, peer, directory]))


def format_scores(directory: Path, result: Row) -> list[str]:
    """Return the recall, false discovery rate, distance error and throughput of `result`."""
    true_stops = pd.read_csv(directory / "truth_stops.csv")
    detected_stops = pd.DataFrame(result["stops"], columns=["trace_id", "from_s", "to_s"])
    pairs = true_stops.merge(detected_stops.reset_index())
    error_s = np.maximum(abs(pairs.from_s - pairs.start_s), abs(pairs.to_s - pairs.end_s))
    correct_count = pairs["index"][error_s <= TOLERANCE_S].nunique()
    true_lines = shapely.from_wkt(pd.read_csv(directory / "truth_routes.csv").wkt)
    true_distance_m = sum(map(Geod(ellps="WGS84").geometry_length, true_lines))
    return [
        f"{100 * correct_count / len(true_stops):.0f}",
        f"{100 * (1 - correct_count / max(len(detected_stops), 1)):.0f}",
        f"{100 * (result['distance_m'] / true_distance_m - 1):+.1f}",
        f"{result['fixes_per_s'] / 1000:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extracts", type=Path, nargs="+")
    for flag in ("--referee", "--python", "--work"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--stop-python", type=Path, help="without it, the peers are skipped")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    referee = EvaluationHarness(options.referee, options.python, options.work)
    print_header(
        "Map", "Interval", "Tool", "Found %", "False %", "Distance error %", "1000 fixes/s"
    )
    for extract in options.extracts:
        roads = RoadMap.from_osm(extract)
        map_name = extract.name.partition(".")[0]
        clean_directory = referee.simulate_drives(extract, 1, 5, options.seed, trip_count=60)
        for interval_s in (1, 10, 30):
            directory = options.work / f"stops-{clean_directory.name}-{interval_s}s"
            flags = f"--interval={interval_s}", f"--seed={options.seed}"
            referee.run_script("spoil.py", clean_directory, directory, *flags)
            results = {"Drivescape": run_drivescape(directory, roads)}
            if options.stop_python:
                results |= {peer: run_peer(options.stop_python, peer, directory) for peer in PEERS}
            for tool, result in results.items():
                print_row(map_name, f"{interval_s} s", tool, *format_scores(directory, result))


if __name__ == "__main__":
    main()
