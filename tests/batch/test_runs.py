"""Tests that partitioned, distributed and resumed runs write the same tables as the library."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import NamedTuple

import geopandas
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client

from drivescape import DrivescapeError, annotate, match, summarise
from drivescape.batch import checkpoints
from drivescape.batch.cluster import open_cluster_pool
from match_helpers import assert_same_rows
from polling import wait_until

TABLE_NAMES = ("fixes", "traversals", "routes", "trips", "stops", "visits", "passages")
SMALL_PARTITIONS = ("--part-fixes", "200")


def assert_written_tables(directory, expected_result):
    for name in (name for name in TABLE_NAMES if hasattr(expected_result, name)):
        actual = pq.read_table(directory / f"{name}.parquet")
        assert_same_rows(actual.to_pandas(), getattr(expected_result, name).to_pandas())


def read_file_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def list_fix_checkpoints(output_directory):
    return list(output_directory.glob(".*/*.fixes"))


def start_module(*arguments):
    return subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stderr=subprocess.DEVNULL)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("worker_count", [1, 2])
def test_partitioned_annotate_equals_library_result(
    cli, helsinki, map_directory, fleet_csv, output_directory, worker_count
):
    options = ("--map", map_directory, "--out", output_directory, "--workers", worker_count)
    outcome = cli("annotate", fleet_csv, *options, *SMALL_PARTITIONS)
    assert (outcome.code, outcome.err) == (0, "")
    expected = annotate(fleet_csv, helsinki)
    assert len(expected.visits)
    assert_written_tables(output_directory, expected)
    file_stems = {path.stem for path in output_directory.iterdir()}
    assert file_stems == {*TABLE_NAMES, "report", "provenance"}
    assert f"Trips: {len(expected.trips)}," in (output_directory / "report.html").read_text("utf-8")


def test_text_formats_are_independent_of_partitioning(cli, map_directory, fleet_csv, tmp_path):
    command = ("match", fleet_csv, "--map", map_directory, "--workers", 1)
    formats = ("--format=csv", "--format=geojson", "--format=gpx")
    cli(*command, *formats, "--out", tmp_path / "expected")
    cli(*command, *formats, "--out", tmp_path / "actual", *SMALL_PARTITIONS)
    expected = read_file_contents(tmp_path / "expected")
    actual = read_file_contents(tmp_path / "actual")
    assert len(expected) == 8
    expected_gpx_lines = sorted(expected.pop("routes.gpx").splitlines())
    assert sorted(actual.pop("routes.gpx").splitlines()) == expected_gpx_lines
    assert actual == expected


def test_unreadable_files_are_logged_and_skipped(cli, map_directory, fleet_frame, tmp_path, caplog):
    log_directory = tmp_path / "logs"
    log_directory.mkdir()
    for trace_id, trace in fleet_frame.groupby("trace_id"):
        trace.to_csv(log_directory / f"{trace_id}.csv", index=False)
    (log_directory / "truncated.gpx").write_text("<gpx><trk>")
    (log_directory / "dangling.csv").symlink_to(tmp_path / "missing")
    for _ in range(2):  # the second run must not read the first run's tables as traces
        outcome = cli(
            "match", log_directory, "--map", map_directory, "--out", log_directory / "out"
        )
        assert (outcome.code, "2 of 26 files" in outcome.err) == (3, True)
        assert pq.read_metadata(log_directory / "out/fixes.parquet").num_rows == len(fleet_frame)
    assert all(name in caplog.text for name in ("truncated.gpx", "dangling.csv"))


def test_only_traces_are_read_when_output_is_inside_input_directory(
    cli, map_directory, fleet_frame, tmp_path
):
    log_directory = tmp_path / "logs"
    trace = fleet_frame[fleet_frame["trace_id"] == "van 0"]
    (log_directory / "out").mkdir(parents=True)
    trace.to_csv(log_directory / "fixes.csv", index=False)
    trace.to_csv(log_directory / "out/user.csv", index=False)
    shutil.copytree(map_directory, log_directory / "map")
    formats = [f"--format={name}" for name in ("parquet", "csv", "geojson", "gpx")]
    for name in ("out", "out", "second"):
        options = ("--map", map_directory, "--out", log_directory / name, *formats)
        assert cli("annotate", log_directory, *options).code == 0
        assert pq.read_metadata(log_directory / name / "fixes.parquet").num_rows == 2 * len(trace)


@pytest.mark.parametrize(
    ("exception", "exit_code"),
    [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 2)],
)
def test_interrupted_run_preserves_previous_output_and_resumes(
    cli, helsinki, map_directory, fleet_frame, fleet_csv, output_directory, monkeypatch, exception,
    exit_code,
):  # fmt: skip
    options = ("--map", map_directory, "--out", output_directory)
    previous_csv = fleet_csv.with_name("previous.csv")
    fleet_frame[:50].to_csv(previous_csv, index=False)
    cli("match", previous_csv, *options)
    (output_directory / "notes.txt").write_text("user file")
    previous_contents = read_file_contents(output_directory)
    write_arrow = checkpoints.write_arrow
    written_names = []

    def raise_on_sixth_write(table, path, **keywords):
        if path.suffix == ".fixes":
            written_names.append(path.name)
            if len(written_names) == 6:
                raise exception
        write_arrow(table, path, **keywords)

    monkeypatch.setattr(checkpoints, "write_arrow", raise_on_sixth_write)
    command = ("match", fleet_csv, *options, "--workers", 1, *SMALL_PARTITIONS)
    assert cli(*command).code == exit_code
    assert read_file_contents(output_directory) == previous_contents
    assert cli(*command).code == 0
    completed_name, interrupted_name = written_names[4:6]
    assert (written_names.count(completed_name), written_names.count(interrupted_name)) == (1, 2)
    assert_written_tables(output_directory, match(fleet_csv, helsinki))
    assert {path.name for path in output_directory.iterdir()} == previous_contents.keys()


def test_killed_run_is_not_resumed_when_settings_differ(
    cli, helsinki, map_directory, fleet_csv, output_directory
):
    options = ("--map", map_directory, "--out", output_directory, "--workers", 1)
    command = ("match", fleet_csv, *options, "--part-fixes", 100)
    with start_module("drivescape", *command, "--noise-m", 30) as process:
        wait_until(lambda: list_fix_checkpoints(output_directory))
        process.kill()
    assert not (output_directory / "fixes.parquet").exists()
    assert cli(*command).code == 0
    assert_written_tables(output_directory, match(fleet_csv, helsinki))
    assert len(list(output_directory.iterdir())) == 4


class DaskCluster(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@pytest.fixture
def dask_cluster():
    """A scheduler and two worker processes on the loopback interface."""
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        port = port_socket.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with ExitStack() as stack:
        scheduler = start_module("dask", "scheduler", "--port", port, *options)
        workers = [
            start_module("dask", "worker", address, "--nthreads", 1, "--no-nanny", *options)
            for _ in range(2)
        ]
        for process in (scheduler, *workers):
            stack.enter_context(process)
            stack.callback(process.kill)
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield DaskCluster(address, scheduler, workers)


def test_cluster_output_equals_library_result_when_worker_is_killed(
    cli, helsinki, helsinki_extract, map_directory, fleet_csv, output_directory, dask_cluster
):
    map_option = ("--map", map_directory)
    scheduler_option = ("--scheduler", dask_cluster.address)
    options = ("--out", output_directory, "--part-fixes", 100, *scheduler_option)
    with start_module("drivescape", "annotate", fleet_csv, *map_option, *options) as process:
        wait_until(lambda: list_fix_checkpoints(output_directory))
        dask_cluster.workers[0].send_signal(signal.SIGKILL)
        assert len(list_fix_checkpoints(output_directory)) < 20
    assert process.returncode == 0
    fixes_path = output_directory / "fixes.parquet"
    assert len(list(fixes_path.iterdir())) > 1
    expected = annotate(fleet_csv, helsinki)
    assert_written_tables(output_directory, expected)
    assert geopandas.read_parquet(output_directory / "routes.parquet").crs.equals("OGC:CRS84")

    summary_directory = output_directory.with_name("summary")
    summary_options = (*map_option, "--out", summary_directory, *scheduler_option)
    assert cli("summarise", output_directory, *summary_options).code == 0
    for name, table in summarise(expected, helsinki)._asdict().items():
        assert_same_rows(pd.read_parquet(summary_directory / f"{name}.parquet"), table.to_pandas())

    assert cli("match", fleet_csv, "--map", helsinki_extract, *options).code == 0
    assert_written_tables(output_directory, match(fleet_csv, helsinki))

    # A local run replaces the partitioned table only if it contains no other file.
    local_command = ("match", fleet_csv, *map_option, "--out", output_directory)
    (fixes_path / "notes.txt").write_text("user file")
    outcome = cli(*local_command)
    assert (outcome.code, "notes.txt" in outcome.err) == (2, True)
    (fixes_path / "notes.txt").unlink()
    assert cli(*local_command).code == 0
    assert fixes_path.is_file()


@pytest.mark.parametrize(
    ("role", "message"), [("scheduler", "was lost"), ("workers", "has had no workers")]
)
def test_cluster_pool_raises_when_processes_are_killed(dask_cluster, monkeypatch, role, message):
    monkeypatch.setattr("drivescape.batch.cluster._NO_WORKER_TIMEOUT_S", 2)
    with open_cluster_pool(dask_cluster.address, [], []) as pool:
        results = pool.map_items(time.sleep, [0, 60, 60], "Waiting")
        next(results)
        for process in dask_cluster.workers if role == "workers" else [dask_cluster.scheduler]:
            process.kill()
        with pytest.raises(DrivescapeError, match=message):
            next(results)


def test_each_task_validates_its_worker(dask_cluster, tmp_path):
    shared_directory = tmp_path / "shared"
    shared_directory.mkdir()
    with open_cluster_pool(dask_cluster.address, [shared_directory], [tmp_path]) as pool:
        shared_directory.rmdir()  # simulates a worker that joins later without this mount
        with pytest.raises(DrivescapeError, match="cannot access"):
            list(pool.map_items(abs, [1], "Working"))


def test_error_names_invalid_scheduler_address(cli, map_directory, fleet_csv, output_directory):
    options = ("--map", map_directory, "--out", output_directory)
    outcome = cli("match", fleet_csv, *options, "--scheduler", "invalid://127.0.0.1:1")
    assert outcome.code == 2
    assert "Cannot connect to a Dask scheduler at invalid" in outcome.err
    assert "dask scheduler --host 127.0.0.1 " in outcome.err


def test_work_directory_name_changes_when_any_module_changes(repository_root, tmp_path):
    shutil.copytree(repository_root / "pipeline", tmp_path / "code")
    script = (
        "from pathlib import Path\n"
        "from drivescape.batch.work_directory import open_work_directory\n"
        "with open_work_directory(Path('out'), None, [], None) as directory:\n"
        "    print(directory.path.name)"
    )

    def get_directory_name():
        environment = os.environ | {"PYTHONPATH": "code"}
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    original_name = get_directory_name()
    assert get_directory_name() == original_name
    with (tmp_path / "code/drivescape/matching/costs.py").open("a") as module:
        module.write("# changed\n")
    assert get_directory_name() != original_name
