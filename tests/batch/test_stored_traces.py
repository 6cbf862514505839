"""Tests that reading a file in chunks returns the same table as `read_traces`."""

import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drivescape import DrivescapeError, read_traces
from drivescape.batch import plan, reading
from drivescape.batch.execution import ExecutionOptions
from drivescape.batch.stored_traces import open_stored_traces
from drivescape.traces.options import ReadingOptions

ROW_COUNT = 1200


def make_csv(header, format_row):
    return "\n".join([header, *map(format_row, range(ROW_COUNT))]) + "\n"


def format_position(row):
    return f"60.{170_000 + row:06}00001,24.{940_000 + row:06}00001"


def format_time(minute):
    return f"{minute // 60 % 24:02}:{minute % 60:02}:00"


def is_final_row(row):
    return row > ROW_COUNT - 20


CSV_CASES = {
    "interleaved vehicles": make_csv(
        "vehicle,lat,lon", lambda i: f"v{i * 7 % 13},{format_position(i)}"
    ),
    "day-first dates, unambiguous only in final rows": make_csv(
        "time,lat,lon",
        lambda i: f"{13 if is_final_row(i) else 1}/02/2024 {format_time(i)},{format_position(i)}",
    ),
    "trip id of two drivers in different chunks": make_csv(
        "driver,trip,lat,lon",
        lambda i: (
            f"{'b' if i > 600 else 'a'},{1 if i < 20 or is_final_row(i) else i // 50 + 2},"
            f"{format_position(i)}"
        ),
    ),
    "leading zeros and decimals in final rows": make_csv(
        "lat,lon,code,load",
        lambda i: f"{format_position(i)},{'007,1.50' if is_final_row(i) else '7,2'}",
    ),
    "columns empty except in final rows": make_csv(
        "lat,lon,load,", lambda i: f"{format_position(i)},{'3,note' if is_final_row(i) else ','}"
    ),
    "heading -1, then -90": make_csv(
        "lat,lon,heading", lambda i: f"{format_position(i)},{-90 if is_final_row(i) else -1}"
    ),
    "title, unit row, quoted newlines and total row": make_csv(
        "Van log\n\nname;lat;lon;speed\n;deg;deg;km/h",
        lambda i: f'"a\nb;{i}";{format_position(i).replace(",", ";").replace(".", ",")};36',
    )
    + "Total;;;9\n",
    "times of day across midnight": make_csv(
        "time,lat,lon", lambda i: f"{format_time(2 * i)},{format_position(i)}"
    ),
    "start-up dates and outliers of interleaved vehicles": make_csv(
        "vehicle,time,lat,lon",
        lambda i: (
            f"v{i % 3},{i if i < 300 else 1_715_000_000 + i + 9**8 * (i % 97 == 0)},"
            f"{format_position(i)}"
        ),
    ),
    "week rollover in final rows": make_csv(
        "time,lat,lon",
        lambda i: f"{1_715_000_000 + i - 1024 * 604_800 * (i > 700)},{format_position(i)}",
    ),
    "repeated hour across chunks, without seconds": make_csv(
        "local_time,lat,lon",
        lambda i: f"2025-10-26 {format_time(170 + i // 8 - 60 * (i >= 560))},{format_position(i)}",
    ),
    "UTC offsets only in final rows": make_csv(
        "time,lat,lon",
        lambda i: f"2024-05-01T{format_time(i)}{'Z' * is_final_row(i)},{format_position(i)}",
    ),
    "chunks with only invalid positions": make_csv(
        "lat,lon", lambda i: "99.99999999999,999.9999999999" if i < 500 else format_position(i)
    ),
    "input column named row": make_csv("row,lat,lon", lambda i: f"{i},{format_position(i)}"),
    "repeating id column": make_csv("id,lat,lon", lambda i: f"{i % 9},{format_position(i)}"),
    "WKT lines": make_csv("wkt", lambda i: f'"LINESTRING (24.9{i} 60.17, 24.9{i} 60.18)"'),
    "speed unit inferable only from final rows": make_csv(
        "time,lat,lon,speed",
        lambda i: f"{i},{60 + max(i - 900, 0) * 9e-5:.9f},24,{36 * (i > 900) + 1}",
    ),
    "boolean column with text in final rows": make_csv(
        "lat,lon,valid",
        lambda i: f"{format_position(i)},{'until May' if is_final_row(i) else i % 2}",
    ),
    "signals identifiable only from final rows": make_csv(
        "time,lat,lon,acc,mode,odometer",
        lambda i: (
            f"{i},{60 + max(i - 900, 0) * 9e-5:.9f},24,{int(i > 900)},"
            f"{'car' if i > 900 else 'still'},{5000 + max(i - 900, 0) / 100:.3f}"
        ),
    ),
    "signal columns with other values in final rows": make_csv(
        "lat,lon,ignition,activity,odometer_m",
        lambda i: f"{format_position(i)},{'x,x,x' if is_final_row(i) else f'{i % 2},walk,{i}'}",
    ),
    "unique trip id per row": make_csv(
        "trip,time,lat,lon", lambda i: f"{i},{i},{format_position(i)}"
    ),
    "elapsed seconds in the range of serial dates": make_csv(
        "time,lat,lon", lambda i: f"{30_998 + i / 500:.3f},{format_position(i)}"
    ),
}


def read_partitions(tmp_path, path, *, by_driver=False, cache_directory=None):
    execution = ExecutionOptions(workers=1, scheduler=None, part_fixes=100, cache=cache_directory)
    with open_stored_traces(
        [path], ReadingOptions(), tmp_path / "out", execution, by_driver=by_driver
    ) as stored_traces:
        return list(stored_traces.map(lambda table: table))


def merge_partitions(partitions):
    return pa.concat_tables(partitions).sort_by("row")


@pytest.fixture
def csv_path(tmp_path):
    return tmp_path / "log.csv"


@pytest.mark.parametrize("case", CSV_CASES)
def test_chunked_csv_equals_read_traces(tmp_path, csv_path, case):
    csv_path.write_text(CSV_CASES[case])
    assert merge_partitions(read_partitions(tmp_path, csv_path)).equals(read_traces(csv_path))


@pytest.mark.parametrize(
    "case",
    [
        "leading zeros and decimals in final rows",
        "trip id of two drivers in different chunks",
        "repeated hour across chunks, without seconds",
    ],
)
def test_chunk_facts_are_restored_from_cache(tmp_path, csv_path, monkeypatch, case):
    csv_path.write_text(CSV_CASES[case])
    read_partitions(tmp_path, csv_path, cache_directory=tmp_path / "cache")
    monkeypatch.setattr(reading, "read_trace_file", None)  # fails unless every chunk is cached
    partitions = read_partitions(tmp_path, csv_path, cache_directory=tmp_path / "cache")
    assert merge_partitions(partitions).equals(read_traces(csv_path))


@pytest.mark.parametrize("row_group_size", [70, ROW_COUNT])
def test_directory_of_mixed_formats_equals_read_traces(tmp_path, row_group_size):
    directory = tmp_path / "logs"
    directory.mkdir()
    (directory / "a.csv.gz").write_bytes(gzip.compress(CSV_CASES["interleaved vehicles"].encode()))
    (directory / "c.csv").write_text("lat,lon,vehicle,load\n60,24,v1,full\n")
    frame = pd.read_csv(directory / "a.csv.gz").assign(load=2)
    pq.write_table(pa.table(frame), directory / "b.parquet", row_group_size=row_group_size)
    partitions = read_partitions(tmp_path, directory)
    expected = read_traces(directory)
    assert merge_partitions(partitions).equals(expected)
    assert len(partitions) > 10
    trace_ids = pa.concat_arrays([table["trace_id"].unique() for table in partitions])
    assert trace_ids.to_pylist() == expected["trace_id"].unique().to_pylist()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-16", "\r\n"), ("cp1252", "\r")])
def test_chunked_text_is_decoded_in_excel_encodings(tmp_path, encoding, newline):
    text = make_csv(
        "driver,lat,lon", lambda i: f"{'Müller' if is_final_row(i) else i % 7},{format_position(i)}"
    )
    path = tmp_path / "log.txt"
    path.write_text(text, encoding, newline=newline)
    table = merge_partitions(read_partitions(tmp_path, path))
    assert table.equals(read_traces(path))
    assert (len(table), table["driver_id"][-1].as_py()) == (ROW_COUNT, "Müller")


def test_partitions_have_fewer_rows_when_rows_are_wide(tmp_path):
    columns = {"trip": [row // 5 for row in range(400)], "lat": [60.0] * 400, "lon": [24.0] * 400}
    columns |= {f"note {index}": ["x" * 60] * 400 for index in range(40)}
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table(columns), path)
    partitions = read_partitions(tmp_path, path)
    assert max(map(len, partitions)) <= 15
    assert merge_partitions(partitions).equals(read_traces(path))


def test_by_driver_assigns_each_driver_to_one_partition(tmp_path, csv_path):
    csv_path.write_text(
        make_csv("driver,trip,lat,lon", lambda i: f"d{i // 10 % 6},t{i // 10},{format_position(i)}")
    )
    partitions = read_partitions(tmp_path, csv_path, by_driver=True)
    driver_ids = [table["driver_id"].unique().to_pylist() for table in partitions]
    assert driver_ids == [[f"d{index}"] for index in range(6)]


def test_by_driver_groups_vehicle_across_files_with_different_id_columns(tmp_path):
    directory = tmp_path / "logs"
    directory.mkdir()
    (directory / "a.csv").write_text(
        make_csv("vehicle,trip,lat,lon", lambda i: f"{i % 2},a{i % 2},{format_position(i)}")
    )
    (directory / "b.csv").write_text(
        make_csv(
            "driver,vehicle,trip,lat,lon",
            lambda i: f"{'x' if i % 2 else ''},0,b{i % 2},{format_position(i)}",
        )
    )
    partitions = read_partitions(tmp_path, directory, by_driver=True)
    trace_ids = [table["trace_id"].unique().to_pylist() for table in partitions]
    assert trace_ids == [["a0", "b0"], ["a1"], ["b1"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CSV_CASES["interleaved vehicles"].replace(format_position(1000), "north,24"),
            "line 1002, column 'lat'",
        ),
        (
            make_csv("time,lat,lon", lambda i: f"01/02/2024 {format_time(i)},{format_position(i)}"),
            "line 2,.*month first",
        ),
        (
            make_csv(
                "time,lat,lon",
                lambda i: (
                    f"{'13/02' if i < 5 else '02/13' if is_final_row(i) else '02/02'}/2024 "
                    f"{format_time(i)},{format_position(i)}"
                ),
            ),
            "fits the other rows",
        ),
    ],
    ids=["invalid latitude", "ambiguous dates", "conflicting date orders"],
)
def test_parse_error_is_reported_and_no_output_is_created(tmp_path, csv_path, text, message):
    csv_path.write_text(text)
    with pytest.raises(DrivescapeError, match=message):
        read_partitions(tmp_path, csv_path)
    assert not (tmp_path / "out").exists()


def test_trace_is_rejected_when_it_exceeds_max_fix_count(tmp_path, csv_path, monkeypatch):
    monkeypatch.setattr(plan, "MAX_TRACE_FIXES", 1000)
    csv_path.write_text(make_csv("lat,lon", format_position))
    with pytest.raises(DrivescapeError, match="'log' has 1,200 fixes"):
        read_partitions(tmp_path, csv_path)
