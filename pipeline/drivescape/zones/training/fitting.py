"""Fitting of a zone model: the coefficients and the threshold of each label."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from drivescape.core.arrays import Bools, Floats, Numbers, concatenate_rows
from drivescape.zones.features.columns import ODDS_CONSTANT, PAIR_COLUMNS, WINDOW_COLUMNS
from drivescape.zones.features.poi_attributes import get_group_weights
from drivescape.zones.features.scoring import Coefficients
from drivescape.zones.model import ZoneModel
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.optimiser import fit_coefficients
from drivescape.zones.training.priors import LabelPrior, load_priors
from drivescape.zones.training.training_set import Augmentation, ZoneTrainingSet

_DEFAULT_THRESHOLD = 0.5
_THRESHOLD_RANGE = (0.35, 0.5)  # guards against small samples, and samples of mainly hard cases
_MAX_FALSE_POSITIVE_RATE = 0.03
_MAX_RANDOM_FALSE_POSITIVE_RATE = 0.018  # expected; about 3% is then observed in other regions

# The loss weight of an example, by its augmentation.
_UNAUGMENTED_WEIGHTS = {Augmentation.NONE: 1.0}
_DROPOUT_WEIGHTS = {Augmentation.NONE: 1.0, Augmentation.POI_DROPOUT: 0.17}
_SEGMENT_WEIGHTS = {Augmentation.NONE: 0.5, Augmentation.SEGMENT_WINDOW: 0.5}
_RANDOM_SECTION_WEIGHT = 0.3

_SHOPPING_LABEL = "shopping_zone"
_STOREFRONT_MIDPOINT = 5.5  # the storefront count at which the rule's probability is 0.5
_STOREFRONT_RULE_WEIGHT = 0.6  # in a pseudo-label; the remainder is the model's probability
_MAX_PSEUDO_LABEL_INCOMPLETENESS = 0.7

# A custom label's decision boundary is at least this quantile of its positives, less the margin.
_POSITIVE_QUANTILE = 0.05
_LOG_ODDS_MARGIN = 0.05


class _LabelModel(NamedTuple):
    coefficients: Coefficients
    threshold: float


def fit_model(
    training_set: ZoneTrainingSet, base: ZoneModel | None = None, mask: Bools | None = None
) -> ZoneModel:
    """Fit each label of `training_set` on the sections in `mask`, or on all sections.

    The prior means are the coefficients of `base` for a label that it has, and are otherwise from
    priors.yaml. The other labels of `base`, and its survey classifiers, are copied unchanged.
    """
    priors = load_priors()
    examples = training_set.examples
    subtypes = sorted({*examples.subtype_names, *priors.subtypes, *(base.subtypes if base else ())})
    training_set = replace(training_set, examples=examples.reindex_subtypes(subtypes))
    mask = np.ones(len(training_set.ids), bool) if mask is None else mask
    models: dict[str, _LabelModel] = {}
    if base:
        base_coefficients = base.get_coefficients(subtypes)
        for index, label in enumerate(base.labels):
            coefficients = base_coefficients.select_label(index)
            models[label] = _LabelModel(coefficients, base.thresholds[index])
    for label, values in training_set.labels.items():
        targets = np.where(mask, values, np.nan)
        prior = priors.build_label_prior(label, subtypes)
        if label in models:
            prior = prior._replace(means=models[label].coefficients)
        if np.isnan(targets).all():
            models.setdefault(label, _LabelModel(prior.means, _DEFAULT_THRESHOLD))
        elif label not in priors.labels:
            models[label] = _fit_custom_label(training_set, targets, prior)
        elif label in models:
            coefficients = _fit_weighted(training_set, targets, _UNAUGMENTED_WEIGHTS, prior)
            models[label] = _LabelModel(coefficients, models[label].threshold)
        else:
            is_random = training_set.is_random & mask
            models[label] = _fit_built_in_label(training_set, label, targets, is_random, prior)
    regions = training_set.section_examples.regions[mask & ~training_set.is_random]
    return ZoneModel(
        labels=list(models),
        thresholds=np.array([model.threshold for model in models.values()]),
        subtypes=subtypes,
        coefficients=concatenate_rows([model.coefficients for model in models.values()]),
        trained_on=dict(Counter(base.trained_on if base else {}) + Counter(regions.tolist())),
        label_digests=base.label_digests if base else (),
        surveys=base.surveys if base else None,
    )


def _fit_built_in_label(
    training_set: ZoneTrainingSet, label: str, targets: Floats, is_random: Bools, prior: LabelPrior
) -> _LabelModel:
    """Fit a label of priors.yaml with POI dropout, and select its threshold.

    The shopping label is fitted again with pseudo-labels for the sections in `is_random`.
    """
    coefficients = _fit_weighted(training_set, targets, _DROPOUT_WEIGHTS, prior)
    if label == _SHOPPING_LABEL and is_random.any():
        pseudo_labels = _compute_shopping_pseudo_labels(training_set.section_examples, coefficients)
        all_targets = np.where(is_random, pseudo_labels, targets)
        coefficients = _fit_weighted(training_set, all_targets, _DROPOUT_WEIGHTS, prior)
    probabilities = training_set.section_examples.compute_scores(coefficients).probabilities[:, 0]
    threshold = _select_threshold(probabilities[~np.isnan(targets)], probabilities[is_random])
    return _LabelModel(coefficients, threshold)


def _fit_custom_label(
    training_set: ZoneTrainingSet, targets: Floats, prior: LabelPrior
) -> _LabelModel:
    """Fit a user's label, and move its decision boundary close to its lowest-scoring positives.

    Most of a map scores between the positives and negatives that a user selects, so a boundary
    midway between them would label too much. More positives permit a tighter boundary.
    """
    has_segments = (training_set.augmentations == Augmentation.SEGMENT_WINDOW).any()
    weights = _SEGMENT_WEIGHTS if has_segments else _UNAUGMENTED_WEIGHTS
    coefficients = _fit_weighted(training_set, targets, weights, prior)
    augmentation = Augmentation.SEGMENT_WINDOW if has_segments else Augmentation.NONE
    example_targets = targets[training_set.section_indices]
    rows = (training_set.augmentations == augmentation) & ~np.isnan(example_targets)
    scores = training_set.examples[rows].compute_scores(coefficients)
    positive_log_odds = np.sort(scores.log_odds[example_targets[rows] == 1, 0])
    boundary = logit(_select_threshold(scores.probabilities[:, 0]))
    if rank := int(_POSITIVE_QUANTILE * (len(positive_log_odds) + 1)):
        boundary = max(boundary, positive_log_odds[rank - 1] - _LOG_ODDS_MARGIN)
    coefficients.odds[0, ODDS_CONSTANT] -= boundary
    return _LabelModel(coefficients, _DEFAULT_THRESHOLD)


def _fit_weighted(
    training_set: ZoneTrainingSet,
    targets: Floats,
    augmentation_weights: Mapping[Augmentation, float],
    prior: LabelPrior,
) -> Coefficients:
    """Fit on the examples whose section has a target, weighted by `augmentation_weights`."""
    sections = training_set.section_indices
    weight_table = np.array([augmentation_weights.get(member, 0) for member in Augmentation])
    weights = weight_table[training_set.augmentations]
    weights = np.where(training_set.is_random[sections], _RANDOM_SECTION_WEIGHT, weights)
    rows = (weights > 0) & ~np.isnan(targets[sections])
    return fit_coefficients(
        training_set.examples[rows], targets[sections[rows]], weights[rows], prior
    )


def _count_storefronts(examples: Examples) -> Numbers:
    """Count the shops that face the street of each example's window."""
    pairs = examples.features.by_pair
    faces_window = (
        (pairs[:, PAIR_COLUMNS.distance_m] < 35)
        & (pairs[:, PAIR_COLUMNS.setback_m] < 15)
        & (pairs[:, PAIR_COLUMNS.overshoot_m] < 5)
    )
    names = examples.subtype_names
    is_shop = get_group_weights("shops", names) + get_group_weights("small_shops", names) > 0
    is_storefront = faces_window & is_shop[examples.subtypes]
    return np.bincount(examples.pair_examples, is_storefront, len(examples))


def _compute_shopping_pseudo_labels(examples: Examples, coefficients: Coefficients) -> Floats:
    """Return soft targets from storefront counts and `coefficients`; NaN on an incomplete map."""
    ratio = _count_storefronts(examples) / _STOREFRONT_MIDPOINT
    probabilities = examples.compute_scores(coefficients).probabilities[:, 0]
    pseudo_labels = (
        _STOREFRONT_RULE_WEIGHT * ratio**4 / (1 + ratio**4)
        + (1 - _STOREFRONT_RULE_WEIGHT) * probabilities
    )
    incompleteness = examples.features.by_window[:, WINDOW_COLUMNS.thinness]
    return np.where(incompleteness < _MAX_PSEUDO_LABEL_INCOMPLETENESS, pseudo_labels, np.nan)


def _select_threshold(probabilities: Floats, random_probabilities: Floats | None = None) -> float:
    """Return the threshold with the best expected F1, raised to bound the false positive rate.

    That rate is estimated from `random_probabilities`, those of randomly sampled sections, if there
    are any. Expected counts are used because they have less variance than observed counts.
    """
    ranked = np.sort(probabilities)[::-1]
    # The optimal threshold for F1 is half of the maximum F1.
    f1_threshold = (np.cumsum(ranked) / (np.arange(len(ranked)) + 1 + ranked.sum())).max()
    max_rate = _MAX_FALSE_POSITIVE_RATE
    if random_probabilities is not None and len(random_probabilities):
        ranked = np.sort(random_probabilities)[::-1]
        max_rate = _MAX_RANDOM_FALSE_POSITIVE_RATE
    false_positives = np.cumsum(1 - ranked)
    rate_threshold = ranked[np.searchsorted(false_positives, max_rate * false_positives[-1])]
    return round(float(np.clip(max(f1_threshold, rate_threshold), *_THRESHOLD_RANGE)), 3)
