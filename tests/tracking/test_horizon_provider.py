"""The items on the electronic horizon, and the path that it follows."""

import numpy as np
import pytest
import shapely

from drivescape import DrivescapeError, Tracker, match
from map_builder import sample_line


def track_line(tracker, map_builder, *vertices):
    """Return the tracker's states for a drive through `vertices`."""
    fixes = map_builder.make_trace(sample_line(*vertices)).itertuples()
    return [tracker.update(time=fix.time, lat=fix.lat, lon=fix.lon) for fix in fixes]


def get_final_state(map_builder, *vertices, profile="car"):
    """Return the state at the end of a drive through `vertices`, with a horizon of 2 km."""
    tracker = Tracker(map_builder.build_map(profile=profile), horizon_m=2000)
    return track_line(tracker, map_builder, *vertices)[-1]


def filter_items(state, *kinds):
    return [item for item in state.ahead if item.kind in kinds]


def round_items(items):
    """Return the kind, the rounded distance and the rounded value of each of `items`."""
    return [
        (kind, round(distance_m), round(value) if isinstance(value, float) else value)
        for kind, distance_m, value, _ in items
    ]


def test_ahead_lists_items_by_distance_for_driving_direction(map_builder):
    map_builder.add_road((0, 0), (200, 0), (300, 0), (400, 0), highway="primary", maxspeed="70")
    map_builder.add_road(
        (400, 0), (600, 0), highway="primary", maxspeed="50", tunnel="yes", maxheight="4"
    )
    map_builder.add_road((600, 0), (700, 0), (800, 0), (1000, 0), highway="primary", maxspeed="50")
    map_builder.add_road((300, -200), (300, 0), (300, 200))
    map_builder.add_node((200, 0), highway="stop", direction="backward")
    map_builder.add_node((300, 0), highway="traffic_signals")
    map_builder.add_node((700, 0), traffic_calming="hump")
    map_builder.add_node((800, 0), highway="crossing")
    assert round_items(get_final_state(map_builder, (0, 0), (100, 0)).ahead) == [
        ("traffic_signals", 200, None),
        ("junction", 200, 4),
        ("speed_limit", 300, 50),
        ("tunnel", 300, 200),
        ("max_height_m", 300, 4),
        ("traffic_calming", 600, "hump"),
        ("crossing", 700, None),
    ]
    westbound_state = get_final_state(map_builder, (1000, 0), (900, 0))
    westbound_items = round_items(filter_items(westbound_state, "stop", "speed_limit"))
    assert westbound_items == [("speed_limit", 500, 70), ("stop", 700, None)]


def test_road_points_at_equal_distance_are_ordered_by_kind(map_builder):
    map_builder.add_road((0, 0), (200, 0), (400, 0))
    tags = {"highway": "traffic_signals", "crossing": "marked", "traffic_calming": "table"}
    map_builder.add_node((200, 0), railway="level_crossing", barrier="toll_booth", **tags)
    kinds = [item.kind for item in get_final_state(map_builder, (0, 0), (100, 0)).ahead]
    assert kinds == [
        "crossing",
        "level_crossing",
        "toll_booth",
        "traffic_calming",
        "traffic_signals",
    ]


@pytest.mark.parametrize("radius_m", [40, 150, 400])
def test_curve_radius_spans_links_and_excludes_junction_turns(map_builder, radius_m):
    angles_rad = np.linspace(0, np.pi / 2, 19)
    curve_vertices = [
        (300 + radius_m * np.sin(angle), radius_m * (1 - np.cos(angle))) for angle in angles_rad
    ]
    junction = (curve_vertices[-1][0], radius_m + 300)
    map_builder.add_road((0, 0), (250, 0), *curve_vertices[:10])
    map_builder.add_road(*curve_vertices[9:], junction)
    map_builder.add_road((0, junction[1]), junction, (2000, junction[1]))
    (curve,) = filter_items(get_final_state(map_builder, (0, 0), (100, 0)), "curve")
    assert curve.value == pytest.approx(radius_m, rel=0.1)
    assert curve.distance_m == pytest.approx(200, abs=30)


def test_ahead_includes_roundabout_and_zone(map_builder):
    angles_rad = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = [(520 - 20 * np.cos(angle), -20 * np.sin(angle)) for angle in angles_rad]
    map_builder.add_road((0, 0), ring[0])
    map_builder.add_road(*ring, ring[0], junction="roundabout")
    map_builder.add_road(ring[6], (1500, 0))
    map_builder.add_node((1000, 12), amenity="fuel")
    state = get_final_state(map_builder, (0, 0), (100, 0))
    assert [round(item.distance_m) for item in filter_items(state, "roundabout")] == [400]
    (entry,) = state.zones_ahead
    expected = ("zone", entry.distance_m, "motor_service_area", entry.path_probability)
    assert filter_items(state, "zone") == [expected]


def test_height_limit_has_zero_probability_when_vehicle_exceeds_it(map_builder):
    map_builder.add_road((0, 0), (400, 0))
    map_builder.add_road((400, 0), (500, 0), maxheight="3.5")
    map_builder.add_road((400, 0), (400, 500))
    truck_items, car_items = (
        filter_items(
            get_final_state(map_builder, (0, 0), (100, 0), profile=profile), "max_height_m"
        )
        for profile in ("truck", "car")
    )
    assert truck_items == [("max_height_m", pytest.approx(300, abs=1), 3.5, 0)]
    assert all(item.probability > 0 for item in car_items)


def test_horizon_applies_via_way_restriction_by_approach(map_builder):
    map_builder.add_road((0, 0), (300, 0), oneway="yes")
    map_builder.add_road((300, 0), (300, 200), oneway="yes")
    map_builder.add_road((300, 200), (300, 900), oneway="yes")
    map_builder.add_road((300, 200), (900, 200), oneway="yes")
    map_builder.add_road((300, -300), (300, 0), oneway="yes")
    members = [("way", 1, "from"), ("way", 2, "via"), ("way", 3, "to")]
    map_builder.add_relation(*members, type="restriction", restriction="no_straight_on")
    roads = map_builder.build_map()

    def list_path_way_ids(start):
        state = track_line(Tracker(roads), map_builder, start, (300, 0), (300, 120))[-1]
        return [roads.links["way_id"][link.link_id].as_py() for link in state.horizon.path]

    assert list_path_way_ids((0, 0)) == [2, 4]
    assert list_path_way_ids((300, -300)) == [2, 3]


def test_horizon_follows_known_route_until_vehicle_leaves_it(street_builder):
    roads = street_builder.build_map()
    route_trace = street_builder.make_trace(sample_line((0, 0), (400, 0), (400, 150)))
    traversals = match(route_trace, roads).traversals
    pairs = [(row["link_id"], row["forward"]) for row in traversals.to_pylist()]
    route_line = shapely.linestrings(route_trace.lon, route_trace.lat)
    for route in (pairs, traversals, route_trace, route_line):
        states = track_line(Tracker(roads, route=route), street_builder, (0, 0), (700, 0))
        assert [(link.link_id, link.forward) for link in states[10].horizon.path] == pairs
        assert (states[10].horizon.end_reason, states[10].on_route) == ("route_end", True)
        assert (states[-1].horizon.end_reason, states[-1].on_route) == ("dead_end", False)
    for route, expected_message in (
        ([pairs[0], pairs[2]], "disconnected"),
        ([(999, True)], "link ids"),
        ([(9.0, 48.0)], "LineString"),
    ):
        with pytest.raises(DrivescapeError, match=expected_message):
            Tracker(roads, route=route)
