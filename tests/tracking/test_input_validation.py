"""Out-of-range values and invalid options of `Tracker`."""

import json
import math
import shutil

import pandas as pd
import pyarrow as pa
import pytest

from drivescape import DrivescapeError, RoadMap, Tracker, ZoneModel
from drivescape.tracking.input_validation import MAX_SPEED_M_S, MAX_TIME_S, MIN_TIME_S
from map_builder import MapBuilder, sample_line

EXTREME_VALUES = [
    *(1e308, -1e308, 1e29, 1e18, 10**400, math.inf, -math.inf, math.nan, 5e-324, 0),
    *(MIN_TIME_S, MAX_TIME_S, MAX_SPEED_M_S),
]


@pytest.fixture(scope="module")
def map_builder(tmp_path_factory):
    builder = MapBuilder(tmp_path_factory.mktemp("map"))
    builder.add_road((0, 0), (500, 0), maxspeed="50", maxspeed__conditional="30 @ (PH 22:00-06:00)")
    builder.add_road((500, 0), (1000, 0))
    return builder


@pytest.fixture(scope="module")
def roads(map_builder):
    return map_builder.build_map()


@pytest.fixture(scope="module")
def fixes(map_builder):
    trace = map_builder.make_trace(sample_line((100, 0), (400, 0), noise_m=2))
    return trace[["lat", "lon"]].assign(time=1.715e9 + trace.index, speed=10).to_dict("records")


@pytest.mark.parametrize("extreme_index", [0, 10])
@pytest.mark.parametrize("name", ["time", "lat", "lon", "speed", "heading", "accuracy"])
def test_tracker_recovers_from_extreme_value(roads, fixes, name, extreme_index):
    for value in EXTREME_VALUES:
        tracker = Tracker(roads)
        states = []
        for index, fix in enumerate(fixes):
            states.append(tracker.update(**fix | ({name: value} if index == extreme_index else {})))
            json.dumps(states[-1].to_dict(), allow_nan=False)
            tracker.restore(tracker.save())
        assert {state.status for state in states[extreme_index + 4 :]} == {"matched"}, value
        assert states[-1].offset_m == pytest.approx(400, abs=10), value


def test_out_of_range_value_warns_once_per_argument(roads, fixes, caplog):
    tracker = Tracker(roads)
    for fix in fixes:
        tracker.update(**fix | {"time": 1000 * fix["time"], "heading": 400, "accuracy": -1})
    assert [message.split()[0] for message in caplog.messages] == ["heading", "time"]


@pytest.mark.parametrize(
    "arguments", [{"valid": "false"}, {"speed": "fast"}, {"lat": [48]}, {"time": pd.Timedelta(1)}]
)
def test_update_rejects_wrong_type(roads, arguments):
    with pytest.raises(DrivescapeError, match=f"^{next(iter(arguments))} must be"):
        Tracker(roads).update(**arguments)


@pytest.mark.parametrize(
    "options",
    [
        {"model": 0},
        {"turns": {}},
        {"geofence_radius_m": 50},
        {"horizon_m": "500"},
    ],
)
def test_constructor_rejects_invalid_option(roads, options):
    with pytest.raises(DrivescapeError, match=f"^{next(iter(options))}"):
        Tracker(roads, **options)


def test_constructor_rejects_missing_model_path(roads, tmp_path):
    for name in ("model", "turns"):
        with pytest.raises(DrivescapeError, match="absent"):
            Tracker(roads, **{name: tmp_path / "absent"})


def test_from_horizon_provider_creates_equivalent_tracker(roads, fixes):
    tracker = Tracker(roads, horizon_m=200, noise_m=9)
    with pytest.raises(DrivescapeError, match="roads must be a RoadMap"):
        Tracker(tracker.horizon_provider)
    clone = Tracker.from_horizon_provider(tracker.horizon_provider, horizon_m=200, noise_m=9)
    assert [clone.update(**fix) for fix in fixes] == [tracker.update(**fix) for fix in fixes]


@pytest.mark.parametrize(
    ("route", "expected_message"),
    [
        (pa.table({"link_id": [0], "forward": ["False"]}), "True or False"),
        (pa.table({"link_id": [0, 1], "forward": [True, None]}), "True or False"),
        (pa.table({"link_id": [0.5], "forward": [True]}), "link ids"),
        ([(0.5, True)], "link ids"),
        (pd.DataFrame(columns=["link_id", "forward"]), "no rows"),
    ],
)
def test_follow_rejects_invalid_route(roads, route, expected_message):
    with pytest.raises(DrivescapeError, match=expected_message):
        Tracker(roads).follow(route)


def test_restore_rejects_string(roads):
    with pytest.raises(DrivescapeError, match="saved must be the bytes"):
        Tracker(roads).restore("state.bin")


def test_restore_rejects_map_that_differs_only_in_tags(map_builder):
    map_builder.add_road((0, 0), (500, 0), maxspeed="50")
    saved = Tracker(map_builder.build_map()).save()
    Tracker(map_builder.build_map()).restore(saved)
    map_builder.ways[0][1]["maxspeed"] = "30"
    with pytest.raises(DrivescapeError, match="another map"):
        Tracker(map_builder.build_map()).restore(saved)


def test_restore_accepts_state_of_earlier_release(repository_root, tmp_path):
    stored = shutil.copytree(repository_root / "tests/stored/format-2", tmp_path / "stored")
    tracker = Tracker(RoadMap.load(stored / "map"), ZoneModel.load(stored / "zones"))
    tracker.restore((stored / "tracker/state.bin").read_bytes())
    for update in json.loads((stored / "tracker/updates.json").read_text()):
        state = tracker.update(**update["fix"])
        actual = [state.link_id, state.offset_m, state.settled.offset_m, state.settled.time]
        assert actual == pytest.approx(update["expected"], abs=0.5)
