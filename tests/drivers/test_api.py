from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import shapely

from drivescape import DriverModel, DriverSettings, DrivescapeError, ZoneModel, assess_drivers
from drivescape.simulation.fleet import FleetSettings, simulate_fleet
from drivescape.storage.provenance import Provenance
from simulated_fleets import (
    NO_PTARL_SETTINGS,
    SMALL_PTARL_SETTINGS,
    SMOOTH_PHASES,
    assess_without_ptarl,
    make_fleet_trace,
    make_phase_trace,
    make_smooth_fleet,
    simulate_positions,
    to_driver_frame,
)


def test_assessment_recovers_simulated_styles_and_risky_junction(helsinki):
    fleet = simulate_fleet(helsinki, FleetSettings())
    result = assess_drivers(fleet.traces, scores=fleet.scores, settings=DriverSettings(folds=2))
    true_styles = pd.DataFrame(fleet.truth["drivers"]).set_index("driver_id")["style"]
    drivers = to_driver_frame(result).join(true_styles)
    expected_styles = ["aggressive"] * 8 + ["average"] * 8 + ["calm"] * 8
    assert drivers.sort_values("score")["style"].tolist() == expected_styles
    assert drivers.sort_values("risk_index")["style"].tolist() == expected_styles[::-1]
    assert drivers["given_score"].isna().sum() == 6
    neighbours = drivers["similar_drivers"].explode()
    assert (true_styles[neighbours].to_numpy() == true_styles[neighbours.index]).mean() > 0.5

    areas = result.risky_areas.to_pandas()
    junction = fleet.truth["risky_junction"]
    first_area = areas.iloc[0]
    centre = shapely.Point(first_area["lon"], first_area["lat"])
    assert first_area["significant"]
    assert first_area["risk"] == areas["risk"].max()
    assert centre.distance(shapely.Point(junction["lon"], junction["lat"])) < 0.0003
    assert shapely.from_wkb(first_area["geometry"]).contains(centre)
    assert result.metrics["simulated"]


def test_provenance_records_map_models_and_settings(small_fleet, assessment, helsinki, tmp_path):
    assessment.save(directory=tmp_path)
    for table_path in tmp_path.glob("*.parquet"):
        assert Provenance.from_schema(pq.read_schema(table_path)) == assessment.provenance
    assert (assessment.provenance.maps, assessment.provenance.is_simulated) == ([], True)
    assert assessment.provenance.settings["drivers"]["folds"] == SMALL_PTARL_SETTINGS.folds

    traces = small_fleet.traces.filter(pc.field("driver_id") == "simulated-12")
    applied = assess_drivers(traces, model=DriverModel.load(tmp_path), roads=helsinki, noise_m=7)
    assert applied.provenance.maps == [helsinki.record]
    zone_model = {"zone_model": ZoneModel.pretrained().record}
    assert applied.provenance.models == assessment.provenance.models | zone_model
    assert applied.provenance.settings["match"]["noise_m"] == 7
    retrained = assess_drivers(traces, settings=NO_PTARL_SETTINGS)
    assert retrained.provenance.models != assessment.provenance.models


@pytest.mark.parametrize("to_argument", [str, lambda path: path], ids=["str", "Path"])
def test_paths_are_accepted_for_roads_and_models(map_builder, assessment, tmp_path, to_argument):
    map_builder.add_road((-100, 0), (4000, 0), maxspeed="30")
    roads = map_builder.build_map()
    pretrained = ZoneModel.pretrained()
    zone_model = replace(pretrained, labels=["market", *pretrained.labels[1:]])
    arguments = {"roads": roads, "model": assessment.model, "zone_model": zone_model}
    for name, value in arguments.items():
        value.save(tmp_path / name)
    paths = {name: to_argument(tmp_path / name) for name in arguments}

    expected = assess_drivers(make_smooth_fleet(1), **arguments)
    actual = assess_drivers(make_smooth_fleet(1), **paths)
    assert "market_km" in actual.drivers.column_names
    assert actual.drivers.equals(expected.drivers)
    assert actual.provenance.models["driver_model"] == assessment.model.record


def test_reprs_are_one_short_line(assessment):
    assert repr(assessment).startswith(f"<Assessment graphs: {len(assessment.graphs)} rows, ")
    assert len(repr(assessment)) < 250
    assert repr(assessment.model) == "<DriverModel 9 scored drivers, PTARL, calendar slots>"
    assert repr(SMALL_PTARL_SETTINGS) == "DriverSettings(ptarl={'steps': 30}, folds=3)"


@pytest.mark.parametrize("name", ["nosie_m", "score", "step_s"])
def test_unknown_keyword_is_rejected(name):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'"):
        assess_drivers("missing.csv", **{name: 5})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_m": 5, "matcher": "hmm"}, "matcher, noise_m cannot take effect without a map"),
        ({"zone_model": ZoneModel.pretrained()}, "zone_model cannot take effect without a map"),
        ({"model": 7}, "model must be a DriverModel, got int"),
        ({"model": "missing-model"}, "missing-model is not a driver model"),
        ({"roads": 7}, "roads must be a RoadMap, got int"),
        ({"roads": "city", "zone_model": 7}, "zone_model must be a ZoneModel, got int"),
        ({"settings": {}}, "settings must be a DriverSettings, got dict"),
    ],
)
def test_invalid_option_is_rejected_before_traces_are_read(options, message):
    with pytest.raises(DrivescapeError, match=message):
        assess_drivers("missing.csv", **options)


def test_settings_are_rejected_with_trained_model(assessment):
    with pytest.raises(DrivescapeError, match="settings cannot take effect with model"):
        assess_drivers("missing.csv", model=assessment.model, settings=SMALL_PTARL_SETTINGS)


def test_compare_is_rejected_without_scores():
    with pytest.raises(DrivescapeError, match=r"compare .* cannot take effect without scores"):
        assess_drivers(make_smooth_fleet(), settings=DriverSettings(compare=True))


def test_scores_are_null_when_no_targets_are_passed():
    harsh_trace = make_phase_trace(
        "harsh", [*SMOOTH_PHASES, (4, -4, 0), (20, 0.5, 0)], speed_m_s=20
    )
    traces = pd.concat([make_smooth_fleet(), harsh_trace])
    result = assess_drivers(traces, settings=SMALL_PTARL_SETTINGS)
    drivers = to_driver_frame(result)
    assert len(result.scores) == 0
    assert drivers["score"].isna().all()
    expected_rates = [0, 0, 0, 0, 100 / drivers["distance_km"]["harsh"]]
    assert drivers["harsh_events_per_100_km"].tolist() == pytest.approx(expected_rates)
    for driver_id, neighbours in drivers["similar_drivers"].items():
        assert len(neighbours) == 4
        assert driver_id not in neighbours


def test_speeding_and_braking_are_attributed_to_streets_and_zones(map_builder):
    map_builder.add_road((-100, 0), (4000, 0), name="High Street", maxspeed="50")
    map_builder.add_node((1030, 12), railway="station", name="Central")
    roads = map_builder.build_map()
    braking_trace = make_phase_trace("braking", [(77, 0, 0), (3, -4, 0), (12, 1, 0), (90, 0, 0)])
    traces = pd.concat(
        [
            make_phase_trace("legal", [(200, 0, 0)]),
            make_phase_trace("fast", [(150, 0, 0)], speed_m_s=20),
            braking_trace,
        ]
    )
    result = assess_drivers(traces, roads=roads, settings=SMALL_PTARL_SETTINGS)
    drivers = to_driver_frame(result).loc[["fast", "braking", "legal"]]
    assert drivers["speeding_share"].tolist() == [1, 0, 0]
    assert drivers["public_station_harsh_braking"].tolist() == [0, 1, 0]
    assert result.events["street"].to_pylist() == ["High Street"]
    assert result.speeding["street"].to_pylist() == ["High Street"]

    off_map_traces = traces.assign(lat=50.0, driver_id="off-map " + traces["driver_id"])
    with pytest.raises(DrivescapeError, match="None of the driving is on this map"):
        assess_drivers(off_map_traces, roads=roads, settings=SMALL_PTARL_SETTINGS)
    result = assess_without_ptarl(braking_trace, off_map_traces, roads=roads)
    assert "The map covers" in result.notices[0]


def test_fallback_ids_are_not_merged_with_equal_driver_id():
    ids = [("7", "1", "a"), (None, "7", "b"), (None, "7", "c"), (None, None, "7")]
    traces = [
        make_fleet_trace(
            simulate_positions(*SMOOTH_PHASES),
            np.arange(150) + 1000 * index,
            driver_id,
            vehicle_id=vehicle_id,
            trace_id=trace_id,
        )
        for index, (driver_id, vehicle_id, trace_id) in enumerate(ids)
    ]
    result = assess_without_ptarl(*traces)
    distance_km = to_driver_frame(result)["distance_km"]
    expected = {"7": 1, "vehicle 7": 2, "trace 7": 1}
    assert (distance_km / distance_km["7"]).to_dict() == pytest.approx(expected)
    assert result.notices[0].startswith("Where driver_id is blank, each vehicle, and each")


def test_warnings_list_excluded_traces_and_scores():
    traces = pd.concat(
        [
            make_smooth_fleet(),
            make_phase_trace("sparse", [(6000, 0, 0)], interval_s=400, speed_m_s=10),
            make_phase_trace("short", [(5, 0, 0)], speed_m_s=10),
        ]
    )
    scores = pd.DataFrame({"driver_id": ["d0", "d1", "d2", "d3", "short", "x"], "score": range(6)})
    result = assess_drivers(traces, scores=scores, settings=SMALL_PTARL_SETTINGS)
    unknown_id_warning, sparse_warning, short_warning = result.notices[:3]
    assert "not in the traces: x." in unknown_id_warning
    assert "sparse. The sampling interval must be at most 300 s, got 400 s" in sparse_warning
    assert short_warning.endswith("short.")
    assert result.metrics["scores"]["Default scorer"]["count"] == 4


@pytest.mark.parametrize(
    ("traces", "message"),
    [
        (make_fleet_trace(np.arange(20) * 4000j, np.arange(20) * 400), "too sparse.*got 400 s"),
        (make_smooth_fleet().drop(columns="time"), "no timestamps"),
        (make_smooth_fleet().assign(lon=9.0), "No trace contains a moving vehicle"),
        (make_smooth_fleet().loc[[0, 1, 2]], "too short"),
    ],
)
def test_unmeasurable_traces_are_rejected(traces, message):
    with pytest.raises(DrivescapeError, match=message):
        assess_drivers(traces, settings=SMALL_PTARL_SETTINGS)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"driver_id": ["x"], "score": [1]}, "not in the traces: x. The drivers are d0"),
        ({"driver_id": ["d0", "d1"], "score": [1, 2]}, "Too few scored drivers"),
        ({"driver_id": ["d0", "d0"], "score": [1, 2]}, "row 2.*second score"),
        ({"d0": 80}, "Cannot read the scores"),
        ({"driver_id": ["d0"], "score": ["good"]}, "not a number"),
        ({"driver_id": ["d0", "d1", "d2", "d3"], "score": [7] * 4}, "Every score is 7"),
    ],
)
def test_invalid_scores_are_rejected(scores, message):
    with pytest.raises(DrivescapeError, match=message):
        assess_drivers(make_smooth_fleet(), scores=scores, settings=SMALL_PTARL_SETTINGS)


def test_scores_default_to_file_in_trace_directory(small_fleet, tmp_path):
    small_fleet.save(tmp_path)
    drivers = assess_drivers(tmp_path, settings=NO_PTARL_SETTINGS).drivers
    assert len(drivers["given_score"].drop_null()) == len(small_fleet.scores)
