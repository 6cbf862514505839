import math
import pickle

import numpy as np
import pandas as pd
import pytest

from drivescape import DrivescapeError, RoadMap, assess_drivers
from map_builder import MapBuilder, sample_line


def look_up_limit(map_builder, time=None, *, forward=True, profile="car", **tags):
    """Return the result of `at` for a road with `tags`, and assert that `along` agrees with it."""
    map_builder.add_road((0, 0), (1000, 0), **{"highway": "primary"} | tags)
    limits = map_builder.build_map(pois=False, profile=profile).speed_limits
    time_s = pd.Timestamp(time).timestamp() if time else math.nan
    limit = limits.at(0, forward, time_s)
    arrays = pickle.loads(pickle.dumps(limits)).along(
        np.array([0, -1]), np.array([forward] * 2), np.array([time_s] * 2)
    )
    np.testing.assert_equal(arrays.kmh, [limit.kmh or np.nan, np.nan])
    np.testing.assert_equal(arrays.ceiling_kmh, [limit.ceiling_kmh or np.nan, np.nan])
    assert arrays.source.to_pylist() == [limit.source, None]
    assert arrays.certain.tolist() == [limit.certain, False]
    return limit


@pytest.mark.parametrize(
    ("tags", "kmh", "source"),
    [
        ({"maxspeed": "30 mph"}, 48.3, "tagged"),
        ({"maxspeed": "60;40"}, 40, "tagged"),
        ({"maxspeed": "70", "maxspeed:forward": "50"}, 50, "tagged"),
        ({"maxspeed": "50", "maxspeed:motor_vehicle": "30"}, 30, "tagged"),
        ({"maxspeed": "70", "source:maxspeed": "DE:urban"}, 70, "tagged"),
        ({"maxspeed:lanes": "60|80"}, 80, "tagged"),
        ({"maxspeed": "PL:rural"}, 90, "code"),
        ({"maxspeed": "BE-VLG:rural"}, 70, "code"),
        ({"maxspeed": "DE:zone:30"}, 30, "code"),
        ({"maxspeed:type": "GB:zone20"}, 32.2, "code"),
        ({"maxspeed:type": "UK:nsl_dual"}, 112.7, "code"),
        ({"zone:maxspeed": "DE:20", "zone:traffic": "DE:urban"}, 20, "code"),
        ({"source:maxspeed": "urban"}, 50, "code"),
        ({"maxspeed": "none"}, None, "unlimited"),
        ({"maxspeed": "DE:motorway"}, None, "unlimited"),
        ({"maxspeed": "signals"}, None, None),
        ({"highway": "service"}, None, None),
        ({"maxspeed": "0", "source:maxspeed": "2019"}, 100, "default"),
        ({"lit": "yes"}, 50, "default"),
        ({"highway": "residential"}, 50, "default"),
        ({"highway": "living_street", "zone:traffic": "DE:urban"}, 7, "default"),
        ({"highway": "motorway"}, None, "default_unlimited"),
    ],
)
def test_tags_determine_limit_and_source_in_germany(map_builder, tags, kmh, source):
    limit = look_up_limit(map_builder, **tags)
    assert (limit.kmh, limit.source) == (kmh, source)
    assert limit.certain == (source in {"tagged", "code", "unlimited"})


def test_backward_limit_is_default_when_only_forward_is_tagged(map_builder):
    assert look_up_limit(map_builder, forward=False, maxspeed__forward="70")[:2] == (100, "default")


@pytest.mark.parametrize(
    ("conditional", "time", "expected"),
    [
        ("130 @ (19:00-06:00)", "2024-01-10T18:30Z", (130, "conditional", True, 130)),
        ("130 @ (19:00-06:00)", "2024-01-10T17:30Z", (100, "tagged", True, 100)),
        ("130 @ (19:00-06:00)", "2024-07-10T17:30Z", (130, "conditional", True, 130)),
        ("130 @ (19:00-06:00)", None, (100, "tagged", False, 130)),
        ("none @ 22-6", "2024-01-10T23:00Z", (None, "unlimited", True, math.inf)),
        ("80 @ wet", "2024-01-10T12:00Z", (100, "tagged", False, 100)),
        ("60 @ (wet AND 22:00-06:00)", "2024-01-10T12:00Z", (100, "tagged", True, 100)),
        ("60 @ (weight>7.5)", None, (100, "tagged", True, 100)),
        ("30 @ (Mo-Fr 07:00-17:00; PH off)", "2024-10-02T10:00Z", (30, "conditional", True, 30)),
        ("30 @ (Mo-Fr 07:00-17:00; PH off)", "2024-10-03T10:00Z", (100, "tagged", True, 100)),
        ("30 @ (Mo-Fr 07:00-17:00; SH off)", "2024-10-02T10:00Z", (100, "tagged", False, 100)),
        ("30 @ (Mo-Fr 07:00-17:00; SH off)", "2024-10-05T10:00Z", (100, "tagged", True, 100)),
        ('30 @ (Mo-Fr "children present")', "2024-10-02T10:00Z", (100, "tagged", False, 100)),
        ("80 @ (Mo-Fr); 60 @ (08:00-14:00)", "2024-10-02T10:00Z", (60, "conditional", True, 60)),
        ("80 @ (sunset-sunrise)", "2024-06-20T18:30Z", (100, "tagged", True, 100)),
        ("80 @ (sunset-sunrise)", "2024-12-20T16:00Z", (80, "conditional", True, 80)),
    ],
)
def test_conditional_limits_are_evaluated_in_local_time(map_builder, conditional, time, expected):
    assert (
        look_up_limit(map_builder, time, maxspeed="100", maxspeed__conditional=conditional)
        == expected
    )


@pytest.mark.parametrize(
    ("profile", "tags", "expected"),
    [
        ("truck", {"maxspeed": "100"}, (60, "vehicle")),
        ({"like": "truck", "weight_t": 7}, {"maxspeed": "100"}, (80, "vehicle")),
        ("truck", {"maxspeed": "100", "maxspeed:hgv": "70"}, (70, "tagged")),
        ("truck", {"maxspeed": "50", "maxspeed:conditional": "30 @ (weight>7.5)"}, (30, "tagged")),
        ("truck", {"highway": "motorway", "maxspeed": "none"}, (80, "vehicle")),
        ("bus", {"highway": "motorway"}, (100, "default")),
    ],
)
def test_heavy_vehicle_profiles_get_vehicle_specific_limits(map_builder, profile, tags, expected):
    assert look_up_limit(map_builder, profile=profile, **tags)[:2] == expected


@pytest.mark.parametrize(
    ("lon", "lat", "kmh"), [(2.5, 47, 80), (-1.5, 53, 96.6), (10, 61, 80), (37, 0, None)]
)
def test_default_limit_depends_on_country(tmp_path, lon, lat, kmh):
    assert look_up_limit(MapBuilder(tmp_path, lon, lat)).kmh == kmh


def test_default_limit_is_urban_near_streets_and_does_not_change_typical_speed(map_builder):
    map_builder.add_road((-3000, 0), (-100, 0), (0, 0), (60, 0), (120, 0), highway="secondary")
    for x in (-100, 0, 60, 120):
        map_builder.add_road((x, -90), (x, 0), (x, 90))
    roads = map_builder.build_map()
    assert roads.speed_limits.at(0, True) == (100, "default", False, 100)
    assert roads.speed_limits.at(2, True) == (50, "default", False, 100)
    arc = roads.graph.arcs[0]
    assert 3.6 * arc["length_m"] / arc["duration_s"] == pytest.approx(50)


def test_limits_file_adds_countries_and_overrides_single_values(tmp_path):
    limits_path = tmp_path / "limits.yaml"
    limits_path.write_text("KE: {urban: 50, rural: 100}\nNO: {rural: 70}\n")
    for lon, lat, expected in [(37, 0, [100, 50]), (10, 61, [70, 50]), (2.5, 47, [80, 50])]:
        builder = MapBuilder(tmp_path, lon, lat)
        builder.add_road((0, 0), (900, 0), highway="primary")
        builder.add_road((900, 0), (1900, 0))
        links = builder.build_map(speed_limits=limits_path).links
        assert links["speed_limit_forward_kmh"].to_pylist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("Kenya: {urban: 50}", "two-letter"), ("KE: {town: 50}", "'town'"), ("KE: {urban: x}", "'x'")],
)
def test_invalid_limits_file_raises_error_with_cause(map_builder, text, message):
    (map_builder.directory / "limits.yaml").write_text(text)
    with pytest.raises(DrivescapeError, match=message):
        map_builder.build_map(speed_limits=map_builder.directory / "limits.yaml")


@pytest.mark.parametrize(
    ("conditional", "is_speeding"),
    [("130 @ (09:00-12:00)", False), ("130 @ (19:00-06:00)", True), ("130 @ dry", False)],
)
def test_speeding_detection_uses_conditional_limit(map_builder, conditional, is_speeding):
    map_builder.add_road((0, 0), (20_000, 0), maxspeed="100", maxspeed__conditional=conditional)
    map_builder.build_map().save(map_builder.directory / "map")
    trace = map_builder.make_trace(sample_line((0, 0), (20_000, 0), step_m=35))
    fleet = pd.concat(trace.assign(trace_id=name, driver_id=name) for name in "abc")
    result = assess_drivers(fleet, roads=RoadMap.load(map_builder.directory / "map"))
    assert bool(len(result.speeding)) == is_speeding


def test_speed_limits_repr_shows_row_counts(map_builder):
    map_builder.add_road((0, 0), (100, 0), maxspeed__conditional="30 @ wet")
    expected = "<SpeedLimits links: 1 row, conditional_limits: 2 rows>"
    assert repr(map_builder.build_map().speed_limits) == expected
