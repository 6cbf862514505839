"""Out-of-fold prediction."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drivescape.core.arrays import Bools, Floats, Ints, concatenate_rows, select_rows
from drivescape.zones.model import ZoneModel
from drivescape.zones.training.fitting import fit_model
from drivescape.zones.training.training_set import ZoneTrainingSet


class LabelPredictions(NamedTuple):
    """Predictions with a row for each road section and a column for each label."""

    confidence: Floats
    predicted: Bools


def cross_validate_zone_model(
    training_set: ZoneTrainingSet, folds: Ints, base: ZoneModel | None = None
) -> LabelPredictions:
    """Return out-of-fold predictions, refitting the coefficients and thresholds for each fold."""

    def predict_fold(is_held_out: Bools) -> LabelPredictions:
        model = fit_model(training_set, base, mask=~is_held_out)
        probabilities = training_set.section_examples[is_held_out].compute_probabilities(model)
        is_positive = probabilities >= model.thresholds
        columns = [model.labels.index(label) for label in training_set.labels]
        return LabelPredictions(probabilities[:, columns], is_positive[:, columns])

    return predict_out_of_fold(folds, predict_fold)


def predict_out_of_fold(
    folds: Ints, predict_fold: Callable[[Bools], LabelPredictions]
) -> LabelPredictions:
    """Call `predict_fold` with the mask of each fold, and return the predictions in row order.

    `predict_fold` must train on the rows outside the mask and predict the rows in it.
    """
    predictions = concatenate_rows([predict_fold(folds == fold) for fold in np.unique(folds)])
    return select_rows(predictions, np.argsort(np.argsort(folds, kind="stable")))
