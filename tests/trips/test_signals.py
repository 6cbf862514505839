"""Trips and stops from a vehicle's ignition, odometer, activity and split column."""

import numpy as np
import pandas as pd
import pytest

from drivescape import DrivescapeError, annotate, summarise
from log_builder import LogBuilder
from map_builder import START_TIME


def get_seconds(times):
    return (times - START_TIME).dt.total_seconds()


def list_stop_bounds_s(result):
    stops = result.stops.to_pandas()
    return np.c_[get_seconds(stops.started_at), get_seconds(stops.ended_at)].ravel().tolist()


def switch_off(trace, *periods_s):
    seconds = get_seconds(trace.time)
    is_off = [seconds.between(start_s, end_s, "left") for start_s, end_s in periods_s]
    return trace.assign(ignition=1 - np.any(is_off, axis=0))


def add_odometer(trace, log, resolution_m=1):
    distance_m = np.r_[0, np.cumsum(np.hypot(*np.diff(log.points, axis=0).T))]
    return trace.assign(odometer_m=(81_234_000 + distance_m) // resolution_m * resolution_m)


@pytest.mark.parametrize(
    ("standing_s", "off_s", "expected_bounds_s"),
    [
        (20, (103, 117), [103, 117]),
        (600, (160, 400), [160, 400]),
        (3000, (160, 400), [160, 3100]),
        (20, (40, 43), []),
        (20, (0, 1000), []),
        (600, (0, 1000), [100, 700]),
    ],
    ids=["short", "idling", "long idling", "glitch", "always off", "always off and parked"],
)
def test_ignition_starts_and_ends_stop(high_street, standing_s, off_s, expected_bounds_s):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(standing_s).drive_to((3000, 0))
    result = annotate(switch_off(log.make_trace(high_street), off_s), high_street.build_map())
    assert list_stop_bounds_s(result) == pytest.approx(expected_bounds_s, abs=3)
    assert sum(result.trips["distance_m"].to_pylist()) == pytest.approx(3000, abs=15)


def test_ignition_events_without_position_time_stop_between_fixes(high_street):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(90, None).drive_to((3000, 0))
    events = pd.DataFrame(
        {"time": START_TIME + pd.to_timedelta([105, 180], "s"), "ignition": [0, 1]}
    )
    rows = pd.concat([log.make_trace(high_street), events.assign(trace_id="t")])
    assert list_stop_bounds_s(annotate(rows, high_street.build_map())) == [105, 180]


@pytest.mark.parametrize(("interval_s", "noise_m"), [(5, 6), (40, 1.5)])
def test_ignition_stop_is_found_in_noisy_or_sparse_log_without_map(
    high_street, interval_s, noise_m
):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(100).drive_to((3000, 0))
    trace = switch_off(log.make_trace(high_street, noise_m), (100, 200))
    assert list_stop_bounds_s(annotate(trace[::interval_s])) == pytest.approx(
        [100, 200], abs=interval_s
    )


def test_towing_is_not_driving_when_ignition_is_off_and_odometer_constant(high_street):
    log = LogBuilder((0, 0)).drive_to((3000, 0))
    trace = switch_off(add_odometer(log.make_trace(high_street), log), (100, 200))
    trace["odometer_m"] -= 10 * (trace.index.to_numpy() - 100).clip(0, 100)
    trips = annotate(trace, high_street.build_map()).trips
    assert trips["distance_m"].to_pylist() == pytest.approx([1000, 1000], abs=15)


def test_rounding_of_coarse_odometer_adds_no_distance_in_gap(high_street):
    log = LogBuilder((0, 0)).drive_to((1990, 0)).add_gap(7200, (2020, 0)).drive_to((3000, 0))
    trips = annotate(add_odometer(log.make_trace(high_street), log, 1000)).trips
    assert sum(trips["distance_m"].to_pylist()) == pytest.approx(3000, abs=80)


def test_ignition_separates_stops_at_neighbouring_houses(high_street):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(60).drive_to((1040, 0), 4).add_stop(60)
    trace = switch_off(log.drive_to((2000, 0)).make_trace(high_street), (105, 155), (175, 225))
    assert list_stop_bounds_s(annotate(trace, high_street.build_map())) == [105, 155, 175, 225]


@pytest.mark.parametrize("resolution_m", [1, 100])
def test_odometer_gives_distance_of_winding_road_off_map(high_street, resolution_m):
    log = LogBuilder((2000, 0)).drive_to((3000, 0))
    for x in range(3200, 7001, 200):
        log.drive_to((x, 150 * (x % 400 > 0)))
    trace = add_odometer(log.make_trace(high_street), log, resolution_m)[::50]
    trips = annotate(trace, high_street.build_map()).trips
    assert trips["distance_m"].to_pylist() == pytest.approx([5500], abs=resolution_m + 10)


@pytest.mark.parametrize("detour_m", [150, 2500])
def test_odometer_gives_distance_of_detour_in_gap(high_street, detour_m):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).drive_to((1000, detour_m))
    log.drive_to((2000, detour_m)).drive_to((2000, 0)).drive_to((3000, 0))
    trace = add_odometer(log.make_trace(high_street), log)
    roads = high_street.build_map()
    result = annotate(pd.concat([trace[:101], trace[-101:]]), roads)
    (trip,) = result.trips.to_pylist()
    assert (trip["distance_m"], trip["inferred_m"]) == pytest.approx(
        (3000 + 2 * detour_m, 1000 + 2 * detour_m), abs=15
    )


def test_odometer_gives_untimed_trip_in_long_gap(high_street):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(20_000, None).drive_to((2000, 0))
    trace = add_odometer(log.make_trace(high_street), log)
    trace.loc[101:, "odometer_m"] += 40_000
    result = annotate(trace, high_street.build_map())
    assert result.trips["distance_m"].to_pylist() == pytest.approx([1000, 40_000, 1000], abs=10)
    assert result.trips["driving_s"].to_pylist() == [100, None, 100]
    assert len(result.stops) == 0


@pytest.mark.parametrize("fault", ["stuck", "reset", "jump"])
def test_faulty_odometer_is_ignored(high_street, fault):
    log = LogBuilder((2000, 0)).drive_to((5000, 0))
    trace = add_odometer(log.make_trace(high_street), log)
    later_m = {"stuck": trace.odometer_m[150], "reset": 10 * trace.index[150:], "jump": 9e8}
    trace.loc[150:, "odometer_m"] = later_m[fault]
    trips = annotate(trace, high_street.build_map()).trips
    assert trips["distance_m"].to_pylist() == pytest.approx([3000], abs=20)


def test_column_splits_trips_and_is_copied_to_them(high_street):
    log = LogBuilder((0, 0)).drive_to((2000, 0)).add_stop(300).drive_to((3000, 0))
    trace = log.make_trace(high_street)[::10]
    trace["occupied"] = get_seconds(trace.time).between(50, 505).astype(int)
    result = annotate(trace, high_street.build_map(), split_by="occupied")
    trips = result.trips.to_pandas()
    assert trips.occupied.tolist() == [0, 1, 0]
    assert trips.distance_m.tolist() == pytest.approx([500, 1500, 1000], abs=10)
    assert trips.ended_at[0] == trips.started_at[1]
    assert len(result.stops) == 1


def test_split_by_trip_id_excludes_unlogged_drive_between_fares(high_street):
    first = LogBuilder((0, 0)).drive_to((500, 0)).make_trace(high_street)
    second = LogBuilder((2500, 0), 300).drive_to((3000, 0)).make_trace(high_street)
    fares = pd.concat([first, second.assign(trace_id="u")]).assign(vehicle_id="taxi")
    fares = fares.rename(columns={"trace_id": "trip_id"})
    roads = high_street.build_map()
    assert annotate(fares, roads).trips["distance_m"].to_pylist() == pytest.approx([3000], abs=10)
    trips = annotate(fares, roads, split_by="trip_id").trips
    assert trips["trace_id"].to_pylist() == ["t", "u"]
    assert trips["distance_m"].to_pylist() == pytest.approx([500, 500], abs=10)


def test_unknown_split_column_is_error(high_street):
    trace = LogBuilder((0, 0)).drive_to((500, 0)).make_trace(high_street).assign(fare=1)
    with pytest.raises(
        DrivescapeError, match=r"got 'occupied'. Choose one of trace_id, .*, fare\.$"
    ):
        annotate(trace, high_street.build_map(), split_by="occupied")


def test_walk_from_parked_vehicle_is_one_stop_without_road_speeds(high_street):
    log = LogBuilder((0, 0)).drive_to((1000, 0)).add_stop(20).drive_to((1500, 6), 1.4)
    log.add_stop(600).drive_to((1000, 0), 1.4).add_stop(20).drive_to((3000, 0))
    roads = high_street.build_map()
    result = annotate(log.make_trace(high_street)[::5], roads)
    assert result.trips["distance_m"].to_pylist() == pytest.approx([1000, 2000], abs=50)
    assert list_stop_bounds_s(result) == pytest.approx([100, 1454], abs=45)
    assert result.fixes["status"][150].as_py() == "not_driving"
    assert np.nanmin(summarise(result, roads).road_speeds["speed_kmh"].to_numpy()) > 25


def test_no_drive_is_inferred_across_reported_train_ride(high_street):
    log = LogBuilder((0, 0)).drive_to((500, 0)).add_gap(200, (2000, 0)).drive_to((3000, 0))
    ride = pd.DataFrame({"time": START_TIME + pd.to_timedelta([50, 250], "s"), "activity": "rail"})
    rows = pd.concat([log.make_trace(high_street), ride.assign(trace_id="t")])
    result = annotate(rows, high_street.build_map())
    assert result.trips["distance_m"].to_pylist() == pytest.approx([500, 1000], abs=5)
    assert len(result.stops) == 0
