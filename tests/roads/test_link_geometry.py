import numpy as np
import pytest

from drivescape import DrivescapeError


def test_curvature_is_reciprocal_radius_and_positive_to_the_left(map_builder):
    angles = np.linspace(0, 2, 13)
    left_curve = np.c_[200 * np.cos(angles), 200 * np.sin(angles)]
    map_builder.add_road(*map(tuple, left_curve))
    map_builder.add_road(*map(tuple, left_curve[::-1] / 4))
    map_builder.add_road((0, -500), (900, -500))
    map_builder.add_road((0, -900), (500, -900), (500, -1400))
    roads = map_builder.build_map()
    assert roads.curvature(0, [0, 77, 200, 399]) == pytest.approx(1 / 200, rel=0.02)
    assert roads.curvature([1, 2, 3], 50) == pytest.approx([-1 / 50, 0, 0], rel=0.02, abs=1e-6)
    assert roads.curvature(3, 500) < -0.01


@pytest.mark.parametrize("link_id", [-1, 1])
def test_curvature_raises_error_when_link_id_is_out_of_range(map_builder, link_id):
    map_builder.add_road((0, 0), (100, 0))
    with pytest.raises(DrivescapeError, match=f"link_id must be between 0 and 0.*got {link_id}"):
        map_builder.build_map().curvature([0, link_id], 50)
