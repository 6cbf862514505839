import numpy as np
import pytest

from drivescape.zones.engines.settings import TrainSettings
from drivescape.zones.engines.training_data import BeliefTrainingData

# Every sample has a unique category, so beliefs can vary only through label leakage.
COUNTS = np.eye(30)
LABELS = (np.arange(30) < 6)[:, None]


def build_training_data(**settings):
    return BeliefTrainingData.from_counts(
        COUNTS, LABELS, TrainSettings(**settings), np.random.default_rng(0)
    )


def has_label_leakage(samples):
    return bool(np.ptp(samples.beliefs, axis=0).any())


@pytest.mark.parametrize("mode", ["in_sample", "out_of_fold"])
def test_held_out_beliefs_do_not_leak_labels(mode):
    assert not any(
        has_label_leakage(fold.held_out)
        for fold in build_training_data(training_beliefs=mode).folds
    )


@pytest.mark.parametrize(("mode", "leaks"), [("in_sample", True), ("out_of_fold", False)])
def test_training_beliefs_leak_labels_only_in_sample(mode, leaks):
    data = build_training_data(training_beliefs=mode)
    for samples in (data.all_samples, *(fold.training for fold in data.folds)):
        assert has_label_leakage(samples) == leaks


@pytest.mark.parametrize(("balance", "alpha"), [(0, 1 / 2), (0.5, 2 / 3), (1, 4 / 5)])
def test_positive_weight_increases_with_class_balance(balance, alpha):
    assert build_training_data(class_balance=balance).positive_weight == pytest.approx([alpha])
