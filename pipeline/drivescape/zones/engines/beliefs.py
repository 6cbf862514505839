"""The paper's belief features: four weighted sums of POI counts per label (equations 1 to 10)."""

from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Bools, Floats, divide_or_fill

BELIEFS = ("positive", "negative", "semi_positive", "semi_negative")


def compute_belief_weights(counts: Floats, labels: Bools) -> Floats:
    """Return a row of category weights for each label and belief (equations 3 to 10).

    `counts` has a row for each sample and a column for each POI category.
    """
    positive = labels.T.astype(float)
    negative = 1.0 - positive
    in_positives = positive @ counts > 0
    in_negatives = negative @ counts > 0
    in_both = in_positives & in_negatives
    category_sets = np.stack(
        [in_positives & ~in_both, in_negatives & ~in_both, in_both, in_both], 1
    )
    sample_sets = np.stack([positive, negative, positive, negative], 1)
    # A sample with no POI of the set adds 0 to the sum, but is still counted in the mean.
    fraction_per_poi = divide_or_fill(sample_sets, category_sets @ counts.T, 0)
    weights = divide_or_fill(
        category_sets * (fraction_per_poi @ counts), sample_sets.sum(2, keepdims=True), 0
    )
    return weights.reshape(len(BELIEFS) * labels.shape[1], counts.shape[1])


def get_belief_columns(label_index: int) -> slice:
    """Return the columns of the belief matrix that belong to the label at `label_index`."""
    return slice(len(BELIEFS) * label_index, len(BELIEFS) * (label_index + 1))


class BeliefTransformer(NamedTuple):
    """Belief weights and a standard scaler. Field names are keys in a stored engine."""

    weights: Floats
    mean: Floats
    scale: Floats

    @classmethod
    def from_samples(cls, counts: Floats, labels: Bools) -> Self:
        """Fit the weights and the scaler on the training samples' `counts` and `labels`."""
        return cls.from_weights(compute_belief_weights(counts, labels), counts)

    @classmethod
    def from_weights(cls, weights: Floats, counts: Floats) -> Self:
        """Fit only the scaler, on the training samples' `counts`."""
        beliefs = counts @ weights.T
        std = beliefs.std(axis=0)
        return cls(weights, beliefs.mean(axis=0), np.where(std > 1e-12, std, 1.0))

    def transform(self, counts: Floats) -> Floats:
        """Return the standardised beliefs of `counts` (equation 2)."""
        return (counts @ self.weights.T - self.mean) / self.scale


class PrecomputedBeliefs(NamedTuple):
    """The belief weights of all labels, and the training samples' standardised beliefs."""

    weights: Floats
    values: Floats

    def select_labels(self, label_mask: Bools) -> Self:
        """Return the weights and values of the labels in `label_mask`."""
        mask = np.repeat(label_mask, len(BELIEFS))
        return type(self)(self.weights[mask], np.ascontiguousarray(self.values[:, mask]))
