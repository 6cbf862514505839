import numpy as np
import pandas as pd
import pytest

from simulated_drives import simulate_random_drive


@pytest.fixture(scope="session")
def map_directory(helsinki, tmp_path_factory):
    directory = tmp_path_factory.mktemp("map")
    helsinki.save(directory)
    return directory


@pytest.fixture(scope="session")
def fleet_frame(helsinki):
    """The fixes of 24 simulated vans, sorted by time so that their rows are interleaved."""
    rng = np.random.default_rng(0)
    drives = [
        simulate_random_drive(helsinki, rng, 1, 4)[0].assign(
            trace_id=f"van {7 * index % 24}", fuel_l=index + 0.5
        )
        for index in range(24)
    ]
    fixes = pd.concat(drives).sort_values("time", kind="stable", ignore_index=True)
    fixes.loc[::97, "lat"] = np.nan
    return fixes


@pytest.fixture
def fleet_csv(fleet_frame, tmp_path):
    fleet_frame.to_csv(tmp_path / "fleet.csv", index=False)
    return tmp_path / "fleet.csv"
