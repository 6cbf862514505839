import itertools

import numba
import numpy as np
import pytest

from drivescape import RoadMap
from drivescape.horizon.probable_path import PathFinder
from drivescape.roads.nearby import apply_turn


@pytest.fixture
def four_way_junction_builder(map_builder):
    """Ways 1 to 4 run from the centre to the west, north, east and south."""
    for end in [(-100, 0), (0, 100), (100, 0), (0, -100)]:
        map_builder.add_road((0, 0), end)
    return map_builder


def list_banned_ways_from_west(roads):
    graph = roads.graph
    arc = graph.arcs[1]
    turns = graph.turns[arc["first_turn"] :][: arc["turn_count"]]
    return sorted(graph.way_ids[turns["to_arc"][turns["banned"]] >> 1].tolist())


@pytest.mark.parametrize(
    ("to_way", "tags", "expected_ways"),
    [
        (2, {"restriction": "no_left_turn"}, [2]),
        (1, {"restriction": "no_u_turn"}, [1]),
        (3, {"restriction": "only_straight_on"}, [1, 2, 4]),
        (2, {"restriction__motorcar": "no_left_turn"}, [2]),
        (2, {"restriction": "no_left_turn", "except": "bicycle;psv"}, [2]),
    ],
)
def test_via_node_restriction_bans_turns(four_way_junction_builder, to_way, tags, expected_ways):
    four_way_junction_builder.add_restriction(1, (0, 0), to_way, **tags)
    assert list_banned_ways_from_west(four_way_junction_builder.build_map()) == expected_ways


@pytest.mark.parametrize(
    ("to_way", "tags", "reason"),
    [
        (2, {"restriction__conditional": "no_left_turn @ (07:00-09:00)"}, "conditional"),
        (4, {"restriction": "no_right_turn_on_red"}, "conditional"),
        (2, {"restriction__hgv": "no_left_turn"}, "other_vehicles"),
        (2, {"restriction": "no_left_turn", "except": "motorcar"}, "other_vehicles"),
        (2, {"restriction": "left"}, "malformed"),
        (99, {"restriction": "only_left_turn"}, "not_on_the_map"),
    ],
)
def test_inapplicable_restriction_is_counted_by_reason(
    four_way_junction_builder, to_way, tags, reason
):
    four_way_junction_builder.add_restriction(1, (0, 0), to_way, **tags)
    roads = four_way_junction_builder.build_map()
    assert list_banned_ways_from_west(roads) == []
    dropped_counts = roads.quality["restrictions"]["dropped"]
    assert {name: count for name, count in dropped_counts.items() if count} == {reason: 1}


def test_restriction_is_ambiguous_when_member_continues_through_via_node(four_way_junction_builder):
    through_way = four_way_junction_builder.add_road((-50, -50), (0, 0), (50, 50))
    four_way_junction_builder.add_restriction(1, (0, 0), through_way, restriction="no_left_turn")
    assert (
        four_way_junction_builder.build_map().quality["restrictions"]["dropped"]["ambiguous"] == 1
    )


@pytest.mark.parametrize(
    ("tags", "expected_profiles"),
    [
        ({"restriction__hgv": "no_left_turn"}, ["truck"]),
        ({"restriction": "no_left_turn", "except": "psv"}, ["car", "truck"]),
        ({"restriction__conditional": "no_left_turn @ (length>10)"}, ["truck", "bus"]),
    ],
)
def test_restriction_applies_only_to_matching_profiles(
    four_way_junction_builder, tags, expected_profiles
):
    four_way_junction_builder.add_restriction(1, (0, 0), 2, **tags)
    profiles = ["car", "truck", "bus"]
    restricted_profiles = [
        name
        for name in profiles
        if list_banned_ways_from_west(four_way_junction_builder.build_map(profile=name))
    ]
    assert restricted_profiles == expected_profiles


def add_via_way_restriction(map_builder, ways, value):
    members = [("way", ways[0], "from"), ("way", ways[-1], "to")]
    members += [("way", way, "via") for way in reversed(ways[1:-1])]
    map_builder.add_relation(*members, type="restriction", restriction=value)


@numba.njit
def find_first_banned_arc(graph, arcs):
    """Return the index of the first of `arcs` that a restriction bans, or -1."""
    state = 0
    for index in range(1, len(arcs)):
        from_arc = graph.arcs[arcs[index - 1]]
        for turn in graph.turns[from_arc.first_turn : from_arc.first_turn + from_arc.turn_count]:
            if turn.to_arc == arcs[index]:
                state, is_banned = apply_turn(graph, state, arcs[index - 1], turn)
                if is_banned:
                    return index
    return -1


def test_overlapping_via_way_restrictions_ban_only_routes_that_contain_one(map_builder):
    rng = np.random.default_rng(0)
    arc_by_end_points = {}
    for x, y in itertools.product(range(0, 400, 100), repeat=2):
        for end in [(x + 100, y), (x, y + 100)]:
            if max(end) < 400:
                link = map_builder.add_road((x, y), end) - 1
                arc_by_end_points[(x, y), end] = 2 * link
                arc_by_end_points[end, (x, y)] = 2 * link + 1

    def generate_random_route(arc_count):
        points = [(100, 100)]
        while len(points) <= arc_count:
            neighbours = [
                head
                for tail, head in arc_by_end_points
                if tail == points[-1] and head not in points
            ]
            if not neighbours:
                return generate_random_route(arc_count)
            points.append(neighbours[rng.integers(len(neighbours))])
        return [arc_by_end_points[pair] for pair in itertools.pairwise(points)]

    rules = [generate_random_route(6)[rng.integers(4) :] for _ in range(25)]
    for rule in rules:
        add_via_way_restriction(map_builder, [arc // 2 + 1 for arc in rule], "no_u_turn")
    graph = map_builder.build_map().graph
    banned_indices = []
    for route in (generate_random_route(8) for _ in range(300)):
        match_ends = [
            index
            for index in range(8)
            for rule in rules
            if route[: index + 1][-len(rule) :] == rule
        ]
        banned_indices.append(find_first_banned_arc(graph, np.array(route)))
        assert banned_indices[-1] == min(match_ends, default=-1)
    assert 50 < banned_indices.count(-1) < 250


@pytest.fixture
def forked_road(map_builder):
    """Ways 1 and 2 merge into 3, which a side street splits, and which forks into 4 and 5."""
    map_builder.add_road((-100, 0), (0, 0))
    map_builder.add_road((-100, -50), (0, 0))
    map_builder.add_road((0, 0), (50, 0), (100, 0))
    map_builder.add_road((100, 0), (200, 0))
    map_builder.add_road((100, 0), (150, 100))
    map_builder.add_road((50, 0), (50, -100))
    return map_builder


def find_horizon_ways(roads, link_id, via_state=0):
    """Return the way ids of the path and of its branches, and the path's probability."""
    horizon = PathFinder(roads).find_probable_path(link_id, True, 1000, via_state)
    path = [roads.graph.way_ids[link.link_id] for link in horizon.path]
    branches = [roads.graph.way_ids[link.link_id] for link in horizon.branches]
    return path, sorted(branches), horizon.path[-1].probability


def test_horizon_avoids_route_banned_by_via_way_restriction(forked_road, tmp_path):
    add_via_way_restriction(forked_road, [1, 3, 4], "no_straight_on")
    forked_road.build_map().save(tmp_path / "map")
    roads = RoadMap.load(tmp_path / "map")
    assert find_horizon_ways(roads, 0)[:2] == ([1, 3, 3, 5], [2, 6])
    assert find_horizon_ways(roads, 1)[:2] == ([2, 3, 3, 4], [1, 5, 6])
    via_state = roads.graph.via_moves["state"][0]
    assert find_horizon_ways(roads, 2, via_state)[0] == [3, 3, 5]


def test_mandatory_via_way_restriction_allows_one_route(forked_road):
    add_via_way_restriction(forked_road, [1, 3, 5], "only_left_turn")
    assert find_horizon_ways(forked_road.build_map(), 0) == ([1, 3, 3, 5], [], pytest.approx(1))
