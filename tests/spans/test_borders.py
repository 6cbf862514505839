"""Hysteresis at geofence borders, in `annotate`, `summarise` and `Tracker`."""

from itertools import groupby

import numpy as np
import pytest
import shapely

from drivescape import Tracker, annotate, summarise
from geofence_helpers import list_geofence_visits, track_with_geofences, write_shapes
from log_builder import LogBuilder
from map_builder import sample_line

# Follows the street from x=500 to x=2500, alternately 3 m to each side.
BORDER = [(x, 3 * (-1) ** index) for index, x in enumerate(range(500, 2501, 100))]
NORTH = shapely.Polygon([*BORDER, (2500, 400), (500, 400)])
SOUTH = shapely.Polygon([*BORDER, (2500, -400), (500, -400)])


@pytest.fixture
def street(map_builder):
    """A straight road with no zones."""
    map_builder.add_way((0, 0), (3000, 0), highway="secondary")
    return map_builder


def count_entries(states, name):
    return sum(is_inside for is_inside, _ in groupby(name in state.zones for state in states))


@pytest.mark.parametrize("step_m", [10, 500])
def test_shared_border_along_road_counts_for_one_side(street, tmp_path, step_m):
    path = write_shapes(street, tmp_path / "a.geojson", [NORTH, SOUTH], name=["N", "S"])
    points = sample_line((0, 0), (3000, 0), step_m=step_m, noise_m=3)
    trace = street.make_trace(points, np.arange(len(points)) * step_m / 10)
    roads = street.build_map()
    result = annotate(trace, roads, geofences=path)
    assert list_geofence_visits(result, street) == [("S", 500, 2000)]
    assert not any(result.fixes["N"].to_pylist())
    coverage = summarise(result, roads).coverage.to_pandas()
    zones = coverage[coverage.dimension == "zone"].set_index("value").distance_km.to_dict()
    assert zones == pytest.approx({"S": 2, "none": 1}, abs=0.015)


def test_tracker_enters_once_along_shared_border(street, tmp_path):
    path = write_shapes(street, tmp_path / "a.geojson", [NORTH, SOUTH], name=["N", "S"])
    trace = street.make_trace(sample_line((0, 0), (3000, 0), noise_m=3))
    states = track_with_geofences(street.build_map(), trace, path)
    settled = [state.settled for state in states[3:]]
    assert [count_entries(states, name) for name in "NS"] == [0, 1]
    assert [count_entries(settled, name) for name in "NS"] == [0, 1]
    assert [entry.zone for entry in states[45].zones_ahead] == ["S"]
    assert not any(state.zones_ahead for state in states[55:190])


def test_short_exit_gives_two_visits(street, tmp_path):
    shape = shapely.box(500, -100, 2500, 100) - shapely.box(1000, -50, 1030, 200)
    path = write_shapes(street, tmp_path / "a.geojson", [shape], name=["Port"])
    trace = street.make_trace(sample_line((0, 0), (3000, 0), noise_m=1))
    roads = street.build_map()
    visits = list_geofence_visits(annotate(trace, roads, geofences=path), street)
    assert visits == [("Port", 500, 500), ("Port", 1030, 1470)]
    assert count_entries(track_with_geofences(roads, trace, path), "Port") == 2


@pytest.mark.parametrize("stop_s", [0, 400])
def test_noisy_fixes_on_border_off_road_give_one_visit(street, tmp_path, stop_s):
    shape = shapely.box(0, 300, 3000, 600)
    path = write_shapes(street, tmp_path / "a.geojson", [shape], name=["Field"])
    log = LogBuilder((0, 0)).drive_to((500, 0)).drive_to((500, 300)).drive_to((1000, 300))
    trace = log.add_stop(stop_s).drive_to((1500, 300)).make_trace(street, noise_m=5)
    roads = street.build_map()
    assert len(list_geofence_visits(annotate(trace, roads, geofences=path), street)) == 1
    assert count_entries(track_with_geofences(roads, trace, path), "Field") == 1


@pytest.mark.parametrize("road_offset_m", [22, 35])
def test_vehicle_parked_in_hole_beside_road_is_outside(street, tmp_path, road_offset_m):
    shape = shapely.box(500, -200, 2500, 200) - shapely.box(950, 8, 1050, 100)
    path = write_shapes(street, tmp_path / "a.geojson", [shape], name=["Town"])
    log = LogBuilder((0, 0)).drive_to((1000, 0)).drive_to((1000, road_offset_m), 3)
    log.add_stop(900, 5).drive_to((1000, 0), 3).drive_to((3000, 0))
    trace = log.make_trace(street, noise_m=2)
    roads = street.build_map()
    result = annotate(trace, roads, geofences=path)
    assert result.stops["place"].to_pylist() == [None]
    assert result.visits["parked_s"].to_pylist() == pytest.approx([0, 0], abs=15)
    states = track_with_geofences(roads, trace, path)
    assert not any(state.zones or state.settled.zones for state in states[140:280])
    assert count_entries(states, "Town") == 2


def test_restored_tracker_retains_geofence_at_border(street, tmp_path):
    path = write_shapes(street, tmp_path / "a.geojson", [SOUTH], name=["S"])
    roads = street.build_map()
    fixes = street.make_trace(sample_line((500, 0), (610, 0)))[["time", "lat", "lon"]]
    *earlier_fixes, last_fix = fixes.to_dict("records")
    tracker = Tracker(roads, geofences=path)
    for fix in earlier_fixes:
        tracker.update(**fix)
    restored = Tracker(roads, geofences=path)
    assert restored.update(**last_fix).zones == set()
    restored.restore(tracker.save())
    assert restored.update(**last_fix).zones == {"S"}
