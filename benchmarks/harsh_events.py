"""Precision and recall of harsh events against a withheld reference signal, by sampling interval.

Usage: python benchmarks/harsh_events.py envirocar.parquet UAH-DRIVESET-v1

The reference is the OBD speed of enviroCar (by its contributors and 52North, ODbL), and the
accelerometer of UAH-DriveSet (by Romera, Bergasa and Arroyo, for non-commercial use). These data
sets have few harsh events, so each run is repeated with lower thresholds.
"""

import argparse
import logging
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter, uniform_filter1d

from drivescape import DriverSettings, assess_drivers
from drivescape.drivers.measure.events import Thresholds, split_by_event_type
from drivescape.storage.contracts.drivers import EVENT_TYPES
from uah_driveset import (
    DEVELOPMENT_DRIVERS,
    INPUTS,
    START_TIME,
    list_trip_directories,
    read_fixes,
    read_sensor_file,
)

THRESHOLD_SCALES = (1.0, 0.6)  # multiples of the default thresholds
# The reference has errors too, so precision is also reported at this fraction of the threshold.
RELAXED_THRESHOLD_FRACTION = 0.8
TIME_TOLERANCE_S = 2.0
GRAVITY_M_S2 = 9.81


class ReferenceSignal(NamedTuple):
    """Time intervals in seconds after `START`, and the reference acceleration in each."""

    start_s: np.ndarray
    end_s: np.ndarray
    acceleration_m_s2: np.ndarray  # a column for each of `EVENT_TYPES`; NaN if unknown


def compute_obd_reference(trip: pd.DataFrame) -> ReferenceSignal:
    """Return the longitudinal acceleration between the OBD speeds of an enviroCar `trip`."""
    time_s = (trip["time"] - START_TIME).dt.total_seconds().to_numpy()
    forward_m_s2 = np.diff(trip["speed"] / 3.6) / np.maximum(np.diff(time_s), 1)
    acceleration_m_s2 = split_by_event_type(forward_m_s2, forward_m_s2 * np.nan)
    return ReferenceSignal(time_s[:-1], time_s[1:], acceleration_m_s2)


def read_accelerometer_reference(trip_directory: Path) -> ReferenceSignal:
    """Return the 1 s moving means of a UAH trip's accelerometer.

    The phone removed sustained acceleration as tilt, so that is restored from its roll and pitch.
    """
    time_s, _, _, y_g, z_g, *_, roll, pitch, _ = read_sensor_file(
        trip_directory, "RAW_ACCELEROMETERS"
    ).T
    forward_m_s2 = GRAVITY_M_S2 * uniform_filter1d(z_g - np.cos(pitch) * np.cos(roll), 10)
    forward_m_s2 -= median_filter(forward_m_s2, 601)  # the road's grade
    lateral_m_s2 = GRAVITY_M_S2 * uniform_filter1d(y_g - np.sin(pitch), 10)
    lateral_m_s2 -= np.median(lateral_m_s2)
    return ReferenceSignal(time_s, time_s, split_by_event_type(forward_m_s2, lateral_m_s2))


def score_events(
    fixes: pd.DataFrame, references: dict[str, ReferenceSignal], threshold_scale: float
) -> Iterator[dict]:
    """Yield a row for each event detected in `fixes`, and for each event in `references`."""
    scaled_m_s2 = threshold_scale * np.array(Thresholds().harsh_m_s2)
    thresholds_m_s2 = dict(zip(EVENT_TYPES, scaled_m_s2, strict=True))
    settings = DriverSettings(
        thresholds={f"{name}_m_s2": value for name, value in thresholds_m_s2.items()},
        ptarl={"enabled": False},
    )
    events = assess_drivers(fixes, settings=settings).events.to_pandas()
    for (trace_id, reference), event_type in product(references.items(), EVENT_TYPES):
        is_selected = (events["trace_id"] == trace_id) & (events["kind"] == event_type)
        axis = "cornering" if "corner" in event_type else "longitudinal"
        for row in compare_with_reference(
            events[is_selected], reference, event_type, thresholds_m_s2[event_type]
        ):
            yield row | {"trace_id": trace_id, "axis": axis}


def compare_with_reference(
    events: pd.DataFrame, reference: ReferenceSignal, event_type: str, threshold_m_s2: float
) -> Iterator[dict]:
    """Yield precision rows for one trace's `events`, then recall rows for its `reference`."""
    reference_m_s2 = reference.acceleration_m_s2[:, EVENT_TYPES.index(event_type)]
    centres_s = (events["time"] - START_TIME).dt.total_seconds().to_numpy()
    half_widths_s = events["window_s"].to_numpy() / 2 + TIME_TOLERANCE_S
    starts_s = centres_s - half_widths_s
    ends_s = centres_s + half_widths_s
    for start_s, end_s in zip(starts_s, ends_s, strict=True):
        overlaps = (reference.end_s >= start_s) & (reference.start_s <= end_s)
        ratios = reference_m_s2[overlaps] / threshold_m_s2
        if np.isfinite(ratios).any():
            peak_ratio = np.nanmax(ratios)
            yield {
                "precision": peak_ratio >= 1,
                "relaxed": peak_ratio >= RELAXED_THRESHOLD_FRACTION,
            }

    if not len(harsh_rows := np.flatnonzero(reference_m_s2 >= threshold_m_s2)):
        return
    gaps_s = reference.start_s[harsh_rows[1:]] - reference.end_s[harsh_rows[:-1]]
    for rows in np.split(harsh_rows, np.flatnonzero(gaps_s > TIME_TOLERANCE_S) + 1):
        overlaps = (ends_s >= reference.start_s[rows[0]]) & (starts_s <= reference.end_s[rows[-1]])
        yield {"recall": overlaps.any()}


def evaluate_envirocar(path: Path) -> Iterator[dict]:
    """Yield the rows of `score_events` for enviroCar. Every other trip was used in development."""
    logs = pd.read_parquet(path).rename(columns={"trip_id": "trace_id"})
    development_ids = sorted(logs["trace_id"].unique())[::2]
    median_interval_s = logs.groupby("trace_id")["time"].transform(
        lambda times: times.diff().median().total_seconds()
    )
    for logged_interval_s, stride in product((2, 5), (1, 2)):
        trips = logs[(median_interval_s < 3.5) == (logged_interval_s == 2)]
        references = {
            trace_id: compute_obd_reference(trip) for trace_id, trip in trips.groupby("trace_id")
        }
        samples = trips[trips.groupby("trace_id").cumcount() % stride == 0]
        columns_by_input = {
            "positions": {},
            "GPS speed": {"speed_kmh": samples["gps_speed"], "heading": samples["heading"]},
            "OBD given": {"speed_kmh": samples["speed"], "heading": samples["heading"]},
        }
        for (inputs, columns), scale in product(columns_by_input.items(), THRESHOLD_SCALES):
            fixes = samples[["trace_id", "time", "lat", "lon"]].assign(**columns)
            keys = {"data": "enviroCar", "interval_s": logged_interval_s * stride, "inputs": inputs}
            for row in score_events(fixes, references, scale):
                is_held_out = row["trace_id"] not in development_ids
                yield row | keys | {"scale": scale, "is_held_out": is_held_out}


def evaluate_uah(directory: Path) -> Iterator[dict]:
    """Yield the rows of `score_events` for UAH-DriveSet."""
    trips = list_trip_directories(directory)
    references = {trace_id: read_accelerometer_reference(trip) for trace_id, trip in trips.items()}
    for interval_s, inputs, scale in product((1, 2, 5), INPUTS, THRESHOLD_SCALES):
        keys = {"data": "UAH", "interval_s": interval_s, "inputs": inputs, "scale": scale}
        for row in score_events(read_fixes(trips, inputs, interval_s), references, scale):
            is_held_out = trips[row["trace_id"]].parent.name not in DEVELOPMENT_DRIVERS
            yield row | keys | {"is_held_out": is_held_out}


def format_scores(rows: pd.DataFrame, keys: list[str]) -> str:
    """Return precision and recall grouped by `keys`, with columns for each threshold scale."""
    means = {name: (name, "mean") for name in ("precision", "relaxed", "recall")}
    table = rows.groupby([*keys, "scale"]).agg(
        detected=("precision", "count"), **means, reference=("recall", "count")
    )
    table = table.astype(float).round(2).unstack("scale").swaplevel(axis=1)
    return table[list(THRESHOLD_SCALES)].to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envirocar", type=Path)
    parser.add_argument("uah", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = pd.DataFrame([*evaluate_envirocar(arguments.envirocar), *evaluate_uah(arguments.uah)])
    print(format_scores(rows, ["data", "axis", "interval_s", "inputs"]))
    print("\nOver all intervals, by whether the trips were held out from development")
    print(format_scores(rows, ["data", "axis", "inputs", "is_held_out"]))


if __name__ == "__main__":
    main()
