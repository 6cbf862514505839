"""A tracker's matches, zones and settled results, its memory use, saving and thread safety."""

import json
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from drivescape import DrivescapeError, RoadMap, Tracker, TurnModel, ZoneModel, annotate
from map_builder import make_rectangle, sample_line
from simulated_drives import simulate_random_drive


def track_trace(tracker, trace):
    return [tracker.update(time=fix.time, lat=fix.lat, lon=fix.lon) for fix in trace.itertuples()]


def test_state_has_link_zones_and_horizon(high_street):
    roads = high_street.build_map()
    trace = high_street.make_trace(sample_line((0, 0), (3000, 0)))
    states = track_trace(Tracker(roads, horizon_m=2500), trace)
    annotation = annotate(trace, roads)
    entries_m = [
        (entered_at - trace.time[0]).total_seconds() * 10
        for entered_at in annotation.visits["entered_at"].to_pylist()
    ]

    state = states[10]
    assert (state.link_id, state.forward, state.speed_limit_kmh) == (0, True, 50)
    assert state.zones == set()
    assert [zone.zone for zone in state.zones_ahead] == ["motor_service_area", "security_zone"]
    assert [zone.distance_m + 100 for zone in state.zones_ahead] == pytest.approx(entries_m, abs=2)
    assert (state.horizon.length_m, state.horizon.end_reason) == (2500, "length")
    assert states[60].zones == {"motor_service_area"}
    assert states[60].probabilities == {
        label: annotation.fixes[f"{label}_probability"][60].as_py() for label in annotation.labels
    }
    assert states[290].horizon.length_m == pytest.approx(100, abs=1)
    assert states[290].horizon.end_reason == "dead_end"


def test_link_accuracy_exceeds_85_percent(helsinki):
    rng = np.random.default_rng(1)
    tracker = Tracker(helsinki)
    is_correct = []
    for _ in range(10):
        trace, true_link_ids = simulate_random_drive(helsinki, rng, 1, 2)
        tracker.reset()
        pairs = zip(track_trace(tracker, trace), true_link_ids, strict=True)
        is_correct += [state.link_id == link_id for state, link_id in pairs]
    assert np.mean(is_correct) > 0.85


def test_settled_match_lags_three_updates_and_is_more_accurate(helsinki):
    rng = np.random.default_rng(2)
    scores = []
    for _ in range(12):
        trace, true_link_ids = simulate_random_drive(helsinki, rng, 1, 5)
        states = track_trace(Tracker(helsinki), trace)
        assert [state.settled for state in states[:3]] == [None] * 3
        settled_matches = [state.settled for state in states[3:]]
        assert [settled.time for settled in settled_matches] == list(trace.time[:-3])
        scores += [
            (state.link_id == link_id, settled.link_id == link_id, state.confidence or 0)
            for state, settled, link_id in zip(states, settled_matches, true_link_ids, strict=False)
        ]
    live_accuracy, settled_accuracy, mean_confidence = np.mean(scores, axis=0)
    assert settled_accuracy > live_accuracy + 0.01
    assert mean_confidence == pytest.approx(live_accuracy, abs=0.06)


def test_rejected_fix_returns_previous_state_with_new_status(high_street):
    tracker = Tracker(high_street.build_map())
    trace = high_street.make_trace([*sample_line((400, 0), (600, 0)), (600, 900), (620, 0)])
    matched_state = track_trace(tracker, trace[:21])[-1]
    duplicate_state, late_state = track_trace(tracker, trace.iloc[[20, 5]])
    no_position_state = tracker.update(lat=np.nan, lon=None)
    outlier_state, resumed_state = track_trace(tracker, trace[21:])
    for status, state in {
        "duplicate": duplicate_state,
        "late": late_state,
        "no_position": no_position_state,
        "outlier": outlier_state,
    }.items():
        assert state == matched_state._replace(status=status, settled=state.settled)
    assert resumed_state.status == "matched"
    assert resumed_state.offset_m == pytest.approx(620, abs=1)


@pytest.mark.parametrize("outlier_offset_m", [45, 52, 58, 64, 80])
def test_fixes_after_outlier_are_matched(high_street, outlier_offset_m):
    points = sample_line((0, 0), (1400, 0), noise_m=1)
    points[70, 1] += outlier_offset_m
    points[71, 1] += 14 if outlier_offset_m > 55 else -14
    states = track_trace(Tracker(high_street.build_map()), high_street.make_trace(points))
    assert {state.status for state in states[73:]} == {"matched"}


def test_dead_reckoning_advances_position_and_increases_uncertainty(high_street):
    tracker = Tracker(high_street.build_map())
    trace = high_street.make_trace(sample_line((0, 0), (100, 0)))
    for time_s, fix in enumerate(trace.itertuples()):
        last_matched_state = tracker.update(time=time_s, lat=fix.lat, lon=fix.lon, speed=10)
    states = [tracker.update(time=time_s, speed=10) for time_s in range(11, 211)]
    assert 1500 * states[-1].link_id + states[-1].offset_m == pytest.approx(2100, abs=30)
    uncertainties_m = [state.uncertainty_m for state in (last_matched_state, *states[19::60])]
    assert uncertainties_m == sorted(uncertainties_m)
    assert uncertainties_m[0] < 10
    assert uncertainties_m[-1] > 80


def test_zones_come_from_surroundings_until_road_is_matched_again(high_street):
    high_street.add_node((1500, 400), amenity="fuel")
    high_street.add_road((0, 800), (3000, 800))
    trace = high_street.make_trace(sample_line((1300, 0), (1500, 0), (1500, 800), (1800, 800)))
    states = track_trace(Tracker(high_street.build_map()), trace)
    state = states[61]
    assert (state.status, state.zone_source, state.link_id) == ("off_road", "surroundings", None)
    assert state.zones == {"motor_service_area"}
    assert {(state.status, state.way_id) for state in states[103:]} == {("matched", 3)}


def test_zone_is_entered_once_when_noisy_stop_is_on_boundary(high_street):
    tracker = Tracker(high_street.build_map())
    approach_state = track_trace(tracker, high_street.make_trace([(100, 0), (130, 0)]))[-1]
    boundary = (130 + approach_state.zones_ahead[0].distance_m, 0)
    points = np.array(
        [*sample_line((0, 0), boundary), *[boundary] * 300, *sample_line(boundary, (1000, 0))]
    )
    points += np.random.default_rng(0).normal(0, 4, points.shape)
    tracker.reset()
    states = track_trace(tracker, high_street.make_trace(points))
    assert np.count_nonzero(np.diff([bool(state.zones) for state in states])) == 2


@pytest.mark.parametrize(
    ("hour_utc", "expected_limit"), [(10, (100, "tagged", True)), (21, (130, "conditional", True))]
)
def test_conditional_limit_agrees_in_fixes_visits_and_state(map_builder, hour_utc, expected_limit):
    tags = {"maxspeed": "100", "maxspeed__conditional": "130 @ (19:00-06:00)"}
    map_builder.add_road((0, 0), (1500, 0), highway="primary", **tags)
    map_builder.add_node((600, 12), amenity="fuel")
    roads = map_builder.build_map()
    time_s = 3600 * (hour_utc - 8) + np.arange(151)
    trace = map_builder.make_trace(sample_line((0, 0), (1500, 0)), time_s)
    columns = ["speed_limit_kmh", "speed_limit_source", "speed_limit_certain"]
    annotation = annotate(trace, roads)
    for table in (annotation.fixes, annotation.visits):
        assert {tuple(row.values()) for row in table.select(columns).to_pylist()} == {
            expected_limit
        }
    state = track_trace(Tracker(roads), trace)[-1]
    assert tuple(getattr(state, name) for name in columns) == expected_limit


def test_update_accepts_all_time_types(high_street):
    tracker = Tracker(high_street.build_map())
    times = [
        "2024-05-01T10:00:00+02:00",
        datetime.fromisoformat("2024-05-01T08:00:01"),
        np.datetime64("2024-05-01T08:00:02"),
        1714550403.0,
        pd.Timestamp("2024-05-01T08:00:02Z"),
        pd.NaT,
    ]
    trace = high_street.make_trace(sample_line((0, 0), (50, 0)))
    states = track_trace(tracker, trace.assign(time=pd.Series(times, dtype=object)))
    assert [state.status for state in states] == [*["matched"] * 4, "late", "matched"]
    with pytest.raises(DrivescapeError, match="ISO 8601"):
        tracker.update(time="noon", lat=48, lon=9)


def test_noise_m_widens_search_radius(high_street):
    roads = high_street.build_map()
    trace = high_street.make_trace(sample_line((100, 90), (200, 90)))
    assert track_trace(Tracker(roads), trace)[-1].link_id is None
    assert track_trace(Tracker(roads, noise_m=40), trace)[-1].link_id == 0


def test_constructor_accepts_map_and_model_paths(street_builder, repository_root, tmp_path):
    model_directory = repository_root / "tests/stored/format-2/zones"
    turns = TurnModel.from_angle_and_class(20)
    turns.save(tmp_path / "turns.parquet")
    trace = street_builder.make_trace(sample_line((0, 0), (300, 0)))
    from_objects = Tracker(street_builder.build_map(), ZoneModel.load(model_directory), turns=turns)
    from_paths = Tracker(
        str(street_builder.write_extract()), model_directory, turns=tmp_path / "turns.parquet"
    )
    assert track_trace(from_paths, trace) == track_trace(from_objects, trace)


def test_repr_shows_status_and_link(high_street):
    tracker = Tracker(high_street.build_map(), horizon_m=100)
    assert repr(tracker) == "<Tracker no_position, no link, horizon: 100 m>"
    assert repr(tracker.update()) == "<TrackerState no_position, no link, zones: [], 0 ahead>"
    state = track_trace(tracker, high_street.make_trace(sample_line((0, 0), (100, 0))))[-1]
    assert repr(tracker) == "<Tracker matched, link 0, horizon: 100 m>"
    assert repr(state._replace(offset_m=100.04)) == (
        "<TrackerState matched, link 0 at 100.0 m, zones: [], 0 ahead>"
    )


def test_restored_tracker_returns_same_json_serialisable_states(helsinki, high_street):
    trace, _ = simulate_random_drive(helsinki, np.random.default_rng(3), 1, 5)
    split_index = len(trace) // 2
    original = Tracker(helsinki, route=trace)
    track_trace(original, trace[:split_index])
    saved = original.save()
    restored = Tracker(helsinki)
    restored.restore(saved)
    states = track_trace(original, trace[split_index - 1 :])
    assert track_trace(restored, trace[split_index - 1 :]) == states
    for fields in (state.to_dict() for state in states):
        assert json.loads(json.dumps(fields, allow_nan=False)) == fields
    assert states[-9].to_dict()["ahead"] == [item._asdict() for item in states[-9].ahead]
    for tracker, invalid_state in (
        (restored, saved[:-1]),
        (restored, b""),
        (Tracker(high_street.build_map()), saved),
    ):
        with pytest.raises(DrivescapeError, match="damaged, or was saved with another map"):
            tracker.restore(invalid_state)


def test_memory_does_not_grow_with_fix_count(map_builder):
    map_builder.add_road(*make_rectangle(0, 0, 300, 300), oneway="yes")
    tracker = Tracker(map_builder.build_map())
    lap = map_builder.make_trace(sample_line(*make_rectangle(0, 0, 300, 300), noise_m=3)[:-1])
    positions = list(zip(lap.lat, lap.lon, strict=True))
    bytes_by_lap = []
    tracemalloc.start()
    for lap_index in range(20):
        for time_s, (lat, lon) in enumerate(positions, lap_index * len(positions)):
            assert tracker.update(time=time_s, lat=lat, lon=lon).link_id == 0
        bytes_by_lap.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert bytes_by_lap[-1] - bytes_by_lap[9] < 8 * 10 * len(positions)  # under one float per fix


def test_active_tracker_uses_under_100_kb(helsinki):
    trace, _ = simulate_random_drive(helsinki, np.random.default_rng(4), 1, 5)
    track_trace(Tracker(helsinki), trace)
    tracemalloc.start()
    tracker = Tracker(helsinki)
    track_trace(tracker, trace)
    sys._clear_internal_caches()  # Python caches the names of attributes that Numba looks up
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert tracker.horizon_provider is Tracker(helsinki).horizon_provider
    assert allocated_bytes < 100_000


def test_map_and_tracker_are_thread_safe(helsinki_extract):
    roads = RoadMap.from_osm(helsinki_extract)
    rng = np.random.default_rng(5)
    traces = [simulate_random_drive(roads, rng, 2, 5)[0] for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        concurrent_states = list(pool.map(lambda trace: track_trace(Tracker(roads), trace), traces))
        shared_tracker = Tracker(roads)
        interleaved_states = list(
            pool.map(lambda trace: track_trace(shared_tracker, trace.assign(time=None)), traces)
        )
    assert concurrent_states == [track_trace(Tracker(roads), trace) for trace in traces]
    assert [len(states) for states in interleaved_states] == [len(trace) for trace in traces]
