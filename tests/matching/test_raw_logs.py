"""Typical logger faults on small synthetic maps, and real behaviour that resembles them."""

import numpy as np
import pandas as pd
import pytest

from drivescape import Tracker, annotate, assess_drivers, match, read_traces
from log_builder import LogBuilder
from map_builder import MapBuilder, sample_line
from match_helpers import MatchedTrace
from simulated_fleets import SMALL_PTARL_SETTINGS


@pytest.fixture
def street_grid(map_builder):
    """A grid of streets 200 m apart, 3 km by 1 km. Way 1 is its southern edge."""
    for y in range(0, 1001, 200):
        map_builder.add_road(*[(x, y) for x in range(0, 3001, 200)])
    for x in range(0, 3001, 200):
        map_builder.add_road(*[(x, y) for y in range(0, 1001, 200)])
    return map_builder


def simulate_eastward_drive(interval_s=1, start_m=0, end_m=3000):
    """Return the points and times of a drive along way 1 at 10 m/s."""
    points = sample_line((start_m, 0), (end_m, 0), step_m=10 * interval_s, noise_m=2, seed=start_m)
    return points, np.arange(len(points)) * float(interval_s)


def insert_stay(parked, interval_s=30):
    """Return the eastward drive with a stay point at its middle, logged at the offsets `parked`."""
    before, _ = simulate_eastward_drive(5, 0, 1500)
    after, _ = simulate_eastward_drive(5, 1500)
    intervals_s = [*[5] * len(before), *[interval_s] * len(parked), *[5] * len(after)]
    return [*before, *np.add(parked, (1500, 0)), *after], np.cumsum(intervals_s)


def simulate_drift(count, sigma_m, seed=0):
    """Return `count` offsets of an AR(1) process with standard deviation `sigma_m` per axis."""
    rng = np.random.default_rng(seed)
    offsets = np.zeros((count, 2))
    for index in range(1, count):
        offsets[index] = 0.7 * offsets[index - 1] + rng.normal(0, 0.71 * sigma_m, 2)
    return offsets


def track_trace(tracker, trace):
    return [tracker.update(**fix) for fix in trace.drop(columns="trace_id").to_dict("records")]


def is_direct_route(result):
    """Return whether `result` is one segment along the whole of way 1."""
    return (result.way_ids, len(result.routes), result.length_m) == (
        [1],
        1,
        pytest.approx(3000, abs=10),
    )


@pytest.mark.parametrize("interval_s", [1, 10, 30])
def test_frozen_positions_are_outliers_with_interpolated_positions(street_grid, interval_s):
    points, seconds = simulate_eastward_drive(interval_s)
    is_frozen = (seconds > 90) & (seconds <= 210)
    points[is_frozen] = points[seconds == 90]
    result = MatchedTrace(street_grid, points, seconds)
    assert is_direct_route(result)
    assert (result.fixes.status == "outlier").tolist() == is_frozen.tolist()
    assert result.fixes.route_m.to_numpy() == pytest.approx(10 * seconds, abs=15)
    assert result.routes.inferred_m[0] >= 1200


@pytest.mark.parametrize("interval_s", [1, 10, 30])
def test_repeated_position_is_matched_when_vehicle_stopped(street_grid, interval_s):
    points = simulate_eastward_drive(interval_s)[0]
    middle = len(points) // 2
    repeat_count = 90 // interval_s
    points = np.insert(points, middle, [points[middle]] * repeat_count, axis=0)
    result = MatchedTrace(street_grid, points, np.arange(len(points)) * interval_s)
    assert is_direct_route(result)
    assert result.statuses == ["matched"]


@pytest.mark.parametrize(("interval_s", "jitter_m"), [(1, 0), (1, 3), (10, 0), (30, 0)])
def test_cached_positions_are_outliers_in_batch_and_online(street_grid, interval_s, jitter_m):
    points, seconds = simulate_eastward_drive(interval_s)
    is_cached = (seconds > 80) & (np.arange(len(points)) % 3 == 0) & (seconds < 280)
    points[is_cached] = points[0] + np.random.default_rng(0).normal(
        0, jitter_m, (is_cached.sum(), 2)
    )
    result = MatchedTrace(street_grid, points, seconds)
    assert is_direct_route(result)
    assert (result.fixes.status == "outlier").tolist() == is_cached.tolist()
    states = track_trace(Tracker(street_grid.build_map()), street_grid.make_trace(points, seconds))
    assert [state.status == "outlier" for state in states] == is_cached.tolist()


def test_multipath_offset_onto_parallel_street_causes_no_detour(street_grid):
    points, seconds = simulate_eastward_drive()
    is_offset = (seconds > 100) & (seconds < 140)
    points[is_offset] += (0, 200)
    result = MatchedTrace(street_grid, points, seconds)
    assert is_direct_route(result)
    assert (result.fixes.status == "outlier").tolist() == is_offset.tolist()
    states = track_trace(Tracker(street_grid.build_map()), street_grid.make_trace(points, seconds))
    assert [state.status == "outlier" for state in states] == is_offset.tolist()


@pytest.mark.parametrize(("interval_s", "sigma_m"), [(1, 12), (30, 8), (30, 25), (300, 15)])
def test_parked_phone_drift_adds_no_distance(street_grid, interval_s, sigma_m):
    parked = simulate_drift(600, sigma_m)
    rng = np.random.default_rng(1)
    is_at_tower = rng.random(len(parked)) < 0.1
    towers = np.array([(400, 600), (-900, 400)])[rng.integers(2, size=is_at_tower.sum())]
    parked[is_at_tower] = towers + rng.normal(0, 5, towers.shape)
    result = MatchedTrace(street_grid, *insert_stay(parked, interval_s))
    assert is_direct_route(result)
    assert np.ptp(result.fixes.route_m[35:-35]) < 1


def test_inaccurate_and_invalid_fixes_are_rejected(street_grid):
    points, seconds = simulate_eastward_drive(60)
    points[2:4] = (1400, 600), (1600, 600)
    assert not is_direct_route(MatchedTrace(street_grid, points, seconds))
    assert is_direct_route(
        MatchedTrace(street_grid, points, seconds, accuracy=[5, 5, 900, 1200, 5, 5])
    )
    with_invalid_rows = MatchedTrace(
        street_grid, points, seconds, valid=[True, True, False, False, True, True]
    )
    assert is_direct_route(with_invalid_rows)
    assert with_invalid_rows.statuses == ["matched", "no_position", "matched"]


@pytest.mark.parametrize("interval_s", [1, 10, 30])
def test_traffic_queue_is_not_treated_as_stay_point(street_grid, interval_s):
    speed_m_s = np.r_[[10] * 60, np.tile([0] * 50 + [2] * 10, 30), [10] * 60]
    x = np.cumsum(speed_m_s)[::interval_s]
    points = np.c_[x, 0 * x] + np.random.default_rng(0).normal(0, 2, (len(x), 2))
    result = MatchedTrace(street_grid, points, np.arange(len(x)) * interval_s)
    assert (result.way_ids, result.statuses) == ([1], ["matched"])
    assert result.fixes.route_m.to_numpy() == pytest.approx(x - x[0], abs=12)


@pytest.mark.parametrize("interval_s", [1, 10, 30])
def test_short_trip_between_stay_points_is_preserved(street_grid, interval_s):
    distance_m = np.r_[
        [0] * 900, np.arange(0, 320, 8), [320] * 90, np.arange(320, 0, -8), [0] * 900
    ]
    x = 1100 + distance_m[::interval_s]
    points = np.c_[x, 0 * x] + np.random.default_rng(0).normal(0, 3, (len(x), 2))
    result = MatchedTrace(street_grid, points, np.arange(len(x)) * interval_s)
    assert (result.statuses, result.length_m) == (["matched"], pytest.approx(640, abs=25))


@pytest.mark.parametrize("step_m", [10, 100, 300])
def test_return_trip_over_identical_positions_is_preserved(street_grid, step_m):
    outbound = sample_line((0, 0), (1500, 0), step_m=step_m)
    result = MatchedTrace(
        street_grid, [*outbound, *outbound[-2::-1]], np.arange(2 * len(outbound) - 1) * step_m / 10
    )
    assert (result.statuses, result.length_m) == (["matched"], pytest.approx(3000, abs=10))


@pytest.mark.parametrize(("gap_s", "reasons"), [(220, ["end"]), (1200, ["gap", "end"])])
def test_sampling_gap_is_bridged_only_without_idle_time(street_grid, gap_s, reasons):
    points = [*simulate_eastward_drive(1, 0, 500)[0], *simulate_eastward_drive(1, 2500)[0]]
    result = MatchedTrace(street_grid, points, np.r_[np.arange(51), 50 + gap_s + np.arange(51)])
    assert result.routes.end_reason.tolist() == reasons
    assert result.routes.inferred_m.sum() == pytest.approx(2000 * (len(reasons) == 1), abs=10)


def test_dead_reckoning_selects_correct_tunnel(map_builder):
    bend = [(300, 0), (500, 300), (1100, 300), (1300, 0)]
    map_builder.add_road((0, 0), (300, 0))
    map_builder.add_road((300, 0), (1300, 0), tunnel="yes")
    map_builder.add_road(*bend, tunnel="yes")
    map_builder.add_road((1300, 0), (1600, 0))
    points = sample_line((0, 0), *bend, (1600, 0))
    heading = np.degrees(np.arctan2(*np.gradient(points, axis=0).T)) % 360
    trace = map_builder.make_trace(points, speed=10.0, heading=heading)
    trace.loc[(points[:, 0] > 290) & (points[:, 0] < 1310), ["lat", "lon"]] = np.nan
    roads = map_builder.build_map()
    middle = len(trace) // 2
    fix = match(trace, roads).fixes.to_pandas().iloc[middle]
    state = track_trace(Tracker(roads), trace)[middle]
    for position in (fix, state):
        assert (position.status, position.way_id) == ("no_position", 3)
        assert position.offset_m == pytest.approx(660, abs=25)
    assert np.isnan(fix.error_m)


def test_logged_speed_interpolates_positions_in_outage(street_grid):
    speed = np.r_[[10.0] * 30, [20] * 30, [5] * 60, [10] * 30]
    x = np.cumsum(speed) - speed / 2
    trace = street_grid.make_trace(np.c_[x, 0 * x], speed=speed)
    trace.loc[25:125, ["lat", "lon"]] = np.nan
    route_m = match(trace, street_grid.build_map()).fixes["route_m"].to_numpy()
    assert route_m == pytest.approx(x - x[0], abs=3)
    state = track_trace(Tracker(street_grid.build_map()), trace)[100]
    assert 200 * state.link_id + state.offset_m == pytest.approx(x[100], abs=25)


@pytest.fixture
def ferry_map(map_builder):
    """A 6 km ferry route, and a longer road between the same terminals."""
    map_builder.add_road((-1000, 0), (-200, 0), (0, 0), highway="primary")
    map_builder.add_way((0, 0), (6000, 0), route="ferry", motor_vehicle="yes", duration="00:40")
    map_builder.add_road((6000, 0), (6200, 0), (7000, 0), highway="primary")
    map_builder.add_road((-200, 0), (-200, 16_000), (6200, 16_000), (6200, 0), highway="secondary")
    return map_builder


def simulate_ferry_crossing(deviation_m=None):
    """Return the points and times of a trip on the ferry. With None it has no fixes on board."""
    approach = sample_line((-1000, 0), (0, 0))
    fraction = np.arange(0.025, 1, 0.025) if deviation_m is not None else np.empty(0)
    on_board = np.c_[6000 * fraction, np.sin(np.pi * fraction) * (deviation_m or 0)]
    seconds = np.r_[np.arange(101), 100 + 2400 * fraction, 2500 + np.arange(101)]
    return [*approach, *on_board, *(approach + np.array([7000, 0]))], seconds


@pytest.mark.parametrize("deviation_m", [None, 0, 400])
def test_ferry_is_matched_and_excluded_from_driven_length(ferry_map, deviation_m):
    result = MatchedTrace(ferry_map, *simulate_ferry_crossing(deviation_m))
    assert (result.way_ids, result.statuses) == ([1, 2, 3], ["matched"])
    assert (result.length_m, result.routes.carried_m[0]) == pytest.approx((2000, 6000), abs=2)
    assert result.fixes.route_m.iloc[-1] == pytest.approx(2000, abs=2)


def test_driver_distance_excludes_ferry_parking_and_outliers(ferry_map):
    points = simulate_ferry_crossing(0)[0]
    on_board = np.arange(100, 2500)
    points = [*points[:101], *np.c_[(on_board[1:] - 100) * 2.5, 0 * on_board[1:]], *points[-101:]]
    points = np.r_[points, np.add(simulate_drift(2000, 10), (7000, 0))]
    points[40:60] += (0, 150)
    trace = pd.concat(ferry_map.make_trace(points, driver_id=name, trace_id=name) for name in "abc")
    drivers = assess_drivers(
        trace, roads=ferry_map.build_map(), settings=SMALL_PTARL_SETTINGS
    ).drivers.to_pandas()
    assert drivers.distance_km.between(1.4, 2.05).all()
    assert (drivers.harsh_cornering == 0).all()


def test_roads_connect_across_antimeridian(tmp_path):
    builder = MapBuilder(tmp_path, 180, -17)
    builder.add_road((-500, 0), (-0.001, 0))
    builder.add_road((0.001, 0), (500, 0))
    result = MatchedTrace(builder, sample_line((-400, 1), (400, 1)))
    assert (result.way_ids, len(result.routes)) == ([1, 2], 1)


def test_zero_coordinates_have_status_no_position(street_grid):
    trace = street_grid.make_trace(*simulate_eastward_drive())
    trace.loc[1::3, ["lat", "lon"]] = 0
    expected = np.where(np.arange(len(trace)) % 3 == 1, "no_position", "matched").tolist()
    assert match(trace, street_grid.build_map()).fixes["status"].to_pylist() == expected
    assert [
        state.status for state in track_trace(Tracker(street_grid.build_map()), trace)
    ] == expected


def make_poor_fit_cases(street_grid):
    """Return each case's trace, and the text that its warning must contain."""
    points, seconds = simulate_eastward_drive(3)
    interleaved = np.where(
        (np.arange(len(points)) % 2 == 0)[:, None], points, points[::-1] + np.array([0, 800])
    )
    random_points = np.random.default_rng(0).uniform(0, (3000, 1000), (200, 2))
    return {
        "offset": (
            street_grid.make_trace(
                sample_line((40, 60), (1240, 60), (1240, 860), (2440, 860), step_m=30),
                np.arange(108) * 3,
            ),
            "datum",
        ),
        "two vehicles": (street_grid.make_trace(interleaved, seconds), "several vehicles"),
        "random": (street_grid.make_trace(random_points), "not be from a drive"),
        "random, untimed": (street_grid.make_trace(random_points, False), "not be from a drive"),
        "ids": (
            read_traces(
                street_grid.make_trace(points, seconds, trace_id=seconds),
                columns={"trace_id": "trace_id"},
            ),
            "only one fix",
        ),
    }


@pytest.mark.parametrize("name", ["offset", "two vehicles", "random", "random, untimed", "ids"])
def test_poor_fit_logs_cause_and_lowers_confidence(street_grid, caplog, name):
    trace, cause = make_poor_fit_cases(street_grid)[name]
    result = match(trace, street_grid.build_map())
    assert cause in caplog.text
    assert result.routes["doubt"].null_count == 0
    assert result.fixes.to_pandas().confidence.max() <= 0.25


def test_tracker_warns_and_lowers_confidence_only_for_poor_fit(street_grid, caplog):
    roads = street_grid.build_map()
    clean_trace = street_grid.make_trace(*simulate_eastward_drive())
    match(clean_trace, roads)
    assert track_trace(Tracker(roads), clean_trace)[-8].confidence > 0.8
    assert not caplog.text
    states = track_trace(Tracker(roads), make_poor_fit_cases(street_grid)["offset"][0])
    assert max(state.confidence or 0 for state in states[-20:]) <= 0.25
    assert caplog.text.count("confidence is low") == 1


def test_outliers_and_unobserved_sections_do_not_affect_visits(high_street):
    points = sample_line((0, 0), (1400, 0), step_m=50)
    clean = annotate(
        high_street.make_trace(points, np.arange(len(points)) * 5), high_street.build_map()
    )
    points[12] = (600, 3000)
    with_outlier = annotate(
        high_street.make_trace(points, np.arange(len(points)) * 5), high_street.build_map()
    )
    for column in ("distance_m", "top_speed_kmh"):
        assert with_outlier.visits[column].to_pylist() == pytest.approx(
            clean.visits[column].to_pylist(), abs=1
        )
    sparse_points = [(x, 0) for x in (0, 50, 100, 150, 200, 1000, 1050, 1100, 1150)]
    sparse = annotate(
        high_street.make_trace(sparse_points, np.arange(9) * 15), high_street.build_map()
    )
    assert (len(sparse.routes), len(sparse.visits)) == (1, 0)


def test_zones_are_null_outside_map(high_street):
    trace = high_street.make_trace(sample_line((0, 0), (0, 1500), step_m=100), np.arange(16) * 10)
    fixes = annotate(trace, high_street.build_map()).fixes.to_pandas()
    assert fixes.shopping_zone[[0, 15]].tolist() == [False, None]
    assert fixes.loc[15, ["shopping_zone_probability", "zone_source"]].isna().all()
    state = track_trace(Tracker(high_street.build_map()), trace)[-1]
    assert (state.status, state.probabilities, state.zone_source) == ("off_map", None, None)


@pytest.mark.parametrize("row", [0, 50])
@pytest.mark.parametrize("time_error_s", [100, 1e9, -1e9])
def test_tracker_recovers_from_single_timestamp_outlier(street_grid, row, time_error_s):
    trace = street_grid.make_trace(*simulate_eastward_drive(1, 0, 1000))
    trace.loc[row, "time"] += pd.Timedelta(seconds=time_error_s)
    states = track_trace(Tracker(street_grid.build_map()), trace)
    assert {state.status for state in states[row + 4 :]} == {"matched"}
    assert "late" not in [state.status for state in states[row + 1 :]]
    assert 200 * states[-5].link_id + states[-5].offset_m == pytest.approx(960, abs=10)


def test_tracker_recovers_when_clock_is_set_back(street_grid):
    trace = street_grid.make_trace(*simulate_eastward_drive(1, 0, 1000))
    trace.loc[50:, "time"] -= pd.Timedelta(hours=1)
    statuses = [state.status for state in track_trace(Tracker(street_grid.build_map()), trace)]
    assert statuses == ["matched"] * 50 + ["late"] * 2 + ["matched"] * 49


def test_offset_during_frozen_position_causes_no_detour(map_builder):
    map_builder.add_road((0, 0), (700, 0), (1300, 0), (2400, 0))
    map_builder.add_road((700, 0), (700, 180), (1300, 180), (1300, 0))
    points = sample_line((0, 0), (2400, 0), noise_m=2)
    points[60:160] = points[59]
    points[90:115] = (760, 180)
    result = MatchedTrace(map_builder, points)
    assert (result.way_ids, result.length_m) == ([1], pytest.approx(2400, abs=15))


def test_outlier_filter_accepts_on_road_run_when_runs_conflict(map_builder):
    map_builder.add_road((0, 0), (3000, 0))
    points = sample_line((0, 0), (3000, 0), noise_m=2)
    points[50:100] = points[49]
    points[125:160] += (0, 150)
    points[160:210] = points[159]
    assert set(MatchedTrace(map_builder, points).fixes.status[101:125]) == {"matched"}


def test_loop_after_unlogged_parking_is_preserved(map_builder):
    block = [(500, 0), (620, 0), (620, 90), (500, 90), (500, 0)]
    map_builder.add_road((0, 0), (500, 0))
    map_builder.add_road(*block)
    map_builder.add_road((500, 0), (500, -400))
    log = LogBuilder((0, 0)).drive_to((500, 0)).add_stop(1200, None)
    for corner in [*block[1:], (500, -400)]:
        log.drive_to(corner, 6)
    result = MatchedTrace(map_builder, log.points, log.seconds)
    assert (result.statuses, result.length_m) == (["matched"], pytest.approx(1320, abs=25))
