"""Measure the risk index's AUC for aggressive against normal trips, and its split-half reliability.

Usage: python benchmarks/risk_index.py [--uah UAH-DRIVESET-v1] [--halves FLEET ...]

Each driver's days in FLEET are assigned alternately to two halves, which are assessed separately.
UAH-DriveSet is by Romera, Bergasa and Arroyo (ITSC 2016), for non-commercial use.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from drivescape import DriverSettings, assess_drivers, read_traces
from uah_driveset import DEVELOPMENT_DRIVERS, INPUTS, list_trip_directories, read_fixes

SETTINGS = DriverSettings(ptarl={"enabled": False})
RISK_COLUMNS = ["risk_index", "risk_braking", "risk_acceleration", "risk_cornering"]
MIN_DISTANCE_KM = 10
Z_SCORE_90 = 1.645  # of a two-sided 90% interval


def compute_driver_frame(fixes: pd.DataFrame) -> pd.DataFrame:
    return assess_drivers(fixes, settings=SETTINGS).drivers.to_pandas().set_index("driver_id")


def evaluate_discrimination(directory: Path) -> pd.DataFrame:
    """Return the AUC of each risk column on UAH-DriveSet, with each trip treated as a driver.

    The development drivers and the other drivers are also assessed as separate fleets.
    """
    trips = list_trip_directories(directory)
    development_trips = {
        trace_id: path
        for trace_id, path in trips.items()
        if path.parent.name in DEVELOPMENT_DRIVERS
    }
    test_trips = {
        trace_id: path for trace_id, path in trips.items() if trace_id not in development_trips
    }
    fleets = {"D1 to D3": development_trips, "D4 to D6": test_trips, "all": trips}
    rows = {}
    for inputs, stride in [*((inputs, 1) for inputs in INPUTS), ("speed", 5), ("positions", 15)]:
        for fleet_name, fleet_trips in fleets.items():
            fixes = read_fixes(fleet_trips, inputs, stride).drop(columns="driver_id")
            drivers = compute_driver_frame(fixes)
            directory_names = drivers.index.map(lambda trace_id: trips[trace_id].name)
            is_included = ~directory_names.str.contains("DROWSY")
            is_aggressive = directory_names[is_included].str.contains("AGGRESSIVE")
            drivers = drivers[is_included]
            rows[inputs, stride, fleet_name] = {"trips": len(drivers)} | {
                column: roc_auc_score(is_aggressive, drivers[column].fillna(0))
                for column in (*RISK_COLUMNS, "harsh_events_per_100_km")
            }
    return pd.DataFrame(rows).T


def evaluate_split_halves(path: Path) -> dict[str, float]:
    """Return the halves' Spearman correlations, and the fraction within the 90% intervals."""
    fixes = read_traces(path).to_pandas().drop(columns="row")
    day_rank = fixes["time"].dt.floor("D").groupby(fixes["driver_id"]).rank(method="dense")
    halves = [compute_driver_frame(fixes[day_rank % 2 == parity]) for parity in (0, 1)]
    halves = [
        half[half["distance_km"] >= MIN_DISTANCE_KM].dropna(subset="risk_index") for half in halves
    ]
    driver_ids = halves[0].index.intersection(halves[1].index)
    first, second = (half.loc[driver_ids] for half in halves)
    log_sigmas = [
        np.log(half.risk_index_high / half.risk_index_low) / (2 * Z_SCORE_90)
        for half in (first, second)
    ]
    z_scores = abs(np.log(first.risk_index / second.risk_index)) / np.hypot(*log_sigmas)
    return {
        "drivers": len(driver_ids),
        "median km per half": first["distance_km"].median(),
        **{column: first[column].corr(second[column], "spearman") for column in RISK_COLUMNS},
        "within interval": (z_scores <= Z_SCORE_90).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uah", type=Path)
    parser.add_argument("--halves", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.uah:
        print(evaluate_discrimination(arguments.uah).round(2).to_string())
    if arguments.halves:
        table = pd.DataFrame({path.name: evaluate_split_halves(path) for path in arguments.halves})
        print(table.T.round(2).to_string())


if __name__ == "__main__":
    main()
