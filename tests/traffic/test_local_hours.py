"""Results that depend on the local hour are unknown without a date and a time zone."""

import pandas as pd
import pytest

from drivescape import (
    Annotation,
    Summary,
    Tracker,
    annotate,
    assess_drivers,
    match,
    summarise,
)
from log_builder import LogBuilder
from simulated_fleets import NO_PTARL_SETTINGS

NIGHT = pd.Timestamp("2024-05-01T23:30:00")


@pytest.fixture
def roads(map_builder):
    tags = {"maxspeed": "50", "maxspeed:conditional": "30 @ (22:00-06:00)"}
    map_builder.add_road((0, 0), (2000, 0), highway="secondary", **tags)
    map_builder.add_node((600, 12), amenity="fuel")
    return map_builder.build_map()


@pytest.fixture
def make_trace(map_builder):
    """A function that returns a drive at 45 km/h with a stop, and with times from `start`."""

    def make_trace_from(start):
        log = LogBuilder((0, 0)).drive_to((1000, 0), 12.5).add_stop(600, None)
        trace = log.drive_to((2000, 0), 12.5).make_trace(map_builder, 0)
        return trace.assign(time=start + (trace["time"] - trace["time"][0]))

    return make_trace_from


def get_daylight_phases(summary):
    return {row["value"] for row in summary.coverage.to_pylist() if row["dimension"] == "daylight"}


@pytest.mark.parametrize(
    ("start", "expected_hour", "expected_date"),
    [
        (NIGHT.tz_localize("Europe/Berlin"), 23, NIGHT.date()),
        (NIGHT, None, NIGHT.date()),
        (pd.Timedelta(0), None, None),
    ],
    ids=["with zone", "without zone", "undated"],
)
def test_local_hour_needs_date_and_zone(roads, make_trace, start, expected_hour, expected_date):
    trace = make_trace(start)
    has_hour = expected_hour is not None
    annotation = annotate(trace, roads)
    for table in (annotation.fixes, annotation.visits):
        assert set(table["speed_limit_kmh"].to_pylist()) == {30 if has_hour else 50}
        assert set(table["speed_limit_certain"].to_pylist()) == {has_hour}
    summary = summarise(annotation, roads)
    assert get_daylight_phases(summary) == {"night" if has_hour else None}
    assert set(summary.road_speeds["hour"].to_pylist()) == {expected_hour}
    [day] = summary.days.to_pylist()
    assert day["date"] == expected_date
    assert day["driving_s"] + day["standing_s"] == pytest.approx(760)
    assessment = assess_drivers(trace, roads=roads, settings=NO_PTARL_SETTINGS)
    assert (len(assessment.speeding_episodes) > 0) == has_hour
    assert assessment.metrics["has_local_hours"] == has_hour


def test_unknown_zone_reaches_stored_results(roads, make_trace, cli, tmp_path):
    make_trace(NIGHT).to_csv(tmp_path / "log.csv", index=False)
    roads.save(tmp_path / "map")
    result = cli(
        "annotate", tmp_path / "log.csv", "--map", tmp_path / "map", "--out", tmp_path / "a"
    )
    assert result.code == 0
    annotation = Annotation.load(tmp_path / "a")
    assert "time_doubt" not in annotation.labels
    for table in (annotation.trips, annotation.stops, match(tmp_path / "log.csv", roads).routes):
        assert set(table["time_doubt"].to_pylist()) == {"no_zone"}
    cli("summarise", tmp_path / "a", "--map", tmp_path / "map", "--out", tmp_path / "s")
    assert get_daylight_phases(Summary.load(tmp_path / "s")) == {None}


@pytest.mark.parametrize(
    ("time", "expected"),
    [("2024-05-01T23:30+02:00", (30, True)), ("2024-05-01T23:30", (50, False)), (5, (50, False))],
)
def test_tracker_limit_needs_date_and_zone(roads, make_trace, time, expected):
    fix = make_trace(NIGHT).iloc[5]
    state = Tracker(roads).update(lat=fix["lat"], lon=fix["lon"], time=time)
    assert (state.speed_limit_kmh, state.speed_limit_certain) == expected


@pytest.mark.parametrize("rows", [[0, 1], [80, 81], [82, 83], [160, 161]])
def test_null_times_leave_trips_dated(roads, make_trace, rows):
    trace = make_trace(NIGHT.tz_localize("UTC"))
    trace.loc[rows, "time"] = pd.NaT
    annotation = annotate(trace, roads)
    assert annotation.stops["duration_s"].to_pylist() == pytest.approx([600], abs=10)
    assert annotation.trips["driving_s"].to_pylist() == pytest.approx([80, 80], abs=10)
    assert annotation.trips["distance_m"].to_pylist() == pytest.approx([1000, 1000], abs=40)
