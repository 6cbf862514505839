"""The clock checks, through `read_traces`."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from drivescape import read_traces
from drivescape.storage.tables import times_to_seconds

DAY_S = 86_400
ROLLOVER_S = 1024 * 7 * DAY_S
DEGREES_PER_METRE = 1 / 111_200


def to_unix_s(text):
    return pd.Timestamp(text).timestamp()


START_S = to_unix_s("2024-05-07T09:00:00Z")


def make_frame(time_s, north_m):
    times = pd.to_datetime(np.round(np.asarray(time_s, float), 3) * 1000, unit="ms", utc=True)
    return pd.DataFrame({"time": times, "lat": 48 + north_m * DEGREES_PER_METRE, "lon": 9.0})


def read_times_s(source, **options):
    return times_to_seconds(read_traces(source, **options)["time"])


def assert_times_equal(actual_s, expected_s):
    np.testing.assert_allclose(actual_s, expected_s, rtol=0, atol=0.01)


def make_drive(fix_count=60, interval_s=5):
    """Return the times and the distances north of a drive at 10 m/s."""
    elapsed_s = np.arange(fix_count, dtype=float) * interval_s
    return START_S + elapsed_s, 10 * elapsed_s


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("rows", "wrong_start"),
    [
        (slice(0, 5), "1970-01-01"),
        (slice(0, 5), "1980-01-06"),
        (slice(0, 40), "2000-01-01"),
        (slice(0, 5), "2080-01-06"),
        (slice(0, 5), "2024-01-01"),
        (slice(30, 34), "2000-01-01"),
        (slice(30, 31), "2024-12-01"),
        (slice(30, 31), "2024-05-07T14:00"),
        (slice(20, 35), "2024-05-04T03:00"),
        (slice(59, 60), "2024-12-07T09:04:55"),
    ],
)
def test_wrong_times_of_regular_log_are_corrected(caplog, rows, wrong_start, step):
    expected_s, north_m = make_drive()
    time_s = expected_s.copy()
    time_s[rows] += to_unix_s(wrong_start) - time_s[rows.start]
    assert_times_equal(read_times_s(make_frame(time_s, north_m)[::step]), expected_s[::step])
    assert f"Corrected {rows.stop - rows.start} timestamp" in caplog.text


@pytest.mark.parametrize("row", [0, 30, 59])
@pytest.mark.parametrize("wrong_time", ["1970-01-01", "2000-01-01", "2023-09-01", "2024-12-01"])
def test_undetermined_time_becomes_null(caplog, row, wrong_time):
    elapsed_s = np.cumsum(np.random.default_rng(0).choice([3, 4, 5], 60))
    time_s = START_S + elapsed_s
    expected_s = np.where(np.arange(60) == row, np.nan, time_s)
    time_s[row] = to_unix_s(wrong_time)
    assert_times_equal(read_times_s(make_frame(time_s, 10 * elapsed_s)), expected_s)
    assert "Excluded 1 timestamp with a start-up date or an outlying value" in caplog.text


def test_outlier_is_found_in_file_that_is_sorted_by_time():
    time_s, north_m = make_drive()
    time_s[30] += 208.3 * DAY_S
    frame = make_frame(time_s, north_m).sort_values("time")
    assert_times_equal(read_times_s(frame), np.r_[np.delete(time_s, 30), np.nan])


def test_outlier_in_an_earlier_drive_is_corrected():
    expected_s, north_m = make_drive(400)
    time_s = expected_s.copy()
    time_s[350] = time_s[20] + 1
    assert_times_equal(read_times_s(make_frame(time_s, north_m)), expected_s)


def test_start_up_dates_in_shuffled_file_become_null():
    time_s, north_m = make_drive()
    time_s[:5] -= START_S
    order = np.random.default_rng(0).permutation(60)
    expected_s = np.where(order < 5, np.nan, time_s[order])
    assert_times_equal(read_times_s(make_frame(time_s[order], north_m[order])), expected_s)


@pytest.mark.parametrize("rows", [slice(0, 10), slice(10, 60), slice(20, 40)])
@pytest.mark.parametrize("direction", [-1, 1])
def test_partial_week_rollover_is_corrected(caplog, rows, direction):
    expected_s, north_m = make_drive()
    time_s = expected_s.copy()
    time_s[rows] += direction * ROLLOVER_S
    assert_times_equal(read_times_s(make_frame(time_s, north_m)), expected_s)
    assert "by 1,024 weeks" in caplog.text


def test_week_rollover_of_one_vehicle_is_corrected_from_the_others():
    time_s, north_m = make_drive()
    frames = [make_frame(time_s - shift_s, north_m) for shift_s in (0, ROLLOVER_S)]
    fleet = pd.concat(frames, keys=["a", "b"], names=["vehicle", None]).reset_index(0)
    assert_times_equal(read_times_s(fleet), np.tile(time_s, 2))


@pytest.mark.parametrize(
    ("name", "options", "is_corrected"),
    [
        ("van-20240507.csv", {}, True),
        ("van.csv", {"date": dt.date(2024, 1, 1)}, True),
        ("van.csv", {}, False),
        ("van-2021-03-01.csv", {}, False),
    ],
)
def test_week_rollover_of_whole_log_needs_a_reference_date(
    tmp_path, caplog, name, options, is_corrected
):
    time_s, north_m = make_drive()
    make_frame(time_s - ROLLOVER_S, north_m).to_csv(tmp_path / name, index=False)
    expected_s = time_s if is_corrected else time_s - ROLLOVER_S
    assert_times_equal(read_times_s(tmp_path / name, **options), expected_s)
    assert ("set date (--date)" in caplog.text) != is_corrected


def read_berlin_times_s(time_s):
    frame = make_frame(time_s, np.zeros(len(time_s)))
    frame["time"] = frame["time"].dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    return read_times_s(frame, time_zone="Europe/Berlin")


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    "minutes",
    [
        np.arange(-70, 70, 2),
        np.arange(-10, 10),
        np.arange(-70, -30),
        np.arange(30, 70),
        np.arange(-150, 150, 60),
        np.r_[-70:-50, 40:70],
    ],
    ids=["across", "inside", "before", "after", "hourly", "parked across"],
)
def test_row_order_resolves_repeated_hour(caplog, minutes, step):
    time_s = to_unix_s("2025-10-26T01:00Z") + 60 * minutes[::step]
    assert_times_equal(read_berlin_times_s(time_s), time_s)
    assert not caplog.text


def test_repeated_hour_without_context_becomes_null(caplog):
    time_s = to_unix_s("2025-10-26T00:10Z") + np.array([-DAY_S, 0, 60, 120, DAY_S])
    assert_times_equal(read_berlin_times_s(time_s), np.r_[time_s[0], [np.nan] * 3, time_s[4]])
    assert "Excluded 3 timestamps in the repeated hour" in caplog.text


def test_skipped_hour_becomes_null(trace_reader, caplog):
    rows = [f"2025-03-30 {time},48,9" for time in ("01:59", "02:00", "03:01")]
    fixes = trace_reader("time,lat,lon", *rows, time_zone="Europe/Berlin")
    assert [time and f"{time:%H:%M}" for time in fixes["time"]] == ["00:59", None, "01:01"]
    assert "Excluded 1 timestamp in the skipped hour" in caplog.text


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_missing_seconds_are_interpolated(caplog, step):
    time_s, north_m = (values[4:] for values in make_drive(27, 10))
    frame = make_frame(time_s // 60 * 60, north_m)[::step]
    assert_times_equal(read_times_s(frame), time_s[::step])
    assert "without seconds" in caplog.text


def test_duplicate_rows_without_seconds_remain_duplicates():
    time_s, north_m = (np.repeat(values, 2) for values in make_drive(24, 10))
    assert_times_equal(read_times_s(make_frame(time_s // 60 * 60, north_m)), time_s)


def make_random_drives(rng):
    """Return the times and distances north of drives with up to two years of parking between."""
    interval_s = rng.choice([1, 5, 30, 60])
    steps_s, steps_m = [], []
    for _ in range(rng.integers(2, 5)):
        fix_count = rng.choice([1, 3, 8, 40, 150])
        steps_s += [np.exp(rng.uniform(np.log(600), np.log(700 * DAY_S))) // 1]
        steps_s += [interval_s] * fix_count
        steps_m += [0, *rng.choice([-10, 10]) * interval_s * rng.uniform(0.8, 1.2, fix_count)]
    start_s = rng.choice([START_S, to_unix_s("2024-01-01T00:00Z")])
    return start_s + np.cumsum(steps_s) - steps_s[0], np.cumsum(steps_m)


def make_parked_log(rng):
    return make_frame(*make_random_drives(rng))


def make_shuffled_log(rng):
    return make_parked_log(rng).sample(frac=1, random_state=rng)


def make_log_of_unsorted_drives(rng):
    frame = make_parked_log(rng)
    drive = (frame["time"].diff() > pd.Timedelta(minutes=5)).cumsum()
    return frame.iloc[np.argsort(rng.permutation(drive.max() + 1)[drive], kind="stable")]


def make_log_with_late_rows(rng):
    time_s, north_m = make_drive(400)
    arrival_s = time_s + rng.uniform(0, 1500, 400) * (rng.random(400) < 0.05)
    return make_frame(time_s, north_m).iloc[np.argsort(arrival_s)]


def make_interleaved_log(rng):
    frames = [make_parked_log(rng).assign(vehicle=f"van {index}") for index in range(3)]
    return pd.concat(frames).sort_index(kind="stable")


def make_interleaved_log_without_ids(rng):
    time_s, north_m = make_drive(40, 60)
    frames = [make_frame(time_s, north_m + rng.uniform(5, 9) * 1e3 * index) for index in range(3)]
    return pd.concat(frames).sort_index(kind="stable")


def make_daily_log(rng):
    days = np.cumsum(rng.choice([1, 1, 1, 1, 3, 45, 200], rng.integers(3, 60)))
    frame = make_frame(START_S + DAY_S * days, rng.choice([0, 0, 3e3, 5e4], len(days)))
    return frame.iloc[
        np.argsort(np.arange(len(days)) + rng.choice([0, 0.7, 3]) * rng.random(len(days)))
    ]


@pytest.mark.parametrize(
    "make_log",
    [
        make_parked_log,
        make_shuffled_log,
        make_log_of_unsorted_drives,
        make_log_with_late_rows,
        make_interleaved_log,
        make_interleaved_log_without_ids,
        make_daily_log,
    ],
)
def test_correct_times_are_unchanged(make_log):
    for seed in range(15):
        frame = make_log(np.random.default_rng(seed))
        assert read_traces(frame)["time"].to_pylist() == list(frame["time"]), f"seed {seed}"
