"""Print a peer library's stops, distance and throughput for a directory of stops.py, as JSON.

    python benchmarks/stop_peers.py movingpandas|trackintel DIRECTORY

Both peers use a minimum duration of 180 s and a radius of 100 m. movingpandas first removes fixes
that imply over 75 m/s, with its own cleaner. The distance is that of the trips between the stops.
"""

import json
import sys
import time
import warnings
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import pandas as pd

MIN_STOP_S = 180
STOP_RADIUS_M = 100
MAX_SPEED_M_S = 75


class PeerResult(NamedTuple):
    """A peer's output, and the CPU time that is excluded from its throughput."""

    stops: pd.DataFrame  # the trace id, start time and end time of each stop
    distance_m: float
    excluded_cpu_s: float = 0.0


def run_movingpandas(library: Any, fixes: geopandas.GeoDataFrame) -> PeerResult:
    fixes["time"] = fixes.time.dt.tz_localize(None)
    traces = library.TrajectoryCollection(fixes, "trace_id", t="time")
    traces = library.OutlierCleaner(traces).clean(v_max=MAX_SPEED_M_S)
    thresholds = {"max_diameter": 2 * STOP_RADIUS_M, "min_duration": timedelta(seconds=MIN_STOP_S)}
    stops = library.TrajectoryStopDetector(traces).get_stop_points(**thresholds)
    # The splitter detects the stops a second time, so its time is not counted.
    split_start_s = time.process_time()
    distance_m = sum(trip.get_length() for trip in library.StopSplitter(traces).split(**thresholds))
    split_cpu_s = time.process_time() - split_start_s
    return PeerResult(stops[["traj_id", "start_time", "end_time"]], distance_m, split_cpu_s)


def run_trackintel(library: Any, fixes: geopandas.GeoDataFrame) -> PeerResult:
    fixes = fixes.rename(columns={"trace_id": "user_id", "time": "tracked_at"})
    fixes, stops = library.Positionfixes(fixes).generate_staypoints(
        dist_threshold=STOP_RADIUS_M,
        time_threshold=MIN_STOP_S / 60,
        gap_threshold=1e6,
        include_last=True,
    )
    _, legs = fixes.generate_triplegs(stops)
    distance_m = library.geogr.calculate_haversine_length(legs).sum()
    return PeerResult(stops[["user_id", "started_at", "finished_at"]], distance_m)


RUNNERS = {"movingpandas": run_movingpandas, "trackintel": run_trackintel}


def main() -> None:
    warnings.simplefilter("ignore")
    peer_name, directory = sys.argv[1:]
    table = pd.read_csv(Path(directory) / "traces.csv")
    table["time"] = pd.to_datetime(table.time, utc=True, format="ISO8601")
    fixes = geopandas.GeoDataFrame(
        table, geometry=geopandas.points_from_xy(table.lon, table.lat), crs=4326
    )
    library = import_module(peer_name)
    start_s = time.process_time()
    result = RUNNERS[peer_name](library, fixes)
    cpu_s = time.process_time() - start_s - result.excluded_cpu_s
    stops = [
        (trace_id, started_at.timestamp(), ended_at.timestamp())
        for trace_id, started_at, ended_at in result.stops.to_numpy()
    ]
    output = {"stops": stops, "distance_m": result.distance_m, "fixes_per_s": len(table) / cpu_s}
    print(json.dumps(output))


if __name__ == "__main__":
    main()
