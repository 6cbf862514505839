"""Multilabel classification metrics (equations 51 to 60 of the paper)."""

from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, divide_or_fill


class Scores(NamedTuple):
    """The five metrics. `accuracy` is the Jaccard index, as in the paper."""

    accuracy: float
    precision: float
    recall: float
    f1: float
    false_positive_rate: float


def compute_overall_scores(truth: Bools, predicted: Bools) -> Scores:
    """Score each sample's label set, and average over the samples (equations 51 to 55)."""
    return Scores(*_compute_metrics(truth, predicted, axis=-1).mean(axis=1).tolist())


def compute_label_scores(truth: Bools, predicted: Bools) -> list[Scores]:
    """Return the scores of each label (equations 56 to 60)."""
    return [Scores(*row) for row in _compute_metrics(truth, predicted, axis=-2).T.tolist()]


def compute_macro_scores(truth: Bools, predicted: Bools) -> Scores:
    """Return the mean scores of the labels that have positives, or zeros if no label has any."""
    return Scores(*_compute_macro_metrics(truth, predicted).tolist())


def compute_macro_f1(truth: Bools, predicted: Bools) -> Floats:
    """Return the macro F1 of each candidate. `predicted` has the shape (..., samples, labels)."""
    return _compute_macro_metrics(truth, predicted)[Scores._fields.index("f1")]


def compute_weighted_f1(truth: Bools, predicted: Bools, weights: Floats) -> Floats:
    """Return one label's F1 for each candidate. `predicted` has the shape (..., samples)."""
    return 2 * (predicted & truth) @ weights / (predicted @ weights + truth @ weights)


def _compute_macro_metrics(truth: Bools, predicted: Bools) -> Floats:
    has_positives = truth.any(axis=0)
    label_count = max(int(has_positives.sum()), 1)
    return _compute_metrics(truth, predicted, axis=-2) @ has_positives / label_count


def _compute_metrics(truth: Bools, predicted: Bools, axis: int) -> Floats:
    """Reduce `axis` to the metrics, stacked on a new first axis in the order of `Scores`."""
    true_positives = (truth & predicted).sum(axis)
    predicted_positives = predicted.sum(axis)
    positives = truth.sum(axis)
    negatives = (~truth).sum(axis)
    union = positives + predicted_positives - true_positives
    # An empty prediction for an empty truth scores 1. Every other 0/0 is 0.
    is_empty = union == 0
    return np.stack(
        [
            divide_or_fill(true_positives, union, 0) + is_empty,
            divide_or_fill(true_positives, predicted_positives, 0) + is_empty,
            divide_or_fill(true_positives, positives, 0) + is_empty,
            divide_or_fill(2 * true_positives, positives + predicted_positives, 0) + is_empty,
            divide_or_fill(predicted_positives - true_positives, negatives, 0),
        ]
    )
