"""Evaluate predicted trip scores on UAH-DriveSet by leave-one-driver-out cross-validation.

Usage: python benchmarks/uah_driveset.py UAH-DRIVESET-v1 [--seeds 3] [--compare speed]

The data is by Romera, Bergasa and Arroyo (ITSC 2016), for non-commercial use.
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from drivescape import DriverSettings, assess_drivers
from drivescape.drivers.score.validation import NDCG_DEPTHS, compute_score_metrics

TOTAL_SCORE_LINE = 44  # of SEMANTIC_FINAL.txt, counted from 1
METRICS = ["square_error", "r2", "kendall_tau", *(f"ndcg_at_{depth}" for depth in NDCG_DEPTHS)]
DEVELOPMENT_DRIVERS = ["D1", "D2", "D3"]
INPUTS = ("positions", "speed", "accelerometer")  # each includes the previous ones
START_TIME = pd.Timestamp("2016-01-01T00:00Z")


def list_trip_directories(directory: Path) -> dict[str, Path]:
    """Return the trip directories by numbered trace id, since their names reveal the label."""
    paths = sorted(directory.glob("D*/*/RAW_GPS.txt"))
    if not paths:
        raise SystemExit(f"{directory} has no D*/*/RAW_GPS.txt. Pass the root of UAH-DriveSet.")
    return {f"trip-{index:02}": path.parent for index, path in enumerate(paths)}


@cache
def read_sensor_file(trip_directory: Path, name: str) -> np.ndarray:
    return np.loadtxt(trip_directory / f"{name}.txt")


def read_fixes(trips: dict[str, Path], inputs: str, stride: int = 1) -> pd.DataFrame:
    """Return every `stride`-th fix of `trips`, with the sensors of `inputs`, one of `INPUTS`.

    Accelerometer readings are separate rows, with a different random rotation for each trip.
    """
    frames = []
    for index, (trace_id, directory) in enumerate(trips.items()):
        time_s, speed_kmh, lat, lon, *_, heading = read_sensor_file(directory, "RAW_GPS")[
            ::stride, :8
        ].T
        frame = pd.DataFrame({"time_s": time_s, "lat": lat, "lon": lon})
        if inputs != "positions":
            frame = frame.assign(speed_kmh=speed_kmh, heading=heading)
        if inputs == "accelerometer":
            readings = read_sensor_file(directory, "RAW_ACCELEROMETERS")
            axes = Rotation.random(random_state=index).apply(readings[:, 2:5])
            accelerometer = pd.DataFrame(axes, columns=["accel_x", "accel_y", "accel_z"])
            frame = pd.concat([frame, accelerometer.assign(time_s=readings[:, 0])])
        time = START_TIME + pd.to_timedelta(frame.pop("time_s"), unit="s").dt.round("ms")
        frames.append(
            frame.assign(time=time.array, driver_id=directory.parent.name, trace_id=trace_id)
        )
    return pd.concat(frames)


def read_scores(trips: dict[str, Path]) -> pd.DataFrame:
    """Return the total score that the recording app assigned to each of `trips`."""
    rows = []
    for trace_id, directory in trips.items():
        lines = (directory / "SEMANTIC_FINAL.txt").read_text().splitlines()
        score = float(lines[TOTAL_SCORE_LINE - 1])
        rows.append({"driver_id": directory.parent.name, "trace_id": trace_id, "score": score})
    return pd.DataFrame(rows)


def evaluate_driver_subsets(slots: pd.DataFrame, scores: pd.DataFrame) -> list[dict]:
    """Return the default scorer's metrics on `DEVELOPMENT_DRIVERS` and on the other drivers."""
    trips = slots.assign(weighted_score=slots["score"] * slots["driving_s"]).groupby("trace_id")
    predicted = scores["trace_id"].map(trips["weighted_score"].sum() / trips["driving_s"].sum())
    is_development = scores["driver_id"].isin(DEVELOPMENT_DRIVERS)
    return [
        {"method": f"Default scorer, {name}"}
        | compute_score_metrics(scores["score"][rows].to_numpy(), predicted[rows].to_numpy())
        for name, rows in (("D1 to D3", is_development), ("D4 to D6", ~is_development))
    ]


def flatten_robustness(robustness: dict) -> list[dict]:
    """Return a row per group and method of `Assessment.robustness`."""
    return [
        {"group": f"{group} ({metrics['count']})", "method": method} | metrics
        for grouping in robustness.values()
        for group, metrics_by_method in grouping.items()
        for method, metrics in metrics_by_method.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--compare", choices=INPUTS, help="the inputs on which to run the baselines"
    )
    arguments = parser.parse_args()
    trips = list_trip_directories(arguments.directory)
    scores = read_scores(trips)
    method_rows = []
    group_rows = []
    for inputs, seed in product(INPUTS, range(arguments.seeds)):
        compare = inputs == arguments.compare
        settings = DriverSettings(folds=scores["driver_id"].nunique(), compare=compare, seed=seed)
        result = assess_drivers(read_fixes(trips, inputs), scores=scores, settings=settings)
        rows = [{"method": name} | metrics for name, metrics in result.metrics["scores"].items()]
        rows += evaluate_driver_subsets(result.scores.to_pandas(), scores)
        method_rows += [row | {"inputs": inputs} for row in rows]
        if compare:
            group_rows += flatten_robustness(result.robustness)
    print({name: value for name, value in result.metrics.items() if name != "scores"})
    by_method = pd.DataFrame(method_rows).groupby(["inputs", "method"], sort=False)[METRICS]
    print(by_method.agg(["mean", "std"]).round(2).to_string())
    if group_rows:
        errors = pd.DataFrame(group_rows).pivot_table("square_error", "group", "method", sort=False)
        print("\nMean squared error by group", errors.round().to_string(), sep="\n")


if __name__ == "__main__":
    main()
