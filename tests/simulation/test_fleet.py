from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from drivescape import DrivescapeError, match
from drivescape.simulation.fleet import FleetSettings, simulate_fleet


def test_simulated_drives_are_legal_and_deterministic(helsinki):
    settings = FleetSettings(drivers=3, days=1, drift_m=0.5)
    fleet = simulate_fleet(helsinki, settings)
    assert fleet.traces.equals(simulate_fleet(helsinki, settings).traces)
    result = match(fleet.traces, helsinki)
    assert np.median(result.fixes["error_m"]) < 1.5
    assert not pc.any(result.traversals["wrong_way"]).as_py()
    assert result.routes["length_m"].to_numpy() == pytest.approx(3000, abs=200)


@pytest.fixture(scope="module")
def fleet(helsinki):
    return simulate_fleet(helsinki, FleetSettings(drivers=3, days=1, trip_m=300))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_save_replaces_earlier_fleet_and_deletes_stale_scores(fleet, tmp_path):
    replace(fleet, traces=fleet.traces[:10]).save(tmp_path)
    (tmp_path / ".DS_Store").touch()
    replace(fleet, scores=fleet.scores[:0]).save(tmp_path)
    assert read_files(tmp_path).keys() == {"traces.parquet", "simulation.truth", ".DS_Store"}
    assert len(pq.read_table(tmp_path / "traces.parquet")) == len(fleet.traces)


@pytest.mark.parametrize("has_earlier_fleet", [False, True])
@pytest.mark.parametrize("name", ["monday.csv", "scores.csv", "traces.parquet"])
def test_save_rejects_directory_with_user_file(fleet, tmp_path, name, has_earlier_fleet):
    if has_earlier_fleet:
        fleet.save(tmp_path)
    if name == "traces.parquet":
        pq.write_table(fleet.traces.drop_columns("simulated"), tmp_path / name)
    else:
        (tmp_path / name).write_text("driver_id,score\nd1,80\n")
    expected = read_files(tmp_path)
    with pytest.raises(DrivescapeError, match=f"did not write .*{name}"):
        fleet.save(tmp_path)
    assert read_files(tmp_path) == expected


def test_simulate_fleet_rejects_map_without_circuit(map_builder):
    map_builder.add_road((0, 0), (900, 0))
    with pytest.raises(DrivescapeError, match="no circuit"):
        simulate_fleet(map_builder.build_map(pois=False), FleetSettings())
