"""Trips and stops, and the joining of a vehicle's traces."""

import numpy as np
import pandas as pd
import pytest
import shapely

from drivescape import annotate
from log_builder import LogBuilder
from map_builder import START_TIME, sample_line


@pytest.mark.parametrize("stop_interval_s", [1, 60, None], ids=["dense", "sparse", "no fixes"])
def test_stop_splits_trips_at_any_sampling_interval(high_street, stop_interval_s):
    log = LogBuilder((0, 0)).drive_to((600, 0)).add_stop(900, stop_interval_s).drive_to((3000, 0))
    result = annotate(log.make_trace(high_street), high_street.build_map())
    trips = result.trips.to_pandas()
    stops = result.stops.to_pandas()
    assert trips.trip.tolist() == [0, 1]
    assert trips.distance_m.tolist() == pytest.approx([600, 2400], abs=25)
    stop_times = [*stops.started_at, *stops.ended_at]
    stop_bounds_s = [(time - START_TIME).total_seconds() for time in stop_times]
    assert stop_bounds_s == pytest.approx([60, 960], abs=8)
    assert (trips.ended_at[0], trips.started_at[1]) == (stops.started_at[0], stops.ended_at[0])
    assert (stops.place_category[0], stops.zones[0]) == ("fuel", "motor_service_area")
    assert (stops.motor_service_area[0], stops.is_whole[0]) == (True, True)
    assert trips.to_place[0] == trips.from_place[1] == stops.place[0]
    lengths_m = shapely.length(high_street.project_to_metres(trips.geometry))
    assert lengths_m == pytest.approx(trips.distance_m, abs=2)
    visits = result.visits.to_pandas().set_index("zone")
    assert visits.parked_s.tolist() == pytest.approx([900, 0], abs=10)
    assert visits.driving_s.to_numpy() == pytest.approx(visits.distance_m / 10, abs=10)
    assert result.traversals["parked_s"].to_pylist() == pytest.approx([900, 0], abs=10)


def test_trip_geometry_follows_links_between_sparse_fixes(map_builder):
    vertices = [(0, 0), (300, 0), (310, 30), (340, 35), (340, 400)]
    map_builder.add_road(*vertices)
    trips = annotate(
        map_builder.make_trace([(0, 0), (340, 400)], [0, 70]), map_builder.build_map()
    ).trips
    (line,) = map_builder.project_to_metres(trips["geometry"].to_numpy())
    assert shapely.hausdorff_distance(line, shapely.LineString(vertices)) < 0.5


def test_gap_is_stop_when_log_resumes_within_cold_start_distance(high_street):
    log = LogBuilder((0, 0)).drive_to((600, 0)).add_gap(3600, (1200, 0)).drive_to((3000, 0))
    result = annotate(log.make_trace(high_street), high_street.build_map())
    assert result.stops["duration_s"].to_pylist() == pytest.approx([3525], abs=5)
    assert result.trips["inferred_m"].to_pylist() == pytest.approx([0, 600], abs=20)


def test_gap_ends_trip_without_stop_when_log_resumes_far_away(high_street):
    log = LogBuilder((0, 0)).drive_to((300, 0)).add_gap(3600, (2600, 0)).drive_to((3000, 0))
    result = annotate(log.make_trace(high_street), high_street.build_map())
    assert len(result.stops) == 0
    assert result.trips["distance_m"].to_pylist() == pytest.approx([300, 400], abs=20)


def test_standstill_is_part_of_trip_when_shorter_than_min_stop_s(high_street):
    log = LogBuilder((0, 0)).drive_to((600, 0)).add_stop(300).drive_to((3000, 0))
    result = annotate(log.make_trace(high_street), high_street.build_map(), min_stop_s=600)
    assert len(result.stops) == 0
    assert result.trips["driving_s"].to_pylist() == pytest.approx([600], abs=2)


@pytest.mark.parametrize("vehicle_source", ["column", "file name", "directory"])
def test_daily_files_give_same_tables_as_single_log(high_street, tmp_path, vehicle_source):
    log = LogBuilder((0, 0), 16 * 3600 - 60)
    log.drive_to((2400, 0)).add_stop(86_400, None).drive_to((0, 0))
    trace = log.make_trace(high_street).drop(columns="trace_id")
    roads = high_street.build_map()
    for vehicle in ("van1", "van2"):
        for day, rows in trace.groupby(trace.time.dt.strftime("%Y-%m-%d")):
            stem_by_source = {
                "column": f"{day}-{vehicle[-1]}x",
                "file name": f"{vehicle}_{day}",
                "directory": f"{vehicle}/{day}",
            }
            path = tmp_path / "logs" / f"{stem_by_source[vehicle_source]}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            id_columns = {"vehicle_id": vehicle} if vehicle_source == "column" else {}
            rows.assign(**id_columns).to_csv(path, index=False)
    daily_result = annotate(tmp_path / "logs", roads)
    single_result = annotate(trace, roads)
    assert daily_result.trips["vehicle"].to_pylist() == ["van1", "van1", "van2", "van2"]
    for name, columns in {
        "trips": ["distance_m", "driving_s"],
        "stops": ["duration_s"],
        "visits": ["distance_m", "parked_s", "driving_s"],
    }.items():
        actual = getattr(daily_result, name).to_pandas()[columns]
        expected = getattr(single_result, name).to_pandas()[columns]
        assert actual.to_numpy() == pytest.approx(np.tile(expected, (2, 1)), abs=16)


def test_traces_are_not_joined_when_vehicles_differ(high_street):
    first_trace = LogBuilder((0, 0)).drive_to((1500, 0)).make_trace(high_street)
    later_trace = LogBuilder((1500, 0), 4000).drive_to((3000, 0)).make_trace(high_street)
    traces = [first_trace.assign(vehicle_id="a"), later_trace.assign(trace_id="u", vehicle_id="b")]
    result = annotate(pd.concat(traces), high_street.build_map())
    assert result.trips["trace_id"].to_pylist() == ["t", "u"]
    assert len(result.stops) == 0


def test_untimed_trace_is_one_trip(high_street):
    trace = high_street.make_trace(sample_line((0, 0), (3000, 0)), False)
    result = annotate(trace, high_street.build_map())
    (trip,) = result.trips.to_pylist()
    assert (round(trip["distance_m"]), trip["started_at"], trip["driving_s"]) == (3000, None, None)
    assert result.fixes["speed_kmh"].null_count == len(result.fixes)


def test_trip_distance_and_driving_time_exclude_ferry(map_builder):
    map_builder.add_road((0, 0), (1000, 0))
    map_builder.add_way((1000, 0), (4000, 0), route="ferry", motor_vehicle="yes")
    map_builder.add_road((4000, 0), (5000, 0))
    log = LogBuilder((0, 0)).drive_to((1000, 0)).drive_to((4000, 0), 5).drive_to((5000, 0))
    (trip,) = annotate(log.make_trace(map_builder), map_builder.build_map()).trips.to_pylist()
    assert (trip["distance_m"], trip["driving_s"]) == pytest.approx((2000, 200), abs=15)
