import numpy as np
import pytest

from drivescape.drivers.score.linear import (
    ScorerDesign,
    fit_scorer,
    solve_monotonic_ridge,
    solve_ridge,
)


@pytest.mark.parametrize("sign", [1, -1])
def test_fit_scorer_selects_design_with_informative_features(sign):
    features = np.random.default_rng(0).normal(size=(200, 4))
    scores = 50 + sign * features[:, :2] @ [3, 1]
    is_informative = np.array([True, True, False, False])
    designs = [
        ScorerDesign(~is_informative, solve_ridge),
        ScorerDesign(is_informative, solve_monotonic_ridge),
    ]
    scorer = fit_scorer(features, scores, np.arange(200) // 4, designs)
    assert scorer.weights == pytest.approx([3 * sign, sign, 0, 0], abs=0.05)
