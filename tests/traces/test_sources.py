"""Finding trace files in directories and archives, their order, and their cache keys."""

import gzip
import lzma
import sqlite3
import zipfile
from contextlib import closing
from pathlib import PureWindowsPath

import geopandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from drivescape import read_traces
from drivescape.batch.execution import ExecutionOptions
from drivescape.batch.stored_traces import open_stored_traces
from drivescape.traces.options import ReadingOptions
from drivescape.traces.sources import TraceFile, remove_common_parent
from trace_files import CSV, FILES, encode_zip

ONE_FIX = "lat,lon\n1,2\n"


def write_points(path, lon=24.0):
    geopandas.GeoDataFrame({"load": [lon]}, geometry=[shapely.Point(lon, 60)], crs=4326).to_file(
        path
    )
    return path


def test_same_named_shapefiles_in_zip_use_matching_sidecars(tmp_path):
    members = []
    for lon in (24.0, 25.0):
        write_points(tmp_path / "a.shp", lon)
        members += [(file.name, file.read_bytes()) for file in tmp_path.glob("a.*")]
    (tmp_path / "both.zip").write_bytes(encode_zip(members))
    fixes = read_traces(tmp_path / "both.zip").to_pydict()
    assert fixes["lon"] == fixes["load"] == [24, 25]


def test_directory_scan_logs_only_possible_trace_files(tmp_path, caplog):
    for name in ("a.csv", ".old.csv", "b.dat", "._a.csv", "photo.jpg", "README.txt", "_SUCCESS"):
        (tmp_path / name).write_text(CSV)
    (tmp_path / "scores.csv").write_text("driver_id,score\nann,1\n")
    assert len(read_traces(tmp_path)) == 2
    unknown_warning, hidden_warning = caplog.messages
    assert "1 file with an unknown suffix" in unknown_warning
    assert "('b.dat')" in unknown_warning
    assert "('.old.csv')" in hidden_warning


def test_scores_file_with_positions_is_excluded_unless_passed_explicitly(tmp_path, caplog):
    for name in ("a.csv", "scores.csv"):
        (tmp_path / name).write_text(CSV)
    assert len(read_traces(tmp_path)) == 2
    assert "('scores.csv')" in caplog.text
    assert len(read_traces([tmp_path, tmp_path / "scores.csv"])) == 4


@pytest.mark.parametrize("uses_cache", [False, True])
def test_rows_are_ordered_by_path_date_with_or_without_cache(tmp_path, uses_cache):
    directory = tmp_path / "export-2024-06-01"
    expected = [f"{van}/2024-05-0{day}" for day in (6, 7) for van in ("van1", "van2")]
    for name in expected:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / f"{name}.csv").write_text(ONE_FIX)
    execution = ExecutionOptions(1, None, 100, cache=tmp_path / "cache" if uses_cache else None)
    files = [directory / f"{name}.csv" for name in reversed(expected)]
    for paths, ids in (
        ([directory], expected),
        ([directory / "van1", directory / "van2"], expected),
        (files, expected[::-1]),
    ):
        with open_stored_traces(paths, ReadingOptions(), tmp_path / "out", execution) as stored:
            (table,) = stored.map(lambda partition: partition.sort_by("row"))
            assert table.equals(read_traces(paths))
            assert table["trace_id"].to_pylist() == ids


@pytest.mark.parametrize("suffix", [".dbf", ".DBF", ".Prj", ".cpg", ".shx"])
def test_cache_key_changes_when_shapefile_sidecar_changes(tmp_path, suffix):
    path = write_points(tmp_path / "a[1].shp")
    sidecar = path.with_suffix(suffix.lower()).rename(path.with_suffix(suffix))
    identity = TraceFile(path, path).cache_key
    assert TraceFile(path, path).cache_key == identity
    sidecar.write_bytes(sidecar.read_bytes() + b" ")
    assert TraceFile(path, path).cache_key != identity


def test_cache_key_changes_when_geopackage_write_ahead_log_changes(tmp_path):
    path = write_points(tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        identity = TraceFile(path, path).cache_key
        content = path.read_bytes()
        connection.execute("CREATE TABLE notes (text)")
        assert path.read_bytes() == content
        assert TraceFile(path, path).cache_key != identity


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["C:/logs/a/x.csv", "c:/LOGS/b/x.csv"], ["a/x.csv", "b/x.csv"]),
        (
            ["C:/a/x.csv", "D:/a/x.csv", "//nas/gps/x.csv"],
            ["C/a/x.csv", "D/a/x.csv", "nas/gps/x.csv"],
        ),
    ],
)
def test_remove_common_parent_distinguishes_windows_drives(paths, expected):
    relative = remove_common_parent([PureWindowsPath(path) for path in paths])
    assert [path.as_posix() for path in relative] == expected


def test_directory_scan_reads_compressed_files_and_logs_unknown_suffixes(tmp_path, caplog):
    (tmp_path / "B.GPX.GZ").write_bytes(gzip.compress(FILES["drive.gpx"]))
    (tmp_path / "c.csv.xz").write_bytes(lzma.compress(CSV.encode()))
    (tmp_path / "notes.abc").write_text(CSV)
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        for name in ("van/a.csv", "__MACOSX/van/._a.csv", "van/b.csv"):
            archive.writestr(name, CSV)
    assert read_traces(tmp_path)["trace_id"].unique().to_pylist() == ["B", "c", "a", "b"]
    assert "notes.abc" in caplog.text


def test_hive_partitions_become_columns_and_share_trace_ids(tmp_path):
    for directory in ("driver_id=007/day=1", "driver_id=007/day=2", "driver_id=a%20b/day=1"):
        (tmp_path / directory).mkdir(parents=True)
        table = pa.table({"trip": [1, 1], "lat": [60.0, 60.1], "lon": [24.0, 24.1]})
        pq.write_table(table, tmp_path / directory / "part-0.parquet")
    fixes = read_traces(tmp_path).to_pydict()
    assert fixes["driver_id"] == ["007"] * 4 + ["a b"] * 2
    assert fixes["trace_id"] == ["007/1"] * 4 + ["a b/1"] * 2
    assert fixes["day"] == list("112211")
