"""The A* heuristic and the skip cost must stay consistent with the cost of an arc."""

import numba
import numpy as np
import pytest

from drivescape.matching import costs
from drivescape.matching.costs import HmmParameters
from drivescape.matching.hmm.records import OBSERVATION, TRANSITION
from drivescape.roads.graph import ARC

PARAMETER_SETS = [
    HmmParameters(),
    HmmParameters(cost_per_s=0.8),
    HmmParameters(cost_per_m=0.05),
    HmmParameters(sparse_weight=0.2),
]


@numba.njit
def compute_straight_road_costs(params, observation, transition, arc, length_m, speed_m_s):
    """Return the driving, heuristic and skip cost of a public road at its typical speed."""
    duration_s = length_m / speed_m_s
    arc.length_m = transition.chord_m = length_m
    arc.duration_s = transition.elapsed_s = duration_s
    observation.sigma_m = 1e-6
    driving_s = costs.estimate_driving_time_s(length_m, duration_s, duration_s)
    observation.travel_cost = costs.compute_travel_cost(params, length_m, driving_s)
    costs.set_transition_costs(params, observation, speed_m_s, speed_m_s, transition)
    driving_cost = length_m * costs.compute_arc_cost_per_m(params, transition, arc)
    heuristic = costs.estimate_remaining_cost(observation, transition, 0.0, length_m)
    return driving_cost, heuristic, observation.travel_cost


@pytest.mark.parametrize("params", PARAMETER_SETS)
@pytest.mark.parametrize("length_m", [30.0, 400.0, 2000.0])
def test_heuristic_and_skip_cost_scale_with_arc_cost(params, length_m):
    for speed_m_s in (4.0, 10.0, 20.0, 35.0):
        records = [np.zeros(1, dtype)[0] for dtype in (OBSERVATION, TRANSITION, ARC)]
        driving_cost, heuristic, skip_cost = compute_straight_road_costs(
            params, *records, length_m, speed_m_s
        )
        if speed_m_s >= params.heuristic_speed_m_s:
            assert heuristic == pytest.approx(driving_cost, rel=1e-4)
        else:
            assert 0.3 * driving_cost < heuristic < driving_cost
        assert driving_cost <= skip_cost <= 1.6 * driving_cost / params.sparse_weight


def test_default_parameters_are_all_floats():
    """Another type in any field would make Numba compile every kernel twice."""
    assert {type(value) for value in HmmParameters()} == {float}
