"""The `mlp-*` engines. Inference uses NumPy, and only training needs torch."""

from typing import ClassVar, NamedTuple

import numpy as np

from drivescape.core.arrays import Floats, Numbers
from drivescape.core.errors import require_extra
from drivescape.zones.engines.base import ParameterCounts
from drivescape.zones.engines.belief_engine import BeliefEngine
from drivescape.zones.engines.training_data import BeliefTrainingData


class MlpClassifier(NamedTuple):
    """A network with two hidden layers. Field names are keys in a stored engine.

    Each layer is a weight matrix with a row for each unit and the bias in the last column.
    """

    first: Floats
    second: Floats
    output: Floats
    search_f1: Floats  # held-out F1, by first and second hidden width

    @property
    def layers(self) -> tuple[Floats, Floats, Floats]:
        """The weight matrices, from input to output."""
        return self.first, self.second, self.output


def run_forward_pass(network: MlpClassifier, beliefs: Floats) -> Floats:
    """Return the confidences of `network` for each row of `beliefs` (equations 42 to 45)."""
    # The samples are on the last axis, so that each NumPy call has one long inner loop.
    activations = _allocate_activations(*beliefs.T.shape)
    activations[:-1] = beliefs.T
    zeros = np.zeros(len(beliefs), np.float32)  # `maximum` is slower with a scalar
    for layer in (network.first, network.second):
        inputs = activations
        activations = _allocate_activations(len(layer), len(beliefs))
        np.matmul(layer, inputs, out=activations[:-1])
        np.maximum(activations, zeros, out=activations)
    # The logistic function, in a form that cannot overflow.
    return (0.5 + 0.5 * np.tanh(0.5 * (network.output @ activations))).T


def _allocate_activations(unit_count: int, sample_count: int) -> Numbers:
    """Return an uninitialised row for each unit, followed by a row of ones for the bias."""
    activations = np.empty((unit_count + 1, sample_count), np.float32)
    activations[-1] = 1
    return activations


class MlpEngine(BeliefEngine[MlpClassifier]):
    """One network for each label (variant `independent`), or one for all labels (`unified`)."""

    family: ClassVar[str] = "mlp"
    classifier_type = MlpClassifier

    @property
    def is_unified(self) -> bool:
        return self.variant == "unified"

    def train_classifier(self, data: BeliefTrainingData, rng: np.random.Generator) -> MlpClassifier:
        with require_extra("torch"):
            from drivescape.zones.engines.mlp_training import train_best_network

        (first, second, output), f1 = train_best_network(data, self.resolved_settings.mlp, rng)
        return MlpClassifier(first, second, output, f1)

    def predict_from_beliefs(self, beliefs: Floats) -> Floats:
        return np.hstack([run_forward_pass(*pair) for pair in self.list_classifier_inputs(beliefs)])

    def count_classifier_parameters(self, classifier: MlpClassifier) -> ParameterCounts:
        return ParameterCounts(
            parameters=sum(layer.size for layer in classifier.layers), hyperparameters=2
        )
