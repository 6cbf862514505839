import numpy as np
import pytest

from drivescape.storage.contracts.zone_features import (
    PAIR_FEATURES,
    SEARCH_RADIUS_M,
    WINDOW_FEATURES,
)
from drivescape.zones.features.extraction import extract_features
from drivescape.zones.features.poi_index import build_poi_index
from drivescape.zones.features.windows import build_off_road_windows, build_road_windows
from map_builder import make_rectangle


def build_window(roads, way_id, offset_m):
    """Return the map's spatial arrays, and one window at `offset_m` along `way_id`."""
    arrays = build_poi_index(roads).arrays
    link = roads.links["way_id"].to_pylist().index(way_id)
    return arrays, build_road_windows(
        roads.graph, arrays.links, np.array([link]), np.array([offset_m])
    )


def extract_named_features(roads, way_id=1, offset_m=200.0):
    """Return the pair features of one window by POI name, and its window features."""
    features = extract_features(roads.graph, *build_window(roads, way_id, offset_m))
    names = roads.pois["name"].take(features.poi_indices).to_pylist()
    pair_features = [dict(zip(PAIR_FEATURES, row, strict=True)) for row in features.by_pair]
    window_features = dict(zip(WINDOW_FEATURES, features.by_window[0], strict=True))
    return dict(zip(names, pair_features, strict=True)), window_features


def test_pair_features_match_drawn_geometry(map_builder):
    map_builder.add_road((0, 0), (400, 0), name="High Street")
    map_builder.add_road((0, 60), (400, 60), name="Back Lane")
    map_builder.add_node((200, 10), shop="books", name="front", addr__street="High St")
    map_builder.add_node((200, 50), shop="books", name="behind", addr__street="Back Lane")
    map_builder.add_node((330, -10), shop="books", name="beyond")
    map_builder.add_node((200, -140), shop="books", name="far")
    map_builder.add_way(*make_rectangle(150, -50, 100, 45), shop="mall", name="mall")
    map_builder.add_node((250, -50), entrance="main")
    pairs, _ = extract_named_features(map_builder.build_map())

    def assert_features(name, **expected):
        assert {term: pairs[name][term] for term in expected} == pytest.approx(expected, abs=0.1)

    assert pairs.keys() == {"front", "behind", "beyond", "mall"}
    assert_features(
        "front", distance_m=10, setback_m=0, on_access_link=1, on_its_street=1, at_end=0
    )
    assert_features(
        "behind", distance_m=50, setback_m=40, access_m=60, on_access_link=0, on_other_street=1
    )
    assert_features("beyond", overshoot_m=30, at_end=1, on_its_street=0, on_other_street=0)
    assert_features("mall", distance_m=5, door_m=45, frontage=17 / 21)


def test_metro_station_distance_is_measured_to_entrances(map_builder):
    map_builder.add_road((0, 0), (400, 0))
    map_builder.add_node((200, 1), railway="station", station="subway", name="Deep")
    map_builder.add_node((200, 80), railway="subway_entrance")
    assert extract_named_features(map_builder.build_map())[0]["Deep"][
        "distance_m"
    ] == pytest.approx(80, abs=0.1)


def test_large_polygon_is_found_from_inside_but_not_from_hole(map_builder):
    for y in (0, 9000):
        map_builder.add_road((0, y), (400, y))
    outer = map_builder.add_way(*make_rectangle(-2e4, -2e4, 9e4, 4e4))
    inner = map_builder.add_way(*make_rectangle(-500, 8500, 1e3, 1e3))
    members = ("way", outer, "outer"), ("way", inner, "inner")
    map_builder.add_relation(*members, type="multipolygon", landuse="military", name="range")
    roads = map_builder.build_map()
    assert extract_named_features(roads, 1)[0]["range"]["distance_m"] == 0
    assert extract_named_features(roads, 2)[0] == {}


def test_window_follows_street_name_until_street_ends(map_builder):
    map_builder.add_road((0, 0), (50, 0), name="Bend", oneway="yes", tunnel="yes")
    map_builder.add_road((50, 0), (50, 5), (80, 45), (80, 300), name="Other")
    map_builder.add_road((50, 0), (300, 0), highway="service")
    map_builder.add_road((350, -400), (50, 0), name="Bend", oneway="yes")
    map_builder.add_road((0, -100), (0, 0), (0, 100))
    roads = map_builder.build_map()
    ways = roads.graph.way_ids[build_window(roads, 1, 25.0)[1].points["link"]]
    assert ways.tolist() == [1] * 5 + [4] * 8
    assert extract_named_features(roads, 1, 25.0)[1]["tunnel"] == pytest.approx(5 / 13)


def test_grid_search_matches_brute_force(helsinki):
    arrays = build_poi_index(helsinki).arrays
    windows = build_off_road_windows(np.random.default_rng(0).uniform(-700, 700, (20, 2)))
    features = extract_features(helsinki.graph, arrays, windows)
    point_pois = np.flatnonzero(arrays.pois["radius_m"] == 0)
    x, y = (arrays.pois[axis][point_pois, None] - windows.points[axis] for axis in "xy")
    is_near = np.hypot(x, y).reshape(len(point_pois), 20, -1).min(axis=2) <= SEARCH_RADIUS_M
    assert is_near.sum() > 500
    for actual, expected in zip(
        np.split(features.poi_indices, features.offsets[1:-1]), is_near.T, strict=True
    ):
        assert sorted(actual[np.isin(actual, point_pois)]) == point_pois[expected].tolist()
