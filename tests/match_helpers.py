"""Helpers for tests that match traces and compare result tables."""

from itertools import groupby

import numpy as np
import pandas as pd
import shapely

from drivescape import match
from simulated_drives import simulate_random_drive


class MatchedTrace:
    """The result of matching `points` on the map of a `MapBuilder`, as data frames.

    `way_ids` and `statuses` have consecutive repeats removed.
    """

    def __init__(self, builder, points, seconds=None, **columns):
        trace = builder.make_trace(points, seconds, **columns)
        result = match(trace, builder.build_map(pois=False))
        self.fixes = result.fixes.to_pandas()
        self.routes = result.routes.to_pandas()
        self.traversals = result.traversals.to_pandas()
        self.way_ids = [way_id for way_id, _ in groupby(self.traversals.way_id)]
        self.length_m = self.routes.length_m.sum()
        self.statuses = [status for status, _ in groupby(self.fixes.status)]


def simulate_corrupted_fleet(roads, seed):
    """Return 25 interleaved traces with outliers, missing times, gaps and duplicate rows."""
    rng = np.random.default_rng(seed)
    frames = []
    for index in range(25):
        interval_s = rng.choice([0.5, 1, 5, 30])
        noise_m = rng.choice([0, 4, 15, 40])
        frame, _ = simulate_random_drive(roads, rng, interval_s, noise_m)
        frame = frame[: rng.choice([1, 2, 3, 999, 999, 999])]
        frame = frame.assign(trace_id=f"t{index}", note=np.arange(len(frame)))
        frame.loc[rng.random(len(frame)) < 0.05, "lat"] += rng.choice([0.001, 0.01, 3, np.nan])
        frame.loc[rng.random(len(frame)) < rng.choice([0, 0, 0.2, 1]), "time"] = pd.NaT
        frame.loc[len(frame) // 2 :, "time"] += pd.Timedelta(seconds=rng.choice([0, 0, 100, 9000]))
        frames.append(frame.loc[frame.index.repeat(1 + (rng.random(len(frame)) < 0.1))])
    return pd.concat(frames).sort_values("note", kind="stable").reset_index(drop=True)


def assert_same_rows(actual, expected):
    """Assert that two data frames, including any geometry, are equal up to rounding."""
    if "geometry" in expected:
        geometries = (shapely.from_wkb(frame.geometry.dropna()) for frame in (actual, expected))
        assert shapely.equals_exact(*geometries, 1e-9).all()
        actual, expected = (frame.drop(columns="geometry") for frame in (actual, expected))
    pd.testing.assert_frame_equal(actual, expected)
