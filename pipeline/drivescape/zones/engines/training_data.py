"""The training data of the belief engines: beliefs, labels, folds and class weights."""

from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Bools, Floats
from drivescape.zones.engines.beliefs import (
    BeliefTransformer,
    PrecomputedBeliefs,
    compute_belief_weights,
    get_belief_columns,
)
from drivescape.zones.engines.settings import TrainSettings
from drivescape.zones.training.splits import make_stratified_folds

_CROSS_FIT_FOLD_COUNT = 10


class BeliefSamples(NamedTuple):
    """Standardised beliefs and labels, with a row for each sample."""

    beliefs: Floats
    labels: Bools

    def select_label(self, index: int) -> Self:
        """Return the label at `index` and its four beliefs."""
        return type(self)(self.beliefs[:, get_belief_columns(index)], self.labels[:, [index]])


class Fold(NamedTuple):
    """A cross-validation fold. Its weights and scaler are fitted without the held-out samples."""

    training: BeliefSamples
    held_out: BeliefSamples


class BeliefTrainingData(NamedTuple):
    """The training samples of a classifier, and their folds for its hyperparameter search."""

    all_samples: BeliefSamples
    folds: list[Fold]
    positive_weight: Floats  # alpha of equation 49, by label

    @classmethod
    def from_counts(
        cls,
        counts: Floats,
        labels: Bools,
        settings: TrainSettings,
        rng: np.random.Generator,
        transformer: BeliefTransformer | None = None,
        precomputed: PrecomputedBeliefs | None = None,
    ) -> Self:
        """Compute the beliefs of all samples and of each fold from POI `counts`.

        `transformer` and `precomputed`, if passed, must have been fitted on all the samples.
        """

        def build_samples(
            transformer: BeliefTransformer, mask: Bools, beliefs: Floats | None = None
        ) -> BeliefSamples:
            if settings.training_beliefs == "out_of_fold":
                beliefs = _cross_fit_beliefs(transformer, counts[mask], labels[mask], rng)
            elif beliefs is None:
                beliefs = transformer.transform(counts[mask])
            return BeliefSamples(beliefs, labels[mask])

        folds = []
        for mask in make_stratified_folds(labels, settings.folds, rng):
            fold_transformer = BeliefTransformer.from_samples(counts[~mask], labels[~mask])
            held_out = BeliefSamples(fold_transformer.transform(counts[mask]), labels[mask])
            folds.append(Fold(build_samples(fold_transformer, ~mask), held_out))
        all_samples = build_samples(
            transformer or BeliefTransformer.from_samples(counts, labels),
            np.ones(len(labels), bool),
            precomputed.values if precomputed else None,
        )
        odds = ((~labels).sum(axis=0) / labels.sum(axis=0)) ** settings.class_balance
        return cls(all_samples, folds, odds / (1 + odds))

    @property
    def held_out_labels(self) -> Bools:
        """The labels of the held-out samples, concatenated in fold order."""
        return np.concatenate([fold.held_out.labels for fold in self.folds])

    def select_label(self, index: int) -> Self:
        """Return the data of the label at `index`, to train an independent classifier."""
        folds = [Fold(*(samples.select_label(index) for samples in fold)) for fold in self.folds]
        return type(self)(
            self.all_samples.select_label(index), folds, self.positive_weight[[index]]
        )


def _cross_fit_beliefs(
    transformer: BeliefTransformer, counts: Floats, labels: Bools, rng: np.random.Generator
) -> Floats:
    """Return each sample's beliefs under weights that were fitted without that sample.

    With in-sample weights, the beliefs of a sample that has a rare category leak its labels.
    """
    beliefs = np.empty((len(labels), len(transformer.weights)))
    for mask in make_stratified_folds(labels, _CROSS_FIT_FOLD_COUNT, rng):
        weights = compute_belief_weights(counts[~mask], labels[~mask])
        beliefs[mask] = transformer._replace(weights=weights).transform(counts[mask])
    return beliefs
