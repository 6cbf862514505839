import numpy as np
import pytest
from sklearn import metrics

from drivescape.zones.training.metrics import (
    compute_label_scores,
    compute_macro_f1,
    compute_macro_scores,
    compute_overall_scores,
)

REFERENCE_METRICS = (
    metrics.jaccard_score,
    metrics.precision_score,
    metrics.recall_score,
    metrics.f1_score,
)


@pytest.fixture
def truth_and_predictions():
    return np.random.default_rng(0).random((2, 60, 5)) < 0.25


def compute_reference_scores(truth, predicted, average):
    scores = [
        score(truth, predicted, average=average, zero_division=0) for score in REFERENCE_METRICS
    ]
    false_positive_rate = metrics.recall_score(~truth, predicted, average=average, zero_division=0)
    return np.array([*scores, false_positive_rate])


def test_overall_scores_match_scikit_learn(truth_and_predictions):
    truth, predicted = truth_and_predictions[:, truth_and_predictions.any(axis=(0, 2))]
    assert compute_overall_scores(truth, predicted) == pytest.approx(
        compute_reference_scores(truth, predicted, "samples")
    )


def test_overall_f1_matches_scikit_learn_when_label_sets_are_empty(truth_and_predictions):
    assert not truth_and_predictions.any(axis=(0, 2)).all()
    expected = metrics.f1_score(*truth_and_predictions, average="samples", zero_division=1)
    assert compute_overall_scores(*truth_and_predictions).f1 == pytest.approx(expected)


def test_label_and_macro_scores_match_scikit_learn(truth_and_predictions):
    assert (
        pytest.approx(compute_reference_scores(*truth_and_predictions, None))
        == np.array(compute_label_scores(*truth_and_predictions)).T
    )
    assert compute_macro_scores(*truth_and_predictions) == pytest.approx(
        compute_reference_scores(*truth_and_predictions, "macro")
    )


@pytest.mark.parametrize(
    ("truth", "predicted", "expected"),
    [
        ([0, 0], [0, 0], (1, 1, 1, 1, 0)),
        ([1, 0], [0, 0], (0, 0, 0, 0, 0)),
        ([0, 0], [1, 0], (0, 0, 0, 0, 0.5)),
        ([1, 1], [1, 1], (1, 1, 1, 1, 0)),
    ],
)
def test_overall_scores_define_zero_division(truth, predicted, expected):
    assert compute_overall_scores(np.array([truth], bool), np.array([predicted], bool)) == expected


def test_macro_scores_exclude_labels_without_positives(truth_and_predictions):
    truth, predicted = truth_and_predictions
    truth[:, 0] = False
    expected = compute_reference_scores(truth[:, 1:], predicted[:, 1:], "macro")
    assert compute_macro_scores(truth, predicted) == pytest.approx(expected)
    assert compute_macro_scores(truth & False, predicted) == (0, 0, 0, 0, 0)


def test_macro_f1_scores_each_candidate(truth_and_predictions):
    truth, predicted = truth_and_predictions
    expected = [1, metrics.f1_score(truth, predicted, average="macro"), 0]
    assert compute_macro_f1(truth, np.stack([truth, predicted, ~truth])) == pytest.approx(expected)
