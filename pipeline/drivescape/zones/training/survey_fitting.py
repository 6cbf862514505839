"""Fitting of survey classifiers, and calibration of thresholds on whole street networks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from drivescape.core.arrays import Bools, Floats, concatenate_rows
from drivescape.zones.features.scoring import Coefficients
from drivescape.zones.model import SurveyClassifiers, ZoneModel
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.metrics import compute_weighted_f1
from drivescape.zones.training.optimiser import fit_coefficients
from drivescape.zones.training.priors import load_survey_priors
from drivescape.zones.training.survey_examples import SurveyExamples
from drivescape.zones.training.training_set import ZoneTrainingSet

# Adjacent segments are strongly correlated, so the positives of a survey count as few examples:
# one for each 700 m, up to a limit that keeps one city from dominating.
_LENGTH_PER_EXAMPLE_M = 700.0
_MAX_EFFECTIVE_POSITIVES = 15.0
_DROPOUT_WEIGHT = 0.5
# On an incomplete map, calibrated probabilities are lower and so is the best threshold. A label has
# one threshold, so positives with dropout are upweighted, which raises the incompleteness terms.
_DROPOUT_POSITIVE_FACTOR = 3.0

_CANDIDATE_THRESHOLDS = np.arange(35, 56) / 100
_THRESHOLD_SMOOTHING_WIDTH = 5  # in candidates
# Relative to the mean F1 on the surveys, which omit unclear streets and so favour low thresholds.
_LABEL_F1_WEIGHT = 5.0


def fit_survey_classifiers(
    surveys: Sequence[SurveyExamples], model_labels: Sequence[str]
) -> SurveyClassifiers:
    """Fit a classifier for each label of `surveys`, for a model that has `model_labels`."""
    priors = load_survey_priors()
    map_subtypes = {name for survey in surveys for name in survey.examples.subtype_names}
    subtypes = sorted(priors.subtypes | map_subtypes)
    labels = list(dict.fromkeys(survey.label for survey in surveys))
    coefficients = [
        _fit_label([survey for survey in surveys if survey.label == label], subtypes)
        for label in labels
    ]
    return SurveyClassifiers(
        label_indices=[model_labels.index(label) for label in labels],
        mixtures=[priors.mixtures[label] for label in labels],
        subtypes=subtypes,
        coefficients=concatenate_rows(coefficients),
        trained_on=list(dict.fromkeys(survey.survey_name for survey in surveys)),
    )


def _fit_label(surveys: Sequence[SurveyExamples], subtypes: list[str]) -> Coefficients:
    """Fit one classifier on `surveys`, which have the same label."""
    weights = []
    for survey in surveys:
        positive_m = survey.length_m[survey.truth & ~survey.has_dropout].sum()
        weight_per_m = min(1 / _LENGTH_PER_EXAMPLE_M, _MAX_EFFECTIVE_POSITIVES / positive_m)
        factors = np.where(survey.truth & survey.has_dropout, _DROPOUT_POSITIVE_FACTOR, 1)
        weights.append(weight_per_m * factors * _compute_weighted_lengths_m(survey))
    examples = Examples.from_batches([survey.examples for survey in surveys])
    return fit_coefficients(
        examples.reindex_subtypes(subtypes),
        targets=np.concatenate([survey.truth for survey in surveys]).astype(float),
        example_weights=np.concatenate(weights),
        prior=load_survey_priors().build_label_prior(surveys[0].label, subtypes),
        source_indices=np.repeat(np.arange(len(surveys)), list(map(len, weights))),
    )


def _compute_weighted_lengths_m(survey: SurveyExamples) -> Floats:
    return survey.length_m * np.where(survey.has_dropout, _DROPOUT_WEIGHT, 1)


def calibrate_thresholds(
    model: ZoneModel,
    surveys: Sequence[SurveyExamples],
    training_set: ZoneTrainingSet,
    mask: Bools | None = None,
) -> ZoneModel:
    """Return `model` with a new threshold for each label of `surveys`.

    It maximises a weighted sum of the F1 by length on the surveyed networks, and the F1 on the
    sections of `training_set` that are in `mask`.
    """
    section_probabilities = training_set.section_examples.compute_probabilities(model)
    thresholds = model.thresholds.copy()
    for index, label in enumerate(model.labels):
        survey_f1 = [
            _compute_f1_by_threshold(
                survey.examples.compute_probabilities(model)[:, index],
                survey.truth,
                _compute_weighted_lengths_m(survey),
            )
            for survey in surveys
            if survey.label == label
        ]
        if survey_f1:
            targets = training_set.labels[label]
            is_used = ~np.isnan(targets) & (True if mask is None else mask)
            label_f1 = _compute_f1_by_threshold(
                section_probabilities[:, index], targets == 1, is_used.astype(float)
            )
            objective = np.mean(survey_f1, axis=0) + _LABEL_F1_WEIGHT * label_f1
            smoothed = uniform_filter1d(objective, _THRESHOLD_SMOOTHING_WIDTH, mode="nearest")
            thresholds[index] = _CANDIDATE_THRESHOLDS[smoothed.argmax()]
    return replace(model, thresholds=thresholds)


def _compute_f1_by_threshold(probabilities: Floats, truth: Bools, weights: Floats) -> Floats:
    """Return the weighted F1 at each of the candidate thresholds."""
    return compute_weighted_f1(truth, probabilities >= _CANDIDATE_THRESHOLDS[:, None], weights)
