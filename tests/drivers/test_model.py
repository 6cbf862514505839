import json

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest

from drivescape import DriverModel, DriverSettings, DrivescapeError, assess_drivers
from simulated_fleets import (
    NO_PTARL_SETTINGS,
    SMOOTH_PHASES,
    make_phase_trace,
    make_smooth_fleet,
    to_driver_frame,
)


@pytest.fixture(scope="module")
def assessment_without_ptarl(small_fleet):
    return assess_drivers(small_fleet.traces, scores=small_fleet.scores, settings=NO_PTARL_SETTINGS)


def test_loaded_model_output_is_independent_of_other_drivers(small_fleet, assessment, tmp_path):
    assessment.save(tmp_path)
    is_last_driver = pc.field("driver_id") == "simulated-12"
    single_result = assess_drivers(
        small_fleet.traces.filter(is_last_driver), model=DriverModel.load(directory=tmp_path)
    )
    expected, actual = (
        np.array(table["embedding"].to_pylist())
        for table in (assessment.embeddings.filter(is_last_driver), single_result.embeddings)
    )
    assert actual == pytest.approx(expected, abs=1e-5)
    score = to_driver_frame(single_result)["score"].item()
    assert score == pytest.approx(small_fleet.truth["drivers"][-1]["score"], abs=15)

    fleet_result = assess_drivers(
        small_fleet.traces, scores=small_fleet.scores, model=assessment.model
    )
    assert score == pytest.approx(to_driver_frame(fleet_result)["score"].iloc[-1])
    assert fleet_result.metrics["scores"] == {}
    out_of_fold_ids = fleet_result.scores.filter(pc.field("out_of_fold"))["driver_id"].unique()
    assert out_of_fold_ids.to_pylist() == ["simulated-10", "simulated-11", "simulated-12"]


def test_saved_model_stores_salted_hashes_instead_of_driver_ids(
    small_fleet, assessment, assessment_without_ptarl, tmp_path
):
    assessment.model.save(directory=tmp_path)
    assert not any(b"simulated-" in file.read_bytes() for file in tmp_path.iterdir())
    scored_drivers = DriverModel.load(tmp_path).scored_drivers
    assert scored_drivers.has_ids(["simulated-01", "simulated-12"]).tolist() == [True, False]

    other_hashes = assessment_without_ptarl.model.scored_drivers.hashes
    assert len(other_hashes) == len(small_fleet.scores)
    assert set(other_hashes).isdisjoint(scored_drivers.hashes)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_released_model_is_saved_with_hashed_ids_and_same_array_keys(
    repository_root, release, tmp_path
):
    model_directory = repository_root / "tests/stored" / release / "drivers"
    driver_ids = json.loads((model_directory / "model.json").read_text())["scored_drivers"]
    DriverModel.load(model_directory).save(tmp_path)
    assert driver_ids[0] not in (tmp_path / "model.json").read_text()
    is_scored = DriverModel.load(tmp_path).scored_drivers.has_ids([*driver_ids, "other"])
    assert is_scored.tolist() == [True] * len(driver_ids) + [False]
    with (
        np.load(model_directory / "arrays.npz") as expected,
        np.load(tmp_path / "arrays.npz") as actual,
    ):
        assert set(actual) == set(expected)


def test_load_rejects_missing_corrupt_or_newer_model(assessment, tmp_path):
    with pytest.raises(DrivescapeError, match=r"has no model\.json"):
        DriverModel.load(tmp_path)
    assessment.model.save(tmp_path)
    (tmp_path / "arrays.npz").write_bytes((tmp_path / "arrays.npz").read_bytes()[:999])
    with pytest.raises(DrivescapeError, match="damaged"):
        DriverModel.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(DrivescapeError, match="format 99"):
        DriverModel.load(tmp_path)


def test_model_predicts_scores_when_ptarl_is_disabled(
    small_fleet, assessment_without_ptarl, tmp_path
):
    result = assessment_without_ptarl
    assert (len(result.embeddings), result.notices) == (0, [])
    assert result.metrics["scores"]["Default scorer"]["kendall_tau"] > 0.5
    result.save(tmp_path)
    expected, actual = (
        to_driver_frame(assess_drivers(small_fleet.traces, model=model))["score"]
        for model in (result.model, DriverModel.load(tmp_path))
    )
    assert expected.notna().all()
    assert actual.tolist() == pytest.approx(expected.tolist())


def test_training_fails_when_ptarl_is_required_with_two_drivers():
    with pytest.raises(DrivescapeError, match=r"Too few drivers.*d0, d1"):
        assess_drivers(make_smooth_fleet(2), settings=DriverSettings(ptarl={"enabled": True}))


def test_score_is_null_when_trace_is_sparser_than_training_data(assessment):
    sparse_trace = make_phase_trace("sparse", SMOOTH_PHASES * 3, interval_s=15, speed_m_s=10)
    result = assess_drivers(pd.concat([make_smooth_fleet(1), sparse_trace]), model=assessment.model)
    assert to_driver_frame(result)["score"].isna().tolist() == [False, True]
    assert any(warning.startswith("No scores for sparse") for warning in result.notices)
