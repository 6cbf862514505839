"""Fuzz the matcher and the tracker with seeded edge values.

    python tests/fuzz_matcher.py MAP ROUNDS

Run it with NUMBA_BOUNDSCHECK=1 and a separate NUMBA_CACHE_DIR.
"""

import logging
import sys
import warnings

import numpy as np
import pandas as pd

from drivescape import DrivescapeError, RoadMap, Tracker, annotate
from drivescape.storage.contracts.traces import TRACES
from simulated_drives import simulate_random_drive

EDGE_VALUES = [
    0, -0.0, -1, 1e-300, 1e-9, 0.5, 89.999, 90, 180, -180, 360, 1e5, 1e38, 1e300,
    np.inf, -np.inf, np.nan,
]  # fmt: skip
EDGE_INTERVALS_S = [0, 1e-6, -1, -1e5, 200, 2000, 1e5, 1e9]
MAX_SEARCH_RADIUS_M = 450


def generate_trace(roads, rng):
    """Return a simulated drive in which a random fraction of the values are edge values."""
    interval_s = rng.choice([0.2, 1, 10, 60])
    noise_m = rng.choice([0, 3, 15, 80, 2000])
    trace, _ = simulate_random_drive(roads, rng, interval_s, noise_m)
    trace = trace[: rng.choice([1, 2, 3, 30, 300])]
    trace = trace.loc[trace.index.repeat(rng.choice([1, 1, 1, 2, 40], len(trace)))][:400]
    row_count = len(trace)
    edge_fraction = rng.choice([0, 0.03, 0.3, 1])
    has_edge_interval = rng.random(row_count) < edge_fraction / 3
    intervals_s = np.where(has_edge_interval, rng.choice(EDGE_INTERVALS_S, row_count), interval_s)
    columns = {"lat": trace.lat.to_numpy().copy(), "lon": trace.lon.to_numpy().copy()}
    for name, typical_value in {"speed": 8.0, "heading": 90.0, "accuracy": 5.0}.items():
        columns[name] = np.full(row_count, rng.choice([typical_value, np.nan]))
    for values in columns.values():
        is_edge = rng.random(row_count) < edge_fraction * rng.random()
        values[is_edge] = rng.choice([*EDGE_VALUES, *values[:5]], is_edge.sum())
    time_s = np.clip(1.7e9 + np.cumsum(intervals_s), 0, 4e9)
    time_s = np.where(rng.random(row_count) < edge_fraction / 5, np.nan, time_s)
    columns["time"] = pd.to_datetime(time_s, unit="s", utc=True).as_unit("us")
    columns["valid"] = rng.random(row_count) > edge_fraction / 4
    return pd.DataFrame(columns)


def check_annotation(roads, trace):
    """Assert that `annotate` gives values in range, or rejects a trace that is off the map."""
    # A table that conforms to the contract bypasses the reader, which would remove invalid values.
    table = TRACES.build_table(dict(trace.assign(trace_id="t", row=np.arange(len(trace))).items()))
    try:
        result = annotate(table, roads)
    except DrivescapeError:
        distance_deg = abs(trace.lat - roads.projection.lat) + abs(trace.lon - roads.projection.lon)
        assert not (distance_deg < 1e-3)[trace.valid].any()
        return
    fixes = result.fixes.to_pandas()
    routes = result.routes.to_pandas()
    matched = fixes[fixes.status == "matched"]
    assert len(fixes) == len(trace)
    assert ((matched.error_m <= matched.reach_m) & (matched.reach_m <= MAX_SEARCH_RADIUS_M)).all()
    assert fixes.confidence[fixes.link_id.notna()].between(0, 1).all()
    assert (routes.inferred_m.between(0, routes.length_m + 1e-6)).all()
    assert not (fixes.speed_kmh < 0).any()
    assert not (result.visits.to_pandas().top_speed_kmh > 400).any()


def check_tracking(tracker, trace):
    """Assert that each state of `tracker` has its confidence and error in range."""
    tracker.reset()
    for fix in trace.to_dict("records"):
        state = tracker.update(**fix)
        assert state.link_id is None or 0 <= state.confidence <= 1
        assert state.status != "matched" or not (state.error_m or 0) > MAX_SEARCH_RADIUS_M


def run_rounds(roads, round_count):
    """Check one generated trace for each seed below `round_count`."""
    tracker = Tracker(roads)
    for seed in range(round_count):
        try:
            trace = generate_trace(roads, np.random.default_rng(seed))
            check_annotation(roads, trace)
            check_tracking(tracker, trace)
        except Exception as error:
            raise AssertionError(f"failed with seed {seed}") from error


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("error", RuntimeWarning)
    run_rounds(RoadMap.load(sys.argv[1]), int(sys.argv[2]))
