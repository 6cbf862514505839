import numpy as np
import pytest
from sklearn.metrics import log_loss

from drivescape.zones.engines.early_stopping import EarlyStopping, compute_weighted_loss

LABELS = np.array([[True], [True], [False], [False]])


def test_weighted_loss_matches_scikit_learn_log_loss():
    confidence = np.array([[0.9], [0.4], [0.2], [0.7]])
    expected = log_loss(LABELS, confidence, sample_weight=[0.8, 0.8, 0.2, 0.2], normalize=False)
    assert compute_weighted_loss(LABELS, confidence, np.array([0.8])) == pytest.approx(expected / 4)


def test_early_stopping_selects_by_f1_and_counts_lower_loss_as_improvement():
    stopping = EarlyStopping(LABELS, np.array([0.5]), candidate_count=2)

    def record_step(step, confidence):
        is_best = stopping.record_step(
            step, np.array([1]), np.reshape(confidence, (1, 4, 1))
        ).item()
        return is_best, stopping.last_improvement[1]

    assert record_step(1, [0.6, 0.6, 0.4, 0.4]) == (True, 1)
    assert record_step(2, [0.7, 0.7, 0.4, 0.4]) == (True, 2)  # The same F1 at a lower loss.
    assert record_step(3, [0.99, 0.49, 0.01, 0.01]) == (False, 3)  # A lower F1 at a lower loss.
    assert record_step(4, [0.6, 0.4, 0.4, 0.4]) == (False, 3)
    assert stopping.best_f1.tolist() == [-1, 1]
