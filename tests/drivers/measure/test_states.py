"""Tests of driving states, harsh events and slots, with clean and with faulty input."""

import numpy as np
import pytest

from drivescape import assess_drivers, read_traces
from drivescape.drivers.measure.states import (
    DURATION_VIEW,
    PROBABILITY_VIEW,
    STATES,
    build_transition_graphs,
    compute_state_fractions,
)
from drivescape.storage.contracts.drivers import EVENT_TYPES
from simulated_fleets import (
    NO_PTARL_SETTINGS,
    generate_noise,
    make_fleet_trace,
    measure_fleet,
    simulate_positions,
)

CRUISE_POINTS = simulate_positions((200, 0, 0), speed_m_s=20)
STEADY_STATE = STATES.index("constant speed, straight")
URBAN_PHASES = [(40, 0.5, 0), (60, 0, 0), (40, 0, 3), (40, -0.5, 0), (50, 0, -4), (70, 0, 0)] * 8


def average_state_fractions(measurements):
    slots = measurements.slots
    return np.average(compute_state_fractions(slots.graphs), axis=0, weights=slots.driving_s)


def assert_steady_driving(measurements):
    assert len(measurements.events.event_type) == 0
    assert average_state_fractions(measurements)[STEADY_STATE] > 0.97


@pytest.mark.parametrize(
    ("forward_m_s2", "speed_state"),
    [(0.6, "accelerating"), (-0.6, "decelerating"), (0.1, "constant speed")],
)
@pytest.mark.parametrize(
    ("yaw_rate_deg_s", "direction_state"),
    [(4, "turning left"), (-4, "turning right"), (0.2, "straight")],
)
def test_state_matches_simulated_motion(forward_m_s2, speed_state, yaw_rate_deg_s, direction_state):
    points = simulate_positions((25, forward_m_s2, yaw_rate_deg_s), speed_m_s=25)
    fractions = average_state_fractions(measure_fleet(make_fleet_trace(points)))
    assert fractions[STATES.index(f"{speed_state}, {direction_state}")] == pytest.approx(1)


def test_each_harsh_manoeuvre_yields_one_event_with_its_magnitude():
    phases = [(20, 0, 0), (5, 3, 0), (20, 0, 0), (5, -4, 0), (20, 0, 0), (6, 0, 23), (20, 0, 0)]
    events = measure_fleet(make_fleet_trace(simulate_positions(*phases, speed_m_s=15))).events
    assert [EVENT_TYPES[index] for index in events.event_type] == list(EVENT_TYPES)
    assert events.acceleration_m_s2 == pytest.approx([3, 4, 4], abs=0.3)
    assert events.row == pytest.approx([22, 47, 72], abs=2)


def test_graphs_are_similar_across_sampling_intervals_when_step_is_equal():
    points = simulate_positions(*URBAN_PHASES)
    measurements = measure_fleet(
        make_fleet_trace(points),
        make_fleet_trace(points[7::15], np.arange(7, 2400, 15), "b"),
        slot_s=86_400,
        step_s=15,
    )
    graphs = measurements.slots.graphs
    dense_graph, sparse_graph = graphs[:, PROBABILITY_VIEW]
    assert np.abs(dense_graph - sparse_graph).sum() / 2 < 0.15
    assert compute_state_fractions(graphs)[:, STEADY_STATE].max() < 0.6
    assert len(measurements.events.event_type) == 0


@pytest.mark.parametrize("interval_s", [1, 5, 15])
@pytest.mark.parametrize(
    "error_type", ["spike", "large spike", "offset", "stale", "frozen", "gap", "zero"]
)
def test_receiver_errors_yield_no_events(error_type, interval_s):
    points = np.arange(200) * 20.0 * interval_s + 0j
    seconds = np.arange(200) * interval_s
    if error_type == "spike":
        points[[0, 50, 120]] += np.array([60j, 60j, -50]) * interval_s
    elif error_type == "large spike":
        points[50:52] += 90_000j
    elif error_type == "offset":
        points[50:] += 80j * interval_s
    elif error_type == "stale":
        points[[50, 90]] = points[[49, 89]]
    elif error_type == "frozen":
        points[50:60] = points[49]
    elif error_type == "gap":
        seconds[100:] += 600
    trace = make_fleet_trace(points, seconds)
    if error_type == "zero":
        trace.loc[50, ["lat", "lon"]] = 0
    measurements = measure_fleet(trace)
    assert_steady_driving(measurements)
    assert measurements.slots.distance_m.sum() == pytest.approx(4000 * interval_s, rel=0.15)


def test_jittered_duplicated_shuffled_fixes_at_antimeridian_yield_no_events():
    seconds = np.arange(200) + np.random.default_rng(0).uniform(0, 0.2, 200)
    trace = make_fleet_trace(CRUISE_POINTS, seconds, lon=179.98)
    assert_steady_driving(measure_fleet(trace.sample(frac=1, random_state=0), trace[::3]))


@pytest.mark.parametrize("columns", [{"speed": "obd_kmh"}, {}])
def test_recorded_clock_jitter_yields_at_most_one_event(shared_directory, columns):
    traces = read_traces(shared_directory / "cases/drivers/jittered-times.csv", columns=columns)
    events = assess_drivers(traces, settings=NO_PTARL_SETTINGS).events
    assert events["driver_id"].to_pylist().count("s1") <= 1


@pytest.mark.parametrize("noise_m", [0.5, 3, 8])
def test_position_noise_adds_no_events_or_driving_time(noise_m):
    phases = [(300, 0, 0), (40, -0.5, 0), (900, 0, 0), (40, 0.5, 0), (300, 0, 0)]
    points = simulate_positions(*phases, speed_m_s=20)
    steady_fractions = []
    for seed in range(30):  # at 8 m, the fraction varies from 0.69 to 0.83 between seeds
        trace = make_fleet_trace(points + generate_noise(len(points), noise_m, seed))
        measurements = measure_fleet(trace)
        assert len(measurements.events.event_type) == 0
        assert measurements.slots.driving_s.sum() == pytest.approx(680, abs=50)
        steady_fractions.append(average_state_fractions(measurements)[STEADY_STATE])
    assert np.mean(steady_fractions) > 0.75


def test_transition_graphs_equal_manually_computed_weights():
    graphs = build_transition_graphs(
        slot=np.array([0, 0, 0, 0, 0, 0, 0, 0, 1, 1]),
        state=np.array([8, 8, 8, 5, 5, 8, 5, 2, 2, 2]),
        is_continuation=np.array([0, 1, 1, 1, 1, 1, 1, 0, 1, 1], bool),
        slot_count=2,
        duration_s=np.full(10, 2.0),
    )

    def get_edge_weights(slot, view):
        graph = graphs[slot, view]
        return {(int(i), int(j)): graph[i, j] for i, j in np.argwhere(graph)}

    expected_probabilities = {(8, 8): 2 / 6, (8, 5): 2 / 6, (5, 5): 1 / 6, (5, 8): 1 / 6}
    expected_durations_s = {(8, 5): 4, (5, 8): 4, (8, 8): 4, (5, 5): 3, (2, 2): 2}
    assert get_edge_weights(0, PROBABILITY_VIEW) == pytest.approx(expected_probabilities)
    assert get_edge_weights(0, DURATION_VIEW) == expected_durations_s
    assert get_edge_weights(1, PROBABILITY_VIEW) == {(2, 2): 1}


def test_calendar_slots_are_selected_only_when_drivers_overlap_in_time():
    def make_daily_traces(driver_id, *days):
        return [
            make_fleet_trace(CRUISE_POINTS, np.arange(200) + 86_400 * day, driver_id)
            for day in days
        ]

    overlapping = measure_fleet(
        *make_daily_traces("a", 0, 1, 3), *make_daily_traces("b", 0, 1, 2, 3)
    )
    assert overlapping.layout.slot_type == "calendar"
    assert overlapping.slots.number[2] == overlapping.slots.number[6]
    disjoint = measure_fleet(*make_daily_traces("a", 0, 1, 2), *make_daily_traces("b", 5, 6, 7))
    assert disjoint.layout.slot_type == "trip"
