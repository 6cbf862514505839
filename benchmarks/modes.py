"""False positives, recall and CPU time of the detection of walks and train rides.

    python benchmarks/modes.py SHARED --cabs DIR --geolife DIR --beijing beijing.osm.pbf

The fleets' devices stay in their vehicles, so any distance that is marked there is an error, except
in Go!Track's phone logs. Recall is on GeoLife (Zheng and others, Microsoft Research), whose users
labelled their own modes. Its even-numbered users were used in development, and are not reported.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from drivescape import RoadMap, annotate, read_traces
from drivescape.core.arrays import Bools, Floats
from drivescape.core.groups import mark_run_starts, offsets_to_groups, searchsorted_by_group
from drivescape.matching.fixes import OrderedFixes, order_fixes
from drivescape.motion.modes.detection import mark_fixes_outside_vehicle
from markdown_table import print_table

MAX_STEP_S = 120
MAX_SPEED_M_S = 60
CAB_STRIDE = 10
LABEL_DELAY_S = 45
MIN_DRIVING_SPEED_M_S = 4
BEIJING_BOUNDS = {"lat": (39.5, 40.7), "lon": (115.7, 117.1)}
ACTIVITY_BY_MODE = {"walk": "walking", "run": "running", "bike": "cycling"}
ACTIVITY_BY_MODE |= dict.fromkeys(["subway", "train"], "rail")
ACTIVITY_BY_MODE |= dict.fromkeys(["car", "taxi", "bus"], "driving")


def compute_steps(ordered: OrderedFixes) -> tuple[Floats, Floats]:
    """Return the length and speed of the step to each fix. A gap or a jump has length 0."""
    fixes = ordered.fixes
    step_m = np.abs(np.diff(fixes["x"] + 1j * fixes["y"], prepend=0)) * fixes["scale"]
    step_s = np.maximum(np.diff(fixes["time_s"], prepend=0), 1)
    is_valid = (step_s <= MAX_STEP_S) & (step_m <= MAX_SPEED_M_S * step_s)
    is_valid &= ~mark_run_starts(offsets_to_groups(ordered.fix_offsets))
    return step_m * is_valid, step_m / step_s


def format_percentage(step_m: Floats, is_marked: Bools) -> str:
    return f"{100 * step_m[is_marked].sum() / step_m.sum():.3f}"


def iterate_fleets(shared: Path, cabs: Path | None) -> Iterator[tuple[str, pa.Table, RoadMap]]:
    """Yield each fleet with its map. A fleet without one is far off the map of Porto."""
    data = shared / "data"
    porto = RoadMap.load(data / "matching/porto-taxi/network.osm.pbf", pois=False)
    for name, traces_path, map_path in [
        ("Portland buses", "real/portland/traces.parquet", "real/portland/map.osm.pbf"),
        ("Washington buses", "real/washington/buses/traces.csv", "real/washington/map.osm.pbf"),
        ("Porto taxis", "matching/porto-taxi/traces.csv", None),
        ("enviroCar", "behaviour/envirocar/envirocar.parquet", None),
        ("Kubicka", "matching/kubicka-2015/traces.csv", None),
        ("Go!Track", "behaviour/gotrack/gotrack.parquet", None),
    ]:
        roads = RoadMap.load(data / map_path, pois=False) if map_path else porto
        yield name, read_traces(data / traces_path), roads
    if cabs:
        paths = sorted(cabs.glob("new_*.txt"))[::CAB_STRIDE]
        traces = read_traces(paths, header=["lat", "lon", "occupied", "time"])
        roads = RoadMap.load(data / "real/san-francisco/map.osm.pbf", pois=False)
        yield f"{len(paths)} San Francisco cabs", traces, roads


def score_fleet(name: str, traces: pa.Table, roads: RoadMap) -> list[object]:
    ordered = order_fixes(traces, roads.projection)
    is_marked = mark_fixes_outside_vehicle(ordered.fixes, ordered.fix_offsets, None, roads)
    step_m, _ = compute_steps(ordered)
    period_count = (mark_run_starts(is_marked) & is_marked).sum()
    return [name, round(step_m.sum() / 1000), period_count, format_percentage(step_m, is_marked)]


def measure_cpu_time(name: str, traces_path: Path, map_path: Path) -> list[object]:
    """Return the CPU time of the detector and of `annotate`, each the faster of two runs."""
    traces, roads = read_traces(traces_path), RoadMap.load(map_path)
    ordered = order_fixes(traces, roads.projection)
    times_s = []
    for _ in range(2):
        start_s = time.process_time()
        mark_fixes_outside_vehicle(ordered.fixes, ordered.fix_offsets, None, roads)
        middle_s = time.process_time()
        annotate(traces, roads, workers=1)
        times_s.append([middle_s - start_s, time.process_time() - middle_s])
    detector_s, annotate_s = np.min(times_s, axis=0)
    return [name, detector_s, annotate_s, f"{100 * detector_s / annotate_s:.1f}"]


def read_geolife(directory: Path) -> pd.DataFrame:
    """Read the odd-numbered users' logs that are within Beijing and at least half labelled."""
    logs = []
    for labels_path in sorted(directory.glob("*[13579]/labels.txt")):
        labels = pd.read_csv(labels_path, sep="\t", header=0, names=["start", "end", "mode"])
        labels = labels.astype(dict.fromkeys(["start", "end"], "datetime64[s]")).sort_values(
            "start"
        )
        for path in sorted(labels_path.parent.glob("Trajectory/*.plt")):
            log = pd.read_csv(path, skiprows=6, usecols=[0, 1, 4], names=["lat", "lon", "day"])
            # The days are counted from 1899-12-30, which is 25,569 days before the Unix epoch.
            log["time"] = (
                np.rint((log.pop("day") - 25_569) * 86_400).astype("int64").astype("M8[s]")
            )
            log = pd.merge_asof(log.sort_values("time"), labels, left_on="time", right_on="start")
            log["mode"] = log["mode"].where(log["time"] <= log["end"])
            is_inside = all(log[name].between(*ends).all() for name, ends in BEIJING_BOUNDS.items())
            if is_inside and log["mode"].notna().mean() >= 0.5:
                logs.append(log[["lat", "lon", "time", "mode"]].assign(trace_id=str(len(logs))))
    fixes = pd.concat(logs, ignore_index=True)
    return fixes.assign(time=fixes["time"].dt.as_unit("us").dt.tz_localize("UTC"))


def score_geolife(
    fixes: pd.DataFrame, roads: RoadMap, interval_s: int, *, has_labels: bool
) -> dict[str, str]:
    """Return the percentage of distance marked by true mode, with a fix at most every `interval_s`.

    With `has_labels`, the detector receives the true modes, delayed by `LABEL_DELAY_S`.
    """
    bins = fixes["time"].dt.floor(f"{interval_s}s")
    fixes = fixes[~pd.concat([fixes["trace_id"], bins], axis=1).duplicated()]
    ordered = order_fixes(pa.Table.from_pandas(fixes.drop(columns="mode")), roads.projection)
    modes = pd.Series(fixes["mode"].to_numpy()[np.argsort(ordered.fix_of_row)])
    activities = modes.map(ACTIVITY_BY_MODE)
    logs, time_s = offsets_to_groups(ordered.fix_offsets), ordered.fixes["time_s"]
    delayed = pa.array(activities).take(
        searchsorted_by_group(logs, time_s, logs, time_s - LABEL_DELAY_S)
    )
    activity = delayed if has_labels else None
    is_marked = mark_fixes_outside_vehicle(ordered.fixes, ordered.fix_offsets, activity, roads)
    step_m, speed_m_s = compute_steps(ordered)
    has_vehicle = np.bincount(logs, activities.isin(["driving", "rail"]))[logs] > 0
    masks = {
        "Walks, in a log with a vehicle": (modes == "walk") & has_vehicle,
        "Other walks": (modes == "walk") & ~has_vehicle,
        "Metro and train": activities == "rail",
        "Bicycle": modes == "bike",
        "Car, taxi and bus": activities == "driving",
        "The same, above 4 m/s": (activities == "driving") & (speed_m_s > MIN_DRIVING_SPEED_M_S),
    }
    scores = {name: step_m * mask.to_numpy() for name, mask in masks.items()}
    if interval_s == 1 and not has_labels:
        print({name: f"{mode_m.sum() / 1000:.0f} km" for name, mode_m in scores.items()})
    return {name: format_percentage(mode_m, is_marked) for name, mode_m in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    for option in ("--cabs", "--geolife", "--beijing"):
        parser.add_argument(option, type=Path)
    options = parser.parse_args()

    fleets = iterate_fleets(options.shared, options.cabs)
    print_table(["Fleet", "km", "Periods", "Marked %"], (score_fleet(*fleet) for fleet in fleets))
    portland, porto = (
        options.shared / "data" / name for name in ("real/portland", "matching/porto-taxi")
    )
    print_table(
        ["Fleet", "Detector s", "annotate s", "%"],
        [
            measure_cpu_time("Portland", portland / "traces.parquet", portland / "map.osm.pbf"),
            measure_cpu_time("Porto", porto / "traces.csv", porto / "network.osm.pbf"),
        ],
    )
    if options.geolife and options.beijing:
        fixes, roads = read_geolife(options.geolife), RoadMap.load(options.beijing, pois=False)
        columns = {
            "As logged": score_geolife(fixes, roads, 1, has_labels=False),
            "30 s": score_geolife(fixes, roads, 30, has_labels=False),
            "60 s": score_geolife(fixes, roads, 60, has_labels=False),
            "With labels": score_geolife(fixes, roads, 1, has_labels=True),
        }
        print_table(["True mode", *columns], pd.DataFrame(columns).itertuples())


if __name__ == "__main__":
    main()
