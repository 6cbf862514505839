"""Matcher behaviour on small synthetic maps. Way ids count from 1 in order of creation."""

import numpy as np
import pytest

from map_builder import START_TIME, MapBuilder, make_rectangle, sample_line
from match_helpers import MatchedTrace


def test_fixes_and_traversals_have_positions_and_times(street_builder):
    result = MatchedTrace(street_builder, sample_line((100, 3), (400, 3), (400, 100)))
    fix = result.fixes.iloc[15]
    assert (fix.link_id, fix.way_id, fix.forward, fix.status) == (1, 1, True, "matched")
    assert (fix.offset_m, fix.error_m, fix.route_m) == pytest.approx((49, 3, 149), abs=1)
    assert result.way_ids == [1, 3]
    assert result.traversals.start_m.tolist() == pytest.approx([100, 0, 0], abs=1)
    assert result.traversals.end_m.tolist() == pytest.approx([200, 200, 100], abs=3)
    left_s = (result.traversals.left_at - START_TIME).dt.total_seconds()
    assert left_s.tolist() == pytest.approx([10, 30, 40], abs=0.4)
    assert street_builder.project_to_metres(result.routes.geometry[0]).length == pytest.approx(
        result.length_m, abs=0.05
    )


def test_off_road_section_ends_segment_and_matching_resumes(map_builder):
    map_builder.add_road((0, 0), (300, 0), (300, 900), (900, 900), (900, 0), (1200, 0))
    result = MatchedTrace(map_builder, sample_line((0, 0), (1200, 0)))
    assert result.routes.end_reason.tolist() == ["off_road", "end"]
    assert set(result.fixes.status[36:85]) == {"off_road"}
    assert set(result.fixes.status[:30]) == set(result.fixes.status[91:]) == {"matched"}
    assert result.length_m == pytest.approx(600, abs=30)


@pytest.mark.parametrize("seconds", [None, False])
@pytest.mark.parametrize("outlier", [(500, -300), (600, 140), (900, 0), (9e5, 9e5)])
def test_single_outlier_does_not_change_route(street_builder, outlier, seconds):
    points = sample_line((0, 0), (1000, 0))
    points[50] = outlier
    result = MatchedTrace(street_builder, points, seconds)
    assert result.statuses == ["matched", "outlier", "matched"]
    assert (result.way_ids, len(result.routes), result.length_m) == (
        [1],
        1,
        pytest.approx(1000, abs=1),
    )
    assert result.fixes.route_m[50] == pytest.approx(500, abs=5)


def test_disconnected_roads_give_two_segments_with_all_fixes_matched(map_builder):
    map_builder.add_road((0, 0), (300, 0))
    map_builder.add_road((305, 0), (600, 0))
    result = MatchedTrace(map_builder, sample_line((0, 0), (600, 0)))
    assert result.routes.end_reason.tolist() == ["no_route", "end"]
    assert result.fixes.way_id.notna().all()


@pytest.mark.parametrize("seed", range(4))
def test_noise_causes_no_u_turn_or_side_street_detour(street_builder, seed):
    result = MatchedTrace(
        street_builder, sample_line((50, 0), (950, 0), step_m=5, noise_m=8, seed=seed)
    )
    assert result.traversals.link_id.tolist() == [0, 1, 2, 3, 4]
    assert result.length_m == pytest.approx(900, abs=20)


@pytest.mark.parametrize("step_m", [10, 50])
def test_real_detour_into_dead_end_is_preserved(street_builder, step_m):
    points = sample_line((0, 0), (400, 0), (400, 150), (400, 0), (800, 0), step_m=step_m, noise_m=2)
    result = MatchedTrace(street_builder, points, np.arange(len(points)) * step_m / 10)
    assert result.way_ids == [1, 3, 1]
    assert result.length_m == pytest.approx(1100, abs=20)


def test_mid_link_u_turn_is_located_within_link(street_builder):
    result = MatchedTrace(street_builder, sample_line((0, 0), (500, 0), (0, 0)))
    assert result.traversals.forward.tolist() == [True] * 3 + [False] * 3
    assert result.traversals.end_m[2] == result.traversals.start_m[3] == pytest.approx(100, abs=3)
    assert result.length_m == pytest.approx(1000, abs=6)


def test_backward_noise_on_one_way_road_causes_no_detour(map_builder):
    map_builder.add_road(*[(x, 0) for x in range(0, 401, 20)], oneway="yes")
    map_builder.add_road((400, 0), (400, 40), (0, 40), (0, 0), oneway="yes")
    result = MatchedTrace(
        map_builder, [(x, 0) for x in (100, 130, 160, 190, 172, 220, 250, 280)], np.arange(8) * 5
    )
    assert (result.way_ids, len(result.routes), result.length_m) == (
        [1],
        1,
        pytest.approx(180, abs=3),
    )


@pytest.mark.parametrize("seed", range(3))
def test_stop_adds_time_but_no_distance(street_builder, seed):
    rng = np.random.default_rng(seed)
    drift = np.zeros((600, 2))
    for index in range(1, 600):
        drift[index] = 0.97 * drift[index - 1] + rng.normal(0, 1.5, 2)
    result = MatchedTrace(
        street_builder,
        [
            *sample_line((0, 0), (380, 0)),
            *np.add(drift, (380, 0)),
            *sample_line((380, 0), (800, 0)),
        ],
    )
    assert result.traversals.link_id.tolist() == [0, 1, 2, 3]
    assert result.length_m == pytest.approx(800, abs=2)
    assert (result.traversals.left_at - result.traversals.entered_at)[1].total_seconds() > 550


def test_stationary_trace_has_one_link_and_zero_length(street_builder):
    result = MatchedTrace(street_builder, np.random.default_rng(1).normal((100, 0), 2, (100, 2)))
    assert (set(result.fixes.link_id), len(result.traversals), result.length_m) == ({0}, 1, 0)


def test_each_lap_gets_separate_traversal(map_builder):
    map_builder.add_road(*make_rectangle(0, 0, 200, 100), oneway="yes")
    lap = [(200, 0), (200, 100), (0, 100), (0, 0)]
    result = MatchedTrace(map_builder, sample_line((50, 0), *lap * 3, (50, 0), noise_m=2))
    assert result.traversals.link_id.tolist() == [0] * 4
    assert result.length_m == pytest.approx(1800, abs=8)


def test_duplicate_rows_copy_match_of_original(street_builder):
    x_m = [0, 100, 100, 200, 100, 300, 300]
    seconds = [0, 10, 10, 20, 10, 30, 30.014]
    result = MatchedTrace(street_builder, [(x, 0) for x in x_m], seconds)
    assert result.fixes.status[result.fixes.status != "matched"].to_dict() == {
        2: "duplicate",
        4: "duplicate",
    }
    assert result.fixes.route_m.tolist() == pytest.approx(x_m, abs=0.5)


def test_long_run_of_identical_fixes_does_not_split_segment(street_builder):
    points = [*sample_line((0, 0), (100, 0)), *[(100, 0)] * 4000, *sample_line((400, 0), (600, 0))]
    seconds = np.r_[np.arange(4011), 4040 + np.arange(21)]
    assert MatchedTrace(street_builder, points, seconds).routes.end_reason.tolist() == ["end"]


def test_tunnel_outage_is_bridged_and_marked_inferred(map_builder):
    map_builder.add_road((0, 0), (200, 0))
    map_builder.add_road((200, 0), (700, 200), (1200, 0), tunnel="yes")
    map_builder.add_road((1200, 0), (1400, 0))
    points = [*sample_line((0, 0), (190, 0)), *sample_line((1210, 0), (1400, 0))]
    result = MatchedTrace(map_builder, points, np.r_[np.arange(20), 120 + np.arange(20)])
    assert (result.way_ids, result.traversals.inferred.tolist()) == (
        [1, 2, 3],
        [False, True, False],
    )


@pytest.mark.parametrize(("resumed_s", "reason"), [(21, "no_route"), (86_400, "gap")])
def test_unexplained_displacement_splits_segment(map_builder, resumed_s, reason):
    map_builder.add_road((0, 0), (9000, 0))
    points = [*sample_line((0, 0), (190, 0)), *sample_line((8000, 0), (8190, 0))]
    result = MatchedTrace(map_builder, points, np.r_[np.arange(20), resumed_s + np.arange(20)])
    assert result.routes.end_reason.tolist() == [reason, "end"]
    assert result.statuses == ["matched"]


@pytest.mark.parametrize("interval_s", [1, 15, 60, 180])
def test_fast_motorway_drive_matches_at_any_interval(map_builder, interval_s):
    for x in range(0, 30_000, 1500):
        map_builder.add_road((x, 0), (x + 700, 200), (x + 1500, 0), highway="motorway")
    corners = [point for x in range(0, 30_000, 1500) for point in [(x, 0), (x + 700, 200)]]
    points = sample_line(*corners, step_m=45 * interval_s, noise_m=3)
    result = MatchedTrace(map_builder, points, np.arange(len(points)) * interval_s)
    assert (result.way_ids, result.statuses, len(result.routes)) == (
        list(range(1, 21)),
        ["matched"],
        1,
    )


def test_unmatched_start_and_end_get_statuses_and_null_links(street_builder):
    points = [
        (-900, 0),
        (-700, 0),
        *sample_line((0, 0), (900, 0), step_m=100),
        (900, 100),
        (np.nan, 0),
    ]
    result = MatchedTrace(street_builder, points, np.arange(len(points)) * 15)
    assert result.statuses == ["off_map", "matched", "off_road", "no_position"]
    assert result.fixes.link_id.isna().tolist() == [True] * 2 + [False] * 10 + [True] * 2


def test_overlapping_roads_are_resolved_by_later_fixes(map_builder):
    map_builder.add_road((0, 0), (1500, 0), (1500, -300))
    map_builder.add_road((0, 4), (1500, 4), (1500, 300), bridge="yes")
    assert MatchedTrace(map_builder, sample_line((900, 0), (1500, 0), (1500, 300))).way_ids == [2]


@pytest.mark.parametrize(
    ("tags", "flag"), [({"oneway": "-1"}, "wrong_way"), ({"access": "no"}, "no_access")]
)
def test_rule_violation_is_matched_and_flagged(map_builder, tags, flag):
    map_builder.add_road((0, 0), (200, 0))
    map_builder.add_road((200, 0), (500, 0), **tags)
    map_builder.add_road((500, 0), (700, 0))
    map_builder.add_road((200, 0), (200, 300), (500, 300), (500, 0))
    result = MatchedTrace(map_builder, sample_line((0, 0), (700, 0), noise_m=3))
    assert (result.way_ids, result.traversals[flag].tolist()) == ([1, 2, 3], [False, True, False])
    assert result.statuses == ["matched"]


def test_banned_turn_is_flagged_when_observed_and_otherwise_avoided(map_builder):
    map_builder.add_road((0, 0), (200, 0))
    map_builder.add_road((200, 0), (200, 200), (200, 400))
    map_builder.add_road((200, 0), (260, 0), (260, 200), (200, 200))
    map_builder.add_restriction(1, (200, 0), 2, restriction="no_left_turn")
    observed = MatchedTrace(map_builder, sample_line((0, 0), (200, 0), (200, 400)))
    assert observed.traversals.banned_turn.tolist() == [False, True, False]
    assert MatchedTrace(map_builder, [(100, 0), (200, 300)], [0, 60]).way_ids == [1, 3, 2]


def test_via_way_restriction_is_flagged_when_observed_and_otherwise_avoided(map_builder):
    map_builder.add_road((0, 0), (300, 0), oneway="yes")
    map_builder.add_road((300, 0), (300, 120), oneway="yes")
    map_builder.add_road((300, 120), (0, 120), oneway="yes")
    map_builder.add_road((300, 0), (360, 0), (360, 120), (300, 120), oneway="yes")
    map_builder.add_road((300, -200), (300, 0), oneway="yes")
    members = [("way", 1, "from"), ("way", 2, "via"), ("way", 3, "to")]
    map_builder.add_relation(*members, type="restriction", restriction="no_u_turn")
    observed = MatchedTrace(map_builder, sample_line((0, 0), (300, 0), (300, 120), (0, 120)))
    assert (observed.way_ids, observed.traversals.banned_turn.tolist()) == (
        [1, 2, 3],
        [False, False, True],
    )
    assert MatchedTrace(map_builder, [(100, 0), (100, 120)], [0, 60]).way_ids == [1, 4, 3]
    from_south = MatchedTrace(map_builder, [(300, -150), (100, 120)], [0, 60])
    assert (from_south.way_ids, from_south.traversals.banned_turn.any()) == ([5, 2, 3], False)


def test_legal_carriageway_is_preferred_to_closer_wrong_way_one(map_builder):
    map_builder.add_road((0, 0), (500, 0), oneway="yes")
    map_builder.add_road((500, 12), (0, 12), oneway="yes")
    assert MatchedTrace(map_builder, sample_line((0, 9), (500, 9))).way_ids == [1]


def test_unmapped_car_park_does_not_change_route_length(street_builder):
    car_park = [(500, -120), (560, -120), (560, -80), (500, -80)]
    result = MatchedTrace(
        street_builder, sample_line((0, 0), (500, 0), *car_park, (500, 0), (1000, 0), step_m=5)
    )
    assert (result.way_ids, len(result.routes)) == ([1], 2)
    assert result.length_m == pytest.approx(1000, abs=10)


@pytest.mark.parametrize(
    "seconds",
    [False, np.zeros(61), np.arange(61) // 5, np.where(np.arange(61) % 3, np.nan, np.arange(61))],
    ids=["none", "all equal", "rounded", "some missing"],
)
def test_missing_or_equal_timestamps_give_same_route(street_builder, seconds):
    result = MatchedTrace(
        street_builder, sample_line((100, 0), (600, 0), (600, 100), noise_m=1), seconds
    )
    assert (result.way_ids, result.statuses) == ([1, 4], ["matched"])
    assert result.length_m == pytest.approx(600, abs=5)


def test_shuffled_rows_give_same_result_in_input_order(street_builder):
    points = sample_line((100, 0), (600, 0), (600, 100), noise_m=3)
    order = np.random.default_rng(0).permutation(len(points))
    shuffled = MatchedTrace(street_builder, points[order], order)
    ordered = MatchedTrace(street_builder, points)
    assert shuffled.fixes.route_m.tolist() == ordered.fixes.route_m[order].tolist()


def test_heading_selects_direction_of_single_fix(street_builder):
    forward = [
        MatchedTrace(street_builder, [(100, 0)], heading=[heading]).fixes.forward[0]
        for heading in (88, 272)
    ]
    assert forward == [True, False]


def test_accuracy_column_widens_search_radius(street_builder):
    points = sample_line((0, 0), (1000, 0), step_m=100)
    points[5] = (500, -70)
    accuracy = np.where(np.arange(11) == 5, 60, 4)
    assert MatchedTrace(street_builder, points, np.arange(11) * 10).fixes.status[5] == "outlier"
    assert (
        MatchedTrace(street_builder, points, np.arange(11) * 10, accuracy=accuracy).fixes.status[5]
        == "matched"
    )


def test_confidence_is_low_between_parallel_roads_and_at_junctions(map_builder):
    map_builder.add_road((0, 0), (200, 0))
    map_builder.add_road((200, 0), (220, 5), (380, 5), (400, 0))
    map_builder.add_road((200, 0), (220, -5), (380, -5), (400, 0))
    map_builder.add_road((400, 0), (600, 0))
    confidence = MatchedTrace(map_builder, sample_line((0, 0), (600, 0))).fixes.confidence
    assert confidence[10] > 0.97
    assert 0.35 < confidence[30] < 0.65
    assert confidence[20] < 0.65


@pytest.mark.parametrize(("lon", "lat"), [(0, 0), (20, 79), (179.997, -17), (-70, -54)])
def test_distances_are_in_metres_at_any_location(tmp_path, lon, lat):
    builder = MapBuilder(tmp_path, lon, lat)
    builder.add_road((0, 0), (700, 0))
    result = MatchedTrace(builder, sample_line((50, 6), (650, 6)))
    assert result.length_m == pytest.approx(600, abs=0.5)
    assert result.fixes.error_m.tolist() == pytest.approx([6] * 61, abs=0.1)


def test_distances_are_in_metres_on_intercontinental_map(map_builder):
    map_builder.add_road((0, 0), (700, 0))
    map_builder.add_road(*[(x, -9e6) for x in range(0, 701, 100)])
    map_builder.add_road((0, -9e6), (0, -9e6 - 100))
    result = MatchedTrace(map_builder, sample_line((50, 6), (650, 6)))
    assert result.fixes.error_m.tolist() == pytest.approx([6] * 61, abs=0.2)


def test_long_trace_and_large_node_ids_do_not_overflow(map_builder):
    map_builder.add_road(*make_rectangle(0, 0, 500, 500), oneway="yes")
    map_builder.node_ids = {point: node + 2**40 for point, node in map_builder.node_ids.items()}
    map_builder.node_tags = {node: {} for node in map_builder.node_ids.values()}
    map_builder.ways = [
        ([node + 2**40 for node in nodes], tags) for nodes, tags in map_builder.ways
    ]
    lap = sample_line(*make_rectangle(0, 0, 500, 500), step_m=20)
    points = np.r_[np.tile(lap[:-1], (1000, 1)), lap[-1:]]
    result = MatchedTrace(map_builder, points + np.random.default_rng(0).normal(0, 3, points.shape))
    assert (len(result.routes), result.length_m) == (1, pytest.approx(2e6, abs=20))
    assert result.fixes.confidence.median() > 0.95
