import numpy as np
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

from drivescape.zones.engines.beliefs import BeliefTransformer, compute_belief_weights
from synthetic_zones import generate_samples

# Columns: mall and shop (only in positives), cafe and bank (in both), farm and depot (negatives).
COUNTS = np.array(
    [
        [1, 3, 1, 1, 0, 0],
        [0, 2, 3, 1, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 1, 0],
        [0, 0, 1, 3, 1, 2],
    ],
    float,
)
SHOPPING = np.array([[True], [True], [True], [False], [False]])


def test_belief_weights_match_worked_example():
    expected = [
        [(1 / 4 + 0 + 0) / 3, (3 / 4 + 1 + 0) / 3, 0, 0, 0, 0],  # Equations 3 and 4
        [0, 0, 0, 0, (1 + 1 / 3) / 2, (0 + 2 / 3) / 2],  # 5 and 6
        [0, 0, (1 / 2 + 3 / 4 + 0) / 3, (1 / 2 + 1 / 4 + 0) / 3, 0, 0],  # 7 and 8
        [0, 0, (1 + 1 / 4) / 2, (0 + 3 / 4) / 2, 0, 0],  # 9 and 10
    ]
    assert_allclose(compute_belief_weights(COUNTS, SHOPPING), expected)


def test_transform_matches_worked_example():
    transformer = BeliefTransformer.from_samples(COUNTS, SHOPPING)
    standardised = transformer.transform(np.array([[1.0, 1, 2, 0, 0, 3]]))
    assert_allclose(standardised * transformer.scale + transformer.mean, [[2 / 3, 1, 5 / 6, 5 / 4]])


def test_inverted_label_swaps_positive_and_negative_beliefs():
    weights = compute_belief_weights(COUNTS, np.hstack([SHOPPING, ~SHOPPING]))
    assert_allclose(weights[4:], weights[[1, 0, 3, 2]])


def test_scaling_matches_scikit_learn():
    counts, labels = generate_samples(40)
    new_counts, _ = generate_samples(10, seed=1)
    transformer = BeliefTransformer.from_samples(counts, labels)
    scaler = StandardScaler().fit(counts @ transformer.weights.T)
    assert_allclose(
        transformer.transform(new_counts), scaler.transform(new_counts @ transformer.weights.T)
    )


def test_only_negative_belief_has_weights_when_label_has_no_positives():
    transformer = BeliefTransformer.from_samples(COUNTS, np.zeros((5, 1), bool))
    assert transformer.weights.any(axis=1).tolist() == [False, True, False, False]
    assert np.isfinite(transformer.transform(COUNTS)).all()
