import numpy as np
import pyarrow.compute as pc
import pytest

from simulated_fleets import assess_without_ptarl, make_fleet_trace, simulate_positions


def make_braking_trip(driver_id, trip_index, north_m, braking_start_s):
    """Return an eastward trip of 130 s with one harsh braking, on one of two days."""
    phases = [(braking_start_s, 0, 0), (3, -4, 0), (12, 1, 0), (130, 0, 0)]
    points = simulate_positions(*phases, speed_m_s=20)[:130] + 1j * north_m
    seconds = np.arange(130) + 86_400 * (trip_index // 20 % 2)
    trace_id = f"{driver_id}-{north_m}-{trip_index}"
    return make_fleet_trace(points, seconds, driver_id, trace_id=trace_id)


def test_significance_is_adjusted_for_traffic_volume_and_driver():
    high_volume_trips = [
        make_braking_trip(f"d{index % 10}", index, 0, 10 + index % 20 * 5) for index in range(200)
    ]
    outlier_points = simulate_positions(*[(3, -4, 0), (4, 3, 0)] * 20, speed_m_s=20) + 4000j
    outlier_trips = [
        make_fleet_trace(outlier_points, driver_id="w", trace_id=trace_id)
        for trace_id in "abcdefgh"
    ]
    hotspot_trips = [make_braking_trip(f"d{index}", 20, 2000, 50) for index in range(8)]
    result = assess_without_ptarl(*high_volume_trips, *outlier_trips, *hotspot_trips)
    areas = result.risky_areas.filter(pc.field("significant")).to_pandas()
    assert areas["lat"].tolist() == pytest.approx([48 + 2000 / 111_195] * 2, abs=1e-4)
    assert areas["passes"].tolist() == [8, 8]
    assert areas["starts_at"][1] > areas["starts_at"][0]


def test_ramp_is_not_significant_when_all_ramps_have_same_rate():
    phases = [(100, 0, 0), (12, -1.25, 0), (12, 0, -16), (15, 1, 0), (100, 0, 0)]
    points = simulate_positions(*phases, speed_m_s=30)
    trips = [
        make_fleet_trace(points + 20_000j * (index % 4), driver_id=f"d{index % 7}", trace_id=index)
        for index in range(80)
    ]
    result = assess_without_ptarl(*trips)
    assert result.events["kind"].to_pylist() == ["harsh_cornering"] * 80
    assert not pc.any(result.risky_areas["significant"], min_count=0).as_py()
