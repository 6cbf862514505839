"""Files written by each release load completely and reproduce that release's results."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from drivescape import DriverModel, RoadMap, RoadZones, TurnModel, ZoneModel, assess_drivers, match
from drivescape.lights.model import LightModel
from drivescape.zones.model import TrainedEngine
from simulated_signals import draw_street


@pytest.fixture(params=["format-1", "format-2"])
def release_directory(request, repository_root, tmp_path):
    """A copy of one release's files, since loading a map may rewrite its arrays."""
    return shutil.copytree(repository_root / "tests/stored" / request.param, tmp_path / "stored")


@pytest.fixture
def expected_results(release_directory):
    return json.loads((release_directory / "answers.json").read_text())


@pytest.fixture
def roads(release_directory):
    return RoadMap.load(release_directory / "map")


def test_released_map_loads_and_matches(release_directory, roads, expected_results):
    for name in ("nodes", "links", "restrictions", "pois"):
        written = pq.read_table(release_directory / f"map/{name}.parquet")
        assert len(written)
        assert getattr(roads, name).select(written.column_names).equals(written)
    routes = match(release_directory / "simulated_fleet.parquet", roads).routes
    assert sum(routes["length_m"].to_pylist()) == pytest.approx(
        expected_results["driven_m"], rel=0.01
    )


def test_released_zone_model_predicts_recorded_values(release_directory, roads, expected_results):
    pieces = RoadZones(roads, ZoneModel.load(release_directory / "zones")).pieces()
    assert pieces.is_positive.sum(axis=0).tolist() == expected_results["zone_pieces"]
    assert pieces.probabilities.mean(axis=0) == pytest.approx(
        expected_results["mean_zone_probabilities"]
    )


@pytest.mark.parametrize("release_directory", ["format-1"], indirect=True)
def test_released_zone_model_uses_parent_weights_for_new_subtypes(release_directory):
    model = ZoneModel.load(release_directory / "zones")
    parent_weights = model.get_coefficients(
        ["bus_station", "supermarket", "place_of_worship"]
    ).weights
    assert parent_weights.any(axis=0).all()
    assert (
        model.get_coefficients(["bus_terminal", "wholesaler", "temple_or_mosque"]).weights
        == parent_weights
    ).all()


def test_released_engines_predict_recorded_values(release_directory, expected_results):
    for name, expected in expected_results["engines"].items():
        actual = TrainedEngine.load(release_directory / "engines" / name).predict_proba(
            expected_results["poi_counts"]
        )
        assert actual == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("release_directory", ["format-1"], indirect=True)
def test_context_engine_opens_as_a_zone_model(release_directory):
    context = TrainedEngine.load(release_directory / "engines/context")
    assert context.labels == ZoneModel.load(release_directory / "engines/context").labels


def test_released_turn_model_predicts_recorded_values(release_directory, roads, expected_results):
    actual = TurnModel.load(release_directory / "turns.parquet").probabilities(roads)
    assert actual == pytest.approx(expected_results["turn_probabilities"], abs=1e-5)


def test_released_driver_model_predicts_recorded_scores(release_directory, roads, expected_results):
    model = DriverModel.load(release_directory / "drivers")
    drivers = assess_drivers(
        release_directory / "simulated_fleet.parquet", model=model, roads=roads
    ).drivers
    assert drivers["score"].to_pylist() == pytest.approx(expected_results["driver_scores"], abs=0.5)
    model.save(release_directory / "again")
    reloaded = DriverModel.load(release_directory / "again")
    assert (
        assess_drivers(
            release_directory / "simulated_fleet.parquet", model=reloaded, roads=roads
        ).drivers
        == drivers
    )


@pytest.mark.parametrize("name", ["lights", "saved-again"])
def test_released_light_model_detects_recorded_lights(release_directory, expected_results, name):
    LightModel.load(release_directory / "lights").save(release_directory / "saved-again")
    actual = LightModel.load(release_directory / name).find_candidates(
        draw_street(["go", "stop"], seed=9)[0]
    )
    actual = actual.select_rows(actual.scores >= 0.5)
    assert actual.states.tolist() == expected_results["light_states"]
    assert actual.boxes == pytest.approx(np.array(expected_results["light_boxes"]), abs=2)


@pytest.mark.parametrize("release_directory", ["format-2"], indirect=True)
def test_annotated_result_can_be_summarised(cli, release_directory, expected_results):
    outcome = cli(
        "summarise",
        release_directory / "annotated",
        "--map",
        release_directory / "map",
        "--out",
        release_directory / "s",
    )
    assert outcome.code == 0
    assert outcome.out.startswith("Simulated vehicles: 1.")
    days = pq.read_table(
        release_directory / "s/days.parquet", columns=list(expected_results["days"][0])
    )
    assert days.to_pylist() == [pytest.approx(day) for day in expected_results["days"]]


def test_map_id_is_the_same_in_every_release(release_directory, roads):
    """Results record this id, so `summarise` would reject them if it changed."""
    version = json.loads((release_directory / "map/map.json").read_text())["format_version"]
    assert roads.id == {1: "faff995e63093fd0", 2: "53a283e7862c065e"}[version]
