import numpy as np
import pyarrow.compute as pc
import pytest
import shapely

from map_builder import START_TIME
from simulated_fleets import (
    assess_without_ptarl,
    make_fleet_trace,
    make_phase_trace,
    simulate_positions,
    to_driver_frame,
)


@pytest.fixture
def speed_limit_map(map_builder):
    """An eastward road: 3 km at 50 km/h, 3 km at 100 km/h, and 6 km with no tagged limit."""
    map_builder.add_road((-100, 0), (3000, 0), name="High Street", highway="primary", maxspeed="50")
    map_builder.add_road((3000, 0), (6000, 0), highway="primary", maxspeed="100")
    map_builder.add_road((6000, 0), (12_000, 0), highway="primary")
    return map_builder.build_map()


def test_episodes_and_speeding_fractions_match_simulated_drive(speed_limit_map):
    phases = [(40, 0, 0), (7, 1, 0), (30, 0, 0), (7, -1, 0)] * 2 + [(560, 0, 0)]
    untagged_points = simulate_positions((200, 0, 0), speed_m_s=25) + 6500
    result = assess_without_ptarl(
        make_phase_trace("speeding", phases),
        make_fleet_trace(untagged_points, driver_id="untagged"),
        roads=speed_limit_map,
    )
    first, second = result.speeding_episodes.to_pylist()
    assert (first["street"], first["speed_limit_kmh"]) == ("High Street", 50)
    assert (first["speed_limit_source"], first["default_limit"]) == ("tagged", False)
    assert first["top_speed_kmh"] == pytest.approx(72, abs=1.5)
    assert (first["started_at"] - START_TIME).total_seconds() == pytest.approx(42.5, abs=1.5)
    assert (second["ended_at"] - START_TIME).total_seconds() == pytest.approx(165.5, abs=1.5)
    assert first["distance_m"] == pytest.approx(760, abs=40)
    peak_point = shapely.Point(first["lon"], first["lat"])
    assert shapely.from_wkb(first["geometry"]).distance(peak_point) < 1e-7

    drivers = to_driver_frame(result)
    assert drivers["limit_km"].tolist() == pytest.approx([6, 0], abs=0.05)
    assert drivers["limit_coverage"]["speeding"] == pytest.approx(6 / 10, abs=0.01)
    assert drivers["speeding_share"]["speeding"] == pytest.approx(1.52 / 6, abs=0.02)
    assert drivers.loc["untagged", ["speeding_share", "speeding_km", "risk_speeding"]].isna().all()
    assert result.speeding["distance_m"].to_pylist() == pytest.approx([1520], abs=80)
    speeds = result.speeds.filter(pc.field("driver_id") == "speeding").to_pandas()
    assert (speeds["mean_speed_kmh"] @ speeds["driving_s"]) / 3600 == pytest.approx(10, abs=0.05)


def test_default_and_posted_limits_are_reported_separately(map_builder):
    map_builder.add_road((-100, 0), (3000, 0), highway="residential", maxspeed="DE:urban")
    map_builder.add_road((3000, 0), (6000, 0), highway="residential")
    trace = make_phase_trace("fast", [(170, 0, 0)], speed_m_s=33)
    result = assess_without_ptarl(trace, roads=map_builder.build_map())
    episodes = result.speeding_episodes.to_pandas()
    assert episodes["default_limit"].tolist() == [False, True]
    assert episodes["speed_limit_source"][1] == "default"
    row = to_driver_frame(result).loc["fast"]
    assert [row["limit_km"], row["default_limit_km"]] == pytest.approx([3, 2.55], abs=0.1)
    assert row["speeding_share"] == row["default_speeding_share"] == 1


def test_mean_speed_is_compared_with_highest_limit_between_sparse_fixes(speed_limit_map):
    legal_points = simulate_positions((225, 0, 0), (13, 1, 0), (300, 0, 0), speed_m_s=13.4)
    legal_traces = [
        make_fleet_trace(legal_points[start_s::60], np.arange(start_s, 538, 60), f"legal{start_s}")
        for start_s in (0, 20, 40)
    ]
    fast_trace = make_phase_trace("fast", [(480, 0, 0)], interval_s=60, speed_m_s=20)
    result = assess_without_ptarl(*legal_traces, fast_trace, roads=speed_limit_map)
    assert result.speeding_episodes["driver_id"].to_pylist() == ["fast"]
