import pytest

from drivescape import TurnModel
from drivescape.horizon.probable_path import PathFinder
from map_builder import make_rectangle


def find_way_ids_ahead(builder, length_m=50.0):
    """Return the way ids of the angle-and-class path for `length_m` after link 0, of 100 m."""
    roads = builder.build_map(pois=False)
    finder = PathFinder(roads, TurnModel.from_angle_and_class(25))
    horizon = finder.find_probable_path(0, True, 100 + length_m)
    return [roads.graph.way_ids[link.link_id] for link in horizon.path[1:]]


@pytest.mark.parametrize(
    ("straight_tags", "expected"),
    [
        ({"highway": "secondary"}, [2]),
        ({"highway": "service"}, [3]),
        ({"highway": "secondary", "oneway": "-1"}, [3]),
        ({"highway": "secondary", "access": "no"}, [3]),
    ],
)
def test_path_takes_legal_turn_with_smallest_angle_and_class_change(
    map_builder, straight_tags, expected
):
    map_builder.add_road((0, 0), (100, 0), highway="secondary")
    map_builder.add_road((100, 0), (200, 0), **straight_tags)
    map_builder.add_road((100, 0), (170, 70), highway="secondary")
    assert find_way_ids_ahead(map_builder) == expected


def test_path_obeys_turn_restriction_and_stops_at_dead_end(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_road((100, 0), (200, 0))
    map_builder.add_road((100, 0), (100, 100))
    map_builder.add_road((100, 100), (100, 200))
    map_builder.add_restriction(1, (100, 0), 2, restriction="no_straight_on")
    assert find_way_ids_ahead(map_builder, 5000.0) == [3, 4]


def test_path_and_branch_probabilities_sum_to_one(map_builder):
    map_builder.add_road((0, 0), (100, 0))
    map_builder.add_road((100, 0), (300, 0))
    map_builder.add_road((100, 0), (100, 200))
    finder = PathFinder(map_builder.build_map(pois=False))
    horizon = finder.find_probable_path(0, True, 250).clip_range(40, 150)
    current, straight = horizon.path
    (left,) = horizon.branches
    assert (current.link_id, straight.link_id, left.link_id) == (0, 1, 2)
    distances_m = (current.distance_m, straight.distance_m, left.distance_m)
    assert distances_m == pytest.approx((0, 60, 60), abs=0.1)
    assert straight.probability + left.probability == pytest.approx(1)
    assert (horizon.length_m, horizon.end_reason) == (150, "length")


def test_horizon_repr_summarises_path(street_builder):
    horizon = PathFinder(street_builder.build_map(pois=False)).find_probable_path(0, True, 250)
    assert repr(horizon) == (
        "<Horizon length_m: 400, path links: 2, branches: 1, end_reason: length>"
    )


@pytest.mark.parametrize("reason", ["dead_end", "map_edge", "no_legal_turn", "loop"])
def test_horizon_reports_end_reason(map_builder, reason):
    map_builder.add_road((0, 0), (100, 0), *[(200, 0)] * (reason == "map_edge"))
    map_builder.missing = {(200, 0)}
    if reason == "no_legal_turn":
        map_builder.add_road((300, 0), (100, 0), oneway="yes")
    if reason == "loop":
        map_builder.ways[0][1]["oneway"] = "yes"
        map_builder.add_road(*make_rectangle(100, 0, 50, 50), oneway="yes")
    horizon = PathFinder(map_builder.build_map(pois=False)).find_probable_path(0, True, 1000)
    assert horizon.end_reason == reason
    assert horizon.length_m == pytest.approx(300 if reason == "loop" else 100, abs=0.1)
