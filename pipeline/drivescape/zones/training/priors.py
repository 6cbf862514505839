"""The Gaussian priors of the zone model's coefficients."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from drivescape.core.arrays import Floats
from drivescape.core.settings import StrictModel, read_yaml
from drivescape.zones.features.columns import TERMS
from drivescape.zones.features.ensemble import Mixture
from drivescape.zones.features.scoring import Coefficients

type _MeanAndStd = tuple[float, float]
_MEAN = 0
_STD = 1


class LabelPrior(NamedTuple):
    """The prior of one label. For `weights`, `stds` has the standard deviation of the logarithm."""

    means: Coefficients
    stds: Coefficients


class _BuiltInLabelMeans(StrictModel):
    weights: dict[str, float]
    prominence: dict[str, float] = Field(default_factory=dict)
    gate: dict[str, float] = Field(default_factory=dict)
    odds: dict[str, float] = Field(default_factory=dict)


class _CustomLabelPriors(StrictModel):
    weight: _MeanAndStd
    gate: dict[str, _MeanAndStd]
    other_term_scale: float


class Priors(StrictModel):
    """The content of priors.yaml or survey_priors.yaml."""

    prominence: dict[str, _MeanAndStd]
    gate: dict[str, _MeanAndStd]
    odds: dict[str, _MeanAndStd]
    default_std: float
    log_weight_std: float
    custom_label: _CustomLabelPriors
    labels: dict[str, _BuiltInLabelMeans]
    mixtures: dict[str, Mixture] = Field(default_factory=dict)

    @property
    def subtypes(self) -> set[str]:
        """The POI subtypes that have a prior weight for any label."""
        return {subtype for label in self.labels.values() for subtype in label.weights}

    def build_label_prior(self, label: str, subtypes: Sequence[str]) -> LabelPrior:
        """Return the prior of `label`, with a weight for each of `subtypes`."""
        built_in = self.labels.get(label)
        weights = [
            (built_in.weights.get(subtype, 0), self.log_weight_std)
            if built_in
            else self.custom_label.weight
            for subtype in subtypes
        ]
        arrays = {"weights": np.array(weights, float).reshape(-1, 2)}
        arrays |= {field: self._build_term_priors(field, built_in) for field in TERMS}
        means, stds = (
            Coefficients(
                **{field: array[None, :, column].copy() for field, array in arrays.items()}
            )
            for column in (_MEAN, _STD)
        )
        return LabelPrior(means, stds)

    def _build_term_priors(self, field: str, built_in: _BuiltInLabelMeans | None) -> Floats:
        """Return the mean and standard deviation of each term of the coefficient array `field`."""
        terms = TERMS[field]
        defaults = getattr(self, field)
        priors = np.array([defaults.get(term, (0, self.default_std)) for term in terms], float)
        if built_in:
            for term, mean in getattr(built_in, field).items():
                priors[terms.index(term), _MEAN] = mean
        else:
            priors[~np.isin(terms, ("constant", "evidence"))] *= self.custom_label.other_term_scale
            for term, mean_and_std in getattr(self.custom_label, field, {}).items():
                priors[terms.index(term)] = mean_and_std
        return priors


@cache
def load_priors() -> Priors:
    """Read and validate priors.yaml, for the classifiers that are fitted on label files."""
    return Priors.model_validate(read_yaml(Path(__file__).with_name("priors.yaml")))


@cache
def load_survey_priors() -> Priors:
    """Read and validate survey_priors.yaml, whose keys replace those of priors.yaml."""
    overrides = read_yaml(Path(__file__).with_name("survey_priors.yaml"))
    return Priors.model_validate(load_priors().model_dump() | overrides)
