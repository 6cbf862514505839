import numpy as np
import pytest

from simulated_fleets import assess_without_ptarl, make_phase_trace, to_driver_frame


def make_urban_phases(acceleration_m_s2, cycle_count=20):
    """Return cycles of cruising, slowing by 10 m/s and accelerating at `acceleration_m_s2`."""
    duration_s = round(10 / acceleration_m_s2)
    rate_m_s2 = 10 / duration_s
    return [(30, 0, 0), (duration_s, -rate_m_s2, 0), (duration_s, rate_m_s2, 0)] * cycle_count


def test_index_increases_with_acceleration_below_harsh_thresholds():
    traces = [make_phase_trace(str(m_s2), make_urban_phases(m_s2)) for m_s2 in (0.5, 1.0, 1.4, 1.7)]
    drivers = to_driver_frame(assess_without_ptarl(*traces))
    assert drivers["harsh_events_per_100_km"].tolist() == [0, 0, 0, 0]
    assert (np.diff(drivers["risk_index"]) > 0.1).all()
    assert drivers["risk_index_high"]["0.5"] < drivers["risk_index_low"]["1.7"]
    assert drivers["risk_speeding"].isna().all()
    components = drivers[["risk_acceleration", "risk_braking", "risk_cornering"]]
    expected = (components ** [0.25, 0.5, 0.25]).prod(axis=1)
    assert drivers["risk_index"].tolist() == pytest.approx(expected.tolist())


def test_prior_shrinks_index_of_short_trace_with_one_event():
    urban_phases = make_urban_phases(1.0, 3)
    phases = [*urban_phases, (30, 0, 0), (2, -5, 0), (10, 1, 0), *urban_phases]
    peers = [
        make_phase_trace(f"d{index}", make_urban_phases(0.8 + index / 10, 60)) for index in range(9)
    ]
    drivers = to_driver_frame(assess_without_ptarl(make_phase_trace("short", phases), *peers))
    assert drivers["harsh_events_per_100_km"].idxmax() == "short"
    assert drivers["risk_index"].rank(ascending=False)["short"] >= 4
    interval_ratios = drivers["risk_index_high"] / drivers["risk_index_low"]
    assert interval_ratios["short"] > 1.5 * interval_ratios["d8"]


def test_index_is_relative_to_peers_on_same_road_type():
    curved_phases = [(8, 0, 0), (10, 0, 6), (8, 0, 0), (10, 0, -6)] * 60
    traces = [
        make_phase_trace(f"{name}{index}", phases, speed_m_s=speed_m_s)
        for name, phases, speed_m_s in (
            ("urban", make_urban_phases(1.2, 60), 13),
            ("curved", curved_phases, 16),
            ("motorway", [(2000, 0, 0)], 30),
        )
        for index in range(15)
    ]
    drivers = to_driver_frame(assess_without_ptarl(*traces))
    assert drivers["risk_index"].tolist() == pytest.approx([1] * 45, abs=0.2)


def test_events_and_step_are_independent_of_other_drivers():
    harsh_trace = make_phase_trace("harsh", [(40, 0, 0), (3, -3.5, 0), (10, 1.05, 0)] * 12)
    sparse_traces = [
        make_phase_trace(f"sparse{interval_s}", make_urban_phases(1.0, 40), interval_s)
        for interval_s in (20, 60)
    ]
    single_result = assess_without_ptarl(harsh_trace)
    fleet_result = assess_without_ptarl(harsh_trace, *sparse_traces)
    assert len(single_result.events) == 12
    columns = ["time", "kind", "acceleration_m_s2", "geometry"]
    assert fleet_result.events.select(columns).equals(single_result.events.select(columns))

    drivers = to_driver_frame(fleet_result)
    assert drivers["step_s"].tolist() == [2, 20, 20]
    assert drivers["harsh_braking"].isna().tolist() == [False, True, True]
    assert drivers["harsh_events_per_100_km"].isna().tolist() == [False, True, True]
    assert drivers["risk_index"].isna().tolist() == [False, False, True]
    assert drivers["distance_km"]["sparse60"] == pytest.approx(40 * 0.55, rel=0.03)
    assert (
        "cannot be measured at the sampling rate of sparse20, sparse60" in fleet_result.notices[0]
    )


def test_index_uses_reference_rates_when_fleet_has_one_driver():
    smooth_result, harsh_result = (
        assess_without_ptarl(make_phase_trace("a", make_urban_phases(m_s2))) for m_s2 in (0.5, 1.7)
    )
    assert to_driver_frame(smooth_result)["risk_index"].item() < 1
    assert to_driver_frame(harsh_result)["risk_index"].item() > 1.5
    assert len(harsh_result.embeddings) == 0 < len(harsh_result.graphs)
    assert harsh_result.drivers["similar_drivers"].to_pylist() == [[]]
