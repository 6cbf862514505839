"""Combination of the zone model's classifiers into label probabilities.

A label has a classifier that is fitted on label files, and may have one that is fitted on surveys.
Its probability is a mixture of logistic functions of their log-odds.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, Field

from drivescape.core.arrays import Floats
from drivescape.core.settings import StrictModel
from drivescape.zones.features.scoring import Coefficients, to_probabilities


class MixtureComponent(StrictModel):
    """A weighted logistic function of the log-odds of a label's two classifiers."""

    weight: float = Field(gt=0)
    constant: float = 0
    label_slope: float = 0
    survey_slope: float = 0


def _check_weights(components: list[MixtureComponent]) -> list[MixtureComponent]:
    if not np.isclose(total := sum(component.weight for component in components), 1):
        raise ValueError(f"the weights of the components must sum to 1, got {total:g}")
    return components


type Mixture = Annotated[list[MixtureComponent], AfterValidator(_check_weights)]

_LABEL_CLASSIFIER_ONLY = [MixtureComponent(weight=1, label_slope=1)]


class Ensemble(NamedTuple):
    """The classifiers of a model, and the mixtures of all its labels as matrices."""

    coefficients: Coefficients
    survey_labels: list[int]  # the label index of each survey classifier
    slopes: Floats  # by classifier and component
    constants: Floats  # by component
    weights: Floats  # by component and label

    @classmethod
    def from_classifiers(
        cls, coefficients: Coefficients, label_indices: Sequence[int], mixtures: Sequence[Mixture]
    ) -> Self:
        """Build an ensemble from the label classifiers, followed by the survey classifiers.

        `label_indices` and `mixtures` have an element for each survey classifier.
        """
        classifiers = np.eye(len(coefficients.odds))
        label_count = len(classifiers) - len(mixtures)
        labels = np.eye(label_count)
        survey_rows = {label: row for row, label in enumerate(label_indices, label_count)}
        slopes = []
        constants = []
        weights = []
        for label in range(label_count):
            row = survey_rows.get(label, label)
            for component in (
                mixtures[row - label_count] if row != label else _LABEL_CLASSIFIER_ONLY
            ):
                slopes.append(
                    component.label_slope * classifiers[label]
                    + component.survey_slope * classifiers[row]
                )
                constants.append(component.constant)
                weights.append(component.weight * labels[label])
        return cls(
            coefficients=coefficients,
            survey_labels=list(label_indices),
            slopes=np.column_stack(slopes),
            constants=np.array(constants, float),
            weights=np.array(weights),
        )

    def compute_probabilities(self, log_odds: Floats) -> Floats:
        """Convert `log_odds` by window and classifier to probabilities by window and label."""
        # Unlike BLAS, einsum gives bit-identical results for a row regardless of the other rows.
        component_log_odds = np.einsum("wc,cm->wm", log_odds, self.slopes) + self.constants
        return np.einsum("wm,ml->wl", to_probabilities(component_log_odds), self.weights)

    def sum_by_label(self, evidence: Floats) -> Floats:
        """Convert `evidence` from a column for each classifier to the sum for each label."""
        label_count = self.weights.shape[1]
        sums = evidence[:, :label_count].copy()
        for column, label in enumerate(self.survey_labels, label_count):
            sums[:, label] += evidence[:, column]
        return sums
