"""Tests that `--cache` processes only new input, with the same output as an uncached run."""

import os

import pandas as pd
import pytest

from drivescape import annotate
from drivescape.batch.plan import Partition
from log_builder import LogBuilder
from match_helpers import assert_same_rows

TABLES_BY_COMMAND = {
    "annotate": ("fixes", "traversals", "routes", "trips", "stops", "visits", "passages"),
    "summarise": ("days", "coverage", "road_speeds", "stop_places"),
}


class DailyLogProject:
    """A directory with a map and the daily logs of two vans, on which cached commands run."""

    def __init__(self, map_builder, directory, run_command):
        self.map_builder = map_builder
        self.directory = directory
        self.run_command = run_command
        self.roads = map_builder.build_map()
        self.roads.save(directory / "map")

    def write_day(self, day_index, speed_m_s=10):
        log = LogBuilder((0, 0), day_index * 86_400)
        log = log.drive_to((2400, 0), speed_m_s).add_stop(900, 60).drive_to((0, 0))
        for vehicle_id in ("a", "b"):
            path = self.directory / "logs" / vehicle_id / f"2024-05-{day_index + 1:02}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            trace = log.make_trace(self.map_builder).drop(columns="trace_id")
            trace.assign(vehicle_id=vehicle_id).to_csv(path, index=False)

    def run_commands(self, name):
        """Run `annotate` and `summarise` in the subdirectory `name`, and return their tables."""
        root = self.directory / name
        options = ("--map", self.directory / "map", "--part-fixes", 900, "--workers", 1)
        sources = {"annotate": self.directory / "logs", "summarise": root / "annotate"}
        for command, source in sources.items():
            directories = ("--cache", root / f"{command}-cache", "--out", root / command)
            outcome = self.run_command(command, source, *options, *directories)
            assert outcome.code == 0, outcome.err
        return {
            table_name: pd.read_parquet(root / command / f"{table_name}.parquet")
            for command, table_names in TABLES_BY_COMMAND.items()
            for table_name in table_names
        }


@pytest.fixture
def log_project(high_street, tmp_path, cli):
    high_street.add_node((1500, 0), highway="traffic_signals")
    return DailyLogProject(high_street, tmp_path, cli)


def assert_tables_equal(actual, expected):
    for name in expected:
        pd.testing.assert_frame_equal(actual[name], expected[name], obj=name)


def test_only_last_partitions_are_matched_when_day_is_appended(log_project, monkeypatch, tmp_path):
    for day_index in range(6):
        log_project.write_day(day_index)
    log_project.run_commands("incremental")
    log_project.write_day(6)
    read_table = Partition.read_table
    partition_indices = []

    def record_and_read(partition):
        if partition.assignments:  # otherwise only the ids and times are read
            partition_indices.append(partition.index)
        return read_table(partition)

    monkeypatch.setattr(Partition, "read_table", record_and_read)
    tables = log_project.run_commands("incremental")
    assert 1 <= len(partition_indices) <= 2 < partition_indices[0]
    assert_tables_equal(tables, log_project.run_commands("uncached"))
    assert len(tables["stops"]) == 2 * (7 + 6)
    expected_trips = annotate(tmp_path / "logs", log_project.roads).trips.to_pandas()
    assert_same_rows(tables["trips"], expected_trips)


def test_checkpoints_of_changed_and_deleted_files_are_pruned(log_project, tmp_path):
    for day_index in range(4):
        log_project.write_day(day_index)
    log_project.run_commands("incremental")
    log_project.write_day(1, speed_m_s=12)
    (tmp_path / "logs/b/2024-05-03.csv").unlink()
    assert_tables_equal(
        log_project.run_commands("incremental"), log_project.run_commands("uncached")
    )
    incremental_file_count, uncached_file_count = (
        len(list((tmp_path / name / "annotate-cache").rglob("*")))
        for name in ("incremental", "uncached")
    )
    assert incremental_file_count == uncached_file_count


def test_edit_invalidates_cache_when_size_and_mtime_are_unchanged(log_project, tmp_path):
    log_project.write_day(0)
    log_project.run_commands("cached")
    path = tmp_path / "logs/a/2024-05-01.csv"
    status = path.stat()
    path.write_text(path.read_text().replace(",a\n", ",z\n"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert set(log_project.run_commands("cached")["trips"]["vehicle_id"]) == {"z", "b"}


@pytest.mark.parametrize("corruption", ["truncate", "overwrite", "delete"])
def test_corrupt_cache_files_are_recomputed(log_project, tmp_path, corruption):
    log_project.write_day(0)
    expected = log_project.run_commands("cached")
    for is_marker in (False, True):
        files = [path for path in tmp_path.glob("cached/*-cache/*/*") if path.is_file()]
        files = [path for path in files if (path.suffix == ".done") == is_marker]
        assert len(files) > 5
        for path in files:
            status = path.stat()
            path.chmod(0o644)
            if corruption == "delete":
                path.unlink()
                continue
            path.write_bytes(bytes(status.st_size) if corruption == "overwrite" else b"PAR1")
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert_tables_equal(log_project.run_commands("cached"), expected)


def test_published_partition_files_are_read_only(log_project, tmp_path):
    log_project.write_day(0)
    log_project.run_commands("cached")
    files = list(tmp_path.glob("cached/annotate/fixes.parquet/*"))
    assert {file.stat().st_mode & 0o222 for file in files} == {0}
