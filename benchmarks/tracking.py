"""Latency of `Tracker.update` against Valhalla on the last 30 fixes, and accuracy against `match`.

    python benchmarks/tracking.py A.osm.pbf B.osm.pbf --referee DIR --python PYTHON --work DIR

The options are those of matching.py.
"""

import argparse
import gc
import time
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from drivescape import RoadMap, Tracker, match
from matching import EvaluationHarness, find_true_links, print_calibration, print_header, print_row

WINDOW_FIX_COUNT = 30
WINDOW_STRIDE = 10
SETTLING_UPDATE_COUNT = 3
COLUMN_NAMES = (
    *("Map", "Noise", "Mean ms", "p99 ms", "Worst ms", "Valhalla ms", "Ratio"),
    *("Live %", "Settled %", "Batch %"),
)


def measure_valhalla_update_s(
    referee: EvaluationHarness, extract: Path, directory: Path, noise_m: int
) -> float:
    """Return Valhalla's mean CPU time per window, on a sample of the windows in `directory`."""
    traces = pd.read_csv(directory / "traces.csv")
    windows = [
        trace[end - WINDOW_FIX_COUNT : end].assign(trace_id=f"{trace_id}-{end}")
        for trace_id, trace in traces.groupby("trace_id")
        for end in range(WINDOW_FIX_COUNT, len(trace), WINDOW_STRIDE)
    ]
    pd.concat(windows).to_csv(directory / "windows.csv", index=False)
    timings = referee.run_script(
        "peers.py",
        "valhalla",
        extract,
        directory / "windows.csv",
        directory / "windows",
        f"--cache={referee.work_directory / 'cache'}",
        f"--noise={noise_m}",
    )
    return timings["match_cpu_s"] / len(windows)


def track_traces(roads: RoadMap, traces: pd.DataFrame) -> pd.DataFrame:
    """Return the CPU time and state of each update. `roads` must have cold caches."""
    rows = []
    for trace_id, trace in traces.groupby("trace_id", sort=False):
        tracker = Tracker(roads)
        for fix in trace.itertuples():
            start_s = time.thread_time()
            state = tracker.update(time=fix.time, lat=fix.lat, lon=fix.lon)
            cpu_s = time.thread_time() - start_s
            if state.settled:
                rows[-SETTLING_UPDATE_COUNT]["settled_way_id"] = state.settled.way_id
            rows.append(
                {
                    "trace_id": trace_id,
                    "cpu_s": cpu_s,
                    "way_id": state.way_id,
                    "settled_way_id": state.way_id,
                    "link_id": state.link_id,
                    "confidence": state.confidence,
                    "zones": state.zones,
                    "zones_ahead": {entry.zone for entry in state.zones_ahead},
                }
            )
    return pd.DataFrame(rows)


def compute_lead_distances_m(updates: pd.DataFrame, route_m: np.ndarray) -> list[float]:
    """Return, for each entry into a zone, the distance driven with that zone on the horizon."""
    lead_distances_m = []
    for _, trace in updates.assign(route_m=route_m).groupby("trace_id"):
        first_reported_m = {}
        previous_zones = trace.zones.iloc[0]
        for fix in trace.itertuples():
            lead_distances_m += [
                fix.route_m - first_reported_m.get(zone, fix.route_m)
                for zone in fix.zones - previous_zones
            ]
            first_reported_m = {
                zone: first_reported_m.get(zone, fix.route_m) for zone in fix.zones_ahead
            }
            previous_zones = fix.zones
    return lead_distances_m


def measure_tracker_overhead(roads: RoadMap, traces: pd.DataFrame) -> str:
    """Return the creation time, memory use and saved size of one additional tracker, as text."""
    start_s = time.perf_counter()
    trackers = [Tracker(roads) for _ in range(100)]
    creation_ms = 1000 * (time.perf_counter() - start_s) / len(trackers)
    fixes = traces[:100]
    tracemalloc.start()
    trackers = [Tracker(roads) for _ in range(20)]
    for tracker, fix in product(trackers, fixes.itertuples()):
        tracker.update(time=fix.time, lat=fix.lat, lon=fix.lon)
    memory_kb = tracemalloc.get_traced_memory()[0] / len(trackers) / 1000
    tracemalloc.stop()
    saved_kb = len(trackers[0].save()) / 1000
    return f"{creation_ms:.2f} ms to create, {memory_kb:.0f} kB in use, {saved_kb:.0f} kB saved"


def format_scores(
    updates: pd.DataFrame, batch_fixes: pd.DataFrame, directory: Path, valhalla_s: float
) -> list[str]:
    """Return the latency and accuracy cells of one row, for the drives in `directory`."""
    cpu_s = updates.cpu_s
    latencies_s = cpu_s.mean(), cpu_s.quantile(0.99), cpu_s.max(), valhalla_s
    true_way_ids = pd.read_csv(directory / "truth_points.csv").way_id
    return [
        *(f"{1000 * latency_s:.2f}" for latency_s in latencies_s),
        f"{valhalla_s / cpu_s.mean():.1f}",
        *(
            f"{100 * (way_ids == true_way_ids).mean():.1f}"
            for way_ids in (updates.way_id, updates.settled_way_id, batch_fixes.way_id)
        ),
    ]


def print_lead_distances(lead_distances_m: list[float]) -> None:
    fractions = (
        f"{np.mean(np.array(lead_distances_m) < threshold_m):.0%} under {threshold_m} m"
        for threshold_m in (20, 50, 100, 200)
    )
    median_m = np.median(lead_distances_m)
    print(
        f"\n{len(lead_distances_m)} zone entries; warning: median {median_m:.0f} m,",
        ", ".join(fractions),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extracts", type=Path, nargs="+")
    for flag in ("--referee", "--python", "--work"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    referee = EvaluationHarness(options.referee, options.python, options.work)
    print_header(*COLUMN_NAMES)
    calibration_tables = []
    lead_distances_m = []
    overhead_lines = []
    for extract, noise_m in product(options.extracts, (5, 15)):
        roads = RoadMap.from_osm(extract)
        map_name = extract.name.partition(".")[0]
        directory = referee.simulate_drives(extract, 1, noise_m, options.seed)
        traces = pd.read_csv(directory / "traces.csv")
        Tracker(roads)  # prepares what the map's trackers share
        gc.freeze()  # as docs/tracking.md recommends
        updates = track_traces(roads, traces)
        batch_fixes = match(traces, roads).fixes.to_pandas()
        valhalla_s = measure_valhalla_update_s(referee, extract, directory, noise_m)
        print_row(
            map_name, f"{noise_m} m", *format_scores(updates, batch_fixes, directory, valhalla_s)
        )
        true_link_ids = find_true_links(roads, referee.simulate_drives(extract, 1, 0, options.seed))
        is_correct = updates.link_id == true_link_ids
        calibration_tables.append(updates[["confidence"]].assign(right=is_correct).dropna())
        if noise_m == 5:
            route_m = batch_fixes.route_m.ffill().to_numpy()
            lead_distances_m += compute_lead_distances_m(updates, route_m)
            overhead_lines.append(f"{map_name}: {measure_tracker_overhead(roads, traces)}")
    print()
    print_calibration(pd.concat(calibration_tables))
    print_lead_distances(lead_distances_m)
    print(*overhead_lines, sep="\n")


if __name__ == "__main__":
    main()
