"""The `drivers` command."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import geopandas
import pandas as pd
import pytest
from distributed import LocalCluster

from drivescape import ZoneModel
from simulated_fleets import make_fleet_trace, simulate_positions, simulate_small_fleet

MARKUP = "<script>alert(1)</script>"
NO_TORCH_SCRIPT = """
import sys
from drivescape.cli import main

class TorchBlocker:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, TorchBlocker)
main()
"""


@pytest.fixture
def fast_params(tmp_path):
    (tmp_path / "params.yaml").write_text("drivers: {folds: 2, ptarl: {steps: 10}}")
    return "--params", tmp_path / "params.yaml"


def test_drivers_marks_simulated_fleet_and_applies_saved_model(
    cli, helsinki, fast_params, tmp_path
):
    helsinki.save(tmp_path / "map")
    map_option = ("--map", tmp_path / "map")
    fleet = tmp_path / "fleet"
    output_directory = tmp_path / "out"
    assert cli("simulate", *map_option, "--drivers", 6, "--out", fleet).code == 0
    assert cli("drivers", fleet, *map_option, *fast_params, "--out", output_directory).code == 0
    page = (output_directory / "report.html").read_text("utf-8")
    assert all(text in page for text in ("Simulated data", "OpenStreetMap"))
    assert geopandas.read_parquet(output_directory / "risky_areas.parquet").crs == "OGC:CRS84"
    assert (
        json.loads((output_directory / "metrics.json").read_text())["scores"]["Default scorer"][
            "count"
        ]
        == 4
    )
    (run,) = json.loads((output_directory / "provenance.json").read_text())["runs"]
    assert [record["id"] for record in run["provenance"]["maps"]] == [helsinki.id]
    assert run["provenance"]["models"].keys() == {"driver_model", "zone_model"}

    applied = cli(
        "drivers", fleet, "--model", output_directory / "model", "--out", tmp_path / "applied"
    )
    assert applied.code == 0
    assert pd.read_parquet(tmp_path / "applied/scores.parquet")["score"].notna().sum() > 30
    assert (
        cli(
            "drivers", fleet, "--model", output_directory, "--step-s", 5, "--out", output_directory
        ).code
        == 2
    )


def test_drivers_reads_spreadsheet_scores_and_ignores_own_output_in_trace_directory(
    cli, fast_params, tmp_path
):
    directory = tmp_path / "traces"
    names = ["007", "7", "Jörg", MARKUP]
    directory.mkdir()
    for index, name in enumerate(names):
        points = simulate_positions(*[(10, index / 2, 0), (10, -index / 2, 0)] * 5)
        make_fleet_trace(points, driver_id=name, trace_id=1).to_csv(
            directory / f"{index}.csv", index=False
        )
    rows = [f"{name};1;{90 - 10 * index},5" for index, name in enumerate(names)]
    text = "\r\n".join(["Ratings, May", "Driver;Trip;Score (0-100)", *rows, ";;"])
    (directory / "ratings.csv").write_text(text, "utf-8-sig")
    for _ in range(2):
        arguments = ("--scores", directory / "ratings.csv", "--out", directory / "out")
        assert cli("drivers", directory, *fast_params, *arguments).code == 0
    target_scores = pd.read_parquet(directory / "out/drivers.parquet").set_index("driver_id")[
        "given_score"
    ]
    assert target_scores[names].tolist() == [90.5, 80.5, 70.5, 60.5]
    page = (directory / "out/report.html").read_text("utf-8")
    assert MARKUP not in page
    assert "Simulated" not in page


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_drivers_output_is_identical_on_workers_and_dask_when_a_file_is_skipped(
    cli, helsinki, fast_params, tmp_path
):
    helsinki.save(tmp_path / "map")
    simulate_small_fleet(helsinki).save(tmp_path / "fleet")
    command = ("drivers", tmp_path / "fleet", "--map", tmp_path / "map", *fast_params, "--out")
    assert cli(*command, tmp_path / "single").code == 0

    # The provenance differs, since it covers the input files.
    expected_files = set(tmp_path.glob("single/*.*")) - {tmp_path / "single/provenance.json"}

    (tmp_path / "fleet/broken.gpx").write_text("<gpx><trk>")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", processes=False, protocol="tcp", **options) as cluster:
        for name, value in (("workers", 2), ("scheduler", cluster.scheduler_address)):
            outcome = cli(*command, tmp_path / name, f"--{name}", value, "--part-fixes", 2000)
            assert outcome.code == 3
            assert "1 of 2 files could not be read" in outcome.err
            for file in expected_files:
                assert (tmp_path / name / file.name).read_bytes() == file.read_bytes(), file.name


def test_drivers_falls_back_to_vehicle_id_regardless_of_partitioning(cli, tmp_path):
    points = simulate_positions(*[(10, 1, 0), (10, -1, 0)] * 8)
    frames = [
        make_fleet_trace(
            points, range(start_s, start_s + 160), vehicle_id=f"van{van}", trace_id=f"{van}-{trip}"
        )
        for trip, start_s in enumerate((0, 200, 400))
        for van in range(2)
    ]
    pd.concat(frames).drop(columns="driver_id").to_csv(tmp_path / "log.csv", index=False)
    command = ("drivers", tmp_path / "log.csv", "--no-ptarl", "--slots", "calendar", "--out")
    assert cli(*command, tmp_path / "single").code == 0
    assert cli(*command, tmp_path / "partitioned", "--part-fixes", 200, "--workers", 1).code == 0
    drivers = pd.read_parquet(tmp_path / "single/drivers.parquet")
    assert drivers["driver_id"].tolist() == ["van0", "van1"]
    assert "each vehicle counts as one driver" in (tmp_path / "single/report.html").read_text(
        "utf-8"
    )
    for file in (tmp_path / "single").glob("*.parquet"):
        pd.testing.assert_frame_equal(
            pd.read_parquet(tmp_path / "partitioned" / file.name), pd.read_parquet(file)
        )


def test_drivers_rejects_zone_model_without_map(cli, tmp_path):
    outcome = cli("drivers", "log.csv", "--zone-model", "custom", "--out", tmp_path)
    assert (outcome.code, "--zone-model requires --map" in outcome.err) == (2, True)


def test_drivers_keeps_previous_output_when_run_fails(
    cli, helsinki, fast_params, tmp_path, monkeypatch
):
    def raise_disk_error(*_):
        raise OSError("No space left")

    def read_output_files():
        return {file: file.read_bytes() for file in output_directory.rglob("*") if file.is_file()}

    simulate_small_fleet(helsinki).save(tmp_path / "fleet")
    output_directory = tmp_path / "out"
    command = ("drivers", tmp_path / "fleet", *fast_params, "--out", output_directory)
    assert cli(*command).code == 0
    previous_files = read_output_files()
    monkeypatch.setattr("drivescape.cli.commands.drivers.build_driver_page", raise_disk_error)
    assert cli(*command, "--seed", 1).code == 2
    assert read_output_files() == previous_files


def test_drivers_runs_without_embeddings_when_torch_is_missing(tmp_path):
    frames = (make_fleet_trace(simulate_positions((100, 0, 0)), driver_id=name) for name in "abc")
    pd.concat(frames).to_csv(tmp_path / "log.csv", index=False)
    command = [sys.executable, "-c", NO_TORCH_SCRIPT, "drivers", tmp_path / "log.csv", "--out"]
    for options, expected_status in (((), 0), (("--ptarl",), 2)):
        arguments = [*command, tmp_path / "out", *options]
        process = subprocess.run(arguments, capture_output=True, text=True, check=False)
        assert process.returncode == expected_status
        assert re.search(r"pip install .*\[torch\]", process.stderr)
    assert pd.read_parquet(tmp_path / "out/drivers.parquet")["risk_index"].notna().sum() == 3


@pytest.mark.parametrize("name", ["envirocar", "gotrack"])
def test_drivers_ranks_real_fleet_by_risk_index_without_scores(
    cli, shared_directory, fast_params, tmp_path, name
):
    traces = shared_directory / "data/behaviour" / name / f"{name}.parquet"
    outcome = cli("drivers", traces, *fast_params, "--out", tmp_path)
    assert "none are predicted" in outcome.out
    drivers = pd.read_parquet(tmp_path / "drivers.parquet")
    assert len(drivers) >= 7
    assert 10 < drivers["distance_km"].sum() / drivers["driving_h"].sum() < 100
    assert "ranked by <b>risk index" in (tmp_path / "report.html").read_text("utf-8")


def test_drivers_uses_match_settings_and_zone_model_from_params(cli, helsinki, tmp_path):
    pretrained_model = ZoneModel.pretrained()
    custom_model = replace(
        pretrained_model, labels=["market", "kind", *pretrained_model.labels[2:]]
    )
    custom_model.save(tmp_path / "custom")
    helsinki.save(tmp_path / "map")
    fleet = simulate_small_fleet(helsinki)
    fleet.save(tmp_path / "fleet")
    params = tmp_path / "params.yaml"
    sections = (
        "drivers: {folds: 2, ptarl: {steps: 2}}\nzones: {model: custom}\nmatch: {noise_m: %s}"
    )

    def run_drivers(noise_m):
        params.write_text(sections % noise_m)
        options = ("--map", tmp_path / "map", "--params", params, "--out", tmp_path / "out")
        assert cli("drivers", tmp_path / "fleet", *options).code == 0
        return pd.read_parquet(tmp_path / "out/drivers.parquet")

    default_result = run_drivers("null")
    assert "shopping_zone_km" not in default_result
    assert default_result["market_km"].sum() > 1
    assert not default_result["market_km"].equals(run_drivers(60)["market_km"])
    events = pd.read_parquet(tmp_path / "out/events.parquet")
    assert (events["kind"].str.startswith("harsh").all(), events["zone_kind"].dtype) == (True, bool)
