"""Out-of-fold score prediction, and its evaluation metrics."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.stats import kendalltau, rankdata
lazy from sklearn.metrics import ndcg_score, r2_score

from drivescape.core.arrays import Bools, Float32s, Floats, Numbers
from drivescape.core.progress import track_progress
from drivescape.drivers.measure.fleet_measurements import FleetMeasurements
from drivescape.drivers.measure.slots import Slots
from drivescape.drivers.measure.states import STATES, compute_state_fractions
from drivescape.drivers.model import train_driver_model
from drivescape.drivers.score.features import SCORE_FACTORS, SlotFeatures, impute_means
from drivescape.drivers.score.linear import LinearScorer, fit_ridge, split_driver_folds
from drivescape.drivers.score.targets import TargetScores
from drivescape.drivers.settings import DriverSettings
lazy from drivescape.drivers.embed.baselines import iterate_representations

_DEFAULT_METHOD = "Default scorer"
_MEAN_METHOD = "Mean of the training scores"
_TERCILE_NAMES = ("lowest third", "middle third", "highest third")

NDCG_DEPTHS = (5, 10, 15, 20)


@dataclass(frozen=True)
class ScorePredictions:
    """Predicted scores, which are NaN until they are filled in."""

    score: Floats  # by slot
    contributions: Float32s  # a row per slot and a column for each of `SCORE_FACTORS`
    by_method: dict[str, Floats] = field(default_factory=dict)  # out of fold, by target score

    @classmethod
    def from_slot_count(cls, slot_count: int) -> Self:
        return cls(
            score=np.full(slot_count, np.nan),
            contributions=np.full((slot_count, len(SCORE_FACTORS)), np.nan, np.float32),
        )

    def score_slots(self, scorer: LinearScorer, features: SlotFeatures, is_selected: Bools) -> None:
        """Store the predictions of `scorer` for the slots where `is_selected` is true."""
        contributions = features.compute_contributions(scorer, is_selected)
        self.contributions[is_selected] = contributions
        self.score[is_selected] = scorer.intercept + contributions.sum(axis=1)

    def run_cross_validation(
        self, measurements: FleetMeasurements, targets: TargetScores, settings: DriverSettings
    ) -> None:
        """Score each driver in `targets` with a model trained without that driver's fold."""
        folds = list(split_driver_folds(targets.driver, settings.folds, settings.seed))
        for is_held_out in track_progress(folds, "Cross-validating"):
            for name, scores in self._predict_fold(measurements, targets, is_held_out, settings):
                self.by_method.setdefault(name, np.zeros(len(is_held_out)))[is_held_out] = scores

    def _predict_fold(
        self,
        measurements: FleetMeasurements,
        targets: TargetScores,
        is_held_out: Bools,
        settings: DriverSettings,
    ) -> Iterator[tuple[str, Floats]]:
        """Score the held-out drivers' slots, and yield each method's name and predictions."""
        drivers = np.arange(len(measurements.fleet.driver_ids))
        is_training_driver = ~np.isin(drivers, targets.driver[is_held_out])
        is_training_slot = is_training_driver[measurements.slots.driver]
        pooling = targets.build_pooling_matrix(measurements)
        model, features = train_driver_model(measurements, targets, is_training_driver, settings)
        assert model.scorer
        self.score_slots(model.scorer, features, ~is_training_slot)
        yield _DEFAULT_METHOD, pooling[is_held_out] @ self.score

        training_scores = targets.score[~is_held_out]
        baselines = _iterate_baselines(measurements.slots, features, is_training_slot, settings)
        for name, vectors in baselines:
            pooled = pooling @ vectors
            scorer = fit_ridge(pooled[~is_held_out], training_scores, targets.driver[~is_held_out])
            yield name, scorer.predict_scores(pooled[is_held_out])
        yield _MEAN_METHOD, np.full(is_held_out.sum(), training_scores.mean())

    def evaluate_methods(
        self, measurements: FleetMeasurements, targets: TargetScores
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return each method's metrics over all `targets`, and within the robustness groups."""
        pooling = targets.build_pooling_matrix(measurements)
        by_method = self.by_method or {_DEFAULT_METHOD: pooling @ self.score}
        tercile = np.searchsorted(np.quantile(targets.score, [1 / 3, 2 / 3]), targets.score)
        # Nearly all drivers have the same most frequent state, so group by the highest z-score.
        fractions = pooling @ compute_state_fractions(measurements.slots.graphs)
        z_scores = (fractions - fractions.mean(axis=0)) / (fractions.std(axis=0) + 1e-9)
        state = z_scores.argmax(axis=1)

        def evaluate_rows(rows: Bools) -> dict[str, Any]:
            return {
                name: compute_score_metrics(targets.score[rows], predicted[rows])
                for name, predicted in by_method.items()
            }

        robustness = {
            "by_score": {
                _TERCILE_NAMES[group]: evaluate_rows(tercile == group)
                for group in np.unique(tercile)
            },
            "by_state": {
                STATES[group]: evaluate_rows(state == group) for group in np.unique(state)
            },
        }
        return evaluate_rows(np.ones(len(tercile), bool)), robustness


def _iterate_baselines(
    slots: Slots, features: SlotFeatures, is_training: Bools, settings: DriverSettings
) -> Iterator[tuple[str, Numbers]]:
    """Yield the name and slot vectors of each baseline, if `settings.compare` is true."""
    if settings.compare:
        yield "Measures alone", impute_means(features.measures, is_training)
        yield from iterate_representations(
            slots, is_training, features.embeddings, settings.ptarl, settings.seed
        )


def compute_score_metrics(actual: Floats, predicted: Floats) -> dict[str, Any]:
    """Return the mean squared error, R², Kendall's tau-b and NDCG@N, or None where undefined."""
    has_variance = bool(np.ptp(actual))
    is_rankable = has_variance and np.ptp(predicted) > 0
    # Subtracting the minimum makes NDCG independent of the unit and the origin of the scores.
    gains = [actual - actual.min()]
    ranking = [-rankdata(-predicted, "ordinal")]
    return {
        "count": len(actual),
        "square_error": float(np.square(actual - predicted).mean()),
        "r2": r2_score(actual, predicted) if has_variance else None,
        "kendall_tau": float(kendalltau(actual, predicted).statistic) if is_rankable else None,
        **{
            f"ndcg_at_{depth}": (
                ndcg_score(gains, ranking, k=depth, ignore_ties=True) if is_rankable else None
            )
            for depth in NDCG_DEPTHS
        },
    }
