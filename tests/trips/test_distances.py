"""Distances and speeds where the road or the fixes are missing."""

import numpy as np
import pytest

from drivescape import annotate, summarise
from log_builder import LogBuilder
from map_builder import sample_line


@pytest.mark.parametrize(("interval_s", "noise_m"), [(1, 2), (1, 10), (5, 10)])
def test_noise_does_not_inflate_distance_off_map(high_street, interval_s, noise_m):
    log = LogBuilder((2000, 0)).drive_to((5000, 0)).add_stop(60).drive_to((5000, 2000))
    trips = annotate(
        log.make_trace(high_street, noise_m)[::interval_s], high_street.build_map()
    ).trips
    assert trips["distance_m"].to_pylist() == pytest.approx([5000], rel=0.03)
    assert trips["off_road_m"].to_pylist() == pytest.approx([4000], rel=0.04)


def test_fixes_beside_unconnected_roads_count_towards_trip(map_builder):
    map_builder.add_road((0, 0), (1000, 0))
    for x in range(1150, 2000, 150):
        map_builder.add_road((x, 20), (x, 60))
    trace = map_builder.make_trace(sample_line((0, 0), (1900, 0), step_m=150), 15 * np.arange(14))
    trips = annotate(trace, map_builder.build_map()).trips
    assert trips["distance_m"].to_pylist() == pytest.approx([1900], abs=40)


def test_trip_with_impossible_jump_is_as_long_as_its_straight_line(high_street):
    log = LogBuilder((0, 0)).drive_to((900, 0)).add_gap(1, (2000, 0)).drive_to((3000, 0))
    (trip,) = annotate(log.make_trace(high_street), high_street.build_map()).trips.to_pylist()
    assert trip["distance_m"] == trip["straight_line_m"] == pytest.approx(3000, abs=10)
    assert trip["inferred_m"] == pytest.approx(1100, abs=20)


def test_trip_that_is_mostly_jump_has_no_mean_speed(high_street):
    log = LogBuilder((0, 0)).drive_to((200, 0)).add_gap(30, (2000, 0)).drive_to((2200, 0))
    (trip,) = annotate(log.make_trace(high_street), high_street.build_map()).trips.to_pylist()
    assert (trip["mean_speed_kmh"], trip["top_speed_kmh"]) == (None, pytest.approx(36, abs=8))


def test_pass_over_lost_fixes_has_no_speed(map_builder):
    for x in range(0, 3000, 500):
        map_builder.add_road((x, 0), (x + 500, 0))
    x_m = np.r_[0:1001:200, 1900:3000:200]
    trace = map_builder.make_trace(np.c_[x_m, 0 * x_m], 15 * np.arange(len(x_m)))
    roads = map_builder.build_map()
    speeds = summarise(annotate(trace, roads), roads).road_speeds.to_pandas()
    assert speeds.speed_kmh.tolist() == pytest.approx(
        [48, 48, np.nan, np.nan, 48, 48], abs=4, nan_ok=True
    )
    assert speeds.passes.tolist() == [1] * 6


def test_late_timestamp_in_sparse_log_does_not_set_top_speed(map_builder):
    map_builder.add_road((0, 0), (20_000, 0), highway="motorway")
    seconds = 50.0 * np.arange(12)
    points = np.c_[28 * seconds, 0 * seconds]
    seconds[5] += 16
    trips = annotate(map_builder.make_trace(points, seconds), map_builder.build_map()).trips
    assert trips["top_speed_kmh"][0].as_py() < 121  # the short step alone gives 148 km/h


def test_stay_in_unmapped_yard_is_stop(high_street):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).drive_to((1000, 110)).add_stop(36_000, 600)
    trace = log.drive_to((1000, 0)).drive_to((3000, 0)).make_trace(high_street)
    trace = trace[trace.time.dt.second % 30 == trace.time.iloc[112].second % 30]
    stops = annotate(trace, high_street.build_map()).stops
    assert stops["duration_s"].to_pylist() == pytest.approx([36_000], abs=60)


def test_hours_of_steady_drift_are_stop(high_street):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).drive_to((1060, 0), 0.005).drive_to((3000, 0))
    result = annotate(log.make_trace(high_street, 0.2)[::60], high_street.build_map())
    assert result.stops["duration_s"].to_pylist() == pytest.approx([12_000], abs=120)
