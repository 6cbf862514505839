"""Invariants of the matcher on a real map, for seeded random drives with corrupted values."""

import os
import subprocess
import sys

import numpy as np
import pytest
import shapely

from drivescape import match
from drivescape.core.geodesy import compute_step_lengths_m
from match_helpers import simulate_corrupted_fleet

SEGMENT_KEY = ["trace_id", "segment"]


def assert_fixes_in_range(fixes):
    matched = fixes[fixes.status == "matched"]
    assert matched.link_id.notna().all()
    assert (matched.error_m <= matched.reach_m).all()
    assert matched.reach_m.between(45, 180).all()
    assert fixes.confidence.dropna().between(0, 1).all()


def assert_traversals_connected(traversals, links):
    """Assert that consecutive traversals meet at a node or a U-turn, at the same time."""
    link = links.loc[traversals.link_id].reset_index()
    previous = traversals.shift()
    has_previous = traversals.seq > 0
    tail = link.from_node.where(traversals.forward, link.to_node)
    head = link.to_node.where(traversals.forward, link.from_node)
    starts_at_tail = traversals.start_m == link.length_m.where(~traversals.forward, 0)
    ends_at_head = traversals.end_m == link.length_m.where(traversals.forward, 0)
    meets_at_node = (tail == head.shift()) & starts_at_tail & ends_at_head.shift(fill_value=False)
    is_same_link = previous.link_id == traversals.link_id
    is_u_turn = is_same_link & np.isclose(previous.end_m, traversals.start_m)
    assert (meets_at_node | is_u_turn)[has_previous].all()
    assert not (traversals.left_at < traversals.entered_at).any()
    assert traversals.entered_at[has_previous].equals(previous.left_at[has_previous])


def assert_route_lengths_consistent(routes, traversals):
    """Assert that each route's length equals that of its traversals and of its geometry."""
    expected_m = routes.set_index(SEGMENT_KEY).sort_index().length_m
    np.testing.assert_allclose(
        traversals.groupby(SEGMENT_KEY).length_m.sum(), expected_m, atol=1e-6
    )
    geometry_m = [
        compute_step_lengths_m(shapely.get_coordinates(line)).sum()
        for line in shapely.from_wkb(routes.geometry)
    ]
    np.testing.assert_allclose(geometry_m, routes.length_m, atol=0.01)


def assert_fixes_on_traversals(fixes, traversals, links):
    """Assert that the fixes with a link are counted, ordered and located on that link."""
    on_route = fixes[fixes.link_id.notna() & (fixes.status != "duplicate")]
    arc_key = [*SEGMENT_KEY, "link_id", "forward"]
    fix_counts = traversals.groupby(arc_key).fix_count.sum()
    assert on_route.groupby(arc_key).size().to_dict() == fix_counts[fix_counts > 0].to_dict()
    assert on_route.groupby(SEGMENT_KEY).route_m.is_monotonic_increasing.all()
    points = shapely.points(on_route.matched_lon, on_route.matched_lat)
    assert shapely.distance(points, shapely.from_wkb(links.geometry[on_route.link_id])).max() < 1e-6


@pytest.mark.parametrize("seed", range(6))
def test_result_tables_are_mutually_consistent(helsinki, seed):
    traces = simulate_corrupted_fleet(helsinki, seed)
    result = match(traces, helsinki)
    fixes, traversals, routes = (table.to_pandas() for table in vars(result).values())
    links = helsinki.links.to_pandas()
    assert fixes[["trace_id", "note"]].equals(traces[["trace_id", "note"]])
    assert_fixes_in_range(fixes)
    assert_traversals_connected(traversals, links)
    assert_route_lengths_consistent(routes, traversals)
    assert_fixes_on_traversals(fixes, traversals, links)


def test_trace_result_is_independent_of_other_traces(helsinki):
    traces = simulate_corrupted_fleet(helsinki, seed=0)
    fleet_fixes = match(traces, helsinki).fixes.to_pandas()
    for trace_id in fleet_fixes.dropna(subset="link_id").trace_id.unique():
        fixes = match(traces[traces.trace_id == trace_id], helsinki).fixes.to_pandas()
        expected = fleet_fixes[fleet_fixes.trace_id == trace_id]
        for column in ("offset_m", "confidence"):
            np.testing.assert_array_equal(fixes[column], expected[column])


def test_fuzzed_input_causes_no_bounds_error_or_timeout(repository_root, helsinki, tmp_path, cache):
    helsinki.save(tmp_path / "map")
    environment = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_OPT": "0",  # compiling takes longer than the rounds
        "NUMBA_CACHE_DIR": str(cache.mkdir("bounds-checked-kernels")),
    }
    command = [sys.executable, repository_root / "tests/fuzz_matcher.py", tmp_path / "map", "150"]
    process = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert process.returncode == 0, process.stderr
