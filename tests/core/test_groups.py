import numpy as np
import pytest

from drivescape.core.groups import searchsorted_by_group


@pytest.mark.parametrize(("side", "expected"), [("left", [1, 2, 2, 4]), ("right", [2, 2, 3, 4])])
def test_searchsorted_by_group_orders_by_group_then_value(side, expected):
    groups = np.array([0, 0, 2, 2])
    values = np.array([5.0, 9.0, 1.0, 3.0])
    query_groups = np.array([0, 1, 2, 2])
    query_values = np.array([9.0, 0.0, 1.0, 7.0])
    indices = searchsorted_by_group(groups, values, query_groups, query_values, side)
    assert indices.tolist() == expected
