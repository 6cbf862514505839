"""Naming vehicles from ids, file names and fixes, and grouping their traces."""

import numpy as np
import pandas as pd
import pytest

from drivescape import read_traces
from drivescape.traces.table import SinglePartition
from drivescape.traces.vehicles.assignment import GROUP_COLUMN, VEHICLE_COLUMN, assign_vehicles

MAY_13 = pd.Timestamp("2025-05-13T08:00:00Z")


def make_fixes(start_s=0, count=60, *, lat=48.0, interval_s=1):
    """Return a part of one endless drive east along `lat`, at about 7 m/s."""
    seconds = start_s + interval_s * np.arange(count)
    time = MAY_13 + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({"time": time, "lat": lat, "lon": (9 + seconds % 86_400 * 1e-4).round(6)})


def assign_files(directory, fixes_by_name, column=VEHICLE_COLUMN):
    """Write the files, and return the value of `column` for each, in the order of their names."""
    for name, fixes in fixes_by_name.items():
        path = directory / f"{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        fixes.to_csv(path, index=False)
    traces = read_traces([directory / f"{name}.csv" for name in fixes_by_name])
    return assign_vehicles(SinglePartition(traces), max_gap_s=1800)[column].to_pylist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["van1_2025-05-13", "van1_20250514"], ["van1", "van1"]),
        (["van1-day-1", "van1-day-2"], ["van1", "van1"]),
        (["van1_2025-05", "van1_13.05.2025"], ["van1", "van1"]),
        (["2025-05-13/van1", "2025-05-14/van1"], ["van1", "van1"]),
        (["20250513080000", "250514_080000"], ["vehicle", "vehicle"]),
        (["van1_250513", "van1_2025-05-14_2025-05-14"], ["van1", "van1"]),
        (["250513", "250514"], ["250513", "250514"]),
        (["bus_250520", "bus_250521"], ["bus_250520", "bus_250521"]),
        (["van1/2025/05/13", "van2/2025/05/14"], ["van1", "van2"]),
        (["a/20250513_080000_N", "a/RO/20250514_080000_E"], ["vehicle", "vehicle"]),
        (["log_page1", "log_page2"], ["log", "log"]),
        (["van1/2025-05-13", "van2/2025-05-14"], ["van1", "van2"]),
        (["north/van1_2025-05-13", "south/van2_2025-05-14"], ["van1", "van2"]),
        (["a/GPS_2025-05-13", "b/GPS_2025-05-14"], ["a/GPS", "b/GPS"]),
        (["a/2025_0513_080000_F", "b/2025_0514_080000_F"], ["a", "b"]),
        (["20250513_080000_NF", "20250514_080000_0012R"], ["vehicle", "vehicle"]),
        (["20000520", "20000129"], ["20000520", "20000129"]),
        (["bus_20190520", "bus_20190521"], ["bus_20190520", "bus_20190521"]),
        (["van1", "van2"], ["van1", "van2"]),
    ],
)
def test_vehicle_is_named_after_its_file_without_its_own_date(tmp_path, names, expected):
    assert (
        assign_files(tmp_path, dict(zip(names, map(make_fixes, (0, 86_400)), strict=True)))
        == expected
    )


@pytest.mark.parametrize("overlap", [0, 2])
def test_numbered_clips_are_one_vehicle_when_they_continue_each_other(tmp_path, overlap):
    starts_s = [0, 60, 120, 30_000, 30_060]
    clips = {
        f"{car}/GRMN{number + index:04}": make_fixes(start_s, 60 + overlap, lat=lat)
        for car, number, lat in (("a", 98, 48.0), ("b", 500, 48.1))
        for index, start_s in enumerate(starts_s)
    }
    assert assign_files(tmp_path, clips) == ["a/GRMN"] * 5 + ["b/GRMN"] * 5


@pytest.mark.parametrize(
    ("names", "expected_count"),
    [
        (["0001", "0002"], 1),
        (["export", "export (1)"], 1),
        (["08-59-00", "08-59-59", "09-01-00"], 1),
        (["rows_0-59", "rows_60-119", "rows_120-179"], 1),
        (["20000520", "20000129"], 2),
        (["van1", "van2", "van3"], 3),
    ],
)
def test_continuing_files_are_one_vehicle_only_when_number_may_count(
    tmp_path, names, expected_count
):
    files = {name: make_fixes(60 * index) for index, name in enumerate(names)}
    assert len(set(assign_files(tmp_path, files))) == expected_count


def test_numbered_files_are_separate_vehicles_when_positions_do_not_continue(tmp_path):
    files = {f"log{index}": make_fixes(60 * index, lat=48 + index / 100) for index in range(3)}
    assert assign_files(tmp_path, files) == list(files)


def test_rounded_copy_without_id_takes_vehicle_id_of_original(tmp_path):
    original = make_fixes(count=100, lat=48.0000042).assign(vehicle_id="V1")
    assert assign_files(tmp_path, {"a": original, "b": make_fixes(50, 100)}) == ["V1", "V1"]


@pytest.mark.parametrize(
    "spans",
    [
        {"export": (0, 100), "weekly": (50, 100)},
        {"export": (20, 30), "weekly": (0, 100)},
        {"export": (0, 100), "export (1)": (0, 100)},
    ],
)
def test_files_are_one_vehicle_when_they_share_fixes(tmp_path, spans):
    files = {name: make_fixes(*span) for name, span in spans.items()}
    assert assign_files(tmp_path, files) == ["export", "export"]


def test_files_are_separate_vehicles_when_only_their_first_fix_is_equal(tmp_path):
    other_fixes = make_fixes(count=90)
    other_fixes.loc[1:, "lat"] += 0.001
    assert assign_files(tmp_path, {"a": make_fixes(), "b": other_fixes}) == ["a", "b"]


def test_whole_trace_under_unrelated_name_is_reported(tmp_path, caplog):
    assert assign_files(tmp_path, {"van1": make_fixes(), "van2": make_fixes()}) == ["van1", "van2"]
    assert "'van1' and 'van2' hold the same fixes" in caplog.text


def test_group_ends_at_long_gap_or_after_a_week_without_one(tmp_path):
    days = {
        f"day-{day}": make_fixes(day * 86_400, 144 - 6 * (day == 8), interval_s=600)
        for day in range(10)
    }
    assert assign_files(tmp_path, days, GROUP_COLUMN) == ["day-0"] * 7 + ["day-7"] * 2 + ["day-9"]
