"""The class-weighted loss and the early stopping of the fuzzy and MLP engines."""

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints
from drivescape.zones.engines.base import CONFIDENCE_THRESHOLD
from drivescape.zones.training.metrics import compute_macro_f1

_MIN_LIKELIHOOD = 1e-3
_MIN_RELATIVE_LOSS_DECREASE = 0.005


def compute_loss_weights(labels: Bools, positive_weight: Floats) -> Floats:
    """Return alpha for each positive of `labels` and 1 - alpha for each negative (equation 49)."""
    return np.where(labels, positive_weight, 1 - positive_weight)


def compute_weighted_loss(labels: Bools, confidence: Floats, positive_weight: Floats) -> Floats:
    """Return the weighted cross-entropy of equation 49, averaged over the samples.

    `confidence` has the shape (..., samples, labels).
    """
    likelihood = np.maximum(np.where(labels, confidence, 1 - confidence), _MIN_LIKELIHOOD)
    weights = compute_loss_weights(labels, positive_weight)
    return -(np.log(likelihood) * weights).sum(axis=-1).mean(axis=-1)


class EarlyStopping:
    """The best held-out F1 and the last improving step of candidates that train in parallel."""

    def __init__(self, labels: Bools, positive_weight: Floats, candidate_count: int) -> None:
        self._labels = labels
        self._positive_weight = positive_weight
        self._min_loss = np.full(candidate_count, np.inf)
        self.best_f1 = np.full(candidate_count, -1.0)
        self.loss_at_best = np.full(candidate_count, np.inf)
        self.last_improvement = np.zeros(candidate_count, int)

    def record_step(self, step: int, candidates: Ints, confidence: Floats) -> Bools:
        """Score the `confidence` of `candidates`, and return whether each is at its best so far.

        The best step has the highest F1, then the lowest loss. F1 changes in discrete steps, so a
        lower loss also counts as an improvement for `last_improvement`.
        """
        f1 = compute_macro_f1(self._labels, confidence > CONFIDENCE_THRESHOLD)
        loss = compute_weighted_loss(self._labels, confidence, self._positive_weight)
        has_higher_f1 = f1 > self.best_f1[candidates]
        has_equal_f1 = f1 == self.best_f1[candidates]
        has_lower_loss = loss < self._min_loss[candidates] * (1 - _MIN_RELATIVE_LOSS_DECREASE)
        is_best = has_higher_f1 | (has_equal_f1 & (loss < self.loss_at_best[candidates]))
        self.best_f1[candidates[is_best]] = f1[is_best]
        self.loss_at_best[candidates[is_best]] = loss[is_best]
        self._min_loss[candidates[has_lower_loss]] = loss[has_lower_loss]
        self.last_improvement[candidates[has_higher_f1 | has_lower_loss]] = step
        return is_best
