"""Measure the throughput of `read_traces` on a million fixes in each common table format."""

import tempfile
import timeit
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd

from drivescape.traces.read import read_traces

FIX_COUNT = 1_000_000


def write_files(directory: Path) -> None:
    """Write the same random fixes to `directory` in each format."""
    rng = np.random.default_rng(0)
    unix_frame = pd.DataFrame(
        {
            "trace_id": (np.arange(FIX_COUNT) // 1000).astype(str),
            "time": 1_710_000_000 + np.arange(FIX_COUNT),
            "lat": rng.uniform(60, 61, FIX_COUNT).round(6),
            "lon": rng.uniform(24, 25, FIX_COUNT).round(6),
        }
    )
    datetime_frame = unix_frame.assign(time=pd.to_datetime(unix_frame["time"], unit="s", utc=True))
    unix_frame.to_csv(directory / "unix-time.csv", index=False)
    datetime_frame.to_csv(directory / "iso-time.csv", index=False)
    datetime_frame.to_csv(
        directory / "decimal-commas.csv",
        index=False,
        sep=";",
        decimal=",",
        date_format="%d.%m.%Y %T",
        header=["trace_id", "time (UTC)", "lat", "lon"],
    )
    datetime_frame.to_parquet(directory / "columns.parquet")
    points = geopandas.points_from_xy(
        datetime_frame.pop("lon"), datetime_frame.pop("lat"), crs=4326
    )
    geopandas.GeoDataFrame(datetime_frame, geometry=points).to_parquet(directory / "points.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_files(Path(temporary_directory))
        for path in sorted(Path(temporary_directory).iterdir()):
            best_s = min(timeit.repeat(lambda path=path: read_traces(path), number=1, repeat=3))
            print(f"{path.name:20} {FIX_COUNT / best_s / 1e6:5.1f} million fixes a second")
