"""Re-identify T-Drive's densely sampled taxis between the two halves of the week.

Usage: python benchmarks/t_drive.py taxi_log_2008_by_id --dense dense/ [--seeds 3]

The files of those taxis are copied to `--dense`, unless it exists. The data is by Yuan, Zheng, Xie
and Sun (Microsoft Research), for non-commercial use.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from drivescape import DriverSettings, read_traces
from drivescape.core.groups import average_by_group
from drivescape.drivers.embed.baselines import iterate_representations
from drivescape.drivers.embed.similarity import compute_dispersion_metrics, compute_unit_vectors
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.fleet_scan import FleetScan
from drivescape.drivers.measure.slots import Slots
from drivescape.drivers.measure.style_features import MEASURES
from drivescape.drivers.model import train_driver_model
from drivescape.drivers.score.features import impute_means
from drivescape.traces.table import SinglePartition

MAX_DENSE_INTERVAL_S = 16
MAX_INTERPOLATED_GAP_S = 60
SETTINGS = DriverSettings(step_s=MAX_DENSE_INTERVAL_S, slots="calendar", slot_s=3 * 3600)
MIN_FIX_COUNT = 2000
MIN_DRIVING_S = 1800
SPLIT_TIME = pd.Timestamp("2008-02-05T12:00+08:00")


def copy_dense_files(source_directory: Path, dense_directory: Path) -> None:
    """Copy the files with enough fixes and a median interval within `MAX_DENSE_INTERVAL_S`."""
    dense_directory.mkdir(parents=True)
    for path in sorted(source_directory.glob("*.txt")):
        if path.read_bytes().count(b"\n") >= MIN_FIX_COUNT:
            time_s = np.unique(read_traces(path)["time"].cast(pa.int64())) / 1e6
            if len(time_s) > 1 and np.median(np.diff(time_s)) <= MAX_DENSE_INTERVAL_S:
                shutil.copy(path, dense_directory)


def split_into_halves(traces: pa.Table) -> pa.Table:
    """Make each half of a taxi's week a separate driver, so that no recurrent state links them."""
    half = pc.if_else(pc.less(traces["time"], SPLIT_TIME), "first", "second")
    driver_ids = pc.binary_join_element_wise(half, traces["driver_id"], "/")
    columns = {name: traces[name] for name in ("time", "lat", "lon")}
    return read_traces(pa.table(columns | {"driver_id": driver_ids}))


def resample_traces(traces: pa.Table) -> pa.Table:
    """Interpolate `traces` to a common interval, since a logger's interval identifies its taxi."""
    fixes = traces.to_pandas().query("lat != 0").drop_duplicates(["driver_id", "time"])
    frames = []
    for driver_id, driver_fixes in fixes.sort_values("time").groupby("driver_id"):
        logged_s = (driver_fixes["time"] - SPLIT_TIME).dt.total_seconds().to_numpy()
        grid_s = np.arange(logged_s[0], logged_s[-1], MAX_DENSE_INTERVAL_S)
        gap_s = np.diff(logged_s)[np.searchsorted(logged_s, grid_s, "right") - 1]
        grid_s = grid_s[gap_s <= MAX_INTERPOLATED_GAP_S]
        columns = {axis: np.interp(grid_s, logged_s, driver_fixes[axis]) for axis in ("lat", "lon")}
        times = SPLIT_TIME + pd.to_timedelta(grid_s, unit="s")
        frames.append(pd.DataFrame(columns | {"time": times, "driver_id": driver_id}))
    return read_traces(pd.concat(frames))


def measure_traces(traces: pa.Table, settings: DriverSettings) -> FleetMeasurements:
    partitions = SinglePartition(traces)
    scan = FleetScan.from_partitions(partitions, settings)
    return FleetMeasurements.from_partitions(partitions, scan, settings)


def read_and_print_coverage(dense_directory: Path) -> pa.Table:
    """Return the traces in `dense_directory`, and print their coverage at the default settings."""
    start_s = time.perf_counter()
    traces = read_traces(dense_directory)
    read_s = time.perf_counter() - start_s
    measurements = measure_traces(traces, DriverSettings())
    measure_s = time.perf_counter() - start_s - read_s
    print(
        f"{len(measurements.fleet.driver_ids)} taxis and {len(traces):,} fixes: read in "
        f"{read_s:.1f} s, {len(measurements.slots.driver):,} pairs of graphs in {measure_s:.1f} s. "
        f"The defaults measure {measurements.slots.distance_m.sum() / measurements.travelled_m:.0%}"
        f" of {measurements.travelled_m / 1000:,.0f} km, and harsh events are detectable on "
        f"{measurements.compute_exposure_fraction('resolved'):.0%} of that."
    )
    return traces


def find_half_pairs(measurements: FleetMeasurements) -> tuple[np.ndarray, np.ndarray]:
    """Return the driver indices of both halves of each taxi with `MIN_DRIVING_S` in each."""
    driver_ids = measurements.fleet.driver_ids.to_pylist()
    slots = measurements.slots
    driving_s = np.bincount(slots.driver, slots.driving_s, len(driver_ids))
    index_by_id = {
        driver_id: index
        for index, driver_id in enumerate(driver_ids)
        if driving_s[index] >= MIN_DRIVING_S
    }
    taxis = [name.removeprefix("first/") for name in index_by_id if name.startswith("first/")]
    taxis = [taxi for taxi in taxis if f"second/{taxi}" in index_by_id]
    return (
        np.array([index_by_id[f"first/{taxi}"] for taxi in taxis]),
        np.array([index_by_id[f"second/{taxi}"] for taxi in taxis]),
    )


def compute_representations(
    measurements: FleetMeasurements, training_drivers: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Return each method's vectors for all slots, fitted on `training_drivers`."""
    slots = measurements.slots
    is_training_driver = np.isin(np.arange(len(measurements.fleet.driver_ids)), training_drivers)
    is_training = is_training_driver[slots.driver]
    settings = SETTINGS.model_copy(update={"seed": seed})
    _, features = train_driver_model(measurements, None, is_training_driver, settings)
    vectors = dict(
        iterate_representations(slots, is_training, features.embeddings, settings.ptarl, seed)
    )
    vectors["Measures alone"] = impute_means(features.measures[:, : len(MEASURES)], is_training)
    vectors["PTARL and measures"] = np.hstack([vectors["PTARL"], vectors["Measures alone"]])
    return vectors


def evaluate_reidentification(
    slots: Slots,
    vectors: np.ndarray,
    first_halves: np.ndarray,
    second_halves: np.ndarray,
    interval_s: np.ndarray,
) -> dict[str, float]:
    """Return the accuracy of matching `second_halves` to `first_halves`, the training data."""
    is_training = np.isin(slots.driver, first_halves)
    scaled = vectors / (vectors[is_training].std(axis=0) + 1e-9)
    discriminant = LinearDiscriminantAnalysis().fit(scaled[is_training], slots.driver[is_training])

    def compute_similarities(features: np.ndarray) -> np.ndarray:
        means = average_by_group(slots.driver, features, len(interval_s), slots.driving_s)
        unit_vectors = compute_unit_vectors(means, means[first_halves].mean(axis=0))
        return unit_vectors[second_halves] @ unit_vectors[first_halves].T

    nearest = compute_similarities(scaled).argmax(axis=1)
    lda_similarities = compute_similarities(discriminant.transform(scaled))
    outranks_correct = lda_similarities > lda_similarities.diagonal()[:, None]
    has_same_interval = interval_s[first_halves] == interval_s[first_halves, None]
    return {
        "cosine top 1": np.mean(nearest == np.arange(len(first_halves))),
        "LDA top 1": np.mean(outranks_correct.sum(axis=1) < 1),
        "LDA top 5": np.mean(outranks_correct.sum(axis=1) < 5),
        "LDA top 1, same interval": np.mean(~(outranks_correct & has_same_interval).any(axis=1)),
        "effective rank": compute_dispersion_metrics(vectors)["effective_rank"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--dense", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if not arguments.dense.exists():
        copy_dense_files(arguments.directory, arguments.dense)
    traces = read_and_print_coverage(arguments.dense)
    if not arguments.seeds:
        return

    halves = split_into_halves(traces)
    scan = FleetScan.from_partitions(SinglePartition(halves), SETTINGS)
    measurements = measure_traces(resample_traces(halves), SETTINGS)
    interval_s = scan.interval_s[pc.index_in(measurements.fleet.driver_ids, scan.fleet.driver_ids)]
    first_halves, second_halves = find_half_pairs(measurements)
    taxi_count = len(first_halves)
    interval_count = len(np.unique(interval_s[first_halves]))
    print(
        f"{taxi_count} taxis drive in both halves. Random accuracy is {1 / taxi_count:.1%}, "
        f"and {interval_count / taxi_count:.1%} among taxis with the same sampling interval."
    )

    rows = [
        {"method": name}
        | evaluate_reidentification(
            measurements.slots, vectors, first_halves, second_halves, interval_s
        )
        for seed in range(arguments.seeds)
        for name, vectors in compute_representations(measurements, first_halves, seed).items()
    ]
    by_method = pd.DataFrame(rows).groupby("method", sort=False)
    print(by_method.agg(["mean", "std"]).round(3).to_string())


if __name__ == "__main__":
    main()
