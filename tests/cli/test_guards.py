"""Input protection and output locking, which apply to every command."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest

from drivescape.cli.guards import guard_command
from drivescape.storage.files import begin_transaction, write_json
from drivescape.storage.locks import lock_output
from drivescape.storage.provenance import Provenance

HOLD_LOCK_SCRIPT = """
import sys, pathlib
from drivescape.storage.locks import lock_output
with lock_output(pathlib.Path(sys.argv[1]), is_directory=True):
    print(flush=True)
    input()
"""


@pytest.fixture
def map_directory(helsinki, tmp_path):
    helsinki.save(tmp_path / "m")
    return tmp_path / "m"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "zones --map m --out m/links.parquet",
        "zones --map m --out link/../m/pois.parquet",
        "zones --map link --out m/nodes.parquet",
        "build m --no-pois --out m",
        "cluster q/events.parquet --out q/events.parquet",
        "cluster q --out q/events.parquet",
        "drivers q/events.parquet --out q",
        "match q/fixes.csv --map m --format csv --out q",
        "zones --map m --samples q/fixes.csv --out q/fixes.csv",
    ],
)
def test_command_does_not_overwrite_its_input(cli, map_directory, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(map_directory)
    (tmp_path / "q").mkdir()
    drive = pd.DataFrame({"time": range(300), "lat": 60.17, "lon": 24.94})
    drive["lat"] += drive["time"] * 1e-4
    drive.to_parquet("q/events.parquet")
    if "csv" in command:
        drive.to_csv("q/fixes.csv", index=False)
    previous_files = read_files(tmp_path)
    outcome = cli(*command.split())
    assert (outcome.code, "is one of the inputs" in outcome.err) == (2, True)
    assert read_files(tmp_path) == previous_files


def test_map_directory_accepts_in_place_pois_and_other_outputs(
    cli, map_directory, helsinki_extract
):
    assert cli("pois", helsinki_extract, "--map", map_directory, "--out", map_directory).code == 0
    for _ in range(2):
        assert (
            cli("zones", "--map", map_directory, "--out", map_directory / "zones.parquet").code == 0
        )


def test_second_run_is_rejected_until_lock_holder_exits(cli, map_directory, tmp_path):
    command = ("build", map_directory, "--no-pois", "--out", tmp_path / "out")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_LOCK_SCRIPT, tmp_path / "out"], **pipes
    ) as lock_holder:
        lock_holder.stdout.readline()
        outcome = cli(*command)
        lock_holder.kill()
    assert (outcome.code, "Another run is writing" in outcome.err) == (2, True)
    assert cli(*command).code == 0
    assert not list((tmp_path / "out").glob(".*"))


def test_file_locks_in_one_directory_coexist_and_leave_no_directory(tmp_path):
    with (
        lock_output(tmp_path / "new/a.csv", is_directory=False),
        lock_output(tmp_path / "new/b.csv", is_directory=False),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_command_succeeds_when_console_cannot_encode_output(map_directory, tmp_path):
    command = [
        sys.executable,
        "-m",
        "drivescape",
        "build",
        map_directory,
        "--no-pois",
        "--out",
        "東京",
    ]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
    assert (tmp_path / "東京/links.parquet").is_file()


@pytest.mark.parametrize("is_released", [True, False])
def test_map_without_array_cache_is_loaded_and_cache_is_rebuilt(
    cli, repository_root, map_directory, tmp_path, is_released
):
    if is_released:
        map_directory = shutil.copytree(
            repository_root / "tests/stored/format-1/map", tmp_path / "old"
        )
    shutil.rmtree(map_directory / "arrays", ignore_errors=True)
    outcome = cli("zones", "--map", map_directory, "--out", tmp_path / "zones.parquet")
    assert (outcome.code, outcome.err) == (0, "")
    assert len(pd.read_parquet(tmp_path / "zones.parquet")) > 0
    assert (map_directory / "arrays").is_dir()


def test_optional_output_directory_with_dot_in_name_contains_its_provenance(tmp_path):
    def write_metrics(output_directory):
        write_json(output_directory / "metrics.json", {})
        return Provenance()

    with ExitStack() as lock_stack, begin_transaction():
        guard_command("evaluate", write_metrics, lock_stack)(output_directory=tmp_path / "v1.2")
    assert [path.name for path in tmp_path.iterdir()] == ["v1.2"]
    assert (tmp_path / "v1.2/provenance.json").is_file()
