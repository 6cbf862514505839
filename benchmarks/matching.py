"""Compare Drivescape's matcher with OSRM, Valhalla and fastmm, and print Markdown tables.

`--referee` is the directory of an external evaluation harness: a drive simulator, a scorer and
runners for the peer matchers. `--python` is the interpreter of its environment.

    python benchmarks/matching.py grid A.osm.pbf B.osm.pbf --referee DIR --python PYTHON --work DIR
    python benchmarks/matching.py real MATCHING_DATA --referee DIR --python PYTHON --work DIR
    python benchmarks/matching.py calibration A.osm.pbf --referee DIR --python PYTHON --work DIR
"""

import argparse
import json
import logging
import os
import subprocess
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from drivescape import MatchResult, RoadMap, match, read_traces

PEERS = ("osrm", "valhalla", "fastmm")
CONDITIONS = list(product((5, 15), (1, 5, 15, 30, 60)))  # noise in metres, interval in seconds
TRIP_COUNT_BY_INTERVAL = {1: 20, 5: 50}
DEFAULT_TRIP_COUNT = 100
# The converted networks of the real drives have no road classes.
REAL_DRIVE_OPTIONS = {
    "valhalla": ["--set", "max_route_time_factor=5", "max_route_distance_factor=5"],
    "fastmm": ["--set", "mode=SHORTEST"],
}
Row = dict[str, Any]


class RealDrive(NamedTuple):
    """A recorded drive with a known route."""

    extract: Path
    directory: Path  # contains traces.csv and truth.csv
    filter_options: list[str]  # select the drive from those files


@dataclass(frozen=True)
class EvaluationHarness:
    """The external evaluation harness. A case directory holds traces and their ground truth."""

    directory: Path
    python: Path
    work_directory: Path

    def run_script(self, script: str, *arguments: object) -> Row:
        """Run one of the harness's scripts, and return the JSON object on its last output line."""
        command = [self.python, self.directory / script, *map(str, arguments)]
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        output = subprocess.run(command, check=True, capture_output=True, env=environment).stdout
        return json.loads(output.splitlines()[-1]) if output else {}

    def simulate_drives(
        self, extract: Path, interval_s: int, noise_m: int, seed: int, trip_count: int = 0
    ) -> Path:
        """Return the case directory of simulated drives on `extract`, creating it if needed."""
        trip_count = trip_count or TRIP_COUNT_BY_INTERVAL.get(interval_s, DEFAULT_TRIP_COUNT)
        case = (
            self.work_directory / f"{extract.name}-{trip_count}-{interval_s}s-{noise_m}m-seed{seed}"
        )
        if not (case / "truth_routes.csv").exists():
            options = [f"--interval={interval_s}", f"--noise={noise_m}", f"--seed={seed}"]
            self.run_script("simulate.py", extract, case, f"--trips={trip_count}", *options)
        return case

    def import_drive(self, drive: RealDrive, interval_s: int) -> Path:
        """Return the case directory of `drive` resampled to `interval_s`, creating it if needed."""
        case = self.work_directory / f"{drive.extract.name}-{interval_s}s"
        files = [drive.extract, drive.directory / "traces.csv", drive.directory / "truth.csv", case]
        if not case.exists():
            options = [f"--interval={interval_s}", *drive.filter_options]
            self.run_script("import_truth.py", *files, *options)
        return case

    def run_peer(self, name: str, extract: Path, case: Path, noise_m: float, *options: str) -> Row:
        """Match `case` with the peer `name`, and return its timing."""
        files = [extract, case / "traces.csv", case / name]
        cache_option = f"--cache={self.work_directory / 'cache'}"
        return self.run_script(
            "peers.py", name, *files, cache_option, f"--noise={noise_m}", *options
        )

    def evaluate_peer(
        self, name: str, extract: Path, case: Path, noise_m: float, *options: str
    ) -> Row:
        """Return the timing and accuracy of the peer `name` on `case`."""
        timing = self.run_peer(name, extract, case, noise_m, *options)
        return timing | self.run_script("score.py", case, case / name)

    def score_result(self, result: MatchResult, case: Path) -> Row:
        """Return the accuracy of Drivescape's `result` on `case`."""
        output_directory = case / "drivescape"
        write_result(result, output_directory)
        return self.run_script("score.py", case, output_directory)

    def evaluate_drivescape(self, roads: RoadMap, case: Path) -> Row:
        """Return the timing and accuracy of Drivescape on `case`."""
        result, timing = measure_match(roads, case)
        return timing | self.score_result(result, case)


def measure_match(roads: RoadMap, case: Path) -> tuple[MatchResult, Row]:
    """Return the result for `case`, and the median CPU time of five calls after a warm-up."""
    traces = read_traces(case / "traces.csv")
    result = match(traces, roads)
    durations_s = []
    for _ in range(5):
        start_s = time.process_time()
        match(traces, roads, workers=1)
        durations_s.append(time.process_time() - start_s)
    cpu_s = float(np.median(durations_s))
    return result, {
        "points": len(traces),
        "match_cpu_s": cpu_s,
        "points_per_cpu_s": len(traces) / cpu_s,
    }


def write_result(result: MatchResult, directory: Path) -> None:
    """Write `result` as the two CSV files that the harness's scorer reads."""
    directory.mkdir(exist_ok=True)
    fixes = result.fixes.select(["trace_id", "time", "way_id"])
    fixes.to_pandas(types_mapper=pd.ArrowDtype).to_csv(directory / "points.csv", index=False)
    routes = result.routes.to_pandas()
    routes["wkt"] = shapely.to_wkt(shapely.from_wkb(routes.geometry), rounding_precision=7)
    routes = routes.loc[routes.length_m > 0, ["trace_id", "wkt"]]
    routes.to_csv(directory / "routes.csv", index=False)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def benchmark_simulated_drives(referee: EvaluationHarness, extracts: list[Path], seed: int) -> None:
    """Print a row for each map and condition. Each pair is Drivescape, then the best peer."""
    print_header(
        "Map",
        "Noise",
        "Interval",
        "1000 fixes/s",
        "Speed ratio",
        "Mismatch %",
        "Correct way %",
        "Breaks",
    )
    speed_ratios = []
    mismatch_ratios = []
    for extract in extracts:
        roads = RoadMap.from_osm(extract, pois=False)
        for noise_m, interval_s in CONDITIONS:
            case = referee.simulate_drives(extract, interval_s, noise_m, seed)
            peers = [referee.evaluate_peer(name, extract, case, noise_m) for name in PEERS]
            metrics = referee.evaluate_drivescape(roads, case)
            peer_speed = max(peer["points_per_cpu_s"] for peer in peers)
            peer_accuracy = max(peer["point_accuracy"] for peer in peers)
            best_peer = min(peers, key=lambda peer: peer["route_mismatch"])
            speed_ratios.append(metrics["points_per_cpu_s"] / peer_speed)
            mismatch_ratios.append(metrics["route_mismatch"] / best_peer["route_mismatch"])
            print_row(
                extract.name.partition(".")[0],
                f"{noise_m} m",
                f"{interval_s} s",
                f"{metrics['points_per_cpu_s'] / 1000:.0f} / {peer_speed / 1000:.0f}",
                f"{speed_ratios[-1]:.1f}",
                f"{100 * metrics['route_mismatch']:.2f} / {100 * best_peer['route_mismatch']:.2f}",
                f"{100 * metrics['point_accuracy']:.1f} / {100 * peer_accuracy:.1f}",
                f"{metrics['breaks']} / {best_peer['breaks']}",
            )
    speed, mismatch = np.exp(np.log([speed_ratios, mismatch_ratios]).mean(axis=1))
    print(f"\nGeometric means: {speed:.1f} times the speed, {mismatch:.3f} of the mismatch.")


def list_real_drives(data_directory: Path) -> dict[str, list[RealDrive]]:
    """Return the drives of each data set in `data_directory`."""
    seattle = data_directory / "newson-krumm-seattle"
    kubicka = data_directory / "kubicka-2015"
    clean_ids = pd.read_csv(kubicka / "index.csv").query("clean == 1").trace_id
    return {
        "Seattle": [RealDrive(seattle / "network.osm.pbf", seattle, [])],
        "Kubicka": [
            RealDrive(kubicka / "networks" / f"{trace_id}.osm.pbf", kubicka, ["--only", trace_id])
            for trace_id in clean_ids
        ],
    }


def benchmark_real_drives(
    referee: EvaluationHarness, data_directory: Path, peers: list[str]
) -> None:
    """Print a row for each data set and interval. A cell is mismatch % / 1000 fixes per second."""
    intervals_s = {"Seattle": (1, 5, 15, 30, 60), "Kubicka": (1, 30)}
    print_header("Drives", "Interval", "Drivescape", *peers)
    for data_set, drives in list_real_drives(data_directory).items():
        for interval_s in intervals_s[data_set]:
            metrics: dict[str, list[Row]] = {name: [] for name in ("drivescape", *peers)}
            for drive in drives:
                case = referee.import_drive(drive, interval_s)
                roads = RoadMap.from_osm(drive.extract, pois=False)
                metrics["drivescape"].append(referee.evaluate_drivescape(roads, case))
                for name in peers:
                    options = REAL_DRIVE_OPTIONS.get(name, [])
                    metrics[name].append(
                        referee.evaluate_peer(name, drive.extract, case, 5, *options)
                    )
            print_row(data_set, f"{interval_s} s", *map(format_pooled_metrics, metrics.values()))


def read_porto_traces(directory: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the index and the fixes of the Porto taxi trips that are on the map."""
    trips = pd.read_csv(directory / "index.csv", dtype={"trace_id": str}).query("on_network == 1")
    traces = pd.read_csv(directory / "traces.csv", dtype={"trace_id": str})
    return trips, traces[traces.trace_id.isin(trips.trace_id)]


def benchmark_porto_taxis(referee: EvaluationHarness, data_directory: Path) -> None:
    """Print each matcher's speed, in 1000 fixes per second. The trips have no ground truth."""
    directory = data_directory / "porto-taxi"
    extract = directory / "network.osm.pbf"
    roads = RoadMap.from_osm(extract, pois=False)
    _, traces = read_porto_traces(directory)
    print_header("Interval", "Drivescape", *PEERS, "Ratio")
    for stride in (1, 4):
        case = referee.work_directory / f"porto-{stride}"
        case.mkdir(parents=True, exist_ok=True)
        subsampled = traces[traces.groupby("trace_id").cumcount() % stride == 0]
        subsampled.to_csv(case / "traces.csv", index=False)
        peer_speeds = [
            referee.run_peer(name, extract, case, 10)["points_per_cpu_s"] for name in PEERS
        ]
        _, timing = measure_match(roads, case)
        speed = timing["points_per_cpu_s"]
        cells = (f"{value / 1000:.1f}" for value in (speed, *peer_speeds))
        print_row(f"{15 * stride} s", *cells, f"{speed / max(peer_speeds):.1f}")


def average_mismatch_percent(rows: list[Row]) -> float:
    """Return the route mismatch of `rows` in percent, weighted by true length."""
    metrics = pd.DataFrame(rows)
    return 100 * np.average(metrics.route_mismatch, weights=metrics.true_km)


def format_pooled_metrics(rows: list[Row]) -> str:
    metrics = pd.DataFrame(rows)
    speed = metrics.points.sum() / metrics.match_cpu_s.sum()
    return f"{average_mismatch_percent(rows):.2f} / {speed / 1000:.0f}"


def find_true_links(roads: RoadMap, noiseless_case: Path) -> np.ndarray:
    """Return the true link of each fix of `noiseless_case`: the nearest link of its true way."""
    true_ways = pd.read_csv(noiseless_case / "truth_points.csv").way_id
    fixes = pd.read_csv(noiseless_case / "traces.csv").join(true_ways)
    links = roads.links.select(["link_id", "way_id", "geometry"]).to_pandas()
    pairs = fixes.reset_index().merge(links, on="way_id")
    pairs["distance"] = shapely.distance(
        shapely.points(pairs.lon, pairs.lat), shapely.from_wkb(pairs.geometry)
    )
    nearest = pairs.loc[pairs.groupby("index")["distance"].idxmin()].set_index("index")
    return nearest.link_id.reindex(fixes.index).to_numpy()


def benchmark_calibration(referee: EvaluationHarness, extracts: list[Path], seed: int) -> None:
    """Print the calibration of the confidence on simulated drives."""
    frames = []
    for extract in extracts:
        roads = RoadMap.from_osm(extract, pois=False)
        for noise_m, interval_s in CONDITIONS:
            case = referee.simulate_drives(extract, interval_s, noise_m, seed)
            fixes = match(case / "traces.csv", roads).fixes
            noiseless_case = referee.simulate_drives(extract, interval_s, 0, seed)
            is_correct = fixes["link_id"].to_numpy() == find_true_links(roads, noiseless_case)
            frame = pd.DataFrame({"confidence": fixes["confidence"], "right": is_correct})
            frames.append(frame.dropna())
    print_calibration(pd.concat(frames))


def print_calibration(fixes: pd.DataFrame) -> None:
    """Print the mean of the boolean column `right` for each bin of the column `confidence`."""
    fixes = fixes.reset_index()
    bins = pd.cut(fixes.confidence, [0, 0.3, 0.5, 0.7, 0.9, 0.97, 1], include_lowest=True)
    print_header("Confidence", "Fixes", "Mean confidence", "On the correct link")
    for interval, group in fixes.groupby(bins, observed=True):
        limits = f"{max(interval.left, 0):g} to {interval.right:g}"
        print_row(limits, len(group), f"{group.confidence.mean():.3f}", f"{group.right.mean():.3f}")


def add_referee_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Add the three options from which an `EvaluationHarness` is constructed."""
    for name in ("--referee", "--python", "--work"):
        parser.add_argument(name, type=Path, required=required)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["grid", "real", "calibration"])
    parser.add_argument("inputs", type=Path, nargs="+")
    add_referee_arguments(parser)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), help="for the real drives")
    options = parser.parse_args()
    pa.set_cpu_count(1)
    logging.disable(logging.WARNING)
    referee = EvaluationHarness(options.referee, options.python, options.work)
    if options.table == "real":
        benchmark_real_drives(referee, options.inputs[0], options.peers)
        benchmark_porto_taxis(referee, options.inputs[0])
    elif options.table == "grid":
        benchmark_simulated_drives(referee, options.inputs, options.seed)
    else:
        benchmark_calibration(referee, options.inputs, options.seed)


if __name__ == "__main__":
    main()
