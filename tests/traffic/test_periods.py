"""Summarising several results of `annotate`, which may be consecutive or overlap."""

import pandas as pd
import pytest

from drivescape import annotate, summarise
from log_builder import LogBuilder
from map_builder import START_TIME

DAY_S = 86_400


@pytest.fixture
def van_log(high_street):
    """Three days on which a van drives for 240 s, stands for 900 s and returns to its depot."""
    log = LogBuilder((600, 0))
    for _ in range(3):
        log.drive_to((3000, 0)).add_stop(900, 30).drive_to((600, 0)).add_stop(DAY_S - 1380, None)
    return log.make_trace(high_street)[:-1].assign(vehicle_id="van")


def select_periods(trace, *periods_s):
    seconds = (trace.time - START_TIME).dt.total_seconds()
    return pd.concat(trace[seconds.between(*period_s, "left")] for period_s in periods_s)


@pytest.mark.parametrize(
    "results",
    [
        [[(0, DAY_S)], [(DAY_S, 3 * DAY_S)]],
        [[(DAY_S + 100, 3 * DAY_S)], [(0, DAY_S + 100)]],
        [[(0, DAY_S + 700)], [(DAY_S + 700, 3 * DAY_S)]],
        [[(0, 3 * DAY_S)], [(0, 3 * DAY_S)]],
        [[(0, DAY_S + 1300)], [(700, 3 * DAY_S)]],
        [[(0, DAY_S + 180)], [(DAY_S + 60, 3 * DAY_S)]],
        [[(0, DAY_S), (2 * DAY_S, 3 * DAY_S)], [(DAY_S, 2 * DAY_S)]],
    ],
    ids=["night", "in trip", "in stop", "copy", "overlap", "overlap in trip", "missing day"],
)
def test_periods_give_summary_of_whole_log(high_street, van_log, results):
    roads = high_street.build_map()
    expected = summarise(annotate(van_log, roads), roads)
    annotations = [annotate(select_periods(van_log, *periods), roads) for periods in results]
    actual = summarise(annotations, roads)
    for name, tolerance in {"trips": 0, "stops": 0, "distance_m": 15, "standing_s": 15}.items():
        assert actual.days[name].to_pylist() == pytest.approx(
            expected.days[name].to_pylist(), abs=tolerance
        )
    assert actual.days["inconsistency"].null_count == 3
    for name in ("place", "stops"):
        assert actual.stop_places[name].to_pylist() == expected.stop_places[name].to_pylist()
    coverage = actual.coverage.to_pandas().groupby("dimension").distance_km.sum()
    assert coverage.tolist() == pytest.approx([14.4] * 6, abs=0.15)


def test_command_counts_overlapping_results_once_and_names_them(
    high_street, van_log, tmp_path, cli, caplog
):
    high_street.build_map().save(tmp_path / "map")
    for name, end_s in {"week": 3 * DAY_S, "monday": DAY_S}.items():
        select_periods(van_log, (0, end_s)).to_csv(tmp_path / f"{name}.csv", index=False)
        cli(
            "annotate",
            tmp_path / f"{name}.csv",
            "--map",
            tmp_path / "map",
            "--out",
            tmp_path / name,
        )
    options = ("--map", tmp_path / "map", "--out", tmp_path / "summary")
    outcome = cli("summarise", tmp_path / "week", tmp_path / "monday", *options)
    assert "Trips: 6, 14.4 km. Stops: 5." in outcome.out
    assert f"week and {tmp_path / 'monday'} overlap for the vehicle van" in caplog.text
    assert pd.read_parquet(tmp_path / "summary/road_speeds.parquet").passes.sum() == 12


def test_vehicle_in_two_places_is_counted_twice_and_flagged(high_street, caplog):
    roads = high_street.build_map()
    logs = [LogBuilder((0, 0)).drive_to((1200, 0)), LogBuilder((3000, 0)).drive_to((1800, 0))]
    days = summarise([annotate(log.make_trace(high_street), roads) for log in logs], roads).days
    assert days["distance_m"].to_pylist() == pytest.approx([2400], abs=15)
    assert days["inconsistency"].to_pylist() == ["overlap"]
    assert "vehicle t are inconsistent" in caplog.text


def test_unnamed_vehicles_of_two_results_are_not_joined_across_distance(high_street):
    logs = [LogBuilder((0, 0)).drive_to((1000, 0)), LogBuilder((2000, 0), 4000).drive_to((3000, 0))]
    traces = [log.make_trace(high_street).assign(trace_id="2024-05-01") for log in logs]
    (day,) = summarise(list(map(annotate, traces))).days.to_pylist()
    assert (day["distance_m"], day["stops"]) == pytest.approx((2000, 0), rel=0.01)


def test_same_trip_under_two_names_is_reported(van_log, caplog):
    summarise([annotate(van_log), annotate(van_log.assign(vehicle_id="copy"))])
    assert "the same trip under the vehicles van and copy" in caplog.text
