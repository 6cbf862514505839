"""The `context` engine: an adapter that trains and scores the zone model like the other engines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from drivescape.core.arrays import Bools, Floats
from drivescape.zones.engines.base import Engine, ParameterCounts, has_enough_examples
from drivescape.zones.engines.settings import TrainSettings
from drivescape.zones.model import ZoneModel
from drivescape.zones.training.examples import Examples
from drivescape.zones.training.fitting import fit_model
from drivescape.zones.training.training_set import ZoneTrainingSet


class ContextEngine(Engine):
    """An engine on `Examples`. It is fitted from priors.yaml, never from the pretrained model."""

    family = "context"
    uses_poi_counts = False
    model_: ZoneModel

    def __init__(self, label_names: Sequence[str], settings: TrainSettings | None = None) -> None:
        super().__init__("", settings)
        self.label_names = label_names

    @property
    def name(self) -> str:
        return self.family

    def fit(self, inputs: Examples, labels: ArrayLike) -> Self:
        truth = np.asarray(labels, bool)
        labels_by_name = dict(zip(self.label_names, truth.T, strict=True))
        self.model_ = fit_model(ZoneTrainingSet.from_examples(inputs, labels_by_name))
        self.is_label_trained_ = has_enough_examples(truth)
        return self

    def predict_proba(self, inputs: Examples) -> Floats:
        return inputs.compute_probabilities(self.model_)

    def predict(self, inputs: Examples) -> Bools:
        return self.predict_proba(inputs) >= self.model_.thresholds

    def count_parameters(self) -> ParameterCounts:
        weights, *other_arrays = self.model_.coefficients
        return ParameterCounts(
            parameters=int(np.count_nonzero(weights)) + sum(array.size for array in other_arrays),
            hyperparameters=len(self.model_.thresholds),
        )

    def export_state(self, directory: Path) -> dict[str, Any]:
        self.model_.save(directory)
        return {}

    def load_state(self, directory: Path) -> Self:
        self.model_ = ZoneModel.load(directory)
        return self
