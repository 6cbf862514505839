"""The invariants of `annotate` and `summarise` on real fleets, checked from their output files.

    python benchmarks/timelines.py SHARED WORK --cabs DIR

Each fleet goes through both commands, into the directory WORK, where an existing result is reused.
Its first vehicles are then annotated again with their fixes re-split, relabelled, partly repeated
and shuffled.
"""

import argparse
import logging
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pyproj import Geod

from drivescape import annotate, read_traces
from markdown_table import print_table

CAB_HEADER = ["lat", "lon", "occupied", "time"]
SCRAMBLED_FIX_COUNT = 100_000
FIXES_PER_SCRAMBLED_TRACE = 200
HEADER = [
    *("Fleet", "Vehicles", "Trips", "km", "Flagged", "Overlaps", "Long days", "Short trips"),
    *("Trips outside their trace", "Largest difference of totals, m"),
    *("Scrambled: trips %", "Scrambled: km %"),
]


class Fleet(NamedTuple):
    name: str
    traces: list[Path]
    extract: Path
    header: list[str] | None = None


def list_fleets(shared: Path, work: Path, cabs: Path | None) -> list[Fleet]:
    """Return the fleets. Porto's fares are joined with their taxis in a file in `work`."""
    porto = shared / "data/matching/porto-taxi"
    taxis = pd.read_csv(porto / "index.csv", usecols=["trace_id", "taxi_id"])
    pd.read_csv(porto / "traces.csv").merge(taxis).to_csv(work / "porto.csv", index=False)
    real = shared / "data/real"
    fleets = [
        Fleet("porto", [work / "porto.csv"], porto / "network.osm.pbf"),
        Fleet("portland", [real / "portland/traces.parquet"], real / "portland/map.osm.pbf"),
        Fleet(
            "washington", [real / "washington/buses/traces.csv"], real / "washington/map.osm.pbf"
        ),
    ]
    if cabs:
        extract = real / "san-francisco/map.osm.pbf"
        fleets.append(Fleet("san-francisco", sorted(cabs.glob("new_*.txt")), extract, CAB_HEADER))
    return fleets


def run_commands(fleet: Fleet, directory: Path) -> None:
    """Write the map, annotation and summary of `fleet` in `directory`, unless they exist."""
    header = ["--header", ",".join(fleet.header)] if fleet.header else []
    for name, arguments in {
        "map": ["build", fleet.extract],
        "annotated": ["annotate", *fleet.traces, *header, "--map", directory / "map"],
        "summary": ["summarise", directory / "annotated", "--map", directory / "map"],
    }.items():
        if not (directory / name).exists():
            command = [sys.executable, "-m", "drivescape", *arguments, "--out", directory / name]
            subprocess.run(list(map(str, command)), check=True, capture_output=True)


def check_invariants(directory: Path) -> list[object]:
    """Return the totals of the results in `directory`, and the violations of each invariant."""
    trips, stops, days, coverage = (
        pd.read_parquet(directory / f"{name}.parquet")
        for name in ("annotated/trips", "annotated/stops", "summary/days", "summary/coverage")
    )
    periods = pd.concat([trips, stops]).sort_values(["vehicle", "started_at", "ended_at"])
    previous_end = periods.groupby("vehicle").ended_at.shift()
    straight_line_m = Geod(ellps="WGS84").inv(
        trips.start_lon, trips.start_lat, trips.end_lon, trips.end_lat
    )[2]
    fixes = pq.read_table(directory / "annotated/fixes.parquet", columns=["trace_id", "time"])
    spans = fixes.group_by("trace_id").aggregate([("time", "min"), ("time", "max")]).to_pandas()
    spans = trips.merge(spans)
    totals_km = coverage[coverage.dimension != "zone"].groupby("dimension").distance_km.sum()
    totals_m = [trips.distance_m.sum(), days.distance_m.sum(), *(1000 * totals_km)]
    return [
        f"{days.vehicle.nunique():,}",
        f"{len(trips):,}",
        f"{totals_m[0] / 1000:,.0f}",
        days.vehicle[days.inconsistency.notna()].nunique(),
        (periods.started_at < previous_end).sum(),
        (days.driving_s + days.standing_s > 24 * 3600 + 0.01).sum(),
        (trips.distance_m < 0.999 * straight_line_m).sum(),
        ((spans.started_at > spans.time_max) | (spans.ended_at < spans.time_min)).sum(),
        f"{np.ptp(totals_m):.2f}",
    ]


def measure_scrambling(fleet: Fleet, map_path: Path) -> list[str]:
    """Return the change in the trips' count and distance when the first vehicles are scrambled."""
    fixes = read_traces(fleet.traces[:10], header=fleet.header).to_pandas()
    if "vehicle_id" not in fixes:
        fixes["vehicle_id"] = fixes.trace_id
    fixes = fixes.sort_values(["vehicle_id", "time"], kind="stable").drop(columns="row")
    fixes = fixes[fixes.vehicle_id.isin(fixes.vehicle_id[:SCRAMBLED_FIX_COUNT])]
    rng = np.random.default_rng(0)
    relabelled = fixes.assign(
        trace_id=np.cumsum(rng.random(len(fixes)) * FIXES_PER_SCRAMBLED_TRACE < 1)
    )
    copies = relabelled[relabelled.trace_id % 5 == 0]
    scrambled = pd.concat([relabelled, copies.assign(trace_id=-1 - copies.trace_id)])
    expected, actual = (
        annotate(table, map_path).trips["distance_m"].to_numpy()
        for table in (fixes, scrambled.sample(frac=1, random_state=rng))
    )
    ratios = len(actual) / len(expected), actual.sum() / expected.sum()
    return [f"{100 * (ratio - 1):+.2f}" for ratio in ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cabs", type=Path, help="the directory of San Francisco's new_*.txt")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    arguments.work.mkdir(parents=True, exist_ok=True)
    rows = []
    for fleet in list_fleets(arguments.shared, arguments.work, arguments.cabs):
        directory = arguments.work / fleet.name
        run_commands(fleet, directory)
        changes = measure_scrambling(fleet, directory / "map")
        rows.append([fleet.name, *check_invariants(directory), *changes])
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
