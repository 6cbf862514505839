"""The scorer's feature matrix, and the attribution of scores to its features."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from drivescape.core.arrays import Bools, Float32s, Floats, Numbers, divide_or_fill
from drivescape.core.groups import average_by_group
from drivescape.drivers.measure.slots import Slots
from drivescape.drivers.measure.style_features import MEASURES, PEER_MEASURES
from drivescape.drivers.score.linear import (
    LinearScorer,
    ScorerDesign,
    solve_composite_index,
    solve_monotonic_ridge,
    solve_ridge,
)

SCORE_FACTORS = (*MEASURES, "pattern of driving states")  # the last one covers the embeddings
_FACTOR_OF_MEASURE = [SCORE_FACTORS.index(name) for name in (*MEASURES, *PEER_MEASURES)]
_IS_PEER_DEVIATION = np.arange(len(_FACTOR_OF_MEASURE)) >= len(MEASURES)
_MIN_POOLED_STD_RATIO = 1e-3


class SlotFeatures(NamedTuple):
    """Three blocks of feature columns, with a row per slot. NaN means unknown."""

    measures: Float32s  # `MEASURES`, then the deviations of `PEER_MEASURES` from the peer baseline
    centred_measures: Float32s  # minus the driver's mean, which removes the device's bias
    embeddings: Float32s  # no columns without PTARL

    @classmethod
    def from_slots(cls, slots: Slots, peer_deviations: Float32s, embeddings: Float32s) -> Self:
        measures = np.hstack([slots.measures, peer_deviations])
        driver_count = slots.driver.max() + 1
        driver_means = average_by_group(slots.driver, measures, driver_count, slots.driving_s)
        centred_measures = measures - driver_means.astype(np.float32)[slots.driver]
        return cls(measures, np.nan_to_num(centred_measures, copy=False), embeddings)

    def pool_slots(self, pooling: csr_array, is_training: Bools) -> Floats:
        """Return the imputed features multiplied by `pooling`, with a row per target score."""
        columns = self._list_columns()
        pooled = np.zeros((pooling.shape[0], len(columns)))
        for index, column in enumerate(columns):
            imputed = impute_means(column, is_training)
            means = pooling @ imputed
            # A centred measure averages to zero over a driver, so only rounding error would remain.
            has_variance = means.std() > _MIN_POOLED_STD_RATIO * imputed[is_training].std()
            pooled[:, index] = means if has_variance else means.mean()
        return pooled

    def list_designs(self) -> list[ScorerDesign]:
        """Return the candidate models that the default scorer cross-validates."""
        block_of_column = np.repeat(self._fields, [block.shape[1] for block in self])
        is_measure = block_of_column == "measures"
        is_centred = block_of_column == "centred_measures"
        is_embedding = block_of_column == "embeddings"
        is_peer = np.r_[_IS_PEER_DEVIATION, _IS_PEER_DEVIATION, np.zeros(is_embedding.sum(), bool)]
        designs = [
            *(
                ScorerDesign(columns, solver)
                for columns in (is_measure, is_centred, is_peer & is_measure, is_peer)
                for solver in (solve_ridge, solve_monotonic_ridge, solve_composite_index)
            ),
            ScorerDesign(is_embedding, solve_ridge),
            ScorerDesign(is_measure | is_centred | is_embedding, solve_ridge),
        ]
        return [design for design in designs if design.columns.any()]

    def compute_contributions(self, scorer: LinearScorer, is_selected: Bools) -> Floats:
        """Return the contribution of each of `SCORE_FACTORS` to the selected slots' scores.

        An unknown feature contributes 0.
        """
        embedding_factors = [len(SCORE_FACTORS) - 1] * self.embeddings.shape[1]
        factors = [*_FACTOR_OF_MEASURE, *_FACTOR_OF_MEASURE, *embedding_factors]
        contributions = np.zeros((len(SCORE_FACTORS), is_selected.sum()))
        for column, centre, weight, factor in zip(
            self._list_columns(), scorer.centre, scorer.weights, factors, strict=True
        ):
            contributions[factor] += np.nan_to_num(column[is_selected] - centre) * weight
        return contributions.T

    def _list_columns(self) -> list[Float32s]:
        """Return a view of each column. A stacked copy may not fit in memory."""
        return [column for block in self for column in block.T]


def pad_scorer(scorer: LinearScorer, trained_measure_count: int) -> LinearScorer:
    """Insert zero weights for the `MEASURES` after the first `trained_measure_count`."""
    block_starts = np.array([0, trained_measure_count + len(PEER_MEASURES)])
    indices = np.repeat(block_starts + trained_measure_count, len(MEASURES) - trained_measure_count)
    return scorer._replace(
        centre=np.insert(scorer.centre, indices, 0), weights=np.insert(scorer.weights, indices, 0)
    )


def impute_means(features: Numbers, is_training: Bools) -> Floats:
    """Return `features` with each NaN replaced by its column's mean over the training rows."""
    training_features = features[is_training]
    sums = np.nansum(training_features, axis=0, dtype=float)
    means = divide_or_fill(sums, np.isfinite(training_features).sum(axis=0), 0)
    return np.where(np.isnan(features), means, features)
