import numpy as np
import pytest
import shapely

from drivescape.roads.pois.link_search import LinkSearch


@pytest.mark.parametrize("max_distance", [30, 500, np.inf])
def test_find_nearest_links_matches_brute_force(helsinki, max_distance):
    rng = np.random.default_rng(0)
    search = LinkSearch(helsinki.graph)
    xy = rng.normal(0, 600, (400, 2))
    boxes = shapely.box(*xy.T, *(xy + rng.lognormal(4, 2, xy.shape)).T)
    geometries = np.r_[shapely.points(xy), boxes]
    is_eligible = rng.random(len(helsinki.links)) < 0.3
    link_ids, distance = search.find_nearest_links(
        geometries, is_eligible, np.full(len(geometries), max_distance)
    )
    expected = shapely.distance(
        geometries[:, None], search.get_lines(np.flatnonzero(is_eligible))
    ).min(axis=1)
    is_in_range = expected <= max_distance
    assert distance == pytest.approx(np.where(is_in_range, expected, np.inf))
    assert shapely.distance(geometries, search.get_lines(link_ids))[is_in_range] == pytest.approx(
        expected[is_in_range]
    )
    assert is_eligible[link_ids[is_in_range]].all()
